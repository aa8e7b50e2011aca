//! Finds the places where an instruction was almost selected, and says what was in the way.
//!
//! The matcher stops at the first difference and says nothing. This walks the same patterns, goes on past every
//! difference, and words each one. Only the matcher says whether a pattern matches.

use smallvec::SmallVec;
use tenonc_ir::{Access, Flags, Op, Operation, Table, Type, Value};
use tenonc_isa::{Isa, Opcode, Pattern, PatternNode, tree_end};

use super::Context;
use super::facts::Facts;
use super::matcher::{Attempt, Fate, Matcher, immediate, uniform_bits};
use super::memory::{self, WINDOW};
use super::review::Review;
use crate::coverage::is_within;

/// How far to look for the instruction that stops an access from moving.
const MAX_DISTANCE: usize = 1000;

/// What a user asks about: an instruction, a family of them, or a rule.
pub struct Sought<'a> {
    pub opcodes: Vec<Opcode>,
    /// Each with the operation that it is filed under.
    patterns: Vec<(Operation, &'a Pattern)>,
}

impl<'a> Sought<'a> {
    /// `add` and `add.rr` both take in `add.rr<i32>`. `None` if nothing has the name.
    pub fn new(isa: &'a Isa, name: &str) -> Option<Self> {
        let is_named =
            |full: &str| full.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '<']));
        let described = isa.instructions.keys().filter(|opcode| !opcode.is_pseudo());
        let mut opcodes: Vec<_> = described.filter(|&opcode| is_named(isa.instruction_name(opcode))).collect();
        opcodes.extend(isa.intrinsics.iter().filter(|other| other.name == name).map(|intrinsic| intrinsic.opcode));
        // A branch may be selected as its opposite, and turned around in the layout.
        let both_ways: Vec<_> =
            opcodes.iter().flat_map(|&opcode| isa[opcode].opposite.into_iter().chain([opcode])).collect();
        let lists = isa.patterns.iter().chain(&isa.condition_patterns);
        let patterns: Vec<_> = lists
            .flat_map(|(operation, list)| list.iter().map(|pattern| (*operation, &**pattern)))
            .filter(|(_, pattern)| is_named(&isa.rules[pattern.rule].name) || emits(pattern, &both_ways))
            .collect();
        (!opcodes.is_empty() || !patterns.is_empty()).then_some(Self { opcodes, patterns })
    }

    pub fn has_patterns(&self) -> bool {
        !self.patterns.is_empty()
    }

    /// Whether `inst` is the instruction, or was chosen by the rule.
    pub fn is_used_by(&self, inst: &tenonc_mir::Inst) -> bool {
        self.opcodes.contains(&inst.opcode)
            || self.opcodes.is_empty() && self.patterns.iter().any(|own| own.1.rule == inst.rule)
    }

    /// The operations of a function before legalization that it would do alone, but for a missing feature.
    /// Those are expanded before selection could meet them.
    pub fn disabled_in(&self, context: &Context<'_>, function: &tenonc_ir::Function) -> Vec<NearMiss> {
        let missed = |value: Value| {
            let inst = &function[value];
            let operation = Operation::new(inst.op, inst.ty, inst.imm, |index| function.ty(function.arg(value, index)));
            let is_alone =
                |pattern: &&Pattern| pattern.nodes[1..].iter().all(|node| matches!(node, PatternNode::Register { .. }));
            let patterns = self.patterns.iter().filter(|entry| entry.0 == operation).map(|entry| entry.1);
            let lacks = patterns.filter(is_alone).map(|pattern| Vec::from_iter(lacking_features(context, pattern)));
            let reasons = lacks.min_by_key(Vec::len).filter(|reasons| !reasons.is_empty())?;
            Some(NearMiss { origin: inst.origin, reasons })
        };
        let insts = function.blocks().flat_map(|block| function.insts(block));
        insts
            .filter(|&value| self.patterns.iter().any(|entry| entry.0.op == function[value].op))
            .filter_map(missed)
            .collect()
    }

    fn includes(&self, pattern: &Pattern) -> bool {
        emits(pattern, &self.opcodes) || self.patterns.iter().any(|own| own.1.rule == pattern.rule)
    }
}

fn emits(pattern: &Pattern, opcodes: &[Opcode]) -> bool {
    pattern.steps.iter().any(|step| opcodes.contains(&step.opcode))
}

pub struct NearMiss {
    /// The instruction, as read, at which the pattern would have had its root.
    pub origin: Value,
    pub reasons: Vec<String>,
}

impl Review<'_> {
    /// `describe` gives a phrase for an instruction as read: "the store to %x at line 12".
    pub fn near_misses(&self, sought: &Sought<'_>, describe: &dyn Fn(Value) -> String) -> Vec<NearMiss> {
        let function = self.input.function;
        // Covering has used up the counts that it started with.
        let mut facts = Facts::default();
        facts.compute(&self.input);
        let insts = self.input.loops.order().iter().flat_map(|&block| function.insts(block));
        let live: Vec<_> = insts.filter(|&value| facts[value].is_live()).collect();
        let mut users = Table::<Value, SmallVec<[Value; 2]>>::default();
        users.reset(function.values.len(), SmallVec::new());
        for &user in &live {
            let edges = function.edges(function[user].block).iter().filter(|_| function[user].op.is_terminator());
            let passed = edges.flat_map(|edge| function.edge_args(edge));
            function.args(user).iter().chain(passed).for_each(|&arg| users[arg].push(user));
        }
        let inquiry = Inquiry { review: self, facts: &facts, users: &users, describe };
        let is_missed = |&root: &Value| self.owners[root].is_none_or(|at| !sought.includes(self.coverings[at].pattern));
        live.into_iter().filter(is_missed).filter_map(|root| inquiry.at(root, sought)).collect()
    }
}

struct Inquiry<'a> {
    review: &'a Review<'a>,
    facts: &'a Facts,
    users: &'a Table<Value, SmallVec<[Value; 2]>>,
    describe: &'a dyn Fn(Value) -> String,
}

impl Inquiry<'_> {
    fn at(&self, root: Value, sought: &Sought<'_>) -> Option<NearMiss> {
        let inst = &self.review.input.function[root];
        let patterns = sought.patterns.iter().filter(|entry| entry.0.op == inst.op);
        let walks = patterns.map(|&(_, pattern)| Walk::run(self, pattern, root));
        let mut best = walks.filter(Walk::is_near).min_by_key(Walk::distance)?;
        if best.reasons.is_empty() || best.is_allowed() && best.matches() {
            best.reasons.push(if best.matches() { self.rival(root, best.pattern) } else { best.last_resort() });
        }
        Some(NearMiss { origin: inst.origin, reasons: best.reasons })
    }

    /// Why a pattern that matches was passed over.
    fn rival(&self, root: Value, pattern: &Pattern) -> String {
        let Some(position) = self.review.owners[root] else { return "it matches, but no code was needed".to_owned() };
        let rival = &self.review.coverings[position];
        let name = &self.review.input.context.isa.rules[rival.rule()].name;
        let cost = |pattern: &Pattern| f64::from(pattern.cost) / 10.0;
        if rival.root != root {
            return format!("it matches, but `{name}` does this work as part of {}", self.phrase(rival.root));
        }
        let (own, other) = (cost(pattern), cost(rival.pattern));
        format!("it matches at a cost of {own}, but `{name}`, at {other}, gains as much or more for what it covers")
    }

    fn phrase(&self, value: Value) -> String {
        let function = self.review.input.function;
        match function.as_signed(value) {
            Some(number) => format!("the constant {number}"),
            None if function[value].block.is_none() => "a constant".to_owned(),
            None => (self.describe)(function[value].origin),
        }
    }
}

/// One pattern laid over the IR at one place.
#[derive(Clone)]
struct Walk<'a> {
    inquiry: &'a Inquiry<'a>,
    pattern: &'a Pattern,
    place: Value,
    /// The instructions that are the operation that the pattern has there.
    found: SmallVec<[Value; 8]>,
    /// How many of its operations and constants are not there.
    missing: usize,
    has_wrong_type: bool,
    variables: [Value; Pattern::MAX_VARIABLES],
    reasons: Vec<String>,
}

impl<'a> Walk<'a> {
    fn run(inquiry: &'a Inquiry<'a>, pattern: &'a Pattern, place: Value) -> Self {
        let (found, reasons, variables) = (SmallVec::new(), Vec::new(), [Value::NONE; Pattern::MAX_VARIABLES]);
        let mut walk = Self { inquiry, pattern, place, found, missing: 0, has_wrong_type: false, variables, reasons };
        walk.tree(0, place);
        let (function, mut roots) = (walk.function(), vec![place]);
        let mut node = tree_end(&pattern.nodes, 0);
        while node < pattern.nodes.len() {
            let earlier = std::iter::successors(function.prev(place), |&value| function.prev(value)).take(WINDOW);
            let candidates: Vec<_> = earlier.filter(|value| !roots.contains(value)).collect();
            match walk.closest(node, &candidates).filter(|(_, next)| next.missing == walk.missing) {
                Some((position, next)) => {
                    roots.push(candidates[position]);
                    walk = next;
                }
                None => walk.miss(1, format!("nothing in the {WINDOW} instructions before it is its other result")),
            }
            node = tree_end(&pattern.nodes, node);
        }
        walk.check_other_users(&roots);
        walk.reasons.extend(lacking_features(inquiry.review.input.context, pattern));
        walk
    }

    fn function(&self) -> &'a tenonc_ir::Function {
        self.inquiry.review.input.function
    }

    fn is_near(&self) -> bool {
        self.missing == 0 || self.missing == 1 && self.found.len() >= 2 && !self.has_wrong_type
    }

    fn distance(&self) -> (usize, bool, usize) {
        (self.missing, self.has_wrong_type, self.reasons.len())
    }

    fn is_allowed(&self) -> bool {
        self.pattern.features & !self.inquiry.review.input.context.coverage.features() == 0
    }

    fn matches(&self) -> bool {
        let (input, facts) = (&self.inquiry.review.input, self.inquiry.facts);
        let attempt = Attempt { input, facts, pattern: self.pattern, room: 0 };
        self.missing == 0 && !self.has_wrong_type && Matcher::new(self.place).run(&attempt, self.place, Fate::Dies)
    }

    fn last_resort(&self) -> String {
        let reason = match self.pattern {
            Pattern { guard, .. } if !guard.is_empty() => "its constants do not meet the rule's condition",
            Pattern { outcomes, .. } if outcomes.len() > 1 => "its results cannot all wait until the last is needed",
            _ => "it has the right operations, but not with these constants, lanes or symbols",
        };
        reason.to_owned()
    }

    fn object(&mut self, reason: String) {
        if !self.reasons.contains(&reason) {
            self.reasons.push(reason);
        }
    }

    fn object_to(&mut self, value: Value, predicate: &str) {
        self.object(format!("{} {predicate}", self.inquiry.phrase(value)));
    }

    fn miss(&mut self, count: usize, reason: String) {
        self.missing += count;
        self.object(reason);
    }

    /// Which of `candidates` is most like the tree at `node`, and the walk that has taken it.
    fn closest(&self, node: usize, candidates: &[Value]) -> Option<(usize, Self)> {
        let walks = candidates.iter().map(|&candidate| {
            let mut walk = self.clone();
            walk.tree(node, candidate);
            walk
        });
        walks.enumerate().min_by_key(|(_, walk)| walk.distance())
    }

    fn tree(&mut self, node: usize, value: Value) {
        let (function, inst) = (self.function(), &self.function()[value]);
        match self.pattern.nodes[node] {
            PatternNode::Op { op, ty, detail, arity, needs, .. } => {
                if !self.operation(node, value, op, ty, arity) {
                    return;
                }
                if self.inquiry.review.input.operation(value).detail != detail && inst.op == op {
                    self.missing += usize::from(!self.has_wrong_type);
                    self.object_to(value, &format!("is another kind of `{op}`"));
                }
                if !inst.flags.contains(needs) {
                    self.object_to(value, "must give a result for 0, which the instruction does not");
                }
            }
            PatternNode::Memory { op, ty, access, arity, .. } => {
                if !self.operation(node, value, op, ty, arity) {
                    return;
                }
                self.check_access(value, access);
            }
            PatternNode::Shuffle { ty, .. } => _ = self.operation(node, value, Op::Shuffle, ty, 2),
            PatternNode::Chain { op, ty, arity, negated, .. } => self.chain(node, value, op, ty, arity, negated),
            PatternNode::Logic { .. } if node > 0 || !self.matches() => {
                self.miss(1, format!("{} would have to be its bitwise function", self.inquiry.phrase(value)));
            }
            PatternNode::Register { variable, ty } | PatternNode::Address { variable, ty, .. } => {
                self.check_type(value, ty);
                let first = std::mem::replace(&mut self.variables[usize::from(variable)], value);
                if !first.is_none() && first != value {
                    let (first, second) = (self.inquiry.phrase(first), self.inquiry.phrase(value));
                    self.miss(1, format!("{first} and {second} would have to be the same value"));
                }
            }
            PatternNode::Immediate { ty, range, .. } => match uniform_bits(function, value) {
                Some(bits) if immediate(self.inquiry.review.input.context.isa, bits, ty, range).is_none() => {
                    self.object_to(value, &format!("is not {range}"))
                }
                Some(_) => {}
                None => self.object_to(value, "is not a constant"),
            },
            PatternNode::Constant { ty, bits } if uniform_bits(function, value) != Some(bits) => {
                let number = tenonc_ir::eval::signed(bits.into(), ty.element_bits());
                self.miss(1, format!("{} would have to be {number}", self.inquiry.phrase(value)));
            }
            PatternNode::Derived { .. } | PatternNode::AnyConstant { .. } | PatternNode::Symbol { .. }
                if !inst.block.is_none() =>
            {
                self.object_to(value, "is not a constant");
            }
            _ => {}
        }
    }

    /// Walks an operation and its arguments, and says whether `value` is that operation.
    fn operation(&mut self, node: usize, value: Value, op: Op, ty: Type, arity: u8) -> bool {
        let (function, inst) = (self.function(), &self.function()[value]);
        let is_same = is_op(inst, op) && inst.args.len == u32::from(arity);
        if is_same {
            self.enter(value, ty);
        } else if self.step_over_cast(node, value, op) {
            return false;
        } else {
            let is_alike = inst.op.is_pure() && op.is_pure() && inst.args.len == u32::from(arity) && arity > 0;
            self.miss_operation(value, op, if is_alike { 1 } else { self.operations_in(node) });
            if !is_alike {
                return false;
            }
        }
        let mut child = node + 1;
        for &arg in function.args(value) {
            self.tree(child, arg);
            child = tree_end(&self.pattern.nodes, child);
        }
        is_same
    }

    fn step_over_cast(&mut self, node: usize, value: Value, op: Op) -> bool {
        let function = self.function();
        let is_in_the_way = function[value].op.is_cast() && is_op(&function[function.arg(value, 0)], op);
        if is_in_the_way {
            let reason = format!("{} is a `{}` that it does not do", self.inquiry.phrase(value), function[value].op);
            self.miss(1, reason);
            self.tree(node, function.arg(value, 0));
        }
        is_in_the_way
    }

    fn miss_operation(&mut self, value: Value, op: Op, count: usize) {
        self.miss(count, format!("{} would have to be the result of `{op}`", self.inquiry.phrase(value)));
    }

    fn chain(&mut self, node: usize, value: Value, op: Op, ty: Type, arity: u8, negated: u16) {
        let function = self.function();
        let continues = |value: Value| is_op(&function[value], op) || negated != 0 && function[value].op == Op::Sub;
        if !continues(value) && self.step_over_cast(node, value, op) {
            return;
        }
        let mut terms = vec![value];
        while terms.len() < arity.into() {
            let Some(position) = terms.iter().position(|&term| continues(term)) else {
                return self.miss_operation(terms[0], op, self.operations_in(node).max(2));
            };
            let link = terms.remove(position);
            self.enter(link, ty);
            terms.extend(function.args(link));
        }
        // The choosiest trees go first.
        let children = std::iter::successors(Some(node + 1), |&child| {
            (child < self.pattern.nodes.len()).then(|| tree_end(&self.pattern.nodes, child))
        });
        let mut children: Vec<_> = children.take(arity.into()).collect();
        children.sort_by_key(|&child| {
            (!self.operations_in(child), matches!(self.pattern.nodes[child], PatternNode::Register { .. }))
        });
        for child in children {
            if let Some((position, next)) = self.closest(child, &terms) {
                terms.remove(position);
                *self = next;
            }
        }
    }

    fn operations_in(&self, node: usize) -> usize {
        use PatternNode::{Chain, Memory, Op, Shuffle};
        let tree = &self.pattern.nodes[node..tree_end(&self.pattern.nodes, node)];
        tree.iter().filter(|node| matches!(node, Op { .. } | Memory { .. } | Chain { .. } | Shuffle { .. })).count()
    }

    fn enter(&mut self, value: Value, ty: Type) {
        self.found.push(value);
        self.check_type(value, ty);
        if self.inquiry.review.input.enters_loop(value, self.place) {
            self.object_to(value, "would move into a loop");
        }
    }

    /// One wrong type brings others, so only the first is worth saying.
    fn check_type(&mut self, value: Value, wanted: Type) {
        let actual = self.function().ty(value);
        if actual != wanted && !std::mem::replace(&mut self.has_wrong_type, true) {
            self.object_to(value, &format!("has the type {actual}, not {wanted}"));
        }
    }

    fn check_access(&mut self, value: Value, offered: Access) {
        let asked = self.function()[value].access();
        let is_other = |node: &&PatternNode| matches!(node, PatternNode::Memory { .. });
        let has_several = self.pattern.nodes.iter().filter(is_other).count() > 1;
        if !is_within(asked.ordering(), offered.ordering()) {
            return self.object_to(value, &format!("is atomic ({})", asked.ordering().name()));
        }
        let stays_apart =
            asked.ordering() == tenonc_ir::Ordering::NotAtomic && super::matcher::keeps_accesses_apart(self.pattern);
        if has_several && !asked.is_plain() && !stays_apart {
            let kind = if asked.is_volatile() { "volatile" } else { "atomic" };
            return self.object_to(value, &format!("is {kind}, so it cannot share an instruction with other accesses"));
        }
        if asked.align() < offered.align() {
            self.object_to(value, &format!("is aligned to {}, not {}", asked.align(), offered.align()));
        }
        if asked.address_space() != offered.address_space() {
            self.object_to(value, &format!("is in address space {}", asked.address_space()));
        }
        if asked.rmw_op() != offered.rmw_op() {
            self.missing += 1;
            self.object_to(value, &format!("does `{}`, not `{}`", asked.rmw_op(), offered.rmw_op()));
        }
        if value != self.place && !memory::can_sink(&self.inquiry.review.input, self.inquiry.facts, value, self.place) {
            self.object(self.barrier(value));
        }
    }

    /// Why an access cannot move down to the place.
    fn barrier(&self, access: Value) -> String {
        let (function, moved) = (self.function(), self.inquiry.phrase(access));
        if function[access].block != function[self.place].block {
            return format!("{moved} is in another block");
        }
        let later = std::iter::successors(function.next(access), |&value| function.next(value));
        let mut between = later.take_while(|&other| other != self.place).take(MAX_DISTANCE);
        let input = &self.inquiry.review.input;
        let is_plain =
            |value: Value| matches!(function[value].op, Op::Load | Op::Store) && function[value].access().is_plain();
        match between.find(|&other| !function[other].op.is_pure() && memory::conflict(input, access, other)) {
            Some(other) if is_plain(other) => format!("{} may alias {moved}", self.inquiry.phrase(other)),
            Some(other) => format!("{moved} cannot move past {}", self.inquiry.phrase(other)),
            None => format!("{moved} is too many instructions away"),
        }
    }

    fn check_other_users(&mut self, roots: &[Value]) {
        for value in self.found.clone().into_iter().filter(|value| !roots.contains(value)) {
            let outsider = self.inquiry.users[value].iter().find(|user| !self.found.contains(user));
            if let Some(&user) = outsider.filter(|_| self.missing == 0) {
                let user = self.inquiry.phrase(user);
                self.object_to(value, &format!("is also needed by {user}, so it has to be computed anyway"));
            }
        }
    }
}

/// A reason for each feature that the pattern needs and the function lacks.
fn lacking_features<'a>(context: &Context<'a>, pattern: &Pattern) -> impl Iterator<Item = String> + use<'a> {
    let lacking = pattern.features & !context.coverage.features();
    let features = context.isa.features.iter().zip(0..).filter(move |(_, bit)| lacking >> bit & 1 != 0);
    features.map(|(feature, _)| format!("it needs the feature `{0}` (-mattr=+{0})", feature.name))
}

fn is_op(inst: &tenonc_ir::Inst, op: Op) -> bool {
    inst.op == op || op == Op::Add && inst.op == Op::Or && inst.flags.contains(Flags::DISJOINT)
}

//! Matches one pattern's trees against the IR, and weighs what they cover.

use smallvec::SmallVec;
use tenonc_ir::{Access, Flags, Function, Op, Ordering, Type, Value, eval};
use tenonc_isa::{Isa, Outcome, Pattern, PatternNode, Range, tree_end};

use super::cover::SIMPLE_COST;
use super::facts::Facts;
use super::memory;
use super::search::Choices;
use super::{Input, address, serves};
use crate::coverage::{guard_holds, is_unary, is_within, solve_lanes};

/// What becomes of a node if the pattern is chosen.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    /// Something else needs it, so the pattern computes it again.
    Survives,
    /// It has several uses, which the pattern covers.
    Shared,
    /// The pattern holds the only path to it.
    Dies,
}

/// What a variable has matched.
#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub value: Value,
    /// Its first node in the pattern.
    pub node: u16,
    /// That of the node above it.
    pub fate: Fate,
    /// It is the address of the constant `value`, in the pool.
    pub is_pooled: bool,
}

pub(super) struct Matcher {
    /// Where the pattern's steps will be emitted.
    pub place: Value,
    /// The variables that have a leaf, and those that have a number.
    pub has_leaf: u16,
    pub has_immediate: u16,
    pub has_access: u16,
    pub leaves: [Leaf; Pattern::MAX_VARIABLES],
    pub immediates: [i64; Pattern::MAX_VARIABLES],
    pub accesses: [Value; Pattern::MAX_ACCESSES],
    /// After the first.
    pub other_roots: SmallVec<[Value; 2]>,
    /// The other root, if it is needed before the place. The steps are then emitted there instead.
    pub host: Value,
    /// Addresses that must be so far from those of variables.
    pub neighbors: SmallVec<[(Value, u8, i64); 1]>,
    /// Of the operations that disappear, less the constants that must be put in registers.
    pub worth: i32,
    /// Interior nodes with several uses, once for each time that the pattern meets them, with their worth.
    pub shared: SmallVec<[(Value, u8); 4]>,
    pub node: usize,
    pub choices: Choices,
    /// Derived nodes, each with the constant that it must give, and how many values have been tried for them.
    pub equations: SmallVec<[(usize, u64); 2]>,
    pub guesses: u32,
}

/// What stays the same while one pattern is matched.
#[derive(Clone, Copy)]
pub(super) struct Attempt<'a> {
    pub input: &'a Input<'a>,
    pub facts: &'a Facts,
    pub pattern: &'a Pattern,
    pub room: i32,
}

impl Matcher {
    pub fn new(place: Value) -> Self {
        let leaf = Leaf { value: Value(0), node: 0, fate: Fate::Survives, is_pooled: false };
        Self {
            place,
            has_leaf: 0,
            has_immediate: 0,
            has_access: 0,
            leaves: [leaf; Pattern::MAX_VARIABLES],
            immediates: [0; Pattern::MAX_VARIABLES],
            accesses: [Value(0); Pattern::MAX_ACCESSES],
            other_roots: SmallVec::new(),
            host: Value::NONE,
            neighbors: SmallVec::new(),
            worth: 0,
            shared: SmallVec::new(),
            node: 0,
            choices: Choices::default(),
            equations: SmallVec::new(),
            guesses: 0,
        }
    }

    /// Matches the pattern at `root`, whose operation is the one that it is filed under. The trees of an intrinsic's
    /// pattern are those of its arguments.
    #[inline]
    pub fn run(&mut self, attempt: &Attempt, root: Value, fate: Fate) -> bool {
        loop {
            let matches = self.run_once(attempt, root, fate);
            if self.choices.is_empty() {
                return matches;
            }
            if matches {
                self.choices = Choices::default();
                return true;
            }
            if !self.choices.advance() {
                return false;
            }
        }
    }

    #[inline]
    fn run_once(&mut self, attempt: &Attempt, root: Value, fate: Fate) -> bool {
        let (function, pattern) = (attempt.input.function, attempt.pattern);
        (self.has_leaf, self.has_immediate, self.has_access, self.worth, self.node) = (0, 0, 0, 0, 0);
        self.host = Value::NONE;
        self.neighbors.clear();
        self.other_roots.clear();
        self.shared.clear();
        self.equations.clear();
        let matches = if function[root].op == Op::Intrinsic {
            function.args(root).len() == pattern.nodes.len() && self.args(attempt, root, fate)
        } else {
            keeps_result(attempt, root, &pattern.outcomes[0])
                && self.root(attempt, root, fate)
                && pattern.outcomes[1..].iter().all(|outcome| self.find_other_root(attempt, root, outcome))
        };
        matches
            && self.are_neighbors_in_place(function)
            && (self.equations.is_empty() || self.solve(attempt))
            && guard_holds(pattern, |variable| self.immediates[usize::from(variable)])
            && (self.shared.is_empty() || self.weigh_shared(attempt))
            && (self.has_access.count_ones() < 2 || self.are_accesses_separable(function, pattern))
    }

    /// The first root, whose operation need not be checked.
    #[inline]
    fn root(&mut self, attempt: &Attempt, root: Value, fate: Fate) -> bool {
        let PatternNode::Op { arity, worth, needs, .. } = attempt.pattern.nodes[0] else {
            return self.tree(attempt, root, fate, true);
        };
        let inst = &attempt.input.function[root];
        self.node = 1;
        self.worth += if fate == Fate::Survives { 0 } else { i32::from(worth) };
        inst.flags.contains(needs) && inst.args.len == u32::from(arity) && self.args(attempt, root, fate)
    }

    #[inline]
    fn args(&mut self, attempt: &Attempt, value: Value, fate: Fate) -> bool {
        attempt.input.function.args(value).iter().all(|&arg| self.tree(attempt, arg, fate, false))
    }

    pub(super) fn tree(&mut self, attempt: &Attempt, value: Value, above: Fate, is_root: bool) -> bool {
        let input = attempt.input;
        let (function, inst) = (input.function, &input.function[value]);
        let node = &attempt.pattern.nodes[self.node];
        self.node += 1;
        match *node {
            PatternNode::Register { variable, ty } => {
                self.worth -= register_cost(input, value, self.place);
                inst.ty == ty && self.bind(variable, value, above, false)
            }
            PatternNode::Address { variable, ty, .. } => inst.ty == ty && self.bind(variable, value, above, false),
            PatternNode::Condition { variable, .. } => inst.ty == Type::I1 && self.bind(variable, value, above, false),
            PatternNode::Immediate { variable, ty, range } => {
                let number =
                    uniform_bits(function, value).and_then(|bits| immediate(input.context.isa, bits, ty, range));
                inst.ty == ty && number.is_some_and(|number| self.bind_immediate(variable, number))
            }
            PatternNode::Derived { ty, .. } => {
                let bits = function.as_unsigned(value).filter(|_| inst.ty == ty);
                self.equations.extend(bits.map(|bits| (self.node - 1, bits)));
                bits.is_some()
            }
            PatternNode::Chain { .. } => self.chain(attempt, value, above, is_root).is_some(),
            PatternNode::Logic { .. } => self.logic(attempt, value, above, is_root).is_some(),
            PatternNode::Beside { variable, offset } => {
                self.neighbors.push((value, variable, offset));
                true
            }
            PatternNode::Constant { ty, bits } => inst.ty == ty && uniform_bits(function, value) == Some(bits),
            PatternNode::AnyConstant { variable, ty } => {
                inst.ty == ty && is_literal(function, value) && self.bind(variable, value, above, false)
            }
            PatternNode::Symbol { variable, ref reaches } => {
                input.reach(value).is_some_and(|reach| serves(reaches, reach))
                    && self.bind(variable, value, above, false)
            }
            PatternNode::Op { op, ty, detail, arity, worth, needs } => {
                let is_sum = op == Op::Add && inst.op == Op::Or && inst.flags.contains(Flags::DISJOINT);
                (inst.op == op || is_sum)
                    && inst.ty == ty
                    && inst.args.len == u32::from(arity)
                    && inst.flags.contains(needs)
                    && input.operation(value).detail == detail
                    && (op.is_pure() || is_root)
                    && self.enter(attempt, value, worth, above, is_root).is_some_and(|fate| {
                        // On its own, the operation too would need a register for a constant on its left.
                        if fate == Fate::Dies && arity == 2 && function[function.arg(value, 0)].op == Op::Const {
                            self.worth += register_cost(input, function.arg(value, 0), self.place);
                        }
                        self.args(attempt, value, fate)
                    })
            }
            PatternNode::Memory { op: Op::Load, ty, access, worth, index, .. } if inst.block.is_none() => {
                inst.ty == ty && self.pooled_load(attempt, value, access, worth, index)
            }
            PatternNode::Memory { op, ty, access, worth, index, .. } => {
                if inst.op != op || !permits(access, inst.access(), op) || inst.ty != ty {
                    return false;
                }
                if !self.bind_access(index, value)
                    || value != self.place && !memory::can_sink(input, attempt.facts, value, self.place)
                {
                    return false;
                }
                if !is_root && op != Op::Load && attempt.pattern.outcomes.len() > 1 {
                    // It is one of the other roots, as a compare-and-exchange is under its test for success.
                    return self.args(attempt, value, Fate::Survives);
                }
                // An access is never repeated.
                let fate = self.enter(attempt, value, worth, above, is_root);
                let least = if attempt.facts[value].has_effect { Fate::Dies } else { Fate::Shared };
                fate.is_some_and(|fate| fate >= least && self.args(attempt, value, fate))
            }
            PatternNode::Shuffle { ty, ref lanes, worth } => {
                if inst.op != Op::Shuffle || inst.ty != ty {
                    return false;
                }
                let (mask, nodes) = (function.shuffle_mask(value), &attempt.pattern.nodes);
                let from = function.ty(function.arg(value, 0));
                let is_twin =
                    is_unary(mask, from) && !matches!(nodes[tree_end(nodes, self.node)], PatternNode::Constant { .. });
                let Some(variables) = solve_lanes(lanes, mask, is_twin.then_some(from), &mut self.immediates) else {
                    return false;
                };
                self.has_immediate |= variables;
                let Some(fate) = self.enter(attempt, value, worth, above, is_root) else { return false };
                let (first, second) = (function.arg(value, 0), function.arg(value, usize::from(!is_twin)));
                let fate = if is_twin && first != function.arg(value, 1) { Fate::Survives } else { fate };
                self.tree(attempt, first, fate, false) && self.tree(attempt, second, fate, false)
            }
        }
    }

    /// Covers an instruction, unless it is better left where it is.
    #[inline]
    pub(super) fn enter(
        &mut self,
        attempt: &Attempt,
        value: Value,
        worth: u8,
        above: Fate,
        is_root: bool,
    ) -> Option<Fate> {
        if !is_root && attempt.input.enters_loop(value, self.place) {
            return None;
        }
        let is_sole = is_root || attempt.facts[value].uses == 1;
        match above {
            Fate::Survives => self.worth -= 1,
            Fate::Dies if is_sole => self.worth += i32::from(worth),
            _ => self.shared.push((value, worth)),
        }
        Some(if is_sole { above } else { above.min(Fate::Shared) })
    }

    /// Credits the nodes whose several uses are all in the pattern, and rejects it if it would repeat a load.
    fn weigh_shared(&mut self, attempt: &Attempt) -> bool {
        self.shared.retain(|entry| !self.other_roots.contains(&entry.0));
        let meetings = |value: Value| self.shared.iter().filter(|other| other.0 == value).count() as u32;
        let all_die = self.shared.iter().all(|&(value, _)| meetings(value) >= attempt.facts[value].uses);
        for (index, &(value, worth)) in self.shared.iter().enumerate() {
            if !all_die {
                if attempt.input.function[value].op == Op::Load {
                    return false;
                }
                self.worth -= 1;
            } else if self.shared[..index].iter().all(|other| other.0 != value) {
                self.worth += i32::from(worth);
            }
        }
        true
    }

    /// As far as their variables are bound yet.
    #[inline]
    pub(super) fn are_neighbors_in_place(&self, function: &Function) -> bool {
        self.neighbors.iter().all(|&(address, variable, offset)| {
            let from = self.leaves[usize::from(variable)].value;
            self.has_leaf & 1 << variable == 0 || memory::distance(function, from, address) == Some(offset)
        })
    }

    /// Whether one pattern may do all of these accesses: none is atomic, and a volatile one stays as it is.
    fn are_accesses_separable(&self, function: &Function, pattern: &Pattern) -> bool {
        let accesses = (0..Pattern::MAX_ACCESSES).filter(|index| self.has_access & 1 << index != 0);
        let insts = accesses.map(|index| &function[self.accesses[index]]);
        let mut watched = insts.filter(|inst| !inst.block.is_none() && !inst.access().is_plain());
        watched.next().is_none_or(|only| {
            only.access().ordering() == Ordering::NotAtomic && watched.next().is_none() && keeps_accesses_apart(pattern)
        })
    }

    fn pooled_load(&mut self, attempt: &Attempt, value: Value, access: Access, worth: u8, index: u8) -> bool {
        let (input, ty) = (attempt.input, attempt.input.function.ty(value));
        let PatternNode::Address { variable, kind, .. } = attempt.pattern.nodes[self.node] else { return false };
        self.node += 1;
        // A register that is loaded before the loop, or zeroed, is better still.
        let is_avoidable = hoists_constants(input, self.place) || uniform_bits(input.function, value) == Some(0);
        self.worth += if is_avoidable { -SIMPLE_COST - 1 } else { i32::from(worth) - SIMPLE_COST };
        (ty.is_float() || ty.is_vector())
            && is_literal(input.function, value)
            && access.align() <= u64::from(ty.bytes().next_power_of_two())
            && address::pooled(input, value, kind, attempt.room).is_some()
            && self.bind_access(index, value)
            && self.bind(variable, value, Fate::Dies, true)
    }

    #[inline]
    fn bind(&mut self, variable: u8, value: Value, fate: Fate, is_pooled: bool) -> bool {
        let leaf = &mut self.leaves[usize::from(variable)];
        if self.has_leaf & 1 << variable != 0 {
            return leaf.value == value && leaf.is_pooled == is_pooled;
        }
        self.has_leaf |= 1 << variable;
        *leaf = Leaf { value, node: self.node as u16 - 1, fate, is_pooled };
        true
    }

    #[inline]
    fn bind_immediate(&mut self, variable: u8, number: i64) -> bool {
        let is_new = self.has_immediate & 1 << variable == 0;
        self.has_immediate |= 1 << variable;
        if is_new {
            self.immediates[usize::from(variable)] = number;
        }
        self.immediates[usize::from(variable)] == number
    }

    #[inline]
    fn bind_access(&mut self, index: u8, value: Value) -> bool {
        let is_new = self.has_access & 1 << index == 0;
        self.has_access |= 1 << index;
        if is_new {
            self.accesses[usize::from(index)] = value;
        }
        self.accesses[usize::from(index)] == value
    }
}

/// What it costs to have `value` in a register at `place`.
#[inline]
pub(super) fn register_cost(input: &Input, value: Value, place: Value) -> i32 {
    let inst = &input.function[value];
    // Even outside its loop, a number that could have been an immediate costs a register.
    let is_number = inst.ty.is_int();
    // With lanes, a constant can take the place of nearly any register.
    if !inst.block.is_none()
        || inst.op == Op::Undef
        || input.context.uniformity.is_some()
        || !is_number && hoists_constants(input, place)
    {
        return 0;
    }
    if super::constants::zero_register(input, value).is_some() { 1 } else { SIMPLE_COST + i32::from(is_number) }
}

#[inline]
fn hoists_constants(input: &Input, place: Value) -> bool {
    input.context.optimize && input.loops.innermost(input.function[place].block).is_some()
}

/// A pattern that gives no value will do only for an instruction whose value is unused.
#[inline]
pub(super) fn keeps_result(attempt: &Attempt, root: Value, outcome: &Outcome) -> bool {
    !matches!(outcome, Outcome::Effect) || attempt.facts[root].uses == 0
}

/// Whether an instruction whose access is `offered` can do the one that is `asked`.
#[inline]
pub(super) fn permits(offered: Access, asked: Access, op: Op) -> bool {
    (op == Op::Fence || asked.align_log2() >= offered.align_log2())
        && is_within(asked.ordering(), offered.ordering())
        && asked.address_space() == offered.address_space()
        && (op != Op::AtomicRmw || asked.rmw_op() == offered.rmw_op())
}

/// Whether it is a constant whose bytes are known.
pub(super) fn is_literal(function: &Function, value: Value) -> bool {
    match function[value].op {
        Op::Vector => function.args(value).iter().all(|&lane| function[lane].op <= Op::Undef),
        op => op <= Op::WideConst,
    }
}

/// The bits of a scalar constant, or of every defined lane of a vector.
#[inline]
pub(super) fn uniform_bits(function: &Function, value: Value) -> Option<u64> {
    if function[value].op != Op::Vector {
        return function.as_unsigned(value);
    }
    let mut lanes = function.args(value).iter().filter(|&&lane| function[lane].op != Op::Undef);
    let bits = lanes.next().map_or(Some(0), |&lane| function.as_unsigned(lane))?;
    lanes.all(|&lane| function.as_unsigned(lane) == Some(bits)).then_some(bits)
}

/// A constant as an immediate, if it is in range.
#[inline]
pub(super) fn immediate(isa: &Isa, bits: u64, ty: Type, range: Range) -> Option<i64> {
    let width = ty.element_bits();
    let number = if range.is_signed() && width < 64 { eval::signed(bits.into(), width) as i64 } else { bits as i64 };
    (isa.admits(range, number) && (width <= 64 || number >= 0)).then_some(number)
}

/// Whether each of the pattern's accesses is the whole of the only one of some instruction.
pub(super) fn keeps_accesses_apart(pattern: &Pattern) -> bool {
    let matched = pattern.nodes.iter().filter(|node| matches!(node, PatternNode::Memory { .. })).count();
    pattern.steps.iter().all(|step| step.accesses.len() <= 1)
        && pattern.steps.iter().flat_map(|step| step.accesses.iter().flatten()).count() == matched
}

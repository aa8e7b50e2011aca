//! The claim that a pattern's steps do what the IR that it matches does, wherever the IR is defined.
//!
//! It is made of the patterns that selection uses, so it covers a rule as written and all that is derived from it.

use tenonc_ir::IntPredicate::{Eq, Ne};
use tenonc_ir::{DataLayout, Flags, Op, Result, Type};
use tenonc_isa::{Argument, Isa, Node, NodeKind, Outcome, Pattern, PatternNode, Range};

use crate::claim::{Claim, Prover, Verdict};
use crate::machine::Machine;
use crate::memory::{Memory, Store};
use crate::operation::{Partial, typed};
use crate::term::{Domain, Term};

/// Whether it matches nothing but scalar integers.
pub fn is_on_integers(pattern: &Pattern) -> bool {
    pattern.nodes.iter().all(|node| match *node {
        PatternNode::Op { ty, .. }
        | PatternNode::Memory { ty, .. }
        | PatternNode::Register { ty, .. }
        | PatternNode::Shuffle { ty, .. }
        | PatternNode::Immediate { ty, .. }
        | PatternNode::Constant { ty, .. }
        | PatternNode::AnyConstant { ty, .. } => ty.is_int() || ty == Type::VOID,
        _ => true,
    })
}

impl Prover<'_> {
    /// Whether the instructions of a pattern do what it matches.
    pub fn pattern(&mut self, pattern: &Pattern) -> Result<Verdict> {
        let mut arguments = pattern.steps.iter().flat_map(|step| &step.arguments);
        if arguments.any(|argument| matches!(argument, Argument::Relocated { .. })) {
            return Ok(Verdict::Unchecked("it depends on what the linker does".to_owned()));
        }
        let mut memory = Memory::default();
        memory.is_big_endian = DataLayout::parse(&self.isa.data_layout)?.big_endian;
        let machine = Machine::new(self.isa, memory);
        let (variables, stores, jump) = ([None; Pattern::MAX_VARIABLES], Vec::new(), None);
        let claim = Match { isa: self.isa, pattern, position: 0, machine, variables, stores, jump }.claim();
        self.decide(claim)
    }
}

/// One walk over a pattern's nodes, and then its steps.
pub struct Match<'a> {
    pub isa: &'a Isa,
    pub pattern: &'a Pattern,
    position: usize,
    pub machine: Machine<'a>,
    /// An immediate has 64 bits.
    pub variables: [Option<Partial>; Pattern::MAX_VARIABLES],
    /// What the IR does.
    stores: Vec<Store>,
    jump: Option<(Op, Term)>,
}

impl Match<'_> {
    fn claim(mut self) -> Claim {
        let pattern = self.pattern;
        let roots: Vec<Partial> = pattern.outcomes.iter().map(|_| self.tree()).collect();
        roots.iter().for_each(|root| self.machine.claim.assume_not(root.is_missing));
        if !pattern.guard.is_empty() {
            let guard = self.over_immediates(&pattern.guard);
            self.machine.claim.assume(guard.bits);
            self.machine.claim.assume_not(guard.is_missing);
        }
        let results = self.run_steps();
        for (root, outcome) in roots.iter().zip(&pattern.outcomes) {
            let got = match outcome {
                Outcome::Effect => continue,
                Outcome::Value(argument) => self.register(argument, root.ty, &results),
                Outcome::Condition(condition) => self.machine.condition(*condition),
            };
            self.machine.claim.expect("the result", (root.ty, root.bits), got);
        }

        let Machine { mut claim, mut memory, stores, is_taken, target, .. } = self.machine;
        for &Store { address, value: (ty, _) } in self.stores.iter().chain(&stores) {
            if !memory.is_private(&claim.terms, address) {
                let [wanted, got] =
                    [&self.stores, &stores].map(|side| memory.load(&mut claim.terms, side, address, ty));
                claim.expect("what is stored", (ty, wanted), got);
            }
        }
        match (self.jump, target) {
            (Some((Op::IndirectBranch, wanted)), Some(got)) => {
                claim.expect("the target", (self.isa.pointer, wanted), got)
            }
            (Some((_, holds)), _) => {
                let wanted = if pattern.swaps_edges { claim.terms.not(holds) } else { holds };
                claim.expect("whether it branches", (Type::I1, wanted), is_taken);
            }
            (None, _) => claim.forbid("it branches", is_taken),
        }
        claim
    }

    pub fn name(&self, variable: u8) -> String {
        let name = match &self.isa.rules[self.pattern.rule].variables {
            Some(names) => names.get(usize::from(variable)),
            None => self.isa[self.pattern.steps[0].opcode].operands.get(usize::from(variable)).map(|it| &it.name),
        };
        name.map_or_else(|| "the condition".to_owned(), String::clone)
    }

    fn variable(&mut self, variable: u8, ty: Type) -> Term {
        let (name, terms) = (self.name(variable), &mut self.machine.claim.terms);
        let bound = self.variables[usize::from(variable)].get_or_insert_with(|| {
            let bits = terms.any(name, ty);
            terms.certain(ty, bits)
        });
        bound.bits
    }

    fn immediate(&mut self, variable: u8, range: Range) -> Term {
        let (name, terms) = (self.name(variable), &mut self.machine.claim.terms);
        let bound = self.variables[usize::from(variable)].get_or_insert_with(|| {
            let bits = terms.unknown(name, 64, Domain::Immediate(range));
            terms.certain(Type::I64, bits)
        });
        let number = bound.bits;
        let is_admitted = self.machine.admits(range, number);
        self.machine.claim.assume(is_admitted);
        number
    }

    /// The last node of a guard or the like.
    pub fn over_immediates(&mut self, nodes: &[Node]) -> Partial {
        let mut values: Vec<Partial> = Vec::new();
        for node in nodes {
            let args: Vec<Partial> = node.args.iter().map(|arg| values[arg.index()]).collect();
            let number = if let NodeKind::Operand(variable) = node.kind {
                Some(self.variable(variable, Type::I64))
            } else {
                None
            };
            let terms = &mut self.machine.claim.terms;
            let bits = match (&node.kind, number) {
                (&NodeKind::Op(op, imm), _) => {
                    // Selection computes both sides of a choice.
                    let value = terms.partial(op, imm, Flags::empty(), node.ty, &args);
                    values.push(terms.made_of(Op::Freeze, (node.ty, value.bits), &args, value.is_missing));
                    continue;
                }
                (_, Some(number)) => terms.resize(number, node.ty.bits(), true),
                (&NodeKind::Constant(bits), _) => terms.constant(node.ty.bits(), bits),
                _ => terms.any("undefined", node.ty),
            };
            values.push(terms.certain(node.ty, bits));
        }
        values[values.len() - 1]
    }

    fn trees(&mut self, count: u8) -> Vec<Partial> {
        (0..count).map(|_| self.tree()).collect()
    }

    fn tree(&mut self) -> Partial {
        let (pattern, pointer) = (self.pattern, self.isa.pointer);
        self.position += 1;
        let (ty, bits) = match pattern.nodes[self.position - 1] {
            PatternNode::Op { op, ty, detail, arity, needs, .. } => {
                let args = self.trees(arity);
                let terms = &mut self.machine.claim.terms;
                if op.is_pure() {
                    return terms.partial(op, detail.into(), needs, ty, &args);
                }
                self.jump = self.jump.or(args.first().filter(|_| op.is_terminator()).map(|arg| (op, arg.bits)));
                let nothing = terms.truth(false);
                return terms.made_of(op, (ty, nothing), &args, nothing);
            }
            PatternNode::Memory { op, ty, access, arity, .. } => {
                let args = self.trees(arity);
                let (terms, memory) = (&mut self.machine.claim.terms, &mut self.machine.memory);
                let (bits, store) = memory.access(terms, &[], (op, access), ty, &typed(&args));
                self.stores.extend(store);
                let never = terms.truth(false);
                return terms.made_of(op, (ty, bits), &args, never);
            }
            PatternNode::Chain { op, ty, arity, negated, .. } => return self.chain(op, ty, arity, negated),
            PatternNode::Logic { ty, arity, table, .. } => return self.logic(ty, arity, table),
            PatternNode::Shuffle { ty, ref lanes, .. } => {
                let args = self.trees(2);
                let immediate =
                    |lane: &tenonc_isa::Lane| (lane.width > 0).then(|| self.shuffle_immediate(lane.variable));
                let immediates: Vec<_> = lanes.iter().map(immediate).collect();
                let terms = &mut self.machine.claim.terms;
                let (bits, never) = (terms.shuffle(lanes, &immediates, &typed(&args)), terms.truth(false));
                return terms.made_of(Op::Shuffle, (ty, bits), &args, never);
            }
            PatternNode::Derived { ref variables, ref expression, .. } => {
                for &(variable, range) in variables {
                    self.immediate(variable, range);
                }
                let value = self.over_immediates(expression);
                self.machine.claim.assume_not(value.is_missing);
                return value;
            }
            PatternNode::Immediate { variable, ty, range } => {
                let (number, claim) = (self.immediate(variable, range), &mut self.machine.claim);
                let lane = claim.terms.resize(number, ty.element_bits(), range.is_signed());
                let read_back = claim.terms.resize(lane, 64, range.is_signed());
                let is_cut_short = claim.terms.compare(Ne, number, read_back);
                claim.assume_not(is_cut_short);
                (ty, claim.terms.splat(ty, lane))
            }
            PatternNode::Constant { ty, bits } => (ty, self.machine.claim.terms.splat_number(ty, bits.into())),
            PatternNode::Register { variable, ty } | PatternNode::AnyConstant { variable, ty } => {
                (ty, self.variable(variable, ty))
            }
            PatternNode::Symbol { variable, .. } => (pointer, self.variable(variable, pointer)),
            PatternNode::Address { variable, ty, .. } => {
                let address = self.variable(variable, pointer);
                (ty, self.machine.claim.terms.resize(address, ty.bits(), false))
            }
            PatternNode::Beside { variable, offset } => {
                let address = self.variable(variable, pointer);
                (pointer, self.machine.claim.terms.with_number(Op::Add, address, offset as u128))
            }
            PatternNode::Condition { required: Some(condition), .. } => (Type::I1, self.machine.condition(condition)),
            PatternNode::Condition { variable, .. } => (Type::I1, self.variable(variable, Type::I1)),
        };
        self.machine.claim.terms.certain(ty, bits)
    }

    /// The matcher leaves the bits that no lane names 0.
    fn shuffle_immediate(&mut self, variable: u8) -> Term {
        let lanes = self.pattern.nodes.iter().flat_map(|node| match node {
            PatternNode::Shuffle { lanes, .. } => &lanes[..],
            _ => &[],
        });
        let named = lanes
            .filter(|lane| lane.variable == variable)
            .fold(0, |all, lane| all | ((1 << lane.width) - 1) << lane.from);
        let (number, claim) = (self.immediate(variable, Range::new(0, named, 0)), &mut self.machine.claim);
        let others = claim.terms.with_number(Op::And, number, !named as u128);
        let are_clear = claim.terms.compare_with(Eq, others, 0);
        claim.assume(are_clear);
        number
    }

    fn chain(&mut self, op: Op, ty: Type, arity: u8, negated: u16) -> Partial {
        let mut parts: Vec<_> =
            self.trees(arity).into_iter().zip(0..).map(|(part, n)| (part, negated >> n & 1 != 0)).collect();
        let terms = &mut self.machine.claim.terms;
        parts.sort_by_key(|part| part.1);
        if parts[0].1 {
            let zero = terms.splat_number(ty, 0);
            parts.insert(0, (terms.certain(ty, zero), false));
        }
        parts[1..].iter().fold(parts[0].0, |all, &(part, is_subtracted)| {
            terms.partial(if is_subtracted { Op::Sub } else { op }, 0, Flags::empty(), ty, &[all, part])
        })
    }

    fn logic(&mut self, ty: Type, arity: u8, table: u16) -> Partial {
        let (args, terms) = (self.trees(arity), &mut self.machine.claim.terms);
        let mut bits = terms.constant(ty.bits(), 0);
        for row in (0..1 << arity).filter(|row| table >> row & 1 != 0) {
            let mut all = terms.constant(ty.bits(), u128::MAX);
            for (position, arg) in args.iter().enumerate() {
                let side = if row >> position & 1 != 0 { arg.bits } else { terms.not(arg.bits) };
                all = terms.binary(Op::And, all, side);
            }
            bits = terms.binary(Op::Or, bits, all);
        }
        let never = terms.truth(false);
        terms.made_of(Op::Or, (ty, bits), &args, never)
    }
}

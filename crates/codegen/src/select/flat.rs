//! Matches the patterns that are one operation over leaves, or one address, as most chosen ones are. They need none of the
//! [`super::matcher`]'s state: nothing is searched, shared or moved. All that it takes to match one, and usually to
//! emit it, is copied into a few cache lines.

use smallvec::SmallVec;
use tenonc_ir::{Access, Flags, Op, Type, Value};
use tenonc_isa::{
    AddressKindId, Argument, Condition, Isa, Opcode, OperandInfo, OperandKind, Outcome, Pattern, PatternNode, Range,
    RuleId,
};

use super::Input;
use super::address::Folder;
use super::cover::{Binding, Cover};
use super::matcher::{Fate, immediate, permits, register_cost};

pub(super) const MAX_LEAVES: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Root {
    Op {
        needs: Flags,
    },
    Access {
        ty: Type,
        access: Access,
    },
    /// The whole value is an address, which is the one leaf.
    Address {
        kind: AddressKindId,
        has_index: bool,
    },
}

#[derive(Clone, Copy, Debug)]
#[repr(u8)]
enum Kind {
    Register,
    Immediate(Range),
    Address(AddressKindId),
    Constant(u64),
}

#[derive(Clone, Copy, Debug)]
struct Leaf {
    kind: Kind,
    ty: Type,
    variable: u8,
}

#[derive(Debug)]
pub(crate) struct Flat {
    root: Root,
    worth: u8,
    cost: u16,
    gives_nothing: bool,
    /// It is a branch on any condition, which the cover must choose a pattern for.
    pub(super) is_branch: bool,
    /// How many variables it has.
    pub(super) count: u8,
    pub(super) direct: Option<Direct>,
    leaves: SmallVec<[Leaf; MAX_LEAVES]>,
}

/// The one instruction of a flat pattern, whose inputs are the leaves as they are.
#[derive(Clone, Copy, Debug)]
pub(super) struct Direct {
    pub opcode: Opcode,
    pub rule: RuleId,
    /// For each input. A label has none.
    pub variables: [u8; MAX_LEAVES],
    pub input_count: u8,
    /// The position among its results of the root's value.
    pub result: Option<u8>,
    pub condition: Condition,
}

impl Direct {
    fn of(isa: &Isa, pattern: &Pattern) -> Option<Self> {
        let [step] = &pattern.steps[..] else { return None };
        let variable_of = |(argument, info): (&Argument, &OperandInfo)| {
            pattern.nodes.iter().find_map(|node| match (node, info.kind) {
                _ if *argument == Argument::Label => Some(u8::MAX),
                (&PatternNode::Register { variable, .. }, OperandKind::Register { .. })
                | (&PatternNode::Condition { variable, .. }, _)
                | (&PatternNode::Immediate { variable, .. }, OperandKind::Immediate(_))
                | (&PatternNode::Address { variable, .. }, OperandKind::Address(_)) => {
                    (*argument == Argument::Variable(variable)).then_some(variable)
                }
                _ => None,
            })
        };
        let (mut variables, inputs) = ([0; MAX_LEAVES], isa[step.opcode].operands.iter().filter(|info| info.is_read));
        for (index, input) in step.arguments.iter().zip(inputs).enumerate() {
            *variables.get_mut(index)? = variable_of(input)?;
        }
        let (result, condition) = match pattern.outcomes[0] {
            Outcome::Effect => (None, Condition::NONE),
            Outcome::Condition(condition) => (None, condition),
            Outcome::Value(Argument::Result { result, .. }) => (Some(result), Condition::NONE),
            Outcome::Value(_) => return None,
        };
        let (opcode, rule, input_count) = (step.opcode, pattern.rule, step.arguments.len() as u8);
        let is_root = |access: &Option<u8>| *access == Some(0);
        (step.accesses.len() == isa[opcode].accesses.len()
            && step.accesses.len() <= 1
            && step.accesses.iter().all(is_root))
        .then_some(Self { opcode, rule, variables, input_count, result, condition })
    }
}

impl Flat {
    pub fn of(isa: &Isa, pattern: &Pattern) -> Option<Self> {
        let (top, nodes) = pattern.nodes.split_first()?;
        let nodes = if nodes.is_empty() && matches!(top, PatternNode::Address { .. }) { &pattern.nodes } else { nodes };
        let is_branch = matches!(
            pattern.nodes[..],
            [PatternNode::Op { op: Op::Branch, .. }, PatternNode::Condition { variable: 0, required: None }]
        );
        let (root, arity, worth) = match *top {
            PatternNode::Address { kind, .. } if nodes.len() == 1 => {
                let has_index = isa.address_kinds[kind].shapes.iter().any(|shape| shape.scales != 0);
                (Root::Address { kind, has_index }, 1, 0)
            }
            PatternNode::Op { needs, arity, worth, .. } => (Root::Op { needs }, arity, worth),
            PatternNode::Memory { op: Op::Load | Op::Store, ty, access, arity, worth, index: 0 } => {
                (Root::Access { ty, access }, arity, worth)
            }
            _ => return None,
        };
        // Only the general matcher asks which values differ from lane to lane.
        let is_simple = isa.lanes == 0 && pattern.guard.is_empty() && pattern.outcomes.len() == 1;
        (is_simple && usize::from(arity) == nodes.len()).then_some(())?;
        let (mut is_bound, mut count, mut leaves) = ([false; MAX_LEAVES], u8::from(is_branch), SmallVec::new());
        for node in nodes.iter().filter(|_| !is_branch) {
            let (kind, ty, variable) = match *node {
                PatternNode::Register { variable, ty } => (Kind::Register, ty, Some(variable)),
                PatternNode::Address { variable, ty, kind } => (Kind::Address(kind), ty, Some(variable)),
                PatternNode::Immediate { variable, ty, range } if !ty.is_vector() => {
                    (Kind::Immediate(range), ty, Some(variable))
                }
                PatternNode::Constant { ty, bits } if !ty.is_vector() => (Kind::Constant(bits), ty, None),
                _ => return None,
            };
            if let Some(variable) = variable {
                (!std::mem::replace(is_bound.get_mut(usize::from(variable))?, true)).then_some(())?;
                count = count.max(variable + 1);
            }
            leaves.push(Leaf { kind, ty, variable: variable.unwrap_or(0) });
        }
        let (cost, gives_nothing) = (pattern.cost, pattern.outcomes[0] == Outcome::Effect);
        Some(Self { root, worth, cost, gives_nothing, is_branch, count, direct: Direct::of(isa, pattern), leaves })
    }

    /// The gain of a branch, before that of its condition.
    pub(super) fn own_gain(&self) -> i32 {
        i32::from(self.worth) - i32::from(self.cost)
    }

    pub(super) fn is_access(&self) -> bool {
        matches!(self.root, Root::Access { .. })
    }

    /// Matches at `root` for a pattern that is emitted at `place`, and gives its gain if that is more than `rival`.
    #[inline]
    pub(super) fn try_at(
        &self,
        input: &Input,
        cover: &Cover,
        room: i32,
        (root, place, fate): (Value, Value, Fate),
        rival: i32,
        bindings: &mut [Binding; MAX_LEAVES],
    ) -> Option<i32> {
        let (function, inst, args) = (input.function, &input.function[root], input.function.args(root));
        let fits = match self.root {
            Root::Op { needs } => inst.flags.contains(needs),
            Root::Access { ty, access } => root == place && inst.ty == ty && permits(access, inst.access(), inst.op),
            Root::Address { kind, has_index } => {
                (inst.ty == self.leaves[0].ty && root == place && (has_index || inst.op != Op::Shl)).then_some(())?;
                let (sum, worth) = Folder::new(input, cover, place, kind, room).fold(root)?;
                bindings[usize::from(self.leaves[0].variable)] = Binding::Address(sum);
                // In a tie, plain arithmetic is shorter, and its flags may be of use.
                return Some(self.own_gain() + worth - 1).filter(|&gain| gain > rival);
            }
        };
        let keeps_result = !self.gives_nothing | (cover.facts[root].uses == 0);
        (fits && keeps_result && args.len() == self.leaves.len()).then_some(())?;
        let mut gain = if fate == Fate::Survives { 0 } else { i32::from(self.worth) } - i32::from(self.cost);
        // Addresses come first, and folding them is the dearest part.
        for (leaf, &arg) in self.leaves.iter().zip(args).rev() {
            (function.ty(arg) == leaf.ty).then_some(())?;
            bindings[usize::from(leaf.variable)] = match leaf.kind {
                Kind::Register => {
                    gain -= register_cost(input, arg, place);
                    Binding::Register(arg)
                }
                Kind::Immediate(range) => {
                    Binding::Immediate(immediate(input.context.isa, function.as_unsigned(arg)?, leaf.ty, range)?)
                }
                Kind::Address(kind) if gain > rival => {
                    Binding::Address(Folder::new(input, cover, place, kind, room).fold(arg)?.0)
                }
                Kind::Constant(bits) if function.as_unsigned(arg) == Some(bits) => continue,
                _ => return None,
            };
        }
        (gain > rival).then_some(gain)
    }
}

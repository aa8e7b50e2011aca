//! Matches the patterns that are one operation over leaves, as most chosen ones are. They need none of the
//! [`super::matcher`]'s state: nothing is searched, shared or moved.

use tenonc_ir::{Op, Value};
use tenonc_isa::{Argument, Isa, OperandInfo, OperandKind, Outcome, Pattern, PatternNode};

use super::Input;
use super::address::Folder;
use super::cover::{Binding, Cover};
use super::matcher::{Fate, immediate, permits, register_cost};

pub(super) const MAX_LEAVES: usize = 3;

/// How little it takes to match and to emit a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Simplicity {
    General,
    Flat,
    /// Flat, and one instruction whose inputs are the leaves as they are.
    Direct,
}

impl Simplicity {
    pub fn of(isa: &Isa, pattern: &Pattern) -> Self {
        // Only the general matcher asks which values differ from lane to lane.
        match isa.lanes == 0 && is_flat(pattern) {
            true if is_direct(isa, pattern) => Self::Direct,
            true => Self::Flat,
            false => Self::General,
        }
    }
}

fn is_direct(isa: &Isa, pattern: &Pattern) -> bool {
    let [step] = &pattern.steps[..] else { return false };
    let is_leaf = |(argument, info): (&Argument, &OperandInfo)| {
        pattern.nodes.iter().any(|node| match (node, info.kind) {
            (&PatternNode::Register { variable, .. }, OperandKind::Register { .. })
            | (&PatternNode::Immediate { variable, .. }, OperandKind::Immediate(_))
            | (&PatternNode::Address { variable, .. }, OperandKind::Address(_)) => {
                *argument == Argument::Variable(variable)
            }
            _ => false,
        })
    };
    step.arguments.len() <= MAX_LEAVES
        && step.arguments.iter().zip(isa[step.opcode].operands.iter().filter(|info| info.is_read)).all(is_leaf)
        && matches!(
            pattern.outcomes[0],
            Outcome::Effect | Outcome::Condition(_) | Outcome::Value(Argument::Result { .. })
        )
}

fn is_flat(pattern: &Pattern) -> bool {
    let (arity, leaves) = match &pattern.nodes[..] {
        [PatternNode::Op { arity, .. }, leaves @ ..] => (*arity, leaves),
        [PatternNode::Memory { op: Op::Load | Op::Store, arity, index: 0, .. }, leaves @ ..] => (*arity, leaves),
        _ => return false,
    };
    let mut is_bound = [false; MAX_LEAVES];
    let is_plain = |leaf: &PatternNode| match *leaf {
        PatternNode::Register { variable, .. }
        | PatternNode::Address { variable, .. }
        | PatternNode::Immediate { variable, .. } => {
            let is_scalar = !matches!(leaf, PatternNode::Immediate { ty, .. } if ty.is_vector());
            is_scalar && is_bound.get_mut(usize::from(variable)).is_some_and(|bound| !std::mem::replace(bound, true))
        }
        PatternNode::Constant { ty, .. } => !ty.is_vector(),
        _ => false,
    };
    usize::from(arity) == leaves.len()
        && leaves.iter().all(is_plain)
        && pattern.guard.is_empty()
        && pattern.outcomes.len() == 1
}

/// What a flat pattern has matched.
pub(super) struct Flat {
    /// How many variables it has.
    pub count: usize,
    pub gain: i32,
}

/// Matches at `root` for a pattern that is emitted at `place`, if that gains more than `rival`.
#[inline]
pub(super) fn try_flat(
    input: &Input,
    cover: &Cover,
    (pattern, room): (&Pattern, i32),
    (root, place, fate): (Value, Value, Fate),
    rival: i32,
    bindings: &mut [Binding; MAX_LEAVES],
) -> Option<Flat> {
    let (function, inst) = (input.function, &input.function[root]);
    let (top, leaves) = pattern.nodes.split_first()?;
    let worth = match *top {
        PatternNode::Op { worth, needs, .. } if inst.flags.contains(needs) => worth,
        PatternNode::Memory { op, ty, access, worth, .. }
            if root == place && inst.ty == ty && permits(access, inst.access(), op) =>
        {
            worth
        }
        _ => return None,
    };
    let args = function.args(root);
    let keeps_result = cover.facts[root].uses == 0 || !matches!(pattern.outcomes[0], Outcome::Effect);
    (args.len() == leaves.len() && keeps_result).then_some(())?;
    let gain = if fate == Fate::Survives { 0 } else { i32::from(worth) } - i32::from(pattern.cost);
    let mut flat = Flat { count: 0, gain };
    // Addresses come first, and folding them is the dearest part.
    for (leaf, &arg) in leaves.iter().zip(args).rev() {
        let (variable, binding) = match *leaf {
            PatternNode::Register { variable, ty } if function.ty(arg) == ty => {
                flat.gain -= register_cost(input, arg, place);
                (variable, Binding::Register(arg))
            }
            PatternNode::Immediate { variable, ty, range } if function.ty(arg) == ty => {
                (variable, Binding::Immediate(immediate(input.context.isa, function.as_unsigned(arg)?, ty, range)?))
            }
            PatternNode::Address { variable, ty, kind } if function.ty(arg) == ty && flat.gain > rival => {
                (variable, Binding::Address(Folder::new(input, cover, place, kind, room).fold(arg)?.0))
            }
            PatternNode::Constant { ty, bits } if function.ty(arg) == ty && function.as_unsigned(arg) == Some(bits) => {
                continue;
            }
            _ => return None,
        };
        bindings[usize::from(variable)] = binding;
        flat.count = flat.count.max(usize::from(variable) + 1);
    }
    (flat.gain > rival).then_some(flat)
}

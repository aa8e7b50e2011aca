//! A glance at the top of a tree, in one word, by which most patterns are passed over without being matched.
//!
//! Six bytes stand for the root's first two arguments, and for the first two of each of those. Such a byte has the low
//! bits of an integer constant, or else tells an operation. The seventh tells the type of the first argument's first,
//! which is what a comparison compares. The last has a bit for each of the six that has no other user, and one that
//! says whether an argument may continue a run of the root's operation.

use serde::{Deserialize, Serialize};
use tenonc_ir::{Function, Inst, Op, Type, Value};

use super::{Pattern, PatternNode, tree_end};

/// In a byte.
const CONSTANT: u8 = 0x80;
/// The places of the first argument's first, and of its type.
const INNERMOST: u32 = 2;
const TYPE: u32 = 6;
const SOLE_USES: u32 = 56;
const RUN: u64 = 1 << 63;

/// What a pattern demands of the word.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Outline {
    mask: u64,
    bits: u64,
}

impl Outline {
    pub(super) fn of_pattern(pattern: &Pattern) -> Self {
        let (nodes, mut outline) = (&pattern.nodes[..], Self::default());
        if let PatternNode::Chain { arity: 3.., .. } = nodes[0] {
            return Self { mask: RUN, bits: RUN };
        }
        // A load is never repeated, so any other user would have to be in the pattern too.
        let is_load = |node: &PatternNode| matches!(node, PatternNode::Memory { op: Op::Load, .. });
        let owns_load = pattern.outcomes.len() == 1 && nodes[1..].iter().filter(|node| is_load(node)).count() == 1;
        for (index, arg) in (0..).zip(args(nodes, 0)) {
            let inner = (INNERMOST + 2 * index..).zip(args(nodes, arg));
            for (place, node) in inner.chain([(index, arg)]).map(|(place, node)| (place, &nodes[node])) {
                outline.demand_node(node, place);
                if owns_load && is_load(node) {
                    outline.demand(SOLE_USES + place, 1, 1);
                }
            }
        }
        if let [PatternNode::Op { arity: 1.., .. }, PatternNode::Op { arity: 1.., .. }, innermost, ..] = nodes
            && let PatternNode::Register { ty, .. } | PatternNode::Op { ty, .. } = *innermost
        {
            outline.demand(8 * TYPE, u8::MAX, type_code(ty));
        }
        outline
    }

    fn demand(&mut self, shift: u32, mask: u8, bits: u8) {
        self.mask |= u64::from(mask) << shift;
        self.bits |= u64::from(bits) << shift;
    }

    fn demand_node(&mut self, node: &PatternNode, place: u32) {
        let (mask, bits) = match *node {
            PatternNode::Op { op, detail, .. } => (u8::MAX, code(op, detail)),
            PatternNode::Memory { op, .. } => (u8::MAX, code(op, 0)),
            PatternNode::Chain { op, negated: 0, .. } if op != Op::ICmp => (u8::MAX, code(op, 0)),
            PatternNode::Derived { ty, .. } if ty.is_int() => (CONSTANT, CONSTANT),
            PatternNode::Immediate { ty, range, .. } if ty.is_int() => {
                (CONSTANT | !u8::MAX.unbounded_shl(range.shift.into()), CONSTANT)
            }
            PatternNode::Constant { ty, bits } if ty.is_int() => (u8::MAX, CONSTANT | bits as u8),
            _ => return,
        };
        self.demand(8 * place, mask, bits);
    }

    /// The bits of the word that it looks at.
    pub fn mask(self) -> u64 {
        self.mask
    }

    /// False only if the pattern cannot match.
    #[inline]
    pub fn admits(self, word: u64) -> bool {
        word & self.mask == self.bits
    }
}

/// The positions of a node's first two arguments, if they have to come in that order.
fn args(nodes: &[PatternNode], node: usize) -> impl Iterator<Item = usize> {
    let arity = match nodes[node] {
        PatternNode::Op { arity, .. } | PatternNode::Memory { arity, .. } => arity.min(2),
        _ => 0,
    };
    (0..arity).map(move |index| if index == 0 { node + 1 } else { tree_end(nodes, node + 1) })
}

/// An `Or` may stand for a sum, and any constant but an integer for a load from the pool. Codes need not be unique.
#[inline]
fn code(op: Op, predicate: u8) -> u8 {
    // A table, since which operation comes next is unpredictable.
    const CODES: [u8; 256] = {
        let (mut codes, mut number) = ([0; 256], 0);
        while number < Op::ALL.len() {
            codes[number] = match Op::ALL[number] {
                Op::Or => Op::Add,
                Op::Const | Op::WideConst | Op::Vector => Op::Load,
                op => op,
            } as u8;
            number += 1;
        }
        codes
    };
    !CONSTANT & if op == Op::ICmp { !predicate } else { CODES[op as usize] }
}

#[inline]
fn type_code(ty: Type) -> u8 {
    (ty.to_bits().wrapping_mul(0x9e37_79b1) >> 24) as u8
}

/// The word for the tree under `root`. Bits outside `wanted` may be left out.
#[inline]
pub fn glance(function: &Function, uses: impl Fn(Value) -> u32, root: Value, wanted: u64) -> u64 {
    let look = |value: Value, place: u32| {
        let Inst { op, ty, imm, block, .. } = function[value];
        let byte = if (op == Op::Const) & ty.is_int() { CONSTANT | imm as u8 } else { code(op, imm as u8) };
        let is_sole = (uses(value) <= 1) | block.is_none();
        u64::from(byte) << (8 * place) | u64::from(is_sole) << (SOLE_USES + place)
    };
    let (args, mut word) = (function.args(root), 0);
    if wanted == 0 {
        return 0;
    }
    if let [first, ..] = *args {
        word = look(first, 0);
        if wanted & (0xffff << (8 * INNERMOST) | 0xff << (8 * TYPE)) != 0
            && let [left, ref rest @ ..] = *function.args(first)
        {
            word |= look(left, INNERMOST) | u64::from(type_code(function.ty(left))) << (8 * TYPE);
            word |= rest.first().map_or(0, |&right| look(right, INNERMOST + 1));
        }
    }
    if let [_, second, ..] = *args {
        word |= look(second, 1);
        if wanted & 0xffff << (8 * (INNERMOST + 2)) != 0
            && let [left, ref rest @ ..] = *function.args(second)
        {
            word |= look(left, INNERMOST + 2) | rest.first().map_or(0, |&right| look(right, INNERMOST + 3));
        }
    }
    let family =
        |value: Value| if matches!(function[value].op, Op::Sub | Op::Or) { Op::Add } else { function[value].op };
    if wanted & RUN != 0 && args.iter().any(|&arg| family(arg) == family(root)) { word | RUN } else { word }
}

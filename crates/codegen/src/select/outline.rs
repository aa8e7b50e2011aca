//! A glance at the top of a tree, in one word, by which most patterns are passed over without being matched.
//!
//! The word has a byte for the operation of each of the root's first two arguments, and of each of their first two.
//! The last two bytes are the low bits of the constants that stand on the right, one and two levels down.

use tenonc_ir::{Function, Inst, Op, Type, Value};
use tenonc_isa::PatternNode;

use crate::coverage::tree_end;

const RIGHT_CONSTANT: u32 = 6;
/// The bytes that take a look at the arguments' arguments.
const DEEP: u64 = 0xff00_ffff_ffff_0000;

/// What a pattern demands of the word.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outline {
    mask: u64,
    bytes: u64,
}

impl Outline {
    pub fn of_pattern(nodes: &[PatternNode]) -> Self {
        let mut outline = Self::default();
        for (index, arg) in (0..).zip(args(nodes, 0)) {
            outline.demand(&nodes[arg], index, (index == 1).then_some(RIGHT_CONSTANT));
            for (inner_index, inner) in (0..).zip(args(nodes, arg)) {
                let constant = (index == 1 && inner_index == 1).then_some(RIGHT_CONSTANT + 1);
                outline.demand(&nodes[inner], 2 + 2 * index + inner_index, constant);
            }
        }
        outline
    }

    fn demand(&mut self, node: &PatternNode, place: u32, constant_place: Option<u32>) {
        let mut set = |place: u32, byte: u8| {
            self.mask |= 0xff << (8 * place);
            self.bytes |= u64::from(byte) << (8 * place);
        };
        match *node {
            PatternNode::Op { op, ty, .. } | PatternNode::Memory { op, ty, .. } => set(place, code(op, ty)),
            PatternNode::Chain { op, ty, negated: 0, .. } => set(place, code(op, ty)),
            PatternNode::Derived { ty, .. } | PatternNode::Immediate { ty, .. } if ty.is_int() => {
                set(place, code(Op::Const, ty));
            }
            PatternNode::Constant { ty, bits } if ty.is_int() => {
                set(place, code(Op::Const, ty));
                constant_place.into_iter().for_each(|place| set(place, bits as u8));
            }
            _ => {}
        }
    }

    pub fn is_deep(self) -> bool {
        self.mask & DEEP != 0
    }

    /// False only if the pattern cannot match.
    #[inline]
    pub fn admits(self, word: u64) -> bool {
        word & self.mask == self.bytes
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

/// An `Or` may stand for a sum, and any constant but an integer for a load from the pool.
#[inline]
fn code(op: Op, ty: Type) -> u8 {
    match op {
        Op::Or => Op::Add as u8,
        Op::Const if ty.is_int() => op as u8,
        Op::Const | Op::WideConst | Op::Vector => Op::Load as u8,
        _ => op as u8,
    }
}

/// The word for the tree under `root`. Unless `is_deep`, only the bytes about its own arguments are filled in.
#[inline]
pub(crate) fn glance(function: &Function, root: Value, is_deep: bool) -> u64 {
    let byte = |inst: &Inst, place: u32| u64::from(code(inst.op, inst.ty)) << (8 * place);
    let constant = |inst: &Inst, place: u32| (inst.imm & 0xff) << (8 * place);
    let mut word = 0;
    for (index, &arg) in (0..2).zip(function.args(root)) {
        let inst = &function[arg];
        word |= byte(inst, index) | if index == 1 { constant(inst, RIGHT_CONSTANT) } else { 0 };
        for (inner_index, &inner) in (0..2).zip(if is_deep { function.args(arg) } else { &[] }) {
            word |= byte(&function[inner], 2 + 2 * index + inner_index);
            word |= if index + inner_index == 2 { constant(&function[inner], RIGHT_CONSTANT + 1) } else { 0 };
        }
    }
    word
}

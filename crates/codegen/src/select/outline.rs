//! A glance at the top of a tree, in one word, by which most patterns are passed over without being matched.
//!
//! The word has a byte for the operation of each of the root's first two arguments, and of each of their first two.
//! The last two bytes are the low bits of the constants that stand on the right, one and two levels down,
//! except that the top bit says whether an argument may continue a run of the root's operation.

use tenonc_ir::{Function, Inst, Op, Type, Value};
use tenonc_isa::PatternNode;

use crate::coverage::tree_end;

const RIGHT_CONSTANT: u32 = 6;
/// The bits that are about the first argument, its own arguments, and those of the second.
const FIRST: u64 = 0xff;
const BELOW_FIRST: u64 = 0xffff_0000;
const BELOW_SECOND: u64 = 0x7f00_ffff_0000_0000;
const RUN: u64 = 1 << 63;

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
        (outline.mask, outline.bytes) = (outline.mask & !RUN, outline.bytes & !RUN);
        if let PatternNode::Chain { arity: 3.., .. } = nodes[0] {
            (outline.mask, outline.bytes) = (RUN, RUN);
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

    /// The bits of the word that it looks at.
    pub fn mask(self) -> u64 {
        self.mask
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
    // A table, since which operation comes next is unpredictable.
    const CODES: [u8; 256] = {
        let (mut codes, mut number) = ([0; 256], 0);
        while number < Op::ALL.len() {
            codes[number] = match Op::ALL[number] {
                Op::Or => Op::Add,
                Op::WideConst | Op::Vector => Op::Load,
                op => op,
            } as u8;
            number += 1;
        }
        codes
    };
    CODES[if (op == Op::Const) & !ty.is_int() { Op::Load } else { op } as usize]
}

/// The word for the tree under `root`. Bits outside `wanted` may be left out.
#[inline]
pub(crate) fn glance(function: &Function, root: Value, wanted: u64) -> u64 {
    let byte = |inst: &Inst, place: u32| u64::from(code(inst.op, inst.ty)) << (8 * place);
    let constant = |inst: &Inst, place: u32| (inst.imm & 0xff) << (8 * place);
    let (args, mut word) = (function.args(root), 0);
    let is_wanted = |bytes: u64| wanted & bytes != 0;
    if let [first, ..] = *args
        && is_wanted(FIRST | BELOW_FIRST)
    {
        word = byte(&function[first], 0);
        if is_wanted(BELOW_FIRST) {
            word = (2..4).zip(function.args(first)).fold(word, |word, (place, &it)| word | byte(&function[it], place));
        }
    }
    if let [_, second, ..] = *args {
        word |= byte(&function[second], 1) | constant(&function[second], RIGHT_CONSTANT);
        if is_wanted(BELOW_SECOND)
            && let [left, ref rest @ ..] = *function.args(second)
        {
            word |= byte(&function[left], 4);
            if let [right, ..] = *rest {
                word |= byte(&function[right], 5) | constant(&function[right], RIGHT_CONSTANT + 1) & !RUN;
            }
        }
    }
    let family =
        |value: Value| if matches!(function[value].op, Op::Sub | Op::Or) { Op::Add } else { function[value].op };
    if is_wanted(RUN) && args.iter().any(|&arg| family(arg) == family(root)) { word | RUN } else { word }
}

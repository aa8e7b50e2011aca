//! Registers as rows of 32-bit words, and the instructions whose results are only words that exist already.

use smallvec::{SmallVec, smallvec};
use tenonc_ir::{Op, Table, Type, eval};
use tenonc_isa::{Bank, Isa, Modifiers, NodeId, NodeKind, Semantics};
use tenonc_mir::{Function, Operand, Reg, VReg};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Word {
    Undefined,
    Constant(u32),
    /// One of the words of a register that an instruction writes, with what is done to its sign.
    Of(VReg, u8, Modifiers),
}

pub(super) type Words = SmallVec<[Word; 2]>;

/// What a virtual register stands for: some words of a `root`, which may be itself.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub root: VReg,
    pub first: u8,
    pub words: u8,
    pub bank: Bank,
    pub modifiers: Modifiers,
    /// For a root: the number of the register that it must be in.
    pub fixed: Option<u16>,
}

#[derive(Default)]
pub(super) struct Parts(pub Table<VReg, Part>);

impl Parts {
    pub fn add_root(&mut self, isa: &Isa, function: &mut Function, bank: Bank, words: usize, ty: Type) -> VReg {
        let root = function.add_vreg(ty, isa.bank_class(bank, words).unwrap_or_default());
        self.0.push(Part { root, first: 0, words: words as u8, bank, modifiers: Modifiers::empty(), fixed: None })
    }

    pub fn add_part(
        &mut self,
        function: &mut Function,
        root: VReg,
        first: u8,
        words: usize,
        modifiers: Modifiers,
    ) -> VReg {
        let whole = self.0[root];
        if (first, words, modifiers) == (0, whole.words.into(), Modifiers::empty()) {
            return root;
        }
        function.vregs.push(function.vregs[root]);
        self.0.push(Part { first, words: words as u8, modifiers, ..whole })
    }

    pub fn of(&self, operand: &Operand) -> Option<Part> {
        operand.as_reg().and_then(|operand| Reg::as_virtual(operand.reg)).map(|vreg| self.0[vreg])
    }
}

pub(super) fn constant(value: i64, ty: Type) -> Words {
    (0..ty.bits().div_ceil(32)).map(|index| Word::Constant((value >> (32 * index).min(63)) as u32)).collect()
}

/// The words of a node, if it takes no instruction to make them.
pub(super) fn evaluate(
    semantics: &Semantics,
    id: NodeId,
    operand: &dyn Fn(u8, Type) -> Option<Words>,
) -> Option<Words> {
    let node = semantics.node(id);
    let arg = |index: usize| evaluate(semantics, node.args[index], operand);
    let number = |index: usize| match arg(index)?[0] {
        Word::Constant(number) => Some(number as usize),
        _ => None,
    };
    let (op, count) = match node.kind {
        NodeKind::Operand(index) => return operand(index, node.ty),
        NodeKind::Constant(bits) => return Some(constant(bits as i64, node.ty)),
        NodeKind::Op(op, _) if op.is_pure() => (op, node.ty.bits().div_ceil(32) as usize),
        _ => return None,
    };
    let from = semantics.node(node.args[0]).ty;
    let mut words = arg(0)?;
    match op {
        Op::Bitcast => {}
        _ if !node.ty.bits().is_multiple_of(32) || !from.bits().is_multiple_of(32) => return None,
        Op::Trunc => words.truncate(count),
        Op::ZExt => words.resize(count, Word::Constant(0)),
        Op::ExtractLane if count == 1 => words = smallvec![*words.get(number(1)?)?],
        Op::InsertLane if node.ty.element() == Type::I32 => *words.get_mut(number(2)?)? = arg(1)?[0],
        Op::Shl if count == 2 && number(1)? == 32 => words = smallvec![Word::Constant(0), words[0]],
        Op::LShr if count == 2 && number(1)? == 32 => words = smallvec![words[1], Word::Constant(0)],
        Op::FNeg | Op::FAbs if !node.ty.is_vector() => {
            let change = |old: Modifiers| if op == Op::FNeg { old ^ Modifiers::NEGATED } else { Modifiers::MAGNITUDE };
            match words.last_mut()? {
                Word::Constant(bits) => *bits = change(Modifiers::empty()).apply(Type::F32, (*bits).into()) as u32,
                Word::Of(_, _, modifiers) => *modifiers = change(*modifiers),
                Word::Undefined => {}
            }
        }
        _ if node.args.len() == 2 && (count == 1 || matches!(op, Op::And | Op::Or | Op::Xor)) && from == node.ty => {
            words = words.iter().zip(arg(1)?).map(|(&a, b)| combine(op, a, b)).collect::<Option<_>>()?;
        }
        _ => return None,
    }
    Some(words)
}

/// The halves of a wide operation are often with constants that settle them.
fn combine(op: Op, a: Word, b: Word) -> Option<Word> {
    match (op, a, b) {
        (_, Word::Constant(a), Word::Constant(b)) => {
            eval::binary(op, 32, a.into(), b.into()).map(|bits| Word::Constant(bits as u32))
        }
        (_, Word::Constant(_), _) if op.is_commutative() => combine(op, b, a),
        (Op::Add | Op::Sub | Op::Or | Op::Xor, _, Word::Constant(0)) | (Op::And, _, Word::Constant(u32::MAX)) => {
            Some(a)
        }
        (Op::And | Op::Mul, _, Word::Constant(0)) | (Op::Or, _, Word::Constant(u32::MAX)) => Some(b),
        _ => None,
    }
}

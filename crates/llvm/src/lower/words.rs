//! The metadata strings that intrinsics take as arguments. Each stands as an opaque value that says which it is.

use tenonc_ir::{FloatPredicate, Op, Type, Value};

use super::Lowering;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Word {
    Predicate(FloatPredicate),
    IgnoresExceptions,
    StackPointer,
}

fn words() -> impl Iterator<Item = (&'static str, Word)> {
    let others =
        [("fpexcept.ignore", Word::IgnoresExceptions), ("sp", Word::StackPointer), ("rsp", Word::StackPointer)];
    FloatPredicate::ALL.iter().map(|&predicate| (predicate.name(), Word::Predicate(predicate))).chain(others)
}

impl Lowering<'_> {
    /// An argument of type `metadata`, with its string if it is one, or is a node of one.
    pub fn metadata_argument(&mut self, string: Option<&[u8]>) -> Value {
        let position = words().position(|word| Some(word.0.as_bytes()) == string);
        self.leaf(Op::Undef, Type::OPAQUE, position.map_or(0, |position| position as u64 + 1))
    }

    pub(super) fn word_of(&self, argument: Value) -> Option<Word> {
        let inst = Some(&self.function[argument]).filter(|inst| (inst.op, inst.ty) == (Op::Undef, Type::OPAQUE))?;
        words().nth(inst.imm.checked_sub(1)? as usize).map(|word| word.1)
    }
}

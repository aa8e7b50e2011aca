//! Finds how large each integer can be, and does in fewer bits what needs no more. Work-item numbers are small, so much
//! of a kernel's address arithmetic fits the 32 bits that an access can add to a scalar base.

use tenonc_ir::{Block, Builder, Flags, Function, Op, Table, Type, Value};

use super::{Lanes, Level, Uniformity};
use crate::prepare::Replacements;

/// Vector multipliers are several times as fast on factors that are no larger.
const SHORT_FACTOR: u64 = 0xff_ffff;

struct Bounds(Table<Value, u64>);

impl Bounds {
    /// As an unsigned number.
    fn of(&self, function: &Function, value: Value) -> u64 {
        let known = function.as_unsigned(value).or(self.0.get(value).copied()).unwrap_or(u64::MAX);
        known.min(u64::MAX >> (64 - function.ty(value).bits().clamp(1, 64)))
    }

    /// `None` if nothing is known. A result beyond the type's range says nothing either.
    fn find(&self, function: &Function, value: Value) -> Option<u64> {
        let arg = |index: usize| self.of(function, function.arg(value, index));
        let constant = || function.as_unsigned(function.arg(value, 1));
        match function[value].op {
            Op::Add => arg(0).checked_add(arg(1)),
            Op::Mul => arg(0).checked_mul(arg(1)),
            Op::Shl => arg(0).checked_mul(1u64.checked_shl(constant()? as u32)?),
            Op::LShr => arg(0).checked_shr(constant().unwrap_or(0) as u32),
            Op::And | Op::UMin | Op::URem => Some(arg(0).min(arg(1))),
            Op::Or | Op::Xor => Some(u64::MAX.unbounded_shr((arg(0) | arg(1)).leading_zeros())),
            Op::UMax => Some(arg(0).max(arg(1))),
            Op::Select => Some(arg(1).max(arg(2))),
            Op::Sub => function.as_unsigned(function.arg(value, 0)).filter(|&from| from >= arg(1)),
            Op::ZExt | Op::Trunc | Op::UDiv => Some(arg(0)),
            _ => None,
        }
    }
}

pub(super) fn narrow(target: &dyn Lanes, function: &mut Function, uniformity: &Uniformity, order: &[Block]) {
    let (mut bounds, mut replacements) =
        (Bounds(function.values.keys().map(|_| u64::MAX).collect()), Replacements::default());
    for (param, &value) in function.signature.params.iter().zip(function.params(Block::ENTRY)) {
        bounds.0[value] = param.register().map_or(u64::MAX, |number| target.largest_input(function.symbol, number));
    }
    for value in order.iter().flat_map(|&block| function.insts(block)).collect::<Vec<_>>() {
        let (op, ty) = (function[value].op, function.ty(value));
        if !op.is_pure() || !ty.is_int() {
            continue;
        }
        let (first, last) = (function.arg(value, 0), function.args(value)[function.args(value).len() - 1]);
        if op == Op::SExt && bounds.of(function, first) >> (function.ty(first).bits() - 1) == 0 {
            function[value].op = Op::ZExt;
        }
        bounds.0[value] = bounds.find(function, value).unwrap_or(u64::MAX);
        let is_whole_mask = |mask: u64| mask & mask.wrapping_add(1) == 0 && bounds.of(function, first) <= mask;
        if op == Op::And && function.as_unsigned(last).is_some_and(is_whole_mask) {
            replacements.add(value, first);
        }
        let are_short = [first, last].iter().all(|&factor| bounds.of(function, factor) <= SHORT_FACTOR);
        let is_narrow = ty == Type::I64 && bounds.0[value] <= u32::MAX.into();
        let word = if is_narrow { in_a_word(function, value).unwrap_or(value) } else { value };
        if op == Op::Mul && are_short && function.ty(word) == Type::I32 && uniformity.level(value) != Level::Scalar {
            // That is how the short multiplication is described.
            for index in 0..2 {
                let (factor, mask) = (function.arg(word, index), function.constant(Type::I32, SHORT_FACTOR));
                function.args_mut(word)[index] = Builder::before(function, word).binary(Op::And, factor, mask);
            }
        }
    }
    replacements.apply(function);
}

/// Turns an operation on extended words into the extension of that on the words, which it returns.
fn in_a_word(function: &mut Function, value: Value) -> Option<Value> {
    let (op @ (Op::Add | Op::Mul | Op::Shl), &[first, second]) = (function[value].op, function.args(value)) else {
        return None;
    };
    let mut word = |wide: Value| match function[wide].op {
        Op::ZExt => Some(function.arg(wide, 0)).filter(|&narrow| function.ty(narrow) == Type::I32),
        // An access may take a term as its displacement.
        Op::Const if op != Op::Add && (op == Op::Mul || function[wide].imm < 32) => {
            Some(function.constant(Type::I32, function[wide].imm))
        }
        _ => None,
    };
    let (first, second) = (word(first)?, word(second)?);
    let result = Builder::before(function, value).binary(op, first, second);
    (function[value].op, function[value].flags) = (Op::ZExt, Flags::empty());
    function.set_args(value, &[result]);
    Some(result)
}

//! Reductions: registers are combined, then a register's halves until one lane is left.

use tenonc_ir::{Flags, IntPredicate, Op, Type, Value};

use super::Rewriter;
use super::emit::Values;
use super::forms::is_mask;

/// The bitwise operation that does the same to `i1`s, where true is 1 unsigned and -1 signed.
pub(super) fn as_bitwise(op: Op) -> Option<Op> {
    match op {
        Op::And | Op::Mul | Op::UMin | Op::SMax => Some(Op::And),
        Op::Or | Op::UMax | Op::SMin => Some(Op::Or),
        Op::Xor | Op::Add | Op::Sub => Some(Op::Xor),
        _ => None,
    }
}

impl Rewriter<'_> {
    pub fn rewrite_reduce(&mut self, value: Value) {
        let inst = self.inst(value);
        let mut scalars = self.args(value);
        let vector = scalars.pop().unwrap_or_default();
        let op = Op::ALL[inst.imm as usize];
        // A sum that starts from -0 starts from its first lane.
        let minus_zero = 1u64.checked_shl(inst.ty.bits() - 1).filter(|_| op == Op::FAdd);
        scalars.retain(|&mut start| minus_zero.is_none() || self.emit.function.as_unsigned(start) != minus_zero);
        let is_ordered = matches!(op, Op::FAdd | Op::FMul) && !inst.flags.contains(Flags::REASSOCIATE);
        let reduced = match is_mask(inst.ty) {
            _ if is_ordered || self.is_scattered(vector) => None,
            true => self.reduce_mask(op, vector).map(|result| Values::from_elem(result, 1)),
            false => self.reduce_by_halves(op, vector),
        };
        scalars.extend(reduced.unwrap_or_else(|| self.lanes(vector)));
        let combine = |left: Value, &right: &Value| {
            let result = self.emit.inst(op, inst.ty, &[left, right], 0);
            self.emit.function[result].flags = inst.flags;
            result
        };
        let result = scalars[1..].iter().fold(scalars[0], combine);
        self.replace(value, result);
    }

    fn reduce_mask(&mut self, op: Op, mask: Value) -> Option<Value> {
        let bits = self.sign_bits(mask)?;
        let ty = self.emit.ty(bits);
        let (predicate, number) = match as_bitwise(op)? {
            Op::Or => (IntPredicate::Ne, 0),
            Op::And if ty.bits() <= 64 => (IntPredicate::Eq, u64::MAX),
            Op::And => return None,
            _ => {
                let count = self.emit.inst(Op::Ctpop, ty, &[bits], 0);
                return Some(self.emit.resize_int(count, Type::I1));
            }
        };
        let number = self.emit.int(ty, number);
        Some(self.emit.inst(Op::ICmp, Type::I1, &[bits, number], predicate as u64))
    }

    /// Gives the scalars that are left to combine: one for most of the vector, and the lanes that did not pair up.
    fn reduce_by_halves(&mut self, op: Op, vector: Value) -> Option<Values> {
        let ty = self.emit.ty(vector);
        if self.held_as(vector) == Some(ty) && self.emit.is_wide(ty) && ty.element().is_int() {
            let parts = self.parts(vector, ty);
            if let Some(across) = self.emit.covered(Op::Reduce, ty.element(), &parts, op as u64) {
                return Some(Values::from_elem(across, 1));
            }
        }
        let part = self.register_for(ty)?;
        let mut live = part.lanes().min(1 << ty.lanes().ilog2());
        let covered = ty.lanes() / live * live;
        let mut registers = self.parts(vector, part);
        registers.truncate((covered / live) as usize);
        while registers.len() > 1 {
            let combine =
                |pair: &[Value]| pair.get(1).map_or(Some(pair[0]), |&second| self.emit.binary(op, pair[0], second));
            registers = registers.chunks(2).map(combine).collect::<Option<_>>()?;
        }
        let mut register = registers[0];
        let is_whole = live == part.lanes() && part.element().is_int();
        let across = is_whole.then(|| self.emit.covered(Op::Reduce, part.element(), &[register], op as u64)).flatten();
        while live > 1 && across.is_none() {
            live /= 2;
            let upper = self.emit.permute(register, (live..2 * live).collect())?;
            register = self.emit.binary(op, register, upper)?;
        }
        let mut scalars = Values::from_elem(across.unwrap_or_else(|| self.emit.extract(register, 0)), 1);
        scalars.extend((covered..ty.lanes()).map(|lane| self.lane(vector, lane)));
        Some(scalars)
    }
}

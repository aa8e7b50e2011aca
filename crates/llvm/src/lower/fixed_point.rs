//! Fixed-point products and quotients, and carry-less products, in terms of ordinary integer operations.

use tenonc_ir::{Flags, IntPredicate, Op, Result, Type, Value, bail};

use super::Lowering;

const NO_FLAGS: Flags = Flags::empty();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FixedPoint {
    pub divides: bool,
    pub is_signed: bool,
    pub saturates: bool,
}

impl Lowering<'_> {
    fn with_number(&mut self, op: Op, value: Value, number: u64) -> Result<Value> {
        let number = self.number(self.ty(value), number);
        self.binary(op, NO_FLAGS, value, number)
    }

    /// Rounds toward minus infinity.
    pub(super) fn fixed_point(&mut self, how: FixedPoint, left: Value, right: Value, scale: u64) -> Result<Value> {
        let (ty, extension) = (self.ty(left), if how.is_signed { Op::SExt } else { Op::ZExt });
        let width = ty.element_bits();
        if scale > width.into() || 2 * width > Type::MAX_INT_BITS {
            bail!("a fixed-point {ty} cannot have the scale {scale}");
        }
        let wide = Type::int(2 * width);
        let (left, right) = (self.resize(left, wide, extension)?, self.resize(right, wide, extension)?);
        let mut result = if how.divides {
            let scaled = self.with_number(Op::Shl, left, scale)?;
            self.floored_quotient(how.is_signed, scaled, right)?
        } else {
            let product = self.binary(Op::Mul, NO_FLAGS, left, right)?;
            self.with_number(if how.is_signed { Op::AShr } else { Op::LShr }, product, scale)?
        };
        if how.saturates {
            let (one, zero) = (self.number(self.ty(result), 1), self.number(self.ty(result), 0));
            let bound = self.with_number(Op::Shl, one, (width - u32::from(how.is_signed)).into())?;
            let most = self.binary(Op::Sub, NO_FLAGS, bound, one)?;
            result = self.binary(if how.is_signed { Op::SMin } else { Op::UMin }, NO_FLAGS, result, most)?;
            if how.is_signed {
                let least = self.binary(Op::Sub, NO_FLAGS, zero, bound)?;
                result = self.binary(Op::SMax, NO_FLAGS, result, least)?;
            }
        }
        self.resize(result, ty.element(), extension)
    }

    fn floored_quotient(&mut self, is_signed: bool, dividend: Value, divisor: Value) -> Result<Value> {
        let quotient = self.binary(if is_signed { Op::SDiv } else { Op::UDiv }, NO_FLAGS, dividend, divisor)?;
        if !is_signed {
            return Ok(quotient);
        }
        let ty = self.ty(dividend);
        let product = self.binary(Op::Mul, NO_FLAGS, quotient, divisor)?;
        let is_inexact = self.compare(Op::ICmp, IntPredicate::Ne as u64, NO_FLAGS, product, dividend)?;
        let signs = self.binary(Op::Xor, NO_FLAGS, dividend, divisor)?;
        let correction = self.with_number(Op::AShr, signs, (ty.element_bits() - 1).into())?;
        let floored = self.binary(Op::Add, NO_FLAGS, quotient, correction)?;
        self.select(NO_FLAGS, is_inexact, floored, quotient)
    }

    pub(super) fn carryless_product(&mut self, left: Value, right: Value) -> Result<Value> {
        let (mut product, one) = (self.number(self.ty(left), 0), self.number(self.ty(left), 1));
        for position in 0..self.ty(left).element_bits() {
            let bit = self.with_number(Op::Shl, one, position.into())?;
            let factor = self.binary(Op::And, NO_FLAGS, right, bit)?;
            let term = self.binary(Op::Mul, NO_FLAGS, left, factor)?;
            product = self.binary(Op::Xor, NO_FLAGS, product, term)?;
        }
        Ok(product)
    }
}

//! Comparisons, which give masks of all ones or all zeros in each lane, and choices by such masks.

use tenonc_ir::{FloatPredicate, IntPredicate, Op, Value};

use super::{Emitter, sign_bit};

impl Emitter<'_> {
    pub fn compare(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Option<Value> {
        if let Some(mask) = self.compare_directly(predicate, left, right) {
            return Some(mask);
        }
        let opposite = self.compare_directly(predicate.negated(), left, right)?;
        self.not(opposite)
    }

    /// Any way that does not end by inverting the result.
    fn compare_directly(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Option<Value> {
        use IntPredicate::*;
        if let Some(mask) = self.native_compare(predicate, left, right) {
            return Some(mask);
        }
        match predicate {
            Ult | Ule | Slt | Sle => self.compare_directly(predicate.swapped(), right, left),
            Eq => self.equal_by_halves(left, right),
            Sgt => self.greater_by_halves(left, right, true),
            Ugt => {
                let sign = sign_bit(self.ty(left));
                let (flipped_left, flipped_right) = (self.with(Op::Xor, left, sign)?, self.with(Op::Xor, right, sign)?);
                self.native_compare(Sgt, flipped_left, flipped_right)
                    .or_else(|| self.greater_by_halves(left, right, false))
            }
            Uge => {
                if let Some(greatest) = self.native(Op::UMax, &[left, right]) {
                    return self.native_compare(Eq, greatest, left);
                }
                let excess = self.native(Op::USubSat, &[right, left])?;
                let zero = self.splat_constant(self.ty(left), 0);
                self.native_compare(Eq, excess, zero)
            }
            Ne | Sge => None,
        }
    }

    fn native_compare(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Option<Value> {
        let ty = self.ty(left);
        self.covered(Op::ICmp, ty, &[left, right], predicate as u64)
            .or_else(|| self.covered(Op::ICmp, ty, &[right, left], predicate.swapped() as u64))
    }

    fn equal_by_halves(&mut self, left: Value, right: Value) -> Option<Value> {
        let ty = self.ty(left);
        let half = ty.element_bits() / 2;
        let (left, right) = (self.as_ints(left, half)?, self.as_ints(right, half)?);
        let equal = self.native_compare(IntPredicate::Eq, left, right)?;
        let exchanged = self.permute(equal, (0..2 * ty.lanes()).map(|lane| lane ^ 1).collect())?;
        let both = self.binary(Op::And, equal, exchanged)?;
        Some(self.bitcast(both, ty))
    }

    /// The upper halves decide, unless they are equal.
    fn greater_by_halves(&mut self, left: Value, right: Value, is_signed: bool) -> Option<Value> {
        let ty = self.ty(left);
        if is_signed && self.splat_number(left) == Some(0) {
            return self.signs_by_halves(right);
        }
        let half = ty.element_bits() / 2;
        let flip = 1 << (half - 1) | if is_signed { 0 } else { sign_bit(ty) };
        let (left, right) = (self.with(Op::Xor, left, flip)?, self.with(Op::Xor, right, flip)?);
        let (left, right) = (self.as_ints(left, half)?, self.as_ints(right, half)?);
        let greater = self.native_compare(IntPredicate::Sgt, left, right)?;
        let equal = self.native_compare(IntPredicate::Eq, left, right)?;
        let low_greater = self.permute(greater, (0..2 * ty.lanes()).map(|lane| lane & !1).collect())?;
        let by_low = self.binary(Op::And, equal, low_greater)?;
        let either = self.binary(Op::Or, by_low, greater)?;
        let mask = self.permute(either, (0..2 * ty.lanes()).map(|lane| lane | 1).collect())?;
        Some(self.bitcast(mask, ty))
    }

    /// The mask of the lanes that are negative.
    pub(super) fn signs(&mut self, vector: Value) -> Option<Value> {
        let ty = self.ty(vector);
        self.native_shift_by(Op::AShr, vector, ty.element_bits() - 1).or_else(|| {
            let zero = self.splat_constant(ty, 0);
            self.compare(IntPredicate::Sgt, zero, vector)
        })
    }

    /// The mask of the lanes that are odd numbers.
    pub fn mask_from_low_bits(&mut self, vector: Value) -> Option<Value> {
        let raised = self.shift_by(Op::Shl, vector, self.ty(vector).element_bits() - 1)?;
        self.signs(raised)
    }

    fn signs_by_halves(&mut self, vector: Value) -> Option<Value> {
        let ty = self.ty(vector);
        let halves = self.as_ints(vector, ty.element_bits() / 2)?;
        let upper = self.permute(halves, (0..2 * ty.lanes()).map(|lane| lane | 1).collect())?;
        let signs = self.signs(upper)?;
        Some(self.bitcast(signs, ty))
    }

    pub fn compare_floats(&mut self, predicate: FloatPredicate, left: Value, right: Value) -> Option<Value> {
        use FloatPredicate::*;
        let ty = self.ty(left).as_int();
        if matches!(predicate, False | True) {
            return Some(self.splat_constant(ty, if predicate == True { u64::MAX } else { 0 }));
        }
        let native = |this: &mut Self, predicate: FloatPredicate| {
            this.covered(Op::FCmp, ty, &[left, right], predicate as u64)
                .or_else(|| this.covered(Op::FCmp, ty, &[right, left], predicate.swapped() as u64))
        };
        // A predicate is a set of outcomes, so it may be the union of two others.
        let united = |this: &mut Self, predicate: FloatPredicate| {
            let (first, second) = match predicate {
                One => (Olt, Ogt),
                Ueq => (Uno, Oeq),
                Ord => (Olt, Oge),
                _ => return None,
            };
            let (first, second) = (native(this, first)?, native(this, second)?);
            this.binary(Op::Or, first, second)
        };
        native(self, predicate)
            .or_else(|| native(self, predicate.negated()).and_then(|opposite| self.not(opposite)))
            .or_else(|| united(self, predicate))
            .or_else(|| united(self, predicate.negated()).and_then(|opposite| self.not(opposite)))
    }

    pub fn not(&mut self, vector: Value) -> Option<Value> {
        self.inverse_of(vector).or_else(|| self.with(Op::Xor, vector, u64::MAX))
    }

    /// What `vector` inverts, if it does.
    fn inverse_of(&self, vector: Value) -> Option<Value> {
        let ones = super::ones(self.ty(vector).element_bits());
        (self.function[vector].op == Op::Xor && self.splat_number(self.function.arg(vector, 1)) == Some(ones))
            .then(|| self.function.arg(vector, 0))
    }

    /// `mask` has integer lanes as wide as the others'.
    pub fn blend(&mut self, mask: Value, if_true: Value, if_false: Value) -> Option<Value> {
        if let Some(opposite) = self.inverse_of(mask) {
            return self.blend(opposite, if_false, if_true);
        }
        let ty = self.ty(if_true);
        let is_plain = |vector: Value| {
            self.splat_number(vector).is_some_and(|lane| lane == 0 || lane == super::ones(ty.element_bits()))
        };
        if !is_plain(if_true)
            && !is_plain(if_false)
            && let Some(chosen) = self.covered(Op::Select, ty, &[mask, if_true, if_false], 0)
        {
            return Some(chosen);
        }
        let (if_true, if_false) = (self.bitcast(if_true, ty.as_int()), self.bitcast(if_false, ty.as_int()));
        let chosen = if self.splat_number(if_true) == Some(super::ones(ty.element_bits())) {
            self.binary(Op::Or, mask, if_false)?
        } else {
            let opposite = self.not(mask)?;
            let (kept, others) = (self.binary(Op::And, mask, if_true)?, self.binary(Op::And, opposite, if_false)?);
            self.binary(Op::Or, kept, others)?
        };
        Some(self.bitcast(chosen, ty))
    }
}

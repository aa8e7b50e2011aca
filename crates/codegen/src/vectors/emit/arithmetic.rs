//! Lane-wise arithmetic, in terms of other operations where the target lacks it.

use tenonc_ir::{IntPredicate, Op, Value, eval};

use super::bytes::in_each_lane;
use super::{Emitter, Extension, Numbers, ones, sign_bit};

impl Emitter<'_> {
    /// An operation whose arguments all have its result's type.
    pub fn arithmetic(&mut self, op: Op, args: &[Value]) -> Option<Value> {
        match *args {
            [only] => self.native(op, args).or_else(|| self.expand_unary(op, only)),
            [left, right] => self.binary(op, left, right),
            [first, second, third] => self.native(op, args).or_else(|| match op {
                Op::FMulAdd => self.native(Op::Fma, args).or_else(|| {
                    let product = self.native(Op::FMul, &[first, second])?;
                    self.native(Op::FAdd, &[product, third])
                }),
                Op::FunnelLeft | Op::FunnelRight => self.funnel(op == Op::FunnelLeft, first, second, third),
                _ => None,
            }),
            _ => None,
        }
    }

    pub fn binary(&mut self, op: Op, left: Value, right: Value) -> Option<Value> {
        if op.is_shift() {
            return self.shift_by_lanes(op, left, right);
        }
        if op.is_commutative() && self.function[left].block.is_none() && !self.function[right].block.is_none() {
            return self.binary(op, right, left);
        }
        self.simplify(op, left, right)
            .or_else(|| self.native(op, &[left, right]))
            .or_else(|| self.expand_binary(op, left, right))
    }

    /// An operation with the same number in every lane of its second argument.
    pub fn with(&mut self, op: Op, left: Value, right: u64) -> Option<Value> {
        let right = self.splat_constant(self.ty(left), right);
        self.binary(op, left, right)
    }

    fn simplify(&mut self, op: Op, left: Value, right: Value) -> Option<Value> {
        let ty = self.ty(left);
        let bits = ty.element_bits();
        let numbers = self.numbers(right)?;
        if let Some(left) = self.numbers(left) {
            let fold = |(&left, &right): (&u64, &u64)| Some(eval::binary(op, bits, left.into(), right.into())? as u64);
            return Some(self.constant(ty, left.iter().zip(&numbers).map(fold).collect::<Option<Numbers>>()?));
        }
        match (op, self.splat_number(right)?) {
            (Op::Add | Op::Sub | Op::Or | Op::Xor, 0) => Some(left),
            (Op::And | Op::Mul, 0) => Some(right),
            (Op::And, number) if number == ones(bits) => Some(left),
            (Op::Mul, factor) if factor.is_power_of_two() => self.shift_by(Op::Shl, left, factor.ilog2()),
            // Products of wide lanes are slow everywhere.
            (Op::Mul, factor) if bits >= 32 && (factor - 1).is_power_of_two() => {
                let shifted = self.shift_by(Op::Shl, left, factor.ilog2())?;
                self.binary(Op::Add, shifted, left)
            }
            (Op::Mul, factor) if bits >= 32 && factor < ones(bits) && (factor + 1).is_power_of_two() => {
                let shifted = self.shift_by(Op::Shl, left, factor.ilog2() + 1)?;
                self.binary(Op::Sub, shifted, left)
            }
            _ => None,
        }
    }

    fn expand_unary(&mut self, op: Op, vector: Value) -> Option<Value> {
        let ty = self.ty(vector);
        let bits = ty.element_bits();
        match op {
            Op::FNeg | Op::FAbs => {
                let ints = self.bitcast(vector, ty.as_int());
                let (op, mask) = if op == Op::FNeg { (Op::Xor, sign_bit(ty)) } else { (Op::And, !sign_bit(ty)) };
                let result = self.with(op, ints, mask)?;
                Some(self.bitcast(result, ty))
            }
            Op::Abs => {
                let negated = self.negate(vector)?;
                self.native(Op::SMax, &[vector, negated]).or_else(|| self.native(Op::UMin, &[vector, negated])).or_else(
                    || {
                        let signs = self.signs(vector)?;
                        let flipped = self.binary(Op::Xor, vector, signs)?;
                        self.binary(Op::Sub, flipped, signs)
                    },
                )
            }
            Op::Bswap => self.swap_bytes(vector),
            Op::BitReverse => {
                let swapped = if bits > 8 { self.swap_bytes(vector)? } else { vector };
                [(4, 0x0f), (2, 0x33), (1, 0x55)].into_iter().try_fold(swapped, |vector, (count, pattern)| {
                    let (low, high) = self.alternate_fields(vector, count, pattern)?;
                    let raised = self.shift_by(Op::Shl, low, count)?;
                    self.binary(Op::Or, raised, high)
                })
            }
            Op::Ctpop => {
                let fields = [(1, 0x55), (2, 0x33), (4, 0x0f)];
                let mut counts = fields.into_iter().try_fold(vector, |vector, (count, pattern)| {
                    let (low, high) = self.alternate_fields(vector, count, pattern)?;
                    self.binary(Op::Add, low, high)
                })?;
                for log in 3..bits.ilog2() {
                    let raised = self.shift_by(Op::Shl, counts, 1 << log)?;
                    counts = self.binary(Op::Add, counts, raised)?;
                }
                self.shift_by(Op::LShr, counts, bits - 8)
            }
            _ => None,
        }
    }

    /// The even and the odd fields of `bits` bits, both in the even ones' places, which `pattern` marks in a byte.
    fn alternate_fields(&mut self, vector: Value, bits: u32, pattern: u8) -> Option<(Value, Value)> {
        let mask = u64::from_le_bytes([pattern; 8]);
        let lowered = self.shift_by(Op::LShr, vector, bits)?;
        Some((self.with(Op::And, vector, mask)?, self.with(Op::And, lowered, mask)?))
    }

    /// Reverses the 16-bit pieces of each lane, then the bytes of each piece.
    fn swap_bytes(&mut self, vector: Value) -> Option<Value> {
        let ty = self.ty(vector);
        let pieces = self.as_ints(vector, 16)?;
        let last = ty.element_bits() / 16 - 1;
        let reversed = self.permute(pieces, (0..self.ty(pieces).lanes()).map(|lane| lane ^ last).collect())?;
        let swapped = self.with(Op::RotateLeft, reversed, 8)?;
        Some(self.bitcast(swapped, ty))
    }

    pub fn negate(&mut self, vector: Value) -> Option<Value> {
        let zero = self.splat_constant(self.ty(vector), 0);
        self.binary(Op::Sub, zero, vector)
    }

    fn expand_binary(&mut self, op: Op, left: Value, right: Value) -> Option<Value> {
        let ty = self.ty(left);
        match op {
            Op::And | Op::Or | Op::Xor => self.registers.types.clone().into_iter().find_map(|other| {
                let args = [self.bitcast(left, other), self.bitcast(right, other)];
                self.native(op, &args).map(|result| self.bitcast(result, ty))
            }),
            Op::SMin | Op::SMax | Op::UMin | Op::UMax => self.extreme(op, left, right),
            Op::UAddSat => {
                let sum = self.binary(Op::Add, left, right)?;
                let wrapped = self.compare(IntPredicate::Ugt, left, sum)?;
                self.binary(Op::Or, sum, wrapped)
            }
            Op::USubSat => {
                let difference = self.binary(Op::Sub, left, right)?;
                let is_positive = self.compare(IntPredicate::Ugt, left, right)?;
                self.binary(Op::And, difference, is_positive)
            }
            Op::SAddSat | Op::SSubSat => self.saturate_signed(op == Op::SAddSat, left, right),
            Op::Mul => self.multiply_by_halves(left, right).or_else(|| self.multiply_wider(left, right)),
            Op::UMulHigh | Op::SMulHigh => self.multiply_high(op == Op::SMulHigh, left, right),
            Op::UDiv => self.divide_unsigned(left, self.splat_number(right)?),
            Op::SDiv => self.divide_signed(left, self.splat_number(right)?),
            Op::URem if self.splat_number(right)?.is_power_of_two() => {
                self.with(Op::And, left, self.splat_number(right)? - 1)
            }
            Op::URem | Op::SRem => {
                let quotient = self.binary(if op == Op::URem { Op::UDiv } else { Op::SDiv }, left, right)?;
                let product = self.binary(Op::Mul, quotient, right)?;
                self.binary(Op::Sub, left, product)
            }
            Op::RotateLeft | Op::RotateRight => self.funnel(op == Op::RotateLeft, left, left, right),
            Op::CopySign => {
                let (left, right) = (self.bitcast(left, ty.as_int()), self.bitcast(right, ty.as_int()));
                let (magnitude, sign) =
                    (self.with(Op::And, left, !sign_bit(ty))?, self.with(Op::And, right, sign_bit(ty))?);
                let result = self.binary(Op::Or, magnitude, sign)?;
                Some(self.bitcast(result, ty))
            }
            Op::FMinNum | Op::FMaxNum => {
                let chosen = self.native(if op == Op::FMinNum { Op::FLesser } else { Op::FGreater }, &[left, right])?;
                let is_nan = self.compare_floats(tenonc_ir::FloatPredicate::Uno, right, right)?;
                self.blend(is_nan, left, chosen)
            }
            _ => None,
        }
    }

    fn extreme(&mut self, op: Op, left: Value, right: Value) -> Option<Value> {
        if matches!(op, Op::UMin | Op::UMax)
            && let Some(excess) = self.native(Op::USubSat, &[left, right])
        {
            return if op == Op::UMin {
                self.binary(Op::Sub, left, excess)
            } else {
                self.binary(Op::Add, right, excess)
            };
        }
        let predicate = if matches!(op, Op::SMin | Op::SMax) { IntPredicate::Sgt } else { IntPredicate::Ugt };
        let is_greater = self.compare(predicate, left, right)?;
        if matches!(op, Op::SMax | Op::UMax) {
            self.blend(is_greater, left, right)
        } else {
            self.blend(is_greater, right, left)
        }
    }

    /// Adding a negative number must lower `left`, and subtracting one must raise it. Otherwise the result wrapped.
    fn saturate_signed(&mut self, adds: bool, left: Value, right: Value) -> Option<Value> {
        let result = self.binary(if adds { Op::Add } else { Op::Sub }, left, right)?;
        let moved = self.compare(if adds { IntPredicate::Slt } else { IntPredicate::Sgt }, result, left)?;
        let is_negative = self.signs(right)?;
        let wrapped = self.binary(Op::Xor, moved, is_negative)?;
        let signs = self.signs(result)?;
        let limit = self.with(Op::Xor, signs, sign_bit(self.ty(left)))?;
        self.blend(wrapped, limit, result)
    }

    /// Long multiplication, without the product of the upper halves.
    fn multiply_by_halves(&mut self, left: Value, right: Value) -> Option<Value> {
        let (ty, half) = (self.ty(left), self.ty(left).element_bits() / 2);
        let lower_bytes = (1 << (half / 8)) - 1;
        let factors = [left, right].map(|factor| self.unmasked(factor, in_each_lane(ty, lower_bytes)));
        let low = self.native(Op::MulLowHalves, &factors)?;
        let mut cross = self.splat_constant(ty, 0);
        for (first, second) in [(left, factors[1]), (right, factors[0])] {
            if in_each_lane(ty, !lower_bytes) & !self.zero_bytes(first) == 0 {
                continue;
            }
            let upper = self.shift_by(Op::LShr, first, half)?;
            let product = self.native(Op::MulLowHalves, &[upper, second])?;
            cross = self.binary(Op::Add, product, cross)?;
        }
        let cross = self.shift_by(Op::Shl, cross, half)?;
        self.binary(Op::Add, low, cross)
    }

    fn multiply_wider(&mut self, left: Value, right: Value) -> Option<Value> {
        self.half_of_products(left, right, false).or_else(|| {
            let ty = self.ty(left);
            let wide = self.registers.ints(2 * ty.element_bits())?;
            let left = self.resize(&[left], ty.lanes(), wide, Extension::Any)?;
            let right = self.resize(&[right], ty.lanes(), wide, Extension::Any)?;
            let products = [self.native(Op::Mul, &[left[0], right[0]])?, self.native(Op::Mul, &[left[1], right[1]])?];
            Some(self.resize(&products, ty.lanes(), ty, Extension::Any)?[0])
        })
    }

    /// The lower or upper halves of the unsigned products, which are made for the even lanes and then the odd ones.
    fn half_of_products(&mut self, left: Value, right: Value, upper: bool) -> Option<Value> {
        let ty = self.ty(left);
        let wide = self.registers.ints(2 * ty.element_bits())?;
        let product = |this: &mut Self, args: [Value; 2]| {
            let args = args.map(|arg| this.bitcast(arg, wide));
            this.native(Op::MulLowHalves, &args).map(|product| this.bitcast(product, ty))
        };
        let even = product(self, [left, right])?;
        let odd_lanes: super::Mask = (0..ty.lanes()).map(|lane| lane | 1).collect();
        let odd_args = [self.permute(left, odd_lanes.clone())?, self.permute(right, odd_lanes)?];
        let odd = product(self, odd_args)?;
        self.shuffle(
            even,
            odd,
            (0..ty.lanes()).map(|lane| (lane & !1) + u32::from(upper) + lane % 2 * ty.lanes()).collect(),
        )
    }

    fn multiply_high(&mut self, is_signed: bool, left: Value, right: Value) -> Option<Value> {
        if !is_signed {
            return self.half_of_products(left, right, true);
        }
        // Read as unsigned, a negative factor is too large by 2^width, which adds the other to the upper half.
        let mut high = self.binary(Op::UMulHigh, left, right)?;
        for (first, second) in [(left, right), (right, left)] {
            let signs = self.shift_by(Op::AShr, first, self.ty(left).element_bits() - 1)?;
            let excess = self.binary(Op::And, signs, second)?;
            high = self.binary(Op::Sub, high, excess)?;
        }
        Some(high)
    }

    /// By a rounded-up reciprocal, as in Granlund and Montgomery's "Division by invariant integers".
    fn divide_unsigned(&mut self, dividend: Value, divisor: u64) -> Option<Value> {
        let bits = self.ty(dividend).element_bits();
        let log = divisor.checked_ilog2()?;
        if divisor.is_power_of_two() {
            return self.shift_by(Op::LShr, dividend, log);
        }
        let (power, divisor) = (1u128 << (bits + log), u128::from(divisor));
        let reciprocal = power / divisor + 1;
        if reciprocal * divisor - power <= 1 << log {
            let high = self.with(Op::UMulHigh, dividend, reciprocal as u64)?;
            return self.shift_by(Op::LShr, high, log);
        }
        // The reciprocal needs one more bit than a lane has. Adding the dividend makes up for it.
        let high = self.with(Op::UMulHigh, dividend, (power.checked_mul(2)? / divisor + 1) as u64)?;
        let difference = self.binary(Op::Sub, dividend, high)?;
        let halved = self.shift_by(Op::LShr, difference, 1)?;
        let mean = self.binary(Op::Add, halved, high)?;
        self.shift_by(Op::LShr, mean, log)
    }

    fn divide_signed(&mut self, dividend: Value, divisor: u64) -> Option<Value> {
        let ty = self.ty(dividend);
        let bits = ty.element_bits();
        let magnitude = eval::signed(divisor.into(), bits).unsigned_abs();
        let log = magnitude.checked_ilog2()?;
        let signs = self.signs(dividend)?;
        let quotient = if magnitude.is_power_of_two() {
            let bias = self.with(Op::And, signs, magnitude as u64 - 1)?;
            let biased = self.binary(Op::Add, dividend, bias)?;
            self.shift_by(Op::AShr, biased, log)?
        } else {
            let high = self.with(Op::SMulHigh, dividend, ((1 << (bits + log)) / magnitude + 1) as u64)?;
            let sum = self.binary(Op::Add, high, dividend)?;
            let floor = self.shift_by(Op::AShr, sum, log)?;
            self.binary(Op::Sub, floor, signs)?
        };
        if divisor & sign_bit(ty) == 0 { Some(quotient) } else { self.negate(quotient) }
    }
}

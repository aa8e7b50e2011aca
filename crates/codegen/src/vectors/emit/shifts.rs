//! Shifts and rotations, by one count for all lanes or by a count for each.

use tenonc_ir::{Op, Type, Value};

use super::{Emitter, Numbers, ones, sign_bit};

impl Emitter<'_> {
    pub(super) fn native_shift_by(&mut self, op: Op, vector: Value, count: u32) -> Option<Value> {
        let count = self.int(Type::I32, count.into());
        self.native(op, &[vector, count])
    }

    /// `count` is less than the lanes' width.
    pub fn shift_by(&mut self, op: Op, vector: Value, count: u32) -> Option<Value> {
        let ty = self.ty(vector);
        let bits = ty.element_bits();
        if count == 0 {
            return Some(vector);
        }
        if let Some(numbers) = self.numbers(vector) {
            let fold = |&lane: &u64| Some(tenonc_ir::eval::binary(op, bits, lane.into(), count.into())? as u64);
            return Some(self.constant(ty, numbers.iter().map(fold).collect::<Option<Numbers>>()?));
        }
        if (op, count) == (Op::Shl, 1) {
            return self.native(Op::Add, &[vector, vector]);
        }
        if let Some(shifted) = self.native_shift_by(op, vector, count) {
            return Some(shifted);
        }
        let counts = self.splat_constant(ty, count.into());
        self.native(op, &[vector, counts]).or_else(|| match op {
            Op::AShr if count == bits - 1 => self.signs(vector),
            Op::AShr => self.shift_right_by_halves(vector, count).or_else(|| {
                let shifted = self.shift_by(Op::LShr, vector, count)?;
                let sign = self.splat_constant(ty, sign_bit(ty) >> count);
                self.spread_sign(shifted, sign)
            }),
            // Shift wider lanes, and clear what came in from the neighbour.
            _ => {
                let wide = self.as_ints(vector, 2 * bits)?;
                let shifted = self.shift_by(op, wide, count)?;
                let shifted = self.bitcast(shifted, ty);
                self.with(Op::And, shifted, if op == Op::Shl { ones(bits) << count } else { ones(bits) >> count })
            }
        })
    }

    /// Copies the bit that `sign` marks into the zeros above it.
    fn spread_sign(&mut self, vector: Value, sign: Value) -> Option<Value> {
        let flipped = self.binary(Op::Xor, vector, sign)?;
        self.binary(Op::Sub, flipped, sign)
    }

    /// An arithmetic shift whose upper halves come from a shift of narrower lanes.
    fn shift_right_by_halves(&mut self, vector: Value, count: u32) -> Option<Value> {
        let ty = self.ty(vector);
        let half = ty.element_bits() / 2;
        let halves = self.as_ints(vector, half)?;
        let high = self.native_shift_by(Op::AShr, halves, count.min(half - 1))?;
        let (low, offset) = if count < half {
            let shifted = self.shift_by(Op::LShr, vector, count)?;
            (self.as_ints(shifted, half)?, 0)
        } else {
            (self.shift_by(Op::AShr, halves, count - half)?, 1)
        };
        let lanes = 2 * ty.lanes();
        let joined = self.shuffle(
            low,
            high,
            (0..lanes).map(|lane| lane + if lane % 2 == 0 { offset } else { lanes }).collect(),
        )?;
        Some(self.bitcast(joined, ty))
    }

    /// Shifts every lane by the scalar `count`.
    pub fn shift_by_scalar(&mut self, op: Op, vector: Value, count: Value) -> Option<Value> {
        let ty = self.ty(vector);
        let count = self.resize_int(count, Type::I32);
        self.native(op, &[vector, count]).or_else(|| {
            if op == Op::AShr {
                let sign = self.splat_constant(ty, sign_bit(ty));
                let sign = self.shift_by_scalar(Op::LShr, sign, count)?;
                let shifted = self.shift_by_scalar(Op::LShr, vector, count)?;
                return self.spread_sign(shifted, sign);
            }
            let wide = self.as_ints(vector, 2 * ty.element_bits())?;
            let shifted = self.native(op, &[wide, count])?;
            let shifted = self.bitcast(shifted, ty);
            let all = self.int(Type::I32, ones(ty.element_bits()));
            let kept = self.inst(op, Type::I32, &[all, count], 0);
            let kept = self.resize_int(kept, ty.element());
            let kept = self.build(ty, &vec![kept; ty.lanes() as usize]);
            self.binary(Op::And, shifted, kept)
        })
    }

    pub(super) fn shift_by_lanes(&mut self, op: Op, vector: Value, counts: Value) -> Option<Value> {
        let ty = self.ty(vector);
        let bits = ty.element_bits();
        let Some(numbers) = self.numbers(counts) else {
            return self.native(op, &[vector, counts]).or_else(|| self.shift_by_variables(op, vector, counts));
        };
        // A count that is too large may give anything.
        let numbers: Numbers = numbers.iter().map(|count| count % u64::from(bits)).collect();
        let mut distinct = numbers.clone();
        distinct.sort_unstable();
        distinct.dedup();
        if let [count] = distinct[..] {
            return self.shift_by(op, vector, count as u32);
        }
        if let Some(shifted) = self.native(op, &[vector, counts]) {
            return Some(shifted);
        }
        if op == Op::Shl && (distinct.len() > 2 || bits == 16) {
            let factors = self.constant(ty, numbers.iter().map(|count| 1 << count));
            if let Some(product) = self.binary(Op::Mul, vector, factors) {
                return Some(product);
            }
        }
        if op == Op::LShr && distinct[0] > 0 {
            let factors = self.constant(ty, numbers.iter().map(|count| 1 << (u64::from(bits) - count)));
            if let Some(high) = self.native(Op::UMulHigh, &[vector, factors]) {
                return Some(high);
            }
        }
        if distinct.len() > 4 {
            return self.shift_by_variables(op, vector, counts);
        }
        let first = self.shift_by(op, vector, distinct[0] as u32)?;
        distinct[1..].iter().try_fold(first, |result, &count| {
            let shifted = self.shift_by(op, vector, count as u32)?;
            let mask =
                (0..).zip(&numbers).map(|(lane, &wanted)| if wanted == count { lane + ty.lanes() } else { lane });
            self.shuffle(result, shifted, mask.collect())
        })
    }

    fn shift_by_variables(&mut self, op: Op, vector: Value, counts: Value) -> Option<Value> {
        let ty = self.ty(vector);
        let bits = ty.element_bits();
        if bits < 32 {
            // Each bit of the count chooses whether to shift by its weight.
            return (0..bits.ilog2()).try_fold(vector, |vector, log| {
                let raised = self.shift_by(Op::Shl, counts, bits - 1 - log)?;
                let is_set = self.signs(raised)?;
                let shifted = self.shift_by(op, vector, 1 << log)?;
                self.blend(is_set, shifted, vector)
            });
        }
        if op != Op::Shl || bits != 32 {
            return None;
        }
        // -2^count is the float with that exponent, and unlike 2^31 it always fits.
        let exponents = self.shift_by(Op::Shl, counts, f32::MANTISSA_DIGITS - 1)?;
        let powers = self.with(Op::Add, exponents, (-1f32).to_bits().into())?;
        let powers = self.bitcast(powers, self.registers.of(Type::F32)?);
        let factors = self.covered(Op::FpToSi, ty, &[powers], 0)?;
        let negated = self.negate(vector)?;
        self.binary(Op::Mul, negated, factors)
    }

    pub(super) fn funnel(&mut self, is_left: bool, high: Value, low: Value, counts: Value) -> Option<Value> {
        let bits = self.ty(high).element_bits();
        let (upper, lower) = if let Some(count) = self.splat_number(counts) {
            let count = (count % u64::from(bits)) as u32;
            if count == 0 {
                return Some(if is_left { high } else { low });
            }
            let up = if is_left { count } else { bits - count };
            (self.shift_by(Op::Shl, high, up)?, self.shift_by(Op::LShr, low, bits - up)?)
        } else {
            // The other side moves by one and then by the rest, since the whole width is too large a count.
            let counts = self.with(Op::And, counts, u64::from(bits) - 1)?;
            let rest = self.with(Op::Xor, counts, u64::from(bits) - 1)?;
            let (high, up, low, down) = match is_left {
                true => (high, counts, self.shift_by(Op::LShr, low, 1)?, rest),
                false => (self.shift_by(Op::Shl, high, 1)?, rest, low, counts),
            };
            (self.shift_by_lanes(Op::Shl, high, up)?, self.shift_by_lanes(Op::LShr, low, down)?)
        };
        self.binary(Op::Or, upper, lower)
    }
}

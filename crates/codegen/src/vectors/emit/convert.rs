//! Conversions. They may change the lanes' width, and so the number of registers, and work on a whole vector's parts.

use tenonc_ir::{FloatPredicate, Op, Operation, Type, Value};

use super::{Emitter, Values, sign_bit};

/// What fills the new bits of a lane that grows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::vectors) enum Extension {
    Zero,
    Sign,
    Any,
    /// Every lane is all ones or all zeros, and stays so.
    Mask,
}

impl Emitter<'_> {
    /// Extends or truncates the first `lanes` integers in `parts`, giving registers of type `to`.
    pub fn resize(&mut self, parts: &[Value], lanes: u32, to: Type, extension: Extension) -> Option<Values> {
        let from = self.ty(parts[0]);
        if from == to {
            return Some(parts.into());
        }
        if to.element_bits() < from.element_bits() {
            let narrow = self.halve_lanes(parts, lanes, extension == Extension::Mask)?;
            return self.resize(&narrow, lanes, to, extension);
        }
        let added = to.element_bits() - from.element_bits();
        // Zeros go between the lanes of an upper half in one step, where moving it down and extending it takes two.
        let is_interleaved = extension == Extension::Zero && added == from.element_bits() && lanes > to.lanes();
        if matches!(extension, Extension::Zero | Extension::Sign) && !is_interleaved && !self.is_wide(from) {
            let op = if extension == Extension::Zero { Op::ZExtLow } else { Op::SExtLow };
            let is_covered = self.target.covers(Operation::new(op, to, 0, |_| from));
            if let Some(extended) = is_covered.then(|| self.extend_lows(op, parts, lanes, to)).flatten() {
                return Some(extended);
            }
        }
        if extension == Extension::Sign {
            // Doubling each lane puts a copy at the top of the wider one, from where it is shifted down.
            let doubled = self.resize(parts, lanes, to, Extension::Mask)?;
            let shifted = doubled.iter().map(|&part| self.native_shift_by(Op::AShr, part, added)).collect();
            if let Some(shifted) = shifted {
                return Some(shifted);
            }
        }
        let half = self.registers.ints(to.element_bits() / 2)?;
        let parts = self.resize(parts, lanes, half, extension)?;
        let mut wide = Values::new();
        for (position, &part) in (0..).zip(&parts) {
            let filler = match extension {
                Extension::Zero => self.splat_constant(half, 0),
                Extension::Sign => self.signs(part)?,
                Extension::Any | Extension::Mask => part,
            };
            for upper in [0, 1].into_iter().filter(|upper| (2 * position + upper) * to.lanes() < lanes) {
                let pairs = self.interleave(part, filler, upper == 1)?;
                wide.push(self.bitcast(pairs, to));
            }
        }
        Some(wide)
    }

    fn halve_lanes(&mut self, parts: &[Value], lanes: u32, are_masks: bool) -> Option<Values> {
        let to = self.registers.ints(self.ty(parts[0]).element_bits() / 2)?;
        let halve = |(position, pair): (u32, &[Value])| {
            let pair = [pair[0], pair[pair.len() - 1]];
            let even: super::Mask = (0..to.lanes()).map(|lane| 2 * lane).collect();
            if are_masks
                && self.target.shuffle_cost(to, &even).is_none_or(|cost| cost > 10)
                && let Some(packed) = self.covered(Op::PackSigned, to, &pair, 0)
            {
                return Some(packed);
            }
            let [first, second] = pair.map(|part| self.bitcast(part, to));
            self.shuffle(
                first,
                second,
                (0..to.lanes().min(lanes - position * to.lanes())).map(|lane| 2 * lane).collect(),
            )
        };
        (0..).zip(parts.chunks(2)).map(halve).collect()
    }

    /// The full products of two vectors of narrow integers, in lanes twice as wide.
    pub fn widening_multiply(
        &mut self,
        left: &[Value],
        right: &[Value],
        lanes: u32,
        is_signed: bool,
    ) -> Option<Values> {
        let to = self.registers.ints(2 * self.ty(left[0]).element_bits())?;
        let mut products = Values::new();
        for (&left, &right) in left.iter().zip(right) {
            let high = self.native(if is_signed { Op::SMulHigh } else { Op::UMulHigh }, &[left, right])?;
            let low = self.native(Op::Mul, &[left, right])?;
            for upper in [false, true] {
                let pairs = self.interleave(low, high, upper)?;
                products.push(self.bitcast(pairs, to));
            }
        }
        products.truncate(lanes.div_ceil(to.lanes()) as usize);
        Some(products)
    }

    /// Any cast but a `Bitcast` of the first `lanes` in `parts`, giving registers of type `to`.
    pub fn convert(&mut self, op: Op, parts: &[Value], lanes: u32, to: Type) -> Option<Values> {
        let from = self.ty(parts[0]);
        let (from_bits, to_bits) = (from.element_bits(), to.element_bits());
        match op {
            Op::Trunc | Op::ZExt | Op::PtrToInt | Op::IntToPtr => self.resize(parts, lanes, to, Extension::Zero),
            Op::SExt => self.resize(parts, lanes, to, Extension::Sign),
            _ if from_bits == to_bits => parts.iter().map(|&part| self.convert_in_place(op, part, to)).collect(),
            Op::FpExt if to_bits == 2 * from_bits => self.convert_halves(Op::FpExtLow, parts, lanes, to),
            Op::FpTrunc if from_bits == 2 * to_bits => self.convert_pairs(Op::FpTruncLow, parts, to),
            Op::SiToFp | Op::UiToFp if from_bits < to_bits => {
                // Extended to more bits, an unsigned number is a signed one too.
                let extension = if op == Op::SiToFp { Extension::Sign } else { Extension::Zero };
                let from_half = |this: &mut Self| {
                    let half =
                        this.registers.ints(to_bits / 2).filter(|_| op == Op::SiToFp || from_bits < to_bits / 2)?;
                    let parts = this.resize(parts, lanes, half, extension)?;
                    this.convert_halves(Op::SiToFpLow, &parts, lanes, to)
                };
                from_half(self).or_else(|| {
                    let parts = self.resize(parts, lanes, to.as_int(), extension)?;
                    let is_exact = op == Op::UiToFp && to.element() == Type::F64;
                    let convert = |&part: &Value| {
                        self.covered(Op::SiToFp, to, &[part], 0)
                            .or_else(|| is_exact.then(|| self.small_to_float(part, to, 0))?)
                    };
                    parts.iter().map(convert).collect()
                })
            }
            // A result that is in range is also in the range of a wider signed integer.
            Op::FpToSi | Op::FpToUi if to_bits < from_bits => {
                let fits_half = op == Op::FpToSi || to_bits < from_bits / 2;
                let half = self.registers.ints(from_bits / 2).filter(|_| fits_half);
                let ints = half.and_then(|half| self.convert_pairs(Op::FpToSiLow, parts, half));
                let ints = ints.or_else(|| self.convert(Op::FpToSi, parts, lanes, from.as_int()))?;
                self.resize(&ints, lanes, to, Extension::Any)
            }
            _ => None,
        }
    }

    /// Applies an operation that widens the lower half of a register to every half that holds some of `lanes`.
    fn convert_halves(&mut self, op: Op, parts: &[Value], lanes: u32, to: Type) -> Option<Values> {
        let convert = |half: u32| {
            let moved =
                self.permute(parts[half as usize / 2], (half % 2 * to.lanes()..).take(to.lanes() as usize).collect())?;
            self.covered(op, to, &[moved], 0)
        };
        (0..lanes.div_ceil(to.lanes())).map(convert).collect()
    }

    /// Applies an operation that narrows a register to half of one, and joins the halves.
    fn convert_pairs(&mut self, op: Op, parts: &[Value], to: Type) -> Option<Values> {
        let convert = |pair: &[Value]| {
            let low = self.covered(op, to, &pair[..1], 0)?;
            let Some(&second) = pair.get(1) else { return Some(low) };
            let high = self.covered(op, to, &[second], 0)?;
            self.shuffle(low, high, (0..to.lanes() / 2).chain(to.lanes()..to.lanes() / 2 * 3).collect())
        };
        parts.chunks(2).map(convert).collect()
    }

    fn convert_in_place(&mut self, op: Op, vector: Value, to: Type) -> Option<Value> {
        let from = self.ty(vector);
        let half = from.element_bits() / 2;
        self.covered(op, to, &[vector], 0).or_else(|| match op {
            // Both halves convert exactly, so only their sum rounds.
            Op::UiToFp => {
                let (low, high) =
                    (self.with(Op::And, vector, super::ones(half))?, self.shift_by(Op::LShr, vector, half)?);
                let (low, high) = (self.small_to_float(low, to, 0)?, self.small_to_float(high, to, half)?);
                self.native(Op::FAdd, &[high, low])
            }
            // Bring large numbers into the signed range, and put their top bit back afterwards.
            Op::FpToUi => {
                let limit = self.splat_constant(from, power_of_two(from, from.element_bits() - 1)?);
                let is_large = self.compare_floats(FloatPredicate::Oge, vector, limit)?;
                let zero = self.splat_constant(from, 0);
                let excess = self.blend(is_large, limit, zero)?;
                let reduced = self.native(Op::FSub, &[vector, excess])?;
                let ints = self.covered(Op::FpToSi, to, &[reduced], 0)?;
                let top = self.with(Op::And, is_large, sign_bit(to))?;
                self.binary(Op::Xor, ints, top)
            }
            _ => None,
        })
    }

    /// `ints` times 2^`scale`, where they fit in the fraction: they become that of a power of two, which is then
    /// subtracted.
    fn small_to_float(&mut self, ints: Value, to: Type, scale: u32) -> Option<Value> {
        let power = power_of_two(to, fraction_bits(to)? + scale)?;
        let sum = self.with(Op::Or, ints, power)?;
        let sum = self.bitcast(sum, to);
        self.with(Op::FSub, sum, power)
    }
}

fn fraction_bits(ty: Type) -> Option<u32> {
    match ty.element() {
        Type::F32 => Some(f32::MANTISSA_DIGITS - 1),
        Type::F64 => Some(f64::MANTISSA_DIGITS - 1),
        _ => None,
    }
}

/// The bits of 2^`exponent` in a lane of `ty`.
fn power_of_two(ty: Type, exponent: u32) -> Option<u64> {
    let fraction = fraction_bits(ty)?;
    let bias = (1 << (ty.element_bits() - fraction - 2)) - 1;
    Some((bias + u64::from(exponent)) << fraction)
}

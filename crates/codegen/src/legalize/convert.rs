//! Conversions from and to floating point, and bit casts, that the target lacks.

use tenonc_ir::{Access, Flags, FloatPredicate, IntPredicate, Op, Type, Value};

use super::Rebuilder;
use super::build::Node;
use super::float::Format;
use super::libcalls::mode;
use super::parts::Upper;

impl Rebuilder<'_> {
    pub(super) fn convert(&mut self, node: Node) -> Value {
        let Node { op, ty, args: [a, ..], .. } = node;
        let from = self.ty(a);
        match op {
            Op::Bitcast => self.reinterpret(ty, a),
            Op::FpExt if from.bits() == 16 && ty != Type::F32 => {
                let single = self.cast(op, Type::F32, a);
                self.cast(op, ty, single)
            }
            Op::FpExt if from == Type::BF16 => {
                let bits = self.bitcast_to_int(a);
                let bits = self.widen(bits, Type::I32, Upper::Garbage);
                let at_top = self.shift(Op::Shl, bits, 16);
                self.cast(Op::Bitcast, ty, at_top)
            }
            Op::FpExt => self.libcall(&format!("__extend{}{}2", mode(from), mode(ty)), ty, &[a]),
            Op::FpTrunc if ty == Type::BF16 && from.bits() <= 64 && self.lacks_library() => self.round_to_bfloat(a),
            Op::FpTrunc => self.libcall(&format!("__trunc{}{}2", mode(from), mode(ty)), ty, &[a]),
            Op::FpToSi | Op::FpToUi => self.float_to_int(node),
            Op::FpToSiSat | Op::FpToUiSat => self.float_to_int_saturating(node),
            Op::SiToFp | Op::UiToFp => self.int_to_float(node),
            _ => self.unsupported(node),
        }
    }

    pub(super) fn lacks_library(&self) -> bool {
        self.context.target.has_lanes()
    }

    /// A double is first rounded to the single that is odd, so that rounding again makes no error of its own.
    fn round_to_bfloat(&mut self, a: Value) -> Value {
        let is_double = self.ty(a) == Type::F64;
        let single = if is_double { self.cast(Op::FpTrunc, Type::F32, a) } else { a };
        let mut bits = self.bitcast_to_int(single);
        if is_double {
            let back = self.cast(Op::FpExt, Type::F64, single);
            let [rounded, exact] = [back, a].map(|it| self.unary(Op::FAbs, it));
            for (op, predicate) in [(Op::Sub, FloatPredicate::Ogt), (Op::Or, FloatPredicate::One)] {
                let holds = self.fcmp(predicate, rounded, exact);
                let step = self.cast(Op::ZExt, Type::I32, holds);
                bits = self.binary(op, bits, step);
            }
        }
        let kept = self.shift(Op::LShr, bits, 16);
        let (parity, almost) = (self.binary_int(Op::And, kept, 1), self.binary_int(Op::Add, bits, 0x7fff));
        let (nearest, quiet) = (self.binary(Op::Add, almost, parity), self.binary_int(Op::Or, bits, 1 << 22));
        let is_nan = self.fcmp(FloatPredicate::Uno, single, single);
        let chosen = self.select(is_nan, quiet, nearest);
        let upper = self.shift(Op::LShr, chosen, 16);
        let upper = self.cast(Op::Trunc, Type::I16, upper);
        self.cast(Op::Bitcast, Type::BF16, upper)
    }

    fn reinterpret(&mut self, ty: Type, a: Value) -> Value {
        if let Some(bits) = self.soft_float_bits(a) {
            return self.cast(Op::Bitcast, ty, bits);
        }
        if ty.is_float() && !self.is_register(ty) {
            let bits = self.cast(Op::Bitcast, ty.as_int(), a);
            return self.soft_float(ty, bits);
        }
        let from = self.ty(a);
        if from.is_int() && ty.is_float() {
            if let Some(bits) = self.known_bits(a) {
                return self.bits(ty, bits);
            }
        } else if from.is_float() && ty.is_int() && matches!(self.output[a].op, Op::Const | Op::WideConst) {
            let words = self.output.words(a).to_vec();
            return self.constant(ty, &words, 0);
        }
        let size = ty.bytes().next_power_of_two();
        let known = self.scratch_slots.iter().find(|slot| slot.0 == size).map(|slot| slot.1);
        let slot = known.unwrap_or_else(|| {
            let slot = self.new_slot(size.into(), size.into());
            self.scratch_slots.push((size, slot));
            slot
        });
        let access = Access::aligned(size.into());
        self.store(slot, a, access);
        self.load(ty, slot, access)
    }

    /// The narrowest register type wider than `int` that converts from or to `float`, and how. A signed conversion
    /// serves for a narrower unsigned one.
    fn wider_conversion(&mut self, op: Op, int: Type, float: Type) -> Option<(Op, Type)> {
        let to_int = matches!(op, Op::FpToSi | Op::FpToUi);
        let signed = if to_int { Op::FpToSi } else { Op::SiToFp };
        self.ints.wider_than(int.bits()).flat_map(|wider| [(signed, wider), (op, wider)]).find(|&(op, wider)| {
            if to_int { self.covers_cast(op, float, wider) } else { self.covers_cast(op, wider, float) }
        })
    }

    fn power_of_two(&mut self, ty: Type, exponent: u32, is_negative: bool) -> Value {
        self.bits(ty, Format::of(ty).power_of_two(exponent) | u128::from(is_negative) << (ty.bits() - 1))
    }

    fn float_to_int(&mut self, node: Node) -> Value {
        let Node { op, ty, args: [a, ..], .. } = node;
        let from = self.ty(a);
        let library_type = Type::int(ty.bits().next_power_of_two().clamp(32, 128));
        let wider = self.wider_conversion(op, ty, from);
        if let Some((op, wider)) = wider.or((library_type.bits() > ty.bits()).then_some((op, library_type))) {
            let wide = self.cast(op, wider, a);
            return self.cast(Op::Trunc, ty, wide);
        }
        if from.bits() == 16 {
            let single = self.cast(Op::FpExt, Type::F32, a);
            return self.cast(op, ty, single);
        }
        if op == Op::FpToUi && self.covers_cast(Op::FpToSi, from, ty) {
            // The upper half of the range is moved down, and its top bit put back afterwards.
            let (half, top_bit) = (self.power_of_two(from, ty.bits() - 1, false), self.sign_bit(ty));
            let reduced = self.binary(Op::FSub, a, half);
            let [small, large] = [a, reduced].map(|float| self.cast(Op::FpToSi, ty, float));
            let large = self.binary(Op::Xor, large, top_bit);
            let is_large = self.fcmp(FloatPredicate::Oge, a, half);
            return self.select(is_large, large, small);
        }
        if ty != library_type || self.lacks_library() {
            return self.float_to_wide_int(ty, a);
        }
        let name = if op == Op::FpToSi { "fix" } else { "fixuns" };
        self.libcall(&format!("__{name}{}{}", mode(from), mode(ty)), ty, &[a])
    }

    fn float_to_int_saturating(&mut self, node: Node) -> Value {
        let Node { op, ty, args: [a, ..], .. } = node;
        let (from, zero) = (self.ty(a), self.int(ty, 0));
        let mut result = self.cast(if op == Op::FpToSiSat { Op::FpToSi } else { Op::FpToUi }, ty, a);
        let limits: &[(FloatPredicate, Value, Value)] = if op == Op::FpToSiSat {
            &[
                (FloatPredicate::Oge, self.power_of_two(from, ty.bits() - 1, false), self.signed_max(ty)),
                (FloatPredicate::Ole, self.power_of_two(from, ty.bits() - 1, true), self.sign_bit(ty)),
                (FloatPredicate::Uno, a, zero),
            ]
        } else {
            &[
                (FloatPredicate::Oge, self.power_of_two(from, ty.bits(), false), self.int(ty, -1)),
                (FloatPredicate::Ule, self.int(from, 0), zero),
            ]
        };
        for &(predicate, bound, saturated) in limits {
            let is_beyond = self.fcmp(predicate, a, bound);
            result = self.select(is_beyond, saturated, result);
        }
        result
    }

    fn int_to_float(&mut self, node: Node) -> Value {
        let Node { op, ty, flags, args: [a, ..], .. } = node;
        let from = self.ty(a);
        if op == Op::UiToFp && flags.contains(Flags::NON_NEGATIVE) {
            return self.cast(Op::SiToFp, ty, a);
        }
        let library_type = Type::int(from.bits().next_power_of_two().clamp(32, 128));
        let wider = self.wider_conversion(op, from, ty);
        if wider.is_none() && ty.bits() == 16 {
            // The first step must be exact, except for numbers that are too large for the result anyway.
            let is_exact = |between: &Type| ty == Type::F16 || from.bits() <= Format::of(*between).precision;
            let exact = [Type::F32, Type::F64, Type::F128].into_iter().find(is_exact);
            let Some(between) = exact.filter(|&between| between != Type::F128 || !self.lacks_library()) else {
                return self.wide_int_to_float(node);
            };
            let exact = self.cast(op, between, a);
            return self.cast(Op::FpTrunc, ty, exact);
        }
        if let Some((conversion, wider)) = wider.or((library_type.bits() > from.bits()).then_some((op, library_type))) {
            let wide = self.cast(if op == Op::SiToFp { Op::SExt } else { Op::ZExt }, wider, a);
            return self.cast(conversion, ty, wide);
        }
        if op == Op::UiToFp
            && self.covers_cast(Op::SiToFp, from, ty)
            && let Some(converted) = self.unsigned_by_signed(ty, a)
        {
            return converted;
        }
        if from != library_type || self.lacks_library() {
            return self.wide_int_to_float(node);
        }
        let name = if op == Op::SiToFp { "float" } else { "floatun" };
        self.libcall(&format!("__{name}{}{}", mode(from), mode(ty)), ty, &[a])
    }

    /// For a type that the library has no function for: shifts the significand into place.
    fn float_to_wide_int(&mut self, ty: Type, a: Value) -> Value {
        let (format, bits) = (Format::of(self.ty(a)), self.bitcast_to_int(a));
        let (int, point) = (self.ty(bits), format.precision - 1);
        let (fraction, leading_one) = (self.bits(int, (1 << point) - 1), self.single_bit(int, point));
        let fraction = self.binary(Op::And, bits, fraction);
        let significand = self.binary(Op::Or, fraction, leading_one);
        let significand = self.cast(Op::ZExt, ty, significand);
        let exponent = self.shift(Op::LShr, bits, format.exponent_position());
        let exponent = self.resize(Op::ZExt, Type::I32, exponent);
        let exponent = self.binary_int(Op::And, exponent, (2 * format.bias() + 1).into());
        let left = self.binary_int(Op::Sub, exponent, (format.bias() + point).into());
        let right = self.negate(left);
        let mut magnitude = significand;
        for (op, count) in [(Op::Shl, left), (Op::LShr, right)] {
            let count = self.binary_int(Op::SMax, count, 0);
            let count = self.binary_int(Op::SMin, count, (ty.bits() - 1).into());
            let count = self.cast(Op::ZExt, ty, count);
            magnitude = self.binary(op, magnitude, count);
        }
        let (is_negative, negated) = (self.is_negative(bits), self.negate(magnitude));
        self.select(is_negative, negated, magnitude)
    }

    /// Converts the leading bits, the last of which stands for all the rest, and scales the result.
    fn wide_int_to_float(&mut self, node: Node) -> Value {
        let Node { op, ty, args: [a, ..], .. } = node;
        let (from, between) = (self.ty(a), if ty.bits() == 16 { Type::F32 } else { ty });
        let kept = Type::int(match ty {
            Type::F80 | Type::F128 => 128,
            _ if ty == between => 63,
            _ => Format::of(between).precision,
        });
        let magnitude = if op == Op::SiToFp { self.unary(Op::Abs, a) } else { a };
        let zeros = self.unary(Op::Ctlz, magnitude);
        let (zeros, spare) =
            (self.cast(Op::Trunc, Type::I32, zeros), self.int(Type::I32, (from.bits() - kept.bits()).into()));
        let dropped = self.binary(Op::USubSat, spare, zeros);
        let count = self.cast(Op::ZExt, from, dropped);
        let leading = self.binary(Op::LShr, magnitude, count);
        let restored = self.binary(Op::Shl, leading, count);
        let is_inexact = self.icmp(IntPredicate::Ne, restored, magnitude);
        let (leading, sticky) = (self.cast(Op::Trunc, kept, leading), self.cast(Op::ZExt, kept, is_inexact));
        let leading = self.binary(Op::Or, leading, sticky);
        let mut converted = self.cast(Op::UiToFp, between, leading);
        if op == Op::SiToFp {
            let (is_negative, negated) = (self.is_negative(a), self.unary(Op::FNeg, converted));
            converted = self.select(is_negative, negated, converted);
        }
        let (format, int) = (Format::of(between), between.as_int());
        // The largest power of two is enough to overflow.
        let exponent = self.binary_int(Op::UMin, dropped, format.bias().into());
        let exponent = self.resize(Op::ZExt, int, exponent);
        let (exponent, one) =
            (self.shift(Op::Shl, exponent, format.exponent_position()), self.bits(int, format.power_of_two(0)));
        let factor = self.binary(Op::Add, exponent, one);
        let factor = self.cast(Op::Bitcast, between, factor);
        let scaled = self.binary(Op::FMul, converted, factor);
        self.cast(Op::FpTrunc, ty, scaled)
    }

    fn unsigned_by_signed(&mut self, ty: Type, a: Value) -> Option<Value> {
        let (width, precision) = (self.ty(a).bits(), Format::of(ty).precision);
        let is_large = self.is_negative(a);
        if precision >= width {
            let (wrapped, zero) = (self.power_of_two(ty, width, false), self.int(ty, 0));
            let (signed, correction) = (self.cast(Op::SiToFp, ty, a), self.select(is_large, wrapped, zero));
            return Some(self.binary(Op::FAdd, signed, correction));
        }
        if 2 * precision >= width && width <= 64 {
            // Both halves convert exactly, so only their sum is rounded.
            let halves = [self.shift(Op::LShr, a, width / 2), self.binary_int(Op::And, a, (1 << (width / 2)) - 1)];
            let [high, low] = halves.map(|half| self.cast(Op::SiToFp, ty, half));
            let factor = self.power_of_two(ty, width / 2, false);
            let high = self.binary(Op::FMul, high, factor);
            return Some(self.binary(Op::FAdd, high, low));
        }
        // A large number is halved. The bit that falls out is kept in the lowest, where it only affects rounding.
        (precision + 3 <= width).then(|| {
            let (half, lowest) = (self.shift(Op::LShr, a, 1), self.binary_int(Op::And, a, 1));
            let half = self.binary(Op::Or, half, lowest);
            let in_range = self.select(is_large, half, a);
            let converted = self.cast(Op::SiToFp, ty, in_range);
            let [two, one] = [1, 0].map(|exponent| self.power_of_two(ty, exponent, false));
            let factor = self.select(is_large, two, one);
            self.binary(Op::FMul, converted, factor)
        })
    }
}

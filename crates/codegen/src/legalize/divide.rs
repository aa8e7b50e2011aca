//! Division without a divide instruction: by constants, by the library, or bit by bit.
//!
//! Division by a constant multiplies by its reciprocal, after Granlund and Montgomery, "Division by Invariant
//! Integers using Multiplication" (1994).

use tenonc_ir::{Flags, IntPredicate, Op, Type, Value, eval};

use super::Rebuilder;
use super::build::Node;
use super::libcalls::mode;

fn is_signed(op: Op) -> bool {
    matches!(op, Op::SDiv | Op::SRem)
}

fn is_remainder(op: Op) -> bool {
    matches!(op, Op::SRem | Op::URem)
}

/// The least shift, and a factor below `2^width`, for which `x * factor >> width + shift` is `x / divisor` for every
/// `x` with `spare` leading zeros. With a spare bit there always is one. The divisor is not a power of two.
fn reciprocal(divisor: u128, width: u32, spare: u32) -> Option<(u128, u32)> {
    (0..=divisor.ilog2()).find_map(|shift| {
        let scale = 1u128 << (width + shift);
        let factor = scale.div_ceil(divisor);
        (factor * divisor - scale <= 1 << (shift + spare)).then_some((factor, shift))
    })
}

/// The inverse of an odd number modulo 2^128, by Newton's method: each step doubles the three bits right at first.
fn inverse(odd: u128) -> u128 {
    (0..6).fold(odd, |guess, _| guess.wrapping_mul(2u128.wrapping_sub(odd.wrapping_mul(guess))))
}

impl Rebuilder<'_> {
    /// For types of up to 128 bits.
    pub(super) fn divide_by_constant(&mut self, node: Node, divisor: u128) -> Option<Value> {
        let Node { op, ty, flags, args: [a, b, _], .. } = node;
        let (signed, width) = (is_signed(op), ty.bits());
        let is_negative = signed && eval::signed(divisor, width) < 0;
        let magnitude = if signed { eval::signed(divisor, width).unsigned_abs() } else { divisor };
        let zeros = magnitude.trailing_zeros();
        let quotient = match op {
            _ if magnitude == 0 => return None,
            Op::URem if magnitude.is_power_of_two() => {
                let mask = self.bits(ty, magnitude - 1);
                return Some(self.binary(Op::And, a, mask));
            }
            Op::SDiv | Op::UDiv if flags.contains(Flags::EXACT) => {
                let shifted = self.shift(if signed { Op::AShr } else { Op::LShr }, a, zeros);
                let factor = inverse(magnitude >> zeros);
                let factor = self.bits(ty, if is_negative { factor.wrapping_neg() } else { factor });
                return Some(self.binary(Op::Mul, shifted, factor));
            }
            _ if magnitude == 1 => a,
            Op::UDiv if magnitude.is_power_of_two() => self.shift(Op::LShr, a, zeros),
            _ if magnitude.is_power_of_two() => {
                // Adding `magnitude - 1` to a negative number makes the shift round toward zero.
                let sign = if zeros == 1 { a } else { self.sign_fill(a) };
                let bias = self.shift(Op::LShr, sign, width - zeros);
                let biased = self.binary(Op::Add, a, bias);
                self.shift(Op::AShr, biased, zeros)
            }
            _ if width > 64 || !self.context.optimize => return None,
            _ if signed => {
                let (factor, shift) = reciprocal(magnitude, width, 1)?;
                let rounded_down = self.scale(true, a, factor, shift);
                let sign = self.shift(Op::LShr, a, width - 1);
                self.binary(Op::Add, rounded_down, sign)
            }
            _ if magnitude >> (width - 1) != 0 => {
                let fits = self.icmp(IntPredicate::Uge, a, b);
                self.cast(Op::ZExt, ty, fits)
            }
            _ => self.unsigned_quotient(a, magnitude)?,
        };
        Some(if is_remainder(op) {
            let magnitude = self.bits(ty, magnitude);
            self.remainder(a, quotient, magnitude)
        } else if is_negative {
            self.negate(quotient)
        } else {
            quotient
        })
    }

    fn remainder(&mut self, dividend: Value, quotient: Value, divisor: Value) -> Value {
        let product = self.binary(Op::Mul, quotient, divisor);
        self.binary(Op::Sub, dividend, product)
    }

    fn unsigned_quotient(&mut self, a: Value, divisor: u128) -> Option<Value> {
        let (width, zeros) = (self.ty(a).bits(), divisor.trailing_zeros());
        if let Some((factor, shift)) = reciprocal(divisor, width, 0) {
            return Some(self.scale(false, a, factor, shift));
        }
        if zeros > 0 {
            let (factor, shift) = reciprocal(divisor >> zeros, width, zeros)?;
            let shifted = self.shift(Op::LShr, a, zeros);
            return Some(self.scale(false, shifted, factor, shift));
        }
        // The factor needs one more bit, which adds `a` to the product. Averaging the two cannot overflow.
        let shift = divisor.ilog2();
        let factor = (1u128 << (width + shift + 1)).div_ceil(divisor) - (1 << width);
        let high = self.scale(false, a, factor, 0);
        let difference = self.binary(Op::Sub, a, high);
        let half = self.shift(Op::LShr, difference, 1);
        let average = self.binary(Op::Add, half, high);
        Some(self.shift(Op::LShr, average, shift))
    }

    /// `a * factor >> width + shift`, where the factor is positive.
    fn scale(&mut self, signed: bool, a: Value, factor: u128, shift: u32) -> Value {
        let (extend, multiply_high, shift_right) =
            if signed { (Op::SExt, Op::SMulHigh, Op::AShr) } else { (Op::ZExt, Op::UMulHigh, Op::LShr) };
        let ty = self.ty(a);
        let mut doubles = self.ints.wider_than((2 * ty.bits()).max(32) - 1);
        if let Some(double) = doubles.find(|&double| self.covers_uniform(Op::Mul, double)) {
            let (a, factor) = (self.cast(extend, double, a), self.bits(double, factor));
            let product = self.binary(Op::Mul, a, factor);
            let scaled = self.shift(shift_right, product, ty.bits() + shift);
            return self.cast(Op::Trunc, ty, scaled);
        }
        let looks_negative = signed && factor >> (ty.bits() - 1) != 0;
        let factor = self.bits(ty, factor);
        let mut high = self.binary(multiply_high, a, factor);
        if looks_negative {
            high = self.binary(Op::Add, high, a);
        }
        self.shift(shift_right, high, shift)
    }

    /// A division or remainder of a split type.
    pub(super) fn divide_wide(&mut self, node: Node) -> Value {
        let Node { op, ty, args: [a, b, _], .. } = node;
        if ty.bits() <= 128
            && let Some(result) = self.known_bits(b).and_then(|divisor| self.divide_by_constant(node, divisor))
        {
            return result;
        }
        let (a, b) = (self.parts(a), self.parts(b));
        if a[1..].iter().chain(&b[1..]).all(|&part| self.literal(part) == Some(0)) {
            let result = self.binary(if is_remainder(op) { Op::URem } else { Op::UDiv }, a[0], b[0]);
            return self.cast(Op::ZExt, ty, result);
        }
        // Libraries go up to twice the width of an address.
        match ty.bits() <= (2 * self.pointer.bits()).max(64) && !self.lacks_library() {
            true => self.arithmetic_call(node),
            false => self.divide_in_loop(node),
        }
    }

    pub(super) fn divide_or_multiply_uncovered(&mut self, node: Node) -> Value {
        let Node { op, ty, args: [a, b, _], .. } = node;
        let divide = if is_signed(op) { Op::SDiv } else { Op::UDiv };
        if is_remainder(op) && self.covers_uniform(divide, ty) {
            let quotient = self.binary(divide, a, b);
            return self.remainder(a, quotient, b);
        }
        // A machine with lanes has no library.
        if self.lacks_library() && op != Op::Mul { self.divide_in_loop(node) } else { self.arithmetic_call(node) }
    }

    fn arithmetic_call(&mut self, node: Node) -> Value {
        let Node { op, ty, args: [a, b, _], .. } = node;
        let name = match op {
            Op::Mul => "mul",
            Op::SDiv => "div",
            Op::UDiv => "udiv",
            Op::SRem => "mod",
            _ => "umod",
        };
        let wider = Type::int(ty.bits().next_power_of_two().max(32));
        let args = [a, b].map(|arg| self.cast(if is_signed(op) { Op::SExt } else { Op::ZExt }, wider, arg));
        let result = self.libcall(&format!("__{name}{}3", mode(wider)), wider, &args);
        self.cast(Op::Trunc, ty, result)
    }

    /// Restoring division. The dividend is shifted into the remainder, and the quotient takes its place.
    fn divide_in_loop(&mut self, node: Node) -> Value {
        use Op::*;
        let Node { op, ty, args: [a, b, _], .. } = node;
        let (zero, counter) = (self.int(ty, 0), self.ints.word());
        let [a_sign, b_sign] = [a, b].map(|arg| if is_signed(op) { self.sign_fill(arg) } else { zero });
        let (dividend, divisor) = (self.negate_if(a_sign, a), self.negate_if(b_sign, b));
        let steps = self.int(counter, ty.bits().into());

        let (head, state) = self.begin_loop(&[dividend, zero, steps]);
        let (bits, remainder, steps) = (state[0], state[1], state[2]);
        let (raised, entering) = (self.shift(Shl, remainder, 1), self.shift(LShr, bits, ty.bits() - 1));
        // The remainder has no more bits than steps were taken, so none is lost.
        let remainder = self.binary(Or, raised, entering);
        let fits = self.icmp(IntPredicate::Uge, remainder, divisor);
        let reduced = self.binary(Sub, remainder, divisor);
        let remainder = self.select(fits, reduced, remainder);
        let (raised, digit) = (self.shift(Shl, bits, 1), self.cast(ZExt, ty, fits));
        let quotient = self.binary(Or, raised, digit);
        let steps = self.binary_int(Add, steps, -1);
        let again = self.icmp_int(IntPredicate::Ne, steps, 0);
        self.end_loop(head, again, &[quotient, remainder, steps]);

        if is_remainder(op) {
            return self.negate_if(a_sign, remainder);
        }
        let sign = self.binary(Xor, a_sign, b_sign);
        self.negate_if(sign, quotient)
    }
}

//! Floating-point operations that the target lacks: on the bits, in terms of others, or by the library.

use tenonc_ir::{Access, Flags, FloatKind, FloatPredicate, IntPredicate, MathFunction, Op, Operation, Type, Value};

use super::build::Node;
use super::libcalls::mode;
use super::parts::is_composite;
use super::{Rebuilder, Values};

/// Where the fields of a floating-point type lie.
#[derive(Clone, Copy)]
pub(super) struct Format {
    /// The bits of the significand, with the leading one.
    pub precision: u32,
    exponent_bits: u32,
    /// The x87 format stores its leading one.
    stores_leading_one: bool,
}

impl Format {
    pub fn of(ty: Type) -> Self {
        let (precision, exponent_bits) = match ty.float_kind() {
            Some(FloatKind::Half) => (11, 5),
            Some(FloatKind::BFloat) => (8, 8),
            Some(FloatKind::Single) => (24, 8),
            Some(FloatKind::Double) => (53, 11),
            Some(FloatKind::Extended) => (64, 15),
            _ => (113, 15),
        };
        Self { precision, exponent_bits, stores_leading_one: ty == Type::F80 }
    }

    pub fn bias(self) -> u32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    pub fn exponent_position(self) -> u32 {
        self.precision - 1 + u32::from(self.stores_leading_one)
    }

    fn with_biased_exponent(self, exponent: u32) -> u128 {
        let leading_one = u128::from(self.stores_leading_one) << (self.precision - 1);
        u128::from(exponent) << self.exponent_position() | leading_one
    }

    /// Infinity if it is too large.
    pub fn power_of_two(self, exponent: u32) -> u128 {
        let highest = (1 << self.exponent_bits) - 1;
        self.with_biased_exponent((highest / 2 + exponent).min(highest))
    }

    fn infinity(self) -> u128 {
        self.with_biased_exponent((1 << self.exponent_bits) - 1)
    }
}

impl Rebuilder<'_> {
    /// Clang writes `c - a * b` and `a * b - c` with a negation, which a subtraction saves.
    fn multiply_then_add(&mut self, Node { flags, args, .. }: Node) -> Value {
        let is_negation = |arg| !is_composite(arg) && self.output[arg].op == Op::FNeg;
        let negated = args.map(|arg| is_negation(arg).then(|| self.output.arg(arg, 0)));
        let [a, b, c] = args;
        let (a, b, c, op) = match negated {
            [Some(a), ..] => (a, b, c, None),
            [_, Some(b), _] => (a, b, c, None),
            [.., Some(c)] => (a, b, c, Some(Op::FSub)),
            _ => (a, b, c, Some(Op::FAdd)),
        };
        let product = self.binary_with(Op::FMul, flags, a, b);
        match op {
            Some(op) => self.binary_with(op, flags, product, c),
            None => self.binary_with(Op::FSub, flags, c, product),
        }
    }

    pub(super) fn expand_float(&mut self, node: Node) -> Value {
        use Op::*;
        let Node { op, args: [a, b, _], .. } = node;
        let ty = self.operand_type(&node);
        match op {
            Select => self.select_float(node),
            FNeg | FAbs | CopySign => self.change_sign(node),
            IsFpClass => self.test_class(a, node.imm),
            FCmp => self.compare_floats(node),
            FMinNum | FMaxNum | FMinimum | FMaximum => self.float_extreme(node),
            FMulAdd if self.covers_uniform(Fma, ty) => self.build(Node { op: Fma, ..node }),
            FMulAdd => self.multiply_then_add(node),
            _ if ty.bits() == 16 => self.with_wider_floats(node),
            FAdd | FSub | FMul | FDiv => self.libcall(&format!("__{}{}3", &op.name()[1..], mode(ty)), ty, &[a, b]),
            FRem => self.libm_call("fmod", ty, &[a, b]),
            FTrunc => self.libm_call("trunc", ty, &[a]),
            Sqrt | Fma | Floor | Ceil | Rint | NearbyInt | Round | RoundEven => {
                self.libm_call(op.name(), ty, node.args())
            }
            Math => self.math_call(node),
            _ => self.unsupported(node),
        }
    }

    /// With over twice the precision, rounding twice gives the same as rounding once.
    fn with_wider_floats(&mut self, node: Node) -> Value {
        let wider = if node.op == Op::Fma { Type::F64 } else { Type::F32 };
        let mut wide = Node { ty: if node.ty.is_float() { wider } else { node.ty }, ..node };
        for (index, &arg) in node.args().iter().enumerate() {
            if self.ty(arg).is_float() {
                wide.args[index] = self.cast(Op::FpExt, wider, arg);
            }
        }
        let result = self.build(wide);
        self.cast(Op::FpTrunc, node.ty, result)
    }

    /// Calls the variant of a C library function for the type of its first argument.
    fn libm_call(&mut self, name: &str, result: Type, args: &[Value]) -> Value {
        let suffix = match self.ty(args[0]) {
            Type::F32 => "f",
            Type::F64 => "",
            // Where there is an x87 format, that is `long double`.
            Type::F128 if self.is_register(Type::F80) => "f128",
            _ => "l",
        };
        self.libcall(&format!("{name}{suffix}"), result, args)
    }

    fn math_call(&mut self, node: Node) -> Value {
        use MathFunction::*;
        let Node { ty, args: [a, b, _], .. } = node;
        match MathFunction::ALL[node.imm as usize] {
            PowInt => {
                let exponent = self.resize(Op::SExt, Type::I32, b);
                self.libcall(&format!("__powi{}2", mode(ty)), ty, &[a, exponent])
            }
            Ldexp => {
                let mut exponent = b;
                if self.ty(b).bits() > 32 {
                    exponent = self.binary_int(Op::SMin, exponent, i32::MAX.into());
                    exponent = self.binary_int(Op::SMax, exponent, i32::MIN.into());
                }
                let exponent = self.resize(Op::SExt, Type::I32, exponent);
                self.libm_call("ldexp", ty, &[a, exponent])
            }
            function @ (LRint | LRound | LlRint | LlRound) => {
                let returned = if matches!(function, LRint | LRound) { self.pointer } else { Type::I64 };
                let rounded = self.libm_call(function.name(), returned, &[a]);
                self.resize(Op::SExt, ty, rounded)
            }
            SinCos | Frexp | Modf => self.unsupported(node),
            function => self.libm_call(function.name(), ty, node.args()),
        }
    }

    /// `SinCos`, `Frexp` or `Modf`, whose C functions give their second result through a pointer.
    pub(super) fn math_with_two_results(&mut self, function: MathFunction, a: Value) -> Values {
        let ty = self.ty(a);
        let wider = if ty.bits() == 16 { Type::F32 } else { ty };
        let a = self.cast(Op::FpExt, wider, a);
        let stored = if function == MathFunction::Frexp { Type::I32 } else { wider };
        let access = Access::aligned(stored.bytes().next_power_of_two().into());
        let second = self.new_slot(access.align(), access.align());
        let first = if function == MathFunction::SinCos {
            let first = self.new_slot(access.align(), access.align());
            self.libm_call(function.name(), Type::VOID, &[a, first, second]);
            self.load(wider, first, access)
        } else {
            self.libm_call(function.name(), wider, &[a, second])
        };
        let results = [first, self.load(stored, second, access)];
        results
            .iter()
            .map(|&part| if self.ty(part).is_float() { self.cast(Op::FpTrunc, ty, part) } else { part })
            .collect()
    }

    /// A choice that depends on floating-point data is hard to predict, and worth the moves to integer registers.
    fn select_float(&mut self, node: Node) -> Value {
        let Node { ty, args: [condition, if_true, if_false], .. } = node;
        if self.is_register(ty) {
            let int = ty.as_int();
            let is_possible = self.covers_cast(Op::Bitcast, ty, int)
                && self.covers_cast(Op::Bitcast, int, ty)
                && self.covers_cast(Op::Select, Type::I1, int);
            let are_constants = self.literal(if_true).and(self.literal(if_false)).is_some();
            if !is_possible || !(are_constants || self.output[condition].op == Op::FCmp) {
                return self.select_by_branch(node);
            }
        }
        let [if_true, if_false] = [if_true, if_false].map(|arm| self.bitcast_to_int(arm));
        let chosen = self.select(condition, if_true, if_false);
        self.cast(Op::Bitcast, ty, chosen)
    }

    fn has_sign_bit(&mut self, a: Value) -> Value {
        let bits = self.bitcast_to_int(a);
        self.is_negative(bits)
    }

    fn change_sign(&mut self, node: Node) -> Value {
        let Node { op, ty, args: [a, b, _], .. } = node;
        let int = ty.as_int();
        if op == Op::CopySign && !self.is_register(int) && self.covers_uniform(Op::FAbs, ty) {
            let (is_negative, positive) = (self.has_sign_bit(b), self.unary(Op::FAbs, a));
            let negative = self.unary(Op::FNeg, positive);
            return self.select(is_negative, negative, positive);
        }
        let (bits, sign, rest) = (self.bitcast_to_int(a), self.sign_bit(int), self.signed_max(int));
        let mut result =
            if op == Op::FNeg { self.binary(Op::Xor, bits, sign) } else { self.binary(Op::And, bits, rest) };
        if op == Op::CopySign {
            let other = self.bitcast_to_int(b);
            let other_sign = self.binary(Op::And, other, sign);
            result = self.binary_with(Op::Or, Flags::DISJOINT, result, other_sign);
        }
        self.cast(Op::Bitcast, ty, result)
    }

    /// Read as integers, the classes of one sign are consecutive ranges.
    fn test_class(&mut self, a: Value, mask: u64) -> Value {
        let (format, int) = (Format::of(self.ty(a)), self.ty(a).as_int());
        let (infinity, sign) = (format.infinity(), 1u128 << (int.bits() - 1));
        let quiet = infinity | 1 << (format.precision - 2);
        // Zero, subnormal, normal, infinite, signalling and quiet: where each starts, and its bit in the mask.
        let starts = [0, 1, format.with_biased_exponent(1), infinity, infinity + 1, quiet, sign];
        let wanted = |bits: [u32; 6]| bits.iter().rev().fold(0u32, |set, bit| set << 1 | (mask >> bit & 1) as u32);
        let (positive, negative) = (wanted([6, 7, 8, 9, 0, 1]), wanted([5, 4, 3, 2, 0, 1]));

        let (bits, rest) = (self.bitcast_to_int(a), self.signed_max(int));
        let magnitude = self.binary(Op::And, bits, rest);
        let mut result = self.int(Type::I1, 0);
        for (mut classes, tested, base) in
            [(positive & negative, magnitude, 0), (positive & !negative, bits, 0), (negative & !positive, bits, sign)]
        {
            while classes != 0 {
                let first = classes.trailing_zeros() as usize;
                let end = first + (classes >> first).trailing_ones() as usize;
                classes &= u32::MAX << end;
                let (start, length) =
                    (self.bits(int, base + starts[first]), self.bits(int, starts[end] - starts[first]));
                let position = self.binary(Op::Sub, tested, start);
                let is_inside = self.icmp(IntPredicate::Ult, position, length);
                result = self.binary(Op::Or, result, is_inside);
            }
        }
        result
    }

    fn float_extreme(&mut self, node: Node) -> Value {
        use FloatPredicate::*;
        let Node { op, flags, args: [a, b, _], .. } = node;
        let is_minimum = matches!(op, Op::FMinNum | Op::FMinimum);
        let is_strict = matches!(op, Op::FMinimum | Op::FMaximum);
        // This gives `b` for a NaN or a tie.
        let prefers_a = self.fcmp(if is_minimum { Olt } else { Ogt }, a, b);
        let mut result = self.select(prefers_a, a, b);
        if is_strict && !flags.contains(Flags::NO_SIGNED_ZEROS) {
            let (ties, is_negative) = (self.fcmp(Oeq, a, b), self.has_sign_bit(if is_minimum { a } else { b }));
            let prefers_a = self.binary(Op::And, ties, is_negative);
            result = self.select(prefers_a, a, result);
        }
        if !flags.contains(Flags::NO_NANS) {
            let tested = if is_strict { a } else { b };
            let is_nan = self.fcmp(Uno, tested, tested);
            result = self.select(is_nan, a, result);
        }
        result
    }

    /// Whether the target compares like this, with the arguments in either order.
    fn has_compare(&mut self, predicate: FloatPredicate, ty: Type) -> bool {
        let covers =
            |predicate: FloatPredicate| self.covers(Operation::new(Op::FCmp, Type::I1, predicate as u64, |_| ty));
        covers(predicate) || covers(predicate.swapped())
    }

    fn compare_floats(&mut self, node: Node) -> Value {
        use FloatPredicate::*;
        let [a, b, c] = node.args;
        let (predicate, ty) = (FloatPredicate::ALL[node.imm as usize], self.ty(a));
        let is_ordered = predicate < Uno;
        // The same but for its answer to NaNs.
        let twin = FloatPredicate::ALL[predicate as usize ^ Uno as usize];
        let both = |this: &mut Self, op: Op, first: FloatPredicate, second: FloatPredicate| {
            let [first, second] = [first, second].map(|predicate| this.fcmp(predicate, a, b));
            this.binary(op, first, second)
        };
        if matches!(predicate, False | True) {
            return self.int(Type::I1, (predicate == True).into());
        }
        let in_hardware = self.is_register(ty) && FloatPredicate::ALL.iter().any(|&any| self.has_compare(any, ty));
        if in_hardware {
            if let Some(swapped) =
                self.emit_if_covered(Node { args: [b, a, c], imm: predicate.swapped() as u64, ..node })
            {
                return swapped;
            }
            if self.has_compare(twin, ty) && node.flags.contains(Flags::NO_NANS) {
                return self.fcmp(twin, a, b);
            }
            let (combine, nan_test) = if is_ordered { (Op::And, Ord) } else { (Op::Or, Uno) };
            let has_negation = self.has_compare(predicate.negated(), ty);
            if !has_negation && self.has_compare(twin, ty) && self.has_compare(nan_test, ty) {
                return both(self, combine, twin, nan_test);
            }
            if has_negation {
                let fails = self.fcmp(predicate.negated(), a, b);
                return self.not(fails);
            }
        } else if ty.bits() == 16 {
            return self.with_wider_floats(node);
        }
        let (name, test) = match predicate {
            One => return both(self, Op::Or, Olt, Ogt),
            Oge if in_hardware => return both(self, Op::Or, Ogt, Oeq),
            Ole if in_hardware => return both(self, Op::Or, Olt, Oeq),
            Ord if in_hardware => {
                let [a, b] = [a, b].map(|arg| self.fcmp(Oeq, arg, arg));
                return self.binary(Op::And, a, b);
            }
            Ord => ("unord", IntPredicate::Eq),
            Oeq => ("eq", IntPredicate::Eq),
            Ogt => ("gt", IntPredicate::Sgt),
            Oge => ("ge", IntPredicate::Sge),
            Olt => ("lt", IntPredicate::Slt),
            Ole => ("le", IntPredicate::Sle),
            _ => {
                let fails = self.fcmp(predicate.negated(), a, b);
                return self.not(fails);
            }
        };
        let order = self.libcall(&format!("__{name}{}2", mode(ty)), Type::I32, &[a, b]);
        self.icmp_int(test, order, 0)
    }
}

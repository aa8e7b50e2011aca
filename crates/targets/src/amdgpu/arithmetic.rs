//! What other targets leave to a library. The transcendental functions are as exact as their instructions allow.

use std::f64::consts;

use tenonc_codegen::lanes::split_block;
use tenonc_codegen::prepare::Replacements;
use tenonc_ir::{Builder, FloatPredicate, Function, IntPredicate, MathFunction, Module, Op, Type, Value};

use super::inputs::convert;
use super::{instructions, intrinsic, with_constant};

struct Expansion<'a> {
    module: &'a Module,
    builder: Builder<'a>,
}

pub(super) fn expand(module: &Module, function: &mut Function) {
    let mut replacements = Replacements::default();
    // Last first, so that splitting a block moves each instruction only once.
    for value in instructions(function).into_iter().rev() {
        let following = std::iter::successors(function.next(value), |&value| function.next(value));
        let has_results = function[value].op == Op::Math && function.ty(value) == Type::VOID;
        let results: Vec<Value> = following.take_while(|&it| has_results && function[it].op == Op::Result).collect();
        let mut expansion = Expansion { module, builder: Builder::before(function, value) };
        let Some(parts) = expansion.of(value) else { continue };
        for old in if has_results { results } else { vec![value] } {
            let (ty, part) = (function.ty(old), parts[if has_results { function[old].imm as usize } else { 0 }]);
            let narrows = ty.bits() < function.ty(part).bits();
            let op = if ty.is_float() {
                Op::FpTrunc
            } else if narrows {
                Op::Trunc
            } else {
                Op::SExt
            };
            replacements.add(old, convert(&mut Builder::before(function, old), op, ty, part));
            function.remove(old);
        }
        if has_results {
            function.remove(value);
        }
    }
    replacements.apply(function);
}

impl Expansion<'_> {
    /// The results of an instruction that is expanded. They may be wider than its own.
    fn of(&mut self, value: Value) -> Option<[Value; 2]> {
        let function = &*self.builder.function;
        let (inst, &first, &last) = (function[value], function.args(value).first()?, function.args(value).last()?);
        let bits = function.ty(first).bits();
        if matches!(inst.op, Op::UDiv | Op::URem | Op::SDiv | Op::SRem) {
            let is_due = (33..=64).contains(&bits) && function[last].op != Op::Const;
            return is_due.then(|| [self.divide(inst.op, first, last); 2]);
        }
        if !matches!(inst.op, Op::Math | Op::Round | Op::NearbyInt | Op::FRem) || bits > 64 {
            return None;
        }
        let [x, y] = [first, last].map(|arg| match self.ty(arg) {
            Type::F16 | Type::BF16 => self.builder.cast(Op::FpExt, Type::F32, arg),
            _ => arg,
        });
        let result = match inst.op {
            Op::Round => self.round(x),
            Op::NearbyInt => self.builder.unary(Op::RoundEven, x),
            Op::FRem => self.remainder(value, x, y),
            _ => return self.math(MathFunction::ALL[inst.imm as usize], inst.ty, x, y),
        };
        Some([result; 2])
    }

    fn math(&mut self, function: MathFunction, ty: Type, x: Value, y: Value) -> Option<[Value; 2]> {
        use MathFunction::*;
        let result = match function {
            Ldexp => {
                let mut exponent = y;
                if self.ty(y).bits() > 32 {
                    exponent = with_constant(&mut self.builder, Op::SMin, exponent, i32::MAX.into());
                    exponent = with_constant(&mut self.builder, Op::SMax, exponent, i32::MIN.into());
                }
                let op = if self.ty(y).bits() > 32 { Op::Trunc } else { Op::SExt };
                let exponent = convert(&mut self.builder, op, Type::I32, exponent);
                self.call("ldexp", &[x, exponent])
            }
            Frexp => return Some([self.call("frexp.mant", &[x]), self.exponent(x)]),
            Modf => {
                let whole = self.builder.unary(Op::FTrunc, x);
                let (rest, is_whole) =
                    (self.builder.binary(Op::FSub, x, whole), self.builder.fcmp(FloatPredicate::Oeq, x, whole));
                let zero = self.number(x, 0.0);
                let rest = self.builder.select(is_whole, zero, rest);
                return Some([self.builder.binary(Op::CopySign, rest, x), whole]);
            }
            LRint | LlRint | LRound | LlRound => {
                let whole = if matches!(function, LRint | LlRint) {
                    self.builder.unary(Op::RoundEven, x)
                } else {
                    self.round(x)
                };
                self.builder.cast(Op::FpToSi, ty, whole)
            }
            _ if self.ty(x) != Type::F32 => return None,
            Sin | Cos | SinCos => {
                let turns = self.with(Op::FMul, x, 1.0 / consts::TAU);
                let first = self.call(if function == Cos { "cos" } else { "sin" }, &[turns]);
                return Some([first, if function == SinCos { self.call("cos", &[turns]) } else { first }]);
            }
            Exp2 => self.exponential(x, 1.0),
            Exp => self.exponential(x, consts::LOG2_E),
            Exp10 => self.exponential(x, consts::LOG2_10),
            Log2 => self.logarithm(x),
            Log | Log10 => {
                let binary = self.logarithm(x);
                let (product, error) =
                    self.product(binary, if function == Log { consts::LN_2 } else { consts::LOG10_2 });
                let (sum, is_finite) =
                    (self.builder.binary(Op::FAdd, product, error), self.is_below(binary, f64::INFINITY));
                self.builder.select(is_finite, sum, binary)
            }
            Pow => self.power(x, y),
            PowInt => {
                let exponent = self.builder.cast(Op::SiToFp, Type::F32, y);
                self.power(x, exponent)
            }
            _ => return None,
        };
        Some([result; 2])
    }

    fn ty(&self, value: Value) -> Type {
        self.builder.function.ty(value)
    }

    /// A constant of the same type as `like`.
    fn number(&mut self, like: Value, number: f64) -> Value {
        let ty = self.ty(like);
        self.builder
            .function
            .constant(ty, if ty == Type::F32 { (number as f32).to_bits().into() } else { number.to_bits() })
    }

    fn with(&mut self, op: Op, x: Value, number: f64) -> Value {
        let number = self.number(x, number);
        self.builder.binary(op, x, number)
    }

    fn compare(&mut self, predicate: FloatPredicate, x: Value, number: f64) -> Value {
        let number = self.number(x, number);
        self.builder.fcmp(predicate, x, number)
    }

    /// Whether the magnitude is.
    fn is_below(&mut self, x: Value, limit: f64) -> Value {
        let size = self.builder.unary(Op::FAbs, x);
        self.compare(FloatPredicate::Olt, size, limit)
    }

    fn choose(&mut self, condition: Value, number: f64, otherwise: Value) -> Value {
        let number = self.number(otherwise, number);
        self.builder.select(condition, number, otherwise)
    }

    fn fma(&mut self, a: Value, b: Value, c: Value) -> Value {
        self.builder.inst(Op::Fma, self.ty(a), &[a, b, c], 0)
    }

    fn call(&mut self, name: &str, args: &[Value]) -> Value {
        let ty = self.ty(args[0]);
        intrinsic(self.module, &mut self.builder, &format!("{name}.{ty}"), ty, args)
    }

    fn exponent(&mut self, x: Value) -> Value {
        let name = format!("frexp.exp.i32.{}", self.ty(x));
        intrinsic(self.module, &mut self.builder, &name, Type::I32, &[x])
    }

    fn round(&mut self, x: Value) -> Value {
        let whole = self.builder.unary(Op::FTrunc, x);
        let rest = self.builder.binary(Op::FSub, x, whole);
        let (stays, one) = (self.is_below(rest, 0.5), self.number(x, 1.0));
        let step = self.choose(stays, 0.0, one);
        let step = self.builder.binary(Op::CopySign, step, x);
        self.builder.binary(Op::FAdd, whole, step)
    }

    /// The rounded product with a constant, and what rounding it and the constant has lost.
    fn product(&mut self, x: Value, factor: f64) -> (Value, Value) {
        let (high, low) = (self.number(x, factor), self.number(x, factor - f64::from(factor as f32)));
        let product = self.builder.binary(Op::FMul, x, high);
        let negated = self.builder.unary(Op::FNeg, product);
        let error = self.fma(x, high, negated);
        (product, self.fma(x, low, error))
    }

    /// 2 to the power of `x * factor`. The instruction gives no subnormal numbers, so it gets only the fraction.
    fn exponential(&mut self, x: Value, factor: f64) -> Value {
        let limit = self.number(x, 200.0);
        let (limit, is_within) = (self.builder.binary(Op::CopySign, limit, x), {
            let size = self.builder.unary(Op::FAbs, x);
            self.compare(FloatPredicate::Ult, size, 200.0)
        });
        let x = self.builder.select(is_within, x, limit);
        let (product, error) = if factor == 1.0 { (x, Value::NONE) } else { self.product(x, factor) };
        let whole = self.builder.unary(Op::RoundEven, product);
        let fraction = self.builder.binary(Op::FSub, product, whole);
        let fraction = error.get().map_or(fraction, |error| self.builder.binary(Op::FAdd, fraction, error));
        let (power, exponent) = (self.call("exp2", &[fraction]), self.builder.cast(Op::FpToSi, Type::I32, whole));
        self.call("ldexp", &[power, exponent])
    }

    /// The instruction takes subnormal numbers for 0.
    fn logarithm(&mut self, x: Value) -> Value {
        let is_small = self.compare(FloatPredicate::Olt, x, f32::MIN_POSITIVE.into());
        let [one, zero] = [1.0, 0.0].map(|number| self.number(x, number));
        let (factor, excess) = (self.choose(is_small, 4294967296.0, one), self.choose(is_small, 32.0, zero));
        let scaled = self.builder.binary(Op::FMul, x, factor);
        let logarithm = self.call("log", &[scaled]);
        self.builder.binary(Op::FSub, logarithm, excess)
    }

    fn power(&mut self, x: Value, y: Value) -> Value {
        let size = self.builder.unary(Op::FAbs, x);
        let logarithm = self.logarithm(size);
        let exponent = self.builder.binary(Op::FMul, logarithm, y);
        let [is_unit, is_zeroth] =
            [(size, 1.0), (y, 0.0)].map(|(it, number)| self.compare(FloatPredicate::Oeq, it, number));
        let is_one = self.builder.binary(Op::Or, is_unit, is_zeroth);
        let exponent = self.choose(is_one, 0.0, exponent);
        let (power, half) = (self.exponential(exponent, 1.0), self.with(Op::FMul, y, 0.5));
        let [is_fraction, is_odd] = [y, half].map(|number| {
            let whole = self.builder.unary(Op::FTrunc, number);
            self.builder.fcmp(FloatPredicate::Une, whole, number)
        });
        let signed = self.builder.binary(Op::CopySign, power, x);
        let signed = self.builder.select(is_odd, signed, power);
        let (is_negative, is_finite) = (self.compare(FloatPredicate::Olt, x, 0.0), self.is_below(x, f64::INFINITY));
        let has_no_root = self.builder.binary(Op::And, is_negative, is_finite);
        let root = self.choose(has_no_root, f64::NAN, power);
        self.builder.select(is_fraction, root, signed)
    }

    /// Takes away the largest multiple by a power of two until none fits. Each difference is exact.
    fn remainder(&mut self, place: Value, x: Value, y: Value) -> Value {
        let [size, divisor] = [x, y].map(|number| self.builder.unary(Op::FAbs, number));
        let (is_endless, is_zero) =
            (self.compare(FloatPredicate::Oeq, size, f64::INFINITY), self.compare(FloatPredicate::Ueq, y, 0.0));
        let has_none = self.builder.binary(Op::Or, is_endless, is_zero);
        let (start, least) = (self.choose(has_none, f64::NAN, size), self.exponent(divisor));
        let (ty, before, origin) = (self.ty(x), self.builder.block(), self.builder.origin);
        let fits = self.builder.fcmp(FloatPredicate::Oge, start, divisor);
        let function = &mut *self.builder.function;
        let (after, body) = (split_block(function, place), function.add_block());
        let (rest, result) = (function.add_param(body, ty), function.add_param(after, ty));
        self.builder.move_to_end(before);
        self.builder.branch(fits, (body, &[start]), (after, &[start]));
        self.builder.move_to_end(body);
        let exponent = self.exponent(rest);
        let distance = self.builder.binary(Op::Sub, exponent, least);
        let multiple = self.call("ldexp", &[divisor, distance]);
        let (half, exceeds) =
            (self.with(Op::FMul, multiple, 0.5), self.builder.fcmp(FloatPredicate::Ogt, multiple, rest));
        let taken = self.builder.select(exceeds, half, multiple);
        let rest = self.builder.binary(Op::FSub, rest, taken);
        let fits = self.builder.fcmp(FloatPredicate::Oge, rest, divisor);
        self.builder.branch(fits, (body, &[rest]), (after, &[rest]));
        let signed = self.builder.function.create(Op::CopySign, ty, &[result, x], 0);
        self.builder.function[signed].origin = origin;
        self.builder.function.prepend(after, signed);
        signed
    }

    /// A reciprocal that is a little too small gives the quotient's first 47 bits, and then all but its last step.
    fn divide(&mut self, op: Op, x: Value, y: Value) -> Value {
        let is_signed = matches!(op, Op::SDiv | Op::SRem);
        let [x, y] =
            [x, y].map(|it| convert(&mut self.builder, if is_signed { Op::SExt } else { Op::ZExt }, Type::I64, it));
        let [mut rest, divisor] = [x, y].map(|it| if is_signed { self.builder.unary(Op::Abs, it) } else { it });
        let real = self.builder.cast(Op::UiToFp, Type::F64, divisor);
        let (negated, one) = (self.builder.unary(Op::FNeg, real), self.number(real, 1.0));
        let mut inverse = self.call("rcp", &[real]);
        for _ in 0..2 {
            let error = self.fma(negated, inverse, one);
            inverse = self.fma(error, inverse, inverse);
        }
        inverse = self.with(Op::FMul, inverse, 1.0 - 0.5f64.powi(49));
        let mut quotient = self.builder.int(Type::I64, 0);
        for ty in [Type::I64, Type::I32] {
            let real = self.builder.cast(Op::UiToFp, Type::F64, rest);
            let estimate = self.builder.binary(Op::FMul, real, inverse);
            let estimate = self.builder.cast(Op::FpToUi, ty, estimate);
            let estimate = convert(&mut self.builder, Op::ZExt, Type::I64, estimate);
            let product = self.builder.binary(Op::Mul, estimate, divisor);
            (quotient, rest) =
                (self.builder.binary(Op::Add, quotient, estimate), self.builder.binary(Op::Sub, rest, product));
        }
        let builder = &mut self.builder;
        let fits = builder.icmp(IntPredicate::Uge, rest, divisor);
        let (result, sign) = if matches!(op, Op::UDiv | Op::SDiv) {
            let step = builder.cast(Op::ZExt, Type::I64, fits);
            (builder.binary(Op::Add, quotient, step), builder.binary(Op::Xor, x, y))
        } else {
            let less = builder.binary(Op::Sub, rest, divisor);
            (builder.select(fits, less, rest), x)
        };
        if !is_signed {
            return result;
        }
        let sign = with_constant(builder, Op::AShr, sign, 63);
        let flipped = builder.binary(Op::Xor, result, sign);
        builder.binary(Op::Sub, flipped, sign)
    }
}

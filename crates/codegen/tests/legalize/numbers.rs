//! Every arithmetic operation and conversion, at many widths, with variable and constant arguments.

use num_bigint::{BigInt, Sign};
use tenonc_ir::Op::*;

use super::*;

const WIDTHS: [u32; 14] = [1, 2, 7, 8, 16, 24, 32, 33, 48, 64, 65, 96, 127, 128];
const BINARY: [Op; 33] = [
    Add,
    Sub,
    Mul,
    SMulHigh,
    UMulHigh,
    SDiv,
    UDiv,
    SRem,
    URem,
    And,
    Or,
    Xor,
    Shl,
    LShr,
    AShr,
    RotateLeft,
    RotateRight,
    SMin,
    SMax,
    UMin,
    UMax,
    SAddSat,
    UAddSat,
    SSubSat,
    USubSat,
    SShlSat,
    UShlSat,
    SAddOverflow,
    UAddOverflow,
    SSubOverflow,
    USubOverflow,
    SMulOverflow,
    UMulOverflow,
];
const FLOATS: [Type; 2] = [Type::F32, Type::F64];

impl Bench {
    /// With all arguments variable, and with some constant.
    fn check_operation(&mut self, op: Op, flags: Flags, ty: Type, params: &[Type], imm: u64) {
        for round in 0..6 {
            let constants: Vec<Option<u128>> =
                params.iter().map(|&ty| (round > 0 && self.rng.bool()).then(|| self.sample(ty))).collect();
            let input = function(params, |builder, args| {
                let pick = |(&arg, bits): (&Value, Option<u128>)| {
                    bits.map_or(arg, |bits| constant(builder, builder.function.ty(arg), bits))
                };
                let args: Vec<Value> = args.iter().zip(constants).map(pick).collect();
                let result = builder.inst(op, ty, &args, imm);
                builder.function[result].flags = flags;
                vec![result]
            });
            self.check(&input, if round == 0 { 40 } else { 6 });
        }
    }

    fn check_plain(&mut self, op: Op, ty: Type, params: &[Type]) {
        self.check_operation(op, Flags::empty(), ty, params, 0);
    }
}

#[test]
fn integer_operations() {
    for mut bench in benches() {
        for ty in WIDTHS.map(Type::int) {
            for op in BINARY {
                bench.check_plain(op, if op.is_overflow_test() { Type::I1 } else { ty }, &[ty; 2]);
            }
            for op in
                [Abs, Ctpop, Ctlz, Cttz, BitReverse, Freeze].into_iter().chain((ty.bits() % 16 == 0).then_some(Bswap))
            {
                bench.check_plain(op, ty, &[ty]);
            }
            for op in [Ctlz, Cttz] {
                bench.check_operation(op, Flags::ZERO_UNDEFINED, ty, &[ty], 0);
            }
            for &predicate in IntPredicate::ALL {
                bench.check_operation(ICmp, Flags::empty(), Type::I1, &[ty; 2], predicate as u64);
            }
            for op in [FunnelLeft, FunnelRight] {
                bench.check_plain(op, ty, &[ty; 3]);
            }
            bench.check_plain(Select, ty, &[Type::I1, ty, ty]);
            bench.check_plain(SCompare, Type::I8, &[ty; 2]);
            bench.check_plain(UCompare, Type::int(2), &[ty; 2]);
            for wider in WIDTHS.map(Type::int).into_iter().filter(|&wider| wider > ty) {
                bench.check_plain(Trunc, ty, &[wider]);
                bench.check_plain(ZExt, wider, &[ty]);
                bench.check_plain(SExt, wider, &[ty]);
            }
        }
    }
}

#[test]
fn division_by_constants() {
    for mut bench in benches() {
        for ty in [8, 13, 16, 32, 40, 64, 128].map(Type::int) {
            let mask = eval::mask(ty.bits());
            let sampled: Vec<u128> = (0..20).map(|_| bench.sample(ty)).collect();
            for divisor in (1..30).chain(sampled).filter(|&divisor| divisor != 0) {
                for (op, is_exact) in
                    [(SDiv, false), (UDiv, false), (SRem, false), (URem, false), (SDiv, true), (UDiv, true)]
                {
                    let input = function(&[ty], |builder, args| {
                        let divisor = constant(builder, ty, divisor);
                        vec![builder.binary_with(
                            op,
                            if is_exact { Flags::EXACT } else { Flags::empty() },
                            args[0],
                            divisor,
                        )]
                    });
                    let output = bench.check(&input, 3);
                    assert!(ty.bits() > 64 || !shapes::ops(&output).iter().any(|op| op.may_trap() && *op != Return));
                    // A reciprocal that is too coarse fails first beside the largest multiples.
                    for multiple in [mask, mask >> 1].map(|most| most / divisor * divisor) {
                        for dividend in
                            [multiple, multiple.wrapping_sub(1), multiple.wrapping_neg(), 1u128.wrapping_sub(multiple)]
                        {
                            bench.compare(&input, &output, &[dividend & mask]);
                        }
                    }
                }
            }
        }
    }
}

/// What one operation leaves above its bits, and how it is folded, matters to the next.
#[test]
fn random_expressions() {
    for mut bench in benches() {
        for round in 0..1500 {
            bench.optimize = round % 8 != 0;
            let mut ty = Type::int(bench.rng.choice(WIDTHS).unwrap());
            let input = function(&[ty; 2], |builder, args| {
                let mut values = args.to_vec();
                for _ in 0..6 {
                    let last = values[values.len() - 1];
                    let other = match bench.rng.choice(&values).filter(|&&other| builder.function.ty(other) == ty) {
                        Some(&other) => other,
                        None => constant(builder, ty, bench.sample(ty)),
                    };
                    let (a, b) = if bench.rng.bool() { (last, other) } else { (other, last) };
                    let to = Type::int(bench.rng.choice(WIDTHS).unwrap());
                    let value = match bench.rng.u32(..7) {
                        0 | 1 if to < ty => builder.cast(Trunc, to, last),
                        0 | 1 if to > ty => builder.cast(if bench.rng.bool() { ZExt } else { SExt }, to, last),
                        2 => {
                            let holds = builder.icmp(*bench.rng.choice(IntPredicate::ALL).unwrap(), a, b);
                            if bench.rng.bool() { holds } else { builder.select(holds, a, b) }
                        }
                        3 => builder.unary(bench.rng.choice([Abs, Ctpop, Ctlz, BitReverse, Freeze]).unwrap(), last),
                        4 => builder.binary(bench.rng.choice([Add, Mul, And, Or, Xor]).unwrap(), a, b),
                        _ => builder.binary(*bench.rng.choice(&BINARY[..27]).unwrap(), a, b),
                    };
                    ty = builder.function.ty(value);
                    values.push(value);
                }
                values.split_off(6)
            });
            bench.check(&input, 8);
        }
    }
}

#[test]
fn float_operations() {
    for mut bench in benches() {
        for ty in FLOATS {
            for op in [FAdd, FSub, FMul, FDiv, CopySign, FMinNum, FMaxNum, FMinimum, FMaximum] {
                bench.check_plain(op, ty, &[ty; 2]);
            }
            for op in [FNeg, FAbs] {
                bench.check_plain(op, ty, &[ty]);
            }
            for predicate in 0..16 {
                bench.check_operation(FCmp, Flags::empty(), Type::I1, &[ty; 2], predicate);
            }
            for mask in (0..10).map(|bit| 1 << bit).chain((0..1024).step_by(31)) {
                bench.check_operation(IsFpClass, Flags::empty(), Type::I1, &[ty], mask);
            }
            bench.check_plain(Select, ty, &[Type::I1, ty, ty]);
            bench.check_plain(Bitcast, ty, &[ty.as_int()]);
            bench.check_plain(Bitcast, ty.as_int(), &[ty]);
            for int in WIDTHS.map(Type::int) {
                for op in [FpToSi, FpToUi, FpToSiSat, FpToUiSat] {
                    bench.check_plain(op, int, &[ty]);
                }
                bench.check_plain(SiToFp, ty, &[int]);
                bench.check_plain(UiToFp, ty, &[int]);
            }
        }
        bench.check_plain(FpExt, Type::F64, &[Type::F32]);
        bench.check_plain(FpTrunc, Type::F32, &[Type::F64]);
    }
}

/// The host cannot compute with these, so this shows only that each has a legal form.
#[test]
fn every_float_format_has_every_operation() {
    let formats = [Type::F16, Type::BF16, Type::F32, Type::F64, Type::F80, Type::F128];
    for mut bench in benches() {
        let mut legalize = |op: Op, ty: Type, params: &[Type], imm: u64| {
            bench.legalize(&function(params, |builder, args| vec![builder.inst(op, ty, args, imm)]));
        };
        for ty in formats {
            for &op in &Op::ALL[FAdd as usize..IsFpClass as usize] {
                let count = match op {
                    Fma | FMulAdd => 3,
                    FNeg | FAbs | Sqrt => 1,
                    _ => 1 + usize::from(op < Floor),
                };
                legalize(op, ty, &[ty; 3][..count], 0);
            }
            (0..16).for_each(|predicate| legalize(FCmp, Type::I1, &[ty; 2], predicate));
            legalize(IsFpClass, Type::I1, &[ty], 0x207);
            legalize(Math, ty, &[ty], MathFunction::Sin as u64);
            legalize(Math, ty, &[ty, Type::I32], MathFunction::PowInt as u64);
            legalize(Math, ty, &[ty, Type::I64], MathFunction::Ldexp as u64);
            legalize(Math, Type::I32, &[ty], MathFunction::LRound as u64);
            for int in [Type::I8, Type::I32, Type::I64] {
                [FpToSi, FpToUi, FpToSiSat].into_iter().for_each(|op| legalize(op, int, &[ty], 0));
                [SiToFp, UiToFp].into_iter().for_each(|op| legalize(op, ty, &[int], 0));
            }
            for wider in formats.into_iter().filter(|wider| wider.bits() > ty.bits()) {
                legalize(FpExt, wider, &[ty], 0);
                legalize(FpTrunc, ty, &[wider], 0);
            }
        }
    }
}

#[test]
fn beyond_128_bits() {
    for mut bench in benches() {
        for width in [136, 192, 320] {
            let (ty, size, modulus) = (Type::int(width), width as usize / 8, BigInt::from(1) << width);
            for op in [Add, Sub, Mul, SDiv, UDiv, SRem, URem, Shl, LShr, AShr, SMin, UMax] {
                let output = bench.legalize(&function(&[], |builder, _| {
                    let [a, b, result] = [0, 64, 128].map(|address| builder.int(Type::PTR, address));
                    let [a, b] = [a, b].map(|address| builder.load(ty, address, Access::aligned(8)));
                    let value = builder.binary(op, a, b);
                    builder.store(result, value, Access::aligned(8));
                    vec![]
                }));
                for _ in 0..6 {
                    let [a, mut b] = [(); 2].map(|()| {
                        let words = (0..5).fold(BigInt::ZERO, |bits, _| (bits << 64) + bench.sample(Type::I64));
                        ((words % &modulus) >> (bench.rng.u32(..2) * bench.rng.u32(..width))) | BigInt::from(1)
                    });
                    let count = bench.rng.u32(..width);
                    if op.is_shift() {
                        b = count.into();
                    }
                    let mut machine = Machine::new(&bench.module);
                    for (address, number) in [(0, &a), (64, &b)] {
                        let mut bytes = number.to_bytes_le().1;
                        bytes.resize(size, 0);
                        let bytes = machine.ordered(bytes);
                        machine.memory[address..][..size].copy_from_slice(&bytes);
                    }
                    machine.run(&output, &[]);
                    let [x, y] = [&a, &b].map(|n| if n.bit(u64::from(width) - 1) { n - &modulus } else { n.clone() });
                    let expected = match op {
                        Add => a + b,
                        Sub => a - b,
                        Mul => a * b,
                        SDiv => x / y,
                        UDiv => a / b,
                        SRem => x % y,
                        URem => a % b,
                        Shl => a << count,
                        LShr => a >> count,
                        AShr => x >> count,
                        SMin => x.min(y),
                        _ => a.max(b),
                    };
                    let actual =
                        BigInt::from_bytes_le(Sign::Plus, &machine.ordered(machine.memory[128..][..size].to_vec()));
                    assert_eq!(actual, expected & (&modulus - 1), "{:?}: {op} {ty}", bench.target);
                }
            }
        }
    }
}

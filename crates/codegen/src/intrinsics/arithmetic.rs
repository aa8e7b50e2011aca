//! Spells the pure operations of semantics, which are total and in legal form, as a reader of LLVM would.

use tenonc_ir::{Builder, FloatPredicate, IntPredicate, Op, Result, Type, Value, bail, eval};

/// A scalar, or a vector with `bits` in every lane.
pub(super) fn constant(builder: &mut Builder<'_>, ty: Type, bits: u128) -> Value {
    let bits = bits & eval::mask(ty.element_bits().min(128));
    let scalar = builder.function.wide_constant(ty.element(), &[bits as u64, (bits >> 64) as u64]);
    if ty.is_vector() { builder.function.create(Op::Vector, ty, &vec![scalar; ty.lanes() as usize], 0) } else { scalar }
}

/// Truncates `value`, or extends it by `extension`.
pub(super) fn resize(builder: &mut Builder<'_>, extension: Op, ty: Type, value: Value) -> Value {
    match builder.function.ty(value).bits().cmp(&ty.bits()) {
        std::cmp::Ordering::Equal => value,
        std::cmp::Ordering::Less => builder.cast(extension, ty, value),
        std::cmp::Ordering::Greater => builder.cast(Op::Trunc, ty, value),
    }
}

pub(super) fn operation(builder: &mut Builder<'_>, op: Op, imm: u64, ty: Type, args: &[Value]) -> Result<Value> {
    let from = builder.function.ty(args[0]);
    let width = ty.element_bits();
    if let (&[a, b], Op::Add | Op::Sub, true) = (args, op, ty.is_int())
        && let (Some(a), Some(b)) = (builder.function.as_unsigned(a), builder.function.as_unsigned(b))
        && let Some(bits) = eval::binary(op, width, a.into(), b.into())
    {
        return Ok(constant(builder, ty, bits));
    }
    if let (Op::Trunc | Op::ZExt, Some(bits)) = (op, builder.function.as_unsigned(args[0])) {
        return Ok(constant(builder, ty, bits.into()));
    }
    Ok(match op {
        _ if op.is_shift() => shift(builder, op, ty, args[0], args[1]),
        _ if ty.is_vector() && (matches!(op, Op::ICmp | Op::FCmp) || op.is_overflow_test()) => {
            let truths = builder.inst(op, ty.with_element(Type::I1), args, imm);
            resize(builder, Op::SExt, ty, truths)
        }
        Op::Select if from.is_vector() => {
            let truths = compare(builder, IntPredicate::Ne, args[0], 0);
            builder.select(truths, args[1], args[2])
        }
        Op::SMulHigh | Op::UMulHigh => {
            let wide = ty.with_element(Type::int(2 * width));
            let extension = if op == Op::SMulHigh { Op::SExt } else { Op::ZExt };
            let [a, b] = [0, 1].map(|index| builder.cast(extension, wide, args[index]));
            let product = builder.binary(Op::Mul, a, b);
            let high = with_constant(builder, Op::LShr, product, width.into());
            builder.cast(Op::Trunc, ty, high)
        }
        Op::MulLowHalves => {
            let [a, b] = [0, 1].map(|index| with_constant(builder, Op::And, args[index], eval::mask(width / 2)));
            builder.binary(Op::Mul, a, b)
        }
        Op::SMulLowHalves => {
            let [a, b] = [0, 1].map(|index| {
                let raised = with_constant(builder, Op::Shl, args[index], (width / 2).into());
                with_constant(builder, Op::AShr, raised, (width / 2).into())
            });
            builder.binary(Op::Mul, a, b)
        }
        Op::FLesser | Op::FGreater => {
            let predicate = if op == Op::FLesser { FloatPredicate::Olt } else { FloatPredicate::Ogt };
            let truth = builder.fcmp(predicate, args[0], args[1]);
            builder.select(truth, args[0], args[1])
        }
        Op::Bswap if width == 8 => args[0],
        Op::Bswap if !width.is_multiple_of(16) => bail!("`{op}` does not work on {ty}"),
        Op::ExtractLane | Op::InsertLane
            if builder.function.as_unsigned(args[args.len() - 1]).is_some_and(|lane| lane < from.lanes().into()) =>
        {
            builder.inst(op, ty, args, 0)
        }
        Op::ExtractLane => {
            let lane = with_constant(builder, Op::URem, args[1], from.lanes().into());
            builder.inst(op, ty, &[args[0], lane], 0)
        }
        Op::InsertLane => {
            let lane = with_constant(builder, Op::URem, args[2], ty.lanes().into());
            let inserted = builder.inst(op, ty, &[args[0], args[1], lane], 0);
            let exists = compare(builder, IntPredicate::Ult, args[2], ty.lanes().into());
            builder.select(exists, inserted, args[0])
        }
        Op::ScalarToVector => from_lanes(builder, ty, vec![args[0]]),
        Op::SiToFpLow | Op::FpExtLow | Op::FpToSiLow | Op::FpTruncLow => {
            let cast = [Op::SiToFp, Op::FpExt, Op::FpToSi, Op::FpTrunc][op as usize - Op::SiToFpLow as usize];
            let lanes = lanes(builder, args[0]).into_iter().take(ty.lanes() as usize);
            let lanes = lanes.map(|lane| builder.cast(cast, ty.element(), lane)).collect();
            from_lanes(builder, ty, lanes)
        }
        Op::ZExtLow | Op::SExtLow => {
            let mask = builder.function.add_indices(0..ty.lanes());
            let low = builder.inst(Op::Shuffle, ty.with_element(from.element()), &[args[0], args[0]], mask);
            builder.cast(if op == Op::ZExtLow { Op::ZExt } else { Op::SExt }, ty, low)
        }
        Op::PackSigned | Op::PackUnsigned if ty.lanes() == 2 * from.lanes() && from.bits() == ty.bits() => {
            let most = eval::mask(width) >> u32::from(op == Op::PackSigned);
            let halves = [0, 1].map(|index| {
                let raised =
                    with_constant(builder, Op::SMax, args[index], if op == Op::PackSigned { !most } else { 0 });
                let clamped = with_constant(builder, Op::SMin, raised, most);
                builder.cast(Op::Trunc, from.with_element(ty.element()), clamped)
            });
            let mask = builder.function.add_indices(0..ty.lanes());
            builder.inst(Op::Shuffle, ty, &halves, mask)
        }
        Op::PackSigned | Op::PackUnsigned => bail!("`{op}` cannot turn {from} into {ty}"),
        Op::SignBits => {
            let ints = if from == from.as_int() { args[0] } else { builder.cast(Op::Bitcast, from.as_int(), args[0]) };
            let signs = compare(builder, IntPredicate::Slt, ints, 0);
            let bits = builder.cast(Op::Bitcast, Type::int(from.lanes()), signs);
            resize(builder, Op::ZExt, ty, bits)
        }
        _ => builder.inst(op, ty, args, imm),
    })
}

/// A count of the width or more shifts everything out. A vector may have one count for all lanes.
fn shift(builder: &mut Builder<'_>, op: Op, ty: Type, value: Value, count: Value) -> Value {
    let last = u128::from(ty.element_bits() - 1);
    let lanes = match builder.function[count].op {
        Op::Vector => builder.function.args(count),
        _ => std::slice::from_ref(&count),
    };
    if let Some(known) = builder.function.as_unsigned(lanes[0]).filter(|&known| u128::from(known) <= last)
        && lanes.iter().all(|&lane| lane == lanes[0])
    {
        return with_constant(builder, op, value, known.into());
    }
    let is_small = compare(builder, IntPredicate::Ule, count, last);
    let mut count = match op != Op::AShr && ty.element_bits().is_power_of_two() {
        true => with_constant(builder, Op::And, count, last),
        false => with_constant(builder, Op::UMin, count, last),
    };
    if builder.function.ty(count) != ty {
        let scalar = resize(builder, Op::ZExt, ty.element(), count);
        count = from_lanes(builder, ty, vec![scalar; ty.lanes() as usize]);
    }
    let (shifted, zero) = (builder.binary(op, value, count), constant(builder, ty, 0));
    if op == Op::AShr { shifted } else { builder.select(is_small, shifted, zero) }
}

fn with_constant(builder: &mut Builder<'_>, op: Op, value: Value, bits: u128) -> Value {
    let other = constant(builder, builder.function.ty(value), bits);
    builder.binary(op, value, other)
}

fn compare(builder: &mut Builder<'_>, predicate: IntPredicate, value: Value, bits: u128) -> Value {
    let other = constant(builder, builder.function.ty(value), bits);
    builder.icmp(predicate, value, other)
}

fn lanes(builder: &mut Builder<'_>, vector: Value) -> Vec<Value> {
    let ty = builder.function.ty(vector);
    let lane = |index: u32| {
        let index = builder.int(Type::I32, index.into());
        builder.inst(Op::ExtractLane, ty.element(), &[vector, index], 0)
    };
    (0..ty.lanes()).map(lane).collect()
}

/// The lanes that are not given are zero.
fn from_lanes(builder: &mut Builder<'_>, ty: Type, lanes: Vec<Value>) -> Value {
    let zeros = constant(builder, ty, 0);
    lanes.into_iter().zip(0..).fold(zeros, |vector, (lane, index)| {
        let index = builder.int(Type::I32, index);
        builder.inst(Op::InsertLane, ty, &[vector, lane, index], 0)
    })
}

//! What the integer operations compute, on zero-extended values of up to 128 bits.
//!
//! Constant folding and the semantics of instructions both use it. `None` means that the result is undefined, or
//! that the operation is not one on integers.

use crate::{IntPredicate, Op};

#[inline]
pub fn mask(width: u32) -> u128 {
    u128::MAX >> (128 - width)
}

#[inline]
pub fn signed(bits: u128, width: u32) -> i128 {
    (bits as i128) << (128 - width) >> (128 - width)
}

pub fn unary(op: Op, width: u32, a: u128) -> Option<u128> {
    let result = match op {
        Op::Abs => signed(a, width).unsigned_abs(),
        Op::Ctpop => a.count_ones().into(),
        Op::Ctlz => (a.leading_zeros() - (128 - width)).into(),
        Op::Cttz => a.trailing_zeros().min(width).into(),
        Op::Bswap => a.swap_bytes() >> (128 - width),
        Op::BitReverse => a.reverse_bits() >> (128 - width),
        Op::Freeze => a,
        _ => return None,
    };
    Some(result & mask(width))
}

/// Overflow tests give 0 or 1.
pub fn binary(op: Op, width: u32, a: u128, b: u128) -> Option<u128> {
    let (x, y) = (signed(a, width), signed(b, width));
    let (least, most) = (signed(1 << (width - 1), width), (mask(width) >> 1) as i128);
    let count = || (b < width.into()).then_some(b as u32);
    let signed_overflow = |exact: Option<i128>| u128::from(exact.is_none_or(|exact| exact < least || exact > most));
    let unsigned_overflow = |exact: Option<u128>| u128::from(exact.is_none_or(|exact| exact > mask(width)));
    let result = match op {
        Op::Add => a.wrapping_add(b),
        Op::Sub => a.wrapping_sub(b),
        Op::Mul => a.wrapping_mul(b),
        Op::UMulHigh if width <= 64 => (a * b) >> width,
        Op::SMulHigh if width <= 64 => ((x * y) >> width) as u128,
        Op::UDiv => a.checked_div(b)?,
        Op::URem => a.checked_rem(b)?,
        Op::SDiv | Op::SRem if x == least && y == -1 => return None,
        Op::SDiv => x.checked_div(y)? as u128,
        Op::SRem => x.checked_rem(y)? as u128,
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Shl => a << count()?,
        Op::LShr => a >> count()?,
        Op::AShr => (x >> count()?) as u128,
        Op::RotateLeft => funnel(Op::FunnelLeft, width, a, a, b),
        Op::RotateRight => funnel(Op::FunnelRight, width, a, a, b),
        Op::SMin => x.min(y) as u128,
        Op::SMax => x.max(y) as u128,
        Op::UMin => a.min(b),
        Op::UMax => a.max(b),
        Op::SAddSat => x.saturating_add(y).clamp(least, most) as u128,
        Op::SSubSat => x.saturating_sub(y).clamp(least, most) as u128,
        Op::UAddSat => a.saturating_add(b).min(mask(width)),
        Op::USubSat => a.saturating_sub(b),
        Op::SAddOverflow => signed_overflow(x.checked_add(y)),
        Op::SSubOverflow => signed_overflow(x.checked_sub(y)),
        Op::SMulOverflow => signed_overflow(x.checked_mul(y)),
        Op::UAddOverflow => unsigned_overflow(a.checked_add(b)),
        Op::USubOverflow => unsigned_overflow(a.checked_sub(b)),
        Op::UMulOverflow => unsigned_overflow(a.checked_mul(b)),
        _ => return None,
    };
    Some(result & mask(width))
}

/// `FunnelLeft` or `FunnelRight`.
pub fn funnel(op: Op, width: u32, high: u128, low: u128, count: u128) -> u128 {
    match (op == Op::FunnelLeft, (count % u128::from(width)) as u32) {
        (true, 0) => high,
        (false, 0) => low,
        (true, count) => (high << count | low >> (width - count)) & mask(width),
        (false, count) => (high << (width - count) | low >> count) & mask(width),
    }
}

pub fn cast(op: Op, from: u32, to: u32, a: u128) -> Option<u128> {
    match op {
        Op::Trunc | Op::ZExt | Op::Bitcast => Some(a & mask(to)),
        Op::SExt => Some(signed(a, from) as u128 & mask(to)),
        _ => None,
    }
}

pub fn compare(predicate: IntPredicate, width: u32, a: u128, b: u128) -> bool {
    use IntPredicate::*;
    let order = if predicate.is_signed() { signed(a, width).cmp(&signed(b, width)) } else { a.cmp(&b) };
    match predicate {
        Eq => order.is_eq(),
        Ne => order.is_ne(),
        Ugt | Sgt => order.is_gt(),
        Uge | Sge => order.is_ge(),
        Ult | Slt => order.is_lt(),
        Ule | Sle => order.is_le(),
    }
}

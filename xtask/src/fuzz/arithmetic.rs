//! What LLVM's operations compute on one lane. It shares no code with the compiler, whose oracle it is.

use super::program::{Facts, Type, ones};

pub fn signed(value: u128, bits: u32) -> i128 {
    (value as i128) << (128 - bits) >> (128 - bits)
}

/// A `float` widens exactly, and rounding a sum, product or quotient of two twice does no harm.
pub fn real(value: u128, bits: u32) -> f64 {
    if bits == 32 { f32::from_bits(value as u32).into() } else { f64::from_bits(value as u64) }
}

fn from_real(value: f64, bits: u32) -> u128 {
    if bits == 32 { (value as f32).to_bits().into() } else { value.to_bits().into() }
}

fn signed_range(bits: u32) -> (i128, i128) {
    (i128::MIN >> (128 - bits), i128::MAX >> (128 - bits))
}

pub fn binary(name: &str, bits: u32, a: u128, b: u128, facts: &mut Facts) -> u128 {
    let (x, y, (least, most)) = (signed(a, bits), signed(b, bits), signed_range(bits));
    let mut wrapping = |unsigned: (u128, bool), signed: Option<i128>| {
        facts.wraps_unsigned |= unsigned.1 || unsigned.0 > ones(bits);
        facts.wraps_signed |= signed.is_none_or(|exact| exact < least || exact > most);
        unsigned.0
    };
    let result = match name {
        "add" => wrapping(a.overflowing_add(b), x.checked_add(y)),
        "sub" => wrapping(a.overflowing_sub(b), x.checked_sub(y)),
        "mul" => wrapping(a.overflowing_mul(b), x.checked_mul(y)),
        "and" => a & b,
        "xor" => a ^ b,
        "or" => {
            facts.is_irregular |= a & b != 0;
            a | b
        }
        "shl" | "lshr" | "ashr" => shift(name, bits, a, b, facts),
        "udiv" | "urem" | "sdiv" | "srem" => divide(name, bits, a, b, facts),
        "fadd" => from_real(real(a, bits) + real(b, bits), bits),
        "fsub" => from_real(real(a, bits) - real(b, bits), bits),
        "fmul" => from_real(real(a, bits) * real(b, bits), bits),
        "fdiv" => from_real(real(a, bits) / real(b, bits), bits),
        "smin" => x.min(y) as u128,
        "smax" => x.max(y) as u128,
        "umin" => a.min(b),
        "umax" => a.max(b),
        "sadd.sat" => x.saturating_add(y).clamp(least, most) as u128,
        "ssub.sat" => x.saturating_sub(y).clamp(least, most) as u128,
        "uadd.sat" => a.saturating_add(b).min(ones(bits)),
        "usub.sat" => a.saturating_sub(b),
        _ => unreachable!("{name} is not generated"),
    };
    result & ones(bits)
}

/// The count is taken modulo the width.
fn shift(name: &str, bits: u32, a: u128, count: u128, facts: &mut Facts) -> u128 {
    facts.needs_guard |= count >= bits.into();
    let count = (count % u128::from(bits)) as u32;
    let left = a << count & ones(bits);
    facts.wraps_unsigned |= left >> count != a;
    facts.wraps_signed |= signed(left, bits) >> count != signed(a, bits);
    facts.is_irregular |= a >> count << count != a;
    match name {
        "shl" => left,
        "lshr" => a >> count,
        _ => (signed(a, bits) >> count) as u128,
    }
}

/// A divisor of 0 or all ones counts as 1.
fn divide(name: &str, bits: u32, a: u128, b: u128, facts: &mut Facts) -> u128 {
    let is_unsafe = b == 0 || b == ones(bits);
    facts.needs_guard |= is_unsafe;
    let b = if is_unsafe { 1 } else { b };
    let (x, y) = (signed(a, bits), signed(b, bits));
    let (quotient, remainder) = if name.starts_with('s') { ((x / y) as u128, (x % y) as u128) } else { (a / b, a % b) };
    facts.is_irregular |= remainder != 0;
    if name.ends_with("div") { quotient } else { remainder }
}

pub fn intrinsic(name: &str, bits: u32, args: &[u128]) -> u128 {
    let result = match (name, args) {
        ("abs", &[a]) => signed(a, bits).unsigned_abs(),
        ("ctpop", &[a]) => a.count_ones().into(),
        ("ctlz", &[a]) => (a.leading_zeros() + bits - 128).into(),
        ("cttz", &[a]) => a.trailing_zeros().min(bits).into(),
        ("bswap", &[a]) => a.swap_bytes() >> (128 - bits),
        ("bitreverse", &[a]) => a.reverse_bits() >> (128 - bits),
        ("fabs", &[a]) => a & ones(bits - 1),
        (_, &[high, low, count]) => match ((count % u128::from(bits)) as u32, name) {
            (0, "fshl") => high,
            (0, _) => low,
            (count, "fshl") => high << count | low >> (bits - count),
            (count, _) => high << (bits - count) | low >> count,
        },
        _ => binary(name, bits, args[0], args[1], &mut Facts::default()),
    };
    result & ones(bits)
}

pub fn compare(predicate: &str, ty: Type, a: u128, b: u128, facts: &mut Facts) -> bool {
    let bits = ty.bits();
    let order = if ty.is_float() {
        let Some(order) = real(a, bits).partial_cmp(&real(b, bits)) else { return predicate.starts_with('u') };
        order
    } else {
        facts.is_irregular |= (a ^ b) >> (bits - 1) != 0;
        if predicate.starts_with('s') { signed(a, bits).cmp(&signed(b, bits)) } else { a.cmp(&b) }
    };
    match &predicate[predicate.len() - 2..] {
        "eq" => order.is_eq(),
        "ne" => order.is_ne(),
        "gt" => order.is_gt(),
        "ge" => order.is_ge(),
        "lt" => order.is_lt(),
        "le" => order.is_le(),
        _ => predicate == "ord",
    }
}

/// A float that is out of an integer's range saturates.
pub fn cast(name: &str, from: u32, to: u32, a: u128, facts: &mut Facts) -> u128 {
    facts.is_irregular |= signed(a, from) < 0;
    let result = match name {
        "zext" => a,
        "sext" => signed(a, from) as u128,
        "trunc" => {
            facts.wraps_unsigned |= a > ones(to);
            facts.wraps_signed |= signed(a, to) != signed(a, from);
            a
        }
        "fpext" | "fptrunc" => from_real(real(a, from), to),
        "sitofp" if to == 32 => (signed(a, from) as f32).to_bits().into(),
        "uitofp" if to == 32 => (a as f32).to_bits().into(),
        "sitofp" => from_real(signed(a, from) as f64, to),
        "uitofp" => from_real(a as f64, to),
        _ => {
            let (least, most) = if name == "fptosi" { signed_range(to) } else { (0, ones(to) as i128) };
            let whole = real(a, from) as i128;
            facts.needs_guard |= real(a, from).is_nan() || whole < least || whole > most;
            whole.clamp(least, most) as u128
        }
    };
    result & ones(to)
}

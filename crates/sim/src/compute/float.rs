//! Floating point in software, so that results do not depend on the host. Rounding is to the nearest, ties to even.

use std::cmp::Ordering;

use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Round, Status};
use tenonc_ir::{FloatKind, Op, Type, eval};

/// Calls a generic function at the format of a type.
macro_rules! in_format {
    ($ty:expr, $function:ident($($argument:expr),*)) => {
        match $ty.float_kind()? {
            FloatKind::Half => $function::<Half>($($argument),*),
            FloatKind::BFloat => $function::<BFloat>($($argument),*),
            FloatKind::Single => $function::<Single>($($argument),*),
            FloatKind::Double => $function::<Double>($($argument),*),
            FloatKind::Extended => $function::<X87DoubleExtended>($($argument),*),
            FloatKind::Quad => $function::<Quad>($($argument),*),
        }
    };
}

/// `None` for an operation that is not one on these types.
pub(super) fn compute(op: Op, imm: u64, to: Type, from: Type, args: [u128; 3], open: u128) -> Option<u128> {
    let a = args[0];
    Some(match op {
        Op::SiToFp | Op::UiToFp => in_format!(to, from_integer(op, from.bits(), a)),
        Op::FpToSi | Op::FpToUi | Op::FpToSiSat | Op::FpToUiSat => in_format!(from, to_integer(op, to.bits(), a, open)),
        // Every other format fits the widest, so this rounds once.
        Op::FpExt | Op::FpTrunc => {
            let exact = in_format!(from, widen(a));
            in_format!(to, narrow(exact, open))
        }
        _ => in_format!(from, arithmetic(op, imm, args, open))?,
    })
}

fn bits<F: Float>(result: F, open: u128) -> u128 {
    if result.is_nan() { F::NAN.to_bits() | open } else { result.to_bits() }
}

fn from_integer<F: Float>(op: Op, width: u32, a: u128) -> u128 {
    if op == Op::SiToFp { F::from_i128(eval::signed(a, width)) } else { F::from_u128(a) }.value.to_bits()
}

fn to_integer<F: Float>(op: Op, width: u32, a: u128, open: u128) -> u128 {
    let result = match op {
        Op::FpToSi | Op::FpToSiSat => F::from_bits(a).to_i128(width as usize).map(|value| value as u128),
        _ => F::from_bits(a).to_u128(width as usize),
    };
    let is_open = matches!(op, Op::FpToSi | Op::FpToUi) && result.status.contains(Status::INVALID_OP);
    if is_open { open } else { result.value }
}

fn widen<F: FloatConvert<Quad>>(a: u128) -> Quad {
    F::from_bits(a).convert(&mut false).value
}

fn narrow<F: Float>(exact: Quad, open: u128) -> u128
where
    Quad: FloatConvert<F>,
{
    bits::<F>(exact.convert(&mut false).value, open)
}

fn arithmetic<F: Float>(op: Op, imm: u64, args: [u128; 3], open: u128) -> Option<u128> {
    let ([a, b, c], sign) = (args.map(F::from_bits), 1 << (F::BITS - 1));
    let rounded = |mode| a.round_to_integral(mode).value;
    let result = match op {
        Op::FNeg => return Some(args[0] ^ sign),
        Op::FAbs => return Some(args[0] & !sign),
        Op::CopySign => return Some(args[0] & !sign | args[1] & sign),
        Op::FLesser => return Some(args[usize::from(a.partial_cmp(&b) != Some(Ordering::Less))]),
        Op::FGreater => return Some(args[usize::from(a.partial_cmp(&b) != Some(Ordering::Greater))]),
        Op::FCmp => return Some(u128::from(imm & outcome(a.partial_cmp(&b)) != 0)),
        Op::FAdd => (a + b).value,
        Op::FSub => (a - b).value,
        Op::FMul => (a * b).value,
        Op::FDiv => (a / b).value,
        Op::FRem => a.c_fmod(b).value,
        Op::Fma | Op::FMulAdd => a.mul_add(b, c).value,
        Op::Sqrt => square_root(a),
        // Machines differ on whether a signalling NaN is passed over.
        Op::FMinNum | Op::FMaxNum if (a.is_signaling() || b.is_signaling()) && open != 0 => F::NAN,
        Op::FMinNum | Op::FMaxNum if a.is_nan() => b,
        Op::FMinNum | Op::FMaxNum if b.is_nan() => a,
        Op::FMinNum | Op::FMinimum => a.minimum(b),
        Op::FMaxNum | Op::FMaximum => a.maximum(b),
        Op::Floor => rounded(Round::TowardNegative),
        Op::Ceil => rounded(Round::TowardPositive),
        Op::FTrunc => rounded(Round::TowardZero),
        Op::Round => rounded(Round::NearestTiesToAway),
        Op::Rint | Op::NearbyInt | Op::RoundEven => rounded(Round::NearestTiesToEven),
        _ => return None,
    };
    Some(bits(result, open))
}

/// The bit of a [`tenonc_ir::FloatPredicate`] that says whether it holds for this order.
#[inline]
pub(crate) fn outcome(order: Option<Ordering>) -> u64 {
    match order {
        Some(Ordering::Equal) => 1,
        Some(Ordering::Greater) => 2,
        Some(Ordering::Less) => 4,
        None => 8,
    }
}

/// Digit by digit, to two bits beyond the format's, and a last one that says whether anything is left.
fn square_root<F: Float>(a: F) -> F {
    if a.is_negative() && !a.is_zero() {
        return F::NAN;
    }
    if !a.is_finite_non_zero() {
        return a;
    }
    let precision = F::PRECISION as i32;
    // a = digits * 4^half, and digits has `pairs` pairs of bits.
    let half = (a.ilogb() - precision).div_euclid(2);
    let (digits, pairs) = (a.scalbn(-2 * half).to_u128(128).value, (precision + 3) / 2);
    let (mut root, mut rest, extra) = (0u128, 0u128, precision / 2 + 3);
    for pair in (-extra..pairs).rev() {
        rest = rest << 2 | if pair < 0 { 0 } else { digits >> (2 * pair) & 3 };
        let trial = root << 2 | 1;
        root = root << 1 | u128::from(rest >= trial);
        rest = rest.checked_sub(trial).unwrap_or(rest);
    }
    F::from_u128(root << 1 | u128::from(rest != 0)).value.scalbn(half - extra - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn square_roots_are_the_hosts() {
        let mut bits = 1u64;
        for _ in 0..2000 {
            bits = bits.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1);
            for double in [f64::from_bits(bits >> 2), f64::from_bits(bits >> 14), (bits >> 40).pow(2) as f64] {
                assert_eq!(
                    square_root(Double::from_bits(double.to_bits().into())).to_bits() as u64,
                    double.sqrt().to_bits()
                );
                let single = double as f32;
                assert_eq!(
                    square_root(Single::from_bits(single.to_bits().into())).to_bits() as u32,
                    single.sqrt().to_bits()
                );
            }
        }
    }
}

//! What the numbers in bitcode mean, where instructions, constants and globals have them in common.

use tenonc_ir::{Flags, Op, Ordering, Result, RmwOp, Type, TypeKind, bail};

pub mod block {
    pub const INFO: u32 = 0;
    pub const MODULE: u32 = 8;
    pub const ATTRIBUTE_LISTS: u32 = 9;
    pub const ATTRIBUTE_GROUPS: u32 = 10;
    pub const CONSTANTS: u32 = 11;
    pub const FUNCTION: u32 = 12;
    pub const VALUE_NAMES: u32 = 14;
    pub const METADATA: u32 = 15;
    pub const ATTACHMENTS: u32 = 16;
    pub const TYPES: u32 = 17;
    pub const SCOPE_NAMES: u32 = 26;
    pub const STRINGS: u32 = 23;
}

#[inline]
fn lookup<T: Copy>(table: &[T], code: u64, what: &str) -> Result<T> {
    match table.get(code as usize) {
        Some(&entry) => Ok(entry),
        None => bail!("unknown {what} {code}"),
    }
}

/// The flags whose bits, from the lowest up, are `meanings`.
#[inline]
fn flags<const N: usize>(bits: u64, meanings: [Flags; N]) -> Flags {
    (0..N).filter(|bit| bits >> bit & 1 != 0).fold(Flags::empty(), |all, bit| all | meanings[bit])
}

const WRAPS: [Flags; 2] = [Flags::NO_UNSIGNED_WRAP, Flags::NO_SIGNED_WRAP];

#[inline]
pub fn fast_math(bits: u64) -> Flags {
    if bits == 0 {
        return Flags::empty();
    }
    let none = Flags::empty();
    flags(bits, [none, Flags::NO_NANS, none, Flags::NO_SIGNED_ZEROS, none, Flags::CONTRACT, none, Flags::REASSOCIATE])
}

/// `inbounds` and `nusw` both promise that scaling an index does not wrap.
#[inline]
pub fn address_flags(bits: u64) -> Flags {
    flags(bits, [Flags::NO_SIGNED_WRAP; 2])
}

#[inline]
pub fn binary(code: u64, ty: Type, flag_bits: u64) -> Result<(Op, Flags)> {
    use Op::*;
    let op = lookup(&[Add, Sub, Mul, UDiv, SDiv, URem, SRem, Shl, LShr, AShr, And, Or, Xor], code, "operator")?;
    Ok(match (op, ty.kind()) {
        (Add, TypeKind::Float) => (FAdd, fast_math(flag_bits)),
        (Sub, TypeKind::Float) => (FSub, fast_math(flag_bits)),
        (Mul, TypeKind::Float) => (FMul, fast_math(flag_bits)),
        (SDiv, TypeKind::Float) => (FDiv, fast_math(flag_bits)),
        (SRem, TypeKind::Float) => (FRem, fast_math(flag_bits)),
        (Add | Sub | Mul | Shl, _) => (op, flags(flag_bits, WRAPS)),
        (UDiv | SDiv | LShr | AShr, _) => (op, flags(flag_bits, [Flags::EXACT])),
        (Or, _) => (op, flags(flag_bits, [Flags::DISJOINT])),
        _ => (op, Flags::empty()),
    })
}

#[inline]
pub fn cast(code: u64, flag_bits: u64) -> Result<(Op, Flags)> {
    use Op::*;
    // The last is `ptrtoaddr`.
    const CASTS: [Op; 14] = [
        Trunc,
        ZExt,
        SExt,
        FpToUi,
        FpToSi,
        UiToFp,
        SiToFp,
        FpTrunc,
        FpExt,
        PtrToInt,
        IntToPtr,
        Bitcast,
        AddrSpaceCast,
        PtrToInt,
    ];
    let op = lookup(&CASTS, code, "cast")?;
    let flags = match op {
        Trunc => flags(flag_bits, WRAPS),
        ZExt | UiToFp => flags(flag_bits, [Flags::NON_NEGATIVE]),
        FpTrunc | FpExt => fast_math(flag_bits),
        _ => Flags::empty(),
    };
    Ok((op, flags))
}

/// The operation, and the number that the predicate has in the IR.
#[inline]
pub fn comparison(predicate: u64) -> (Op, u64) {
    predicate.checked_sub(32).map_or((Op::FCmp, predicate), |predicate| (Op::ICmp, predicate))
}

pub fn ordering(code: u64) -> Result<Ordering> {
    use Ordering::*;
    lookup(&[NotAtomic, Relaxed, Relaxed, Acquire, Release, AcquireRelease, Sequential], code, "atomic ordering")
}

pub fn rmw_op(code: u64) -> Result<RmwOp> {
    use RmwOp::*;
    #[rustfmt::skip]
    const OPS: [RmwOp; 21] = [
        Exchange, Add, Sub, And, Nand, Or, Xor, SMax, SMin, UMax, UMin, FAdd, FSub, FMax, FMin,
        IncrementWrap, DecrementWrap, SubIfNoWrap, SubSaturate, FMaximum, FMinimum,
    ];
    lookup(&OPS, code, "`atomicrmw` operation")
}

/// In bytes, if it is stated.
#[inline]
pub fn alignment(code: u64) -> Result<Option<u64>> {
    match code {
        0 => Ok(None),
        1..=33 => Ok(Some(1 << (code - 1))),
        _ => bail!("an alignment is greater than 2^32"),
    }
}

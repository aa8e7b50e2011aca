//! The sequences that most conventions share, in whatever instructions the description has for them.

use tenonc_ir::{Op, Operation, ParamFlags, Result, Type, Value};
use tenonc_mir::{Address, Input, Reg, VReg};

use super::moves::{self, advance};
use crate::select::Site;

pub(super) fn extend(site: &mut Site<'_>, value: Value, flags: ParamFlags, to: Type) -> Result<(Reg, Type)> {
    let (ty, is_signed) = (site.ir.ty(value), flags.contains(ParamFlags::SIGN_EXTEND));
    if !ty.is_int() || ty.bits() >= to.bits() {
        return Ok((site.input(value)?, ty));
    }
    let constant =
        if is_signed { site.ir.as_signed(value) } else { site.ir.as_unsigned(value).map(|bits| bits as i64) };
    if let Some(constant) = constant {
        return Ok((site.number(to, constant)?, to));
    }
    let (op, narrow) = (if is_signed { Op::SExt } else { Op::ZExt }, site.input(value)?);
    let extended = site.apply(Operation::new(op, to, 0, |_| ty), &[narrow]).or_else(|missing| {
        let count = site.number(to, (to.bits() - ty.bits()).into())?;
        let shifts = [Op::Shl, if is_signed { Op::AShr } else { Op::LShr }].map(|op| Operation::uniform(op, to));
        shifts.into_iter().try_fold(narrow, |bits, shift| site.apply(shift, &[bits, count])).map_err(|_| missing)
    });
    Ok((extended?, to))
}

/// Word by word, or byte by byte where accesses must be aligned and `align` does not promise that.
pub(super) fn copy_memory(site: &mut Site<'_>, to: Address, from: Address, bytes: u64, align: u32) -> Result<()> {
    let isa = site.context.isa;
    let widest = if isa.allows_misalignment { isa.pointer.bytes() } else { align.min(isa.pointer.bytes()) };
    let mut offset = 0;
    while let Some(log2) = (bytes as u32 - offset).checked_ilog2() {
        let ty = Type::int(8 * widest.min(1 << log2));
        let piece = site.temporary(ty);
        moves::load(site, piece, ty, advance(from, offset as i32))?;
        moves::store(site, advance(to, offset as i32), piece.into(), ty)?;
        offset += ty.bytes();
    }
    Ok(())
}

pub fn allocate(site: &mut Site<'_>, result: VReg, bytes: Reg, align: u64) -> Result<()> {
    let (conventions, pointer) = (site.context.abi.conventions(), site.context.isa.pointer);
    let stack_align = site.mir.frame.outgoing_align.max(conventions.stack_align);
    let outgoing = site.mir.frame.outgoing_bytes.next_multiple_of(stack_align) as i32 + conventions.stack_bias;
    let top = Input::Address(Address::based(conventions.stack_pointer, outgoing));
    let top = moves::compute(site, conventions.address_of, pointer, &[top])?;
    let bottom = site.apply(Operation::uniform(Op::Sub, pointer), &[top, bytes])?;
    let mask = site.number(pointer, (align.max(stack_align.into()) as i64).wrapping_neg())?;
    let aligned = site.apply(Operation::uniform(Op::And, pointer), &[bottom, mask])?;
    moves::copy(site, result, aligned);
    let below = Input::Address(Address::based(result, -outgoing));
    moves::emit(site, conventions.address_of, &[conventions.stack_pointer.into()], &[below])
}

/// The frame pointer of the function so many calls up, where each points at its caller's.
pub fn walk_frames(site: &mut Site<'_>, depth: u64) -> Result<Address> {
    if depth > u16::MAX.into() {
        return Err(site.error(format!("looking {depth} frames up the stack is not supported")));
    }
    let pointer = site.context.isa.pointer;
    let mut frame = Address::based(site.context.abi.conventions().frame_pointer, 0);
    for _ in 0..depth {
        let above = site.temporary(pointer);
        moves::load(site, above, pointer, frame)?;
        frame = Address::based(above, 0);
    }
    Ok(frame)
}

//! Turns the call of an intrinsic into operations.

use smallvec::SmallVec;
use tenonc_ir::{
    Access, Error, Flags, FloatPredicate, Function, IntPredicate, MathFunction, Op, Result, Type, TypeKind, Value,
};

use super::intrinsic::Rearrangement;
use super::words::Word;
use super::{Call, Intrinsic, Lowering};
use crate::types;

pub(super) fn misused() -> Error {
    Error::new("an intrinsic is called with arguments that it does not take")
}

/// The kind of lane that an arithmetic operation works on.
fn lane_kind(op: Op) -> TypeKind {
    if op >= Op::FAdd { TypeKind::Float } else { TypeKind::Int }
}

impl Lowering<'_> {
    /// Returns `NONE` if there is no result.
    pub(super) fn expand(&mut self, intrinsic: Intrinsic, call: &Call<'_>) -> Result<Value> {
        let (ty, flags) = (call.result, call.fast_math);
        let value = match (intrinsic, call.args) {
            (Intrinsic::Nothing, _) if ty == Type::VOID => return Ok(Value::NONE),
            (Intrinsic::Lifetime(op), &[.., pointer]) if ty == Type::VOID => {
                self.lifetime_marker(op, pointer);
                return Ok(Value::NONE);
            }
            (Intrinsic::Nothing, _) => self.undef(ty),
            (Intrinsic::FirstArgument, &[first, ..]) => first,
            (Intrinsic::Number(number), _) if ty.is_int() => self.number(ty, number.into()),
            (Intrinsic::Masked(how), _) if ty == Type::VOID => return self.masked(how, call),
            (Intrinsic::Masked(how), _) => self.masked(how, call)?,
            (Intrinsic::Strict(how), _) => self.strict(how, call)?,
            (Intrinsic::FixedPoint(how), &[left, right, scale]) => {
                self.fixed_point(how, left, right, self.immediate(scale)?)?
            }
            (Intrinsic::CarrylessProduct, &[left, right]) if ty.kind() == TypeKind::Int && self.ty(left) == ty => {
                self.carryless_product(left, right)?
            }
            (Intrinsic::Canonicalize, &[value]) if ty.kind() == TypeKind::Float => {
                let one = self.number(ty.with_element(Type::I32), 1);
                let one = self.cast(Op::SiToFp, Flags::empty(), one, ty)?;
                self.binary(Op::FMul, Flags::empty(), value, one)?
            }
            (Intrinsic::HalfBits, &[value]) if ty == Type::I16 => {
                let half = self.cast(Op::FpTrunc, flags, value, Type::F16)?;
                self.cast(Op::Bitcast, flags, half, ty)?
            }
            (Intrinsic::HalfBits, &[bits]) => {
                let half = self.cast(Op::Bitcast, flags, bits, Type::F16)?;
                self.cast(Op::FpExt, flags, half, ty)?
            }
            (Intrinsic::ReadRegister, &[name]) => {
                if self.word_of(name) != Some(Word::StackPointer) {
                    return Err(types::unsupported("reading a register other than the stack pointer is"));
                }
                let pointer = self.emit(Op::StackSave, Type::PTR, &[], 0);
                self.cast(Op::PtrToInt, flags, pointer, ty)?
            }
            (Intrinsic::PartialSum(op), &[start, terms])
                if ty.is_vector() && self.vector_type(terms)?.lanes().is_multiple_of(ty.lanes()) =>
            {
                let (count, unused) = (ty.lanes(), self.undef(self.ty(terms)));
                (0..self.ty(terms).lanes() / count).try_fold(start, |sum, part| {
                    let part = self.pick_lanes(terms, unused, count, |lane| part * count + lane);
                    self.binary(op, flags, sum, part)
                })?
            }
            (Intrinsic::Uniform(op, count), args) => {
                self.uniform(op, flags, args.get(..count.into()).ok_or_else(misused)?)?
            }
            (Intrinsic::Effect(op, count), args) => {
                let args = args.get(..count.into()).ok_or_else(misused)?;
                args.iter().try_for_each(|&arg| self.address_space(arg).map(drop))?;
                self.emit(op, if op == Op::StackSave { pointer_or_default(ty) } else { Type::VOID }, args, 0)
            }
            (Intrinsic::WithImmediate(op @ Op::IsFpClass), &[value, mask]) => {
                let ty = self.operand_type(op, value, TypeKind::Float)?.with_element(Type::I1);
                self.emit(op, ty, &[value], self.immediate(mask)?)
            }
            (Intrinsic::WithImmediate(op), &[depth]) if op != Op::IsFpClass => {
                self.emit(op, pointer_or_default(ty), &[], self.immediate(depth)?)
            }
            (Intrinsic::Cast(op), &[value]) => self.cast(op, Flags::empty(), value, ty)?,
            (Intrinsic::Math(function), _) => self.math(function, call)?,
            (Intrinsic::CountZeros(op), &[value, zero_is_poison]) => {
                let flags = if self.immediate(zero_is_poison)? != 0 { Flags::ZERO_UNDEFINED } else { Flags::empty() };
                self.uniform(op, flags, &[value])?
            }
            (Intrinsic::Funnel { rotate, .. }, &[high, low, count]) if high == low => {
                self.uniform(rotate, flags, &[high, count])?
            }
            (Intrinsic::Funnel { funnel, .. }, args @ [_, _, _]) => self.uniform(funnel, flags, args)?,
            (Intrinsic::WithOverflow { op, test }, &[left, right]) if ty.is_aggregate() => {
                let result = self.binary(op, Flags::empty(), left, right)?;
                let overflows = self.emit(test, self.ty(left).with_element(Type::I1), &[left, right], 0);
                self.tuple(ty, &[result, overflows])?
            }
            (Intrinsic::ThreeWayCompare(op), &[left, right]) if ty.kind() == TypeKind::Int => {
                let operands = self.operand_type(op, left, TypeKind::Int)?;
                types::expect(self.ty(right), operands)?;
                self.emit(op, operands.with_element(ty.element()), &[left, right], 0)
            }
            (Intrinsic::NumberExtreme { any_zero, .. }, &[left, right]) if flags.contains(Flags::NO_SIGNED_ZEROS) => {
                self.binary(any_zero, flags, left, right)?
            }
            (Intrinsic::NumberExtreme { any_nan, .. }, &[left, right]) => {
                let left = self.unless_nan(left, right)?;
                let right = self.unless_nan(right, left)?;
                self.binary(any_nan, flags, left, right)?
            }
            (Intrinsic::Memory { op, always_inline }, _) => self.block_operation(op, always_inline, call)?,
            (Intrinsic::Prefetch, &[address, write, locality, data]) => {
                self.address_space(address)?;
                let (write, data) = (self.immediate(write)? & 1, self.immediate(data)? & 1);
                let kind = self.immediate(locality)? & 3 | write << 2 | (1 - data) << 3;
                self.emit(Op::Prefetch, Type::VOID, &[address], kind)
            }
            (Intrinsic::ObjectSize, &[_, wants_least, ..]) if ty.is_int() => {
                self.signed_number(ty, if self.immediate(wants_least)? != 0 { 0 } else { -1 })
            }
            (Intrinsic::PointerMask, &[pointer, mask]) => {
                let bits = self.cast(Op::PtrToInt, flags, pointer, self.module.types.layout.without_pointers(ty))?;
                let mask = self.resize(mask, self.ty(bits).element(), Op::ZExt)?;
                let masked = self.binary(Op::And, flags, bits, mask)?;
                self.cast(Op::IntToPtr, flags, masked, ty)?
            }
            (Intrinsic::LoadRelative, &[table, offset]) => {
                let entry = self.element_address(Type::I8, flags, table, &[offset])?;
                let distance = self.load(Type::I32, entry, Access::aligned(4))?;
                self.element_address(Type::I8, flags, table, &[distance])?
            }
            (Intrinsic::Reduce(op), args @ [start @ .., vector])
                if start.len() == usize::from(matches!(op, Op::FAdd | Op::FMul)) =>
            {
                self.vector_type(*vector)?;
                let element = self.operand_type(op, *vector, lane_kind(op))?.element();
                start.iter().try_for_each(|&start| types::expect(self.ty(start), element))?;
                self.emit_with(Op::Reduce, flags, element, args, op as u64)
            }
            (Intrinsic::FirstSetLane, &[vector, _]) if ty.is_int() && !ty.is_vector() => {
                let lanes = self.vector_type(vector)?.lanes();
                let zero = self.number(self.ty(vector), 0);
                let is_set = self.compare(Op::ICmp, IntPredicate::Ne as u64, Flags::empty(), vector, zero)?;
                let (positions, none) =
                    (self.lane_numbers(Type::I32.by(lanes)), self.number(Type::I32.by(lanes), lanes.into()));
                let candidates = self.select(Flags::empty(), is_set, positions, none)?;
                let first = self.emit(Op::Reduce, Type::I32, &[candidates], Op::UMin as u64);
                self.resize(first, ty, Op::ZExt)?
            }
            (Intrinsic::LaneNumbers, []) if ty.is_vector() && ty.kind() == TypeKind::Int => self.lane_numbers(ty),
            (Intrinsic::Lanes(how), args) => self.rearrange(how, ty, args)?,
            _ => return Err(misused()),
        };
        types::expect(self.ty(value), ty)?;
        Ok(value)
    }

    pub(super) fn lane_numbers(&mut self, ty: Type) -> Value {
        let numbers: Vec<Value> = (0..ty.lanes()).map(|lane| self.number(ty.element(), lane.into())).collect();
        self.compose(ty, &numbers)
    }

    pub(super) fn immediate(&self, value: Value) -> Result<u64> {
        self.function.as_unsigned(value).ok_or_else(|| Error::new("an argument of this intrinsic must be a constant"))
    }

    fn uniform(&mut self, op: Op, flags: Flags, args: &[Value]) -> Result<Value> {
        let ty = self.operand_type(op, args[0], lane_kind(op))?;
        args.iter().try_for_each(|&arg| types::expect(self.ty(arg), ty))?;
        if op == Op::Bswap && !ty.element_bits().is_multiple_of(16) {
            return Err(misused());
        }
        Ok(self.emit_with(op, flags, ty, args, 0))
    }

    fn math(&mut self, function: MathFunction, call: &Call<'_>) -> Result<Value> {
        use MathFunction::{Atan2, Ldexp, Pow, PowInt};
        let count = if matches!(function, Atan2 | Pow | PowInt | Ldexp) { 2 } else { 1 };
        if call.args.len() != count || !types::is_sized(call.result) {
            return Err(misused());
        }
        self.operand_type(Op::Math, call.args[0], TypeKind::Float)?;
        Ok(self.emit_with(Op::Math, call.fast_math, call.result, call.args, function as u64))
    }

    fn unless_nan(&mut self, value: Value, otherwise: Value) -> Result<Value> {
        let is_nan = self.compare(Op::FCmp, FloatPredicate::Uno as u64, Flags::empty(), value, value)?;
        self.select(Flags::empty(), is_nan, otherwise, value)
    }

    fn block_operation(&mut self, op: Op, always_inline: bool, call: &Call<'_>) -> Result<Value> {
        // Before LLVM 7 there was an argument for the alignment, which published examples still show.
        let (&[destination, source, size, volatile] | &[destination, source, size, _, volatile]) = call.args else {
            return Err(misused());
        };
        self.expect_int(size)?;
        match op {
            Op::MemSet => types::expect(self.ty(source), Type::I8)?,
            _ => drop(self.address_space(source)?),
        }
        let mut aligns = call.attributes.each_param().map(|param| param.align.max(1).trailing_zeros());
        let access = Access::default()
            .with_align_log2(aligns.next().unwrap_or(0))
            .with_source_align_log2(aligns.next().unwrap_or(0))
            .with_volatile(self.immediate(volatile)? != 0)
            .with_always_inline(always_inline)
            .with_address_space(self.address_space(destination)?);
        Ok(self.emit(op, Type::VOID, &[destination, source, size], access.0))
    }

    fn rearrange(&mut self, how: Rearrangement, ty: Type, args: &[Value]) -> Result<Value> {
        let first = *args.first().ok_or_else(misused)?;
        let lanes = self.vector_type(first)?.lanes();
        let unused = self.undef(self.ty(first));
        Ok(match (how, args) {
            (Rearrangement::Reverse, [_]) => self.pick_lanes(first, unused, lanes, |lane| lanes - 1 - lane),
            (Rearrangement::Extract, &[_, start]) => {
                let start = self.first_lane(start, ty.lanes(), lanes)?;
                self.pick_lanes(first, unused, ty.lanes(), |lane| start + lane)
            }
            (Rearrangement::Insert, &[_, part, start]) => {
                let count = self.vector_type(part)?.lanes();
                let start = self.first_lane(start, count, lanes)?;
                self.blend(first, part, |lane| lane.checked_sub(start).filter(|&lane| lane < count))?
            }
            (Rearrangement::Shift { is_left }, &[_, second, count]) => {
                types::expect(self.ty(second), self.ty(first))?;
                let count = self.first_lane(count, 0, lanes)?;
                self.pick_lanes(first, second, lanes, |lane| if is_left { count + lane } else { lanes - count + lane })
            }
            (Rearrangement::Splice, &[_, second, start]) => {
                types::expect(self.ty(second), self.ty(first))?;
                let start = self.function.as_signed(start).ok_or_else(misused)?.rem_euclid(lanes.into()) as u32;
                self.pick_lanes(first, second, lanes, |lane| start + lane)
            }
            (Rearrangement::Interleave, &[_, second]) if ty.lanes() == 2 * lanes => {
                types::expect(self.ty(second), self.ty(first))?;
                self.pick_lanes(first, second, 2 * lanes, |lane| lane / 2 + lane % 2 * lanes)
            }
            (Rearrangement::Interleave, parts) if ty.lanes() as usize == parts.len() * lanes as usize => {
                let (count, empty) = (parts.len() as u32, self.undef(ty));
                (0..).zip(parts).try_fold(empty, |whole, (index, &part)| {
                    types::expect(self.ty(part), self.ty(first))?;
                    self.blend(whole, part, |lane| (lane % count == index).then_some(lane / count))
                })?
            }
            (Rearrangement::Deinterleave, [_]) => {
                let count = self.module.types.member_count(ty);
                if count == 0 || !u64::from(lanes).is_multiple_of(count) {
                    return Err(misused());
                }
                let count = count as u32;
                let part = |index: u32| self.pick_lanes(first, unused, lanes / count, |lane| lane * count + index);
                let parts: SmallVec<[Value; 8]> = (0..count).map(part).collect();
                self.tuple(ty, &parts)?
            }
            _ => return Err(misused()),
        })
    }

    /// The constant start of `count` lanes that lie within `lanes`.
    fn first_lane(&self, start: Value, count: u32, lanes: u32) -> Result<u32> {
        let start = self.immediate(start)?;
        if start.saturating_add(count.into()) > lanes.into() { Err(misused()) } else { Ok(start as u32) }
    }

    /// Replaces those lanes of `whole` for which `source` names a lane of the shorter `part`.
    fn blend(&mut self, whole: Value, part: Value, source: impl Fn(u32) -> Option<u32>) -> Result<Value> {
        let (lanes, unused) = (self.vector_type(whole)?.lanes(), self.undef(self.ty(part)));
        let placed = self.pick_lanes(part, unused, lanes, |lane| source(lane).unwrap_or(Function::ANY_LANE));
        types::expect(self.ty(placed), self.ty(whole))?;
        Ok(self.pick_lanes(whole, placed, lanes, |lane| if source(lane).is_some() { lanes + lane } else { lane }))
    }
}

/// The type for a result that has to be a pointer, in whichever address space the call says.
fn pointer_or_default(ty: Type) -> Type {
    if ty.is_ptr() { ty } else { Type::PTR }
}

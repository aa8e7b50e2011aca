//! The intrinsics that access memory, or pick lanes, under a mask.
//!
//! Every lane makes its access, without a branch: one that the mask leaves out is sent to a scratch slot instead.

use smallvec::SmallVec;
use tenonc_ir::{Access, Flags, IntPredicate, Op, Result, Slot, Type, Value, bail};

use super::expand::misused;
use super::{Call, Intrinsic, Lowering};
use crate::types;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Masked {
    Load(Spread),
    Store(Spread),
    /// The chosen lanes, then the last of another vector's.
    Compress,
    LastActive,
    /// Which of the counts from one number up are below another.
    ActiveLanes,
    /// Combines a number into what each pointer points to, in turn.
    Histogram(Op),
}

/// Where the lanes are in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    Adjacent,
    /// Only the chosen ones take room.
    Packed,
    /// Each has a pointer of its own.
    Scattered,
}

type Lanes = SmallVec<[Value; 16]>;

const NO_FLAGS: Flags = Flags::empty();

impl Lowering<'_> {
    /// Whether this is a well-formed access to adjacent, aligned words, for which a target may have instructions.
    pub(super) fn is_left_to_target(&self, intrinsic: Intrinsic, call: &Call<'_>) -> bool {
        let (position, base, stated, mask, vector, result) = match (intrinsic, call.args) {
            (Intrinsic::Masked(Masked::Load(Spread::Adjacent)), &[base, ref stated @ .., mask, vector]) => {
                (0, base, stated, mask, vector, self.ty(vector))
            }
            (Intrinsic::Masked(Masked::Store(Spread::Adjacent)), &[vector, base, ref stated @ .., mask]) => {
                (1, base, stated, mask, vector, Type::VOID)
            }
            _ => return false,
        };
        let ty = self.ty(vector);
        ty.is_vector()
            && matches!(ty.element(), Type::I32 | Type::I64 | Type::F32 | Type::F64)
            && (self.ty(base), self.ty(mask), call.result) == (Type::PTR, ty.with_element(Type::I1), result)
            && self.stated_alignment(call, position, stated).is_ok_and(|align| align >= ty.element().bytes().into())
    }

    /// Before LLVM 22 the alignment was an argument, not an attribute.
    fn stated_alignment(&self, call: &Call<'_>, position: usize, stated: &[Value]) -> Result<u64> {
        match *stated {
            [] => Ok(call.attributes.each_param().nth(position).map_or(0, |param| param.align.into())),
            [align] => self.immediate(align),
            _ => Err(misused()),
        }
    }

    /// Returns `NONE` if there is no result.
    pub(super) fn masked(&mut self, how: Masked, call: &Call<'_>) -> Result<Value> {
        let ty = call.result;
        match (how, call.args) {
            (Masked::Load(spread), &[base, ref stated @ .., mask, otherwise]) => {
                types::expect(self.vector_type(otherwise)?, ty)?;
                let access = self.lane_access(ty, self.stated_alignment(call, 0, stated)?);
                let mut lanes = self.lane_addresses(spread, base, mask, ty)?;
                for lane in &mut lanes {
                    *lane = self.load(ty.element(), *lane, access)?;
                }
                let loaded = self.compose(ty, &lanes);
                self.select(NO_FLAGS, mask, loaded, otherwise)
            }
            (Masked::Store(spread), &[vector, base, ref stated @ .., mask]) if ty == Type::VOID => {
                let access = self.lane_access(self.ty(vector), self.stated_alignment(call, 1, stated)?);
                self.store_lanes(spread, vector, base, mask, access).map(|()| Value::NONE)
            }
            (Masked::Compress, &[vector, mask, rest]) if ty.is_vector() => {
                let (slot, access) = (self.scratch(ty), self.lane_access(ty, u64::MAX));
                types::expect(self.ty(vector), self.ty(rest))?;
                self.store(slot, rest, access)?;
                self.store_lanes(Spread::Packed, vector, slot, mask, access)?;
                self.load(self.ty(rest), slot, access)
            }
            (Masked::LastActive, &[vector, mask, otherwise]) => {
                let mut lanes = self.lanes(vector)?.into_iter().zip(self.mask_lanes(mask, self.ty(vector))?);
                lanes.try_fold(otherwise, |earlier, (lane, is_on)| self.select(NO_FLAGS, is_on, lane, earlier))
            }
            (Masked::ActiveLanes, &[first, end]) if ty.is_vector() && self.ty(first).is_int() => {
                let [first, end] = [first, end].map(|number| self.splat(number, ty.lanes()));
                let steps = self.lane_numbers(self.ty(first));
                let counts = self.binary(Op::UAddSat, NO_FLAGS, first, steps)?;
                self.compare(Op::ICmp, IntPredicate::Ult as u64, NO_FLAGS, counts, end)
            }
            (Masked::Histogram(op), &[pointers, operand, mask]) if ty == Type::VOID && self.ty(operand).is_int() => {
                let buckets = self.ty(operand).by(self.vector_type(pointers)?.lanes());
                let access = self.lane_access(buckets, u64::MAX);
                for address in self.lane_addresses(Spread::Scattered, pointers, mask, buckets)? {
                    let old = self.load(buckets.element(), address, access)?;
                    let new = self.binary(op, NO_FLAGS, old, operand)?;
                    self.store(address, new, access)?;
                }
                Ok(Value::NONE)
            }
            _ => Err(misused()),
        }
    }

    pub(super) fn lanes(&mut self, vector: Value) -> Result<Lanes> {
        let count = self.vector_type(vector)?.lanes();
        let lane = |lane: u32| {
            let lane = self.number(Type::I32, lane.into());
            self.extract_lane(vector, lane)
        };
        (0..count).map(lane).collect()
    }

    fn mask_lanes(&mut self, mask: Value, vector: Type) -> Result<Lanes> {
        types::expect(self.ty(mask), vector.with_element(Type::I1))?;
        self.lanes(mask)
    }

    fn lane_access(&self, vector: Type, stated: u64) -> Access {
        let natural = self.module.types.align(vector.element()).max(1);
        Access::aligned(stated.clamp(1, natural.into()))
    }

    fn scratch(&mut self, ty: Type) -> Value {
        let types = &self.module.types;
        let slot = self.function.slots.push(Slot { size: types.size(ty), align: types.align(ty.element()).into() });
        self.function.create(Op::Slot, Type::PTR, &[], slot.0.into())
    }

    fn store_lanes(&mut self, spread: Spread, vector: Value, base: Value, mask: Value, access: Access) -> Result<()> {
        let addresses = self.lane_addresses(spread, base, mask, self.ty(vector))?;
        let lanes = self.lanes(vector)?;
        addresses.into_iter().zip(lanes).try_for_each(|(address, lane)| self.store(address, lane, access).map(drop))
    }

    /// Where each lane of a `vector` makes its access.
    fn lane_addresses(&mut self, spread: Spread, base: Value, mask: Value, vector: Type) -> Result<Lanes> {
        let (element, mask) = (vector.element(), self.mask_lanes(mask, vector)?);
        if !element.is_ptr() && u64::from(element.bits()) != 8 * self.module.types.size(element) {
            bail!("a masked access to lanes of type {element} is not supported");
        }
        if self.ty(base).element() != Type::PTR {
            bail!("a masked access through a {} is not supported", self.ty(base));
        }
        let mut addresses = if spread == Spread::Scattered { self.lanes(base)? } else { Lanes::new() };
        let (scratch, mut next) = (self.scratch(element), base);
        for (lane, &is_on) in mask.iter().enumerate().filter(|_| spread != Spread::Scattered) {
            addresses.push(next);
            let (from, count) = match spread {
                Spread::Packed => (next, self.resize(is_on, Type::I32, Op::ZExt)?),
                _ => (base, self.number(Type::I32, lane as u64 + 1)),
            };
            next = self.element_address(element, NO_FLAGS, from, &[count])?;
        }
        if addresses.len() != mask.len() {
            return Err(misused());
        }
        addresses.into_iter().zip(mask).map(|(address, is_on)| self.select(NO_FLAGS, is_on, address, scratch)).collect()
    }
}

//! Follows single bytes of a register through masks, shifts and shuffles.

use tenonc_ir::{Op, Type, Value};

use super::Emitter;

/// A bit for each byte of a register, from the lowest.
pub(super) type ByteSet = u64;

/// How many instructions up a search goes.
const DEPTH: u32 = 5;

/// The bytes of one lane, were it the first.
fn first_lane(ty: Type) -> ByteSet {
    (1 << ty.element().bytes()) - 1
}

/// The bytes of a lane, repeated in all of them.
pub(super) fn in_each_lane(ty: Type, bytes: ByteSet) -> ByteSet {
    (0..ty.lanes()).fold(0, |all, _| all << ty.element().bytes() | bytes & first_lane(ty))
}

impl Emitter<'_> {
    fn has_byte_lanes(&self, value: Value) -> bool {
        let ty = self.ty(value);
        ty.is_vector() && matches!(ty.element_bits(), 8 | 16 | 32 | 64) && ty.bits() <= 8 * ByteSet::BITS
    }

    /// Where a constant has `byte`.
    fn constant_bytes(&self, vector: Value, byte: u8) -> ByteSet {
        if self.function[vector].op != Op::Vector {
            return 0;
        }
        let size = self.ty(vector).element().bytes() as usize;
        let lanes = self.function.args(vector).iter().map(|&lane| self.function.as_unsigned(lane));
        let bytes = lanes.flat_map(|lane| (0..size).map(move |index| Some(lane?.to_le_bytes()[index])));
        bytes.rev().fold(0, |all, found| all << 1 | ByteSet::from(found == Some(byte)))
    }

    /// The bytes that are sure to be zero.
    pub(super) fn zero_bytes(&self, vector: Value) -> ByteSet {
        self.zero_bytes_within(vector, DEPTH)
    }

    fn zero_bytes_within(&self, vector: Value, depth: u32) -> ByteSet {
        if depth == 0 || !self.has_byte_lanes(vector) {
            return 0;
        }
        let (function, ty) = (&*self.function, self.ty(vector));
        let of_arg = |position: usize| self.zero_bytes_within(function.arg(vector, position), depth - 1);
        match function[vector].op {
            Op::Const => in_each_lane(ty, ByteSet::MAX),
            Op::Bitcast => of_arg(0),
            Op::And => of_arg(0) | of_arg(1),
            Op::Or | Op::Xor => of_arg(0) & of_arg(1),
            Op::LShr => {
                let count = function.as_unsigned(function.arg(vector, 1)).unwrap_or(0);
                in_each_lane(ty, !(first_lane(ty) >> (count / 8).min(8)))
            }
            Op::Shuffle if self.ty(function.arg(vector, 0)) == ty => {
                let (sources, size) = ([of_arg(0), of_arg(1)], ty.element().bytes());
                function.shuffle_mask(vector).iter().rev().fold(0, |all, &lane| {
                    let source = sources.get((lane / ty.lanes()) as usize).unwrap_or(&0);
                    all << size | source >> (lane % ty.lanes() * size) & first_lane(ty)
                })
            }
            _ => self.constant_bytes(vector, 0),
        }
    }

    /// A vector with the same `wanted` bytes, without the masks that only clear others.
    pub(super) fn unmasked(&mut self, vector: Value, wanted: ByteSet) -> Value {
        self.unmasked_within(vector, wanted, DEPTH).unwrap_or(vector)
    }

    fn unmasked_within(&mut self, vector: Value, wanted: ByteSet, depth: u32) -> Option<Value> {
        (depth > 0 && self.has_byte_lanes(vector)).then_some(())?;
        let (ty, inst) = (self.ty(vector), self.function[vector]);
        match (inst.op, self.function.args(vector)) {
            (Op::And, &[value, mask]) => (wanted & !self.constant_bytes(mask, 0xff) == 0).then_some(value),
            (Op::Bitcast, &[value]) => {
                let value = self.unmasked_within(value, wanted, depth - 1)?;
                Some(self.bitcast(value, ty))
            }
            (Op::Shuffle, &[first, second]) if self.ty(first) == ty => {
                let (size, count) = (ty.element().bytes(), ty.lanes());
                let limit = if first == second { 2 * count } else { count };
                let lanes = (0..).zip(self.function.shuffle_mask(vector)).filter(|&(_, &lane)| lane < limit);
                let of_first = lanes.fold(0, |all, (place, &lane)| {
                    all | (wanted >> (place * size) & first_lane(ty)) << (lane % count * size)
                });
                let bare = self.unmasked_within(first, of_first, depth - 1)?;
                Some(self.inst(Op::Shuffle, ty, &[bare, if first == second { bare } else { second }], inst.imm))
            }
            _ => None,
        }
    }
}

//! Short ways for expansions to ask for constants and operations, at any scalar type.

use tenonc_ir::{Flags, FloatPredicate, IntPredicate, Op, Type, Value, eval};

use super::build::Node;
use super::parts::Upper;
use super::{Rebuilder, Values};

impl Rebuilder<'_> {
    /// A constant from its 64-bit words, lowest first, with `fill` for any that are missing.
    pub(super) fn constant(&mut self, ty: Type, words: &[u64], fill: u64) -> Value {
        let word = |index: u32| words.get(index as usize).copied().unwrap_or(fill);
        let width = ty.element_bits();
        if self.is_register(ty) {
            let bits = (u128::from(word(0)) | u128::from(word(1)) << 64) & eval::mask(width);
            return match u64::try_from(bits) {
                Ok(bits) => self.intern(Op::Const, ty, &[], bits),
                Err(_) => *self.wide_constants.entry((ty, bits)).or_insert_with(|| {
                    let value = self.output.wide_constant(ty, &[bits as u64, (bits >> 64) as u64]);
                    self.output[value].origin = self.origin;
                    value
                }),
            };
        }
        let (part, count) = self.parts_of(ty);
        let parts: Values = (0..count as u32)
            .map(|index| index * part.bits())
            .map(|start| {
                let bits = word(start / 64) >> (start % 64) & eval::mask(part.bits().min(width - start)) as u64;
                self.intern(Op::Const, part, &[], bits)
            })
            .collect();
        self.assemble(ty, &parts, Upper::Zero)
    }

    /// A number, sign-extended or truncated to `ty`.
    pub(super) fn int(&mut self, ty: Type, number: i64) -> Value {
        self.constant(ty, &[number as u64], (number >> 63) as u64)
    }

    /// A constant with these bits, zero-extended or truncated to `ty`.
    pub(super) fn bits(&mut self, ty: Type, bits: u128) -> Value {
        self.constant(ty, &[bits as u64, (bits >> 64) as u64], 0)
    }

    pub(super) fn single_bit(&mut self, ty: Type, position: u32) -> Value {
        let one = self.int(ty, 1);
        self.shift(Op::Shl, one, position)
    }

    pub(super) fn sign_bit(&mut self, ty: Type) -> Value {
        self.single_bit(ty, ty.bits() - 1)
    }

    pub(super) fn signed_max(&mut self, ty: Type) -> Value {
        let least = self.sign_bit(ty);
        self.not(least)
    }

    pub(super) fn unary(&mut self, op: Op, a: Value) -> Value {
        self.build(Node::new(op, self.ty(a), &[a]))
    }

    pub(super) fn binary(&mut self, op: Op, a: Value, b: Value) -> Value {
        self.binary_with(op, Flags::empty(), a, b)
    }

    pub(super) fn binary_with(&mut self, op: Op, flags: Flags, a: Value, b: Value) -> Value {
        let ty = if op.is_overflow_test() { Type::I1 } else { self.ty(a) };
        self.build(Node::new(op, ty, &[a, b]).with_flags(flags))
    }

    pub(super) fn binary_int(&mut self, op: Op, a: Value, number: i64) -> Value {
        let b = self.int(self.ty(a), number);
        self.binary(op, a, b)
    }

    pub(super) fn shift(&mut self, op: Op, a: Value, count: u32) -> Value {
        if count == 0 { a } else { self.binary_int(op, a, count.into()) }
    }

    /// All ones if `a` is negative, and otherwise zero.
    pub(super) fn sign_fill(&mut self, a: Value) -> Value {
        self.shift(Op::AShr, a, self.ty(a).bits() - 1)
    }

    pub(super) fn not(&mut self, a: Value) -> Value {
        self.binary_int(Op::Xor, a, -1)
    }

    pub(super) fn negate(&mut self, a: Value) -> Value {
        let zero = self.int(self.ty(a), 0);
        self.binary(Op::Sub, zero, a)
    }

    pub(super) fn icmp(&mut self, predicate: IntPredicate, a: Value, b: Value) -> Value {
        self.build(Node::new(Op::ICmp, Type::I1, &[a, b]).with_imm(predicate as u64))
    }

    pub(super) fn icmp_int(&mut self, predicate: IntPredicate, a: Value, number: i64) -> Value {
        let b = self.int(self.ty(a), number);
        self.icmp(predicate, a, b)
    }

    pub(super) fn is_negative(&mut self, a: Value) -> Value {
        self.icmp_int(IntPredicate::Slt, a, 0)
    }

    pub(super) fn fcmp(&mut self, predicate: FloatPredicate, a: Value, b: Value) -> Value {
        self.build(Node::new(Op::FCmp, Type::I1, &[a, b]).with_imm(predicate as u64))
    }

    pub(super) fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.build(Node::new(Op::Select, self.ty(if_true), &[condition, if_true, if_false]))
    }

    /// A cast to the type that `a` has already is `a`.
    pub(super) fn cast(&mut self, op: Op, ty: Type, a: Value) -> Value {
        if self.ty(a) == ty { a } else { self.build(Node::new(op, ty, &[a])) }
    }

    /// Truncates, or extends by `extension`.
    pub(super) fn resize(&mut self, extension: Op, ty: Type, a: Value) -> Value {
        self.cast(if ty.bits() < self.ty(a).bits() { Op::Trunc } else { extension }, ty, a)
    }

    pub(super) fn bitcast_to_int(&mut self, a: Value) -> Value {
        self.cast(Op::Bitcast, self.ty(a).as_int(), a)
    }

    pub(super) fn offset_address(&mut self, address: Value, offset: i64) -> Value {
        let offset = self.int(self.ty(address), offset);
        self.binary_with(Op::Add, Flags::POINTER, address, offset)
    }
}

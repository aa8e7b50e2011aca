//! Loads and stores of vectors. They touch exactly the vector's bytes, whatever padding its registers have.

use tenonc_ir::{Access, Op, Ordering, Result, Type, Value};

use super::Rewriter;
use super::emit::Values;
use super::forms::part_count;

impl Rewriter<'_> {
    pub fn rewrite_load(&mut self, value: Value) -> Result<()> {
        let (inst, address) = (self.inst(value), self.arg(value, 0));
        let parts = if self.is_one_integer(inst.ty, inst.access()) {
            let bits = self.emit.inst(Op::Load, self.whole_int(inst.ty)?, &[address], inst.imm);
            self.at_width(false, |this| this.split(bits, inst.ty))
        } else {
            self.load_parts(inst.ty, address, inst.access())
        };
        self.define(value, &parts);
        Ok(())
    }

    pub fn rewrite_store(&mut self, value: Value) -> Result<()> {
        let (access, address, vector) = (self.inst(value).access(), self.arg(value, 0), self.arg(value, 1));
        let ty = self.emit.ty(vector);
        if self.is_one_integer(ty, access) {
            let bits = self.join(vector, self.whole_int(ty)?);
            self.emit.store(bits, address, 0, access);
        } else {
            let is_wide = self.suit_wide(&[vector]) && !self.is_held_narrow(vector);
            self.at_width(is_wide, |this| this.store_parts(vector, address, access));
        }
        Ok(())
    }

    /// Whether the access cannot be divided: it is atomic, or its lanes share bytes.
    fn is_one_integer(&self, ty: Type, access: Access) -> bool {
        access.ordering() != Ordering::NotAtomic || !self.element(ty).bits().is_multiple_of(8)
    }

    /// The type of the parts in which to access a vector.
    fn accessed_as(&self, ty: Type, access: Access) -> Type {
        let is_allowed = |part: &Type| {
            self.emit.target.allows_misalignment()
                || access.align() >= part.bytes().min(self.element(ty).bytes() * ty.lanes()).into()
        };
        self.register_for(ty).map(|part| self.fitted(ty, part)).filter(is_allowed).unwrap_or_else(|| self.element(ty))
    }

    /// For a padded register, the type whose lanes are the scalars through which it is accessed, and their number.
    fn partial_pieces(&self, ty: Type, part: Type, position: u32) -> Option<(Type, u32)> {
        let lanes = ty.lanes() - position * part.lanes();
        let bits = (lanes < part.lanes()).then(|| lanes * part.element_bits())?;
        let ints = self.pieces_of(bits).unwrap_or(part);
        // A floating-point scalar is in a vector register already.
        let mut floats = self.emit.registers.types.iter().copied().filter(|other| other.element().is_float());
        let pieces = floats.find(|float| float.as_int() == ints && ints.element_bits() >= 32).unwrap_or(ints);
        Some((pieces, bits / pieces.element_bits()))
    }

    pub fn load_parts(&mut self, ty: Type, address: Value, access: Access) -> Values {
        let part = self.accessed_as(ty, access);
        let load = |position: u32| {
            let offset = position * part.bytes();
            let Some((pieces, count)) = self.partial_pieces(ty, part, position) else {
                return self.emit.load(part, address, offset.into(), access);
            };
            let scalar = pieces.element();
            if count > 3
                && let Some(register) = self.load_overlapping(part, address, offset, count * scalar.bytes(), access)
            {
                return self.emit.bitcast(register, part);
            }
            let load = |piece: u32| self.emit.load(scalar, address, (offset + piece * scalar.bytes()).into(), access);
            let scalars: Values = (0..count).map(load).collect();
            let register = self.emit.build(pieces, &scalars);
            self.emit.bitcast(register, part)
        };
        (0..part_count(ty, part)).map(load).collect()
    }

    /// Loads an odd number of bytes as whole words, of which the last overlaps the one before.
    fn load_overlapping(
        &mut self,
        part: Type,
        address: Value,
        offset: u32,
        bytes: u32,
        access: Access,
    ) -> Option<Value> {
        let size = if bytes > 8 { 8 } else { 4 };
        let words = self.emit.registers.ints(8 * size).filter(|words| words.bits() == part.bits())?;
        (!bytes.is_multiple_of(size) && access.is_plain() && self.emit.target.allows_misalignment()).then_some(())?;
        let load = |start: u32| {
            let overlap = (start + size).saturating_sub(bytes);
            let word = self.emit.load(words.element(), address, (offset + start - overlap).into(), access);
            self.emit.scalar_with(Op::LShr, word, (8 * overlap).into())
        };
        let scalars: Values = (0..bytes).step_by(size as usize).map(load).collect();
        Some(self.emit.build(words, &scalars))
    }

    pub fn store_parts(&mut self, vector: Value, address: Value, access: Access) {
        let ty = self.emit.ty(vector);
        let part = self.accessed_as(ty, access);
        for (position, held) in (0..).zip(self.parts(vector, part)) {
            let offset = position * part.bytes();
            let Some((mut pieces, count)) = self.partial_pieces(ty, part, position) else {
                self.emit.store(held, address, offset.into(), access);
                continue;
            };
            // An integer constant can be an immediate.
            if self.emit.numbers(held).is_some() {
                pieces = pieces.as_int();
            }
            let register = self.emit.bitcast(held, pieces);
            for (piece, scalar) in (0..).zip(self.emit.extract_all(register, count)) {
                self.emit.store(scalar, address, (offset + piece * pieces.element().bytes()).into(), access);
            }
        }
    }
}

//! Loads and stores of any scalar type and alignment. They touch exactly the bytes of their type.

use smallvec::SmallVec;
use tenonc_ir::{Access, AddressShape, Flags, FunctionFlags, IntPredicate, Op, Slot, Type, Value, eval};

use super::parts::Upper;
use super::{Rebuilder, Values};
use crate::frame::PAGE_BYTES;

/// Some whole bytes of an integer in memory.
#[derive(Clone, Copy)]
struct Piece {
    ty: Type,
    offset: u32,
    /// The position of its lowest bit in the integer.
    position: u32,
}

impl Rebuilder<'_> {
    /// The address of a new stack slot.
    pub(super) fn new_slot(&mut self, size: u64, align: u64) -> Value {
        let slot = self.output.slots.push(Slot { size, align });
        self.intern(Op::Slot, self.pointer, &[], slot.0.into())
    }

    /// Touches each page that an allocation will take, from the top down, if the function asks for that.
    pub(super) fn probe_stack(&mut self, size: Value, align: u64) {
        let info = self.context.module.symbols.get(self.input.symbol).and_then(|symbol| symbol.function());
        if !info.is_some_and(|info| info.flags.contains(FunctionFlags::STACK_PROBES)) {
            return;
        }
        let (word, access) = (self.pointer, Access::aligned(self.pointer.bytes().into()).with_volatile(true));
        let top = self.append(Op::StackSave, word, &[], 0);
        self.load(word, top, access);
        // The stack pointer follows along, since some kernels grow the stack no further, and so has to stay aligned.
        let padded = self.binary_int(Op::Add, size, align as i64 + 15);
        let total = self.binary_int(Op::And, padded, -16);
        let (head, carried) = self.begin_loop(&[top, total]);
        let step = self.binary_int(Op::UMin, carried[1], PAGE_BYTES.into());
        let next = [carried[0], carried[1]].map(|number| self.binary(Op::Sub, number, step));
        self.append(Op::StackRestore, Type::VOID, &next[..1], 0);
        self.load(word, next[0], access);
        let again = self.icmp_int(IntPredicate::Ne, next[1], 0);
        self.end_loop(head, again, &next);
        self.append(Op::StackRestore, Type::VOID, &[top], 0);
    }

    #[inline]
    fn is_one_access(&self, ty: Type, access: Access) -> bool {
        self.is_register(ty)
            && ty != Type::I1
            && (self.allows_misalignment
                || access.align() >= ty.bytes().into()
                || ty.is_vector()
                || access.align() >= self.context.module.types.align(ty).into())
    }

    /// Divides an integer of whole bytes, lowest bits first: into words if it is wider, and otherwise into accesses.
    fn pieces(&mut self, ty: Type, access: Access) -> SmallVec<[Piece; 8]> {
        let (size, word) = (ty.bytes(), self.ints.word().bytes());
        let largest = if self.allows_misalignment { u64::MAX } else { access.align() };
        let big_endian = self.context.module.types.layout.big_endian;
        let mut pieces = SmallVec::new();
        let mut done = 0;
        while done < size {
            let fits = |piece: &Type| piece.bytes() <= size - done && u64::from(piece.bytes()) <= largest;
            let piece = match self.ints.wider_than(7).filter(fits).last() {
                _ if size > word => Type::int(8 * word.min(size - done)),
                Some(piece) => piece,
                None => {
                    self.fail(ty, format!("the target has no way to access an {ty} in memory"));
                    return SmallVec::new();
                }
            };
            let (offset, from_end) = (done, size - done - piece.bytes());
            // Words are counted from the lowest bit. Accesses are counted from the address, to keep them aligned.
            let (offset, below) = match big_endian {
                true if size > word => (from_end, offset),
                true => (offset, from_end),
                false => (offset, offset),
            };
            pieces.push(Piece { ty: piece, offset, position: 8 * below });
            done += piece.bytes();
        }
        pieces
    }

    /// Splits a displacement that is too large for an access of type `ty`. Neighbouring fields then share a base:
    /// `p + 0x1730` and `p + 0x1734` are 0x730 and 0x734 from `p + 0x1000`.
    #[inline]
    pub(super) fn within_reach(&mut self, address: Value, ty: Type) -> Value {
        match self.with_literal(Op::Add, address) {
            Some((base, offset)) if offset >= 1 << 11 && self.context.optimize && self.is_register(ty) => {
                self.split_displacement(base, offset, ty).unwrap_or(address)
            }
            _ => address,
        }
    }

    #[inline(never)]
    fn split_displacement(&mut self, base: Value, offset: u64, ty: Type) -> Option<Value> {
        let (word, target) = (self.ty(base), self.context.target);
        let whole = eval::signed(offset.into(), word.bits()) as i64;
        let fits =
            |&displacement: &i64| target.has_address(ty, AddressShape { has_base: true, scale: 0, displacement });
        (whole.unsigned_abs() >= 1 << 11 && !self.output[base].block.is_none() && !fits(&whole)).then_some(())?;
        let low = [whole & 0xfff, whole << 52 >> 52].into_iter().find(fits).filter(|&low| low != 0)?;
        Some([whole.wrapping_sub(low), low].into_iter().fold(base, |sum, term| {
            let term = self.int(word, term);
            self.emit_pure(Op::Add, Flags::POINTER, word, &[sum, term], 0)
        }))
    }

    /// A load that is not atomic.
    #[inline]
    pub(super) fn load(&mut self, ty: Type, address: Value, access: Access) -> Value {
        match self.is_one_access(ty, access) {
            true => self.append(Op::Load, ty, &[address], access.0),
            false => self.load_in_pieces(ty, address, access),
        }
    }

    #[inline(never)]
    fn load_in_pieces(&mut self, ty: Type, address: Value, access: Access) -> Value {
        let stored = Type::int(8 * ty.bytes());
        if ty != stored {
            let bits = self.load(stored, address, access);
            return match ty {
                Type::I1 => self.narrow(bits, ty, Upper::Zero),
                _ => self.cast(if ty.is_float() { Op::Bitcast } else { Op::Trunc }, ty, bits),
            };
        }
        let (part, count) = self.parts_of(ty);
        let mut parts = Values::from_elem(self.int(part, 0), count);
        for piece in self.pieces(ty, access) {
            let address = self.offset_address(address, piece.offset.into());
            let bits = self.load(piece.ty, address, access.at_offset(piece.offset.into()));
            let bits = self.cast(Op::ZExt, part, bits);
            let bits = self.shift(Op::Shl, bits, piece.position % part.bits());
            let index = (piece.position / part.bits()) as usize;
            parts[index] = self.binary_with(Op::Or, Flags::DISJOINT, bits, parts[index]);
        }
        self.assemble(ty, &parts, Upper::Zero)
    }

    /// A store that is not atomic.
    #[inline]
    pub(super) fn store(&mut self, address: Value, value: Value, access: Access) {
        if self.is_one_access(self.ty(value), access) {
            self.append(Op::Store, Type::VOID, &[address, value], access.0);
        } else {
            self.store_in_pieces(address, value, access);
        }
    }

    #[inline(never)]
    fn store_in_pieces(&mut self, address: Value, value: Value, access: Access) {
        let ty = self.ty(value);
        let stored = Type::int(8 * ty.bytes());
        if ty != stored {
            let bits = self.cast(if ty.is_float() { Op::Bitcast } else { Op::ZExt }, stored, value);
            return self.store(address, bits, access);
        }
        let (part, parts) = (self.parts_of(ty).0, self.parts(value));
        for piece in self.pieces(ty, access) {
            let address = self.offset_address(address, piece.offset.into());
            let bits =
                self.shift(Op::LShr, parts[(piece.position / part.bits()) as usize], piece.position % part.bits());
            let bits = self.cast(Op::Trunc, piece.ty, bits);
            self.store(address, bits, access.at_offset(piece.offset.into()));
        }
    }
}

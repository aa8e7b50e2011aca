//! `memcpy`, `memmove` and `memset`: a few loads and stores when the size is small, and otherwise a call.

use smallvec::SmallVec;
use tenonc_ir::{Access, Flags, IntPredicate, Op, Type, Value};

use super::{Rebuilder, Values};

/// A call is better than more stores than this.
const MAX_CHUNKS: usize = 8;
/// Where a call is forbidden, a loop is.
const MAX_FORCED_CHUNKS: usize = 64;

/// The types and offsets of accesses that together cover a block.
type Chunks = SmallVec<[(Type, u64); MAX_CHUNKS]>;

#[derive(Clone, Copy)]
struct Place {
    address: Value,
    access: Access,
}

#[derive(Clone, Copy)]
enum Source {
    Memory(Place),
    Byte(Value),
}

impl Rebuilder<'_> {
    #[inline(never)]
    pub(super) fn translate_block_memory(&mut self, value: Value) {
        let input = self.input;
        let (op, stated) = (input[value].op, input[value].access());
        let [to, from, size] = [0, 1, 2].map(|index| self.operand(input.arg(value, index)));
        let access = |index: usize, align_log2: u32| {
            let ty = input.ty(input.arg(value, index));
            let space = if ty.is_ptr() { ty.address_space() } else { stated.address_space() };
            Access(0).with_align_log2(align_log2).with_volatile(stated.is_volatile()).with_address_space(space)
        };
        let destination = Place { address: to, access: access(0, stated.align_log2()) };
        let (source, source_access) = match op {
            Op::MemSet => (Source::Byte(from), destination.access),
            _ => {
                let access = access(1, stated.source_align_log2());
                (Source::Memory(Place { address: from, access }), access)
            }
        };
        let size = self.resize(Op::ZExt, self.ty(to), size);
        let is_forced = self.lacks_library()
            || stated.is_always_inline()
            || destination.access.address_space() | source_access.address_space() != 0;
        let align = destination.access.align().min(source_access.align());
        // Spreading a variable byte over a vector takes operations that may not be legal.
        let allows_vectors = op != Op::MemSet || self.literal(from).is_some();
        let limit = if is_forced { MAX_FORCED_CHUNKS } else { MAX_CHUNKS };
        let chunks =
            self.literal(size).and_then(|size| self.chunks(size, align, allows_vectors, !stated.is_volatile(), limit));
        match chunks {
            Some(chunks) => self.transfer_chunks(destination, source, &chunks, op == Op::MemMove),
            None if op == Op::MemMove && destination.access.address_space() != source_access.address_space() => {
                self.fail(Type::VOID, "a large `memmove` between address spaces is not supported".into());
            }
            None if is_forced => self.transfer_in_loop(destination, source, size, align, op == Op::MemMove),
            None => {
                let from = if op == Op::MemSet { self.cast(Op::ZExt, Type::I32, from) } else { from };
                self.libcall(op.name(), Type::VOID, &[to, from, size]);
            }
        }
    }

    /// Copies between two places that do not overlap.
    pub(super) fn copy_block(&mut self, to: Value, from: Value, size: u64, access: Access) {
        if let Some(chunks) = self.chunks(size, access.align(), true, true, MAX_CHUNKS) {
            let source = Source::Memory(Place { address: from, access });
            return self.transfer_chunks(Place { address: to, access }, source, &chunks, false);
        }
        let size = self.int(self.pointer, size as i64);
        self.libcall("memcpy", Type::VOID, &[to, from, size]);
    }

    pub(super) fn chunks(
        &self,
        size: u64,
        align: u64,
        allows_vectors: bool,
        may_overlap: bool,
        limit: usize,
    ) -> Option<Chunks> {
        let target = self.context.target;
        let may_misalign = self.allows_misalignment;
        let types = target.register_types().iter().copied().filter(|&ty| {
            let is_bytes =
                ty.is_int() && ty != Type::I1 || allows_vectors && ty.is_vector() && ty.element() == Type::I8;
            is_bytes && self.is_register(ty) && (may_misalign || u64::from(ty.bytes()) <= align)
        });
        let types: SmallVec<[(Type, u64); 8]> = types.map(|ty| (ty, ty.bytes().into())).collect();
        let (mut chunks, mut done) = (Chunks::new(), 0);
        while done < size {
            if chunks.len() == limit {
                return None;
            }
            let rest = size - done;
            let covering = types.iter().filter(|(_, bytes)| (rest..=size).contains(bytes));
            // One access that reaches back over bytes already done beats several small ones.
            if may_misalign
                && may_overlap
                && let Some(&(last, bytes)) = covering.min_by_key(|(ty, bytes)| (bytes, ty.is_vector()))
            {
                chunks.push((last, size - bytes));
                break;
            }
            let fitting = types.iter().filter(|&&(_, bytes)| bytes <= rest);
            let &(next, bytes) = fitting.max_by_key(|(ty, bytes)| (bytes, ty.is_int()))?;
            chunks.push((next, done));
            done += bytes;
        }
        Some(chunks)
    }

    fn transfer_chunks(&mut self, destination: Place, source: Source, chunks: &[(Type, u64)], loads_first: bool) {
        // Two loads ahead of their stores hide latency without needing many registers.
        for group in chunks.chunks(if loads_first { MAX_FORCED_CHUNKS } else { 2 }) {
            let values: Values = group.iter().map(|&(ty, offset)| self.read_chunk(source, ty, offset)).collect();
            for (&(_, offset), value) in group.iter().zip(values) {
                let address = self.offset_address(destination.address, offset as i64);
                self.store(address, value, destination.access.at_offset(offset));
            }
        }
    }

    fn read_chunk(&mut self, source: Source, ty: Type, offset: u64) -> Value {
        match source {
            Source::Memory(Place { address, access }) => {
                let address = self.offset_address(address, offset as i64);
                self.load(ty, address, access.at_offset(offset))
            }
            Source::Byte(byte) if self.literal(byte) == Some(0) => self.int(ty, 0),
            Source::Byte(byte) if ty.is_vector() => self.intern(Op::Vector, ty, &vec![byte; ty.lanes() as usize], 0),
            Source::Byte(byte) => {
                let byte = self.cast(Op::ZExt, ty, byte);
                self.binary_int(Op::Mul, byte, 0x0101_0101_0101_0101)
            }
        }
    }

    /// By the widest integers that fit, in a loop that is skipped for a size of zero.
    fn transfer_in_loop(&mut self, destination: Place, source: Source, size: Value, align: u64, may_overlap: bool) {
        let whole = self.literal(size).unwrap_or(1) | align | u64::from(self.ints.word().bytes());
        let (step, ty) = (1 << whole.trailing_zeros(), Type::int(8 << whole.trailing_zeros()));
        let (zero, is_needed) = (self.int(self.ty(size), 0), self.icmp_int(IntPredicate::Ne, size, 0));
        let skip = self.begin_if(is_needed);
        let (head, state) = self.begin_loop(&[zero]);
        let (next, mut offset) = (self.binary_int(Op::Add, state[0], step), state[0]);
        if let (true, Source::Memory(from)) = (may_overlap, source) {
            let goes_down = self.icmp(IntPredicate::Ugt, destination.address, from.address);
            let from_end = self.binary(Op::Sub, size, next);
            offset = self.select(goes_down, from_end, offset);
        }
        let mut advance = |Place { address, access }| {
            let index = self.resize(Op::ZExt, self.ty(address), offset);
            let address = self.binary_with(Op::Add, Flags::POINTER, address, index);
            Place { address, access: access.at_offset(step as u64) }
        };
        let source = if let Source::Memory(from) = source { Source::Memory(advance(from)) } else { source };
        let (to, value) = (advance(destination), self.read_chunk(source, ty, 0));
        self.store(to.address, value, to.access);
        let again = self.icmp(IntPredicate::Ne, next, size);
        self.end_loop(head, again, &[next]);
        self.end_if(skip);
    }
}

//! Address arithmetic, stack allocation, and the instructions that access memory.

use tenonc_ir::{Access, Block, Flags, IntPredicate, Op, Ordering, Result, Slot, Type, TypeKind, Types, Value, bail};

use super::Lowering;
use crate::types::{self, IndexWalk, Step};

impl Lowering<'_> {
    /// A `getelementptr`: a `PtrAdd` for each variable index, then one for all the constant ones. `flags` holds for
    /// the scaling of indices.
    pub fn element_address(&mut self, source: Type, flags: Flags, base: Value, indices: &[Value]) -> Result<Value> {
        let pointer = self.operand_type(Op::PtrAdd, base, TypeKind::Ptr)?;
        let offset_type = self.module.types.layout.without_pointers(pointer.element());
        let (mut address, mut ty, mut offset) = (base, pointer, 0i64);
        let mut walk = IndexWalk::new(source);
        for &index in indices {
            let index_type = self.operand_type(Op::PtrAdd, index, TypeKind::Int)?;
            if index_type.is_vector() {
                ty = if ty.is_vector() { ty } else { ty.by(index_type.lanes()) };
                types::expect(index_type, index_type.by(ty.lanes()))?;
            }
            let known = self.uniform_number(index);
            match (walk.step(&self.module.types, known)?, known) {
                (Step::Field { offset: field }, _) => offset = offset.wrapping_add(field as i64),
                (Step::Elements { size }, Some(index)) => offset = offset.wrapping_add(index.wrapping_mul(size as i64)),
                (Step::Elements { size: 0 }, None) => {}
                (Step::Elements { size }, None) => {
                    let index = self.resize(index, offset_type, Op::SExt)?;
                    let scaled = self.scale(index, size, flags);
                    address = self.add_offset(ty, address, scaled);
                }
            }
        }
        if offset != 0 {
            address = self.add_constant_offset(address, offset, offset_type);
        }
        Ok(self.spread(address, ty))
    }

    fn add_constant_offset(&mut self, address: Value, offset: i64, offset_type: Type) -> Value {
        let inst = self.function[address];
        if inst.op == Op::Symbol
            && let (symbol, start) = inst.symbol()
            && let Ok(sum) = i32::try_from(offset.wrapping_add(start.into()))
        {
            return self.symbol(inst.ty, symbol, sum);
        }
        let offset = self.signed_number(offset_type, offset);
        self.add_offset(inst.ty, address, offset)
    }

    /// An integer of any width.
    #[inline]
    pub(super) fn signed_number(&mut self, ty: Type, number: i64) -> Value {
        if ty.bits() <= 64 || number >= 0 {
            return self.number(ty, number as u64);
        }
        let narrow = self.number(Type::I64, number as u64);
        self.emit(Op::SExt, ty, &[narrow], 0)
    }

    /// `ty` is the result's, and may be a vector though the operands are not.
    #[inline]
    fn add_offset(&mut self, ty: Type, address: Value, offset: Value) -> Value {
        let args = [self.spread(address, ty), self.spread(offset, ty)];
        self.emit(Op::PtrAdd, ty, &args, 0)
    }

    /// Gives a scalar as many lanes as `shape` has.
    #[inline]
    fn spread(&mut self, value: Value, shape: Type) -> Value {
        if shape.is_vector() && !self.ty(value).is_vector() { self.splat(value, shape.lanes()) } else { value }
    }

    /// The value of a constant integer, or of every lane of a constant vector.
    #[inline]
    fn uniform_number(&self, value: Value) -> Option<i64> {
        let inst = &self.function[value];
        match inst.op {
            Op::Const if inst.imm == 0 => Some(0),
            Op::Const => self.function.as_signed(value),
            Op::Vector => {
                let lanes = self.function.args(value);
                self.function.as_signed(lanes[0]).filter(|_| lanes.iter().all(|&lane| lane == lanes[0]))
            }
            _ => None,
        }
    }

    fn scale(&mut self, count: Value, size: u64, flags: Flags) -> Value {
        let ty = self.ty(count);
        let (op, factor) = match size.trailing_zeros() {
            _ if size == 1 => return count,
            shift if size.is_power_of_two() && shift < ty.element_bits() => (Op::Shl, shift.into()),
            _ => (Op::Mul, size),
        };
        let factor = self.number(ty, factor);
        self.emit_with(op, flags, ty, &[count, factor], 0)
    }

    pub fn alloca(&mut self, pointer: Type, element: Type, count: Value, align: Option<u64>) -> Result<Value> {
        let types = &self.module.types;
        if !types::is_sized(element) {
            bail!("cannot allocate type {element}, which has no size");
        }
        self.expect_int(count)?;
        let (size, align) = (types.size(element), align.unwrap_or_else(|| types.align(element).into()));
        let size_type = types.layout.without_pointers(pointer);
        let bytes = match self.function.as_unsigned(count) {
            Some(count) => {
                let Some(size) = size.checked_mul(count).filter(|&size| size <= Types::MAX_SIZE) else {
                    bail!("an `alloca` of {count} times {size} bytes is too large");
                };
                if self.state.block == Block::ENTRY {
                    // Even empty objects have addresses of their own.
                    let slot = self.function.slots.push(Slot { size: size.max(1), align });
                    return Ok(self.function.create(Op::Slot, pointer, &[], slot.0.into()));
                }
                self.number(size_type, size)
            }
            None => {
                let count = self.resize(count, size_type, Op::ZExt)?;
                self.scale(count, size, Flags::empty())
            }
        };
        Ok(self.emit(Op::DynamicAlloca, pointer, &[bytes], align))
    }

    #[inline]
    pub(super) fn address_space(&self, address: Value) -> Result<u32> {
        let ty = self.ty(address);
        if !ty.is_ptr() {
            bail!("expected a pointer, found a value of type {ty}");
        }
        Ok(ty.address_space())
    }

    /// The immediate of an access to a `ty` at `address`.
    #[inline]
    fn access(&self, access: Access, ty: Type, address: Value) -> Result<u64> {
        if !types::is_sized(ty) {
            bail!("cannot access type {ty}, which has no size");
        }
        if access.ordering() != Ordering::NotAtomic && ty.is_int() && (ty.bits() < 8 || !ty.bits().is_power_of_two()) {
            bail!("an atomic access cannot have type {ty}, whose size in bytes is not a power of two");
        }
        Ok(access.with_address_space(self.address_space(address)?).0)
    }

    #[inline]
    pub fn load(&mut self, ty: Type, address: Value, access: Access) -> Result<Value> {
        Ok(self.emit(Op::Load, ty, &[address], self.access(access, ty, address)?))
    }

    #[inline]
    pub fn store(&mut self, address: Value, value: Value, access: Access) -> Result<Value> {
        Ok(self.emit(Op::Store, Type::VOID, &[address, value], self.access(access, self.ty(value), address)?))
    }

    /// Notes `!invariant.load`.
    pub fn mark_invariant(&mut self, load: Value) {
        let inst = &mut self.function[load];
        if inst.op == Op::Load {
            inst.imm = inst.access().with_invariant(true).0;
        }
    }

    pub fn atomic_rmw(&mut self, address: Value, operand: Value, access: Access) -> Result<Value> {
        let ty = self.ty(operand);
        Ok(self.emit(Op::AtomicRmw, ty, &[address, operand], self.access(access, ty, address)?))
    }

    /// `args` are the address, the expected value and the new one. `access` has the ordering for success.
    pub fn compare_exchange(&mut self, args: [Value; 3], access: Access, on_failure: Ordering) -> Result<Value> {
        let [address, expected, new] = args;
        let ty = self.ty(expected);
        types::expect(self.ty(new), ty)?;
        let Some(result) = self.module.types.find(&types::with_success(ty)) else {
            bail!("the type of a `cmpxchg` is missing from the module");
        };
        let ordering = match (access.ordering(), on_failure) {
            (Ordering::Release, Ordering::Acquire) => Ordering::AcquireRelease,
            (on_success, _) => on_success.max(on_failure),
        };
        let old = self.emit(Op::CmpXchg, ty, &args, self.access(access.with_ordering(ordering), ty, address)?);
        let succeeded = self.compare(Op::ICmp, IntPredicate::Eq as u64, Flags::empty(), old, expected)?;
        self.tuple(result, &[old, succeeded])
    }

    pub fn fence(&mut self, access: Access) -> Value {
        self.emit(Op::Fence, Type::VOID, &[], access.0)
    }

    pub fn va_arg(&mut self, list: Value, ty: Type) -> Result<Value> {
        self.access(Access::default(), ty, list)?;
        Ok(self.emit(Op::VaArg, ty, &[list], 0))
    }

    pub(super) fn lifetime_marker(&mut self, op: Op, pointer: Value) {
        match self.function[pointer].op {
            Op::Slot => {
                let marker = self.emit(op, Type::VOID, &[pointer], 0);
                self.state.lifetime_markers.push(marker);
            }
            Op::DynamicAlloca | Op::Undef => {}
            _ => self.state.has_vague_lifetime = true,
        }
    }
}

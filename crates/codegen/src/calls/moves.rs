//! Shorthands for the instructions that calling conventions emit.

use smallvec::SmallVec;
use tenonc_ir::{Access, Op, Operation, Result, SlotId, Type};
use tenonc_isa::{ClassId, Moves, Opcode, OperandKind, PhysReg};
use tenonc_mir::{
    Address, Anchor, Constraint, Input, Inst, MemoryReference, Object, Operand, Reg, RegOperand, Role, Slot, SlotKind,
    VReg,
};

use crate::select::Site;

/// Makes an instruction, and gives each of its accesses the reference that its address implies.
pub fn create(site: &mut Site<'_>, opcode: Opcode, results: &[Reg], inputs: &[Input]) -> Result<Inst> {
    let isa = site.context.isa;
    let stack_pointer = Reg::from(site.context.abi.conventions().stack_pointer);
    let object = inputs.iter().find_map(|input| match input {
        Input::Address(Address { anchor: Anchor::Slot(slot), .. }) => Some(Object::Slot(*slot)),
        Input::Address(address) if address.base == stack_pointer => Some(Object::Stack),
        _ => None,
    });
    let object = object.unwrap_or(Object::Unknown);
    let references = isa[opcode].accesses.iter().map(|access| MemoryReference {
        access: Access::aligned(access.align.max(1).into()),
        ..MemoryReference::new(object, access.ty.bytes())
    });
    let mut inputs = SmallVec::<[Input; 4]>::from_slice(inputs);
    for (input, declared) in inputs.iter_mut().zip(isa[opcode].operands.iter().filter(|declared| declared.is_read)) {
        if let (Input::Address(address), OperandKind::Address(kind)) = (input, declared.kind)
            && address.anchor == Anchor::None
            && !isa.address_kinds[kind].shapes.iter().any(|shape| address.has_shape(shape))
        {
            *address = within_reach(site, *address)?;
        }
    }
    site.mir.create(isa, opcode, results, &inputs, &references.collect::<SmallVec<[_; 2]>>())
}

/// The same address with no displacement.
fn within_reach(site: &mut Site<'_>, address: Address) -> Result<Address> {
    let (pointer, mut base) = (site.context.isa.pointer, address.base);
    if base.as_physical().is_some() {
        let address_of = site.context.abi.conventions().address_of;
        base = compute(site, address_of, pointer, &[Input::Address(Address::based(base, 0))])?;
    }
    let offset = site.number(pointer, address.displacement.into())?;
    base = site.apply(Operation::uniform(Op::Add, pointer), &[base, offset])?;
    Ok(Address { base, displacement: 0, ..address })
}

pub fn emit(site: &mut Site<'_>, opcode: Opcode, results: &[Reg], inputs: &[Input]) -> Result<()> {
    let inst = create(site, opcode, results, inputs)?;
    site.push(inst);
    Ok(())
}

/// Emits an instruction with one result, which goes to a new register.
pub fn compute(site: &mut Site<'_>, opcode: Opcode, ty: Type, inputs: &[Input]) -> Result<Reg> {
    let result = site.temporary(ty).into();
    emit(site, opcode, &[result], inputs)?;
    Ok(result)
}

pub fn class_of(site: &Site<'_>, ty: Type) -> Result<ClassId> {
    site.context.isa.class_of(ty).ok_or_else(|| site.error(format!("no register of this target holds `{ty}`")))
}

/// An operand that the convention puts in a particular register.
pub fn fixed(site: &Site<'_>, reg: Reg, ty: Type, role: Role, register: PhysReg) -> Result<Operand> {
    Ok(Operand::fixed(reg, ty, class_of(site, ty)?, role, register))
}

pub fn moves_for(site: &Site<'_>, ty: Type) -> Result<Moves> {
    let moves = site.context.isa.classes[class_of(site, ty)?].moves_for(ty).copied();
    moves.ok_or_else(|| site.error(format!("no instruction of this target moves `{ty}`")))
}

pub fn create_load(site: &mut Site<'_>, result: VReg, ty: Type, address: Address) -> Result<Inst> {
    create(site, moves_for(site, ty)?.load, &[result.into()], &[Input::Address(address)])
}

/// The address must be aligned as a slot for `ty` would be.
pub fn load(site: &mut Site<'_>, result: VReg, ty: Type, address: Address) -> Result<()> {
    let inst = create_load(site, result, ty, address)?;
    site.push(inst);
    Ok(())
}

/// The address must be aligned as a slot for `ty` would be. Does nothing for an undefined value.
pub fn store(site: &mut Site<'_>, address: Address, value: Reg, ty: Type) -> Result<()> {
    if value.is_none() {
        return Ok(());
    }
    let opcode = moves_for(site, ty)?.store;
    let mut inputs = [Input::Address(address), Input::Reg(value)];
    if matches!(site.context.isa[opcode].operands[0].kind, OperandKind::Register { .. }) {
        inputs.reverse();
    }
    emit(site, opcode, &[], &inputs)
}

/// Copies between virtual registers.
pub fn copy(site: &mut Site<'_>, to: VReg, from: Reg) {
    let (ty, class) = (site.mir.vregs[to].ty, site.mir.vregs[to].class);
    let operand = |reg, role| Operand::Reg(RegOperand { reg, ty, class, role, constraint: Constraint::Any });
    let inst = site.mir.create_pseudo(Opcode::COPY, &[operand(to.into(), Role::Def), operand(from, Role::Use)]);
    site.push(inst);
}

/// The start of a new local.
pub fn scratch(site: &mut Site<'_>, size: u64, align: u64) -> Address {
    Address::in_slot(site.mir.frame.slots.push(Slot { size, align, kind: SlotKind::Local }), 0)
}

/// A slot for what the caller left at `offset` from its stack pointer.
pub fn incoming(site: &mut Site<'_>, offset: i32, size: u64) -> SlotId {
    let align = 1 << (offset as u32 | site.context.abi.conventions().stack_align).trailing_zeros();
    site.mir.frame.slots.push(Slot { size, align, kind: SlotKind::Incoming(offset) })
}

/// `address`, some bytes further on.
pub fn advance(address: Address, bytes: i32) -> Address {
    Address { displacement: address.displacement + bytes, ..address }
}

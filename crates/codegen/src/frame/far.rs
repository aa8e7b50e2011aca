//! Reaches the slots that lie beyond an instruction's displacement, through a register that is kept for that.

use tenonc_ir::{Error, Result};
use tenonc_isa::{Isa, OperandKind, PhysReg, Summary};
use tenonc_mir::{Address, Function, Inst, Operand};

use super::{Code, Frames};

pub(super) fn reach_slots(isa: &Isa, target: &dyn Frames, scratch: PhysReg, function: &mut Function) -> Result<()> {
    for block in function.blocks.keys() {
        if function.blocks[block].insts.iter().all(|inst| far_address(isa, function, inst).is_none()) {
            continue;
        }
        let mut insts = Vec::new();
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let start = insts.len();
            let code = &mut Code { isa, function, insts: &mut insts };
            reach(target, scratch, inst, code).map_err(|error| error.at(inst.origin))?;
            insts[start..].iter_mut().for_each(|added| added.origin = inst.origin);
        }
        function.blocks[block].insts = insts;
    }
    Ok(())
}

fn fits(isa: &Isa, inst: &Inst, position: usize, address: &Address) -> bool {
    match isa[inst.opcode].operands.get(position).map(|declared| declared.kind) {
        Some(OperandKind::Address(kind)) => isa.address_kinds[kind].shapes.iter().any(|shape| address.has_shape(shape)),
        _ => true,
    }
}

/// The first address that the instruction cannot hold, and its position among the operands.
#[inline]
fn far_address(isa: &Isa, function: &Function, inst: &Inst) -> Option<(usize, Address)> {
    let addresses = function.operands(inst).iter().enumerate().filter_map(|(at, it)| Some((at, *it.as_address()?)));
    addresses.into_iter().find(|(position, address)| !fits(isa, inst, *position, address))
}

fn reach(target: &dyn Frames, scratch: PhysReg, inst: Inst, code: &mut Code<'_>) -> Result<()> {
    let isa = code.isa;
    let Some((position, address)) = far_address(isa, code.function, &inst) else {
        code.insts.push(inst);
        return Ok(());
    };
    let unreachable = || {
        let name = isa.instruction_name(inst.opcode);
        Error::new(format!("the addresses of `{name}` cannot reach this far into the stack frame"))
    };
    let base = address.base.as_physical().ok_or_else(unreachable)?;
    if isa[inst.opcode].summary == Summary::AddressOf
        && address.index.is_none()
        && let Some(result) = code.function.operands(&inst).iter().find_map(|it| it.as_reg()?.reg.as_physical())
    {
        return target.add_offset(code, result, base, address.displacement);
    }
    // Whole multiples of a power of two are the cheapest to add.
    let whole = address.displacement;
    let rests = [whole & 0xfff, whole << 20 >> 20, whole & 0x3ff, whole & 0xff, 0];
    let mut near = rests.into_iter().map(|displacement| Address { base: scratch.into(), displacement, ..address });
    let near = near.find(|near| fits(isa, &inst, position, near)).ok_or_else(unreachable)?;
    target.add_offset(code, scratch, base, address.displacement - near.displacement)?;
    code.function.operands_mut(&inst)[position] = Operand::Address(near);
    code.insts.push(inst);
    far_address(isa, code.function, &inst).map_or(Ok(()), |_| Err(unreachable()))
}

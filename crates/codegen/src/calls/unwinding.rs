//! The two ends of an edge that an exception takes.

use smallvec::SmallVec;
use tenonc_ir::{Result, Value};
use tenonc_isa::{Opcode, PhysReg, UnitSet};
use tenonc_mir::{Operand, Role};

use super::{moves, result_register};
use crate::select::Site;

/// Where the unwinder leaves the exception and its selector.
fn registers<'a>(site: &Site<'a>) -> Result<&'a [PhysReg]> {
    let registers = site.context.isa.register_list("c.exception").filter(|list| list.len() == 2);
    registers.ok_or_else(|| site.error("exceptions are not supported on this target"))
}

/// What an exception destroys on its way out of a call, whatever the callee's convention.
pub(super) fn clobbered(site: &Site<'_>) -> UnitSet {
    let written = registers(site).unwrap_or_default().iter().map(|&id| site.context.isa.registers[id].units);
    written.fold(site.context.abi.conventions().clobbered, |all, units| all | units)
}

/// Ends the block after the call of an `invoke`.
pub(super) fn leave(site: &mut Site<'_>, handler: u32) {
    let inst = site.mir.create_pseudo(Opcode::UNWINDS_TO, &[Operand::Edge(0), Operand::Immediate(handler.into())]);
    site.push(inst);
}

pub(super) fn arrive(site: &mut Site<'_>, pad: Value) -> Result<()> {
    if !site.is_at_start() {
        return Err(site.error("internal error: an instruction stands before a `landingpad`"));
    }
    let mut operands = SmallVec::<[Operand; 2]>::new();
    for (position, &register) in registers(site)?.iter().enumerate() {
        if let Some(result) = result_register(site, pad, position) {
            operands.push(moves::fixed(site, result.into(), site.context.isa.pointer, Role::Def, register)?);
        }
    }
    let inst = site.mir.create_pseudo(Opcode::ENTRY, &operands);
    site.push(inst);
    Ok(())
}

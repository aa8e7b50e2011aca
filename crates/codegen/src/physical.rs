//! What allocated code does to registers, for the passes that move an instruction or two.

use tenonc_ir::Block;
use tenonc_isa::{Isa, UnitSet};
use tenonc_mir::{Function, Inst, Operand, Reg, RegOperand, Role};

#[inline]
pub(crate) fn units(isa: &Isa, reg: Reg) -> UnitSet {
    reg.as_physical().map_or(UnitSet::EMPTY, |register| isa.registers[register].units)
}

/// The registers that an instruction reads, and those that it writes.
#[inline(always)]
pub(crate) fn touched(isa: &Isa, function: &Function, inst: &Inst) -> (UnitSet, UnitSet) {
    let (mut read, mut written) = (UnitSet::EMPTY, UnitSet::EMPTY);
    for operand in function.operands(inst) {
        match *operand {
            Operand::Reg(RegOperand { reg, role: Role::Use, .. }) => read |= units(isa, reg),
            Operand::Reg(RegOperand { reg, .. }) => written |= units(isa, reg),
            Operand::Address(ref address) => read |= units(isa, address.base) | units(isa, address.index),
            Operand::Clobbers(clobbers) => written |= clobbers,
            _ => {}
        }
    }
    (read, written)
}

/// Whether what any of the registers holds on entry to the block may be read. Each block that is searched comes out
/// of `budget`, and when that is spent the answer is yes.
pub(crate) fn may_be_read(isa: &Isa, function: &Function, block: Block, mut live: UnitSet, budget: &mut u32) -> bool {
    let Some(rest) = budget.checked_sub(1) else { return true };
    *budget = rest;
    for inst in &function.blocks[block].insts {
        let (read, written) = touched(isa, function, inst);
        if read.overlaps(live) {
            return true;
        }
        if function.fault_target(isa, inst).is_none() {
            live = live & !written;
        }
        if live.is_empty() {
            return false;
        }
    }
    function.edges(block).iter().any(|edge| may_be_read(isa, function, edge.target, live, budget))
}

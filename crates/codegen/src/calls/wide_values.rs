//! A convention may preserve only the low bytes of a register. That serves a function until one of its wider values
//! lives across a call; then all its calls are taken to clobber those registers.

use tenonc_ir::Table;
use tenonc_isa::Effects;
use tenonc_mir::{Function, Operand, VReg};

use crate::select::Context;

pub(super) fn guard(context: &Context<'_>, function: &mut Function) {
    let (isa, (units, bytes)) = (context.isa, context.abi.conventions().partly_preserved);
    let is_wide = |value: VReg| {
        let info = &function.vregs[value];
        info.ty.bytes() > bytes && isa.classes[info.class].allocatable.overlaps(units)
    };
    if units.is_empty() || !function.frame.has_calls || !function.vregs.keys().any(is_wide) {
        return;
    }
    // Within a block, a value that is used after as many calls as it was made after has crossed none.
    let mut made = Table::<VReg, u32>::default();
    made.reset(function.vregs.len(), 0);
    let (mut stretch, mut may_cross) = (0, function.block_regs.iter().any(|&value| !value.is_none() && is_wide(value)));
    for block in function.blocks.values() {
        stretch += 1;
        for inst in &block.insts {
            let after = stretch + u32::from(isa[inst.opcode].effects.contains(Effects::CALL));
            for operand in function.operands(inst) {
                operand.for_each_reg(|reg, is_written| match reg.as_virtual().filter(|&value| is_wide(value)) {
                    Some(value) if is_written => made[value] = after,
                    Some(value) => may_cross |= made[value] != stretch,
                    None => {}
                });
            }
            stretch = after;
        }
    }
    if !may_cross {
        return;
    }
    function.frame.partly_preserved = units;
    let insts = function.blocks.values().iter().flat_map(|block| &block.insts);
    for call in insts.filter(|inst| isa[inst.opcode].effects.contains(Effects::CALL)) {
        for operand in &mut function.operands[call.operands.range()] {
            if let Operand::Clobbers(clobbered) = operand {
                // Some conventions keep no part of them.
                function.frame.partly_preserved = function.frame.partly_preserved & !*clobbered;
                *clobbered |= units;
            }
        }
    }
}

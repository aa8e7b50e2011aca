//! Clears the upper halves of the vector registers before control leaves for code that may not know of them.
//!
//! They are in use from any instruction with a wide operand up to the next call or return, which gets the clearing
//! instruction unless it passes a wide value itself.

use tenonc_ir::{Block, Result, Table};
use tenonc_isa::{Effects, Isa, Opcode};
use tenonc_mir::{Function, Inst, Operand, Role};

pub fn run(isa: &Isa, (cleaner, low_bits): (Opcode, u32), function: &mut Function) -> Result<()> {
    if isa[cleaner].features & !function.features != 0 {
        return Ok(());
    }
    let Some(wide) = function.vregs.values().iter().find(|info| info.ty.bits() > low_bits) else { return Ok(()) };
    let registers = isa.classes[wide.class].allocatable;
    // Whether an instruction needs them cleared first, and whether they are in use after it.
    let step = |function: &Function, inst: &Inst, is_used: bool| {
        let operands = function.operands(inst);
        let mut wide = operands.iter().filter_map(Operand::as_reg).filter(|operand| operand.ty.bits() > low_bits);
        let keeps_some =
            |operand: &Operand| matches!(operand, Operand::Clobbers(all) if !(registers & !*all).is_empty());
        if !isa[inst.opcode].effects.intersects(Effects::CALL | Effects::RETURN) || operands.iter().any(keeps_some) {
            return (false, is_used || wide.next().is_some());
        }
        (
            is_used && wide.clone().all(|operand| operand.role != Role::Use),
            wide.any(|operand| operand.role != Role::Use),
        )
    };

    let mut starts_used = Table::<Block, bool>::default();
    starts_used.reset(function.blocks.len(), false);
    let mut work: Vec<Block> = function.blocks.keys().collect();
    while let Some(block) = work.pop() {
        let insts = function.blocks[block].insts.iter();
        if insts.fold(starts_used[block], |is_used, inst| step(function, inst, is_used).1) {
            let targets = function.edges(block).iter().map(|edge| edge.target);
            work.extend(targets.filter(|&target| !std::mem::replace(&mut starts_used[target], true)));
        }
    }
    for block in function.blocks.keys() {
        let (old, mut is_used) = (std::mem::take(&mut function.blocks[block].insts), starts_used[block]);
        let mut insts = Vec::with_capacity(old.len() + 1);
        for inst in old {
            let needs_clearing;
            (needs_clearing, is_used) = step(function, &inst, is_used);
            if needs_clearing {
                insts.push(Inst { origin: inst.origin, ..function.create(isa, cleaner, &[], &[], &[])? });
            }
            insts.push(inst);
        }
        function.blocks[block].insts = insts;
    }
    Ok(())
}

//! Moves the stack pointer around the frame of a function that removes its own arguments.
//!
//! A tail call may pass more on the stack than the function received. So on entry the stack pointer goes down by the
//! most that any needs, and the frame is built as if the function had been called from there.

use tenonc_ir::{Block, Result};
use tenonc_isa::{Effects, Isa};
use tenonc_mir::{Function, Operand};

use super::{Code, Frames};

pub(super) fn insert(isa: &Isa, target: &dyn Frames, function: &mut Function) -> Result<()> {
    let room = function.frame.tail_room as i32;
    for block in function.blocks.keys() {
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        if let Some(exit) = insts.pop_if(|last| isa[last.opcode].effects.contains(Effects::RETURN)) {
            if let Some(&Operand::Immediate(shift)) = function.operands(&exit).last()
                && shift as i32 + room != 0
            {
                target.shift_stack(&mut Code { isa, function, insts: &mut insts }, shift as i32 + room)?;
            }
            insts.push(exit);
        }
        if block == Block::ENTRY && room > 0 {
            let rest = std::mem::take(&mut insts);
            target.shift_stack(&mut Code { isa, function, insts: &mut insts }, -room)?;
            insts.extend(rest);
        }
        function.blocks[block].insts = insts;
    }
    Ok(())
}

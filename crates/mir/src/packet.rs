//! The instructions that a machine with packets runs as one.
//!
//! A block keeps its instructions in an order that means the same when they run one at a time. Each packet is a run
//! of them, and says in which order they are written.

use tenonc_ir::Block;
use tenonc_isa::{Arrangement, Isa};

use crate::{Function, Inst, Operand, Reg, Role};

/// A pseudo-instruction is a packet of its own.
#[derive(Clone, Copy, Debug)]
pub struct Packet {
    pub block: Block,
    /// The position of its first instruction in the block.
    pub start: u32,
    pub len: u8,
    /// Positions from `start`. Those that are only marks come last.
    pub order: Arrangement,
}

impl Packet {
    /// Positions in the block, in the order in which the instructions are written.
    pub fn positions(&self) -> impl Iterator<Item = usize> + Clone {
        self.order[..self.len.into()].iter().map(|&index| self.start as usize + usize::from(index))
    }
}

impl Function {
    /// In the order in which they are written.
    pub fn members<'a>(&'a self, packet: &'a Packet) -> impl Iterator<Item = &'a Inst> + Clone {
        packet.positions().map(|position| &self.blocks[packet.block].insts[position])
    }
}

/// The register that a later instruction of its packet can count back to.
pub fn counted_result(isa: &Isa, opcode: tenonc_isa::Opcode, operands: &[Operand]) -> Option<Reg> {
    let description = &isa[opcode];
    let index = description.results().find(|index| description.packing.late >> index & 1 == 0)?;
    operands[index].as_reg().map(|result| result.reg)
}

/// The predicate register of an instruction, the value that lets it run, and whether that is read as new.
pub fn condition(isa: &Isa, opcode: tenonc_isa::Opcode, operands: &[Operand]) -> Option<(Reg, bool, bool)> {
    let (predicate, new) = (isa[opcode].predicate?, isa[opcode].packing.new);
    let operand = operands[usize::from(predicate.operand)].as_reg().filter(|operand| operand.role == Role::Use)?;
    Some((operand.reg, predicate.wanted, new >> predicate.operand & 1 != 0))
}

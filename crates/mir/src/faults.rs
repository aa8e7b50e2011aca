//! How implicit null checks are written down. Both forms are extra operands, so they go wherever the instruction does.

use tenonc_ir::Block;
use tenonc_isa::{Effects, Isa};

use crate::{Function, Inst, Operand, Reg, RegOperand};

/// A branch that an access may replace.
#[derive(Clone, Copy, Debug)]
pub struct NullTest {
    pub pointer: Reg,
    /// The position of the edge that is taken for null.
    pub null_edge: u32,
}

impl Function {
    /// Notes what a conditional branch tests. This also keeps `pointer`, a use, in a register there.
    pub fn mark_null_test(&mut self, branch: &mut Inst, pointer: RegOperand, null_edge: u32) {
        self.add_operand(branch, Operand::Reg(pointer));
        self.add_operand(branch, Operand::Immediate(null_edge.into()));
    }

    /// The test that ends the block, if it is marked.
    #[inline]
    pub fn null_test(&self, isa: &Isa, block: Block) -> Option<NullTest> {
        let branch = self.blocks[block].insts.last()?;
        let description = &isa[branch.opcode];
        match *self.operands(branch).get(description.operands.len()..)? {
            [Operand::Reg(pointer), Operand::Immediate(edge)] if description.effects == Effects::BRANCH => {
                Some(NullTest { pointer: pointer.reg, null_edge: edge as u32 })
            }
            _ => None,
        }
    }

    /// For an access that has replaced a null test, the edge or block at which to resume if it faults. Such an access
    /// ends its block, and has written nothing when it faults.
    #[inline]
    pub fn fault_target(&self, isa: &Isa, inst: &Inst) -> Option<Operand> {
        let operands = self.operands(inst);
        let target = operands.last().filter(|last| matches!(last, Operand::Edge(_) | Operand::Block(_)))?;
        (!inst.opcode.is_pseudo() && operands.len() > isa[inst.opcode].operands.len()).then_some(*target)
    }
}

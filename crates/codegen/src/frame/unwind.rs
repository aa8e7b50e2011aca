//! An unwind table is read in the order of addresses, not of execution. So a block that follows an epilogue, or lies
//! outside the frame and follows one that is inside, must begin by restating where things are.

use smallvec::SmallVec;
use tenonc_ir::{Block, Table};
use tenonc_isa::{Opcode, PhysReg};
use tenonc_mir::{Function, Inst, Operand, UnwindOp};

pub(super) fn create(function: &mut Function, op: UnwindOp) -> Inst {
    function.unwind_ops.push(op);
    function.create_pseudo(Opcode::UNWIND, &[Operand::Immediate(function.unwind_ops.len() as i64 - 1)])
}

/// One row of the table.
#[derive(Clone, PartialEq)]
struct Row {
    cfa: (PhysReg, i32),
    saved: SmallVec<[(PhysReg, i32); 8]>,
    is_signed: bool,
}

impl Row {
    fn advance(&mut self, function: &Function, insts: &[Inst]) {
        for inst in insts.iter().filter(|inst| inst.opcode == Opcode::UNWIND) {
            let [Operand::Immediate(index)] = *function.operands(inst) else { continue };
            match function.unwind_ops[index as usize] {
                UnwindOp::Cfa(register, offset) => self.cfa = (register, offset),
                UnwindOp::CfaOffset(offset) => self.cfa.1 = offset,
                UnwindOp::CfaRegister(register) => self.cfa.0 = register,
                UnwindOp::Saved(register, offset) => self.saved.push((register, offset)),
                UnwindOp::Restored(register) => self.saved.retain(|entry| entry.0 != register),
                UnwindOp::ToggleSigned => self.is_signed ^= true,
                // A window is entered at the start, and left only in the delay slot of the way out.
                UnwindOp::Window(..) => {}
                UnwindOp::RememberState | UnwindOp::RestoreState => debug_assert!(false, "rows are stated in full"),
            }
        }
    }

    /// The operations that turn this row into `wanted`.
    fn changes<'a>(&'a self, wanted: &'a Self) -> impl Iterator<Item = UnwindOp> + 'a {
        let cfa = match wanted.cfa {
            cfa if cfa == self.cfa => None,
            (register, offset) if register == self.cfa.0 => Some(UnwindOp::CfaOffset(offset)),
            (register, offset) => Some(UnwindOp::Cfa(register, offset)),
        };
        let restored = self.saved.iter().filter(|entry| !wanted.saved.contains(entry));
        let saved = wanted.saved.iter().filter(|entry| !self.saved.contains(entry));
        cfa.into_iter()
            .chain((self.is_signed != wanted.is_signed).then_some(UnwindOp::ToggleSigned))
            .chain(restored.map(|&(register, _)| UnwindOp::Restored(register)))
            .chain(saved.map(|&(register, offset)| UnwindOp::Saved(register, offset)))
    }
}

pub(super) fn complete(
    function: &mut Function,
    cfa: (PhysReg, i32),
    prologue: &[Inst],
    is_framed: &Table<Block, bool>,
) {
    let outside = Row { cfa, saved: SmallVec::new(), is_signed: false };
    let (mut inside, mut row) = (outside.clone(), outside.clone());
    inside.advance(function, prologue);
    for position in 0..function.layout.len() {
        let block = function.layout[position];
        let wanted = if is_framed[block] { &inside } else { &outside };
        if row != *wanted {
            let changes: SmallVec<[Inst; 8]> = row.changes(wanted).map(|op| create(function, op)).collect();
            row.clone_from(wanted);
            row.advance(function, &function.blocks[block].insts);
            function.blocks[block].insts.splice(0..0, changes);
        } else {
            row.advance(function, &function.blocks[block].insts);
        }
    }
}

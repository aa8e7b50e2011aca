//! The two instructions of a loop that the hardware counts, from selection to layout.
//!
//! The start names the block that the end goes back to, which allocation and layout may yet change. Until they are
//! done, each has one more operand, a number that only its partner shares.

use rustc_hash::FxHashMap;
use tenonc_ir::{Block, Result, Value};
use tenonc_isa::{Isa, OperandKind};
use tenonc_mir::{Function, Input, Inst, Operand};

use crate::select::Site;

fn number(site: &Site<'_>, value: Value, edge: usize) -> Operand {
    Operand::Immediate(site.ir.edges(site.ir[value].block)[edge].target.0.into())
}

pub(crate) fn start(site: &mut Site<'_>, value: Value) -> Result<()> {
    let (isa, count) = (site.context.isa, site.ir.arg(value, 0));
    let counted = &isa.counted_loops[site.ir[value].imm as usize];
    let fixed = counted.fixed_start.zip(site.ir.as_unsigned(count)).filter(
        |&(opcode, trips)| matches!(isa[opcode].operands[1].kind, OperandKind::Immediate(range) if isa.admits(range, trips as i64)),
    );
    let (opcode, count) = match fixed {
        Some((opcode, trips)) => (opcode, Input::Immediate(trips as i64)),
        None => (counted.start, Input::Reg(site.input(count)?)),
    };
    let mut inst = site.mir.create(isa, opcode, &[], &[Input::Edge(0), count], &[])?;
    site.mir.add_operand(&mut inst, number(site, value, 0));
    site.push(inst);
    Ok(())
}

pub(crate) fn end(site: &mut Site<'_>, value: Value) -> Result<()> {
    let (isa, imm) = (site.context.isa, site.ir[value].imm as usize);
    let mut inst = site.mir.create(isa, isa.counted_loops[imm / 2].end, &[], &[], &[])?;
    site.mir.add_operand(&mut inst, Operand::Edge(0));
    site.mir.add_operand(&mut inst, number(site, value, imm % 2));
    site.push(inst);
    Ok(())
}

#[inline]
pub(crate) fn is_end(isa: &Isa, inst: &Inst) -> bool {
    isa.counted_loops.iter().any(|counted| counted.end == inst.opcode)
}

/// After layout, gives each start the block that its end goes to.
pub(crate) fn connect(isa: &Isa, function: &mut Function) {
    let mut tops = FxHashMap::<Operand, Block>::default();
    for &block in &function.layout {
        // A jump may follow it.
        for end in function.blocks[block].insts.iter_mut().rev().take(2).filter(|inst| is_end(isa, inst)) {
            if let [Operand::Block(top), number] = function.operands[end.operands.range()] {
                tops.insert(number, top);
            }
            end.operands.len = 0;
        }
    }
    let is_start =
        |inst: &Inst| isa.counted_loops.iter().any(|it| it.start == inst.opcode || it.fixed_start == Some(inst.opcode));
    for &block in &function.layout {
        for start in function.blocks[block].insts.iter_mut().filter(|inst| is_start(inst)) {
            if let [label, .., number] = &mut function.operands[start.operands.range()] {
                *label = Operand::Block(tops.get(number).copied().unwrap_or(block));
                start.operands.len -= 1;
            }
        }
    }
}

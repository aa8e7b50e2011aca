//! Puts in each instruction's place the one that `replaces` it, where the function has the features for that.
//!
//! Rules, conventions and the allocator can then name the instructions that every processor has. A successor may be
//! free of a tie, which makes the copy that met the tie needless: `d = a; d += b` becomes `d = a + b`.

use smallvec::SmallVec;
use tenonc_ir::Result;
use tenonc_isa::{Instruction, Isa, Opcode, OperandKind, Summary};
use tenonc_mir::{Function, Input, Inst, Operand, Reg};

pub fn run(isa: &Isa, function: &mut Function) -> Result<()> {
    if isa.successor_features.is_none_or(|needed| needed & !function.features != 0) {
        return Ok(());
    }
    for block in function.blocks.keys() {
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        let mut kept = 0;
        for index in 0..insts.len() {
            let mut inst = insts[index];
            let successor = isa[inst.opcode].successor.filter(|&new| isa[new].features & !function.features == 0);
            if let Some(successor) = successor {
                let copy = insts[..kept].last().and_then(|last| needless_copy(isa, function, last, &inst, successor));
                kept -= usize::from(copy.is_some());
                inst = replace(isa, function, &inst, successor, copy)?;
            }
            insts[kept] = inst;
            kept += 1;
        }
        insts.truncate(kept);
        function.blocks[block].insts = insts;
    }
    Ok(())
}

/// The destination and the source of `last`, if it only copies to the register that `inst` is tied to.
fn needless_copy(isa: &Isa, function: &Function, last: &Inst, inst: &Inst, successor: Opcode) -> Option<(Reg, Reg)> {
    let tie = |it: &Instruction| it.operands.iter().position(|operand| operand.is_read && operand.is_written);
    let [Operand::Reg(to), Operand::Reg(from)] = *function.operands(last) else { return None };
    let tied = function.operands(inst)[tie(&isa[inst.opcode])?].as_reg()?;
    let is_free = isa[successor]
        .operands
        .iter()
        .all(|operand| !operand.is_early && !matches!(operand.kind, OperandKind::Register { fixed: Some(_), .. }));
    let is_copy = isa[last.opcode].summary == Summary::Copy && last.rule.is_none() && to.class == from.class;
    (is_copy && is_free && to.reg == tied.reg && tie(&isa[successor]).is_none()).then_some((to.reg, from.reg))
}

fn replace(isa: &Isa, function: &mut Function, old: &Inst, new: Opcode, copy: Option<(Reg, Reg)>) -> Result<Inst> {
    let (description, operands) = (&isa[old.opcode], function.operands(old));
    let results: SmallVec<[Reg; 2]> =
        description.results().filter_map(|index| Some(operands[index].as_reg()?.reg)).collect();
    let inputs = description.inputs().filter_map(|index| match operands[index] {
        Operand::Reg(operand) => Some(Input::Reg(copy.filter(|it| it.0 == operand.reg).map_or(operand.reg, |it| it.1))),
        Operand::Immediate(number) => Some(Input::Immediate(number)),
        Operand::Address(address) => Some(Input::Address(address)),
        Operand::Condition(condition) => Some(Input::Condition(condition)),
        Operand::Symbol { anchor, offset, .. } => Some(Input::Symbol(anchor, offset)),
        Operand::Edge(edge) => Some(Input::Edge(edge)),
        _ => None,
    });
    let inputs: SmallVec<[Input; 4]> = inputs.collect();
    let references = SmallVec::<[_; 2]>::from_slice(function.references(old));
    Ok(Inst { origin: old.origin, rule: old.rule, ..function.create(isa, new, &results, &inputs, &references)? })
}

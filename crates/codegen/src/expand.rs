//! Replaces an instruction with what its description says that it becomes.

use smallvec::SmallVec;
use tenonc_ir::{Error, Result};
use tenonc_isa::{Given, Isa, Opcode, Summary, UnitSet};
use tenonc_mir::{Function, Input, Inst, MemoryReference, Operand, Reg};

use crate::physical::{touched, units};

/// How many instructions back a result still has to be waited for.
const RECENT: usize = 2;

pub(crate) fn run(isa: &Isa, function: &mut Function, spare: &mut Vec<Inst>) -> Result<()> {
    for block in function.blocks.keys() {
        if function.blocks[block].insts.iter().all(|inst| isa[inst.opcode].expansion.is_empty()) {
            continue;
        }
        let insts = std::mem::take(&mut function.blocks[block].insts);
        spare.clear();
        for inst in &insts {
            match is_due(isa, function, inst, spare) {
                true => expand(isa, function, inst, spare).map_err(|error| error.at(inst.origin))?,
                false => spare.push(*inst),
            }
        }
        function.blocks[block].insts = std::mem::replace(spare, insts);
    }
    Ok(())
}

/// One that has bits is kept, unless a part of its work is done already and the rest need not wait for `earlier` ones.
#[inline]
fn is_due(isa: &Isa, function: &Function, inst: &Inst, earlier: &[Inst]) -> bool {
    let description = &isa[inst.opcode];
    if description.expansion.is_empty() || description.encodings.is_empty() {
        return !description.expansion.is_empty();
    }
    let (mut has_idle, mut needed) = (false, UnitSet::EMPTY);
    for (_, operands) in description.expansion.iter().filter(|step| isa[step.0].summary == Summary::Copy) {
        match [0, 1].map(|index| resolve(isa, function.operands(inst), operands[index])) {
            [Some(Input::Reg(to)), Some(Input::Reg(from))] if to == from => has_idle = true,
            [_, Some(Input::Reg(from))] => needed |= units(isa, from),
            _ => {}
        }
    }
    has_idle && !earlier.iter().rev().take(RECENT).any(|other| touched(isa, function, other).1.overlaps(needed))
}

fn expand(isa: &Isa, function: &mut Function, inst: &Inst, output: &mut Vec<Inst>) -> Result<()> {
    let references = SmallVec::<[MemoryReference; 2]>::from_slice(function.references(inst));
    let mut references = &references[..];
    for (opcode, operands) in &isa[inst.opcode].expansion {
        let (mut results, mut inputs) = (SmallVec::<[Reg; 2]>::new(), SmallVec::<[Input; 4]>::new());
        for (declared, &given) in isa[*opcode].operands.iter().zip(operands) {
            let input = resolve(isa, function.operands(inst), given).ok_or_else(|| unfit(isa, inst.opcode))?;
            if let (true, Input::Reg(result)) = (declared.is_written, input) {
                results.push(result);
            }
            inputs.extend(declared.is_read.then_some(input));
        }
        let own;
        (own, references) = references.split_at(isa[*opcode].accesses.len());
        let is_idle = matches!((&results[..], &inputs[..]), ([to], [Input::Reg(from)]) if to == from);
        if !is_idle || isa[*opcode].summary != Summary::Copy {
            let step = function.create(isa, *opcode, &results, &inputs, own)?;
            output.push(Inst { origin: inst.origin, rule: inst.rule, ..step });
        }
    }
    Ok(())
}

fn resolve(isa: &Isa, operands: &[Operand], given: Given) -> Option<Input> {
    Some(match given {
        Given::Number(number) => Input::Immediate(number),
        Given::Register(register) => Input::Reg(register.into()),
        Given::Part(index, part) => {
            let tuple = operands[usize::from(index)].as_reg()?.reg.as_physical()?;
            Input::Reg(isa.registers[tuple].parts[usize::from(part)].into())
        }
        Given::Operand(index) => match operands[usize::from(index)] {
            Operand::Reg(operand) => Input::Reg(operand.reg),
            Operand::Immediate(number) => Input::Immediate(number),
            Operand::Address(address) => Input::Address(address),
            Operand::Symbol { anchor, offset, .. } => Input::Symbol(anchor, offset),
            Operand::Condition(condition) => Input::Condition(condition),
            Operand::Edge(edge) => Input::Edge(edge),
            Operand::Block(_) | Operand::Clobbers(_) => return None,
        },
    })
}

#[cold]
fn unfit(isa: &Isa, opcode: Opcode) -> Error {
    Error::new(format!("internal error: `{}` cannot be expanded with its operands", isa.instruction_name(opcode)))
}

//! Replaces two instructions with one that is described as becoming those two, such as the moves of a pair's halves.

use smallvec::{SmallVec, smallvec};
use tenonc_isa::{Given, Isa, Opcode, OperandKind, UnitSet};
use tenonc_mir::{Function, Input, Inst, Operand, Reg};

use crate::live::Live;
use crate::physical::touched;

/// How far apart the two may be, and how far back an input must be from for the other not to wait for it.
const MOST_DISTANCE: usize = 4;

pub(crate) fn run(isa: &Isa, live: &Live, function: &mut Function) {
    let is_step = |inst: &Inst| {
        isa.contractions.iter().any(|&whole| isa[whole].expansion.iter().any(|step| step.0 == inst.opcode))
    };
    for &block in live.order() {
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        let mut steps = SmallVec::<[usize; 8]>::new();
        for later in 0..insts.len() {
            if !is_step(&insts[later]) {
                continue;
            }
            steps.retain(|earlier| *earlier + MOST_DISTANCE >= later);
            match steps.iter().rposition(|&earlier| join(isa, function, &mut insts[..=later], earlier).is_some()) {
                Some(partner) => drop(steps.remove(partner)),
                None => steps.push(later),
            }
        }
        insts.retain(|inst| !inst.opcode.is_none());
        function.blocks[block].insts = insts;
    }
}

/// Joins the instruction at `earlier` to the last.
fn join(isa: &Isa, function: &mut Function, insts: &mut [Inst], earlier: usize) -> Option<()> {
    let (second, before) = insts.split_last_mut()?;
    let first = before[earlier];
    let [(first_reads, first_writes), (second_reads, _)] = [&first, &*second].map(|inst| touched(isa, function, inst));
    let mut fresh = UnitSet::EMPTY;
    for (position, inst) in before.iter().enumerate().skip(earlier.saturating_sub(MOST_DISTANCE / 2)) {
        let (reads, writes) = if inst.opcode.is_none() { continue } else { touched(isa, function, inst) };
        let is_barrier = function.is_barrier(isa, inst);
        (position <= earlier || !is_barrier && !first_writes.overlaps(reads | writes)).then_some(())?;
        fresh = if is_barrier { UnitSet::EMPTY } else { fresh | writes };
    }
    (!fresh.overlaps(first_reads | second_reads)).then_some(())?;
    let whole = isa.contractions.iter().find_map(|&opcode| {
        [[first, *second], [*second, first]].into_iter().find_map(|steps| unify(isa, function, opcode, steps))
    })?;
    (*second, before[earlier].opcode) = (Inst { origin: second.origin, ..whole }, Opcode::NONE);
    Some(())
}

/// The instruction that becomes `steps`.
fn unify(isa: &Isa, function: &mut Function, opcode: Opcode, steps: [Inst; 2]) -> Option<Inst> {
    let description = &isa[opcode];
    (description.features & !function.features == 0).then_some(())?;
    description.expansion.iter().map(|step| step.0).eq(steps.map(|step| step.opcode)).then_some(())?;
    let mut found: SmallVec<[Option<Input>; 4]> = smallvec![None; description.operands.len()];
    for ((_, givens), step) in description.expansion.iter().zip(&steps) {
        for (&given, &operand) in givens.iter().zip(function.operands(step)) {
            let (index, input) = match (given, operand) {
                (Given::Part(index, part), Operand::Reg(own)) => {
                    let OperandKind::Register { class, .. } = description.operands[usize::from(index)].kind else {
                        return None;
                    };
                    let has_it = |whole: &&_| {
                        isa.registers[**whole].parts.get(usize::from(part)).copied() == own.reg.as_physical()
                    };
                    (index, Input::Reg((*isa.classes[class].registers.iter().find(has_it)?).into()))
                }
                (Given::Operand(index), Operand::Reg(own)) => (index, Input::Reg(own.reg)),
                (Given::Operand(index), Operand::Immediate(number)) => {
                    let OperandKind::Immediate(range) = description.operands[usize::from(index)].kind else {
                        return None;
                    };
                    (index, Input::Immediate(isa.admits(range, number).then_some(number)?))
                }
                (Given::Operand(index), Operand::Symbol { anchor, offset, .. }) => {
                    (index, Input::Symbol(anchor, offset))
                }
                _ => return None,
            };
            let earlier = found[usize::from(index)].replace(input);
            earlier
                .is_none_or(|earlier| matches!((earlier, input), (Input::Reg(a), Input::Reg(b)) if a == b))
                .then_some(())?;
        }
    }
    let (mut results, mut inputs) = (SmallVec::<[Reg; 2]>::new(), SmallVec::<[Input; 4]>::new());
    for (declared, input) in description.operands.iter().zip(found) {
        if let (true, Input::Reg(result)) = (declared.is_written, input?) {
            results.push(result);
        }
        inputs.extend(input.filter(|_| declared.is_read));
    }
    function.create(isa, opcode, &results, &inputs, &[]).ok()
}

//! Drops the instructions whose words nothing reads, such as those for the unused half of a wide operation.

use rustc_hash::FxHashMap;
use tenonc_ir::Result;
use tenonc_isa::{Effects, Isa, Opcode};
use tenonc_mir::{Function, Input, Inst, Operand, Role, VReg};

use super::words::Parts;

/// The words that an instruction writes, or those that it reads.
fn words<'a>(parts: &'a Parts, operands: &'a [Operand], are_written: bool) -> impl Iterator<Item = (VReg, u8)> + 'a {
    let wanted = operands.iter().filter(move |it| it.as_reg().is_some_and(|it| (it.role != Role::Use) == are_written));
    let wanted = wanted.filter_map(|operand| parts.of(operand));
    wanted.flat_map(|part| (part.first..part.first + part.words).map(move |index| (part.root, index)))
}

pub(super) fn remove(isa: &Isa, parts: &Parts, function: &mut Function) -> Result<()> {
    let mut uses = FxHashMap::<(VReg, u8), u32>::default();
    for inst in function.blocks.values().iter().flat_map(|block| &block.insts) {
        words(parts, function.operands(inst), false).for_each(|word| *uses.entry(word).or_default() += 1);
    }
    for block in function.blocks.keys().rev() {
        let (mut insts, mut live_flags) = (std::mem::take(&mut function.blocks[block].insts), 0);
        for inst in insts.iter_mut().rev() {
            let (description, operands) = (&isa[inst.opcode], function.operands(inst));
            let is_used = words(parts, operands, true).any(|word| uses.get(&word).is_some_and(|&count| count > 0));
            let is_removable = match inst.opcode {
                Opcode::COPY | Opcode::UNDEFINED => true,
                opcode => {
                    !opcode.is_pseudo()
                        && (description.effects - Effects::READS_MEMORY).is_empty()
                        && description.writes & (live_flags | !isa.flags) == 0
                        && function.references(inst).iter().all(|reference| reference.access.is_plain())
                }
            };
            if is_removable && !is_used {
                words(parts, operands, false).for_each(|word| *uses.entry(word).or_default() -= 1);
                inst.opcode = Opcode::NONE;
                continue;
            }
            live_flags = live_flags & !description.writes | description.reads;
            if !is_used && description.effects.contains(Effects::WRITES_MEMORY) && description.results().count() == 1 {
                drop_result(isa, function, inst)?;
            }
        }
        insts.retain(|inst| !inst.opcode.is_none());
        function.blocks[block].insts = insts;
    }
    Ok(())
}

/// An atomic operation need not be waited for if it gives nothing back.
fn drop_result(isa: &Isa, function: &mut Function, inst: &mut Inst) -> Result<()> {
    let Some(opcode) = isa.find_instruction(&format!("{}.void", isa.instruction_name(inst.opcode))) else {
        return Ok(());
    };
    let inputs = function.operands(inst).iter().filter_map(|operand| match *operand {
        Operand::Reg(it) if it.role == Role::Use => Some(Input::Reg(it.reg)),
        Operand::Immediate(value) => Some(Input::Immediate(value)),
        _ => None,
    });
    let (inputs, references) = (inputs.collect::<Vec<_>>(), function.references(inst).to_vec());
    *inst = Inst { rule: inst.rule, origin: inst.origin, ..function.create(isa, opcode, &[], &inputs, &references)? };
    Ok(())
}

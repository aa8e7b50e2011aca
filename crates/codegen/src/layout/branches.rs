//! Turns edges into branches, once it is known which block follows which.

use tenonc_ir::{Block, Result};
use tenonc_isa::{Effects, Isa, Opcode};
use tenonc_mir::{Function, Input, Inst, Operand};

/// Whether control can run off the end of the block's instructions.
pub(crate) fn falls_off(isa: &Isa, function: &Function, block: Block) -> bool {
    let last = function.blocks[block].insts.last();
    last.is_none_or(|last| !isa[last.opcode].effects.contains(Effects::NO_FALL_THROUGH))
}

pub(super) fn resolve_jump_tables(function: &mut Function) {
    for table in function.jump_tables.values_mut() {
        let edges = &function.edges[function.blocks[table.block].edges.range()];
        for entry in &mut table.entries {
            *entry = edges[*entry as usize].target.0;
        }
    }
}

pub(super) fn resolve(isa: &Isa, trap: Opcode, function: &mut Function) -> Result<()> {
    for position in 0..function.layout.len() {
        let (block, next) = (function.layout[position], function.layout.get(position + 1).copied());
        if !falls_off(isa, function, block) {
            name_targets(isa, function, block);
            continue;
        }
        let ending = match function.edges(block).len() {
            // A return address or a label at the very end would seem to belong to the next function.
            0 if next.is_none() => function.create(isa, trap, &[], &[], &[])?,
            0 => continue,
            _ => match choose_branch(isa, function, block, next) {
                target if Some(target) == next => continue,
                target => function.create(isa, isa.jump, &[], &[Input::Block(target)], &[])?,
            },
        };
        function.blocks[block].insts.push(ending);
    }
    Ok(())
}

/// Settles the block's conditional branch, if it has one, and gives the block to go to if that is not taken.
fn choose_branch(isa: &Isa, function: &mut Function, block: Block, next: Option<Block>) -> Block {
    let otherwise = function.edges(block)[function.edges(block).len() - 1];
    if let Some(&last) = function.blocks[block].insts.last()
        && let Some(Operand::Edge(edge)) = function.fault_target(isa, &last)
    {
        function.operands[last.operands.range().end - 1] = Operand::Block(function.edges(block)[edge as usize].target);
        return otherwise.target;
    }
    if name_targets(isa, function, block) != 1 {
        return otherwise.target;
    }
    let (&[taken, _], Some(&branch)) = (function.edges(block), function.blocks[block].insts.last()) else {
        return otherwise.target;
    };
    let only_branches = isa[branch.opcode].effects == Effects::BRANCH && isa[branch.opcode].results().next().is_none();
    if taken.target == otherwise.target && only_branches {
        function.blocks[block].insts.pop();
        return otherwise.target;
    }
    // If neither follows, the likelier one gets the branch and the other pays for the extra jump.
    let wants_inversion =
        Some(taken.target) == next || (Some(otherwise.target) != next && otherwise.probability > taken.probability);
    if wants_inversion && let Some(inverted) = invert(isa, function, branch, otherwise.target) {
        function.blocks[block].insts.pop();
        function.blocks[block].insts.push(inverted);
        return taken.target;
    }
    otherwise.target
}

/// Makes the branches that end a block name blocks rather than edges, and counts them.
fn name_targets(isa: &Isa, function: &mut Function, block: Block) -> usize {
    let data = &function.blocks[block];
    let edges = &function.edges[data.edges.range()];
    let mut count = 0;
    for inst in data.insts.iter().rev().take_while(|inst| isa[inst.opcode].effects.contains(Effects::BRANCH)) {
        for operand in &mut function.operands[inst.operands.range()] {
            if let Operand::Edge(edge) = *operand {
                *operand = Operand::Block(edges[edge as usize].target);
                count += 1;
            }
        }
    }
    count
}

/// A branch to `target` that is taken when `branch` is not. It takes over the operands of `branch`.
fn invert(isa: &Isa, function: &mut Function, mut branch: Inst, target: Block) -> Option<Inst> {
    let operands = function.operands_mut(&branch);
    match operands.iter_mut().find(|operand| matches!(operand, Operand::Condition(_))) {
        Some(Operand::Condition(condition)) => *condition = isa.conditions[*condition].negated?,
        _ => branch.opcode = isa[branch.opcode].opposite?,
    }
    for operand in operands.iter_mut().filter(|operand| matches!(operand, Operand::Block(_))) {
        *operand = Operand::Block(target);
    }
    Some(branch)
}

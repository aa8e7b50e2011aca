//! Replaces a jump to a small block with a copy of that block.
//!
//! This saves a taken jump. For the indirect jump of an interpreter it also gives each handler a branch of its own
//! to be predicted by. A copy shares the original's list of edges, so a thousand handlers do not make a million.

use tenonc_ir::Block;
use tenonc_isa::{Effects, Isa, Opcode};
use tenonc_mir::Function;

use super::branches::falls_off;

/// The most instructions to copy, by how the block ends.
const INDIRECT_JUMP_LIMIT: usize = 20;
const HOT_RETURN_LIMIT: usize = 8;
const RETURN_LIMIT: usize = 2;
const BRANCH_LIMIT: usize = 4;

/// Executions for each of the function's, above which a jump is worth some bytes.
const HOT: f32 = 0.2;

pub(super) fn copy_small_tails(isa: &Isa, function: &mut Function) {
    for position in 0..function.layout.len() {
        let (block, next) = (function.layout[position], function.layout.get(position + 1).copied());
        // An edge's copies may lie between a handler and the dispatch.
        if copy_tail(isa, function, block, next) {
            copy_tail(isa, function, block, next);
        }
    }
}

fn copy_tail(isa: &Isa, function: &mut Function, block: Block, next: Option<Block>) -> bool {
    let &[edge] = function.edges(block) else { return false };
    let tail = edge.target;
    if Some(tail) == next || tail == block || !falls_off(isa, function, block) {
        return false;
    }
    let limit = limit(isa, function, block, tail, next);
    let insts = &function.blocks[tail].insts;
    let mut real = insts.iter().filter(|inst| inst.opcode != Opcode::UNWIND);
    if limit == 0 || real.nth(limit).is_some() || insts.iter().any(|inst| inst.opcode == Opcode::INLINE_ASM) {
        return false;
    }
    for index in 0..insts.len() {
        let original = function.blocks[tail].insts[index];
        let copy = function.duplicate(&original);
        function.blocks[block].insts.push(copy);
    }
    function.blocks[block].edges = function.blocks[tail].edges;
    true
}

/// Whether the block ends with an interpreter's jump to a handler.
fn dispatches(isa: &Isa, function: &Function, block: Block) -> bool {
    let first = function.edges(block).first();
    !falls_off(isa, function, block) && first.is_some_and(|edge| function.blocks[edge.target].label.is_some())
}

/// Whether the block is a rare part of its handler, or one that makes a call, beside which one more jump is nothing.
fn is_slow_path(isa: &Isa, function: &Function, block: Block, dispatch: Block) -> bool {
    let handler = function.blocks[dispatch].frequency / function.edges(dispatch).len() as f32;
    let data = &function.blocks[block];
    let calls = || data.insts.iter().any(|inst| isa[inst.opcode].effects.contains(Effects::CALL));
    data.frequency < 0.1 * handler || data.frequency < 0.9 * handler && calls()
}

/// The size up to which `tail` is worth copying into `block`.
fn limit(isa: &Isa, function: &Function, block: Block, tail: Block, next: Option<Block>) -> usize {
    let Some(last) = function.blocks[tail].insts.last() else { return 0 };
    let frequency = function.blocks[block].frequency;
    let edges = function.edges(tail);
    if isa[last.opcode].effects.contains(Effects::RETURN) && edges.is_empty() {
        if frequency >= HOT { HOT_RETURN_LIMIT } else { RETURN_LIMIT }
    } else if !falls_off(isa, function, tail) {
        if dispatches(isa, function, tail) && !is_slow_path(isa, function, block, tail) {
            INDIRECT_JUMP_LIMIT
        } else {
            0
        }
    } else if let [only] = edges {
        let is_wanted = dispatches(isa, function, only.target) && !is_slow_path(isa, function, block, only.target);
        if is_wanted { BRANCH_LIMIT } else { 0 }
    } else if let [first, second] = edges {
        let saves_jump = [first, second].iter().any(|edge| Some(edge.target) == next || edge.probability > 0.8);
        if saves_jump && frequency >= HOT { BRANCH_LIMIT } else { 0 }
    } else {
        0
    }
}

//! Lets blocks that end with the same instructions, and then go to the same place, share that ending.
//!
//! This costs no jump: those that jumped to the place now jump to the shared ending, which falls into it.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;
use tenonc_ir::Block;
use tenonc_isa::{Isa, Opcode};
use tenonc_mir::{Function, Inst, MemoryReference, Object};

use super::branches::falls_off;

/// Shorter endings are not worth a block.
const MIN_LENGTH: usize = 3;
/// Blocks that run more often than this for each run of the function keep their own code, which they can fall out of.
const MAX_FREQUENCY: f32 = 0.5;

#[derive(Default)]
pub struct TailMerger {
    /// A hash of the successor and the last instructions, with the block.
    endings: Vec<(u64, Block)>,
}

impl TailMerger {
    /// Runs before the frame is built, since it adds blocks.
    pub fn run(&mut self, isa: &Isa, function: &mut Function) {
        self.endings.clear();
        for (block, data) in function.blocks.iter() {
            if let ([edge], Some(ending)) = (function.edges(block), data.insts.last_chunk::<MIN_LENGTH>())
                && data.frequency <= MAX_FREQUENCY
                && falls_off(isa, function, block)
            {
                let mut hasher = FxHasher::default();
                edge.target.hash(&mut hasher);
                ending.iter().for_each(|inst| (inst.opcode, function.operands(inst)).hash(&mut hasher));
                self.endings.push((hasher.finish(), block));
            }
        }
        self.endings.sort_unstable();
        for group in self.endings.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1) {
            merge(isa, function, group.iter().map(|entry| entry.1));
        }
    }
}

fn merge(isa: &Isa, function: &mut Function, group: impl Iterator<Item = Block> + Clone) -> Option<()> {
    let first = group.clone().next()?;
    let length = group.clone().skip(1).map(|other| common_length(function, first, other)).min()?;
    let length = self_contained_length(isa, &function.blocks[first].insts, length);
    if length < MIN_LENGTH {
        return None;
    }
    let shared = function.add_block(0.0);
    function.add_edge(shared, function.edges(first)[0].target, &[], 1.0);
    for block in group {
        let data = &mut function.blocks[block];
        let (ending, frequency) = (data.insts.split_off(data.insts.len() - length), data.frequency);
        // What was known of each block's accesses does not hold for the others'.
        for position in ending.iter().flat_map(|inst| inst.references.range()) {
            let reference = function.references[position];
            if !function.is_spill(&reference) {
                let access = reference.access.with_alias_tag(0).with_invariant(false).with_align_log2(0);
                function.references[position] = MemoryReference { access, object: Object::Unknown, ..reference };
            }
        }
        function.blocks[shared].insts = ending;
        function.blocks[shared].frequency += frequency;
        function.edges_mut(block)[0].target = shared;
    }
    Some(())
}

/// The length of the longest ending, up to `most`, that sets all the flags it reads: none may be live between blocks.
fn self_contained_length(isa: &Isa, insts: &[Inst], most: usize) -> usize {
    let (mut live, mut longest) = (0, 0);
    for (inst, length) in insts.iter().rev().zip(1..=most) {
        let description = &isa[inst.opcode];
        live = (live & !description.writes | description.reads) & isa.flags;
        if live == 0 {
            longest = length;
        }
    }
    longest
}

fn common_length(function: &Function, a: Block, b: Block) -> usize {
    if function.edges(a)[0].target != function.edges(b)[0].target {
        return 0;
    }
    let orderings = |inst: &Inst| function.references(inst).iter().map(|reference| reference.access.is_plain());
    let is_same = |(a, b): &(&Inst, &Inst)| {
        a.opcode == b.opcode
            && a.opcode != Opcode::INLINE_ASM
            && function.operands(a) == function.operands(b)
            && orderings(a).eq(orderings(b))
    };
    function.blocks[a].insts.iter().rev().zip(function.blocks[b].insts.iter().rev()).take_while(is_same).count()
}

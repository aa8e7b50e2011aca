//! Lets blocks that go to the same places share their code: all of it if they are twins, or else their common ending.
//!
//! An ending with one way out costs no jump: those that jumped to that place now jump to the shared ending, which
//! falls into it.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};
use tenonc_ir::{Block, Span, Table};
use tenonc_isa::{Effects, Isa, Opcode};
use tenonc_mir::{Function, Inst, MemoryReference, Object};

use super::branches::falls_off;

/// Shorter endings are not worth a block, and those that branch must also pay for a jump.
const MIN_LENGTHS: [usize; 2] = [1, 5];
/// Blocks that run more often than this for each run of the function keep their own code, which they can fall out of.
const MAX_FREQUENCIES: [f32; 2] = [0.5, 0.2];
/// Some of the blocks that share an ending may have more in common.
const ROUNDS: usize = 3;

#[derive(Default)]
pub struct TailMerger {
    /// The block that stands for each one that has been visited.
    twins: Table<Block, Block>,
    /// An upper bound on the number of edges to each block.
    entrances: Table<Block, u32>,
    known: FxHashMap<u64, Block>,
    /// A hash of the successors and the last instructions, with the block.
    endings: Vec<(u64, Block)>,
    shortened: Vec<Block>,
}

impl TailMerger {
    /// Runs before the frame is built, since it adds blocks.
    pub fn run(&mut self, isa: &Isa, function: &mut Function) {
        if function.blocks.len() < 3 {
            return;
        }
        self.unite_twins(isa, function);
        self.entrances.reset(function.blocks.len(), 0);
        function.edges.iter().for_each(|edge| self.entrances[edge.target] += 1);
        let has_company = |&block: &Block| function.edges(block).iter().all(|edge| self.entrances[edge.target] > 1);
        self.shortened.clear();
        self.shortened.extend(function.blocks.keys().filter(has_company));
        for _ in 0..ROUNDS {
            self.endings.clear();
            let keyed = |block| Some((hash_ending(function, block, shortest_ending(isa, function, block)?), block));
            self.endings.extend(self.shortened.drain(..).filter_map(keyed));
            self.endings.sort_unstable();
            for group in self.endings.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1) {
                let blocks = group.iter().map(|entry| entry.1);
                if merge(isa, function, blocks.clone()).is_some() && group.len() > 2 {
                    self.shortened.extend(blocks);
                }
            }
        }
    }

    /// Successors come first, so that whole regions that are alike become one.
    fn unite_twins(&mut self, isa: &Isa, function: &mut Function) {
        self.twins.reset(function.blocks.len(), Block::NONE);
        self.known.clear();
        let mut has_twins = false;
        for block in function.blocks.keys().take(function.occupied.len()).rev() {
            has_twins |= self.visit(isa, function, block);
        }
        for edge in function.edges.iter_mut().filter(|_| has_twins) {
            edge.target = self.twins[edge.target].get().unwrap_or(edge.target);
        }
    }

    /// Says whether it found a twin.
    fn visit(&mut self, isa: &Isa, function: &mut Function, block: Block) -> bool {
        self.twins[block] = block;
        let mut has_twins = false;
        for edge in function.blocks[block].edges.range() {
            let target = function.edges[edge].target;
            // The allocator's blocks for edges are numbered after all others.
            if target.index() >= function.occupied.len() && self.twins[target].is_none() {
                has_twins |= self.visit(isa, function, target);
            }
            function.edges[edge].target = self.twins[target].get().unwrap_or(target);
        }
        let data = &function.blocks[block];
        // Paths that need no frame must not meet those that do.
        let returns = data.insts.last().is_some_and(|last| isa[last.opcode].effects.contains(Effects::RETURN));
        // A jump table belongs to its block.
        let is_special = match data.edges.len {
            0 => returns || data.insts.is_empty(),
            _ => !falls_off(isa, function, block),
        };
        if data.frequency > MAX_FREQUENCIES[0] || data.label.is_some() || is_special || block == Block::ENTRY {
            return has_twins;
        }
        let length = data.insts.len();
        let start = data.insts.first().map_or(0, |first| u64::from(first.opcode.0) << 32);
        let key = hash_ending(function, block, length.min(2)) ^ start ^ length as u64;
        let twin = *self.known.entry(key).or_insert(block);
        if twin == block
            || function.blocks[twin].insts.len() != length
            || common_length(function, twin, block) != Some(length)
        {
            self.known.insert(key, block);
            return has_twins;
        }
        let data = &mut function.blocks[block];
        let frequency = std::mem::take(&mut data.frequency);
        data.insts.clear();
        data.edges = Span::default();
        function.blocks[twin].frequency += frequency;
        forget_accesses(function, twin);
        self.twins[block] = twin;
        true
    }
}

/// How much of the block's end would have to be shared for that to pay, if it can.
fn shortest_ending(isa: &Isa, function: &Function, block: Block) -> Option<usize> {
    let data = &function.blocks[block];
    let kind = (data.edges.len as usize).checked_sub(1)?;
    let length = *MIN_LENGTHS.get(kind)?;
    (data.insts.len() >= length && data.frequency <= MAX_FREQUENCIES[kind] && falls_off(isa, function, block))
        .then_some(length)
}

fn hash_ending(function: &Function, block: Block, length: usize) -> u64 {
    let (mut hasher, insts) = (FxHasher::default(), &function.blocks[block].insts);
    function.edges(block).iter().for_each(|edge| edge.target.hash(&mut hasher));
    insts[insts.len() - length..].iter().for_each(|inst| (inst.opcode, function.operands(inst)).hash(&mut hasher));
    hasher.finish()
}

fn merge(isa: &Isa, function: &mut Function, group: impl Iterator<Item = Block> + Clone) -> Option<()> {
    let first = group.clone().next()?;
    let length = group.clone().skip(1).map(|other| common_length(function, first, other)).min()??;
    let length = self_contained_length(isa, &function.blocks[first].insts, length);
    if length < shortest_ending(isa, function, first)? {
        return None;
    }
    let shared = function.add_block(0.0);
    function.blocks[shared].edges = function.blocks[first].edges;
    for block in group {
        let data = &mut function.blocks[block];
        let (ending, frequency) = (data.insts.split_off(data.insts.len() - length), data.frequency);
        data.edges = Span::default();
        function.blocks[shared].insts = ending;
        function.blocks[shared].frequency += frequency;
        function.add_edge(block, shared, &[], 1.0);
    }
    forget_accesses(function, shared);
    Some(())
}

/// What was known of one block's accesses does not hold for those of the others that it now stands for.
fn forget_accesses(function: &mut Function, block: Block) {
    for position in function.blocks[block].insts.iter().flat_map(|inst| inst.references.range()) {
        let reference = function.references[position];
        if !function.is_spill(&reference) {
            let access = reference.access.with_alias_tag(0).with_invariant(false).with_align_log2(0);
            function.references[position] = MemoryReference { access, object: Object::Unknown, ..reference };
        }
    }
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

/// How many instructions at their ends are the same, if they go to the same places.
fn common_length(function: &Function, a: Block, b: Block) -> Option<usize> {
    let targets = |block| function.edges(block).iter().map(|edge| edge.target);
    targets(a).eq(targets(b)).then_some(())?;
    let orderings = |inst: &Inst| function.references(inst).iter().map(|reference| reference.access.is_plain());
    let is_same = |(a, b): &(&Inst, &Inst)| {
        a.opcode == b.opcode
            && a.opcode != Opcode::INLINE_ASM
            && function.operands(a) == function.operands(b)
            && orderings(a).eq(orderings(b))
    };
    Some(function.blocks[a].insts.iter().rev().zip(function.blocks[b].insts.iter().rev()).take_while(is_same).count())
}

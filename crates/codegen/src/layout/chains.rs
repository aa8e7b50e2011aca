//! Orders blocks so that the busiest edges fall through, after Pettis and Hansen.
//!
//! Loops are settled from the inside out. Within one, edges join chains of blocks end to start, busiest first. The
//! chains are then strung together, cold ones apart, and the string is rotated to leave the loop by falling out of its
//! bottom. To the loop around it, it is a single chain.

use tenonc_ir::cfg::{Loop, Loops};
use tenonc_ir::{Block, Table};
use tenonc_isa::Isa;
use tenonc_mir::{Edge, Function};

use super::branches::falls_off;

/// An edge that is a block's only one needs a jump of its own if it does not fall through, where one of two edges
/// only makes a branch taken. So it counts for this much more.
const JUMP_WEIGHT: f32 = 2.5;
/// A chain that runs less often than this, for each run of its loop's header, goes to the end of the function.
const COLD: f32 = 1.0 / 500.0;

/// A block. Chains are the sets of a union-find forest, whose roots have the fields that describe them.
#[derive(Clone, Copy)]
struct Link {
    next: Block,
    parent: Block,
    head: Block,
    tail: Block,
    /// The frequency of the hottest block.
    heat: f32,
    is_cold: bool,
}

/// An edge that might fall through.
#[derive(Clone, Copy)]
struct Candidate {
    /// Its level, and then the complement of its weight's bits.
    rank: u64,
    from: Block,
    to: Block,
}

#[derive(Default)]
pub(super) struct Chains {
    links: Table<Block, Link>,
    candidates: Vec<Candidate>,
    /// A level with one of its own blocks, or with the header of a loop directly inside it.
    members: Vec<(u32, Block)>,
    /// The weight of the heaviest edge into each loop.
    entries: Table<Loop, f32>,
    cold: Vec<Block>,
}

/// Numbers a loop, or the whole function, so that inner ones come first.
fn level(id: Option<Loop>) -> u32 {
    id.map_or(u32::MAX, |id| u32::MAX - 1 - id.0)
}

/// The edges of a block that could fall through, each with what that would be worth.
fn weighed_edges<'a>(isa: &Isa, function: &'a Function, block: Block) -> impl Iterator<Item = (Block, f32)> + 'a {
    let edges: &[Edge] = if falls_off(isa, function, block) { function.edges(block) } else { &[] };
    let weight = function.blocks[block].frequency * if edges.len() == 1 { JUMP_WEIGHT } else { 1.0 };
    // The end of a hardware loop cannot be turned around.
    let ends_loop = function.blocks[block].insts.last().is_some_and(|last| crate::hardware_loops::is_end(isa, last));
    edges.iter().skip(ends_loop.into()).map(move |edge| (edge.target, weight * edge.probability))
}

impl Chains {
    /// Fills in [`Function::layout`].
    pub fn arrange(&mut self, isa: &Isa, loops: &Loops, aligns: bool, function: &mut Function) {
        self.collect(isa, loops, function);
        let (members, candidates) = (std::mem::take(&mut self.members), std::mem::take(&mut self.candidates));
        let mut remaining = candidates.iter().peekable();
        for members in members.chunk_by(|a, b| a.0 == b.0) {
            let (own_level, header) = members[0];
            while let Some(candidate) = remaining.next_if(|candidate| candidate.rank >> 32 == own_level.into()) {
                self.try_to_join(candidate.from, candidate.to);
            }
            let threshold = COLD * function.blocks[header].frequency;
            for &(_, block) in &members[1..] {
                let (string, chain) = (self.find(header), self.find(block));
                if chain == string || self.links[chain].is_cold {
                } else if self.links[chain].heat < threshold {
                    self.links[chain].is_cold = true;
                    self.cold.push(self.links[chain].head);
                } else {
                    self.join(string, chain);
                }
            }
            if let Some(id) = loops.innermost(header) {
                let top = self.rotate(isa, loops, function, id, members);
                if aligns && function.blocks[header].frequency >= 2.0 * self.entries[id].max(0.5) {
                    function.blocks[top].align_log2 = isa.loop_align_log2;
                }
            }
        }
        for &head in [Block::ENTRY].iter().chain(&self.cold) {
            function.layout.extend(std::iter::successors(Some(head), |&block| self.links[block].next.get()));
        }
        (self.members, self.candidates) = (members, candidates);
    }

    fn collect(&mut self, isa: &Isa, loops: &Loops, function: &Function) {
        self.links.clear();
        self.candidates.clear();
        self.members.clear();
        self.cold.clear();
        self.entries.reset(loops.len(), 0.0);
        for (block, data) in function.blocks.iter() {
            let (next, heat) = (Block::NONE, data.frequency);
            self.links.push(Link { next, parent: block, head: block, tail: block, heat, is_cold: false });
        }
        for &from in loops.order() {
            self.members.push((level(loops.innermost(from)), from));
            if let Some(id) = loops.innermost(from).filter(|&id| loops.header(id) == from) {
                self.members.push((level(loops.parent(id)), from));
            }
            for (to, weight) in weighed_edges(isa, function, from) {
                let within = match loops.innermost(to) {
                    Some(id) if loops.header(id) == to && loops.contains(id, from) => continue,
                    Some(id) if loops.header(id) == to => {
                        let share = if function.edges(from).len() == 1 { weight / JUMP_WEIGHT } else { weight };
                        self.entries[id] = self.entries[id].max(share);
                        loops.parent(id)
                    }
                    within => within,
                };
                // Of two edges that weigh the same, the one that keeps the order of the source comes first.
                let weight = if to.0 == from.0 + 1 { weight * 1.001 } else { weight };
                let rank = u64::from(level(within)) << 32 | u64::from(!weight.to_bits());
                self.candidates.push(Candidate { rank, from, to });
            }
        }
        if !loops.is_empty() {
            self.members.sort_by_key(|member| member.0);
        }
        self.candidates.sort_by_key(|candidate| candidate.rank);
    }

    fn find(&mut self, mut block: Block) -> Block {
        while self.links[block].parent != block {
            let grandparent = self.links[self.links[block].parent].parent;
            self.links[block].parent = grandparent;
            block = grandparent;
        }
        block
    }

    fn try_to_join(&mut self, from: Block, to: Block) {
        if !self.links[from].next.is_none() {
            return;
        }
        let (first, second) = (self.find(from), self.find(to));
        if first != second && self.links[second].head == to && !self.links[first].is_cold && !self.links[second].is_cold
        {
            self.join(first, second);
        }
    }

    fn join(&mut self, first: Block, second: Block) {
        let (end, Link { head, tail, heat, .. }) = (self.links[first].tail, self.links[second]);
        self.links[end].next = head;
        self.links[second].parent = first;
        let root = &mut self.links[first];
        (root.tail, root.heat) = (tail, root.heat.max(heat));
    }

    /// Closes the loop's chain into a ring, opens it again where that costs least, and gives its new first block.
    fn rotate(&mut self, isa: &Isa, loops: &Loops, function: &Function, id: Loop, members: &[(u32, Block)]) -> Block {
        let root = self.find(loops.header(id));
        let Link { head, tail, .. } = self.links[root];
        // What ending at `bottom` gains by falling out of the loop, less what it loses by not falling into `top`.
        let worth = |bottom: Block, top: Block| {
            let (mut exit, mut lost) = (0.0f32, 0.0);
            for (to, weight) in weighed_edges(isa, function, bottom) {
                if to == top {
                    lost += weight;
                } else if !loops.contains(id, to) {
                    // Falling out spares the jump that would follow the branch.
                    exit = exit.max(weight * JUMP_WEIGHT);
                }
            }
            exit - lost
        };
        let (mut best, mut bottom) = (worth(tail, head) + self.entries[id] * JUMP_WEIGHT, tail);
        for &(_, block) in members {
            let top = self.links[block].next;
            if !top.is_none() && loops.innermost(block) == Some(id) && self.find(block) == root {
                let gain = worth(block, top);
                if gain > best {
                    (best, bottom) = (gain, block);
                }
            }
        }
        self.links[tail].next = head;
        let top = std::mem::replace(&mut self.links[bottom].next, Block::NONE);
        (self.links[root].head, self.links[root].tail) = (top, bottom);
        top
    }
}

//! How often each block runs for one call of the function, estimated from the weights of edges.
//!
//! A unit of flow enters each loop's header and is divided along the edges. If a tenth of it leaves, the loop makes
//! ten trips, and what entered the loop is shared among its exits. A second pass multiplies the levels together.

use std::ops::Index;

use super::{Cfg, Loop, Loops};
use crate::{Block, Table};

const MOST_TRIPS: f32 = 4096.0;
const LEAST: f32 = 1e-12;
const MOST: f32 = 1e18;
/// An exit from more loops than this at once is ignored, because each of them has to pass its flow on.
const MOST_LEVELS_LEFT: u32 = 16;
/// The trips of a cycle that has several entrances, and how many such cycles around a block count.
const CYCLE_TRIPS: f32 = 4.0;
const MOST_CYCLE_LEVELS: u8 = 3;
const SEARCH_STEPS_PER_BLOCK: usize = 16;

/// A loop whose blocks are being visited.
#[derive(Clone, Copy, Debug)]
struct Open {
    id: Loop,
    /// What its header gets from outside, relative to the header of the loop around it.
    entering: f32,
    returning: f32,
    first_exit: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Frequencies {
    blocks: Table<Block, f32>,
    open: Vec<Open>,
    exits: Vec<(Block, f32)>,
    /// The edges that go backward but close no loop, as their targets and sources.
    turns: Vec<(Block, Block)>,
    /// The head of the last such cycle that a block was found in, and how many it is in.
    cycles: Table<Block, (Block, u8)>,
    pending: Vec<Block>,
}

impl Frequencies {
    /// `weight` takes a block and the position of one of its edges. If all of a block's are 0, they count as equal.
    pub fn compute(&mut self, cfg: &Cfg, loops: &Loops, weight: impl Fn(Block, usize) -> u32) {
        self.blocks.reset(cfg.block_count(), 0.0);
        if let Some(entry) = self.blocks.values_mut().first_mut() {
            *entry = 1.0;
        }
        for (position, &block) in loops.order().iter().enumerate() {
            let mut flow = self.blocks[block];
            if let Some(id) = loops.innermost(block).filter(|&id| loops.header(id) == block) {
                self.open.push(Open { id, entering: flow, returning: 0.0, first_exit: self.exits.len() });
                flow = 1.0;
            }
            // Flow that went backward in a cycle that is not a loop would be lost, so the other edges get it.
            let keeps_flow = |target| loops.position(target) as usize > position || cfg.dominates(target, block);
            let edges = cfg.successors(block).iter().enumerate().filter(|&(_, &target)| keeps_flow(target));
            let (count, total) = edges
                .clone()
                .fold((0.0, 0.0), |(count, total), (edge, _)| (count + 1.0, total + weight(block, edge) as f32));
            if count < cfg.successors(block).len() as f32 {
                let turns = cfg.successors(block).iter().filter(|&&target| !keeps_flow(target));
                self.turns.extend(turns.map(|&target| (target, block)));
            }
            for (edge, &target) in edges {
                let share = if total > 0.0 { weight(block, edge) as f32 / total } else { 1.0 / count };
                let flow = (flow * share).max(LEAST);
                if !self.deliver(loops, target, flow)
                    && loops.block_depth(block) <= loops.block_depth(target) + MOST_LEVELS_LEFT
                {
                    self.exits.push((target, flow));
                }
            }
            while let Some(finished) = self.open.pop_if(|open| loops.range(open.id).end == position + 1) {
                self.close(loops, finished);
            }
        }
        for &block in loops.order() {
            let level = loops
                .innermost(block)
                .and_then(|id| if loops.header(id) == block { loops.parent(id) } else { Some(id) });
            let scale = level.map_or(1.0, |id| self.blocks[loops.header(id)]);
            self.blocks[block] = (self.blocks[block] * scale).clamp(LEAST, MOST);
        }
        if !self.turns.is_empty() {
            self.warm_cycles(cfg, loops);
        }
    }

    /// Gives some trips to the cycles that have several entrances, such as those of a coroutine.
    fn warm_cycles(&mut self, cfg: &Cfg, loops: &Loops) {
        self.cycles.reset(cfg.block_count(), (Block::NONE, 0));
        self.turns.sort_unstable_by_key(|&(head, _)| std::cmp::Reverse(loops.position(head)));
        let mut budget = SEARCH_STEPS_PER_BLOCK * cfg.block_count();
        for (head, source) in self.turns.drain(..) {
            self.pending.push(source);
            while let Some(block) = self.pending.pop() {
                let (last, depth) = &mut self.cycles[block];
                if budget == 0 || std::mem::replace(last, head) == head {
                    continue;
                }
                if *depth < MOST_CYCLE_LEVELS {
                    *depth += 1;
                    self.blocks[block] = (self.blocks[block] * CYCLE_TRIPS).min(MOST);
                }
                budget = budget.saturating_sub(cfg.predecessors(block).len());
                let sources = cfg.predecessors(block).iter().map(|from| from.block);
                self.pending
                    .extend(sources.filter(|&from| block != head && loops.position(from) >= loops.position(head)));
            }
        }
    }

    /// Adds flow to `target`, unless that is outside the innermost open loop.
    #[inline]
    fn deliver(&mut self, loops: &Loops, target: Block, flow: f32) -> bool {
        match self.open.last_mut() {
            Some(open) if !loops.contains(open.id, target) => return false,
            Some(open) if loops.header(open.id) == target => open.returning += flow,
            _ => self.blocks[target] += flow,
        }
        true
    }

    fn close(&mut self, loops: &Loops, finished: Open) {
        let leaving = self.exits[finished.first_exit..].iter().map(|exit| exit.1).sum::<f32>().max(LEAST);
        let trips = (1.0 + finished.returning / leaving).min(MOST_TRIPS);
        self.blocks[loops.header(finished.id)] = finished.entering * trips;
        let mut kept = finished.first_exit;
        for index in finished.first_exit..self.exits.len() {
            let (target, flow) = self.exits[index];
            let flow = (finished.entering * (flow / leaving)).max(LEAST);
            if !self.deliver(loops, target, flow) {
                self.exits[kept] = (target, flow);
                kept += 1;
            }
        }
        self.exits.truncate(kept);
    }

    /// 1 for the entry, 0 for an unreachable block, and positive and finite for any other.
    #[inline]
    pub fn get(&self, block: Block) -> f32 {
        self.blocks[block]
    }
}

impl Index<Block> for Frequencies {
    type Output = f32;

    #[inline]
    fn index(&self, block: Block) -> &f32 {
        &self.blocks[block]
    }
}

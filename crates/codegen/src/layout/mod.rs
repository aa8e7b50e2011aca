//! Puts blocks in their final order, and makes every transfer of control explicit.

mod branches;
mod chains;
mod compares;
mod merging;
mod tails;

use tenonc_ir::cfg::{Cfg, Loops};
use tenonc_ir::{Block, Result, Table};
use tenonc_isa::{Isa, Opcode};
use tenonc_mir::{Function, Stage};

pub(crate) use branches::falls_off;
pub use merging::TailMerger;

/// What the code should be good at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Being compiled quickly.
    None,
    Size,
    Speed,
}

#[derive(Default)]
pub struct Layout {
    /// Where control that enters each block first finds something to do.
    destinations: Table<Block, Block>,
    path: Vec<Block>,
    cfg: Cfg,
    loops: Loops,
    chains: chains::Chains,
}

impl Layout {
    /// Adds no blocks, and leaves those that are no longer needed out of [`Function::layout`].
    pub fn run(&mut self, isa: &Isa, trap: Opcode, goal: Goal, function: &mut Function) -> Result<()> {
        self.bypass_empty_blocks(function);
        function.layout.clear();
        if goal == Goal::None || function.blocks.len() == 1 {
            function.layout.extend(function.blocks.keys().filter(|&block| self.destinations[block] == block));
        } else {
            let successors = |block| function.edges(block).iter().map(|edge| edge.target);
            self.cfg.compute_for_loops(&mut self.loops, function.blocks.len(), successors);
            compares::drop_repeated(isa, &self.cfg, function);
            self.chains.arrange(isa, &self.loops, goal == Goal::Speed, function);
        }
        branches::resolve_jump_tables(function);
        if goal == Goal::Speed {
            tails::copy_small_tails(isa, function);
        }
        branches::resolve(isa, trap, function)?;
        if goal != Goal::None && !isa.counted_loops.is_empty() {
            crate::hardware_loops::connect(isa, function);
        }
        function.stage = Stage::LaidOut;
        Ok(())
    }

    fn bypass_empty_blocks(&mut self, function: &mut Function) {
        self.destinations.reset(function.blocks.len(), Block::NONE);
        for mut block in function.blocks.keys() {
            // Each block on the way is its own destination for now, which ends the walk around an empty cycle.
            while self.destinations[block].is_none() {
                self.destinations[block] = block;
                let data = &function.blocks[block];
                if let [edge] = function.edges(block)
                    && data.insts.is_empty()
                    && data.label.is_none()
                    && block != Block::ENTRY
                {
                    self.path.push(block);
                    block = edge.target;
                }
            }
            let destination = self.destinations[block];
            for passed in self.path.drain(..) {
                self.destinations[passed] = destination;
            }
        }
        for block in function.blocks.keys() {
            for edge in function.edges_mut(block) {
                edge.target = self.destinations[edge.target];
            }
        }
    }
}

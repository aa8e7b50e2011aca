//! Decides branches on constants, leads edges past blocks that only jump, and empties the blocks that nothing reaches.
//!
//! Afterwards every instruction that is in a block is reachable, apart from the `Unreachable` of an emptied block.

use tenonc_ir::{Block, Function, Op, Table};

use super::{can_retarget, copy_edge, terminator};

/// Bounds the walk along a chain of empty blocks, which may be a cycle.
const MOST_HOPS: usize = 4;

#[derive(Default)]
pub struct Jumps {
    /// How many edges lead to each block. The entry counts as having one.
    pub entrances: Table<Block, u32>,
    pending: Vec<Block>,
}

impl Jumps {
    pub fn simplify(&mut self, function: &mut Function) {
        self.entrances.reset(function.block_count(), 0);
        self.entrances[Block::ENTRY] = 1;
        self.pending.push(Block::ENTRY);
        while let Some(block) = self.pending.pop() {
            decide_branch(function, block);
            let can_retarget = can_retarget(function, block);
            for edge in function.edge_ids(block) {
                if can_retarget {
                    let hops =
                        std::iter::successors(Some(function[edge].target), |&block| only_jumps_to(function, block));
                    function[edge].target = hops.take(MOST_HOPS).last().unwrap_or(function[edge].target);
                }
                self.entrances[function[edge].target] += 1;
                if self.entrances[function[edge].target] == 1 {
                    self.pending.push(function[edge].target);
                }
            }
        }
        for block in function.blocks().filter(|&block| self.entrances[block] == 0) {
            empty(function, block);
        }
    }
}

fn decide_branch(function: &mut Function, block: Block) {
    let branch = terminator(function, block);
    if function[branch].op != Op::Branch {
        return;
    }
    if let Some(condition) = function.as_unsigned(function.arg(branch, 0)) {
        let taken = function.edges(block)[usize::from(condition == 0)];
        function.clear_edges(block);
        copy_edge(function, block, taken, 0);
        function[branch].op = Op::Jump;
        function[branch].args.len = 0;
    }
}

/// A jump with arguments stays: it is where their copies go.
fn only_jumps_to(function: &Function, block: Block) -> Option<Block> {
    let [edge] = function.edges(block) else { return None };
    let is_empty =
        edge.args.len == 0 && function.params(block).is_empty() && function[function.first(block)?].op == Op::Jump;
    is_empty.then_some(edge.target)
}

pub fn empty(function: &mut Function, block: Block) {
    let end = terminator(function, block);
    while let Some(value) = function.prev(end) {
        function.remove(value);
    }
    function[end].op = Op::Unreachable;
    function[end].args.len = 0;
    function.clear_edges(block);
}

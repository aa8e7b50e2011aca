//! The shape of a function's control flow: block order, predecessors, dominators, loops and frequencies.
//!
//! The analyses see only block numbers and edges, so they serve the IR and the machine IR alike. Each keeps its
//! buffers from one function to the next, and none recurses.

mod dominators;
mod frequencies;
mod loops;

pub use frequencies::Frequencies;
pub use loops::{Loop, Loops};

use crate::{Block, Function, Span, Table};

/// Where an edge comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Predecessor {
    pub block: Block,
    /// The edge's position among those of `block`.
    pub edge: u32,
}

const UNREACHED: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
struct Node {
    successors: Span,
    predecessors: Span,
    /// In [`Cfg::order`].
    position: u32,
    /// In the order in which the search first met the blocks. It indexes the dominator tree.
    number: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Cfg {
    nodes: Table<Block, Node>,
    successors: Vec<Block>,
    predecessors: Vec<Predecessor>,
    order: Vec<Block>,
    /// By [`Node::number`], each block and the number of the one that the search came from.
    preorder: Vec<(Block, u32)>,
    tree: dominators::Tree,
    /// Blocks to enter, each with the number of the one that leads to it, or to leave, with `UNREACHED`.
    stack: Vec<(Block, u32)>,
}

impl Cfg {
    /// Analyzes the graph of blocks `0..block_count`, which is entered at block 0.
    pub fn compute<I: IntoIterator<Item = Block>>(&mut self, block_count: usize, successors: impl FnMut(Block) -> I) {
        self.copy_edges(block_count, successors);
        self.search();
        self.collect_predecessors();
        self.find_dominators();
    }

    /// Finds the loops instead of the dominators, for which [`Self::find_dominators`] may still follow.
    pub fn compute_for_loops<I: IntoIterator<Item = Block>>(
        &mut self,
        loops: &mut Loops,
        block_count: usize,
        successors: impl FnMut(Block) -> I,
    ) {
        self.copy_edges(block_count, successors);
        self.search();
        self.collect_predecessors();
        if self.find_reducible_loops(loops).is_none() {
            self.find_dominators();
            loops.compute(self);
        }
    }

    /// Likewise, for blocks that are numbered by an earlier [`Loops::order`]. It stays their order.
    pub fn compute_in_order<I: IntoIterator<Item = Block>>(
        &mut self,
        loops: &mut Loops,
        block_count: usize,
        successors: impl FnMut(Block) -> I,
    ) {
        self.copy_edges(block_count, successors);
        self.successors.iter().for_each(|&successor| self.nodes[successor].predecessors.len += 1);
        self.order.clear();
        self.order.extend(self.nodes.keys());
        self.collect_predecessors();
        if self.find_reducible_loops(loops).is_none() {
            self.nodes.values_mut().iter_mut().for_each(|node| node.predecessors.len = 0);
            self.search();
            self.order.sort_unstable();
            self.find_dominators();
            loops.compute(self);
        }
    }

    /// For a pass that asks for nothing but [`Self::order`].
    pub fn compute_order(&mut self, function: &Function) {
        self.copy_edges(function.block_count(), |block| function.edges(block).iter().map(|edge| edge.target));
        self.search();
    }

    pub fn compute_ir(&mut self, function: &Function) {
        self.compute(function.block_count(), |block| function.edges(block).iter().map(|edge| edge.target));
    }

    pub fn find_dominators(&mut self) {
        self.tree.compute(&self.preorder, &self.nodes, &self.predecessors);
    }

    /// Loops need no dominators, unless some cycle has two entries. This then fails.
    fn find_reducible_loops(&self, loops: &mut Loops) -> Option<()> {
        loops.find(self, |header, block| self.position(block) >= self.position(header))
    }

    fn copy_edges<I: IntoIterator<Item = Block>>(
        &mut self,
        block_count: usize,
        mut successors: impl FnMut(Block) -> I,
    ) {
        self.nodes.clear();
        self.successors.clear();
        self.nodes.extend((0..block_count as u32).map(|block| {
            let start = self.successors.len();
            successors(Block(block)).into_iter().for_each(|successor| self.successors.push(successor));
            let successors = Span::since(&self.successors, start);
            Node { successors, predecessors: Span::default(), position: UNREACHED, number: UNREACHED }
        }));
    }

    /// A depth-first search that takes later blocks first, which leaves earlier ones first in reverse post-order.
    fn search(&mut self) {
        let Self { successors, order, preorder, stack, .. } = self;
        let nodes = self.nodes.values_mut();
        order.clear();
        preorder.clear();
        let mut next = (!nodes.is_empty()).then_some((Block::ENTRY, 0));
        while let Some((block, parent)) = next.take().or_else(|| stack.pop()) {
            let node = &mut nodes[block.index()];
            if parent == UNREACHED {
                order.push(block);
            } else if node.number == UNREACHED {
                let (number, edges) = (preorder.len() as u32, node.successors);
                node.number = number;
                preorder.push((block, parent));
                stack.push((block, UNREACHED));
                let mut is_new = |successor: Block| {
                    let node = &mut nodes[successor.index()];
                    node.predecessors.len += 1;
                    node.number == UNREACHED
                };
                match successors[edges.range()] {
                    [only] => next = is_new(only).then_some((only, number)),
                    [a, b] => {
                        stack.extend(is_new(a.min(b)).then_some((a.min(b), number)));
                        next = is_new(a.max(b)).then_some((a.max(b), number));
                    }
                    ref many => {
                        let first = stack.len();
                        stack.extend(many.iter().filter(|&&it| is_new(it)).map(|&it| (it, number)));
                        stack[first..].sort_unstable_by_key(|entry| entry.0);
                    }
                }
            }
        }
        order.reverse();
    }

    fn collect_predecessors(&mut self) {
        let mut total = 0;
        for (position, &block) in self.order.iter().enumerate() {
            let node = &mut self.nodes[block];
            node.position = position as u32;
            total += std::mem::replace(&mut node.predecessors, Span { start: total, len: 0 }).len;
        }
        self.predecessors.resize(total as usize, Predecessor::default());
        for &block in &self.order {
            for (edge, &successor) in self.successors[self.nodes[block].successors.range()].iter().enumerate() {
                let span = &mut self.nodes[successor].predecessors;
                self.predecessors[span.range().end] = Predecessor { block, edge: edge as u32 };
                span.len += 1;
            }
        }
    }

    /// How many blocks there are, reachable or not.
    #[inline]
    pub fn block_count(&self) -> usize {
        self.nodes.len()
    }

    /// The reachable blocks in a reverse post-order, which follows their numbering where it can.
    #[inline]
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// A block's index in [`Self::order`]; `u32::MAX` if it is unreachable.
    #[inline]
    pub fn position(&self, block: Block) -> u32 {
        self.nodes[block].position
    }

    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.nodes[block].position != UNREACHED
    }

    /// One for each edge, so a block may appear twice.
    #[inline]
    pub fn successors(&self, block: Block) -> &[Block] {
        &self.successors[self.nodes[block].successors.range()]
    }

    /// One for each edge from a reachable block, sorted by [`Self::position`].
    #[inline]
    pub fn predecessors(&self, block: Block) -> &[Predecessor] {
        &self.predecessors[self.nodes[block].predecessors.range()]
    }

    /// The immediate dominator; none for the entry and for unreachable blocks.
    #[inline]
    pub fn idom(&self, block: Block) -> Option<Block> {
        let number = self.nodes[block].number;
        (number != 0 && number != UNREACHED).then(|| self.tree.idom(number))
    }

    /// Whether every path to `b` goes through `a`. A block dominates itself. False if either is unreachable.
    #[inline]
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        let (a, b) = (self.nodes[a].number, self.nodes[b].number);
        a != UNREACHED && b != UNREACHED && self.tree.dominates(a, b)
    }

    /// How many other blocks dominate this reachable one.
    #[inline]
    pub fn dominator_depth(&self, block: Block) -> u32 {
        self.tree.depth(self.nodes[block].number)
    }

    /// The deepest block that dominates two reachable ones, in logarithmic time.
    pub fn common_dominator(&self, a: Block, b: Block) -> Block {
        self.tree.common_dominator(self.nodes[a].number, self.nodes[b].number)
    }
}

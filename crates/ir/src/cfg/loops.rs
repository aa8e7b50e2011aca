//! The forest of natural loops. A cycle that can be entered at two blocks is not a loop.

use super::Cfg;
use crate::{Block, Span, Table, entity};

entity!(
    /// A loop's number is higher than those of the loops around it.
    Loop(u32), "loop"
);

#[derive(Clone, Copy, Debug, Default)]
struct LoopData {
    header: Block,
    parent: Loop,
    depth: u32,
    /// In [`Loops::order`].
    blocks: Span,
    has_children: bool,
    /// While loops are being found, one that is known to enclose this one.
    enclosing: Loop,
    /// While blocks are being ordered, where the next one goes.
    cursor: u32,
}

#[derive(Clone, Copy, Debug)]
struct Membership {
    innermost: Loop,
    position: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Loops {
    loops: Table<Loop, LoopData>,
    members: Table<Block, Membership>,
    order: Vec<Block>,
    pending: Vec<Block>,
}

impl Loops {
    pub fn compute(&mut self, cfg: &Cfg) {
        self.find(cfg, |header, block| cfg.dominates(header, block));
    }

    /// Fails if an edge that `returns_to` takes for a back edge closes a cycle with another entry.
    pub(super) fn find(&mut self, cfg: &Cfg, returns_to: impl Fn(Block, Block) -> bool) -> Option<()> {
        self.loops.clear();
        self.members.reset(cfg.block_count(), Membership { innermost: Loop::NONE, position: u32::MAX });
        for (&header, position) in cfg.order().iter().zip(0..) {
            for from in cfg.predecessors(header).iter().rev() {
                if cfg.position(from.block) < position {
                    break;
                }
                if returns_to(header, from.block) {
                    let blocks = Span { start: 0, len: 1 };
                    self.members[header].innermost =
                        self.loops.push(LoopData { header, blocks, ..LoopData::default() });
                    break;
                }
            }
        }
        for id in self.loops.keys().rev() {
            let header = self.loops[id].header;
            self.pending.clear();
            self.pending
                .extend(cfg.predecessors(header).iter().map(|from| from.block).filter(|&it| returns_to(header, it)));
            self.collect(cfg, id)?;
        }
        self.arrange(cfg);
        Some(())
    }

    /// Walks backward from the loop's back edges, which are pending, stepping over the complete loops inside it.
    fn collect(&mut self, cfg: &Cfg, id: Loop) -> Option<()> {
        let sources = |block: Block| cfg.predecessors(block).iter().map(|predecessor| predecessor.block);
        let start = cfg.position(self.loops[id].header);
        while let Some(block) = self.pending.pop() {
            (cfg.position(block) >= start).then_some(())?;
            let Some(inner) = self.members[block].innermost.get() else {
                self.members[block].innermost = id;
                self.loops[id].blocks.len += 1;
                self.pending.extend(sources(block));
                continue;
            };
            let child = self.outermost_so_far(inner);
            if child != id {
                (self.loops[child].parent, self.loops[child].enclosing) = (id, id);
                self.loops[id].blocks.len += self.loops[child].blocks.len;
                self.loops[id].has_children = true;
                self.pending.extend(sources(self.loops[child].header));
            }
        }
        Some(())
    }

    fn outermost_so_far(&mut self, mut id: Loop) -> Loop {
        while let Some(above) = self.loops[id].enclosing.get() {
            let next = self.loops[above].enclosing.get().unwrap_or(above);
            self.loops[id].enclosing = next;
            id = next;
        }
        id
    }

    /// Follows the reverse post-order, reserving room for a whole loop at its header.
    fn arrange(&mut self, cfg: &Cfg) {
        if self.loops.is_empty() {
            self.order.clear();
            self.order.extend_from_slice(cfg.order());
            return cfg.order().iter().zip(0..).for_each(|(&block, position)| self.members[block].position = position);
        }
        self.order.resize(cfg.order().len(), Block::NONE);
        let mut top_cursor = 0;
        let mut reserve = |loops: &mut Table<Loop, LoopData>, within: Loop, len: u32| {
            let cursor = if within.is_none() { &mut top_cursor } else { &mut loops[within].cursor };
            std::mem::replace(cursor, *cursor + len)
        };
        for &block in cfg.order() {
            let id = self.members[block].innermost;
            if self.is_header(block) {
                let LoopData { parent, blocks, .. } = self.loops[id];
                let start = reserve(&mut self.loops, parent, blocks.len);
                let depth = parent.get().map_or(1, |parent| self.depth(parent) + 1);
                let data = &mut self.loops[id];
                (data.blocks.start, data.cursor, data.depth) = (start, start, depth);
            }
            let position = reserve(&mut self.loops, id, 1);
            self.members[block].position = position;
            self.order[position as usize] = block;
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.loops.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.loops.is_empty()
    }

    /// Every loop, after those around it.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Loop> + ExactSizeIterator + use<> {
        self.loops.keys()
    }

    #[inline]
    pub fn innermost(&self, block: Block) -> Option<Loop> {
        self.members[block].innermost.get()
    }

    #[inline]
    pub fn header(&self, id: Loop) -> Block {
        self.loops[id].header
    }

    #[inline]
    pub fn is_header(&self, block: Block) -> bool {
        self.innermost(block).is_some_and(|id| self.header(id) == block)
    }

    #[inline]
    pub fn parent(&self, id: Loop) -> Option<Loop> {
        self.loops[id].parent.get()
    }

    #[inline]
    pub fn has_children(&self, id: Loop) -> bool {
        self.loops[id].has_children
    }

    /// 1 for an outermost loop.
    #[inline]
    pub fn depth(&self, id: Loop) -> u32 {
        self.loops[id].depth
    }

    /// How many loops contain the block.
    #[inline]
    pub fn block_depth(&self, block: Block) -> u32 {
        self.innermost(block).map_or(0, |id| self.depth(id))
    }

    /// Whether the block is in the loop, or in one inside it. False for `Block::NONE` and for blocks added since.
    #[inline]
    pub fn contains(&self, id: Loop, block: Block) -> bool {
        let blocks = self.loops[id].blocks;
        self.members.get(block).is_some_and(|member| member.position.wrapping_sub(blocks.start) < blocks.len)
    }

    /// The reachable blocks, with each loop in one piece. Only edges that close a cycle go backward.
    #[inline]
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// A block's index in [`Self::order`]; `u32::MAX` if it is unreachable.
    #[inline]
    pub fn position(&self, block: Block) -> u32 {
        self.members[block].position
    }

    /// Where the loop lies in [`Self::order`].
    #[inline]
    pub fn range(&self, id: Loop) -> std::ops::Range<usize> {
        self.loops[id].blocks.range()
    }

    /// The loop's part of [`Self::order`], beginning with its header.
    #[inline]
    pub fn blocks(&self, id: Loop) -> &[Block] {
        &self.order[self.range(id)]
    }
}

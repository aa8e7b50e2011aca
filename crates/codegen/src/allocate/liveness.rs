//! Where each value is live, as sorted ranges of positions.
//!
//! A search goes backward from each use to the definition, and takes a loop that does not contain the definition in
//! one step. The searches of a function share a budget; a value that exceeds it gets one range that covers too much.

use std::hint::select_unpredictable;

use tenonc_ir::{Block, Result, Span, Table, bail};
use tenonc_mir::VReg;

use super::group_by_key;
use super::survey::{Kind, NOWHERE, Occurrence, Position, Survey};

const STEPS_PER_VALUE: usize = 48;
const SHARED_STEPS_PER_POSITION: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment {
    pub start: Position,
    pub end: Position,
}

#[derive(Clone, Copy)]
struct Life {
    /// From the start of its first segment to the end of its last.
    hull: Segment,
    /// In [`Liveness::segments`].
    segments: Span,
    is_used: bool,
}

#[derive(Default)]
pub struct Liveness {
    lives: Table<VReg, Life>,
    segments: Vec<Segment>,
    use_starts: Vec<u32>,
    uses: Vec<Position>,

    /// The last value found to be live into each block.
    visited: Table<Block, VReg>,
    /// The ends of ranges that have yet to be followed back.
    stack: Vec<(Block, Position)>,
    found: Vec<Segment>,
    /// A binary tree over blocks, of the last block that jumps back to any of them.
    back_edges: Vec<u32>,
}

impl Liveness {
    pub fn compute(&mut self, survey: &Survey) -> Result<()> {
        // The other occurrences go to a group of their own, which is quicker than leaving them out.
        let others = survey.values.len();
        let key = |at: &Occurrence| {
            select_unpredictable(matches!(at.kind, Kind::Use | Kind::Argument), at.value.index(), others)
        };
        let uses = survey.occurrences.iter().map(|at| (key(at), at.position));
        group_by_key(uses, others + 1, &mut self.use_starts, &mut self.uses);
        self.lives.clear();
        self.segments.clear();
        self.back_edges.clear();
        self.visited.reset(survey.cfg.block_count(), VReg::NONE);
        let mut budget = SHARED_STEPS_PER_POSITION * survey.end() as usize;
        for (value, info) in survey.values.iter() {
            let (first, start, uses) = (self.segments.len(), info.defined, self.uses(value));
            if uses.first().is_some_and(|&first| first < start) && survey.is_stored(value) {
                bail!("internal error: {value} is used before it is defined");
            }
            let (last, is_used) = (uses.last().copied().unwrap_or(start | 1), !uses.is_empty());
            let mut hull = Segment { start: 0, end: 0 };
            if start == NOWHERE {
            } else if survey.block_at(last) == survey.block_at(start) {
                hull = Segment { start, end: last + 1 };
                self.segments.push(hull);
            } else {
                budget += STEPS_PER_VALUE;
                if self.search(survey, value, &mut budget).is_none() {
                    let end = self.furthest_reach(survey, survey.block_at(start), survey.block_at(last));
                    self.segments.push(Segment { start, end });
                }
                hull = Segment { start: self.segments[first].start, end: self.segments[self.segments.len() - 1].end };
            }
            self.lives.push(Life { hull, segments: Span::since(&self.segments, first), is_used });
        }
        Ok(())
    }

    fn search(&mut self, survey: &Survey, value: VReg, budget: &mut usize) -> Option<()> {
        let (loops, defined) = (&survey.loops, survey.values[value].defined);
        let Self { found, stack, visited, .. } = self;
        let home = survey.block_at(defined);
        found.clear();
        stack.clear();
        for &position in
            &self.uses[self.use_starts[value.index()] as usize..self.use_starts[value.index() + 1] as usize]
        {
            stack.push((survey.block_at(position), position + 1));
            *budget += 2;
        }
        let mut own = Segment { start: defined, end: defined + 1 };
        while let Some((mut block, mut end)) = stack.pop() {
            if block == home {
                own.end = own.end.max(end);
                continue;
            }
            let mut around = loops.innermost(block);
            let mut taken_whole = None;
            while let Some(id) = around.filter(|&id| !loops.range(id).contains(&home.index())) {
                *budget = budget.checked_sub(1)?;
                (block, taken_whole, around) = (loops.header(id), Some(id), loops.parent(id));
            }
            let (start, mut inside) = (survey.block_range(block).start, 0..0);
            if let Some(id) = taken_whole {
                (end, inside) = (survey.loop_range(id).end, loops.range(id));
            }
            match found.last_mut() {
                Some(last) if last.start <= end && start <= last.end => {
                    *last = Segment { start: start.min(last.start), end: end.max(last.end) };
                }
                _ => found.push(Segment { start, end }),
            }
            if std::mem::replace(&mut visited[block], value) != value {
                let sources = survey.cfg.predecessors(block);
                *budget = budget.checked_sub(sources.len())?;
                // In a cycle with several entries, a way into the loop may come later in the order.
                for from in sources.iter().filter(|from| !inside.contains(&from.block.index())) {
                    stack.push((from.block, survey.block_range(from.block).end));
                }
            }
        }
        found.push(own);
        // The search went backward, so this is nearly their order.
        found.reverse();
        found.sort_unstable_by_key(|segment| segment.start);
        fuse(found);
        Span::append_few(&mut self.segments, found);
        Some(())
    }

    /// The end of the last block from which `last` can be reached without going through `first`, or later.
    fn furthest_reach(&mut self, survey: &Survey, first: Block, last: Block) -> Position {
        let (count, first, mut last) = (survey.cfg.block_count(), first.index(), last.index());
        if self.back_edges.is_empty() {
            self.back_edges.resize(count, 0);
            self.back_edges.extend(
                survey
                    .loops
                    .order()
                    .iter()
                    .map(|&block| survey.cfg.predecessors(block).iter().map(|from| from.block.0).max().unwrap_or(0)),
            );
            for node in (1..count).rev() {
                self.back_edges[node] = self.back_edges[2 * node].max(self.back_edges[2 * node + 1]);
            }
        }
        for _ in 0..8 {
            let (mut low, mut high, mut reach) = (count + first + 1, count + last + 1, last as u32);
            while low < high {
                reach = reach.max(self.back_edges[low]).max(self.back_edges[high - 1]);
                (low, high) = (low.div_ceil(2), high / 2);
            }
            if reach as usize == last {
                return survey.block_range(Block(reach)).end;
            }
            last = reach as usize;
        }
        survey.end()
    }

    #[inline]
    pub fn segments(&self, value: VReg) -> &[Segment] {
        &self.segments[self.lives[value].segments.range()]
    }

    /// Those of all values, and where each one's are.
    pub fn all_segments(&self) -> (&[Segment], impl Iterator<Item = Span>) {
        (&self.segments, self.lives.values().iter().map(|life| life.segments))
    }

    #[inline]
    pub fn is_used(&self, value: VReg) -> bool {
        self.lives[value].is_used
    }

    /// In order. An edge reads its arguments at the last position of its block.
    #[inline]
    pub fn uses(&self, value: VReg) -> &[Position] {
        &self.uses[self.use_starts[value.index()] as usize..self.use_starts[value.index() + 1] as usize]
    }

    /// Where the segment that contains `position` ends, if there is one.
    #[inline]
    pub fn live_until(&self, value: VReg, position: Position) -> Option<Position> {
        let life = &self.lives[value];
        (position < life.hull.end && life.hull.start <= position).then_some(())?;
        if life.segments.len == 1 {
            return Some(life.hull.end);
        }
        let segments = &self.segments[life.segments.range()];
        let segment = segments.get(segments.partition_point(|segment| segment.end <= position))?;
        (segment.start <= position).then_some(segment.end)
    }

    #[inline]
    pub fn next_use(&self, value: VReg, after: Position) -> Position {
        let uses = self.uses(value);
        uses.get(uses.partition_point(|&position| position <= after)).copied().unwrap_or(NOWHERE)
    }
}

/// Joins those of some sorted segments that touch.
fn fuse(segments: &mut Vec<Segment>) {
    segments.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
}

//! Which units are taken at each position, with summaries so that a long range is quick to ask about.

use tenonc_isa::UnitSet;

use super::survey::Position;

const FANOUT_LOG2: usize = 3;
const FANOUT: usize = 1 << FANOUT_LOG2;
const LEVELS: usize = 7;

#[derive(Default)]
pub struct Occupancy {
    /// An entry is the union of `FANOUT` entries of the level before.
    levels: [Vec<UnitSet>; LEVELS],
    /// How many of them this function is long enough to need.
    depth: usize,
}

impl Occupancy {
    /// With an `end` of 0 nothing can be taken, and any range may be asked about.
    pub fn reset(&mut self, end: Position) {
        self.depth = end.checked_ilog2().map_or(0, |log2| (log2 as usize).div_ceil(FANOUT_LOG2).clamp(1, LEVELS));
        for (depth, level) in self.levels[..self.depth].iter_mut().enumerate() {
            level.clear();
            level.resize((end as usize >> (depth * FANOUT_LOG2)) + 1, UnitSet::EMPTY);
        }
    }

    #[inline]
    pub fn take(&mut self, start: Position, end: Position, units: UnitSet) {
        let (mut first, mut last) = (start as usize, end as usize - 1);
        for level in &mut self.levels[..self.depth] {
            if first == last {
                level[first] |= units;
            } else {
                level[first..last + 1].iter_mut().for_each(|taken| *taken |= units);
            }
            (first, last) = (first / FANOUT, last / FANOUT);
        }
    }

    /// The units that are taken anywhere in the range.
    #[inline]
    pub fn taken(&self, start: Position, end: Position) -> UnitSet {
        let union = |entries: &[UnitSet]| entries.iter().fold(UnitSet::EMPTY, |all, &units| all | units);
        let (mut start, mut end, mut taken) = (start as usize, end as usize, UnitSet::EMPTY);
        let Some((top, below)) = self.levels[..self.depth].split_last() else { return taken };
        for level in below {
            if end < start + 2 * FANOUT {
                return taken | union(&level[start..end]);
            }
            let (inner_start, inner_end) = (start.div_ceil(FANOUT), end / FANOUT);
            taken |= union(&level[start..inner_start * FANOUT]) | union(&level[inner_end * FANOUT..end]);
            (start, end) = (inner_start, inner_end);
        }
        taken | union(&top[start..end])
    }
}

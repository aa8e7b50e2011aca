//! Which units are taken at each position, with summaries so that a long range is quick to ask about.

use tenonc_isa::UnitSet;

use super::survey::Position;

const FANOUT_LOG2: usize = 3;
const FANOUT: usize = 1 << FANOUT_LOG2;
const LEVELS: usize = 5;

#[derive(Default)]
pub struct Occupancy {
    /// An entry is the union of `FANOUT` entries of the level before.
    levels: [Vec<UnitSet>; LEVELS],
}

impl Occupancy {
    pub fn reset(&mut self, end: Position) {
        for (depth, level) in self.levels.iter_mut().enumerate() {
            level.clear();
            level.resize((end as usize >> (depth * FANOUT_LOG2)) + 1, UnitSet::EMPTY);
        }
    }

    #[inline]
    pub fn take(&mut self, start: Position, end: Position, units: UnitSet) {
        let (mut first, mut last) = (start as usize, end as usize - 1);
        for level in &mut self.levels {
            level[first..last + 1].iter_mut().for_each(|taken| *taken |= units);
            (first, last) = (first / FANOUT, last / FANOUT);
        }
    }

    /// The units that are taken anywhere in the range.
    #[inline]
    pub fn taken(&self, start: Position, end: Position) -> UnitSet {
        let union = |entries: &[UnitSet]| entries.iter().fold(UnitSet::EMPTY, |all, &units| all | units);
        let (mut start, mut end, mut taken) = (start as usize, end as usize, UnitSet::EMPTY);
        for level in &self.levels[..LEVELS - 1] {
            let (inner_start, inner_end) = (start.div_ceil(FANOUT), end / FANOUT);
            if inner_start >= inner_end {
                return taken | union(&level[start..end]);
            }
            taken |= union(&level[start..inner_start * FANOUT]) | union(&level[inner_end * FANOUT..end]);
            (start, end) = (inner_start, inner_end);
        }
        taken | union(&self.levels[LEVELS - 1][start..end])
    }
}

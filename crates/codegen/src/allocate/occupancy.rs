//! Which units are taken at each position, with summaries so that a long range is quick to ask about.

use tenonc_isa::UnitSet;

use super::survey::Position;

const FANOUT_LOG2: usize = 3;
const FANOUT: usize = 1 << FANOUT_LOG2;
const LEVELS: usize = 7;

/// The lower units and the upper ones are kept apart, since most functions use only one half.
#[derive(Default)]
pub struct Occupancy {
    halves: [Half; 2],
    end: Position,
}

#[derive(Default)]
struct Half {
    /// An entry is the union of `FANOUT` entries of the level before.
    levels: [Vec<u64>; LEVELS],
    /// How many of them this function is long enough to need. 0 until something is taken.
    depth: usize,
}

impl Occupancy {
    /// With an `end` of 0 nothing can be taken, and any range may be asked about.
    pub fn reset(&mut self, end: Position) {
        self.end = end;
        self.halves.iter_mut().for_each(|half| half.depth = 0);
    }

    #[inline]
    pub fn take(&mut self, start: Position, end: Position, units: UnitSet) {
        for (half, units) in self.halves.iter_mut().zip([units.bits() as u64, (units.bits() >> 64) as u64]) {
            if units != 0 {
                if half.depth == 0 {
                    half.prepare(self.end);
                }
                half.take(start as usize, end as usize - 1, units);
            }
        }
    }

    /// The units that are taken anywhere in the range.
    #[inline]
    pub fn taken(&self, start: Position, end: Position) -> UnitSet {
        let taken =
            |half: &Half| u128::from(if half.depth == 0 { 0 } else { half.taken(start as usize, end as usize) });
        UnitSet::from_bits(taken(&self.halves[0]) | taken(&self.halves[1]) << 64)
    }
}

impl Half {
    fn prepare(&mut self, end: Position) {
        self.depth = end.checked_ilog2().map_or(0, |log2| (log2 as usize).div_ceil(FANOUT_LOG2).clamp(1, LEVELS));
        for (depth, level) in self.levels[..self.depth].iter_mut().enumerate() {
            level.clear();
            level.resize((end as usize >> (depth * FANOUT_LOG2)) + FANOUT + 1, 0);
        }
    }

    fn take(&mut self, mut first: usize, mut last: usize, units: u64) {
        for level in &mut self.levels[..self.depth] {
            if first == last {
                // The summaries above have them too.
                if level[first] & units == units {
                    return;
                }
                level[first] |= units;
            } else if last - first < FANOUT {
                let window = level[first..first + FANOUT].iter_mut().zip(&WINDOWS[last + 1 - first]);
                window.for_each(|(taken, inside)| *taken |= units & inside);
            } else {
                level[first..last + 1].iter_mut().for_each(|taken| *taken |= units);
            }
            (first, last) = (first / FANOUT, last / FANOUT);
        }
    }

    fn taken(&self, mut start: usize, mut end: usize) -> u64 {
        let mut taken = 0;
        for level in &self.levels[..self.depth - 1] {
            if end <= start + FANOUT {
                return taken | short_union(level, start, end);
            }
            let (inner_start, inner_end) = (start.div_ceil(FANOUT), end / FANOUT);
            taken |= short_union(level, start, inner_start * FANOUT) | short_union(level, inner_end * FANOUT, end);
            (start, end) = (inner_start, inner_end);
        }
        self.levels[self.depth - 1][start..end].iter().fold(taken, |all, units| all | units)
    }
}

/// Masks for the first so many of `FANOUT` entries. A loop over just those would end unpredictably.
const WINDOWS: [[u64; FANOUT]; FANOUT + 1] = {
    let (mut windows, mut length) = ([[0; FANOUT]; FANOUT + 1], 0);
    while length < FANOUT {
        windows[length + 1] = windows[length];
        windows[length + 1][length] = u64::MAX;
        length += 1;
    }
    windows
};

/// Of at most `FANOUT` entries.
#[inline]
fn short_union(level: &[u64], start: usize, end: usize) -> u64 {
    level[start..start + FANOUT].iter().zip(&WINDOWS[end - start]).fold(0, |all, (units, inside)| all | units & inside)
}

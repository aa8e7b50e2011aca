//! Which blocks may have lanes waiting for them, while the wave runs each block.
//!
//! The wave takes blocks in their order, in which only a loop's last block goes backward. When lanes part, those
//! bound for the later block wait for it. The wave always goes on to the earliest block that may have lanes, so they
//! join again as soon as they can. This is Moll and Hack's partial linearization: a branch on which lanes agree stays
//! a branch. It also tells where values come to differ, which is at the blocks that are waited for.

use smallvec::SmallVec;

/// Blocks, by rising position.
pub(super) type Set = SmallVec<[u32; 4]>;

pub(super) fn insert(set: &mut Set, block: u32) -> bool {
    set.binary_search(&block).map_err(|place| set.insert(place, block)).is_err()
}

/// All by the positions of blocks.
#[derive(Default)]
pub(super) struct Waiting {
    /// By rising position.
    pub successors: Vec<SmallVec<[u32; 2]>>,
    /// Lanes may part at its end.
    pub is_divergent: Vec<bool>,
    /// The other blocks that may have lanes while it runs.
    pub during: Vec<Set>,
    pub is_waited_for: Vec<bool>,
}

impl Waiting {
    pub fn new(successors: Vec<SmallVec<[u32; 2]>>) -> Self {
        let count = successors.len();
        Self {
            successors,
            is_divergent: vec![false; count],
            during: vec![Set::new(); count],
            is_waited_for: vec![false; count],
        }
    }

    /// Whether lanes that take this edge must wait.
    pub fn is_deferred(&self, from: u32, to: u32) -> bool {
        let from = from as usize;
        self.is_divergent[from] && to != self.successors[from][0]
            || self.during[from].first().is_some_and(|&first| first < to)
    }

    /// Carries what is known of a block on to those after it. Returns whether that tells an earlier one anything.
    pub fn propagate(&mut self, block: u32) -> bool {
        let (index, mut is_news) = (block as usize, false);
        let mut set = self.during[index].clone();
        // The wave passes over a block that turns out to have no lanes.
        if self.is_waited_for[index] {
            self.pass_on(&set);
        }
        let mut targets = &self.successors[index].clone()[..];
        if let (true, &[_, far]) = (self.is_divergent[index], targets) {
            self.defer(&mut set, far);
            self.pass_on(&set);
            targets = &targets[..1];
        }
        for &target in targets {
            let mut set = set.clone();
            if set.first().is_some_and(|&first| first < target) {
                self.defer(&mut set, target);
                self.pass_on(&set);
            } else {
                is_news |= self.arrive(&set, target) && target <= block;
            }
        }
        is_news
    }

    fn defer(&mut self, set: &mut Set, target: u32) {
        insert(set, target);
        self.is_waited_for[target as usize] = true;
    }

    fn pass_on(&mut self, set: &Set) {
        if let Some(&first) = set.first() {
            self.arrive(set, first);
        }
    }

    fn arrive(&mut self, set: &Set, target: u32) -> bool {
        let others = set.iter().filter(|&&other| other != target);
        others.fold(false, |has_grown, &other| insert(&mut self.during[target as usize], other) | has_grown)
    }
}

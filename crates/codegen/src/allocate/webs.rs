//! Coalescing. A web is a set of values, never live at once, that copies, ties and edges connect. It has one home
//! register at any place and one spill slot, so none of those connections costs a move.

use tenonc_ir::{Span, Table};
use tenonc_mir::{Function, VReg};

use super::group_counted;
use super::liveness::{Liveness, Segment};
use super::survey::{Kind, Occurrence, Survey};

/// A merge that would shift more segments than this is left to hints.
const MAX_SHIFTED: usize = 2048;

#[derive(Default)]
pub struct Webs {
    /// A web is named after one of its values.
    leaders: Table<VReg, VReg>,
    /// In `segments`, with room up to the next power of two. Empty for a web of one value.
    merged: Table<VReg, Span>,
    segments: Vec<Segment>,
    starts: Vec<u32>,
    occurrences: Vec<Occurrence>,
    order: Vec<u64>,
    tail: Vec<Segment>,
    /// For a parameter, how often something from outside its web is passed to it, and the last such value.
    inflow: Table<VReg, (f32, VReg)>,
}

impl Webs {
    /// Makes each value a web of its own, with no occurrences.
    pub fn keep_apart(&mut self, function: &Function) {
        self.leaders.clear();
        self.leaders.extend(function.vregs.keys());
        self.merged.reset(function.vregs.len(), Span::default());
        self.segments.clear();
        self.starts.clear();
        self.starts.resize(function.vregs.len() + 1, 0);
    }

    pub fn compute(&mut self, survey: &mut Survey, liveness: &Liveness, function: &Function) {
        self.keep_apart(function);
        self.order.clear();
        if !function.frame.returns_twice {
            let keys = survey.affinities.iter().zip(0..);
            self.order.extend(keys.map(|(affinity, index)| u64::from(affinity.weight.to_bits()) << 32 | index));
        }
        // Going backward through equally hot code grows a loop's variable from its back edge, which settles the
        // choice between commutative inputs.
        self.order.sort_unstable();
        while let Some(key) = self.order.pop() {
            let affinity = survey.affinities[key as u32 as usize];
            let (a, b) = (affinity.result, affinity.input);
            if function.vregs[a].class == function.vregs[b].class && survey.is_stored(a) && survey.is_stored(b) {
                self.merge(liveness, a, b);
            }
        }
        for value in function.vregs.keys() {
            self.leaders[value] = self.find(value);
        }
        self.gather_occurrences(survey, function);
    }

    fn find(&mut self, mut value: VReg) -> VReg {
        while self.leaders[value] != value {
            self.leaders[value] = self.leaders[self.leaders[value]];
            value = self.leaders[value];
        }
        value
    }

    fn merge(&mut self, liveness: &Liveness, a: VReg, b: VReg) {
        let (mut large, mut small) = (self.find(a), self.find(b));
        if large == small {
            return;
        }
        if self.segments(liveness, large).len() < self.segments(liveness, small).len() {
            std::mem::swap(&mut large, &mut small);
        }
        let mut tail = std::mem::take(&mut self.tail);
        let (kept, added) = (self.segments(liveness, large), self.segments(liveness, small));
        if !added.is_empty() {
            let untouched = kept.partition_point(|segment| segment.end < added[0].start);
            if kept.len() - untouched <= MAX_SHIFTED && interleave(&kept[untouched..], added, &mut tail) {
                self.replace_tail(liveness, large, untouched, &tail);
                self.leaders[small] = large;
            }
        }
        self.tail = tail;
    }

    /// Keeps the first `untouched` segments of a web, and puts `tail` after them.
    fn replace_tail(&mut self, liveness: &Liveness, web: VReg, untouched: usize, tail: &[Segment]) {
        let (old, len) = (self.merged[web], untouched + tail.len());
        let mut start = old.start as usize;
        if old.len == 0 || len > old.len.next_power_of_two() as usize {
            start = self.segments.len();
            match old.len {
                0 => liveness.segments(web)[..untouched].iter().for_each(|&segment| self.segments.push(segment)),
                _ => self.segments.extend_from_within(old.start as usize..old.start as usize + untouched),
            }
            self.segments.resize(start + len.next_power_of_two(), Segment { start: 0, end: 0 });
        }
        self.segments[start + untouched..start + len].copy_from_slice(tail);
        self.merged[web] = Span { start: start as u32, len: len as u32 };
    }

    /// Lists each web's occurrences, without the edges inside it, which cost nothing wherever it lives.
    fn gather_occurrences(&mut self, survey: &mut Survey, function: &Function) {
        self.inflow.reset(function.vregs.len(), (0.0, VReg::NONE));
        for (_, block) in function.blocks.iter() {
            for edge in &function.edges[block.edges.range()] {
                for (&argument, &parameter) in function.edge_args(edge).iter().zip(function.params(edge.target)) {
                    if !argument.is_none() && self.leaders[argument] != self.leaders[parameter] {
                        let total = self.inflow[parameter].0 + (block.frequency * edge.probability).min(1e15);
                        self.inflow[parameter] = (total, argument);
                    }
                }
            }
        }
        let (leaders, counts) = (self.leaders.values(), &mut self.starts[..]);
        for at in &mut survey.occurrences {
            if at.kind == Kind::Parameter {
                (at.weight, at.hint) = (self.inflow[at.value].0, self.inflow[at.value].1.into());
            }
            at.value = leaders[at.value.index()];
            if at.hint.as_virtual().is_some_and(|other| leaders[other.index()] == at.value) {
                at.hint = tenonc_mir::Reg::NONE;
                if matches!(at.kind, Kind::Argument | Kind::Clash) {
                    at.weight = 0.0;
                }
            }
            counts[at.value.index()] += u32::from(at.weight > 0.0);
        }
        let costly = survey.occurrences.iter().filter(|at| at.weight > 0.0);
        group_counted(costly.map(|at| (at.value.index(), *at)), counts, &mut self.occurrences);
    }

    #[inline]
    pub fn of(&self, value: VReg) -> VReg {
        self.leaders[value]
    }

    #[inline]
    pub fn segments<'a>(&'a self, liveness: &'a Liveness, web: VReg) -> &'a [Segment] {
        if self.merged[web].len == 0 { liveness.segments(web) } else { &self.segments[self.merged[web].range()] }
    }

    /// In order of position.
    #[inline]
    pub fn occurrences(&self, web: VReg) -> &[Occurrence] {
        &self.occurrences[self.starts[web.index()] as usize..self.starts[web.index() + 1] as usize]
    }
}

/// Merges two sorted lists into `merged`, unless they overlap.
fn interleave<'a>(mut a: &'a [Segment], mut b: &'a [Segment], merged: &mut Vec<Segment>) -> bool {
    merged.clear();
    loop {
        if a.is_empty() || b.first().is_some_and(|other| other.start < a[0].start) {
            std::mem::swap(&mut a, &mut b);
        }
        let Some((&next, rest)) = a.split_first() else { return true };
        a = rest;
        match merged.last_mut() {
            Some(last) if last.end > next.start => return false,
            Some(last) if last.end == next.start => last.end = next.end,
            _ => merged.push(next),
        }
    }
}

//! Coalescing. A web is a set of values, never live at once, that copies, ties and edges connect. It has one home
//! register at any place and one spill slot, so none of those connections costs a move.

use std::hint::select_unpredictable;

use tenonc_ir::{Span, Table};
use tenonc_mir::{Function, Reg, VReg};

use super::group_counted;
use super::liveness::{Liveness, Segment};
use super::survey::{Kind, Occurrence, Survey};

/// A merge that would shift more segments than this is left to hints.
const MAX_SHIFTED: usize = 2048;

/// What the occurrences of a web add up to.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// The weights of those that gain from a register.
    pub weight: f32,
    /// The first hint that is a physical register, if there is one.
    pub wish: Reg,
    pub has_hints: bool,
}

#[derive(Default)]
pub struct Webs {
    /// A web is named after one of its values.
    leaders: Table<VReg, VReg>,
    /// In `segments`. Those from `first_merged` on have room up to the next power of two.
    spans: Table<VReg, Span>,
    segments: Vec<Segment>,
    first_merged: usize,
    tallies: Table<VReg, Tally>,
    starts: Vec<u32>,
    occurrences: Vec<Occurrence>,
    order: Vec<u64>,
    tail: Vec<Segment>,
    /// For a parameter, how often something from outside its web is passed to it, and the last such value.
    inflow: Table<VReg, (f32, VReg)>,
}

impl Webs {
    /// Makes each value a web of its own, with no occurrences.
    pub fn keep_apart(&mut self, liveness: &Liveness, function: &Function) {
        let (segments, spans) = liveness.all_segments();
        self.leaders.clear();
        self.leaders.extend(function.vregs.keys());
        self.spans.clear();
        self.spans.extend(spans);
        segments.clone_into(&mut self.segments);
        self.first_merged = segments.len();
        self.starts.clear();
        self.starts.resize(function.vregs.len() + 2, 0);
    }

    pub fn compute(&mut self, survey: &mut Survey, liveness: &Liveness, function: &Function) {
        self.keep_apart(liveness, function);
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
                self.merge(a, b);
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

    fn merge(&mut self, a: VReg, b: VReg) {
        let (mut large, mut small) = (self.find(a), self.find(b));
        if large == small {
            return;
        }
        if self.segments(large).len() < self.segments(small).len() {
            std::mem::swap(&mut large, &mut small);
        }
        let mut tail = std::mem::take(&mut self.tail);
        let (kept, added) = (self.segments(large), self.segments(small));
        if !added.is_empty() {
            let untouched = kept.partition_point(|segment| segment.end < added[0].start);
            if kept.len() - untouched <= MAX_SHIFTED && interleave(&kept[untouched..], added, &mut tail) {
                self.replace_tail(large, untouched, &tail);
                self.leaders[small] = large;
            }
        }
        self.tail = tail;
    }

    /// Keeps the first `untouched` segments of a web, and puts `tail` after them.
    fn replace_tail(&mut self, web: VReg, untouched: usize, tail: &[Segment]) {
        let (old, len) = (self.spans[web], untouched + tail.len());
        let mut start = old.start as usize;
        if start < self.first_merged || old.len == 0 || len > old.len.next_power_of_two() as usize {
            start = self.segments.len();
            self.segments.extend_from_within(old.start as usize..old.start as usize + untouched);
            self.segments.resize(start + len.next_power_of_two(), Segment { start: 0, end: 0 });
        }
        self.segments[start + untouched..start + len].copy_from_slice(tail);
        self.spans[web] = Span { start: start as u32, len: len as u32 };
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
        self.tallies.reset(function.vregs.len(), Tally::default());
        let (leaders, counts) = (self.leaders.values(), &mut self.starts[..]);
        // Kinds and hints follow no pattern, so nothing here branches on them. What is dropped gets a web of its own.
        let (mut occurrences, dropped) = (std::mem::take(&mut survey.occurrences), VReg(leaders.len() as u32));
        for at in &mut occurrences {
            if at.kind == Kind::Parameter {
                (at.weight, at.hint) = (self.inflow[at.value].0, self.inflow[at.value].1.into());
            }
            let (web, partner) = (leaders[at.value.index()], at.hint.as_virtual());
            let is_internal = partner.is_some() & (leaders[partner.unwrap_or(web).index()] == web);
            let is_kept = (at.weight > 0.0) & !(is_internal & matches!(at.kind, Kind::Argument | Kind::Clash));
            at.hint = select_unpredictable(is_internal | !is_kept, Reg::NONE, at.hint);
            at.value = select_unpredictable(is_kept, web, dropped);
            counts[at.value.index()] += 1;
            let tally = &mut self.tallies[web];
            tally.weight += at.weight * f32::from(is_kept & at.gains(survey.is_stored(web)));
            tally.wish = select_unpredictable(tally.wish.as_physical().is_some(), tally.wish, at.hint);
            tally.has_hints |= !at.hint.is_none();
        }
        group_counted(occurrences.iter().map(|at| (at.value.index(), *at)), counts, &mut self.occurrences);
        survey.occurrences = occurrences;
    }

    #[inline]
    pub fn tally(&self, web: VReg) -> Tally {
        self.tallies[web]
    }

    #[inline]
    pub fn of(&self, value: VReg) -> VReg {
        self.leaders[value]
    }

    #[inline]
    pub fn segments(&self, web: VReg) -> &[Segment] {
        &self.segments[self.spans[web].range()]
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

//! The list scheduler: of the groups that are ready, it issues the one that can start soonest, and of those the one
//! with the longest way to go.
//!
//! It may use as many registers as the order that it was given does, or as are free, whichever is more. At that limit
//! it falls back on the given order, and if it ends up above the limit all the same, its work is dropped.

use std::cmp::Reverse;
use std::ops::Range;

use tenonc_isa::{Model, Timing};
use tenonc_mir::{Function, Inst};

use super::Context;
use super::graph::{Dependence, Graph, Node, Reason};
use super::groups::Groups;
use super::pressure::{Counts, Pressure};

/// How many of the ready groups are weighed, the earliest in the given order first.
const MAX_CHOICES: usize = 16;

/// A group, under its seat.
#[derive(Clone, Default)]
struct Task {
    /// In [`Groups::order`].
    members: Range<usize>,
    waiting_for: u32,
    /// The cycle at which its inputs are ready.
    earliest: u32,
    /// The cycles from its start to the end of the region.
    height: u32,
}

/// The cycle at which each pipeline is next free.
#[derive(Default)]
struct Pipelines {
    free_at: Vec<u32>,
    /// Unit `n` has `starts[n]..starts[n + 1]` of them.
    starts: Vec<usize>,
    cycle: u32,
    issued: u8,
    /// On a machine with packets, the slots that each instruction of this cycle may take.
    seated: Vec<u8>,
}

impl Pipelines {
    fn reset(&mut self, model: &Model) {
        self.starts.clear();
        self.starts.push(0);
        self.free_at.clear();
        for unit in &model.units {
            self.free_at.resize(self.free_at.len() + usize::from(unit.count), 0);
            self.starts.push(self.free_at.len());
        }
        (self.cycle, self.issued) = (0, 0);
        self.seated.clear();
    }

    #[inline]
    fn soonest(&self, unit: u8) -> usize {
        let pipelines = self.starts[usize::from(unit)]..self.starts[usize::from(unit) + 1];
        pipelines.min_by_key(|&pipeline| self.free_at[pipeline]).unwrap_or(0)
    }

    #[inline]
    fn start(&self, timing: &Timing, slots: u8, earliest: u32) -> u32 {
        let rivals = self.seated.iter().filter(|&&theirs| theirs & !slots == 0).count();
        let open = self.cycle + u32::from(slots != 0 && rivals >= slots.count_ones() as usize);
        timing.uses.iter().fold(open.max(earliest), |start, used| start.max(self.free_at[self.soonest(used.0)]))
    }

    fn issue(&mut self, width: u8, timing: &Timing, slots: u8, earliest: u32) -> u32 {
        let start = self.start(timing, slots, earliest);
        for &(unit, cycles) in &timing.uses {
            let pipeline = self.soonest(unit);
            self.free_at[pipeline] = start + u32::from(cycles);
        }
        self.issued = if start == self.cycle { self.issued + 1 } else { 1 };
        self.cycle = start;
        if self.issued == width {
            (self.cycle, self.issued) = (start + 1, 0);
        }
        if slots != 0 {
            self.seated.push(slots);
            self.seated.drain(..self.seated.len().saturating_sub(self.issued.into()));
        }
        start
    }
}

#[derive(Default)]
pub(super) struct List {
    tasks: Vec<Task>,
    /// Seats, sorted.
    ready: Vec<Node>,
    pipelines: Pipelines,
    order: Vec<Node>,
}

impl List {
    /// Leaves `pressure` as it finds it.
    pub fn run<'a>(
        &'a mut self,
        context: Context<'_>,
        function: &Function,
        region: &[Inst],
        graph: &Graph,
        groups: &'a Groups,
        pressure: &mut Pressure,
    ) -> &'a [Node] {
        let timing = |node: Node| context.coverage.timing(region[node].opcode);
        let format = context.isa.packet.as_ref();
        let slots = |node: Node| format.map_or(0, |_| context.isa[region[node].opcode].packing.slots);
        let delay = |edge: &Dependence| match edge.reason {
            Reason::Result if !region[edge.earlier()].opcode.is_pseudo() => timing(edge.earlier()).latency.into(),
            _ => 0,
        };
        let given = groups.order();
        self.measure(graph, groups, delay);
        let before = peak(pressure, function, region, given);
        let limit: Counts = std::array::from_fn(|file| before[file].max(pressure.free[file]));
        let model = context.coverage.model();
        let width = format.map_or(model.width, |format| format.slots.len() as u8);
        self.pipelines.reset(model);
        self.order.clear();

        let mut is_within = true;
        while !self.ready.is_empty() {
            let is_tight = pressure.live.iter().zip(limit).any(|(live, limit)| limit > 0 && live + 4 > limit);
            let weigh = |&choice: &usize| {
                let task = &self.tasks[self.ready[choice]];
                let members = &given[task.members.clone()];
                if is_tight && choice != 0 && crowds(pressure.live, peak(pressure, function, region, members), limit) {
                    return (u32::MAX, Reverse(0));
                }
                (self.pipelines.start(timing(members[0]), slots(members[0]), task.earliest), Reverse(task.height))
            };
            let choices = 0..self.ready.len().min(MAX_CHOICES);
            let choice = if choices.len() == 1 { 0 } else { choices.min_by_key(weigh).unwrap_or(0) };
            let seat = self.ready.remove(choice);
            for &node in &given[self.tasks[seat].members.clone()] {
                let start = match region[node].opcode.is_pseudo() {
                    true => self.pipelines.cycle.max(self.tasks[seat].earliest),
                    false => self.pipelines.issue(width, timing(node), slots(node), self.tasks[seat].earliest),
                };
                pressure.issue(function, &region[node]);
                is_within &= pressure.live.iter().zip(limit).all(|(&live, limit)| live <= limit);
                self.order.push(node);
                for edge in graph.outgoing(node).iter().filter(|edge| groups.seat(edge.later()) != seat) {
                    let later = groups.seat(edge.later());
                    let task = &mut self.tasks[later];
                    task.earliest = task.earliest.max(start + delay(edge));
                    task.waiting_for -= 1;
                    if task.waiting_for == 0 {
                        self.ready.insert(self.ready.partition_point(|&other| other < later), later);
                    }
                }
            }
        }
        self.order.iter().rev().for_each(|&node| pressure.retract(function, &region[node]));
        if is_within { &self.order } else { given }
    }

    fn measure(&mut self, graph: &Graph, groups: &Groups, delay: impl Fn(&Dependence) -> u32) {
        self.tasks.clear();
        self.tasks.resize(groups.order().len(), Task::default());
        for (position, &node) in groups.order().iter().enumerate().rev() {
            let seat = groups.seat(node);
            for edge in graph.outgoing(node).iter().filter(|edge| groups.seat(edge.later()) != seat) {
                let later = &mut self.tasks[groups.seat(edge.later())];
                later.waiting_for += 1;
                let height = later.height + delay(edge);
                self.tasks[seat].height = self.tasks[seat].height.max(height);
            }
            let members = &mut self.tasks[seat].members;
            *members = position..members.end.max(position + 1);
        }
        self.ready.clear();
        let is_ready = |task: &Task| task.waiting_for == 0 && !task.members.is_empty();
        self.ready.extend((0..self.tasks.len()).filter(|&seat| is_ready(&self.tasks[seat])));
    }
}

/// The most that is live while `nodes` are issued.
fn peak(pressure: &mut Pressure, function: &Function, region: &[Inst], nodes: &[Node]) -> Counts {
    let mut most = Counts::default();
    for &node in nodes {
        pressure.issue(function, &region[node]);
        most = std::array::from_fn(|file| most[file].max(pressure.live[file]));
    }
    nodes.iter().rev().for_each(|&node| pressure.retract(function, &region[node]));
    most
}

/// Whether going from `before` to `after` takes registers that the given order may need. It gets the last two.
fn crowds(before: Counts, after: Counts, limit: Counts) -> bool {
    (0..limit.len()).any(|file| after[file] > before[file] && after[file] + 2 > limit[file])
}

//! Register allocation, in two halves: a plan that only has to be good, and a walk that only has to be right.
//!
//! The plan joins values into [`webs`] and gives the most valuable a *home* register, for all of their life or for
//! a loop or a block of it. It knows constraints only as costs. The walk ([`assign`]) goes through the code once,
//! tracking what each register holds: it meets every constraint, sends values home when it has to move them anyway,
//! and uses whatever the plan left free as a cache. Nothing is reloaded before it is needed, so a value that crosses
//! a cold call is saved around that call alone. Stores are placed last ([`rewrite`]), when their costs are known.
//!
//! Without optimization there are no webs and next to no plan, and the walk does all the work.

mod assign;
mod check;
mod instruction;
mod joins;
mod liveness;
mod moves;
mod narrow;
mod occupancy;
mod plain;
mod plan;
mod registers;
mod rewrite;
mod survey;
#[cfg(test)]
mod tests;
mod webs;

use tenonc_ir::Result;
use tenonc_isa::{Isa, PhysReg};
use tenonc_mir::{Function, SlotId, Stage, VReg};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub optimize: bool,
    /// Proves that the result computes what the input did.
    pub verify: bool,
}

/// Where a value lived.
#[derive(Clone, Debug, Default)]
pub struct Whereabouts {
    /// The register in which it was made, then its other homes. It may have passed through more.
    pub registers: Vec<PhysReg>,
    pub slot: Option<SlotId>,
}

/// Keeps its buffers from one function to the next, and so serves one [`Isa`].
#[derive(Default)]
pub struct Allocator {
    narrowing: narrow::Narrowing,
    registers: registers::Registers,
    survey: survey::Survey,
    liveness: liveness::Liveness,
    webs: webs::Webs,
    plan: plan::Plan,
    assignment: assign::Assignment,
    rewriter: rewrite::Rewriter,
}

/// What is known about a function before any register is chosen.
#[derive(Clone, Copy)]
struct Facts<'a> {
    isa: &'a Isa,
    registers: &'a registers::Registers,
    survey: &'a survey::Survey,
    liveness: &'a liveness::Liveness,
    webs: &'a webs::Webs,
}

impl Allocator {
    /// Takes a function from [`Stage::Selected`] to [`Stage::Allocated`].
    pub fn run(&mut self, isa: &Isa, function: &mut Function, options: Options) -> Result<()> {
        self.narrowing.run(isa, function);
        let original = options.verify.then(|| function.clone());
        self.registers.compute(isa, &function.frame);
        self.survey.is_for_plan = options.optimize;
        self.survey.compute(isa, &self.registers, function)?;
        self.liveness.compute(&self.survey)?;
        match options.optimize {
            true => self.webs.compute(&mut self.survey, &self.liveness, function),
            false => self.webs.keep_apart(&self.liveness, function),
        }
        let facts =
            Facts { isa, registers: &self.registers, survey: &self.survey, liveness: &self.liveness, webs: &self.webs };
        match options.optimize {
            true => self.plan.compute(facts, function),
            false => self.plan.follow_hints(facts, function),
        }
        self.assignment.compute(facts, &self.plan, function)?;
        self.rewriter.run(facts, &mut self.assignment, function)?;
        function.stage = Stage::Allocated;
        original.map_or(Ok(()), |original| check::check(isa, &original, function))
    }

    /// Where a value of the last function that was allocated lived.
    pub fn whereabouts(&self, value: VReg) -> Whereabouts {
        let later_slot = self.narrowing.successor(value).and_then(|part| self.whereabouts(part).slot);
        let value = self.survey.values[value].alias.get().unwrap_or(value);
        let (web, state) = (self.webs.of(value), self.assignment.values[value]);
        let mut registers = Vec::from_iter(state.first_register.get());
        for &segment in self.liveness.segments(value) {
            self.plan.for_each_home(web, segment, |_, home| {
                if !registers.contains(&home) {
                    registers.push(home);
                }
            });
        }
        Whereabouts { registers, slot: self.rewriter.slots[web].get().filter(|_| state.needs_slot).or(later_slot) }
    }
}

/// Sorts `items` into `sorted` by a small key, keeping their order. Group `k` is `starts[k]..starts[k + 1]`.
fn group_by_key<T: Copy>(
    items: impl DoubleEndedIterator<Item = (usize, T)> + Clone,
    keys: usize,
    starts: &mut Vec<u32>,
    sorted: &mut Vec<T>,
) {
    starts.clear();
    starts.resize(keys + 1, 0);
    items.clone().for_each(|(key, _)| starts[key] += 1);
    group_counted(items, starts, sorted);
}

/// The same, once `starts` has how many items there are of each key, and then a 0.
fn group_counted<T: Copy>(
    items: impl DoubleEndedIterator<Item = (usize, T)> + Clone,
    starts: &mut [u32],
    sorted: &mut Vec<T>,
) {
    let Some((_, filler)) = items.clone().next() else { return };
    let mut total = 0;
    for start in starts.iter_mut() {
        total += *start;
        *start = total;
    }
    // It never shrinks, since what a longer list has left behind does no harm.
    sorted.resize(sorted.len().max(total as usize), filler);
    let sorted = &mut sorted[..];
    items.rev().for_each(|(key, item)| {
        starts[key] -= 1;
        sorted[starts[key] as usize] = item;
    });
}

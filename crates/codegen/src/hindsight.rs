//! What became of the last function that a pipeline compiled, in terms of that function as read.
//!
//! It is all worked out afterwards from the buffers that the passes leave behind, so it cannot change the code, and
//! costs nothing unless it is asked for.

use tenonc_ir::{Function, Op, SlotId, Table, Value};
use tenonc_isa::{Opcode, Outcome, PhysReg, RuleId};

use crate::coverage::Coverage;
use crate::pipeline::{Context, Pipeline};
use crate::prepare::Prepare;
use crate::select::{NearMiss, Sought};

/// One use of a rule.
pub struct Application {
    /// The origin that its machine instructions have.
    pub place: Value,
    pub rule: RuleId,
    /// The instruction that it was chosen for, and the others whose work it does.
    pub root: Value,
    pub covered: Vec<Value>,
}

/// Where a value is kept.
#[derive(Clone, Default)]
pub struct Home {
    pub registers: Vec<PhysReg>,
    pub slots: Vec<SlotId>,
    pub is_in_flags: bool,
}

pub struct Hindsight {
    pub applications: Vec<Application>,
    pub homes: Table<Value, Home>,
    /// Where each slot of the frame ended up, unless nothing used it.
    pub slots: Table<SlotId, Option<(PhysReg, i64)>>,
    pub near_misses: Vec<NearMiss>,
}

/// A function in legal form, with the patterns that cover it in the order of its blocks.
pub struct Selection<'a> {
    pub function: &'a Function,
    pub prepare: &'a Prepare,
    pub choices: Vec<Choice>,
}

pub struct Choice {
    /// Where its instructions were emitted, and the other values whose work they do.
    pub place: Value,
    pub covered: Vec<Value>,
    pub rule: RuleId,
    pub opcodes: Vec<Opcode>,
}

impl Pipeline {
    /// `context` and `coverage` are those of the last run, which succeeded.
    pub fn selection(&self, context: &Context<'_>, coverage: &Coverage<'_>) -> Selection<'_> {
        let selection = context.for_selection(coverage, self.input.symbol);
        let coverings = self.selector.review(&selection, &self.legal, &self.prepare).coverings.into_iter();
        let choices = coverings.map(|covering| {
            let opcodes = covering.pattern.steps.iter().map(|step| step.opcode).collect();
            Choice { place: covering.place, rule: covering.rule(), covered: covering.covered, opcodes }
        });
        Selection { function: &self.legal, prepare: &self.prepare, choices: choices.collect() }
    }

    /// From now on, passes keep their remarks.
    pub fn want_remarks(&mut self) {
        self.machine.remarks.are_wanted = true;
    }

    /// `context` and `coverage` are those of the last run, which succeeded. `describe` words an instruction.
    pub fn hindsight(
        &self,
        context: &Context<'_>,
        coverage: &Coverage<'_>,
        sought: Option<&Sought<'_>>,
        describe: &dyn Fn(Value) -> String,
    ) -> Hindsight {
        let Self { input, legal, machine, .. } = self;
        let selection = context.for_selection(coverage, input.symbol);
        let review = self.selector.review(&selection, legal, &self.prepare);
        let mut homes = Table::<Value, Home>::default();
        homes.reset(input.values.len(), Home::default());
        let legalized = parts(input).into_iter().map(|(origin, part)| (origin, self.legalizer.counterparts(part)));
        // The allocator for lanes keeps no record.
        for (origin, values) in legalized.chain(loop_variables(legal)).filter(|_| context.isa.lanes == 0) {
            for register in values.into_iter().filter_map(|value| review.register(value)) {
                let (found, home) = (self.allocator.whereabouts(register), &mut homes[origin]);
                // A later home is only a plan, until something is put there.
                let is_written =
                    |register: &&PhysReg| context.isa.registers[**register].units.overlaps(machine.frame.written);
                let later = found.registers.iter().skip(1).filter(is_written);
                found.registers.first().into_iter().chain(later).for_each(|&it| add_new(&mut home.registers, it));
                found.slot.into_iter().for_each(|slot| add_new(&mut home.slots, slot));
            }
        }
        let mut applications = Vec::new();
        for covering in &review.coverings {
            let (place, root) = (legal[covering.place].origin, legal[covering.root].origin);
            let is_condition = matches!(covering.pattern.outcomes.first(), Some(Outcome::Condition(_)));
            if is_condition && homes.get(root).is_some() {
                homes[root].is_in_flags = true;
            }
            let covered = covering.covered.iter().map(|&value| legal[value].origin).collect();
            applications.push(Application { place, rule: covering.rule(), root, covered });
        }
        Hindsight {
            applications,
            homes,
            slots: machine.frame.slots.keys().map(|slot| self.finisher.frame.address_of(machine, slot)).collect(),
            near_misses: (sought.into_iter())
                .flat_map(|sought| [sought.disabled_in(&selection, input), review.near_misses(sought, describe)])
                .flatten()
                .collect(),
        }
    }
}

/// Pairs of a value as read and one that holds all or part of it, now that aggregates and vectors are split: itself,
/// and whatever was made for it and is used by something else.
fn parts(function: &Function) -> Vec<(Value, Value)> {
    let mut parts = Vec::new();
    for block in function.blocks() {
        parts.extend(function.params(block).iter().map(|&param| (function[param].origin, param)));
        for user in function.insts(block) {
            parts.extend((function[user].origin == user).then_some((user, user)));
            let is_foreign = |arg: &&Value| function[**arg].origin != function[user].origin;
            parts.extend(function.args(user).iter().filter(is_foreign).map(|&arg| (function[arg].origin, arg)));
        }
        let passed = function.edges(block).iter().flat_map(|edge| function.edge_args(edge));
        parts.extend(passed.map(|&arg| (function[arg].origin, arg)));
    }
    parts.retain(|part| !part.0.is_none());
    parts.sort_unstable();
    parts.dedup();
    parts
}

/// Each parameter that a loop steps, and its increment, with their origins. Strength reduction makes these anew.
fn loop_variables(function: &Function) -> impl Iterator<Item = (Value, Vec<Value>)> {
    let edges = function.blocks().flat_map(|block| function.edges(block));
    let passed = edges.flat_map(|edge| function.params(edge.target).iter().zip(function.edge_args(edge)));
    let stepped = passed.filter(|&(&param, &next)| function[next].op == Op::Add && function.arg(next, 0) == param);
    let values = stepped.flat_map(|(&param, &next)| [param, next]);
    values.filter_map(|value| Some((function[value].origin.get()?, vec![value])))
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

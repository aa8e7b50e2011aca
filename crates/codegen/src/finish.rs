//! The passes between register allocation and emission.

use tenonc_ir::{FunctionFlags, Result};
use tenonc_mir::Function;

use crate::delay_slots::DelaySlots;
use crate::frame::{FrameBuilder, Frames};
use crate::layout::{Goal, Layout, TailMerger};
use crate::null_checks::NullChecks;
use crate::pair::Pairing;
use crate::peephole::Peephole;
use crate::schedule::Context;

#[derive(Default)]
pub struct Finisher {
    peephole: Peephole,
    merger: TailMerger,
    pub(crate) frame: FrameBuilder,
    null_checks: NullChecks,
    pub(crate) pairing: Pairing,
    spare: Vec<tenonc_mir::Inst>,
    live: crate::live::Live,
    predication: crate::predicate::Predication,
    layout: Layout,
    delay_slots: DelaySlots,
    bundler: crate::bundle::Bundler,
}

impl Finisher {
    /// The names that [`Self::run`] reports, in order.
    pub const PASSES: [&str; 9] =
        ["peephole", "merge-tails", "frame", "pair-frame", "expand", "predicate", "layout", "delay-slots", "bundle"];

    /// Takes an allocated function to its final form, and calls `after` with the name of each pass that has run.
    pub fn run(
        &mut self,
        context: Context<'_>,
        target: &dyn Frames,
        optimize: bool,
        function: &mut Function,
        mut after: impl FnMut(&'static str, &mut Function) -> Result<()>,
    ) -> Result<()> {
        let Context { isa, module, .. } = context;
        let flags = module.symbols[function.symbol].function().map(|info| info.flags).unwrap_or_default();
        let goal = match optimize {
            false => Goal::None,
            true if flags.contains(FunctionFlags::OPTIMIZE_SIZE) => Goal::Size,
            true => Goal::Speed,
        };
        if optimize {
            self.peephole.run(isa, target.sums(), function)?;
            after("peephole", function)?;
            // An access can stand for a null check only if no other path leads to it.
            if !flags.contains(FunctionFlags::IMPLICIT_NULL_CHECKS) {
                self.merger.run(isa, function);
            }
            after("merge-tails", function)?;
        }
        self.frame.run(isa, target, module, optimize, function)?;
        after("frame", function)?;
        if optimize && !isa.compound_transfers.is_empty() {
            self.pairing.run(context, function)?;
            after("pair-frame", function)?;
        }
        crate::successors::run(isa, function)?;
        if let Some(cleaner) = target.upper_halves() {
            crate::upper_halves::run(isa, cleaner, function)?;
        }
        if isa.has_expansions {
            crate::expand::run(isa, function, &mut self.spare)?;
            after("expand", function)?;
        }
        if optimize && (isa.packet.is_some() || isa.has_predicates) {
            self.live.compute(isa, function, flags.contains(FunctionFlags::STRICT_FLOAT));
            crate::bundle::copies::forward(isa, &self.live, function);
            self.predication.run(context, &self.live, function);
            if !isa.contractions.is_empty() {
                crate::contract::run(isa, &self.live, function);
            }
            after("predicate", function)?;
        } else if flags.contains(FunctionFlags::IMPLICIT_NULL_CHECKS) && isa.packet.is_none() {
            self.null_checks.run(isa, function);
        }
        self.layout.run(isa, target.trap(), goal, function)?;
        self.frame.complete_unwinding(target, function);
        crate::protect_branches::run(isa, module, target.branch_protection(), function)?;
        after("layout", function)?;
        if !isa.idle.is_none() {
            self.delay_slots.run(isa, target, goal, function)?;
            after("delay-slots", function)?;
        }
        if isa.packet.is_some() {
            self.bundler.run(context, optimize.then_some(&self.live), function)?;
            after("bundle", function)?;
        }
        Ok(())
    }
}

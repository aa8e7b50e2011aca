//! The passes that take one function from its module to its final machine code, in order.

use std::fmt::{Display, Write};
use std::time::{Duration, Instant};

use tenonc_ir::{self as ir, Bodies, FunctionFlags, Module, Reach, RelocationModel, Result, SymbolId, Table};
use tenonc_isa::Isa;
use tenonc_mir as mir;

use crate::allocate::{self, Allocator};
use crate::calls::{self, Abi};
use crate::coverage::Coverage;
use crate::finish::Finisher;
use crate::frame::Frames;
use crate::intrinsics::Intrinsics;
use crate::legalize::{self, Legalizer, Libcalls};
use crate::prepare::Prepare;
use crate::protect_stack;
use crate::schedule::{self, Scheduler};
use crate::select::{self, Selector};
use crate::split_aggregates::SplitAggregates;
use crate::vectors::VectorLegalizer;

/// In values. Real programs seldom have one.
const HUGE_FUNCTION: usize = 50_000;

/// The names of the passes, in order.
pub fn passes() -> impl Iterator<Item = &'static str> {
    [
        "read",
        "intrinsics",
        "split-aggregates",
        "legalize-vectors",
        "legalize",
        "prepare",
        "uniformity",
        "select",
        "drop-extensions",
        "pair",
        "banks",
        "structurize",
        "schedule",
        "allocate",
    ]
    .into_iter()
    .chain(Finisher::PASSES)
}

/// What all threads share.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub isa: &'a Isa,
    pub abi: &'a dyn Abi,
    pub frames: &'a (dyn Frames + Sync),
    pub module: &'a Module,
    pub bodies: &'a dyn Bodies,
    pub libcalls: &'a Libcalls,
    pub reach: &'a Table<SymbolId, Reach>,
    pub intrinsics: &'a Intrinsics<'a>,
    pub model: RelocationModel,
    pub optimize: bool,
    /// Whether functions are checked as they are read.
    pub verify_input: bool,
    /// Whether they are checked after each pass.
    pub verify_passes: bool,
    /// Passes after which the function is printed.
    pub print_after: &'a [String],
}

impl<'a> Context<'a> {
    pub(crate) fn for_selection(&self, coverage: &'a Coverage<'a>, symbol: SymbolId) -> select::Context<'a> {
        let Self { isa, abi, module, reach, model, .. } = *self;
        let flags = module.symbols[symbol].function().map(|info| info.flags).unwrap_or_default();
        let optimize = self.optimize && !flags.contains(FunctionFlags::OPTIMIZE_NONE);
        select::Context { isa, coverage, module, reach, model, optimize, abi, uniformity: None }
    }
}

/// Code from outside the pipeline, which may look at a function between passes, or change it.
pub trait Hooks {
    fn after_reading(&mut self, function: &mut ir::Function) -> Result<()>;

    /// `pass` is `select` or a later one.
    fn after_pass(&mut self, pass: &'static str, function: &mut mir::Function) -> Result<()>;
}

/// One thread's passes, whose buffers are reused from one function to the next.
#[derive(Default)]
pub struct Pipeline {
    /// Nobody will look at the buffers that passes leave behind, unless the function has debug information.
    is_frugal: bool,
    pub(crate) input: ir::Function,
    pub(crate) legal: ir::Function,
    pub(crate) machine: mir::Function,
    aggregates: SplitAggregates,
    vectors: VectorLegalizer,
    pub(crate) legalizer: Legalizer,
    pub(crate) prepare: Prepare,
    pub(crate) selector: Selector,
    extensions: crate::extensions::Extensions,
    scheduler: Scheduler,
    pub(crate) allocator: Allocator,
    pub(crate) finisher: Finisher,
    pub(crate) debug: Option<crate::debug::Notes>,
}

impl Pipeline {
    /// One that only makes code. On a huge function it frees each pass's buffers, which saves a third of its memory.
    pub fn frugal() -> Self {
        Self { is_frugal: true, ..Self::default() }
    }

    /// Compiles `symbol` with the instructions of `coverage`.
    pub fn run(
        &mut self,
        context: &Context<'_>,
        coverage: &Coverage<'_>,
        symbol: SymbolId,
        watch: &mut Watch,
        hooks: &mut dyn Hooks,
    ) -> Result<&mut mir::Function> {
        let Context { isa, abi, module, libcalls, reach, intrinsics, .. } = *context;
        let Self { input, legal, machine, prepare, .. } = self;
        let flags = module.symbols[symbol].function().map(|info| info.flags).unwrap_or_default();
        let selection = context.for_selection(coverage, symbol);
        let optimize = selection.optimize;

        context.bodies.read(module, symbol, input)?;
        watch.after_ir("read", context, input)?;
        self.debug = crate::debug::Notes::after_reading(module, input);
        hooks.after_reading(input)?;

        if let Some(attribute) = module.symbols[symbol].function().and_then(|info| info.unsupported.as_ref()) {
            ir::bail!("the attribute `{attribute}` is not supported");
        }
        let exceptions = crate::exceptions::run(module, input)?;
        crate::asm_goto::run(input);
        crate::instrument::run(module, input);
        let guard = protect_stack::run(isa, module, flags, input)?;
        calls::expand_variadic_arguments(abi, input)?;
        let lanes = abi.lanes();
        lanes.map_or(Ok(()), |target| target.after_reading(module, input))?;
        intrinsics.run(module, coverage.features(), input)?;
        watch.after_ir("intrinsics", context, input)?;

        self.aggregates.run(module, input)?;
        watch.after_ir("split-aggregates", context, input)?;

        self.vectors.run(module, coverage, input)?;
        lanes.map_or(Ok(()), |target| target.before_legalizing(module, input))?;
        if let Some(target) = lanes.filter(|_| optimize) {
            crate::lanes::separate_offsets(target, &module.types.layout, input);
        }
        watch.after_ir("legalize-vectors", context, input)?;

        let returns_in_registers = &|results: &[ir::Param]| abi.returns_in_registers(results);
        let (target, intrinsics) = (coverage, &intrinsics.numbers);
        let passing = abi.conventions().passing;
        let rules =
            legalize::Context { module, target, libcalls, reach, optimize, intrinsics, returns_in_registers, passing };
        self.legalizer.run(&rules, input, legal)?;
        watch.after_ir("legalize", context, legal)?;

        prepare.run(module, coverage, optimize, legal);
        watch.after_ir("prepare", context, legal)?;
        if let Some(target) = lanes {
            self.run_in_lanes(context, &selection, target, watch, hooks)?;
            return Ok(&mut self.machine);
        }

        self.selector
            .run(&selection, legal, &prepare.cfg, &prepare.loops, &prepare.frequencies, machine)
            .map_err(|error| context.intrinsics.advise(error, module, input))?;
        (machine.frame.guard, machine.exceptions) = (guard, exceptions);
        let mut after = |pass, function: &mut mir::Function| {
            watch.after_machine(pass, context, function)?;
            hooks.after_pass(pass, function)
        };
        after("select", machine)?;
        let frees_buffers = self.is_frugal && self.debug.is_none() && legal.values.len() > HUGE_FUNCTION;
        if frees_buffers {
            (self.input, self.legal, self.aggregates, self.vectors) = Default::default();
            (self.legalizer, self.prepare, self.selector) = Default::default();
        }
        if optimize && abi.conventions().extends_fully {
            self.extensions.run(isa, machine);
            after("drop-extensions", machine)?;
        }

        let tuning = schedule::Context { isa, coverage, module };
        if optimize && !isa.compound_transfers.is_empty() {
            self.finisher.pairing.run(tuning, machine)?;
            after("pair", machine)?;
        }
        if optimize && (coverage.model().schedules || isa.packet.is_some()) {
            self.scheduler.run(tuning, machine);
            after("schedule", machine)?;
        }

        self.debug.iter_mut().for_each(|notes| notes.before_allocation(machine));
        self.allocator.run(isa, machine, allocate::Options { optimize, verify: context.verify_passes })?;
        after("allocate", machine)?;
        if frees_buffers {
            (self.scheduler, self.allocator) = Default::default();
        }

        self.finisher.run(tuning, context.frames, optimize, machine, after)?;
        Ok(&mut self.machine)
    }
}

/// Times, prints and verifies between passes, as far as the options ask.
#[derive(Default)]
pub struct Watch {
    /// When the current pass began, if passes are timed.
    lap_start: Option<Instant>,
    pub times: Vec<(&'static str, Duration)>,
    pub printed: String,
}

impl Watch {
    pub fn new(is_timing: bool) -> Self {
        Self { lap_start: is_timing.then(Instant::now), ..Self::default() }
    }

    /// Charges the time since the last call to `name`.
    #[inline]
    pub fn lap(&mut self, name: &'static str) {
        if let Some(start) = self.lap_start {
            let now = Instant::now();
            self.lap_start = Some(now);
            self.add_time(name, now - start);
        }
    }

    pub fn add_time(&mut self, name: &'static str, time: Duration) {
        match self.times.iter_mut().find(|entry| entry.0 == name) {
            Some(entry) => entry.1 += time,
            None => self.times.push((name, time)),
        }
    }

    /// Charges the time since the last call to nothing.
    pub fn skip(&mut self) {
        self.lap_start = self.lap_start.map(|_| Instant::now());
    }

    pub(crate) fn after_ir(
        &mut self,
        pass: &'static str,
        context: &Context<'_>,
        function: &ir::Function,
    ) -> Result<()> {
        self.after(pass, context, function.display(context.module));
        let is_input = pass == "read";
        if context.verify_passes || (is_input && context.verify_input) {
            ir::verify(context.module, function).map_err(|error| match is_input {
                true => error,
                false => ir::Error::new(format!("internal error: {}, after `{pass}`", error.title())),
            })?;
            self.lap("verify");
        }
        Ok(())
    }

    pub(crate) fn after_machine(
        &mut self,
        pass: &'static str,
        context: &Context<'_>,
        function: &mir::Function,
    ) -> Result<()> {
        self.after(pass, context, function.display(context.isa, context.module));
        if context.verify_passes {
            mir::verify(context.isa, context.module, function)
                .map_err(|error| error.with_place(format!("after `{pass}`")))?;
            self.lap("verify");
        }
        Ok(())
    }

    pub(crate) fn after(&mut self, pass: &'static str, context: &Context<'_>, function: impl Display) {
        self.lap(pass);
        if context.print_after.iter().any(|wanted| wanted == pass || wanted == "all") {
            writeln!(self.printed, "; after {pass}\n{function}").ok();
            self.skip();
        }
    }
}

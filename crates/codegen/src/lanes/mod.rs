//! The rest of the pipeline for a machine whose threads run together, as lanes under a mask.
//!
//! Such a machine has two flow graphs. Each lane follows the program's, and a vector register is written only in the
//! lanes that are active, so vector registers are allocated on that one. The wave as a whole visits blocks in one
//! fixed order, while lanes [wait](waiting) for it to come to theirs, and scalar registers are allocated on that one.

mod accesses;
mod allocate;
mod banks;
mod bounds;
mod clusters;
mod dead_code;
mod entries;
mod escapes;
mod offsets;
mod ranges;
mod shape;
mod spill;
mod structurize;
mod uniformity;
mod waiting;
mod words;

use tenonc_ir::{self as ir, Module, Result, SymbolId};
use tenonc_isa::{Bank, Isa, Opcode, Pattern, PhysReg};
use tenonc_mir::{self as mir, Stage};

pub use accesses::{join, split_address, word_of};
pub use allocate::{Allocation, RegisterFile};
pub use escapes::rewrite_operands;
pub(crate) use offsets::separate as separate_offsets;
pub use shape::split_block;
pub use uniformity::{Level, Uniformity};

use crate::layout::{Goal, Layout};
use crate::pipeline::{Context, Hooks, Pipeline, Watch};
use crate::{schedule, select};

/// The immediate of a `Pin` that gives each lane a copy of its own.
pub(crate) const IN_EACH_LANE: u64 = 1;

/// The instructions that work on masks. All but the branches write their first operand.
pub struct Masks {
    /// Holds the lanes that are active.
    pub active: PhysReg,
    /// Forgets what is written to it.
    pub discard: PhysReg,
    pub copy: Opcode,
    /// It also sets the condition of `branch_if_set`, unless the result is 0.
    pub and: Opcode,
    pub and_not: Opcode,
    pub or: Opcode,
    /// Gives the active lanes, and leaves only those of them active that its input has.
    pub save_and_restrict: Opcode,
    /// The pseudo-instruction that selection makes of a branch on a mask.
    pub branch_by_lane: Opcode,
    pub branch_if_none: Opcode,
    pub branch_if_set: (Opcode, tenonc_isa::Condition),
}

/// What the passes need of such a target beyond its description.
pub trait Lanes: Sync {
    fn masks(&self) -> &Masks;

    fn registers(&self) -> &RegisterFile;

    /// Gives a function its hidden parameters, and lowers what depends on them or on address spaces.
    fn after_reading(&self, module: &Module, function: &mut ir::Function) -> Result<()>;

    /// Expands what other targets leave to a library. There are no vectors any more.
    fn before_legalizing(&self, module: &Module, function: &mut ir::Function) -> Result<()>;

    /// Gives slots their addresses and arguments their registers. Returns the bytes of stack that this takes.
    fn after_preparing(&self, module: &Module, function: &mut ir::Function) -> Result<u32>;

    /// The address space that scalar loads read, and the one through which lanes read the same memory.
    fn scalar_space(&self) -> (u32, u32);

    /// The largest value that a function finds in this register on entry.
    fn largest_input(&self, symbol: SymbolId, register: u16) -> u64;

    /// Whether one address may mean different memory in each lane.
    fn is_private(&self, space: u32) -> bool;

    /// Whether an access may take the constant of this sum as its displacement.
    fn takes_displacement(&self, function: &ir::Function, space: u32, sum: ir::Value) -> bool;

    /// The displacements that an access can add to any base.
    fn displacements(&self, space: u32) -> std::ops::Range<i64>;

    /// Whether one access can move this many words.
    fn has_wide_access(&self, access: ir::Access, words: usize) -> bool;

    /// How many scalar registers and literals one vector instruction can read.
    fn scalar_inputs(&self, opcode: Opcode) -> usize;

    /// How many vector registers the function may use, and whether it has a caller whose registers it must keep.
    fn limits(&self, symbol: SymbolId) -> (u16, bool);

    /// By number, the registers that the function's calls may change.
    fn clobbered(&self, symbol: SymbolId) -> Vec<bool>;

    /// Turns copies and pseudo-instructions into instructions, and builds the frame.
    fn finish(&self, isa: &Isa, function: &mut mir::Function, allocation: &Allocation, locals: u32) -> Result<()>;

    /// Joins the instructions that issue together, and makes all wait for whatever the hardware does not.
    fn add_waits(&self, isa: &Isa, function: &mut mir::Function) -> Result<()>;
}

/// The bank in which a pattern computes, unless it only takes registers apart or joins them.
pub(crate) fn bank_of_pattern(isa: &Isa, pattern: &Pattern) -> Option<Bank> {
    let real = pattern.steps.iter().filter(|step| isa[step.opcode].cost != 0);
    real.map(|step| isa.bank_of(step.opcode)).reduce(|a, b| if a == b { a } else { Bank::Vector })
}

impl Pipeline {
    /// Takes over once the function is prepared.
    pub(crate) fn run_in_lanes(
        &mut self,
        context: &Context<'_>,
        selection: &select::Context<'_>,
        target: &dyn Lanes,
        watch: &mut Watch,
        hooks: &mut dyn Hooks,
    ) -> Result<()> {
        let (Context { isa, module, .. }, coverage) = (*context, selection.coverage);
        let Self { legal, machine, prepare, .. } = self;
        let locals = target.after_preparing(module, legal)?;
        prepare.tidy(legal);
        while entries::join(legal, &prepare.cfg) {
            prepare.tidy(legal);
        }
        shape::normalize(legal, &prepare.cfg, &prepare.loops)?;
        prepare.tidy(legal);
        let first = Uniformity::compute(isa, coverage, target, legal, &prepare.loops);
        escapes::keep_in_lanes(legal, &first, &prepare.loops);
        if selection.optimize {
            bounds::narrow(target, legal, &first, prepare.loops.order());
        }
        accesses::improve(target, legal, &first, selection.optimize);
        if selection.optimize {
            clusters::form(isa, module, target, legal);
        }
        prepare.tidy(legal);
        let uniformity = Uniformity::compute(isa, coverage, target, legal, &prepare.loops);
        watch.after_ir("uniformity", context, legal)?;

        let selection = select::Context { uniformity: Some(&uniformity), ..*selection };
        self.selector
            .run(&selection, legal, &prepare.cfg, &prepare.loops, &prepare.frequencies, machine)
            .map_err(|error| context.intrinsics.advise(error, module, &self.input))?;
        watch.after_machine("select", context, machine)?;
        hooks.after_pass("select", machine)?;
        if selection.optimize {
            self.finisher.pairing.run(schedule::Context { isa, coverage, module }, machine)?;
            watch.after_machine("pair", context, machine)?;
            hooks.after_pass("pair", machine)?;
        }

        // From here until it is finished, the function is in no form that the verifier knows.
        let mut parts = banks::run(isa, target, &prepare.loops, machine)?;
        dead_code::remove(isa, &parts, machine)?;
        watch.after("banks", context, machine.display(isa, module));
        let flows = structurize::run(isa, target.masks(), &uniformity.waiting, prepare, &mut parts, machine)?;
        watch.after("structurize", context, machine.display(isa, module));
        let allocation = allocate::run(isa, target, &parts, &flows, machine)?;
        machine.stage = Stage::Allocated;
        target.finish(isa, machine, &allocation, locals)?;
        watch.after_machine("allocate", context, machine)?;
        hooks.after_pass("allocate", machine)?;
        target.add_waits(isa, machine)?;
        Layout::default().run(isa, context.frames.trap(), Goal::None, machine)?;
        watch.after_machine("layout", context, machine)?;
        hooks.after_pass("layout", machine)
    }
}

//! Instruction selection: covers a function in legal form with the target's patterns.
//!
//! There are three sweeps. [`facts`] counts the uses of what is live. [`cover`] goes backward, so that it meets a
//! value's users before the value, and picks a pattern for each instruction that is still needed. [`emit`] goes
//! forward and writes the machine instructions, when it knows what is in the registers and the flags already.

mod address;
mod banks;
mod constants;
mod cover;
mod emit;
mod facts;
mod flags;
mod flat;
mod jump_tables;
mod lanes;
mod matcher;
mod memory;
mod near_miss;
mod review;
mod roots;
mod search;
mod site;
mod steps;

use tenonc_ir::cfg::{Cfg, Frequencies, Loops};
use tenonc_ir::{self as ir, Module, Op, Operation, Reach, RelocationModel, Result, SymbolId, Table, Type, Value};
use tenonc_isa::Isa;
use tenonc_mir::{self as mir, Slot, SlotKind};

use crate::calls::{self, Abi};
use crate::coverage::Coverage;
pub(crate) use flat::Flat;
pub use memory::may_alias;
pub use near_miss::{NearMiss, Sought};
pub use site::Site;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub isa: &'a Isa,
    pub coverage: &'a Coverage<'a>,
    pub module: &'a Module,
    pub reach: &'a Table<SymbolId, Reach>,
    pub model: RelocationModel,
    pub optimize: bool,
    pub abi: &'a dyn Abi,
    /// On a machine with lanes.
    pub uniformity: Option<&'a crate::lanes::Uniformity>,
}

impl Context<'_> {
    /// The reach of constants, jump tables and block addresses.
    pub fn local_reach(&self) -> Reach {
        if self.model == RelocationModel::Static { Reach::Absolute } else { Reach::Relative }
    }
}

/// Keeps its buffers from one function to the next.
#[derive(Default)]
pub struct Selector {
    cover: cover::Cover,
    emission: emit::Emission,
}

impl Selector {
    /// Replaces the contents of `output`. It rewrites the jump tables of `function`, but not its edges.
    pub fn run(
        &mut self,
        context: &Context,
        function: &mut ir::Function,
        cfg: &Cfg,
        loops: &Loops,
        frequencies: &Frequencies,
        output: &mut mir::Function,
    ) -> Result<()> {
        output.clear(function.symbol);
        // Growing by steps would copy it again and again, and leave holes in the heap.
        output.operands.reserve(3 * function.values.len());
        output.features = context.coverage.features();
        output.alias_tags = function.alias_tags.clone();
        for slot in function.slots.values() {
            output.frame.slots.push(Slot { size: slot.size, align: slot.align, kind: SlotKind::Local });
        }
        calls::begin(context, function, output)?;
        jump_tables::expand(context, function, loops, output);
        let input = Input { context, function, cfg, loops, frequencies };
        self.cover.compute(&input)?;
        self.emission.run(&input, &self.cover, output)?;
        calls::end(context, output)?;
        if !context.isa.transfers.is_empty() && context.uniformity.is_none() {
            banks::connect(context, output);
        }
        Ok(())
    }
}

/// All that selection reads.
struct Input<'a> {
    context: &'a Context<'a>,
    function: &'a ir::Function,
    cfg: &'a Cfg,
    loops: &'a Loops,
    frequencies: &'a Frequencies,
}

impl Input<'_> {
    #[inline(always)]
    fn operation(&self, value: Value) -> Operation {
        let inst = &self.function[value];
        Operation::new(inst.op, inst.ty, inst.imm, |index| self.function.ty(self.function.arg(value, index)))
    }

    /// Whether doing `value`'s work at `user` would move it into a loop.
    #[inline]
    fn enters_loop(&self, value: Value, user: Value) -> bool {
        let (from, to) = (self.function[value].block, self.function[user].block);
        from != to && self.loops.innermost(to).is_some_and(|id| !self.loops.contains(id, from))
    }

    /// For a constant address other than a slot's.
    #[inline]
    fn reach(&self, value: Value) -> Option<Reach> {
        let inst = &self.function[value];
        match inst.op {
            Op::Symbol => Some(self.context.reach[inst.symbol().0]),
            Op::BlockAddress | Op::TableAddress => Some(self.context.local_reach()),
            _ => None,
        }
    }

    /// Whether it stands for its argument, with no pattern.
    #[inline]
    fn is_alias(&self, value: Value) -> bool {
        let inst = &self.function[value];
        matches!(inst.op, Op::Freeze | Op::Pin)
            || self.function.viewed(value).is_some()
            || inst.op == Op::Bitcast
                && inst.ty.is_vector()
                && self.function.ty(self.function.arg(value, 0)).is_vector()
    }

    #[cold]
    fn no_pattern(&self, value: Value) -> ir::Error {
        let (function, inst) = (self.function, &self.function[value]);
        let detail = match inst.op {
            Op::ICmp => format!(" {}", inst.int_predicate()),
            Op::FCmp => format!(" {}", inst.float_predicate()),
            Op::Shuffle => format!(" {:?}", function.shuffle_mask(value)),
            Op::AtomicRmw => format!(" {} {}", inst.access().rmw_op(), inst.access()),
            op if op.has_access() => format!(" {}", inst.access()),
            _ => String::new(),
        };
        let args: Vec<_> = function.args(value).iter().map(|&arg| function.ty(arg).to_string()).collect();
        let result = if inst.ty == Type::VOID { String::new() } else { format!(" -> {}", inst.ty) };
        let (target, op, args) = (&self.context.isa.name, inst.op, args.join(", "));
        ir::Error::new(format!("no instruction or rule of {target} does `{op}{detail} ({args}){result}`"))
            .at(inst.origin)
    }
}

/// Whether a way to refer to symbols that have one of `reaches` serves for one that has `reach`.
#[inline]
fn serves(reaches: &[Reach], reach: Reach) -> bool {
    reaches.contains(&reach) || reach == Reach::Absolute && reaches.contains(&Reach::Relative)
}

/// Whether [`calls::lower`] does the operation.
#[inline]
fn is_conventional(op: Op) -> bool {
    use Op::*;
    matches!(op, Call | InlineAsm | Return | VaStart | VaCopy | FrameAddress | ReturnAddress)
        || matches!(op, DynamicAlloca | StackSave | StackRestore | Invoke | LandingPad | CallBranch)
}

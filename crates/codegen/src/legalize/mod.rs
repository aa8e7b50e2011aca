//! Rewrites a function to use only the types and operations that the target has.
//!
//! One pass rebuilds the input in reverse post-order. Every operation goes through [`Rebuilder::build`], which takes
//! scalars of any type: it folds and normalizes, emits what the target covers, and otherwise asks for simpler
//! operations in turn. So each expansion is written once, and serves `i8`, `i37` and `i256` alike.
//!
//! The input has no aggregates, and its vector types and operations are legal already.

mod atomic;
mod block_memory;
mod build;
mod builtins;
mod calls;
mod control;
mod convert;
mod divide;
mod expand;
mod float;
mod libcalls;
mod memory;
mod numbering;
mod parts;
mod passing;
mod promote;
mod routines;
mod semantics;
mod shorthand;
mod simplify;
mod split;
mod translate;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenonc_ir::cfg::Cfg;
use tenonc_ir::{
    Block, EdgeId, Error, Function, Legality, Module, Op, Param, Reach, Result, SymbolId, Table, Type, Value,
};

pub use libcalls::Libcalls;
pub use passing::Passing;
pub use routines::{Adapter, Routine};
pub use semantics::{legalize_for, legalize_semantics};

use numbering::Numbering;
use parts::{Composite, IntTypes};

/// What legalization needs to know beyond the function.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub module: &'a Module,
    pub target: &'a dyn Legality,
    pub libcalls: &'a Libcalls,
    pub reach: &'a Table<SymbolId, Reach>,
    pub optimize: bool,
    /// The target's number for each declaration that is one of its intrinsics.
    pub intrinsics: &'a FxHashMap<SymbolId, u32>,
    /// Whether results with these parts come back in registers.
    pub returns_in_registers: &'a (dyn Fn(&[Param]) -> bool + Sync),
    pub passing: Option<Passing>,
}

/// The pass, with buffers that are reused from one function to the next.
#[derive(Default)]
pub struct Legalizer {
    cfg: Cfg,
    tables: Tables,
}

#[derive(Default)]
struct Tables {
    /// What each value of the input has become.
    values: Table<Value, Value>,
    /// An upper bound on how often each value of the input is used, saturating.
    uses: Table<Value, u8>,
    blocks: Table<Block, BlockState>,
    /// For each block of the output, the block of the input at whose end its values are available, if any.
    homes: Table<Block, Block>,
    /// Edges of the output whose targets are still blocks of the input.
    pending_edges: Vec<EdgeId>,
    composites: Vec<Composite>,
    parts: Vec<Value>,
    numbering: Numbering,
    output_uses: Table<Value, u32>,
    /// The width that is cheaper to extend to a word by its sign than with zeros, or 0.
    signed_width: u32,
}

/// What is known about a block of the input.
#[derive(Clone, Copy, Default)]
struct BlockState {
    /// The block of the output in which it starts.
    start: Block,
    is_reached: bool,
    has_indirect_predecessor: bool,
}

type Values = SmallVec<[Value; 8]>;

/// The state of one run.
struct Rebuilder<'a> {
    context: Context<'a>,
    input: &'a Function,
    output: &'a mut Function,
    cfg: &'a Cfg,
    tables: &'a mut Tables,
    ints: IntTypes,
    /// The integer type of an address.
    pointer: Type,
    allows_misalignment: bool,
    folds_branches: bool,
    /// The block of the input being read, and the block of the output being written.
    source: Block,
    block: Block,
    origin: Value,
    /// How many expansions are under way.
    depth: u32,
    /// The first failure. Building goes on with zeros to the end of the instruction, so expansions need not check.
    error: Option<Error>,
    /// What the latest call returned.
    results: Values,
    /// Where this function's results go, if not in registers.
    result_address: Option<Value>,
    /// Slots through which values change type, by size.
    scratch_slots: SmallVec<[(u32, Value); 2]>,
    shuffle_masks: FxHashMap<&'a [u32], u64>,
    wide_constants: FxHashMap<(Type, u128), Value>,
}

impl Legalizer {
    /// Replaces the contents of `output` with the legal form of `input`.
    pub fn run(&mut self, context: &Context<'_>, input: &Function, output: &mut Function) -> Result<()> {
        // Only the numbering of values asks what dominates what.
        if context.optimize {
            self.cfg.compute_ir(input)
        } else {
            self.cfg.compute_order(input)
        }
        // Without one of its entries, an irreducible loop may need another order. Keeping every edge is simpler.
        for folds_branches in [true, false] {
            let mut rebuilder = Rebuilder::new(self, *context, input, output, folds_branches);
            rebuilder.rebuild_blocks()?;
            if rebuilder.resolve_edges() {
                if context.optimize {
                    rebuilder.remove_dead_values();
                }
                break;
            }
        }
        Ok(())
    }
}

impl<'a> Rebuilder<'a> {
    fn new(
        legalizer: &'a mut Legalizer,
        context: Context<'a>,
        input: &'a Function,
        output: &'a mut Function,
        folds_branches: bool,
    ) -> Self {
        let Legalizer { cfg, tables } = legalizer;
        tables.reset(input, context.optimize);
        let word = IntTypes::new(context.target.register_types()).word();
        let cost =
            |op| context.target.estimate(tenonc_ir::Operation::new(op, word, 0, |_| Type::I32)).map(|it| it.cost);
        tables.signed_width =
            if word == Type::I64 && cost(Op::SExt).is_some() && cost(Op::SExt) < cost(Op::ZExt) { 32 } else { 0 };
        output.clear(input.symbol);
        output.values.reserve(input.values.len() + input.values.len() / 2);
        output.alias_tags = input.alias_tags.clone();
        for &slot in input.slots.values() {
            output.slots.push(slot);
        }
        output.inline_asms.extend_from_slice(&input.inline_asms);
        Self {
            context,
            input,
            output,
            cfg,
            tables,
            ints: IntTypes::new(context.target.register_types()),
            pointer: context.module.types.layout.pointer_int(),
            allows_misalignment: context.target.allows_misalignment(),
            folds_branches,
            source: Block::ENTRY,
            block: Block::ENTRY,
            origin: Value::NONE,
            depth: 0,
            error: None,
            results: Values::new(),
            result_address: None,
            scratch_slots: SmallVec::new(),
            shuffle_masks: FxHashMap::default(),
            wide_constants: FxHashMap::default(),
        }
    }

    fn rebuild_blocks(&mut self) -> Result<()> {
        let (input, cfg) = (self.input, self.cfg);
        self.tables.blocks[Block::ENTRY].is_reached = true;
        for &source in cfg.order() {
            if !self.tables.blocks[source].is_reached {
                continue;
            }
            self.begin_block(source);
            for value in input.insts(source) {
                self.origin = input[value].origin;
                self.tables.values[value] = self.translate(value);
                if let Some(error) = self.error.take() {
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    /// Points edges at blocks of the output. Fails if one leads back to a block that was taken for unreachable.
    fn resolve_edges(&mut self) -> bool {
        self.tables.pending_edges.iter().all(|&edge| {
            let target = &mut self.output[edge].target;
            *target = self.tables.blocks[*target].start;
            !target.is_none()
        })
    }

    /// Drops what folding and splitting left unused, so that later passes count only real uses. Apart from the
    /// arguments of edges, a value is made before its users, so one backward sweep finds them all.
    fn remove_dead_values(&mut self) {
        let (output, uses) = (&mut *self.output, &mut self.tables.output_uses);
        uses.reset(output.values.len(), 0);
        output.operands.iter().for_each(|&operand| uses[operand] += 1);
        for value in output.values.keys().rev() {
            if (uses[value] == 0) & output[value].is_removable() & !output[value].block.is_none() {
                output.args(value).iter().for_each(|&arg| uses[arg] -= 1);
                output.remove(value);
            }
        }
    }

    /// Records a failure, and gives a stand-in for the value that could not be made.
    #[cold]
    fn fail(&mut self, ty: Type, message: String) -> Value {
        self.error.get_or_insert(Error::new(message).at(self.origin));
        self.int(if ty.is_int() || ty.is_float() || ty.is_vector() { ty } else { Type::I1 }, 0)
    }
}

impl Tables {
    fn reset(&mut self, input: &Function, optimize: bool) {
        self.values.reset(input.values.len(), Value::NONE);
        self.blocks.reset(input.block_count(), BlockState::default());
        self.homes.clear();
        self.pending_edges.clear();
        self.composites.clear();
        self.parts.clear();
        self.numbering.reset(input.values.len());
        if optimize {
            self.uses.reset(input.values.len(), 0);
            for operand in &input.operands {
                if let Some(count) = self.uses.values_mut().get_mut(operand.index()) {
                    *count = count.saturating_add(1);
                }
            }
        }
    }
}

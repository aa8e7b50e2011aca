//! Readies a function in legal form for selection: lowers switches and, when optimizing, weighs edges and reshapes
//! branches and loops toward what the target does cheaply.
//!
//! The passes that change the graph need no analysis and go first, so it is analyzed once, and once more if a loop
//! lacked a preheader.

mod conditions;
mod counted;
mod dead_code;
mod editor;
mod hoist;
mod jumps;
mod loads;
mod preheaders;
mod replacements;
mod selects;
mod sink;
mod stores;
mod strength;
mod switch;
mod tail_calls;
mod weights;

use tenonc_ir::cfg::{Cfg, Frequencies, Loops};
use tenonc_ir::{Block, CallFlags, Function, FunctionFlags, Legality, Module, Op, Operation, Type, Value};

pub use replacements::Replacements;

/// The passes' buffers, and the analyses, which describe the function when [`Prepare::run`] returns.
#[derive(Default)]
pub struct Prepare {
    pub cfg: Cfg,
    pub loops: Loops,
    pub frequencies: Frequencies,
    switches: switch::Switches,
    jumps: jumps::Jumps,
    dead_code: dead_code::DeadCode,
    weights: weights::Weights,
    preheaders: preheaders::Preheaders,
    hoist: hoist::Hoist,
    counted: counted::Counted,
    strength: strength::Strength,
    sink: sink::Sink,
}

impl Prepare {
    pub fn run(&mut self, module: &Module, legality: &dyn Legality, optimize: bool, function: &mut Function) {
        let info = module.symbols.get(function.symbol).and_then(|symbol| symbol.function());
        let flags = info.map(|info| info.flags).unwrap_or_default();
        let context = Context { module, legality, flags, pointer: module.types.layout.pointer_int() };

        self.switches.lower(context, function);
        tail_calls::expose(function, optimize && !flags.contains(FunctionFlags::NO_TAIL_CALLS));
        if optimize {
            self.jumps.simplify(function);
            if !flags.contains(FunctionFlags::STRICT_FLOAT) {
                selects::flatten_branches(context, function, &self.jumps.entrances);
            }
            stores::merge(context, function);
            self.dead_code.remove(function);
            let uses = &mut self.dead_code.uses;
            for value in function.values.keys().rev() {
                if function[value].block.is_none() {
                } else if function[value].op != Op::Select {
                    editor::Editor { context, function, uses }.improve(value);
                } else if !legality.has_lanes() {
                    let is_branch = !flags.contains(FunctionFlags::OPTIMIZE_SIZE)
                        && selects::expand_select(context, function, uses, value);
                    if !is_branch {
                        conditions::split_select(function, uses, value);
                    }
                }
            }
            if !legality.has_lanes() {
                conditions::split_branches(legality, function, uses);
            }
        }
        self.find_loops(function);
        if optimize && self.preheaders.insert(function, &self.cfg, &self.loops) {
            self.find_loops(function);
        }
        self.cfg.find_dominators();
        if optimize {
            self.weights.estimate(context, function, &self.cfg, &self.loops, &self.switches.guessed);
        }
        self.frequencies.compute(&self.cfg, &self.loops, |block, edge| function.edges(block)[edge].weight);

        // After `longjmp`, control arrives by an edge that the graph lacks; and strict arithmetic is not pure.
        let returns_twice = function.call_sites.iter().any(|site| site.flags.contains(CallFlags::RETURNS_TWICE));
        if optimize && !returns_twice && !flags.contains(FunctionFlags::STRICT_FLOAT) {
            let flow = Flow { cfg: &self.cfg, loops: &self.loops, frequencies: &self.frequencies };
            self.dead_code.uses.resize(function.values.len(), 1);
            if !self.loops.is_empty() {
                self.hoist.run(context, flow, function);
                if legality.loop_counter(0).is_some() && self.counted.run(context, flow, function) {
                    self.dead_code.remove(function);
                }
                self.strength.reduce(context, flow, function, &self.dead_code.uses);
            }
            self.sink.run(flow, function, &self.dead_code.uses);
        }
    }

    /// For a later pass that has left values unused, or changed the graph.
    pub(crate) fn tidy(&mut self, function: &mut Function) {
        self.dead_code.remove(function);
        self.find_loops(function);
        self.cfg.find_dominators();
        self.frequencies.compute(&self.cfg, &self.loops, |block, edge| function.edges(block)[edge].weight);
    }

    fn find_loops(&mut self, function: &Function) {
        let successors = |block| function.edges(block).iter().map(|edge| edge.target);
        self.cfg.compute_for_loops(&mut self.loops, function.block_count(), successors);
    }
}

/// What the passes know beyond the function's body.
#[derive(Clone, Copy)]
struct Context<'a> {
    module: &'a Module,
    legality: &'a dyn Legality,
    flags: FunctionFlags,
    /// The integer type of addresses.
    pointer: Type,
}

impl Context<'_> {
    fn covers(self, op: Op, ty: Type) -> bool {
        self.legality.covers(Operation::uniform(op, ty))
    }

    /// The type of the count with which the target shifts a `ty`, if it can.
    fn count_type(self, shift: Op, ty: Type) -> Option<Type> {
        [ty, Type::I8, Type::I32]
            .into_iter()
            .find(|&count| self.legality.covers(Operation::new(shift, ty, 0, |_| count)))
    }

    fn covers_cast(self, op: Op, from: Type, to: Type) -> bool {
        self.legality.covers(Operation::new(op, to, 0, |_| from))
    }

    fn covers_compare(self, predicate: tenonc_ir::IntPredicate, ty: Type) -> bool {
        self.legality.covers(Operation::new(Op::ICmp, Type::I1, predicate as u64, |_| ty))
    }
}

#[derive(Clone, Copy)]
struct Flow<'a> {
    cfg: &'a Cfg,
    loops: &'a Loops,
    frequencies: &'a Frequencies,
}

fn terminator(function: &Function, block: Block) -> Value {
    function.last(block).expect("every block ends with a terminator")
}

/// If the branch compares a value with 0: the value, and the position of the edge that 0 takes.
pub(crate) fn null_test(function: &Function, branch: Value) -> Option<(Value, u32)> {
    let &[condition] = function.args(branch) else { return None };
    let (Op::ICmp, &[value, zero]) = (function[condition].op, function.args(condition)) else { return None };
    let predicate = function[condition].int_predicate();
    (predicate.is_equality() && function.as_unsigned(zero) == Some(0))
        .then_some((value, u32::from(predicate == tenonc_ir::IntPredicate::Ne)))
}

/// Whether the block's edges may be led elsewhere. Labels and unwinding tables name the targets of the others.
fn can_retarget(function: &Function, block: Block) -> bool {
    matches!(function[terminator(function, block)].op, Op::Jump | Op::Branch | Op::JumpTable)
}

/// Gives `from` a copy of an edge, with arguments of its own.
fn copy_edge(function: &mut Function, from: Block, edge: tenonc_ir::Edge, weight: u32) {
    let args: smallvec::SmallVec<[Value; 8]> = function.edge_args(&edge).into();
    function.add_edge(from, edge.target, &args, weight);
}

/// Sets the weights of a block's edges in these proportions, none of them to 0.
fn set_weights(function: &mut Function, block: Block, weights: &[u64]) {
    let excess = (64 - weights.iter().sum::<u64>().leading_zeros()).saturating_sub(30);
    for (edge, weight) in function.edges_mut(block).iter_mut().zip(weights) {
        edge.weight = ((weight >> excess) as u32).max(1);
    }
}

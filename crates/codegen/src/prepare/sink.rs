//! Moves instructions toward their users, in one backward pass that has placed all of a value's users before it
//! meets the value.
//!
//! - What only a colder block needs goes to that block.
//! - The extension of a loaded value goes next to the load, so that the two become one instruction.
//! - `p + 1` waits for its first user, so that `p` is usually dead by then and lends its register.

use tenonc_ir::{Block, Function, Op, Table, Type, Value};

use super::{Flow, terminator};

/// How many loops around its users a value's place is looked for outside of.
const MOST_LEVELS: usize = 4;
/// How many blocks in a row a load may move down.
const LONGEST_DESCENT: usize = 4;
/// A block must run at most this share of the times to be worth moving to.
const COLDER: f32 = 0.9;
/// The same, where two values would stay live over some distance in the place of one.
const MUCH_COLDER: f32 = 0.4;

#[derive(Clone, Copy, Default)]
struct Demand {
    /// The deepest block that dominates the users seen so far.
    block: Block,
    /// An instruction that no user in its block comes before.
    first: Value,
}

#[derive(Default)]
pub struct Sink {
    demands: Table<Value, Demand>,
    /// The blocks that have been passed, and that write to no memory.
    is_quiet: Table<Block, bool>,
}

impl Sink {
    pub fn run(&mut self, flow: Flow<'_>, function: &mut Function, uses: &Table<Value, u32>) {
        self.demands.reset(function.values.len(), Demand::default());
        self.is_quiet.reset(function.block_count(), false);
        for &block in flow.cfg.order().iter().rev() {
            let end = terminator(function, block);
            // Nothing is put between a branch and its condition.
            let tail = function
                .prev(end)
                .filter(|&test| {
                    function.ty(test) == Type::I1 && function[test].op.is_pure() && function.args(end) == [test]
                })
                .unwrap_or(end);
            for edge in function.edges(block) {
                function.edge_args(edge).iter().for_each(|&arg| self.demand(flow, function, arg, block, tail));
            }
            // Whether anything that has been passed in this block may write to memory.
            let mut is_clobbered = false;
            // The instruction after the current one, which is in its final place.
            let (mut next, mut below) = (Some(end), end);
            while let Some(value) = next {
                next = function.prev(value);
                let inst = &function[value];
                let (is_load, mut place) = (inst.op == Op::Load, block);
                if inst.is_removable() {
                    let extended = extended_load(function, uses, value);
                    if let Some(load) = extended.filter(|&load| Some(load) != next) {
                        function.remove(value);
                        function.insert_after(load, value);
                        continue;
                    }
                    let reads = is_load || extended.is_some();
                    if !(reads && is_clobbered) {
                        place = self.colder_block(flow, function, value, reads).unwrap_or(block);
                    }
                } else {
                    is_clobbered |= !matches!(inst.op, Op::Jump | Op::Branch | Op::JumpTable | Op::LoopEnd);
                }
                if place != block {
                    move_to_start(function, value, place);
                } else if !self.delay_increment(function, value, below, tail) {
                    below = value;
                }
                function.visit_args(value, |arg| self.demand(flow, function, arg, place, below));
            }
            self.is_quiet[block] = !is_clobbered;
        }
    }

    #[inline(always)]
    fn demand(&mut self, flow: Flow<'_>, function: &Function, value: Value, block: Block, first: Value) {
        let inst = &function[value];
        let demand = &mut self.demands[value];
        // Nobody reads the demand for what cannot move, and writing it is quicker than telling the two cases apart.
        if (block == inst.block) | (inst.op <= Op::Param) | (inst.op > Op::Load) | inst.block.is_none() {
            *demand = Demand { block, first };
        } else if demand.block.is_none() {
            demand.block = block;
        } else if demand.block != block && demand.block != inst.block {
            demand.block = flow.cfg.common_dominator(demand.block, block);
        }
    }

    #[inline]
    fn colder_block(&self, flow: Flow<'_>, function: &Function, value: Value, reads: bool) -> Option<Block> {
        let Flow { cfg, loops, frequencies } = flow;
        let home = function[value].block;
        let mut target = self.demands[value].block.get().filter(|&block| block != home)?;
        if reads {
            // Only a way with no side entrance is known to leave memory alone.
            let toward = |block: Block| {
                let mut successors = cfg.successors(block).iter().copied().take(2);
                successors.find(|&next| cfg.predecessors(next).len() == 1 && cfg.dominates(next, target))
            };
            let onward = |&block: &Block| (block != target && self.is_quiet[block]).then(|| toward(block))?;
            target = std::iter::successors(toward(home), onward).take(LONGEST_DESCENT).last()?;
        }
        let foreign_loop = |block: Block| loops.innermost(block).filter(|&id| !loops.contains(id, home));
        for _ in 0..MOST_LEVELS {
            let Some(id) = foreign_loop(target) else { break };
            target = cfg.idom(loops.header(id))?;
        }
        let variables = function.args(value).iter().filter(|&&arg| !function[arg].block.is_none()).count();
        let share = match cfg.predecessors(target) {
            // Next to a test of it, its flags may serve, or it may fold.
            [only] if only.block == home && variables <= 1 && cfg.successors(home).len() > 1 => 1.0,
            _ if variables > 1 && cfg.idom(target) != Some(home) => MUCH_COLDER,
            _ => COLDER,
        };
        (foreign_loop(target).is_none() && frequencies[target] < share * frequencies[home]).then_some(target)
    }

    /// Says whether `value` moved.
    #[inline]
    fn delay_increment(&self, function: &mut Function, value: Value, below: Value, tail: Value) -> bool {
        let (Op::Add, &[operand, step]) = (function[value].op, function.args(value)) else { return false };
        let first = self.demands[value].first.get().unwrap_or(tail);
        let moves =
            function[step].op == Op::Const && function[operand].op != Op::Load && first != below && first != value;
        if moves {
            function.remove(value);
            function.insert_before(first, value);
        }
        moves
    }
}

/// The load that `value` extends, if nothing else uses it.
#[inline]
fn extended_load(function: &Function, uses: &Table<Value, u32>, value: Value) -> Option<Value> {
    let (Op::ZExt | Op::SExt, &[load]) = (function[value].op, function.args(value)) else { return None };
    (function[load].op == Op::Load && uses.get(load) == Some(&1)).then_some(load)
}

fn move_to_start(function: &mut Function, value: Value, block: Block) {
    let start = function.insts(block).find(|&other| !matches!(function[other].op, Op::Result | Op::LandingPad));
    function.remove(value);
    function.insert_before(start.unwrap_or_else(|| terminator(function, block)), value);
}

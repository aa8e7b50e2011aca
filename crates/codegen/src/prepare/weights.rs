//! Guesses the weights of edges where the input gave none, after Ball and Larus's "Branch Prediction for Free".
//!
//! Where an edge leads says most: out of a loop, to a cold call, to a dead end. Failing that, the comparison speaks,
//! and then whether an arm calls.

use smallvec::SmallVec;
use tenonc_ir::cfg::{Cfg, Loops};
use tenonc_ir::{Block, CallFlags, Flags, FloatPredicate, Function, IntPredicate, Op, Table, Value};

use super::{Context, null_test, set_weights, terminator};

/// How an edge's weight is scaled by where it leads.
const ORDINARY: u32 = 1 << 15;
const COLD: u32 = ORDINARY >> 6;
const DEAD_END: u32 = ORDINARY >> 11;
const LOOP_TRIPS: u32 = 16;

const EVEN: [u64; 2] = [1, 1];
const LIKELY: [u64; 2] = [5, 3];
const UNLIKELY: [u64; 2] = [3, 5];
const NEARLY_ALWAYS: [u64; 2] = [255, 1];
const NEARLY_NEVER: [u64; 2] = [1, 255];

#[derive(Default)]
pub struct Weights {
    /// The scale of the warmest path from each block.
    warmth: Table<Block, u32>,
    is_guessed: Table<Block, bool>,
}

impl Weights {
    /// The terminators in `guessed` have weights that only count a switch's cases, and that are scaled too.
    pub fn estimate(
        &mut self,
        context: Context<'_>,
        function: &mut Function,
        cfg: &Cfg,
        loops: &Loops,
        guessed: &[Value],
    ) {
        self.is_guessed.reset(function.block_count(), false);
        guessed.iter().for_each(|&end| self.is_guessed[function[end].block] = true);
        self.find_cold_calls(function);
        let mut weights: SmallVec<[u64; 8]> = SmallVec::new();
        for &block in cfg.order().iter().rev() {
            let end = terminator(function, block);
            let onward = match function[end].op {
                Op::Unreachable | Op::Resume => DEAD_END,
                Op::Invoke => {
                    self.warmth[function.edges(block)[1].target] = DEAD_END;
                    self.warmth[function.edges(block)[0].target]
                }
                _ => cfg.successors(block).iter().map(|&target| self.warmth[target]).max().unwrap_or(ORDINARY),
            };
            self.warmth[block] = self.warmth[block].min(onward);

            let edges = function.edges(block);
            weights.clear();
            if function[end].flags.contains(Flags::NULL_CHECK)
                && let Some((_, null_edge)) = null_test(function, end)
            {
                weights.extend([0, 1].map(|edge| u64::from(if edge == null_edge { DEAD_END } else { ORDINARY << 1 })));
            } else if edges.len() > 1 && (self.is_guessed[block] || edges.iter().all(|edge| edge.weight == 0)) {
                let leaves = |target: Block| loops.innermost(block).is_some_and(|id| !loops.contains(id, target));
                let scale = |target: Block| self.warmth[target] / if leaves(target) { LOOP_TRIPS } else { 1 };
                weights.extend(edges.iter().map(|edge| u64::from(edge.weight.max(1)) * u64::from(scale(edge.target))));
                if function[end].op == Op::Branch && !self.is_guessed[block] && weights[0] == weights[1] {
                    weights.copy_from_slice(&by_condition(context, function, function.arg(end, 0)));
                    if weights[0] == weights[1] && loops.innermost(block).is_some() {
                        weights.copy_from_slice(&by_calls(function, cfg, [edges[0].target, edges[1].target]));
                    }
                }
            } else {
                weights.extend(edges.iter().map(|edge| u64::from(edge.weight)));
            }
            set_weights(function, block, &weights);
        }
    }

    fn find_cold_calls(&mut self, function: &Function) {
        self.warmth.reset(function.block_count(), ORDINARY);
        let marks = CallFlags::COLD | CallFlags::NO_RETURN;
        if !function.call_sites.iter().any(|site| site.flags.intersects(marks)) {
            return;
        }
        for (call, inst) in function.values.iter() {
            if matches!(inst.op, Op::Call | Op::Invoke) && !inst.block.is_none() {
                let flags = function.call_site(call).flags;
                if flags.intersects(marks) {
                    self.warmth[inst.block] = if flags.contains(CallFlags::NO_RETURN) { DEAD_END } else { COLD };
                }
            }
        }
    }
}

/// An arm that calls tends to be the slow path. Taking it for that keeps a loop's values in registers on the other.
fn by_calls(function: &Function, cfg: &Cfg, arms: [Block; 2]) -> [u64; 2] {
    let calls = |arm: Block| {
        cfg.predecessors(arm).len() == 1 && function.insts(arm).any(|value| function[value].op == Op::Call)
    };
    arms.map(|arm| if calls(arm) { 1 } else { 3 })
}

/// The weights of true and false.
fn by_condition(context: Context<'_>, function: &Function, condition: Value) -> [u64; 2] {
    use IntPredicate::*;
    let inst = &function[condition];
    match (inst.op, function.args(condition)) {
        (Op::ICmp, &[left, right]) => {
            let tests_bit = function[left].op == Op::And
                && function.as_unsigned(function.arg(left, 1)).is_some_and(u64::is_power_of_two);
            let may_be_pointers = function.ty(left) == context.pointer;
            match (inst.int_predicate(), function.as_signed(right)) {
                _ if tests_bit => EVEN,
                (Eq, Some(0 | -1)) | (Slt, Some(0 | 1)) | (Sle, Some(0 | -1)) => UNLIKELY,
                (Ne, Some(0 | -1)) | (Sge, Some(0 | 1)) | (Sgt, Some(0 | -1)) => LIKELY,
                (Eq, None) if may_be_pointers => UNLIKELY,
                (Ne, None) if may_be_pointers => LIKELY,
                _ => EVEN,
            }
        }
        (Op::FCmp, _) => match inst.float_predicate() {
            FloatPredicate::Uno => NEARLY_NEVER,
            FloatPredicate::Ord => NEARLY_ALWAYS,
            FloatPredicate::Oeq | FloatPredicate::Ueq => UNLIKELY,
            FloatPredicate::One | FloatPredicate::Une => LIKELY,
            _ => EVEN,
        },
        (op, _) if op.is_overflow_test() => UNLIKELY,
        _ => EVEN,
    }
}

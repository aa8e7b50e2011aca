//! Chooses between a branch and a select, by what each is expected to cost on the processor.
//!
//! ```text
//!     branch c -> arm, join(y)                          x = a + 1
//! arm:  x = a + 1;  jump join(x)     is the same as     jump join(select c, x, y)
//! ```
//!
//! A branch costs its mispredictions. A select costs the work of both arms, and makes whatever follows wait for the
//! condition. All costs here are in cycles.

use smallvec::SmallVec;
use tenonc_ir::{Block, Builder, Edge, Estimate, Flags, Function, Op, Operation, Processor, Table, Type, Value};

use super::{Context, copy_edge, jumps, terminator};

/// How often a branch is mispredicted when nothing is known of it.
const USUAL_MISSES: f32 = 0.1;
/// The same for a select, which an optimizer makes where it has no reason to expect a pattern.
const SELECT_MISSES: f32 = 0.3;
/// The share of the rare arm of a select that is `MOSTLY_TRUE` or `MOSTLY_FALSE`.
const RARE: u32 = 100;
const LONGEST_ARM: usize = 6;
const MOST_SELECTS: usize = 4;
/// How many instructions are followed back from a condition, or from an arm of a select.
const DEPTH: u32 = 3;

fn estimate(context: Context<'_>, function: &Function, value: Value) -> Option<Estimate> {
    let inst = &function[value];
    context
        .legality
        .estimate(Operation::new(inst.op, inst.ty, inst.imm, |index| function.ty(function.arg(value, index))))
}

/// How long `value` takes, counting the instructions of `block` that pass the test.
fn delay(context: Context<'_>, function: &Function, value: Value, depth: u32, counts: &impl Fn(Value) -> bool) -> f32 {
    let op = function[value].op;
    if depth == 0 || !(op.is_pure() || op == Op::Load) || !counts(value) {
        return 0.0;
    }
    let args = function.args(value).iter().map(|&arg| delay(context, function, arg, depth - 1, counts));
    args.fold(0.0, f32::max) + estimate(context, function, value).map_or(1.0, |own| own.latency)
}

/// One way from a branch to where its ways meet again.
#[derive(Clone, Copy)]
struct Arm {
    /// The block on the way, if there is one.
    block: Option<Block>,
    arrival: Edge,
}

/// Turns branches into selects. `entrances` counts the edges that lead to each block.
pub fn flatten_branches(context: Context<'_>, function: &mut Function, entrances: &Table<Block, u32>) {
    for block in function.blocks() {
        if let &[first, second] = function.edges(block)
            && let branch = terminator(function, block)
            && function[branch].op == Op::Branch
            && let arms = [first, second].map(|edge| arm(function, entrances, edge))
            && arms[0].arrival.target == arms[1].arrival.target
            && prefers_selects(context, function, branch, arms) == Some(true)
        {
            flatten(function, branch, arms);
        }
    }
}

#[inline]
fn arm(function: &Function, entrances: &Table<Block, u32>, edge: Edge) -> Arm {
    let block = edge.target;
    match *function.edges(block) {
        [arrival] if entrances[block] == 1 && edge.args.len == 0 && function.label(block).is_none() => {
            let mut insts = function.insts(block).take(LONGEST_ARM + 1);
            let end = insts.find(|&value| function[value].op.may_trap());
            if end.is_some_and(|end| function[end].op == Op::Jump) {
                return Arm { block: Some(block), arrival };
            }
        }
        _ => {}
    }
    Arm { block: None, arrival: edge }
}

fn prefers_selects(context: Context<'_>, function: &Function, branch: Value, arms: [Arm; 2]) -> Option<bool> {
    let Processor { width, is_in_order, mispredict_penalty } = context.legality.processor();
    let (flags, home) = (function[branch].flags, function[branch].block);
    let weights = [0, 1].map(|edge| function.edges(home)[edge].weight as f32);
    let total = weights[0] + weights[1];
    let shares = weights.map(|weight| if total > 0.0 { weight / total } else { 0.5 });
    let misses = match () {
        () if flags.contains(Flags::NULL_CHECK) => return None,
        () if flags.contains(Flags::UNPREDICTABLE) => 0.5,
        // A predictor finds patterns that mere counts do not show.
        () if total > 0.0 => shares[0].min(shares[1]) / 2.0,
        () => USUAL_MISSES,
    };

    let (mut with_branch, mut with_selects) = (misses * mispredict_penalty + 1.0 / width, 0.0);
    let mut waits = [0.0f32; 2];
    for (side, arm) in arms.iter().enumerate() {
        let Some(block) = arm.block else { continue };
        for value in function.insts(block).filter(|&value| function[value].op != Op::Jump) {
            let work = estimate(context, function, value)?.cost / width;
            with_branch += shares[side] * work;
            with_selects += work;
        }
        let args = function.edge_args(&arm.arrival).iter();
        let delays = args.map(|&arg| delay(context, function, arg, DEPTH, &|value| function[value].block == block));
        waits[side] = delays.fold(0.0, f32::max);
        with_branch += shares[side] * waits[side];
    }
    // A processor that runs in order waits for the condition either way.
    let is_near = |value: Value| !is_in_order && function[value].block == home;
    let wait = waits[0].max(waits[1]).max(delay(context, function, function.arg(branch, 0), DEPTH, &is_near) / 2.0);

    let pairs = function.edge_args(&arms[0].arrival).iter().zip(function.edge_args(&arms[1].arrival));
    let (mut count, mut latency) = (0, 0.0f32);
    for (&first, _) in pairs.filter(|(first, second)| first != second) {
        let select = context.legality.estimate(Operation::new(Op::Select, function.ty(first), 0, |_| Type::I1))?;
        (count, latency) = (count + 1, latency.max(select.latency));
        with_selects += select.cost / width;
    }
    Some(count <= MOST_SELECTS && with_selects + wait + latency < with_branch)
}

fn flatten(function: &mut Function, branch: Value, arms: [Arm; 2]) {
    let (home, condition) = (function[branch].block, function.arg(branch, 0));
    for block in arms.iter().filter_map(|arm| arm.block) {
        while let Some(value) = function.first(block).filter(|&value| function[value].op != Op::Jump) {
            function.remove(value);
            function.insert_before(branch, value);
        }
        jumps::empty(function, block);
    }
    let mut args = SmallVec::<[Value; 8]>::new();
    for (first, second) in arms[0].arrival.args.range().zip(arms[1].arrival.args.range()) {
        let (if_true, if_false) = (function.operands[first], function.operands[second]);
        args.push(if if_true == if_false {
            if_true
        } else {
            let select = Builder::before(function, branch).select(condition, if_true, if_false);
            function[select].flags = Flags::UNPREDICTABLE;
            select
        });
    }
    function.clear_edges(home);
    function.add_edge(home, arms[0].arrival.target, &args, 0);
    function[branch].op = Op::Jump;
    function[branch].args.len = 0;
}

/// Makes a branch of `select` and its neighbours with the same condition, if that is better, and says so. Sinking
/// then moves each arm's work into its own block.
/// Taking a block's selects from last to first keeps this linear.
pub fn expand_select(
    context: Context<'_>,
    function: &mut Function,
    uses: &mut Table<Value, u32>,
    select: Value,
) -> bool {
    let is_better = prefers_branch(context, function, uses, select) == Some(true);
    if is_better {
        expand(function, uses, select);
    }
    is_better
}

/// The weights of true and false.
fn select_weights(flags: Flags) -> [u32; 2] {
    [Flags::MOSTLY_TRUE, Flags::MOSTLY_FALSE].map(|mostly| if flags.contains(mostly) { RARE } else { 1 })
}

#[inline]
fn prefers_branch(context: Context<'_>, function: &Function, uses: &Table<Value, u32>, select: Value) -> Option<bool> {
    let (flags, home) = (function[select].flags, function[select].block);
    let &[condition, if_true, if_false] = function.args(select) else { return None };
    let is_lopsided = flags.intersects(Flags::MOSTLY_TRUE | Flags::MOSTLY_FALSE);
    let is_private = |value: Value| function[value].block == home && uses[value] == 1 && function[value].op.is_pure();
    // Nothing else takes anywhere near as long as a misprediction.
    let is_slow = |arm: Value| {
        matches!(function[arm].op, Op::SDiv | Op::UDiv | Op::SRem | Op::URem | Op::FDiv | Op::Sqrt) && is_private(arm)
    };
    if flags.contains(Flags::UNPREDICTABLE)
        || function.ty(condition) != Type::I1
        || !(is_lopsided || is_slow(if_true) || is_slow(if_false))
    {
        return None;
    }
    let Processor { width, is_in_order, mispredict_penalty } = context.legality.processor();
    let weights = select_weights(flags).map(|weight| weight as f32);
    let shares = weights.map(|weight| weight / (weights[0] + weights[1]));
    let waits = [if_true, if_false].map(|arm| delay(context, function, arm, DEPTH, &is_private));
    let misses = if is_lopsided { shares[0].min(shares[1]) } else { SELECT_MISSES };
    let with_branch = misses * mispredict_penalty + 1.0 / width + shares[0] * waits[0] + shares[1] * waits[1];
    let own = estimate(context, function, select)?;
    let wait = if is_in_order { 0.0 } else { own.latency };
    Some(with_branch < waits[0].max(waits[1]) + own.cost / width + wait)
}

fn expand(function: &mut Function, uses: &mut Table<Value, u32>, select: Value) {
    let tenonc_ir::Inst { block: home, origin, flags, .. } = function[select];
    let condition = function.arg(select, 0);
    let is_alike = |value: &Value| function[*value].op == Op::Select && function.arg(*value, 0) == condition;
    let first = std::iter::successors(Some(select), |&value| function.prev(value).filter(is_alike)).last();
    let group: SmallVec<[Value; 4]> =
        std::iter::successors(first, |&value| function.next(value).filter(is_alike)).collect();

    let (arms, join) = ([function.add_block(), function.add_block()], function.add_block());
    while let Some(value) = function.next(group[group.len() - 1]) {
        function.remove(value);
        function.append(join, value);
    }
    for edge in function.edge_ids(home) {
        copy_edge(function, join, function[edge], function[edge].weight);
    }
    function.clear_edges(home);
    for (side, &arm) in arms.iter().enumerate() {
        let mut args = SmallVec::<[Value; 4]>::new();
        for &member in &group {
            let arg = function.arg(member, 1 + side);
            args.push(group.iter().position(|&other| other == arg).map_or(arg, |earlier| args[earlier]));
            uses[args[args.len() - 1]] += 1;
            uses[arg] -= 1;
        }
        let mut builder = Builder::at_end(function, arm);
        builder.origin = origin;
        builder.jump(join, &args);
    }
    for &member in &group {
        function.remove(member);
        function[member].op = Op::Param;
        function[member].args.len = 0;
    }
    function.set_params(join, &group);
    let mut builder = Builder::at_end(function, home);
    builder.origin = origin;
    builder.branch(condition, (arms[0], &[]), (arms[1], &[]));
    for (edge, weight) in function.edges_mut(home).iter_mut().zip(select_weights(flags)) {
        edge.weight = weight;
    }
    uses[condition] -= group.len() as u32 - 1;
    uses.resize(function.values.len(), 1);
}

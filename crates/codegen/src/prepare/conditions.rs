//! Takes apart conditions that are joined by "and" or "or", so that each comparison can feed a branch or a select
//! directly and none has to become a number in a register.
//!
//! ```text
//! branch (a & b) -> yes, no      becomes      branch a -> second, no;  second: branch b -> yes, no
//! select (a & b), x, y           becomes      select a, (select b, x, y), y
//! ```

use smallvec::SmallVec;
use tenonc_ir::{Block, Builder, Function, Inst, Legality, Op, Operation, Table, Type, Value};

use super::{copy_edge, set_weights, terminator};

/// Each further branch copies an edge with its arguments.
const MOST_SPLITS: usize = 16;

/// A condition that is `outcome` if `first` is `decisive`, and otherwise is `second`.
#[derive(Clone, Copy)]
struct Junction {
    first: Value,
    decisive: bool,
    outcome: bool,
    second: Value,
}

fn junction(function: &Function, condition: Value) -> Option<Junction> {
    match (function[condition].op, function.args(condition)) {
        (Op::And, &[first, second]) => Some(Junction { first, decisive: false, outcome: false, second }),
        (Op::Or, &[first, second]) => Some(Junction { first, decisive: true, outcome: true, second }),
        (Op::Select, &[first, if_true, if_false]) => match [if_true, if_false].map(|arm| function.as_unsigned(arm)) {
            [Some(bit), None] => Some(Junction { first, decisive: true, outcome: bit != 0, second: if_false }),
            [None, Some(bit)] => Some(Junction { first, decisive: false, outcome: bit != 0, second: if_true }),
            _ => None,
        },
        _ => None,
    }
}

fn is_comparison(function: &Function, value: Value) -> bool {
    matches!(function[value].op, Op::ICmp | Op::FCmp) || function[value].op.is_overflow_test()
}

impl Junction {
    /// Whether both halves read the flags of one comparison, as in the expansion of `oeq`.
    fn compares_once(self, function: &Function) -> bool {
        [self.first, self.second].iter().all(|&half| function[half].op == Op::FCmp)
            && function.args(self.first) == function.args(self.second)
    }
}

pub fn split_branches(legality: &dyn Legality, function: &mut Function, uses: &mut Table<Value, u32>) {
    for block in function.blocks() {
        split_branch(legality, function, uses, block);
    }
}

/// Accounts for a user that now takes the arguments of `condition` in its place.
fn absorb(function: &mut Function, uses: &mut Table<Value, u32>, condition: Value) {
    uses[condition] -= 1;
    if uses[condition] == 0 {
        function.remove(condition);
    } else {
        function.args(condition).iter().for_each(|&arg| uses[arg] += 1);
    }
}

fn split_branch(legality: &dyn Legality, function: &mut Function, uses: &mut Table<Value, u32>, home: Block) {
    let mut pending: SmallVec<[Block; 8]> = SmallVec::from_slice(&[home]);
    for _ in 0..2 * MOST_SPLITS {
        let Some(block) = pending.pop() else { return };
        let branch = terminator(function, block);
        if function[branch].op != Op::Branch {
            continue;
        }
        let condition = function.arg(branch, 0);
        if function[condition].op == Op::Xor && function.as_unsigned(function.arg(condition, 1)) == Some(1) {
            function.args_mut(branch)[0] = function.arg(condition, 0);
            function.edges_mut(block).swap(0, 1);
            absorb(function, uses, condition);
            pending.push(block);
            continue;
        }
        let Some(junction) = junction(function, condition) else { continue };
        let operation = |half: Value| {
            let Inst { op, ty, imm, .. } = function[half];
            Operation::new(op, ty, imm, |index| function.ty(function.arg(half, index)))
        };
        if legality.branches_on_both(function[condition].op, [junction.first, junction.second].map(operation)) {
            continue;
        }
        let is_private = uses[condition] == 1 && function[condition].block == home;
        let is_stored = |half: Value| matches!(function[half].op, Op::Param | Op::Load | Op::Result);
        if is_private && !(is_stored(junction.first) && is_stored(junction.second)) || junction.compares_once(function)
        {
            let decided = function.edges(block)[usize::from(!junction.outcome)];
            function.edge_args(&decided).iter().for_each(|&arg| uses[arg] += 1);
            pending.extend([add_second_branch(function, block, junction), block]);
            absorb(function, uses, condition);
        }
    }
}

fn add_second_branch(function: &mut Function, block: Block, junction: Junction) -> Block {
    let branch = terminator(function, block);
    let edges = [function.edges(block)[0], function.edges(block)[1]];
    let second = function.add_block();
    edges.iter().for_each(|&edge| copy_edge(function, second, edge, 0));
    let origin = function[branch].origin;
    let mut builder = Builder::at_end(function, second);
    builder.origin = origin;
    builder.inst(Op::Branch, Type::VOID, &[junction.second], 0);

    let (decided, early) = (usize::from(!junction.outcome), usize::from(!junction.decisive));
    function.args_mut(branch)[0] = junction.first;
    function.edges_mut(block)[early] = edges[decided];
    function.edges_mut(block)[1 - early] = tenonc_ir::Edge { target: second, args: Default::default(), weight: 0 };
    if edges.iter().any(|edge| edge.weight != 0) {
        // Each of the two branches is taken to decide half of the cases.
        let (half, other) = (u64::from(edges[decided].weight), 2 * u64::from(edges[1 - decided].weight));
        let arrange = |position: usize, rest: u64| if position == 0 { [half, rest] } else { [rest, half] };
        set_weights(function, block, &arrange(early, half + other));
        set_weights(function, second, &arrange(decided, other));
    }
    second
}

pub fn split_select(function: &mut Function, uses: &mut Table<Value, u32>, select: Value) {
    let &[condition, if_true, if_false] = function.args(select) else { return };
    let Some(junction) = junction(function, condition) else { return };
    let Inst { ty, block, .. } = function[select];
    let is_private = uses[condition] == 1 && function[condition].block == block;
    // A choice between constants is arithmetic on the condition.
    let has_variable = !function[if_true].block.is_none() || !function[if_false].block.is_none();
    let are_comparisons = is_comparison(function, junction.first) && is_comparison(function, junction.second);
    if ty == Type::I1 || !ty.is_int() || !is_private || !has_variable || !are_comparisons {
        return;
    }
    let inner = Builder::before(function, select).select(junction.second, if_true, if_false);
    let decided = if junction.outcome { if_true } else { if_false };
    let arms = if junction.decisive { [decided, inner] } else { [inner, decided] };
    function.args_mut(select).copy_from_slice(&[junction.first, arms[0], arms[1]]);
    uses.resize(function.values.len(), 1);
    uses[decided] += 1;
    absorb(function, uses, condition);
}

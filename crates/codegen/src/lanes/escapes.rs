//! Moves to vector registers the values that a scalar register could not keep for the lanes that wait: those that leave
//! a loop which other lanes go on with, and truth values that meet where lanes join.

use rustc_hash::FxHashMap;
use tenonc_ir::cfg::Loops;
use tenonc_ir::{Block, Builder, Function, IntPredicate, Op, Type, Value};

use super::{IN_EACH_LANE, Uniformity};
use crate::prepare::Replacements;

/// Lets `replace` put something else in the place of each argument of an instruction or an edge. Its builder inserts
/// before the user, and what it adds is not visited.
pub fn rewrite_operands(function: &mut Function, mut replace: impl FnMut(&mut Builder<'_>, Value) -> Option<Value>) {
    let users: Vec<Value> = function.blocks().flat_map(|block| function.insts(block)).collect();
    for user in users {
        let mut places: smallvec::SmallVec<[usize; 8]> = function[user].args.range().collect();
        if function[user].op.is_terminator() {
            places.extend(function.edges(function[user].block).iter().flat_map(|edge| edge.args.range()));
        }
        for place in places {
            let old = function.operands[place];
            if let Some(new) = replace(&mut Builder::before(function, user), old) {
                function.operands[place] = new;
            }
        }
    }
}

pub(super) fn keep_in_lanes(function: &mut Function, uniformity: &Uniformity, loops: &Loops) {
    let mut kept = FxHashMap::default();
    rewrite_operands(function, |builder, value| {
        let user = builder.block();
        uniformity.escapes(builder.function, loops, value, user).then_some(())?;
        let copy = *kept.entry(value).or_insert_with(|| copy_in_place(builder.function, value));
        Some(if builder.function.ty(value) == Type::I1 { is_set(builder, copy) } else { copy })
    });
    widen_truths(function, uniformity, loops);
    for (position, &block) in loops.order().iter().enumerate() {
        if uniformity.waiting.is_divergent[position] {
            test_for_earlier_side(function, loops, block);
        }
    }
}

fn is_set(builder: &mut Builder<'_>, word: Value) -> Value {
    let zero = builder.int(Type::I32, 0);
    builder.icmp(IntPredicate::Ne, word, zero)
}

fn copy_in_place(function: &mut Function, value: Value) -> Value {
    let mut place =
        if function[value].op == Op::Param { function.first(function[value].block) } else { function.next(value) };
    while let Some(result) = place.filter(|&next| function[next].op == Op::Result) {
        place = function.next(result);
    }
    let mut builder = Builder::before(function, place.unwrap_or(value));
    let word = if builder.function.ty(value) == Type::I1 { builder.cast(Op::ZExt, Type::I32, value) } else { value };
    builder.inst(Op::Pin, builder.function.ty(word), &[word], IN_EACH_LANE)
}

fn widen_truths(function: &mut Function, uniformity: &Uniformity, loops: &Loops) {
    let is_joined = |block: Block| uniformity.waiting.is_waited_for[loops.position(block) as usize];
    for &block in loops.order() {
        let Some(last) = function.last(block) else { continue };
        for edge in function.edges(block).to_vec().into_iter().filter(|edge| is_joined(edge.target)) {
            for place in edge.args.range() {
                let arg = function.operands[place];
                if function.ty(arg) == Type::I1 {
                    function.operands[place] = match function[arg].op {
                        Op::Const | Op::Undef => function.constant(Type::I32, function[arg].imm),
                        _ => Builder::before(function, last).cast(Op::ZExt, Type::I32, arg),
                    };
                }
            }
        }
    }
    let mut replacements = Replacements::default();
    for &block in loops.order().iter().filter(|&&block| is_joined(block)) {
        let (mut params, Some(first)) = (function.params(block).to_vec(), function.first(block)) else { continue };
        for param in &mut params {
            if function.ty(*param) == Type::I1 {
                let word = function.create(Op::Param, Type::I32, &[], 0);
                function[word].origin = function[*param].origin;
                replacements.add(std::mem::replace(param, word), is_set(&mut Builder::before(function, first), word));
            }
        }
        function.set_params(block, &params);
    }
    replacements.apply(function);
}

/// The lanes for the earlier side stay active, and it takes the least to keep those in which a comparison holds.
fn test_for_earlier_side(function: &mut Function, loops: &Loops, block: Block) {
    let (&[taken, other], Some(branch)) = (function.edges(block), function.last(block)) else { return };
    let condition = function.arg(branch, 0);
    let negated = match function[condition].op {
        _ if loops.position(taken.target) < loops.position(other.target) || function[condition].block != block => {
            return;
        }
        Op::ICmp => function[condition].int_predicate().negated() as u64,
        Op::FCmp => function[condition].float_predicate().negated() as u64,
        _ => return,
    };
    let (op, args) = (function[condition].op, function.args(condition).to_vec());
    let opposite = Builder::before(function, branch).inst(op, Type::I1, &args, negated);
    function.set_args(branch, &[opposite]);
    function.edges_mut(block).swap(0, 1);
}

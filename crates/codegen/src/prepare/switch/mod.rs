//! Lowers `Switch` to a search tree, balanced by weight, whose leaves are comparisons, bit tests and jump tables.
//!
//! Keys are ordered as signed numbers, so that -1 lies next to 0.

mod clusters;
mod tree;

use clusters::{Case, Cluster, Limits};
use rustc_hash::FxHashMap;
use tenonc_ir::{Block, Builder, Edge, Function, FunctionFlags, IntPredicate, Op, Type, Value, eval};

use super::{Context, terminator};

#[derive(Default)]
pub struct Switches {
    /// The terminators whose weights rest on nothing but a count of cases.
    pub guessed: Vec<Value>,
    edges: Vec<Edge>,
    cases: Vec<Case>,
    clusters: Vec<Cluster>,
}

impl Switches {
    pub fn lower(&mut self, context: Context<'_>, function: &mut Function) {
        self.guessed.clear();
        for block in function.blocks() {
            let switch = terminator(function, block);
            if function[switch].op == Op::Switch {
                self.lower_one(context, function, block, switch);
            }
        }
    }

    fn lower_one(&mut self, context: Context<'_>, function: &mut Function, block: Block, switch: Value) {
        self.edges.clear();
        self.edges.extend_from_slice(function.edges(block));
        let is_guessed = self.edges.iter().all(|edge| edge.weight == 0);
        let default_start = function.insts(self.edges[0].target).next();
        let has_default = default_start.is_none_or(|first| function[first].op != Op::Unreachable);
        let key = widened_key(context, function, switch);
        let bounds = bounds(function, key);
        let default_weight = self.collect_cases(function, switch, key, bounds, has_default);

        let (ty, word) = (function.ty(key), context.pointer);
        let can_index = ty == word || context.covers_cast(Op::ZExt, ty, word);
        let limits = Limits {
            entries_per_key: match context.flags {
                flags if !can_index || flags.contains(FunctionFlags::NO_JUMP_TABLES) => 0,
                flags if flags.contains(FunctionFlags::OPTIMIZE_SIZE) => 3,
                _ => 10,
            },
            mask_bits: if can_index && context.count_type(Op::LShr, word).is_some() && context.covers(Op::And, word) {
                word.bits().min(64).into()
            } else {
                0
            },
        };
        let favorite = if is_guessed { None } else { clusters::favorite(&mut self.cases, default_weight) };
        clusters::find(&self.cases, limits, &mut self.clusters);

        let (first_new, origin) = (function.block_count() as u32, function[switch].origin);
        function.remove(switch);
        function.clear_edges(block);
        let mut builder = Builder::at_end(function, block);
        builder.origin = origin;
        let mut tree = tree::Tree { context, builder, key, has_default, edges: &self.edges, cases: &self.cases };
        favorite.into_iter().for_each(|case| tree.try_first(case));
        tree.build(&self.clusters, bounds, default_weight);
        if is_guessed {
            let blocks = (first_new..function.block_count() as u32).map(Block).chain([block]);
            self.guessed.extend(blocks.map(|block| terminator(function, block)));
        }
    }

    /// Sorts the cases and joins neighbours into ranges. Returns the weight of the default.
    fn collect_cases(
        &mut self,
        function: &Function,
        switch: Value,
        key: Value,
        bounds: (i64, i64),
        has_default: bool,
    ) -> u64 {
        let mut first_edges: FxHashMap<(Block, &[Value]), u32> = FxHashMap::default();
        let mut default_weight = 0;
        self.cases.clear();
        for ((edge, &constant), position) in self.edges.iter().zip(function.args(switch)).zip(0..) {
            let destination = *first_edges.entry((edge.target, function.edge_args(edge))).or_insert(position);
            let weight = u64::from(edge.weight.max(1));
            if destination == 0 {
                default_weight += weight;
                continue;
            }
            let low = eval::signed(function[constant].imm.into(), function.ty(key).bits()) as i64;
            if (bounds.0..=bounds.1).contains(&low) {
                self.cases.push(Case { low, high: low, destination, keys: 1, weight });
            }
        }
        self.cases.sort_unstable_by_key(|case| (case.low, case.destination));
        self.cases.dedup_by_key(|case| case.low);
        self.cases.dedup_by(|next, range| {
            let joins = next.destination == range.destination && (range.high + 1 == next.low || !has_default);
            if joins {
                (range.high, range.keys, range.weight) = (next.high, range.keys + 1, range.weight + next.weight);
            }
            joins
        });
        if has_default { default_weight } else { 0 }
    }
}

/// The key, zero-extended to a type in which the target computes well.
fn widened_key(context: Context<'_>, function: &mut Function, switch: Value) -> Value {
    let key = function.arg(switch, 0);
    let from = function.ty(key);
    let suits = |&ty: &Type| {
        (ty == from || ty.bits() > from.bits() && context.covers_cast(Op::ZExt, from, ty))
            && context.covers(Op::Add, ty)
            && [IntPredicate::Eq, IntPredicate::Ne].iter().any(|&predicate| context.covers_compare(predicate, ty))
    };
    match [Type::I32, context.pointer].into_iter().find(suits) {
        Some(ty) if ty != from => Builder::before(function, switch).cast(Op::ZExt, ty, key),
        _ => key,
    }
}

/// The least and the greatest value that the key can have.
fn bounds(function: &Function, key: Value) -> (i64, i64) {
    let source = if function[key].op == Op::ZExt { function.arg(key, 0) } else { key };
    let all = eval::mask(function.ty(source).bits()) as u64;
    let most = match (function[source].op, function.args(source)) {
        (Op::And, &[_, mask]) => function.as_unsigned(mask).unwrap_or(all),
        (Op::LShr, &[_, count]) => function.as_unsigned(count).map_or(all, |count| all >> count.min(63)),
        _ => all,
    };
    let greatest = (eval::mask(function.ty(key).bits()) >> 1) as i64;
    if most <= greatest as u64 { (0, most as i64) } else { (!greatest, greatest) }
}

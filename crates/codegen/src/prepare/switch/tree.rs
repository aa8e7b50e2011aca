//! Writes the blocks that search a switch's clusters.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenonc_ir::{Builder, Edge, IntPredicate, Op, Span, Type, Value};

use super::clusters::{Case, Cluster, Kind};
use crate::prepare::{Context, copy_edge, set_weights};

/// Up to this many clusters are tried one after another.
const LONGEST_CHAIN: usize = 3;
/// How many entries a table may gain to be rid of its subtraction, and of its range check.
const PADDING_FOR_ZERO: i64 = 4;
const PADDING_FOR_BOUNDS: u64 = 64;

/// The least and the greatest key that can reach a block.
type Bounds = (i64, i64);

pub struct Tree<'a> {
    pub context: Context<'a>,
    pub builder: Builder<'a>,
    pub key: Value,
    /// False if keys without a case cannot occur.
    pub has_default: bool,
    /// The switch's own; the first is the default.
    pub edges: &'a [Edge],
    pub cases: &'a [Case],
}

/// An edge and its weight.
#[derive(Clone, Copy)]
struct Way(Edge, u64);

impl Tree<'_> {
    /// Tests for one case before the search for the rest, which weigh `others`.
    pub fn try_first(&mut self, (case, others): (Case, u64)) {
        let (hit, miss) = (Way(self.edges[case.destination as usize], case.weight), self.new_block(others));
        if case.low == case.high {
            self.branch(IntPredicate::Eq, self.key, case.low, hit, miss);
        } else {
            let index = self.key_minus(case.low);
            self.branch(IntPredicate::Ugt, index, case.high.wrapping_sub(case.low), miss, hit);
        }
        self.builder.move_to_end(miss.0.target);
    }

    pub fn build(&mut self, clusters: &[Cluster], bounds: Bounds, default_weight: u64) {
        let mut pending: SmallVec<[_; 8]> =
            SmallVec::from_slice(&[(self.builder.block(), clusters, bounds, default_weight)]);
        while let Some((block, clusters, (low, high), default_weight)) = pending.pop() {
            self.builder.move_to_end(block);
            if clusters.len() <= LONGEST_CHAIN {
                self.chain(clusters, (low, high), default_weight);
                continue;
            }
            let middle = clusters[0].weight_before + total_weight(clusters) / 2;
            let split = clusters.partition_point(|cluster| cluster.weight_before + cluster.weight / 2 < middle);
            let (left, right) = clusters.split_at(split.clamp(1, clusters.len() - 1));
            let pivot = right[0].low;
            let [below, above] = [(left, (low, pivot - 1)), (right, (pivot, high))].map(|(half, bounds)| {
                let way = self.new_block(total_weight(half) + default_weight / 2);
                pending.push((way.0.target, half, bounds, default_weight / 2));
                way
            });
            self.branch(IntPredicate::Slt, self.key, pivot, below, above);
        }
    }

    /// Tries the clusters in turn, the heaviest first.
    fn chain(&mut self, clusters: &[Cluster], mut bounds: Bounds, default_weight: u64) {
        let mut order: SmallVec<[&Cluster; LONGEST_CHAIN]> = clusters.iter().collect();
        order.sort_by_key(|cluster| Reverse(cluster.weight));
        let mut remaining = default_weight + order.iter().map(|cluster| cluster.weight).sum::<u64>();
        for (position, &cluster) in order.iter().enumerate() {
            remaining -= cluster.weight;
            let is_last = position + 1 == order.len();
            let (low, high) = self.padded(cluster, bounds, is_last, clusters.len() == 1);
            let is_certain = (low, high) == bounds || is_last && !self.has_default;
            let miss =
                (!is_certain).then(|| if is_last { Way(self.edges[0], remaining) } else { self.new_block(remaining) });
            self.test(cluster, (low, high), bounds, miss);
            match miss {
                Some(Way(edge, _)) if !is_last => self.builder.move_to_end(edge.target),
                _ => return,
            }
            if low == bounds.0 {
                bounds.0 = high + 1;
            } else if high == bounds.1 {
                bounds.1 = low - 1;
            }
        }
        self.jump(self.edges[0]);
    }

    /// The keys that a cluster's test takes. When no other cluster is left, it may as well take some of the default's.
    fn padded(&self, cluster: &Cluster, bounds: Bounds, is_last: bool, is_alone: bool) -> Bounds {
        let Cluster { low, high, kind, .. } = *cluster;
        let spare = bounds.1.abs_diff(bounds.0).saturating_sub(high.abs_diff(low));
        match kind {
            Kind::Table if is_alone && self.has_default && spare <= PADDING_FOR_BOUNDS => bounds,
            Kind::Table if is_last && (0..=PADDING_FOR_ZERO).contains(&low) => (0, high),
            Kind::Bits if is_last && low >= 0 && high < self.context.pointer.bits().min(64).into() => (0, high),
            _ => (low, high),
        }
    }

    /// Ends the current block with the cluster's test. Keys outside `low..=high` go to `miss`, if there are any.
    fn test(&mut self, cluster: &Cluster, (low, high): Bounds, bounds: Bounds, miss: Option<Way>) {
        let cases = &self.cases[cluster.cases.clone()];
        let span = high.wrapping_sub(low);
        if cluster.kind == Kind::Range {
            let hit = Way(self.edges[cases[0].destination as usize], cluster.weight);
            let Some(miss) = miss else { return self.jump(hit.0) };
            let (predicate, value, limit) = match () {
                () if low == high => (IntPredicate::Eq, self.key, low),
                () if low == bounds.0 => (IntPredicate::Slt, self.key, high + 1),
                () if high == bounds.1 => (IntPredicate::Sgt, self.key, low - 1),
                () => (IntPredicate::Ult, self.key_minus(low), span.wrapping_add(1)),
            };
            return self.branch(predicate, value, limit, hit, miss);
        }
        let mut index = self.key_minus(low);
        if let Some(miss) = miss {
            let hit = self.new_block(cluster.weight);
            self.branch(IntPredicate::Ugt, index, span, miss, hit);
            self.builder.move_to_end(hit.0.target);
        }
        if self.builder.function.ty(index) != self.context.pointer {
            index = self.builder.cast(Op::ZExt, self.context.pointer, index);
        }
        match cluster.kind {
            Kind::Table => self.table(cases, index, low, span),
            _ => self.bit_tests(cases, index, low, span),
        }
    }

    fn table(&mut self, cases: &[Case], index: Value, low: i64, span: i64) {
        let block = self.builder.block();
        let mut positions: FxHashMap<u32, u32> = FxHashMap::default();
        let mut weights: Vec<u64> = Vec::new();
        let mut position_of = |destination: u32, weight: u64| {
            let position = *positions.entry(destination).or_insert_with(|| {
                copy_edge(self.builder.function, block, self.edges[destination as usize], 0);
                weights.push(0);
                weights.len() as u32 - 1
            });
            weights[position as usize] += weight;
            position
        };
        let has_holes = self.has_default && cases.iter().map(|case| case.keys).sum::<u64>() <= span as u64;
        let filler = if has_holes { position_of(0, 1) } else { 0 };
        let mut entries = vec![filler; span as usize + 1];
        for case in cases {
            entries[(case.low - low) as usize..=(case.high - low) as usize]
                .fill(position_of(case.destination, case.weight));
        }
        set_weights(self.builder.function, block, &weights);
        let table = self.builder.function.add_indices(entries);
        self.builder.inst(Op::JumpTable, Type::VOID, &[index], table);
    }

    fn bit_tests(&mut self, cases: &[Case], index: Value, low: i64, span: i64) {
        let ones = |from: i64, to: i64| u64::MAX >> (63 - (to - from)) << from;
        let mut masks: SmallVec<[(u32, u64, u64); 3]> = SmallVec::new();
        for case in cases {
            let bits = ones(case.low - low, case.high - low);
            match masks.iter_mut().find(|entry| entry.0 == case.destination) {
                Some((_, mask, weight)) => (*mask, *weight) = (*mask | bits, *weight + case.weight),
                None => masks.push((case.destination, bits, case.weight)),
            }
        }
        masks.sort_by_key(|&(_, _, weight)| Reverse(weight));
        if self.has_default && masks.iter().fold(0, |all, entry| all | entry.1) != ones(0, span) {
            masks.push((0, 0, masks[masks.len() - 1].2));
        }
        if masks.len() == 1 {
            self.jump(self.edges[masks[0].0 as usize]);
        }
        for (position, &(destination, mask, weight)) in masks[..masks.len() - 1].iter().enumerate() {
            let hit = Way(self.edges[destination as usize], weight);
            let miss = match masks[position + 1..] {
                [(last, _, weight)] => Way(self.edges[last as usize], weight),
                ref rest => self.new_block(rest.iter().map(|entry| entry.2).sum()),
            };
            if mask.is_power_of_two() {
                self.branch(IntPredicate::Eq, index, mask.trailing_zeros().into(), hit, miss);
            } else {
                let [mask, one] = [mask as i64, 1].map(|number| self.builder.int(self.context.pointer, number));
                let count = match self.context.count_type(Op::LShr, self.context.pointer) {
                    Some(ty) if ty != self.context.pointer => self.builder.cast(Op::Trunc, ty, index),
                    _ => index,
                };
                let shifted = self.builder.binary(Op::LShr, mask, count);
                let bit = self.builder.binary(Op::And, shifted, one);
                self.branch(IntPredicate::Ne, bit, 0, hit, miss);
            }
            self.builder.move_to_end(miss.0.target);
        }
    }

    fn key_minus(&mut self, low: i64) -> Value {
        if low == 0 {
            return self.key;
        }
        let offset = self.builder.int(self.builder.function.ty(self.key), low.wrapping_neg());
        self.builder.binary(Op::Add, self.key, offset)
    }

    fn new_block(&mut self, weight: u64) -> Way {
        Way(Edge { target: self.builder.function.add_block(), args: Span::default(), weight: 0 }, weight)
    }

    fn jump(&mut self, edge: Edge) {
        let block = self.builder.block();
        copy_edge(self.builder.function, block, edge, 1);
        self.builder.inst(Op::Jump, Type::VOID, &[], 0);
    }

    /// Compares `value` with a constant, in whichever spelling the target covers.
    fn branch(&mut self, predicate: IntPredicate, value: Value, limit: i64, yes: Way, no: Way) {
        let (block, ty) = (self.builder.block(), self.builder.function.ty(value));
        let limit = self.builder.int(ty, limit);
        let spellings = [
            (predicate, value, limit, [yes, no]),
            (predicate.negated(), value, limit, [no, yes]),
            (predicate.swapped(), limit, value, [yes, no]),
            (predicate.swapped().negated(), limit, value, [no, yes]),
        ];
        let covered = spellings.iter().find(|spelling| self.context.covers_compare(spelling.0, ty));
        let &(predicate, left, right, ways) = covered.unwrap_or(&spellings[0]);
        let condition = self.builder.icmp(predicate, left, right);
        ways.iter().for_each(|way| copy_edge(self.builder.function, block, way.0, 0));
        set_weights(self.builder.function, block, &ways.map(|way| way.1));
        self.builder.inst(Op::Branch, Type::VOID, &[condition], 0);
    }
}

fn total_weight(clusters: &[Cluster]) -> u64 {
    let last = &clusters[clusters.len() - 1];
    last.weight_before + last.weight - clusters[0].weight_before
}

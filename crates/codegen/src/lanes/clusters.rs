//! Moves loads up to the one before them, with what computes their addresses. They are then under way together, and
//! near enough to be paired. Each takes registers sooner than it would, so a cluster has only so many words.

use rustc_hash::FxHashMap;
use tenonc_ir::{Function, Module, Op, Value};
use tenonc_isa::Isa;

use super::Lanes;
use crate::select::may_alias;

const MAX_WORDS: u32 = 16;
/// How many instructions a load may take along, and how many it may pass.
const MAX_TAKEN: usize = 16;
const MAX_PASSED: usize = 64;

#[derive(Default)]
struct Cluster {
    loads: Vec<Value>,
    words: u32,
    /// The instructions after its last load, with numbers that rise in their order.
    later: FxHashMap<Value, usize>,
    stores: Vec<Value>,
}

impl Cluster {
    /// What must come before a load and is still after the cluster, in order, unless that needs one of the cluster's.
    fn needed_by(&self, function: &Function, load: Value) -> Option<Vec<Value>> {
        let (mut needed, mut pending) = (Vec::new(), function.args(load).to_vec());
        while let Some(value) = pending.pop() {
            (!self.loads.contains(&value) && needed.len() <= MAX_TAKEN).then_some(())?;
            if self.later.contains_key(&value) && !needed.contains(&value) {
                (function[value].op.is_pure() || function[value].op == Op::Pin).then_some(())?;
                needed.push(value);
                pending.extend(function.args(value));
            }
        }
        needed.sort_by_key(|value| self.later[value]);
        Some(needed)
    }
}

pub(super) fn form(isa: &Isa, module: &Module, target: &dyn Lanes, function: &mut Function) {
    for block in function.blocks() {
        let mut cluster = Cluster::default();
        for (position, value) in function.insts(block).collect::<Vec<_>>().into_iter().enumerate() {
            let (inst, space) = (function[value], function[value].access().address_space());
            let is_harmless = match inst.op {
                Op::Load | Op::Store => inst.access().is_plain(),
                Op::Intrinsic => isa[isa.intrinsics[inst.imm as usize].opcode].effects.is_empty(),
                op => op.is_pure() || matches!(op, Op::Pin | Op::Result),
            };
            if !is_harmless || cluster.later.len() > MAX_PASSED {
                cluster = Cluster::default();
            }
            if !is_harmless || inst.op != Op::Load {
                cluster.later.insert(value, position);
                cluster.stores.extend((inst.op == Op::Store).then_some(value));
                continue;
            }
            let is_scalar = space == target.scalar_space().0;
            let words = if is_scalar { 1 } else { inst.ty.bits().div_ceil(32) };
            let is_in_the_way = |&store: &Value| {
                let other = function[store].access().address_space();
                !is_scalar && (other == space || other == 0 || space == 0) && may_alias(module, function, store, value)
            };
            let fits = cluster.words + words <= MAX_WORDS && !cluster.stores.iter().any(is_in_the_way);
            match cluster.loads.last().copied().zip(cluster.needed_by(function, value)).filter(|_| fits) {
                Some((mut last, needed)) => {
                    for moved in needed.into_iter().chain([value]) {
                        cluster.later.remove(&moved);
                        function.remove(moved);
                        function.insert_after(std::mem::replace(&mut last, moved), moved);
                    }
                }
                None => cluster = Cluster::default(),
            }
            cluster.loads.push(value);
            cluster.words += words;
        }
    }
}

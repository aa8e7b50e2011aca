//! Removes the instructions and block parameters that nothing with an effect depends on, by mark and sweep.
//!
//! Marking visits every live operand, so it also counts uses.

use smallvec::SmallVec;
use tenonc_ir::{Block, EdgeId, Function, Inst, Op, Span, Table, Value};

use super::replacements::Replacements;

/// Limits on the search through parameters that feed one another.
const MOST_PARAMS_IN_CYCLE: usize = 6;
const MOST_EDGES_IN_CYCLE: usize = 24;

#[derive(Default)]
pub struct DeadCode {
    /// How many operands and edge arguments name each value.
    pub uses: Table<Value, u32>,
    replacements: Replacements,
    /// The edges that lead to each block with parameters, as a linked list.
    first_incoming: Table<Block, EdgeId>,
    next_incoming: Table<EdgeId, EdgeId>,
    pending: Vec<Value>,
    /// The values that had no use when the scan passed them.
    unused: Vec<Value>,
    kept: Vec<Value>,
}

#[inline]
fn is_removable(inst: &Inst) -> bool {
    inst.is_removable() | (inst.op == Op::Param)
}

impl DeadCode {
    /// Replaces each parameter that can only ever hold one value, and then sweeps.
    pub fn remove(&mut self, function: &mut Function) {
        self.link_edges(function);
        for block in function.blocks().skip(1) {
            for &param in function.params(block) {
                if let Some(value) = self.only_value(function, param) {
                    self.replacements.add(param, value);
                }
            }
        }
        self.replacements.apply(function);
        self.mark_and_sweep(function);
    }

    fn link_edges(&mut self, function: &Function) {
        self.first_incoming.reset(function.block_count(), EdgeId::NONE);
        self.next_incoming.resize(function.edge_count(), EdgeId::NONE);
        for edge in function.blocks().flat_map(|block| function.edge_ids(block)) {
            if function[edge].args.len > 0 {
                self.next_incoming[edge] = std::mem::replace(&mut self.first_incoming[function[edge].target], edge);
            }
        }
    }

    /// The one value that reaches `param`, directly or through a few other parameters.
    fn only_value(&mut self, function: &Function, param: Value) -> Option<Value> {
        let mut cycle: SmallVec<[Value; MOST_PARAMS_IN_CYCLE]> = SmallVec::from_slice(&[param]);
        let mut only: Option<Value> = None;
        let (mut visited, mut budget) = (0, MOST_EDGES_IN_CYCLE);
        while let Some(&member) = cycle.get(visited) {
            let mut next = self.first_incoming[function[member].block];
            while let Some(edge) = next.get() {
                next = self.next_incoming[edge];
                budget = budget.checked_sub(usize::from(visited > 0))?;
                let value =
                    self.replacements.resolve(function.edge_args(&function[edge])[function[member].imm as usize]);
                if cycle.contains(&value) || *only.get_or_insert(value) == value {
                    continue;
                }
                // Of two different values, one may yet be a parameter that passes the other on. Take the later.
                let is_phi = |value: Value| function[value].op == Op::Param && function[value].block != Block::ENTRY;
                let pair = [value, only?];
                let inner =
                    pair.into_iter().filter(|&value| is_phi(value)).max_by_key(|&value| function[value].block)?;
                if cycle.len() == MOST_PARAMS_IN_CYCLE {
                    return None;
                }
                cycle.push(inner);
                only = Some(pair[usize::from(inner == value)]);
            }
            visited += 1;
        }
        only.filter(|&value| !function[value].op.is_terminator())
    }

    /// Most operands have lower numbers than their users, so one downward scan reaches them. The others queue up.
    fn mark_and_sweep(&mut self, function: &mut Function) {
        self.uses.reset(function.values.len(), 0);
        self.unused.clear();
        for (value, inst) in function.values.iter().rev().filter(|(_, inst)| !inst.block.is_none()) {
            if (self.uses[value] == 0) & is_removable(inst) {
                self.unused.push(value);
                continue;
            }
            self.mark_operands(function, inst, value);
            while let Some(late) = self.pending.pop() {
                self.mark_operands(function, &function[late], value);
            }
        }
        for index in 0..self.unused.len() {
            let value = self.unused[index];
            match function[value] {
                Inst { block: Block::NONE, .. } | Inst { op: Op::Param, block: Block::ENTRY, .. } => {}
                _ if self.uses[value] > 0 => {}
                Inst { op: Op::Param, block, .. } => self.sweep_params(function, block),
                _ => function.remove(value),
            }
        }
    }

    /// The scan has passed the values from `scanned` up.
    #[inline(always)]
    fn mark_operands(&mut self, function: &Function, inst: &Inst, scanned: Value) {
        if inst.op != Op::Param {
            for &arg in &function.operands[inst.args.range()] {
                self.mark(function, arg, scanned);
            }
            return;
        }
        let mut next = self.first_incoming[inst.block];
        while let Some(edge) = next.get() {
            self.mark(function, function.edge_args(&function[edge])[inst.imm as usize], scanned);
            next = self.next_incoming[edge];
        }
    }

    #[inline(always)]
    fn mark(&mut self, function: &Function, value: Value, scanned: Value) {
        self.uses[value] += 1;
        if value > scanned
            && self.uses[value] == 1
            && is_removable(&function[value])
            && !function[value].block.is_none()
        {
            self.pending.push(value);
        }
    }

    fn sweep_params(&mut self, function: &mut Function, block: Block) {
        self.kept.clear();
        for position in 0..function.params(block).len() {
            let param = function.params(block)[position];
            match self.uses[param] {
                0 => function[param].block = Block::NONE,
                _ => self.kept.push(param),
            }
        }
        let mut next = self.first_incoming[block];
        while let Some(edge) = next.get() {
            let (old, start) = (function[edge].args.start as usize, function.operands.len());
            for &param in &self.kept {
                function.operands.push(function.operands[old + function[param].imm as usize]);
            }
            function[edge].args = Span::since(&function.operands, start);
            next = self.next_incoming[edge];
        }
        function.set_params(block, &self.kept);
    }
}

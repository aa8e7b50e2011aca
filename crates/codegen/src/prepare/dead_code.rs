//! Removes the instructions and block parameters that nothing with an effect depends on, by mark and sweep.
//!
//! Marking visits every live operand, so it also counts uses and carries out the replacements that passes asked for.

use smallvec::SmallVec;
use tenonc_ir::{Block, EdgeId, Function, Inst, Op, Span, Table, Value};

/// Limits on the search through parameters that feed one another.
const MOST_PARAMS_IN_CYCLE: usize = 6;
const MOST_EDGES_IN_CYCLE: usize = 24;

#[derive(Default)]
pub struct DeadCode {
    /// How many operands and edge arguments name each value, as of the last sweep.
    pub uses: Table<Value, u32>,
    /// What each value is to be replaced with at the next sweep. It may be short.
    replacements: Table<Value, Value>,
    /// The edges that lead to each block with parameters, as a linked list.
    first_incoming: Table<Block, EdgeId>,
    next_incoming: Table<EdgeId, EdgeId>,
    pending: Vec<Value>,
    kept: Vec<Value>,
}

#[inline]
fn is_removable(inst: &Inst) -> bool {
    inst.op < Op::Load || inst.op == Op::Load && inst.access().is_plain()
}

impl DeadCode {
    /// Makes the next sweep put `new` wherever `old` is used.
    pub fn replace(&mut self, old: Value, new: Value) {
        self.replacements.resize(self.replacements.len().max(old.index() + 1), Value::NONE);
        self.replacements[old] = new;
    }

    #[inline]
    fn resolve(&mut self, value: Value) -> Value {
        let mut last = value;
        while let Some(next) = self.replacements.get(last).and_then(|next| next.get()) {
            last = next;
        }
        let mut step = value;
        while step != last {
            step = std::mem::replace(&mut self.replacements[step], last);
        }
        last
    }

    /// Replaces each parameter that can only ever hold one value, and then sweeps.
    pub fn remove_redundant_params(&mut self, function: &mut Function) {
        self.link_edges(function);
        for block in function.blocks().skip(1) {
            for &param in function.params(block) {
                if let Some(value) = self.only_value(function, param) {
                    self.replace(param, value);
                }
            }
        }
        self.mark_and_sweep(function);
    }

    pub fn sweep(&mut self, function: &mut Function) {
        self.link_edges(function);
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
                let value = self.resolve(function.edge_args(&function[edge])[function[member].imm as usize]);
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

    fn mark_and_sweep(&mut self, function: &mut Function) {
        self.uses.reset(function.values.len(), 0);
        for value in function.values.keys() {
            let inst = &function[value];
            if !is_removable(inst) && !inst.block.is_none() {
                self.mark_operands(function, inst.args);
            }
        }
        while let Some(value) = self.pending.pop() {
            let Inst { op, args, block, imm, .. } = function[value];
            if op != Op::Param {
                self.mark_operands(function, args);
                continue;
            }
            let mut next = self.first_incoming[block];
            while let Some(edge) = next.get() {
                self.mark_operands(function, Span { start: function[edge].args.start + imm as u32, len: 1 });
                next = self.next_incoming[edge];
            }
        }
        for value in function.values.keys() {
            if self.uses[value] == 0 {
                let inst = &function[value];
                if is_removable(inst) && inst.op != Op::Param && !inst.block.is_none() {
                    function.remove(value);
                }
            }
        }
        for block in function.blocks().skip(1) {
            if function.params(block).iter().any(|&param| self.uses[param] == 0) {
                self.sweep_params(function, block);
            }
        }
        self.replacements.clear();
    }

    #[inline]
    fn mark_operands(&mut self, function: &mut Function, operands: Span) {
        for slot in operands.range() {
            let value = self.resolve(function.operands[slot]);
            function.operands[slot] = value;
            self.uses[value] += 1;
            if self.uses[value] == 1 && is_removable(&function[value]) && !function[value].block.is_none() {
                self.pending.push(value);
            }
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

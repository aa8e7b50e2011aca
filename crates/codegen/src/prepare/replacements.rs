//! Nothing records a value's users, so replacements are collected, and then made in one scan over all operands.

use tenonc_ir::{Function, Table, Value};

#[derive(Default)]
pub struct Replacements {
    /// As short as it can be.
    successors: Table<Value, Value>,
}

impl Replacements {
    pub fn add(&mut self, old: Value, new: Value) {
        self.successors.resize(self.successors.len().max(old.index() + 1), Value::NONE);
        self.successors[old] = new;
    }

    /// What `value` will become.
    #[inline]
    pub fn resolve(&mut self, value: Value) -> Value {
        let mut last = value;
        while let Some(next) = self.successors.get(last).and_then(|next| next.get()) {
            last = next;
        }
        let mut step = value;
        while step != last {
            step = std::mem::replace(&mut self.successors[step], last);
        }
        last
    }

    pub fn apply(&mut self, function: &mut Function) {
        if self.successors.is_empty() {
            return;
        }
        // Lists of parameters share the pool, and must stay as they are.
        let params: Vec<Value> = function.blocks().flat_map(|block| function.params(block)).copied().collect();
        for operand in &mut function.operands {
            *operand = self.resolve(*operand);
        }
        let mut rest = &params[..];
        for block in function.blocks() {
            let (own, later) = rest.split_at(function.params(block).len());
            if own != function.params(block) {
                function.set_params(block, own);
            }
            rest = later;
        }
        self.successors.clear();
    }
}

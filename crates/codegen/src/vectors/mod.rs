//! Rewrites vector code so that every vector is a whole register and every operation on one is covered.
//!
//! A vector of the function as read is held as *parts*: registers, the last of which may be padded, or else one
//! scalar for each lane ([`forms`]). Each instruction is tried on registers first, where [`emit`] expands what the
//! target lacks, and is otherwise done lane by lane. Scalar instructions of any type are left to the scalar legalizer.
//! On a target with registers of two widths, the wide ones are tried before the narrow ones.

mod calls;
mod casts;
mod emit;
mod forms;
mod lanewise;
mod memory;
mod ranges;
mod rearrange;
mod reduce;
mod registers;

use tenonc_ir::cfg::Cfg;
use tenonc_ir::{Block, Function, Inst, Legality, Module, Op, Result, Span, Table, Value, bail};

use emit::{Caches, Emitter, Values};
use forms::Forms;

#[derive(Default)]
pub struct VectorLegalizer {
    cfg: Cfg,
    caches: Caches,
    state: State,
}

#[derive(Default)]
struct State {
    forms: Forms,
    /// What each scalar that was computed from vectors has become.
    replacements: Table<Value, Value>,
    /// Instructions that have been rewritten. They stay in their blocks until the end, to mark places.
    rewritten: Vec<Value>,
    /// The parameters that a block had, once they have been split.
    old_params: Table<Block, Option<Span>>,
    old_param_pool: Vec<Value>,
}

/// The work on one function.
struct Rewriter<'a> {
    emit: Emitter<'a>,
    state: &'a mut State,
    /// Values from this one on were made for the current instruction alone.
    first_fresh: usize,
}

impl VectorLegalizer {
    pub fn run(&mut self, module: &Module, target: &dyn Legality, function: &mut Function) -> Result<()> {
        if !function.values.values().iter().any(|inst| inst.ty.is_vector())
            && !function.signature.results.iter().any(|result| result.ty.is_vector())
        {
            return Ok(());
        }
        self.cfg.compute_order(function);
        let first_new = function.values.len();
        self.state.reset(function);
        let emit = Emitter::new(function, target, &module.types.layout, &mut self.caches);
        let mut rewriter = Rewriter { emit, state: &mut self.state, first_fresh: first_new };
        rewriter.split_signature();
        for &block in self.cfg.order() {
            rewriter.rewrite_block(block)?;
        }
        self.state.finish(function);
        Ok(())
    }
}

impl State {
    fn reset(&mut self, function: &Function) {
        self.forms.reset(function.values.len());
        self.replacements.reset(function.values.len(), Value::NONE);
        self.rewritten.clear();
        self.old_params.reset(function.block_count(), None);
        self.old_param_pool.clear();
    }

    /// Whether `value` was there before the pass.
    fn is_old(&self, value: Value) -> bool {
        value.index() < self.replacements.len()
    }

    fn resolve(&self, value: Value) -> Value {
        self.replacements.get(value).and_then(|new| new.get()).unwrap_or(value)
    }

    /// Removes the rewritten instructions. New ones that nothing came to use are left for the legalizer.
    fn finish(&mut self, function: &mut Function) {
        for &value in &self.rewritten {
            function.remove(value);
        }
        for operand in &mut function.operands {
            *operand = self.resolve(*operand);
        }
    }
}

impl Rewriter<'_> {
    fn inst(&self, value: Value) -> Inst {
        self.emit.function[value]
    }

    fn arg(&self, value: Value, position: usize) -> Value {
        self.state.resolve(self.emit.function.arg(value, position))
    }

    fn args(&self, value: Value) -> Values {
        self.emit.function.args(value).iter().map(|&arg| self.state.resolve(arg)).collect()
    }

    fn any_vector(&self, values: &[Value]) -> bool {
        values.iter().any(|&value| self.emit.ty(value).is_vector())
    }

    fn move_to(&mut self, position: Value) {
        self.emit.position = position;
        self.emit.origin = self.inst(position).origin;
        self.first_fresh = self.emit.function.values.len();
    }

    fn rewrite_block(&mut self, block: Block) -> Result<()> {
        // Forms of the block's parameters may already stand before its own first instruction.
        let mut next = self.emit.function.insts(block).find(|&value| self.state.is_old(value));
        if let Some(first) = next.filter(|_| block == Block::ENTRY) {
            self.receive_params(first);
        }
        while let Some(value) = next {
            let function = &*self.emit.function;
            let mut has_vectors = function.involves(value, |ty| ty.is_vector());
            next = function.next(value);
            while let Some(result) = next.filter(|&next| function[next].op == Op::Result) {
                has_vectors |= function.ty(result).is_vector();
                next = function.next(result);
            }
            if has_vectors {
                self.move_to(value);
                self.state.forms.continuation = next.unwrap_or(value);
                self.rewrite(value).map_err(|error| error.at(self.inst(value).origin))?;
            }
        }
        self.rewrite_edges(block);
        Ok(())
    }

    fn rewrite(&mut self, value: Value) -> Result<()> {
        let Inst { op, ty, .. } = self.inst(value);
        match op {
            Op::Call | Op::InlineAsm => return self.rewrite_call(value),
            Op::Return => {
                self.rewrite_return(value);
                return Ok(());
            }
            Op::Math if !ty.is_vector() => self.scalarize_with_results(value),
            Op::Load => self.at_width(self.suit_wide(&[value]), |this| this.rewrite_load(value))?,
            Op::Store => self.rewrite_store(value)?,
            Op::Bitcast => self.rewrite_bitcast(value)?,
            Op::Vector | Op::ScalarToVector => self.rewrite_vector(value),
            Op::ExtractLane => self.rewrite_extract(value),
            Op::InsertLane => self.rewrite_insert(value),
            Op::Shuffle => self.rewrite_shuffle(value),
            Op::Reduce => self.rewrite_reduce(value),
            _ if op.is_pure() && ty.is_vector() => self.rewrite_lanewise(value),
            _ => bail!("`{op}` on vectors is unsupported"),
        }
        self.state.rewritten.push(value);
        Ok(())
    }

    fn rewrite_edges(&mut self, block: Block) {
        for id in self.emit.function.edge_ids(block) {
            let edge = self.emit.function[id];
            if !self.any_vector(self.emit.function.edge_args(&edge)) {
                continue;
            }
            self.move_to(self.emit.function.last(block).unwrap_or_default());
            let args = Values::from_slice(self.emit.function.edge_args(&edge));
            let params = self.state.old_params[edge.target].unwrap_or_else(|| self.split_params(edge.target, &args));
            let mut parts = Values::new();
            for (&arg, position) in args.iter().zip(params.range()) {
                match self.held_as(self.state.old_param_pool[position]) {
                    Some(part) => parts.extend(self.parts(arg, self.fitted(self.emit.ty(arg), part))),
                    None => parts.push(arg),
                }
            }
            self.emit.function[id].args = Span::append(&mut self.emit.function.operands, parts);
        }
    }

    /// Splits a block's parameters on meeting the first edge to it, whose masks decide their width.
    fn split_params(&mut self, block: Block, args: &[Value]) -> Span {
        let old = Span::append(&mut self.state.old_param_pool, self.emit.function.params(block).iter().copied());
        self.state.old_params[block] = Some(old);
        self.state.forms.continuation = self.emit.function.first(block).unwrap_or_default();
        let mut params = Values::new();
        for (position, &arg) in old.range().zip(args) {
            let param = self.state.old_param_pool[position];
            let ty = self.emit.ty(param);
            if !ty.is_vector() {
                params.push(param);
                continue;
            }
            let part = self.at_width(self.suit_wide(&[arg]), |this| this.common_part(ty, &[arg]));
            let parts = self.new_params(param, self.fitted(ty, part), forms::part_count(ty, part));
            let edge_position = std::mem::replace(&mut self.emit.position, self.state.forms.continuation);
            self.define(param, &parts);
            self.emit.position = edge_position;
            params.extend(parts);
        }
        self.emit.function.set_params(block, &params);
        old
    }

    /// Makes the parameters that take the place of `param`.
    fn new_params(&mut self, param: Value, ty: tenonc_ir::Type, count: u32) -> Values {
        let function = &mut *self.emit.function;
        function[param].block = Block::NONE;
        let create = |_| {
            let part = function.create(Op::Param, ty, &[], 0);
            function[part].origin = function[param].origin;
            part
        };
        (0..count).map(create).collect()
    }
}

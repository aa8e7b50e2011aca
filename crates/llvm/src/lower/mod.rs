//! Builds a function from LLVM's instructions, which a reader hands over one by one, in order.
//!
//! A reader numbers the function's arguments and results as it likes, densely; these numbers are *locals*. An
//! instruction may stand for several values or none, so a local is whichever value holds its result. One that is
//! used before it is defined gets a placeholder, which [`Lowering::finish`] replaces.

mod call;
mod constants;
mod control;
mod expand;
mod fixed_point;
mod intrinsic;
mod masked;
mod memory;
mod operations;
mod strict;
mod words;

use rustc_hash::FxHashMap;
use tenonc_ir::{Block, Error, Flags, Function, Module, Op, Result, SymbolId, Table, Type, Value, bail};

pub use call::{Call, Callee};
pub use control::Incoming;
pub use intrinsic::{Intrinsic, intrinsic_names};

use crate::constant::Constants;
use crate::types;

/// What lowering remembers about the function at hand. Its buffers serve one function after another.
#[derive(Default)]
pub struct State {
    /// `NONE` for one that is not defined yet.
    pub locals: Vec<Value>,
    /// Where instructions go.
    pub block: Block,
    placeholders: FxHashMap<u32, Value>,
    constants: constants::Cache,
    phis: control::Phis,
    /// While a constant expression is being lowered, instructions go to the start of the entry block.
    hoisting: bool,
    last_hoisted: Value,
    /// The `Aggregate`s that stand for instructions with several results. Most end up unused.
    tuples: Vec<Value>,
    lifetime_markers: Vec<Value>,
    /// A lifetime marker names a pointer that may be any slot, so none of the markers can be trusted.
    has_vague_lifetime: bool,
    replacements: Table<Value, Value>,
}

pub struct Lowering<'a> {
    pub module: &'a Module,
    pub constants: Constants<'a>,
    pub function: &'a mut Function,
    pub state: &'a mut State,
}

impl State {
    /// Starts the body of `symbol`, with an entry block whose parameters are the first locals.
    pub fn begin(&mut self, module: &Module, symbol: SymbolId, function: &mut Function) -> Result<()> {
        let Some(info) = module.symbols[symbol].function() else { bail!("a body belongs to no function") };
        function.clear(symbol);
        function.signature.params.extend_from_slice(&info.signature.params);
        function.signature.results.extend_from_slice(&info.signature.results);
        function.signature.variadic = info.signature.variadic;
        function.signature.convention = info.signature.convention;
        self.block = function.add_block();
        self.locals.clear();
        self.locals.extend(info.signature.params.iter().map(|param| function.add_param(Block::ENTRY, param.ty)));
        self.placeholders.clear();
        self.constants.clear();
        self.phis.clear();
        self.tuples.clear();
        self.lifetime_markers.clear();
        (self.hoisting, self.last_hoisted, self.has_vague_lifetime) = (false, Value::NONE, false);
        Ok(())
    }

    #[inline]
    pub fn defined(&self, local: u32) -> Option<Value> {
        self.locals.get(local as usize)?.get()
    }
}

impl Lowering<'_> {
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.function.ty(value)
    }

    #[inline(always)]
    fn emit(&mut self, op: Op, ty: Type, args: &[Value], imm: u64) -> Value {
        let value = Value(self.function.values.len() as u32);
        self.function.push(if self.state.hoisting { Block::ENTRY } else { self.state.block }, op, ty, args, imm, value);
        if self.state.hoisting {
            self.function.remove(value);
            self.hoist(value);
        }
        value
    }

    #[inline]
    fn emit_with(&mut self, op: Op, flags: Flags, ty: Type, args: &[Value], imm: u64) -> Value {
        let value = self.emit(op, ty, args, imm);
        self.function[value].flags = flags;
        value
    }

    #[inline]
    fn place(&mut self, value: Value) {
        if self.state.hoisting { self.hoist(value) } else { self.function.append(self.state.block, value) }
    }

    #[cold]
    fn hoist(&mut self, value: Value) {
        match std::mem::replace(&mut self.state.last_hoisted, value).get() {
            Some(last) => self.function.insert_after(last, value),
            None => self.function.prepend(Block::ENTRY, value),
        }
    }

    /// A `Vector` or an `Aggregate`, which floats if its members do.
    fn compose(&mut self, ty: Type, members: &[Value]) -> Value {
        let value = self.function.create(if ty.is_vector() { Op::Vector } else { Op::Aggregate }, ty, members, 0);
        let floats = |member: &Value| self.function[*member].block.is_none() && self.function[*member].op != Op::Param;
        if !members.iter().all(floats) {
            self.place(value);
        }
        value
    }

    /// The result of an instruction that has several.
    fn tuple(&mut self, ty: Type, members: &[Value]) -> Result<Value> {
        crate::constant::check_member_count(&self.module.types, ty, members.len() as u32)?;
        for (index, &member) in (0..).zip(members) {
            types::expect(self.ty(member), types::member_type(&self.module.types, ty, index)?)?;
        }
        let tuple = self.compose(ty, members);
        self.state.tuples.push(tuple);
        Ok(tuple)
    }

    /// Stands for a local that is not defined yet.
    #[cold]
    pub fn placeholder(&mut self, local: u32, ty: Type) -> Result<Value> {
        if ty == Type::VOID {
            bail!("a value cannot have type void");
        }
        // As a parameter, it is neither taken for a constant nor looked into.
        let value =
            *self.state.placeholders.entry(local).or_insert_with(|| self.function.create(Op::Param, ty, &[], 0));
        types::expect(self.ty(value), ty)?;
        Ok(value)
    }

    /// Completes the function, once every block has its terminator.
    pub fn finish(&mut self) -> Result<()> {
        self.pass_phi_arguments()?;
        if !self.state.placeholders.is_empty() {
            self.replace_placeholders()?;
        }
        if !self.state.tuples.is_empty() {
            self.remove_unused_tuples();
        }
        if self.state.has_vague_lifetime {
            self.state.lifetime_markers.iter().for_each(|&marker| self.function.remove(marker));
        }
        let source = &mut self.function.source;
        source.names.retain(|(value, _)| {
            let op = self.function.values[*value].op;
            op == Op::Slot || !op.is_constant()
        });
        source.names.sort_by_key(|name| name.0);
        source.names.dedup_by_key(|name| name.0);
        source.block_names.sort_by_key(|name| name.0);
        Ok(())
    }

    fn replace_placeholders(&mut self) -> Result<()> {
        let mut placeholders: Vec<(u32, Value)> = self.state.placeholders.drain().collect();
        placeholders.sort_unstable();
        self.state.replacements.reset(self.function.values.len(), Value::NONE);
        for &(local, placeholder) in &placeholders {
            let definition = self.state.defined(local).ok_or_else(|| undefined().at(placeholder))?;
            types::expect(self.ty(definition), self.ty(placeholder)).map_err(|error| error.at(placeholder))?;
            self.state.replacements[placeholder] = definition;
            self.function[placeholder].op = Op::Undef;
        }
        // An instruction that stands for its argument makes chains of placeholders, and in dead code cycles.
        let replacements = &mut self.state.replacements;
        let mut chain = Vec::new();
        for &(_, mut end) in &placeholders {
            while let Some(next) = std::mem::take(&mut replacements[end]).get() {
                chain.push(end);
                end = next;
            }
            chain.drain(..).filter(|&link| link != end).for_each(|link| replacements[link] = end);
        }
        for operand in &mut self.function.operands {
            *operand = replacements[*operand].get().unwrap_or(*operand);
        }
        Ok(())
    }

    fn remove_unused_tuples(&mut self) {
        let used = &mut self.state.replacements;
        used.reset(self.function.values.len(), Value::NONE);
        for &operand in &self.function.operands {
            used[operand] = operand;
        }
        for &tuple in &self.state.tuples {
            if used[tuple].is_none() && !self.function[tuple].block.is_none() {
                self.function.remove(tuple);
            }
        }
    }
}

fn undefined() -> Error {
    Error::new("a value is used but never defined")
}

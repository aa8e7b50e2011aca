//! A function's IR, for building one and for passes that change one.
//!
//! It follows LLVM's, except that blocks take parameters in place of phis, `getelementptr` is spelled out in bytes
//! as [`Op::PtrAdd`], and well-known intrinsics are ordinary operations. An instruction and its result are one
//! [`Value`].

mod build;
mod kinds;

use std::fmt;

use tenonc_codegen::select::may_alias;
use tenonc_ir::{self as inner, Module, Span, Table};

use crate::Error;
pub use kinds::{Op, Type};

/// An instruction, a block's parameter or a constant. It means something only in the function that gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub(crate) inner::Value);

/// A basic block. It means something only in the function that gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block(inner::Block);

/// One function, to look at and to change. It displays as a listing.
///
/// Methods that change it return no errors. The function is verified when you are done with it, and the first
/// mistake is reported then.
pub struct Function<'a> {
    module: &'a Module,
    body: &'a mut inner::Function,
    /// For each value, the places in the pool of operands that hold it.
    uses: Table<inner::Value, Vec<usize>>,
    /// New instructions go in this block, before this instruction or else at the end.
    cursor: (inner::Block, Option<inner::Value>),
    mistake: Option<inner::Error>,
}

impl Function<'_> {
    pub(crate) fn edit(
        module: &Module,
        body: &mut inner::Function,
        change: impl FnOnce(&mut Function<'_>) -> Result<(), Error>,
    ) -> inner::Result<()> {
        let mut spans = Vec::new();
        for block in body.blocks() {
            spans.extend(body.insts(block).map(|value| body[value].args));
            spans.extend(body.edges(block).iter().map(|edge| edge.args));
        }
        let cursor = (inner::Block::ENTRY, body.first(inner::Block::ENTRY));
        let mut function = Function { module, body, uses: Table::default(), cursor, mistake: None };
        spans.into_iter().for_each(|span| function.count_uses(span));
        change(&mut function).map_err(|error| error.0)?;
        function.mistake.map_or_else(|| inner::verify(module, function.body), Err)
    }

    fn count_uses(&mut self, operands: Span) {
        self.uses.resize(self.body.values.len(), Vec::new());
        for position in operands.range() {
            self.uses[self.body.operands[position]].push(position);
        }
    }

    /// The function's name, with no `@`.
    pub fn name(&self) -> String {
        self.module.symbols[self.body.symbol].name.to_string()
    }

    /// The first block, whose parameters are the function's.
    pub fn entry(&self) -> Block {
        Block(inner::Block::ENTRY)
    }

    /// All blocks, the entry first.
    pub fn blocks(&self) -> Vec<Block> {
        self.body.blocks().map(Block).collect()
    }

    /// The values that a block takes from whichever block leads to it.
    pub fn params(&self, block: Block) -> Vec<Value> {
        self.body.params(block.0).iter().copied().map(Value).collect()
    }

    /// A block's instructions as they are now, in order.
    pub fn instructions(&self, block: Block) -> Vec<Value> {
        self.body.insts(block.0).map(Value).collect()
    }

    /// The blocks that a block leads to. For a branch, the one for true comes first.
    pub fn successors(&self, block: Block) -> Vec<Block> {
        self.body.edges(block.0).iter().map(|edge| Block(edge.target)).collect()
    }

    /// `None` for a constant, and for an instruction that has been removed.
    pub fn block_of(&self, value: Value) -> Option<Block> {
        self.body[value.0].block.get().map(Block)
    }

    /// What a value is or does.
    pub fn op(&self, value: Value) -> Op {
        Op::from_inner(self.body[value.0].op)
    }

    /// [`Type::VOID`] for an instruction with no result.
    pub fn type_of(&self, value: Value) -> Type {
        Type(self.body.ty(value.0))
    }

    /// An instruction's arguments, in the order that its [`Op`] documents.
    pub fn args(&self, value: Value) -> Vec<Value> {
        self.body.args(value.0).iter().copied().map(Value).collect()
    }

    /// How many times a value is an argument, of an instruction or to a block.
    pub fn use_count(&self, value: Value) -> usize {
        self.uses.get(value.0).map_or(0, Vec::len)
    }

    /// The value, sign-extended, of an integer constant of at most 64 bits.
    pub fn as_integer(&self, value: Value) -> Option<i64> {
        self.body.as_signed(value.0)
    }

    /// The name and the offset in bytes of an [`Op::Symbol`], such as a direct call's first argument.
    pub fn as_symbol(&self, value: Value) -> Option<(String, i64)> {
        let inst = &self.body[value.0];
        let (symbol, offset) = (inst.op == inner::Op::Symbol).then(|| inst.symbol())?;
        Some((self.module.symbols[symbol].name.to_string(), offset.into()))
    }

    /// A comparison's predicate, as LLVM spells it: `slt`, `oeq`.
    pub fn predicate(&self, value: Value) -> Option<&'static str> {
        let inst = &self.body[value.0];
        match inst.op {
            inner::Op::ICmp => Some(inst.int_predicate().name()),
            inner::Op::FCmp => Some(inst.float_predicate().name()),
            _ => None,
        }
    }

    /// The name that the input gives a value, with no `%`.
    pub fn value_name(&self, value: Value) -> Option<String> {
        let names = &self.body.source.names;
        Some(names[names.binary_search_by_key(&value.0, |name| name.0).ok()?].1.to_string())
    }

    /// Whether it is a volatile access.
    pub fn is_volatile(&self, value: Value) -> bool {
        self.access(value).is_some_and(inner::Access::is_volatile)
    }

    /// Whether it is an atomic access.
    pub fn is_atomic(&self, value: Value) -> bool {
        self.access(value).is_some_and(|access| access.ordering() != inner::Ordering::NotAtomic)
    }

    /// The address space of an access.
    pub fn address_space(&self, value: Value) -> Option<u32> {
        self.access(value).map(inner::Access::address_space)
    }

    fn access(&self, value: Value) -> Option<inner::Access> {
        let inst = &self.body[value.0];
        inst.op.has_access().then(|| inst.access())
    }

    /// Whether memory may read differently after the instruction: a store, a call or an atomic load, for example.
    pub fn may_write(&self, value: Value) -> bool {
        match self.body[value.0].op {
            inner::Op::Load => self.is_atomic(value),
            op => !op.is_pure() && op != inner::Op::Param,
        }
    }

    /// False only for two loads or stores that cannot touch the same byte.
    pub fn may_alias(&self, first: Value, second: Value) -> bool {
        let is_simple = |value: Value| matches!(self.op(value), Op::Load | Op::Store);
        !is_simple(first) || !is_simple(second) || may_alias(self.module, self.body, first.0, second.0)
    }

    /// Whether `load` might give another value if it were done right before `later`.
    /// It is true unless `later` follows it in the same block.
    pub fn may_be_overwritten(&self, load: Value, later: Value) -> bool {
        let overwrites = |other: Value| self.may_write(other) && (self.is_atomic(other) || self.may_alias(load, other));
        let mut following = std::iter::successors(self.body.next(load.0), |&value| self.body.next(value)).map(Value);
        self.block_of(load).is_none() || following.find(|&other| other == later || overwrites(other)) != Some(later)
    }
}

impl fmt::Display for Function<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.body.display(self.module).fmt(f)
    }
}

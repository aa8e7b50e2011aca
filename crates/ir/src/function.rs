//! A function's body: values in one dense table, threaded into blocks as linked lists.
//!
//! An instruction and its result are the same [`Value`]. Nothing records a value's users; a pass that needs them
//! counts them. Block 0 is the entry: its parameters are the function's, and no edge leads to it.

use crate::{
    Access, CallSite, Flags, FloatPredicate, InlineAsm, IntPredicate, Name, Op, Param, Signature, Span, SymbolId,
    Table, Type, entity, eval,
};

entity!(Value(u32), "v");
entity!(Block(u32), "block");
entity!(EdgeId(u32), "edge");
entity!(SlotId(u32), "slot");
entity!(
    /// What other code calls a block whose address is taken. It outlives the renumbering of blocks.
    Label(u32), "label"
);

#[derive(Clone, Copy, Debug)]
pub struct Inst {
    pub op: Op,
    pub flags: Flags,
    pub ty: Type,
    /// Its meaning depends on `op`.
    pub imm: u64,
    /// In [`Function::operands`].
    pub args: Span,
    /// `NONE` for a floating constant, and for an instruction that has been removed.
    pub block: Block,
    /// The instruction of the function as read that this one comes from. In that function, itself.
    pub origin: Value,
    prev: Value,
    next: Value,
}

impl Inst {
    #[inline]
    pub fn access(&self) -> Access {
        Access(self.imm)
    }

    /// Whether nothing but its result matters. It does not branch, since passes ask this of every instruction.
    #[inline]
    pub fn is_removable(&self) -> bool {
        self.op.is_pure() | (self.op == Op::Load) & self.access().is_plain()
    }

    #[inline]
    pub fn int_predicate(&self) -> IntPredicate {
        IntPredicate::ALL[self.imm as usize]
    }

    #[inline]
    pub fn float_predicate(&self) -> FloatPredicate {
        FloatPredicate::ALL[self.imm as usize]
    }

    #[inline]
    pub fn symbol(&self) -> (SymbolId, i32) {
        (SymbolId(self.imm as u32), (self.imm >> 32) as i32)
    }

    #[inline]
    pub fn symbol_imm(symbol: SymbolId, offset: i32) -> u64 {
        u64::from(symbol.0) | (offset as u64) << 32
    }

    #[inline]
    pub fn slot(&self) -> SlotId {
        SlotId(self.imm as u32)
    }

    /// The function, and the label of a block in it.
    pub fn block_address(&self) -> (SymbolId, Label) {
        (SymbolId(self.imm as u32), Label((self.imm >> 32) as u32))
    }

    pub fn block_address_imm(function: SymbolId, label: Label) -> u64 {
        u64::from(function.0) | u64::from(label.0) << 32
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub target: Block,
    /// One for each of the target's parameters, in [`Function::operands`].
    pub args: Span,
    /// Relative to the block's other edges; 0 on all of them if nothing is known.
    pub weight: u32,
}

#[derive(Clone, Copy, Debug, Default)]
struct BlockData {
    first: Value,
    last: Value,
    params: Span,
    edges: Span,
    label: Label,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub size: u64,
    pub align: u64,
}

/// Where values stand in the source, for messages. Readers fill in what they know; either table may be short.
#[derive(Clone, Debug, Default)]
pub struct SourceInfo {
    /// From 1; 0 if unknown.
    pub lines: Table<Value, u32>,
    pub names: Vec<(Value, Name)>,
    pub block_names: Vec<(Block, Name)>,
    /// In the order of the text.
    pub statements: Vec<Statement>,
}

/// An instruction of LLVM text, which may have become any number of values.
#[derive(Clone, Debug)]
pub struct Statement {
    pub text: Name,
    pub line: u32,
    pub block: Block,
    /// Its result's name as written, and the value that stands for it, which may be an earlier statement's.
    pub result: Option<(Name, Value)>,
    /// The first value that was made after it.
    pub end: Value,
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub symbol: SymbolId,
    pub signature: Signature,
    pub values: Table<Value, Inst>,
    /// The pool of instructions' arguments, blocks' parameters and edges' arguments.
    pub operands: Vec<Value>,
    pub slots: Table<SlotId, Slot>,
    pub call_sites: Vec<CallSite>,
    pub call_params: Vec<Param>,
    pub inline_asms: Vec<InlineAsm>,
    pub source: SourceInfo,
    pub debug: Option<Box<crate::debug::FunctionDebug>>,
    pub alias_tags: crate::AliasTags,
    blocks: Table<Block, BlockData>,
    edges: Vec<Edge>,
    /// The pool of wide constants.
    words: Vec<u64>,
    /// The pool of shuffle masks and jump tables.
    indices: Vec<u32>,
}

impl Block {
    pub const ENTRY: Self = Self(0);
}

impl std::ops::Index<Value> for Function {
    type Output = Inst;

    #[inline]
    fn index(&self, value: Value) -> &Inst {
        &self.values[value]
    }
}

impl std::ops::IndexMut<Value> for Function {
    #[inline]
    fn index_mut(&mut self, value: Value) -> &mut Inst {
        &mut self.values[value]
    }
}

impl std::ops::Index<EdgeId> for Function {
    type Output = Edge;

    #[inline]
    fn index(&self, edge: EdgeId) -> &Edge {
        &self.edges[edge.index()]
    }
}

impl std::ops::IndexMut<EdgeId> for Function {
    #[inline]
    fn index_mut(&mut self, edge: EdgeId) -> &mut Edge {
        &mut self.edges[edge.index()]
    }
}

/// Values.
impl Function {
    /// In a shuffle mask, a lane that may hold anything.
    pub const ANY_LANE: u32 = u32::MAX;

    /// Empties the function, keeping its buffers.
    pub fn clear(&mut self, symbol: SymbolId) {
        self.symbol = symbol;
        self.signature.params.clear();
        self.signature.results.clear();
        self.values.clear();
        self.operands.clear();
        self.slots.clear();
        self.call_sites.clear();
        self.call_params.clear();
        self.inline_asms.clear();
        self.alias_tags = crate::AliasTags::default();
        self.debug = None;
        self.source.lines.clear();
        self.source.names.clear();
        self.source.block_names.clear();
        self.source.statements.clear();
        self.blocks.clear();
        self.edges.clear();
        self.words.clear();
        self.indices.clear();
    }

    /// Makes a value that is in no block yet.
    #[inline]
    pub fn create(&mut self, op: Op, ty: Type, args: &[Value], imm: u64) -> Value {
        let args = Span::append_few(&mut self.operands, args);
        let origin = Value(self.values.len() as u32);
        let (flags, none) = (Flags::empty(), Value::NONE);
        self.values.push(Inst { op, flags, ty, imm, args, block: Block::NONE, origin, prev: none, next: none })
    }

    /// A scalar constant from the low bits of `bits`, zero-extended if `ty` is wider.
    #[inline]
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let width = ty.element_bits();
        self.create(Op::Const, ty, &[], if (1..64).contains(&width) { bits & ((1 << width) - 1) } else { bits })
    }

    /// A scalar constant from its 64-bit words, lowest first, with no bit set beyond its width.
    pub fn wide_constant(&mut self, ty: Type, words: &[u64]) -> Value {
        if words.iter().skip(1).all(|&word| word == 0) {
            return self.constant(ty, words.first().copied().unwrap_or(0));
        }
        let span = Span::append(&mut self.words, words.iter().copied());
        self.create(Op::WideConst, ty, &[], span.to_bits())
    }

    /// The words of a `Const` or `WideConst`, lowest first; any that are missing are zero.
    pub fn words(&self, value: Value) -> &[u64] {
        match self[value].op {
            Op::WideConst => &self.words[Span::from_bits(self[value].imm).range()],
            _ => std::slice::from_ref(&self[value].imm),
        }
    }

    /// The bits of a `Const`, zero-extended.
    #[inline]
    pub fn as_unsigned(&self, value: Value) -> Option<u64> {
        let inst = &self[value];
        (inst.op == Op::Const).then_some(inst.imm)
    }

    /// A `Const` integer of at most 64 bits, sign-extended.
    #[inline]
    pub fn as_signed(&self, value: Value) -> Option<i64> {
        let inst = &self[value];
        let width = inst.ty.element_bits();
        (inst.op == Op::Const && inst.ty.is_int() && width <= 64).then(|| eval::signed(inst.imm.into(), width) as i64)
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self[value].ty
    }

    #[inline]
    pub fn args(&self, value: Value) -> &[Value] {
        &self.operands[self.values[value].args.range()]
    }

    #[inline]
    pub fn args_mut(&mut self, value: Value) -> &mut [Value] {
        &mut self.operands[self.values[value].args.range()]
    }

    #[inline]
    pub fn arg(&self, value: Value, index: usize) -> Value {
        debug_assert!(index < self[value].args.len as usize);
        self.operands[self[value].args.start as usize + index]
    }

    /// Visits each argument once or twice. A loop over exactly so many would end unpredictably.
    #[inline(always)]
    pub fn visit_args(&self, value: Value, mut visit: impl FnMut(Value)) {
        let args = self.args(value);
        if let (Some(&first), Some(&last)) = (args.first(), args.last()) {
            visit(first);
            visit(last);
        }
        if args.len() > 2 {
            args[1..args.len() - 1].iter().for_each(|&arg| visit(arg));
        }
    }

    /// Whether the type of the result or of some argument passes a test.
    #[inline]
    pub fn involves(&self, value: Value, test: impl Fn(Type) -> bool) -> bool {
        let mut passes = test(self.ty(value));
        self.visit_args(value, |arg| passes |= test(self.ty(arg)));
        passes
    }

    pub fn set_args(&mut self, value: Value, args: &[Value]) {
        self.values[value].args = Span::append_few(&mut self.operands, args);
    }

    /// Stores a shuffle mask or a jump table, and returns the immediate that stands for it.
    pub fn add_indices(&mut self, indices: impl IntoIterator<Item = u32>) -> u64 {
        Span::append(&mut self.indices, indices).to_bits()
    }

    /// For each lane of the result, a lane of the two arguments laid end to end, or [`Self::ANY_LANE`].
    pub fn shuffle_mask(&self, shuffle: Value) -> &[u32] {
        &self.indices[Span::from_bits(self[shuffle].imm).range()]
    }

    /// The vector that `value` is at another length, if it is a shuffle that only drops lanes or adds undefined ones.
    #[inline]
    pub fn viewed(&self, value: Value) -> Option<Value> {
        let &[vector, other] = (self[value].op == Op::Shuffle).then(|| self.args(value))? else { return None };
        let stays = |(position, &lane): (u32, &u32)| lane == position || lane == Self::ANY_LANE;
        let is_view = self[other].op == Op::Undef && self.ty(vector) != self.ty(value);
        (is_view && (0..).zip(self.shuffle_mask(value)).all(stays)).then_some(vector)
    }

    /// For each index, the position among the block's edges of the one to take.
    pub fn jump_table(&self, jump: Value) -> &[u32] {
        &self.indices[Span::from_bits(self[jump].imm).range()]
    }

    /// Stores a call site, and returns the immediate that stands for it.
    pub fn add_call_site(&mut self, site: CallSite) -> u64 {
        self.call_sites.push(site);
        self.call_sites.len() as u64 - 1
    }

    #[inline]
    pub fn call_site(&self, call: Value) -> &CallSite {
        &self.call_sites[self[call].imm as usize]
    }
}

/// Blocks and their lists of instructions.
impl Function {
    pub fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData::default())
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Block> + ExactSizeIterator + use<> {
        self.blocks.keys()
    }

    #[inline]
    pub fn params(&self, block: Block) -> &[Value] {
        &self.operands[self.blocks[block].params.range()]
    }

    /// Adds a parameter. Every edge to the block then needs another argument.
    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let param = self.create(Op::Param, ty, &[], self.blocks[block].params.len.into());
        self.values[param].block = block;
        self.blocks[block].params.push(&mut self.operands, param);
        param
    }

    /// Replaces a block's parameters with `Param` values made by [`Self::create`], or some of its present ones.
    pub fn set_params(&mut self, block: Block, params: &[Value]) {
        for (position, &param) in params.iter().enumerate() {
            self.values[param].block = block;
            self.values[param].imm = position as u64;
        }
        self.blocks[block].params = Span::append(&mut self.operands, params.iter().copied());
    }

    pub fn label(&self, block: Block) -> Option<Label> {
        self.blocks[block].label.get()
    }

    pub fn set_label(&mut self, block: Block, label: Option<Label>) {
        self.blocks[block].label = label.unwrap_or(Label::NONE);
    }

    #[inline]
    pub fn first(&self, block: Block) -> Option<Value> {
        self.blocks[block].first.get()
    }

    /// The terminator, once the block is complete.
    #[inline]
    pub fn last(&self, block: Block) -> Option<Value> {
        self.blocks[block].last.get()
    }

    #[inline]
    pub fn next(&self, value: Value) -> Option<Value> {
        self[value].next.get()
    }

    #[inline]
    pub fn prev(&self, value: Value) -> Option<Value> {
        self[value].prev.get()
    }

    #[inline]
    pub fn insts(&self, block: Block) -> impl Iterator<Item = Value> {
        std::iter::successors(self.first(block), |&value| self.next(value))
    }

    #[inline]
    pub fn insts_backward(&self, block: Block) -> impl Iterator<Item = Value> {
        std::iter::successors(self.last(block), |&value| self.prev(value))
    }

    #[inline]
    pub fn append(&mut self, block: Block, value: Value) {
        self.link(value, block, self.blocks[block].last, Value::NONE);
    }

    /// [`Self::create`] and [`Self::append`] in one step, for passes that build whole functions.
    #[inline(always)]
    pub fn push(&mut self, block: Block, op: Op, ty: Type, args: &[Value], imm: u64, origin: Value) -> Value {
        let value = Value(self.values.len() as u32);
        let data = &mut self.blocks[block];
        let prev = std::mem::replace(&mut data.last, value);
        *if prev.is_none() { &mut data.first } else { &mut self.values[prev].next } = value;
        let args = Span::append_few(&mut self.operands, args);
        self.values.push(Inst { op, flags: Flags::empty(), ty, imm, args, block, origin, prev, next: Value::NONE })
    }

    pub fn prepend(&mut self, block: Block, value: Value) {
        self.link(value, block, Value::NONE, self.blocks[block].first);
    }

    pub fn insert_before(&mut self, position: Value, value: Value) {
        self.link(value, self[position].block, self[position].prev, position);
    }

    pub fn insert_after(&mut self, position: Value, value: Value) {
        self.link(value, self[position].block, position, self[position].next);
    }

    #[inline]
    fn link(&mut self, value: Value, block: Block, prev: Value, next: Value) {
        let inst = &mut self.values[value];
        (inst.block, inst.prev, inst.next) = (block, prev, next);
        self.join(block, prev, value);
        self.join(block, value, next);
    }

    /// Makes `right` follow `left`, where `NONE` stands for either end of the block.
    #[inline]
    fn join(&mut self, block: Block, left: Value, right: Value) {
        *if left.is_none() { &mut self.blocks[block].first } else { &mut self.values[left].next } = right;
        *if right.is_none() { &mut self.blocks[block].last } else { &mut self.values[right].prev } = left;
    }

    /// Takes an instruction out of its block. It may be inserted again.
    pub fn remove(&mut self, value: Value) {
        let Inst { block, prev, next, .. } = self[value];
        self.join(block, prev, next);
        self.values[value].block = Block::NONE;
    }
}

/// Edges. They belong to the block, and its terminator chooses among them.
impl Function {
    #[inline]
    pub fn edges(&self, block: Block) -> &[Edge] {
        &self.edges[self.blocks[block].edges.range()]
    }

    #[inline]
    pub fn edges_mut(&mut self, block: Block) -> &mut [Edge] {
        &mut self.edges[self.blocks[block].edges.range()]
    }

    #[inline]
    pub fn edge_ids(&self, block: Block) -> impl DoubleEndedIterator<Item = EdgeId> + ExactSizeIterator + use<> {
        self.blocks[block].edges.range().map(|index| EdgeId(index as u32))
    }

    /// One more than the highest [`EdgeId`].
    pub fn edge_count(&self) -> usize {
        self.edges.len()
    }

    /// Adds an edge after the block's others. Unless those were the last to be added, their ids change.
    #[inline]
    pub fn add_edge(&mut self, from: Block, target: Block, args: &[Value], weight: u32) -> EdgeId {
        let args = Span::append_few(&mut self.operands, args);
        self.blocks[from].edges.push(&mut self.edges, Edge { target, args, weight });
        EdgeId(self.edges.len() as u32 - 1)
    }

    pub fn clear_edges(&mut self, block: Block) {
        self.blocks[block].edges = Span::default();
    }

    #[inline]
    pub fn edge_args(&self, edge: &Edge) -> &[Value] {
        &self.operands[edge.args.range()]
    }

    pub fn push_edge_arg(&mut self, edge: EdgeId, arg: Value) {
        self.edges[edge.index()].args.push(&mut self.operands, arg);
    }
}

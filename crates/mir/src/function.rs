//! A machine function: blocks of instructions over shared pools of operands and memory references.

use tenonc_ir::{Block, Label, Span, SymbolId, Table, Type, Value};
use tenonc_isa::ClassId;

use crate::{BlockAddressId, ConstantId, Frame, Inst, JumpTableId, MemoryReference, Operand, Remarks, UnwindOp, VReg};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// SSA over virtual registers, with block parameters. Every block is reachable, and they are numbered so that
    /// each loop is contiguous and only cycles have edges that go backward.
    ///
    /// A block with one edge has no branch. One with two may end in a conditional branch to `Edge(0)`, and goes to
    /// the other edge otherwise. Any may end in an indirect jump. Flags are never live from one block to another.
    /// A conditional branch may have results, which are defined on both of its edges.
    #[default]
    Selected,
    /// Physical registers, no parameters or edge arguments, and no `COPY`. Branches are as before.
    Allocated,
    /// No slots. [`Function::layout`] is the order of the code, and branches are explicit and name blocks.
    LaidOut,
}

#[derive(Clone, Copy, Debug)]
pub struct VirtualReg {
    /// What it holds, which decides how it is copied and spilled.
    pub ty: Type,
    pub class: ClassId,
    /// The value of the IR as read that it holds, if any.
    pub origin: Value,
    /// For a constant that only edges use: the position in [`Function::unplaced`] of the instruction that makes it,
    /// which reads no virtual register. The allocator runs that on the edge.
    pub unplaced: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub target: Block,
    /// In [`Function::block_regs`]. `VReg::NONE` passes any value.
    pub args: Span,
    /// The share of the block's executions that take it.
    pub probability: f32,
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    pub insts: Vec<Inst>,
    /// In [`Function::block_regs`].
    pub params: Span,
    /// In [`Function::edges`].
    pub edges: Span,
    /// Executions for each of the function's.
    pub frequency: f32,
    /// Set if its address is taken. At most one indirect jump leads to such a block, so that edge is split by
    /// moving the label to the new block.
    pub label: Option<Label>,
    pub align_log2: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Constant {
    pub bytes: smallvec::SmallVec<[u8; 16]>,
    pub align: u32,
}

#[derive(Clone, Debug)]
pub struct JumpTable {
    /// The block whose indirect jump uses it.
    pub block: Block,
    /// Until layout, positions among that block's edges; afterwards, numbers of blocks.
    pub entries: Vec<u32>,
    /// Whether entries are 32-bit distances from the table, rather than addresses.
    pub is_relative: bool,
}

#[derive(Clone, Debug)]
pub struct InlineAsm {
    pub template: String,
    pub intel_dialect: bool,
    pub clobbers_memory: bool,
    /// For each `$n` of the template, the index of an operand of the instruction.
    pub operands: Vec<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub symbol: SymbolId,
    pub stage: Stage,
    /// What its instructions and their encodings may need.
    pub features: tenonc_isa::Features,
    /// Block 0 is the entry.
    pub blocks: Table<Block, BlockData>,
    pub layout: Vec<Block>,
    /// On a machine that has them: all the instructions, in the order of the layout.
    pub packets: Vec<crate::packet::Packet>,
    pub vregs: Table<VReg, VirtualReg>,
    pub frame: Frame,
    /// Right after allocation, the registers that hold a value where each block begins. Blocks for edges come later.
    pub occupied: Table<Block, tenonc_isa::UnitSet>,
    pub alias_tags: tenonc_ir::AliasTags,

    pub operands: Vec<Operand>,
    pub references: Vec<MemoryReference>,
    pub edges: Vec<Edge>,
    pub block_regs: Vec<VReg>,
    pub unplaced: Vec<Inst>,

    pub constants: Table<ConstantId, Constant>,
    pub jump_tables: Table<JumpTableId, JumpTable>,
    pub block_addresses: Table<BlockAddressId, (SymbolId, Label)>,
    pub inline_asms: Vec<InlineAsm>,
    pub unwind_ops: Vec<UnwindOp>,
    pub exceptions: crate::Exceptions,
    pub remarks: Remarks,

    /// The buffers of an earlier function's blocks.
    spare: Vec<Vec<Inst>>,
}

impl Function {
    /// Empties the function, keeping its buffers.
    pub fn clear(&mut self, symbol: SymbolId) {
        self.symbol = symbol;
        self.stage = Stage::Selected;
        self.spare.extend(self.blocks.values_mut().iter_mut().map(|block| std::mem::take(&mut block.insts)));
        self.blocks.clear();
        self.layout.clear();
        self.packets.clear();
        self.vregs.clear();
        self.occupied.clear();
        let mut slots = std::mem::take(&mut self.frame.slots);
        slots.clear();
        self.frame = Frame { slots, ..Frame::default() };
        self.operands.clear();
        self.references.clear();
        self.edges.clear();
        self.block_regs.clear();
        self.unplaced.clear();
        self.constants.clear();
        self.jump_tables.clear();
        self.block_addresses.clear();
        self.inline_asms.clear();
        self.unwind_ops.clear();
        self.exceptions = Default::default();
        self.remarks.list.clear();
    }

    pub fn add_block(&mut self, frequency: f32) -> Block {
        let mut insts = self.spare.pop().unwrap_or_default();
        insts.clear();
        self.blocks.push(BlockData { insts, frequency, ..BlockData::default() })
    }

    #[inline]
    pub fn add_vreg(&mut self, ty: Type, class: ClassId) -> VReg {
        self.vregs.push(VirtualReg { ty, class, origin: Value::NONE, unplaced: None })
    }

    /// Adds an edge after the block's others.
    #[inline]
    pub fn add_edge(&mut self, from: Block, target: Block, args: &[VReg], probability: f32) {
        let args = Span::append_few(&mut self.block_regs, args);
        self.blocks[from].edges.push(&mut self.edges, Edge { target, args, probability });
    }

    #[inline]
    pub fn edges(&self, block: Block) -> &[Edge] {
        &self.edges[self.blocks[block].edges.range()]
    }

    #[inline]
    pub fn edges_mut(&mut self, block: Block) -> &mut [Edge] {
        &mut self.edges[self.blocks[block].edges.range()]
    }

    #[inline]
    pub fn params(&self, block: Block) -> &[VReg] {
        &self.block_regs[self.blocks[block].params.range()]
    }

    #[inline]
    pub fn edge_args(&self, edge: &Edge) -> &[VReg] {
        &self.block_regs[edge.args.range()]
    }
}

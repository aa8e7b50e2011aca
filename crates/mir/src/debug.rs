//! How a function's final code maps to its source. Offsets count bytes from the function's start.

use std::ops::Range;

use smallvec::SmallVec;
use tenonc_ir::debug::{Location, NodeId, Nodes};
use tenonc_isa::PhysReg;

/// Where an operand of an expression is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In the low bits of a register, this many.
    Register(PhysReg, u32),
    /// In this many bits of memory, at a register plus an offset.
    Memory(PhysReg, i64, u32),
    /// It is a register plus an offset.
    Sum(PhysReg, i64),
    Constant(u64),
}

/// A variable, or a fragment of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub expression: NodeId,
    pub operands: SmallVec<[Place; 1]>,
    /// The expression gives its address, not its value.
    pub is_address: bool,
}

#[derive(Debug)]
pub struct Variable {
    pub node: NodeId,
    pub inlined_at: NodeId,
    /// In order, and with the lowest piece first.
    pub stretches: Vec<(Range<u32>, SmallVec<[Piece; 1]>)>,
}

#[derive(Debug)]
pub struct SourceMap {
    pub nodes: Nodes,
    pub subprogram: NodeId,
    /// Where each run of code with one location starts. What comes before the first is the prologue.
    pub rows: Vec<(u32, Location)>,
    pub variables: Vec<Variable>,
}

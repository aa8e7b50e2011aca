//! Selection patterns: a piece of legal IR, and the instructions that replace it.
//!
//! One is derived from each instruction's semantics and from each rule, then again for every way of commuting it,
//! so a matcher never has to try arguments in another order. They follow the legalizer's normal form.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tenonc_ir::{Op, Reach, Type};

use super::{AddressKindId, Condition, Features, Node, Opcode, Range, RelocationId, id};

id!(RuleId(u16), "rule");

/// The rule or instruction that a pattern comes from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RuleSource {
    pub name: String,
    pub file: String,
    pub line: u32,
    /// The names of a rule's variables. An instruction has its operands instead.
    pub variables: Option<Vec<String>>,
}

/// Its lists are nearly always short, and are held in place so that a match follows no pointers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pattern {
    /// Trees in preorder, one for each of `outcomes`. The first has the root that the pattern is filed under.
    /// The roots of any others are instructions earlier in the same block, such as the remainder that goes with a
    /// quotient; the pattern is also filed with each of those first.
    ///
    /// A variable or access that appears again must be the same value again.
    pub nodes: SmallVec<[PatternNode; 3]>,
    /// If not empty, an expression over immediate variables (as [`super::NodeKind::Operand`]) whose last node must be
    /// true: see [`super::evaluate`].
    pub guard: Vec<Node>,
    pub steps: SmallVec<[Step; 1]>,
    pub outcomes: SmallVec<[Outcome; 1]>,
    /// For a branch: it is taken when the condition is false, so the block's two edges change places.
    pub swaps_edges: bool,
    /// Of the steps, in tenths of a simple instruction.
    pub cost: u16,
    /// The worth of all its operations, less `cost`: what it gains if they all disappear.
    pub saving: i16,
    pub features: Features,
    pub rule: RuleId,
}

impl Pattern {
    pub const MAX_VARIABLES: usize = 16;
    pub const MAX_ACCESSES: usize = 16;
    /// For [`PatternNode::Logic`], the table of each value alone.
    pub const TABLES: [u16; 4] = [0xaaaa, 0xcccc, 0xf0f0, 0xff00];
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[repr(u8)]
pub enum PatternNode {
    /// An instruction, followed by the trees of its `arity` arguments. `Add` also matches a `DISJOINT` `Or`.
    ///
    /// `detail` is as in [`tenonc_ir::Operation`], and `worth` is what the operation would cost on its own.
    /// `needs` are the flags that it must have: `ZERO_UNDEFINED` for a count that is not defined for 0.
    /// A `Branch` has its condition as its one argument, and is taken to the block's first edge.
    Op { op: Op, ty: Type, detail: u8, arity: u8, worth: u8, needs: tenonc_ir::Flags },
    /// Like `Op`, for a `Load`, `Store`, `AtomicRmw`, `CmpXchg` or `Fence`; it is the pattern's access number `index`.
    ///
    /// The IR's access must be at least as aligned as `access`, no more strongly ordered, and have the same
    /// [`tenonc_ir::RmwOp`]. A volatile one matches only if the pattern has no other.
    /// A `Load` below the root whose address is an `Address` also matches a float or vector constant, from the pool.
    Memory { op: Op, ty: Type, access: tenonc_ir::Access, arity: u8, worth: u8, index: u8 },
    /// A run of one associative operation, or one commutative instruction, followed by the trees of its `arity`
    /// terms. They match in any order and grouping. In a sum, the terms whose bits are set in `negated` are
    /// subtracted. `worth` is that of each operation.
    Chain { op: Op, ty: Type, arity: u8, negated: u16, worth: u8 },
    /// Any tree of `And`, `Or` and `Xor` that computes a function of `arity` values, followed by their trees. Bit `n`
    /// of `table` is its result where each value `i` has bit `i` of `n`. The semantics took `size` operations, and
    /// `worth` is that of each.
    Logic { ty: Type, arity: u8, table: u16, size: u8, worth: u8 },
    /// The address that `variable`, which another access has for its own, stands for, plus `offset`.
    Beside { variable: u8, offset: i64 },
    /// A `Shuffle` whose mask fits `lanes`, followed by the trees of its two arguments.
    /// If the IR's mask names only its first argument, that stands for the second one too, unless the pattern has
    /// a constant there.
    Shuffle { ty: Type, lanes: Vec<Lane>, worth: u8 },
    /// Any value of this type, in a register.
    Register { variable: u8, ty: Type },
    /// An integer constant in range.
    Immediate { variable: u8, ty: Type, range: Range },
    /// An integer constant that `expression` gives for some values of these immediate variables.
    Derived { ty: Type, variables: Box<[(u8, Range)]>, expression: Box<[Node]> },
    /// This scalar constant, or a vector with it in every defined lane.
    Constant { ty: Type, bits: u64 },
    /// Any constant of this type, for [`Argument::Pool`].
    AnyConstant { variable: u8, ty: Type },
    /// Any integer of this type, of which as much as fits is folded into the address. If `ty` is narrower than a
    /// pointer, only the address's low bits matter. As a root, it must fold the root, and it is worth what it folds.
    Address { variable: u8, ty: Type, kind: AddressKindId },
    /// A constant address with one of these reaches.
    Symbol { variable: u8, reaches: Vec<Reach> },
    /// Any `i1`. A condition pattern puts it in the flags right before the steps, and the variable is the condition
    /// under which it is true. With `required` set, only a pattern that yields that condition will do.
    Condition { variable: u8, required: Option<Condition> },
}

/// A lane of a shuffle's result: lane `first + (field << shift)` of the arguments laid end to end, where `field` is `width`
/// bits of the immediate `variable`, from bit `from` up. The matcher solves for the variable, with other bits 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lane {
    pub first: u16,
    pub variable: u8,
    pub from: u8,
    /// 0 for a fixed lane.
    pub width: u8,
    pub shift: u8,
}

/// One instruction to emit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub opcode: Opcode,
    /// One for each of [`super::Instruction::inputs`].
    pub arguments: SmallVec<[Argument; 2]>,
    /// For each of the instruction's accesses, the matched access whose reference it takes (narrowed to its own
    /// offset and width), or `None` if it touches the pool, a scratch slot or a table of the linker's.
    pub accesses: SmallVec<[Option<u8>; 4]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[repr(u8)]
pub enum Argument {
    /// What the variable matched. A register may be used at any type of its class: extra bits hold anything.
    /// A `Symbol` variable gets the relocation of the operand that it goes to.
    Variable(u8),
    /// The `result`th of [`super::Instruction::results`] of an earlier step.
    Result {
        step: u8,
        result: u8,
    },
    /// For a register operand, a constant of the operand's type (in every lane), to be selected like any other.
    Constant(i64),
    /// A register that may hold anything.
    Undefined,
    /// A register with the address of the global offset table, which a function finds once.
    GlobalTable,
    /// An immediate computed from immediate variables, as for [`Pattern::guard`].
    Computed(Vec<Node>),
    Condition(Condition),
    /// The opposite of a `Condition` variable.
    Negated(u8),
    /// The block's first edge.
    Label,
    /// An `Address` variable plus a small constant. Matched addresses leave room for that.
    Offset {
        variable: u8,
        offset: i32,
    },
    /// An address: a register, if any, plus a `Symbol` variable under a relocation.
    Relocated {
        base: Option<Box<Argument>>,
        variable: u8,
        relocation: RelocationId,
    },
    /// The address in the constant pool of an `AnyConstant` variable.
    Pool(u8),
    /// The address in the constant pool of these bytes.
    PoolBytes(Vec<u8>),
    /// The address in the constant pool of these immediate variables, as 64 bits each.
    PoolWords(Vec<u8>),
    /// An address in a slot of [`Argument::SCRATCH_BYTES`] bytes, aligned to 16, that every rule of a function shares.
    Scratch {
        offset: i32,
    },
}

impl Argument {
    pub const SCRATCH_BYTES: u64 = 48;
}

/// What becomes of a root.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[repr(u8)]
pub enum Outcome {
    /// It has no value, as a store or a branch.
    Effect,
    /// Its value is in this register: a step's `Result`, or with no steps a `Variable`, as for a free truncation.
    Value(Argument),
    /// After the steps, it is true when this condition is.
    Condition(Condition),
}

pub fn arity(node: &PatternNode) -> usize {
    match *node {
        PatternNode::Op { arity, .. }
        | PatternNode::Memory { arity, .. }
        | PatternNode::Chain { arity, .. }
        | PatternNode::Logic { arity, .. } => arity.into(),
        PatternNode::Shuffle { .. } => 2,
        _ => 0,
    }
}

/// The position after the tree that starts at `position`.
pub fn tree_end(nodes: &[PatternNode], mut position: usize) -> usize {
    let mut pending = 1;
    while pending > 0 {
        pending = pending + arity(&nodes[position]) - 1;
        position += 1;
    }
    position
}

/// Whether these are leaves that take any values, each its own.
pub fn are_free(leaves: &[PatternNode]) -> bool {
    let mut seen = 0u32;
    leaves.iter().all(|leaf| match *leaf {
        PatternNode::Register { variable, .. }
        | PatternNode::Address { variable, .. }
        | PatternNode::Condition { variable, required: None } => {
            let is_new = seen & 1 << variable == 0;
            seen |= 1 << variable;
            is_new
        }
        _ => false,
    })
}

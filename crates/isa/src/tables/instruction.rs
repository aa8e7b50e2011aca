//! What is known about one instruction. All but its syntax, bits and costs is derived from its semantics.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tenonc_ir::{IntPredicate, Type};

use super::{Condition, Encoding, Features, OperandInfo, Pattern, StateSet, Template, id};

id!(Opcode(u16), "opcode");

/// The pseudo-instructions, which every target has. They have no declared operands, syntax or bits.
impl Opcode {
    /// A result and an input. The allocator removes it or makes it a real move.
    pub const COPY: Self = Self(0);
    /// The first instruction of a function or a landing pad: it defines what arrives in registers.
    pub const ENTRY: Self = Self(1);
    /// A result that may hold anything.
    pub const UNDEFINED: Self = Self(2);
    /// An immediate, which numbers the function's inline assembly, then its operands.
    pub const INLINE_ASM: Self = Self(3);
    /// An immediate, which numbers a slot.
    pub const LIFETIME_START: Self = Self(4);
    pub const LIFETIME_END: Self = Self(5);
    /// An immediate, which numbers a change to the unwind table that takes effect here.
    pub const UNWIND: Self = Self(6);
    /// A branch with no bits, which an exception in the call before it takes: a label, and the number of a handler.
    pub const UNWINDS_TO: Self = Self(7);

    pub const PSEUDO_NAMES: [&str; 8] =
        ["copy", "entry", "undefined", "inline_asm", "lifetime_start", "lifetime_end", "unwind", "unwinds_to"];

    #[inline]
    pub fn is_pseudo(self) -> bool {
        self.index() < Self::PSEUDO_NAMES.len()
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Effects: u16 {
        const READS_MEMORY = 1;
        const WRITES_MEMORY = 1 << 1;
        /// It touches memory beyond its listed accesses, as a fence, a call or an opaque instruction does.
        const ANY_MEMORY = 1 << 2;
        /// It must be kept and stay in order: it writes a reserved register, or does something undescribed.
        const ORDERED = 1 << 3;
        const MAY_TRAP = 1 << 4;
        /// It may go to a label or an address.
        const BRANCH = 1 << 5;
        /// It never goes on to the next instruction.
        const NO_FALL_THROUGH = 1 << 6;
        const CALL = 1 << 7;
        const RETURN = 1 << 8;
    }
}

/// What every pass asks comes first, and so shares a line or two of the processor's cache.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct Instruction {
    pub operands: Vec<OperandInfo>,
    pub effects: Effects,
    /// Two register inputs that may change places.
    pub commutes: Option<(u8, u8)>,
    pub delay: Delay,
    pub reads: StateSet,
    pub writes: StateSet,
    pub summary: Summary,
    /// Loads before stores.
    pub accesses: Vec<AccessInfo>,
    pub encodings: Vec<Encoding>,
    pub transfer: Option<super::Transfer>,

    /// For a register input that is not tied, the instruction that does the same but loads it, with an address in
    /// that operand's place and the other operands unchanged.
    pub memory_forms: Vec<(u8, Opcode)>,
    /// Likewise for a register that it both reads and writes: the instruction that updates memory instead.
    pub update_form: Option<(u8, Opcode)>,
    /// What the flags say afterwards about the first result: this predicate against 0 is that condition.
    pub zero_tests: Vec<(IntPredicate, Condition)>,
    /// For a conditional branch with no condition operand, the one that has the same operands and branches when
    /// this one does not.
    pub opposite: Option<Opcode>,
    /// If it encodes only some conditions, the next instruction that does the same for others.
    pub for_other_conditions: Option<Opcode>,
    /// For a conditional branch, the same but with [`Delay::IfTaken`].
    pub annulling: Option<Opcode>,
    pub predicate: Option<super::Predicate>,
    /// The instructions that do the same under a predicate, which is their one further operand. They may have less
    /// room for immediates and addresses.
    pub predicated_forms: Vec<Opcode>,
    pub comparison: Option<super::Comparison>,
    /// It is a branch that the processor expects to be taken.
    pub is_likely: bool,
    pub likely_form: Option<Opcode>,
    pub packing: super::Packing,
    /// What takes its place after allocation, with all of their operands. If it has bits of its own, that happens only
    /// where one of those would copy a register to itself.
    pub expansion: Vec<(Opcode, Vec<super::Given>)>,

    /// One for each dialect.
    pub syntax: Vec<Template>,
    /// An immediate operand, one of its values, and the word that text has for that.
    pub number_names: Vec<(u8, i64, String)>,
    pub features: Features,
    /// In tenths of a simple instruction.
    pub cost: u16,
    pub latency: u16,
    /// Its latency is stated by an extension, whose author knows more about it than the target's models do.
    pub overrules_models: bool,
    /// The stages that it goes through, each at most once: it loads, computes and stores.
    pub groups: SmallVec<[super::Group; 3]>,
    /// Selection does not look for it.
    pub is_manual: bool,
    pub reading: Reading,
    /// The instruction that takes its place in functions with the features for that.
    pub successor: Option<Opcode>,
    /// For one that has no bits: the instruction that takes its place, with the same inputs and its results joined.
    pub stands_for: Option<Opcode>,
}

/// How decoding ranks an instruction among others that have the same bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reading {
    /// A special case with a name of its own, which is preferred.
    Shorthand,
    #[default]
    Plain,
    /// Another spelling, or a sequence, of other instructions. Bytes are never read as it.
    Alias,
}

/// Whether the instruction after a transfer runs before the transfer takes effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Delay {
    #[default]
    None,
    Always,
    /// It is skipped when the branch is not taken.
    IfTaken,
}

/// The shapes of meaning that generic passes look for. Each ignores what happens to the flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Summary {
    #[default]
    Other,
    /// The result is its one register input.
    Copy,
    /// The result is its one register input, zero-extended.
    ZeroExtend,
    SignExtend,
    /// The result is its register input and its immediate, bit by bit.
    Mask,
    /// The result is its one address operand, or the low bits of that.
    AddressOf,
    /// The result is this constant.
    Constant(i64),
    /// The result is its one immediate or symbol operand.
    Immediate,
    /// The result is the sum of these two operands: a register, then a register or an immediate.
    Add(u8, u8),
    /// The result is this register operand plus a constant.
    AddConstant(u8, i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    Read,
    Write,
    /// An atomic read-modify-write. A plain one is a `Read` and a `Write`.
    Both,
}

/// One access to memory. Its address is the sum of `register`, `terms` and `offset`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AccessInfo {
    pub direction: Direction,
    pub ty: Type,
    /// The alignment that it needs, in bytes.
    pub align: u32,
    /// Operands (addresses, registers as they were before the instruction, immediates), each with a factor.
    /// Empty, with no `register` either, if the address is not such a sum.
    pub terms: Vec<(u8, i64)>,
    /// A reserved register, such as the stack pointer, as it was before the instruction.
    pub register: Option<super::PhysReg>,
    pub offset: i64,
    pub address_space: u32,
    /// The operand among `terms` that is zero-extended from 32 bits.
    pub extended: Option<u8>,
}

/// An `llvm.*` function that stands for an instruction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Intrinsic {
    #[serde(borrow)]
    pub name: Cow<'static, str>,
    pub opcode: Opcode,
    /// The instruction's inputs in order; an address is a `ptr`.
    pub params: SmallVec<[Type; 4]>,
    pub results: SmallVec<[Type; 4]>,
    /// Its nodes are one leaf for each argument, and its outcomes are the results.
    pub pattern: super::Lazy<Pattern>,
}

/// An `llvm.*` function that is replaced by what it computes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DefinedFunction {
    pub params: Vec<Type>,
    /// Its parameters are the operands. A `Call` has the position of an intrinsic.
    pub nodes: Vec<super::Node>,
    pub results: Vec<super::NodeId>,
}

/// A library function that does an atomic operation. It takes the operation's values, and then its address.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Helper {
    pub name: String,
    pub operation: tenonc_ir::Operation,
    pub ordering: tenonc_ir::Ordering,
    /// It takes its value with every bit flipped.
    pub inverts: bool,
    pub features: Features,
}

impl Instruction {
    /// Whether its condition operand can be this one.
    pub fn takes(&self, condition: &super::ConditionInfo) -> bool {
        let allows = |guard: &super::Guard| match *guard {
            super::Guard::Bits { operand, mask, value, equal } => {
                self.operands.get(usize::from(operand)).is_none_or(|it| it.kind != super::OperandKind::Condition)
                    || (u64::from(condition.code) & mask == value) == equal
            }
            _ => true,
        };
        self.encodings.iter().any(|encoding| encoding.guards.iter().all(allows))
    }

    /// Whether it is a statement of assembly, with bytes of its own.
    pub fn stands_alone(&self) -> bool {
        !self.encodings.is_empty() && !self.packing.is_joined
    }

    /// The indices of the operands that it writes.
    pub fn results(&self) -> impl Iterator<Item = usize> {
        (0..self.operands.len()).filter(|&index| self.operands[index].is_written)
    }

    /// The indices of the operands that it reads.
    pub fn inputs(&self) -> impl Iterator<Item = usize> {
        (0..self.operands.len()).filter(|&index| self.operands[index].is_read)
    }
}

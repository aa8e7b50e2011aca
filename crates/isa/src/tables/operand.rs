//! The kinds of operand: registers, immediates, addresses, symbols, labels and conditions.

use serde::{Deserialize, Serialize};
use tenonc_ir::{Reach, Type};

use super::{ClassId, Guard, Lazy, Opcode, PhysReg, Template, Word, id};

id!(AddressKindId(u8), "address");
id!(RelocationId(u8), "relocation");
id!(CodeListId(u8), "immediate");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OperandInfo {
    pub name: String,
    pub kind: OperandKind,
    /// True of everything but a register that is only written. A register that is both is a tied operand.
    pub is_read: bool,
    pub is_written: bool,
    /// A result that may not share a register with any input but its own tied one.
    pub is_early: bool,
    /// The type by whose name a register is printed, if that is not its own.
    pub shown_as: Option<Type>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[repr(u8)]
pub enum OperandKind {
    Register {
        class: ClassId,
        ty: Type,
        fixed: Option<PhysReg>,
    },
    Immediate(Range),
    Address(AddressKindId),
    /// A symbol plus an offset, which the linker fills in.
    Symbol(RelocationId),
    /// A block of the same function. Its value in an encoding is the distance to it.
    Label,
    Condition,
}

/// The values of an immediate: the multiples of `1 << shift` from `least` to `most`. Where `least` is negative, a
/// constant of the IR is read as signed, and otherwise as unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Range {
    pub least: i64,
    pub most: i64,
    pub shift: u8,
    /// If set, only the values of this list will do: see [`super::Isa::admits`].
    pub list: Option<CodeListId>,
}

/// Immediates that follow no simple rule, such as bit masks, each with the code that encodings hold for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct CodeList {
    pub name: String,
    /// The type whose bits the values are, if they are not integers.
    pub float: Option<Type>,
    pub code_bits: u8,
    pub range: Range,
    /// Sorted by value.
    pub codes: Lazy<Vec<(i64, u32)>>,
}

impl CodeList {
    #[inline]
    pub fn code(&self, value: i64) -> Option<u32> {
        self.codes.binary_search_by_key(&value, |entry| entry.0).ok().map(|index| self.codes[index].1)
    }

    pub fn value(&self, code: u64) -> Option<i64> {
        self.codes.iter().find(|entry| u64::from(entry.1) == code).map(|entry| entry.0)
    }
}

impl Range {
    pub const ZERO: Self = Self::new(0, 0, 0);
    pub const ANY: Self = Self::new(i64::MIN, i64::MAX, 0);

    pub const fn new(least: i64, most: i64, shift: u8) -> Self {
        Self { least, most, shift, list: None }
    }

    #[inline]
    pub fn contains(self, value: i64) -> bool {
        (self.least..=self.most).contains(&value) && value.trailing_zeros() >= self.shift.into()
    }

    #[inline]
    pub fn is_signed(self) -> bool {
        self.least < 0
    }
}

/// One way for an instruction to refer to a symbol.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relocation {
    pub name: String,
    pub elf_type: u32,
    /// The value is a distance from the instruction.
    pub is_relative: bool,
    /// Replaces the addend that makes a distance count from the instruction.
    pub addend: Option<i64>,
    /// The symbols whose address it stands for, so that selection may use it for them. Empty for one that stands
    /// for something else, such as a table entry: only a rule or a target's Rust brings those in.
    /// Constants, jump tables and block addresses have the reach of a local symbol.
    pub stands_for: Vec<Reach>,
    /// The text around the symbol and its offset: `%lo(` and `)`, or nothing and `@PLT`. A suffix that starts with
    /// `@` goes before the offset.
    pub prefix: String,
    pub suffix: String,
    /// Whether an object must name the symbol itself, rather than its section plus an offset.
    pub keeps_symbol: bool,
    /// The assembler also takes a symbol that lacks the suffix.
    pub is_implied: bool,
    pub is_thread_local: bool,
    /// A linker may rewrite the instruction, so the load that a rule makes is never folded into another.
    pub is_rewritable: bool,
    /// For the high bits of an address: they make up for low bits that are added with their sign.
    pub is_rounded: bool,
    /// For one that data may use: its size in bytes.
    pub data_size: Option<u8>,
    /// For the low bits of an address: the relocation for the rest of it.
    pub completes: Option<RelocationId>,
    /// For the rest: the instruction that puts it in a register.
    pub loader: Opcode,
    /// For a pair of instructions: the ELF type and the offset of a second relocation, whose symbol is the first's place.
    pub second: Option<(u32, u8)>,
    /// For a symbol that an encoding holds in two words: the relocation of the first.
    pub extender: Option<RelocationId>,
    /// The address must be a multiple of this.
    pub align: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum IndexExtension {
    #[default]
    None,
    Zero32,
    Sign32,
}

/// A set of addresses: base + (index << scale) + displacement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub has_base: bool,
    /// Bit `n` is set if the index may be shifted by `n`. With no bit set, there is no index.
    pub scales: u8,
    pub extension: IndexExtension,
    pub displacement: Range,
    /// If set, the displacement is a symbol plus an offset.
    pub relocation: Option<RelocationId>,
}

/// The addresses that an operand can be.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AddressKind {
    pub name: String,
    /// The class of base and index.
    pub class: ClassId,
    /// For selection: the shapes of `forms`, without those that another includes. Any allocatable registers will do.
    pub shapes: Vec<Shape>,
    /// For printing and encoding: the first that fits is used.
    pub forms: Vec<AddressForm>,
}

/// Inside a form, [`super::Source::Operand`] and [`super::Piece::Operand`] number the address's components.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AddressForm {
    pub shape: Shape,
    pub guards: Vec<Guard>,
    /// One for each dialect.
    pub syntax: Vec<Template>,
    /// The bit strings that encodings take from it, in the same order in every form of a kind. One that is used as
    /// a [`super::Source::Part`] is a single word; one used as a [`super::Chunk::Part`] is any number of whole bytes.
    pub parts: Vec<Vec<Word>>,
}

impl AddressForm {
    pub const BASE: u8 = 0;
    pub const INDEX: u8 = 1;
    /// The shift count.
    pub const SCALE: u8 = 2;
    /// A number, or the symbol with its offset. It prints with no immediate prefix.
    pub const DISPLACEMENT: u8 = 3;
    /// In syntax only: `1 << scale`.
    pub const FACTOR: u8 = 4;
    /// In syntax only: the displacement with its sign always shown, `+8`.
    pub const SIGNED_DISPLACEMENT: u8 = 5;
}

impl std::fmt::Display for Range {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.list.is_some() {
            f.write_str("one of the listed values ")?;
        }
        if self.shift > 0 {
            write!(f, "a multiple of {} ", 1u64 << self.shift)?;
        }
        write!(f, "from {} to {}", self.least, self.most)
    }
}

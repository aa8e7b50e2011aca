//! Registers, their classes, and the state that is not a register.

use std::ops::{BitAnd, BitOr, BitOrAssign, Not};

use serde::{Deserialize, Serialize};
use tenonc_ir::Type;

use super::{Opcode, id};

id!(PhysReg(u16), "register");
id!(
    /// The smallest piece of the register file. Two registers overlap if they share one.
    RegUnit(u16), "unit"
);
id!(ClassId(u8), "class");
id!(StateId(u8), "state");
id!(Condition(u8), "condition");

/// A set of [`StateId`]s, one bit each.
pub type StateSet = u64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UnitSet([u64; 2]);

impl UnitSet {
    pub const CAPACITY: usize = 128;
    pub const EMPTY: Self = Self([0; 2]);

    #[inline]
    pub fn single(unit: RegUnit) -> Self {
        Self::from_bits(1 << unit.0)
    }

    #[inline]
    pub fn from_bits(bits: u128) -> Self {
        Self([bits as u64, (bits >> 64) as u64])
    }

    #[inline]
    pub fn bits(self) -> u128 {
        u128::from(self.0[0]) | u128::from(self.0[1]) << 64
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.bits() == 0
    }

    #[inline]
    pub fn len(self) -> u32 {
        self.bits().count_ones()
    }

    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = RegUnit> {
        // Word by word, since most machines have no unit in the second.
        let ([mut word, mut rest], mut first) = (self.0, 0);
        std::iter::from_fn(move || {
            if word == 0 {
                (word, first) = (std::mem::take(&mut rest), u64::BITS);
            }
            let unit = (word != 0).then(|| RegUnit((first + word.trailing_zeros()) as u16));
            word &= word.wrapping_sub(1);
            unit
        })
    }
}

impl BitOr for UnitSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self::from_bits(self.bits() | other.bits())
    }
}

impl BitOrAssign for UnitSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl BitAnd for UnitSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self::from_bits(self.bits() & other.bits())
    }
}

impl Not for UnitSet {
    type Output = Self;

    #[inline]
    fn not(self) -> Self {
        Self::from_bits(!self.bits())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Register {
    pub name: String,
    /// Its names when it holds fewer bits than it can, narrowest first.
    pub narrow_names: Vec<(u32, String)>,
    /// The one of those that is this wide is for vectors of that width alone.
    pub vector_name_bits: u32,
    /// Other names for the whole of it, which the assembler accepts.
    pub aliases: Vec<String>,
    /// Its name in inline assembly under each modifier that is not a matter of width.
    pub modified_names: Vec<(String, String)>,
    /// What encodings hold.
    pub number: u16,
    pub dwarf_number: Option<u16>,
    /// Consecutive. A pair or tuple has the units of its parts.
    pub units: UnitSet,
    /// The registers that a pair or tuple is made of, least significant first.
    pub parts: Vec<PhysReg>,
    /// Never allocated, like the stack pointer.
    pub is_reserved: bool,
}

impl Register {
    /// A vector takes the register's own name, unless there is one for its width.
    pub fn name_for(&self, ty: Type) -> &str {
        let narrow = self.narrow_names.iter().find(|name| match name.0 == self.vector_name_bits {
            true => ty.bits() == name.0,
            false => ty.bits() <= name.0 && !ty.is_vector(),
        });
        narrow.map_or(&self.name, |name| &name.1)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Class {
    pub name: String,
    /// In the order in which to allocate them, reserved ones included.
    pub registers: Vec<PhysReg>,
    /// The units of those that are not reserved.
    pub allocatable: UnitSet,
    /// The types that it holds. A class that is a subset of an earlier one only constrains operands.
    pub types: Vec<Type>,
    /// Writing a result of at least this many bits clears the rest of the register.
    pub clears_above: Option<u32>,
    /// Narrowest first.
    pub moves: Vec<Moves>,
    /// Exchanges two whole registers, leaving the flags alone. Both operands are read and written.
    pub exchange: Option<Opcode>,
    /// Zeroes a whole register more cheaply than loading a constant does, though it may clobber the flags.
    pub zero: Option<Opcode>,
    /// The register that always reads as 0.
    pub zero_register: Option<PhysReg>,
    /// Constants that an operand may be instead of a register, each with the number that encodings hold for it.
    pub constants: Option<super::CodeListId>,
    /// The number that stands for any other constant, whose 32 bits then follow the instruction.
    pub literal: Option<u16>,
    pub modifiers: super::Modifiers,
}

/// The instructions that move values of one size. None of them touches the flags.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Moves {
    /// The size, and the alignment that a slot needs.
    pub bytes: u32,
    /// One result, and one register input.
    pub copy: Opcode,
    /// One result, and an address.
    pub load: Opcode,
    /// Two inputs: an address and a register, in whichever order the description has them.
    pub store: Opcode,
    /// Without these, the class holds no values of this size.
    pub features: super::Features,
}

impl Class {
    /// The moves that carry all that one of its registers holds on a processor with these features.
    #[inline]
    pub fn widest_moves(&self, features: super::Features) -> Option<&Moves> {
        self.moves.iter().rfind(|moves| moves.features & !features == 0)
    }

    /// The narrowest moves that carry all of a `ty`.
    #[inline]
    pub fn moves_for(&self, ty: Type) -> Option<&Moves> {
        self.moves.iter().find(|moves| moves.bytes >= ty.bytes())
    }
}

/// Something that instructions read and write without naming it in an operand: a flag, an accumulator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub name: String,
    pub ty: Type,
}

/// A predicate over the flags, which an instruction may take as an operand.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConditionInfo {
    /// Its spelling, then others that an assembler accepts.
    pub names: Vec<String>,
    pub code: u8,
    pub negated: Option<Condition>,
    pub reads: StateSet,
    /// Its last node is the `i1`.
    pub meaning: Vec<super::Node>,
}

impl ConditionInfo {
    /// Its names as assembly has them: without the set of flags that they may start with.
    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        self.names.iter().filter_map(|name| name.rsplit('.').next())
    }
}

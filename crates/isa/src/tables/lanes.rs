//! What a machine with lanes adds: two banks of registers, and operands that may be constants or modified registers.

use serde::{Deserialize, Serialize};
use tenonc_ir::Type;

use super::{Class, ClassId, Isa, Opcode, OperandKind, RegUnit, Register, UnitSet};

/// There are too many registers for a unit each, so each bank is one unit. Its registers differ in their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bank {
    /// One value for all lanes. An `i1` is a mask, with a bit for each.
    Scalar,
    /// A value for each lane. Only the lanes that are active read and write theirs.
    Vector,
}

impl Bank {
    pub fn units(self) -> UnitSet {
        UnitSet::single(RegUnit(self as u16))
    }
}

bitflags::bitflags! {
    /// How an operand takes its register.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct Modifiers: u8 {
        /// After any `MAGNITUDE`.
        const NEGATED = 1;
        const MAGNITUDE = 1 << 1;
        /// The upper 16 bits rather than the lower.
        const HIGH = 1 << 2;
    }
}

impl Modifiers {
    /// Encodings see them from this bit up in the register's number.
    pub const SHIFT: u8 = 9;

    /// What an operand of type `ty` makes of a register's bits.
    pub fn apply(self, ty: Type, bits: u64) -> u64 {
        let sign = |modifier: Self| u64::from(self.contains(modifier)) << (ty.bits().min(64) - 1);
        let bits = if self.contains(Self::HIGH) { bits >> 16 } else { bits };
        bits & !sign(Self::MAGNITUDE) ^ sign(Self::NEGATED)
    }
}

impl Register {
    pub fn bank(&self) -> Bank {
        if self.units == Bank::Vector.units() { Bank::Vector } else { Bank::Scalar }
    }

    /// How many registers of 32 bits it is.
    pub fn words(&self) -> usize {
        self.parts.len().max(1)
    }
}

impl Class {
    pub fn has_bank(&self, bank: Bank) -> bool {
        self.allocatable.overlaps(bank.units())
    }
}

impl Isa {
    /// How many registers of 32 bits an operand of the class takes.
    pub fn words(&self, class: ClassId) -> usize {
        self.classes[class].registers.first().map_or(1, |&register| self.registers[register].words())
    }

    /// The first class with registers of this bank and size.
    pub fn bank_class(&self, bank: Bank, words: usize) -> Option<ClassId> {
        self.classes.keys().find(|&class| self.classes[class].allocatable == bank.units() && self.words(class) == words)
    }

    /// An instruction runs in each lane if any of its operands can be a vector register, and otherwise once.
    pub fn bank_of(&self, opcode: Opcode) -> Bank {
        let is_vector = self[opcode].operands.iter().any(|operand| match operand.kind {
            OperandKind::Register { class, .. } => self.classes[class].has_bank(Bank::Vector),
            _ => false,
        });
        if is_vector { Bank::Vector } else { Bank::Scalar }
    }

    /// If a constant can take the place of a register: its number, and the literal that must follow, if any.
    /// A constant of 32 bits is sign-extended.
    pub fn constant_code(&self, class: ClassId, ty: Type, value: i64) -> Option<(u16, Option<u32>)> {
        let class = &self.classes[class];
        if let Some(code) = class.constants.and_then(|list| self.code_lists[list].code(value)) {
            return Some((code as u16, None));
        }
        let literal = (if ty == Type::F64 { value >> 32 } else { value }) as u32;
        // Whether an integer is extended with its sign depends on the instruction.
        let is_exact = Self::literal_value(ty, literal) == value && (ty != Type::I64 || literal >> 31 == 0);
        class.literal.filter(|_| is_exact).map(|code| (code, Some(literal)))
    }

    pub fn literal_value(ty: Type, literal: u32) -> i64 {
        match ty {
            Type::F64 => i64::from(literal) << 32,
            Type::I64 => literal.into(),
            _ => (literal as i32).into(),
        }
    }
}

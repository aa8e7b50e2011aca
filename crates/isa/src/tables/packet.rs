//! Packets: what may share one, in which order, and how its words say where it ends.
//!
//! The bundler and the assembler both ask [`PacketFormat::arrange`], so they agree on what is legal.

use serde::{Deserialize, Serialize};
use tenonc_ir::{IntPredicate, Type};

use super::{Opcode, PhysReg, Unit};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PacketFormat {
    /// In the order in which their instructions stand.
    pub slots: Vec<String>,
    pub units: Vec<Unit>,
    /// The units whose users stand after all others, in that order.
    pub last_units: Vec<u8>,
    /// Follows a packet in which a load stands after a user of the last, and so sees what it stores.
    pub in_order_suffix: String,
    pub most_words: u8,
    pub word_bytes: u8,
    pub is_big_endian: bool,
    /// The bits of each word that are the packet's, and what they hold in all words but the last, and in that.
    pub field: u64,
    pub continues: u64,
    pub ends: u64,
    /// Where the halves of a word that holds two instructions are, as masks.
    pub halves: [u64; 2],
    /// What the rest of such a word is, and the bits that this puts above each half.
    pub joins: Vec<(u64, [u64; 2])>,
    /// Takes a slot and does nothing.
    pub filler: Opcode,
    /// The instructions that have a [`Packing::mark`].
    pub marks: Vec<Opcode>,
    pub half_instructions: Vec<Opcode>,
    /// The branches that make a [`Comparison`] of their own with a new value.
    pub comparing_branches: Vec<Opcode>,
}

/// How an instruction goes into a packet.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Packing {
    /// One bit for each of [`PacketFormat::slots`]. With none and no `mark`, it shares no packet.
    pub slots: u8,
    /// One byte for each of [`PacketFormat::units`].
    pub uses: u64,
    /// How many of [`PacketFormat::last_units`] there are up to the last that it uses.
    pub rank: u8,
    /// The register operands that it reads as its own packet writes them, one bit each.
    pub new: u16,
    /// The one of those whose bits hold how many instructions back its producer stands.
    pub counted: Option<u8>,
    /// The results that cannot be read as new.
    pub late: u16,
    /// For an instruction with no words: the word whose field says that it is there, and what that holds.
    pub mark: Option<(u8, u64)>,
    /// It is a way to put two instructions in one word, and is only ever decoded.
    pub is_joined: bool,
    /// It is one of those two.
    pub is_half: bool,
    /// For a register input, the instruction that does the same but reads it as new.
    pub new_forms: Vec<(u8, Opcode)>,
}

impl Packing {
    #[inline]
    pub fn is_alone(&self) -> bool {
        self.slots == 0 && self.mark.is_none()
    }
}

/// An instruction does nothing unless this `i1` operand is `wanted`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Predicate {
    pub operand: u8,
    pub wanted: bool,
}

/// The test of integers that is an instruction's only result, or that it branches on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub predicate: IntPredicate,
    pub sides: [Given; 2],
}

/// Something that is known from an instruction's operands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Given {
    Operand(u8),
    /// One register of the pair or tuple in an operand.
    Part(u8, u8),
    Register(PhysReg),
    Number(i64),
}

/// The instructions of a loop that the hardware counts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CountedLoop {
    /// It takes the loop's first block, and a register of this type that says how often that runs.
    pub start: Opcode,
    pub counter: Type,
    /// The same with an immediate.
    pub fixed_start: Option<Opcode>,
    pub end: Opcode,
}

/// An instruction that is to have a place in a packet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seat {
    pub slots: u8,
    pub rank: u8,
    /// The seats that must come before it, one bit each.
    pub after: u8,
}

/// The positions of seats, in the order in which they stand.
pub type Arrangement = [u8; PacketFormat::MAX_SEATS];

impl PacketFormat {
    pub const MAX_SEATS: usize = 8;
    pub const MAX_UNITS: usize = 8;

    /// The first unit of which `uses`, a sum of [`Packing::uses`], is too much.
    #[inline]
    pub fn overused(&self, uses: u64) -> Option<&Unit> {
        self.units.iter().zip(uses.to_le_bytes()).find(|(unit, used)| *used > unit.count).map(|found| found.0)
    }

    /// An order in which each seat has a slot of its own: of several, the one that is nearest to the given order.
    pub fn arrange(&self, seats: &[Seat]) -> Option<Arrangement> {
        let mut order = Arrangement::default();
        (seats.len() <= self.slots.len() && self.fill(seats, 0, 0, &mut order)).then_some(order)
    }

    /// `slot` is the first that the `placed` seats leave free.
    fn fill(&self, seats: &[Seat], placed: u8, slot: u32, order: &mut Arrangement) -> bool {
        let count = placed.count_ones() as usize;
        let mut waiting = seats.iter().zip(0u8..).filter(|(_, index)| placed >> index & 1 == 0);
        if waiting.clone().any(|(seat, _)| seat.slots.unbounded_shr(slot) == 0) {
            return false;
        }
        let others = waiting.clone();
        count == seats.len()
            || waiting.any(|(seat, index)| {
                let may_wait = |(other, _): (&Seat, u8)| {
                    other.rank >= seat.rank || other.after >> index & 1 != 0 && !self.in_order_suffix.is_empty()
                };
                order[count] = index;
                seat.after & !placed == 0
                    && others.clone().all(may_wait)
                    && self.fill(seats, placed | 1 << index, slot + (seat.slots >> slot).trailing_zeros() + 1, order)
            })
    }

    /// The word that `bytes` are.
    #[inline]
    pub fn word(&self, bytes: &[u8]) -> u64 {
        let append = |word: u64, byte: &u8| word << 8 | u64::from(*byte);
        if self.is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) }
    }

    #[inline]
    pub fn write_word(&self, word: u64, bytes: &mut [u8]) {
        bytes.iter_mut().zip(word.to_le_bytes()).for_each(|(byte, value)| *byte = value);
        if self.is_big_endian {
            bytes.reverse();
        }
    }

    /// Makes `bytes` one packet, with these [`Packing::mark`]s.
    pub fn seal(&self, bytes: &mut [u8], marks: impl Iterator<Item = (u8, u64)> + Clone) {
        let count = bytes.len() / usize::from(self.word_bytes);
        for (word, number) in bytes.chunks_exact_mut(self.word_bytes.into()).zip(0u8..) {
            let plain = if usize::from(number) + 1 == count { self.ends } else { self.continues };
            let field = marks.clone().find(|mark| mark.0 == number).map_or(plain, |mark| mark.1);
            self.write_word(self.word(word) & !self.field | field, word);
        }
    }
}

//! The instructions that only move registers to or from memory, or step a register, or both. Merging two of them into
//! a third is all that pairing and pre- and post-increment are.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::ClassId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    /// One for each of the instruction's accesses. They are all loads or all stores.
    pub data: SmallVec<[Datum; 2]>,
    pub update: Option<Update>,
}

impl Transfer {
    /// Whether it is two accesses, or an access and an update.
    pub fn is_compound(&self) -> bool {
        self.data.len() + usize::from(self.update.is_some()) > 1
    }
}

/// What one access moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Datum {
    /// A register operand. A store takes its low bits.
    Register { operand: u8, class: ClassId, widening: Widening },
    /// A store of zeros.
    Zero,
}

/// What a load leaves in the rest of its register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Widening {
    None,
    /// Zeros, in all of it.
    Clear,
    /// Zeros or copies of the sign, up to this many bits.
    Zero(u32),
    Sign(u32),
}

/// The operand `result` becomes the operand `source`, plus `constant`, plus an immediate operand times a factor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Update {
    pub result: u8,
    /// A register, or an address.
    pub source: u8,
    pub immediate: Option<(u8, i64)>,
    pub constant: i64,
}

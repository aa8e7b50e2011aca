//! `.llvm_faultmaps`, version 1: where a runtime resumes when an implicit null check faults.
//!
//! After a header, each function has its address, a count, a reserved word and its entries. An entry is a kind, then
//! the offsets of the access and of its handler. Nothing is aligned beyond four bytes.

use tenonc_ir::{Block, SymbolId};
use tenonc_isa::{Direction, Instruction};

use crate::Code;

pub(crate) const SECTION: &str = ".llvm_faultmaps";
/// The local symbol at its start.
pub(crate) const SYMBOL: &str = "__LLVM_FaultMaps";
const VERSION: u8 = 1;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Load = 1,
    LoadStore = 2,
    Store = 3,
}

impl Kind {
    pub fn of(description: &Instruction) -> Self {
        let only = |direction: Direction| description.accesses.iter().all(|access| access.direction == direction);
        match (only(Direction::Read), only(Direction::Write)) {
            (true, _) => Self::Load,
            (_, true) => Self::Store,
            _ => Self::LoadStore,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fault {
    pub kind: Kind,
    pub offset: u32,
    pub handler: Block,
    pub handler_offset: u32,
}

/// An offset also comes with what it is the offset of, since an assembler may choose other encodings than ours.
#[derive(Clone, Copy)]
pub(crate) enum Field {
    Byte(u8),
    Word(u32),
    Address(SymbolId),
    Access { function: SymbolId, number: u32, offset: u32 },
    Handler { function: SymbolId, block: Block, offset: u32 },
}

impl Field {
    pub fn bytes(self) -> u8 {
        match self {
            Self::Byte(_) => 1,
            Self::Address(_) => 8,
            _ => 4,
        }
    }
}

/// The section's contents, or nothing if no function has an implicit check.
pub(crate) fn fields(functions: &[Code]) -> Vec<Field> {
    let listed = || functions.iter().filter(|code| !code.faults.is_empty());
    let mut fields = Vec::new();
    if listed().next().is_some() {
        fields.extend([VERSION, 0, 0, 0].map(Field::Byte));
        fields.push(Field::Word(listed().count() as u32));
    }
    for &Code { symbol: function, ref faults, .. } in listed() {
        fields.extend([Field::Address(function), Field::Word(faults.len() as u32), Field::Word(0)]);
        for (fault, number) in faults.iter().zip(0..) {
            fields.extend([
                Field::Word(fault.kind as u32),
                Field::Access { function, number, offset: fault.offset },
                Field::Handler { function, block: fault.handler, offset: fault.handler_offset },
            ]);
        }
    }
    fields
}

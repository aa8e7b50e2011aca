//! What a function's landing pads want to be told of, which its exception table passes on to the personality routine.

use tenonc_ir::SymbolId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Clause {
    /// A type's number, from 1.
    Catch(u32),
    /// An index into [`Exceptions::filters`].
    Filter(u32),
    Cleanup,
}

#[derive(Clone, Debug, Default)]
pub struct Exceptions {
    /// The descriptors of the types, in the order of their numbers. `None` stands for any type.
    pub types: Vec<Option<SymbolId>>,
    /// The numbers of the types that each lets through.
    pub filters: Vec<Vec<u32>>,
    /// The distinct lists of clauses, which [`tenonc_isa::Opcode::UNWINDS_TO`] names.
    pub handlers: Vec<Vec<Clause>>,
}

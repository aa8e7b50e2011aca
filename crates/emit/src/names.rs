//! How assembly spells symbols, and the labels that the compiler makes up.

use tenonc_ir::{Block, Label, Linkage, Module, Symbol, SymbolId};
use tenonc_mir::{Anchor, BlockAddressId};

use crate::print::{Names, write_number, write_offset};

/// Assemblers keep names that start with this out of the symbol table.
pub(crate) const PRIVATE: &[u8] = b".L";

/// Appends pieces of assembly, each a [`Spell`], to a `&mut Vec<u8>`.
macro_rules! put {
    ($text:expr, $($piece:expr),+ $(,)?) => {{
        $($crate::names::Spell::spell(&$piece, $text);)+
    }};
}
pub(crate) use put;

/// Like `Display`, but quicker, and for names that may be any bytes.
pub(crate) trait Spell {
    fn spell(&self, text: &mut Vec<u8>);
}

impl Spell for &str {
    fn spell(&self, text: &mut Vec<u8>) {
        text.extend_from_slice(self.as_bytes());
    }
}

macro_rules! spell_numbers {
    ($($ty:ty)*) => {$(
        impl Spell for $ty {
            fn spell(&self, text: &mut Vec<u8>) {
                write_number(*self, text);
            }
        }
    )*};
}
spell_numbers!(u8 u16 u32 u64 i32);

/// A number that is added to what it follows.
pub(crate) struct Offset(pub i64);

impl Spell for Offset {
    fn spell(&self, text: &mut Vec<u8>) {
        write_offset(self.0, text);
    }
}

/// The name of a section or a group.
pub(crate) struct Bare<'a>(pub &'a [u8]);

impl Spell for Bare<'_> {
    fn spell(&self, text: &mut Vec<u8>) {
        write_name(b"", self.0, text);
    }
}

impl Spell for Symbol {
    fn spell(&self, text: &mut Vec<u8>) {
        write_name(prefix(self), &self.name.0, text);
    }
}

/// What goes before a symbol's name, in assembly and in objects.
pub(crate) fn prefix(symbol: &Symbol) -> &'static [u8] {
    if symbol.linkage == Linkage::Private { PRIVATE } else { b"" }
}

fn write_name(prefix: &[u8], name: &[u8], text: &mut Vec<u8>) {
    let starts_well = !prefix.is_empty() || (name != b"." && !matches!(name.first(), None | Some(b'0'..=b'9' | b'$')));
    if starts_well && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(byte)) {
        text.extend_from_slice(prefix);
        text.extend_from_slice(name);
        return;
    }
    text.push(b'"');
    for &byte in prefix.iter().chain(name) {
        match byte {
            b'"' | b'\\' => text.extend([b'\\', byte]),
            b'\n' => text.extend(b"\\n"),
            _ => text.push(byte),
        }
    }
    text.push(b'"');
}

/// A label that belongs to a function.
#[derive(Clone, Copy)]
pub(crate) enum Local {
    Block(SymbolId, Block),
    /// A block whose address is taken.
    Labelled(SymbolId, Label),
    Constant(SymbolId, u32),
    JumpTable(SymbolId, u32),
    /// An access that is a null check.
    Fault(SymbolId, u32),
    /// The function's start, then that of each region of its exception table, then its end.
    Region(SymbolId, u32),
    /// The table's start, then places within it.
    ExceptionTable(SymbolId, u32),
}

/// The label of the cell that holds a symbol's address.
pub(crate) struct Cell(pub SymbolId);

impl Spell for Cell {
    fn spell(&self, text: &mut Vec<u8>) {
        put!(text, "DW.ref.", self.0.0);
    }
}

impl Spell for Local {
    fn spell(&self, text: &mut Vec<u8>) {
        let (kind, function, number) = match *self {
            Self::Block(function, block) => (".LBB", function, block.0),
            Self::Labelled(function, label) => (".LBA", function, label.0),
            Self::Constant(function, number) => (".LCPI", function, number),
            Self::JumpTable(function, number) => (".LJTI", function, number),
            Self::Region(function, number) => (".LEHR", function, number),
            Self::ExceptionTable(function, number) => (".LEHT", function, number),
            Self::Fault(function, number) => (".Lfault", function, number),
        };
        put!(text, kind, function.0, "_", number);
    }
}

/// The names that one function's instructions use.
pub(crate) struct FunctionNames<'a> {
    pub module: &'a Module,
    pub function: SymbolId,
    pub block_addresses: &'a tenonc_ir::Table<BlockAddressId, (SymbolId, Label)>,
}

impl Names for FunctionNames<'_> {
    fn write_anchor(&self, anchor: Anchor, text: &mut Vec<u8>) {
        match anchor {
            Anchor::Symbol(symbol) => put!(text, self.module.symbols[symbol]),
            Anchor::Constant(constant) => put!(text, Local::Constant(self.function, constant.0)),
            Anchor::JumpTable(table) => put!(text, Local::JumpTable(self.function, table.0)),
            Anchor::BlockAddress(address) => {
                let (function, label) = self.block_addresses[address];
                put!(text, Local::Labelled(function, label));
            }
            Anchor::None | Anchor::Slot(_) => put!(text, "0"),
        }
    }

    fn write_block(&self, block: Block, text: &mut Vec<u8>) {
        put!(text, Local::Block(self.function, block));
    }
}

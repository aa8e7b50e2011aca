//! A module's symbols and data. Function bodies are kept apart, so that threads can read and compile them one by one.

use std::fmt;

use rustc_hash::FxHashMap;

use crate::{CallFlags, Function, Label, Result, Signature, Table, Type, Types, entity};

entity!(
    /// A function, variable or alias of a module.
    SymbolId(u32), "symbol"
);

/// A symbol's or section's name, which may be any bytes.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(pub Box<[u8]>);

impl<T: AsRef<[u8]> + ?Sized> From<&T> for Name {
    fn from(bytes: &T) -> Self {
        Self(bytes.as_ref().into())
    }
}

impl std::borrow::Borrow<[u8]> for Name {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0.escape_ascii())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    #[default]
    External,
    Internal,
    /// Internal, and left out of the object's symbol table.
    Private,
    /// `weak` and `linkonce`, with or without `_odr`.
    Weak,
    Common,
    ExternalWeak,
    /// Defined here only for the optimizer's sake: a declaration as far as code generation goes.
    AvailableExternally,
    /// The arrays through which a module talks to the compiler, such as `llvm.global_ctors`.
    Appending,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visibility {
    #[default]
    Default,
    Hidden,
    Protected,
}

/// From the most general to the fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum TlsModel {
    GeneralDynamic,
    LocalDynamic,
    InitialExec,
    LocalExec,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum FramePointer {
    #[default]
    None,
    NonLeaf,
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RelocationModel {
    #[default]
    Static,
    /// Position-independent code for an executable.
    Pie,
    /// Position-independent code for a shared library.
    Pic,
}

/// How code gets at a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Reach {
    /// Its address is known when linking. It can also be reached as `Relative`.
    Absolute,
    /// Its distance from the code is known when linking.
    Relative,
    /// Through the global offset table.
    Indirect,
    ThreadLocal(TlsModel),
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct FunctionFlags: u32 {
        const UNWIND_TABLE = 1;
        const OPTIMIZE_SIZE = 1 << 1;
        const OPTIMIZE_NONE = 1 << 2;
        const NAKED = 1 << 3;
        const NO_RED_ZONE = 1 << 4;
        const NO_JUMP_TABLES = 1 << 5;
        const NO_TAIL_CALLS = 1 << 6;
        const STACK_PROTECTOR = 1 << 7;
        const STACK_PROBES = 1 << 8;
        const STRICT_FLOAT = 1 << 9;
        const REALIGN_STACK = 1 << 10;
        const NO_LAZY_BINDING = 1 << 11;
        const MARK_BRANCH_TARGETS = 1 << 12;
        const SIGN_RETURN_ADDRESS = 1 << 13;
        /// Even if it stays in its register.
        const SIGN_IN_LEAF = 1 << 14;
        /// A stack protector, even if no local can overflow.
        const ALWAYS_STACK_PROTECTOR = 1 << 15;
        /// Branches with [`crate::Flags::NULL_CHECK`] may become accesses that fault.
        const IMPLICIT_NULL_CHECKS = 1 << 20;
    }
}

#[derive(Clone, Debug, Default)]
pub struct FunctionInfo {
    pub signature: Signature,
    pub has_body: bool,
    pub flags: FunctionFlags,
    /// What holds for every call of it.
    pub call_flags: CallFlags,
    pub frame_pointer: FramePointer,
    pub target_cpu: Option<std::sync::Arc<str>>,
    pub tune_cpu: Option<std::sync::Arc<str>>,
    pub target_features: Option<std::sync::Arc<str>>,
    pub personality: Option<SymbolId>,
    /// Attributes with a value, which only one target understands.
    pub target_attributes: Vec<(std::sync::Arc<str>, std::sync::Arc<str>)>,
    /// The names of functions to call on entry and on the way out.
    pub hooks: [Option<std::sync::Arc<[u8]>>; 2],
    /// An attribute that changes what its code must be, and that Tenon cannot honour.
    pub unsupported: Option<std::sync::Arc<str>>,
}

#[derive(Clone, Debug, Default)]
pub struct Variable {
    pub ty: Type,
    pub is_constant: bool,
    pub initializer: Option<Data>,
}

/// An initializer, as the bytes that it puts in memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Data {
    pub size: u64,
    /// The first bytes; the rest, up to `size`, are zero.
    pub bytes: Vec<u8>,
    /// By rising offset.
    pub references: Vec<Reference>,
}

/// `size` bytes of data that hold `target - minus + addend`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reference {
    pub offset: u64,
    pub size: u8,
    pub target: Location,
    pub minus: Option<Location>,
    pub addend: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Symbol(SymbolId),
    /// A labelled block of a function. If no such block is left, the function's start.
    Block(SymbolId, Label),
}

#[derive(Clone, Debug)]
pub enum SymbolKind {
    Function(FunctionInfo),
    Variable(Variable),
    Alias { target: SymbolId, offset: i64, size: u64 },
    IndirectFunction { resolver: SymbolId },
}

#[derive(Clone, Debug)]
pub struct Symbol {
    /// Unique in its module. Readers make one up for an unnamed symbol, and drop LLVM's `\01` prefix.
    pub name: Name,
    pub kind: SymbolKind,
    pub linkage: Linkage,
    pub visibility: Visibility,
    /// It is known to resolve within the program or library being linked.
    pub dso_local: bool,
    /// Only its contents matter, not its address.
    pub unnamed_address: bool,
    /// It may lie further from the code than a displacement reaches.
    pub is_far: bool,
    pub thread_local: Option<TlsModel>,
    pub address_space: u32,
    pub section: Option<Name>,
    /// In bytes; 0 if not stated.
    pub align: u64,
    /// An index into [`Module::comdats`].
    pub comdat: Option<u32>,
}

impl Symbol {
    pub fn new(name: Name, kind: SymbolKind) -> Self {
        Self {
            name,
            kind,
            linkage: Linkage::External,
            visibility: Visibility::Default,
            dso_local: false,
            unnamed_address: false,
            is_far: false,
            thread_local: None,
            address_space: 0,
            section: None,
            align: 0,
            comdat: None,
        }
    }

    pub fn function(&self) -> Option<&FunctionInfo> {
        match &self.kind {
            SymbolKind::Function(function) => Some(function),
            _ => None,
        }
    }

    /// Whether the object file defines it.
    pub fn is_defined(&self) -> bool {
        self.linkage != Linkage::AvailableExternally
            && match &self.kind {
                SymbolKind::Function(function) => function.has_body,
                SymbolKind::Variable(variable) => variable.initializer.is_some(),
                SymbolKind::Alias { .. } | SymbolKind::IndirectFunction { .. } => true,
            }
    }

    pub fn is_local(&self) -> bool {
        matches!(self.linkage, Linkage::Internal | Linkage::Private)
    }

    pub fn reach(&self, model: RelocationModel) -> Reach {
        let may_be_null = self.linkage == Linkage::ExternalWeak;
        let resolves_here = self.dso_local
            || self.is_local()
            || self.visibility != Visibility::Default
            || (model != RelocationModel::Pic && self.is_defined());
        if let Some(stated) = self.thread_local {
            let implied = match (model == RelocationModel::Pic, resolves_here) {
                (true, false) => TlsModel::GeneralDynamic,
                (true, true) => TlsModel::LocalDynamic,
                (false, false) => TlsModel::InitialExec,
                (false, true) => TlsModel::LocalExec,
            };
            return Reach::ThreadLocal(stated.max(implied));
        }
        match model {
            _ if !resolves_here || may_be_null || self.is_far => Reach::Indirect,
            RelocationModel::Static => Reach::Absolute,
            _ => Reach::Relative,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Comdat {
    pub name: Name,
    /// False for `nodeduplicate`.
    pub deduplicates: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Module {
    pub source_name: String,
    /// Empty if the module names none.
    pub triple: String,
    pub types: Types,
    pub symbols: Table<SymbolId, Symbol>,
    pub comdats: Vec<Comdat>,
    pub inline_asm: String,
    /// The entries of `llvm.module.flags`, such as `PIC Level`. A value that is not a number is 0.
    pub flags: Vec<(String, u64)>,
    pub debug: Option<crate::debug::ModuleDebug>,
    /// The flag `target-abi`, or nothing.
    pub abi: String,
    /// By rising symbol: variables whose contents depend on the code, and so replace their initializers at the end.
    pub late_contents: std::sync::OnceLock<Vec<(SymbolId, Data)>>,
    by_name: FxHashMap<Name, SymbolId>,
}

impl Module {
    /// Adds a symbol, or returns the one that has its name already as the error.
    pub fn add_symbol(&mut self, symbol: Symbol) -> Result<SymbolId, SymbolId> {
        match self.by_name.entry(symbol.name.clone()) {
            std::collections::hash_map::Entry::Occupied(entry) => Err(*entry.get()),
            std::collections::hash_map::Entry::Vacant(entry) => Ok(*entry.insert(self.symbols.push(symbol))),
        }
    }

    pub fn find_symbol(&self, name: impl AsRef<[u8]>) -> Option<SymbolId> {
        self.by_name.get(name.as_ref()).copied()
    }

    pub fn late_contents(&self, id: SymbolId) -> Option<&Data> {
        let all = self.late_contents.get()?;
        all.binary_search_by_key(&id, |entry| entry.0).ok().map(|index| &all[index].1)
    }

    pub fn flag(&self, name: &str) -> Option<u64> {
        self.flags.iter().find(|flag| flag.0 == name).map(|flag| flag.1)
    }

    /// The model that the front end compiled the module for.
    pub fn relocation_model(&self) -> RelocationModel {
        match ["PIE Level", "PIC Level"].map(|name| self.flag(name).unwrap_or(0) != 0) {
            [true, _] => RelocationModel::Pie,
            [false, true] => RelocationModel::Pic,
            [false, false] => RelocationModel::Static,
        }
    }
}

/// Where a module's function bodies come from.
pub trait Bodies: Send + Sync {
    /// Replaces the contents of `into`, whose buffers are reused, with the body of `symbol`.
    fn read(&self, module: &Module, symbol: SymbolId, into: &mut Function) -> Result<()>;

    /// A number that grows with the size of the body, and costs nothing to find.
    fn size(&self, symbol: SymbolId) -> usize;
}

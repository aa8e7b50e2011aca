//! Debug information as the front end gave it: a graph of nodes that describes the source, and side tables that tie
//! a function's values to it. Nothing here is a use of a value, so it cannot change the code.
//!
//! Front ends are not trusted. Whatever is missing or of the wrong kind reads as absent, and the graph may have cycles.

use smallvec::SmallVec;

use crate::{Block, Span, SymbolId, Table, Value, entity};

entity!(NodeId(u32), "!");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Other,
    Text,
    /// A constant, in [`Key::Value`].
    Number,
    /// An argument or a result of the function, by the reader's number in [`Key::Value`].
    Local,
    List,
    Expression,
    Location,
    File,
    Unit,
    Subprogram,
    Block,
    /// The part of a scope that is in another file.
    BlockFile,
    Namespace,
    Import,
    Global,
    /// A [`Kind::Global`] and an expression.
    PlacedGlobal,
    Variable,
    BasicType,
    DerivedType,
    CompositeType,
    FunctionType,
    Subrange,
    Enumerator,
    TemplateType,
    TemplateValue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    /// Of a list or an expression.
    Item,
    Align,
    Argument,
    Checksum,
    ChecksumKind,
    Column,
    ContainingType,
    Count,
    Declaration,
    Directory,
    Elements,
    Emission,
    Encoding,
    Entity,
    Enums,
    ExportsSymbols,
    Expression,
    Extra,
    File,
    Flags,
    Globals,
    Imports,
    InlinedAt,
    IsDefinition,
    IsLocal,
    IsUnsigned,
    Language,
    Line,
    LinkageName,
    LowerBound,
    Name,
    Offset,
    Producer,
    Retained,
    Scope,
    ScopeLine,
    Size,
    SubprogramFlags,
    Tag,
    TemplateParameters,
    Type,
    Unit,
    UpperBound,
    Value,
    VirtualIndex,
}

/// The bits of [`Key::Flags`].
pub mod flag {
    pub const PRIVATE: u64 = 1;
    pub const PROTECTED: u64 = 2;
    pub const PUBLIC: u64 = 3;
    pub const DECLARATION: u64 = 1 << 2;
    pub const VIRTUAL: u64 = 1 << 5;
    pub const ARTIFICIAL: u64 = 1 << 6;
    pub const EXPLICIT: u64 = 1 << 7;
    pub const PROTOTYPED: u64 = 1 << 8;
    pub const OBJECT_POINTER: u64 = 1 << 10;
    pub const VECTOR: u64 = 1 << 11;
    pub const STATIC_MEMBER: u64 = 1 << 12;
    pub const BIT_FIELD: u64 = 1 << 19;
    pub const NO_RETURN: u64 = 1 << 20;
    pub const PASS_BY_VALUE: u64 = 1 << 22;
    pub const PASS_BY_REFERENCE: u64 = 1 << 23;
    pub const ENUM_CLASS: u64 = 1 << 24;
}

/// The bits of [`Key::SubprogramFlags`].
pub mod subprogram_flag {
    pub const VIRTUAL: u64 = 1;
    pub const PURE_VIRTUAL: u64 = 2;
    pub const LOCAL: u64 = 4;
    pub const DEFINITION: u64 = 8;
    pub const MAIN: u64 = 1 << 8;
}

/// The values of [`Key::Emission`].
pub mod emission {
    pub const NONE: u64 = 0;
    pub const FULL: u64 = 1;
    pub const LINES: u64 = 2;
}

/// The operations that expressions have besides DWARF's.
pub mod operation {
    /// An offset and a size in bits: the part of the variable that is meant.
    pub const FRAGMENT: u64 = 0x1000;
    /// A width and an encoding.
    pub const CONVERT: u64 = 0x1001;
    /// Pushes the operand with this number.
    pub const ARGUMENT: u64 = 0x1005;
}

#[derive(Clone, Copy, Debug)]
pub enum Field {
    Number(u64),
    Node(NodeId),
}

/// Nodes with consecutive numbers.
#[derive(Clone, Debug, Default)]
pub struct Nodes {
    first: u32,
    nodes: Vec<(Kind, Span)>,
    fields: Vec<(Key, Field)>,
    text: Vec<u8>,
}

impl Nodes {
    pub fn starting_at(first: u32) -> Self {
        Self { first, ..Self::default() }
    }

    /// The number that the next node will have.
    pub fn end(&self) -> u32 {
        self.first + self.nodes.len() as u32
    }

    pub fn add(&mut self, kind: Kind, fields: impl IntoIterator<Item = (Key, Field)>) -> NodeId {
        self.nodes.push((kind, Span::append(&mut self.fields, fields)));
        NodeId(self.end() - 1)
    }

    pub fn add_text(&mut self, text: &[u8]) -> NodeId {
        self.nodes.push((Kind::Text, Span::append(&mut self.text, text.iter().copied())));
        NodeId(self.end() - 1)
    }

    /// Gives a node that was only numbered the contents of another.
    pub fn define(&mut self, node: NodeId, contents: NodeId) {
        self.nodes[(node.0 - self.first) as usize] = self.nodes[(contents.0 - self.first) as usize];
    }
}

/// The nodes that one function can name: the module's, then its own.
#[derive(Clone, Copy)]
pub struct Graph<'a> {
    pub module: &'a Nodes,
    pub function: &'a Nodes,
}

impl<'a> Graph<'a> {
    pub fn get(self, id: NodeId) -> Option<Node<'a>> {
        let owner = if id.0 < self.module.end() { self.module } else { self.function };
        Some(Node { graph: self, owner, data: owner.nodes.get(id.0.checked_sub(owner.first)? as usize)? })
    }
}

/// Two are equal if they are the same node.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    graph: Graph<'a>,
    owner: &'a Nodes,
    data: &'a (Kind, Span),
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.data, other.data)
    }
}

impl Eq for Node<'_> {}

impl std::hash::Hash for Node<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.data, state);
    }
}

impl<'a> Node<'a> {
    pub fn kind(self) -> Kind {
        self.data.0
    }

    pub fn fields(self) -> &'a [(Key, Field)] {
        if self.kind() == Kind::Text { &[] } else { &self.owner.fields[self.data.1.range()] }
    }

    fn field(self, key: Key) -> Option<Field> {
        self.fields().iter().find(|field| field.0 == key).map(|field| field.1)
    }

    pub fn id(self, key: Key) -> NodeId {
        if let Some(Field::Node(id)) = self.field(key) { id } else { NodeId::NONE }
    }

    pub fn node(self, key: Key) -> Option<Self> {
        self.graph.get(self.id(key))
    }

    pub fn number(self, key: Key) -> Option<u64> {
        let field = self.node(key).filter(|node| node.kind() == Kind::Number).map(|node| node.field(Key::Value));
        if let Field::Number(number) = field.unwrap_or(self.field(key))? { Some(number) } else { None }
    }

    pub fn number_or_zero(self, key: Key) -> u64 {
        self.number(key).unwrap_or(0)
    }

    /// Never empty, and without a zero byte.
    pub fn text(self, key: Key) -> Option<&'a [u8]> {
        let node = self.node(key).filter(|node| node.kind() == Kind::Text)?;
        node.owner.text[node.data.1.range()].split(|&byte| byte == 0).next().filter(|text| !text.is_empty())
    }

    /// The items of a list, some of which may be null.
    pub fn items(self) -> impl Iterator<Item = Option<Self>> {
        self.fields().iter().map(move |field| if let Field::Node(id) = field.1 { self.graph.get(id) } else { None })
    }

    /// The items of the list that `key` names, but for those that are null.
    pub fn list(self, key: Key) -> impl Iterator<Item = Self> {
        self.node(key).filter(|list| list.kind() == Kind::List).into_iter().flat_map(Self::items).flatten()
    }

    /// The operations of an expression, and their operands.
    pub fn words(self) -> SmallVec<[u64; 8]> {
        self.fields().iter().map(|field| if let Field::Number(word) = field.1 { word } else { u64::MAX }).collect()
    }

    pub fn location(self) -> Location {
        let [line, column] = [Key::Line, Key::Column].map(|key| self.number_or_zero(key) as u32);
        Location { line, column, scope: self.id(Key::Scope), inlined_at: self.id(Key::InlinedAt) }
    }
}

/// An expression without its [`operation::FRAGMENT`], and the bits of the variable that it is for.
pub fn split_fragment(words: &[u64]) -> (&[u64], Option<std::ops::Range<u64>>) {
    match words {
        [rest @ .., operation::FRAGMENT, offset, size] => (rest, Some(*offset..offset.saturating_add(*size))),
        _ => (words, None),
    }
}

/// A place in the source. It is unknown if it has no scope.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub line: u32,
    pub column: u32,
    pub scope: NodeId,
    /// The location of the call, if the scope was inlined.
    pub inlined_at: NodeId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Value(Value),
    Constant(u64),
    Unknown,
}

/// Says what a variable is: an expression of some operands.
#[derive(Clone, Debug)]
pub struct Record {
    pub variable: NodeId,
    pub inlined_at: NodeId,
    pub expression: NodeId,
    pub operands: SmallVec<[Operand; 1]>,
    /// The expression gives the variable's address for the whole function, rather than its value from here on.
    pub is_address: bool,
    /// It takes effect in this block, before the values from this one on.
    pub position: (Block, Value),
}

#[derive(Clone, Debug, Default)]
pub struct FunctionDebug {
    pub nodes: Nodes,
    pub subprogram: NodeId,
    /// It may be short.
    pub locations: Table<Value, Location>,
    /// In the order of the function's text.
    pub records: Vec<Record>,
}

#[derive(Clone, Debug, Default)]
pub struct ModuleDebug {
    pub nodes: Nodes,
    pub units: Vec<NodeId>,
    /// The [`Kind::PlacedGlobal`]s that each variable holds.
    pub globals: Vec<(SymbolId, NodeId)>,
}

//! Decodes debug information: the nodes of a metadata block, and the records among a function's instructions.

use tenonc_ir::debug::{Field, Key, Kind, Location, ModuleDebug, NodeId, Nodes};
use tenonc_ir::{Block, Module, Result, Value};

use super::Bitcode;
use super::instruction::{Decoder, code};
use super::metadata::{self as codes, Index};
use super::stream::{self, Extent};
use crate::constant::{ConstantId, Constants, Form};
use crate::debug::{Collector, Statement, constant_bits};

/// How one operand of a record is read.
#[derive(Clone, Copy)]
enum Operand {
    Skip,
    Number(Key),
    /// A node's number plus one.
    Node(Key),
    /// A number, or a node if the first operand has this bit.
    Sized(Key, u64),
}

/// The kind of node that a record is, and its operands after the first, which holds flags.
#[rustfmt::skip]
fn layout(code: u32) -> (Kind, &'static [Operand]) {
    use Key::*;
    use Operand::{Node, Number, Sized, Skip};
    match code {
        13 => (Kind::Subrange, &[Node(Count), Node(LowerBound), Node(UpperBound)]),
        15 => (Kind::BasicType, &[Number(Tag), Node(Name), Sized(Size, 2), Number(Align), Number(Encoding)]),
        16 => (Kind::File, &[Node(Name), Node(Directory), Number(ChecksumKind), Node(Checksum)]),
        17 => (Kind::DerivedType, &[
            Number(Tag), Node(Name), Node(File), Number(Line), Node(Scope), Node(Type), Sized(Size, 2), Number(Align),
            Sized(Offset, 2), Number(Flags), Node(Extra),
        ]),
        18 => (Kind::CompositeType, &[
            Number(Tag), Node(Name), Node(File), Number(Line), Node(Scope), Node(Type), Sized(Size, 4), Number(Align),
            Skip, Number(Flags), Node(Elements), Skip, Node(ContainingType), Node(TemplateParameters), Skip, Node(Extra),
        ]),
        19 => (Kind::FunctionType, &[Number(Flags), Node(Elements)]),
        20 => (Kind::Unit, &[
            Number(Language), Node(File), Node(Producer), Skip, Skip, Skip, Skip, Number(Emission), Node(Enums),
            Node(Retained), Skip, Node(Globals), Node(Imports),
        ]),
        21 => (Kind::Subprogram, &[
            Node(Scope), Node(Name), Node(LinkageName), Node(File), Number(Line), Node(Type), Number(ScopeLine),
            Node(ContainingType), Number(SubprogramFlags), Number(VirtualIndex), Number(Flags), Node(Unit),
            Node(TemplateParameters), Node(Declaration), Node(Retained),
        ]),
        22 => (Kind::Block, &[Node(Scope), Node(File)]),
        23 => (Kind::BlockFile, &[Node(Scope), Node(File)]),
        24 => (Kind::Namespace, &[Node(Scope), Node(Name)]),
        25 => (Kind::TemplateType, &[Node(Name), Node(Type)]),
        26 => (Kind::TemplateValue, &[Number(Tag), Node(Name), Node(Type), Skip, Node(Value)]),
        27 => (Kind::Global, &[
            Node(Scope), Node(Name), Node(LinkageName), Node(File), Number(Line), Node(Type), Number(IsLocal),
            Number(IsDefinition), Node(Declaration), Node(TemplateParameters), Number(Align),
        ]),
        28 => (Kind::Variable, &[
            Node(Scope), Node(Name), Node(File), Number(Line), Node(Type), Number(Argument), Number(Flags), Number(Align),
        ]),
        31 => (Kind::Import, &[Number(Tag), Node(Scope), Node(Entity), Number(Line), Node(Name), Node(File)]),
        37 => (Kind::PlacedGlobal, &[Node(Entity), Node(Expression)]),
        _ => (Kind::Other, &[]),
    }
}

const LOCATION: u32 = 7;
const ENUMERATOR: u32 = 14;
const EXPRESSION: u32 = 29;
const ARGUMENT_LIST: u32 = 46;

fn optional(operand: u64) -> NodeId {
    NodeId((operand as u32).wrapping_sub(1))
}

/// Where the values that metadata names are found.
struct Values<'a> {
    constants: Constants<'a>,
    first_local: u32,
}

impl Values<'_> {
    fn add_node(&self, nodes: &mut Nodes, id: u32) -> NodeId {
        let pool = if id < self.first_local { self.constants.module } else { self.constants.function };
        match pool.get(ConstantId(id)).map(|constant| (constant.form, constant.ty)) {
            Some((Form::Bits(bits), ty)) => {
                nodes.add(Kind::Number, [(Key::Value, Field::Number(constant_bits(ty, bits)))])
            }
            Some(_) => nodes.add(Kind::Other, []),
            None => nodes.add(Kind::Local, [(Key::Value, Field::Number(id.wrapping_sub(self.first_local).into()))]),
        }
    }
}

fn add_node(nodes: &mut Nodes, values: &Values<'_>, code: u32, record: &[u64]) {
    let (number, node) = (Field::Number, |operand: u64| Field::Node(optional(operand)));
    match (code, record) {
        (codes::VALUE, &[_, value]) => values.add_node(nodes, value as u32),
        (codes::NODE | codes::DISTINCT_NODE, _) => {
            nodes.add(Kind::List, record.iter().map(|&item| (Key::Item, node(item))))
        }
        (ARGUMENT_LIST, _) => {
            nodes.add(Kind::List, record.iter().map(|&item| (Key::Item, Field::Node(NodeId(item as u32)))))
        }
        (EXPRESSION, [_, words @ ..]) => {
            nodes.add(Kind::Expression, words.iter().map(|&word| (Key::Item, number(word))))
        }
        (LOCATION, &[_, line, column, scope, inlined_at, ..]) => {
            let (scope, inlined_at) =
                ((Key::Scope, Field::Node(NodeId(scope as u32))), (Key::InlinedAt, node(inlined_at)));
            nodes.add(Kind::Location, [(Key::Line, number(line)), (Key::Column, number(column)), scope, inlined_at])
        }
        (ENUMERATOR, &[flags, width, name, value, ..]) => {
            // The sign is the lowest bit, and a negative zero is the least number.
            let magnitude = if value == 1 { 1 << 63 } else { value >> 1 };
            let value = if value & 1 == 0 { magnitude } else { magnitude.wrapping_neg() };
            let is_extended = flags & 2 == 0 && (1..64).contains(&width);
            let value = if is_extended { tenonc_ir::eval::signed(value.into(), width as u32) as u64 } else { value };
            let fields = [(Key::Name, node(name)), (Key::Value, number(value)), (Key::IsUnsigned, number(flags & 2))];
            nodes.add(Kind::Enumerator, fields)
        }
        (_, [flags, operands @ ..]) => {
            let (kind, layout) = layout(code);
            let fields = layout.iter().zip(operands).filter_map(|(&how, &operand)| match how {
                Operand::Skip => None,
                Operand::Sized(key, bit) if flags & bit == 0 => Some((key, number(operand))),
                Operand::Number(key) => Some((key, number(operand))),
                Operand::Node(key) | Operand::Sized(key, _) => (operand != 0).then(|| (key, node(operand))),
            });
            let exports = (kind == Kind::Namespace).then_some((Key::ExportsSymbols, number(flags & 2)));
            nodes.add(kind, fields.chain(exports))
        }
        (_, []) => nodes.add(Kind::Other, []),
    };
}

/// Adds all the nodes of a block to `debug`.
fn read_block(file: &Bitcode, extent: Extent, values: &Values<'_>, debug: &mut ModuleDebug) -> Result<()> {
    let (mut block, mut record, mut names_units) = (file.block(extent), Vec::new(), false);
    while let Some(code) = block.next_record(&mut record)? {
        match (code, record.as_slice()) {
            (codes::STRINGS, &[count, offset]) => {
                let mut index = Index::default();
                index.add_strings(&file.bytes, block.blob.clone(), count, offset)?;
                for range in index.strings {
                    debug.nodes.add_text(&file.bytes[range]);
                }
            }
            (codes::NAME, name) => names_units = stream::bytes(name) == b"llvm.dbg.cu",
            (codes::NAMED_NODE, units) if names_units => debug.units.extend(units.iter().map(|&id| NodeId(id as u32))),
            (codes::GLOBAL_ATTACHMENT, [global, pairs @ ..]) => {
                let placed = pairs.chunks_exact(2).filter(|pair| pair[0] == codes::kind::DEBUG);
                if let Some(&symbol) = file.globals.get(*global as usize) {
                    debug.globals.extend(placed.map(|pair| (symbol, NodeId(pair[1] as u32))));
                }
            }
            (codes::NAMED_NODE | codes::KIND | codes::INDEX_OFFSET | codes::INDEX, _) => {}
            _ => add_node(&mut debug.nodes, values, code, &record),
        }
    }
    Ok(())
}

pub fn read_module(file: &Bitcode, module: &mut Module) -> Result<()> {
    if let Some(extent) = file.metadata.extent.filter(|_| crate::debug::is_current(module)) {
        let values = Values { constants: Constants::only(&file.constants), first_local: u32::MAX };
        read_block(file, extent, &values, module.debug.insert(ModuleDebug::default()))?;
    }
    Ok(())
}

/// What is known of the function that is being decoded.
pub struct Reader {
    pub collector: Collector,
    /// Where the last instruction's values start.
    pub position: (Block, Value),
    location: Location,
    /// The last instruction was a call of `llvm.dbg.*`, whose location is yet to come.
    awaits_location: bool,
}

impl Reader {
    pub fn new(module: &Module) -> Option<Self> {
        let mut collector = Collector::default();
        collector.info.nodes = Nodes::starting_at(module.debug.as_ref()?.nodes.end());
        Some(Self { collector, position: Default::default(), location: Location::default(), awaits_location: false })
    }
}

impl Decoder<'_> {
    pub fn debug_nodes(&mut self, extent: Extent) -> Result<()> {
        let Some(reader) = &mut self.debug else { return Ok(()) };
        let values = Values { constants: self.lower.constants, first_local: self.first_local };
        let mut own = ModuleDebug { nodes: std::mem::take(&mut reader.collector.info.nodes), ..ModuleDebug::default() };
        read_block(self.file, extent, &values, &mut own)?;
        reader.collector.info.nodes = own.nodes;
        Ok(())
    }

    /// `pairs` of a kind and a node are attached to the function.
    pub fn find_subprogram(&mut self, pairs: &[u64]) {
        let pair = pairs.chunks_exact(2).find(|pair| pair[0] == codes::kind::DEBUG);
        if let (Some(reader), Some(pair)) = (&mut self.debug, pair) {
            reader.collector.info.subprogram = NodeId(pair[1] as u32);
        }
    }

    /// A record about the last instruction: its location, or what holds just before it.
    #[cold]
    pub fn debug_record(&mut self, code: u32, operands: &[u64]) {
        const KINDS: [&[u8]; 4] = [b"value", b"declare", b"assign", b"value"];
        const SIMPLE_VALUE: u32 = 64;
        let next = self.next_id();
        let Some(reader) = self.debug.as_mut().filter(|reader| !reader.position.1.is_none()) else { return };
        let collector = &mut reader.collector;
        if let (code::LOCATION, &[line, column, scope, inlined_at, ..]) = (code, operands) {
            let (scope, inlined_at) = (optional(scope), optional(inlined_at));
            reader.location = Location { line: line as u32, column: column as u32, scope, inlined_at };
        }
        if let code::LOCATION | code::SAME_LOCATION = code {
            collector.locate(reader.position.1, self.lower.function.values.len(), reader.location);
            if std::mem::take(&mut reader.awaits_location) {
                collector
                    .statements
                    .last_mut()
                    .into_iter()
                    .for_each(|last| last.inlined_at = reader.location.inlined_at);
            }
            return;
        }
        let Some(kind) = KINDS.get((code - code::FIRST_DEBUG_RECORD) as usize) else { return };
        let [location, variable, expression, mut value, assignment, address_expression, address] =
            std::array::from_fn(|index| operands.get(index).map_or(NodeId::NONE, |&id| NodeId(id as u32)));
        if code == SIMPLE_VALUE {
            let values = Values { constants: self.lower.constants, first_local: self.first_local };
            value = values.add_node(&mut collector.info.nodes, next.wrapping_sub(value.0));
        }
        let location = collector.graph(self.lower.module).and_then(|graph| graph.get(location));
        let inlined_at = location.map_or(NodeId::NONE, |location| location.id(Key::InlinedAt));
        let nodes = [value, variable, expression, assignment, address, address_expression];
        let statement = Statement::new(kind, &nodes, reader.position);
        collector.statements.extend(statement.map(|statement| Statement { inlined_at, ..statement }));
    }

    /// Before LLVM 19, records were calls. Their `operands` are relative, as those of any call are.
    #[cold]
    pub fn debug_call(&mut self, callee: &[u8], operands: &[u64]) {
        let next = self.next_id();
        let (Some(reader), Some(kind)) = (&mut self.debug, callee.strip_prefix(b"llvm.dbg.")) else { return };
        let nodes: Vec<_> = operands.iter().map(|&operand| NodeId(next.wrapping_sub(operand as u32))).collect();
        let statement = Statement::new(kind, &nodes, reader.position);
        reader.awaits_location = statement.is_some();
        reader.collector.statements.extend(statement);
    }
}

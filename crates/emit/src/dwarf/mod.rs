//! Writes DWARF: a unit for each of the module's, with its lines, functions, types and variables.
//!
//! Each unit stands alone, so a type or an inlined function that several use is described in each.

mod declarations;
mod expressions;
mod functions;
mod lines;

use gimli::write::{
    AttributeValue, Dwarf, EndianVec, FileId, LineStringTable, Range, RangeList, RelocateWriter, Relocation, Sections,
    StringTable, UnitEntryId,
};
use gimli::{DwAt, DwTag, Encoding, RunTimeEndian, SectionId};
use rustc_hash::FxHashMap;
use tenonc_ir::debug::{Graph, Key, Kind, Node, emission};
use tenonc_ir::{Error, Result, SymbolId};

use crate::{Code, Context};

/// How deep scopes may nest. Deeper ones, and those in a cycle, are moved outward.
const MAX_DEPTH: u32 = 500;

/// One of the `.debug_*` sections. A relocation's symbol is a [`SymbolId`].
#[derive(Clone)]
pub(crate) struct DebugSection {
    pub id: SectionId,
    pub bytes: EndianVec<RunTimeEndian>,
    /// In order.
    pub relocations: Vec<Relocation>,
}

impl RelocateWriter for DebugSection {
    type Writer = EndianVec<RunTimeEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}

pub(crate) fn sections(context: &Context<'_>, functions: &[Code]) -> Result<Vec<DebugSection>> {
    let Some(debug) = &context.module.debug else { return Ok(Vec::new()) };
    let graph = Graph { module: &debug.nodes, function: &debug.nodes };
    let version = context.module.flag("Dwarf Version").unwrap_or(4).clamp(4, 5) as u16;
    let encoding =
        Encoding { address_size: context.isa.pointer.bytes() as u8, format: gimli::Format::Dwarf32, version };
    let placed = debug.globals.iter().filter_map(|&(symbol, node)| Some((graph.get(node)?, symbol))).collect();
    let mut members = FxHashMap::<Node<'_>, Vec<_>>::default();
    for code in functions {
        let Some(map) = &code.source_map else { continue };
        let graph = Graph { function: &map.nodes, ..graph };
        let Some(subprogram) = graph.get(map.subprogram).filter(|node| node.kind() == Kind::Subprogram) else {
            continue;
        };
        if let Some(unit) = subprogram.node(Key::Unit) {
            members.entry(unit).or_default().push(functions::Function { code, map, graph, subprogram });
        }
    }

    let mut dwarf = Dwarf::new();
    for node in debug.units.iter().filter_map(|&id| graph.get(id)) {
        if node.number_or_zero(Key::Emission) != emission::NONE {
            let mut unit = Unit::new(context, encoding, node, &mut dwarf.strings, &mut dwarf.line_strings);
            unit.describe(node, &members.remove(&node).unwrap_or_default(), &placed);
            let unit = unit.unit;
            dwarf.units.add(unit);
        }
    }

    let endian = if context.module.types.layout.big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little };
    let empty = DebugSection { id: SectionId::DebugInfo, bytes: EndianVec::new(endian), relocations: Vec::new() };
    let (mut written, mut sections) = (Sections::new(empty.clone()), Vec::new());
    let kept = dwarf.write(&mut written).and_then(|()| {
        written.for_each_mut(|id, section| {
            section.relocations.sort_by_key(|relocation| relocation.offset);
            let section = DebugSection { id, ..std::mem::replace(section, empty.clone()) };
            sections.extend((!section.bytes.slice().is_empty()).then_some(section));
            Ok(())
        })
    });
    kept.map_err(|error| Error::new(format!("the debug information cannot be written: {error}")))?;
    Ok(sections)
}

/// A unit that is being built.
struct Unit<'a, 'tables> {
    context: &'a Context<'a>,
    unit: gimli::write::Unit,
    strings: &'tables mut StringTable,
    line_strings: &'tables mut LineStringTable,
    /// Types and variables are wanted, and not only lines.
    is_full: bool,
    files: FxHashMap<Node<'a>, FileId>,
    /// What describes each node apart from any one copy of its code.
    entries: FxHashMap<Node<'a>, UnitEntryId>,
    /// Those that still lack their attributes.
    pending: Vec<(Node<'a>, UnitEntryId)>,
    /// The subprograms that are inlined somewhere, whose copies all refer to one entry.
    inlined: rustc_hash::FxHashSet<Node<'a>>,
    index_type: Option<UnitEntryId>,
}

impl<'a, 'tables> Unit<'a, 'tables> {
    fn new(
        context: &'a Context<'a>,
        encoding: Encoding,
        node: Node<'a>,
        strings: &'tables mut StringTable,
        line_strings: &'tables mut LineStringTable,
    ) -> Self {
        Self {
            context,
            unit: gimli::write::Unit::new(encoding, lines::program(context, encoding, node, line_strings)),
            strings,
            line_strings,
            is_full: node.number_or_zero(Key::Emission) == emission::FULL,
            files: FxHashMap::default(),
            entries: FxHashMap::default(),
            pending: Vec::new(),
            inlined: Default::default(),
            index_type: None,
        }
    }

    fn describe(
        &mut self,
        node: Node<'a>,
        functions: &[functions::Function<'a>],
        placed: &FxHashMap<Node<'a>, SymbolId>,
    ) {
        let (root, file) = (self.unit.root(), node.node(Key::File));
        self.set_text(root, gimli::DW_AT_producer, node.text(Key::Producer));
        self.set(root, gimli::DW_AT_language, AttributeValue::Data2(node.number_or_zero(Key::Language) as u16));
        self.set_text(root, gimli::DW_AT_name, file.and_then(|file| file.text(Key::Name)));
        self.set_text(root, gimli::DW_AT_comp_dir, file.and_then(|file| file.text(Key::Directory)));
        let with_code = functions.iter().filter(|function| function.size() > 0);
        let ranges: Vec<_> = (with_code.clone())
            .map(|function| Range::StartLength { begin: function.address(0), length: function.size().into() })
            .collect();
        if !ranges.is_empty() {
            self.set(root, gimli::DW_AT_low_pc, AttributeValue::Address(gimli::write::Address::Constant(0)));
            let ranges = self.unit.ranges.add(RangeList(ranges));
            self.set(root, gimli::DW_AT_ranges, AttributeValue::RangeListRef(ranges));
        }
        with_code.clone().for_each(|function| self.inlined.extend(function.inlined_subprograms()));
        for function in with_code {
            self.add_lines(function);
            self.add_function(function);
        }
        if self.is_full {
            self.add_globals(node.list(Key::Globals).map(|global| (global, placed.get(&global).copied())));
            for retained in [Key::Enums, Key::Retained, Key::Imports].into_iter().flat_map(|key| node.list(key)) {
                self.entry(retained);
            }
        }
        while let Some((node, entry)) = self.pending.pop() {
            self.complete(node, entry);
        }
    }

    fn add(&mut self, parent: UnitEntryId, tag: DwTag) -> UnitEntryId {
        self.unit.add(parent, tag)
    }

    fn set(&mut self, entry: UnitEntryId, attribute: DwAt, value: AttributeValue) {
        self.unit.get_mut(entry).set(attribute, value);
    }

    fn set_text(&mut self, entry: UnitEntryId, attribute: DwAt, text: Option<&[u8]>) {
        if let Some(text) = text {
            let text = self.strings.add(text);
            self.set(entry, attribute, AttributeValue::StringRef(text));
        }
    }

    fn set_number(&mut self, entry: UnitEntryId, attribute: DwAt, number: Option<u64>) {
        number.into_iter().for_each(|number| self.set(entry, attribute, AttributeValue::Udata(number)));
    }

    fn set_flag(&mut self, entry: UnitEntryId, attribute: DwAt, is_set: bool) {
        if is_set {
            self.set(entry, attribute, AttributeValue::FlagPresent);
        }
    }

    fn set_reference(&mut self, entry: UnitEntryId, attribute: DwAt, target: Option<Node<'a>>) {
        if let Some(target) = target.and_then(|target| self.entry(target)) {
            self.set(entry, attribute, AttributeValue::UnitRef(target));
        }
    }
}

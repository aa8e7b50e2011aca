//! Decides what goes into which section, once for assembly and objects alike.

use std::borrow::Cow;

use object::elf;
use rustc_hash::FxHashMap;
use tenonc_ir::{
    Aggregate, Data, Error, Linkage, Location, Module, Reference, RelocationModel, Result, Symbol, SymbolId,
    SymbolKind, Table, Type, Variable, bail,
};
use tenonc_mir::{Anchor, Constant};

use crate::exceptions::ExceptionTable;
use crate::fault_map::{self, Field};
use crate::{Code, Context};

/// The name of a section, or the start of it, with its ELF type and flags.
#[derive(Clone, Copy)]
struct Kind(&'static str, u32, u32);

impl Kind {
    fn includes(&self, name: &[u8]) -> bool {
        matches!(name.strip_prefix(self.0.as_bytes()), Some([] | [b'.', ..]))
    }
}

const WRITABLE: u32 = elf::SHF_ALLOC | elf::SHF_WRITE;
const TEXT: Kind = Kind(".text", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR);
const READ_ONLY: Kind = Kind(".rodata", elf::SHT_PROGBITS, elf::SHF_ALLOC);
/// Constant once the dynamic linker is done.
const RELOCATED: Kind = Kind(".data.rel.ro", elf::SHT_PROGBITS, WRITABLE);
const DATA: Kind = Kind(".data", elf::SHT_PROGBITS, WRITABLE);
const ZEROS: Kind = Kind(".bss", elf::SHT_NOBITS, WRITABLE);
const THREAD_DATA: Kind = Kind(".tdata", elf::SHT_PROGBITS, WRITABLE | elf::SHF_TLS);
const THREAD_ZEROS: Kind = Kind(".tbss", elf::SHT_NOBITS, WRITABLE | elf::SHF_TLS);
const EXCEPTIONS: Kind = Kind(".gcc_except_table", elf::SHT_PROGBITS, elf::SHF_ALLOC);
const CONSTRUCTORS: Kind = Kind(".init_array", elf::SHT_INIT_ARRAY, WRITABLE);
const DESTRUCTORS: Kind = Kind(".fini_array", elf::SHT_FINI_ARRAY, WRITABLE);
/// Those that tools know by name.
const WELL_KNOWN: [Kind; 9] = [
    TEXT,
    DATA,
    ZEROS,
    THREAD_DATA,
    THREAD_ZEROS,
    CONSTRUCTORS,
    DESTRUCTORS,
    Kind(".preinit_array", elf::SHT_PREINIT_ARRAY, WRITABLE),
    Kind(".note", elf::SHT_NOTE, elf::SHF_ALLOC),
];
const DEFAULT_PRIORITY: u32 = 65535;

#[derive(Clone, Copy)]
pub(crate) enum Content<'a> {
    Function(&'a Code),
    Variable(SymbolId, &'a Data),
    /// An index into [`Plan::constants`].
    Constant(u32),
    JumpTable(&'a Code, u32),
    /// The address of a constructor or destructor.
    Pointer(Reference),
    /// An index into [`Plan::debug`].
    Debug(usize),
    /// An address that tables in read-only memory refer to.
    Cell(Reference),
    ExceptionTable(SymbolId, &'a ExceptionTable),
    FaultMap(Field),
}

#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    pub content: Content<'a>,
    pub offset: u64,
    pub size: u64,
    pub align: u64,
}

#[derive(Default)]
pub(crate) struct Section<'a> {
    pub name: Vec<u8>,
    pub elf_type: u32,
    pub flags: u32,
    /// Nonzero if the linker may merge equal entries.
    pub entry_size: u64,
    /// An index into [`Module::comdats`].
    pub group: Option<u32>,
    pub size: u64,
    pub align: u64,
    pub items: Vec<Item<'a>>,
}

/// A section, by its index in the plan, and an offset in it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub section: u32,
    pub offset: u64,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Definition {
    pub place: Place,
    pub size: u64,
    pub elf_type: u8,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct SymbolPlan<'a> {
    pub definition: Option<Definition>,
    /// For a variable that the linker allocates: its size and alignment.
    pub common: Option<(u64, u64)>,
    pub is_referenced: bool,
    /// The linker must keep it even if nothing refers to it.
    is_retained: bool,
    pub code: Option<&'a Code>,
    /// Where a function's entries start in [`Plan::constant_uses`] and in [`Plan::jump_tables`].
    pub first_constant: u32,
    pub first_jump_table: u32,
    pub exception_table: Place,
    /// An index into [`Plan::cells`].
    pub cell: Option<u32>,
}

/// A name, a group and an entry size.
type SectionKey<'a> = (Cow<'a, [u8]>, Option<u32>, u64);

pub(crate) struct Plan<'a> {
    pub functions: &'a [Code],
    pub sections: Vec<Section<'a>>,
    pub symbols: Table<SymbolId, SymbolPlan<'a>>,
    /// The distinct constants of all functions.
    pub constants: Vec<(&'a Constant, Place)>,
    /// For each constant of each function, an index into `constants`.
    pub constant_uses: Vec<u32>,
    pub jump_tables: Vec<Place>,
    pub debug: Vec<(crate::dwarf::DebugSection, Place)>,
    pub cells: Vec<(SymbolId, Place)>,
    /// The section of the fault map, if there is one.
    pub fault_map: Option<u32>,
    context: Context<'a>,
    known_sections: FxHashMap<SectionKey<'a>, u32>,
    known_constants: FxHashMap<&'a Constant, u32>,
}

impl<'a> Plan<'a> {
    pub fn new(context: &Context<'a>, functions: &'a [Code]) -> Result<Self> {
        let symbols = &context.module.symbols;
        let mut plan = Self {
            functions,
            sections: Vec::new(),
            symbols: symbols.keys().map(|_| SymbolPlan::default()).collect(),
            constants: Vec::new(),
            constant_uses: Vec::new(),
            jump_tables: Vec::new(),
            debug: Vec::new(),
            cells: Vec::new(),
            fault_map: None,
            context: *context,
            known_sections: FxHashMap::default(),
            known_constants: FxHashMap::default(),
        };
        let used = context.module.find_symbol("llvm.used").map(|id| &symbols[id].kind);
        if let Some(SymbolKind::Variable(Variable { initializer: Some(data), .. })) = used {
            data.references.iter().for_each(|reference| plan.symbols[owner(reference.target)].is_retained = true);
        }
        let names = symbols.values().iter().flat_map(|symbol| [&symbol.name].into_iter().chain(&symbol.section));
        let mut names = names.chain(context.module.comdats.iter().map(|comdat| &comdat.name));
        if let Some(name) = names.find(|name| name.0.contains(&0)) {
            bail!("the name {name:?} has a zero byte, which ELF cannot hold");
        }
        let blame = |id: SymbolId| move |error: Error| error.with_place(format!("in `{}`", symbols[id].name));
        for code in functions {
            plan.add_function(code).map_err(blame(code.symbol))?;
        }
        for (id, symbol) in symbols.iter() {
            if let SymbolKind::Variable(variable @ Variable { initializer: Some(data), .. }) = &symbol.kind
                && symbol.is_defined()
            {
                plan.add_variable(id, variable, context.module.late_contents(id).unwrap_or(data)).map_err(blame(id))?;
            }
        }
        for id in symbols.keys() {
            plan.define_alias(id).map_err(blame(id))?;
        }
        plan.add_fault_map()?;
        plan.add_debug_sections()?;
        Ok(plan)
    }

    fn add_debug_sections(&mut self) -> Result<()> {
        for debug in crate::dwarf::sections(&self.context, self.functions)? {
            // Assembly names a string by its distance from a label, which merging would upset.
            let merges = debug.id.name().ends_with("_str") && self.context.format == crate::Format::Object;
            let kind = Kind("", elf::SHT_PROGBITS, if merges { elf::SHF_MERGE | elf::SHF_STRINGS } else { 0 });
            let section = self.section(debug.id.name().as_bytes().into(), kind, None, merges.into());
            let place = self.append(section, Content::Debug(self.debug.len()), debug.bytes.slice().len() as u64, 1)?;
            self.debug.push((debug, place));
        }
        Ok(())
    }

    fn add_fault_map(&mut self) -> Result<()> {
        for field in fault_map::fields(self.functions) {
            // It holds addresses, which the dynamic linker must be able to write.
            let section = self.shared_section(Kind(fault_map::SECTION, elf::SHT_PROGBITS, self.relocated().2));
            self.fault_map = Some(section);
            self.append(section, Content::FaultMap(field), field.bytes().into(), 1)?;
        }
        Ok(())
    }

    fn add_function(&mut self, code: &'a Code) -> Result<()> {
        let symbol = &self.context.module.symbols[code.symbol];
        let is_apart = self.context.function_sections || self.symbols[code.symbol].is_retained;
        let section = match &symbol.section {
            Some(name) => self.named_section(symbol, &name.0, TEXT),
            None => self.usual_section(symbol, TEXT, is_apart),
        };
        let size = code.encoded.bytes.len() as u64;
        let place = self.append(section, Content::Function(code), size, code.align)?;
        self.symbols[code.symbol] = SymbolPlan {
            definition: Some(Definition { place, size, elf_type: elf::STT_FUNC }),
            code: Some(code),
            first_constant: self.constant_uses.len() as u32,
            first_jump_table: self.jump_tables.len() as u32,
            ..self.symbols[code.symbol]
        };
        for fixup in &code.encoded.fixups {
            if let Anchor::Symbol(target) = fixup.anchor {
                self.symbols[target].is_referenced = true;
            }
        }
        for constant in &code.constants {
            let index = self.add_constant(constant)?;
            self.constant_uses.push(index);
        }
        for (number, table) in code.jump_tables.iter().enumerate() {
            let (entry, kind) = match table.is_relative {
                true => (4, READ_ONLY),
                false => (self.context.isa.pointer.bytes().into(), self.relocated()),
            };
            let section = self.usual_section(symbol, kind, is_apart);
            let size = entry * table.entries.len() as u64;
            let place = self.append(section, Content::JumpTable(code, number as u32), size, entry)?;
            self.jump_tables.push(place);
        }
        if let Some(table) = &code.exceptions {
            let (section, size) = (self.usual_section(symbol, EXCEPTIONS, is_apart), table.bytes.len() as u64);
            let place = self.append(section, Content::ExceptionTable(code.symbol, table), size, 1)?;
            self.symbols[code.symbol].exception_table = place;
            table.types.iter().map(|entry| entry.1).chain([table.personality]).try_for_each(|id| self.add_cell(id))?;
        }
        Ok(())
    }

    fn add_cell(&mut self, symbol: SymbolId) -> Result<()> {
        if self.symbols[symbol].cell.is_none() {
            let (section, size) = (self.shared_section(self.relocated()), self.context.isa.pointer.bytes() as u8);
            let reference = Reference { offset: 0, size, target: Location::Symbol(symbol), minus: None, addend: 0 };
            let place = self.append(section, Content::Cell(reference), size.into(), size.into())?;
            self.note_reference(&reference);
            self.symbols[symbol].cell = Some(self.cells.len() as u32);
            self.cells.push((symbol, place));
        }
        Ok(())
    }

    fn add_constant(&mut self, constant: &'a Constant) -> Result<u32> {
        let next = self.constants.len() as u32;
        let index = *self.known_constants.entry(constant).or_insert(next);
        if index == next {
            let (size, align) = (constant.bytes.len() as u64, u64::from(constant.align.max(1)));
            let section = self.constant_section(size, align).unwrap_or_else(|| self.shared_section(READ_ONLY));
            let place = self.append(section, Content::Constant(index), size, align)?;
            self.constants.push((constant, place));
        }
        Ok(index)
    }

    fn add_variable(&mut self, id: SymbolId, variable: &Variable, data: &'a Data) -> Result<()> {
        let module = self.context.module;
        let symbol = &module.symbols[id];
        match &*symbol.name.0 {
            b"llvm.global_ctors" => return self.add_constructors(CONSTRUCTORS, variable.ty, data),
            b"llvm.global_dtors" => return self.add_constructors(DESTRUCTORS, variable.ty, data),
            b"llvm.used" | b"llvm.compiler.used" => return Ok(()),
            _ if symbol.section.as_ref().is_some_and(|name| *name.0 == *b"llvm.metadata") => return Ok(()),
            _ if symbol.linkage == Linkage::Appending => bail!("appending linkage is not supported for this variable"),
            _ => {}
        }
        let align = match symbol.align {
            0 if data.size > 16 && symbol.section.is_none() => module.types.align(variable.ty).max(16).into(),
            0 => module.types.align(variable.ty).max(1).into(),
            stated => stated,
        };
        if symbol.linkage == Linkage::Common && symbol.thread_local.is_none() {
            self.symbols[id].common = Some((data.size.max(1), align));
            return Ok(());
        }
        data.references.iter().for_each(|reference| self.note_reference(reference));

        let is_zero = data.references.is_empty() && data.bytes.iter().all(|&byte| byte == 0);
        let kind = match (symbol.thread_local.is_some(), variable.is_constant, is_zero) {
            (true, _, true) => THREAD_ZEROS,
            (true, _, false) => THREAD_DATA,
            (_, true, _) if data.references.iter().all(|reference| is_settled_by_linker(module, reference)) => {
                READ_ONLY
            }
            (_, true, _) => self.relocated(),
            (_, _, true) => ZEROS,
            _ => DATA,
        };
        let kind = if symbol.is_far { self.far(kind) } else { kind };
        let section = match &symbol.section {
            Some(name) => self.named_section(symbol, &name.0, kind),
            None if self.symbols[id].is_retained || symbol.is_far => self.usual_section(symbol, kind, true),
            None => (self.mergeable_section(symbol, variable, data, align))
                .unwrap_or_else(|| self.usual_section(symbol, kind, self.context.data_sections)),
        };
        if !is_zero && self.sections[section as usize].elf_type == elf::SHT_NOBITS {
            bail!("a variable that is not all zeros is put in a section that holds only zeros");
        }
        let place = self.append(section, Content::Variable(id, data), data.size, align)?;
        let elf_type = if symbol.thread_local.is_some() { elf::STT_TLS } else { elf::STT_OBJECT };
        self.symbols[id].definition = Some(Definition { place, size: data.size, elf_type });
        Ok(())
    }

    /// `ty` is an array of a priority, a function and, perhaps, a symbol without which the function is dropped.
    fn add_constructors(&mut self, kind: Kind, ty: Type, data: &Data) -> Result<()> {
        let module = self.context.module;
        let types = &module.types;
        let Some((entry, _)) = types.member(ty, 0) else { return Ok(()) };
        let (Some((Type::I32, _)), Some((_, function_offset))) = (types.member(entry, 0), types.member(entry, 1))
        else {
            bail!("each entry must be a priority and a function");
        };
        for (position, function) in data.references.iter().enumerate() {
            let within = function.offset % types.size(entry);
            if within != function_offset {
                continue;
            }
            let start = function.offset - within;
            let bytes = std::array::from_fn(|index| data.bytes.get(start as usize + index).copied().unwrap_or(0));
            let priority = if types.layout.big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) };
            let key = data.references.get(position + 1).filter(|next| next.offset < start + types.size(entry));
            let group = match key.map(|key| &module.symbols[owner(key.target)]) {
                Some(key) if !key.is_defined() => continue,
                Some(key) => self.group(key),
                None => None,
            };
            let name = if priority < DEFAULT_PRIORITY { format!("{}.{priority}", kind.0) } else { kind.0.to_owned() };
            let section = self.section(name.into_bytes().into(), kind, group, 0);
            let size = function.size.into();
            self.note_reference(function);
            self.append(section, Content::Pointer(Reference { offset: 0, ..*function }), size, size)?;
        }
        Ok(())
    }

    /// Defines `id` and the aliases that it leads through, if it is an alias or an indirect function.
    fn define_alias(&mut self, id: SymbolId) -> Result<()> {
        let symbols = &self.context.module.symbols;
        let (mut chain, mut target) = (Vec::new(), id);
        while self.symbols[target].definition.is_none() {
            let (SymbolKind::Alias { target: next, .. } | SymbolKind::IndirectFunction { resolver: next }) =
                symbols[target].kind
            else {
                break;
            };
            if chain.len() > symbols.len() {
                bail!("aliases form a cycle");
            }
            chain.push(std::mem::replace(&mut target, next));
        }
        for alias in chain.into_iter().rev() {
            let Some(mut definition) = self.symbols[target].definition else {
                bail!("an alias stands for `{}`, which the module does not define", symbols[target].name);
            };
            match symbols[alias].kind {
                SymbolKind::Alias { offset, size, .. } => {
                    definition.place.offset = definition.place.offset.wrapping_add_signed(offset);
                    definition.size = if size > 0 { size } else { definition.size };
                }
                _ => definition.elf_type = elf::STT_GNU_IFUNC,
            }
            self.symbols[alias].definition = Some(definition);
            target = alias;
        }
        Ok(())
    }

    fn note_reference(&mut self, reference: &Reference) {
        for location in reference.minus.into_iter().chain([reference.target]) {
            self.symbols[owner(location)].is_referenced = true;
        }
    }

    /// The section of the same kind that linkers put beyond all that is near the code.
    fn far(&self, Kind(_, elf_type, flags): Kind) -> Kind {
        let name = match elf_type {
            elf::SHT_NOBITS => ".lbss",
            _ if flags & elf::SHF_WRITE != 0 => ".ldata",
            _ => ".lrodata",
        };
        Kind(name, elf_type, flags | self.context.platform.far_section_flag)
    }

    /// Where constants that hold addresses go.
    fn relocated(&self) -> Kind {
        if self.context.relocation_model == RelocationModel::Static { READ_ONLY } else { RELOCATED }
    }

    fn group(&self, symbol: &Symbol) -> Option<u32> {
        symbol.comdat.filter(|&comdat| self.context.module.comdats[comdat as usize].deduplicates)
    }

    fn mergeable_section(&mut self, symbol: &Symbol, variable: &Variable, data: &Data, align: u64) -> Option<u32> {
        let is_mergeable = variable.is_constant
            && symbol.unnamed_address
            && symbol.is_local()
            && symbol.comdat.is_none()
            && symbol.thread_local.is_none()
            && data.references.is_empty();
        if !is_mergeable {
            return None;
        }
        match string_width(self.context.module, variable.ty, data) {
            Some(width) => {
                let name = match (width, align) {
                    (1, 1) => Cow::Borrowed(&b".rodata.str1.1"[..]),
                    _ => format!(".rodata.str{width}.{align}").into_bytes().into(),
                };
                let kind = Kind("", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_MERGE | elf::SHF_STRINGS);
                (align >= width).then(|| self.section(name, kind, None, width))
            }
            None => self.constant_section(data.size, align),
        }
    }

    fn constant_section(&mut self, size: u64, align: u64) -> Option<u32> {
        let name = match size {
            4 => ".rodata.cst4",
            8 => ".rodata.cst8",
            16 => ".rodata.cst16",
            32 => ".rodata.cst32",
            _ => return None,
        };
        let kind = Kind(name, elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_MERGE);
        (align <= size).then(|| self.section(name.as_bytes().into(), kind, None, size))
    }

    fn shared_section(&mut self, kind: Kind) -> u32 {
        self.section(kind.0.as_bytes().into(), kind, None, 0)
    }

    fn usual_section(&mut self, symbol: &Symbol, kind: Kind, is_apart: bool) -> u32 {
        if !is_apart && symbol.comdat.is_none() {
            return self.shared_section(kind);
        }
        let name = [kind.0.as_bytes(), b".", crate::names::prefix(symbol), &symbol.name.0].concat();
        self.section(name.into(), kind, self.group(symbol), 0)
    }

    /// The section that a symbol asks for. `usual` is where it would go otherwise.
    fn named_section(&mut self, symbol: &Symbol, name: &'a [u8], usual: Kind) -> u32 {
        let kind = match WELL_KNOWN.iter().find(|kind| kind.includes(name)) {
            Some(known) => Kind("", known.1, known.2 | usual.2),
            None => Kind("", elf::SHT_PROGBITS, usual.2),
        };
        self.section(name.into(), kind, self.group(symbol), 0)
    }

    fn section(&mut self, name: Cow<'a, [u8]>, kind: Kind, group: Option<u32>, entry_size: u64) -> u32 {
        let index = *self.known_sections.entry((name, group, entry_size)).or_insert_with_key(|(name, ..)| {
            self.sections.push(Section {
                name: name.to_vec(),
                elf_type: kind.1,
                group,
                entry_size,
                ..Section::default()
            });
            self.sections.len() as u32 - 1
        });
        self.sections[index as usize].flags |= kind.2;
        index
    }

    fn append(&mut self, index: u32, content: Content<'a>, size: u64, align: u64) -> Result<Place> {
        let section = &mut self.sections[index as usize];
        if let Content::Function(&Code { symbol, .. }) | Content::Variable(symbol, _) = content
            && self.symbols[symbol].is_retained
        {
            section.flags |= elf::SHF_GNU_RETAIN;
        }
        let offset = section.size.next_multiple_of(align);
        section.size = offset.saturating_add(size);
        if section.size >> (self.context.isa.pointer.bits().min(63) - 1) != 0 {
            bail!("the section `{}` is too large for the address space", section.name.escape_ascii());
        }
        section.align = section.align.max(align);
        section.items.push(Item { content, offset, size, align });
        Ok(Place { section: index, offset })
    }
}

pub(crate) fn owner(location: Location) -> SymbolId {
    let (Location::Symbol(symbol) | Location::Block(symbol, _)) = location;
    symbol
}

/// Whether a reference is a distance that loading cannot change.
fn is_settled_by_linker(module: &Module, reference: &Reference) -> bool {
    reference.minus.is_some()
        && match reference.target {
            Location::Symbol(target) => module.symbols[target].is_local() || module.symbols[target].dso_local,
            Location::Block(..) => true,
        }
}

/// The size of a character, if `data` is a string whose only zero is at its end.
fn string_width(module: &Module, ty: Type, data: &Data) -> Option<u64> {
    let &Aggregate::Array { element: element @ (Type::I8 | Type::I16 | Type::I32), len } =
        module.types.aggregate(ty)?
    else {
        return None;
    };
    let mut characters = data.bytes.chunks(element.bytes() as usize).map(|unit| unit.iter().any(|&byte| byte != 0));
    let length = characters.by_ref().take_while(|&is_set| is_set).count() as u64;
    (length + 1 == len && !characters.any(|is_set| is_set)).then_some(element.bytes().into())
}

/// The ELF type and flags that assemblers give a section by its name alone.
pub(crate) fn usual_type_and_flags(name: &[u8]) -> (u32, u32) {
    let found = WELL_KNOWN.iter().chain([&READ_ONLY]).find(|kind| kind.includes(name));
    found.map_or((elf::SHT_PROGBITS, 0), |kind| (kind.1, kind.2))
}

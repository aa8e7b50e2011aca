//! Writes a module as assembly, in the directives that LLVM's and GNU's assemblers share.

use gimli::write::RelocationTarget;
use object::elf;
use tenonc_ir::{Data, Label, Linkage, Location, Module, Reference, Result, Symbol, SymbolId, SymbolKind, Visibility};

use crate::exceptions::{DISTANCE, DISTANCE_TO_CELL};
use crate::fault_map::{self, Field};
use crate::names::{Bare, Cell, Local, Offset, put};
use crate::sections::{Content, Item, Plan, Section};
use crate::{Code, Context};

const BYTES_PER_LINE: usize = 64;
/// A run of zeros at least this long gets a directive of its own.
const LONG_ZEROS: usize = 8;

pub(crate) const SECTION_FLAGS: [(u32, u8); 10] = [
    (elf::SHF_ALLOC, b'a'),
    (elf::SHF_WRITE, b'w'),
    (elf::SHF_EXECINSTR, b'x'),
    (elf::SHF_MERGE, b'M'),
    (elf::SHF_STRINGS, b'S'),
    (elf::SHF_TLS, b'T'),
    (elf::SHF_GROUP, b'G'),
    (elf::SHF_GNU_RETAIN, b'R'),
    (elf::SHF_EXCLUDE, b'e'),
    (0x1000_0000, b'l'),
];
pub(crate) const SECTION_TYPES: [(u32, &str); 6] = [
    (elf::SHT_PROGBITS, "progbits"),
    (elf::SHT_NOBITS, "nobits"),
    (elf::SHT_NOTE, "note"),
    (elf::SHT_INIT_ARRAY, "init_array"),
    (elf::SHT_FINI_ARRAY, "fini_array"),
    (elf::SHT_PREINIT_ARRAY, "preinit_array"),
];

struct Writer<'a> {
    context: &'a Context<'a>,
    module: &'a Module,
    plan: &'a Plan<'a>,
    /// Sorted: each distinct constant, with the names that functions know it by.
    constant_names: Vec<(u32, SymbolId, u32)>,
    /// Sorted: the blocks whose addresses are taken.
    used_labels: Vec<(SymbolId, Label)>,
}

pub(crate) fn write(context: &Context<'_>, plan: &Plan<'_>) -> Result<Vec<u8>> {
    let module = context.module;
    let writer =
        Writer { context, module, plan, constant_names: constant_names(plan), used_labels: used_labels(module, plan) };
    let mut assembly = Vec::with_capacity(plan.functions.iter().map(|code| code.text.len() + 200).sum());
    let text = &mut assembly;
    context.platform.announce(context.isa, None, context.platform.features, text);
    if crate::has_assembly(module) {
        put!(text, module.inline_asm.as_str(), "\n");
    }
    // The directive of an only dialect is one that every file needs.
    let is_required = matches!(&context.isa.dialects[..], [only] if !only.directive.is_empty());
    if context.dialect != 0 || crate::has_assembly(module) || is_required {
        put!(text, "\t", context.isa.dialects[context.dialect].directive.as_str(), "\n");
    }
    if !module.source_name.is_empty() {
        put!(text, "\t.file ");
        write_string(module.source_name.as_bytes(), text);
    }
    for section in &plan.sections {
        writer.section(section, text);
        for item in &section.items {
            writer.item(item, text)?;
        }
    }
    for id in module.symbols.keys() {
        writer.sectionless_symbol(id, text);
    }
    put!(text, "\n\t.section .note.GNU-stack,\"\",@progbits\n");
    Ok(assembly)
}

fn constant_names(plan: &Plan<'_>) -> Vec<(u32, SymbolId, u32)> {
    let names = plan.functions.iter().flat_map(|code| (0..code.constants.len() as u32).map(|id| (code.symbol, id)));
    let mut names: Vec<_> =
        names.zip(&plan.constant_uses).map(|((function, id), &constant)| (constant, function, id)).collect();
    names.sort_unstable();
    names
}

fn used_labels(module: &Module, plan: &Plan<'_>) -> Vec<(SymbolId, Label)> {
    let mut labels: Vec<_> = plan.functions.iter().flat_map(|code| code.block_addresses.values()).copied().collect();
    for symbol in module.symbols.values() {
        let SymbolKind::Variable(variable) = &symbol.kind else { continue };
        for reference in variable.initializer.iter().flat_map(|data| &data.references) {
            for location in reference.minus.into_iter().chain([reference.target]) {
                if let Location::Block(function, label) = location {
                    labels.push((function, label));
                }
            }
        }
    }
    labels.sort_unstable();
    labels.dedup();
    labels
}

impl Writer<'_> {
    fn section(&self, section: &Section<'_>, text: &mut Vec<u8>) {
        put!(text, "\n\t.section ", Bare(&section.name), ",\"");
        let flags = section.flags | section.group.map_or(0, |_| elf::SHF_GROUP);
        text.extend(SECTION_FLAGS.iter().filter(|(flag, _)| flags & flag != 0).map(|(_, letter)| letter));
        let elf_type = SECTION_TYPES.iter().find(|known| known.0 == section.elf_type);
        put!(text, "\",@", elf_type.map_or("progbits", |known| known.1));
        if section.entry_size > 0 {
            put!(text, ",", section.entry_size);
        }
        if let Some(group) = section.group {
            put!(text, ",", Bare(&self.module.comdats[group as usize].name.0), ",comdat");
        }
        text.push(b'\n');
    }

    fn item(&self, item: &Item<'_>, text: &mut Vec<u8>) -> Result<()> {
        if matches!(item.content, Content::Function(_) | Content::Variable(..)) {
            text.push(b'\n');
        }
        if item.align > 1 {
            put!(text, "\t.p2align ", item.align.ilog2(), "\n");
        }
        match item.content {
            Content::Function(code) => self.function(code, text),
            Content::Variable(id, data) => {
                let symbol = &self.module.symbols[id];
                self.attributes(id, text);
                put!(text, *symbol, ":\n");
                self.data(data, text)?;
                put!(text, "\t.size ", *symbol, ", ", data.size, "\n");
            }
            Content::Constant(index) => {
                let names = &self.constant_names[self.constant_names.partition_point(|name| name.0 < index)..];
                for &(_, function, number) in names.iter().take_while(|name| name.0 == index) {
                    put!(text, Local::Constant(function, number), ":\n");
                }
                write_bytes(&self.plan.constants[index as usize].0.bytes, 0, item.size, text);
            }
            Content::JumpTable(code, number) => {
                let (name, table) = (Local::JumpTable(code.symbol, number), &code.jump_tables[number as usize]);
                put!(text, name, ":\n");
                for &(block, _) in &table.entries {
                    let target = Local::Block(code.symbol, block);
                    match table.is_relative {
                        true => put!(text, "\t.long ", target, "-", name, "\n"),
                        false => put!(text, directive(self.context.isa.pointer.bytes() as u8)?, target, "\n"),
                    }
                }
            }
            Content::Debug(index) => self.debug_section(&self.plan.debug[index].0, text)?,
            Content::Pointer(reference) => self.reference(&reference, text)?,
            Content::Cell(reference) => {
                put!(text, Cell(crate::sections::owner(reference.target)), ":\n");
                self.reference(&reference, text)?;
            }
            Content::ExceptionTable(function, table) => table.write(function, text),
            Content::FaultMap(field) => {
                if item.offset == 0 {
                    put!(text, fault_map::SYMBOL, ":\n");
                }
                put!(text, directive(field.bytes())?);
                let symbols = &self.module.symbols;
                match field {
                    Field::Byte(number) => put!(text, number),
                    Field::Word(number) => put!(text, number),
                    Field::Address(function) => put!(text, symbols[function]),
                    Field::Access { function, number, .. } => {
                        put!(text, Local::Fault(function, number), "-", symbols[function]);
                    }
                    Field::Handler { function, block, .. } => {
                        put!(text, Local::Block(function, block), "-", symbols[function]);
                    }
                }
                text.push(b'\n');
            }
        }
        Ok(())
    }

    fn debug_section(&self, section: &crate::dwarf::DebugSection, text: &mut Vec<u8>) -> Result<()> {
        put!(text, ".L", section.id.name(), ":\n");
        let (bytes, mut written) = (section.bytes.slice(), 0);
        for entry in &section.relocations {
            write_bytes(bytes, written, entry.offset as u64, text);
            put!(text, directive(entry.size)?);
            match entry.target {
                RelocationTarget::Section(id) => put!(text, ".L", id.name()),
                RelocationTarget::Symbol(symbol) => put!(text, self.module.symbols[SymbolId(symbol as u32)]),
            }
            put!(text, Offset(entry.addend), "\n");
            written = entry.offset as u64 + u64::from(entry.size);
        }
        write_bytes(bytes, written, bytes.len() as u64, text);
        Ok(())
    }

    fn function(&self, code: &Code, text: &mut Vec<u8>) {
        let symbol = &self.module.symbols[code.symbol];
        self.attributes(code.symbol, text);
        put!(text, *symbol, ":\n");
        let labels = &self.used_labels[self.used_labels.partition_point(|used| used.0 < code.symbol)..];
        for &(function, label) in labels.iter().take_while(|used| used.0 == code.symbol) {
            if code.label_offset(label).is_none() {
                put!(text, Local::Labelled(function, label), ":\n");
            }
        }
        let [start, end] = if code.unwind.is_some() { ["\t.cfi_startproc\n", "\t.cfi_endproc\n"] } else { [""; 2] };
        put!(text, start);
        if let Some(table) = &code.exceptions {
            put!(text, "\t.cfi_personality ", DISTANCE_TO_CELL.0, ", ", Cell(table.personality), "\n");
            put!(text, "\t.cfi_lsda ", DISTANCE.0, ", ", Local::ExceptionTable(code.symbol, 0), "\n");
            put!(text, Local::Region(code.symbol, 0), ":\n");
        }
        text.extend_from_slice(&code.text);
        put!(text, end, "\t.size ", *symbol, ", .-", *symbol, "\n");
    }

    /// Declarations, common variables and aliases.
    fn sectionless_symbol(&self, id: SymbolId, text: &mut Vec<u8>) {
        let (symbol, plan) = (&self.module.symbols[id], &self.plan.symbols[id]);
        let (target, offset) = match symbol.kind {
            SymbolKind::Alias { target, offset, .. } => (target, offset),
            SymbolKind::IndirectFunction { resolver } => (resolver, 0),
            _ => {
                if let Some((size, align)) = plan.common {
                    write_visibility(symbol, text);
                    put!(text, "\t.comm ", *symbol, ",", size, ",", align, "\n");
                } else if plan.definition.is_none() && plan.is_referenced {
                    write_visibility(symbol, text);
                    if symbol.linkage == Linkage::ExternalWeak {
                        put!(text, "\t.weak ", *symbol, "\n");
                    }
                }
                return;
            }
        };
        self.attributes(id, text);
        put!(text, "\t.set ", *symbol, ", ", self.module.symbols[target], Offset(offset), "\n");
        put!(text, "\t.size ", *symbol, ", ", plan.definition.unwrap_or_default().size, "\n");
    }

    /// The binding, visibility and type of a symbol that is defined here.
    fn attributes(&self, id: SymbolId, text: &mut Vec<u8>) {
        let symbol = &self.module.symbols[id];
        match crate::elf::binding(symbol) {
            elf::STB_GLOBAL => put!(text, "\t.globl ", *symbol, "\n"),
            elf::STB_WEAK => put!(text, "\t.weak ", *symbol, "\n"),
            _ => {}
        }
        write_visibility(symbol, text);
        let elf_type = match self.plan.symbols[id].definition.unwrap_or_default().elf_type {
            elf::STT_FUNC => "function",
            elf::STT_GNU_IFUNC => "gnu_indirect_function",
            elf::STT_TLS => "tls_object",
            _ => "object",
        };
        put!(text, "\t.type ", *symbol, ",@", elf_type, "\n");
    }

    fn data(&self, data: &Data, text: &mut Vec<u8>) -> Result<()> {
        let mut written = 0;
        for reference in &data.references {
            write_bytes(&data.bytes, written, reference.offset, text);
            self.reference(reference, text)?;
            written = reference.offset + u64::from(reference.size);
        }
        write_bytes(&data.bytes, written, data.size, text);
        Ok(())
    }

    fn reference(&self, reference: &Reference, text: &mut Vec<u8>) -> Result<()> {
        let write_location = |location: Location, text: &mut Vec<u8>| match location {
            Location::Block(function, label) if self.plan.symbols[function].code.is_some() => {
                put!(text, Local::Labelled(function, label));
            }
            Location::Symbol(symbol) | Location::Block(symbol, _) => put!(text, self.module.symbols[symbol]),
        };
        put!(text, directive(reference.size)?);
        write_location(reference.target, text);
        if let Some(minus) = reference.minus {
            text.push(b'-');
            write_location(minus, text);
        }
        put!(text, Offset(reference.addend), "\n");
        Ok(())
    }
}

fn directive(size: u8) -> Result<&'static str> {
    Ok(match size {
        1 => "\t.byte ",
        2 => "\t.short ",
        4 => "\t.long ",
        8 => "\t.quad ",
        _ => tenonc_ir::bail!("an address cannot be stored in {size} bytes of data"),
    })
}

fn write_visibility(symbol: &Symbol, text: &mut Vec<u8>) {
    match symbol.visibility {
        Visibility::Default => {}
        Visibility::Hidden => put!(text, "\t.hidden ", *symbol, "\n"),
        Visibility::Protected => put!(text, "\t.protected ", *symbol, "\n"),
    }
}

/// Writes the part from `start` to `end` of `bytes`, which goes on with zeros for ever.
fn write_bytes(bytes: &[u8], start: u64, end: u64, text: &mut Vec<u8>) {
    let clamp = |offset: u64| offset.min(bytes.len() as u64) as usize;
    let mut rest = &bytes[clamp(start)..clamp(end)];
    rest = &rest[..rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
    let trailing_zeros = end - start - rest.len() as u64;
    while !rest.is_empty() {
        let mut length = rest.iter().take_while(|&&byte| byte == 0).count();
        if length >= LONG_ZEROS {
            put!(text, "\t.zero ", length as u64, "\n");
        } else {
            length = rest.len().min(BYTES_PER_LINE);
            put!(text, "\t.ascii ");
            write_string(&rest[..length], text);
        }
        rest = &rest[length..];
    }
    if trailing_zeros > 0 {
        put!(text, "\t.zero ", trailing_zeros, "\n");
    }
}

/// A quoted string, and the end of its line.
fn write_string(bytes: &[u8], text: &mut Vec<u8>) {
    text.push(b'"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => text.extend([b'\\', byte]),
            b'\n' => text.extend(b"\\n"),
            b' '..=b'~' => text.push(byte),
            _ => text.extend([b'\\', b'0' + (byte >> 6), b'0' + (byte >> 3 & 7), b'0' + (byte & 7)]),
        }
    }
    text.extend(b"\"\n");
}

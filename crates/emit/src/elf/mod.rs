//! Writes a module as a relocatable ELF object.

pub(crate) mod contents;
pub(crate) mod symbols;

use object::write::StringId;
use object::write::elf::{Class, FileHeader, Rel, SectionHeader, SectionIndex, Sym, Writer};
use object::{Endianness, elf};
use tenonc_ir::{Error, Result};
use tenonc_isa::Isa;

pub(crate) use symbols::binding;

use crate::eh_frame::Frames;
use crate::sections::{Plan, Section};
use crate::{Context, Marks};
use contents::{Contents, Filler};
use symbols::{Home, SymbolTable};

const RELA: &[u8] = b".rela";

/// A section as the file has it.
struct Output<'a> {
    section: &'a Section<'a>,
    contents: &'a Contents,
    header: Header,
    relocations: Option<Header>,
}

#[derive(Clone, Copy)]
struct Header {
    index: SectionIndex,
    name: StringId,
    offset: usize,
}

struct Group {
    header: Header,
    members: Vec<SectionIndex>,
}

struct File<'a> {
    writer: Writer<'a>,
    class: Class,
    table: &'a SymbolTable<'a>,
    groups: Vec<Group>,
    outputs: Vec<Output<'a>>,
    symbol_names: Vec<Option<StringId>>,
}

pub(crate) fn write(context: &Context<'_>, plan: &Plan<'_>) -> Result<Vec<u8>> {
    let mut sections: Vec<&Section<'_>> = plan.sections.iter().collect();
    let fill = |(section, index): (&Section<'_>, u32)| Filler::new(context, plan, index).fill(section);
    let mut contents = plan.sections.iter().zip(0..).map(fill).collect::<Result<Vec<_>>>()?;

    let extra = |name: &str, elf_type, flags, align| Section {
        name: name.into(),
        elf_type,
        flags,
        align,
        ..Section::default()
    };
    let stack_note = extra(".note.GNU-stack", elf::SHT_PROGBITS, 0, 1);
    let pointer_bytes = context.isa.pointer.bytes();
    let eh_frame = extra(".eh_frame", context.platform.unwind.section_type, elf::SHF_ALLOC, pointer_bytes.into());
    sections.push(&stack_note);
    contents.push(Contents::default());
    let frames = Frames::new(context, plan)?;
    if !frames.pointers.is_empty() {
        contents.push(Filler::new(context, plan, sections.len() as u32).eh_frame(frames)?);
        sections.push(&eh_frame);
    }

    let mut comdats: Vec<u32> = sections.iter().filter_map(|section| section.group).collect();
    comdats.sort_unstable();
    comdats.dedup();
    let table = SymbolTable::new(context.module, plan, &contents, &comdats);
    let marks = context.platform.marks(context.isa, context.platform.features);
    write_file(context.isa, context.module.types.layout.big_endian, marks, &sections, &contents, table, &comdats)
}

/// `comdats` are the groups that the sections name, sorted.
pub(crate) fn write_file(
    isa: &Isa,
    is_big_endian: bool,
    marks: Marks,
    sections: &[&Section<'_>],
    contents: &[Contents],
    mut table: SymbolTable<'_>,
    comdats: &[u32],
) -> Result<Vec<u8>> {
    let first_place = table.add_places(contents);
    let (table, mut sections, mut contents) = (&table, sections.to_vec(), Vec::from_iter(contents));
    let attributes = marks.attributes.map(|(name, elf_type, bytes)| {
        let section = Section { name: name.into(), elf_type, align: 1, ..Section::default() };
        (section, Contents { bytes, relocations: Vec::new() })
    });
    if let Some((section, bytes)) = &attributes {
        sections.push(section);
        contents.push(bytes);
    }
    let relocation_names: Vec<Vec<u8>> = sections.iter().map(|section| [RELA, &section.name].concat()).collect();

    let mut bytes = Vec::new();
    let endianness = if is_big_endian { Endianness::Big } else { Endianness::Little };
    let class = Class { is_64: isa.pointer.bytes() == 8 };
    let writer = Writer::new(endianness, class.is_64, &mut bytes);
    let mut file = File { writer, class, table, groups: Vec::new(), outputs: Vec::new(), symbol_names: Vec::new() };
    file.number_sections(&sections, &contents, &relocation_names, comdats);
    file.reserve();
    file.write_contents(isa.elf_machine, (marks.elf_flags, marks.os_abi), first_place)?;
    file.write_section_headers();
    drop(file);
    Ok(bytes)
}

impl<'a> File<'a> {
    fn header(&mut self, name: &'a [u8]) -> Header {
        Header { index: self.writer.reserve_section_index(), name: self.writer.add_section_name(name), offset: 0 }
    }

    fn number_sections(
        &mut self,
        sections: &[&'a Section<'a>],
        contents: &[&'a Contents],
        relocation_names: &'a [Vec<u8>],
        comdats: &[u32],
    ) {
        self.writer.reserve_null_section_index();
        for _ in comdats {
            let header = self.header(b".group");
            self.groups.push(Group { header, members: Vec::new() });
        }
        for ((&section, &contents), relocation_name) in sections.iter().zip(contents).zip(relocation_names) {
            let header = self.header(&section.name);
            let relocations = (!contents.relocations.is_empty()).then(|| self.header(relocation_name));
            if let Some(Ok(group)) = section.group.map(|comdat| comdats.binary_search(&comdat)) {
                self.groups[group].members.extend([header].iter().chain(&relocations).map(|header| header.index));
            }
            self.outputs.push(Output { section, contents, header, relocations });
        }
    }

    fn section_of(&self, home: Home) -> Option<SectionIndex> {
        match home {
            Home::Section(section) => Some(self.outputs[section as usize].header.index),
            Home::Group(group) => Some(self.groups[group as usize].header.index),
            Home::Undefined | Home::Absolute | Home::Common => None,
        }
    }

    /// Lays out the file, in the order in which it is then written.
    fn reserve(&mut self) {
        self.writer.reserve_null_symbol_index();
        for entry in &self.table.entries {
            self.writer.reserve_symbol_index(self.section_of(entry.home));
            self.symbol_names.push((!entry.name.is_empty()).then(|| self.writer.add_string(&entry.name)));
        }
        let writer = &mut self.writer;
        writer.reserve_symtab_section_index();
        if writer.symtab_shndx_needed() {
            writer.reserve_symtab_shndx_section_index();
        }
        writer.reserve_strtab_section_index();
        writer.reserve_shstrtab_section_index();

        writer.reserve_file_header();
        for group in &mut self.groups {
            group.header.offset = writer.reserve_comdat(group.members.len());
        }
        for output in &mut self.outputs {
            output.header.offset = writer.reserve(output.contents.bytes.len(), output.file_align());
        }
        writer.reserve_symtab();
        writer.reserve_symtab_shndx();
        writer.reserve_strtab();
        for output in &mut self.outputs {
            if let Some(header) = &mut output.relocations {
                header.offset = writer.reserve_relocations(output.contents.relocations.len(), true);
            }
        }
        writer.reserve_shstrtab();
        writer.reserve_section_headers();
    }

    fn write_contents(
        &mut self,
        e_machine: u16,
        (e_flags, stated): (u32, Option<(u8, u8)>),
        mut next_place: u32,
    ) -> Result<()> {
        let is_gnu = self.table.entries.iter().any(|entry| entry.elf_type == elf::STT_GNU_IFUNC)
            || self.outputs.iter().any(|output| output.section.flags & elf::SHF_GNU_RETAIN != 0);
        let (os_abi, abi_version) = stated.unwrap_or((if is_gnu { elf::ELFOSABI_GNU } else { elf::ELFOSABI_NONE }, 0));
        let header = FileHeader { os_abi, abi_version, e_type: elf::ET_REL, e_machine, e_entry: 0, e_flags };
        self.writer.write_file_header(&header).map_err(|error| Error::new(format!("cannot write ELF: {error}")))?;
        for group in &self.groups {
            self.writer.write_comdat_header();
            group.members.iter().for_each(|&member| self.writer.write_comdat_entry(member));
        }
        for output in &self.outputs {
            self.writer.write_align(output.file_align());
            self.writer.write(&output.contents.bytes);
        }
        self.writer.write_null_symbol();
        for (entry, &name) in self.table.entries.iter().zip(&self.symbol_names) {
            self.writer.write_symbol(&Sym {
                name,
                section: self.section_of(entry.home),
                st_info: entry.binding << 4 | entry.elf_type,
                st_other: entry.visibility,
                st_shndx: match entry.home {
                    Home::Absolute => elf::SHN_ABS,
                    Home::Common => elf::SHN_COMMON,
                    _ => elf::SHN_UNDEF,
                },
                st_value: entry.value,
                st_size: entry.size,
            });
        }
        self.writer.write_symtab_shndx();
        self.writer.write_strtab();
        for output in self.outputs.iter().filter(|output| output.relocations.is_some()) {
            self.writer.write_align_relocation();
            for entry in &output.contents.relocations {
                let is_place = matches!(entry.target, contents::Target::Previous);
                let r_sym = if is_place { next_place } else { self.table.index(entry.target) };
                next_place += u32::from(is_place);
                let relocation = Rel { r_offset: entry.offset, r_sym, r_type: entry.elf_type, r_addend: entry.addend };
                self.writer.write_relocation(true, &relocation);
            }
        }
        self.writer.write_shstrtab();
        Ok(())
    }

    fn write_section_headers(&mut self) {
        let writer = &mut self.writer;
        let symbols = writer.symtab_index();
        writer.write_null_section_header();
        for (Group { header, members }, &signature) in self.groups.iter().zip(&self.table.signatures) {
            let signature = object::write::elf::SymbolIndex(signature);
            writer.write_comdat_section_header(header.name, symbols, signature, header.offset, members.len());
        }
        for &Output { section, contents, header, relocations } in &self.outputs {
            let group_flag = section.group.map_or(0, |_| elf::SHF_GROUP);
            let section_header = SectionHeader {
                name: Some(header.name),
                sh_type: section.elf_type,
                sh_flags: (section.flags | group_flag).into(),
                sh_addr: 0,
                sh_offset: header.offset as u64,
                sh_size: section.size.max(contents.bytes.len() as u64),
                sh_link: 0,
                sh_info: 0,
                sh_addralign: section.align,
                sh_entsize: section.entry_size,
            };
            writer.write_section_header(&section_header);
            if let Some(relocations) = relocations {
                // The library's own call for this header cannot mark it as a member of a group.
                let entry_size = self.class.rel_size(true) as u64;
                writer.write_section_header(&SectionHeader {
                    name: Some(relocations.name),
                    sh_type: elf::SHT_RELA,
                    sh_flags: (elf::SHF_INFO_LINK | group_flag).into(),
                    sh_offset: relocations.offset as u64,
                    sh_size: entry_size * contents.relocations.len() as u64,
                    sh_link: symbols.0,
                    sh_info: header.index.0,
                    sh_addralign: self.class.align() as u64,
                    sh_entsize: entry_size,
                    ..section_header
                });
            }
        }
        writer.write_symtab_section_header(self.table.first_global);
        writer.write_symtab_shndx_section_header();
        writer.write_strtab_section_header();
        writer.write_shstrtab_section_header();
    }
}

impl Output<'_> {
    /// Linkers copy sections, so a large alignment in memory need not waste room in the file.
    fn file_align(&self) -> usize {
        self.section.align.clamp(1, 64) as usize
    }
}

//! Turns what has been assembled into the symbols and relocations of an ELF object.

use std::borrow::Cow;

use object::elf;
use tenonc_ir::{Result, SymbolId, Table, bail};

use super::Assembler;
use super::cursor::shown;
use super::expression::Expression;
use super::symbols::{Definition, Symbol};
use crate::Fixup;
use crate::elf::contents::{self, Contents, Target};
use crate::elf::symbols::{Entry, Home, SymbolTable};

impl Assembler<'_> {
    pub(super) fn write_object(mut self) -> Result<Vec<u8>> {
        self.apply_versions();
        let mut contents = Vec::new();
        let mut is_referenced: Table<SymbolId, bool> = self.symbols.all.keys().map(|_| false).collect();
        for section in 0..self.sections.len() {
            let mut encoded = self.contents(&self.sections[section])?;
            encoded.fixups.sort_by_key(|fixup| fixup.offset);
            let mut relocations = Vec::new();
            for fixup in &encoded.fixups {
                relocations.push(self.relocation(fixup, &mut is_referenced));
                relocations
                    .extend(contents::Entry::second(&self.isa.relocations[fixup.relocation], fixup.offset.into()));
            }
            contents.push(Contents { bytes: encoded.bytes, relocations });
        }
        let table = self.symbol_table(&is_referenced, &contents)?;
        let sections: Vec<_> = self.sections.iter().map(|section| &section.header).collect();
        let groups: Vec<u32> = (0..self.groups.len() as u32).collect();
        let marks = self.platform.marks(self.isa, self.features.used);
        crate::elf::write_file(self.isa, self.is_big_endian, marks, &sections, &contents, table, &groups)
    }

    /// A version renames a reference, and gives a definition one more name.
    fn apply_versions(&mut self) {
        for (id, versioned) in std::mem::take(&mut self.versions) {
            let is_defined = self.symbols.all[id].definition != Definition::None;
            let name = shown(&versioned).replace("@@@", if is_defined { "@@" } else { "@" }).into_bytes();
            if is_defined {
                let definition = Definition::Equal(Expression::Symbol(id));
                self.symbols.all.push(Symbol { name, definition, ..self.symbols.all[id].clone() });
            } else {
                self.symbols.all[id].name = name;
            }
        }
    }

    fn relocation(&mut self, fixup: &Fixup, is_referenced: &mut Table<SymbolId, bool>) -> contents::Entry {
        let (id, relocation) = (super::target_of(fixup), &self.isa.relocations[fixup.relocation]);
        if relocation.is_thread_local {
            self.symbols.all[id].elf_type = elf::STT_TLS;
        }
        let symbol = &self.symbols.all[id];
        let needs_name = |section: u32| {
            let header = &self.sections[section as usize].header;
            !symbol.is_temporary()
                || relocation.keeps_symbol
                || symbol.elf_type == elf::STT_GNU_IFUNC
                || header.flags & elf::SHF_TLS != 0
                // In a section that is merged, the linker takes the addend to say which entry is meant.
                || header.entry_size > 0 && fixup.addend != 0
        };
        let (target, addend) = match self.position_of(id).filter(|position| !needs_name(position.section)) {
            Some(position) => {
                (Target::Section(position.section), fixup.addend.wrapping_add_unsigned(self.offset(position)))
            }
            None => {
                is_referenced[id] = true;
                (Target::Symbol(id), fixup.addend)
            }
        };
        contents::Entry { offset: fixup.offset.into(), elf_type: relocation.elf_type, target, addend }
    }

    fn symbol_table(&self, is_referenced: &Table<SymbolId, bool>, contents: &[Contents]) -> Result<SymbolTable<'_>> {
        let mut table = SymbolTable {
            symbols: self.symbols.all.keys().map(|_| 0).collect(),
            sections: vec![0; self.sections.len()],
            ..SymbolTable::default()
        };
        if !self.file_name.is_empty() {
            let name = self.file_name.iter().copied().filter(|&byte| byte != 0).collect();
            table.add(Entry { name, home: Home::Absolute, elf_type: elf::STT_FILE, ..Entry::default() });
        }
        for relocation in contents.iter().flat_map(|contents| &contents.relocations) {
            if let (Target::Section(section), 0) = (relocation.target, table.index(relocation.target)) {
                let entry = Entry { home: Home::Section(section), elf_type: elf::STT_SECTION, ..Entry::default() };
                table.sections[section as usize] = table.add(entry);
            }
        }
        let mut entries = Vec::new();
        for (id, symbol) in self.symbols.all.iter() {
            let entry = self.entry(id, is_referenced[id]).map_err(|error| self.blame(error, symbol.place))?;
            entries.extend(entry.map(|entry| (id, entry)));
        }
        entries.sort_by_key(|(_, entry)| entry.binding != elf::STB_LOCAL);
        let locals = entries.partition_point(|(_, entry)| entry.binding == elf::STB_LOCAL);
        table.first_global = (table.entries.len() + locals + 1) as u32;
        for (id, entry) in entries {
            table.symbols[id] = table.add(entry);
        }
        table.signatures = self.groups.iter().map(|&signature| table.symbols[signature]).collect();
        let names = table.entries.iter().map(|entry| &*entry.name);
        match names.chain(self.sections.iter().map(|section| &*section.header.name)).find(|name| name.contains(&0)) {
            Some(name) => bail!("the name \"{}\" has a zero byte, which ELF cannot hold", name.escape_ascii()),
            None => Ok(table),
        }
    }

    /// `None` if the object can do without the symbol.
    fn entry(&self, id: SymbolId, is_referenced: bool) -> Result<Option<Entry<'_>>> {
        let (symbol, group) = (&self.symbols.all[id], self.group_numbers.get(&id).copied());
        let is_declared = !symbol.is_local() || symbol.definition != Definition::None && !symbol.is_temporary();
        if !is_declared && !is_referenced && group.is_none() {
            return Ok(None);
        }
        // An alias is what its target is, unless it says otherwise.
        let (mut like, mut equal) = (symbol, None);
        if let Definition::Equal(expression) = &symbol.definition {
            let value = self.evaluate(expression)?;
            (like, equal) = (value.plus.map_or(symbol, |target| &self.symbols.all[target]), value.as_number());
        }
        let mut entry = Entry {
            name: Cow::Borrowed(&symbol.name[..]),
            binding: symbol.binding.unwrap_or(elf::STB_LOCAL),
            elf_type: if symbol.elf_type == elf::STT_NOTYPE { like.elf_type } else { symbol.elf_type },
            visibility: symbol.visibility,
            size: symbol.size.as_ref().or(like.size.as_ref()).map_or(Ok(0), |size| self.constant(size))? as u64,
            ..Entry::default()
        };
        match (self.position_of(id), equal, &symbol.definition, group) {
            (Some(position), ..) => {
                (entry.home, entry.value) = (Home::Section(position.section), self.offset(position));
                if self.sections[position.section as usize].header.flags & elf::SHF_TLS != 0 {
                    entry.elf_type = elf::STT_TLS;
                }
            }
            (_, Some(number), ..) => (entry.home, entry.value) = (Home::Absolute, number as u64),
            (_, _, &Definition::Common { align, .. }, _) => (entry.home, entry.value) = (Home::Common, align),
            (_, _, Definition::Equal(_), _) if symbol.is_local() && !is_referenced && group.is_none() => {
                return Ok(None);
            }
            (_, _, Definition::Equal(_), _) => {
                bail!("`{}` stands for nothing that this file defines", shown(&symbol.name))
            }
            (.., Some(group)) if !is_declared && !is_referenced => entry.home = Home::Group(group),
            _ if symbol.is_local() => entry.binding = elf::STB_GLOBAL,
            _ => {}
        }
        Ok(Some(entry))
    }
}

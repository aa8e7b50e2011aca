//! The symbol table: which symbols it has, and in what order.

use std::borrow::Cow;

use object::elf;
use tenonc_ir::{Linkage, Module, Symbol, SymbolId, Table, Visibility};

use super::contents::{Contents, Target};
use crate::names::{Cell, Spell, prefix};
use crate::sections::{Place, Plan};

#[derive(Clone, Copy, Default)]
pub(crate) enum Home {
    #[default]
    Undefined,
    Absolute,
    Common,
    /// An index into [`Plan::sections`].
    Section(u32),
    /// The section that lists a comdat's members.
    Group(u32),
}

#[derive(Default)]
pub(crate) struct Entry<'a> {
    pub name: Cow<'a, [u8]>,
    pub home: Home,
    pub binding: u8,
    pub elf_type: u8,
    pub visibility: u8,
    pub value: u64,
    pub size: u64,
}

/// Indices count the null symbol, which `entries` lacks, so 0 means absent.
#[derive(Default)]
pub(crate) struct SymbolTable<'a> {
    pub entries: Vec<Entry<'a>>,
    pub first_global: u32,
    /// For each of the groups, the symbol that names it.
    pub signatures: Vec<u32>,
    pub symbols: Table<SymbolId, u32>,
    pub constants: Vec<u32>,
    pub cells: Vec<u32>,
    pub sections: Vec<u32>,
}

impl<'a> SymbolTable<'a> {
    /// `groups` are the comdats that have sections.
    pub fn new(module: &'a Module, plan: &Plan<'_>, contents: &[Contents], groups: &[u32]) -> Self {
        const WANTED: u32 = u32::MAX;
        let is_wanted = |(id, symbol): (SymbolId, &Symbol)| {
            let plan = &plan.symbols[id];
            symbol.linkage != Linkage::Private && (plan.definition.is_some() || plan.common.is_some())
        };
        let mut table = Self {
            symbols: module.symbols.iter().map(|symbol| if is_wanted(symbol) { WANTED } else { 0 }).collect(),
            constants: vec![0; plan.constants.len()],
            cells: vec![0; plan.cells.len()],
            sections: vec![0; plan.sections.len()],
            ..Self::default()
        };
        if !module.source_name.is_empty() {
            let name = module.source_name.replace('\0', "").into_bytes().into();
            table.add(Entry { name, home: Home::Absolute, elf_type: elf::STT_FILE, ..Entry::default() });
        }
        if let Some(section) = plan.fault_map {
            let name = crate::fault_map::SYMBOL.as_bytes().into();
            table.add(Entry { name, home: Home::Section(section), ..Entry::default() });
        }
        for relocation in contents.iter().flat_map(|contents| &contents.relocations) {
            match relocation.target {
                Target::Symbol(id) => table.symbols[id] = WANTED,
                Target::Previous => {}
                _ if table.index(relocation.target) != 0 => {}
                Target::Section(section) => {
                    let entry = Entry { home: Home::Section(section), elf_type: elf::STT_SECTION, ..Entry::default() };
                    table.sections[section as usize] = table.add(entry);
                }
                Target::Cell(index) => {
                    let (symbol, Place { section, offset }) = plan.cells[index as usize];
                    let mut name = Vec::new();
                    Cell(symbol).spell(&mut name);
                    let entry =
                        Entry { name: name.into(), home: Home::Section(section), value: offset, ..Entry::default() };
                    table.cells[index as usize] = table.add(entry);
                }
                Target::Constant(index) => {
                    let Place { section, offset } = plan.constants[index as usize].1;
                    let name = format!(".LC{index}").into_bytes().into();
                    let entry = Entry { name, home: Home::Section(section), value: offset, ..Entry::default() };
                    table.constants[index as usize] = table.add(entry);
                }
            }
        }

        let namesake = |table: &Self, comdat: u32| {
            let id = module.find_symbol(&module.comdats[comdat as usize].name.0)?;
            (table.symbols[id] != 0 && module.symbols[id].linkage != Linkage::Private).then_some(id)
        };
        for (position, &comdat) in groups.iter().enumerate() {
            let name = Cow::Borrowed(&*module.comdats[comdat as usize].name.0);
            let index = match namesake(&table, comdat) {
                Some(_) => 0,
                None => table.add(Entry { name, home: Home::Group(position as u32), ..Entry::default() }),
            };
            table.signatures.push(index);
        }
        for locals in [true, false] {
            table.first_global = table.entries.len() as u32 + 1;
            for (id, symbol) in module.symbols.iter() {
                if table.symbols[id] == WANTED && symbol.is_local() == locals {
                    table.symbols[id] = table.add(entry(symbol, plan, id));
                }
            }
        }
        for (position, &comdat) in groups.iter().enumerate() {
            if let Some(id) = namesake(&table, comdat) {
                table.signatures[position] = table.symbols[id];
            }
        }
        table
    }

    pub fn add(&mut self, entry: Entry<'a>) -> u32 {
        self.entries.push(entry);
        self.entries.len() as u32
    }

    pub fn index(&self, target: Target) -> u32 {
        match target {
            Target::Symbol(id) => self.symbols[id],
            Target::Constant(index) => self.constants[index as usize],
            Target::Cell(index) => self.cells[index as usize],
            Target::Section(index) => self.sections[index as usize],
            Target::Previous => 0,
        }
    }

    /// Adds a local symbol for each [`Target::Previous`], in order, and gives the index of the first.
    pub fn add_places(&mut self, contents: &[Contents]) -> u32 {
        let places = (0..).zip(contents).flat_map(|(section, contents)| {
            let pairs = contents.relocations.windows(2).filter(|pair| matches!(pair[1].target, Target::Previous));
            pairs.map(move |pair| Entry {
                name: Cow::Borrowed(b".Lpair"),
                home: Home::Section(section),
                value: pair[0].offset,
                ..Entry::default()
            })
        });
        let (first, before) = (self.first_global, self.entries.len());
        self.entries.splice(first as usize - 1..first as usize - 1, places);
        let count = (self.entries.len() - before) as u32;
        let indices = self.symbols.values_mut().iter_mut().chain(&mut self.signatures).chain([&mut self.first_global]);
        indices.filter(|index| **index >= first).for_each(|index| *index += count);
        first
    }
}

fn entry<'a>(symbol: &'a Symbol, plan: &Plan<'_>, id: SymbolId) -> Entry<'a> {
    let (home, elf_type, value, size) = match (plan.symbols[id].definition, plan.symbols[id].common) {
        (Some(found), _) => (Home::Section(found.place.section), found.elf_type, found.place.offset, found.size),
        (None, Some((size, align))) => (Home::Common, elf::STT_OBJECT, align, size),
        (None, None) if symbol.thread_local.is_some() => (Home::Undefined, elf::STT_TLS, 0, 0),
        (None, None) => (Home::Undefined, elf::STT_NOTYPE, 0, 0),
    };
    let name = match prefix(symbol) {
        [] => Cow::Borrowed(&*symbol.name.0),
        prefix => [prefix, &symbol.name.0].concat().into(),
    };
    let visibility = match symbol.visibility {
        Visibility::Default => elf::STV_DEFAULT,
        Visibility::Hidden => elf::STV_HIDDEN,
        Visibility::Protected => elf::STV_PROTECTED,
    };
    Entry { name, home, binding: binding(symbol), elf_type, visibility, value, size }
}

pub(crate) fn binding(symbol: &Symbol) -> u8 {
    match symbol.linkage {
        Linkage::Internal | Linkage::Private => elf::STB_LOCAL,
        Linkage::Weak | Linkage::ExternalWeak => elf::STB_WEAK,
        // ELF's common symbols cannot be thread-local; a weak definition merges in the same way.
        Linkage::Common if symbol.thread_local.is_some() => elf::STB_WEAK,
        _ => elf::STB_GLOBAL,
    }
}

//! The bytes and the relocations of each section.

use gimli::write::RelocationTarget;
use object::elf;
use tenonc_ir::{Error, Linkage, Location, Reference, Result, SymbolId, bail};
use tenonc_isa::Relocation;
use tenonc_mir::Anchor;

use crate::eh_frame::{Frames, Pointee};
use crate::fault_map::Field;
use crate::sections::{Content, Item, Place, Plan, Section};
use crate::{Code, Context, Encoded};

const MAX_BYTES: u64 = 1 << 31;

/// What a relocation names.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    Symbol(SymbolId),
    /// An index into [`Plan::constants`].
    Constant(u32),
    /// An index into [`Plan::cells`]. Linkers tell personality routines apart by the symbols of their cells.
    Cell(u32),
    Section(u32),
    /// The place of the relocation before this one, which gets a symbol for that.
    Previous,
}

pub(crate) struct Entry {
    pub offset: u64,
    pub elf_type: u32,
    pub target: Target,
    pub addend: i64,
}

impl Entry {
    /// What goes with a relocation at `offset`, if anything does.
    pub fn second(relocation: &Relocation, offset: u64) -> Option<Self> {
        let (elf_type, further) = relocation.second?;
        Some(Self { offset: offset + u64::from(further), elf_type, target: Target::Previous, addend: 0 })
    }
}

#[derive(Default)]
pub(crate) struct Contents {
    /// Empty for a section of zeros.
    pub bytes: Vec<u8>,
    pub relocations: Vec<Entry>,
}

pub(super) struct Filler<'a> {
    context: &'a Context<'a>,
    plan: &'a Plan<'a>,
    section: u32,
    /// Only its bytes are used.
    code: Encoded,
    relocations: Vec<Entry>,
}

impl<'a> Filler<'a> {
    pub fn new(context: &'a Context<'a>, plan: &'a Plan<'a>, section: u32) -> Self {
        Self { context, plan, section, code: Encoded::default(), relocations: Vec::new() }
    }

    pub fn fill(mut self, section: &Section<'_>) -> Result<Contents> {
        if section.elf_type == elf::SHT_NOBITS {
            return Ok(Contents::default());
        }
        if section.size > MAX_BYTES {
            bail!(
                "section `{}` is too large: it would put {} bytes in the file, and 2 GiB is the most",
                section.name.escape_ascii(),
                section.size
            );
        }
        if self.code.bytes.try_reserve_exact(section.size as usize).is_err() {
            bail!("there is no memory for the {} bytes of section `{}`", section.size, section.name.escape_ascii());
        }
        for item in &section.items {
            if matches!(item.content, Content::Function(_)) {
                self.code.pad(self.context.isa, item.offset as usize - self.code.bytes.len());
            }
            self.code.bytes.resize(item.offset as usize, 0);
            self.item(item)?;
        }
        Ok(Contents { bytes: self.code.bytes, relocations: self.relocations })
    }

    pub fn eh_frame(mut self, frames: Frames) -> Result<Contents> {
        for &(offset, pointee, symbol) in &frames.pointers {
            let relocation = self.data_relocation(4, true)?;
            match pointee {
                // Through the section, so that the entry stays with this copy of a function that another may replace.
                Pointee::Code => self.refer_to_place(offset, relocation, self.start(symbol), 0),
                Pointee::ExceptionTable => {
                    self.refer_to_place(offset, relocation, self.plan.symbols[symbol].exception_table, 0);
                }
                Pointee::Cell => self.refer_to_cell(offset, symbol)?,
            }
        }
        Ok(Contents { bytes: frames.into_bytes(), relocations: self.relocations })
    }

    fn item(&mut self, item: &Item<'_>) -> Result<()> {
        self.code.bytes.extend_from_slice(match item.content {
            Content::Function(code) => &code.encoded.bytes,
            Content::Variable(_, data) => &data.bytes,
            Content::Constant(index) => &self.plan.constants[index as usize].0.bytes,
            Content::ExceptionTable(_, table) => &table.bytes,
            Content::Debug(index) => self.plan.debug[index].0.bytes.slice(),
            Content::JumpTable(..) | Content::Pointer(_) | Content::Cell(_) | Content::FaultMap(_) => &[],
        });
        self.code.bytes.resize((item.offset + item.size) as usize, 0);
        match item.content {
            Content::Function(code) => self.function(item.offset, code),
            Content::Variable(id, data) => {
                let blame = |error: Error| error.with_place(format!("in `{}`", self.context.module.symbols[id].name));
                data.references.iter().try_for_each(|reference| self.reference(item.offset, reference)).map_err(blame)
            }
            Content::Constant(_) => Ok(()),
            Content::Debug(index) => self.debug_section(item.offset, &self.plan.debug[index].0),
            Content::JumpTable(code, number) => {
                let table = &code.jump_tables[number as usize];
                let relocation = self.data_relocation(item.align as u8, table.is_relative)?;
                for (within, &(_, block)) in (0..).step_by(item.align as usize).zip(&table.entries) {
                    let addend = i64::from(block) + if table.is_relative { within as i64 } else { 0 };
                    self.refer_to_place(item.offset + within, relocation, self.start(code.symbol), addend);
                }
                Ok(())
            }
            Content::Pointer(reference) | Content::Cell(reference) => self.reference(item.offset, &reference),
            Content::ExceptionTable(_, table) => table
                .types
                .iter()
                .try_for_each(|&(within, symbol)| self.refer_to_cell(item.offset + within as u64, symbol)),
            Content::FaultMap(field) => match field {
                Field::Address(function) => {
                    self.refer(item.offset, self.data_relocation(field.bytes(), false)?, Location::Symbol(function), 0);
                    Ok(())
                }
                Field::Byte(number) => self.store(item.offset, field.bytes(), number.into()),
                Field::Word(number) | Field::Access { offset: number, .. } | Field::Handler { offset: number, .. } => {
                    self.store(item.offset, field.bytes(), number.into())
                }
            },
        }
    }

    fn debug_section(&mut self, start: u64, section: &crate::dwarf::DebugSection) -> Result<()> {
        for entry in &section.relocations {
            let (offset, relocation) = (start + entry.offset as u64, self.data_relocation(entry.size, false)?);
            match entry.target {
                RelocationTarget::Section(id) => {
                    let place = self.plan.debug.iter().find(|other| other.0.id == id).map(|other| other.1);
                    self.refer_to_place(offset, relocation, place.unwrap_or_default(), entry.addend);
                }
                RelocationTarget::Symbol(symbol) => match SymbolId(symbol as u32) {
                    code if self.plan.symbols[code].code.is_some() => {
                        self.refer_to_place(offset, relocation, self.start(code), entry.addend)
                    }
                    variable => self.refer(offset, relocation, Location::Symbol(variable), entry.addend),
                },
            }
        }
        Ok(())
    }

    fn function(&mut self, start: u64, code: &Code) -> Result<()> {
        let (plan, own) = (self.plan, &self.plan.symbols[code.symbol]);
        for fixup in &code.encoded.fixups {
            let (offset, addend) = (start + u64::from(fixup.offset), fixup.addend);
            let relocation = &self.context.isa.relocations[fixup.relocation];
            match fixup.anchor {
                Anchor::Symbol(symbol) => self.refer(offset, relocation, Location::Symbol(symbol), addend),
                Anchor::BlockAddress(address) => {
                    let (function, label) = code.block_addresses[address];
                    let block = Location::Block(function, label);
                    // As the assembler does with a distance to a label.
                    let size = relocation.data_size.filter(|_| relocation.is_relative);
                    match self.place(block).filter(|place| place.section == self.section).zip(size) {
                        Some((to, size)) => self.store(offset, size, to.offset as i64 - offset as i64 + addend)?,
                        None => self.refer(offset, relocation, block, addend),
                    }
                }
                Anchor::JumpTable(table) => {
                    let place = plan.jump_tables[(own.first_jump_table + table.0) as usize];
                    self.refer_to_place(offset, relocation, place, addend);
                }
                Anchor::Constant(constant) => {
                    let target = Target::Constant(plan.constant_uses[(own.first_constant + constant.0) as usize]);
                    self.relocations.push(Entry { offset, elf_type: relocation.elf_type, target, addend });
                }
                Anchor::None | Anchor::Slot(_) => bail!("internal error: a relocation has no symbol"),
            }
            self.relocations.extend(Entry::second(relocation, offset));
        }
        Ok(())
    }

    fn reference(&mut self, start: u64, reference: &Reference) -> Result<()> {
        let Reference { size, target, addend, .. } = *reference;
        let offset = start + reference.offset;
        let Some(minus) = reference.minus else {
            self.refer(offset, self.data_relocation(size, false)?, target, addend);
            return Ok(());
        };
        let is_replaceable =
            matches!(target, Location::Symbol(id) if self.context.module.symbols[id].linkage == Linkage::Weak);
        match (self.place(target), self.place(minus)) {
            (Some(to), Some(from)) if to.section == from.section && !is_replaceable => {
                self.store(offset, size, (to.offset.wrapping_sub(from.offset) as i64).wrapping_add(addend))
            }
            (_, Some(from)) if from.section == self.section => {
                let addend = addend.wrapping_add(offset.wrapping_sub(from.offset) as i64);
                self.refer(offset, self.data_relocation(size, true)?, target, addend);
                Ok(())
            }
            _ => bail!("ELF cannot express the distance between two addresses in other sections"),
        }
    }

    fn store(&mut self, offset: u64, size: u8, value: i64) -> Result<()> {
        let (value, bits) = (i128::from(value), 8 * u32::from(size));
        if size > 8 || !(-1 << (bits - 1)..1 << bits).contains(&value) {
            bail!("the distance {value} cannot be stored in {size} bytes");
        }
        let field = &mut self.code.bytes[offset as usize..][..size.into()];
        field.copy_from_slice(&value.to_le_bytes()[..size.into()]);
        if self.context.module.types.layout.big_endian {
            field.reverse();
        }
        Ok(())
    }

    fn data_relocation(&self, size: u8, is_relative: bool) -> Result<&'a Relocation> {
        let mut relocations = self.context.isa.relocations.values().iter();
        relocations.find(|found| found.data_size == Some(size) && found.is_relative == is_relative).ok_or_else(|| {
            let what = if is_relative { "a distance" } else { "an address" };
            Error::new(format!("the target has no relocation for {what} in {size} bytes of data"))
        })
    }

    fn start(&self, function: SymbolId) -> Place {
        self.plan.symbols[function].definition.unwrap_or_default().place
    }

    /// Where something is, if this object defines it.
    fn place(&self, location: Location) -> Option<Place> {
        match location {
            Location::Symbol(symbol) => Some(self.plan.symbols[symbol].definition?.place),
            Location::Block(function, label) => {
                let within = self.plan.symbols[function].code?.label_offset(label).unwrap_or(0);
                let start = self.start(function);
                Some(Place { offset: start.offset + u64::from(within), ..start })
            }
        }
    }

    fn refer(&mut self, offset: u64, relocation: &Relocation, location: Location, addend: i64) {
        let symbol = crate::sections::owner(location);
        let needs_name = |place: &Place| {
            let elf_type = self.plan.symbols[symbol].definition.unwrap_or_default().elf_type;
            // In a section that is merged, the linker takes the addend to say which entry is meant.
            let is_ambiguous = self.plan.sections[place.section as usize].entry_size > 0 && addend != 0;
            self.context.module.symbols[symbol].linkage != Linkage::Private
                || matches!(elf_type, elf::STT_TLS | elf::STT_GNU_IFUNC)
                || relocation.keeps_symbol
                || is_ambiguous
        };
        match self.place(location).filter(|place| matches!(location, Location::Block(..)) || !needs_name(place)) {
            Some(place) => self.refer_to_place(offset, relocation, place, addend),
            None => {
                let target = Target::Symbol(symbol);
                self.relocations.push(Entry { offset, elf_type: relocation.elf_type, target, addend });
            }
        }
    }

    fn refer_to_cell(&mut self, offset: u64, symbol: SymbolId) -> Result<()> {
        let target = Target::Cell(self.plan.symbols[symbol].cell.unwrap_or_default());
        self.relocations.push(Entry { offset, elf_type: self.data_relocation(4, true)?.elf_type, target, addend: 0 });
        Ok(())
    }

    fn refer_to_place(&mut self, offset: u64, relocation: &Relocation, place: Place, addend: i64) {
        let (target, addend) = (Target::Section(place.section), addend.wrapping_add_unsigned(place.offset));
        self.relocations.push(Entry { offset, elf_type: relocation.elf_type, target, addend });
    }
}

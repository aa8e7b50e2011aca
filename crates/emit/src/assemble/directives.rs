//! The directives that choose sections and describe symbols.

use object::elf;
use tenonc_ir::{Error, Result, bail};

use super::Assembler;
use super::cursor::{Cursor, shown};
use super::expression::Expression;
use super::layout::{Filler, Section};
use super::symbols::{Definition, Symbol};
use crate::assembly::{SECTION_FLAGS, SECTION_TYPES};

/// They say nothing that a program needs to run.
const IGNORED: [&str; 7] = [".ident", ".addrsig", ".addrsig_sym", ".loc", ".cfi_sections", ".warning", ".print"];

impl Assembler<'_> {
    /// Returns false if there is no such directive.
    pub(super) fn directive(&mut self, name: &[u8], cursor: &mut Cursor<'_>) -> Result<bool> {
        let name = &*shown(name).to_ascii_lowercase();
        if self.data_directive(name, cursor)? || self.control_directive(name, cursor)? {
            return Ok(true);
        }
        if IGNORED.contains(&name) || self.isa.dialects[self.dialect].ignored.iter().any(|ignored| ignored == name) {
            cursor.remainder();
            return Ok(true);
        }
        if let Some(marking) = self.platform.marking.filter(|marking| marking.directives().contains(&name)) {
            marking.obey(self.isa, name, &shown(cursor.remainder()), &mut self.features)?;
            return Ok(true);
        }
        let mut dialects = self.isa.dialects.iter().map(|dialect| dialect.directive.split(' '));
        if let Some(dialect) = dialects.position(|mut words| words.next() == Some(name)) {
            let style = &self.isa.dialects[dialect];
            cursor.eat_phrase(if style.register_prefix.is_empty() { "noprefix" } else { "prefix" });
            self.dialect = dialect;
            return Ok(true);
        }
        self.has_wider_effect = true;
        Ok(self.symbol_directive(name, cursor)?
            || self.section_directive(name, cursor)?
            || self.frame_directive(name, cursor)?)
    }

    fn symbol(&mut self, cursor: &mut Cursor<'_>) -> Result<&mut Symbol> {
        let id = self.symbols.named(&cursor.name()?);
        Ok(&mut self.symbols.all[id])
    }

    fn mark(&mut self, cursor: &mut Cursor<'_>, change: impl Fn(&mut Symbol)) -> Result<()> {
        self.each(cursor, |this, cursor| this.symbol(cursor).map(&change))
    }

    fn symbol_directive(&mut self, name: &str, cursor: &mut Cursor<'_>) -> Result<bool> {
        match name {
            ".globl" | ".global" => self.mark(cursor, |symbol| {
                symbol.binding = symbol.binding.filter(|&binding| binding == elf::STB_WEAK).or(Some(elf::STB_GLOBAL));
            })?,
            ".weak" => self.mark(cursor, |symbol| symbol.binding = Some(elf::STB_WEAK))?,
            ".local" => self.mark(cursor, |symbol| symbol.binding = Some(elf::STB_LOCAL))?,
            ".extern" => self.mark(cursor, |_| {})?,
            ".hidden" => self.mark(cursor, |symbol| symbol.visibility = elf::STV_HIDDEN)?,
            ".protected" => self.mark(cursor, |symbol| symbol.visibility = elf::STV_PROTECTED)?,
            ".internal" => self.mark(cursor, |symbol| symbol.visibility = elf::STV_INTERNAL)?,
            ".type" => {
                let symbol = self.symbol(cursor)?;
                cursor.eat(",");
                symbol.elf_type = match &*type_name(cursor)? {
                    "function" | "STT_FUNC" => elf::STT_FUNC,
                    "object" | "STT_OBJECT" | "gnu_unique_object" => elf::STT_OBJECT,
                    "tls_object" | "STT_TLS" => elf::STT_TLS,
                    "gnu_indirect_function" | "STT_GNU_IFUNC" => elf::STT_GNU_IFUNC,
                    "notype" | "STT_NOTYPE" => elf::STT_NOTYPE,
                    other => bail!("there is no type of symbol named `{other}`"),
                };
            }
            ".size" => {
                let id = self.symbols.named(&cursor.name()?);
                cursor.expect(",")?;
                (self.symbols.all[id].size, self.symbols.all[id].place) = (Some(self.expression(cursor)?), self.place);
            }
            ".set" | ".equ" | ".equiv" => {
                let symbol = cursor.name()?;
                let id = self.symbols.named(&symbol);
                if name == ".equiv" && self.symbols.all[id].definition != Definition::None {
                    bail!("`{}` is defined already", shown(&symbol));
                }
                cursor.expect(",")?;
                self.set(&symbol, cursor)?;
            }
            ".comm" | ".lcomm" => self.common(name == ".lcomm", cursor)?,
            ".symver" => {
                let id = self.symbols.named(&cursor.name()?);
                cursor.expect(",")?;
                cursor.peek();
                let versioned = cursor.take_while(|byte| !b", \t\r;\n".contains(&byte));
                if !versioned.contains(&b'@') {
                    bail!("expected a name with a version, as in `name@VERSION`");
                }
                self.versions.push((id, versioned.to_vec()));
            }
            ".file" if cursor.peek() == b'"' => self.file_name = cursor.string()?,
            // With a number, it belongs to the table of lines.
            ".file" => drop(cursor.remainder()),
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn set(&mut self, name: &[u8], cursor: &mut Cursor<'_>) -> Result<()> {
        self.has_wider_effect = true;
        let expression = self.expression(cursor)?;
        let known = self.evaluate(&expression).ok().and_then(|value| value.as_number());
        let id = self.symbols.define(name, Definition::Equal(known.map_or(expression, Expression::Number)))?;
        self.symbols.all[id].place = self.place;
        Ok(())
    }

    fn common(&mut self, is_local: bool, cursor: &mut Cursor<'_>) -> Result<()> {
        let name = cursor.name()?;
        cursor.expect(",")?;
        let Ok(size) = u64::try_from(self.number(cursor)?) else { bail!("the size is negative") };
        let natural = size.clamp(1, 16).next_power_of_two();
        let align = self.optional_number(cursor)?.map_or(Ok(natural), super::data::alignment)?;
        let (id, mut definition) = (self.symbols.named(&name), Definition::Common { size, align });
        if is_local || self.symbols.all[id].binding == Some(elf::STB_LOCAL) {
            let current = self.current;
            self.enter_named(b".bss");
            self.add_gap(Filler::Padding { align, byte: None, most: u64::MAX });
            definition = Definition::Label(self.here());
            self.add_gap(Filler::Space { size: Expression::Number(size as i64), byte: Some(0) });
            self.current = current;
        } else {
            self.symbols.all[id].binding.get_or_insert(elf::STB_GLOBAL);
        }
        self.symbols.define(&name, definition)?;
        (self.symbols.all[id].size, self.symbols.all[id].elf_type) =
            (Some(Expression::Number(size as i64)), elf::STT_OBJECT);
        Ok(())
    }

    fn section_directive(&mut self, name: &str, cursor: &mut Cursor<'_>) -> Result<bool> {
        match name {
            ".text" | ".data" | ".bss" | ".rodata" => self.enter_named(name.as_bytes()),
            ".section" => self.section(cursor)?,
            ".pushsection" => {
                self.pushed.push(self.current);
                self.section(cursor)?;
            }
            ".popsection" => {
                self.current = self.pushed.pop().ok_or_else(|| Error::new("no section has been pushed"))?
            }
            ".previous" => self.current = (self.current.1, self.current.0),
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn enter_named(&mut self, name: &[u8]) {
        self.enter(self.header(name), -1);
    }

    /// What a section is when only its name is given.
    fn header(&self, name: &[u8]) -> crate::sections::Section<'static> {
        let (elf_type, flags) = match name {
            b".eh_frame" => (self.platform.unwind.section_type, elf::SHF_ALLOC),
            b".init" | b".fini" => (elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR),
            b".note.GNU-stack" => (elf::SHT_PROGBITS, 0),
            _ => crate::sections::usual_type_and_flags(name),
        };
        let align = if flags & elf::SHF_EXECINSTR != 0 { self.platform.instruction_align } else { 1 };
        crate::sections::Section { name: name.to_vec(), elf_type, flags, align, ..Default::default() }
    }

    fn enter(&mut self, header: crate::sections::Section<'static>, unique: i64) {
        let next = self.sections.len() as u32;
        let index = *self.known_sections.entry((header.name.clone(), header.group, unique)).or_insert(next);
        if index == next {
            self.sections.push(Section { header, ..Section::default() });
        } else {
            self.sections[index as usize].header.flags |= header.flags & !(elf::SHF_MERGE | elf::SHF_STRINGS);
        }
        self.current = (index, self.current.0);
    }

    /// `NAME, "FLAGS", @TYPE, ENTRY_SIZE, GROUP, comdat, unique, NUMBER`, as far as the flags call for.
    fn section(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let mut header = self.header(&section_name(cursor)?);
        let mut letters = Vec::new();
        if cursor.eat(",") {
            letters = cursor.string()?;
            if header.elf_type == elf::SHT_NOTE {
                header.flags = 0;
            }
        }
        for &letter in &letters {
            match SECTION_FLAGS.iter().find(|flag| flag.1 == letter) {
                Some((flag, _)) => header.flags |= flag & !elf::SHF_GROUP,
                None if letter == b'?' => header.group = self.sections[self.current.0 as usize].header.group,
                None => bail!("the section flag `{}` is not supported", letter.escape_ascii()),
            }
        }
        if cursor.eat(",") {
            let name = type_name(cursor)?;
            header.elf_type = match SECTION_TYPES.iter().find(|known| known.1 == name) {
                Some(known) => known.0,
                None if name == "unwind" => self.platform.unwind.section_type,
                None => bail!("the section type `{name}` is not supported"),
            };
        }
        if header.flags & elf::SHF_MERGE != 0 {
            cursor.expect(",")?;
            header.entry_size = self.number(cursor)? as u64;
        }
        if letters.contains(&b'G') {
            cursor.expect(",")?;
            let (signature, next) = (self.symbols.named(&section_name(cursor)?), self.groups.len() as u32);
            header.group = Some(*self.group_numbers.entry(signature).or_insert(next));
            self.groups.extend((header.group == Some(next)).then_some(signature));
            cursor.expect(",").and_then(|()| cursor.expect("comdat"))?;
        }
        let unique = if cursor.eat_phrase(", unique,") { self.number(cursor)? } else { -1 };
        self.enter(header, unique);
        Ok(())
    }
}

fn section_name(cursor: &mut Cursor<'_>) -> Result<Vec<u8>> {
    match cursor.peek() {
        b'"' => cursor.string(),
        b',' | b';' | b'\n' => bail!("expected a name"),
        _ => Ok(cursor.take_while(|byte| !b", \t\r;\n".contains(&byte)).to_vec()),
    }
}

/// The word of `@function`, `%function` or `"function"`.
fn type_name(cursor: &mut Cursor<'_>) -> Result<String> {
    cursor.at += usize::from(b"@%#".contains(&cursor.peek()));
    Ok(shown(&cursor.name()?).into_owned())
}

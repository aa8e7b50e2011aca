//! The directives that write data and padding.

use std::path::{Path, PathBuf};

use tenonc_ir::{Error, Result, bail};
use tenonc_isa::RelocationId;

use super::Assembler;
use super::cursor::{Cursor, shown};
use super::expression::Expression;
use super::layout::{Field, Filler};

const MOST_ALIGN_LOG2: i64 = 32;
const MOST_FILLED: i64 = 1 << 28;

impl Assembler<'_> {
    /// Returns false for any other directive.
    pub(super) fn data_directive(&mut self, name: &str, cursor: &mut Cursor<'_>) -> Result<bool> {
        let style = &self.isa.dialects[self.dialect];
        match name {
            ".byte" => self.integers(1, cursor)?,
            ".short" | ".2byte" | ".hword" | ".half" | ".value" => self.integers(2, cursor)?,
            ".long" | ".4byte" | ".int" | ".inst" => self.integers(4, cursor)?,
            ".quad" | ".8byte" | ".xword" | ".dword" => self.integers(8, cursor)?,
            ".word" => self.integers(style.word_size.unwrap_or(4), cursor)?,
            ".float" | ".single" | ".double" => {
                self.each(cursor, |this, cursor| this.float(name == ".double", cursor))?
            }
            ".ascii" | ".asciz" | ".string" => self.each(cursor, |this, cursor| {
                this.bytes().extend(cursor.string()?);
                while name == ".ascii" && cursor.peek() == b'"' {
                    this.bytes().extend(cursor.string()?);
                }
                this.bytes().extend((name != ".ascii").then_some(0));
                Ok(())
            })?,
            ".uleb128" | ".sleb128" => self.each(cursor, |this, cursor| {
                let value = this.expression(cursor)?;
                this.add_gap(Filler::Leb { value, is_signed: name == ".sleb128" });
                Ok(())
            })?,
            ".zero" | ".skip" | ".space" | ".org" | ".nops" => self.space(name, cursor)?,
            ".fill" => self.fill(cursor)?,
            ".p2align" => self.align(false, cursor)?,
            ".balign" => self.align(true, cursor)?,
            ".align" => self.align(style.aligns_in_bytes, cursor)?,
            ".incbin" => {
                let (_, bytes) = self.named_file(cursor)?;
                let (skipped, count) = (self.optional_number(cursor)?, self.optional_number(cursor)?);
                let rest = bytes.get(skipped.unwrap_or(0) as usize..);
                let part = rest.and_then(|rest| rest.get(..count.map_or(rest.len(), |count| count as usize)));
                self.bytes().extend_from_slice(part.ok_or_else(|| Error::new("the file is not that long"))?);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Reads a list, which may be empty.
    pub(super) fn each(
        &mut self,
        cursor: &mut Cursor<'_>,
        mut read: impl FnMut(&mut Self, &mut Cursor<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut has_more = !cursor.is_done();
        while has_more {
            read(self, cursor)?;
            has_more = cursor.eat(",");
        }
        Ok(())
    }

    /// The file that a string names, in the working directory or else beside the source.
    pub(super) fn named_file(&self, cursor: &mut Cursor<'_>) -> Result<(String, Vec<u8>)> {
        let written = PathBuf::from(&*shown(&cursor.string()?));
        let source = Path::new(&self.sources[self.place.source as usize].name);
        let path = if written.exists() { written } else { source.with_file_name(written) };
        match std::fs::read(&path) {
            Ok(bytes) => Ok((path.display().to_string(), bytes)),
            Err(error) => bail!("cannot read {}: {error}", path.display()),
        }
    }

    fn integers(&mut self, size: u8, cursor: &mut Cursor<'_>) -> Result<()> {
        self.each(cursor, |this, cursor| {
            let (value, specifier) = this.specified_expression(cursor)?;
            let fits = |&id: &RelocationId| this.isa.relocations[id].data_size.unwrap_or(4) == size;
            let specified = (!specifier.is_empty()).then(|| super::specified(this.isa, specifier).find(fits));
            if specified == Some(None) {
                bail!("the target has no relocation for `{}` in {size} bytes of data", shown(specifier));
            }
            this.add_integer(size, value, specified.flatten())
        })
    }

    pub(super) fn add_integer(&mut self, size: u8, value: Expression, specified: Option<RelocationId>) -> Result<()> {
        let bytes = &mut [0; 8][..size.into()];
        if let Expression::Number(number) = value {
            self.store(number, bytes)?;
        } else {
            let field = Field { position: self.here(), size, value, specified, place: self.place };
            self.sections[self.current.0 as usize].fields.push(field);
        }
        self.bytes().extend_from_slice(bytes);
        Ok(())
    }

    fn float(&mut self, is_double: bool, cursor: &mut Cursor<'_>) -> Result<()> {
        let bits = cursor.float(is_double).ok_or_else(|| Error::new("expected a decimal number"))?;
        self.add_integer(if is_double { 8 } else { 4 }, Expression::Number(bits), None)
    }

    fn fill_byte(&mut self, cursor: &mut Cursor<'_>) -> Result<Option<u8>> {
        let mut byte = [0];
        self.optional_number(cursor)?.map(|number| self.store(number, &mut byte).map(|()| byte[0])).transpose()
    }

    fn space(&mut self, name: &str, cursor: &mut Cursor<'_>) -> Result<()> {
        let mut size = self.expression(cursor)?;
        let byte = Some(self.fill_byte(cursor)?.unwrap_or(0)).filter(|_| name != ".nops");
        if name == ".org" {
            self.has_wider_effect = true;
            let here = self.here();
            let start = super::symbols::Position { gaps: 0, bytes: 0, ..here };
            let [start, here] = [start, here].map(|position| Expression::Symbol(self.symbols.anonymous(position)));
            if matches!(size, Expression::Number(_)) {
                size = Expression::binary("+", start, size)?;
            }
            size = Expression::binary("-", size, here)?;
        }
        match (size, byte) {
            // As fixed bytes, they keep the distances across them known.
            (Expression::Number(size @ 0..=4096), Some(byte)) => {
                self.bytes().extend(std::iter::repeat_n(byte, size as usize))
            }
            (Expression::Number(..0), _) => bail!("the size is negative"),
            (size, _) => self.add_gap(Filler::Space { size, byte }),
        }
        Ok(())
    }

    fn fill(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let count = self.expression(cursor)?;
        let (size, number) = (self.optional_number(cursor)?.unwrap_or(1), self.optional_number(cursor)?.unwrap_or(0));
        if !(1..=8).contains(&size) {
            bail!("the size must be from 1 to 8");
        }
        let unit = &mut [0; 8][..size as usize];
        // Only four bytes of the value count.
        self.store(if size > 4 { number & 0xffff_ffff } else { number }, unit)?;
        if unit.iter().all(|&byte| byte == unit[0]) {
            let size = Expression::binary("*", count, Expression::Number(size))?;
            self.add_gap(Filler::Space { size, byte: Some(unit[0]) });
            return Ok(());
        }
        match self.constant(&count)? {
            count @ 0..=MOST_FILLED => self.bytes().extend(unit.repeat(count as usize)),
            _ => bail!("the count must be from 0 to {MOST_FILLED}"),
        }
        Ok(())
    }

    fn align(&mut self, is_in_bytes: bool, cursor: &mut Cursor<'_>) -> Result<()> {
        let number = self.number(cursor)?;
        let align = match is_in_bytes {
            true => alignment(number)?,
            false if (0..=MOST_ALIGN_LOG2).contains(&number) => 1 << number,
            false => bail!("the power of two must be from 0 to {MOST_ALIGN_LOG2}"),
        };
        let (byte, most) = (self.fill_byte(cursor)?, self.optional_number(cursor)?);
        self.add_gap(Filler::Padding {
            align,
            byte,
            most: most.filter(|&most| most > 0).map_or(u64::MAX, |most| most as u64),
        });
        Ok(())
    }
}

pub(super) fn alignment(bytes: i64) -> Result<u64> {
    match if bytes == 0 { 1 } else { bytes as u64 } {
        align if align.is_power_of_two() && align <= 1 << MOST_ALIGN_LOG2 => Ok(align),
        _ => bail!("an alignment must be a power of two, up to 2 to the {MOST_ALIGN_LOG2}"),
    }
}

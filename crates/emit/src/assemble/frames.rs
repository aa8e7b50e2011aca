//! The `.cfi_*` directives, and the `.eh_frame` section that they become.
//!
//! `.cfi_escape` may hold any bytes, so the rules are encoded here rather than through gimli's writer.

use gimli::constants as dwarf;
use rustc_hash::FxHashMap;
use tenonc_ir::{Error, Result, SymbolId, bail};

use super::cursor::Cursor;
use super::expression::Expression;
use super::layout::write_leb;
use super::symbols::Position;
use super::{Assembler, Place};

const RELATIVE_WORD: u8 = dwarf::DW_EH_PE_pcrel.0 | dwarf::DW_EH_PE_sdata4.0;

#[derive(Default)]
pub(super) struct Frames {
    finished: Vec<Frame>,
    open: Option<Frame>,
}

impl Frames {
    pub fn unfinished(&self) -> Option<Place> {
        self.open.as_ref().map(|frame| frame.place)
    }
}

/// What the frames of many functions have in common. A pointer comes with its encoding.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Common {
    personality: Option<(u8, SymbolId)>,
    table_encoding: Option<u8>,
    return_address: i64,
    is_signal: bool,
    /// It starts with no rules.
    is_simple: bool,
}

#[derive(Default)]
struct Frame {
    common: Common,
    table: Option<SymbolId>,
    start: Position,
    end: Position,
    rules: Vec<u8>,
    /// Where each rule takes effect, and where it ends in `rules`.
    steps: Vec<(Position, usize)>,
    cfa_offset: i64,
    remembered: Vec<i64>,
    place: Place,
}

impl Frame {
    fn add(&mut self, operation: dwarf::DwCfa, unsigned: &[i64], signed: Option<i64>) {
        self.rules.push(operation.0);
        unsigned.iter().for_each(|&number| write_leb(number, false, 0, &mut self.rules));
        signed.into_iter().for_each(|number| write_leb(number, true, 0, &mut self.rules));
    }

    fn set_cfa(&mut self, register: Option<i64>, offset: i64, factor: i64) -> Result<()> {
        self.cfa_offset = offset;
        match (register, offset >= 0) {
            (Some(register), true) => self.add(dwarf::DW_CFA_def_cfa, &[register, offset], None),
            (Some(register), false) => self.add(dwarf::DW_CFA_def_cfa_sf, &[register], Some(factored(offset, factor)?)),
            (None, true) => self.add(dwarf::DW_CFA_def_cfa_offset, &[offset], None),
            (None, false) => self.add(dwarf::DW_CFA_def_cfa_offset_sf, &[], Some(factored(offset, factor)?)),
        }
        Ok(())
    }

    fn save(&mut self, register: i64, offset: i64, factor: i64) -> Result<()> {
        match factored(offset, factor)? {
            offset @ ..0 => self.add(dwarf::DW_CFA_offset_extended_sf, &[register], Some(offset)),
            offset if register < 64 => self.add(dwarf::DwCfa(dwarf::DW_CFA_offset.0 | register as u8), &[offset], None),
            offset => self.add(dwarf::DW_CFA_offset_extended, &[register, offset], None),
        }
        Ok(())
    }
}

fn factored(offset: i64, factor: i64) -> Result<i64> {
    match offset.wrapping_rem(factor) {
        0 => Ok(offset.wrapping_div(factor)),
        _ => bail!("the offset must be a multiple of {}", factor.abs()),
    }
}

impl Assembler<'_> {
    /// Returns false for any other directive.
    pub(super) fn frame_directive(&mut self, name: &str, cursor: &mut Cursor<'_>) -> Result<bool> {
        let (Some(name), facts) = (name.strip_prefix(".cfi_"), &self.platform.unwind) else { return Ok(false) };
        self.frames.open = match (name, self.frames.open.take()) {
            ("startproc", None) => {
                let (is_simple, return_address) = (cursor.eat_phrase("simple"), facts.return_address.into());
                let common = Common { is_simple, return_address, ..Common::default() };
                let cfa_offset = if is_simple { 0 } else { facts.cfa_offset.into() };
                Some(Frame { common, start: self.here(), cfa_offset, place: self.place, ..Frame::default() })
            }
            ("startproc", Some(_)) => bail!("the last `.cfi_startproc` has no `.cfi_endproc`"),
            (_, Some(frame)) if frame.start.section != self.current.0 => {
                bail!("`.cfi_startproc` is in another section")
            }
            ("endproc", Some(frame)) => {
                self.frames.finished.push(Frame { end: self.here(), ..frame });
                None
            }
            (_, Some(mut frame)) => {
                self.frame_rule(name, &mut frame, cursor)?;
                frame.steps.push((self.here(), frame.rules.len()));
                Some(frame)
            }
            (_, None) => bail!("this must come after `.cfi_startproc`"),
        };
        Ok(true)
    }

    /// A register's name or number, and any comma after it.
    fn dwarf_register(&mut self, cursor: &mut Cursor<'_>) -> Result<i64> {
        let mut ahead = *cursor;
        ahead.eat("%");
        let number = match self.vocabulary().register(&mut ahead) {
            Some(names) => {
                *cursor = ahead;
                crate::eh_frame::dwarf_number(self.isa, names[0].0)?
            }
            None => self.number(cursor)?.try_into().map_err(|_| Error::new("expected a register"))?,
        };
        cursor.eat(",");
        Ok(number.into())
    }

    fn frame_rule(&mut self, name: &str, frame: &mut Frame, cursor: &mut Cursor<'_>) -> Result<()> {
        let factor = self.platform.unwind.data_align.into();
        match name {
            "def_cfa" => frame.set_cfa(Some(self.dwarf_register(cursor)?), self.number(cursor)?, factor)?,
            "def_cfa_offset" => frame.set_cfa(None, self.number(cursor)?, factor)?,
            "adjust_cfa_offset" => frame.set_cfa(None, frame.cfa_offset.wrapping_add(self.number(cursor)?), factor)?,
            "def_cfa_register" => frame.add(dwarf::DW_CFA_def_cfa_register, &[self.dwarf_register(cursor)?], None),
            "offset" => frame.save(self.dwarf_register(cursor)?, self.number(cursor)?, factor)?,
            "rel_offset" => {
                frame.save(self.dwarf_register(cursor)?, self.number(cursor)?.wrapping_sub(frame.cfa_offset), factor)?
            }
            "restore" => match self.dwarf_register(cursor)? {
                register @ ..64 => frame.rules.push(dwarf::DW_CFA_restore.0 | register as u8),
                register => frame.add(dwarf::DW_CFA_restore_extended, &[register], None),
            },
            "undefined" => frame.add(dwarf::DW_CFA_undefined, &[self.dwarf_register(cursor)?], None),
            "same_value" => frame.add(dwarf::DW_CFA_same_value, &[self.dwarf_register(cursor)?], None),
            "register" => {
                frame.add(dwarf::DW_CFA_register, &[self.dwarf_register(cursor)?, self.dwarf_register(cursor)?], None)
            }
            "remember_state" => {
                frame.remembered.push(frame.cfa_offset);
                frame.add(dwarf::DW_CFA_remember_state, &[], None);
            }
            "restore_state" => {
                frame.cfa_offset = frame.remembered.pop().ok_or_else(|| Error::new("no state has been remembered"))?;
                frame.add(dwarf::DW_CFA_restore_state, &[], None);
            }
            "window_save" | "negate_ra_state" => frame.add(dwarf::DW_CFA_GNU_window_save, &[], None),
            "escape" => {
                self.each(cursor, |this, cursor| this.number(cursor).map(|byte| frame.rules.push(byte as u8)))?
            }
            "signal_frame" => frame.common.is_signal = true,
            "return_column" => frame.common.return_address = self.dwarf_register(cursor)?,
            "personality" | "lsda" => {
                let encoding = self.number(cursor)? as u8;
                if encoding != dwarf::DW_EH_PE_omit.0 {
                    self.pointer_size(encoding).and_then(|_| cursor.expect(","))?;
                    let symbol = self.symbols.named(&cursor.name()?);
                    match name {
                        "lsda" => (frame.common.table_encoding, frame.table) = (Some(encoding), Some(symbol)),
                        _ => frame.common.personality = Some((encoding, symbol)),
                    }
                }
            }
            _ => bail!("the directive `.cfi_{name}` is not supported"),
        }
        Ok(())
    }

    fn pointer_size(&self, encoding: u8) -> Result<u8> {
        match encoding & 0x67 {
            0 => Ok(self.isa.pointer.bytes() as u8),
            format @ 2..=4 => Ok(1 << (format - 1)),
            _ => bail!("the pointer encoding {encoding:#x} is not supported"),
        }
    }

    fn add_pointer(&mut self, encoding: u8, target: SymbolId) -> Result<()> {
        let mut value = Expression::Symbol(target);
        if encoding & dwarf::DW_EH_PE_pcrel.0 != 0 {
            value = Expression::binary("-", value, Expression::Symbol(self.symbols.anonymous(self.here())))?;
        }
        self.add_integer(self.pointer_size(encoding)?, value, None)
    }

    fn add_number(&mut self, size: u8, number: u64) -> Result<()> {
        self.add_integer(size, Expression::Number(number as i64), None)
    }

    /// After layout, which gives the distances between the rules.
    pub(super) fn add_unwind_table(&mut self) -> Result<()> {
        let frames = std::mem::take(&mut self.frames.finished);
        if frames.is_empty() {
            return Ok(());
        }
        self.enter_named(b".eh_frame");
        let mut known = FxHashMap::default();
        for frame in &frames {
            self.place = frame.place;
            self.add_frame(frame, &mut known).map_err(|error| self.blame(error, frame.place))?;
        }
        let size = self.offset(self.here());
        let header = &mut self.sections[self.current.0 as usize].header;
        (header.size, header.align) = (size, header.align.max(self.isa.pointer.bytes().into()));
        Ok(())
    }

    /// Writes an entry's length, its contents and its padding.
    fn add_entry(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let start = self.bytes().len();
        self.add_number(4, 0).and_then(|()| write(self))?;
        let length = (self.bytes().len() - start).next_multiple_of(self.isa.pointer.bytes() as usize);
        let mut field = [0; 4];
        self.store(length as i64 - 4, &mut field)?;
        self.bytes().resize(start + length, dwarf::DW_CFA_nop.0);
        self.bytes()[start..start + 4].copy_from_slice(&field);
        Ok(())
    }

    fn add_common(&mut self, common: Common) -> Result<()> {
        let (facts, code_align) = (self.platform.unwind, self.platform.instruction_align as i64);
        let Common { personality, table_encoding, is_signal, .. } = common;
        let letters = [
            (b'z', true),
            (b'L', table_encoding.is_some()),
            (b'P', personality.is_some()),
            (b'R', true),
            (b'S', is_signal),
        ];
        self.add_number(4, 0)?;
        self.bytes().extend([1].into_iter().chain(letters.iter().filter(|it| it.1).map(|it| it.0)).chain([0]));
        write_leb(code_align, false, 0, self.bytes());
        write_leb(facts.data_align.into(), true, 0, self.bytes());
        self.add_number(1, common.return_address as u64)?;
        let personality_size =
            personality.map_or(Ok(0), |(encoding, _)| self.pointer_size(encoding).map(|size| size + 1))?;
        self.bytes()
            .extend([1 + u8::from(table_encoding.is_some()) + personality_size].into_iter().chain(table_encoding));
        if let Some((encoding, symbol)) = personality {
            self.bytes().push(encoding);
            self.add_pointer(encoding, symbol)?;
        }
        self.bytes().push(RELATIVE_WORD);
        let mut initial = Frame::default();
        if !common.is_simple {
            initial.set_cfa(Some(facts.stack_pointer.into()), facts.cfa_offset.into(), facts.data_align.into())?;
            if let Some(offset) = facts.return_address_offset {
                initial.save(facts.return_address.into(), offset.into(), facts.data_align.into())?;
            }
        }
        self.bytes().extend(initial.rules);
        Ok(())
    }

    fn add_frame(&mut self, frame: &Frame, known: &mut FxHashMap<Common, u64>) -> Result<()> {
        let here = self.offset(self.here());
        let common = *known.entry(frame.common).or_insert(here);
        if common == here {
            self.add_entry(|this| this.add_common(frame.common))?;
        }
        self.add_entry(|this| {
            this.add_number(4, this.offset(this.here()) - common)?;
            let (start, mut reached) = (this.symbols.anonymous(frame.start), this.offset(frame.start));
            this.add_pointer(RELATIVE_WORD, start)?;
            this.add_number(4, this.offset(frame.end) - reached)?;
            let table = frame.common.table_encoding.zip(frame.table);
            this.add_number(1, table.map_or(Ok(0), |(encoding, _)| this.pointer_size(encoding))?.into())?;
            table.map_or(Ok(()), |(encoding, symbol)| this.add_pointer(encoding, symbol))?;
            let mut copied = 0;
            for &(position, end) in &frame.steps {
                let from = std::mem::replace(&mut reached, this.offset(position));
                this.advance((reached - from) / this.platform.instruction_align)?;
                this.bytes().extend_from_slice(&frame.rules[std::mem::replace(&mut copied, end)..end]);
            }
            Ok(())
        })
    }

    fn advance(&mut self, distance: u64) -> Result<()> {
        let (operation, size) = match distance {
            0 => return Ok(()),
            1..0x40 => return self.add_number(1, u64::from(dwarf::DW_CFA_advance_loc.0) | distance),
            0x40..0x100 => (dwarf::DW_CFA_advance_loc1, 1),
            0x100..0x1_0000 => (dwarf::DW_CFA_advance_loc2, 2),
            _ => (dwarf::DW_CFA_advance_loc4, 4),
        };
        self.bytes().push(operation.0);
        self.add_number(size, distance)
    }
}

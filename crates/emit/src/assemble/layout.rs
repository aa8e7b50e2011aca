//! Decides the sizes that depend on addresses, and with them every address.
//!
//! A section is fixed bytes with gaps among them. Branches grow just as they do in `relax.rs`, so that compiling to
//! text and assembling that gives the code that compiling to an object does.

use object::elf;
use tenonc_ir::{Error, Result, bail};
use tenonc_isa::RelocationId;
use tenonc_mir::Anchor;

use super::cursor::shown;
use super::encoding::{Pending, Spot};
use super::expression::Expression;
use super::symbols::{Definition, Position};
use super::{Assembler, Place};
use crate::encode::{Encoded, Fixup};

const MOST_ROUNDS: u32 = 100;
/// For a section that takes room in the file.
const MOST_BYTES: u64 = 1 << 31;

#[derive(Default)]
pub(super) struct Section {
    pub header: crate::sections::Section<'static>,
    pub bytes: Vec<u8>,
    pub gaps: Vec<Gap>,
    pub fields: Vec<Field>,
}

pub(super) struct Gap {
    /// The number of fixed bytes before it.
    pub at: u64,
    pub size: u64,
    /// The total size of the gaps up to and including this one.
    pub shift: u64,
    pub filler: Filler,
    place: Place,
}

#[derive(Default)]
pub(super) enum Filler {
    /// With no `byte`, code is padded with instructions. Padding that would be longer than `most` is left out.
    Padding {
        align: u64,
        byte: Option<u8>,
        most: u64,
    },
    Space {
        size: Expression,
        byte: Option<u8>,
    },
    Leb {
        value: Expression,
        is_signed: bool,
    },
    Instruction(Box<Pending>),
    Packet(Box<super::packet::Packet>),
    #[default]
    Nothing,
}

/// Fixed bytes of data whose value is not known when they are read.
pub(super) struct Field {
    pub position: Position,
    pub size: u8,
    pub value: Expression,
    pub specified: Option<RelocationId>,
    pub place: Place,
}

/// Appends a number in LEB128, in at least `least` bytes.
pub(super) fn write_leb(number: i64, is_signed: bool, least: u64, bytes: &mut Vec<u8>) {
    let mut rest = if is_signed { i128::from(number) } else { i128::from(number as u64) };
    for length in 1.. {
        let low = rest as u8 & 0x7f;
        rest >>= 7;
        let is_last = length >= least && rest == if is_signed && low & 0x40 != 0 { -1 } else { 0 };
        bytes.push(if is_last { low } else { low | 0x80 });
        if is_last {
            break;
        }
    }
}

impl Assembler<'_> {
    pub(super) fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.sections[self.current.0 as usize].bytes
    }

    pub(super) fn here(&self) -> Position {
        let section = &self.sections[self.current.0 as usize];
        Position { section: self.current.0, gaps: section.gaps.len() as u32, bytes: section.bytes.len() as u64 }
    }

    pub(super) fn add_gap(&mut self, filler: Filler) {
        let section = &mut self.sections[self.current.0 as usize];
        if let Filler::Padding { align, .. } = filler {
            section.header.align = section.header.align.max(align);
        }
        section.gaps.push(Gap { at: section.bytes.len() as u64, size: 0, shift: 0, filler, place: self.place });
    }

    /// The distance from the section's start, in the present layout.
    pub(super) fn offset(&self, position: Position) -> u64 {
        let gaps = &self.sections[position.section as usize].gaps;
        position.bytes.wrapping_add(position.gaps.checked_sub(1).map_or(0, |last| gaps[last as usize].shift))
    }

    pub(super) fn lay_out(&mut self) -> Result<()> {
        self.is_read = true;
        let mut grown = None;
        for round in 0..MOST_ROUNDS {
            self.place_gaps()?;
            grown = None;
            for section in 0..self.sections.len() {
                for index in 0..self.sections[section].gaps.len() {
                    let gap = &mut self.sections[section].gaps[index];
                    let (mut filler, size, place) = (std::mem::take(&mut gap.filler), gap.size, gap.place);
                    let margin = round.checked_sub(1).map(crate::relax::margin);
                    let spot = Spot { section: section as u32, offset: gap.at + gap.shift - size, margin };
                    let new_size = self.measure(&mut filler, spot, size).map_err(|error| self.blame(error, place))?;
                    let gap = &mut self.sections[section].gaps[index];
                    (gap.filler, gap.size) = (filler, new_size);
                    grown = grown.or((new_size != size).then_some(place));
                }
            }
            if grown.is_none() && round > 0 {
                return Ok(());
            }
        }
        Err(self
            .blame(Error::new("the size of this depends on itself, and does not settle"), grown.unwrap_or_default()))
    }

    fn place_gaps(&mut self) -> Result<()> {
        for Section { header, bytes, gaps, .. } in &mut self.sections {
            let mut shift = 0;
            let most = if header.elf_type == elf::SHT_NOBITS {
                1 << (self.isa.pointer.bits().min(62) - 1)
            } else {
                MOST_BYTES
            };
            for gap in gaps {
                if let Filler::Padding { align, most, .. } = gap.filler {
                    gap.size =
                        Some((gap.at + shift).wrapping_neg() & (align - 1)).filter(|&size| size <= most).unwrap_or(0);
                }
                shift = gap.size.saturating_add(shift);
                gap.shift = shift;
                if shift > most {
                    bail!("the section `{}` is larger than {most} bytes", shown(&header.name));
                }
            }
            header.size = bytes.len() as u64 + shift;
        }
        Ok(())
    }

    fn measure(&self, filler: &mut Filler, spot: Spot, size: u64) -> Result<u64> {
        Ok(match filler {
            Filler::Padding { .. } | Filler::Nothing => size,
            // It may be negative for as long as other sizes are wrong.
            Filler::Space { size, .. } => self.constant(size)?.max(0) as u64,
            Filler::Leb { value, is_signed } => {
                let mut bytes = Vec::new();
                let number = self.constant(value)?;
                write_leb(spot.margin.map_or(0, |_| number), *is_signed, size, &mut bytes);
                bytes.len() as u64
            }
            Filler::Instruction(pending) => {
                if spot.margin.is_none() {
                    self.rank_readings(pending);
                }
                if spot.margin.is_none() || pending.is_movable {
                    self.encode(pending, Some(spot))?;
                }
                pending.encoded.bytes.len() as u64
            }
            Filler::Packet(packet) => {
                if spot.margin.is_none() || packet.members.iter().any(|member| member.is_movable) {
                    self.encode_packet(packet, Some(spot))?;
                }
                packet.encoded.bytes.len() as u64
            }
        })
    }

    /// A section's bytes, after layout. Its fixups are in no order, and name this assembler's symbols.
    pub(super) fn contents(&self, section: &Section) -> Result<Encoded> {
        let mut output = Encoded::default();
        if section.header.elf_type == elf::SHT_NOBITS {
            let is_zero = |gap: &Gap| {
                matches!(gap.filler, Filler::Padding { byte: None | Some(0), .. } | Filler::Space { byte: Some(0), .. })
            };
            if section.bytes.iter().any(|&byte| byte != 0)
                || !section.gaps.iter().all(is_zero)
                || !section.fields.is_empty()
            {
                bail!("the section `{}` can hold only zeros", shown(&section.header.name));
            }
            return Ok(output);
        }
        let mut copied = 0;
        for gap in &section.gaps {
            output.bytes.extend_from_slice(&section.bytes[copied..gap.at as usize]);
            copied = gap.at as usize;
            self.fill_gap(section, gap, &mut output).map_err(|error| self.blame(error, gap.place))?;
        }
        output.bytes.extend_from_slice(&section.bytes[copied..]);
        for field in &section.fields {
            self.fill_field(field, &mut output).map_err(|error| self.blame(error, field.place))?;
        }
        Ok(output)
    }

    fn fill_gap(&self, section: &Section, gap: &Gap, output: &mut Encoded) -> Result<()> {
        let (start, is_code) = (output.bytes.len(), section.header.flags & elf::SHF_EXECINSTR != 0);
        match &gap.filler {
            Filler::Space { size, .. } if self.constant(size)? < 0 => bail!("the size is negative"),
            Filler::Padding { byte: None, .. } | Filler::Space { byte: None, .. } if is_code => {
                let odd = gap.size % self.platform.instruction_align;
                output.bytes.resize(start + odd as usize, 0);
                output.pad(self.isa, (gap.size - odd) as usize);
            }
            Filler::Padding { byte, .. } | Filler::Space { byte, .. } => {
                output.bytes.resize(start + gap.size as usize, byte.unwrap_or(0));
            }
            Filler::Leb { value, is_signed } => {
                write_leb(self.constant(value)?, *is_signed, gap.size, &mut output.bytes)
            }
            Filler::Instruction(pending) => self.append(&pending.encoded, output)?,
            Filler::Packet(packet) => self.append(&packet.encoded, output)?,
            Filler::Nothing => {}
        }
        Ok(())
    }

    fn append(&self, code: &Encoded, output: &mut Encoded) -> Result<()> {
        let start = output.bytes.len() as u32;
        output.bytes.extend_from_slice(&code.bytes);
        code.fixups
            .iter()
            .try_for_each(|fixup| self.add_fixup(Fixup { offset: start + fixup.offset, ..*fixup }, output))
    }

    fn fill_field(&self, field: &Field, output: &mut Encoded) -> Result<()> {
        let (offset, value) = (self.offset(field.position), self.evaluate(&field.value)?);
        let Some(symbol) = value.plus else {
            return self.store(self.constant(&field.value)?, &mut output.bytes[offset as usize..][..field.size.into()]);
        };
        let mut addend = value.number;
        if let Some(minus) = value.minus {
            let Some(from) = self.position_of(minus).filter(|from| from.section == field.position.section) else {
                bail!("ELF cannot express a distance from `{}`, which is not in this section", self.name_of(minus));
            };
            addend = addend.wrapping_add(offset.wrapping_sub(self.offset(from)) as i64);
        }
        let is_relative = value.minus.is_some();
        let found = self.isa.relocations.iter().find(|&(id, relocation)| match field.specified {
            Some(specified) => id == specified && (relocation.is_relative || !is_relative),
            None => relocation.data_size == Some(field.size) && relocation.is_relative == is_relative,
        });
        let Some((relocation, _)) = found else {
            let what = if is_relative { "a distance" } else { "an address" };
            bail!("the target has no relocation for {what} in {} bytes of data", field.size);
        };
        self.add_fixup(Fixup { offset: offset as u32, relocation, anchor: Anchor::Symbol(symbol), addend }, output)
    }

    fn add_fixup(&self, fixup: Fixup, output: &mut Encoded) -> Result<()> {
        let symbol = &self.symbols.all[super::target_of(&fixup)];
        let may_be_elsewhere = !symbol.is_temporary() || self.is_fragment && !symbol.is_anonymous;
        if symbol.definition == Definition::None && !may_be_elsewhere {
            bail!("the label `{}` is not defined", shown(&symbol.name));
        }
        output.fixups.push(fixup);
        Ok(())
    }

    /// Writes a number that is signed or not, in the target's byte order.
    pub(super) fn store(&self, number: i64, field: &mut [u8]) -> Result<()> {
        let (wide, bits) = (i128::from(number), 8 * field.len());
        if !(-1 << (bits - 1)..1 << bits).contains(&wide) {
            bail!("{number} does not fit in {bits} bits");
        }
        field.copy_from_slice(&number.to_le_bytes()[..field.len()]);
        if self.is_big_endian {
            field.reverse();
        }
        Ok(())
    }
}

//! Encodes an instruction that has been read, with the values that its expressions have in the present layout.

use smallvec::SmallVec;
use tenonc_ir::{Error, Reach, Result, SymbolId, bail};
use tenonc_isa::{Instruction, Isa, OperandKind, Range, RelocationId};
use tenonc_mir::{Anchor, Operand};

use super::Assembler;
use super::matching::{Argument, Reading};
use super::symbols::Value;
use crate::encode::{Encoded, Fixup, encode_from};

type Operands = SmallVec<[Operand; 4]>;

pub(super) struct Pending {
    readings: Vec<Reading>,
    /// The reading and the encoding that are in use. They never go back, so that sizes settle.
    choice: (usize, usize),
    pub encoded: Encoded,
    /// Its bytes depend on where things are.
    pub is_movable: bool,
    /// It has only numbers, and no label.
    pub is_constant: bool,
}

/// Where an instruction is in the present layout.
#[derive(Clone, Copy)]
pub(super) struct Spot {
    pub section: u32,
    pub offset: u64,
    /// `None` before anything has a size. Otherwise, how much further than it must a branch is to reach.
    pub margin: Option<i64>,
}

/// An instruction as the encoder takes it.
#[derive(Default)]
struct Evaluated {
    operands: Operands,
    label: Option<usize>,
    /// A number that the linker is to fill in.
    linked: Option<(usize, Value)>,
    /// A number that stands where the description has a relative symbol.
    distance: i64,
    is_movable: bool,
}

impl Pending {
    pub fn new(readings: Vec<Reading>) -> Self {
        Self { readings, choice: (0, 0), encoded: Encoded::default(), is_movable: false, is_constant: false }
    }

    /// The opcode and the registers of its first reading.
    pub fn sketch(&self) -> (tenonc_isa::Opcode, Operands) {
        (self.readings[0].opcode, self.readings[0].arguments.iter().map(|argument| argument.operand).collect())
    }

    pub fn set_operand(&mut self, index: usize, operand: Operand) {
        let arguments = self.readings.iter_mut().filter_map(|reading| reading.arguments.get_mut(index));
        arguments.for_each(|argument| argument.operand = operand);
    }
}

impl Assembler<'_> {
    pub(super) fn has_label(&self, reading: &Reading) -> bool {
        self.isa[reading.opcode].operands.iter().any(|operand| operand.kind == OperandKind::Label)
    }

    /// A branch to a plain label is best settled here, and one to anything else by the linker.
    pub(super) fn rank_readings(&self, pending: &mut Pending) {
        let is_plain = |argument: &Argument| {
            let target = argument.value.as_ref().and_then(|value| self.evaluate(value).ok()?.plus);
            target.is_none_or(|target| self.symbols.all[target].is_plain_label())
        };
        pending.readings.sort_by_key(|reading| self.has_label(reading) != reading.arguments.iter().all(is_plain));
    }

    /// An instruction that has only numbers needs no `spot`.
    pub(super) fn encode(&self, pending: &mut Pending, spot: Option<Spot>) -> Result<()> {
        let (mut first_error, size) = (None, pending.encoded.bytes.len() as u64);
        for (number, reading) in pending.readings.iter().enumerate().skip(pending.choice.0) {
            let first = if number == pending.choice.0 { pending.choice.1 } else { 0 };
            match self.encode_reading(reading, first, spot, size, &mut pending.encoded) {
                Ok((encoding, is_movable)) => {
                    (pending.choice, pending.is_movable) = ((number, encoding), is_movable);
                    return Ok(());
                }
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or_else(|| Error::new("internal error: an instruction has no reading")))
    }

    /// Returns the encoding that it used, and whether the layout matters to it.
    fn encode_reading(
        &self,
        reading: &Reading,
        mut first: usize,
        spot: Option<Spot>,
        size: u64,
        output: &mut Encoded,
    ) -> Result<(usize, bool)> {
        let mut evaluated = Evaluated::default();
        for index in 0..reading.arguments.len() {
            let operand = self.operand(reading, index, spot, size, &mut evaluated)?;
            evaluated.operands.push(operand);
        }
        let run = |operands: &[Operand], first, output: &mut Encoded| {
            output.clear();
            output.bytes.extend_from_slice(&reading.prefix);
            encode_from(self.isa, reading.opcode, operands, first, output)
        };
        if let (Some(label), Some(margin @ 1..)) = (evaluated.label, spot.and_then(|spot| spot.margin)) {
            let mut stretched = evaluated.operands.clone();
            if let Operand::Immediate(distance) = &mut stretched[label] {
                *distance = distance.saturating_add(margin * distance.signum());
            }
            first = run(&stretched, first, output).unwrap_or(first);
        }
        let Some(encoding) = run(&evaluated.operands, first, output) else {
            match evaluated.label.map(|label| evaluated.operands[label]) {
                Some(Operand::Immediate(distance)) => bail!("the branch cannot reach a label {distance} bytes away"),
                _ => bail!("no encoding of `{}` can hold these operands", self.isa.instruction_name(reading.opcode)),
            }
        };
        if let Some((index, value)) = evaluated.linked {
            // The field is wherever the bytes differ between the greatest number and its complement.
            let mut other = Encoded { lacking: output.lacking, ..Encoded::default() };
            match &mut evaluated.operands[index] {
                Operand::Address(address) => address.displacement = !address.displacement,
                Operand::Immediate(number) => *number = !*number,
                _ => {}
            }
            run(&evaluated.operands, first, &mut other);
            self.link_field(reading, index, value, &other, output)?;
        }
        let is_movable = self.settle_distances(spot, evaluated.distance, output)?;
        Ok((encoding, evaluated.is_movable || is_movable))
    }

    fn operand(
        &self,
        reading: &Reading,
        index: usize,
        spot: Option<Spot>,
        size: u64,
        evaluated: &mut Evaluated,
    ) -> Result<Operand> {
        let (description, argument) = (&self.isa[reading.opcode], &reading.arguments[index]);
        let Some(expression) = &argument.value else { return Ok(argument.operand) };
        let (value, declared) = (self.evaluate(expression)?, &description.operands[index]);
        evaluated.is_movable |= value.has_distance;
        if let Some(minus) = value.minus {
            bail!("the distance from `{}` is not known until the program is linked", self.name_of(minus));
        }
        let offset =
            || i32::try_from(value.number).map_err(|_| Error::new(format!("the offset {} is too large", value.number)));
        let mut link = || match argument.may_be_linked && evaluated.linked.replace((index, value)).is_none() {
            true => Ok(()),
            false => self.constant(expression).map(drop),
        };
        Ok(match (declared.kind, argument.operand, value.plus) {
            (OperandKind::Label, ..) => {
                (evaluated.label, evaluated.is_movable) = (Some(index), true);
                Operand::Immediate(self.distance(
                    value,
                    spot.unwrap_or(Spot { section: 0, offset: 0, margin: None }),
                    size,
                )?)
            }
            (OperandKind::Immediate(Range { list: Some(_), .. }), _, Some(_)) => bail!("expected a number"),
            (OperandKind::Immediate(range), _, Some(_)) => link().map(|()| Operand::Immediate(range.most))?,
            (OperandKind::Immediate(range), _, None) => match fit(self.isa, description, range, value.number) {
                Some(number) => Operand::Immediate(number),
                None => bail!("{} is out of range: `{}` is {range}", value.number, declared.name),
            },
            (_, Operand::Symbol { relocation, .. }, Some(symbol)) => {
                Operand::Symbol { anchor: Anchor::Symbol(symbol), offset: offset()?, relocation }
            }
            (_, Operand::Address(mut address), symbol) => {
                address.displacement = offset()?;
                match (address.relocation.get().map(|id| &self.isa.relocations[id]), symbol) {
                    (None, None) => {}
                    (None, Some(_)) => address.displacement = link().map(|()| i32::MAX)?,
                    (Some(_), Some(symbol)) => {
                        address.anchor = Anchor::Symbol(symbol);
                        address.relocation =
                            rewritable(self.isa, reading.opcode, &address).unwrap_or(address.relocation);
                    }
                    (Some(relocation), None) if relocation.is_relative && relocation.data_size.is_some() => {
                        (address.anchor, evaluated.distance) = (Anchor::Symbol(SymbolId::NONE), value.number);
                    }
                    (Some(relocation), None) if !relocation.is_relative && relocation.prefix.is_empty() => {
                        address.relocation = RelocationId::NONE;
                    }
                    (Some(_), None) => bail!("expected a symbol"),
                }
                Operand::Address(address)
            }
            _ => bail!("expected a symbol"),
        })
    }

    fn distance(&self, target: Value, spot: Spot, size: u64) -> Result<i64> {
        let Some(symbol) = target.plus else { bail!("expected a label") };
        let Some(position) = self.position_of(symbol).filter(|position| position.section == spot.section) else {
            bail!("`{}` is not defined in this section, so this branch cannot reach it", self.name_of(symbol));
        };
        let origin = spot.offset + if self.isa.relative_to_end { size } else { 0 };
        Ok(spot.margin.map_or(0, |_| (self.offset(position).wrapping_sub(origin) as i64).wrapping_add(target.number)))
    }

    /// Makes the linker put `value` in the bytes in which `other` is the complement of `output`.
    fn link_field(
        &self,
        reading: &Reading,
        index: usize,
        value: Value,
        other: &Encoded,
        output: &mut Encoded,
    ) -> Result<()> {
        let changes = || output.bytes.iter().zip(&other.bytes).map(|(one, other)| one ^ other);
        let start = changes().take_while(|&change| change == 0).count();
        let size = changes().skip(start).take_while(|&change| change == 0xff).count();
        let is_field =
            output.bytes.len() == other.bytes.len() && changes().skip(start + size).all(|change| change == 0);

        let is_address = reading.arguments[index].operand.as_address().is_some();
        let is_extended = size == 4 && (is_address || width(&self.isa[reading.opcode]) > 32);
        let mut plain = self
            .isa
            .relocations
            .iter()
            .filter(|(_, it)| it.prefix.is_empty() && it.suffix.is_empty() && !it.is_relative);
        let plain = plain.find(|(_, relocation)| match is_extended {
            true => relocation.stands_for.contains(&Reach::Absolute),
            false => relocation.data_size == Some(size as u8),
        });
        let specified = reading.arguments[index].specified;
        let fits = |&id: &RelocationId| {
            let relocation = &self.isa.relocations[id];
            is_field && !relocation.is_relative && usize::from(relocation.data_size.unwrap_or(4)) == size
        };
        let (Some(relocation), Some(symbol)) = (specified.or(plain.map(|found| found.0)).filter(fits), value.plus)
        else {
            bail!("no relocation can put an address in this operand");
        };
        output.bytes[start..start + size].fill(0);
        output.fixups.push(Fixup {
            offset: start as u32,
            relocation,
            anchor: Anchor::Symbol(symbol),
            addend: value.number,
        });
        output.fixups.sort_by_key(|fixup| fixup.offset);
        Ok(())
    }

    /// Fills in the distances that need no linker and take whole bytes. Returns whether any is to a label.
    fn settle_distances(&self, spot: Option<Spot>, written: i64, output: &mut Encoded) -> Result<bool> {
        let mut is_movable = false;
        for fixup in std::mem::take(&mut output.fixups) {
            let (relocation, symbol) = (&self.isa.relocations[fixup.relocation], super::target_of(&fixup));
            let to_label = |spot: Spot| {
                let position = self.position_of(symbol).filter(|position| position.section == spot.section)?;
                let distance = self.offset(position).wrapping_sub(spot.offset + u64::from(fixup.offset)) as i64;
                self.symbols.all[symbol].is_plain_label().then_some(distance.wrapping_add(fixup.addend))
            };
            let size = relocation.data_size.filter(|_| relocation.is_relative && !relocation.keeps_symbol);
            match size.and_then(|_| if symbol == SymbolId::NONE { Some(written) } else { to_label(spot?) }).zip(size) {
                Some((distance, size)) => {
                    is_movable |= symbol != SymbolId::NONE;
                    self.store(distance, &mut output.bytes[fixup.offset as usize..][..size.into()])?;
                }
                None => output.fixups.push(fixup),
            }
        }
        Ok(is_movable)
    }
}

/// The bits of the widest value that an instruction works on.
fn width(description: &Instruction) -> u32 {
    let registers = description.operands.iter().filter_map(|operand| match operand.kind {
        OperandKind::Register { ty, .. } => Some(ty),
        _ => None,
    });
    registers.chain(description.accesses.iter().map(|access| access.ty)).map(|ty| ty.bits()).max().unwrap_or(0)
}

/// An immediate that is as wide as the whole operation may be written as signed or not: the bits are the same.
fn fit(isa: &Isa, description: &Instruction, range: Range, number: i64) -> Option<i64> {
    let wrapped = || {
        // A machine with wider registers would extend the one spelling differently from the other.
        let is_whole =
            range.most.abs_diff(range.least) == u32::MAX.into() && isa.pointer.bits().min(width(description)) < 64;
        if is_whole && (-1 << 31..1 << 32).contains(&number) {
            return Some(if range.is_signed() { (number as i32).into() } else { (number as u32).into() });
        }
        let bits = Some(width(description)).filter(|bits| (8..64).contains(bits))?;
        match number >> (bits - 1) {
            1 if range.least == -1 << (bits - 1) || range.list.is_some() => Some(number - (1 << bits)),
            -1 if range.list.is_some() => Some(number + (1 << bits)),
            _ => None,
        }
    };
    let fits = |&number: &i64| isa.admits(range, number);
    Some(number).filter(fits).or_else(|| wrapped().filter(fits))
}

/// The relocation that is written as the address's is, and lets a linker rewrite a plain load of a pointer.
fn rewritable(isa: &Isa, opcode: tenonc_isa::Opcode, address: &tenonc_mir::Address) -> Option<RelocationId> {
    let load = isa.classes[isa.class_of(isa.pointer)?].moves_for(isa.pointer)?.load;
    let written = (opcode == load && address.displacement == 0).then(|| &isa.relocations[address.relocation])?;
    let mut candidates = isa.relocations.iter().filter(|(_, other)| other.is_rewritable);
    candidates.find(|(_, other)| other.prefix == written.prefix && other.suffix == written.suffix).map(|found| found.0)
}

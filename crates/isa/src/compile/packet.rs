//! The `packet` declaration, and the clauses by which an instruction says how it goes into one.

use tenonc_ir::DataLayout;

use super::Compiler;
use super::value::{Kind, Value};
use crate::syntax::{Checked, Clause, Declaration, Expr, Place};
use crate::{Chunk, Effects, Instruction, Opcode, OperandKind, PacketFormat, Unit};

const FORMAT_CLAUSES: [&str; 11] =
    ["slots", "units", "last", "in_order", "words", "word_bytes", "field", "continues", "ends", "halves", "joins"];

pub(super) const CLAUSES: [&str; 8] = ["slots", "uses", "new", "counts_back", "late", "marks", "half", "joined"];

/// So that the uses of a full packet still fit in a byte.
const MOST_OF_A_UNIT: u8 = 15;

impl Compiler {
    pub(super) fn packet_format(&mut self, declaration: &Declaration) -> Checked<()> {
        if self.isa.packet.is_some() || self.isa.instructions.len() > Opcode::PSEUDO_NAMES.len() {
            return Err(self.place.fault("a machine has one `packet`, which is declared before any instruction"));
        }
        let is_big_endian = DataLayout::parse(&self.isa.data_layout).is_ok_and(|layout| layout.big_endian);
        let mut format = PacketFormat { word_bytes: 4, is_big_endian, ..PacketFormat::default() };
        self.clauses(&declaration.body, |this, clause| this.format_clause(clause, &mut format))?;
        if !(1..=PacketFormat::MAX_SEATS).contains(&format.slots.len()) || format.units.len() > PacketFormat::MAX_UNITS
        {
            return Err(self.place.fault("a packet has from 1 to 8 `slots`, and at most 8 `units`"));
        }
        if format.continues == format.ends || (format.continues | format.ends) & !format.field != 0 {
            let fault = self.place.fault("`continues` and `ends` must be two different values of the `field`");
            return Err(fault.help("write all three as whole words, as in `field 0x1; continues 0x1; ends 0x0`"));
        }
        format.most_words = format.most_words.max(format.slots.len() as u8);
        self.isa.packet = Some(format);
        Ok(())
    }

    fn words<const N: usize>(&mut self, clause: &Clause, example: &str) -> Checked<[u64; N]> {
        let numbers = clause.values.iter().map(|expr| Ok(self.number(expr, 0..=i64::MAX)? as u64));
        let numbers = numbers.collect::<Checked<Vec<u64>>>()?;
        numbers.try_into().map_err(|_| clause.keyword.place.fault(format!("write `{example}`")))
    }

    fn format_clause(&mut self, clause: &Clause, format: &mut PacketFormat) -> Checked<()> {
        match clause.keyword.text.as_str() {
            "slots" => format.slots.extend(self.list(&clause.values)?.iter().filter_map(Value::spelling)),
            "units" => {
                for expr in &clause.values {
                    let (name, count) = self.counted(expr, "=")?;
                    format.units.push(Unit { name, count: count.min(MOST_OF_A_UNIT) });
                }
            }
            "last" => {
                for expr in &clause.values {
                    format.last_units.push(unit(format, &self.string(expr)?, expr)?);
                }
            }
            "in_order" => format.in_order_suffix = self.string(clause.only()?)?,
            "words" => format.most_words = self.number(clause.only()?, 1..=32)? as u8,
            "word_bytes" => format.word_bytes = self.number(clause.only()?, 1..=8)? as u8,
            "field" => [format.field] = self.words(clause, "field MASK")?,
            "continues" => [format.continues] = self.words(clause, "continues BITS")?,
            "ends" => [format.ends] = self.words(clause, "ends BITS")?,
            "halves" => format.halves = self.words(clause, "halves MASK, MASK")?,
            "joins" => {
                let [rest, first, second] = self.words(clause, "joins BITS, FIRST, SECOND")?;
                format.joins.push((rest, [first, second]));
            }
            _ => return Err(clause.unknown(&FORMAT_CLAUSES)),
        }
        Ok(())
    }

    /// One of [`CLAUSES`].
    pub(super) fn packing_clause(&mut self, clause: &Clause, instruction: &mut Instruction) -> Checked<()> {
        let (place, packing) = (clause.keyword.place, &mut instruction.packing);
        let Some(format) = self.isa.packet.clone() else {
            return Err(place.fault(format!("{} has no packets", self.isa.name)));
        };
        match clause.keyword.text.as_str() {
            "slots" => {
                for value in self.list(&clause.values)? {
                    let name = value.spelling().unwrap_or_default();
                    let Some(slot) = format.slots.iter().position(|slot| *slot == name) else {
                        let fault = place.fault(format!("there is no slot named `{name}`"));
                        return Err(fault.help(format!("the slots are {}", format.slots.join(", "))));
                    };
                    packing.slots |= 1 << slot;
                }
            }
            "uses" => {
                for expr in &clause.values {
                    let (name, count) = self.counted(expr, "*")?;
                    packing.uses |= u64::from(count.min(MOST_OF_A_UNIT)) << (8 * unit(&format, &name, expr)?);
                }
            }
            "new" => packing.new |= self.register_operands(clause)?,
            "counts_back" => {
                let operands = self.register_operands(clause)?;
                if operands.count_ones() > 1 {
                    return Err(place.fault("only one operand can count back"));
                }
                (packing.new, packing.counted) =
                    (packing.new | operands, operands.checked_ilog2().map(|index| index as u8));
                self.counted_operand = packing.counted;
            }
            "late" => packing.late |= self.register_operands(clause)?,
            "marks" => {
                let [word, bits] = self.words(clause, "marks WORD, BITS")?;
                if word + 1 >= format.most_words.into() || bits & !format.field != 0 {
                    return Err(place.fault("a mark is a value of the packet's `field`, in any word but the last"));
                }
                packing.mark = Some((word as u8, bits));
            }
            word => (packing.is_joined, packing.is_half) = (true, word == "half"),
        }
        Ok(())
    }

    pub(super) fn register_operand(&self, value: &Value, place: Place) -> Checked<u8> {
        match *value {
            Value::Operand(index)
                if matches!(self.operands[usize::from(index)].kind, Kind::Operand(OperandKind::Register { .. })) =>
            {
                Ok(index)
            }
            _ => Err(self.unexpected(value, "a register operand", place)),
        }
    }

    fn register_operands(&mut self, clause: &Clause) -> Checked<u16> {
        let values = self.list(&clause.values)?;
        values.iter().try_fold(0, |all, value| Ok(all | 1 << self.register_operand(value, clause.keyword.place)?))
    }

    /// Adds the uses that follow from its effects, and checks that it fits a packet's words.
    pub(super) fn complete_packing(&self, instruction: &mut Instruction) -> Checked<()> {
        let Some(format) = &self.isa.packet else { return Ok(()) };
        let (effects, packing) = (instruction.effects, &mut instruction.packing);
        let transfers = effects.intersects(Effects::BRANCH | Effects::CALL | Effects::RETURN);
        let [loads, stores] = [Effects::READS_MEMORY, Effects::WRITES_MEMORY]
            .map(|access| effects.contains(access) && !effects.contains(Effects::CALL));
        for (position, unit) in format.units.iter().enumerate().filter(|_| packing.mark.is_none()) {
            let count = match unit.name.as_str() {
                "load" => u8::from(loads),
                "store" => u8::from(stores),
                "branch" => u8::from(transfers) * unit.count,
                _ => 0,
            };
            if packing.uses >> (8 * position) & 0xff == 0 {
                packing.uses |= u64::from(count) << (8 * position);
            }
        }
        let last = format.last_units.iter().rposition(|unit| packing.uses >> (8 * unit) & 0xff != 0);
        packing.rank = last.map_or(0, |position| position as u8 + 1);
        instruction.is_manual |= packing.new != 0 || packing.is_joined || packing.mark.is_some();
        for encoding in instruction.encodings.iter().filter(|_| !packing.is_half) {
            let mut bytes = Vec::new();
            for chunk in &encoding.chunks {
                let Chunk::Word(word) = chunk else { continue };
                bytes.extend(word.byte_shifts().map(|shift| (word.constant >> shift) as u8));
            }
            let size = usize::from(format.word_bytes);
            let last = bytes.rchunks_exact(size).next().filter(|_| bytes.len().is_multiple_of(size));
            if last.is_none_or(|last| format.word(last) & format.field != format.ends) {
                let fault =
                    self.place.fault(format!("an encoding must be whole words of {size} bytes that end a packet"));
                let (field, ends) = (format.field, format.ends);
                return Err(fault.help(format!("the bits {field:#x} of its last word must be {ends:#x}")));
            }
        }
        Ok(())
    }
}

fn unit(format: &PacketFormat, name: &str, expr: &Expr) -> Checked<u8> {
    let names = || format.units.iter().map(|unit| unit.name.as_str());
    let missing = || expr.place.fault(format!("there is no unit named `{name}`")).suggest(name, names());
    Ok(names().take(PacketFormat::MAX_UNITS).position(|other| other == name).ok_or_else(missing)? as u8)
}

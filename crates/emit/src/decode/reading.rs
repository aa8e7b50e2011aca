//! Reads bytes as one particular encoding, gathering each operand's bits and backing up on a contradiction.

use smallvec::{SmallVec, smallvec};
use tenonc_ir::Type;
use tenonc_isa::{
    AddressForm, Chunk, ClassId, Encoding, Guard, Instruction, Isa, Lead, Modifiers, OperandKind, Range, Source, Word,
};
use tenonc_mir::{Address, Constraint, Operand, Reg, RegOperand, Role};

use super::Decoded;
use crate::encode::hold;

/// What is known of a number.
#[derive(Clone, Copy, Default)]
struct Bits {
    mask: u64,
    value: u64,
}

impl Bits {
    fn learn(&mut self, other: Self) -> Option<()> {
        let agrees = (self.value ^ other.value) & self.mask & other.mask == 0;
        *self = Self { mask: self.mask | other.mask, value: self.value | other.value & other.mask };
        agrees.then_some(())
    }

    fn number(self, is_signed: bool) -> i64 {
        let unknown = if is_signed { self.mask.leading_zeros() % 64 } else { 0 };
        (self.value << unknown) as i64 >> unknown
    }
}

#[derive(Clone, Copy, Default)]
struct Slot<'a> {
    bits: Bits,
    place: Option<usize>,
    /// For an address.
    form: Option<&'a AddressForm>,
    components: [Bits; 4],
}

#[derive(Clone)]
struct Reading<'a> {
    isa: &'a Isa,
    lead: &'a Lead,
    instruction: &'a Instruction,
    encoding: &'a Encoding,
    bytes: &'a [u8],
    length: usize,
    slots: SmallVec<[Slot<'a>; 4]>,
}

pub(super) fn read(isa: &Isa, lead: &Lead, bytes: &[u8]) -> Option<Decoded> {
    let instruction = &isa[lead.opcode];
    let encoding = &instruction.encodings[usize::from(lead.encoding)];
    let slots = smallvec![Slot::default(); instruction.operands.len() + encoding.sums.len()];
    Reading { isa, lead, instruction, encoding, bytes, length: 0, slots }.chunks(&encoding.chunks)
}

impl<'a> Reading<'a> {
    fn chunks(self, chunks: &'a [Chunk]) -> Option<Decoded> {
        let Some((chunk, rest)) = chunks.split_first() else { return self.finish() };
        let is_open = |operand: &u8| self.slots[usize::from(*operand)].form.is_none();
        let open = match chunk {
            Chunk::Part { operand, .. } => Some(*operand).filter(is_open),
            Chunk::Word(word) => word.fields.iter().find_map(|field| match field.source {
                Source::Part { operand, .. } => Some(operand).filter(is_open),
                Source::Operand(_) => None,
            }),
        };
        if let Some(operand) = open.map(usize::from) {
            let OperandKind::Address(kind) = self.instruction.operands[operand].kind else { return None };
            return self.isa.address_kinds[kind].forms.iter().find_map(|form| {
                let mut reading = self.clone();
                reading.slots[operand].form = Some(form);
                reading.chunks(chunks)
            });
        }
        match *chunk {
            Chunk::Word(ref word) => self.words(std::slice::from_ref(word), None, rest),
            Chunk::Part { operand, part } => {
                let form = self.slots[usize::from(operand)].form?;
                self.words(&form.parts[usize::from(part)], Some(operand), rest)
            }
        }
    }

    /// Reads `words`, which belong to the address `within` if there is one, and then `chunks`.
    fn words(mut self, words: &'a [Word], within: Option<u8>, chunks: &'a [Chunk]) -> Option<Decoded> {
        let Some((word, rest)) = words.split_first() else { return self.chunks(chunks) };
        let without = word.is_optional.then(|| self.clone());
        let found = self.take(word, within).and_then(|()| self.words(rest, within, chunks));
        found.or_else(|| {
            let mut reading = without?;
            for field in &word.fields {
                reading.learn(field.source, within, Bits { mask: ones(field.width) << field.from, value: 0 })?;
            }
            reading.words(rest, within, chunks)
        })
    }

    fn take(&mut self, word: &Word, within: Option<u8>) -> Option<()> {
        let bytes = self.bytes.get(self.length..)?.get(..usize::from(word.bits / 8))?;
        let value = word.byte_shifts().zip(bytes).fold(0, |value, (shift, &byte)| value | u64::from(byte) << shift);
        self.spread(word, within, Bits { mask: ones(word.bits), value })?;
        self.length += bytes.len();
        Some(())
    }

    /// Hands what is known of a word's bits to its fields.
    fn spread(&mut self, word: &Word, within: Option<u8>, known: Bits) -> Option<()> {
        if (known.value ^ word.constant) & known.mask & word.fixed_mask() != 0 {
            return None;
        }
        for field in &word.fields {
            let Some(to) = field.to else { continue };
            let [mask, value] =
                [known.mask, known.value ^ word.constant].map(|bits| (bits >> to & ones(field.width)) << field.from);
            self.learn(field.source, within, Bits { mask, value })?;
        }
        Some(())
    }

    fn learn(&mut self, source: Source, within: Option<u8>, known: Bits) -> Option<()> {
        match (source, within) {
            (Source::Operand(operand), None) => {
                let slot = &mut self.slots[usize::from(operand)];
                slot.place = Some(self.length);
                slot.bits.learn(known)
            }
            (Source::Operand(component), Some(operand)) => {
                let slot = &mut self.slots[usize::from(operand)];
                if component == AddressForm::DISPLACEMENT {
                    slot.place = Some(self.length);
                }
                slot.components.get_mut(usize::from(component))?.learn(known)
            }
            (Source::Part { operand, part }, _) => {
                let word = self.slots[usize::from(operand)].form?.parts[usize::from(part)].first()?;
                self.spread(word, Some(operand), known)
            }
        }
    }

    fn finish(mut self) -> Option<Decoded> {
        for &(operand, part) in &self.encoding.clear_parts {
            self.learn(Source::Part { operand, part }, None, Bits { mask: 1, value: 0 })?;
        }
        let mut bits: SmallVec<[Bits; 4]> = self.slots.iter().map(|slot| slot.bits).collect();
        for (bits, declared) in bits.iter_mut().zip(&self.instruction.operands) {
            if let OperandKind::Register { fixed: Some(register), .. } = declared.kind {
                bits.learn(Bits { mask: u64::MAX, value: self.isa.registers[register].number.into() })?;
            }
        }
        let count = self.instruction.operands.len();
        for (number, sum) in self.encoding.sums.iter().enumerate() {
            let Some(&(last, is_negated)) = sum.terms.last() else { continue };
            let mut others: SmallVec<[u64; 8]> = bits.iter().map(|bits| bits.value).collect();
            others[usize::from(last)] = 0;
            let Bits { mask, value } = bits[count + number];
            let term = value.wrapping_sub(sum.of(&others));
            bits[usize::from(last)].learn(Bits { mask, value: if is_negated { term.wrapping_neg() } else { term } })?;
        }
        learn_from_guards(&self.encoding.guards, &mut bits)?;
        let (mut operands, mut values) = (SmallVec::new(), SmallVec::<[u64; 4]>::new());
        let mut length = self.length;
        for ((declared, slot), bits) in self.instruction.operands.iter().zip(&self.slots).zip(bits) {
            let is_signed = match declared.kind {
                OperandKind::Immediate(range) => range.is_signed() && range.list.is_none(),
                kind => matches!(kind, OperandKind::Label | OperandKind::Symbol(_)),
            };
            let number = match (declared.kind, bits.number(is_signed)) {
                // As a width of 64 is held in six bits.
                (OperandKind::Immediate(Range { least: 1.., list: None, .. }), 0) => bits.mask.wrapping_add(1) as i64,
                (_, number) => number,
            };
            values.push(number as u64);
            operands.push(match declared.kind {
                _ if self.instruction.packing.counted == Some(operands.len() as u8) => Operand::Immediate(number),
                OperandKind::Register { class, ty, fixed: None } if self.isa.lanes != 0 => {
                    self.source(class, ty, declared.is_written, bits, &mut length)?
                }
                OperandKind::Register { class, ty, fixed } => {
                    let reg = fixed.map(Reg::from).or_else(|| self.register(class, number))?;
                    let role = if declared.is_written { Role::Def } else { Role::Use };
                    Operand::Reg(RegOperand { reg, ty, class, role, constraint: Constraint::Any })
                }
                OperandKind::Immediate(Range { list: Some(list), .. }) => {
                    Operand::Immediate(self.isa.code_lists[list].value(number as u64)?)
                }
                OperandKind::Immediate(range) => Operand::Immediate(range.contains(number).then_some(number)?),
                OperandKind::Label => Operand::Immediate(number),
                OperandKind::Symbol(relocation) => {
                    Operand::Symbol { anchor: Decoded::UNKNOWN, offset: number.try_into().ok()?, relocation }
                }
                OperandKind::Condition => {
                    Operand::Condition(self.isa.conditions.iter().find(|found| i64::from(found.1.code) == number)?.0)
                }
                OperandKind::Address(kind) => Operand::Address(self.address(self.isa.address_kinds[kind].class, slot)?),
            });
        }
        for sum in &self.encoding.sums {
            values.push(sum.of(&values));
        }
        let places = self.slots[..count].iter().map(|slot| slot.place).collect();
        let decoded = Decoded { opcode: self.lead.opcode, operands, length, places };
        hold(&self.encoding.guards, &values).then_some(decoded)
    }

    /// A register with modifiers, or a constant. Bits that the encoding lacks are those that the whole class has.
    fn source(&self, class: ClassId, ty: Type, is_written: bool, bits: Bits, length: &mut usize) -> Option<Operand> {
        let (info, mask) = (&self.isa.classes[class], bits.mask & ones(Modifiers::SHIFT));
        let modifiers = Modifiers::from_bits((bits.value >> Modifiers::SHIFT) as u8);
        let (modifiers, number) = (modifiers.filter(|&all| info.modifiers.contains(all))?, bits.value & mask);
        let constant = if info.literal.map(u64::from) == Some(number) {
            *length = self.length + 4;
            let literal = u32::from_le_bytes(self.bytes.get(self.length..*length)?.try_into().ok()?);
            Some(Isa::literal_value(ty, literal))
        } else {
            info.constants.and_then(|list| self.isa.code_lists[list].value(number))
        };
        if let Some(value) = constant {
            return Some(Operand::Immediate(modifiers.apply(ty, value as u64) as i64));
        }
        let found = info.registers.iter().find(|&&id| u64::from(self.isa.registers[id].number) & mask == number)?;
        let (reg, role) = (Reg::from(*found).modified(modifiers), if is_written { Role::Def } else { Role::Use });
        Some(Operand::Reg(RegOperand { reg, ty, class, role, constraint: Constraint::Any }))
    }

    fn register(&self, class: ClassId, number: i64) -> Option<Reg> {
        let mut registers = self.isa.classes[class].registers.iter();
        registers.find(|&&register| i64::from(self.isa.registers[register].number) == number).map(|&found| found.into())
    }

    fn address(&self, class: ClassId, slot: &Slot<'_>) -> Option<Address> {
        let (AddressForm { shape, guards, .. }, mut components) = (slot.form?, slot.components);
        learn_from_guards(guards, &mut components)?;
        let [base, index, scale, displacement] = components;
        let range = if shape.relocation.is_some() { Range::ANY } else { shape.displacement };
        let displacement = displacement.number(range.is_signed());
        let mut address = Address { displacement: displacement.try_into().ok()?, ..Address::default() };
        if shape.has_base {
            address.base = self.register(class, base.number(false))?;
        }
        if shape.scales != 0 {
            address.index = self.register(class, index.number(false))?;
            address.scale = if scale.mask == 0 { shape.scales.trailing_zeros() as u8 } else { scale.value as u8 };
            address.extension = shape.extension;
        }
        if let Some(relocation) = shape.relocation {
            (address.anchor, address.relocation) = (Decoded::UNKNOWN, relocation);
        }
        let values = [base.value, index.value, address.scale.into(), displacement as u64];
        (address.has_shape(shape) && hold(guards, &values)).then_some(address)
    }
}

/// A guard that fixes bits stands in for the fields that would hold them.
fn learn_from_guards(guards: &[Guard], bits: &mut [Bits]) -> Option<()> {
    let (same, fixed) = (guards.iter().filter(|guard| matches!(guard, Guard::Same(..))), guards.iter());
    for guard in fixed.filter(|guard| !matches!(guard, Guard::Same(..))).chain(same) {
        match *guard {
            Guard::Bits { operand, mask, value, equal: true } => {
                bits[usize::from(operand)].learn(Bits { mask, value })?;
            }
            Guard::Same(first, second) => {
                let [first, second] = [first, second].map(usize::from);
                let mut both = bits[first];
                both.learn(bits[second])?;
                (bits[first], bits[second]) = (both, both);
            }
            _ => {}
        }
    }
    Some(())
}

fn ones(width: u8) -> u64 {
    !u64::MAX.unbounded_shl(width.into())
}

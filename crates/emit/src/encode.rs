//! Turns one instruction into bytes, by running the encodings of its description.
//!
//! Operands are the machine IR's, with physical registers. A label is given as an immediate: its distance. So is a
//! register whose bits count back to its producer.

use smallvec::SmallVec;
use tenonc_ir::{Error, Result};
use tenonc_isa::{
    AddressForm, AddressKindId, Chunk, Encoding, Features, Guard, Isa, Modifiers, Opcode, OperandKind, RelocationId,
    Source, Word,
};
use tenonc_mir::{Address, Anchor, Operand, Reg};

/// A place that the linker fills in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fixup {
    pub offset: u32,
    pub relocation: RelocationId,
    pub anchor: Anchor,
    /// As ELF has it: for a relative relocation, it makes up for the distance being counted from `offset`.
    pub addend: i64,
}

#[derive(Clone, Debug, Default)]
pub struct Encoded {
    pub bytes: Vec<u8>,
    /// By rising offset.
    pub fixups: Vec<Fixup>,
    /// The features that what is appended must do without.
    pub lacking: Features,
}

impl Encoded {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.fixups.clear();
    }

    /// Appends `length` bytes of instructions that do nothing.
    pub(crate) fn pad(&mut self, isa: &Isa, mut length: usize) {
        while let Some(nop) = isa.nops.iter().rfind(|nop| (1..=length).contains(&nop.len())) {
            self.bytes.extend_from_slice(nop);
            length -= nop.len();
        }
        self.bytes.resize(self.bytes.len() + length, 0);
    }
}

/// Appends an instruction to `output`, in the first encoding that can hold its operands.
#[inline]
pub fn encode(isa: &Isa, opcode: Opcode, operands: &[Operand], output: &mut Encoded) -> Result<()> {
    match encode_from(isa, opcode, operands, 0, output) {
        Some(_) => Ok(()),
        None => Err(no_encoding(isa, opcode, operands)),
    }
}

#[cold]
pub(crate) fn no_encoding(isa: &Isa, opcode: Opcode, operands: &[Operand]) -> Error {
    let shown = operands.iter().take(isa[opcode].operands.len());
    let shown: Vec<String> = shown.map(|operand| operand.display(isa, None).to_string()).collect();
    Error::new(format!("no encoding of `{}` can hold the operands {}", isa.instruction_name(opcode), shown.join(", ")))
}

/// Like [`encode`], but passes over the encodings before `first`, and says which one it used.
pub(crate) fn encode_from(
    isa: &Isa,
    opcode: Opcode,
    operands: &[Operand],
    first: usize,
    output: &mut Encoded,
) -> Option<usize> {
    let description = &isa[opcode];
    let operands = operands.get(..description.operands.len())?;
    let mut values = SmallVec::<[u64; 8]>::new();
    let mut addresses = SmallVec::<[Resolved<'_>; 3]>::new();
    let (mut symbols, mut literal) = (0u64, None);
    for (index, (declared, operand)) in description.operands.iter().zip(operands).enumerate() {
        values.push(match (declared.kind, operand) {
            (OperandKind::Register { .. }, Operand::Reg(operand)) => {
                number(isa, operand.reg)? | u64::from(operand.reg.modifiers().bits()) << Modifiers::SHIFT
            }
            (OperandKind::Register { class, ty, .. }, &Operand::Immediate(value)) if isa.lanes != 0 => {
                let (code, own) = isa.constant_code(class, ty, value)?;
                own.is_none_or(|own| *literal.get_or_insert(own) == own).then_some(code.into())?
            }
            (OperandKind::Immediate(range), &Operand::Immediate(value)) if range.contains(value) => match range.list {
                Some(list) => isa.code_lists[list].code(value)?.into(),
                None => value as u64,
            },
            (OperandKind::Label, &Operand::Immediate(distance)) => distance as u64,
            (OperandKind::Register { .. }, &Operand::Immediate(back))
                if description.packing.counted == Some(index as u8) =>
            {
                back as u64
            }
            (OperandKind::Condition, &Operand::Condition(condition)) => isa.conditions[condition].code.into(),
            (OperandKind::Symbol(_), Operand::Symbol { .. }) => {
                symbols |= 1 << index;
                0
            }
            // An address has no value of its own, so its place says where to find its form.
            (OperandKind::Address(kind), Operand::Address(address)) => {
                addresses.push(resolve(isa, kind, address)?);
                addresses.len() as u64 - 1
            }
            _ => return None,
        });
    }
    let (chosen, encoding) = description.encodings.iter().enumerate().skip(first).find(|(_, encoding)| {
        let lacks = |(operand, part): (u8, u8)| {
            addresses[values[usize::from(operand)] as usize].form.parts[usize::from(part)].is_empty()
        };
        let is_set = |&(operand, part): &(u8, u8)| {
            let address = &addresses[values[usize::from(operand)] as usize];
            address.form.parts[usize::from(part)].iter().any(|word| address.fill(word).is_some_and(|bits| bits != 0))
        };
        if encoding.features & output.lacking != 0
            || encoding.short_part.is_some_and(lacks)
            || encoding.clear_parts.iter().any(is_set)
        {
            return false;
        }
        values.truncate(operands.len());
        for sum in &encoding.sums {
            values.push(sum.of(&values));
        }
        hold(&encoding.guards, &values)
    })?;
    let values = values.as_slice();

    let (start, first_fixup) = (output.bytes.len(), output.fixups.len());
    let address = |operand: u8| &addresses[values[usize::from(operand)] as usize];
    for chunk in &encoding.chunks {
        match *chunk {
            Chunk::Word(ref word) => {
                let mut symbol = None;
                let bits = fill(word, |source| match source {
                    Source::Operand(index) => {
                        if symbols >> index & 1 != 0 {
                            symbol = Some(index);
                        }
                        values[usize::from(index)]
                    }
                    Source::Part { operand, part } => {
                        let address = address(operand);
                        let Some(word) = address.form.parts[usize::from(part)].first() else { return 0 };
                        if address.is_symbolic(word) {
                            symbol = Some(operand);
                        }
                        address.fill(word).unwrap_or(0)
                    }
                });
                append(word, bits, symbol.map(|index| &operands[usize::from(index)]), output);
            }
            Chunk::Part { operand, part } => {
                let address = address(operand);
                for word in &address.form.parts[usize::from(part)] {
                    let symbol = address.is_symbolic(word).then(|| &operands[usize::from(operand)]);
                    append(word, address.fill(word), symbol, output);
                }
            }
        }
    }

    if let Some(literal) = literal {
        output.bytes.extend(literal.to_le_bytes());
    }
    let origin = if isa.relative_to_end { output.bytes.len() } else { start };
    for fixup in &mut output.fixups[first_fixup..] {
        let relocation = &isa.relocations[fixup.relocation];
        if relocation.is_relative {
            fixup.addend += relocation.addend.unwrap_or(i64::from(fixup.offset) - origin as i64);
        }
    }
    if let [first, _] = &mut output.fixups[first_fixup..] {
        first.relocation = isa.relocations[first.relocation].extender.unwrap_or(first.relocation);
    }
    Some(chosen)
}

/// Changes an operand in the bytes of an instruction, given the bits in which the new value differs. It fails, with
/// `bytes` spoiled, if more than fields and a range depend on that operand.
#[inline]
pub(crate) fn flip_operand(encoding: &Encoding, operand: u8, change: i64, mut bytes: &mut [u8]) -> Option<()> {
    let allows = |guard: &Guard| match *guard {
        Guard::Bits { operand: tested, .. } => tested != operand,
        Guard::Same(a, b) => a != operand && b != operand,
        Guard::Fits { .. } => true,
    };
    (encoding.sums.is_empty() && encoding.guards.iter().all(allows)).then_some(())?;
    for chunk in &encoding.chunks {
        let Chunk::Word(word) = chunk else { return None };
        (!word.is_optional).then_some(())?;
        let flips = fill(word, |source| if source == Source::Operand(operand) { change as u64 } else { 0 })?;
        let own = bytes.split_off_mut(..usize::from(word.bits / 8))?;
        own.iter_mut().zip(in_memory_order(word, flips ^ word.constant)).for_each(|(byte, flips)| *byte ^= flips);
    }
    Some(())
}

#[inline]
fn in_memory_order(word: &Word, bits: u64) -> [u8; 8] {
    if word.little_endian { bits } else { bits.swap_bytes().unbounded_shr(64 - u32::from(word.bits)) }.to_le_bytes()
}

/// An address, and the form in which it is written.
pub(crate) struct Resolved<'a> {
    pub form: &'a AddressForm,
    /// Numbered as in [`AddressForm`].
    components: [u64; 4],
}

impl Resolved<'_> {
    #[inline]
    fn fill(&self, word: &Word) -> Option<u64> {
        fill(word, |source| match source {
            Source::Operand(component) => self.components[usize::from(component)],
            Source::Part { .. } => 0,
        })
    }

    /// Whether `word` holds a symbol.
    #[inline]
    fn is_symbolic(&self, word: &Word) -> bool {
        self.form.shape.relocation.is_some()
            && word.fields.iter().any(|field| field.source == Source::Operand(AddressForm::DISPLACEMENT))
    }
}

/// Finds the first form that fits an address.
#[inline]
pub(crate) fn resolve<'a>(isa: &'a Isa, kind: AddressKindId, address: &Address) -> Option<Resolved<'a>> {
    let optional = |reg: Reg| if reg.is_none() { Some(0) } else { number(isa, reg) };
    let displacement = if address.anchor == Anchor::None { i64::from(address.displacement) as u64 } else { 0 };
    let components = [optional(address.base)?, optional(address.index)?, address.scale.into(), displacement];
    let mut forms = isa.address_kinds[kind].forms.iter();
    let form = forms.find(|form| address.has_shape(&form.shape) && hold(&form.guards, &components))?;
    Some(Resolved { form, components })
}

#[inline]
fn number(isa: &Isa, reg: Reg) -> Option<u64> {
    Some(isa.registers[reg.as_physical()?].number.into())
}

#[inline]
pub(crate) fn hold(guards: &[Guard], values: &[u64]) -> bool {
    let get = |operand: u8| values[usize::from(operand)];
    guards.iter().all(|guard| match *guard {
        Guard::Bits { operand, mask, value, equal } => (get(operand) & mask == value) == equal,
        Guard::Same(a, b) => get(a) == get(b),
        Guard::Fits { operand, range } => range.contains(get(operand) as i64),
    })
}

/// A word's bits, or `None` if it is left out.
#[inline]
fn fill(word: &Word, mut value: impl FnMut(Source) -> u64) -> Option<u64> {
    let (mut bits, mut any) = (word.constant, 0);
    for field in &word.fields {
        let taken = (value(field.source) as i64 >> field.from) as u64 & !u64::MAX.unbounded_shl(field.width.into());
        any |= taken;
        bits ^= field.to.map_or(0, |to| taken << to);
    }
    (any != 0 || !word.is_optional).then_some(bits)
}

/// Appends a word that holds the symbol of the operand `symbol`, if any.
#[inline]
fn append(word: &Word, bits: Option<u64>, symbol: Option<&Operand>, output: &mut Encoded) {
    let Some(bits) = bits else { return };
    let start = output.bytes.len();
    if let Some(
        &(Operand::Symbol { anchor, offset: addend, relocation }
        | Operand::Address(Address { anchor, displacement: addend, relocation, .. })),
    ) = symbol
    {
        output.fixups.push(Fixup { offset: start as u32, relocation, anchor, addend: addend.into() });
    }
    // A copy of fixed length is one store, where one of the word's own length is a call.
    output.bytes.extend_from_slice(&in_memory_order(word, bits));
    output.bytes.truncate(start + usize::from(word.bits / 8));
}

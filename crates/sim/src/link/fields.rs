//! Which bits each relocation fills in. That follows from the encodings that place a symbol of its kind.

use tenonc_ir::{DataLayout, Error, Result, bail};
use tenonc_isa::{AddressForm, Chunk, Field, Isa, OperandKind, Relocation, RelocationId, Source, Word};

/// One way in which a word holds a symbol.
#[derive(PartialEq)]
struct Holder {
    relocation: RelocationId,
    /// Its fields are the symbol's alone.
    word: Word,
    /// The bits that tell it from other words.
    fixed: u64,
}

pub(super) struct Fields {
    relocations: Vec<Relocation>,
    holders: Vec<Holder>,
    pointer_bits: u32,
}

/// The bits of `inner`, a field of a part, that `outer` takes of that part.
fn nested(outer: &Field, inner: &Field) -> Option<Field> {
    let (start, end) = (outer.from.max(inner.to?), (outer.from + outer.width).min(inner.to? + inner.width));
    let width = end.checked_sub(start).filter(|&width| width > 0)?;
    Some(Field { from: inner.from + start - inner.to?, width, to: Some(outer.to? + start - outer.from), ..*inner })
}

fn ones(width: u32) -> u64 {
    !u64::MAX.unbounded_shl(width)
}

impl Fields {
    pub fn new(isa: &Isa) -> Self {
        let relocations = isa.relocations.values().to_vec();
        let mut this = Self { relocations, holders: Vec::new(), pointer_bits: isa.pointer.bits() };
        for instruction in isa.instructions.values() {
            for chunk in instruction.encodings.iter().flat_map(|encoding| &encoding.chunks) {
                for (index, operand) in (0..).zip(&instruction.operands) {
                    match (operand.kind, chunk) {
                        (OperandKind::Symbol(relocation), Chunk::Word(word)) => {
                            this.add(relocation, word, fields_of(word, index).collect());
                        }
                        (OperandKind::Address(kind), _) => {
                            isa.address_kinds[kind].forms.iter().for_each(|form| this.add_address(chunk, index, form));
                        }
                        _ => {}
                    }
                }
            }
        }
        // A packet rewrites some bits of each of its words.
        let packet_bits = isa.packet.as_ref().map_or(0, |format| format.field);
        this.holders.iter_mut().for_each(|holder| holder.fixed &= !packet_bits);
        let little_endian = DataLayout::parse(&isa.data_layout).is_ok_and(|layout| !layout.big_endian);
        for (id, bytes) in isa.relocations.iter().filter_map(|(id, relocation)| Some((id, relocation.data_size?))) {
            let whole = Field { source: Source::Operand(0), from: 0, width: 8 * bytes, to: Some(0) };
            let word = Word { bits: 8 * bytes, little_endian, fields: vec![whole], ..Word::default() };
            this.add(id, &word, vec![whole]);
        }
        this
    }

    fn add_address(&mut self, chunk: &Chunk, index: u8, form: &AddressForm) {
        let Some(relocation) = form.shape.relocation else { return };
        match *chunk {
            Chunk::Part { operand, part } if operand == index => {
                for word in &form.parts[usize::from(part)] {
                    self.add(relocation, word, fields_of(word, AddressForm::DISPLACEMENT).collect());
                }
            }
            Chunk::Part { .. } => {}
            Chunk::Word(ref word) => {
                let mut fields = Vec::new();
                for outer in &word.fields {
                    let Source::Part { operand, part } = outer.source else { continue };
                    let inner = form.parts[usize::from(part)].first().filter(|_| operand == index);
                    let inner = inner.into_iter().flat_map(|inner| fields_of(inner, AddressForm::DISPLACEMENT));
                    fields.extend(inner.filter_map(|inner| nested(outer, &inner)));
                }
                self.add(relocation, word, fields);
            }
        }
    }

    fn add(&mut self, relocation: RelocationId, word: &Word, fields: Vec<Field>) {
        let fields = fields.into_iter().map(|field| Field { source: Source::Operand(0), ..field }).collect();
        let fixed = word.fixed_mask() & ones(word.bits.into());
        let holder = Holder { relocation, fixed, word: Word { fields, ..word.clone() } };
        if !holder.word.fields.is_empty() && !self.holders.contains(&holder) {
            self.holders.push(holder);
        }
    }

    /// Puts `address`, or its distance from `place`, into the word that `bytes` start with.
    pub fn fill(&self, elf_type: u32, address: u64, place: u64, bytes: &mut [u8]) -> Result<()> {
        let read = |word: &Word| {
            let bytes = bytes.get(..usize::from(word.bits / 8))?;
            Some(word.byte_shifts().zip(bytes).fold(0, |bits, (shift, &byte)| bits | u64::from(byte) << shift))
        };
        let own = self.holders.iter().filter(|it| self.relocations[it.relocation.index()].elf_type == elf_type);
        let fitting =
            own.filter_map(|it| Some((it, read(&it.word).filter(|bits| (bits ^ it.word.constant) & it.fixed == 0)?)));
        let unknown =
            || Error::new(format!("the description has no place for the relocation {elf_type} in these bytes"));
        let (holder, mut bits) = fitting.max_by_key(|(it, _)| it.fixed.count_ones()).ok_or_else(unknown)?;
        let value = self.value(holder, address, place)?;
        for (field, to) in holder.word.fields.iter().filter_map(|field| Some((field, field.to?))) {
            let mask = ones(field.width.into());
            bits = bits & !(mask << to) | ((value >> field.from) as u64 & mask) << to;
        }
        holder.word.byte_shifts().zip(bytes).for_each(|(shift, byte)| *byte = (bits >> shift) as u8);
        Ok(())
    }

    /// The number whose bits go in the word, if those are enough.
    fn value(&self, holder: &Holder, address: u64, place: u64) -> Result<i64> {
        let relocation = &self.relocations[holder.relocation.index()];
        let placed = holder.word.fields.iter().fold(0, |placed, field| placed | ones(field.width.into()) << field.from);
        let (lowest, count) = (placed.trailing_zeros(), 64 - placed.leading_zeros());
        let mut value = address.wrapping_sub(if relocation.is_relative { place } else { 0 }) as i64;
        let is_high_part = self.relocations.iter().any(|low| low.completes == Some(holder.relocation));
        if relocation.is_rounded {
            value = value.wrapping_add(1 << lowest >> 1);
        }
        let spare = if relocation.is_relative { value >> (count - 1) } else { value.unbounded_shr(count) };
        let is_too_large = count < self.pointer_bits && relocation.completes.is_none() && !matches!(spare, 0 | -1);
        if is_too_large || !is_high_part && value as u64 & ones(lowest) != 0 {
            let (name, highest) = (&relocation.name, count - 1);
            let error =
                Error::new(format!("{value:#x} does not fit bits {highest} to {lowest}, which hold a `{name}`"));
            return Err(error.with_help("a symbol that is the low part of an address says `completes HIGH`"));
        }
        if relocation.second.is_some() {
            bail!("a symbol with a `second` relocation needs a linker");
        }
        Ok(value)
    }
}

fn fields_of(word: &Word, operand: u8) -> impl Iterator<Item = Field> {
    word.fields.iter().copied().filter(move |field| field.source == Source::Operand(operand))
}

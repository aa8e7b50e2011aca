//! Remembers recent encodings. Most instructions of a program are ones that it has had before, operands and all, and
//! copying their bytes is several times as fast as running the description again.

use tenonc_isa::{Features, Isa, Opcode, RelocationId};
use tenonc_mir::{Address, Anchor, Operand, Reg};

use crate::encode::{Encoded, Fixup, encode_from};

const INDEX_BITS: u32 = 11;
const MAX_BYTES: usize = 10;
const REGISTER_BITS: u32 = 11;

/// All that an encoding depends on, packed. Which symbol an operand names is left out.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Key {
    /// Registers and other small fields, and lowest the opcode, which says what they are.
    fields: u64,
    /// Up to two immediates or offsets.
    numbers: u64,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    key: Key,
    bytes: [u8; MAX_BYTES],
    length: u8,
    encoding: u8,
    /// The fixup, if an operand names a symbol.
    offset: u8,
    relocation: RelocationId,
    addend: i16,
}

/// A direct-mapped cache, which serves one [`Isa`].
pub(crate) struct Memo {
    entries: Box<[Entry; 1 << INDEX_BITS]>,
    /// More bits of each entry's hash, or 0 if it is empty. They are few enough to stay in the processor's cache, so
    /// a miss does not wait for its entry.
    tags: Box<[u8; 1 << INDEX_BITS]>,
    features: Features,
}

impl Default for Memo {
    fn default() -> Self {
        let entries = vec![Entry::default(); 1 << INDEX_BITS].try_into();
        let entries = entries.unwrap_or_else(|_| unreachable!("it has that length"));
        Self { entries, tags: Box::new([0; _]), features: 0 }
    }
}

impl Memo {
    /// Which encoding is the first that fits depends on the features.
    pub fn use_features(&mut self, features: Features) {
        if std::mem::replace(&mut self.features, features) != features {
            self.tags.fill(0);
        }
    }

    /// The same as [`encode_from`].
    #[inline]
    pub fn encode(
        &mut self,
        isa: &Isa,
        opcode: Opcode,
        operands: &[Operand],
        first: usize,
        output: &mut Encoded,
    ) -> Option<usize> {
        let declared = operands.get(..isa[opcode].operands.len())?;
        // With lanes, the opcode does not say which operands are registers.
        let Some((key, anchor)) = Key::new(opcode, declared, first).filter(|_| isa.lanes == 0) else {
            if declared.iter().any(|operand| matches!(operand, Operand::Block(_))) {
                return None;
            }
            return encode_from(isa, opcode, operands, first, output);
        };
        let (index, tag) = key.hash();
        let (entry, start) = (&mut self.entries[index], output.bytes.len());
        if self.tags[index] != tag || entry.key != key {
            let first_fixup = output.fixups.len();
            let encoding = encode_from(isa, opcode, operands, first, output)?;
            if let Some(new) = Entry::new(key, anchor, encoding, output, (start, first_fixup)) {
                (*entry, self.tags[index]) = (new, tag);
            }
            return Some(encoding);
        }
        // A copy of fixed length is two stores, where one of the instruction's own length is a call.
        output.bytes.extend_from_slice(&entry.bytes);
        output.bytes.truncate(start + usize::from(entry.length));
        if anchor != Anchor::None {
            let (offset, relocation) = (start as u32 + u32::from(entry.offset), entry.relocation);
            output.fixups.push(Fixup { offset, relocation, anchor, addend: entry.addend.into() });
        }
        Some(entry.encoding.into())
    }
}

impl Key {
    /// The key and the one anchor that it leaves out, if the operands fit.
    #[inline]
    fn new(opcode: Opcode, operands: &[Operand], first: usize) -> Option<(Self, Anchor)> {
        let (mut key, mut symbol) = (Self::default(), Anchor::None);
        let (mut bits, mut numbers, mut excess) = (0, 0, 0);
        let mut field = |value: u64, width: u32| {
            (key.fields, bits, excess) = (key.fields << width | value, bits + width, excess | value >> width);
        };
        let mut number =
            |value: i32| (key.numbers, numbers) = (key.numbers << 32 | u64::from(value as u32), numbers + 1);
        let code =
            |reg: Reg| reg.as_physical().map_or(if reg.is_none() { 0 } else { u64::MAX }, |it| u64::from(it.0) + 1);
        for operand in operands {
            match *operand {
                Operand::Reg(operand) => field(code(operand.reg), REGISTER_BITS),
                Operand::Immediate(value) => number(value.try_into().ok()?),
                Operand::Condition(condition) => field(condition.0.into(), u8::BITS),
                Operand::Address(Address { base, index, scale, extension, relocation, displacement, anchor }) => {
                    field(code(base), REGISTER_BITS);
                    field(code(index), REGISTER_BITS);
                    let is_symbolic = anchor != Anchor::None;
                    field(
                        u64::from(scale) << 11
                            | (extension as u64) << 9
                            | u64::from(is_symbolic) << 8
                            | u64::from(relocation.0),
                        14,
                    );
                    number(displacement);
                    if is_symbolic && std::mem::replace(&mut symbol, anchor) != Anchor::None {
                        return None;
                    }
                }
                Operand::Symbol { anchor, offset, relocation } if symbol == Anchor::None && anchor != Anchor::None => {
                    field(relocation.0.into(), u8::BITS);
                    number(offset);
                    symbol = anchor;
                }
                _ => return None,
            }
        }
        field(first as u64, 1);
        field(opcode.0.into(), u16::BITS);
        (bits <= u64::BITS && numbers <= 2 && excess == 0).then_some((key, symbol))
    }

    /// Its entry's position, and its tag.
    #[inline]
    fn hash(self) -> (usize, u8) {
        let mix = |word: u64| word.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let hash = mix(mix(self.fields).rotate_left(32) ^ self.numbers) >> (u64::BITS - INDEX_BITS - u8::BITS);
        (hash as usize >> u8::BITS, hash as u8 | 1)
    }
}

impl Entry {
    /// For the instruction that ends `output`, from these positions in its bytes and its fixups.
    fn new(
        key: Key,
        anchor: Anchor,
        encoding: usize,
        output: &Encoded,
        (start, fixups): (usize, usize),
    ) -> Option<Self> {
        let bytes = &output.bytes[start..];
        let mut entry = Self { key, length: bytes.len() as u8, encoding: encoding.try_into().ok()?, ..Self::default() };
        entry.bytes.get_mut(..bytes.len())?.copy_from_slice(bytes);
        match output.fixups[fixups..] {
            [] if anchor == Anchor::None => {}
            [fixup] if fixup.anchor == anchor && anchor != Anchor::None => {
                entry.offset = (fixup.offset as usize - start) as u8;
                (entry.relocation, entry.addend) = (fixup.relocation, fixup.addend.try_into().ok()?);
            }
            _ => return None,
        }
        Some(entry)
    }
}

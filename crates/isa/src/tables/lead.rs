//! The bits that an encoding always starts with: enough to rule out nearly every instruction without looking at it.

use serde::{Deserialize, Serialize};

use super::{Chunk, Encoding, Opcode, Word};

/// The fixed bits among the first eight bytes, with the first byte lowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lead {
    pub mask: u64,
    pub value: u64,
    pub opcode: Opcode,
    /// An index into [`super::Instruction::encodings`].
    pub encoding: u16,
}

impl Lead {
    const BYTES: usize = 8;
    /// Each optional word doubles the number of leads, so those past this many end them instead.
    const MOST_OPTIONAL: usize = 4;

    /// One for each choice of the optional words.
    pub fn all(opcode: Opcode, number: usize, encoding: &Encoding) -> impl Iterator<Item = Self> {
        let mut leads = vec![(Self { opcode, encoding: number as u16, ..Self::default() }, 0)];
        for chunk in &encoding.chunks {
            let Chunk::Word(word) = chunk else { break };
            let count = leads.len();
            if word.is_optional {
                if count == 1 << Self::MOST_OPTIONAL {
                    break;
                }
                leads.extend_from_within(..);
            }
            for (lead, length) in &mut leads[..count] {
                for shift in word.byte_shifts().take(Self::BYTES - *length) {
                    lead.mask |= (word.fixed_mask() >> shift & 0xff) << (8 * *length);
                    lead.value |= (word.constant >> shift & 0xff) << (8 * *length);
                    *length += 1;
                }
            }
        }
        leads.into_iter().map(|(lead, _)| lead)
    }

    /// Whether the same bytes could start with both.
    #[inline]
    pub fn agrees_with(&self, mask: u64, value: u64) -> bool {
        (self.value ^ value) & self.mask & mask == 0
    }
}

impl Word {
    /// The bits that no field covers.
    pub fn fixed_mask(&self) -> u64 {
        let ones = |width: u8| !u64::MAX.unbounded_shl(width.into());
        let fields = self.fields.iter().filter_map(|field| Some(ones(field.width) << field.to?));
        fields.fold(ones(self.bits) & !self.ignored, |fixed, field| fixed & !field)
    }

    /// For each of its bytes, in the order of memory, the position of the lowest bit.
    pub fn byte_shifts(&self) -> impl Iterator<Item = u8> {
        (0..self.bits / 8).map(|byte| if self.little_endian { 8 * byte } else { self.bits - 8 - 8 * byte })
    }
}

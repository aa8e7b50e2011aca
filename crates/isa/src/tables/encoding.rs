//! The text and the bits of an instruction, in a form that can be run both ways.

use serde::{Deserialize, Serialize};

use super::Range;

/// Text with holes for operands. A hole is the character U+0001 and then one whose code is the operand's index.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Template(String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Piece<'a> {
    Text(&'a str),
    Operand(u8),
}

impl Piece<'_> {
    /// Added to an operand's index, it names the least significant part of the operand's register.
    pub const LOW_PART: u8 = 64;
}

impl Template {
    const HOLE: char = '\u{1}';

    pub fn push(&mut self, piece: Piece<'_>) {
        match piece {
            Piece::Text(text) => self.0.extend(text.chars().filter(|&character| character != Self::HOLE)),
            Piece::Operand(index) => self.0.extend([Self::HOLE, char::from(index)]),
        }
    }

    /// The mnemonic of a single statement, or nothing if an operand has a part in it.
    pub fn plain_mnemonic(&self) -> &str {
        let end = self.0.find(|character: char| !character.is_ascii_alphanumeric() && !matches!(character, '_' | '.'));
        let (word, rest) = self.0.split_at(end.unwrap_or(self.0.len()));
        if (rest.is_empty() || rest.starts_with([' ', '\t'])) && !rest.contains([';', '\n']) { word } else { "" }
    }

    pub fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let mut rest = self.0.as_str();
        std::iter::from_fn(move || {
            if let Some(hole) = rest.strip_prefix(Self::HOLE) {
                let mut characters = hole.chars();
                let index = characters.next()? as u8;
                rest = characters.as_str();
                return Some(Piece::Operand(index));
            }
            let text;
            (text, rest) = rest.split_at(rest.find(Self::HOLE).unwrap_or(rest.len()));
            (!text.is_empty()).then_some(Piece::Text(text))
        })
    }
}

/// One way to encode an instruction. Of those whose guards hold, the first is used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Encoding {
    pub guards: Vec<Guard>,
    pub chunks: Vec<Chunk>,
    /// Guards and fields number these after the instruction's operands.
    pub sums: Vec<OperandSum>,
    /// What it needs beyond its instruction's features.
    pub features: super::Features,
    /// An address operand, and a part that only some of its forms have.
    pub short_part: Option<(u8, u8)>,
    /// Likewise for the parts that it has no room for, and that must be zero.
    pub clear_parts: Vec<(u8, u8)>,
}

/// A number that an encoding holds in the place of an operand, such as the last bit of a field for its width.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OperandSum {
    /// Operands, each with whether it is subtracted. Decoding solves for the last.
    pub terms: Vec<(u8, bool)>,
    pub constant: i64,
}

impl OperandSum {
    #[inline]
    pub fn of(&self, values: &[u64]) -> u64 {
        self.terms.iter().fold(self.constant as u64, |sum, &(operand, is_negated)| {
            let value = values[usize::from(operand)];
            if is_negated { sum.wrapping_sub(value) } else { sum.wrapping_add(value) }
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[repr(u8)]
pub enum Guard {
    /// Whether the operand's value, under `mask`, is `value`, must be `equal`.
    Bits { operand: u8, mask: u64, value: u64, equal: bool },
    /// Two operands have the same value.
    Same(u8, u8),
    /// An immediate, or the distance to a label, is in range. This is derived from the bits that the encoding has.
    Fits { operand: u8, range: Range },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[repr(u8)]
pub enum Chunk {
    Word(Word),
    /// The words of a part of an address operand's form.
    Part {
        operand: u8,
        part: u8,
    },
}

/// Up to 64 bits: a constant, whose bits the set bits of the fields flip. In an [`Encoding`], always whole bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Word {
    pub bits: u8,
    pub little_endian: bool,
    /// Left out if all its fields are zero, as a prefix that says nothing is.
    pub is_optional: bool,
    pub constant: u64,
    /// The bits that may hold anything.
    pub ignored: u64,
    pub fields: Vec<Field>,
}

/// `width` bits of `source`, from bit `from` up, placed at bit `to` of the word.
///
/// A field of a symbol leaves zeros and gives a relocation at the start of its word.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub source: Source,
    pub from: u8,
    pub width: u8,
    /// `None` for a field that takes no room, and only keeps an optional word from being left out.
    pub to: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// A register's number, an immediate, a condition's code, a label's distance or a symbol.
    Operand(u8),
    /// A part of an address operand's form.
    Part { operand: u8, part: u8 },
}

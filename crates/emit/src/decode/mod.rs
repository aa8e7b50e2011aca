//! Turns bytes back into an instruction, by running the encodings of its description backwards.

mod listing;
mod packet;
mod reading;

use std::cmp::Reverse;

use smallvec::SmallVec;
use tenonc_ir::SymbolId;
use tenonc_isa::{Chunk, Guard, Isa, Lead, Opcode, OperandKind, Piece, Source};
use tenonc_mir::{Anchor, Operand};

pub use listing::{disassemble, elf_machine};

/// An instruction as [`crate::encode()`] takes it: a label is an immediate, its distance.
#[derive(Clone, Debug, PartialEq)]
pub struct Decoded {
    pub opcode: Opcode,
    pub operands: SmallVec<[Operand; 4]>,
    /// In bytes.
    pub length: usize,
    /// For each operand, where the word with its number starts: the place that a relocation would fill in.
    pub places: SmallVec<[Option<usize>; 4]>,
}

impl Decoded {
    /// Bytes name no symbols. An operand that must have one has this, with the number in the bytes as its offset.
    pub const UNKNOWN: Anchor = Anchor::Symbol(SymbolId::NONE);
}

pub struct Decoder<'a> {
    isa: &'a Isa,
    /// For each value of the first byte, the encodings that may start with it.
    by_first_byte: Vec<Vec<Lead>>,
}

impl<'a> Decoder<'a> {
    pub fn new(isa: &'a Isa) -> Self {
        let starting = |byte| isa.leads.iter().filter(|lead| lead.agrees_with(0xff, byte)).copied().collect();
        Self { isa, by_first_byte: (0..=0xff).map(starting).collect() }
    }

    /// The instruction that `bytes` start with. Of several, it is the longest, and then the most general.
    pub fn decode(&self, bytes: &[u8]) -> Option<Decoded> {
        self.decode_by(bytes, |decoded| Reverse(decoded.length))
    }

    /// Of several, it is the one of the least rank, and then the most general.
    pub fn decode_by<Rank: Ord>(&self, bytes: &[u8], rank: impl Fn(&Decoded) -> Rank) -> Option<Decoded> {
        self.decode_among(bytes, |_| true, rank)
    }

    fn decode_among<Rank: Ord>(
        &self,
        bytes: &[u8],
        is_wanted: impl Fn(&Lead) -> bool,
        rank: impl Fn(&Decoded) -> Rank,
    ) -> Option<Decoded> {
        let start = bytes.iter().take(8).rev().fold(0, |start, &byte| start << 8 | u64::from(byte));
        let leads = self.by_first_byte[usize::from(*bytes.first()?)].iter();
        let found = leads.filter(|lead| lead.agrees_with(u64::MAX, start) && is_wanted(lead));
        let found = found.filter_map(|lead| Some((reading::read(self.isa, lead, bytes)?, lead)));
        let mut found: SmallVec<[_; 2]> = found.collect();
        found.sort_by_key(|(decoded, lead)| (rank(decoded), self.narrowness(lead)));
        let (general, _) = found.first()?;
        // A special case that has a name of its own, as a comparison is a subtraction, goes by that name.
        let is_alias = |other: &Decoded| {
            let [general_form, form] = [general, other].map(|it| &self.isa[it.opcode]);
            (other.length, form.features) == (general.length, general_form.features)
                && form.operands.len() < general_form.operands.len()
                && self.mnemonic(other.opcode) != self.mnemonic(general.opcode)
        };
        let aliases = found.iter().enumerate().filter(|(_, found)| is_alias(&found.0));
        let best = aliases.min_by_key(|(_, found)| found.0.operands.len()).map_or(0, |(position, _)| position);
        Some(found.swap_remove(best).0)
    }

    fn mnemonic(&self, opcode: Opcode) -> Option<&str> {
        let Piece::Text(text) = self.isa[opcode].syntax.first()?.pieces().next()? else { return None };
        text.split_whitespace().next()
    }

    fn narrowness(&self, lead: &Lead) -> impl Ord + use<> {
        let instruction = &self.isa[lead.opcode];
        let encoding = &instruction.encodings[usize::from(lead.encoding)];
        let mut placed = 0u32;
        for chunk in &encoding.chunks {
            let Chunk::Word(word) = chunk else { continue };
            for field in &word.fields {
                let (Source::Operand(operand) | Source::Part { operand, .. }) = field.source;
                placed |= 1 << operand;
            }
        }
        let guards = encoding.guards.iter().filter(|guard| !matches!(guard, Guard::Fits { .. })).count();
        // Bytes that a feature gives a meaning are read as a processor with that feature reads them.
        (
            instruction.reading,
            Reverse(placed.count_ones()),
            // Bytes alone hold a number, not a symbol.
            instruction.operands.iter().any(|operand| matches!(operand.kind, OperandKind::Symbol(_))),
            guards,
            Reverse(instruction.features.count_ones()),
            lead.opcode,
        )
    }
}

//! Reads a whole packet.

use smallvec::SmallVec;
use tenonc_isa::{Lead, OperandKind, PacketFormat};
use tenonc_mir::packet::counted_result;
use tenonc_mir::{Constraint, Operand, RegOperand, Role};

use super::{Decoded, Decoder, reading};

type Bytes = SmallVec<[u8; 16]>;

impl Decoder<'_> {
    /// The instructions of the packet that `bytes` start with, and its length. Its marks come last, as instructions
    /// with no bytes. An operand that counts back is the register that it finds.
    pub fn decode_packet(&self, bytes: &[u8]) -> Option<(Vec<Decoded>, usize)> {
        self.decode_linked_packet(bytes, &|_| false)
    }

    /// `is_linked` says whether a relocation fills in the word at an offset.
    pub(super) fn decode_linked_packet(
        &self,
        bytes: &[u8],
        is_linked: &dyn Fn(usize) -> bool,
    ) -> Option<(Vec<Decoded>, usize)> {
        let (isa, format) = (self.isa, self.isa.packet.as_ref()?);
        let size = usize::from(format.word_bytes);
        let words = bytes.chunks_exact(size).take(format.most_words.into()).map(|word| format.word(word));
        let mut words: SmallVec<[u64; 8]> = words.collect();
        let is_last = |&word: &u64| word & format.field == format.ends || join(format, word).is_some();
        words.truncate(words.iter().position(is_last)? + 1);

        // An instruction of several words is one whose first words are none.
        let (mut insts, mut before) = (Vec::<Decoded>::new(), Bytes::new());
        for (number, &word) in words.iter().enumerate() {
            let with_field = |field: u64| {
                let mut all: Bytes = before.iter().copied().chain(std::iter::repeat_n(0, size)).collect();
                format.write_word(word & !format.field | field, &mut all[before.len()..]);
                all
            };
            if let Some(above) = join(format, word) {
                for (mask, above) in format.halves.into_iter().zip(above) {
                    let half = above << mask.count_ones() | (word & mask) >> mask.trailing_zeros();
                    let start = before.len();
                    before.resize(start + size / 2, 0);
                    format.write_word(half, &mut before[start..]);
                    insts.push(self.decode_half(format, &std::mem::take(&mut before))?);
                }
                continue;
            }
            let whole = with_field(format.ends);
            let has_symbol =
                |lead: &Lead| isa[lead.opcode].operands.iter().any(|it| matches!(it.kind, OperandKind::Symbol(_)));
            let linked = is_linked(number * size)
                .then(|| self.decode_among(&whole, has_symbol, |it| std::cmp::Reverse(it.length)))
                .flatten();
            match linked.or_else(|| self.decode(&whole)).filter(|decoded| decoded.length == whole.len()) {
                Some(decoded) => {
                    insts.push(decoded);
                    before.clear();
                }
                None => before = with_field(format.continues),
            }
        }
        before.is_empty().then_some(())?;

        for position in 0..insts.len() {
            self.find_producer(&mut insts, position)?;
        }
        for &opcode in &format.marks {
            let is_there =
                |(word, field)| words.get(usize::from(word)).is_some_and(|word| word & format.field == field);
            if isa[opcode].packing.mark.is_some_and(is_there) {
                insts.push(Decoded { opcode, operands: SmallVec::new(), length: 0, places: SmallVec::new() });
            }
        }
        Some((insts, words.len() * size))
    }

    fn decode_half(&self, format: &PacketFormat, bytes: &[u8]) -> Option<Decoded> {
        let leads = format.half_instructions.iter().flat_map(|&opcode| {
            (0..self.isa[opcode].encodings.len() as u16).map(move |encoding| Lead {
                opcode,
                encoding,
                ..Lead::default()
            })
        });
        leads.filter_map(|lead| reading::read(self.isa, &lead, bytes)).find(|decoded| decoded.length == bytes.len())
    }

    fn find_producer(&self, insts: &mut [Decoded], position: usize) -> Option<()> {
        let description = &self.isa[insts[position].opcode];
        let Some(index) = description.packing.counted.map(usize::from) else { return Some(()) };
        let (Operand::Immediate(distance @ 1..), OperandKind::Register { class, ty, .. }) =
            (insts[position].operands[index], description.operands[index].kind)
        else {
            return None;
        };
        let producer = &insts[position.checked_sub(distance as usize)?];
        let reg = counted_result(self.isa, producer.opcode, &producer.operands)?;
        self.isa.classes[class].registers.contains(&reg.as_physical()?).then_some(())?;
        insts[position].operands[index] =
            Operand::Reg(RegOperand { reg, ty, class, role: Role::Use, constraint: Constraint::Any });
        Some(())
    }
}

/// If the word holds two instructions, the bits that go above each half.
fn join(format: &PacketFormat, word: u64) -> Option<[u64; 2]> {
    let rest = word & !(format.halves[0] | format.halves[1]);
    format.joins.iter().find(|join| join.0 == rest).map(|join| join.1)
}

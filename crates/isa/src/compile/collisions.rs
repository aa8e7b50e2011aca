//! Finds out whether some bytes would be both an extension's instruction and another, or the start of another.
//!
//! [`Lead`]s rule out nearly all pairs. The rest are walked side by side, a byte at a time, through every choice of
//! optional words and address forms.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::Compiler;
use crate::syntax::{Checked, Fault, Place};
use crate::{AddressForm, Chunk, Encoding, Guard, Instruction, Isa, Lead, Opcode, OperandKind, Piece, Source, Word};

impl Compiler {
    /// Files the leads of the newest instruction, whose encodings are written at `places`.
    pub(super) fn claim_encodings(&mut self, opcode: Opcode, places: &[Place]) -> Checked<()> {
        if self.isa[opcode].reading == crate::Reading::Alias || self.isa[opcode].packing.is_half {
            return Ok(());
        }
        // A target's own description may give the same bytes several readings, as its manual does.
        let is_extension = self.first_new_opcode > Opcode::PSEUDO_NAMES.len();
        let mut own = Vec::new();
        for (number, (encoding, &place)) in self.isa[opcode].encodings.iter().zip(places).enumerate() {
            let start = own.len();
            own.extend(Lead::all(opcode, number, encoding));
            if is_extension && !check(&self.isa, &own[start..], place)? && self.isa[opcode].features == 0 {
                self.warnings.extend(outside_free_space(&self.isa, &own[start..], place));
            }
        }
        self.isa.leads.extend(own);
        Ok(())
    }
}

/// `leads` are those of one encoding. Returns whether it repeats a known instruction, with the same text.
fn check(isa: &Isa, leads: &[Lead], place: Place) -> Checked<bool> {
    let mut is_known = false;
    for lead in leads {
        for other in isa.leads.iter().filter(|other| other.agrees_with(lead.mask, lead.value)) {
            if !overlap(isa, [lead, other]) {
                continue;
            }
            if is_same_instruction(isa, &isa[lead.opcode], &isa[other.opcode]) {
                is_known = true;
                continue;
            }
            let [name, other] = [lead, other].map(|lead| isa.instruction_name(lead.opcode));
            let fault = place.fault(format!("this encoding of `{name}` collides with one of `{other}`"));
            let cause = "the same bytes would be both, or one and the start of the other";
            return Err(fault.help(format!("{cause}; change a fixed bit{}", free_space(isa))));
        }
    }
    Ok(is_known)
}

fn free_space(isa: &Isa) -> String {
    let spell = |bytes: &Vec<u8>| bytes.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(" ");
    let free: Vec<String> = isa.free_opcodes.iter().map(spell).collect();
    match free.is_empty() {
        true => String::new(),
        false if isa.free_spare_bits > 0 => format!(", or use one of the opcodes `{}`", free.join("`, `")),
        false => format!(", or start with one of `{}` and a byte of your own", free.join("`, `")),
    }
}

/// A description need not be complete, so bytes that collide with nothing in it may still be taken.
fn outside_free_space(isa: &Isa, leads: &[Lead], place: Place) -> Option<Fault> {
    let has = |lead: &Lead, free: &Vec<u8>| {
        let opcode = u8::MAX >> isa.free_spare_bits;
        let fixed = lead.mask.to_le_bytes().map(|mask| mask & opcode == opcode);
        let bytes: Vec<_> = lead.value.to_le_bytes().map(|byte| byte & opcode).into_iter().zip(fixed).collect();
        bytes.windows(free.len()).any(|window| window.iter().zip(free).all(|(&byte, &free)| byte == (free, true)))
    };
    let is_free = isa.free_opcodes.iter().any(|free| leads.iter().any(|lead| has(lead, free)));
    (!is_free && !isa.free_opcodes.is_empty()).then(|| {
        let fault = place.fault(format!("a real {} processor may give these bytes a meaning of its own", isa.name));
        fault.help(format!("if that is the instruction you mean, name its feature with `requires`{}", free_space(isa)))
    })
}

/// Whether two are written alike, but perhaps for a size suffix that one leaves out.
fn is_same_instruction(isa: &Isa, new: &Instruction, old: &Instruction) -> bool {
    let [new, old] = [new, old].map(|instruction| sample_text(isa, instruction));
    let mut suffixes = isa.dialects.iter().take(1).flat_map(|dialect| &dialect.size_suffixes);
    new == old || suffixes.any(|suffix| new.replacen(' ', &format!("{suffix} "), 1) == old)
}

/// The instruction's text in the first dialect, with all operands of a kind made alike.
fn sample_text(isa: &Isa, instruction: &Instruction) -> String {
    let pieces = instruction.syntax.iter().take(1).flat_map(|template| template.pieces());
    let texts = pieces.map(|piece| match piece {
        Piece::Text(text) => text,
        Piece::Operand(index) => match instruction.operands[usize::from(index % Piece::LOW_PART)] {
            crate::OperandInfo { kind: OperandKind::Register { class, ty, .. }, shown_as, .. } => {
                let first = isa.classes[class].registers.first();
                first.map_or("", |&register| isa.registers[register].name_for(shown_as.unwrap_or(ty)))
            }
            crate::OperandInfo { kind: OperandKind::Address(_), .. } => "()",
            _ => "0",
        },
    });
    let text: String = texts.collect();
    let mut words = text.split_whitespace();
    format!("{} {}", words.next().unwrap_or_default(), words.collect::<String>())
}

/// The values that one byte can have: those with `fixed`, and with none of `barred`. Each is a mask and its bits.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Byte {
    fixed: (u8, u8),
    barred: Vec<(u8, u8)>,
}

impl Byte {
    fn overlaps(&self, other: &Self) -> bool {
        let has = |byte: u8, (mask, value): (u8, u8)| byte & mask == value;
        let allows = |set: &Self, byte| has(byte, set.fixed) && !set.barred.iter().any(|&bits| has(byte, bits));
        (self.fixed.1 ^ other.fixed.1) & self.fixed.0 & other.fixed.0 == 0
            && (0..=u8::MAX)
                .any(|free| [self, other].iter().all(|set| allows(set, free | self.fixed.1 | other.fixed.1)))
    }
}

/// How far the walk through one encoding has come.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Cursor {
    chunk: usize,
    /// Each address that is under way, with its form.
    forms: Vec<(u8, usize)>,
    pending: VecDeque<Byte>,
}

struct Side<'a> {
    isa: &'a Isa,
    instruction: &'a Instruction,
    encoding: &'a Encoding,
}

fn overlap(isa: &Isa, leads: [&Lead; 2]) -> bool {
    let sides = leads.map(|lead| {
        let instruction = &isa[lead.opcode];
        Side { isa, instruction, encoding: &instruction.encodings[usize::from(lead.encoding)] }
    });
    let start = Cursor { chunk: common_start(&sides), ..Cursor::default() };
    let (mut work, mut seen) = (vec![[start.clone(), start]], FxHashSet::default());
    'work: while let Some(mut cursors) = work.pop() {
        while let [Some(first), Some(second)] = [0, 1].map(|side| cursors[side].pending.front()) {
            if !first.overlaps(second) {
                continue 'work;
            }
            cursors.iter_mut().for_each(|cursor| drop(cursor.pending.pop_front()));
        }
        if !seen.insert(cursors.clone()) {
            continue;
        }
        let side = usize::from(!cursors[0].pending.is_empty());
        if cursors[side].chunk == sides[side].encoding.chunks.len() {
            return true;
        }
        for next in sides[side].advance(&cursors[side]) {
            let mut pair = cursors.clone();
            pair[side] = next;
            work.push(pair);
        }
    }
    false
}

/// The number of chunks, up to the end of an address, that are the same on both sides and so decide nothing.
fn common_start([first, second]: &[Side<'_>; 2]) -> usize {
    if first.encoding.guards != second.encoding.guards {
        return 0;
    }
    let pairs = first.encoding.chunks.iter().zip(&second.encoding.chunks);
    let same = &first.encoding.chunks[..pairs.take_while(|(first, second)| first == second).count()];
    same.iter().rposition(|chunk| matches!(chunk, Chunk::Part { .. })).map_or(0, |last| last + 1)
}

fn addresses_in(chunk: &Chunk) -> Vec<u8> {
    let address = |source| if let Source::Part { operand, .. } = source { Some(operand) } else { None };
    match chunk {
        Chunk::Part { operand, .. } => vec![*operand],
        Chunk::Word(word) => word.fields.iter().filter_map(|field| address(field.source)).collect(),
    }
}

/// One bit of an encoding.
#[derive(Clone, Copy, PartialEq)]
enum Bit {
    Fixed(bool),
    /// A bit of an operand, or of a component of the address that is the operand `within`.
    Of {
        within: Option<u8>,
        operand: u8,
        bit: u8,
    },
}

impl Side<'_> {
    fn forms(&self, operand: u8) -> &[AddressForm] {
        match self.instruction.operands[usize::from(operand)].kind {
            OperandKind::Address(kind) => &self.isa.address_kinds[kind].forms,
            _ => &[],
        }
    }

    fn form(&self, cursor: &Cursor, operand: u8) -> Option<&AddressForm> {
        cursor.forms.iter().find(|chosen| chosen.0 == operand).map(|chosen| &self.forms(operand)[chosen.1])
    }

    /// The ways to go on: each makes one choice, or lays out the next chunk.
    fn advance(&self, cursor: &Cursor) -> Vec<Cursor> {
        let (chunk, later) = (&self.encoding.chunks[cursor.chunk], &self.encoding.chunks[cursor.chunk + 1..]);
        if let Some(operand) = addresses_in(chunk).into_iter().find(|&operand| self.form(cursor, operand).is_none()) {
            let choose = |form| Cursor { forms: [&cursor.forms[..], &[(operand, form)]].concat(), ..cursor.clone() };
            return (0..self.forms(operand).len()).map(choose).collect();
        }
        let (words, within) = match *chunk {
            Chunk::Word(ref word) => (std::slice::from_ref(word), None),
            Chunk::Part { operand, part } => {
                (self.form(cursor, operand).map_or(&[][..], |form| &form.parts[usize::from(part)]), Some(operand))
            }
        };
        let mut next = Cursor { chunk: cursor.chunk + 1, ..cursor.clone() };
        next.forms.retain(|chosen| later.iter().any(|chunk| addresses_in(chunk).contains(&chosen.0)));
        let mut ways = vec![next];
        for word in words {
            let count = ways.len();
            if word.is_optional {
                ways.extend_from_within(..);
            }
            for shift in word.byte_shifts() {
                let byte = self.byte(cursor, std::array::from_fn(|n| self.bit(cursor, word, within, shift + n as u8)));
                ways[..count].iter_mut().for_each(|way| way.pending.push_back(byte.clone()));
            }
        }
        ways
    }

    fn bit(&self, cursor: &Cursor, word: &Word, within: Option<u8>, position: u8) -> Bit {
        let covering = word.fields.iter().find_map(|field| {
            let inside = position.checked_sub(field.to?).filter(|&inside| inside < field.width)?;
            Some((field.source, field.from + inside))
        });
        let constant = word.constant.unbounded_shr(position.into()) & 1 != 0;
        match covering {
            None => Bit::Fixed(constant),
            // What is known of an operand's bit is not followed through an inversion.
            Some((_, bit)) if constant => Bit::Of { within: Some(u8::MAX), operand: u8::MAX, bit },
            Some((Source::Operand(operand), bit)) => Bit::Of { within, operand, bit },
            Some((Source::Part { operand, part }, bit)) => {
                let word = self.form(cursor, operand).and_then(|form| form.parts[usize::from(part)].first());
                word.map_or(Bit::Fixed(false), |word| self.bit(cursor, word, Some(operand), bit))
            }
        }
    }

    /// The bits of an operand that can ever be set: a register's number is often given more room than it needs.
    fn possible_bits(&self, operand: u8) -> u64 {
        let Some(declared) = self.instruction.operands.get(usize::from(operand)) else { return u64::MAX };
        match declared.kind {
            OperandKind::Register { class, .. } => {
                let numbers = self.isa.classes[class].registers.iter().map(|&id| self.isa.registers[id].number);
                numbers.fold(0, |all, number| all | u64::from(number))
            }
            OperandKind::Immediate(range) if !range.is_signed() && range.list.is_none() => {
                u64::MAX.unbounded_shr(range.most.leading_zeros())
            }
            _ => u64::MAX,
        }
    }

    fn byte(&self, cursor: &Cursor, bits: [Bit; 8]) -> Byte {
        let mut byte = Byte::default();
        for (position, &one) in bits.iter().enumerate() {
            let fixed = match one {
                Bit::Fixed(value) => value,
                Bit::Of { within: None, operand, bit } if self.possible_bits(operand) >> bit & 1 == 0 => false,
                Bit::Of { .. } => continue,
            };
            byte.fixed = (byte.fixed.0 | 1 << position, byte.fixed.1 | u8::from(fixed) << position);
        }
        let forms = cursor.forms.iter().map(|&(operand, form)| (Some(operand), &self.forms(operand)[form].guards));
        for (within, guards) in forms.chain([(None, &self.encoding.guards)]) {
            for guard in guards {
                let Guard::Bits { operand, mask, value, equal } = *guard else { continue };
                let (mut here, mut unseen) = ((0, 0), mask & within.map_or(self.possible_bits(operand), |_| u64::MAX));
                for (position, &one) in bits.iter().enumerate() {
                    if let Bit::Of { bit, .. } = one
                        && one == (Bit::Of { within, operand, bit })
                        && mask >> bit & 1 != 0
                    {
                        here = (here.0 | 1 << position, here.1 | ((value >> bit & 1) as u8) << position);
                        unseen &= !(1 << bit);
                    }
                }
                if equal {
                    byte.fixed = (byte.fixed.0 | here.0, byte.fixed.1 | here.1);
                } else if unseen == 0 {
                    byte.barred.push(here);
                }
            }
        }
        byte
    }
}

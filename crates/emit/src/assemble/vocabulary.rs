//! Finds the instructions that a mnemonic may stand for, and the register that a name does.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenonc_isa::{Condition, Isa, Opcode, OperandKind, PhysReg, Piece, Template};

use super::cursor::{Cursor, is_word_byte};

/// One way to start an instruction.
#[derive(Clone)]
pub(super) struct Spelling {
    pub opcode: Opcode,
    /// The operand that the mnemonic gives.
    pub condition: Option<(u8, Condition)>,
    /// The syntax that follows the mnemonic.
    pub rest: Template,
    /// Which size suffix is left out, counting from 1.
    pub omitted: u32,
}

/// A register, and which of its narrow names is meant, if any.
pub(super) type RegisterName = (PhysReg, Option<usize>);

/// The words of one dialect, in lower case.
#[derive(Default)]
pub(crate) struct Vocabulary {
    pub(super) mnemonics: FxHashMap<Vec<u8>, Vec<Spelling>>,
    /// Instructions that start with an operand.
    pub(super) unnamed: Vec<Spelling>,
    /// Instructions that are written as several statements.
    pub(super) sequences: Vec<Spelling>,
    pub(super) has_sequence_of_lines: bool,
    registers: FxHashMap<Vec<u8>, SmallVec<[RegisterName; 1]>>,
    longest_register: usize,
    /// The words in the syntax of addresses.
    keywords: Vec<Vec<u8>>,
}

fn texts(template: &Template) -> impl Iterator<Item = &str> {
    template.pieces().filter_map(|piece| if let Piece::Text(text) = piece { Some(text) } else { None })
}

/// A syntax, cut after its mnemonic.
#[derive(Default)]
struct Split {
    start: String,
    /// A condition inside the mnemonic, which then goes on with `end`.
    condition: Option<u8>,
    end: String,
    rest: Template,
}

fn split(isa: &Isa, opcode: Opcode, dialect: usize) -> Option<Split> {
    let (mut split, mut pieces) = (Split::default(), isa[opcode].syntax[dialect].pieces());
    for piece in pieces.by_ref() {
        match piece {
            Piece::Text(text) => {
                let (word, rest) = text.split_at(text.bytes().take_while(|&byte| is_word_byte(byte)).count());
                *if split.condition.is_some() { &mut split.end } else { &mut split.start } = word.to_ascii_lowercase();
                if !rest.is_empty() {
                    split.rest.push(Piece::Text(rest));
                    break;
                }
            }
            Piece::Operand(index) => {
                let is_condition = isa[opcode].operands[usize::from(index)].kind == OperandKind::Condition;
                if !is_condition || split.condition.replace(index).is_some() {
                    return None;
                }
            }
        }
    }
    pieces.for_each(|piece| split.rest.push(piece));
    Some(split).filter(|split| !split.start.is_empty())
}

impl Vocabulary {
    pub(super) fn new(isa: &Isa, dialect: usize) -> Self {
        let mut vocabulary = Self::default();
        for opcode in isa.instructions.keys().filter(|&opcode| isa[opcode].stands_alone()) {
            vocabulary.add_instruction(isa, dialect, opcode);
        }
        let suffixes = &isa.dialects[dialect].size_suffixes;
        let mut aliased = Vec::new();
        for (written, meant) in &isa.dialects[dialect].aliases {
            for suffix in suffixes.iter().map(String::as_str).chain([""]) {
                let spellings = vocabulary.mnemonics.get(format!("{meant}{suffix}").as_bytes());
                aliased.extend(spellings.map(|spellings| (format!("{written}{suffix}"), spellings.clone())));
            }
        }
        for (written, spellings) in aliased {
            vocabulary.mnemonics.entry(written.into_bytes()).or_default().extend(spellings);
        }

        for (id, register) in isa.registers.iter() {
            let narrow = register.narrow_names.iter().enumerate().map(|(index, name)| (&name.1, Some(index)));
            for (name, index) in register.aliases.iter().chain([&register.name]).map(|name| (name, None)).chain(narrow)
            {
                vocabulary.longest_register = vocabulary.longest_register.max(name.len());
                vocabulary.registers.entry(name.to_ascii_lowercase().into_bytes()).or_default().push((id, index));
            }
        }
        let forms = isa.address_kinds.values().iter().flat_map(|kind| &kind.forms);
        for text in forms.flat_map(|form| texts(&form.syntax[dialect])) {
            let words = text.as_bytes().split(|&byte| !is_word_byte(byte)).filter(|word| !word.is_empty());
            vocabulary.keywords.extend(words.map(<[u8]>::to_ascii_lowercase));
        }
        vocabulary
    }

    fn add_instruction(&mut self, isa: &Isa, dialect: usize, opcode: Opcode) {
        let template = &isa[opcode].syntax[dialect];
        // Such text is read as the instructions that it is made of.
        if template.pieces().any(|piece| matches!(piece, Piece::Operand(Piece::LOW_PART..))) {
            return;
        }
        let whole = || Spelling { opcode, condition: None, rest: template.clone(), omitted: 0 };
        if texts(template).any(|text| text.contains([';', '\n'])) {
            self.has_sequence_of_lines |= texts(template).any(|text| text.contains('\n'));
            return self.sequences.push(whole());
        }
        let Some(Split { start, condition, end, rest }) = split(isa, opcode, dialect) else {
            return self.unnamed.push(whole());
        };
        // A last letter that another dialect has too is part of the name, as in `paddb`.
        let is_shared = || {
            let mut others = (0..isa.dialects.len()).filter(|&other| other != dialect);
            others.any(|other| split(isa, opcode, other).is_some_and(|its| its.start == start && its.end == end))
        };
        let suffixes = &isa.dialects[dialect].size_suffixes;
        let suffixes = if suffixes.is_empty() || is_shared() { &[] } else { &suffixes[..] };
        let mut add = |name: String, condition| {
            let short =
                suffixes.iter().zip(1..).filter_map(|(suffix, number)| Some((name.strip_suffix(suffix)?, number)));
            for (name, omitted) in short.chain([(name.as_str(), 0)]) {
                let spelling = Spelling { opcode, condition, rest: rest.clone(), omitted };
                self.mnemonics.entry(name.into()).or_default().push(spelling);
            }
        };
        let Some(operand) = condition else { return add(start.clone(), None) };
        for (id, info) in isa.conditions.iter().filter(|(_, info)| isa[opcode].takes(info)) {
            info.spellings().for_each(|name| add(format!("{start}{name}{end}"), Some((operand, id))));
        }
    }

    /// Takes the longest name of a register that starts right at the cursor.
    pub(super) fn register(&self, cursor: &mut Cursor<'_>) -> Option<&[RegisterName]> {
        let rest = cursor.rest();
        let lower: SmallVec<[u8; 16]> = rest.iter().take(self.longest_register).map(u8::to_ascii_lowercase).collect();
        let ends_word = |length: &usize| !rest.get(*length).is_some_and(|&next| is_word_byte(next) && next != b'.');
        let mut lengths = (1..=lower.len()).rev().filter(ends_word);
        let (length, names) = lengths.find_map(|length| Some((length, self.registers.get(&lower[..length])?)))?;
        cursor.at += length;
        Some(names)
    }

    pub(super) fn is_keyword(&self, word: &[u8]) -> bool {
        self.keywords.iter().any(|keyword| keyword.eq_ignore_ascii_case(word))
    }

    pub(super) fn is_register(&self, word: &[u8]) -> bool {
        let mut cursor = Cursor::new(word);
        self.register(&mut cursor).is_some() && cursor.rest().is_empty()
    }
}

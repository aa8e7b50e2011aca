//! Finds the instructions that a mnemonic may stand for, and the register that a name does.
//!
//! A line of inline assembly must not cost a look at every instruction. So one with a plain mnemonic is read only
//! when the text has that.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenonc_isa::{Condition, Dialect, Isa, Opcode, OperandKind, PhysReg, Piece, Template};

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
    dialect: usize,
    /// The mnemonics that are not plain, such as those with a condition.
    irregular: Vec<(String, Spelling)>,
    /// Those that have been asked for.
    known: RefCell<FxHashMap<Vec<u8>, Arc<[Spelling]>>>,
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

/// The instructions that assembly can name, and whose plain mnemonics pass a test.
fn instructions_where(isa: &Isa, dialect: usize, test: impl Fn(&str) -> bool) -> impl Iterator<Item = Opcode> {
    let listed = isa.instructions.keys().zip(isa.mnemonics[dialect].iter());
    // Such text is read as the instructions that it is made of.
    let names_part = |piece| matches!(piece, Piece::Operand(Piece::LOW_PART..));
    let opcodes = listed.filter(move |(_, plain)| test(plain)).map(|(opcode, _)| opcode);
    opcodes.filter(move |&opcode| isa[opcode].stands_alone() && !isa[opcode].syntax[dialect].pieces().any(names_part))
}

/// Whether an ending of a mnemonic may be left out.
fn is_optional(style: &Dialect, ending: &[u8]) -> bool {
    ending.is_empty() || style.size_suffixes.iter().any(|suffix| suffix.as_bytes() == ending)
}

/// Each mnemonic of an instruction, unless it starts with an operand.
fn spell(isa: &Isa, dialect: usize, opcode: Opcode) -> Option<Vec<(String, Spelling)>> {
    let Split { start, condition, end, rest } = split(isa, opcode, dialect)?;
    // A last letter that another dialect has too is part of the name, as in `paddb`.
    let is_shared = || {
        let mut others = (0..isa.dialects.len()).filter(|&other| other != dialect);
        others.any(|other| split(isa, opcode, other).is_some_and(|its| its.start == start && its.end == end))
    };
    let suffixes = &isa.dialects[dialect].size_suffixes;
    let suffixes = if suffixes.is_empty() || is_shared() { &[] } else { &suffixes[..] };
    let mut spellings = Vec::new();
    let mut add = |name: String, condition| {
        let short = suffixes.iter().zip(1..).filter_map(|(suffix, number)| Some((name.strip_suffix(suffix)?, number)));
        for (name, omitted) in short.chain([(name.as_str(), 0)]) {
            spellings.push((name.to_owned(), Spelling { opcode, condition, rest: rest.clone(), omitted }));
        }
    };
    match condition {
        None => add(start.clone(), None),
        Some(operand) => {
            for (id, info) in isa.conditions.iter().filter(|(_, info)| isa[opcode].takes(info)) {
                info.spellings().for_each(|name| add(format!("{start}{name}{end}"), Some((operand, id))));
            }
        }
    }
    Some(spellings)
}

impl Vocabulary {
    pub(super) fn new(isa: &Isa, dialect: usize) -> Self {
        let mut vocabulary = Self { dialect, ..Self::default() };
        instructions_where(isa, dialect, str::is_empty).for_each(|opcode| vocabulary.add_irregular(isa, opcode));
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

    fn add_irregular(&mut self, isa: &Isa, opcode: Opcode) {
        let template = &isa[opcode].syntax[self.dialect];
        let whole = || Spelling { opcode, condition: None, rest: template.clone(), omitted: 0 };
        if texts(template).any(|text| text.contains([';', '\n'])) {
            self.has_sequence_of_lines |= texts(template).any(|text| text.contains('\n'));
            self.sequences.push(whole());
        } else if let Some(spellings) = spell(isa, self.dialect, opcode) {
            self.irregular.extend(spellings);
        } else {
            self.unnamed.push(whole());
        }
    }

    /// What a mnemonic in lower case may stand for, in the order in which to try them.
    pub(super) fn spellings(&self, isa: &Isa, mnemonic: &[u8]) -> Arc<[Spelling]> {
        if let Some(known) = self.known.borrow().get(mnemonic) {
            return known.clone();
        }
        let style = &isa.dialects[self.dialect];
        let mut spellings = self.own_spellings(isa, mnemonic);
        for (written, meant) in &style.aliases {
            if let Some(ending) = mnemonic.strip_prefix(written.as_bytes()).filter(|rest| is_optional(style, rest)) {
                spellings.extend(self.own_spellings(isa, &[meant.as_bytes(), ending].concat()));
            }
        }
        self.known.borrow_mut().entry(mnemonic.to_vec()).or_insert(spellings.into()).clone()
    }

    /// Aliases aside.
    fn own_spellings(&self, isa: &Isa, mnemonic: &[u8]) -> Vec<Spelling> {
        let style = &isa.dialects[self.dialect];
        let may_be = |plain: &str| {
            !plain.is_empty() && plain.as_bytes().strip_prefix(mnemonic).is_some_and(|rest| is_optional(style, rest))
        };
        let is_meant = |(name, _): &(String, Spelling)| name.as_bytes() == mnemonic;
        let plain = instructions_where(isa, self.dialect, may_be).filter_map(|opcode| spell(isa, self.dialect, opcode));
        let named = plain.flatten().filter(is_meant).chain(self.irregular.iter().filter(|it| is_meant(it)).cloned());
        let mut spellings: Vec<_> = named.map(|(_, spelling)| spelling).collect();
        spellings.sort_by_key(|spelling| spelling.opcode);
        spellings
    }

    /// Every mnemonic, for suggestions.
    pub(super) fn mnemonics(&self, isa: &Isa) -> impl Iterator<Item = String> {
        let own = instructions_where(isa, self.dialect, |_| true).filter_map(|opcode| spell(isa, self.dialect, opcode));
        own.flatten().map(|(name, _)| name).chain(isa.dialects[self.dialect].aliases.iter().map(|it| it.0.clone()))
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

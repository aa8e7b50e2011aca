//! Chooses what an instruction's text means. One with only numbers is encoded at once, and the rest wait for layout.

use smallvec::SmallVec;
use tenonc_ir::{Error, Result};

use super::Assembler;
use super::cursor::{Cursor, is_word_byte, shown};
use super::encoding::Pending;
use super::expression::Expression;
use super::layout::Filler;
use super::matching::{Matcher, Reading};
use super::vocabulary::{Spelling, Vocabulary};

type Readings = SmallVec<[Reading; 2]>;

impl<'a> Assembler<'a> {
    pub(super) fn vocabulary(&self) -> &'a Vocabulary {
        self.vocabularies[self.dialect].get_or_init(|| Vocabulary::new(self.isa, self.dialect))
    }

    /// Takes statements that together are the syntax of one instruction, if the next ones are.
    pub(super) fn sequence(&mut self, cursor: &mut Cursor<'_>) -> Result<bool> {
        let mut ahead = *cursor;
        ahead.take_while(|byte| byte != b';' && byte != b'\n');
        let is_built = self.vocabularies[self.dialect].get().is_some();
        if ahead.next() != b';' && !(is_built && self.vocabulary().has_sequence_of_lines) {
            return Ok(false);
        }
        let (readings, _) = self.readings(&self.vocabulary().sequences, cursor, &[true]);
        if readings.is_empty() { Ok(false) } else { self.add_instruction(readings).map(|()| true) }
    }

    pub(super) fn instruction(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let (start, vocabulary) = (*cursor, self.vocabulary());
        let mnemonic: SmallVec<[u8; 24]> = cursor.take_while(is_word_byte).iter().map(u8::to_ascii_lowercase).collect();
        let (after, named) = (*cursor, vocabulary.spellings(self.isa, &mnemonic));
        let (mut readings, furthest) = self.readings(&named, cursor, &[false, true]);
        if readings.is_empty() {
            *cursor = start;
            (readings, _) = self.readings(&vocabulary.unnamed, cursor, &[false, true]);
        }
        if !readings.is_empty() {
            return self.add_instruction(readings);
        }

        *cursor = after;
        if let Some((_, bytes)) = self.isa.prefixes.iter().find(|prefix| prefix.0.as_bytes() == &mnemonic[..]) {
            self.bytes().extend_from_slice(bytes);
            self.has_more = true;
            return Ok(());
        }
        if named.is_empty() {
            self.place.end = after.at.max(start.at + 1);
            return Err(self.unknown(&shown(&start.text[start.at..self.place.end])));
        }
        self.place.start = furthest.max(start.at);
        let error = Error::new(format!("`{}` does not take these operands", shown(&mnemonic)));
        Err(error.with_help(self.forms(&named)))
    }

    /// All that the text can be, or just the first if that settles it. Also gives where the last operand tried starts.
    fn readings(&mut self, spellings: &[Spelling], cursor: &mut Cursor<'_>, leniency: &[bool]) -> (Readings, usize) {
        let (isa, dialect, vocabulary, here) = (self.isa, self.dialect, self.vocabulary(), self.here());
        let (start, mut readings, mut furthest) = (*cursor, Readings::new(), 0);
        for &is_lenient in leniency {
            let symbols = &mut self.symbols;
            let mut matcher =
                Matcher { isa, dialect, vocabulary, symbols, here, is_lenient, furthest, known_address: None };
            for spelling in spellings {
                let mut ahead = start;
                let Some(reading) = matcher.read(spelling, &mut ahead) else { continue };
                *cursor = ahead;
                let is_certain = reading.omitted == 0 && reading.arguments.iter().all(|it| it.value.is_none());
                readings.push(reading);
                if is_certain && isa[spelling.opcode].encodings.last().is_some_and(|last| last.guards.is_empty()) {
                    break;
                }
            }
            furthest = matcher.furthest;
            if !readings.is_empty() {
                break;
            }
        }
        (readings, furthest)
    }

    fn add_instruction(&mut self, mut readings: Readings) -> Result<()> {
        if readings.iter().any(|reading| reading.omitted == 0) {
            readings.retain(|reading| reading.omitted == 0);
        } else if readings.iter().any(|reading| reading.omitted != readings[0].omitted) {
            let style = &self.isa.dialects[self.dialect];
            let sizes = [&style.size_suffixes[..], &style.size_words].concat().join("`, `");
            return Err(Error::new("the size of the operands is not clear").with_help(format!("add one of `{sizes}`")));
        }
        let mut values = readings.iter().flat_map(|reading| &reading.arguments).flat_map(|argument| &argument.value);
        let has_only_numbers = values.all(|value| matches!(value, Expression::Number(_)));
        let has_label = readings.iter().any(|reading| self.has_label(reading));
        let mut pending = Pending::new(readings.into_vec());
        pending.encoded.lacking = !self.features.current;
        pending.is_constant = has_only_numbers && !has_label;
        if let Some(members) = &mut self.open_packet {
            members.push(pending);
        } else if let Some(format) = &self.isa.packet {
            self.add_packet(format, vec![pending], &[], false)?;
        } else if pending.is_constant {
            self.encode(&mut pending, None)?;
            self.bytes().extend_from_slice(&pending.encoded.bytes);
        } else {
            self.add_gap(Filler::Instruction(Box::new(pending)));
        }
        Ok(())
    }

    fn unknown(&self, word: &str) -> Error {
        if word.starts_with('.') {
            return Error::new(format!("the directive `{word}` is not supported"));
        }
        let error = Error::new(format!("there is no instruction `{word}` in the description of {}", self.isa.name));
        let known = self.vocabulary().mnemonics(self.isa);
        let near = known.map(|known| (strsim::damerau_levenshtein(word, &known), known)).min();
        match near.filter(|near| near.0 == 1) {
            Some((_, near)) => {
                error.with_help(format!("did you mean `{near}`? A file given with --ext can add others"))
            }
            None => error.with_help("a file given with --ext can add it"),
        }
    }

    /// Lists how the instructions are written.
    fn forms(&self, spellings: &[Spelling]) -> String {
        use tenonc_isa::{OperandKind, Piece};
        let mut forms: Vec<String> = Vec::new();
        for spelling in spellings {
            let description = &self.isa[spelling.opcode];
            let pieces = description.syntax[self.dialect].pieces().map(|piece| {
                let operand = match piece {
                    Piece::Text(text) => return text.to_owned(),
                    Piece::Operand(index) => &description.operands[usize::from(index)],
                };
                match operand.kind {
                    OperandKind::Register { class, ty, fixed } => {
                        let (class, ty) = (&self.isa.classes[class], operand.shown_as.unwrap_or(ty));
                        let example = self.isa.registers[fixed.unwrap_or(class.registers[0])].name_for(ty);
                        if fixed.is_some() { example.to_owned() } else { format!("<{example}...>") }
                    }
                    OperandKind::Immediate(_) => "<number>".to_owned(),
                    OperandKind::Address(_) => "<address>".to_owned(),
                    OperandKind::Symbol(_) | OperandKind::Label => "<symbol>".to_owned(),
                    OperandKind::Condition => "<condition>".to_owned(),
                }
            });
            let form = pieces.collect();
            if !forms.contains(&form) {
                forms.push(form);
            }
        }
        let more = if forms.len() > 8 { "\n  and more" } else { "" };
        format!("it is written as\n  {}{more}", forms[..forms.len().min(8)].join("\n  "))
    }
}

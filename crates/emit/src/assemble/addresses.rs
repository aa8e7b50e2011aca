//! Reads an address, as whichever form of its kind takes the most text.

use tenonc_ir::Type;
use tenonc_isa::{AddressForm, AddressKindId, ClassId, IndexExtension, Piece};
use tenonc_mir::{Address, Operand};

use super::cursor::Cursor;
use super::expression::Expression;
use super::matching::{Argument, Matcher};

/// Most spellings of a mnemonic ask for the same address at the same place.
pub(super) struct KnownAddress {
    question: (AddressKindId, usize),
    /// With where it ends.
    answer: Option<(Argument, usize)>,
}

impl Matcher<'_> {
    pub fn address(&mut self, kind: AddressKindId, cursor: &mut Cursor<'_>) -> Option<Argument> {
        let question = (kind, cursor.at);
        if self.known_address.as_ref().is_none_or(|known| known.question != question) {
            let answer = self.best_form(kind, *cursor).or_else(|| {
                let (sum, end) = self.reordered_sum(*cursor)?;
                let (argument, _) = self.best_form(kind, Cursor::new(&sum)).filter(|found| found.1 == sum.len())?;
                Some((argument, end))
            });
            self.known_address = Some(KnownAddress { question, answer });
        }
        let (argument, end) = self.known_address.as_ref()?.answer.clone()?;
        cursor.at = end;
        Some(argument)
    }

    /// Gives where it ends, too.
    fn best_form(&mut self, kind: AddressKindId, start: Cursor<'_>) -> Option<(Argument, usize)> {
        // What stops before a bracket is only the displacement of an address.
        let is_whole = |found: &(Argument, usize)| !matches!(start.text.get(found.1), Some(b'[' | b'('));
        self.longest_form(kind, self.isa.pointer, start).filter(is_whole).or_else(|| {
            let (argument, end) =
                self.longest_form(kind, self.isa.narrow_address.as_ref()?.0, start).filter(is_whole)?;
            Some((Argument { is_narrow: true, ..argument }, end))
        })
    }

    fn longest_form(&mut self, kind: AddressKindId, pointer: Type, start: Cursor<'_>) -> Option<(Argument, usize)> {
        let kind = &self.isa.address_kinds[kind];
        let mut best: Option<(Argument, (usize, bool))> = None;
        for form in &kind.forms {
            let mut cursor = start;
            let Some(argument) = self.form(form, kind.class, pointer, &mut cursor) else { continue };
            let is_number = matches!(argument.value, None | Some(Expression::Number(_)));
            cursor.peek();
            let merit = (cursor.at, is_number == form.shape.relocation.is_none());
            if best.as_ref().is_none_or(|best| merit > best.1) {
                best = Some((argument, merit));
            }
            if merit.1 && cursor.is_done() {
                break;
            }
        }
        best.map(|(argument, (end, _))| (argument, end))
    }

    fn form(&mut self, form: &AddressForm, class: ClassId, pointer: Type, cursor: &mut Cursor<'_>) -> Option<Argument> {
        let shape = &form.shape;
        let scale = if shape.scales == 0 { 0 } else { shape.scales.trailing_zeros() as u8 };
        let mut address = Address { scale, extension: shape.extension, ..Address::default() };
        let (mut value, mut specified) = (None, None);
        let mut pieces = form.syntax[self.dialect].pieces().peekable();
        while let Some(piece) = pieces.next() {
            match piece {
                // A factor of 1 may be left out, with the sign before it.
                Piece::Text(text)
                    if text.trim().len() == 1 && pieces.peek() == Some(&Piece::Operand(AddressForm::FACTOR)) =>
                {
                    if !cursor.eat_phrase(text) {
                        (scale == 0).then(|| pieces.next())?;
                    }
                }
                Piece::Text(text) => self.literal(text, cursor).then_some(())?,
                Piece::Operand(AddressForm::BASE) => address.base = self.register(class, pointer, cursor)?.into(),
                Piece::Operand(AddressForm::INDEX) => {
                    let ty = if shape.extension == IndexExtension::None { pointer } else { Type::I32 };
                    address.index = self.register(class, ty, cursor)?.into();
                }
                Piece::Operand(component @ (AddressForm::SCALE | AddressForm::FACTOR)) => {
                    let number: u8 = str::from_utf8(cursor.word()).ok()?.parse().ok()?;
                    let as_factor = || number.is_power_of_two().then(|| number.ilog2() as u8);
                    address.scale = if component == AddressForm::SCALE { number } else { as_factor()? };
                }
                Piece::Operand(component) => {
                    if component == AddressForm::SIGNED_DISPLACEMENT && cursor.peek() != b'-' {
                        cursor.eat("+").then_some(())?;
                    }
                    let mut ahead = *cursor;
                    let (number, relocation) = match shape.relocation {
                        // It is left out, as in `(,%rax,4)`.
                        _ if ahead.eat("(") && matches!(ahead.peek(), b',' | b'%') => (Expression::Number(0), None),
                        Some(relocation) => (self.symbol(relocation, cursor)?, None),
                        None => self.number(cursor)?,
                    };
                    (value, specified) = (Some(number), relocation);
                }
            }
        }
        address.relocation = shape.relocation.unwrap_or(address.relocation);
        Some(Argument { operand: Operand::Address(address), value, may_be_linked: true, specified, is_narrow: false })
    }

    /// Rewrites a sum in brackets, such as `8[4*b + a]`, as `[a+b*4+8]`. Gives where it ends, too.
    fn reordered_sum(&self, mut cursor: Cursor<'_>) -> Option<(Vec<u8>, usize)> {
        let outside = cursor.take_while(|byte| !b"[,;\n".contains(&byte));
        cursor.eat("[").then_some(())?;
        let inside = cursor.take_while(|byte| !b"],;\n".contains(&byte));
        cursor.eat("]").then_some(())?;
        let is_register = |text: &[u8]| {
            let name = text.trim_ascii().strip_prefix(self.style().register_prefix.as_bytes());
            name.is_some_and(|name| self.vocabulary.is_register(name) || self.vocabulary.is_keyword(name))
        };
        let [mut bases, mut indices, mut others] = [const { Vec::<Vec<u8>>::new() }; 3];
        let mut depth = 0;
        let terms = inside.chunk_by(|&before, after| {
            depth += i32::from(before == b'(') - i32::from(before == b')');
            depth != 0 || !b"+-".contains(after)
        });
        for term in terms.chain([outside]).map(<[u8]>::trim_ascii).filter(|term| !term.is_empty()) {
            let term = term.strip_prefix(b"+").unwrap_or(term);
            match term.split(|&byte| byte == b'*').collect::<Vec<_>>()[..] {
                [register] if is_register(register) => bases.push(term.to_vec()),
                [register, factor] | [factor, register] if is_register(register) => {
                    indices.push([register, factor].join(&b'*'));
                }
                _ => others.push(term.to_vec()),
            }
        }
        if bases.is_empty() && others.is_empty() {
            others.push(b"0".to_vec());
        }
        Some(([b"[", &[bases, indices, others].concat().join(&b'+')[..], b"]"].concat(), cursor.at))
    }
}

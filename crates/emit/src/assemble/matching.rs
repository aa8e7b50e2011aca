//! Reads an instruction's operands, by running the syntax of its description backwards.

use smallvec::{SmallVec, smallvec};
use tenonc_ir::Type;
use tenonc_isa::{ClassId, Dialect, Isa, Modifiers, Opcode, OperandInfo, OperandKind, PhysReg, Piece, RelocationId};
use tenonc_mir::{Anchor, Constraint, Operand, Reg, RegOperand, Role};

use super::addresses::KnownAddress;
use super::cursor::{Cursor, ends_in_word, is_word_byte};
use super::expression::{Expression, Parser};
use super::symbols::{Position, Symbols};
use super::vocabulary::{Spelling, Vocabulary};

/// An operand as written.
#[derive(Clone, PartialEq)]
pub(super) struct Argument {
    /// Without the number or the symbol that `value` gives.
    pub operand: Operand,
    pub value: Option<Expression>,
    /// Whether the linker may fill in what the description takes for a number, and how if the text says.
    pub may_be_linked: bool,
    pub specified: Option<RelocationId>,
    /// An address that names its registers as [`Isa::narrow_address`] allows.
    pub is_narrow: bool,
}

impl Argument {
    pub fn new(operand: Operand, value: Option<Expression>) -> Self {
        Self { operand, value, may_be_linked: false, specified: None, is_narrow: false }
    }
}

/// An instruction that a statement spells, though its operands may yet turn out not to fit.
#[derive(Clone)]
pub(super) struct Reading {
    pub opcode: Opcode,
    pub prefix: SmallVec<[u8; 8]>,
    pub arguments: SmallVec<[Argument; 3]>,
    /// Zero if the text gives all sizes, and otherwise the same for readings that assume the same ones.
    pub omitted: u32,
}

/// The state of reading one statement.
pub(super) struct Matcher<'a> {
    pub isa: &'a Isa,
    pub dialect: usize,
    pub vocabulary: &'a Vocabulary,
    pub symbols: &'a mut Symbols,
    pub here: Position,
    /// Where only a symbol can stand, a register's name is taken for one.
    pub is_lenient: bool,
    /// The last operand that any spelling came to.
    pub furthest: usize,
    pub known_address: Option<KnownAddress>,
}

impl<'a> Matcher<'a> {
    pub fn style(&self) -> &'a Dialect {
        &self.isa.dialects[self.dialect]
    }

    /// Reads the rest of the statement.
    pub fn read(&mut self, spelling: &Spelling, cursor: &mut Cursor<'_>) -> Option<Reading> {
        let declared = &self.isa[spelling.opcode].operands;
        let mut found: SmallVec<[Option<Argument>; 4]> = smallvec![None; declared.len()];
        if let Some((index, condition)) = spelling.condition {
            found[usize::from(index)] = Some(Argument::new(Operand::Condition(condition), None));
        }
        let (mut prefix, mut omitted, mut is_sized) = (SmallVec::new(), spelling.omitted, false);
        let mut pieces = spelling.rest.pieces().peekable();
        while let Some(piece) = pieces.next() {
            match piece {
                Piece::Text(text) => {
                    is_sized = self.text(text, cursor, &mut omitted)?;
                    if pieces.peek().is_none() && ends_in_word(text) && is_word_byte(cursor.next()) {
                        return None;
                    }
                }
                Piece::Operand(index) => {
                    cursor.peek();
                    self.furthest = self.furthest.max(cursor.at);
                    let declared = &declared[usize::from(index)];
                    if matches!(declared.kind, OperandKind::Address(_)) {
                        self.address_prefixes(cursor, is_sized, &mut prefix);
                    }
                    let named = self.named_number(spelling.opcode, index, cursor);
                    let argument = named.or_else(|| self.argument(spelling.opcode, declared, cursor))?;
                    if let Some((_, bytes)) = self.isa.narrow_address.as_ref().filter(|_| argument.is_narrow) {
                        prefix.extend_from_slice(bytes);
                    }
                    if *found[usize::from(index)].get_or_insert_with(|| argument.clone()) != argument {
                        return None;
                    }
                }
            }
        }
        if !cursor.is_done() {
            return None;
        }
        let complete = |(found, declared): (Option<Argument>, &OperandInfo)| match declared.kind {
            OperandKind::Register { class, ty, fixed: Some(fixed) } => Some(register_argument(fixed, class, ty)),
            _ => found,
        };
        let arguments = found.into_iter().zip(declared).map(complete).collect::<Option<_>>()?;
        Some(Reading { opcode: spelling.opcode, prefix, arguments, omitted })
    }

    /// Takes fixed text, whose last words may be left out if they only give a size. Returns whether they do.
    fn text(&self, text: &str, cursor: &mut Cursor<'_>, omitted: &mut u32) -> Option<bool> {
        let size = self.style().size_words.iter().zip(1..).find_map(|(words, number)| {
            let before = text.trim_end().strip_suffix(words.as_str()).filter(|before| !ends_in_word(before))?;
            Some((before, words, number))
        });
        let Some((before, words, number)) = size else { return self.literal(text, cursor).then_some(false) };
        cursor.eat_loosely(before).then_some(())?;
        if !cursor.eat_phrase(words) {
            *omitted = omitted.wrapping_mul(31).wrapping_add(number);
        }
        Some(true)
    }

    /// Takes fixed text, in which the prefix of an immediate is as optional as it is elsewhere.
    pub fn literal(&self, text: &str, cursor: &mut Cursor<'_>) -> bool {
        let Dialect { immediate_prefix, register_prefix, .. } = self.style();
        if immediate_prefix.is_empty() || !register_prefix.is_empty() {
            return cursor.eat_loosely(text);
        }
        text.split(immediate_prefix.as_str()).enumerate().all(|(number, part)| {
            if number > 0 {
                cursor.eat(immediate_prefix);
            }
            cursor.eat_loosely(part)
        })
    }

    /// Takes a size that the syntax does not ask for, and a prefix that is written like a segment: `%fs:`.
    fn address_prefixes(&self, cursor: &mut Cursor<'_>, is_sized: bool, prefix: &mut SmallVec<[u8; 8]>) {
        if !is_sized {
            self.style().size_words.iter().find(|words| cursor.eat_phrase(words));
        }
        let mut ahead = *cursor;
        if ahead.eat(&self.style().register_prefix)
            && let word = ahead.word()
            && ahead.eat(":")
            && let Some((_, bytes)) = self.isa.prefixes.iter().find(|it| it.0.as_bytes().eq_ignore_ascii_case(word))
        {
            prefix.extend_from_slice(bytes);
            *cursor = ahead;
        }
    }

    /// Takes a word that stands for a value of the instruction's immediate at `index`.
    fn named_number(&self, opcode: Opcode, index: u8, cursor: &mut Cursor<'_>) -> Option<Argument> {
        let mut names = self.isa[opcode].number_names.iter().filter(|it| it.0 == index).peekable();
        let mut ahead = names.peek().map(|_| *cursor)?;
        let word = ahead.word();
        let number = names.find(|it| it.2.as_bytes().eq_ignore_ascii_case(word))?.1;
        *cursor = ahead;
        Some(Argument::new(Operand::Immediate(0), Some(Expression::Number(number))))
    }

    fn argument(&mut self, opcode: Opcode, declared: &OperandInfo, cursor: &mut Cursor<'_>) -> Option<Argument> {
        match declared.kind {
            OperandKind::Register { class, ty, fixed: None } if self.isa.lanes != 0 => self.source(class, ty, cursor),
            OperandKind::Register { class, ty, fixed } => {
                let register = self.register(class, declared.shown_as.unwrap_or(ty), cursor)?;
                fixed.is_none_or(|fixed| fixed == register).then(|| register_argument(register, class, ty))
            }
            OperandKind::Immediate(range) => {
                let may_be_linked = self.immediate_prefix(cursor)?;
                if let Some(ty) = range.list.and_then(|list| self.isa.code_lists[list].float) {
                    let bits = cursor.float(ty == Type::F64)?;
                    return Some(Argument::new(Operand::Immediate(0), Some(Expression::Number(bits))));
                }
                let (value, specified) = self.number(cursor)?;
                Some(Argument { may_be_linked, specified, ..Argument::new(Operand::Immediate(0), Some(value)) })
            }
            OperandKind::Symbol(relocation) => {
                if !self.isa.relocations[relocation].is_relative {
                    self.immediate_prefix(cursor)
                        .filter(|&is_there| is_there || self.style().symbol_prefix.is_empty())?;
                }
                let operand = Operand::Symbol { anchor: Anchor::None, offset: 0, relocation };
                Some(Argument::new(operand, Some(self.symbol(relocation, cursor)?)))
            }
            OperandKind::Label => {
                let (value, _) = self.expression(cursor, self.is_lenient).filter(|found| found.1.is_empty())?;
                Some(Argument::new(Operand::Immediate(0), Some(value)))
            }
            OperandKind::Condition => {
                let word = cursor.take_while(|byte| byte.is_ascii_alphanumeric());
                let is_word = |name: &str| name.as_bytes().eq_ignore_ascii_case(word);
                let mut taken = self.isa.conditions.iter().filter(|(_, info)| self.isa[opcode].takes(info));
                let (condition, _) = taken.find(|(_, info)| info.spellings().any(is_word))?;
                Some(Argument::new(Operand::Condition(condition), None))
            }
            OperandKind::Address(kind) => self.address(kind, cursor),
        }
    }

    /// A register with its modifiers, or a constant in its place.
    fn source(&mut self, class: ClassId, ty: Type, cursor: &mut Cursor<'_>) -> Option<Argument> {
        let (mut ahead, mut modifiers) = (*cursor, Modifiers::empty());
        modifiers.set(Modifiers::NEGATED, ahead.eat("-"));
        modifiers.set(Modifiers::MAGNITUDE, ahead.eat("|"));
        if let Some(register) = self.register(class, ty, &mut ahead) {
            modifiers.set(Modifiers::HIGH, !ahead.eat(".l") && ahead.eat(".h"));
            (!modifiers.contains(Modifiers::MAGNITUDE) || ahead.eat("|")).then_some(())?;
            self.isa.classes[class].modifiers.contains(modifiers).then_some(())?;
            *cursor = ahead;
            let (reg, role, constraint) = (Reg::from(register).modified(modifiers), Role::Use, Constraint::Any);
            return Some(Argument::new(Operand::Reg(RegOperand { reg, ty, class, role, constraint }), None));
        }
        let has_point = ahead.take_while(|byte| byte.is_ascii_digit() || byte == b'.').contains(&b'.');
        let value = match has_point {
            true if ty.bits() == 16 => return None,
            true => cursor.float(ty.bits() == 64)?,
            false => match self.expression(cursor, false)? {
                // The literal of a double is its upper half.
                (Expression::Number(number @ 65..0x1_0000_0000), []) if ty == Type::F64 => number << 32,
                (Expression::Number(number), []) => number,
                _ => return None,
            },
        };
        let value =
            if ty.bits() < 64 { u32::try_from(value).map_or(value, |bits| (bits as i32).into()) } else { value };
        self.isa.constant_code(class, ty, value).map(|_| Argument::new(Operand::Immediate(value), None))
    }

    /// Returns whether there was one. It is optional where registers have none, since it then tells nothing apart.
    fn immediate_prefix(&self, cursor: &mut Cursor<'_>) -> Option<bool> {
        let Dialect { immediate_prefix, symbol_prefix, register_prefix, .. } = self.style();
        let is_there = !immediate_prefix.is_empty() && cursor.eat(immediate_prefix)
            || !symbol_prefix.is_empty() && cursor.eat_phrase(symbol_prefix);
        (is_there || immediate_prefix.is_empty() || register_prefix.is_empty()).then_some(is_there)
    }

    pub fn register(&self, class: ClassId, ty: Type, cursor: &mut Cursor<'_>) -> Option<PhysReg> {
        cursor.eat(&self.style().register_prefix).then_some(())?;
        let is_meant = |&&(register, narrow): &&(PhysReg, Option<usize>)| {
            let info = &self.isa.registers[register];
            info.name_for(ty) == narrow.map_or(&info.name, |index| &info.narrow_names[index].1)
                && self.isa.classes[class].registers.contains(&register)
        };
        self.vocabulary.register(cursor)?.iter().find(is_meant).map(|name| name.0)
    }

    fn expression<'t>(&mut self, cursor: &mut Cursor<'t>, is_lenient: bool) -> Option<(Expression, &'t [u8])> {
        let (vocabulary, has_bare_names) = (self.vocabulary, !is_lenient && self.style().register_prefix.is_empty());
        let is_reserved = |word: &[u8]| has_bare_names && (vocabulary.is_register(word) || vocabulary.is_keyword(word));
        Parser::new(self.symbols, self.here, &is_reserved).parse(cursor).ok()
    }

    /// An expression where the description has a number, and the relocation that it asks for.
    pub fn number(&mut self, cursor: &mut Cursor<'_>) -> Option<(Expression, Option<RelocationId>)> {
        match self.expression(cursor, false)? {
            (value, []) => Some((value, None)),
            (value, specifier) => Some((value, Some(super::specified(self.isa, specifier).next()?))),
        }
    }

    /// An expression, with the text around it that `relocation` has.
    pub fn symbol(&mut self, relocation: RelocationId, cursor: &mut Cursor<'_>) -> Option<Expression> {
        let relocation = &self.isa.relocations[relocation];
        let is_specifier = relocation.suffix.starts_with('@');
        let (specifier, closing) = if is_specifier { (&*relocation.suffix, "") } else { ("", &*relocation.suffix) };
        cursor.eat_loosely(&relocation.prefix).then_some(())?;
        let (value, written) = self.expression(cursor, self.is_lenient || !relocation.prefix.is_empty())?;
        let agrees = written.eq_ignore_ascii_case(specifier.as_bytes()) || written.is_empty() && relocation.is_implied;
        (agrees && cursor.eat_loosely(closing)).then_some(value)
    }
}

fn register_argument(register: PhysReg, class: ClassId, ty: Type) -> Argument {
    let operand = RegOperand { reg: Reg::from(register), ty, class, role: Role::Use, constraint: Constraint::Any };
    Argument::new(Operand::Reg(operand), None)
}

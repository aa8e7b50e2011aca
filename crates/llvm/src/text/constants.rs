//! Parses constants into the pool.

use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};
use smallvec::SmallVec;
use tenonc_ir::{Block, Flags, Label, Op, Result, Span, SymbolId, Type, bail};

use super::lexer::{self, Kind};
use super::{Parser, keywords};
use crate::constant::{self, ConstantId, Expression, Form};
use crate::types;

type Words = SmallVec<[u64; 2]>;

/// An integer whose magnitude fits 64 bits, modulo 2 to the power of 64.
#[inline]
pub fn small_integer(text: &[u8]) -> Option<u64> {
    match text {
        [b'-', digits @ ..] => lexer::decimal(digits).map(u64::wrapping_neg),
        b"true" => Some(1),
        b"false" => Some(0),
        digits => lexer::decimal(digits),
    }
}

/// An integer in as many words as `width` bits take.
fn integer(text: &[u8], width: u32) -> Option<Words> {
    let (negative, radix, digits) = match text {
        b"true" | b"false" if width == 1 => return small_integer(text).map(|bit| Words::from_slice(&[bit])),
        [b'-', digits @ ..] => (true, 10, digits),
        [b'u', b'0', b'x', digits @ ..] => (false, 16, digits),
        digits => (false, 10, digits),
    };
    (1..=Type::MAX_INT_BITS as usize).contains(&digits.len()).then_some(())?;
    let mut words = Words::from_elem(0, width.div_ceil(64) as usize);
    let multiply_add = |words: &mut Words, factor: u32, addend: u32| {
        let mut carry = u128::from(addend);
        for word in words {
            carry += u128::from(*word) * u128::from(factor);
            (*word, carry) = (carry as u64, carry >> 64);
        }
    };
    for &digit in digits {
        multiply_add(&mut words, radix, char::from(digit).to_digit(radix)?);
    }
    if negative {
        words.iter_mut().for_each(|word| *word = !*word);
        multiply_add(&mut words, 1, 1);
    }
    Some(words)
}

/// Decimal numbers and plain hexadecimal ones are `double`s, whatever `ty` is. A letter marks another format's bits.
fn float(text: &[u8], ty: Type) -> Option<Words> {
    fn converted<T: Float>(double: u64) -> u128
    where
        Double: FloatConvert<T>,
    {
        Double::from_bits(double.into()).convert(&mut false).value.to_bits()
    }
    let text = std::str::from_utf8(text).ok()?;
    let bits = match (text.get(..3), ty) {
        (Some("0xH"), Type::F16) | (Some("0xR"), Type::BF16) | (Some("0xK"), Type::F80) => {
            u128::from_str_radix(&text[3..], 16).ok()?
        }
        // The low word is written first.
        (Some("0xL"), Type::F128) => u128::from_str_radix(&text[3..], 16).ok()?.rotate_left(64),
        _ => {
            let double = match text.strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16).ok()?,
                None => text.parse::<f64>().ok()?.to_bits(),
            };
            match ty {
                Type::F64 => double.into(),
                // A conversion would quieten a signalling NaN.
                Type::F32 if f64::from_bits(double).is_nan() && double << 12 >> 41 != 0 => {
                    (double >> 63 << 31 | 0xff << 23 | double << 12 >> 41).into()
                }
                Type::F32 => converted::<Single>(double),
                Type::F16 => converted::<Half>(double),
                Type::BF16 => converted::<BFloat>(double),
                Type::F80 => converted::<X87DoubleExtended>(double),
                _ => converted::<Quad>(double),
            }
        }
    };
    Some(Words::from_buf([bits as u64, (bits >> 64) as u64]))
}

impl Parser<'_> {
    pub(super) fn typed_constant(&mut self, depth: u32) -> Result<ConstantId> {
        let ty = self.value_type()?;
        self.constant(ty, depth)
    }

    pub(super) fn constant(&mut self, ty: Type, depth: u32) -> Result<ConstantId> {
        constant::check_depth(depth)?;
        let start = self.cursor.token.start;
        let form = match self.cursor.kind() {
            Kind::Punctuation(b'[' | b'{' | b'<') => self.members(ty, depth + 1)?,
            _ => match keywords::operation(self.cursor.word()) {
                Some(op) => self.expression(op, ty, depth + 1)?,
                None if self.cursor.word() == b"splat" => self.splat(ty, depth + 1)?,
                None => self.simple_constant(ty)?,
            },
        };
        let text = &self.cursor.source[start..self.cursor.previous_end];
        Ok(match &mut self.known_constants {
            Some(known) => *known.entry((ty, text)).or_insert_with(|| self.pool.push(ty, form)),
            None => self.pool.push(ty, form),
        })
    }

    fn simple_constant(&mut self, ty: Type) -> Result<Form> {
        let form = match self.cursor.word() {
            b"zeroinitializer" => Form::Bits(0),
            b"null" if ty.is_ptr() => Form::Bits(0),
            b"none" if ty == Type::OPAQUE => Form::Bits(0),
            b"undef" | b"poison" => Form::Undef,
            b"c" if ty.is_aggregate() => {
                self.cursor.advance();
                return Ok(Form::Bytes(Span::append(&mut self.pool.bytes, self.cursor.bytes()?.iter().copied())));
            }
            b"blockaddress" if ty.is_ptr() => return self.block_address(),
            b"dso_local_equivalent" | b"no_cfi" if ty.is_ptr() => {
                self.cursor.advance();
                return self.global().map(Form::Symbol);
            }
            _ if ty.is_ptr() && self.cursor.kind() == Kind::Global => return self.global().map(Form::Symbol),
            _ => {
                let words = match self.cursor.kind() {
                    Kind::Number | Kind::Word if ty.is_int() => integer(self.cursor.text(), ty.bits()),
                    Kind::Number if ty.is_float() => float(self.cursor.text(), ty),
                    _ => None,
                };
                self.pool.number(ty, &words.ok_or_else(|| self.cursor.expected(&format!("a value of type {ty}")))?)?
            }
        };
        self.cursor.advance();
        Ok(form)
    }

    pub(super) fn global(&mut self) -> Result<SymbolId> {
        let token = self.cursor.token;
        let key = self.cursor.name(Kind::Global, "a function or global variable")?;
        self.globals.get(&key).copied().ok_or_else(|| self.cursor.complain(token, "is not declared"))
    }

    fn block_address(&mut self) -> Result<Form> {
        self.cursor.advance();
        self.cursor.expect(b'(')?;
        let function = self.global()?;
        self.cursor.expect(b',')?;
        let token = self.cursor.token;
        let key = self.cursor.name(Kind::Local, "a block")?;
        let block =
            self.blocks.get(&function).and_then(|blocks| blocks.get(&key)).filter(|&&block| block != Block::ENTRY);
        let label =
            Label(block.ok_or_else(|| self.cursor.complain(token, "is not a block whose address can be taken"))?.0);
        self.labels.push((function, label));
        self.cursor.expect(b')').map(|()| Form::BlockAddress(function, label))
    }

    /// An array, a structure or a vector.
    fn members(&mut self, ty: Type, depth: u32) -> Result<Form> {
        let open = self.cursor.advance().kind;
        let is_packed = open == Kind::Punctuation(b'<') && self.cursor.eat(b'{');
        let close = match open {
            Kind::Punctuation(b'[') => b']',
            Kind::Punctuation(b'<') if !is_packed => b'>',
            _ => b'}',
        };
        let mut members: SmallVec<[ConstantId; 8]> = SmallVec::new();
        while self.cursor.has_item(members.len(), close)? {
            members.push(self.typed_constant(depth)?);
        }
        if is_packed {
            self.cursor.expect(b'>')?;
        }
        constant::check_member_count(&self.module.types, ty, members.len() as u32)?;
        Ok(Form::Members(Span::append(&mut self.pool.ids, members)))
    }

    fn splat(&mut self, ty: Type, depth: u32) -> Result<Form> {
        self.cursor.advance();
        self.cursor.expect(b'(')?;
        let lane = self.typed_constant(depth)?;
        self.cursor.expect(b')')?;
        Ok(Form::Members(Span::append(&mut self.pool.ids, std::iter::repeat_n(lane, ty.lanes() as usize))))
    }

    /// The flags and the predicate that follow the name of an operation.
    #[inline]
    pub(super) fn modifiers(&mut self, op: Op) -> Result<(Flags, u8)> {
        let mut flags = Flags::empty();
        while let Some(flag) = keywords::flag(op, self.cursor.word()) {
            flags |= flag;
            self.cursor.advance();
        }
        if !matches!(op, Op::ICmp | Op::FCmp) {
            return Ok((flags, 0));
        }
        let predicate = self.cursor.keyword(|word| keywords::predicate(op, word));
        Ok((flags, predicate.ok_or_else(|| self.cursor.expected(&format!("a predicate of `{op}`")))?))
    }

    fn expression(&mut self, op: Op, ty: Type, depth: u32) -> Result<Form> {
        self.cursor.advance();
        let (flags, predicate) = self.modifiers(op)?;
        if self.cursor.word() == b"inrange" {
            self.cursor.skip_with_arguments();
        }
        self.cursor.expect(b'(')?;
        let source = if op == Op::PtrAdd { self.value_type()? } else { Type::VOID };
        let mut operands: SmallVec<[ConstantId; 4]> = SmallVec::new();
        while self.cursor.has_item(operands.len() + usize::from(op == Op::PtrAdd), b')')? {
            self.cursor.eat_word("inrange");
            operands.push(self.typed_constant(depth)?);
            if op.is_cast() {
                self.cursor.expect_word("to")?;
                types::expect(self.ty()?, ty)?;
            }
        }
        if operands.is_empty() {
            bail!("a constant expression has no operands");
        }
        Ok(Form::Expression(Expression { flags, predicate, source, ..self.pool.expression(op, operands) }))
    }
}

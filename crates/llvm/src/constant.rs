//! LLVM's constants as they were written, until `data` turns them into bytes or `lower` into values.
//!
//! In bitcode a constant may name one that comes later, or none at all, or itself, so whatever follows their
//! references checks them and limits its depth.

use tenonc_ir::{Error, Flags, InlineAsm, Label, Op, Result, Span, SymbolId, Type, Types, bail, entity};

use crate::types;

entity!(ConstantId(u32), "constant");

pub const MAX_DEPTH: u32 = 200;

pub fn check_depth(depth: u32) -> Result<()> {
    if depth > MAX_DEPTH {
        bail!("constants are nested more than {MAX_DEPTH} deep");
    }
    Ok(())
}

#[derive(Clone, Copy, Debug)]
pub struct Constant {
    pub ty: Type,
    pub form: Form,
}

#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub enum Form {
    /// A scalar's bits. For any other type, only 0: all zeros.
    Bits(u64),
    /// A scalar, in [`Pool::words`].
    Wide(Span),
    Undef,
    Symbol(SymbolId),
    BlockAddress(SymbolId, Label),
    /// Members or lanes, in [`Pool::ids`].
    Members(Span),
    /// The bits of scalar members or lanes, in [`Pool::words`].
    Elements(Span),
    /// The same for `i8`, in [`Pool::bytes`].
    Bytes(Span),
    Expression(Expression),
    /// An index into [`Pool::asms`].
    Asm(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct Expression {
    /// `PtrAdd` stands for `getelementptr`.
    pub op: Op,
    pub flags: Flags,
    pub predicate: u8,
    /// The type that a `getelementptr` indexes.
    pub source: Type,
    /// In [`Pool::ids`].
    pub operands: Span,
}

/// Constants with consecutive ids.
#[derive(Debug, Default)]
pub struct Pool {
    first: u32,
    constants: Vec<Constant>,
    pub ids: Vec<ConstantId>,
    pub words: Vec<u64>,
    pub bytes: Vec<u8>,
    pub asms: Vec<InlineAsm>,
}

impl Pool {
    /// Empties the pool; its next constant will have the id `first`.
    pub fn reset(&mut self, first: u32) {
        self.first = first;
        self.constants.clear();
        self.ids.clear();
        self.words.clear();
        self.bytes.clear();
        self.asms.clear();
    }

    /// One more than the highest id.
    #[inline]
    pub fn end(&self) -> u32 {
        self.first + self.constants.len() as u32
    }

    #[inline]
    pub fn push(&mut self, ty: Type, form: Form) -> ConstantId {
        self.constants.push(Constant { ty, form });
        ConstantId(self.end() - 1)
    }

    #[inline]
    pub fn get(&self, id: ConstantId) -> Option<Constant> {
        self.constants.get(id.0.wrapping_sub(self.first) as usize).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Constant> {
        self.constants.iter()
    }

    /// A number from its words, lowest first, cut to the width of `ty`. For a vector, the value of every lane.
    #[inline]
    pub fn number(&mut self, ty: Type, words: &[u64]) -> Result<Form> {
        match (words, ty.element_bits()) {
            (&[word], width @ 1..=64) if !ty.is_vector() => Ok(Form::Bits(word & u64::MAX >> (64 - width))),
            _ => self.unusual_number(ty, words),
        }
    }

    fn unusual_number(&mut self, ty: Type, words: &[u64]) -> Result<Form> {
        let width = ty.element_bits() as usize;
        if width == 0 || (ty.is_vector() && width > 64) {
            bail!("a number cannot have type {ty}");
        }
        let cut = words.iter().take(width.div_ceil(64)).enumerate();
        let mut cut = cut.map(|(index, word)| word & u64::MAX >> (64 * (index + 1)).saturating_sub(width));
        Ok(if ty.is_vector() {
            let lane = cut.next().unwrap_or(0);
            Form::Elements(Span::append(&mut self.words, std::iter::repeat_n(lane, ty.lanes() as usize)))
        } else if cut.clone().skip(1).all(|word| word == 0) {
            Form::Bits(cut.next().unwrap_or(0))
        } else {
            Form::Wide(Span::append(&mut self.words, cut))
        })
    }

    pub fn expression(&mut self, op: Op, operands: impl IntoIterator<Item = ConstantId>) -> Expression {
        let operands = Span::append(&mut self.ids, operands);
        Expression { op, flags: Flags::empty(), predicate: 0, source: Type::VOID, operands }
    }
}

/// The constants that can be named at some place: the module's and one function's.
#[derive(Clone, Copy)]
pub struct Constants<'a> {
    pub module: &'a Pool,
    pub function: &'a Pool,
}

impl<'a> Constants<'a> {
    pub fn only(pool: &'a Pool) -> Self {
        Self { module: pool, function: pool }
    }

    /// The constant, and the pool that its spans refer to.
    #[inline]
    pub fn get(self, id: ConstantId) -> Result<(Constant, &'a Pool)> {
        let pool = if id.0 < self.module.end() { self.module } else { self.function };
        pool.get(id).map(|constant| (constant, pool)).ok_or_else(|| Error::new("a value is not a known constant"))
    }
}

/// Checks that a list of `len` members or lanes is a whole `ty`.
pub fn check_member_count(types: &Types, ty: Type, len: u32) -> Result<()> {
    let expected = types::member_count(types, ty);
    if expected != u64::from(len) || !(ty.is_vector() || ty.is_aggregate()) {
        bail!("a constant has {len} members, but its type has {expected}");
    }
    Ok(())
}

/// The type of one of the members in [`Form::Elements`] or [`Form::Bytes`].
pub fn element_type(types: &Types, ty: Type, index: u64) -> Result<Type> {
    let element = types::member_type(types, ty, index)?;
    if element.is_vector() || !(1..=64).contains(&element.element_bits()) {
        bail!("a list of numbers cannot have members of type {element}");
    }
    Ok(element)
}

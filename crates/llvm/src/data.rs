//! Turns constants into the bytes and references of an initializer.

use tenonc_ir::{
    Aggregate, Data, Location, Module, Op, Reference, Result, SymbolId, SymbolKind, Type, Types, bail, eval,
};

use crate::constant::{self, ConstantId, Constants, Expression, Form, Pool};
use crate::types::{self, IndexWalk, Step};

/// How far into a variable a byte other than zero may lie.
const MAX_BYTES: u64 = 1 << 30;

/// Bitcode shares constants, so a small file can describe an exponentially large tree of them.
const MAX_MEMBERS: u32 = 1 << 27;
const MAX_TERMS: u32 = 10_000;

/// Gives a global the constant that it was waiting for: its initializer, aliasee, resolver or personality.
pub fn complete(module: &mut Module, symbol: SymbolId, pool: &Pool, id: ConstantId) -> Result<()> {
    let (types, symbol) = (&module.types, &mut module.symbols[symbol]);
    let result = match &mut symbol.kind {
        SymbolKind::Variable(variable) => {
            initializer(types, pool, variable.ty, id).map(|data| variable.initializer = Some(data))
        }
        SymbolKind::Function(function) => address(types, pool, id).map(|found| function.personality = Some(found.0)),
        SymbolKind::Alias { target, offset, .. } => address(types, pool, id).map(|found| (*target, *offset) = found),
        SymbolKind::IndirectFunction { resolver } => address(types, pool, id).map(|found| *resolver = found.0),
    };
    result.map_err(|error| error.with_place(format!("in the definition of `{}`", symbol.name)))
}

fn initializer(types: &Types, pool: &Pool, ty: Type, id: ConstantId) -> Result<Data> {
    let mut writer = Writer::new(types, pool);
    writer.data.size = types.size(ty);
    writer.write(id, ty, 0, 0)?;
    let mut data = writer.data;
    data.bytes.truncate(data.bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
    Ok(data)
}

/// The symbol and offset that a constant amounts to.
fn address(types: &Types, pool: &Pool, id: ConstantId) -> Result<(SymbolId, i64)> {
    match Writer::new(types, pool).evaluate(id, 0)? {
        Sum { plus: Some(Location::Symbol(symbol)), minus: None, addend, .. } => Ok((symbol, addend)),
        _ => bail!("expected the address of a function or variable"),
    }
}

/// What a linker can compute: `plus - minus + addend`, modulo 2 to the power of `width`.
#[derive(Clone, Copy)]
struct Sum {
    plus: Option<Location>,
    minus: Option<Location>,
    /// Sign-extended from `width`.
    addend: i64,
    width: u32,
}

impl Sum {
    fn number(self) -> Option<u128> {
        (self.plus.is_none() && self.minus.is_none()).then(|| self.addend as u128 & eval::mask(self.width))
    }

    fn negated(self) -> Self {
        Self { plus: self.minus, minus: self.plus, addend: self.addend.wrapping_neg(), ..self }
    }

    fn add(mut self, mut other: Self) -> Option<Self> {
        for (left, right) in [(&mut self.plus, &mut other.minus), (&mut self.minus, &mut other.plus)] {
            if left == right {
                (*left, *right) = (None, None);
            }
        }
        let one_of =
            |left: Option<Location>, right: Option<Location>| left.and(right).is_none().then(|| left.or(right));
        let addend = self.addend.wrapping_add(other.addend);
        Some(Self { plus: one_of(self.plus, other.plus)?, minus: one_of(self.minus, other.minus)?, addend, ..self })
    }
}

struct Writer<'a> {
    types: &'a Types,
    pool: &'a Pool,
    data: Data,
    members: u32,
    terms: u32,
}

impl<'a> Writer<'a> {
    fn new(types: &'a Types, pool: &'a Pool) -> Self {
        Self { types, pool, data: Data::default(), members: 0, terms: 0 }
    }

    fn write(&mut self, id: ConstantId, ty: Type, offset: u64, depth: u32) -> Result<()> {
        constant::check_depth(depth)?;
        self.members += 1;
        if self.members > MAX_MEMBERS {
            bail!("an initializer has more than {MAX_MEMBERS} members");
        }
        let (constant, pool) = Constants::only(self.pool).get(id)?;
        types::expect(constant.ty, ty)?;
        if let Form::Members(span) | Form::Elements(span) | Form::Bytes(span) = constant.form {
            constant::check_member_count(self.types, ty, span.len)?;
            if ty.is_vector() && !ty.element_bits().is_multiple_of(8) {
                return self.write_packed_lanes(constant.form, ty, offset);
            }
        }
        match constant.form {
            Form::Bits(0) | Form::Undef => Ok(()),
            _ if ty.is_aggregate() && self.types.size(ty) == 0 => Ok(()),
            Form::Bits(bits) => self.write_number(&[bits], ty, offset),
            Form::Wide(span) => self.write_number(&pool.words[span.range()], ty, offset),
            Form::Members(span) => (0..).zip(&pool.ids[span.range()]).try_for_each(|(index, &member)| {
                let (member_type, at) = self.member(ty, index);
                self.write(member, member_type, offset + at, depth + 1)
            }),
            Form::Elements(span) if span.len > 1 && self.has_packed_words(ty) => {
                self.write_words(&pool.words[span.range()], constant::element_type(self.types, ty, 0)?, offset)
            }
            Form::Elements(span) => (0..).zip(&pool.words[span.range()]).try_for_each(|(index, &bits)| {
                let element = constant::element_type(self.types, ty, index)?;
                self.write_number(&[bits], element, offset + self.member(ty, index).1)
            }),
            Form::Bytes(span) => {
                let is_text = matches!(self.types.aggregate(ty), Some(Aggregate::Array { element: Type::I8, .. }));
                if !is_text {
                    bail!("a string must have the type of an array of i8");
                }
                self.bytes_at(offset, span.len.into())?.copy_from_slice(&pool.bytes[span.range()]);
                Ok(())
            }
            Form::Expression(Expression { op: Op::Bitcast, operands, .. }) if operands.len == 1 => {
                let operand = pool.ids[operands.start as usize];
                let from = Constants::only(pool).get(operand)?.0.ty;
                if self.types.store_size(from) != self.types.store_size(ty) {
                    bail!("cannot `bitcast` {from} to {ty}");
                }
                self.write(operand, from, offset, depth + 1)
            }
            _ => self.write_sum(id, ty, offset),
        }
    }

    /// The type and offset of a member or lane that exists.
    fn member(&self, ty: Type, index: u64) -> (Type, u64) {
        self.types.member(ty, index).unwrap_or_else(|| (ty.element(), index * self.types.store_size(ty.element())))
    }

    fn write_sum(&mut self, id: ConstantId, ty: Type, offset: u64) -> Result<()> {
        self.terms = 0;
        let sum = self.evaluate(id, 0)?;
        match (sum.number(), sum.plus) {
            (Some(number), _) => self.write_number(&[number as u64], ty, offset),
            (None, Some(target)) if matches!(sum.width, 8 | 16 | 32 | 64) => {
                let size = (sum.width / 8) as u8;
                self.data.references.push(Reference { offset, size, target, minus: sum.minus, addend: sum.addend });
                Ok(())
            }
            _ => bail!("no relocation can compute this {ty} from an address"),
        }
    }

    /// Lanes that are not whole bytes lie in memory as one integer does.
    fn write_packed_lanes(&mut self, form: Form, ty: Type, offset: u64) -> Result<()> {
        let (lanes, width) = (ty.lanes() as usize, ty.element_bits() as usize);
        let mut words = vec![0u64; (lanes * width.min(64)).div_ceil(64)];
        for lane in 0..lanes {
            self.terms = 0;
            let bits = match form {
                Form::Members(span) => self.evaluate(self.pool.ids[span.range()][lane], 0)?.number(),
                Form::Elements(span) => Some(self.pool.words[span.range()][lane].into()),
                _ => None,
            };
            let Some(bits) = bits.filter(|_| width < 64) else { bail!("cannot lay out this {ty} in memory") };
            let start = width * if self.types.layout.big_endian { lanes - 1 - lane } else { lane };
            for bit in 0..width {
                words[(start + bit) / 64] |= (bits as u64 >> bit & 1) << ((start + bit) % 64);
            }
        }
        self.write_number(&words, ty, offset)
    }

    /// Whether it is an array with no padding between its elements.
    fn has_packed_words(&self, ty: Type) -> bool {
        let is_packed = |element: Type| self.types.size(element) == self.types.store_size(element);
        matches!(self.types.aggregate(ty), Some(&Aggregate::Array { element, .. }) if is_packed(element))
    }

    /// One `element` of at most 64 bits for each word.
    fn write_words(&mut self, words: &[u64], element: Type, offset: u64) -> Result<()> {
        let (size, big_endian) = (element.bytes() as usize, self.types.layout.big_endian);
        for (bytes, word) in self.bytes_at(offset, (size * words.len()) as u64)?.chunks_exact_mut(size).zip(words) {
            let word = if big_endian { word.swap_bytes() >> (64 - 8 * size) } else { *word };
            bytes.iter_mut().zip(word.to_le_bytes()).for_each(|(byte, value)| *byte = value);
        }
        Ok(())
    }

    fn write_number(&mut self, words: &[u64], ty: Type, offset: u64) -> Result<()> {
        let big_endian = self.types.layout.big_endian;
        let bytes = self.bytes_at(offset, self.types.store_size(ty))?;
        for (byte, value) in bytes.iter_mut().zip(words.iter().flat_map(|word| word.to_le_bytes())) {
            *byte = value;
        }
        if big_endian {
            bytes.reverse();
        }
        Ok(())
    }

    fn bytes_at(&mut self, offset: u64, size: u64) -> Result<&mut [u8]> {
        let end = offset + size;
        if end > MAX_BYTES {
            bail!("an initializer has bytes other than zero beyond its first {MAX_BYTES}");
        }
        if self.data.bytes.len() < end as usize {
            self.data.bytes.resize(end as usize, 0);
        }
        Ok(&mut self.data.bytes[offset as usize..end as usize])
    }

    fn evaluate(&mut self, id: ConstantId, depth: u32) -> Result<Sum> {
        constant::check_depth(depth)?;
        self.terms += 1;
        if self.terms > MAX_TERMS {
            bail!("a constant expression has more than {MAX_TERMS} terms");
        }
        let (constant, _) = Constants::only(self.pool).get(id)?;
        let ty = self.types.layout.without_pointers(constant.ty);
        if !ty.is_int() || ty.bits() > 64 {
            bail!("a constant expression of type {ty} is not supported outside a function");
        }
        let zero = Sum { plus: None, minus: None, addend: 0, width: ty.bits() };
        let sum = match constant.form {
            Form::Undef => zero,
            Form::Bits(bits) => Sum { addend: bits as i64, ..zero },
            Form::Symbol(symbol) => Sum { plus: Some(Location::Symbol(symbol)), ..zero },
            Form::BlockAddress(function, label) => Sum { plus: Some(Location::Block(function, label)), ..zero },
            Form::Expression(expression) => match self.evaluate_expression(expression, zero, depth + 1)? {
                Some(sum) => sum,
                None => bail!("no relocation can compute this `{}` of an address", expression.op),
            },
            _ => bail!("expected a number or an address"),
        };
        Ok(Sum { addend: eval::signed(sum.addend as u128, zero.width) as i64, width: zero.width, ..sum })
    }

    /// `zero` has the result's width.
    fn evaluate_expression(&mut self, expression: Expression, zero: Sum, depth: u32) -> Result<Option<Sum>> {
        let Some((&first, rest)) = self.pool.ids[expression.operands.range()].split_first() else { return Ok(None) };
        let mut left = self.evaluate(first, depth)?;
        let number = |bits: u128| Sum { addend: bits as i64, ..zero };
        Ok(match (expression.op, rest) {
            (Op::PtrAdd, indices) => {
                let mut walk = IndexWalk::new(expression.source);
                for &index in indices {
                    let index = self.evaluate(index, depth)?;
                    if index.number().is_none() {
                        return Ok(None);
                    }
                    left.addend = left.addend.wrapping_add(match walk.step(self.types, Some(index.addend))? {
                        Step::Field { offset } => offset as i64,
                        Step::Elements { size } => index.addend.wrapping_mul(size as i64),
                    });
                }
                Some(left)
            }
            (Op::SExt, []) => left.number().map(|_| left),
            (Op::Trunc | Op::ZExt | Op::PtrToInt | Op::IntToPtr | Op::Bitcast, []) => match left.number() {
                Some(bits) => Some(number(bits)),
                None => (zero.width <= left.width || expression.op == Op::PtrToInt).then_some(left),
            },
            (Op::AddrSpaceCast, []) => (zero.width == left.width).then_some(left),
            (Op::Add, &[right]) => left.add(self.evaluate(right, depth)?),
            (Op::Sub, &[right]) => left.add(self.evaluate(right, depth)?.negated()),
            (op, &[right]) if left.width == zero.width => {
                let right = self.evaluate(right, depth)?.number().map(|right| right & eval::mask(zero.width));
                left.number().zip(right).and_then(|(left, right)| eval::binary(op, zero.width, left, right)).map(number)
            }
            _ => None,
        })
    }
}

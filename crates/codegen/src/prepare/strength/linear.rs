//! Sums of values that do not change in a loop, kept as symbols so that they can be compared and can cancel.

use rustc_hash::FxHashMap;
use tenonc_ir::{Builder, Function, Inst, Op, Type, Value, eval};

use super::Shape;

const MOST_TERMS: usize = 4;

/// `value * factor`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term {
    pub value: Value,
    pub factor: i64,
}

/// Terms plus a constant, modulo 2^64; users of a narrower type ignore the upper bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Linear {
    /// Sorted, so the unused ones, whose value is `NONE`, come last.
    terms: [Term; MOST_TERMS],
    pub constant: i64,
}

impl Linear {
    pub fn constant(constant: i64) -> Self {
        Self { constant, ..Self::default() }
    }

    /// A term without a value stands for its factor.
    pub fn term(term: Term) -> Self {
        let mut sum = Self::default();
        if term.value.is_none() {
            sum.constant = term.factor
        } else {
            sum.terms[0] = term
        }
        sum
    }

    pub fn value(value: Value) -> Self {
        Self::term(Term { value, factor: 1 })
    }

    pub fn terms(&self) -> &[Term] {
        &self.terms[..self.terms.iter().take_while(|term| !term.value.is_none()).count()]
    }

    /// The inverse of [`Self::term`].
    pub fn as_term(&self) -> Option<Term> {
        match (self.terms(), self.constant) {
            ([], factor) => Some(Term { value: Value::NONE, factor }),
            (&[term], 0) => Some(term),
            _ => None,
        }
    }

    pub fn is_constant(&self) -> bool {
        self.terms[0].value.is_none()
    }

    pub fn with_constant(self, constant: i64) -> Self {
        Self { constant, ..self }
    }

    /// `self + other * factor`, unless that has too many terms.
    pub fn plus(mut self, other: &Self, factor: i64) -> Option<Self> {
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        for term in other.terms() {
            let slot = self.terms.iter_mut().find(|slot| slot.value == term.value || slot.value.is_none())?;
            let factor = slot.factor.wrapping_add(term.factor.wrapping_mul(factor));
            *slot = if factor == 0 { Term::default() } else { Term { value: term.value, factor } };
            self.terms.sort_unstable();
        }
        Some(self)
    }

    /// How many instructions compute it.
    pub fn instruction_count(&self) -> usize {
        let products = self.terms().iter().filter(|term| term.factor.unsigned_abs() != 1).count();
        (self.terms().len() + usize::from(self.constant != 0)).saturating_sub(1) + products
    }
}

/// `number` as a signed integer of type `ty`.
pub fn wrapped(ty: Type, number: i64) -> i64 {
    eval::signed(number as u128, ty.bits()) as i64
}

/// Computes values in a loop's preheader, each only once.
#[derive(Default)]
pub struct Invariants {
    /// The types of variables, each with that of the count by which it is shifted.
    pub count_types: [(Type, Type); 2],
    position: Value,
    /// By operation, type, first argument, and second argument or immediate.
    known: FxHashMap<(Op, Type, Value, Term), Value>,
}

impl Invariants {
    pub fn enter(&mut self, position: Value) {
        self.position = position;
        self.known.clear();
    }

    /// A value from outside the loop as a sum, with any constant offset laid bare.
    pub fn describe(&mut self, shape: &Shape<'_>, function: &mut Function, value: Value) -> Option<Linear> {
        let Inst { op, ty, block, .. } = function[value];
        match op {
            Op::Const => function.as_signed(value).map(Linear::constant),
            // Its uses need not agree, so it does not cancel.
            Op::Undef => None,
            Op::Symbol => {
                let (symbol, offset) = function[value].symbol();
                let key = (op, ty, Value::NONE, number(symbol.0.into()));
                let start =
                    self.known.entry(key).or_insert_with(|| function.create(op, ty, &[], Inst::symbol_imm(symbol, 0)));
                Some(Linear::value(*start).with_constant(offset.into()))
            }
            // What another loop computes is not looked into: its variables may be gone.
            Op::Add
                if let Some(offset) = function.as_signed(function.arg(value, 1))
                    && !block.is_none()
                    && shape
                        .flow
                        .loops
                        .innermost(block)
                        .is_none_or(|id| shape.flow.loops.contains(id, shape.header))
                    && function[function.arg(value, 0)].op != Op::Undef =>
            {
                self.known.insert((op, ty, function.arg(value, 0), number(offset)), value);
                Some(Linear::value(function.arg(value, 0)).with_constant(offset))
            }
            _ => Some(Linear::value(value)),
        }
    }

    pub fn build(&mut self, function: &mut Function, ty: Type, sum: &Linear) -> Value {
        let mut total: Option<Value> = None;
        for negative in [false, true] {
            for term in sum.terms().iter().filter(|term| (term.factor < 0) == negative) {
                let factor = if negative && total.is_some() { term.factor.wrapping_neg() } else { term.factor };
                let product = self.scale(function, ty, term.value, factor);
                let op = if negative { Op::Sub } else { Op::Add };
                total = Some(total.map_or(product, |total| self.binary(function, op, total, product)));
            }
        }
        match (total, wrapped(ty, sum.constant)) {
            (None, constant) => function.constant(ty, constant as u64),
            (Some(total), 0) => total,
            (Some(total), constant) => self.intern(function, Op::Add, total, number(constant)),
        }
    }

    fn scale(&mut self, function: &mut Function, ty: Type, value: Value, factor: i64) -> Value {
        match wrapped(ty, factor) {
            1 => value,
            -1 => {
                let zero = function.constant(ty, 0);
                self.binary(function, Op::Sub, zero, value)
            }
            factor if factor > 0 && factor.count_ones() == 1 => {
                self.intern(function, Op::Shl, value, number(factor.ilog2().into()))
            }
            factor => self.intern(function, Op::Mul, value, number(factor)),
        }
    }

    pub fn count_type(&self, ty: Type) -> Type {
        self.count_types.iter().find(|entry| entry.0 == ty).map_or(ty, |entry| entry.1)
    }

    pub fn binary(&mut self, function: &mut Function, op: Op, left: Value, right: Value) -> Value {
        self.intern(function, op, left, Term { value: right, factor: 1 })
    }

    fn intern(&mut self, function: &mut Function, op: Op, left: Value, right: Term) -> Value {
        let ty = function.ty(left);
        let right_type = if op == Op::Shl { self.count_type(ty) } else { ty };
        *self.known.entry((op, ty, left, right)).or_insert_with(|| {
            let right = right.value.get().unwrap_or_else(|| function.constant(right_type, right.factor as u64));
            Builder::before(function, self.position).binary(op, left, right)
        })
    }

    /// A sum of type `from`, extended by `op` to type `to`.
    pub fn extend(&mut self, function: &mut Function, op: Op, from: Type, to: Type, sum: &Linear) -> Linear {
        if sum.is_constant() {
            let unsigned = sum.constant & eval::mask(from.bits()) as i64;
            return Linear::constant(if op == Op::SExt { wrapped(from, sum.constant) } else { unsigned });
        }
        let narrow = self.build(function, from, sum);
        let key = (op, to, narrow, Term::default());
        Linear::value(
            *self.known.entry(key).or_insert_with(|| Builder::before(function, self.position).cast(op, to, narrow)),
        )
    }

    /// The product of two sums, which takes a multiplication in the preheader unless one is a plain number.
    pub fn multiply(&mut self, function: &mut Function, ty: Type, a: &Linear, b: &Linear) -> Option<Linear> {
        if b.is_constant() {
            return Linear::default().plus(a, b.constant);
        }
        let mut product = Linear::default().plus(b, a.constant)?;
        if !a.is_constant() {
            let [a, b] = [&a.with_constant(0), b].map(|sum| self.build(function, ty, sum));
            product = product.plus(&Linear::value(self.binary(function, Op::Mul, a, b)), 1)?;
        }
        Some(product)
    }
}

fn number(factor: i64) -> Term {
    Term { value: Value::NONE, factor }
}

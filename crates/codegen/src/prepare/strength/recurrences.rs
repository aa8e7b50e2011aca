//! Finds the values of a loop that grow by the same amount on every trip.

use tenonc_ir::{Flags, Function, Inst, Op, Table, Type, Value};

use super::Shape;
use super::linear::{Invariants, Linear, Term, wrapped};

/// How many additions may lie between a parameter and its next value.
const LONGEST_CHAIN: usize = 32;
/// How deep into an extension's argument the promises not to wrap are followed.
const DEEPEST_EXTENSION: u32 = 4;

/// `start + step * trip`, where the first trip is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Recurrence {
    pub start: Linear,
    pub step: Term,
}

impl Recurrence {
    fn invariant(start: Linear) -> Self {
        Self { start, step: Term::default() }
    }

    pub fn varies(&self) -> bool {
        self.step.factor != 0
    }

    /// `self + other * factor`.
    pub fn plus(&self, other: &Self, factor: i64) -> Option<Self> {
        let step = Linear::term(self.step).plus(&Linear::term(other.step), factor)?.as_term()?;
        Some(Self { start: self.start.plus(&other.start, factor)?, step })
    }

    /// The same sequence, begun `trips` trips later.
    pub fn shifted(&self, trips: i64) -> Option<Self> {
        Some(Self { start: self.start.plus(&Linear::term(self.step), trips)?, step: self.step })
    }

    fn wrapped(mut self, ty: Type) -> Self {
        (self.start.constant, self.step.factor) = (wrapped(ty, self.start.constant), wrapped(ty, self.step.factor));
        self
    }
}

pub struct Found {
    pub value: Value,
    pub recurrence: Recurrence,
    /// How many of the value's uses have been seen in the loop.
    pub uses_inside: u32,
}

#[derive(Default)]
pub struct Recurrences {
    /// The header's parameters come first.
    pub found: Vec<Found>,
    /// One more than each value's place in `found`, or 0.
    places: Table<Value, u32>,
}

impl Recurrences {
    pub fn reset(&mut self, value_count: usize) {
        self.places.reset(value_count, 0);
        self.found.clear();
    }

    #[inline]
    pub fn place(&self, value: Value) -> Option<usize> {
        self.places.get(value)?.checked_sub(1).map(|place| place as usize)
    }

    /// Whether `value` is a recurrence that changes, which a rewrite makes dead.
    #[inline]
    pub fn varies(&self, value: Value) -> bool {
        self.place(value).is_some_and(|place| self.found[place].recurrence.varies())
    }

    /// Fails if there are none.
    pub fn find(&mut self, shape: &Shape<'_>, function: &mut Function, invariants: &mut Invariants) -> Option<()> {
        for found in self.found.drain(..) {
            self.places[found.value] = 0;
        }
        for position in 0..function.params(shape.header).len() {
            let param = function.params(shape.header)[position];
            if let Some(recurrence) = of_param(shape, function, invariants, param) {
                self.add(param, recurrence);
            }
        }
        self.found.first()?;
        for &block in shape.flow.loops.blocks(shape.id) {
            let mut next = function.first(block);
            while let Some(value) = next {
                next = function.next(value);
                if let Some(recurrence) = self.of_inst(shape, function, invariants, value) {
                    self.add(value, recurrence);
                }
            }
        }
        Some(())
    }

    fn add(&mut self, value: Value, recurrence: Recurrence) {
        self.found.push(Found { value, recurrence, uses_inside: 0 });
        self.places[value] = self.found.len() as u32;
    }

    pub fn get(
        &self,
        shape: &Shape<'_>,
        function: &mut Function,
        invariants: &mut Invariants,
        value: Value,
    ) -> Option<Recurrence> {
        match self.place(value) {
            Some(place) => Some(self.found[place].recurrence),
            None if shape.contains(function, value) => None,
            None => invariants.describe(shape, function, value).map(Recurrence::invariant),
        }
    }

    #[inline]
    fn of_inst(
        &self,
        shape: &Shape<'_>,
        function: &mut Function,
        invariants: &mut Invariants,
        value: Value,
    ) -> Option<Recurrence> {
        let Inst { op, ty, flags, .. } = function[value];
        let is_known = |&arg: &Value| self.place(arg).is_some() || !shape.contains(function, arg);
        if !matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Or | Op::SExt | Op::ZExt)
            || !shape.types.contains(&ty)
            || !function.args(value).iter().all(is_known)
        {
            return None;
        }
        let first = function.arg(value, 0);
        let recurrence = if op.is_cast() {
            let from = function.ty(first);
            let mut extend = |op: Op| {
                let is_possible = self.varies(first) && shape.context.covers_cast(op, from, ty);
                is_possible.then(|| self.extended(shape, function, invariants, first, (op, ty), DEEPEST_EXTENSION))?
            };
            extend(op).or_else(|| flags.contains(Flags::NON_NEGATIVE).then(|| extend(Op::SExt))?)?
        } else {
            let [a, b] = [first, function.arg(value, 1)].map(|arg| self.get(shape, function, invariants, arg));
            combine(function, invariants, value, ty, &a?, &b?)?
        };
        // Where steps cancel, the instruction still reads the old variables, so it counts as their user.
        let recurrence = recurrence.wrapped(ty);
        (recurrence.varies() || !function.args(value).iter().any(|&arg| self.varies(arg))).then_some(recurrence)
    }

    /// What `value` is once extended, if everything that it is made of promises not to wrap.
    fn extended(
        &self,
        shape: &Shape<'_>,
        function: &mut Function,
        invariants: &mut Invariants,
        value: Value,
        (extension, to): (Op, Type),
        depth: u32,
    ) -> Option<Recurrence> {
        let from = function.ty(value);
        let narrow = self.get(shape, function, invariants, value)?;
        let promise = if extension == Op::SExt { Flags::NO_SIGNED_WRAP } else { Flags::NO_UNSIGNED_WRAP };
        let is_exact = |inst: &Inst| inst.flags.contains(promise) || inst.op == Op::Or;
        if !narrow.varies() {
            return Some(Recurrence::invariant(invariants.extend(function, extension, from, to, &narrow.start)));
        }
        if function[value].op == Op::Param {
            let next = function.edge_args(&function[shape.back_edge])[function[value].imm as usize];
            if function[next].op != Op::Add || !is_exact(&function[next]) || !function.args(next).contains(&value) {
                return None;
            }
            let [start, step] = [narrow.start, Linear::term(narrow.step)]
                .map(|sum| invariants.extend(function, extension, from, to, &sum));
            return Some(Recurrence { start, step: step.as_term()? });
        }
        let (&[a, b], true) = (function.args(value), is_exact(&function[value]) && depth > 0) else { return None };
        let [a, b] = [a, b].map(|arg| self.extended(shape, function, invariants, arg, (extension, to), depth - 1));
        combine(function, invariants, value, to, &a?, &b?)
    }
}

fn of_param(
    shape: &Shape<'_>,
    function: &mut Function,
    invariants: &mut Invariants,
    param: Value,
) -> Option<Recurrence> {
    let Inst { ty, imm: position, .. } = function[param];
    if !shape.types.contains(&ty) {
        return None;
    }
    let mut value = function.edge_args(&function[shape.back_edge])[position as usize];
    let mut step = Linear::default();
    for _ in 0..LONGEST_CHAIN {
        if value == param {
            let start = function.edge_args(&function.edges(shape.preheader)[0])[position as usize];
            let recurrence = Recurrence { start: invariants.describe(shape, function, start)?, step: step.as_term()? };
            return Some(recurrence.wrapped(ty)).filter(Recurrence::varies);
        }
        let (earlier, addend, sign) = match (function[value].op, function.args(value)) {
            (Op::Add, &[a, b]) if !shape.contains(function, a) => (b, a, 1),
            (Op::Add, &[a, b]) => (a, b, 1),
            (Op::Sub, &[a, b]) => (a, b, -1),
            _ => return None,
        };
        if !shape.contains(function, earlier) || shape.contains(function, addend) || function[addend].op == Op::Undef {
            return None;
        }
        step = step.plus(&function.as_signed(addend).map_or(Linear::value(addend), Linear::constant), sign)?;
        value = earlier;
    }
    None
}

/// Applies the operation of `value` to two recurrences.
fn combine(
    function: &mut Function,
    invariants: &mut Invariants,
    value: Value,
    ty: Type,
    a: &Recurrence,
    b: &Recurrence,
) -> Option<Recurrence> {
    match function[value].op {
        Op::Add => a.plus(b, 1),
        Op::Or if function[value].flags.contains(Flags::DISJOINT) => a.plus(b, 1),
        Op::Sub => a.plus(b, -1),
        Op::Shl => Recurrence::default()
            .plus(a, 1 << function.as_unsigned(function.arg(value, 1)).filter(|&count| count < 63)?),
        Op::Mul if a.varies() != b.varies() || b.start.is_constant() && !b.varies() => {
            let (varying, factor) = if b.varies() { (b, a.start) } else { (a, b.start) };
            let factor = match factor.as_term() {
                Some(_) => factor,
                None => Linear::value(invariants.build(function, ty, &factor)),
            };
            let [start, step] =
                [varying.start, Linear::term(varying.step)].map(|sum| invariants.multiply(function, ty, &sum, &factor));
            Some(Recurrence { start: start?, step: step?.as_term()? })
        }
        _ => None,
    }
}

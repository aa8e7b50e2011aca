//! Bounds on the lanes of a vector as it was read. C widens small numbers before it computes with them.

use std::ops::RangeInclusive;

use tenonc_ir::{Op, Value, eval};

use super::Rewriter;
use super::emit::ANY;

/// How many instructions up a search goes.
const DEPTH: u32 = 5;

/// The least and the greatest lane, as signed numbers.
#[derive(Clone, Copy)]
pub(super) struct Bounds(i128, i128);

pub(super) fn signed_range(bits: u32) -> RangeInclusive<i128> {
    -(1 << (bits - 1))..=(1 << (bits - 1)) - 1
}

pub(super) fn unsigned_range(bits: u32) -> RangeInclusive<i128> {
    0..=(1 << bits) - 1
}

impl Bounds {
    pub fn lie_in(self, range: RangeInclusive<i128>) -> bool {
        range.contains(&self.0) && range.contains(&self.1)
    }

    fn around(numbers: impl IntoIterator<Item = i128>) -> Option<Self> {
        numbers.into_iter().map(|number| Self(number, number)).reduce(Self::union)
    }

    fn union(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }
}

impl Rewriter<'_> {
    /// For integer lanes of at most 64 bits.
    pub(super) fn bounds(&self, value: Value) -> Bounds {
        self.bounds_within(value, DEPTH)
    }

    fn bounds_within(&self, value: Value, depth: u32) -> Bounds {
        let whole = signed_range(self.emit.ty(value).element_bits());
        let found = (depth > 0).then(|| self.derive_bounds(value, depth - 1)).flatten();
        found.filter(|found| found.lie_in(whole.clone())).unwrap_or(Bounds(*whole.start(), *whole.end()))
    }

    /// The bounds of the exact result, which may have wrapped.
    fn derive_bounds(&self, value: Value, depth: u32) -> Option<Bounds> {
        let (inst, bits) = (self.inst(value), self.emit.ty(value).element_bits());
        let of = |position: usize| self.bounds_within(self.arg(value, position), depth);
        let count = || self.emit.splat_number(self.arg(value, 1)).filter(|&count| count < bits.into());
        let signed = |number: u64| eval::signed(number.into(), bits);
        Some(match inst.op {
            Op::Const => Bounds(signed(inst.imm), signed(inst.imm)),
            Op::Vector => Bounds::around(self.emit.numbers(value)?.into_iter().map(signed))?,
            Op::SExt => of(0),
            Op::ZExt => match of(0) {
                own if own.0 >= 0 => own,
                _ => Bounds(0, (1 << self.emit.ty(self.arg(value, 0)).element_bits()) - 1),
            },
            Op::And | Op::UMin => Bounds(0, [of(0), of(1)].iter().filter(|it| it.0 >= 0).map(|it| it.1).min()?),
            Op::LShr | Op::AShr => match (of(0), count()?) {
                (own, count) if own.0 >= 0 || inst.op == Op::AShr => Bounds(own.0 >> count, own.1 >> count),
                (_, count) => Bounds(0, ((1 << bits) - 1) >> count),
            },
            Op::Shl => {
                count().map(|count| (of(0), count)).map(|(own, count)| Bounds(own.0 << count, own.1 << count))?
            }
            Op::Add | Op::Sub | Op::Mul | Op::SMin | Op::SMax => {
                let (Bounds(a, b), Bounds(c, d)) = (of(0), of(1));
                match inst.op {
                    Op::Add => Bounds(a + c, b + d),
                    Op::Sub => Bounds(a - d, b - c),
                    Op::Mul => Bounds::around([a * c, a * d, b * c, b * d])?,
                    Op::SMin => Bounds(a.min(c), b.min(d)),
                    _ => Bounds(a.max(c), b.max(d)),
                }
            }
            Op::Select => of(1).union(of(2)),
            Op::InsertLane if self.emit.is_undef(self.arg(value, 0)) => of(1),
            Op::Shuffle => {
                let lanes = self.emit.ty(self.arg(value, 0)).lanes();
                let is_unary = self.emit.function.shuffle_mask(value).iter().all(|&lane| lane < lanes || lane == ANY);
                if is_unary { of(0) } else { of(0).union(of(1)) }
            }
            _ => return None,
        })
    }
}

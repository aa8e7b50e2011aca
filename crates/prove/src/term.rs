//! Strings of bits that depend on unknowns. Equal terms are one term, so most claims hold at a glance.

use rustc_hash::FxHashMap;
use tenonc_ir::{IntPredicate, Op, Type, eval};
use tenonc_isa::{CodeListId, Range};
use tenonc_sim::{Value, compute};

/// Its arguments have lower numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(pub usize);

/// A term, and the type that its bits have.
pub type Typed = (Type, Term);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Kind {
    Constant(u128),
    /// A position in [`Terms::unknowns`].
    Unknown(usize),
    /// The bits from this one up.
    Slice(Term, u32),
    /// The high bits, then the low ones.
    Join(Term, Term),
    /// A total operation, as in semantics, with its immediate and its result's type.
    Apply(Op, u64, Type, Vec<Typed>),
    /// Bits that an operation on this term leaves open.
    Open(Term),
    /// Whether 64 bits are one of a list's values.
    Listed(CodeListId, Term),
}

pub struct Unknown {
    pub name: String,
    pub domain: Domain,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Domain {
    Any(Type),
    /// 64 bits.
    Immediate(Range),
    /// The description does not say what it is, so no value of it is a counterexample.
    Opaque,
}

#[derive(Default)]
pub struct Terms {
    pub all: Vec<(Kind, u32)>,
    pub unknowns: Vec<Unknown>,
    known: FxHashMap<(Kind, u32), Term>,
}

impl Kind {
    pub fn args(&self) -> Vec<Term> {
        match *self {
            Self::Constant(_) | Self::Unknown(_) => Vec::new(),
            Self::Slice(arg, _) | Self::Open(arg) | Self::Listed(_, arg) => vec![arg],
            Self::Join(high, low) => vec![high, low],
            Self::Apply(.., ref args) => args.iter().map(|arg| arg.1).collect(),
        }
    }
}

impl Terms {
    pub fn add(&mut self, kind: Kind, width: u32) -> Term {
        *self.known.entry((kind, width)).or_insert_with_key(|entry| {
            self.all.push(entry.clone());
            Term(self.all.len() - 1)
        })
    }

    pub fn kind(&self, term: Term) -> &Kind {
        &self.all[term.0].0
    }

    pub fn width(&self, term: Term) -> u32 {
        self.all[term.0].1
    }

    pub fn as_constant(&self, term: Term) -> Option<u128> {
        if let Kind::Constant(bits) = *self.kind(term) { Some(bits) } else { None }
    }

    /// The terms that `roots` depend on, in order.
    pub fn beneath(&self, roots: &[Term]) -> Vec<Term> {
        let (mut is_needed, mut pending) = (vec![false; self.all.len()], roots.to_vec());
        while let Some(term) = pending.pop() {
            if !std::mem::replace(&mut is_needed[term.0], true) {
                pending.extend(self.kind(term).args());
            }
        }
        (0..self.all.len()).filter(|&index| is_needed[index]).map(Term).collect()
    }

    pub fn unknown(&mut self, name: String, width: u32, domain: Domain) -> Term {
        self.unknowns.push(Unknown { name, domain });
        self.add(Kind::Unknown(self.unknowns.len() - 1), width)
    }

    pub fn any(&mut self, name: impl Into<String>, ty: Type) -> Term {
        self.unknown(name.into(), ty.bits(), Domain::Any(ty))
    }

    pub fn constant(&mut self, width: u32, bits: u128) -> Term {
        if width > 128 {
            let (high, low) = (self.constant(width - 128, 0), self.constant(128, bits));
            return self.join(high, low);
        }
        self.add(Kind::Constant(bits & eval::mask(width)), width)
    }

    pub fn truth(&mut self, holds: bool) -> Term {
        self.constant(1, holds.into())
    }

    pub fn slice(&mut self, term: Term, from: u32, width: u32) -> Term {
        match *self.kind(term) {
            _ if width == self.width(term) => term,
            Kind::Constant(bits) => self.constant(width, bits >> from),
            Kind::Slice(whole, start) => self.slice(whole, start + from, width),
            Kind::Join(_, low) if from + width <= self.width(low) => self.slice(low, from, width),
            Kind::Join(high, low) if from >= self.width(low) => self.slice(high, from - self.width(low), width),
            Kind::Join(high, low) => {
                let below = self.width(low) - from;
                let (high, low) = (self.slice(high, 0, width - below), self.slice(low, from, below));
                self.join(high, low)
            }
            _ => self.add(Kind::Slice(term, from), width),
        }
    }

    pub fn join(&mut self, high: Term, low: Term) -> Term {
        let (below, width) = (self.width(low), self.width(high) + self.width(low));
        match (self.kind(high), self.kind(low)) {
            (&Kind::Constant(high), &Kind::Constant(low)) if width <= 128 => self.constant(width, high << below | low),
            (&Kind::Slice(a, upper), &Kind::Slice(b, from)) if a == b && upper == from + below => {
                self.slice(a, from, width)
            }
            _ => self.add(Kind::Join(high, low), width),
        }
    }

    /// The lowest part comes first.
    pub fn join_all(&mut self, parts: &[Term]) -> Term {
        parts[1..].iter().fold(parts[0], |low, &high| self.join(high, low))
    }

    /// Truncates, or extends with zeros or the sign.
    pub fn resize(&mut self, term: Term, width: u32, is_signed: bool) -> Term {
        let from = self.width(term);
        if width <= from {
            self.slice(term, 0, width)
        } else if is_signed {
            self.scalar(Op::SExt, 0, Type::int(width), vec![(Type::int(from), term)])
        } else {
            let zeros = self.constant(width - from, 0);
            self.join(zeros, term)
        }
    }

    pub fn scalar(&mut self, op: Op, mut imm: u64, ty: Type, mut args: Vec<Typed>) -> Term {
        if let Some(simpler) = self.fold(op, imm, ty, &args) {
            return simpler;
        }
        if (op.is_commutative() || op == Op::ICmp) && args[0].1 > args[1].1 {
            args.swap(0, 1);
            imm = if op == Op::ICmp { IntPredicate::ALL[imm as usize].swapped() as u64 } else { imm };
        }
        self.add(Kind::Apply(op, imm, ty, args), ty.bits())
    }

    fn fold(&mut self, op: Op, imm: u64, ty: Type, args: &[Typed]) -> Option<Term> {
        let constant = |index: usize| self.as_constant(args[index].1);
        let ones = Some(eval::mask(ty.bits().min(128)));
        match op {
            Op::Select if args[1].1 == args[2].1 => return Some(args[1].1),
            Op::Select => return constant(0).map(|holds| args[2 - holds as usize].1),
            Op::And | Op::Or | Op::Xor | Op::Add => {
                let (idle, decisive) =
                    if op == Op::And { (ones, Some(0)) } else { (Some(0), ones.filter(|_| op == Op::Or)) };
                for side in [0, 1].into_iter().filter(|&side| constant(side).is_some()) {
                    if constant(side) == idle || constant(side) == decisive {
                        return Some(args[if constant(side) == idle { 1 - side } else { side }].1);
                    }
                }
            }
            _ => {}
        }
        let values = args.iter().map(|&(ty, arg)| Some((ty, self.as_constant(arg).filter(|_| ty.is_int())?.into())));
        let values: Vec<(Type, Value)> = values.collect::<Option<_>>().filter(|_| ty.is_int())?;
        Some(self.constant(ty.bits(), compute(op, imm, ty, &values, 0).ok()?.low()))
    }

    /// An operation on integers of one width.
    pub fn binary(&mut self, op: Op, a: Term, b: Term) -> Term {
        let ty = Type::int(self.width(a));
        self.scalar(op, 0, if op.is_overflow_test() { Type::I1 } else { ty }, vec![(ty, a), (ty, b)])
    }

    pub fn with_number(&mut self, op: Op, a: Term, number: u128) -> Term {
        let b = self.constant(self.width(a), number);
        self.binary(op, a, b)
    }

    pub fn not(&mut self, a: Term) -> Term {
        self.with_number(Op::Xor, a, u128::MAX)
    }

    pub fn either(&mut self, truths: &[Term]) -> Term {
        let never = self.truth(false);
        truths.iter().fold(never, |a, &b| self.binary(Op::Or, a, b))
    }

    pub fn compare(&mut self, predicate: IntPredicate, a: Term, b: Term) -> Term {
        if a == b {
            return self.truth(eval::compare(predicate, 1, 0, 0));
        }
        let ty = Type::int(self.width(a));
        self.scalar(Op::ICmp, predicate as u64, Type::I1, vec![(ty, a), (ty, b)])
    }

    pub fn compare_with(&mut self, predicate: IntPredicate, a: Term, number: u128) -> Term {
        let b = self.constant(self.width(a), number);
        self.compare(predicate, a, b)
    }

    pub fn select(&mut self, condition: Term, yes: Term, no: Term) -> Term {
        let ty = Type::int(self.width(yes));
        self.scalar(Op::Select, 0, ty, vec![(Type::I1, condition), (ty, yes), (ty, no)])
    }
}

//! The IR's operations as terms: vectors lane by lane, and as much of floating point as is a matter of bits.

use tenonc_ir::IntPredicate::{Eq, Ne, Sgt, Slt, Uge, Ugt};
use tenonc_ir::{Flags, Op, Type, eval};
use tenonc_isa::Lane;

use crate::term::{Kind, Term, Terms, Typed};

/// A value, and whether it depends on an operation that has no result.
#[derive(Clone, Copy)]
pub struct Partial {
    pub ty: Type,
    pub bits: Term,
    pub is_missing: Term,
}

pub fn typed(values: &[Partial]) -> Vec<Typed> {
    values.iter().map(|value| (value.ty, value.bits)).collect()
}

impl Terms {
    pub fn certain(&mut self, ty: Type, bits: Term) -> Partial {
        Partial { ty, bits, is_missing: self.truth(false) }
    }

    /// What is made of `args` is missing if one of them is, unless a `Select` passes it over.
    pub fn made_of(&mut self, op: Op, (ty, bits): Typed, args: &[Partial], fails: Term) -> Partial {
        let mut causes: Vec<Term> = args.iter().map(|arg| arg.is_missing).collect();
        if op == Op::Select && args[0].ty == Type::I1 {
            causes = vec![causes[0], self.select(args[0].bits, causes[1], causes[2])];
        }
        causes.push(fails);
        Partial { ty, bits, is_missing: self.either(&causes) }
    }

    /// An operation as the IR has it.
    pub fn partial(&mut self, op: Op, imm: u64, flags: Flags, ty: Type, args: &[Partial]) -> Partial {
        let (bits, fails) = (self.apply(op, imm, ty, &typed(args)), self.has_no_result(op, flags, ty, &typed(args)));
        self.made_of(op, (ty, bits), args, fails)
    }

    /// A scalar is the same in every lane.
    fn lane(&mut self, (ty, bits): Typed, number: u32) -> Typed {
        let width = ty.element_bits();
        (ty.element(), if ty.is_vector() { self.slice(bits, number * width, width) } else { bits })
    }

    fn lanes(&mut self, value: Typed) -> Vec<Term> {
        (0..value.0.lanes().max(1)).map(|number| self.lane(value, number).1).collect()
    }

    pub fn splat(&mut self, ty: Type, lane: Term) -> Term {
        self.join_all(&vec![lane; ty.lanes().max(1) as usize])
    }

    pub fn splat_number(&mut self, ty: Type, bits: u128) -> Term {
        let lane = self.constant(ty.element_bits(), bits);
        self.splat(ty, lane)
    }

    fn choose(&mut self, index: Term, choices: &[Term]) -> Term {
        (1..choices.len()).fold(choices[0], |others, position| {
            let is_chosen = self.compare_with(Eq, index, position as u128);
            self.select(is_chosen, choices[position], others)
        })
    }

    /// `immediates` has the value of each lane's variable, where it has one.
    pub fn shuffle(&mut self, lanes: &[Lane], immediates: &[Option<Term>], args: &[Typed]) -> Term {
        let sources = [self.lanes(args[0]), self.lanes(args[1])].concat();
        let lane = |(lane, immediate): (&Lane, &Option<Term>)| {
            let choices = &sources[usize::from(lane.first)..];
            let Some(immediate) = *immediate else { return choices[0] };
            let field = self.slice(immediate, lane.from.into(), lane.width.into());
            self.choose(
                field,
                &choices.iter().copied().step_by(1 << lane.shift).take(1 << lane.width).collect::<Vec<_>>(),
            )
        };
        let lanes: Vec<Term> = lanes.iter().zip(immediates).map(lane).collect();
        self.join_all(&lanes)
    }

    /// An operation as semantics have it. A division that would trap gives any number.
    pub fn apply(&mut self, op: Op, imm: u64, ty: Type, args: &[Typed]) -> Term {
        let (from, first) = args[0];
        let lanes: Vec<Term> = match op {
            Op::Bitcast | Op::Freeze => return first,
            Op::Select if from == Type::I1 => return self.select(first, args[1].1, args[2].1),
            Op::Vector => args.iter().map(|arg| arg.1).collect(),
            Op::ScalarToVector if ty.bits() == from.bits() => return first,
            Op::ScalarToVector => vec![first, self.add(Kind::Open(first), ty.bits() - from.bits())],
            Op::ExtractLane => {
                let lanes = self.lanes(args[0]);
                return self.choose(args[1].1, &lanes);
            }
            Op::InsertLane => {
                let lanes = self.lanes(args[0]);
                let replace = |(number, old)| {
                    let is_chosen = self.compare_with(Eq, args[2].1, number);
                    self.select(is_chosen, args[1].1, old)
                };
                (0..).zip(lanes).map(replace).collect()
            }
            Op::Reduce if args.len() == 1 => {
                let (lanes, combine) = (self.lanes(args[0]), Op::ALL[imm as usize]);
                return lanes[1..].iter().fold(lanes[0], |a, &b| self.on_lane(combine, 0, ty, vec![(ty, a), (ty, b)]));
            }
            Op::ZExtLow | Op::SExtLow => {
                let lanes = self.lanes(args[0]).into_iter().take(ty.lanes() as usize);
                lanes.map(|lane| self.resize(lane, ty.element_bits(), op == Op::SExtLow)).collect()
            }
            Op::SignBits => {
                let signs: Vec<Term> =
                    (1..=from.lanes()).map(|lane| self.slice(first, lane * from.element_bits() - 1, 1)).collect();
                let signs = self.join_all(&signs);
                return self.resize(signs, ty.bits(), false);
            }
            _ if op > Op::Freeze && !matches!(op, Op::MulLowHalves | Op::SMulLowHalves) => {
                return self.add(Kind::Apply(op, imm, ty, args.to_vec()), ty.bits());
            }
            _ => {
                let is_test = matches!(op, Op::ICmp | Op::FCmp) || op.is_overflow_test();
                let lane = |number| {
                    let args = args.iter().map(|&arg| self.lane(arg, number)).collect();
                    let bits = self.on_lane(op, imm, if is_test { Type::I1 } else { ty.element() }, args);
                    self.resize(bits, ty.element_bits(), true)
                };
                (0..ty.lanes().max(1)).map(lane).collect()
            }
        };
        self.join_all(&lanes)
    }

    fn on_lane(&mut self, op: Op, imm: u64, ty: Type, args: Vec<Typed>) -> Term {
        let (a, b, width) = (args[0].1, args[args.len().min(2) - 1].1, args[0].0.bits());
        let sign = 1 << (width.min(128) - 1);
        match op {
            Op::Trunc | Op::ZExt | Op::SExt => self.resize(a, ty.bits(), op == Op::SExt),
            Op::Select => {
                let holds = self.compare_with(Ne, a, 0);
                self.select(holds, b, args[2].1)
            }
            Op::ICmp => self.compare(tenonc_ir::IntPredicate::ALL[imm as usize], a, b),
            Op::SRem | Op::URem => {
                let quotient = self.binary(if op == Op::SRem { Op::SDiv } else { Op::UDiv }, a, b);
                let product = self.binary(Op::Mul, quotient, b);
                self.binary(Op::Sub, a, product)
            }
            Op::MulLowHalves | Op::SMulLowHalves => {
                let [a, b] = [a, b].map(|side| {
                    let half = self.slice(side, 0, width / 2);
                    self.resize(half, width, op == Op::SMulLowHalves)
                });
                self.binary(Op::Mul, a, b)
            }
            Op::FNeg => self.with_number(Op::Xor, a, sign),
            Op::FAbs => self.with_number(Op::And, a, !sign),
            Op::CopySign if self.width(b) == width => {
                let (magnitude, sign) = (self.with_number(Op::And, a, !sign), self.with_number(Op::And, b, sign));
                self.binary(Op::Or, magnitude, sign)
            }
            Op::FCmp if args[0].0 != Type::F80 => self.compare_floats(imm, args[0].0, [a, b]),
            _ => self.scalar(op, imm, ty, args),
        }
    }

    /// Numbers are in the order of their magnitudes' bits, negated where the sign is set.
    fn compare_floats(&mut self, predicate: u64, ty: Type, sides: [Term; 2]) -> Term {
        let [(a, is_a_nan), (b, is_b_nan)] = sides.map(|side| {
            let magnitude = self.with_number(Op::And, side, eval::mask(ty.bits() - 1));
            let (zero, is_negative) = (self.constant(ty.bits(), 0), self.slice(side, ty.bits() - 1, 1));
            let negated = self.binary(Op::Sub, zero, magnitude);
            (self.select(is_negative, negated, magnitude), self.compare_with(Ugt, magnitude, infinity(ty)))
        });
        let orders = [Eq, Sgt, Slt].into_iter().zip(0..).filter(|order| predicate >> order.1 & 1 != 0);
        let orders: Vec<Term> = orders.map(|order| self.compare(order.0, a, b)).collect();
        let (is_unordered, holds_then) = (self.either(&[is_a_nan, is_b_nan]), self.truth(predicate & 8 != 0));
        let holds = self.either(&orders);
        self.select(is_unordered, holds_then, holds)
    }

    /// Whether the IR leaves an operation undefined in some lane, or `flags` promise what is not so.
    pub fn has_no_result(&mut self, op: Op, flags: Flags, ty: Type, args: &[Typed]) -> Term {
        let mut causes = Vec::new();
        for number in 0..args[0].0.lanes().max(1) {
            let lane: Vec<Term> = args.iter().map(|&arg| self.lane(arg, number).1).collect();
            let (a, last, width) = (lane[0], lane[lane.len() - 1], args[0].0.element_bits());
            match op {
                Op::Shl | Op::LShr | Op::AShr | Op::SShlSat | Op::UShlSat | Op::ExtractLane | Op::InsertLane => {
                    let limit = if op > Op::Freeze { args[0].0.lanes() } else { width };
                    let count = self.resize(last, self.width(last).max(32), false);
                    causes.push(self.compare_with(Uge, count, limit.into()));
                }
                Op::UDiv | Op::URem => causes.push(self.compare_with(Eq, last, 0)),
                Op::SDiv | Op::SRem => {
                    let least = self.compare_with(Eq, a, 1 << (width - 1));
                    let minus_one = self.compare_with(Eq, last, u128::MAX);
                    causes.extend([self.compare_with(Eq, last, 0), self.binary(Op::And, least, minus_one)]);
                }
                // A lane of a mask is all ones or all zeros.
                Op::Select if width > 1 => {
                    let above = self.with_number(Op::Add, a, 1);
                    causes.push(self.compare_with(Ugt, above, 1));
                }
                _ => causes.extend(flags.iter().filter_map(|flag| self.breaks(op, flag, ty, a, last))),
            }
        }
        self.either(&causes)
    }

    fn breaks(&mut self, op: Op, flag: Flags, ty: Type, a: Term, b: Term) -> Option<Term> {
        Some(match (op, flag) {
            (Op::Ctlz | Op::Cttz, Flags::ZERO_UNDEFINED) => self.compare_with(Eq, a, 0),
            (Op::ZExt, Flags::NON_NEGATIVE) => self.compare_with(Slt, a, 0),
            (Op::Or, Flags::DISJOINT) => {
                let shared = self.binary(Op::And, a, b);
                self.compare_with(Ne, shared, 0)
            }
            (Op::Add, Flags::NO_SIGNED_WRAP) => self.binary(Op::SAddOverflow, a, b),
            (Op::Add, Flags::NO_UNSIGNED_WRAP) => self.binary(Op::UAddOverflow, a, b),
            (Op::Sub, Flags::NO_SIGNED_WRAP) => self.binary(Op::SSubOverflow, a, b),
            (Op::Sub, Flags::NO_UNSIGNED_WRAP) => self.binary(Op::USubOverflow, a, b),
            (Op::Trunc, Flags::NO_SIGNED_WRAP | Flags::NO_UNSIGNED_WRAP) => {
                let kept = self.slice(a, 0, ty.element_bits());
                let back = self.resize(kept, self.width(a), flag == Flags::NO_SIGNED_WRAP);
                self.compare(Ne, a, back)
            }
            _ => return None,
        })
    }
}

/// The bits of the greatest magnitude that is not a NaN.
pub fn infinity(ty: Type) -> u128 {
    let fraction_bits = match ty {
        Type::BF16 => 7,
        Type::F16 => 10,
        Type::F32 => 23,
        Type::F64 => 52,
        Type::F80 => 63,
        _ => 112,
    };
    eval::mask(ty.bits() - 1) & !eval::mask(fraction_bits)
}

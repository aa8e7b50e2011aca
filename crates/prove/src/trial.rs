//! Tries a check on concrete values, with the simulator's arithmetic.

use fastrand::Rng;
use tenonc_ir::{Op, Type, eval};
use tenonc_isa::{Isa, Range};
use tenonc_sim::{Value, compute};

use crate::claim::{Check, Verdict};
use crate::operation::infinity;
use crate::term::{Domain, Kind, Term, Terms};

const SAMPLES: usize = 1000;
/// Most values may be ones to which the check does not apply.
const ATTEMPTS: usize = 20 * SAMPLES;

pub struct Trial<'a> {
    isa: &'a Isa,
    terms: &'a Terms,
    check: &'a Check,
    involved: Vec<Term>,
}

fn shifted(value: &Value, left: i64) -> Value {
    let word = |index: i64| usize::try_from(index).ok().and_then(|index| value.0.get(index).copied()).unwrap_or(0);
    Value(std::array::from_fn(|index| {
        let from = 64 * index as i64 - left;
        let (low, shift) = (from.div_euclid(64), from.rem_euclid(64));
        ((u128::from(word(low + 1)) << 64 | u128::from(word(low))) >> shift) as u64
    }))
}

fn truncated(value: &Value, width: u32) -> Value {
    let spare = i64::from(Value::MAX_BITS - width);
    shifted(&shifted(value, spare), -spare)
}

fn hexadecimal(value: &Value) -> String {
    let digits: String = value.0.iter().rev().map(|word| format!("{word:016x}")).collect();
    format!("0x{:0>1}", digits.trim_start_matches('0'))
}

impl<'a> Trial<'a> {
    pub fn new(isa: &'a Isa, terms: &'a Terms, check: &'a Check) -> Self {
        Self { isa, terms, check, involved: terms.beneath(&[check.applies, check.wanted, check.got]) }
    }

    /// The values of the check's `applies`, `wanted` and `got`, with `open` for any bits that are left open.
    fn evaluate(&self, unknowns: &[Value], open: u128) -> Option<[Value; 3]> {
        let mut values = vec![Value::default(); self.terms.all.len()];
        for &term in &self.involved {
            let width = self.terms.width(term);
            values[term.0] = match *self.terms.kind(term) {
                Kind::Constant(bits) => bits.into(),
                Kind::Unknown(number) => truncated(&unknowns[number], width),
                Kind::Open(_) => truncated(&Value([open as u64; Value::WORDS]), width),
                Kind::Slice(whole, from) => truncated(&shifted(&values[whole.0], -i64::from(from)), width),
                Kind::Join(high, low) => {
                    let high = shifted(&values[high.0], self.terms.width(low).into());
                    Value(std::array::from_fn(|word| high.0[word] | values[low.0].0[word]))
                }
                Kind::Listed(list, number) => {
                    u64::from(self.isa.code_lists[list].code(values[number.0].0[0] as i64).is_some()).into()
                }
                Kind::Apply(Op::Select, _, _, ref args) => values[args[2 - values[args[0].1.0].0[0] as usize].1.0],
                Kind::Apply(Op::ICmp, predicate, _, ref args) if args[0].0.bits() > 128 => {
                    u64::from((values[args[0].1.0] == values[args[1].1.0]) == (predicate == 0)).into()
                }
                Kind::Apply(op, imm, ty, ref args) => {
                    let args: Vec<_> = args.iter().map(|&(ty, arg)| (ty, values[arg.0])).collect();
                    match compute(op, imm, ty, &args, open) {
                        Err(tenonc_sim::NoResult::Division) => Value::default(),
                        result => result.ok()?,
                    }
                }
            };
        }
        Some([self.check.applies, self.check.wanted, self.check.got].map(|term| values[term.0]))
    }

    /// `None` if the check does not apply to these values.
    pub fn run(&self, unknowns: &[Value]) -> Option<Result<(), Verdict>> {
        let [applies, wanted, got] = self.evaluate(unknowns, 0).filter(|values| values[0].low() != 0)?;
        let [applies_too, wanted_too, got_too] = self.evaluate(unknowns, u128::MAX)?;
        let ty = if self.check.ty == Type::VOID { Type::I1 } else { self.check.ty };
        let is_nan =
            |bits| ty.element().is_float() && bits & eval::mask(ty.element_bits() - 1) > infinity(ty.element());
        let is_wrong = |got: &Value| {
            (0..ty.lanes().max(1)).any(|lane| {
                let [wanted, wanted_too, got] = [&wanted, &wanted_too, got].map(|value| value.lane(ty, lane));
                (wanted ^ got) & !(wanted ^ wanted_too) != 0 && !(is_nan(wanted) && is_nan(got))
            })
        };
        let wrong = [got, got_too].into_iter().find(is_wrong);
        (applies == applies_too).then(|| wrong.map_or(Ok(()), |got| Err(self.refutation(unknowns, &wanted, &got))))
    }

    fn refutation(&self, unknowns: &[Value], wanted: &Value, got: &Value) -> Verdict {
        let assignment = |&term: &Term| {
            let Kind::Unknown(number) = *self.terms.kind(term) else { return None };
            let (unknown, value) = (&self.terms.unknowns[number], &unknowns[number]);
            Some(match unknown.domain {
                Domain::Immediate(_) => format!("{} = {}", unknown.name, value.0[0] as i64),
                _ => format!("{} = {}", unknown.name, hexadecimal(&truncated(value, self.terms.width(term)))),
            })
        };
        let values: Vec<String> = self.involved.iter().filter_map(assignment).collect();
        let effect = match self.check.ty {
            Type::VOID => self.check.subject.clone(),
            _ => format!("{} should be {}, but is {}", self.check.subject, hexadecimal(wanted), hexadecimal(got)),
        };
        Verdict::Refuted(if values.is_empty() { "any input".to_owned() } else { values.join(", ") }, effect)
    }

    /// `why` says what kept the solver from a proof.
    pub fn sample(&self, why: &str) -> Verdict {
        let (mut random, mut passed) = (Rng::with_seed(1), 0);
        for _ in 0..ATTEMPTS {
            let value = |unknown: &crate::term::Unknown| match unknown.domain {
                Domain::Any(ty) => Value::from_lanes(ty, |_| edge(&mut random, ty.element())),
                Domain::Immediate(range) => (self.immediate(&mut random, range) as u64).into(),
                Domain::Opaque => Value::default(),
            };
            match self.run(&self.terms.unknowns.iter().map(value).collect::<Vec<_>>()) {
                Some(Err(refutation)) => return refutation,
                Some(Ok(())) if passed + 1 == SAMPLES => return Verdict::Tested(why.to_owned()),
                Some(Ok(())) => passed += 1,
                None => {}
            }
        }
        match passed {
            0 => Verdict::Unchecked(format!("{why}, and no values could be tried")),
            _ => Verdict::Tested(format!("{why}, and only {passed} values could be tried")),
        }
    }

    fn immediate(&self, random: &mut Rng, range: Range) -> i64 {
        if let Some(codes) = range.list.map(|list| &self.isa.code_lists[list].codes) {
            return codes[random.usize(..codes.len())].0;
        }
        let number =
            [range.least, range.most, edge(random, Type::I64) as i64, edge(random, Type::I8) as i64][random.usize(..4)];
        if range.contains(number) { number } else { random.i64(range.least..=range.most) >> range.shift << range.shift }
    }
}

/// Mostly values at which something changes.
pub fn edge(random: &mut Rng, ty: Type) -> u128 {
    let width = ty.bits().min(128);
    let bits = match random.u8(..8) {
        _ if ty.is_float() => return float_edge(random, ty),
        0 => random.u128(..3),
        1 => random.u128(..=u128::from(width)),
        2 => (1u128 << (width - 1)).wrapping_sub(random.u128(..2)),
        3 | 4 => (1u128 << random.u32(..width)).wrapping_sub(random.u128(..2)),
        5 => random.u128(..) >> random.u32(128 - width..128),
        _ => random.u128(..),
    };
    (if random.u8(..4) == 0 { !bits } else { bits }) & eval::mask(width)
}

fn float_edge(random: &mut Rng, ty: Type) -> u128 {
    let fraction_bits = infinity(ty).trailing_zeros();
    let exponent_at = fraction_bits + u32::from(ty == Type::F80);
    let highest = infinity(ty) >> exponent_at;
    let near_one = (highest / 2 + [0, 1, 7, 23, 31, 32, 52, 63, 64][random.usize(..9)] - random.u128(..2)).min(highest);
    let exponent = [0, highest, random.u128(..highest), near_one, near_one, near_one][random.usize(..6)];
    let fraction = if random.u8(..3) == 0 { 0 } else { edge(random, Type::int(fraction_bits)) };
    let leading_one = u128::from(ty == Type::F80 && exponent != 0) << fraction_bits;
    u128::from(random.bool()) << (ty.bits() - 1) | exponent << exponent_at | leading_one | fraction
}

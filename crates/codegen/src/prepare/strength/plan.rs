//! Chooses a loop's variables. Each candidate has a cost of its own, and a cost for each need that it can meet; a
//! local search from the loop's present variables then adds, drops and exchanges candidates while the total falls.
//!
//! The unit of cost is one instruction on every trip.

use tenonc_ir::{AddressShape, Function, Op, Type};

use super::Shape;
use super::linear::{Linear, wrapped};
use super::needs::{Kind, Need, Needs};
use super::recurrences::{Recurrence, Recurrences};

const INCREMENT: f32 = 1.0;
const MULTIPLICATION: f32 = 2.0;
/// A comparison that an increment's flags could have replaced. Many processors fuse it with its branch.
const COMPARISON: f32 = 0.3;
/// An instruction in the preheader.
const SETUP: f32 = 0.08;
const REGISTER: f32 = 0.1;
const SCARCE_REGISTER: f32 = 0.4;
/// The registers that a loop's body is taken to need for itself.
const TEMPORARIES: usize = 4;
/// Small enough only to break ties.
const BLEMISH: f32 = 0.02;
const UNMET: f32 = 1000.0;

const MOST_CANDIDATES: usize = u64::BITS as usize;
const MOST_ROUNDS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub struct Variable {
    pub ty: Type,
    /// What its parameter holds.
    pub recurrence: Recurrence,
    /// Whether it is stepped at the top of the header, not at the end of the latch.
    pub is_early: bool,
}

impl Variable {
    /// Whether `need` sees it after its increment.
    pub fn is_stepped_for(&self, need: &Need) -> bool {
        self.is_early || need.is_late
    }
}

/// How a variable meets a need.
#[derive(Clone, Copy)]
pub enum Formula {
    /// The need's value is `base + variable * scale + displacement`.
    Sum { base: Linear, scale: i64, displacement: i64 },
    /// The test holds when the variable equals this.
    Limit(Linear),
    /// It holds when the variable equals `start + factor * distance`, with the narrower `distance` zero-extended.
    WideLimit { start: Linear, factor: i64, distance: Linear },
}

#[derive(Default)]
pub struct Plan {
    pub candidates: Vec<Variable>,
    /// For each need, the candidate that meets it, and how.
    pub choices: Vec<(usize, Formula)>,
    own_costs: Vec<f32>,
    /// A row for each need, with a column for each candidate.
    costs: Vec<f32>,
}

fn members(mut set: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let member = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        member
    })
}

impl Plan {
    pub fn choose(
        &mut self,
        shape: &Shape<'_>,
        function: &Function,
        recurrences: &Recurrences,
        needs: &Needs,
    ) -> Option<()> {
        let present = self.propose(shape, function, recurrences, needs);
        let wanted = function.params(shape.header).len() + needs.needs.len() + TEMPORARIES;
        let is_scarce =
            needs.has_call || wanted > shape.context.legality.register_count(shape.context.pointer) as usize;
        let model = Model { shape, function, needs, register: if is_scarce { SCARCE_REGISTER } else { REGISTER } };

        self.own_costs.clear();
        self.own_costs.extend(self.candidates.iter().map(|variable| model.own_cost(variable)));
        self.costs.clear();
        for need in &needs.needs {
            self.costs
                .extend(self.candidates.iter().map(|variable| model.meet(need, variable).map_or(UNMET, |met| met.1)));
        }
        let chosen = self.search(present);

        self.choices.clear();
        for (need, row) in needs.needs.iter().zip(self.costs.chunks(self.candidates.len())) {
            let best = members(chosen).min_by(|&a, &b| row[a].total_cmp(&row[b]))?;
            self.choices.push((best, model.meet(need, &self.candidates[best])?.0));
        }
        Some(())
    }

    /// Lists the candidates, and returns the set of those that the loop has now.
    fn propose(&mut self, shape: &Shape<'_>, function: &Function, recurrences: &Recurrences, needs: &Needs) -> u64 {
        self.candidates.clear();
        for found in recurrences.found.iter().take_while(|found| function[found.value].op == Op::Param) {
            self.add(function.ty(found.value), Some(found.recurrence), false);
        }
        let present = u64::MAX >> (MOST_CANDIDATES - self.candidates.len());
        for need in &needs.needs {
            self.add(need.ty, need.recurrence.shifted(-i64::from(need.is_late)), false);
            match need.kind {
                Kind::Address(_) => {
                    self.add(need.ty, Some(Recurrence { start: Linear::default(), ..need.recurrence }), false)
                }
                // As in `while (--n > 0) use(n)`, where the latch wants what the body has.
                Kind::Number if need.is_late => self.add(need.ty, need.recurrence.shifted(-1), true),
                Kind::Test { .. } if need.is_late => {
                    let step = shape.context.legality.counting_branch_step(need.ty);
                    self.add(need.ty, step.and_then(|step| counter(need.recurrence, step)), false);
                }
                _ => {}
            }
        }
        present
    }

    fn add(&mut self, ty: Type, recurrence: Option<Recurrence>, is_early: bool) {
        let variable = recurrence.map(|recurrence| Variable { ty, recurrence, is_early });
        let is_new =
            |variable: &Variable| self.candidates.len() < MOST_CANDIDATES && !self.candidates.contains(variable);
        self.candidates.extend(variable.filter(is_new));
    }

    fn total(&self, set: u64) -> f32 {
        let cheapest = |row: &[f32]| members(set).map(|member| row[member]).fold(UNMET, f32::min);
        members(set).map(|member| self.own_costs[member]).sum::<f32>()
            + self.costs.chunks(self.candidates.len()).map(cheapest).sum::<f32>()
    }

    fn search(&self, start: u64) -> u64 {
        let all = u64::MAX >> (MOST_CANDIDATES - self.candidates.len());
        let bits_or_none = |set: u64| members(set).map(|member| 1 << member).chain([0]);
        let (mut best, mut least) = (start, self.total(start));
        for _ in 0..MOST_ROUNDS {
            let current = best;
            for dropped in bits_or_none(current) {
                for added in bits_or_none(all & !current) {
                    let total = self.total(current ^ dropped ^ added);
                    if total < least - BLEMISH / 4.0 {
                        (best, least) = (current ^ dropped ^ added, total);
                    }
                }
            }
            if best == current {
                break;
            }
        }
        best
    }
}

struct Model<'a> {
    shape: &'a Shape<'a>,
    function: &'a Function,
    needs: &'a Needs,
    register: f32,
}

impl Model<'_> {
    fn own_cost(&self, variable: &Variable) -> f32 {
        let Recurrence { start, step } = variable.recurrence;
        let blemish = if variable.is_early { BLEMISH } else { 0.0 };
        INCREMENT
            + self.register
            + SETUP * start.instruction_count() as f32
            + self.holding(&Linear::term(step))
            + blemish
    }

    /// The cost of having a sum at hand throughout the loop.
    fn holding(&self, sum: &Linear) -> f32 {
        match sum.terms() {
            [] => 0.0,
            [term] if term.factor == 1 && self.function[term.value].op == Op::Slot => 0.0,
            _ => self.register + SETUP * sum.instruction_count() as f32,
        }
    }

    fn meet(&self, need: &Need, variable: &Variable) -> Option<(Formula, f32)> {
        let (wanted, step) = (need.recurrence, variable.recurrence.step);
        if wanted.step.value != step.value {
            return None;
        }
        let seen = || variable.recurrence.shifted(variable.is_stepped_for(need).into()).map(|seen| seen.start);
        if let Kind::Test { is_decisive } = need.kind {
            return self.meet_test(need, variable, seen()?, is_decisive);
        }
        let scale = exact_quotient(wanted.step.factor, step.factor).filter(|_| need.ty == variable.ty)?;
        let mut rest = wanted.start.plus(&seen()?, scale.wrapping_neg())?;
        rest.constant = wrapped(need.ty, rest.constant);
        Some(match need.kind {
            Kind::Address(ty) => self.meet_address(need, ty, rest, scale),
            _ => self.meet_number(need, rest, scale),
        })
    }

    fn meet_address(&self, need: &Need, ty: Type, rest: Linear, scale: i64) -> (Formula, f32) {
        let has_base = !rest.is_constant();
        let folds = |has_base: bool, scale: i64, displacement: i64| {
            let (has_base, scale) = if !has_base && scale == 1 { (true, 0) } else { (has_base, scale) };
            scale >= 0
                && need.offsets.iter().all(|&(offset, _)| {
                    let shape =
                        AddressShape { has_base, scale: scale as u64, displacement: displacement.wrapping_add(offset) };
                    self.shape.context.legality.has_address(ty, shape)
                })
        };
        let sum = |displacement: i64, instructions: f32| {
            let base = rest.with_constant(rest.constant - displacement);
            let is_plain = base == Linear::default() && scale == 1;
            let holding = if base.is_constant() && base.constant != 0 { self.register } else { self.holding(&base) };
            (
                Formula::Sum { base, scale, displacement },
                instructions * need.share + holding + if is_plain { 0.0 } else { BLEMISH },
            )
        };
        if folds(has_base, scale, rest.constant) {
            sum(rest.constant, 0.0)
        } else if rest.constant != 0 && folds(true, scale, 0) {
            sum(0, 0.0)
        } else {
            sum(0, arithmetic(scale, rest != Linear::default()))
        }
    }

    fn meet_number(&self, need: &Need, rest: Linear, scale: i64) -> (Formula, f32) {
        let displacement = if rest.is_constant() { rest.constant } else { 0 };
        let base = rest.with_constant(rest.constant - displacement);
        let shape = AddressShape { has_base: true, scale: scale as u64, displacement: 0 };
        let is_folded = need.kind == Kind::Index
            && rest.is_constant()
            && (2..=8).contains(&scale)
            && self.shape.context.legality.has_address(Type::int(8 * scale as u32), shape);
        let core = if is_folded { 0.0 } else { arithmetic(scale, !base.is_constant()) * need.share };
        let additions: f32 =
            need.offsets.iter().filter(|entry| entry.0.wrapping_add(displacement) != 0).map(|entry| entry.1).sum();
        (Formula::Sum { base, scale, displacement }, core + additions + self.holding(&base))
    }

    /// The need is `difference == 0`. A variable that moves `ratio` times as fast then stands at
    /// `start - ratio * difference.start`, and the only question is whether it can stand there at another time.
    fn meet_test(&self, need: &Need, variable: &Variable, start: Linear, is_decisive: bool) -> Option<(Formula, f32)> {
        let Recurrence { start: difference, step } = need.recurrence;
        let stride = variable.recurrence.step.factor;
        let ratio = exact_quotient(stride, step.factor)?;
        let is_counted = is_decisive && step.value.is_none() && step.factor.unsigned_abs().is_power_of_two();
        let is_small = |number: i64| i32::try_from(number).is_ok();
        let comparison = COMPARISON * need.share;

        if variable.ty != need.ty {
            // At most 2^32 short strides cannot go round a 64-bit variable.
            let context = self.shape.context;
            if !(is_counted
                && variable.ty == Type::I64
                && is_small(stride)
                && context.covers_cast(Op::ZExt, need.ty, Type::I64))
            {
                return None;
            }
            let distance = Linear::default().plus(&difference, -step.factor.signum())?;
            let factor = ratio * step.factor.signum();
            let setup = SETUP * (distance.instruction_count() + start.instruction_count() + 3) as f32;
            return Some((Formula::WideLimit { start, factor, distance }, comparison + self.register + setup));
        }

        // An odd ratio loses no bits. An even one is safe if the variable cannot go round before the loop ends:
        // the count is known, or else an address would have to go round too.
        let trips = exact_quotient(wrapped(need.ty, difference.constant).wrapping_neg(), step.factor)
            .filter(|_| difference.is_constant());
        let is_short = trips.is_some_and(|trips| trips >= 0 && trips.checked_mul(stride).is_some_and(is_small));
        let is_confined = self.needs.exit_count == 1
            && !self.needs.has_call
            && variable.ty == self.shape.context.pointer
            && stride.unsigned_abs() <= self.needs.longest_stride;
        if ratio % 2 == 0 && !(is_counted && (is_short || is_confined)) {
            return None;
        }
        let mut limit = start.plus(&difference, ratio.wrapping_neg())?;
        limit.constant = wrapped(need.ty, limit.constant);
        let is_free = limit == Linear::default() && need.is_late && !variable.is_early;
        let cost = match is_free {
            // The branch does the increment too.
            true if self.shape.context.legality.counting_branch_step(need.ty) == Some(stride) => -INCREMENT,
            true => 0.0,
            false => comparison + self.holding(&limit),
        };
        Some((Formula::Limit(limit), cost))
    }
}

/// The variable with this step whose next value is 0 when `difference` is.
fn counter(difference: Recurrence, step: i64) -> Option<Recurrence> {
    let ratio = exact_quotient(step, difference.step.factor).filter(|_| difference.step.value.is_none())?;
    let mut scaled = Recurrence { start: Linear::default().plus(&difference.start, ratio)?, ..difference };
    scaled.step.factor = step;
    scaled.shifted(-1)
}

fn exact_quotient(dividend: i64, divisor: i64) -> Option<i64> {
    (dividend.checked_rem(divisor)? == 0).then(|| dividend / divisor)
}

/// The cost of `base + variable * scale`.
fn arithmetic(scale: i64, has_base: bool) -> f32 {
    let scaling = match scale.unsigned_abs() {
        1 => 0.0,
        size if size.is_power_of_two() => 1.0,
        _ => MULTIPLICATION,
    };
    // A subtraction overwrites the base, so it tends to need a copy too.
    scaling + if scale < 0 { 1.5 } else { f32::from(has_base) }
}

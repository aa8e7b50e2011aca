//! Finds the shortest way to do a shuffle with the steps that a target has.
//!
//! Masks here name bytes, so one search serves every lane type. A mask is done by a single step, or is composed:
//! an outer shuffle of the results of two inner ones. To reverse eight 16-bit lanes, say, the inner shuffle reverses
//! each half and the outer one exchanges them. The search deepens one instruction at a time and remembers both its
//! plans and its failures, so a plan does not depend on what was asked before.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenonc_ir::{Legality, Op, Operation, Table, Type, TypeKind, entity};

use super::{ANY, Mask};
use crate::vectors::registers::Registers;

/// Beyond this many instructions, moving lanes one by one is about as good.
pub(super) const MAX_LENGTH: u32 = 8;
/// Beyond this many on wide registers, shuffling their halves is.
pub(super) const MAX_WIDE_LENGTH: u32 = 4;

entity!(PlanId(u32), "plan");

#[derive(Clone)]
pub(super) enum Plan {
    /// `sources` says which input, 0 or 1, each of the step's two arguments is.
    Step {
        step: Step,
        sources: [u8; 2],
    },
    Composed {
        outer: PlanId,
        left: PlanId,
        right: PlanId,
    },
}

#[derive(Clone)]
pub(super) enum Step {
    Copy,
    Shuffle {
        ty: Type,
        mask: Mask,
    },
    /// A shift within wider lanes.
    Shift {
        op: Op,
        ty: Type,
        bits: u32,
    },
    /// Moves all bytes down, or up if `by` is negative.
    Slide {
        by: i32,
    },
    /// The bytes of both arguments from `start` on, by two slides.
    Window {
        start: u32,
    },
    /// Exchanges the halves of every lane, by two shifts.
    Exchange {
        ty: Type,
    },
    /// The lower or upper half of every lane of both arguments.
    Pack {
        op: Op,
        from: Type,
        upper: bool,
    },
    /// By bitwise operations.
    Blend {
        ty: Type,
        from_first: SmallVec<[bool; 16]>,
    },
}

/// A plan and its length in instructions.
pub(super) type Found = (PlanId, u32);

#[derive(Clone, Copy)]
struct Progress {
    best: Option<Found>,
    /// No composition of this many instructions or fewer is shorter than `best`.
    searched: u32,
}

#[derive(Default)]
pub(super) struct Planner {
    plans: Table<PlanId, Plan>,
    /// By mask: for integers, and for floating-point lanes.
    progress: [FxHashMap<Mask, Progress>; 2],
}

impl Planner {
    pub fn get(&self, plan: PlanId) -> &Plan {
        &self.plans[plan]
    }

    pub fn plan(
        &mut self,
        target: &dyn Legality,
        registers: &Registers,
        is_float: bool,
        mask: &Mask,
        budget: u32,
    ) -> Option<Found> {
        let progress = &mut self.progress[usize::from(is_float)];
        let mut search = Search { target, registers, is_float, plans: &mut self.plans, progress };
        search.shortest(mask, budget)
    }
}

struct Search<'a> {
    target: &'a dyn Legality,
    registers: &'a Registers,
    is_float: bool,
    plans: &'a mut Table<PlanId, Plan>,
    progress: &'a mut FxHashMap<Mask, Progress>,
}

impl Search<'_> {
    fn shortest(&mut self, mask: &Mask, budget: u32) -> Option<Found> {
        let known = self.progress.get(mask).copied();
        let mut progress = known.unwrap_or_else(|| Progress { best: self.single_step(mask), searched: 1 });
        let is_open = |progress: Progress| {
            progress.searched < budget && progress.best.is_none_or(|best| best.1 > progress.searched + 1)
        };
        if known.is_none() || is_open(progress) {
            let candidates = if is_open(progress) { compositions(mask) } else { Vec::new() };
            while is_open(progress) {
                // The search may come back to this mask, with a smaller budget.
                self.progress.insert(mask.clone(), progress);
                progress.searched += 1;
                let found = candidates.iter().find_map(|candidate| self.compose(candidate, progress.searched));
                progress.best = found.or(progress.best);
            }
            self.progress.insert(mask.clone(), progress);
        }
        progress.best.filter(|best| best.1 <= budget)
    }

    fn compose(&mut self, Composition { outer, left, right }: &Composition, budget: u32) -> Option<Found> {
        let (outer, outer_length) = self.shortest(outer, budget - 1).filter(|found| found.1 > 0)?;
        let (left_plan, left_length) = self.shortest(left, budget - outer_length)?;
        let length = outer_length + left_length;
        let (right, right_length) = if right == left { (left_plan, 0) } else { self.shortest(right, budget - length)? };
        Some((self.plans.push(Plan::Composed { outer, left: left_plan, right }), length + right_length))
    }

    fn single_step(&mut self, mask: &Mask) -> Option<Found> {
        let size = mask.len() as u32;
        let exchanged: Mask = mask.iter().map(|&byte| if byte == ANY { ANY } else { byte ^ size }).collect();
        let options: &[(&Mask, [u8; 2])] = match inputs(mask) {
            [_, false] => &[(mask, [0, 0])],
            [false, true] => &[(&exchanged, [1, 1])],
            [true, true] => &[(mask, [0, 1]), (&exchanged, [1, 0])],
        };
        let steps = options.iter().filter_map(|&(mask, sources)| Some((self.step(mask)?, sources)));
        let ((step, length, _), sources) = steps.min_by_key(|((_, length, rank), _)| (*length, *rank))?;
        Some((self.plans.push(Plan::Step { step, sources }), length))
    }

    /// A step, its length, and its rank among steps of that length.
    fn step(&self, mask: &Mask) -> Option<(Step, u32, u32)> {
        if fits(mask, |byte| byte) {
            return Some((Step::Copy, 0, 0));
        }
        let shuffles = self.registers.types.iter().filter_map(|&ty| {
            let mask = in_lanes(mask, ty.element().bytes())?;
            // Moving between the integer and floating-point units takes time.
            let crosses = (ty.kind() == TypeKind::Float) != self.is_float;
            let cost = self.target.shuffle_cost(ty, &mask)?;
            // A rule of several instructions also needs a constant, which takes one more.
            let length = if cost < 20 { 1 } else { (cost / 10 + 1).min(MAX_LENGTH) };
            Some((Step::Shuffle { ty, mask }, length, cost.saturating_mul(2).saturating_add(crosses.into())))
        });
        shuffles.min_by_key(|step| step.2).or_else(|| {
            let (step, length) = self
                .shift(mask)
                .or_else(|| self.slide(mask))
                .or_else(|| self.pack(mask))
                .or_else(|| self.exchange(mask))
                .or_else(|| self.blend(mask))?;
            Some((step, length, u32::MAX))
        })
    }

    fn ints(&self) -> impl Iterator<Item = Type> {
        self.registers.types.iter().copied().filter(|ty| ty.element().is_int())
    }

    fn shift(&self, mask: &Mask) -> Option<(Step, u32)> {
        let (to, from) = defined(mask).next()?;
        let (op, bits) = (if from > to { Op::LShr } else { Op::Shl }, from.abs_diff(to) * 8);
        let ty = self.ints().find(|&ty| {
            let (size, operation) = (ty.element().bytes(), Operation::new(op, ty, 0, |_| Type::I32));
            defined(mask).all(|(position, byte)| byte + to == position + from && byte / size == position / size)
                && (self.target.covers(operation) || self.target.covers_with_constant(operation, bits.into()))
        })?;
        Some((Step::Shift { op, ty, bits }, 1))
    }

    fn slide(&self, mask: &Mask) -> Option<(Step, u32)> {
        let ((to, from), size) = (defined(mask).next()?, mask.len() as u32);
        let ty = self.registers.ints(8)?;
        let slides = |by: i32| self.target.shuffles_with_zero(ty, &slide_mask(size, by));
        let (by, is_unary) = (from as i32 - to as i32, !inputs(mask)[1]);
        if is_unary && fits(mask, |byte| byte.wrapping_add_signed(by)) {
            return slides(by).then_some((Step::Slide { by }, 1));
        }
        let (start, span) = (by.rem_euclid(size as i32), if is_unary { size } else { 2 * size });
        (fits(mask, |byte| (byte + start as u32) % span) && start > 0 && slides(start) && slides(start - size as i32))
            .then_some((Step::Window { start: start as u32 }, 3))
    }

    fn exchange(&self, mask: &Mask) -> Option<(Step, u32)> {
        let shifts = |ty: Type| self.target.covers(Operation::new(Op::LShr, ty, 0, |_| Type::I32));
        let ty = self.ints().find(|&ty| fits(mask, |byte| byte ^ (ty.element().bytes() / 2)) && shifts(ty))?;
        Some((Step::Exchange { ty }, 3))
    }

    fn pack(&self, mask: &Mask) -> Option<(Step, u32)> {
        let arguments = if inputs(mask)[1] { 2 } else { 1 };
        let span = arguments * mask.len() as u32;
        self.ints().find_map(|from| {
            let half = from.element().bytes() / 2;
            let to = self.registers.ints(half * 8)?;
            let source =
                |byte: u32, upper: bool| (byte / half * 2 * half + byte % half + u32::from(upper) * half) % span;
            let upper = [false, true].into_iter().find(|&upper| fits(mask, |byte| source(byte, upper)))?;
            let covers = |op: &Op| self.target.covers(Operation::new(*op, to, 0, |_| from));
            let op = [Op::PackUnsigned, Op::PackSigned].into_iter().find(covers)?;
            let isolation = if op == Op::PackSigned && !upper { 2 } else { 1 };
            Some((Step::Pack { op, from, upper }, arguments * isolation + 1))
        })
    }

    fn blend(&self, mask: &Mask) -> Option<(Step, u32)> {
        let size = mask.len() as u32;
        if !defined(mask).all(|(position, byte)| byte % size == position) {
            return None;
        }
        self.ints().filter(|&ty| self.target.covers(Operation::uniform(Op::And, ty))).find_map(|ty| {
            let from_first = in_lanes(mask, ty.element().bytes())?.iter().map(|&lane| lane < ty.lanes()).collect();
            let chooses = self.target.covers(Operation::uniform(Op::Select, ty));
            Some((Step::Blend { ty, from_first }, if chooses { 2 } else { 3 }))
        })
    }
}

/// The mask of [`Step::Slide`], as a shuffle with zero.
pub(super) fn slide_mask(size: u32, by: i32) -> Mask {
    (0..size).map(|position| position.wrapping_add_signed(by) % (2 * size)).collect()
}

/// Each defined position of a mask, and the byte that goes there.
fn defined(mask: &[u32]) -> impl Iterator<Item = (u32, u32)> {
    (0..).zip(mask.iter().copied()).filter(|&(_, byte)| byte != ANY)
}

fn fits(mask: &[u32], source: impl Fn(u32) -> u32) -> bool {
    defined(mask).all(|(position, byte)| byte == source(position))
}

/// Whether it names consecutive bytes.
fn is_run(mask: &[u32]) -> bool {
    defined(mask).next().is_none_or(|(to, from)| fits(mask, |byte| (byte + from).wrapping_sub(to)))
}

/// Whether the mask takes from the first input, and from the second.
fn inputs(mask: &[u32]) -> [bool; 2] {
    [0, 1].map(|input| defined(mask).any(|(_, byte)| byte as usize / mask.len() == input))
}

/// Makes `slot` hold `wanted`, unless it holds something else.
fn claim(slot: &mut u32, wanted: u32) -> bool {
    if *slot == ANY {
        *slot = wanted;
    }
    *slot == wanted
}

/// The mask in lanes of `size` bytes, if it moves them whole.
fn in_lanes(mask: &[u32], size: u32) -> Option<Mask> {
    let mut lanes = Mask::from_elem(ANY, mask.len() / size as usize);
    defined(mask)
        .all(|(position, byte)| {
            byte % size == position % size && claim(&mut lanes[(position / size) as usize], byte / size)
        })
        .then_some(lanes)
}

/// `outer(left(a, b), right(a, b))`. If `outer` takes from one input, `left` and `right` are the same.
struct Composition {
    outer: Mask,
    left: Mask,
    right: Mask,
}

/// The compositions worth trying, the likeliest first.
fn compositions(mask: &Mask) -> Vec<Composition> {
    let size = mask.len() as u32;
    let half = size / 2;
    let units = (0..half.ilog2() + 1).rev().map(|log| 1 << log);
    let uses = inputs(mask);
    let mut found = Vec::new();
    if uses == [true, true] {
        let side = |byte: u32| byte / size * size;
        for unit in units.clone() {
            // Put each input in order, then interleave them.
            if in_lanes(mask, unit).is_some() || unit == half {
                for start in [0, half] {
                    let place = |position: u32| start + position / (2 * unit) * unit + position % unit;
                    let alternates =
                        |first: u32| defined(mask).all(|(at, byte)| byte / size == (at / unit + first) % 2);
                    if alternates(0) || alternates(1) {
                        found.extend(through(mask, |position, byte| side(byte) + place(position)));
                    }
                }
            }
            // Interleave them, then put the result in order.
            if let Some((_, first)) = defined(mask).next()
                && defined(mask).all(|(_, byte)| byte % size / half == first % size / half)
            {
                found.extend(through(mask, |_, byte| byte % half / unit * 2 * unit + byte / size * unit + byte % unit));
            }
            // Gather each input's lanes into one half, then put the result in order.
            found.extend(gather(mask, unit, |_, byte| (byte / size * half, half)));
            // Gather the lanes for each half of the result into a register, then join the two.
            found.extend(by_halves(mask, unit));
        }
        // Put each input's lanes where they belong, then blend.
        found.extend(through(mask, |position, byte| side(byte) + position));
    } else {
        for unit in units.clone().skip(1) {
            // Bring lanes into the right half, then put each half in order; or the other way round.
            found.extend(gather(mask, unit, |position, _| (position / half * half, half)));
            found.extend(arrange_halves(mask, unit));
            // Double the lanes of one half, so that they can be moved in pairs.
            if let Some((_, first)) = defined(mask).next()
                && defined(mask).all(|(_, byte)| byte / half == first / half)
            {
                let doubled =
                    |position: u32, byte: u32| byte % half / unit * 2 * unit + (position & unit) + byte % unit;
                found.extend(through(mask, doubled));
            }
        }
        // Put the lower half in order, then the upper.
        if defined(mask).all(|(position, byte)| byte % size / half == position / half) {
            found.extend(through(mask, |position, byte| if position < half { position } else { byte % size }));
        }
        // Move pairs of bytes, then exchange the two in each.
        if defined(mask).all(|(position, byte)| (position ^ byte) & 1 == 1) {
            found.extend(through(mask, |position, _| position ^ 1));
        }
        // Make each half by itself, then join them.
        found.extend(through(mask, |position, _| position / half * size + position % half));
    }
    // Keep every other lane, then put those in order.
    for unit in units.skip(1) {
        if [0, unit].iter().any(|&odd| defined(mask).all(|(_, byte)| byte & unit == odd)) {
            found.extend(through(mask, |_, byte| byte / (2 * unit) * unit + byte % unit));
        }
    }
    // Slide two runs of lanes into place, then interleave them.
    for unit in [1, 2].into_iter().filter(|&unit| in_lanes(mask, 2 * unit).is_none()) {
        let runs = through(mask, |at, _| at / unit % 2 * size + at / (2 * unit) * unit + at % unit);
        found.extend(runs.filter(|runs| is_run(&runs.left) && is_run(&runs.right)));
    }
    found.retain(|found| found.outer != *mask && found.left != *mask && found.right != *mask);
    found
}

/// The composition in which each byte passes through `place(position, byte)` of the inner results laid end to end.
fn through(mask: &Mask, mut place: impl FnMut(u32, u32) -> u32) -> Option<Composition> {
    let mut outer = Mask::from_elem(ANY, mask.len());
    let mut inner = SmallVec::<[u32; 32]>::from_elem(ANY, 2 * mask.len());
    for (position, byte) in defined(mask) {
        outer[position as usize] = place(position, byte);
        if !claim(inner.get_mut(outer[position as usize] as usize)?, byte) {
            return None;
        }
    }
    let (left, right) = inner.split_at(mask.len());
    let right = if inputs(&outer)[1] { right } else { left };
    Some(Composition { outer, left: left.into(), right: right.into() })
}

/// The inner shuffle moves whole units, each to the first free place in `region(position, byte)`: a start and a size.
fn gather(mask: &Mask, unit: u32, region: impl Fn(u32, u32) -> (u32, u32)) -> Option<Composition> {
    let mut held = Mask::from_elem(ANY, 2 * mask.len() / unit as usize);
    through(mask, |position, byte| {
        let (start, size) = region(position, byte);
        let place = (start / unit..(start + size) / unit).find(|&place| claim(&mut held[place as usize], byte / unit));
        place.map_or(ANY, |place| place * unit + byte % unit)
    })
}

/// The inner shuffle assembles the result's units, each in the half that its bytes come from.
fn arrange_halves(mask: &Mask, unit: u32) -> Option<Composition> {
    let (size, unit_size) = (mask.len(), unit as usize);
    let mut inner = Mask::from_elem(ANY, size);
    let mut places = Mask::new();
    for wanted in mask.chunks(unit_size) {
        let Some((_, first)) = defined(wanted).next() else {
            places.push(ANY);
            continue;
        };
        let start = first as usize % size / (size / 2) * (size / 2);
        let place = (start..start + size / 2).step_by(unit_size).find(|&place| {
            defined(wanted).all(|(offset, byte)| [ANY, byte].contains(&inner[place + offset as usize]))
        })?;
        defined(wanted).for_each(|(offset, byte)| inner[place + offset as usize] = byte);
        places.push(place as u32);
    }
    through(mask, |position, _| places[(position / unit) as usize] + position % unit)
}

/// Each half of the result comes from one register: an input, or one with a half for each input's lanes.
fn by_halves(mask: &Mask, unit: u32) -> Option<Composition> {
    let size = mask.len() as u32;
    let half = size / 2;
    let is_mixed = |part: &[u32]| [0, 1].iter().all(|&input| defined(part).any(|(_, byte)| byte / size == input));
    let mixed = [is_mixed(&mask[..half as usize]), is_mixed(&mask[half as usize..])];
    gather(mask, unit, |position, byte| {
        let register = position / half * size;
        match mixed[(position / half) as usize] {
            true => (register + byte / size * half, half),
            false => (register + byte % size / unit * unit, unit),
        }
    })
}

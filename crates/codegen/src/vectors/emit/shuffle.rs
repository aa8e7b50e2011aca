//! Emits any shuffle of two registers, by carrying out the plan that is found for its mask.

use tenonc_ir::{Op, Type, TypeKind, Value};

use super::shuffle_plan::{Found, MAX_LENGTH, MAX_WIDE_LENGTH, Plan, PlanId, Step, slide_mask};
use super::{ANY, Emitter, Mask};

impl Emitter<'_> {
    pub fn permute(&mut self, vector: Value, mask: Mask) -> Option<Value> {
        self.shuffle(vector, vector, mask)
    }

    /// Lanes beyond the end of `mask` are left undefined.
    pub fn shuffle(&mut self, first: Value, second: Value, mut mask: Mask) -> Option<Value> {
        let ty = self.ty(first);
        let count = ty.lanes();
        mask.resize(count as usize, ANY);
        for lane in mask.iter_mut().filter(|lane| **lane != ANY) {
            if self.is_undef(if *lane < count { first } else { second }) {
                *lane = ANY;
            } else if first == second {
                *lane %= count;
            }
        }
        if let (Some(mut numbers), Some(more)) = (self.numbers(first), self.numbers(second)) {
            numbers.extend(more);
            let filler = mask.iter().find(|&&lane| lane != ANY).map_or(0, |&lane| numbers[lane as usize]);
            return Some(self.constant(ty, mask.iter().map(|&lane| *numbers.get(lane as usize).unwrap_or(&filler))));
        }
        let is_zero = |vector: Value| self.function[vector].op == Op::Const;
        let is_mixed = [false, true].map(|side| mask.iter().any(|&lane| lane != ANY && (lane >= count) == side));
        let result = match (is_zero(first), is_zero(second)) {
            (true, false) if is_mixed == [true; 2] => {
                mask.iter_mut().filter(|lane| **lane != ANY).for_each(|lane| *lane = (*lane + count) % (2 * count));
                self.shuffle_with_zero(second, first, &mask)?
            }
            (false, true) if is_mixed == [true; 2] => self.shuffle_with_zero(first, second, &mask)?,
            _ => {
                let (plan, _) = self.plan(ty, &mask, MAX_LENGTH)?;
                self.carry_out(plan, first, second)?
            }
        };
        Some(self.bitcast(result, ty))
    }

    fn plan(&mut self, ty: Type, mask: &[u32], budget: u32) -> Option<Found> {
        let budget = if self.is_wide(ty) { budget.min(MAX_WIDE_LENGTH) } else { budget };
        self.caches.planner.plan(
            self.target,
            &self.registers,
            ty.kind() == TypeKind::Float,
            &in_bytes(ty, mask),
            budget,
        )
    }

    /// One zero is as good as another, and a slide or a mask can make them too.
    fn shuffle_with_zero(&mut self, vector: Value, zero: Value, mask: &Mask) -> Option<Value> {
        let (ty, count) = (self.ty(vector), mask.len() as u32);
        let is_zero = |lane: u32| lane != ANY && lane >= count;
        let respell = |zero_for: &dyn Fn(u32) -> u32| -> Mask {
            (0..).zip(mask).map(|(position, &lane)| if is_zero(lane) { zero_for(position) } else { lane }).collect()
        };
        if let Some(slid) = slide_distance(&in_bytes(ty, mask)).and_then(|by| self.slide(vector, by)) {
            return Some(slid);
        }
        let mut best: Option<(Found, bool)> = None;
        let spellings = [
            (mask.clone(), false),
            (respell(&|position| count + position / 2), false),
            (respell(&|position| count + count / 2 + position / 2), false),
            (respell(&|_| ANY), true),
        ];
        for (spelling, is_masked) in spellings {
            let budget = best.map_or(MAX_LENGTH, |((_, length), _)| length - 1);
            let Some(budget) = budget.checked_sub(is_masked.into()) else { continue };
            if let Some((plan, length)) = self.plan(ty, &spelling, budget) {
                best = Some(((plan, length + u32::from(is_masked)), is_masked));
            }
        }
        let ((plan, _), is_masked) = best?;
        let result = self.carry_out(plan, vector, zero)?;
        if !is_masked {
            return Some(result);
        }
        let kept = self.constant(ty.as_int(), mask.iter().map(|&lane| if is_zero(lane) { 0 } else { u64::MAX }));
        let result = self.bitcast(result, ty.as_int());
        self.binary(Op::And, result, kept)
    }

    /// Moves all bytes down, or up if `by` is negative. Zeros come in.
    fn slide(&mut self, vector: Value, by: i32) -> Option<Value> {
        let ty = self.registers.ints(8)?;
        let mask = slide_mask(ty.lanes(), by);
        self.target.shuffles_with_zero(ty, &mask).then(|| {
            let args = [self.bitcast(vector, ty), self.splat_constant(ty, 0)];
            let mask = self.function.add_indices(mask);
            self.inst(Op::Shuffle, ty, &args, mask)
        })
    }

    /// The lanes of one half of `first`, alternating with those of `second`.
    pub(super) fn interleave(&mut self, first: Value, second: Value, upper_half: bool) -> Option<Value> {
        let count = self.ty(first).lanes();
        let start = if upper_half { count / 2 } else { 0 };
        self.shuffle(first, second, (0..count).map(|lane| start + lane / 2 + lane % 2 * count).collect())
    }

    fn carry_out(&mut self, plan: PlanId, first: Value, second: Value) -> Option<Value> {
        match self.caches.planner.get(plan).clone() {
            Plan::Composed { outer, left, right } => {
                let new_first = self.carry_out(left, first, second)?;
                let new_second = if right == left { new_first } else { self.carry_out(right, first, second)? };
                self.carry_out(outer, new_first, new_second)
            }
            Plan::Step { step, sources } => {
                let [first, second] = sources.map(|source| [first, second][source as usize]);
                self.step(step, first, second)
            }
        }
    }

    fn step(&mut self, step: Step, first: Value, second: Value) -> Option<Value> {
        match step {
            Step::Copy => Some(first),
            _ if [first, second].iter().all(|&arg| self.function[arg].op == Op::Const) => Some(first),
            Step::Slide { by } => self.slide(first, by),
            Step::Window { start } => {
                let low = self.slide(first, start as i32)?;
                let high = self.slide(second, start as i32 - self.registers.bytes() as i32)?;
                self.binary(Op::Or, low, high)
            }
            Step::Shuffle { ty, mask } => {
                let first_arg = self.bitcast(first, ty);
                let second_arg = if second == first { first_arg } else { self.bitcast(second, ty) };
                let mask = self.function.add_indices(mask);
                Some(self.inst(Op::Shuffle, ty, &[first_arg, second_arg], mask))
            }
            Step::Shift { op, ty, bits } => {
                let vector = self.bitcast(first, ty);
                self.shift_by(op, vector, bits)
            }
            Step::Exchange { ty } => {
                let vector = self.bitcast(first, ty);
                self.with(Op::RotateLeft, vector, (ty.element_bits() / 2).into())
            }
            Step::Pack { op, from, upper } => {
                let half = from.element_bits() / 2;
                let low = self.isolate_halves(op, first, from, upper)?;
                let high = if second == first { low } else { self.isolate_halves(op, second, from, upper)? };
                self.covered(op, self.registers.ints(half)?, &[low, high], 0)
            }
            Step::Blend { ty, from_first } => {
                let mask = self.constant(ty, from_first.iter().map(|&is_first| if is_first { u64::MAX } else { 0 }));
                let (first, second) = (self.bitcast(first, ty), self.bitcast(second, ty));
                self.blend(mask, first, second)
            }
        }
    }

    /// Extends one half of each `ty` lane over all of it, so that `pack` does not saturate.
    fn isolate_halves(&mut self, pack: Op, vector: Value, ty: Type, upper: bool) -> Option<Value> {
        let (vector, half) = (self.bitcast(vector, ty), ty.element_bits() / 2);
        let lower = if pack == Op::PackSigned { Op::AShr } else { Op::LShr };
        if upper {
            return self.shift_by(lower, vector, half);
        }
        let op = self.function[vector].op;
        let is_lowered = matches!(op, Op::AShr | Op::LShr);
        let count = is_lowered.then(|| self.function.arg(vector, 1)).and_then(|count| self.function.as_unsigned(count));
        match count {
            Some(count) if op == lower && count >= half.into() => Some(vector),
            Some(count) if count == half.into() => self.shift_by(lower, self.function.arg(vector, 0), half),
            _ if pack == Op::PackUnsigned => self.with(Op::And, vector, super::ones(half)),
            _ => self.shift_by(Op::Shl, vector, half).and_then(|raised| self.shift_by(lower, raised, half)),
        }
    }
}

fn in_bytes(ty: Type, mask: &[u32]) -> Mask {
    let size = ty.element().bytes();
    mask.iter()
        .flat_map(|&lane| (0..size).map(move |byte| if lane == ANY { ANY } else { lane * size + byte }))
        .collect()
}

/// How far a shuffle of bytes with zero slides its first argument, if that is all it does.
fn slide_distance(mask: &[u32]) -> Option<i32> {
    let size = mask.len() as u32;
    let (to, &from) = (0..).zip(mask).find(|&(_, &byte)| byte < size)?;
    let by = from as i32 - to;
    let agrees = |(&byte, slid): (&u32, u32)| byte == ANY || byte.min(size) == slid.min(size);
    mask.iter().zip(slide_mask(size, by)).all(agrees).then_some(by)
}

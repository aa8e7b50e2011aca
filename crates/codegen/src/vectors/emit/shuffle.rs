//! Emits any shuffle of two registers, by carrying out the plan that is found for its mask.

use tenonc_ir::{Op, Type, TypeKind, Value};

use super::shuffle_plan::{MAX_LENGTH, MAX_WIDE_LENGTH, Plan, PlanId, Step};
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
        let size = ty.element().bytes();
        let bytes =
            mask.iter().flat_map(|&lane| (0..size).map(move |byte| if lane == ANY { ANY } else { lane * size + byte }));
        let is_float = ty.kind() == TypeKind::Float;
        let budget = if self.is_wide(ty) { MAX_WIDE_LENGTH } else { MAX_LENGTH };
        let plan = self.caches.planner.plan(self.target, &self.registers, is_float, &bytes.collect(), budget)?;
        let result = self.carry_out(plan, first, second)?;
        Some(self.bitcast(result, ty))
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

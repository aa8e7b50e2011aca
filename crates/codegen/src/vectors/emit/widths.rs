//! Where a target has registers of two widths, this moves values between them.
//!
//! Expansions work at one width at a time. The narrow one can do everything, so the wide one may always give up.

use tenonc_ir::{Op, Type, Value};

use super::{Emitter, Mask, Values};

impl Emitter<'_> {
    pub fn is_wide(&self, register: Type) -> bool {
        register.is_vector() && register.bits() == self.caches.widths[1].bits
    }

    /// The wide register type, if `ty` fills a whole number of those.
    pub fn wide_for(&self, ty: Type) -> Option<Type> {
        let wide = self.caches.widths[1].of(self.layout.without_pointers(ty.element()));
        wide.filter(|wide| ty.lanes().is_multiple_of(wide.lanes()))
    }

    /// The narrow register type with the lanes of `register`, or itself if it is not wide.
    pub fn narrowed(&self, register: Type) -> Type {
        if self.is_wide(register) { register.element().by(register.lanes() / 2) } else { register }
    }

    /// The registers for passing a `ty`: wide ones, if there are any and a narrow one is too small.
    pub fn registers_to_pass(&self, ty: Type) -> &super::Registers {
        let [narrow, wide] = &self.caches.widths;
        let is_large = self.layout.without_pointers(ty).bits() > narrow.bits || ty.lanes() > narrow.bytes();
        if is_large && wide.bits > 0 { wide } else { narrow }
    }

    /// Works at that width from now on, and says whether it was the wide one before.
    pub fn use_width(&mut self, is_wide: bool) -> bool {
        let was_wide = self.registers.bits != self.caches.widths[0].bits;
        if is_wide != was_wide {
            self.registers.clone_from(&self.caches.widths[usize::from(is_wide)]);
        }
        was_wide
    }

    pub fn at_width<T>(&mut self, is_wide: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        let was_wide = self.use_width(is_wide);
        let result = work(self);
        self.use_width(was_wide);
        result
    }

    /// A shuffle whose result is a register of the other width.
    fn reshape(&mut self, first: Value, second: Value, mask: Mask) -> Value {
        let ty = self.ty(first).element().by(mask.len() as u32);
        let mask = self.function.add_indices(mask);
        self.inst(Op::Shuffle, ty, &[first, second], mask)
    }

    /// The narrow registers that hold the first `lanes` of some wide ones.
    pub fn halves(&mut self, parts: &[Value], lanes: u32) -> Values {
        let half = self.narrowed(self.ty(parts[0]));
        let take = |position: u32| {
            let (whole, start) = (parts[position as usize / 2], position % 2 * half.lanes());
            match self.numbers(whole) {
                Some(numbers) => {
                    self.constant(half, numbers.into_iter().skip(start as usize).take(half.lanes() as usize))
                }
                None if self.is_undef(whole) => self.undef(half),
                None => self.reshape(whole, whole, (start..start + half.lanes()).collect()),
            }
        };
        (0..lanes.div_ceil(half.lanes())).map(take).collect()
    }

    /// The wide registers that these narrow ones make up.
    pub fn joined(&mut self, parts: &[Value]) -> Values {
        let half = self.ty(parts[0]);
        let join = |pair: &[Value]| {
            let (low, high) = (pair[0], pair[pair.len() - 1]);
            match (self.numbers(low), self.numbers(high)) {
                (Some(low), Some(high)) => {
                    self.constant(half.element().by(2 * half.lanes()), low.into_iter().chain(high))
                }
                _ => self.reshape(low, high, (0..2 * half.lanes()).collect()),
            }
        };
        parts.chunks(2).map(join).collect()
    }

    /// As [`Self::build`], for a wide register.
    pub(super) fn build_wide(&mut self, ty: Type, lanes: &[Value]) -> Value {
        let (half, first_lane) = (self.narrowed(ty), Mask::from_elem(0, ty.lanes() as usize));
        if self.function.as_unsigned(lanes[0]).is_none()
            && lanes.iter().all(|&lane| lane == lanes[0])
            && self.target.shuffle_cost(half, &first_lane).is_some()
        {
            let single = self.build(half, &lanes[..1]);
            return self.reshape(single, single, first_lane);
        }
        if lanes.iter().all(|&lane| matches!(self.function[lane].op, Op::Const | Op::Undef)) {
            return self.constant_lanes(ty, lanes);
        }
        let halves: Values = lanes.chunks(half.lanes() as usize).map(|lanes| self.build(half, lanes)).collect();
        self.joined(&halves)[0]
    }

    /// Extends the first `lanes` in some narrow registers by instructions that take the first lanes of one.
    pub fn extend_lows(&mut self, op: Op, parts: &[Value], lanes: u32, to: Type) -> Option<Values> {
        let from = self.ty(parts[0]);
        let extend = |start: u32| {
            let wanted = (start % from.lanes()..).take(to.lanes() as usize).collect();
            let moved = self.at_width(false, |emit| emit.permute(parts[(start / from.lanes()) as usize], wanted))?;
            self.covered(op, to, &[moved], 0)
        };
        (0..lanes).step_by(to.lanes() as usize).map(extend).collect()
    }
}

//! Operations that move lanes: building a vector, extracting and inserting a lane, and shuffles.
//!
//! A chain of insertions, or a splat, only notes which scalar is in which lane. Registers are filled when something
//! needs them, by which time all the lanes are known.

use smallvec::SmallVec;
use tenonc_ir::{Access, IntPredicate, Op, Type, Value};

use super::Rewriter;
use super::emit::{ANY, Mask, Values};
use super::forms::is_mask;

impl Rewriter<'_> {
    pub fn rewrite_vector(&mut self, value: Value) {
        let ty = self.emit.ty(value);
        let mut lanes: Values = self.args(value).into_iter().map(|lane| self.as_lane(lane)).collect();
        lanes.resize(ty.lanes() as usize, self.emit.undef(self.element(ty)));
        self.define(value, &lanes);
    }

    /// A constant lane number. One that is out of range gives poison, so any lane will do.
    fn constant_lane(&self, index: Value, ty: Type) -> Option<u32> {
        self.emit.function.as_unsigned(index).map(|lane| lane.min(u64::from(ty.lanes()) - 1) as u32)
    }

    pub fn rewrite_extract(&mut self, value: Value) {
        let (vector, index) = (self.arg(value, 0), self.arg(value, 1));
        let ty = self.emit.ty(vector);
        let scalar = if let Some(lane) = self.constant_lane(index, ty) {
            self.lane(vector, lane)
        } else if self.register_for(ty).is_some() {
            let (_, _, address) = self.spill(vector, index);
            self.emit.load(self.element(ty), address, 0, Access::aligned(self.element(ty).bytes().into()))
        } else {
            let lanes = self.lanes(vector);
            (1..).zip(&lanes[1..]).fold(lanes[0], |chosen, (lane, &scalar)| self.choose_at(index, lane, scalar, chosen))
        };
        self.replace(value, scalar);
    }

    pub fn rewrite_insert(&mut self, value: Value) {
        let (vector, index) = (self.arg(value, 0), self.arg(value, 2));
        let scalar = self.as_lane(self.arg(value, 1));
        let ty = self.emit.ty(value);
        // A vector from another block may come from outside a loop, where it is better built once.
        let is_local = self.held_as(vector).is_none() || self.inst(vector).block == self.inst(value).block;
        let is_noted = self.is_scattered(vector) && (is_local || is_mask(ty));
        let part = if is_noted { self.element(ty) } else { self.common_part(ty, &[vector]) };
        let parts = if let Some(lane) = self.constant_lane(index, ty) {
            let mut parts = self.parts(vector, part);
            let holder = &mut parts[(lane / part.lanes()) as usize];
            let wide = self.emit.cast(Op::SExt, part.element(), scalar);
            *holder = if part.is_vector() { self.emit.insert(*holder, wide, lane % part.lanes()) } else { scalar };
            parts
        } else if self.register_for(ty).is_some() {
            let (slot, access, address) = self.spill(vector, index);
            self.emit.store(scalar, address, 0, Access::aligned(self.element(ty).bytes().into()));
            self.load_parts(ty, slot, access)
        } else {
            (0..).zip(self.lanes(vector)).map(|(lane, old)| self.choose_at(index, lane, scalar, old)).collect()
        };
        self.define(value, &parts);
    }

    /// `index == lane ? there : elsewhere`.
    fn choose_at(&mut self, index: Value, lane: u64, there: Value, elsewhere: Value) -> Value {
        let (index, lane) = (self.emit.resize_int(index, Type::I32), self.emit.int(Type::I32, lane));
        let is_there = self.emit.inst(Op::ICmp, Type::I1, &[index, lane], IntPredicate::Eq as u64);
        self.emit.inst(Op::Select, self.emit.ty(there), &[is_there, there, elsewhere], 0)
    }

    /// Stores a vector in a new slot. Gives the slot, its access, and the address of a lane, which is always inside.
    fn spill(&mut self, vector: Value, index: Value) -> (Value, Access, Value) {
        let ty = self.emit.ty(vector);
        let (lanes, size) = (ty.lanes().next_power_of_two(), self.element(ty).bytes());
        let (slot, access) = self.emit.stack_slot((lanes * size).div_ceil(self.emit.registers.bytes()) as usize);
        self.store_parts(vector, slot, access);
        let index = self.emit.resize_int(index, self.emit.layout.pointer_int());
        let index = self.emit.scalar_with(Op::And, index, (lanes - 1).into());
        let offset = self.emit.scalar_with(Op::Shl, index, size.ilog2().into());
        (slot, access, self.emit.inst(Op::PtrAdd, Type::PTR, &[slot, offset], 0))
    }

    pub fn rewrite_shuffle(&mut self, value: Value) {
        let sources = [self.arg(value, 0), self.arg(value, 1)];
        let count = self.emit.ty(sources[0]).lanes();
        let mut mask = Mask::from_slice(self.emit.function.shuffle_mask(value));
        for lane in &mut mask {
            if *lane >= 2 * count || self.emit.is_undef(sources[(*lane / count) as usize]) {
                *lane = ANY;
            }
        }
        let ty = self.emit.ty(value);
        let defined = || mask.iter().copied().filter(|&lane| lane != ANY);
        let is_splat = defined().min() == defined().max();
        let are_scalars =
            defined().all(|lane| self.held_as(sources[(lane / count) as usize]).is_none_or(|part| !part.is_vector()));
        let in_registers = |this: &mut Self| {
            let part = this.common_part(ty, &sources);
            part.is_vector().then_some(())?;
            mask.chunks(part.lanes() as usize).map(|lanes| this.shuffle_register(part, sources, lanes)).collect()
        };
        // Narrow registers that only change places cost nothing.
        let moves_whole = |narrow: Type| {
            let keeps_place =
                |(position, &lane): (u32, &u32)| lane == ANY || lane % narrow.lanes() == position % narrow.lanes();
            let is_one = |lanes: &[u32]| lanes.iter().all(|&lane| lane / narrow.lanes() == lanes[0] / narrow.lanes());
            (0..).zip(&mask).all(keeps_place) && mask.chunks(narrow.lanes() as usize).all(is_one)
        };
        let is_free =
            sources.iter().any(|&it| self.is_held_narrow(it)) && self.register_for(ty).is_some_and(moves_whole);
        let is_wide = !is_mask(ty) && self.suit_wide(&[value, sources[0]]) && !is_free;
        let parts: Option<Values> = match are_scalars && (is_splat || is_mask(ty)) {
            true => None,
            false => is_wide.then(|| self.at_width(true, in_registers)).flatten().or_else(|| in_registers(self)),
        };
        let parts = parts.unwrap_or_else(|| {
            let mut lanes = [None, None];
            let undefined = self.emit.undef(self.element(ty));
            let pick = |&lane: &u32| match (lane / count) as usize {
                _ if lane == ANY => undefined,
                source => lanes[source].get_or_insert_with(|| self.lanes(sources[source]))[(lane % count) as usize],
            };
            mask.iter().map(pick).collect()
        });
        self.define(value, &parts);
    }

    /// One register of a shuffle's result, which may draw on any number of the sources' registers.
    fn shuffle_register(&mut self, part: Type, sources: [Value; 2], mask: &[u32]) -> Option<Value> {
        let (count, width) = (self.emit.ty(sources[0]).lanes(), part.lanes());
        let mut parts = [None, None];
        // Each register, and the lane of it that each lane of the result wants.
        let mut inputs = SmallVec::<[(Value, Mask); 2]>::new();
        for (position, &lane) in mask.iter().enumerate().filter(|(_, lane)| **lane != ANY) {
            let (source, lane) = ((lane / count) as usize, lane % count);
            let register =
                parts[source].get_or_insert_with(|| self.parts(sources[source], part))[(lane / width) as usize];
            let input = inputs.iter().position(|input| input.0 == register).unwrap_or_else(|| {
                inputs.push((register, Mask::from_elem(ANY, mask.len())));
                inputs.len() - 1
            });
            inputs[input].1[position] = lane % width;
        }
        if inputs.len() < 2 {
            return match inputs.pop() {
                Some((register, wanted)) => self.emit.permute(register, wanted),
                None => Some(self.emit.undef(part)),
            };
        }
        let merged = inputs.into_iter().map(Some).reduce(|first, second| {
            let ((first, from_first), (second, from_second)) = (first?, second?);
            let wanted: Mask = from_first
                .iter()
                .zip(from_second)
                .map(|(&own, other)| if other == ANY { own } else { other + width })
                .collect();
            let in_place =
                (0..).zip(&wanted).map(|(position, &lane)| if lane == ANY { ANY } else { position }).collect();
            Some((self.emit.shuffle(first, second, wanted)?, in_place))
        });
        merged.flatten().map(|merged| merged.0)
    }
}

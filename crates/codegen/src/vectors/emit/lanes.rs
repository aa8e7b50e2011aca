//! Moves scalars into and out of a register's lanes. The stack is the last resort, so this always succeeds.

use tenonc_ir::{Op, Type, Value};

use super::{ANY, Emitter, Mask, Values};

impl Emitter<'_> {
    /// A register with these scalars in its first lanes, and nothing defined in the others.
    pub fn build(&mut self, ty: Type, lanes: &[Value]) -> Value {
        if self.is_wide(ty) {
            return self.build_wide(ty, lanes);
        }
        self.at_width(false, |emit| emit.build_narrow(ty, lanes))
    }

    fn build_narrow(&mut self, ty: Type, lanes: &[Value]) -> Value {
        self.build_in_registers(ty, lanes).unwrap_or_else(|| {
            let (slot, access) = self.stack_slot(1);
            for (position, &lane) in (0..).zip(lanes) {
                self.store(lane, slot, position * u64::from(ty.element().bytes()), access);
            }
            self.load(ty, slot, 0, access)
        })
    }

    fn build_in_registers(&mut self, ty: Type, lanes: &[Value]) -> Option<Value> {
        let defined: Values = lanes.iter().copied().filter(|&lane| !self.is_undef(lane)).collect();
        let Some(&first) = defined.first() else { return Some(self.undef(ty)) };
        let variables = defined.iter().filter(|&&lane| self.function[lane].op != Op::Const).count();
        if variables == 0 {
            return Some(self.constant_lanes(ty, lanes));
        }
        if defined.iter().all(|&lane| lane == first) {
            let mask = lanes.iter().map(|&lane| if lane == first { 0 } else { ANY }).collect();
            if let Some(splat) = self.scalar_to_vector(ty, first).and_then(|vector| self.permute(vector, mask)) {
                return Some(splat);
            }
        }
        if variables == 1 && defined.len() > 2 {
            let position = lanes.iter().position(|&lane| self.function[lane].op > Op::Undef)?;
            let constants = self.constant_lanes(ty, lanes);
            return self.insert_in_registers(constants, lanes[position], position as u32);
        }
        self.build_by_insertion(ty, lanes)
            .or_else(|| self.build_from_pairs(ty, lanes))
            .or_else(|| self.build_by_interleaving(ty, lanes))
    }

    /// The constants among `lanes`. The first of them stands in for the rest, so that a splat stays one.
    pub(super) fn constant_lanes(&mut self, ty: Type, lanes: &[Value]) -> Value {
        let number = |lane: &Value| self.function.as_unsigned(*lane);
        let Some(filler) = lanes.iter().find_map(number) else { return self.undef(ty) };
        let numbers: super::Numbers =
            (0..ty.lanes() as usize).map(|lane| lanes.get(lane).and_then(number).unwrap_or(filler)).collect();
        self.constant(ty, numbers)
    }

    fn build_by_insertion(&mut self, ty: Type, lanes: &[Value]) -> Option<Value> {
        let mut vector = self.constant_lanes(ty, lanes);
        for (position, &lane) in (0..).zip(lanes) {
            if matches!(self.function[lane].op, Op::Const | Op::Undef) {
                continue;
            }
            let fresh = (position == 0 && self.is_undef(vector)).then(|| self.scalar_to_vector(ty, lane));
            vector = fresh.flatten().or_else(|| self.native_insert(vector, lane, position))?;
        }
        Some(vector)
    }

    /// Joins bytes two by two, since instructions that insert wider lanes are more common.
    fn build_from_pairs(&mut self, ty: Type, lanes: &[Value]) -> Option<Value> {
        let wide = self.registers.ints(16).filter(|_| ty.element() == Type::I8)?;
        let mut pairs = Values::new();
        for pair in lanes.chunks(2) {
            if pair.iter().all(|&lane| self.is_undef(lane)) {
                pairs.push(self.undef(Type::I16));
                continue;
            }
            let low = self.resize_int(pair[0], Type::I32);
            let joined = match pair.get(1).filter(|&&high| !self.is_undef(high)) {
                None => low,
                Some(&high) => match (self.function.as_unsigned(low), self.function.as_unsigned(high)) {
                    (Some(low), Some(high)) => self.int(Type::I32, high << 8 | low),
                    _ => {
                        let high = self.resize_int(high, Type::I32);
                        let high = self.scalar_with(Op::Shl, high, 8);
                        if self.is_undef(pair[0]) { high } else { self.inst(Op::Or, Type::I32, &[high, low], 0) }
                    }
                },
            };
            pairs.push(self.resize_int(joined, Type::I16));
        }
        let vector = self.build_in_registers(wide, &pairs)?;
        Some(self.bitcast(vector, ty))
    }

    /// Builds each half by itself, and joins them.
    fn build_by_interleaving(&mut self, ty: Type, lanes: &[Value]) -> Option<Value> {
        if lanes.iter().all(|&lane| matches!(self.function[lane].op, Op::Const | Op::Undef)) {
            return Some(self.constant_lanes(ty, lanes));
        }
        if let [lane] = lanes {
            return self.scalar_to_vector(ty, *lane);
        }
        let (low, high) = lanes.split_at(lanes.len().next_power_of_two() / 2);
        let mask = (0..low.len() as u32).chain((ty.lanes()..).take(high.len())).collect();
        let low_vector = self.build_by_interleaving(ty, low)?;
        let high_vector = if low == high { low_vector } else { self.build_by_interleaving(ty, high)? };
        self.shuffle(low_vector, high_vector, mask)
    }

    fn scalar_to_vector(&mut self, ty: Type, scalar: Value) -> Option<Value> {
        if let Some(number) = self.function.as_unsigned(scalar) {
            return Some(self.splat_constant(ty, number));
        }
        self.covered(Op::ScalarToVector, ty, &[scalar], 0).or_else(|| {
            let words = self.registers.ints(32).filter(|_| ty.element().is_int() && ty.element_bits() < 32)?;
            let word = self.resize_int(scalar, Type::I32);
            let vector = self.covered(Op::ScalarToVector, words, &[word], 0)?;
            Some(self.bitcast(vector, ty))
        })
    }

    fn native_insert(&mut self, vector: Value, scalar: Value, lane: u32) -> Option<Value> {
        let lane = self.int(Type::I32, lane.into());
        self.native(Op::InsertLane, &[vector, scalar, lane])
    }

    pub fn insert(&mut self, vector: Value, scalar: Value, lane: u32) -> Value {
        self.insert_in_registers(vector, scalar, lane).unwrap_or_else(|| {
            let (slot, access) = self.stack_slot(1);
            self.store(vector, slot, 0, access);
            self.store(scalar, slot, (lane * self.ty(scalar).bytes()).into(), access);
            self.load(self.ty(vector), slot, 0, access)
        })
    }

    fn insert_in_registers(&mut self, vector: Value, scalar: Value, lane: u32) -> Option<Value> {
        let ty = self.ty(vector);
        self.native_insert(vector, scalar, lane).or_else(|| {
            let single = self.scalar_to_vector(ty, scalar)?;
            let mask = (0..ty.lanes()).map(|position| if position == lane { ty.lanes() } else { position }).collect();
            self.shuffle(vector, single, mask)
        })
    }

    pub fn extract(&mut self, vector: Value, lane: u32) -> Value {
        self.extract_in_registers(vector, lane).unwrap_or_else(|| self.extract_from_stack(vector, lane..lane + 1)[0])
    }

    /// The first `count` lanes.
    pub fn extract_all(&mut self, vector: Value, count: u32) -> Values {
        let lanes: Option<Values> = (0..count).map(|lane| self.extract_in_registers(vector, lane)).collect();
        // A store and many byte loads are shorter than extracting words and shifting them.
        let is_cheap = count <= 4 || self.ty(vector).element_bits() > 8 || self.function[vector].block.is_none();
        lanes.filter(|_| is_cheap).unwrap_or_else(|| self.extract_from_stack(vector, 0..count))
    }

    fn extract_from_stack(&mut self, vector: Value, lanes: std::ops::Range<u32>) -> Values {
        let element = self.ty(vector).element();
        let (slot, access) = self.stack_slot(1);
        self.store(vector, slot, 0, access);
        lanes.map(|lane| self.load(element, slot, (lane * element.bytes()).into(), access)).collect()
    }

    fn extract_in_registers(&mut self, vector: Value, lane: u32) -> Option<Value> {
        let element = self.ty(vector).element();
        if self.is_undef(vector) {
            return Some(self.undef(element));
        }
        if let Some(numbers) = self.numbers(vector) {
            return Some(self.int(element, numbers[lane as usize]));
        }
        if let Some(scalar) = self.native_extract(vector, lane) {
            return Some(scalar);
        }
        if element.is_int() && element.bits() < 32 {
            let bits = element.bits();
            let wide_bits = if lane * bits < 32 { 32 } else { bits * 2 };
            let wide = self.as_ints(vector, wide_bits)?;
            let word = self.extract_in_registers(wide, lane * bits / wide_bits)?;
            let word = self.scalar_with(Op::LShr, word, (lane * bits % wide_bits).into());
            return Some(self.resize_int(word, element));
        }
        let moved = self.permute(vector, Mask::from_slice(&[lane]))?;
        self.native_extract(moved, 0)
    }

    fn native_extract(&mut self, vector: Value, lane: u32) -> Option<Value> {
        let short = self.function.viewed(vector).filter(|&short| lane < self.ty(short).lanes());
        let (element, lane) = (self.ty(vector).element(), self.int(Type::I32, lane.into()));
        short.into_iter().chain([vector]).find_map(|vector| self.covered(Op::ExtractLane, element, &[vector, lane], 0))
    }
}

//! Vectors as parameters, arguments and results, divided as LLVM divides them.
//!
//! One whose length is a power of two is padded to fill a register, or takes several. One of another length is
//! padded too if it fits one register, and either uses more than half of it or has floating-point lanes.
//! Integers that no register has, masks among them, are widened if they then fill exactly one, and only their own
//! bits mean anything. Any other vector is passed as a scalar for each lane, or on some targets in integers.

use smallvec::SmallVec;
use tenonc_ir::{Block, Op, Param, ParamFlags, Result, Span, Type, Value, bail};

use super::Rewriter;
use super::emit::{Emitter, Values};
use super::forms::{is_mask, part_count};

impl Rewriter<'_> {
    /// The integer type that carries several of the vector's lanes, the first lowest.
    fn packed_as(&self, ty: Type) -> Option<Type> {
        (self.emit.target.packs_vectors() && ty.is_vector() && ty.lanes() > 1).then_some(())?;
        let (lane, bits) = (self.element(ty).bits(), self.element(ty).bits() * ty.lanes());
        ((8..64).contains(&lane) && bits >= 32 && bits.is_power_of_two()).then(|| Type::int(bits.min(64)))
    }

    fn count_passed(&self, ty: Type, part: Type) -> u32 {
        match self.packed_as(ty) {
            Some(_) => self.element(ty).bits() * ty.lanes() / part.bits(),
            None => part_count(ty, part),
        }
    }

    fn pack(&mut self, lanes: &[Value], part: Type) -> Value {
        let (lane, mut packed) = (self.emit.ty(lanes[0]).as_int(), Value::NONE);
        for (&value, position) in lanes.iter().zip(0..) {
            let bits = self.emit.cast(Op::Bitcast, lane, value);
            let wide = self.emit.cast(Op::ZExt, part, bits);
            let placed = self.emit.scalar_with(Op::Shl, wide, position * u64::from(lane.bits()));
            packed = packed.get().map_or(placed, |lower| self.emit.inst(Op::Or, part, &[lower, placed], 0));
        }
        packed
    }

    fn unpack(&mut self, parts: &[Value], element: Type) -> Values {
        let mut lanes = Values::new();
        for &part in parts {
            for start in (0..self.emit.ty(part).bits()).step_by(element.bits() as usize) {
                let lowered = self.emit.scalar_with(Op::LShr, part, start.into());
                let bits = self.emit.cast(Op::Trunc, element.as_int(), lowered);
                lanes.push(self.emit.cast(Op::Bitcast, element, bits));
            }
        }
        lanes
    }

    /// The type of the parts in which a value is passed.
    fn passed_as(&self, ty: Type) -> Type {
        if let Some(part) = self.packed_as(ty) {
            return part;
        }
        let (element, lanes, registers) = (self.element(ty), ty.lanes(), self.emit.registers_to_pass(ty));
        let register = match registers.of(element).or_else(|| registers.of(element.as_int())) {
            _ if lanes == 1 && (element.bits() != 64 || !self.emit.target.passes_lone_lanes()) => None,
            Some(register) if lanes.is_power_of_two() || lanes.next_power_of_two() == register.lanes() => {
                Some(register)
            }
            Some(register) => (element.is_float() && lanes < register.lanes()).then_some(register),
            None => registers
                .ints(registers.bits / lanes)
                .filter(|wide| wide.lanes() == lanes && wide.element_bits() > element.bits()),
        };
        register.map_or(element, |part| if part.element() == element { self.fitted(ty, part) } else { part })
    }

    fn split_list(&self, params: &[Param]) -> Vec<Param> {
        let mut parts = Vec::with_capacity(params.len());
        for &param in params {
            if !param.ty.is_vector() {
                parts.push(param);
                continue;
            }
            let ty = self.passed_as(param.ty);
            let (count, keeps_whole) =
                (self.count_passed(param.ty, ty), ty.is_vector() || self.emit.target.has_lanes());
            parts.extend((0..count).map(|position| {
                let mut part = Param { ty, whole: if keeps_whole { param.ty } else { ty }, ..param };
                part.flags.set(ParamFlags::CONTINUED, ty.is_vector() && position + 1 < count);
                part
            }));
        }
        parts
    }

    /// The parts in which `values` are passed, end to end.
    fn send(&mut self, values: &[Value]) -> Values {
        let mut parts = Values::new();
        for &value in values {
            let ty = self.emit.ty(value);
            let part = self.passed_as(ty);
            if !ty.is_vector() {
                parts.push(value);
            } else if self.packed_as(ty).is_some() {
                let (lanes, each) = (self.lanes(value), part.bits() / self.element(ty).bits());
                parts.extend(lanes.chunks(each as usize).map(|lanes| self.pack(lanes, part)));
            } else if part.element() == self.element(ty) || is_mask(ty) {
                parts.extend(self.parts(value, part));
            } else {
                let ints = self.element(ty).as_int();
                let lanes: Values =
                    self.lanes(value).into_iter().map(|lane| self.emit.cast(Op::Bitcast, ints, lane)).collect();
                parts.extend(self.gather(&lanes, part));
            }
        }
        parts
    }

    /// Defines a vector by the parts in which it was passed.
    fn receive(&mut self, value: Value, parts: &[Value]) {
        let ty = self.emit.ty(value);
        let element = self.element(ty);
        if self.packed_as(ty).is_some() {
            let lanes = self.unpack(parts, element);
            return self.define(value, &lanes);
        }
        if self.emit.ty(parts[0]).element() == element {
            return self.define(value, parts);
        }
        let is_wide = self.emit.is_wide(self.emit.ty(parts[0]));
        let to_masks = |emit: &mut Emitter<'_>| parts.iter().map(|&part| emit.mask_from_low_bits(part)).collect();
        let masks = is_mask(ty).then(|| self.emit.at_width(is_wide, to_masks));
        let parts: Values = masks.flatten().unwrap_or_else(|| {
            let ints = self.scatter(parts, ty.with_element(element.as_int()));
            ints.into_iter().map(|lane| self.emit.cast(Op::Bitcast, element, lane)).collect()
        });
        self.define(value, &parts);
    }

    pub fn split_signature(&mut self) {
        self.emit.function.signature.params = self.split_list(&self.emit.function.signature.params);
        self.emit.function.signature.results = self.split_list(&self.emit.function.signature.results);
    }

    /// Splits the function's parameters. Whatever that takes goes before `first`, the entry's first instruction.
    pub fn receive_params(&mut self, first: Value) {
        self.move_to(first);
        self.state.forms.continuation = first;
        let mut params = Values::new();
        for param in Values::from_slice(self.emit.function.params(Block::ENTRY)) {
            let ty = self.emit.ty(param);
            if !ty.is_vector() {
                params.push(param);
                continue;
            }
            let part = self.passed_as(ty);
            let parts = self.new_params(param, part, self.count_passed(ty, part));
            self.receive(param, &parts);
            params.extend(parts);
        }
        self.emit.function.set_params(Block::ENTRY, &params);
    }

    pub fn rewrite_return(&mut self, value: Value) {
        let parts = self.send(&self.args(value));
        self.emit.function.set_args(value, &parts);
    }

    /// The `Result`s that follow an instruction.
    pub fn results_of(&self, call: Value) -> Values {
        let function = &*self.emit.function;
        let following = std::iter::successors(function.next(call), |&value| function.next(value));
        following.take_while(|&value| function[value].op == Op::Result).collect()
    }

    /// Makes a new call, since the old one may stand for its result.
    pub fn rewrite_call(&mut self, old: Value) -> Result<()> {
        let inst = self.inst(old);
        let mut site = *self.emit.function.call_site(old);
        let params = &self.emit.function.call_params[site.params.range()];
        site.fixed_params = self.split_list(&params[..params.len().min(site.fixed_params as usize)]).len() as u32;
        for list in [&mut site.params, &mut site.results] {
            let parts = self.split_list(&self.emit.function.call_params[list.range()]);
            if inst.op == Op::InlineAsm && parts.len() != list.len as usize {
                bail!("a vector operand of inline assembly does not fit one register");
            }
            *list = Span::append(&mut self.emit.function.call_params, parts);
        }
        let args = self.send(&self.args(old));
        let imm = self.emit.function.add_call_site(site);
        let is_own_result = inst.ty != Type::VOID && !inst.ty.is_vector();
        let call = self.emit.inst(inst.op, if is_own_result { inst.ty } else { Type::VOID }, &args, imm);
        self.emit.function[call].flags = inst.flags;
        self.state.replacements[old] = if is_own_result { call } else { Value::NONE };

        let old_results = self.results_of(old);
        self.state.rewritten.extend(old_results.iter().chain([&old]));
        let mut received = SmallVec::<[(Value, Values); 2]>::new();
        let mut numbers = 0..;
        for result in old_results.into_iter().chain(inst.ty.is_vector().then_some(old)) {
            let ty = self.emit.ty(result);
            let part = if ty.is_vector() { self.passed_as(ty) } else { ty };
            let numbers = numbers.by_ref().take(self.count_passed(ty, part) as usize);
            received.push((result, numbers.map(|number| self.emit.inst(Op::Result, part, &[call], number)).collect()));
        }
        for (result, parts) in received {
            if self.emit.ty(result).is_vector() { self.receive(result, &parts) } else { self.replace(result, parts[0]) }
        }
        Ok(())
    }
}

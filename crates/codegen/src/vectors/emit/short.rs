//! Registers that hold vectors of several lengths, each with instructions of its own.
//!
//! The pass works on whole registers. Once it has a result of which only the first lanes matter, [`Emitter::shorten`]
//! does the same work again on just those, and the final sweep drops the first attempt. A *view* takes a value from
//! one length to another, and costs nothing:
//!
//! ```text
//! fadd <3 x float> a, b   ->   fadd f32x4 (view a), (view b)   ->   view (fadd f32x3 a, b)
//! ```

use smallvec::SmallVec;
use tenonc_ir::{Op, Type, Value};

use super::{ANY, Emitter, Mask, Values};

/// The values that have been shortened for one result, so that none is done twice.
type Done = SmallVec<[(Value, Value); 8]>;

impl Emitter<'_> {
    /// The type for the first `lanes` of a register, if the target has one.
    pub fn short(&self, register: Type, lanes: u32) -> Option<Type> {
        let short = (1 < lanes && lanes < register.lanes()).then(|| register.element().by(lanes))?;
        (self.whole(short) == Some(register)).then_some(short)
    }

    /// The whole register of which a short type is the start.
    pub fn whole(&self, short: Type) -> Option<Type> {
        let [narrow, _] = &self.caches.widths;
        let is_shorter = short.is_vector() && short.bits() < narrow.bits;
        is_shorter.then(|| narrow.of(short.element()))?.filter(|&whole| self.target.shares_registers(short, whole))
    }

    /// `vector` at another length. Any new lanes are undefined.
    pub fn view(&mut self, vector: Value, ty: Type) -> Value {
        let vector = self.function.viewed(vector).unwrap_or(vector);
        let from = self.ty(vector);
        if from == ty {
            return vector;
        }
        if self.is_undef(vector) {
            return self.undef(ty);
        }
        if let Some(numbers) = self.numbers(vector) {
            return self.constant(ty, numbers.iter().copied().cycle().take(ty.lanes() as usize));
        }
        let mask = self.function.add_indices((0..ty.lanes()).map(|lane| if lane < from.lanes() { lane } else { ANY }));
        let args = [vector, self.undef(from)];
        self.inst(Op::Shuffle, ty, &args, mask)
    }

    /// The first lanes of `vector`, as a `ty`. The values from `first_fresh` on serve nothing else.
    pub fn shorten(&mut self, vector: Value, ty: Type, first_fresh: usize) -> Value {
        self.shorten_once(vector, ty, first_fresh, &mut Done::new())
    }

    fn shorten_once(&mut self, vector: Value, ty: Type, first_fresh: usize, done: &mut Done) -> Value {
        if let Some(&(_, short)) = done.iter().find(|entry| entry.0 == vector) {
            return short;
        }
        let redone = (vector.index() >= first_fresh).then(|| self.redo(vector, ty, first_fresh, done)).flatten();
        let short = redone.unwrap_or_else(|| self.view(vector, ty));
        done.push((vector, short));
        short
    }

    /// The same instruction for fewer lanes, if the target has that.
    fn redo(&mut self, vector: Value, ty: Type, first_fresh: usize, done: &mut Done) -> Option<Value> {
        let inst = self.function[vector];
        if inst.op == Op::Shuffle && self.function.viewed(vector).is_none() {
            let args = Values::from_slice(self.function.args(vector));
            let mask = Mask::from_slice(&self.function.shuffle_mask(vector)[..ty.lanes() as usize]);
            self.target.shuffle_cost(self.ty(args[0]), &mask)?;
            let mask = self.function.add_indices(mask);
            return Some(self.inst(Op::Shuffle, ty, &args, mask));
        }
        let is_lanewise =
            (Op::Add..=Op::Bitcast).contains(&inst.op) || matches!(inst.op, Op::ScalarToVector | Op::InsertLane);
        let mut args = Values::from_slice(self.function.args(vector));
        if !is_lanewise || inst.op == Op::InsertLane && self.function.as_unsigned(args[2])? >= ty.lanes().into() {
            return None;
        }
        for arg in &mut args {
            let own = self.ty(*arg);
            if own.is_vector() {
                let short = self.short(own, ty.lanes()).filter(|_| own.lanes() == inst.ty.lanes())?;
                *arg = self.shorten_once(*arg, short, first_fresh, done);
            }
        }
        let needs_no_pattern = inst.op == Op::Bitcast || inst.op == Op::Select && self.ty(args[0]) == Type::I1;
        let short = match needs_no_pattern {
            true => self.inst(inst.op, ty, &args, inst.imm),
            false => self.covered(inst.op, ty, &args, inst.imm)?,
        };
        self.function[short].flags = inst.flags;
        Some(short)
    }
}

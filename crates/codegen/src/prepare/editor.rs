//! Local rewrites that depend on how many uses values have, and that keep those counts exact.
//!
//! Nothing records a value's users, so an instruction is changed in place, and whatever only it needed goes.

use smallvec::SmallVec;
use tenonc_ir::{AddressShape, Builder, Flags, Function, Op, Table, Type, Value};

use super::Context;

pub struct Editor<'a> {
    pub context: Context<'a>,
    pub function: &'a mut Function,
    pub uses: &'a mut Table<Value, u32>,
}

impl Editor<'_> {
    /// Visiting users first finds the largest of several nested patterns.
    #[inline]
    pub fn improve(&mut self, value: Value) -> Option<()> {
        use Op::*;
        match self.function[value].op {
            Trunc | SExt | And | Or | Add | LShr | AShr | ICmp => self.fit_loads(value),
            Mul => self.expose_scale(value),
            _ => None,
        }
    }

    /// Makes `i * 24` into `i * 3 << 3` where addresses can do both.
    fn expose_scale(&mut self, product: Value) -> Option<()> {
        let (ty, &[index, factor]) = (self.function.ty(product), self.function.args(product)) else { return None };
        let factor = self.function.as_unsigned(factor).filter(|_| ty == self.context.pointer)?;
        let count = Some(factor.trailing_zeros()).filter(|count| (1..8).contains(count))?;
        let scales = |scale: u64| {
            let shape = AddressShape { has_base: true, scale, displacement: 0 };
            self.context.legality.has_address(Type::I8, shape)
        };
        (matches!(factor >> count, 3 | 5 | 9) && scales(1 << count) && scales((factor >> count) - 1)).then_some(())?;
        let count_type = self.context.count_type(Op::Shl, ty)?;
        let (odd, count) = (self.constant(ty, factor >> count), self.constant(count_type, count.into()));
        let partial = self.insert(product, Op::Mul, ty, &[index, odd], 0);
        self.redefine(product, Op::Shl, &[partial, count]);
        Some(())
    }

    pub(super) fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let constant = self.function.constant(ty, bits);
        self.uses.resize(self.function.values.len(), 0);
        constant
    }

    /// A new instruction, with no uses yet.
    pub(super) fn insert(&mut self, position: Value, op: Op, ty: Type, args: &[Value], imm: u64) -> Value {
        let value = Builder::before(self.function, position).inst(op, ty, args, imm);
        self.uses.resize(self.function.values.len(), 0);
        args.iter().for_each(|&arg| self.uses[arg] += 1);
        value
    }

    /// Computes the same `value` in another way.
    pub(super) fn redefine(&mut self, value: Value, op: Op, args: &[Value]) {
        args.iter().for_each(|&arg| self.uses[arg] += 1);
        let mut released = SmallVec::<[Value; 8]>::from_slice(self.function.args(value));
        self.function.set_args(value, args);
        (self.function[value].op, self.function[value].flags) = (op, Flags::empty());
        while let Some(arg) = released.pop() {
            self.uses[arg] -= 1;
            let inst = &self.function[arg];
            let is_removable =
                inst.op > Op::Param && inst.op.is_pure() || inst.op == Op::Load && inst.access().is_plain();
            if self.uses[arg] == 0 && is_removable && !inst.block.is_none() {
                released.extend_from_slice(self.function.args(arg));
                self.function.remove(arg);
            }
        }
    }

    /// Puts `value` in the place of the equal and unused instruction `model`, and has it do what that did.
    pub(super) fn take_over(&mut self, value: Value, model: Value) {
        let tenonc_ir::Inst { op, imm, origin, .. } = self.function[model];
        let args = SmallVec::<[Value; 2]>::from_slice(self.function.args(model));
        self.function.remove(value);
        self.function.insert_before(model, value);
        self.function.remove(model);
        (self.function[value].imm, self.function[value].origin) = (imm, origin);
        self.redefine(value, op, &args);
        args.iter().for_each(|&arg| self.uses[arg] -= 1);
    }
}

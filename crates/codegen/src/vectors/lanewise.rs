//! Operations that treat each lane by itself: register by register if possible, and otherwise lane by lane.

use smallvec::SmallVec;
use tenonc_ir::{Flags, FloatPredicate, Inst, Op, Operation, Type, Value};

use super::Rewriter;
use super::emit::{ANY, Emitter, Values};
use super::forms::{is_mask, part_count};
use super::ranges::signed_range;

impl Rewriter<'_> {
    pub fn rewrite_lanewise(&mut self, value: Value) {
        let mut involved = self.args(value);
        involved.push(value);
        let parts = (self.across_widths(value))
            .or_else(|| self.suit_wide(&involved).then(|| self.at_width(true, |this| this.in_registers(value)))?)
            .or_else(|| self.in_registers(value))
            .unwrap_or_else(|| self.scalarize(value));
        self.define(value, &parts);
    }

    fn in_registers(&mut self, value: Value) -> Option<Values> {
        let inst = self.inst(value);
        let args = self.args(value);
        let is_uniform = args.iter().all(|&arg| self.emit.ty(arg) == inst.ty);
        match inst.op {
            // A register holds one definite value, once something has been put in it.
            Op::Freeze => self.held_as(args[0]).filter(|part| part.is_vector()).map(|part| {
                let parts = self.parts(args[0], part).into_iter();
                parts
                    .map(|held| if self.emit.is_undef(held) { self.emit.splat_constant(part, 0) } else { held })
                    .collect()
            }),
            Op::Select => self.select(inst, &args),
            Op::ICmp | Op::FCmp => self.compare(inst, &args),
            Op::PtrAdd => {
                self.partwise(self.register_for(inst.ty)?, &args, |emit, args| emit.arithmetic(Op::Add, args))
            }
            _ if inst.op.is_cast() => self.convert(inst, args[0]),
            _ if !is_uniform || inst.op == Op::Math || inst.op == Op::IsFpClass => None,
            _ if is_mask(inst.ty) => {
                let op = super::reduce::as_bitwise(inst.op)?;
                self.partwise(self.mask_register(inst.ty, &args)?, &args, |emit, args| emit.arithmetic(op, args))
            }
            _ => {
                let part = self.register_for(inst.ty)?;
                self.shift_uniformly(inst.op, part, &args)
                    .or_else(|| self.count_mask(inst.op, part, &args))
                    .or_else(|| self.distance(inst.op, part, args[0]))
                    .or_else(|| self.multiply_signed_halves(inst.op, part, &args))
                    .or_else(|| self.multiply_extended(inst.op, part, &args))
                    .or_else(|| self.arithmetic(inst, part, &args))
            }
        }
    }

    /// The register type for an operation on masks, unless none of them is in registers.
    fn mask_register(&self, ty: Type, masks: &[Value]) -> Option<Type> {
        masks.iter().any(|&mask| !self.is_scattered(mask)).then(|| self.common_part(ty, masks))
    }

    /// Applies `operation` to the arguments' first parts, then to their second ones, and so on.
    pub fn partwise(
        &mut self,
        part: Type,
        args: &[Value],
        mut operation: impl FnMut(&mut Emitter<'_>, &[Value]) -> Option<Value>,
    ) -> Option<Values> {
        let ty = args.iter().map(|&arg| self.emit.ty(arg)).find(|ty| ty.is_vector())?;
        let args: SmallVec<[Values; 3]> = args.iter().map(|&arg| self.parts_or_splat(arg, ty, part)).collect();
        let apply =
            |position: usize| operation(&mut self.emit, &args.iter().map(|parts| parts[position]).collect::<Values>());
        (0..part_count(ty, part) as usize).map(apply).collect()
    }

    fn parts_or_splat(&mut self, value: Value, ty: Type, part: Type) -> Values {
        if self.emit.ty(value).is_vector() {
            return self.parts(value, part);
        }
        let lane = self.as_lane(value);
        self.gather(&Values::from_elem(lane, ty.lanes() as usize), part)
    }

    fn arithmetic(&mut self, inst: Inst, part: Type, args: &[Value]) -> Option<Values> {
        let is_padded = !inst.ty.lanes().is_multiple_of(part.lanes());
        self.partwise(part, args, |emit, args| {
            // A division must not meet whatever is in the padding.
            if inst.op.may_trap() && is_padded && emit.splat_number(args[1]).is_none() {
                return None;
            }
            let first_new = emit.function.values.len();
            let result = emit.arithmetic(inst.op, args)?;
            if result.index() >= first_new && emit.function[result].op == inst.op && part.element().is_float() {
                emit.function[result].flags = inst.flags;
            }
            Some(result)
        })
    }

    fn shift_uniformly(&mut self, op: Op, part: Type, args: &[Value]) -> Option<Values> {
        let count = op.is_shift().then(|| self.splat_variable(args[1]))??;
        self.partwise(part, &args[..1], |emit, args| emit.shift_by_scalar(op, args[0], count))
    }

    /// The scalar in every lane of `value`, if it is known to have one and is no constant.
    fn splat_variable(&mut self, value: Value) -> Option<Value> {
        if !self.held_as(value)?.is_vector() {
            let lanes = self.lanes(value);
            return (lanes.iter().all(|&lane| lane == lanes[0]) && self.inst(lanes[0]).op != Op::Const)
                .then(|| lanes[0]);
        }
        let mask = (self.inst(value).op == Op::Shuffle).then(|| self.emit.function.shuffle_mask(value))?;
        (mask[0] != ANY && mask.iter().all(|&lane| lane == mask[0])).then(|| self.lane(value, 0))
    }

    /// Adding 1 where a mask is true is subtracting the mask, which is -1 there.
    fn count_mask(&mut self, op: Op, part: Type, args: &[Value]) -> Option<Values> {
        let is_count =
            |&side: &usize| self.inst(args[side]).op == Op::ZExt && is_mask(self.emit.ty(self.arg(args[side], 0)));
        let side = (op == Op::Add).then(|| (0..2).find(is_count))??;
        self.partwise(part, &[args[1 - side], self.arg(args[side], 0)], |emit, args| emit.native(Op::Sub, args))
    }

    /// The distance between two numbers fits the lanes that they were extended from.
    fn distance(&mut self, op: Op, part: Type, difference: Value) -> Option<Values> {
        let is_dear = op == Op::Abs && !self.emit.target.covers(Operation::uniform(op, part));
        (is_dear && self.inst(difference).op == Op::Sub).then_some(())?;
        let [left, right] = [0, 1].map(|side| self.arg(difference, side));
        let narrow = |wide: Value| (self.inst(wide).op == Op::ZExt).then(|| self.arg(wide, 0));
        let (left, right) = (narrow(left)?, narrow(right)?);
        let ty = Some(self.emit.ty(left)).filter(|&ty| ty == self.emit.ty(right) && !is_mask(ty))?;
        let distances = self.partwise(self.register_for(ty)?, &[left, right], |emit, sides| {
            let above = emit.native(Op::USubSat, sides)?;
            let below = emit.native(Op::USubSat, &[sides[1], sides[0]])?;
            emit.binary(Op::Or, above, below)
        })?;
        self.emit.convert(Op::ZExt, &distances, ty.lanes(), part)
    }

    /// A product of signed numbers that each fit in the lower half of a lane.
    fn multiply_signed_halves(&mut self, op: Op, part: Type, args: &[Value]) -> Option<Values> {
        (op == Op::Mul && self.emit.target.covers(Operation::uniform(Op::SMulLowHalves, part))).then_some(())?;
        let half = part.element_bits() / 2;
        let shifted = |op: Op, value: Value| {
            (self.inst(value).op == op && self.emit.splat_number(self.arg(value, 1)) == Some(half.into()))
                .then(|| self.arg(value, 0))
        };
        // Instructions for the lower and the upper half of a narrow product save the extensions too.
        let is_extended =
            |&value: &Value| self.inst(value).op == Op::SExt && self.emit.ty(self.arg(value, 0)).element_bits() == half;
        let has_better = half < 32 && !self.emit.is_wide(part) && args.iter().all(is_extended);
        let is_shift = self.emit.splat_number(args[1]).is_some_and(u64::is_power_of_two);
        (!has_better && !is_shift && args.iter().all(|&arg| self.bounds(arg).lie_in(signed_range(half))))
            .then_some(())?;
        let factor =
            |value: Value| shifted(Op::AShr, value).and_then(|raised| shifted(Op::Shl, raised)).unwrap_or(value);
        let factors = [factor(args[0]), factor(args[1])];
        self.partwise(part, &factors, |emit, args| emit.native(Op::SMulLowHalves, args))
    }

    /// A product of numbers that were extended from half the width needs no full multiplication.
    fn multiply_extended(&mut self, op: Op, part: Type, args: &[Value]) -> Option<Values> {
        let extension = self.inst(args[0]).op;
        // Where wide lanes can be multiplied as well, selection finds the widening instructions by itself.
        let multiplies = |bits: u32| {
            self.emit.registers.ints(bits).is_some_and(|ty| self.emit.target.covers(Operation::uniform(op, ty)))
        };
        if op != Op::Mul || !matches!(extension, Op::SExt | Op::ZExt) || multiplies(64) || self.emit.is_wide(part) {
            return None;
        }
        let half = self.emit.registers.ints(part.element_bits() / 2)?;
        let mut narrow = |arg: Value| {
            let source = (self.inst(arg).op == extension).then(|| self.arg(arg, 0))?;
            (self.register_for(self.emit.ty(source)) == Some(half)).then(|| self.parts(source, half))
        };
        let (left, right) = (narrow(args[0])?, narrow(args[1])?);
        self.emit.widening_multiply(&left, &right, self.emit.ty(args[0]).lanes(), extension == Op::SExt)
    }

    fn compare(&mut self, inst: Inst, args: &[Value]) -> Option<Values> {
        let part = self.register_for(self.emit.ty(args[0]))?;
        if inst.op == Op::FCmp {
            return self
                .partwise(part, args, |emit, args| emit.compare_floats(inst.float_predicate(), args[0], args[1]));
        }
        // Filling registers only to run a long expansion is slower than comparing a few scalars.
        let greater = Operation::new(Op::ICmp, part, tenonc_ir::IntPredicate::Sgt as u64, |_| part);
        if args.iter().all(|&arg| self.is_scattered(arg)) && !self.emit.target.covers(greater) {
            return None;
        }
        self.partwise(part, args, |emit, args| emit.compare(inst.int_predicate(), args[0], args[1]))
    }

    fn select(&mut self, inst: Inst, args: &[Value]) -> Option<Values> {
        let has_mask = self.emit.ty(args[0]).is_vector();
        let part = match is_mask(inst.ty) {
            true => self.mask_register(inst.ty, args)?,
            false => self.register_for(inst.ty)?,
        };
        if !has_mask {
            let select = |emit: &mut Emitter<'_>, sides: &[Value]| {
                Some(emit.inst(Op::Select, part, &[args[0], sides[0], sides[1]], 0))
            };
            return self.partwise(part, &args[1..], select);
        }
        if let Some(extreme) = self.select_extreme(part, args) {
            return Some(extreme);
        }
        let mut masks = self.parts(args[0], part.as_int()).into_iter();
        if let Some((op, term)) = self.step_from(args[2], args[1]).filter(|_| !is_mask(inst.ty) && !self.blends(part)) {
            return self.partwise(part, &[args[2], term], |emit, sides| {
                let term = emit.binary(Op::And, masks.next()?, sides[1])?;
                emit.binary(op, sides[0], term)
            });
        }
        self.partwise(part, &args[1..], |emit, sides| emit.blend(masks.next()?, sides[0], sides[1]))
    }

    fn blends(&self, part: Type) -> bool {
        self.emit.target.covers(Operation::uniform(Op::Select, part))
    }

    /// `op` and `term`, if `result` is `start op term` and a term of zero would leave `start` as it is.
    fn step_from(&self, start: Value, result: Value) -> Option<(Op, Value)> {
        let op = self.inst(result).op;
        (matches!(op, Op::Add | Op::Sub | Op::Or | Op::Xor) && self.arg(result, 0) == start)
            .then(|| (op, self.arg(result, 1)))
    }

    /// `a < b ? a : b` and the like, on floating-point numbers.
    fn select_extreme(&mut self, part: Type, args: &[Value]) -> Option<Values> {
        use FloatPredicate::*;
        let condition = self.inst(args[0]);
        let compared = (condition.op == Op::FCmp).then(|| self.args(args[0]))?;
        let predicate = if self.are_same(compared[0], args[1]) && self.are_same(compared[1], args[2]) {
            condition.float_predicate()
        } else if self.are_same(compared[1], args[1]) && self.are_same(compared[0], args[2]) {
            condition.float_predicate().swapped()
        } else {
            return None;
        };
        let (op, sides) = match predicate {
            Olt => (Op::FLesser, [args[1], args[2]]),
            Ogt => (Op::FGreater, [args[1], args[2]]),
            Ule => (Op::FLesser, [args[2], args[1]]),
            Uge => (Op::FGreater, [args[2], args[1]]),
            _ => return None,
        };
        self.partwise(part, &sides, |emit, sides| emit.native(op, sides))
    }

    fn are_same(&self, left: Value, right: Value) -> bool {
        left == right
            || (self.emit.ty(left) == self.emit.ty(right)
                && self.emit.numbers(left).is_some_and(|numbers| Some(numbers) == self.emit.numbers(right)))
    }

    fn scalarize(&mut self, value: Value) -> Values {
        let inst = self.inst(value);
        let args = self.lanes_of_args(value, inst.ty);
        let from = self.emit.ty(self.arg(value, 0)).element();
        let mut results = Values::new();
        for lane in 0..inst.ty.lanes() as usize {
            let repeats = lane > 0 && args.iter().all(|lanes| lanes[lane] == lanes[lane - 1]);
            let args: Values = args.iter().map(|lanes| lanes[lane]).collect();
            results.push(if repeats { results[lane - 1] } else { self.one_lane(inst, from, &args) });
        }
        results
    }

    fn lanes_of_args(&mut self, value: Value, ty: Type) -> SmallVec<[Values; 3]> {
        self.args(value).into_iter().map(|arg| self.parts_or_splat(arg, ty, self.element(self.emit.ty(arg)))).collect()
    }

    fn one_lane(&mut self, inst: Inst, from: Type, args: &[Value]) -> Value {
        let element = self.element(inst.ty);
        match inst.op {
            Op::PtrToInt | Op::IntToPtr => self.emit.resize_int(args[0], element),
            Op::PtrAdd => self.emit.inst(Op::Add, element, args, 0),
            Op::AddrSpaceCast => {
                let pointer = self.emit.cast(Op::IntToPtr, from, args[0]);
                let pointer = self.emit.cast(Op::AddrSpaceCast, inst.ty.element(), pointer);
                self.as_lane(pointer)
            }
            Op::Freeze if matches!(self.inst(args[0]).op, Op::Const | Op::Undef) => {
                self.emit.int(element, self.inst(args[0]).imm)
            }
            op => {
                let result = self.emit.inst(op, element, args, inst.imm);
                self.emit.function[result].flags = inst.flags - Flags::POINTER;
                result
            }
        }
    }

    /// A `Math` that is followed by `Result`s.
    pub fn scalarize_with_results(&mut self, value: Value) {
        let inst = self.inst(value);
        let ty = self.emit.ty(self.arg(value, 0));
        let results = self.results_of(value);
        let args = self.lanes_of_args(value, ty);
        let mut lanes = vec![Values::new(); results.len()];
        for lane in 0..ty.lanes() as usize {
            let call = self.emit.inst(
                inst.op,
                Type::VOID,
                &args.iter().map(|lanes| lanes[lane]).collect::<Values>(),
                inst.imm,
            );
            for (lanes, &result) in lanes.iter_mut().zip(&results) {
                let Inst { ty, imm, .. } = self.inst(result);
                lanes.push(self.emit.inst(Op::Result, ty.element(), &[call], imm));
            }
        }
        for (lanes, &result) in lanes.iter().zip(&results) {
            self.define(result, lanes);
            self.state.rewritten.push(result);
        }
    }
}

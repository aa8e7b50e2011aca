//! Reads one instruction of the input, and asks for its equivalent.

use tenonc_ir::{
    AddressShape, Block, Flags, Inst, IntPredicate, MathFunction, Op, Operation, Ordering, Type, Value, eval,
};

use super::build::Node;
use super::parts::is_composite;
use super::{Rebuilder, Values};

/// How far into an index a constant term is looked for: through a scaling and an extension.
const MAX_INDEX_DEPTH: u32 = 2;

impl Rebuilder<'_> {
    /// What a value of the input has become. An undefined scalar is zero, so that all its users agree.
    #[inline]
    pub(super) fn operand(&mut self, value: Value) -> Value {
        self.tables.values[value].get().unwrap_or_else(|| self.translate_constant(value))
    }

    /// For users that only pass the value on, and need not spend an instruction on an undefined one.
    #[inline]
    pub(super) fn operand_or_undef(&mut self, value: Value) -> Value {
        if self.input[value].op == Op::Undef {
            let ty = self.plain_type(self.input.ty(value));
            if self.is_register(ty) && ty != Type::I1 {
                return self.intern(Op::Undef, ty, &[], 0);
            }
        }
        self.operand(value)
    }

    fn translate_constant(&mut self, value: Value) -> Value {
        let input = self.input;
        let Inst { op, ty, imm, .. } = input[value];
        let ty = self.plain_type(ty);
        let constant = match op {
            Op::Const if ty.is_int() && self.is_register(ty) => {
                self.intern(op, ty, &[], imm & eval::mask(ty.element_bits()) as u64)
            }
            Op::Const | Op::WideConst => self.constant(ty, input.words(value), 0),
            Op::Undef if !ty.is_vector() => self.int(ty, 0),
            Op::Undef | Op::Slot | Op::BlockAddress => self.intern(op, ty, &[], imm),
            Op::Symbol => {
                let (symbol, offset) = input[value].symbol();
                match self.symbol_with_offset(ty, symbol, offset.into()) {
                    Some(constant) => constant,
                    // The sum does not float, so it is not remembered.
                    None => {
                        let base = self.intern(op, ty, &[], Inst::symbol_imm(symbol, 0));
                        return self.offset_address(base, offset.into());
                    }
                }
            }
            Op::Vector => {
                let lanes: Values = input.args(value).iter().map(|&lane| self.vector_operand(lane)).collect();
                self.intern(op, ty, &lanes, 0)
            }
            _ => self.fail(ty, format!("the result of `{op}` is used where it is not defined")),
        };
        self.tables.values[value] = constant;
        constant
    }

    /// Constants stay as they are: a vector may have lanes that no scalar register holds.
    fn vector_operand(&mut self, value: Value) -> Value {
        let Inst { op, ty, imm, .. } = self.input[value];
        if op.is_constant() && op != Op::WideConst {
            let ty = self.plain_type(ty);
            return self.intern(op, ty, &[], imm);
        }
        match self.operand(value) {
            operand if is_composite(operand) => {
                self.fail(Type::I1, format!("a vector operation on an {ty} is not supported on this target"))
            }
            operand => operand,
        }
    }

    /// Gives what the instruction's result has become, or `NONE`.
    #[inline]
    pub(super) fn translate(&mut self, value: Value) -> Value {
        let input = self.input;
        let Inst { op, flags, ty, imm, .. } = input[value];
        let (ty, args) = (self.plain_type(ty), input.args(value));
        if !op.is_pure() {
            return self.translate_effect(value, ty);
        }
        match op {
            Op::Freeze => {
                let operand = self.operand(args[0]);
                self.freeze(operand)
            }
            Op::Bitcast | Op::PtrToInt | Op::IntToPtr | Op::AddrSpaceCast => {
                let operand = self.operand(args[0]);
                match (self.ty(operand), op) {
                    (from, _) if from == ty => operand,
                    (from, _) if from.is_vector() && ty.is_vector() => self.copy_vector_operation(value, ty),
                    (_, Op::Bitcast) => self.cast(op, ty, operand),
                    _ => self.resize(Op::ZExt, ty, operand),
                }
            }
            Op::ExtractLane | Op::Reduce | Op::SignBits => self.copy_vector_operation(value, ty),
            _ if ty.is_vector() && (op != Op::Select || input.ty(args[0]).is_vector()) => {
                self.copy_vector_operation(value, ty)
            }
            Op::PtrAdd => self.translate_address(args[0], args[1], flags),
            Op::ICmp if let Some(test) = self.test_for_one_bit(value) => test,
            Op::Math if ty == Type::VOID => {
                let operand = self.operand(args[0]);
                self.results = self.math_with_two_results(MathFunction::ALL[imm as usize], operand);
                Value::NONE
            }
            _ if op.is_constant() => self.translate_constant(value),
            Op::Aggregate | Op::Extract | Op::Insert => self.fail(ty, format!("`{op}` is not supported here")),
            _ => {
                let mut node = Node { op, flags, ty, imm, args: [Value::NONE; 3] };
                for (place, &arg) in node.args.iter_mut().zip(args) {
                    *place = self.operand(arg);
                }
                if op.is_shift() && input.ty(args[1]) != ty {
                    node.args[1] = self.resize(Op::ZExt, ty, node.args[1]);
                }
                self.build(node)
            }
        }
    }

    fn copy_vector_operation(&mut self, value: Value, ty: Type) -> Value {
        let input = self.input;
        let Inst { op, flags, imm, .. } = input[value];
        let args: Values = input.args(value).iter().map(|&arg| self.vector_operand(arg)).collect();
        match op {
            Op::Vector if args.iter().all(|&lane| self.output[lane].block.is_none()) => self.intern(op, ty, &args, 0),
            Op::PtrAdd => self.emit_pure(Op::Add, flags, ty, &args, 0),
            Op::Shuffle => {
                let mask = input.shuffle_mask(value);
                let imm =
                    *self.shuffle_masks.entry(mask).or_insert_with(|| self.output.add_indices(mask.iter().copied()));
                self.emit_pure(op, flags, ty, &args, imm)
            }
            _ => self.emit_pure(op, flags, ty, &args, imm),
        }
    }

    /// Optimizers spell `x & x - 1 == 0` and its relatives with `ctpop`, which is dear where it has to be expanded.
    #[inline]
    fn test_for_one_bit(&mut self, comparison: Value) -> Option<Value> {
        use IntPredicate::*;
        let (input, count) = (self.input, self.input.arg(comparison, 0));
        (input[count].op == Op::Ctpop && !self.covers(Operation::uniform(Op::Ctpop, input.ty(count)))).then_some(())?;
        let (op, predicate) = match (input[comparison].int_predicate(), input.as_unsigned(input.arg(comparison, 1))?) {
            (Ult, 2) => (Op::And, Eq),
            (Ugt, 1) => (Op::And, Ne),
            (Eq, 1) => (Op::Xor, Ugt),
            (Ne, 1) => (Op::Xor, Ule),
            _ => return None,
        };
        let number = self.operand(input.arg(count, 0));
        let less = self.binary_int(Op::Add, number, -1);
        let bits = self.binary(op, number, less);
        Some(if op == Op::And { self.icmp_int(predicate, bits, 0) } else { self.icmp(predicate, bits, less) })
    }

    /// Moves constant terms to the outside of an address, where an access can take them as its displacement.
    fn translate_address(&mut self, base_in_input: Value, offset_in_input: Value, flags: Flags) -> Value {
        let (mut base, mut offset) = (self.operand(base_in_input), self.operand(offset_in_input));
        let ty = self.ty(base);
        let (mut displacement, stated) = (0, (base, offset));
        if self.context.optimize && self.literal(offset).is_none() {
            if let Some((index, term)) = self.without_constant_term(offset_in_input, MAX_INDEX_DEPTH) {
                (offset, displacement) = (index, term);
            }
            if let Some((inner, term)) = self.with_literal(Op::Add, base) {
                let term = eval::signed(term.into(), ty.bits()) as i64;
                if self.is_worth_bypassing(base_in_input, inner, term) {
                    (base, displacement) = (inner, term.wrapping_add(displacement));
                }
            }
        }
        if (base, offset) == stated {
            return self.build(Node::new(Op::Add, ty, &[base, offset]).with_flags(flags | Flags::POINTER));
        }
        if self.output.values.get(base).is_some_and(|base| base.op == Op::Symbol) {
            let base = self.offset_address(base, displacement);
            return self.binary_with(Op::Add, Flags::POINTER, base, offset);
        }
        let sum = self.binary_with(Op::Add, Flags::POINTER, base, offset);
        self.offset_address(sum, displacement)
    }

    /// Whether to index from `inner` rather than from `base`, which is `inner + term`.
    fn is_worth_bypassing(&self, base: Value, inner: Value, term: i64) -> bool {
        let shape = AddressShape { has_base: true, scale: 1, displacement: term };
        // A loop's pointer should not have to outlive its own increment.
        let may_be_stepped = self.output[inner].op == Op::Param && self.output[inner].block != Block::ENTRY;
        self.tables.uses[base] == 1 && self.input[base].block == self.source
            || !may_be_stepped && self.context.target.has_address(Type::I8, shape)
    }

    /// An index of the input that nothing else needs, as a variable and a constant term.
    fn without_constant_term(&mut self, index: Value, depth: u32) -> Option<(Value, i64)> {
        let input = self.input;
        let Inst { op, flags, ty, block, .. } = input[index];
        if self.tables.uses[index] != 1 || block != self.source || !ty.is_int() || ty.bits() > 64 {
            return None;
        }
        let constant = || input.as_signed(input.arg(index, 1));
        let (variable, term) = match op {
            Op::Add | Op::Or if op == Op::Add || flags.contains(Flags::DISJOINT) => {
                let term = constant()?;
                (self.operand(input.arg(index, 0)), term)
            }
            Op::Shl | Op::Mul if depth > 0 => {
                let constant = constant()?;
                let factor = if op == Op::Mul { constant } else { 1i64.checked_shl(constant.try_into().ok()?)? };
                let (variable, term) = self.without_constant_term(input.arg(index, 0), depth - 1)?;
                (self.binary_int(op, variable, constant), term.checked_mul(factor)?)
            }
            Op::SExt if depth > 0 => {
                let sum = &input[input.arg(index, 0)];
                (sum.op == Op::Add && sum.flags.contains(Flags::NO_SIGNED_WRAP)).then_some(())?;
                let (variable, term) = self.without_constant_term(input.arg(index, 0), 0)?;
                (self.cast(op, ty, variable), term)
            }
            _ => return None,
        };
        i32::try_from(term).is_ok().then_some((variable, term))
    }

    fn translate_effect(&mut self, value: Value, ty: Type) -> Value {
        let input = self.input;
        let inst = &input[value];
        let (op, access, args) = (inst.op, inst.access(), input.args(value));
        match op {
            Op::Load if access.ordering() == Ordering::NotAtomic => {
                let address = self.operand(args[0]);
                let address = self.within_reach(address, ty);
                let loaded = self.load(ty, address, access);
                if ty.is_vector() {
                    self.output[loaded].flags = inst.flags;
                }
                return loaded;
            }
            Op::Store if access.ordering() == Ordering::NotAtomic => {
                let (address, stored) = (self.operand(args[0]), self.operand(args[1]));
                let address = self.within_reach(address, self.ty(stored));
                self.store(address, stored, access);
            }
            Op::Load | Op::Store | Op::AtomicRmw | Op::CmpXchg => {
                let args: Values = args.iter().map(|&arg| self.operand(arg)).collect();
                return self.atomic(op, if op == Op::Store { self.ty(args[1]) } else { ty }, &args, access);
            }
            Op::Fence => self.fence(access),
            Op::MemCopy | Op::MemMove | Op::MemSet => self.translate_block_memory(value),
            Op::Call | Op::InlineAsm => {
                self.translate_call(value);
                return self.results.first().copied().unwrap_or(Value::NONE);
            }
            Op::Result => {
                // `frexp` gives an `int`, whatever was asked for.
                let result = self.results[inst.imm as usize];
                return self.resize(Op::SExt, ty, result);
            }
            Op::Prefetch if !self.covers(Operation::new(op, ty, inst.imm, |_| Type::VOID)) => {}
            Op::Pin => {
                let pinned = self.operand(args[0]);
                let parts: Values =
                    self.parts(pinned).iter().map(|&part| self.append(op, self.ty(part), &[part], 0)).collect();
                return self.assemble(ty, &parts, super::parts::Upper::Garbage);
            }
            Op::DynamicAlloca => {
                let size = self.operand(args[0]);
                let size = self.resize(Op::ZExt, ty, size);
                self.probe_stack(size, inst.imm);
                return self.append(op, ty, &[size], inst.imm);
            }
            Op::LandingPad => {
                let pad = self.append(op, Type::VOID, &[], 0);
                self.results = (0..2).map(|position| self.append(Op::Result, self.pointer, &[pad], position)).collect();
            }
            Op::VaArg | Op::Intrinsic => return self.fail(ty, format!("`{op}` is not supported")),
            _ if op.is_terminator() => self.translate_terminator(value),
            _ => {
                let args: Values = args.iter().map(|&arg| self.operand(arg)).collect();
                return self.append(op, ty, &args, inst.imm);
            }
        }
        Value::NONE
    }
}

//! Makes the values of constants, on first use and once for each function.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenonc_ir::{Block, Inst, Label, Op, Result, SymbolId, Type, Value, bail};

use super::Lowering;
use crate::constant::{self, ConstantId, Expression, Form};
use crate::types;

#[derive(Default)]
pub struct Cache {
    /// By constant id; `NONE` for one that the function has not used.
    values: Vec<Value>,
    /// The entries of `values` to forget. A module has far more constants than a function uses.
    used: Vec<ConstantId>,
    leaves: FxHashMap<(Op, Type, u64), Value>,
}

impl Cache {
    /// Emptying a table takes time in proportion to its capacity, so one large function must not leave it large.
    const KEPT_CAPACITY: usize = 1024;

    pub fn clear(&mut self) {
        self.used.drain(..).for_each(|id| self.values[id.index()] = Value::NONE);
        self.leaves.clear();
        self.leaves.shrink_to(Self::KEPT_CAPACITY);
    }
}

impl Lowering<'_> {
    /// A constant that has no arguments.
    pub(super) fn leaf(&mut self, op: Op, ty: Type, imm: u64) -> Value {
        *self.state.constants.leaves.entry((op, ty, imm)).or_insert_with(|| self.function.create(op, ty, &[], imm))
    }

    pub fn undef(&mut self, ty: Type) -> Value {
        self.leaf(Op::Undef, ty, 0)
    }

    pub(super) fn symbol(&mut self, ty: Type, symbol: SymbolId, offset: i32) -> Value {
        self.leaf(Op::Symbol, ty, Inst::symbol_imm(symbol, offset))
    }

    /// A scalar from the low bits of `bits`, or a vector with that in every lane.
    #[inline]
    pub fn number(&mut self, ty: Type, bits: u64) -> Value {
        let width = ty.element_bits();
        let bits = if (1..64).contains(&width) { bits & ((1 << width) - 1) } else { bits };
        if bits == 0 || !ty.is_vector() {
            return self.leaf(Op::Const, ty, bits);
        }
        let lane = self.leaf(Op::Const, ty.element(), bits);
        self.splat(lane, ty.lanes())
    }

    pub(super) fn splat(&mut self, lane: Value, lanes: u32) -> Value {
        let members: SmallVec<[Value; 16]> = SmallVec::from_elem(lane, lanes as usize);
        self.compose(self.ty(lane).by(lanes), &members)
    }

    #[inline]
    pub fn constant(&mut self, id: ConstantId) -> Result<Value> {
        self.nested_constant(id, 0)
    }

    #[inline]
    fn nested_constant(&mut self, id: ConstantId, depth: u32) -> Result<Value> {
        match self.state.constants.values.get(id.index()) {
            Some(&value) if !value.is_none() => Ok(value),
            _ => self.make_constant(id, depth),
        }
    }

    fn make_constant(&mut self, id: ConstantId, depth: u32) -> Result<Value> {
        let (constant, pool) = self.constants.get(id)?;
        let ty = constant.ty;
        let value = match constant.form {
            Form::Bits(bits) => self.leaf(Op::Const, ty, bits),
            Form::Wide(span) => self.function.wide_constant(ty, &pool.words[span.range()]),
            Form::Undef => self.undef(ty),
            Form::Symbol(symbol) => self.symbol(ty, symbol, 0),
            Form::BlockAddress(function, label) => {
                self.leaf(Op::BlockAddress, ty, Inst::block_address_imm(function, label))
            }
            Form::Asm(_) => bail!("inline assembly can only be called"),
            Form::Members(span) | Form::Expression(Expression { operands: span, .. }) => {
                constant::check_depth(depth)?;
                let mut operands: SmallVec<[Value; 8]> = SmallVec::new();
                for &operand in &pool.ids[span.range()] {
                    operands.push(self.nested_constant(operand, depth + 1)?);
                }
                self.state.hoisting = true;
                let value = match constant.form {
                    Form::Expression(expression) => self.expression(expression, ty, &operands),
                    _ => self.tuple(ty, &operands),
                };
                self.state.hoisting = false;
                value?
            }
            Form::Elements(span) => self.numbers(ty, pool.words[span.range()].iter().copied())?,
            Form::Bytes(span) => self.numbers(ty, pool.bytes[span.range()].iter().map(|&byte| byte.into()))?,
        };
        types::expect(self.ty(value), ty)?;
        let cache = &mut self.state.constants;
        if cache.values.len() <= id.index() {
            cache.values.resize(id.index() + 1, Value::NONE);
        }
        cache.values[id.index()] = value;
        cache.used.push(id);
        Ok(value)
    }

    fn numbers(&mut self, ty: Type, numbers: impl ExactSizeIterator<Item = u64>) -> Result<Value> {
        constant::check_member_count(&self.module.types, ty, numbers.len() as u32)?;
        let mut members: SmallVec<[Value; 16]> = SmallVec::new();
        for (index, bits) in (0..).zip(numbers) {
            members.push(self.number(constant::element_type(&self.module.types, ty, index)?, bits));
        }
        Ok(self.compose(ty, &members))
    }

    fn expression(&mut self, expression: Expression, ty: Type, operands: &[Value]) -> Result<Value> {
        let Expression { op, flags, predicate, source, .. } = expression;
        match (op, operands) {
            (Op::PtrAdd, [base, indices @ ..]) => self.element_address(source, flags, *base, indices),
            (Op::IntToPtr, &[number]) if ty.is_ptr() && self.function[number].op == Op::Const => {
                let width = self.module.types.layout.without_pointers(ty).bits().min(64);
                Ok(self.number(ty, self.function[number].imm & u64::MAX >> (64 - width)))
            }
            (Op::FNeg, &[operand]) => self.negate(flags, operand),
            (Op::ICmp | Op::FCmp, &[left, right]) => self.compare(op, predicate.into(), flags, left, right),
            (Op::Select, &[condition, if_true, if_false]) => self.select(flags, condition, if_true, if_false),
            (Op::ExtractLane, &[vector, lane]) => self.extract_lane(vector, lane),
            (Op::InsertLane, &[vector, element, lane]) => self.insert_lane(vector, element, lane),
            (Op::Shuffle, &[first, second, mask]) => self.shuffle(first, second, mask),
            (_, &[operand]) if op.is_cast() => self.cast(op, flags, operand, ty),
            (
                Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Shl | Op::LShr | Op::AShr,
                &[left, right],
            ) => self.binary(op, flags, left, right),
            _ => bail!("this constant `{op}` expression is not supported"),
        }
    }

    /// A block's label is its position in the function as written, which is all that a `blockaddress` knows.
    pub fn label_block(&mut self, label: Label) -> Result<()> {
        if label.0 == 0 || label.index() >= self.function.block_count() {
            bail!("a `blockaddress` names the entry block, or one that does not exist");
        }
        self.function.set_label(Block(label.0), Some(label));
        Ok(())
    }
}

//! Arithmetic, comparisons, casts, and the instructions on vectors and aggregates.

use std::cmp::Ordering;

use smallvec::SmallVec;
use tenonc_ir::{Flags, FloatPredicate, Function, IntPredicate, Op, Result, Type, TypeKind, Value, bail};

use super::Lowering;
use crate::types;

impl Lowering<'_> {
    /// The type of `value`, an operand of `op` whose lanes have to be of this kind.
    #[inline]
    pub(super) fn operand_type(&self, op: Op, value: Value, kind: TypeKind) -> Result<Type> {
        let ty = self.ty(value);
        if ty.kind() != kind {
            bail!("`{op}` cannot take an operand of type {ty}");
        }
        Ok(ty)
    }

    #[inline]
    pub fn binary(&mut self, op: Op, flags: Flags, left: Value, right: Value) -> Result<Value> {
        let ty = self.operand_type(op, left, if op >= Op::FAdd { TypeKind::Float } else { TypeKind::Int })?;
        types::expect(self.ty(right), ty)?;
        Ok(self.emit_with(op, flags, ty, &[left, right], 0))
    }

    pub fn negate(&mut self, flags: Flags, operand: Value) -> Result<Value> {
        let ty = self.operand_type(Op::FNeg, operand, TypeKind::Float)?;
        Ok(self.emit_with(Op::FNeg, flags, ty, &[operand], 0))
    }

    pub fn freeze(&mut self, operand: Value) -> Value {
        self.emit(Op::Freeze, self.ty(operand), &[operand], 0)
    }

    /// `op` is `ICmp` or `FCmp`, and `predicate` the number of one of its predicates.
    #[inline]
    pub fn compare(&mut self, op: Op, predicate: u64, flags: Flags, left: Value, right: Value) -> Result<Value> {
        let ty = self.ty(left);
        let predicates = match (op, ty.kind()) {
            (Op::ICmp, TypeKind::Int | TypeKind::Ptr) => IntPredicate::ALL.len(),
            (Op::FCmp, TypeKind::Float) => FloatPredicate::ALL.len(),
            _ => bail!("`{op}` cannot take an operand of type {ty}"),
        };
        if predicate >= predicates as u64 {
            bail!("`{op}` has an unknown predicate");
        }
        types::expect(self.ty(right), ty)?;
        Ok(self.emit_with(op, flags, ty.with_element(Type::I1), &[left, right], predicate))
    }

    pub fn select(&mut self, flags: Flags, condition: Value, if_true: Value, if_false: Value) -> Result<Value> {
        let ty = self.ty(if_true);
        types::expect(self.ty(if_false), ty)?;
        if self.ty(condition) != Type::I1 {
            types::expect(self.ty(condition), if ty.is_vector() { ty.with_element(Type::I1) } else { Type::I1 })?;
        }
        Ok(self.emit_with(Op::Select, flags, ty, &[condition, if_true, if_false], 0))
    }

    #[inline]
    pub fn cast(&mut self, op: Op, flags: Flags, operand: Value, to: Type) -> Result<Value> {
        use TypeKind::{Float, Int, Ptr};
        let from = self.ty(operand);
        if op == Op::Bitcast && from == to {
            return Ok(operand);
        }
        let same_shape = from.with_element(Type::I1) == to.with_element(Type::I1);
        let is_valid = match (op, from.kind(), to.kind()) {
            (Op::Bitcast, Int | Float, Int | Float) => from.bits() == to.bits(),
            (Op::Bitcast, Ptr, Ptr) => from.element() == to.element() && from.lanes() == to.lanes(),
            (Op::Trunc, Int, Int) | (Op::FpTrunc, Float, Float) => same_shape && from.bits() > to.bits(),
            (Op::ZExt | Op::SExt, Int, Int) | (Op::FpExt, Float, Float) => same_shape && from.bits() < to.bits(),
            (Op::FpToSi | Op::FpToUi | Op::FpToSiSat | Op::FpToUiSat, Float, Int)
            | (Op::SiToFp | Op::UiToFp, Int, Float)
            | (Op::PtrToInt, Ptr, Int)
            | (Op::IntToPtr, Int, Ptr)
            | (Op::AddrSpaceCast, Ptr, Ptr) => same_shape,
            _ => false,
        };
        if !is_valid {
            bail!("cannot `{op}` {from} to {to}");
        }
        Ok(self.emit_with(op, flags, to, &[operand], 0))
    }

    /// Gives an integer, or each lane of one, the width of `element`, using `extension` if that is greater.
    #[inline]
    pub(super) fn resize(&mut self, value: Value, element: Type, extension: Op) -> Result<Value> {
        let from = self.operand_type(extension, value, TypeKind::Int)?;
        Ok(match from.element_bits().cmp(&element.element_bits()) {
            Ordering::Equal => value,
            Ordering::Less => self.emit(extension, from.with_element(element), &[value], 0),
            Ordering::Greater => self.emit(Op::Trunc, from.with_element(element), &[value], 0),
        })
    }

    pub(super) fn vector_type(&self, value: Value) -> Result<Type> {
        let ty = self.ty(value);
        if !ty.is_vector() {
            bail!("expected a vector, found a value of type {ty}");
        }
        Ok(ty)
    }

    pub(super) fn expect_int(&self, value: Value) -> Result<()> {
        if !self.ty(value).is_int() {
            bail!("expected an integer, found a value of type {}", self.ty(value));
        }
        Ok(())
    }

    pub fn extract_lane(&mut self, vector: Value, lane: Value) -> Result<Value> {
        let ty = self.vector_type(vector)?;
        self.expect_int(lane)?;
        if self.is_beyond(lane, ty) {
            return Ok(self.undef(ty.element()));
        }
        Ok(self.emit(Op::ExtractLane, ty.element(), &[vector, lane], 0))
    }

    pub fn insert_lane(&mut self, vector: Value, element: Value, lane: Value) -> Result<Value> {
        let ty = self.vector_type(vector)?;
        types::expect(self.ty(element), ty.element())?;
        self.expect_int(lane)?;
        if self.is_beyond(lane, ty) {
            return Ok(self.undef(ty));
        }
        Ok(self.emit(Op::InsertLane, ty, &[vector, element, lane], 0))
    }

    /// A constant lane that the vector lacks is valid in LLVM, and gives poison.
    fn is_beyond(&self, lane: Value, vector: Type) -> bool {
        self.function.as_unsigned(lane).is_some_and(|lane| lane >= vector.lanes().into())
    }

    pub fn shuffle(&mut self, first: Value, second: Value, mask: Value) -> Result<Value> {
        let ty = self.vector_type(first)?;
        types::expect(self.ty(second), ty)?;
        let mut lanes: SmallVec<[u32; 32]> = SmallVec::new();
        for index in 0..self.vector_type(mask)?.lanes() as usize {
            let lane = if self.function[mask].op == Op::Vector { self.function.arg(mask, index) } else { mask };
            lanes.push(match self.function.as_unsigned(lane) {
                Some(lane) if lane < 2 * u64::from(ty.lanes()) => lane as u32,
                None if self.function[lane].op == Op::Undef => Function::ANY_LANE,
                _ => bail!("a shuffle's mask must be constant, and name lanes of its operands"),
            });
        }
        Ok(self.pick_lanes(first, second, lanes.len() as u32, |lane| lanes[lane as usize]))
    }

    /// A shuffle whose result has `lanes` lanes, each from where `source` says.
    pub(super) fn pick_lanes(&mut self, first: Value, second: Value, lanes: u32, source: impl Fn(u32) -> u32) -> Value {
        let mask = self.function.add_indices((0..lanes).map(source));
        self.emit(Op::Shuffle, self.ty(first).by(lanes), &[first, second], mask)
    }

    fn member_type(&self, aggregate: Value, index: u64) -> Result<Type> {
        match self.module.types.member(self.ty(aggregate), index) {
            Some((member, _)) => Ok(member),
            None => bail!("type {} has no member {index}", self.ty(aggregate)),
        }
    }

    fn extract_member(&mut self, aggregate: Value, index: u64) -> Result<Value> {
        let ty = self.member_type(aggregate, index)?;
        Ok(match self.function[aggregate].op {
            Op::Aggregate => self.function.arg(aggregate, index as usize),
            Op::Undef => self.undef(ty),
            Op::Const => self.number(ty, 0),
            _ => self.emit(Op::Extract, ty, &[aggregate], index),
        })
    }

    pub fn extract_value(&mut self, aggregate: Value, path: &[u64]) -> Result<Value> {
        path.iter().try_fold(aggregate, |aggregate, &index| self.extract_member(aggregate, index))
    }

    pub fn insert_value(&mut self, aggregate: Value, mut member: Value, path: &[u64]) -> Result<Value> {
        let Some((_, outer_path)) = path.split_last() else { bail!("`insertvalue` needs an index") };
        let mut levels: SmallVec<[Value; 4]> = smallvec::smallvec![aggregate];
        for (level, &index) in outer_path.iter().enumerate() {
            let inner = self.extract_member(levels[level], index)?;
            levels.push(inner);
        }
        for (&level, &index) in levels.iter().zip(path).rev() {
            types::expect(self.ty(member), self.member_type(level, index)?)?;
            member = self.emit(Op::Insert, self.ty(level), &[level, member], index);
        }
        Ok(member)
    }
}

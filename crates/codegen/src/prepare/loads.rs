//! Fits each load to the bytes that are wanted of it.
//!
//! ```text
//! (load i32 p) >> 24                          becomes      zext (load i8 p+3)
//! zext (load i8 p) << 8 | zext (load i8 p+1)  becomes      zext (bswap (load i16 p))
//! x = load i32 p;  y = sext x;  use x         becomes      y = sext (load i32 p);  use trunc y
//! ```

use smallvec::SmallVec;
use tenonc_ir::{Access, AddressShape, Flags, Function, IntPredicate, Op, Type, Value};

use super::Context;
use super::editor::Editor;
use super::stores::{Base, split_address};

/// How many instructions before their combination the loads of its parts may be.
const WINDOW: usize = 64;
const DEEPEST: u32 = 20;

/// A load that supplies some bytes of a value.
#[derive(Clone, Copy)]
struct Part {
    load: Value,
    /// In bits, from the value's least significant.
    shift: u32,
    offset: i64,
}

impl Editor<'_> {
    /// Rewrites `value` if it takes only a part of a load, or the loads of several parts.
    #[inline]
    pub(super) fn fit_loads(&mut self, value: Value) -> Option<()> {
        let function = &*self.function;
        let (op, ty, first) = (function[value].op, function.ty(value), function.arg(value, 0));
        if !matches!(function[first].op, Op::Load | Op::LShr | Op::And | Op::Shl | Op::Or | Op::ZExt) || !ty.is_int() {
            return None;
        }
        let constant = || function.as_unsigned(function.arg(value, 1));
        match op {
            Op::Trunc => self.narrow(value, first, 0, ty.bits(), None),
            Op::And => {
                let mask = constant().filter(|mask| matches!(mask, 0xff | 0xffff | 0xffff_ffff))?;
                self.narrow(value, first, 0, mask.count_ones(), Some(Op::ZExt))
            }
            Op::LShr | Op::AShr => {
                let count = u32::try_from(constant()?).ok()?;
                let extension = if op == Op::LShr { Op::ZExt } else { Op::SExt };
                self.narrow(value, first, count, ty.bits().checked_sub(count)?, Some(extension))
            }
            Op::ICmp if constant() == Some(0) => self.narrow_test(value, first),
            Op::SExt => self.extend_once(value, first),
            Op::Or | Op::Add => self.combine(value),
            _ => None,
        }
    }

    fn is_sole_load(&self, value: Value) -> bool {
        self.function[value].op == Op::Load && self.uses[value] == 1 && self.function[value].access().is_plain()
    }

    /// Makes `value` the `bits` of `source` from `low` up, straight from memory.
    fn narrow(&mut self, value: Value, source: Value, low: u32, bits: u32, extension: Option<Op>) -> Option<()> {
        let (load, low) = match (self.function[source].op, self.function.args(source)) {
            (Op::LShr, &[load, count]) if self.uses[source] == 1 => {
                (load, low.checked_add(self.function.as_unsigned(count)?.try_into().ok()?)?)
            }
            _ => (source, low),
        };
        (self.is_sole_load(load) && matches!(bits, 8 | 16 | 32)).then_some(())?;
        let ty = Type::int(bits);
        extension.is_none_or(|op| self.context.covers_cast(op, ty, self.function.ty(value))).then_some(())?;
        let narrow = self.load_part(load, low, ty)?;
        match extension {
            Some(op) => self.redefine(value, op, &[narrow]),
            None => self.take_over(value, narrow),
        }
        Some(())
    }

    /// `test` compares `masked` with 0.
    fn narrow_test(&mut self, test: Value, masked: Value) -> Option<()> {
        let (Op::And, &[load, mask]) = (self.function[masked].op, self.function.args(masked)) else { return None };
        (self.is_sole_load(load) && self.uses[masked] == 1).then_some(())?;
        let mask = self.function.as_unsigned(mask).filter(|&mask| mask != 0)?;
        let low = mask.trailing_zeros() & !7;
        let is_possible = mask >> low <= 0xff
            && self.function[test].int_predicate().is_equality()
            && self.context.covers(Op::And, Type::I8)
            && [IntPredicate::Eq, IntPredicate::Ne].iter().all(|&it| self.context.covers_compare(it, Type::I8));
        let byte = is_possible.then(|| self.load_part(load, low, Type::I8))??;
        let (mask, zero) = (self.constant(Type::I8, mask >> low), self.constant(Type::I8, 0));
        let masked = self.insert(test, Op::And, Type::I8, &[byte, mask], 0);
        self.redefine(test, Op::ICmp, &[masked, zero]);
        Some(())
    }

    /// A load of the bits of `load` from `low` up, right before that.
    fn load_part(&mut self, load: Value, low: u32, ty: Type) -> Option<Value> {
        let (whole, access) = (self.function.ty(load), self.function[load].access());
        let rest = whole.bits().checked_sub(low)?.checked_sub(ty.bits())?;
        let offset = u64::from(if self.context.module.types.layout.big_endian { rest } else { low }) / 8;
        let fits = whole.is_int() && whole != ty && low.is_multiple_of(ty.bits()) && access.address_space() == 0;
        (fits && self.context.legality.register_types().contains(&ty)).then_some(())?;
        let mut address = self.function.arg(load, 0);
        if offset != 0 {
            let is_indexed = self.function[address].op == Op::Add && split_address(self.function, address).is_none();
            let shape = AddressShape { has_base: true, scale: is_indexed.into(), displacement: offset as i64 };
            self.context.legality.has_address(ty, shape).then_some(())?;
            let offset = self.constant(self.context.pointer, offset);
            address = self.insert(load, Op::Add, self.context.pointer, &[address, offset], 0);
            self.function[address].flags = Flags::POINTER;
        }
        Some(self.insert(load, Op::Load, ty, &[address], access.at_offset(offset).0))
    }

    /// Lets the other users of a load have the low bits of its `extension`, so that the two become one instruction.
    fn extend_once(&mut self, extension: Value, load: Value) -> Option<()> {
        let tenonc_ir::Inst { op, ty, imm, .. } = self.function[load];
        let is_shared = op == Op::Load && self.uses[load] > 1 && ty != Type::I1 && Access(imm).is_plain();
        (is_shared && self.context.covers_cast(Op::Trunc, self.function.ty(extension), ty)).then_some(())?;
        let own = self.insert(load, Op::Load, ty, &[self.function.arg(load, 0)], imm);
        self.function.remove(extension);
        self.function.insert_before(load, extension);
        self.redefine(extension, Op::SExt, &[own]);
        self.function[load].imm = 0;
        self.redefine(load, Op::Trunc, &[extension]);
        Some(())
    }

    fn combine(&mut self, value: Value) -> Option<()> {
        let (function, ty) = (&*self.function, self.function.ty(value));
        let mut parts = SmallVec::<[Part; 8]>::new();
        let mut base = None;
        for &arg in function.args(value) {
            self.collect_parts(arg, 0, ty.bits(), DEEPEST, &mut base, &mut parts)?;
        }
        parts.sort_unstable_by_key(|part| part.offset);
        let bits = |part: &Part| function.ty(part.load).bits();
        let (first, width) = (parts[0], parts.iter().map(bits).sum::<u32>());
        let shift = parts.iter().map(|part| part.shift).min()?;
        let is_laid_out = |is_big_endian: bool| {
            let mut done = 0;
            parts.iter().all(|part| {
                let place = if is_big_endian { width - done - bits(part) } else { done };
                let fits = part.offset - first.offset == i64::from(done / 8) && part.shift - shift == place;
                done += bits(part);
                fits
            })
        };
        let is_big_endian = self.context.module.types.layout.big_endian;
        let is_reversed = !is_laid_out(is_big_endian);
        let access = function[first.load].access().with_alias_tag(0).with_invariant(false);
        let whole = matches!(width, 16 | 32 | 64).then(|| Type::int(width))?;
        let is_possible = self.context.can_access(whole, access)
            && (whole == ty || self.context.covers_cast(Op::ZExt, whole, ty))
            && (!is_reversed
                || parts.iter().all(|part| bits(part) == 8)
                    && is_laid_out(!is_big_endian)
                    && self.context.covers(Op::Bswap, whole));
        is_possible.then_some(())?;
        let count_type = self.context.count_type(Op::Shl, ty)?;
        let last = last_of_undisturbed(function, value, &parts)?;

        let mut result = self.insert(last, Op::Load, whole, &[self.function.arg(first.load, 0)], access.0);
        if is_reversed {
            result = self.insert(value, Op::Bswap, whole, &[result], 0);
        }
        if whole != ty {
            result = self.insert(value, Op::ZExt, ty, &[result], 0);
        }
        if shift != 0 {
            let count = self.constant(count_type, shift.into());
            result = self.insert(value, Op::Shl, ty, &[result, count], 0);
        }
        self.take_over(value, result);
        Some(())
    }

    /// Lists the loads that make up `value << shift`, which must all have one base and lie below the bit `end`.
    fn collect_parts(
        &self,
        value: Value,
        shift: u32,
        end: u32,
        depth: u32,
        base: &mut Option<Base>,
        parts: &mut SmallVec<[Part; 8]>,
    ) -> Option<()> {
        let (function, ty) = (&*self.function, self.function.ty(value));
        (self.uses[value] == 1 && ty.is_int() && depth > 0).then_some(())?;
        let end = end.min(shift + ty.bits());
        match (function[value].op, function.args(value)) {
            (Op::ZExt, &[narrow]) => self.collect_parts(narrow, shift, end, depth - 1, base, parts),
            (Op::Shl, &[inner, count]) => {
                let count = function.as_unsigned(count).filter(|&count| count < 64 && count % 8 == 0)?;
                self.collect_parts(inner, shift + count as u32, end, depth - 1, base, parts)
            }
            (Op::Or, &[left, right]) => [left, right]
                .into_iter()
                .try_for_each(|arg| self.collect_parts(arg, shift, end, depth - 1, base, parts)),
            (Op::Load, &[address]) => {
                let (own, offset) = split_address(function, address).unwrap_or((Base::Value(address), 0));
                let access = function[value].access();
                let fits = *base.get_or_insert(own) == own && shift + ty.bits() <= end && parts.len() < 8;
                (fits && ty != Type::I1 && access.is_plain() && access.address_space() == 0)
                    .then(|| parts.push(Part { load: value, shift, offset }))
            }
            _ => None,
        }
    }
}

/// The last of the loads, if they all lie shortly before `user` with nothing between them that may write.
fn last_of_undisturbed(function: &Function, user: Value, parts: &[Part]) -> Option<Value> {
    let (mut last, mut missing) = (None, parts.len());
    for value in std::iter::successors(function.prev(user), |&value| function.prev(value)).take(WINDOW) {
        let inst = &function[value];
        if parts.iter().any(|part| part.load == value) {
            (last, missing) = (last.or(Some(value)), missing - 1);
            if missing == 0 {
                return last;
            }
        } else if last.is_some() && !inst.op.is_pure() && !(inst.op == Op::Load && inst.access().is_plain()) {
            break;
        }
    }
    None
}

impl Context<'_> {
    /// Whether one load or store can move a `ty` that has this alignment.
    pub(super) fn can_access(self, ty: Type, access: Access) -> bool {
        self.legality.register_types().contains(&ty)
            && (access.align() >= ty.bytes().into() || self.legality.allows_misalignment())
    }
}

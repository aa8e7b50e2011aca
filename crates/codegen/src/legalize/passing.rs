//! Some conventions pass a value as another type: a float as an integer, and a wide number as the address of a copy.

use std::borrow::Cow;

use tenonc_ir::{Access, CallFlags, Op, Param, ParamFlags, Type, Value};

use super::Rebuilder;
use super::parts::Upper;

#[derive(Clone, Copy, Debug, Default)]
pub struct Passing {
    /// How many floats travel as such. Further ones are integers, as are wider ones and those among the `...`.
    pub float_arguments: u32,
    pub float_results: u32,
    pub float_bytes: u32,
    /// An argument that is larger is passed by its address.
    pub direct_bytes: u32,
    /// A `BY_VALUE` argument is the address of a copy that the caller makes.
    pub copies_by_value: bool,
    /// The 32-bit fields of a structure, which are `IN_REGISTER`, lie two to a 64-bit word, the first above.
    pub packs_fields: bool,
}

impl Rebuilder<'_> {
    /// `params` as they travel. The first `named` come before the `...`.
    #[inline]
    pub(super) fn as_arguments<'p>(&self, params: &'p [Param], named: usize) -> Cow<'p, [Param]> {
        self.context.passing.map_or(params.into(), |passing| retype(passing, params, named))
    }

    #[inline]
    pub(super) fn as_results<'p>(&self, results: &'p [Param]) -> Cow<'p, [Param]> {
        self.context.passing.map_or(results.into(), |passing| {
            let passing = Passing { float_arguments: passing.float_results, direct_bytes: u32::MAX, ..passing };
            retype(passing, results, usize::MAX)
        })
    }

    /// `value` as the type that `param` travels as.
    #[inline]
    pub(super) fn pack(&mut self, value: Value, param: &Param, flags: &mut CallFlags) -> Value {
        if self.context.passing.is_none() {
            return value;
        }
        let ty = self.ty(value);
        if is_upper_field(param) {
            let wide = self.widen(value, Type::I64, Upper::Garbage);
            return self.shift(Op::Shl, wide, 32);
        }
        if param.ty == Type::PTR && ty != self.pointer {
            if flags.contains(CallFlags::MUST_TAIL) {
                return self.fail(self.pointer, format!("a `musttail` call cannot pass an {ty} on this target"));
            }
            flags.remove(CallFlags::TAIL);
            let (types, access) = (&self.context.module.types, self.natural_access(ty));
            let copy = self.new_slot(types.size(ty), access.align());
            self.store(copy, value, access);
            return copy;
        }
        if ty.is_float() && param.ty.is_int() { self.cast(Op::Bitcast, param.ty, value) } else { value }
    }

    /// Among the `...`, the fields that share a word are one integer. Gives nothing if the call has no such field.
    #[inline]
    pub(super) fn merge_unnamed_fields(
        &mut self,
        args: &[Value],
        params: &[Param],
        named: usize,
    ) -> Option<(Vec<Value>, Vec<Param>)> {
        self.context.passing.filter(|it| it.packs_fields && params.iter().skip(named).any(is_field))?;
        let (mut merged, mut is_word_open) = (Vec::new(), false);
        for (position, (&arg, param)) in args.iter().zip(params).enumerate() {
            let is_packed = position >= named && is_field(param);
            if is_packed {
                let bits = if param.ty.is_float() { self.bitcast_to_int(arg) } else { arg };
                let bits = self.cast(Op::ZExt, Type::I64, bits);
                let word = match merged.pop_if(|_| is_word_open) {
                    Some((upper, _)) => self.binary(Op::Or, upper, bits),
                    None => self.shift(Op::Shl, bits, 32),
                };
                merged.push((word, Param::new(Type::I64)));
            } else {
                merged.push((arg, *param));
            }
            is_word_open = is_packed && !is_word_open;
        }
        Some(merged.into_iter().unzip())
    }

    /// What is passed for `address`, if the caller has to copy what `param` stands for.
    #[inline]
    pub(super) fn copy_if_by_value(&mut self, address: Value, param: &Param, flags: &mut CallFlags) -> Value {
        if !param.flags.contains(ParamFlags::BY_VALUE) || !self.context.passing.is_some_and(|it| it.copies_by_value) {
            return address;
        }
        if flags.contains(CallFlags::MUST_TAIL) {
            return self.fail(self.pointer, "a `musttail` call cannot pass a `byval` argument on this target".into());
        }
        flags.remove(CallFlags::TAIL);
        let (size, align) = crate::calls::pointee_layout(&self.context.module.types, param);
        let copy = self.new_slot(size, align.into());
        self.copy_block(copy, address, size, Access::aligned(align.into()));
        copy
    }

    /// Whether an `f128` travels in two registers for doubles.
    #[inline]
    pub(super) fn travels_as_doubles(&self, ty: Type) -> bool {
        ty == Type::F128 && self.context.passing.is_some_and(|it| it.float_bytes >= 16) && !self.is_register(ty)
    }

    /// The halves of an `f128`, lowest first.
    pub(super) fn split_into_doubles(&mut self, value: Value) -> [Value; 2] {
        let bits = self.bitcast_to_int(value);
        [0, 64].map(|position| {
            let shifted = self.shift(Op::LShr, bits, position);
            let half = self.cast(Op::Trunc, Type::I64, shifted);
            self.cast(Op::Bitcast, Type::F64, half)
        })
    }

    pub(super) fn join_doubles(&mut self, halves: [Value; 2]) -> Value {
        let [low, high] = halves.map(|half| {
            let bits = self.bitcast_to_int(half);
            self.cast(Op::ZExt, Type::I128, bits)
        });
        let high = self.shift(Op::Shl, high, 64);
        let bits = self.binary(Op::Or, high, low);
        self.cast(Op::Bitcast, Type::F128, bits)
    }

    /// The `ty` that `value` has arrived for.
    #[inline]
    pub(super) fn unpack(&mut self, value: Value, ty: Type) -> Value {
        match self.context.passing {
            Some(passing) if passing.packs_fields && (ty, self.ty(value)) == (Type::I32, Type::I64) => {
                let field = self.shift(Op::LShr, value, 32);
                self.cast(Op::Trunc, ty, field)
            }
            Some(_) if (ty.is_int() || ty.is_float()) && self.ty(value) != ty => {
                match self.ty(value).bits() == ty.bits() {
                    true => self.cast(Op::Bitcast, ty, value),
                    false => self.load(ty, value, self.natural_access(ty)),
                }
            }
            _ => value,
        }
    }

    fn natural_access(&self, ty: Type) -> Access {
        Access::aligned(self.context.module.types.align(ty).into())
    }
}

fn is_field(param: &Param) -> bool {
    param.flags.contains(ParamFlags::IN_REGISTER) && matches!(param.ty, Type::I32 | Type::F32)
}

fn is_upper_field(param: &Param) -> bool {
    (param.ty, param.whole) == (Type::I64, Type::I32)
}

fn retype(passing: Passing, params: &[Param], named: usize) -> Cow<'_, [Param]> {
    let (mut passed, mut floats) = (Cow::Borrowed(params), 0);
    let mut is_word_open = false;
    for (position, param) in params.iter().enumerate().filter(|_| passing.copies_by_value || passing.packs_fields) {
        is_word_open = passing.packs_fields && is_field(param) && !is_word_open;
        if is_word_open && param.ty == Type::I32 {
            passed.to_mut()[position] =
                Param { ty: Type::I64, flags: ParamFlags::IN_REGISTER, ..Param::new(Type::I32) };
        } else if passing.copies_by_value && param.flags.contains(ParamFlags::BY_VALUE) {
            passed.to_mut()[position] = Param::new(Type::PTR);
        }
    }
    for (position, param) in params.iter().enumerate().filter(|(_, param)| param.ty.is_int() || param.ty.is_float()) {
        let (is_named, bytes) = (position < named, param.ty.bytes());
        if param.ty.is_float() && is_named && bytes <= passing.float_bytes && floats < passing.float_arguments {
            floats += 1;
        } else if bytes > passing.direct_bytes {
            passed.to_mut()[position] = Param::new(Type::PTR);
        } else if param.ty.is_float() || !is_named {
            let flags = if is_named { param.flags } else { param.flags | ParamFlags::UNNAMED };
            passed.to_mut()[position] = Param { ty: passed[position].ty.as_int(), flags, ..passed[position] };
        }
    }
    passed
}

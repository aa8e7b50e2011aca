//! Some conventions pass a value as another type: a float as an integer, and a wide number as the address of a copy.

use std::borrow::Cow;

use tenonc_ir::{Access, CallFlags, Op, Param, ParamFlags, Type, Value};

use super::Rebuilder;

#[derive(Clone, Copy, Debug)]
pub struct Passing {
    /// How many floats travel as such. Further ones are integers, as are wider ones and those among the `...`.
    pub float_arguments: u32,
    pub float_results: u32,
    pub float_bytes: u32,
    /// An argument that is larger is passed by its address.
    pub direct_bytes: u32,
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

    /// The `ty` that `value` has arrived for.
    #[inline]
    pub(super) fn unpack(&mut self, value: Value, ty: Type) -> Value {
        match self.context.passing {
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

fn retype(passing: Passing, params: &[Param], named: usize) -> Cow<'_, [Param]> {
    let (mut passed, mut floats) = (Cow::Borrowed(params), 0);
    for (position, param) in params.iter().enumerate().filter(|(_, param)| param.ty.is_int() || param.ty.is_float()) {
        let (is_named, bytes) = (position < named, param.ty.bytes());
        if param.ty.is_float() && is_named && bytes <= passing.float_bytes && floats < passing.float_arguments {
            floats += 1;
        } else if bytes > passing.direct_bytes {
            passed.to_mut()[position] = Param::new(Type::PTR);
        } else if param.ty.is_float() || !is_named {
            let flags = if is_named { param.flags } else { param.flags | ParamFlags::UNNAMED };
            passed.to_mut()[position] = Param { ty: param.ty.as_int(), flags, ..*param };
        }
    }
    passed
}

//! Calls the functions that a target's ABI has in place of the usual runtime library's.

use tenonc_ir::{Access, Op, Type, Value};

use super::{Rebuilder, Values};

#[derive(Clone, Copy, Debug)]
pub struct Routine {
    pub replaces: &'static str,
    pub name: &'static str,
    /// It takes the address of each `f128`, and before those of the place for an `f128` result.
    pub takes_addresses: bool,
    pub adapter: Adapter,
}

/// How a routine differs from the function that it replaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adapter {
    None,
    /// It takes its integer zero-extended to a word.
    Widened,
    /// The usual function would have given `(result * factor + addend) >> shift`.
    Scaled {
        factor: i64,
        addend: i64,
        shift: u32,
    },
}

impl Rebuilder<'_> {
    pub(super) fn call_routine(&mut self, routine: &Routine, result: Type, args: &[Value]) -> Value {
        let access = Access::aligned(self.context.module.types.align(Type::F128).into());
        let buffer = (routine.takes_addresses && result == Type::F128).then(|| self.new_slot(16, access.align()));
        let mut passed = Values::from_slice(buffer.as_slice());
        for &arg in args {
            passed.push(if routine.takes_addresses && self.ty(arg) == Type::F128 {
                let copy = self.new_slot(16, access.align());
                self.store(copy, arg, access);
                copy
            } else if routine.adapter == Adapter::Widened {
                self.resize(Op::ZExt, self.pointer, arg)
            } else {
                arg
            });
        }
        let returned = self.libcall(routine.name, if buffer.is_some() { Type::VOID } else { result }, &passed);
        match (buffer, routine.adapter) {
            (Some(buffer), _) => self.load(result, buffer, access),
            (_, Adapter::Scaled { factor, addend, shift }) => {
                let scaled = self.binary_int(Op::Mul, returned, factor);
                let moved = self.binary_int(Op::Add, scaled, addend);
                self.shift(Op::AShr, moved, shift)
            }
            _ => returned,
        }
    }
}

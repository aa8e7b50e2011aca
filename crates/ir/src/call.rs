//! Signatures and call sites: what a calling convention needs to know.

use crate::{Span, Type};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Convention {
    #[default]
    C,
    Fast,
    Cold,
    Tail,
    PreserveMost,
    PreserveNone,
    /// LLVM's number for one that has no name here.
    Other(u16),
}

impl std::fmt::Display for Convention {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::C => "ccc",
            Self::Fast => "fastcc",
            Self::Cold => "coldcc",
            Self::Tail => "tailcc",
            Self::PreserveMost => "preserve_mostcc",
            Self::PreserveNone => "preserve_nonecc",
            Self::Other(number) => return write!(f, "cc {number}"),
        })
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ParamFlags: u16 {
        const ZERO_EXTEND = 1;
        const SIGN_EXTEND = 1 << 1;
        /// A pointer to a `pointee` that is passed as a copy.
        const BY_VALUE = 1 << 2;
        const STRUCT_RETURN = 1 << 3;
        const IN_REGISTER = 1 << 4;
        const NEST = 1 << 5;
        const NO_ALIAS = 1 << 6;
        /// In legal form: the next parameter is a further part of the same scalar or vector.
        const CONTINUED = 1 << 7;
        /// An attribute that changes how it is passed and that no target handles, such as `inalloca` or `swifterror`.
        const UNSUPPORTED = 1 << 8;
        /// LLVM's `byref`: a pointer to a `pointee`. It is also `UNSUPPORTED`, until a target has seen to it.
        const BY_REFERENCE = 1 << 13;
        /// See [`Param::in_register`].
        const PLACED = 1 << 12;
        /// In legal form, where that changes how it is passed: it is among the `...`.
        const UNNAMED = 1 << 14;
        /// Once aggregates are split: the next parameter is a further element of the same array.
        const ARRAY_CONTINUED = 1 << 15;
    }
}

/// A parameter, an argument or a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Param {
    pub ty: Type,
    /// In legal form, the scalar or vector that this is (a part of), as it was read. Otherwise `ty`.
    pub whole: Type,
    /// What a `BY_VALUE` pointer, or an indirect operand of inline assembly, points to.
    pub pointee: Type,
    /// The stated alignment in bytes, or 0: of a pointer's pointee, or of any other value on the stack.
    pub align: u32,
    pub flags: ParamFlags,
}

impl Param {
    /// One that the target has given the register with this number already, which takes the place of `align`.
    pub fn in_register(ty: Type, number: u16) -> Self {
        Self { flags: ParamFlags::PLACED, align: number.into(), ..Self::new(ty) }
    }

    pub fn register(&self) -> Option<u16> {
        self.flags.contains(ParamFlags::PLACED).then_some(self.align as u16)
    }

    pub fn new(ty: Type) -> Self {
        Self { ty, whole: ty, ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    pub params: Vec<Param>,
    /// At most one as read; in legal form, one for each part.
    pub results: Vec<Param>,
    pub variadic: bool,
    pub convention: Convention,
}

bitflags::bitflags! {
    /// Attributes of a call, with those of a direct callee's declaration.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct CallFlags: u16 {
        const VARIADIC = 1;
        /// The callee does not touch the caller's frame, so the call may become a jump.
        const TAIL = 1 << 1;
        const MUST_TAIL = 1 << 2;
        /// The callee may not be what its name means in the C library.
        const NO_BUILTIN = 1 << 14;
        const NO_RETURN = 1 << 3;
        const NO_UNWIND = 1 << 4;
        const RETURNS_TWICE = 1 << 5;
        const COLD = 1 << 6;
        /// The inline assembly of a `callbr`.
        const MAY_JUMP = 1 << 12;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CallSite {
    /// One for each argument, in [`crate::Function::call_params`].
    pub params: Span,
    /// As [`Signature::results`], in the same pool.
    pub results: Span,
    /// How many of `params` come before the `...`.
    pub fixed_params: u32,
    pub convention: Convention,
    pub flags: CallFlags,
    /// An index into [`crate::Function::inline_asms`].
    pub asm: Option<u32>,
    /// For the call of an `invoke`, once exceptions are lowered: the number of its landing pad's list of clauses.
    pub handler: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InlineAsm {
    pub template: String,
    pub constraints: String,
    pub has_side_effects: bool,
    pub aligns_stack: bool,
    pub intel_dialect: bool,
}

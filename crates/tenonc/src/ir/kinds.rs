//! The types and operations that the library names. Internal ones may come and go; these stay.

use std::fmt;
use std::str::FromStr;

use tenonc_ir as inner;

use crate::Error;

/// The type of a value or an operand. It displays and parses as descriptions spell it: `i32`, `f64`, `f32x4`, `ptr`.
///
/// ```
/// let vector: tenonc::ir::Type = "f32x4".parse()?;
/// assert_eq!((vector.lanes(), vector.bits()), (Some(4), Some(128)));
/// # Ok::<(), tenonc::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type(pub(crate) inner::Type);

impl Type {
    /// No value.
    pub const VOID: Self = Self(inner::Type::VOID);
    /// A truth value.
    pub const I1: Self = Self(inner::Type::I1);
    /// An integer of 8 bits.
    pub const I8: Self = Self(inner::Type::I8);
    /// An integer of 16 bits.
    pub const I16: Self = Self(inner::Type::I16);
    /// An integer of 32 bits.
    pub const I32: Self = Self(inner::Type::I32);
    /// An integer of 64 bits.
    pub const I64: Self = Self(inner::Type::I64);
    /// LLVM's `float`.
    pub const F32: Self = Self(inner::Type::F32);
    /// LLVM's `double`.
    pub const F64: Self = Self(inner::Type::F64);
    /// A pointer into address space 0. In machine code, pointers are integers.
    pub const PTR: Self = Self(inner::Type::PTR);

    /// The width of a number, or of a vector of numbers.
    pub fn bits(self) -> Option<u32> {
        Some(self.0.bits()).filter(|&bits| bits != 0)
    }

    /// The length of a vector.
    pub fn lanes(self) -> Option<u32> {
        self.0.is_vector().then(|| self.0.lanes())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let other = [Self::VOID, Self::PTR].into_iter().find(|ty| ty.to_string() == name);
        let found = inner::Type::from_name(name).map(Self).or(other);
        found.ok_or_else(|| Error::new(format!("there is no type named `{name}`")))
    }
}

macro_rules! operations {
    (same: $($same:ident)*; $($(#[$meta:meta])* $own:ident,)*) => {
        /// What a [`super::Value`] is or does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Op {
            $($(#[$meta])* $own,)*
            $(#[doc = "LLVM's instruction or intrinsic of this name, with the same arguments."] $same,)*
            /// Anything else. Later versions may give some of these a name.
            Other,
        }

        impl Op {
            pub(super) fn from_inner(op: inner::Op) -> Self {
                match op {
                    $(inner::Op::$own => Self::$own,)*
                    $(inner::Op::$same => Self::$same,)*
                    _ => Self::Other,
                }
            }

            pub(super) fn to_inner(self) -> Option<inner::Op> {
                match self {
                    $(Self::$own => Some(inner::Op::$own),)*
                    $(Self::$same => Some(inner::Op::$same),)*
                    Self::Other => None,
                }
            }
        }
    };
}

operations! {
    same: Add Sub Mul SDiv UDiv SRem URem And Or Xor Shl LShr AShr SMin SMax UMin UMax Ctpop Bswap ICmp FCmp Select
        FAdd FSub FMul FDiv FRem FNeg FAbs Sqrt Fma FMulAdd
        Trunc ZExt SExt FpTrunc FpExt FpToSi FpToUi SiToFp UiToFp Bitcast PtrToInt IntToPtr Freeze Unreachable;
    /// A constant number, a null pointer, or a vector of zeros.
    Const,
    /// The address of a function or a variable, plus an offset.
    Symbol,
    /// The address of a fixed piece of the stack frame.
    Slot,
    /// A block's parameter.
    Param,
    /// The magnitude of its one argument.
    Abs,
    /// The number of leading zeros in its one argument.
    Ctlz,
    /// The number of trailing zeros in its one argument.
    Cttz,
    /// (pointer, offset in bytes as wide as the pointer).
    PtrAdd,
    /// (vector, lane).
    ExtractLane,
    /// (vector, element, lane).
    InsertLane,
    /// (address).
    Load,
    /// (address, value).
    Store,
    /// (callee, arguments...).
    Call,
    /// Goes to the block's one successor.
    Jump,
    /// (condition).
    Branch,
    /// (value, constants...). The successors are the default, then one for each constant.
    Switch,
    /// (value, if any).
    Return,
}

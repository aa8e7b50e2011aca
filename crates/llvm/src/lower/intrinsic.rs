//! Tells from a function's name which intrinsic it is, if it is one that the IR has operations for.

use tenonc_ir::{MathFunction, Op};

use super::fixed_point::FixedPoint;
use super::masked::{Masked, Spread};
use super::strict::Strict;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intrinsic {
    /// A hint for the optimizer or the debugger.
    Nothing,
    FirstArgument,
    Number(u8),
    /// An operation on this many arguments, all of its result's type. Any further ones are hints.
    Uniform(Op, u8),
    /// An operation with an effect, on this many pointers.
    Effect(Op, u8),
    /// An operation whose last argument is its immediate.
    WithImmediate(Op),
    Cast(Op),
    Math(MathFunction),
    CountZeros(Op),
    Funnel {
        funnel: Op,
        rotate: Op,
    },
    WithOverflow {
        op: Op,
        test: Op,
    },
    ThreeWayCompare(Op),
    /// IEEE 754's `minimumNumber` or `maximumNumber`, from the operations that differ in zeros and in NaNs.
    NumberExtreme {
        any_zero: Op,
        any_nan: Op,
    },
    Memory {
        op: Op,
        always_inline: bool,
    },
    Lifetime(Op),
    Prefetch,
    ObjectSize,
    PointerMask,
    LoadRelative,
    /// The position of the first lane that is not zero, or the number of lanes.
    FirstSetLane,
    /// The vector 0, 1, 2 and so on.
    LaneNumbers,
    Reduce(Op),
    Lanes(Rearrangement),
    /// Adds a long vector, piece by piece, to a short one.
    PartialSum(Op),
    Masked(Masked),
    Strict(Strict),
    FixedPoint(FixedPoint),
    CarrylessProduct,
    Canonicalize,
    /// Converts to or from the bits of a `half`.
    HalfBits,
    ReadRegister,
}

/// Intrinsics that only move lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rearrangement {
    Extract,
    Insert,
    Reverse,
    Splice,
    Shift { is_left: bool },
    Interleave,
    Deinterleave,
}

impl Intrinsic {
    pub fn classify(name: &[u8]) -> Option<Self> {
        let name = without_types(std::str::from_utf8(name.strip_prefix(b"llvm.")?).ok()?);
        let name = name.strip_prefix("experimental.").unwrap_or(name);
        match name.split_once('.') {
            Some(("vector", name)) => Self::classify_vector(name),
            Some(("constrained", name)) => Strict::classify(name, Self::classify_plain(name)).map(Self::Strict),
            Some((op @ ("smul" | "umul" | "sdiv" | "udiv"), rest @ ("fix" | "fix.sat"))) => {
                let (divides, is_signed) = (op.ends_with("div"), op.starts_with('s'));
                Some(Self::FixedPoint(FixedPoint { divides, is_signed, saturates: rest != "fix" }))
            }
            _ => Self::classify_plain(name),
        }
    }

    fn classify_plain(name: &str) -> Option<Self> {
        Some(match name {
            "assume"
            | "dbg.declare"
            | "dbg.value"
            | "dbg.assign"
            | "dbg.label"
            | "dbg.addr"
            | "va_end"
            | "invariant.start"
            | "invariant.end"
            | "noalias.scope.decl"
            | "donothing"
            | "sideeffect"
            | "var.annotation"
            | "codeview.annotation"
            | "fake.use"
            | "pseudoprobe"
            | "pcmarker" => Self::Nothing,
            "expect"
            | "expect.with.probability"
            | "launder.invariant.group"
            | "strip.invariant.group"
            | "ssa.copy"
            | "threadlocal.address"
            | "ptr.annotation"
            | "annotation"
            | "arithmetic.fence" => Self::FirstArgument,
            "is.constant" | "get.dynamic.area.offset" | "readsteadycounter" => Self::Number(0),
            "allow.runtime.check" | "allow.ubsan.check" | "widenable.condition" => Self::Number(1),

            // These are called the same in both IRs.
            "abs" | "ctpop" | "bswap" | "bitreverse" | "fabs" | "sqrt" | "floor" | "ceil" | "rint" | "nearbyint"
            | "round" | "roundeven" => Self::Uniform(Op::from_name(name)?, 1),
            "smin" | "smax" | "umin" | "umax" | "copysign" | "minnum" | "maxnum" | "minimum" | "maximum" => {
                Self::Uniform(Op::from_name(name)?, 2)
            }
            "fma" | "fmuladd" => Self::Uniform(Op::from_name(name)?, 3),
            "ctlz" | "cttz" => Self::CountZeros(Op::from_name(name)?),
            "scmp" | "ucmp" => Self::ThreeWayCompare(Op::from_name(name)?),
            "trap" | "debugtrap" | "stacksave" => Self::Effect(Op::from_name(name)?, 0),
            "stackrestore" | "va_start" => Self::Effect(Op::from_name(name)?, 1),
            "frameaddress" | "returnaddress" => Self::WithImmediate(Op::from_name(name)?),
            "memcpy" | "memmove" | "memset" => Self::Memory { op: Op::from_name(name)?, always_inline: false },

            "trunc" => Self::Uniform(Op::FTrunc, 1),
            "sadd.sat" => Self::Uniform(Op::SAddSat, 2),
            "uadd.sat" => Self::Uniform(Op::UAddSat, 2),
            "ssub.sat" => Self::Uniform(Op::SSubSat, 2),
            "usub.sat" => Self::Uniform(Op::USubSat, 2),
            "sshl.sat" => Self::Uniform(Op::SShlSat, 2),
            "ushl.sat" => Self::Uniform(Op::UShlSat, 2),
            "fptosi.sat" => Self::Cast(Op::FpToSiSat),
            "fptoui.sat" => Self::Cast(Op::FpToUiSat),
            "fshl" => Self::Funnel { funnel: Op::FunnelLeft, rotate: Op::RotateLeft },
            "fshr" => Self::Funnel { funnel: Op::FunnelRight, rotate: Op::RotateRight },
            "sadd.with.overflow" => Self::WithOverflow { op: Op::Add, test: Op::SAddOverflow },
            "uadd.with.overflow" => Self::WithOverflow { op: Op::Add, test: Op::UAddOverflow },
            "ssub.with.overflow" => Self::WithOverflow { op: Op::Sub, test: Op::SSubOverflow },
            "usub.with.overflow" => Self::WithOverflow { op: Op::Sub, test: Op::USubOverflow },
            "smul.with.overflow" => Self::WithOverflow { op: Op::Mul, test: Op::SMulOverflow },
            "umul.with.overflow" => Self::WithOverflow { op: Op::Mul, test: Op::UMulOverflow },
            "minimumnum" => Self::NumberExtreme { any_zero: Op::FMinNum, any_nan: Op::FMinimum },
            "maximumnum" => Self::NumberExtreme { any_zero: Op::FMaxNum, any_nan: Op::FMaximum },
            "is.fpclass" => Self::WithImmediate(Op::IsFpClass),
            "ubsantrap" => Self::Effect(Op::Trap, 0),
            "va_copy" => Self::Effect(Op::VaCopy, 2),
            "memcpy.inline" => Self::Memory { op: Op::MemCopy, always_inline: true },
            "memset.inline" => Self::Memory { op: Op::MemSet, always_inline: true },
            "lifetime.start" => Self::Lifetime(Op::LifetimeStart),
            "lifetime.end" => Self::Lifetime(Op::LifetimeEnd),
            "prefetch" => Self::Prefetch,
            "objectsize" => Self::ObjectSize,
            "ptrmask" => Self::PointerMask,
            "cttz.elts" => Self::FirstSetLane,
            "stepvector" => Self::LaneNumbers,
            "masked.load" => Self::Masked(Masked::Load(Spread::Adjacent)),
            "masked.expandload" => Self::Masked(Masked::Load(Spread::Packed)),
            "masked.gather" => Self::Masked(Masked::Load(Spread::Scattered)),
            "masked.store" => Self::Masked(Masked::Store(Spread::Adjacent)),
            "masked.compressstore" => Self::Masked(Masked::Store(Spread::Packed)),
            "masked.scatter" => Self::Masked(Masked::Store(Spread::Scattered)),
            "get.active.lane.mask" => Self::Masked(Masked::ActiveLanes),
            "clmul" => Self::CarrylessProduct,
            "canonicalize" => Self::Canonicalize,
            "convert.to.fp16" | "convert.from.fp16" => Self::HalfBits,
            "read_register" | "read_volatile_register" => Self::ReadRegister,
            "stackaddress" => Self::Effect(Op::StackSave, 0),
            "load.relative" => Self::LoadRelative,
            _ => Self::Math(MathFunction::from_name(name)?),
        })
    }

    fn classify_vector(name: &str) -> Option<Self> {
        if let Some(name) = name.strip_prefix("reduce.") {
            return Some(Self::Reduce(match name {
                "add" | "mul" | "and" | "or" | "xor" | "smin" | "smax" | "umin" | "umax" | "fadd" | "fmul" => {
                    Op::from_name(name)?
                }
                "fmin" => Op::FMinNum,
                "fmax" => Op::FMaxNum,
                "fminimum" => Op::FMinimum,
                "fmaximum" => Op::FMaximum,
                _ => return None,
            }));
        }
        Some(Self::Lanes(match name.trim_end_matches(|letter: char| letter.is_ascii_digit()) {
            "extract" => Rearrangement::Extract,
            "insert" => Rearrangement::Insert,
            "reverse" => Rearrangement::Reverse,
            "splice" => Rearrangement::Splice,
            "splice.left" | "splice.right" => Rearrangement::Shift { is_left: name == "splice.left" },
            "compress" => return Some(Self::Masked(Masked::Compress)),
            "extract.last.active" => return Some(Self::Masked(Masked::LastActive)),
            "histogram.add" | "histogram.uadd.sat" | "histogram.umax" | "histogram.umin" => {
                return Op::from_name(&name["histogram.".len()..].replace('.', "_"))
                    .map(|op| Self::Masked(Masked::Histogram(op)));
            }
            "partial.reduce.add" => return Some(Self::PartialSum(Op::Add)),
            "partial.reduce.fadd" => return Some(Self::PartialSum(Op::FAdd)),
            "interleave" => Rearrangement::Interleave,
            "deinterleave" => Rearrangement::Deinterleave,
            _ => return None,
        }))
    }
}

/// The intrinsics that are named after operations, without their types.
pub fn intrinsic_names() -> Vec<String> {
    let names = Op::ALL.iter().map(|op| op.name()).chain(MathFunction::ALL.iter().map(|function| function.name()));
    let names = names.map(|name| format!("llvm.{}", name.replace("_overflows", ".with.overflow").replace('_', ".")));
    names.filter(|name| Intrinsic::classify(name.as_bytes()).is_some()).collect()
}

/// Drops the suffixes that spell an overloaded intrinsic's types: `memcpy.p0.p0.i64` is `memcpy`.
fn without_types(name: &str) -> &str {
    let is_type = |rest: &str| {
        matches!(
            rest.as_bytes(),
            [b'i' | b'f' | b'p' | b'v' | b'a', b'0'..=b'9', ..]
                | [b'b', b'f', b'1', ..]
                | [b's', b'_', ..]
                | [b's', b'l', b'_', ..]
        )
    };
    name.match_indices('.').find(|(dot, _)| is_type(&name[dot + 1..])).map_or(name, |(dot, _)| &name[..dot])
}

//! The operations. Each one's comment gives its arguments, and what its immediate holds.
//!
//! Arithmetic, comparisons, casts and `Select` also work lane by lane on vectors.

use serde::{Deserialize, Serialize};

/// Declares an enumeration whose members have names in text.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$member_meta:meta])* $member:ident $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[repr(u8)]
        pub enum $name { $($(#[$member_meta])* $member,)* }

        impl $name {
            /// In the order of their numbers.
            pub const ALL: &[Self] = &[$(Self::$member,)*];

            pub fn name(self) -> &'static str {
                [$($text,)*][self as usize]
            }

            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($text => Some(Self::$member),)*
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}
pub(crate) use named_enum;

named_enum! {
    Op {
        // Constants. They float: they are in no block, and any instruction may use them.

        /// The bits of a scalar, zero-extended. For a vector or an aggregate, only 0: all zeros.
        Const "const",
        /// A scalar that does not fit `Const`: see [`crate::Function::words`].
        WideConst "wide_const",
        /// LLVM's `undef` and `poison`.
        Undef "undef",
        /// A symbol's address plus an offset: see [`crate::Inst::symbol`]. For a thread-local, this thread's copy.
        Symbol "symbol",
        /// The address of a fixed stack slot: see [`crate::Inst::slot`].
        Slot "slot",
        /// Only during selection. Immediate: the number of one of the machine function's jump tables.
        TableAddress "table_address",
        /// See [`crate::Inst::block_address`].
        BlockAddress "block_address",

        /// A block's parameter. It belongs to the block but is not in its list. Immediate: its position.
        Param "param",

        Add "add", Sub "sub", Mul "mul",
        /// The upper half of the double-width product.
        SMulHigh "smul_high", UMulHigh "umul_high",
        SDiv "sdiv", UDiv "udiv", SRem "srem", URem "urem",
        And "and", Or "or", Xor "xor",
        /// Shifts. In legal form, a scalar's count has whichever type the target takes, and a vector may also be
        /// shifted by one `i32` count for all lanes.
        Shl "shl", LShr "lshr", AShr "ashr",
        /// (value, count), with the count taken modulo the width.
        RotateLeft "rotl", RotateRight "rotr",
        /// (high, low, count), with the count taken modulo the width.
        FunnelLeft "fshl", FunnelRight "fshr",
        SMin "smin", SMax "smax", UMin "umin", UMax "umax",
        SAddSat "sadd_sat", UAddSat "uadd_sat", SSubSat "ssub_sat", USubSat "usub_sat",
        SShlSat "sshl_sat", UShlSat "ushl_sat",
        Abs "abs", Ctpop "ctpop",
        /// The width for 0, unless the instruction has [`Flags::ZERO_UNDEFINED`].
        Ctlz "ctlz", Cttz "cttz",
        Bswap "bswap", BitReverse "bitreverse",
        /// An `i1`: whether the operation on the two arguments overflows. Its result is a separate instruction.
        SAddOverflow "sadd_overflows", UAddOverflow "uadd_overflows",
        SSubOverflow "ssub_overflows", USubOverflow "usub_overflows",
        SMulOverflow "smul_overflows", UMulOverflow "umul_overflows",
        /// -1, 0 or 1.
        SCompare "scmp", UCompare "ucmp",
        /// Immediate: an [`IntPredicate`]. In legal form, comparing vectors gives integer lanes as wide as the
        /// arguments', each all ones or all zeros.
        ICmp "icmp",
        /// Immediate: a [`FloatPredicate`]. Vectors are as for `ICmp`.
        FCmp "fcmp",
        /// (condition, if true, if false).
        Select "select",

        FAdd "fadd", FSub "fsub", FMul "fmul", FDiv "fdiv", FRem "frem",
        FNeg "fneg", FAbs "fabs", CopySign "copysign", Sqrt "sqrt",
        /// a * b + c, rounded once.
        Fma "fma",
        /// a * b + c, fused or not.
        FMulAdd "fmuladd",
        FMinNum "minnum", FMaxNum "maxnum", FMinimum "minimum", FMaximum "maximum",
        Floor "floor", Ceil "ceil", FTrunc "ftrunc", Rint "rint", NearbyInt "nearbyint",
        Round "round", RoundEven "roundeven",
        /// Immediate: LLVM's mask of classes.
        IsFpClass "is_fpclass",
        /// Immediate: a [`MathFunction`]. Arguments and result are those of LLVM's intrinsic. Once aggregates are
        /// split, one with several results is `void`, and is followed at once by a `Result` for each.
        Math "math",

        Trunc "trunc", ZExt "zext", SExt "sext", FpTrunc "fptrunc", FpExt "fpext",
        FpToSi "fptosi", FpToUi "fptoui", FpToSiSat "fptosi_sat", FpToUiSat "fptoui_sat",
        SiToFp "sitofp", UiToFp "uitofp",
        Bitcast "bitcast", PtrToInt "ptrtoint", IntToPtr "inttoptr", AddrSpaceCast "addrspacecast",
        Freeze "freeze",

        /// One argument per lane. It floats if they all do.
        Vector "vector",
        /// A vector with the argument in lane 0, and nothing defined in the others.
        ScalarToVector "scalar_to_vector",
        /// (vector, lane).
        ExtractLane "extract_lane",
        /// (vector, element, lane).
        InsertLane "insert_lane",
        /// (first, second): see [`crate::Function::shuffle_mask`].
        Shuffle "shuffle",
        /// (vector), or (start, vector) for `FAdd` and `FMul`, which go in order unless they have
        /// [`Flags::REASSOCIATE`]. Immediate: the [`Op`] that combines lanes.
        Reduce "reduce",

        // Legal form only: operations on whole vector registers that the ones above cannot spell.

        /// Conversions of the argument's lower half, to lanes twice as wide.
        SiToFpLow "sitofp_low", FpExtLow "fpext_low",
        /// Conversions to lanes half as wide, which fill the result's lower half. The rest is undefined.
        FpToSiLow "fptosi_low", FpTruncLow "fptrunc_low",
        /// Extensions of as many of the argument's first lanes as the result has.
        ZExtLow "zext_low", SExtLow "sext_low",
        /// (first, second): their signed lanes, end to end, saturated to signed or unsigned lanes half as wide.
        PackSigned "pack_signed", PackUnsigned "pack_unsigned",
        /// An `i32` whose bit `n` is the sign bit of lane `n`.
        SignBits "sign_bits",
        /// In each lane, the product of the arguments' lower halves, taken as unsigned or as signed.
        MulLowHalves "mul_low_halves", SMulLowHalves "smul_low_halves",
        /// `a < b ? a : b` and `a > b ? a : b`, so a NaN or a pair of zeros gives `b`.
        FLesser "flesser", FGreater "fgreater",

        /// One argument per member. It floats if they all do.
        Aggregate "aggregate",
        /// (aggregate). Immediate: the member's index.
        Extract "extract",
        /// (aggregate, member). Immediate: the member's index.
        Insert "insert",

        /// (pointer, byte offset as wide as the pointer). Legal form has `Add` with [`Flags::POINTER`] instead.
        PtrAdd "ptradd",

        // From here on, operations depend on memory or have effects.

        /// (address). The immediate, here and down to `MemSet`, is an [`crate::Access`].
        Load "load",
        /// (address, value).
        Store "store",
        /// (address, operand); gives the old value.
        AtomicRmw "atomicrmw",
        /// (address, expected, new); gives the old value. It never fails spuriously.
        CmpXchg "cmpxchg",
        Fence "fence",
        /// (destination, source, size).
        MemCopy "memcpy", MemMove "memmove",
        /// (destination, byte, size).
        MemSet "memset",
        /// (address). Immediate: locality from 0 to 3, plus 4 for a write, plus 8 for the instruction cache.
        Prefetch "prefetch",
        /// (slot). The slot's contents are undefined before the start and after the end.
        LifetimeStart "lifetime_start", LifetimeEnd "lifetime_end",
        /// (size in bytes). Immediate: the alignment in bytes.
        DynamicAlloca "alloca",
        StackSave "stacksave",
        /// (what `StackSave` gave).
        StackRestore "stackrestore",
        /// (list).
        VaStart "va_start", VaArg "va_arg",
        /// (destination, source).
        VaCopy "va_copy",
        /// Immediate: how many frames up.
        FrameAddress "frameaddress", ReturnAddress "returnaddress",
        Trap "trap", DebugTrap "debugtrap",
        /// (trips, at least 1), legal form only. Immediate: which of the hardware's loops it starts, 0 for the innermost.
        LoopStart "loop_start",
        /// (scalar). Gives its argument, which must be computed by now, as a value that nothing is known of.
        Pin "pin",
        /// (callee, arguments...): see [`crate::Function::call_site`]. In legal form it is `void`, and is followed
        /// at once by a `Result` for each part of what it returns.
        Call "call",
        /// (arguments...), with a call site that has an [`crate::InlineAsm`]. Results are as for `Call`.
        InlineAsm "asm",
        /// (arguments...), legal form only. Immediate: the target's number for it. Results are as for `Call`.
        Intrinsic "intrinsic",
        /// (call), only once aggregates are split. Immediate: which of the call's results.
        Result "result",
        /// (clauses...); an array is a filter. Immediate: 1 for a cleanup. Once exceptions are lowered it is `void`, and
        /// is followed by a `Result` for the exception and one for its selector.
        LandingPad "landingpad",

        // Terminators. They choose among their block's edges.

        Jump "jump",
        /// (condition). Edges: if true, if false.
        Branch "branch",
        /// Counts a trip of the loop that a `LoopStart` began in the block before its header. Immediate: twice that of
        /// the start, plus the position of the edge for another trip, of two.
        LoopEnd "loop_end",
        /// (value, constants...). Edges: the default, then one for each constant.
        Switch "switch",
        /// (index, pointer-wide and in range), legal form only: see [`crate::Function::jump_table`].
        JumpTable "jump_table",
        /// (address). Each edge goes to a block with a label.
        IndirectBranch "indirect_branch",
        /// (value, if any). In legal form, one argument for each part.
        Return "return",
        Unreachable "unreachable",
        /// A `Call` with edges: normal, unwinding. In legal form, its `Result`s begin the normal successor. Between the
        /// lowering of exceptions and legalization it has no arguments, and stands for the block's last call.
        Invoke "invoke",
        /// An `InlineAsm` with edges: the fall-through, then its labels. Once it is lowered it has no arguments and
        /// stands for the block's last assembly, and the fall-through is the last edge.
        CallBranch "callbr",
        /// (exception).
        Resume "resume",
    }
}

impl Op {
    /// Whether the operation is a constant with no arguments.
    #[inline]
    pub fn is_constant(self) -> bool {
        self <= Self::BlockAddress
    }

    /// Whether the result depends on the arguments alone, and nothing else happens. Divisions may still trap.
    #[inline]
    pub fn is_pure(self) -> bool {
        self < Self::Load && self != Self::Param
    }

    /// Whether running it where the program would not can fault.
    #[inline]
    pub fn may_trap(self) -> bool {
        matches!(self, Self::SDiv | Self::UDiv | Self::SRem | Self::URem) || self >= Self::Load
    }

    #[inline]
    pub fn is_terminator(self) -> bool {
        self >= Self::Jump
    }

    /// Whether the immediate is an [`crate::Access`].
    #[inline]
    pub fn has_access(self) -> bool {
        (Self::Load..=Self::MemSet).contains(&self)
    }

    /// Whether the first two arguments may change places.
    #[inline]
    pub fn is_commutative(self) -> bool {
        use Op::*;
        self.is_associative()
            || matches!(self, SMulHigh | UMulHigh | SAddSat | UAddSat | FAdd | FMul | Fma | FMulAdd)
            || matches!(self, SAddOverflow | UAddOverflow | SMulOverflow | UMulOverflow)
    }

    #[inline]
    pub fn is_associative(self) -> bool {
        use Op::*;
        matches!(self, Add | Mul | And | Or | Xor | SMin | SMax | UMin | UMax)
    }

    #[inline]
    pub fn is_cast(self) -> bool {
        (Self::Trunc..=Self::AddrSpaceCast).contains(&self)
    }

    #[inline]
    pub fn is_shift(self) -> bool {
        matches!(self, Self::Shl | Self::LShr | Self::AShr)
    }

    #[inline]
    pub fn is_overflow_test(self) -> bool {
        (Self::SAddOverflow..=Self::UMulOverflow).contains(&self)
    }
}

bitflags::bitflags! {
    /// Promises about an instruction. Dropping one is always safe.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct Flags: u16 {
        const NO_SIGNED_WRAP = 1;
        const NO_UNSIGNED_WRAP = 1 << 1;
        const EXACT = 1 << 2;
        /// An `Or` of values with no bit in common, which is also their sum.
        const DISJOINT = 1 << 3;
        /// The argument of a `ZExt` or `UiToFp` is not negative.
        const NON_NEGATIVE = 1 << 4;
        const ZERO_UNDEFINED = 1 << 5;
        const NO_NANS = 1 << 6;
        const NO_SIGNED_ZEROS = 1 << 7;
        const REASSOCIATE = 1 << 8;
        const CONTRACT = 1 << 9;
        /// An `Add` whose result points into the same object as its first argument.
        const POINTER = 1 << 10;
        /// A vector that was widened: nothing depends on its upper half, which need not be spilled.
        const LOW_HALF = 1 << 11;
        /// A `Branch` on whether a pointer is null, which it hardly ever is: LLVM's `!make.implicit`.
        const NULL_CHECK = 1 << 12;
        /// A `Branch` or `Select` whose condition follows no pattern.
        const UNPREDICTABLE = 1 << 13;
        /// A `Select` whose weights say that its condition is nearly always the same.
        const MOSTLY_TRUE = 1 << 14;
        const MOSTLY_FALSE = 1 << 15;
    }
}

named_enum! {
    IntPredicate {
        Eq "eq", Ne "ne", Ugt "ugt", Uge "uge", Ult "ult", Ule "ule", Sgt "sgt", Sge "sge", Slt "slt", Sle "sle",
    }
}

impl IntPredicate {
    #[must_use]
    pub fn negated(self) -> Self {
        use IntPredicate::*;
        [Ne, Eq, Ule, Ult, Uge, Ugt, Sle, Slt, Sge, Sgt][self as usize]
    }

    /// The predicate that gives the same answer with the arguments exchanged.
    #[must_use]
    pub fn swapped(self) -> Self {
        use IntPredicate::*;
        [Eq, Ne, Ult, Ule, Ugt, Uge, Slt, Sle, Sgt, Sge][self as usize]
    }

    pub fn is_signed(self) -> bool {
        self >= Self::Sgt
    }

    pub fn is_equality(self) -> bool {
        self <= Self::Ne
    }
}

named_enum! {
    /// The bits of a predicate's number say when it holds: 1 equal, 2 greater, 4 less, 8 unordered.
    FloatPredicate {
        False "false", Oeq "oeq", Ogt "ogt", Oge "oge", Olt "olt", Ole "ole", One "one", Ord "ord",
        Uno "uno", Ueq "ueq", Ugt "ugt", Uge "uge", Ult "ult", Ule "ule", Une "une", True "true",
    }
}

impl FloatPredicate {
    #[must_use]
    pub fn negated(self) -> Self {
        Self::ALL[self as usize ^ 15]
    }

    #[must_use]
    pub fn swapped(self) -> Self {
        let bits = self as usize;
        Self::ALL[bits & 9 | (bits & 2) << 1 | (bits & 4) >> 1]
    }
}

named_enum! {
    /// Intrinsics that are calls to the C library on every CPU. The names are LLVM's.
    MathFunction {
        Sin "sin", Cos "cos", Tan "tan", Asin "asin", Acos "acos", Atan "atan", Atan2 "atan2",
        Sinh "sinh", Cosh "cosh", Tanh "tanh", SinCos "sincos",
        Exp "exp", Exp2 "exp2", Exp10 "exp10", Log "log", Log2 "log2", Log10 "log10", Pow "pow", PowInt "powi",
        Ldexp "ldexp", Frexp "frexp", Modf "modf",
        LRint "lrint", LlRint "llrint", LRound "lround", LlRound "llround",
    }
}

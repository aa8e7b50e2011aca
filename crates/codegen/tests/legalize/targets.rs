//! Mock targets, and a check that a function uses only what one of them has.

use tenonc_ir::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// Like x86-64: most things at every width, and quirks.
    Rich64,
    /// Few operations, on `i32` alone, and floats with three comparisons.
    Bare32,
    /// The same without floats, division, selection or misalignment, and big-endian.
    Poor32,
}

pub const TARGETS: [Target; 3] = [Target::Rich64, Target::Bare32, Target::Poor32];

impl Target {
    pub fn layout(self) -> DataLayout {
        DataLayout::parse(["e-i64:64-i128:128", "e-p:32:32-i64:64", "E-p:32:32-i64:64"][self as usize]).unwrap()
    }

    pub fn word(self) -> Type {
        if self == Self::Rich64 { Type::I64 } else { Type::I32 }
    }

    pub fn assert_legal(self, module: &Module, function: &Function) {
        for value in function.blocks().flat_map(|block| function.insts(block)) {
            let Inst { op, ty, imm, flags, .. } = function[value];
            let args = function.args(value);
            let operation = Operation::new(op, ty, imm, |index| function.ty(args[index]));
            let last = args.last().and_then(|&last| function.as_unsigned(last));
            let mut types = args.iter().map(|&arg| function.ty(arg)).chain([ty]);
            let is_legal = types.all(|ty| ty == Type::VOID || self.register_types().contains(&ty))
                && match op {
                    _ if op.has_access() && function[value].access().ordering() != Ordering::NotAtomic => {
                        self.covers_atomic(operation, function[value].access().ordering())
                    }
                    Op::Load | Op::Store => operation.ty != Type::I1,
                    Op::MemCopy | Op::MemMove | Op::MemSet => false,
                    Op::Call | Op::InlineAsm => ty == Type::VOID,
                    _ if !op.is_pure() || op == Op::Freeze => true,
                    _ => {
                        self.covers(operation)
                            || flags.contains(Flags::ZERO_UNDEFINED) && self.covers_nonzero(operation)
                            || last.is_some_and(|last| self.covers_with_constant(operation, last))
                    }
                };
            assert!(is_legal, "{self:?}: {}\n{}", function.display_inst(module, value), function.display(module));
        }
    }
}

impl Legality for Target {
    fn register_types(&self) -> &[Type] {
        const BYTES: Type = Type::I8.by(16);
        use Type as T;
        match self {
            Self::Rich64 => &[T::I1, T::I8, T::I16, T::I32, T::I64, T::F16, T::F32, T::F64, T::F80, T::F128, BYTES],
            Self::Bare32 => &[T::I1, T::I8, T::I16, T::I32, T::F32, T::F64],
            Self::Poor32 => &[T::I1, T::I8, T::I16, T::I32],
        }
    }

    fn covers(&self, Operation { op, ty, from, detail }: Operation) -> bool {
        use {FloatPredicate as F, IntPredicate as I, Op::*};
        if ![ty, from].iter().all(|ty| *ty == Type::VOID || self.register_types().contains(ty)) {
            return false;
        }
        let is_hard = |ty: Type| matches!(ty, Type::F32 | Type::F64 | Type::F80);
        let (is_rich, is_poor) = (*self == Self::Rich64, *self == Self::Poor32);
        let is_native = |ty: Type| ty == Type::I32 || is_rich && ty.is_int() && ty != Type::I1;
        match op {
            And | Or | Xor => is_native(ty) || is_rich && ty == Type::I1,
            Add | Sub => is_native(ty),
            Mul => is_native(ty) && ty != Type::I8,
            Shl | LShr | AShr => is_native(ty) && from == if is_rich { Type::I8 } else { ty },
            SDiv | UDiv => is_native(ty) && !is_poor,
            SRem | URem | RotateLeft => is_rich && is_native(ty),
            UAddOverflow | USubOverflow | SAddOverflow => is_rich && is_native(from),
            UMulHigh | SMulHigh | FunnelLeft | Bswap => is_rich && ty.bits() >= 32,
            Select => is_native(ty) && ty.bits() >= 32 && !is_poor,
            ICmp => is_native(from) && (!is_poor || [I::Eq, I::Slt, I::Ult].contains(&I::ALL[detail as usize])),
            Trunc => is_rich || from == Type::I32 && ty != Type::I1,
            ZExt => is_rich || ty == Type::I32,
            SExt => is_rich,
            FAdd | FSub | FMul | FDiv | Sqrt => is_hard(ty),
            FNeg | FAbs => ty == Type::F80,
            FCmp if is_rich => is_hard(from) && ![F::Oeq, F::Une, F::Olt, F::Ugt].contains(&F::ALL[detail as usize]),
            FCmp => [F::Oeq, F::Olt].contains(&F::ALL[detail as usize]),
            FpExt | FpTrunc => is_hard(ty) && is_hard(from),
            FpToSi => is_hard(from) && ty.bits() >= 32,
            SiToFp => is_hard(ty) && from.bits() >= 32,
            Bitcast => ty.bits() >= 32 && !ty.is_vector() && !from.is_vector(),
            _ => false,
        }
    }

    fn covers_with_constant(&self, operation: Operation, last: u64) -> bool {
        *self == Self::Bare32 && operation == Operation::uniform(Op::RotateRight, Type::I32) && last < 32
    }

    fn covers_nonzero(&self, operation: Operation) -> bool {
        *self == Self::Rich64 && operation.ty.bits() >= 32
    }

    fn covers_atomic(&self, Operation { op, ty, detail, .. }: Operation, ordering: Ordering) -> bool {
        match (self, op) {
            (_, Op::Fence) => true,
            (Self::Rich64, Op::AtomicRmw) => ty.is_int() && detail <= RmwOp::Add as u8,
            (Self::Rich64, Op::Store) => ty.is_int() && ordering != Ordering::Sequential,
            (Self::Rich64, _) => ty.is_int(),
            _ => op == Op::CmpXchg && ty == Type::I32 && ordering == Ordering::Relaxed,
        }
    }

    fn shuffle_cost(&self, _: Type, _: &[u32]) -> Option<u32> {
        None
    }

    fn has_address(&self, _: Type, shape: AddressShape) -> bool {
        *self == Self::Rich64 || shape.scale == 0
    }

    fn register_count(&self, _: Type) -> u32 {
        16
    }

    fn allows_misalignment(&self) -> bool {
        *self != Self::Poor32
    }
}

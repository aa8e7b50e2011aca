//! Mock targets, and the check that a function uses only what one of them covers.

use tenonc_ir::cfg::Cfg;
use tenonc_ir::{AddressShape, Function, IntPredicate, Legality, Op, Operation, Ordering, Type};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mock {
    Sse2,
    /// Vector registers that can only be loaded, stored and added.
    Bare,
    /// Registers for two, three and four lanes of 32 bits, and instructions for each length.
    Lengths,
    NoVectors,
}

const LENGTH_TYPES: &[Type] = &[
    Type::I1,
    Type::I8,
    Type::I16,
    Type::I32,
    Type::F32,
    Type::I32.by(2),
    Type::I32.by(3),
    Type::I32.by(4),
    Type::F32.by(2),
    Type::F32.by(3),
    Type::F32.by(4),
];

const TYPES: &[Type] = &[
    Type::I1,
    Type::I8,
    Type::I16,
    Type::I32,
    Type::I64,
    Type::F32,
    Type::F64,
    Type::I8.by(16),
    Type::I16.by(8),
    Type::I32.by(4),
    Type::I64.by(2),
    Type::F32.by(4),
    Type::F64.by(2),
];

fn sse2_covers(Operation { op, ty, from, detail }: Operation) -> bool {
    use Op::*;
    let (bits, is_int) = (ty.element_bits(), ty.element().is_int());
    let types = (ty.element(), from.element());
    match op {
        Add | Sub | And | Or | Xor => is_int,
        SAddSat | UAddSat | SSubSat | USubSat => bits <= 16,
        Mul | SMulHigh | UMulHigh | SMin | SMax | InsertLane => bits == 16,
        UMin | UMax => bits == 8,
        MulLowHalves => bits == 64,
        Shl | LShr => from == Type::I32 && bits >= 16,
        AShr => from == Type::I32 && (bits == 16 || bits == 32),
        ICmp => bits <= 32 && [IntPredicate::Eq as u8, IntPredicate::Sgt as u8].contains(&detail),
        FCmp => [1, 4, 5, 7, 8, 10, 11, 14].contains(&detail),
        FAdd | FSub | FMul | FDiv | Sqrt | FLesser | FGreater => !is_int,
        SiToFp => types == (Type::F32, Type::I32),
        FpToSi => types == (Type::I32, Type::F32),
        SiToFpLow => types == (Type::F64, Type::I32),
        FpToSiLow => types == (Type::I32, Type::F64),
        FpExtLow | FpTruncLow => true,
        PackSigned => bits <= 16,
        PackUnsigned => bits == 8,
        SignBits => [Type::I8, Type::F32, Type::F64].contains(&from.element()),
        ScalarToVector => bits >= 32,
        _ => false,
    }
}

fn sse2_shuffles(ty: Type, mask: &[u32]) -> bool {
    let count = ty.lanes();
    let lanes = || (0..).zip(mask.iter().copied()).filter(|&(_, lane)| lane != Function::ANY_LANE);
    let is_unary = lanes().all(|(_, lane)| lane < count);
    let all = |allowed: &dyn Fn(u32, u32) -> bool| {
        lanes().all(|(at, lane)| allowed(at, lane) || (is_unary && allowed(at, lane + count)))
    };
    let unpacks = [0, count / 2].iter().any(|start| all(&|at, lane| lane == start + at / 2 + at % 2 * count));
    unpacks
        || match ty.element() {
            Type::I8 => {
                is_unary
                    && (1..16)
                        .any(|by| all(&|at, lane| lane == at + by && lane < 16) || all(&|at, lane| lane + by == at))
            }
            Type::I16 => {
                [0, 1].iter().any(|&half| all(&|at, lane| if at / 4 == half { lane / 4 == half } else { lane == at }))
            }
            Type::I32 => is_unary,
            Type::I64 => false,
            _ => {
                all(&|at, lane| lane / count == at / (count / 2))
                    || all(&|at, lane| lane == if at == 0 { count } else { at })
            }
        }
}

impl Legality for Mock {
    fn register_types(&self) -> &[Type] {
        match self {
            Self::NoVectors => &TYPES[..7],
            Self::Lengths => LENGTH_TYPES,
            _ => TYPES,
        }
    }

    fn covers(&self, operation: Operation) -> bool {
        match self {
            Self::Sse2 => sse2_covers(operation),
            Self::Bare => operation.op == Op::Add,
            Self::Lengths => {
                use Op::*;
                let is_lanewise =
                    matches!(operation.op, Add | Sub | And | Or | Xor | ICmp | FCmp | FAdd | FMul | SiToFp);
                let is_whole = operation.op == Mul && operation.ty.lanes() == 4;
                is_lanewise || is_whole || matches!(operation.op, InsertLane | ExtractLane | ScalarToVector)
            }
            Self::NoVectors => false,
        }
    }

    fn covers_with_constant(&self, operation: Operation, last: u64) -> bool {
        let bits = operation.ty.bits();
        *self == Self::Sse2 && operation.op == Op::ExtractLane && (bits == 16 || (bits >= 32 && last == 0))
    }

    fn covers_nonzero(&self, _: Operation) -> bool {
        false
    }

    fn covers_atomic(&self, _: Operation, _: Ordering) -> bool {
        false
    }

    fn shuffle_cost(&self, ty: Type, mask: &[u32]) -> Option<u32> {
        (*self == Self::Sse2 && sse2_shuffles(ty, mask) || *self == Self::Lengths && ty.lanes() == 4).then_some(1)
    }

    fn shares_registers(&self, first: Type, second: Type) -> bool {
        [first, second].iter().all(|ty| self.register_types().contains(ty))
    }

    fn has_address(&self, _: Type, _: AddressShape) -> bool {
        false
    }

    fn register_count(&self, _: Type) -> u32 {
        16
    }

    fn allows_misalignment(&self) -> bool {
        *self == Self::Sse2
    }
}

/// Names the first instruction on vectors or aggregates that selection could not take.
pub fn check_legal(target: Mock, function: &Function) -> Result<(), String> {
    let mut cfg = Cfg::default();
    cfg.compute_ir(function);
    for &block in cfg.order() {
        for value in function.params(block).iter().copied().chain(function.insts(block)) {
            let (inst, args) = (function[value], function.args(value));
            let types: Vec<Type> = args.iter().chain([&value]).map(|&value| function.ty(value)).collect();
            if !types.iter().any(|ty| ty.is_vector() || ty.is_aggregate()) {
                continue;
            }
            let operation = Operation::new(inst.op, inst.ty, inst.imm, |position| types[position]);
            let constant = args.last().and_then(|&last| function.as_unsigned(last));
            let is_held = |ty: &Type| target.register_types().contains(ty);
            let is_legal = match inst.op {
                Op::Param | Op::Load | Op::Store | Op::Call | Op::InlineAsm | Op::Result | Op::Return => {
                    types.iter().all(|ty| !ty.is_aggregate() && (!ty.is_vector() || is_held(ty)))
                }
                _ if !types.iter().all(is_held) => false,
                Op::Shuffle if function.viewed(value).is_some() => true,
                Op::Bitcast => types.iter().all(|ty| ty.is_vector()),
                Op::Select => types[0] == Type::I1,
                Op::Shuffle => target.shuffle_cost(types[0], function.shuffle_mask(value)).is_some(),
                _ => {
                    target.covers(operation)
                        || constant.is_some_and(|last| target.covers_with_constant(operation, last))
                }
            };
            if !is_legal {
                return Err(format!("{value} is not legal: {operation:?}"));
            }
        }
    }
    Ok(())
}

//! The arguments and the result that each operation may have. An address may be an integer, as it is in legal form.

use crate::{
    FloatPredicate, Function, IntPredicate, MathFunction, Module, Op, Param, Result, RmwOp, Span, Type, TypeKind,
    Value, bail,
};
use smallvec::SmallVec;

pub fn check(module: &Module, function: &Function, value: Value) -> Result<()> {
    let inst = &function[value];
    let args: SmallVec<[Type; 8]> = function.args(value).iter().map(|&arg| function.ty(arg)).collect();
    let fits = match inst.op {
        Op::Result => is_result(function, value),
        _ if args.contains(&Type::VOID) => false,
        op if op.is_constant() => args.is_empty() && is_constant(module, function, value),
        op if op.is_cast() => matches!(args[..], [from] if is_cast(op, from, inst.ty)),
        op if op < Op::Vector => is_arithmetic(op, &args, inst.ty, inst.imm),
        op if op < Op::Load => is_structural(module, function, value, &args),
        _ => is_effect(function, value, &args),
    };
    if !fits {
        let list =
            |types: &mut dyn Iterator<Item = Type>| types.map(|ty| ty.to_string()).collect::<Vec<_>>().join(", ");
        let given = list(&mut args.iter().copied());
        if inst.op == Op::Return {
            let expected = list(&mut function.signature.results.iter().map(|result| result.ty));
            bail!("the function returns ({expected}), not ({given})");
        }
        bail!("invalid `{}`: it takes ({given}) and gives {}", inst.op, inst.ty);
    }
    Ok(())
}

fn has_ints(ty: Type) -> bool {
    ty.kind() == TypeKind::Int
}

fn has_floats(ty: Type) -> bool {
    ty.kind() == TypeKind::Float
}

fn has_pointers(ty: Type) -> bool {
    ty.kind() == TypeKind::Ptr
}

fn is_address(ty: Type) -> bool {
    ty.is_ptr() || ty.is_int()
}

fn same_shape(a: Type, b: Type) -> bool {
    a.with_element(Type::I1) == b.with_element(Type::I1)
}

/// Whether `mask` can hold the outcome of comparing values of type `compared`.
fn is_mask(mask: Type, compared: Type) -> bool {
    mask == Type::I1 && !compared.is_vector() || has_ints(mask) && mask.is_vector() && same_shape(mask, compared)
}

fn is_constant(module: &Module, function: &Function, value: Value) -> bool {
    let inst = &function[value];
    match inst.op {
        Op::Const if inst.ty.is_vector() || inst.ty.is_aggregate() => inst.imm == 0,
        Op::Const if (1..64).contains(&inst.ty.bits()) => inst.imm >> inst.ty.bits() == 0,
        Op::WideConst => inst.ty.is_int() || inst.ty.is_float(),
        Op::Symbol | Op::BlockAddress => is_address(inst.ty) && module.symbols.get(inst.symbol().0).is_some(),
        Op::Slot => is_address(inst.ty) && function.slots.get(inst.slot()).is_some(),
        _ => inst.ty != Type::VOID,
    }
}

fn is_cast(op: Op, from: Type, to: Type) -> bool {
    let (narrows, widens) = (to.element_bits() < from.element_bits(), to.element_bits() > from.element_bits());
    let lanes_fit = match op {
        Op::Bitcast if has_pointers(from) => return from.element() == to.element() && from.lanes() == to.lanes(),
        Op::Bitcast => return from.bits() == to.bits() && to.bits() != 0,
        Op::Trunc => has_ints(from) && has_ints(to) && narrows,
        Op::ZExt | Op::SExt => has_ints(from) && has_ints(to) && widens,
        Op::FpTrunc => has_floats(from) && has_floats(to) && narrows,
        Op::FpExt => has_floats(from) && has_floats(to) && widens,
        Op::SiToFp | Op::UiToFp => has_ints(from) && has_floats(to),
        Op::PtrToInt => has_pointers(from) && has_ints(to),
        Op::IntToPtr => has_ints(from) && has_pointers(to),
        Op::AddrSpaceCast => from.kind() == to.kind() && is_address(to.element()),
        _ => has_floats(from) && has_ints(to),
    };
    lanes_fit && same_shape(from, to)
}

fn is_arithmetic(op: Op, args: &[Type], ty: Type, imm: u64) -> bool {
    use Op::*;
    let uniform = |count: usize| args.len() == count && args.iter().all(|&arg| arg == ty);
    match (op, args) {
        (Shl | LShr | AShr, &[a, count]) => {
            has_ints(ty) && a == ty && (count == ty || count.is_int() && (ty.is_int() || count == Type::I32))
        }
        (FunnelLeft | FunnelRight, _) => has_ints(ty) && uniform(3),
        (Bswap, _) => has_ints(ty) && uniform(1) && ty.element_bits().is_multiple_of(16),
        (Abs | Ctpop | Ctlz | Cttz | BitReverse, _) => has_ints(ty) && uniform(1),
        _ if (Add..=UShlSat).contains(&op) => has_ints(ty) && uniform(2),
        (_, &[a, b]) if op.is_overflow_test() => has_ints(a) && a == b && is_mask(ty, a),
        (SCompare | UCompare, &[a, b]) => {
            has_ints(a) && a == b && has_ints(ty) && ty.element_bits() > 1 && same_shape(a, ty)
        }
        (ICmp, &[a, b]) => is_address(a.element()) && a == b && is_mask(ty, a) && imm < IntPredicate::ALL.len() as u64,
        (FCmp, &[a, b]) => has_floats(a) && a == b && is_mask(ty, a) && imm < FloatPredicate::ALL.len() as u64,
        (Select, &[condition, a, b]) => a == ty && b == ty && (condition == Type::I1 || is_mask(condition, ty)),
        (FAdd | FSub | FMul | FDiv | FRem | CopySign | FMinNum | FMaxNum | FMinimum | FMaximum, _) => {
            has_floats(ty) && uniform(2)
        }
        (Fma | FMulAdd, _) => has_floats(ty) && uniform(3),
        (FNeg | FAbs | Sqrt | Floor | Ceil | FTrunc | Rint | NearbyInt | Round | RoundEven, _) => {
            has_floats(ty) && uniform(1)
        }
        (IsFpClass, &[a]) => has_floats(a) && is_mask(ty, a),
        (Math, &[a, ..]) => {
            has_floats(a) && MathFunction::ALL.get(imm as usize).is_some_and(|&math| is_math(math, args, ty))
        }
        (Freeze, _) => uniform(1),
        _ => false,
    }
}

fn is_math(math: MathFunction, args: &[Type], ty: Type) -> bool {
    use MathFunction::*;
    match (math, args) {
        (Atan2 | Pow, _) => args == [ty, ty],
        (PowInt | Ldexp, _) => matches!(*args, [a, exponent] if a == ty && has_ints(exponent)),
        (SinCos | Frexp | Modf, _) => args.len() == 1 && (ty.is_aggregate() || ty == Type::VOID),
        (LRint | LlRint | LRound | LlRound, _) => matches!(*args, [a] if has_ints(ty) && same_shape(a, ty)),
        _ => args == [ty],
    }
}

/// Whether `narrow` has twice the lanes of the vector `wide` in as many bits.
fn is_halved(wide: Type, narrow: Type) -> bool {
    wide.is_vector() && narrow.lanes() == 2 * wide.lanes() && narrow.bits() == wide.bits()
}

/// Operations on vectors, aggregates and pointers.
fn is_structural(module: &Module, function: &Function, value: Value, args: &[Type]) -> bool {
    let (ty, imm) = (function.ty(value), function[value].imm);
    let member = |aggregate: Type, index: u64| module.types.member(aggregate, index).map(|member| member.0);
    // A lane that is narrower than any register travels in a wider integer.
    let holds_lane = |scalar: Type, vector: Type| {
        let is_wider = scalar.is_int() && has_ints(vector) && scalar.bits() > vector.element_bits();
        vector.is_vector() && (scalar == vector.element() || is_wider)
    };
    match (function[value].op, args) {
        (Op::Vector, _) => args.len() == ty.lanes() as usize && args.iter().all(|&arg| holds_lane(arg, ty)),
        (Op::ScalarToVector, &[scalar]) => holds_lane(scalar, ty),
        (Op::ExtractLane, &[vector, lane]) => holds_lane(ty, vector) && lane.is_int(),
        (Op::InsertLane, &[vector, scalar, lane]) => vector == ty && holds_lane(scalar, ty) && lane.is_int(),
        (Op::Shuffle, &[a, b]) => {
            let mask = function.shuffle_mask(value);
            a == b
                && a.is_vector()
                && ty == a.by(mask.len() as u32)
                && mask.iter().all(|&lane| lane == Function::ANY_LANE || lane < 2 * a.lanes())
        }
        (Op::Reduce, &[.., vector]) => Op::ALL.get(imm as usize).is_some_and(|&op| {
            let start: &[Type] = if matches!(op, Op::FAdd | Op::FMul) { &[ty] } else { &[] };
            args[..args.len() - 1] == *start && holds_lane(ty, vector) && is_arithmetic(op, &[ty, ty], ty, 0)
        }),
        (Op::SiToFpLow, &[from]) => has_ints(from) && has_floats(ty) && is_halved(ty, from),
        (Op::FpExtLow, &[from]) => has_floats(from) && has_floats(ty) && is_halved(ty, from),
        (Op::FpToSiLow, &[from]) => has_floats(from) && has_ints(ty) && is_halved(from, ty),
        (Op::FpTruncLow, &[from]) => has_floats(from) && has_floats(ty) && is_halved(from, ty),
        (Op::ZExtLow | Op::SExtLow, &[from]) => {
            has_ints(from) && has_ints(ty) && from.lanes() >= ty.lanes() && from.element_bits() < ty.element_bits()
        }
        (Op::PackSigned | Op::PackUnsigned, &[a, b]) => a == b && has_ints(a) && has_ints(ty) && is_halved(a, ty),
        (Op::SignBits, &[vector]) => vector.is_vector() && ty == Type::I32,
        (Op::MulLowHalves | Op::SMulLowHalves, _) => has_ints(ty) && args == [ty, ty],
        (Op::FLesser | Op::FGreater, _) => has_floats(ty) && args == [ty, ty],
        (Op::Aggregate, _) => {
            ty.is_aggregate()
                && module.types.member_count(ty) == args.len() as u64
                && args.iter().zip(0..).all(|(&arg, index)| member(ty, index) == Some(arg))
        }
        (Op::Extract, &[aggregate]) => member(aggregate, imm) == Some(ty),
        (Op::Insert, &[aggregate, new]) => aggregate == ty && member(ty, imm) == Some(new),
        (Op::PtrAdd, &[pointer, offset]) => {
            has_pointers(ty) && pointer == ty && offset == module.types.layout.without_pointers(ty)
        }
        _ => false,
    }
}

fn is_effect(function: &Function, value: Value, args: &[Type]) -> bool {
    use Op::*;
    let inst = &function[value];
    let (ty, void) = (inst.ty, inst.ty == Type::VOID);
    let is_scalar = |ty: Type| !ty.is_aggregate() && ty.kind() != TypeKind::Opaque;
    match (inst.op, args) {
        (Load | VaArg, &[address]) => is_address(address) && !void,
        (Store, &[address, _]) => is_address(address) && void,
        (AtomicRmw, &[address, operand]) => {
            let operand_fits = match inst.access().rmw_op() {
                RmwOp::Exchange => is_scalar(ty),
                rmw if (RmwOp::FAdd..=RmwOp::FMinimum).contains(&rmw) => has_floats(ty),
                _ => ty.is_int(),
            };
            is_address(address) && operand == ty && operand_fits
        }
        (CmpXchg, &[address, expected, new]) => is_address(address) && is_address(ty) && expected == ty && new == ty,
        (Fence | Trap | DebugTrap | Jump | LoopEnd | Unreachable | Invoke, []) => void,
        (MemCopy | MemMove, &[to, from, size]) => is_address(to) && is_address(from) && size.is_int() && void,
        (MemSet, &[to, byte, size]) => is_address(to) && byte.is_int() && size.is_int() && void,
        (Prefetch | LifetimeStart | LifetimeEnd | StackRestore | VaStart | IndirectBranch, &[address]) => {
            is_address(address) && void
        }
        (Pin, &[pinned]) => pinned == ty && !ty.is_vector() && is_scalar(ty),
        (DynamicAlloca, &[size]) => size.is_int() && is_address(ty),
        (StackSave | FrameAddress | ReturnAddress, []) => is_address(ty),
        (VaCopy, &[to, from]) => is_address(to) && is_address(from) && void,
        (Call | Invoke, &[callee, ref rest @ ..]) => is_address(callee) && fits_site(function, value, rest),
        (CallBranch, []) if void => true,
        (InlineAsm | CallBranch, _) => fits_site(function, value, args) && function.call_site(value).asm.is_some(),
        (Intrinsic | LandingPad, _) => true,
        (Branch, &[condition]) => condition == Type::I1,
        (Switch, &[key, ref cases @ ..]) => {
            let is_number = |&case: &Value| matches!(function[case].op, Const | WideConst);
            key.is_int() && cases.iter().all(|&case| case == key) && function.args(value)[1..].iter().all(is_number)
        }
        (JumpTable | LoopStart, &[index]) => index.is_int(),
        (Return, _) => has_types(&function.signature.results, args),
        (Resume, [_, ..]) => void,
        _ => false,
    }
}

fn has_types(params: &[Param], types: &[Type]) -> bool {
    params.iter().map(|param| param.ty).eq(types.iter().copied())
}

fn fits_site(function: &Function, call: Value, args: &[Type]) -> bool {
    let Some(site) = function.call_sites.get(function[call].imm as usize) else { return false };
    let fits = |span: Span, types: &[Type]| {
        function.call_params.get(span.range()).is_some_and(|params| has_types(params, types))
    };
    fits(site.params, args) && (function.ty(call) == Type::VOID || fits(site.results, &[function.ty(call)]))
}

fn is_result(function: &Function, value: Value) -> bool {
    let &[call] = function.args(value) else { return false };
    let follows = function.prev(value).is_some_and(|previous| {
        previous == call || function[previous].op == Op::Result && function.args(previous) == [call]
    });
    let has_its_type = || {
        let site = function.call_sites.get(function[call].imm as usize);
        let results = site.and_then(|site| function.call_params.get(site.results.range())).unwrap_or_default();
        results.get(function[value].imm as usize).is_some_and(|result| result.ty == function.ty(value))
    };
    match function[call].op {
        Op::Call | Op::InlineAsm => follows && has_its_type(),
        Op::Invoke | Op::CallBranch => has_its_type(),
        Op::Intrinsic | Op::LandingPad | Op::Math => follows,
        _ => false,
    }
}

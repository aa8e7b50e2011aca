//! Casts between address spaces, and the memory model: what orders and scopes mean for this machine's caches.

use tenonc_codegen::prepare::Replacements;
use tenonc_ir::{Access, Builder, Error, Function, IntPredicate, Module, Op, Ordering, Result, Scope, Type, Value};

use super::inputs::convert;
use super::{CONSTANT, FLAT, GLOBAL, LOCAL, PRIVATE, instructions, intrinsic, with_constant};

pub(super) fn lower(module: &Module, shares_cache: bool, function: &mut Function) -> Result<()> {
    let mut replacements = Replacements::default();
    for value in instructions(function) {
        let (inst, access) = (function[value], function[value].access());
        match inst.op {
            Op::AddrSpaceCast => {
                let pointer = function.arg(value, 0);
                replacements.add(value, cast(module, &mut Builder::before(function, value), pointer, inst.ty)?);
                function.remove(value);
            }
            // Only flat addresses show whether the two overlap.
            Op::MemMove if function.ty(function.arg(value, 0)) != function.ty(function.arg(value, 1)) => {
                for index in 0..2 {
                    let pointer = function.arg(value, index);
                    function.args_mut(value)[index] =
                        cast(module, &mut Builder::before(function, value), pointer, Type::PTR)?;
                }
            }
            Op::Fence => {
                fence(&mut Builder::before(function, value), access, shares_cache);
                function.remove(value);
            }
            Op::Load | Op::Store | Op::AtomicRmw | Op::CmpXchg if access.ordering() != Ordering::NotAtomic => {
                relax(function, value, shares_cache);
            }
            // Nothing is allocated between this and its `stacksave`, and slots are not shared.
            Op::StackRestore | Op::LifetimeStart | Op::LifetimeEnd => function.remove(value),
            _ => {}
        }
    }
    replacements.apply(function);
    Ok(())
}

/// The upper word of the flat addresses of `shared` or `private` memory.
fn aperture(module: &Module, builder: &mut Builder<'_>, name: &str) -> Value {
    let base = intrinsic(module, builder, &format!("aperture.{name}"), Type::I64, &[]);
    with_constant(builder, Op::LShr, base, 32)
}

pub(super) fn is_within(module: &Module, builder: &mut Builder<'_>, name: &str, pointer: Value) -> Value {
    let address = builder.cast(Op::PtrToInt, Type::I64, pointer);
    let (upper, wanted) = (with_constant(builder, Op::LShr, address, 32), aperture(module, builder, name));
    builder.icmp(IntPredicate::Eq, upper, wanted)
}

/// In local and private memory, the null pointer is all ones.
fn cast(module: &Module, builder: &mut Builder<'_>, pointer: Value, ty: Type) -> Result<Value> {
    let (from, to) = (builder.function.ty(pointer).address_space(), ty.address_space());
    let [old, new] = [from, to].map(|space| module.types.layout.without_pointers(Type::pointer(space)));
    let address = builder.cast(Op::PtrToInt, old, pointer);
    let (converted, nulls) = match (from, to) {
        (FLAT | GLOBAL | CONSTANT, FLAT | GLOBAL | CONSTANT) => (address, None),
        (FLAT, LOCAL | PRIVATE) => (builder.cast(Op::Trunc, new, address), Some((0, -1))),
        (LOCAL | PRIVATE, FLAT) => {
            let upper = aperture(module, builder, if from == LOCAL { "shared" } else { "private" });
            let (upper, lower) = (with_constant(builder, Op::Shl, upper, 32), builder.cast(Op::ZExt, new, address));
            (builder.binary(Op::Or, lower, upper), (builder.function[pointer].op != Op::Slot).then_some((-1, 0)))
        }
        _ => {
            return Err(
                Error::new(format!("a cast from address space {from} to {to} is not supported")).at(builder.origin)
            );
        }
    };
    let result = nulls.map_or(converted, |(old_null, new_null)| {
        let (old_null, new_null) = (builder.int(old, old_null), builder.int(new, new_null));
        let is_null = builder.icmp(IntPredicate::Eq, address, old_null);
        builder.select(is_null, new_null, converted)
    });
    Ok(builder.cast(Op::IntToPtr, ty, result))
}

pub(super) fn compiler_barrier(builder: &mut Builder<'_>) -> Value {
    builder.inst(Op::Fence, Type::VOID, &[], Access(0).with_ordering(Ordering::Release).with_single_thread(true).0)
}

/// Every fence waits for the accesses before it. One that acquires also forgets the caches that its scope does not
/// share, and its order stands for which those are: see `control.isa`.
fn fence(builder: &mut Builder<'_>, access: Access, shares_cache: bool) {
    if access.is_single_thread() || access.scope() == Scope::Wave {
        compiler_barrier(builder);
        return;
    }
    let ordering = match access.scope() {
        _ if access.ordering() == Ordering::Release => Ordering::Release,
        Scope::Group if shares_cache => Ordering::Release,
        Scope::Group => Ordering::AcquireRelease,
        _ => Ordering::Sequential,
    };
    builder.inst(Op::Fence, Type::VOID, &[], Access(0).with_ordering(ordering).0);
}

/// Leaves the order of an atomic access to fences. A volatile load or store is atomic, and passes all caches.
fn relax(function: &mut Function, value: Value, shares_cache: bool) {
    let (op, access, next) = (function[value].op, function[value].access(), function.next(value).unwrap_or(value));
    let ordering = access.ordering();
    if ordering >= Ordering::Release {
        fence(&mut Builder::before(function, value), access.with_ordering(Ordering::Release), shares_cache);
    }
    if !matches!(ordering, Ordering::Relaxed | Ordering::Release) && op != Op::Store {
        fence(&mut Builder::before(function, next), access, shares_cache);
    }
    let ty = function.ty(if op == Op::Store { function.arg(value, 1) } else { value });
    let is_whole = matches!(op, Op::Load | Op::Store) && ty.bits() <= 64 && access.align() >= ty.bytes().into();
    function[value].imm = match is_whole {
        true => access.with_ordering(Ordering::NotAtomic).with_volatile(true).0,
        false => access.with_ordering(Ordering::Relaxed).0,
    };
}

/// In legal form: registers do not know floats from integers, and so accesses are described for integers alone.
pub(super) fn move_integers(function: &mut Function) {
    for value in instructions(function) {
        let inst = function[value];
        let access = inst.access();
        if inst.op == Op::Load && access.ordering() != Ordering::NotAtomic {
            function[value].imm = access.with_ordering(Ordering::NotAtomic).with_volatile(true).0;
        }
        if inst.op == Op::Load && inst.ty.is_float() {
            let (address, access) = (function.arg(value, 0), function[value].access());
            let bits = Builder::before(function, value).load(inst.ty.as_int(), address, access);
            (function[value].op, function[value].imm) = (Op::Bitcast, 0);
            function.set_args(value, &[bits]);
        } else if inst.op == Op::Store {
            let stored = function.arg(value, 1);
            let ty = function.ty(stored).as_int();
            function.args_mut(value)[1] = convert(&mut Builder::before(function, value), Op::Bitcast, ty, stored);
        }
    }
}

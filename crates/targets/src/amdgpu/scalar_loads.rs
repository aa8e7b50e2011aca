//! Scalar loads go through a cache that stores do not update, so they serve only for memory that stays as it was when
//! the kernel began. Accesses to such memory are given the constant address space.

use rustc_hash::FxHashMap;
use tenonc_codegen::lanes::split_address;
use tenonc_codegen::prepare::Replacements;
use tenonc_ir::{Access, Block, Builder, Flags, Function, Module, Op, ParamFlags, Scope, Table, Type, Value};

use super::{CONSTANT, FLAT, GLOBAL, at_start, callee, instructions, with_constant};

/// Arguments beyond this many bytes are loaded where they are used.
const EARLY_BYTES: i64 = 128;

/// The position of the kernel's parameter that an address is derived from.
fn parameter(function: &Function, mut address: Value) -> Option<usize> {
    while matches!(function[address].op, Op::PtrAdd | Op::AddrSpaceCast) && function.arg(address, 0) < address {
        address = function.arg(address, 0);
    }
    let inst = &function[address];
    (inst.op == Op::Param && inst.block == Block::ENTRY && inst.imm < 63).then_some(inst.imm as usize)
}

/// The parameters through which an instruction may change global memory, one bit each, or all bits.
fn changes(module: &Module, function: &Function, value: Value) -> u64 {
    let inst = &function[value];
    match inst.op {
        Op::Store | Op::AtomicRmw | Op::CmpXchg | Op::MemCopy | Op::MemMove | Op::MemSet
            if matches!(function.ty(function.arg(value, 0)).address_space(), FLAT | GLOBAL) =>
        {
            let is_ordered = !inst.access().is_plain() && inst.access().ordering() > tenonc_ir::Ordering::Relaxed;
            parameter(function, function.arg(value, 0)).filter(|_| !is_ordered).map_or(u64::MAX, |bit| 1 << bit)
        }
        // These show what other work-groups have written.
        Op::Fence if inst.access().scope() < Scope::Group => u64::MAX,
        Op::Load if inst.access().ordering() > tenonc_ir::Ordering::Relaxed => u64::MAX,
        Op::Call
            if !callee(function, value).is_some_and(|id| module.symbols[id].name.0.starts_with(b"llvm.amdgcn.")) =>
        {
            u64::MAX
        }
        _ => 0,
    }
}

/// Finds the global loads of a kernel that nothing before them may have written to.
pub(super) fn find_unchanged(module: &Module, function: &mut Function) {
    let mut before: Table<Block, u64> = function.blocks().map(|_| 0).collect();
    let anywhere = instructions(function).into_iter().fold(0, |all, value| all | changes(module, function, value));
    // An atomic read may tell that another wave has written something, anywhere in the kernel.
    let effect = |function: &Function, value: Value| match function[value].op {
        Op::Load | Op::AtomicRmw | Op::CmpXchg if !function[value].access().is_plain() => anywhere,
        _ => changes(module, function, value),
    };
    let own = |block| function.insts(block).fold(0, |all, value| all | effect(function, value));
    let (own, mut pending): (Table<Block, u64>, Vec<Block>) =
        (function.blocks().map(own).collect(), function.blocks().collect());
    while let Some(block) = pending.pop() {
        let after = before[block] | own[block];
        for edge in function.edges(block) {
            pending.extend((after & !before[edge.target] != 0).then_some(edge.target));
            before[edge.target] |= after;
        }
    }
    let params = function.signature.params.iter().take(63).enumerate();
    let restricted =
        params.fold(0, |all, (bit, param)| all | u64::from(param.flags.contains(ParamFlags::NO_ALIAS)) << bit);
    for block in function.blocks() {
        let mut changed = before[block];
        for value in function.insts(block).collect::<Vec<_>>() {
            let (op, access) = (function[value].op, function[value].access());
            if op == Op::Load && access.address_space() == GLOBAL && access.is_plain() {
                let through = parameter(function, function.arg(value, 0)).map(|bit| 1u64 << bit);
                let others = |own: u64| if own & restricted != 0 { own } else { !restricted };
                if access.is_invariant() || changed & through.map_or(u64::MAX, others) == 0 {
                    function[value].imm = access.with_address_space(CONSTANT).0;
                }
            }
            changed |= effect(function, value);
        }
    }
}

/// In legal form: loads arguments once, together at the start, and in whole words as scalar loads must.
pub(super) fn gather_arguments(function: &mut Function) {
    let (mut loaded, mut replacements) = (FxHashMap::default(), Replacements::default());
    for value in instructions(function) {
        let (ty, access) = (function.ty(value), function[value].access());
        if function[value].op != Op::Load || access.address_space() != CONSTANT || !access.is_plain() {
            continue;
        }
        let (Some(base), offset) = split_address(function, function.arg(value, 0)) else { continue };
        let is_given = function[base].op == Op::Param
            && function[base].block == Block::ENTRY
            && function.signature.params[function[base].imm as usize].register().is_some_and(|it| it < super::V0);
        if !is_given && (ty.bits() >= 32 || access.align() < 4) || offset % i64::from(ty.bytes().min(4)) != 0 {
            continue;
        }
        let (start, whole) = (if is_given { offset & !3 } else { offset }, if ty.bits() < 32 { Type::I32 } else { ty });
        let load = |mut builder: Builder<'_>| {
            let start = builder.int(Type::I64, start);
            let address = builder.binary_with(Op::Add, Flags::POINTER, base, start);
            builder.load(whole, address, Access::aligned(4).with_address_space(CONSTANT).with_invariant(true))
        };
        let mut result = match is_given && (0..EARLY_BYTES).contains(&start) {
            true => *loaded.entry((base, start, whole)).or_insert_with(|| load(at_start(function))),
            false => load(Builder::before(function, value)),
        };
        let mut builder = Builder::before(function, value);
        if offset != start {
            result = with_constant(&mut builder, Op::LShr, result, 8 * (offset - start));
        }
        replacements.add(value, super::inputs::convert(&mut builder, Op::Trunc, ty, result));
        function.remove(value);
    }
    replacements.apply(function);
}

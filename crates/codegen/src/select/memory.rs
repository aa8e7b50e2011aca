//! What accesses touch, and whether one may be done later than the IR says.

use tenonc_ir::{Flags, Function, Module, Op, Ordering, ParamFlags, SymbolId, Value};
use tenonc_mir::{Footprint, Object, may_overlap};

use super::Input;
use super::facts::Facts;

/// How many sums are followed back from an address.
const MAX_SUMS: usize = 8;
/// How many effects a load may be moved past.
const MAX_BARRIERS: u32 = 8;
/// How many instructions any other access may be moved past.
pub(super) const WINDOW: usize = 16;

/// What an address points into.
pub(super) fn object(function: &Function, mut address: Value) -> Object {
    for _ in 0..MAX_SUMS {
        let inst = &function[address];
        match inst.op {
            Op::Add if inst.flags.contains(Flags::POINTER) => address = function.arg(address, 0),
            Op::PtrAdd => address = function.arg(address, 0),
            Op::Slot => return Object::Slot(inst.slot()),
            Op::Symbol => return Object::Symbol(inst.symbol().0),
            Op::TableAddress => return Object::Constant,
            Op::Param if inst.block == tenonc_ir::Block::ENTRY => {
                let param = function.signature.params.get(inst.imm as usize);
                if param.is_some_and(|param| param.flags.contains(ParamFlags::NO_ALIAS)) {
                    return Object::Parameter(inst.imm as u32);
                }
                return Object::Argument;
            }
            _ => break,
        }
    }
    Object::Unknown
}

/// Where an address starts from.
#[derive(PartialEq)]
enum Base {
    Value(Value),
    Symbol(SymbolId),
}

fn start(function: &Function, address: Value) -> (Base, i64) {
    let (mut base, mut offset) = (address, 0);
    if matches!(function[base].op, Op::Add | Op::PtrAdd)
        && let Some(constant) = function.as_signed(function.arg(base, 1))
    {
        (base, offset) = (function.arg(base, 0), constant);
    }
    match function[base].symbol() {
        (symbol, within) if function[base].op == Op::Symbol => {
            (Base::Symbol(symbol), offset.wrapping_add(within.into()))
        }
        _ => (Base::Value(base), offset),
    }
}

/// How far one address is after another, if that is a constant.
pub(super) fn distance(function: &Function, from: Value, to: Value) -> Option<i64> {
    let (from, to) = (start(function, from), start(function, to));
    (from.0 == to.0).then(|| to.1.wrapping_sub(from.1))
}

fn footprint(module: &Module, function: &Function, access: Value) -> Footprint<Base> {
    let ty = function.ty(if function[access].op == Op::Store { function.arg(access, 1) } else { access });
    Footprint {
        start: Some(start(function, function.arg(access, 0))),
        bytes: module.types.store_size(ty).try_into().unwrap_or(u32::MAX),
        object: object(function, function.arg(access, 0)),
        access: function[access].access(),
    }
}

/// Whether two loads or stores may touch the same byte, in a function as read or in legal form.
pub fn may_alias(module: &Module, function: &Function, first: Value, second: Value) -> bool {
    let [first, second] = [first, second].map(|access| footprint(module, function, access));
    may_overlap(module, &function.alias_tags, &first, &second)
}

/// Whether two instructions, neither of them pure, must stay in order.
pub(super) fn conflict(input: &Input, first: Value, second: Value) -> bool {
    let (a, b) = (&input.function[first], &input.function[second]);
    let is_simple = |inst: &tenonc_ir::Inst| {
        matches!(inst.op, Op::Load | Op::Store) && inst.access().ordering() == Ordering::NotAtomic
    };
    if !is_simple(a) || !is_simple(b) || a.access().is_volatile() && b.access().is_volatile() {
        return true;
    }
    (a.op == Op::Store || b.op == Op::Store) && may_alias(input.context.module, input.function, first, second)
}

#[inline]
pub(super) fn ends_in_null_check(function: &Function, block: tenonc_ir::Block) -> bool {
    function.last(block).is_some_and(|end| function[end].flags.contains(Flags::NULL_CHECK))
}

/// Whether an access that could replace a test for null would have to wait at `place` for other arithmetic.
#[cold]
fn delays_check(input: &Input, access: Value, place: Value) -> bool {
    let (function, block) = (input.function, input.function[access].block);
    let is_own =
        |value: Value| value == access || value == function.arg(access, 0) || function.args(value).contains(&access);
    matches!(input.cfg.predecessors(block), [only] if ends_in_null_check(function, only.block))
        && function.insts(block).take(WINDOW).find(|&value| !function[value].op.is_pure()) == Some(access)
        && !function.insts(block).take_while(|&value| value != place).all(is_own)
}

/// Whether an access may be done right before `place`.
#[inline]
pub(super) fn can_sink(input: &Input, facts: &Facts, access: Value, place: Value) -> bool {
    let function = input.function;
    if function[access].block != function[place].block || facts.has_null_checks && delays_check(input, access, place) {
        return false;
    }
    if !facts[access].has_effect {
        let (from, to) = (facts[place].epoch, facts[access].epoch);
        return to - from <= MAX_BARRIERS
            && facts.barriers[from as usize..to as usize].iter().all(|&other| !conflict(input, access, other));
    }
    let between = std::iter::successors(function.next(access), |&value| function.next(value));
    (facts[place].position - facts[access].position) as usize <= WINDOW
        && between
            .take_while(|&other| other != place)
            .all(|other| function[other].op.is_pure() || !conflict(input, access, other))
}

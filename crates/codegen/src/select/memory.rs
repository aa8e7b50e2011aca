//! What accesses touch, and whether one may be done later than the IR says.

use tenonc_ir::{Flags, Function, Module, Op, Ordering, ParamFlags, SymbolKind, Value};
use tenonc_mir::Object;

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
                break;
            }
            _ => break,
        }
    }
    Object::Unknown
}

/// The bytes that an access touches: from `base + offset`, where a symbol stands for its own start.
struct Extent {
    base: Value,
    offset: i64,
    bytes: i64,
}

fn extent(module: &Module, function: &Function, access: Value) -> Extent {
    let ty = function.ty(if function[access].op == Op::Store { function.arg(access, 1) } else { access });
    let (mut base, mut offset) = (function.arg(access, 0), 0);
    if matches!(function[base].op, Op::Add | Op::PtrAdd)
        && let Some(constant) = function.as_signed(function.arg(base, 1))
    {
        (base, offset) = (function.arg(base, 0), constant);
    }
    if function[base].op == Op::Symbol {
        offset = offset.wrapping_add(function[base].symbol().1.into());
    }
    Extent { base, offset, bytes: module.types.store_size(ty) as i64 }
}

/// Whether two loads or stores may touch the same byte, in a function as read or in legal form.
pub fn may_alias(module: &Module, function: &Function, first: Value, second: Value) -> bool {
    if function[first].access().address_space() != function[second].access().address_space() {
        return true;
    }
    let (a, b) = (extent(module, function, first), extent(module, function, second));
    let (left, right) = (&function[a.base], &function[b.base]);
    if a.base == b.base || left.op == Op::Symbol && right.op == Op::Symbol && left.symbol().0 == right.symbol().0 {
        let distance = b.offset.wrapping_sub(a.offset);
        return -b.bytes < distance && distance < a.bytes;
    }
    let is_variable = |symbol| matches!(module.symbols[symbol].kind, SymbolKind::Variable(_));
    match [first, second].map(|access| object(function, function.arg(access, 0))) {
        [Object::Unknown, _] | [_, Object::Unknown] => true,
        [Object::Symbol(a), Object::Symbol(b)] => a == b || !is_variable(a) || !is_variable(b),
        [a, b] => a == b,
    }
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

/// Whether an access may be done right before `place`.
#[inline]
pub(super) fn can_sink(input: &Input, facts: &Facts, access: Value, place: Value) -> bool {
    let function = input.function;
    if function[access].block != function[place].block {
        return false;
    }
    if !facts[access].has_effect {
        let (from, to) = (facts[access].epoch, facts[place].epoch);
        return to - from <= MAX_BARRIERS
            && facts.barriers[from as usize..to as usize].iter().all(|&other| !conflict(input, access, other));
    }
    let between = std::iter::successors(function.next(access), |&value| function.next(value));
    (facts[place].position - facts[access].position) as usize <= WINDOW
        && between
            .take_while(|&other| other != place)
            .all(|other| function[other].op.is_pure() || !conflict(input, access, other))
}

//! Leaves to scalar loads only those whose address is scalar, and merges neighbouring accesses into wide ones.

use tenonc_ir::{Access, Builder, Flags, Function, Op, Type, Value};

use super::{Lanes, Level, Uniformity};
use crate::prepare::Replacements;

/// How many instructions apart the accesses of a group may be, unless they are scalar.
const MAX_DISTANCE: usize = 64;
const MAX_GROUPS: usize = 16;
const MAX_WORDS: usize = 8;

/// An address as a value, if there is one, and a constant.
pub fn split_address(function: &Function, address: Value) -> (Option<Value>, i64) {
    let inst = &function[address];
    let is_sum = inst.op == Op::Add || inst.op == Op::Or && inst.flags.contains(Flags::DISJOINT);
    match function.as_signed(if is_sum { function.arg(address, 1) } else { address }) {
        Some(offset) => (is_sum.then(|| function.arg(address, 0)), offset),
        None => (Some(address), 0),
    }
}

#[derive(Clone, Copy)]
struct Member {
    value: Value,
    position: usize,
    offset: i64,
    words: usize,
}

impl Member {
    fn end(&self) -> i64 {
        self.offset.saturating_add(4 * self.words as i64)
    }
}

/// Loads, or stores, off one base, with nothing between them that they could not pass.
struct Group {
    op: Op,
    base: Option<Value>,
    space: u32,
    members: Vec<Member>,
}

pub(super) fn improve(target: &dyn Lanes, function: &mut Function, uniformity: &Uniformity, merges: bool) {
    let (scalar_space, general_space) = target.scalar_space();
    let mut replacements = Replacements::default();
    for block in function.blocks() {
        let (mut open, mut closed): (Vec<Group>, Vec<Group>) = Default::default();
        for (position, value) in function.insts(block).collect::<Vec<_>>().into_iter().enumerate() {
            let (op, mut access) = (function[value].op, function[value].access());
            if op.is_pure() || matches!(op, Op::Pin | Op::Result) {
                continue;
            }
            if op == Op::Load && access.address_space() == scalar_space && uniformity.level(value) != Level::Scalar {
                access = access.with_address_space(general_space);
                function[value].imm = access.0;
            }
            let is_simple = matches!(op, Op::Load | Op::Store) && access.is_plain();
            let (base, offset) = if is_simple { split_address(function, function.arg(value, 0)) } else { (None, 0) };
            let ty = function.ty(if op == Op::Store { function.arg(value, 1) } else { value });
            let (space, member) =
                (access.address_space(), Member { value, position, offset, words: ty.bits() as usize / 32 });
            let is_member = merges && is_simple && matches!(ty, Type::I32 | Type::I64) && access.align() >= 4;
            let is_own = |group: &Group| (group.op, group.base, group.space) == (op, base, space);
            let ends = |group: &mut Group| {
                let overlaps = |other: &Member| other.offset < member.end() && member.offset < other.end();
                let may_meet = group.space == space || group.space == 0 || space == 0;
                let is_in_the_way = match is_member && is_own(group) {
                    true => op == Op::Store && group.members.iter().any(overlaps),
                    false => !is_simple || may_meet && (op == Op::Store || group.op == Op::Store),
                };
                group.space != scalar_space && (is_in_the_way || group.members[0].position + MAX_DISTANCE < position)
            };
            closed.extend(open.extract_if(.., ends));
            match open.iter_mut().find(|group| is_own(group)) {
                _ if !is_member => {}
                Some(group) => group.members.push(member),
                None => open.push(Group { op, base, space, members: vec![member] }),
            }
            if open.len() > MAX_GROUPS {
                closed.push(open.remove(0));
            }
        }
        for mut group in closed.into_iter().chain(open) {
            group.members.sort_by_key(|member| member.offset);
            let mut rest = &group.members[..];
            while !rest.is_empty() {
                let run;
                (run, rest) = rest.split_at(longest_run(target, function[rest[0].value].access(), rest));
                if run.len() > 1 {
                    merge(function, &group, run, &mut replacements);
                }
            }
        }
    }
    replacements.apply(function);
    for block in function.blocks() {
        settle_displacements(target, function, uniformity, block);
    }
}

/// Gives each access its own copy of the sums that it can do itself, and hides those that it may not. One at a
/// constant address takes that as its displacement, from a register that holds 0 for them all.
fn settle_displacements(target: &dyn Lanes, function: &mut Function, uniformity: &Uniformity, block: tenonc_ir::Block) {
    let mut zero = None;
    for value in function.insts(block).collect::<Vec<_>>() {
        let inst = function[value];
        if !(Op::Load..=Op::CmpXchg).contains(&inst.op) {
            continue;
        }
        let (address, space) = (function.arg(value, 0), inst.access().address_space());
        let has_displacement = split_address(function, address).0.is_some_and(|base| base != address);
        if has_displacement && !target.takes_displacement(function, space, address) {
            function.args_mut(value)[0] = Builder::before(function, value).unary(Op::Pin, address);
        } else if function[address].op == Op::Const && function.ty(address) == Type::I32 && !target.is_private(space) {
            let zero = *zero.get_or_insert_with(|| {
                let zero = function.constant(Type::I32, 0);
                Builder::before(function, value).unary(Op::Pin, zero)
            });
            function.args_mut(value)[0] = Builder::before(function, value).binary(Op::Add, zero, address);
        } else if let (Some(base), offset @ -4096..0x1_0000) = split_address(function, address) {
            let mut builder = Builder::before(function, value);
            let base = copy_indexed(&mut builder, uniformity, base).unwrap_or(base);
            let offset = has_displacement.then(|| builder.int(builder.function.ty(base), offset));
            builder.function.args_mut(value)[0] =
                offset.map_or(base, |offset| builder.binary_with(Op::Add, Flags::POINTER, base, offset));
        }
    }
}

/// A copy of the sum of a scalar base and an index of 32 bits.
fn copy_indexed(builder: &mut Builder<'_>, uniformity: &Uniformity, sum: Value) -> Option<Value> {
    let function = &*builder.function;
    let (Op::Add, &[base, index]) = (function[sum].op, function.args(sum)) else { return None };
    let (Op::ZExt, &[narrow]) = (function[index].op, function.args(index)) else { return None };
    (uniformity.level(base) == Level::Scalar && uniformity.level(index) != Level::Scalar).then_some(())?;
    (function.ty(narrow) == Type::I32).then_some(())?;
    let index = builder.cast(Op::ZExt, Type::I64, narrow);
    Some(builder.binary_with(Op::Add, Flags::POINTER, base, index))
}

/// How many of the first members one access can do.
fn longest_run(target: &dyn Lanes, access: Access, members: &[Member]) -> usize {
    let adjacent = 1 + members.windows(2).take(MAX_WORDS).take_while(|pair| pair[0].end() == pair[1].offset).count();
    let words = |count: usize| members[..count].iter().map(|member| member.words).sum();
    (2..=adjacent).rev().find(|&count| target.has_wide_access(access, words(count))).unwrap_or(1)
}

/// A load takes the place of the first, and a store that of the last.
fn merge(function: &mut Function, group: &Group, run: &[Member], replacements: &mut Replacements) {
    let words = run.iter().map(|member| member.words as u32).sum();
    let ty = if words == 2 { Type::I64 } else { Type::I32.by(words) };
    let place = run.iter().min_by_key(|member| if group.op == Op::Load { member.position } else { !member.position });
    let (first, address) = (function[run[0].value].access(), function.ty(function.arg(run[0].value, 0)));
    let access = Access::aligned(first.align()).with_address_space(group.space);
    let mut builder = Builder::before(function, place.unwrap_or(&run[0]).value);
    let offset = builder.int(address, run[0].offset);
    let address = group.base.map_or(offset, |base| builder.binary_with(Op::Add, Flags::POINTER, base, offset));
    if group.op == Op::Load {
        let (whole, mut next) = (builder.load(ty, address, access), 0..);
        for member in run {
            let words: Vec<Value> =
                next.by_ref().take(member.words).map(|index| word_of(&mut builder, whole, index)).collect();
            replacements.add(member.value, join(&mut builder, &words));
        }
    } else {
        let stored: Vec<_> =
            run.iter().map(|member| (builder.function.arg(member.value, 1), member.words as i64)).collect();
        let words = stored.into_iter().flat_map(|(value, words)| (0..words).map(move |index| (value, index)));
        let words: Vec<Value> = words.map(|(value, index)| word_of(&mut builder, value, index)).collect();
        let whole = join(&mut builder, &words);
        builder.store(address, whole, access);
    }
    run.iter().for_each(|member| function.remove(member.value));
}

pub fn word_of(builder: &mut Builder<'_>, value: Value, index: i64) -> Value {
    match builder.function.ty(value) {
        Type::I32 => value,
        Type::I64 => {
            let count = builder.int(Type::I64, 32);
            let shifted = if index == 0 { value } else { builder.binary(Op::LShr, value, count) };
            builder.cast(Op::Trunc, Type::I32, shifted)
        }
        _ => {
            let index = builder.int(Type::I32, index);
            builder.inst(Op::ExtractLane, Type::I32, &[value, index], 0)
        }
    }
}

pub fn join(builder: &mut Builder<'_>, words: &[Value]) -> Value {
    match *words {
        [only] => only,
        [lower, upper] => {
            let ([lower, upper], count) =
                ([lower, upper].map(|word| builder.cast(Op::ZExt, Type::I64, word)), builder.int(Type::I64, 32));
            let upper = builder.binary(Op::Shl, upper, count);
            builder.binary(Op::Or, lower, upper)
        }
        _ => {
            let ty = Type::I32.by(words.len() as u32);
            let start = builder.function.create(Op::Undef, ty, &[], 0);
            (0..).zip(words).fold(start, |whole, (index, &word)| {
                let index = builder.int(Type::I32, index);
                builder.inst(Op::InsertLane, ty, &[whole, word, index], 0)
            })
        }
    }
}

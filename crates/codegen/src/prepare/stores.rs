//! Merges neighbouring stores into wider ones: the constants that initialize a structure, and the bytes of a number
//! in either order.

use smallvec::SmallVec;
use tenonc_ir::{Builder, Function, Op, SymbolId, Type, Value};

use super::Context;

const LONGEST_RUN: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Base {
    Value(Value),
    Symbol(SymbolId),
}

/// What is stored.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    Constant(u64),
    /// The bits of a wider value, from this one up.
    Part(Value, u64),
    Other,
}

#[derive(Clone, Copy)]
struct Piece {
    store: Value,
    base: Base,
    offset: i64,
    size: i64,
    content: Content,
}

/// Stores off one base that do not overlap, with no other effect between them, so that their order is free.
type Run = SmallVec<[Piece; LONGEST_RUN]>;

pub fn merge(context: Context<'_>, function: &mut Function) {
    let mut run = Run::new();
    for block in function.blocks() {
        let mut next = function.first(block);
        while let Some(value) = next {
            next = function.next(value);
            let op = function[value].op;
            let may_merge =
                || op == Op::Store && matches!(function[function.arg(value, 1)].op, Op::Const | Op::Trunc | Op::LShr);
            if if run.is_empty() { !may_merge() } else { op.is_pure() } {
                continue;
            }
            let piece = piece(function, value);
            let is_apart = |a: &Piece, b: &Piece| {
                a.base == b.base && (a.offset + a.size <= b.offset || b.offset + b.size <= a.offset)
            };
            if !piece.is_some_and(|piece| run.len() < LONGEST_RUN && run.iter().all(|other| is_apart(&piece, other))) {
                merge_run(context, function, &mut run);
                run.clear();
            }
            run.extend(piece);
        }
    }
}

/// An address as a base and a small offset, if it is spelled so.
pub fn split_address(function: &Function, address: Value) -> Option<(Base, i64)> {
    let (base, offset) = match (function[address].op, function.args(address)) {
        (Op::Symbol, _) => (Base::Symbol(function[address].symbol().0), function[address].symbol().1),
        (Op::Add, &[base, offset]) => (Base::Value(base), function.as_signed(offset)?.try_into().ok()?),
        _ => return None,
    };
    Some((base, offset.into()))
}

fn piece(function: &Function, store: Value) -> Option<Piece> {
    let (Op::Store, &[address, value]) = (function[store].op, function.args(store)) else { return None };
    let (base, offset) = split_address(function, address).unwrap_or((Base::Value(address), 0));
    let (access, ty) = (function[store].access(), function.ty(value));
    let content = match function.as_unsigned(value) {
        _ if ty.is_vector() || !matches!(ty.bits(), 8 | 16 | 32 | 64) => Content::Other,
        Some(bits) => Content::Constant(bits),
        None => part(function, value),
    };
    let size = ty.bytes().into();
    (access.is_plain() && access.address_space() == 0).then_some(Piece { store, base, offset, size, content })
}

fn part(function: &Function, value: Value) -> Content {
    let (Op::Trunc, &[source]) = (function[value].op, function.args(value)) else { return Content::Other };
    match (function[source].op, function.args(source)) {
        (Op::LShr | Op::AShr, &[whole, count]) => match function.as_unsigned(count) {
            Some(count) if count < 64 => Content::Part(whole, count),
            _ => Content::Part(source, 0),
        },
        _ => Content::Part(source, 0),
    }
}

fn merge_run(context: Context<'_>, function: &mut Function, run: &mut Run) {
    let [_, .., last] = run[..] else { return };
    // Merged stores go after the whole run, where every address has been computed.
    let Some(position) = function.next(last.store) else { return };
    run.retain(|piece| piece.content != Content::Other);
    run.sort_unstable_by_key(|piece| piece.offset);
    let mut rest = &run[..];
    while let [first, ..] = rest {
        let touching = 1 + rest.windows(2).take_while(|pair| pair[0].offset + pair[0].size == pair[1].offset).count();
        let merged =
            (2..=touching).rev().find_map(|count| Some((count, join(context, function, &rest[..count], position)?)));
        if let Some((count, value)) = merged {
            rest[..count].iter().for_each(|piece| function.remove(piece.store));
            function.args_mut(first.store)[1] = value;
            function[first.store].imm = function[first.store].access().with_alias_tag(0).0;
            function.insert_before(position, first.store);
        }
        rest = &rest[merged.map_or(1, |merged| merged.0)..];
    }
}

/// The value to store for all of these pieces, which touch, made before `position`.
fn join(context: Context<'_>, function: &mut Function, pieces: &[Piece], position: Value) -> Option<Value> {
    let (first, size) = (pieces[0], pieces.iter().map(|piece| piece.size).sum::<i64>());
    let ty = match size {
        2 | 4 | 8 if size <= context.pointer.bytes().into() => Type::int(8 * size as u32),
        16 if pieces.iter().all(|piece| piece.content == Content::Constant(0)) => Type::I8.by(16),
        _ => return None,
    };
    context.can_access(ty, function[first.store].access()).then_some(())?;
    let is_big_endian = context.module.types.layout.big_endian;
    let place = |piece: &Piece, is_big_endian: bool| {
        let offset = piece.offset - first.offset;
        8 * if is_big_endian { size - offset - piece.size } else { offset } as u64
    };
    let Content::Part(whole, first_shift) = first.content else {
        let bits = pieces.iter().try_fold(0, |all, piece| match piece.content {
            Content::Constant(bits) => Some(all | bits.unbounded_shl(place(piece, is_big_endian) as u32)),
            _ => None,
        })?;
        return Some(function.constant(ty, bits));
    };
    let from = function.ty(whole);
    let shift_in = |is_big_endian: bool| {
        let shift = first_shift.checked_sub(place(&first, is_big_endian))?;
        let fits = |piece: &Piece| piece.content == Content::Part(whole, shift + place(piece, is_big_endian));
        (pieces.iter().all(fits) && shift + u64::from(ty.bits()) <= from.bits().into()).then_some(shift)
    };
    let can_reverse = || pieces.iter().all(|piece| piece.size == 1) && context.covers(Op::Bswap, ty);
    let (shift, is_reversed) = match shift_in(is_big_endian) {
        Some(shift) => (shift, false),
        None => (shift_in(!is_big_endian).filter(|_| can_reverse())?, true),
    };
    let count_type =
        context.count_type(Op::LShr, from).filter(|_| from == ty || context.covers_cast(Op::Trunc, from, ty))?;
    let (mut builder, mut value) = (Builder::before(function, position), whole);
    builder.origin = builder.function[first.store].origin;
    if shift != 0 {
        let count = builder.int(count_type, shift as i64);
        value = builder.binary(Op::LShr, value, count);
    }
    if from != ty {
        value = builder.cast(Op::Trunc, ty, value);
    }
    Some(if is_reversed { builder.unary(Op::Bswap, value) } else { value })
}

//! Merges neighbouring stores of constants into wider ones: the fields of a structure that is being initialized.

use smallvec::SmallVec;
use tenonc_ir::{Function, Op, SymbolId, Type, Value};

use super::Context;

const LONGEST_RUN: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Base {
    Value(Value),
    Symbol(SymbolId),
}

#[derive(Clone, Copy)]
struct Piece {
    store: Value,
    base: Base,
    offset: i64,
    size: i64,
    bits: u64,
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
            let stores_constant = || op == Op::Store && function[function.arg(value, 1)].op == Op::Const;
            if op.is_pure() || run.is_empty() && !stores_constant() {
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

fn piece(function: &Function, store: Value) -> Option<Piece> {
    let (Op::Store, &[address, value]) = (function[store].op, function.args(store)) else { return None };
    let (bits, ty) = (function.as_unsigned(value)?, function.ty(value));
    let (base, offset) = match (function[address].op, function.args(address)) {
        (Op::Symbol, _) => (Base::Symbol(function[address].symbol().0), function[address].symbol().1),
        (Op::Add, &[base, offset]) => (Base::Value(base), function.as_signed(offset)?.try_into().ok()?),
        _ => (Base::Value(address), 0),
    };
    let access = function[store].access();
    (matches!(ty.bits(), 8 | 16 | 32) && access.is_plain() && access.address_space() == 0).then(|| Piece {
        store,
        base,
        offset: offset.into(),
        size: ty.bytes().into(),
        bits,
    })
}

fn merge_run(context: Context<'_>, function: &mut Function, run: &mut Run) {
    let [_, .., last] = run[..] else { return };
    // Merged stores go after the whole run, where every address has been computed.
    let Some(position) = function.next(last.store) else { return };
    run.sort_unstable_by_key(|piece| piece.offset);
    let mut rest = &run[..];
    while let [first, ..] = rest {
        let touching = 1 + rest.windows(2).take_while(|pair| pair[0].offset + pair[0].size == pair[1].offset).count();
        let size_of = |count: usize| rest[count - 1].offset + rest[count - 1].size - first.offset;
        let can_store = |size: i64| {
            matches!(size, 2 | 4 | 8)
                && size <= context.pointer.bytes().into()
                && context.legality.register_types().contains(&Type::int(8 * size as u32))
                && (function[first.store].access().align() >= size as u64 || context.legality.allows_misalignment())
        };
        let count = (2..=touching).rfind(|&count| can_store(size_of(count))).unwrap_or(1);
        if count > 1 {
            let (size, mut bits) = (size_of(count), 0);
            for piece in &rest[..count] {
                let offset = piece.offset - first.offset;
                bits |= piece.bits
                    << (8 * if context.module.types.layout.big_endian { size - offset - piece.size } else { offset });
                function.remove(piece.store);
            }
            function.args_mut(first.store)[1] = function.constant(Type::int(8 * size as u32), bits);
            function[first.store].imm = function[first.store].access().with_alias_tag(0).0;
            function.insert_before(position, first.store);
        }
        rest = &rest[count..];
    }
}

//! Folds as much of a sum into an address as one of the target's shapes takes.
//!
//! The sum starts as a single term. Each round opens one term up (`p + 8`, `a + b`, `i << 2`, `sext i`) and keeps the
//! result if some shape still fits it.

use tenonc_ir::{Flags, Op, Reach, Type, Value};
use tenonc_isa::{AddressKindId, IndexExtension, Relocation, RelocationId, Shape};

use super::cover::{Cover, SIMPLE_COST};
use super::{Input, serves};

/// Leaves room in 32 bits for a frame offset.
const MAX_DISPLACEMENT: u64 = 1 << 30;
/// Offsets up to this size cannot take a symbol out of the range of its relocation.
const MAX_SYMBOL_OFFSET: u64 = 1 << 24;
const MAX_ROUNDS: usize = 8;

/// An address whose parts are still values of the IR.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sum {
    pub base: Value,
    pub index: Value,
    /// A constant address, or any other constant to stand for its place in the pool.
    pub anchor: Value,
    pub displacement: i32,
    pub scale: u8,
    pub extension: IndexExtension,
    pub relocation: RelocationId,
}

#[derive(Clone, Copy, Default)]
struct Term {
    value: Value,
    scale: u8,
    extension: IndexExtension,
    /// Nothing but this address leads to it.
    is_sole_path: bool,
}

impl Term {
    fn is_plain(&self) -> bool {
        self.scale == 0 && self.extension == IndexExtension::None
    }
}

#[derive(Clone, Copy, Default)]
struct Terms {
    items: [Term; 3],
    len: usize,
    displacement: i64,
    /// Of the instructions that folding makes unnecessary.
    worth: i32,
}

impl Terms {
    fn of(value: Value, is_sole_path: bool) -> Self {
        let mut terms = Self { len: 1, ..Self::default() };
        terms.items[0] = Term { value, is_sole_path, ..Term::default() };
        terms
    }

    fn push(&mut self, term: Term) -> Option<()> {
        *self.items.get_mut(self.len)? = term;
        self.len += 1;
        Some(())
    }

    fn remove(&mut self, index: usize) {
        self.len -= 1;
        self.items[index] = self.items[self.len];
    }
}

/// The addresses of one kind, with room for a further displacement.
struct Shapes<'a> {
    input: &'a Input<'a>,
    shapes: &'a [Shape],
    room: i64,
}

impl<'a> Shapes<'a> {
    #[inline]
    fn new(input: &'a Input<'a>, kind: AddressKindId, room: i32) -> Self {
        Self { input, shapes: &input.context.isa.address_kinds[kind].shapes, room: room.into() }
    }

    /// The terms as an address, with a constant one as its anchor if possible.
    #[inline]
    fn fit(&self, terms: &Terms) -> Option<Sum> {
        let function = self.input.function;
        // Most addresses are a register or a slot, and a displacement.
        if let [only] = terms.items[..terms.len]
            && only.is_plain()
            && terms.displacement.unsigned_abs() <= MAX_DISPLACEMENT
        {
            let sum = Sum { displacement: terms.displacement as i32, ..Sum::default() };
            let found = match function[only.value].op {
                Op::Slot => self.find(Sum { anchor: only.value, ..sum }, true, None),
                Op::Symbol | Op::TableAddress | Op::BlockAddress => None,
                _ => self.find(Sum { base: only.value, ..sum }, false, None),
            };
            if found.is_some() {
                return found;
            }
        }
        self.fit_generally(terms)
    }

    #[inline(never)]
    fn fit_generally(&self, terms: &Terms) -> Option<Sum> {
        let function = self.input.function;
        let anchor = terms.items[..terms.len]
            .iter()
            .position(|term| term.is_plain() && (Op::Symbol..=Op::BlockAddress).contains(&function[term.value].op));
        let anchored = anchor.and_then(|index| {
            let mut rest = *terms;
            rest.remove(index);
            self.arrange(&rest, terms.items[index].value)
        });
        anchored.or_else(|| self.arrange(terms, Value::NONE))
    }

    /// Tries the terms in the roles of base and index.
    fn arrange(&self, terms: &Terms, anchor: Value) -> Option<Sum> {
        let (none, mut displacement) = (Term::default(), terms.displacement);
        let reach = anchor.get().and_then(|anchor| self.input.reach(anchor));
        if reach.is_some() && self.input.function[anchor].op == Op::Symbol {
            displacement = displacement.checked_add(self.input.function[anchor].symbol().1.into())?;
        }
        if displacement.unsigned_abs() > if reach.is_some() { MAX_SYMBOL_OFFSET } else { MAX_DISPLACEMENT } {
            return None;
        }
        let is_slot = !anchor.is_none() && reach.is_none();
        let place = |base: Term, index: Term| {
            let (scale, extension, displacement) = (index.scale, index.extension, displacement as i32);
            let (base, index, relocation) = (base.is_plain().then_some(base.value)?, index.value, RelocationId::NONE);
            self.find(Sum { base, index, anchor, displacement, scale, extension, relocation }, is_slot, reach)
        };
        match terms.items[..terms.len] {
            [] => place(none, none),
            [only] if is_slot => place(none, only),
            _ if is_slot => None,
            [only] if only.scale == 1 => {
                let half = Term { scale: 0, ..only };
                place(half, half).or_else(|| place(none, only))
            }
            [only] => place(only, none).or_else(|| place(none, only)),
            [first, second] => place(first, second).or_else(|| place(second, first)),
            _ => None,
        }
    }

    /// Checks that a shape takes the address, and fills in its relocation.
    #[inline(always)]
    fn find(&self, sum: Sum, is_slot: bool, reach: Option<Reach>) -> Option<Sum> {
        let (displacement, has_base) = (i64::from(sum.displacement), is_slot || !sum.base.is_none());
        let fits = |shape: &Shape| {
            let takes_index = match sum.index.is_none() {
                true => shape.scales == 0,
                false => shape.scales >> sum.scale & 1 != 0 && shape.extension == sum.extension,
            };
            takes_index
                && !(is_slot && shape.displacement.most == 0)
                && shape.displacement.contains(displacement)
                && (self.room == 0 || shape.displacement.contains(displacement + self.room))
        };
        let Some(reach) = reach else {
            let is_plain = |shape: &Shape| shape.relocation.is_none() && shape.has_base == has_base;
            return self.shapes.iter().any(|shape| is_plain(shape) && fits(shape)).then_some(sum);
        };
        let relocations = &self.input.context.isa.relocations;
        let fitting = self.shapes.iter().filter(|shape| {
            // The base of a symbol's low bits is the rest of it.
            let has_own_base = |id: RelocationId| shape.has_base && relocations[id].completes.is_none();
            shape.relocation.is_some_and(|id| has_own_base(id) == has_base) && fits(shape)
        });
        let usable = fitting
            .filter_map(|shape| shape.relocation)
            .filter(|&id| serves(&relocations[id].stands_for, reach) && self.is_reachable_by(&sum, &relocations[id]));
        usable.min_by_key(|&id| !relocations[id].is_relative).map(|relocation| Sum { relocation, ..sum })
    }

    /// Whether a symbolic address is as aligned as a relocation needs, and takes the further displacement.
    fn is_reachable_by(&self, sum: &Sum, relocation: &Relocation) -> bool {
        let (function, module) = (self.input.function, self.input.context.module);
        let align = || match sum.anchor.get().map(|anchor| &function[anchor]) {
            Some(inst) if inst.op == Op::Symbol => module.symbols[inst.symbol().0].align,
            Some(inst) if inst.op == Op::TableAddress => 4,
            Some(inst) if inst.op == Op::BlockAddress => 1,
            // The pool aligns a constant to its size.
            _ => u64::MAX,
        };
        (self.room == 0 || relocation.completes.is_none())
            && (relocation.align == 1
                || align() >= relocation.align.into() && sum.displacement % relocation.align as i32 == 0)
    }
}

/// `value` as an address, folding it only if it is a constant one.
pub(super) fn plain(input: &Input, value: Value, kind: AddressKindId, room: i32) -> Option<Sum> {
    Shapes::new(input, kind, room).fit(&Terms::of(value, false))
}

/// The address of something in the pool, if the kind can name it directly.
pub(super) fn pooled(input: &Input, anchor: Value, kind: AddressKindId, room: i32) -> Option<Sum> {
    Shapes::new(input, kind, room).find(Sum { anchor, ..Sum::default() }, false, Some(input.context.local_reach()))
}

#[inline]
fn is_foldable(op: Op) -> bool {
    matches!(op, Op::Const | Op::Add | Op::Or | Op::Shl | Op::Mul | Op::ZExt | Op::SExt)
}

/// One address being folded for the instruction `place`.
pub(super) struct Folder<'a> {
    shapes: Shapes<'a>,
    cover: &'a Cover,
    place: Value,
}

impl<'a> Folder<'a> {
    #[inline]
    pub fn new(input: &'a Input<'a>, cover: &'a Cover, place: Value, kind: AddressKindId, room: i32) -> Self {
        Self { shapes: Shapes::new(input, kind, room), cover, place }
    }

    /// The best address for `value`, and the worth of what it folds. If `value` is the place itself, it must fold.
    #[inline]
    pub fn fold(&self, value: Value) -> Option<(Sum, i32)> {
        // Most addresses are a register or a slot, and perhaps a constant.
        let function = self.shapes.input.function;
        let is_atom = |value: Value| {
            let op = function[value].op;
            !is_foldable(op) && (op == Op::Slot || !op.is_constant()) && self.cover.facts[value].stepped.is_none()
        };
        let atom = |value: Value, displacement: i32| match function[value].op {
            Op::Slot => self.shapes.find(Sum { anchor: value, displacement, ..Sum::default() }, true, None),
            _ => self.shapes.find(Sum { base: value, displacement, ..Sum::default() }, false, None),
        };
        let found = match (function[value].op, function.args(value)) {
            (Op::Add, &[base, offset]) if is_atom(base) && function[offset].op == Op::Const => {
                let offset = function.as_signed(offset).filter(|offset| offset.unsigned_abs() <= MAX_DISPLACEMENT);
                let (fact, is_root) = (&self.cover.facts[value], value == self.place);
                let dies = is_root || fact.uses == 1;
                if dies || !fact.is_kept || self.is_near(value) || function[base].block.is_none() {
                    let parts = i32::from(dies) + i32::from(is_root && function[base].op == Op::Slot);
                    offset.and_then(|offset| atom(base, offset as i32)).map(|sum| (sum, parts * SIMPLE_COST))
                } else {
                    atom(value, 0).map(|sum| (sum, 0))
                }
            }
            _ if value != self.place && is_atom(value) => atom(value, 0).map(|sum| (sum, 0)),
            _ => None,
        };
        found.or_else(|| self.fold_in_rounds(value))
    }

    #[inline(never)]
    fn fold_in_rounds(&self, value: Value) -> Option<(Sum, i32)> {
        let mut terms = Terms::of(value, true);
        let mut best = None;
        let is_closed = |term: &Term| !is_foldable(self.shapes.input.function[term.value].op);
        for _ in 0..MAX_ROUNDS {
            if terms.items[..terms.len].iter().all(is_closed) {
                break;
            }
            let fitting = (0..terms.len).find_map(|index| {
                let opened = self.open(&terms, index)?;
                Some((opened, self.shapes.fit(&opened)?))
            });
            let Some((opened, sum)) = fitting else { break };
            (terms, best) = (opened, Some(sum));
        }
        if value == self.place {
            let sum = best?;
            return Some((sum, terms.worth + if sum.anchor.is_none() { 0 } else { SIMPLE_COST }));
        }
        let sum = self.after_steps(&terms).or(best).or_else(|| self.shapes.fit(&terms))?;
        Some((sum, terms.worth))
    }

    /// Whether the value is in this block, and its first argument has other uses anyway.
    #[inline]
    fn is_near(&self, value: Value) -> bool {
        let function = self.shapes.input.function;
        function[value].block == function[self.place].block && self.cover.facts[function.arg(value, 0)].uses > 1
    }

    /// The terms with one replaced by what it is made of, if that is possible and wise.
    #[inline]
    fn open(&self, terms: &Terms, index: usize) -> Option<Terms> {
        let (input, term) = (self.shapes.input, terms.items[index]);
        let (function, inst) = (input.function, &input.function[term.value]);
        let op = if inst.op == Op::Or && inst.flags.contains(Flags::DISJOINT) { Op::Add } else { inst.op };
        if !is_foldable(op) || term.extension != IndexExtension::None {
            return None;
        }
        let mut opened = *terms;
        let displaced = |by: i64| terms.displacement.checked_add(by.checked_mul(1 << term.scale)?);
        if op == Op::Const {
            opened.displacement = displaced(function.as_signed(term.value)?)?;
            opened.remove(index);
            return Some(opened);
        }

        let (args, fact) = (function.args(term.value), &self.cover.facts[term.value]);
        let is_root = term.value == self.place;
        let dies = is_root || term.is_sole_path && fact.uses == 1;
        let inner = Term { value: args[0], is_sole_path: dies, ..term };
        let constant = args.get(1).and_then(|&arg| function.as_signed(arg));
        let is_slot = |value: Value| function[value].op == Op::Slot;
        // Folding something that is computed anyway only keeps its arguments alive as well.
        let is_wanted = dies || !fact.is_kept;
        let is_near = self.is_near(term.value);
        let may_move = !input.enters_loop(term.value, self.place);
        opened.worth += if dies { SIMPLE_COST } else { 0 };
        opened.items[index] = inner;
        match (op, constant) {
            (Op::Add, Some(constant)) if is_wanted || is_near || function[args[0]].block.is_none() => {
                opened.displacement = displaced(constant)?;
            }
            (Op::Add, None) if term.scale == 0 && is_wanted && (may_move || is_slot(args[0])) => {
                opened.push(Term { value: args[1], ..inner })?;
            }
            (Op::Shl, Some(count @ 0..8))
                if (is_wanted || is_near) && may_move && i64::from(term.scale) + count < 8 =>
            {
                opened.items[index].scale += count as u8;
            }
            (Op::Mul, Some(factor @ (3 | 5 | 9))) if term.scale == 0 && is_wanted && may_move => {
                opened.items[index].is_sole_path = false;
                opened.push(Term { scale: factor.ilog2() as u8, ..opened.items[index] })?;
            }
            (Op::ZExt | Op::SExt, _) if function.ty(args[0]) == Type::I32 && is_wanted && may_move => {
                opened.items[index].extension =
                    if op == Op::ZExt { IndexExtension::Zero32 } else { IndexExtension::Sign32 };
            }
            _ => return None,
        }
        Some(opened)
    }

    /// The address in terms of the next iteration's values, for those that have been computed by now. The old ones
    /// can then die where they are stepped.
    #[inline]
    fn after_steps(&self, terms: &Terms) -> Option<Sum> {
        let (input, facts) = (self.shapes.input, &self.cover.facts);
        let function = input.function;
        let mut changed = None;
        for (index, term) in terms.items[..terms.len].iter().enumerate() {
            let Some(stepped) = facts[term.value].stepped.get() else { continue };
            let block = function[self.place].block;
            if term.extension == IndexExtension::None
                && facts[stepped].position < facts[self.place].position
                && !self.cover.is_absorbed(stepped)
                && input.cfg.dominates(function[stepped].block, block)
            {
                let step = function.as_signed(function.arg(stepped, 1))?.checked_mul(1 << term.scale)?;
                let changed = changed.get_or_insert(*terms);
                changed.displacement = changed.displacement.checked_sub(step)?;
                changed.items[index].value = stepped;
            }
        }
        self.shapes.fit(&changed?)
    }
}

//! Collects the places where something other than a recurrence uses one. Those that differ only by a constant make
//! one need, as the accesses of an unrolled loop do.

use smallvec::SmallVec;
use tenonc_ir::{AddressShape, Block, Flags, Function, Inst, Op, Table, Type, Value};

use super::Shape;
use super::linear::{Invariants, wrapped};
use super::recurrences::{Recurrence, Recurrences};
use crate::prepare::terminator;

pub const MOST_NEEDS: usize = 24;
const MOST_OFFSETS: usize = 32;
/// What computing a value for use after the loop counts for, if it can sink to the one exit, and if it may not.
const SHARE_AFTER_ONE_EXIT: f32 = 0.1;
const SHARE_AFTER_EXITS: f32 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The address of accesses, of which the first has this type.
    Address(Type),
    /// The offset from a pointer that changes in other ways. An address may yet scale it for nothing.
    Index,
    Number,
    /// A test of whether the recurrence is 0. If it `is_decisive`, it runs on every trip, and the loop ends once
    /// it holds.
    Test {
        is_decisive: bool,
    },
}

pub struct Need {
    pub kind: Kind,
    pub ty: Type,
    pub recurrence: Recurrence,
    /// Whether it comes after the increments at the end of the latch.
    pub is_late: bool,
    /// How often per trip its most frequent site runs.
    pub share: f32,
    /// The constants that its sites add, each with its share. For an address, only the least and the greatest.
    pub offsets: SmallVec<[(i64, f32); 4]>,
}

#[derive(Clone, Copy)]
pub enum Site {
    /// An operand of `user` or of one of its edges, by its index in the function's pool.
    Operand { user: Value, slot: usize },
    /// Both operands of a comparison.
    Test(Value),
    /// Every use of the value outside the loop.
    After(Value),
}

#[derive(Default)]
pub struct Needs {
    pub needs: Vec<Need>,
    /// Each with the index of its need, and the constant that it adds.
    pub sites: Vec<(Site, usize, i64)>,
    /// The comparison that only the latch's branch uses. It will follow the increments.
    pub latch_test: Option<Value>,
    pub exit_count: usize,
    pub has_call: bool,
    /// The longest constant step of an address that is accessed on every trip.
    pub longest_stride: u64,
}

impl Needs {
    pub fn collect(
        &mut self,
        shape: &Shape<'_>,
        function: &mut Function,
        invariants: &mut Invariants,
        recurrences: &mut Recurrences,
        uses: &Table<Value, u32>,
    ) -> Option<()> {
        self.needs.clear();
        self.sites.clear();
        (self.exit_count, self.has_call, self.longest_stride) = (0, false, 0);
        let is_private_test = |&condition: &Value| {
            function[condition].op == Op::ICmp && uses[condition] == 1 && shape.contains(function, condition)
        };
        self.latch_test = function.args(terminator(function, shape.latch)).first().copied().filter(is_private_test);

        for &block in shape.flow.loops.blocks(shape.id) {
            let mut next = function.first(block);
            while let Some(user) = next {
                next = function.next(user);
                self.has_call |= matches!(function[user].op, Op::Call | Op::Invoke | Op::InlineAsm | Op::Intrinsic);
                if count_uses(recurrences, function.args(user)) && !recurrences.varies(user) {
                    self.add_user(shape, function, invariants, recurrences, user)?;
                }
            }
            self.add_edges(shape, function, recurrences, block)?;
        }

        // Its other edge may instead close an irreducible cycle within the loop.
        let latch_exits =
            function.edges(shape.latch).iter().any(|edge| !shape.flow.loops.contains(shape.id, edge.target));
        let share = if self.exit_count == 1 { SHARE_AFTER_ONE_EXIT } else { SHARE_AFTER_EXITS };
        for found in
            recurrences.found.iter().filter(|found| found.recurrence.varies() && uses[found.value] > found.uses_inside)
        {
            let need = new_need(
                Kind::Number,
                function.ty(found.value),
                found.recurrence,
                self.exit_count == 1 && latch_exits,
                share,
            );
            self.add(shape, Site::After(found.value), need)?;
        }
        Some(())
    }

    fn add_user(
        &mut self,
        shape: &Shape<'_>,
        function: &mut Function,
        invariants: &mut Invariants,
        recurrences: &Recurrences,
        user: Value,
    ) -> Option<()> {
        let Inst { op, ty, args, block, flags, .. } = function[user];
        let is_late = self.latch_test == Some(user);
        let share = shape.share(if is_late { shape.latch } else { block });
        if op == Op::ICmp && function[user].int_predicate().is_equality() {
            let ty = function.ty(function.arg(user, 0));
            let sides = [0, 1]
                .map(|side| function.arg(user, side))
                .map(|side| recurrences.get(shape, function, invariants, side));
            if let [Some(left), Some(right)] = sides
                && let Some(difference) =
                    left.plus(&right, -1).filter(|difference| wrapped(ty, difference.step.factor) != 0)
            {
                let kind = Kind::Test {
                    is_decisive: is_decisive(shape, function, user, if is_late { shape.latch } else { block }),
                };
                return self.add(shape, Site::Test(user), new_need(kind, ty, difference, is_late, share));
            }
        }
        for (position, slot) in args.range().enumerate() {
            let value = function.operands[slot];
            let Some(place) = recurrences.place(value).filter(|_| recurrences.varies(value)) else { continue };
            let recurrence = recurrences.found[place].recurrence;
            let kind = match (op, position) {
                (Op::Load, 0) => Kind::Address(ty),
                (Op::Store, 0) => Kind::Address(function.ty(function.arg(user, 1))),
                (Op::Add, 1) if flags.contains(Flags::POINTER) => Kind::Index,
                _ => Kind::Number,
            };
            if matches!(kind, Kind::Address(_))
                && recurrence.step.value.is_none()
                && shape.flow.cfg.dominates(block, shape.latch)
            {
                self.longest_stride = self.longest_stride.max(recurrence.step.factor.unsigned_abs());
            }
            self.add(
                shape,
                Site::Operand { user, slot },
                new_need(kind, function.ty(value), recurrence, is_late, share),
            )?;
        }
        Some(())
    }

    fn add_edges(
        &mut self,
        shape: &Shape<'_>,
        function: &Function,
        recurrences: &mut Recurrences,
        block: Block,
    ) -> Option<()> {
        let user = terminator(function, block);
        for edge in function.edges(block) {
            let exits = !shape.flow.loops.contains(shape.id, edge.target);
            self.exit_count += usize::from(exits);
            if !count_uses(recurrences, function.edge_args(edge)) {
                continue;
            }
            for (slot, &param) in edge.args.range().zip(function.params(edge.target)) {
                let value = function.operands[slot];
                if recurrences.varies(value) && !recurrences.varies(param) {
                    let recurrence = recurrences.found[recurrences.place(value)?].recurrence;
                    let need = new_need(
                        Kind::Number,
                        function.ty(value),
                        recurrence,
                        block == shape.latch,
                        shape.share(block),
                    );
                    self.add(shape, Site::Operand { user, slot }, need)?;
                }
            }
        }
        Some(())
    }

    /// Files the site under a need like `new`, or else under `new`.
    fn add(&mut self, shape: &Shape<'_>, site: Site, new: Need) -> Option<()> {
        let offset_from =
            |need: &Need| wrapped(new.ty, new.recurrence.start.constant.wrapping_sub(need.recurrence.start.constant));
        let is_like = |need: &Need| {
            (need.ty, need.is_late, need.recurrence.step) == (new.ty, new.is_late, new.recurrence.step)
                && need.recurrence.start.terms() == new.recurrence.start.terms()
                && match (need.kind, new.kind) {
                    (Kind::Address(_), Kind::Address(ty)) => shape
                        .context
                        .legality
                        .has_address(ty, AddressShape { has_base: true, scale: 0, displacement: offset_from(need) }),
                    (Kind::Number, Kind::Number) | (Kind::Index, Kind::Index) => true,
                    _ => false,
                }
        };
        let Some(index) = self.needs.iter().position(is_like) else {
            self.sites.push((site, self.needs.len(), 0));
            self.needs.push(new);
            return (self.needs.len() <= MOST_NEEDS).then_some(());
        };
        let offset = offset_from(&self.needs[index]);
        self.sites.push((site, index, offset));
        let need = &mut self.needs[index];
        need.share = need.share.max(new.share);
        if let Kind::Address(_) = need.kind {
            let (least, greatest) = (need.offsets[0].0.min(offset), need.offsets[need.offsets.len() - 1].0.max(offset));
            need.offsets = SmallVec::from_slice(&[(least, need.share), (greatest, need.share)]);
        } else if let Some((_, share)) = need.offsets.iter_mut().find(|entry| entry.0 == offset) {
            *share = share.max(new.share);
        } else {
            need.offsets.push((offset, new.share));
        }
        (need.offsets.len() <= MOST_OFFSETS).then_some(())
    }
}

fn new_need(kind: Kind, ty: Type, recurrence: Recurrence, is_late: bool, share: f32) -> Need {
    Need { kind, ty, recurrence, is_late, share, offsets: SmallVec::from_slice(&[(0, share)]) }
}

/// Notes a use of each value, and says whether any of them is a recurrence that varies.
#[inline]
fn count_uses(recurrences: &mut Recurrences, values: &[Value]) -> bool {
    let mut any = false;
    for &value in values {
        if let Some(place) = recurrences.place(value) {
            recurrences.found[place].uses_inside += 1;
            any |= recurrences.found[place].recurrence.varies();
        }
    }
    any
}

fn is_decisive(shape: &Shape<'_>, function: &Function, test: Value, block: Block) -> bool {
    let branch = terminator(function, block);
    let if_equal = usize::from(function[test].int_predicate() == tenonc_ir::IntPredicate::Ne);
    function[branch].op == Op::Branch
        && function.arg(branch, 0) == test
        && !shape.flow.loops.contains(shape.id, function.edges(block)[if_equal].target)
        && shape.flow.cfg.dominates(block, shape.latch)
}

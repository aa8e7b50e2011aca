//! Gives the hardware the loops whose number of trips is known when they start.
//!
//! ```text
//!        jump top(0)                                  loop_start n;  jump top(0)
//! top(i):  ...;  next = i + 1            becomes      top(i):  ...;  next = i + 1
//!        branch next != n -> top(next), done          loop_end -> top(next), done
//! ```
//!
//! A loop may have other exits, but no calls, since the callee may count loops of its own. A counter holds from 1 to
//! all ones, so a loop that might go all the way round its variable's range is left alone.

use tenonc_ir::cfg::Loop;
use tenonc_ir::{Block, Builder, Flags, Function, IntPredicate, Op, Table, Type, Value, eval};

use super::{Context, Flow, preheaders, terminator};

/// How many dominators of a loop are searched for a test that keeps it from starting.
const MOST_GUARDS: usize = 4;
/// A longer one could step over all the addresses that fault.
const LONGEST_STRIDE: u64 = 4096;

#[derive(Clone, Copy, Default)]
struct Contents {
    has_call: bool,
    /// How many of the hardware's loops run inside it.
    levels: usize,
    exits: usize,
    /// An exit may leave the loop around it too.
    escapes: bool,
}

#[derive(Default)]
pub struct Counted {
    contents: Table<Loop, Contents>,
}

/// The loop goes on while `variable predicate limit`.
struct Test {
    predicate: IntPredicate,
    limit: Value,
    start: Value,
    step: i64,
    /// It sees the variable after the step.
    is_late: bool,
    /// Those of the step.
    flags: Flags,
    /// It is an address that every trip accesses, so it cannot go round.
    is_accessed: bool,
}

impl Counted {
    /// Says whether any loop changed. That leaves dead code.
    pub fn run(&mut self, context: Context<'_>, flow: Flow<'_>, function: &mut Function) -> bool {
        let (loops, mut has_changed) = (flow.loops, false);
        self.contents.reset(loops.len(), Contents::default());
        for &block in loops.order() {
            let Some(id) = loops.innermost(block) else { continue };
            let calls = |value: Value| {
                matches!(function[value].op, Op::Call | Op::InlineAsm)
                    || may_call(context, function, function.args(value))
            };
            self.contents[id].has_call |= function.insts(block).any(calls)
                || function.edges(block).iter().any(|edge| may_call(context, function, function.edge_args(edge)));
            for edge in function.edges(block).iter().filter(|edge| !loops.contains(id, edge.target)) {
                self.contents[id].exits += 1;
                self.contents[id].escapes |= loops.parent(id).is_some_and(|outer| !loops.contains(outer, edge.target));
            }
        }
        for id in loops.iter().rev() {
            let mut own = self.contents[id];
            if !own.has_call && convert(context, flow, function, id, own).is_some() {
                (own.levels, has_changed) = (own.levels + 1, true);
            }
            if let Some(parent) = loops.parent(id) {
                let outer = &mut self.contents[parent];
                (outer.has_call, outer.levels) = (outer.has_call | own.has_call, outer.levels.max(own.levels));
                (outer.exits, outer.escapes) = (outer.exits + usize::from(own.escapes), outer.escapes | own.escapes);
            }
        }
        has_changed
    }
}

/// Finding a thread-local variable may take a call.
#[inline]
fn may_call(context: Context<'_>, function: &Function, args: &[Value]) -> bool {
    let mut symbols = args.iter().map(|&arg| &function[arg]).filter(|arg| arg.op == Op::Symbol);
    symbols.any(|arg| context.module.symbols[arg.symbol().0].thread_local.is_some())
}

fn convert(context: Context<'_>, flow: Flow<'_>, function: &mut Function, id: Loop, contents: Contents) -> Option<()> {
    let (ty, header) = (context.legality.loop_counter(contents.levels)?, flow.loops.header(id));
    let (preheader, &[_, back]) =
        (preheaders::find(function, flow.cfg, flow.loops, id)?, flow.cfg.predecessors(header))
    else {
        return None;
    };
    let branch = Some(terminator(function, back.block)).filter(|&last| function[last].op == Op::Branch)?;
    let (again, exit) = (back.edge as usize, function.edges(back.block)[1 - back.edge as usize].target);
    (flow.loops.innermost(back.block) == Some(id) && !flow.loops.contains(id, exit)).then_some(())?;
    let condition = Some(function.arg(branch, 0)).filter(|&condition| function[condition].op == Op::ICmp)?;
    let predicate = function[condition].int_predicate();
    let predicate = if again == 0 { predicate } else { predicate.negated() };
    let test = [(predicate, 0), (predicate.swapped(), 1)].into_iter().find_map(|(predicate, side)| {
        let (tested, limit) = (function.arg(condition, side), function.arg(condition, 1 - side));
        let is_late = function[tested].op == Op::Add;
        let variable = if is_late { function.arg(tested, 0) } else { tested };
        let is_fixed = function[limit].block.get().is_none_or(|block| !flow.loops.contains(id, block));
        let is_own = function[variable].op == Op::Param && function[variable].block == header;
        (is_fixed && is_own && function.ty(variable) == ty).then_some(())?;
        let passed = |block: Block, edge: usize| {
            function.edge_args(&function.edges(block)[edge])[function[variable].imm as usize]
        };
        let next = passed(back.block, again);
        (function[next].op == Op::Add && function.arg(next, 0) == variable && (next == tested || !is_late))
            .then_some(())?;
        let step = function.as_signed(function.arg(next, 1)).filter(|&step| step != 0)?;
        let accesses = |value: Value| {
            matches!(function[value].op, Op::Load | Op::Store) && [variable, next].contains(&function.arg(value, 0))
        };
        let is_accessed = step.unsigned_abs() <= LONGEST_STRIDE
            && [header, back.block].into_iter().any(|block| function.insts(block).any(accesses));
        Some(Test {
            predicate,
            limit,
            start: passed(preheader, 0),
            step,
            is_late,
            flags: function[next].flags,
            is_accessed,
        })
    })?;
    (!may_call(context, function, function.edge_args(&function.edges(preheader)[0]))).then_some(())?;
    let jump = terminator(function, preheader);
    let count = match function.as_unsigned(test.start).zip(function.as_unsigned(test.limit)) {
        Some((start, limit)) => function.constant(ty, test.known_trips(ty, start, limit)?),
        None => {
            let is_guarded = is_guarded(flow, function, preheader, [test.start, test.limit]);
            test.is_countable(function, ty, contents.exits == 1, is_guarded).then_some(())?;
            test.trips(context, &mut Builder::before(function, jump), ty)?
        }
    };
    let level = contents.levels as u64;
    Builder::before(function, jump).inst(Op::LoopStart, Type::VOID, &[count], level);
    let end = &mut function[branch];
    (end.op, end.args.len, end.imm, end.flags) = (Op::LoopEnd, 0, 2 * level + again as u64, Flags::empty());
    Some(())
}

impl Test {
    /// Whether it is `!=`, or a strict comparison that the steps will in time make false.
    fn approaches(&self) -> bool {
        use IntPredicate::{Ne, Sgt, Slt, Ugt, Ult};
        matches!((self.predicate, self.step > 0), (Ne, _) | (Slt | Ult, true) | (Sgt | Ugt, false))
    }

    /// How many steps of 1 in the variable's direction lead from the start of its range to `bits`.
    fn progress(&self, ty: Type, bits: u64) -> u128 {
        let sign = u128::from(self.predicate.is_signed()) << (ty.bits() - 1);
        (u128::from(bits) ^ sign ^ if self.step < 0 { u128::MAX } else { 0 }) & eval::mask(ty.bits())
    }

    fn known_trips(&self, ty: Type, start: u64, limit: u64) -> Option<u64> {
        let (size, most) = (u128::from(self.step.unsigned_abs()), eval::mask(ty.bits()));
        let first = (self.progress(ty, start) + if self.is_late { size } else { 0 }) & most;
        let limit = self.progress(ty, limit);
        let steps = match self.predicate {
            IntPredicate::Ne => Some(limit.wrapping_sub(first) & most).filter(|way| way % size == 0)? / size,
            _ => Some(limit.saturating_sub(first).div_ceil(size)).filter(|steps| first + steps * size <= most)?,
        };
        (self.approaches() && steps < most).then_some(steps as u64 + 1)
    }

    /// Whether the variable is sure to meet the limit before it has gone round. A promise that it does not wrap says
    /// so only if the loop has no other way to end.
    fn is_countable(&self, function: &Function, ty: Type, is_only_exit: bool, is_guarded: bool) -> bool {
        let size = self.step.unsigned_abs();
        let unsigned = self.is_accessed || self.step > 0 && self.flags.contains(Flags::NO_UNSIGNED_WRAP);
        let signed = self.flags.contains(Flags::NO_SIGNED_WRAP);
        let meets = if self.predicate == IntPredicate::Ne {
            let never_wraps = is_only_exit && (signed || unsigned);
            match size {
                1 => self.is_late && (never_wraps || is_guarded),
                _ => never_wraps || [self.start, self.limit].iter().all(|&end| is_multiple(function, end, size)),
            }
        } else {
            let has_room = |limit| self.progress(ty, limit) + u128::from(size) <= eval::mask(ty.bits());
            let is_promised = if self.predicate.is_signed() { signed } else { unsigned };
            function.as_unsigned(self.limit).is_some_and(has_room)
                || is_promised && if size == 1 { self.is_late } else { is_only_exit }
        };
        meets && self.approaches() && size.is_power_of_two()
    }

    fn trips(&self, context: Context<'_>, builder: &mut Builder<'_>, ty: Type) -> Option<Value> {
        let farther = match self.predicate {
            IntPredicate::Slt => Some(Op::SMax),
            IntPredicate::Ult => Some(Op::UMax),
            IntPredicate::Sgt => Some(Op::SMin),
            IntPredicate::Ugt => Some(Op::UMin),
            _ => None,
        };
        let count_type = context.count_type(Op::LShr, ty)?;
        [Op::Add, Op::Sub].into_iter().chain(farther).all(|op| context.covers(op, ty)).then_some(())?;
        let plus = |builder: &mut Builder<'_>, value: Value, number: i64| match builder.function.as_signed(value) {
            _ if number == 0 => value,
            Some(known) => builder.int(ty, known.wrapping_add(number)),
            None => {
                let number = builder.int(ty, number);
                builder.binary(Op::Add, value, number)
            }
        };
        let end = match farther {
            Some(op) => {
                let first = plus(builder, self.start, if self.is_late { self.step } else { 0 });
                let is_constant = builder.function[first].block.is_none();
                if is_constant { builder.binary(op, self.limit, first) } else { builder.binary(op, first, self.limit) }
            }
            None => self.limit,
        };
        // The way from the start to the end, less any first step, rounded up, and for steps of 1 with the last trip.
        let size = self.step.checked_abs()?;
        let extra = if size == 1 { 1 } else { size - 1 } - if self.is_late { size } else { 0 };
        let (from, to) = if self.step > 0 { (self.start, end) } else { (end, self.start) };
        let way = match builder.function.as_signed(from) {
            Some(from) => plus(builder, to, extra.wrapping_sub(from)),
            None => {
                let to = plus(builder, to, extra);
                builder.binary(Op::Sub, to, from)
            }
        };
        if size == 1 {
            return Some(way);
        }
        let shift = builder.int(count_type, size.ilog2().into());
        let steps = builder.binary(Op::LShr, way, shift);
        Some(plus(builder, steps, 1))
    }
}

fn is_multiple(function: &Function, value: Value, size: u64) -> bool {
    let last = function.args(value).last().and_then(|&last| function.as_unsigned(last));
    let factor = match function[value].op {
        Op::And | Op::Mul => last,
        Op::Shl => last.and_then(|count| 1u64.checked_shl(count as u32)),
        _ => function.as_unsigned(value),
    };
    factor.is_some_and(|factor| factor.is_multiple_of(size))
}

/// Whether control gets to `block` only if the two values differ.
fn is_guarded(flow: Flow<'_>, function: &Function, block: Block, pair: [Value; 2]) -> bool {
    let rules_out = |block: Block| {
        let [from] = flow.cfg.predecessors(block) else { return None };
        let branch = Some(terminator(function, from.block)).filter(|&last| function[last].op == Op::Branch)?;
        let test = Some(function.arg(branch, 0)).filter(|&test| function[test].op == Op::ICmp)?;
        let (left, right) = (function.arg(test, 0), function.arg(test, 1));
        let other = pair[1 - pair.iter().position(|&value| value == left)?];
        // What the test would see if they were equal.
        let (a, b) = if other == right { (0, 0) } else { (function.as_unsigned(other)?, function.as_unsigned(right)?) };
        let holds = eval::compare(function[test].int_predicate(), function.ty(left).bits(), a.into(), b.into());
        Some(holds != (from.edge == 0))
    };
    let dominators = std::iter::successors(Some(block), |&block| flow.cfg.idom(block));
    dominators.take(MOST_GUARDS).any(|block| rules_out(block) == Some(true))
}

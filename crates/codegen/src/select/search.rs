//! The parts of matching that have to search: the terms of a chain in any order and grouping, a bitwise function
//! in any spelling, and the immediates that make an expression equal a constant.

use smallvec::{SmallVec, smallvec};
use tenonc_ir::{Flags, Op, Value, eval};
use tenonc_isa::{Pattern, PatternNode, Range, evaluate};

use super::matcher::{Attempt, Fate, Matcher};

/// After this many tries, a pattern is taken not to match.
const MAX_TRIES: u32 = 400;
/// The most operations that a spelling of a bitwise function may have.
const MAX_LOGIC: u32 = 10;
/// Smaller ranges of an immediate are searched whole.
const MAX_ENUMERATED: u64 = 256;

/// Backtracking by replay: a match runs from the start each time, and takes the next combination of choices.
#[derive(Default)]
pub(super) struct Choices {
    /// The option taken, and how many there are.
    taken: SmallVec<[(u8, u8); 16]>,
    /// How many of them the current try has met.
    met: usize,
    tries: u32,
}

impl Choices {
    fn choose(&mut self, options: usize) -> usize {
        if options == 1 {
            return 0;
        }
        if self.met == self.taken.len() {
            self.taken.push((0, options as u8));
        }
        self.met += 1;
        self.taken[self.met - 1].0.into()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.taken.is_empty()
    }

    /// Moves on to the next combination. With none left, it is ready for another pattern.
    pub fn advance(&mut self) -> bool {
        self.taken.truncate(std::mem::take(&mut self.met));
        while self.taken.last().is_some_and(|last| last.0 + 1 == last.1) {
            self.taken.pop();
        }
        self.tries += 1;
        match self.taken.last_mut() {
            Some(last) if self.tries < MAX_TRIES => last.0 += 1,
            _ => *self = Self::default(),
        }
        !self.is_empty()
    }
}

#[derive(Clone, Copy)]
struct Term {
    value: Value,
    is_negated: bool,
    above: Fate,
}

/// The part of the IR that is taken for a bitwise function.
struct Region {
    values: SmallVec<[(Value, Fate); 4]>,
    size: u32,
    worth: u8,
}

impl Matcher {
    /// Matches the bitwise function before the current node.
    #[inline(never)]
    pub(super) fn logic(&mut self, attempt: &Attempt, value: Value, above: Fate, is_root: bool) -> Option<()> {
        let PatternNode::Logic { ty, arity, table, worth, .. } = attempt.pattern.nodes[self.node - 1] else {
            return None;
        };
        (attempt.input.function.ty(value) == ty).then_some(())?;
        let (mut region, arity) = (Region { values: SmallVec::new(), size: 0, worth }, usize::from(arity));
        let found =
            self.truth_table(attempt, &mut region, value, above, is_root).filter(|_| region.values.len() == arity)?;
        // Two bits for each of the pattern's values say which of the region's it is.
        let source = |order: usize, index: usize| order >> (2 * index) & 3;
        let agrees = |&order: &usize| {
            let row = |bits: usize| (0..arity).map(|index| (bits >> source(order, index) & 1) << index).sum::<usize>();
            (0..arity).fold(0, |seen, index| seen | 1 << source(order, index)) == (1 << arity) - 1
                && (0..1 << arity).all(|bits| found >> bits & 1 == table >> row(bits) & 1)
        };
        let orders: SmallVec<[usize; 6]> = (0..1 << (2 * arity)).filter(agrees).collect();
        let order = orders[self.choices.choose(Some(orders.len()).filter(|&count| count > 0)?)];
        let mut values = (0..arity).map(|index| region.values[source(order, index)]);
        values.all(|(value, above)| self.tree(attempt, value, above, false)).then_some(())
    }

    fn truth_table(
        &mut self,
        attempt: &Attempt,
        region: &mut Region,
        value: Value,
        above: Fate,
        is_root: bool,
    ) -> Option<u16> {
        let (function, op) = (attempt.input.function, attempt.input.function[value].op);
        if let Some(position) = region.values.iter().position(|entry| entry.0 == value) {
            return Some(Pattern::TABLES[position]);
        }
        if function.as_signed(value) == Some(-1) {
            return Some(u16::MAX);
        }
        let is_bitwise = matches!(op, Op::And | Op::Or | Op::Xor) && region.size < MAX_LOGIC;
        if !is_bitwise || region.size > 0 && self.choices.choose(2) == 1 {
            region.values.push((value, above));
            return Pattern::TABLES.get(region.values.len() - 1).copied();
        }
        region.size += 1;
        let fate = self.enter(attempt, value, region.worth, above, is_root)?;
        let first = self.truth_table(attempt, region, function.arg(value, 0), fate, false)?;
        let second = self.truth_table(attempt, region, function.arg(value, 1), fate, false)?;
        eval::binary(op, 16, first.into(), second.into()).map(|table| table as u16)
    }

    /// Matches the chain before the current node.
    #[inline(never)]
    pub(super) fn chain(&mut self, attempt: &Attempt, value: Value, above: Fate, is_root: bool) -> Option<()> {
        let (function, nodes) = (attempt.input.function, &attempt.pattern.nodes);
        let PatternNode::Chain { op, ty, arity, negated, worth } = nodes[self.node - 1] else { return None };
        let continues = |value: Value| {
            let inst = &function[value];
            let is_sum =
                inst.op == Op::Sub && negated != 0 || inst.op == Op::Or && inst.flags.contains(Flags::DISJOINT);
            inst.ty == ty && (inst.op == op || op == Op::Add && is_sum)
        };
        let mut terms: SmallVec<[Term; 8]> = smallvec![Term { value, is_negated: false, above }];
        let mut next = 0;
        while terms.len() < arity.into() {
            let term = *terms.get(next)?;
            if !continues(term.value) || terms.len() > 1 && self.choices.choose(2) == 1 {
                next += 1;
                continue;
            }
            let above = self.enter(attempt, term.value, worth, term.above, is_root && terms.len() == 1)?;
            let is_negated = term.is_negated != (function[term.value].op == Op::Sub);
            terms[next] = Term { value: function.arg(term.value, 0), above, ..term };
            terms.push(Term { value: function.arg(term.value, 1), is_negated, above });
        }
        for index in 0..arity {
            let may_match = |term: &Term| {
                term.is_negated == (negated >> index & 1 != 0)
                    && match nodes[self.node] {
                        PatternNode::Op { op, .. } | PatternNode::Chain { op, .. } if op != Op::Add => {
                            function[term.value].op == op
                        }
                        PatternNode::Immediate { .. } | PatternNode::Derived { .. } => {
                            function[term.value].op == Op::Const
                        }
                        _ => true,
                    }
            };
            let options: SmallVec<[usize; 8]> = (0..terms.len()).filter(|&index| may_match(&terms[index])).collect();
            let term = terms.remove(options[self.choices.choose(Some(options.len()).filter(|&count| count > 0)?)]);
            self.tree(attempt, term.value, term.above, false).then_some(())?;
        }
        Some(())
    }

    /// Finds values of the immediates that are still open, so that each derived node gives its constant.
    #[inline(never)]
    pub(super) fn solve(&mut self, attempt: &Attempt) -> bool {
        let mut open: Option<(usize, u8, Range, u64, u32)> = None;
        for &(node, wanted) in &self.equations {
            let PatternNode::Derived { ty, variables, expression } = &attempt.pattern.nodes[node] else { return false };
            let unknown = variables.iter().filter(|variable| self.has_immediate >> variable.0 & 1 == 0);
            match (unknown.clone().count(), unknown.clone().next()) {
                (_, None)
                    if evaluate(expression, |index| self.immediates[usize::from(index)]) != Some(wanted.into()) =>
                {
                    return false;
                }
                (count, Some(&(variable, range))) if open.is_none_or(|open| count < open.0) => {
                    open = Some((count, variable, range, wanted, ty.bits()));
                }
                _ => {}
            }
        }
        let Some((_, variable, range, wanted, width)) = open else { return true };
        let small = (range.most.abs_diff(range.least) <= MAX_ENUMERATED).then_some(range.least..=range.most);
        // A wide immediate is nearly always negated, inverted, off by one or scaled.
        let signed = eval::signed(wanted.into(), width) as i64;
        let near = [signed.wrapping_neg(), !signed, signed.wrapping_add(1), signed.wrapping_sub(1)];
        let scaled =
            (0..=wanted.trailing_zeros().min(63)).flat_map(|shift| [signed >> shift, (wanted >> shift) as i64]);
        let guesses = small.is_none().then(|| near.into_iter().chain(scaled)).into_iter().flatten();
        let isa = attempt.input.context.isa;
        self.has_immediate |= 1 << variable;
        for number in guesses.chain(small.into_iter().flatten()).filter(|&number| isa.admits(range, number)) {
            self.immediates[usize::from(variable)] = number;
            self.guesses += 1;
            if self.guesses < MAX_TRIES * MAX_ENUMERATED as u32 && self.solve(attempt) {
                return true;
            }
        }
        self.has_immediate &= !(1 << variable);
        false
    }
}

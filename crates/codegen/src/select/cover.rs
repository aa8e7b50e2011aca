//! Picks a pattern for each instruction that is needed, last instruction first.
//!
//! Choosing a pattern moves uses from the root's arguments to the pattern's leaves. An instruction whose uses all
//! go that way is never selected by itself.

use tenonc_ir::{Flags, Op, Operation, Result, Span, Table, Type, Value};
use tenonc_isa::{Condition, Outcome, Pattern, PatternNode, glance};

use super::address::{self, Folder, Sum};
use super::facts::Facts;
use super::flat::{Direct, MAX_LEAVES};
use super::matcher::{Attempt, Fate, Matcher};
use super::{Input, is_conventional};
use crate::coverage::ListId;

/// What one simple instruction costs.
pub(super) const SIMPLE_COST: i32 = 10;
/// How deep conditions may nest in conditions.
const MAX_NESTING: u32 = 4;

tenonc_ir::entity!(ChoiceId(u32), "choice");

/// What a pattern's variable stands for.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(super) enum Binding {
    None,
    Register(Value),
    Immediate(i64),
    Address(Sum),
    /// A constant address, or a constant to put in the pool.
    Constant(Value),
    /// The pattern that sets the flags, and the condition that the variable's node insists on.
    Condition(ChoiceId, Option<Condition>),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Choice {
    pub root: Value,
    /// `None` for an intrinsic's own pattern.
    list: Option<ListId>,
    position: u16,
    /// The pattern is for the opposite comparison.
    pub is_negated: bool,
    pub direct: Option<Direct>,
    /// It is emitted at its other root.
    is_hosted: bool,
    /// In [`Cover::bindings`], by variable.
    bindings: Span,
    /// In [`Cover::matched`]: the accesses by number, and the roots after the first.
    accesses: Span,
    other_roots: Span,
}

#[derive(Clone, Copy)]
struct Best {
    choice: ChoiceId,
    gain: i32,
}

impl Best {
    const NONE: Self = Self { choice: ChoiceId::NONE, gain: i32::MIN };
}

/// A root to find a pattern for.
#[derive(Clone, Copy, PartialEq)]
struct Goal {
    root: Value,
    place: Value,
    fate: Fate,
    required: Option<Condition>,
    is_negated: bool,
    nesting: u32,
}

impl Goal {
    /// Whether a pattern leaves the flags in a way that will do.
    #[inline]
    fn accepts<'a>(&self, input: &Input, pattern: impl Fn() -> &'a Pattern) -> bool {
        if !self.is_negated && self.required.is_none() {
            return true;
        }
        let Some(&Outcome::Condition(condition)) = pattern().outcomes.first() else { return true };
        let condition = if self.is_negated { input.context.isa.conditions[condition].negated } else { Some(condition) };
        condition.is_some_and(|condition| self.required.is_none_or(|required| required == condition))
    }
}

#[derive(Default)]
pub(super) struct Cover {
    pub facts: Facts,
    chosen: Table<Value, ChoiceId>,
    /// Some of these lost to a better one, and nothing refers to them.
    choices: Table<ChoiceId, Choice>,
    bindings: Vec<Binding>,
    matched: Vec<Value>,
    /// Several patterns of one instruction often ask for the same condition.
    last_condition: Option<(Goal, Best)>,
    dying: Vec<Value>,
    /// One for each depth of nesting.
    matchers: [Option<Box<Matcher>>; MAX_NESTING as usize + 2],
}

impl Cover {
    pub fn compute(&mut self, input: &Input) -> Result<()> {
        let function = input.function;
        self.facts.compute(input);
        self.chosen.reset(function.values.len(), ChoiceId::NONE);
        self.choices.clear();
        self.bindings.clear();
        self.choices.reserve(function.values.len());
        self.bindings.reserve(2 * function.values.len());
        self.matched.clear();
        self.last_condition = None;
        for &block in input.loops.order().iter().rev() {
            for value in function.insts_backward(block) {
                if self.facts[value].is_host {
                    self.release_args(input, value);
                } else if self.facts[value].is_live() && !self.is_absorbed(value) && needs_pattern(input, value) {
                    let choice = self.choose(input, value).get().ok_or_else(|| input.no_pattern(value))?;
                    let Choice { is_hosted, direct, bindings, .. } = self.choices[choice];
                    self.retain_leaves(bindings);
                    if is_hosted {
                        // First, since the root may be the host's only user.
                        self.move_to_host(choice);
                        self.release_args(input, value);
                        continue;
                    }
                    self.release_args(input, value);
                    self.chosen[value] = choice;
                    if direct.is_none() || function[value].op == Op::Branch {
                        self.absorb(input, choice);
                    }
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub fn is_absorbed(&self, value: Value) -> bool {
        self.facts[value].is_absorbed
    }

    #[inline]
    pub fn chosen(&self, value: Value) -> Option<ChoiceId> {
        self.chosen[value].get()
    }

    #[inline]
    pub fn choice(&self, id: ChoiceId) -> &Choice {
        &self.choices[id]
    }

    #[inline]
    pub fn pattern<'a>(&self, input: &Input<'a>, choice: &Choice) -> &'a Pattern {
        match choice.list {
            Some(list) => &input.context.coverage.patterns(list)[usize::from(choice.position)],
            None => &input.context.isa.intrinsics[input.function[choice.root].imm as usize].pattern,
        }
    }

    #[inline]
    pub fn bindings(&self, choice: &Choice) -> &[Binding] {
        &self.bindings[choice.bindings.range()]
    }

    #[inline]
    pub fn accesses(&self, choice: &Choice) -> &[Value] {
        &self.matched[choice.accesses.range()]
    }

    #[inline]
    pub fn other_roots(&self, choice: &Choice) -> &[Value] {
        &self.matched[choice.other_roots.range()]
    }

    fn choose(&mut self, input: &Input, root: Value) -> ChoiceId {
        let (coverage, inst) = (input.context.coverage, &input.function[root]);
        let goal = Goal { root, place: root, fate: Fate::Dies, required: None, is_negated: false, nesting: 0 };
        let mut best = Best::NONE;
        if inst.op == Op::Intrinsic {
            let pattern = &input.context.isa.intrinsics[inst.imm as usize].pattern;
            if pattern.features & !coverage.features() == 0 {
                self.try_general(input, &goal, (pattern, None, 0), 0, &mut best);
            }
            return best.choice;
        }
        let operation = input.operation(root);
        self.try_list(input, &goal, coverage.value_list(operation), &mut best);
        if inst.op == Op::Or && inst.flags.contains(Flags::DISJOINT) {
            let sums = coverage.value_list(Operation { op: Op::Add, ..operation });
            self.try_list(input, &goal, sums, &mut best);
        }
        if inst.ty == Type::I1 && inst.op.is_pure() {
            let from_flags = coverage.value_list(Operation::uniform(Op::Freeze, Type::I1));
            self.try_list(input, &goal, from_flags, &mut best);
        }
        best.choice
    }

    /// The best way to put an `i1` in the flags.
    fn choose_condition(&mut self, input: &Input, goal: Goal) -> Best {
        if let Some((_, best)) = self.last_condition.filter(|last| last.0 == goal) {
            return best;
        }
        let (coverage, inst) = (input.context.coverage, &input.function[goal.root]);
        let mut best = Best::NONE;
        let is_computable = inst.op.is_pure() && !inst.block.is_none() && goal.nesting <= MAX_NESTING;
        if is_computable && !input.enters_loop(goal.root, goal.place) {
            let operation = input.operation(goal.root);
            self.try_list(input, &goal, coverage.condition_list(operation), &mut best);
            if best.choice.is_none() {
                let goal = Goal { is_negated: true, ..goal };
                self.try_list(input, &goal, coverage.negated_list(operation), &mut best);
            }
        }
        if best.choice.is_none() && goal.root != goal.place {
            self.try_list(input, &goal, Some(coverage.boolean_tests()), &mut best);
        }
        self.last_condition = Some((goal, best));
        best
    }

    fn try_list(&mut self, input: &Input, goal: &Goal, list: Option<ListId>, best: &mut Best) {
        let (Some(id), coverage) = (list, input.context.coverage) else { return };
        let candidates = coverage.candidates(id);
        let (word, mut next) = (glance(input.function, |value| self.facts[value].uses, goal.root, candidates.mask), 0);
        while candidates.all.get(next).is_some_and(|first| i32::from(first.bound_of_rest) > best.gain)
            && let Some(passed) = candidates.outlines[next..].iter().position(|outline| outline.admits(word))
        {
            next += passed + 1;
            let candidate = &candidates.all[next - 1];
            let (position, room) = (candidate.position, candidate.room);
            let pattern = || &*coverage.patterns(id)[usize::from(position)];
            if i32::from(candidate.bound) <= best.gain || !goal.accepts(input, pattern) {
                continue;
            }
            let Some(flat) = coverage.flat(id, candidate) else {
                self.try_general(input, goal, (pattern(), list, position), room, best);
                continue;
            };
            let (mut leaves, place) = ([Binding::None; MAX_LEAVES], (goal.root, goal.place, goal.fate));
            let gain = if flat.is_branch {
                let condition = (input.function.arg(goal.root, 0), goal.fate, None);
                self.nest_condition(input, goal, condition).and_then(|(nested, gain)| {
                    leaves[0] = Binding::Condition(nested, None);
                    Some(flat.own_gain() + gain).filter(|&gain| gain > best.gain)
                })
            } else {
                flat.try_at(input, self, room, place, best.gain, &mut leaves)
            };
            if let Some(gain) = gain {
                // A copy of fixed length is a few stores.
                let start = self.bindings.len();
                self.bindings.extend_from_slice(&leaves);
                self.bindings.truncate(start + usize::from(flat.count));
                let choice = self.choices.push(Choice {
                    root: goal.root,
                    list,
                    position,
                    is_negated: goal.is_negated,
                    direct: flat.direct,
                    is_hosted: false,
                    bindings: Span::since(&self.bindings, start),
                    accesses: Span::append_few(&mut self.matched, &[goal.root][..flat.is_access().into()]),
                    other_roots: Span::default(),
                });
                *best = Best { choice, gain };
            }
        }
    }

    /// Chooses how a leaf of the goal's pattern gets into the flags, and gives what that gains.
    fn nest_condition(
        &mut self,
        input: &Input,
        goal: &Goal,
        (root, above, required): (Value, Fate, Option<Condition>),
    ) -> Option<(ChoiceId, i32)> {
        let is_sole = root == goal.root || self.facts[root].uses == 1;
        let fate = if is_sole && above == Fate::Dies { Fate::Dies } else { Fate::Survives };
        let (place, nesting) = (goal.place, goal.nesting + 1);
        (nesting <= MAX_NESTING + 1).then_some(())?;
        let best = self.choose_condition(input, Goal { root, place, fate, required, is_negated: false, nesting });
        // A condition that stays in the flags need not be fetched from them.
        let is_tested = self.choices[best.choice.get()?].list == Some(input.context.coverage.boolean_tests());
        Some((best.choice, best.gain + if fate == Fate::Dies && !is_tested { SIMPLE_COST } else { 0 }))
    }

    #[inline(never)]
    fn try_general(
        &mut self,
        input: &Input,
        goal: &Goal,
        pattern: (&Pattern, Option<ListId>, u16),
        room: i32,
        best: &mut Best,
    ) {
        let spare = &mut self.matchers[goal.nesting as usize];
        let mut matcher = spare.take().unwrap_or_else(|| Box::new(Matcher::new(goal.place)));
        (matcher.place, matcher.guesses) = (goal.place, 0);
        self.try_pattern(input, &mut matcher, goal, pattern, room, best);
        self.matchers[goal.nesting as usize] = Some(matcher);
    }

    /// Records the pattern as the best so far, if it matches and is.
    #[inline]
    fn try_pattern(
        &mut self,
        input: &Input,
        matcher: &mut Matcher,
        goal: &Goal,
        (pattern, list, position): (&Pattern, Option<ListId>, u16),
        room: i32,
        best: &mut Best,
    ) -> Option<()> {
        matcher.run(&Attempt { input, facts: &self.facts, pattern, room }, goal.root, goal.fate).then_some(())?;
        let mut gain = matcher.worth - i32::from(pattern.cost);
        if let Some(uniformity) = input.context.uniformity {
            gain -= super::lanes::penalty(input, uniformity, pattern, matcher, goal.root)?;
        }

        // A nested condition records its own choice, so it goes first. The flags hold one at a time.
        let mut condition = ChoiceId::NONE;
        for variable in members(matcher.has_leaf) {
            let leaf = matcher.leaves[variable];
            if let PatternNode::Condition { required, .. } = pattern.nodes[usize::from(leaf.node)] {
                condition.is_none().then_some(())?;
                let (nested, nested_gain) = self.nest_condition(input, goal, (leaf.value, leaf.fate, required))?;
                (condition, gain) = (nested, gain + nested_gain);
                let absorbed = self.other_roots(&self.choices[condition]);
                (absorbed.is_empty() || matcher.has_leaf.count_ones() == 1 && matcher.other_roots.is_empty())
                    .then_some(())?;
            }
        }
        if gain <= best.gain && !matches!(pattern.nodes.first(), Some(PatternNode::Address { .. })) {
            return None;
        }

        let start = self.bindings.len();
        let variables = matcher.has_leaf | matcher.has_immediate;
        for variable in 0..(u16::BITS - variables.leading_zeros()) as usize {
            let leaf = matcher.leaves[variable];
            let binding = match pattern.nodes[usize::from(leaf.node).min(pattern.nodes.len() - 1)] {
                _ if matcher.has_immediate & 1 << variable != 0 => Binding::Immediate(matcher.immediates[variable]),
                _ if matcher.has_leaf & 1 << variable == 0 => Binding::None,
                PatternNode::Register { .. } => Binding::Register(leaf.value),
                PatternNode::Condition { required, .. } => Binding::Condition(condition, required),
                PatternNode::Address { kind, .. } if leaf.is_pooled => {
                    Binding::Address(address::pooled(input, leaf.value, kind, room)?)
                }
                PatternNode::Address { kind, .. } => {
                    let (sum, worth) = Folder::new(input, self, matcher.host.get().unwrap_or(goal.place), kind, room)
                        .fold(leaf.value)?;
                    // In a tie, plain arithmetic is shorter, and its flags may be of use.
                    gain += if leaf.value == goal.root { worth - 1 } else { 0 };
                    Binding::Address(sum)
                }
                _ => Binding::Constant(leaf.value),
            };
            if !matcher.other_roots.is_empty() && reads_any(&binding, &matcher.other_roots) {
                return None;
            }
            self.bindings.push(binding);
        }
        if gain <= best.gain {
            self.bindings.truncate(start);
            return None;
        }
        let access_count = (u16::BITS - matcher.has_access.leading_zeros()) as usize;
        let choice = self.choices.push(Choice {
            root: goal.root,
            list,
            position,
            is_negated: goal.is_negated,
            direct: None,
            is_hosted: !matcher.host.is_none(),
            bindings: Span::since(&self.bindings, start),
            accesses: Span::append_few(&mut self.matched, &matcher.accesses[..access_count]),
            other_roots: Span::append_few(&mut self.matched, &matcher.other_roots),
        });
        *best = Best { choice, gain };
        Some(())
    }

    /// Only one of a pattern's variables can be a condition, whose own leaves follow.
    #[inline]
    fn retain_leaves(&mut self, mut bindings: Span) {
        let mut retain = |leaf: Value| {
            let fact = &mut self.facts[leaf];
            (fact.is_kept, fact.uses) = (true, fact.uses + 1);
        };
        while bindings.len > 0 {
            for binding in &self.bindings[std::mem::take(&mut bindings).range()] {
                match *binding {
                    Binding::Register(value) => retain(value),
                    Binding::Address(Sum { base, index, .. }) => {
                        base.get().into_iter().for_each(&mut retain);
                        index.get().into_iter().for_each(&mut retain);
                    }
                    Binding::Condition(nested, _) => bindings = self.choices[nested].bindings,
                    _ => {}
                }
            }
        }
    }

    /// Takes away an instruction's uses of its arguments, and those of the instructions that die of it.
    #[inline]
    fn release_args(&mut self, input: &Input, root: Value) {
        let function = input.function;
        let mut next = Some(root);
        while let Some(value) = next {
            for &arg in function.args(value) {
                let fact = &mut self.facts[arg];
                fact.uses -= 1;
                if !fact.is_live() && !function[arg].block.is_none() && !self.is_absorbed(arg) {
                    self.dying.push(arg);
                }
            }
            next = self.dying.pop();
        }
    }

    /// The host gets a use, so that it is emitted whatever its own users fold.
    fn move_to_host(&mut self, id: ChoiceId) {
        let host = self.other_roots(&self.choices[id])[0];
        self.chosen[host] = id;
        self.facts[host].is_host = true;
        self.facts[host].uses += 1;
        self.facts[self.choices[id].root].is_absorbed = true;
    }

    /// Retires the instructions that a pattern does although they would stay live: further roots, volatile loads.
    fn absorb(&mut self, input: &Input, id: ChoiceId) {
        let choice = self.choices[id];
        if choice.direct.is_some() && input.function[choice.root].op != Op::Branch {
            return;
        }
        for index in choice.accesses.range().chain(choice.other_roots.range()) {
            let value = self.matched[index];
            let is_root = choice.other_roots.range().contains(&index);
            if (is_root || self.facts[value].has_effect) && value != choice.root && !self.is_absorbed(value) {
                self.facts[value].is_absorbed = true;
                if self.facts[value].is_live() {
                    self.release_args(input, value);
                }
            }
        }
        for index in choice.bindings.range() {
            if let Binding::Condition(nested, _) = self.bindings[index] {
                self.absorb(input, nested);
            }
        }
    }
}

#[inline]
fn needs_pattern(input: &Input, value: Value) -> bool {
    let inst = &input.function[value];
    match inst.op {
        Op::Jump | Op::Unreachable | Op::Result | Op::LifetimeStart | Op::LifetimeEnd => false,
        Op::LoopStart | Op::LoopEnd => false,
        Op::Fence => !inst.access().is_single_thread(),
        op => !is_conventional(op) && !input.is_alias(value),
    }
}

fn reads_any(binding: &Binding, values: &[Value]) -> bool {
    match binding {
        Binding::Register(value) => values.contains(value),
        Binding::Address(sum) => values.contains(&sum.base) || values.contains(&sum.index),
        Binding::Condition(..) => true,
        _ => false,
    }
}

/// The positions of the bits that are set.
#[inline]
fn members(mut set: u16) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let member = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        member
    })
}

//! Finds the other roots of a pattern that has several results or effects, and a place where it can do them all.
//!
//! That is the last root's place if nothing needs the others sooner. Otherwise, as in `*low = min; *high = max`, it
//! is the first one's, provided that all the inputs are ready there.

use tenonc_ir::{Op, Value};
use tenonc_isa::{Outcome, PatternNode};

use super::matcher::{Attempt, Fate, Matcher, keeps_result};
use super::memory::{self, WINDOW};

impl Matcher {
    /// Looks among the instructions before the place for the next tree's root.
    pub(super) fn find_other_root(&mut self, attempt: &Attempt, first: Value, outcome: &Outcome) -> bool {
        let function = attempt.input.function;
        let may_match = |own: Op, node: &PatternNode| match *node {
            PatternNode::Op { op, .. } | PatternNode::Memory { op, .. } | PatternNode::Chain { op, .. } => {
                own == op || op == Op::Add && matches!(own, Op::Sub | Op::Or)
            }
            PatternNode::Logic { .. } => matches!(own, Op::And | Op::Or | Op::Xor),
            _ => false,
        };
        let before = (self.has_leaf, self.has_immediate, self.has_access, self.worth, self.node);
        let (shared, equations, neighbors) = (self.shared.len(), self.equations.len(), self.neighbors.len());
        for root in std::iter::successors(function.prev(self.place), |&value| function.prev(value)).take(WINDOW) {
            let fact = &attempt.facts[root];
            if may_match(function[root].op, &attempt.pattern.nodes[self.node])
                && root != first
                && fact.is_live()
                && !fact.is_absorbed
                && !fact.is_host
                && !matches!(outcome, Outcome::Condition(_))
                && !self.other_roots.contains(&root)
                && keeps_result(attempt, root, outcome)
            {
                let can_wait = self.can_postpone(attempt, root, first);
                if self.tree(attempt, root, Fate::Dies, true)
                    && self.are_neighbors_in_place(function)
                    && (can_wait || self.can_host(attempt, root, first))
                {
                    self.host = if can_wait { Value::NONE } else { root };
                    self.other_roots.push(root);
                    return true;
                }
                (self.has_leaf, self.has_immediate, self.has_access, self.worth, self.node) = before;
                self.shared.truncate(shared);
                self.equations.truncate(equations);
                self.neighbors.truncate(neighbors);
            }
        }
        false
    }

    /// Whether nothing needs `root` before the pattern at `first` has run.
    fn can_postpone(&self, attempt: &Attempt, root: Value, first: Value) -> bool {
        let (input, function) = (attempt.input, attempt.input.function);
        // A load comes before the pattern's stores anyway.
        let is_memory = |value: Value| function[value].op.has_access();
        if is_memory(root)
            && function[root].op != Op::Load
            && is_memory(self.place)
            && memory::conflict(input, root, self.place)
        {
            return false;
        }
        let first_vanishes = first == self.place || attempt.facts[first].uses == 1;
        self.up_to_place(attempt, root).chain([self.place]).all(|user| {
            !function.args(user).contains(&root)
                || !attempt.facts[user].is_live()
                || first_vanishes && self.dies_with(attempt, first, user)
        })
    }

    /// Whether `value` is `top`, or is within the pattern and has no other use than on the way to `top`.
    fn dies_with(&self, attempt: &Attempt, top: Value, value: Value) -> bool {
        let function = attempt.input.function;
        let is_within = |&&arg: &&Value| {
            attempt.facts[arg].uses == 1 && function[arg].op.is_pure() && self.bound_leaves().all(|leaf| leaf.0 != arg)
        };
        top == value || function.args(top).iter().filter(is_within).any(|&arg| self.dies_with(attempt, arg, value))
    }

    /// Whether the whole pattern can run where `root` is.
    fn can_host(&self, attempt: &Attempt, root: Value, first: Value) -> bool {
        let (function, facts, pattern) = (attempt.input.function, attempt.facts, attempt.pattern);
        let is_ready = |value: Value| facts[value].position < facts[root].position;
        let mut accesses = (0..).zip(self.accesses).filter(|(index, _)| self.has_access >> index & 1 != 0);
        matches!(pattern.outcomes[..], [Outcome::Value(_), Outcome::Value(_)])
            && first == self.place
            && self.bound_leaves().all(|(value, node)| is_ready(value) && !matches!(pattern.nodes[node], PatternNode::Condition { .. }))
            && accesses.all(|(_, access)| is_ready(access) && !facts[access].has_effect)
            // Anything else might never come back, and a division must not trap before it.
            && self.up_to_place(attempt, root).all(|other| {
                function[other].op.is_pure() || matches!(function[other].op, Op::Load | Op::Store) && function[other].access().is_plain()
            })
    }

    /// Each with its first node.
    fn bound_leaves(&self) -> impl Iterator<Item = (Value, usize)> {
        let bound = (0..).zip(&self.leaves).filter(|(variable, _)| self.has_leaf >> variable & 1 != 0);
        bound.map(|(_, leaf)| (leaf.value, leaf.node.into()))
    }

    /// The instructions between `value` and the place.
    fn up_to_place<'a>(&self, attempt: &Attempt<'a>, value: Value) -> impl Iterator<Item = Value> + use<'a> {
        let (function, place) = (attempt.input.function, self.place);
        std::iter::successors(function.next(value), |&value| function.next(value))
            .take_while(move |&value| value != place)
    }
}

//! A pattern as a list holds it. A program tries few of a list's patterns, and only those are decoded.

use std::ops::Deref;

use serde::{Deserialize, Serialize};
use tenonc_ir::{Flags, Op};

use super::{Argument, Features, Lazy, Outcome, Outline, Pattern, PatternNode, are_free, arity};

/// The most that a nested condition is taken to add to a pattern's own saving.
const HIDDEN_SAVING: i16 = 40;

/// A pattern, with what it takes to pass over it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Filed {
    pub outline: Outline,
    /// Its [`Pattern::features`].
    pub features: Features,
    /// The most that it can gain.
    pub bound: i16,
    /// The largest constant that its steps add to an address.
    pub room: i32,
    /// Whether it does its root's operation whatever the arguments are.
    pub is_general: bool,
    /// Whether its root has only leaves for arguments.
    pub is_shallow: bool,
    /// The flags that its root must have.
    pub needs: Flags,
    pattern: Lazy<Pattern>,
}

impl From<Pattern> for Filed {
    fn from(pattern: Pattern) -> Self {
        let (root, rest) = (&pattern.nodes[0], &pattern.nodes[1..]);
        let hides_saving = pattern.nodes.iter().any(|node| matches!(node, PatternNode::Condition { .. }));
        let offsets = pattern.steps.iter().flat_map(|step| &step.arguments).filter_map(|argument| match argument {
            Argument::Offset { offset, .. } => Some(*offset),
            _ => None,
        });
        let drops_result = pattern.outcomes[0] == Outcome::Effect
            && matches!(root, PatternNode::Memory { op: Op::AtomicRmw | Op::CmpXchg, .. });
        let is_shallow = arity(root) == rest.len();
        let is_general = matches!(root, PatternNode::Op { .. } | PatternNode::Memory { .. })
            && is_shallow
            && are_free(rest)
            && pattern.guard.is_empty()
            && !drops_result;
        Self {
            outline: Outline::of_pattern(&pattern),
            features: pattern.features,
            bound: pattern.saving.saturating_add(if hides_saving { HIDDEN_SAVING } else { 0 }),
            room: offsets.max().unwrap_or(0),
            is_general,
            is_shallow,
            needs: if let PatternNode::Op { needs, .. } = *root { needs } else { Flags::empty() },
            pattern: pattern.into(),
        }
    }
}

impl Deref for Filed {
    type Target = Pattern;

    #[inline]
    fn deref(&self) -> &Pattern {
        &self.pattern
    }
}

//! Files patterns under the operations at their roots, and weighs them so that the best is tried first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use tenonc_ir::{Op, Operation, Type};

use crate::{Filed, Isa, Lazy, Outcome, Pattern, PatternNode};

/// The worth of an operation that nothing covers alone.
const DEFAULT_WORTH: u16 = 10;

type Index = Vec<(Operation, Lazy<Vec<Filed>>)>;

pub fn file(isa: &mut Isa, patterns: Vec<Pattern>) {
    // By whether they are condition patterns, then by root.
    let mut added: BTreeMap<(bool, Operation), Vec<Pattern>> = BTreeMap::new();
    for pattern in patterns {
        let is_condition = matches!(pattern.outcomes[0], Outcome::Condition(_));
        if is_condition && matches!(pattern.nodes[0], PatternNode::Register { .. }) {
            isa.boolean_tests.push(pattern.into());
            continue;
        }
        for root in roots(isa, &pattern) {
            added.entry((is_condition, root)).or_default().push(pattern.clone());
        }
    }

    let mut worths = BTreeMap::new();
    for (&(is_condition, _), patterns) in &added {
        for operation in patterns.iter().flat_map(|pattern| operations(&pattern.nodes)).flatten() {
            worths.entry((is_condition, operation)).or_insert_with(|| worth(isa, &added, is_condition, operation));
        }
    }
    for ((is_condition, root), mut patterns) in added {
        for pattern in &mut patterns {
            weigh(pattern, |operation| worths[&(is_condition, operation)]);
        }
        let index = if is_condition { &mut isa.condition_patterns } else { &mut isa.patterns };
        let position = index.binary_search_by_key(&root, |entry| entry.0).unwrap_or_else(|position| {
            index.insert(position, (root, Lazy::default()));
            position
        });
        merge(&mut index[position].1, patterns, isa.lanes != 0);
    }
}

/// Of two patterns that gain the same, the more specific wins, and then the later one: so a user's beats the target's.
/// With `has_banks`, two that look alike may serve different values.
fn merge(list: &mut Vec<Filed>, added: Vec<Pattern>, has_banks: bool) {
    let mut all: Vec<_> = added.into_iter().map(Filed::from).collect();
    all.sort_by_key(|pattern| Reverse(pattern.rule));
    all.append(list);
    all.sort_by_key(|pattern| {
        let count = |test: fn(&PatternNode) -> bool| pattern.nodes.iter().filter(|node| test(node)).count();
        let registers = count(|node| matches!(node, PatternNode::Register { .. } | PatternNode::Address { .. }));
        let constants = count(|node| matches!(node, PatternNode::Constant { .. }));
        let is_address = matches!(pattern.nodes[0], PatternNode::Address { .. });
        let derived = count(|node| matches!(node, PatternNode::Derived { .. }));
        let atomics = count(|node| matches!(node, PatternNode::Memory { access, .. } if !access.is_plain()));
        (Reverse(pattern.saving), is_address, registers, derived, Reverse(constants), atomics)
    });
    for pattern in all {
        let shadows = |other: &Filed| {
            other.nodes == pattern.nodes && other.guard.is_empty() && other.features & !pattern.features == 0
        };
        if has_banks || !list.iter().any(shadows) {
            list.push(pattern);
        }
    }
}

fn roots(isa: &Isa, pattern: &Pattern) -> Vec<Operation> {
    let symbol = Operation::uniform(Op::Symbol, isa.pointer);
    match pattern.nodes[0] {
        PatternNode::Immediate { ty, .. } | PatternNode::Constant { ty, .. } | PatternNode::AnyConstant { ty, .. } => {
            vec![Operation::uniform(Op::Const, ty)]
        }
        PatternNode::Symbol { .. } => vec![symbol],
        PatternNode::Condition { .. } => vec![Operation::uniform(Op::Freeze, Type::I1)],
        PatternNode::Address { ty, .. } => {
            let sums = [Op::Add, Op::Or, Op::Shl].map(|op| Operation::uniform(op, ty));
            sums.into_iter().chain((ty == isa.pointer).then_some(symbol)).collect()
        }
        PatternNode::Logic { ty, .. } => [Op::And, Op::Or, Op::Xor].map(|op| Operation::uniform(op, ty)).into(),
        PatternNode::Chain { ty, negated: 1.., .. } => [Op::Add, Op::Sub].map(|op| Operation::uniform(op, ty)).into(),
        _ => operations(&pattern.nodes)[0].into_iter().collect(),
    }
}

/// For each node, its operation, unless it is a leaf.
fn operations(nodes: &[PatternNode]) -> Vec<Option<Operation>> {
    let mut operations = vec![None; nodes.len()];
    // The types of the trees that follow, nearest last.
    let mut types: Vec<Type> = Vec::new();
    for (index, node) in nodes.iter().enumerate().rev() {
        let (head, ty, arity) = match *node {
            PatternNode::Op { op, ty, detail, arity, .. } => (Some((op, detail.into())), ty, arity),
            PatternNode::Memory { op, ty, access, arity, .. } => (Some((op, access.0)), ty, arity),
            PatternNode::Chain { op, ty, arity, .. } => (Some((op, 0)), ty, arity),
            PatternNode::Logic { ty, arity, .. } => (Some((Op::And, 0)), ty, arity),
            PatternNode::Shuffle { ty, .. } => (Some((Op::Shuffle, 0)), ty, 2),
            PatternNode::Register { ty, .. }
            | PatternNode::Immediate { ty, .. }
            | PatternNode::Constant { ty, .. }
            | PatternNode::Derived { ty, .. }
            | PatternNode::AnyConstant { ty, .. }
            | PatternNode::Address { ty, .. } => (None, ty, 0),
            PatternNode::Condition { .. } => (None, Type::I1, 0),
            PatternNode::Symbol { .. } | PatternNode::Beside { .. } => (None, Type::VOID, 0),
        };
        operations[index] = head.map(|(op, imm)| Operation::new(op, ty, imm, |arg| types[types.len() - 1 - arg]));
        types.truncate(types.len() - usize::from(arity));
        types.push(ty);
    }
    operations
}

/// What `operation` costs with all its arguments in registers.
fn worth(isa: &Isa, added: &BTreeMap<(bool, Operation), Vec<Pattern>>, in_flags: bool, operation: Operation) -> u16 {
    let cheapest = |is_condition: bool, index: &Index| {
        let old = index.binary_search_by_key(&operation, |entry| entry.0).ok().map(|position| &*index[position].1);
        let is_leaf = |node: &PatternNode| {
            matches!(
                node,
                PatternNode::Register { .. }
                    | PatternNode::Address { .. }
                    | PatternNode::Condition { required: None, .. }
            )
        };
        let worth_if_alone = |pattern: &Pattern| match pattern.nodes[0] {
            PatternNode::Op { worth, .. } | PatternNode::Memory { worth, .. } | PatternNode::Shuffle { worth, .. } => {
                pattern.nodes[1..].iter().all(is_leaf).then_some(u16::from(worth))
            }
            _ => None,
        };
        // Patterns are compared by what they save, so an operation keeps the worth that older ones were weighed with.
        old.into_iter().flatten().find_map(|old| worth_if_alone(old)).or_else(|| {
            let new = added.get(&(is_condition, operation))?.iter();
            new.filter(|pattern| worth_if_alone(pattern).is_some()).map(|pattern| pattern.cost).min()
        })
    };
    // A comparison that is not wanted in the flags has to be fetched from them as well.
    let through_flags =
        cheapest(true, &isa.condition_patterns).map(|cost| cost + if in_flags { 0 } else { DEFAULT_WORTH });
    through_flags.into_iter().chain(cheapest(false, &isa.patterns)).min().unwrap_or(DEFAULT_WORTH)
}

fn weigh(pattern: &mut Pattern, worth_of: impl Fn(Operation) -> u16) {
    let mut total = 0;
    for (operation, node) in operations(&pattern.nodes).into_iter().zip(&mut pattern.nodes) {
        let (worth, count) = match node {
            PatternNode::Op { worth, .. } | PatternNode::Memory { worth, .. } | PatternNode::Shuffle { worth, .. } => {
                (worth, 1)
            }
            PatternNode::Chain { worth, arity, .. } => (worth, i32::from(*arity) - 1),
            PatternNode::Logic { worth, size, .. } => (worth, i32::from(*size)),
            _ => continue,
        };
        *worth = operation.map_or(0, &worth_of).min(u8::MAX.into()) as u8;
        total += count * i32::from(*worth);
    }
    // An address at the root is worth what it folds: at most a shift and two sums.
    if matches!(pattern.nodes[0], PatternNode::Address { .. }) {
        total = 3 * i32::from(DEFAULT_WORTH);
    }
    pattern.saving = (total - i32::from(pattern.cost)).clamp(i16::MIN.into(), i16::MAX.into()) as i16;
}

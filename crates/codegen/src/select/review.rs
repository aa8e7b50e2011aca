//! Reads back what selection decided, once it is over, so that selection itself records nothing for `explain`.

use tenonc_ir::{Op, Table, Value};
use tenonc_isa::{Pattern, RuleId};
use tenonc_mir::VReg;

use super::cover::{Binding, ChoiceId, Cover};
use super::{Context, Input, Selector};
use crate::prepare::Prepare;

/// No pattern is larger, with all of its addresses.
const MAX_COVERED: usize = 96;

/// One use of a pattern. Its values are those of the function in legal form.
pub struct Covering<'a> {
    /// Where its instructions were emitted. For a condition, that is at its user.
    pub place: Value,
    pub root: Value,
    /// The other instructions whose work it does.
    pub covered: Vec<Value>,
    pub pattern: &'a Pattern,
}

impl Covering<'_> {
    pub fn rule(&self) -> RuleId {
        self.pattern.rule
    }
}

/// The selection of one function.
pub struct Review<'a> {
    pub(super) input: Input<'a>,
    selector: &'a Selector,
    pub coverings: Vec<Covering<'a>>,
    /// For each instruction, the position of a covering that does its work: its own, if it has one.
    pub(super) owners: Table<Value, Option<usize>>,
}

impl Selector {
    /// The arguments are those of the last run.
    pub fn review<'a>(
        &'a self,
        context: &'a Context<'a>,
        function: &'a tenonc_ir::Function,
        prepare: &'a Prepare,
    ) -> Review<'a> {
        let input =
            Input { context, function, cfg: &prepare.cfg, loops: &prepare.loops, frequencies: &prepare.frequencies };
        let mut coverings = Vec::new();
        for value in input.loops.order().iter().flat_map(|&block| function.insts(block)) {
            if let Some(choice) = self.cover.chosen(value) {
                collect(&input, &self.cover, choice, value, &mut coverings);
            }
        }
        let mut owners = Table::default();
        owners.reset(function.values.len(), None);
        for (position, covering) in coverings.iter().enumerate() {
            covering.covered.iter().for_each(|&value| _ = owners[value].get_or_insert(position));
            owners[covering.root] = Some(position);
        }
        Review { input, selector: self, coverings, owners }
    }
}

impl Review<'_> {
    /// The register that holds an instruction's result or a parameter.
    pub fn register(&self, value: Value) -> Option<VReg> {
        self.input.function[value].block.get().and(self.selector.emission.values[value].register.get())
    }
}

fn collect<'a>(input: &Input<'a>, cover: &Cover, id: ChoiceId, place: Value, coverings: &mut Vec<Covering<'a>>) {
    let (function, choice) = (input.function, cover.choice(id));
    let mut leaves = vec![choice.root];
    for binding in cover.bindings(choice) {
        match *binding {
            Binding::Register(value) => leaves.push(value),
            Binding::Address(sum) => leaves.extend([sum.base, sum.index]),
            Binding::Condition(nested, _) => {
                leaves.push(cover.choice(nested).root);
                collect(input, cover, nested, place, coverings);
            }
            _ => {}
        }
    }
    // A test of a truth value in a register has that value as both its root and its leaf, and covers nothing.
    let is_test = cover.bindings(choice).iter().any(|leaf| matches!(*leaf, Binding::Register(it) if it == choice.root));
    let root = if is_test { place } else { choice.root };
    let mut pending = if is_test { Vec::new() } else { [function.args(root), cover.other_roots(choice)].concat() };
    let mut covered = Vec::new();
    while let Some(value) = pending.pop().filter(|_| covered.len() < MAX_COVERED) {
        let inst = &function[value];
        if !inst.block.is_none() && inst.op != Op::Param && !leaves.contains(&value) && !covered.contains(&value) {
            covered.push(value);
            pending.extend(function.args(value));
        }
    }
    coverings.push(Covering { place, root, covered, pattern: cover.pattern(input, choice) });
}

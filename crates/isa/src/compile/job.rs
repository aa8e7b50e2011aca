//! The jobs that an instruction or a rule can do. Each is some semantics and the steps that perform them, and
//! becomes one pattern for every spelling.

use tenonc_ir::{Op, Type};

use super::derive::main_statements;
use super::graph;
use super::tree::{Speller, bound_variables};
use super::value::Kind;
use crate::{
    Argument, Effects, Instruction, Intrinsic, Isa, NodeKind, Opcode, OperandKind, Outcome, Pattern, PatternNode,
    Range, RuleId, Semantics, Statement, Step,
};

#[derive(Clone)]
pub struct Job {
    /// One statement for each of the pattern's outcomes.
    pub semantics: Semantics,
    pub kinds: Vec<Kind>,
    /// All but the nodes.
    pub pattern: Pattern,
    /// How many accesses a match must account for, and which variables it must bind, one bit each.
    pub accesses: usize,
    pub variables: u32,
}

impl Job {
    /// Itself, and the same job as an optimizer would have spelled it.
    pub fn spellings(self) -> Vec<Self> {
        // The facts of a comparison already give every predicate.
        if matches!(self.pattern.outcomes[0], Outcome::Condition(_)) {
            return vec![self];
        }
        let mut all: Vec<Self> = Vec::new();
        for kinds in [self.kinds.clone()].into_iter().chain(self.narrower_kinds()) {
            for (semantics, swaps_edges) in super::respell::spellings(&self.semantics, &kinds) {
                if all.iter().all(|other| !graph::is_same_text(&other.semantics, &semantics)) {
                    let pattern = Pattern { swaps_edges, ..self.pattern.clone() };
                    all.push(Self { semantics, pattern, kinds: kinds.clone(), ..self });
                }
            }
        }
        all
    }

    /// IR has `x > n - 1` for `x >= n`, which holds for all but the least `n`. So an immediate that is compared is
    /// also tried without each end of its range.
    fn narrower_kinds(&self) -> Vec<Vec<Kind>> {
        let comparisons = self.semantics.nodes.iter().filter(|node| matches!(node.kind, NodeKind::Op(Op::ICmp, _)));
        let mut narrower = Vec::new();
        for &arg in comparisons.flat_map(|node| &node.args) {
            let NodeKind::Operand(index) = self.semantics.node(arg).kind else { continue };
            let Kind::Operand(OperandKind::Immediate(range)) = self.kinds[usize::from(index)] else { continue };
            let step = 1 << range.shift;
            for range in [Range { least: range.least + step, ..range }, Range { most: range.most - step, ..range }] {
                let mut kinds = self.kinds.clone();
                kinds[usize::from(index)] = Kind::Operand(OperandKind::Immediate(range));
                narrower.extend((range.least <= range.most).then_some(kinds));
            }
        }
        narrower
    }

    /// If it makes one access, at a sum with an immediate: the same job with 0 for that.
    pub fn without_displacement(&self) -> Option<Self> {
        let access = super::derive::memory_nodes(&self.semantics).next().filter(|_| self.accesses == 1)?;
        let sum = self.semantics.node(self.semantics.node(access).args[0]);
        let (NodeKind::Op(Op::Add, _), &[base, last]) = (&sum.kind, &sum.args[..]) else { return None };
        let NodeKind::Operand(variable) = self.semantics.node(last).kind else { return None };
        matches!(self.kinds[usize::from(variable)], Kind::Operand(OperandKind::Immediate(range)) if range.contains(0))
            .then_some(())?;
        let (mut semantics, mut pattern) = (self.semantics.clone(), self.pattern.clone());
        semantics.nodes[access.index()].args[0] = base;
        graph::drop_unused(&mut semantics);
        let arguments = pattern.steps.iter_mut().flat_map(|step| &mut step.arguments);
        arguments.filter(|it| **it == Argument::Variable(variable)).for_each(|it| *it = Argument::Constant(0));
        let variables = self.variables & !(1 << variable);
        Some(Self { semantics, pattern, variables, kinds: self.kinds.clone(), ..*self })
    }

    /// One for each way of commuting it, and for each choice of the root that comes last in the program.
    pub fn patterns(&self, isa: &Isa) -> Vec<Pattern> {
        let speller = Speller::new(isa, &self.semantics, &self.kinds);
        let mut patterns = Vec::new();
        for first in 0..self.semantics.statements.len() {
            let (mut statements, mut pattern) = (self.semantics.statements.clone(), self.pattern.clone());
            statements[..=first].rotate_right(1);
            pattern.outcomes[..=first].rotate_right(1);
            if !statements[1..].iter().any(|statement| matches!(statement, Statement::Branch { .. })) {
                let trees = speller.trees(&statements).into_iter().filter(|nodes| self.is_complete(nodes));
                patterns.extend(trees.map(|nodes| Pattern { nodes: nodes.into(), ..pattern.clone() }));
            }
        }
        patterns
    }

    /// An instruction may not touch more memory than the IR did, and needs all its operands.
    fn is_complete(&self, nodes: &[PatternNode]) -> bool {
        let matches_access = |wanted: usize| {
            nodes.iter().any(|node| matches!(node, PatternNode::Memory { index, .. } if usize::from(*index) == wanted))
        };
        let is_copy =
            matches!((&nodes[0], &self.pattern.outcomes[0]), (PatternNode::Register { .. }, Outcome::Value(_)));
        (0..self.accesses).all(matches_access) && self.variables & !bound_variables(nodes) == 0 && !is_copy
    }
}

/// A pattern that only runs the instruction, with each operand as the variable of the same number.
fn one_step(opcode: Opcode, instruction: &Instruction, rule: RuleId) -> Pattern {
    let argument = |index: usize| match instruction.operands[index].kind {
        OperandKind::Label => Argument::Label,
        _ => Argument::Variable(index as u8),
    };
    let accesses = (0..instruction.accesses.len() as u8).map(Some).collect();
    let steps = smallvec::smallvec![Step { opcode, arguments: instruction.inputs().map(argument).collect(), accesses }];
    Pattern { steps, cost: instruction.cost, features: instruction.features, rule, ..Pattern::default() }
}

/// Why plain IR can never be this instruction, if its semantics show that at a glance.
pub fn obstacle(isa: &Isa, instruction: &Instruction, semantics: &Semantics) -> Option<&'static str> {
    let performs_value =
        |statement: &Statement| matches!(statement, Statement::Perform(node) if semantics.node(*node).ty != Type::VOID);
    let is_constant = matches!(instruction.summary, crate::Summary::Constant(_) | crate::Summary::Immediate);
    Some(match () {
        () if (instruction.reads | instruction.writes) & !isa.flags != 0 => {
            "it uses state, which plain IR does not have"
        }
        () if semantics.is_opaque() || semantics.nodes.is_empty() => "it does not say all that it does",
        () if instruction.effects.intersects(Effects::CALL | Effects::RETURN) => "it calls or returns",
        () if semantics.statements.iter().any(performs_value) => "it drops the result of an access",
        () if instruction.effects.contains(Effects::NO_FALL_THROUGH) && instruction.results().next().is_some() => {
            "it both jumps and writes a register"
        }
        () if is_constant && instruction.writes != 0 => "a constant is made wherever it is needed, live flags or not",
        () => return None,
    })
}

pub fn instruction_jobs(
    isa: &Isa,
    opcode: Opcode,
    instruction: &Instruction,
    semantics: &Semantics,
    rule: RuleId,
) -> Vec<Job> {
    let inputs = instruction.inputs().filter(|&index| instruction.operands[index].kind != OperandKind::Label);
    let variables = inputs.fold(0, |variables, index| variables | 1 << index);
    // A value that is not in the usual file for its type takes a copy to get there, or back.
    let is_abroad = |operand: &&crate::OperandInfo| match operand.kind {
        OperandKind::Register { class, ty, .. } if isa.lanes == 0 => isa.class_of(ty).is_some_and(|home| {
            !isa.classes[home].registers.iter().any(|it| isa.classes[class].registers.contains(it))
        }),
        _ => false,
    };
    let cost = instruction.cost + 10 * instruction.operands.iter().filter(is_abroad).count() as u16;
    let job = |roots: Vec<(Statement, Outcome)>| {
        let (statements, outcomes) = roots.into_iter().unzip();
        let mut part = Semantics { nodes: semantics.nodes.clone(), statements, facts: Vec::new() };
        graph::drop_unused(&mut part);
        Job {
            semantics: part,
            kinds: instruction.operands.iter().map(|operand| Kind::Operand(operand.kind)).collect(),
            pattern: Pattern { outcomes, cost, ..one_step(opcode, instruction, rule) },
            accesses: instruction.accesses.len(),
            variables,
        }
    };
    // Results may go unused. Everything else that the instruction does must be in the IR.
    let (mut required, mut results) = (Vec::new(), Vec::new());
    for statement in main_statements(isa, semantics) {
        match *statement {
            Statement::SetOperand(index, _) => {
                let result = instruction.results().take_while(|&other| other != index.into()).count() as u8;
                results.push((statement.clone(), Outcome::Value(Argument::Result { step: 0, result })));
            }
            _ => required.push((statement.clone(), Outcome::Effect)),
        }
    }
    let mut jobs = Vec::new();
    for subset in u32::from(required.is_empty())..1 << results.len().min(4) {
        let chosen = (0..4).zip(&results).filter(|(index, _)| subset >> index & 1 != 0).map(|(_, root)| root);
        jobs.push(job(chosen.chain(&required).cloned().collect()));
    }
    for &(condition, fact) in semantics.facts.iter().filter(|_| required.is_empty()) {
        // A comparison that also destroys a register is only worth it for what no plain one can tell.
        if results.is_empty() || matches!(semantics.node(fact).kind, NodeKind::Op(op, _) if op.is_overflow_test()) {
            jobs.push(job(vec![(Statement::Perform(fact), Outcome::Condition(condition))]));
        }
    }
    jobs
}

pub fn intrinsic(
    isa: &Isa,
    name: String,
    opcode: Opcode,
    instruction: &Instruction,
    semantics: &Semantics,
    rule: RuleId,
) -> Option<Intrinsic> {
    if instruction.effects.intersects(Effects::BRANCH | Effects::CALL | Effects::RETURN) {
        return None;
    }
    let mut pattern = one_step(opcode, instruction, rule);
    pattern.steps[0].accesses.fill(None);
    let (mut params, mut results) = (Vec::new(), Vec::new());
    for (variable, operand) in (0..).zip(&instruction.operands) {
        let (node, ty) = match operand.kind {
            OperandKind::Register { ty, .. } => (PatternNode::Register { variable, ty }, ty),
            OperandKind::Address(kind) => (PatternNode::Address { variable, ty: isa.pointer, kind }, Type::PTR),
            OperandKind::Immediate(range) => {
                let ty = if i32::try_from(range.least).is_ok() && i32::try_from(range.most).is_ok() {
                    Type::I32
                } else {
                    Type::I64
                };
                (PatternNode::Immediate { variable, ty, range }, ty)
            }
            _ => return None,
        };
        if operand.is_read {
            pattern.nodes.push(node);
            params.push(ty);
        }
        let is_clobber = semantics.statements.iter().any(|statement| {
            matches!(*statement, Statement::SetOperand(index, value)
                if index == variable && semantics.node(value).kind == NodeKind::Undefined)
        });
        if operand.is_written && !is_clobber {
            let result = instruction.results().take_while(|&other| other != variable.into()).count() as u8;
            pattern.outcomes.push(Outcome::Value(Argument::Result { step: 0, result }));
            results.push(ty);
        }
    }
    Some(Intrinsic {
        name: name.into(),
        opcode,
        params: params.into(),
        results: results.into(),
        pattern: pattern.into(),
    })
}

//! Turns semantics into selection patterns: every way in which legal IR can spell the same thing.
//!
//! Semantics are total and IR is not, so an instruction also covers IR that promises less. `d << (n & 31)` covers a
//! plain shift, and `if s == 0 then undefined else cttz(s)` covers a count that is not defined for 0.

use tenonc_ir::{Access, Flags, FloatPredicate, IntPredicate, Op, Type, eval};

use super::derive::{main_statements, memory_nodes};
use super::value::Kind;
use crate::{
    Argument, Effects, Instruction, Intrinsic, Isa, Node, NodeId, NodeKind, Opcode, OperandKind, Outcome, Pattern,
    PatternNode, RuleId, Semantics, Statement, Step,
};

/// Past these, further spellings are left out, and a pattern is not made at all.
const MAX_SPELLINGS: usize = 64;
const MAX_PATTERN_NODES: usize = 200;

/// Nodes in preorder.
type Tree = Vec<PatternNode>;

/// The nodes that `root` depends on, ending with it.
pub fn extract(nodes: &[Node], root: NodeId) -> Vec<Node> {
    let statements = vec![Statement::Perform(root)];
    let mut semantics = Semantics { nodes: nodes.to_vec(), statements, facts: Vec::new() };
    drop_unused(&mut semantics);
    semantics.nodes
}

pub fn drop_unused(semantics: &mut Semantics) {
    let Semantics { nodes, statements, facts } = semantics;
    let mut roots: Vec<&mut NodeId> = facts.iter_mut().map(|fact| &mut fact.1).collect();
    for statement in statements {
        match statement {
            Statement::SetOperand(_, node) | Statement::SetRegister(_, node) | Statement::SetState(_, node) => {
                roots.push(node)
            }
            Statement::Perform(node) | Statement::Call(node) => roots.push(node),
            Statement::Branch { condition, target } => roots.extend(condition.iter_mut().chain([target])),
            Statement::Return => {}
        }
    }
    let mut is_used = vec![false; nodes.len()];
    roots.iter().for_each(|root| is_used[root.index()] = true);
    for (index, node) in nodes.iter().enumerate().rev() {
        if is_used[index] {
            node.args.iter().for_each(|arg| is_used[arg.index()] = true);
        }
    }
    let mut renumbered = Vec::new();
    for (mut node, is_used) in std::mem::take(nodes).into_iter().zip(is_used) {
        renumbered.push(NodeId(nodes.len() as u16));
        if is_used {
            node.args.iter_mut().for_each(|arg| *arg = renumbered[arg.index()]);
            nodes.push(node);
        }
    }
    roots.into_iter().for_each(|root| *root = renumbered[root.index()]);
}

pub struct Speller<'a> {
    pub isa: &'a Isa,
    pub semantics: &'a Semantics,
    pub kinds: Vec<Kind>,
}

impl Speller<'_> {
    /// One pattern for each spelling of `roots`, and for each choice of the root that comes last in the program.
    pub fn patterns(&self, roots: &[(Statement, Outcome)], rest: &Pattern) -> Vec<Pattern> {
        let mut patterns = Vec::new();
        for first in 0..roots.len() {
            let mut order: Vec<&(Statement, Outcome)> = roots.iter().collect();
            order[..=first].rotate_right(1);
            if order[1..].iter().any(|root| matches!(root.0, Statement::Branch { .. })) {
                continue;
            }
            let outcomes: Vec<Outcome> = order.iter().map(|root| root.1.clone()).collect();
            for nodes in product(Vec::new(), order.iter().map(|root| self.statement(&root.0))) {
                if self.binds_everything(&nodes) {
                    patterns.push(Pattern { nodes, outcomes: outcomes.clone(), ..rest.clone() });
                }
            }
        }
        patterns
    }

    /// Whether a match gives every access its reference. An instruction may not touch more than the IR did.
    fn binds_everything(&self, nodes: &[PatternNode]) -> bool {
        (0..memory_nodes(self.semantics).count()).all(|wanted| {
            nodes.iter().any(|node| matches!(node, PatternNode::Memory { index, .. } if usize::from(*index) == wanted))
        })
    }

    fn statement(&self, statement: &Statement) -> Vec<Tree> {
        let is_label =
            |id: NodeId| self.operand(id).is_some_and(|(_, kind)| *kind == Kind::Operand(OperandKind::Label));
        match *statement {
            Statement::SetOperand(_, node) | Statement::Perform(node) => {
                self.spell(self.without_bitcast(node), Flags::empty())
            }
            Statement::Branch { condition: Some(condition), target } if is_label(target) => {
                product(vec![op_node(Op::Branch, Type::VOID, 0, 1)], [self.spell(condition, Flags::empty())])
            }
            Statement::Branch { condition: None, target } if !is_label(target) => {
                product(vec![op_node(Op::IndirectBranch, Type::VOID, 0, 1)], [self.spell(target, Flags::empty())])
            }
            _ => Vec::new(),
        }
    }

    fn operand(&self, id: NodeId) -> Option<(u8, &Kind)> {
        let NodeKind::Operand(index) = self.semantics.node(id).kind else { return None };
        Some((index, &self.kinds[usize::from(index)]))
    }

    fn constant(&self, id: NodeId) -> Option<u128> {
        if let NodeKind::Constant(bits) = self.semantics.node(id).kind { Some(bits) } else { None }
    }

    fn is_constant(&self, id: NodeId) -> bool {
        let is_immediate = matches!(self.operand(id), Some((_, Kind::Operand(OperandKind::Immediate(_)))));
        is_immediate || self.constant(id).is_some() && self.semantics.node(id).ty.element().is_int()
    }

    /// A register does not know the type of its lanes.
    fn without_bitcast(&self, id: NodeId) -> NodeId {
        let node = self.semantics.node(id);
        let is_bitcast = node.kind == NodeKind::Op(Op::Bitcast, 0) && node.ty.is_vector();
        if is_bitcast && self.semantics.node(node.args[0]).ty.is_vector() { node.args[0] } else { id }
    }

    fn leaf(&self, variable: u8, ty: Type) -> Option<PatternNode> {
        Some(match &self.kinds[usize::from(variable)] {
            Kind::Constant(_) => PatternNode::AnyConstant { variable, ty },
            Kind::Symbol(reaches) => PatternNode::Symbol { variable, reaches: reaches.clone() },
            Kind::Operand(kind) => match *kind {
                OperandKind::Register { .. } => PatternNode::Register { variable, ty },
                OperandKind::Immediate(range) if ty.is_int() => PatternNode::Immediate { variable, ty, range },
                OperandKind::Address(kind) => PatternNode::Address { variable, ty, kind },
                OperandKind::Condition => PatternNode::Condition { variable, required: None },
                OperandKind::Symbol(relocation) => {
                    let reaches = self.isa.relocations[relocation].stands_for.clone();
                    return (!reaches.is_empty()).then_some(PatternNode::Symbol { variable, reaches });
                }
                OperandKind::Label | OperandKind::Immediate(_) => return None,
            },
        })
    }

    fn spell(&self, id: NodeId, needs: Flags) -> Vec<Tree> {
        let node = self.semantics.node(id);
        let ty = node.ty;
        let single = |leaf: Option<PatternNode>| leaf.map(|leaf| vec![leaf]).into_iter().collect();
        if ty != Type::VOID && self.isa.class_of(ty).is_none() {
            return Vec::new();
        }
        match node.kind {
            NodeKind::Operand(variable) => single(self.leaf(variable, ty)),
            NodeKind::Constant(bits) => single(u64::try_from(bits).ok().map(|bits| PatternNode::Constant { ty, bits })),
            NodeKind::Condition(condition) => {
                let variable =
                    u8::try_from(self.kinds.len()).ok().filter(|&next| usize::from(next) < Pattern::MAX_VARIABLES);
                single(variable.map(|variable| PatternNode::Condition { variable, required: Some(condition) }))
            }
            NodeKind::Shuffle(ref lanes) => {
                let head = PatternNode::Shuffle { ty, lanes: lanes.clone(), worth: 0 };
                product(vec![head], node.args.iter().map(|&arg| self.spell(arg, needs)))
            }
            NodeKind::Op(op, imm) if op.has_access() => {
                let index = memory_nodes(self.semantics).position(|other| other == id).unwrap_or(0) as u8;
                let head =
                    PatternNode::Memory { op, ty, access: Access(imm), arity: node.args.len() as u8, worth: 0, index };
                let args = node.args.iter().map(|&arg| self.spell(self.without_bitcast(arg), needs));
                if usize::from(index) < Pattern::MAX_ACCESSES { product(vec![head], args) } else { Vec::new() }
            }
            NodeKind::Op(op, imm) => self.spell_op(op, imm, node, needs),
            _ => Vec::new(),
        }
    }

    fn spell_op(&self, op: Op, imm: u64, node: &Node, needs: Flags) -> Vec<Tree> {
        let (ty, args) = (node.ty, &node.args[..]);
        let spell = |id: NodeId| self.spell(id, needs);
        let with_constant = |op: Op, bits: u128| {
            let bits = (bits & eval::mask(ty.element_bits())) as u64;
            product(vec![op_node(op, ty, 0, 2)], [spell(args[0]), vec![vec![PatternNode::Constant { ty, bits }]]])
        };
        let last_constant = args.last().and_then(|&last| self.constant(last));
        match (op, args.first().and_then(|&first| self.operand(first)), last_constant) {
            (Op::Trunc, Some((variable, Kind::Operand(OperandKind::Address(_)))), _) => {
                return self.leaf(variable, ty).map(|leaf| vec![leaf]).into_iter().collect();
            }
            (Op::Bitcast, Some((variable, _)), _) if ty.is_vector() && self.semantics.node(args[0]).ty.is_vector() => {
                return self.leaf(variable, ty).map(|leaf| vec![leaf]).into_iter().collect();
            }
            (Op::Sub, _, Some(bits)) => return with_constant(Op::Add, bits.wrapping_neg()),
            (Op::Mul, _, Some(bits)) if bits.is_power_of_two() && ty.is_int() => {
                return with_constant(Op::Shl, bits.ilog2().into());
            }
            (Op::Select, ..) if self.semantics.node(args[1]).kind == NodeKind::Undefined => {
                let test = self.semantics.node(args[0]);
                let tests_zero = test.kind == NodeKind::Op(Op::ICmp, IntPredicate::Eq as u64)
                    && self.constant(test.args[1]) == Some(0);
                let counts = |node: &Node| {
                    matches!(node.kind, NodeKind::Op(Op::Ctlz | Op::Cttz, _)) && node.args[0] == test.args[0]
                };
                let is_count = tests_zero && extract_any(self.semantics, args[2], &counts);
                return if is_count { self.spell(args[2], Flags::ZERO_UNDEFINED) } else { Vec::new() };
            }
            _ => {}
        }

        let mut choices: Vec<Vec<Tree>> = args.iter().map(|&arg| spell(arg)).collect();
        if op.is_shift() || (Op::RotateLeft..=Op::FunnelRight).contains(&op) {
            let count = self.semantics.node(args[args.len() - 1]);
            let keeps_count =
                |mask: u128| (mask.wrapping_add(1)).is_power_of_two() && mask >= (ty.element_bits() - 1).into();
            if count.kind == NodeKind::Op(Op::And, 0) && self.constant(count.args[1]).is_some_and(keeps_count) {
                choices[args.len() - 1].extend(spell(count.args[0]));
            }
        }
        let head = |detail: u8| {
            let needs = if matches!(op, Op::Ctlz | Op::Cttz) { needs } else { Flags::empty() };
            vec![PatternNode::Op { op, ty, detail, arity: args.len() as u8, worth: 0, needs }]
        };
        let exchanged = match op {
            Op::ICmp => Some(IntPredicate::ALL[imm as usize].swapped() as u8),
            Op::FCmp => Some(FloatPredicate::ALL[imm as usize].swapped() as u8),
            _ => op.is_commutative().then_some(0),
        };
        let Some(exchanged) = exchanged else { return product(head(imm as u8), choices) };
        // The normal form has constants on the right.
        let mut trees = if self.is_constant(args[0]) { Vec::new() } else { product(head(imm as u8), choices.clone()) };
        let is_register =
            |id: NodeId| matches!(self.operand(id), Some((_, Kind::Operand(OperandKind::Register { .. }))));
        let is_used_once = |id: NodeId| self.pattern_uses(id) == 1;
        let is_symmetric =
            u64::from(exchanged) == imm && args[..2].iter().all(|&arg| is_register(arg) && is_used_once(arg));
        if !self.is_constant(args[1]) && args[0] != args[1] && !is_symmetric {
            choices.swap(0, 1);
            trees.extend(product(head(exchanged), choices));
        }
        trees.truncate(MAX_SPELLINGS);
        trees
    }

    /// How many nodes use `id`, leaving out those that serve only the flags.
    fn pattern_uses(&self, id: NodeId) -> usize {
        let statements = main_statements(self.isa, self.semantics).into_iter().cloned().collect();
        let mut main = Semantics { nodes: self.semantics.nodes.clone(), statements, facts: Vec::new() };
        drop_unused(&mut main);
        let wanted = self.semantics.node(id);
        main.nodes.iter().flat_map(|node| &node.args).filter(|&&arg| main.node(arg) == wanted).count().max(1)
    }
}

fn extract_any(semantics: &Semantics, id: NodeId, test: &dyn Fn(&Node) -> bool) -> bool {
    let node = semantics.node(id);
    test(node) || node.args.iter().any(|&arg| test(semantics.node(arg)))
}

fn op_node(op: Op, ty: Type, detail: u8, arity: u8) -> PatternNode {
    PatternNode::Op { op, ty, detail, arity, worth: 0, needs: Flags::empty() }
}

/// `head` followed by one tree from each of `choices`, in every combination.
fn product(head: Tree, choices: impl IntoIterator<Item = Vec<Tree>>) -> Vec<Tree> {
    choices.into_iter().fold(vec![head], |heads, tails| {
        let joined = heads.iter().flat_map(|head| tails.iter().map(move |tail| [&head[..], tail].concat()));
        joined.filter(|tree| tree.len() <= MAX_PATTERN_NODES).take(MAX_SPELLINGS).collect()
    })
}

/// The variables that a match of `nodes` binds, one bit each.
pub fn bound_variables(nodes: &[PatternNode]) -> u32 {
    nodes.iter().fold(0, |bound, node| match *node {
        PatternNode::Register { variable, .. }
        | PatternNode::Immediate { variable, .. }
        | PatternNode::AnyConstant { variable, .. }
        | PatternNode::Address { variable, .. }
        | PatternNode::Symbol { variable, .. }
        | PatternNode::Condition { variable, .. } => bound | 1 << variable,
        PatternNode::Shuffle { ref lanes, .. } => {
            lanes.iter().filter(|lane| lane.width > 0).fold(bound, |bound, lane| bound | 1 << lane.variable)
        }
        _ => bound,
    })
}

/// A pattern that only runs the instruction, with each operand as the variable of the same number.
fn one_step(opcode: Opcode, instruction: &Instruction, rule: RuleId) -> Pattern {
    let argument = |index: usize| match instruction.operands[index].kind {
        OperandKind::Label => Argument::Label,
        _ => Argument::Variable(index as u8),
    };
    let accesses = (0..instruction.accesses.len() as u8).map(Some).collect();
    let steps = vec![Step { opcode, arguments: instruction.inputs().map(argument).collect(), accesses }];
    Pattern { steps, cost: instruction.cost, features: instruction.features, rule, ..Pattern::default() }
}

pub fn instruction_patterns(
    isa: &Isa,
    opcode: Opcode,
    instruction: &Instruction,
    semantics: &Semantics,
    rule: RuleId,
) -> Vec<Pattern> {
    let speller = Speller {
        isa,
        semantics,
        kinds: instruction.operands.iter().map(|operand| Kind::Operand(operand.kind)).collect(),
    };
    let rest = one_step(opcode, instruction, rule);
    // Results may go unused. Everything else that the instruction does must be in the IR.
    let (mut required, mut results) = (Vec::new(), Vec::new());
    for statement in main_statements(isa, semantics) {
        match *statement {
            Statement::SetOperand(index, _) => {
                let result = instruction.results().take_while(|&other| other != index.into()).count() as u8;
                results.push((statement.clone(), Outcome::Value(Argument::Result { step: 0, result })));
            }
            Statement::Perform(node) if semantics.node(node).ty != Type::VOID => return Vec::new(),
            _ => required.push((statement.clone(), Outcome::Effect)),
        }
    }
    let mut patterns = Vec::new();
    for subset in 0..1u32 << results.len().min(4) {
        let chosen = (0..).zip(&results).filter(|(index, _)| subset >> index & 1 != 0).map(|(_, root)| root);
        patterns.extend(speller.patterns(&chosen.chain(&required).cloned().collect::<Vec<_>>(), &rest));
    }
    patterns.retain(|pattern| match pattern.nodes[..] {
        [PatternNode::Register { .. }, ..] => false,
        // Constants are made and remade wherever they are needed, live flags or not.
        [PatternNode::Constant { .. } | PatternNode::Immediate { .. }] => instruction.writes == 0,
        _ => true,
    });
    if required.is_empty() {
        // A comparison that also destroys a register is only worth it for what no plain one can tell.
        let is_useful = |fact: NodeId| {
            results.is_empty() || matches!(semantics.node(fact).kind, NodeKind::Op(op, _) if op.is_overflow_test())
        };
        for &(condition, fact) in semantics.facts.iter().filter(|fact| is_useful(fact.1)) {
            patterns.extend(speller.patterns(&[(Statement::Perform(fact), Outcome::Condition(condition))], &rest));
        }
    }
    let inputs = instruction.inputs().filter(|&index| instruction.operands[index].kind != OperandKind::Label);
    let inputs = inputs.fold(0, |inputs, index| inputs | 1 << index);
    patterns.retain(|pattern| inputs & !bound_variables(&pattern.nodes) == 0);
    patterns
}

pub fn intrinsic(
    isa: &Isa,
    name: String,
    opcode: Opcode,
    instruction: &Instruction,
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
        if operand.is_written {
            pattern.outcomes.push(Outcome::Value(Argument::Result { step: 0, result: results.len() as u8 }));
            results.push(ty);
        }
    }
    Some(Intrinsic { name, opcode, params, results, pattern })
}

//! Turns semantics into selection patterns: every way in which legal IR can spell the same thing.
//!
//! Semantics are total and IR is not, so an instruction also covers IR that promises less. `d << (n & 31)` covers a
//! plain shift, and `if s == 0 then undefined else cttz(s)` covers a count that is not defined for 0.

use tenonc_ir::{Access, Flags, FloatPredicate, IntPredicate, Op, Type, eval};

use super::derive::memory_nodes;
use super::graph;
use super::value::Kind;
use crate::{Isa, Node, NodeId, NodeKind, OperandKind, Pattern, PatternNode, Semantics, Statement, evaluate};

/// Past these, further spellings are left out, and a pattern is not made at all.
const MAX_SPELLINGS: usize = 64;
const MAX_PATTERN_NODES: usize = 200;
const MAX_TERMS: usize = 16;

/// Nodes in preorder.
type Tree = Vec<PatternNode>;

pub struct Speller<'a> {
    isa: &'a Isa,
    semantics: &'a Semantics,
    kinds: &'a [Kind],
    /// There are too many ways of commuting it to list, so the matcher is left to try them.
    is_large: bool,
    /// For each node, whether it is an integer that depends on nothing but numbers and immediates.
    constants: Vec<bool>,
}

impl<'a> Speller<'a> {
    pub fn new(isa: &'a Isa, semantics: &'a Semantics, kinds: &'a [Kind]) -> Self {
        let mut speller = Self { isa, semantics, kinds, is_large: false, constants: Vec::new() };
        speller.constants = speller.find_constants();
        let commutes = |node: &&Node| {
            matches!(node.kind, NodeKind::Op(op, _) if op.is_commutative())
                && !node.args.iter().any(|&arg| speller.is_constant(arg))
        };
        speller.is_large = semantics.nodes.iter().filter(commutes).count() > 2;
        speller
    }

    /// Each way of spelling these statements, one tree after another.
    pub fn trees(&self, statements: &[Statement]) -> Vec<Tree> {
        // A shared node is spelled once for each use, so a small graph can be a huge tree.
        let mut sizes: Vec<usize> = Vec::new();
        for node in &self.semantics.nodes {
            sizes.push(node.args.iter().fold(1, |size: usize, arg| size.saturating_add(sizes[arg.index()])));
        }
        if sizes.iter().any(|&size| size > MAX_PATTERN_NODES) {
            return Vec::new();
        }
        product(Vec::new(), statements.iter().map(|statement| self.statement(statement)))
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

    fn find_constants(&self) -> Vec<bool> {
        let is_known = |node: &Node| match node.kind {
            NodeKind::Operand(index) => {
                matches!(self.kinds[usize::from(index)], Kind::Operand(OperandKind::Immediate(_)))
            }
            NodeKind::Op(op, _) => op.is_pure() && node.ty.is_int(),
            _ => matches!(node.kind, NodeKind::Constant(_)) && node.ty.element().is_int(),
        };
        let mut constants: Vec<bool> = Vec::with_capacity(self.semantics.nodes.len());
        for node in &self.semantics.nodes {
            constants.push(is_known(node) && node.args.iter().all(|arg| constants[arg.index()]));
        }
        constants
    }

    fn is_constant(&self, id: NodeId) -> bool {
        self.constants[id.index()]
    }

    /// The leaf for arithmetic on immediates, or for its negation.
    fn derived(&self, id: NodeId, is_negated: bool) -> Vec<Tree> {
        let mut expression = graph::extract(&self.semantics.nodes, id);
        let (ty, last) = (self.semantics.node(id).ty, expression.len() as u16 - 1);
        if is_negated {
            expression.push(Node { kind: NodeKind::Constant(0), ty, args: Default::default() });
            expression.push(Node { kind: NodeKind::Op(Op::Sub, 0), ty, args: [last + 1, last].map(NodeId)[..].into() });
        }
        let range = |node: &Node| match node.kind {
            NodeKind::Operand(index) => match self.kinds[usize::from(index)] {
                Kind::Operand(OperandKind::Immediate(range)) => Some((index, range)),
                _ => None,
            },
            _ => None,
        };
        let variables: Vec<_> = expression.iter().filter_map(range).collect();
        let leaf = match variables.is_empty() {
            true => evaluate(&expression, |_| 0).map(|bits| PatternNode::Constant { ty, bits: bits as u64 }),
            false => Some(PatternNode::Derived { ty, variables: variables.into(), expression: expression.into() }),
        };
        leaf.map(|leaf| vec![leaf]).into_iter().collect()
    }

    /// The terms of a run of one associative operation, each with whether it is subtracted.
    fn terms(&self, id: NodeId, op: Op, is_negated: bool, terms: &mut Vec<(NodeId, bool)>) {
        let node = self.semantics.node(id);
        let subtracts = op == Op::Add && node.kind == NodeKind::Op(Op::Sub, 0);
        if (subtracts || node.kind == NodeKind::Op(op, 0)) && !self.is_constant(id) && terms.len() < MAX_TERMS {
            self.terms(node.args[0], op, is_negated, terms);
            self.terms(node.args[1], op, is_negated != subtracts, terms);
        } else {
            terms.push((id, is_negated));
        }
    }

    /// A run that the matcher takes apart, if listing its groupings and orders would not do.
    fn chain(&self, id: NodeId, op: Op, needs: Flags) -> Option<Vec<Tree>> {
        let node = self.semantics.node(id);
        let op = if op == Op::Sub { Op::Add } else { op };
        let mut terms = Vec::new();
        if op.is_associative() {
            self.terms(id, op, false, &mut terms);
        } else if op.is_commutative() && node.args.len() == 2 {
            terms.extend(node.args.iter().map(|&arg| (arg, false)));
        }
        let is_worthwhile =
            terms.len() > 2 || terms.len() == 2 && self.is_large && !terms.iter().any(|term| self.is_constant(term.0));
        // A carry comes from the legalizer, which always adds it last.
        let has_carry = self.semantics.nodes.iter().any(|node| matches!(node.kind, NodeKind::Condition(_)));
        if !is_worthwhile || has_carry || terms.len() > MAX_TERMS || op.is_overflow_test() {
            return None;
        }
        // A bare register matches any term, so it takes what the others leave.
        terms
            .sort_by_key(|term| matches!(self.operand(term.0), Some((_, Kind::Operand(OperandKind::Register { .. })))));
        let is_folded = |term: &(NodeId, bool)| term.1 && node.ty.is_int() && self.is_constant(term.0);
        let negated = (0..)
            .zip(&terms)
            .fold(0, |negated, (index, term)| negated | u16::from(term.1 && !is_folded(term)) << index);
        let head = PatternNode::Chain { op, ty: node.ty, arity: terms.len() as u8, negated, worth: 0 };
        let spell = |term: &(NodeId, bool)| {
            if is_folded(term) { self.derived(term.0, true) } else { self.spell(term.0, needs) }
        };
        Some(product(vec![head], terms.iter().map(spell)))
    }

    /// A bitwise function, which optimizers are free to spell in any way, unless it is too small to have many.
    fn logic(&self, id: NodeId, needs: Flags) -> Option<Vec<Tree>> {
        let ty = Some(self.semantics.node(id).ty).filter(|&ty| ty.is_int() && ty != Type::I1)?;
        let (mut values, mut ops) = (Vec::new(), Vec::new());
        let table = self.truth_table(id, &mut values, &mut ops)?;
        let is_chain = ops.iter().all(|&op| op == ops[0]);
        let head = PatternNode::Logic { ty, arity: values.len() as u8, table, size: ops.len() as u8, worth: 0 };
        (ops.len() > 2 && !is_chain).then(|| product(vec![head], values.iter().map(|&value| self.spell(value, needs))))
    }

    fn truth_table(&self, id: NodeId, values: &mut Vec<NodeId>, ops: &mut Vec<Op>) -> Option<u16> {
        let node = self.semantics.node(id);
        if self.is_constant(id) {
            return (self.constant(id)? == eval::mask(node.ty.bits().min(128))).then_some(u16::MAX);
        }
        if let NodeKind::Op(op @ (Op::And | Op::Or | Op::Xor), _) = node.kind {
            ops.push(op);
            let (a, b) = (self.truth_table(node.args[0], values, ops)?, self.truth_table(node.args[1], values, ops)?);
            return eval::binary(op, 16, a.into(), b.into()).map(|table| table as u16);
        }
        if !values.contains(&id) {
            values.push(id);
        }
        Pattern::TABLES.get(values.iter().position(|&value| value == id)?).copied()
    }

    /// The leaf for an address that is a constant away from another access's.
    fn beside(&self, address: NodeId) -> Option<PatternNode> {
        let node = self.semantics.node(address);
        let NodeKind::Op(op @ (Op::Add | Op::Sub), _) = node.kind else { return None };
        let offset = eval::signed(self.constant(node.args[1])?, node.ty.bits()) as i64;
        let (variable, _) = self.operand(node.args[0]).filter(|_| !self.is_constant(node.args[0]))?;
        let is_accessed =
            memory_nodes(self.semantics).any(|other| self.semantics.node(other).args.first() == node.args.first());
        is_accessed.then_some(PatternNode::Beside {
            variable,
            offset: if op == Op::Sub { offset.wrapping_neg() } else { offset },
        })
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
                OperandKind::Immediate(range) => PatternNode::Immediate { variable, ty, range },
                OperandKind::Address(kind) => PatternNode::Address { variable, ty, kind },
                OperandKind::Condition => PatternNode::Condition { variable, required: None },
                OperandKind::Symbol(relocation) => {
                    let relocation = &self.isa.relocations[relocation];
                    let (reaches, is_whole) = (relocation.stands_for.clone(), relocation.completes.is_none());
                    return (is_whole && !reaches.is_empty()).then_some(PatternNode::Symbol { variable, reaches });
                }
                OperandKind::Label => return None,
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
                let mut args: Vec<_> =
                    node.args.iter().map(|&arg| self.spell(self.without_bitcast(arg), needs)).collect();
                if let Some(leaf) = node.args.first().and_then(|&address| self.beside(address)) {
                    args[0] = vec![vec![leaf]];
                }
                if usize::from(index) < Pattern::MAX_ACCESSES { product(vec![head], args) } else { Vec::new() }
            }
            NodeKind::Op(..) if self.is_constant(id) => self.derived(id, false),
            NodeKind::Op(op, imm) => self
                .logic(id, needs)
                .or_else(|| self.chain(id, op, needs))
                .unwrap_or_else(|| self.spell_op(op, imm, node, needs)),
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
            (Op::Sub, ..) if ty.is_int() && self.is_constant(args[1]) => {
                return product(vec![op_node(Op::Add, ty, 0, 2)], [spell(args[0]), self.derived(args[1], true)]);
            }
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

    fn pattern_uses(&self, id: NodeId) -> usize {
        self.semantics.nodes.iter().flat_map(|node| &node.args).filter(|&&arg| arg == id).count()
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
        PatternNode::Derived { ref variables, .. } => {
            variables.iter().fold(bound, |bound, variable| bound | 1 << variable.0)
        }
        _ => bound,
    })
}

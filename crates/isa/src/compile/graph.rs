//! Making, pruning and comparing graphs of nodes.

use smallvec::SmallVec;
use tenonc_ir::{Op, Type, eval};

use super::relate::Fingerprint;
use crate::{Node, NodeId, NodeKind, Semantics, Statement};

/// Nodes in the making, of which no two are equal.
#[derive(Default)]
pub struct Graph(Vec<Node>);

impl Graph {
    pub fn add(&mut self, kind: NodeKind, ty: Type, args: &[NodeId]) -> NodeId {
        let node = Node { kind, ty, args: SmallVec::from_slice(args) };
        let known = self.0.iter().position(|other| *other == node && node.kind != NodeKind::Opaque);
        NodeId(known.unwrap_or_else(|| {
            self.0.push(node);
            self.0.len() - 1
        }) as u16)
    }

    pub fn op(&mut self, op: Op, ty: Type, args: &[NodeId]) -> NodeId {
        self.add(NodeKind::Op(op, 0), ty, args)
    }

    pub fn number(&mut self, ty: Type, value: i128) -> NodeId {
        self.add(NodeKind::Constant(value as u128 & eval::mask(ty.element_bits().clamp(1, 128))), ty, &[])
    }

    /// `a op number`, folded if `a` is a number too.
    pub fn with_number(&mut self, op: Op, a: NodeId, number: i128) -> NodeId {
        let (ty, mask) = (self.ty(a), eval::mask(self.ty(a).element_bits().clamp(1, 128)));
        let folded =
            self.constant(a).and_then(|a| eval::binary(op, ty.element_bits(), a as u128 & mask, number as u128 & mask));
        let b = self.number(ty, folded.map_or(number, |bits| bits as i128));
        if folded.is_some() { b } else { self.op(op, ty, &[a, b]) }
    }

    pub fn nodes(&self) -> &[Node] {
        &self.0
    }

    pub fn ty(&self, id: NodeId) -> Type {
        self.0[id.index()].ty
    }

    /// An integer constant, read as signed unless it is an `i1`.
    pub fn constant(&self, id: NodeId) -> Option<i128> {
        let Node { kind: NodeKind::Constant(bits), ty, .. } = self.0[id.index()] else { return None };
        ty.element().is_int().then(|| eval::signed(bits, ty.element_bits().clamp(2, 128)))
    }

    /// The arguments of a node, if it is this operation.
    pub fn args<const N: usize>(&self, id: NodeId, wanted: Op) -> Option<[NodeId; N]> {
        let node = &self.0[id.index()];
        matches!(node.kind, NodeKind::Op(op, _) if op == wanted).then(|| node.args[..].try_into().ok())?
    }

    /// The value and the count, if a node is this shift by a constant that is in range.
    pub fn shifted(&self, id: NodeId, op: Op) -> Option<(NodeId, i128)> {
        let [value, count] = self.args(id, op)?;
        Some((value, self.constant(count).filter(|count| (1..self.ty(id).element_bits().into()).contains(count))?))
    }

    pub fn finish(self, statements: Vec<Statement>) -> Semantics {
        let mut semantics = Semantics { nodes: self.0, statements, facts: Vec::new() };
        drop_unused(&mut semantics);
        semantics
    }
}

/// Whether two graphs are written alike, whatever the numbers of their nodes.
pub fn is_same_text(a: &Semantics, b: &Semantics) -> bool {
    let fingerprint = Fingerprint { keeps_order: true, ..Fingerprint::default() };
    let is_opaque = |node: &Node| node.kind == NodeKind::Opaque;
    a.nodes == b.nodes && a.statements == b.statements && !a.nodes.iter().any(is_opaque)
        || fingerprint.of(a) == fingerprint.of(b)
}

/// The nodes that a statement names.
pub fn roots_mut(statement: &mut Statement) -> impl Iterator<Item = &mut NodeId> {
    let roots = match statement {
        Statement::SetOperand(_, node) | Statement::SetRegister(_, node) | Statement::SetState(_, node) => {
            [Some(node), None]
        }
        Statement::Perform(node) | Statement::Call(node) => [Some(node), None],
        Statement::Branch { condition, target } => [condition.as_mut(), Some(target)],
        Statement::Return => [None, None],
    };
    roots.into_iter().flatten()
}

/// The nodes that `root` depends on, ending with it.
pub fn extract(nodes: &[Node], root: NodeId) -> Vec<Node> {
    Graph(nodes[..=root.index()].to_vec()).finish(vec![Statement::Perform(root)]).nodes
}

pub fn drop_unused(semantics: &mut Semantics) {
    let Semantics { nodes, statements, facts } = semantics;
    let roots: Vec<&mut NodeId> =
        facts.iter_mut().map(|fact| &mut fact.1).chain(statements.iter_mut().flat_map(roots_mut)).collect();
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

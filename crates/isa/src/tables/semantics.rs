//! What an instruction does, as a graph of the IR's operations.
//!
//! Every read sees the machine as it was before the instruction. Unlike the IR's, these operations are total: a
//! shift by the width or more shifts everything out, and a division that has no result traps.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tenonc_ir::{IntPredicate, Op, Type, eval};

use super::{Condition, Lane, PhysReg, StateId, id};

id!(
    /// An index into a list of nodes, in which arguments come before their users.
    NodeId(u16), "node"
);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Node {
    pub kind: NodeKind,
    pub ty: Type,
    pub args: SmallVec<[NodeId; 3]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum NodeKind {
    /// An operation, with its immediate as in the IR.
    Op(Op, u64),
    Shuffle(Vec<Lane>),
    /// The bits of a scalar, or of every lane.
    Constant(u128),
    /// A register's contents, an immediate (extended or truncated to the node's type), an address, or whether a
    /// condition holds.
    Operand(u8),
    /// A reserved register, such as the stack pointer.
    Register(PhysReg),
    State(StateId),
    /// Whether a fixed condition holds.
    Condition(Condition),
    Undefined,
    /// Some function of its arguments that the description does not give.
    Opaque,
    /// Only in a `runs` clause.
    Service(super::Service),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Statement {
    SetOperand(u8, NodeId),
    SetRegister(PhysReg, NodeId),
    SetState(StateId, NodeId),
    /// A node that is there for its effect: a store, a fence, a prefetch, a trap.
    Perform(NodeId),
    Branch {
        condition: Option<NodeId>,
        target: NodeId,
    },
    Call(NodeId),
    Return,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Semantics {
    pub nodes: Vec<Node>,
    pub statements: Vec<Statement>,
    /// What conditions mean afterwards, in terms of the inputs.
    pub facts: Vec<(Condition, NodeId)>,
}

impl Semantics {
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    /// Whether the description leaves out part of what the instruction computes.
    pub fn is_opaque(&self) -> bool {
        self.nodes.iter().any(|node| node.kind == NodeKind::Opaque)
    }
}

/// The value, zero-extended, of the last of `nodes`: integer arithmetic over constants and immediate operands.
pub fn evaluate(nodes: &[Node], operand: impl Fn(u8) -> i64) -> Option<u128> {
    let mut values: SmallVec<[u128; 8]> = SmallVec::new();
    for node in nodes {
        let width = Some(node.ty.bits()).filter(|bits| (1..=128).contains(bits))?;
        let arg = |index: usize| values[node.args[index].index()];
        let arg_width = || nodes[node.args[0].index()].ty.bits();
        let value = match (&node.kind, node.args.len()) {
            (NodeKind::Constant(bits), _) => *bits,
            (NodeKind::Operand(index), _) => operand(*index) as u128 & eval::mask(width),
            (NodeKind::Op(Op::ICmp, predicate), _) => {
                eval::compare(IntPredicate::ALL[*predicate as usize], arg_width(), arg(0), arg(1)).into()
            }
            (NodeKind::Op(Op::Select, _), _) => arg(if arg(0) != 0 { 1 } else { 2 }),
            (NodeKind::Op(op, _), 1) if op.is_cast() => eval::cast(*op, arg_width(), width, arg(0))?,
            (NodeKind::Op(op, _), 1) => eval::unary(*op, width, arg(0))?,
            (NodeKind::Op(op, _), 2) => eval::binary(*op, arg_width(), arg(0), arg(1))?,
            _ => return None,
        };
        values.push(value);
    }
    values.pop()
}

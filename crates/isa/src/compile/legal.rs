//! Takes semantics through the legalizer that programs go through, so that both sides of a match are in one form.
//!
//! Where `smin` is not an instruction, a program's `smin` reaches selection as a comparison and a select, and so
//! must the `smin` inside a user's clamp. Only pure arithmetic makes the trip: operands, loads and the like go in as
//! a block's parameters, and what is made of them comes out as an edge's arguments.

use tenonc_ir::{Block, Builder, Flags, Function, Op, Type, Value};

use super::graph::{self, Graph};
use crate::{Isa, Node, NodeId, NodeKind, Semantics};

/// The block that holds the arithmetic.
const BODY: Block = Block(1);

fn is_arithmetic(node: &Node) -> bool {
    !node.ty.is_vector()
        && match node.kind {
            NodeKind::Op(op, _) => op.is_pure() && !(Op::SiToFpLow..=Op::Reduce).contains(&op),
            _ => matches!(node.kind, NodeKind::Constant(_)),
        }
}

/// Semantics as a function, with what it takes to read the answer.
pub struct Trip {
    /// The nodes that are the parameters, and those that are the arguments of the edge.
    inputs: Vec<NodeId>,
    outputs: Vec<NodeId>,
}

impl Trip {
    /// `None` if there is nothing to gain, or if the IR would leave undefined what the semantics define.
    pub fn new(isa: &Isa, semantics: &Semantics) -> Option<(Self, Function)> {
        let is_held = |ty: Type| isa.class_of(ty).is_some();
        let is_partial = |node: &Node| match node.kind {
            NodeKind::Op(op, _) if op.is_pure() && (op.may_trap() || op.is_shift() && !is_held(node.ty)) => {
                !matches!(semantics.node(node.args[1]).kind, NodeKind::Constant(_))
            }
            NodeKind::Op(Op::FpToSi | Op::FpToUi | Op::SShlSat | Op::UShlSat, _) => true,
            _ => node.kind == NodeKind::Undefined,
        };
        let is_operation = |node: &&Node| is_arithmetic(node) && !node.args.is_empty();
        if semantics.nodes.iter().any(is_partial) || semantics.nodes.iter().filter(is_operation).count() == 0 {
            return None;
        }
        let mut statements = semantics.statements.clone();
        let roots = statements.iter_mut().flat_map(graph::roots_mut).map(|root| *root);
        let others = semantics.nodes.iter().filter(|node| !is_arithmetic(node));
        let mut outputs: Vec<NodeId> = others.flat_map(|node| node.args.iter().copied()).chain(roots).collect();
        outputs.retain(|&id| is_arithmetic(semantics.node(id)));
        let ids = (0..).map(NodeId).zip(&semantics.nodes);
        let inputs: Vec<NodeId> =
            ids.filter(|(_, node)| !is_arithmetic(node) && node.ty != Type::VOID).map(|(id, _)| id).collect();
        if !inputs.iter().chain(&outputs).all(|&id| is_held(semantics.node(id).ty)) {
            return None;
        }

        let mut function = Function::default();
        let [entry, body, exit] = [(); 3].map(|()| function.add_block());
        let mut values = vec![Value::NONE; semantics.nodes.len()];
        let mut unknowns = Vec::new();
        for &input in &inputs {
            values[input.index()] = function.add_param(body, semantics.node(input).ty);
            unknowns.push(function.create(Op::Undef, semantics.node(input).ty, &[], 0));
        }
        let mut builder = Builder::at_end(&mut function, entry);
        builder.jump(body, &unknowns);
        builder.move_to_end(body);
        for (index, node) in semantics.nodes.iter().enumerate().filter(|(_, node)| is_arithmetic(node)) {
            let args: Vec<Value> = node.args.iter().map(|arg| values[arg.index()]).collect();
            values[index] = match node.kind {
                NodeKind::Op(op, imm) => builder.inst(op, node.ty, &args, imm),
                NodeKind::Constant(bits) => {
                    builder.function.wide_constant(node.ty, &[bits as u64, (bits >> 64) as u64])
                }
                _ => return None,
            };
        }
        builder.jump(exit, &outputs.iter().map(|output| values[output.index()]).collect::<Vec<_>>());
        builder.move_to_end(exit);
        builder.inst(Op::Unreachable, Type::VOID, &[], 0);
        for &output in &outputs {
            function.add_param(exit, semantics.node(output).ty);
        }
        Some((Self { inputs, outputs }, function))
    }

    /// The semantics in legal form, unless that takes branches, calls or memory.
    pub fn finish(&self, old: &Semantics, legal: &Function) -> Option<Semantics> {
        let [edge] = (legal.block_count() == 3).then(|| legal.edges(BODY))? else { return None };
        let mut reader = Reader {
            trip: self,
            old,
            legal,
            results: Some(legal.edge_args(edge)).filter(|results| results.len() == self.outputs.len())?,
            new: Graph::default(),
            nodes: vec![None; old.nodes.len()],
            values: vec![None; legal.values.len()],
        };
        // In order, so that accesses keep their numbers.
        for (id, node) in (0..).map(NodeId).zip(&old.nodes) {
            if !is_arithmetic(node) {
                let args: Option<Vec<NodeId>> = node.args.iter().map(|&arg| reader.node(arg)).collect();
                reader.nodes[id.index()] = Some(reader.new.add(node.kind.clone(), node.ty, &args?));
            }
        }
        let mut statements = old.statements.clone();
        for root in statements.iter_mut().flat_map(graph::roots_mut) {
            *root = reader.node(*root)?;
        }
        Some(reader.new.finish(statements))
    }
}

struct Reader<'a> {
    trip: &'a Trip,
    old: &'a Semantics,
    legal: &'a Function,
    results: &'a [Value],
    new: Graph,
    /// What old nodes, and the function's values, have become.
    nodes: Vec<Option<NodeId>>,
    values: Vec<Option<NodeId>>,
}

impl Reader<'_> {
    fn node(&mut self, id: NodeId) -> Option<NodeId> {
        if !is_arithmetic(self.old.node(id)) {
            return self.nodes[id.index()];
        }
        self.value(self.results[self.trip.outputs.iter().position(|&output| output == id)?], 0)
    }

    fn value(&mut self, value: Value, depth: u32) -> Option<NodeId> {
        if let Some(known) = self.values[value.index()] {
            return Some(known);
        }
        let inst = &self.legal[value];
        let node = match inst.op {
            Op::Const => self.new.add(NodeKind::Constant(inst.imm.into()), inst.ty, &[]),
            Op::Param => self.nodes[self.trip.inputs.get(inst.imm as usize)?.index()]?,
            // A count that ignores 0 is guarded by a select, which a pattern would take for a plain one.
            op if op.is_pure() && !op.is_constant() && depth < 100 && !inst.flags.contains(Flags::ZERO_UNDEFINED) => {
                let args: Option<Vec<NodeId>> =
                    self.legal.args(value).iter().map(|&arg| self.value(arg, depth + 1)).collect();
                self.new.add(NodeKind::Op(op, inst.imm), inst.ty, &args?)
            }
            _ => return None,
        };
        self.values[value.index()] = Some(node);
        Some(node)
    }
}

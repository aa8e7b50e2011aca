//! Runs one instruction's semantics against any machine, plainly. The [engine](crate::engine) is the quick way.

use tenonc_ir::{Access, Error, Op, Result, Type};
use tenonc_isa::{NodeId, NodeKind, Semantics, Statement};

use crate::compute::{self, Value};

/// What semantics read and write.
pub trait Machine {
    /// The value of a node that is not an operation: an operand, a register, state, a condition, something opaque
    /// or a service. `args` are its arguments' values. Bits beyond the width of `ty` are dropped.
    fn read(&mut self, kind: &NodeKind, ty: Type, args: &[Value]) -> Result<Value>;

    fn load(&mut self, access: Access, address: u64, ty: Type) -> Result<Value>;

    fn store(&mut self, access: Access, address: u64, ty: Type, value: Value) -> Result<()>;

    /// Carries out any statement but a `Perform`, with the value of its node. A branch comes only if it is taken.
    fn write(&mut self, statement: &Statement, ty: Type, value: Value) -> Result<()>;

    /// The bits of whatever semantics leave open.
    fn open_bits(&self) -> u128 {
        0
    }
}

/// Makes all of the reads, and then all of the writes. Of a choice, only the side that is taken is computed.
pub fn evaluate(semantics: &Semantics, machine: &mut impl Machine) -> Result<()> {
    let values = vec![None; semantics.nodes.len()];
    let mut run = Evaluation { semantics, machine, values, stores: Vec::new() };
    let mut writes = Vec::new();
    for statement in &semantics.statements {
        let node = match *statement {
            Statement::Branch { condition: Some(condition), .. } if run.value(condition)?.low() == 0 => continue,
            Statement::Perform(node) => {
                run.value(node)?;
                continue;
            }
            Statement::Return => {
                writes.push((statement, Type::VOID, Value::default()));
                continue;
            }
            Statement::SetOperand(_, node) | Statement::SetRegister(_, node) | Statement::SetState(_, node) => node,
            Statement::Branch { target: node, .. } | Statement::Call(node) => node,
        };
        writes.push((statement, semantics.node(node).ty, run.value(node)?));
    }
    for (access, address, ty, value) in run.stores {
        machine.store(access, address, ty, value)?;
    }
    writes.into_iter().try_for_each(|(statement, ty, value)| machine.write(statement, ty, value))
}

struct Evaluation<'a, M> {
    semantics: &'a Semantics,
    machine: &'a mut M,
    values: Vec<Option<Value>>,
    stores: Vec<(Access, u64, Type, Value)>,
}

impl<M: Machine> Evaluation<'_, M> {
    fn value(&mut self, id: NodeId) -> Result<Value> {
        if let Some(value) = self.values[id.index()] {
            return Ok(value);
        }
        let value = self.compute(id)?;
        self.values[id.index()] = Some(value);
        Ok(value)
    }

    fn compute(&mut self, id: NodeId) -> Result<Value> {
        let semantics = self.semantics;
        let (node, open) = (semantics.node(id), self.machine.open_bits());
        let ty = node.ty;
        if let (NodeKind::Op(Op::Select, _), &[condition, yes, no]) = (&node.kind, &node.args[..])
            && semantics.node(condition).ty == Type::I1
        {
            let holds = self.value(condition)?.low() != 0;
            return self.value(if holds { yes } else { no });
        }
        let args = node.args.iter().map(|&arg| Ok((semantics.node(arg).ty, self.value(arg)?)));
        let args: Vec<(Type, Value)> = args.collect::<Result<_>>()?;
        let address = || args[0].1.0[0];
        let explain = |why: compute::NoResult| Error::new(why.to_string());
        Ok(match node.kind {
            NodeKind::Constant(bits) => Value::splat(ty, bits),
            NodeKind::Undefined => Value::splat(ty, open),
            NodeKind::Shuffle(ref lanes) => {
                let mut read = |operand| self.machine.read(&NodeKind::Operand(operand), Type::I64, &[]);
                let sources = compute::shuffle_sources(lanes, |operand| read(operand).map_or(0, |value| value.0[0]));
                compute::shuffle(ty, args[0].0, [&args[0].1, &args[1].1], &sources)
            }
            NodeKind::Op(Op::Fence | Op::Prefetch, _) => Value::default(),
            NodeKind::Op(Op::Trap | Op::DebugTrap, _) => return Err(Error::new("the instruction traps")),
            NodeKind::Op(Op::Store, imm) => {
                self.stores.push((Access(imm), address(), args[1].0, args[1].1));
                Value::default()
            }
            NodeKind::Op(op @ (Op::Load | Op::AtomicRmw | Op::CmpXchg), imm) => {
                let old = self.machine.load(Access(imm), address(), ty)?;
                let new = match op {
                    Op::AtomicRmw => Some(compute::update(Access(imm).rmw_op(), ty, old, args[1].1).map_err(explain)?),
                    Op::CmpXchg if old == args[1].1 => Some(args[2].1),
                    _ => None,
                };
                self.stores.extend(new.map(|new| (Access(imm), address(), ty, new)));
                old
            }
            NodeKind::Op(op, imm) => compute::compute(op, imm, ty, &args, open).map_err(explain)?,
            ref kind => {
                let args: Vec<Value> = args.iter().map(|arg| arg.1).collect();
                let value = self.machine.read(kind, ty, &args)?;
                Value::from_lanes(ty, |lane| value.lane(ty, lane))
            }
        })
    }
}

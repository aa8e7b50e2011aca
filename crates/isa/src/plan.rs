//! Puts an instruction's semantics, in which everything happens at once, into an order that software can follow.
//!
//! Loads and reads of state come first and writes last. A division traps only if something depends on it, so that
//! `if b == 0 then -1 else sdiv(a, b)` means what it says: each division gets a harmless divisor, and one test before
//! the first effect says whether a missing result was needed.

use tenonc_ir::{IntPredicate, Op, Result, Type, bail, eval};

use crate::{Node, NodeId, NodeKind, Semantics, Statement};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Its arguments have been computed. It may have an effect.
    Compute(NodeId),
    /// Traps, as a division by zero does, if this `i1` is true.
    TrapIf(NodeId),
}

#[derive(Clone, Debug)]
pub struct Plan {
    /// The original nodes keep their numbers, but arguments no longer come before their users.
    pub nodes: Vec<Node>,
    pub actions: Vec<Action>,
    /// What is left to do after the actions: everything but [`Statement::Perform`].
    pub statements: Vec<Statement>,
}

/// For each lane of a node, the `i1` that says that it depends on a division with no result. Empty if none can.
type Faults = Vec<NodeId>;

impl Plan {
    /// Plans the statements that `is_wanted` accepts. Accesses and opaque values always happen.
    pub fn new(semantics: &Semantics, is_wanted: impl Fn(&Statement) -> bool) -> Result<Self> {
        let statements: Vec<Statement> = semantics.statements.iter().filter(|&it| is_wanted(it)).cloned().collect();
        if semantics.nodes.iter().any(|node| matches!(node.kind, NodeKind::Op(Op::Reduce, _))) {
            bail!("`reduce` cannot be done in software; combine lanes with `extract_lane`");
        }
        let mut plan = Self { nodes: semantics.nodes.clone(), actions: Vec::new(), statements };
        let those = |test: fn(&NodeKind) -> bool| {
            (0..).map(NodeId).zip(&semantics.nodes).filter(move |(_, node)| test(&node.kind)).map(|(id, _)| id)
        };
        let reads: Vec<NodeId> = those(|kind| matches!(kind, NodeKind::Op(Op::Load, _) | NodeKind::State(_))).collect();
        let mut rest: Vec<NodeId> =
            those(|kind| matches!(kind, NodeKind::Opaque | NodeKind::Op(Op::AtomicRmw | Op::CmpXchg, _))).collect();
        let mut performed = Vec::new();
        for statement in &plan.statements {
            match *statement {
                Statement::SetOperand(_, value)
                | Statement::SetRegister(_, value)
                | Statement::SetState(_, value)
                | Statement::Call(value) => rest.push(value),
                Statement::Branch { condition, target } => rest.extend(condition.into_iter().chain([target])),
                Statement::Perform(node) => performed.push(node),
                Statement::Return => {}
            }
        }
        // What a store stores may itself read.
        rest.extend(performed.iter().flat_map(|&node| &semantics.node(node).args));
        rest.extend(performed);
        plan.statements.retain(|statement| !matches!(statement, Statement::Perform(_)));

        let faults = plan.make_divisions_safe()?;
        let of = |roots: &[NodeId]| roots.iter().flat_map(|root| &faults[root.index()]).copied().collect::<Vec<_>>();
        let mut is_done = Vec::new();
        for roots in [reads, rest] {
            if let Some(fault) = plan.any(&of(&roots)) {
                plan.schedule(fault, &mut is_done);
                plan.actions.push(Action::TrapIf(fault));
            }
            roots.into_iter().for_each(|root| plan.schedule(root, &mut is_done));
        }
        Ok(plan)
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    fn add(&mut self, kind: NodeKind, ty: Type, args: &[NodeId]) -> NodeId {
        self.nodes.push(Node { kind, ty, args: args.into() });
        NodeId((self.nodes.len() - 1) as u16)
    }

    fn any(&mut self, truths: &[NodeId]) -> Option<NodeId> {
        truths.iter().copied().reduce(|a, b| self.add(NodeKind::Op(Op::Or, 0), Type::I1, &[a, b]))
    }

    fn compare(&mut self, predicate: IntPredicate, value: NodeId, bits: u128) -> NodeId {
        let ty = self.node(value).ty;
        let constant = self.add(NodeKind::Constant(bits), ty, &[]);
        self.add(
            NodeKind::Op(Op::ICmp, predicate as u64),
            if ty.is_vector() { ty } else { Type::I1 },
            &[value, constant],
        )
    }

    /// An `i1` or a mask, as an `i1` for each of `lanes`.
    fn truths(&mut self, mask: NodeId, lanes: u32) -> Vec<NodeId> {
        let ty = self.node(mask).ty;
        let truth = |lane: u32| {
            if !ty.is_vector() {
                return mask;
            }
            let lane = self.add(NodeKind::Constant(lane.into()), Type::I32, &[]);
            let bits = self.add(NodeKind::Op(Op::ExtractLane, 0), ty.element(), &[mask, lane]);
            self.compare(IntPredicate::Ne, bits, 0)
        };
        (0..lanes).map(truth).collect()
    }

    fn make_divisions_safe(&mut self) -> Result<Vec<Faults>> {
        let mut all: Vec<Faults> = Vec::new();
        for index in 0..self.nodes.len() {
            let Node { kind, ty, args } = self.nodes[index].clone();
            let op = if let NodeKind::Op(op, _) = kind { op } else { Op::Shuffle };
            let mut sources: Vec<Faults> = args.iter().map(|arg| all[arg.index()].clone()).collect();
            if op.is_pure() && op.may_trap() {
                sources.push(self.replace_divisor(index, op));
            }
            if op == Op::Select && sources[1..].iter().any(|faults| !faults.is_empty()) {
                let never = self.add(NodeKind::Constant(0), Type::I1, &[]);
                let choices = self.truths(args[0], ty.lanes());
                let arms = sources.split_off(1);
                let chosen = |(lane, choice): (usize, NodeId)| {
                    let [a, b] = [0, 1].map(|arm| arms[arm].get(lane).copied().unwrap_or(never));
                    self.add(NodeKind::Op(Op::Select, 0), Type::I1, &[choice, a, b])
                };
                sources.push(choices.into_iter().enumerate().map(chosen).collect());
            }
            let is_lanewise = |faults: &Faults| op < Op::Bitcast && faults.len() == ty.lanes() as usize;
            let lane = |lane: usize| {
                let of = |faults: &'_ Faults| if is_lanewise(faults) { vec![faults[lane]] } else { faults.clone() };
                self.any(&sources.iter().flat_map(of).collect::<Vec<_>>())
            };
            all.push((0..ty.lanes() as usize).filter_map(lane).collect());
            if self.nodes.len() > usize::from(u16::MAX / 2) {
                bail!("too many operations depend on a division");
            }
        }
        Ok(all)
    }

    /// Makes a division divide by 1 where it has no result, and says where that is.
    fn replace_divisor(&mut self, index: usize, op: Op) -> Faults {
        let Node { ty, args, .. } = self.nodes[index].clone();
        let width = ty.element_bits().min(128);
        let mut fails = self.compare(IntPredicate::Eq, args[1], 0);
        if matches!(op, Op::SDiv | Op::SRem) {
            let mask = self.node(fails).ty;
            let least = self.compare(IntPredicate::Eq, args[0], 1 << (width - 1));
            let minus_one = self.compare(IntPredicate::Eq, args[1], eval::mask(width));
            let overflows = self.add(NodeKind::Op(Op::And, 0), mask, &[least, minus_one]);
            fails = self.add(NodeKind::Op(Op::Or, 0), mask, &[fails, overflows]);
        }
        let one = self.add(NodeKind::Constant(1), ty, &[]);
        self.nodes[index].args[1] = self.add(NodeKind::Op(Op::Select, 0), ty, &[fails, one, args[1]]);
        self.truths(fails, ty.lanes())
    }

    fn schedule(&mut self, root: NodeId, is_done: &mut Vec<bool>) {
        is_done.resize(self.nodes.len(), false);
        let mut stack = vec![root];
        while let Some(&id) = stack.last() {
            if let Some(&arg) = self.node(id).args.iter().find(|arg| !is_done[arg.index()]) {
                stack.push(arg);
                continue;
            }
            stack.pop();
            if !std::mem::replace(&mut is_done[id.index()], true) {
                self.actions.push(Action::Compute(id));
            }
        }
    }
}

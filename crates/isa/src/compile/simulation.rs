//! The `runs` clause, which tells the simulator what `does` leaves out, and the target's clauses for the simulator.

use tenonc_ir::Type;

use super::value::Value;
use super::{Compiler, graph};
use crate::syntax::{Checked, Clause, Item, Place};
use crate::{NodeId, NodeKind, Opcode, PhysReg, Semantics, Service, Statement, SystemCall};

const MOST_ARGUMENTS: usize = 7;

pub(super) fn has_runs(items: &[Item]) -> bool {
    items.iter().any(|item| match item {
        Item::For(_, body) => has_runs(body),
        Item::If(_, body, otherwise) => has_runs(body) || has_runs(otherwise),
        Item::Clause(clause) => clause.keyword.text == "runs",
        _ => false,
    })
}

impl Compiler {
    /// What a name means in an instruction that has a `runs`.
    pub(super) fn exact_name(&self, name: &str) -> Option<(NodeKind, Type)> {
        match name {
            _ if !self.is_exact => None,
            "pc" => Some((NodeKind::Service(Service::Pc), self.isa.pointer)),
            "next_pc" => Some((NodeKind::Service(Service::NextPc), self.isa.pointer)),
            _ => self.isa.find_register(name).map(|found| (NodeKind::Register(found), self.whole_type(found))),
        }
    }

    fn whole_type(&self, register: PhysReg) -> Type {
        let classes = self.isa.classes.values().iter().filter(|class| class.registers.contains(&register));
        let widest = classes.flat_map(|class| &class.types).max_by_key(|ty| (ty.bits(), ty.is_int()));
        widest.copied().unwrap_or(self.isa.pointer)
    }

    pub(super) fn service(&mut self, name: &str, arguments: &[Value], place: Place) -> Checked<Option<Value>> {
        let (service, ty, args) = match (name, arguments) {
            _ if !self.is_exact => return Ok(None),
            ("only_if" | "annul", [condition]) => {
                let service = if name == "annul" { Service::Annul } else { Service::OnlyIf };
                (service, Type::VOID, vec![self.coerce(condition, Type::I1, place)?])
            }
            ("new", [register]) => {
                let old = self.natural(register, place)?;
                let node = &self.nodes[old.index()];
                if !matches!(node.kind, NodeKind::Operand(_) | NodeKind::Register(_) | NodeKind::State(_)) {
                    return Err(place.fault("`new` takes a register or state"));
                }
                (Service::New, node.ty, vec![old])
            }
            ("system_call", [_, ..]) if arguments.len() <= MOST_ARGUMENTS => {
                let args = arguments.iter().map(|argument| self.coerce(argument, self.isa.pointer, place));
                let args: Vec<NodeId> = args.collect::<Checked<_>>()?;
                (Service::SystemCall, self.isa.pointer, args)
            }
            _ => return Ok(None),
        };
        let node = self.node(NodeKind::Service(service), ty, &args)?;
        Ok(Some(if ty == Type::VOID { Value::Statement(Statement::Perform(node)) } else { Value::Node(node) }))
    }

    pub(super) fn runs_clause(&mut self, clause: &Clause, runs: &mut Semantics) -> Checked<()> {
        for expr in &clause.values {
            let mut pending = vec![self.evaluate(expr)?];
            // One at a time, since here a later write may replace an earlier one.
            while let Some(value) = pending.pop() {
                if let Value::Tuple(values) = value {
                    pending.extend(values.into_iter().rev());
                    continue;
                }
                let mut one = Semantics::default();
                self.add_statements(value, &mut one, expr.place)?;
                runs.statements.extend(one.statements);
            }
        }
        Ok(())
    }

    /// Keeps the `runs` of the next instruction. Its nodes are still those of the compiler.
    pub(super) fn keep_runs(&mut self, mut runs: Semantics) {
        runs.nodes = self.nodes.clone();
        graph::drop_unused(&mut runs);
        self.isa.simulation.runs.push((Opcode(self.isa.instructions.len() as u16), runs));
    }

    /// Checks that `does` has none of what only `runs` may have.
    pub(super) fn check_abstract(&self, does: &Semantics, place: Place) -> Checked<()> {
        let is_free = |register: &PhysReg| !self.isa.registers[*register].is_reserved;
        let reads = does.nodes.iter().any(|node| match &node.kind {
            NodeKind::Register(register) => is_free(register),
            kind => matches!(kind, NodeKind::Service(_)),
        });
        let writes = does.statements.iter().any(|it| matches!(it, Statement::SetRegister(to, _) if is_free(to)));
        if reads || writes {
            let fault = place.fault("`does` names a register that is not reserved, or something that only `runs` has");
            return Err(fault.help("make the register an operand, as in `count: rcx<i64>`"));
        }
        Ok(())
    }

    /// One of the clauses of `target` that are for the simulator.
    pub(super) fn simulation_clause(&mut self, clause: &Clause) -> Checked<()> {
        for expr in &clause.values {
            match clause.keyword.text.as_str() {
                "stack_gap" => self.isa.simulation.stack_gap = self.number(expr, 0..=0xffff)? as u32,
                "idle_prefixes" => {
                    let name = self.string(expr)?;
                    let prefix = self.isa.prefixes.iter().find(|prefix| prefix.0 == name);
                    let prefix =
                        prefix.ok_or_else(|| expr.place.fault(format!("there is no prefix named `{name}`")))?;
                    self.isa.simulation.idle_prefixes.push(prefix.1.clone());
                }
                _ => {
                    let names = SystemCall::ALL.map(|call| call.1).join(", ");
                    let fault = || expr.place.fault("expected a call and its number, as in `write = 4`");
                    let (name, number) = expr.split("=").ok_or_else(fault)?;
                    let name = self.string(name)?;
                    let call = SystemCall::ALL.iter().find(|call| call.1 == name);
                    let call = call.ok_or_else(|| fault().help(format!("the calls are {names}")))?.0;
                    let number = self.number(number, 0..=i64::MAX)? as u64;
                    self.isa.simulation.system_calls.push((call, number));
                }
            }
        }
        Ok(())
    }
}

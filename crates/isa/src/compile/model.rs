//! `model` declarations, and the groups of work that they speak of.

use smallvec::SmallVec;
use tenonc_ir::{Op, Type};

use super::value::Value;
use super::{Compiler, derive};
use crate::syntax::{Checked, Clause, Declaration, Expr, Item, Place};
use crate::{
    Direction, Effects, Group, Instruction, Isa, Model, NodeKind, Selector, Semantics, StatedTiming, Statement, Unit,
    Uses,
};

const CLAUSES: [&str; 9] =
    ["serves", "width", "in_order", "window", "mispredict", "schedule", "cluster", "units", "fuse"];

impl Compiler {
    /// A model whose name is known already is amended.
    pub(super) fn model(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        let known = self.isa.models.iter().position(|model| model.0[0] == name);
        let start = match &declaration.value {
            Some(expr) => {
                let base = self.string(expr)?;
                let names = self.isa.models.iter().map(|model| model.0[0].as_str());
                let missing = || expr.place.fault(format!("there is no model named `{base}`")).suggest(&base, names);
                Some(self.isa.find_model(&base).ok_or_else(missing)?)
            }
            None => known,
        };
        let mut model = start.map_or_else(Model::default, |start| self.isa.model(start).clone());
        let mut names = known.map_or_else(|| vec![name], |known| self.isa.models[known].0.clone());
        self.walk(&declaration.body, &mut |this, item| match item {
            Item::Clause(clause) => this.model_clause(clause, &mut model, &mut names),
            Item::Declaration(inner) if inner.keyword.text == "timing" => this.timing(inner, &mut model),
            Item::Declaration(Declaration { keyword: word, .. }) | Item::Def(word, _) => {
                Err(word.place.fault("a model holds only clauses and `timing`s").help("is a `}` missing above?"))
            }
            _ => Ok(()),
        })?;
        match known {
            Some(known) => self.isa.models[known] = (names, model.into()),
            None => self.isa.models.push((names, model.into())),
        }
        Ok(())
    }

    fn model_clause(&mut self, clause: &Clause, model: &mut Model, names: &mut Vec<String>) -> Checked<()> {
        let place = clause.keyword.place;
        match clause.keyword.text.as_str() {
            "serves" => names.extend(self.list(&clause.values)?.iter().filter_map(Value::spelling)),
            "width" => model.width = self.number(clause.only()?, 1..=64)? as u8,
            "in_order" => model.window = 0,
            "window" => model.window = self.number(clause.only()?, 1..=10_000)? as u16,
            "mispredict" => model.mispredict_penalty = self.number(clause.only()?, 0..=1000)? as u16,
            "schedule" => model.schedules = clause.values.is_empty() || self.number(clause.only()?, 0..=1)? == 1,
            "cluster" => model.cluster_limit = self.number(clause.only()?, 1..=64)? as u8,
            "units" => {
                for expr in &clause.values {
                    let (name, count) = self.counted(expr, "=")?;
                    match model.units.iter().position(|unit| unit.name == name) {
                        Some(known) => model.units[known].count = count,
                        None if model.units.len() < Model::MAX_UNITS => model.units.push(Unit { name, count }),
                        None => {
                            return Err(expr.place.fault(format!("a model has at most {} units", Model::MAX_UNITS)));
                        }
                    }
                }
            }
            "fuse" => {
                let [first, second] = &clause.values[..] else {
                    return Err(place.fault("`fuse` takes two groups or instructions, as in `fuse compare, branch`"));
                };
                if model.fusions.len() == Model::MAX_FUSIONS {
                    return Err(place.fault(format!("a model has at most {} fusions", Model::MAX_FUSIONS)));
                }
                let names = [self.string(first)?, self.string(second)?];
                model.fusions.push((self.selector(&names[0], first.place)?, self.selector(&names[1], second.place)?));
            }
            _ => return Err(clause.unknown(&CLAUSES)),
        }
        Ok(())
    }

    /// `name`, or `name OPERATOR count`.
    pub(super) fn counted(&mut self, expr: &Expr, operator: &str) -> Checked<(String, u8)> {
        match expr.split(operator) {
            Some((name, count)) => Ok((self.string(name)?, self.number(count, 1..=255)? as u8)),
            None => Ok((self.string(expr)?, 1)),
        }
    }

    fn timing(&mut self, declaration: &Declaration, model: &mut Model) -> Checked<()> {
        let name = self.declared_name(&declaration.name)?;
        if !declaration.family.is_empty() || !declaration.params.is_empty() || declaration.value.is_some() {
            return Err(declaration.name.place.fault("write `timing NAME { latency N; uses UNIT }`"));
        }
        let of = self.selector(&name, declaration.name.place)?;
        let mut timing = StatedTiming { of, latency: None, uses: Uses::new() };
        self.clauses(&declaration.body, |this, clause| {
            match clause.keyword.text.as_str() {
                "latency" => timing.latency = Some(this.number(clause.only()?, 0..=10_000)? as u16),
                "uses" => {
                    for expr in &clause.values {
                        let (name, cycles) = this.counted(expr, "*")?;
                        let names = || model.units.iter().map(|unit| unit.name.as_str());
                        let missing =
                            || expr.place.fault(format!("there is no unit named `{name}`")).suggest(&name, names());
                        timing.uses.push((names().position(|other| other == name).ok_or_else(missing)? as u8, cycles));
                    }
                }
                _ => return Err(clause.unknown(&["latency", "uses"])),
            }
            Ok(())
        })?;
        model.timings.push(timing);
        Ok(())
    }

    /// A group, or the instructions that have this name, whole or up to a `.` or a `<`.
    fn selector(&self, name: &str, place: Place) -> Checked<Selector> {
        if let Some(&(_, group)) = Group::NAMED.iter().find(|group| group.0 == name) {
            return Ok(Selector::Group(group));
        }
        let is_named =
            |full: &str| full.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '<']));
        let opcodes: Vec<_> =
            self.isa.instructions.keys().filter(|&opcode| is_named(self.isa.instruction_name(opcode))).collect();
        if opcodes.is_empty() {
            let instructions = self.isa.instruction_names.iter().filter_map(|name| name.split('<').next());
            let fault = place.fault(format!("there is no group or instruction named `{name}`"));
            return Err(fault.suggest(name, Group::NAMED.iter().map(|group| group.0).chain(instructions)));
        }
        Ok(Selector::Opcodes(opcodes))
    }
}

/// See [`Instruction::groups`].
pub fn groups(isa: &Isa, semantics: &Semantics, instruction: &Instruction) -> SmallVec<[Group; 3]> {
    let is_float = |ty: Type| ty.is_vector() || ty.element().is_float();
    let memory = |direction: Direction| {
        let mut accesses = instruction
            .accesses
            .iter()
            .filter(|access| access.direction == direction || access.direction == Direction::Both);
        let ty = accesses.next()?.ty;
        Some(Group::of_accesses(direction, 1 + accesses.count(), is_float(ty), ty.bytes()))
    };

    // The arithmetic of addresses and of flags comes free.
    let mut counts = vec![false; semantics.nodes.len()];
    for statement in derive::main_statements(isa, semantics) {
        if let Statement::SetOperand(_, node) | Statement::SetState(_, node) | Statement::Perform(node) = *statement {
            counts[node.index()] = true;
        }
    }
    let mut present = Vec::new();
    for (index, node) in semantics.nodes.iter().enumerate().rev() {
        let (NodeKind::Op(op, _), true) = (&node.kind, counts[index]) else { continue };
        node.args.iter().skip(op.has_access().into()).for_each(|arg| counts[arg.index()] = true);
        present.push(match op {
            Op::FDiv | Op::Sqrt => Group::FloatDivide,
            Op::SDiv | Op::UDiv | Op::SRem | Op::URem => Group::Divide,
            Op::Mul | Op::SMulHigh | Op::UMulHigh if !node.ty.is_vector() => Group::Multiply,
            Op::Mul | Op::SMulHigh | Op::UMulHigh | Op::FMul | Op::Fma => Group::FloatMultiply,
            _ => continue,
        });
    }
    let heaviest = present.into_iter().max_by_key(|group| group.usual_latency());
    let has_type = |test: fn(Type) -> bool| semantics.nodes.iter().any(|node| test(node.ty));
    let computes = match heaviest {
        _ if instruction.effects.intersects(Effects::BRANCH | Effects::CALL | Effects::RETURN) => Some(Group::Branch),
        _ if instruction.transfer.as_ref().is_some_and(|transfer| !transfer.data.is_empty()) => None,
        Some(group) => Some(group),
        None if has_type(|ty| ty.element().is_float()) => Some(Group::Float),
        None if has_type(Type::is_vector) => Some(Group::Vector),
        None if instruction.writes & isa.flags != 0 => Some(Group::Compare),
        None => Some(Group::Integer),
    };
    [memory(Direction::Read), computes, memory(Direction::Write)].into_iter().flatten().collect()
}

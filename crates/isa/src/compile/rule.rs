//! A `rule`: IR on the left of `=>`, and on the right the instructions that do its job.

use tenonc_ir::{Op, Type};

use super::job::Job;
use super::value::{Kind, Value};
use super::{Compiler, derive, family_name, graph};
use crate::syntax::{Checked, Declaration, Place};
use crate::{
    AccessInfo, Argument, Direction, NodeKind, OperandInfo, OperandKind, Outcome, Pattern, Semantics, Statement, Step,
};

const MAX_STEPS: usize = 64;

impl Compiler {
    pub(super) fn rule(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        let place = self.place;
        self.declare_operands(&declaration.params)?;
        let sides = declaration.value.as_ref().and_then(|value| value.split("=>"));
        let (left, right) =
            sides.ok_or_else(|| place.fault("write `rule name(variables): pattern => instructions`"))?;
        let (left, condition) = left.guarded();

        let mut semantics = Semantics::default();
        for value in tuple(self.evaluate(left)?) {
            match value {
                Value::Statement(_) | Value::Name(_) => self.add_statements(value, &mut semantics, left.place)?,
                _ => semantics.statements.push(Statement::Perform(self.natural(&value, left.place)?)),
            }
        }
        let mut rest = Pattern { rule: self.new_rule(&name)?, ..Pattern::default() };
        self.isa.rules[rest.rule].variables = Some(self.operands.iter().map(|it| it.name.text.clone()).collect());
        if let Some(condition) = condition {
            let root = self.typed(condition, Type::I1)?;
            rest.guard = self.over_immediates(root, condition.place)?;
        }
        semantics.nodes = self.nodes.clone();
        graph::drop_unused(&mut semantics);

        self.steps = Some(Vec::new());
        let mut results = self.evaluate(right).map(tuple);
        rest.steps = self.steps.take().unwrap_or_default().into();
        for statement in &semantics.statements {
            let outcome = match statement {
                Statement::Perform(node) if semantics.node(*node).ty != Type::VOID => {
                    let results = results.as_mut().map_err(|fault| fault.clone())?;
                    let result = if results.is_empty() { Value::NOTHING } else { results.remove(0) };
                    self.outcome(&result, semantics.node(*node).ty, &rest.steps, right.place)?
                }
                _ => Outcome::Effect,
            };
            rest.outcomes.push(outcome);
        }
        results?;
        self.assign_accesses(&semantics, &mut rest.steps, right.place)?;
        for step in &rest.steps {
            rest.cost = rest.cost.saturating_add(self.isa[step.opcode].cost);
            rest.features |= self.isa[step.opcode].features;
        }

        let mut variables = 0;
        for (index, operand) in
            (0..).zip(&self.operands).filter(|(_, operand)| operand.kind != Kind::Operand(OperandKind::Label))
        {
            let names_it = |node: &crate::Node| match &node.kind {
                NodeKind::Shuffle(lanes) => lanes.iter().any(|lane| lane.width > 0 && lane.variable == index),
                kind => *kind == NodeKind::Operand(index),
            };
            if !semantics.nodes.iter().any(names_it) {
                return Err(operand.name.place.fault(format!("`{}` is not in the pattern", operand.name.text)));
            }
            variables |= 1 << index;
        }
        if rest.outcomes.is_empty() {
            return Err(left.place.fault("this pattern is empty"));
        }
        self.expectations.push(super::Expectation { rule: rest.rule, opcode: None, place: left.place, obstacle: None });
        let kinds = self.operands.iter().map(|operand| operand.kind.clone()).collect();
        let accesses = semantics
            .nodes
            .iter()
            .filter(|node| matches!(node.kind, NodeKind::Op(op, _) if op.has_access() && op != Op::Fence))
            .count();
        self.jobs.extend(Job { semantics, kinds, pattern: rest, accesses, variables }.spellings());
        Ok(())
    }

    fn over_immediates(&self, root: crate::NodeId, place: Place) -> Checked<Vec<crate::Node>> {
        let nodes = graph::extract(&self.nodes, root);
        let is_known = |node: &crate::Node| match node.kind {
            NodeKind::Operand(index) => {
                matches!(self.operands[usize::from(index)].kind, Kind::Operand(OperandKind::Immediate(_)))
            }
            NodeKind::Op(op, _) => op.is_pure() && node.ty.is_int(),
            _ => matches!(node.kind, NodeKind::Constant(_)),
        };
        if nodes.iter().all(is_known) { Ok(nodes) } else { Err(place.fault("this may depend only on immediates")) }
    }

    fn outcome(&self, value: &Value, ty: Type, steps: &[Step], place: Place) -> Checked<Outcome> {
        if let Some(condition) = value.spelling().and_then(|name| self.condition(&name)).filter(|_| ty == Type::I1) {
            return Ok(Outcome::Condition(condition));
        }
        let mut classes = self.isa.classes.iter().filter(|(_, class)| class.types.contains(&ty)).map(|(id, _)| id);
        let class = classes.next().ok_or_else(|| place.fault(format!("no register holds the rule's {ty}")))?;
        // An instruction may leave its result in any file that holds the type.
        let others = classes.filter(|_| matches!(value, Value::Argument(_)));
        let argument = |class| self.register_argument(value, class, steps, place);
        others.map(argument).fold(argument(class), Result::or).map(Outcome::Value)
    }

    fn register_argument(
        &self,
        value: &Value,
        wanted: crate::ClassId,
        steps: &[Step],
        place: Place,
    ) -> Checked<Argument> {
        let (argument, kind) = match *value {
            _ if value.is_name("global_table") => return Ok(Argument::GlobalTable),
            Value::Operand(index) => (Argument::Variable(index), self.operands[usize::from(index)].kind.clone()),
            Value::Argument(ref argument @ Argument::Result { step, result }) => {
                let instruction = &self.isa[steps[usize::from(step)].opcode];
                let operand = instruction.results().nth(result.into()).map(|index| instruction.operands[index].kind);
                (argument.clone(), Kind::Operand(operand.unwrap_or(OperandKind::Label)))
            }
            _ => return Err(self.unexpected(value, "a register", place)),
        };
        let wanted = &self.isa.classes[wanted];
        match kind {
            Kind::Operand(OperandKind::Register { class, .. })
                if self.isa.lanes != 0 || self.isa.classes[class].allocatable.overlaps(wanted.allocatable) =>
            {
                Ok(argument)
            }
            _ => Err(place.fault(format!("expected a register of class `{}`", wanted.name))),
        }
    }

    /// A call on the right of a rule, if it names an instruction or makes an address.
    pub(super) fn emit(
        &mut self,
        name: &str,
        generics: &[Value],
        arguments: &[Value],
        place: Place,
    ) -> Checked<Option<Value>> {
        let variable = |value: &Value| {
            if let Value::Operand(index) = *value {
                Some((index, &self.operands[usize::from(index)].kind))
            } else {
                None
            }
        };
        let only_variable = if let [only] = arguments { variable(only) } else { None };
        let immediates = arguments.iter().map_while(variable);
        let immediates = immediates.filter(|(_, kind)| matches!(kind, Kind::Operand(OperandKind::Immediate(_))));
        let words: Vec<u8> = immediates.map(|(index, _)| index).collect();
        let address = match (name, generics, only_variable, self.isa.find_relocation(&family_name(name, generics))) {
            ("pool", [], Some((variable, Kind::Constant(_))), _) => Some(Argument::Pool(variable)),
            ("pool", [Value::Type(ty)], ..) if ty.element() == Type::I64 && words.len() == ty.lanes() as usize => {
                Some(Argument::PoolWords(words))
            }
            ("pool", [Value::Type(ty)], ..) => Some(Argument::PoolBytes(self.pool_bytes(*ty, arguments, place)?)),
            (_, _, Some((variable, Kind::Symbol(_))), Some(relocation)) => {
                Some(Argument::Relocated { base: None, variable, relocation })
            }
            _ => None,
        };
        if let Some(address) = address {
            return Ok(Some(Value::Argument(address)));
        }
        let name = family_name(name, generics);
        let Some(&opcode) = self.opcodes.get(name.as_str()) else {
            let is_arithmetic = |argument: &Value| {
                !matches!(argument, Value::Argument(_))
                    && !matches!(
                        variable(argument),
                        Some((_, Kind::Operand(OperandKind::Register { .. } | OperandKind::Address(_))))
                    )
            };
            if !arguments.is_empty() && arguments.iter().all(is_arithmetic) {
                return Ok(None);
            }
            let fault = place.fault(format!("there is no instruction named `{name}`"));
            let known = self.isa.instruction_names.iter();
            return Err(fault.help("an instruction is declared before the rules that use it").suggest(&name, known));
        };
        let instruction = &self.isa[opcode];
        let inputs: Vec<OperandInfo> = instruction.inputs().map(|index| instruction.operands[index].clone()).collect();
        let result_count = instruction.results().count() as u8;
        if inputs.len() != arguments.len() {
            let names: Vec<&str> = inputs.iter().map(|input| input.name.as_str()).collect();
            let fault = place.fault(format!("`{name}` takes {} arguments, not {}", inputs.len(), arguments.len()));
            return Err(fault.help(format!("they are the operands that it reads: {}", names.join(", "))));
        }
        let arguments = inputs
            .iter()
            .zip(arguments)
            .map(|(input, value)| self.argument(input, value, place))
            .collect::<Checked<_>>()?;
        let steps = self.steps.get_or_insert_default();
        if steps.len() == MAX_STEPS {
            return Err(place.fault(format!("a rule has at most {MAX_STEPS} instructions")));
        }
        let step = steps.len() as u8;
        steps.push(Step { opcode, arguments, accesses: Default::default() });
        let mut results: Vec<Value> =
            (0..result_count).map(|result| Value::Argument(Argument::Result { step, result })).collect();
        Ok(Some(if results.len() == 1 { results.remove(0) } else { Value::Tuple(results) }))
    }

    /// `pool<i32x4>(1, 2, 3, 4)`; one number fills every lane.
    fn pool_bytes(&self, ty: Type, lanes: &[Value], place: Place) -> Checked<Vec<u8>> {
        let big_endian = tenonc_ir::DataLayout::parse(&self.isa.data_layout).is_ok_and(|layout| layout.big_endian);
        let mut bytes = Vec::new();
        for lane in lanes.iter().cycle().take(ty.lanes() as usize) {
            let Value::Int(bits, _) = lane else { return Err(self.unexpected(lane, "the bits of a lane", place)) };
            let start = bytes.len();
            bytes.extend(bits.to_le_bytes().into_iter().take(ty.element().bytes() as usize));
            if big_endian {
                bytes[start..].reverse();
            }
        }
        Ok(bytes)
    }

    fn argument(&mut self, input: &OperandInfo, value: &Value, place: Place) -> Checked<Argument> {
        let variable = if let Value::Operand(index) = *value {
            Some((index, self.operands[usize::from(index)].kind.clone()))
        } else {
            None
        };
        let wrong =
            |this: &Self| this.unexpected(value, &format!("something that fits the operand `{}`", input.name), place);
        match (input.kind, value, variable) {
            (OperandKind::Register { .. }, &Value::Int(number, _), _) => Ok(Argument::Constant(number as i64)),
            (OperandKind::Register { .. }, ..) if value.is_name("undefined") => Ok(Argument::Undefined),
            (OperandKind::Register { class, .. }, ..) => {
                self.register_argument(value, class, self.steps.as_deref().unwrap_or_default(), place)
            }
            (OperandKind::Immediate(range), &Value::Int(number, _), _) => match i64::try_from(number) {
                Ok(number) if self.isa.admits(range, number) => Ok(Argument::Constant(number)),
                _ => Err(place.fault(format!("`{}` is {range}, which {number} is not", input.name))),
            },
            (OperandKind::Immediate(_), _, Some((index, Kind::Operand(OperandKind::Immediate(_))))) => {
                Ok(Argument::Variable(index))
            }
            (OperandKind::Immediate(_), ..) => {
                let root = self.coerce(value, Type::I64, place)?;
                self.over_immediates(root, place).map(Argument::Computed)
            }
            (OperandKind::Address(_), _, Some((index, kind))) if kind == Kind::Operand(input.kind) => {
                Ok(Argument::Variable(index))
            }
            (OperandKind::Address(kind), ..) => self.address_argument(kind, value, place)?.ok_or_else(|| wrong(self)),
            (OperandKind::Symbol(_), _, Some((index, Kind::Symbol(_))))
            | (OperandKind::Condition, _, Some((index, Kind::Operand(OperandKind::Condition)))) => {
                Ok(Argument::Variable(index))
            }
            (OperandKind::Symbol(_), Value::Argument(pool @ (Argument::Pool(_) | Argument::PoolBytes(_))), _) => {
                Ok(pool.clone())
            }
            (OperandKind::Condition, Value::Argument(negated @ Argument::Negated(_)), _) => Ok(negated.clone()),
            (OperandKind::Condition, Value::Name(name), _) => {
                self.condition(name).map(Argument::Condition).ok_or_else(|| wrong(self))
            }
            (OperandKind::Label, _, Some((_, Kind::Operand(OperandKind::Label)))) => Ok(Argument::Label),
            _ => Err(wrong(self)),
        }
    }

    fn address_argument(&self, kind: crate::AddressKindId, value: &Value, place: Place) -> Checked<Option<Argument>> {
        let Value::Untyped(Op::Add, terms) = value else {
            return Ok(match value {
                Value::Argument(Argument::Result { .. } | Argument::Negated(_)) => None,
                Value::Argument(address) => Some(address.clone()),
                _ => value.is_name("scratch").then_some(Argument::Scratch { offset: 0 }),
            });
        };
        let address = Kind::Operand(OperandKind::Address(kind));
        Ok(match terms[..] {
            [ref base, Value::Int(offset @ 0..48, _)] if base.is_name("scratch") => {
                Some(Argument::Scratch { offset: offset as i32 })
            }
            [Value::Operand(variable), Value::Int(offset @ 0..256, _)]
                if self.operands[usize::from(variable)].kind == address =>
            {
                Some(Argument::Offset { variable, offset: offset as i32 })
            }
            [ref base, Value::Argument(Argument::Relocated { base: None, variable, relocation })] => {
                let steps = self.steps.as_deref().unwrap_or_default();
                let base = self.register_argument(base, self.isa.address_kinds[kind].class, steps, place)?;
                Some(Argument::Relocated { base: Some(Box::new(base)), variable, relocation })
            }
            _ => None,
        })
    }

    /// Gives each access of the steps the matched access that it performs, and checks that between them they touch
    /// exactly the bytes that the pattern does.
    fn assign_accesses(&self, pattern: &Semantics, steps: &mut [Step], place: Place) -> Checked<()> {
        let matched: Vec<AccessInfo> =
            derive::memory_nodes(pattern).map(|node| derive::access(pattern, node)).collect();
        // For each of them, one bit for each byte that has been touched.
        let mut touched = vec![0u128; matched.len()];
        let bytes = |count: u32| tenonc_ir::eval::mask(count.clamp(1, 128));
        for step in steps {
            let instruction = &self.isa[step.opcode];
            let name = self.isa.instruction_name(step.opcode);
            for access in &instruction.accesses {
                let argument = |operand: u8| {
                    &step.arguments[instruction.inputs().take_while(|&index| index != operand.into()).count()]
                };
                let (mut terms, mut offset, mut is_private) = (Vec::new(), access.offset, false);
                for &(operand, factor) in &access.terms {
                    match *argument(operand) {
                        Argument::Variable(variable) => terms.push((variable, factor)),
                        Argument::Constant(value) => offset = offset.wrapping_add(value.wrapping_mul(factor)),
                        Argument::Offset { variable, offset: more } => {
                            terms.push((variable, factor));
                            offset += i64::from(more);
                        }
                        Argument::Pool(_)
                        | Argument::PoolBytes(_)
                        | Argument::PoolWords(_)
                        | Argument::Scratch { .. }
                        | Argument::Relocated { .. } => is_private = true,
                        _ => terms.push((u8::MAX, factor)),
                    }
                }
                if is_private {
                    step.accesses.push(None);
                    continue;
                }
                let performs = |other: &AccessInfo| {
                    // An exchange whose result is dropped is a store, and the usual way to order one.
                    (access.direction == other.direction
                        || (access.direction, other.direction) == (Direction::Both, Direction::Write))
                        && access.register == other.register
                        && terms.len() == other.terms.len()
                        && terms.iter().all(|term| other.terms.contains(term))
                        && offset >= other.offset
                        && offset + i64::from(access.ty.bytes()) <= other.offset + i64::from(other.ty.bytes())
                };
                let own =
                    |index: usize| bytes(access.ty.bytes()).unbounded_shl((offset - matched[index].offset) as u32);
                let mut candidates = (0..matched.len()).filter(|&index| performs(&matched[index])).peekable();
                let Some(&first) = candidates.peek() else {
                    return Err(place.fault(format!("`{name}` makes an access that the pattern does not have")));
                };
                let repeated =
                    || place.fault(format!("this rule repeats the pattern's access of {}", matched[first].ty));
                let index = candidates.find(|&index| touched[index] & own(index) == 0).ok_or_else(repeated)?;
                touched[index] |= own(index);
                step.accesses.push(Some(index as u8));
            }
        }
        match matched.iter().zip(touched).find(|(access, touched)| *touched != bytes(access.ty.bytes())) {
            Some((access, _)) => Err(place.fault(format!("this rule drops the pattern's access of {}", access.ty))),
            None => Ok(()),
        }
    }
}

fn tuple(value: Value) -> Vec<Value> {
    if let Value::Tuple(values) = value { values } else { vec![value] }
}

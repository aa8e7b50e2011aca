//! `becomes`: the instructions that take the place of one with no bits, once its registers are known.

use super::value::{Kind, Value};
use super::{Compiler, family_name};
use crate::syntax::{Checked, Expr, ExprKind, Place};
use crate::{Given, Instruction, Opcode, OperandKind, Range};

impl Compiler {
    /// An instruction with something for each of its operands, results included.
    pub(super) fn expansion_step(&mut self, expr: &Expr) -> Checked<(Opcode, Vec<Given>)> {
        let ExprKind::Apply { name, generics, arguments: Some(arguments) } = &expr.kind else {
            return Err(expr.place.fault("expected an instruction with all of its operands, as in `mov(d, s)`"));
        };
        let name = family_name(&self.paste(name), &self.list(generics)?);
        let Some(&opcode) = self.opcodes.get(name.as_str()).filter(|&&opcode| !self.isa[opcode].encodings.is_empty())
        else {
            let known = self.isa.instruction_names.iter();
            return Err(expr.place.fault(format!("no instruction named `{name}` has bits")).suggest(&name, known));
        };
        let kinds: Vec<OperandKind> = self.isa[opcode].operands.iter().map(|operand| operand.kind).collect();
        if kinds.len() != arguments.len() {
            return Err(expr.place.fault(format!("`{name}` has {} operands, not {}", kinds.len(), arguments.len())));
        }
        let operands = arguments.iter().zip(kinds).map(|(argument, kind)| self.given(argument, kind));
        Ok((opcode, operands.collect::<Checked<_>>()?))
    }

    fn given(&mut self, expr: &Expr, wanted: OperandKind) -> Checked<Given> {
        let given = match &expr.kind {
            ExprKind::Apply { name, arguments: Some(arguments), .. } if name == "part" && arguments.len() == 2 => {
                let tuple = self.evaluate(&arguments[0])?;
                Given::Part(self.register_operand(&tuple, expr.place)?, self.number(&arguments[1], 0..=127)? as u8)
            }
            _ => match self.evaluate(expr)? {
                Value::Operand(index) => Given::Operand(index),
                Value::Name(name) => Given::Register(self.register(&name, expr.place)?),
                _ => Given::Number(self.number(expr, i64::MIN..=i64::MAX)?),
            },
        };
        self.suits(given, wanted).then_some(given).ok_or_else(|| expr.place.fault("this does not fit that operand"))
    }

    fn suits(&self, given: Given, wanted: OperandKind) -> bool {
        let kind = |index: u8| &self.operands[usize::from(index)].kind;
        let choices = |index: u8| match *kind(index) {
            Kind::Operand(OperandKind::Register { class, fixed, .. }) => {
                fixed.map_or_else(|| self.isa.classes[class].registers.clone(), |fixed| vec![fixed])
            }
            _ => Vec::new(),
        };
        let OperandKind::Register { class, fixed, .. } = wanted else {
            return match (given, wanted) {
                (Given::Number(number), OperandKind::Immediate(range)) => self.isa.admits(range, number),
                (Given::Operand(index), OperandKind::Immediate(wide @ Range { list: None, shift: 0, .. })) => {
                    matches!(*kind(index), Kind::Operand(OperandKind::Immediate(own)) if wide.contains(own.least) && wide.contains(own.most))
                }
                (Given::Operand(index), OperandKind::Symbol(wanted)) => {
                    let reach = |id| &self.isa.relocations[id].stands_for;
                    matches!(*kind(index), Kind::Operand(OperandKind::Symbol(own)) if own == wanted || !reach(own).is_empty() && reach(own) == reach(wanted))
                }
                (Given::Operand(index), _) => *kind(index) == Kind::Operand(wanted),
                _ => false,
            };
        };
        let registers = match given {
            Given::Operand(index) => choices(index).into_iter().map(Some).collect(),
            Given::Part(index, part) => {
                let parts = choices(index).into_iter().map(|tuple| &self.isa.registers[tuple].parts);
                parts.map(|parts| parts.get(usize::from(part)).copied()).collect()
            }
            Given::Register(register) => vec![Some(register)],
            Given::Number(_) => Vec::new(),
        };
        let is_allowed =
            |register| self.isa.classes[class].registers.contains(&register) && fixed.is_none_or(|it| it == register);
        !registers.is_empty() && registers.into_iter().all(|register| register.is_some_and(is_allowed))
    }

    /// Each access of the expansion takes the reference of the instruction's access in the same position.
    pub(super) fn check_expansion(&self, instruction: &Instruction, place: Place) -> Checked<()> {
        let shape = |access: &crate::AccessInfo| (access.direction, access.ty.bytes());
        let performed = instruction.expansion.iter().flat_map(|step| &self.isa[step.0].accesses);
        if instruction.expansion.is_empty() || performed.map(shape).eq(instruction.accesses.iter().map(shape)) {
            return Ok(());
        }
        Err(place.fault("what this instruction becomes must make exactly its accesses, in the same order"))
    }
}

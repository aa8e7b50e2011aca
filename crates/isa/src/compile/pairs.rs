//! Operands that are pairs, or longer tuples, of a class with no types of its own.
//!
//! No value of the IR lives in such a class, so the operand becomes its parts, each a fixed register. There is one
//! instruction for each choice of tuples: selection uses the first, and assembly can name any.

use tenonc_ir::{Op, Type};

use super::value::{Kind, Value};
use super::{Compiler, Operand};
use crate::syntax::{Checked, Declaration, Expr, Place, Word};
use crate::{ClassId, NodeId, OperandKind, PhysReg, UnitSet};

const MAX_CHOICES: usize = 512;

impl Compiler {
    /// The class that an operand's kind names, if it is one of tuples.
    fn tuple_class(&mut self, kind: &Expr) -> Checked<Option<ClassId>> {
        let value = self.evaluate(kind)?;
        Ok(self
            .isa
            .classes
            .iter()
            .find(|(_, class)| class.types.is_empty() && value.is_name(&class.name))
            .map(|(id, _)| id))
    }

    /// Declares the instruction once for each choice of tuples that do not overlap.
    pub(super) fn instructions(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        let mut choices: Vec<(Vec<PhysReg>, UnitSet)> = vec![Default::default()];
        for (operand, kind) in &declaration.params {
            let Some(class) = self.tuple_class(kind)? else { continue };
            let tuples = self.isa.classes[class].registers.iter().map(|&id| (id, &self.isa.registers[id]));
            let longer = choices.iter().flat_map(|(chosen, used)| {
                let free = tuples.clone().filter(|(_, tuple)| !tuple.is_reserved && !tuple.units.overlaps(*used));
                free.map(|(id, tuple)| ([chosen, &[id][..]].concat(), *used | tuple.units))
            });
            choices = longer.collect();
            if !(1..=MAX_CHOICES).contains(&choices.len()) {
                let message = format!(
                    "there are {} ways to choose the pairs, and there must be 1 to {MAX_CHOICES}",
                    choices.len()
                );
                return Err(operand.place.fault(message));
            }
        }
        for (position, (tuples, _)) in choices.into_iter().enumerate() {
            let outer = self.scope.len();
            let names: Vec<&str> = tuples.iter().map(|&tuple| self.isa.registers[tuple].name.as_str()).collect();
            let name = if position == 0 { name.clone() } else { format!("{name}[{}]", names.join(",")) };
            self.tuples = tuples.into_iter().rev().collect();
            self.instruction(name, declaration, position == 0)?;
            self.scope.truncate(outer);
        }
        Ok(())
    }

    /// Adds the parts of the next chosen tuple as operands, if `kind` is a class of tuples.
    pub(super) fn declare_tuple(&mut self, name: &Word, kind: &Expr) -> Checked<Option<Value>> {
        let Some(class) = self.tuple_class(kind)? else { return Ok(None) };
        let register =
            self.tuples.pop().ok_or_else(|| kind.place.fault("only an instruction's operand can be a pair"))?;
        let first = self.operands.len() as u8;
        for (index, &part) in self.isa.registers[register].parts.iter().enumerate() {
            let home = self.isa.classes.iter().find(|(_, class)| class.registers.contains(&part));
            let widest =
                home.and_then(|(id, class)| Some((id, class.types.iter().copied().filter(|ty| ty.is_int()).max()?)));
            let (class, ty) =
                widest.ok_or_else(|| kind.place.fault("the parts of a pair are registers that hold integers"))?;
            let name = Word { text: format!("{}.{index}", name.text), place: name.place };
            self.operands
                .push(Operand { name, kind: Kind::Operand(OperandKind::Register { class, ty, fixed: Some(part) }) });
        }
        let most = self.isa.classes[class].registers.iter().map(|&id| self.isa.registers[id].number).max();
        let number_bits = most.unwrap_or(0).max(1).ilog2() + 1;
        Ok(Some(Value::Pair { register, number_bits, parts: first..self.operands.len() as u8 }))
    }

    pub(super) fn tuple_type(&self, parts: std::ops::Range<u8>) -> Option<Type> {
        let bits: Option<u32> = parts.map(|part| Some(self.type_of(&Value::Operand(part))?.bits())).sum();
        bits.filter(|bits| (1..=128).contains(bits)).map(Type::int)
    }

    /// The parts, end to end.
    pub(super) fn join_tuple(&mut self, parts: std::ops::Range<u8>, ty: Type, place: Place) -> Checked<NodeId> {
        let (mut whole, mut below) = (None, 0);
        for part in parts.map(Value::Operand) {
            let bits = self.type_of(&part).map_or(0, Type::bits);
            let mut value = self.function_meaning("zext", &[Value::Type(ty)], vec![part], place)?;
            if let Some(lower) = whole {
                let shifted = self.operation(Op::Shl, vec![value, Value::int(below)], place)?;
                value = self.operation(Op::Or, vec![shifted, lower], place)?;
            }
            (whole, below) = (Some(value), below + bits);
        }
        self.coerce(&whole.unwrap_or(Value::NOTHING), ty, place)
    }

    /// One statement for each part.
    pub(super) fn assign_tuple(&mut self, parts: std::ops::Range<u8>, value: &Value, place: Place) -> Checked<Value> {
        let ty = self.tuple_type(parts.clone()).ok_or_else(|| place.fault("a tuple has at most 128 bits"))?;
        let (whole, mut below) = (self.coerce(value, ty, place)?, 0);
        let assign = |part: u8| {
            let bits = self.type_of(&Value::Operand(part)).map_or(0, Type::bits) as u8;
            let piece = self.extract_bits(whole, below, bits, place)?;
            below += bits;
            Ok(Value::Statement(crate::Statement::SetOperand(part, piece)))
        };
        parts.map(assign).collect::<Checked<_>>().map(Value::Tuple)
    }
}

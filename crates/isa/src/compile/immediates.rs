//! Immediates that encodings do not hold as they are: those that have a list of codes, and sums of operands.

use tenonc_ir::{Op, Type};

use super::value::{Kind, Value};
use super::{Compiler, bits};
use crate::syntax::{Checked, Clause, Declaration, Place};
use crate::{CodeList, CodeListId, Instruction, OperandKind, OperandSum, Range};

/// Operands and sums are numbered together, and sets of them are 32 bits.
const MAX_SUMS: usize = 16;

impl Compiler {
    /// `immediate NAME { value NUMBER = BITS ... }`.
    pub(super) fn code_list(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        self.claim(&name, self.isa.code_lists.values().iter().map(|list| list.name.as_str()), 255)?;
        let place = self.place;
        self.declare_operands(&[])?;
        let float = match &declaration.value {
            None => None,
            Some(expr) => match self.evaluate(expr)? {
                Value::Type(ty @ (Type::F32 | Type::F64)) => Some(ty),
                _ => return Err(expr.place.fault("expected f32 or f64").help("a list of integers has no type")),
            },
        };
        let (mut codes, mut code_bits) = (Vec::new(), None);
        self.clauses(&declaration.body, |this, clause| {
            if clause.keyword.text != "value" {
                return Err(clause.unknown(&["value"]));
            }
            let expr = clause.only()?;
            let (value, code) = expr.split("=").ok_or_else(|| expr.place.fault("expected `value NUMBER = BITS`"))?;
            let value = match this.evaluate(value)? {
                Value::Int(value, _) if (i64::MIN.into()..=u64::MAX.into()).contains(&value) => value as i64,
                other => return Err(this.unexpected(&other, "a number of at most 64 bits", value.place)),
            };
            let word = bits::word(&this.bits(code)?).filter(|word| (1..=32).contains(&word.bits));
            let word = word.filter(|word| *code_bits.get_or_insert(word.bits) == word.bits);
            let word = word.ok_or_else(|| code.place.fault("codes have from 1 to 32 bits, and all as many"))?;
            codes.push((value, word.constant as u32));
            Ok(())
        })?;
        codes.sort_by_key(|entry| entry.0);
        let (Some(code_bits), Some(least), Some(most)) = (code_bits, codes.first(), codes.last()) else {
            return Err(place.fault("an immediate needs at least one `value`"));
        };
        let list = Some(CodeListId(self.isa.code_lists.len() as u8));
        let range = Range { list, ..Range::new(least.0, most.0, 0) };
        self.isa.code_lists.push(CodeList { name, float, code_bits, range, codes: codes.into() });
        Ok(())
    }

    /// `names n = [(NAME, NUMBER), ...]`.
    pub(super) fn number_names(&mut self, clause: &Clause, instruction: &mut Instruction) -> Checked<()> {
        for expr in &clause.values {
            let malformed =
                || expr.place.fault("expected an immediate and its names, as in `n = [(up, 1), (down, 2)]`");
            let (operand, list) = expr.split("=").ok_or_else(malformed)?;
            let Value::Operand(operand) = self.evaluate(operand)? else { return Err(malformed()) };
            let OperandKind::Immediate(range) = instruction.operands[usize::from(operand)].kind else {
                return Err(malformed());
            };
            for pair in self.list(std::slice::from_ref(list))? {
                let Value::Tuple(pair) = pair else { return Err(malformed()) };
                let [name, Value::Int(number, _)] = &pair[..] else { return Err(malformed()) };
                let held = i64::try_from(*number).ok().filter(|&number| range.contains(number));
                let number = held.ok_or_else(|| list.place.fault(format!("the operand cannot be {number}")))?;
                instruction.number_names.push((operand, number, name.spelling().ok_or_else(malformed)?));
            }
        }
        Ok(())
    }

    /// In an encoding, the number that stands for arithmetic on operands.
    pub(super) fn sum_operand(&mut self, value: &Value, place: Place) -> Checked<u8> {
        let mut sum = OperandSum::default();
        if self.add_to_sum(value, false, &mut sum).is_none() {
            let fault = place.fault("an encoding can only add, subtract and invert immediates");
            return Err(fault.help("for anything else, list the values in an `immediate`"));
        }
        let index = self.sums.iter().position(|other| *other == sum).unwrap_or_else(|| {
            self.sums.push(sum);
            self.sums.len() - 1
        });
        if index >= MAX_SUMS {
            return Err(place.fault(format!("an encoding has at most {MAX_SUMS} sums")));
        }
        Ok((self.operands.len() + index) as u8)
    }

    fn add_to_sum(&self, value: &Value, is_negated: bool, sum: &mut OperandSum) -> Option<()> {
        match value {
            &Value::Int(number, _) => {
                let number = if is_negated { number.wrapping_neg() } else { number };
                sum.constant = sum.constant.wrapping_add(number as i64);
            }
            &Value::Operand(operand) => match self.operands[usize::from(operand)].kind {
                Kind::Operand(
                    OperandKind::Immediate(Range { list: None, .. }) | OperandKind::Condition | OperandKind::Label,
                ) => {
                    sum.terms.push((operand, is_negated));
                }
                _ => return None,
            },
            Value::Untyped(op @ (Op::Add | Op::Sub), terms) => {
                self.add_to_sum(&terms[0], is_negated, sum)?;
                self.add_to_sum(&terms[1], is_negated != (*op == Op::Sub), sum)?;
            }
            _ => return None,
        }
        Some(())
    }
}

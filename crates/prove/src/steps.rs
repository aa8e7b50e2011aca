//! Runs a pattern's steps. A register is a term of as many bits as are known; any above them may hold anything.

use tenonc_ir::IntPredicate::Ugt;
use tenonc_ir::{Op, Type};
use tenonc_isa::{Argument, OperandInfo, OperandKind, Step};

use crate::pattern::Match;
use crate::term::{Domain, Term};

/// For each step, the register of each result.
type Results = [Vec<Term>];

impl Match<'_> {
    pub fn run_steps(&mut self) -> Vec<Vec<Term>> {
        let (isa, pattern, mut results) = (self.isa, self.pattern, Vec::new());
        let scratch = self.machine.memory.reserve(&mut self.machine.claim.terms, isa.pointer, None);
        for step in &pattern.steps {
            let (instruction, name) = (&isa[step.opcode], isa.instruction_name(step.opcode));
            let mut operands = vec![None; instruction.operands.len()];
            for (index, argument) in instruction.inputs().zip(&step.arguments) {
                operands[index] = self.input(step, &instruction.operands[index], argument, scratch, &results);
            }
            let written = self.machine.execute(step.opcode, &operands, isa.rules[pattern.rule].variables.is_none());
            let held = instruction.results().filter_map(|index| {
                let OperandKind::Register { class, ty, .. } = instruction.operands[index].kind else { return None };
                let (class, terms) = (&isa.classes[class], &mut self.machine.claim.terms);
                let bits = written[index]
                    .unwrap_or_else(|| terms.unknown(format!("what `{name}` does"), ty.bits(), Domain::Opaque));
                let known = match class.clears_above {
                    _ if ty == Type::I1 => isa.truth_bits(),
                    Some(least) if ty.bits() >= least => {
                        class.types.iter().map(|ty| ty.bits()).fold(ty.bits(), u32::max)
                    }
                    _ => ty.bits(),
                };
                Some(terms.resize(bits, known, false))
            });
            results.push(held.collect());
        }
        results
    }

    /// What a register holds, read as a `ty`.
    pub fn register(&mut self, argument: &Argument, ty: Type, results: &Results) -> Term {
        let truth_bits = if ty == Type::I1 { self.isa.truth_bits() } else { 0 };
        let (held, name) = match *argument {
            Argument::Result { step, result } => {
                let name = self.isa.instruction_name(self.pattern.steps[usize::from(step)].opcode);
                (results[usize::from(step)][usize::from(result)], format!("the result of `{name}`"))
            }
            Argument::Variable(variable) if self.variables[usize::from(variable)].is_some() => {
                let (bits, terms) = (self.bound(variable), &mut self.machine.claim.terms);
                let known = if terms.width(bits) == 1 { self.isa.truth_bits() } else { terms.width(bits) };
                (terms.resize(bits, known, false), self.name(variable))
            }
            Argument::Constant(number) => return self.machine.claim.terms.splat_number(ty, number as u128),
            _ => return self.machine.claim.terms.any("undefined", ty),
        };
        let (claim, wanted) = (&mut self.machine.claim, ty.bits().max(truth_bits));
        let whole = match wanted.checked_sub(claim.terms.width(held)) {
            Some(missing @ 1..) => {
                let above = claim.terms.any(format!("the bits above {name}"), garbage(missing));
                let above = claim.terms.slice(above, 0, missing);
                claim.terms.join(above, held)
            }
            _ => claim.terms.slice(held, 0, wanted),
        };
        if truth_bits > 1 {
            let upper = claim.terms.slice(whole, 1, truth_bits - 1);
            let is_untidy = claim.terms.compare_with(Ugt, upper, 0);
            claim.forbid(format!("{name} is used as an i1, but is neither 0 nor 1"), is_untidy);
        }
        claim.terms.slice(whole, 0, ty.bits())
    }

    fn bound(&mut self, variable: u8) -> Term {
        let (name, terms) = (self.name(variable), &mut self.machine.claim.terms);
        self.variables[usize::from(variable)].map_or_else(|| terms.any(name, Type::I64), |value| value.bits)
    }

    /// `None` if the description does not say what the operand is.
    fn input(
        &mut self,
        step: &Step,
        operand: &OperandInfo,
        argument: &Argument,
        scratch: Term,
        results: &Results,
    ) -> Option<Term> {
        let isa = self.isa;
        Some(match (operand.kind, argument) {
            (OperandKind::Register { ty, .. }, _) => self.register(argument, ty, results),
            (OperandKind::Immediate(range), _) => {
                let name = format!("`{}` of `{}`", operand.name, isa.instruction_name(step.opcode));
                let number = match *argument {
                    Argument::Computed(ref nodes) => {
                        let (value, claim) = (self.over_immediates(nodes), &mut self.machine.claim);
                        claim.forbid(format!("{name} has no value"), value.is_missing);
                        claim.terms.resize(value.bits, 64, range.is_signed())
                    }
                    Argument::Variable(variable) => self.bound(variable),
                    Argument::Constant(number) => self.machine.claim.terms.constant(64, number as u128),
                    _ => return None,
                };
                // An instruction's own patterns take their ranges from it.
                if isa.rules[self.pattern.rule].variables.is_some() {
                    let fits = self.machine.admits(range, number);
                    let is_outside = self.machine.claim.terms.not(fits);
                    self.machine.claim.forbid(format!("{name} is not {range}"), is_outside);
                }
                number
            }
            (OperandKind::Condition, &Argument::Condition(condition)) => self.machine.condition(condition),
            (OperandKind::Condition, _) if self.machine.written & isa.flags != 0 => {
                self.machine.claim.terms.any("the condition once the flags have changed", Type::I1)
            }
            (_, &Argument::Negated(variable)) => {
                let holds = self.bound(variable);
                self.machine.claim.terms.not(holds)
            }
            (OperandKind::Symbol(id), _)
                if isa.relocations[id].stands_for.is_empty() || isa.relocations[id].completes.is_some() =>
            {
                return None;
            }
            (_, &Argument::Variable(variable)) => self.bound(variable),
            (_, &Argument::Offset { variable, offset }) => {
                let address = self.bound(variable);
                self.machine.claim.terms.with_number(Op::Add, address, offset as u128)
            }
            (_, &Argument::Scratch { offset }) => {
                self.machine.claim.terms.with_number(Op::Add, scratch, offset as u128)
            }
            (_, Argument::Label) => self.machine.claim.terms.any("the label", isa.pointer),
            _ => self.pool(argument)?,
        })
    }

    fn pool(&mut self, argument: &Argument) -> Option<Term> {
        let mut parts: Vec<Term> = match argument {
            Argument::Pool(variable) => vec![self.bound(*variable)],
            Argument::PoolWords(variables) => variables.iter().map(|&variable| self.bound(variable)).collect(),
            Argument::PoolBytes(bytes) => {
                bytes.iter().map(|&byte| self.machine.claim.terms.constant(8, byte.into())).collect()
            }
            _ => return None,
        };
        let (terms, memory) = (&mut self.machine.claim.terms, &mut self.machine.memory);
        if memory.is_big_endian {
            parts.reverse();
        }
        let contents = terms.join_all(&parts);
        let ty = Type::int(terms.width(contents));
        Some(memory.reserve(terms, self.isa.pointer, Some((ty, contents))))
    }
}

/// A type of at least this many bits, whose values can be drawn at random.
fn garbage(width: u32) -> Type {
    if width <= 128 { Type::int(width) } else { Type::I64.by(width.div_ceil(64)) }
}

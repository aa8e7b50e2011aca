//! Instructions, and the one way to make them, which checks their operands against the description.

use tenonc_ir::{Access, Error, Result, SlotId, Span, SymbolId, Value};
use tenonc_isa::{Condition, Instruction, Isa, Opcode, OperandInfo, OperandKind, RuleId};

use crate::{Address, Anchor, Block, Constraint, Function, Operand, Reg, RegOperand, Role};

/// Its operands are the declared ones in order, then a tied use for each that is both read and written (which
/// stands in its own place as the definition), then whatever a calling convention adds.
#[derive(Clone, Copy, Debug)]
pub struct Inst {
    pub opcode: Opcode,
    /// The rule that chose it, if selection did.
    pub rule: RuleId,
    /// The instruction of the IR as read that it comes from, if any.
    pub origin: Value,
    /// In [`Function::operands`].
    pub operands: Span,
    /// In [`Function::references`]: one for each of the description's accesses, in order.
    pub references: Span,
}

/// What an address points into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Object {
    Unknown,
    Slot(SlotId),
    Symbol(SymbolId),
    /// What a `noalias` parameter, by position, points to.
    Parameter(u32),
    /// What any other parameter points to.
    Argument,
    /// The constant pool, a jump table or a table of the linker's.
    Constant,
    /// Outgoing arguments and saved registers.
    Stack,
}

/// What is known about one access of one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryReference {
    pub bytes: u32,
    pub access: Access,
    pub object: Object,
    /// The load or store of the IR as read that it performs, if any.
    pub origin: Value,
}

impl MemoryReference {
    /// An access that the code generator adds, aligned to its size.
    pub fn new(object: Object, bytes: u32) -> Self {
        let access = Access::aligned(bytes.max(1).into()).with_invariant(object == Object::Constant);
        Self { bytes, access, object, origin: Value::NONE }
    }
}

/// What goes into an operand that an instruction reads.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub enum Input {
    Reg(Reg),
    Immediate(i64),
    Address(Address),
    Symbol(Anchor, i32),
    Condition(Condition),
    Edge(u32),
    Block(Block),
}

impl Function {
    /// Makes a described instruction, which is in no block yet. `results` go to the operands that it writes and
    /// `inputs` to those that it reads, each in order; types, classes and constraints come from the description.
    pub fn create(
        &mut self,
        isa: &Isa,
        opcode: Opcode,
        results: &[Reg],
        inputs: &[Input],
        references: &[MemoryReference],
    ) -> Result<Inst> {
        let (description, start, given) = (&isa[opcode], self.operands.len(), inputs);
        let (mut unplaced, mut inputs, mut has_ties) = (results.iter(), inputs.iter(), false);
        for declared in &description.operands {
            let input = if declared.is_read { inputs.next() } else { Some(&Input::Reg(Reg::NONE)) };
            // The two common kinds are written in place, rather than packed into words and then stored.
            let operand = match (&declared.kind, input) {
                (&OperandKind::Register { class, ty, fixed }, Some(&Input::Reg(mut reg))) => {
                    let mut role = Role::Use;
                    if declared.is_written {
                        let &result = unplaced.next().ok_or_else(|| miscounted(isa, opcode))?;
                        has_ties |= declared.is_read;
                        if !declared.is_read {
                            (reg, role) = (result, if declared.is_early { Role::EarlyDef } else { Role::Def });
                        }
                    }
                    let constraint = fixed.map_or(Constraint::Any, Constraint::Fixed);
                    self.operands.push(Operand::Reg(RegOperand { reg, ty, class, role, constraint }));
                    continue;
                }
                (OperandKind::Address(_), Some(Input::Address(address))) => {
                    self.operands.push(Operand::Address(*address));
                    continue;
                }
                (&OperandKind::Register { class, ty, .. }, Some(&Input::Immediate(value)))
                    if isa.constant_code(class, ty, value).is_some() =>
                {
                    Operand::Immediate(value)
                }
                (&OperandKind::Immediate(range), Some(&Input::Immediate(value))) if isa.admits(range, value) => {
                    Operand::Immediate(value)
                }
                (&OperandKind::Symbol(relocation), Some(&Input::Symbol(anchor, offset))) => {
                    Operand::Symbol { anchor, offset, relocation }
                }
                (OperandKind::Condition, Some(&Input::Condition(condition))) => {
                    match description.for_other_conditions {
                        Some(other) if !description.takes(&isa.conditions[condition]) => {
                            self.operands.truncate(start);
                            return self.create(isa, other, results, given, references);
                        }
                        _ => Operand::Condition(condition),
                    }
                }
                (OperandKind::Label, Some(&Input::Edge(edge))) => Operand::Edge(edge),
                (OperandKind::Label, Some(&Input::Block(block))) => Operand::Block(block),
                _ => return Err(unsuitable(isa, opcode, declared, input)),
            };
            self.operands.push(operand);
        }
        if unplaced.len() + inputs.len() != 0 || references.len() != description.accesses.len() {
            return Err(miscounted(isa, opcode));
        }
        if has_ties {
            self.add_tied_uses(description, start, results);
        }
        Ok(Inst {
            opcode,
            rule: RuleId::NONE,
            origin: Value::NONE,
            operands: Span::since(&self.operands, start),
            references: Span::append_few(&mut self.references, references),
        })
    }

    /// Moves the input of each operand that is both read and written to the end, and puts its result in its place.
    fn add_tied_uses(&mut self, description: &Instruction, start: usize, results: &[Reg]) {
        let written = description.operands.iter().enumerate().filter(|(_, declared)| declared.is_written);
        for ((index, declared), &result) in written.zip(results) {
            if declared.is_read
                && let Operand::Reg(operand) = &mut self.operands[start + index]
            {
                let input = RegOperand { constraint: Constraint::Tied(index as u8), ..*operand };
                (operand.reg, operand.role) = (result, if declared.is_early { Role::EarlyDef } else { Role::Def });
                self.operands.push(Operand::Reg(input));
            }
        }
    }

    /// Makes a pseudo-instruction, with the operands that its [`Opcode`] documents.
    pub fn create_pseudo(&mut self, opcode: Opcode, operands: &[Operand]) -> Inst {
        debug_assert!(opcode.is_pseudo());
        let operands = Span::append_few(&mut self.operands, operands);
        Inst { opcode, rule: RuleId::NONE, origin: Value::NONE, operands, references: Span::default() }
    }

    /// Adds an argument, a result or clobbers to a call, a return or a pseudo-instruction.
    #[inline]
    pub fn add_operand(&mut self, inst: &mut Inst, operand: Operand) {
        inst.operands.push(&mut self.operands, operand);
    }

    /// A copy of an instruction with operands of its own.
    pub fn duplicate(&mut self, inst: &Inst) -> Inst {
        let start = self.operands.len();
        self.operands.extend_from_within(inst.operands.range());
        Inst { operands: Span::since(&self.operands, start), ..*inst }
    }

    #[inline]
    pub fn operands(&self, inst: &Inst) -> &[Operand] {
        &self.operands[inst.operands.range()]
    }

    #[inline]
    pub fn operands_mut(&mut self, inst: &Inst) -> &mut [Operand] {
        &mut self.operands[inst.operands.range()]
    }

    #[inline]
    pub fn references(&self, inst: &Inst) -> &[MemoryReference] {
        &self.references[inst.references.range()]
    }
}

#[cold]
fn miscounted(isa: &Isa, opcode: Opcode) -> Error {
    Error::new(format!(
        "`{}` was given the wrong number of operands or memory references",
        isa.instruction_name(opcode)
    ))
}

#[cold]
fn unsuitable(isa: &Isa, opcode: Opcode, declared: &OperandInfo, input: Option<&Input>) -> Error {
    let (instruction, operand) = (isa.instruction_name(opcode), &declared.name);
    Error::new(match (declared.kind, input) {
        (OperandKind::Immediate(range), Some(Input::Immediate(value))) => {
            format!("`{instruction}` cannot take {value} as `{operand}`, which is {range}")
        }
        _ => format!("`{instruction}` was given the wrong kind of operand for `{operand}`"),
    })
}

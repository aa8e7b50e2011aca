//! Turns a pattern's steps into instructions, given what its variables stand for.

use smallvec::SmallVec;
use tenonc_ir::{Access, Op, Operation, Result, Type, Value, eval};
use tenonc_isa::{
    AccessInfo, Argument, Condition, Direction, NodeKind, Opcode, OperandInfo, OperandKind, Outcome, Pattern,
    PatternNode, PhysReg, RuleId, Statement, Step, Summary, evaluate,
};
use tenonc_mir::{Address, Anchor, Input, Inst, MemoryReference, Object, Reg, Slot, SlotKind, VReg, VirtualReg};

use super::address::Sum;
use super::constants::Literal;
use super::{Site, memory};

pub(super) type Results = SmallVec<[Reg; 2]>;

/// What a variable stands for, in the machine's terms.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Filled {
    None,
    Register(Reg),
    Immediate(i64),
    Address(Address),
    Anchor(Anchor, i32),
    Condition(Condition),
}

/// The instruction that writes a register.
#[derive(Clone, Copy, Default)]
pub(super) struct Definition {
    pub opcode: Opcode,
    pub operand: u8,
    /// It also stands for the result of an instruction that was left out.
    pub is_shared: bool,
}

pub(super) struct Operands<'a> {
    pub variables: SmallVec<[Filled; 4]>,
    accesses: &'a [Value],
    /// The arguments that take instructions to make, last first.
    prepared: Vec<Input>,
    /// Of the steps so far: the step, a register, and whether it is a new one.
    results: SmallVec<[(u8, VReg, bool); 4]>,
}

impl<'a> Operands<'a> {
    #[inline]
    pub fn new(accesses: &'a [Value]) -> Self {
        Self { variables: SmallVec::new(), accesses, prepared: Vec::new(), results: SmallVec::new() }
    }

    #[inline]
    pub fn result(&self, step: u8, result: u8) -> (VReg, bool) {
        let first = self.results.partition_point(|entry| entry.0 < step);
        let (_, register, is_new) = self.results[first + usize::from(result)];
        (register, is_new)
    }

    fn immediate(&self, variable: u8) -> i64 {
        match self.variables.get(usize::from(variable)) {
            Some(&Filled::Immediate(number)) => number,
            _ => 0,
        }
    }
}

impl Site<'_> {
    #[inline]
    pub(super) fn definition(&self, register: VReg) -> Option<Definition> {
        self.state.definitions.get(register).copied().filter(|definition| !definition.opcode.is_none())
    }

    #[inline]
    pub(super) fn address_of(&mut self, sum: &Sum) -> Result<Address> {
        let Sum { displacement, scale, extension, relocation, .. } = *sum;
        let mut address = Address { displacement, scale, extension, relocation, ..Address::default() };
        for (value, register) in [(sum.base, &mut address.base), (sum.index, &mut address.index)] {
            if !value.is_none() {
                let held = self.register(value)?;
                *register = self.defined(held, self.ir.ty(value)).into();
            }
        }
        if let Some(Filled::Anchor(anchor, _)) = sum.anchor.get().map(|anchor| self.anchor_of(anchor)) {
            address.anchor = anchor;
            self.complete(&mut address)?;
        }
        Ok(address)
    }

    /// The register that is always 0, if the operand can be that one.
    fn zero_for(&self, info: &OperandInfo) -> Option<PhysReg> {
        let OperandKind::Register { class, fixed: None, .. } = info.kind else { return None };
        self.context.isa.classes[class].zero_register.filter(|_| !info.is_written)
    }

    /// Whether a variable goes only to operands that can be the register that is always 0.
    pub(super) fn takes_zero(&self, pattern: &Pattern, variable: u8) -> bool {
        let allows = |step: &Step| {
            let inputs = self.context.isa[step.opcode].operands.iter().filter(|info| info.is_read);
            step.arguments.iter().zip(inputs).all(|(argument, info)| match *argument {
                Argument::Variable(other) => other != variable || self.zero_for(info).is_some(),
                Argument::Relocated { .. } => false,
                _ => true,
            })
        };
        !pattern.outcomes.contains(&Outcome::Value(Argument::Variable(variable))) && pattern.steps.iter().all(allows)
    }

    /// Emits an operation on registers, as selection would: for the sequences of a calling convention.
    pub fn apply(&mut self, operation: Operation, args: &[Reg]) -> Result<Reg> {
        let coverage = self.context.coverage;
        let is_register = |node: &PatternNode| matches!(node, PatternNode::Register { .. });
        let mut general = coverage.allowed(coverage.value_list(operation)).filter(|pattern| pattern.is_general);
        let found = general.find(|pattern| pattern.nodes[1..].iter().all(is_register));
        let missing = |site: &Self| {
            site.error(format!(
                "no instruction of {} does `{}` on {}",
                site.context.isa.name, operation.op, operation.ty
            ))
        };
        let pattern = found.ok_or_else(|| missing(self))?;
        let mut operands = Operands::new(&[]);
        operands.variables.resize(Pattern::MAX_VARIABLES, Filled::None);
        for (node, &arg) in pattern.nodes[1..].iter().zip(args) {
            if let PatternNode::Register { variable, .. } = *node {
                operands.variables[usize::from(variable)] = Filled::Register(arg);
            }
        }
        self.prepare_steps(pattern, &mut operands)?;
        self.emit_steps(pattern, &mut operands)?;
        let result = match pattern.outcomes[0] {
            Outcome::Value(Argument::Result { step, result }) => operands.result(step, result).0,
            Outcome::Value(Argument::Variable(_)) => self.defined(args[0], operation.ty),
            _ => return Err(missing(self)),
        };
        self.widen(result, operation.ty);
        Ok(result.into())
    }

    /// A new register that holds a number.
    pub fn number(&mut self, ty: Type, number: i64) -> Result<Reg> {
        self.make_literal(Literal::Splat(ty, number)).map(Reg::from)
    }

    /// Makes the constants that the steps need, which must not come between them and the flags that they read.
    #[inline]
    pub(super) fn prepare_steps(&mut self, pattern: &Pattern, operands: &mut Operands) -> Result<()> {
        for step in &pattern.steps {
            for (position, argument) in step.arguments.iter().enumerate() {
                if !matches!(
                    argument,
                    Argument::Constant(_) | Argument::Pool(_) | Argument::PoolBytes(_) | Argument::PoolWords(_)
                ) {
                    continue;
                }
                let kind = self.context.isa[step.opcode].operands.iter().filter(|info| info.is_read).nth(position);
                let input = match (argument, kind.map(|info| info.kind)) {
                    (&Argument::Constant(number), Some(OperandKind::Register { ty, .. })) => {
                        Input::Reg(match kind.filter(|_| number == 0).and_then(|info| self.zero_for(info)) {
                            Some(zero) => zero.into(),
                            None => self.literal_register(Literal::Splat(ty, number))?.into(),
                        })
                    }
                    (&Argument::Constant(number), _) => Input::Immediate(number),
                    (Argument::PoolBytes(bytes), Some(kind)) => {
                        let anchor = self.pool(bytes.as_slice().into());
                        self.refer_to(anchor, kind)?
                    }
                    (Argument::PoolWords(variables), Some(kind)) => {
                        let is_big_endian = self.context.module.types.layout.big_endian;
                        let words = variables.iter().map(|&variable| operands.immediate(variable));
                        let bytes = words.flat_map(if is_big_endian { i64::to_be_bytes } else { i64::to_le_bytes });
                        let anchor = self.pool(bytes.collect());
                        self.refer_to(anchor, kind)?
                    }
                    (&Argument::Pool(variable), Some(kind)) => match operands.variables[usize::from(variable)] {
                        Filled::Anchor(anchor, _) => self.refer_to(anchor, kind)?,
                        _ => return Err(self.bad_step(step)),
                    },
                    _ => return Err(self.bad_step(step)),
                };
                operands.prepared.insert(0, input);
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn emit_steps(&mut self, pattern: &Pattern, operands: &mut Operands) -> Result<()> {
        pattern
            .steps
            .iter()
            .zip(0..)
            .try_for_each(|(step, number)| self.emit_step(step, number, pattern.rule, operands))
    }

    fn emit_step(&mut self, step: &Step, number: u8, rule: RuleId, operands: &mut Operands) -> Result<()> {
        let isa = self.context.isa;
        let description = &isa[step.opcode];
        let mut inputs = SmallVec::<[Input; 4]>::new();
        for (argument, info) in step.arguments.iter().zip(description.operands.iter().filter(|info| info.is_read)) {
            inputs.push(self.fill(argument, info.kind, operands).ok_or_else(|| self.bad_step(step))?);
        }
        let mut results = Results::new();
        let reference = |site: &Self, index: usize, info: &AccessInfo| {
            let matched = step.accesses.get(index).copied().flatten();
            site.reference(
                step,
                info,
                matched.and_then(|number| operands.accesses.get(usize::from(number)).copied()),
                &inputs,
            )
        };
        let is_new = self.emit_instruction(step.opcode, rule, &inputs, reference, &mut results)?;
        results
            .iter()
            .filter_map(|result| result.as_virtual())
            .for_each(|result| operands.results.push((number, result, is_new)));
        Ok(())
    }

    /// Emits an instruction whose inputs are ready. Returns false if an earlier instruction has its `results` already.
    #[inline]
    pub(super) fn emit_instruction(
        &mut self,
        opcode: Opcode,
        rule: RuleId,
        inputs: &[Input],
        reference: impl Fn(&Self, usize, &AccessInfo) -> MemoryReference,
        results: &mut Results,
    ) -> Result<bool> {
        let isa = self.context.isa;
        let description = &isa[opcode];
        let may_exist = description.summary == Summary::ZeroExtend || description.writes != 0;
        if may_exist && let Some(existing) = self.repeated(opcode, inputs).or_else(|| self.extended(opcode, inputs)) {
            for register in existing {
                self.state.definitions[register].is_shared = true;
                results.push(register.into());
            }
            return Ok(false);
        }

        for (info, operand) in description.operands.iter().zip(0..) {
            if let (true, &OperandKind::Register { class, ty, .. }) = (info.is_written, &info.kind) {
                let class = self.context.coverage.enclosing_class(class);
                let result = VirtualReg { ty, class, origin: self.origin, unplaced: None };
                results.push(self.add_result(result, opcode, operand).into());
            }
        }
        let reference = |(index, info)| reference(self, index, info);
        let (one, several);
        let references: &[MemoryReference] = match &description.accesses[..] {
            [] => &[],
            [only] => {
                one = [reference((0, only))];
                &one
            }
            all => {
                several = all.iter().enumerate().map(reference).collect::<SmallVec<[_; 2]>>();
                &several
            }
        };
        let inst = self.mir.create(isa, opcode, results, inputs, references)?;
        self.push(Inst { rule, ..inst });
        Ok(true)
    }

    /// A new register, for this operand of the instruction that comes next.
    #[inline]
    pub(super) fn add_result(&mut self, result: VirtualReg, opcode: Opcode, operand: u8) -> VReg {
        let register = self.mir.vregs.push(result);
        while self.state.definitions.len() < register.index() {
            self.state.definitions.push(Definition::default());
        }
        self.state.definitions.push(Definition { opcode, operand, is_shared: false })
    }

    /// What goes into an operand of this kind.
    #[inline]
    fn fill(&mut self, argument: &Argument, kind: OperandKind, operands: &mut Operands) -> Option<Input> {
        let as_register = |register: Reg| match kind {
            OperandKind::Address(_) => Input::Address(Address::based(register, 0)),
            _ => Input::Reg(register),
        };
        Some(match *argument {
            Argument::Variable(variable) => match *operands.variables.get(usize::from(variable))? {
                Filled::Register(register) if matches!(kind, OperandKind::Address(_)) => {
                    as_register(self.defined(register, self.context.isa.pointer).into())
                }
                Filled::Register(register) => Input::Reg(register),
                Filled::Immediate(number) => Input::Immediate(number),
                Filled::Address(address) => Input::Address(address),
                Filled::Anchor(anchor, offset) => Input::Symbol(anchor, offset),
                Filled::Condition(condition) => Input::Condition(condition),
                Filled::None => return None,
            },
            Argument::Result { step, result } => as_register(operands.result(step, result).0.into()),
            Argument::Constant(_) | Argument::Pool(_) | Argument::PoolBytes(_) | Argument::PoolWords(_) => {
                operands.prepared.pop()?
            }
            Argument::GlobalTable => as_register(crate::calls::global_table(self).into()),
            Argument::Undefined => Input::Reg(Reg::NONE),
            Argument::Computed(ref nodes) => {
                let bits = evaluate(nodes, |variable| operands.immediate(variable))?;
                let is_signed = matches!(kind, OperandKind::Immediate(range) if range.is_signed());
                Input::Immediate(if is_signed {
                    eval::signed(bits, nodes.last()?.ty.bits()) as i64
                } else {
                    bits as i64
                })
            }
            Argument::Condition(condition) => Input::Condition(condition),
            Argument::Negated(variable) => match operands.variables[usize::from(variable)] {
                Filled::Condition(condition) => Input::Condition(self.context.isa.conditions[condition].negated?),
                _ => return None,
            },
            Argument::Label => Input::Edge(0),
            Argument::Offset { variable, offset } => match operands.variables[usize::from(variable)] {
                Filled::Address(address) => {
                    Input::Address(Address { displacement: address.displacement + offset, ..address })
                }
                Filled::Register(register) => Input::Address(Address::based(register, offset)),
                _ => return None,
            },
            Argument::Relocated { ref base, variable, relocation } => {
                let Filled::Anchor(anchor, displacement) = operands.variables[usize::from(variable)] else {
                    return None;
                };
                let base = match base.as_deref().map(|base| self.fill(base, kind, operands)) {
                    None => Reg::NONE,
                    Some(Some(Input::Address(address))) => address.base,
                    Some(_) => return None,
                };
                Input::Address(Address { base, anchor, displacement, relocation, ..Address::default() })
            }
            Argument::Scratch { offset } => {
                if self.state.scratch.is_none() {
                    let align = self.context.abi.conventions().stack_align.min(16).into();
                    let slot = Slot { size: Argument::SCRATCH_BYTES, align, kind: SlotKind::Local };
                    self.state.scratch = self.mir.frame.slots.push(slot);
                }
                Input::Address(Address::in_slot(self.state.scratch, offset))
            }
        })
    }

    /// The reference for one access of a step, which does (part of) the IR's access `matched`, if any.
    #[inline]
    fn reference(&self, step: &Step, info: &AccessInfo, matched: Option<Value>, inputs: &[Input]) -> MemoryReference {
        let bytes = info.ty.bytes();
        let declared = &self.context.isa[step.opcode].operands;
        let position =
            || info.terms.first().map(|term| declared[..term.0.into()].iter().filter(|info| info.is_read).count());
        let argument = || step.arguments.get(position()?);
        if let Some(matched) = matched.filter(|&matched| !self.ir[matched].block.is_none()) {
            let has_offset = step.arguments.iter().any(|argument| matches!(argument, Argument::Offset { .. }));
            return match has_offset.then(argument).flatten() {
                Some(&Argument::Offset { offset, .. }) => self.matched_reference(info, matched, offset),
                _ => self.matched_reference(info, matched, 0),
            };
        }
        let anchor = match position().and_then(|position| inputs.get(position)) {
            Some(Input::Address(address)) => address.anchor,
            _ => Anchor::None,
        };
        let is_table = matches!(
            argument(),
            Some(Argument::Relocated { .. } | Argument::Pool(_) | Argument::PoolBytes(_) | Argument::PoolWords(_))
        );
        let object = match anchor {
            Anchor::Slot(slot) => Object::Slot(slot),
            Anchor::Constant(_) => Object::Constant,
            _ if is_table && info.direction == Direction::Read => Object::Constant,
            _ => Object::Unknown,
        };
        let access = Access::aligned(info.align.max(1).into()).with_invariant(object == Object::Constant);
        MemoryReference { bytes, access, object, origin: Value::NONE }
    }

    /// For an access that does the part of `matched` that lies `offset` beyond the description's own.
    #[inline]
    pub(super) fn matched_reference(&self, info: &AccessInfo, matched: Value, offset: i32) -> MemoryReference {
        let (inst, address) = (&self.ir[matched], self.ir.args(matched).first());
        let object = address.map_or(Object::Unknown, |&address| memory::object(self.ir, address));
        let access = inst.access().at_offset((info.offset + i64::from(offset)) as u64);
        MemoryReference { bytes: info.ty.bytes(), access, object, origin: inst.origin }
    }

    /// For a zero extension, its input, if the instruction that wrote that has cleared the upper bits already.
    #[inline]
    fn extended(&mut self, opcode: Opcode, inputs: &[Input]) -> Option<SmallVec<[VReg; 2]>> {
        let isa = self.context.isa;
        let (Summary::ZeroExtend, &[Input::Reg(source)]) = (isa[opcode].summary, inputs) else { return None };
        let register = source.as_virtual()?;
        let types = |opcode: Opcode, operand: usize| match isa[opcode].operands[operand].kind {
            OperandKind::Register { class, ty, .. } => Some((self.context.coverage.enclosing_class(class), ty)),
            _ => None,
        };
        let (class, narrow) = types(opcode, isa[opcode].inputs().next()?)?;
        let (result_class, wide) = types(opcode, isa[opcode].results().next()?)?;
        let definition = self.definition(register)?;
        let (written_class, written) = types(definition.opcode, definition.operand.into())?;
        let clears = isa.classes[class].clears_above.is_some_and(|bits| written.bits() >= bits);
        let is_redundant = clears
            && [result_class, written_class] == [class; 2]
            && isa[definition.opcode].summary != Summary::Copy
            && (written.bits() <= narrow.bits() || self.extension_source(definition)?.bits() <= narrow.bits());
        is_redundant.then(|| {
            self.widen(register, wide);
            smallvec::smallvec![register]
        })
    }

    /// The type from which an instruction zero-extends its result, if it does.
    fn extension_source(&self, definition: Definition) -> Option<Type> {
        let semantics = &self.context.isa.semantics[definition.opcode];
        let value = semantics.statements.iter().find_map(|statement| match *statement {
            Statement::SetOperand(operand, value) if operand == definition.operand => Some(semantics.node(value)),
            _ => None,
        })?;
        matches!(value.kind, NodeKind::Op(Op::ZExt, _)).then(|| semantics.node(value.args[0]).ty)
    }

    #[cold]
    fn bad_step(&self, step: &Step) -> tenonc_ir::Error {
        let name = self.context.isa.instruction_name(step.opcode);
        self.error(format!("a pattern gives `{name}` an operand that it cannot take"))
    }
}

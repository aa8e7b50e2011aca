//! Writes out the chosen patterns, block by block, with the blocks' parameters and edges.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenonc_ir::{Block, Flags, Op, Result, Span, Table, Type, Value};
use tenonc_isa::{AccessInfo, Argument, Condition, Effects, Opcode, Outcome, Pattern};
use tenonc_mir::{self as mir, Constant, ConstantId, Constraint, Inst, Operand, Reg, RegOperand, Role, SlotId, VReg};

use super::constants::{Literal, zero_register};
use super::cover::{Binding, Choice, ChoiceId, Cover};
use super::flat::{Direct, MAX_LEAVES};
use super::steps::{Definition, Filled, Operands, Results};
use super::{Input, Site, is_conventional};
use crate::calls;

tenonc_ir::entity!(Model(u32), "model");

#[derive(Clone, Copy, Default)]
pub(super) struct Held {
    /// For a constant, valid only while `stretch` is the current one.
    pub register: VReg,
    pub stretch: u32,
    /// Another value has the same register.
    pub is_shared: bool,
    pub model: Model,
}

impl Held {
    fn new(register: VReg, is_shared: bool) -> Self {
        Self { register, is_shared, ..Self::default() }
    }
}

#[derive(Default)]
pub(super) struct Emission {
    pub values: Table<Value, Held>,
    /// For the registers that patterns define. It may be short.
    pub definitions: Table<VReg, Definition>,
    /// The one instruction that has made a constant, with its result, to be copied when that is needed again.
    pub models: Table<Model, (Inst, mir::VirtualReg)>,
    /// Of the current block.
    pub insts: Vec<Inst>,
    /// Among `insts`, the last to write any flag, if what it did is known.
    pub flag_writer: Option<usize>,
    /// Numbers the runs of instructions that have no call or block boundary in them.
    pub stretch: u32,
    /// Instructions for the ends of blocks that have been emitted, which make constants for the loops after them.
    pub hoisted: Vec<(Block, Inst)>,
    pub hoisted_registers: FxHashMap<(Block, Literal), VReg>,
    /// The registers that hold the high parts of addresses, each with the stretch in which it is valid.
    pub high_parts: FxHashMap<Literal, (VReg, u32)>,
    pub pool: FxHashMap<Constant, ConstantId>,
    pub scratch: SlotId,
    edge_args: Vec<VReg>,
    /// Edges' arguments that the terminator itself defines, by their place in the pool.
    late_args: Vec<(usize, Value)>,
}

impl Emission {
    pub fn run(&mut self, input: &Input, cover: &Cover, output: &mut mir::Function) -> Result<()> {
        self.values.reset(input.function.values.len(), Held::default());
        self.definitions.clear();
        self.models.clear();
        self.insts.clear();
        self.late_args.clear();
        self.hoisted.clear();
        self.hoisted_registers.clear();
        self.high_parts.clear();
        self.pool.clear();
        (self.stretch, self.scratch) = (0, SlotId::NONE);
        for &block in input.loops.order() {
            let id = output.add_block(input.frequencies.get(block));
            output.blocks[id].label = input.function.label(block);
        }
        let (context, ir, origin, block) = (input.context, input.function, Value::NONE, Block::ENTRY);
        let mut site = Site { context, ir, mir: output, origin, input, cover, state: self, block };
        for &block in input.loops.order() {
            site.emit_block(block)?;
        }
        site.place_hoisted();
        Ok(())
    }
}

impl Site<'_> {
    /// A block's number in the output.
    #[inline]
    pub(super) fn renumbered(&self, block: Block) -> Block {
        Block(self.input.loops.position(block))
    }

    fn emit_block(&mut self, block: Block) -> Result<()> {
        let (ir, id) = (self.ir, self.renumbered(block));
        (self.block, self.origin, self.state.flag_writer) = (block, Value::NONE, None);
        self.state.stretch += 1;
        if block == Block::ENTRY {
            calls::enter(self)?;
        } else {
            let start = self.mir.block_regs.len();
            for &param in ir.params(block) {
                let register = self.result(param);
                self.mir.block_regs.extend(register);
                if let Some((register, uniformity)) = register.zip(self.context.uniformity) {
                    self.mir.vregs[register].class = uniformity.class(self.context.isa, ir, param);
                }
            }
            self.mir.blocks[id].params = Span::since(&self.mir.block_regs, start);
            if let [from] = self.input.cfg.predecessors(block)
                && let Some(call) = ir.last(from.block).filter(|&last| from.edge == 0 && ir[last].op == Op::Invoke)
            {
                self.origin = ir[call].origin;
                calls::after_call(self, call)?;
            }
        }
        for value in ir.insts(block) {
            if self.cover.facts[value].is_live() && !self.cover.is_absorbed(value) {
                let (op, origin) = (ir[value].op, ir[value].origin);
                self.origin = origin;
                let ends_function = op == Op::Call && calls::is_tail_call(self, value);
                if op.is_terminator() {
                    self.emit_edges()?;
                }
                self.emit_inst(value)
                    .map_err(|error| if error.origin().is_none() { error.at(origin) } else { error })?;
                if op == Op::Branch {
                    self.complete_branch(value)?;
                }
                if ends_function {
                    break;
                }
            }
        }
        // One allocation, with room for what later passes usually add.
        self.mir.blocks[id].insts.reserve(self.state.insts.len() + 2);
        self.mir.blocks[id].insts.append(&mut self.state.insts);
        Ok(())
    }

    #[inline]
    fn emit_inst(&mut self, value: Value) -> Result<()> {
        if let Some(choice) = self.cover.chosen(value) {
            return self.emit_choice(choice).map(drop);
        }
        match self.ir[value].op {
            op if is_conventional(op) => {
                calls::lower(self, value)?;
                self.state.stretch += 1;
            }
            op @ (Op::LifetimeStart | Op::LifetimeEnd) => {
                let slot = &self.ir[self.ir.arg(value, 0)];
                if slot.op == Op::Slot {
                    let opcode = if op == Op::LifetimeStart { Opcode::LIFETIME_START } else { Opcode::LIFETIME_END };
                    let inst = self.mir.create_pseudo(opcode, &[Operand::Immediate(slot.slot().0.into())]);
                    self.push(inst);
                }
            }
            Op::LoopStart => crate::hardware_loops::start(self, value)?,
            Op::LoopEnd => crate::hardware_loops::end(self, value)?,
            Op::Fence => self.emit_compiler_barrier(None),
            Op::Pin if self.ir[value].imm == crate::lanes::IN_EACH_LANE => {
                let source = self.register(self.ir.arg(value, 0))?;
                if let Some(result) = self.result(value) {
                    calls::moves::copy(self, result, source);
                }
            }
            Op::Freeze | Op::Pin | Op::Bitcast | Op::Shuffle => {
                let source = self.ir.arg(value, 0);
                let register = self.register(source)?;
                self.alias(value, source, register);
                // What computes it may raise an exception, and must not seem dead.
                if self.ir[value].op == Op::Pin && self.cover.facts[value].uses == 0 {
                    self.emit_compiler_barrier(register.as_virtual());
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Empty inline assembly, which later passes move no access across.
    fn emit_compiler_barrier(&mut self, input: Option<VReg>) {
        let number = Operand::Immediate(self.mir.inline_asms.len() as i64);
        let (template, operands) = Default::default();
        self.mir.inline_asms.push(mir::InlineAsm { template, intel_dialect: false, clobbers_memory: true, operands });
        let mut inst = self.mir.create_pseudo(Opcode::INLINE_ASM, &[number]);
        if let Some(register) = input {
            let mir::VirtualReg { ty, class, .. } = self.mir.vregs[register];
            let read = RegOperand { reg: register.into(), ty, class, role: Role::Use, constraint: Constraint::Any };
            self.mir.add_operand(&mut inst, Operand::Reg(read));
        }
        self.push(inst);
    }

    /// Comes before the terminator, because making a constant may clobber the flags.
    fn emit_edges(&mut self) -> Result<()> {
        let (ir, from) = (self.ir, self.renumbered(self.block));
        let edges = ir.edges(self.block);
        let total: f32 = edges.iter().map(|edge| edge.weight as f32).sum();
        let branch = ir.last(self.block).and_then(|last| self.cover.chosen(last));
        let is_swapped = branch.is_some_and(|id| self.swaps_edges(id))
            || ir.last(self.block).is_some_and(|last| match ir[last].op {
                Op::LoopEnd => ir[last].imm & 1 != 0,
                op => op == Op::Invoke,
            });
        let own_results = branch.map_or(&[][..], |id| self.cover.other_roots(self.cover.choice(id)));
        for edge in (0..edges.len()).map(|index| &edges[index ^ usize::from(is_swapped)]) {
            self.state.edge_args.clear();
            for (&arg, &param) in ir.edge_args(edge).iter().zip(ir.params(edge.target)) {
                if self.cover.facts[param].uses > 0 {
                    let register = match ir[arg].op {
                        Op::Undef => VReg::NONE,
                        _ if ir[arg].block.is_none() => self.edge_constant(arg)?,
                        _ if own_results.contains(&arg) => {
                            self.state.late_args.push((self.mir.block_regs.len() + self.state.edge_args.len(), arg));
                            VReg::NONE
                        }
                        _ => self.register(arg)?.as_virtual().unwrap_or(VReg::NONE),
                    };
                    self.state.edge_args.push(register);
                }
            }
            let probability = if total > 0.0 { edge.weight as f32 / total } else { 1.0 / edges.len() as f32 };
            self.mir.add_edge(from, self.renumbered(edge.target), &self.state.edge_args, probability);
        }
        Ok(())
    }

    fn swaps_edges(&self, branch: ChoiceId) -> bool {
        self.cover.pattern(self.input, self.cover.choice(branch)).swaps_edges
    }

    #[inline]
    fn complete_branch(&mut self, branch: Value) -> Result<()> {
        while let Some((place, value)) = self.state.late_args.pop() {
            self.mir.block_regs[place] = self.register(value)?.as_virtual().unwrap_or(VReg::NONE);
        }
        if self.ir[branch].flags.contains(Flags::NULL_CHECK) {
            self.mark_null_test(branch);
        }
        Ok(())
    }

    #[cold]
    fn mark_null_test(&mut self, branch: Value) -> Option<()> {
        let (isa, choice) = (self.context.isa, self.cover.chosen(branch)?);
        let (pointer, null_edge) = crate::prepare::null_test(self.ir, branch)?;
        let register = self.state.values[pointer].register.get().filter(|_| !self.ir[pointer].block.is_none())?;
        let null_edge = null_edge ^ u32::from(self.swaps_edges(choice));
        let branches = self.state.insts.iter().filter(|inst| isa[inst.opcode].effects.contains(Effects::BRANCH));
        let is_plain = branches.count() == 1 && self.ir.ty(pointer) == isa.pointer;
        let inst =
            self.state.insts.last_mut().filter(|inst| is_plain && isa[inst.opcode].results().next().is_none())?;
        let (reg, class) = (register.into(), self.mir.vregs[register].class);
        let operand = RegOperand { reg, ty: isa.pointer, class, role: Role::Use, constraint: Constraint::Any };
        self.mir.mark_null_test(inst, operand, null_edge);
        Some(())
    }

    /// Emits a pattern, and gives the condition that holds when its root is true, if it is a condition pattern.
    fn emit_choice(&mut self, id: ChoiceId) -> Result<Condition> {
        let cover = self.cover;
        let choice = cover.choice(id);
        if let Some(direct) = &choice.direct {
            self.emit_directly(choice, direct)?;
            return Ok(self.condition_after(choice, direct.condition));
        }
        let (pattern, bindings) = (cover.pattern(self.input, choice), cover.bindings(choice));
        let mut operands = Operands::new(cover.accesses(choice));
        let mut nested = None;
        for (variable, binding) in bindings.iter().enumerate() {
            operands.variables.push(match *binding {
                Binding::None => Filled::None,
                Binding::Register(value) => Filled::Register(self.register_for(choice, variable as u8, value)?),
                Binding::Immediate(number) => Filled::Immediate(number),
                Binding::Address(ref sum) => Filled::Address(self.address_of(sum)?),
                Binding::Constant(value) => self.anchor_of(value),
                Binding::Condition(choice, required) => {
                    nested = Some((variable, choice, required));
                    Filled::None
                }
            });
        }
        self.prepare_steps(pattern, &mut operands)?;
        if let Some((variable, nested, required)) = nested {
            let condition = if required.is_none() { self.emit_condition(nested) } else { self.emit_choice(nested) };
            operands.variables[variable] = Filled::Condition(condition?);
        }
        self.emit_steps(pattern, &mut operands)?;

        if self.ir[choice.root].op == Op::Intrinsic {
            self.define_intrinsic_results(choice.root, pattern, bindings, &operands)?;
            return Ok(Condition::NONE);
        }
        for (outcome, &root) in pattern.outcomes.iter().zip([choice.root].iter().chain(cover.other_roots(choice))) {
            self.define(root, outcome, bindings, &operands)?;
        }
        let Outcome::Condition(condition) = pattern.outcomes[0] else { return Ok(Condition::NONE) };
        Ok(self.condition_after(choice, condition))
    }

    /// Sets the flags, unless they already tell.
    #[inline(never)]
    fn emit_condition(&mut self, id: ChoiceId) -> Result<Condition> {
        self.implied_condition(self.cover.choice(id)).map_or_else(|| self.emit_choice(id), Ok)
    }

    /// What [`Self::emit_choice`] comes to for one instruction whose inputs are the pattern's leaves.
    #[inline]
    fn emit_directly(&mut self, choice: &Choice, direct: &Direct) -> Result<()> {
        let (bindings, mut inputs) = (self.cover.bindings(choice), [mir::Input::Edge(0); MAX_LEAVES]);
        let inputs = &mut inputs[..direct.input_count.into()];
        for (input, variable) in inputs.iter_mut().zip(direct.variables) {
            let Some(binding) = bindings.get(usize::from(variable)) else { continue };
            *input = match *binding {
                Binding::Condition(nested, _) => mir::Input::Condition(self.emit_condition(nested)?),
                Binding::Register(value) => mir::Input::Reg(self.register_for(choice, variable, value)?),
                Binding::Immediate(number) => mir::Input::Immediate(number),
                Binding::Address(ref sum) => mir::Input::Address(self.address_of(sum)?),
                _ => continue,
            };
        }
        let (mut results, root) = (Results::new(), choice.root);
        let reference = |site: &Self, _, info: &AccessInfo| site.matched_reference(info, root, 0);
        let is_new = self.emit_instruction(direct.opcode, direct.rule, inputs, reference, &mut results)?;
        if let Some(register) = direct.result.and_then(|result| results[usize::from(result)].as_virtual()) {
            self.define_as(choice.root, register, is_new);
        }
        Ok(())
    }

    #[inline]
    fn register_for(&mut self, choice: &Choice, variable: u8, value: Value) -> Result<Reg> {
        match zero_register(self.input, value) {
            Some(zero) if self.takes_zero(self.cover.pattern(self.input, choice), variable) => Ok(zero.into()),
            _ => self.register(value),
        }
    }

    /// The condition that holds when the root is true, given the pattern's own.
    #[inline]
    fn condition_after(&self, choice: &Choice, own: Condition) -> Condition {
        match own.get().filter(|_| choice.is_negated) {
            Some(own) => self.context.isa.conditions[own].negated.unwrap_or(Condition::NONE),
            None => own,
        }
    }

    fn define_intrinsic_results(
        &mut self,
        call: Value,
        pattern: &Pattern,
        bindings: &[Binding],
        operands: &Operands,
    ) -> Result<()> {
        let ir = self.ir;
        let later = std::iter::successors(ir.next(call), |&value| ir.next(value));
        let results: SmallVec<[Value; 2]> = later.take_while(|&value| ir[value].op == Op::Result).collect();
        for result in results {
            let outcome = pattern.outcomes.get(ir[result].imm as usize).ok_or_else(|| self.input.no_pattern(call))?;
            self.define(result, outcome, bindings, operands)?;
        }
        Ok(())
    }

    #[inline]
    fn define(&mut self, root: Value, outcome: &Outcome, bindings: &[Binding], operands: &Operands) -> Result<()> {
        match *outcome {
            Outcome::Value(Argument::Result { step, result }) => {
                let (register, is_new) = operands.result(step, result);
                self.define_as(root, register, is_new);
            }
            Outcome::Value(Argument::Variable(variable)) => {
                let variable = usize::from(variable);
                let (Binding::Register(source), Filled::Register(register)) =
                    (bindings[variable], operands.variables[variable])
                else {
                    return Err(self.input.no_pattern(root));
                };
                let register = self.in_file_for(register, self.ir.ty(root));
                self.alias(root, source, register);
            }
            Outcome::Value(Argument::Constant(number)) => {
                let register = self.literal_register(Literal::Splat(self.ir.ty(root), number))?;
                self.state.values[root] = Held::new(register, true);
            }
            Outcome::Value(_) => return Err(self.input.no_pattern(root)),
            Outcome::Effect | Outcome::Condition(_) => {}
        }
        Ok(())
    }

    #[inline]
    fn define_as(&mut self, root: Value, register: VReg, is_new: bool) {
        if is_new {
            self.name_register(register, root);
        } else {
            self.widen(register, self.ir.ty(root));
        }
        self.state.values[root] = Held::new(register, !is_new);
    }

    /// `register`, or a copy of it if its file cannot hold a `ty`.
    #[inline]
    fn in_file_for(&mut self, register: Reg, ty: Type) -> Reg {
        let isa = self.context.isa;
        let Some(value) = register.as_virtual().filter(|_| !isa.transfers.is_empty()) else { return register };
        let own = self.mir.vregs[value];
        if isa.classes[self.context.coverage.enclosing_class(own.class)].types.contains(&ty) {
            return register;
        }
        let mut copies = Vec::new();
        let copy = super::banks::move_to(
            self.context,
            self.mir,
            value,
            own.ty,
            self.context.coverage.class_of(ty),
            &mut copies,
        );
        copies.into_iter().for_each(|copy| self.push(copy));
        copy.into()
    }

    /// Lets `value` live in the register of `source`.
    fn alias(&mut self, value: Value, source: Value, register: Reg) {
        let (inst, from) = (&self.ir[value], &self.ir[source]);
        let register = self.defined(register, inst.ty);
        let is_sole_owner = self.cover.facts[source].uses == 1
            && !self.state.values[source].is_shared
            && self.definition(register).is_some()
            && !from.block.is_none();
        let narrows = inst.ty.bits() < from.ty.bits() || inst.flags.contains(Flags::LOW_HALF);
        if is_sole_owner && narrows && !self.definition(register).is_some_and(|definition| definition.is_shared) {
            self.name_register(register, value);
        } else if inst.ty.bits() > from.ty.bits() && !inst.ty.is_vector() {
            self.widen(register, inst.ty);
        }
        self.state.values[value] = Held::new(register, !is_sole_owner);
    }

    /// Makes sure that copies and spills of a register keep all of a `ty`.
    pub(super) fn widen(&mut self, register: VReg, ty: Type) {
        let held = &mut self.mir.vregs[register].ty;
        if held.bits() < ty.bits() {
            *held = ty;
        }
    }
}

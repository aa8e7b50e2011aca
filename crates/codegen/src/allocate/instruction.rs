//! Meets one instruction's constraints.
//!
//! First every operand gets a register, with no change to the state. Then the values that are in the way go
//! elsewhere. All the moves that this takes happen at once, just before the instruction.

use smallvec::SmallVec;
use tenonc_ir::{Error, Result, Span};
use tenonc_isa::{ClassId, Opcode, OperandKind, PhysReg, UnitSet};
use tenonc_mir::{Constraint, Inst, Operand, Reg, Role, VReg};

use super::assign::{Edit, Move, Walk};
use super::registers::Class;
use super::survey::{Position, Recipe, commuted_with};

/// How far ahead a value with no home looks for a register that is nobody's home.
const LOOKAHEAD: Position = 96;

#[derive(Clone, Copy)]
struct Input {
    /// None if any value will do.
    value: VReg,
    operand: u32,
    is_index: bool,
    class: ClassId,
    constraint: Constraint,
    dies: bool,
    is_folded: bool,
    register: PhysReg,
}

#[derive(Clone, Copy)]
struct Output {
    /// None if nothing reads it.
    value: VReg,
    operand: u32,
    class: ClassId,
    fixed: PhysReg,
    is_early: bool,
    register: PhysReg,
}

#[derive(Default)]
pub struct Operands {
    inputs: Vec<Input>,
    outputs: Vec<Output>,
    clobbers: UnitSet,
    /// The units of the registers chosen so far.
    read: UnitSet,
    written: UnitSet,
    written_early: UnitSet,
    /// Units that hold, or are about to hold, a value that outlives the instruction.
    surviving: UnitSet,
    fold: Option<Edit>,
    /// Whether this is the second attempt, which leaves the registers of small classes to those that need them.
    is_careful: bool,
}

impl Operands {
    /// Whether the register can bring `value` to the instruction, given the inputs placed so far.
    #[inline]
    fn can_read(&self, value: VReg, register: PhysReg, units: UnitSet) -> bool {
        !units.overlaps(self.written_early)
            && (!units.overlaps(self.read)
                || self.inputs.iter().any(|other| other.register == register && other.value == value))
    }

    #[inline]
    fn set_input(&mut self, index: usize, register: PhysReg, units: UnitSet) {
        self.inputs[index].register = register;
        self.read |= units;
    }

    #[inline]
    fn set_output(&mut self, index: usize, register: PhysReg, units: UnitSet) {
        self.outputs[index].register = register;
        self.written |= units;
        if self.outputs[index].is_early {
            self.written_early |= units;
        }
    }

    fn output_at(&self, operand: u8) -> Option<usize> {
        self.outputs.iter().position(|output| output.operand == u32::from(operand))
    }
}

impl Walk<'_> {
    /// Returns whether the instruction stays.
    pub fn assign(&mut self, operands: &mut Operands, inst: &Inst) -> Result<bool> {
        self.collect(operands, inst);
        if let [output] = operands.outputs[..]
            && !output.value.is_none()
            && self.is_made_on_demand(output.value, self.home(output.value, self.position + 1))
        {
            return Ok(false);
        }
        let mut attempt = |is_careful| {
            operands.is_careful = is_careful;
            self.choose(operands, inst)
        };
        if attempt(false).or_else(|| attempt(true)).is_none() {
            let what = match inst.opcode {
                Opcode::INLINE_ASM => "inline assembly".to_owned(),
                opcode => format!("`{}`", self.facts.isa.instruction_name(opcode)),
            };
            let error = Error::new(format!("{what} needs more registers than are available, or one that is reserved"));
            return Err(error.at(inst.origin));
        }
        self.make_room(operands);
        self.finish(operands, inst);
        Ok(true)
    }

    /// Whether the instruction that defines a value is dropped, to be repeated where the value is needed.
    #[inline]
    pub fn is_made_on_demand(&self, value: VReg, home: Option<PhysReg>) -> bool {
        !self.facts.survey.is_stored(value)
            && (home.is_none() && !self.plan.is_sketch || !self.facts.liveness.is_used(value))
    }

    fn collect(&mut self, operands: &mut Operands, inst: &Inst) {
        let Self { facts, function, position, .. } = self;
        operands.inputs.clear();
        operands.outputs.clear();
        operands.clobbers = UnitSet::EMPTY;
        let mut add_input = |reg: Reg, operand: u32, is_index: bool, class: ClassId, constraint: Constraint| {
            let value = reg.as_virtual().unwrap_or_default();
            // An edge's argument is live at the last position of its block, so this needs no special case.
            let dies = value.is_none() || facts.liveness.live_until(value, *position + 1).is_none();
            let register = PhysReg::NONE;
            operands.inputs.push(Input {
                value,
                operand,
                is_index,
                class,
                constraint,
                dies,
                is_folded: false,
                register,
            });
        };
        for (operand, index) in function.operands(inst).iter().zip(0..) {
            match *operand {
                Operand::Reg(operand) => {
                    let value = operand.reg.as_virtual().unwrap_or_default();
                    let is_copy = inst.opcode == Opcode::COPY && !value.is_none();
                    let class = if is_copy { function.vregs[value].class } else { operand.class };
                    if let Some(register) = operand.reg.as_physical() {
                        if operand.role != Role::Use {
                            operands.clobbers |= facts.registers.units[register];
                        }
                    } else if operand.role == Role::Use {
                        add_input(operand.reg, index, false, class, operand.constraint);
                    } else {
                        let fixed =
                            if let Constraint::Fixed(fixed) = operand.constraint { fixed } else { PhysReg::NONE };
                        let (is_early, register) = (operand.role == Role::EarlyDef, PhysReg::NONE);
                        operands.outputs.push(Output { value, operand: index, class, fixed, is_early, register });
                    }
                }
                Operand::Address(address) => {
                    for (reg, is_index) in [(address.base, false), (address.index, true)] {
                        let Some(value) = reg.as_virtual() else { continue };
                        let class = match facts.isa[inst.opcode].operands.get(index as usize).map(|info| info.kind) {
                            Some(OperandKind::Address(kind)) => facts.isa.address_kinds[kind].class,
                            _ => function.vregs[value].class,
                        };
                        add_input(reg, index, is_index, class, Constraint::Any);
                    }
                }
                Operand::Clobbers(units) => operands.clobbers |= units,
                _ => {}
            }
        }
        let is_call = !inst.opcode.is_pseudo() && operands.clobbers.overlaps(!self.function.frame.preserved);
        let intact = if is_call { self.function.frame.partly_preserved } else { UnitSet::EMPTY };
        self.out.written |= operands.clobbers & !intact;
        self.commute(operands, inst);
    }

    /// Ties the better of two commutative inputs to the result.
    fn commute(&self, operands: &mut Operands, inst: &Inst) {
        let Some(&Input { constraint: Constraint::Tied(to), .. }) = operands.inputs.last() else { return };
        let tied = operands.inputs.len() - 1;
        let Some(other) = commuted_with(self.facts.isa, inst, to) else { return };
        let Some(other) = operands.inputs.iter().position(|input| input.operand as usize == other) else { return };
        let Some(output) = operands.output_at(to).map(|index| operands.outputs[index]) else { return };
        let goal = output.fixed.get().or_else(|| self.home(output.value.get()?, self.position + 1));
        let merit = |input: &Input| match input.value.get().and_then(|value| self.register_of(value)) {
            Some(register) if input.dies => 2 + u8::from(Some(register) == goal),
            Some(_) => 0,
            None => 1,
        };
        let (a, b) = (operands.inputs[tied], operands.inputs[other]);
        if merit(&b) > merit(&a) {
            operands.inputs[tied] = Input { value: b.value, dies: b.dies, ..a };
            operands.inputs[other] = Input { value: a.value, dies: a.dies, ..b };
        }
    }

    fn choose(&self, operands: &mut Operands, inst: &Inst) -> Option<()> {
        (operands.read, operands.written, operands.written_early) = Default::default();
        operands.fold = None;
        operands.surviving = self.occupied;
        let mut has_fixed = false;
        for input in &mut operands.inputs {
            (input.register, input.is_folded) = (PhysReg::NONE, false);
            has_fixed |= matches!(input.constraint, Constraint::Fixed(_));
            if input.dies
                && let Some(register) = input.value.get().and_then(|value| self.register_of(value))
            {
                operands.surviving = operands.surviving & !self.units(register);
            }
        }
        for output in &mut operands.outputs {
            output.register = PhysReg::NONE;
            has_fixed |= !output.fixed.is_none();
        }
        if has_fixed {
            self.choose_fixed(operands)?;
        }
        // The operands of inline assembly may not use what it clobbers.
        let barred = if inst.opcode == Opcode::INLINE_ASM { operands.clobbers } else { UnitSet::EMPTY };
        let mut is_complete = true;
        for index in 0..operands.inputs.len() {
            let input = operands.inputs[index];
            if input.constraint == Constraint::Any
                && !operands.is_careful
                && let Some(register) = input.value.get().and_then(|value| self.register_of(value))
                && self.facts.registers.classes[input.class].contains(register)
                && !self.units(register).overlaps(barred)
                && operands.can_read(input.value, register, self.units(register))
            {
                operands.set_input(index, register, self.units(register));
            } else {
                is_complete &= !input.register.is_none();
            }
        }
        if !is_complete {
            for index in 0..operands.inputs.len() {
                if let Input { constraint: Constraint::Tied(to), register: PhysReg::NONE, .. } = operands.inputs[index]
                {
                    self.choose_tied(operands, index, operands.output_at(to)?, barred)?;
                }
            }
            for index in 0..operands.inputs.len() {
                if operands.inputs[index].register.is_none() {
                    self.choose_input(operands, inst, index, barred)?;
                }
            }
        }
        for is_early in [true, false] {
            for index in 0..operands.outputs.len() {
                let output = operands.outputs[index];
                if output.register.is_none() && output.is_early == is_early {
                    let taken = barred | operands.written | if is_early { operands.read } else { UnitSet::EMPTY };
                    let register = self.pick(operands, output.value, self.position + 1, output.class, taken)?;
                    operands.set_output(index, register, self.units(register));
                }
            }
        }
        Some(())
    }

    fn choose_fixed(&self, operands: &mut Operands) -> Option<()> {
        let reserved = self.function.frame.reserved;
        for index in 0..operands.outputs.len() {
            if let Some(register) = operands.outputs[index].fixed.get() {
                let units = self.units(register);
                if units.overlaps(operands.written | reserved) {
                    return None;
                }
                operands.set_output(index, register, units);
            }
        }
        for index in 0..operands.inputs.len() {
            let input = operands.inputs[index];
            let register = match input.constraint {
                Constraint::Fixed(register) => register,
                Constraint::Tied(to) => operands.outputs[operands.output_at(to)?].fixed,
                Constraint::Any => continue,
            };
            if let Some(register) = register.get() {
                let units = self.units(register);
                let conflicts = |other: &Input| other.value != input.value || other.register != register;
                let mut placed = operands.inputs.iter().filter(|other| !other.register.is_none());
                if units.overlaps(reserved)
                    || units.overlaps(operands.read)
                        && placed.any(|other| self.units(other.register).overlaps(units) && conflicts(other))
                {
                    return None;
                }
                operands.set_input(index, register, units);
            }
        }
        Some(())
    }

    fn choose_tied(&self, operands: &mut Operands, index: usize, result: usize, barred: UnitSet) -> Option<()> {
        let (input, output) = (operands.inputs[index], operands.outputs[result]);
        let taken = barred | operands.written | operands.read;
        let is_usable = |register: &PhysReg| {
            let units = self.units(*register);
            self.facts.registers.classes[output.class].contains(*register)
                && !units.overlaps(barred | operands.written | operands.surviving)
                && if output.is_early {
                    !units.overlaps(taken)
                } else {
                    operands.can_read(input.value, *register, units)
                }
        };
        let current = input.value.get().and_then(|value| self.register_of(value));
        let home = output.value.get().and_then(|value| self.home(value, self.position + 1));
        // A result that stays in its input's register spares a copy, unless it has to go home later anyway.
        let can_stay = |register: &PhysReg| {
            Some(*register) == home || {
                let end = output.value.get().and_then(|value| self.facts.liveness.live_until(value, self.position + 1));
                end.is_none_or(|end| {
                    end < self.block_end
                        && !self.facts.survey.has_hazard(self.position + 1, end)
                        && !self.plan.occupancy.taken(self.position + 1, end).overlaps(self.units(*register))
                })
            }
        };
        let current = current.filter(is_usable);
        let easy = current.filter(can_stay).or(home.filter(is_usable)).or(current).filter(|_| !operands.is_careful);
        let register = easy.or_else(|| self.pick(operands, output.value, self.position + 1, output.class, taken))?;
        operands.set_input(index, register, self.units(register));
        operands.set_output(result, register, self.units(register));
        Some(())
    }

    fn choose_input(&self, operands: &mut Operands, inst: &Inst, index: usize, barred: UnitSet) -> Option<()> {
        let input = operands.inputs[index];
        let class = &self.facts.registers.classes[input.class];
        if input.value.is_none() {
            let taken = barred | operands.written_early;
            let register = class.first_outside(taken | !operands.read).or_else(|| class.first_outside(taken))?;
            operands.set_input(index, register, self.units(register));
            return Some(());
        }
        let shared = operands.inputs.iter().filter(|other| other.value == input.value).find_map(|other| {
            let register = other.register.get()?;
            (class.contains(register) && !self.units(register).overlaps(operands.written_early)).then_some(register)
        });
        if shared.is_none()
            && operands.fold.is_none()
            && let Some(opcode) = self.memory_form(inst, &input)
        {
            operands.fold = Some(Edit::Fold { value: input.value, operand: input.operand as u8, opcode });
            operands.inputs[index].is_folded = true;
            return Some(());
        }
        let taken = barred | operands.read | operands.written_early;
        let register = shared.or_else(|| self.pick(operands, input.value, self.position, input.class, taken))?;
        operands.set_input(index, register, self.units(register));
        if !input.dies && self.register_of(input.value).is_none() {
            operands.surviving |= self.units(register);
        }
        Some(())
    }

    /// The instruction that reads an input straight from memory, if there is one and a load would be no better.
    fn memory_form(&self, inst: &Inst, input: &Input) -> Option<Opcode> {
        let (isa, value) = (self.facts.isa, input.value);
        let &(_, opcode) = isa[inst.opcode].memory_forms.iter().find(|form| u32::from(form.0) == input.operand)?;
        let [access] = &isa[opcode].accesses[..] else { return None };
        let is_wanted_again = !input.dies
            && self.facts.liveness.next_use(value, self.position) < self.block_end
            && self.home(value, self.position).is_some();
        let is_register = matches!(self.function.operands(inst)[input.operand as usize], Operand::Reg(_));
        if self.register_of(value).is_some() || is_wanted_again || !is_register || inst.references.len != 0 {
            return None;
        }
        let info = &self.function.vregs[value];
        let moves = isa.classes[info.class].moves_for(info.ty)?;
        let (bytes, align) = match self.facts.survey.recipe(value) {
            Recipe::Reload => (moves.bytes, u64::from(moves.bytes)),
            Recipe::Repeat(load) if load.opcode == moves.load => {
                let kind = isa[opcode].operands[input.operand as usize].kind;
                let reference = self.function.references(load).first()?;
                isa[load.opcode].operands.iter().find(|operand| operand.kind == kind)?;
                let address = self.function.operands(load).iter().find_map(Operand::as_address)?;
                isa.relocations.get(address.relocation).is_none_or(|it| !it.is_rewritable).then_some(())?;
                (reference.bytes, reference.access.align())
            }
            _ => return None,
        };
        let is_big_endian = isa.data_layout.starts_with('E');
        let fits = if is_big_endian { access.ty.bytes() == bytes } else { access.ty.bytes() <= bytes };
        (fits && u64::from(access.align) <= align && isa[opcode].features & !isa[inst.opcode].features == 0)
            .then_some(opcode)
    }

    /// The best register outside `taken` for a value from `position` on. Whatever is in it will have to leave.
    fn pick(
        &self,
        operands: &Operands,
        value: VReg,
        position: Position,
        class: ClassId,
        mut taken: UnitSet,
    ) -> Option<PhysReg> {
        let classes = &self.facts.registers.classes;
        let class = &classes[class];
        if operands.is_careful {
            let inputs = operands.inputs.iter().filter(|input| input.register.is_none()).map(|input| input.class);
            let outputs = operands.outputs.iter().filter(|output| output.register.is_none()).map(|output| output.class);
            let smaller =
                inputs.chain(outputs).map(|id| classes[id].units).filter(|units| units.len() < class.units.len());
            let scarce = smaller.fold(taken, |all, units| all | units);
            if class.first_outside(scarce).is_some() {
                taken = scarce;
            }
        }
        let home = value.get().and_then(|value| self.home(value, position));
        let home = home.filter(|&home| class.contains(home) && !self.units(home).overlaps(taken));
        // A value that is in another's home makes way, unless it was loaded for this very instruction.
        if let Some(home) = home.filter(|&home| !self.units(home).overlaps(operands.surviving & operands.read)) {
            return Some(home);
        }
        let unavailable = taken | operands.surviving;
        self.unplanned_register(value, position, class, unavailable)
            .or_else(|| {
                class.first_outside(unavailable | if self.frequency < 0.3 { self.unsaved } else { UnitSet::EMPTY })
            })
            .or_else(|| {
                let candidates = class.order.iter().filter(|(_, units)| !units.overlaps(taken));
                let costs = candidates.map(|&(register, units)| (self.eviction_cost(units), register));
                costs.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, register)| register)
            })
    }

    /// A free register that costs no save, and if possible is nobody's home while the value needs it.
    #[inline]
    pub fn unplanned_register(
        &self,
        value: VReg,
        position: Position,
        class: &Class,
        taken: UnitSet,
    ) -> Option<PhysReg> {
        let any = class.first_outside(taken | self.unsaved)?;
        if self.plan.is_sketch {
            return Some(any);
        }
        let end = value.get().and_then(|value| self.facts.liveness.live_until(value, position)).unwrap_or(position + 1);
        let planned = self.plan.occupancy.taken(position, end.min(position + LOOKAHEAD));
        class.first_outside(taken | self.unsaved | planned).or(Some(any))
    }

    /// Orders values by how soon the block needs them, and those that it does not by what the plan thinks of them.
    fn eviction_cost(&self, units: UnitSet) -> f32 {
        if units.overlaps(self.unsaved) {
            return 1.0;
        }
        let costs = (units & self.occupied).iter().map(|unit| {
            let value = self.holders[unit.index()];
            let next = self.facts.liveness.next_use(value, self.position - 1);
            let is_cheap = self.out.values[value].is_clean || !self.facts.survey.is_stored(value);
            let scale = if is_cheap { 1.0 } else { 2.0 };
            if next < self.block_end {
                return 2.0 + scale / (next - self.position + 1) as f32;
            }
            let priority = scale * self.plan.priority(self.facts.webs.of(value));
            let share = priority / (priority + self.frequency + f32::MIN_POSITIVE);
            if self.home(value, self.position).is_some() { 1.0 + share } else { share }
        });
        costs.sum()
    }

    /// Records the moves that bring the inputs and take other values out of harm's way, and updates the state.
    fn make_room(&mut self, operands: &mut Operands) {
        let first_move = self.out.moves.len();
        let mut destroyed = operands.written | operands.clobbers;
        if self.function.frame.returns_twice && !operands.clobbers.is_empty() {
            destroyed |= self.facts.registers.allocatable;
        }
        let mut overwritten = UnitSet::EMPTY;
        for input in operands.inputs.iter().filter(|input| !input.value.is_none()) {
            let (value, to) = (input.value, input.register);
            let from = self.out.values[value].register;
            if input.is_folded {
                self.out.values[value].needs_slot = true;
            } else if from != to && !self.units(to).overlaps(overwritten) {
                overwritten |= self.units(to);
                self.add_move(Move { source: value, from, target: value, to });
            }
        }
        let copies = first_move..self.out.moves.len();
        for input in operands.inputs.iter().filter(|input| input.dies && !input.value.is_none()) {
            self.release(input.value);
        }
        let mut displaced = SmallVec::<[(VReg, PhysReg); 16]>::new();
        while let Some(value) = self.first_holder(destroyed | overwritten) {
            displaced.push((value, self.out.values[value].register));
            self.release(value);
        }
        for index in copies.clone() {
            let Move { source: value, from, to, .. } = self.out.moves[index];
            let class = &self.facts.registers.classes[self.function.vregs[value].class];
            let is_alive = operands.inputs.iter().any(|input| input.value == value && !input.dies);
            let is_needed = self.register_of(value).is_none() && is_alive;
            if is_needed && class.contains(to) && !self.units(to).overlaps(destroyed) {
                self.out.values[value].is_clean |= from.is_none();
                self.hold(value, to);
            }
        }
        let taken = destroyed | operands.read;
        // Those with a home go first, so that no other takes it.
        for has_home in [true, false] {
            let mut index = 0;
            while let Some(&(value, from)) = displaced.get(index) {
                index += 1;
                if self.register_of(value).is_some() {
                    continue;
                }
                let home = self.home(value, self.position + 1);
                let to = if has_home {
                    let Some(home) = home.filter(|&home| !self.units(home).overlaps(taken)) else { continue };
                    while let Some(guest) = self.first_holder(self.units(home)) {
                        displaced.push((guest, self.out.values[guest].register));
                        self.release(guest);
                    }
                    Some(home)
                } else {
                    self.refuge(value, home.is_some(), taken)
                };
                if let Some(to) = to {
                    self.add_move(Move { source: value, from, target: value, to });
                    self.hold(value, to);
                } else if !self.out.values[value].is_clean {
                    let spill = self.spill(value, from, self.frequency);
                    self.out.edits.extend(spill.map(|spill| (self.position, spill)));
                }
            }
        }
        if self.out.moves.len() > first_move {
            let moves = Span::since(&self.out.moves, first_move);
            self.out.edits.push((self.position, Edit::Moves(moves, operands.read | self.occupied)));
        }
        if let Some(fold) = operands.fold {
            self.out.edits.push((self.position, fold));
        }
    }

    /// A free register for a displaced value, if it is likely to be left there until it is next used.
    fn refuge(&self, value: VReg, has_home: bool, taken: UnitSet) -> Option<PhysReg> {
        let (facts, position) = (self.facts, self.position);
        let class = &facts.registers.classes[self.function.vregs[value].class];
        let taken = taken | self.occupied | self.unsaved;
        class.first_outside(taken).filter(|_| facts.survey.is_stored(value))?;
        let next = facts.liveness.next_use(value, position);
        let is_near = next < self.block_end;
        if !is_near && !has_home && self.out.values[value].is_clean {
            return None;
        }
        let end = if is_near { next + 1 } else { self.block_end };
        let planned = self.plan.occupancy.taken(position + 1, end);
        let mut unsafe_units = UnitSet::EMPTY;
        if facts.survey.has_hazard(position + 1, end) {
            for hazard in facts.survey.hazards.iter().filter(|hazard| hazard.cost(position + 1, end) > 0.0) {
                unsafe_units |= hazard.units;
            }
        }
        let is_worth_a_risk = !self.out.values[value].is_clean || is_near && next - position <= 8;
        let safe = class.first_outside(taken | unsafe_units)?;
        class.first_outside(taken | unsafe_units | planned).or(is_worth_a_risk.then_some(safe))
    }

    fn finish(&mut self, operands: &Operands, inst: &Inst) {
        let slots = self.function.operands_mut(inst);
        for input in operands.inputs.iter().filter(|input| !input.is_folded) {
            match &mut slots[input.operand as usize] {
                Operand::Reg(operand) => operand.reg = input.register.into(),
                Operand::Address(address) if input.is_index => address.index = input.register.into(),
                Operand::Address(address) => address.base = input.register.into(),
                _ => {}
            }
        }
        for output in &operands.outputs {
            if let Operand::Reg(operand) = &mut slots[output.operand as usize] {
                operand.reg = output.register.into();
            }
        }
        if inst.opcode != Opcode::ENTRY {
            self.out.written |= operands.written;
        }
        for output in operands.outputs.iter().filter(|output| !output.value.is_none()) {
            self.define(output.value, output.register);
        }
    }
}

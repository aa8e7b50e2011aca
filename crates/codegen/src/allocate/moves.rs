//! Turns moves that happen at once into instructions that run one after another.

use smallvec::SmallVec;
use tenonc_ir::{Error, Result, SlotId, Table, Type};
use tenonc_isa::{ClassId, Moves, OperandKind, PhysReg, UnitSet};
use tenonc_mir::{Address, Function, Input, Inst, MemoryReference, Object, Operand, Role, Slot, SlotKind, VReg};

use super::Facts;
use super::survey::Recipe;

/// After this many sweeps, moves between slots stop waiting for each other.
const MAX_SWEEPS: usize = 16;
/// How many scratch slots are used again.
const SCRATCH_SLOTS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Register(PhysReg),
    Slot(SlotId),
    /// Only a source: the value's recipe.
    Made(VReg),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Transfer {
    pub from: Place,
    pub to: Place,
    pub class: ClassId,
    /// The types at which a slot is read, and at which anything is written.
    pub from_type: Type,
    pub to_type: Type,
}

#[derive(Default)]
pub struct Buffers {
    pub pending: Vec<Transfer>,
    /// How many pending transfers read each slot.
    readers: Table<SlotId, u32>,
    /// Slots for a moment's use, each with whether it is in use now.
    pub scratch: Vec<(SlotId, bool)>,
}

pub struct Emitter<'a> {
    pub facts: Facts<'a>,
    pub function: &'a mut Function,
    pub buffers: &'a mut Buffers,
    pub code: Vec<Inst>,
    pub written: UnitSet,
}

impl Emitter<'_> {
    #[inline]
    pub fn moves(&self, class: ClassId, ty: Type) -> Result<Moves> {
        self.facts.isa.classes[class].moves_for(ty).map_or_else(|| self.borrowed_moves(class, ty), |&moves| Ok(moves))
    }

    /// Those of a class that includes this one.
    #[inline(never)]
    fn borrowed_moves(&self, class: ClassId, ty: Type) -> Result<Moves> {
        let class = &self.facts.isa.classes[class];
        let missing =
            || Error::new(format!("registers of class `{}` cannot copy, load and store a `{ty}`", class.name));
        let mut wider = self.facts.isa.classes.values().iter().filter(|other| {
            let width = |class: &tenonc_isa::Class| {
                class.registers.first().map(|&first| self.units(Place::Register(first)).len())
            };
            (class.allocatable & !other.allocatable).is_empty() && width(other) == width(class)
        });
        wider.find_map(|class| class.moves_for(ty)).copied().ok_or_else(missing)
    }

    fn units(&self, place: Place) -> UnitSet {
        if let Place::Register(register) = place { self.facts.registers.units[register] } else { UnitSet::EMPTY }
    }

    pub fn new_slot(&mut self, bytes: u32) -> SlotId {
        let (size, align) = (bytes.into(), bytes.next_power_of_two().into());
        self.function.frame.slots.push(Slot { size, align, kind: SlotKind::Spill })
    }

    fn scratch_slot(&mut self, bytes: u32) -> SlotId {
        let slots = &self.function.frame.slots;
        let mut recent = self.buffers.scratch.iter_mut().take(SCRATCH_SLOTS);
        if let Some(entry) = recent.find(|(slot, is_busy)| !is_busy && slots[*slot].size == u64::from(bytes)) {
            entry.1 = true;
            return entry.0;
        }
        let slot = self.new_slot(bytes);
        self.buffers.scratch.push((slot, true));
        slot
    }

    fn free_scratch(&mut self) {
        self.buffers.scratch.iter_mut().take(SCRATCH_SLOTS).for_each(|entry| entry.1 = false);
    }

    pub fn store(&mut self, from: PhysReg, slot: SlotId, moves: Moves) -> Result<()> {
        let isa = self.facts.isa;
        let mut inputs = [Input::Address(Address::in_slot(slot, 0)), Input::Reg(from.into())];
        if !matches!(isa[moves.store].operands[0].kind, OperandKind::Address(_)) {
            inputs.reverse();
        }
        let reference = MemoryReference::new(Object::Slot(slot), moves.bytes);
        self.code.push(self.function.create(isa, moves.store, &[], &inputs, &[reference])?);
        Ok(())
    }

    fn load(&mut self, slot: SlotId, to: PhysReg, moves: Moves) -> Result<()> {
        let reference = MemoryReference::new(Object::Slot(slot), moves.bytes);
        let address = Input::Address(Address::in_slot(slot, 0));
        self.code.push(self.function.create(self.facts.isa, moves.load, &[to.into()], &[address], &[reference])?);
        Ok(())
    }

    /// Copies between any two registers; through memory if no class has both.
    pub fn copy(&mut self, from: PhysReg, to: PhysReg, class: ClassId, ty: Type) -> Result<()> {
        if from == to {
            return Ok(());
        }
        self.written |= self.facts.registers.units[to];
        let classes = &self.facts.isa.classes;
        let own = &self.facts.registers.classes[class];
        let class_with = |registers: &[PhysReg]| {
            let has = |id: &ClassId| registers.iter().all(|register| classes[*id].registers.contains(register));
            classes.keys().filter(has).find(|&id| classes[id].moves_for(ty).is_some())
        };
        let common = if own.contains(from) && own.contains(to) { Some(class) } else { class_with(&[from, to]) };
        let across = || {
            let fits = |class: ClassId, register| {
                classes[class].registers.contains(&register) && classes[class].types.contains(&ty)
            };
            self.facts.isa.transfers.iter().find(|it| fits(it.0, from) && fits(it.1, to))?.2.get()
        };
        let within = common.map(|class| self.moves(class, ty)).transpose()?;
        if let Some(opcode) = within.map(|moves| moves.copy).or_else(across) {
            self.code.push(self.function.create(
                self.facts.isa,
                opcode,
                &[to.into()],
                &[Input::Reg(from.into())],
                &[],
            )?);
            return Ok(());
        }
        let store = self.moves(class_with(&[from]).unwrap_or(class), ty)?;
        let load = self.moves(class_with(&[to]).unwrap_or(class), ty)?;
        let slot = self.scratch_slot(store.bytes.max(load.bytes));
        self.store(from, slot, store)?;
        self.load(slot, to, load)
    }

    fn fill(&mut self, transfer: &Transfer, to: PhysReg) -> Result<()> {
        self.written |= self.facts.registers.units[to];
        match transfer.from {
            Place::Register(from) => self.copy(from, to, transfer.class, transfer.to_type),
            Place::Slot(slot) => self.load(slot, to, self.moves(transfer.class, transfer.from_type)?),
            Place::Made(value) => {
                if let Recipe::Repeat(original) = self.facts.survey.recipe(value) {
                    let inst = self.function.duplicate(original);
                    for operand in self.function.operands_mut(&inst) {
                        if let Operand::Reg(operand) = operand
                            && (operand.role != Role::Use || operand.reg.is_none())
                        {
                            operand.reg = to.into();
                        }
                    }
                    self.code.push(inst);
                }
                Ok(())
            }
        }
    }

    /// A register outside `busy` that may be written at no cost.
    fn spare(&self, class: ClassId, busy: UnitSet) -> Option<PhysReg> {
        self.facts.registers.classes[class].first_outside(busy | self.facts.registers.preserved & !self.written)
    }

    fn perform(&mut self, transfer: &Transfer, busy: UnitSet) -> Result<()> {
        let slot = match transfer.to {
            Place::Register(to) => return self.fill(transfer, to),
            Place::Slot(slot) => slot,
            Place::Made(_) => return Ok(()),
        };
        let moves = self.moves(transfer.class, transfer.to_type)?;
        if let Place::Register(from) = transfer.from {
            return self.store(from, slot, moves);
        }
        let class = &self.facts.registers.classes[transfer.class];
        if let Some(spare) = self.spare(transfer.class, busy).or_else(|| class.first_outside(busy)) {
            self.fill(transfer, spare)?;
            return self.store(spare, slot, moves);
        }
        let borrowed =
            class.first_outside(UnitSet::EMPTY).ok_or_else(|| Error::new("a class has no usable register"))?;
        // Its parts may hold several values, of any width.
        let isa = self.facts.isa;
        let parts = &isa.registers[borrowed].parts;
        let mut saved = SmallVec::<[_; 2]>::new();
        for &part in if parts.is_empty() { std::slice::from_ref(&borrowed) } else { parts } {
            let classes = isa.classes.values().iter().filter(|class| class.registers.contains(&part));
            let whole = classes
                .filter_map(|class| class.widest_moves(self.function.features).copied())
                .min_by_key(|moves| !moves.bytes);
            let whole = whole.unwrap_or(moves);
            let scratch = self.scratch_slot(whole.bytes);
            // A register that has only just been given back can stay borrowed.
            let restores = |last: &mut Inst| {
                last.opcode == whole.load
                    && self.function.references(last)[0].object == Object::Slot(scratch)
                    && self.function.operands(last).iter().any(|at| at.as_reg().is_some_and(|at| at.reg == part.into()))
            };
            if self.code.pop_if(restores).is_none() {
                self.store(part, scratch, whole)?;
            }
            saved.push((scratch, part, whole));
        }
        self.fill(transfer, borrowed)?;
        self.store(borrowed, slot, moves)?;
        for (scratch, part, whole) in saved {
            self.load(scratch, part, whole)?;
            self.buffers.scratch.iter_mut().take(SCRATCH_SLOTS).for_each(|entry| entry.1 &= entry.0 != scratch);
        }
        Ok(())
    }

    /// Performs the pending transfers. Afterwards, only the `needed` units matter.
    pub fn flush(&mut self, needed: UnitSet) -> Result<()> {
        self.free_scratch();
        let mut pending = std::mem::take(&mut self.buffers.pending);
        pending
            .retain(|transfer| transfer.from != transfer.to || transfer.from_type.bytes() != transfer.to_type.bytes());
        let read = pending.iter().fold(UnitSet::EMPTY, |read, transfer| read | self.units(transfer.from));
        let is_unhindered =
            |transfer: &Transfer| matches!(transfer.to, Place::Register(_)) && !self.units(transfer.to).overlaps(read);
        if pending.len() == 1 || pending.iter().all(is_unhindered) {
            pending.iter().try_for_each(|transfer| self.perform(transfer, needed))?;
        } else {
            self.sequence(&mut pending, needed)?;
        }
        pending.clear();
        self.buffers.pending = pending;
        Ok(())
    }

    fn count_reader(&mut self, place: Place, change: i32) {
        if let Place::Slot(slot) = place {
            self.buffers.readers.resize(self.function.frame.slots.len().max(self.buffers.readers.len()), 0);
            self.buffers.readers[slot] = self.buffers.readers[slot].wrapping_add_signed(change);
        }
    }

    fn sequence(&mut self, pending: &mut Vec<Transfer>, needed: UnitSet) -> Result<()> {
        // Slots are written first, while the registers that are yet to be filled can carry things.
        pending.sort_by_key(|transfer| matches!(transfer.to, Place::Register(_)));
        let mut readers = [0u32; UnitSet::CAPACITY];
        let (mut read, mut unfilled) = (UnitSet::EMPTY, UnitSet::EMPTY);
        for sweep in 0.. {
            if sweep == 0 || read.is_empty() && !pending.is_empty() {
                (read, unfilled) = Default::default();
                readers.fill(0);
                for transfer in pending.iter() {
                    self.units(transfer.from).iter().for_each(|unit| readers[unit.index()] += 1);
                    read |= self.units(transfer.from);
                    unfilled |= self.units(transfer.to);
                    self.count_reader(transfer.from, i32::from(sweep == 0));
                }
            }
            let mut kept = 0;
            for index in 0..pending.len() {
                let transfer = pending[index];
                let is_blocked = match transfer.to {
                    Place::Slot(slot) => self
                        .buffers
                        .readers
                        .get(slot)
                        .is_some_and(|&count| count > u32::from(transfer.from == transfer.to)),
                    to => self.units(to).overlaps(read),
                };
                if is_blocked {
                    pending[kept] = transfer;
                    kept += 1;
                    continue;
                }
                self.perform(&transfer, needed & !unfilled | read)?;
                unfilled = unfilled & !self.units(transfer.to);
                self.count_reader(transfer.from, -1);
                for unit in self.units(transfer.from).iter() {
                    readers[unit.index()] -= 1;
                    if readers[unit.index()] == 0 {
                        read = read & !UnitSet::single(unit);
                    }
                }
            }
            let is_stuck = kept == pending.len();
            pending.truncate(kept);
            if pending.is_empty() {
                break;
            }
            let busy = needed | read;
            if sweep == MAX_SWEEPS {
                for transfer in pending.iter_mut().filter(|transfer| matches!(transfer.from, Place::Slot(_))) {
                    self.set_aside(transfer, None, busy)?;
                }
            } else if is_stuck {
                self.break_cycle(pending, busy)?;
                // This has the registers counted again.
                read = UnitSet::EMPTY;
            }
        }
        Ok(())
    }

    /// Copies a transfer's source to `spare` or to a scratch slot, and has it read from there.
    fn set_aside(&mut self, transfer: &mut Transfer, spare: Option<PhysReg>, busy: UnitSet) -> Result<()> {
        let to = match spare {
            Some(spare) => Place::Register(spare),
            None => Place::Slot(self.scratch_slot(self.moves(transfer.class, transfer.to_type)?.bytes)),
        };
        self.perform(&Transfer { to, ..*transfer }, busy)?;
        self.count_reader(transfer.from, -1);
        self.count_reader(to, 1);
        (transfer.from, transfer.from_type) = (to, transfer.to_type);
        Ok(())
    }

    fn break_cycle(&mut self, pending: &mut Vec<Transfer>, busy: UnitSet) -> Result<()> {
        let first = pending[0];
        let blocks = |other: &Transfer| other.from == first.to || self.units(other.from).overlaps(self.units(first.to));
        let index = pending.iter().rposition(blocks).unwrap_or(0);
        let class = &self.facts.registers.classes[first.class];
        let both = self.units(first.from) | self.units(first.to);
        let is_whole = |other: &Transfer| {
            other.from == first.from || other.from == first.to || !self.units(other.from).overlaps(both)
        };
        if let (Place::Register(a), Place::Register(b)) = (first.from, first.to)
            && let Some(exchange) = self.facts.isa.classes[first.class].exchange
            && class.contains(a)
            && class.contains(b)
            && pending.iter().all(is_whole)
            && pending.iter().any(|other| other.to == first.from)
        {
            let inputs = [Input::Reg(a.into()), Input::Reg(b.into())];
            self.code.push(self.function.create(self.facts.isa, exchange, &[a.into(), b.into()], &inputs, &[])?);
            self.written |= both;
            for other in pending.iter_mut().filter(|other| other.from == first.from || other.from == first.to) {
                other.from = if other.from == first.from { first.to } else { first.from };
            }
            pending.retain(|other| other.from != other.to || matches!(other.to, Place::Slot(_)));
            return Ok(());
        }
        let spare = self.spare(pending[index].class, busy);
        self.set_aside(&mut pending[index], spare, busy)
    }
}

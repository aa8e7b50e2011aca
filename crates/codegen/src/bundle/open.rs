//! The packet that is being filled, and whether one more instruction may join it.
//!
//! All of a packet reads before any of it writes. Every member comes before the newcomer in the program or is
//! independent of it, so comparing the newcomer with the members is all that it takes.

use std::fmt;

use smallvec::SmallVec;
use tenonc_ir::Module;
use tenonc_isa::{Arrangement, Effects, Isa, Opcode, PacketFormat, Seat, StateSet, UnitSet};
use tenonc_mir::packet::{condition, counted_result};
use tenonc_mir::{Function, Inst, Operand, Reg};

use crate::physical::units;

pub(super) const TRANSFERS: Effects = Effects::BRANCH.union(Effects::CALL).union(Effects::RETURN);

#[derive(Clone, Copy)]
pub(super) struct Machine<'a> {
    pub isa: &'a Isa,
    pub format: &'a PacketFormat,
    pub module: &'a Module,
    /// Calls write it and returns read it, though neither names it.
    pub link: UnitSet,
}

/// An instruction, with what it does to the registers during its own packet. What a call passes and clobbers is not
/// among that, since the callee runs afterwards.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub inst: Inst,
    /// Its position in the block before bundling.
    pub position: u32,
    pub reads: UnitSet,
    pub writes: UnitSet,
    pub words: u8,
    pub is_alone: bool,
}

impl Member {
    pub fn new(machine: Machine<'_>, function: &Function, inst: Inst, position: u32, bytes: u32) -> Self {
        let (isa, description) = (machine.isa, &machine.isa[inst.opcode]);
        let (mut reads, mut writes) = (UnitSet::EMPTY, UnitSet::EMPTY);
        for (declared, operand) in description.operands.iter().zip(function.operands(&inst)) {
            operand.for_each_reg(|reg, _| {
                let own = units(isa, reg);
                reads |= if declared.is_read { own } else { UnitSet::EMPTY };
                writes |= if declared.is_written { own } else { UnitSet::EMPTY };
            });
        }
        let effects = description.effects;
        if effects.contains(Effects::CALL) {
            writes |= machine.link;
        } else if effects.contains(Effects::RETURN) && description.operands.len() == description.predicate.iter().len()
        {
            reads |= machine.link;
        }
        let is_barrier = effects.intersects(Effects::ORDERED | Effects::ANY_MEMORY) && !effects.contains(Effects::CALL);
        let words = (bytes / u32::from(machine.format.word_bytes)).min(u8::MAX.into()) as u8;
        Self { inst, position, reads, writes, words, is_alone: is_barrier || description.packing.is_alone() }
    }
}

/// Why an instruction cannot join a packet.
#[derive(Clone, Copy)]
pub(super) enum Refusal<'a> {
    Alone,
    AfterTransfer,
    Reads(Reg),
    Writes(Reg),
    State,
    Memory,
    Words,
    Unit(&'a str),
    Slots,
}

impl Refusal<'_> {
    pub fn display<'a>(&'a self, isa: &'a Isa) -> impl fmt::Display + 'a {
        fmt::from_fn(move |f| match *self {
            Self::Alone => f.write_str("one of the two shares no packet"),
            Self::AfterTransfer => f.write_str("that packet may go elsewhere first"),
            Self::Reads(reg) => write!(f, "it reads {}, which that packet writes", reg.display(isa)),
            Self::Writes(reg) => write!(f, "both write {}", reg.display(isa)),
            Self::State => f.write_str("it needs state that that packet writes"),
            Self::Memory => f.write_str("its access must come after one of that packet's"),
            Self::Words => f.write_str("that packet has no room for its words"),
            Self::Unit(name) => write!(f, "that packet has no `{name}` unit left"),
            Self::Slots => f.write_str("that packet has none of its slots left"),
        })
    }
}

#[derive(Default)]
pub(super) struct Open {
    pub members: SmallVec<[Member; PacketFormat::MAX_SEATS]>,
    /// One for each member but a mark, which comes last.
    seats: SmallVec<[Seat; PacketFormat::MAX_SEATS]>,
    pub order: Arrangement,
    writes: UnitSet,
    states: StateSet,
    uses: u64,
    pub words: u8,
    pub effects: Effects,
}

impl Open {
    pub fn clear(&mut self) {
        self.members.clear();
        self.seats.clear();
        (self.writes, self.states, self.uses, self.words, self.effects) = Default::default();
    }

    #[inline]
    pub fn has_written(&self, units: UnitSet) -> bool {
        self.writes.overlaps(units)
    }

    /// Adds `member`, in the form that reads new values if it needs any.
    #[inline]
    pub fn admit<'a>(&mut self, machine: Machine<'a>, function: &Function, member: &Member) -> Result<(), Refusal<'a>> {
        // Only a plain jump may stand after a conditional one, and runs if that is not taken.
        if self.effects.intersects(TRANSFERS) {
            let last = &machine.isa[self.members[self.members.len() - 1].inst.opcode];
            if member.inst.opcode != machine.isa.jump || last.effects != Effects::BRANCH || last.packing.mark.is_some()
            {
                return Err(Refusal::AfterTransfer);
            }
        }
        self.seat(machine, function, member)
    }

    /// Likewise, for one that may run although the packet's branch is taken.
    pub fn seat<'a>(&mut self, machine: Machine<'a>, function: &Function, member: &Member) -> Result<(), Refusal<'a>> {
        let Machine { isa, format, .. } = machine;
        let (mut member, mut after) = (*member, 0);
        if let Some(first) = self.members.first() {
            let description = &isa[member.inst.opcode];
            if first.is_alone || member.is_alone {
                return Err(Refusal::Alone);
            }
            if self.effects.intersects(TRANSFERS) && description.effects.intersects(TRANSFERS) {
                let first = self.members.iter().rposition(|other| isa[other.inst.opcode].effects.intersects(TRANSFERS));
                after |= first.map_or(0, |seat| 1 << seat);
            }
            if self.words + member.words > format.most_words || self.members.len() == PacketFormat::MAX_SEATS {
                return Err(Refusal::Words);
            }
            if (description.reads | description.writes) & self.states != 0 {
                return Err(Refusal::State);
            }
            if member.reads.overlaps(self.writes) {
                after |= self.forward(machine, function, &mut member)?;
            }
            if member.writes.overlaps(self.writes) {
                self.check_writes(isa, function, &member)?;
            }
        }
        let description = &isa[member.inst.opcode];
        let (packing, effects) = (&description.packing, description.effects);
        if let Some(unit) = format.overused(self.uses + packing.uses) {
            return Err(Refusal::Unit(&unit.name));
        }
        self.order[self.members.len()] = self.members.len() as u8;
        if packing.slots != 0 {
            let accesses = self.earlier_accesses(machine, function, &member.inst)?;
            self.seats.push(Seat { slots: packing.slots, rank: packing.rank, after: after | accesses });
            let Some(order) = (if self.seats.len() == 1 { Some(self.order) } else { format.arrange(&self.seats) })
            else {
                self.seats.pop();
                return Err(if accesses == 0 { Refusal::Slots } else { Refusal::Memory });
            };
            self.order = order;
        }
        self.writes |= member.writes;
        self.states |= description.writes;
        self.effects |= effects;
        (self.uses, self.words) = (self.uses + packing.uses, self.words + member.words);
        self.members.push(member);
        Ok(())
    }

    /// Whether at most one of the two runs.
    fn exclude(isa: &Isa, function: &Function, a: &Inst, b: &Inst) -> bool {
        let [a, b] = [a, b].map(|inst| condition(isa, inst.opcode, function.operands(inst)));
        a.is_some_and(|(reg, wanted, is_new)| b == Some((reg, !wanted, is_new)))
    }

    fn check_writes<'a>(&self, isa: &Isa, function: &Function, member: &Member) -> Result<(), Refusal<'a>> {
        let mut writers = self.members.iter().filter(|other| other.writes.overlaps(member.writes));
        match writers.find(|other| !Self::exclude(isa, function, &other.inst, &member.inst)) {
            Some(other) => Err(Refusal::Writes(first_register(isa, other.writes & member.writes))),
            None => Ok(()),
        }
    }

    /// Makes `member` read as new whatever the packet writes for it. Gives the seat that it counts back to.
    fn forward<'a>(&self, machine: Machine<'a>, function: &Function, member: &mut Member) -> Result<u8, Refusal<'a>> {
        let (isa, operands) = (machine.isa, function.operands(&member.inst));
        let (mut unexplained, mut after) = (member.reads & self.writes, 0);
        // The predicate is the last operand, and what it excludes depends on whether it is new.
        for (index, declared) in isa[member.inst.opcode].operands.iter().enumerate().rev() {
            let mut read = UnitSet::EMPTY;
            operands[index].for_each_reg(|reg, _| read |= units(isa, reg));
            if !declared.is_read || !read.overlaps(self.writes) {
                continue;
            }
            unexplained = unexplained & !read;
            for (seat, producer) in self.members.iter().enumerate().filter(|(_, it)| it.writes.overlaps(read)) {
                if Self::exclude(isa, function, &producer.inst, &member.inst) {
                    continue;
                }
                let refusal = || Refusal::Reads(first_register(isa, producer.writes & read));
                member.inst.opcode =
                    new_form(isa, function, &producer.inst, &member.inst, index).ok_or_else(refusal)?;
                after |= u8::from(isa[member.inst.opcode].packing.counted == Some(index as u8)) << seat;
            }
        }
        if unexplained.is_empty() { Ok(after) } else { Err(Refusal::Reads(first_register(isa, unexplained))) }
    }

    /// The seats whose accesses must happen before those of `inst`.
    fn earlier_accesses<'a>(&self, machine: Machine<'a>, function: &Function, inst: &Inst) -> Result<u8, Refusal<'a>> {
        let Machine { isa, module, .. } = machine;
        let mut after = 0;
        for (seat, earlier) in self.members.iter().enumerate().filter(|_| inst.references.len > 0) {
            let conflicts =
                |own| function.accesses(isa, &earlier.inst).any(|it| function.accesses_conflict(module, &it, &own));
            if earlier.inst.references.len > 0
                && !Self::exclude(isa, function, &earlier.inst, inst)
                && function.accesses(isa, inst).any(conflicts)
            {
                let [before, own] = [&earlier.inst, inst].map(|inst| isa[inst.opcode].effects);
                let sees = before.contains(Effects::WRITES_MEMORY) && own.contains(Effects::READS_MEMORY);
                // Devices and other threads may see the accesses of one packet in any order.
                let are_watched =
                    [&earlier.inst, inst].map(|inst| function.references(inst).iter().any(|it| !it.access.is_plain()));
                if are_watched == [true; 2] || sees {
                    return Err(Refusal::Memory);
                }
                after |= 1 << seat;
            }
        }
        Ok(after)
    }
}

/// The form of `consumer` that reads its operand `index` from `producer`, in the same packet.
fn new_form(isa: &Isa, function: &Function, producer: &Inst, consumer: &Inst, index: usize) -> Option<Opcode> {
    let (given, taken) = (function.operands(producer), function.operands(consumer));
    let Operand::Reg(wanted) = taken[index] else { return None };
    let [made_if, read_if] = [(producer, given), (consumer, taken)].map(|(inst, all)| condition(isa, inst.opcode, all));
    let is_there =
        counted_result(isa, producer.opcode, given) == Some(wanted.reg) && made_if.is_none_or(|it| Some(it) == read_if);
    let packing = is_there.then_some(&isa[consumer.opcode].packing)?;
    let is_usable =
        |form: &&(u8, Opcode)| usize::from(form.0) == index && isa[form.1].features & !function.features == 0;
    if packing.new >> index & 1 != 0 {
        Some(consumer.opcode)
    } else {
        packing.new_forms.iter().find(is_usable).map(|form| form.1)
    }
}

/// A register whose unit is the first of these.
fn first_register(isa: &Isa, units: UnitSet) -> Reg {
    // Registers of one unit are usually declared first, and then a unit's number is its register's.
    let first = units.iter().next().map_or(UnitSet::EMPTY, UnitSet::single);
    let mut registers = isa.registers.iter().skip(units.iter().next().map_or(0, |unit| unit.index()));
    registers.find(|(_, register)| register.units == first).map_or(Reg::NONE, |(id, _)| id.into())
}

//! What each register and spill slot holds, at each instruction of a function's final code.
//!
//! Every write makes a new *content*, copies pass it on, and a place where paths bring different ones has one of its
//! own. Allocation rewrites operands where they stand, so an operand that named a virtual register before says
//! which value the content in its physical register is.

use rustc_hash::FxHashMap;
use tenonc_ir::cfg::Cfg;
use tenonc_ir::{Block, SlotId, Table};
use tenonc_isa::{Effects, Isa, Opcode, PhysReg, UnitSet};
use tenonc_mir::{Address, Anchor, Constraint, Function, Inst, Object, Operand, Reg, Role, SlotKind, VReg};

const MAX_ROUNDS: u32 = 24;

/// What operands named before allocation.
#[derive(Default)]
pub struct Labels {
    /// By position in [`Function::operands`]: a register operand's, or an address's base and index.
    operands: Vec<[Reg; 2]>,
    /// Each with the position of the operand that it arrives in.
    arguments: Vec<(VReg, usize)>,
    slot_addresses: FxHashMap<VReg, (SlotId, i64)>,
}

fn registers(operand: &Operand) -> [Reg; 2] {
    match operand {
        Operand::Reg(operand) => [operand.reg, Reg::NONE],
        Operand::Address(address) => [address.base, address.index],
        _ => [Reg::NONE; 2],
    }
}

impl Labels {
    pub fn new(function: &Function) -> Self {
        let mut labels = Self { operands: function.operands.iter().map(registers).collect(), ..Self::default() };
        for inst in &function.blocks[Block::ENTRY].insts {
            match function.operands(inst) {
                operands if inst.opcode == Opcode::ENTRY => {
                    let placed = operands.iter().zip(inst.operands.range());
                    labels.arguments.extend(placed.filter_map(|(it, at)| Some((it.as_reg()?.reg.as_virtual()?, at))));
                }
                &[
                    Operand::Reg(result),
                    Operand::Address(Address { anchor: Anchor::Slot(slot), displacement, index, .. }),
                ] if inst.references.len == 0 && index.is_none() => {
                    labels
                        .slot_addresses
                        .extend(result.reg.as_virtual().map(|value| (value, (slot, displacement.into()))));
                }
                _ => {}
            }
        }
        labels
    }

    /// The registers in which arguments arrive, by the names that the final code has for them.
    fn arguments(&self, function: &Function) -> impl Iterator<Item = (VReg, PhysReg)> {
        self.arguments.iter().filter_map(|&(value, position)| match function.operands[position].as_reg()?.constraint {
            Constraint::Fixed(register) => Some((value, register)),
            _ => None,
        })
    }

    /// What a value is, if the function starts by taking the address of a slot, such as an argument passed by value.
    pub fn slot_address(&self, value: VReg) -> Option<(SlotId, i64)> {
        self.slot_addresses.get(&value).copied()
    }
}

/// Names the write, or the meeting of paths, that made what a holder has.
pub type Content = u32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Held {
    pub content: Content,
    /// How much of it the copies on the way have kept.
    pub bytes: u16,
}

#[derive(Clone, Copy)]
pub enum Holder {
    Register(PhysReg),
    Slot(SlotId),
}

pub struct Contents<'a> {
    isa: &'a Isa,
    function: &'a Function,
    /// The function's registers, then its spill slots. A state has an entry for each.
    pub holders: Vec<Holder>,
    register_holders: Table<PhysReg, Option<usize>>,
    slot_holders: Table<SlotId, Option<usize>>,
    /// For each block that is reached, its state on entry.
    pub entries: Table<Block, Option<Vec<Held>>>,
    /// Sorted: the contents that each value has been seen to be.
    pub values: Vec<(VReg, Content)>,
}

impl<'a> Contents<'a> {
    /// `None` if the function is too large or too tangled.
    pub fn new(isa: &'a Isa, function: &'a Function, labels: &Labels) -> Option<Self> {
        let mut this = Self {
            isa,
            function,
            holders: Vec::new(),
            register_holders: isa.registers.keys().map(|_| None).collect(),
            slot_holders: function.frame.slots.keys().map(|_| None).collect(),
            entries: function.blocks.keys().map(|_| None).collect(),
            values: Vec::new(),
        };
        let used = function.operands.iter().flat_map(registers).filter_map(Reg::as_physical);
        for register in used.chain(labels.arguments(function).map(|argument| argument.1)) {
            this.register_holders[register].get_or_insert_with(|| {
                this.holders.push(Holder::Register(register));
                this.holders.len() - 1
            });
        }
        for (slot, _) in function.frame.slots.iter().filter(|(_, slot)| slot.kind == SlotKind::Spill) {
            this.slot_holders[slot] = Some(this.holders.len());
            this.holders.push(Holder::Slot(slot));
        }
        (this.holders.len() * function.blocks.len() <= super::MAX_STATES && this.propagate()).then_some(())?;
        this.label(labels);
        Some(this)
    }

    /// Contents below the number of operands are named for the operand that wrote them.
    fn met(&self, block: Block, holder: usize) -> Held {
        Held {
            content: (self.function.operands.len() + block.index() * self.holders.len() + holder) as u32,
            bytes: u16::MAX,
        }
    }

    /// Assumes that a loop changes nothing, until a round finds that it does. Returns whether it has settled.
    fn propagate(&mut self) -> bool {
        let (function, width, mut cfg) = (self.function, self.holders.len(), Cfg::default());
        cfg.compute(function.blocks.len(), |block| function.edges(block).iter().map(|edge| edge.target));
        let mut varies = vec![false; function.blocks.len() * width];
        varies[..width].fill(true);
        (0..MAX_ROUNDS).any(|_| {
            self.entries.values_mut().fill(None);
            self.entries[Block::ENTRY] = Some((0..width).map(|holder| self.met(Block::ENTRY, holder)).collect());
            let mut has_settled = true;
            for &block in cfg.order() {
                let mut state = self.entries[block].clone().unwrap_or_default();
                function.blocks[block].insts.iter().for_each(|inst| self.step(inst, &mut state, |_, _| {}));
                for &successor in cfg.successors(block) {
                    let is_backward = cfg.position(successor) <= cfg.position(block);
                    let mut entry = self.entries[successor].take().unwrap_or_else(|| state.clone());
                    let varies = &mut varies[successor.index() * width..][..width];
                    for (holder, known) in entry.iter_mut().enumerate() {
                        let is_same = known.content == state[holder].content && known.bytes <= state[holder].bytes;
                        if varies[holder] || !is_same {
                            let met = self.met(successor, holder);
                            varies[holder] |= is_backward;
                            has_settled &= !is_backward || *known == met;
                            *known = met;
                        }
                    }
                    self.entries[successor] = Some(entry);
                }
            }
            has_settled
        })
    }

    fn label(&mut self, labels: &Labels) {
        let holder = |register: Reg| self.register_holders[register.as_physical()?];
        let arguments =
            labels.arguments(self.function).filter_map(|(value, register)| Some((value, holder(register.into())?)));
        let mut values: Vec<_> =
            arguments.map(|(value, holder)| (value, self.met(Block::ENTRY, holder).content)).collect();
        for (block, entry) in self.entries.iter() {
            let Some(mut state) = entry.clone() else { continue };
            for inst in &self.function.blocks[block].insts {
                let mut observe = |state: &[Held], wanted_written: bool| {
                    let before = labels.operands.get(inst.operands.range()).unwrap_or_default();
                    for (operand, before) in self.function.operands(inst).iter().zip(before) {
                        if operand.as_reg().is_some_and(|operand| operand.role != Role::Use) == wanted_written {
                            let pairs = before.iter().zip(registers(operand));
                            values.extend(
                                pairs.filter_map(|(old, new)| Some((old.as_virtual()?, state[holder(new)?].content))),
                            );
                        }
                    }
                };
                observe(&state, false);
                self.step(inst, &mut state, |_, _| {});
                observe(&state, true);
            }
        }
        values.sort_unstable();
        values.dedup();
        self.values = values;
    }

    /// Takes `state` past `inst`. `written` gets each holder that it writes, and what that held.
    pub fn step(&self, inst: &Inst, state: &mut [Held], mut written: impl FnMut(usize, Held)) {
        let (isa, function) = (self.isa, self.function);
        let copied = self.copied(inst).map(|(from, bytes)| Held { bytes: state[from].bytes.min(bytes), ..state[from] });
        let mut write = |holder: usize, held: Held| written(holder, std::mem::replace(&mut state[holder], held));
        let mut destroyed = UnitSet::EMPTY;
        for operand in function.operands(inst) {
            match *operand {
                Operand::Clobbers(units) => destroyed |= units,
                _ => operand.for_each_reg(|register, is_written| {
                    let register = register.as_physical().filter(|_| is_written);
                    destroyed |= register.map_or(UnitSet::EMPTY, |register| isa.registers[register].units);
                }),
            }
        }
        let nothing = Held { content: Content::MAX, bytes: 0 };
        for (index, holder) in self.holders.iter().enumerate().filter(|_| !destroyed.is_empty()) {
            match *holder {
                Holder::Register(register) if isa.registers[register].units.overlaps(destroyed) => {
                    write(index, nothing)
                }
                Holder::Register(_) => {}
                Holder::Slot(_) => break,
            }
        }
        for (position, operand) in inst.operands.range().zip(function.operands(inst)) {
            let result = operand.as_reg().filter(|operand| operand.role != Role::Use);
            if let Some(holder) = result.and_then(|result| self.register_holders[result.reg.as_physical()?]) {
                write(holder, copied.unwrap_or(Held { content: position as u32, bytes: u16::MAX }));
            }
        }
        if isa[inst.opcode].effects.contains(Effects::WRITES_MEMORY) {
            self.spill_slots(inst).for_each(|holder| write(holder, copied.unwrap_or(nothing)));
        }
    }

    pub fn is_call(&self, inst: &Inst) -> bool {
        self.isa[inst.opcode].effects.contains(Effects::CALL)
    }

    /// The greater, the longer a holder is likely to keep what it has.
    pub fn durability(&self, holder: Holder) -> u8 {
        match holder {
            Holder::Register(register) => {
                self.isa.registers[register].units.overlaps(self.function.frame.preserved).into()
            }
            Holder::Slot(_) => 2,
        }
    }

    fn spill_slots(&self, inst: &Inst) -> impl Iterator<Item = usize> {
        self.function.references(inst).iter().filter_map(|reference| match reference.object {
            Object::Slot(slot) => self.slot_holders[slot],
            _ => None,
        })
    }

    /// For a copy, a spill or a reload: the holder that it reads, and how many bytes.
    fn copied(&self, inst: &Inst) -> Option<(usize, u16)> {
        let mut operands = self.function.operands(inst).iter().filter_map(Operand::as_reg);
        let class = &self.isa.classes[operands.clone().next().filter(|_| !inst.opcode.is_pseudo())?.class];
        let is = |opcode| inst.opcode == opcode || self.isa[opcode].successor == Some(inst.opcode);
        let moves = class.moves.iter().find(|moves| [moves.copy, moves.load, moves.store].into_iter().any(is))?;
        // One instruction may serve as the copy of several widths.
        let widest = class.moves.iter().rfind(|other| is(other.copy)).unwrap_or(moves);
        let from = match is(moves.load) {
            true => self.spill_slots(inst).next()?,
            false => self.register_holders[operands.find(|operand| operand.role == Role::Use)?.reg.as_physical()?]?,
        };
        Some((from, widest.bytes as u16))
    }
}

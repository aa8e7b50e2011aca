//! Lets locals whose lifetimes never overlap share memory.
//!
//! A slot is alive from a start marker until the next end marker, along any path. The markers cut the blocks into
//! stretches, and a flood lists those in which a slot is alive. Each stretch has a bit for each room that is occupied
//! there, so the largest slot that is left takes the first room that is vacant in all of its stretches.
//!
//! All floods draw on one budget that is linear in the function's size; a slot that is too late for it keeps its own
//! memory.

use std::cmp::Reverse;

use tenonc_ir::{Block, SlotId, Table};
use tenonc_isa::Opcode;
use tenonc_mir::{Anchor, Function, Operand};

use super::slots::Room;

const STEPS_PER_INSTRUCTION: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Start,
    End,
    Access,
}

#[derive(Clone, Copy)]
struct Event {
    slot: SlotId,
    kind: Kind,
    block: Block,
    /// The one that a marker begins, or that an access lies in.
    stretch: u32,
}

#[derive(Clone, Copy, Default)]
struct Stretch {
    /// A bit for each of [`Sharing::hosts`], if `round` is the current one.
    occupied: u64,
    round: u32,
    /// The slot that was last found to be alive here.
    visitor: SlotId,
    /// The slot whose end marker begins it.
    ends: SlotId,
}

#[derive(Default)]
pub(super) struct Sharing {
    events: Vec<Event>,
    stretches: Vec<Stretch>,
    /// The first and the last stretch of each block.
    blocks: Table<Block, (u32, u32)>,
    pending: Vec<(Block, u32)>,
    life: Vec<u32>,
    /// The rooms that may take more guests. When there are 64 and none will do, a new round starts with none.
    hosts: Vec<SlotId>,
    round: u32,
}

impl Sharing {
    pub fn run(&mut self, function: &Function, order: &[Block], rooms: &mut Table<SlotId, Room>) {
        let mut budget = STEPS_PER_INSTRUCTION * self.cut(function, order);
        let mut events = std::mem::take(&mut self.events);
        events.sort_unstable_by_key(|event| (Reverse(rooms[event.slot].size), event.slot));
        self.hosts.clear();
        for own in events.chunk_by(|a, b| a.slot == b.slot) {
            let slot = own[0].slot;
            if rooms[slot].uses > 0 && self.flood(function, own, &mut budget).is_some() {
                self.lodge(slot, rooms);
            }
        }
        self.events = events;
    }

    /// Finds the stretches and the events, and counts the instructions.
    fn cut(&mut self, function: &Function, order: &[Block]) -> usize {
        self.events.clear();
        self.stretches.clear();
        self.blocks.reset(function.blocks.len(), (0, 0));
        let mut size = order.len();
        for &block in order {
            let first = self.stretches.len() as u32;
            let mut stretch = first;
            self.stretches.push(Stretch::default());
            size += function.blocks[block].insts.len();
            for inst in &function.blocks[block].insts {
                let is_start = inst.opcode == Opcode::LIFETIME_START;
                if (is_start || inst.opcode == Opcode::LIFETIME_END)
                    && let [Operand::Immediate(slot)] = *function.operands(inst)
                {
                    let (slot, kind) = (SlotId(slot as u32), if is_start { Kind::Start } else { Kind::End });
                    stretch += 1;
                    self.stretches
                        .push(Stretch { ends: if is_start { SlotId::NONE } else { slot }, ..Stretch::default() });
                    self.events.push(Event { slot, kind, block, stretch });
                } else if inst.references.len > 0 {
                    for address in function.operands(inst).iter().filter_map(Operand::as_address) {
                        if let Anchor::Slot(slot) = address.anchor {
                            self.events.push(Event { slot, kind: Kind::Access, block, stretch });
                        }
                    }
                }
            }
            self.blocks[block] = (first, stretch);
        }
        size
    }

    /// Lists the stretches of a slot's life. It fails if the slot is accessed outside them, or the budget runs out.
    fn flood(&mut self, function: &Function, events: &[Event], budget: &mut usize) -> Option<()> {
        let slot = events[0].slot;
        let of_kind = |kind| events.iter().filter(move |event| event.kind == kind);
        self.life.clear();
        self.pending.clear();
        self.pending.extend(of_kind(Kind::Start).map(|start| (start.block, start.stretch)));
        'blocks: while let Some((block, first)) = self.pending.pop() {
            for index in first..=self.blocks[block].1 {
                let stretch = &mut self.stretches[index as usize];
                if stretch.ends == slot || std::mem::replace(&mut stretch.visitor, slot) == slot {
                    continue 'blocks;
                }
                *budget = budget.checked_sub(1)?;
                self.life.push(index);
            }
            *budget = budget.checked_sub(function.edges(block).len())?;
            self.pending.extend(function.edges(block).iter().map(|edge| (edge.target, self.blocks[edge.target].0)));
        }
        let is_enclosed = of_kind(Kind::Access).all(|access| self.stretches[access.stretch as usize].visitor == slot);
        (is_enclosed && !self.life.is_empty()).then_some(())
    }

    fn lodge(&mut self, slot: SlotId, rooms: &mut Table<SlotId, Room>) {
        let current = |stretch: &Stretch, round| if stretch.round == round { stretch.occupied } else { 0 };
        let occupied =
            self.life.iter().fold(0, |all, &index| all | current(&self.stretches[index as usize], self.round));
        if occupied == u64::MAX {
            self.round += 1;
            self.hosts.clear();
        }
        let number = occupied.trailing_ones() % u64::BITS;
        for &index in &self.life {
            let stretch = &mut self.stretches[index as usize];
            (stretch.occupied, stretch.round) = (current(stretch, self.round) | 1 << number, self.round);
        }
        let Some(&host) = self.hosts.get(number as usize) else { return self.hosts.push(slot) };
        let guest = rooms[slot];
        rooms[slot].host = host;
        rooms[host].align = rooms[host].align.max(guest.align);
        rooms[host].uses += guest.uses;
    }
}

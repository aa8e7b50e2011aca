//! Lets locals whose lifetimes never overlap share memory.
//!
//! A slot is alive from a start marker until the next end marker, along any path. Flooding the blocks on those paths
//! gives the first and last position at which it is alive, and slots with disjoint intervals may share. All floods
//! draw on one budget that is linear in the function's size; a slot that is too late for it keeps its own memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tenonc_ir::{Block, SlotId, Table};
use tenonc_isa::Opcode;
use tenonc_mir::{Anchor, Function, Operand};

use super::slots::Room;

const STEPS_PER_POSITION: usize = 8;

#[derive(Clone, Copy)]
struct Marker {
    slot: SlotId,
    position: u32,
    block: Block,
    is_start: bool,
}

#[derive(Clone, Copy)]
struct Interval {
    first: u32,
    last: u32,
}

impl Interval {
    const EMPTY: Self = Self { first: u32::MAX, last: 0 };

    fn include(&mut self, position: u32) {
        (self.first, self.last) = (self.first.min(position), self.last.max(position));
    }
}

#[derive(Default)]
pub(super) struct Sharing {
    markers: Vec<Marker>,
    blocks: Table<Block, Interval>,
    /// The slot whose flood has last dealt with each block.
    visitors: Table<Block, SlotId>,
    pending: Vec<Block>,
    lives: Table<SlotId, Interval>,
    candidates: Vec<SlotId>,
    /// Hosts, by the position at which they become vacant.
    occupied: BinaryHeap<Reverse<(u32, SlotId)>>,
    /// Vacant hosts, by the logarithm of their size.
    vacant: Vec<Vec<SlotId>>,
}

impl Sharing {
    pub fn run(&mut self, function: &Function, order: &[Block], rooms: &mut Table<SlotId, Room>) {
        let mut budget = STEPS_PER_POSITION * self.number(function, order) as usize;
        let mut markers = std::mem::take(&mut self.markers);
        markers.sort_unstable_by_key(|marker| (marker.slot, marker.position));
        self.visitors.reset(function.blocks.len(), SlotId::NONE);
        self.candidates.clear();
        for own in markers.chunk_by(|a, b| a.slot == b.slot) {
            let slot = own[0].slot;
            if rooms[slot].uses > 0
                && own.iter().any(|marker| marker.is_start)
                && self.flood(function, own, &mut budget).is_some()
            {
                self.candidates.push(slot);
            }
        }
        self.markers = markers;
        self.assign(rooms);
    }

    /// Numbers the positions, collects the markers, and starts each life with the slot's direct accesses.
    fn number(&mut self, function: &Function, order: &[Block]) -> u32 {
        self.markers.clear();
        self.blocks.reset(function.blocks.len(), Interval::EMPTY);
        self.lives.reset(function.frame.slots.len(), Interval::EMPTY);
        let mut position = 0;
        for &block in order {
            let first = position;
            for inst in &function.blocks[block].insts {
                position += 1;
                let is_start = inst.opcode == Opcode::LIFETIME_START;
                if (is_start || inst.opcode == Opcode::LIFETIME_END)
                    && let [Operand::Immediate(slot)] = *function.operands(inst)
                {
                    self.markers.push(Marker { slot: SlotId(slot as u32), position, block, is_start });
                } else if inst.references.len > 0 {
                    for address in function.operands(inst).iter().filter_map(Operand::as_address) {
                        if let Anchor::Slot(slot) = address.anchor {
                            self.lives[slot].include(position);
                        }
                    }
                }
            }
            self.blocks[block] = Interval { first, last: position + 1 };
            position += 2;
        }
        position
    }

    /// Extends a slot's life over all that its markers enclose, unless the budget runs out.
    fn flood(&mut self, function: &Function, markers: &[Marker], budget: &mut usize) -> Option<()> {
        let slot = markers[0].slot;
        let life = &mut self.lives[slot];
        self.pending.clear();
        for in_block in markers.chunk_by(|a, b| a.block == b.block) {
            let (first, last) = (in_block[0], in_block[in_block.len() - 1]);
            life.include(first.position);
            life.include(last.position);
            self.visitors[last.block] = slot;
            if last.is_start {
                self.pending.push(last.block);
            }
        }
        // The slot is alive at the end of each pending block.
        while let Some(block) = self.pending.pop() {
            life.include(self.blocks[block].last);
            *budget = budget.checked_sub(function.edges(block).len())?;
            for edge in function.edges(block) {
                life.include(self.blocks[edge.target].first);
                if std::mem::replace(&mut self.visitors[edge.target], slot) != slot {
                    self.pending.push(edge.target);
                }
            }
        }
        Some(())
    }

    /// Moves each candidate, as its life begins, into the vacant room that is nearest to it in size.
    fn assign(&mut self, rooms: &mut Table<SlotId, Room>) {
        self.candidates.sort_unstable_by_key(|&slot| (self.lives[slot].first, slot));
        self.occupied.clear();
        self.vacant.resize_with(u64::BITS as usize, Vec::new);
        self.vacant.iter_mut().for_each(Vec::clear);
        for &slot in &self.candidates {
            let (life, guest) = (self.lives[slot], rooms[slot]);
            while let Some(&Reverse((_, host))) = self.occupied.peek().filter(|entry| entry.0.0 < life.first) {
                self.occupied.pop();
                self.vacant[rooms[host].size.ilog2() as usize].push(host);
            }
            let (smaller, larger) = self.vacant.split_at_mut(guest.size.ilog2() as usize);
            let host = larger.iter_mut().chain(smaller.iter_mut().rev()).find_map(Vec::pop).unwrap_or(slot);
            if host != slot {
                rooms[slot].host = host;
                let room = &mut rooms[host];
                (room.size, room.align) = (room.size.max(guest.size), room.align.max(guest.align));
                room.uses += guest.uses;
            }
            self.occupied.push(Reverse((life.last, host)));
        }
    }
}

//! Gives each slot that is still used an offset among the locals.
//!
//! Those with the most uses for their size come first, where displacements are shortest.

use tenonc_ir::{Block, SlotId, Table};
use tenonc_isa::{Isa, Opcode};
use tenonc_mir::{Anchor, Function, Operand, SlotKind};

use super::sharing::Sharing;

/// Memory for one slot, or for several that are never alive together.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub size: u64,
    pub align: u64,
    pub uses: u32,
    /// The slot whose room this one lies in: itself, unless it shares.
    pub host: SlotId,
    pub offset: u64,
}

#[derive(Default)]
pub(super) struct Slots {
    rooms: Table<SlotId, Room>,
    /// The positions in [`Function::operands`] of the addresses that name slots.
    mentions: Vec<u32>,
    lifetime_starts: u32,
    any_escapes: bool,
    order: Vec<SlotId>,
    total: u64,
    sharing: Sharing,
}

impl Slots {
    /// Finds every use of a slot.
    pub fn survey(&mut self, isa: &Isa, function: &Function) {
        self.rooms.clear();
        self.mentions.clear();
        (self.lifetime_starts, self.any_escapes) = (0, false);
        for (host, slot) in function.frame.slots.iter() {
            self.rooms.push(Room { size: slot.size.max(1), align: slot.align.max(1), uses: 0, host, offset: 0 });
        }
        if self.rooms.is_empty() {
            return;
        }
        for inst in function.blocks.values().iter().flat_map(|block| &block.insts) {
            self.lifetime_starts += u32::from(inst.opcode == Opcode::LIFETIME_START);
            for (position, operand) in (inst.operands.start..).zip(function.operands(inst)) {
                if let Operand::Address(address) = operand
                    && let Anchor::Slot(slot) = address.anchor
                {
                    self.rooms[slot].uses += 1;
                    self.mentions.push(position);
                    self.any_escapes |= isa[inst.opcode].accesses.is_empty();
                }
            }
        }
    }

    pub fn is_used(&self, slot: SlotId) -> bool {
        self.rooms.get(slot).is_some_and(|room| room.uses > 0)
    }

    pub fn mentions(&self) -> &[u32] {
        &self.mentions
    }

    /// Whether there are lifetimes that might be disjoint.
    pub fn have_lifetimes(&self) -> bool {
        self.lifetime_starts > 1
    }

    /// Whether the address of a slot gets into a register.
    pub fn any_escapes(&self) -> bool {
        self.any_escapes
    }

    pub fn share(&mut self, function: &Function, order: &[Block]) {
        self.sharing.run(function, order, &mut self.rooms);
    }

    /// Gives the size of the locals, which saturates, and their alignment.
    pub fn place(&mut self, function: &Function) -> (u64, u64) {
        let rooms = &mut self.rooms;
        self.order.clear();
        self.order.extend(rooms.iter().filter_map(|(slot, room)| {
            let is_local = !matches!(function.frame.slots[slot].kind, SlotKind::Incoming(_));
            (is_local && room.uses > 0 && room.host == slot).then_some(slot)
        }));
        let density = |room: &Room| (room.uses as f32 / room.size.max(8) as f32).to_bits();
        self.order.sort_unstable_by_key(|&slot| (function.frame.guard == Some(slot), !density(&rooms[slot]), slot));
        let round = |bytes: u64, align: u64| bytes.checked_next_multiple_of(align).unwrap_or(u64::MAX);
        let (mut end, mut align) = (0, 1);
        for &slot in &self.order {
            let room = &mut rooms[slot];
            // A whole number of alignments keeps it aligned when the locals are laid out in reverse.
            room.size = round(room.size, room.align);
            room.offset = round(end, room.align);
            end = room.offset.saturating_add(room.size);
            align = room.align.max(align);
        }
        self.total = round(end, align);
        (self.total, align)
    }

    pub fn offset(&self, slot: SlotId, in_reverse: bool) -> u64 {
        let room = &self.rooms[self.rooms[slot].host];
        if in_reverse { self.total - room.offset - room.size } else { room.offset }
    }
}

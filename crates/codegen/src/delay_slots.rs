//! Fills the delay slots of branches, calls and returns, once the code is in its final order.
//!
//! The best filling is an earlier instruction of the same block that nothing on the way depends on. A conditional
//! branch seldom has one, so it may instead take the first instruction of its target, in the form that skips the slot
//! when the branch is not taken.

use tenonc_ir::{Block, Result, Table};
use tenonc_isa::{Chunk, Delay, Effects, Isa, Opcode, StateSet, UnitSet};
use tenonc_mir::{Function, Inst, Operand};

use crate::frame::Frames;
use crate::layout::{Goal, falls_off};
use crate::physical::{touched, units};

/// How many instructions back a filling may come from.
const REACH: usize = 8;

/// What some instructions depend on and change.
#[derive(Clone, Copy, Default)]
struct Footprint {
    read: UnitSet,
    written: UnitSet,
    states_read: StateSet,
    states_written: StateSet,
    touches_memory: bool,
    /// It does more to memory than plain loads do.
    orders_memory: bool,
}

impl Footprint {
    fn of(isa: &Isa, function: &Function, inst: &Inst) -> Self {
        let (description, (read, written)) = (&isa[inst.opcode], touched(isa, function, inst));
        let orders_memory = description.effects.intersects(Effects::WRITES_MEMORY | Effects::ANY_MEMORY)
            || function.references(inst).iter().any(|reference| !reference.access.is_plain());
        let touches_memory = orders_memory || description.effects.contains(Effects::READS_MEMORY);
        let (states_read, states_written) = (description.reads, description.writes);
        Self { read, written, states_read, states_written, touches_memory, orders_memory }
    }

    /// What a transfer does before its delay slot runs. That is not yet to use its arguments or to clobber anything.
    fn of_transfer(isa: &Isa, function: &Function, inst: &Inst, link: UnitSet) -> Self {
        let description = &isa[inst.opcode];
        let mut own = Self { states_read: description.reads, states_written: description.writes, ..Self::default() };
        for operand in &function.operands(inst)[..description.operands.len()] {
            operand.for_each_reg(|reg, is_written| {
                *if is_written { &mut own.written } else { &mut own.read } |= units(isa, reg);
            });
        }
        if description.effects.intersects(Effects::CALL | Effects::RETURN) {
            own.written |= link;
        }
        own
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let disturbs = |a: &Self, b: &Self| {
            a.written.overlaps(b.read | b.written)
                || a.states_written & (b.states_read | b.states_written) != 0
                || a.orders_memory && b.touches_memory
        };
        disturbs(self, other) || disturbs(other, self)
    }

    fn add(&mut self, other: &Self) {
        self.read |= other.read;
        self.written |= other.written;
        self.states_read |= other.states_read;
        self.states_written |= other.states_written;
        self.touches_memory |= other.touches_memory;
        self.orders_memory |= other.orders_memory;
    }
}

/// Whether all that the instruction does is in its footprint.
fn is_movable(isa: &Isa, inst: &Inst) -> bool {
    let memory = Effects::READS_MEMORY | Effects::WRITES_MEMORY | Effects::ANY_MEMORY;
    !inst.opcode.is_pseudo() && (isa[inst.opcode].effects - memory - Effects::MAY_TRAP).is_empty()
}

/// Whether it is one machine instruction, which is as long as the one that does nothing.
fn fits_slot(isa: &Isa, function: &Function, inst: &Inst) -> bool {
    let bits = |opcode: Opcode| {
        isa[opcode].encodings.iter().map(|encoding| match &encoding.chunks[..] {
            [Chunk::Word(word)] => word.bits,
            _ => 0,
        })
    };
    let slot = bits(isa.idle).next();
    is_movable(isa, inst)
        && bits(inst.opcode).all(|own| Some(own) == slot)
        && function.fault_target(isa, inst).is_none()
}

#[derive(Default)]
pub struct DelaySlots {
    /// What is yet to be looked at of the block at hand.
    rest: Vec<Inst>,
    /// The branches whose slots are still idle, by block and position.
    unfilled: Vec<(Block, usize)>,
    /// How many ways lead into each block, where one that is not a branch counts as several.
    entrances: Table<Block, u32>,
}

impl DelaySlots {
    pub fn run(&mut self, isa: &Isa, target: &dyn Frames, goal: Goal, function: &mut Function) -> Result<()> {
        let link = crate::calls::Names(isa).units("c.link_register");
        self.unfilled.clear();
        for position in 0..function.layout.len() {
            let block = function.layout[position];
            let is_transfer = |inst: &Inst| {
                (isa[inst.opcode].delay != Delay::None) | isa[inst.opcode].effects.contains(Effects::RETURN)
            };
            let Some(first) = function.blocks[block].insts.iter().position(is_transfer) else { continue };
            let mut code = std::mem::take(&mut function.blocks[block].insts);
            self.rest.extend(code.drain(first..));
            // Nothing before this position may move.
            let mut settled = 0;
            for inst in self.rest.drain(..) {
                let description = &isa[inst.opcode];
                if description.effects.contains(Effects::RETURN)
                    && let Some(pair) = target.join_exit(isa, function, &mut code, inst)?
                {
                    code.extend(pair);
                } else if description.delay == Delay::None {
                    code.push(inst);
                    continue;
                } else {
                    let may_move = goal != Goal::None && description.delay == Delay::Always;
                    let earlier = if may_move { &code[settled..] } else { &[] };
                    let filling = match find_earlier(isa, function, earlier, &inst, link) {
                        Some(found) => code.remove(settled + found),
                        None => {
                            self.unfilled.extend(may_move.then_some((block, code.len())));
                            Inst { origin: inst.origin, ..function.create(isa, isa.idle, &[], &[], &[])? }
                        }
                    };
                    code.extend([inst, filling]);
                }
                settled = code.len();
            }
            function.blocks[block].insts = code;
        }
        if !self.unfilled.is_empty() {
            self.fill_from_targets(isa, function);
        }
        Ok(())
    }

    /// Moves the first instruction of a block into the slot of the one branch that leads there.
    fn fill_from_targets(&mut self, isa: &Isa, function: &mut Function) {
        self.count_entrances(isa, function);
        // A block that gives up its first instruction has its own branches at earlier positions.
        for &(block, position) in &self.unfilled {
            let position = position - usize::from(self.entrances[block] == 0);
            let branch = function.blocks[block].insts[position];
            let (Some(annulling), Some(target)) = (isa[branch.opcode].annulling, targets(function, &branch).next())
            else {
                continue;
            };
            if self.entrances[target] == 1
                && target != block
                && function.blocks[target].insts.first().is_some_and(|first| fits_slot(isa, function, first))
            {
                self.entrances[target] = 0;
                let first = function.blocks[target].insts.remove(0);
                function.blocks[block].insts[position..][..2]
                    .copy_from_slice(&[Inst { opcode: annulling, ..branch }, first]);
            }
        }
    }

    fn count_entrances(&mut self, isa: &Isa, function: &Function) {
        const SEVERAL: u32 = 2;
        self.entrances.reset(function.blocks.len(), 0);
        let mut is_fallen_into = true;
        for &block in &function.layout {
            let data = &function.blocks[block];
            self.entrances[block] += if is_fallen_into || data.label.is_some() { SEVERAL } else { 0 };
            for inst in &data.insts {
                let weight = if isa[inst.opcode].delay == Delay::None { SEVERAL } else { 1 };
                targets(function, inst).for_each(|target| self.entrances[target] += weight);
            }
            let ends_in_slot = |before: &Inst| {
                isa[before.opcode].delay != Delay::None && isa[before.opcode].effects.contains(Effects::NO_FALL_THROUGH)
            };
            is_fallen_into =
                falls_off(isa, function, block) && !data.insts.iter().nth_back(1).is_some_and(ends_in_slot);
        }
        for &entry in function.jump_tables.values().iter().flat_map(|table| &table.entries) {
            self.entrances[Block(entry)] += SEVERAL;
        }
        // From here on, 0 means that a block has lost its first instruction.
        self.entrances.values_mut().iter_mut().filter(|count| **count == 0).for_each(|count| *count = SEVERAL);
    }
}

/// Inline assembly may have several.
fn targets(function: &Function, inst: &Inst) -> impl Iterator<Item = Block> {
    function.operands(inst).iter().filter_map(|operand| match *operand {
        Operand::Block(target) => Some(target),
        _ => None,
    })
}

/// The position of an instruction that can move past all that follow it, and past `transfer`.
fn find_earlier(isa: &Isa, function: &Function, code: &[Inst], transfer: &Inst, link: UnitSet) -> Option<usize> {
    let mut passed = Footprint::of_transfer(isa, function, transfer, link);
    for (position, inst) in code.iter().enumerate().rev().take(REACH) {
        is_movable(isa, inst).then_some(())?;
        let own = Footprint::of(isa, function, inst);
        if !own.conflicts_with(&passed) && fits_slot(isa, function, inst) {
            return Some(position);
        }
        passed.add(&own);
    }
    None
}

/// Puts each delay slot's instruction back where its effect belongs, for whoever follows values through the code.
/// `offsets` has the start of each instruction and then the end. A transfer then takes up its slot's bytes too.
pub(crate) fn undo(isa: &Isa, function: &mut Function, offsets: &[u32]) -> Vec<u32> {
    let mut spans = offsets.iter().copied();
    let mut placed = Table::<Block, Vec<(Inst, u32)>>::default();
    placed.reset(function.blocks.len(), Vec::new());
    for &block in &function.layout {
        placed[block] = function.blocks[block].insts.iter().copied().zip(&mut spans).collect();
    }
    let mut starts = Table::<Block, u32>::default();
    starts.reset(function.blocks.len(), 0);
    let mut next = spans.next().unwrap_or(0);
    let end = next;
    for &block in function.layout.iter().rev() {
        next = placed[block].first().map_or(next, |first| first.1);
        starts[block] = next;
    }
    for &block in &function.layout {
        let mut position = 0;
        while let Some(&[(transfer, start), (filling, _), ..]) = placed[block].get(position..) {
            match (isa[transfer.opcode].delay, targets(function, &transfer).next()) {
                (Delay::Always, _) => {
                    placed[block][position..][..2].copy_from_slice(&[(filling, start), (transfer, start)]);
                    position += 1;
                }
                (Delay::IfTaken, Some(target)) if target != block => {
                    placed[block].remove(position + 1);
                    placed[target].insert(0, (filling, starts[target]));
                }
                _ => {}
            }
            position += 1;
        }
    }
    for &block in &function.layout {
        function.blocks[block].insts = placed[block].iter().map(|entry| entry.0).collect();
    }
    function.layout.iter().flat_map(|&block| &placed[block]).map(|entry| entry.1).chain([end]).collect()
}

//! Fills packets, for a machine that runs several instructions as one.
//!
//! Each region of a block goes through a list scheduler, on the scheduler's dependence graph. An instruction is ready
//! once all that it depends on has a packet, and of the ready ones, those with the longest way to go try first to
//! join the [`open`] packet. That alone decides what may share one.

pub(crate) mod copies;
mod fusion;
mod guests;
mod open;
mod sizes;

use std::cmp::Reverse;

use open::{Machine, Member, Open, Refusal};
use tenonc_ir::{Block, Error, Result, Table};
use tenonc_isa::{Effects, Isa, Opcode, UnitSet};
use tenonc_mir::packet::Packet;
use tenonc_mir::{Function, Inst, Operand};

use crate::live::Live;
use crate::schedule::Context;
use crate::schedule::graph::{self, Dependence, Graph, Node, Reason};

/// How many instructions a packet may refuse before it is closed.
const MOST_REFUSALS: usize = 12;

#[derive(Clone, Copy, Default)]
struct Task {
    waiting_for: u32,
    /// How many packets must follow its own.
    height: u32,
    /// The number of the last packet that refused it, from 1.
    refused_by: usize,
}

#[derive(Default)]
pub(crate) struct Bundler {
    sizes: sizes::Sizes,
    graph: Graph,
    open: Open,
    /// The block's instructions, but for those of `unwinds`.
    insts: Vec<Inst>,
    members: Vec<Member>,
    /// Changes to the unwind table, last first, each with the number of instructions before it.
    unwinds: Vec<(usize, Inst)>,
    is_placed: Vec<bool>,
    tasks: Vec<Task>,
    /// The most urgent is last.
    ready: Vec<Node>,
    block: Block,
    entrances: Table<Block, u32>,
}

impl Bundler {
    /// Without `live`, each instruction gets a packet of its own.
    pub fn run(&mut self, context: Context<'_>, live: Option<&Live>, function: &mut Function) -> Result<()> {
        let Context { isa, module, .. } = context;
        let Some(format) = &isa.packet else { return Ok(()) };
        let machine = Machine { isa, format, module, link: crate::calls::Names(isa).units("c.link_register") };
        self.sizes.measure(isa, format, function);
        guests::count_entrances(function, &mut self.entrances);
        for position in 0..function.layout.len() {
            self.begin_block(machine, function, function.layout[position]);
            let mut start = 0;
            while start < self.insts.len() {
                let length = live.map_or(1, |_| graph::region_length(isa, function, &self.insts[start..]));
                match live {
                    Some(live) if length > 1 => self.schedule(machine, live, function, start..start + length)?,
                    Some(_) => self.place(machine, function, start)?,
                    None => self.close(machine, function).and_then(|()| self.place(machine, function, start))?,
                }
                start += length;
            }
            if let Some((live, &next)) = live.zip(function.layout.get(position + 1)) {
                self.invite(machine, live, function, next);
            }
            self.close(machine, function)?;
        }
        Ok(())
    }

    fn begin_block(&mut self, machine: Machine<'_>, function: &mut Function, block: Block) {
        self.block = block;
        self.insts.clear();
        self.members.clear();
        for position in 0..function.blocks[block].insts.len() {
            let mut inst = function.blocks[block].insts[position];
            if inst.opcode == Opcode::UNWIND {
                self.unwinds.push((self.insts.len(), inst));
                continue;
            }
            inst.opcode = with_hint(machine.isa, function, block, &inst);
            self.members.push(self.member(machine, function, inst, self.insts.len()));
            self.insts.push(inst);
        }
        self.unwinds.reverse();
        self.is_placed.clear();
        self.is_placed.resize(self.insts.len(), false);
        function.blocks[block].insts.clear();
        self.add_unwinds(function);
    }

    fn member(&self, machine: Machine<'_>, function: &Function, inst: Inst, position: usize) -> Member {
        let bytes = self.sizes.bytes(machine.isa, self.block, inst.opcode, function.operands(&inst));
        Member::new(machine, function, inst, position as u32, bytes)
    }

    /// Adds an instruction to the open packet, or else to the next.
    fn place(&mut self, machine: Machine<'_>, function: &mut Function, position: usize) -> Result<()> {
        let member = self.members[position];
        let Err(refusal) = self.open.admit(machine, function, &member) else { return Ok(()) };
        remark(machine.isa, function, &member.inst, refusal);
        self.close(machine, function)?;
        self.open.admit(machine, function, &member).map_err(|_| {
            let name = machine.isa.instruction_name(member.inst.opcode);
            Error::new(format!("`{name}` uses more than a whole packet has")).at(member.inst.origin)
        })
    }

    fn schedule(
        &mut self,
        machine: Machine<'_>,
        live: &Live,
        function: &mut Function,
        region: std::ops::Range<usize>,
    ) -> Result<()> {
        let start = region.start;
        self.graph.build(machine.isa, machine.module, function, &self.insts[region.clone()]);
        self.measure(machine.isa, start, region.len());
        let (mut left, mut packet, mut refusals) = (region.len(), 1, 0);
        while left > 0 {
            let untried = self.ready.iter().rposition(|&node| self.tasks[node].refused_by != packet);
            let choice = match untried.filter(|_| refusals < MOST_REFUSALS) {
                Some(choice) => {
                    let node = self.ready[choice];
                    if self.open.admit(machine, function, &self.members[start + node]).is_err() {
                        (self.tasks[node].refused_by, refusals) = (packet, refusals + 1);
                        continue;
                    }
                    choice
                }
                None => {
                    let choice = self.ready.len() - 1;
                    let position = start + self.ready[choice];
                    if left == 2 && self.fuse(machine, live, function, position, region.end - 1).is_some() {
                        return Ok(());
                    }
                    self.place(machine, function, position)?;
                    (packet, refusals) = (packet + 1, 0);
                    choice
                }
            };
            let node = self.ready.remove(choice);
            left -= 1;
            for index in 0..self.graph.outgoing(node).len() {
                let later = self.graph.outgoing(node)[index].later();
                self.tasks[later].waiting_for -= 1;
                if self.tasks[later].waiting_for == 0 {
                    self.make_ready(machine.isa, start, later);
                }
            }
        }
        Ok(())
    }

    fn measure(&mut self, isa: &Isa, start: usize, count: usize) {
        self.tasks.clear();
        self.tasks.resize(count, Task::default());
        self.ready.clear();
        for node in (0..count).rev() {
            let height = |edge: &Dependence| self.tasks[edge.later()].height + delay(isa, &self.members[start..], edge);
            self.tasks[node].height = self.graph.outgoing(node).iter().map(height).max().unwrap_or(0);
            self.tasks[node].waiting_for = self.graph.incoming(node).len() as u32;
            if self.tasks[node].waiting_for == 0 {
                self.make_ready(isa, start, node);
            }
        }
    }

    /// Of two with as far to go, the one with fewer slots to choose from is the more urgent.
    fn make_ready(&mut self, isa: &Isa, start: usize, node: Node) {
        let urgency = |node: Node| {
            let slots = isa[self.members[start + node].inst.opcode].packing.slots.count_ones();
            (self.tasks[node].height, Reverse(slots), Reverse(node))
        };
        let own = urgency(node);
        self.ready.insert(self.ready.partition_point(|&other| urgency(other) < own), node);
    }

    /// Appends the open packet to the block.
    fn close(&mut self, machine: Machine<'_>, function: &mut Function) -> Result<()> {
        if self.open.members.is_empty() {
            return Ok(());
        }
        self.open.members.iter().for_each(|member| self.is_placed[member.position as usize] = true);
        self.pad(machine, function)?;
        // A return address stands for the packet before it, which by then has run.
        if self.open.effects.contains(Effects::CALL) {
            self.add_unwinds(function);
        }
        let (insts, len) = (&mut function.blocks[self.block].insts, self.open.members.len() as u8);
        function.packets.push(Packet { block: self.block, start: insts.len() as u32, len, order: self.open.order });
        insts.extend(self.open.members.iter().map(|member| member.inst));
        self.open.clear();
        self.add_unwinds(function);
        Ok(())
    }

    /// A mark needs a word of its own that is not the last.
    fn pad(&mut self, machine: Machine<'_>, function: &mut Function) -> Result<()> {
        let (isa, format) = (machine.isa, machine.format);
        let last = self.open.members[self.open.members.len() - 1];
        let Some((word, _)) = isa[last.inst.opcode].packing.mark else { return Ok(()) };
        let members = std::mem::take(&mut self.open.members);
        let others = &members[..members.len() - 1];
        // The room that is kept for a label may turn out not to be needed.
        let has_label =
            |member: &Member| function.operands(&member.inst).iter().any(|it| matches!(it, Operand::Block(_)));
        let words: u8 = others.iter().map(|member| if has_label(member) { 1 } else { member.words }).sum();
        let filler = format.filler.get().ok_or_else(|| Error::new("no instruction with `slots` does nothing"))?;
        let filler = function.create(isa, filler, &[], &[], &[])?;
        let fillers =
            std::iter::repeat_n(self.member(machine, function, filler, 0), (word + 2).saturating_sub(words).into());
        self.open.clear();
        for member in others.iter().copied().chain(fillers).chain([last]) {
            let refused =
                |_| Error::new(format!("no packet has room for `{}`", isa.instruction_name(last.inst.opcode)));
            self.open.admit(machine, function, &member).map_err(refused)?;
        }
        Ok(())
    }

    /// Appends the changes to the unwind table whose instructions have packets.
    fn add_unwinds(&mut self, function: &mut Function) {
        while let Some((_, inst)) = self.unwinds.pop_if(|(before, _)| *before == 0 || self.is_placed[*before - 1]) {
            let insts = &mut function.blocks[self.block].insts;
            function.packets.push(Packet { block: self.block, start: insts.len() as u32, len: 1, order: [0; _] });
            insts.push(inst);
        }
    }
}

/// How many packets are likely to lie between the two ends of a dependence.
#[inline]
fn delay(isa: &Isa, members: &[Member], edge: &Dependence) -> u32 {
    let (earlier, later) = (&members[edge.earlier()], &members[edge.later()]);
    let overlaps = |units: UnitSet| edge.reg.is_none() || earlier.writes.overlaps(units);
    match edge.reason {
        Reason::Result => {
            let is_forwarded = |&(operand, _): &(u8, Opcode)| {
                let kind = |member: &Member, index: usize| match isa[member.inst.opcode].operands.get(index)?.kind {
                    tenonc_isa::OperandKind::Register { class, .. } => Some(class),
                    _ => None,
                };
                isa[later.inst.opcode].predicate.is_some_and(|predicate| predicate.operand == operand)
                    && kind(earlier, 0) == kind(later, operand.into())
            };
            u32::from(overlaps(later.reads) && !isa[later.inst.opcode].packing.new_forms.iter().any(is_forwarded))
        }
        Reason::BothWrite => u32::from(earlier.writes.overlaps(later.writes)),
        Reason::Overwrite | Reason::Memory | Reason::Barrier => 0,
    }
}

/// The form of a branch that says whether it is likely to be taken.
fn with_hint(isa: &Isa, function: &Function, block: Block, inst: &Inst) -> Opcode {
    let Some(likely) = isa[inst.opcode].likely_form else { return inst.opcode };
    let mut taken =
        function.edges(block).iter().filter(|edge| function.operands(inst).contains(&Operand::Block(edge.target)));
    if taken.any(|edge| edge.probability > 0.5) { likely } else { inst.opcode }
}

#[inline]
fn remark(isa: &Isa, function: &mut Function, inst: &Inst, refusal: Refusal<'_>) {
    if function.remarks.are_wanted && !inst.opcode.is_pseudo() {
        let name = isa.instruction_name(inst.opcode);
        let text = format_args!("`{name}` is not in the packet before it: {}", refusal.display(isa));
        function.remarks.add("bundle", inst.origin, text);
    }
}

//! Fills the packet of a conditional branch from the block that only it falls into.
//!
//! ```text
//! { p = a == 0;  if (p.new) jump }                  { p = a == 0;  if (p.new) jump
//! { t = b + 1;  u = load a }            becomes       t = b + 1;  if (!p.new) u = load a }
//! ```
//!
//! A guest runs whichever way the branch goes if the other way cannot tell, and else under the opposite predicate.

use tenonc_ir::{Block, Table};
use tenonc_isa::{Effects, UnitSet};
use tenonc_mir::{Function, Inst, Operand};

use super::open::{Machine, Member};
use super::{Bundler, with_hint};
use crate::live::Live;
use crate::physical::{touched, units};
use crate::predicate::{is_harmless, predicated, predicated_form};

/// How far into the next block guests are looked for.
const MOST_CANDIDATES: usize = 8;

/// How many ways lead to each block.
pub(super) fn count_entrances(function: &Function, entrances: &mut Table<Block, u32>) {
    entrances.reset(function.blocks.len(), 0);
    // The copies of an interpreter's dispatch share one long list of edges.
    let mut seen = None;
    for &block in &function.layout {
        let (data, edges) = (&function.blocks[block], function.edges(block));
        entrances[block] += u32::from(data.label.is_some() || data.align_log2 > 2);
        if edges.len() <= 2 || seen.replace(data.edges.start) != Some(data.edges.start) {
            edges.iter().for_each(|edge| entrances[edge.target] += 1);
        }
    }
}

impl Bundler {
    /// Moves instructions from the start of `next` into the open packet, which ends the block before it.
    pub(super) fn invite(
        &mut self,
        machine: Machine<'_>,
        live: &Live,
        function: &mut Function,
        next: Block,
    ) -> Option<()> {
        let (isa, branch) = (machine.isa, self.open.members.last()?.inst);
        let (description, operands) = (&isa[branch.opcode], function.operands(&branch));
        let target =
            operands.iter().find_map(|it| if let Operand::Block(target) = *it { Some(target) } else { None })?;
        let falls_in = self.entrances[next] == 1 && function.edges(self.block).iter().any(|edge| edge.target == next);
        (description.effects == Effects::BRANCH && falls_in && target != next && self.unwinds.is_empty())
            .then_some(())?;
        let kept = live.on_entry[target];
        let mut guard =
            description.predicate.and_then(|it| Some((*operands[usize::from(it.operand)].as_reg()?, !it.wanted)));

        // What the instructions that stay behind do.
        let (mut reads, mut writes, mut effects, mut position) = (UnitSet::EMPTY, UnitSet::EMPTY, Effects::empty(), 0);
        for _ in 0..MOST_CANDIDATES {
            let inst = *function.blocks[next].insts.get(position)?;
            let (own, (read, written)) = (&isa[inst.opcode], touched(isa, function, &inst));
            if function.is_barrier(isa, &inst) {
                return (position == 0).then(|| self.invite_branch(machine, function, next))?;
            }
            let conflicts = |other: &Inst| function.memory_conflict(isa, machine.module, other, &inst);
            let is_free = !read.overlaps(writes)
                && !written.overlaps(reads | writes | live.fixed())
                && own.reads | own.writes == 0
                && (own.effects.is_empty()
                    || effects.is_empty()
                    || !function.blocks[next].insts[..position].iter().any(conflicts));
            let guest = match guard {
                _ if !is_free => None,
                _ if is_harmless(isa, function, &inst) && !written.overlaps(kept) => Some(inst),
                Some((tested, wanted)) if own.predicate.is_none() => predicated_form(isa, function, &inst, wanted)
                    .map(|form| predicated(isa, function, inst, form, tested)),
                _ => None,
            };
            // No branch has been given room for more bytes than there were.
            let fits = |guest: &Member| guest.words <= self.member(machine, function, inst, 0).words;
            let guest = guest.map(|guest| self.member(machine, function, guest, self.members.len() - 1)).filter(fits);
            if guest.is_some_and(|guest| self.open.seat(machine, function, &guest).is_ok()) {
                function.blocks[next].insts.remove(position);
                guard = guard.filter(|guard| !written.overlaps(units(isa, guard.0.reg)));
            } else if written.overlaps(live.fixed()) {
                return None;
            } else {
                (reads, writes, effects, position) =
                    (reads | read, writes | written, effects | own.effects, position + 1);
            }
        }
        None
    }

    /// A second branch counts only if the first is not taken.
    fn invite_branch(&mut self, machine: Machine<'_>, function: &mut Function, next: Block) -> Option<()> {
        let (isa, mut branch) = (machine.isa, function.blocks[next].insts[0]);
        let own = &isa[branch.opcode];
        let is_plain = own.effects == Effects::BRANCH && own.predicate.is_some() || branch.opcode == isa.jump;
        is_plain.then_some(())?;
        branch.opcode = with_hint(isa, function, next, &branch);
        let guest = self.member(machine, function, branch, self.members.len() - 1);
        self.open.seat(machine, function, &guest).ok()?;
        function.blocks[next].insts.remove(0);
        Some(())
    }
}

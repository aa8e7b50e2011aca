//! Clears the way for shrink-wrapping by postponing copies into preserved registers.
//!
//! An argument that lives across a call is typically copied to a preserved register on entry, so the entry would need
//! the frame even if it goes on to return early. Here such a copy moves down into the successors that read its result,
//! and the instructions that it passes read the original instead.

use smallvec::SmallVec;
use tenonc_ir::Block;
use tenonc_isa::{Effects, Isa, PhysReg, Summary, UnitSet};
use tenonc_mir::{Constraint, Edge, Function, Inst, Operand, RegOperand, Role};

use super::wrap::needs_frame;
use crate::physical::{may_be_read, touched, units};

/// How many blocks deep an early return may lie.
const MAX_DEPTH: u32 = 5;
/// How many blocks are searched for a use of a register before one is assumed.
const MAX_SEARCH: u32 = 8;

#[derive(Clone, Copy)]
struct Postponed {
    inst: Inst,
    to: PhysReg,
    from: PhysReg,
}

type Copies = SmallVec<[Postponed; 6]>;

/// `saved` has the preserved registers that the function writes.
pub(super) fn postpone_copies(isa: &Isa, function: &mut Function, saved: UnitSet) {
    if !saved.is_empty() && !function.edges(Block::ENTRY).is_empty() {
        push_down(isa, function, saved, Block::ENTRY, MAX_DEPTH);
    }
}

/// Whether a short path from the block returns with no call and no slot.
fn returns_early(isa: &Isa, function: &Function, block: Block, depth: u32) -> bool {
    let edges = function.edges(block);
    let last = function.blocks[block].insts.last();
    let returns = last.is_some_and(|last| isa[last.opcode].effects.contains(Effects::RETURN));
    (edges.len() <= 2 && depth > 0 && !needs_frame(isa, function, block, UnitSet::EMPTY))
        && (returns || edges.iter().any(|edge| returns_early(isa, function, edge.target, depth - 1)))
}

/// The block's copies into saved registers, if all that it does with such registers can do without them.
fn find_copies(isa: &Isa, function: &Function, saved: UnitSet, block: Block) -> Option<Copies> {
    let (mut copies, mut targets, mut sources) = (Copies::new(), UnitSet::EMPTY, UnitSet::EMPTY);
    // The results of copies whose sources have since been overwritten.
    let mut stale = UnitSet::EMPTY;
    for inst in &function.blocks[block].insts {
        let (read, written) = touched(isa, function, inst);
        let is_pinned = |operand: &RegOperand| {
            operand.role == Role::EarlyDef
                || (operand.constraint != Constraint::Any && units(isa, operand.reg).overlaps(saved))
        };
        if read.overlaps((saved & !targets) | stale)
            || (read.overlaps(saved) && function.operands(inst).iter().filter_map(Operand::as_reg).any(is_pinned))
        {
            return None;
        }
        if written.overlaps(saved) {
            let [Operand::Reg(to), Operand::Reg(from)] = *function.operands(inst) else { return None };
            if isa[inst.opcode].summary != Summary::Copy
                || (written | read).overlaps(targets)
                || !reads_no_more_than_copied(isa, function, block, to)
            {
                return None;
            }
            copies.push(Postponed { inst: *inst, to: to.reg.as_physical()?, from: from.reg.as_physical()? });
            (targets, sources) = (targets | written, sources | read);
        } else if written.overlaps(sources) {
            for copy in copies.iter().filter(|copy| isa.registers[copy.from].units.overlaps(written)) {
                stale |= isa.registers[copy.to].units;
            }
        }
    }
    let is_needed = |edge: &Edge| may_be_read(isa, function, edge.target, stale, &mut { MAX_SEARCH });
    let is_stuck = stale.len() > 1 || (!stale.is_empty() && function.edges(block).iter().any(is_needed));
    (!is_stuck || function.edges(block).is_empty()).then_some(copies)
}

/// A narrow copy may clear the rest of its result, which the original cannot stand in for. Also, an operand may take
/// only some of a class's registers.
fn reads_no_more_than_copied(isa: &Isa, function: &Function, block: Block, copied: RegOperand) -> bool {
    let mut operands = function.blocks[block].insts.iter().flat_map(|inst| function.operands(inst));
    operands.all(|operand| match operand {
        Operand::Reg(other) if other.reg == copied.reg => {
            other.ty.bits() <= copied.ty.bits() && other.class == copied.class
        }
        Operand::Address(address) if [address.base, address.index].contains(&copied.reg) => {
            copied.ty.bits() >= isa.pointer.bits()
        }
        _ => true,
    })
}

fn push_down(isa: &Isa, function: &mut Function, saved: UnitSet, block: Block, depth: u32) {
    let has_label = |edge: &Edge| function.blocks[edge.target].label.is_some();
    let is_pinned = function.edges(block).iter().any(has_label) || function.null_test(isa, block).is_some();
    if is_pinned || !returns_early(isa, function, block, depth) {
        return;
    }
    let Some(copies) = find_copies(isa, function, saved, block).filter(|copies| !copies.is_empty()) else { return };
    let mut insts = std::mem::take(&mut function.blocks[block].insts);
    insts.retain(|inst| !touched(isa, function, inst).1.overlaps(saved));
    for inst in &insts {
        for operand in function.operands_mut(inst) {
            operand.for_each_reg_mut(|reg, _| {
                *reg = copies.iter().find(|copy| *reg == copy.to.into()).map_or(*reg, |copy| copy.from.into());
            });
        }
    }
    function.blocks[block].insts = insts;
    for position in 0..function.edges(block).len() {
        let edge = function.edges(block)[position];
        let mut wanted = SmallVec::<[Inst; 6]>::new();
        for copy in &copies {
            if may_be_read(isa, function, edge.target, isa.registers[copy.to].units, &mut { MAX_SEARCH }) {
                wanted.push(function.duplicate(&copy.inst));
            }
        }
        if wanted.is_empty() {
            continue;
        }
        let mut target = edge.target;
        let edges = function.blocks.keys().flat_map(|block| function.edges(block));
        if edges.filter(|other| other.target == target).count() > 1 {
            target = function.add_block(function.blocks[block].frequency * edge.probability);
            function.add_edge(target, edge.target, &[], 1.0);
            function.edges_mut(block)[position].target = target;
        }
        function.blocks[target].insts.splice(0..0, wanted);
        if target == edge.target {
            push_down(isa, function, saved, target, depth - 1);
        }
    }
}

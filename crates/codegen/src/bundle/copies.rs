//! Lets the readers of a copy read its source, and drops what that leaves unused.
//!
//! A copy takes a packet from whatever waits for it, and taking a pair apart leaves many.

use smallvec::SmallVec;
use tenonc_isa::{Isa, Opcode, OperandKind, Summary, UnitSet};
use tenonc_mir::{Function, Inst, Operand, Reg};

use crate::live::Live;
use crate::physical::{touched, units};

const MOST_COPIES: usize = 8;

#[derive(Clone, Copy)]
struct Copied {
    to: Reg,
    from: Reg,
    /// Of both.
    units: UnitSet,
}

pub(crate) fn forward(isa: &Isa, live: &Live, function: &mut Function) {
    for &block in live.order() {
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        let (mut copies, mut has_changed) = (SmallVec::<[Copied; MOST_COPIES]>::new(), false);
        for inst in &insts {
            if !copies.is_empty() {
                has_changed |= read_sources(isa, function, inst, &copies);
                let written = touched(isa, function, inst).1;
                copies.retain(|copy| !copy.units.overlaps(written));
            }
            let copy = as_copy(isa, function, inst).filter(|copy| !copy.units.overlaps(live.fixed()));
            copies.extend(copy.filter(|_| copies.len() < MOST_COPIES));
        }
        if has_changed {
            drop_unused(isa, function, &mut insts, live.on_exit(function, block), live.fixed());
        }
        function.blocks[block].insts = insts;
    }
}

/// A copy of a whole register to another of its class.
fn as_copy(isa: &Isa, function: &Function, inst: &Inst) -> Option<Copied> {
    let (Summary::Copy, &[Operand::Reg(to), Operand::Reg(from)]) = (isa[inst.opcode].summary, function.operands(inst))
    else {
        return None;
    };
    let is_whole = isa.classes[to.class].widest_moves(function.features)?.copy == inst.opcode;
    let (to, from) = if isa[inst.opcode].operands[0].is_written { (to.reg, from.reg) } else { (from.reg, to.reg) };
    is_whole.then(|| Copied { to, from, units: units(isa, to) | units(isa, from) })
}

fn read_sources(isa: &Isa, function: &mut Function, inst: &Inst, copies: &[Copied]) -> bool {
    let declared = &isa[inst.opcode].operands;
    let mut has_changed = false;
    for (info, operand) in declared.iter().zip(function.operands_mut(inst)).filter(|(info, _)| !info.is_written) {
        let class = match info.kind {
            OperandKind::Register { class, fixed: None, .. } => class,
            OperandKind::Address(kind) => isa.address_kinds[kind].class,
            _ => continue,
        };
        operand.for_each_reg_mut(|reg, _| {
            if let Some(copy) = copies.iter().find(|copy| copy.to == *reg)
                && (units(isa, copy.from) & !isa.classes[class].allocatable).is_empty()
                && !declared.iter().any(|other| other.is_early)
            {
                (*reg, has_changed) = (copy.from, true);
            }
        });
    }
    has_changed
}

fn drop_unused(isa: &Isa, function: &Function, insts: &mut Vec<Inst>, mut live: UnitSet, fixed: UnitSet) {
    for inst in insts.iter_mut().rev() {
        let (read, written) = touched(isa, function, inst);
        match as_copy(isa, function, inst) {
            Some(copy) if copy.to == copy.from || !written.overlaps(live | fixed) => inst.opcode = Opcode::NONE,
            _ => live = live & !written | read,
        }
    }
    insts.retain(|inst| !inst.opcode.is_none());
}

//! Drops a comparison that the one block before has just made, with its operands in either order.
//!
//! ```text
//! cmp a, b;  jl less;  cmp b, a;  jl greater      becomes      cmp a, b;  jl less;  jg greater
//! ```
//!
//! Only from here on may flags be live between blocks.

use tenonc_ir::cfg::Cfg;
use tenonc_ir::{Block, FloatPredicate, IntPredicate, Op};
use tenonc_isa::{Condition, Effects, Isa, NodeKind, Opcode, UnitSet};
use tenonc_mir::{Function, Inst, Operand};

use crate::physical::touched;

/// How many instructions are searched on each side of a block's start, and how many blocks before it.
const WINDOW: usize = 6;
const MOST_BLOCKS: usize = 3;

pub(super) fn drop_repeated(isa: &Isa, cfg: &Cfg, function: &mut Function) {
    for block in function.blocks.keys() {
        drop_first(isa, cfg, function, block);
    }
}

/// Blocks with lower numbers are settled already.
fn only_predecessor(cfg: &Cfg, function: &Function, block: Block) -> Option<Block> {
    match cfg.predecessors(block) {
        [only] if only.block < block && function.blocks[block].label.is_none() => Some(only.block),
        _ => None,
    }
}

fn writes_flags(isa: &Isa, inst: &Inst) -> bool {
    let description = &isa[inst.opcode];
    description.writes & isa.flags != 0
        || description.effects.contains(Effects::CALL)
        || inst.opcode == Opcode::INLINE_ASM
}

#[inline]
fn drop_first(isa: &Isa, cfg: &Cfg, function: &mut Function, block: Block) -> Option<()> {
    let first = only_predecessor(cfg, function, block)?;
    let insts = &function.blocks[block].insts;
    let position = insts.iter().take(WINDOW).position(|inst| writes_flags(isa, inst))?;
    let (compare, description) = (&insts[position], &isa[insts[position].opcode]);
    let only_compares = description.effects.is_empty() && description.reads | description.writes & !isa.flags == 0;
    (only_compares && !compare.opcode.is_pseudo() && description.results().next().is_none()).then_some(())?;

    let before = std::iter::successors(Some(first), |&block| only_predecessor(cfg, function, block)).take(MOST_BLOCKS);
    let earlier = before.flat_map(|block| function.blocks[block].insts.iter().rev()).take(WINDOW);
    let between = insts[..position].iter().rev().chain(earlier);
    let last = between.clone().find(|inst| writes_flags(isa, inst)).filter(|last| last.opcode == compare.opcode)?;
    let is_swapped = match (function.operands(last), function.operands(compare)) {
        (old, new) if old == new => false,
        ([a, b], [c, d]) if (a, b) == (d, c) => true,
        _ => return None,
    };
    let between = between.take_while(|inst| !writes_flags(isa, inst));
    let written = between.fold(UnitSet::EMPTY, |all, inst| all | touched(isa, function, inst).1);
    (!written.overlaps(touched(isa, function, compare).0)).then_some(())?;

    if is_swapped {
        function.fault_target(isa, insts.last()?).is_none().then_some(())?;
        let mut changes = smallvec::SmallVec::<[_; 2]>::new();
        let mut intact = description.writes;
        for reader in &insts[position + 1..] {
            if isa[reader.opcode].reads & intact != 0 {
                let (slot, condition) = reader.operands.range().find_map(|slot| match function.operands[slot] {
                    Operand::Condition(condition) if intact == description.writes => Some((slot, condition)),
                    _ => None,
                })?;
                changes.push((slot, swapped(isa, compare.opcode, condition)?));
            }
            intact &= !isa[reader.opcode].writes;
        }
        for (slot, condition) in changes {
            function.operands[slot] = Operand::Condition(condition);
        }
    }
    function.blocks[block].insts.remove(position);
    Some(())
}

/// The condition that says the same after a comparison whose two operands have changed places.
fn swapped(isa: &Isa, compare: Opcode, condition: Condition) -> Option<Condition> {
    let semantics = &isa.semantics[compare];
    let meanings = semantics.facts.iter().filter_map(|&(condition, fact)| {
        let node = semantics.node(fact);
        let NodeKind::Op(op, predicate) = node.kind else { return None };
        let operands = node.args.iter().map(|&arg| &semantics.node(arg).kind);
        operands.eq(&[NodeKind::Operand(0), NodeKind::Operand(1)]).then_some((condition, op, predicate))
    });
    let wanted = meanings.clone().filter(|meaning| meaning.0 == condition).find_map(|(_, op, predicate)| match op {
        Op::ICmp => Some((op, IntPredicate::ALL[predicate as usize].swapped() as u64)),
        Op::FCmp => Some((op, FloatPredicate::ALL[predicate as usize].swapped() as u64)),
        _ => None,
    })?;
    meanings.into_iter().find(|meaning| (meaning.1, meaning.2) == wanted).map(|meaning| meaning.0)
}

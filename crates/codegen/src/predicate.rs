//! Runs short arms of a branch under its predicate, on a machine whose instructions can have one.
//!
//! ```text
//!     if (!p) jump join                         t = shift(a)        nothing else needs t, so it just runs
//!     t = shift(a);  store t     becomes        if (p) store t
//! join:
//! ```
//!
//! Registers are allocated and the frame is built, so the copies on edges and short epilogues are arms too.

use smallvec::SmallVec;
use tenonc_ir::{Block, Span, Table};
use tenonc_isa::{Effects, Isa, Opcode, OperandKind, RelocationId, UnitSet};
use tenonc_mir::{Address, Edge, Function, Inst, Operand, RegOperand};

use crate::live::Live;
use crate::physical::{touched, units};
use crate::schedule::Context;

/// An arm that is taken less often than this costs the other way more than it saves.
const RARE: f32 = 0.1;

#[derive(Default)]
pub(crate) struct Predication {
    /// How many edges lead to each block.
    entrances: Table<Block, u32>,
}

/// One side of a branch, which can run whichever way that goes.
struct Arm {
    block: Block,
    /// What each of its instructions becomes.
    opcodes: SmallVec<[Opcode; 8]>,
    /// `None` if it leaves the function.
    next: Option<Block>,
    /// Its last instruction destroys the predicate.
    is_final: bool,
}

impl Predication {
    pub fn run(&mut self, context: Context<'_>, live: &Live, function: &mut Function) {
        self.entrances.reset(function.blocks.len(), 0);
        self.entrances[Block::ENTRY] = 1;
        for &block in live.order() {
            function.edges(block).iter().for_each(|edge| self.entrances[edge.target] += 1);
        }
        for &block in live.order().iter().rev() {
            self.convert(context, live, function, block);
            self.absorb_successor(context.isa, function, block);
        }
    }

    fn is_private(&self, function: &Function, block: Block) -> bool {
        self.entrances[block] == 1 && function.blocks[block].label.is_none()
    }

    fn convert(&mut self, context: Context<'_>, live: &Live, function: &mut Function, block: Block) -> Option<()> {
        let (isa, width) = (context.isa, usize::from(context.coverage.model().width));
        let (&[first, second], &branch) = (function.edges(block), function.blocks[block].insts.last()?) else {
            return None;
        };
        let predicate = isa[branch.opcode].predicate.filter(|_| isa[branch.opcode].effects == Effects::BRANCH)?;
        let tested = *function.operands(&branch)[usize::from(predicate.operand)].as_reg()?;
        let edges = [first, second];
        let arm = |side: usize, kept: UnitSet| {
            let most = if edges[side].probability < RARE { width / 2 } else { width };
            let target = Some(edges[side].target).filter(|&target| self.is_private(function, target))?;
            plan(isa, function, target, most, (tested, predicate.wanted == (side == 0)), kept)
        };
        let mut arms = [0, 1].map(|side| arm(side, live.on_entry[edges[1 - side].target]));
        let (chosen, next): (SmallVec<[Arm; 2]>, _) = match &mut arms {
            // What the second runs regardless must not undo the first.
            [Some(a), Some(b)] if a.next.is_some() && a.next == b.next && !a.is_final => {
                let (join, kept) = (a.next?, live.on_entry[a.next?]);
                ([arms[0].take()?, arm(1, kept)?].into(), join)
            }
            _ => {
                let rejoins = |side: &usize| {
                    arms[*side].as_ref().is_some_and(|arm| arm.next.is_none_or(|next| next == edges[1 - side].target))
                };
                let Some(side) = (0..2).find(rejoins) else {
                    // The branch stays, and goes where the arm went.
                    let is_short = |arm: &Arm| !arm.is_final && arm.opcodes.len() < width;
                    let sides = arms.into_iter().zip(0..).filter_map(|(arm, side)| Some((arm.filter(is_short)?, side)));
                    let (arm, side) = sides.min_by_key(|(arm, _)| arm.opcodes.len())?;
                    function.edges_mut(block)[side].target = arm.next?;
                    function.blocks[block].insts.pop();
                    append(isa, function, block, &arm, tested);
                    function.blocks[block].insts.push(branch);
                    return Some(());
                };
                ([arms[side].take()?].into_iter().collect(), edges[1 - side].target)
            }
        };
        function.blocks[block].insts.pop();
        chosen.iter().for_each(|arm| append(isa, function, block, arm, tested));
        self.entrances[next] -= u32::from(chosen[0].next.is_some());
        // Other blocks may share the edges.
        let only = Edge { target: next, args: Span::default(), probability: 1.0 };
        function.blocks[block].edges = Span::append(&mut function.edges, [only]);
        Some(())
    }

    /// Joins two blocks that always run together, so that their instructions can share packets.
    fn absorb_successor(&mut self, isa: &Isa, function: &mut Function, block: Block) {
        let branches = |inst: &Inst| isa[inst.opcode].effects.contains(Effects::BRANCH);
        if let [Edge { target, .. }] = *function.edges(block)
            && target != block
            && self.is_private(function, target)
            && !function.blocks[block].insts.last().is_some_and(branches)
            // Jump tables name their block, and copying a long one again and again would be quadratic.
            && function.edges(target).len() <= 2
            && function.blocks[target].insts.len() <= LONGEST_ABSORBED
            && !function.blocks[target].insts.last().is_some_and(|last| branches(last) && isa[last.opcode].effects.contains(Effects::NO_FALL_THROUGH))
        {
            let mut insts = std::mem::take(&mut function.blocks[target].insts);
            function.blocks[block].insts.append(&mut insts);
            function.blocks[target].insts = insts;
            function.blocks[block].edges = std::mem::take(&mut function.blocks[target].edges);
        }
    }
}

const LONGEST_ABSORBED: usize = 512;

/// How `block` would run under a predicate. An instruction that is harmless and writes nothing of `kept` needs none.
fn plan(
    isa: &Isa,
    function: &Function,
    block: Block,
    most: usize,
    (tested, wanted): (RegOperand, bool),
    kept: UnitSet,
) -> Option<Arm> {
    let insts = Some(&function.blocks[block].insts).filter(|insts| insts.len() <= most)?;
    let leaves =
        insts.last().is_some_and(|last| isa[last.opcode].effects.contains(Effects::RETURN | Effects::NO_FALL_THROUGH));
    let next = match function.edges(block) {
        [] if leaves => None,
        [only] => Some(only.target),
        _ => return None,
    };
    let mut arm = Arm { block, opcodes: SmallVec::new(), next, is_final: false };
    for inst in insts {
        let (description, written) = (&isa[inst.opcode], touched(isa, function, inst).1);
        if arm.is_final || inst.opcode.is_pseudo() || description.predicate.is_some() {
            return None;
        }
        arm.is_final = written.overlaps(units(isa, tested.reg));
        arm.opcodes.push(match is_harmless(isa, function, inst) && !written.overlaps(kept) {
            true => inst.opcode,
            false => predicated_form(isa, function, inst, wanted)?,
        });
    }
    Some(arm)
}

/// Whether it can run where the program would not, if nothing needs what its results replace.
pub(crate) fn is_harmless(isa: &Isa, function: &Function, inst: &Inst) -> bool {
    let description = &isa[inst.opcode];
    let reloads = || function.references(inst).iter().all(|reference| function.is_spill(reference));
    description.reads | description.writes == 0
        && !inst.opcode.is_pseudo()
        && (description.effects.is_empty()
            || description.effects == Effects::READS_MEMORY && inst.references.len > 0 && reloads())
}

/// The instruction that does the same if a predicate is `wanted`.
pub(crate) fn predicated_form(isa: &Isa, function: &Function, inst: &Inst, wanted: bool) -> Option<Opcode> {
    let description = &isa[inst.opcode];
    description.predicated_forms.iter().copied().find(|&form| {
        let mut operands = isa[form].operands.iter().zip(&function.operands(inst)[..description.operands.len()]);
        isa[form].features & !function.features == 0
            && isa[form].predicate.is_some_and(|predicate| predicate.wanted == wanted)
            && operands.all(|(declared, &operand)| adapted(isa, declared.kind, operand).is_some())
    })
}

/// `inst` in a form that [`predicated_form`] has found.
pub(crate) fn predicated(isa: &Isa, function: &mut Function, inst: Inst, form: Opcode, tested: RegOperand) -> Inst {
    let mut operands = SmallVec::<[Operand; 8]>::from_slice(function.operands(&inst));
    operands.insert(isa[inst.opcode].operands.len(), Operand::Reg(tested));
    for (operand, declared) in operands.iter_mut().zip(&isa[form].operands) {
        *operand = adapted(isa, declared.kind, *operand).unwrap_or(*operand);
    }
    Inst { opcode: form, operands: Span::append(&mut function.operands, operands), ..inst }
}

/// `operand` as an operand of this kind, if it can be one.
fn adapted(isa: &Isa, kind: OperandKind, operand: Operand) -> Option<Operand> {
    let is_alike = |old: RelocationId, new: RelocationId| {
        let [old, new] = [old, new].map(|id| &isa.relocations[id]);
        (&old.stands_for, old.is_relative, &old.suffix) == (&new.stands_for, new.is_relative, &new.suffix)
    };
    match (kind, operand) {
        (OperandKind::Register { .. }, Operand::Reg(_)) => Some(operand),
        (OperandKind::Immediate(range), Operand::Immediate(value)) => isa.admits(range, value).then_some(operand),
        (OperandKind::Symbol(new), Operand::Symbol { anchor, offset, relocation }) => {
            is_alike(relocation, new).then_some(Operand::Symbol { anchor, offset, relocation: new })
        }
        (OperandKind::Address(kind), Operand::Address(old)) => {
            isa.address_kinds[kind].shapes.iter().find_map(|shape| {
                let relocation =
                    shape.relocation.filter(|&new| old.relocation.get().is_some_and(|old| is_alike(old, new)));
                let address = Address { relocation: relocation.unwrap_or(old.relocation), ..old };
                address.has_shape(shape).then_some(Operand::Address(address))
            })
        }
        _ => None,
    }
}

/// Moves the arm to the end of `block`.
fn append(isa: &Isa, function: &mut Function, block: Block, arm: &Arm, tested: RegOperand) {
    for (position, &opcode) in arm.opcodes.iter().enumerate() {
        let inst = function.blocks[arm.block].insts[position];
        let inst = if opcode == inst.opcode { inst } else { predicated(isa, function, inst, opcode, tested) };
        function.blocks[block].insts.push(inst);
    }
    function.blocks[arm.block].insts.clear();
    function.blocks[arm.block].edges = Span::default();
}

//! Replaces a test for null with an access that faults in the first page, from where a runtime resumes at the
//! test's other target.
//!
//! ```text
//!     test rdi, rdi                  mov eax, [rdi+8]    ; on a fault, go to handler
//!     je handler          becomes    add ecx, 1
//!     add ecx, 1
//!     mov eax, [rdi+8]
//! ```
//!
//! This comes after every pass that moves or allocates anything, so they all see an ordinary branch, and the handler
//! finds the registers and the frame as that left them. An access that faults changes nothing. Whatever has to move
//! up with it does run for null, and may change only registers that the handler does not read.

use smallvec::SmallVec;
use tenonc_ir::{Block, Ordering, Table};
use tenonc_isa::{Direction, Effects, Isa, StateSet, Summary, UnitSet};
use tenonc_mir::{Anchor, Function, Inst, MemoryAccess, NullTest, Object, Operand, Reg};

use crate::physical::{may_be_read, touched, units};

/// Addresses below this are never mapped.
const FIRST_PAGE: i64 = 4096;
/// How many instructions after the test are searched for an access.
const WINDOW: usize = 16;
/// How many of the handler's blocks are searched for a use of a register before one is assumed.
const MAX_SEARCH: u32 = 16;

const MEMORY: Effects = Effects::READS_MEMORY.union(Effects::WRITES_MEMORY);
/// The effects of an instruction that an access may pass, or be.
const MOVABLE: Effects = MEMORY.union(Effects::MAY_TRAP);

#[derive(Default)]
pub struct NullChecks {
    predecessors: Table<Block, u32>,
}

impl NullChecks {
    /// Layout must follow at once, because flags may now be live from one block to the next.
    pub fn run(&mut self, isa: &Isa, function: &mut Function) {
        self.predecessors.reset(function.blocks.len(), 0);
        for edge in function.blocks.keys().flat_map(|block| function.edges(block)) {
            self.predecessors[edge.target] += 1;
        }
        for block in function.blocks.keys() {
            let Some(test) = function.null_test(isa, block) else { continue };
            let [handler, guarded] = [0, 1].map(|other| function.edges(block)[test.null_edge as usize ^ other].target);
            let is_private = self.predecessors[guarded] == 1 && function.blocks[guarded].label.is_none();
            let origin = function.blocks[block].insts.last().map(|branch| branch.origin).unwrap_or_default();
            let remark = match (Check { isa, function, handler, guarded }).find_access(test.pointer) {
                _ if !is_private => "explicit: other paths also lead to the code that it guards",
                None => "explicit: no access to the first page can be moved up to the test",
                Some(hoisted) => {
                    replace(isa, function, block, test, &hoisted);
                    "implicit: an access faults in place of the test"
                }
            };
            function.remarks.add("null-check", origin, remark);
        }
    }
}

/// Positions in the guarded block, last first: the access, then what must stay ahead of it.
type Hoisted = SmallVec<[usize; 4]>;

struct Check<'a> {
    isa: &'a Isa,
    function: &'a Function,
    handler: Block,
    guarded: Block,
}

impl Check<'_> {
    fn find_access(&self, pointer: Reg) -> Option<Hoisted> {
        let Self { isa, function, .. } = *self;
        let mut nulls = SmallVec::<[Reg; 4]>::from_slice(&[pointer]);
        for (position, inst) in function.blocks[self.guarded].insts.iter().enumerate().take(WINDOW) {
            let is_movable = !inst.opcode.is_pseudo() && MOVABLE.contains(isa[inst.opcode].effects);
            (is_movable && function.fault_target(isa, inst).is_none()).then_some(())?;
            if self.faults_cleanly(inst, &nulls)
                && let Some(hoisted) = self.hoist(position)
            {
                return Some(hoisted);
            }
            function.references(inst).iter().all(|reference| reference.access.is_plain()).then_some(())?;
            let copy = match *function.operands(inst) {
                [Operand::Reg(to), Operand::Reg(from)] if isa[inst.opcode].summary == Summary::Copy => {
                    (nulls.contains(&from.reg) && to.ty.bits() >= isa.pointer.bits()).then_some(to.reg)
                }
                _ => None,
            };
            let written = touched(isa, function, inst).1;
            nulls.retain(|null| !units(isa, *null).overlaps(written));
            nulls.extend(copy);
        }
        None
    }

    /// Whether the instruction is sure to fault, before it has stored anything, if these registers hold null.
    fn faults_cleanly(&self, inst: &Inst, nulls: &[Reg]) -> bool {
        let Self { isa, function, .. } = *self;
        let faults = |access: &MemoryAccess| {
            access.place.is_some_and(|place| {
                nulls.contains(&place.base)
                    && place.index.is_none()
                    && place.anchor == Anchor::None
                    && (0..FIRST_PAGE).contains(&place.offset)
            })
        };
        let is_silent = |access: MemoryAccess| {
            !access.reference.access.is_volatile() && access.reference.access.ordering() <= Ordering::Relaxed
        };
        let stores = || function.accesses(isa, inst).filter(|access| access.direction != Direction::Read);
        function.accesses(isa, inst).any(|access| faults(&access))
            && function.accesses(isa, inst).all(is_silent)
            && (stores().count() < 2 || stores().all(|store| faults(&store)))
    }

    fn hoist(&self, position: usize) -> Option<Hoisted> {
        let Self { isa, function, .. } = *self;
        let insts = &function.blocks[self.guarded].insts;
        let (access, description) = (&insts[position], &isa[insts[position].opcode]);
        let (mut read, mut written) = touched(isa, function, access);
        let (mut states_read, mut states_written) = (description.reads, description.writes);
        // Flags that nothing reads may be written in any order.
        let mut states_kept = description.writes & (!isa.flags | states_needed(isa, &insts[position + 1..]));
        // Of several loads, some may have delivered when one faults.
        let is_piecemeal = description.accesses.len() > 1 && description.results().count() > 1;
        let mut destroyed = if is_piecemeal { written } else { UnitSet::EMPTY };

        let mut hoisted = Hoisted::from_slice(&[position]);
        for (position, inst) in insts[..position].iter().enumerate().rev() {
            let ((reads, writes), description) = (touched(isa, function, inst), &isa[inst.opcode]);
            let must_stay_ahead = writes.overlaps(read | written)
                || reads.overlaps(written)
                || description.writes & (states_read | states_kept) != 0
                || description.reads & states_written != 0
                || hoisted.iter().any(|&later| self.may_conflict(inst, &insts[later]));
            if must_stay_ahead {
                self.is_harmless(inst).then_some(())?;
                hoisted.push(position);
                (read, written, destroyed) = (read | reads, written | writes, destroyed | writes);
                states_read |= description.reads;
                states_written |= description.writes;
                states_kept |= description.writes;
            }
        }
        let is_safe = destroyed.is_empty()
            || !destroyed.overlaps(function.frame.reserved)
                && !may_be_read(isa, function, self.handler, destroyed, &mut { MAX_SEARCH });
        is_safe.then_some(hoisted)
    }

    fn may_conflict(&self, earlier: &Inst, later: &Inst) -> bool {
        let Self { isa, function, .. } = *self;
        function.accesses(isa, earlier).any(|first| {
            function.accesses(isa, later).any(|second| {
                (first.direction != Direction::Read || second.direction != Direction::Read)
                    && function.is_spill(&first.reference) == function.is_spill(&second.reference)
            })
        })
    }

    /// Whether running it where the program would not changes nothing but registers and flags.
    fn is_harmless(&self, inst: &Inst) -> bool {
        let description = &self.isa[inst.opcode];
        Effects::READS_MEMORY.contains(description.effects)
            && description.writes & !self.isa.flags == 0
            && self.function.references(inst).iter().all(|reference| {
                self.function.is_spill(reference) || reference.object == Object::Constant && reference.origin.is_none()
            })
    }
}

/// The states that the instructions read before they write them.
fn states_needed(isa: &Isa, insts: &[Inst]) -> StateSet {
    insts.iter().rev().fold(0, |live, inst| live & !isa[inst.opcode].writes | isa[inst.opcode].reads)
}

fn replace(isa: &Isa, function: &mut Function, block: Block, test: NullTest, hoisted: &[usize]) {
    let mut insts = std::mem::take(&mut function.blocks[block].insts);
    if insts.pop().is_some_and(|branch| isa[branch.opcode].reads != 0) {
        drop_comparison(isa, function, &mut insts);
    }
    function.edges_mut(block).swap(0, test.null_edge as usize);
    let (start, guarded) = (insts.len(), function.edges(block)[1].target);
    insts.extend(hoisted.iter().map(|&position| function.blocks[guarded].insts.remove(position)));
    function.add_operand(&mut insts[start], Operand::Edge(0));
    insts[start..].reverse();
    function.blocks[block].insts = insts;
}

/// Removes the last instruction to set the flags, if that is all it does and nothing after it reads them.
fn drop_comparison(isa: &Isa, function: &Function, insts: &mut Vec<Inst>) {
    let mentions_flags = |inst: &Inst| (isa[inst.opcode].reads | isa[inst.opcode].writes) & isa.flags != 0;
    let Some(position) = insts.iter().rposition(mentions_flags) else { return };
    let (inst, description) = (&insts[position], &isa[insts[position].opcode]);
    if Effects::READS_MEMORY.contains(description.effects)
        && description.writes & !isa.flags == 0
        && description.results().next().is_none()
        && function.references(inst).iter().all(|reference| reference.access.is_plain())
    {
        insts.remove(position);
    }
}

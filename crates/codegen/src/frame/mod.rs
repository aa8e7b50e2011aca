//! Builds a function's stack frame once registers are allocated.
//!
//! This pass decides which slots share memory, where each lies among the locals, and which blocks run inside the
//! frame. The target, through [`Frames`], decides where the locals lie and writes the prologue and the epilogue.

mod arithmetic;
mod far;
mod postpone;
mod sharing;
mod shifts;
mod slots;
mod unwind;
mod wrap;

use smallvec::SmallVec;
use tenonc_ir::cfg::{Cfg, Loops};
use tenonc_ir::{Block, Error, FunctionFlags, Module, Result, SlotId, Table};
use tenonc_isa::{Effects, Isa, Opcode, PhysReg, UnitSet};
use tenonc_mir::{Anchor, Frame, Function, Input, Inst, MemoryReference, Object, Operand, Reg, SlotKind, UnwindOp};

use crate::calls::Window;
use crate::peephole::Sums;

/// The most that a frame may hold, which leaves room for saved registers within a 32-bit displacement.
const MAX_BYTES: u64 = (1 << 31) - (1 << 12);

/// The least that a guard below the stack may span.
pub const PAGE_BYTES: u32 = 4096;

/// What a function needs of its frame, beyond what its [`Frame`] says.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// The preserved registers that it writes.
    pub saved: SmallVec<[PhysReg; 8]>,
    /// A multiple of `align`.
    pub local_bytes: u32,
    pub align: u32,
    pub flags: FunctionFlags,
}

/// Where the parts of a frame are, between the prologue and an epilogue.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The lowest address of the locals, as a register and an offset.
    pub locals: (PhysReg, i32),
    /// The start of the arguments that the caller put on the stack.
    pub incoming: (PhysReg, i32),
    /// What the prologue saves, in order.
    pub saved: SmallVec<[PhysReg; 8]>,
    /// How far the stack pointer moves, apart from saving registers and realigning.
    pub stack_bytes: u32,
    /// The alignment that the prologue must force on the stack pointer, if any.
    pub realign: Option<u32>,
}

/// What a target knows about frames.
pub trait Frames: Sync {
    /// The canonical frame address on entry: the stack pointer, plus an offset.
    fn entry_cfa(&self) -> (PhysReg, i32);

    fn plan(&self, frame: &Frame, needs: &Needs) -> Result<Plan>;

    fn prologue(&self, plan: &Plan, code: &mut Code<'_>) -> Result<()>;

    /// It changes no register that holds an argument or a result. Its unwind operations need only track the CFA.
    fn epilogue(&self, plan: &Plan, code: &mut Code<'_>) -> Result<()>;

    /// An epilogue whose last instruction takes the place of a plain return. It writes nothing if there is none.
    fn returning_epilogue(&self, _plan: &Plan, _code: &mut Code<'_>) -> Result<()> {
        Ok(())
    }

    /// The largest frame that needs no probe, if the prologue can probe one that [`Frame::is_probed`].
    fn unprobed_bytes(&self) -> Option<u32> {
        None
    }

    /// Moves the stack pointer outside the frame, and with it a return address that is on the stack.
    fn shift_stack(&self, code: &mut Code<'_>, bytes: i32) -> Result<()> {
        let stack_pointer = self.entry_cfa().0;
        self.add_offset(code, stack_pointer, stack_pointer, bytes)
    }

    fn branch_protection(&self) -> Option<crate::protect_branches::BranchProtection> {
        None
    }

    /// For a machine with register windows, if this frame does without one of its own.
    fn callers_window(&self, _plan: &Plan) -> Option<&Window> {
        None
    }

    /// Whether the prologue may be left out on the paths that need no frame.
    fn can_shrink_wrap(&self) -> bool {
        true
    }

    /// Joins the end of an epilogue, which `code` ends with, and the way out that follows it, if the one belongs in
    /// the other's delay slot. Gives the two in their new order.
    fn join_exit(
        &self,
        _isa: &Isa,
        _function: &mut Function,
        _code: &mut Vec<Inst>,
        _exit: Inst,
    ) -> Result<Option<[Inst; 2]>> {
        Ok(None)
    }

    /// If other code runs slowly while the upper halves of vector registers are in use: the instruction that clears
    /// them all, and the width of the lower halves in bits.
    fn upper_halves(&self) -> Option<(Opcode, u32)> {
        None
    }

    /// An instruction with no operands that stops the program.
    fn trap(&self) -> Opcode;

    /// The types that can be added both in place and by computing an address.
    fn sums(&self) -> &[Sums] {
        &[]
    }

    /// A reserved register through which to reach the slots that a displacement does not.
    fn scratch(&self) -> Option<PhysReg> {
        None
    }

    /// `to = from + offset`, for any offset. It leaves the flags alone, and may use [`Self::scratch`].
    fn add_offset(&self, _code: &mut Code<'_>, _to: PhysReg, _from: PhysReg, offset: i32) -> Result<()> {
        Err(Error::new(format!("an offset of {offset} bytes in the stack frame is not supported")))
    }
}

/// A prologue or an epilogue being written.
pub struct Code<'a> {
    isa: &'a Isa,
    function: &'a mut Function,
    insts: &'a mut Vec<Inst>,
}

impl<'a> Code<'a> {
    pub fn isa(&self) -> &'a Isa {
        self.isa
    }

    pub fn frame(&self) -> &Frame {
        &self.function.frame
    }

    /// Adds an instruction, all of whose accesses are to the stack.
    pub fn emit(&mut self, opcode: Opcode, results: &[Reg], inputs: &[Input]) -> Result<()> {
        let accesses = self.isa[opcode].accesses.iter();
        let references: SmallVec<[_; 2]> =
            accesses.map(|access| MemoryReference::new(Object::Stack, access.ty.bytes())).collect();
        self.insts.push(self.function.create(self.isa, opcode, results, inputs, &references)?);
        Ok(())
    }

    /// Notes what the last instruction did to the way to the caller's frame.
    pub fn unwind(&mut self, op: UnwindOp) {
        self.insts.push(unwind::create(self.function, op));
    }
}

#[derive(Default)]
pub struct FrameBuilder {
    slots: slots::Slots,
    cfg: Cfg,
    loops: Loops,
    wrapper: wrap::Wrapper,
    /// Whether the prologue has run when each block begins.
    is_framed: Table<Block, bool>,
    prologue: Vec<Inst>,
    epilogue: Vec<Inst>,
    returning_epilogue: Vec<Inst>,
    plan: Option<Plan>,
}

impl FrameBuilder {
    /// Once blocks are in their final order, [`Self::complete_unwinding`] must follow.
    pub fn run(
        &mut self,
        isa: &Isa,
        target: &dyn Frames,
        module: &Module,
        optimize: bool,
        function: &mut Function,
    ) -> Result<()> {
        let may_rearrange = optimize && !function.frame.returns_twice;
        let to_save = function.frame.written & function.frame.preserved;
        if may_rearrange {
            postpone::postpone_copies(isa, function, to_save);
        }
        self.slots.survey(isa, function);
        let shares = may_rearrange && self.slots.have_lifetimes();
        if shares {
            self.find_loops(function);
            self.slots.share(function, self.loops.order());
            function.frame.shares_slots = true;
        }
        let (local_bytes, align) = self.slots.place(function);
        if local_bytes.saturating_add(function.frame.outgoing_bytes.into()).saturating_add(align) > MAX_BYTES {
            return Err(Error::new("the stack frame is larger than 2 GiB, which is not supported"));
        }
        let flags = module.symbols[function.symbol].function().map(|info| info.flags).unwrap_or_default();
        let bytes = local_bytes + u64::from(function.frame.outgoing_bytes) + align;
        function.frame.is_probed =
            flags.contains(FunctionFlags::STACK_PROBES) && bytes > target.unprobed_bytes().unwrap_or(PAGE_BYTES).into();
        if function.frame.is_probed && target.unprobed_bytes().is_none() {
            return Err(Error::new("stack probes are not supported on this target"));
        }
        if flags.contains(FunctionFlags::SIGN_RETURN_ADDRESS)
            && !target.branch_protection().is_some_and(|protection| protection.signs)
        {
            return Err(Error::new("signing the return address is not supported on this target"));
        }
        let is_naked = flags.contains(FunctionFlags::NAKED);
        if is_naked && local_bytes > 0 {
            return Err(Error::new("a naked function cannot have locals"));
        }
        function.frame.signs_return = flags.contains(FunctionFlags::SIGN_IN_LEAF)
            || flags.contains(FunctionFlags::SIGN_RETURN_ADDRESS)
                && (function.frame.has_calls || function.frame.keeps_frame_pointer || !to_save.is_empty());
        let needs =
            Needs { saved: registers_in(isa, to_save), local_bytes: local_bytes as u32, align: align as u32, flags };
        let plan = target.plan(&function.frame, &needs)?;
        target.callers_window(&plan).into_iter().for_each(|window| window.rename_for_caller(function));

        self.prologue.clear();
        self.epilogue.clear();
        self.returning_epilogue.clear();
        if !is_naked {
            target.prologue(&plan, &mut Code { isa, function, insts: &mut self.prologue })?;
            target.epilogue(&plan, &mut Code { isa, function, insts: &mut self.epilogue })?;
            target.returning_epilogue(&plan, &mut Code { isa, function, insts: &mut self.returning_epilogue })?;
        }

        let frame_units = to_save | function.frame.reserved | isa.registers[target.entry_cfa().0].units;
        let mut start = Block::ENTRY;
        // A probe takes a register that is free only on entry.
        let may_wrap = may_rearrange && !function.frame.is_probed && !flags.contains(FunctionFlags::SIGN_IN_LEAF);
        let may_wrap = may_wrap && target.can_shrink_wrap();
        if may_wrap && !self.prologue.is_empty() && !wrap::needs_frame(isa, function, start, frame_units) {
            if !shares {
                self.find_loops(function);
            }
            self.cfg.find_dominators();
            let escapes = self.slots.any_escapes() || function.frame.has_dynamic_allocas;
            start = self.wrapper.choose(isa, function, &self.cfg, &self.loops, frame_units, escapes);
        }
        self.resolve_slots(&plan, function)?;
        if let Some(scratch) = target.scratch().filter(|_| !self.slots.mentions().is_empty()) {
            far::reach_slots(isa, target, scratch, function)?;
        }
        self.insert(isa, &plan, start, function);
        if function.frame.popped_bytes.is_some() {
            shifts::insert(isa, target, function)?;
        }
        self.plan = Some(plan);
        Ok(())
    }

    /// Where a slot of the last function ended up, unless nothing used it.
    pub(crate) fn address_of(&self, function: &Function, slot: SlotId) -> Option<(PhysReg, i64)> {
        Some(self.locate(self.plan.as_ref().filter(|_| self.slots.is_used(slot))?, &function.frame, slot))
    }

    fn locate(&self, plan: &Plan, frame: &Frame, slot: SlotId) -> (PhysReg, i64) {
        let ((base, start), offset) = match frame.slots[slot].kind {
            SlotKind::Incoming(offset) => (plan.incoming, i64::from(offset) + i64::from(frame.tail_room)),
            // The busiest slots come first, and belong at the end that is nearer to the register.
            _ => (plan.locals, self.slots.offset(slot, plan.locals.1 < 0 && frame.guard.is_none()) as i64),
        };
        (base, i64::from(start) + offset)
    }

    fn find_loops(&mut self, function: &Function) {
        let successors = |block| function.edges(block).iter().map(|edge| edge.target);
        self.cfg.compute_for_loops(&mut self.loops, function.blocks.len(), successors);
    }

    /// Gives slots their addresses, and drops the pseudo-instructions that have served their purpose.
    fn resolve_slots(&self, plan: &Plan, function: &mut Function) -> Result<()> {
        for &position in self.slots.mentions() {
            let Operand::Address(address) = &mut function.operands[position as usize] else { continue };
            let Anchor::Slot(slot) = address.anchor else { continue };
            let (base, offset) = self.locate(plan, &function.frame, slot);
            address.displacement = i32::try_from(offset + i64::from(address.displacement))
                .map_err(|_| Error::new("an address lies more than 2 GiB from the stack frame"))?;
            (address.base, address.anchor) = (base.into(), Anchor::None);
        }
        for block in function.blocks.values_mut() {
            block.insts.retain(|inst| {
                !matches!(
                    inst.opcode,
                    Opcode::ENTRY | Opcode::UNDEFINED | Opcode::LIFETIME_START | Opcode::LIFETIME_END
                )
            });
        }
        Ok(())
    }

    /// Puts the prologue in `start`, and an epilogue on every way out of the blocks that it dominates.
    fn insert(&mut self, isa: &Isa, plan: &Plan, start: Block, function: &mut Function) {
        self.is_framed.clear();
        if self.prologue.is_empty() {
            return;
        }
        for block in function.blocks.keys() {
            let is_inside = start == Block::ENTRY || self.cfg.dominates(start, block);
            self.is_framed.push(is_inside && block != start);
            let last = function.blocks[block].insts.last().copied();
            if let Some(last) = last.filter(|last| is_inside && isa[last.opcode].effects.contains(Effects::RETURN)) {
                function.blocks[block].insts.pop();
                if let Some((leave, before)) =
                    self.returning_epilogue.split_last().filter(|_| isa[last.opcode].operands.is_empty())
                {
                    append_copies(function, block, before);
                    let mut leave = Inst { origin: last.origin, ..function.duplicate(leave) };
                    for result in last.operands.range() {
                        function.add_operand(&mut leave, function.operands[result]);
                    }
                    function.blocks[block].insts.push(leave);
                    continue;
                }
                append_copies(function, block, &self.epilogue);
                function.blocks[block].insts.push(last);
            }
        }
        function.blocks[start].insts.splice(0..0, self.prologue.iter().copied());
        if start == Block::ENTRY {
            return;
        }
        for exits in self.wrapper.exits().chunk_by(|a, b| a.target == b.target) {
            let block = function.add_block(exits.iter().map(|exit| exit.frequency).sum());
            self.is_framed.push(true);
            append_copies(function, block, &self.epilogue);
            for &register in &plan.saved {
                let restored = unwind::create(function, UnwindOp::Restored(register));
                function.blocks[block].insts.push(restored);
            }
            function.add_edge(block, exits[0].target, &[], 1.0);
            for exit in exits {
                function.edges_mut(exit.block)[exit.edge as usize].target = block;
            }
        }
    }

    /// Makes the unwind table right at the start of each block, whatever comes before it in the layout.
    pub fn complete_unwinding(&self, target: &dyn Frames, function: &mut Function) {
        if !self.prologue.is_empty() && function.layout.len() > 1 {
            unwind::complete(function, target.entry_cfa(), &self.prologue, &self.is_framed);
        }
    }
}

fn append_copies(function: &mut Function, block: Block, insts: &[Inst]) {
    for inst in insts {
        let copy = function.duplicate(inst);
        function.blocks[block].insts.push(copy);
    }
}

/// Registers that together are exactly `units`.
fn registers_in(isa: &Isa, mut units: UnitSet) -> SmallVec<[PhysReg; 8]> {
    let mut found = SmallVec::new();
    for (id, register) in isa.registers.iter() {
        if units.is_empty() {
            break;
        }
        if register.parts.is_empty() && register.units.overlaps(units) {
            found.push(id);
            units = units & !register.units;
        }
    }
    found
}

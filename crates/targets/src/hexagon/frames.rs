//! Stack frames. From high addresses to low:
//!
//! ```text
//! arguments on the stack      <- canonical frame address, aligned to 8
//! the caller's r30 and r31    <- r30
//! saved registers, in pairs
//! realignment
//! locals and spills           <- r27, if the frame is both realigned and dynamic
//! dynamic allocations
//! outgoing arguments          <- r29
//! ```
//!
//! A function that calls nothing and keeps nothing in memory has no frame.

use tenonc_codegen::frame::{Code, Frames, Needs, Plan};
use tenonc_ir::{Error, FunctionFlags, Result};
use tenonc_isa::{Opcode, PhysReg};
use tenonc_mir::{Address, Frame, Input, Reg, UnwindOp};

use super::{Musl, PAIR, WORD};

/// The most that `allocframe` can take.
const LARGEST_ALLOCATION: i32 = 2047 * PAIR as i32;

impl Musl {
    fn uses_base_pointer(&self, frame: &Frame) -> bool {
        frame.reserved.overlaps(self.base_pointer_units)
    }

    fn has_frame(&self, plan: &Plan) -> bool {
        plan.incoming.0 == self.conventions.frame_pointer
    }

    /// The saved pairs, each with its halves and its offset from the frame pointer.
    fn saves<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = (Reg, [PhysReg; 2], i32)> {
        let saved = self.pairs.iter().filter(|pair| plan.saved.contains(&pair.1[0]));
        saved.zip(1..).map(|(&(pair, halves), number)| (pair.into(), halves, -number * PAIR as i32))
    }

    /// Restores the saved registers, and ends with `last`.
    fn leave(&self, plan: &Plan, code: &mut Code<'_>, last: Opcode) -> Result<()> {
        let [sp, fp, link] =
            [self.conventions.stack_pointer, self.conventions.frame_pointer, self.link_register].map(Reg::from);
        for (pair, _, offset) in self.saves(plan) {
            code.emit(self.opcodes.restore, &[pair], &[Input::Address(Address::based(fp, offset))])?;
        }
        code.emit(last, &[sp, fp, link], &[Input::Reg(fp)])
    }
}

impl Frames for Musl {
    fn entry_cfa(&self) -> (PhysReg, i32) {
        (self.conventions.stack_pointer, 0)
    }

    fn plan(&self, frame: &Frame, needs: &Needs) -> Result<Plan> {
        let (sp, fp, base) =
            (self.conventions.stack_pointer, self.conventions.frame_pointer, self.conventions.base_pointer);
        let is_saved = |half: &PhysReg| needs.saved.contains(half) || *half == base && self.uses_base_pointer(frame);
        let saved = self.pairs.iter().filter(|pair| pair.1.iter().any(is_saved)).flat_map(|pair| pair.1).collect();
        let mut plan = Plan { locals: (sp, 0), incoming: (sp, 0), saved, stack_bytes: 0, realign: None };

        let align = needs.align.max(frame.outgoing_align).max(PAIR);
        plan.realign = (align > PAIR || needs.flags.contains(FunctionFlags::REALIGN_STACK)).then_some(align);
        let (is_dynamic, outgoing) = (frame.has_dynamic_allocas, frame.outgoing_bytes.next_multiple_of(align));
        if plan.realign.is_some() && is_dynamic && !self.uses_base_pointer(frame) {
            return Err(Error::new(format!("a temporary that is aligned to {align} bytes is not supported")));
        }
        let below = [outgoing, needs.local_bytes.next_multiple_of(align), plan.saved.len() as u32 * WORD];
        let below = i32::try_from(below.into_iter().map(u64::from).sum::<u64>());
        let below = below.map_err(|_| Error::new("the stack frame is larger than 2 GiB"))?;
        plan.stack_bytes = below as u32;
        plan.locals = match (is_dynamic, plan.realign) {
            (false, _) => (sp, outgoing as i32),
            (true, Some(_)) => (base, outgoing as i32),
            (true, None) => (fp, outgoing as i32 - below),
        };
        if below > 0 || frame.has_calls || is_dynamic {
            plan.incoming = (fp, PAIR as i32);
        }
        Ok(plan)
    }

    fn prologue(&self, plan: &Plan, code: &mut Code<'_>) -> Result<()> {
        if !self.has_frame(plan) {
            return Ok(());
        }
        let (sp, fp, below) = (self.conventions.stack_pointer, self.conventions.frame_pointer, plan.stack_bytes as i32);
        let [stack, frame, link] = [sp, fp, self.link_register].map(|register| Input::Reg(register.into()));
        let first = below.min(LARGEST_ALLOCATION);
        code.emit(
            self.opcodes.allocate,
            &[sp.into(), fp.into()],
            &[stack, frame, link, Input::Immediate(first.into())],
        )?;
        code.unwind(UnwindOp::Cfa(fp, PAIR as i32));
        code.unwind(UnwindOp::Saved(self.link_register, -(WORD as i32)));
        code.unwind(UnwindOp::Saved(fp, -(PAIR as i32)));
        for (pair, halves, offset) in self.saves(plan) {
            code.emit(self.opcodes.save, &[], &[Input::Address(Address::based(fp, offset)), Input::Reg(pair)])?;
            for (half, within) in halves.into_iter().zip([0, WORD as i32]) {
                code.unwind(UnwindOp::Saved(half, offset + within - PAIR as i32));
            }
        }
        if first < below {
            self.add_offset(code, sp, sp, first - below)?;
        }
        if let Some(align) = plan.realign {
            code.emit(self.opcodes.mask, &[sp.into()], &[stack, Input::Immediate(-i64::from(align))])?;
        }
        if self.uses_base_pointer(code.frame()) {
            self.add_offset(code, self.conventions.base_pointer, sp, 0)?;
        }
        Ok(())
    }

    fn epilogue(&self, plan: &Plan, code: &mut Code<'_>) -> Result<()> {
        if self.has_frame(plan) {
            self.leave(plan, code, self.opcodes.deallocate)?;
            code.unwind(UnwindOp::Cfa(self.conventions.stack_pointer, 0));
            code.unwind(UnwindOp::Restored(self.link_register));
            code.unwind(UnwindOp::Restored(self.conventions.frame_pointer));
        }
        Ok(())
    }

    fn returning_epilogue(&self, plan: &Plan, code: &mut Code<'_>) -> Result<()> {
        if self.has_frame(plan) { self.leave(plan, code, self.opcodes.deallocate_and_return) } else { Ok(()) }
    }

    fn trap(&self) -> Opcode {
        self.opcodes.trap
    }

    fn scratch(&self) -> Option<PhysReg> {
        Some(self.scratch)
    }

    fn add_offset(&self, code: &mut Code<'_>, to: PhysReg, from: PhysReg, offset: i32) -> Result<()> {
        code.emit(self.conventions.address_of, &[to.into()], &[Input::Address(Address::based(from, offset))])
    }
}

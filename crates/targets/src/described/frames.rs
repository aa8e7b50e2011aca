//! Stack frames. From high addresses to low:
//!
//! ```text
//! arguments on the stack      <- canonical frame address
//! variadic arguments that came in registers
//!                             <- frame pointer, if there is one
//! the return address, the caller's frame pointer, and the other saved registers
//! realignment
//! locals and spills           <- base pointer, if the frame is both realigned and dynamic
//! dynamic allocations
//! outgoing arguments          <- stack pointer
//! ```

use smallvec::SmallVec;
use tenonc_codegen::calls::Conventions;
use tenonc_codegen::frame::{Code, Frames, Needs, PAGE_BYTES, Plan};
use tenonc_ir::{Error, FunctionFlags, Op, Result};
use tenonc_isa::{Moves, Opcode, PhysReg};
use tenonc_mir::{Address, Frame, Input, UnwindOp};

use super::Described;

/// How many address computations in a row may stand for one addition.
const MOST_STEPS: usize = 64;

/// Where a register is saved, from the canonical frame address.
struct Save {
    register: PhysReg,
    offset: i32,
    moves: Moves,
}

/// The call and the prologue take `first` bytes. The prologue saves registers there, and then takes the `rest`.
struct Steps {
    saves: SmallVec<[Save; 8]>,
    first: i32,
    rest: i32,
}

impl Described {
    fn variadic_bytes(&self, frame: &Frame) -> i32 {
        frame
            .register_save_area
            .map_or(0, |_| self.conventions.register_save_area.0.next_multiple_of(2 * self.word.bytes()) as i32)
    }

    /// Also gives the distance from the canonical frame address down to their end.
    fn saves(&self, frame: &Frame, saved: &[PhysReg]) -> (SmallVec<[Save; 8]>, u32) {
        let mut depth = (self.variadic_bytes(frame) + self.pushed) as u32;
        let saves = saved.iter().filter_map(|&register| {
            let &(_, moves) = self.savers.iter().find(|saver| saver.0 == register)?;
            depth = (depth + moves.bytes).next_multiple_of(moves.bytes.next_power_of_two());
            Some(Save { register, offset: -(depth as i32), moves })
        });
        (saves.collect(), depth)
    }

    fn steps(&self, plan: &Plan, frame: &Frame) -> Steps {
        let (saves, depth) = self.saves(frame, &plan.saved);
        let is_whole = saves.is_empty() && !frame.is_probed || plan.stack_bytes <= self.small_frame;
        let first = if is_whole { plan.stack_bytes } else { depth.next_multiple_of(self.conventions.stack_align) };
        Steps { saves, first: first as i32, rest: (plan.stack_bytes - first) as i32 }
    }

    /// For a prologue or an epilogue, where no flags are live.
    fn adjust(&self, code: &mut Code<'_>, op: Op, to: PhysReg, from: PhysReg, number: i32) -> Result<()> {
        code.compute_writing(code.isa().flags, op, [to, from, self.scratch], number.into())
    }

    fn uses_base_pointer(&self, frame: &Frame) -> bool {
        frame.reserved.overlaps(self.base_pointer_units)
    }
}

impl Frames for Described {
    fn entry_cfa(&self) -> (PhysReg, i32) {
        (self.conventions.stack_pointer, self.pushed)
    }

    fn plan(&self, frame: &Frame, needs: &Needs) -> Result<Plan> {
        let Conventions { stack_pointer: sp, frame_pointer: fp, base_pointer: base, stack_align, .. } =
            self.conventions;
        let (mut saved, uses_base) = (needs.saved.clone(), self.uses_base_pointer(frame));
        if uses_base && !saved.contains(&base) {
            saved.insert(0, base);
        }
        let link = self.conventions.link_register;
        if frame.keeps_frame_pointer {
            saved.retain(|&mut register| register != fp && Some(register) != link);
            saved.insert_many(0, link.into_iter().chain([fp]));
        } else if let Some(reserved) =
            link.filter(|link| self.is_link_reserved && frame.has_calls && !saved.contains(link))
        {
            saved.insert(0, reserved);
        }
        let align = needs.align.max(frame.outgoing_align);
        let realign = (align > stack_align || needs.flags.contains(FunctionFlags::REALIGN_STACK))
            .then_some(align.max(stack_align));
        if realign.is_some() && (!frame.keeps_frame_pointer || frame.has_dynamic_allocas && !uses_base) {
            let error = Error::new(format!("a temporary that is aligned to {align} bytes is not supported"));
            return Err(if base.is_none() { error.with_help("give `convention c` a `base_pointer`") } else { error });
        }
        // An `alloca` takes the place of the outgoing arguments, up to a multiple of the stack's alignment.
        let least_align = if frame.has_dynamic_allocas { stack_align } else { 1 };
        let outgoing = frame.outgoing_bytes.next_multiple_of(align.max(least_align));
        let bytes = u64::from(outgoing) + u64::from(needs.local_bytes) + u64::from(self.saves(frame, &saved).1);
        let is_empty = bytes == self.pushed as u64 && !frame.has_calls;
        let bytes = i32::try_from(if is_empty { bytes } else { bytes.next_multiple_of(stack_align.into()) });
        let bytes = bytes.map_err(|_| Error::new("the stack frame is larger than 2 GiB"))?;
        let variadic = self.variadic_bytes(frame);
        let locals = match (frame.has_dynamic_allocas, realign) {
            (false, _) => (sp, outgoing as i32),
            (true, Some(_)) => (base, outgoing as i32),
            (true, None) => (fp, variadic - bytes + outgoing as i32),
        };
        let incoming = if frame.keeps_frame_pointer { (fp, variadic) } else { (sp, bytes) };
        Ok(Plan { locals, incoming, saved, stack_bytes: bytes as u32, realign })
    }

    fn prologue(&self, plan: &Plan, code: &mut Code<'_>) -> Result<()> {
        let (sp, fp) = (self.conventions.stack_pointer, self.conventions.frame_pointer);
        let (Steps { saves, first, rest }, variadic) =
            (self.steps(plan, code.frame()), self.variadic_bytes(code.frame()));
        if first > self.pushed {
            self.adjust(code, Op::Add, sp, sp, self.pushed - first)?;
            code.unwind(UnwindOp::CfaOffset(first));
        }
        for save in &saves {
            code.transfer(save.moves.store, save.register, Address::based(sp, first + save.offset))?;
        }
        saves.iter().for_each(|save| code.unwind(UnwindOp::Saved(save.register, save.offset)));
        let has_frame_pointer = code.frame().keeps_frame_pointer;
        if has_frame_pointer {
            self.adjust(code, Op::Add, fp, sp, first - variadic)?;
            code.unwind(UnwindOp::Cfa(fp, variadic));
        }
        if let Some(probe) = self.probe_stack.filter(|_| code.frame().is_probed) {
            self.adjust(code, Op::Add, self.scratch, sp, -rest)?;
            if !has_frame_pointer {
                code.unwind(UnwindOp::Cfa(self.scratch, first + rest));
            }
            code.emit(probe, &[], &[])?;
            if !has_frame_pointer {
                code.unwind(UnwindOp::CfaRegister(sp));
            }
        } else if rest > 0 {
            self.adjust(code, Op::Add, sp, sp, -rest)?;
            if !has_frame_pointer {
                code.unwind(UnwindOp::CfaOffset(first + rest));
            }
        }
        if let Some((align, probe)) = plan.realign.zip(self.probe_stack).filter(|_| code.frame().is_probed) {
            self.adjust(code, Op::And, self.scratch, sp, -(align as i32))?;
            code.emit(probe, &[], &[])?;
        } else if let Some(align) = plan.realign {
            self.adjust(code, Op::And, sp, sp, -(align as i32))?;
        }
        if self.uses_base_pointer(code.frame()) {
            self.adjust(code, Op::Add, self.conventions.base_pointer, sp, 0)?;
        }
        Ok(())
    }

    fn epilogue(&self, plan: &Plan, code: &mut Code<'_>) -> Result<()> {
        let (sp, fp) = (self.conventions.stack_pointer, self.conventions.frame_pointer);
        let Steps { saves, first, rest } = self.steps(plan, code.frame());
        if plan.realign.is_some() || code.frame().has_dynamic_allocas {
            self.adjust(code, Op::Add, sp, fp, self.variadic_bytes(code.frame()) - first)?;
        } else if rest > 0 {
            self.adjust(code, Op::Add, sp, sp, rest)?;
        }
        if rest > 0 || code.frame().keeps_frame_pointer {
            code.unwind(UnwindOp::Cfa(sp, first));
        }
        for save in &saves {
            code.transfer(save.moves.load, save.register, Address::based(sp, first + save.offset))?;
        }
        // Nothing below the stack pointer is safe from a signal handler.
        saves.iter().for_each(|save| code.unwind(UnwindOp::Restored(save.register)));
        if first > self.pushed {
            self.adjust(code, Op::Add, sp, sp, first - self.pushed)?;
            code.unwind(UnwindOp::CfaOffset(self.pushed));
        }
        Ok(())
    }

    fn unprobed_bytes(&self) -> Option<u32> {
        self.probe_stack.map(|_| PAGE_BYTES)
    }

    fn trap(&self) -> Opcode {
        self.trap
    }

    fn scratch(&self) -> Option<PhysReg> {
        Some(self.scratch)
    }

    fn add_offset(&self, code: &mut Code<'_>, to: PhysReg, from: PhysReg, offset: i32) -> Result<()> {
        // Where every addition writes the flags, computing an address does not.
        code.compute(Op::Add, to, from, offset.into(), self.scratch).or_else(|error| {
            let shapes = &code.isa().address_kinds[self.conventions.address_kind].shapes;
            let fits = |step: i32| shapes.iter().any(|shape| Address::based(from, step).has_shape(shape));
            let (mut from, mut rest) = (from, offset);
            for _ in 0..MOST_STEPS {
                let Some(step) = (0..31).map(|halvings| rest / (1 << halvings)).find(|&step| fits(step)) else { break };
                code.emit(self.conventions.address_of, &[to.into()], &[Input::Address(Address::based(from, step))])?;
                (from, rest) = (to, rest - step);
                if rest == 0 {
                    return Ok(());
                }
            }
            Err(error)
        })
    }
}

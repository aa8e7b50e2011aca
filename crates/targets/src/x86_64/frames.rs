//! System V stack frames. From high addresses to low:
//!
//! ```text
//! arguments on the stack      <- canonical frame address, aligned to 16
//! return address
//! the caller's rbp            <- rbp, if there is a frame pointer
//! saved registers
//! padding, or realignment
//! locals and spills           <- r15, if the frame is both realigned and dynamic
//! dynamic allocations
//! outgoing arguments          <- rsp
//! ```
//!
//! A function that calls nothing may keep its locals in the red zone, below `rsp`.

use tenonc_codegen::frame::{Code, Frames, Needs, PAGE_BYTES, Plan};
use tenonc_codegen::peephole::Sums;
use tenonc_codegen::protect_branches::BranchProtection;
use tenonc_ir::{Error, FunctionFlags, Result};
use tenonc_isa::{Opcode, PhysReg};
use tenonc_mir::{Address, Frame, Input, UnwindOp};

use super::system_v::{STACK_ALIGN, SystemV, VECTOR_BYTES, WORD};

const RED_ZONE: u32 = 128;
const GNU_PROPERTY_X86_FEATURE_1_AND: u32 = 0xc000_0002;

/// The bytes from the canonical frame address down to the last saved register.
fn pushed_bytes(saved: usize) -> i32 {
    (saved as i32 + 1) * WORD as i32
}

impl SystemV {
    fn uses_base_pointer(&self, frame: &Frame) -> bool {
        frame.reserved.overlaps(self.base_pointer_units)
    }

    /// Takes all of the frame's whole pages, touching each, and gives their size.
    fn probe(&self, plan: &Plan, code: &mut Code<'_>) -> Result<u32> {
        let (rsp, end) = (self.conventions.stack_pointer, self.conventions.tail_target);
        let bytes = (plan.stack_bytes + plan.realign.unwrap_or(0)).min(i32::MAX as u32) / PAGE_BYTES * PAGE_BYTES;
        if bytes > 0 {
            let follows_rsp = !code.frame().keeps_frame_pointer;
            code.emit(self.opcodes.lea, &[end.into()], &[Input::Address(Address::based(rsp, -(bytes as i32)))])?;
            if follows_rsp {
                code.unwind(UnwindOp::Cfa(end, pushed_bytes(plan.saved.len()) + bytes as i32));
            }
            code.emit(self.opcodes.probe_stack, &[], &[])?;
            if follows_rsp {
                code.unwind(UnwindOp::CfaRegister(rsp));
            }
        }
        Ok(bytes)
    }

    fn adjust_stack(&self, code: &mut Code<'_>, opcode: Opcode, operand: i64) -> Result<()> {
        let stack_pointer = self.conventions.stack_pointer.into();
        code.emit(opcode, &[stack_pointer], &[Input::Reg(stack_pointer), Input::Immediate(operand)])
    }
}

impl Frames for SystemV {
    fn entry_cfa(&self) -> (PhysReg, i32) {
        (self.conventions.stack_pointer, WORD as i32)
    }

    fn plan(&self, frame: &Frame, needs: &Needs) -> Result<Plan> {
        let (rsp, rbp, base) =
            (self.conventions.stack_pointer, self.conventions.frame_pointer, self.conventions.base_pointer);
        let mut saved = needs.saved.clone();
        if self.uses_base_pointer(frame) && !saved.contains(&base) {
            saved.push(base);
        }
        if frame.keeps_frame_pointer {
            saved.retain(|register| *register != rbp);
            saved.insert(0, rbp);
        }
        let pushed = pushed_bytes(saved.len()) as u32;
        let is_leaf = !frame.has_calls && !frame.has_dynamic_allocas;
        // Only spills of wide vectors ask for more than selection foresaw, and their moves can do without.
        let can_realign = frame.keeps_frame_pointer && (!frame.has_dynamic_allocas || self.uses_base_pointer(frame));
        let local_align = if needs.align == 2 * VECTOR_BYTES && !can_realign { STACK_ALIGN } else { needs.align };
        let align = local_align.max(frame.outgoing_align).max(if is_leaf { WORD } else { STACK_ALIGN });
        // The caller's stack pointer lies above the return address and the saved frame pointer.
        let from_frame_pointer = |cfa_offset: i32| (rbp, cfa_offset + pushed_bytes(1));

        if align > STACK_ALIGN || needs.flags.contains(FunctionFlags::REALIGN_STACK) {
            if !can_realign {
                return Err(Error::new(format!("a temporary that is aligned to {align} bytes is not supported")));
            }
            let outgoing = frame.outgoing_bytes.next_multiple_of(align);
            let stack_bytes = outgoing.checked_add(needs.local_bytes.next_multiple_of(align));
            let stack_bytes = stack_bytes.filter(|&bytes| i32::try_from(bytes).is_ok());
            let stack_bytes = stack_bytes.ok_or_else(|| Error::new("the stack frame is larger than 2 GiB"))?;
            let locals = (if frame.has_dynamic_allocas { base } else { rsp }, outgoing as i32);
            return Ok(Plan { locals, incoming: from_frame_pointer(0), saved, stack_bytes, realign: Some(align) });
        }

        // Distances below the canonical frame address.
        let locals = (pushed + needs.local_bytes).next_multiple_of(local_align);
        let end = (locals + frame.outgoing_bytes.next_multiple_of(align)).next_multiple_of(align);
        let has_red_zone = is_leaf && !needs.flags.contains(FunctionFlags::NO_RED_ZONE);
        let stack_bytes = if has_red_zone && end - pushed <= RED_ZONE { 0 } else { end - pushed };
        let place = |cfa_offset: i32| match frame.keeps_frame_pointer {
            true => from_frame_pointer(cfa_offset),
            false => (rsp, cfa_offset + (pushed + stack_bytes) as i32),
        };
        Ok(Plan { locals: place(-(locals as i32)), incoming: place(0), saved, stack_bytes, realign: None })
    }

    fn prologue(&self, plan: &Plan, code: &mut Code<'_>) -> Result<()> {
        let (rsp, rbp) = (self.conventions.stack_pointer, self.conventions.frame_pointer);
        let has_frame_pointer = code.frame().keeps_frame_pointer;
        for (position, &register) in plan.saved.iter().enumerate() {
            code.emit(self.opcodes.push, &[], &[Input::Reg(register.into())])?;
            let depth = pushed_bytes(position + 1);
            if !has_frame_pointer || register == rbp {
                code.unwind(UnwindOp::CfaOffset(depth));
            }
            code.unwind(UnwindOp::Saved(register, -depth));
            if has_frame_pointer && register == rbp {
                code.emit(self.opcodes.copy, &[rbp.into()], &[Input::Reg(rsp.into())])?;
                code.unwind(UnwindOp::CfaRegister(rbp));
            }
        }
        let mut probed = if code.frame().is_probed { self.probe(plan, code)? } else { 0 };
        if let Some(align) = plan.realign {
            if probed > 0 {
                self.adjust_stack(code, self.opcodes.add_immediate, std::mem::take(&mut probed).into())?;
            }
            self.adjust_stack(code, self.opcodes.and_immediate, -i64::from(align))?;
        }
        if plan.stack_bytes > probed {
            self.adjust_stack(code, self.opcodes.sub_immediate, (plan.stack_bytes - probed).into())?;
            if !has_frame_pointer {
                code.unwind(UnwindOp::CfaOffset(pushed_bytes(plan.saved.len()) + plan.stack_bytes as i32));
            }
        }
        if self.uses_base_pointer(code.frame()) {
            code.emit(self.opcodes.copy, &[self.conventions.base_pointer.into()], &[Input::Reg(rsp.into())])?;
        }
        Ok(())
    }

    fn epilogue(&self, plan: &Plan, code: &mut Code<'_>) -> Result<()> {
        let (rsp, rbp) = (self.conventions.stack_pointer, self.conventions.frame_pointer);
        let has_frame_pointer = code.frame().keeps_frame_pointer;
        if plan.realign.is_some() || code.frame().has_dynamic_allocas {
            let last_saved = Address::based(rbp, pushed_bytes(1) - pushed_bytes(plan.saved.len()));
            code.emit(self.opcodes.lea, &[rsp.into()], &[Input::Address(last_saved)])?;
        } else if plan.stack_bytes > 0 {
            self.adjust_stack(code, self.opcodes.add_immediate, plan.stack_bytes.into())?;
            if !has_frame_pointer {
                code.unwind(UnwindOp::CfaOffset(pushed_bytes(plan.saved.len())));
            }
        }
        for (position, &register) in plan.saved.iter().enumerate().rev() {
            code.emit(self.opcodes.pop, &[register.into()], &[])?;
            if !has_frame_pointer {
                code.unwind(UnwindOp::CfaOffset(pushed_bytes(position)));
            } else if register == rbp {
                code.unwind(UnwindOp::Cfa(rsp, pushed_bytes(0)));
            }
        }
        Ok(())
    }

    fn unprobed_bytes(&self) -> Option<u32> {
        Some(PAGE_BYTES)
    }

    /// No register is sure to be free, so the return address goes from memory to memory.
    fn shift_stack(&self, code: &mut Code<'_>, bytes: i32) -> Result<()> {
        let gap = bytes.abs() - WORD as i32;
        let beyond = [Input::Address(Address::based(self.conventions.stack_pointer, gap))];
        if bytes > 0 {
            code.emit(self.opcodes.pop_memory, &[], &beyond)?;
        }
        if gap > 0 {
            if bytes > 0 {
                code.unwind(UnwindOp::CfaOffset(bytes));
            }
            let opcode = if bytes > 0 { self.opcodes.add_immediate } else { self.opcodes.sub_immediate };
            self.adjust_stack(code, opcode, gap.into())?;
        }
        if bytes < 0 {
            code.unwind(UnwindOp::CfaOffset(-bytes));
            code.emit(self.opcodes.push_memory, &[], &beyond)?;
        }
        code.unwind(UnwindOp::CfaOffset(WORD as i32));
        Ok(())
    }

    fn branch_protection(&self) -> Option<BranchProtection> {
        let mark = self.opcodes.branch_target;
        Some(BranchProtection {
            call_mark: mark,
            jump_mark: mark,
            property: GNU_PROPERTY_X86_FEATURE_1_AND,
            signs: false,
        })
    }

    fn upper_halves(&self) -> Option<(Opcode, u32)> {
        Some((self.opcodes.clear_upper_halves, 8 * VECTOR_BYTES))
    }

    fn trap(&self) -> Opcode {
        self.opcodes.trap
    }

    fn sums(&self) -> &[Sums] {
        &self.sums
    }
}

//! SPARC stack frames. From high addresses to low, with V9's pointers less by its bias:
//!
//! ```text
//! arguments on the stack
//! the caller's window         <- %fp, the canonical frame address
//! realignment
//! locals and spills           <- %l7, if the frame is both realigned and dynamic
//! dynamic allocations
//! outgoing arguments
//! the function's window       <- %sp
//! ```
//!
//! A function that calls nothing, has no locals and makes do with the registers of its arguments and the globals has
//! neither a frame nor a window.

use tenonc_codegen::calls::Window;
use tenonc_codegen::frame::{Code, Frames, Needs, Plan};
use tenonc_ir::{Error, FunctionFlags, Result, Span};
use tenonc_isa::{Delay, Isa, Opcode, PhysReg};
use tenonc_mir::{Frame, Function, Input, Inst, Operand, SlotKind, UnwindOp};

use super::Sparc;

const IMMEDIATES: std::ops::Range<i32> = -4096..4096;
/// Arguments up to here are within reach of a displacement, which a function with no window depends on.
const NEAR_ARGUMENT_BYTES: u64 = 1024;

fn reg(register: PhysReg) -> Input {
    Input::Reg(register.into())
}

impl Sparc {
    fn set(&self, code: &mut Code<'_>, to: PhysReg, number: i32) -> Result<()> {
        let (opcodes, number) = (&self.opcodes, i64::from(number));
        let (high, low, finish) = match number < 0 {
            true => (!number, number & 0x3ff | -0x400, opcodes.xor),
            false => (number, number & 0x3ff, opcodes.or),
        };
        code.emit(opcodes.set_high, &[to.into()], &[Input::Immediate(high >> 10)])?;
        if low == 0 { Ok(()) } else { code.emit(finish, &[to.into()], &[reg(to), Input::Immediate(low)]) }
    }

    fn uses_base_pointer(&self, frame: &Frame) -> bool {
        frame.reserved.overlaps(self.base_pointer_units)
    }

    /// The stack pointer must stay fit for a window to be stored at, so it changes in one step.
    fn realign(&self, code: &mut Code<'_>, align: u32) -> Result<()> {
        let (sp, scratch, bias) = (self.conventions.stack_pointer, self.link[0], self.conventions.stack_bias);
        self.add_offset(code, scratch, sp, bias)?;
        if let Ok(align @ ..=4096) = i32::try_from(align) {
            code.emit(self.opcodes.mask, &[scratch.into()], &[reg(scratch), Input::Immediate((-align).into())])?;
        } else {
            self.set(code, self.conventions.tail_target, (align - 1) as i32)?;
            code.emit(self.opcodes.clear_bits, &[scratch.into()], &[reg(scratch), reg(self.conventions.tail_target)])?;
        }
        self.add_offset(code, sp, scratch, -bias)
    }

    /// A `restore` that also does the work of `inst`, if that leaves a sum or a copy for the caller.
    fn restoring(&self, isa: &Isa, function: &mut Function, inst: &Inst) -> Option<Result<Inst>> {
        let (opcodes, operands) = (&self.opcodes, function.operands(inst));
        [opcodes.copy, opcodes.set, opcodes.add, opcodes.add_register].contains(&inst.opcode).then_some(())?;
        let result = operands[0].as_reg()?.reg.as_physical()?;
        let result = self.outs[self.ins.iter().position(|&register| register == result)?];
        let first = if operands.len() == 3 { Input::Reg(operands[1].as_reg()?.reg) } else { reg(self.zero) };
        let (opcode, second) = match *operands.last()? {
            Operand::Immediate(number) => (opcodes.restore_sum, Input::Immediate(number)),
            other => (opcodes.restore_registers, Input::Reg(other.as_reg()?.reg)),
        };
        let restore = function.create(isa, opcode, &[result.into()], &[first, second], &[]);
        Some(restore.map(|restore| Inst { origin: inst.origin, ..restore }))
    }
}

impl Frames for Sparc {
    fn entry_cfa(&self) -> (PhysReg, i32) {
        (self.conventions.stack_pointer, self.conventions.stack_bias)
    }

    fn plan(&self, frame: &Frame, needs: &Needs) -> Result<Plan> {
        let conventions = &self.conventions;
        let (sp, fp, bias) = (conventions.stack_pointer, conventions.frame_pointer, conventions.stack_bias);
        let is_far = |slot: &tenonc_mir::Slot| match slot.kind {
            SlotKind::Incoming(offset) => offset as u64 + slot.size > NEAR_ARGUMENT_BYTES,
            _ => false,
        };
        let is_leaf = !frame.keeps_frame_pointer
            && needs.saved.is_empty()
            && needs.local_bytes == 0
            && !frame.slots.values().iter().any(is_far);
        if is_leaf || needs.flags.contains(FunctionFlags::NAKED) {
            let saved = Default::default();
            return Ok(Plan { locals: (sp, bias), incoming: (sp, bias), saved, stack_bytes: 0, realign: None });
        }
        let align = needs.align.max(frame.outgoing_align).max(conventions.stack_align);
        let is_realigned = align > conventions.stack_align || needs.flags.contains(FunctionFlags::REALIGN_STACK);
        if is_realigned && frame.has_dynamic_allocas && !self.uses_base_pointer(frame) {
            return Err(Error::new(format!("a temporary that is aligned to {align} bytes is not supported")));
        }
        let (outgoing, own) = (frame.outgoing_bytes.next_multiple_of(align), needs.local_bytes.next_multiple_of(align));
        let stack_bytes = i32::try_from(u64::from(outgoing) + u64::from(own));
        let stack_bytes = stack_bytes.map_err(|_| Error::new("the stack frame is larger than 2 GiB"))? as u32;
        let locals = match (is_realigned, frame.has_dynamic_allocas) {
            (false, _) => (fp, bias - own as i32),
            (true, false) => (sp, bias + outgoing as i32),
            (true, true) => (conventions.base_pointer, bias + outgoing as i32),
        };
        let realign = is_realigned.then_some(align);
        Ok(Plan { locals, incoming: (fp, bias), saved: Default::default(), stack_bytes, realign })
    }

    fn prologue(&self, plan: &Plan, code: &mut Code<'_>) -> Result<()> {
        let (sp, spare, step) =
            (self.conventions.stack_pointer, self.conventions.tail_target, -(plan.stack_bytes as i32));
        if step == 0 {
            return Ok(());
        }
        if IMMEDIATES.contains(&step) {
            code.emit(self.opcodes.save, &[sp.into()], &[reg(sp), Input::Immediate(step.into())])?;
        } else {
            self.set(code, spare, step)?;
            code.emit(self.opcodes.save_register, &[sp.into()], &[reg(sp), reg(spare)])?;
        }
        code.unwind(UnwindOp::CfaRegister(self.conventions.frame_pointer));
        code.unwind(UnwindOp::Window(self.link[0], self.link[1]));
        plan.realign.map_or(Ok(()), |align| self.realign(code, align))?;
        if self.uses_base_pointer(code.frame()) {
            self.add_offset(code, self.conventions.base_pointer, sp, 0)?;
        }
        Ok(())
    }

    fn epilogue(&self, plan: &Plan, code: &mut Code<'_>) -> Result<()> {
        if plan.stack_bytes == 0 { Ok(()) } else { code.emit(self.opcodes.restore, &[], &[]) }
    }

    fn callers_window(&self, plan: &Plan) -> Option<&Window> {
        self.conventions.window.as_ref().filter(|_| plan.stack_bytes == 0)
    }

    /// The arguments have other names before `save`.
    fn can_shrink_wrap(&self) -> bool {
        false
    }

    fn join_exit(
        &self,
        isa: &Isa,
        function: &mut Function,
        code: &mut Vec<Inst>,
        exit: Inst,
    ) -> Result<Option<[Inst; 2]>> {
        let Some(&(_, twin)) = self.exits.iter().find(|pair| pair.0 == exit.opcode) else { return Ok(None) };
        let Some(mut restore) = code.pop_if(|last| last.opcode == self.opcodes.restore) else { return Ok(None) };
        let is_in_slot = code.iter().nth_back(1).is_some_and(|before| isa[before.opcode].delay != Delay::None);
        if let Some(last) = code.last().filter(|_| !is_in_slot)
            && let Some(both) = self.restoring(isa, function, last)
        {
            restore = both?;
            code.pop();
        }
        // What it passes on may no longer be where its further operands say.
        let operands = Span { len: isa[twin].operands.len() as u32, ..exit.operands };
        Ok(Some([Inst { opcode: twin, operands, ..exit }, restore]))
    }

    fn trap(&self) -> Opcode {
        self.opcodes.trap
    }

    fn scratch(&self) -> Option<PhysReg> {
        Some(self.link[0])
    }

    fn add_offset(&self, code: &mut Code<'_>, to: PhysReg, from: PhysReg, offset: i32) -> Result<()> {
        if IMMEDIATES.contains(&offset) {
            return code.emit(self.opcodes.add, &[to.into()], &[reg(from), Input::Immediate(offset.into())]);
        }
        self.set(code, self.link[0], offset)?;
        code.emit(self.opcodes.add_register, &[to.into()], &[reg(from), reg(self.link[0])])
    }
}

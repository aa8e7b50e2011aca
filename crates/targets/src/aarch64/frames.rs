//! AAPCS64 stack frames. From high addresses to low:
//!
//! ```text
//! arguments on the stack      <- canonical frame address, aligned to 16
//! saved registers
//! the caller's x29 and x30    <- x29, if there is a frame pointer
//! realignment
//! locals and spills           <- x19, if the frame is both realigned and dynamic
//! dynamic allocations
//! outgoing arguments          <- sp
//! ```
//!
//! A small frame with no outgoing arguments has its locals above the saved registers, so that one push makes all of it.

use tenonc_codegen::calls::Names;
use tenonc_codegen::frame::{Code, Frames, Needs, PAGE_BYTES, Plan};
use tenonc_codegen::protect_branches::BranchProtection;
use tenonc_ir::{Error, FunctionFlags, Result};
use tenonc_isa::{Opcode, PhysReg};
use tenonc_mir::{Address, Frame, Input, Reg, UnwindOp};

use super::{Aapcs, STACK_ALIGN, WORD};

const GNU_PROPERTY_AARCH64_FEATURE_1_AND: u32 = 0xc000_0000;
/// How far the stack pointer may be below the last byte that was touched, when a function is called.
const UNPROBED_BYTES: u32 = 1024;
/// How far the pushes and pops of one register, and of two, can move the stack pointer.
const LONGEST_PUSHES: [i32; 2] = [240, 496];

/// The instructions that save and restore registers of one kind: each for one register, then for two.
pub(super) struct Saves {
    store: [Opcode; 2],
    load: [Opcode; 2],
    /// These also move the stack pointer.
    push: [Opcode; 2],
    pop: [Opcode; 2],
}

impl Saves {
    pub fn find(names: Names<'_>, ty: &str) -> Result<Self> {
        let both = |one: &str, two: &str| -> Result<_> {
            Ok([names.opcode(&format!("{one}<{ty}>"))?, names.opcode(&format!("{two}<{ty}>"))?])
        };
        Ok(Self {
            store: both("str", "stp")?,
            load: both("ldr", "ldp")?,
            push: both("str.pre", "stp.pre")?,
            pop: both("ldr.post", "ldp.post")?,
        })
    }
}

fn saved_bytes(saved: &[PhysReg]) -> i32 {
    (saved.len() as u32 * WORD).next_multiple_of(STACK_ALIGN) as i32
}

/// How far the first push moves the stack pointer.
fn pushed_bytes(plan: &Plan, frame: &Frame) -> i32 {
    plan.incoming.1 - if frame.keeps_frame_pointer { 0 } else { plan.stack_bytes as i32 }
}

impl Aapcs {
    /// The saved registers in ones and twos, each with its offset from the first.
    fn groups<'a>(&'a self, plan: &'a Plan) -> impl DoubleEndedIterator<Item = (&'a Saves, &'a [PhysReg], i32)> {
        let integers = plan.saved.partition_point(|&register| register < self.first_vector);
        [(0, integers), (integers, plan.saved.len())].into_iter().zip(&self.saves).flat_map(|((start, end), saves)| {
            let groups = plan.saved[start..end].chunks(2).enumerate();
            groups.map(move |(number, group)| (saves, group, (start + 2 * number) as i32 * WORD as i32))
        })
    }

    fn touch_stack(&self, code: &mut Code<'_>) -> Result<()> {
        let top = Input::Address(Address::based(self.conventions.stack_pointer, 0));
        code.emit(self.opcodes.load, &[self.scratch.into()], &[top])
    }

    /// Touches each whole page that the frame will take, and leaves the stack pointer where it was.
    fn probe(&self, plan: &Plan, code: &mut Code<'_>) -> Result<()> {
        let (sp, pushed) = (self.conventions.stack_pointer, pushed_bytes(plan, code.frame()));
        let bytes =
            ((plan.stack_bytes + plan.realign.unwrap_or(0)).min(i32::MAX as u32) / PAGE_BYTES * PAGE_BYTES) as i32;
        self.touch_stack(code)?;
        if bytes == 0 {
            return Ok(());
        }
        let follows_sp = !code.frame().keeps_frame_pointer;
        self.add_offset(code, self.scratch, sp, -bytes)?;
        if follows_sp {
            code.unwind(UnwindOp::Cfa(self.scratch, pushed + bytes));
        }
        code.emit(self.opcodes.probe_stack, &[], &[])?;
        if follows_sp {
            code.unwind(UnwindOp::CfaRegister(sp));
        }
        self.add_offset(code, sp, sp, bytes)?;
        if follows_sp {
            code.unwind(UnwindOp::CfaOffset(pushed));
        }
        Ok(())
    }

    fn uses_base_pointer(&self, frame: &Frame) -> bool {
        frame.reserved.overlaps(self.base_pointer_units)
    }
}

impl Frames for Aapcs {
    fn entry_cfa(&self) -> (PhysReg, i32) {
        (self.conventions.stack_pointer, 0)
    }

    fn plan(&self, frame: &Frame, needs: &Needs) -> Result<Plan> {
        let (sp, fp, base) =
            (self.conventions.stack_pointer, self.conventions.frame_pointer, self.conventions.base_pointer);
        let mut saved = needs.saved.clone();
        if self.uses_base_pointer(frame) && !saved.contains(&base) {
            saved.insert(0, base);
        }
        if frame.keeps_frame_pointer {
            saved.retain(|register| ![fp, self.link_register].contains(register));
            saved.insert_from_slice(0, &[fp, self.link_register]);
        }
        let align = needs.align.max(frame.outgoing_align).max(STACK_ALIGN);
        let realign = (align > STACK_ALIGN || needs.flags.contains(FunctionFlags::REALIGN_STACK)).then_some(align);
        let is_dynamic = frame.has_dynamic_allocas;
        if realign.is_some() && (!frame.keeps_frame_pointer || is_dynamic && !self.uses_base_pointer(frame)) {
            return Err(Error::new(format!("a temporary that is aligned to {align} bytes is not supported")));
        }
        let outgoing = frame.outgoing_bytes.next_multiple_of(align);
        let stack_bytes = i32::try_from(u64::from(outgoing) + u64::from(needs.local_bytes.next_multiple_of(align)));
        let stack_bytes = stack_bytes.map_err(|_| Error::new("the stack frame is larger than 2 GiB"))?;
        let locals = match (is_dynamic, realign) {
            (false, _) => (sp, outgoing as i32),
            (true, Some(_)) => (base, outgoing as i32),
            (true, None) => (fp, outgoing as i32 - stack_bytes),
        };
        let above = saved_bytes(&saved);
        let incoming = if frame.keeps_frame_pointer { (fp, above) } else { (sp, stack_bytes + above) };
        let plan = Plan { locals, incoming, saved, stack_bytes: stack_bytes as u32, realign };
        let longest_push = self.groups(&plan).next().map_or(0, |(_, first, _)| LONGEST_PUSHES[first.len() - 1]);
        if outgoing == 0 && realign.is_none() && !is_dynamic && stack_bytes <= longest_push - above {
            return Ok(Plan {
                locals: (sp, above),
                incoming: (incoming.0, above + stack_bytes),
                stack_bytes: 0,
                ..plan
            });
        }
        Ok(plan)
    }

    fn prologue(&self, plan: &Plan, code: &mut Code<'_>) -> Result<()> {
        let (sp, fp) = (self.conventions.stack_pointer, self.conventions.frame_pointer);
        let (pushed, below) = (pushed_bytes(plan, code.frame()), plan.stack_bytes as i32);
        if code.frame().signs_return {
            code.emit(self.opcodes.sign, &[], &[])?;
            code.unwind(UnwindOp::ToggleSigned);
        }
        for (saves, group, offset) in self.groups(plan) {
            let mut inputs: Vec<Input> = group.iter().map(|&register| Input::Reg(register.into())).collect();
            if offset == 0 {
                inputs.extend([Input::Reg(sp.into()), Input::Immediate((-pushed).into())]);
                code.emit(saves.push[group.len() - 1], &[sp.into()], &inputs)?;
                code.unwind(UnwindOp::CfaOffset(pushed));
            } else {
                inputs.push(Input::Address(Address::based(sp, offset)));
                code.emit(saves.store[group.len() - 1], &[], &inputs)?;
            }
        }
        let has_frame_pointer = code.frame().keeps_frame_pointer;
        if has_frame_pointer {
            self.add_offset(code, fp, sp, 0)?;
            code.unwind(UnwindOp::CfaRegister(fp));
        }
        for (position, &register) in (0..).zip(&plan.saved) {
            code.unwind(UnwindOp::Saved(register, position * WORD as i32 - pushed));
        }
        if code.frame().is_probed {
            self.probe(plan, code)?;
        }
        if let Some(align) = plan.realign {
            self.add_offset(code, self.scratch, sp, -below)?;
            let inputs = [Input::Reg(self.scratch.into()), Input::Immediate(-i64::from(align))];
            code.emit(self.opcodes.mask, &[sp.into()], &inputs)?;
        } else if below > 0 {
            self.add_offset(code, sp, sp, -below)?;
            if !has_frame_pointer {
                code.unwind(UnwindOp::CfaOffset(pushed + below));
            }
        }
        if code.frame().is_probed {
            self.touch_stack(code)?;
        }
        if self.uses_base_pointer(code.frame()) {
            self.add_offset(code, self.conventions.base_pointer, sp, 0)?;
        }
        Ok(())
    }

    fn epilogue(&self, plan: &Plan, code: &mut Code<'_>) -> Result<()> {
        let (sp, pushed) = (self.conventions.stack_pointer, pushed_bytes(plan, code.frame()));
        let has_frame_pointer = code.frame().keeps_frame_pointer;
        if has_frame_pointer && (plan.stack_bytes > 0 || plan.realign.is_some() || code.frame().has_dynamic_allocas) {
            self.add_offset(code, sp, self.conventions.frame_pointer, 0)?;
        } else if plan.stack_bytes > 0 {
            self.add_offset(code, sp, sp, plan.stack_bytes as i32)?;
            code.unwind(UnwindOp::CfaOffset(pushed));
        }
        for (saves, group, offset) in self.groups(plan).rev() {
            let mut results: Vec<Reg> = group.iter().map(|&register| register.into()).collect();
            if offset == 0 {
                results.push(sp.into());
                let inputs = [Input::Reg(sp.into()), Input::Immediate(pushed.into())];
                code.emit(saves.pop[group.len() - 1], &results, &inputs)?;
                code.unwind(UnwindOp::Cfa(sp, 0));
            } else {
                code.emit(saves.load[group.len() - 1], &results, &[Input::Address(Address::based(sp, offset))])?;
            }
        }
        // Nothing below the stack pointer is safe from a signal handler.
        plan.saved.iter().for_each(|&register| code.unwind(UnwindOp::Restored(register)));
        if code.frame().signs_return {
            code.emit(self.opcodes.authenticate, &[], &[])?;
            code.unwind(UnwindOp::ToggleSigned);
        }
        Ok(())
    }

    fn unprobed_bytes(&self) -> Option<u32> {
        Some(UNPROBED_BYTES)
    }

    fn branch_protection(&self) -> Option<BranchProtection> {
        let (call_mark, jump_mark) = (self.opcodes.call_target, self.opcodes.jump_target);
        Some(BranchProtection { call_mark, jump_mark, property: GNU_PROPERTY_AARCH64_FEATURE_1_AND, signs: true })
    }

    fn trap(&self) -> Opcode {
        self.opcodes.trap
    }

    fn scratch(&self) -> Option<PhysReg> {
        Some(self.scratch)
    }

    fn add_offset(&self, code: &mut Code<'_>, to: PhysReg, from: PhysReg, offset: i32) -> Result<()> {
        let (opcodes, sp) = (&self.opcodes, self.conventions.stack_pointer);
        let (size, result, mut source) = (i64::from(offset.unsigned_abs()), [to.into()], Input::Reg(from.into()));
        let [low, high, whole] = match offset < 0 {
            true => [opcodes.sub, opcodes.sub_high, opcodes.sub_register],
            false => [opcodes.add, opcodes.add_high, opcodes.add_register],
        };
        if size >> 24 != 0 {
            let scratch = Reg::from(self.scratch);
            code.emit(opcodes.set_low, &[scratch], &[Input::Immediate(size & 0xffff)])?;
            code.emit(opcodes.set_high, &[scratch], &[Input::Reg(scratch), Input::Immediate(size >> 16)])?;
            return code.emit(whole, &result, &[source, Input::Reg(scratch)]);
        }
        if size == 0 && [to, from].contains(&sp) {
            return code.emit(opcodes.copy, &result, &[source]);
        }
        if size >> 12 != 0 {
            code.emit(high, &result, &[source, Input::Immediate(size >> 12)])?;
            source = Input::Reg(to.into());
        }
        if size & 0xfff != 0 || size == 0 {
            code.emit(low, &result, &[source, Input::Immediate(size & 0xfff)])?;
        }
        Ok(())
    }
}

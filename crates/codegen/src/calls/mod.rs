//! Lowers what crosses a function's boundary: parameters, calls, returns, and the operations on its own frame.
//!
//! A value in a register becomes an operand with a fixed constraint, so no physical register appears before
//! allocation but the reserved ones. Arguments on the stack are stored in an area that the frame keeps for them.

mod abi;
mod constraints;
mod duties;
mod inline_asm;
pub mod moves;
mod outgoing;
mod parameters;
mod sequences;
mod stacked_operands;
mod unwinding;
mod variadic;
mod variants;
mod wide_values;
mod window;

use tenonc_ir::{
    self as ir, CallFlags, Convention, FramePointer, FunctionFlags, Op, Param, ParamFlags, Result, SymbolId, Types,
    Value,
};
use tenonc_mir::{self as mir, Input, Slot, SlotKind, VReg};

pub use abi::{Abi, Assignment, Conventions, Letter, Location, Names, Transfer};
pub use duties::Duty;
pub use outgoing::{after_call, is_tail_call};
pub use parameters::enter;
pub use sequences::{allocate, walk_frames};
pub use variadic::expand_variadic_arguments;
pub use window::Window;

use crate::select::{Context, Site};
use variants::Variant;

/// Decides what the frame needs before any instruction is selected. The IR's slots must be in it already.
pub fn begin(context: &Context<'_>, function: &ir::Function, output: &mut mir::Function) -> Result<()> {
    let (abi, isa) = (context.abi, context.isa);
    let (conventions, signature) = (abi.conventions(), &function.signature);
    let info = context.module.symbols[function.symbol].function();
    let (flags, policy) = info.map(|info| (info.flags, info.frame_pointer)).unwrap_or_default();
    let own = Variant::of_function(context, function)?;
    if own
        .integer_arguments
        .is_some_and(|list| list.iter().take(signature.params.len()).any(|&it| it == conventions.tail_target))
        && flags.contains(FunctionFlags::STACK_PROBES)
    {
        ir::bail!("stack probes are not supported in a `{}` function with so many parameters", signature.convention);
    }

    let frame = &mut output.frame;
    if own.callee_pops {
        frame.popped_bytes = own.popped(context, &own.assign_arguments(context, &signature.params)?);
    }
    frame.outgoing_bytes = conventions.least_outgoing;
    let mut walks_frames = false;
    let is_rare =
        |op| matches!(op, Op::DynamicAlloca | Op::StackRestore | Op::FrameAddress | Op::ReturnAddress | Op::VaStart);
    for inst in function.values.values().iter().filter(|inst| is_rare(inst.op) && !inst.block.is_none()) {
        match inst.op {
            Op::DynamicAlloca | Op::StackRestore => frame.has_dynamic_allocas = true,
            Op::FrameAddress => walks_frames = true,
            Op::ReturnAddress => walks_frames |= inst.imm > 0 || conventions.link_register.is_some(),
            Op::VaStart if frame.register_save_area.is_none() => {
                let (size, align) = conventions.register_save_area;
                let below = conventions.saves_below_arguments.then_some(SlotKind::Incoming(-(size as i32)));
                let slot = Slot { size: size.into(), align: align.into(), kind: below.unwrap_or(SlotKind::Local) };
                frame.register_save_area = Some(frame.slots.push(slot));
            }
            _ => {}
        }
    }
    // While a callee has moved the stack pointer, only a frame pointer finds the locals.
    frame.has_dynamic_allocas |= function
        .call_sites
        .iter()
        .any(|call| call.convention == Convention::Tail && !call.flags.contains(CallFlags::MUST_TAIL));
    let mut align = function.slots.values().iter().map(|slot| slot.align).max().unwrap_or(1);
    for call in function.call_sites.iter().filter(|call| call.asm.is_none()) {
        frame.returns_twice |= call.flags.contains(CallFlags::RETURNS_TWICE);
        let params = &function.call_params[call.params.range()];
        let must_tail = call.flags.contains(CallFlags::MUST_TAIL);
        // A dynamic allocation has to know where the outgoing area ends before all calls have been selected.
        if must_tail || frame.has_dynamic_allocas || params.iter().any(may_be_overaligned) {
            let variant = Variant::of_call(context, function, call)?;
            let mut arguments = variant.assign_arguments(context, params)?;
            let popped = variant.popped(context, &arguments);
            let may_jump = call.flags.contains(CallFlags::TAIL) && popped.is_some() && own.callee_pops;
            align = align.max(arguments.stack_align.into());
            frame.overwrites_arguments |= (must_tail || may_jump) && arguments.stack_bytes > 0;
            arguments.stack_bytes = popped.unwrap_or(arguments.stack_bytes);
            reserve_outgoing(frame, &arguments);
        }
    }

    let realigns = align > conventions.stack_align.into() || flags.contains(FunctionFlags::REALIGN_STACK);
    frame.keeps_frame_pointer = policy == FramePointer::All || walks_frames || realigns || frame.has_dynamic_allocas;
    frame.preserved = own.preserved;
    if frame.keeps_frame_pointer {
        frame.reserved |= isa.registers[conventions.frame_pointer].units;
    }
    if realigns && frame.has_dynamic_allocas && !conventions.base_pointer.is_none() {
        frame.reserved |= isa.registers[conventions.base_pointer].units;
    }
    if conventions.result_address.is_some()
        && signature.results.is_empty()
        && signature.params.iter().any(|param| param.flags.contains(ParamFlags::STRUCT_RETURN))
    {
        output.frame.result_address = isa.class_of(isa.pointer).map(|class| output.add_vreg(isa.pointer, class));
    }
    Ok(())
}

/// Decides what depends on the calls that selection has made.
pub fn end(context: &Context<'_>, output: &mut mir::Function) -> Result<()> {
    let info = context.module.symbols[output.symbol].function();
    if output.frame.has_calls && info.is_some_and(|info| info.frame_pointer == FramePointer::NonLeaf) {
        output.frame.keeps_frame_pointer = true;
        output.frame.reserved |= context.isa.registers[context.abi.conventions().frame_pointer].units;
    }
    wide_values::guard(context, output);
    context.abi.conventions().window.iter().for_each(|window| window.price_registers(output));
    if let Some(table) = output.frame.global_table {
        let inst = context.abi.find_global_table(context.isa, context.module, output, table)?;
        output.blocks[ir::Block::ENTRY].insts.insert(1, inst);
    }
    Ok(())
}

/// The name by which linkers know the global offset table.
pub const GLOBAL_TABLE: &str = "_GLOBAL_OFFSET_TABLE_";

/// The register that holds the address of the global offset table, from the function's start on.
pub fn global_table(site: &mut Site<'_>) -> VReg {
    let table = site.mir.frame.global_table.unwrap_or_else(|| site.temporary(site.context.isa.pointer));
    *site.mir.frame.global_table.insert(table)
}

fn may_be_overaligned(param: &Param) -> bool {
    param.flags.intersects(ParamFlags::BY_VALUE | ParamFlags::CONTINUED) || param.ty.is_vector()
}

fn reserve_outgoing(frame: &mut mir::Frame, arguments: &Assignment) {
    frame.outgoing_bytes = frame.outgoing_bytes.max(arguments.stack_bytes);
    frame.outgoing_align = frame.outgoing_align.max(arguments.stack_align);
}

/// The size and the alignment of what a `BY_VALUE` pointer stands for.
pub fn pointee_layout(types: &Types, param: &Param) -> (u64, u32) {
    (types.size(param.pointee), if param.align == 0 { types.align(param.pointee) } else { param.align })
}

/// The `Result`s that follow a call, each with the position of its part.
fn results_of(function: &ir::Function, call: Value) -> impl Iterator<Item = (usize, Value)> {
    // Those of a terminator are in its first successor, where a pass may have put something before them.
    let ends_block = function[call].op.is_terminator();
    let first =
        if ends_block { function.first(function.edges(function[call].block)[0].target) } else { function.next(call) };
    std::iter::successors(first, |&value| function.next(value))
        .take_while(move |&value| ends_block || function[value].op == Op::Result)
        .filter(move |&value| function[value].op == Op::Result && function.arg(value, 0) == call)
        .map(|value| (function[value].imm as usize, value))
}

/// Records what the convention promises of the bits above a value that arrives in a register.
fn note_extension(site: &mut Site<'_>, register: VReg, param: &Param) {
    let is_signed = param.flags.contains(ParamFlags::SIGN_EXTEND);
    let is_promised = is_signed || param.flags.contains(ParamFlags::ZERO_EXTEND);
    if is_promised && param.whole.is_int() && site.context.abi.conventions().extends_fully {
        site.mir.frame.extended.push((register, param.whole.bits(), is_signed));
    }
}

/// The register for one part of what a call gives, unless nothing uses it.
fn result_register(site: &mut Site<'_>, call: Value, part: usize) -> Option<VReg> {
    results_of(site.ir, call).find(|result| result.0 == part).and_then(|(_, value)| site.result(value))
}

/// Emits a call or inline assembly with its `Result`s, a return, or an operation on the frame.
pub fn lower(site: &mut Site<'_>, value: Value) -> Result<()> {
    let (function, abi) = (site.ir, site.context.abi);
    let (inst, conventions) = (&function[value], abi.conventions());
    let lowered = match inst.op {
        Op::Call | Op::Invoke => outgoing::call(site, value),
        Op::LandingPad => unwinding::arrive(site, value),
        Op::Return => outgoing::ret(site, value),
        // It waits for its terminator, so that nothing comes between them.
        Op::InlineAsm if function.call_site(value).flags.contains(CallFlags::MAY_JUMP) => Ok(()),
        Op::InlineAsm => inline_asm::lower(site, value),
        Op::CallBranch => {
            let asm = function.insts_backward(inst.block).find(|&other| function[other].op == Op::InlineAsm);
            inline_asm::lower(site, asm.ok_or_else(|| site.error("internal error: a `callbr` has lost its assembly"))?)
        }
        Op::VaStart => {
            if !function.signature.variadic {
                return Err(site.error("`va_start` is used in a function that is not variadic"));
            }
            let list = site.address(function.arg(value, 0), conventions.address_kind)?;
            let named = Variant::of_function(site.context, function)?
                .assign_arguments(site.context, &function.signature.params)?;
            abi.start_variadic_list(site, list, &named)
        }
        Op::VaCopy => {
            let to = site.address(function.arg(value, 0), conventions.address_kind)?;
            let from = site.address(function.arg(value, 1), conventions.address_kind)?;
            abi.copy_variadic_list(site, to, from)
        }
        Op::StackRestore => {
            let saved = site.address(function.arg(value, 0), conventions.address_kind)?;
            moves::emit(site, conventions.address_of, &[conventions.stack_pointer.into()], &[Input::Address(saved)])
        }
        op => {
            let Some(result) = site.result(value) else { return Ok(()) };
            match op {
                Op::StackSave => abi.address_of(site, result, mir::Address::based(conventions.stack_pointer, 0)),
                Op::DynamicAlloca => {
                    let bytes = site.input(function.arg(value, 0))?;
                    abi.allocate(site, result, bytes, inst.imm)
                }
                Op::FrameAddress => abi.frame_address(site, result, inst.imm),
                Op::ReturnAddress => abi.return_address(site, result, inst.imm),
                _ => Err(site.error(format!("`{op}` is not supported on this target"))),
            }
        }
    };
    lowered.map_err(|error| error.at(inst.origin))
}

/// Puts the address of this thread's copy of `symbol` in `result`, in the general or the local dynamic model.
pub fn thread_local(site: &mut Site<'_>, symbol: SymbolId, result: VReg) -> Result<()> {
    site.mir.frame.has_calls = true;
    site.context.abi.thread_local(site, symbol, result)
}

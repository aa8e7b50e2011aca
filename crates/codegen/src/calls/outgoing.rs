//! The ways out of a function: calls, tail calls and returns.

use smallvec::SmallVec;
use tenonc_ir::{self as ir, Block, CallFlags, FunctionFlags, Op, Param, ParamFlags, Result, Type, Value};
use tenonc_mir::{Address, Anchor, Constraint, Input, Inst, Operand, Reg, Role};

use super::{
    Assignment, Location, Transfer, Variant, moves, pointee_layout, reserve_outgoing, result_register, results_of,
    unwinding,
};
use crate::select::Site;

type Operands = SmallVec<[Operand; 10]>;

const EXTENSIONS: ParamFlags = ParamFlags::ZERO_EXTEND.union(ParamFlags::SIGN_EXTEND);

/// Whether a call becomes a jump, which then also does the work of the rest of its block.
pub fn is_tail_call(site: &Site<'_>, call: Value) -> bool {
    let (function, context) = (site.ir, site.context);
    let details = function.call_site(call);
    if details.flags.contains(CallFlags::MUST_TAIL) {
        return true;
    }
    if !details.flags.contains(CallFlags::TAIL)
        || site.mir.frame.returns_twice
        || context.abi.conventions().tail_target.is_none()
    {
        return false;
    }
    let last = results_of(function, call).last().map_or(call, |result| result.1);
    let Some(ret) = function.next(last).filter(|&next| function[next].op == Op::Return) else { return false };
    let (params, results) =
        (&function.call_params[details.params.range()], &function.call_params[details.results.range()]);
    let info = context.module.symbols[function.symbol].function();
    !info.is_some_and(|info| info.flags.contains(FunctionFlags::NO_TAIL_CALLS))
        && returns_the_same(site, call, ret, results)
        && (site.mir.frame.result_address.is_none() || passes_result_address_on(function, call, params))
        && conventions_allow_jump(site, details, params).unwrap_or(false)
}

fn conventions_allow_jump(site: &Site<'_>, call: &ir::CallSite, params: &[Param]) -> Result<bool> {
    let (own, other) = (Variant::of_function(site.context, site.ir)?, Variant::of_call(site.context, site.ir, call)?);
    let arguments = other.assign_arguments(site.context, params)?;
    Ok(own.callee_pops == other.callee_pops
        && (own.callee_pops || arguments.stack_bytes == 0)
        && (own.preserved & !other.preserved).is_empty()
        && !is_undone_by_epilogue(site, &arguments))
}

fn is_undone_by_epilogue(site: &Site<'_>, arguments: &Assignment) -> bool {
    let (registers, preserved) = (&site.context.isa.registers, site.mir.frame.preserved);
    arguments
        .locations
        .iter()
        .any(|&at| matches!(at, Location::Register(it) if registers[it].units.overlaps(preserved)))
}

/// Whether what the callee leaves behind is what the function's own caller expects.
fn returns_the_same(site: &Site<'_>, call: Value, ret: Value, results: &[Param]) -> bool {
    let (function, own) = (site.ir, &site.ir.signature.results);
    let is_passed_on = |(position, &value): (usize, &Value)| {
        function[value].op == Op::Result
            && (function.arg(value, 0), function[value].imm) == (call, position as u64)
            && results[position].flags.contains(own[position].flags & EXTENSIONS)
    };
    let abi = site.context.abi;
    let (Some(given), Some(expected)) = (abi.assign_results(results), abi.assign_results(own)) else { return false };
    let surplus = given.locations.strip_prefix(expected.locations.as_slice());
    surplus.is_some_and(|surplus| !surplus.contains(&Location::RegisterStack))
        && function.args(ret).iter().enumerate().all(is_passed_on)
}

fn passes_result_address_on(function: &ir::Function, call: Value, params: &[Param]) -> bool {
    let address = |params: &[Param], values: &[Value]| {
        params.iter().position(|param| param.flags.contains(ParamFlags::STRUCT_RETURN)).map(|position| values[position])
    };
    address(params, &function.args(call)[1..]) == address(&function.signature.params, function.params(Block::ENTRY))
}

/// The register that holds a part as it is passed, and the type at which it does.
fn passed(site: &mut Site<'_>, value: Value, param: &Param) -> Result<(Reg, Type)> {
    if param.flags.intersects(EXTENSIONS) && site.ir[value].op != Op::Undef {
        site.context.abi.extend(site, value, param.flags)
    } else {
        Ok((site.input(value)?, param.ty))
    }
}

/// Adds an operand for each part that travels in a register.
fn pass_in_registers(
    site: &mut Site<'_>,
    values: &[Value],
    params: &[Param],
    assigned: &Assignment,
    operands: &mut Operands,
) -> Result<()> {
    for ((&value, param), &location) in values.iter().zip(params).zip(&assigned.locations) {
        if let Location::Register(register) = location {
            let (reg, ty) = passed(site, value, param)?;
            if !reg.is_none() {
                operands.push(moves::fixed(site, reg, ty, Role::Use, register)?);
            }
        }
    }
    Ok(())
}

/// Stores the parts that travel on the stack: for a tail call, over the function's own, from `tail_start` on.
fn pass_on_stack(
    site: &mut Site<'_>,
    values: &[Value],
    params: &[Param],
    assigned: &Assignment,
    tail_start: Option<i32>,
) -> Result<()> {
    let (abi, types) = (site.context.abi, &site.context.module.types);
    let is_tail = tail_start.is_some();
    let area = match tail_start {
        Some(start) => Address::in_slot(moves::incoming(site, start, assigned.stack_bytes.into()), 0),
        None => Address::based(abi.conventions().stack_pointer, abi.conventions().stack_bias),
    };
    let parts = || {
        values.iter().zip(params).zip(&assigned.locations).filter_map(move |((&value, param), &location)| {
            let Location::Stack(offset) = location else { return None };
            Some((value, param, moves::advance(area, offset as i32)))
        })
    };
    let is_by_value = |param: &Param| param.flags.contains(ParamFlags::BY_VALUE);
    let mut staged = Vec::new();
    for (value, param, to) in parts().filter(|part| is_by_value(part.1)) {
        let (bytes, _) = pointee_layout(types, param);
        let from = site.address(value, abi.conventions().address_kind)?;
        // The original may be among the arguments that are about to be overwritten.
        let first = if is_tail { moves::scratch(site, bytes, abi.conventions().stack_align.into()) } else { to };
        abi.copy_memory(site, first, from, bytes)?;
        if is_tail {
            staged.push((to, first, bytes));
        }
    }
    for (to, from, bytes) in staged {
        abi.copy_memory(site, to, from, bytes)?;
    }
    for (value, param, to) in parts().filter(|part| !is_by_value(part.1)) {
        let (reg, ty) = passed(site, value, param)?;
        // The location is that of the value's own bytes.
        let extension = if types.layout.big_endian { ty.bytes() - param.ty.bytes() } else { 0 };
        moves::store(
            site,
            moves::advance(to, -(extension as i32)),
            reg,
            if ty == param.ty { abi.stack_type(param) } else { ty },
        )?;
    }
    Ok(())
}

/// Where a tail call's arguments start among the function's own.
fn tail_start(site: &mut Site<'_>, variant: &Variant<'_>, arguments: &Assignment) -> Result<i32> {
    let (context, function, frame) = (site.context, site.ir, &mut site.mir.frame);
    let (fits, start) = match (frame.popped_bytes, variant.popped(context, arguments)) {
        (Some(own), Some(other)) => {
            frame.tail_room = frame.tail_room.max(other.saturating_sub(own));
            (true, own as i32 - other as i32)
        }
        (None, None) if arguments.stack_bytes == 0 => (true, 0),
        (None, None) => {
            let own = Variant::of_function(context, function)?.assign_arguments(context, &function.signature.params)?;
            (arguments.stack_bytes <= own.stack_bytes, 0)
        }
        _ => (false, 0),
    };
    if !fits {
        return Err(site.error(
            "a `musttail` call cannot pass more on the stack than its caller received, unless both are `tailcc`",
        ));
    }
    if is_undone_by_epilogue(site, arguments) {
        return Err(site.error("a `musttail` call that passes arguments in preserved registers is not supported"));
    }
    Ok(start)
}

pub(super) fn call(site: &mut Site<'_>, call: Value) -> Result<()> {
    let (function, context, abi) = (site.ir, site.context, site.context.abi);
    let (details, conventions) = (function.call_site(call), abi.conventions());
    let (params, results) =
        (&function.call_params[details.params.range()], &function.call_params[details.results.range()]);
    let variant = Variant::of_call(context, function, details)?;
    let (callee, values) = (function.arg(call, 0), &function.args(call)[1..]);
    if details.flags.contains(CallFlags::MUST_TAIL) && conventions.tail_target.is_none() {
        return Err(site.error("a `musttail` call needs a `tail_target` in the convention"));
    }
    let mut arguments = variant.assign_arguments(context, params)?;
    let tail_start = is_tail_call(site, call).then(|| tail_start(site, &variant, &arguments)).transpose()?;
    if tail_start.is_some() {
        arguments = arguments.inside(conventions);
    }
    if arguments.stack_bytes > 0 {
        pass_on_stack(site, values, params, &arguments, tail_start)?;
    }
    let mut operands = Operands::new();
    pass_in_registers(site, values, params, &arguments, &mut operands)?;
    if details.flags.contains(CallFlags::VARIADIC) {
        if details.flags.contains(CallFlags::MUST_TAIL) {
            let forwarded = &site.mir.frame.forwarded;
            arguments.vector_registers +=
                forwarded.iter().filter_map(Operand::as_reg).filter(|it| !it.ty.is_int()).count() as u32;
            operands.extend_from_slice(forwarded);
        }
        operands.extend(abi.variadic_operand(site, &arguments)?);
    }

    if let Some(start) = tail_start {
        let jump = transfer(site, (conventions.tail_call, None), callee)?;
        for operand in site.mir.operands_mut(&jump) {
            if let Operand::Reg(target) = operand {
                target.constraint = Constraint::Fixed(variant.tail_target);
            }
        }
        operands.extend(variant.callee_pops.then_some(Operand::Immediate(start.into())));
        finish(site, jump, operands);
        return Ok(());
    }

    site.mir.frame.has_calls = true;
    reserve_outgoing(&mut site.mir.frame, &arguments);
    let builtin = builtin(site, callee)?;
    let mut clobbered = variant.clobbered;
    if clobbered.overlaps(site.mir.frame.reserved) {
        let convention = details.convention;
        return Err(site.error(format!(
            "a `{convention}` call from a frame that is both over-aligned and dynamic is not supported"
        )));
    }
    if builtin.is_some() && intrinsic_name(site, callee).is_some_and(|name| *name.0 == *b"llvm.eh.unwind.init") {
        clobbered |= conventions.preserved & !site.mir.frame.reserved;
    }
    if builtin.is_some() && details.flags.contains(CallFlags::RETURNS_TWICE) {
        // The second return restores only the stack pointer and the frame pointer.
        let reserved = site.mir.frame.reserved;
        if conventions.base_pointer.get().is_some_and(|base| reserved.overlaps(site.context.isa.registers[base].units))
        {
            return Err(
                site.error("`__builtin_setjmp` in a frame that is both over-aligned and dynamic is not supported")
            );
        }
        clobbered |= conventions.preserved & !reserved;
    }
    if details.handler.is_some() {
        clobbered |= unwinding::clobbered(site);
    }
    operands.push(Operand::Clobbers(clobbered));
    let returned = assign_results(site, results)?;
    for (part, (param, &location)) in results.iter().zip(&returned.locations).enumerate() {
        if let Location::Register(register) = location
            && let Some(result) = result_register(site, call, part)
        {
            operands.push(moves::fixed(site, result.into(), param.ty, Role::Def, register)?);
            super::note_extension(site, result, param);
        }
    }
    let inst = match builtin {
        Some(opcode) => moves::create(site, opcode, &[], &[])?,
        None => transfer(site, abi.call_for(&context.module.types, params), callee)?,
    };
    finish(site, inst, operands);
    match details.handler {
        Some(handler) => unwinding::leave(site, handler),
        None if variant.callee_pops || returned.locations.contains(&Location::RegisterStack) => after_call(site, call)?,
        None => {}
    }
    Ok(())
}

/// Takes back what a callee has removed from the stack, and fetches the results that it has left on a stack of
/// registers. After an `invoke`, this begins the next block.
pub fn after_call(site: &mut Site<'_>, call: Value) -> Result<()> {
    let (context, details, params) = (site.context, site.ir.call_site(call), &site.ir.call_params);
    let (variant, conventions) = (Variant::of_call(context, site.ir, details)?, context.abi.conventions());
    if variant.callee_pops {
        let popped = variant.popped(context, &variant.assign_arguments(context, &params[details.params.range()])?);
        let below = Input::Address(Address::based(conventions.stack_pointer, -(popped.unwrap_or(0) as i32)));
        moves::emit(site, conventions.address_of, &[conventions.stack_pointer.into()], &[below])?;
    }
    let returned = assign_results(site, &params[details.results.range()])?;
    for (part, _) in returned.locations.iter().enumerate().filter(|part| *part.1 == Location::RegisterStack) {
        let result = result_register(site, call, part);
        site.context.abi.pop_from_register_stack(site, result)?;
    }
    Ok(())
}

fn intrinsic_name<'a>(site: &Site<'a>, callee: Value) -> Option<&'a ir::Name> {
    let inst = &site.ir[callee];
    let name = (inst.op == Op::Symbol).then(|| &site.context.module.symbols[inst.symbol().0].name);
    name.filter(|name| name.0.starts_with(b"llvm."))
}

/// An intrinsic that is still a call must be one of the convention's.
fn builtin(site: &Site<'_>, callee: Value) -> Result<Option<tenonc_isa::Opcode>> {
    let Some(name) = intrinsic_name(site, callee) else { return Ok(None) };
    let opcode = match &*name.0 {
        // All that it does is make the function save every preserved register.
        b"llvm.eh.unwind.init" => site.context.isa.find_instruction("nop"),
        name => site.context.abi.builtin(name),
    };
    opcode.map(Some).ok_or_else(|| site.error(format!("the intrinsic `{name}` is not defined for this target")))
}

fn transfer(site: &mut Site<'_>, (opcodes, last): (Transfer, Option<Input>), callee: Value) -> Result<Inst> {
    let create = |site: &mut Site<'_>, opcode, target| match last {
        Some(last) => moves::create(site, opcode, &[], &[target, last]),
        None => moves::create(site, opcode, &[], &[target]),
    };
    let inst = &site.ir[callee];
    if let (Op::Symbol, (symbol, 0)) = (inst.op, inst.symbol())
        && site.context.module.symbols[symbol].thread_local.is_none()
    {
        return create(site, opcodes.direct, Input::Symbol(Anchor::Symbol(symbol), 0));
    }
    let target = site.input(callee)?;
    create(site, opcodes.indirect, Input::Reg(target))
}

fn finish(site: &mut Site<'_>, mut inst: Inst, operands: Operands) {
    for operand in operands {
        site.mir.add_operand(&mut inst, operand);
    }
    site.push(inst);
}

fn assign_results(site: &Site<'_>, results: &[Param]) -> Result<Assignment> {
    site.context.abi.assign_results(results).ok_or_else(|| site.error("the results do not fit in registers"))
}

pub(super) fn ret(site: &mut Site<'_>, ret: Value) -> Result<()> {
    let (function, abi) = (site.ir, site.context.abi);
    let (values, results) = (function.args(ret), &function.signature.results);
    let returned = assign_results(site, results)?.inside(abi.conventions());
    let mut operands = Operands::new();
    let ignored = if abi.extends_results() { ParamFlags::empty() } else { EXTENSIONS };
    let results: SmallVec<[Param; 2]> = results.iter().map(|&it| Param { flags: it.flags - ignored, ..it }).collect();
    pass_in_registers(site, values, &results, &returned, &mut operands)?;
    // The first result ends up on top.
    for (&value, _) in values.iter().zip(&returned.locations).rev().filter(|part| *part.1 == Location::RegisterStack) {
        let value = site.input(value)?;
        abi.push_on_register_stack(site, value, Type::F80)?;
    }
    if let (Some(address), Some(register)) = (site.mir.frame.result_address, abi.conventions().result_address) {
        operands.push(moves::fixed(site, address.into(), site.context.isa.pointer, Role::Use, register)?);
    }
    operands.extend(site.mir.frame.popped_bytes.map(|bytes| Operand::Immediate(bytes.into())));
    let inst = moves::create(site, abi.return_for(&function.signature.params), &[], &[])?;
    finish(site, inst, operands);
    Ok(())
}

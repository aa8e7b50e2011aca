//! The ways out of a function: calls, tail calls and returns.

use smallvec::SmallVec;
use tenonc_ir::{self as ir, Block, CallFlags, FunctionFlags, Op, Param, ParamFlags, Result, Type, Value};
use tenonc_mir::{Address, Anchor, Constraint, Input, Inst, Operand, Reg, Role};

use super::{
    Assignment, Location, Transfer, check_signature, moves, pointee_layout, reserve_outgoing, result_register,
    results_of, unwinding,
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
    if !details.flags.contains(CallFlags::TAIL) || site.mir.frame.returns_twice {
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
        && context.abi.assign_arguments(&context.module.types, params).is_ok_and(|assigned| assigned.stack_bytes == 0)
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

/// Stores the parts that travel on the stack: for a tail call, over the function's own.
fn pass_on_stack(
    site: &mut Site<'_>,
    values: &[Value],
    params: &[Param],
    assigned: &Assignment,
    is_tail: bool,
) -> Result<()> {
    let (abi, types) = (site.context.abi, &site.context.module.types);
    let area = match is_tail {
        true => Address::in_slot(moves::incoming(site, 0, assigned.stack_bytes.into()), 0),
        false => Address::based(abi.conventions().stack_pointer, 0),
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
        moves::store(site, to, reg, if ty == param.ty { abi.stack_type(param) } else { ty })?;
    }
    Ok(())
}

pub(super) fn call(site: &mut Site<'_>, call: Value) -> Result<()> {
    let (function, abi, types) = (site.ir, site.context.abi, &site.context.module.types);
    let (details, conventions) = (function.call_site(call), abi.conventions());
    let (params, results) =
        (&function.call_params[details.params.range()], &function.call_params[details.results.range()]);
    check_signature(abi, details.convention, params, results)?;
    let (callee, values) = (function.arg(call, 0), &function.args(call)[1..]);
    let (arguments, is_tail) = (abi.assign_arguments(types, params)?, is_tail_call(site, call));

    if details.flags.contains(CallFlags::MUST_TAIL) {
        if function.signature.variadic {
            return Err(site.error("a `musttail` call that forwards variadic arguments is not supported"));
        }
        if arguments.stack_bytes > abi.assign_arguments(types, &function.signature.params)?.stack_bytes {
            return Err(site.error("a `musttail` call cannot pass more on the stack than its caller received"));
        }
    }
    if arguments.stack_bytes > 0 {
        pass_on_stack(site, values, params, &arguments, is_tail)?;
    }
    let mut operands = Operands::new();
    pass_in_registers(site, values, params, &arguments, &mut operands)?;
    if details.flags.contains(CallFlags::VARIADIC) {
        operands.extend(abi.variadic_operand(site, &arguments)?);
    }

    if is_tail {
        let jump = transfer(site, conventions.tail_call, callee)?;
        for operand in site.mir.operands_mut(&jump) {
            if let Operand::Reg(target) = operand {
                target.constraint = Constraint::Fixed(conventions.tail_target);
            }
        }
        finish(site, jump, operands);
        return Ok(());
    }

    site.mir.frame.has_calls = true;
    reserve_outgoing(&mut site.mir.frame, &arguments);
    let builtin = builtin(site, callee)?;
    let mut clobbered = conventions.clobbered;
    if builtin.is_some() && details.flags.contains(CallFlags::RETURNS_TWICE) {
        // The second return restores only the stack pointer and the frame pointer.
        let reserved = site.mir.frame.reserved;
        if reserved.overlaps(site.context.isa.registers[conventions.base_pointer].units) {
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
        None => transfer(site, conventions.call, callee)?,
    };
    finish(site, inst, operands);
    match details.handler {
        Some(handler) => unwinding::leave(site, handler),
        None if returned.locations.contains(&Location::RegisterStack) => pop_results(site, call)?,
        None => {}
    }
    Ok(())
}

/// Fetches the results that a call has left on a stack of registers. After an `invoke`, this begins the next block.
pub fn pop_results(site: &mut Site<'_>, call: Value) -> Result<()> {
    let returned = assign_results(site, &site.ir.call_params[site.ir.call_site(call).results.range()])?;
    for (part, _) in returned.locations.iter().enumerate().filter(|part| *part.1 == Location::RegisterStack) {
        let result = result_register(site, call, part);
        site.context.abi.pop_from_register_stack(site, result)?;
    }
    Ok(())
}

/// An intrinsic that is still a call must be one of the convention's.
fn builtin(site: &Site<'_>, callee: Value) -> Result<Option<tenonc_isa::Opcode>> {
    let inst = &site.ir[callee];
    let name = (inst.op == Op::Symbol).then(|| &site.context.module.symbols[inst.symbol().0].name);
    let Some(name) = name.filter(|name| name.0.starts_with(b"llvm.")) else { return Ok(None) };
    let opcode = site.context.abi.builtin(&name.0);
    opcode.map(Some).ok_or_else(|| site.error(format!("the intrinsic `{name}` is not defined for this target")))
}

fn transfer(site: &mut Site<'_>, opcodes: Transfer, callee: Value) -> Result<Inst> {
    let inst = &site.ir[callee];
    if let (Op::Symbol, (symbol, 0)) = (inst.op, inst.symbol())
        && site.context.module.symbols[symbol].thread_local.is_none()
    {
        return moves::create(site, opcodes.direct, &[], &[Input::Symbol(Anchor::Symbol(symbol), 0)]);
    }
    let target = site.input(callee)?;
    moves::create(site, opcodes.indirect, &[], &[Input::Reg(target)])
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
    let returned = assign_results(site, results)?;
    let mut operands = Operands::new();
    pass_in_registers(site, values, results, &returned, &mut operands)?;
    // The first result ends up on top.
    for (&value, _) in values.iter().zip(&returned.locations).rev().filter(|part| *part.1 == Location::RegisterStack) {
        let value = site.input(value)?;
        abi.push_on_register_stack(site, value)?;
    }
    if let (Some(address), Some(register)) = (site.mir.frame.result_address, abi.conventions().result_address) {
        operands.push(moves::fixed(site, address.into(), site.context.isa.pointer, Role::Use, register)?);
    }
    let inst = moves::create(site, abi.conventions().ret, &[], &[])?;
    finish(site, inst, operands);
    Ok(())
}

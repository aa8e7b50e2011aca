//! A function's parameters, as it finds them on entry.

use smallvec::SmallVec;
use tenonc_ir::{Block, CallFlags, ParamFlags, Result};
use tenonc_isa::Opcode;
use tenonc_mir::{Address, Operand, Role, VReg};

use super::{Location, Variant, moves, pointee_layout};
use crate::select::Site;

/// Emits `ENTRY`, and whatever else defines the parameters.
pub fn enter(site: &mut Site<'_>) -> Result<()> {
    let (function, abi, types) = (site.ir, site.context.abi, &site.context.module.types);
    let params = &function.signature.params;
    let named = Variant::of_function(site.context, function)?.assign_arguments(site.context, params)?;
    let named = named.inside(abi.conventions());
    let returned = params.iter().position(|param| param.flags.contains(ParamFlags::STRUCT_RETURN));
    let result_address = site.mir.frame.result_address;

    let mut registers = SmallVec::<[Option<VReg>; 8]>::new();
    let mut operands = SmallVec::<[Operand; 8]>::new();
    for (position, &value) in function.params(Block::ENTRY).iter().enumerate() {
        let result = site.result(value).or(result_address.filter(|_| returned == Some(position)));
        if let (Some(result), Location::Register(register)) = (result, named.locations[position]) {
            operands.push(moves::fixed(site, result.into(), params[position].ty, Role::Def, register)?);
            super::note_extension(site, result, &params[position]);
        }
        registers.push(result);
    }
    let mut saves = Vec::new();
    let area = site.mir.frame.register_save_area;
    let forwards =
        function.signature.variadic && function.call_sites.iter().any(|call| call.flags.contains(CallFlags::MUST_TAIL));
    if area.is_some() || forwards {
        for (register, ty, offset) in abi.variadic_registers(&named) {
            let value = site.temporary(ty).into();
            operands.push(moves::fixed(site, value, ty, Role::Def, register)?);
            saves.extend(area.map(|area| (Address::in_slot(area, offset), value, ty)));
            let passed = moves::fixed(site, value, ty, Role::Use, register)?;
            site.mir.frame.forwarded.extend(forwards.then_some(passed));
        }
    }
    let entry = site.mir.create_pseudo(Opcode::ENTRY, &operands);
    site.push(entry);
    for (address, value, ty) in saves {
        moves::store(site, address, value, ty)?;
    }

    for ((param, &location), &result) in params.iter().zip(&named.locations).zip(&registers) {
        let (Some(result), Location::Stack(offset)) = (result, location) else { continue };
        if param.flags.contains(ParamFlags::BY_VALUE) {
            let slot = moves::incoming(site, offset as i32, pointee_layout(types, param).0);
            abi.address_of(site, result, Address::in_slot(slot, 0))?;
        } else {
            let ty = abi.stack_type(param);
            let slot = moves::incoming(site, offset as i32, moves::moves_for(site, ty)?.bytes.into());
            let load = moves::create_load(site, result, ty, Address::in_slot(slot, 0))?;
            for reference in &mut site.mir.references[load.references.range()] {
                reference.access = reference.access.with_invariant(!site.mir.frame.overwrites_arguments);
            }
            site.push(load);
        }
    }
    if let (Some(kept), Some(param)) = (result_address, returned.and_then(|position| registers[position]))
        && kept != param
    {
        moves::copy(site, kept, param.into());
    }
    Ok(())
}

//! The conventions that differ from C's only in their registers, or in who removes the arguments from the stack.
//!
//! A target has one if its description does: `convention preserve_most { preserved ... }`. It may also list
//! `integer_arguments` and a `tail_target` of its own.

use smallvec::SmallVec;
use tenonc_ir::{CallSite, Convention, Function, Param, ParamFlags, Result, bail};
use tenonc_isa::{PhysReg, UnitSet};

use super::{Assignment, Location, Names};
use crate::select::Context;

/// One function's convention, as both sides of a call see it.
#[derive(Clone, Copy)]
pub(super) struct Variant<'a> {
    pub preserved: UnitSet,
    pub clobbered: UnitSet,
    pub tail_target: PhysReg,
    pub integer_arguments: Option<&'a [PhysReg]>,
    pub callee_pops: bool,
}

impl<'a> Variant<'a> {
    #[inline]
    fn new(context: &Context<'a>, convention: Convention, params: &[Param], results: &[Param]) -> Result<Self> {
        if params.iter().chain(results).any(|param| param.flags.contains(ParamFlags::UNSUPPORTED)) {
            bail!("parameter attributes such as `inalloca` and `swifterror` are not supported");
        }
        let usual = context.abi.conventions();
        let (preserved, clobbered, tail_target) = (usual.preserved, usual.clobbered, usual.tail_target);
        let usual = Self { preserved, clobbered, tail_target, integer_arguments: None, callee_pops: false };
        if context.abi.supports(convention) { Ok(usual) } else { usual.described(context, convention, params, results) }
    }

    pub fn of_function(context: &Context<'a>, function: &Function) -> Result<Self> {
        Self::new(context, function.signature.convention, &function.signature.params, &function.signature.results)
    }

    pub fn of_call(context: &Context<'a>, function: &Function, call: &CallSite) -> Result<Self> {
        let [params, results] = [call.params, call.results].map(|span| &function.call_params[span.range()]);
        Self::new(context, call.convention, params, results)
    }

    #[cold]
    fn described(
        self,
        context: &Context<'a>,
        convention: Convention,
        params: &[Param],
        results: &[Param],
    ) -> Result<Self> {
        let name = match convention {
            Convention::Tail => "tail",
            Convention::PreserveMost => "preserve_most",
            Convention::PreserveNone => "preserve_none",
            _ => "",
        };
        let (isa, list) = (context.isa, |list: &str| context.isa.register_list(&format!("{name}.{list}")));
        if list("preserved").is_none() {
            bail!("the calling convention `{convention}` is not supported on this target");
        }
        let (usual, all) = (context.abi.conventions(), self.preserved | self.clobbered);
        let mut kept = Names(isa).units(&format!("{name}.preserved")) & all;
        let returned = context.abi.assign_results(results).unwrap_or_default().locations;
        let returned = returned.iter().filter_map(|&at| if let Location::Register(it) = at { Some(it) } else { None });
        let returns_in_memory = params.iter().any(|param| param.flags.contains(ParamFlags::STRUCT_RETURN));
        for register in returned.chain(usual.result_address.filter(|_| returns_in_memory)) {
            kept = kept & !isa.registers[register].units;
        }
        Ok(Self {
            // The link register is in both.
            preserved: kept | self.preserved & self.clobbered,
            clobbered: all & !kept,
            tail_target: list("tail_target").and_then(|list| list.first().copied()).unwrap_or(self.tail_target),
            integer_arguments: list("integer_arguments"),
            callee_pops: convention == Convention::Tail,
        })
    }

    #[inline]
    pub fn assign_arguments(&self, context: &Context<'_>, params: &[Param]) -> Result<Assignment> {
        match self.integer_arguments {
            None => context.abi.assign_arguments(&context.module.types, params),
            Some(registers) => assign_to_own_registers(context, registers, params),
        }
    }

    /// How far the callee moves the stack pointer up, if it does. A return address counts toward the alignment.
    pub fn popped(&self, context: &Context<'_>, arguments: &Assignment) -> Option<u32> {
        let usual = context.abi.conventions();
        let address = if usual.link_register.is_some() { 0 } else { context.isa.pointer.bytes() };
        self.callee_pops.then(|| (arguments.stack_bytes + address).next_multiple_of(usual.stack_align) - address)
    }
}

/// The other parameters go where C would put them after its own integer registers had run out.
fn assign_to_own_registers(context: &Context<'_>, registers: &[PhysReg], params: &[Param]) -> Result<Assignment> {
    let mut free = registers.iter();
    let fits = |param: &Param| param.ty.is_int() && !param.flags.intersects(ParamFlags::BY_VALUE | ParamFlags::NEST);
    let own: SmallVec<[_; 16]> = params.iter().map(|param| fits(param).then(|| free.next()).flatten()).collect();
    let fillers = Names(context.isa).list("c.integer_arguments")?.len();
    let others = params.iter().zip(&own).filter(|pair| pair.1.is_none()).map(|pair| *pair.0);
    let others: SmallVec<[_; 16]> =
        std::iter::repeat_n(Param::new(context.isa.pointer), fillers).chain(others).collect();
    let mut assigned = context.abi.assign_arguments(&context.module.types, &others)?;
    let mut usual = assigned.locations[fillers..].iter().copied();
    assigned.locations =
        own.iter().filter_map(|own| own.map(|&it| Location::Register(it)).or_else(|| usual.next())).collect();
    Ok(assigned)
}

//! Turns each `va_arg` into a load, from an address that the convention computes.

use tenonc_ir::{Access, Builder, Function, Op, Result};

use super::Abi;

pub fn expand_variadic_arguments(abi: &dyn Abi, function: &mut Function) -> Result<()> {
    for value in function.values.keys() {
        if function[value].op == Op::VaArg && !function[value].block.is_none() {
            let (list, ty, origin) = (function.arg(value, 0), function.ty(value), function[value].origin);
            let address = abi.next_variadic_argument(&mut Builder::before(function, value), list, ty);
            function.args_mut(value)[0] = address.map_err(|error| error.at(origin))?;
            (function[value].op, function[value].imm) = (Op::Load, Access::aligned(1).0);
        }
    }
    Ok(())
}

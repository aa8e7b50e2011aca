//! Writes the trap runtime: one C file that executes an extension's instructions from their illegal-instruction traps.
//!
//! The `.c` files here are the same for every machine. Between them go the target's part, which knows a signal's
//! context, then the tables of `decoder` and the functions of `meaning`.

mod decoder;
mod meaning;

use std::fmt::Write;

use tenonc_ir::{Result, Type};
use tenonc_isa::{Externals, Isa, Opcode};

use crate::c::{self, Types};

/// What the generated parts are made from.
struct Machine<'a> {
    base: &'a Isa,
    isa: &'a Isa,
    externals: Externals,
    /// The target's C.
    context: &'a str,
}

/// The runtime for the instructions that `isa` has and `base` has not.
///
/// `context` is C that defines, for the target, what `operations.c` says that a target must.
pub fn runtime(base: &Isa, isa: &Isa, context: &str) -> Result<String> {
    let machine = Machine { base, isa, externals: Externals::new(base, isa)?, context };
    let opcodes: Vec<Opcode> = isa.instructions.keys().skip(base.instructions.len()).collect();
    let mut types = Types::default();
    types.name(Type::F128)?;

    let mut symbols = String::new();
    for (state, name) in &machine.externals.states {
        let ty = types.name(Externals::c_type(isa.states[*state].ty))?;
        writeln!(symbols, "__attribute__((weak)) __thread {ty} {name};").ok();
    }
    for function in &machine.externals.functions {
        writeln!(symbols, "__attribute__((weak)) {};", types.prototype(function)?).ok();
    }
    let (mut functions, mut entries) = (meaning::conditions(&machine, &mut types)?, String::new());
    for (number, &opcode) in opcodes.iter().enumerate() {
        let name = isa.instruction_name(opcode);
        let body = meaning::instruction(&machine, opcode, &mut types);
        let body = body.map_err(|error| error.with_place(format!("in `{name}`")))?;
        let name = c::inert(name);
        writeln!(
            functions,
            "/* {name} */\nstatic bool tenon_execute_{number}(TENON_UNUSED struct tenon_step *step) {{\n{body}}}\n"
        )
        .ok();
        writeln!(entries, "    {{\"{name}\", tenon_execute_{number}}},").ok();
    }
    Ok([
        include_str!("start.c"),
        &types.typedefs(),
        include_str!("operations.c"),
        context,
        &decoder::tables(&machine, &opcodes),
        include_str!("machine.c"),
        &symbols,
        &functions,
        &format!(
            "static const struct tenon_instruction tenon_instructions[] = {{\n{entries}    {{NULL, NULL}},\n}};\n"
        ),
        include_str!("decoder.c"),
        include_str!("handler.c"),
    ]
    .join("\n"))
}

//! Checks descriptions, with no program to compile.

mod gaps;
mod probes;
mod prove;

use std::io::Write;

use tenonc_ir::Result;

pub(crate) use prove::prove;

use crate::Options;
use crate::machine::{Machine, defined_target};

pub(crate) fn check(options: &Options, log: &mut dyn Write) -> Result<Machine> {
    let machine = Machine::new(options)?;
    for warning in &machine.warnings {
        writeln!(log, "{}", warning.to_warning()).ok();
    }
    if defined_target(options).is_some() {
        log.write_all(gaps::report(&machine.isa, options)?.as_bytes()).ok();
    }
    let added = machine.isa.instructions.len() - machine.first_extension;
    let plural = |count: usize| if count == 1 { "" } else { "s" };
    let warnings = machine.warnings.len();
    writeln!(log, "{added} instruction{}, {warnings} warning{}", plural(added), plural(warnings)).ok();
    Ok(machine)
}

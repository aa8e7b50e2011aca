//! Checks extensions without compiling anything.

use std::io::Write;

use tenonc_ir::Result;

use crate::Options;
use crate::machine::Machine;

pub(crate) fn check(options: &Options, log: &mut dyn Write) -> Result<()> {
    let machine = Machine::new(options)?;
    for warning in &machine.warnings {
        writeln!(log, "{}", warning.to_warning()).ok();
    }
    let added = machine.isa.instructions.len() - machine.first_extension;
    let plural = |count: usize| if count == 1 { "" } else { "s" };
    let warnings = machine.warnings.len();
    writeln!(log, "{added} instruction{}, {warnings} warning{}", plural(added), plural(warnings)).ok();
    Ok(())
}

//! The C that lets a program use an extension without its hardware.

use tenonc_ir::{Error, Result};

use crate::Options;
use crate::machine::Machine;

pub(crate) fn header(options: &Options) -> Result<String> {
    let machine = extended_machine(options)?;
    tenonc_sim::header(&(machine.target.isa)(), &machine.isa)
}

pub(crate) fn runtime(options: &Options) -> Result<String> {
    let Machine { target, isa, .. } = extended_machine(options)?;
    let context = target.signal_context.filter(|_| has_system(options.triple.as_deref().unwrap_or("")));
    let context = context.ok_or_else(|| {
        let name = options.triple.as_deref().unwrap_or(&isa.name);
        Error::new(format!("there is no trap runtime for {name}")).with_help("`--expand` needs none")
    })?;
    tenonc_sim::runtime(&(target.isa)(), &isa, context)
}

/// Whether programs for a triple run under an operating system, and so have signals and thread-local storage.
pub(crate) fn has_system(triple: &str) -> bool {
    let is_bare = |part: &str| matches!(part, "none" | "elf" | "eabi");
    triple.contains("linux") || !(triple.split('-').any(is_bare) || triple.ends_with("-unknown-unknown"))
}

fn extended_machine(options: &Options) -> Result<Machine> {
    if options.extensions.is_empty() {
        return Err(Error::new("no extension is given").with_help("name a .isa file with `--ext FILE`"));
    }
    Machine::new(options)
}

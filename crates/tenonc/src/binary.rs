//! Goes between assembly text and object files, with the tables that the options choose.

use tenonc_ir::{Error, Result};
use tenonc_isa::Isa;
use tenonc_targets::TARGETS;

use crate::Options;
use crate::features::{Subtargets, choose_abi};
use crate::machine::{Machine, defined_target, explain_missing_target};

/// The machine that an ELF file is for.
pub(crate) fn machine_of(name: &str, object: &[u8], options: &Options) -> Result<Machine> {
    let blame = |error: Error| error.with_place(format!("in {name}"));
    let number = tenonc_emit::elf_machine(object).map_err(blame)?;
    // The byte after the magic number is 1 for 32 bits, and 2 for 64.
    let is_for = |isa: &Isa| isa.elf_machine == number && (object.get(4) == Some(&2)) == (isa.pointer.bytes() == 8);
    if let Some((defined, _)) = defined_target(options) {
        let machine = Some(Machine::new(options)?).filter(|machine| is_for(&machine.isa));
        return machine.ok_or_else(|| blame(Error::new(format!("this file is not for {defined}"))));
    }
    let target = TARGETS.into_iter().find(|target| is_for(&(target.isa)())).ok_or_else(|| {
        let error = Error::new(format!("the ELF machine {number} is not supported"));
        explain_missing_target(blame(error.with_help("`--ext FILE` can name a description of it")), options)
    })?;
    Machine::load(target, options)
}

pub(crate) fn disassemble(name: &str, object: &[u8], options: &Options) -> Result<String> {
    let blame = |error: Error| error.with_place(format!("in {name}"));
    let isa = machine_of(name, object, options)?.isa;
    let dialect = find_dialect(&isa, options.syntax.as_deref())?;
    let listing = tenonc_emit::disassemble(&isa, dialect, object).map_err(blame)?;
    Ok(String::from_utf8_lossy(&listing).into_owned())
}

pub(crate) fn assemble(name: &str, text: &[u8], options: &Options) -> Result<Vec<u8>> {
    let Machine { target, mut isa, .. } = Machine::new(options)?;
    choose_abi(&mut isa, options, target.default_cpu, None)?;
    let platform = target.platform_for(&isa, Subtargets::new(&isa, options, target.default_cpu).all_features());
    tenonc_emit::assemble(&isa, &platform, find_dialect(&isa, options.syntax.as_deref())?, name, text)
}

pub(crate) fn find_dialect(isa: &Isa, wanted: Option<&str>) -> Result<usize> {
    let Some(wanted) = wanted else { return Ok(0) };
    let names: Vec<&str> = isa.dialects.iter().map(|dialect| dialect.name.as_str()).collect();
    names.iter().position(|&name| name == wanted).ok_or_else(|| {
        Error::new(format!("there is no syntax named `{wanted}`")).with_help(format!("choose {}", names.join(" or ")))
    })
}

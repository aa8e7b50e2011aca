//! What a new target cannot compile yet. It is found by trying, so whatever has an expansion is not on the list.

use std::fmt::Write;

use tenonc_codegen::coverage::Coverage;
use tenonc_codegen::pipeline::{Pipeline, Watch};
use tenonc_emit::Emitter;
use tenonc_ir::{Legality, Op, Operation, Result, SymbolId};
use tenonc_isa::Isa;
use tenonc_mir::{Anchor, Operand};

use super::probes::{self, Probe};
use crate::blame::catch_panic;
use crate::driver::{Job, with_job};
use crate::{FileType, Module, Options};

const LINE_WIDTH: usize = 100;

/// Operations, each with its types, in the order in which they were added.
#[derive(Default)]
struct Operations<'a>(Vec<(&'a str, Vec<&'a str>)>);

impl<'a> Operations<'a> {
    fn add(&mut self, probe: &'a Probe) {
        entry(&mut self.0, &probe.operation).extend(Some(probe.types.as_str()).filter(|types| !types.is_empty()));
    }

    fn write(&self, text: &mut String) {
        let spell = |(operation, types): &(&str, Vec<&str>)| match types.is_empty() {
            true => (*operation).to_owned(),
            false => format!("{operation} ({})", types.join(", ")),
        };
        let mut line = String::from("   ");
        for item in self.0.iter().map(spell) {
            if line.len() > 3 && line.len() + item.len() >= LINE_WIDTH {
                writeln!(text, "{}", std::mem::replace(&mut line, "   ".to_owned())).ok();
            }
            write!(line, " {item},").ok();
        }
        writeln!(text, "{}", line.trim_end_matches(',')).ok();
    }
}

fn entry<K: PartialEq, V: Default>(entries: &mut Vec<(K, V)>, key: K) -> &mut V {
    let position = entries.iter().position(|entry| entry.0 == key).unwrap_or_else(|| {
        entries.push((key, V::default()));
        entries.len() - 1
    });
    &mut entries[position].1
}

pub(super) fn report(isa: &Isa, options: &Options) -> Result<String> {
    let (name, mut text) = (&isa.name, String::new());
    let essentials = tenonc_targets::described::missing_essentials(isa);
    if !essentials.is_empty() {
        writeln!(text, "{name} cannot compile any function yet:").ok();
        text.extend(essentials.iter().map(|missing| format!("  {missing}\n")));
        return Ok(text + &undescribed_basics(isa));
    }
    let probes = probes::all(isa);
    let options = Options { file_type: FileType::Object, verify: true, ..options.clone() };
    let source = probes::module(&probes);
    let module = Module::read("<operations>", source.into_bytes(), &options).map_err(|error| error.0)?;
    let (outcomes, _) = with_job(module, &options, &mut std::io::sink(), |job, functions, _, _| {
        Ok(functions.iter().map(|&function| catch_panic(|| attempt(job, function))).collect::<Vec<_>>())
    })?;

    let (mut by_cause, mut library) = (Vec::<(&str, Operations)>::new(), Operations::default());
    for (probe, outcome) in probes.iter().zip(&outcomes) {
        match outcome {
            Err(error) => entry(&mut by_cause, error.message()).add(probe),
            Ok(true) => library.add(probe),
            Ok(false) => {}
        }
    }
    let has_data_pointers =
        isa.relocations.values().iter().any(|it| !it.is_relative && it.data_size == Some(isa.pointer.bytes() as u8));
    match by_cause.is_empty() && has_data_pointers {
        true => writeln!(text, "{name} compiles all of the {} operations that were tried.", probes.len()).ok(),
        false => writeln!(text, "{name} cannot compile these yet, each under its cause:").ok(),
    };
    for (cause, operations) in &by_cause {
        writeln!(text, "  {cause}").ok();
        operations.write(&mut text);
    }
    if !has_data_pointers {
        writeln!(text, "  no `symbol` has `data_size {}`\n    addresses in data, switch", isa.pointer.bytes()).ok();
    }
    if !library.0.is_empty() {
        text += "These become calls of library functions:\n";
        library.write(&mut text);
    }
    Ok(text)
}

/// Compiles a function, and says whether its code names a function that the legalizer brought in.
fn attempt(job: &Job<'_>, (symbol, subtarget): (SymbolId, usize)) -> Result<bool> {
    let (mut pipeline, hooks) = (Pipeline::default(), &mut job.user_passes(subtarget));
    let function = pipeline.run(&job.passes, hooks.coverage, symbol, &mut Watch::default(), hooks)?;
    Emitter::default().run(&job.output, function)?;
    Ok(function.operands.iter().any(|operand| match *operand {
        Operand::Symbol { anchor: Anchor::Symbol(named), .. } => {
            !job.passes.module.symbols[named].name.0.starts_with(probes::PREFIX.as_bytes())
        }
        _ => false,
    }))
}

/// While nothing can be tried, the tables still say which of the operations that others expand to are missing.
fn undescribed_basics(isa: &Isa) -> String {
    use Op::*;
    let coverage = Coverage::new(isa, 0);
    let basics = [Load, Store, Add, Sub, Mul, SDiv, UDiv, And, Or, Xor, Shl, LShr, AShr].into_iter();
    let missing: Vec<_> =
        basics.filter(|&op| !coverage.covers(Operation::uniform(op, isa.pointer))).map(Op::name).collect();
    match missing.is_empty() {
        true => String::new(),
        false => format!("No instruction or rule does these on {}:\n    {}\n", isa.pointer, missing.join(", ")),
    }
}

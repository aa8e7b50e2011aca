//! Compares the number of packets, and the time that it takes to make them, with LLVM's on Hexagon.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::Bench;
use super::table::{Column, Table};
use crate::toolchain::Toolchain;
use crate::{conformance, process, target};

const COLUMNS: [Column; 2] =
    [Column::new("compile speed, llc / tenonc", "s", 3), Column::new("packets, tenonc / llc", "packets", 0)];

impl Bench<'_> {
    pub(super) fn packets(&self) -> Result<Table> {
        let choice = target::Choice::HEXAGON;
        let bench = Bench { toolchain: Toolchain::new(choice.target())?, tenonc: self.tenonc.clone(), ..*self };
        Table::of_ratios("program", &self.chosen_or(&["csmith", "bzip2", "zlib"]), &COLUMNS, |name| {
            let modules = match name {
                "csmith" => conformance::csmith_modules(choice, self.options.count)?,
                _ => vec![bench.module(name, 2)?],
            };
            let (scratch, mut totals) = (tempfile::tempdir()?, [[0.0; 2]; 2]);
            let objects = ["ours.o", "llvm.o"].map(|name| scratch.path().join(name));
            for module in &modules {
                let commands = [bench.tenonc(2, module, &objects[0]), bench.llc(2, module, &objects[1])];
                // There are so many random programs that one run of each is enough.
                let [ours, theirs] = bench.take_turns_up_to(
                    if modules.len() > 1 { 1 } else { self.options.rounds },
                    super::measure::ENOUGH_SECONDS,
                    commands,
                )?;
                let figures = [theirs.seconds, ours.seconds, count(&objects[0])?, count(&objects[1])?];
                totals.as_flattened_mut().iter_mut().zip(figures).for_each(|(total, figure)| *total += figure);
            }
            Ok(totals.to_vec())
        })
    }
}

/// As LLVM's disassembler finds them, less those that only pad.
fn count(object: &Path) -> Result<f64> {
    let flags = ["-d", "--no-show-raw-insn", "--no-leading-addr"];
    let listing = process::output(Command::new("llvm-objdump-22").args(flags).arg(object))?;
    let does_something = |packet: &&str| {
        let (inside, after) = packet.split_once('}').unwrap_or_default();
        inside.split_whitespace().any(|word| word != "nop") || after.trim_start().starts_with(':')
    };
    Ok(listing.split('{').skip(1).filter(does_something).count() as f64)
}

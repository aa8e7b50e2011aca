//! Compares Tenon with LLVM on the real programs of the corpus.

use std::process::Command;

use anyhow::Result;

use super::Bench;
use super::measure::{observe, text_kibibytes};
use super::table::{Column, Pair, Table};
use crate::corpus::{Program, Variant};
use crate::target::{self, Target};
use crate::toolchain::Toolchain;

const COLUMNS: [Column; 4] = [
    Column::new("compile speed, llc / tenonc", "s", 3),
    Column::new("peak memory, tenonc / llc", "MiB", 0),
    Column::new(".text, tenonc / llc", "KiB", 0),
    Column::new("run time, tenonc / llc", "s", 3),
];

/// Those that need no C library, and so build for every target.
const PORTABLE_PROGRAMS: [&str; 2] = ["bzip2", "zlib"];

impl Bench<'_> {
    /// `level` is that of the IR and of both code generators.
    pub(super) fn programs(&self, level: u8) -> Result<Table> {
        let runs = level > 0 && !self.options.no_run;
        let columns = &COLUMNS[..COLUMNS.len() - usize::from(!runs)];
        Table::of_ratios("program", &self.chosen()?, columns, |name| self.compare(name, level, runs))
    }

    pub(super) fn targets(&self) -> Result<Table> {
        self.on_other_targets(&COLUMNS[..3], |bench, program| bench.compare(program, 2, false))
    }

    /// A row for each portable program on each of the other targets.
    pub(super) fn on_other_targets(
        &self,
        columns: &[Column],
        measure: impl Fn(&Bench<'_>, &str) -> Result<Vec<Pair>>,
    ) -> Result<Table> {
        let others = target::ALL.into_iter().filter(|other| other.triple != self.toolchain.target.triple);
        let targets = if self.options.targets.is_empty() { others.collect() } else { self.options.targets.clone() };
        let mut rows = Vec::new();
        for target in targets {
            let programs = self.chosen_or(&PORTABLE_PROGRAMS).into_iter();
            rows.extend(programs.map(|program| (format!("{} {program}", target.architecture), target, program)));
        }
        let names: Vec<_> = rows.iter().map(|row| row.0.clone()).collect();
        Table::of_ratios("target", &names, columns, |name| {
            let (_, target, program) = rows.iter().find(|row| row.0 == name).expect("the names are the rows'");
            let freestanding = Program::load(program)?.freestanding.is_some();
            let toolchain = Toolchain::new(Target { freestanding, ..**target })?;
            measure(&Bench { toolchain, tenonc: self.tenonc.clone(), ..*self }, program)
        })
    }

    /// The figures for [`COLUMNS`].
    fn compare(&self, name: &str, level: u8, runs: bool) -> Result<Vec<Pair>> {
        let (module, scratch) = (self.module(name, level)?, tempfile::tempdir()?);
        let objects = ["ours.o", "llvm.o"].map(|name| scratch.path().join(name));
        let [ours, theirs] =
            self.take_turns([self.tenonc(level, &module, &objects[0]), self.llc(level, &module, &objects[1])])?;
        let mut figures = vec![
            [theirs.seconds, ours.seconds],
            [ours.mebibytes, theirs.mebibytes],
            [text_kibibytes(&objects[0])?, text_kibibytes(&objects[1])?],
        ];
        if runs {
            let launch = Program::load(name)?.full_run();
            figures.push(self.race([self.link(&launch, &objects[0])?, self.link(&launch, &objects[1])?])?);
        }
        Ok(figures)
    }

    pub(super) fn driver(&self) -> Result<Table> {
        let columns = [Column::new("build speed, clang / tenonc cc", "s", 2)];
        Table::of_ratios("program", &self.chosen_or(&["bzip2", "lua", "zlib"]), &columns, |name| {
            let scratch = tempfile::tempdir()?;
            let mut seconds = [0.0; 2];
            // There are so many files that one run of each is enough.
            for mut clang in Program::load(name)?.compilations(&self.toolchain, Variant::at_level(2))? {
                clang.arg("-o").arg(scratch.path().join("unit.o"));
                let mut ours = Command::new(&self.tenonc);
                let is_cxx = clang.get_program().to_string_lossy().contains("++");
                ours.arg(if is_cxx { "c++" } else { "cc" }).args(clang.get_args());
                ours.current_dir(clang.get_current_dir().unwrap_or(scratch.path()));
                for (total, mut command) in seconds.iter_mut().zip([clang, ours]) {
                    *total += observe(&mut command)?.cpu_seconds;
                }
            }
            Ok(vec![seconds])
        })
    }
}

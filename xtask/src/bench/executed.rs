//! Counts the instructions that programs execute, on the targets that cannot be timed here.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::Bench;
use super::table::{Column, Table};
use crate::corpus::Program;
use crate::process;

impl Bench<'_> {
    pub(super) fn executed(&self) -> Result<Table> {
        self.on_other_targets(&[Column::new("executed instructions, tenonc / llc", "M", 1)], |bench, name| {
            let (module, scratch) = (bench.module(name, 2)?, tempfile::tempdir()?);
            let (object, report) = (scratch.path().join("program.o"), scratch.path().join("report.json"));
            let launch = Program::load(name)?.quick_run();
            let count = |mut generate: Command| -> Result<(String, f64)> {
                process::output(&mut generate)?;
                bench.link(&launch, &object)?;
                let mut simulate = Command::new(&bench.tenonc);
                simulate.args(["sim", "--json", "-o"]).arg(&report).arg(object.with_extension(""));
                let printed = process::output(simulate.args(&launch.arguments))?;
                let report: serde_json::Value = serde_json::from_slice(&fs::read(&report)?)?;
                Ok((printed, report["instructions"].as_f64().context("the report has no count")? / 1e6))
            };
            let (ours, theirs) = (count(bench.tenonc(2, &module, &object))?, count(bench.llc(2, &module, &object))?);
            ensure!(ours.0 == theirs.0, "the two builds print different output");
            Ok(vec![[ours.1, theirs.1]])
        })
    }
}

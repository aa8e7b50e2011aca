//! Figures about `tenonc` itself: where its time goes, and what threads, extensions and awkward shapes do to it.

use std::fs::{self, File};
use std::process::Command;
use std::time::Instant;
use std::{array, env};

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::Bench;
use super::measure::{median, observe};
use super::table::{Column, Pair, Table};
use crate::shapes::Shape;
use crate::toolchain::{Build, Launch};
use crate::{process, workspace};

/// The passes in order, each with its milliseconds.
type Times = Vec<(String, f64)>;

pub fn find_shape(name: &str) -> Option<Shape> {
    Shape::from_str(name, false).ok()
}

impl Bench<'_> {
    pub(super) fn passes(&self) -> Result<Table> {
        let names = self.chosen()?;
        let programs = names.iter().map(|name| self.time_passes(name)).collect::<Result<Vec<_>>>()?;
        let mut table = Table::new("pass", names);
        let longest = programs.iter().max_by_key(|times| times.len()).context("there is no program")?;
        for (pass, _) in longest {
            let share = |times: &Times| {
                let own = times.iter().find(|entry| entry.0 == *pass).map_or(0.0, |entry| entry.1);
                format!("{:.1}%", 100.0 * own / times.iter().map(|entry| entry.1).sum::<f64>())
            };
            table.row(pass, programs.iter().map(share));
        }
        Ok(table)
    }

    /// Passes are timed by the clock, so each gets its best time, which is the least disturbed.
    fn time_passes(&self, program: &str) -> Result<Times> {
        let scratch = tempfile::tempdir()?;
        let mut command = self.tenonc(2, &self.module(program, 2)?, &scratch.path().join("ours.o"));
        command.arg("-time-passes");
        let mut best = Times::new();
        for _ in 0..self.options.rounds.min(3) {
            for line in observe(&mut command)?.stderr.lines() {
                let [time, "ms", _, pass] = line.split_whitespace().collect::<Vec<_>>()[..] else { continue };
                match best.iter_mut().find(|entry| entry.0 == pass) {
                    Some(entry) => entry.1 = entry.1.min(time.parse()?),
                    None if pass == "total" => {}
                    None => best.push((pass.to_owned(), time.parse()?)),
                }
            }
        }
        Ok(best)
    }

    pub(super) fn threads(&self) -> Result<Table> {
        let columns = [Column::new("wall time, 1 thread / 2", "ms", 1)];
        Table::of_ratios("program", &self.chosen()?, &columns, |name| {
            let (module, scratch) = (self.module(name, 2)?, tempfile::tempdir()?);
            let object = scratch.path().join("ours.o");
            let mut samples = [Vec::new(), Vec::new()];
            for _ in 0..self.options.rounds {
                for (samples, threads) in samples.iter_mut().zip(["--threads=1", "--threads=2"]) {
                    let mut command = self.toolchain.generate(&self.tenonc, Build::at_level(2), &module, &object);
                    let start = Instant::now();
                    process::output(command.arg(threads))?;
                    samples.push(1e3 * start.elapsed().as_secs_f64());
                }
            }
            Ok(vec![samples.map(median)])
        })
    }

    pub(super) fn start_up(&self) -> Result<Table> {
        let columns =
            [Column::new("speed, llc / tenonc", "ms", 2), Column::new("with examples/cache_add.isa", "ms", 2)];
        Table::of_ratios("module", &["empty".to_owned()], &columns, |_| {
            let scratch = tempfile::tempdir()?;
            let [module, object] = ["empty.ll", "empty.o"].map(|name| scratch.path().join(name));
            fs::write(&module, "")?;
            let mut extended = self.tenonc(2, &module, &object);
            extended.arg("--ext").arg(workspace::root().join("examples/cache_add.isa"));
            let usages =
                self.take_turns([self.llc(2, &module, &object), self.tenonc(2, &module, &object), extended])?;
            let [llc, plain, extended] = usages.map(|usage| 1e3 * usage.seconds);
            Ok(vec![[llc, plain], [llc, extended]])
        })
    }

    pub(super) fn extension(&self) -> Result<Table> {
        let columns = [Column::new("time, extended / plain", "ms", 1)];
        Table::of_ratios("program", &self.chosen_or(&["sqlite"]), &columns, |name| {
            let (module, scratch) = (self.module(name, 2)?, tempfile::tempdir()?);
            let object = scratch.path().join("ours.o");
            let mut extended = self.tenonc(2, &module, &object);
            extended.arg("--ext").arg(workspace::root().join("xtask/src/bench/hundred.isa"));
            Ok(vec![self.take_turns([extended, self.tenonc(2, &module, &object)])?.map(|usage| 1e3 * usage.seconds)])
        })
    }

    pub(super) fn shapes(&self) -> Result<Table> {
        let named: Vec<_> = self.options.names.iter().filter_map(|name| find_shape(name)).collect();
        let shapes = if named.is_empty() { Shape::value_variants() } else { &named };
        let names: Vec<_> = shapes.iter().map(|shape| shape.name()).collect();
        let columns =
            [Column::new("time, at 10 N / at N", "s", 3), Column::new("peak memory, at 10 N / at N", "MiB", 0)];
        Table::of_ratios(&format!("N = {}", self.options.size), &names, &columns, |name| self.measure_shape(name))
    }

    fn measure_shape(&self, name: &str) -> Result<Vec<Pair>> {
        let scratch = tempfile::tempdir()?;
        let sizes = [10 * self.options.size, self.options.size];
        let [modules, objects] =
            ["ll", "o"].map(|extension| sizes.map(|n| scratch.path().join(format!("{n}.{extension}"))));
        for (n, module) in sizes.iter().zip(&modules) {
            // In another process, or the text would count towards the peak memory of all that we start later.
            let mut generate = Command::new(env::current_exe()?);
            process::output(generate.args(["shape", name, &n.to_string()]).stdout(File::create(module)?))?;
        }
        // Both sizes run equally often, since a virtual machine's first use of much memory can double a time.
        let commands = array::from_fn(|i| self.tenonc(2, &modules[i], &objects[i]));
        let [large, small] = self.take_turns_up_to(self.options.rounds.min(5), f64::INFINITY, commands)?;
        if !self.options.no_run {
            for object in &objects {
                observe(&mut self.link(&Launch::default(), object)?).context("wrong code")?;
            }
        }
        Ok(vec![[large.seconds, small.seconds], [large.mebibytes, small.mebibytes]])
    }
}

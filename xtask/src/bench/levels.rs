//! What each optimization level of each code generator costs and gives, on the same optimized IR.

use std::fs;

use anyhow::Result;

use super::Bench;
use super::measure::geometric_mean;
use super::plot::{self, Point};
use super::table::Table;
use crate::corpus::Program;
use crate::workspace;

/// The generators and their levels. The first is what the others are measured against.
const BUILDS: [(&str, u8); 6] = [("llc", 2), ("llc", 0), ("llc", 1), ("llc", 3), ("tenonc", 0), ("tenonc", 2)];

impl Bench<'_> {
    pub(super) fn levels(&self) -> Result<Table> {
        let programs = self.chosen_or(&["bzip2", "lua", "zlib"]);
        let times = programs.iter().map(|name| self.time_levels(name)).collect::<Result<Vec<_>>>()?;
        let mut table = Table::new(&programs.join(", "), ["compile time", "run time"].map(str::to_owned).to_vec());
        let mut points = Vec::new();
        for (build, (generator, level)) in BUILDS.into_iter().enumerate() {
            let [compile_time, run_time] =
                [0, 1].map(|kind| geometric_mean(times.iter().map(|times| times[kind][build] / times[kind][0])));
            points.push(Point { generator, level, compile_time, run_time });
        }
        points.sort_by_key(|point| (point.generator, point.level));
        for point in &points {
            let cells = [format!("{:.3}", point.compile_time), format!("{:.2}", point.run_time)];
            table.row(&format!("{} -O{}", point.generator, point.level), cells);
        }
        if self.options.report {
            fs::write(workspace::root().join("docs/performance.svg"), plot::svg(&points))?;
        }
        Ok(table)
    }

    /// The compile times of [`BUILDS`], then their run times.
    fn time_levels(&self, name: &str) -> Result<[[f64; BUILDS.len()]; 2]> {
        let (module, scratch) = (self.module(name, 2)?, tempfile::tempdir()?);
        let object = |(generator, level)| scratch.path().join(format!("{generator}{level}.o"));
        let compilations = self.take_turns(BUILDS.map(|build| match build {
            ("llc", level) => self.llc(level, &module, &object(build)),
            (_, level) => self.tenonc(level, &module, &object(build)),
        }))?;
        let launch = Program::load(name)?.full_run();
        let runs = BUILDS.iter().map(|&build| self.link(&launch, &object(build))).collect::<Result<Vec<_>>>()?;
        Ok([compilations.map(|usage| usage.seconds), self.race(runs.try_into().expect("one for each build"))?])
    }
}

//! Measures `tenonc` and its code against `llc`, and keeps the tables of `docs/performance.md`.

mod compiler;
mod executed;
mod kernels;
mod levels;
mod measure;
mod packets;
mod plot;
mod programs;
mod report;
mod table;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::corpus::{self, DEFAULT_PROGRAMS, Program, Variant};
use crate::target::{self, Target};
use crate::toolchain::{Build, LLC, Launch, Toolchain};
use crate::{process, workspace};
use table::Table;

#[derive(clap::Args)]
pub struct Options {
    /// Corpus programs and shapes [default: depends on the topic]
    names: Vec<String>,
    /// What to measure [default: programs, or with --report everything]
    #[arg(long = "topic", short, value_name = "TOPIC", value_delimiter = ',')]
    topics: Vec<Topic>,
    /// Write the results into docs/performance.md
    #[arg(long)]
    report: bool,
    #[command(flatten)]
    target: target::Choice,
    /// The rows of the topics `targets` and `executed` [default: all others]
    #[arg(long, value_delimiter = ',', value_parser = target::parser())]
    targets: Vec<&'static Target>,
    /// The compiler to measure [default: a fresh release build]
    #[arg(long, value_name = "PATH")]
    tenonc: Option<PathBuf>,
    /// How often to repeat a measurement, unless it has taken three seconds already
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Do not run the generated code
    #[arg(long)]
    no_run: bool,
    /// How many csmith programs the topic `packets` sums over
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
    /// The smaller size of a shape
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(1..))]
    size: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Topic {
    /// Compile speed, memory, code size and run time at -O2
    Programs,
    /// Compile speed, memory and code size at -O0, on unoptimized IR
    Unoptimized,
    /// Compile time against run time at each level
    Levels,
    /// Each pass's share of the time
    Passes,
    /// What a second thread gains, by the clock
    Threads,
    /// An empty module, with and without a small extension
    StartUp,
    /// How much an extension of a hundred instructions slows compiling
    Extension,
    /// How time and memory grow from N to 10 N on each shape
    Shapes,
    /// Compile speed and code size on the other targets
    Targets,
    /// How many instructions their code executes in `tenonc sim`
    Executed,
    /// Compile speed and the number of packets on Hexagon
    Packets,
    /// Compile speed, executed instructions and registers of AMDGPU kernels
    Kernels,
    /// `tenonc cc` against clang, from source to objects
    Driver,
}

pub fn run(options: &Options) -> Result<()> {
    let bench = Bench {
        options,
        toolchain: Toolchain::new(options.target.target())?,
        tenonc: workspace::tenonc(options.tenonc.as_deref(), "release")?,
    };
    let topics = match &options.topics[..] {
        [] if options.report => Topic::value_variants(),
        [] => &[Topic::Programs],
        chosen => chosen,
    };
    let mut failures = 0;
    for &topic in topics {
        let name = topic.to_possible_value().expect("no topic is hidden").get_name().to_owned();
        match bench.measure(topic) {
            Ok(table) if options.report => report::replace(&name, &table.markdown())?,
            Ok(_) => {}
            Err(error) => {
                eprintln!("{name}: {error:#}");
                failures += 1;
            }
        }
        println!();
    }
    ensure!(failures == 0, "{failures} of {} topics could not be measured", topics.len());
    Ok(())
}

struct Bench<'a> {
    options: &'a Options,
    toolchain: Toolchain,
    tenonc: PathBuf,
}

impl Bench<'_> {
    fn measure(&self, topic: Topic) -> Result<Table> {
        match topic {
            Topic::Programs => self.programs(2),
            Topic::Unoptimized => self.programs(0),
            Topic::Levels => self.levels(),
            Topic::Passes => self.passes(),
            Topic::Threads => self.threads(),
            Topic::StartUp => self.start_up(),
            Topic::Extension => self.extension(),
            Topic::Shapes => self.shapes(),
            Topic::Targets => self.targets(),
            Topic::Executed => self.executed(),
            Topic::Packets => self.packets(),
            Topic::Kernels => self.kernels(),
            Topic::Driver => self.driver(),
        }
    }

    /// The programs that the user named, or else these.
    fn chosen_or(&self, usual: &[&str]) -> Vec<String> {
        let named = self.options.names.iter().filter(|name| compiler::find_shape(name).is_none());
        let named: Vec<_> = named.cloned().collect();
        if named.is_empty() { usual.iter().map(|&name| name.to_owned()).collect() } else { named }
    }

    /// The programs that the user named, or else the usual ones. A report has them all.
    fn chosen(&self) -> Result<Vec<String>> {
        let all = corpus::names()?;
        let all: Vec<_> = all.iter().map(String::as_str).collect();
        Ok(self.chosen_or(if self.options.report { &all } else { &DEFAULT_PROGRAMS }))
    }

    fn module(&self, program: &str, level: u8) -> Result<PathBuf> {
        Program::load(program)?.module(&self.toolchain, Variant::at_level(level))
    }

    fn tenonc(&self, level: u8, module: &Path, object: &Path) -> Command {
        let mut command = self.toolchain.generate(&self.tenonc, Build::at_level(level), module, object);
        command.arg("--threads=1");
        command
    }

    fn llc(&self, level: u8, module: &Path, object: &Path) -> Command {
        self.toolchain.generate(Path::new(LLC), Build::at_level(level), module, object)
    }

    /// Links an object, and returns the command that runs it.
    fn link(&self, launch: &Launch, object: &Path) -> Result<Command> {
        let executable = object.with_extension("");
        process::output(&mut self.toolchain.link(launch, Build::at_level(2).relocation, object, &executable)?)?;
        Ok(self.toolchain.start(launch, &executable))
    }
}

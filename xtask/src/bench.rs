//! Measures `tenonc` and its code against `llc`.
//!
//! Machines are noisy, so the two take turns within one run, each figure is the best of several rounds, and results
//! are ratios.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{array, env};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use object::{Object, ObjectSection, SectionKind};

use crate::corpus::{DEFAULT_PROGRAMS, Program, Variant};
use crate::process::{self, Finished};
use crate::shapes::Shape;
use crate::toolchain::{Build, LLC, Launch, Toolchain};
use crate::{target, workspace};

#[derive(clap::Args)]
pub struct Options {
    /// Corpus programs or, with --shapes, shapes [default: sqlite lua bzip2 zlib opus, or every shape]
    names: Vec<String>,
    #[command(flatten)]
    target: target::Choice,
    /// The compiler to measure [default: a fresh release build]
    #[arg(long, value_name = "PATH")]
    tenonc: Option<PathBuf>,
    /// The level of the IR and of both code generators
    #[arg(short = 'O', default_value_t = 2, value_parser = clap::value_parser!(u8).range(0..=3))]
    level: u8,
    /// How often to repeat each measurement
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Do not run the generated code
    #[arg(long)]
    no_run: bool,
    /// Print a Markdown table
    #[arg(long)]
    markdown: bool,
    /// Report how tenonc's time and memory grow from N to 10 N on each shape
    #[arg(long)]
    shapes: bool,
    /// The smaller size for --shapes
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(1..))]
    size: u64,
}

const CPU_LIMIT_SECONDS: u64 = 300;

pub fn run(options: &Options) -> Result<()> {
    let bench = Bench {
        options,
        toolchain: Toolchain::new(options.target.target())?,
        tenonc: workspace::tenonc(options.tenonc.as_deref(), "release")?,
        build: Build::at_level(options.level),
    };
    if options.shapes { bench.shapes() } else { bench.corpus() }
}

struct Bench<'a> {
    options: &'a Options,
    toolchain: Toolchain,
    tenonc: PathBuf,
    build: Build,
}

/// The best that a command did over all rounds.
struct Best {
    seconds: f64,
    mebibytes: f64,
    stdout: String,
}

/// One quantity, for the two things being compared.
type Pair = [f64; 2];

/// A column of figures.
struct Column {
    title: &'static str,
    unit: &'static str,
    decimals: usize,
}

impl Column {
    const fn new(title: &'static str, unit: &'static str, decimals: usize) -> Self {
        Self { title, unit, decimals }
    }

    fn cell(&self, [above, below]: Pair) -> String {
        let Self { unit, decimals, .. } = *self;
        format!("{:.2} ({above:.decimals$} / {below:.decimals$} {unit})", above / below)
    }
}

const CORPUS_COLUMNS: [Column; 4] = [
    Column::new("compile speed, llc / tenonc", "s", 3),
    Column::new("memory, tenonc / llc", "MiB", 0),
    Column::new(".text, tenonc / llc", "KiB", 0),
    Column::new("run time, tenonc / llc", "s", 3),
];

const SHAPE_COLUMNS: [Column; 2] = [Column::new("time, 10 N / N", "s", 3), Column::new("memory, 10 N / N", "MiB", 0)];

impl Bench<'_> {
    fn corpus(&self) -> Result<()> {
        let chosen = &self.options.names;
        let names = if chosen.is_empty() { DEFAULT_PROGRAMS.map(str::to_owned).to_vec() } else { chosen.clone() };
        let columns = &CORPUS_COLUMNS[..CORPUS_COLUMNS.len() - usize::from(self.options.no_run)];
        self.table("program", &names, columns, |name| self.measure_program(name))
    }

    fn shapes(&self) -> Result<()> {
        let chosen = &self.options.names;
        let names =
            if chosen.is_empty() { Shape::value_variants().iter().map(|s| s.name()).collect() } else { chosen.clone() };
        self.table(&format!("N = {}", self.options.size), &names, &SHAPE_COLUMNS, |name| self.measure_shape(name))
    }

    fn measure_program(&self, name: &str) -> Result<Vec<Pair>> {
        let program = Program::load(name)?;
        let module = program.module(&self.toolchain, Variant::at_level(self.options.level))?;
        let scratch = tempfile::tempdir()?;
        let objects = ["ours.o", "llvm.o"].map(|name| scratch.path().join(name));
        let llc = self.toolchain.generate(Path::new(LLC), self.build, &module, &objects[1]);
        let [ours, theirs] = self.take_turns([self.compile(&module, &objects[0]), llc])?;
        let mut figures = vec![
            [theirs.seconds, ours.seconds],
            [ours.mebibytes, theirs.mebibytes],
            [text_kibibytes(&objects[0])?, text_kibibytes(&objects[1])?],
        ];
        if !self.options.no_run {
            let launch = program.full_run();
            let [ours, theirs] =
                self.take_turns([self.link(&launch, &objects[0])?, self.link(&launch, &objects[1])?])?;
            ensure!(ours.stdout == theirs.stdout, "printed {:?}, but {:?} through llc", ours.stdout, theirs.stdout);
            figures.push([ours.seconds, theirs.seconds]);
        }
        Ok(figures)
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
        let [large, small] = self.take_turns(array::from_fn(|i| self.compile(&modules[i], &objects[i])))?;
        if !self.options.no_run {
            for object in &objects {
                measure(&mut self.link(&Launch::default(), object)?).context("wrong code")?;
            }
        }
        Ok(vec![[large.seconds, small.seconds], [large.mebibytes, small.mebibytes]])
    }

    fn compile(&self, module: &Path, object: &Path) -> Command {
        let mut command = self.toolchain.generate(&self.tenonc, self.build, module, object);
        command.arg("--threads=1");
        command
    }

    /// Links an object, and returns the command that runs it.
    fn link(&self, launch: &Launch, object: &Path) -> Result<Command> {
        let executable = object.with_extension("");
        process::output(&mut self.toolchain.link(launch, self.build.relocation, object, &executable)?)?;
        Ok(self.toolchain.start(launch, &executable))
    }

    fn take_turns(&self, mut commands: [Command; 2]) -> Result<[Best; 2]> {
        let mut bests = array::from_fn(|_| Best { seconds: f64::MAX, mebibytes: f64::MAX, stdout: String::new() });
        for round in 0..self.options.rounds {
            for (command, best) in commands.iter_mut().zip(&mut bests) {
                let finished = measure(command)?;
                ensure!(round == 0 || finished.stdout == best.stdout, "{command:?} printed something else this time");
                best.seconds = best.seconds.min(finished.cpu_seconds);
                best.mebibytes = best.mebibytes.min(finished.peak_bytes as f64 / f64::from(1 << 20));
                best.stdout = finished.stdout;
            }
        }
        Ok(bests)
    }

    /// Prints each row as soon as it is measured. A failed row does not stop the others, but leaves no mean.
    fn table(
        &self,
        corner: &str,
        names: &[String],
        columns: &[Column],
        measure_row: impl Fn(&str) -> Result<Vec<Pair>>,
    ) -> Result<()> {
        self.print_row(corner, columns.iter().map(|column| column.title.to_owned()));
        if self.options.markdown {
            println!("|---|{}", "--:|".repeat(columns.len()));
        }
        let mut rows = Vec::new();
        for name in names {
            match measure_row(name) {
                Ok(row) => {
                    self.print_row(name, columns.iter().zip(&row).map(|(column, &pair)| column.cell(pair)));
                    rows.push(row);
                }
                Err(error) => eprintln!("{name}: {error:#}"),
            }
        }
        ensure!(rows.len() == names.len(), "{} of {} could not be measured", names.len() - rows.len(), names.len());
        let mean = |column: usize| {
            let logarithms: f64 = rows.iter().map(|row| (row[column][0] / row[column][1]).ln()).sum();
            format!("{:.2}", (logarithms / rows.len() as f64).exp())
        };
        self.print_row("geometric mean", (0..columns.len()).map(mean));
        Ok(())
    }

    fn print_row(&self, name: &str, cells: impl Iterator<Item = String>) {
        if self.options.markdown {
            println!("| {name} | {} |", cells.collect::<Vec<_>>().join(" | "));
        } else {
            println!("{name:16}{}", cells.map(|cell| format!("{cell:28}")).collect::<Vec<_>>().join(" ").trim_end());
        }
    }
}

fn measure(command: &mut Command) -> Result<Finished> {
    process::observe(command, CPU_LIMIT_SECONDS)?.require_success().with_context(|| format!("{command:?}"))
}

/// The size of all sections that hold code.
fn text_kibibytes(object: &Path) -> Result<f64> {
    let bytes = fs::read(object)?;
    let file = object::File::parse(&*bytes)?;
    let code = file.sections().filter(|section| section.kind() == SectionKind::Text);
    Ok(code.map(|section| section.size()).sum::<u64>() as f64 / 1024.0)
}

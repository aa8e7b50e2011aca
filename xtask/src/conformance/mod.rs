//! Runs what `tenonc` makes of many programs, and checks each against an independent oracle.
//!
//! A suite lists *tests*, one per source program. Preparing a test does all that needs no `tenonc`, through the cache,
//! and gives its *cases*: one module, built one way, with what should come of it.

pub mod case;
mod corpus;
mod csmith;
pub mod extension;
mod intrinsics;
mod objects;
mod programs;
mod report;
mod shapes;
mod simulator;
mod sweeps;
mod torture;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use rayon::prelude::*;

use self::case::Case;
use self::extension::Extension;
use self::report::Report;
use crate::corpus::DEFAULT_PROGRAMS;
use crate::toolchain::{Assembler, Language, Toolchain};
use crate::{cache, process, target, workspace};

#[derive(Parser)]
pub struct Options {
    /// The suites to run [default: all]
    pub suites: Vec<Suite>,
    #[command(flatten)]
    pub target: target::Choice,
    /// The compiler to test [default: a fresh build with the `quick` profile]
    #[arg(long, value_name = "PATH")]
    pub tenonc: Option<PathBuf>,
    /// Compile with this extension, and link in its trap runtime
    #[arg(long, value_name = "FILE")]
    pub ext: Option<PathBuf>,
    /// Run only the tests whose name contains this text; may be repeated
    #[arg(long, value_name = "TEXT")]
    pub filter: Vec<String>,
    /// tenonc's optimization levels
    #[arg(long, value_delimiter = ',', default_value = "0,2", value_parser = clap::value_parser!(u8).range(0..=3))]
    pub levels: Vec<u8>,
    /// clang's optimization levels
    #[arg(long, value_delimiter = ',', default_value = "0,2", value_parser = clap::value_parser!(u8).range(0..=3))]
    pub ir_levels: Vec<u8>,
    /// How many tests to run at once [default: one per core]
    #[arg(long, value_name = "N")]
    pub jobs: Option<usize>,
    /// The programs of the corpus suite
    #[arg(long, value_delimiter = ',', default_values = DEFAULT_PROGRAMS)]
    pub programs: Vec<String>,
    /// Build the corpus with debug information, which must verify and leave the code as it is
    #[arg(long)]
    pub debug: bool,
    /// How many csmith programs
    #[arg(long, value_name = "N", default_value_t = 300)]
    pub count: u64,
    /// How many sweeps of each theme
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub seeds: u64,
    /// The size of each shape
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(1..))]
    pub size: u64,
    /// Only fill the cache; needs no tenonc
    #[arg(long)]
    pub prepare: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self::parse_from(["conformance"])
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Suite {
    /// tests/programs, in every relocation model and through every assembler
    Programs,
    /// Very large generated functions
    Shapes,
    /// Real programs
    Corpus,
    /// The same through text and `tenonc as`, which must give the same object
    Assembler,
    /// GCC's gcc.c-torture/execute
    Torture,
    /// Random C programs
    Csmith,
    /// Random operations at every type, on edge values
    Sweeps,
    /// Every function of clang's vector headers
    Intrinsics,
    /// Freestanding csmith programs in `tenonc sim`, from our code and from llc's
    Sim,
}

impl Suite {
    fn name(self) -> String {
        self.to_possible_value().expect("no suite is hidden").get_name().to_owned()
    }

    fn tests(self, options: &Options) -> Result<Vec<Test>> {
        match self {
            Self::Programs => programs::tests(),
            Self::Shapes => Ok(shapes::tests()),
            Self::Corpus => corpus::tests(options, None),
            Self::Assembler => corpus::tests(options, Some(Assembler::Own)),
            Self::Torture => torture::tests(),
            Self::Sweeps => Ok(sweeps::tests(options)),
            Self::Intrinsics => intrinsics::tests(options),
            Self::Sim => Ok(simulator::tests(options)),
            Self::Csmith => Ok(csmith::tests(options)),
        }
    }

    /// The share of cases that must pass. The rest may be clear errors, and nothing worse.
    fn required_percent(self) -> usize {
        if matches!(self, Self::Torture) { 95 } else { 100 }
    }
}

type Prepare = dyn Fn(&Harness) -> Result<Vec<Case>> + Sync;

struct Test {
    name: String,
    /// Gives no cases if the oracle cannot vouch for the program.
    prepare: Box<Prepare>,
}

impl Test {
    fn new(name: String, prepare: impl Fn(&Harness) -> Result<Vec<Case>> + Sync + 'static) -> Self {
        Self { name, prepare: Box::new(prepare) }
    }
}

struct Harness<'a> {
    options: &'a Options,
    toolchain: Toolchain,
    extension: Option<Extension>,
}

impl Harness<'_> {
    /// The cached module of a C or C++ file, or clang's complaint about it.
    fn bitcode(&self, name: &str, source: &Path, level: u8, flags: &[&str]) -> Result<Result<PathBuf, String>> {
        let fingerprint = cache::fingerprint((&self.toolchain.identity, fs::read(source)?, flags));
        let stem = format!("{name}.O{level}.{}", &fingerprint[..8]);
        let module = cache::root()?.join(format!("{stem}.bc"));
        let compiled: Result<(), String> = cache::value(&format!("{stem}.json"), || {
            let scratch = cache::scratch()?;
            let draft = scratch.path().join("module.bc");
            let mut clang = self.toolchain.clang(Language::of(source));
            clang.arg(format!("-O{level}")).args(["-w", "-emit-llvm", "-c", "-fno-crash-diagnostics"]);
            clang.arg(self.toolchain.relocation_flag()).args(flags);
            let finished = process::observe(clang.arg(source).arg("-o").arg(&draft), 120)?;
            if !finished.succeeded() {
                return Ok(Err(finished.complaint()));
            }
            cache::entry(&format!("{stem}.bc"), |path| Ok(fs::rename(&draft, path)?))?;
            Ok(Ok(()))
        })?;
        Ok(compiled.map(|()| module))
    }

    fn run_test(&self, test: &Test, tenonc: Option<&Path>, report: &Report) -> Result<()> {
        let cases = (test.prepare)(self)?;
        report.prepared(cases.len());
        if let Some(tenonc) = tenonc {
            for case in &cases {
                let failure = case.check(&self.toolchain, tenonc, self.extension.as_ref())?;
                if failure.is_none() || !case.may_be_invalid || case.through_llc(&self.toolchain)?.is_ok() {
                    report.record(&test.name, case, failure);
                }
            }
        }
        Ok(())
    }
}

/// The optimized modules of the first programs of the `csmith` suite.
pub fn csmith_modules(target: target::Choice, count: u64) -> Result<Vec<PathBuf>> {
    let options = Options { target, count, levels: vec![2], ir_levels: vec![2], ..Options::default() };
    let harness = Harness { options: &options, toolchain: Toolchain::new(target.target())?, extension: None };
    let tests = csmith::tests(&options);
    let cases = tests.par_iter().map(|test| (test.prepare)(&harness));
    Ok(cases.collect::<Result<Vec<_>>>()?.into_iter().flatten().map(|case| case.module).collect())
}

pub fn run(options: &Options) -> Result<()> {
    let toolchain = Toolchain::new(options.target.target())?;
    let tenonc = (!options.prepare).then(|| workspace::tenonc(options.tenonc.as_deref(), "quick")).transpose()?;
    let extension =
        options.ext.as_ref().zip(tenonc.as_ref()).map(|(file, tenonc)| Extension::new(file, &toolchain, tenonc));
    let harness = Harness { options, extension: extension.transpose()?, toolchain };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(options.jobs.unwrap_or(0)).build()?;

    let mut reports = Vec::new();
    for &suite in if options.suites.is_empty() { Suite::value_variants() } else { &options.suites } {
        let mut tests = suite.tests(options)?;
        tests.retain(|test| options.filter.is_empty() || options.filter.iter().any(|text| test.name.contains(text)));
        if tests.is_empty() {
            continue;
        }
        eprintln!("{}: {} tests", suite.name(), tests.len());
        let bare = || Toolchain::new(target::Target { freestanding: true, ..options.target.target() });
        let bare = matches!(suite, Suite::Sim).then(bare).transpose()?;
        let bare = bare.map(|toolchain| Harness { options, toolchain, extension: None });
        let harness = bare.as_ref().unwrap_or(&harness);
        let report = Report::new(suite.name(), suite.required_percent());
        pool.install(|| {
            tests.par_iter().with_max_len(1).for_each(|test| {
                if let Err(error) = harness.run_test(test, tenonc.as_deref(), &report) {
                    report.broken(&test.name, &error);
                }
            });
        });
        reports.push(report);
    }

    ensure!(reports.iter().any(Report::has_results), "no test was selected that the oracle can run");
    reports.iter().for_each(Report::print_messages);
    println!();
    reports.iter().for_each(Report::print_totals);
    ensure!(reports.iter().all(Report::is_acceptable), "conformance failed");
    harness.extension.map_or(Ok(()), Extension::finish)
}

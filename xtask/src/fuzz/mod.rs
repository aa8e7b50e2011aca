//! Looks for wrong code, panics and hangs with random inputs, and leaves a small test for each that it finds.

mod arithmetic;
mod expressions;
mod extensions;
mod generate;
mod interpret;
mod mutate;
mod print;
mod program;
mod reduce;
mod ssa;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use rayon::prelude::*;

use self::generate::{CONVENTIONS, Generator};
use self::print::Style;
use self::program::Program;
use crate::conformance::case::{Case, Failure, Fault, Simulated};
use crate::conformance::extension::Extension;
use crate::target::{self, Target};
use crate::toolchain::{Build, Toolchain};
use crate::{process, workspace};

/// Enough to make the cost of linking and starting a module small.
const PROGRAMS_PER_MODULE: u64 = 120;
const INSTRUCTIONS_PER_EXTENSION: u64 = 10;
/// Compiling a trap runtime takes longer than all the rest.
const TRAPPED_EVERY: u64 = 10;
/// Findings beyond these are counted but not reduced.
const MAX_REDUCED: usize = 12;

#[derive(Parser)]
pub struct Options {
    /// What to try [default: all]
    pub kinds: Vec<Kind>,
    /// The targets of random programs [default: all that tenonc has]
    #[arg(long, value_delimiter = ',', value_parser = target::parser())]
    pub target: Vec<&'static Target>,
    /// The processor that their functions ask for
    #[arg(long)]
    pub cpu: Option<String>,
    /// The compiler to test [default: a fresh build with the `quick` profile]
    #[arg(long, value_name = "PATH")]
    pub tenonc: Option<PathBuf>,
    /// tenonc's optimization levels
    #[arg(long, value_delimiter = ',', default_value = "0,2")]
    pub levels: Vec<u8>,
    /// The same seed gives the same inputs
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// At least this many random functions for each target
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    pub functions: usize,
    /// How many random extensions, of ten instructions each
    #[arg(long, value_name = "N", default_value_t = 100)]
    pub extensions: u64,
    /// The parsers to try, by their kind of file [default: all]
    #[arg(long, value_delimiter = ',', value_parser = ["ll", "bc", "isa", "s", "o", "elf"])]
    pub parser: Vec<String>,
    /// How many damaged inputs for each parser
    #[arg(long, value_name = "N", default_value_t = 5000)]
    pub mutants: u64,
    /// Go on damaging each parser's inputs for this long instead
    #[arg(long, value_name = "N")]
    pub minutes: Option<u64>,
    /// How many modules to try at once [default: one per core]
    #[arg(long, value_name = "N")]
    pub jobs: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Kind {
    /// Random IR, against an interpreter
    Programs,
    /// Random instructions, simulated, expanded and trapped, against the same
    Extensions,
    /// Damaged IR, descriptions, assembly and ELF files
    Parsers,
}

struct Campaign<'a> {
    options: &'a Options,
    tenonc: PathBuf,
    failures: AtomicUsize,
    /// Without their digits.
    messages: Mutex<HashSet<String>>,
    reduced: AtomicUsize,
}

/// What `cargo xtask test` runs.
pub fn run_briefly() -> Result<()> {
    let targets = "--target=x86_64,aarch64,riscv64,riscv32,sparc64,sparc,hexagon";
    run(&Options::parse_from(["fuzz", targets, "--functions=400", "--extensions=5", "--mutants=150"]))
}

pub fn run(options: &Options) -> Result<()> {
    let tenonc = workspace::tenonc(options.tenonc.as_deref(), "quick")?;
    let campaign = Campaign { options, tenonc, failures: 0.into(), messages: Mutex::default(), reduced: 0.into() };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(options.jobs.unwrap_or(0)).build()?;
    let native = Toolchain::new(*target::ALL[0])?;
    for kind in if options.kinds.is_empty() { Kind::value_variants() } else { &options.kinds } {
        pool.install(|| match kind {
            Kind::Programs => campaign.programs(),
            Kind::Extensions => campaign.extensions(&native),
            Kind::Parsers => mutate::run(&campaign, &native),
        })?;
    }
    let failures = campaign.failures.into_inner();
    ensure!(failures == 0, "{failures} inputs failed");
    Ok(())
}

fn freestanding(toolchain: &Toolchain) -> Result<Toolchain> {
    Toolchain::new(Target { freestanding: true, ..toolchain.target })
}

/// One module's worth.
struct Batch {
    seed: u64,
    programs: Vec<Program>,
    inputs: Vec<Vec<u8>>,
}

impl Campaign<'_> {
    fn batch(&self, number: u64, count: u64, program: impl Fn(u64, usize) -> Program) -> Batch {
        let seed = self.options.seed << 32 | number;
        let mut random = fastrand::Rng::with_seed(seed);
        let programs = (0..count as usize).map(|position| program(random.u64(..), position)).collect();
        Batch { seed, programs, inputs: generate::inputs(&mut random) }
    }

    fn style(&self, target: &Target) -> Style<'_> {
        // The simulator, which runs freestanding programs, cannot return from a `tailcc` function on x86-64.
        let has_all = matches!(target.architecture, "x86_64" | "aarch64") && !target.freestanding;
        let conventions = if has_all { &CONVENTIONS } else { &CONVENTIONS[..3] };
        let atomic_bits = match target.architecture {
            "sparc" => 0,
            "riscv32" => 32,
            _ => 64,
        };
        Style { big_endian: target.big_endian, conventions, atomic_bits, cpu: self.options.cpu.as_deref() }
    }

    fn programs(&self) -> Result<()> {
        let is_known = |target: &&Target| {
            process::output(Command::new(&self.tenonc).args(["-mcpu=help", "-mtriple", target.triple])).is_ok()
        };
        let chosen = &self.options.target;
        let targets =
            if chosen.is_empty() { target::ALL.into_iter().filter(is_known).collect() } else { chosen.clone() };
        let toolchains = targets.into_iter().map(|target| Toolchain::new(*target)).collect::<Result<Vec<_>>>()?;
        let counts: Vec<_> = toolchains.iter().map(|_| AtomicUsize::new(0)).collect();
        let is_short = |_: &u64| counts.iter().any(|count| count.load(Relaxed) < self.options.functions);
        (0..).take_while(is_short).par_bridge().try_for_each(|number| -> Result<()> {
            let batch = self.batch(number, PROGRAMS_PER_MODULE, |seed, _| {
                let mut generator = Generator::new(seed);
                generator.choose_palette();
                generator.program()
            });
            let mut printed = None;
            for (toolchain, count) in toolchains.iter().zip(&counts) {
                let style = self.style(&toolchain.target);
                printed.take_if(|(other, _)| *other != style);
                let (_, (text, functions)) =
                    printed.get_or_insert_with(|| (style, print::module(&batch.programs, &batch.inputs, style)));
                for &level in &self.options.levels {
                    let check =
                        |module: &Path| Case::new(module, Build::at_level(level)).check(toolchain, &self.tenonc, None);
                    if !self.try_batch(&batch, text, &toolchain.target, &format!("-O{level}"), check)? {
                        break;
                    }
                }
                count.fetch_add(*functions, Relaxed);
            }
            Ok(())
        })?;
        for (toolchain, count) in toolchains.iter().zip(counts) {
            println!("{}: {} functions", toolchain.target.architecture, count.into_inner());
        }
        Ok(())
    }

    fn extensions(&self, hosted: &Toolchain) -> Result<()> {
        let bare = freestanding(hosted)?;
        (0..self.options.extensions).into_par_iter().try_for_each(|number| -> Result<()> {
            let (batch, folder) =
                (self.batch(number, INSTRUCTIONS_PER_EXTENSION, extensions::program), tempfile::tempdir()?);
            let (description, file) = (extensions::description(&batch.programs), folder.path().join("random.isa"));
            fs::write(&file, &description)?;
            let (text, _) = print::module(&batch.programs, &batch.inputs, self.style(&bare.target));
            let plain = Extension::without_runtime(&file);
            let trapped =
                (number % TRAPPED_EVERY == 0).then(|| Extension::new(&file, hosted, &self.tenonc)).transpose()?;
            let level = self.options.levels[number as usize % self.options.levels.len()];
            for (way, level, toolchain, extension) in [
                ("sim", 2, &bare, Some(&plain)),
                ("--expand", level, &bare, Some(&plain)),
                ("runtime", level, hosted, trapped.as_ref()),
            ] {
                let (flags, simulated) =
                    (if way == "--expand" { &["--expand"][..] } else { &[] }, (way == "sim").then_some(Simulated::Own));
                let case = |module: &Path| Case { flags, simulated, ..Case::new(module, Build::at_level(level)) };
                let check = |module: &Path| case(module).check(toolchain, &self.tenonc, extension);
                if extension.is_some()
                    && !self.try_batch(&batch, &text, &bare.target, &format!("-O{level}, {way}"), check)?
                {
                    return Ok(fs::write(findings()?.join(format!("random-{}.isa", batch.seed)), description)?);
                }
            }
            Ok(())
        })?;
        println!("{} extensions", self.options.extensions);
        Ok(())
    }

    /// Says whether it passes.
    fn try_batch(
        &self,
        batch: &Batch,
        text: &str,
        target: &Target,
        flags: &str,
        check: impl Fn(&Path) -> Result<Option<Failure>>,
    ) -> Result<bool> {
        let module = tempfile::Builder::new().suffix(".ll").tempfile()?;
        let check = |text: &str| fs::write(&module, text).map_err(Into::into).and_then(|()| check(module.path()));
        let Some(failure) = check(text)? else { return Ok(true) };
        if self.is_new(&failure) {
            let print = |programs: &[Program]| print::module(programs, &batch.inputs, self.style(target)).0;
            let fails = |programs: &[Program]| Ok(check(&print(programs))?.is_some_and(|it| it.fault == failure.fault));
            let text = print(&reduce::programs(batch.programs.clone(), fails)?);
            let name = format!("random-{}.{}.ll", batch.seed, target.architecture);
            self.keep(&name, text.as_bytes(), flags, &check(&text)?.unwrap_or(failure))?;
        }
        Ok(false)
    }

    /// Counts a failure, and says whether it is worth reducing.
    fn is_new(&self, failure: &Failure) -> bool {
        self.failures.fetch_add(1, Relaxed);
        let message = failure
            .message
            .split(", in function")
            .next()
            .unwrap_or_default()
            .replace(|it: char| it.is_ascii_digit(), "");
        let is_new = self.messages.lock().expect("no holder of the lock panics").insert(message);
        (is_new || failure.fault == Fault::WrongCode) && self.reduced.fetch_add(1, Relaxed) < MAX_REDUCED
    }

    fn keep(&self, name: &str, input: &[u8], flags: &str, failure: &Failure) -> Result<()> {
        let path = findings()?.join(name);
        println!("{}: {} ({flags})\n    {}", failure.fault.name(), path.display(), failure.message);
        Ok(fs::write(path, input)?)
    }
}

fn findings() -> Result<PathBuf> {
    let folder = workspace::target_folder().join("fuzz");
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

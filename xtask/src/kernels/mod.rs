//! Runs GPU kernels in `tenonc sim`. The oracle is the same source, compiled by clang for the host.

mod random;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use tempfile::TempDir;

use crate::toolchain::LLC;
use crate::{process, workspace};

const BUFFER_BYTES: usize = 16384;
const GPU: [&str; 4] = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-mcumode", "-nogpulib"];
/// Instructions that only advise the hardware.
const HINTS: [&str; 4] = ["s_delay_alu", "s_clause", "s_nop", "s_set_inst_prefetch_distance"];

#[derive(clap::Parser)]
pub struct Options {
    /// Kernels of tests/kernels, or seeds [default: all of the first, and the first --count of the second]
    names: Vec<String>,
    /// How many random kernels
    #[arg(long, value_name = "N", default_value_t = 10)]
    count: u64,
    /// The compiler to test [default: a fresh build with the `quick` profile]
    #[arg(long, value_name = "PATH")]
    tenonc: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        clap::Parser::parse_from(["kernels"])
    }
}

pub fn run(options: &Options) -> Result<()> {
    let (tenonc, mut names) = (workspace::tenonc(options.tenonc.as_deref(), "quick")?, options.names.clone());
    if names.is_empty() {
        names = named("**/*.cl")?.into_iter().chain((0..options.count).map(|seed| seed.to_string())).collect();
    }
    let check = |name: &String| -> Result<()> {
        let kernel = Kernel::new(name, &tenonc)?;
        let (plain, optimized) = (kernel.module(0)?, kernel.module(2)?);
        for (module, level) in [(&optimized, 2), (&optimized, 0), (&plain, 2)] {
            let mut command = kernel.compile(&tenonc, module, level);
            kernel
                .run(command.arg("-verify-machineinstrs"))
                .with_context(|| format!("{} at -O{level}", module.display()))?;
        }
        kernel.run_as_text(&optimized).context("through llvm-mc")?;
        kernel.run(&mut kernel.compile(Path::new(LLC), &optimized, 2)).map(drop).context("llc's code")
    };
    let failures =
        names.par_iter().filter(|name| check(name).map_err(|error| println!("{name}: {error:#}")).is_err()).count();
    println!("kernels: {} of {} pass", names.len() - failures, names.len());
    ensure!(failures == 0, "{failures} kernels failed");
    Ok(())
}

fn folder() -> PathBuf {
    workspace::root().join("tests/kernels")
}

/// The kernels whose files match a pattern.
pub fn named(pattern: &str) -> Result<Vec<String>> {
    let name = |path: &PathBuf| Ok(path.strip_prefix(folder())?.with_extension("").display().to_string());
    workspace::find(&folder(), pattern)?.iter().map(name).collect()
}

/// What one build of a kernel takes.
pub struct Figures {
    pub instructions: f64,
    pub without_hints: f64,
    pub vector_registers: f64,
}

pub struct Kernel<'a> {
    tenonc: &'a Path,
    scratch: TempDir,
    source: PathBuf,
    flags: Vec<String>,
    /// The grid and the group.
    sizes: [String; 2],
    expected: Vec<u8>,
}

impl<'a> Kernel<'a> {
    /// Runs it on the host.
    pub fn new(name: &str, tenonc: &'a Path) -> Result<Self> {
        let (scratch, mut source) = (tempfile::tempdir()?, folder().join(name).with_extension("cl"));
        if let Ok(seed) = name.parse() {
            source = workspace::target_folder().join(format!("kernel-{seed}.cl"));
            fs::create_dir_all(workspace::target_folder())?;
            fs::write(&source, random::kernel(seed))?;
        }
        let text = fs::read_to_string(&source).with_context(|| format!("cannot read {}", source.display()))?;
        let note = |name: &str| text.lines().find_map(|line| line.strip_prefix(name));
        let (grid, group) =
            note("// launch: ").and_then(|it| it.split_once(" by ")).context("it has no `// launch:`")?;
        let flags = note("// clang flags: ").unwrap_or("").split_whitespace().map(str::to_owned);
        let usual =
            ["-w".to_owned(), "-cl-fp32-correctly-rounded-divide-sqrt".to_owned(), format!("-I{}", folder().display())];
        let (flags, sizes) = (flags.chain(usual).collect(), [grid, group].map(str::to_owned));
        let mut kernel = Self { tenonc, scratch, source, flags, sizes, expected: Vec::new() };

        let mut input = vec![0; BUFFER_BYTES];
        fastrand::Rng::with_seed(1).fill(&mut input);
        fs::write(kernel.path("in"), input)?;
        process::output(kernel.command("clang-22").arg("-c").arg(folder().join("host.c")))?;
        process::output(kernel.clang().args(["host.o", "-lm", "-o", "host"]))?;
        process::observe(kernel.command(kernel.path("host")).args(["in", "out"]).args(&kernel.sizes), 20)?
            .require_success()?;
        kernel.expected = fs::read(kernel.path("out"))?;
        Ok(kernel)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.scratch.path());
        command
    }

    fn clang(&self) -> Command {
        let mut command = self.command("clang-22");
        command.args(&self.flags).arg(&self.source);
        command
    }

    /// A path within the folder that its commands run in.
    pub fn module(&self, level: u8) -> Result<PathBuf> {
        let name = format!("O{level}.bc");
        let flags = [&format!("-O{level}"), "-Xclang", "-disable-O0-optnone", "-emit-llvm", "-c", "-o", &name];
        process::output(self.clang().args(GPU).args(flags))?;
        Ok(name.into())
    }

    pub fn compile(&self, compiler: &Path, module: &Path, level: u8) -> Command {
        let mut command = self.command(compiler);
        command.args(["-mcpu=gfx1100", &format!("-O{level}"), "-filetype=obj", "-o", "kernel.o"]).arg(module);
        command
    }

    fn run_as_text(&self, module: &Path) -> Result<Figures> {
        process::output(self.command(self.tenonc).arg(module).args(["-o", "kernel.s"]))?;
        let flags = ["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-filetype=obj", "kernel.s", "-o", "kernel.o"];
        self.run(self.command("llvm-mc-22").args(flags))
    }

    /// Makes the object with `command`, launches it, and checks what it leaves.
    pub fn run(&self, command: &mut Command) -> Result<Figures> {
        process::observe(command, 300)?.require_success()?;
        process::output(self.command("ld.lld-22").args(["-shared", "kernel.o", "-o", "kernel.hsaco"]))?;
        let ([grid, group], mut launch) = (&self.sizes, self.command(self.tenonc));
        launch.args([
            "sim",
            "kernel.hsaco",
            "--kernel",
            "run",
            "--grid",
            grid,
            "--group",
            group,
            "--json",
            "-o",
            "report",
        ]);
        launch.args(["--arg", &format!("out:out:{BUFFER_BYTES}"), "--arg", "in:in", "--arg", "u32:37"]);
        process::observe(&mut launch, 120)?.require_success()?;
        let found = fs::read(self.path("out"))?;
        let difference = found.iter().zip(&self.expected).position(|(found, expected)| found != expected);
        ensure!(found == self.expected, "word {} differs from the host's", difference.unwrap_or_default() / 4);

        let report: serde_json::Value = serde_json::from_slice(&fs::read(self.path("report"))?)?;
        let counts = report["by_instruction"].as_array().context("the report has no counts")?.iter();
        let hints = counts.filter(|entry| HINTS.iter().any(|&hint| entry["name"] == hint));
        let hints: f64 = hints.filter_map(|entry| entry["count"].as_f64()).sum();
        let instructions = report["instructions"].as_f64().context("the report has no total")?;
        let notes = process::output(self.command("llvm-readelf-22").args(["--notes", "kernel.hsaco"]))?;
        let registers = notes.lines().find_map(|line| line.trim().strip_prefix(".vgpr_count:")?.trim().parse().ok());
        let vector_registers = registers.context("llvm-readelf finds no `.vgpr_count`")?;
        Ok(Figures { instructions, without_hints: instructions - hints, vector_registers })
    }
}

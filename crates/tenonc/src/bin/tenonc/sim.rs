//! The `sim` subcommand.

use std::ffi::OsString;
use std::io::{Write, stderr, stdin, stdout};
use std::path::{Path, PathBuf};

use clap::Args;
use tenonc::{Options, Run};

use crate::launch::Kernel;
use crate::{Outcome, files};

#[derive(Args)]
pub struct Sim {
    /// A statically linked, freestanding ELF program, or a code object; for a target of your own, one or more .o files
    program: PathBuf,

    /// The program's arguments; put `--` before any that starts with a dash
    arguments: Vec<OsString>,

    /// Print each instruction, and what it writes
    #[arg(long)]
    trace: bool,

    /// Write the report as JSON, which `suggest --profile` reads
    #[arg(long)]
    json: bool,

    /// Stop with an error after this many instructions
    #[arg(long, value_name = "N")]
    max_steps: Option<u64>,

    /// Where the report goes [default: standard error]
    #[arg(short, long = "o", value_name = "FILE", allow_hyphen_values = true)]
    output: Option<PathBuf>,

    #[command(flatten)]
    kernel: Kernel,
}

impl Sim {
    pub fn run(&self, options: &Options) -> Outcome {
        let (name, program) = files::read(&self.program)?;
        let shares_errors = self.json && self.output.is_none();
        let mut run = Run::default();
        let is_object = |path: &Path| path.extension().is_some_and(|extension| extension == "o");
        let count = self.arguments.iter().take_while(|it| is_object(&self.program) && is_object(it.as_ref())).count();
        let (objects, arguments) = self.arguments.split_at(count);
        run.objects = objects.iter().map(|path| files::read(path.as_ref())).collect::<Result<_, _>>()?;
        run.arguments = arguments.iter().map(|argument| argument.as_encoded_bytes().to_vec()).collect();
        (run.max_steps, run.trace, run.progress) = (self.max_steps, self.trace, !self.trace && !shares_errors);
        let simulation = match self.kernel.launch()? {
            Some(mut launch) => {
                let simulation = run.launch(&name, &program, &mut launch, options, &mut stderr())?;
                if simulation.exit_status().is_ok() {
                    self.kernel.write_results(&launch)?;
                }
                simulation
            }
            None => run.simulate(&name, &program, options, &mut stdin(), &mut stdout(), &mut stderr())?,
        };
        let report = if self.json { simulation.json() } else { simulation.report() };
        match &self.output {
            Some(path) => files::write(path, report.as_bytes())?,
            None => drop(stderr().write_all(report.as_bytes())),
        }
        std::process::exit(simulation.exit_status()?.into())
    }
}

//! The `explain` subcommand.

use std::io::stderr;
use std::path::PathBuf;

use clap::Args;
use tenonc::{Module, Options, Question};

use crate::{Outcome, files};

#[derive(Args)]
pub struct Explain {
    /// LLVM text or bitcode; `-` is standard input
    file: PathBuf,

    /// Explain only this function; may be repeated
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,

    /// Show where an instruction, a rule or an intrinsic's instruction was almost chosen, and what was in the way
    #[arg(long, value_name = "INST")]
    why_not: Option<String>,

    /// Count the uses of each instruction
    #[arg(long)]
    stats: bool,

    /// Write all of it as JSON
    #[arg(long)]
    json: bool,

    /// Write all of it as one page that needs no other file
    #[arg(long)]
    html: bool,

    /// The output
    #[arg(short, long = "o", value_name = "FILE", allow_hyphen_values = true, default_value = files::STANDARD)]
    output: PathBuf,
}

impl Explain {
    pub fn run(&self, options: &Options) -> Outcome {
        if self.json && self.html {
            return Err(tenonc::Error::new("choose either --json or --html").into());
        }
        let mut question = Question::default();
        question.functions = self.function.clone();
        question.why_not = self.why_not.clone();
        let (name, input) = files::read(&self.file)?;
        let explanation = Module::read(&name, input, options)?.explain(&question, options, &mut stderr())?;
        let text = match self {
            Self { json: true, .. } => explanation.json(),
            Self { html: true, .. } => explanation.html(),
            Self { stats: true, .. } => explanation.near_misses() + &explanation.stats(),
            Self { why_not: Some(_), .. } => explanation.near_misses(),
            _ => explanation.listing(),
        };
        Ok(files::write(&self.output, text.as_bytes())?)
    }
}

//! The `suggest` subcommand.

use std::io::stderr;
use std::path::PathBuf;

use clap::{Args, value_parser};
use tenonc::{Options, Search};

use crate::{Outcome, files};

#[derive(Args)]
pub struct Suggest {
    /// The program's modules, as LLVM text or bitcode; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// What `sim --json` wrote for the program; without it, frequencies are guessed
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,

    /// The most registers that an instruction may read
    #[arg(long, value_name = "N", default_value_t = Search::default().inputs, value_parser = value_parser!(u8).range(1..=8))]
    inputs: u8,

    /// The most that it may write
    #[arg(long, value_name = "N", default_value_t = Search::default().outputs, value_parser = value_parser!(u8).range(1..=4))]
    outputs: u8,

    /// The most operations that it may do
    #[arg(long, value_name = "N", default_value_t = Search::default().operations, value_parser = value_parser!(u8).range(1..=32))]
    operations: u8,

    /// The most instructions to suggest
    #[arg(long, value_name = "N", default_value_t = Search::default().count, value_parser = value_parser!(u8).range(1..))]
    count: u8,

    /// The .isa file to write
    #[arg(short, long = "o", value_name = "FILE", allow_hyphen_values = true, default_value = files::STANDARD)]
    output: PathBuf,
}

impl Suggest {
    pub fn run(&self, options: &Options) -> Outcome {
        let mut search = Search::default();
        (search.inputs, search.outputs) = (self.inputs, self.outputs);
        (search.operations, search.count) = (self.operations, self.count);
        search.profile = self.profile.as_deref().map(files::read).transpose()?;
        let modules = self.files.iter().map(|file| files::read(file)).collect::<Result<Vec<_>, _>>()?;
        Ok(files::write(&self.output, search.suggest(&modules, options, &mut stderr())?.as_bytes())?)
    }
}

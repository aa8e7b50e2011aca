//! The subcommands. Each takes `--ext` and the options that choose a target.

use std::io::stderr;
use std::path::PathBuf;

use clap::Subcommand;
use tenonc::{Extension, Options};

use crate::Outcome;

#[derive(Subcommand)]
pub enum Command {
    /// Check descriptions for mistakes
    Check {
        /// The .isa files, after any given with --ext
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
    },
}

impl Command {
    pub fn run(&self, mut options: Options) -> Outcome {
        match self {
            Self::Check { files } => {
                for file in files {
                    options.extensions.push(Extension::read(file)?);
                }
                Ok(tenonc::check(&options, &mut stderr())?)
            }
        }
    }
}

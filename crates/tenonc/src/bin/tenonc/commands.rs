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
    /// List the code of an ELF file
    Dis {
        /// The object file; `-` is standard input
        file: PathBuf,
        /// The dialect, such as att or intel [default: the target's first]
        #[arg(long)]
        syntax: Option<String>,
        /// The output
        #[arg(short, long = "o", value_name = "FILE", allow_hyphen_values = true, default_value = "-")]
        output: PathBuf,
    },
}

impl Command {
    pub fn run(&self, mut options: Options) -> Outcome {
        match self {
            Self::Dis { file, syntax, output } => {
                let (name, object) = crate::files::read(file)?;
                let listing = tenonc::disassemble(&name, &object, syntax.as_deref(), &options)?;
                Ok(crate::files::write(output, listing.as_bytes())?)
            }
            Self::Check { files } => {
                for file in files {
                    options.extensions.push(Extension::read(file)?);
                }
                Ok(tenonc::check(&options, &mut stderr())?)
            }
        }
    }
}

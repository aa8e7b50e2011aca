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
        /// Also prove their rules with z3; with no file, the target's own and the generic expansions
        #[arg(long)]
        prove: bool,
    },
    /// Write the C and C++ declarations of the extensions' intrinsics
    Header(Generated),
    /// Write a C file that executes the extensions' instructions from their traps
    Runtime(Generated),
    /// Show what each IR instruction and value became, and why
    Explain(crate::explain::Explain),
    /// Run a program from the description of its machine, and count what it executes
    Sim(crate::sim::Sim),
    /// Describe the instructions that a program would gain most from
    Suggest(crate::suggest::Suggest),
    /// Assemble a file into an ELF object
    As {
        /// The assembly; `-` is standard input
        #[arg(default_value = crate::files::STANDARD)]
        file: PathBuf,
        /// The output [default: the input's name with .o]
        #[arg(short, long = "o", value_name = "FILE", allow_hyphen_values = true)]
        output: Option<PathBuf>,
    },
    /// List the code of an ELF file
    Dis {
        /// The object file; `-` is standard input
        file: PathBuf,
        /// The output
        #[arg(short, long = "o", value_name = "FILE", allow_hyphen_values = true, default_value = "-")]
        output: PathBuf,
    },
    // `main` runs these two before any option is parsed; they are here for the help.
    /// Compile and link C, with clang's flags and front end
    Cc,
    /// Compile and link C++, likewise
    #[command(name = "c++")]
    Cxx,
    /// Print a script that completes this command in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
}

/// A file that is made from descriptions alone.
#[derive(clap::Args)]
pub struct Generated {
    /// The .isa files, after any given with --ext
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The output; `-` is standard output
    #[arg(short, long = "o", value_name = "FILE", allow_hyphen_values = true, default_value = crate::files::STANDARD)]
    output: PathBuf,
}

impl Generated {
    fn write(&self, mut options: Options, generate: fn(&Options) -> Result<String, tenonc::Error>) -> Outcome {
        for file in &self.files {
            options.extensions.push(Extension::read(file)?);
        }
        Ok(crate::files::write(&self.output, generate(&options)?.as_bytes())?)
    }
}

impl Command {
    pub fn run(&self, mut options: Options) -> Outcome {
        match self {
            Self::Header(file) => file.write(options, tenonc::header),
            Self::Runtime(file) => file.write(options, tenonc::runtime),
            Self::Explain(explain) => explain.run(&options),
            Self::Sim(sim) => sim.run(&options),
            Self::Suggest(suggest) => suggest.run(&options),
            Self::As { file, output } => {
                let (name, text) = crate::files::read(file)?;
                let beside = if file == crate::files::STANDARD { file.clone() } else { file.with_extension("o") };
                let object = tenonc::assemble(&name, &text, &options)?;
                Ok(crate::files::write(output.as_ref().unwrap_or(&beside), &object)?)
            }
            Self::Dis { file, output } => {
                let (name, object) = crate::files::read(file)?;
                let listing = tenonc::disassemble(&name, &object, &options)?;
                Ok(crate::files::write(output, listing.as_bytes())?)
            }
            Self::Cc | Self::Cxx => Err(Box::new(tenonc_ir::Error::new("`cc` and `c++` must come before any option"))),
            Self::Completions { shell } => print(&crate::manual::completions(*shell)),
            Self::Man => print(&crate::manual::page()?),
            Self::Check { files, prove } => {
                for file in files {
                    options.extensions.push(Extension::read(file)?);
                }
                Ok(if *prove { tenonc::prove } else { tenonc::check }(&options, &mut stderr())?)
            }
        }
    }
}

fn print(bytes: &[u8]) -> Outcome {
    Ok(crate::files::write(crate::files::STANDARD.as_ref(), bytes)?)
}

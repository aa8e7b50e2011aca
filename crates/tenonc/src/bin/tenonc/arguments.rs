//! The command line, in `llc`'s spellings.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::builder::BoolishValueParser;
use clap::{ArgAction, CommandFactory, FromArgMatches, Parser, ValueEnum};
use tenonc::{FileType, Options};

use crate::commands::Command;
use crate::files::STANDARD;

const EXAMPLES: &str = "\
Examples:
  tenonc program.bc -o program.o                  Compile to an object
  tenonc program.ll -mtriple=aarch64 -o -         Print assembly for another target
  tenonc program.ll --ext mine.isa -o -           Use the instructions that mine.isa describes
  tenonc cc -O2 program.c -o program              Compile C, with clang's flags
  tenonc c++ -O2 program.cpp -o program           Compile C++";

/// Compiles LLVM IR to assembly or an object file. Long options take one dash or two.
#[derive(Parser)]
#[command(name = "tenonc", version, args_override_self = true, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// LLVM text or bitcode; `-` is standard input
    #[arg(default_value = STANDARD)]
    input: PathBuf,

    /// The output; `-` is standard output [default: the input's name with .s or .o]
    #[arg(short, long = "o", value_name = "FILE", allow_hyphen_values = true)]
    output: Option<PathBuf>,

    /// The optimization level
    #[arg(short = 'O', global = true, value_name = "0-3", default_value_t = 2, value_parser = clap::value_parser!(u8).range(0..=3))]
    level: u8,

    /// What to write [default: obj for an output named *.o, otherwise asm]
    #[arg(long)]
    filetype: Option<Kind>,

    /// The dialect of assembly, such as att or intel [default: the target's first]
    #[arg(long, global = true, visible_alias = "x86-asm-syntax", value_name = "DIALECT")]
    syntax: Option<String>,

    /// Copy inline assembly to the text without checking it
    #[arg(long)]
    no_integrated_as: bool,

    /// A .isa file to lay over the target; may be repeated
    #[arg(long, global = true, value_name = "FILE")]
    ext: Vec<PathBuf>,

    /// Compile the extensions' instructions to ordinary ones with the same meaning
    #[arg(long, global = true)]
    expand: bool,

    /// The target [default: the module's, or else the host]
    #[arg(long, global = true, value_name = "TRIPLE")]
    mtriple: Option<String>,

    /// The architecture, in place of the triple's
    #[arg(long, global = true, value_name = "ARCHITECTURE")]
    march: Option<String>,

    /// The processor, for functions that name none; `help` lists them
    #[arg(long, global = true, value_name = "CPU")]
    mcpu: Option<String>,

    /// Features to add or remove, as in +popcnt,-sse4.2
    #[arg(long, global = true, value_name = "FEATURES", allow_hyphen_values = true)]
    mattr: Vec<String>,

    /// The ABI, such as lp64d [default: the module's, or else the best that the features allow]
    #[arg(long, global = true, visible_alias = "mabi", value_name = "ABI")]
    target_abi: Option<String>,

    /// [default: as the module's PIC and PIE flags say]
    #[arg(long, global = true, value_name = "MODEL")]
    relocation_model: Option<Model>,

    /// How large variables may be [default: the module's, or else small]
    #[arg(long, global = true, value_name = "MODEL")]
    code_model: Option<Size>,

    /// Put each function in a section of its own
    #[arg(long)]
    function_sections: bool,

    /// Put each variable in a section of its own
    #[arg(long)]
    data_sections: bool,

    /// Which functions keep a frame pointer, besides those that ask for one
    #[arg(long, global = true, value_name = "WHICH", default_value = "none")]
    frame_pointer: Keep,

    /// Turn no call into a jump, unless it is musttail
    #[arg(long, global = true)]
    disable_tail_calls: bool,

    /// Replace branches marked !make.implicit with accesses that fault, listed in .llvm_faultmaps
    #[arg(long, global = true)]
    enable_implicit_null_checks: bool,

    /// How many functions to compile at once [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// Report the time that each pass takes
    #[arg(long)]
    time_passes: bool,

    /// Print each function after these passes, or after `all`
    #[arg(long, value_name = "PASS", value_delimiter = ',')]
    print_after: Vec<String>,

    /// The same as --print-after=all
    #[arg(long)]
    print_after_all: bool,

    /// Check each function after each pass
    #[arg(long)]
    verify_machineinstrs: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    Asm,
    Obj,
    Null,
}

#[derive(Clone, Copy, ValueEnum)]
enum Model {
    Static,
    Pic,
}

#[derive(Clone, Copy, ValueEnum)]
enum Size {
    Tiny,
    Small,
    Medium,
    Large,
}

#[derive(Clone, Copy, ValueEnum)]
enum Keep {
    None,
    NonLeaf,
    All,
}

impl Arguments {
    pub fn read(words: impl Iterator<Item = OsString>) -> Result<Self, Box<dyn std::error::Error>> {
        // Any of llc's switches may be given a value, as in `-function-sections=false`.
        let command = Self::command().mut_args(|arg| match arg.get_action() {
            ArgAction::SetTrue => (arg.action(ArgAction::Set).value_parser(BoolishValueParser::new()))
                .num_args(0..=1)
                .require_equals(true)
                .value_name("BOOL")
                .hide_possible_values(true)
                .default_value("false")
                .hide_default_value(true)
                .default_missing_value("true"),
            _ => arg,
        });
        Ok(Self::from_arg_matches(&command.try_get_matches_from(respell(words)?)?)?)
    }

    pub fn asks_for_processors(&self) -> bool {
        self.mcpu.iter().chain(&self.mattr).any(|name| name == "help")
    }

    pub fn input(&self) -> &Path {
        &self.input
    }

    /// `None` if nothing is to be written.
    pub fn output(&self) -> Option<PathBuf> {
        let extension = match self.kind() {
            Kind::Asm => "s",
            Kind::Obj => "o",
            Kind::Null => return None,
        };
        Some(match (&self.output, self.input.extension()) {
            (Some(output), _) => output.clone(),
            (None, _) if self.input == Path::new(STANDARD) => STANDARD.into(),
            (None, Some(own)) if own == "ll" || own == "bc" => self.input.with_extension(extension),
            (None, _) => self.input.with_added_extension(extension),
        })
    }

    fn kind(&self) -> Kind {
        let is_object = self.output.as_deref().and_then(Path::extension).is_some_and(|extension| extension == "o");
        self.filetype.unwrap_or(if is_object { Kind::Obj } else { Kind::Asm })
    }

    pub fn options(&self) -> Result<Options, tenonc::Error> {
        let mut options = Options::default();
        options.optimization_level = self.level;
        options.file_type = if self.kind() == Kind::Asm { FileType::Assembly } else { FileType::Object };
        options.triple = self.mtriple.clone().filter(|triple| !triple.is_empty());
        options.syntax = self.syntax.clone();
        options.checks_assembly = !self.no_integrated_as;
        options.architecture = self.march.clone();
        options.abi = self.target_abi.clone();
        options.cpu = self.mcpu.clone();
        options.features = self.mattr.join(",");
        options.relocation_model = self.relocation_model.map(|model| match model {
            Model::Static => tenonc::RelocationModel::Static,
            Model::Pic => tenonc::RelocationModel::Pic,
        });
        options.code_model = self.code_model.map(|size| match size {
            Size::Tiny | Size::Small => tenonc::CodeModel::Small,
            Size::Medium => tenonc::CodeModel::Medium,
            Size::Large => tenonc::CodeModel::Large,
        });
        options.function_sections = self.function_sections;
        options.data_sections = self.data_sections;
        options.disable_tail_calls = self.disable_tail_calls;
        options.frame_pointer = match self.frame_pointer {
            Keep::None => tenonc::FramePointer::None,
            Keep::NonLeaf => tenonc::FramePointer::NonLeaf,
            Keep::All => tenonc::FramePointer::All,
        };
        options.expand = self.expand;
        options.implicit_null_checks = self.enable_implicit_null_checks;
        options.threads = self.threads;
        options.verify = self.verify_machineinstrs;
        options.print_after = self.print_after.clone();
        options.print_after.extend(self.print_after_all.then(|| "all".to_owned()));
        options.time_passes = self.time_passes;
        options.extensions = self.ext.iter().map(tenonc::Extension::read).collect::<Result<_, _>>()?;
        Ok(options)
    }
}

/// Gives long options their second dash, and drops those of `llc` that change nothing here.
fn respell(mut words: impl Iterator<Item = OsString>) -> tenonc_ir::Result<Vec<OsString>> {
    let mut respelled = Vec::new();
    while let Some(word) = words.next() {
        let Some(text) = word.to_str().filter(|text| text.starts_with('-')) else {
            respelled.push(word);
            continue;
        };
        if crate::llc_flags::absorb(text, &mut words)? {
            continue;
        }
        respelled.push(match text.as_bytes() {
            [b'-', b'-', b'O', ..] => text[1..].into(),
            [b'-', b'o', ..] if !text.starts_with("-opt") => word.clone(),
            [b'-', b'a'..=b'z', _, ..] => format!("-{text}").into(),
            _ => word.clone(),
        });
        // What follows these may start with a dash without being an option.
        match text.trim_start_matches('-') {
            "o" | "mattr" => respelled.extend(words.next()),
            "" if text == "--" => respelled.extend(&mut words),
            _ => {}
        }
    }
    Ok(respelled)
}

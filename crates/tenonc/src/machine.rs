//! A built-in target with the user's extensions laid over it.

use std::path::Path;

use tenonc_ir::{Error, Result};
use tenonc_isa::{Compiler, Isa};
use tenonc_targets::Target;

use crate::Options;

/// The text of a `.isa` file, to be laid over the target.
#[derive(Clone, Debug)]
pub struct Extension {
    name: String,
    text: String,
}

impl Extension {
    /// `name` stands for the text in messages, and is the path from which `include` looks for files.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into() }
    }

    /// Reads a file. Mistakes in it are reported by whatever uses it.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, crate::Error> {
        let name = path.as_ref().display().to_string();
        let bytes =
            std::fs::read(path).map_err(|error| crate::Error(Error::new(format!("cannot read {name}: {error}"))))?;
        Ok(Self::new(name, String::from_utf8_lossy(&bytes)))
    }
}

pub(crate) struct Machine {
    pub target: &'static Target,
    pub isa: Isa,
    /// The opcodes from this one on come from extensions.
    pub first_extension: usize,
    /// What is legal in the extensions, but unlikely to be meant.
    pub warnings: Vec<Error>,
}

impl Machine {
    /// The machine that the options name, or else the host.
    pub fn new(options: &Options) -> Result<Self> {
        let name = options.architecture.as_ref().or(options.triple.as_ref());
        Self::load(tenonc_targets::find(name.map_or("", String::as_str))?, options)
    }

    pub fn load(target: &'static Target, options: &Options) -> Result<Self> {
        let isa = (target.isa)();
        let first_extension = isa.instructions.len();
        if options.extensions.is_empty() {
            return Ok(Self { target, isa, first_extension, warnings: Vec::new() });
        }
        let mut compiler = Compiler::extending(isa);
        for Extension { name, text } in &options.extensions {
            compiler.add_source(name, text.clone())?;
        }
        let (isa, warnings) = compiler.finish_with(Some(&tenonc_codegen::legalize::legalize_semantics));
        Ok(Self { target, isa, first_extension, warnings })
    }
}

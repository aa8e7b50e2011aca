//! A target with the user's extensions laid over it. The first of those may define the target itself.

use std::path::Path;
use std::sync::OnceLock;

use tenonc_ir::{Error, Result};
use tenonc_isa::{Compiler, Isa, Subject};
use tenonc_targets::{Target, described};

use crate::Options;

/// The text of a `.isa` file, which extends the target or defines one.
#[derive(Clone, Debug)]
pub struct Extension {
    pub(crate) name: String,
    pub(crate) text: String,
    subject: OnceLock<Result<Subject>>,
}

impl Extension {
    /// `name` stands for the text in messages, and is the path from which `include` looks for files.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into(), subject: OnceLock::new() }
    }

    /// Reads a file. Mistakes in it are reported by whatever uses it.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, crate::Error> {
        let name = path.as_ref().display().to_string();
        let bytes =
            std::fs::read(path).map_err(|error| crate::Error(Error::new(format!("cannot read {name}: {error}"))))?;
        Ok(Self::new(name, String::from_utf8_lossy(&bytes)))
    }
}

/// What the first extension says it is about.
fn subject(options: &Options) -> Option<&Result<Subject>> {
    options.extensions.first().map(|first| first.subject.get_or_init(|| Subject::of(&first.name, &first.text)))
}

/// The name and the data layout of the target that the first extension defines, if it does.
pub(crate) fn defined_target(options: &Options) -> Option<(&str, &str)> {
    match subject(options)? {
        Ok(Subject::Defines { name, data_layout }) => Some((name, data_layout)),
        _ => None,
    }
}

/// A target that is missing may be one whose definition has a mistake, which is then what to report.
pub(crate) fn explain_missing_target(error: Error, options: &Options) -> Error {
    subject(options).and_then(|subject| subject.clone().err()).unwrap_or(error)
}

pub(crate) struct Machine {
    pub target: Target,
    pub isa: Isa,
    /// The opcodes from this one on come from extensions.
    pub first_extension: usize,
    /// What is legal in the extensions, but unlikely to be meant.
    pub warnings: Vec<Error>,
}

impl Machine {
    /// The machine that the options name, or else the one that the extensions do, or else the host.
    pub fn new(options: &Options) -> Result<Self> {
        let extended = match subject(options) {
            Some(Ok(Subject::Extends(names))) if !names.iter().any(|name| name == std::env::consts::ARCH) => {
                names.iter().find(|name| tenonc_targets::find(name).is_ok())
            }
            _ => None,
        };
        let name = options.architecture.as_ref().or(options.triple.as_ref()).or(extended);
        Self::named(name.map_or("", String::as_str), options)
    }

    /// A target that an extension defines takes modules that a front end made for any `triple`.
    pub fn named(triple: &str, options: &Options) -> Result<Self> {
        let Some((name, _)) = defined_target(options) else {
            let target = tenonc_targets::find(triple).map_err(|error| explain_missing_target(error, options))?;
            return Self::load(target, options);
        };
        let is_own =
            |wanted: &&String| wanted.strip_prefix(name).is_some_and(|rest| matches!(rest.get(..1), None | Some("-")));
        if let Some(other) = options.architecture.as_ref().or(options.triple.as_ref()).filter(|it| !is_own(it)) {
            let message = format!("{} defines the target {name}, not `{other}`", options.extensions[0].name);
            return Err(Error::new(message).with_help(format!("write -mtriple={name}")));
        }
        let (isa, warnings) = compile(Compiler::default(), &options.extensions)?;
        let first_extension = tenonc_isa::Opcode::PSEUDO_NAMES.len();
        Ok(Self { target: described::target(&isa), isa, first_extension, warnings })
    }

    pub fn load(&target: &Target, options: &Options) -> Result<Self> {
        let isa = (target.isa)();
        let first_extension = isa.instructions.len();
        if options.extensions.is_empty() {
            return Ok(Self { target, isa, first_extension, warnings: Vec::new() });
        }
        let (isa, warnings) = compile(Compiler::extending(isa), &options.extensions)?;
        Ok(Self { target, isa, first_extension, warnings })
    }

    /// The target's tables, without what extends them.
    pub fn base(&self, options: &Options) -> Result<Isa> {
        match defined_target(options) {
            Some(_) => Ok(compile(Compiler::default(), &options.extensions[..1])?.0),
            None => Ok((self.target.isa)()),
        }
    }
}

fn compile(mut compiler: Compiler, extensions: &[Extension]) -> Result<(Isa, Vec<Error>)> {
    for Extension { name, text, .. } in extensions {
        compiler.add_source(name, text.clone())?;
    }
    Ok(compiler.finish_with(Some(&tenonc_codegen::legalize::legalize_semantics)))
}

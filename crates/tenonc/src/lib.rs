//! A fast, retargetable code generator for LLVM IR.
//!
//! ```
//! let source = "define i32 @answer() { ret i32 42 }";
//! let mut options = tenonc::Options::default();
//! options.triple = Some("x86_64-linux-gnu".to_owned());
//! let output = tenonc::compile("answer.ll", source.into(), &options, &mut std::io::stderr())?;
//! assert!(String::from_utf8_lossy(output.bytes()).contains("$42"));
//! # Ok::<(), tenonc::Error>(())
//! ```
//!
//! [`compile`] does it in one step. A [`Module`] can also be built with [`ir`], and [`Options::add_ir_pass`] and
//! [`Options::add_machine_pass`] run your own code on each function along the way.

#![warn(missing_docs)]

mod binary;
mod blame;
mod check;
mod code_model;
mod driver;
mod explain;
mod features;
pub mod ir;
mod machine;
pub mod mir;
mod module;
mod options;
mod passes;
mod simulate;
mod stand_ins;
mod suggest;
mod unknown;
mod workers;

use std::{fmt, io};

pub use explain::{Explanation, Question};
pub use machine::Extension;
pub use module::{Linkage, Module};
pub use options::{CodeModel, FileType, FramePointer, Options, RelocationModel};
pub use simulate::{KernelArgument, Launch, Run, Simulation};
pub use suggest::Search;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;

/// Compiles a module of LLVM text or bitcode. `name` stands for it in messages.
///
/// Warnings, and whatever [`Options::print_after`] and [`Options::time_passes`] ask for, go to `log`.
pub fn compile(name: &str, input: Vec<u8>, options: &Options, log: &mut dyn io::Write) -> Result<Output, Error> {
    Module::from_bytes(name, input, options, options.passes.wants_names())?.compile(options, log)
}

/// Checks [`Options::extensions`] against the target. Warnings, and a summary, go to `log`. If they define the target,
/// so do the operations that it cannot compile yet.
///
/// ```
/// # let mut options = tenonc::Options::default();
/// # options.triple = Some("x86_64-linux-gnu".to_owned());
/// options.extensions.push(tenonc::Extension::new("bad.isa", "version 1\nextends x86_64\ninst {"));
/// assert!(tenonc::check(&options, &mut std::io::sink()).unwrap_err().to_string().contains("bad.isa:3"));
/// # Ok::<(), tenonc::Error>(())
/// ```
pub fn check(options: &Options, log: &mut dyn io::Write) -> Result<(), Error> {
    blame::catch_panic(|| check::check(options, log).map(drop)).map_err(Error)
}

/// Like [`check`], and then proves with the solver `z3` that the extensions' rules and patterns do what they replace.
/// Without extensions, it proves the target's own, and the generic expansions. An error shows a counterexample.
///
/// ```
/// # let mut options = tenonc::Options::default();
/// # options.triple = Some("x86_64-linux-gnu".to_owned());
/// options.extensions.push(tenonc::Extension::new("six.isa", "rule six(x: i32): x * 6 => lea.times<i32, 5>(x)"));
/// assert!(tenonc::prove(&options, &mut std::io::sink()).unwrap_err().to_string().contains("for x = "));
/// ```
pub fn prove(options: &Options, log: &mut dyn io::Write) -> Result<(), Error> {
    blame::catch_panic(|| check::prove(options, log)).map_err(Error)
}

/// Lists the target's processors and features, which [`Options::cpu`] and [`Options::features`] may name.
///
/// ```
/// # let mut options = tenonc::Options::default();
/// # options.triple = Some("x86_64-linux-gnu".to_owned());
/// assert!(tenonc::processors(&options)?.contains("x86-64"));
/// # Ok::<(), tenonc::Error>(())
/// ```
pub fn processors(options: &Options) -> Result<String, Error> {
    blame::catch_panic(|| Ok(features::list(&machine::Machine::new(options)?.isa))).map_err(Error)
}

/// Assembles text into an ELF object, for the target that the options name. `name` stands for it in messages.
pub fn assemble(name: &str, text: &[u8], options: &Options) -> Result<Vec<u8>, Error> {
    blame::catch_panic(|| binary::assemble(name, text, options)).map_err(Error)
}

/// Lists the code of an ELF file, whose header chooses the target.
///
/// ```
/// # let mut options = tenonc::Options::default();
/// # options.triple = Some("x86_64-linux-gnu".to_owned());
/// options.file_type = tenonc::FileType::Object;
/// let source = "define i32 @answer() { ret i32 42 }";
/// let object = tenonc::compile("answer.ll", source.into(), &options, &mut std::io::stderr())?;
/// options.syntax = Some("intel".to_owned());
/// assert!(tenonc::disassemble("answer.o", object.bytes(), &options)?.contains("eax, 42"));
/// # Ok::<(), tenonc::Error>(())
/// ```
pub fn disassemble(name: &str, object: &[u8], options: &Options) -> Result<String, Error> {
    blame::catch_panic(|| binary::disassemble(name, object, options)).map_err(Error)
}

/// A header that declares the intrinsics of [`Options::extensions`] for C and C++.
///
/// ```
/// # let mut options = tenonc::Options::default();
/// # options.triple = Some("x86_64-linux-gnu".to_owned());
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/cache_add.isa");
/// options.extensions.push(tenonc::Extension::read(path)?);
/// assert!(tenonc::header(&options)?.contains("llvm.cache.add"));
/// # Ok::<(), tenonc::Error>(())
/// ```
pub fn header(options: &Options) -> Result<String, Error> {
    blame::catch_panic(|| stand_ins::header(options)).map_err(Error)
}

/// A C file that, linked into a program, executes the instructions of [`Options::extensions`] from their traps.
///
/// ```
/// # let mut options = tenonc::Options::default();
/// # options.triple = Some("x86_64-linux-gnu".to_owned());
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/cache_add.isa");
/// options.extensions.push(tenonc::Extension::read(path)?);
/// assert!(tenonc::runtime(&options)?.contains("SIGILL"));
/// # Ok::<(), tenonc::Error>(())
/// ```
pub fn runtime(options: &Options) -> Result<String, Error> {
    blame::catch_panic(|| stand_ins::runtime(options)).map_err(Error)
}

/// The result of a compilation.
pub struct Output {
    bytes: Vec<u8>,
    /// Freeing the module takes time that a process which is about to exit need not spend.
    _remains: Box<dyn Send + Sync>,
}

impl Output {
    /// The contents of the output file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The same, without a copy.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

/// Why a compilation failed. It displays as a whole report, which begins with `error:`.
#[derive(Clone, Debug)]
pub struct Error(tenonc_ir::Error);

impl Error {
    /// An error for a pass of your own to return.
    pub fn new(message: impl Into<String>) -> Self {
        Self(tenonc_ir::Error::new(message))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}

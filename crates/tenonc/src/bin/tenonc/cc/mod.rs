//! `tenonc cc` and `tenonc c++`: clang, with Tenon in place of its code generator.
//!
//! clang's driver is the only thing that understands clang's flags, so it is asked what it would run. Each job that
//! would make machine code makes bitcode instead, which Tenon compiles to the same file; the rest run as they are.

mod bitcode_inputs;
mod job;
mod plan;

use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write, stderr};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

use tenonc_ir::Error;

use self::job::Job;
use self::plan::Plan;
use crate::arguments::Arguments;
use crate::{Outcome, files};

/// What went wrong with a step.
enum Failure {
    /// A tool has already said why, and exited with this status.
    Status(u8),
    Message(Box<dyn std::error::Error>),
}

impl<E: Into<Box<dyn std::error::Error>>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Message(error.into())
    }
}

impl Failure {
    fn report(self) -> ExitCode {
        match self {
            Self::Status(status) => status.into(),
            Self::Message(message) => {
                writeln!(stderr(), "{message}").ok();
                ExitCode::FAILURE
            }
        }
    }
}

/// Runs as the compiler of C or, if `is_cxx`, of C++.
pub fn run(is_cxx: bool, words: impl Iterator<Item = OsString>) -> ExitCode {
    Driver::new(is_cxx, words).and_then(Driver::run).unwrap_or_else(Failure::report)
}

struct Driver {
    clang: OsString,
    clang_arguments: Vec<OsString>,
    extensions: Vec<String>,
    expands: bool,
    scratch: tempfile::TempDir,
}

impl Driver {
    fn new(is_cxx: bool, mut words: impl Iterator<Item = OsString>) -> Result<Self, Failure> {
        let mut driver = Self {
            clang: env::var_os("TENON_CLANG").unwrap_or("clang-22".into()),
            clang_arguments: is_cxx.then(|| "--driver-mode=g++".into()).into_iter().collect(),
            extensions: Vec::new(),
            expands: false,
            scratch: tempfile::tempdir().map_err(|error| Error::new(format!("cannot make a folder: {error}")))?,
        };
        while let Some(word) = words.next() {
            let text = word.to_string_lossy();
            if text == "--ext" {
                let file = words.next().ok_or(Error::new("`--ext` needs a file"))?;
                driver.extensions.push(file.to_string_lossy().into_owned());
            } else if let Some(file) = text.strip_prefix("--ext=") {
                driver.extensions.push(file.to_owned());
            } else if text == "--expand" {
                driver.expands = true;
            } else {
                driver.clang_arguments.push(word);
            }
        }
        Ok(driver)
    }

    fn run(self) -> Result<ExitCode, Failure> {
        let Some(plan) = Plan::ask(&self)?.filter(|plan| plan.jobs.iter().any(|job| self.changes(job))) else {
            return Err(self.become_clang());
        };
        stderr().write_all(plan.messages.as_bytes()).ok();
        let mut outcome = None;
        for job in &plan.jobs {
            // As clang does, compile every source although one has failed, but go no further with them.
            if outcome.is_some() && !job.is_front_end() {
                continue;
            }
            if plan.is_verbose {
                writeln!(stderr(), "{job}").ok();
            }
            if let Err(failure) = self.run_job(job) {
                outcome = Some(failure.report());
            }
        }
        Ok(outcome.unwrap_or(ExitCode::SUCCESS))
    }

    fn changes(&self, job: &Job) -> bool {
        job.generates_code() || self.marks(job) || bitcode_inputs::are_in(job)
    }

    /// Whether the job's preprocessed text should mention the extensions.
    fn marks(&self, job: &Job) -> bool {
        !self.extensions.is_empty() && job.preprocesses_with_line_markers()
    }

    /// Returns only if clang cannot be started.
    fn become_clang(self) -> Failure {
        drop(self.scratch);
        cannot_start_clang(&self.clang, Command::new(&self.clang).args(&self.clang_arguments).exec()).into()
    }

    fn run_job(&self, job: &Job) -> Result<(), Failure> {
        let mut job = job.clone();
        if job.has("-dependency-file") {
            job.words.extend(self.extensions.iter().map(|file| format!("-fdepfile-entry={file}").into()));
        }
        if job.generates_code() {
            let bitcode = self.scratch.path().join("module.bc");
            let flags = job.code_generator_flags()?;
            execute(&mut job.making_bitcode(&bitcode).command())?;
            let name = job.words.last().map_or(Path::new(""), Path::new).display().to_string();
            return Ok(self.compile(&name, fs::read(bitcode)?, flags, job.output())?);
        }
        bitcode_inputs::replace(self, &mut job)?;
        execute(&mut job.command())?;
        if self.marks(&job) {
            self.mark_extensions(job.output())?;
        }
        Ok(())
    }

    /// `flags` are in `llc`'s spellings.
    fn compile(&self, name: &str, bitcode: Vec<u8>, flags: Vec<OsString>, output: &Path) -> Outcome {
        let extensions = self.extensions.iter().map(|file| format!("--ext={file}"));
        let own = ["tenonc".to_owned()].into_iter().chain(extensions).chain(self.expands.then(|| "--expand".into()));
        let options = Arguments::read(own.map(OsString::from).chain(flags))?.options()?;
        Ok(files::write(output, crate::compile(name, bitcode, options)?.bytes())?)
    }

    /// A build cache hashes the preprocessed text, and watches the files that its line markers name.
    fn mark_extensions(&self, output: &Path) -> Outcome {
        let mut marks = String::new();
        for file in &self.extensions {
            let mut hasher = DefaultHasher::new();
            files::read(Path::new(file))?.1.hash(&mut hasher);
            let quoted = file.replace('\\', "\\\\").replace('"', "\\\"");
            marks += &format!("# 1 \"{quoted}\"\n#pragma tenon extension {:016x}\n", hasher.finish());
        }
        match output == files::STANDARD {
            true => io::stdout().write_all(marks.as_bytes())?,
            false => fs::OpenOptions::new().append(true).open(output)?.write_all(marks.as_bytes())?,
        }
        Ok(())
    }
}

fn cannot_start_clang(clang: &OsStr, error: io::Error) -> Error {
    Error::new(format!("cannot run {}: {error}", clang.display()))
        .with_help("install it, or name another clang in TENON_CLANG")
}

fn execute(command: &mut Command) -> Result<(), Failure> {
    let program = command.get_program().display().to_string();
    let status = command.status().map_err(|error| Error::new(format!("cannot run {program}: {error}")))?;
    match status.code() {
        Some(0) => Ok(()),
        Some(code) => Err(Failure::Status(code as u8)),
        None => Err(Error::new(format!("{program} was stopped by {status}")).into()),
    }
}

//! Takes one module through a code generator, the linker and a run, and says what went wrong where.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::extension::Extension;
use crate::cache;
use crate::process::{self, Finished, observe};
use crate::toolchain::{Assembler, Build, LLC, Launch, Toolchain};

const TOOL_SECONDS: u64 = 300;

#[derive(Clone)]
pub struct Case {
    pub module: PathBuf,
    pub build: Build,
    /// For `tenonc` alone.
    pub flags: &'static [&'static str],
    pub launch: Launch,
    /// The CPU time that the program may take.
    pub seconds: u64,
    pub expect: Expect,
    /// `None` runs the program on the machine or under QEMU.
    pub simulated: Option<Simulated>,
    /// Whether the module has debug information, to be checked too.
    pub checks_debug: bool,
    /// Whether a failure is passed over if `llc` fails too.
    pub may_be_invalid: bool,
}

/// Whose code `tenonc sim` runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Simulated {
    Own,
    Llc,
}

#[derive(Clone)]
pub enum Expect {
    /// The program checks itself, and exits with 0.
    Success,
    /// It also prints exactly this.
    Output(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// The compiler exits with 1, prints `error:` and writes nothing.
    ClearError,
    /// The output does not assemble, does not link or misbehaves.
    WrongCode,
    /// The compiler fails in any other way.
    Crash,
    Timeout,
}

impl Fault {
    pub const ALL: [Self; 4] = [Self::ClearError, Self::WrongCode, Self::Crash, Self::Timeout];

    pub fn name(self) -> &'static str {
        match self {
            Self::ClearError => "clear error",
            Self::WrongCode => "wrong code",
            Self::Crash => "crash",
            Self::Timeout => "timeout",
        }
    }
}

pub struct Failure {
    pub fault: Fault,
    pub message: String,
}

impl Failure {
    fn wrong_code(message: String) -> Self {
        Self { fault: Fault::WrongCode, message }
    }

    pub fn of_compiler(finished: &Finished, left_output: bool) -> Self {
        let message = finished.complaint();
        // A verifier's finding is a fault of the compiler, however politely it is put.
        let blames_input = message.contains("error:")
            && !message.contains("internal error")
            && !message.contains("internal compiler error");
        let fault = if finished.timed_out {
            Fault::Timeout
        } else if finished.status.code() == Some(1) && blames_input && !left_output {
            Fault::ClearError
        } else {
            Fault::Crash
        };
        Self { fault, message: if left_output { format!("{message} (and left an output file)") } else { message } }
    }

    fn of_step(step: &str, finished: &Finished) -> Self {
        let fault = if finished.timed_out { Fault::Timeout } else { Fault::WrongCode };
        Self { fault, message: format!("{step}: {}", finished.complaint()) }
    }
}

impl Case {
    /// A self-checking C program with no arguments.
    pub fn new(module: &Path, build: Build) -> Self {
        let (launch, expect) = (Launch::default(), Expect::Success);
        Self {
            module: module.to_owned(),
            build,
            flags: &[],
            launch,
            seconds: 20,
            expect,
            simulated: None,
            checks_debug: false,
            may_be_invalid: false,
        }
    }

    /// Tries `tenonc`. An `Err` is a fault of the harness or the machine, not of the compiler.
    pub fn check(
        &self,
        toolchain: &Toolchain,
        tenonc: &Path,
        extension: Option<&Extension>,
    ) -> Result<Option<Failure>> {
        Ok(
            match (
                self.execute(toolchain, tenonc, &[&["-verify-machineinstrs"], self.flags].concat(), extension)?,
                &self.expect,
            ) {
                (Err(failure), _) => Some(failure),
                (Ok(_), Expect::Success) => None,
                (Ok(printed), Expect::Output(expected)) => {
                    first_difference(&printed, expected).map(Failure::wrong_code)
                }
            },
        )
    }

    /// What the program prints through `llc`, or why it fails. The answer is cached.
    pub fn through_llc(&self, toolchain: &Toolchain) -> Result<Result<String, String>> {
        let modified = fs::metadata(&self.module)?.modified()?;
        // AArch64's selector for -O0 gets `smul.with.overflow` of byte vectors wrong.
        let flags = ["-global-isel=false"];
        let inputs = (&toolchain.identity, &self.module, modified, self.build, &self.launch, self.seconds, flags);
        cache::value(&format!("llc/{}.json", cache::fingerprint(inputs)), || {
            Ok(self.execute(toolchain, Path::new(LLC), &flags, None)?.map_err(|failure| failure.message))
        })
    }

    /// Builds and runs the program, and returns what it prints.
    fn execute(
        &self,
        toolchain: &Toolchain,
        generator: &Path,
        flags: &[&str],
        extension: Option<&Extension>,
    ) -> Result<Result<String, Failure>> {
        let scratch = tempfile::tempdir()?;
        let [text, object, executable] = ["test.s", "test.o", "test"].map(|name| scratch.path().join(name));
        let output = if self.build.assembler.is_some() { &text } else { &object };
        let compiler = if self.simulated == Some(Simulated::Llc) { Path::new(LLC) } else { generator };
        let mut generate = toolchain.generate(compiler, self.build, &self.module, output);
        let described: Vec<_> = extension.iter().flat_map(|it| [Path::new("--ext"), &it.description]).collect();
        generate.args(&described);
        let compiled = observe(generate.args(flags), TOOL_SECONDS)?;
        if !compiled.succeeded() {
            return Ok(Err(Failure::of_compiler(&compiled, output.exists())));
        }

        let is_own = matches!(self.build.assembler, Some(Assembler::Own));
        let mut assemble =
            self.build.assembler.map(|assembler| toolchain.assemble(assembler, generator, &text, &object));
        if let Some(command) = assemble.as_mut().filter(|_| is_own) {
            command.args(&described);
        }
        let mut link = toolchain.link(&self.launch, self.build.relocation, &object, &executable)?;
        link.args(extension.and_then(|extension| extension.runtime.as_ref()));
        for (step, mut command) in
            assemble.map(|command| ("assembling", command)).into_iter().chain([("linking", link)])
        {
            let finished = observe(&mut command, TOOL_SECONDS)?;
            if !finished.succeeded() {
                return Ok(Err(Failure::of_step(step, &finished)));
            }
        }
        if is_own {
            let (direct, build) = (scratch.path().join("direct.o"), Build { assembler: None, ..self.build });
            let compiled =
                observe(toolchain.generate(generator, build, &self.module, &direct).args(&described), TOOL_SECONDS)?;
            if !compiled.succeeded() {
                return Ok(Err(Failure::of_compiler(&compiled, direct.exists())));
            }
            if let Some(difference) = super::objects::difference([&object, &direct])? {
                return Ok(Err(Failure::wrong_code(format!("the assembled object has {difference}"))));
            }
        }
        if self.checks_debug {
            let verified = observe(
                Command::new("llvm-dwarfdump-22").args(["--verify", "--quiet"]).arg(&executable),
                TOOL_SECONDS,
            )?;
            if !verified.succeeded() {
                return Ok(Err(Failure::of_step("verifying DWARF", &verified)));
            }
            let [stripped, plain] = ["plain.bc", "plain.o"].map(|name| scratch.path().join(name));
            process::output(Command::new("opt-22").arg("-strip-debug").arg(&self.module).arg("-o").arg(&stripped))?;
            let build = Build { assembler: None, ..self.build };
            process::output(toolchain.generate(generator, build, &stripped, &plain).args(&described))?;
            if super::objects::code(&object)? != super::objects::code(&plain)? {
                return Ok(Err(Failure::wrong_code("debug information changes the code".to_owned())));
            }
        }
        let ran = match self.simulated {
            None => observe(toolchain.start(&self.launch, &executable).env("TENON_COUNTS", "1"), self.seconds)?,
            Some(_) => {
                let mut simulate = Command::new(generator);
                observe(
                    simulate.arg("sim").args(&described).arg(&executable).arg("-o").arg(scratch.path().join("report")),
                    TOOL_SECONDS,
                )?
            }
        };
        extension.inspect(|extension| extension.count(&ran.stderr));
        Ok(if ran.succeeded() { Ok(ran.stdout) } else { Err(Failure::of_step("running", &ran)) })
    }
}

fn first_difference(printed: &str, expected: &str) -> Option<String> {
    let (mut printed, mut expected) = (printed.split_inclusive('\n'), expected.split_inclusive('\n'));
    loop {
        match (printed.next().unwrap_or(""), expected.next().unwrap_or("")) {
            ("", "") => return None,
            (got, want) if got != want => return Some(format!("printed {got:?} instead of {want:?}")),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tidy_refusal_is_a_clear_error() {
        for (script, left_output, fault) in [
            ("echo 'a.ll:1:2: error: no' >&2; exit 1", false, Fault::ClearError),
            ("echo 'error: no' >&2; exit 1", true, Fault::Crash),
            ("echo 'error: no' >&2; exit 101", false, Fault::Crash),
            ("echo 'error: internal error: undefined register' >&2; exit 1", false, Fault::Crash),
            ("exit 1", false, Fault::Crash),
            ("while :; do :; done", false, Fault::Timeout),
        ] {
            let finished = observe(Command::new("sh").args(["-c", script]), 1).unwrap();
            assert_eq!(Failure::of_compiler(&finished, left_output).fault, fault, "{script}");
        }
    }

    #[test]
    fn missing_and_extra_output_are_differences() {
        assert_eq!(first_difference("a\nb\n", "a\nb\n"), None);
        assert_eq!(first_difference("a\n", "a\nb\n").unwrap(), r#"printed "" instead of "b\n""#);
        assert!(first_difference("a\n\n", "a\n").is_some());
    }
}

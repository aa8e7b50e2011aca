//! The command lines that take C to IR, IR to an object, and an object to a running program.

use std::collections::HashMap;
use std::fmt;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::target::Target;
use crate::{cache, packages, process, workspace};

pub const LLC: &str = "llc-22";

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    #[default]
    C,
    #[serde(rename = "c++")]
    Cxx,
    Rust,
}

impl Language {
    /// C for anything that is not named as C++ is.
    pub fn of(source: &Path) -> Self {
        if source.extension().is_some_and(|extension| extension == "cpp" || extension == "C") {
            Self::Cxx
        } else {
            Self::C
        }
    }

    /// The driver that compiles the language or, for Rust, links it.
    pub fn clang(self) -> &'static str {
        if self == Self::Cxx { "clang++-22" } else { "clang-22" }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Relocation {
    Pic,
    /// Differs from `Pic` only in the IR, which says that its symbols cannot be preempted.
    Pie,
    Static,
}

impl Relocation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pic => "pic",
            Self::Pie => "pie",
            Self::Static => "static",
        }
    }

    pub fn clang_flag(self) -> &'static str {
        match self {
            Self::Pic => "-fPIC",
            Self::Pie => "-fPIE",
            Self::Static => "-fno-pic",
        }
    }
}

#[derive(Clone, Copy, Hash)]
pub enum Assembler {
    Llvm,
    Gnu,
    /// `tenonc as`.
    Own,
}

/// One way to turn a module into an object.
#[derive(Clone, Copy, Hash)]
pub struct Build {
    pub level: u8,
    pub relocation: Relocation,
    /// `None` has the code generator write the object itself.
    pub assembler: Option<Assembler>,
}

impl Build {
    pub fn at_level(level: u8) -> Self {
        Self { level, relocation: Relocation::Pic, assembler: None }
    }

    fn flags(self) -> [String; 3] {
        let model = if self.relocation == Relocation::Static { "static" } else { "pic" };
        let filetype = if self.assembler.is_some() { "asm" } else { "obj" };
        [format!("-O{}", self.level), format!("-relocation-model={model}"), format!("-filetype={filetype}")]
    }
}

impl fmt::Display for Build {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let assembler = match self.assembler {
            None => "",
            Some(Assembler::Llvm) => ", llvm-mc",
            Some(Assembler::Gnu) => ", GNU as",
            Some(Assembler::Own) => ", tenonc as",
        };
        write!(f, "{}{assembler}", self.flags().join(" "))
    }
}

/// How to link a program's object and start it.
#[derive(Clone, Hash)]
pub struct Launch {
    pub language: Language,
    pub libraries: Vec<String>,
    pub arguments: Vec<String>,
}

impl Default for Launch {
    fn default() -> Self {
        Self { language: Language::C, libraries: vec!["-lm".to_owned()], arguments: Vec::new() }
    }
}

pub struct Toolchain {
    pub target: Target,
    /// Tells apart what different compilers and targets leave in the cache.
    pub identity: String,
    link_lines: Mutex<HashMap<(Language, Relocation), Vec<String>>>,
}

/// Stands for the inputs and the output in a remembered link line.
const FILES: &str = "@FILES@";

/// What freestanding programs have in place of a C library.
const RUNTIME: &str = "tests/runtime";

impl Toolchain {
    /// Installs the tools if they are missing.
    pub fn new(target: Target) -> Result<Self> {
        packages::install(&[packages::TOOLS, target.packages].concat())?;
        let version = process::output(Command::new(Language::C.clang()).arg("-dumpversion"))?;
        let mut identity = format!("{version} {} {:?} {:?}", target.triple, target.clang_flags, target.codegen_flags);
        identity.extend(target.cpu);
        if target.freestanding {
            let files = workspace::find(&workspace::root().join(RUNTIME), "**/*")?;
            identity += &cache::fingerprint(files.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?);
        }
        Ok(Self { target, identity, link_lines: Mutex::default() })
    }

    pub fn clang(&self, language: Language) -> Command {
        let mut command = Command::new(language.clang());
        command.arg(format!("--target={}", self.target.triple)).args(self.target.clang_flags);
        let choice = if self.target.architecture == "x86_64" { "-march" } else { "-mcpu" };
        command.args(self.target.cpu.map(|cpu| format!("{choice}={cpu}")));
        if self.target.freestanding {
            command.args(["-nostdlibinc", "-isystem"]).arg(workspace::root().join(RUNTIME).join("include"));
        }
        command
    }

    /// The nearest to `wanted` that can be linked.
    pub fn relocation(&self, wanted: Relocation) -> Relocation {
        if self.target.freestanding { Relocation::Static } else { wanted }
    }

    /// clang's flag for the code that `Build::at_level` generates.
    pub fn relocation_flag(&self) -> &'static str {
        self.relocation(Relocation::Pic).clang_flag()
    }

    /// Runs `llc` or `tenonc`, which take the same flags.
    pub fn generate(&self, generator: &Path, build: Build, module: &Path, output: &Path) -> Command {
        let build = Build { relocation: self.relocation(build.relocation), ..build };
        let mut command = Command::new(generator);
        command.arg(format!("-mtriple={}", self.target.triple)).args(self.target.codegen_flags).args(build.flags());
        command.args(self.target.cpu.map(|cpu| format!("-mcpu={cpu}"))).arg(module).arg("-o").arg(output);
        command
    }

    pub fn assemble(&self, assembler: Assembler, tenonc: &Path, text: &Path, object: &Path) -> Command {
        let mut command;
        match assembler {
            Assembler::Llvm => {
                command = Command::new("llvm-mc-22");
                command.args(["-filetype=obj", "-triple", self.target.triple]);
                command.args(self.target.codegen_flags.iter().filter(|flag| flag.starts_with("-m")));
            }
            Assembler::Own => {
                command = Command::new(tenonc);
                command.arg("as").arg(format!("-mtriple={}", self.target.triple));
                command.args(self.target.codegen_flags.iter().filter(|flag| flag.starts_with("-m")));
            }
            Assembler::Gnu => {
                command = Command::new(self.target.gnu_assembler[0]);
                command.args(&self.target.gnu_assembler[1..]);
            }
        }
        command.arg(text).arg("-o").arg(object);
        command
    }

    /// Calls the linker directly, since starting clang would double the cost of a small test.
    pub fn link(&self, launch: &Launch, relocation: Relocation, object: &Path, executable: &Path) -> Result<Command> {
        if self.target.freestanding {
            return self.link_freestanding(launch, object, executable);
        }
        let line = self.link_line(launch.language, relocation)?;
        let mut command = Command::new(&line[0]);
        for word in &line[1..] {
            if word == FILES {
                command.arg(object).args(&launch.libraries).arg("-o").arg(executable);
            } else {
                command.arg(word);
            }
        }
        Ok(command)
    }

    fn link_freestanding(&self, launch: &Launch, object: &Path, executable: &Path) -> Result<Command> {
        let runtime = cache::entry(&format!("runtime/{}", cache::fingerprint(&self.identity)), |folder| {
            fs::create_dir(folder)?;
            let mut clang = self.clang(Language::C);
            clang.args(["-O2", "-ffreestanding", "-fno-pic", "-c"]).current_dir(folder);
            process::output(clang.args(workspace::find(&workspace::root().join(RUNTIME), "*.c")?)).map(drop)
        })?;
        let mut command = Command::new(self.target.bare_linker[0]);
        command.args(&self.target.bare_linker[1..]).arg("-static").arg(object);
        command.args(launch.libraries.iter().filter(|library| library.ends_with(".o")));
        command.args(workspace::find(&runtime, "*.o")?).arg("-o").arg(executable);
        Ok(command)
    }

    fn link_line(&self, language: Language, relocation: Relocation) -> Result<Vec<String>> {
        let mut lines = self.link_lines.lock().expect("no holder of the lock panics");
        if let Some(line) = lines.get(&(language, relocation)) {
            return Ok(line.clone());
        }
        let mut clang = self.clang(language);
        clang.args(["-###", "-Xlinker", FILES]).args(self.target.link_flags);
        clang.arg(if relocation == Relocation::Static { "-no-pie" } else { "-pie" });
        let plan = process::observe(&mut clang, 10)?.require_success()?.stderr;
        let mut line = plan.lines().last().and_then(shlex::split).context("clang printed no link command")?;
        let output = line.iter().position(|word| word == "-o").context("clang's link command has no output")?;
        line.drain(output..output + 2);
        lines.insert((language, relocation), line.clone());
        Ok(line)
    }

    /// Starts an executable in its own folder, where it may leave files.
    pub fn start(&self, launch: &Launch, executable: &Path) -> Command {
        let mut words = self.target.runner.iter().map(Path::new).chain([executable]);
        let mut command = Command::new(words.next().unwrap_or(executable));
        command.args(words).args(&launch.arguments).current_dir(executable.parent().unwrap_or(executable));
        command
    }
}

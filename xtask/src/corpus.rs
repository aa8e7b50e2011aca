//! Builds the real programs of `tests/corpus/` into one LLVM module each.
//!
//! That folder holds `programs.toml` (what to compile), `Cargo.toml` (the pinned crates that carry the C and C++
//! sources) and `drivers/` (the workloads). It is only ever read.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use crate::toolchain::{Language, Launch, Toolchain};
use crate::{cache, process, target, workspace};

/// The programs that `bench` and `conformance` use unless told otherwise.
pub const DEFAULT_PROGRAMS: [&str; 6] = ["sqlite", "lua", "zstd", "bzip2", "zlib", "opus"];

#[derive(clap::Args)]
pub struct Options {
    /// Programs to build [default: all]
    names: Vec<String>,
    #[command(flatten)]
    variant: Variant,
    #[command(flatten)]
    target: target::Choice,
    /// Build nothing; print each program's fingerprint and whether its module is current
    #[arg(long)]
    status: bool,
}

/// The choices that change the generated IR.
#[derive(clap::Args, Clone, Copy, Hash)]
pub struct Variant {
    /// The front end's optimization level
    #[arg(short = 'O', default_value_t = 2, value_parser = clap::value_parser!(u8).range(0..=3))]
    level: u8,
    /// Include debug information
    #[arg(long)]
    debug: bool,
    /// Turn off the loop and SLP vectorizers
    #[arg(long)]
    scalar: bool,
}

impl Variant {
    pub fn at_level(level: u8) -> Self {
        Self { level, debug: false, scalar: false }
    }

    pub fn with_debug(self, debug: bool) -> Self {
        Self { debug, ..self }
    }
}

pub fn run(options: &Options) -> Result<()> {
    let toolchain = Toolchain::new(options.target.target())?;
    let names = if options.names.is_empty() { names()? } else { options.names.clone() };
    for name in &names {
        let program = Program::load(name)?;
        let builder = Builder { program: &program, toolchain: &toolchain, variant: options.variant };
        if options.status {
            let state = if builder.is_current()? { "current" } else { "not built" };
            println!("{name}: {} {state}", builder.fingerprint()?);
        } else {
            println!("{name}: {}", builder.build()?.display());
        }
    }
    Ok(())
}

/// One table of `programs.toml`, which documents the fields.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Program {
    #[serde(skip)]
    name: String,
    language: Language,
    version: String,
    driver: String,
    #[serde(rename = "crate")]
    source_crate: String,
    root: String,
    sources: Vec<String>,
    exclude: Vec<String>,
    include: Vec<String>,
    flags: Vec<String>,
    big_endian_flags: Vec<String>,
    /// Present if the program can do without a C library.
    pub freestanding: Option<Freestanding>,
    libs: Vec<String>,
    run_args: Option<Vec<String>>,
    quick_args: Option<Vec<String>>,
}

#[derive(Default, Deserialize, Hash)]
#[serde(default, deny_unknown_fields)]
pub struct Freestanding {
    exclude: Vec<String>,
    flags: Vec<String>,
}

fn folder() -> PathBuf {
    workspace::root().join("tests/corpus")
}

pub fn names() -> Result<Vec<String>> {
    Ok(load_all()?.into_keys().collect())
}

fn load_all() -> Result<BTreeMap<String, Program>> {
    let path = folder().join("programs.toml");
    toml::from_str(&fs::read_to_string(&path)?).with_context(|| format!("cannot read {}", path.display()))
}

impl Program {
    pub fn load(name: &str) -> Result<Self> {
        let mut programs = load_all()?;
        let known = programs.keys().cloned().collect::<Vec<_>>().join(", ");
        let program = programs.remove(name).with_context(|| format!("no program {name}; the corpus has {known}"))?;
        Ok(Self { name: name.to_owned(), ..program })
    }

    /// The path of the program's module, which is built if need be.
    pub fn module(&self, toolchain: &Toolchain, variant: Variant) -> Result<PathBuf> {
        Builder { program: self, toolchain, variant }.build()
    }

    /// For each source file of a program in C or C++, the command that compiles it, but for the output's name.
    pub fn compilations(&self, toolchain: &Toolchain, variant: Variant) -> Result<Vec<Command>> {
        ensure!(self.language != Language::Rust, "{} is not built by clang", self.name);
        Builder { program: self, toolchain, variant }.compilations()
    }

    pub fn full_run(&self) -> Launch {
        self.launch(self.run_args.clone().unwrap_or_else(|| vec!["20".to_owned()]))
    }

    pub fn quick_run(&self) -> Launch {
        self.launch(self.quick_args.clone().unwrap_or_else(|| vec!["1".to_owned()]))
    }

    fn launch(&self, arguments: Vec<String>) -> Launch {
        Launch { language: self.language, libraries: self.libs.clone(), arguments }
    }
}

struct Builder<'a> {
    program: &'a Program,
    toolchain: &'a Toolchain,
    variant: Variant,
}

impl Builder<'_> {
    fn output(&self, extension: &str) -> Result<PathBuf> {
        let Variant { level, debug, scalar } = self.variant;
        let (debug, scalar) = (if debug { "-debug" } else { "" }, if scalar { "-scalar" } else { "" });
        let (triple, name) = (self.toolchain.target.triple, &self.program.name);
        let system = if self.toolchain.target.freestanding { "-freestanding" } else { "" };
        let cpu = self.toolchain.target.cpu.map(|cpu| format!("-{cpu}")).unwrap_or_default();
        Ok(cache::root()?.join(format!("{triple}{cpu}{system}-O{level}{debug}{scalar}/{name}.{extension}")))
    }

    fn freestanding(&self) -> Option<&Freestanding> {
        self.program.freestanding.as_ref().filter(|_| self.toolchain.target.freestanding)
    }

    /// Hashes what shapes the module: the tools, the settings, the pins and the driver.
    fn fingerprint(&self) -> Result<String> {
        let Program { language, driver, source_crate, root, sources, exclude, include, flags, .. } = self.program;
        let drivers = folder().join("drivers");
        let files = if *language == Language::Rust {
            workspace::find(&drivers.join(driver), "**/*")?
        } else {
            [vec![folder().join("Cargo.toml"), drivers.join(driver)], workspace::find(&drivers, "*.h")?].concat()
        };
        let settings = (language, source_crate, root, sources, exclude, include, flags, &self.program.big_endian_flags);
        let hosted = cache::fingerprint((&self.toolchain.identity, self.variant, settings, read_all(&files)?));
        Ok(self.freestanding().map(|changes| cache::fingerprint((&hosted, changes))).unwrap_or(hosted))
    }

    fn is_current(&self) -> Result<bool> {
        let record = fs::read_to_string(self.output("json")?).unwrap_or_default();
        Ok(record.contains(&self.fingerprint()?) && self.output("bc")?.exists())
    }

    fn build(&self) -> Result<PathBuf> {
        let (module, record) = (self.output("bc")?, self.output("json")?);
        let scratch = cache::scratch()?;
        let draft = scratch.path().join("module.bc");
        if !self.is_current()? {
            eprintln!("building {}", module.display());
            match self.program.language {
                Language::Rust => self.compile_rust(scratch.path(), &draft)?,
                Language::C | Language::Cxx => self.compile_c(scratch.path(), &draft)?,
            }
            fs::create_dir_all(module.parent().context("a module has a folder")?)?;
            // An older record must never vouch for the new module.
            fs::write(&record, "")?;
            fs::rename(&draft, &module)?;
        }
        fs::write(&draft, self.record()?)?;
        fs::rename(&draft, record)?;
        Ok(module)
    }

    /// Says how to link and run the module by hand.
    fn record(&self) -> Result<String> {
        let (program, target) = (self.program, self.toolchain.target);
        let mut link_args = vec![format!("--target={}", target.triple)];
        link_args.extend(target.link_flags.iter().map(|&flag| flag.to_owned()).chain(program.libs.iter().cloned()));
        let record = json!({
            "name": program.name,
            "version": program.version,
            "linker": program.language.clang(),
            "link_args": link_args,
            "run_args": program.full_run().arguments,
            "quick_args": program.quick_run().arguments,
            "fingerprint": self.fingerprint()?,
        });
        Ok(format!("{record:#}\n"))
    }

    /// Compiles each file on its own, then joins them without optimizing.
    fn compile_c(&self, scratch: &Path, module: &Path) -> Result<()> {
        let mut join = Command::new("llvm-link-22");
        for (index, mut clang) in self.compilations()?.into_iter().enumerate() {
            let part = scratch.join(format!("{index}.bc"));
            process::output(clang.args(["-emit-llvm", "-o"]).arg(&part))?;
            join.arg(part);
        }
        process::output(join.arg("-o").arg(module)).map(drop)
    }

    fn compilations(&self) -> Result<Vec<Command>> {
        let program = self.program;
        let tree = source_tree()?;
        // Relative paths keep the cache's place out of the module.
        let root = Path::new("vendor").join(&program.source_crate).join(&program.root);
        let mut sources = vec![Path::new("drivers").join(&program.driver)];
        let exclude = [&program.exclude[..], self.freestanding().map_or(&[], |changes| &changes.exclude)].concat();
        for pattern in &program.sources {
            let matches = workspace::find(&tree.join(&root), pattern)?;
            ensure!(!matches.is_empty(), "nothing matches {}", root.join(pattern).display());
            for path in matches.iter().filter(|path| !exclude.iter().any(|name| path.ends_with(name))) {
                sources.push(path.strip_prefix(&tree)?.to_owned());
            }
        }

        let compile = |source: PathBuf| {
            let mut clang = self.clang(&root);
            clang.current_dir(&tree).arg(source);
            clang
        };
        Ok(sources.into_iter().map(compile).collect())
    }

    fn clang(&self, root: &Path) -> Command {
        let mut clang = self.toolchain.clang(self.program.language);
        clang.arg(format!("-O{}", self.variant.level)).arg(self.toolchain.relocation_flag());
        clang.args(["-c", "-w", "-I"]).arg(root);
        for folder in &self.program.include {
            clang.arg("-I").arg(root.join(folder));
        }
        clang.arg("-Idrivers").args(&self.program.flags);
        clang.args(self.freestanding().into_iter().flat_map(|changes| &changes.flags));
        if self.toolchain.target.big_endian {
            clang.args(&self.program.big_endian_flags);
        }
        if self.variant.debug {
            clang.args(["-g", "-fdebug-compilation-dir=."]);
        }
        if self.variant.scalar {
            clang.args(["-fno-vectorize", "-fno-slp-vectorize"]);
        }
        clang
    }

    /// Builds a Cargo package with fat LTO, which leaves it and the standard library in one module.
    fn compile_rust(&self, scratch: &Path, module: &Path) -> Result<()> {
        copy_folder(&folder().join("drivers").join(&self.program.driver), scratch)?;
        vendor(scratch)?;

        let mut flags = vec![format!("--remap-path-prefix={}=.", scratch.display())];
        flags.extend(self.toolchain.target.cpu.map(|cpu| format!("-Ctarget-cpu={cpu}")));
        if self.variant.scalar {
            flags.extend(["-Cno-vectorize-loops", "-Cno-vectorize-slp"].map(str::to_owned));
        }
        let settings = [
            "source.crates-io.replace-with='vendor'",
            "source.vendor.directory='vendor'",
            "profile.release.lto='fat'",
            "profile.release.codegen-units=1",
            &format!("profile.release.opt-level={}", self.variant.level),
            &format!("profile.release.debug={}", self.variant.debug),
        ];
        let mut cargo = Command::new("cargo");
        cargo.current_dir(scratch).env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        cargo.args(["rustc", "--release", "--offline", "--target-dir=target"]);
        cargo.args(["--target", self.toolchain.target.rust_triple]);
        cargo.args(settings.map(|setting| format!("--config={setting}")));
        // Only the bitcode is wanted: `true` stands in for the linker.
        cargo.args(["--", "-Clinker=true", &format!("--emit=llvm-bc={}", module.display())]);
        process::output(&mut cargo)?;
        if !self.variant.debug {
            // The prebuilt standard library brings its own debug information.
            process::output(Command::new("opt-22").arg("-strip-debug").arg(module).arg("-o").arg(module))?;
        }
        Ok(())
    }
}

/// A folder with the drivers in `drivers/` and the sources of the pinned crates in `vendor/`.
fn source_tree() -> Result<PathBuf> {
    let fingerprint = cache::fingerprint(read_all(&workspace::find(&folder(), "**/*")?)?);
    cache::entry(&format!("sources/corpus-{fingerprint}"), |tree| {
        copy_folder(&folder(), tree)?;
        fs::write(tree.join("empty.rs"), "")?;
        vendor(tree)
    })
}

fn vendor(package: &Path) -> Result<()> {
    // Without the flag, `cargo vendor` would ignore a mirror that the user has configured.
    process::output(Command::new("cargo").args(["vendor", "--respect-source-config"]).current_dir(package)).map(drop)
}

fn read_all(files: &[PathBuf]) -> Result<Vec<Vec<u8>>> {
    files.iter().map(|path| fs::read(path).with_context(|| format!("cannot read {}", path.display()))).collect()
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    for path in workspace::find(from, "**/*")? {
        let copy = to.join(path.strip_prefix(from)?);
        fs::create_dir_all(copy.parent().unwrap_or(to))?;
        fs::write(copy, fs::read(path)?)?;
    }
    Ok(())
}

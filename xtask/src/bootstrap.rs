//! Builds Tenon through Tenon, with the Cargo setting that `docs/llc.md` gives, and compares what the two write.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::corpus::{self, Program, Variant};
use crate::toolchain::{Build, Toolchain};
use crate::{process, target, workspace};

#[derive(clap::Args)]
pub struct Options {
    /// The programs to compare on [default: all]
    names: Vec<String>,
    /// The Cargo profile of both builds
    #[arg(long, default_value = "quick")]
    profile: String,
    /// The compiler that builds the second, with `tenonc-cc` beside it [default: the first build]
    #[arg(long, value_name = "PATH")]
    tenonc: Option<PathBuf>,
    #[command(flatten)]
    target: target::Choice,
}

pub fn run(Options { names, profile, tenonc, target }: &Options) -> Result<()> {
    let toolchain = Toolchain::new(target.target())?;
    let build = |folder: &Path, flags: &str| -> Result<PathBuf> {
        let mut cargo = workspace::cargo();
        cargo.args(["build", "--bin=tenonc", "--bin=tenonc-cc", "--profile", profile, "--target-dir"]).arg(folder);
        if !flags.is_empty() {
            cargo.env("CARGO_ENCODED_RUSTFLAGS", flags);
        }
        process::show(&mut cargo)?;
        Ok(folder.join(if profile == "dev" { "debug" } else { profile }).join("tenonc"))
    };
    let first = build(&workspace::target_folder(), "")?;
    let linker = tenonc.as_ref().unwrap_or(&first).canonicalize()?.with_file_name("tenonc-cc");
    let flags = format!("-Clinker-plugin-lto\x1f-Clinker={}", linker.display());
    let second = build(&workspace::target_folder().join("bootstrap"), &flags)?;

    let scratch = tempfile::tempdir()?;
    for name in if names.is_empty() { corpus::names()? } else { names.clone() } {
        let module = Program::load(&name)?.module(&toolchain, Variant::at_level(2))?;
        let compile = |tenonc: &Path, level: u8| -> Result<Vec<u8>> {
            let object = scratch.path().join("program.o");
            process::output(&mut toolchain.generate(tenonc, Build::at_level(level), &module, &object))?;
            Ok(fs::read(object)?)
        };
        for level in [0, 2] {
            ensure!(
                compile(&first, level)? == compile(&second, level)?,
                "the two builds differ on {name} at -O{level}"
            );
        }
        println!("{name}: the same bytes");
    }
    Ok(())
}

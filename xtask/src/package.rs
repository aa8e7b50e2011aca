//! Checks that Tenon installs as a stranger would install it, and then works away from the checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{packages, process, workspace};

const VERSION: &str = env!("CARGO_PKG_VERSION");

const PROGRAM: &str = "
#include <stdio.h>
__attribute__((noinline)) void add(int *d, int *p, int *q) { *d = *p + *q; }
int main(void) { int d, p = 40, q = 2; add(&d, &p, &q); printf(\"%d\", d); }";

pub fn run() -> Result<()> {
    packages::install(packages::TOOLS)?;
    for install in [install_from_archives, install_from_git] {
        let folder = tempfile::tempdir()?;
        let mut cargo = Command::new("cargo");
        cargo.current_dir(&folder).args(["install", "--root=."]);
        cargo.arg("--target-dir").arg(workspace::target_folder().join("install"));
        install(&mut cargo, folder.path())?;
        try_out(folder.path())?;
    }
    Ok(())
}

fn install_from_git(cargo: &mut Command, _: &Path) -> Result<()> {
    process::show(cargo.args(["--locked", "--git", &format!("file://{}", workspace::root().display()), "tenonc"]))
}

/// The unpacked archives stand in for a registry.
fn install_from_archives(cargo: &mut Command, folder: &Path) -> Result<()> {
    process::show(workspace::cargo().args(["package", "--workspace", "--exclude=xtask", "--no-verify"]))?;
    let suffix = format!("-{VERSION}.crate");
    for archive in workspace::find(&workspace::target_folder(), &format!("package/tenonc*{suffix}"))? {
        process::output(Command::new("tar").arg("xf").arg(&archive).current_dir(folder))?;
        let name = archive.file_name().unwrap_or_default().to_string_lossy().replace(&suffix, "");
        if name != "tenonc" {
            cargo.arg(format!("--config=patch.crates-io.{name}.path='{name}-{VERSION}'"));
        }
    }
    process::show(cargo.arg(format!("--path=tenonc-{VERSION}")))
}

fn try_out(folder: &Path) -> Result<()> {
    fs::write(folder.join("main.c"), PROGRAM)?;
    fs::copy(workspace::root().join("examples/cache_add.isa"), folder.join("new.isa"))?;
    for (command, expected) in [
        ("tenonc --version", VERSION),
        ("tenonc completions bash", "--mtriple"),
        ("tenonc man", ".TH tenonc"),
        ("tenonc check new.isa", ""),
        ("tenonc header new.isa", "llvm.cache.add"),
        ("tenonc runtime new.isa -o trap.c", ""),
        ("tenonc cc -O2 -S -emit-llvm main.c -o main.ll", ""),
        ("tenonc explain main.ll --ext new.isa --html", "cache_add"),
        ("tenonc main.ll --ext new.isa -o main.s", ""),
        ("tenonc as main.s --ext new.isa -o main.o", ""),
        ("tenonc dis main.o --ext new.isa", "cache_add"),
        ("tenonc-cc -O2 main.o trap.c -o bin/main", ""),
        ("main", "42"),
    ] {
        let words: Vec<&str> = command.split(' ').collect();
        let output =
            process::output(Command::new(folder.join("bin").join(words[0])).args(&words[1..]).current_dir(folder))?;
        ensure!(output.contains(expected), "`{command}` did not print `{expected}`");
    }
    Ok(())
}

//! GCC's `gcc.c-torture/execute`: self-checking C programs, most of them from old miscompiles.
//!
//! Many rely on GCC, so a failure counts only if the same module passes through `llc` at the same level.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::case::Case;
use super::{Harness, Test};
use crate::toolchain::Build;
use crate::{cache, packages, process, workspace};

/// Lets clang accept C from before C99.
const LENIENT: &[&str] = &["-std=gnu17", "-fcommon", "-Wno-everything"];

/// The options that a test may ask for: those that change its meaning and that clang shares with GCC.
const HONOURED: &[&str] = &[
    "-std=",
    "-fwrapv",
    "-fgnu89-inline",
    "-ffast-math",
    "-finstrument-functions",
    "-fno-builtin",
    "-fno-common",
    "-fno-inline",
    "-fno-strict-",
];

/// Their behaviour is undefined, and the optimizer reduces `main` to `unreachable`. Through `llc`, that runs on into
/// whatever the linker puts next.
const UNDEFINED_WHEN_OPTIMIZED: [&str; 2] = ["torture/20031003-1", "torture/pr79286"];

pub fn tests() -> Result<Vec<Test>> {
    let folder = extract()?;
    let mut tests = Vec::new();
    for source in [workspace::find(&folder, "*.c")?, workspace::find(&folder, "ieee/*.c")?].concat() {
        let name = format!("torture/{}", source.strip_prefix(&folder)?.with_extension("").display());
        tests.push(Test::new(name.clone(), move |harness| cases(harness, &name, &source)));
    }
    Ok(tests)
}

fn extract() -> Result<PathBuf> {
    cache::entry("sources/gcc-12-torture", |folder| {
        packages::install(packages::GCC_SOURCE)?;
        let archives = workspace::find(Path::new("/usr/src/gcc-12"), "gcc-12*.tar.xz")?;
        let archive = archives.first().context("gcc-12-source has no archive in /usr/src/gcc-12")?;
        fs::create_dir(folder)?;
        let mut tar = Command::new("tar");
        tar.arg("-xf").arg(archive).arg("-C").arg(folder);
        tar.args(["--strip-components=5", "--wildcards", "*/gcc/testsuite/gcc.c-torture/execute/*"]);
        process::output(&mut tar).map(drop)
    })
}

fn cases(harness: &Harness, name: &str, source: &Path) -> Result<Vec<Case>> {
    let bytes = fs::read(source)?;
    let text = String::from_utf8_lossy(&bytes);
    let mut flags = [LENIENT, &requested_flags(&text)].concat();
    if name.contains("/ieee/") {
        // As GCC's own driver does, so that the arithmetic is not folded away.
        flags.push("-fno-inline");
    }
    let mut cases = Vec::new();
    for &ir_level in &harness.options.ir_levels {
        if ir_level > 0 && UNDEFINED_WHEN_OPTIMIZED.contains(&name) {
            continue;
        }
        let Ok(module) = harness.bitcode(name, source, ir_level, &flags)? else { continue };
        let case = |&level: &u8| Case { may_be_invalid: true, ..Case::new(&module, Build::at_level(level)) };
        cases.extend(harness.options.levels.iter().map(case));
    }
    Ok(cases)
}

/// The flags of directives such as `{ dg-options "-fwrapv" }` that apply to every target.
fn requested_flags(text: &str) -> Vec<&str> {
    text.lines()
        .filter(|line| line.contains("dg-options") || line.contains("dg-additional-options"))
        .filter(|line| !line.contains("target"))
        .filter_map(|line| line.split('"').nth(1))
        .flat_map(str::split_whitespace)
        .filter(|flag| HONOURED.iter().any(|prefix| flag.starts_with(prefix)))
        .collect()
}

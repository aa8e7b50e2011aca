//! Random C programs from csmith, which must print the checksum that clang's build prints.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow, bail};

use super::case::{Case, Expect};
use super::{Harness, Options, Test};
use crate::toolchain::{Build, Language, Launch, Relocation};
use crate::{cache, process};

const FLAGS: &[&str] = &["-I/usr/include/csmith"];

/// Unions depend on the byte order, and packed structures fault where alignment is strict.
const PORTABLE: &[&str] = &["--no-unions", "--no-packed-struct"];

/// Some programs loop for ever. Test N then tries seed N + `SEED_STRIDE`, and so on, so that every test counts.
const SEED_STRIDE: usize = 1_000_000;
const ATTEMPTS: usize = 20;
const ORACLE_SECONDS: u64 = 1;

pub fn tests(options: &Options) -> Vec<Test> {
    let test = |number| Test::new(format!("csmith/{number:04}"), move |harness| cases(harness, number));
    (1..=options.count).map(test).collect()
}

fn cases(harness: &Harness, number: u64) -> Result<Vec<Case>> {
    for seed in (number..).step_by(SEED_STRIDE).take(ATTEMPTS) {
        let is_native = harness.toolchain.target.runner.is_empty();
        let name = format!("csmith/{}{seed:04}", if is_native { "" } else { "portable-" });
        let source = generate(&name, seed, if is_native { &[] } else { PORTABLE })?;
        let Some(output) = through_clang(harness, &name, &source)? else { continue };
        let mut cases = Vec::new();
        for &ir_level in &harness.options.ir_levels {
            let module = harness.bitcode(&name, &source, ir_level, FLAGS)?.map_err(|why| anyhow!(why))?;
            for &level in &harness.options.levels {
                cases.push(Case {
                    expect: Expect::Output(output.clone()),
                    ..Case::new(&module, Build::at_level(level))
                });
            }
        }
        return Ok(cases);
    }
    bail!("none of {ATTEMPTS} seeds gave a program that ends")
}

fn generate(name: &str, seed: u64, flags: &[&str]) -> Result<PathBuf> {
    cache::entry(&format!("{name}.c"), |path| {
        // csmith leaves a file in its working folder.
        let scratch = tempfile::tempdir()?;
        let mut csmith = Command::new("csmith");
        let text = process::output(csmith.args(["--seed", &seed.to_string()]).args(flags).current_dir(&scratch))?;
        Ok(fs::write(path, text)?)
    })
}

/// What clang's unoptimized build prints, or `None` if it takes too long.
fn through_clang(harness: &Harness, name: &str, source: &Path) -> Result<Option<String>> {
    let toolchain = &harness.toolchain;
    cache::value(&format!("{name}.{}.json", cache::fingerprint((&toolchain.identity, FLAGS))), || {
        let scratch = tempfile::tempdir()?;
        let (object, executable) = (scratch.path().join("test.o"), scratch.path().join("test"));
        let launch = Launch::default();
        process::output(
            toolchain
                .clang(Language::C)
                .args(FLAGS)
                .args([toolchain.relocation_flag(), "-w", "-c"])
                .arg(source)
                .arg("-o")
                .arg(&object),
        )?;
        process::output(&mut toolchain.link(&launch, Relocation::Pic, &object, &executable)?)?;
        let ran = process::observe(&mut toolchain.start(&launch, &executable), ORACLE_SECONDS)?;
        Ok(if ran.timed_out { None } else { Some(ran.require_success()?.stdout) })
    })
}

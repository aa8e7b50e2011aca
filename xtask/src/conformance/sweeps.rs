//! Random operations at every type, which must print what they print through `llc`.

use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow};
use clap::ValueEnum;

use super::case::{Case, Expect};
use super::{Harness, Options, Test};
use crate::sweep::{self, Theme};
use crate::toolchain::{Build, LLC, Launch};
use crate::{cache, process};

pub fn tests(options: &Options) -> Vec<Test> {
    let test = |seed: u64, theme: Theme| {
        let name = format!("sweeps/{}.{seed}", theme.to_possible_value().expect("no theme is hidden").get_name());
        Test::new(name.clone(), move |harness| cases(harness, &name, theme, seed))
    };
    (0..options.seeds).flat_map(|seed| Theme::value_variants().iter().map(move |&theme| test(seed, theme))).collect()
}

fn cases(harness: &Harness, name: &str, theme: Theme, seed: u64) -> Result<Vec<Case>> {
    let toolchain = &harness.toolchain;
    let program = sweep::generate(theme, seed, toolchain.target.architecture == "x86_64");
    let stem = format!("{name}.{}", cache::fingerprint((&toolchain.identity, &program.main, &program.partner)));
    let module = cache::entry(&format!("{stem}.ll"), |path| Ok(fs::write(path, &program.main)?))?;
    let mut launch = Launch::default();
    if !program.partner.is_empty() {
        let source = cache::entry(&format!("{stem}.partner.ll"), |path| Ok(fs::write(path, &program.partner)?))?;
        let partner = cache::entry(&format!("{stem}.partner.o"), |path| {
            process::output(&mut toolchain.generate(Path::new(LLC), Build::at_level(0), &source, path)).map(drop)
        })?;
        launch.libraries.push(partner.display().to_string());
    }
    let case = |level: u8| Case { launch: launch.clone(), ..Case::new(&module, Build::at_level(level)) };
    // On some targets, `llc` cannot select everything at every level.
    let expected = match case(0).through_llc(toolchain)? {
        Ok(expected) => expected,
        Err(why) => match case(2).through_llc(toolchain)? {
            Ok(expected) => expected,
            Err(_) if why.contains("LLVM ERROR") => return Ok(Vec::new()),
            Err(_) => return Err(anyhow!("through llc: {why}")),
        },
    };
    Ok(harness
        .options
        .levels
        .iter()
        .map(|&level| Case { expect: Expect::Output(expected.clone()), ..case(level) })
        .collect())
}

//! Our own programs in `tests/programs/`, built in every relocation model and through every kind of output.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::case::{Case, Expect};
use super::{Harness, Test};
use crate::toolchain::{Assembler, Build, Relocation};
use crate::workspace;

/// These print their results; all others check themselves.
const COMPARED_WITH_LLC: [&str; 2] = ["programs/abi.c", "programs/float.c"];

/// Programs whose names start like this use something that Tenon must refuse.
const UNSUPPORTED: &str = "tailcc_";

pub fn tests() -> Result<Vec<Test>> {
    let root = workspace::root().join("tests");
    let mut tests = Vec::new();
    for source in [workspace::find(&root, "programs/**/*.c")?, workspace::find(&root, "programs/**/*.ll")?].concat() {
        let name = source.strip_prefix(&root)?.display().to_string();
        tests.push(Test::new(name.clone(), move |harness| cases(harness, &name, &source)));
    }
    Ok(tests)
}

fn cases(harness: &Harness, name: &str, source: &Path) -> Result<Vec<Case>> {
    let stem = Path::new(source.file_stem().unwrap_or_default());
    if stem.extension().is_some_and(|architecture| architecture != harness.toolchain.target.architecture) {
        return Ok(Vec::new());
    }
    let mut cases = Vec::new();
    for (module, relocation) in modules(harness, name, source)? {
        let expect = if stem.to_string_lossy().starts_with(UNSUPPORTED) {
            Expect::ClearError
        } else if COMPARED_WITH_LLC.contains(&name) {
            let reference = Case::new(&module, Build { level: 2, relocation, assembler: None });
            Expect::Output(reference.through_llc(&harness.toolchain)?.map_err(|why| anyhow!("through llc: {why}"))?)
        } else {
            Expect::Success
        };
        for &level in &harness.options.levels {
            for assembler in [None, Some(Assembler::Llvm), Some(Assembler::Gnu)] {
                cases.push(Case {
                    expect: expect.clone(),
                    ..Case::new(&module, Build { level, relocation, assembler })
                });
            }
        }
    }
    Ok(cases)
}

fn modules(harness: &Harness, name: &str, source: &Path) -> Result<Vec<(PathBuf, Relocation)>> {
    if name.ends_with(".ll") {
        return Ok(vec![(source.to_owned(), Relocation::Pic), (source.to_owned(), Relocation::Static)]);
    }
    let mut modules = Vec::new();
    for relocation in [Relocation::Pic, Relocation::Pie, Relocation::Static] {
        let name = format!("{}.{}", name.trim_end_matches(".c"), relocation.name());
        for &level in &harness.options.ir_levels {
            let module = harness.bitcode(&name, source, level, &[relocation.clang_flag()])?;
            modules.push((module.map_err(|why| anyhow!(why))?, relocation));
        }
    }
    Ok(modules)
}

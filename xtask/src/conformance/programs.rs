//! Our own programs in `tests/programs/`, built in every relocation model and through every kind of output.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::case::{Case, Expect};
use super::{Harness, Test};
use crate::toolchain::{Assembler, Build, Language, Launch, Relocation};
use crate::{cache, process, workspace};

/// These print their results; all others check themselves.
const COMPARED_WITH_LLC: [&str; 3] = ["programs/neon.aarch64.c", "programs/abi.c", "programs/float.c"];

pub fn tests() -> Result<Vec<Test>> {
    let root = workspace::root().join("tests");
    let mut tests = Vec::new();
    let sources = ["c", "cpp", "ll"].map(|extension| workspace::find(&root, &format!("programs/**/*.{extension}")));
    for source in sources.into_iter().collect::<Result<Vec<_>>>()?.concat() {
        let name = source.strip_prefix(&root)?.display().to_string();
        tests.push(Test::new(name.clone(), move |harness| cases(harness, &name, &source)));
    }
    Ok(tests)
}

fn cases(harness: &Harness, name: &str, source: &Path) -> Result<Vec<Case>> {
    let stem = Path::new(source.file_stem().unwrap_or_default());
    let target = &harness.toolchain.target;
    if stem.extension().is_some_and(|architecture| architecture != target.architecture)
        || target.skipped_programs.iter().any(|start| stem.to_string_lossy().starts_with(start))
    {
        return Ok(Vec::new());
    }
    let (mut cases, mut launch) = (Vec::new(), Launch { language: Language::of(source), ..Launch::default() });
    launch.libraries.extend(partner(harness, name, source)?.map(|object| object.display().to_string()));
    for (module, relocation) in modules(harness, name, source)? {
        let case = |level, assembler| Case {
            launch: launch.clone(),
            ..Case::new(&module, Build { level, relocation, assembler })
        };
        if stem.extension().is_none() && !is_portable(harness, name, &case(2, None))? {
            continue;
        }
        let expect = if COMPARED_WITH_LLC.contains(&name) {
            Expect::Output(case(2, None).through_llc(&harness.toolchain)?.map_err(|why| anyhow!("through llc: {why}"))?)
        } else {
            Expect::Success
        };
        for &level in &harness.options.levels {
            let gnu = (!target.gnu_assembler.is_empty()).then_some(Some(Assembler::Gnu));
            for assembler in [None, Some(Assembler::Llvm), Some(Assembler::Own)].into_iter().chain(gnu) {
                cases.push(Case { expect: expect.clone(), ..case(level, assembler) });
            }
        }
    }
    Ok(cases)
}

/// For a program that asks for one, clang's own build of the same file under other flags, to be linked with ours.
fn partner(harness: &Harness, name: &str, source: &Path) -> Result<Option<PathBuf>> {
    let (toolchain, text) = (&harness.toolchain, std::fs::read_to_string(source)?);
    let Some(flags) = text.lines().find_map(|line| line.strip_prefix("// partner flags:")) else { return Ok(None) };
    let fingerprint = cache::fingerprint((&toolchain.identity, &text));
    let object = cache::entry(&format!("{name}.partner.{}.o", &fingerprint[..8]), |path| {
        let mut clang = toolchain.clang(Language::of(source));
        clang.args(["-O2", "-c", toolchain.relocation_flag()]).args(flags.split_whitespace());
        process::show(clang.arg(source).arg("-o").arg(path))
    });
    object.map(Some)
}

/// Whether a program that was written on x86-64 Linux means the same on the target: it may need a C library, wide
/// pointers or a byte order. `llc` miscompiles some pitfalls, so with a C library those always count.
fn is_portable(harness: &Harness, name: &str, reference: &Case) -> Result<bool> {
    let target = &harness.toolchain.target;
    if !target.freestanding && (target.runner.is_empty() || name.contains("/pitfalls/")) {
        return Ok(true);
    }
    Ok(COMPARED_WITH_LLC.contains(&name) || reference.through_llc(&harness.toolchain)?.is_ok())
}

fn modules(harness: &Harness, name: &str, source: &Path) -> Result<Vec<(PathBuf, Relocation)>> {
    let toolchain = &harness.toolchain;
    let mut relocations = [Relocation::Pic, Relocation::Pie, Relocation::Static].to_vec();
    relocations.retain(|&relocation| toolchain.relocation(relocation) == relocation);
    if name.ends_with(".ll") {
        relocations.retain(|&relocation| relocation != Relocation::Pie);
        return Ok(relocations.into_iter().map(|relocation| (source.to_owned(), relocation)).collect());
    }
    let may_be_foreign = toolchain.target.freestanding || !toolchain.target.runner.is_empty();
    let text = std::fs::read_to_string(source)?;
    let flags = text.lines().find_map(|line| line.strip_prefix("// clang flags:")).unwrap_or_default();
    let mut modules = Vec::new();
    for relocation in relocations {
        let name = format!("{}.{}", name.trim_end_matches(".c"), relocation.name());
        let flags: Vec<&str> = flags.split_whitespace().chain([relocation.clang_flag()]).collect();
        for &level in &harness.options.ir_levels {
            match harness.bitcode(&name, source, level, &flags)? {
                Ok(module) => modules.push((module, relocation)),
                Err(_) if may_be_foreign => {}
                Err(why) => return Err(anyhow!(why)),
            }
        }
    }
    Ok(modules)
}

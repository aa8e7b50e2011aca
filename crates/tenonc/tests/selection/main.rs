//! A user's instructions are found in plain C however it is spelled, and nowhere else.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

const TENONC: &str = env!("CARGO_BIN_EXE_tenonc");
const SOURCE: &str = include_str!("idioms.c");

fn run(folder: &Path, program: &str, arguments: &str) -> String {
    let output = Command::new(program).args(arguments.split_whitespace()).current_dir(folder).output().unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{program} {arguments}: {}\n{out}{errors}", output.status);
    out.into_owned()
}

/// Each function's macro and name.
fn functions() -> Vec<(&'static str, &'static str)> {
    let heads = SOURCE.lines().filter_map(|line| line.split_once(')')?.0.split_once('('));
    heads.filter(|(kind, _)| ["INTS", "WORDS", "LONGS"].contains(kind)).collect()
}

fn optimized() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("idioms.c"), SOURCE).unwrap();
    fs::write(folder.path().join("idioms.isa"), include_str!("idioms.isa")).unwrap();
    let flags = "-O2 -fwrapv -fno-vectorize -fno-slp-vectorize";
    run(folder.path(), "clang-22", &format!("{flags} -DF(name)=name -S -emit-llvm idioms.c"));
    run(folder.path(), "clang-22", &format!("{flags} -DF(name)=reference_##name -c idioms.c -o reference.o"));
    folder
}

#[test]
fn each_idiom_uses_its_instruction() {
    let folder = optimized();
    let assembly = run(folder.path(), TENONC, "--ext idioms.isa idioms.ll -verify-machineinstrs -o -");
    let mut wrong = String::new();
    for (_, name) in functions() {
        let body = assembly.split_once(&format!("\n{name}:")).unwrap().1.split_once(".size").unwrap().0;
        let instruction = name.trim_start_matches("no_").split_once("__").unwrap().0;
        if body.contains(&format!("x.{instruction} ")) == name.starts_with("no_") {
            writeln!(wrong, "{name}:{body}").unwrap();
        }
    }
    assert!(functions().len() > 30 && wrong.is_empty(), "{wrong}");
}

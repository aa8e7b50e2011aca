//! Compiles the built-in descriptions to tables, with the compiler that loads users' files.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

use tenonc_isa::Compiler;

/// The first file of each description, under `src/`. Its tables get its name.
const DESCRIPTIONS: &[&str] = &[
    "x86_64/x86_64.isa",
    "aarch64/aarch64.isa",
    "riscv/riscv64.isa",
    "riscv/riscv32.isa",
    "sparc/sparc64.isa",
    "sparc/sparc.isa",
    "hexagon/hexagon.isa",
    "amdgpu/amdgpu.isa",
];

fn main() -> io::Result<ExitCode> {
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    for description in DESCRIPTIONS {
        let root = Path::new("src").join(description);
        let tables = out.join(root.file_name().unwrap_or_default()).with_extension("tables");
        let sources = tables.with_extension("sources");
        if !is_current(&tables, &sources).unwrap_or(false) {
            let mut compiler = Compiler::default();
            if let Err(error) = compiler.add_file(&root) {
                eprintln!("{error}");
                return Ok(ExitCode::FAILURE);
            }
            fs::write(&sources, compiler.paths().collect::<Vec<_>>().join("\n"))?;
            fs::write(&tables, compiler.finish().to_bytes())?;
        }
        for path in fs::read_to_string(&sources)?.lines() {
            println!("cargo::rerun-if-changed={path}");
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Cargo reruns this script as a whole; an edit to one description should not cost the time of all.
fn is_current(tables: &Path, sources: &Path) -> io::Result<bool> {
    let written = fs::metadata(tables)?.modified()?;
    for input in fs::read_to_string(sources)?.lines().map(PathBuf::from).chain([env::current_exe()?]) {
        if fs::metadata(input)?.modified()? >= written {
            return Ok(false);
        }
    }
    Ok(true)
}

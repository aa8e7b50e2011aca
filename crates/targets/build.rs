//! Compiles the built-in descriptions to tables, with the compiler that loads users' files.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tenonc_isa::Compiler;

const TARGETS: [&str; 2] = ["x86_64", "aarch64"];

fn main() -> std::io::Result<ExitCode> {
    let out = PathBuf::from(std::env::var_os("OUT_DIR").unwrap_or_default());
    for target in TARGETS {
        let mut compiler = Compiler::default();
        let outcome = compiler.add_file(&Path::new("src").join(target).join(target).with_extension("isa"));
        for path in compiler.paths() {
            println!("cargo::rerun-if-changed={path}");
        }
        if let Err(error) = outcome {
            eprintln!("{error}");
            return Ok(ExitCode::FAILURE);
        }
        std::fs::write(out.join(target).with_extension("tables"), compiler.finish().to_bytes())?;
    }
    Ok(ExitCode::SUCCESS)
}

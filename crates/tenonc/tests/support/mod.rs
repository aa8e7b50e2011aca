//! Compiles, links and runs files in a temporary folder.

use std::fs;
use std::process::Command;

pub const TENONC: &str = env!("CARGO_BIN_EXE_tenonc");

pub struct Folder(pub tempfile::TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        Self(folder)
    }

    pub fn run(&self, program: &str, arguments: &str) -> String {
        let output = Command::new(program).args(arguments.split_whitespace()).current_dir(&self.0).output().unwrap();
        let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(output.status.success(), "{program} {arguments}: {}\n{out}{errors}", output.status);
        out.into_owned()
    }

    pub fn compile(&self, architecture: &str, arguments: &str) -> String {
        self.run(TENONC, &format!("-mtriple={architecture}-linux-gnu -verify-machineinstrs {arguments}"))
    }

    pub fn link_and_run(&self, architecture: &str, arguments: &str) -> String {
        self.run(
            "clang-22",
            &format!("--target={architecture}-linux-gnu -fuse-ld=lld -static -w {arguments} -o program"),
        );
        match architecture {
            std::env::consts::ARCH => self.run("timeout", "20 ./program"),
            _ => self.run("timeout", &format!("20 qemu-{architecture} ./program")),
        }
    }
}

/// Each function's name and code.
pub fn functions(assembly: &str) -> impl Iterator<Item = (&str, &str)> {
    assembly.split("\t.type ").skip(1).filter_map(|text| text.split_once(','))
}

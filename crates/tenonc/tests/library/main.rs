//! The library and `explain`, through their public interfaces alone.

mod examples;
mod explain;
mod page;
mod passes;
mod spills;

use std::path::Path;
use std::process::{Command, Output};
use std::{fs, io};

use tenonc::{FileType, Module, Options};

const TENONC: &str = env!("CARGO_BIN_EXE_tenonc");
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn options() -> Options {
    let mut options = Options::default();
    options.triple = Some("x86_64-linux-gnu".to_owned());
    options.file_type = FileType::Object;
    options.verify = true;
    options
}

fn case(name: &str) -> Vec<u8> {
    fs::read(Path::new(ROOT).join("tests/cases").join(name)).unwrap()
}

fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(status.success(), "{command:?}: {status}\n{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// What a module prints when it is linked with a C program.
fn run(module: Module, options: &Options, driver: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("module.o"), module.compile(options, &mut io::stderr()).unwrap().bytes()).unwrap();
    fs::write(folder.path().join("driver.c"), format!("#include <stdio.h>\n{driver}")).unwrap();
    succeed(Command::new("cc").args(["-no-pie", "driver.c", "module.o", "-o", "program"]).current_dir(&folder));
    succeed(&mut Command::new(folder.path().join("program")))
}

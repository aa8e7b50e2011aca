//! A folder in which to work as a user does, from a shell.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

/// The flags that compile for each stand-in for the hardware, and what is then linked in.
pub const BOTH_WAYS: [(&str, &str); 2] = [("", "trap.o"), ("--expand", "")];

/// In its scripts `tenonc` is this build, `$EXAMPLES` is `examples/`, `$CASES` is `tests/cases/`, and `$TESTS` is
/// the folder of this file.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    pub fn attempt(&self, script: &str) -> Output {
        let tools = Path::new(env!("CARGO_BIN_EXE_tenonc")).parent().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.0);
        shell.env("PATH", format!("{}:{}", tools.display(), env!("PATH")));
        shell.env("EXAMPLES", concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples"));
        shell.env("CASES", concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/cases"));
        shell.env("TESTS", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/extensions"));
        shell.output().unwrap()
    }

    /// What a script that must succeed prints: its standard output, then its standard error.
    pub fn run(&self, script: &str) -> String {
        let Output { status, stdout, stderr } = self.attempt(script);
        // The simulator reports its progress when the machine is slow.
        let is_progress = |line: &str| line.starts_with("sim: ") && line.contains(", now at ");
        let messages = String::from_utf8_lossy(&stderr);
        let mut printed = String::from_utf8_lossy(&stdout).into_owned();
        printed.extend(messages.split_inclusive('\n').filter(|line| !is_progress(line)));
        assert!(status.success(), "{script}: {status}\n{printed}");
        printed
    }

    /// The message of a script that must fail with the status 1.
    pub fn refuse(&self, script: &str) -> String {
        let Output { status, stderr, .. } = self.attempt(script);
        let message = String::from_utf8(stderr).unwrap();
        assert_eq!(status.code(), Some(1), "{script}\n{message}");
        message
    }

    /// Leaves an object for each source, and for each file of the library that freestanding programs have.
    pub fn compile_freestanding(&self, triple: &str, sources: &str) {
        self.run(&format!(
            "clang-22 --target={triple} -O1 -fno-pic -ffreestanding -nostdlibinc -isystem $CASES/../runtime/include \
             -c $CASES/../runtime/*.c {sources}"
        ));
    }

    /// Writes `intrinsics.h` and `trap.o` for some `--ext` flags.
    pub fn prepare(&self, extensions: &str) {
        self.run(&format!(
            "tenonc header {extensions} -o intrinsics.h; tenonc runtime {extensions} -o trap.c
             gcc -Wall -Wextra -Werror -c trap.c"
        ));
    }
}

/// Each function's name and text.
pub fn functions(assembly: &str) -> impl Iterator<Item = (&str, &str)> {
    let bodies = assembly.split("@function\n").skip(1);
    bodies.map(|rest| rest.split_once(".size").unwrap().0.split_once(':').unwrap())
}

/// A function named `NAME__how` must use the instruction `NAME`, and one named `no_NAME__why` must not.
/// Returns how many such functions there are.
pub fn check_names(assembly: &str, prefix: &str) -> usize {
    let named = functions(assembly).filter_map(|(name, body)| Some((name, name.split_once("__")?.0, body)));
    let (mut count, mut wrong) = (0, String::new());
    for (name, instruction, body) in named {
        count += 1;
        if body.contains(&format!("\t{prefix}{} ", instruction.trim_start_matches("no_"))) == name.starts_with("no_") {
            wrong += &format!("{name}:{body}\n");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
    count
}

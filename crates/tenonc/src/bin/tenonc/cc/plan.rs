//! What clang's driver would run for a command line.

use std::ffi::OsString;
use std::io::{IsTerminal, stderr};
use std::os::unix::ffi::OsStringExt;
use std::process::{Command, Stdio};

use super::job::Job;
use super::{Driver, Failure, cannot_start_clang};

/// Link-time optimization would have LLVM generate the code, and Tenon keeps debug information in the object.
const OVERRIDES: [&str; 4] =
    ["--start-no-unused-arguments", "-fno-lto", "-gno-split-dwarf", "--end-no-unused-arguments"];

/// What `-###` prints, and a plain run does not.
const BANNER: [&str; 6] =
    ["Target: ", "Thread model: ", "InstalledDir: ", "Build config: ", "Configuration file: ", " (in-process)"];

pub struct Plan {
    pub jobs: Vec<Job>,
    /// What the driver itself has to say, such as warnings about flags.
    pub messages: String,
    pub is_verbose: bool,
}

impl Plan {
    /// `None` if clang would run nothing, or rejects the command line.
    pub fn ask(driver: &Driver) -> Result<Option<Self>, Failure> {
        let arguments = &driver.clang_arguments;
        if arguments.iter().any(|word| word == "-###") {
            return Ok(None);
        }
        let (flags, inputs) = arguments.split_at(arguments.iter().take_while(|&word| word != "--").count());
        let mut clang = Command::new(&driver.clang);
        clang.arg("-###").args(stderr().is_terminal().then_some("-fcolor-diagnostics"));
        clang.args(flags).args(OVERRIDES).args(inputs).env("TMPDIR", driver.scratch.path()).stdin(Stdio::null());
        let answer = clang.output().map_err(|error| cannot_start_clang(&driver.clang, error))?;

        let is_verbose = flags.iter().any(|word| word == "-v" || word == "--verbose");
        let mut plan = Self { jobs: Vec::new(), messages: String::new(), is_verbose };
        let mut rest = &answer.stderr[..];
        while let Some(line) = rest.split_inclusive(|&byte| byte == b'\n').next() {
            if line.starts_with(b" \"") {
                plan.jobs.push(Job { words: take_words(&mut rest) });
                continue;
            }
            let text = String::from_utf8_lossy(line);
            if is_verbose || !(text.contains("clang version ") || BANNER.iter().any(|start| text.starts_with(start))) {
                plan.messages += &text;
            }
            rest = &rest[line.len()..];
        }
        Ok(answer.status.success().then_some(plan))
    }
}

/// Takes a line of words in double quotes, within which a backslash escapes and a line break is text.
fn take_words(text: &mut &[u8]) -> Vec<OsString> {
    let (mut bytes, mut words, mut word) = (text.iter(), Vec::new(), None::<Vec<u8>>);
    while let Some(&byte) = bytes.next() {
        match (byte, &mut word) {
            (b'\n', None) => break,
            (b'"', None) => word = Some(Vec::new()),
            (b'"', Some(_)) => words.extend(word.take().map(OsString::from_vec)),
            (b'\\', Some(word)) => word.extend(bytes.next()),
            (_, Some(word)) => word.push(byte),
            (_, None) => {}
        }
    }
    *text = bytes.as_slice();
    words
}

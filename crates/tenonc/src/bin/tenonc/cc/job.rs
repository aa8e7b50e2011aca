//! One command of clang's plan, and what its flags mean for the code generator.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;
use std::process::Command;

use tenonc_ir::{Error, Result};

use crate::files::STANDARD;

/// The front end's flags that reach the code generator outside the module, and `llc`'s names for them.
const TRANSLATIONS: [(&str, &str); 12] = [
    ("-ffunction-sections", "-function-sections"),
    ("-fdata-sections", "-data-sections"),
    ("-mcmodel=", "-code-model="),
    ("-femulated-tls", "-emulated-tls"),
    ("-fno-use-init-array", "-use-ctors"),
    ("-fno-zero-initialized-in-bss", "-nozero-initialized-in-bss"),
    ("-fstack-size-section", "-stack-size-section"),
    ("-fbasic-block-sections=", "-basic-block-sections="),
    ("-fbasic-block-address-map", "-basic-block-address-map"),
    ("-exception-model=", "-exception-model="),
    ("-stack-usage-file", "-stack-usage-file="),
    ("-ftrap-function=", "-trap-func="),
];

/// Likewise, for those whose value is the next word.
const TRANSLATIONS_WITH_VALUES: [(&str, &str); 4] = [
    ("-mrelocation-model", "-relocation-model="),
    ("-target-cpu", "-mcpu="),
    ("-target-feature", "-mattr="),
    ("-target-abi", "-target-abi="),
];

/// Of the options after `-mllvm`, most are the optimizer's. These are the code generator's.
const PASSED_THROUGH: [&str; 2] = ["-x86-asm-syntax", "-enable-implicit-null-checks"];

#[derive(Clone)]
pub struct Job {
    /// The program and its arguments.
    pub words: Vec<OsString>,
}

impl Job {
    pub fn has(&self, flag: &str) -> bool {
        self.words.iter().any(|word| word == flag)
    }

    pub fn is_front_end(&self) -> bool {
        self.words.get(1).is_some_and(|word| word == "-cc1")
    }

    pub fn generates_code(&self) -> bool {
        self.is_front_end() && self.words.iter().any(|word| is_code_action(word))
    }

    pub fn preprocesses_with_line_markers(&self) -> bool {
        let has_other_output = ["-P", "-dM", "assembler-with-cpp"].iter().any(|word| self.has(word));
        self.is_front_end() && self.has("-E") && !has_other_output
    }

    fn output_position(&self) -> Option<usize> {
        Some(self.words.iter().rposition(|word| word == "-o")? + 1)
    }

    pub fn output(&self) -> &Path {
        self.output_position().and_then(|position| self.words.get(position)).map_or(Path::new(STANDARD), Path::new)
    }

    /// The same job, stopped after the optimizer.
    pub fn making_bitcode(&self, bitcode: &Path) -> Self {
        let mut words = self.words.clone();
        words.iter_mut().filter(|word| is_code_action(word)).for_each(|word| *word = "-emit-llvm-bc".into());
        words.extend(["-o".into(), bitcode.into()]);
        Self { words }
    }

    /// What `llc` would have to be told to finish this job.
    pub fn code_generator_flags(&self) -> Result<Vec<OsString>> {
        if self.has("-fcuda-is-device") || self.has("-fopenmp-is-target-device") {
            return Err(Error::new("compiling for an offload device is not supported"));
        }
        let words: Vec<_> = self.words.iter().map(|word| word.to_string_lossy()).collect();
        let level = words.iter().rev().find(|word| word.starts_with("-O"));
        let mut flags = vec![
            format!("-filetype={}", if self.has("-S") { "asm" } else { "obj" }),
            format!("-O{}", if level.is_none_or(|level| level == "-O0") { 0 } else { 2 }),
        ];
        for [word, next] in words.array_windows() {
            for (own, llc) in TRANSLATIONS {
                let value = word.strip_prefix(own).filter(|value| value.is_empty() || own.ends_with('='));
                flags.extend(value.map(|value| format!("{llc}{value}")));
            }
            let translation = TRANSLATIONS_WITH_VALUES.iter().find(|(own, _)| word == own);
            flags.extend(translation.map(|(_, llc)| format!("{llc}{next}")));
            if word == "-mllvm" && PASSED_THROUGH.iter().any(|name| next.starts_with(name)) {
                flags.push(next.to_string());
            }
        }
        Ok(flags.into_iter().map(OsString::from).collect())
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        command
    }
}

fn is_code_action(word: &OsStr) -> bool {
    word == "-emit-obj" || word == "-S"
}

/// As `clang -v` shows it. CMake reads the linker's line.
impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.words.iter().map(|word| word.to_string_lossy()).try_for_each(|word| {
            let needs_quotes = word.is_empty() || word.contains([' ', '"', '\\', '$']);
            if needs_quotes { write!(f, " {word:?}") } else { write!(f, " {word}") }
        })
    }
}

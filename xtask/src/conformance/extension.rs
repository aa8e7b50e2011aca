//! Runs the suites with a user's instructions in the code, and the trap runtime in place of their hardware.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};

use crate::process;
use crate::toolchain::{Language, Toolchain};

pub struct Extension {
    pub description: PathBuf,
    /// The trap runtime, as an object to link in.
    pub runtime: Option<tempfile::TempPath>,
    executed: AtomicU64,
}

impl Extension {
    pub fn new(description: &Path, toolchain: &Toolchain, tenonc: &Path) -> Result<Self> {
        let (source, object) =
            (tempfile::NamedTempFile::with_suffix(".c")?, tempfile::NamedTempFile::with_suffix(".o")?);
        let mut runtime = Command::new(tenonc);
        runtime.args(["runtime", "-mtriple", toolchain.target.triple]).arg(description);
        process::output(runtime.arg("-o").arg(source.path()))?;
        let mut clang = toolchain.clang(Language::C);
        process::output(clang.args(["-O1", "-fPIC", "-c"]).arg(source.path()).arg("-o").arg(object.path()))?;
        Ok(Self { runtime: Some(object.into_temp_path()), ..Self::without_runtime(description) })
    }

    /// For code that is simulated or expanded.
    pub fn without_runtime(description: &Path) -> Self {
        Self { description: description.to_owned(), runtime: None, executed: AtomicU64::new(0) }
    }

    /// Adds up what a program reports under `TENON_COUNTS`.
    pub fn count(&self, report: &str) {
        let counts = report.lines().filter_map(|line| line.rsplit_once(": ")?.1.parse::<u64>().ok());
        self.executed.fetch_add(counts.sum(), Ordering::Relaxed);
    }

    /// A run in which none of the instructions ran has shown nothing.
    pub fn finish(self) -> Result<()> {
        let (name, executed) = (self.description.display(), self.executed.into_inner());
        println!("{name}: its instructions ran {executed} times");
        ensure!(executed > 0, "no program used the extension");
        Ok(())
    }
}

//! Where the checkout's files are, and how to get a `tenonc` out of it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process;

pub fn root() -> PathBuf {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask).to_owned()
}

pub fn target_folder() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

pub fn cargo() -> Command {
    let mut command = Command::new("cargo");
    command.current_dir(root());
    command
}

/// The compiler under test: the one that the user chose, or else a fresh build with a Cargo profile.
pub fn tenonc(chosen: Option<&Path>, profile: &str) -> Result<PathBuf> {
    if let Some(path) = chosen {
        return path.canonicalize().with_context(|| format!("cannot find {}", path.display()));
    }
    process::show(cargo().args(["build", "--package=tenonc", "--bin=tenonc", "--profile", profile]))?;
    Ok(target_folder().join(profile).join("tenonc"))
}

/// The files under `folder` that a glob pattern matches, sorted.
pub fn find(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let folder = glob::Pattern::escape(&folder.to_string_lossy());
    let mut paths = glob::glob(&format!("{folder}/{pattern}"))?.collect::<Result<Vec<_>, _>>()?;
    paths.retain(|path| path.is_file());
    Ok(paths)
}

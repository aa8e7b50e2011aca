//! Keeps whatever is slow to make and does not depend on `tenonc`.
//!
//! An entry's name holds a fingerprint of its inputs, and the entry appears by a rename. So an interrupted task leaves
//! nothing half made, and checkouts can share a cache without locks.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{self, Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::workspace;

pub fn root() -> Result<PathBuf> {
    Ok(match env::var_os("TENON_CACHE") {
        Some(folder) => path::absolute(folder)?,
        None => workspace::target_folder().join("corpus"),
    })
}

pub fn fingerprint(inputs: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// A temporary folder from which files can be renamed into the cache.
pub fn scratch() -> Result<TempDir> {
    let folder = root()?.join("scratch");
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(tempfile::tempdir_in(folder)?)
}

/// The path of the file or folder `name`. If it is missing, `make` first creates it at the path that it is given.
pub fn entry(name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let path = root()?.join(name);
    if !path.exists() {
        let scratch = scratch()?;
        let draft = scratch.path().join("entry");
        make(&draft)?;
        fs::create_dir_all(path.parent().context("a cache entry needs a name")?)?;
        // Losing a race to make the same folder is no fault.
        fs::rename(&draft, &path).or_else(|error| if path.exists() { Ok(()) } else { Err(error) })?;
    }
    Ok(path)
}

/// The value that `compute` gave, now or in an earlier run.
pub fn value<T: Serialize + DeserializeOwned>(name: &str, compute: impl FnOnce() -> Result<T>) -> Result<T> {
    let path = entry(name, |draft| Ok(fs::write(draft, serde_json::to_vec(&compute()?)?)?))?;
    serde_json::from_slice(&fs::read(&path)?).with_context(|| format!("cannot read {}", path.display()))
}

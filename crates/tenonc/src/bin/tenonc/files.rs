//! Reads the input, and writes the output whole or not at all.

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use tenonc_ir::{Error, Result};

/// The path that stands for standard input or output.
pub const STANDARD: &str = "-";

/// The input's name for messages, and its bytes.
pub fn read(path: &Path) -> Result<(String, Vec<u8>)> {
    let (name, bytes) = if path == STANDARD {
        let mut bytes = Vec::new();
        ("<stdin>".to_owned(), io::stdin().read_to_end(&mut bytes).map(|_| bytes))
    } else {
        (path.display().to_string(), fs::read(path))
    };
    let bytes = bytes.map_err(|error| Error::new(format!("cannot read {name}: {error}")))?;
    Ok((name, bytes))
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let written = if path == STANDARD {
        io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())
    } else if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        // A device or a pipe must not be replaced.
        fs::write(path, bytes)
    } else {
        // Nor must a link to the file.
        crate::interruption::postponed(|| replace(fs::canonicalize(path).as_deref().unwrap_or(path), bytes))
    };
    written.map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let directory = path.parent().unwrap_or(Path::new(""));
    // Made as any file is, so that it has the usual permissions rather than a temporary file's.
    let mut file = tempfile::Builder::new().prefix(".tenonc").make_in(directory, |path| fs::File::create_new(path))?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

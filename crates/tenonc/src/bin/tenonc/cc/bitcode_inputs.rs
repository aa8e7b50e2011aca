//! Compiles the bitcode among a linker's inputs, which the linker would otherwise hand to LLVM.
//!
//! This is how Tenon gets a Cargo project's code: under `-Clinker-plugin-lto`, rustc's objects are bitcode.

use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::read::archive::ArchiveFile;
use tenonc_llvm::is_bitcode;

use super::job::Job;
use super::{Driver, Failure, execute};

const PLUGIN_OPTION: &str = "-plugin-opt=";

/// The positions of the words that may be a linker's inputs.
fn inputs(job: &Job) -> impl Iterator<Item = usize> {
    let is_tool = !job.is_front_end() && !job.has("-cc1as");
    (1..job.words.len()).filter(move |&position| is_tool && job.words[position - 1] != "-o")
}

pub fn are_in(job: &Job) -> bool {
    inputs(job).any(|position| read_if_bitcode(Path::new(&job.words[position])).is_some())
}

/// The bytes of a bitcode file, or of an archive that has one.
fn read_if_bitcode(path: &Path) -> Option<Vec<u8>> {
    let mut file = path.is_file().then(|| fs::File::open(path))?.ok()?;
    let mut bytes = vec![0; object::archive::MAGIC.len()];
    file.read_exact(&mut bytes).ok()?;
    if !is_bitcode(&bytes) && bytes != object::archive::MAGIC {
        return None;
    }
    file.read_to_end(&mut bytes).ok()?;
    (is_bitcode(&bytes) || members(&bytes).ok()?.into_iter().any(is_bitcode)).then_some(bytes)
}

fn members(archive: &[u8]) -> object::Result<Vec<&[u8]>> {
    ArchiveFile::parse(archive)?.members().map(|member| member?.data(archive)).collect()
}

/// Makes the job link Tenon's code in place of each input that holds bitcode.
pub fn replace(driver: &Driver, job: &mut Job) -> Result<(), Failure> {
    let options: Vec<String> =
        job.words.iter().filter_map(|word| Some(word.to_str()?.strip_prefix(PLUGIN_OPTION)?.to_owned())).collect();
    let level = options.iter().rev().find_map(|option| option.strip_prefix('O')).unwrap_or("2");
    let mut converter = Converter { driver, level, files: 0 };
    for position in inputs(job).collect::<Vec<_>>() {
        let path = Path::new(&job.words[position]);
        let Some(bytes) = read_if_bitcode(path) else { continue };
        let name = path.display().to_string();
        let native =
            if is_bitcode(&bytes) { converter.object(&name, &bytes) } else { converter.archive(&name, &bytes) };
        job.words[position] = native?.into();
    }
    if converter.files > 0 {
        job.words.retain(|word| !word.as_encoded_bytes().starts_with(PLUGIN_OPTION.as_bytes()));
    }
    Ok(())
}

struct Converter<'a> {
    driver: &'a Driver,
    level: &'a str,
    files: usize,
}

impl Converter<'_> {
    fn fresh_path(&mut self, extension: &str) -> PathBuf {
        self.files += 1;
        self.driver.scratch.path().join(format!("input-{}.{extension}", self.files))
    }

    fn object(&mut self, name: &str, bytes: &[u8]) -> Result<PathBuf, Failure> {
        let object = self.fresh_path("o");
        if !is_bitcode(bytes) {
            fs::write(&object, bytes)?;
            return Ok(object);
        }
        let bitcode = if self.level == "0" { bytes.to_vec() } else { self.optimize(bytes)? };
        let level = if self.level == "0" { "-O0" } else { "-O2" };
        // The sections let the linker drop what a library's user does not need.
        let flags = [level, "-filetype=obj", "-function-sections", "-data-sections"].map(OsString::from);
        self.driver.compile(name, bitcode, flags.to_vec(), &object)?;
        Ok(object)
    }

    /// Bitcode that is meant for a linker has been through only the first half of the optimizer.
    fn optimize(&mut self, bitcode: &[u8]) -> Result<Vec<u8>, Failure> {
        let (before, after) = (self.fresh_path("bc"), self.fresh_path("bc"));
        fs::write(&before, bitcode)?;
        let mut clang = Command::new(&self.driver.clang);
        clang.args(self.driver.clang_arguments.iter().filter(|word| word.as_encoded_bytes().starts_with(b"--target=")));
        clang.arg(format!("-O{}", self.level)).args(["-c", "-emit-llvm", "-Wno-override-module"]);
        execute(clang.arg(before).arg("-o").arg(&after))?;
        Ok(fs::read(after)?)
    }

    fn archive(&mut self, name: &str, bytes: &[u8]) -> Result<PathBuf, Failure> {
        let archive = self.fresh_path("a");
        let mut archiver = Command::new("ar");
        archiver.arg("qcsD").arg(&archive);
        for member in members(bytes).map_err(|error| format!("error: cannot read {name}: {error}"))? {
            archiver.arg(self.object(name, member)?);
        }
        execute(&mut archiver)?;
        Ok(archive)
    }
}

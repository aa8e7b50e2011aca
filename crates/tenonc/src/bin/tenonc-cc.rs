//! `tenonc cc` as one word, for tools that take a program's name but no arguments, such as rustc for its linker.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::{env, io};

fn main() -> io::Result<ExitCode> {
    let tenonc = env::current_exe()?.with_file_name("tenonc");
    let error = Command::new(&tenonc).arg("cc").args(env::args_os().skip(1)).exec();
    eprintln!("error: cannot run {}: {error}", tenonc.display());
    Ok(ExitCode::FAILURE)
}

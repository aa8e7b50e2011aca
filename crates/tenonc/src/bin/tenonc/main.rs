//! The `tenonc` command.

mod arguments;
mod files;

use std::io::{Write, stderr};
use std::process::ExitCode;

use arguments::Arguments;

fn main() -> ExitCode {
    // The library reports a panic as an error, so the usual message is only for those who ask.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let arguments = match Arguments::read(std::env::args_os()) {
        Ok(arguments) => arguments,
        Err(message) => {
            message.print().ok();
            return if message.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    match compile(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            writeln!(stderr(), "{error}").ok();
            ExitCode::FAILURE
        }
    }
}

fn compile(arguments: &Arguments) -> Result<(), Box<dyn std::error::Error>> {
    let (name, input) = files::read(arguments.input())?;
    let output = tenonc::compile(&name, input, &arguments.options(), &mut stderr())?;
    if let Some(path) = arguments.output() {
        files::write(&path, output.bytes())?;
    }
    // Exiting frees it faster.
    std::mem::forget(output);
    Ok(())
}

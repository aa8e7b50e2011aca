//! The `tenonc` command.

mod arguments;
mod commands;
mod files;

use std::io::{Write, stderr};
use std::process::ExitCode;

use arguments::Arguments;

type Outcome = Result<(), Box<dyn std::error::Error>>;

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
    match run(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            writeln!(stderr(), "{error}").ok();
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments) -> Outcome {
    let options = arguments.options()?;
    if let Some(command) = &arguments.command {
        return command.run(options);
    }
    let (name, input) = files::read(arguments.input())?;
    let output = tenonc::compile(&name, input, &options, &mut stderr())?;
    if let Some(path) = arguments.output() {
        files::write(&path, output.bytes())?;
    }
    // Exiting frees it faster.
    std::mem::forget(output);
    Ok(())
}

//! The `tenonc` command.

mod arguments;
mod cc;
mod commands;
mod explain;
mod files;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod heap;
mod interruption;
mod job_slots;
mod launch;
mod llc_flags;
mod manual;
mod sim;
mod suggest;

use std::io::{Write, stderr};
use std::process::ExitCode;

use arguments::Arguments;
use job_slots::JobSlots;

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    job_slots::connect();
    // The library reports a panic as an error, so the usual message is only for those who ask.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    // What follows these is clang's command line, not ours.
    if let Some(language) = std::env::args_os().nth(1).filter(|word| word == "cc" || word == "c++") {
        return cc::run(language == "c++", std::env::args_os().skip(2));
    }
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => report(&*error),
    }
}

fn report(error: &(dyn std::error::Error + 'static)) -> ExitCode {
    match error.downcast_ref::<clap::Error>() {
        // Help and the version come this way too.
        Some(message) if message.print().is_ok() && !message.use_stderr() => return ExitCode::SUCCESS,
        Some(_) => {}
        None => drop(writeln!(stderr(), "{error}")),
    }
    ExitCode::FAILURE
}

fn run() -> Outcome {
    let arguments = Arguments::read(std::env::args_os())?;
    let options = arguments.options()?;
    if let Some(command) = &arguments.command {
        return command.run(options);
    }
    if arguments.asks_for_processors() {
        return Ok(files::write(files::STANDARD.as_ref(), tenonc::processors(&options)?.as_bytes())?);
    }
    let (name, input) = files::read(arguments.input())?;
    let output = compile(&name, input, options)?;
    if let Some(path) = arguments.output() {
        files::write(&path, output.bytes())?;
    }
    // Exiting frees it faster.
    std::mem::forget(output);
    Ok(())
}

/// Compiles on as many threads as the build that started us can spare.
fn compile(name: &str, input: Vec<u8>, mut options: tenonc::Options) -> Result<tenonc::Output, tenonc::Error> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    heap::expect_input(input.len());
    let slots = options.threads.is_none().then(JobSlots::take).flatten();
    options.threads = options.threads.or(slots.as_ref().map(JobSlots::threads));
    tenonc::compile(name, input, &options, &mut stderr())
}

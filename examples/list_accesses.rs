//! A machine pass that lists every access to memory, with its physical base register and final offset.
//!
//!     cargo run --example list_accesses tests/cases/cache_add_call.ll examples/cache_add.isa

use std::collections::BTreeMap;
use std::io::{Write, stderr, stdout};
use std::sync::mpsc;

use tenonc::mir::{Access, Function, Point};
use tenonc::{Extension, Options};

fn describe(function: &Function<'_>, access: Access<'_>) -> String {
    let what = format!("{:?} of {} bytes", access.direction(), access.width());
    let Some(address) = access.address() else { return format!("{what} at a computed address") };
    let base = address.base().map(|register| function.register_name(register)).or_else(|| address.symbol());
    let index =
        address.index().map(|(register, scale)| format!(", index {}*{scale}", function.register_name(register)));
    let (base, index) = (base.unwrap_or("none".into()), index.unwrap_or_default());
    format!("{what}, base {base}{index}, offset {}", address.offset())
}

fn run(path: &str, extensions: &[String]) -> Result<(), Box<dyn std::error::Error>> {
    let mut options = Options::default();
    options.extensions = extensions.iter().map(Extension::read).collect::<Result<_, _>>()?;
    let (sender, listings) = mpsc::channel();
    options.add_machine_pass("list-accesses", Point::AfterFraming, move |function| {
        let mut listing = String::new();
        for instruction in function.instructions() {
            for access in instruction.accesses() {
                listing += &format!("  {instruction:52} {}\n", describe(function, access));
            }
        }
        sender.send((function.name(), listing)).map_err(|error| tenonc::Error::new(error.to_string()))
    });
    tenonc::compile(path, std::fs::read(path)?, &options, &mut stderr())?;

    // Functions are compiled on several threads, so they finish in any order.
    for (name, listing) in listings.try_iter().collect::<BTreeMap<_, _>>() {
        write!(stdout(), "{name}:\n{listing}")?;
    }
    Ok(())
}

fn main() {
    let outcome = match &std::env::args().collect::<Vec<_>>()[..] {
        [_, path, extensions @ ..] => run(path, extensions),
        _ => Err("usage: list_accesses FILE [EXTENSION...]".into()),
    };
    if let Err(error) = outcome {
        eprintln!("{error}");
        std::process::exit(1);
    }
}

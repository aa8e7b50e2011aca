//! Turns a failure inside a function into an error that says where it is.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tenonc_ir::{Bodies, Error, Function, Module, Result, SymbolId};

/// The input, for messages.
pub(crate) struct Source<'a> {
    pub name: &'a str,
    /// Its bytes, unless it is bitcode.
    pub text: Option<Vec<u8>>,
}

/// A fault of the compiler's own is an error like any other.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        Err(Error::new(format!("internal error: {}", panic_message(&*payload)))
            .with_help("this is a bug in Tenon; RUST_BACKTRACE=1 shows where it is"))
    })
}

pub(crate) fn panic_message(payload: &(dyn std::any::Any + Send)) -> &str {
    let message = payload.downcast_ref::<String>().map(String::as_str);
    message.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic")
}

impl Source<'_> {
    pub fn blame(&self, error: Error, module: &Module, bodies: &dyn Bodies, symbol: SymbolId) -> Error {
        let place = format!("in function `{}`", module.symbols[symbol].name);
        let error = if error.title().contains(&place) { error } else { error.with_place(place) };
        let Some(origin) = error.origin().filter(|_| !error.has_excerpt()) else { return error };

        // Passes have changed the function since it was read.
        let mut function = Function::default();
        if bodies.read(module, symbol, &mut function).is_err() || function.values.get(origin).is_none() {
            return error;
        }
        match (&self.text, function.source.lines.get(origin)) {
            (Some(text), Some(&line @ 1..)) => {
                let lines = text.split_inclusive(|&byte| byte == b'\n');
                let start: usize = lines.take(line as usize - 1).map(<[u8]>::len).sum();
                error.in_source(self.name, text, text.len() - text[start..].trim_ascii_start().len()..text.len())
            }
            _ => error.with_place(format!("at `{}`", function.display_inst(module, origin))),
        }
    }
}

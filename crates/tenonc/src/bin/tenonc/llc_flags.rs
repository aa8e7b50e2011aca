//! The flags of `llc` that Tenon has no setting for. Each is accepted only where ignoring it changes no meaning.

use std::ffi::OsString;

use tenonc_ir::{Error, Result};

struct Flag {
    names: &'static [&'static str],
    /// Whether a value must follow, after `=` or as the next word. Otherwise it is a switch.
    takes_value: bool,
    /// The values that ask for what Tenon does anyway; `None` is all of them.
    harmless: Option<&'static [&'static str]>,
    /// Why the others are refused.
    reason: &'static str,
}

const fn ignored(names: &'static [&'static str], takes_value: bool) -> Flag {
    Flag { names, takes_value, harmless: None, reason: "" }
}

const fn off(names: &'static [&'static str], reason: &'static str) -> Flag {
    Flag { names, takes_value: false, harmless: Some(&["false", "0"]), reason }
}

const fn only(names: &'static [&'static str], values: &'static [&'static str], reason: &'static str) -> Flag {
    Flag { names, takes_value: true, harmless: Some(values), reason }
}

const FLAGS: &[Flag] = &[
    // How LLVM does its work.
    ignored(&["fast-isel", "global-isel", "enable-misched", "enable-post-misched", "enable-shrink-wrap"], false),
    ignored(&["disable-verify", "opaque-pointers", "asm-verbose", "addrsig"], false),
    ignored(&["regalloc", "pre-RA-sched", "debugger-tune", "mtune"], true),
    // Freedoms that need not be taken.
    ignored(&["enable-unsafe-fp-math", "enable-no-infs-fp-math", "enable-no-nans-fp-math"], false),
    ignored(&["enable-no-signed-zeros-fp-math", "enable-no-trapping-fp-math"], false),
    only(&["fp-contract"], &["fast", "on"], "`llvm.fmuladd` is fused wherever the processor can"),
    only(&["thread-model"], &["posix", "single"], "the models are `posix` and `single`"),
    only(&["x"], &["ir"], "the input must be LLVM IR"),
    only(&["exception-model"], &["default", "dwarf"], "exceptions use DWARF's tables"),
    only(&["float-abi"], &["default", "hard"], "floating point is passed as the target's usual ABI says"),
    only(&["hexagon-small-data-threshold"], &["0"], "there is no small-data section"),
    only(&["basic-block-sections"], &["none"], "a function stays in one section"),
    off(&["emulated-tls"], "thread-local variables use ELF's own models"),
    off(&["tailcallopt"], "use `tailcc` or `musttail` for calls that must be tail calls"),
    off(&["use-ctors"], "constructors go in `.init_array`"),
    off(&["nozero-initialized-in-bss"], "variables that are all zeros go in `.bss`"),
    off(&["stack-size-section", "basic-block-address-map"], "Tenon does not write that section"),
    off(&["trap-unreachable"], "call `llvm.trap` where the program must stop"),
    only(&["trap-func"], &[], "`llvm.trap` is always an instruction"),
    only(&["stack-usage-file"], &[], "Tenon does not write that file"),
    only(&["split-dwarf-file", "split-dwarf-output"], &[], "debug information stays in the object"),
    only(&["run-pass", "start-after", "start-before", "stop-after", "stop-before"], &[], "try `--print-after=PASS`"),
    only(&["load", "load-pass-plugin"], &[], "add instructions with `--ext`, and passes through the library"),
];

/// Whether `word` is one of these flags and can be dropped. Its value may be taken from `rest`.
pub fn absorb(word: &str, rest: &mut impl Iterator<Item = OsString>) -> Result<bool> {
    let bare = word.trim_start_matches('-');
    let (name, value) = bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value.to_owned())));
    let Some(flag) = FLAGS.iter().find(|flag| flag.names.contains(&name)) else { return Ok(false) };
    let value = value.or_else(|| flag.takes_value.then(|| rest.next())?.map(|next| next.display().to_string()));
    if flag.harmless.is_none_or(|values| value.as_deref().is_some_and(|value| values.contains(&value))) {
        return Ok(true);
    }
    let value = value.filter(|value| !value.is_empty()).map(|value| format!("={value}")).unwrap_or_default();
    Err(Error::new(format!("`-{name}{value}` is not supported")).with_help(flag.reason))
}

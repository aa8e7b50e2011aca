//! What a description must have before any function can be compiled for it.

use tenonc_codegen::calls::{Duty, Names};
use tenonc_isa::Isa;

const LISTS: [&str; 5] = ["arguments", "results", "stack_pointer", "frame_pointer", "scratch"];

/// Each is a sentence that says what to write or to change.
pub fn missing_essentials(isa: &Isa) -> Vec<String> {
    let (names, word, mut missing) = (Names(isa), isa.pointer, Vec::new());
    let list = |name: &str| isa.register_list(&format!("c.{name}")).unwrap_or_default();
    let general = isa.class_of(word).map(|class| &isa.classes[class]);
    match general {
        None => missing.push(format!("no class holds {word}, the type of an address")),
        Some(class) if class.moves_for(word).is_none() => {
            missing.push(format!(
                "it takes three instructions to move an {word}: `d = s`, `d = load<{word}>(m)` and `store(m, s)`"
            ));
        }
        Some(_) => {}
    }
    missing.extend(
        LISTS.iter().filter(|name| list(name).is_empty()).map(|name| format!("`convention c` has no `{name}`")),
    );
    for role in LISTS.into_iter().chain(["link_register", "base_pointer", "tail_target"]) {
        for register in list(role) {
            let (name, is_reserved) = (&isa.registers[*register].name, isa.registers[*register].is_reserved);
            let is_preserved = list("preserved").contains(register);
            let fault = match role {
                _ if general.is_some_and(|class| !class.registers.contains(register)) => "in the class of addresses",
                "stack_pointer" | "scratch" if !is_reserved => "`reserved`",
                "frame_pointer" | "base_pointer" if !is_reserved && !is_preserved => "`reserved` or `preserved`",
                "arguments" | "results" | "tail_target" if is_reserved || is_preserved => {
                    "neither `reserved` nor `preserved`"
                }
                _ => continue,
            };
            missing.push(format!("`{name}`, which `convention c` lists as `{role}`, must be {fault}"));
        }
    }
    let tails = [Duty::TailCall, Duty::IndirectTailCall].into_iter().filter(|_| !list("tail_target").is_empty());
    for duty in [Duty::AddressOf, Duty::Call, Duty::IndirectCall, Duty::Return, Duty::Trap].into_iter().chain(tails) {
        missing.extend(names.doing(duty, "").err().map(|error| error.message().to_owned()));
    }
    if isa.jump.is_none() {
        missing.push(format!("no instruction of {} does `goto target`, for a label", isa.name));
    }
    missing
}

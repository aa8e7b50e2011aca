//! Runs LLVM's tools, and prints a module in a way that does not depend on the order in which it was read.

use std::collections::HashMap;
use std::fmt::Write;
use std::process::Command;

use tenonc_ir::{Function, Location, Module, Result, SymbolKind};
use tenonc_llvm::ReadOptions;

pub fn sample(name: &str) -> String {
    format!("{}/tests/samples/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// What `tool` makes of a sample.
pub fn run(tool: &str, name: &str, flags: &[&str]) -> Vec<u8> {
    let output = Command::new(tool).args(flags).arg(sample(name)).args(["-o", "-"]).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {tool}: {error}"));
    assert!(output.status.success(), "{tool} {name}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

pub fn read(bytes: &[u8]) -> Result<(Module, Vec<Function>)> {
    let options = ReadOptions { keep_names: true, ..ReadOptions::default() };
    let (module, bodies) = tenonc_llvm::read("input", bytes.to_vec(), &options)?;
    let mut functions = Vec::new();
    for (id, symbol) in module.symbols.iter() {
        if symbol.function().is_some_and(|info| info.has_body) {
            let mut function = Function::default();
            bodies.read(&module, id, &mut function)?;
            functions.push(function);
        }
    }
    Ok((module, functions))
}

/// Reads, verifies and prints.
pub fn dump(bytes: &[u8]) -> String {
    let (module, functions) = read(bytes).unwrap_or_else(|error| panic!("{error}"));
    let mut symbols: Vec<_> = module.symbols.values().iter().collect();
    // LLVM's tools give intrinsics attributes that the source does not state.
    symbols.retain(|symbol| symbol.function().is_none() || !symbol.name.0.starts_with(b"llvm."));
    symbols.sort_by_key(|symbol| &symbol.name);
    let mut text = format!("{} {:?} {:?} {:?}\n", module.triple, module.flags, module.inline_asm, module.types.layout);
    for symbol in symbols {
        let mut symbol = symbol.clone();
        let comdat = symbol.comdat.take().map(|index| &module.comdats[index as usize]);
        writeln!(text, "{symbol:?} {comdat:?}").unwrap();
    }
    for function in &functions {
        tenonc_ir::verify(&module, function).unwrap_or_else(|error| panic!("{error}\n{}", function.display(&module)));
        text += &print(&module, function);
        writeln!(text, "{:?}\n{:?}\n{:?}", function.call_sites, function.call_params, function.inline_asms).unwrap();
        for block in function.blocks() {
            let weights: Vec<_> = function.edges(block).iter().map(|edge| edge.weight).collect();
            writeln!(text, "{block} {:?} {weights:?}", function.label(block)).unwrap();
        }
        // Only text numbers its unnamed blocks.
        let names = function.source.block_names.iter().filter(|(_, name)| !name.0.iter().all(u8::is_ascii_digit));
        let names: Vec<_> = names.collect();
        writeln!(text, "{names:?}").unwrap();
    }
    renumber(&renumber(&text, "symbol"), "aggregate")
}

pub fn print(module: &Module, function: &Function) -> String {
    renumber(&function.display(module).to_string(), "v")
}

/// Numbers the words that are `prefix` and a number in the order of their first appearance.
fn renumber(text: &str, prefix: &str) -> String {
    let mut numbers = HashMap::new();
    let is_separator = |letter: char| !letter.is_alphanumeric();
    let pieces = text.split_inclusive(is_separator).map(|piece| {
        let word = piece.trim_end_matches(is_separator);
        match word.strip_prefix(prefix).and_then(|number| number.parse::<u32>().ok()) {
            Some(number) => {
                let next = numbers.len();
                format!("{prefix}{}{}", numbers.entry(number).or_insert(next), &piece[word.len()..])
            }
            None => piece.to_owned(),
        }
    });
    pieces.collect()
}

pub fn assert_same(text: &[u8], bitcode: &[u8], what: &str) {
    let (text, bitcode) = (dump(text), dump(bitcode));
    for (from_text, from_bitcode) in text.lines().zip(bitcode.lines()) {
        assert_eq!(from_text, from_bitcode, "{what}");
    }
    assert_eq!(text.len(), bitcode.len(), "{what}");
}

/// A variable's size, bytes and references, in words.
pub fn data(module: &Module, name: &str) -> String {
    let SymbolKind::Variable(variable) = &module.symbols[module.find_symbol(name).unwrap()].kind else {
        panic!("{name}")
    };
    let data = variable.initializer.as_ref().unwrap();
    let place = |location| match location {
        Location::Symbol(symbol) => module.symbols[symbol].name.to_string(),
        Location::Block(symbol, label) => format!("{}.{label}", module.symbols[symbol].name),
    };
    let mut text = format!("{} {:x?}", data.size, data.bytes);
    for reference in &data.references {
        let minus = reference.minus.map_or(String::new(), |minus| format!("-{}", place(minus)));
        let (offset, size, addend) = (reference.offset, reference.size, reference.addend);
        write!(text, " {size}@{offset}={}{minus}{addend:+}", place(reference.target)).unwrap();
    }
    text
}

//! Damages valid inputs of each parser. The command must take the result or refuse it clearly, and soon.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use rayon::prelude::*;

use super::{Campaign, reduce};
use crate::conformance::case::{Failure, Fault};
use crate::process::{self, observe};
use crate::toolchain::{Build, Language, Launch, Relocation, Toolchain};
use crate::workspace;

const CPU_SECONDS: u64 = 10;
const OLD_OUTPUT: &str = "old";

/// Numbers at which sizes and indices overflow.
const EDGES: [&str; 12] = [
    "0",
    "1",
    "-1",
    "7",
    "63",
    "129",
    "4095",
    "65536",
    "2147483647",
    "4294967296",
    "9223372036854775807",
    "18446744073709551615",
];

struct Parser {
    name: &'static str,
    is_text: bool,
    /// One is picked for each input, whose name follows it.
    commands: &'static [&'static str],
    samples: Vec<Vec<u8>>,
}

const COMPILE: &[&str] = &["-O2 -o out.o", "-O0 -o out.o", "-O2 -filetype=asm -o out.o"];

fn parsers(toolchain: &Toolchain, tenonc: &Path) -> Result<Vec<Parser>> {
    let (root, scratch) = (workspace::root(), tempfile::tempdir()?);
    let file = scratch.path().join("sample");
    let made = |command: &mut Command| process::output(command).and_then(|_| Ok(fs::read(&file)?));
    let (mut text, mut bitcode, mut assembly, mut objects) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for name in [
        "tests/programs/language/masked_and_rare.ll",
        "crates/tenonc/tests/sections.ll",
        "tests/programs/language/tail_calls.ll",
    ] {
        text.push(fs::read(root.join(name))?);
        bitcode.push(made(Command::new("llvm-as-22").arg(root.join(name)).arg("-o").arg(&file))?);
    }
    for (name, flag) in [
        ("crates/tenonc/tests/debug/shapes.cpp", "-g"),
        ("tests/programs/language/exception_filters.cpp", "-std=c++14"),
        ("tests/programs/pitfalls/varargs_mixed.c", "-g"),
        ("tests/programs/language/asm_goto.c", "-g0"),
    ] {
        for (kind, samples) in [("-S", &mut text), ("-c", &mut bitcode)] {
            let mut clang = toolchain.clang(Language::of(Path::new(name)));
            samples
                .push(made(clang.args(["-O1", "-emit-llvm", kind, flag]).arg(root.join(name)).arg("-o").arg(&file))?);
        }
        let module = scratch.path().join("sample.bc");
        fs::rename(&file, &module)?;
        let generate = || toolchain.generate(tenonc, Build::at_level(2), &module, &file);
        objects.push(made(&mut generate())?);
        assembly.push(made(Command::new(tenonc).args(["-filetype=asm", "-o"]).arg(&file).arg(&module))?);
    }
    assembly.push(fs::read(root.join("crates/tenonc/tests/directives.s"))?);
    let (bare, object) = (super::freestanding(toolchain)?, scratch.path().join("sample.o"));
    process::output(&mut bare.generate(
        tenonc,
        Build::at_level(2),
        &root.join("tests/programs/pitfalls/phi_cycles.ll"),
        &object,
    ))?;
    let program = made(&mut bare.link(&Launch::default(), Relocation::Static, &object, &file)?)?;
    objects.push(program.clone());
    let descriptions =
        [workspace::find(&root, "examples/*.isa")?, workspace::find(&root, "crates/tenonc/tests/*/*.isa")?];
    let descriptions = descriptions.concat().iter().map(fs::read).collect::<Result<_, _>>()?;
    Ok(vec![
        Parser { name: "ll", is_text: true, commands: COMPILE, samples: text },
        Parser { name: "bc", is_text: false, commands: COMPILE, samples: bitcode },
        Parser {
            name: "isa",
            is_text: true,
            commands: &["check", "check", "runtime -o out.o", "header -o out.o"],
            samples: descriptions,
        },
        Parser { name: "s", is_text: true, commands: &["as -o out.o"], samples: assembly },
        Parser { name: "o", is_text: false, commands: &["dis -o out.o"], samples: objects },
        Parser { name: "elf", is_text: false, commands: &["sim --max-steps=100000"], samples: vec![program] },
    ])
}

pub fn run(campaign: &Campaign<'_>, toolchain: &Toolchain) -> Result<()> {
    let chosen = &campaign.options.parser;
    let mut parsers = parsers(toolchain, &campaign.tenonc)?;
    parsers.retain(|parser| chosen.is_empty() || chosen.iter().any(|name| name == parser.name));
    parsers.iter().par_bridge().try_for_each(|parser| damage(campaign, parser))
}

fn damage(campaign: &Campaign<'_>, parser: &Parser) -> Result<()> {
    let (options, folder) = (campaign.options, tempfile::tempdir()?);
    let (start, mut count, mut refused) = (Instant::now(), 0, 0);
    while options.minutes.map_or(count < options.mutants, |minutes| start.elapsed() < Duration::from_secs(60 * minutes))
    {
        let seed = options.seed << 32 | count;
        let mut random = fastrand::Rng::with_seed(seed);
        let mut input = parser.samples[random.usize(..parser.samples.len())].clone();
        for _ in 0..[1, 1, 2, 4][random.usize(..4)] {
            input = if parser.is_text { damage_text(&input, &mut random) } else { damage_bytes(input, &mut random) };
        }
        let command = parser.commands[random.usize(..parser.commands.len())];
        let check = |input: &[u8]| check(&campaign.tenonc, command, folder.path(), input);
        count += 1;
        let Some(failure) = check(&input)? else { continue };
        if failure.fault == Fault::ClearError {
            refused += 1;
        } else if campaign.is_new(&failure) {
            if parser.is_text && failure.fault != Fault::Timeout {
                let lines = input.split_inclusive(|&byte| byte == b'\n').collect();
                let is_same = |other: Failure| other.fault == failure.fault;
                input = reduce::shorten(lines, |lines| Ok(check(&lines.concat())?.is_some_and(is_same)))?.concat();
            }
            campaign.keep(&format!("mutant-{seed}.{}", parser.name), &input, command, &failure)?;
        }
    }
    println!(".{}: {count} mutants, of which {refused} were refused", parser.name);
    Ok(())
}

fn check(tenonc: &Path, command: &str, folder: &Path, input: &[u8]) -> Result<Option<Failure>> {
    fs::write(folder.join("input"), input)?;
    fs::write(folder.join("out.o"), OLD_OUTPUT)?;
    let finished =
        observe(Command::new(tenonc).args(command.split(' ')).arg("input").current_dir(folder), CPU_SECONDS)?;
    let is_touched = fs::read(folder.join("out.o"))? != OLD_OUTPUT.as_bytes();
    // A simulated program may end with any status.
    let has_run = command.starts_with("sim") && finished.status.code().is_some() && !finished.stderr.contains("error:");
    Ok((!finished.succeeded() && !has_run).then(|| Failure::of_compiler(&finished, is_touched)))
}

fn damage_bytes(mut bytes: Vec<u8>, random: &mut fastrand::Rng) -> Vec<u8> {
    let (position, other) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
    let end = bytes.len().min(position + random.usize(1..=8));
    match random.u8(..32) {
        0 => bytes.truncate(position + 1),
        1..=3 => bytes[position..end].fill([0, 0xff][random.usize(..2)]),
        4..=9 => bytes[position] = bytes[other],
        _ => bytes[position] ^= 1 << random.u8(..8),
    }
    bytes
}

/// Most changes keep the syntax, and so reach what lies behind the parser.
fn damage_text(text: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let class = |byte: &u8| {
        if byte.is_ascii_digit() {
            0
        } else if byte.is_ascii_alphabetic() || b"_.".contains(byte) {
            1
        } else {
            *byte
        }
    };
    let by_lines = random.u8(..4) == 0;
    let mut pieces: Vec<&[u8]> = match by_lines {
        true => text.split_inclusive(|&byte| byte == b'\n').collect(),
        false => text.chunk_by(|a, b| class(a) == class(b)).collect(),
    };
    let words: Vec<usize> = (0..pieces.len()).filter(|&at| by_lines || class(&pieces[at][0]) < 2).collect();
    let Some(&position) = random.choice(&words) else { return text.to_vec() };
    let (anywhere, noise) = (random.usize(..pieces.len()), [random.u8(..)]);
    // A word that follows the same text is likely to be of the same kind.
    let context = |at: usize| (class(&pieces[at][0]), pieces[at.saturating_sub(1)], pieces.get(at + 1).copied());
    let alike: Vec<usize> = words.iter().copied().filter(|&at| context(at) == context(position)).collect();
    match random.u8(..8) {
        0 => pieces[anywhere] = b"",
        1 => pieces.insert(position, pieces[anywhere]),
        _ if by_lines => pieces.swap(position, anywhere.clamp(position.saturating_sub(4), position + 4)),
        2 => pieces[anywhere] = &noise,
        3..=5 if pieces[position][0].is_ascii_digit() => {
            pieces[position] = EDGES[random.usize(..EDGES.len())].as_bytes()
        }
        _ => pieces[position] = pieces[alike[random.usize(..alike.len())]],
    }
    pieces.concat()
}

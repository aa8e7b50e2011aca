//! Every function and macro of clang's vector headers, which must give what it gives through `llc`.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, anyhow};
use regex_lite::Regex;

use super::case::{Case, Expect};
use super::{Harness, Options, Test};
use crate::toolchain::{Build, Language};
use crate::{cache, process};

const CALLS_PER_TEST: usize = 500;
const PRELUDE: &str = "#include <stdio.h>
#include <string.h>
static _Alignas(64) unsigned long memory[80];
#define IN(T, p) ({ T v; memcpy(&v, p, sizeof v); v; })
#define OUT(call) { __auto_type result = call; memcpy(memory, &result, sizeof result); }
";

struct Header {
    include: &'static str,
    flags: &'static [&'static str],
    /// The names that are not tried: they give no definite result, or need a feature that is not described.
    skipped: &'static str,
    /// Each macro that takes constants is tried with these, as far as clang allows them.
    constants: &'static [u32],
}

const X86: Header = Header {
    include: "#include <immintrin.h>\n",
    flags: &["-march=x86-64-v3", "-maes", "-mpclmul", "-madx", "-msha"],
    skipped: "undefined|mwait|monitor|prefetch|setcsr|cast..+128_..+256",
    constants: &[1, 4, 13, 0x1b, 0x4d, 0xb2],
};
const X86_FILES: &str = "mmintrin xmmintrin emmintrin pmmintrin tmmintrin smmintrin crc32intrin popcntintrin avxintrin \
    avx2intrin fmaintrin f16cintrin bmiintrin bmi2intrin lzcntintrin adcintrin __wmmintrin_aes __wmmintrin_pclmul";

const NEON: Header = Header {
    include: "#include <arm_neon.h>\n",
    flags: &["-march=armv8.2-a+crypto+nosm4+sha3+dotprod"],
    skipped: "reinterpret|f16|f8|vcmla|vluti|sudot|usdot|vfml[as]lq?_lane|ldap1|stl1|vbf|vsm3",
    constants: &[1, 3, 7],
};

/// A function's name, its parameters' types (`None` for a constant), and whether it gives a value.
type Signature = (String, Vec<Option<String>>, bool);

pub fn tests(options: &Options) -> Result<Vec<Test>> {
    let (header, signatures) = match options.target.target().architecture {
        "x86_64" => (&X86, x86_signatures()?),
        "aarch64" => (&NEON, neon_signatures()?),
        _ => return Ok(Vec::new()),
    };
    let (skipped, mut seen) = (Regex::new(header.skipped)?, HashSet::new());
    let wanted = signatures.into_iter().filter(|it| !skipped.is_match(&it.0) && seen.insert(it.0.clone()));
    let calls: Vec<_> = wanted.flat_map(|signature| calls(header, &signature)).collect();
    let test = |(number, calls): (usize, &[(String, String)])| {
        let (name, calls) = (format!("intrinsics/{number}"), calls.to_vec());
        Test::new(name.clone(), move |harness| cases(harness, &name, header, &calls))
    };
    Ok(calls.chunks(CALLS_PER_TEST).enumerate().map(test).collect())
}

fn read_header(name: &str) -> Result<String> {
    let folder = process::output(Command::new(Language::C.clang()).arg("-print-resource-dir"))?;
    let text = fs::read_to_string(Path::new(folder.trim()).join(format!("include/{name}.h")))?.replace("\\\n", " ");
    Ok(text.lines().filter(|line| !line.starts_with("///")).flat_map(|line| [line, "\n"]).collect())
}

/// `pattern` captures a function's result, name and parameters.
fn functions(pattern: &str, text: &str) -> Result<Vec<Signature>> {
    let is_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let signature = |found: regex_lite::Captures| {
        let types = found[3].split(',').map(|param| param.trim().trim_end_matches(is_name).trim());
        let types = types.filter(|ty| !ty.is_empty()).map(|ty| Some(ty.to_owned()));
        (found[2].to_owned(), types.collect(), !found[1].split_whitespace().any(|word| word == "void"))
    };
    Ok(Regex::new(pattern)?.captures_iter(text).map(signature).collect())
}

/// `type_of` takes a macro's name, a parameter and the body.
fn macros(text: &str, type_of: impl Fn(&str, &str, &str) -> Option<String>) -> Vec<Signature> {
    let signature = |line: &str| {
        let (name, rest) = line.strip_prefix("#define ")?.split_once('(')?;
        let (params, body) = rest.split_once(')')?;
        let types = params.split(',').map(|param| type_of(name, param.trim(), body)).collect();
        (name.starts_with("_mm") || name.starts_with('v')).then(|| (name.to_owned(), types, !name.starts_with("vst")))
    };
    text.lines().filter_map(signature).filter(|it| !it.0.contains(' ')).collect()
}

fn x86_signatures() -> Result<Vec<Signature>> {
    #[cfg(target_arch = "x86_64")]
    let sha = is_x86_feature_detected!("sha").then_some("shaintrin");
    #[cfg(not(target_arch = "x86_64"))]
    let sha = None;
    let text: String = X86_FILES.split_whitespace().chain(sha).map(read_header).collect::<Result<_>>()?;
    let mut signatures = functions(r"static __inline_*\s([^(){};#]*?)\s(\w+)\s*\(([^()]*)\)\s*\{", &text)?;
    signatures.extend(macros(&text, |name, param, body| {
        let cast = body.split_once(&format!(")({param})")).and_then(|(before, _)| Some(before.rsplit_once('(')?.1));
        let lanes = [("ps", ""), ("ss", ""), ("pd", "d"), ("sd", "d")].into_iter().find(|it| name.ends_with(it.0));
        let usual = format!("__m{}{}", if name.contains("256") { 256 } else { 128 }, lanes.map_or("i", |it| it.1));
        match cast {
            Some("int" | "char") if !matches!(param, "LA" | "LB") => None,
            Some(ty) if !ty.starts_with("__v") => Some(ty.to_owned()),
            _ => (cast.is_some() || matches!(param, "X" | "Y" | "V" | "a" | "b")).then_some(usual),
        }
    }));
    Ok(signatures)
}

fn neon_signatures() -> Result<Vec<Signature>> {
    let text = read_header("arm_neon")?;
    let pattern = r#"target\("(?:(?:aes|sha2|sha3|dotprod|v8\.1a),)?neon"\)\)\) (\w+) (v\w+)\(([^()]*)\)"#;
    let mut signatures = functions(pattern, &text)?;
    signatures.extend(macros(&text, |name, param, body| match body.split_once(&format!(" = {param};")) {
        Some((before, _)) => before.split_whitespace().nth_back(1).map(str::to_owned),
        None => (param == "__p0" && (name.starts_with("vld") || name.starts_with("vst"))).then(|| "void *".to_owned()),
    }));
    Ok(signatures)
}

/// The name and the one-line definition of each function that tries this one.
fn calls(header: &Header, (name, params, has_result): &Signature) -> Vec<(String, String)> {
    let call = |constant: &u32| {
        let argument = |(position, ty): (usize, &Option<String>)| {
            let Some(ty) = ty.as_deref() else { return constant.to_string() };
            let table = match ty {
                _ if ty.contains('*') => return format!("(void *)(memory + {})", 8 + 8 * position),
                _ if ["__m128", "__m256", "float"].contains(&ty) || ty.starts_with("float32") => 's',
                _ if ["__m128d", "__m256d", "double"].contains(&ty) || ty.starts_with("float64") => 'd',
                _ => 'i',
            };
            let is_index = name.contains("gather") && position == 1 + usize::from(name.contains("mask"));
            format!("IN({ty}, {table} + {}){}", 64 * position, if is_index { " & 15" } else { "" })
        };
        let call = format!("{name}({})", params.iter().enumerate().map(argument).collect::<Vec<_>>().join(", "));
        let (own, body) = (format!("try_{name}_{constant}"), if *has_result { format!("OUT({call})") } else { call });
        (
            own.clone(),
            format!("static void {own}(unsigned char *i, unsigned char *s, unsigned char *d) {{ {body}; }}\n"),
        )
    };
    header.constants.iter().take(if params.contains(&None) { usize::MAX } else { 1 }).map(call).collect()
}

/// Leaves out the calls that clang refuses, most of them for a constant that is out of range.
fn write_program(harness: &Harness, header: &Header, calls: &[(String, String)], path: &Path) -> Result<()> {
    let start = [header.include, PRELUDE].concat();
    fs::write(path, calls.iter().fold(start.clone(), |text, call| text + &call.1))?;
    let mut clang = harness.toolchain.clang(Language::C);
    clang.args(header.flags).args(["-w", "-fsyntax-only", "-ferror-limit=0", "-fno-caret-diagnostics", "-xc"]);
    let errors = process::observe(clang.arg(path), 120)?.stderr;
    let is_refused =
        |index: usize| errors.contains(&format!("{}:{}:", path.display(), start.lines().count() + index + 1));
    let kept: Vec<_> = calls.iter().enumerate().filter(|it| !is_refused(it.0)).map(|it| it.1).collect();
    let definitions: String = kept.iter().map(|call| call.1.as_str()).collect();
    let entries: Vec<String> = kept.iter().map(|(name, _)| format!("{{\"{name}\", {name}}}")).collect();
    let all = format!(
        "struct {{ const char *name; __typeof__({}) *run; }} all[] = {{{}}};\n",
        kept[0].0,
        entries.join(",\n")
    );
    Ok(fs::write(path, [&start, &definitions, &all, include_str!("intrinsics.c")].concat())?)
}

fn cases(harness: &Harness, name: &str, header: &Header, calls: &[(String, String)]) -> Result<Vec<Case>> {
    let inputs = (&harness.toolchain.identity, calls, PRELUDE, include_str!("intrinsics.c"));
    let source = format!("{name}.{}.c", cache::fingerprint(inputs));
    let source = cache::entry(&source, |path| write_program(harness, header, calls, path))?;
    let mut cases = Vec::new();
    for &ir_level in &harness.options.ir_levels {
        let module = harness.bitcode(name, &source, ir_level, header.flags)?.map_err(|why| anyhow!(why))?;
        let case = |level: u8| Case::new(&module, Build::at_level(level));
        let expected = case(2).through_llc(&harness.toolchain)?.map_err(|why| anyhow!("through llc: {why}"))?;
        let checked = |&level: &u8| Case { expect: Expect::Output(expected.clone()), ..case(level) };
        cases.extend(harness.options.levels.iter().map(checked));
    }
    Ok(cases)
}

//! Input that is too large, malformed or oddly saved, and output that cannot be written.

use std::fs;
use std::process::{Command, Output};

use object::{Object, ObjectSymbol};

const TENONC: &str = env!("CARGO_BIN_EXE_tenonc");
const COMPILE: &str = "-mtriple=x86_64-linux-gnu -filetype=obj input -o out";
const ASSEMBLE: &str = "as -mtriple=x86_64-linux-gnu input -o out";
const DESCRIBE: &str = "header -mtriple=x86_64-linux-gnu input -o out";

struct Run {
    folder: tempfile::TempDir,
    output: Output,
}

/// Runs a script in which `$0` is the command, with 4 GiB of memory and an old `out`. The limit on time is for hangs.
fn shell(script: &str, input: &[u8]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("input"), input).unwrap();
    fs::write(folder.path().join("out"), "old").unwrap();
    let script = format!("ulimit -v 4194304; ulimit -t 20; ulimit -c 0; {script}");
    let output = Command::new("bash").args(["-c", &script, TENONC]).current_dir(&folder).output().unwrap();
    Run { folder, output }
}

impl Run {
    fn out(&self) -> Vec<u8> {
        fs::read(self.folder.path().join("out")).unwrap()
    }

    fn message(&self) -> String {
        format!("{}: {:.400}", self.output.status, String::from_utf8_lossy(&self.output.stderr))
    }

    fn is_refusal(&self, cause: &str) -> bool {
        let message = String::from_utf8_lossy(&self.output.stderr);
        let is_clear = message.starts_with("error: ") && message.contains(cause) && !message.contains("internal");
        let is_tidy = self.out() == b"old" && fs::read_dir(&self.folder).unwrap().count() == 2;
        self.output.status.code() == Some(1) && is_clear && is_tidy
    }

    #[track_caller]
    fn succeeded(self) -> Self {
        assert!(self.output.status.success(), "{}", self.message());
        self
    }
}

fn tenonc(arguments: &str, input: &str) -> Run {
    shell(&format!("exec \"$0\" {arguments}"), input.as_bytes())
}

#[track_caller]
fn assert_refuses(arguments: &str, cases: &[(&str, &str)]) {
    let complaint = |&(input, cause): &(&str, &str)| {
        let run = tenonc(arguments, input);
        (!run.is_refusal(cause)).then(|| format!("{input:.150}\n  wanted `{cause}`, got {}\n", run.message()))
    };
    let complaints: String = cases.iter().filter_map(complaint).collect();
    assert!(complaints.is_empty(), "{complaints}");
}

fn body(text: &str) -> String {
    format!("declare void @g(...)\ndefine void @f(ptr %p, i1 %c) {{\n{text}\nret void\n}}")
}

fn nested(open: &str, inner: &str, close: &str) -> String {
    format!("{}{inner}{}", open.repeat(20_000), close.repeat(20_000))
}

#[test]
fn modules_past_a_limit() {
    let aliases: String = (0..2000).map(|n| format!("@a{n} = alias i8, ptr @a{}\n", n + 1)).collect();
    let halves = "%a = alloca [1500000000 x i8]\n%b = alloca [1500000000 x i8]\ncall void (...) @g(ptr %a, ptr %b)";
    let five: String = (0..5).map(|n| format!("@g{n} = global [4000000000000000000 x i8] zeroinitializer\n")).collect();
    assert_refuses(
        COMPILE,
        &[
            ("@g = global i65537 0", "65536"),
            ("@g = global <4096 x i8> undef", "4095"),
            (&format!("@g = global {} undef", nested("{", "i8", "}")), "nested"),
            (&format!("@g = global ptr {}", nested("getelementptr (i8, ptr ", "@g", ", i64 1)")), "nested"),
            (&format!("{aliases}@a2000 = global i8 0"), "alias"),
            ("@g = global [18446744073709551615 x i64] undef", "too large"),
            ("@g = global [99999999999999999999 x i8] undef", "error"),
            (&five, "too large"),
            ("@g = global [1000000000000 x i8] zeroinitializer, section \".data\"", "too large"),
            ("@g = constant [1000000000000 x i8] zeroinitializer", "too large"),
            ("@a = global i8 1\n@g = global i8 1, align 4294967296", "too large"),
            ("define void @a() { ret void }\ndefine void @f() align 4294967296 { ret void }", "too large"),
            ("@g = global i8 1, align 8589934592", "align"),
            (&body("%a = alloca [1099511627776 x i8]\ncall void (...) @g(ptr %a)"), "2 GiB"),
            (&body(halves), "2 GiB"),
            (&body("%a = alloca i8, align 4294967296\ncall void (...) @g(ptr %a)"), "2 GiB"),
            (&body("call void (...) @g(ptr byval([4294967296 x i8]) %p)"), "2 GiB"),
            (&body("%v = load [1000000000 x i8], ptr %p\nstore [1000000000 x i8] %v, ptr %p"), "65536"),
            (&body("store [65536 x [65536 x i8]] zeroinitializer, ptr %p"), "65536"),
            (
                &body(
                    "%v = load <4095 x i65536>, ptr %p\n%w = mul <4095 x i65536> %v, %v\nstore <4095 x i65536> %w, ptr %p",
                ),
                "vector",
            ),
        ],
    );
    assert_refuses(
        "-mtriple=riscv32 -filetype=obj input -o out",
        &[("@g = global [5000000000 x i8] zeroinitializer", "too large")],
    );
}

#[test]
fn modules_that_make_no_sense() {
    assert_refuses(
        COMPILE,
        &[
            ("#include <stdio.h>\nint main(void) { return 0; }", "-emit-llvm"),
            ("int main(void) { return 0; }", "-emit-llvm"),
            ("BC\u{c0}\u{de}", "error"),
            ("\x7fELF\x02\x01\x01\0", "ELF"),
            (&body("%x = add i32 %y, 1\n%y = add i32 %x, 1\nstore i32 %y, ptr %p"), "in function `f`"),
            ("$\"a\\00\" = comdat any\n@g = global i8 1, comdat($\"a\\00\")", "zero byte"),
            ("@g = global i8 1, section \"a\\00\"", "zero byte"),
            (&body("%x = add i32 %x, 1\nstore i32 %x, ptr %p"), "in function `f`"),
            (
                &body("br i1 %c, label %a, label %b\na: %x = load i32, ptr %p\nbr label %b\nb: store i32 %x, ptr %p"),
                "in function `f`",
            ),
            (&body("switch i1 %c, label %a [i1 0, label %a i1 0, label %b]\na: ret void\nb:"), "twice"),
            (&body("%x = load atomic i24, ptr %p seq_cst, align 4"), "atomic"),
            (&body("%x = landingpad { ptr, i32 } cleanup"), "landing"),
            (&body("%x = extractvalue { i8 } undef, 1"), "error"),
            (&body("%x = shufflevector <2 x i8> undef, <2 x i8> undef, <2 x i32> <i32 0, i32 4>"), "error"),
            (&body("call void @llvm.va_start.p0(ptr %p)"), "va_start"),
            (&body("call void @llvm.aarch64.isb(i32 15)"), "llvm.aarch64.isb"),
            (&body("call void asm \"mov $5, %eax\", \"r\"(i1 %c)"), "operand"),
        ],
    );
}

#[test]
fn a_wide_vector_does_not_reach_foreign_code_in_halves() {
    let call = body("%v = call <8 x double> @sine()\nstore <8 x double> %v, ptr %p") + "declare <8 x double> @sine()";
    assert_refuses(&format!("-mcpu=x86-64-v4 {COMPILE}"), &[(&call, "AVX-512")]);
    assert_refuses(COMPILE, &[(&format!("{call} \"target-features\"=\"+avx512vl\""), "AVX-512")]);
    tenonc(&format!("-mcpu=x86-64-v3 {COMPILE}"), &call).succeeded();
}

#[test]
fn descriptions_past_a_limit() {
    let doubling: String = (0..30).map(|n| format!("def f{}(x) = f{n}(x) + f{n}(x + 1)\n", n + 1)).collect();
    let texts: String = (0..60).map(|n| format!("let s{} = \"{{s{n}}}{{s{n}}}\"\n", n + 1)).collect();
    let lists: String = (0..60).map(|n| format!("let s{} = [s{n}, s{n}]\n", n + 1)).collect();
    let tuples: String = (0..60).map(|n| format!("let s{} = (s{n}, s{n})\n", n + 1)).collect();
    assert_refuses(
        DESCRIBE,
        &[
            ("for a in 0..4000 { for b in 0..4000 { for c in 0..4000 {} } }", "steps"),
            ("for a in 0..1000000000 {}", "4096"),
            (&format!("def f0(x) = x\n{doubling}let y = f30(1)"), "steps"),
            (&format!("let s0 = \"ab\"\n{texts}"), "parts"),
            (&format!("let s0 = [1]\n{lists}"), "4096"),
            (&format!("let s0 = 1\n{tuples}"), "parts"),
            ("include \"input\"", "nested"),
            (&nested("if 1 == 1 { ", "", "}"), "nested"),
            (&format!("let x = {}", nested("-", "1", "")), "nested"),
            (&format!("let x = {}", nested("", "1", " + 1")), "nested"),
            ("for n in 0..4000 { register \"q{n}\" { number n } }", "registers"),
            ("state big: vector(i64, 100000)", "error"),
        ],
    );
}

#[test]
fn assembly_past_a_limit() {
    assert_refuses(
        ASSEMBLE,
        &[
            (".macro again\nagain\n.endm\nagain", "nested"),
            (".include \"input\"", "nested"),
            (".rept 1000000000000\nnop\n.endr", "expands to more than"),
            (".zero 1000000000000", "larger than"),
            (".fill 1000000000, 8, 1", "count"),
            (".org 0x7fffffffffff", "larger than"),
            ("nop\n.p2align 40", "error"),
            (&format!(".long {}", nested("(", "1", ")")), "error"),
            (".set a, b\n.set b, a\n.long a", "error"),
            (".long 1 / 0", "error"),
        ],
    );
}

#[test]
fn a_failed_write_leaves_nothing() {
    let input = format!("@g = global [200000 x i8] c\"{}\"", "x".repeat(200_000));
    let full = shell(&format!("ulimit -f 8; exec \"$0\" {COMPILE}"), input.as_bytes());
    assert!(full.is_refusal("cannot write out"), "{}", full.message());
    let closed = shell("\"$0\" input -o - | true; exit ${PIPESTATUS[0]}", input.as_bytes());
    assert!(closed.is_refusal("cannot write"), "{}", closed.message());
    assert!(tenonc("input -o missing/out", &input).is_refusal("cannot write missing/out"));
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    for (arguments, clean) in [
        (COMPILE, include_str!("sections.ll")),
        (ASSEMBLE, include_str!("directives.s")),
        (DESCRIBE, include_str!("../../../examples/accumulator.isa")),
    ] {
        let saved = format!("\u{feff}{}", clean.trim_end().replace('\n', "\r\n"));
        assert!(
            tenonc(arguments, &saved).succeeded().out() == tenonc(arguments, clean).succeeded().out(),
            "{arguments}"
        );
    }
}

const NAMES: [&str; 9] = ["a b", "q\"x", "back\\slash", "</script><b>&", "*/ ??/", "é;#!", "1st", "rax", "a@b"];

fn oddly_named() -> String {
    let escaped = |name: &str| name.bytes().map(|byte| format!("\\{byte:02X}")).collect::<String>();
    let function = |name: &&str| {
        let name = escaped(name);
        format!("@\"{name}.data\" = global ptr @\"{name}\", section \".data.{name}\"\n")
            + &format!("define ptr @\"{name}\"() {{\n call ptr @\"{name}\"()\n ret ptr @\"{name}.data\"\n}}\n")
    };
    format!("source_filename = \"{}\"\n{}", escaped(&NAMES.concat()), NAMES.iter().map(function).collect::<String>())
}

#[test]
fn names_stay_names_in_assembly() {
    let own = ["x86_64", "aarch64", "riscv64", "sparc64", "hexagon"]
        .map(|triple| (triple, format!("\"$0\" as -mtriple={triple}")));
    // For the other targets, it takes no quoted name in a call.
    let llvm = ["x86_64", "aarch64"].map(|triple| (triple, format!("llvm-mc-22 -filetype=obj -triple={triple}")));
    for (triple, assemble) in own.into_iter().chain(llvm) {
        let script = format!("\"$0\" -mtriple={triple} input -o text && {assemble} text -o out");
        let object = shell(&script, oddly_named().as_bytes()).succeeded().out();
        let object = object::File::parse(&*object).unwrap();
        assert!(object.symbols().all(|symbol| !symbol.is_undefined() || symbol.name() == Ok("")), "{script}");
        NAMES.iter().for_each(|name| assert!(object.symbol_by_name(name).is_some(), "{script}: {name}"));
    }
}

#[test]
fn names_stay_names_in_json_and_html() {
    let explain = |flag: &str| {
        String::from_utf8(tenonc(&format!("explain {flag} input -o out"), &oddly_named()).succeeded().out()).unwrap()
    };
    let json = serde_json::from_str::<serde_json::Value>(&explain("--json")).unwrap();
    let names: Vec<_> =
        json["functions"].as_array().unwrap().iter().map(|function| function["name"].as_str().unwrap()).collect();
    assert_eq!(names, NAMES);
    assert!(!explain("--html").contains("</script><b>"));
}

#[test]
fn names_stay_names_in_c() {
    let description = r#"inst "odd */ \" ??/ %s"(d: i32) {
        does d = d * d + 1
        intrinsic "llvm.odd */ \" name"
        syntax "odd */ \" %s {d}"
        encoding 0x0f 0x04 register(d)
    }"#;
    for command in ["header", "runtime"] {
        let script = format!(
            "\"$0\" {command} -mtriple=x86_64 input -o out && clang-22 -Werror -std=c11 -fsyntax-only -x c out"
        );
        shell(&script, description.as_bytes()).succeeded();
    }
}

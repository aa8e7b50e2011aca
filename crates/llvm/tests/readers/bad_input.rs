//! Bad input gives an error that names its place and cause, and never a panic.

use crate::support::{read, run, sample};

#[track_caller]
fn assert_rejects(source: &str, place: &str, cause: &str) {
    let report = read(source.as_bytes()).map(drop).expect_err(cause).to_string();
    assert!(report.contains(cause) && report.contains(&format!("input:{place}")), "{report:.2000}");
}

#[test]
fn bad_bodies() {
    for (body, place, cause) in [
        ("ret i32 %y", "2:9", "`%y` is not defined"),
        ("br label %nowhere", "2:10", "not defined as a label"),
        ("%y = add i32 %x, 1", "3:1", "expected a terminator"),
        ("%y = add i64 %x, 1", "2:14", "expected a value of type i64, found one of type i32"),
        ("%x = add i32 1, 1", "2:1", "defined twice"),
        ("%y = fadd i32 %x, %x", "2:1", "cannot take an operand of type i32"),
        ("%y = zext i32 %x to i8", "2:1", "cannot `zext` i32 to i8"),
        ("ret i8 0", "2:1", "expected a value of type i32"),
        ("frobnicate", "2:1", "not an instruction"),
        ("a: br label %a", "2:4", "entry block"),
        ("br label %a\na: %p = phi i32 [0, %0]\nbr label %a", "3:1", "lacks an entry"),
        ("br label %a\na: %p = phi i32 [0, %0], [1, %a]\nret i32 0", "3:1", "does not branch to it"),
        ("call i32 (i32) @f(i8 0)", "2:1", "expected a value of type i32"),
        ("call i32 @g()", "2:10", "`@g` is not declared"),
        ("call i32 @f(i32 0) [ \"deopt\"() ]", "2:1", "operand bundles"),
        ("call i32 @llvm.smax.i32(i32 0)", "2:1", "arguments that it does not take"),
        ("%p = cleanuppad within none []", "2:6", "funclets"),
        ("%p = alloca i64, i64 -1", "2:1", "too large"),
    ] {
        assert_rejects(&format!("define i32 @f(i32 %x) {{\n{body}\n}}"), place, cause);
    }
}

#[test]
fn bad_modules() {
    for (source, cause) in [
        ("#include <stdio.h>\nint main() {}", "-emit-llvm"),
        ("@g = global i65537 0", "65536"),
        ("@g = global <4096 x i8> undef", "4095"),
        ("@g = global <vscale x 4 x i8> undef", "scalable vectors"),
        ("@g = global ppc_fp128 undef", "not supported"),
        ("@g = global [2 x i8] c\"abc\"", "3 members"),
        ("@g = global [4294967296 x [4294967296 x i8]] undef", "too large"),
        ("@g = global { [4000000000 x i8], i8 } { [4000000000 x i8] undef, i8 1 }", "beyond its first"),
        ("@g = global i64 mul (i64 ptrtoint (ptr @g to i64), i64 2)", "no relocation"),
        ("@g = global i8 0 0", "expected the next definition"),
        ("@a = alias i8, ptr @a", "cycle"),
        ("%t = type { %t } @g = global %t undef", "contains itself"),
        ("define void @f() gc \"x\" { ret void }", "garbage collection"),
        ("define void @f() prefix i8 0 { ret void }", "prefix"),
        ("target datalayout = \"p:x\"", "malformed"),
        ("source_filename = \"a", "no end"),
    ] {
        assert_rejects(source, "1:", cause);
    }
}

#[test]
fn deep_nesting() {
    let nested = |open: &str, inner: &str, close: &str| format!("{}{inner}{}", open.repeat(5000), close.repeat(5000));
    assert_rejects(&format!("@g = global {} undef", nested("[1 x ", "i8", "]")), "1:", "nested");
    assert_rejects(&format!("@g = global i8 {}", nested("add (i8 1, i8 ", "1", ")")), "1:", "nested");
    let chain: String = (0..5000).map(|level| format!("%t{level} = type {{ %t{} }}\n", level + 1)).collect();
    assert_rejects(&format!("@g = global %t0 undef\n{chain}"), "1:", "nested");
}

#[test]
fn truncated_bitcode() {
    let bitcode = run("llvm-as-22", "rare.ll", &[]);
    for len in (4..bitcode.len() * 3 / 4).step_by(7) {
        let report = read(&bitcode[..len]).map(drop).unwrap_err().to_string();
        assert!(report.contains("truncated") && report.contains("at byte"), "{report}");
    }
}

/// Returns how many of the mutants were rejected.
fn read_mutants(original: &[u8], mutate: impl Fn(&mut fastrand::Rng, &mut Vec<u8>)) -> u64 {
    let count = std::env::var("TENON_MUTANTS").map_or(1000, |count| count.parse().unwrap());
    let is_rejected = |&seed: &u64| {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), original.to_vec());
        (0..random.u8(1..3)).for_each(|_| mutate(&mut random, &mut bytes));
        let verified = read(&bytes).and_then(|(module, functions)| {
            functions.iter().try_for_each(|function| tenonc_ir::verify(&module, function))
        });
        verified.is_err_and(|error| error.to_string().starts_with("error: "))
    };
    (0..count).filter(is_rejected).count() as u64
}

#[test]
fn mutated_bitcode() {
    let flags = ["--target=x86_64-linux-gnu", "-emit-llvm", "-c", "-w", "-O2"];
    for bitcode in [run("llvm-as-22", "rare.ll", &[]), run("clang-22", "features.c", &flags)] {
        let rejected = read_mutants(&bitcode, |random, bytes| {
            let position = random.usize(4..bytes.len());
            bytes[position] ^= if random.bool() { 1 << random.u8(..8) } else { random.u8(..) };
        });
        assert!(rejected > 100);
    }
}

#[test]
fn mutated_text() {
    let text = std::fs::read(sample("rare.ll")).unwrap();
    let rejected = read_mutants(&text, |random, bytes| {
        let mut words: Vec<_> = bytes.split_inclusive(|byte| b" \n".contains(byte)).collect();
        let (position, other) = (random.usize(..words.len()), words[random.usize(..words.len())]);
        let noise = [random.u8(..)];
        words[position] = [other, other, &other[..other.len() / 2], &noise][random.usize(..4)];
        *bytes = words.concat();
    });
    assert!(rejected > 100);
}

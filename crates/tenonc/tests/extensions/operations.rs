//! The trap runtime and `--expand` each compute every operation of the language in their own way, and must agree.

use std::fmt::Write;

use crate::support::{BOTH_WAYS, Folder};

const INTEGERS: &str = "a + b; a - b; a * b; a & ~b; a << (b & 127); lshr(a, b); ashr(a, b); smul_high(a, b); \
    umul_high(a, b); smin(a, b); umax(a, b); abs(a) ^ b; rotl(a, b); rotr(a, b); fshl(a, b, a); fshr(a, b, b); \
    ctpop(a) + ctlz(b); cttz(a) + bitreverse(b); sadd_sat(a, b); uadd_sat(a, b); ssub_sat(a, b); usub_sat(a, b); \
    udiv(a, b | 1); urem(a, b | 1); if sgt(b, 0) then sdiv(a, b) + srem(a, b) else a";
const TRUTHS: &str = "slt(a, b); uge(a, b); sadd_overflows(a, b); uadd_overflows(a, b); ssub_overflows(a, b); \
    smul_overflows(a, b); umul_overflows(a, b)";
const FLOATS: &str = "a + b; a - b; a * b; a / b; sqrt(fabs(a)) + b; fma(a, b, a); copysign(-a, b); minnum(a, b); \
    maximum(a, b); flesser(a, b); floor(a) + ceil(b); ftrunc(a) + rint(b); round(a) + roundeven(b); \
    if fult(a, b) then a else b";

/// Each is the type of the operands `a`, `b` and `d`, and the value of `d`.
pub fn cases() -> Vec<(&'static str, String)> {
    let mut cases = Vec::new();
    for ty in ["i8", "i32", "i64", "i16x8"] {
        cases.extend(INTEGERS.split("; ").map(|value| (ty, value.to_owned())));
        cases.extend(TRUTHS.split("; ").map(|truth| (ty, format!("if {truth} then a else ~a"))));
    }
    for ty in ["f32", "f64", "f32x4"] {
        cases.extend(FLOATS.split("; ").map(|value| (ty, value.to_owned())));
    }
    let others = [
        ("i64", "bswap(a) + sext<i64>(b[12:0] * a[20:8])"),
        ("i64", "trunc<i64>(lshr(sext<i128>(a) * zext<i128>(b), 40))"),
        ("i32", "bitcast<i32>(sadd_sat(bitcast<i8x4>(a), bitcast<i8x4>(b)))"),
        ("i64", "fptosi<i64>(sitofp<f64>(a[31:0]) / 3.0) + zext<i64>(bitcast<i32>(uitofp<f32>(b)))"),
        ("f64", "fpext<f64>(fptrunc<f32>(a)) - b"),
        ("i16x8", "insert_lane(shuffle(a, b, 15, 0, 9, 2, 2, 8, 7, 1), extract_lane(b, 3), 5)"),
        ("i16x8", "bitcast<i16x8>(pack_signed<i8x16>(a, b)) + bitcast<i16x8>(pack_unsigned<i8x16>(b, a))"),
    ];
    cases.extend(others.map(|(ty, value)| (ty, value.to_owned())));
    cases
}

/// Writes `all.isa`, and `all.c`, which prints a line for each instruction with a hash of its results.
pub fn write_program(folder: &Folder) {
    let (mut description, mut calls) = ("extends x86_64\n".to_owned(), String::new());
    for (number, (ty, value)) in cases().into_iter().enumerate() {
        let clauses = format!(
            "does d = {value}; intrinsic \"llvm.op{number}\"; manual; syntax \"op{number} {{d}}, {{a}}, {{b}}\""
        );
        writeln!(description, "inst op{number}(d: {ty}, a: {ty}, b: {ty}) {{ {clauses}; encoding 0x0f 0x0c {number:#04x} d a register(b) }}").unwrap();
        writeln!(calls, "TRY(op{number}, {ty}, \"{value}\")").unwrap();
    }
    folder.write("all.isa", &description);
    folder.write("calls.h", &calls);
    folder.prepare("--ext all.isa");
    folder.run("clang-22 -w -I. -c -emit-llvm $TESTS/operations.c -o all.bc");
}

#[test]
fn the_stand_ins_agree_on_every_operation() {
    let folder = Folder::new();
    write_program(&folder);
    let [trapped, expanded] = BOTH_WAYS.map(|(flag, runtime)| {
        folder.run(&format!(
            "tenonc --ext all.isa {flag} -verify-machineinstrs all.bc -o all.o; gcc all.o {runtime} -lm; ./a.out"
        ))
    });
    let differences: Vec<_> = trapped.lines().zip(expanded.lines()).filter(|(a, b)| a != b).collect();
    assert!(differences.is_empty() && trapped.lines().count() == cases().len(), "{differences:#?}");
}

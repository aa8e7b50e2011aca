//! A user's instructions are found in plain C however it is spelled, and nowhere else.

use crate::support::{Folder, check_names, functions};

#[test]
fn each_idiom_uses_its_instruction_and_gives_what_clang_gives() {
    let folder = Folder::new();
    let flags = "-O2 -fwrapv -fno-vectorize -fno-slp-vectorize";
    folder.run(&format!("clang-22 {flags} '-DF(name)=name' -S -emit-llvm $TESTS/idioms.c"));
    let tenonc = "tenonc --ext $TESTS/idioms.isa idioms.ll -verify-machineinstrs";
    let assembly = folder.run(&format!("{tenonc} -o -"));
    assert!(check_names(&assembly, "x.") > 30);

    let each = |line: fn(&str) -> String| functions(&assembly).map(|(name, _)| line(name)).collect::<String>();
    folder.write("declarations.h", &each(|name| format!("__typeof__(F({name})) {name};\n")));
    folder.write("comparisons.h", &each(|name| format!("COMPARE({name})\n")));
    folder.prepare("--ext $TESTS/idioms.isa");
    folder
        .run(&format!("{tenonc} -o idioms.o; clang-22 -w -fwrapv -I. $TESTS/idioms_driver.c idioms.o trap.o; ./a.out"));
}

#[test]
fn one_result_may_be_a_step_towards_the_other() {
    let folder = Folder::new();
    folder.write(
        "both.isa",
        "extends x86_64
         inst both(d: i64, e: i64, a: i64, b: i64, c: i64) {
           does d = a - b, e = ctpop(c)
           syntax \"both {d}, {e}, {a}, {b}, {c}\"
           encoding 0x0f 0x0c register(d) register(e) register(a) register(b) register(c)
         }",
    );
    // Counting bits without an instruction for it begins with a subtraction.
    folder.write("count.c", "int main(int n, char **) { return __builtin_popcountl(n * 0x1234567L) != 12; }");
    folder.prepare("--ext both.isa");
    folder.run("tenonc cc --ext both.isa -std=c23 -O2 count.c trap.o; ./a.out");
}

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

//! Every command that takes an extension, on AArch64.

use crate::support::{BOTH_WAYS, Folder, check_names};

const TENON: &str = "-mtriple=aarch64-linux-gnu --ext $TESTS/aarch64.isa";
const CLANG: &str = "clang-22 --target=aarch64-linux-gnu";

#[test]
fn an_extension_is_selected_run_assembled_and_explained() {
    let folder = Folder::new();
    folder.run(&format!(
        "tenonc header {TENON} -o intrinsics.h; tenonc runtime {TENON} -o trap.c
         {CLANG} -Wall -Wextra -Werror -c trap.c; {CLANG} -O2 -ffp-contract=off -I. -c -emit-llvm $TESTS/aarch64.c"
    ));
    assert_eq!(check_names(&folder.run(&format!("tenonc {TENON} aarch64.bc -o text.s; cat text.s")), ""), 5);
    for (flag, runtime) in BOTH_WAYS {
        let counts = folder.run(&format!(
            "tenonc {TENON} {flag} -verify-machineinstrs aarch64.bc -o program.o
             {CLANG} -fuse-ld=lld -static program.o {runtime}; TENON_COUNTS=1 qemu-aarch64 a.out"
        ));
        let expected = if flag.is_empty() { "mean: 1\nsquare_plus: 1\nadd_to: 2\ncompare_swapped: 2\n" } else { "" };
        assert_eq!(counts, expected);
    }
    let listing = folder.run(&format!(
        "tenonc as {TENON} text.s -o text.o; {CLANG} -fuse-ld=lld -static text.o trap.o; qemu-aarch64 a.out
         tenonc dis {TENON} text.o"
    ));
    assert!(listing.contains("mean w0, w") && listing.contains("add_to xzr, [x0]"), "{listing}");
    folder.run("tenonc cc --target=aarch64-linux-gnu --ext $TESTS/aarch64.isa -I. -c $TESTS/aarch64.c");
    let explained = folder.run(&format!("tenonc explain {TENON} aarch64.bc --function square_plus__plain"));
    assert!(explained.contains("square_plus d0, d1") && explained.contains("aarch64.isa"), "{explained}");
}

//! Every command that takes an extension on RISC-V, and the CORE-V example.

use crate::support::{BOTH_WAYS, Folder, check_names, functions};

#[test]
fn an_extension_is_selected_run_assembled_and_explained() {
    let (tenon, clang) = ("-mtriple=riscv64-linux-gnu --ext $TESTS/riscv64.isa", "clang-22 --target=riscv64-linux-gnu");
    let folder = Folder::new();
    folder.run(&format!(
        "tenonc header {tenon} -o intrinsics.h; tenonc runtime {tenon} -o trap.c
         {clang} -Wall -Wextra -Werror -c trap.c; {clang} -O2 -ffp-contract=off -I. -c -emit-llvm $TESTS/riscv64.c"
    ));
    assert_eq!(check_names(&folder.run(&format!("tenonc {tenon} riscv64.bc -o text.s; cat text.s")), ""), 4);
    for (flag, runtime) in BOTH_WAYS {
        let counts = folder.run(&format!(
            "tenonc {tenon} {flag} -verify-machineinstrs riscv64.bc -o program.o
             {clang} -fuse-ld=lld -static program.o {runtime}; TENON_COUNTS=1 qemu-riscv64 a.out"
        ));
        assert_eq!(counts, if flag.is_empty() { "mean: 1\nsquare_plus: 1\nadd_to: 2\n" } else { "" });
    }
    let listing = folder.run(&format!(
        "tenonc as {tenon} text.s -o text.o; {clang} -fuse-ld=lld -static text.o trap.o; qemu-riscv64 a.out
         tenonc dis {tenon} text.o"
    ));
    assert!(listing.contains("mean a0, a") && listing.contains("add_to a1, -4(a0)"), "{listing}");
    let explained = folder.run(&format!("tenonc explain {tenon} riscv64.bc --function square_plus__plain"));
    assert!(explained.contains("square_plus fa0, fa0, fa1") && explained.contains("riscv64.isa"), "{explained}");
}

#[test]
fn the_driver_builds_cxx_with_debug_information() {
    let folder = Folder::new();
    folder.write(
        "throw.cpp",
        "void leave(int code) { throw code; }\nint main() try { leave(7); } catch (int code) { return code; }",
    );
    let printed = folder.run(
        "tenonc c++ --target=riscv64-linux-gnu -g -fuse-ld=lld throw.cpp; llvm-dwarfdump-22 --verify --quiet a.out
         qemu-riscv64 -L /usr/riscv64-linux-gnu a.out || echo $?
         llvm-addr2line-22 -s -e a.out 0x$(llvm-nm-22 a.out | grep ' main$' | cut -d' ' -f1)",
    );
    assert_eq!(printed, "7\nthrow.cpp:2\n");
}

const COREV: &str = "--ext $EXAMPLES/corev.isa";
const CLANG: &str = "clang-22 --target=riscv32 -march=rv32imac -O2 -fwrapv -nostdlibinc -c";

#[test]
fn plain_c_uses_corev_under_its_published_encodings() {
    let folder = Folder::new();
    let text = folder
        .run(&format!("{CLANG} -fno-wrapv -emit-llvm $CASES/custom_idioms.c; tenonc {COREV} custom_idioms.bc -o -"));
    let used = [
        ("mac", "mac"),
        ("add_shift", "addn"),
        ("clip8", "clip"),
        ("field", "extractu"),
        ("dot4", "sdotsp.b"),
        ("dot", "lw"),
    ];
    for ((name, body), (wanted_name, instruction)) in functions(&text).zip(used) {
        assert!(name == wanted_name && body.contains(&format!("\tcv.{instruction} ")), "{name}:{body}");
    }
    let others = folder.run(&format!("{CLANG} -emit-llvm $TESTS/corev.c; tenonc {COREV} corev.bc -o -"));
    assert_eq!(check_names(&others.replace(".b ", "_b ").replace(".h ", "_h "), "cv."), 22);

    for (module, text) in [("custom_idioms.bc", text), ("corev.bc", others)] {
        let listing = folder.run(&format!(
            "tenonc {COREV} {module} -o code.o
             llvm-objdump-22 -d --no-print-imm-hex --mattr=+xcvalu,+xcvbitmanip,+xcvmac,+xcvmem,+xcvsimd code.o"
        ));
        let custom = |text: &str| -> Vec<String> {
            text.lines().filter_map(|line| Some(line.split_once("\tcv.")?.1.replace('\t', " "))).collect()
        };
        assert_eq!(custom(&listing), custom(&text));
    }
}

#[test]
fn corev_computes_what_plain_code_does() {
    let folder = Folder::new();
    let expected = folder.run(&format!(
        "{CLANG} -ffreestanding -isystem $CASES/../runtime/include $CASES/../runtime/*.c; ar rc runtime.a *.o
         {CLANG} -fno-builtin $TESTS/corev.c $CASES/custom_idioms.c
         ld.lld-22 -u _start corev.o custom_idioms.o runtime.a; qemu-riscv32 a.out"
    ));
    let printed = folder.run(&format!(
        "for source in $TESTS/corev.c $CASES/custom_idioms.c; do tenonc cc {COREV} {} -fno-builtin $source; done
         ld.lld-22 -u _start corev.o custom_idioms.o runtime.a; tenonc sim {COREV} a.out -o report; grep -q cv.sdotsp.h report",
        CLANG.trim_start_matches("clang-22")
    ));
    assert_eq!((printed.lines().count(), printed), (145, expected));
}

//! Declared state, and every command that takes an extension, on SPARC.

use crate::support::{BOTH_WAYS, Folder, functions};

const XACC: &str = "--ext $EXAMPLES/xacc.isa";
const RESULTS: &str = "-7 117 -14 3,18,5 65550 0 42,84,126\n";
/// Each triple, with what its linker needs and its emulator.
const TARGETS: [(&str, &str, &str); 2] =
    [("sparc-unknown-elf", "-m elf32_sparc", "qemu-sparc"), ("sparc64-unknown-elf", "", "qemu-sparc64")];

#[test]
fn the_accumulator_is_printed_as_declared_and_in_order() {
    let expected = [
        ("acc_set", "srxacc %o0"),
        ("acc_sum", "sumxacc %o0, %o1, %o2"),
        ("acc_get", "rdxacc %o0"),
        ("acc_straight", "srxacc %o0; macxacc %o1, %o2; macxacc %o1, %o2; rdxacc %o0"),
        ("acc_reads", "srxacc; rdxacc; macxacc; rdxacc; srxacc; rdxacc"),
        ("acc_dot", "srxacc; macxacc; rdxacc"),
        ("acc_running", "srxacc; macxacc; rdxacc"),
    ];
    for (triple, ..) in TARGETS {
        let text = Folder::new().run(&format!("tenonc {XACC} -mtriple={triple} $CASES/sparc_xacc.ll -o -"));
        assert_eq!(functions(&text).count(), expected.len());
        for ((name, body), (expected_name, starts)) in functions(&text).zip(expected) {
            let lines: Vec<_> = body.lines().map(str::trim).filter(|line| line.contains("xacc")).collect();
            let starts: Vec<_> = starts.split("; ").collect();
            let agrees = lines.len() == starts.len() && lines.iter().zip(starts).all(|(line, it)| line.starts_with(it));
            assert!(name == expected_name && agrees && !body.contains("save"), "{name}:{body}");
        }
    }
}

#[test]
fn the_accumulator_is_simulated_and_expanded_without_a_system() {
    for (triple, linker, emulator) in TARGETS {
        let folder = Folder::new();
        let link = format!("sparc64-linux-gnu-ld {linker} -z noexecstack *.o -o program");
        let tenon = format!("tenonc {XACC} -mtriple={triple} -verify-machineinstrs $CASES/sparc_xacc.ll");
        folder.compile_freestanding(triple, "$TESTS/xacc.c");
        for level in ["-O0", "-O2"] {
            let simulated = format!("{tenon} {level} -o acc.o; {link}; tenonc sim {XACC} program -o report");
            assert_eq!(folder.run(&simulated), RESULTS);
            assert_eq!(folder.run("awk '/macxacc/ { print $1 }' report"), "10\n");
            assert_eq!(folder.run(&format!("{tenon} {level} --expand -o acc.o; {link}; {emulator} program")), RESULTS);
        }
        let listing = folder.run(&format!(
            "{tenon} -o acc.s; tenonc as {XACC} -mtriple={triple} acc.s; {link}; tenonc sim {XACC} program -o report
             tenonc dis {XACC} acc.o; tenonc explain {XACC} -mtriple={triple} $CASES/sparc_xacc.ll --function acc_sum"
        ));
        assert!(listing.starts_with(RESULTS) && listing.contains("xacc.isa"), "{listing}");
        assert!(listing.matches("sumxacc %o0, %o1, %o2").count() >= 2, "{listing}");
    }
}

#[test]
fn each_thread_has_an_accumulator_on_linux() {
    let (folder, clang) = (Folder::new(), "clang-22 --target=sparc64-linux-gnu");
    let tenon = format!("{XACC} -mtriple=sparc64-unknown-linux-gnu");
    folder.run(&format!(
        "tenonc runtime {tenon} -o trap.c; {clang} -O1 -Wall -Wextra -Werror -DTHREADS -c trap.c $TESTS/xacc.c"
    ));
    for (flag, runtime) in BOTH_WAYS {
        let printed = folder.run(&format!(
            "tenonc {tenon} {flag} $CASES/sparc_xacc.ll -o acc.o
             {clang} --ld-path=sparc64-linux-gnu-ld -static xacc.o acc.o {runtime}; TENON_COUNTS=1 qemu-sparc64 a.out"
        ));
        let counts = if flag.is_empty() { "srxacc: 8\nmacxacc: 10\nsumxacc: 1\nrdxacc: 13\n" } else { "" };
        assert_eq!(printed, format!("{RESULTS}{counts}"));
    }
}

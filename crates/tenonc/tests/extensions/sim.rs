//! What `tenonc sim` promises on every target.

use crate::support::Folder;

/// Each triple, with its linker and what runs its programs.
const TARGETS: [(&str, &str, &str); 5] = [
    ("x86_64-linux-gnu", "ld.lld-22", ""),
    ("aarch64-linux-gnu", "ld.lld-22", "qemu-aarch64"),
    ("riscv64-linux-gnu", "ld.lld-22", "qemu-riscv64"),
    ("sparc64-linux-gnu", "sparc64-linux-gnu-ld -z noexecstack", "qemu-sparc64"),
    ("sparc-unknown-elf", "sparc64-linux-gnu-ld -z noexecstack -m elf32_sparc", "qemu-sparc"),
];

fn build(triple: &str, linker: &str) -> Folder {
    let folder = Folder::new();
    folder.compile_freestanding(triple, "");
    folder.run(&format!(
        "clang-22 --target={triple} -O2 -fno-pic -ffreestanding -emit-llvm -c $TESTS/sim.c
         tenonc sim.bc -o sim.o; {linker} -static *.o -o program"
    ));
    folder
}

#[test]
fn system_calls_and_the_exit_status_are_the_machines() {
    for (triple, linker, runner) in TARGETS {
        let folder = build(triple, linker);
        for runner in [&format!("{runner} ./program"), "tenonc sim -o report program"] {
            assert_eq!(folder.run(&format!("echo hello | {runner} echo || echo $?")), "HELLO\n42\n", "{triple}");
        }
        let fault = folder.refuse("tenonc sim program fault");
        assert!(fault.contains("error: at 0x") && fault.contains("(fault") && fault.contains(", in `"), "{fault}");
        if triple.starts_with("sparc") {
            assert!(folder.refuse("tenonc sim program misalign").contains("not a multiple of 4"));
        }
    }
}

#[test]
fn counts_traces_and_limits_agree() {
    let (triple, linker, _) = TARGETS[0];
    let folder = build(triple, linker);
    let counts = folder.run(
        "tenonc sim program --json -o report.json --trace count 2> trace; wc -l < trace
         tenonc sim program count 2>&1 > /dev/null | tee report | head -1 | cut -d ' ' -f 1",
    );
    let (traced, reported) = counts.trim().split_once('\n').unwrap();
    assert_eq!(traced, reported);
    let report: serde_json::Value = serde_json::from_str(&folder.run("cat report.json")).unwrap();
    let total = |list: &str, key: &str| {
        report[list].as_array().unwrap().iter().map(|it| it[key].as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!(
        [total("by_function", "instructions"), total("by_instruction", "count")],
        [traced.parse::<u64>().unwrap(); 2]
    );
    let step = report["by_function"].as_array().unwrap().iter().find(|function| function["name"] == "step").unwrap();
    assert!(step["entries"] == 100 && step["cycles"].as_u64() > Some(0), "{step}");

    folder.run(&format!("tenonc sim program count --max-steps {traced}"));
    let stopped = folder.refuse("tenonc sim program count --max-steps 200");
    assert!(stopped.contains("has not ended after 200 instructions"), "{stopped}");
    assert!(folder.refuse("tenonc sim sim.o").contains("an object file"));
}

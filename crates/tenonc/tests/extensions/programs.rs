//! Self-checking programs run through the trap runtime and through `--expand`.

use crate::support::{BOTH_WAYS, Folder, check_names, functions};

const CACHE_ADD: &str = "--ext $EXAMPLES/cache_add.isa";

/// Builds a C file in every way. Returns its assembly, and how often the trap runtime ran each instruction.
fn run_every_way(extensions: &str, source: &str) -> (String, String) {
    let folder = Folder::new();
    folder.prepare(extensions);
    let clang = format!("clang-22 -w -fwrapv -ffp-contract=off -fno-slp-vectorize -I. -c -emit-llvm $TESTS/{source}");
    folder.run(&format!("{clang} -O0 -o 0.bc; {clang} -O2 -o 2.bc"));
    let mut counts = String::new();
    for level in [0, 2] {
        for (flag, runtime) in BOTH_WAYS {
            folder.run(&format!("tenonc {extensions} {flag} -O{level} -verify-machineinstrs {level}.bc -o program.o"));
            let printed = folder.run(&format!("gcc program.o {runtime}; TENON_COUNTS=1 ./a.out"));
            counts = if runtime.is_empty() { counts } else { printed };
        }
    }
    (folder.run(&format!("tenonc {extensions} 2.bc -o -")), counts)
}

#[test]
fn the_examples_are_selected_and_run() {
    let names = ["cache_add", "minmax", "tally", "lerp", "bounds", "coprocessor", "accumulator"];
    let (assembly, counts) =
        run_every_way(&names.map(|name| format!("--ext $EXAMPLES/{name}.isa ")).concat(), "examples.c");
    assert_eq!(check_names(&assembly, ""), 10);
    for line in
        ["minmax: 400", "bounds: 400", "tally: 400", "lerp<f32>: 200", "lerp<f64>: 200", "command: 3", "acc.mac: 7"]
    {
        assert!(counts.lines().any(|count| count == line), "{line} is not among\n{counts}");
    }
}

#[test]
fn unusual_operands_get_their_registers_and_bits() {
    let (assembly, _) = run_every_way("--ext $TESTS/odd.isa", "odd.c");
    assert_eq!(check_names(&assembly, ""), 4);
}

#[test]
fn cache_add_is_used_where_it_is_safe_with_whole_addresses() {
    let script = format!("for name in cache_add cache_add_call; do tenonc {CACHE_ADD} $CASES/$name.ll -o -; done");
    let assembly = Folder::new().run(&script);
    assert_eq!(functions(&assembly).count(), 19);
    for (name, body) in functions(&assembly) {
        assert_eq!(body.contains("\tcache_add "), !name.starts_with("keep_"), "{name}:{body}");
        assert!(!name.starts_with("call_") || !body.contains("\tlea"), "{name}:{body}");
    }
}

#[test]
fn cache_add_runs_with_overlapping_pointers_at_any_address() {
    let folder = Folder::new();
    folder.prepare(CACHE_ADD);
    folder.run("gcc -fwrapv -c $TESTS/cache_add.c -o driver.o");
    for (flags, link) in
        [("-relocation-model=static", "-no-pie"), ("-relocation-model=pic", "-pie"), ("-O0", "-no-pie")]
    {
        for (flag, runtime) in BOTH_WAYS {
            folder.run(&format!(
                "for name in cache_add cache_add_call; do
                   tenonc {CACHE_ADD} {flag} {flags} -verify-machineinstrs $CASES/$name.ll -o $name.o
                 done
                 gcc {link} driver.o cache_add.o cache_add_call.o {runtime}; ./a.out"
            ));
        }
    }
}

#[test]
fn expanded_and_trapping_objects_share_their_state() {
    let folder = Folder::new();
    let extension = "--ext $EXAMPLES/accumulator.isa";
    folder.prepare(extension);
    folder.write("set.c", "#include \"intrinsics.h\"\nvoid set(void) { acc_set(30); }");
    folder.write("add.c", "#include \"intrinsics.h\"\nvoid add(void) { acc_mac(3, 4); }");
    let main = "#include \"intrinsics.h\"\nextern \"C\" void set(), add();\nint main() { set(); add(); return acc_get() - 42; }";
    folder.write("main.cpp", main);
    folder.run(&format!(
        "clang-22 -O2 -Wall -Werror -c -emit-llvm set.c add.c main.cpp
         tenonc {extension} --expand set.bc -o set.o; tenonc {extension} --expand add.bc -o add.o
         tenonc {extension} main.bc -o main.o; gcc set.o add.o main.o trap.o; ./a.out"
    ));
    let bare = folder.run(&format!("tenonc {extension} --expand -mtriple=x86_64-unknown-elf set.bc -o -"));
    assert!(bare.contains(".weak tenon_state_acc") && !bare.contains(".tbss"), "{bare}");
}

#[test]
fn another_illegal_instruction_still_kills_the_program() {
    let folder = Folder::new();
    folder.prepare(CACHE_ADD);
    folder.write("main.c", "int main(void) { __builtin_trap(); }");
    assert_eq!(folder.run("gcc main.c trap.o; ./a.out 2>/dev/null || kill -l $?").lines().next(), Some("ILL"));
}

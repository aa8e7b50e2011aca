//! Suggested instructions load, compute the same, and save what they are said to.

use crate::support::Folder;

fn number_after(text: &str, label: &str) -> f64 {
    let rest = text.split_once(label).unwrap_or_else(|| panic!("no `{label}` in\n{text}")).1;
    rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
}

fn profiled_hash() -> Folder {
    let folder = Folder::new();
    folder.run(
        "clang-22 --target=riscv32 -march=rv32imac -O2 -ffreestanding -emit-llvm -c $EXAMPLES/sha256.c; seq 300 > input
         tenonc sha256.bc -o plain.o; ld.lld-22 plain.o -o plain; tenonc sim plain --json -o profile.json < input",
    );
    folder
}

#[test]
fn the_estimate_is_what_the_simulator_measures() {
    let folder = profiled_hash();
    let digest = folder.run("sha256sum < input | cut -c -64");
    let before = number_after(&folder.run("cat profile.json"), "\"instructions\":");
    for (budget, others, most_registers) in
        [("--inputs 1", "", 2), ("--inputs 2 --outputs 2", "", 4), ("--count 3", "--ext $EXAMPLES/corev.isa", 4)]
    {
        let text = folder
            .run(&format!("tenonc suggest sha256.bc --profile profile.json {budget} {others} 2> log | tee new.isa"));
        let mut declarations = text.lines().filter(|line| line.starts_with("inst "));
        assert!(declarations.all(|line| line.matches(": i").count() <= most_registers), "{text}");
        let printed = folder.run(&format!(
            "tenonc {others} --ext new.isa -verify-machineinstrs sha256.bc -o fast.o; ld.lld-22 fast.o -o fast
             tenonc sim {others} --ext new.isa fast --json -o after.json < input"
        ));
        assert_eq!(printed, digest);
        let saved = before - number_after(&folder.run("cat after.json"), "\"instructions\":");
        let estimate = number_after(&text, "Estimated saving: ");
        assert!(saved > 0.2 * before, "{saved} of {before}\n{text}");
        assert!(!others.is_empty() || (estimate / saved - 1.0).abs() < 0.1, "{saved}\n{text}");
    }
}

#[test]
fn a_profile_that_does_not_fit_is_reported() {
    let folder = profiled_hash();
    let warned = folder.run("tenonc suggest sha256.bc --profile profile.json -mattr=+zbb --count 1 -O0");
    assert!(warned.contains("warning: the profile is of other code for `compress`"), "{warned}");
    folder.write("other.ll", "define void @other() { ret void }");
    for (command, words) in [
        ("sha256.bc --profile input", "input is not a profile"),
        ("other.ll -mtriple=riscv32 --profile profile.json", "none of the profile's functions"),
        ("other.ll -mtriple=sparc --profile profile.json", "other.ll is for sparc, but the profile is for riscv32"),
        ("sha256.bc --inputs 0", "--inputs"),
    ] {
        let message = folder.refuse(&format!("tenonc suggest {command}"));
        assert!(message.contains(words), "{message}");
    }
    let nothing = folder.run("tenonc suggest other.ll -mtriple=sparc -o new.isa; tenonc check -mtriple=sparc new.isa");
    assert_eq!(nothing, "0 instructions, 0 warnings\n");
}

#[test]
fn a_result_overwrites_an_input_where_fields_run_out() {
    let folder = Folder::new();
    folder.write("mix.c", "unsigned mix(unsigned a, unsigned b, unsigned c) { return (a * 77 ^ b >> 3) - c / 8; }");
    let text = folder.run(
        "clang-22 --target=hexagon -O2 -emit-llvm -c mix.c; tenonc suggest mix.bc -o new.isa; cat new.isa
         tenonc --ext new.isa -verify-machineinstrs mix.bc -o -",
    );
    assert!(text.contains("(d: i32, a: i32, b: i32)") && text.matches("x.").count() > 2, "{text}");
}

#[test]
fn each_target_has_room_for_a_butterfly() {
    let folder = Folder::new();
    folder.write(
        "pair.ll",
        "define void @butterfly(ptr %sum, ptr %difference, i32 %a, i32 %b) {
           %turned = xor i32 %b, 1234
           %s = add i32 %a, %turned
           %d = sub i32 %a, %turned
           store i32 %s, ptr %sum
           store i32 %d, ptr %difference
           ret void
         }",
    );
    for target in ["x86_64", "aarch64", "riscv64", "riscv32", "sparc64", "sparc"] {
        let printed = folder.run(&format!(
            "tenonc suggest pair.ll -mtriple={target} --inputs 2 --outputs 2 -o new.isa; cat new.isa
             tenonc --ext new.isa -mtriple={target} pair.ll -o pair.o; tenonc dis --ext new.isa pair.o > listing
             grep -c ' x\\.' listing; tenonc check -mtriple={target} new.isa"
        ));
        assert!(printed.contains("(d: i32, e: i32, a: i32, b: i32)"), "{printed}");
        assert!(printed.ends_with("}\n1\n1 instruction, 0 warnings\n"), "{printed}");
    }
}

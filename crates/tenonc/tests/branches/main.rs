//! Branches that become something else: accesses that fault, selects, and instructions that also count.

#[path = "../support/mod.rs"]
mod support;

use support::{Folder, functions};

/// Runs `faults.c`, checks which functions faulted, and gives what it printed.
fn check_faults(architecture: &str, flags: &str, output: &str) -> String {
    let module = [include_str!("../../../../tests/cases/null_check.ll"), include_str!("hard_checks.ll")].concat();
    let folder = Folder::with(&[
        ("checks.ll", &module),
        ("faults.c", include_str!("faults.c")),
        ("swapped.isa", include_str!("swapped.isa")),
        ("unprivileged.isa", include_str!("unprivileged.isa")),
        ("map.ld", "fault_map = ADDR(.llvm_faultmaps);"),
    ]);
    let filetype = if output.ends_with(".s") { "asm" } else { "obj" };
    folder.compile(
        architecture,
        &format!("checks.ll -enable-implicit-null-checks {flags} -filetype={filetype} -o {output}"),
    );
    let printed = folder.link_and_run(architecture, &format!("faults.c {output} map.ld"));
    for (name, kind) in printed.lines().filter_map(|line| line.split_once(' ')) {
        assert_eq!(name.starts_with("implicit_"), kind != "0", "{name} in {output}");
    }
    assert_eq!(printed.lines().count(), module.matches("\ndefine ").count());
    if filetype == "obj" {
        let map = folder.run("llvm-objdump-22", &format!("--fault-map-section {output}"));
        assert_eq!(map.matches("Fault kind").count(), printed.matches("implicit_").count(), "{map}");
    }
    printed
}

#[test]
fn null_resumes_through_the_map() {
    for output in ["checks.o", "checks.s"] {
        let kinds = check_faults("x86_64", "", output);
        assert!(["implicit_load 1", "implicit_rmw 2", "implicit_store 3"].iter().all(|line| kinds.contains(line)));
    }
}

#[test]
fn null_resumes_on_a_load_store_machine() {
    for (flags, output) in [("", "checks.o"), ("", "checks.s"), ("--ext unprivileged.isa", "checks.o")] {
        check_faults("aarch64", flags, output);
    }
    let module = [include_str!("hard_checks.ll"), "declare void @note()\n!0 = !{}"].concat();
    let folder = Folder::with(&[("checks.ll", &module), ("load.isa", include_str!("unprivileged.isa"))]);
    let assembly = folder.compile("aarch64", "checks.ll --ext load.isa -enable-implicit-null-checks -o -");
    assert!(
        assembly
            .lines()
            .zip(assembly.lines().skip(1))
            .any(|(label, code)| { label.starts_with(".Lfault") && code.starts_with("\tldtr") })
    );
}

#[test]
fn an_extension_checks_for_null() {
    check_faults("x86_64", "--ext swapped.isa", "checks.o");
    let module = [include_str!("hard_checks.ll"), "declare void @note()\n!0 = !{}"].concat();
    let folder = Folder::with(&[("checks.ll", &module), ("swapped.isa", include_str!("swapped.isa"))]);
    let assembly = folder.compile("x86_64", "checks.ll --ext swapped.isa -enable-implicit-null-checks -o -");
    let faulting = assembly.split(".Lfault").filter_map(|text| text.split_once(":\n\t"));
    assert_eq!(faulting.filter(|(label, code)| !label.contains('\n') && code.starts_with("movbel")).count(), 2);
}

#[test]
fn checks_stay_explicit_without_the_flag() {
    let folder = Folder::with(&[("checks.ll", include_str!("../../../../tests/cases/null_check.ll"))]);
    let assembly = folder.compile("x86_64", "checks.ll -o -");
    assert!(!assembly.contains("fault") && assembly.matches("\ttestq").count() == 12, "{assembly}");
}

#[test]
fn costs_choose_between_branch_and_select() {
    let folder = Folder::with(&[("selects.ll", include_str!("selects.ll"))]);
    let assembly = folder.compile("x86_64", "selects.ll -o -");
    let named: Vec<_> = functions(&assembly).filter(|(name, _)| name.contains('_')).collect();
    for (name, code) in &named {
        assert_eq!(name.starts_with("branch_"), code.contains("\tj"), "{name}{code}");
    }
    assert_eq!(named.len(), 8);
    folder.compile("x86_64", "selects.ll -filetype=obj -o selects.o");
    folder.link_and_run("x86_64", "selects.o");
}

#[test]
fn the_model_prices_a_misprediction() {
    for (penalty, name, branches) in [(1, "select_short_arms", true), (200, "branch_slow_arm", false)] {
        let model = format!("extends x86_64\nmodel \"generic\" {{ mispredict {penalty} }}");
        let folder = Folder::with(&[("selects.ll", include_str!("selects.ll")), ("model.isa", &model)]);
        let assembly = folder.compile("x86_64", "selects.ll --ext model.isa -o -");
        let (_, code) = functions(&assembly).find(|function| function.0 == name).unwrap();
        assert_eq!(code.contains("\tj"), branches, "{name}{code}");
    }
}

#[test]
fn a_branch_may_count() {
    let folder = Folder::with(&[("loops.c", include_str!("loops.c")), ("count.isa", include_str!("count_down.isa"))]);
    let expected = folder.link_and_run("x86_64", "-fwrapv loops.c");
    folder.run("clang-22", "--target=x86_64-linux-gnu -O2 -fwrapv -fno-unroll-loops -S -emit-llvm loops.c");
    let assembly = folder.compile("x86_64", "loops.ll --ext count.isa -o -");
    for (name, code) in functions(&assembly).filter(|(name, _)| name.starts_with("count_")) {
        assert!(code.contains("\tloop ") || code.contains("; jnz "), "{name}{code}");
    }
    for level in ["-O0", "-O2"] {
        folder.compile("x86_64", &format!("loops.ll {level} --ext count.isa -filetype=obj -o loops.o"));
        assert_eq!(folder.link_and_run("x86_64", "loops.o"), expected, "{level}");
    }
}

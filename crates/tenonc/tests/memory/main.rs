//! Accesses are paired, clustered and moved where they may be, and programs then do what they did before.

#[path = "../support/mod.rs"]
mod support;

mod kernels;

use support::{Folder, TENONC, functions};

const PAIRS: &str = include_str!("../../../../tests/cases/pairs_aarch64.ll");

fn body<'a>(assembly: &'a str, name: &str) -> &'a str {
    functions(assembly).find(|function| function.0 == name).unwrap().1
}

fn pairs(assembly: &str, name: &str) -> usize {
    ["\tldp ", "\tstp "].iter().map(|mnemonic| body(assembly, name).matches(mnemonic).count()).sum()
}

#[test]
fn neighbours_are_paired_unless_something_comes_between() {
    let assembly = Folder::with(&[("pairs.ll", PAIRS)]).compile("aarch64", "pairs.ll -o -");
    for (name, code) in functions(&assembly) {
        let wanted = match name {
            "load_interleaved" => 2,
            "store_pair_f32_busy" => 4,
            _ => usize::from(!name.starts_with("keep_") && name != "load_pair_far"),
        };
        assert_eq!(pairs(&assembly, name), wanted, "{name}{code}");
    }
}

#[test]
fn a_model_suppresses_the_pairs_that_lengthen_its_busiest_resource() {
    let folder = Folder::with(&[("pairs.ll", PAIRS)]);
    let [free, dear] =
        ["neoverse-n1", "thunderx2t99"].map(|cpu| folder.compile("aarch64", &format!("pairs.ll -mcpu={cpu} -o -")));
    assert_eq!([pairs(&free, "store_pair_f32_busy"), pairs(&dear, "store_pair_f64")], [4, 1]);
    assert!(pairs(&dear, "store_pair_f32_busy") < 4, "{dear}");
    let explained = folder.run(TENONC, "explain pairs.ll -mcpu=thunderx2t99 --function store_pair_f32_busy");
    assert!(explained.contains("pair suppressed: on thunderx2t99") && explained.contains("`floating`"), "{explained}");
}

#[test]
fn an_in_order_model_moves_work_between_a_load_and_its_use() {
    let module = "define i64 @f(ptr %p, i64 %x) {
        %a = load i64, ptr %p
        %b = xor i64 %a, 255
        %c = and i64 %x, 15
        %d = udiv i64 %b, %c
        ret i64 %d\n}";
    let folder = Folder::with(&[("f.ll", module)]);
    for (cpu, is_moved) in [("neoverse-n1", false), ("cortex-a53", true)] {
        let assembly = folder.compile("aarch64", &format!("f.ll -mcpu={cpu} -o -"));
        assert_eq!(assembly.find("\tand ").unwrap() < assembly.find("\teor ").unwrap(), is_moved, "{assembly}");
    }
}

fn kernels() -> Folder {
    let folder = Folder::with(&[("kernels.c", include_str!("kernels.c")), ("halves.isa", include_str!("halves.isa"))]);
    let flags = "--target=aarch64-linux-gnu -O2 -fwrapv -fno-vectorize -fno-slp-vectorize -emit-llvm kernels.c";
    folder.run("clang-22", &format!("{flags} -c"));
    folder.run("clang-22", &format!("{flags} -S"));
    folder
}

#[test]
fn metadata_and_steps_give_merges() {
    let folder = kernels();
    for input in ["kernels.bc", "kernels.ll"] {
        let assembly = folder.compile("aarch64", &format!("{input} -o -"));
        let loads = |name| body(&assembly, name).matches("\tldp ").count();
        assert_eq!(["by_type", "by_scope", "keep_chars"].map(loads), [1, 1, 0], "{assembly}");
        assert!(body(&assembly, "walk").contains("], #8\n"), "{assembly}");
    }
}

#[test]
fn an_extension_is_paired_and_clustered_by_its_semantics_alone() {
    let assembly = kernels().compile("aarch64", "--ext halves.isa kernels.bc -o -");
    for (name, wanted) in [("halves", "#3, #200"), ("far_halves", "#0, #90"), ("bytes", "store_bytes")] {
        assert!(body(&assembly, name).contains(wanted), "{}", body(&assembly, name));
    }
    let lines = body(&assembly, "swapped").lines().skip_while(|line| !line.contains("load_swapped"));
    let offsets: Vec<_> = lines.take(3).filter_map(|line| line.rsplit(' ').next()).collect();
    assert_eq!(offsets, ["#8", "#20", "#32"], "{}", body(&assembly, "swapped"));
}

#[test]
fn merged_and_scheduled_code_does_what_clangs_does() {
    let folder = kernels();
    let expected = folder.link_and_run("aarch64", "-fwrapv kernels.c");
    for flags in ["", "--ext halves.isa", "-mcpu=cortex-a53", "-mcpu=cortex-a55 --ext halves.isa", "-mcpu=thunderx2t99"]
    {
        folder.compile("aarch64", &format!("kernels.bc {flags} -filetype=obj -o kernels.o"));
        assert_eq!(folder.link_and_run("aarch64", "kernels.o"), expected, "{flags}");
    }
}

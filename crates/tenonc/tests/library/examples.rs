//! The two programs in `examples/`.

use std::process::Command;

use crate::{ROOT, succeed};

fn example(arguments: &str) -> String {
    succeed(
        Command::new(env!("CARGO")).args(["run", "--quiet", "--example"]).args(arguments.split(' ')).current_dir(ROOT),
    )
}

#[test]
fn the_ir_pass_fuses_only_where_that_is_safe() {
    let assembly = example("fuse_cache_add tests/cases/cache_add.ll");
    let functions: Vec<_> = assembly.split(".globl").skip(1).filter(|text| text.contains("@function")).collect();
    assert_eq!(functions.len(), 14);
    for function in functions {
        assert_eq!(function.contains("\tcache_add"), function.trim_start().starts_with("fuse_"), "{function}");
    }
}

#[test]
fn the_machine_pass_lists_final_addresses() {
    let listing = example("list_accesses tests/cases/cache_add_call.ll examples/cache_add.isa");
    for access in [
        "Read of 4 bytes, base rdx, index rcx*4, offset 12",
        "Write of 4 bytes, base rdi, index rcx*4, offset 0",
        "Write of 4 bytes, base @gsum, offset 0",
        "Read of 4 bytes, base rsp, offset -4",
    ] {
        assert!(listing.contains(access), "{access}\n{listing}");
    }
}

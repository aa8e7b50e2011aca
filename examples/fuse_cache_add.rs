//! An IR pass that replaces load, load, add, store with `llvm.cache.add`, where that is safe.
//!
//!     cargo run --example fuse_cache_add tests/cases/cache_add.ll

use std::io::{Write, stderr, stdout};

use tenonc::ir::{Function, Op, Type, Value};
use tenonc::{Extension, Module, Options};

/// Replaces `store` and what it stores, if those are `*d = *p + *q`.
fn fuse(function: &mut Function<'_>, store: Value) -> Option<()> {
    let is_plain = |access: Value, op: Op| {
        function.op(access) == op
            && !function.is_volatile(access)
            && !function.is_atomic(access)
            && function.address_space(access) == Some(0)
    };
    // A load is moved down to the store, so nothing else may need it, and nothing on the way may change its word.
    let can_move = |load: Value| {
        is_plain(load, Op::Load) && function.use_count(load) == 1 && !function.may_be_overwritten(load, store)
    };
    is_plain(store, Op::Store).then_some(())?;
    let [d, sum] = function.args(store)[..] else { return None };
    (function.op(sum) == Op::Add && function.type_of(sum) == Type::I32 && function.use_count(sum) == 1).then_some(())?;
    let [a, b] = function.args(sum)[..] else { return None };
    (can_move(a) && can_move(b)).then_some(())?;

    let (p, q) = (function.args(a)[0], function.args(b)[0]);
    function.move_before(store);
    function.call("llvm.cache.add", &[d, p, q]);
    for replaced in [store, sum, a, b] {
        function.remove(replaced);
    }
    Some(())
}

fn run(path: &str) -> Result<(), Box<dyn std::error::Error>> {
    let mut options = Options::default();
    // Selection would find the instruction by itself. `manual` leaves that to this pass.
    let description = include_str!("cache_add.isa").replace("latency", "manual\n  latency");
    options.extensions.push(Extension::new("cache_add.isa", description));
    options.add_ir_pass("fuse", |function| {
        for block in function.blocks() {
            for instruction in function.instructions(block) {
                fuse(function, instruction);
            }
        }
        Ok(())
    });
    let module = Module::read(path, std::fs::read(path)?, &options)?;
    Ok(stdout().write_all(module.compile(&options, &mut stderr())?.bytes())?)
}

fn main() {
    let outcome = std::env::args().nth(1).map_or(Err("usage: fuse_cache_add FILE".into()), |path| run(&path));
    if let Err(error) = outcome {
        eprintln!("{error}");
        std::process::exit(1);
    }
}

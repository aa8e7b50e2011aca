//! Aggregate splitting and vector legalization: an interpreter runs random functions before and after.

mod cases;
mod generator;
mod interpreter;
mod targets;

use generator::Generator;
use targets::Mock;
use tenonc_codegen::split_aggregates::SplitAggregates;
use tenonc_codegen::vectors::VectorLegalizer;
use tenonc_ir::{DataLayout, FunctionInfo, Module, Symbol, SymbolId, SymbolKind, Type, Types, Value};

/// `TENON_SEEDS` asks for a longer run.
fn compare_runs(target: Mock, layout: &str, seeds: u64, make: fn(&mut Generator, Option<Type>) -> Value) {
    let mut module = Module::default();
    module.types = Types::new(DataLayout::parse(layout).unwrap());
    module.add_symbol(Symbol::new("random".into(), SymbolKind::Function(FunctionInfo::default()))).unwrap();
    let (mut aggregates, mut vectors) = (SplitAggregates::default(), VectorLegalizer::default());
    for seed in 0..std::env::var("TENON_SEEDS").map_or(seeds, |seeds| seeds.parse().unwrap()) {
        let mut before = generator::generate(&mut module.types, seed, make);
        before.symbol = SymbolId(0);
        let mut after = before.clone();
        aggregates.run(&module, &mut after).unwrap();
        vectors.run(&module, &target, &mut after).unwrap();
        let listing = || format!("seed {seed}:\n{}\n{}", before.display(&module), after.display(&module));
        tenonc_ir::verify(&module, &after).unwrap_or_else(|fault| panic!("{fault}, {}", listing()));
        targets::check_legal(target, &after).unwrap_or_else(|fault| panic!("{fault}, {}", listing()));

        // Few different bytes, so that lanes are often equal or extreme.
        let mut rng = fastrand::Rng::with_seed(seed);
        let variety = rng.usize(2..12);
        let byte = |_| [0, 0xff, 0x80, 0x7f, 1].get(rng.usize(..variety)).copied().unwrap_or_else(|| rng.u8(..));
        let memory: Vec<u8> = (0..generator::MEMORY_SIZE).map(byte).collect();
        let (expected, allowed) = interpreter::run(&module.types, &before, &memory);
        let run_after = std::panic::AssertUnwindSafe(|| interpreter::run(&module.types, &after, &memory));
        let (actual, touched) = std::panic::catch_unwind(run_after).unwrap_or_else(|_| panic!("{}", listing()));
        let difference = expected.iter().zip(&actual).position(|(expected, actual)| expected != actual);
        assert!(difference.is_none(), "memory differs at {difference:?}, {}", listing());
        assert!(touched.is_subset(&allowed), "extra bytes were accessed, {}", listing());
    }
}

#[test]
fn vectors_keep_their_meaning_with_sse2() {
    compare_runs(Mock::Sse2, "e", 3000, |generator, ty| generator.vectors(ty));
}

#[test]
fn vectors_keep_their_meaning_with_bare_registers() {
    compare_runs(Mock::Bare, "e", 300, |generator, ty| generator.vectors(ty));
}

#[test]
fn vectors_keep_their_meaning_with_registers_of_each_length() {
    compare_runs(Mock::Lengths, "e", 600, |generator, ty| generator.vectors(ty));
}

#[test]
fn vectors_keep_their_meaning_without_registers() {
    compare_runs(Mock::NoVectors, "e", 200, |generator, ty| generator.vectors(ty));
    compare_runs(Mock::NoVectors, "E", 200, |generator, ty| generator.vectors(ty));
}

#[test]
fn aggregates_keep_their_meaning() {
    compare_runs(Mock::Sse2, "e", 500, |generator, ty| generator.aggregates(ty));
}

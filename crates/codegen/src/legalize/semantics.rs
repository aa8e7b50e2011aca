//! Legalizes the semantics of users' instructions, so that their patterns have the form that programs will have.

use rustc_hash::FxHashMap;
use tenonc_ir::{DataLayout, Function, Module, Table, Types};
use tenonc_isa::{Features, Isa};

use super::{Context, Legalizer, Libcalls};
use crate::coverage::Coverage;

/// A [`tenonc_isa::Legalize`], for the features that every processor has.
pub fn legalize_semantics(isa: &Isa, functions: &[Function]) -> Vec<Option<Function>> {
    legalize_for(isa, 0, functions)
}

/// The legal form of each of some functions that name no symbols, if it has one.
pub fn legalize_for(isa: &Isa, features: Features, functions: &[Function]) -> Vec<Option<Function>> {
    if functions.is_empty() {
        return Vec::new();
    }
    let mut module = Module::default();
    module.types = Types::new(DataLayout::parse(&isa.data_layout).unwrap_or_default());
    let libcalls = Libcalls::declare(&mut module);
    let context = Context {
        module: &module,
        target: &Coverage::new(isa, features),
        libcalls: &libcalls,
        reach: &Table::default(),
        optimize: true,
        intrinsics: &FxHashMap::default(),
        returns_in_registers: &|_| true,
        passing: None,
    };
    let mut legalizer = Legalizer::default();
    let legalize = |function: &Function| {
        let mut legal = Function::default();
        legalizer.run(&context, function, &mut legal).ok().map(|()| legal)
    };
    functions.iter().map(legalize).collect()
}

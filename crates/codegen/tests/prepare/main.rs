//! The passes of `prepare`, run for made-up targets. An interpreter compares each function before and after.

mod branches;
mod interpreter;
mod loops;
mod switches;

use tenonc_codegen::prepare::Prepare;
use tenonc_ir::{
    Access, AddressShape, Block, Builder, Function, Legality, Module, Op, Operation, Ordering, Param, Type, Value,
    verify,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Target {
    /// Base, scaled index and displacement.
    Indexed,
    /// Base and a short displacement.
    Plain,
}

impl Legality for Target {
    fn register_types(&self) -> &[Type] {
        &[Type::I1, Type::I8, Type::I16, Type::I32, Type::I64]
    }

    fn covers(&self, _: Operation) -> bool {
        true
    }

    fn covers_with_constant(&self, _: Operation, _: u64) -> bool {
        true
    }

    fn covers_nonzero(&self, _: Operation) -> bool {
        true
    }

    fn covers_atomic(&self, _: Operation, _: Ordering) -> bool {
        true
    }

    fn shuffle_cost(&self, _: Type, _: &[u32]) -> Option<u32> {
        None
    }

    fn has_address(&self, _: Type, shape: AddressShape) -> bool {
        match self {
            Self::Indexed => [0, 1, 2, 4, 8].contains(&shape.scale) && i32::try_from(shape.displacement).is_ok(),
            Self::Plain => shape.scale == 0 && (-2048..2048).contains(&shape.displacement),
        }
    }

    fn register_count(&self, _: Type) -> u32 {
        15
    }

    fn allows_misalignment(&self) -> bool {
        *self == Self::Indexed
    }
}

/// A function that returns an `i64`, with an empty entry block, and its parameters.
fn new_function<const N: usize>(types: [Type; N]) -> (Function, [Value; N]) {
    let mut function = Function::default();
    function.signature.params = types.map(Param::new).into();
    function.signature.results.push(Param::new(Type::I64));
    let entry = function.add_block();
    let params = types.map(|ty| function.add_param(entry, ty));
    (function, params)
}

fn with_constant(builder: &mut Builder<'_>, op: Op, value: Value, constant: i64) -> Value {
    let constant = builder.int(builder.function.ty(value), constant);
    builder.binary(op, value, constant)
}

fn load(builder: &mut Builder<'_>, ty: Type, address: Value) -> Value {
    builder.load(ty, address, Access::aligned(1))
}

/// Prepares a copy of the function, and checks that it is sound and does the same for each list of arguments.
fn prepared(original: &Function, target: Target, inputs: &[Vec<i64>]) -> (Function, Prepare) {
    let (module, mut prepare, mut function) = (Module::default(), Prepare::default(), original.clone());
    verify(&module, original).unwrap();
    prepare.run(&module, &target, true, &mut function);
    let both = || format!("{}\n{}", listing(original), listing(&function));
    verify(&module, &function).unwrap_or_else(|error| panic!("{error}\n{}", both()));
    assert_eq!(prepare.cfg.block_count(), function.block_count());
    for input in inputs {
        assert!(
            interpreter::run(original, input) == interpreter::run(&function, input),
            "{target:?} {input:?}\n{}",
            both()
        );
    }
    (function, prepare)
}

fn listing(function: &Function) -> String {
    let module = Module::default();
    let block = |block: Block| {
        let insts: String =
            function.insts(block).map(|value| format!("  {}\n", function.display_inst(&module, value))).collect();
        format!("{}:\n{insts}", function.display_header(block))
    };
    function.blocks().map(block).collect()
}

fn count(function: &Function, op: Op) -> usize {
    function.blocks().flat_map(|block| function.insts(block)).filter(|&value| function[value].op == op).count()
}

fn pick<T: Copy>(random: &mut fastrand::Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

//! What running cannot show: how long the code is, how vectors are passed, and what is refused.

use tenonc_codegen::split_aggregates::SplitAggregates;
use tenonc_codegen::vectors::VectorLegalizer;
use tenonc_ir::{Access, Aggregate, Block, Builder, Flags, Function, Module, Op, Param, ParamFlags, Type, Value};

use crate::targets::Mock;

/// A function that returns what `body` makes of its parameters.
fn function(params: &[Type], body: impl FnOnce(&mut Builder, &[Value]) -> Value) -> Function {
    let mut function = Function::default();
    let entry = function.add_block();
    function.signature.params = params.iter().copied().map(Param::new).collect();
    let params: Vec<Value> = params.iter().map(|&ty| function.add_param(entry, ty)).collect();
    let mut builder = Builder::at_end(&mut function, entry);
    let result = body(&mut builder, &params);
    builder.ret(&[result]);
    function.signature.results.push(Param::new(function.ty(result)));
    function
}

fn legalized(mut function: Function) -> Function {
    VectorLegalizer::default().run(&Module::default(), &Mock::Sse2, &mut function).unwrap();
    function
}

fn ty(name: &str) -> Type {
    Type::from_name(name).unwrap()
}

fn length(function: &Function) -> usize {
    function.insts(Block::ENTRY).filter(|&value| !matches!(function[value].op, Op::Bitcast | Op::Return)).count()
}

#[test]
fn common_shuffles_are_short() {
    let cases: &[(&str, &[u32], usize)] = &[
        ("f32x4", &[0, 1], 0),
        ("f32x4", &[3, 2, 1, 0], 1),
        ("f32x4", &[0, 2, 4, 6], 1),
        ("f32x4", &[3, 4, 5, 6], 2),
        ("f32x4", &[0, 5, 2, 7], 2),
        ("i16x8", &[0; 8], 2),
        ("i16x8", &[7, 6, 5, 4, 3, 2, 1, 0], 3),
        ("i16x8", &[1, 3, 5, 7, 9, 11, 13, 15], 3),
        ("i8x16", &[0; 16], 3),
        ("i8x16", &[15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0], 6),
    ];
    for &(name, mask, most) in cases {
        let shuffled = legalized(function(&[ty(name); 2], |builder, params| {
            let indices = builder.function.add_indices(mask.iter().copied());
            builder.inst(Op::Shuffle, ty(name).by(mask.len() as u32), params, indices)
        }));
        assert!(length(&shuffled) <= most, "{name} {mask:?} takes {}", length(&shuffled));
    }
}

#[test]
fn common_conversions_stay_in_registers() {
    for (op, from, to, most) in [
        (Op::ZExt, "i8x4", "i32x4", 2),
        (Op::SExt, "i16x8", "i32x8", 4),
        (Op::Trunc, "i64x4", "i32x4", 1),
        (Op::Trunc, "i32x8", "i16x8", 5),
        (Op::FpExt, "f32x2", "f64x2", 1),
        (Op::FpToSi, "f64x4", "i32x4", 3),
        (Op::UiToFp, "i32x4", "f32x4", 7),
    ] {
        let converted = legalized(function(&[ty(from)], |builder, params| builder.cast(op, ty(to), params[0])));
        assert!(length(&converted) <= most, "{op} from {from} to {to} takes {}", length(&converted));
    }
}

#[test]
fn vectors_are_passed_as_llvm_passes_them() {
    for (whole, part, count) in [
        ("f32x2", "f32x4", 1),
        ("f32x3", "f32x4", 1),
        ("f32x8", "f32x4", 2),
        ("f32x6", "f32", 6),
        ("i32x3", "i32x4", 1),
        ("i16x3", "i16", 3),
        ("i1x3", "i1", 3),
        ("i64x1", "i64", 1),
        ("i1x4", "i32x4", 1),
        ("f16x4", "i16x8", 1),
    ] {
        let signature = legalized(function(&[ty(whole)], |_, params| params[0])).signature;
        assert_eq!(signature.params.iter().map(|param| param.ty).collect::<Vec<_>>(), vec![ty(part); count]);
        assert_eq!(signature.params, signature.results);
        assert_eq!(signature.params[0].flags.contains(ParamFlags::CONTINUED), whole == "f32x8");
    }
}

#[test]
fn only_half_used_registers_are_marked() {
    for (name, is_marked) in [("f32x2", true), ("f32x3", false)] {
        let sum = legalized(function(&[ty(name)], |builder, params| builder.binary(Op::FAdd, params[0], params[0])));
        assert_eq!(sum[sum.first(Block::ENTRY).unwrap()].flags.contains(Flags::LOW_HALF), is_marked);
    }
}

#[test]
fn a_long_chain_of_insertions_is_split() {
    // Copying the members at every step would exceed the limit on a function's leaves.
    let len = 50_000;
    let mut module = Module::default();
    let array = module.types.intern(Aggregate::Array { element: Type::I32, len }).unwrap();
    let mut filled = function(&[Type::I32], |builder, params| {
        let empty = builder.function.create(Op::Undef, array, &[], 0);
        (0..len).fold(empty, |partial, index| builder.inst(Op::Insert, array, &[partial, params[0]], index))
    });
    SplitAggregates::default().run(&module, &mut filled).unwrap();
    assert_eq!(filled.args(filled.first(Block::ENTRY).unwrap()), vec![filled.params(Block::ENTRY)[0]; len as usize]);
}

#[test]
fn a_huge_array_value_is_an_error() {
    let mut module = Module::default();
    let array = module.types.intern(Aggregate::Array { element: Type::I8, len: 1 << 40 }).unwrap();
    let mut loading = function(&[Type::PTR], |builder, params| {
        let loaded = builder.load(array, params[0], Access::aligned(1));
        builder.inst(Op::Extract, Type::I8, &[loaded], 7)
    });
    let error = SplitAggregates::default().run(&module, &mut loading).unwrap_err();
    assert!(error.message().contains("more than 65536 members") && error.origin().is_some(), "{error}");
}

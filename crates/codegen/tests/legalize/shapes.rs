//! The forms that selection relies on, and errors.

use tenonc_ir::Op::*;

use super::*;

pub fn ops(function: &Function) -> Vec<Op> {
    function.blocks().flat_map(|block| function.insts(block)).map(|value| function[value].op).collect()
}

#[test]
fn wide_arithmetic_is_as_short_as_the_hardware_allows() {
    let mut bench = Bench::new(Target::Rich64);
    for (extension, high) in [(ZExt, UMulHigh), (SExt, SMulHigh)] {
        let input = function(&[Type::I64; 2], |builder, args| {
            let [a, b] = [args[0], args[1]].map(|arg| builder.cast(extension, Type::I128, arg));
            vec![builder.binary(Mul, a, b)]
        });
        assert_eq!(ops(&bench.check(&input, 20)), [Mul, high, Return]);
    }
    let input = function(&[Type::I128; 2], |builder, args| vec![builder.binary(Add, args[0], args[1])]);
    assert_eq!(ops(&bench.legalize(&input)), [Add, UAddOverflow, ZExt, Add, Add, Return]);
}

#[test]
fn constants_move_to_the_outside_of_an_address() {
    for mut bench in benches() {
        let word = bench.target.word();
        let input = function(&[Type::PTR, word], |builder, args| {
            let [eight, three, four] = [8, 3, 4].map(|number| builder.int(word, number));
            let field = builder.binary(PtrAdd, args[0], eight);
            let index = builder.binary(Add, args[1], three);
            let offset = builder.binary(Mul, index, four);
            vec![builder.binary(PtrAdd, field, offset)]
        });
        let output = bench.legalize(&input);
        bench.compare(&input, &output, &[1000, 77]);
        assert_eq!(ops(&output), [Shl, Add, Add, Return]);
        let address = output.arg(output.last(Block::ENTRY).unwrap(), 0);
        assert_eq!((output.as_signed(output.arg(address, 1)), output[address].flags), (Some(20), Flags::POINTER));
    }
}

#[test]
fn only_a_direct_symbol_takes_an_offset() {
    let mut bench = Bench::new(Target::Rich64);
    for (symbol, offset, expected) in [(1, 8, &[Return][..]), (1, 1 << 24, &[Add, Return]), (2, 8, &[Add, Return])] {
        let input = function(&[], |builder, _| {
            let (base, four) = (builder.symbol(Type::PTR, SymbolId(symbol), offset), builder.int(Type::I64, 4));
            vec![builder.binary(PtrAdd, base, four)]
        });
        assert_eq!(ops(&bench.check(&input, 1)), expected);
    }
}

#[test]
fn errors_name_the_cause_and_the_instruction() {
    let mut bench = Bench::new(Target::Rich64);
    let both = tenonc_ir::MathFunction::SinCos as u64;
    let input = function(&[Type::F32], |builder, args| vec![builder.inst(Math, Type::F32, args, both)]);
    let error = bench.try_legalize(&input).unwrap_err();
    assert_eq!(error.message(), "`math` on f32 is not supported on this target");
    assert_eq!(error.origin(), input.first(Block::ENTRY));
}

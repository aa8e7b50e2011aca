use tenonc_ir::{Access, Block, Builder, CallFlags, CallSite, IntPredicate, Op, Param, Span, Type, Value};

use crate::{Target, count, load, new_function, pick, prepared, with_constant};

fn condition(builder: &mut Builder<'_>, random: &mut fastrand::Rng, values: &[Value], depth: u32) -> Value {
    if depth == 0 || random.u8(..3) == 0 {
        return builder.icmp(pick(random, IntPredicate::ALL), pick(random, values), pick(random, values));
    }
    let [a, b] = [(); 2].map(|()| condition(builder, random, values, depth - 1));
    let bit = builder.int(Type::I1, random.i64(0..2));
    match random.u8(..5) {
        0 => builder.binary(Op::And, a, b),
        1 => builder.binary(Op::Or, a, b),
        2 => builder.binary(Op::Xor, a, bit),
        3 => builder.select(a, b, bit),
        _ => builder.select(a, bit, b),
    }
}

/// Graphs of any shape, irreducible ones too, in which a count of blocks left to run ends the function.
#[test]
fn random_graphs_compute_the_same() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..600 {
        let (mut function, inputs) = new_function([Type::I64; 3]);
        let blocks: Vec<Block> = (0..random.u8(2..7)).map(|_| function.add_block()).collect();
        let mut builder = Builder::at_end(&mut function, Block::ENTRY);
        let fuel = builder.int(Type::I64, 12);
        builder.jump(blocks[0], &[fuel, inputs[0], inputs[1]]);
        for &block in &blocks {
            let [fuel, x, y] = [(); 3].map(|()| builder.function.add_param(block, Type::I64));
            let [done, going] = [(); 2].map(|()| builder.function.add_block());
            let mut values = [&inputs[..], &[x, y]].concat();
            builder.move_to_end(block);
            for _ in 0..random.u8(0..12) {
                let [a, b] = [(); 2].map(|()| pick(&mut random, &values));
                let address = with_constant(&mut builder, Op::Add, inputs[2], random.i64(0..8));
                match random.u8(..8) {
                    0 => drop(builder.store(address, a, Access::aligned(1))),
                    1 | 2 => {
                        let constant =
                            builder.int(pick(&mut random, &[Type::I8, Type::I16, Type::I32]), random.i64(..));
                        builder.store(address, constant, Access::aligned(1));
                    }
                    3 => {
                        let byte = load(&mut builder, Type::I8, address);
                        values.push(builder.cast(Op::ZExt, Type::I64, byte));
                    }
                    4 => {
                        let condition = condition(&mut builder, &mut random, &values, 1);
                        values.push(builder.select(condition, a, b));
                    }
                    5 => values.push(with_constant(&mut builder, Op::Add, a, 3)),
                    _ => values.push(builder.binary(pick(&mut random, &[Op::Add, Op::Mul, Op::Xor]), a, b)),
                }
            }
            let fuel = with_constant(&mut builder, Op::Add, fuel, -1);
            let zero = builder.int(Type::I64, 0);
            let is_spent = builder.icmp(IntPredicate::Eq, fuel, zero);
            builder.branch(is_spent, (done, &[]), (going, &[]));
            builder.move_to_end(done);
            builder.ret(&[pick(&mut random, &values)]);
            builder.move_to_end(going);
            let condition = condition(&mut builder, &mut random, &values, 3);
            let [yes, no] = [(); 2].map(|()| {
                (pick(&mut random, &blocks), [fuel, pick(&mut random, &values), pick(&mut random, &[y, inputs[1]])])
            });
            builder.branch(condition, (yes.0, &yes.1), (no.0, &no.1));
        }
        let inputs: Vec<Vec<_>> = (0..6).map(|_| (0..3).map(|_| random.i64(-2..3)).collect()).collect();
        prepared(&function, Target::Indexed, &inputs);
    }
}

#[test]
fn a_conjunction_becomes_two_branches_and_the_load_follows_the_second() {
    let (mut function, [a, b]) = new_function([Type::I64; 2]);
    let [yes, no] = [(); 2].map(|()| function.add_block());
    let mut builder = Builder::at_end(&mut function, Block::ENTRY);
    let loaded = load(&mut builder, Type::I64, a);
    let [first, second] = [a, loaded].map(|value| builder.icmp(IntPredicate::Ult, value, b));
    let both = builder.binary(Op::And, first, second);
    builder.branch(both, (yes, &[]), (no, &[]));
    Builder::at_end(&mut function, yes).ret(&[a]);
    Builder::at_end(&mut function, no).ret(&[b]);
    let (function, _) = prepared(&function, Target::Indexed, &[vec![1, -1], vec![2, 1]]);
    assert_eq!([Op::Branch, Op::And].map(|op| count(&function, op)), [2, 0]);
    assert_ne!(function[loaded].block, Block::ENTRY);
}

#[test]
fn a_tail_call_gets_its_own_return_and_a_dead_end_is_cold() {
    for (flags, returns) in [(CallFlags::TAIL, 1), (CallFlags::empty(), 0)] {
        let (mut function, [callee, condition]) = new_function([Type::I64, Type::I1]);
        let [calling, join, failing] = [(); 3].map(|()| function.add_block());
        let results = Span::append(&mut function.call_params, [Param::new(Type::I64)]);
        let site = function.add_call_site(CallSite { results, flags, ..CallSite::default() });
        let returned = function.add_param(join, Type::I64);
        Builder::at_end(&mut function, Block::ENTRY).branch(condition, (calling, &[]), (failing, &[]));
        let mut builder = Builder::at_end(&mut function, calling);
        let call = builder.inst(Op::Call, Type::VOID, &[callee], site);
        let result = builder.inst(Op::Result, Type::I64, &[call], 0);
        builder.jump(join, &[result]);
        Builder::at_end(&mut function, join).ret(&[returned]);
        Builder::at_end(&mut function, failing).inst(Op::Unreachable, Type::VOID, &[], 0);
        let (function, prepare) = prepared(&function, Target::Indexed, &[]);
        assert_eq!(function.insts(calling).filter(|&value| function[value].op == Op::Return).count(), returns);
        assert!(prepare.frequencies[failing] < 0.01);
    }
}

#[test]
fn constant_stores_merge_where_alignment_allows() {
    let (mut function, [base]) = new_function([Type::I64]);
    let mut builder = Builder::at_end(&mut function, Block::ENTRY);
    for (offset, ty) in [(4, Type::I32), (1, Type::I8), (0, Type::I8), (2, Type::I16)] {
        let (address, value) = (with_constant(&mut builder, Op::Add, base, offset), builder.int(ty, offset - 9));
        builder.store(address, value, Access::aligned(4).at_offset(offset as u64));
    }
    builder.ret(&[base]);
    for (target, stores) in [(Target::Indexed, 1), (Target::Plain, 2)] {
        assert_eq!(count(&prepared(&function, target, &[vec![64]]).0, Op::Store), stores);
    }
}

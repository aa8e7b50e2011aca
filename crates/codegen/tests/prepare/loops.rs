use tenonc_ir::{Access, Block, Builder, Flags, Function, IntPredicate, Op, Type, Value};

use crate::{Target, load, new_function, pick, prepared, with_constant};

/// A random value that is affine in the loop's variables, as most addresses are.
fn affine(builder: &mut Builder<'_>, random: &mut fastrand::Rng, values: &[Value], invariants: &[Value]) -> Value {
    let mut value = pick(random, values);
    for _ in 0..random.u8(0..4) {
        value = match random.u8(..8) {
            0 | 1 => with_constant(builder, Op::Shl, value, random.i64(1..4)),
            2 => with_constant(builder, Op::Add, value, pick(random, &[-3, 1, 8, 5000])),
            3 => with_constant(builder, Op::Mul, value, pick(random, &[-2, 3, 12])),
            4 => builder.binary(Op::Mul, value, pick(random, invariants)),
            5 => builder.binary(pick(random, &[Op::Add, Op::Sub]), pick(random, values), value),
            _ => builder.binary_with(Op::Add, Flags::POINTER, pick(random, invariants), value),
        };
    }
    value
}

/// A loop of a header, a block that is sometimes skipped, and a latch. It makes at most `trips + 1` trips.
fn random_loop(random: &mut fastrand::Rng) -> Function {
    let (mut function, [trips, a, b]) = new_function([Type::I64; 3]);
    let [header, sometimes, latch, exit, early_exit] = [(); 5].map(|()| function.add_block());
    let narrow = pick(random, &[Type::I32, Type::I64]);
    let [counter, i, j, sum] = [narrow, Type::I64, Type::I64, Type::I64].map(|ty| function.add_param(header, ty));
    let [merged, leaving] = [latch, exit].map(|block| function.add_param(block, Type::I64));
    let mut builder = Builder::at_end(&mut function, Block::ENTRY);
    let invariants = [a, b, with_constant(&mut builder, Op::Add, a, 16), builder.int(Type::I64, 0)];
    let trips = if random.bool() { trips } else { builder.int(Type::I64, 5) };
    let (step, tests_old) = (pick(random, &[1, -1, 2, -4, 3]), random.bool());
    let first = with_constant(&mut builder, Op::And, b, 7);
    let distance = with_constant(&mut builder, Op::Mul, trips, step);
    let mut ends = [first, builder.binary(Op::Add, first, distance)];
    if let Some(trips) = builder.function.as_signed(trips) {
        ends = [2, 2 + trips * step].map(|end| builder.int(narrow, end));
    } else if narrow == Type::I32 {
        ends = ends.map(|end| builder.cast(Op::Trunc, narrow, end));
    }
    builder.jump(header, &[ends[0], pick(random, &invariants), pick(random, &invariants), a]);

    builder.move_to_end(header);
    let increment = builder.int(narrow, step);
    let next = builder.binary_with(Op::Add, Flags::NO_SIGNED_WRAP, counter, increment);
    let next_i = with_constant(&mut builder, Op::Add, i, pick(random, &[1, 4, -8]));
    let next_j = if random.bool() { builder.binary(Op::Sub, j, b) } else { with_constant(&mut builder, Op::Add, j, 2) };
    let wide = pick(random, &[counter, next]);
    let wide = if narrow == Type::I32 { builder.cast(Op::SExt, Type::I64, wide) } else { wide };
    let values: Vec<_> = (0..random.u8(1..4)).map(|_| pick(random, &[wide, i, j, next_i, next_j])).collect();
    let work = |builder: &mut Builder<'_>, random: &mut fastrand::Rng, mut sum: Value| {
        for _ in 0..random.u8(0..3) {
            let value = affine(builder, random, &values, &invariants);
            let term = match random.u8(..5) {
                0 => value,
                1 => {
                    builder.store(value, sum, Access::aligned(1));
                    continue;
                }
                2 => {
                    let is_equal = builder.icmp(IntPredicate::Eq, value, pick(random, &invariants));
                    builder.cast(Op::ZExt, Type::I64, is_equal)
                }
                _ => load(builder, Type::I64, value),
            };
            let scrambled = with_constant(builder, Op::RotateLeft, sum, 7);
            sum = builder.binary(Op::Xor, scrambled, term);
        }
        sum
    };
    let is_rare = |builder: &mut Builder<'_>, sum: Value, mask: i64| {
        let (bits, zero) = (with_constant(builder, Op::And, sum, mask), builder.int(Type::I64, 0));
        builder.icmp(IntPredicate::Eq, bits, zero)
    };
    let sum = work(&mut builder, random, sum);
    let enters = is_rare(&mut builder, sum, 1);
    builder.branch(enters, (sometimes, &[]), (latch, &[pick(random, &[sum, sum, next_i])]));

    builder.move_to_end(sometimes);
    let sum = work(&mut builder, random, sum);
    if random.bool() {
        let leaves = is_rare(&mut builder, sum, 6);
        builder.branch(leaves, (early_exit, &[]), (latch, &[sum]));
    } else {
        builder.jump(latch, &[sum]);
    }

    builder.move_to_end(latch);
    let sum = work(&mut builder, random, merged);
    let predicate = pick(
        random,
        &[IntPredicate::Ne, IntPredicate::Ne, if step > 0 { IntPredicate::Slt } else { IntPredicate::Sgt }],
    );
    let goes_on = builder.icmp(predicate, if tests_old { counter } else { next }, ends[1]);
    builder.branch(goes_on, (header, &[next, next_i, next_j, sum]), (exit, &[pick(random, &[sum, sum, i, next_j])]));
    for (block, result) in [(exit, leaving), (early_exit, a)] {
        builder.move_to_end(block);
        let last = if random.bool() { pick(random, &values) } else { b };
        let result = builder.binary(Op::Xor, result, last);
        builder.ret(&[result]);
    }
    function
}

#[test]
fn random_loops_compute_the_same() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..2000 {
        let function = random_loop(&mut random);
        let inputs = [
            vec![1, random.i64(..), random.i64(..)],
            vec![9, random.i64(-4..4), random.i64(-4..4)],
            vec![6, 4096, random.i64(..)],
        ];
        prepared(&function, pick(&mut random, &[Target::Indexed, Target::Plain]), &inputs);
    }
}

/// `for (i = 0, n = 0; n != trips; i++, n++) to[i + k] = from[i] + k * k`
fn copy_loop() -> (Function, Block) {
    let (mut function, [trips, to, from, k]) = new_function([Type::I64; 4]);
    let [body, exit] = [(); 2].map(|()| function.add_block());
    let [i, n] = [(); 2].map(|()| function.add_param(body, Type::I64));
    let mut builder = Builder::at_end(&mut function, Block::ENTRY);
    let zero = builder.int(Type::I64, 0);
    builder.jump(body, &[zero, zero]);
    builder.move_to_end(body);
    let [next_i, next_n] = [i, n].map(|value| with_constant(&mut builder, Op::Add, value, 1));
    let shifted = builder.binary(Op::Add, i, k);
    let [source, destination] = [(from, i), (to, shifted)].map(|(base, index)| {
        let offset = with_constant(&mut builder, Op::Shl, index, 3);
        builder.binary_with(Op::Add, Flags::POINTER, base, offset)
    });
    let (loaded, square) = (load(&mut builder, Type::I64, source), builder.binary(Op::Mul, k, k));
    let sum = builder.binary(Op::Add, loaded, square);
    builder.store(destination, sum, Access::aligned(8));
    let is_done = builder.icmp(IntPredicate::Eq, next_n, trips);
    builder.branch(is_done, (exit, &[]), (body, &[next_i, next_n]));
    Builder::at_end(&mut function, exit).ret(&[zero]);
    (function, body)
}

#[test]
fn a_copy_loop_suits_the_targets_addresses() {
    use Op::*;
    let (original, body) = copy_loop();
    for (target, variables, ops) in [
        (Target::Indexed, 1, &[Shl, Add, Load, Add, Shl, Add, Store, Add, ICmp, Branch][..]),
        (Target::Plain, 2, &[Load, Add, Store, Add, Add, ICmp, Branch]),
    ] {
        let (function, _) = prepared(&original, target, &[vec![7, 800, 1600, 3]]);
        assert_eq!(function.params(body).len(), variables);
        let actual: Vec<_> = function.insts(body).map(|value| function[value].op).collect();
        assert_eq!(actual, ops, "{}", crate::listing(&function));
    }
}

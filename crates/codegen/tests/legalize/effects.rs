//! Memory, atomics and control flow.

use super::*;

#[test]
fn accesses_touch_exactly_their_bytes() {
    for mut bench in benches() {
        for ty in [1, 8, 12, 16, 24, 32, 40, 56, 64, 72, 100, 128].map(Type::int).into_iter().chain([Type::F64]) {
            for align in [1, 2, 8] {
                let access = Access::aligned(align);
                let input = function(&[ty], |builder, args| {
                    let [first, second] = [32, 64].map(|base| builder.int(Type::PTR, base + align as i64));
                    builder.store(first, args[0], access);
                    let source = if ty.bits() % 8 == 0 { second } else { first };
                    vec![builder.load(ty, source, access)]
                });
                let output = bench.check(&input, 10);
                for (value, inst) in output.values.iter().filter(|(_, inst)| inst.op == Op::Store) {
                    let size = output.ty(output.arg(value, 1)).bytes();
                    assert!(bench.target.allows_misalignment() || inst.access().align() >= size.into());
                }
            }
        }
    }
}

#[test]
fn block_copies_and_fills() {
    for mut bench in benches() {
        for size in (0..40).chain([63, 64, 100, 128, 129, 300]) {
            for (op, source) in [
                (Op::MemCopy, 512),
                (Op::MemMove, 56),
                (Op::MemMove, 72),
                (Op::MemSet, 0),
                (Op::MemSet, 0xa7),
                (Op::MemSet, -1),
            ] {
                for (align_log2, is_inline) in [(0, false), (3, false), (0, op != Op::MemMove)] {
                    let access =
                        Access(0).with_align_log2(align_log2).with_source_align_log2(3).with_always_inline(is_inline);
                    let input = function(&[Type::I8], |builder, args| {
                        let from = builder.int(if op == Op::MemSet { Type::I8 } else { Type::PTR }, source);
                        let (to, size) = (builder.int(Type::PTR, 64), builder.int(Type::I64, size));
                        builder.inst(op, Type::VOID, &[to, if source < 0 { args[0] } else { from }, size], access.0);
                        vec![]
                    });
                    let calls = shapes::ops(&bench.check(&input, 1)).contains(&Op::Call);
                    assert!(!calls || !is_inline && size > 8);
                }
            }
        }
    }
}

#[test]
fn atomics() {
    for mut bench in benches() {
        for ty in [Type::I8, Type::I32, Type::I64, Type::I128, Type::F32] {
            let is_float = |rmw: RmwOp| (RmwOp::FAdd..=RmwOp::FMinimum).contains(&rmw);
            let applies = |&&rmw: &&RmwOp| {
                if ty.is_float() { matches!(rmw, RmwOp::Exchange | RmwOp::FSub) } else { !is_float(rmw) }
            };
            for &rmw in RmwOp::ALL.iter().filter(applies) {
                let access = Access::aligned(16).with_ordering(Ordering::Sequential);
                let input = function(&[ty; 3], |builder, args| {
                    let address = builder.int(Type::PTR, 32);
                    builder.store(address, args[0], access);
                    let old = builder.inst(Op::AtomicRmw, ty, &[address, args[1]], access.with_rmw_op(rmw).0);
                    let seen = builder.inst(Op::CmpXchg, ty, &[address, args[1], args[2]], access.0);
                    vec![old, seen, builder.load(ty, address, access)]
                });
                bench.check(&input, 10);
            }
        }
    }
}

/// Adds blocks that each jump on with their number, and leaves the builder where they meet.
fn cases(builder: &mut Builder, ty: Type, count: usize) -> (Vec<Block>, Value) {
    let join = builder.function.add_block();
    let blocks: Vec<Block> = (0..count).map(|_| builder.function.add_block()).collect();
    for (number, &block) in blocks.iter().enumerate() {
        builder.function.set_label(block, Some(Label(number as u32)));
        builder.move_to_end(block);
        let number = constant(builder, ty, number as u128 & eval::mask(ty.bits()));
        builder.jump(join, &[number]);
    }
    builder.move_to_end(join);
    (blocks, builder.function.add_param(join, ty))
}

fn terminate(function: &mut Function, block: Block, op: Op, args: &[Value], targets: &[Block]) {
    for &target in targets {
        function.add_edge(block, target, &[], 0);
    }
    Builder::at_end(function, block).inst(op, Type::VOID, args, 0);
}

#[test]
fn switches() {
    for mut bench in benches() {
        for ty in [1, 3, 8, 33, 64, 128].map(Type::int) {
            for is_constant in [false, true] {
                let input = function(&[ty], |builder, args| {
                    let (blocks, result) = cases(builder, ty, 3);
                    let [zero, ones] = [0, eval::mask(ty.bits())].map(|bits| constant(builder, ty, bits));
                    let tested = if is_constant { ones } else { args[0] };
                    terminate(builder.function, Block::ENTRY, Op::Switch, &[tested, zero, ones], &blocks);
                    vec![result]
                });
                let output = bench.check(&input, 60);
                assert!(!is_constant || output.block_count() == 3);
            }
        }
    }
}

#[test]
fn a_block_has_one_indirect_predecessor() {
    for mut bench in benches() {
        let input = function(&[Type::I1, Type::PTR], |builder, args| {
            let (blocks, result) = cases(builder, Type::I32, 3);
            let sides = [(); 2].map(|()| builder.function.add_block());
            terminate(builder.function, Block::ENTRY, Op::Branch, &args[..1], &sides);
            for side in sides {
                terminate(builder.function, side, Op::IndirectBranch, &args[1..], &blocks);
            }
            vec![result]
        });
        let output = bench.legalize(&input);
        assert_eq!(shapes::ops(&output).iter().filter(|&&op| op == Op::IndirectBranch).count(), 1);
        (0..6).for_each(|case| bench.compare(&input, &output, &[case % 2, case / 2]));
    }
}

#[test]
fn a_constant_branch_into_an_irreducible_loop() {
    for mut bench in benches() {
        for holds in [0, 1] {
            let input = function(&[Type::I8], |builder, args| {
                let [left, right, exit] = [(); 3].map(|()| builder.function.add_block());
                let condition = builder.int(Type::I1, holds);
                builder.branch(condition, (left, args), (right, args));
                for (block, other, step) in [(left, right, 3), (right, left, 10)] {
                    builder.move_to_end(block);
                    let (count, step) = (builder.function.add_param(block, Type::I8), builder.int(Type::I8, step));
                    let next = builder.binary(Op::Add, count, step);
                    let again = builder.icmp(IntPredicate::Ugt, next, count);
                    builder.branch(again, (other, &[next]), (exit, &[next]));
                }
                builder.move_to_end(exit);
                vec![builder.function.add_param(exit, Type::I8)]
            });
            bench.check(&input, 10);
        }
    }
}

#[test]
fn a_value_is_reused_only_where_it_dominates() {
    let input = function(&[Type::I1, Type::I32], |builder, args| {
        let [side, join] = [(); 2].map(|()| builder.function.add_block());
        let early = builder.binary(Op::Mul, args[1], args[1]);
        builder.branch(args[0], (side, &[]), (join, &[early]));
        builder.move_to_end(side);
        let conditional = builder.binary(Op::Add, args[1], args[1]);
        builder.jump(join, &[conditional]);
        builder.move_to_end(join);
        let joined = builder.function.add_param(join, Type::I32);
        vec![joined, builder.binary(Op::Mul, args[1], args[1]), builder.binary(Op::Add, args[1], args[1])]
    });
    let ops = shapes::ops(&Bench::new(Target::Rich64).check(&input, 20));
    assert_eq!([Op::Mul, Op::Add].map(|wanted| ops.iter().filter(|&&op| op == wanted).count()), [1, 2]);
}

/// Follows a call with its results.
fn results(builder: &mut Builder, call: Value, types: &[Type]) -> Vec<Value> {
    types.iter().zip(0..).map(|(&ty, position)| builder.inst(Op::Result, ty, &[call], position)).collect()
}

fn calling(symbol: SymbolId, params: &[Param], result: Type) -> Function {
    function(&params.iter().map(|param| param.ty).collect::<Vec<_>>(), |builder, args| {
        let pool = &mut builder.function.call_params;
        let (params, own) = (Span::append(pool, params.iter().copied()), Span::append(pool, [Param::new(result)]));
        let site = CallSite { params, results: own, fixed_params: params.len, ..CallSite::default() };
        let (site, callee) = (builder.function.add_call_site(site), builder.symbol(Type::PTR, symbol, 0));
        let call = builder.inst(Op::Call, Type::VOID, &[&[callee], args].concat(), site);
        results(builder, call, &[result])
    })
}

#[test]
fn calls_pass_parts() {
    for mut bench in benches() {
        let divide = bench.module.find_symbol("__udivti3").unwrap();
        bench.check(&calling(divide, &[Param::new(Type::I128); 2], Type::I128), 20);

        let extended = |ty, flags| Param { flags, ..Param::new(ty) };
        let params = [extended(Type::I1, ParamFlags::SIGN_EXTEND), extended(Type::int(20), ParamFlags::ZERO_EXTEND)];
        let output = bench.legalize(&calling(SymbolId(1), &params, Type::I1));
        let parts: Vec<_> = output.call_params.iter().map(|part| (part.ty.bits(), part.whole.bits())).collect();
        assert_eq!(parts, [(8, 1), (32, 20), (8, 1)]);

        let output = bench.legalize(&calling(SymbolId(3), &[Param::new(Type::PTR)], Type::I32));
        assert_eq!(shapes::ops(&output), [Op::Intrinsic, Op::Result, Op::Return]);
        assert_eq!(output[output.first(Block::ENTRY).unwrap()].imm, 77);
    }
}

#[test]
fn a_second_result_of_the_math_library_comes_through_memory() {
    let input = function(&[Type::F64], |builder, args| {
        let call = builder.inst(Op::Math, Type::VOID, args, MathFunction::Frexp as u64);
        results(builder, call, &[Type::F64, Type::I32])
    });
    let output = Bench::new(Target::Rich64).legalize(&input);
    assert_eq!(shapes::ops(&output), [Op::Call, Op::Result, Op::Load, Op::Return]);
}

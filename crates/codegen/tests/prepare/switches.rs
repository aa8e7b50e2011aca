use tenonc_ir::{Block, Builder, Function, Op, Type, eval};

use crate::{Target, count, new_function, pick, prepared};

/// A switch that returns the number paired with its key, or -1, if it has a default.
fn switch(ty: Type, cases: &[(i64, i64)], has_default: bool, mut weight: impl FnMut() -> u32) -> Function {
    let (mut function, [key]) = new_function([ty]);
    let [join, nowhere] = [(); 2].map(|()| function.add_block());
    let result = function.add_param(join, Type::I64);
    Builder::at_end(&mut function, join).ret(&[result]);
    Builder::at_end(&mut function, nowhere).inst(Op::Unreachable, Type::VOID, &[], 0);
    let otherwise = function.constant(Type::I64, u64::MAX);
    match has_default {
        true => function.add_edge(Block::ENTRY, join, &[otherwise], weight()),
        false => function.add_edge(Block::ENTRY, nowhere, &[], weight()),
    };
    let (mut args, mut numbers) = (vec![key], std::collections::BTreeMap::from([(-1, otherwise)]));
    for &(case, number) in cases {
        args.push(function.constant(ty, case as u64));
        let number = *numbers.entry(number).or_insert_with(|| function.constant(Type::I64, number as u64));
        function.add_edge(Block::ENTRY, join, &[number], weight());
    }
    Builder::at_end(&mut function, Block::ENTRY).inst(Op::Switch, Type::VOID, &args, 0);
    function
}

#[test]
fn random_switches_choose_the_same_edges() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..1500 {
        let ty = pick(&mut random, &[Type::I8, Type::I32, Type::I64]);
        let (numbers, has_default, heaviest) =
            (pick(&mut random, &[1, 2, 3, 40]), random.u8(..4) > 0, pick(&mut random, &[0, 100, u32::MAX]));
        let mut cases = std::collections::BTreeMap::new();
        for _ in 0..random.u8(0..5) {
            let mut key = pick(&mut random, &[0, 2, -9, 30, 120, 5000, i64::from(i32::MAX) - 4, i64::MAX - 4]);
            let gap = pick(&mut random, &[1, 1, 4, 60]);
            for _ in 0..random.u8(1..14) {
                cases.insert(key & eval::mask(ty.bits()) as i64, random.i64(-1..numbers));
                key = key.wrapping_add(random.i64(1..=gap));
            }
        }
        let nearby = if has_default { -2..=2 } else { 0..=0 };
        let inputs: Vec<_> =
            cases.keys().flat_map(|&key| nearby.clone().map(move |step| vec![key.wrapping_add(step)])).collect();
        let cases: Vec<_> = cases.into_iter().collect();
        let (function, _) =
            prepared(&switch(ty, &cases, has_default, || random.u32(..=heaviest)), Target::Indexed, &inputs);
        assert_eq!(count(&function, Op::Switch), 0);
    }
}

#[test]
fn each_kind_of_cluster_is_used() {
    let tests = |cases: &[(i64, i64)], has_default: bool| {
        let (function, _) = prepared(&switch(Type::I32, cases, has_default, || 0), Target::Indexed, &[]);
        [Op::JumpTable, Op::LShr, Op::Branch].map(|op| count(&function, op))
    };
    let dense: Vec<_> = (10..20).map(|key| (key, key)).collect();
    assert_eq!(tests(&dense, true), [1, 0, 1]);
    assert_eq!(tests(&dense, false), [1, 0, 0]);
    assert_eq!(tests(&[(9, 0), (10, 0), (13, 0), (32, 0)], true), [0, 1, 2]);
    assert_eq!(tests(&[(5, 0), (6, 0), (7, 0), (8, 0)], true), [0, 0, 1]);
}

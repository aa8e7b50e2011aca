//! The verifier accepts a sound function, and names what is wrong with each broken copy of it.

use tenonc_ir::{Block, Builder, Function, IntPredicate, Module, Op, Param, Type, Value, verify};

/// `x == 0 ? x + x : x`, and the values `x`, the comparison, the sum and the return.
fn sample() -> (Function, [Value; 4]) {
    let mut function = Function::default();
    function.signature.params.push(Param::new(Type::I32));
    function.signature.results.push(Param::new(Type::I32));
    let [entry, then, join] = [(); 3].map(|()| function.add_block());
    let [x, result] = [entry, join].map(|block| function.add_param(block, Type::I32));
    let mut builder = Builder::at_end(&mut function, entry);
    let zero = builder.int(Type::I32, 0);
    let test = builder.icmp(IntPredicate::Eq, x, zero);
    builder.branch(test, (then, &[]), (join, &[x]));
    builder.move_to_end(then);
    let sum = builder.binary(Op::Add, x, x);
    builder.jump(join, &[sum]);
    builder.move_to_end(join);
    let ret = builder.ret(&[result]);
    (function, [x, test, sum, ret])
}

#[test]
fn each_fault_is_named() {
    let (sound, [x, test, sum, ret]) = sample();
    verify(&Module::default(), &sound).unwrap();
    let rejects = |message: &str, damage: &dyn Fn(&mut Function)| {
        let mut function = sound.clone();
        damage(&mut function);
        let error = verify(&Module::default(), &function).unwrap_err();
        assert!(error.message().contains(message), "{error}");
        error.origin()
    };
    assert_eq!(rejects("does not dominate", &|function| function.set_args(ret, &[sum])), Some(ret));
    assert_eq!(rejects("invalid `add`", &|function| function.set_args(sum, &[x, test])), Some(sum));
    rejects("does not dominate", &|function| function.set_args(sum, &[x, sum]));
    rejects("returns (i32), not (i1)", &|function| function.set_args(ret, &[test]));
    rejects("in no block", &|function| function.remove(test));
    rejects("is empty", &|function| function.remove(ret));
    rejects("0 successors", &|function| function.clear_edges(Block::ENTRY));
    rejects("entry block", &|function| function.edges_mut(Block(1))[0].target = Block::ENTRY);
    rejects("but gets 0", &|function| function.edges_mut(Block::ENTRY)[0].target = Block(2));
}

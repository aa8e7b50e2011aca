//! Runs integer functions in legal form. Memory that was never written holds a hash of its address.

use std::collections::BTreeMap;

use tenonc_ir::{Block, Function, Op, Value, eval};

/// The result, and the bytes that were written.
pub fn run(function: &Function, arguments: &[i64]) -> (u128, BTreeMap<u64, u8>) {
    let mut values: Vec<u128> = function.values.values().iter().map(|inst| inst.imm.into()).collect();
    let mut memory = BTreeMap::new();
    let mut block = Block::ENTRY;
    let mut incoming: Vec<u128> = arguments.iter().map(|&argument| argument as u128).collect();
    let width = |value: Value| function.ty(value).bits();
    for _ in 0..100_000 {
        for (&param, bits) in function.params(block).iter().zip(&incoming) {
            values[param.index()] = bits & eval::mask(width(param));
        }
        let mut taken = 0;
        for value in function.insts(block) {
            let (inst, operands) = (&function[value], function.args(value));
            let args: Vec<u128> = operands.iter().map(|arg| values[arg.index()]).collect();
            let addresses = |bytes: u32| (0..bytes.into()).map(|offset| (args[0] as u64).wrapping_add(offset));
            let mut result = 0;
            match inst.op {
                Op::Return => return (args[0], memory),
                Op::Jump => {}
                Op::Branch => taken = usize::from(args[0] == 0),
                Op::Switch => taken = (1..args.len()).find(|&case| args[case] == args[0]).unwrap_or(0),
                Op::JumpTable => taken = function.jump_table(value)[args[0] as usize] as usize,
                Op::Store => memory.extend(addresses(width(operands[1]) / 8).zip(args[1].to_le_bytes())),
                Op::Load => {
                    let byte = |address: u64| {
                        *memory.get(&address).unwrap_or(&(address.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_be_bytes()[0]))
                    };
                    result =
                        addresses(inst.ty.bytes()).rev().fold(0, |bits, address| bits << 8 | u128::from(byte(address)));
                }
                Op::Select => result = args[if args[0] == 0 { 2 } else { 1 }],
                Op::ICmp => result = eval::compare(inst.int_predicate(), width(operands[0]), args[0], args[1]).into(),
                op if op.is_cast() => result = eval::cast(op, width(operands[0]), width(value), args[0]).unwrap(),
                op => result = eval::binary(op, width(value), args[0], args[1]).unwrap(),
            }
            values[value.index()] = result;
        }
        let edge = &function.edges(block)[taken];
        incoming = function.edge_args(edge).iter().map(|arg| values[arg.index()]).collect();
        block = edge.target;
    }
    panic!("the function does not end");
}

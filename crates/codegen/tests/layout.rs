//! Block layout on a machine of five instructions: the order may change, but never what runs.

use tenonc_codegen::layout::{Goal, Layout, TailMerger};
use tenonc_ir::Block;
use tenonc_isa::{Condition, ConditionInfo, Effects, Instruction, Isa, Opcode, OperandInfo, OperandKind, Range};
use tenonc_mir::{Function, Input, Operand};

const FIRST: u16 = Opcode::PSEUDO_NAMES.len() as u16;
const NOTE: Opcode = Opcode(FIRST);
const JUMP: Opcode = Opcode(FIRST + 1);
const BRANCH: Opcode = Opcode(FIRST + 2);
const RETURN: Opcode = Opcode(FIRST + 3);
const TRAP: Opcode = Opcode(FIRST + 4);

fn isa() -> Isa {
    let mut isa = Isa { jump: JUMP, loop_align_log2: 4, ..Isa::default() };
    let mut add = |effects, kinds: &[OperandKind]| {
        let operand = |&kind| OperandInfo {
            name: "x".into(),
            kind,
            is_read: true,
            is_written: false,
            is_early: false,
            shown_as: None,
        };
        let operands = kinds.iter().map(operand).collect();
        isa.instructions.push(Instruction { effects, operands, ..Instruction::default() });
    };
    (0..FIRST).for_each(|_| add(Effects::empty(), &[]));
    add(Effects::ORDERED, &[OperandKind::Immediate(Range::ANY)]);
    add(Effects::BRANCH | Effects::NO_FALL_THROUGH, &[OperandKind::Label]);
    add(Effects::BRANCH, &[OperandKind::Condition, OperandKind::Label]);
    add(Effects::RETURN | Effects::NO_FALL_THROUGH, &[]);
    add(Effects::NO_FALL_THROUGH, &[]);
    for code in 0..2 {
        let negated = Some(Condition(1 - code));
        isa.conditions.push(ConditionInfo { names: vec![], code, negated, reads: 0, meaning: vec![] });
    }
    isa
}

/// Each block has its notes, its frequency, and its successors with their probabilities.
type Description = (Vec<i64>, f32, Vec<(u32, f32)>);

fn build(isa: &Isa, blocks: &[Description]) -> Function {
    let mut function = Function::default();
    for (notes, frequency, edges) in blocks {
        let block = function.add_block(*frequency);
        let mut code: Vec<_> = notes.iter().map(|&note| (NOTE, vec![Input::Immediate(note)])).collect();
        match edges.len() {
            0 => code.push((RETURN, vec![])),
            2 => code.push((BRANCH, vec![Input::Condition(Condition(0)), Input::Edge(0)])),
            _ => {}
        }
        for (opcode, inputs) in code {
            let inst = function.create(isa, opcode, &[], &inputs, &[]).unwrap();
            function.blocks[block].insts.push(inst);
        }
        for &(target, probability) in edges {
            function.add_edge(block, Block(target), &[], probability);
        }
    }
    function
}

/// The first notes of a run, with -1 for a return. The notes so far decide each branch.
fn trace(function: &Function, seed: u64) -> Vec<i64> {
    let (mut notes, mut block) = (Vec::new(), Block::ENTRY);
    'blocks: for _ in 0..2000 {
        for inst in &function.blocks[block].insts {
            let holds = u8::from(fastrand::Rng::with_seed(seed << 8 | notes.len() as u64).bool());
            match *function.operands(inst) {
                _ if notes.len() == 40 => break 'blocks,
                [Operand::Immediate(note)] => notes.push(note),
                [Operand::Condition(condition), _] if condition.0 != holds => {}
                [.., Operand::Edge(edge)] => {
                    block = function.edges(block)[edge as usize].target;
                    continue 'blocks;
                }
                [.., Operand::Block(target)] => {
                    block = target;
                    continue 'blocks;
                }
                _ => {
                    notes.push(if inst.opcode == RETURN { -1 } else { -2 });
                    break 'blocks;
                }
            }
        }
        block = match function.layout.iter().position(|&other| other == block) {
            Some(position) => function.layout[position + 1],
            None if function.layout.is_empty() => function.edges(block).last().unwrap().target,
            None => panic!("{block} runs but is not laid out"),
        };
    }
    notes
}

#[test]
fn random_graphs_run_as_before() {
    let (isa, mut layout, mut merger) = (isa(), Layout::default(), TailMerger::default());
    for seed in 0..1500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let count = random.u32(2..24);
        let describe = |block: u32| {
            let likely = random.f32();
            let shares = [&[][..], &[1.0], &[1.0], &[likely, 1.0 - likely], &[0.5, 0.5], &[0.5, 0.5]]
                [random.usize(..6)]
            .to_vec();
            let notes = (0..random.usize(usize::from(shares.len() == 2)..5)).map(|_| random.i64(0..2)).collect();
            let mut target = || if random.bool() { (block + 1).min(count - 1) } else { random.u32(1..count) };
            let edges = shares.iter().map(|&share| (target(), share)).collect();
            (notes, 10f32.powi(random.i32(-4..3)), edges)
        };
        let original = build(&isa, &(0..count).map(describe).collect::<Vec<_>>());
        for goal in [Goal::None, Goal::Size, Goal::Speed] {
            let mut function = original.clone();
            merger.run(&isa, &mut function);
            layout.run(&isa, TRAP, goal, &mut function).unwrap();
            assert_eq!(function.layout[0], Block::ENTRY);
            for run in 0..3 {
                assert_eq!(trace(&function, run), trace(&original, run), "seed {seed}, {goal:?}");
            }
        }
    }
}

fn order(blocks: &[Description]) -> (Vec<u32>, Function) {
    let isa = isa();
    let mut function = build(&isa, blocks);
    Layout::default().run(&isa, TRAP, Goal::Speed, &mut function).unwrap();
    (function.layout.iter().map(|block| block.0).collect(), function)
}

#[test]
fn a_loop_tested_at_the_top_ends_with_its_test() {
    let (order, function) = order(&[
        (vec![0], 1.0, vec![(1, 1.0)]),
        (vec![1; 9], 32.0, vec![(3, 0.03), (2, 0.97)]),
        (vec![2], 31.0, vec![(1, 1.0)]),
        (vec![3], 1.0, vec![]),
    ]);
    assert_eq!(order, [0, 2, 1, 3]);
    assert_eq!(function.blocks[Block(2)].align_log2, 4);
}

#[test]
fn a_cold_block_leaves_its_loop() {
    let (order, _) = order(&[
        (vec![0], 1.0, vec![(1, 1.0)]),
        (vec![1], 32.0, vec![(2, 0.0001), (3, 0.9999)]),
        (vec![2], 0.003, vec![(3, 1.0)]),
        (vec![3], 32.0, vec![(1, 0.97), (4, 0.03)]),
        (vec![4], 1.0, vec![]),
    ]);
    assert_eq!(order, [0, 1, 3, 4, 2]);
}

#[test]
fn deeply_nested_loops_keep_their_order() {
    const DEPTH: u32 = 50_000;
    let headers = (0..=DEPTH).map(|block| (vec![0], 1.0, vec![(block + 1, 1.0)]));
    let latches = (1..=DEPTH).map(|step| (vec![1], 1.0, vec![(DEPTH + 1 - step, 0.5), (DEPTH + step + 1, 0.5)]));
    let (order, _) = order(&headers.chain(latches).chain([(vec![], 1.0, vec![])]).collect::<Vec<_>>());
    assert!(order.into_iter().eq(0..2 * DEPTH + 2));
}

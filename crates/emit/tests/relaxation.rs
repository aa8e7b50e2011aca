//! Branches of a made-up machine, whose reach is short, must arrive where they are meant to.

use object::{Object, ObjectSection};
use tenonc_emit::{Context, Emitter, Format, Platform, UnwindFacts};
use tenonc_ir::{CallFlags, FunctionInfo, Module, RelocationModel, Result, Symbol, SymbolKind, Type};
use tenonc_isa::*;
use tenonc_mir::{Block, Function, Input};

const NOP: u8 = 0;
const FIRST: u16 = Opcode::PSEUDO_NAMES.len() as u16;
/// Followed by a block's number, in four bytes.
const MARK: Opcode = Opcode(FIRST);
const JUMP: Opcode = Opcode(FIRST + 1);
const IF_SET: Opcode = Opcode(FIRST + 2);
const IF_CLEAR: Opcode = Opcode(FIRST + 3);
/// Like `IF_SET`, but with no opposite.
const ONLY_IF_SET: Opcode = Opcode(FIRST + 4);

/// An encoding is a byte, with the opcode and the operand's size, and then the operand.
fn machine() -> Isa {
    let encoding = |opcode: Opcode, bytes: u8| {
        let most = (1 << (8 * bytes - 1)) - 1;
        let field = Field { source: Source::Operand(0), from: 0, width: 8 * bytes, to: Some(8) };
        let constant = u64::from(opcode.0) << 4 | u64::from(bytes);
        let word = Word { bits: 8 + 8 * bytes, little_endian: true, constant, fields: vec![field], ..Word::default() };
        let range = Range::new(!most, most, 0);
        Encoding {
            guards: vec![Guard::Fits { operand: 0, range }],
            chunks: vec![Chunk::Word(word)],
            ..Encoding::default()
        }
    };
    let mut isa = Isa {
        pointer: Type::I64,
        relative_to_end: true,
        nops: vec![vec![NOP]],
        jump: JUMP,
        far_jump: JUMP,
        ..Isa::default()
    };
    for name in Opcode::PSEUDO_NAMES {
        isa.instructions.push(Instruction::default());
        isa.instruction_names.push(name);
    }
    for (opcode, name, sizes, opposite) in [
        (MARK, "mark", &[4][..], None),
        (JUMP, "jump", &[1, 2], None),
        (IF_SET, "if_set", &[1], Some(IF_CLEAR)),
        (IF_CLEAR, "if_clear", &[1], Some(IF_SET)),
        (ONLY_IF_SET, "only_if_set", &[1], None),
    ] {
        let kind = if opcode == MARK { OperandKind::Immediate(Range::ANY) } else { OperandKind::Label };
        let operands = vec![OperandInfo {
            name: "x".into(),
            kind,
            is_read: true,
            is_written: false,
            is_early: false,
            shown_as: None,
        }];
        let encodings = sizes.iter().map(|&bytes| encoding(opcode, bytes)).collect();
        let effects = if opcode == MARK { Effects::empty() } else { Effects::BRANCH };
        isa.instructions.push(Instruction { operands, encodings, opposite, effects, ..Instruction::default() });
        isa.instruction_names.push(name);
    }
    isa
}

/// Each block is a mark and then these branches, with this alignment.
type Program = Vec<(Vec<(Opcode, u32)>, u8)>;

fn emit(program: &Program) -> Result<Vec<u8>> {
    let isa = machine();
    let mut module = Module::default();
    let info = FunctionInfo { has_body: true, call_flags: CallFlags::NO_UNWIND, ..FunctionInfo::default() };
    let mut function = Function::default();
    function.clear(module.add_symbol(Symbol::new("f".into(), SymbolKind::Function(info))).unwrap());
    for (branches, align_log2) in program {
        let block = function.add_block(1.0);
        function.layout.push(block);
        function.blocks[block].align_log2 = *align_log2;
        let branches = branches.iter().map(|&(opcode, target)| (opcode, Input::Block(Block(target))));
        for (opcode, input) in [(MARK, Input::Immediate(block.0.into()))].into_iter().chain(branches) {
            let inst = function.create(&isa, opcode, &[], &[input], &[])?;
            function.blocks[block].insts.push(inst);
        }
    }
    let unwind = UnwindFacts {
        stack_pointer: 0,
        cfa_offset: 0,
        return_address: 0,
        return_address_offset: None,
        data_align: 1,
        section_type: 1,
    };
    let context = Context {
        dialect: 0,
        checks_assembly: true,
        isa: &isa,
        platform: &Platform {
            function_align: 1,
            instruction_align: 1,
            far_section_flag: 0,
            unwind,
            marking: None,
            features: 0,
        },
        module: &module,
        format: Format::Object,
        relocation_model: RelocationModel::Static,
        function_sections: false,
        data_sections: false,
    };
    let object = tenonc_emit::write(&context, &[Emitter::default().run(&context, &mut function)?])?;
    Ok(object::File::parse(&*object).unwrap().section_by_name(".text").unwrap().data().unwrap().to_vec())
}

/// The opcode, the operand and the end of the instruction at `at`.
fn decode(code: &[u8], at: usize) -> (Opcode, i64, usize) {
    let end = at + 1 + usize::from(code[at] & 15);
    let sign = -i64::from(code[end - 1] >> 7);
    let operand = code[at + 1..end].iter().rev().fold(sign, |value, &byte| value << 8 | i64::from(byte));
    (Opcode((code[at] >> 4).into()), operand, end)
}

fn is_taken(opcode: Opcode, flag: bool) -> bool {
    opcode == JUMP || (opcode == IF_CLEAR && !flag) || (matches!(opcode, IF_SET | ONLY_IF_SET) && flag)
}

/// Runs up to the next mark.
fn run(code: &[u8], mut at: usize, flag: bool) -> Option<u32> {
    while at < code.len() {
        at = match decode(code, at) {
            (MARK, block, _) => return Some(block as u32),
            (opcode, distance, end) if is_taken(opcode, flag) => end.strict_add_signed(distance as isize),
            (_, _, end) => end,
        };
    }
    None
}

fn check(program: &Program) -> usize {
    let code = emit(program).unwrap();
    let (mut at, mut marks) = (0, 0);
    while at < code.len() {
        let (opcode, block, end) = decode(&code, at);
        if opcode == MARK {
            let (branches, align_log2) = &program[block as usize];
            assert_eq!((block, at % (1 << align_log2)), (marks, 0));
            marks += 1;
            for flag in [false, true] {
                let next = (marks < program.len() as i64).then_some(marks as u32);
                let expected = branches.iter().find(|branch| is_taken(branch.0, flag)).map(|branch| branch.1);
                assert_eq!(run(&code, end, flag), expected.or(next), "from block {block}");
            }
        }
        at = end;
    }
    assert_eq!(marks as usize, program.len());
    code.len()
}

#[test]
fn random_branches_arrive() {
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let count = rng.u32(1..150);
        let mut block = |_| {
            let opcodes = [JUMP, IF_SET, IF_CLEAR, ONLY_IF_SET];
            let branches = (0..rng.u8(..3)).map(|_| (rng.choice(opcodes).unwrap(), rng.u32(..count))).collect();
            (branches, rng.choice([0, 0, 0, 4]).unwrap())
        };
        check(&(0..count).map(&mut block).collect());
    }
}

#[test]
fn branches_stay_short_when_they_can() {
    // The distance is 18 blocks of 7 bytes, which is all but the limit.
    assert_eq!(check(&(0..100).map(|block| (vec![(JUMP, (block + 19).min(99))], 0)).collect()), 700);
}

#[test]
fn a_long_chain_of_growth_ends() {
    // Each branch is pushed out of range only when two later ones have grown, which starts at the far end.
    let count = 20_000;
    let target = |block: u32| if block + 19 < count { block + 19 } else { block - 100 };
    check(&(0..count).map(|block| (vec![(JUMP, target(block))], 0)).collect());
}

#[test]
fn a_jump_out_of_all_reach_is_an_error() {
    let mut program = vec![(Vec::new(), 0); 10_000];
    program[0].0.push((IF_SET, 9_999));
    assert!(emit(&program).unwrap_err().message().contains("`jump` cannot reach"));
}

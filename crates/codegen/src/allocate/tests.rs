//! Random functions for a small machine, allocated and then proved by the checker.

use fastrand::Rng;
use tenonc_ir::cfg::{Cfg, Loops};
use tenonc_ir::{Block, Span, Type};
use tenonc_isa::*;
use tenonc_mir::{Address, Constraint, Function, Input, Operand, Reg, RegOperand, Role, VReg};

use super::{Allocator, Options, check};

const GENERAL: ClassId = ClassId(0);
/// The first three general registers.
const LOW: ClassId = ClassId(1);
const FLOAT: ClassId = ClassId(2);
/// Two general registers each.
const PAIR: ClassId = ClassId(3);
const STACK_POINTER: PhysReg = PhysReg(7);

fn units(bits: u128) -> UnitSet {
    UnitSet::from_bits(bits)
}

fn operand(kind: OperandKind, is_read: bool, is_written: bool) -> OperandInfo {
    OperandInfo { name: String::new(), kind, is_read, is_written, is_early: false, shown_as: None }
}

fn register(class: ClassId, ty: Type, is_read: bool, is_written: bool) -> OperandInfo {
    operand(OperandKind::Register { class, ty, fixed: None }, is_read, is_written)
}

fn define(isa: &mut Isa, name: &'static str, instruction: Instruction) -> Opcode {
    isa.instruction_names.push(name);
    isa.instructions.push(instruction)
}

fn plain(operands: Vec<OperandInfo>) -> Instruction {
    Instruction { operands, ..Instruction::default() }
}

fn accessing(direction: Direction, ty: Type, operands: Vec<OperandInfo>) -> Instruction {
    Instruction {
        accesses: vec![AccessInfo {
            direction,
            ty,
            align: 1,
            terms: vec![],
            register: None,
            offset: 0,
            address_space: 0,
            extended: None,
        }],
        ..plain(operands)
    }
}

fn machine(has_exchange: bool) -> Isa {
    let mut isa = Isa::default();
    for name in Opcode::PSEUDO_NAMES {
        define(&mut isa, name, Instruction::default());
    }
    for number in 0..11 {
        isa.registers.push(Register { units: units(1 << number), is_reserved: number == 7, ..Register::default() });
    }
    for pair in 0..3 {
        isa.registers.push(Register {
            units: units(3 << (2 * pair)),
            parts: vec![PhysReg(2 * pair), PhysReg(2 * pair + 1)],
            ..Register::default()
        });
    }
    isa.address_kinds.push(AddressKind { name: String::new(), class: GENERAL, shapes: vec![], forms: vec![] }.into());
    let address = || operand(OperandKind::Address(AddressKindId(0)), true, false);
    for (numbers, class) in [(0..8, GENERAL), (0..3, GENERAL), (8..11, FLOAT), (11..14, PAIR)] {
        let moves = [Type::I32, Type::I64].map(|ty| {
            let (input, result) = (register(class, ty, true, false), register(class, ty, false, true));
            Moves {
                bytes: ty.bytes(),
                features: 0,
                copy: define(&mut isa, "move", plain(vec![result.clone(), input.clone()])),
                load: define(&mut isa, "load", accessing(Direction::Read, ty, vec![result, address()])),
                store: define(&mut isa, "store", accessing(Direction::Write, ty, vec![address(), input])),
            }
        });
        let exchange =
            has_exchange.then(|| define(&mut isa, "exchange", plain(vec![register(class, Type::I64, true, true); 2])));
        isa.classes.push(Class {
            allocatable: units(
                numbers.clone().map(|number| isa.registers[PhysReg(number)].units.bits()).sum::<u128>() & !0x80,
            ),
            registers: numbers.map(PhysReg).collect(),
            moves: moves.to_vec(),
            exchange,
            ..Class::default()
        });
    }
    let general = |is_read, is_written| register(GENERAL, Type::I64, is_read, is_written);
    let immediate = operand(OperandKind::Immediate(Range::ANY), true, false);
    define(&mut isa, "constant", plain(vec![general(false, true), immediate]));
    let folded = define(&mut isa, "add.m", accessing(Direction::Read, Type::I64, vec![general(true, true), address()]));
    let add = plain(vec![general(true, true), general(true, false)]);
    define(&mut isa, "add", Instruction { commutes: Some((0, 1)), memory_forms: vec![(1, folded)], ..add });
    define(&mut isa, "address", Instruction { writes: 1, ..plain(vec![general(false, true), address()]) });
    define(&mut isa, "opaque", Instruction { effects: Effects::ORDERED, ..Instruction::default() });
    define(&mut isa, "branch", Instruction { effects: Effects::BRANCH, ..Instruction::default() });
    isa
}

struct Generator<'a> {
    isa: &'a Isa,
    rng: Rng,
    function: Function,
    block: Block,
    /// The values that dominate the next instruction.
    available: Vec<VReg>,
}

impl Generator<'_> {
    fn fresh(&mut self, class: ClassId) -> VReg {
        let ty = if self.rng.u8(..4) == 0 { Type::I32 } else { Type::I64 };
        self.function.add_vreg(ty, class)
    }

    fn existing(&mut self, class: ClassId) -> VReg {
        let bank = |class| if class == LOW { GENERAL } else { class };
        let reach = if self.rng.bool() { 3 } else { usize::MAX };
        let values =
            self.available.iter().rev().copied().filter(|&value| bank(self.function.vregs[value].class) == bank(class));
        self.rng.choice(values.take(reach).collect::<Vec<_>>()).unwrap()
    }

    fn operand(&mut self, class: ClassId, role: Role, constraint: Constraint) -> Operand {
        let held_in = if class == LOW && self.rng.bool() { GENERAL } else { class };
        let value = if role == Role::Use { self.existing(class) } else { self.fresh(held_in) };
        let is_blank = role == Role::Use && self.rng.u8(..30) == 0;
        let reg = if is_blank { Reg::NONE } else { value.into() };
        Operand::Reg(RegOperand { reg, ty: self.function.vregs[value].ty, class, role, constraint })
    }

    fn push(&mut self, opcode: Opcode, operands: &[Operand]) {
        let mut inst = self.function.create_pseudo(Opcode::COPY, operands);
        inst.opcode = opcode;
        self.function.blocks[self.block].insts.push(inst);
        for operand in operands {
            operand.for_each_reg(|reg, is_written| self.available.extend(reg.as_virtual().filter(|_| is_written)));
        }
    }

    fn instruction(&mut self) {
        use Constraint::{Any, Tied};
        use Role::{Def, EarlyDef, Use};
        let isa = self.isa;
        let named = |name| isa.find_instruction(name).unwrap();
        let fixed = |number| Constraint::Fixed(PhysReg(number));
        let (opcode, shape) = match self.rng.u8(..15) {
            0 => {
                let operands = [self.operand(GENERAL, Def, Any), Operand::Immediate(self.rng.i64(..))];
                return self.push(named("constant"), &operands);
            }
            1 => {
                let address =
                    Address { index: self.existing(GENERAL).into(), ..Address::based(self.existing(GENERAL), 0) };
                let operands = [self.operand(GENERAL, Def, Any), Operand::Address(address)];
                return self.push(named("address"), &operands);
            }
            2 | 3 => {
                let mut operands: Vec<_> =
                    (0..self.rng.u16(..5)).map(|n| self.operand(GENERAL, Use, fixed(n))).collect();
                operands.push(self.operand(FLOAT, Use, fixed(9)));
                operands.extend([self.operand(GENERAL, Def, fixed(1)), Operand::Clobbers(units(0x71f))]);
                return self.push(named("opaque"), &operands);
            }
            4..=6 => {
                let (result, inputs) =
                    (self.function.add_vreg(Type::I64, GENERAL), [(); 2].map(|()| self.existing(GENERAL)));
                let inputs = inputs.map(|value| Input::Reg(value.into()));
                let inst = self.function.create(isa, named("add"), &[result.into()], &inputs, &[]).unwrap();
                self.function.blocks[self.block].insts.push(inst);
                return self.available.push(result);
            }
            7 => {
                let mut operands = [self.operand(LOW, Def, Any), self.operand(GENERAL, Use, Any)];
                if let (0, Operand::Reg(operand)) = (self.rng.u8(..4), &mut operands[self.rng.usize(..2)]) {
                    operand.reg = STACK_POINTER.into();
                }
                return self.push(Opcode::COPY, &operands);
            }
            8 => (
                named("opaque"),
                vec![
                    (GENERAL, Def, fixed(0)),
                    (GENERAL, EarlyDef, fixed(2)),
                    (GENERAL, Use, Any),
                    (GENERAL, Use, Tied(0)),
                ],
            ),
            9 => (named("opaque"), vec![(GENERAL, Def, Any), (GENERAL, Use, fixed(1)), (GENERAL, Use, Tied(0))]),
            10 => (named("opaque"), vec![(FLOAT, Def, Any), (FLOAT, Use, Any), (FLOAT, Use, Tied(0))]),
            11 => (
                Opcode::INLINE_ASM,
                vec![
                    (GENERAL, EarlyDef, Any),
                    (LOW, EarlyDef, Any),
                    (GENERAL, Use, Any),
                    (LOW, Use, Any),
                    (GENERAL, Use, Any),
                    (GENERAL, Use, Tied(0)),
                ],
            ),
            13 => (named("opaque"), vec![(PAIR, Def, Any), (PAIR, Use, Any), (GENERAL, Use, Any)]),
            12 if self.rng.u8(..4) == 0 => (Opcode::UNDEFINED, vec![(GENERAL, Def, Any)]),
            _ => (named("opaque"), vec![(LOW, Def, Any), (GENERAL, Use, Any), (LOW, Use, Any)]),
        };
        let operands: Vec<_> = shape.into_iter().map(|(class, role, rule)| self.operand(class, role, rule)).collect();
        self.push(opcode, &operands);
    }

    fn argument(&mut self, parameter: VReg) -> VReg {
        let info = self.function.vregs[parameter];
        match self.rng.u8(..12) {
            0 => VReg::NONE,
            1 if info.class == GENERAL => {
                let (value, opcode) = (self.function.add_vreg(info.ty, GENERAL), self.isa.find_instruction("constant"));
                let inputs = [Input::Immediate(self.rng.i64(..))];
                let inst = self.function.create(self.isa, opcode.unwrap(), &[value.into()], &inputs, &[]).unwrap();
                self.function.vregs[value].unplaced = Some(self.function.unplaced.len() as u32);
                self.function.unplaced.push(inst);
                value
            }
            _ => Some(self.existing(info.class))
                .filter(|&value| self.function.vregs[value].ty.bytes() >= info.ty.bytes())
                .unwrap_or_default(),
        }
    }
}

fn generate(isa: &Isa, seed: u64) -> Function {
    let mut rng = Rng::with_seed(seed);
    let count = rng.usize(1..3 + seed as usize % 24);
    let mut successors = vec![vec![]; count];
    for block in 1..count {
        successors[rng.usize(block.saturating_sub(3)..block)].push(Block(block as u32));
        for _ in 0..rng.u8(..2) {
            successors[rng.usize(block.saturating_sub(3)..count.min(block + 3))].push(Block(block as u32));
        }
    }
    let (mut cfg, mut loops) = (Cfg::default(), Loops::default());
    cfg.compute_for_loops(&mut loops, count, |block| successors[block.index()].clone());
    let renumber = |block: &Block| successors[block.index()].iter().map(|&to| Block(loops.position(to))).collect();
    let successors: Vec<Vec<Block>> = loops.order().iter().map(renumber).collect();
    cfg.compute(count, |block| successors[block.index()].clone());
    let mut g = Generator { isa, rng, function: Function::default(), block: Block(0), available: vec![] };
    g.function.frame.preserved = units(0x60);
    g.function.frame.returns_twice = seed.is_multiple_of(17);
    for index in 0..count {
        let block = g.function.add_block(10f32.powi(g.rng.i32(-2..3)));
        let classes: Vec<_> =
            (0..g.rng.u8(..9)).map(|_| [FLOAT, PAIR].get(g.rng.usize(..8)).copied().unwrap_or(GENERAL)).collect();
        let has_params = index > 0 && g.rng.u8(..3) > 0;
        let params: Vec<_> = classes.into_iter().filter(|_| has_params).map(|class| g.fresh(class)).collect();
        g.function.blocks[block].params = Span::append(&mut g.function.block_regs, params);
    }
    let mut exits = vec![vec![]; count];
    for &block in cfg.order() {
        g.block = block;
        g.available = cfg.idom(block).map_or(vec![], |idom| exits[idom.index()].clone());
        g.available.extend(g.function.params(block));
        if block == Block(0) {
            let arguments = [(GENERAL, 0), (GENERAL, 3), (FLOAT, 8), (PAIR, 13)];
            let operands = arguments.map(|(class, n)| g.operand(class, Role::Def, Constraint::Fixed(PhysReg(n))));
            g.push(Opcode::ENTRY, &operands);
        }
        for _ in 0..g.rng.u8(..10) {
            g.instruction();
        }
        let targets = &successors[block.index()];
        if targets.len() > 1 {
            let operand = g.operand(GENERAL, Role::Use, Constraint::Any);
            g.push(isa.find_instruction("branch").unwrap(), &[operand]);
        }
        for &target in targets {
            let arguments: Vec<_> = g.function.params(target).to_vec().into_iter().map(|to| g.argument(to)).collect();
            g.function.add_edge(block, target, &arguments, 1.0 / targets.len() as f32);
        }
        exits[block.index()] = std::mem::take(&mut g.available);
    }
    g.function
}

#[test]
fn random_functions_keep_their_meaning() {
    let machines = [machine(false), machine(true)];
    let mut allocator = Allocator::default();
    for seed in 0..1000 {
        let isa = &machines[seed as usize % 2];
        let options = Options { optimize: seed % 5 != 0, verify: true };
        if let Err(error) = allocator.run(isa, &mut generate(isa, seed), options) {
            panic!("seed {seed}: {}", error.message());
        }
    }
}

#[test]
fn the_checker_notices_missing_stores() {
    let isa = machine(true);
    let before = (0..20).map(|seed| generate(&isa, seed)).max_by_key(|function| function.operands.len()).unwrap();
    let mut after = before.clone();
    Allocator::default().run(&isa, &mut after, Options { optimize: true, verify: true }).unwrap();
    for block in after.blocks.values_mut() {
        block.insts.retain(|inst| isa.instruction_name(inst.opcode) != "store");
    }
    assert!(check::check(&isa, &before, &after).unwrap_err().message().starts_with("internal error:"));
}

#[test]
fn running_out_of_registers_is_an_error() {
    let isa = machine(true);
    let mut function = Function::default();
    let block = function.add_block(1.0);
    let mut g = Generator { isa: &isa, rng: Rng::with_seed(0), function, block, available: vec![] };
    let operands = [(); 4].map(|()| g.operand(LOW, Role::Def, Constraint::Any));
    g.push(Opcode::INLINE_ASM, &operands);
    let error = Allocator::default().run(&isa, &mut g.function, Options::default()).unwrap_err();
    assert!(error.message().starts_with("inline assembly needs more registers"));
}

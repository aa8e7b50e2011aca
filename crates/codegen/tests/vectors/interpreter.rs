//! Runs a function, as read or in legal form. Whatever is undefined is filled with noise.

use std::collections::{BTreeSet, HashMap};

use tenonc_ir::{Block, Flags, Function, Inst, Op, Type, Types, Value, eval};

/// The bits of each lane. An aggregate's members are laid end to end.
type Lanes = Vec<u128>;

pub struct Machine<'a> {
    types: &'a Types,
    function: &'a Function,
    values: HashMap<Value, Lanes>,
    /// What the last call passed, which is also what it returns.
    echoed: Vec<Lanes>,
    noise: fastrand::Rng,
    memory: Vec<u8>,
    slots: Vec<usize>,
    touched: BTreeSet<usize>,
}

/// Passes the function the address of `memory`. Gives what becomes of that, and which bytes were accessed.
pub fn run(types: &Types, function: &Function, memory: &[u8]) -> (Vec<u8>, BTreeSet<usize>) {
    let (values, echoed, slots, touched) = Default::default();
    let noise = fastrand::Rng::with_seed(function.values.len() as u64);
    let mut machine = Machine { types, function, values, echoed, noise, memory: memory.to_vec(), slots, touched };
    for slot in function.slots.values() {
        machine.slots.push(machine.memory.len().next_multiple_of(slot.align as usize));
        machine.memory.resize(machine.slots[machine.slots.len() - 1] + slot.size as usize, 0xa5);
    }
    let (mut block, mut args) = (Block::ENTRY, vec![vec![0]]);
    loop {
        assert_eq!(function.params(block).len(), args.len());
        for (&param, lanes) in function.params(block).iter().zip(args) {
            machine.set(param, lanes);
        }
        for value in function.insts(block).filter(|&value| !function[value].op.is_terminator()) {
            let lanes = machine.compute(value);
            machine.set(value, lanes);
        }
        let last = function.last(block).unwrap();
        let edge = match function[last].op {
            Op::Jump => function.edges(block)[0],
            Op::Branch => function.edges(block)[1 - machine.get(function.arg(last, 0))[0] as usize],
            _ => break,
        };
        let types_of = |values: &[Value]| values.iter().map(|&value| function.ty(value)).collect::<Vec<_>>();
        assert_eq!(types_of(function.edge_args(&edge)), types_of(function.params(edge.target)));
        (block, args) = (edge.target, function.edge_args(&edge).iter().map(|&arg| machine.get(arg)).collect());
    }
    machine.memory.truncate(memory.len());
    machine.touched.retain(|&address| address < memory.len());
    (machine.memory, machine.touched)
}

fn float(ty: Type, bits: u128) -> f64 {
    if ty.element_bits() == 32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits as u64) }
}

pub fn float_bits(ty: Type, number: f64) -> u128 {
    let number = if number.is_nan() { f64::NAN } else { number };
    if ty.element_bits() == 32 { (number as f32).to_bits().into() } else { number.to_bits().into() }
}

impl Machine<'_> {
    fn width(&self, ty: Type) -> u32 {
        self.types.layout.without_pointers(ty).element_bits()
    }

    fn members(&self, ty: Type) -> Vec<(Type, u64)> {
        (0..).map_while(|index| self.types.member(ty, index)).collect()
    }

    /// The scalars and vectors in a type, and their offsets.
    fn leaves(&self, ty: Type, offset: u64) -> Vec<(Type, u64)> {
        match ty {
            Type::VOID => vec![],
            _ if !ty.is_aggregate() => vec![(ty, offset)],
            _ => self.members(ty).into_iter().flat_map(|(member, inner)| self.leaves(member, offset + inner)).collect(),
        }
    }

    fn lane_count(&self, ty: Type) -> usize {
        self.leaves(ty, 0).iter().map(|leaf| leaf.0.lanes() as usize).sum()
    }

    fn garbage(&mut self, ty: Type) -> u128 {
        self.noise.u128(..) & eval::mask(self.width(ty))
    }

    /// Fills up a value of type `ty` with noise.
    fn pad(&mut self, ty: Type, mut lanes: Lanes) -> Lanes {
        let types = self.leaves(ty, 0).into_iter().flat_map(|(leaf, _)| vec![leaf; leaf.lanes() as usize]);
        for leaf in types.skip(lanes.len()) {
            lanes.push(self.garbage(leaf));
        }
        lanes
    }

    fn set(&mut self, value: Value, mut lanes: Lanes) {
        let inst = self.function[value];
        assert_eq!(lanes.len(), self.lane_count(inst.ty), "{value}");
        if inst.flags.contains(Flags::LOW_HALF) {
            lanes.truncate(lanes.len() / 2);
            lanes = self.pad(inst.ty, lanes);
        }
        self.values.insert(value, lanes);
    }

    fn get(&mut self, value: Value) -> Lanes {
        let inst = self.function[value];
        if !inst.block.is_none() {
            return self.values.get(&value).unwrap_or_else(|| panic!("{value} is not defined yet")).clone();
        }
        assert!(inst.op.is_constant() || matches!(inst.op, Op::Vector | Op::Aggregate), "{value} was removed");
        self.compute(value)
    }

    /// A value's bits, as its integer has them from the least significant.
    fn bits_of(&self, ty: Type, lanes: &[u128]) -> Vec<bool> {
        let mut lanes = lanes.to_vec();
        if self.types.layout.big_endian {
            lanes.reverse();
        }
        lanes.iter().flat_map(|lane| (0..self.width(ty)).map(move |bit| lane >> bit & 1 == 1)).collect()
    }

    fn lanes_from(&self, ty: Type, bits: &[bool]) -> Lanes {
        let lanes = bits.chunks(self.width(ty) as usize).take(ty.lanes() as usize);
        let mut lanes: Lanes =
            lanes.map(|lane| lane.iter().rev().fold(0, |sum, &bit| sum << 1 | u128::from(bit))).collect();
        if self.types.layout.big_endian {
            lanes.reverse();
        }
        lanes
    }

    /// Loads, or stores `stored`.
    fn access(&mut self, inst: Inst, ty: Type, base: u128, mut stored: Option<&[u128]>) -> Lanes {
        assert_eq!(base as u64 % inst.access().align(), 0, "an access claims too much alignment");
        let mut loaded = Vec::new();
        for (leaf, offset) in self.leaves(ty, base as u64) {
            let mut addresses: Vec<usize> = (offset as usize..).take(self.types.store_size(leaf) as usize).collect();
            self.touched.extend(&addresses);
            if self.types.layout.big_endian {
                addresses.reverse();
            }
            if let Some(rest) = &mut stored {
                let bits = self.bits_of(leaf, rest.split_off(..leaf.lanes() as usize).unwrap());
                for (&address, byte) in addresses.iter().zip(bits.chunks(8)) {
                    self.memory[address] = byte.iter().rev().fold(0, |sum, &bit| sum << 1 | u8::from(bit));
                }
            } else {
                let bits: Vec<bool> = addresses
                    .iter()
                    .flat_map(|&at| [0, 1, 2, 3, 4, 5, 6, 7].map(|bit| self.memory[at] >> bit & 1 == 1))
                    .collect();
                loaded.extend(self.lanes_from(leaf, &bits));
            }
        }
        loaded
    }

    fn compute(&mut self, value: Value) -> Lanes {
        let function = self.function;
        let inst = function[value];
        let ty = inst.ty;
        let mut args: Vec<Lanes> = function.args(value).iter().map(|&arg| self.get(arg)).collect();
        let types: Vec<Type> = function.args(value).iter().map(|&arg| function.ty(arg)).collect();
        let from = types.first().copied().unwrap_or_default();
        match inst.op {
            Op::Const => vec![inst.imm.into(); self.lane_count(ty)],
            Op::Undef => self.pad(ty, vec![]),
            Op::Slot => vec![self.slots[inst.slot().index()] as u128],
            Op::Vector | Op::Aggregate | Op::Freeze => args.concat(),
            Op::Extract | Op::Insert => {
                let members = self.members(from);
                let start: usize = members[..inst.imm as usize].iter().map(|member| self.lane_count(member.0)).sum();
                let range = start..start + self.lane_count(members[inst.imm as usize].0);
                if inst.op == Op::Extract {
                    return args[0][range].to_vec();
                }
                [&args[0][..start], &args[1], &args[0][range.end..]].concat()
            }
            Op::Load => self.access(inst, ty, args[0][0], None),
            Op::Store => self.access(inst, types[1], args[0][0], Some(&args[1])),
            Op::Call => {
                let site = function.call_site(value);
                assert!(
                    function.call_params[site.params.range()]
                        .iter()
                        .map(|param| param.ty)
                        .eq(types[1..].iter().copied())
                );
                self.echoed = args.split_off(1);
                if ty == Type::VOID { vec![] } else { self.echoed.concat() }
            }
            Op::Result => {
                assert_eq!(
                    function.call_params[function.call_site(function.arg(value, 0)).results.range()][inst.imm as usize]
                        .ty,
                    ty
                );
                assert!(matches!(function[function.prev(value).unwrap()].op, Op::Call | Op::Result));
                self.echoed[inst.imm as usize].clone()
            }
            Op::Bitcast => {
                assert_eq!(ty.bits(), from.bits());
                self.lanes_from(ty, &self.bits_of(from, &args[0]))
            }
            Op::ScalarToVector => {
                assert_eq!(ty.element(), from);
                self.pad(ty, args.remove(0))
            }
            Op::ExtractLane => vec![args[0][args[1][0] as usize]],
            Op::InsertLane => {
                assert_eq!(ty.element(), types[1]);
                let lane = args[2][0] as usize;
                args[0][lane] = args[1][0];
                args.remove(0)
            }
            Op::Shuffle => {
                let both = args.concat();
                let pick =
                    |&lane: &u32| if lane == Function::ANY_LANE { self.garbage(ty) } else { both[lane as usize] };
                function.shuffle_mask(value).iter().map(pick).collect()
            }
            Op::Reduce => {
                let op = Op::ALL[inst.imm as usize];
                vec![args.concat().into_iter().reduce(|left, right| self.lane(op, inst, ty, &[left, right])).unwrap()]
            }
            Op::Select if !from.is_vector() => args.remove(2 - args[0][0] as usize),
            Op::SignBits => {
                vec![args[0].iter().rev().fold(0, |bits, lane| bits << 1 | lane >> (from.element_bits() - 1))]
            }
            Op::PackSigned | Op::PackUnsigned => {
                let bits = ty.element_bits();
                let least = if inst.op == Op::PackSigned { -1 << (bits - 1) } else { 0 };
                let saturate = |&lane: &u128| {
                    eval::signed(lane, 2 * bits).clamp(least, least + (1 << bits) - 1) as u128 & eval::mask(bits)
                };
                args.concat().iter().map(saturate).collect()
            }
            op => {
                if !op.is_cast()
                    && op != Op::Select
                    && op != Op::PtrAdd
                    && !(op.is_shift() && types[1] == Type::I32 && ty.is_vector())
                {
                    assert!(types.iter().all(|&other| other == from), "{value} mixes types");
                }
                let lane = |lane: usize| {
                    let args: Lanes = args.iter().map(|arg| arg[lane % arg.len()]).collect();
                    self.lane(op, inst, from, &args) & eval::mask(self.width(ty))
                };
                let lanes = (0..ty.lanes().min(from.lanes()) as usize).map(lane).collect();
                self.pad(ty, lanes)
            }
        }
    }

    fn lane(&mut self, op: Op, inst: Inst, from: Type, args: &[u128]) -> u128 {
        let (ty, width) = (inst.ty, self.width(from));
        let (a, b) = (args[0], args[args.len().min(2) - 1]);
        let (x, y) = (float(from, a), float(from, b));
        let sign = 1 << (width - 1);
        let truth = |holds: bool| if holds { u128::MAX } else { 0 };
        match op {
            Op::Select => {
                if a != 0 {
                    b
                } else {
                    args[2]
                }
            }
            Op::ICmp => truth(eval::compare(inst.int_predicate(), width, a, b)),
            Op::FCmp => {
                truth(inst.imm & x.partial_cmp(&y).map_or(8, |order| [4, 1, 2][(order as i32 + 1) as usize]) != 0)
            }
            Op::PtrAdd => a + b,
            Op::Trunc | Op::ZExt | Op::PtrToInt | Op::IntToPtr => a,
            Op::SExt => eval::signed(a, width) as u128,
            Op::MulLowHalves => (a & eval::mask(width / 2)) * (b & eval::mask(width / 2)),
            Op::FunnelLeft | Op::FunnelRight => eval::funnel(op, width, a, b, args[2]),
            Op::FAdd => float_bits(ty, x + y),
            Op::FSub => float_bits(ty, x - y),
            Op::FMul => float_bits(ty, x * y),
            Op::FDiv => float_bits(ty, x / y),
            Op::FMulAdd => float_bits(ty, float(ty, float_bits(ty, x * y)) + float(ty, args[2])),
            Op::Sqrt => float_bits(ty, x.sqrt()),
            Op::Floor => float_bits(ty, x.floor()),
            Op::FNeg => a ^ sign,
            Op::FAbs => a & !sign,
            Op::CopySign => a & !sign | b & sign,
            Op::FLesser => {
                if x < y {
                    a
                } else {
                    b
                }
            }
            Op::FGreater => {
                if x > y {
                    a
                } else {
                    b
                }
            }
            Op::FMinNum => {
                if x < y || y.is_nan() {
                    a
                } else {
                    b
                }
            }
            Op::FMaxNum => {
                if x > y || y.is_nan() {
                    a
                } else {
                    b
                }
            }
            Op::FpExt | Op::FpTrunc | Op::FpExtLow | Op::FpTruncLow => float_bits(ty, x),
            Op::SiToFp | Op::SiToFpLow | Op::UiToFp => {
                let number = if op == Op::UiToFp { a as i128 } else { eval::signed(a, width) };
                float_bits(ty, if ty.element_bits() == 32 { (number as f32).into() } else { number as f64 })
            }
            Op::FpToSi | Op::FpToSiLow | Op::FpToUi => {
                let (number, bits) = (x as i128, ty.element_bits());
                let kept = if op == Op::FpToUi {
                    (number as u128 & eval::mask(bits)) as i128
                } else {
                    eval::signed(number as u128, bits)
                };
                if kept == number && !x.is_nan() { number as u128 } else { self.garbage(ty) }
            }
            _ if args.len() == 1 => eval::unary(op, width, a).unwrap(),
            _ if op.is_shift() => eval::binary(op, width, a, b).unwrap_or_else(|| self.garbage(ty)),
            _ => eval::binary(op, width, a, b).unwrap_or_else(|| panic!("`{op}` traps or is unknown")),
        }
    }
}

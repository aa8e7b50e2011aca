//! Runs a program, to learn its result and what its text may assume.

use super::arithmetic::{self, signed};
use super::program::{
    Address, Base, CENTER, Exit, Facts, Function, INDEX_BOUND, INPUT_BYTES, Lanes, MEMORY_BYTES, Op, Program,
    SIZE_BOUND, Statement, Type,
};

/// A program that takes more is given up on.
const MAX_BLOCKS: usize = 1000;
pub const HASH_FACTOR: u32 = 16_777_619;

pub struct Outcome {
    /// Of the memory, after a run on each input.
    pub hashes: Vec<u32>,
    /// By each statement's `id`.
    pub facts: Vec<Facts>,
}

pub fn run(program: &Program, inputs: &[Vec<u8>], big_endian: bool) -> Option<Outcome> {
    let last = program.functions.iter().flat_map(Function::statements).map(|statement| statement.id).max();
    let facts = vec![Facts::default(); last.map_or(0, |id| id + 1)];
    let mut machine = Machine { program, big_endian, memory: Vec::new(), facts, blocks: 0 };
    let mut hashes = Vec::new();
    for input in inputs {
        (machine.memory, machine.blocks) = (input.clone(), 0);
        machine.memory.resize(MEMORY_BYTES, 0);
        machine.call(program.functions.last()?, Vec::new())?;
        let mut hash = 1u32;
        for &word in machine.memory.as_chunks().0 {
            let word = if big_endian { u32::from_be_bytes(word) } else { u32::from_le_bytes(word) };
            hash = (hash ^ hash >> 15 ^ word).wrapping_mul(HASH_FACTOR);
        }
        hashes.push(hash);
    }
    Some(Outcome { hashes, facts: machine.facts })
}

struct Machine<'a> {
    program: &'a Program,
    big_endian: bool,
    /// The global, and then the local array of each active function.
    memory: Vec<u8>,
    facts: Vec<Facts>,
    blocks: usize,
}

impl Machine<'_> {
    fn call(&mut self, function: &Function, args: Vec<Lanes>) -> Option<Vec<Lanes>> {
        let mut values: Vec<Lanes> = function.variables.iter().map(|variable| variable.1.clone()).collect();
        function.params.iter().zip(args).for_each(|(param, arg)| values[param.0] = arg);
        self.memory.extend_from_within(..INPUT_BYTES);
        let mut block = &function.blocks[0];
        while self.blocks < MAX_BLOCKS {
            self.blocks += 1;
            for statement in &block.statements {
                let args: Vec<&[u128]> = statement.args.iter().map(|&arg| &values[arg][..]).collect();
                let mut facts = self.facts[statement.id];
                let results = self.execute(function, statement, &args, &mut facts)?;
                self.facts[statement.id] = facts;
                statement.results.iter().zip(results).for_each(|(&variable, value)| values[variable] = value);
            }
            block = &function.blocks[match &block.exit {
                Exit::Jump(target) => *target,
                Exit::Branch(condition, targets) => targets[usize::from(values[*condition][0] == 0)],
                Exit::Switch(value, cases, default) => {
                    cases.iter().find(|case| case.0 == values[*value][0]).map_or(*default, |case| case.1)
                }
                Exit::Return => {
                    self.memory.truncate(self.memory.len() - INPUT_BYTES);
                    return Some(function.results.iter().map(|&result| values[result].clone()).collect());
                }
            }];
        }
        None
    }

    fn execute(
        &mut self,
        function: &Function,
        statement: &Statement,
        args: &[&[u128]],
        facts: &mut Facts,
    ) -> Option<Vec<Lanes>> {
        if let Op::Call(callee) = statement.op {
            return self.call(&self.program.functions[callee], args.iter().map(|arg| arg.to_vec()).collect());
        }
        let ty = function.ty(statement.args[0]);
        let (bits, lanes, first) = (ty.bits(), 0..args[0].len(), args[0]);
        let to = statement.results.first().map_or(ty, |&result| function.ty(result));
        let result = match statement.op {
            Op::Move | Op::Call(_) => first.to_vec(),
            Op::Binary(name) => lanes.map(|i| arithmetic::binary(name, bits, first[i], args[1][i], facts)).collect(),
            Op::Intrinsic(name) => {
                let lane = |i: usize| args.iter().map(|arg| arg[i]).collect::<Vec<_>>();
                lanes.map(|i| arithmetic::intrinsic(name, bits, &lane(i))).collect()
            }
            Op::Overflow(name) => {
                let both = lanes.map(|i| {
                    let mut facts = Facts::default();
                    let value = arithmetic::binary(&name[1..], bits, first[i], args[1][i], &mut facts);
                    (value, u128::from(if name.starts_with('s') { facts.wraps_signed } else { facts.wraps_unsigned }))
                });
                return Some(<[Lanes; 2]>::from(both.unzip()).into());
            }
            Op::Compare(name) => {
                lanes.map(|i| arithmetic::compare(name, ty, first[i], args[1][i], facts).into()).collect()
            }
            Op::Select => (0..args[1].len()).map(|i| args[2 - first[i % first.len()] as usize][i]).collect(),
            Op::Cast("bitcast") => self.regroup(&settle(ty, first, facts), bits, to.bits()),
            Op::Cast(name) => lanes.map(|i| arithmetic::cast(name, bits, to.bits(), first[i], facts)).collect(),
            Op::Extract => vec![first[bounded(args[1][0], first.len() as u128, facts)]],
            Op::Insert => {
                let mut vector = first.to_vec();
                vector[bounded(args[2][0], first.len() as u128, facts)] = args[1][0];
                vector
            }
            Op::Shuffle(ref mask) => {
                mask.iter().map(|&i| args[i as usize / first.len()][i as usize % first.len()]).collect()
            }
            Op::Reduce(name) => vec![first.iter().copied().reduce(|a, b| arithmetic::binary(name, bits, a, b, facts))?],
            Op::Load(address) => {
                let start = self.locate(address, signed(first[0], bits), facts);
                let bytes: Lanes =
                    self.memory[start..][..to.total_bits() as usize / 8].iter().map(|&it| it.into()).collect();
                self.regroup(&bytes, 8, to.bits())
            }
            Op::Store(address) => {
                let (start, ty) = (self.locate(address, signed(first[0], bits), facts), function.ty(statement.args[1]));
                for (offset, byte) in self.regroup(&settle(ty, args[1], facts), ty.bits(), 8).into_iter().enumerate() {
                    self.memory[start + offset] = byte as u8;
                }
                Vec::new()
            }
            Op::Update(name, address) => {
                let (start, width) = (self.locate(address, signed(first[0], bits), facts), to.bits());
                let place = start..start + width as usize / 8;
                let old =
                    self.regroup(&self.memory[place.clone()].iter().map(|&it| it.into()).collect::<Lanes>(), 8, width);
                let new = match name {
                    "xchg" => args[1][0],
                    "cmpxchg" if old[0] == args[1][0] => args[2][0],
                    "cmpxchg" => old[0],
                    _ => arithmetic::binary(name, width, old[0], args[1][0], &mut Facts::default()),
                };
                let bytes = self.regroup(&[new], width, 8);
                self.memory.splice(place, bytes.into_iter().map(|byte| byte as u8));
                old
            }
            Op::Copy(to, from) => {
                let (to, from) = (self.locate(to, signed(first[0], bits), facts), self.locate(from, 0, facts));
                let size = bounded(args[1][0], SIZE_BOUND, facts);
                facts.is_irregular |= to.abs_diff(from) < size;
                self.memory.copy_within(from..from + size, to);
                Vec::new()
            }
            Op::Fill(address) => {
                let start = self.locate(address, signed(first[0], bits), facts);
                self.memory[start..][..bounded(args[1][0], SIZE_BOUND, facts)].fill(args[2][0] as u8);
                Vec::new()
            }
        };
        Some(vec![result])
    }

    fn locate(&self, address: Address, index: i128, facts: &mut Facts) -> usize {
        let base = match address.base {
            Base::P | Base::Global => 0,
            Base::Q => self.program.distance,
            Base::Local => self.memory.len() - INPUT_BYTES,
        };
        facts.needs_guard |= index % INDEX_BOUND != index;
        let place = (base + CENTER + address.offset)
            .wrapping_add_signed((index % INDEX_BOUND) as isize * address.scale as isize);
        facts.address_bits |= place;
        place
    }

    /// The same bits in lanes of another width. On a big-endian machine the first lane is the most significant.
    fn regroup(&self, lanes: &[u128], from: u32, to: u32) -> Lanes {
        let total = lanes.len() as u32 * from;
        let step = if from.is_multiple_of(8) && to.is_multiple_of(8) { 8 } else { 1 };
        let mut result = vec![0; (total / to) as usize];
        let mut position = 0;
        while position < total {
            let shift = |width: u32| if self.big_endian { width - step - position % width } else { position % width };
            let piece = lanes[(position / from) as usize] >> shift(from) & ((1 << step) - 1);
            result[(position / to) as usize] |= piece << shift(to);
            position += step;
        }
        result
    }
}

fn bounded(value: u128, bound: u128, facts: &mut Facts) -> usize {
    facts.needs_guard |= value >= bound;
    (value % bound) as usize
}

/// Makes all NaNs alike, since their bits are not specified.
fn settle(ty: Type, lanes: &[u128], facts: &mut Facts) -> Lanes {
    let mut lanes = lanes.to_vec();
    for lane in lanes.iter_mut().filter(|lane| ty.is_float() && arithmetic::real(**lane, ty.bits()).is_nan()) {
        (*lane, facts.needs_guard) = (ty.nan(), true);
    }
    lanes
}

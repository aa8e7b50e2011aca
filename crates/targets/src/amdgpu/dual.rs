//! Joins independent vector instructions in pairs that issue together, where their registers happen to allow it.

use smallvec::SmallVec;
use tenonc_codegen::calls::Names;
use tenonc_ir::Result;
use tenonc_isa::{Isa, Opcode, OperandKind};
use tenonc_mir::{Function, Input, Inst, Operand, Reg, Role};

use super::finish::input;
use super::waits::Unit;
use super::{V0, numbers};

/// The operations that can be a half, in the order in which they stand in a pair, and whether each commutes.
const HALVES: [(&str, bool); 8] = [
    ("mov_b32", false),
    ("fmac_f32", true),
    ("mul_f32", true),
    ("add_f32", true),
    ("sub_f32", false),
    ("add_nc_u32", true),
    ("lshlrev_b32", false),
    ("and_b32", true),
];
const ACCUMULATES: usize = 1;
/// How far ahead a partner is looked for.
const WINDOW: usize = 24;
/// A register's bank is its number modulo this.
const BANKS: u16 = 4;

pub(super) struct Duals {
    halves: Vec<Opcode>,
    pairs: [[Option<Opcode>; HALVES.len()]; HALVES.len()],
}

#[derive(Clone, Copy)]
struct Half {
    /// Its position in [`HALVES`].
    kind: usize,
    result: Reg,
    is_odd: bool,
    sources: [Option<Input>; 2],
    /// Of the sources that are vector registers.
    banks: [Option<u16>; 2],
    literal: Option<u32>,
}

impl Half {
    /// Itself and with its sources exchanged, if the second is then a vector register.
    fn forms(self) -> impl Iterator<Item = Self> {
        let mut other = self;
        other.sources.reverse();
        other.banks.reverse();
        let forms = std::iter::once(self).chain(HALVES[self.kind].1.then_some(other));
        forms.filter(|form| form.sources[1].is_none() || form.banks[1].is_some())
    }

    fn suits(&self, other: &Self) -> bool {
        self.is_odd != other.is_odd
            && self.banks.iter().zip(&other.banks).all(|(own, other)| own.is_none() || own != other)
            && self.literal.zip(other.literal).is_none_or(|(own, other)| own == other)
    }
}

/// The registers that some instructions use, by number.
#[derive(Default)]
struct Touched {
    all: [u64; 8],
    written: [u64; 8],
}

impl Touched {
    /// Returns whether the instruction with these operands depends on none of those before.
    fn add(&mut self, isa: &Isa, operands: &[Operand]) -> bool {
        let mut places = operands.iter().flat_map(|operand| {
            let is_written = operand.as_reg().is_some_and(|it| it.role != Role::Use);
            numbers(isa, operand).map(move |number| (usize::from(number / 64), 1 << (number % 64), is_written))
        });
        let (all, before) = (places.clone(), [self.written, self.all]);
        for (word, bit, is_written) in all {
            self.all[word] |= bit;
            self.written[word] |= if is_written { bit } else { 0 };
        }
        places.all(|(word, bit, is_written)| before[usize::from(is_written)][word] & bit == 0)
    }
}

impl Duals {
    pub fn new(isa: &Isa) -> Result<Self> {
        let halves = HALVES.iter().map(|half| Names(isa).opcode(&format!("v_{}", half.0))).collect::<Result<_>>()?;
        let pairs =
            HALVES.map(|first| HALVES.map(|last| isa.find_instruction(&format!("v_dual_{}.{}", first.0, last.0))));
        Ok(Self { halves, pairs })
    }

    pub fn form(&self, isa: &Isa, function: &mut Function) -> Result<()> {
        for block in function.blocks.keys() {
            let mut insts: Vec<Option<Inst>> = function.blocks[block].insts.drain(..).map(Some).collect();
            for position in 0..insts.len() {
                let Some(mut inst) = insts[position] else { continue };
                if let Some((distance, opcode, halves)) = self.partner(isa, function, &inst, &insts[position + 1..]) {
                    insts[position + 1 + distance] = None;
                    let inputs = halves.iter().flat_map(|half| {
                        let sum = (half.kind == ACCUMULATES).then_some(Input::Reg(half.result));
                        sum.into_iter().chain(half.sources.into_iter().flatten())
                    });
                    let (results, inputs) = (halves.map(|half| half.result), inputs.collect::<SmallVec<[_; 6]>>());
                    inst = Inst { origin: inst.origin, ..function.create(isa, opcode, &results, &inputs, &[])? };
                }
                function.blocks[block].insts.push(inst);
            }
        }
        Ok(())
    }

    /// The first of the `later` instructions that can move up to this one, and what the two become.
    fn partner(
        &self,
        isa: &Isa,
        function: &Function,
        inst: &Inst,
        later: &[Option<Inst>],
    ) -> Option<(usize, Opcode, [Half; 2])> {
        let (own, mut touched) = (self.half(isa, function, inst)?, Touched::default());
        touched.add(isa, function.operands(inst));
        let later = later.iter().enumerate().filter_map(|(distance, other)| Some((distance, other.as_ref()?)));
        // Only a scalar instruction changes which lanes are active.
        let near = later.take(WINDOW).take_while(|(_, other)| Unit::of(isa, other.opcode) != Unit::Scalar);
        near.filter(|(_, other)| touched.add(isa, function.operands(other))).find_map(|(distance, other)| {
            let mut both = [own, self.half(isa, function, other)?];
            both.sort_by_key(|half| half.kind);
            let opcode = self.pairs[both[0].kind][both[1].kind]?;
            let mut forms = both[0].forms().flat_map(|first| both[1].forms().map(move |last| [first, last]));
            Some((distance, opcode, forms.find(|[first, last]| first.suits(last))?))
        })
    }

    fn half(&self, isa: &Isa, function: &Function, inst: &Inst) -> Option<Half> {
        let (kind, declared) = (self.halves.iter().position(|&it| it == inst.opcode)?, &isa[inst.opcode].operands);
        let (result, sources) = function.operands(inst)[..declared.len()].split_first()?;
        sources.iter().filter_map(Operand::as_reg).all(|it| it.reg.modifiers().is_empty()).then_some(())?;
        let literal =
            sources.iter().zip(&declared[1..]).find_map(|(source, declared)| match (*source, declared.kind) {
                (Operand::Immediate(value), OperandKind::Register { class, ty, .. }) => {
                    isa.constant_code(class, ty, value)?.1
                }
                _ => None,
            });
        let bank = |source: &Operand| Some(numbers(isa, source).start.checked_sub(V0)? % BANKS);
        Some(Half {
            kind,
            result: result.as_reg()?.reg,
            is_odd: numbers(isa, result).start % 2 == 1,
            sources: [0, 1].map(|index| sources.get(index).map(input)),
            banks: [0, 1].map(|index| sources.get(index).and_then(bank)),
            literal,
        })
    }
}

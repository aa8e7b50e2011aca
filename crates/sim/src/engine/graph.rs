//! The steps of one block as a graph, simplified as it grows, and then given slots.
//!
//! A register is written once, at the block's end, and so a flag that nothing reads is never computed.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenonc_ir::Type;

use super::step::{Action, General, Kind, RESULT, SLOTS, Step, TRUE, WRITABLE};

/// A value of up to 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Word(u32);

/// A value of any type, lowest word first.
pub type Words = SmallVec<[Word; 2]>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Constant(u64),
    /// What a slot holds when the block starts.
    Input(u32),
    /// The arguments are `a`, `b`, `c` and a store's guard.
    Step(Kind, u8, [Word; 4]),
    General(u32, Word),
}

struct Node {
    source: Source,
    /// The bits that may be set.
    possible: u64,
    /// It may fail or has an effect, so it runs even if nothing uses it.
    is_kept: bool,
    instruction: u16,
}

pub struct Graph {
    nodes: Vec<Node>,
    known: FxHashMap<Source, Word>,
    generals: Vec<General<Word>>,
    /// The position in the block of the instruction that is being translated.
    pub instruction: u16,
}

#[derive(Default)]
pub struct Code {
    pub steps: Vec<Step>,
    pub generals: Vec<General<u32>>,
    /// For each step, its instruction.
    pub origins: Vec<u16>,
}

/// The constants that have slots.
#[derive(Default)]
pub struct Constants(FxHashMap<u64, u32>);

pub fn mask(width: u32) -> u64 {
    !u64::MAX.unbounded_shl(width)
}

impl Graph {
    pub const FALSE: Word = Word(0);
    pub const TRUE: Word = Word(1);

    pub fn new() -> Self {
        let mut graph = Self { nodes: Vec::new(), known: FxHashMap::default(), generals: Vec::new(), instruction: 0 };
        graph.constant(0);
        graph.constant(1);
        graph
    }

    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    fn add(&mut self, source: Source, possible: u64, is_kept: bool) -> Word {
        let new = Word(self.nodes.len() as u32);
        let word = if is_kept { new } else { *self.known.entry(source).or_insert(new) };
        if word == new {
            self.nodes.push(Node { source, possible, is_kept, instruction: self.instruction });
        }
        word
    }

    fn node(&self, word: Word) -> &Node {
        &self.nodes[word.0 as usize]
    }

    pub fn constant(&mut self, bits: u64) -> Word {
        self.add(Source::Constant(bits), bits, false)
    }

    pub fn as_constant(&self, word: Word) -> Option<u64> {
        if let Source::Constant(bits) = self.node(word).source { Some(bits) } else { None }
    }

    pub fn input(&mut self, slot: u32, width: u32) -> Word {
        self.add(Source::Input(slot), mask(width), false)
    }

    pub fn unary(&mut self, kind: Kind, width: u32, a: Word) -> Word {
        self.step(kind, width, [a, Self::FALSE, Self::FALSE])
    }

    pub fn binary(&mut self, kind: Kind, width: u32, a: Word, b: Word) -> Word {
        self.step(kind, width, [a, b, Self::FALSE])
    }

    pub fn with_number(&mut self, kind: Kind, width: u32, a: Word, number: u64) -> Word {
        let b = self.constant(number);
        self.binary(kind, width, a, b)
    }

    pub fn select(&mut self, condition: Word, yes: Word, no: Word) -> Word {
        self.step(Kind::Select, 64, [condition, yes, no])
    }

    pub fn truncate(&mut self, word: Word, width: u32) -> Word {
        self.with_number(Kind::And, 64, word, mask(width))
    }

    /// A word with the same low bits, that may need less work.
    fn unmasked(&self, word: Word, width: u32) -> Word {
        match self.node(word).source {
            Source::Step(Kind::And, _, [a, b, ..]) if self.as_constant(b).is_some_and(|b| !b & mask(width) == 0) => a,
            _ => word,
        }
    }

    /// A step that cannot fail.
    pub fn step(&mut self, kind: Kind, width: u32, [mut a, mut b, c]: [Word; 3]) -> Word {
        use Kind::*;
        let spare = if matches!(kind, And | Or | Xor | LShr | Eq | Ne | Ult | Ule) { 0 } else { (64 - width) as u8 };
        if matches!(kind, Add | Mul | And | Or | Xor | Eq | Ne) && self.as_constant(a).is_some() {
            (a, b) = (b, a);
        }
        let (x, y, ones) = (self.node(a).possible, self.node(b).possible, mask(width));
        match (kind, [a, b, c].map(|word| self.as_constant(word))) {
            (_, [Some(a), Some(b), Some(c)]) => return self.constant(kind.apply(spare, a, b, || c)),
            (Select, [Some(condition), ..]) => return if condition != 0 { b } else { c },
            (Select, _) if b == c => return b,
            (Add | Sub | Or | Xor | Shl | LShr | AShr, [_, Some(0), _]) => return a,
            (And, _) if x & y == 0 => return Self::FALSE,
            (And, [_, Some(kept), _]) if x & !kept == 0 => return a,
            (And, [_, Some(kept), _]) => a = self.unmasked(a, 64 - kept.leading_zeros()),
            (And | Or, _) if a == b => return a,
            (Xor | Sub, _) if a == b => return Self::FALSE,
            (SExt, _) if x >> (width - 1) == 0 => return a,
            (Shl | SExt | AShr, _) => a = self.unmasked(a, width),
            (Add | Sub | Mul | Slt | Sle | SAddOverflow | SSubOverflow | SMulOverflow, _) => {
                (a, b) = (self.unmasked(a, width), self.unmasked(b, width));
            }
            _ => {}
        }
        let possible = match (kind, self.as_constant(b)) {
            (And, _) => x & y,
            (Or | Xor, _) => x | y,
            (Select, _) => y | self.node(c).possible,
            (SExt, _) => y,
            (Shl | LShr, Some(count)) => kind.apply(spare, x, count, || 0),
            _ if kind >= Eq => 1,
            _ => ones,
        };
        self.add(Source::Step(kind, spare, [a, b, c, Self::FALSE]), possible, false)
    }

    pub fn divide(&mut self, kind: Kind, width: u32, [a, b]: [Word; 2], guard: Word) -> Word {
        self.add(Source::Step(kind, (64 - width) as u8, [a, b, guard, Self::FALSE]), mask(width), true)
    }

    /// The two terms of an address that is `width` bits wide.
    fn terms(&self, address: Word, width: u32) -> [Word; 2] {
        match self.node(address).source {
            Source::Step(Kind::Add, spare, [a, b, ..]) if u32::from(spare) == 64 - width => [a, b],
            _ => [address, Self::FALSE],
        }
    }

    /// `bytes` is 1, 2, 4 or 8.
    pub fn load(&mut self, bytes: u32, address: Word, width: u32, guard: Word) -> Word {
        let kind = [Kind::Load1, Kind::Load2, Kind::Load4, Kind::Load8][bytes.ilog2() as usize];
        let [a, b] = self.terms(address, width);
        self.add(Source::Step(kind, (64 - width) as u8, [a, b, guard, Self::FALSE]), mask(8 * bytes), true)
    }

    pub fn store(&mut self, bytes: u32, address: Word, width: u32, value: Word, guard: Word) {
        let kind = [Kind::Store1, Kind::Store2, Kind::Store4, Kind::Store8][bytes.ilog2() as usize];
        let ([a, b], value) = (self.terms(address, width), self.unmasked(value, 8 * bytes));
        if guard != Self::FALSE {
            self.add(Source::Step(kind, (64 - width) as u8, [a, b, value, guard]), 0, true);
        }
    }

    pub fn general(&mut self, action: Action, ty: Type, args: Vec<(Type, Words)>, guard: Word) -> Words {
        let is_kept = match action {
            Action::Compute(op, _) => op.may_trap(),
            Action::Update(_) => false,
            Action::SystemCall | Action::Fail(_) => true,
        };
        self.generals.push(General { action, ty, args });
        let general = self.add(Source::General(self.generals.len() as u32 - 1, guard), 0, is_kept);
        let word = |number: u32| {
            let result = self.input(RESULT + number, 64);
            let source = Source::Step(Kind::Copy, 0, [result, general, Self::FALSE, Self::FALSE]);
            self.add(source, mask(ty.bits() - 64 * number), false)
        };
        (0..ty.bits().div_ceil(64)).map(word).collect()
    }

    /// `width` bits, from bit `from` up, of some words laid end to end. Each comes with its own width.
    pub fn field(&mut self, pieces: &[(Word, u32)], from: u32, width: u32) -> Word {
        let (mut field, mut start) = (Self::FALSE, 0);
        for &(word, bits) in pieces {
            if start < from + width && from < start + bits {
                let placed = match from.checked_sub(start) {
                    Some(below) => self.with_number(Kind::LShr, 64, word, below.into()),
                    None => self.with_number(Kind::Shl, 64, word, (start - from).into()),
                };
                field = self.binary(Kind::Or, 64, field, placed);
            }
            start += bits;
        }
        self.truncate(field, width)
    }

    fn arguments(&self, source: Source) -> SmallVec<[Word; 4]> {
        match source {
            Source::Constant(_) | Source::Input(_) => SmallVec::new(),
            Source::Step(.., args) => args.into(),
            Source::General(number, guard) => {
                self.generals[number as usize].args.iter().flat_map(|arg| &arg.1).copied().chain([guard]).collect()
            }
        }
    }

    /// The steps that leave each of `outputs` in its slot. `None` if there are too few slots.
    pub fn finish(
        mut self,
        mut outputs: Vec<(u32, Word)>,
        first_free: u32,
        constants: &mut Constants,
        values: &mut [u64; SLOTS],
    ) -> Option<Code> {
        outputs.retain(|&(slot, word)| self.node(word).source != Source::Input(slot));
        // The copies at the end must not read what another of them writes.
        for (_, word) in &mut outputs {
            if let Source::Input(_) = self.node(*word).source {
                *word = self.add(Source::Step(Kind::Copy, 0, [*word, Self::FALSE, Self::FALSE, Self::FALSE]), 0, true);
            }
        }
        let mut last_uses = vec![None; self.nodes.len()];
        outputs.iter().for_each(|(_, word)| last_uses[word.0 as usize] = Some(self.nodes.len()));
        for (position, node) in self.nodes.iter().enumerate().rev() {
            if node.is_kept || last_uses[position].is_some() {
                last_uses[position].get_or_insert(position);
                for argument in self.arguments(node.source) {
                    last_uses[argument.0 as usize].get_or_insert(position);
                }
            }
        }

        // A value goes straight to its register if nothing later needs what that held.
        let mut slots: Vec<Option<u32>> = vec![None; self.nodes.len()];
        outputs.retain(|&(slot, Word(position))| {
            let old = self.known.get(&Source::Input(slot)).and_then(|old| last_uses[old.0 as usize]);
            let is_direct = matches!(self.nodes[position as usize].source, Source::Step(..))
                && slots[position as usize].is_none()
                && old.is_none_or(|last| last <= position as usize);
            slots[position as usize] = slots[position as usize].or(is_direct.then_some(slot));
            !is_direct
        });

        let (mut code, mut free) = (Code::default(), first_free..WRITABLE);
        for (position, node) in self.nodes.iter().enumerate().filter(|&(position, _)| last_uses[position].is_some()) {
            let d = match node.source {
                Source::Constant(1) => TRUE,
                Source::Constant(bits) => constants.slot(bits, values)?,
                Source::Input(slot) => slot,
                _ => slots[position].or_else(|| free.next())?,
            };
            slots[position] = Some(d);
            let slot = |word: Word| slots[word.0 as usize].unwrap_or(TRUE);
            code.steps.push(match node.source {
                Source::Constant(_) | Source::Input(_) => continue,
                Source::Step(kind, spare, [a, b, c, guard]) => {
                    let d = if kind >= Kind::Store1 { slot(guard) } else { d };
                    Step { kind, spare, d: d as u16, a: slot(a), b: slot(b), c: slot(c) }
                }
                Source::General(number, guard) => {
                    let General { action, ty, args } = self.generals[number as usize].clone();
                    let args = args.into_iter().map(|(ty, words)| (ty, words.into_iter().map(slot).collect()));
                    code.generals.push(General { action, ty, args: args.collect() });
                    let b = code.generals.len() as u32 - 1;
                    Step { kind: Kind::General, spare: 0, d: d as u16, a: TRUE, b, c: slot(guard) }
                }
            });
            code.origins.push(node.instruction);
        }
        for (slot, word) in outputs {
            let a = slots[word.0 as usize]?;
            code.steps.push(Step { kind: Kind::Copy, spare: 0, d: slot as u16, a, b: TRUE, c: TRUE });
        }
        Some(code)
    }
}

impl Constants {
    fn slot(&mut self, bits: u64, values: &mut [u64; SLOTS]) -> Option<u32> {
        let next = WRITABLE + self.0.len() as u32;
        let slot = *self.0.entry(bits).or_insert(next);
        *values.get_mut(slot as usize)? = bits;
        Some(slot)
    }
}

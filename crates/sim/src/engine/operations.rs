//! Turns the operations and accesses of semantics into steps.

use smallvec::smallvec;
use tenonc_ir::{IntPredicate, Op, Type};

use super::graph::{Graph, Word, Words, mask};
use super::step::{Action, Kind};

/// How a machine reaches memory.
#[derive(Clone, Copy)]
pub struct Addressing {
    pub width: u32,
    pub is_big_endian: bool,
}

impl Addressing {
    /// The accesses that make up one of `bytes` bytes: each one's offset, size, and first bit within the value.
    fn pieces(self, bytes: u32) -> impl Iterator<Item = (u32, u32, u32)> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let (low, size) = (done, 1 << (bytes - done).checked_ilog2()?.min(3));
            done += size;
            Some((if self.is_big_endian { bytes - done } else { low }, size, 8 * low))
        })
    }
}

fn with_widths(words: &[Word]) -> Vec<(Word, u32)> {
    words.iter().map(|&word| (word, 64)).collect()
}

impl Graph {
    /// The first `bits` bits of some pieces laid end to end, with zeros beyond them.
    pub fn join(&mut self, pieces: &[(Word, u32)], bits: u32) -> Words {
        (0..bits).step_by(64).map(|from| self.field(pieces, from, (bits - from).min(64))).collect()
    }

    pub fn bits_of(&mut self, value: &[Word], from: u32, width: u32) -> Word {
        self.field(&with_widths(value), from, width)
    }

    fn in_order(&mut self, addressing: Addressing, bytes: u32, word: Word) -> Word {
        if addressing.is_big_endian && bytes > 1 { self.unary(Kind::Bswap, 8 * bytes, word) } else { word }
    }

    pub fn load_value(&mut self, addressing: Addressing, ty: Type, address: Word, guard: Word) -> Words {
        let mut pieces = Vec::new();
        for (offset, size, _) in addressing.pieces(ty.bytes()) {
            let address = self.with_number(Kind::Add, addressing.width, address, offset.into());
            let word = self.load(size, address, addressing.width, guard);
            pieces.push((self.in_order(addressing, size, word), 8 * size));
        }
        self.join(&pieces, ty.bits())
    }

    pub fn store_value(&mut self, addressing: Addressing, ty: Type, address: Word, value: &[Word], guard: Word) {
        for (offset, size, from) in addressing.pieces(ty.bytes()) {
            let address = self.with_number(Kind::Add, addressing.width, address, offset.into());
            let word = self.bits_of(value, from, 8 * size);
            let word = self.in_order(addressing, size, word);
            self.store(size, address, addressing.width, word, guard);
        }
    }

    pub fn choose(&mut self, condition: Word, yes: &[Word], no: &[Word]) -> Words {
        yes.iter().zip(no).map(|(&yes, &no)| self.select(condition, yes, no)).collect()
    }

    /// A pure operation. `open` has the bits that semantics leave open.
    pub fn operation(
        &mut self,
        (op, imm): (Op, u64),
        ty: Type,
        args: Vec<(Type, Words)>,
        guard: Word,
        open: u64,
    ) -> Words {
        let is_narrow = |ty: Type| !ty.is_vector() && ty.bits() <= 64;
        let quick = if is_narrow(ty) && args.iter().all(|arg| is_narrow(arg.0)) && !args.is_empty() {
            let words = [0, 1, 2].map(|arg| args.get(arg).map_or(Self::FALSE, |arg| arg.1[0]));
            let word = match args[0].0 {
                Type::F32 | Type::F64 => self.float(op, imm, args[0].0.bits(), words, open),
                from if from.is_int() => self.integer((op, imm), ty.bits(), from.bits(), words, guard),
                _ => None,
            };
            word.map(|word| smallvec![word])
        } else {
            None
        };
        let quick = quick.or_else(|| self.rearrangement(op, ty, &args));
        quick.unwrap_or_else(|| self.general(Action::Compute(op, imm), ty, args, guard))
    }

    /// Operations that treat every bit alike or only move bits, whatever the width.
    fn rearrangement(&mut self, op: Op, ty: Type, args: &[(Type, Words)]) -> Option<Words> {
        let (from, first) = args.first()?;
        let number = |arg: usize| {
            let words: &Words = &args.get(arg)?.1;
            let is_small = words[1..].iter().all(|&word| word == Self::FALSE);
            self.as_constant(words[0]).filter(|_| is_small).and_then(|number| u32::try_from(number).ok())
        };
        let (count, lane, width) = (number(1), number(args.len() - 1), from.element_bits());
        let lane = lane.filter(|&lane| lane < from.lanes() && width <= 64);
        let mut pieces = with_widths(first);
        match op {
            Op::Bitcast => {}
            Op::ZExt | Op::Trunc if !ty.is_vector() => {}
            Op::And | Op::Or | Op::Xor => {
                let kind = [Kind::And, Kind::Or, Kind::Xor][op as usize - Op::And as usize];
                return Some(first.iter().zip(&args[1].1).map(|(&a, &b)| self.binary(kind, 64, a, b)).collect());
            }
            Op::Shl if !ty.is_vector() => pieces.insert(0, (Self::FALSE, count?.min(ty.bits()))),
            Op::LShr if !ty.is_vector() => {
                let count = count?.min(ty.bits());
                return Some((0..first.len() as u32).map(|word| self.field(&pieces, 64 * word + count, 64)).collect());
            }
            Op::ExtractLane => return Some(smallvec![self.field(&pieces, lane? * width, width)]),
            Op::InsertLane => {
                let (lane, old) = (lane?, std::mem::take(&mut pieces));
                for other in 0..from.lanes() {
                    pieces.push((
                        if other == lane { args[1].1[0] } else { self.field(&old, other * width, width) },
                        width,
                    ));
                }
            }
            _ => return None,
        }
        Some(self.join(&pieces, ty.bits()))
    }

    /// `from` is the type of both arguments.
    pub fn shuffle(&mut self, ty: Type, from: Type, args: [&[Word]; 2], sources: &[u32]) -> Words {
        let width = from.element_bits();
        let mut pieces = Vec::new();
        for &source in sources {
            let vector = args[usize::from(source >= from.lanes())];
            for low in (0..width).step_by(64) {
                let bits = (width - low).min(64);
                pieces.push((self.bits_of(vector, source % from.lanes() * width + low, bits), bits));
            }
        }
        self.join(&pieces, ty.bits())
    }

    fn float(&mut self, op: Op, imm: u64, width: u32, [a, b, _]: [Word; 3], open: u64) -> Option<Word> {
        let (kind, c) = match op {
            Op::FAdd => (Kind::FAdd, open),
            Op::FSub => (Kind::FSub, open),
            Op::FMul => (Kind::FMul, open),
            Op::FDiv => (Kind::FDiv, open),
            Op::FCmp => (Kind::FCmp, imm),
            _ => return None,
        };
        let c = self.constant(c);
        Some(self.step(kind, width, [a, b, c]))
    }

    fn compare(&mut self, predicate: IntPredicate, width: u32, a: Word, b: Word) -> Word {
        let kind = match predicate {
            IntPredicate::Eq => Kind::Eq,
            IntPredicate::Ne => Kind::Ne,
            IntPredicate::Ult => Kind::Ult,
            IntPredicate::Ule => Kind::Ule,
            IntPredicate::Slt => Kind::Slt,
            IntPredicate::Sle => Kind::Sle,
            _ => return self.compare(predicate.swapped(), width, b, a),
        };
        self.binary(kind, width, a, b)
    }

    /// The arguments are `width` bits wide, and the result `to`.
    fn integer(
        &mut self,
        (op, imm): (Op, u64),
        to: u32,
        width: u32,
        [a, b, c]: [Word; 3],
        guard: Word,
    ) -> Option<Word> {
        let kind = match op {
            Op::Add => Kind::Add,
            Op::Sub => Kind::Sub,
            Op::Mul => Kind::Mul,
            Op::Shl => Kind::Shl,
            Op::LShr => Kind::LShr,
            Op::AShr => Kind::AShr,
            Op::SMulHigh => Kind::SMulHigh,
            Op::UMulHigh => Kind::UMulHigh,
            Op::Ctpop => Kind::Ctpop,
            Op::Ctlz => Kind::Ctlz,
            Op::Cttz => Kind::Cttz,
            Op::Bswap => Kind::Bswap,
            Op::SAddOverflow => Kind::SAddOverflow,
            Op::SSubOverflow => Kind::SSubOverflow,
            Op::SMulOverflow => Kind::SMulOverflow,
            Op::USubOverflow => Kind::Ult,
            Op::SExt => return Some(self.with_number(Kind::SExt, width, a, mask(to))),
            Op::ICmp => return Some(self.compare(IntPredicate::ALL[imm as usize], width, a, b)),
            Op::UAddOverflow => {
                let sum = self.binary(Kind::Add, width, a, b);
                return Some(self.binary(Kind::Ult, width, sum, a));
            }
            Op::UMulOverflow => {
                let high = self.binary(Kind::UMulHigh, width, a, b);
                return Some(self.binary(Kind::Ne, width, high, Self::FALSE));
            }
            Op::SMin | Op::SMax | Op::UMin | Op::UMax => {
                let is_less = self.binary(if op <= Op::SMax { Kind::Slt } else { Kind::Ult }, width, a, b);
                let (lesser, greater) = if matches!(op, Op::SMin | Op::UMin) { (a, b) } else { (b, a) };
                return Some(self.select(is_less, lesser, greater));
            }
            Op::Abs => {
                let [is_negative, negated] =
                    [self.binary(Kind::Slt, width, a, Self::FALSE), self.binary(Kind::Sub, width, Self::FALSE, a)];
                return Some(self.select(is_negative, negated, a));
            }
            Op::SDiv | Op::UDiv | Op::SRem | Op::URem => {
                let kind = if matches!(op, Op::SDiv | Op::SRem) { Kind::SDiv } else { Kind::UDiv };
                let quotient = self.divide(kind, width, [a, b], guard);
                let whole = self.binary(Kind::Mul, width, quotient, b);
                return Some(if op <= Op::UDiv { quotient } else { self.binary(Kind::Sub, width, a, whole) });
            }
            Op::RotateLeft | Op::RotateRight | Op::FunnelLeft | Op::FunnelRight if width.is_power_of_two() => {
                let (low, count) = if op <= Op::RotateRight { (a, b) } else { (b, c) };
                let (count, whole) = (self.truncate(count, width.ilog2()), self.constant(width.into()));
                let rest = self.binary(Kind::Sub, 64, whole, count);
                let (up, down) =
                    if matches!(op, Op::RotateLeft | Op::FunnelLeft) { (count, rest) } else { (rest, count) };
                let halves = [self.binary(Kind::Shl, width, a, up), self.binary(Kind::LShr, width, low, down)];
                return Some(self.binary(Kind::Or, width, halves[0], halves[1]));
            }
            _ => return None,
        };
        Some(self.binary(kind, width, a, b))
    }
}

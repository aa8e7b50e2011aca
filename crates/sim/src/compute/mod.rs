//! What each operation of the semantics computes, at every type. Everything that runs semantics comes here.

pub(crate) mod float;

use tenonc_ir::{IntPredicate, Op, RmwOp, Type, eval};
use tenonc_isa::Lane;

/// The bits of a value, lowest word first, and zero above its type's width. Lane 0 is lowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Value(pub [u64; Self::WORDS]);

impl Value {
    pub const WORDS: usize = 8;
    pub const MAX_BITS: u32 = 64 * Self::WORDS as u32;

    /// A scalar, or a vector with it in every lane.
    pub fn splat(ty: Type, bits: u128) -> Self {
        Self::from_lanes(ty, |_| bits)
    }

    pub fn from_lanes(ty: Type, mut lane: impl FnMut(u32) -> u128) -> Self {
        let mut value = Self::default();
        (0..ty.lanes().max(1)).for_each(|number| value.set_lane(ty, number, lane(number)));
        value
    }

    pub fn low(&self) -> u128 {
        u128::from(self.0[1]) << 64 | u128::from(self.0[0])
    }

    /// A scalar is the same in every lane.
    pub fn lane(&self, ty: Type, number: u32) -> u128 {
        if !ty.is_vector() {
            return self.low();
        }
        let width = ty.element_bits().min(128);
        let pieces = Self::pieces(number * width, width);
        pieces.fold(0, |bits, (word, shift, mask, at)| bits | u128::from(self.0[word] >> shift & mask) << at)
    }

    pub fn set_lane(&mut self, ty: Type, number: u32, bits: u128) {
        let width = ty.element_bits().min(128);
        for (word, shift, mask, at) in Self::pieces(number * width, width) {
            self.0[word] = self.0[word] & !(mask << shift) | ((bits >> at) as u64 & mask) << shift;
        }
    }

    /// The parts of a field that lie in one word: the word, the shift and mask there, and the place in the field.
    fn pieces(from: u32, width: u32) -> impl Iterator<Item = (usize, u32, u64, u32)> {
        let mut at = 0;
        std::iter::from_fn(move || {
            let (word, shift) = ((from + at) as usize / 64, (from + at) % 64);
            let taken = (width - at).min(64 - shift);
            at += taken;
            (taken > 0 && word < Self::WORDS).then(|| (word, shift, u64::MAX >> (64 - taken), at - taken))
        })
    }
}

impl From<u128> for Value {
    fn from(bits: u128) -> Self {
        Self([bits as u64, (bits >> 64) as u64, 0, 0, 0, 0, 0, 0])
    }
}

impl From<u64> for Value {
    fn from(bits: u64) -> Self {
        u128::from(bits).into()
    }
}

/// Why an operation has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoResult {
    Division,
    Unsupported(Op),
}

impl std::fmt::Display for NoResult {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Division => f.write_str("a division has no result"),
            Self::Unsupported(op) => write!(f, "`{op}` cannot be simulated at this type"),
        }
    }
}

/// A pure operation whose result is a `ty`. Bits that semantics leave open, a NaN's sign and payload among them,
/// are taken from `open`.
pub fn compute(op: Op, imm: u64, ty: Type, args: &[(Type, Value)], open: u128) -> Result<Value, NoResult> {
    let unsupported = NoResult::Unsupported(op);
    let &(from, ref first) = args.first().ok_or(unsupported)?;
    let lane = |arg: usize, number: u32| args.get(arg).map_or(0, |(ty, value)| value.lane(*ty, number));
    let lanewise = |op: Op, count: u32| {
        let mut value = Value::splat(ty, open);
        for number in 0..count {
            let bits = scalar(op, imm, ty.element(), from.element(), [0, 1, 2].map(|arg| lane(arg, number)), open)?;
            let is_test = matches!(op, Op::ICmp | Op::FCmp) || op.is_overflow_test();
            value.set_lane(ty, number, if is_test { bits.wrapping_neg() } else { bits });
        }
        Ok(value)
    };
    let index = |arg: usize| u32::try_from(lane(arg, 0)).ok().filter(|&number| number < from.lanes());
    Ok(match op {
        Op::Bitcast => *first,
        _ if from.element_bits().max(ty.element_bits()) > 128 => return Err(unsupported),
        Op::ScalarToVector => Value::from_lanes(ty, |number| if number == 0 { first.low() } else { open }),
        Op::Vector => Value::from_lanes(ty, |number| lane(number as usize, 0)),
        Op::ExtractLane => Value::splat(ty, index(1).map_or(open, |number| lane(0, number))),
        Op::InsertLane => {
            Value::from_lanes(ty, |number| if index(2) == Some(number) { lane(1, 0) } else { lane(0, number) })
        }
        Op::SignBits => {
            let sign = |number| lane(0, number) >> (from.element_bits() - 1) << number;
            Value::splat(ty, (0..from.lanes().min(128)).map(sign).sum())
        }
        Op::Reduce => {
            let combine = *Op::ALL.get(imm as usize).ok_or(unsupported)?;
            let step =
                |all, number| scalar(combine, 0, from.element(), from.element(), [all, lane(0, number), 0], open);
            Value::splat(ty, (1..from.lanes()).try_fold(lane(0, 0), step)?)
        }
        Op::PackSigned | Op::PackUnsigned => {
            let most = (eval::mask(ty.element_bits()) >> u32::from(op == Op::PackSigned)) as i128;
            let least = if op == Op::PackSigned { !most } else { 0 };
            Value::from_lanes(ty, |number| {
                let wide = lane((number / from.lanes()) as usize, number % from.lanes());
                eval::signed(wide, from.element_bits()).clamp(least, most) as u128
            })
        }
        Op::SiToFpLow => lanewise(Op::SiToFp, ty.lanes())?,
        Op::FpExtLow => lanewise(Op::FpExt, ty.lanes())?,
        Op::FpToSiLow => lanewise(Op::FpToSi, from.lanes())?,
        Op::FpTruncLow => lanewise(Op::FpTrunc, from.lanes())?,
        _ => lanewise(op, ty.lanes().max(1))?,
    })
}

fn scalar(op: Op, imm: u64, to: Type, from: Type, [a, b, c]: [u128; 3], open: u128) -> Result<u128, NoResult> {
    let width = from.bits();
    let (sign, ones) = (1 << (width - 1), eval::mask(width));
    let result = match op {
        Op::Select => Some(if a != 0 { b } else { c }),
        _ if from.is_float() || to.is_float() => float::compute(op, imm, to, from, [a, b, c], open),
        Op::ICmp => Some(eval::compare(IntPredicate::ALL[imm as usize], width, a, b).into()),
        Op::Shl | Op::LShr if b >= width.into() => Some(0),
        Op::AShr => eval::binary(op, width, a, b.min(u128::from(width) - 1)),
        Op::SDiv | Op::UDiv | Op::SRem | Op::URem => Some(eval::binary(op, width, a, b).ok_or(NoResult::Division)?),
        Op::FunnelLeft | Op::FunnelRight => Some(eval::funnel(op, width, a, b, c)),
        Op::MulLowHalves => Some((a & eval::mask(width / 2)) * (b & eval::mask(width / 2))),
        Op::SMulLowHalves => {
            Some((eval::signed(a, width / 2) * eval::signed(b, width / 2)) as u128 & eval::mask(width))
        }
        Op::SShlSat | Op::UShlSat => {
            let (back, limit) = match op {
                Op::UShlSat => (Op::LShr, ones),
                _ => (Op::AShr, if a & sign == 0 { sign - 1 } else { sign }),
            };
            let shifted = scalar(Op::Shl, 0, to, from, [a, b, 0], open)?;
            Some(if scalar(back, 0, to, from, [shifted, b, 0], open)? == a { shifted } else { limit })
        }
        _ if op.is_cast() => eval::cast(op, width, to.bits(), a),
        _ => eval::unary(op, width, a).or_else(|| eval::binary(op, width, a, b)),
    };
    result.ok_or(NoResult::Unsupported(op))
}

/// For each lane of a shuffle, its source among both arguments. `immediate` gives the value of an operand.
pub fn shuffle_sources(lanes: &[Lane], mut immediate: impl FnMut(u8) -> u64) -> Vec<u32> {
    let mut field = |lane: &Lane| (immediate(lane.variable) >> lane.from) as u32 & ((1 << lane.width) - 1);
    lanes
        .iter()
        .map(|lane| u32::from(lane.first) + if lane.width == 0 { 0 } else { field(lane) << lane.shift })
        .collect()
}

/// `ty` is the result's type, and `from` the arguments'.
pub fn shuffle(ty: Type, from: Type, args: [&Value; 2], sources: &[u32]) -> Value {
    Value::from_lanes(ty, |number| {
        let source = sources[number as usize];
        args[usize::from(source >= from.lanes())].lane(from, source % from.lanes())
    })
}

/// What an atomic update stores in place of `old`.
pub fn update(op: RmwOp, ty: Type, old: Value, operand: Value) -> Result<Value, NoResult> {
    let (a, b) = (old.low(), operand.low());
    let plain = match op {
        RmwOp::Exchange => return Ok(operand),
        RmwOp::Nand => return Ok(Value::splat(ty, !(a & b))),
        RmwOp::IncrementWrap => return Ok(Value::splat(ty, if a >= b { 0 } else { a + 1 })),
        RmwOp::DecrementWrap => return Ok(Value::splat(ty, if a == 0 || a > b { b } else { a - 1 })),
        RmwOp::SubIfNoWrap => return Ok(Value::splat(ty, a.checked_sub(b).unwrap_or(a))),
        RmwOp::Add => Op::Add,
        RmwOp::Sub => Op::Sub,
        RmwOp::And => Op::And,
        RmwOp::Or => Op::Or,
        RmwOp::Xor => Op::Xor,
        RmwOp::SMax => Op::SMax,
        RmwOp::SMin => Op::SMin,
        RmwOp::UMax => Op::UMax,
        RmwOp::UMin => Op::UMin,
        RmwOp::FAdd => Op::FAdd,
        RmwOp::FSub => Op::FSub,
        RmwOp::FMax => Op::FMaxNum,
        RmwOp::FMin => Op::FMinNum,
        RmwOp::FMaximum => Op::FMaximum,
        RmwOp::FMinimum => Op::FMinimum,
        RmwOp::SubSaturate => Op::USubSat,
    };
    compute(plain, 0, ty, &[(ty, old), (ty, operand)], 0)
}

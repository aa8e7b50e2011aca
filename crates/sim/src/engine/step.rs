//! The steps that instructions are translated to, and the loop that runs them.
//!
//! Everything lives in one array of 64-bit slots: registers, state, constants and the values between steps. A slot
//! is always zero above its value's width. Whatever is wider than a slot, or rare, is a [`General`] step.

use smallvec::SmallVec;
use tenonc_ir::{Op, RmwOp, Type};

use crate::compute::{self, NoResult, Value, float};
use crate::linux::{Answer, Process};
use crate::memory::{Memory, Refusal};

pub const SLOTS: usize = 1 << 20;
/// Steps write only the slots below this. Constants come after.
pub const WRITABLE: u32 = 1 << 16;
/// Always 1: the guard of a step that has none.
pub const TRUE: u32 = 0;
/// Where a block leaves the address of the next.
pub const NEXT: u32 = 1;
/// Where a general step leaves its result.
pub const RESULT: u32 = 2;
pub const FIRST_REGISTER: u32 = RESULT + Value::WORDS as u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Copy,
    Add,
    Sub,
    Mul,
    And,
    Or,
    Xor,
    Shl,
    LShr,
    AShr,
    /// Extends `a` from the step's width, and keeps the bits of `b`.
    SExt,
    SMulHigh,
    UMulHigh,
    Ctpop,
    Ctlz,
    Cttz,
    Bswap,
    Select,
    /// These four take the open bits of a NaN from `c`.
    FAdd,
    FSub,
    FMul,
    FDiv,

    // From here on, the result is one bit.
    Eq,
    Ne,
    Ult,
    Ule,
    Slt,
    Sle,
    SAddOverflow,
    SSubOverflow,
    SMulOverflow,
    /// `c` is the predicate.
    FCmp,

    // From here on, a step may fail. It does nothing if its guard is 0, which is `c`, or `d` for a store.
    SDiv,
    UDiv,
    /// From `a + b`, in little-endian order. The step's width is that of an address.
    Load1,
    Load2,
    Load4,
    Load8,
    Store1,
    Store2,
    Store4,
    Store8,
    /// `b` is a position among the block's general steps.
    General,
}

impl Kind {
    /// The result of a step that cannot fail. Its width is 64 less `spare`.
    #[inline(always)]
    pub fn apply(self, spare: u8, a: u64, b: u64, c: impl FnOnce() -> u64) -> u64 {
        let spare = u32::from(spare & 63);
        let (mask, width) = (u64::MAX >> spare, 64 - spare);
        // With the sign in the highest bit, values compare and overflow as they do at their own width.
        let high = |x: u64| (x << spare) as i64;
        let signed = |x: u64| high(x) >> spare;
        macro_rules! float {
            ($operator:tt) => {
                if width == 64 {
                    let result = f64::from_bits(a) $operator f64::from_bits(b);
                    if result.is_nan() { 0x7ff8 << 48 | c() } else { result.to_bits() }
                } else {
                    let result = f32::from_bits(a as u32) $operator f32::from_bits(b as u32);
                    if result.is_nan() { 0x7fc0 << 16 | c() & mask } else { result.to_bits().into() }
                }
            };
        }
        match self {
            Self::Add => a.wrapping_add(b) & mask,
            Self::Sub => a.wrapping_sub(b) & mask,
            Self::Mul => a.wrapping_mul(b) & mask,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl => a.unbounded_shl(b.min(64) as u32) & mask,
            Self::LShr => a.unbounded_shr(b.min(64) as u32),
            Self::AShr => (signed(a) >> b.min(63)) as u64 & mask,
            Self::SExt => signed(a) as u64 & b,
            Self::SMulHigh => ((i128::from(high(a)) * i128::from(signed(b))) >> 64) as u64 & mask,
            Self::UMulHigh => ((u128::from(a << spare) * u128::from(b)) >> 64) as u64,
            Self::Ctpop => a.count_ones().into(),
            Self::Ctlz => (a.leading_zeros() - spare).into(),
            Self::Cttz => a.trailing_zeros().min(width).into(),
            Self::Bswap => a.swap_bytes() >> spare,
            Self::Select => std::hint::select_unpredictable(a != 0, b, c()),
            Self::FAdd => float!(+),
            Self::FSub => float!(-),
            Self::FMul => float!(*),
            Self::FDiv => float!(/),
            Self::Eq => (a == b).into(),
            Self::Ne => (a != b).into(),
            Self::Ult => (a < b).into(),
            Self::Ule => (a <= b).into(),
            Self::Slt => (high(a) < high(b)).into(),
            Self::Sle => (high(a) <= high(b)).into(),
            Self::SAddOverflow => high(a).overflowing_add(high(b)).1.into(),
            Self::SSubOverflow => high(a).overflowing_sub(high(b)).1.into(),
            Self::SMulOverflow => high(a).overflowing_mul(signed(b)).1.into(),
            Self::FCmp => {
                let number = |x: u64| if width == 64 { f64::from_bits(x) } else { f32::from_bits(x as u32).into() };
                (float::outcome(number(a).partial_cmp(&number(b))) & c() != 0).into()
            }
            _ => a,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub kind: Kind,
    pub spare: u8,
    pub d: u16,
    pub a: u32,
    pub b: u32,
    pub c: u32,
}

/// `Word` is a slot, or in translation what will have one.
#[derive(Clone, Debug)]
pub struct General<Word> {
    pub action: Action,
    pub ty: Type,
    pub args: Vec<(Type, SmallVec<[Word; 2]>)>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Compute(Op, u64),
    Update(RmwOp),
    SystemCall,
    Fail(String),
}

/// Why a block did not run to its end.
pub enum Stop {
    Exit(u8),
    Fault(String),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Fault(refusal.to_string())
    }
}

impl From<NoResult> for Stop {
    fn from(why: NoResult) -> Self {
        Self::Fault(why.to_string())
    }
}

/// All that a program can change.
pub struct State<'a> {
    pub slots: Box<[u64; SLOTS]>,
    pub memory: Memory,
    pub process: Process<'a>,
    pub open_bits: u64,
}

impl State<'_> {
    /// An error comes with the position of its step.
    #[inline]
    pub fn run(&mut self, steps: &[Step], generals: &[General<u32>]) -> Result<(), Box<(usize, Stop)>> {
        let mut rest = steps.iter();
        loop {
            let (slots, memory) = (&mut *self.slots, &mut self.memory);
            let step = loop {
                let Some(step) = rest.next() else { return Ok(()) };
                if quickly(step, slots, memory).is_none() {
                    break step;
                }
            };
            self.slowly(step, generals).map_err(|stop| Box::new((steps.len() - rest.len() - 1, stop)))?;
        }
    }

    #[inline(never)]
    fn slowly(&mut self, step: &Step, generals: &[General<u32>]) -> Result<(), Stop> {
        let [a, b, c, d] = [step.a, step.b, step.c, step.d.into()].map(|slot| self.slots[slot as usize]);
        let address = a.wrapping_add(b) & u64::MAX >> step.spare;
        let size = |first: Kind| 1 << (step.kind as u8 - first as u8);
        match step.kind {
            Kind::Store1 | Kind::Store2 | Kind::Store4 | Kind::Store8 if d == 0 => {}
            Kind::Store1 | Kind::Store2 | Kind::Store4 | Kind::Store8 => {
                self.memory.write(address, &c.to_le_bytes()[..size(Kind::Store1)])?;
            }
            _ if c == 0 => {}
            Kind::General => {
                let result = self.general(&generals[step.b as usize])?;
                self.slots[RESULT as usize..][..Value::WORDS].copy_from_slice(&result.0);
            }
            Kind::SDiv | Kind::UDiv => return Err(NoResult::Division.into()),
            _ => {
                let mut bytes = [0; 8];
                self.memory.read(address, &mut bytes[..size(Kind::Load1)])?;
                self.slots[usize::from(step.d)] = u64::from_le_bytes(bytes);
            }
        }
        Ok(())
    }

    fn general(&mut self, General { action, ty, args }: &General<u32>) -> Result<Value, Stop> {
        let gather = |words: &[u32]| {
            Value(std::array::from_fn(|word| words.get(word).map_or(0, |&slot| self.slots[slot as usize])))
        };
        let args: SmallVec<[(Type, Value); 3]> = args.iter().map(|(ty, words)| (*ty, gather(words))).collect();
        let open = u128::from(self.open_bits) << 64 | u128::from(self.open_bits);
        Ok(match action {
            Action::Compute(op, imm) => compute::compute(*op, *imm, *ty, &args, open)?,
            Action::Update(op) => compute::update(*op, *ty, args[0].1, args[1].1)?,
            Action::Fail(why) => return Err(Stop::Fault(why.clone())),
            Action::SystemCall => {
                let words = std::array::from_fn(|arg| args.get(arg).map_or(0, |arg| arg.1.0[0]));
                match self.process.call(&mut self.memory, words) {
                    Answer::Value(result) => Value::splat(*ty, result.into()),
                    Answer::Exit(status) => return Err(Stop::Exit(status)),
                    Answer::Fault(why) => return Err(Stop::Fault(why)),
                    Answer::Unknown => return Err(Stop::Fault(format!("system call {} is not simulated", words[0]))),
                }
            }
        })
    }
}

/// Runs a step, unless it needs more than a few instructions of the host.
#[inline(always)]
fn quickly(step: &Step, slots: &mut [u64; SLOTS], memory: &mut Memory) -> Option<()> {
    let read = |slot: u32| slots[slot as usize % SLOTS];
    let (a, b, spare) = (read(step.a), read(step.b), step.spare & 63);
    let address = || a.wrapping_add(b) & u64::MAX >> spare;
    macro_rules! store {
        ($ty:ty) => {{
            if read(step.d.into()) != 0 {
                *memory.recent_mut(address())? = (read(step.c) as $ty).to_le_bytes();
            }
            return Some(());
        }};
    }
    slots[usize::from(step.d)] = match step.kind {
        Kind::Load1 => u8::from_le_bytes(*memory.recent(address())?).into(),
        Kind::Load2 => u16::from_le_bytes(*memory.recent(address())?).into(),
        Kind::Load4 => u32::from_le_bytes(*memory.recent(address())?).into(),
        Kind::Load8 => u64::from_le_bytes(*memory.recent(address())?),
        Kind::Store1 => store!(u8),
        Kind::Store2 => store!(u16),
        Kind::Store4 => store!(u32),
        Kind::Store8 => store!(u64),
        Kind::UDiv => a.checked_div(b)?,
        Kind::SDiv => {
            ((a << spare) as i64).checked_div((b << spare) as i64).filter(|&quotient| {
                // Only the least number over -1 gives a quotient that does not fit.
                quotient << spare >> spare == quotient
            })? as u64
                & u64::MAX >> spare
        }
        Kind::General => return None,
        kind => kind.apply(spare, a, b, || read(step.c)),
    };
    Some(())
}

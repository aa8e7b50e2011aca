//! Constrained floating point: operations that read the rounding mode or raise exceptions.
//!
//! Each becomes the ordinary operation with its operands and its result pinned, so that it is neither folded, merged,
//! moved nor dropped. A vector is done lane by lane, since a register's spare lanes could raise exceptions too.

use smallvec::SmallVec;
use tenonc_ir::{Flags, FloatPredicate, Op, Result, Type, Value};

use super::expand::misused;
use super::words::Word;
use super::{Call, Intrinsic, Lowering};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strict {
    Uniform(Op, u8),
    Cast(Op),
    Math(tenonc_ir::MathFunction),
    /// A signalling one raises an exception for any NaN.
    Compare {
        signals: bool,
    },
}

const NO_FLAGS: Flags = Flags::empty();

impl Strict {
    /// `name` is what follows `constrained.`, and `plain` the intrinsic that is called the same.
    pub fn classify(name: &str, plain: Option<Intrinsic>) -> Option<Self> {
        Some(match (name, plain) {
            ("fadd" | "fsub" | "fmul" | "fdiv" | "frem", _) => Self::Uniform(Op::from_name(name)?, 2),
            ("fpext" | "fptrunc" | "fptosi" | "fptoui" | "sitofp" | "uitofp", _) => Self::Cast(Op::from_name(name)?),
            ("fcmp" | "fcmps", _) => Self::Compare { signals: name == "fcmps" },
            (_, Some(Intrinsic::Uniform(op, count))) if op >= Op::FAdd => Self::Uniform(op, count),
            (_, Some(Intrinsic::Math(function))) => Self::Math(function),
            _ => return None,
        })
    }
}

impl Lowering<'_> {
    pub(super) fn strict(&mut self, how: Strict, call: &Call<'_>) -> Result<Value> {
        let count = call.args.iter().take_while(|&&arg| self.ty(arg) != Type::OPAQUE).count();
        let (operands, words) = call.args.split_at(count);
        let mut columns = SmallVec::<[_; 3]>::new();
        for &operand in operands {
            columns.push(if self.ty(operand).is_vector() {
                self.lanes(operand)?
            } else {
                smallvec::smallvec![operand]
            });
        }
        let mut results = SmallVec::<[Value; 8]>::new();
        for lane in 0..call.result.lanes() as usize {
            let args: SmallVec<[Value; 3]> = columns.iter().map(|column| column[lane % column.len()]).collect();
            results.push(self.strict_lane(
                how,
                &Call { result: call.result.element(), args: &args, ..*call },
                words,
            )?);
        }
        if call.result.is_vector() { self.tuple(call.result, &results) } else { Ok(results[0]) }
    }

    pub(super) fn pin(&mut self, value: Value) -> Value {
        self.emit(Op::Pin, self.ty(value), &[value], 0)
    }

    fn strict_lane(&mut self, how: Strict, call: &Call<'_>, words: &[Value]) -> Result<Value> {
        let ignores_exceptions = words.iter().any(|&word| self.word_of(word) == Some(Word::IgnoresExceptions));
        let never_rounds = matches!(how, Strict::Compare { .. } | Strict::Cast(Op::FpToSi | Op::FpToUi | Op::FpExt));
        let is_pure = ignores_exceptions && never_rounds;
        let args: SmallVec<[Value; 3]> =
            call.args.iter().map(|&arg| if is_pure { arg } else { self.pin(arg) }).collect();
        let (call, ty) = (&Call { args: &args, ..*call }, call.result);
        let result = match (how, &args[..]) {
            (Strict::Uniform(op, count), _) => self.expand(Intrinsic::Uniform(op, count), call)?,
            (Strict::Math(function), _) if !ty.is_aggregate() => self.expand(Intrinsic::Math(function), call)?,
            (Strict::Cast(Op::FpToUi), &[value]) if !is_pure && matches!(ty, Type::I32 | Type::I64) => {
                self.quietly_to_unsigned(value, ty)?
            }
            (Strict::Cast(op), &[value]) => self.cast(op, NO_FLAGS, value, ty)?,
            (Strict::Compare { signals }, &[left, right]) => {
                let Some(Word::Predicate(predicate)) = words.first().and_then(|&word| self.word_of(word)) else {
                    return Err(misused());
                };
                if signals && !is_pure {
                    self.signal_if_unordered(left, right)?;
                }
                match signals || is_pure {
                    true => self.compare(Op::FCmp, predicate as u64, NO_FLAGS, left, right)?,
                    false => self.compare_quietly(predicate, left, right)?,
                }
            }
            _ => return Err(misused()),
        };
        Ok(if is_pure { result } else { self.pin(result) })
    }

    /// Some machines signal whenever they order a NaN, so none is given to them.
    fn compare_quietly(&mut self, predicate: FloatPredicate, left: Value, right: Value) -> Result<Value> {
        use FloatPredicate::*;
        if matches!(predicate, Oeq | Une | Ord | Uno | True | False) {
            return self.compare(Op::FCmp, predicate as u64, NO_FLAGS, left, right);
        }
        let is_unordered = self.compare(Op::FCmp, Uno as u64, NO_FLAGS, left, right)?;
        let (zero, answer) = (self.number(self.ty(left), 0), self.number(Type::I1, (predicate > Uno).into()));
        let left = self.select(NO_FLAGS, is_unordered, zero, left)?;
        let right = self.select(NO_FLAGS, is_unordered, zero, right)?;
        let holds = self.compare(Op::FCmp, predicate as u64, NO_FLAGS, left, right)?;
        self.select(NO_FLAGS, is_unordered, answer, holds)
    }

    /// Converting a NaN to an integer raises what a signalling comparison does.
    fn signal_if_unordered(&mut self, left: Value, right: Value) -> Result<()> {
        let is_unordered = self.compare(Op::FCmp, FloatPredicate::Uno as u64, NO_FLAGS, left, right)?;
        let bits = self.cast(Op::SExt, NO_FLAGS, is_unordered, Type::I32)?;
        let nan_or_zero = self.cast(Op::Bitcast, NO_FLAGS, bits, Type::F32)?;
        let converted = self.cast(Op::FpToSi, NO_FLAGS, nan_or_zero, Type::I32)?;
        self.pin(converted);
        Ok(())
    }

    /// The usual expansion converts both halves of the range and chooses afterwards, which raises false exceptions.
    fn quietly_to_unsigned(&mut self, value: Value, ty: Type) -> Result<Value> {
        let value = if self.ty(value).bits() < 32 { self.cast(Op::FpExt, NO_FLAGS, value, Type::F32)? } else { value };
        let (float, top_bit, zero) = (self.ty(value), self.number(ty, 1 << (ty.bits() - 1)), self.number(ty, 0));
        let lowest = self.cast(Op::SiToFp, NO_FLAGS, top_bit, float)?;
        let half = self.negate(NO_FLAGS, lowest)?;
        let is_large = self.compare(Op::FCmp, FloatPredicate::Oge as u64, NO_FLAGS, value, half)?;
        let correction = self.select(NO_FLAGS, is_large, top_bit, zero)?;
        let offset = self.cast(Op::SiToFp, NO_FLAGS, correction, float)?;
        let reduced = self.binary(Op::FAdd, NO_FLAGS, value, offset)?;
        let converted = self.cast(Op::FpToSi, NO_FLAGS, reduced, ty)?;
        self.binary(Op::Xor, NO_FLAGS, converted, correction)
    }
}

//! What passes over the IR may ask about a target. The answers are derived from its description.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::{Access, Op, Ordering, Type};

/// An operation at its types: the unit in which legality is decided and patterns are filed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Operation {
    pub op: Op,
    /// The result's type; for a `Store`, the stored value's.
    pub ty: Type,
    /// The type that `ty` does not imply: the first argument's for a cast, comparison, overflow test, `Select`,
    /// `ExtractLane`, `Reduce`, `Math` or anything from `SiToFpLow` to `SignBits`, and the count's for a shift.
    /// Otherwise `VOID`.
    pub from: Type,
    /// The predicate, [`crate::RmwOp`], reduction, [`crate::MathFunction`] or kind of prefetch. Otherwise 0.
    pub detail: u8,
}

/// One word is quicker to hash than four fields.
impl Hash for Operation {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let types = u64::from(self.ty.to_bits()) << 32 | u64::from(self.from.to_bits());
        hasher.write_u64(types ^ (self.op as u64) << 16 ^ u64::from(self.detail) << 48);
    }
}

impl Operation {
    /// `arg_type` gives the type of an argument by its position.
    #[inline]
    pub fn new(op: Op, ty: Type, imm: u64, arg_type: impl Fn(usize) -> Type) -> Self {
        let (ty, from, detail) = match op {
            Op::Store => (arg_type(1), Type::VOID, 0),
            Op::ICmp | Op::FCmp | Op::Reduce | Op::Math => (ty, arg_type(0), imm as u8),
            Op::Select | Op::ExtractLane => (ty, arg_type(0), 0),
            Op::AtomicRmw => (ty, Type::VOID, Access(imm).rmw_op() as u8),
            Op::Prefetch => (ty, Type::VOID, imm as u8),
            _ if op.is_cast() || op.is_overflow_test() => (ty, arg_type(0), 0),
            _ if (Op::SiToFpLow..=Op::SignBits).contains(&op) => (ty, arg_type(0), 0),
            _ if op.is_shift() => (ty, arg_type(1), 0),
            _ => (ty, Type::VOID, 0),
        };
        Self { op, ty, from, detail }
    }

    /// An operation whose arguments have its result's type.
    #[inline]
    pub fn uniform(op: Op, ty: Type) -> Self {
        Self::new(op, ty, 0, |_| ty)
    }
}

/// A sum that one access might take as its address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AddressShape {
    pub has_base: bool,
    /// The factor of a second register, or 0 for none.
    pub scale: u64,
    pub displacement: i64,
}

/// What one operation takes, at its most general.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    /// In simple instructions.
    pub cost: f32,
    /// In cycles.
    pub latency: f32,
}

/// What the processor's model says about branches.
#[derive(Clone, Copy, Debug)]
pub struct Processor {
    /// Instructions issued in a cycle.
    pub width: f32,
    pub is_in_order: bool,
    /// In cycles.
    pub mispredict_penalty: f32,
}

/// Selection can compile any instruction that [`Legality::covers`], whatever its arguments are.
///
/// It also takes, at any type that a register holds: constants (a floating `Vector` too), `Param`, plain and
/// volatile `Load` and `Store`, `Bitcast` between vectors, the stack and frame operations, `VaStart`, `VaCopy`,
/// lifetime markers, traps, calls, and the terminators `Jump`, `Branch`, `JumpTable`, `IndirectBranch`, `Return`
/// and `Unreachable`.
pub trait Legality: Sync {
    /// The types that registers hold. `i1` is always among them, though few operations on it may be covered.
    fn register_types(&self) -> &[Type];

    /// Whether an instruction or rule does `operation` for any arguments. `Ctlz` and `Cttz` count only if they
    /// are defined for 0.
    fn covers(&self, operation: Operation) -> bool;

    /// Whether one does it when the last argument is this constant: a count, a lane, a factor.
    fn covers_with_constant(&self, operation: Operation, last: u64) -> bool;

    /// Whether one does a `Ctlz` or `Cttz` that has [`crate::Flags::ZERO_UNDEFINED`].
    fn covers_nonzero(&self, operation: Operation) -> bool;

    /// Whether one does a `Load`, `Store`, `AtomicRmw`, `CmpXchg` or `Fence` at least this strongly ordered.
    fn covers_atomic(&self, operation: Operation, ordering: Ordering) -> bool;

    /// Whether one instruction branches on the `And` or `Or` of two such comparisons.
    fn branches_on_both(&self, _junction: Op, _halves: [Operation; 2]) -> bool {
        false
    }

    /// The library function to call for an `AtomicRmw` or `CmpXchg`, and whether it takes its value inverted.
    fn atomic_helper(&self, _operation: Operation, _ordering: Ordering) -> Option<(&str, bool)> {
        None
    }

    /// The cost of the cheapest `Shuffle` of two `ty` vectors with this mask, if there is one. A mask that names
    /// lanes of the first argument alone also finds instructions that take the same vector twice. Its length may be
    /// that of another register.
    fn shuffle_cost(&self, ty: Type, mask: &[u32]) -> Option<u32>;

    /// Whether one instruction does this `Shuffle` when its second argument is zero.
    fn shuffles_with_zero(&self, _ty: Type, _mask: &[u32]) -> bool {
        false
    }

    /// Whether an access of type `ty` can take this address as its operand.
    fn has_address(&self, ty: Type, shape: AddressShape) -> bool;

    /// Whether the same registers hold both types. Selection then takes a [view](crate::Function::viewed) of one as the other.
    fn shares_registers(&self, _first: Type, _second: Type) -> bool {
        false
    }

    /// How many values of type `ty` the registers hold at once.
    fn register_count(&self, ty: Type) -> u32;

    /// `None` if the operation is not covered, or nothing is known of its speed.
    fn estimate(&self, _operation: Operation) -> Option<Estimate> {
        None
    }

    fn processor(&self) -> Processor {
        Processor { width: 4.0, is_in_order: false, mispredict_penalty: 14.0 }
    }

    /// The step of an instruction that adds it to a `ty` and branches on whether the sum is 0, if there is one.
    fn counting_branch_step(&self, _ty: Type) -> Option<i64> {
        None
    }

    /// The type of the counter of a loop that the hardware runs, if it can with so many such loops inside.
    fn loop_counter(&self, _level: usize) -> Option<Type> {
        None
    }

    /// Whether threads run together under a mask, so that a branch on which they differ costs both of its sides.
    fn has_lanes(&self) -> bool {
        false
    }

    /// Whether a load or store may be less aligned than its size.
    fn allows_misalignment(&self) -> bool;

    /// Whether calls pass vectors as the integers that have their bits.
    fn packs_vectors(&self) -> bool {
        false
    }

    /// Whether calls pass a vector of one 64-bit lane in a vector register.
    fn passes_lone_lanes(&self) -> bool {
        false
    }
}

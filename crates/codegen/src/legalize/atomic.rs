//! Atomic operations that the target lacks: weaker ones between fences, compare-and-exchange loops, or libatomic.

use tenonc_ir::{Access, IntPredicate, Op, Operation, Ordering, RmwOp, Type, Value};

use super::{Rebuilder, Values};

/// The number of C's `memory_order`.
fn c_order(ordering: Ordering) -> i64 {
    match ordering {
        Ordering::NotAtomic | Ordering::Relaxed => 0,
        Ordering::Acquire => 2,
        Ordering::Release => 3,
        Ordering::AcquireRelease => 4,
        Ordering::Sequential => 5,
    }
}

/// The ordering without its release half.
fn for_reading(ordering: Ordering) -> Ordering {
    match ordering {
        Ordering::Release => Ordering::Relaxed,
        Ordering::AcquireRelease => Ordering::Acquire,
        _ => ordering,
    }
}

impl<'a> Rebuilder<'a> {
    pub(super) fn fence(&mut self, access: Access) {
        if self.context.target.covers_atomic(Operation::uniform(Op::Fence, Type::VOID), access.ordering()) {
            self.append(Op::Fence, Type::VOID, &[], access.0);
        } else {
            self.libcall("__sync_synchronize", Type::VOID, &[]);
        }
    }

    /// Whether the target has the operation, if only with fences around it.
    fn has_atomic(&self, op: Op, ty: Type, access: Access) -> bool {
        self.has_ordered_atomic(op, ty, access.with_ordering(Ordering::Relaxed))
            || self.helper(op, ty, access).is_some()
    }

    fn helper(&self, op: Op, ty: Type, access: Access) -> Option<(&'a str, bool)> {
        let helper = self.context.target.atomic_helper(Operation::new(op, ty, access.0, |_| ty), access.ordering());
        helper.filter(|_| access.align() >= ty.bytes().into())
    }

    fn has_ordered_atomic(&self, op: Op, ty: Type, access: Access) -> bool {
        self.is_register(ty)
            && access.align() >= ty.bytes().into()
            && self.context.target.covers_atomic(Operation::new(op, ty, access.0, |_| ty), access.ordering())
    }

    /// An atomic `Load`, `Store`, `AtomicRmw` or `CmpXchg` of a `ty` in memory. The arguments start with the address.
    #[inline(never)]
    pub(super) fn atomic(&mut self, op: Op, ty: Type, args: &[Value], access: Access) -> Value {
        let result = if op == Op::Store { Type::VOID } else { ty };
        let (address, rmw, ordering) = (args[0], access.rmw_op(), access.ordering());
        let exchange = access.with_rmw_op(RmwOp::Exchange);
        let computes = op == Op::AtomicRmw && rmw != RmwOp::Exchange;
        let add = access.with_rmw_op(RmwOp::Add);
        if let Some((name, inverts)) = self.helper(op, ty, access) {
            let mut args = Values::from_slice(args);
            args.rotate_left(1);
            args[0] = if inverts { self.not(args[0]) } else { args[0] };
            return self.libcall(name, ty, &args);
        }
        let is_better_added = computes && rmw == RmwOp::Sub && self.helper(op, ty, add).is_some();
        if self.has_ordered_atomic(op, ty, access) && !is_better_added {
            return self.append(op, result, args, access.0);
        }
        if op == Op::Store && self.has_ordered_atomic(Op::AtomicRmw, ty, exchange) {
            return self.append(Op::AtomicRmw, ty, args, exchange.0);
        }
        if self.has_atomic(op, ty, access) && !is_better_added {
            let fence = Access(0).with_single_thread(access.is_single_thread());
            let is_sequential = ordering == Ordering::Sequential;
            if is_sequential || for_reading(ordering) != ordering {
                self.fence(fence.with_ordering(if is_sequential { ordering } else { Ordering::Release }));
            }
            let value = self.append(op, result, args, access.with_ordering(Ordering::Relaxed).0);
            if for_reading(ordering) != Ordering::Relaxed {
                self.fence(fence.with_ordering(for_reading(ordering)));
            }
            return value;
        }
        if !ty.is_int() && !computes {
            let int = Type::int(ty.bits());
            let mut args = Values::from_slice(args);
            args[1..].iter_mut().for_each(|arg| *arg = self.cast(Op::Bitcast, int, *arg));
            let bits = self.atomic(op, int, &args, access);
            return if op == Op::Store { bits } else { self.cast(Op::Bitcast, ty, bits) };
        }
        if computes && rmw == RmwOp::Sub && self.has_atomic(op, ty, add) {
            let negated = self.negate(args[1]);
            return self.atomic(op, ty, &[address, negated], add);
        }
        let is_in_word = matches!(ty, Type::I8 | Type::I16)
            && access.align() >= ty.bytes().into()
            && !self.has_atomic(Op::CmpXchg, ty, access)
            && self.has_atomic(Op::CmpXchg, Type::I32, access.with_align_log2(2));
        match op {
            Op::CmpXchg if is_in_word => self.exchange_within_word(args, access),
            _ if !computes && !is_in_word && !self.has_atomic(Op::CmpXchg, ty, access) => {
                self.atomic_call(op, ty, args, ordering)
            }
            Op::Load => {
                let zero = self.int(ty, 0);
                self.atomic(Op::CmpXchg, ty, &[address, zero, zero], access)
            }
            _ => self.update_in_loop(address, args[1], if computes { access } else { exchange }),
        }
    }

    /// A narrow `CmpXchg`, as one of the word around it that is repeated for as long as only the other bytes differ.
    fn exchange_within_word(&mut self, args: &[Value], access: Access) -> Value {
        let (ty, access) = (self.ty(args[1]), access.with_align_log2(2).with_alias_tag(0));
        let (address, mut byte) = (self.binary_int(Op::And, args[0], -4), self.binary_int(Op::And, args[0], 3));
        if self.context.module.types.layout.big_endian {
            byte = self.binary_int(Op::Xor, byte, (4 - ty.bytes()).into());
        }
        let byte = self.resize(Op::ZExt, Type::I32, byte);
        let count = self.shift(Op::Shl, byte, 3);
        let [expected, new, mask] = [args[1], args[2], self.int(ty, -1)].map(|narrow| {
            let wide = self.cast(Op::ZExt, Type::I32, narrow);
            self.binary(Op::Shl, wide, count)
        });
        let (rest, first) =
            (self.not(mask), self.atomic(Op::Load, Type::I32, &[address], access.with_ordering(Ordering::Relaxed)));
        let guess = self.binary(Op::And, first, rest);
        let (head, others) = self.begin_loop(&[guess]);
        let [expected, new] = [expected, new].map(|own| self.binary(Op::Or, own, others[0]));
        let seen = self.atomic(Op::CmpXchg, Type::I32, &[address, expected, new], access);
        let actual = self.binary(Op::And, seen, rest);
        let again = self.icmp(IntPredicate::Ne, actual, others[0]);
        self.end_loop(head, again, &[actual]);
        let own = self.binary(Op::LShr, seen, count);
        self.cast(Op::Trunc, ty, own)
    }

    fn update_in_loop(&mut self, address: Value, operand: Value, access: Access) -> Value {
        let ty = self.ty(operand);
        let int = Type::int(ty.bits());
        // A stale or torn first guess only costs another round.
        let guess = self.load(int, address, access.with_ordering(Ordering::NotAtomic).with_rmw_op(RmwOp::Exchange));
        let (head, state) = self.begin_loop(&[guess]);
        let old = self.cast(Op::Bitcast, ty, state[0]);
        let new = self.updated(access.rmw_op(), old, operand);
        let new = self.cast(Op::Bitcast, int, new);
        let seen = self.atomic(Op::CmpXchg, int, &[address, state[0], new], access.with_rmw_op(RmwOp::Exchange));
        let again = self.icmp(IntPredicate::Ne, seen, state[0]);
        self.end_loop(head, again, &[seen]);
        self.cast(Op::Bitcast, ty, seen)
    }

    fn updated(&mut self, rmw: RmwOp, old: Value, operand: Value) -> Value {
        let ty = self.ty(old);
        let op = match rmw {
            RmwOp::Exchange => return operand,
            _ if ty.is_vector() => return self.fail(ty, format!("`atomicrmw {rmw}` on {ty} is not supported")),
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
            RmwOp::Nand => {
                let both = self.binary(Op::And, old, operand);
                return self.not(both);
            }
            RmwOp::IncrementWrap => {
                let (next, zero) = (self.binary_int(Op::Add, old, 1), self.int(ty, 0));
                let wraps = self.icmp(IntPredicate::Uge, old, operand);
                return self.select(wraps, zero, next);
            }
            RmwOp::DecrementWrap => {
                // Zero becomes the largest number, so it wraps like those above the operand.
                let previous = self.binary_int(Op::Add, old, -1);
                return self.binary(Op::UMin, previous, operand);
            }
            RmwOp::SubIfNoWrap => {
                let difference = self.binary(Op::Sub, old, operand);
                let wraps = self.icmp(IntPredicate::Ult, old, operand);
                return self.select(wraps, old, difference);
            }
        };
        self.binary(op, old, operand)
    }

    /// Calls the function of libatomic that takes any size and alignment, and its values through pointers.
    fn atomic_call(&mut self, op: Op, ty: Type, args: &[Value], ordering: Ordering) -> Value {
        let size = u64::from(ty.bytes());
        let access = Access::aligned(size.next_power_of_two().min(16));
        let (name, buffers) = match op {
            Op::Load => ("__atomic_load", 1),
            Op::Store => ("__atomic_store", 1),
            Op::AtomicRmw => ("__atomic_exchange", 2),
            _ => ("__atomic_compare_exchange", 2),
        };
        let buffers: Values = (0..buffers).map(|_| self.new_slot(size, access.align())).collect();
        for (&buffer, &value) in buffers.iter().zip(&args[1..]) {
            self.store(buffer, value, access);
        }
        let mut call_args = Values::from_slice(&[self.int(self.pointer, size as i64), args[0]]);
        call_args.extend_from_slice(&buffers);
        call_args.push(self.int(Type::I32, c_order(ordering)));
        if op == Op::CmpXchg {
            call_args.push(self.int(Type::I32, c_order(for_reading(ordering))));
        }
        self.libcall(name, Type::VOID, &call_args);
        match op {
            Op::Store => Value::NONE,
            _ => self.load(ty, buffers[usize::from(op == Op::AtomicRmw)], access),
        }
    }
}

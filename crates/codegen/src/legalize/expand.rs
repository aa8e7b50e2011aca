//! Integer operations in terms of simpler ones of the same width. Most are from Warren's *Hacker's Delight*.

use tenonc_ir::{Flags, IntPredicate, Op, Operation, Type, Value};

use super::Rebuilder;
use super::build::Node;

impl Rebuilder<'_> {
    /// Emits an uncovered operation on a register type in another spelling that is covered, if there is one.
    pub(super) fn emit_variant(&mut self, node: Node) -> Option<Value> {
        use Op::*;
        let Node { op, ty, args: [a, b, c], .. } = node;
        match op {
            Shl | LShr | AShr => {
                let (target, literal) = (self.context.target, self.literal(b));
                let count_type = self.ints.wider_than(1).find(|&count_type| {
                    let operation = Operation::new(op, ty, 0, |_| count_type);
                    self.covers(operation) || literal.is_some_and(|count| target.covers_with_constant(operation, count))
                })?;
                let count = self.resize(ZExt, count_type, b);
                Some(self.emit(Node { args: [a, count, c], ..node }))
            }
            ICmp => {
                let predicate = IntPredicate::ALL[node.imm as usize];
                let swapped =
                    |predicate: IntPredicate| Node { args: [b, a, c], imm: predicate.swapped() as u64, ..node };
                self.emit_if_covered(swapped(predicate)).or_else(|| {
                    let negated = predicate.negated();
                    let fails = self.emit_if_covered(node.with_imm(negated as u64));
                    let fails = fails.or_else(|| self.emit_if_covered(swapped(negated)))?;
                    Some(self.not(fails))
                })
            }
            RotateLeft | RotateRight if ty.bits().is_power_of_two() => {
                let (opposite, funnel) =
                    if op == RotateLeft { (RotateRight, FunnelLeft) } else { (RotateLeft, FunnelRight) };
                if self.literal(b).is_some() || self.covers_uniform(opposite, ty) {
                    let mut count = self.negate(b);
                    if self.literal(b).is_some() {
                        count = self.binary_int(And, count, (ty.bits() - 1).into());
                    }
                    if let Some(rotated) = self.emit_if_covered(Node::new(opposite, ty, &[a, count])) {
                        return Some(rotated);
                    }
                }
                self.emit_if_covered(Node::new(funnel, ty, &[a, a, b]))
            }
            FunnelLeft | FunnelRight => {
                let count = self.int(ty, i64::from(ty.bits()) - self.literal(c)? as i64);
                let opposite = if op == FunnelLeft { FunnelRight } else { FunnelLeft };
                self.emit_if_covered(Node::new(opposite, ty, &[a, b, count]))
            }
            Bswap if ty == Type::I16 => {
                let count = self.int(ty, 8);
                self.emit_if_covered(Node::new(RotateLeft, ty, &[a, count]))
            }
            _ => None,
        }
    }

    pub(super) fn expand_int(&mut self, node: Node) -> Value {
        use IntPredicate::*;
        use Op::*;
        let Node { op, ty, args: [a, b, c], .. } = node;
        match op {
            Add | Sub if ty == Type::I1 => self.binary(Xor, a, b),
            Mul if ty == Type::I1 => self.binary(And, a, b),
            Mul | SDiv | UDiv | SRem | URem => self.divide_or_multiply_uncovered(node),
            SMulHigh | UMulHigh => self.multiply_high(node),
            Select => {
                let mask = self.cast(SExt, ty, a);
                let difference = self.binary(Xor, b, c);
                let change = self.binary(And, difference, mask);
                self.binary(Xor, c, change)
            }
            SMin => self.choose(Slt, a, b),
            SMax => self.choose(Sgt, a, b),
            UMin => self.choose(Ult, a, b),
            UMax => self.choose(Ugt, a, b),
            Abs => {
                let sign = self.sign_fill(a);
                self.negate_if(sign, a)
            }
            SCompare | UCompare => {
                let [above, below] = (if op == SCompare { [Sgt, Slt] } else { [Ugt, Ult] }).map(|predicate| {
                    let holds = self.icmp(predicate, a, b);
                    self.cast(ZExt, ty, holds)
                });
                self.binary(Sub, above, below)
            }
            RotateLeft => self.funnel_by_shifts(FunnelLeft, a, a, b),
            RotateRight => self.funnel_by_shifts(FunnelRight, a, a, b),
            FunnelLeft | FunnelRight => self.funnel_by_shifts(op, a, b, c),
            SAddSat | UAddSat | SSubSat | USubSat | SShlSat | UShlSat => self.saturate(node),
            _ if op.is_overflow_test() => self.test_overflow(op, a, b),
            Ctpop => self.count_ones(a),
            Ctlz | Cttz => self.count_zeros(node),
            Bswap => self.reverse_groups(a, ty.bits(), 8),
            BitReverse => {
                let bytes_reversed = if ty == Type::I8 { a } else { self.unary(Bswap, a) };
                self.reverse_groups(bytes_reversed, 8, 1)
            }
            _ => self.unsupported(node),
        }
    }

    fn choose(&mut self, predicate: IntPredicate, a: Value, b: Value) -> Value {
        let holds = self.icmp(predicate, a, b);
        self.select(holds, a, b)
    }

    /// `-a` if `mask` is all ones, and `a` if it is zero.
    pub(super) fn negate_if(&mut self, mask: Value, a: Value) -> Value {
        let inverted = self.binary(Op::Xor, a, mask);
        self.binary(Op::Sub, inverted, mask)
    }

    pub(super) fn funnel_by_shifts(&mut self, op: Op, high: Value, low: Value, count: Value) -> Value {
        let width = self.ty(high).bits();
        let (kept, toward, other, away) = match op {
            Op::FunnelLeft => (high, Op::Shl, low, Op::LShr),
            _ => (low, Op::LShr, high, Op::Shl),
        };
        let is_power = width.is_power_of_two();
        let count = match is_power {
            true => self.binary_int(Op::And, count, (width - 1).into()),
            false => self.binary_int(Op::URem, count, width.into()),
        };
        let entering = match self.known_bits(count) {
            Some(0) => return kept,
            Some(count) => self.shift(away, other, width - count as u32),
            // Two steps, because one of the whole width is undefined.
            None => {
                let most = self.int(self.ty(high), (width - 1).into());
                let rest = self.binary(if is_power { Op::Xor } else { Op::Sub }, most, count);
                let first = self.shift(away, other, 1);
                self.binary(away, first, rest)
            }
        };
        let staying = self.binary(toward, kept, count);
        let (high, low) = if op == Op::FunnelLeft { (staying, entering) } else { (entering, staying) };
        self.binary_with(Op::Or, Flags::DISJOINT, high, low)
    }

    fn saturate(&mut self, node: Node) -> Value {
        use Op::*;
        let Node { op, ty, args: [a, b, _], .. } = node;
        let (wrapping, check) = match op {
            SAddSat => (Add, SAddOverflow),
            UAddSat => (Add, UAddOverflow),
            SSubSat => (Sub, SSubOverflow),
            USubSat => (Sub, USubOverflow),
            SShlSat => (Shl, AShr),
            _ => (Shl, LShr),
        };
        let limit = match op {
            USubSat => self.int(ty, 0),
            UAddSat | UShlSat => self.int(ty, -1),
            // A signed result can only overflow on the side of its first argument.
            _ => {
                let (sign, most) = (self.sign_fill(a), self.signed_max(ty));
                self.binary(Xor, sign, most)
            }
        };
        let wrapped = self.binary(wrapping, a, b);
        let overflows = if wrapping == Shl {
            let restored = self.binary(check, wrapped, b);
            self.icmp(IntPredicate::Ne, restored, a)
        } else {
            self.binary(check, a, b)
        };
        self.select(overflows, limit, wrapped)
    }

    fn test_overflow(&mut self, op: Op, a: Value, b: Value) -> Value {
        use Op::*;
        match op {
            UAddOverflow => {
                let sum = self.binary(Add, a, b);
                self.icmp(IntPredicate::Ult, sum, a)
            }
            USubOverflow => self.icmp(IntPredicate::Ult, a, b),
            SAddOverflow | SSubOverflow => {
                let result = self.binary(if op == SAddOverflow { Add } else { Sub }, a, b);
                let changed_sign = self.binary(Xor, result, a);
                let unexplained = self.binary(Xor, if op == SAddOverflow { result } else { a }, b);
                let both = self.binary(And, changed_sign, unexplained);
                self.is_negative(both)
            }
            UMulOverflow => {
                let high = self.binary(UMulHigh, a, b);
                self.icmp_int(IntPredicate::Ne, high, 0)
            }
            _ => {
                let (high, low) = (self.binary(SMulHigh, a, b), self.binary(Mul, a, b));
                let expected = self.sign_fill(low);
                self.icmp(IntPredicate::Ne, high, expected)
            }
        }
    }

    fn multiply_high(&mut self, node: Node) -> Value {
        use Op::*;
        let Node { op, ty, args: [a, b, _], .. } = node;
        let width = ty.bits();
        if width > Type::MAX_INT_BITS / 2 {
            return self.unsupported(node);
        }
        if ty != self.ints.word() {
            let double = Type::int(2 * width);
            let double = if self.is_promoted(double) { self.container(double) } else { double };
            let [a, b] = [a, b].map(|arg| self.cast(if op == SMulHigh { SExt } else { ZExt }, double, arg));
            let product = self.binary(Mul, a, b);
            let high = self.shift(LShr, product, width);
            return self.cast(Trunc, ty, high);
        }
        if op == SMulHigh || self.covers_uniform(SMulHigh, ty) {
            // Read as unsigned, a negative factor is 2^width too large, which adds the other to the upper half.
            let (other, correction) = if op == SMulHigh { (UMulHigh, Sub) } else { (SMulHigh, Add) };
            let mut high = self.binary(other, a, b);
            for (factor, other_factor) in [(a, b), (b, a)] {
                let sign = self.sign_fill(factor);
                let excess = self.binary(And, sign, other_factor);
                high = self.binary(correction, high, excess);
            }
            return high;
        }
        let halves = |this: &mut Self, value: Value| {
            (this.binary_int(And, value, (1 << (width / 2)) - 1), this.shift(LShr, value, width / 2))
        };
        let multiply_add = |this: &mut Self, a: Value, b: Value, addend: Value| {
            let product = this.binary(Mul, a, b);
            this.binary(Add, product, addend)
        };
        let ((a_low, a_high), (b_low, b_high)) = (halves(self, a), halves(self, b));
        let lowest = self.binary(Mul, a_low, b_low);
        let (_, carry) = halves(self, lowest);
        let first = multiply_add(self, a_high, b_low, carry);
        let (first_low, first_high) = halves(self, first);
        let second = multiply_add(self, a_low, b_high, first_low);
        let (_, second_high) = halves(self, second);
        let highest = multiply_add(self, a_high, b_high, first_high);
        self.binary(Add, highest, second_high)
    }

    /// Groups of `size` bits, alternately ones and zeros, with ones lowest.
    fn alternating(&mut self, ty: Type, size: u32) -> Value {
        self.constant(ty, &[], u64::MAX / ((1 << size) + 1))
    }

    /// Sums neighbouring fields of 1, 2 and 4 bits, and then all the bytes.
    fn count_ones(&mut self, a: Value) -> Value {
        use Op::*;
        let ty = self.ty(a);
        let [bits, pairs, nibbles] = [1, 2, 4].map(|size| self.alternating(ty, size));
        let shifted = self.shift(LShr, a, 1);
        let upper = self.binary(And, shifted, bits);
        let sums = self.binary(Sub, a, upper);
        let shifted = self.shift(LShr, sums, 2);
        let [lower, upper] = [sums, shifted].map(|fields| self.binary(And, fields, pairs));
        let sums = self.binary(Add, lower, upper);
        let shifted = self.shift(LShr, sums, 4);
        let sums = self.binary(Add, sums, shifted);
        let bytes = self.binary(And, sums, nibbles);
        let at_top = self.binary_int(Mul, bytes, 0x0101_0101_0101_0101);
        self.shift(LShr, at_top, ty.bits() - 8)
    }

    fn count_zeros(&mut self, node: Node) -> Value {
        use Op::*;
        let Node { op, ty, args: [a, ..], .. } = node;
        let width = self.int(ty, ty.bits().into());
        if let Some(count) = self.emit_if_covered(node.with_flags(Flags::ZERO_UNDEFINED)) {
            let is_zero = self.icmp_int(IntPredicate::Eq, a, 0);
            return self.select(is_zero, width, count);
        }
        if op == Ctlz {
            let smeared = (0..ty.bits().next_power_of_two().ilog2()).fold(a, |bits, step| {
                let shifted = self.shift(LShr, bits, 1 << step);
                self.binary(Or, bits, shifted)
            });
            let leading = self.not(smeared);
            return self.unary(Ctpop, leading);
        }
        let has_ctlz = self.covers_uniform(Ctlz, ty);
        if has_ctlz && self.covers_uniform(BitReverse, ty) {
            let reversed = self.unary(BitReverse, a);
            return self.unary(Ctlz, reversed);
        }
        let (inverted, below) = (self.not(a), self.binary_int(Add, a, -1));
        let trailing = self.binary(And, inverted, below);
        if has_ctlz && !self.covers_uniform(Ctpop, ty) {
            let others = self.unary(Ctlz, trailing);
            return self.binary(Sub, width, others);
        }
        self.unary(Ctpop, trailing)
    }

    /// Within each field of `field` bits, reverses the order of the groups of `group` bits.
    fn reverse_groups(&mut self, a: Value, field: u32, group: u32) -> Value {
        let ty = self.ty(a);
        (group.ilog2()..field.ilog2()).map(|step| 1 << step).fold(a, |bits, size| {
            if 2 * size == ty.bits() {
                return self.shift(Op::RotateLeft, bits, size);
            }
            let mask = self.alternating(ty, size);
            let (lower, shifted) = (self.binary(Op::And, bits, mask), self.shift(Op::LShr, bits, size));
            let (raised, lowered) = (self.shift(Op::Shl, lower, size), self.binary(Op::And, shifted, mask));
            self.binary_with(Op::Or, Flags::DISJOINT, raised, lowered)
        })
    }
}

//! Operations on integers of several words, done word by word and without branches.

use tenonc_ir::{Flags, IntPredicate, Op, Value, eval};

use super::build::Node;
use super::parts::Upper;
use super::{Rebuilder, Values};

impl Rebuilder<'_> {
    pub(super) fn split(&mut self, node: Node) -> Value {
        use Op::*;
        let Node { op, ty, args, .. } = node;
        let [a, b, c] = args.map(|arg| if arg.is_none() { Values::new() } else { self.parts(arg) });
        let parts: Values = match op {
            And | Or | Xor => a.iter().zip(&b).map(|(&a, &b)| self.binary(op, a, b)).collect(),
            Select => b.iter().zip(&c).map(|(&b, &c)| self.select(args[0], b, c)).collect(),
            Bswap | BitReverse => a.iter().rev().map(|&part| self.unary(op, part)).collect(),
            Add | Sub => self.add_words(op, &a, &b),
            Mul => self.multiply_words(&a, &b),
            Shl | LShr | AShr => self.shift_words(op, a, b[0]),
            ICmp => return self.compare_words(IntPredicate::ALL[node.imm as usize], &a, &b),
            Ctpop | Ctlz | Cttz => {
                let count = self.count_in_words(node, a);
                return self.cast(ZExt, ty, count);
            }
            SDiv | UDiv | SRem | URem => return self.divide_wide(node),
            _ => return self.expand_int(node),
        };
        self.assemble(ty, &parts, Upper::Garbage)
    }

    /// Each word is `(a op b) op zext(carry)`, the shape that targets match as an addition with carry.
    fn add_words(&mut self, op: Op, a: &[Value], b: &[Value]) -> Values {
        let word = self.ints.word();
        let overflow = if op == Op::Add { Op::UAddOverflow } else { Op::USubOverflow };
        let mut carry = self.int(word, 0);
        let mut parts = Values::new();
        for (&left, &right) in a.iter().zip(b) {
            let mut partial = self.binary(op, left, right);
            // In `(x + carry) + carry`, the first carry must not be taken for `b`, which would put it in a register.
            if partial == left && !parts.is_empty() && self.output[left].op == op {
                partial = self.append(Op::Freeze, word, &[left], 0);
            }
            parts.push(self.binary(op, partial, carry));
            if parts.len() < a.len() {
                let first = self.binary(overflow, left, right);
                let second = self.binary(overflow, partial, carry);
                let either = self.binary(Op::Or, first, second);
                carry = self.cast(Op::ZExt, word, either);
            }
        }
        parts
    }

    /// Long multiplication. Words that are zero fold away.
    fn multiply_words(&mut self, a: &[Value], b: &[Value]) -> Values {
        if self.is_sign_extended(a) && self.is_sign_extended(b) {
            let mut parts: Values = [Op::Mul, Op::SMulHigh].iter().map(|&op| self.binary(op, a[0], b[0])).collect();
            let fill = self.sign_fill(parts[1]);
            parts.resize(a.len(), fill);
            return parts;
        }
        let word = self.ints.word();
        let zero = self.int(word, 0);
        let mut parts = Values::from_elem(zero, a.len());
        for (row, &factor) in b.iter().enumerate() {
            let mut carry = zero;
            for column in row..a.len() {
                let is_top = column + 1 == a.len();
                let mut low = self.binary(Op::Mul, a[column - row], factor);
                let mut high = if is_top { zero } else { self.binary(Op::UMulHigh, a[column - row], factor) };
                for addend in [parts[column], carry] {
                    if !is_top {
                        let overflows = self.binary(Op::UAddOverflow, low, addend);
                        let overflow = self.cast(Op::ZExt, word, overflows);
                        high = self.binary(Op::Add, high, overflow);
                    }
                    low = self.binary(Op::Add, low, addend);
                }
                (parts[column], carry) = (low, high);
            }
        }
        parts
    }

    /// Whether the upper words just repeat the sign of the lowest.
    pub(super) fn is_sign_extended(&self, parts: &[Value]) -> bool {
        let width = self.ints.word().bits();
        parts[1..].iter().all(|&part| match self.literal(parts[0]) {
            Some(low) => self.literal(part) == Some(if low >> (width - 1) == 0 { 0 } else { eval::mask(width) as u64 }),
            None => self.with_literal(Op::AShr, part) == Some((parts[0], (width - 1).into())),
        })
    }

    /// Shifts within words, and then moves whole words for each further bit of the count.
    fn shift_words(&mut self, op: Op, mut parts: Values, count: Value) -> Values {
        let word = self.ints.word();
        let last = parts.len() - 1;
        let fill = if op == Op::AShr { self.sign_fill(parts[last]) } else { self.int(word, 0) };
        // From here on, bits move toward the first word.
        if op == Op::Shl {
            parts.reverse();
        }
        let within = self.binary_int(Op::And, count, (word.bits() - 1).into());
        for index in 0..last {
            parts[index] = self.build(match op {
                Op::Shl => Node::new(Op::FunnelLeft, word, &[parts[index], parts[index + 1], within]),
                _ => Node::new(Op::FunnelRight, word, &[parts[index + 1], parts[index], within]),
            });
        }
        parts[last] = self.binary(op, parts[last], within);
        for distance in (0..=last.ilog2()).map(|bit| 1usize << bit) {
            let bit = self.binary_int(Op::And, count, distance as i64 * i64::from(word.bits()));
            let moves = self.icmp_int(IntPredicate::Ne, bit, 0);
            for index in 0..=last {
                parts[index] = self.select(moves, parts.get(index + distance).copied().unwrap_or(fill), parts[index]);
            }
        }
        if op == Op::Shl {
            parts.reverse();
        }
        parts
    }

    fn compare_words(&mut self, predicate: IntPredicate, a: &[Value], b: &[Value]) -> Value {
        use IntPredicate::*;
        let (unsigned, strict_unsigned, strict) = match predicate {
            Eq | Ne => {
                let mut differences = self.int(self.ints.word(), 0);
                for (&a, &b) in a.iter().zip(b) {
                    let difference = self.binary(Op::Xor, a, b);
                    differences = self.binary(Op::Or, differences, difference);
                }
                return self.icmp_int(predicate, differences, 0);
            }
            Ugt | Uge => (predicate, Ugt, Ugt),
            Ult | Ule => (predicate, Ult, Ult),
            Sgt => (Ugt, Ugt, Sgt),
            Sge => (Uge, Ugt, Sgt),
            Slt => (Ult, Ult, Slt),
            Sle => (Ule, Ult, Slt),
        };
        let mut holds = self.icmp(unsigned, a[0], b[0]);
        for index in 1..a.len() {
            let strict = if index + 1 == a.len() { strict } else { strict_unsigned };
            holds = match self.literal(holds) {
                Some(1) => self.icmp(strict.swapped().negated(), a[index], b[index]),
                _ => {
                    let decides = self.icmp(strict, a[index], b[index]);
                    let ties = self.icmp(Eq, a[index], b[index]);
                    let holds_below = self.binary(Op::And, ties, holds);
                    self.binary(Op::Or, decides, holds_below)
                }
            };
        }
        holds
    }

    /// `Ctpop`, `Ctlz` or `Cttz`, as a word.
    fn count_in_words(&mut self, node: Node, mut parts: Values) -> Value {
        let word = self.ints.word();
        // Start with the word that matters only if all the others are zero.
        if node.op == Op::Cttz {
            parts.reverse();
        }
        let mut total = self.build(Node::new(node.op, word, &parts[..1]).with_flags(node.flags));
        for &part in &parts[1..] {
            total = if node.op == Op::Ctpop {
                let count = self.unary(node.op, part);
                self.binary(Op::Add, total, count)
            } else {
                let count = self.build(Node::new(node.op, word, &[part]).with_flags(Flags::ZERO_UNDEFINED));
                let beyond = self.binary_int(Op::Add, total, word.bits().into());
                let is_zero = self.icmp_int(IntPredicate::Eq, part, 0);
                self.select(is_zero, beyond, count)
            };
        }
        total
    }
}

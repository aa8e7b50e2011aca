//! Does an integer operation at a wider type: because no register holds its own, or the target lacks it there.

use tenonc_ir::{Flags, IntPredicate, Op, Operation, Type, Value};

use super::Rebuilder;
use super::build::Node;
use super::parts::Upper;

impl Rebuilder<'_> {
    /// The others are expanded at their own width, in terms of these.
    pub(super) fn is_promotable(op: Op) -> bool {
        use Op::*;
        matches!(op, Add | Sub | Mul | SDiv | UDiv | SRem | URem | And | Or | Xor | Shl | LShr | AShr | ICmp | Select)
            || matches!(op, SMin | SMax | UMin | UMax | Abs | Ctpop | Ctlz | Cttz | Bswap | BitReverse)
    }

    /// A wider register type at which an uncovered operation is better done.
    pub(super) fn better_type(&mut self, node: &Node) -> Option<Type> {
        let (op, ty, target) = (node.op, self.operand_type(node), self.context.target);
        let counts_zeros =
            |ty: Type| matches!(op, Op::Ctlz | Op::Cttz) && target.covers_nonzero(Operation::uniform(op, ty));
        let is_logic = ty == Type::I1 && matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Select);
        if !Self::is_promotable(op) || is_logic || ty.bits() >= 32 && counts_zeros(ty) {
            return None;
        }
        let covering = self.ints.wider_than(ty.bits()).find(|&wider| {
            let operation = match op {
                Op::ICmp => Operation::new(op, Type::I1, node.imm, |_| wider),
                Op::Select => Operation::new(op, wider, 0, |_| Type::I1),
                _ => Operation::uniform(op, wider),
            };
            self.covers(operation) || counts_zeros(wider)
        });
        // Expansions and library calls are best at the width of an `int`, unless they just compare and select.
        let selects = matches!(op, Op::SMin | Op::SMax | Op::UMin | Op::UMax);
        let next = self.ints.wider_than(ty.bits()).take_while(|wider| wider.bits() <= 32).last();
        covering.or(next.filter(|_| !selects))
    }

    pub(super) fn promote(&mut self, node: Node, wider: Type) -> Value {
        use Op::*;
        use Upper::*;
        let Node { op, ty, args: [a, b, c], .. } = node;
        let spare = wider.bits() - self.operand_type(&node).bits();
        // What each argument needs above its bits, and what the result then has there.
        let (needs, gives) = match op {
            Add | Sub | Mul => ([Garbage; 2], Garbage),
            And if self.known_upper(a) == Zero => ([Zero, Garbage], Zero),
            And if self.known_upper(b) == Zero || self.literal(b).is_some() => ([Garbage, Zero], Zero),
            And | Or | Xor => {
                let shared = self.shared_upper(a, b);
                ([shared; 2], shared)
            }
            Shl => ([Garbage, Zero], Garbage),
            AShr => ([Sign, Zero], Sign),
            UMin | UMax if self.extends_by_sign(ty, wider) => ([Sign; 2], Sign),
            LShr | UDiv | URem | UMin | UMax | Ctpop => ([Zero; 2], Zero),
            SDiv | SRem | SMin | SMax => ([Sign; 2], Sign),
            Abs => ([Sign; 2], Zero),
            ICmp => {
                // Sign extension keeps the unsigned order too.
                let predicate = IntPredicate::ALL[node.imm as usize];
                let upper = match self.shared_upper(a, b) {
                    _ if predicate.is_signed() => Sign,
                    Garbage if self.extends_by_sign(self.ty(a), wider) => Sign,
                    Garbage => Zero,
                    known => known,
                };
                let [a, b] = [a, b].map(|arg| self.widen(arg, wider, upper));
                return self.icmp(predicate, a, b);
            }
            Select => {
                let shared = self.shared_upper(b, c);
                let [b, c] = [b, c].map(|arg| self.widen(arg, wider, shared));
                let chosen = self.select(a, b, c);
                return self.narrow(chosen, ty, shared);
            }
            Ctlz | Cttz => {
                let mut bits = self.widen(a, wider, Garbage);
                if op == Ctlz {
                    bits = self.shift(Shl, bits, spare);
                }
                if !node.flags.contains(Flags::ZERO_UNDEFINED) {
                    let stop = self.single_bit(wider, if op == Ctlz { spare - 1 } else { ty.bits() });
                    bits = self.binary(Or, bits, stop);
                }
                let count = self.build(Node::new(op, wider, &[bits]).with_flags(Flags::ZERO_UNDEFINED));
                return self.narrow(count, ty, Zero);
            }
            Bswap | BitReverse => {
                let bits = self.widen(a, wider, Garbage);
                let reversed = self.unary(op, bits);
                let result = self.shift(LShr, reversed, spare);
                return self.narrow(result, ty, Zero);
            }
            _ => return self.unsupported(node),
        };
        let mut wide = Node { ty: wider, flags: node.flags & Flags::EXACT, ..node };
        for (index, &arg) in node.args().iter().enumerate() {
            wide.args[index] = self.widen(arg, wider, needs[index]);
        }
        let result = self.build(wide);
        self.narrow(result, ty, gives)
    }

    /// Whether the target's `SExt` is cheaper than its `ZExt`, and so the one to use where either will do.
    pub(super) fn extends_by_sign(&self, from: Type, to: Type) -> bool {
        self.tables.signed_width == from.bits() && self.ints.word() == to
    }

    /// An extension that costs nothing for either value. A constant goes along with any.
    fn shared_upper(&self, a: Value, b: Value) -> Upper {
        match (self.known_upper(a), self.known_upper(b)) {
            (upper, other) if upper == other || self.known_bits(b).is_some() => upper,
            (_, upper) if self.known_bits(a).is_some() => upper,
            _ => Upper::Garbage,
        }
    }

    /// A `Trunc`, `ZExt` or `SExt` between register types that the target has no single way to do.
    pub(super) fn resize_uncovered(&mut self, node: Node) -> Value {
        let Node { op, ty, args: [a, ..], .. } = node;
        let from = self.ty(a);
        let (narrow, wide) = (from.bits().min(ty.bits()), from.bits().max(ty.bits()));
        for between in self.ints.wider_than(narrow).take_while(|between| between.bits() < wide) {
            if self.covers_cast(op, from, between) && self.covers_cast(op, between, ty) {
                let step = self.emit(Node { ty: between, ..node });
                return self.emit(Node::new(op, ty, &[step]));
            }
        }
        match op {
            Op::Trunc if ty == Type::I1 => {
                let low_bit = self.binary_int(Op::And, a, 1);
                // Negating a comparison may itself take this truncation, so ask for one that the target has.
                let differs = Operation::new(Op::ICmp, ty, IntPredicate::Ne as u64, |_| self.ints.word());
                match self.covers(differs) {
                    true => self.icmp_int(IntPredicate::Ne, low_bit, 0),
                    false => self.icmp_int(IntPredicate::Eq, low_bit, 1),
                }
            }
            Op::SExt if from == Type::I1 => {
                let bit = self.cast(Op::ZExt, ty, a);
                self.negate(bit)
            }
            Op::SExt => {
                let bits = self.widen(a, ty, Upper::Garbage);
                let at_top = self.shift(Op::Shl, bits, wide - narrow);
                self.shift(Op::AShr, at_top, wide - narrow)
            }
            Op::ZExt if from == Type::I1 => {
                for wider in self.ints.wider_than(wide - 1) {
                    if self.covers_cast(op, from, wider) {
                        let bit = self.emit(Node::new(op, wider, &[a]));
                        if let Some(narrowed) = self.emit_if_covered(Node::new(Op::Trunc, ty, &[bit])) {
                            return narrowed;
                        }
                    }
                }
                let select = Node::new(Op::Select, ty, &[a, self.int(ty, 1), self.int(ty, 0)]);
                self.emit_if_covered(select).unwrap_or_else(|| self.select_by_branch(select))
            }
            _ => {
                // A target may convert only to and from its full width.
                let mut wider = self.ints.wider_than(wide);
                match wider
                    .find(|&wider| self.covers_cast(Op::ZExt, from, wider) && self.covers_cast(Op::Trunc, wider, ty))
                {
                    Some(wider) => {
                        let step = self.emit(Node::new(Op::ZExt, wider, &[a]));
                        self.emit(Node::new(Op::Trunc, ty, &[step]))
                    }
                    None => self.unsupported(node),
                }
            }
        }
    }
}

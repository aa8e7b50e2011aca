//! Folds constants and identities, and brings operations on register types to the form that patterns expect.
//!
//! Each rule looks at most one instruction up, whose own arguments are in that form already.

use tenonc_ir::{Flags, FloatPredicate, Inst, IntPredicate, Op, Reach, SymbolId, Type, Value, eval};

use super::Rebuilder;
use super::build::Node;

/// Offsets up to this size cannot take a symbol out of the range of its relocation.
const MAX_SYMBOL_OFFSET: u64 = 1 << 20;

impl Rebuilder<'_> {
    /// Gives the value of `node` if there is a better way to it. Otherwise it may reorder the node's arguments.
    #[inline]
    pub(super) fn simplify(&mut self, node: &mut Node) -> Option<Value> {
        let [a, b, _] = node.args;
        match node.op {
            Op::Trunc | Op::ZExt | Op::SExt => self.simplify_resize(node),
            Op::ICmp => self.simplify_icmp(node),
            Op::Select => self.simplify_select(node),
            Op::Bitcast => self.simplify_bitcast(node),
            Op::FCmp => self.simplify_fcmp(node),
            Op::FunnelLeft | Op::FunnelRight => self.simplify_funnel(node),
            op if op.is_cast() => None,
            op if b.is_none() => {
                let folded = eval::unary(op, node.ty.bits().min(64), self.literal(a)?.into())?;
                Some(self.bits(node.ty, folded))
            }
            op => {
                if op.is_commutative() && self.constant_rank(a) > self.constant_rank(b) {
                    self.commute(node);
                }
                if self.output.ty(a).is_int() { self.simplify_binary(node) } else { None }
            }
        }
    }

    /// The argument of higher rank goes on the right.
    #[inline]
    fn constant_rank(&self, value: Value) -> u8 {
        let op = self.output[value].op;
        u8::from(op.is_constant()) + u8::from(op <= Op::WideConst)
    }

    /// The base of an address stays first, unless it is a mere number.
    fn commute(&self, node: &mut Node) {
        if !node.flags.contains(Flags::POINTER) || self.literal(node.args[0]).is_some() {
            node.flags.remove(Flags::POINTER);
            node.args.swap(0, 1);
        }
    }

    /// `x` and `c`, if `value` is `x op c`.
    #[inline]
    pub(super) fn with_literal(&self, op: Op, value: Value) -> Option<(Value, u64)> {
        self.output.values.get(value).filter(|inst| inst.op == op)?;
        Some((self.output.arg(value, 0), self.literal(self.output.arg(value, 1))?))
    }

    #[inline]
    fn simplify_binary(&mut self, node: &Node) -> Option<Value> {
        let [a, b, _] = node.args;
        match (self.literal(b), node.op) {
            (Some(number), _) => self.simplify_with_literal(node, number),
            (None, Op::And | Op::Or) if a == b => Some(a),
            (None, Op::Sub | Op::Xor) if a == b => Some(self.int(node.ty, 0)),
            (None, op) if op.is_shift() && self.literal(a) == Some(0) => Some(a),
            (None, Op::Add) => self.add_second_carry(node),
            _ => None,
        }
    }

    /// In `(x + carry) + carry`, the first carry must not be taken for an addend, which would put it in a register.
    #[inline]
    fn add_second_carry(&mut self, node: &Node) -> Option<Value> {
        let output = &*self.output;
        let is_carry =
            |value: Value| output[value].op == Op::ZExt && output[output.arg(value, 0)].op == Op::UAddOverflow;
        let [a, b, _] = node.args;
        let (sum, carry) = if is_carry(b) { (a, b) } else { is_carry(a).then_some((b, a))? };
        (output[sum].op == Op::Add && output.args(sum).iter().any(|&term| is_carry(term))).then_some(())?;
        let sum = self.append(Op::Freeze, node.ty, &[sum], 0);
        Some(self.binary(Op::Add, sum, carry))
    }

    fn simplify_with_literal(&mut self, node: &Node, number: u64) -> Option<Value> {
        use Op::*;
        let Node { op, ty, flags, args: [a, b, _], .. } = *node;
        let width = self.output.ty(a).element_bits();
        let ones = u64::MAX >> (64 - width);
        if let Some(folded) = self.literal(a).and_then(|a| eval::binary(op, width, a.into(), number.into())) {
            return Some(self.bits(ty, folded));
        }
        Some(match op {
            Add | Sub | Or | Xor | Shl | LShr | AShr if number == 0 => a,
            Mul | And | UMulHigh | SMulHigh if number == 0 => b,
            _ if op.is_overflow_test() && number == 0 => self.int(ty, 0),
            UMulHigh if number == 1 => self.int(ty, 0),
            And if number == ones => a,
            Or if number == ones => b,
            Shl | LShr | AShr if number >= width.into() => self.int(ty, 0),
            Shl if self.with_literal(AShr, a).is_some_and(|(_, count)| count == number) => {
                let mask = self.bits(ty, (ones << number & ones).into());
                self.binary(And, self.output.arg(a, 0), mask)
            }
            // All that the extension added is shifted out.
            Shl if self.output[a].op == SExt => {
                let narrow = self.output.arg(a, 0);
                (self.output.ty(narrow).bits() > 1 && number >= (width - self.output.ty(narrow).bits()).into())
                    .then_some(())?;
                let wide = self.cast(ZExt, ty, narrow);
                self.shift(Shl, wide, number as u32)
            }
            RotateLeft | RotateRight if number.is_multiple_of(width.into()) => a,
            RotateLeft | RotateRight if number > width.into() => self.shift(op, a, (number % u64::from(width)) as u32),
            Sub => self.binary_int(Add, a, number.wrapping_neg() as i64),
            Mul if number.is_power_of_two() => self.shift(Shl, a, number.ilog2()),
            Mul if number == ones => self.negate(a),
            SDiv | UDiv | SRem | URem => self.divide_by_constant(*node, number.into())?,
            Add if self.output[a].op == Symbol => {
                let (symbol, offset) = self.output[a].symbol();
                let offset = i64::from(offset).checked_add(eval::signed(number.into(), width) as i64)?;
                self.symbol_with_offset(ty, symbol, offset)?
            }
            Xor if ty == Type::I1 && matches!(self.output[a].op, ICmp | FCmp) => self.negated_compare(a)?,
            Add | And | Or | Xor => {
                let (inner, first) = self.with_literal(op, a)?;
                let both = self.bits(ty, eval::binary(op, width, first.into(), number.into())?);
                let flags = flags & self.output[a].flags & (Flags::POINTER | Flags::DISJOINT);
                self.binary_with(op, flags, inner, both)
            }
            _ => return None,
        })
    }

    /// One constant for the sum, if a relocation can express it.
    pub(super) fn symbol_with_offset(&mut self, ty: Type, symbol: SymbolId, offset: i64) -> Option<Value> {
        let is_direct = matches!(self.context.reach.get(symbol), Some(Reach::Absolute | Reach::Relative));
        (offset == 0 || is_direct && offset.unsigned_abs() <= MAX_SYMBOL_OFFSET)
            .then(|| self.intern(Op::Symbol, ty, &[], Inst::symbol_imm(symbol, offset as i32)))
    }

    fn negated_compare(&mut self, compare: Value) -> Option<Value> {
        let inst = self.output[compare];
        let predicate = match inst.op {
            Op::ICmp => inst.int_predicate().negated() as u64,
            _ => inst.float_predicate().negated() as u64,
        };
        let node = Node::new(inst.op, inst.ty, self.output.args(compare));
        self.emit_if_covered(node.with_imm(predicate).with_flags(inst.flags))
    }

    fn simplify_resize(&mut self, node: &Node) -> Option<Value> {
        let Node { op, ty, flags, args: [a, ..], .. } = *node;
        let Inst { op: inner_op, ty: from, flags: inner_flags, imm, .. } = self.output[a];
        if inner_op == Op::Const {
            return Some(self.bits(ty, eval::cast(op, from.bits(), ty.bits(), imm.into())?));
        }
        let extension = match (inner_op, op) {
            (Op::ZExt, _) | (Op::SExt, Op::SExt | Op::Trunc) => inner_op,
            (Op::Trunc, Op::ZExt) if inner_flags.contains(Flags::NO_UNSIGNED_WRAP) => op,
            (Op::Trunc, Op::SExt) if inner_flags.contains(Flags::NO_SIGNED_WRAP) => op,
            (Op::Trunc, Op::Trunc) => {
                return Some(self.build(Node::new(op, ty, self.output.args(a)).with_flags(flags & inner_flags)));
            }
            (_, Op::ZExt) if flags.contains(Flags::NON_NEGATIVE) && self.extends_by_sign(from, ty) => {
                return Some(self.cast(Op::SExt, ty, a));
            }
            _ => return None,
        };
        Some(self.resize(extension, ty, self.output.arg(a, 0)))
    }

    fn simplify_bitcast(&mut self, node: &Node) -> Option<Value> {
        let Node { ty, args: [a, ..], .. } = *node;
        match self.output[a].op {
            _ if self.output.ty(a) == ty => Some(a),
            Op::Const if !ty.is_vector() || self.output[a].imm == 0 => Some(self.bits(ty, self.output[a].imm.into())),
            Op::Bitcast if self.output.ty(self.output.arg(a, 0)) == ty => Some(self.output.arg(a, 0)),
            _ => None,
        }
    }

    fn simplify_icmp(&mut self, node: &mut Node) -> Option<Value> {
        use IntPredicate::*;
        let mut predicate = IntPredicate::ALL[node.imm as usize];
        if self.constant_rank(node.args[0]) > self.constant_rank(node.args[1]) {
            predicate = predicate.swapped();
            node.imm = predicate as u64;
            node.args.swap(0, 1);
        }
        let [a, b, _] = node.args;
        let width = self.output.ty(a).element_bits();
        let answer = match (self.literal(a), self.literal(b), predicate) {
            (Some(a), Some(b), _) => eval::compare(predicate, width, a.into(), b.into()),
            _ if a == b => eval::compare(predicate, width, 0, 0),
            (_, Some(0), Ult | Uge) => predicate == Uge,
            (_, Some(b), Ugt | Ule) if u128::from(b) == eval::mask(width) => predicate == Ule,
            (_, Some(b), Eq | Ne) if width == 1 => {
                return Some(if (b == 0) == (predicate == Ne) { a } else { self.not(a) });
            }
            (_, _, Ult) if self.output[a].op == Op::Add => return self.carry_of(a, b),
            (_, _, Ugt) if self.output[b].op == Op::Add => return self.carry_of(b, a),
            _ => return self.narrowed_compare(predicate, a, b),
        };
        Some(self.int(Type::I1, answer.into()))
    }

    /// A sum is below one of its terms when it has carried. The flags tell, if the sum is near.
    fn carry_of(&mut self, sum: Value, term: Value) -> Option<Value> {
        let terms = self.output.args(sum);
        (terms.contains(&term) && self.output[sum].block == self.block).then_some(())?;
        self.emit_if_covered(Node::new(Op::UAddOverflow, Type::I1, terms))
    }

    /// Compares extended values as they were before.
    #[inline]
    fn narrowed_compare(&mut self, predicate: IntPredicate, a: Value, b: Value) -> Option<Value> {
        use IntPredicate::*;
        let Inst { op: extension @ (Op::ZExt | Op::SExt), ty: wide, .. } = self.output[a] else { return None };
        let a = self.output.arg(a, 0);
        let ty = self.output.ty(a);
        let b = match self.literal(b).map(u128::from) {
            Some(bits) if eval::cast(extension, ty.bits(), wide.bits(), bits & eval::mask(ty.bits())) == Some(bits) => {
                self.bits(ty, bits)
            }
            None if self.output[b].op == extension && self.ty(self.output.arg(b, 0)) == ty => self.output.arg(b, 0),
            _ => return None,
        };
        let predicate = match (extension, predicate) {
            (Op::ZExt, Sgt) => Ugt,
            (Op::ZExt, Sge) => Uge,
            (Op::ZExt, Slt) => Ult,
            (Op::ZExt, Sle) => Ule,
            _ => predicate,
        };
        let node = Node::new(Op::ICmp, Type::I1, &[a, b]).with_imm(predicate as u64);
        let folds_away = ty == Type::I1 && predicate.is_equality() && self.literal(b).is_some();
        (folds_away || self.is_covered(&node)).then(|| self.build(node))
    }

    fn simplify_fcmp(&mut self, node: &mut Node) -> Option<Value> {
        let predicate = FloatPredicate::ALL[node.imm as usize];
        if self.constant_rank(node.args[0]) > self.constant_rank(node.args[1]) {
            node.imm = predicate.swapped() as u64;
            node.args.swap(0, 1);
        }
        matches!(predicate, FloatPredicate::False | FloatPredicate::True)
            .then(|| self.int(Type::I1, (predicate == FloatPredicate::True).into()))
    }

    fn simplify_select(&mut self, node: &mut Node) -> Option<Value> {
        if let Some((negated, _)) = self.with_literal(Op::Xor, node.args[0]) {
            node.args = [negated, node.args[2], node.args[1]];
            if node.flags.intersects(Flags::MOSTLY_TRUE | Flags::MOSTLY_FALSE) {
                node.flags ^= Flags::MOSTLY_TRUE | Flags::MOSTLY_FALSE;
            }
        }
        let [condition, if_true, if_false] = node.args;
        match (self.literal(condition), self.literal(if_true), self.literal(if_false)) {
            (Some(holds), ..) => Some(if holds != 0 { if_true } else { if_false }),
            _ if if_true == if_false => Some(if_true),
            _ if node.ty != Type::I1 => None,
            (_, Some(1), _) => Some(self.binary(Op::Or, condition, if_false)),
            (_, _, Some(0)) => Some(self.binary(Op::And, condition, if_true)),
            (_, Some(_), _) => {
                let fails = self.not(condition);
                Some(self.binary(Op::And, fails, if_false))
            }
            (_, _, Some(_)) => {
                let fails = self.not(condition);
                Some(self.binary(Op::Or, fails, if_true))
            }
            _ => None,
        }
    }

    fn simplify_funnel(&mut self, node: &Node) -> Option<Value> {
        let Node { op, ty, args: [high, low, count], .. } = *node;
        if high == low {
            return Some(self.binary(if op == Op::FunnelLeft { Op::RotateLeft } else { Op::RotateRight }, high, count));
        }
        let count = self.literal(count)?;
        let is_trivial = count == 0 || count >= ty.bits().into() || self.literal(high).or(self.literal(low)).is_some();
        is_trivial.then(|| self.funnel_by_shifts(op, high, low, node.args[2]))
    }
}

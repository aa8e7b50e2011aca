//! Other spellings of the same semantics. A description says what it means in the author's way, while an optimizer
//! leaves each idiom in one canonical form; this rewrites the one into the other.
//!
//! `if slt(a, b) then a else b` becomes `smin(a, b)`, and `sext<i32>(x[15:8])` becomes `ashr(x << 16, 24)`. Every
//! rewrite is an identity of the total semantics.

use tenonc_ir::{FloatPredicate, IntPredicate, Op, Type, eval};

use super::graph::{self, Graph};
use super::value::Kind;
use crate::{NodeId, NodeKind, OperandKind, Semantics, Statement, evaluate};

/// The choices that an optimizer makes either way.
#[derive(Clone, Copy, Default)]
struct Style {
    negates_branch: bool,
    negates_selects: bool,
    reverses_clamps: bool,
    /// For each minimum or maximum in turn, lowest bit first: whether its arguments change places. That shows once
    /// it is expanded to a comparison and a select.
    commuted_extremes: u32,
}

/// `semantics` first, then its other spellings. With each, whether its branch is taken when the original's is not.
pub fn spellings(semantics: &Semantics, kinds: &[Kind]) -> Vec<(Semantics, bool)> {
    let mut all = vec![(semantics.clone(), false)];
    let has = |wanted: &[Op]| {
        semantics.nodes.iter().any(|node| matches!(node.kind, NodeKind::Op(op, _) if wanted.contains(&op)))
    };
    let branches =
        semantics.statements.iter().any(|statement| matches!(statement, Statement::Branch { condition: Some(_), .. }));
    let is_choice = |node: &&crate::Node| matches!(node.kind, NodeKind::Op(op, _) if op == Op::Select || (Op::SMin..=Op::UMax).contains(&op));
    let choices = semantics.nodes.iter().filter(is_choice).count();
    let open = [
        branches && has(&[Op::ICmp, Op::FCmp]),
        has(&[Op::Select]),
        choices > 1,
        choices > 0,
        choices > 1,
        choices > 2,
    ];
    for bits in (0..64).filter(|bits| (0..6).all(|bit| bits >> bit & 1 == 0 || open[bit])) {
        let [negates_branch, negates_selects, reverses_clamps] = [1, 2, 4].map(|bit| bits & bit != 0);
        let style = Style { negates_branch, negates_selects, reverses_clamps, commuted_extremes: bits >> 3 };
        let spelling = Rewriter::new(semantics, kinds, style).all();
        if let Some(spelling) = spelling.filter(|new| all.iter().all(|old| !graph::is_same_text(&old.0, new))) {
            all.push((spelling, negates_branch));
        }
    }
    all
}

/// The first of the other spellings.
pub fn tidied(semantics: &Semantics, kinds: &[Kind]) -> Option<Semantics> {
    Rewriter::new(semantics, kinds, Style::default()).all()
}

struct Rewriter<'a> {
    old: &'a Semantics,
    kinds: &'a [Kind],
    style: Style,
    new: Graph,
    /// What each old node has become.
    done: Vec<Option<NodeId>>,
}

impl<'a> Rewriter<'a> {
    fn new(old: &'a Semantics, kinds: &'a [Kind], style: Style) -> Self {
        Self { old, kinds, style, new: Graph::default(), done: vec![None; old.nodes.len()] }
    }

    fn all(&mut self) -> Option<Semantics> {
        // In order, so that accesses keep their numbers.
        for id in (0..self.old.nodes.len() as u16).map(NodeId) {
            self.done[id.index()] = Some(self.rewrite(id));
        }
        let mut statements = self.old.statements.clone();
        for statement in &mut statements {
            let old = statement.clone();
            graph::roots_mut(statement).for_each(|root| *root = self.of(*root));
            if let (Statement::Branch { condition: Some(old), .. }, Statement::Branch { condition, .. }) =
                (old, statement)
                && self.style.negates_branch
            {
                *condition = Some(self.negated(old)?);
            }
        }
        Some(std::mem::take(&mut self.new).finish(statements))
    }

    fn of(&self, old: NodeId) -> NodeId {
        self.done[old.index()].unwrap_or(NodeId::NONE)
    }

    /// The arguments of an old node, if it is this operation.
    fn old_args<const N: usize>(&self, id: NodeId, wanted: Op) -> Option<[NodeId; N]> {
        let node = self.old.node(id);
        matches!(node.kind, NodeKind::Op(op, _) if op == wanted).then(|| node.args[..].try_into().ok())?
    }

    fn rewrite(&mut self, id: NodeId) -> NodeId {
        let node = self.old.node(id);
        let args: Vec<NodeId> = node.args.iter().map(|&arg| self.of(arg)).collect();
        let better = match node.kind {
            NodeKind::Op(Op::Select, _) => self.select(node.ty, node.args[0], args[1], args[2]),
            NodeKind::Op(Op::ICmp, predicate) if !node.ty.is_vector() => {
                Some(self.compare(IntPredicate::ALL[predicate as usize], args[0], args[1]))
            }
            NodeKind::Op(Op::Xor, _) if node.ty == Type::I1 && self.new.constant(args[1]) == Some(1) => {
                self.negated(node.args[0])
            }
            NodeKind::Op(op, _) if node.ty.is_int() && node.ty.bits() <= 128 => self.integer(op, node.ty, &args),
            _ => None,
        };
        better.unwrap_or_else(|| self.new.add(node.kind.clone(), node.ty, &args))
    }

    /// The opposite of an old comparison.
    fn negated(&mut self, id: NodeId) -> Option<NodeId> {
        let node = self.old.node(id);
        let args: Vec<NodeId> = node.args.iter().map(|&arg| self.of(arg)).collect();
        match node.kind {
            NodeKind::Op(Op::ICmp, predicate) if node.ty == Type::I1 => {
                Some(self.compare(IntPredicate::ALL[predicate as usize].negated(), args[0], args[1]))
            }
            NodeKind::Op(Op::FCmp, predicate) => {
                let negated = FloatPredicate::ALL[predicate as usize].negated();
                Some(self.new.add(NodeKind::Op(Op::FCmp, negated as u64), node.ty, &args))
            }
            NodeKind::Op(op @ (Op::And | Op::Or), _) if node.ty == Type::I1 => {
                let halves = [self.negated(node.args[0])?, self.negated(node.args[1])?];
                Some(self.new.op(if op == Op::And { Op::Or } else { Op::And }, Type::I1, &halves))
            }
            _ => None,
        }
    }

    /// A comparison with a constant is strict: `x >= 5` is `x > 4`.
    fn compare(&mut self, predicate: IntPredicate, a: NodeId, b: NodeId) -> NodeId {
        use IntPredicate::*;
        let is_signed = predicate.is_signed();
        if self.bounds(a, is_signed).is_some() && self.bounds(b, is_signed).is_none() {
            return self.compare(predicate.swapped(), b, a);
        }
        let ty = self.new.ty(a);
        let tests_zero = predicate.is_equality() && self.new.constant(b) == Some(0);
        let a = if tests_zero { self.bit_in_place(a).unwrap_or(a) } else { a };
        let width = ty.bits().clamp(1, 126);
        let (least, most) = if is_signed { (-1 << (width - 1), (1 << (width - 1)) - 1) } else { (0, (1 << width) - 1) };
        let (predicate, step) = match (predicate, self.bounds(b, is_signed)) {
            (Sge | Uge, Some((low, _))) if low > least => (if is_signed { Sgt } else { Ugt }, -1),
            (Sle | Ule, Some((_, high))) if high < most => (if is_signed { Slt } else { Ult }, 1),
            _ => (predicate, 0),
        };
        let b = if step == 0 { b } else { self.new.with_number(Op::Add, b, step) };
        self.new.add(NodeKind::Op(Op::ICmp, predicate as u64), Type::I1, &[a, b])
    }

    /// `x & 1 << n` for `lshr(x, n) & 1`, which is zero just as often.
    fn bit_in_place(&mut self, bit: NodeId) -> Option<NodeId> {
        let [shifted, one] = self.new.args(bit, Op::And).filter(|&[_, mask]| self.new.constant(mask) == Some(1))?;
        let ([value, count], ty) = (self.new.args(shifted, Op::LShr)?, self.new.ty(bit));
        let mask = self.new.op(Op::Shl, ty, &[one, count]);
        Some(self.new.op(Op::And, ty, &[value, mask]))
    }

    /// The least and the most that a node can be, if it depends on nothing but one immediate.
    fn bounds(&self, id: NodeId, is_signed: bool) -> Option<(i128, i128)> {
        let nodes = graph::extract(self.new.nodes(), id);
        let mut ranges = nodes.iter().filter_map(|node| match node.kind {
            NodeKind::Operand(index) => Some(&self.kinds[usize::from(index)]),
            _ => None,
        });
        let samples: Vec<i64> = match (ranges.next(), ranges.next()) {
            (None, _) => vec![0],
            (Some(Kind::Operand(OperandKind::Immediate(range))), None) if range.most.abs_diff(range.least) <= 256 => {
                (range.least..=range.most).collect()
            }
            // Cut to the node's type or read with the other sign, a range has its ends at these values, if it fits.
            (Some(Kind::Operand(OperandKind::Immediate(range))), None) if nodes.len() == 1 => {
                let fits = |end: i64| i128::from(end) == eval::signed(end as u128, nodes[0].ty.bits().clamp(1, 128));
                let ends = [range.least, range.most, range.least.max(-1), 0];
                ends.iter().all(|&end| fits(end)).then(|| ends.to_vec())?
            }
            _ => return None,
        };
        let width = self.new.ty(id).bits();
        let value = |sample: i64| {
            let bits = evaluate(&nodes, |_| sample)?;
            if is_signed { Some(eval::signed(bits, width)) } else { i128::try_from(bits).ok() }
        };
        let values: Vec<i128> = samples.into_iter().map(value).collect::<Option<_>>()?;
        Some((*values.iter().min()?, *values.iter().max()?))
    }

    fn is_at_most(&self, a: NodeId, b: NodeId, is_signed: bool) -> bool {
        self.bounds(a, is_signed).zip(self.bounds(b, is_signed)).is_some_and(|(a, b)| a.1 <= b.0)
    }

    fn select(&mut self, ty: Type, old_condition: NodeId, x: NodeId, y: NodeId) -> Option<NodeId> {
        let condition = self.of(old_condition);
        if ty.is_int() && ty != Type::I1 && self.new.constant(y) == Some(0) {
            match self.new.constant(x) {
                Some(1) => return Some(self.new.op(Op::ZExt, ty, &[condition])),
                Some(-1) => return Some(self.new.op(Op::SExt, ty, &[condition])),
                _ => {}
            }
        }
        if let (Some(sides), NodeKind::Op(_, predicate)) =
            (self.old_args(old_condition, Op::ICmp), &self.old.node(old_condition).kind)
        {
            let (predicate, [a, b]) = (IntPredicate::ALL[*predicate as usize], sides.map(|side| self.of(side)));
            for (predicate, x, y) in [(predicate, x, y), (predicate.negated(), y, x)] {
                let idiom = self
                    .idiom(ty, predicate, [a, b], x, y)
                    .or_else(|| self.idiom(ty, predicate.swapped(), [b, a], x, y));
                if idiom.is_some() {
                    return idiom;
                }
            }
        }
        let negated = self.style.negates_selects.then(|| self.negated(old_condition))??;
        Some(self.new.op(Op::Select, ty, &[negated, y, x]))
    }

    /// The operation, if any, that `if a < b then x else y` is.
    fn idiom(
        &mut self,
        ty: Type,
        predicate: IntPredicate,
        [a, b]: [NodeId; 2],
        x: NodeId,
        y: NodeId,
    ) -> Option<NodeId> {
        use IntPredicate::*;
        let is_signed = predicate.is_signed();
        let (min, max) = if is_signed { (Op::SMin, Op::SMax) } else { (Op::UMin, Op::UMax) };
        if !matches!(predicate, Slt | Sle | Ult | Ule) || self.new.ty(a) != ty {
            return None;
        }
        let negates = |this: &Self, result: NodeId| {
            this.new.args(result, Op::Sub).is_some_and(|[zero, of]| of == a && this.new.constant(zero) == Some(0))
        };
        // The other arm may be the other half of a clamp.
        let limits = |this: &Self, op: Op, value: NodeId| {
            this.new.args(y, op).filter(|args: &[NodeId; 2]| args[0] == value).map(|args| args[1])
        };
        Some(match () {
            () if (x, y) == (a, b) => self.extreme(min, ty, a, b),
            () if (x, y) == (b, a) => self.extreme(max, ty, a, b),
            () if x == b && limits(self, min, a).is_some_and(|high| self.is_at_most(b, high, is_signed)) => {
                self.extreme(max, ty, y, b)
            }
            () if x == a && limits(self, max, b).is_some_and(|low| self.is_at_most(low, a, is_signed)) => {
                self.extreme(min, ty, y, a)
            }
            () if is_signed && y == a && self.new.constant(b) == Some(0) && negates(self, x) => {
                self.new.op(Op::Abs, ty, &[a])
            }
            () if !is_signed && self.new.constant(x) == Some(0) && self.new.args(y, Op::Sub) == Some([a, b]) => {
                self.new.op(Op::USubSat, ty, &[a, b])
            }
            () if predicate == Ult && y == a && self.new.constant(x) == Some(-1) => {
                let terms: [NodeId; 2] = self.new.args(a, Op::Add).filter(|terms| terms.contains(&b))?;
                self.new.op(Op::UAddSat, ty, &terms)
            }
            () => return None,
        })
    }

    /// A minimum or maximum, with any constant on the right, and a clamp's two halves in the style's order.
    fn extreme(&mut self, op: Op, ty: Type, a: NodeId, b: NodeId) -> NodeId {
        let is_signed = matches!(op, Op::SMin | Op::SMax);
        let is_varied = self.style.commuted_extremes & 1 != 0;
        let is_commuted = is_varied && self.bounds(b, is_signed).is_none();
        self.style.commuted_extremes >>= 1;
        let (a, b) = if is_commuted || self.bounds(a, is_signed).is_some() { (b, a) } else { (a, b) };
        let (other, is_min) = match op {
            Op::SMin => (Op::SMax, true),
            Op::SMax => (Op::SMin, false),
            Op::UMin => (Op::UMax, true),
            _ => (Op::UMin, false),
        };
        if let Some([value, limit]) = self.new.args(a, other).filter(|_| self.style.reverses_clamps)
            && if is_min { self.is_at_most(limit, b, is_signed) } else { self.is_at_most(b, limit, is_signed) }
        {
            let inner = self.new.op(op, ty, &[value, b]);
            return self.new.op(other, ty, &[inner, limit]);
        }
        // Once a clamp's first half has removed the negative numbers, its second may be unsigned.
        let is_natural = |id: NodeId| self.bounds(id, true).is_some_and(|(least, _)| least >= 0);
        if op == Op::SMin
            && is_varied
            && is_natural(b)
            && self.new.args(a, other).is_some_and(|[_, low]| is_natural(low))
        {
            return self.new.op(Op::UMin, ty, &[a, b]);
        }
        self.new.op(op, ty, &[a, b])
    }

    /// Something simpler than `wide` that has the same lowest `width` bits.
    fn low_bits(&mut self, wide: NodeId, width: i128) -> Option<NodeId> {
        if let Some([value, count]) = self.new.args(wide, Op::AShr) {
            let (ty, (_, most)) = (self.new.ty(wide), self.bounds(count, false)?);
            return (most <= i128::from(ty.bits()) - width).then(|| self.new.op(Op::LShr, ty, &[value, count]));
        }
        let [value, mask] = self.new.args(wide, Op::And)?;
        (i128::from(self.new.constant(mask)?.trailing_ones()) >= width).then_some(value)
    }

    /// The saturating operation, if any, that `wide` is: a sum or difference of two `ty`s, clamped to that type.
    fn saturated(&mut self, ty: Type, wide: NodeId) -> Option<NodeId> {
        let limited = |id: NodeId, op: Op, limit: i128| {
            self.new.args(id, op).filter(|&[_, own]| self.new.constant(own) == Some(limit)).map(|[value, _]| value)
        };
        let most = i128::try_from(eval::mask(ty.bits())).ok()?;
        let (high, low) = (most >> 1, !(most >> 1));
        let signed = limited(wide, Op::SMin, high).and_then(|inner| limited(inner, Op::SMax, low));
        let signed = signed.or_else(|| limited(limited(wide, Op::SMax, low)?, Op::SMin, high));
        let forms = [
            (signed, Op::Add, Op::SExt, Op::SAddSat),
            (signed, Op::Sub, Op::SExt, Op::SSubSat),
            (limited(wide, Op::UMin, most), Op::Add, Op::ZExt, Op::UAddSat),
            (limited(wide, Op::SMax, 0), Op::Sub, Op::ZExt, Op::USubSat),
        ];
        let (op, args) = forms.into_iter().find_map(|(exact, op, extension, saturating)| {
            let narrow = |id: NodeId| self.new.args(id, extension).map(|[it]| it).filter(|&it| self.new.ty(it) == ty);
            let [a, b] = self.new.args(exact?, op)?;
            Some((saturating, [narrow(a)?, narrow(b)?]))
        })?;
        Some(self.new.op(op, ty, &args))
    }

    fn integer(&mut self, op: Op, ty: Type, args: &[NodeId]) -> Option<NodeId> {
        let width = i128::from(ty.bits());
        match (op, args) {
            (Op::SMin | Op::SMax | Op::UMin | Op::UMax, &[a, b]) => Some(self.extreme(op, ty, a, b)),
            (Op::Add, &[a, b]) if a == b => Some(self.new.with_number(Op::Shl, a, 1)),
            (Op::RotateRight, &[a, count]) if self.bounds(count, false).is_some() && ty.bits().is_power_of_two() => {
                let inverted = self.new.with_number(Op::Xor, count, -1);
                let negated = self.new.with_number(Op::Add, inverted, 1);
                let count = self.new.with_number(Op::And, negated, width - 1);
                Some(self.new.op(Op::RotateLeft, ty, &[a, count]))
            }
            // A mask goes after a shift.
            (Op::Shl | Op::LShr, &[masked, count]) => {
                let [value, mask] = self.new.args(masked, Op::And)?;
                let count =
                    self.new.constant(mask).and(self.new.constant(count)).filter(|count| (1..width).contains(count))?;
                let [value, mask] = [value, mask].map(|half| self.new.with_number(op, half, count));
                Some(
                    self.integer(Op::And, ty, &[value, mask])
                        .unwrap_or_else(|| self.new.op(Op::And, ty, &[value, mask])),
                )
            }
            (Op::ZExt | Op::SExt, &[narrow]) => {
                let [wide] = self.new.args(narrow, Op::Trunc).filter(|&[wide]| self.new.ty(wide) == ty)?;
                let bits = i128::from(self.new.ty(narrow).bits());
                let (whole, from) =
                    self.new.shifted(wide, Op::LShr).filter(|field| field.1 + bits <= width).unwrap_or((wide, 0));
                Some(match (op, width - bits - from) {
                    (Op::ZExt, 0) => wide,
                    (Op::ZExt, _) => self.new.with_number(Op::And, wide, eval::mask(bits as u32) as i128),
                    (_, above) => {
                        let at_top = if above == 0 { whole } else { self.new.with_number(Op::Shl, whole, above) };
                        self.new.with_number(Op::AShr, at_top, width - bits)
                    }
                })
            }
            (Op::Trunc, &[wide]) => self.saturated(ty, wide).or_else(|| {
                let kept = self.low_bits(wide, width)?;
                Some(self.new.op(Op::Trunc, ty, &[kept]))
            }),
            (Op::And, &[a, mask]) if self.new.constant(mask).is_some() => {
                let (_, count) = self.new.shifted(a, Op::LShr).or(self.new.shifted(a, Op::Shl))?;
                let all = if self.new.shifted(a, Op::Shl).is_some() {
                    -1 << count
                } else {
                    eval::mask((width - count) as u32) as i128
                };
                (self.new.constant(mask)? == all).then_some(a)
            }
            (Op::And | Op::Or | Op::Xor | Op::Add, &[a, b]) => {
                let inverted =
                    |id: NodeId| self.new.args(id, Op::Xor).filter(|&[_, ones]| self.new.constant(ones) == Some(-1));
                if let (Op::And | Op::Or, Some([a, ones]), Some([b, _])) = (op, inverted(a), inverted(b)) {
                    let dual = self.new.op(if op == Op::And { Op::Or } else { Op::And }, ty, &[a, b]);
                    return Some(self.new.op(Op::Xor, ty, &[dual, ones]));
                }
                let halves = |a: NodeId, b: NodeId| self.new.shifted(a, Op::Shl).zip(self.new.shifted(b, Op::LShr));
                let ((high, left), (low, right)) = halves(a, b).or_else(|| halves(b, a))?;
                let count = (op != Op::And && left + right == width).then(|| self.new.number(ty, left))?;
                Some(match high == low {
                    true => self.new.op(Op::RotateLeft, ty, &[high, count]),
                    false => self.new.op(Op::FunnelLeft, ty, &[high, low, count]),
                })
            }
            _ => None,
        }
    }
}

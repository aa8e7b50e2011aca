//! Draws the constants out of addresses, so that `a[i + 1]` and `a[i]` share a base and differ in a displacement.

use rustc_hash::FxHashMap;
use tenonc_ir::{Builder, DataLayout, Flags, Function, Op, Table, Type, Value};

use super::Lanes;

/// A value as the wrapping sum of another and a constant.
#[derive(Clone, Copy)]
struct Split {
    base: Value,
    offset: i64,
    /// The ways in which that sum is known not to wrap.
    flags: Flags,
}

const NO_WRAP: Flags = Flags::NO_UNSIGNED_WRAP.union(Flags::NO_SIGNED_WRAP);
/// Keeps sums and products of offsets far from overflowing.
const LIMIT: u64 = 1 << 20;

type Terms = [Result<Value, u64>; 2];

#[derive(Default)]
struct Pass {
    splits: FxHashMap<Value, Split>,
    /// What the present block has computed so far.
    known: FxHashMap<(Op, Type, Terms), Value>,
}

fn is_linear(function: &Function, value: Value) -> bool {
    let inst = &function[value];
    matches!(inst.op, Op::PtrAdd | Op::Add | Op::Shl | Op::Mul | Op::ZExt | Op::SExt)
        || inst.op == Op::Or && inst.flags.contains(Flags::DISJOINT)
}

/// Runs before legalization, while sums still say whether they wrap.
pub(crate) fn separate(target: &dyn Lanes, layout: &DataLayout, function: &mut Function) {
    let body: Vec<Value> = function.blocks().flat_map(|block| function.insts(block)).collect();
    let is_access = |&value: &Value| (Op::Load..=Op::CmpXchg).contains(&function[value].op);
    let accesses: Vec<Value> = body.iter().copied().filter(is_access).collect();
    let mut is_wanted: Table<Value, bool> = function.values.keys().map(|_| false).collect();
    let mut pending: Vec<Value> = accesses.iter().map(|&access| function.arg(access, 0)).collect();
    while let Some(value) = pending.pop() {
        if is_linear(function, value) && !std::mem::replace(&mut is_wanted[value], true) {
            pending.extend(function.args(value));
        }
    }
    let (mut pass, mut block) = (Pass::default(), None);
    for value in body.into_iter().filter(|&value| is_wanted[value]) {
        if block.replace(function[value].block) != Some(function[value].block) {
            pass.known = FxHashMap::default();
        }
        if let Some(split) = pass.split(function, value).filter(|split| split.offset.unsigned_abs() < LIMIT) {
            pass.splits.insert(value, split);
        }
        pass.known
            .entry((function[value].op, function.ty(value), terms(function, function.args(value))))
            .or_insert(value);
    }
    for access in accesses {
        let (address, reach) =
            (function.arg(access, 0), target.displacements(function[access].access().address_space()));
        if let Some(split) = pass.splits.get(&address).filter(|split| reach.contains(&split.offset)) {
            let mut builder = Builder::before(function, access);
            let offset = builder.int(layout.without_pointers(builder.function.ty(address)), split.offset);
            builder.function.args_mut(access)[0] = builder.binary(Op::PtrAdd, split.base, offset);
        }
    }
}

/// Equal constants need not be one value.
fn terms(function: &Function, args: &[Value]) -> Terms {
    [args[0], args[args.len() - 1]]
        .map(|arg| if function[arg].op == Op::Const { Err(function[arg].imm) } else { Ok(arg) })
}

impl Pass {
    fn split(&mut self, function: &mut Function, value: Value) -> Option<Split> {
        let (inst, first, last) = (function[value], function.arg(value, 0), *function.args(value).last()?);
        let flags = if inst.op == Op::Or { NO_WRAP } else { inst.flags & NO_WRAP };
        let constant = function.as_signed(last).filter(|constant| constant.unsigned_abs() < LIMIT);
        let [left, right] = [first, last].map(|arg| self.splits.get(&arg).copied());
        // Without its offset, a sum is no larger only if that is not negative.
        let unsigned = |split: Split| {
            if split.offset < 0 { Flags::empty() } else { split.flags & Flags::NO_UNSIGNED_WRAP }
        };
        let whole = |base| Split { base, offset: 0, flags: NO_WRAP };
        (function[value].ty.is_ptr() || function[value].ty.bits() <= 64).then_some(())?;
        match (inst.op, constant) {
            (Op::ZExt | Op::SExt, _) => {
                let left = left?;
                let is_unsigned = inst.op == Op::ZExt && !unsigned(left).is_empty();
                let is_signed = inst.op == Op::SExt || inst.flags.contains(Flags::NON_NEGATIVE);
                (is_unsigned || is_signed && left.flags.contains(Flags::NO_SIGNED_WRAP)).then_some(())?;
                let (op, flags) = if is_unsigned { (Op::ZExt, NO_WRAP) } else { (Op::SExt, Flags::NO_SIGNED_WRAP) };
                Some(Split { base: self.compute(function, value, op, &[left.base]), flags, ..left })
            }
            (Op::Shl | Op::Mul, _) => {
                let (left, constant) = left.zip(constant.filter(|&it| it >= 0 && (inst.op == Op::Mul || it < 20)))?;
                let offset = if inst.op == Op::Mul { left.offset * constant } else { left.offset << constant };
                let base = self.compute(function, value, inst.op, &[left.base, last]);
                Some(Split { base, offset, flags: flags & unsigned(left) })
            }
            (_, Some(constant)) => {
                let left = left.unwrap_or(whole(first));
                let kept = if constant < 0 { Flags::empty() } else { unsigned(left) };
                let flags = flags & (kept | left.flags & Flags::NO_SIGNED_WRAP);
                Some(Split { offset: left.offset + constant, flags, ..left })
            }
            _ => {
                let start = Some(function[first]).filter(|start| start.op == Op::Const && start.imm < LIMIT);
                let left = left.or_else(|| {
                    let start = start.filter(|start| start.imm != 0 && inst.op == Op::PtrAdd)?;
                    Some(Split { offset: start.imm as i64, ..whole(function.constant(inst.ty, 0)) })
                });
                left.or(right)?;
                let (left, right) = (left.unwrap_or(whole(first)), right.unwrap_or(whole(last)));
                let op = if inst.op == Op::Or { Op::Add } else { inst.op };
                let base = self.compute(function, value, op, &[left.base, right.base]);
                Some(Split {
                    base,
                    offset: left.offset + right.offset,
                    flags: flags & unsigned(left) & unsigned(right),
                })
            }
        }
    }

    /// Right before `place` and with its type, unless the block has that already.
    fn compute(&mut self, function: &mut Function, place: Value, op: Op, args: &[Value]) -> Value {
        let ty = function.ty(place);
        let entry = self.known.entry((op, ty, terms(function, args)));
        let value = *entry.or_insert_with(|| Builder::before(function, place).inst(op, ty, args, 0));
        // What it promised was for its own users.
        function[value].flags = Flags::empty();
        value
    }
}

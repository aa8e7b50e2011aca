//! The way from an operation that is asked for to instructions that the target covers.

use tenonc_ir::{Block, Flags, Op, Operation, Type, Value};

use super::Rebuilder;
use super::parts::is_composite;

/// No expansion that ends nests this deeply.
const MAX_DEPTH: u32 = 64;

/// A pure operation that has been asked for. Its types are not pointers.
#[derive(Clone, Copy)]
pub(super) struct Node {
    pub op: Op,
    pub flags: Flags,
    pub ty: Type,
    pub imm: u64,
    /// Padded with `NONE`.
    pub args: [Value; 3],
}

impl Node {
    #[inline]
    pub fn new(op: Op, ty: Type, args: &[Value]) -> Self {
        let args = std::array::from_fn(|index| args.get(index).copied().unwrap_or(Value::NONE));
        Self { op, flags: Flags::empty(), ty, imm: 0, args }
    }

    #[inline]
    pub fn with_flags(self, flags: Flags) -> Self {
        Self { flags, ..self }
    }

    #[inline]
    pub fn with_imm(self, imm: u64) -> Self {
        Self { imm, ..self }
    }

    #[inline]
    pub fn args(&self) -> &[Value] {
        &self.args[..1 + usize::from(!self.args[1].is_none()) + usize::from(!self.args[2].is_none())]
    }
}

impl Rebuilder<'_> {
    /// Computes `node`, whatever its types and whether or not the target covers it.
    pub(super) fn build(&mut self, mut node: Node) -> Value {
        if !self.is_register(node.ty) || node.args.iter().any(|&arg| is_composite(arg)) {
            return self.nested(node, Self::change_types);
        }
        if let Some(simpler) = self.simplify(&mut node) {
            return simpler;
        }
        self.emit_if_covered(node).unwrap_or_else(|| self.nested(node, Self::replace_uncovered))
    }

    /// Expansions lead in a circle on a target that lacks something basic, which must end in an error.
    #[inline(never)]
    fn nested(&mut self, node: Node, expansion: fn(&mut Self, Node) -> Value) -> Value {
        if self.depth == MAX_DEPTH || self.error.is_some() {
            return self.unsupported(node);
        }
        self.depth += 1;
        let value = expansion(self, node);
        self.depth -= 1;
        value
    }

    /// Takes an operation on types that no register holds.
    fn change_types(&mut self, node: Node) -> Value {
        let ty = self.operand_type(&node);
        match node.op {
            Op::Trunc | Op::ZExt | Op::SExt => self.resize_composite(node),
            op if op.is_cast() => self.convert(node),
            _ if ty.is_float() => self.expand_float(node),
            _ if self.is_split(ty) => self.split(node),
            _ if Self::is_promotable(node.op) => self.promote(node, self.container(ty)),
            _ => self.expand_int(node),
        }
    }

    /// Takes an operation on register types that the target does not cover.
    fn replace_uncovered(&mut self, node: Node) -> Value {
        let ty = self.operand_type(&node);
        match node.op {
            Op::Trunc | Op::ZExt | Op::SExt => self.resize_uncovered(node),
            op if op.is_cast() => self.convert(node),
            Op::Select if ty.is_vector() => self.select_by_branch(node),
            _ if ty.is_float() => self.expand_float(node),
            _ => match self.emit_variant(node) {
                Some(variant) => variant,
                None => match self.better_type(&node) {
                    Some(wider) => self.promote(node, wider),
                    None => self.expand_int(node),
                },
            },
        }
    }

    /// The type that an operation works on, which for a comparison is not that of its result.
    pub(super) fn operand_type(&self, node: &Node) -> Type {
        self.ty(node.args[usize::from(node.op == Op::Select)])
    }

    #[cold]
    pub(super) fn unsupported(&mut self, node: Node) -> Value {
        let (op, from, to) = (node.op, self.operand_type(&node), node.ty);
        let types = if op.is_cast() { format!("from {from} to {to}") } else { format!("on {from}") };
        self.fail(to, format!("`{op}` {types} is not supported on this target"))
    }

    #[inline]
    pub(super) fn covers(&self, operation: Operation) -> bool {
        self.context.target.covers(operation)
    }

    pub(super) fn covers_uniform(&mut self, op: Op, ty: Type) -> bool {
        self.is_register(ty) && self.covers(Operation::uniform(op, ty))
    }

    pub(super) fn covers_cast(&mut self, op: Op, from: Type, to: Type) -> bool {
        self.is_register(from) && self.is_register(to) && self.covers(Operation::new(op, to, 0, |_| from))
    }

    /// Emits `node` as it stands, if the target can select it.
    #[inline]
    pub(super) fn emit_if_covered(&mut self, node: Node) -> Option<Value> {
        self.is_covered(&node).then(|| self.emit(node))
    }

    #[inline]
    pub(super) fn is_covered(&mut self, node: &Node) -> bool {
        let operation = Operation::new(node.op, node.ty, node.imm, |index| self.ty(node.args[index]));
        // An `Operation` does not say what a three-way comparison compares.
        if matches!(node.op, Op::SCompare | Op::UCompare) && self.ty(node.args[0]) != node.ty {
            return false;
        }
        self.covers(operation) || self.is_covered_specially(node, operation)
    }

    #[inline(never)]
    fn is_covered_specially(&self, node: &Node, operation: Operation) -> bool {
        let target = self.context.target;
        let last = node.args().last().and_then(|&last| self.literal(last));
        node.flags.contains(Flags::ZERO_UNDEFINED) && target.covers_nonzero(operation)
            || last.is_some_and(|last| target.covers_with_constant(operation, last))
    }

    pub(super) fn emit(&mut self, node: Node) -> Value {
        // Most have two arguments, and a known length unrolls hashing, comparing and copying them.
        match *node.args() {
            [a, b] => self.emit_pure(node.op, node.flags, node.ty, &[a, b], node.imm),
            _ => self.emit_pure(node.op, node.flags, node.ty, node.args(), node.imm),
        }
    }

    /// Appends a pure instruction, unless an equal one is available here.
    #[inline(always)]
    pub(super) fn emit_pure(&mut self, op: Op, flags: Flags, ty: Type, args: &[Value], imm: u64) -> Value {
        let mut bucket = None;
        if self.context.optimize {
            let (place, earlier) = self.tables.numbering.find(self.output, op, ty, args, imm);
            if !earlier.is_none() && self.is_available(self.output[earlier].block) {
                self.output[earlier].flags &= flags;
                return earlier;
            }
            bucket = Some(place);
        }
        let value = self.append(op, ty, args, imm);
        self.output[value].flags = flags;
        if let Some(bucket) = bucket {
            self.tables.numbering.set(self.output, bucket, value);
        }
        value
    }

    /// Whether the values of a block of the output can be used in the current one.
    #[inline]
    fn is_available(&self, block: Block) -> bool {
        block == self.block || self.tables.homes[block].get().is_some_and(|home| self.cfg.dominates(home, self.source))
    }

    /// Appends an instruction exactly as given.
    #[inline]
    pub(super) fn append(&mut self, op: Op, ty: Type, args: &[Value], imm: u64) -> Value {
        self.output.push(self.block, op, ty, args, imm, self.origin)
    }

    /// The one floating value of this description.
    #[inline(always)]
    pub(super) fn intern(&mut self, op: Op, ty: Type, args: &[Value], imm: u64) -> Value {
        let (bucket, earlier) = self.tables.numbering.find(self.output, op, ty, args, imm);
        earlier.get().unwrap_or_else(|| {
            let value = self.output.create(op, ty, args, imm);
            self.output[value].origin = self.origin;
            self.tables.numbering.set(self.output, bucket, value);
            value
        })
    }
}

//! Replaces every struct and array value with its leaves: the scalars and vectors in it, in order.
//!
//! Afterwards no value in a reachable block has an aggregate type. Whatever returned one is `void`, and is followed
//! at once by a `Result` for each leaf. Signatures and call sites list leaves too.

use rustc_hash::FxHashMap;
use tenonc_ir::cfg::Cfg;
use tenonc_ir::{
    Aggregate, Block, Builder, Error, Function, Inst, Module, Op, Param, Result, Span, Table, Type, Types, Value, bail,
};

/// The most leaves in one type.
const MAX_LEAVES: usize = 1 << 16;
/// The most in all of a function's values together.
const MAX_TOTAL_LEAVES: usize = 1 << 26;

#[derive(Default)]
pub struct SplitAggregates {
    cfg: Cfg,
    is_reached: Table<Block, bool>,
    shapes: Shapes,
    /// Each aggregate's leaves, in `pool`.
    leaves: Table<Value, Option<Span>>,
    pool: Vec<Value>,
    /// At least the number of uses not yet rewritten. The last may take over the leaves instead of copying them,
    /// which keeps a chain of insertions linear.
    uses_left: Table<Value, u32>,
    /// The leaf that each extraction turned out to be.
    replacements: Table<Value, Value>,
    flattened: Vec<Value>,
    /// Those that returned an aggregate. They keep their type, which marks their uses, until the end.
    calls: Vec<Value>,
}

impl SplitAggregates {
    pub fn run(&mut self, module: &Module, function: &mut Function) -> Result<()> {
        if !function.values.values().iter().any(|inst| inst.ty.is_aggregate())
            && !function.signature.results.iter().any(|result| result.ty.is_aggregate())
        {
            return Ok(());
        }
        self.reset(function);
        let types = &module.types;
        function.signature.params = self.shapes.flatten_params(types, &function.signature.params)?;
        function.signature.results = self.shapes.flatten_params(types, &function.signature.results)?;
        for position in 0..self.cfg.order().len() {
            self.split_params(types, function, self.cfg.order()[position])?;
        }
        for position in 0..self.cfg.order().len() {
            self.split_block(types, function, self.cfg.order()[position])?;
        }
        // A block that nothing reaches is not split, so it must not lead to one that is.
        self.is_reached.reset(function.blocks().count(), false);
        self.cfg.order().iter().for_each(|&block| self.is_reached[block] = true);
        for block in function.blocks().filter(|&block| !self.is_reached[block]) {
            let Some(last) = function.last(block) else { continue };
            function.clear_edges(block);
            (function[last].op, function[last].ty, function[last].args.len) = (Op::Unreachable, Type::VOID, 0);
        }
        for &call in &self.calls {
            function[call].ty = Type::VOID;
        }
        for operand in &mut function.operands {
            *operand = self.resolve(*operand);
        }
        Ok(())
    }

    fn reset(&mut self, function: &Function) {
        self.cfg.compute_order(function);
        self.shapes.clear();
        self.pool.clear();
        self.calls.clear();
        self.leaves.reset(function.values.len(), None);
        self.replacements.reset(function.values.len(), Value::NONE);
        self.uses_left.reset(function.values.len(), 0);
        for &operand in function.operands.iter().filter(|operand| !operand.is_none()) {
            self.uses_left[operand] += 1;
        }
    }

    fn resolve(&self, value: Value) -> Value {
        self.replacements.get(value).and_then(|leaf| leaf.get()).unwrap_or(value)
    }

    fn split_params(&mut self, types: &Types, function: &mut Function, block: Block) -> Result<()> {
        if !any_aggregate(function, function.params(block)) {
            return Ok(());
        }
        self.flattened.clear();
        for position in 0..function.params(block).len() {
            let param = function.params(block)[position];
            if !function.ty(param).is_aggregate() {
                self.flattened.push(param);
                continue;
            }
            let leaves = self.make_leaves(types, function.ty(param), |_, leaf| {
                let part = function.create(Op::Param, leaf.ty, &[], 0);
                function[part].origin = function[param].origin;
                part
            })?;
            self.flattened.extend_from_slice(&self.pool[leaves.range()]);
            self.leaves[param] = Some(leaves);
            function[param].block = Block::NONE;
        }
        function.set_params(block, &self.flattened);
        Ok(())
    }

    fn split_block(&mut self, types: &Types, function: &mut Function, block: Block) -> Result<()> {
        let mut next = function.first(block);
        while let Some(value) = next {
            next = function.next(value);
            if function.involves(value, Type::is_aggregate) {
                let origin = function[value].origin;
                self.split_inst(types, function, value).map_err(|error| error.at(origin))?;
            }
        }
        for edge in function.edge_ids(block) {
            if any_aggregate(function, function.edge_args(&function[edge])) {
                let args = function[edge].args;
                function[edge].args = self.flatten_operands(types, function, args)?;
            }
        }
        Ok(())
    }

    fn split_inst(&mut self, types: &Types, function: &mut Function, value: Value) -> Result<()> {
        let inst = function[value];
        let leaves = match inst.op {
            Op::Call | Op::InlineAsm | Op::Math => return self.split_call(types, function, value),
            Op::Return => {
                function[value].args = self.flatten_operands(types, function, inst.args)?;
                return Ok(());
            }
            Op::Aggregate => self.concatenate(types, function, inst.args)?,
            Op::Extract => {
                let aggregate = function.arg(value, 0);
                let whole = self.consume(types, function, aggregate)?;
                let start = whole.start + self.shapes.first_leaf(types, function.ty(aggregate), inst.imm)?;
                if !inst.ty.is_aggregate() {
                    self.replacements[value] = self.pool[start as usize];
                }
                let len = self.shapes.of(types, inst.ty)?.leaves.len;
                self.copy(Span { start, len })
            }
            Op::Insert => {
                let aggregate = function.arg(value, 0);
                let member = self.consume(types, function, function.arg(value, 1))?;
                let old = self.consume(types, function, aggregate)?;
                let whole = if self.uses_left[aggregate] == 0 { old } else { self.copy(old) };
                let start = whole.start + self.shapes.first_leaf(types, inst.ty, inst.imm)?;
                self.pool.copy_within(member.range(), start as usize);
                whole
            }
            Op::Select | Op::Freeze => self.split_leafwise(types, function, value)?,
            Op::Load | Op::Store => self.split_access(types, function, value)?,
            Op::LandingPad | Op::Invoke | Op::Resume => bail!("`{}` needs a personality routine", inst.op),
            op => bail!("`{op}` with a struct or an array is unsupported"),
        };
        if self.pool.len() > MAX_TOTAL_LEAVES {
            return Err(too_large(format!("the function's values have more than {MAX_TOTAL_LEAVES} members")));
        }
        self.leaves[value] = Some(leaves);
        function.remove(value);
        Ok(())
    }

    fn split_leafwise(&mut self, types: &Types, function: &mut Function, value: Value) -> Result<Span> {
        let Inst { op, args, .. } = function[value];
        let last = self.consume(types, function, function.arg(value, args.len as usize - 1))?;
        let if_true = if op == Op::Select { self.consume(types, function, function.arg(value, 1))? } else { last };
        let (start, condition) = (self.pool.len(), function.arg(value, 0));
        let mut builder = Builder::before(function, value);
        for (if_true, last) in if_true.range().zip(last.range()) {
            self.pool.push(match op {
                Op::Select => builder.select(condition, self.pool[if_true], self.pool[last]),
                _ => builder.unary(op, self.pool[last]),
            });
        }
        Ok(Span::since(&self.pool, start))
    }

    fn split_access(&mut self, types: &Types, function: &mut Function, value: Value) -> Result<Span> {
        let inst = function[value];
        let base = function.arg(value, 0);
        let address = |builder: &mut Builder<'_>, offset: u64| {
            if offset == 0 {
                return base;
            }
            let offset = builder.int(types.layout.without_pointers(builder.function.ty(base)), offset as i64);
            builder.binary(Op::PtrAdd, base, offset)
        };
        if inst.op == Op::Load {
            let mut builder = Builder::before(function, value);
            return self.make_leaves(types, inst.ty, |_, leaf| {
                let address = address(&mut builder, leaf.offset);
                builder.load(leaf.ty, address, inst.access().at_offset(leaf.offset))
            });
        }
        let stored = function.arg(value, 1);
        let parts = self.consume(types, function, stored)?;
        let shape = self.shapes.of(types, function.ty(stored))?;
        let mut builder = Builder::before(function, value);
        for (leaf, &part) in self.shapes.leaves[shape.leaves.range()].iter().zip(&self.pool[parts.range()]) {
            if builder.function[part].op != Op::Undef || !inst.access().is_plain() {
                let address = address(&mut builder, leaf.offset);
                builder.store(address, part, inst.access().at_offset(leaf.offset));
            }
        }
        Ok(Span::default())
    }

    fn split_call(&mut self, types: &Types, function: &mut Function, call: Value) -> Result<()> {
        let inst = function[call];
        if inst.op == Op::InlineAsm && any_aggregate(function, function.args(call)) {
            bail!("a struct or an array as an input of inline assembly is unsupported");
        }
        if inst.op != Op::Math {
            let mut site = *function.call_site(call);
            let params = &function.call_params[site.params.range()];
            let fixed = &params[..params.len().min(site.fixed_params as usize)];
            site.fixed_params = self.shapes.flatten_params(types, fixed)?.len() as u32;
            for list in [&mut site.params, &mut site.results] {
                let leaves = self.shapes.flatten_params(types, &function.call_params[list.range()])?;
                *list = Span::append(&mut function.call_params, leaves);
            }
            function[call].imm = function.add_call_site(site);
            function[call].args = self.flatten_operands(types, function, inst.args)?;
        }
        if inst.ty.is_aggregate() {
            self.calls.push(call);
            let mut previous = call;
            self.leaves[call] = Some(self.make_leaves(types, inst.ty, |position, leaf| {
                let result = function.create(Op::Result, leaf.ty, &[call], position as u64);
                function[result].origin = inst.origin;
                function.insert_after(previous, result);
                previous = result;
                result
            })?);
        }
        Ok(())
    }

    /// The leaves of an operand, which counts as one of its uses. Anything but an aggregate is its own leaf.
    fn consume(&mut self, types: &Types, function: &mut Function, value: Value) -> Result<Span> {
        let Inst { op, ty, args, .. } = function[value];
        let leaves = match (self.leaves[value], op) {
            _ if !ty.is_aggregate() => {
                let leaf = self.resolve(value);
                return Ok(Span::append(&mut self.pool, [leaf]));
            }
            (Some(leaves), _) => leaves,
            (None, Op::Aggregate) => self.concatenate(types, function, args)?,
            (None, Op::Const | Op::Undef) => {
                self.make_leaves(types, ty, |_, leaf| function.create(op, leaf.ty, &[], 0))?
            }
            (None, _) => bail!("a struct or an array is used before it is defined"),
        };
        self.leaves[value] = Some(leaves);
        self.uses_left[value] -= 1;
        Ok(leaves)
    }

    /// The leaves of all of `operands`, end to end.
    fn concatenate(&mut self, types: &Types, function: &mut Function, operands: Span) -> Result<Span> {
        let mut members = smallvec::SmallVec::<[Span; 8]>::new();
        for position in operands.range() {
            members.push(self.consume(types, function, function.operands[position])?);
        }
        if members.iter().map(|member| member.len as usize).sum::<usize>() > MAX_TOTAL_LEAVES {
            return Err(too_large(format!("a value has more than {MAX_TOTAL_LEAVES} members")));
        }
        let start = self.pool.len();
        for member in members {
            self.pool.extend_from_within(member.range());
        }
        Ok(Span::since(&self.pool, start))
    }

    fn flatten_operands(&mut self, types: &Types, function: &mut Function, operands: Span) -> Result<Span> {
        let leaves = self.concatenate(types, function, operands)?;
        Ok(Span::append(&mut function.operands, self.pool[leaves.range()].iter().copied()))
    }

    fn make_leaves(&mut self, types: &Types, ty: Type, mut make: impl FnMut(usize, Leaf) -> Value) -> Result<Span> {
        let shape = self.shapes.of(types, ty)?;
        let leaves = self.shapes.leaves[shape.leaves.range()].iter().enumerate();
        Ok(Span::append(&mut self.pool, leaves.map(|(position, &leaf)| make(position, leaf))))
    }

    fn copy(&mut self, leaves: Span) -> Span {
        let start = self.pool.len();
        self.pool.extend_from_within(leaves.range());
        Span::since(&self.pool, start)
    }
}

fn any_aggregate(function: &Function, values: &[Value]) -> bool {
    values.iter().any(|&value| function.ty(value).is_aggregate())
}

fn too_large(message: String) -> Error {
    Error::new(message).with_help("keep large structs and arrays in memory, and copy them with `llvm.memcpy`")
}

#[derive(Clone, Copy)]
struct Leaf {
    ty: Type,
    /// In bytes, from the start of the outermost aggregate.
    offset: u64,
}

#[derive(Clone, Copy)]
struct Shape {
    leaves: Span,
    /// For each member, the position of its first leaf. Empty if there are no leaves.
    starts: Span,
}

/// The leaves of the types met so far.
#[derive(Default)]
struct Shapes {
    known: FxHashMap<Type, Shape>,
    leaves: Vec<Leaf>,
    starts: Vec<u32>,
}

impl Shapes {
    fn clear(&mut self) {
        self.known.clear();
        self.leaves.clear();
        self.starts.clear();
    }

    fn of(&mut self, types: &Types, ty: Type) -> Result<Shape> {
        if let Some(&shape) = self.known.get(&ty) {
            return Ok(shape);
        }
        let mut leaves = if ty.is_aggregate() { Vec::new() } else { vec![Leaf { ty, offset: 0 }] };
        let mut starts = Vec::new();
        for (member, offset) in (0..).map_while(|index| types.member(ty, index)) {
            let inner = self.of(types, member)?.leaves;
            // An array of empty structs may be very long.
            if inner.len == 0 && matches!(types.aggregate(ty), Some(Aggregate::Array { .. })) {
                break;
            }
            starts.push(leaves.len() as u32);
            leaves.extend(self.leaves[inner.range()].iter().map(|leaf| Leaf { offset: offset + leaf.offset, ..*leaf }));
            if leaves.len() > MAX_LEAVES {
                return Err(too_large(format!("a struct or array value has more than {MAX_LEAVES} members")));
            }
        }
        let shape =
            Shape { leaves: Span::append(&mut self.leaves, leaves), starts: Span::append(&mut self.starts, starts) };
        self.known.insert(ty, shape);
        Ok(shape)
    }

    fn first_leaf(&mut self, types: &Types, ty: Type, member: u64) -> Result<u32> {
        let starts = self.of(types, ty)?.starts;
        Ok(self.starts[starts.range()].get(member as usize).copied().unwrap_or(0))
    }

    fn flatten_params(&mut self, types: &Types, params: &[Param]) -> Result<Vec<Param>> {
        let mut flattened = Vec::with_capacity(params.len());
        for param in params {
            let leaves = self.of(types, param.ty)?.leaves.range();
            let (leaves, start) = (&self.leaves[leaves], flattened.len());
            flattened.extend(leaves.iter().map(|leaf| Param { ty: leaf.ty, whole: leaf.ty, ..*param }));
            if leaves.len() > 1
                && matches!(types.aggregate(param.ty), Some(Aggregate::Array { .. }))
                && leaves.iter().all(|leaf| leaf.ty == leaves[0].ty)
            {
                let elements = &mut flattened[start..start + leaves.len() - 1];
                elements.iter_mut().for_each(|element| element.flags |= tenonc_ir::ParamFlags::ARRAY_CONTINUED);
            }
        }
        Ok(flattened)
    }
}

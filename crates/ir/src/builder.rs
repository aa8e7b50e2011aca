//! Inserts instructions at a place in a function, exactly as asked: it folds nothing.

use crate::{
    Access, Block, CallFlags, CallSite, Flags, FloatPredicate, Function, Inst, IntPredicate, Op, Param, Span, SymbolId,
    Type, Value,
};

pub struct Builder<'f> {
    pub function: &'f mut Function,
    block: Block,
    /// `NONE` for the block's end.
    before: Value,
    /// What new instructions come from; `NONE` makes each its own origin.
    pub origin: Value,
}

impl<'f> Builder<'f> {
    pub fn at_end(function: &'f mut Function, block: Block) -> Self {
        Self { function, block, before: Value::NONE, origin: Value::NONE }
    }

    /// New instructions take the origin of `position`.
    pub fn before(function: &'f mut Function, position: Value) -> Self {
        let Inst { block, origin, .. } = function[position];
        Self { function, block, before: position, origin }
    }

    pub fn block(&self) -> Block {
        self.block
    }

    pub fn move_to_end(&mut self, block: Block) {
        (self.block, self.before) = (block, Value::NONE);
    }

    /// Leads an edge of the block to a new one, without its arguments, and moves there.
    pub fn detour(&mut self, position: usize) {
        let target = self.function.add_block();
        let edge = &mut self.function.edges_mut(self.block)[position];
        (edge.target, edge.args.len) = (target, 0);
        self.move_to_end(target);
    }

    #[inline]
    pub fn inst(&mut self, op: Op, ty: Type, args: &[Value], imm: u64) -> Value {
        let value = self.function.create(op, ty, args, imm);
        if !self.origin.is_none() {
            self.function[value].origin = self.origin;
        }
        match self.before.get() {
            Some(position) => self.function.insert_before(position, value),
            None => self.function.append(self.block, value),
        }
        value
    }

    /// An integer constant of at most 64 bits.
    pub fn int(&mut self, ty: Type, value: i64) -> Value {
        self.function.constant(ty, value as u64)
    }

    pub fn symbol(&mut self, ty: Type, symbol: SymbolId, offset: i32) -> Value {
        self.function.create(Op::Symbol, ty, &[], Inst::symbol_imm(symbol, offset))
    }

    pub fn unary(&mut self, op: Op, arg: Value) -> Value {
        self.inst(op, self.function.ty(arg), &[arg], 0)
    }

    pub fn binary(&mut self, op: Op, left: Value, right: Value) -> Value {
        self.inst(op, self.function.ty(left), &[left, right], 0)
    }

    pub fn binary_with(&mut self, op: Op, flags: Flags, left: Value, right: Value) -> Value {
        let value = self.binary(op, left, right);
        self.function[value].flags = flags;
        value
    }

    pub fn cast(&mut self, op: Op, ty: Type, arg: Value) -> Value {
        self.inst(op, ty, &[arg], 0)
    }

    pub fn icmp(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        self.inst(Op::ICmp, self.function.ty(left).with_element(Type::I1), &[left, right], predicate as u64)
    }

    pub fn fcmp(&mut self, predicate: FloatPredicate, left: Value, right: Value) -> Value {
        self.inst(Op::FCmp, self.function.ty(left).with_element(Type::I1), &[left, right], predicate as u64)
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.inst(Op::Select, self.function.ty(if_true), &[condition, if_true, if_false], 0)
    }

    pub fn load(&mut self, ty: Type, address: Value, access: Access) -> Value {
        self.inst(Op::Load, ty, &[address], access.0)
    }

    pub fn store(&mut self, address: Value, value: Value, access: Access) -> Value {
        self.inst(Op::Store, Type::VOID, &[address, value], access.0)
    }

    /// A call under the C convention, with no attributes on its arguments.
    pub fn call(&mut self, callee: SymbolId, result: Type, args: &[Value], flags: CallFlags) -> Value {
        let (callee, function) = (self.symbol(Type::PTR, callee, 0), &mut *self.function);
        let params =
            Span::append(&mut function.call_params, args.iter().map(|&arg| Param::new(function.values[arg].ty)));
        let results = Span::append(&mut function.call_params, (result != Type::VOID).then(|| Param::new(result)));
        let site = CallSite { params, results, fixed_params: params.len, flags, ..CallSite::default() };
        let site = function.add_call_site(site);
        self.inst(Op::Call, result, &[&[callee], args].concat(), site)
    }

    pub fn jump(&mut self, target: Block, args: &[Value]) -> Value {
        self.function.add_edge(self.block, target, args, 0);
        self.inst(Op::Jump, Type::VOID, &[], 0)
    }

    pub fn branch(&mut self, condition: Value, if_true: (Block, &[Value]), if_false: (Block, &[Value])) -> Value {
        for (target, args) in [if_true, if_false] {
            self.function.add_edge(self.block, target, args, 0);
        }
        self.inst(Op::Branch, Type::VOID, &[condition], 0)
    }

    pub fn ret(&mut self, values: &[Value]) -> Value {
        self.inst(Op::Return, Type::VOID, values, 0)
    }
}

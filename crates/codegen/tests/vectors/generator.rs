//! Seeded random functions with no undefined behaviour. They read the first bytes of a buffer and write the rest.

use fastrand::Rng;
use tenonc_ir::{
    Access, Aggregate, Block, Builder, CallSite, Function, IntPredicate, Op, Param, Span, Type, Types, Value, eval,
};

use crate::interpreter::float_bits;

pub const INPUT_SIZE: u64 = 1024;
pub const MEMORY_SIZE: u64 = 8192;

const ELEMENTS: &[Type] = &[
    Type::I1,
    Type::I1,
    Type::I8,
    Type::I8,
    Type::I16,
    Type::I16,
    Type::I32,
    Type::I32,
    Type::I64,
    Type::I64,
    Type::F32,
    Type::F32,
    Type::F64,
    Type::PTR,
    Type::int(3),
    Type::int(24),
];

pub struct Generator<'a> {
    builder: Builder<'a>,
    types: &'a mut Types,
    rng: Rng,
    base: Value,
    values: Vec<Value>,
    next_output: u64,
}

/// A loop that runs twice, and carries a value made by `make` from one round to the next.
pub fn generate(types: &mut Types, seed: u64, make: fn(&mut Generator, Option<Type>) -> Value) -> Function {
    let mut function = Function::default();
    let [entry, body, exit] = [(); 3].map(|()| function.add_block());
    function.signature.params.push(Param::new(Type::PTR));
    let base = function.add_param(Block::ENTRY, Type::PTR);
    let builder = Builder::at_end(&mut function, entry);
    let mut this =
        Generator { builder, types, rng: Rng::with_seed(seed), base, values: vec![], next_output: INPUT_SIZE };
    let start = make(&mut this, None);
    let ty = this.builder.function.ty(start);
    let [yes, no] = [1, 0].map(|truth| this.builder.int(Type::I1, truth));
    this.builder.jump(body, &[yes, start]);
    this.builder.move_to_end(body);
    let [again, carried] = [Type::I1, ty].map(|ty| this.builder.function.add_param(body, ty));
    this.values.push(carried);
    this.output(carried);
    let next = make(&mut this, Some(ty));
    this.builder.branch(again, (body, &[no, next]), (exit, &[]));
    this.builder.move_to_end(exit);
    for value in this.values.clone().into_iter().rev().take(4) {
        this.output(value);
    }
    this.builder.ret(&[]);
    function
}

impl Generator<'_> {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    fn inst(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.builder.inst(op, ty, args, 0)
    }

    fn address(&mut self, offset: u64) -> (Value, Access) {
        let constant = self.builder.int(Type::I64, offset as i64);
        (self.builder.binary(Op::PtrAdd, self.base, constant), Access::aligned(64).at_offset(offset))
    }

    fn load(&mut self, ty: Type) -> Value {
        let offset = self.rng.u64(..8) * self.pick(&[1, 8, 16]);
        let (address, access) = self.address(offset);
        self.builder.load(ty, address, access)
    }

    fn output(&mut self, value: Value) {
        let (address, access) = self.address(self.next_output);
        self.builder.store(address, value, access);
        self.next_output += self.types.store_size(self.builder.function.ty(value)) + self.rng.u64(..3) * 8;
    }

    fn constant(&mut self, ty: Type, mut lane: impl FnMut(&mut Rng) -> u64) -> Value {
        let is_splat = self.rng.bool();
        let first = lane(&mut self.rng);
        let lanes = (0..ty.lanes()).map(|_| if is_splat { first } else { lane(&mut self.rng) });
        let lanes: Vec<Value> = lanes.map(|bits| self.builder.function.constant(ty.element(), bits)).collect();
        if ty.is_vector() { self.builder.function.create(Op::Vector, ty, &lanes, 0) } else { lanes[0] }
    }

    fn leaf(&mut self, ty: Type) -> Value {
        let earlier: Vec<Value> =
            self.values.iter().copied().filter(|&value| self.builder.function.ty(value) == ty).collect();
        match self.rng.u32(..10) {
            0..4 if !earlier.is_empty() => self.pick(&earlier),
            4 => self.builder.function.create(Op::Const, ty, &[], 0),
            5 | 6 if !ty.is_aggregate() => {
                self.constant(ty, |rng| [rng.u64(..), rng.u64(..10), u64::MAX, 1 << rng.u32(..64)][rng.usize(..4)])
            }
            _ => self.load(ty),
        }
    }

    /// Passes a value through a call that returns its argument.
    fn echo(&mut self, value: Value) -> Value {
        let function = &mut *self.builder.function;
        let ty = function.ty(value);
        let list = Span::append(&mut function.call_params, [Param::new(ty)]);
        let site =
            function.add_call_site(CallSite { params: list, results: list, fixed_params: 1, ..CallSite::default() });
        self.builder.inst(Op::Call, ty, &[self.base, value], site)
    }

    fn vector_type(&mut self) -> Type {
        self.pick(ELEMENTS).by(self.pick(&[1, 2, 2, 3, 4, 4, 4, 6, 8, 8, 16, 16, 19, 32]))
    }

    pub fn vectors(&mut self, ty: Option<Type>) -> Value {
        let ty = ty.unwrap_or_else(|| self.vector_type());
        self.vector(ty, 3)
    }

    fn vector(&mut self, ty: Type, depth: u32) -> Value {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(ty) };
        let value = match self.rng.u32(..20) {
            0..7 if ty.element() == Type::I1 && self.rng.u32(..3) > 0 => self.comparison(ty, depth),
            0..7 if ty.element().is_int() => self.integer_operation(ty, depth),
            0..7 if ty.element().is_float() => self.float_operation(ty, depth),
            0..7 => {
                let args = [self.vector(ty, depth), self.vector(ty.with_element(Type::I64), depth)];
                self.inst(Op::PtrAdd, ty, &args)
            }
            7..10 => self.conversion(ty, depth),
            10..13 => self.shuffle(ty, depth),
            13 | 14 => {
                let condition = if self.rng.u32(..4) == 0 {
                    self.load(Type::I1)
                } else {
                    self.vector(ty.with_element(Type::I1), depth.max(1))
                };
                let args = [condition, self.vector(ty, depth), self.leaf(ty)];
                self.inst(Op::Select, ty, &args)
            }
            15 => (0..self.rng.u32(1..5)).fold(self.vector(ty, depth), |vector, _| {
                let args = [vector, self.scalar(ty.element(), depth / 2), self.lane_number(ty)];
                self.inst(Op::InsertLane, ty, &args)
            }),
            16 => self.splat(ty, depth),
            17 => self.bitcast(ty, depth),
            18 => {
                let vector = self.vector(ty, depth);
                if self.rng.bool() { self.echo(vector) } else { self.builder.unary(Op::Freeze, vector) }
            }
            _ => (0..ty.lanes()).fold(self.builder.function.create(Op::Undef, ty, &[], 0), |vector, lane| {
                let args = [vector, self.leaf(ty.element()), self.builder.int(Type::I32, lane.into())];
                self.inst(Op::InsertLane, ty, &args)
            }),
        };
        self.values.push(value);
        value
    }

    fn lane_number(&mut self, ty: Type) -> Value {
        if self.rng.u32(..5) > 0 {
            return self.builder.int(Type::I64, self.rng.i64(0..ty.lanes().into()));
        }
        let args = [self.load(Type::I8), self.builder.int(Type::I8, ty.lanes().into())];
        self.inst(Op::URem, Type::I8, &args)
    }

    fn scalar(&mut self, ty: Type, depth: u32) -> Value {
        use Op::*;
        let source = ty.by(self.vector_type().lanes());
        match self.rng.u32(..4) {
            0 => self.bitcast(ty, depth),
            1 if ty.is_int() => {
                let (vector, op) =
                    (self.vector(source, depth + 1), self.pick(&[Add, Mul, And, Or, Xor, SMin, SMax, UMin, UMax]));
                self.builder.inst(Reduce, ty, &[vector], op as u64)
            }
            1 if ty.is_float() => {
                let args = [self.leaf(ty), self.vector(source, depth)];
                self.builder.inst(Reduce, ty, &args, FAdd as u64)
            }
            2 => self.leaf(ty),
            _ => {
                let args = [self.vector(source, depth), self.lane_number(source)];
                self.inst(ExtractLane, ty, &args)
            }
        }
    }

    fn splat(&mut self, ty: Type, depth: u32) -> Value {
        let scalar = self.scalar(ty.element(), depth);
        self.splat_of(ty, scalar)
    }

    fn splat_of(&mut self, ty: Type, scalar: Value) -> Value {
        let (undef, zero) = (self.builder.function.create(Op::Undef, ty, &[], 0), self.builder.int(Type::I32, 0));
        let first = self.inst(Op::InsertLane, ty, &[undef, scalar, zero]);
        let mask = self.builder.function.add_indices(vec![0; ty.lanes() as usize]);
        self.builder.inst(Op::Shuffle, ty, &[first, undef], mask)
    }

    fn bitcast(&mut self, ty: Type, depth: u32) -> Value {
        let element = self.pick(ELEMENTS);
        let source = match ty.bits() {
            bits @ 1..=128 if ty.is_vector() && self.rng.bool() => self.load(Type::int(bits)),
            bits @ 1..=128 if element.bits() > 0 && bits % element.bits() == 0 && bits / element.bits() <= 32 => {
                self.vector(element.by(bits / element.bits()), depth)
            }
            _ => return self.leaf(ty),
        };
        self.builder.cast(Op::Bitcast, ty, source)
    }

    fn shuffle(&mut self, ty: Type, depth: u32) -> Value {
        let source = if self.rng.bool() { ty } else { ty.by(self.vector_type().lanes()) };
        let args = [self.vector(source, depth), self.leaf(source)];
        let (count, start, kind) = (source.lanes(), self.rng.u32(..4), self.rng.u32(..7));
        let range = count * self.rng.u32(1..3);
        let lane = |lane: u32| match kind {
            0 => start + lane,
            1 => start + 2 * lane,
            2 => ty.lanes() - 1 - lane,
            3 => lane / 2 + lane % 2 * count,
            4 => lane + self.rng.u32(..2) * count,
            _ => self.rng.u32(..),
        };
        let mask: Vec<u32> = (0..ty.lanes()).map(lane).map(|lane| lane % range).collect();
        let mask = self.builder.function.add_indices(mask);
        self.builder.inst(Op::Shuffle, ty, &args, mask)
    }

    fn comparison(&mut self, ty: Type, depth: u32) -> Value {
        let source = ty.with_element(self.pick(ELEMENTS));
        let args = [self.vector(source, depth), self.leaf(source)];
        let (op, predicates) =
            if source.element().is_float() { (Op::FCmp, 16) } else { (Op::ICmp, IntPredicate::ALL.len()) };
        self.builder.inst(op, ty, &args, self.rng.usize(..predicates) as u64)
    }

    fn integer_operation(&mut self, ty: Type, depth: u32) -> Value {
        use Op::*;
        let bits = ty.element_bits();
        let op = self.pick(&[
            Add,
            Sub,
            Mul,
            Mul,
            And,
            Or,
            Xor,
            Shl,
            LShr,
            AShr,
            Shl,
            LShr,
            AShr,
            SMin,
            SMax,
            UMin,
            UMax,
            SAddSat,
            UAddSat,
            SSubSat,
            USubSat,
            Abs,
            Ctpop,
            Ctlz,
            Bswap,
            BitReverse,
            RotateLeft,
            RotateRight,
            FunnelLeft,
            FunnelRight,
            UDiv,
            SDiv,
            URem,
            SRem,
        ]);
        let mut args = vec![self.vector(ty, depth)];
        match op {
            Bswap if !bits.is_multiple_of(16) => return args[0],
            SDiv | SRem if bits < 3 => return args[0],
            Abs | Ctpop | Ctlz | Bswap | BitReverse => {}
            Shl | LShr | AShr if self.rng.bool() || !bits.is_power_of_two() => {
                args.push(self.constant(ty, |rng| rng.u64(..u64::from(bits))))
            }
            Shl | LShr | AShr => {
                let counted = if self.rng.bool() { ty } else { ty.element() };
                let masked = [self.load(counted), self.constant(counted, |_| u64::from(bits) - 1)];
                let count = self.inst(And, counted, &masked);
                args.push(if counted == ty { count } else { self.splat_of(ty, count) });
            }
            UDiv | URem | SDiv | SRem => {
                let ones = eval::mask(bits) as u64;
                let divisor =
                    |rng: &mut Rng| [rng.u64(..), rng.u64(..20), rng.i64(-20..0) as u64][rng.usize(..3)] & ones;
                args.push(
                    self.constant(ty, |rng| Some(divisor(rng)).filter(|&lane| lane != 0 && lane != ones).unwrap_or(1)),
                );
            }
            Add if bits > 1 && self.rng.bool() => {
                let mask = self.comparison(ty.with_element(Type::I1), 0);
                args.insert(self.rng.usize(..2), self.builder.cast(ZExt, ty, mask));
            }
            Mul if bits.is_multiple_of(16) && self.rng.bool() => {
                let (extension, half) = (self.pick(&[SExt, ZExt]), ty.with_element(Type::int(bits / 2)));
                args =
                    [self.load(half), self.load(half)].map(|narrow| self.builder.cast(extension, ty, narrow)).to_vec();
            }
            FunnelLeft | FunnelRight => args.extend([self.leaf(ty), self.leaf(ty)]),
            _ => args.push(self.vector(ty, depth / 2)),
        }
        self.inst(op, ty, &args)
    }

    fn float_operation(&mut self, ty: Type, depth: u32) -> Value {
        use Op::*;
        let args = [self.vector(ty, depth), self.leaf(ty), self.leaf(ty)];
        match self.pick(&[
            FAdd, FSub, FMul, FDiv, Sqrt, FNeg, FAbs, CopySign, FMinNum, FMaxNum, Floor, FMulAdd, Select, Select,
            Select,
        ]) {
            op @ (Sqrt | FNeg | FAbs | Floor) => self.inst(op, ty, &args[..1]),
            FMulAdd => self.inst(FMulAdd, ty, &args),
            Select => {
                let condition = self.builder.inst(FCmp, ty.with_element(Type::I1), &args[..2], self.rng.u64(..16));
                let first = self.rng.usize(..2);
                self.builder.select(condition, args[first], args[1 - first])
            }
            op => self.inst(op, ty, &args[..2]),
        }
    }

    fn conversion(&mut self, ty: Type, depth: u32) -> Value {
        use Op::*;
        let from = ty.with_element(self.pick(ELEMENTS));
        let (source, target) = (from.element(), ty.element());
        let mut value = self.vector(from, depth);
        let op = match () {
            () if source == target => return value,
            () if source.is_ptr() && target.is_int() => PtrToInt,
            () if source.is_int() && target.is_ptr() => IntToPtr,
            () if source.is_ptr() || target.is_ptr() => return self.leaf(ty),
            () if source.is_int() && target.is_int() => {
                if source.bits() > target.bits() {
                    Trunc
                } else {
                    self.pick(&[SExt, ZExt])
                }
            }
            () if source.is_int() => self.pick(&[SiToFp, UiToFp]),
            () if target.is_float() => {
                if source.bits() > target.bits() {
                    FpTrunc
                } else {
                    FpExt
                }
            }
            () => self.pick(&[FpToSi, FpToUi]),
        };
        if op == Trunc && self.rng.bool() {
            let span = 1u64 << target.bits();
            let least = if self.rng.bool() { 0 } else { (span / 2).wrapping_neg() };
            let mut clamps = [(SMax, least), (self.pick(&[SMin, SMin, UMin]), least.wrapping_add(span - 1))];
            self.rng.shuffle(&mut clamps);
            let shift = [(self.pick(&[LShr, AShr]), (target.bits() + self.rng.u32(..2)).min(source.bits() - 1).into())];
            for &(op, number) in if self.rng.bool() { &clamps[..] } else { &shift } {
                let number = self.constant(from, |_| number);
                value = self.inst(op, from, &[value, number]);
            }
        }
        if matches!(op, FpToSi | FpToUi) {
            let limit = 0.99 * 2f64.powi(target.bits() as i32 - i32::from(op == FpToSi));
            for (clamp, bound) in [(FMinNum, limit), (FMaxNum, if op == FpToSi { -limit } else { 0.0 })] {
                let bound = self.constant(from, |_| float_bits(from, bound) as u64);
                value = self.inst(clamp, from, &[value, bound]);
            }
        }
        self.builder.cast(op, ty, value)
    }

    pub fn aggregates(&mut self, ty: Option<Type>) -> Value {
        let ty = ty.unwrap_or_else(|| self.aggregate_type(3));
        self.aggregate(ty, 3)
    }

    fn aggregate_type(&mut self, depth: u32) -> Type {
        let aggregate = match self.rng.u32(..4) {
            kind if depth == 0 || (kind == 0 && depth < 3) => {
                return self.pick(&[Type::I8, Type::I32, Type::F64, Type::PTR, Type::I16.by(2)]);
            }
            1 => Aggregate::Array { element: self.aggregate_type(depth - 1), len: self.rng.u64(..4) },
            _ => Aggregate::Struct {
                fields: (0..self.rng.u32(..4)).map(|_| self.aggregate_type(depth - 1)).collect(),
                packed: self.rng.bool(),
            },
        };
        self.types.intern(aggregate).unwrap()
    }

    fn aggregate(&mut self, ty: Type, depth: u32) -> Value {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(ty) };
        let members: Vec<Type> = (0..).map_while(|index| Some(self.types.member(ty, index)?.0)).collect();
        let value = match self.rng.u32(..7) {
            0..3 if !members.is_empty() => {
                let index = self.rng.usize(..members.len());
                let args = [self.aggregate(ty, depth), self.aggregate(members[index], depth)];
                self.builder.inst(Op::Insert, ty, &args, index as u64)
            }
            3 if ty.is_aggregate() => {
                let args: Vec<Value> = members.iter().map(|&member| self.aggregate(member, depth)).collect();
                self.inst(Op::Aggregate, ty, &args)
            }
            4 => {
                let args = [self.load(Type::I1), self.aggregate(ty, depth), self.leaf(ty)];
                self.inst(Op::Select, ty, &args)
            }
            5 => {
                let value = self.aggregate(ty, depth);
                if self.rng.bool() { self.echo(value) } else { self.builder.unary(Op::Freeze, value) }
            }
            _ => {
                let outer =
                    self.types.intern(Aggregate::Struct { fields: vec![Type::I16, ty], packed: false }).unwrap();
                let outer = self.aggregate(outer, depth);
                self.builder.inst(Op::Extract, ty, &[outer], 1)
            }
        };
        self.values.push(value);
        value
    }
}

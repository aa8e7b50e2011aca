//! Fills the blocks of random programs with statements.

use super::generate::{Generator, MAX_VECTOR_BITS, WORD};
use super::program::{Address, Base, Element, Op, Type, Var};

pub const ARITHMETIC: [&str; 9] = ["add", "add", "add", "sub", "sub", "mul", "and", "or", "xor"];
pub const EXTREMES: [&str; 8] = ["smin", "smax", "umin", "umax", "sadd.sat", "uadd.sat", "ssub.sat", "usub.sat"];
pub const INT_PREDICATES: [&str; 10] = ["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"];
const FLOAT_PREDICATES: [&str; 14] =
    ["oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq", "ugt", "uge", "ult", "ule", "une"];

impl Generator {
    pub fn statement(&mut self) {
        let (target, depth) = (self.pool[self.random.usize(..self.pool.len())], self.pick(&[0, 1, 1, 2]));
        let ty = self.function.ty(target);
        match self.random.u32(..20) {
            0..=3 => {
                let value = self.value(ty, depth);
                let (value, (address, index)) = (self.storable(value), self.address());
                self.push(Op::Store(address), &[index, value], &[]);
            }
            4 if self.one_in(2) => self.block_operation(),
            5 => {
                let (other, kept) = (self.value(ty, 0), self.temporary(Op::Move, &[target], ty));
                self.push(Op::Move, &[other], &[target]);
                if self.pool.contains(&other) {
                    self.push(Op::Move, &[kept], &[other]);
                }
            }
            6 => self.update(ty, depth),
            11 if self.one_in(3) => self.atomic(),
            7..=10 if !self.functions.is_empty() => {
                let callee = self.random.usize(..self.functions.len());
                let is_inline = self.functions[callee].intrinsic.is_some() && !self.one_in(3);
                for result in if is_inline { self.inline(callee) } else { self.call(callee) } {
                    self.keep(result);
                }
            }
            _ => self.compute(target, depth),
        }
    }

    /// Makes a value count towards the program's result.
    fn keep(&mut self, value: Var) {
        let ty = self.function.ty(value);
        match self.pool.iter().find(|&&variable| self.function.ty(variable) == ty) {
            Some(&variable) => {
                self.push(Op::Binary(if ty.is_float() { "fadd" } else { "xor" }), &[variable, value], &[variable])
            }
            None => self.pool.push(value),
        }
    }

    pub fn call(&mut self, callee: usize) -> Vec<Var> {
        let function = &self.functions[callee];
        let params: Vec<Type> = function.params.iter().map(|param| function.ty(param.0)).collect();
        let results: Vec<Type> = function.results.iter().map(|&result| function.ty(result)).collect();
        let args: Vec<Var> = params.into_iter().map(|ty| self.operand(ty, 0)).collect();
        let results: Vec<Var> = results.into_iter().map(|ty| self.number(ty, 0)).collect();
        self.push(Op::Call(callee), &args, &results);
        results
    }

    /// Copies a function of one block that assigns each variable once.
    fn inline(&mut self, callee: usize) -> Vec<Var> {
        let callee = self.functions[callee].clone();
        let mut own: Vec<Var> = callee.variables.iter().map(|(ty, lanes)| self.variable(*ty, lanes.clone())).collect();
        for &(param, _) in &callee.params {
            own[param] = self.value(callee.ty(param), 0);
        }
        let renamed = |variables: &[Var]| variables.iter().map(|&variable| own[variable]).collect::<Vec<_>>();
        for statement in callee.statements() {
            self.push(statement.op.clone(), &renamed(&statement.args), &renamed(&statement.results));
        }
        renamed(&callee.results)
    }

    fn block_operation(&mut self) {
        let ((to, index), size) = (self.address(), self.pick(&[8, 24, 100]));
        let size = self.random.u128(..=size);
        let size = if self.one_in(6) { self.value(WORD, 0) } else { self.number(WORD, size) };
        if self.one_in(3) {
            let byte = self.operand(WORD.int(8), 0);
            self.push(Op::Fill(to), &[index, size, byte], &[]);
        } else {
            let from = self.address().0;
            self.push(Op::Copy(to, from), &[index, size], &[]);
        }
    }

    /// Reads, changes and writes one place, with whatever computing the operand does in between.
    fn update(&mut self, ty: Type, depth: u32) {
        let (ty, (address, index)) = (in_memory(ty), self.address());
        let old = self.temporary(Op::Load(address), &[index], ty);
        if self.one_in(3) {
            self.statement();
        }
        let (operand, name) = (self.operand(ty, depth), if ty.is_float() { "fadd" } else { self.pick(&ARITHMETIC) });
        let new = self.temporary(Op::Binary(name), &[old, operand], ty);
        self.push(Op::Store(address), &[index, new], &[]);
    }

    fn atomic(&mut self) {
        let (ty, (address, index)) = (WORD.int(self.pick(&[8, 16, 32, 32, 64])), self.address());
        let name = self.pick(&["add", "sub", "and", "or", "xor", "smin", "umax", "xchg", "cmpxchg", "cmpxchg"]);
        let mut args = vec![index, self.operand(ty, 1)];
        if name == "cmpxchg" {
            let present = self.temporary(Op::Load(address), &[index], ty);
            args.insert(1, if self.one_in(3) { self.value(ty, 1) } else { present });
        }
        let old = self.temporary(Op::Update(name, address), &args, ty);
        let extension = if ty.bits() == 64 { "bitcast" } else { self.pick(&["zext", "sext"]) };
        let wide = self.temporary(Op::Cast(extension), &[old], ty.int(64));
        if !self.one_in(4) {
            let (address, index) = self.address();
            self.push(Op::Store(address), &[index, wide], &[]);
        }
    }

    pub fn any_int(&mut self) -> Type {
        let ty = self.any_type();
        if ty.is_float() { WORD.int(ty.bits()) } else { ty.lane() }
    }

    /// With its index.
    fn address(&mut self) -> (Address, Var) {
        let base = self.pick(&[Base::P, Base::P, Base::Q, Base::Q, Base::Global, Base::Local]);
        let (scale, offset) =
            (self.pick(&[1, 2, 4, 4, 8, 8, 3, 12]), self.pick(&[1, 2, 4, 4]) * self.random.usize(..4));
        let offset = offset * self.pick(&[1, 2]);
        let index = match self.random.u32(..8) {
            0..=3 if !self.counters.is_empty() => self.counters[self.random.usize(..self.counters.len())],
            4 => {
                let ty = WORD.int(self.pick(&[8, 32, 64]));
                let (value, mask) = (self.value(ty, 0), self.number(ty, 7));
                if self.one_in(4) { value } else { self.temporary(Op::Binary("and"), &[value, mask], ty) }
            }
            _ => self.number(WORD, 0),
        };
        (Address { base, scale, offset }, index)
    }

    pub fn storable(&mut self, value: Var) -> Var {
        let (ty, extension) = (self.function.ty(value), self.pick(&["zext", "sext"]));
        if in_memory(ty) == ty { value } else { self.temporary(Op::Cast(extension), &[value], in_memory(ty)) }
    }

    pub fn load(&mut self, target: Var) {
        let (ty, (address, index)) = (self.function.ty(target), self.address());
        if in_memory(ty) == ty {
            return self.push(Op::Load(address), &[index], &[target]);
        }
        let wide = self.temporary(Op::Load(address), &[index], in_memory(ty));
        self.push(Op::Cast("trunc"), &[wide], &[target]);
    }

    pub fn temporary(&mut self, op: Op, args: &[Var], ty: Type) -> Var {
        let result = self.number(ty, 0);
        self.push(op, args, &[result]);
        result
    }

    pub fn value(&mut self, ty: Type, depth: u32) -> Var {
        if depth == 0 || self.one_in(5) {
            let recent = self.statements.iter().rev().take(6).flat_map(|statement| &statement.results);
            let known = self.pool.iter().chain(&self.counters).chain(recent).copied();
            let known: Vec<Var> = known.filter(|&variable| self.function.ty(variable) == ty).collect();
            if !known.is_empty() && !self.one_in(6) {
                return self.pick(&known);
            }
        }
        let result = self.number(ty, 0);
        match depth {
            0 => self.load(result),
            _ => self.compute(result, depth - 1),
        }
        result
    }

    fn operand(&mut self, ty: Type, depth: u32) -> Var {
        let depth = if self.one_in(2) { depth } else { 0 };
        if self.one_in(3) { self.constant(ty) } else { self.value(ty, depth) }
    }

    fn pair(&mut self, ty: Type, depth: u32) -> Vec<Var> {
        let pair = [self.value(ty, depth), self.operand(ty, depth)];
        if self.one_in(5) { vec![pair[1], pair[0]] } else { pair.to_vec() }
    }

    /// Another type with as many lanes.
    fn sibling(&mut self, ty: Type) -> Type {
        let element = if self.one_in(3) { Element::Int(self.pick(&[8, 16, 32, 64])) } else { self.any_type().element };
        Some(ty.of(element)).filter(|other| other.total_bits() <= MAX_VECTOR_BITS).unwrap_or(ty)
    }

    fn compute(&mut self, target: Var, depth: u32) {
        let ty = self.function.ty(target);
        let (op, args) = match self.random.u32(..20) {
            0..=13 if ty.bits() == 1 => {
                let from = self.sibling(ty);
                let args = self.pair(from, depth);
                if !from.is_float() && self.one_in(8) {
                    let (name, value) =
                        (self.pick(&["sadd", "uadd", "ssub", "usub", "smul", "umul"]), self.number(from, 0));
                    return self.push(Op::Overflow(name), &args, &[value, target]);
                }
                (Op::Compare(self.pick(if from.is_float() { &FLOAT_PREDICATES } else { &INT_PREDICATES })), args)
            }
            0..=2 => self.cast(ty, depth),
            3 | 4 | 14 => {
                let test = if self.one_in(4) { ty.lane().int(1) } else { ty.int(1) };
                let condition = self.value(test, depth.max(1));
                (Op::Select, [vec![condition], self.pair(ty, depth)].concat())
            }
            5 | 6 | 15 if self.palette.iter().any(|other| other.lanes > 0) && ty.bits() <= 64 => {
                self.rearrange(ty, depth)
            }
            _ if ty.is_float() && self.one_in(8) => (Op::Intrinsic("fabs"), vec![self.value(ty, depth)]),
            _ if ty.is_float() => (Op::Binary(self.pick(&["fadd", "fsub", "fmul", "fdiv"])), self.pair(ty, depth)),
            _ => self.int_arithmetic(ty, depth),
        };
        self.push(op, &args, &[target]);
    }

    fn int_arithmetic(&mut self, ty: Type, depth: u32) -> (Op, Vec<Var>) {
        match self.random.u32(..22) {
            0..=3 => {
                let count = self.random.u128(..u128::from(ty.bits()));
                let count = if self.one_in(3) { self.value(ty, depth) } else { self.number(ty, count) };
                (Op::Binary(self.pick(&["shl", "lshr", "ashr"])), vec![self.value(ty, depth), count])
            }
            4 if ty.bits() > 1 => (Op::Binary(self.pick(&["udiv", "urem", "sdiv", "srem"])), self.pair(ty, depth)),
            5 => (Op::Intrinsic(self.pick(&EXTREMES)), self.pair(ty, depth)),
            6 => {
                let names = ["abs", "ctpop", "ctlz", "cttz", "bitreverse", "bswap"];
                (
                    Op::Intrinsic(self.pick(&names[..5 + usize::from(ty.bits().is_multiple_of(16))])),
                    vec![self.value(ty, depth)],
                )
            }
            7 if self.one_in(2) => {
                let (pair, count) = (self.pair(ty, depth), self.operand(ty, 0));
                (Op::Intrinsic(self.pick(&["fshl", "fshr"])), vec![pair[0], self.pick(&pair), count])
            }
            _ => (Op::Binary(self.pick(&ARITHMETIC)), self.pair(ty, depth)),
        }
    }

    fn cast(&mut self, ty: Type, depth: u32) -> (Op, Vec<Var>) {
        let (mut from, is_signed) = (self.sibling(ty), usize::from(self.one_in(2)));
        let lanes = ty.total_bits() / from.bits();
        let may_regroup = lanes == 1 || lanes <= 32 && self.palette.iter().any(|other| other.lanes > 0);
        let name = match (from.is_float(), ty.is_float()) {
            _ if may_regroup && lanes * from.bits() == ty.total_bits() && self.one_in(2) => {
                from.lanes = if lanes == 1 { 0 } else { lanes };
                "bitcast"
            }
            _ if from == ty => "bitcast",
            (false, false) if from.bits() > ty.bits() => "trunc",
            (false, false) => ["zext", "sext"][is_signed],
            (true, true) => ["fpext", "fptrunc"][usize::from(from.bits() > ty.bits())],
            // Not every target's library has these.
            _ if from.bits().max(ty.bits()) > 64 => return (Op::Move, vec![self.value(ty, depth)]),
            (false, true) => ["uitofp", "sitofp"][is_signed],
            (true, false) => ["fptoui", "fptosi"][is_signed],
        };
        (Op::Cast(name), vec![self.value(from, depth)])
    }

    fn rearrange(&mut self, ty: Type, depth: u32) -> (Op, Vec<Var>) {
        let lanes = self.pick(&[1, 2, 3, 4, 4, 8]).min(MAX_VECTOR_BITS / ty.bits());
        let from = if ty.lanes > 0 && !self.one_in(3) { ty } else { Type { lanes, ..ty } };
        let (vector, lane) = (self.value(from, depth), self.random.u128(..u128::from(from.lanes)));
        let index = if self.one_in(4) { self.value(WORD, 0) } else { self.number(WORD, lane) };
        match ty.lanes {
            0 if ty.is_float() || self.one_in(2) => (Op::Extract, vec![vector, index]),
            0 => (
                Op::Reduce(self.pick(&["add", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax"])),
                vec![vector],
            ),
            _ if from == ty && self.one_in(2) => (Op::Insert, vec![vector, self.operand(ty.lane(), depth), index]),
            _ => {
                let (sources, stride) = (u128::from(2 * from.lanes), self.random.u128(..4));
                let mut source =
                    |position| if stride < 3 { lane + stride * position } else { self.random.u128(..sources) };
                let mask = (0..u128::from(ty.lanes)).map(|position| source(position) % sources).collect();
                (Op::Shuffle(mask), vec![vector, self.operand(from, 0)])
            }
        }
    }
}

/// Only whole bytes have a defined place in memory.
fn in_memory(ty: Type) -> Type {
    if ty.bits().is_multiple_of(8) { ty } else { ty.int(ty.bits().next_power_of_two().max(8)) }
}

//! Emits operations on single vector registers, using only what the target covers.
//!
//! A method that returns `None` found no way. It may leave instructions behind; nothing uses them, so the
//! legalizer drops them. That makes it cheap to try one expansion after another.

mod arithmetic;
mod bytes;
mod compare;
mod convert;
mod lanes;
mod shifts;
mod short;
mod shuffle;
mod shuffle_plan;
mod widths;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenonc_ir::{Access, DataLayout, Function, Inst, Legality, Op, Operation, Slot, Type, Value, eval};

pub(super) use convert::Extension;
use shuffle_plan::Planner;

use super::registers::Registers;

pub(super) const ANY: u32 = Function::ANY_LANE;

pub(super) type Values = SmallVec<[Value; 16]>;
pub(super) type Mask = SmallVec<[u32; 16]>;
/// The bits of each lane of a constant.
type Numbers = SmallVec<[u64; 16]>;

/// What an emitter keeps from one function to the next.
#[derive(Default)]
pub(super) struct Caches {
    /// The address of the target that the plans and the registers are for.
    target: usize,
    planner: Planner,
    /// The narrow ones, and the wide ones.
    widths: [Registers; 2],
    constants: FxHashMap<(Type, Numbers), Value>,
}

pub(super) struct Emitter<'a> {
    pub function: &'a mut Function,
    pub target: &'a dyn Legality,
    pub layout: &'a DataLayout,
    /// Those of the width that is being worked on.
    pub registers: Registers,
    /// New instructions go before this one.
    pub position: Value,
    pub origin: Value,
    caches: &'a mut Caches,
}

impl<'a> Emitter<'a> {
    pub fn new(
        function: &'a mut Function,
        target: &'a dyn Legality,
        layout: &'a DataLayout,
        caches: &'a mut Caches,
    ) -> Self {
        caches.constants.clear();
        let address = std::ptr::from_ref(target).addr();
        if address != caches.target {
            *caches = Caches { target: address, widths: Registers::find(target, layout), ..Caches::default() };
        }
        let registers = caches.widths[0].clone();
        Self { function, target, layout, registers, position: Value::NONE, origin: Value::NONE, caches }
    }

    pub fn ty(&self, value: Value) -> Type {
        self.function.ty(value)
    }

    /// Emits an instruction without asking: one on scalars, or one that selection always takes.
    pub fn inst(&mut self, op: Op, ty: Type, args: &[Value], imm: u64) -> Value {
        let value = self.function.create(op, ty, args, imm);
        self.function[value].origin = self.origin;
        self.function.insert_before(self.position, value);
        value
    }

    /// Emits exactly this instruction, if the target covers it.
    pub fn covered(&mut self, op: Op, ty: Type, args: &[Value], imm: u64) -> Option<Value> {
        let operation = Operation::new(op, ty, imm, |position| self.ty(args[position]));
        let last = args[args.len() - 1];
        let constant = self.function.as_unsigned(last).filter(|_| self.ty(last).is_int());
        let is_covered = self.target.covers(operation)
            || constant.is_some_and(|constant| self.target.covers_with_constant(operation, constant));
        is_covered.then(|| self.inst(op, ty, args, imm))
    }

    /// The same, for a result of the first argument's type.
    pub fn native(&mut self, op: Op, args: &[Value]) -> Option<Value> {
        self.covered(op, self.ty(args[0]), args, 0)
    }

    pub fn int(&mut self, ty: Type, bits: u64) -> Value {
        self.function.constant(ty, bits)
    }

    pub fn undef(&mut self, ty: Type) -> Value {
        self.function.create(Op::Undef, ty, &[], 0)
    }

    pub fn is_undef(&self, value: Value) -> bool {
        self.function[value].op == Op::Undef
    }

    /// A scalar cast, or none if the value has the type already.
    pub fn cast(&mut self, op: Op, ty: Type, value: Value) -> Value {
        let Inst { op: source, ty: from, imm, .. } = self.function[value];
        let folded = (source == Op::Const && ty.bits() <= 64 && from.bits() <= 64)
            .then(|| eval::cast(op, from.bits(), ty.bits(), imm.into()));
        match folded.flatten() {
            _ if from == ty => value,
            _ if source == Op::Undef && matches!(op, Op::Trunc | Op::Bitcast) => self.undef(ty),
            Some(bits) => self.int(ty, bits as u64),
            None => self.inst(op, ty, &[value], 0),
        }
    }

    /// Zero-extends or truncates a scalar integer.
    pub fn resize_int(&mut self, value: Value, ty: Type) -> Value {
        self.cast(if ty.bits() < self.ty(value).bits() { Op::Trunc } else { Op::ZExt }, ty, value)
    }

    /// A scalar operation with a constant.
    pub fn scalar_with(&mut self, op: Op, value: Value, constant: u64) -> Value {
        if constant == 0 && op.is_shift() {
            return value;
        }
        let ty = self.ty(value);
        let constant = self.int(ty, constant);
        self.inst(op, ty, &[value, constant], 0)
    }

    pub fn constant(&mut self, ty: Type, lanes: impl IntoIterator<Item = u64>) -> Value {
        let lanes: Numbers = lanes.into_iter().map(|lane| lane & ones(ty.element_bits())).collect();
        let function = &mut *self.function;
        *self.caches.constants.entry((ty, lanes)).or_insert_with_key(|(_, lanes)| {
            if lanes.iter().all(|&lane| lane == 0) {
                return function.create(Op::Const, ty, &[], 0);
            }
            let lanes: Values = lanes.iter().map(|&lane| function.constant(ty.element(), lane)).collect();
            function.create(Op::Vector, ty, &lanes, 0)
        })
    }

    pub fn splat_constant(&mut self, ty: Type, lane: u64) -> Value {
        self.constant(ty, (0..ty.lanes()).map(|_| lane))
    }

    /// The lanes of a register's value, if it is a constant.
    pub fn numbers(&self, vector: Value) -> Option<Numbers> {
        match self.function[vector].op {
            Op::Const => Some(SmallVec::from_elem(0, self.ty(vector).lanes() as usize)),
            Op::Vector => self.function.args(vector).iter().map(|&lane| self.function.as_unsigned(lane)).collect(),
            _ => None,
        }
    }

    /// The number in every lane, if there is one.
    pub fn splat_number(&self, vector: Value) -> Option<u64> {
        self.numbers(vector).filter(|lanes| lanes.iter().all(|&lane| lane == lanes[0])).map(|lanes| lanes[0])
    }

    pub fn bitcast(&mut self, mut vector: Value, ty: Type) -> Value {
        if self.function[vector].op == Op::Bitcast && self.ty(vector) != ty {
            vector = self.function.arg(vector, 0);
        }
        let from = self.ty(vector);
        if from == ty {
            return vector;
        }
        if self.is_undef(vector) {
            return self.undef(ty);
        }
        let Some(lanes) = self.numbers(vector) else { return self.inst(Op::Bitcast, ty, &[vector], 0) };
        let bytes = lanes.iter().flat_map(|lane| lane.to_le_bytes().into_iter().take(from.element().bytes() as usize));
        let bytes: SmallVec<[u8; 16]> = bytes.collect();
        let lanes = bytes.chunks(ty.element().bytes() as usize);
        self.constant(ty, lanes.map(|lane| lane.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))))
    }

    /// The same bits as integer lanes of this width.
    pub fn as_ints(&mut self, vector: Value, bits: u32) -> Option<Value> {
        Some(self.bitcast(vector, self.registers.ints(bits)?))
    }

    /// The address of a new stack slot for `count` registers.
    pub fn stack_slot(&mut self, count: usize) -> (Value, Access) {
        let align = u64::from(self.registers.bytes());
        let slot = self.function.slots.push(Slot { size: align * count as u64, align });
        (self.function.create(Op::Slot, Type::PTR, &[], slot.0.into()), Access::aligned(align))
    }

    fn address(&mut self, base: Value, offset: u64) -> Value {
        if offset == 0 {
            return base;
        }
        let ty = self.ty(base);
        let offset = self.int(self.layout.without_pointers(ty), offset);
        self.inst(Op::PtrAdd, ty, &[base, offset], 0)
    }

    pub fn load(&mut self, ty: Type, base: Value, offset: u64, access: Access) -> Value {
        let address = self.address(base, offset);
        self.inst(Op::Load, ty, &[address], access.at_offset(offset).0)
    }

    pub fn store(&mut self, value: Value, base: Value, offset: u64, access: Access) {
        let address = self.address(base, offset);
        self.inst(Op::Store, Type::VOID, &[address, value], access.at_offset(offset).0);
    }
}

fn ones(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

fn sign_bit(ty: Type) -> u64 {
    1 << (ty.element_bits() - 1)
}

//! The place where instructions are being emitted: the end of a block that is filled in forward order.
//!
//! Patterns emit through it, and so does the code for calls, returns and frames.

use tenonc_ir::{self as ir, Block, Error, Flags, Op, Result, Type, Value};
use tenonc_isa::{AddressKindId, Opcode};
use tenonc_mir::{self as mir, Address, Constraint, Inst, Operand, Reg, RegOperand, Role, VReg};

use super::cover::Cover;
use super::emit::Emission;
use super::{Context, Input, address};

pub struct Site<'a> {
    pub context: &'a Context<'a>,
    pub ir: &'a ir::Function,
    pub mir: &'a mut mir::Function,
    /// The origin of the IR instruction being selected.
    pub origin: Value,
    pub(super) input: &'a Input<'a>,
    pub(super) cover: &'a Cover,
    pub(super) state: &'a mut Emission,
    /// In the IR's numbering.
    pub(super) block: Block,
}

impl Site<'_> {
    /// The register that holds an argument of the instruction: `NONE` for `Undef`. A constant is made right here.
    pub fn input(&mut self, value: Value) -> Result<Reg> {
        match self.ir[value].op {
            Op::Undef => Ok(Reg::NONE),
            _ if self.ir[value].block.is_none() => Ok(self.make_constant(value)?.into()),
            _ => self.register(value),
        }
    }

    /// An argument of the instruction as an address, with room for a further displacement of 64 bytes.
    pub fn address(&mut self, value: Value, kind: AddressKindId) -> Result<Address> {
        let sum = address::plain(self.input, value, kind, 64);
        self.address_of(&sum.ok_or_else(|| self.error("the target has no address that is just a register"))?)
    }

    /// The same, unless the kind has no displacements to leave room in.
    pub fn plain_address(&mut self, value: Value, kind: AddressKindId) -> Result<Address> {
        let sum = [64, 0].into_iter().find_map(|room| address::plain(self.input, value, kind, room));
        self.address_of(&sum.ok_or_else(|| self.error("the target has no address that is just a register"))?)
    }

    /// The register that the instruction must define for `value`, unless nothing uses it.
    pub fn result(&mut self, value: Value) -> Option<VReg> {
        if self.cover.facts[value].uses == 0 {
            return None;
        }
        if self.state.values[value].register.is_none() {
            let register = self.temporary(self.ir.ty(value));
            self.name_register(register, value);
            self.state.values[value].register = register;
        }
        Some(self.state.values[value].register)
    }

    /// A new register for one of the target's register types.
    pub fn temporary(&mut self, ty: Type) -> VReg {
        self.mir.add_vreg(ty, self.context.coverage.class_of(ty))
    }

    /// Appends an instruction, giving it the current origin if it has none.
    #[inline]
    pub fn push(&mut self, mut inst: Inst) {
        if inst.origin.is_none() {
            inst.origin = self.origin;
        }
        self.note_flags(&inst);
        self.state.insts.push(inst);
    }

    /// Whether the block has no instruction yet.
    pub fn is_at_start(&self) -> bool {
        self.state.insts.is_empty()
    }

    #[cold]
    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::new(message).at(self.origin)
    }

    /// Records that a new register holds `value`, and no more bits than matter.
    #[inline]
    pub(super) fn name_register(&mut self, register: VReg, value: Value) {
        let ir::Inst { ty, flags, origin, .. } = self.ir[value];
        let is_halved = flags.contains(Flags::LOW_HALF) && ty.is_vector() && ty.lanes() > 1;
        self.mir.vregs[register].ty = if is_halved { ty.element().by(ty.lanes() / 2) } else { ty };
        self.mir.vregs[register].origin = origin;
    }

    /// The register of a value that has been emitted, or of a constant, which may be shared with other users.
    #[inline]
    pub(super) fn register(&mut self, value: Value) -> Result<Reg> {
        let inst = &self.ir[value];
        if inst.block.is_none() {
            return if inst.op == Op::Undef { Ok(Reg::NONE) } else { Ok(self.shared_constant(value)?.into()) };
        }
        match self.state.values[value].register.get() {
            Some(register) => Ok(register.into()),
            None => Err(self.error(format!("the result of `{}` is used before it is defined", inst.op))),
        }
    }

    /// `reg`, or for `NONE` a real register that holds anything.
    #[inline]
    pub(super) fn defined(&mut self, reg: Reg, ty: Type) -> VReg {
        reg.as_virtual().unwrap_or_else(|| {
            let register = self.temporary(ty);
            let class = self.mir.vregs[register].class;
            let result = RegOperand { reg: register.into(), ty, class, role: Role::Def, constraint: Constraint::Any };
            let inst = self.mir.create_pseudo(Opcode::UNDEFINED, &[Operand::Reg(result)]);
            self.push(inst);
            register
        })
    }
}

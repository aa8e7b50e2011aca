//! Operands. A register keeps its type to the end, and an address is one operand however many parts it has.

use std::fmt;

use tenonc_ir::{Block, SlotId, SymbolId, Type, entity};
use tenonc_isa::{ClassId, Condition, IndexExtension, PhysReg, RelocationId, Shape, UnitSet};

entity!(VReg(u32), "%");
entity!(ConstantId(u32), "constant");
entity!(JumpTableId(u32), "table");
entity!(BlockAddressId(u32), "block_address");

/// A virtual register, a physical one, or none.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Reg(u32);

impl Reg {
    pub const NONE: Self = Self(u32::MAX);
    const PHYSICAL: u32 = 1 << 31;

    /// A physical register, as an operand takes it.
    #[must_use]
    pub fn modified(self, modifiers: tenonc_isa::Modifiers) -> Self {
        Self(self.0 | u32::from(modifiers.bits()) << u16::BITS)
    }

    pub fn modifiers(self) -> tenonc_isa::Modifiers {
        let bits = if self.as_physical().is_some() { self.0 >> u16::BITS } else { 0 };
        tenonc_isa::Modifiers::from_bits_truncate(bits as u8)
    }

    #[inline]
    pub fn is_none(self) -> bool {
        self == Self::NONE
    }

    #[inline]
    pub fn as_virtual(self) -> Option<VReg> {
        (self.0 < Self::PHYSICAL).then_some(VReg(self.0))
    }

    #[inline]
    pub fn as_physical(self) -> Option<PhysReg> {
        (self.0 >= Self::PHYSICAL && !self.is_none()).then_some(PhysReg(self.0 as u16))
    }
}

impl Default for Reg {
    fn default() -> Self {
        Self::NONE
    }
}

impl From<VReg> for Reg {
    #[inline]
    fn from(register: VReg) -> Self {
        Self(register.0)
    }
}

impl From<PhysReg> for Reg {
    #[inline]
    fn from(register: PhysReg) -> Self {
        Self(Self::PHYSICAL | u32::from(register.0))
    }
}

impl fmt::Debug for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_physical() {
            Some(register) => register.fmt(f),
            None => VReg(self.0).fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Use,
    Def,
    /// Written before the inputs have all been read, so it shares a register with none but its tied one.
    EarlyDef,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Constraint {
    /// Any register of the class.
    Any,
    Fixed(PhysReg),
    /// A use that must be in the register of the definition with this operand index.
    Tied(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegOperand {
    /// Before allocation, virtual or reserved. `NONE` in a use means that any value will do.
    pub reg: Reg,
    /// The type at which the instruction uses it. This may be narrower than the value in it, which is then
    /// truncated, or wider, and then the extra bits hold anything.
    pub ty: Type,
    pub class: ClassId,
    pub role: Role,
    pub constraint: Constraint,
}

/// Something whose address is not known yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Anchor {
    #[default]
    None,
    Symbol(SymbolId),
    /// It takes the place of the base, until the frame is laid out and it becomes a base and a displacement.
    Slot(SlotId),
    Constant(ConstantId),
    JumpTable(JumpTableId),
    BlockAddress(BlockAddressId),
}

/// base + (index << scale) + displacement + anchor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Address {
    pub base: Reg,
    pub index: Reg,
    pub scale: u8,
    pub extension: IndexExtension,
    /// How the anchor is referred to; `NONE` with no anchor, and for a slot.
    pub relocation: RelocationId,
    pub displacement: i32,
    pub anchor: Anchor,
}

impl Address {
    pub fn based(base: impl Into<Reg>, displacement: i32) -> Self {
        Self { base: base.into(), displacement, ..Self::default() }
    }

    pub fn in_slot(slot: SlotId, displacement: i32) -> Self {
        Self { anchor: Anchor::Slot(slot), displacement, ..Self::default() }
    }

    /// Whether it is one of the addresses of `shape`. One that is still in a slot is not.
    #[inline]
    pub fn has_shape(&self, shape: &Shape) -> bool {
        let index_fits = match self.index.is_none() {
            true => shape.scales == 0,
            false => shape.scales.unbounded_shr(self.scale.into()) & 1 != 0 && shape.extension == self.extension,
        };
        index_fits
            && shape.has_base != self.base.is_none()
            && shape.relocation == (self.anchor != Anchor::None).then_some(self.relocation)
            && shape.displacement.contains(self.displacement.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Operand {
    Reg(RegOperand),
    Immediate(i64),
    Address(Address),
    Symbol {
        anchor: Anchor,
        offset: i32,
        relocation: RelocationId,
    },
    Condition(Condition),
    /// Until layout, a branch's target: the position of an edge among its block's.
    Edge(u32),
    /// After layout, a branch's target.
    Block(Block),
    /// Registers that the instruction destroys, after it has read its inputs and before it writes its results.
    Clobbers(UnitSet),
}

impl Operand {
    /// An operand that a calling convention adds to an instruction's declared ones.
    pub fn fixed(reg: impl Into<Reg>, ty: Type, class: ClassId, role: Role, register: PhysReg) -> Self {
        Self::Reg(RegOperand { reg: reg.into(), ty, class, role, constraint: Constraint::Fixed(register) })
    }

    #[inline]
    pub fn as_reg(&self) -> Option<&RegOperand> {
        match self {
            Self::Reg(operand) => Some(operand),
            _ => None,
        }
    }

    #[inline]
    pub fn as_address(&self) -> Option<&Address> {
        match self {
            Self::Address(address) => Some(address),
            _ => None,
        }
    }

    /// Visits each register that the operand names, with whether it is written.
    #[inline]
    pub fn for_each_reg(&self, mut visit: impl FnMut(Reg, bool)) {
        match self {
            Self::Reg(operand) if !operand.reg.is_none() => visit(operand.reg, operand.role != Role::Use),
            Self::Address(address) => {
                [address.base, address.index]
                    .into_iter()
                    .filter(|reg| !reg.is_none())
                    .for_each(|reg| visit(reg, false));
            }
            _ => {}
        }
    }

    #[inline]
    pub fn for_each_reg_mut(&mut self, mut visit: impl FnMut(&mut Reg, bool)) {
        match self {
            Self::Reg(operand) if !operand.reg.is_none() => visit(&mut operand.reg, operand.role != Role::Use),
            Self::Address(address) => {
                for reg in [&mut address.base, &mut address.index] {
                    if !reg.is_none() {
                        visit(reg, false);
                    }
                }
            }
            _ => {}
        }
    }
}

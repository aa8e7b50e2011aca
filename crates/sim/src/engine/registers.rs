//! Which slots each register and each state has.

use smallvec::SmallVec;
use tenonc_ir::Type;
use tenonc_isa::{ClassId, Isa, PhysReg, StateId};

use super::step::FIRST_REGISTER;
use crate::Value;

/// Slots with the number of bits in each, least significant first.
pub type Place = SmallVec<[(u32, u32); 2]>;

pub struct Layout {
    registers: Vec<Place>,
    states: Vec<Place>,
    pub first_free: u32,
}

impl Layout {
    pub fn new(isa: &Isa) -> Self {
        let mut first_free = FIRST_REGISTER;
        let mut allocate = |bits: u32| -> Place {
            let (first, bits) = (first_free, bits.min(Value::MAX_BITS));
            first_free += bits.div_ceil(64);
            (first..first_free).map(|slot| (slot, (bits - 64 * (slot - first)).min(64))).collect()
        };
        let mut registers: Vec<Place> = Vec::new();
        for (id, register) in isa.registers.iter() {
            let classes = isa.classes.values().iter().filter(|class| class.registers.contains(&id));
            let widest = classes.flat_map(|class| &class.types).map(|ty| ty.bits()).max();
            // With no slots, it reads as 0 and takes no writes.
            let place = if isa.classes.values().iter().any(|class| class.zero_register == Some(id)) {
                Place::new()
            } else if register.parts.is_empty() {
                allocate(widest.unwrap_or(isa.pointer.bits()))
            } else {
                register.parts.iter().flat_map(|part| registers[part.index()].clone()).collect()
            };
            registers.push(place);
        }
        let states = isa.states.values().iter().map(|state| allocate(state.ty.bits())).collect();
        Self { registers, states, first_free }
    }

    pub fn register(&self, register: PhysReg) -> &Place {
        &self.registers[register.index()]
    }

    pub fn state(&self, state: StateId) -> &Place {
        &self.states[state.index()]
    }
}

/// How many of a register's bits change when an operand of type `ty` is written. Those beyond the type become 0.
///
/// A class's `clears_above` decides. Without one, a result keeps the rest only of a register that it also reads.
pub fn written_bits(isa: &Isa, register: PhysReg, class: ClassId, ty: Type, is_read: bool) -> u32 {
    let mut names = isa.registers[register].narrow_names.iter().map(|name| name.0);
    let named = names.find(|&bits| bits >= ty.bits());
    match isa.classes[class].clears_above {
        Some(least) if isa.registers[register].narrow_names.is_empty() && ty.bits() < least => ty.bits().max(8),
        Some(least) => named.filter(|&bits| bits < least).unwrap_or(u32::MAX),
        None if is_read => ty.bits(),
        None => u32::MAX,
    }
}

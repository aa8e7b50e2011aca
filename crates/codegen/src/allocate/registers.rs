//! The registers that one function may use, in the form in which allocation asks about them.

use tenonc_ir::Table;
use tenonc_isa::{ClassId, Isa, PhysReg, UnitSet};
use tenonc_mir::Frame;

#[derive(Clone, Default)]
pub struct Class {
    /// In order of preference: those that cost no save come first.
    pub order: Vec<(PhysReg, UnitSet)>,
    pub units: UnitSet,
    /// The first class that it overlaps. Values compete only within a bank.
    pub bank: usize,
    members: Table<PhysReg, bool>,
}

impl Class {
    #[inline]
    pub fn contains(&self, register: PhysReg) -> bool {
        self.members[register]
    }

    #[inline]
    pub fn first_outside(&self, taken: UnitSet) -> Option<PhysReg> {
        if (self.units & !taken).is_empty() {
            return None;
        }
        self.order.iter().find(|(_, units)| !units.overlaps(taken)).map(|&(register, _)| register)
    }
}

#[derive(Default)]
pub struct Registers {
    pub classes: Table<ClassId, Class>,
    pub units: Table<PhysReg, UnitSet>,
    /// The first unit of each, and how many it has.
    pub extents: Table<PhysReg, (u16, u16)>,
    pub allocatable: UnitSet,
    pub preserved: UnitSet,
    reserved: UnitSet,
}

impl Registers {
    pub fn compute(&mut self, isa: &Isa, frame: &Frame) {
        if !self.units.is_empty() && (self.preserved, self.reserved) == (frame.preserved, frame.reserved) {
            return;
        }
        (self.preserved, self.reserved) = (frame.preserved, frame.reserved);
        self.allocatable = UnitSet::EMPTY;
        self.units.clear();
        self.extents.clear();
        for register in isa.registers.values() {
            self.units.push(register.units);
            self.extents.push((register.units.iter().next().map_or(0, |unit| unit.0), register.units.len() as u16));
        }
        self.classes.resize(isa.classes.len(), Class::default());
        for (id, described) in isa.classes.iter() {
            let class = &mut self.classes[id];
            class.order.clear();
            class.members.reset(isa.registers.len(), false);
            class.units = UnitSet::EMPTY;
            let unusable = frame.reserved | !described.allocatable;
            for is_preserved in [false, true] {
                for &register in &described.registers {
                    let units = self.units[register];
                    if !units.overlaps(unusable) && units.overlaps(frame.preserved) == is_preserved {
                        class.order.push((register, units));
                        class.members[register] = true;
                        class.units |= units;
                    }
                }
            }
            let mut classes = isa.classes.values().iter();
            class.bank = classes.position(|other| other.allocatable.overlaps(class.units)).unwrap_or(id.index());
            self.allocatable |= class.units;
        }
    }
}

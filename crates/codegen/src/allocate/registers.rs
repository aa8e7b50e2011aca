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
    /// How many units one of its registers has.
    pub width: i32,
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
        self.units.extend(isa.registers.values().iter().map(|register| register.units));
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
            class.width = class.order.first().map_or(1, |(_, units)| units.len()) as i32;
            self.allocatable |= class.units;
        }
    }
}

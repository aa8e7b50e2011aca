//! The instructions that need no moves: each input is in a suitable register, and the result's is free.
//!
//! Most are like that. They get the registers that [`super::instruction`] would give them, for a fraction of the work.

use tenonc_isa::{ClassId, OperandKind, PhysReg, UnitSet};
use tenonc_mir::{Constraint, Inst, Operand, Reg, RegOperand, Role, VReg};

use super::assign::Walk;

const MAX_INPUTS: usize = 4;

#[derive(Default)]
struct Inputs {
    read: UnitSet,
    /// The values that are not needed afterwards, and their units.
    dying: [VReg; MAX_INPUTS],
    dying_count: usize,
    freed: UnitSet,
}

impl Walk<'_> {
    /// Changes nothing unless it succeeds.
    #[inline]
    pub fn assign_plainly(&mut self, inst: &Inst) -> Option<()> {
        let (mut inputs, mut result, mut tied) = (Inputs::default(), None, None);
        for (index, operand) in self.function.operands(inst).iter().enumerate() {
            match *operand {
                Operand::Reg(RegOperand { reg, class, role: Role::Use, constraint, .. }) => {
                    let (register, dies) = self.read(&mut inputs, reg.as_virtual()?, class)?;
                    match constraint {
                        Constraint::Any => {}
                        Constraint::Tied(_) if dies && tied.is_none() => tied = Some(register),
                        _ => return None,
                    }
                }
                Operand::Reg(RegOperand { reg, class, role: Role::Def, constraint: Constraint::Any, .. }) => {
                    result.is_none().then_some(())?;
                    result = Some((reg.as_virtual()?, class));
                }
                Operand::Address(ref address) => {
                    for reg in [address.base, address.index] {
                        let Some(value) = reg.as_virtual() else { continue };
                        let isa = self.facts.isa;
                        let OperandKind::Address(kind) = isa[inst.opcode].operands.get(index)?.kind else {
                            return None;
                        };
                        self.read(&mut inputs, value, isa.address_kinds[kind].class)?;
                    }
                }
                Operand::Reg(_) | Operand::Clobbers(_) => return None,
                _ => {}
            }
        }
        let chosen = match result {
            Some((value, class)) => self.free_result(&inputs, value, class, tied)?,
            None => PhysReg::NONE,
        };

        let values = &self.out.values;
        let place = |reg: &mut Reg| {
            if let Some(value) = reg.as_virtual() {
                *reg = values[value].register.into();
            }
        };
        for operand in self.function.operands_mut(inst) {
            match operand {
                Operand::Reg(RegOperand { reg, role: Role::Use, .. }) => place(reg),
                Operand::Reg(RegOperand { reg, .. }) => *reg = chosen.into(),
                Operand::Address(address) => {
                    place(&mut address.base);
                    place(&mut address.index);
                }
                _ => {}
            }
        }
        self.occupied = self.occupied & !inputs.freed;
        for &value in &inputs.dying[..inputs.dying_count] {
            self.out.values[value].register = PhysReg::NONE;
        }
        if let Some((value, _)) = result {
            self.out.written |= self.units(chosen);
            self.define(value, chosen);
        }
        Some(())
    }

    /// The register that an input is in, if that will do, and whether this is its last use.
    #[inline(always)]
    fn read(&self, inputs: &mut Inputs, value: VReg, class: ClassId) -> Option<(PhysReg, bool)> {
        let register = self.register_of(value).filter(|&it| self.facts.registers.classes[class].contains(it))?;
        let (units, dies) = (self.units(register), self.facts.liveness.live_until(value, self.position + 1).is_none());
        inputs.read |= units;
        if dies {
            *inputs.dying.get_mut(inputs.dying_count)? = value;
            inputs.dying_count += 1;
            inputs.freed |= units;
        }
        Some((register, dies))
    }

    /// The register for the result, unless something would have to make way or the instruction is to be dropped.
    #[inline]
    fn free_result(&self, inputs: &Inputs, value: VReg, class: ClassId, tied: Option<PhysReg>) -> Option<PhysReg> {
        let (class, home) = (&self.facts.registers.classes[class], self.home(value, self.position + 1));
        if self.is_made_on_demand(value, home) {
            return None;
        }
        if let Some(register) = tied {
            return (home.is_none_or(|home| home == register) && class.contains(register)).then_some(register);
        }
        let surviving = self.occupied & !inputs.freed;
        match home.filter(|&home| class.contains(home) && !self.units(home).overlaps(surviving & inputs.read)) {
            Some(home) => (!self.units(home).overlaps(surviving)).then_some(home),
            None => self.unplanned_register(value, self.position + 1, class, surviving),
        }
    }
}

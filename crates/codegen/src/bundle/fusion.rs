//! A comparison has to wait a packet for its input. A branch that compares for itself can read that as new.
//!
//! ```text
//! { r0 = load }  { p = r0 == 1;  if (p.new) jump }      becomes      { r0 = load;  if (r0.new == 1) jump }
//! ```

use smallvec::SmallVec;
use tenonc_isa::{Comparison, Datum, Given, Isa, Opcode, OperandKind, Widening};
use tenonc_mir::packet::condition;
use tenonc_mir::{Function, Input, Inst, Operand};

use super::open::Machine;
use super::{Bundler, with_hint};
use crate::live::Live;
use crate::physical::{touched, units};

/// How far back the load of a narrow value is looked for.
const MOST_SEARCHED: usize = 8;

impl Bundler {
    /// Puts the instructions at these two positions in the open packet as one, if they can be.
    pub(super) fn fuse(
        &mut self,
        machine: Machine<'_>,
        live: &Live,
        function: &mut Function,
        compare: usize,
        branch: usize,
    ) -> Option<()> {
        let (isa, test, jump) = (machine.isa, self.members[compare], self.members[branch].inst);
        let Comparison { predicate, sides } = isa[test.inst.opcode].comparison?;
        let (tested, wanted, _) = condition(isa, jump.opcode, function.operands(&jump))?;
        let is_branch = isa[jump.opcode].effects == tenonc_isa::Effects::BRANCH;
        let Operand::Block(target) = *function.operands(&jump).iter().find(|it| matches!(it, Operand::Block(_)))?
        else {
            return None;
        };
        (is_branch && test.writes == units(isa, tested) && !test.writes.overlaps(live.on_exit(function, self.block)))
            .then_some(())?;
        let predicate = if wanted { predicate } else { predicate.negated() };
        let side = |given| match given {
            Given::Number(number) => Some(Input::Immediate(number)),
            Given::Operand(index) => match function.operands(&test.inst)[usize::from(index)] {
                Operand::Reg(operand) => Some(Input::Reg(operand.reg)),
                Operand::Immediate(number) => Some(Input::Immediate(number)),
                _ => None,
            },
            _ => None,
        };
        let (left, right) = (side(sides[0])?, side(sides[1])?);
        let width = function.operands(&test.inst).iter().filter_map(Operand::as_reg).map(|it| it.ty.bits()).max()?;
        for &opcode in &machine.format.comparing_branches {
            let own = isa[opcode].comparison.filter(|_| isa[opcode].features & !function.features == 0);
            for (predicate, sides) in [(predicate, [left, right]), (predicate.swapped(), [right, left])] {
                let Some(own) = own.filter(|own| own.predicate == predicate) else { continue };
                let Some(inputs) = self.inputs(isa, opcode, own.sides, sides, Input::Block(target)) else { continue };
                let wide = isa[opcode].operands.iter().find_map(|it| match it.kind {
                    OperandKind::Register { ty, .. } => Some(ty.bits()),
                    _ => None,
                })?;
                let is_extended = |is_signed: bool| {
                    (predicate.is_equality() || predicate.is_signed() == is_signed)
                        && sides
                            .iter()
                            .all(|&side| self.is_extended(isa, function, compare, side, [width, wide], is_signed))
                };
                if width != wide && !is_extended(false) && !is_extended(true) {
                    return None;
                }
                let mut inst = Inst {
                    origin: jump.origin,
                    rule: jump.rule,
                    ..function.create(isa, opcode, &[], &inputs, &[]).ok()?
                };
                inst.opcode = with_hint(isa, function, self.block, &inst);
                let member = self.member(machine, function, inst, branch);
                if self.open.admit(machine, function, &member).is_ok() {
                    self.is_placed[compare] = true;
                    return Some(());
                }
            }
        }
        None
    }

    /// Whether what the instruction at `position` takes as so many `bits` is known to be extended to `wide` ones.
    fn is_extended(
        &self,
        isa: &Isa,
        function: &Function,
        position: usize,
        side: Input,
        [bits, wide]: [u32; 2],
        is_signed: bool,
    ) -> bool {
        let reg = match side {
            Input::Immediate(number) if is_signed => return matches!(number >> (bits - 1), 0 | -1),
            Input::Immediate(number) => return number.unbounded_shr(bits) == 0,
            Input::Reg(reg) => reg,
            _ => return false,
        };
        let mut earlier = self.insts[..position].iter().rev().take(MOST_SEARCHED);
        let Some(writer) = earlier.find(|inst| touched(isa, function, inst).1.overlaps(units(isa, reg))) else {
            return false;
        };
        let wanted = if is_signed { Widening::Sign(wide) } else { Widening::Zero(wide) };
        let data = isa[writer.opcode].transfer.iter().flat_map(|transfer| &transfer.data);
        data.zip(&isa[writer.opcode].accesses).any(|(datum, access)| {
            matches!(*datum, Datum::Register { operand, widening, .. }
                if widening == wanted && access.ty.bits() == bits && function.operands(writer)[usize::from(operand)].as_reg().is_some_and(|it| it.reg == reg))
        })
    }

    /// The inputs with which a branch that compares `own` compares `sides`.
    fn inputs(
        &self,
        isa: &Isa,
        opcode: Opcode,
        own: [Given; 2],
        sides: [Input; 2],
        target: Input,
    ) -> Option<SmallVec<[Input; 4]>> {
        let description = &isa[opcode];
        let mut inputs: SmallVec<[Input; 4]> = description.operands.iter().map(|_| target).collect();
        for (own, side) in own.into_iter().zip(sides) {
            let Given::Operand(index) = own else {
                matches!(side, Input::Immediate(number) if own == Given::Number(number)).then_some(())?;
                continue;
            };
            let fits = match (description.operands[usize::from(index)].kind, side) {
                (OperandKind::Immediate(range), Input::Immediate(number)) => isa.admits(range, number),
                (OperandKind::Register { class, .. }, Input::Reg(reg)) => {
                    isa.classes[class].registers.contains(&reg.as_physical()?)
                        && self.open.has_written(units(isa, reg)) == (description.packing.new >> index & 1 != 0)
                }
                _ => false,
            };
            inputs[usize::from(index)] = fits.then_some(side)?;
        }
        Some(inputs)
    }
}

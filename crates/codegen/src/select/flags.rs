//! Avoids setting the flags to what they hold already.
//!
//! Every user of a condition asks for its comparison afresh. It is left out if the last instruction to write the
//! flags was the same one, or computed the value that is being compared with zero.

use smallvec::SmallVec;
use tenonc_ir::Op;
use tenonc_isa::{Condition, Effects, Opcode, StateSet};
use tenonc_mir::{Constraint, Input, Inst, Operand, Role, VReg};

use super::Site;
use super::cover::Choice;

/// How many instructions back the flags' writer may be, so that its results do not live much longer.
const MAX_DISTANCE: usize = 16;

impl Site<'_> {
    /// The flags that an instruction reads, and those that it writes.
    #[inline]
    fn flags_of(&self, inst: &Inst) -> (StateSet, StateSet) {
        let isa = self.context.isa;
        let description = &isa[inst.opcode];
        if inst.opcode == Opcode::INLINE_ASM || description.effects.contains(Effects::CALL) {
            return (0, isa.flags);
        }
        (description.reads & isa.flags, description.writes & isa.flags)
    }

    /// Call it right before appending `inst`.
    #[inline]
    pub(super) fn note_flags(&mut self, inst: &Inst) {
        if self.flags_of(inst).1 != 0 {
            self.state.flag_writer = Some(self.state.insts.len());
        }
    }

    /// Whether an instruction's results and flags follow from its operands alone.
    fn is_repeatable(&self, inst: &Inst) -> bool {
        let (isa, description) = (self.context.isa, &self.context.isa[inst.opcode]);
        !inst.opcode.is_pseudo()
            && description.effects.is_empty()
            && description.reads | description.writes & !isa.flags == 0
    }

    /// The results of the last instruction to write the flags, if it is this one.
    #[inline]
    pub(super) fn repeated(&self, opcode: Opcode, inputs: &[Input]) -> Option<SmallVec<[VReg; 2]>> {
        let position = self.state.flag_writer?;
        let last = &self.state.insts[position];
        if last.opcode != opcode || !self.is_repeatable(last) || self.state.insts.len() - position > MAX_DISTANCE {
            return None;
        }
        let (operands, declared) = (self.mir.operands(last), &self.context.isa[opcode].operands);
        let mut tied = operands[declared.len()..].iter();
        let (mut inputs, mut results) = (inputs.iter(), SmallVec::new());
        for (operand, info) in operands.iter().zip(declared) {
            if info.is_written {
                let register = operand.as_reg()?.reg.as_virtual()?;
                results.push(self.definition(register).map(|_| register)?);
            }
            if info.is_read {
                let is_same = match (if info.is_written { tied.next()? } else { operand }, inputs.next()?) {
                    (Operand::Reg(old), Input::Reg(new)) => old.reg == *new,
                    (Operand::Immediate(old), Input::Immediate(new)) => old == new,
                    _ => false,
                };
                is_same.then_some(())?;
            }
        }
        Some(results)
    }

    /// For a comparison with zero, the condition that says the same after the instruction that computed the value.
    /// That instruction is moved here if others have written the flags since.
    pub(super) fn implied_condition(&mut self, choice: &Choice) -> Option<Condition> {
        let (ir, compare) = (self.ir, choice.root);
        if ir[compare].op != Op::ICmp || ir.as_unsigned(ir.arg(compare, 1)) != Some(0) {
            return None;
        }
        let value = ir.arg(compare, 0);
        let register = self.state.values[value].register.get().filter(|_| ir[value].block == self.block)?;
        let definition = self.definition(register)?;
        let description = &self.context.isa[definition.opcode];
        let test = description.zero_tests.iter().find(|test| test.0 == ir[compare].int_predicate())?;
        let is_first_result = description.results().next() == Some(definition.operand.into());
        if !is_first_result || !self.cover.other_roots(choice).is_empty() {
            return None;
        }
        let back = self.state.insts.iter().rev().take(MAX_DISTANCE).position(|inst| {
            let result = self.mir.operands(inst).get(usize::from(definition.operand)).and_then(Operand::as_reg);
            result.is_some_and(|result| {
                result.reg == register.into() && result.role != Role::Use && result.ty == ir.ty(value)
            })
        })?;
        let position = self.state.insts.len() - 1 - back;
        if self.state.flag_writer != Some(position) {
            self.can_move_to_end(position).then_some(())?;
            self.state.insts[position..].rotate_left(1);
            self.state.flag_writer = Some(self.state.insts.len() - 1);
        }
        Some(test.1)
    }

    fn can_move_to_end(&self, position: usize) -> bool {
        let (inst, later) = (&self.state.insts[position], &self.state.insts[position + 1..]);
        let mut results = SmallVec::<[_; 2]>::new();
        for operand in self.mir.operands(inst).iter().filter_map(Operand::as_reg) {
            if matches!(operand.constraint, Constraint::Fixed(_)) {
                return false;
            }
            results.extend((operand.role != Role::Use).then_some(operand.reg));
        }
        let mut is_needed = false;
        for operand in later.iter().flat_map(|other| self.mir.operands(other)) {
            operand.for_each_reg(|register, _| is_needed |= results.contains(&register));
            is_needed |= matches!(operand, Operand::Clobbers(_));
        }
        !is_needed && self.is_repeatable(inst) && self.live_flags(later) & self.flags_of(inst).1 == 0
    }

    /// The flags that are live before the last instructions of a block.
    pub(super) fn live_flags(&self, insts: &[Inst]) -> StateSet {
        insts.iter().rev().fold(0, |live, inst| self.live_flags_before(inst, live))
    }

    pub(super) fn live_flags_before(&self, inst: &Inst, live_after: StateSet) -> StateSet {
        let (reads, writes) = self.flags_of(inst);
        let conditions = self.mir.operands(inst).iter().filter_map(|operand| match *operand {
            Operand::Condition(condition) => Some(self.context.isa.conditions[condition].reads),
            _ => None,
        });
        live_after & !writes | conditions.reduce(|a, b| a | b).unwrap_or(reads)
    }
}

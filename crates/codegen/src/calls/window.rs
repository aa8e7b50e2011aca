//! Register windows: a callee finds its arguments under other names than its caller gave them.
//!
//! Every function is allocated as if it had a window of its own. One that turns out to need nothing but the
//! registers that it shares with its caller gets none, and the frame gives those the caller's names.

use tenonc_isa::{PhysReg, UnitSet};
use tenonc_mir::{Constraint, Function, Operand};

use super::{Assignment, Conventions, Location};

#[derive(Clone, Debug)]
pub struct Window {
    /// Each register that the two share: its name in the caller, and in the callee.
    pub shared: Vec<(PhysReg, PhysReg)>,
    /// The registers that only a new window provides.
    pub fresh: UnitSet,
}

impl Window {
    /// No register needs saving, but the first fresh one that a function takes costs it a window.
    pub(super) fn price_registers(&self, function: &mut Function) {
        // Inline assembly may name any register in its text.
        function.frame.keeps_frame_pointer |= function.frame.has_calls || !function.inline_asms.is_empty();
        function.frame.preserved = if function.frame.keeps_frame_pointer { UnitSet::EMPTY } else { self.fresh };
    }

    /// For a function that stays in its caller's window.
    pub(crate) fn rename_for_caller(&self, function: &mut Function) {
        let outer = |inner: PhysReg| self.shared.iter().find(|pair| pair.1 == inner).map_or(inner, |pair| pair.0);
        for operand in &mut function.operands {
            operand.for_each_reg_mut(|reg, _| *reg = reg.as_physical().map_or(*reg, |inner| outer(inner).into()));
            if let Operand::Reg(operand) = operand
                && let Constraint::Fixed(register) = &mut operand.constraint
            {
                *register = outer(*register);
            }
        }
    }
}

impl Assignment {
    /// The same places, by the names that they have in the function that is called.
    #[inline]
    pub(super) fn inside(mut self, conventions: &Conventions) -> Self {
        for &(outer, inner) in conventions.window.iter().flat_map(|window| &window.shared) {
            let passed = self.locations.iter_mut().filter(|location| **location == Location::Register(outer));
            passed.for_each(|location| *location = Location::Register(inner));
        }
        self
    }
}

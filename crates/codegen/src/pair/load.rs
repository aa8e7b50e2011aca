//! How busy a block keeps each of the processor's units, and so whether a merge would slow it down.

use tenonc_isa::{Model, Opcode};
use tenonc_mir::Inst;

use crate::coverage::Coverage;

/// Cycles of work for each unit, and last the number of instructions.
#[derive(Clone, Copy, Default)]
pub(super) struct Load([i32; Model::MAX_UNITS + 1]);

impl Load {
    pub fn of(coverage: &Coverage<'_>, insts: &[Inst]) -> Self {
        let real = insts.iter().filter(|inst| !inst.opcode.is_none() && !inst.opcode.is_pseudo());
        real.fold(Self::default(), |load, inst| load.with(coverage, inst.opcode, 1))
    }

    #[must_use]
    pub fn with(mut self, coverage: &Coverage<'_>, opcode: Opcode, times: i32) -> Self {
        for &(unit, cycles) in &coverage.timing(opcode).uses {
            self.0[usize::from(unit)] += times * i32::from(cycles);
        }
        self.0[Model::MAX_UNITS] += times;
        self
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|unit| self.0[unit] + other.0[unit]))
    }

    pub fn adds_work(&self) -> bool {
        self.0.iter().any(|&cycles| cycles > 0)
    }

    /// The name of the busiest resource, and the cycles that it takes.
    pub fn critical<'a>(&self, model: &'a Model) -> (&'a str, f32) {
        let units =
            model.units.iter().zip(self.0).map(|(unit, work)| (&*unit.name, work as f32 / f32::from(unit.count)));
        let issue = ("issue", self.0[Model::MAX_UNITS] as f32 / f32::from(model.width));
        units.fold(issue, |most, unit| if unit.1 > most.1 { unit } else { most })
    }
}

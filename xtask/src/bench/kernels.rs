//! AMDGPU kernels, whose instructions are counted in the simulator.

use std::path::Path;

use anyhow::Result;

use super::Bench;
use super::table::{Column, Table};
use crate::kernels::{self, Kernel};
use crate::toolchain::LLC;

const COLUMNS: [Column; 4] = [
    Column::new("compile speed, llc / tenonc", "ms", 1),
    Column::new("instructions, tenonc / llc", "run", 0),
    Column::new("without hints, tenonc / llc", "run", 0),
    Column::new("vector registers, tenonc / llc", "used", 0),
];

impl Bench<'_> {
    pub(super) fn kernels(&self) -> Result<Table> {
        Table::of_ratios("kernel", &kernels::named("*.cl")?, &COLUMNS, |name| {
            let kernel = Kernel::new(name, &self.tenonc)?;
            let module = kernel.module(2)?;
            let [mut own, mut other] =
                [&self.tenonc, Path::new(LLC)].map(|compiler| kernel.compile(compiler, &module, 2));
            let (ours, theirs) = (kernel.run(&mut own)?, kernel.run(&mut other)?);
            let [own, other] = self.take_turns([own, other])?.map(|usage| 1e3 * usage.seconds);
            Ok(vec![
                [other, own],
                [ours.instructions, theirs.instructions],
                [ours.without_hints, theirs.without_hints],
                [ours.vector_registers, theirs.vector_registers],
            ])
        })
    }
}

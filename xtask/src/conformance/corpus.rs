//! Real programs, which must print what they print through `llc`.

use anyhow::{Result, anyhow};

use super::case::{Case, Expect};
use super::{Harness, Options, Test};
use crate::corpus::{Program, Variant};
use crate::toolchain::Build;

pub fn tests(options: &Options) -> Result<Vec<Test>> {
    let mut tests = Vec::new();
    for name in &options.programs {
        let program = Program::load(name)?;
        if !options.target.target().freestanding || program.freestanding.is_some() {
            tests.push(Test::new(format!("corpus/{name}"), move |harness| cases(harness, &program)));
        }
    }
    Ok(tests)
}

fn cases(harness: &Harness, program: &Program) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for &ir_level in &harness.options.ir_levels {
        let module = program.module(&harness.toolchain, Variant::at_level(ir_level))?;
        let case = |level| Case { launch: program.quick_run(), ..Case::new(&module, Build::at_level(level)) };
        let output = case(ir_level).through_llc(&harness.toolchain)?.map_err(|why| anyhow!("through llc: {why}"))?;
        let expect = Expect::Output(output);
        cases.extend(harness.options.levels.iter().map(|&level| Case { expect: expect.clone(), ..case(level) }));
    }
    Ok(cases)
}

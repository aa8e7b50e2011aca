//! Real programs, which must print what they print through `llc`.

use anyhow::{Result, anyhow};

use super::case::{Case, Expect};
use super::{Harness, Options, Test};
use crate::corpus::{Program, Variant};
use crate::toolchain::{Assembler, Build};

pub fn tests(options: &Options, assembler: Option<Assembler>) -> Result<Vec<Test>> {
    let mut tests = Vec::new();
    for name in &options.programs {
        let program = Program::load(name)?;
        if !options.target.target().freestanding || program.freestanding.is_some() {
            tests.push(Test::new(format!("corpus/{name}"), move |harness| cases(harness, &program, assembler)));
        }
    }
    Ok(tests)
}

fn cases(harness: &Harness, program: &Program, assembler: Option<Assembler>) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for &ir_level in &harness.options.ir_levels {
        let debug = harness.options.debug;
        let module = program.module(&harness.toolchain, Variant::at_level(ir_level).with_debug(debug))?;
        let case = |level| Case { launch: program.quick_run(), ..Case::new(&module, Build::at_level(level)) };
        // Optimizing with debug information takes `llc` minutes.
        let oracle = case(if debug { 0 } else { ir_level });
        let output = oracle.through_llc(&harness.toolchain)?.map_err(|why| anyhow!("through llc: {why}"))?;
        let expect = Expect::Output(output);
        let build = |level| Build { assembler, ..Build::at_level(level) };
        cases.extend(harness.options.levels.iter().map(|&level| Case {
            expect: expect.clone(),
            build: build(level),
            checks_debug: debug,
            ..case(level)
        }));
    }
    Ok(cases)
}

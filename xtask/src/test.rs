//! The tests that every change must pass, on a machine that may have nothing but Rust.

use anyhow::Result;

use crate::conformance::{self, Suite};
use crate::{packages, process, workspace};

pub fn run() -> Result<()> {
    packages::install(packages::TOOLS)?;
    crate::target::ALL.iter().try_for_each(|target| packages::install(target.packages))?;
    process::show(workspace::cargo().args(["test", "--workspace"]))?;
    crate::kernels::run(&crate::kernels::Options::default())?;
    crate::fuzz::run_briefly()?;
    conformance::run(&conformance::Options {
        suites: vec![Suite::Corpus],
        programs: vec!["zstd".to_owned()],
        ext: Some(workspace::root().join("examples/cache_add.isa")),
        levels: vec![2],
        ir_levels: vec![2],
        ..conformance::Options::default()
    })?;
    conformance::run(&conformance::Options {
        target: crate::target::Choice::AARCH64,
        suites: vec![Suite::Programs, Suite::Corpus, Suite::Csmith, Suite::Sweeps],
        programs: vec!["zlib".to_owned()],
        count: 5,
        seeds: 1,
        levels: vec![2],
        ir_levels: vec![2],
        ..conformance::Options::default()
    })?;
    for target in crate::target::Choice::SAMPLED {
        conformance::run(&conformance::Options {
            target,
            suites: vec![Suite::Programs, Suite::Csmith, Suite::Sim],
            filter: [
                "programs/abi.c",
                "programs/float.c",
                "exception_filters",
                "overflow_intrinsics",
                "sparc",
                "csmith/",
                "sim/",
            ]
            .map(String::from)
            .to_vec(),
            count: 2,
            levels: vec![2],
            ir_levels: vec![2],
            ..conformance::Options::default()
        })?;
    }
    conformance::run(&conformance::Options {
        target: crate::target::Choice::X86_64_V3,
        suites: vec![Suite::Intrinsics, Suite::Programs, Suite::Corpus, Suite::Sweeps],
        filter: ["intrinsics", "vector", "masked", "corpus", "sweeps"].map(str::to_owned).to_vec(),
        programs: vec!["zlib".to_owned()],
        seeds: 1,
        ir_levels: vec![2],
        ..conformance::Options::default()
    })?;
    conformance::run(&conformance::Options {
        suites: vec![Suite::Programs, Suite::Shapes, Suite::Corpus, Suite::Csmith, Suite::Sweeps],
        programs: vec!["zlib".to_owned(), "bzip2".to_owned()],
        count: 10,
        seeds: 2,
        size: 300,
        ..conformance::Options::default()
    })
}

//! Tenon's development tasks. `docs/testing.md` describes them.

mod bench;
mod bootstrap;
mod cache;
mod conformance;
mod corpus;
mod fuzz;
mod kernels;
mod package;
mod packages;
mod process;
mod projects;
mod shapes;
mod sweep;
mod target;
mod test;
mod toolchain;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Tenon's development tasks")]
enum Task {
    /// Install missing Debian packages, then run the tests and a slice of the conformance suites
    Test,
    /// Run programs compiled by tenonc and check what they do
    Conformance(conformance::Options),
    /// Look for wrong code, panics and hangs with random inputs
    Fuzz(fuzz::Options),
    /// Run GPU kernels in the simulator, and compare their results with the host's
    Kernels(kernels::Options),
    /// Measure tenonc and its code against llc
    Bench(bench::Options),
    /// Build real programs into one LLVM module each
    Corpus(corpus::Options),
    /// Build projects from Debian's sources with `tenonc cc`, and run their tests
    Projects(projects::Options),
    /// Build tenonc through itself, and compare what the two builds write
    Bootstrap(bootstrap::Options),
    /// Install tenonc from its packaged crates and from git, and use it outside the checkout
    Package,
    /// Print a module of a shape that tends to make code generators quadratic
    Shape(shapes::Options),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Test => test::run(),
        Task::Conformance(options) => conformance::run(&options),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::Kernels(options) => kernels::run(&options),
        Task::Bench(options) => bench::run(&options),
        Task::Corpus(options) => corpus::run(&options),
        Task::Projects(options) => projects::run(&options),
        Task::Bootstrap(options) => bootstrap::run(&options),
        Task::Package => package::run(),
        Task::Shape(options) => shapes::run(&options),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

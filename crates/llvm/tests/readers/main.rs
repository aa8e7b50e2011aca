//! The two readers against each other, against what LLVM's constructs mean, and against bad input.

mod agreement;
mod bad_input;
mod lowering;
mod support;

//! Tenon's target-independent code generation passes.

pub mod legalize;

//! Tenon's target-independent code generation passes.

pub mod coverage;
pub mod legalize;
pub mod prepare;
pub mod split_aggregates;
pub mod vectors;

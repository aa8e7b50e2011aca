//! Tenon's target-independent code generation passes.

pub mod allocate;
mod asm_goto;
pub mod calls;
pub mod coverage;
mod debug;
mod delay_slots;
mod exceptions;
mod extensions;
pub mod finish;
pub mod frame;
pub mod hindsight;
mod instrument;
pub mod intrinsics;
pub mod layout;
pub mod legalize;
pub mod null_checks;
pub mod pair;
pub mod peephole;
mod physical;
pub mod pipeline;
pub mod prepare;
pub mod protect_branches;
mod protect_stack;
pub mod schedule;
pub mod select;
pub mod split_aggregates;
pub mod vectors;

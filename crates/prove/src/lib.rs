//! Proves that selection patterns and generic expansions compute what they replace.
//!
//! Both sides of each become terms over the same unknowns, and a claim that the two are equal. The solver decides it.
//! What the solver cannot decide is tried on edge and random values, and so is every counterexample before it is shown.

mod catalog;
mod claim;
mod expansion;
mod lemmas;
mod machine;
mod memory;
mod operation;
mod pattern;
mod smt;
mod solver;
mod steps;
mod term;
mod trial;

pub use catalog::{Expansion, expansions};
pub use claim::{Prover, Verdict};
pub use pattern::is_on_integers;
pub use trial::edge;

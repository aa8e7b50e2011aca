//! Tenon's SSA intermediate representation.

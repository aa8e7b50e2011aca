//! Tenon's built-in targets.

pub mod x86_64;

//! Tenon's development tasks.

fn main() {}

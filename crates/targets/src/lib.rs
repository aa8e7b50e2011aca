//! Tenon's built-in targets.

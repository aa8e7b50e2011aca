//! Tenon's target-independent code generation passes.

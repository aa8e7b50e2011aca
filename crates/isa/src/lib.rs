//! Tenon's instruction description language.

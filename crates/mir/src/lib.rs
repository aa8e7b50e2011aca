//! Tenon's machine intermediate representation.

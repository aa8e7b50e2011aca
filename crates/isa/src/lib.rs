//! Tenon's instruction description language, and the tables that it compiles to.
//!
//! `docs/language.md` is the language's reference. An [`Isa`] holds everything that the code generator knows about a
//! machine. It is plain data, whether it was compiled when Tenon was built or from a user's file a moment ago.

mod compile;
mod externals;
mod plan;
mod syntax;
mod tables;

pub use compile::{Compiler, Definitions, LANGUAGE_VERSION, Legalize, Subject};
pub use externals::{Externals, Identifiers, OpaqueFunction};
pub use plan::{Action, Plan};
pub use tables::*;

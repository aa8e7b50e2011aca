//! Lets programs use instructions that no hardware has, given only their descriptions.

mod c;
mod header;
mod runtime;

pub use header::header;
pub use runtime::runtime;

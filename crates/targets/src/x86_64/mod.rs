//! x86-64.

mod calls;
mod frames;
mod system_v;

pub use system_v::SystemV;

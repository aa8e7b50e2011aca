//! x86-64.

mod calls;
mod frames;
mod system_v;
mod target;

pub use system_v::SystemV;
pub use target::TARGET;

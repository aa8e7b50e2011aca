//! Runs instructions that no hardware has, given only their descriptions: in a simulator, or from a program's traps.

mod c;
mod compute;
mod engine;
mod evaluate;
mod header;
mod image;
pub mod kernel;
mod link;
mod linux;
mod memory;
mod profile;
mod runtime;

pub use compute::{NoResult, Value, compute};
pub use engine::{Settings, run};
pub use evaluate::{Machine, evaluate};
pub use header::header;
pub use image::{Image, Segment, Symbol};
pub use linux::Streams;
pub use memory::{Memory, Purpose, Refusal, Region};
pub use profile::{FunctionCount, InstructionCount, Profile};
pub use runtime::runtime;

//! Tenon's machine intermediate representation: a target's instructions, with typed operands.
//!
//! A function passes through three [`Stage`]s. What an instruction does is never stored here; ask the
//! [`tenonc_isa::Isa`].

mod access;
mod alias;
pub mod debug;
mod exceptions;
mod faults;
mod frame;
mod function;
mod inst;
mod operand;
pub mod packet;
mod print;
mod remark;
mod verify;

pub use access::{MemoryAccess, Place};
pub use alias::{Footprint, may_overlap};
pub use exceptions::{Clause, Exceptions};
pub use faults::NullTest;
pub use frame::{Frame, Slot, SlotKind, UnwindOp};
pub use function::{BlockData, Constant, Edge, Function, InlineAsm, JumpTable, Stage, VirtualReg};
pub use inst::{Input, Inst, MemoryReference, Object};
pub use operand::*;
pub use remark::{Remark, Remarks};
pub use tenonc_ir::{Block, SlotId};
pub use verify::verify;

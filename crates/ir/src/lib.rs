//! Tenon's SSA intermediate representation.
//!
//! It follows LLVM's, with three simplifications: blocks take parameters in place of phis, address arithmetic is
//! spelled out in bytes, and well-known intrinsics are ordinary operations. The same data structure holds a function
//! as read and after legalization; `docs/architecture.md` lists what the second form promises.

mod access;
mod alias;
mod builder;
mod call;
pub mod cfg;
pub mod debug;
mod entity;
mod error;
pub mod eval;
mod function;
mod layout;
mod legality;
mod module;
mod op;
mod print;
mod types;
mod verify;

pub use access::{Access, Ordering, RmwOp, Scope};
pub use alias::{AliasScope, AliasTag, AliasTags, TypePath};
pub use builder::Builder;
pub use call::{CallFlags, CallSite, Convention, InlineAsm, Param, ParamFlags, Signature};
pub use entity::{Entity, Span, Table};
pub use error::{Error, Result};
pub use function::{Block, Edge, EdgeId, Function, Inst, Label, Slot, SlotId, SourceInfo, Statement, Value};
pub use layout::DataLayout;
pub use legality::{AddressShape, Estimate, Legality, Operation, Processor};
pub use module::*;
pub use op::{Flags, FloatPredicate, IntPredicate, MathFunction, Op};
pub use types::{Aggregate, FloatKind, Type, TypeKind, Types};
pub use verify::verify;

//! Tenon's encoder and its assembly and object writers.
//!
//! [`encode()`] and [`Printer`] handle one instruction. An [`Emitter`] turns one function into a [`Code`], which
//! depends on no other function, so threads can make them in any order. [`write()`] joins those and the module's data.

mod assembly;
mod code;
mod decode;
mod eh_frame;
mod elf;
mod encode;
mod exceptions;
mod fault_map;
mod listing;
mod names;
mod print;
mod relax;
mod sections;

use tenonc_ir::{Module, RelocationModel, Result, bail};
use tenonc_isa::Isa;

pub use code::{Code, Emitter};
pub use decode::{Decoded, Decoder, disassemble, elf_machine};
pub use eh_frame::UnwindFacts;
pub use encode::{Encoded, Fixup, encode};
pub use listing::{block_text, instruction_text};
pub use print::{Names, Printer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Assembly,
    Object,
}

/// What a target's ABI says about object files, beyond its description.
#[derive(Clone, Copy, Debug)]
pub struct Platform {
    /// The alignment of a function that is not optimized for size, in bytes.
    pub function_align: u64,
    /// The alignment that any instruction needs.
    pub instruction_align: u64,
    pub unwind: UnwindFacts,
}

/// What is the same for all of a module's output.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub isa: &'a Isa,
    pub platform: &'a Platform,
    pub module: &'a Module,
    pub format: Format,
    pub relocation_model: RelocationModel,
    pub function_sections: bool,
    pub data_sections: bool,
}

/// The whole output file. `functions` has every function that the module defines, in the module's order.
pub fn write(context: &Context<'_>, functions: &[Code]) -> Result<Vec<u8>> {
    if !code::is_blank(context.isa, &context.module.inline_asm) {
        bail!("module-level assembly is not supported");
    }
    let plan = sections::Plan::new(context, functions)?;
    match context.format {
        Format::Assembly => assembly::write(context, &plan),
        Format::Object => elf::write(context, &plan),
    }
}

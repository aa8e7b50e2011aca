//! Tenon's encoder and its assembly and object writers.
//!
//! [`encode()`] and [`Printer`] handle one instruction. An [`Emitter`] turns one function into a [`Code`], which
//! depends on no other function, so threads can make them in any order. [`write()`] joins those and the module's data.

mod assemble;
mod assembly;
mod code;
mod decode;
mod dwarf;
mod eh_frame;
mod elf;
mod encode;
mod exceptions;
mod fault_map;
mod inline;
mod listing;
mod marking;
mod memo;
mod names;
mod packets;
mod print;
mod relax;
mod sections;

use tenonc_ir::{Module, RelocationModel, Result};
use tenonc_isa::Isa;

pub use assemble::assemble;
pub use code::{Code, Emitter};
pub use decode::{Decoded, Decoder, disassemble, elf_machine};
pub use eh_frame::UnwindFacts;
pub use encode::{Encoded, Fixup, encode};
pub use listing::{block_text, instruction_text};
pub use marking::{Marking, Marks, Scopes};
pub use packets::packet_suffix;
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
    /// The ELF flag, if there is one, of a section that may lie far from the code.
    pub far_section_flag: u32,
    pub unwind: UnwindFacts,
    pub marking: Option<&'static dyn Marking>,
    /// Those of the whole file, which are filled in for each.
    pub features: tenonc_isa::Features,
}

/// What is the same for all of a module's output.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub isa: &'a Isa,
    pub platform: &'a Platform,
    pub module: &'a Module,
    pub format: Format,
    /// An index into [`Isa::dialects`].
    pub dialect: usize,
    /// Whether hand-written assembly must be something that Tenon can assemble, even when the output is text.
    pub checks_assembly: bool,
    pub relocation_model: RelocationModel,
    pub function_sections: bool,
    pub data_sections: bool,
}

/// The whole output file. `functions` has every function that the module defines, in the module's order.
///
/// If the module [has assembly](has_assembly) or a function [needs the whole text](Code::needs_whole_text), the
/// functions must have been made as [`Format::Assembly`], and an object is assembled from that.
pub fn write(context: &Context<'_>, functions: &[Code]) -> Result<Vec<u8>> {
    if !has_assembly(context.module) && !functions.iter().any(Code::needs_whole_text) {
        return write_directly(context, functions);
    }
    let text = write_directly(&Context { format: Format::Assembly, ..*context }, functions)?;
    if context.format == Format::Assembly && !context.checks_assembly {
        return Ok(text);
    }
    let object = assemble(context.isa, context.platform, 0, "<assembly of the module>", &text).map_err(|error| {
        // Where one statement failed in the same way by itself, it is known which.
        let is_same = |code: &&Code| code.obstacle.as_ref().is_some_and(|own| own.message() == error.message());
        let Some(Code { obstacle: Some(own), symbol, .. }) = functions.iter().find(is_same) else { return error };
        own.clone().with_place(format!("in function `{}`", context.module.symbols[*symbol].name))
    })?;
    Ok(if context.format == Format::Object { object } else { text })
}

pub fn has_assembly(module: &Module) -> bool {
    !module.inline_asm.trim().is_empty()
}

fn write_directly(context: &Context<'_>, functions: &[Code]) -> Result<Vec<u8>> {
    let plan = sections::Plan::new(context, functions)?;
    match context.format {
        Format::Assembly => assembly::write(context, &plan),
        Format::Object => elf::write(context, &plan),
    }
}

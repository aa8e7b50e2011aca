//! Readers of LLVM text and bitcode for Tenon.
//!
//! `text` and `bitcode` only decode. What an LLVM construct means in Tenon's IR is written once, in the modules
//! that they share: `lower` for function bodies, `data` for initializers, `symbols` and `attributes` for the rest.

mod alias;
mod attributes;
mod bitcode;
mod constant;
mod data;
mod debug;
mod lower;
mod symbols;
mod text;
mod types;

use tenonc_ir::{Bodies, DataLayout, Module, Result, Types};

pub use attributes::find_restriction;
pub use bitcode::is_bitcode;
pub use lower::intrinsic_names;

#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// Keep the names of values and blocks, in [`tenonc_ir::Function::source`].
    pub keep_names: bool,
    /// The data layout for a module that states none, given its triple, which may be empty.
    pub default_layout: fn(triple: &str) -> Option<&'static str>,
    /// The same for any triple. It comes first.
    pub own_layout: Option<String>,
    /// Replaces the module's triple.
    pub triple: Option<String>,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self { keep_names: false, default_layout: |_| None, own_layout: None, triple: None }
    }
}

impl ReadOptions {
    /// Settles the triple and the layout from what the module states, which may be nothing.
    fn set_target(&self, module: &mut Module, triple: String, layout: &str) -> Result<()> {
        module.triple = self.triple.clone().unwrap_or(triple);
        let default = || self.own_layout.as_deref().or((self.default_layout)(&module.triple)).unwrap_or("");
        let layout = if layout.is_empty() { default() } else { layout };
        module.types = Types::new(DataLayout::parse(layout)?);
        Ok(())
    }
}

/// Reads a module from bitcode or text, whichever `bytes` holds. `path` is for messages.
pub fn read(path: &str, bytes: Vec<u8>, options: &ReadOptions) -> Result<(Module, Box<dyn Bodies>)> {
    if bitcode::is_bitcode(&bytes) { bitcode::read(path, bytes, options) } else { text::read(path, &bytes, options) }
}

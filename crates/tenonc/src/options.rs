//! What a user may choose about a compilation.

use std::num::NonZeroUsize;

/// What a compilation writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileType {
    /// Text for an assembler.
    #[default]
    Assembly,
    /// An ELF relocatable file.
    Object,
}

/// How code refers to symbols.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RelocationModel {
    /// Code for an executable at a fixed address.
    Static,
    /// Position-independent code, for a shared library unless the module's flags say that it is for an executable.
    Pic,
}

/// How large a program's variables may be. Its code and constants must fit in 2 GiB under each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CodeModel {
    /// They fit there too.
    Small,
    /// Those over 64 KiB may be anywhere.
    Medium,
    /// So may any that another module defines.
    Large,
}

/// Which functions keep a frame pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FramePointer {
    /// Only those that need one.
    None,
    /// Those that make calls too.
    NonLeaf,
    /// Every one.
    All,
}

/// Start from `Options::default()`, which is `-O2` to assembly on all cores, and set what differs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// From 0 to 3.
    pub optimization_level: u8,
    /// Assembly or an object.
    pub file_type: FileType,
    /// The dialect of assembly to write or read, such as `intel`. By default, the target's first.
    pub syntax: Option<String>,
    /// Whether to refuse inline assembly that Tenon cannot assemble, even when the output is text.
    pub checks_assembly: bool,
    /// Replaces the module's triple. If neither names one, the target is the host.
    pub triple: Option<String>,
    /// Replaces the triple's architecture.
    pub architecture: Option<String>,
    /// The processor, for functions that name none.
    pub cpu: Option<String>,
    /// Features to add or remove, as in `+popcnt,-sse4.2`. A function's own list is applied afterwards.
    pub features: String,
    /// The ABI, such as `lp64d`, where the target has several. By default, the module's `target-abi` flag decides.
    pub abi: Option<String>,
    /// Laid over the target, in order.
    pub extensions: Vec<crate::Extension>,
    /// Compiles each use of an extension's instruction to ordinary instructions with the same meaning.
    pub expand: bool,
    /// By default, the module's PIC and PIE flags decide.
    pub relocation_model: Option<RelocationModel>,
    /// By default the module's, or else the small one.
    pub code_model: Option<CodeModel>,
    /// Puts each function in a section of its own.
    pub function_sections: bool,
    /// Puts each variable in a section of its own.
    pub data_sections: bool,
    /// A function's own attribute may ask for more.
    pub frame_pointer: FramePointer,
    /// Turns no call into a jump, unless it is `musttail`.
    pub disable_tail_calls: bool,
    /// Lets an access that faults replace a branch marked `!make.implicit`. The program must catch the signal, and
    /// resume where `.llvm_faultmaps` says.
    pub implicit_null_checks: bool,
    /// By default, one for each core. The output is the same for any number.
    pub threads: Option<NonZeroUsize>,
    /// Checks each function after each pass.
    pub verify: bool,
    /// The passes after which each function is printed; `all` names every one.
    pub print_after: Vec<String>,
    /// Reports the time that each pass takes.
    pub time_passes: bool,
    pub(crate) passes: crate::passes::Passes,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            optimization_level: 2,
            file_type: FileType::default(),
            syntax: None,
            checks_assembly: true,
            triple: None,
            architecture: None,
            cpu: None,
            features: String::new(),
            abi: None,
            extensions: Vec::new(),
            expand: false,
            relocation_model: None,
            code_model: None,
            function_sections: false,
            data_sections: false,
            frame_pointer: FramePointer::None,
            disable_tail_calls: false,
            implicit_null_checks: false,
            threads: None,
            verify: false,
            print_after: Vec::new(),
            time_passes: false,
            passes: Default::default(),
        }
    }
}

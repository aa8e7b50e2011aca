//! Tenon's built-in targets, and how a triple names one.

/// Declares `Opcodes`, the instructions that a target's Rust names, to be looked up once.
macro_rules! opcodes {
    ($($field:ident $name:literal,)*) => {
        pub(super) struct Opcodes { $(pub $field: tenonc_isa::Opcode,)* }

        impl Opcodes {
            fn find(isa: &tenonc_isa::Isa) -> tenonc_ir::Result<Self> {
                Ok(Self { $($field: tenonc_codegen::calls::Names(isa).opcode($name)?,)* })
            }
        }
    };
}

pub mod aarch64;
pub mod amdgpu;
pub mod described;
pub mod hexagon;
pub mod host;
pub mod riscv;
pub mod sparc;
pub mod x86_64;

use tenonc_codegen::calls::Abi;
use tenonc_codegen::frame::Frames;
use tenonc_emit::Platform;
use tenonc_ir::{Error, Result};
use tenonc_isa::{Features, Isa};

/// The part of a target that is Rust.
pub trait Hooks: Abi + Frames + Sync {}

impl<T: Abi + Frames + Sync> Hooks for T {}

#[derive(Clone, Copy)]
pub struct Target {
    /// Its names in triples and for `-march`. The first is the usual one.
    pub architectures: &'static [&'static str],
    /// The environments, a triple's last part, whose ABI is a different one.
    pub other_abis: &'static [&'static str],
    pub data_layout: &'static str,
    /// The processor whose features code may use unless it is told otherwise.
    pub default_cpu: &'static str,
    pub platform: Platform,
    /// For the trap runtime: C that finds the registers in a signal's context, as `sim`'s `operations.c` declares.
    pub signal_context: Option<&'static str>,
    pub isa: fn() -> Isa,
    /// Takes the tables as they are once extensions have been laid over them.
    pub hooks: fn(&Isa) -> Result<Box<dyn Hooks>>,
}

impl Target {
    /// For a file whose code has these features. Short encodings that it lacks raise the alignment of functions.
    pub fn platform_for(&self, isa: &Isa, features: Features) -> Platform {
        let mut platform = Platform { features, ..self.platform };
        let encodings = isa.jump.get().map_or(&[][..], |jump| &isa[jump].encodings);
        if encodings.first().is_some_and(|short| short.features & !features != 0) {
            platform.instruction_align *= 2;
            platform.function_align = platform.function_align.max(platform.instruction_align);
        }
        platform
    }
}

pub const TARGETS: [&Target; 8] = [
    &x86_64::TARGET,
    &aarch64::TARGET,
    &riscv::RISCV64,
    &riscv::RISCV32,
    &sparc::V9,
    &sparc::V8,
    &hexagon::TARGET,
    &amdgpu::TARGET,
];

/// Parts of triples that mean another object format than ELF.
const OTHER_FORMATS: [&str; 12] =
    ["darwin", "macos", "ios", "tvos", "watchos", "macho", "windows", "win32", "mingw", "cygwin", "uefi", "coff"];

/// The target that a triple names. An empty one means the host.
pub fn find(triple: &str) -> Result<&'static Target> {
    let triple = if triple.is_empty() { std::env::consts::ARCH } else { triple };
    let unsupported = |help: String| Error::new(format!("the target `{triple}` is not supported")).with_help(help);
    let (architecture, rest) = match triple.strip_prefix("x86-64") {
        Some(rest) => ("x86-64", rest),
        None => triple.split_once('-').unwrap_or((triple, "")),
    };
    let Some(target) = TARGETS.into_iter().find(|target| target.architectures.contains(&architecture)) else {
        let known = TARGETS.map(|target| target.architectures[0]);
        return Err(unsupported(format!(
            "the supported architectures are: {}; `--ext FILE` can define another",
            known.join(", ")
        )));
    };
    for part in rest.split('-') {
        if OTHER_FORMATS.iter().any(|format| part.starts_with(format)) {
            return Err(unsupported("only systems that use ELF are supported".to_owned()));
        }
        if target.other_abis.contains(&part) {
            return Err(unsupported(format!("the ABI of `{part}` is not supported")));
        }
    }
    Ok(target)
}

/// What launches a machine's kernels in the simulator, if it has them.
pub fn device(isa: &Isa) -> Option<Box<dyn tenonc_sim::kernel::Device>> {
    (isa.name == "amdgpu").then(|| Box::new(amdgpu::Gfx1100::default()) as _)
}

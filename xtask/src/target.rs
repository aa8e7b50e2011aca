//! All that the tasks know about a target.

use clap::builder::{PossibleValuesParser, TypedValueParser};

type Words = &'static [&'static str];

#[derive(Clone, Copy)]
pub struct Target {
    /// For `--target`, and as in the name of a test that is for one architecture: `sret_in_rax.x86_64.ll`.
    pub architecture: &'static str,
    pub triple: &'static str,
    pub rust_triple: &'static str,
    pub big_endian: bool,
    /// The processor that `--cpu` names.
    pub cpu: Option<&'static str>,
    /// Whether programs are static, and have `tests/runtime/` in place of a C library.
    pub freestanding: bool,
    /// Debian's packages for it, beyond those that every task needs.
    pub packages: Words,
    pub clang_flags: Words,
    /// For `llc` and `tenonc` alike, beyond the triple.
    pub codegen_flags: Words,
    /// For clang, when it links with a C library.
    pub link_flags: Words,
    /// The command that links a freestanding program.
    pub bare_linker: Words,
    /// Empty if Debian has none.
    pub gnu_assembler: Words,
    /// The emulator and its arguments; empty to run natively.
    pub runner: Words,
    /// Programs whose names start like this need something that the target's ABI lacks.
    pub skipped_programs: Words,
}

/// The options that choose a target.
#[derive(clap::Args, Clone, Copy)]
pub struct Choice {
    /// The target to compile for
    #[arg(long, default_value = "x86_64", value_parser = parser())]
    target: &'static Target,
    /// Use tests/runtime/ in place of the C library, as targets without one always do
    #[arg(long)]
    freestanding: bool,
    /// Compile for this processor, such as x86-64-v3
    #[arg(long, value_parser = |name: &str| anyhow::Ok(&*name.to_owned().leak()))]
    cpu: Option<&'static str>,
}

impl Choice {
    pub const AARCH64: Self = Self::of(&AARCH64);
    pub const HEXAGON: Self = Self::of(&HEXAGON);
    /// Those that every change tries only a few programs on.
    pub const SAMPLED: [Self; 5] =
        [Self::of(&RISCV64), Self::of(&RISCV32), Self::of(&SPARC64), Self::of(&SPARC), Self::HEXAGON];
    pub const X86_64_V3: Self = Self { cpu: Some("x86-64-v3"), ..Self::of(&X86_64) };

    const fn of(target: &'static Target) -> Self {
        Self { target, freestanding: false, cpu: None }
    }

    pub fn target(self) -> Target {
        Target { freestanding: self.freestanding || self.target.freestanding, cpu: self.cpu, ..*self.target }
    }
}

pub fn parser() -> impl TypedValueParser<Value = &'static Target> {
    PossibleValuesParser::new(ALL.map(|target| target.architecture))
        .try_map(|name| ALL.into_iter().find(|target| target.architecture == name).ok_or("no such target"))
}

pub const ALL: [&Target; 7] = [&X86_64, &AARCH64, &RISCV64, &RISCV32, &SPARC64, &SPARC, &HEXAGON];

const X86_64: Target = Target {
    architecture: "x86_64",
    triple: "x86_64-linux-gnu",
    rust_triple: "x86_64-unknown-linux-gnu",
    big_endian: false,
    cpu: None,
    freestanding: false,
    packages: &[],
    clang_flags: &[],
    codegen_flags: &[],
    link_flags: &["-fuse-ld=lld", "-Wl,--threads=1"],
    bare_linker: &["ld.lld-22", "--threads=1"],
    gnu_assembler: &["x86_64-linux-gnu-as"],
    runner: &[],
    skipped_programs: &[],
};

const AARCH64: Target = Target {
    architecture: "aarch64",
    triple: "aarch64-linux-gnu",
    rust_triple: "aarch64-unknown-linux-gnu",
    packages: &["qemu-user", "libc6-dev-arm64-cross", "libstdc++-12-dev-arm64-cross", "binutils-aarch64-linux-gnu"],
    gnu_assembler: &["aarch64-linux-gnu-as"],
    runner: &["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"],
    ..X86_64
};

const RISCV64: Target = Target {
    architecture: "riscv64",
    triple: "riscv64-linux-gnu",
    rust_triple: "riscv64gc-unknown-linux-gnu",
    packages: &["qemu-user", "libc6-dev-riscv64-cross", "libstdc++-12-dev-riscv64-cross", "binutils-riscv64-linux-gnu"],
    clang_flags: &["-march=rv64gc"],
    codegen_flags: &["-mattr=+m,+a,+f,+d,+c,+relax"],
    gnu_assembler: &["riscv64-linux-gnu-as", "-march=rv64gc"],
    runner: &["qemu-riscv64", "-L", "/usr/riscv64-linux-gnu"],
    skipped_programs: &["tail"],
    ..X86_64
};

const RISCV32: Target = Target {
    architecture: "riscv32",
    triple: "riscv32-unknown-elf",
    rust_triple: "riscv32imac-unknown-none-elf",
    freestanding: true,
    packages: &["qemu-user", "binutils-riscv64-linux-gnu"],
    clang_flags: &["-march=rv32imac", "-mabi=ilp32"],
    codegen_flags: &["-mattr=+m,+a,+c,+relax"],
    gnu_assembler: &["riscv64-linux-gnu-as", "-march=rv32imac", "-mabi=ilp32"],
    runner: &["qemu-riscv32"],
    ..RISCV64
};

/// lld can link neither SPARC's C library nor any 32-bit SPARC code.
const SPARC64: Target = Target {
    architecture: "sparc64",
    triple: "sparc64-linux-gnu",
    rust_triple: "sparc64-unknown-linux-gnu",
    big_endian: true,
    packages: &["qemu-user", "libc6-dev-sparc64-cross", "libstdc++-12-dev-sparc64-cross", "binutils-sparc64-linux-gnu"],
    link_flags: &["--ld-path=sparc64-linux-gnu-ld"],
    bare_linker: &["sparc64-linux-gnu-ld"],
    gnu_assembler: &["sparc64-linux-gnu-as", "-64", "-Av9a", "--undeclared-regs"],
    runner: &["qemu-sparc64", "-L", "/usr/sparc64-linux-gnu"],
    skipped_programs: &["tail"],
    ..X86_64
};

const SPARC: Target = Target {
    architecture: "sparc",
    triple: "sparc-unknown-elf",
    rust_triple: "sparc-unknown-none-elf",
    freestanding: true,
    packages: &["qemu-user", "binutils-sparc64-linux-gnu"],
    clang_flags: &["-mcpu=v8"],
    codegen_flags: &["-mcpu=v8"],
    bare_linker: &["sparc64-linux-gnu-ld", "-m", "elf32_sparc"],
    gnu_assembler: &["sparc64-linux-gnu-as", "-32", "-Av8"],
    runner: &["qemu-sparc"],
    ..SPARC64
};

/// QEMU refuses V68, which is the default, and lld cannot link small data.
const HEXAGON: Target = Target {
    architecture: "hexagon",
    triple: "hexagon-unknown-linux-musl",
    rust_triple: "hexagon-unknown-linux-musl",
    freestanding: true,
    packages: &["qemu-user"],
    clang_flags: &["-mcpu=hexagonv67", "-G0"],
    codegen_flags: &["-mcpu=hexagonv67", "-hexagon-small-data-threshold=0"],
    gnu_assembler: &[],
    runner: &["qemu-hexagon"],
    skipped_programs: &["tail"],
    ..X86_64
};

//! All that the tasks know about a target.

pub struct Target {
    /// As in the name of a test that is for one architecture: `sret_in_rax.x86_64.ll`.
    pub architecture: &'static str,
    pub triple: &'static str,
    pub rust_triple: &'static str,
    pub big_endian: bool,
    pub clang_flags: &'static [&'static str],
    /// For `llc` and `tenonc` alike, beyond the triple.
    pub codegen_flags: &'static [&'static str],
    pub link_flags: &'static [&'static str],
    pub gnu_assembler: &'static str,
    /// The emulator and its arguments; empty to run natively.
    pub runner: &'static [&'static str],
}

pub const X86_64: Target = Target {
    architecture: "x86_64",
    triple: "x86_64-linux-gnu",
    rust_triple: "x86_64-unknown-linux-gnu",
    big_endian: false,
    clang_flags: &[],
    codegen_flags: &[],
    link_flags: &["-fuse-ld=lld", "-Wl,--threads=1"],
    gnu_assembler: "x86_64-linux-gnu-as",
    runner: &[],
};

//! Installs the Debian packages that the tasks need, so that they work on a fresh machine.

use std::process::Command;

use anyhow::{Context, Result};

use crate::process;

pub const TOOLS: &[&str] = &[
    "clang-22",
    "llvm-22",
    "lld-22",
    "clang-15",
    "clang-16",
    "clang-19",
    "binutils",
    "gcc",
    "libc6-dev",
    "chromium",
    "csmith",
    "libcsmith-dev",
    "make",
    "cmake",
    "ccache",
    "gdb-multiarch",
    "z3",
];

/// Only the torture suite needs these, and they are large.
pub const GCC_SOURCE: &[&str] = &["gcc-12-source", "xz-utils"];

pub fn install(packages: &[&str]) -> Result<()> {
    let listing =
        process::output(Command::new("dpkg-query").args(["--show", "--showformat=${db:Status-Status} ${Package}\n"]))
            .with_context(|| format!("these Debian packages are needed: {}", packages.join(" ")))?;
    let installed: Vec<&str> = listing.lines().filter_map(|line| line.strip_prefix("installed ")).collect();
    let missing: Vec<&str> = packages.iter().copied().filter(|package| !installed.contains(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("installing {}", missing.join(" "));
    process::show(apt_get().arg("update"))?;
    process::show(apt_get().args(["install", "--yes", "--no-install-recommends"]).args(missing))
}

fn apt_get() -> Command {
    let mut command = Command::new(if rustix::process::geteuid().is_root() { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get"]);
    command
}

//! A user's instructions, from their descriptions to running programs.

mod aarch64;
mod errors;
mod new_target;
mod operations;
mod packets;
mod programs;
mod riscv;
mod selection;
mod sim;
mod sparc;
mod suggest;
mod support;
mod tutorial;

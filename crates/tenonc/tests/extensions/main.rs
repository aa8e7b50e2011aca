//! A user's instructions, from their descriptions to running programs.

mod aarch64;
mod errors;
mod new_target;
mod operations;
mod programs;
mod riscv;
mod selection;
mod support;
mod tutorial;

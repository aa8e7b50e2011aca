//! A user's instructions, from their descriptions to running programs.

mod aarch64;
mod errors;
mod operations;
mod programs;
mod selection;
mod support;
mod tutorial;

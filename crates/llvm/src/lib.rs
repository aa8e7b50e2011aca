//! Readers of LLVM text and bitcode for Tenon.

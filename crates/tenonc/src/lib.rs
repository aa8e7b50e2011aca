//! A fast, retargetable code generator for LLVM IR.

//! RISC-V. Its conventions and frames come from the description; this has what only its objects and C compilers know.

mod marking;

use tenonc_codegen::calls::{Letter, Names};
use tenonc_emit::{Platform, UnwindFacts};
use tenonc_ir::Result;
use tenonc_isa::Isa;

use crate::described::Described;
use crate::{Hooks, Target};

const SHT_PROGBITS: u32 = 1;

pub const RISCV64: Target = Target {
    architectures: &["riscv64", "riscv64gc", "riscv64imac"],
    other_abis: &[],
    data_layout: "e-m:e-p:64:64-i64:64-i128:128-n32:64-S128",
    default_cpu: "generic",
    platform: Platform {
        function_align: 2,
        instruction_align: 2,
        far_section_flag: 0,
        marking: Some(&marking::Attributes),
        features: 0,
        unwind: UnwindFacts {
            stack_pointer: 2,
            cfa_offset: 0,
            return_address: 1,
            return_address_offset: None,
            data_align: -4,
            section_type: SHT_PROGBITS,
        },
    },
    signal_context: Some(include_str!("context.c")),
    isa: || Isa::from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/riscv64.tables"))),
    hooks,
};

pub const RISCV32: Target = Target {
    architectures: &["riscv32", "riscv32i", "riscv32im", "riscv32imc", "riscv32imac", "riscv32imafc", "riscv32gc"],
    data_layout: "e-m:e-p:32:32-i64:64-n32-S128",
    signal_context: None,
    isa: || Isa::from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/riscv32.tables"))),
    ..RISCV64
};

fn hooks(isa: &Isa) -> Result<Box<dyn Hooks>> {
    let letters = vec![
        ("f", Letter::Class(Names(isa).class("fpr")?)),
        ("A", Letter::Memory),
        ("I", Letter::Immediate(-2048, 2047)),
        ("J", Letter::Immediate(0, 0)),
        ("K", Letter::Immediate(0, 31)),
    ];
    Ok(Box::new(Described::new(isa, letters)?))
}

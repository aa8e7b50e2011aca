//! What the driver and the object writer need to know about x86-64.

use tenonc_emit::{Platform, UnwindFacts};

use crate::Target;

const DWARF_RSP: u16 = 7;
const DWARF_RIP: u16 = 16;
const SHF_X86_64_LARGE: u32 = 0x1000_0000;
const SHT_X86_64_UNWIND: u32 = 0x7000_0001;

pub const TARGET: Target = Target {
    architectures: &["x86_64", "x86-64", "amd64"],
    other_abis: &["gnux32", "muslx32"],
    data_layout: "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128",
    default_cpu: "x86-64",
    platform: Platform {
        function_align: 16,
        instruction_align: 1,
        far_section_flag: SHF_X86_64_LARGE,
        marking: None,
        features: 0,
        unwind: UnwindFacts {
            stack_pointer: DWARF_RSP,
            cfa_offset: 8,
            return_address: DWARF_RIP,
            return_address_offset: Some(-8),
            data_align: -8,
            section_type: SHT_X86_64_UNWIND,
        },
    },
    signal_context: Some(include_str!("context.c")),
    isa: || tenonc_isa::Isa::from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/x86_64.tables"))),
    hooks: |isa| Ok(Box::new(super::SystemV::new(isa)?)),
};

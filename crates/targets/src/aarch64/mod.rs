//! AArch64.

mod calls;
mod frames;
mod marking;

use tenonc_codegen::calls::{Conventions, Letter, Names};
use tenonc_emit::{Platform, UnwindFacts};
use tenonc_ir::Result;
use tenonc_isa::{Isa, PhysReg, UnitSet};

use crate::Target;

const WORD: u32 = 8;
const STACK_ALIGN: u32 = 16;
const DWARF_LINK_REGISTER: u16 = 30;
const DWARF_STACK_POINTER: u16 = 31;
const SHT_PROGBITS: u32 = 1;

pub const TARGET: Target = Target {
    architectures: &["aarch64", "arm64"],
    other_abis: &["gnu_ilp32", "pauthtest"],
    data_layout: "e-m:e-p270:32:32-p271:32:32-p272:64:64-i8:8:32-i16:16:32-i64:64-i128:128-n32:64-S128-Fn32",
    default_cpu: "generic",
    platform: Platform {
        function_align: 4,
        instruction_align: 4,
        far_section_flag: 0,
        marking: Some(&marking::Extensions),
        features: 0,
        unwind: UnwindFacts {
            stack_pointer: DWARF_STACK_POINTER,
            cfa_offset: 0,
            return_address: DWARF_LINK_REGISTER,
            return_address_offset: None,
            data_align: -4,
            section_type: SHT_PROGBITS,
        },
    },
    signal_context: Some(include_str!("context.c")),
    isa: || Isa::from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/aarch64.tables"))),
    hooks: |isa| Ok(Box::new(Aapcs::new(isa)?)),
};

opcodes! {
    copy "mov.sp",
    add "add.ri<i64>",
    add_high "add.high<i64>",
    sub "sub.ri<i64>",
    sub_high "sub.high<i64>",
    add_register "add.sp",
    sub_register "sub.sp",
    set_low "movz<i64,0>",
    set_high "movk<i64,16>",
    mask "and.ri<i64>",
    thread_pointer "thread_pointer",
    tls_offset "tls_offset",
    trap "trap",
    load "ldr<i64>",
    probe_stack "probe_stack",
    call_target "bti_c",
    jump_target "bti_j",
    sign "paciasp",
    authenticate "autiasp",
    rounding_mode "builtin.rounding_mode",
    cycle_counter "builtin.cycle_counter",
}

/// The procedure call standard, as Linux and the BSDs use it.
pub struct Aapcs {
    conventions: Conventions,
    opcodes: Opcodes,
    /// For integer registers, then for the others.
    saves: [frames::Saves; 2],
    integer_arguments: Vec<PhysReg>,
    vector_arguments: Vec<PhysReg>,
    link_register: PhysReg,
    result_buffer: PhysReg,
    static_chain: PhysReg,
    scratch: PhysReg,
    base_pointer_units: UnitSet,
    /// The first of the vector registers, which follow all others.
    first_vector: PhysReg,
    letters: [(&'static str, Letter); 5],
}

impl Aapcs {
    pub fn new(isa: &Isa) -> Result<Self> {
        let names = Names(isa);
        let conventions = Conventions {
            partly_preserved: (names.units("c.preserved_low"), WORD),
            register_save_area: (calls::SAVE_AREA_BYTES, STACK_ALIGN),
            variadic_list_bytes: calls::LIST_BYTES,
            ..Conventions::described(isa, "add.address")?
        };
        Ok(Self {
            base_pointer_units: names.units("c.base_pointer"),
            conventions,
            opcodes: Opcodes::find(isa)?,
            saves: [frames::Saves::find(names, "i64")?, frames::Saves::find(names, "f64")?],
            integer_arguments: names.list("c.integer_arguments")?.to_vec(),
            vector_arguments: names.list("c.vector_arguments")?.to_vec(),
            link_register: names.register("x30")?,
            result_buffer: names.register("x8")?,
            static_chain: names.register("x15")?,
            scratch: names.register("x16")?,
            first_vector: names.register("v0")?,
            letters: [
                ("w", Letter::Class(names.class("fpr")?)),
                ("x", Letter::Class(names.class("fpr_low")?)),
                ("Q", Letter::Memory),
                ("I", Letter::Immediate(0, 4095)),
                ("J", Letter::Immediate(-4095, 0)),
            ],
        })
    }
}

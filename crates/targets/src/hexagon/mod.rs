//! Hexagon.

mod calls;
mod frames;

use tenonc_codegen::calls::{Conventions, Names};
use tenonc_codegen::legalize::{Adapter, Routine};
use tenonc_emit::{Marking, Marks, Platform, Scopes, UnwindFacts};
use tenonc_ir::Result;
use tenonc_isa::{Features, Isa, PhysReg, UnitSet};

use crate::Target;

const WORD: u32 = 4;
const PAIR: u32 = 8;
const DWARF_STACK_POINTER: u16 = 29;
const DWARF_LINK_REGISTER: u16 = 31;
const SHT_PROGBITS: u32 = 1;
const EF_HEXAGON_V67: u32 = 0x67;

pub const TARGET: Target = Target {
    architectures: &["hexagon"],
    other_abis: &["elf", "qurt"],
    data_layout: "e-m:e-p:32:32:32-a:0-n16:32-i64:64:64-i32:32:32-i16:16:16-i1:8:8-f32:32:32-f64:64:64-v32:32:32-v64:64:64-v512:512:512-v1024:1024:1024-v2048:2048:2048",
    default_cpu: "hexagonv67",
    platform: Platform {
        function_align: 16,
        instruction_align: 4,
        marking: Some(&Version),
        features: 0,
        far_section_flag: 0,
        unwind: UnwindFacts {
            stack_pointer: DWARF_STACK_POINTER,
            cfa_offset: 0,
            return_address: DWARF_LINK_REGISTER,
            return_address_offset: None,
            data_align: -4,
            section_type: SHT_PROGBITS,
        },
    },
    signal_context: None,
    isa: || Isa::from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/hexagon.tables"))),
    hooks: |isa| Ok(Box::new(Musl::new(isa)?)),
};

macro_rules! renamed {
    ($($name:ident)*) => {
        &[$(Routine {
            replaces: concat!("__", stringify!($name)),
            name: concat!("__hexagon_", stringify!($name)),
            takes_addresses: false,
            adapter: Adapter::None,
        }),*]
    };
}

const ROUTINES: &[Routine] = renamed!(divsi3 udivsi3 modsi3 umodsi3 divdi3 udivdi3 moddi3 umoddi3 divsf3 divdf3);

/// An object names the oldest processor that runs it.
#[derive(Debug)]
struct Version;

impl Marking for Version {
    fn marks(&self, _: &Isa, _: Features) -> Marks {
        Marks { elf_flags: EF_HEXAGON_V67, ..Marks::default() }
    }

    fn announcement(&self, _: &Isa, _: Option<Features>, _: Features) -> String {
        String::new()
    }

    fn directives(&self) -> &[&str] {
        &[]
    }

    fn obey(&self, _: &Isa, _: &str, _: &str, _: &mut Scopes) -> Result<()> {
        Ok(())
    }
}

opcodes! {
    allocate "allocframe",
    deallocate "deallocframe",
    deallocate_and_return "dealloc_return",
    save "memd.store.old",
    restore "memd",
    mask "and.long",
    trap "trap",
    relative "add.pc",
    tls_index "add.dynamic",
    tls_call "call.tls_helper",
}

/// The calling convention of Linux with musl.
pub struct Musl {
    conventions: Conventions,
    opcodes: Opcodes,
    arguments: Vec<PhysReg>,
    /// Each with its halves, in order.
    pairs: Vec<(PhysReg, [PhysReg; 2])>,
    link_register: PhysReg,
    scratch: PhysReg,
    base_pointer_units: UnitSet,
}

impl Musl {
    pub fn new(isa: &Isa) -> Result<Self> {
        let names = Names(isa);
        let pair = |&pair: &PhysReg| (pair, [0, 1].map(|half| isa.registers[pair].parts[half]));
        Ok(Self {
            conventions: Conventions {
                register_save_area: (calls::SAVE_AREA_BYTES, PAIR),
                routines: ROUTINES,
                extends_fully: true,
                variadic_list_bytes: calls::LIST_BYTES,
                ..Conventions::described(isa, "add.address")?
            },
            opcodes: Opcodes::find(isa)?,
            arguments: names.list("c.arguments")?.to_vec(),
            pairs: isa.classes[names.class("pair")?].registers.iter().map(pair).collect(),
            link_register: names.list("c.link_register")?[0],
            scratch: names.register("r28")?,
            base_pointer_units: names.units("c.base_pointer"),
        })
    }
}

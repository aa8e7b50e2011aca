//! SPARC V8 and V9.

mod calls;
mod frames;
mod quads;

use tenonc_codegen::calls::{Conventions, Letter, Names, Transfer, Window};
use tenonc_codegen::legalize::Passing;
use tenonc_emit::{Platform, UnwindFacts};
use tenonc_ir::{Result, Type};
use tenonc_isa::{Isa, Opcode, PhysReg, UnitSet};

use crate::Target;

const DWARF_STACK_POINTER: u16 = 14;
const DWARF_LINK_REGISTER: u16 = 15;
const SHT_PROGBITS: u32 = 1;
const V9_STACK_BIAS: i32 = 2047;
/// A frame starts with room for the locals and the ins of its window.
const WINDOW_WORDS: u32 = 16;
/// It also has room for the arguments that its calls pass in registers.
const ARGUMENT_REGISTERS: u32 = 6;

const fn platform(cfa_offset: i32, word: i8) -> Platform {
    let unwind = UnwindFacts {
        stack_pointer: DWARF_STACK_POINTER,
        cfa_offset,
        return_address: DWARF_LINK_REGISTER,
        return_address_offset: None,
        data_align: -word,
        section_type: SHT_PROGBITS,
    };
    Platform { function_align: 4, instruction_align: 4, marking: None, features: 0, far_section_flag: 0, unwind }
}

pub const V9: Target = Target {
    architectures: &["sparc64", "sparcv9"],
    other_abis: &[],
    data_layout: "E-m:e-i64:64-i128:128-n32:64-S128",
    default_cpu: "v9",
    platform: platform(V9_STACK_BIAS, 8),
    signal_context: Some(include_str!("context.c")),
    isa: || Isa::from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/sparc64.tables"))),
    hooks: |isa| Ok(Box::new(Sparc::new(isa)?)),
};

pub const V8: Target = Target {
    architectures: &["sparc"],
    data_layout: "E-m:e-p:32:32-i64:64-i128:128-f128:64-n32-S64",
    default_cpu: "v8",
    platform: platform(0, 4),
    signal_context: None,
    isa: || Isa::from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/sparc.tables"))),
    ..V9
};

opcodes! {
    copy "mov.rr",
    set "mov.ri",
    add "add.ri",
    add_register "add.rr",
    mask "and.ri",
    or "or.ri",
    xor "xor.ri",
    clear_bits "andn.rr",
    set_high "sethi",
    save "save.ri",
    save_register "save.rr",
    restore "restore",
    restore_sum "restore.ri",
    restore_registers "restore.rr",
    flush_windows "flush_windows",
    find_table "find_table",
    tls_high "sethi.tgd_hi22",
    tls_low "add.tgd_lo10",
    tls_address "tls_address",
    trap "trap",
}

/// The System V ABI of either width.
pub struct Sparc {
    conventions: Conventions,
    opcodes: Opcodes,
    word: Type,
    /// Each way out of a function that has a twin for when `restore` is in its delay slot.
    exits: Vec<(Opcode, Opcode)>,
    /// How V8 calls a function that gives a structure, and returns from one.
    structures: Option<(Transfer, Opcode)>,
    /// The registers for arguments, as the caller names them and as the callee does.
    outs: Vec<PhysReg>,
    ins: Vec<PhysReg>,
    singles: Vec<PhysReg>,
    doubles: Vec<PhysReg>,
    static_chain: PhysReg,
    zero: PhysReg,
    /// Where the return address is before `save`, and after it.
    link: [PhysReg; 2],
    base_pointer_units: UnitSet,
    letters: [(&'static str, Letter); 3],
}

impl Sparc {
    pub fn new(isa: &Isa) -> Result<Self> {
        let (names, word, is_wide) = (Names(isa), isa.pointer, isa.pointer == Type::I64);
        let (outs, ins) = (names.list("c.integer_arguments")?.to_vec(), names.list("c.window_arguments")?.to_vec());
        let window = Window {
            shared: outs.iter().copied().zip(ins.iter().copied()).collect(),
            fresh: names.units("c.integer_arguments") | names.units("c.window_locals"),
        };
        let passing = Passing {
            float_arguments: if is_wide { u32::MAX } else { 0 },
            float_results: u32::MAX,
            float_bytes: 16,
            direct_bytes: if is_wide { u32::MAX } else { 8 },
            copies_by_value: true,
            packs_fields: is_wide,
        };
        let conventions = Conventions {
            stack_bias: if is_wide { V9_STACK_BIAS } else { 0 },
            // V8 has one more word, for the address of a result.
            least_outgoing: (WINDOW_WORDS + ARGUMENT_REGISTERS + u32::from(!is_wide)) * word.bytes(),
            window: Some(window),
            passing: Some(passing),
            routines: if is_wide { &quads::V9 } else { &quads::V8 },
            saves_below_arguments: true,
            extends_fully: true,
            ..Conventions::described(isa, "add.address")?
        };
        let mut exits = vec![("ret", "ret.restoring"), ("tail.direct", "tail.direct.restoring"), ("tail.r", "tail.r")];
        let mut structures = None;
        if !is_wide {
            exits.push(("ret.structure", "ret.restoring.structure"));
            let (direct, indirect) = (names.opcode("call.structure.direct")?, names.opcode("call.structure.r")?);
            structures = Some((Transfer { direct, indirect }, names.opcode("ret.structure")?));
        }
        let exits = exits.into_iter().map(|(plain, twin)| Ok((names.opcode(plain)?, names.opcode(twin)?)));
        Ok(Self {
            conventions,
            opcodes: Opcodes::find(isa)?,
            word,
            exits: exits.collect::<Result<_>>()?,
            structures,
            outs,
            ins,
            singles: names.list("c.singles")?.to_vec(),
            doubles: names.list("c.doubles")?.to_vec(),
            static_chain: names.list("c.static_chain")?[0],
            zero: names.register("g0")?,
            link: [names.register("o7")?, names.register("i7")?],
            base_pointer_units: names.units("c.base_pointer"),
            letters: [
                ("f", Letter::Class(names.class("single")?)),
                ("e", Letter::Class(names.class("double")?)),
                ("I", Letter::Immediate(-4096, 4095)),
            ],
        })
    }
}

//! The registers and instructions that the System V convention is made of, looked up once in the description.

use tenonc_codegen::calls::{Conventions, Letter, Names};
use tenonc_codegen::peephole::Sums;
use tenonc_ir::{Result, Type};
use tenonc_isa::{Isa, PhysReg, UnitSet};

pub(super) const WORD: u32 = 8;
pub(super) const STACK_ALIGN: u32 = 16;
/// The registers of each kind that a variadic function saves, integers first.
pub(super) const SAVED_INTEGERS: u32 = 6;
pub(super) const SAVED_VECTORS: u32 = 8;
pub(super) const VECTOR_BYTES: u32 = 16;
pub(super) const VECTOR: Type = Type::I64.by(2);

opcodes! {
    copy "mov.rr<i64>",
    constant32 "mov.ri<i32>",
    constant64 "mov.ri<i64>",
    store_constant32 "mov.mi<i32>",
    zero_extend8 "movzx.rr<i32,i8>",
    zero_extend16 "movzx.rr<i32,i16>",
    sign_extend8 "movsx.rr<i32,i8>",
    sign_extend16 "movsx.rr<i32,i16>",
    lea "lea<i64>",
    add_immediate "add.ri<i64>",
    sub_immediate "sub.ri<i64>",
    sub "sub.rr<i64>",
    and_immediate "and.ri<i64>",
    push "push",
    pop "pop",
    load_unaligned "movups.rm<i64x2>",
    store_unaligned "movups.mr<i64x2>",
    x87_load "fld<f80>",
    x87_store "fstp<f80>",
    x87_load_single "fld<f32>",
    x87_store_single "fstp<f32>",
    x87_load_double "fld<f64>",
    x87_store_double "fstp<f64>",
    x87_discard "fstp.top",
    load_significand "movs.rm<f64>",
    load_exponent "pinsrw.rm",
    copy_bytes "rep_movsb",
    tls_address "tls_address",
    trap "ud2",
    push_memory "as.push",
    pop_memory "as.pop",
    clear_upper_halves "vzeroupper",
    branch_target "endbr64",
    probe_stack "probe_stack",
    rounding_mode "builtin.rounding_mode",
    cycle_counter "builtin.cycle_counter",
    setjmp "builtin.setjmp",
    longjmp "builtin.longjmp",
}

/// The calling convention and the frames of Linux and the BSDs.
pub struct SystemV {
    pub(super) conventions: Conventions,
    pub(super) opcodes: Opcodes,
    pub(super) sums: [Sums; 2],
    pub(super) integer_arguments: Vec<PhysReg>,
    pub(super) vector_arguments: Vec<PhysReg>,
    pub(super) integer_results: Vec<PhysReg>,
    pub(super) vector_results: Vec<PhysReg>,
    pub(super) rax: PhysReg,
    pub(super) static_chain: PhysReg,
    pub(super) base_pointer_units: UnitSet,
    pub(super) letters: Vec<(&'static str, Letter)>,
}

impl SystemV {
    pub fn new(isa: &Isa) -> Result<Self> {
        let names = Names(isa);
        let register = |name: &str| names.register(name);
        let list = |name: &str| names.list(name).map(<[_]>::to_vec);
        let sums = |ty: Type| -> Result<Sums> {
            let sized = |name: &str| names.opcode(&format!("{name}<{ty}>"));
            Ok(Sums { ty, address_of: sized("lea")?, add_register: sized("add.rr")?, add_immediate: sized("add.ri")? })
        };
        let conventions = Conventions {
            register_save_area: (SAVED_INTEGERS * WORD + SAVED_VECTORS * VECTOR_BYTES, VECTOR_BYTES),
            variadic_list_bytes: 24,
            ..Conventions::described(isa, "lea<i64>")?
        };
        Ok(Self {
            base_pointer_units: isa.registers[conventions.base_pointer].units,
            conventions,
            opcodes: Opcodes::find(isa)?,
            sums: [sums(Type::I32)?, sums(Type::I64)?],
            integer_arguments: list("c.integer_arguments")?,
            vector_arguments: list("c.vector_arguments")?,
            integer_results: list("c.integer_results")?,
            vector_results: list("c.vector_results")?,
            rax: register("rax")?,
            static_chain: register("r10")?,
            letters: constraint_letters(isa)?,
        })
    }
}

/// The letters of inline assembly's constraints that are x86's own.
fn constraint_letters(isa: &Isa) -> Result<Vec<(&'static str, Letter)>> {
    let register = |name: &str| Names(isa).register(name);
    let one = |name: &str| register(name).map(|register| Letter::Registers(register, None));
    let class = |name: &str| Names(isa).class(name).map(Letter::Class);
    Ok(vec![
        ("a", one("rax")?),
        ("b", one("rbx")?),
        ("c", one("rcx")?),
        ("d", one("rdx")?),
        ("S", one("rsi")?),
        ("D", one("rdi")?),
        ("A", Letter::Registers(register("rax")?, Some(register("rdx")?))),
        ("Yz", one("xmm0")?),
        ("q", class("gpr")?),
        ("l", class("gpr")?),
        ("Q", class("abcd")?),
        ("R", class("abcd")?),
        ("x", class("xmm")?),
        ("v", class("xmm")?),
        ("f", Letter::Unallocatable),
        ("t", Letter::Unallocatable),
        ("u", Letter::Unallocatable),
        ("y", Letter::Unallocatable),
        ("I", Letter::Immediate(0, 31)),
        ("J", Letter::Immediate(0, 63)),
        ("K", Letter::Immediate(-128, 127)),
        ("M", Letter::Immediate(0, 3)),
        ("N", Letter::Immediate(0, 255)),
        ("O", Letter::Immediate(0, 127)),
        ("e", Letter::Immediate(i32::MIN.into(), i32::MAX.into())),
        ("Z", Letter::Immediate(0, u32::MAX.into())),
    ])
}

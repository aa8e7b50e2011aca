//! AMD's gfx1100 with 32 lanes to a wave, for compute kernels under the HSA runtime.

mod arithmetic;
mod calls;
mod code_object;
mod device;
mod dispatch;
mod dual;
mod finish;
mod inputs;
mod memory;
mod operations;
mod scalar_loads;
mod survey;
mod waits;

use tenonc_codegen::calls::{Conventions, Names, Transfer};
use tenonc_codegen::lanes::{Allocation, Lanes, Masks, RegisterFile};
use tenonc_emit::{Platform, UnwindFacts};
use tenonc_ir::{Access, Builder, CallFlags, Convention, Function, Module, Op, Result, SymbolId, Table, Type, Value};
use tenonc_isa::{ClassId, Isa, Opcode};
use tenonc_mir as mir;

pub(crate) use device::Gfx1100;

use crate::Target;

const FLAT: u32 = 0;
const GLOBAL: u32 = 1;
const LOCAL: u32 = 3;
const CONSTANT: u32 = 4;
const PRIVATE: u32 = 5;

const KERNEL: Convention = Convention::Other(91);

// Registers, by their numbers.
const RETURN_ADDRESS: u16 = 30;
const STACK_POINTER: u16 = 32;
const VCC: u16 = 106;
const EXEC: u16 = 126;
const V0: u16 = 256;

const SHT_PROGBITS: u32 = 1;

pub const TARGET: Target = Target {
    architectures: &["amdgcn"],
    other_abis: &["amdpal", "mesa3d"],
    data_layout: "e-m:e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48-\
        p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-\
        n32:64-S32-A5-G1-ni:7:8:9",
    default_cpu: "gfx1100",
    platform: Platform {
        function_align: 4,
        instruction_align: 4,
        far_section_flag: 0,
        marking: Some(&code_object::Header),
        features: 0,
        unwind: UnwindFacts {
            stack_pointer: 64,
            cfa_offset: 0,
            return_address: 16,
            return_address_offset: None,
            data_align: 4,
            section_type: SHT_PROGBITS,
        },
    },
    signal_context: None,
    isa: || Isa::from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/amdgpu.tables"))),
    hooks: |isa| Ok(Box::new(Gpu::new(isa)?)),
};

opcodes! {
    s_mov "s_mov_b32",
    s_mov_pair "s_mov_b64",
    s_add "s_add_i32",
    s_and "s_and_b32",
    s_load_pair "s_load_b64",
    activate "s_or_saveexec_b32",
    v_mov "v_mov_b32",
    v_add "v_add_nc_u32",
    v_and "v_and_b32",
    v_or "v_or_b32",
    v_xor "v_xor_b32",
    v_fma "v_fma_f32",
    v_fmac "v_fmac_f32",
    read_first_lane "v_readfirstlane_b32",
    read_lane "v_readlane_b32",
    write_lane "v_writelane_b32",
    load_fixed "scratch_load_b32.fixed0",
    load_scalar_based "scratch_load_b32.s0",
    load_vector_based "scratch_load_b32.v0",
    store_fixed "scratch_store_b32.fixed0",
    store_scalar_based "scratch_store_b32.s0",
    store_vector_based "scratch_store_b32.v0",
    get_pc "s_getpc_b64",
    set_pc "s_setpc_b64",
    swap_pc "s_swappc_b64",
    end "s_endpgm",
    near_low "add.near_low",
    near_high "add.near_high",
    table_low "add.table_low",
    table_high "add.table_high",
    near_address "near_address",
    far_address "far_address",
    stack_top "stack_top",
    ballot "ballot",
    call "call.r",
    ret "ret",
    release "fence.release",
    acquire_in_group "fence.acq_rel",
    acquire "fence.seq_cst",
    forget_unit_cache "buffer_gl0_inv",
    forget_array_cache "buffer_gl1_inv",
    wait_for_loads "s_waitcnt.loads",
    wait_for_others "s_waitcnt.others",
    wait_for_both "s_waitcnt.both",
    wait_for_stores "s_waitcnt_vscnt",
    wait_for_results "s_waitcnt_depctr",
}

pub struct Gpu {
    conventions: Conventions,
    opcodes: Opcodes,
    duals: dual::Duals,
    masks: Masks,
    registers: RegisterFile,
    scalar_class: ClassId,
    /// The instructions that can read only one scalar register or literal.
    wide_shifts: [Opcode; 3],
    /// The numbers of the intrinsics that are needed in legal form.
    read_first_lane: u64,
    private_aperture: u64,
    survey: survey::Survey,
    /// Filled in as functions are compiled.
    usage: Table<SymbolId, code_object::Usage>,
}

impl Gpu {
    fn new(isa: &Isa) -> Result<Self> {
        let (names, opcodes) = (Names(isa), Opcodes::find(isa)?);
        let intrinsic = |name: &str| isa.intrinsics.iter().position(|it| it.name == name).unwrap_or_default() as u64;
        let is_set = isa.conditions.iter().find(|(_, condition)| condition.names[0] == "scc1");
        let conventions = Conventions {
            stack_pointer: names.list("c.stack_pointer")?[0],
            frame_pointer: names.list("c.frame_pointer")?[0],
            base_pointer: names.list("c.base_pointer")?[0],
            stack_align: calls::STACK_ALIGN,
            call: Transfer { direct: Opcode::NONE, indirect: opcodes.call },
            ret: opcodes.ret,
            ..Conventions::default()
        };
        let masks = Masks {
            active: names.list("c.lane_mask")?[0],
            discard: names.list("c.discard")?[0],
            copy: opcodes.s_mov,
            and: opcodes.s_and,
            and_not: names.opcode("s_and_not1_b32")?,
            or: names.opcode("s_or_b32")?,
            save_and_restrict: names.opcode("s_and_saveexec_b32")?,
            branch_by_lane: names.opcode("branch_by_lane")?,
            branch_if_none: names.opcode("s_cbranch_execz")?,
            branch_if_set: (names.opcode("s_cbranch")?, is_set.map(|found| found.0).unwrap_or_default()),
        };
        Ok(Self {
            conventions,
            opcodes,
            duals: dual::Duals::new(isa)?,
            masks,
            registers: RegisterFile::new(isa)?,
            scalar_class: names.class("sgpr")?,
            wide_shifts: [
                names.opcode("v_lshlrev_b64")?,
                names.opcode("v_lshrrev_b64")?,
                names.opcode("v_ashrrev_i64")?,
            ],
            read_first_lane: intrinsic("llvm.amdgcn.readfirstlane.i32"),
            private_aperture: intrinsic("llvm.amdgcn.aperture.private"),
            survey: survey::Survey::default(),
            usage: Table::default(),
        })
    }
}

impl Lanes for Gpu {
    fn masks(&self) -> &Masks {
        &self.masks
    }

    fn registers(&self) -> &RegisterFile {
        &self.registers
    }

    fn after_reading(&self, module: &Module, function: &mut Function) -> Result<()> {
        if function.signature.convention == KERNEL {
            scalar_loads::find_unchanged(module, function);
        }
        inputs::run(&self.survey, module, function)
    }

    fn before_legalizing(&self, module: &Module, function: &mut Function) -> Result<()> {
        memory::lower(module, self.survey.functions[function.symbol].shares_cache, function)?;
        arithmetic::expand(module, function);
        Ok(())
    }

    fn after_preparing(&self, module: &Module, function: &mut Function) -> Result<u32> {
        let bytes = self.place_arguments(module, function)?;
        memory::move_integers(function);
        scalar_loads::gather_arguments(function);
        Ok(bytes)
    }

    fn scalar_space(&self) -> (u32, u32) {
        (CONSTANT, GLOBAL)
    }

    /// A kernel's first vector register has only the dimensions that it asks for.
    fn largest_input(&self, symbol: SymbolId, register: u16) -> u64 {
        let facts = &self.survey.functions[symbol];
        let kernel = facts.kernel.as_ref().filter(|_| register == V0 && facts.needs >> inputs::ITEMS <= 1);
        kernel.map_or(u64::MAX, |kernel| u64::from(kernel.most_items) - 1)
    }

    fn is_private(&self, space: u32) -> bool {
        matches!(space, PRIVATE | FLAT)
    }

    /// The register alone decides which memory a flat address means, and must not be negative in a private one.
    fn takes_displacement(&self, function: &Function, space: u32, sum: Value) -> bool {
        let base = &function[function.arg(sum, 0)];
        let is_frame = base.op == Op::StackSave
            || base.op == Op::Param
                && base.block == tenonc_ir::Block::ENTRY
                && function.signature.params[base.imm as usize].register() == Some(STACK_POINTER);
        !self.is_private(space) || is_frame || function[sum].flags.contains(tenonc_ir::Flags::NO_UNSIGNED_WRAP)
    }

    fn displacements(&self, space: u32) -> std::ops::Range<i64> {
        match space {
            GLOBAL => -4096..4096,
            CONSTANT => 0..4096,
            LOCAL => 0..1 << 16,
            _ => 0..0,
        }
    }

    fn has_wide_access(&self, access: Access, words: usize) -> bool {
        match access.address_space() {
            CONSTANT => matches!(words, 2 | 4 | 8),
            LOCAL | FLAT => words <= 4 && access.align() >= 4 * words.next_power_of_two() as u64,
            _ => words <= 4,
        }
    }

    fn scalar_inputs(&self, opcode: Opcode) -> usize {
        if self.wide_shifts.contains(&opcode) { 1 } else { 2 }
    }

    fn limits(&self, symbol: SymbolId) -> (u16, bool) {
        let facts = &self.survey.functions[symbol];
        (facts.vector_registers, facts.kernel.is_none())
    }

    /// Callees of an earlier stage are known to change only what they write.
    fn clobbered(&self, symbol: SymbolId) -> Vec<bool> {
        let (functions, mut clobbered) = (&self.survey.functions, vec![false; 2 * usize::from(V0)]);
        let mut is_known = !functions[symbol].calls_unknown;
        for &callee in &functions[symbol].callees {
            let is_earlier = functions[callee].stage < functions[symbol].stage && !functions[callee].may_be_replaced;
            let written = self.usage[callee].written.get().filter(|_| is_earlier);
            written.into_iter().flatten().zip(&mut clobbered).for_each(|(written, own)| *own |= written);
            is_known &= written.is_some();
        }
        let link = RETURN_ADDRESS..RETURN_ADDRESS + 2;
        let changes = |(is_written, number)| {
            (is_written || !is_known || link.contains(&number)) && !self.registers.is_preserved(number)
        };
        clobbered.into_iter().zip(0..).map(changes).collect()
    }

    fn finish(&self, isa: &Isa, function: &mut mir::Function, allocation: &Allocation, locals: u32) -> Result<()> {
        let resources = finish::run(self, isa, function, allocation, locals)?;
        let (usage, mut written) = (&self.usage[function.symbol], finish::written(isa, function));
        if function.frame.has_calls {
            written.iter_mut().zip(self.clobbered(function.symbol)).for_each(|(own, by_calls)| *own |= by_calls);
        }
        usage.resources.get_or_init(|| resources);
        usage.written.get_or_init(|| written);
        Ok(())
    }

    fn add_waits(&self, isa: &Isa, function: &mut mir::Function) -> Result<()> {
        self.duals.form(isa, function)?;
        waits::insert(self, isa, function)
    }
}

/// The instructions of a function as they are now, so that it can be changed on the way through them.
fn instructions(function: &Function) -> Vec<Value> {
    function.blocks().flat_map(|block| function.insts(block)).collect()
}

/// The symbol that a call names.
fn callee(function: &Function, call: Value) -> Option<SymbolId> {
    let address = &function[*function.args(call).first().filter(|_| function[call].op == Op::Call)?];
    (address.op == Op::Symbol).then(|| address.symbol().0)
}

/// Calls one of [`survey::DECLARED`].
fn intrinsic(module: &Module, builder: &mut Builder<'_>, name: &str, ty: Type, args: &[Value]) -> Value {
    let symbol = module.find_symbol(format!("llvm.amdgcn.{name}")).expect("the survey declares it");
    builder.call(symbol, ty, args, CallFlags::NO_UNWIND)
}

fn with_constant(builder: &mut Builder<'_>, op: Op, value: Value, constant: i64) -> Value {
    let constant = builder.int(builder.function.ty(value), constant);
    builder.binary(op, value, constant)
}

/// A builder for the very start of a function.
fn at_start(function: &mut Function) -> Builder<'_> {
    let first = function.first(tenonc_ir::Block::ENTRY).expect("every block ends with a terminator");
    Builder::before(function, first)
}

/// The numbers of the registers that an operand takes.
fn numbers(isa: &Isa, operand: &mir::Operand) -> std::ops::Range<u16> {
    let register = operand.as_reg().and_then(|operand| operand.reg.as_physical()).map(|id| &isa.registers[id]);
    register.map_or(0..0, |register| register.number..register.number + register.words() as u16)
}

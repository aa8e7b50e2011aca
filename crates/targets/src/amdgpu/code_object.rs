//! What the runtime reads in a code object: a descriptor for each kernel, from which the hardware starts its waves, and
//! a note that lists the kernels and their arguments in MessagePack.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use serde_json::{Value as Json, json};
use tenonc_emit::{Marking, Marks, Scopes};
use tenonc_ir::{
    Data, Error, FunctionInfo, Linkage, Location, Module, Name, ParamFlags, Reference, Result, Symbol, SymbolId,
    SymbolKind, Type, Variable, bail,
};
use tenonc_isa::{Features, Isa};

use super::inputs::{GROUPS, IMPLICIT, ITEMS, enabled, user_registers};
use super::survey::{Kernel, attribute};
use super::{CONSTANT, FLAT, GLOBAL, Gpu, LOCAL};

const TARGET_ID: &str = "amdgcn-amd-amdhsa--gfx1100";
const EF_AMDGPU_MACH_GFX1100: u32 = 0x41;
const ELFOSABI_AMDGPU_HSA: u8 = 64;
pub(super) const VERSION_5: &str = "+code-object-v5";
pub(super) const NOTE_OWNER: &[u8] = b"AMDGPU";
pub(super) const NT_AMDGPU_METADATA: u32 = 32;
const S_CODE_END: u32 = 0xbf9f_0000;

pub(super) const IMPLICIT_BYTES: u32 = 256;
/// The implicit arguments: the name, offset and size of each, and the attribute that says that it is not used.
const IMPLICIT_ARGUMENTS: [(&str, u32, u32, &str); 20] = [
    ("block_count_x", 0, 4, ""),
    ("block_count_y", 4, 4, ""),
    ("block_count_z", 8, 4, ""),
    ("group_size_x", 12, 2, ""),
    ("group_size_y", 14, 2, ""),
    ("group_size_z", 16, 2, ""),
    ("remainder_x", 18, 2, ""),
    ("remainder_y", 20, 2, ""),
    ("remainder_z", 22, 2, ""),
    ("global_offset_x", 40, 8, ""),
    ("global_offset_y", 48, 8, ""),
    ("global_offset_z", 56, 8, ""),
    ("grid_dims", 64, 2, ""),
    ("hostcall_buffer", 80, 8, "amdgpu-no-hostcall-ptr"),
    ("multigrid_sync_arg", 88, 8, "amdgpu-no-multigrid-sync-arg"),
    ("heap_v1", 96, 8, "amdgpu-no-heap-ptr"),
    ("default_queue", 104, 8, "amdgpu-no-default-queue"),
    ("completion_action", 112, 8, "amdgpu-no-completion-action"),
    ("dynamic_lds_size", 120, 4, ""),
    ("queue_ptr", 200, 8, "amdgpu-no-queue-ptr"),
];

#[derive(Debug)]
pub(super) struct Header;

fn version(isa: &Isa, features: Features) -> u8 {
    if features & isa.change_features(0, VERSION_5) == 0 { 6 } else { 5 }
}

impl Marking for Header {
    fn marks(&self, isa: &Isa, features: Features) -> Marks {
        let os_abi = Some((ELFOSABI_AMDGPU_HSA, version(isa, features) - 2));
        Marks { elf_flags: EF_AMDGPU_MACH_GFX1100, os_abi, ..Marks::default() }
    }

    fn announcement(&self, isa: &Isa, from: Option<Features>, to: Features) -> String {
        match from {
            None => format!("\t.amdgcn_target \"{TARGET_ID}\"\n\t.amdhsa_code_object_version {}\n", version(isa, to)),
            Some(_) => String::new(),
        }
    }

    fn directives(&self) -> &[&str] {
        &[]
    }

    fn obey(&self, _: &Isa, _: &str, _: &str, _: &mut Scopes) -> Result<()> {
        Ok(())
    }
}

/// What is known of a function once it is compiled.
#[derive(Default)]
pub(super) struct Usage {
    /// The most that it passes on the stack.
    pub outgoing_bytes: OnceLock<u32>,
    pub resources: OnceLock<Resources>,
    /// By number, the registers that it or its callees write.
    pub written: OnceLock<Vec<bool>>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Resources {
    pub scalars: u16,
    pub vectors: u16,
    pub frame_bytes: u32,
    /// Words of scalar and of vector registers.
    pub spills: [u32; 2],
}

fn declare(module: &mut Module, symbol: Symbol) -> Result<SymbolId> {
    let name = symbol.name.clone();
    module.add_symbol(symbol).map_err(|_| Error::new(format!("the name `{name}` is needed for the code object")))
}

fn data(bytes: Vec<u8>) -> Data {
    Data { size: bytes.len() as u64, bytes, references: Vec::new() }
}

fn constant(name: &[u8], section: &str, align: u64, bytes: Vec<u8>) -> Symbol {
    let variable = Variable { ty: Type::I8, is_constant: true, initializer: Some(data(bytes)) };
    let symbol = Symbol::new(name.into(), SymbolKind::Variable(variable));
    Symbol { linkage: Linkage::Private, section: Some(Name::from(section)), align, ..symbol }
}

pub(super) fn declare_descriptor(module: &mut Module, kernel: SymbolId) -> Result<SymbolId> {
    let Symbol { ref name, linkage, visibility, comdat, .. } = module.symbols[kernel];
    let descriptor = constant(&[&name.0, &b".kd"[..]].concat(), ".rodata", 64, Vec::new());
    declare(module, Symbol { linkage, visibility, comdat, ..descriptor })
}

/// Declares the note, and the three cache lines after the code that the hardware may fetch ahead.
pub(super) fn declare_trailers(module: &mut Module) -> Result<SymbolId> {
    declare(module, constant(b"amdgpu.code_end", ".text", 128, S_CODE_END.to_le_bytes().repeat(96)))?;
    declare(module, constant(b"amdgpu.metadata", ".note", 4, Vec::new()))
}

/// What a kernel and all that it calls take.
#[derive(Clone, Copy, Default)]
struct Total {
    scalars: u16,
    vectors: u16,
    stack_bytes: u32,
    /// The stack may grow beyond that.
    is_open: bool,
}

impl Gpu {
    pub(super) fn describe_kernels(&self, module: &Module) -> Result<()> {
        let (mut contents, mut entries, mut totals) = (Vec::new(), Vec::new(), FxHashMap::default());
        for (id, kernel) in self.survey.kernels() {
            let (symbol, total) = (&module.symbols[id], self.total(id, &mut totals));
            if u64::from(total.stack_bytes) > super::calls::MOST_STACK_BYTES {
                bail!("the kernel `{}` needs more private memory than each lane can have", symbol.name);
            }
            // The hardware fills the first of each bank.
            let total = Total { scalars: total.scalars.max(16), vectors: total.vectors.max(1), ..total };
            contents.push((kernel.descriptor, self.descriptor(id, kernel, total)));
            entries.extend(symbol.function().map(|info| self.entry(id, &symbol.name, info, kernel, total)));
        }
        let metadata = json!({"amdhsa.kernels": entries, "amdhsa.target": TARGET_ID, "amdhsa.version": [1, 2]});
        let packed = rmp_serde::to_vec(&metadata).map_err(|error| Error::new(format!("internal error: {error}")))?;
        let header = [NOTE_OWNER.len() as u32 + 1, packed.len() as u32, NT_AMDGPU_METADATA].map(u32::to_le_bytes);
        let mut note = [header.as_flattened(), NOTE_OWNER, &[0; 2], &packed].concat();
        note.resize(note.len().next_multiple_of(4), 0);
        contents.push((self.survey.note, data(note)));
        module.late_contents.get_or_init(|| contents);
        Ok(())
    }

    /// Walks the calls depth first. `totals` has `None` for the functions on the way.
    fn total(&self, kernel: SymbolId, totals: &mut FxHashMap<SymbolId, Option<Total>>) -> Total {
        let (mut pending, mut most) = (vec![(kernel, false)], Total::default());
        totals.clear();
        while let Some((id, is_due)) = pending.pop() {
            if !is_due {
                if let std::collections::hash_map::Entry::Vacant(entry) = totals.entry(id) {
                    entry.insert(None);
                    pending.push((id, true));
                    pending.extend(self.survey.callees(id).map(|callee| (callee, false)));
                }
                continue;
            }
            let (usage, facts) = (&self.usage[id], &self.survey.functions[id]);
            let own = usage.resources.get().copied().unwrap_or_default();
            let mut above = usage.outgoing_bytes.get().copied().unwrap_or(0);
            for callee in self.survey.callees(id).map(|callee| totals[&callee]) {
                above = above.max(callee.map_or(0, |callee| callee.stack_bytes));
                most.is_open |= callee.is_none();
            }
            let has_strangers = facts.calls_unknown && self.survey.has_strangers;
            let least =
                if has_strangers { (super::VCC, self.survey.functions[kernel].vector_registers) } else { (0, 0) };
            most = Total {
                scalars: most.scalars.max(own.scalars).max(least.0),
                vectors: most.vectors.max(own.vectors).max(least.1),
                stack_bytes: own.frame_bytes.saturating_add(above),
                is_open: most.is_open || facts.calls_unknown,
            };
            totals.insert(id, Some(most));
        }
        most
    }

    /// The explicit arguments, and the implicit ones if they are used.
    fn argument_bytes(&self, id: SymbolId, kernel: &Kernel) -> u32 {
        match self.survey.functions[id].needs >> IMPLICIT & 1 {
            0 => kernel.argument_bytes.next_multiple_of(4),
            _ => kernel.argument_bytes.next_multiple_of(8) + IMPLICIT_BYTES,
        }
    }

    fn descriptor(&self, id: SymbolId, kernel: &Kernel, total: Total) -> Data {
        let facts = &self.survey.functions[id];
        let (inputs, mut words) = (u32::from(enabled(facts.needs)), [0; 16]);
        words[..3].copy_from_slice(&[kernel.local_bytes, total.stack_bytes, self.argument_bytes(id, kernel)]);
        // Subnormal numbers are kept and NaNs follow IEEE 754. Loads return in order, and every wave makes progress.
        let modes = 0xf << 16 | 1 << 21 | 1 << 23 | 1 << 30 | 1 << 31;
        words[12] = (u32::from(total.vectors).div_ceil(8) - 1) | modes | u32::from(!facts.shares_cache) << 29;
        words[13] = u32::from(total.stack_bytes > 0 || total.is_open)
            | u32::from(user_registers(facts.needs)) << 1
            | (inputs >> GROUPS & 7) << 7
            | (inputs >> ITEMS).ilog2() << 11;
        let has_32_lanes = 1 << 10;
        words[14] = (inputs & 0xf) << 1 | has_32_lanes | u32::from(total.is_open) << 11;
        let (target, minus) = (Location::Symbol(id), Some(Location::Symbol(kernel.descriptor)));
        let references = vec![Reference { offset: 16, size: 8, target, minus, addend: 0 }];
        Data { references, ..data(words.iter().flat_map(|word| word.to_le_bytes()).collect()) }
    }

    fn entry(&self, id: SymbolId, name: &Name, info: &FunctionInfo, kernel: &Kernel, total: Total) -> Json {
        let (facts, mut arguments) = (&self.survey.functions[id], Vec::new());
        for (param, &(offset, size)) in info.signature.params.iter().zip(&kernel.arguments) {
            let mut argument = json!({".offset": offset, ".size": size, ".value_kind": "by_value"});
            if param.ty.is_ptr() && !param.flags.contains(ParamFlags::BY_REFERENCE) {
                let space = param.ty.address_space();
                let names = [(FLAT, "generic"), (GLOBAL, "global"), (LOCAL, "local"), (CONSTANT, "constant")];
                argument[".address_space"] = names.iter().find(|it| it.0 == space).map_or("private", |it| it.1).into();
                argument[".value_kind"] =
                    if space == LOCAL { "dynamic_shared_pointer" } else { "global_buffer" }.into();
                if space == LOCAL {
                    argument[".pointee_align"] = if param.align == 0 { 16 } else { param.align }.into();
                }
            }
            arguments.push(argument);
        }
        if facts.needs >> IMPLICIT & 1 != 0 {
            let (start, used) = (kernel.argument_bytes.next_multiple_of(8), IMPLICIT_ARGUMENTS.iter());
            arguments.extend(used.filter(|it| attribute(info, it.3).is_none()).map(|(name, offset, size, _)| {
                json!({".offset": start + offset, ".size": size, ".value_kind": format!("hidden_{name}")})
            }));
        }
        let spills = self.usage[id].resources.get().map(|own| own.spills).unwrap_or_default();
        let mut entry = json!({
            ".name": name.to_string(),
            ".symbol": format!("{name}.kd"),
            ".args": arguments,
            ".kernarg_segment_size": self.argument_bytes(id, kernel),
            ".kernarg_segment_align": kernel.argument_align.max(if facts.needs >> IMPLICIT & 1 == 0 { 4 } else { 8 }),
            ".group_segment_fixed_size": kernel.local_bytes,
            ".private_segment_fixed_size": total.stack_bytes,
            ".uses_dynamic_stack": total.is_open,
            ".max_flat_workgroup_size": kernel.most_items,
            ".wavefront_size": 32,
            ".workgroup_processor_mode": u32::from(!facts.shares_cache),
            // With the two of `vcc`.
            ".sgpr_count": total.scalars + 2,
            ".vgpr_count": total.vectors,
            ".sgpr_spill_count": spills[0],
            ".vgpr_spill_count": spills[1],
        });
        if attribute(info, "uniform-work-group-size") == Some("true") {
            entry[".uniform_work_group_size"] = 1.into();
        }
        entry
    }
}

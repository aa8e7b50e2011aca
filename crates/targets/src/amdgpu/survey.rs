//! What only the whole module tells: which kernels reach a function, which hidden inputs each must be passed, and where
//! variables lie in local memory.

use rustc_hash::FxHashMap;
use tenonc_ir::{
    Bodies, CallFlags, Error, Function, FunctionFlags, FunctionInfo, Linkage, Location, Module, Op, ParamFlags, Result,
    Symbol, SymbolId, SymbolKind, Table, Type, Visibility, bail,
};

use super::inputs::{EVERYTHING, HIDDEN};
use super::{KERNEL, LOCAL, callee, code_object, instructions};

/// The intrinsics that lowering calls, after `llvm.amdgcn.`.
pub(super) const DECLARED: &str = "aperture.shared aperture.private ballot.i32 readfirstlane.i32 readlane.i32 exp2.f32 \
    log.f32 sin.f32 cos.f32 rcp.f64 ldexp.f32 ldexp.f64 frexp.mant.f32 frexp.mant.f64 frexp.exp.i32.f32 frexp.exp.i32.f64";

const LOCAL_BYTES: u64 = 1 << 16;
const LAST_STAGE: u8 = 8;
const MOST_ITEMS: u32 = 1024;
/// What the waves on one SIMD share, and the step in which they get it.
const VECTOR_REGISTERS: (u32, u32) = (1536, 24);

#[derive(Default)]
pub(super) struct Survey {
    pub functions: Table<SymbolId, Facts>,
    /// Of the variables in local memory.
    pub addresses: FxHashMap<SymbolId, u32>,
    /// The functions that an indirect call may reach.
    pub escaping: Vec<SymbolId>,
    /// Some function is defined in another module.
    pub has_strangers: bool,
    /// The variable that holds the metadata.
    pub note: SymbolId,
}

#[derive(Default)]
pub(super) struct Facts {
    /// The positions in [`HIDDEN`] of what it or its callees use, one bit each.
    pub needs: u16,
    /// Sorted.
    pub callees: Vec<SymbolId>,
    /// It calls through a pointer, or something that the module does not define.
    pub calls_unknown: bool,
    /// Those in local memory that it names.
    pub variables: Vec<SymbolId>,
    pub is_reached: bool,
    /// The length of the longest chain of calls from it, up to [`LAST_STAGE`].
    pub stage: u8,
    pub may_be_replaced: bool,
    /// All waves of a work-group run on one compute unit.
    pub shares_cache: bool,
    pub vector_registers: u16,
    pub kernel: Option<Kernel>,
}

#[derive(Default)]
pub(super) struct Kernel {
    pub descriptor: SymbolId,
    /// The offset and the size of each parameter.
    pub arguments: Vec<(u32, u32)>,
    pub argument_bytes: u32,
    pub argument_align: u32,
    pub local_bytes: u32,
    pub most_items: u32,
}

pub(super) fn attribute<'a>(info: &'a FunctionInfo, name: &str) -> Option<&'a str> {
    info.target_attributes.iter().find(|entry| *entry.0 == *name).map(|entry| &*entry.1)
}

impl Survey {
    pub fn new(module: &mut Module, bodies: &dyn Bodies, cpu: &str, features: &str) -> Result<Self> {
        let mut survey =
            Self { functions: module.symbols.keys().map(|_| Facts::default()).collect(), ..Self::default() };
        // Neither unwinding nor debuggers are served, and code objects are always shared libraries.
        module.debug = None;
        module.flags.retain(|flag| flag.0 != "PIE Level");
        module.flags.insert(0, ("PIC Level".to_owned(), 2));
        let mut body = Function::default();
        for id in module.symbols.keys() {
            let symbol = &module.symbols[id];
            let blame = |error: Error| error.with_place(format!("in function `{}`", symbol.name));
            match &symbol.kind {
                SymbolKind::Function(info) if symbol.is_defined() => {
                    survey.functions[id] = Facts::new(module, info, cpu, features).map_err(blame)?;
                    survey.functions[id].may_be_replaced = symbol.linkage == Linkage::Weak;
                    // The pipeline reads it again, and says what is wrong with it.
                    if bodies.read(module, id, &mut body).is_ok() {
                        survey.read(module, &body);
                    }
                }
                SymbolKind::Function(_) => survey.has_strangers |= !symbol.name.0.starts_with(b"llvm."),
                SymbolKind::Variable(variable) if !symbol.name.0.starts_with(b"llvm.") => {
                    for reference in variable.initializer.iter().flat_map(|data| &data.references) {
                        let (Location::Symbol(target) | Location::Block(target, _)) = reference.target;
                        if module.symbols[target].address_space == LOCAL {
                            bail!("the initializer of `{}` has an address in local memory", symbol.name);
                        }
                        survey.escaping.push(target);
                    }
                }
                &SymbolKind::Alias { target, .. } => survey.escaping.push(target),
                _ => {}
            }
        }
        survey.escaping.retain(|&id| module.symbols[id].is_defined() && module.symbols[id].function().is_some());
        survey.escaping.retain(|&id| survey.functions[id].kernel.is_none());
        survey.escaping.sort_unstable();
        survey.escaping.dedup();
        survey.inform_callers();
        survey.follow_kernels(module)?;
        survey.adapt_symbols(module)?;
        Ok(survey)
    }

    fn read(&mut self, module: &Module, function: &Function) {
        let facts = &mut self.functions[function.symbol];
        let mut uses = vec![0u32; function.values.len()];
        function.operands.iter().filter(|arg| !arg.is_none()).for_each(|arg| uses[arg.index()] += 1);
        for call in instructions(function).into_iter().filter(|&value| function[value].op == Op::Call) {
            uses[function.arg(call, 0).index()] -= 1;
            match callee(function, call).map(|id| (id, &module.symbols[id])) {
                Some((_, symbol)) if symbol.name.0.starts_with(b"llvm.") => {
                    let name = symbol.name.0.strip_prefix(b"llvm.amdgcn.").unwrap_or_default();
                    facts.needs |= HIDDEN.iter().position(|it| it.0.as_bytes() == name).map_or(0, |bit| 1 << bit);
                }
                Some((id, symbol)) if symbol.is_defined() && symbol.function().is_some() => facts.callees.push(id),
                _ => (facts.calls_unknown, facts.needs) = (true, EVERYTHING),
            }
        }
        facts.callees.sort_unstable();
        facts.callees.dedup();
        for (value, inst) in function.values.iter().filter(|(_, inst)| inst.op == Op::Symbol) {
            if module.symbols[inst.symbol().0].address_space == LOCAL {
                facts.variables.push(inst.symbol().0);
            } else if uses[value.index()] > 0 {
                self.escaping.push(inst.symbol().0);
            }
        }
    }

    fn inform_callers(&mut self) {
        let mut callers: Table<SymbolId, Vec<SymbolId>> = self.functions.keys().map(|_| Vec::new()).collect();
        for (id, facts) in self.functions.iter() {
            facts.callees.iter().for_each(|&callee| callers[callee].push(id));
        }
        let mut pending: Vec<SymbolId> = self.functions.keys().collect();
        while let Some(id) = pending.pop() {
            let (needs, stage) = (self.functions[id].needs, LAST_STAGE.min(self.functions[id].stage + 1));
            for &caller in &callers[id] {
                let facts = &mut self.functions[caller];
                pending.extend((needs & !facts.needs != 0 || stage > facts.stage).then_some(caller));
                (facts.needs, facts.stage) = (facts.needs | needs, facts.stage.max(stage));
            }
        }
    }

    /// The functions that one may call.
    pub fn callees(&self, id: SymbolId) -> impl Iterator<Item = SymbolId> {
        let facts = &self.functions[id];
        facts.callees.iter().chain(if facts.calls_unknown { &self.escaping[..] } else { &[] }).copied()
    }

    pub fn kernels(&self) -> impl Iterator<Item = (SymbolId, &Kernel)> {
        self.functions.iter().filter_map(|(id, facts)| Some((id, facts.kernel.as_ref()?)))
    }

    /// Limits each function to the registers that its kernels have, and gives each variable one address for them all.
    fn follow_kernels(&mut self, module: &Module) -> Result<()> {
        let kernels: Vec<SymbolId> = self.kernels().map(|kernel| kernel.0).collect();
        let (mut visits, mut users) = (vec![usize::MAX; self.functions.len()], FxHashMap::<_, Vec<usize>>::default());
        for (number, &kernel) in kernels.iter().enumerate() {
            let (most, mut pending) = (self.functions[kernel].vector_registers, vec![kernel]);
            while let Some(id) = pending.pop() {
                if std::mem::replace(&mut visits[id.index()], number) != number {
                    pending.extend(self.callees(id));
                    let facts = &mut self.functions[id];
                    (facts.is_reached, facts.vector_registers) = (true, facts.vector_registers.min(most));
                    facts.variables.iter().for_each(|&variable| users.entry(variable).or_default().push(number));
                }
            }
        }
        let mut variables = Vec::new();
        for (id, mut users) in users {
            let symbol = &module.symbols[id];
            let SymbolKind::Variable(variable) = &symbol.kind else {
                bail!("`{}` is in local memory but is not a variable, which is not supported", symbol.name);
            };
            if variable.initializer.as_ref().is_some_and(|data| data.bytes.iter().any(|&byte| byte != 0)) {
                bail!("`{}` is in local memory, which cannot be initialized", symbol.name);
            }
            let align = if symbol.align == 0 { module.types.align(variable.ty).into() } else { symbol.align };
            users.dedup();
            variables.push((id, module.types.size(variable.ty), align, users));
        }
        variables.sort_by_key(|(id, size, align, users)| (*size == 0, !users.len(), !align, *id));
        let mut ends = vec![0u64; kernels.len()];
        // Those with no size are all the start of what a launch adds, so moving one may move others.
        let mut next = 0;
        while let Some((id, size, align, users)) = variables.get(next) {
            let address = users.iter().map(|&user| ends[user]).max().unwrap_or(0).next_multiple_of(*align);
            let moves = *size == 0 && users.iter().any(|&user| ends[user] != address);
            users.iter().for_each(|&user| ends[user] = address + size);
            self.addresses.insert(*id, address as u32);
            if let Some(&user) = users.iter().find(|&&user| ends[user] > LOCAL_BYTES) {
                let name = &module.symbols[kernels[user]].name;
                bail!("the kernel `{name}` needs more than the {LOCAL_BYTES} bytes of local memory that there are");
            }
            next = if moves { variables.partition_point(|variable| variable.1 != 0) } else { next + 1 };
        }
        for (id, end) in kernels.into_iter().zip(ends) {
            self.functions[id].kernel.iter_mut().for_each(|kernel| kernel.local_bytes = end as u32);
        }
        Ok(())
    }

    fn adapt_symbols(&mut self, module: &mut Module) -> Result<()> {
        let version = module.flag("amdhsa_code_object_version").map_or(6, |hundreds| hundreds / 100);
        if !matches!(version, 5 | 6) {
            bail!("code objects of version {version} are not supported, only those of 5 and 6");
        }
        for id in self.functions.keys() {
            if let Some(kernel) = &mut self.functions[id].kernel {
                kernel.descriptor = code_object::declare_descriptor(module, id)?;
                let symbol = &mut module.symbols[id];
                (symbol.align, symbol.dso_local) = (symbol.align.max(256), true);
                // The descriptor holds its distance, so nothing may take its place.
                if symbol.visibility == Visibility::Default && !symbol.is_local() {
                    symbol.visibility = Visibility::Protected;
                }
            }
            let symbol = &mut module.symbols[id];
            match &mut symbol.kind {
                SymbolKind::Function(info) => {
                    info.flags -= FunctionFlags::UNWIND_TABLE;
                    info.flags |= FunctionFlags::NO_JUMP_TABLES | FunctionFlags::NO_TAIL_CALLS;
                    info.call_flags |= CallFlags::NO_UNWIND;
                    if version == 5 {
                        let features = [info.target_features.as_deref().unwrap_or(""), code_object::VERSION_5];
                        info.target_features = Some(features.join(",").into());
                    }
                }
                SymbolKind::Variable(variable) if symbol.address_space == LOCAL => variable.initializer = None,
                _ => {}
            }
        }
        self.note = code_object::declare_trailers(module)?;
        for name in DECLARED.split(' ') {
            let name = format!("llvm.amdgcn.{name}");
            module.add_symbol(Symbol::new((&name).into(), SymbolKind::Function(FunctionInfo::default()))).ok();
        }
        Ok(())
    }
}

impl Facts {
    fn new(module: &Module, info: &FunctionInfo, cpu: &str, features: &str) -> Result<Self> {
        if let Some(cpu) =
            [cpu, info.target_cpu.as_deref().unwrap_or("")].iter().find(|it| !["", "gfx1100"].contains(it))
        {
            return Err(Error::new(format!("the processor `{cpu}` is not supported")).with_help("compile for gfx1100"));
        }
        let changes = || features.split(',').chain(info.target_features.as_deref().unwrap_or("").split(','));
        let has = |name: &str| changes().rfind(|it| it.get(1..) == Some(name)).is_some_and(|it| it.starts_with('+'));
        if has("wavefrontsize64") {
            bail!("waves of 64 lanes are not supported");
        }
        let sizes = attribute(info, "amdgpu-flat-work-group-size").and_then(|sizes| sizes.split_once(','));
        let most_items = sizes.and_then(|sizes| sizes.1.trim().parse().ok()).unwrap_or(MOST_ITEMS).clamp(1, MOST_ITEMS);
        let is_kernel = info.signature.convention == KERNEL;
        // All of a work-group's waves must fit at once.
        let waves = if is_kernel { most_items.div_ceil(32 * if has("cumode") { 2 } else { 4 }) } else { 1 };
        let (all, step) = VECTOR_REGISTERS;
        let wished = attribute(info, "amdgpu-num-vgpr").and_then(|count| count.parse().ok()).filter(|&count| count > 0);
        let vector_registers = (all / waves / step * step).min(wished.unwrap_or(256).clamp(64, 256)) as u16;
        let kernel = is_kernel.then(|| Kernel::new(module, info, most_items)).transpose()?;
        Ok(Self { shares_cache: has("cumode"), vector_registers, kernel, ..Self::default() })
    }
}

impl Kernel {
    fn new(module: &Module, info: &FunctionInfo, most_items: u32) -> Result<Self> {
        let mut kernel = Self { most_items, argument_align: 4, ..Self::default() };
        for param in &info.signature.params {
            let is_in_place = param.flags.contains(ParamFlags::BY_REFERENCE);
            let ty: Type = if is_in_place { param.pointee } else { param.ty };
            let align = if is_in_place && param.align != 0 { param.align } else { module.types.align(ty) };
            let (offset, size) =
                (u64::from(kernel.argument_bytes).next_multiple_of(align.into()), module.types.size(ty));
            if offset + size > 1 << 19 || param.flags.contains(ParamFlags::BY_VALUE) {
                bail!("a kernel's arguments must fit 512 KiB, and cannot be `byval`");
            }
            kernel.arguments.push((offset as u32, size as u32));
            (kernel.argument_bytes, kernel.argument_align) = ((offset + size) as u32, kernel.argument_align.max(align));
        }
        Ok(kernel)
    }
}

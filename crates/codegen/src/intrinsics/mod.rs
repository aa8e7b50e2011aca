//! Calls of the intrinsics that a description names. Each is checked, and then either given the instruction's own
//! signature or, for `--expand`, replaced by what the instruction does.
//!
//! It works on a function as it was read, so an expansion is legalized and improved like the code around it.

mod arithmetic;
mod expand;
mod functions;
mod masked;
mod signature;

use rustc_hash::FxHashMap;
use tenonc_ir::{
    Access, Aggregate, Builder, CallFlags, CallSite, Error, Function, FunctionInfo, Module, Op, Param, Result, Span,
    Symbol, SymbolId, SymbolKind, Type, Value,
};
use tenonc_isa::{Features, Intrinsic, Isa};

pub use expand::Expander;

use crate::prepare::Replacements;

/// The intrinsics that one module declares.
pub struct Intrinsics<'a> {
    /// With all extensions, even those that are expanded.
    isa: &'a Isa,
    /// The position in [`Isa::intrinsics`] of each declaration.
    pub numbers: FxHashMap<SymbolId, u32>,
    /// Likewise in [`Isa::functions`].
    functions: FxHashMap<SymbolId, usize>,
    /// The declarations of the intrinsics that those call.
    callees: FxHashMap<usize, SymbolId>,
    masked: masked::Masked,
    /// What each intrinsic returns.
    result_types: FxHashMap<u32, Type>,
    expander: Option<Expander<'a>>,
    standard_names: fn() -> Vec<String>,
}

impl<'a> Intrinsics<'a> {
    /// `standard_names` lists LLVM's own intrinsics, for suggestions.
    pub fn new(
        isa: &'a Isa,
        module: &mut Module,
        mut expander: Option<Expander<'a>>,
        standard_names: fn() -> Vec<String>,
    ) -> Result<Self> {
        let declared = |name: &str| module.find_symbol(name).filter(|&id| !module.symbols[id].is_defined());
        let functions: FxHashMap<SymbolId, usize> =
            isa.function_names.iter().zip(0..).filter_map(|(name, at)| Some((declared(name)?, at))).collect();
        let callees = functions.values().flat_map(|&at| functions::callees(&isa.functions[at]));
        let callees = callees.map(|number| (number, declare(module, &isa.intrinsics[number].name))).collect();
        let masked = masked::Masked::new(isa, module);

        let (mut numbers, mut result_types, mut typed) = (FxHashMap::default(), FxHashMap::default(), String::new());
        for (intrinsic, number) in isa.intrinsics.iter().zip(0..) {
            // Some that take or give a pointer have come to be named with its type.
            typed.clear();
            typed.extend([&intrinsic.name, ".p0"]);
            let declared = module.find_symbol(&*intrinsic.name).or_else(|| module.find_symbol(&typed));
            let declared = declared.filter(|&id| !module.symbols[id].is_defined());
            let Some(symbol) = declared else { continue };
            let result = match intrinsic.results[..] {
                [] => Type::VOID,
                [only] => only,
                _ => module.types.intern(Aggregate::Struct { fields: intrinsic.results.to_vec(), packed: false })?,
            };
            numbers.insert(symbol, number);
            result_types.insert(number, result);
            if let Some(expander) = &mut expander {
                expander.add(module, intrinsic.opcode)?;
            }
        }
        Ok(Self { isa, numbers, functions, callees, masked, result_types, expander, standard_names })
    }

    pub fn warnings(&self) -> &[Error] {
        self.expander.as_ref().map_or(&[], |expander| &expander.warnings)
    }

    pub fn run(&self, module: &Module, features: Features, function: &mut Function) -> Result<()> {
        if !self.functions.is_empty() {
            self.replace_functions(module, function)?;
        }
        if !self.masked.declared.is_empty() {
            self.replace_masked(features, function)?;
        }
        if self.numbers.is_empty() {
            return Ok(());
        }
        let values = function.blocks().flat_map(|block| function.insts(block));
        let calls: Vec<_> = values.filter_map(|it| Some((it, *self.numbers.get(&callee(function, it)?)?))).collect();
        let mut replacements = Replacements::default();
        // Last first, so that an expansion that splits its block moves each instruction only once.
        for &(call, number) in calls.iter().rev() {
            let origin = function[call].origin;
            let result = self.rewrite(module, features, function, call, number).map_err(|error| error.at(origin))?;
            if let Some(result) = result {
                replacements.add(call, result);
            }
        }
        replacements.apply(function);
        Ok(())
    }

    fn replace_functions(&self, module: &Module, function: &mut Function) -> Result<()> {
        let values = function.blocks().flat_map(|block| function.insts(block));
        let calls: Vec<_> = values.filter_map(|it| Some((it, *self.functions.get(&callee(function, it)?)?))).collect();
        let mut replacements = Replacements::default();
        for (call, number) in calls {
            let (name, defined, origin) =
                (&self.isa.function_names[number], &self.isa.functions[number], function[call].origin);
            if let Some(result) = functions::replace(module, name, defined, &self.callees, function, call)
                .map_err(|error| error.at(origin))?
            {
                replacements.add(call, result);
            }
        }
        replacements.apply(function);
        Ok(())
    }

    fn replace_masked(&self, features: Features, function: &mut Function) -> Result<()> {
        let values = function.blocks().flat_map(|block| function.insts(block));
        let calls: Vec<_> =
            values.filter_map(|it| Some((it, *self.masked.declared.get(&callee(function, it)?)?))).collect();
        let mut replacements = Replacements::default();
        for (call, stores) in calls {
            let origin = function[call].origin;
            let result = self.masked.replace(stores, features, &mut Builder::before(function, call), call);
            if let Some(result) = result.map_err(|error| error.at(origin))? {
                replacements.add(call, result);
            }
            function.remove(call);
        }
        replacements.apply(function);
        Ok(())
    }

    /// Removes the call, and gives what stands for its value.
    fn rewrite(
        &self,
        module: &Module,
        features: Features,
        function: &mut Function,
        call: Value,
        number: u32,
    ) -> Result<Option<Value>> {
        let (intrinsic, result_type) = (&self.isa.intrinsics[number as usize], self.result_types[&number]);
        let signature::Arguments { inputs, outputs } = signature::check(self.isa, module, intrinsic, function, call)?;
        if function[call].op == Op::Invoke {
            never_unwind(function, call);
        }
        let results = match self.expander.as_ref().filter(|expander| expander.expands(intrinsic.opcode)) {
            Some(expander) => expander.expand(intrinsic.opcode, function, call, &inputs)?,
            None => {
                self.require(intrinsic, features)?;
                let callee = function.arg(call, 0);
                call_plainly(&mut Builder::before(function, call), callee, &inputs, result_type, &intrinsic.results)
            }
        };
        let wanted = function.ty(call);
        let mut builder = Builder::before(function, call);
        for (&address, &result) in outputs.iter().zip(results.iter().skip(1)) {
            let is_truth = builder.function.ty(result) == Type::I1;
            let stored = if is_truth { builder.cast(Op::ZExt, Type::I8, result) } else { result };
            builder.store(address, stored, Access(0));
        }
        let mut as_type = |value: Value, ty: Type| match builder.function.ty(value) {
            own if signature::is_regrouped(own, ty) => builder.cast(Op::Bitcast, ty, value),
            _ if ty.is_ptr() => builder.cast(Op::IntToPtr, ty, value),
            _ => value,
        };
        let result = if wanted.is_aggregate() {
            let members = results.iter().zip(signature::members(module, wanted));
            let members: Vec<Value> = members.map(|(&value, ty)| as_type(value, ty)).collect();
            Some(builder.inst(Op::Aggregate, wanted, &members, 0))
        } else {
            results.first().map(|&value| as_type(value, wanted))
        };
        function.remove(call);
        Ok(result)
    }

    fn require(&self, intrinsic: &Intrinsic, features: Features) -> Result<()> {
        let missing = self.isa[intrinsic.opcode].features & !features;
        let Some(bit) = missing.checked_ilog2() else { return Ok(()) };
        let feature = &self.isa.features[bit as usize].name;
        Err(Error::new(format!("`{}` needs the feature `{feature}`", intrinsic.name))
            .with_help(format!("compile with `-mattr=+{feature}`")))
    }

    /// Says what to do about an error, if it blames a call of an intrinsic that nothing defines.
    #[cold]
    pub fn advise(&self, error: Error, module: &Module, function: &Function) -> Error {
        let call = error.origin().filter(|&origin| function.values.get(origin).is_some());
        let symbol = call.and_then(|call| callee(function, call)).filter(|id| !self.numbers.contains_key(id));
        let name = symbol.map(|symbol| module.symbols[symbol].name.to_string());
        let Some(name) = name.filter(|name| name.starts_with("llvm.") && error.message().contains(name)) else {
            return error;
        };
        // The name may go on with types, as `llvm.ctpop.i32` does.
        let stems = name.match_indices('.').skip(1).map(|(dot, _)| &name[..dot]).chain([name.as_str()]);
        let distance = |known: &str| stems.clone().map(|stem| strsim::damerau_levenshtein(stem, known)).min();
        let known =
            self.isa.intrinsics.iter().map(|intrinsic| intrinsic.name.to_string()).chain((self.standard_names)());
        let mut near: Vec<(usize, String)> = known.filter_map(|known| Some((distance(&known)?, known))).collect();
        near.retain(|(distance, known)| *distance <= (known.len() - "llvm.".len()) / 3);
        near.sort_by_key(|entry| entry.0);
        let near: Vec<String> = near.iter().take(3).map(|entry| format!("`{}`", entry.1)).collect();
        let error =
            if near.is_empty() { error } else { error.with_help(format!("did you mean {}?", near.join(" or "))) };
        error.with_help(format!("to define it, load with `--ext` an instruction that says `intrinsic \"{name}\"`"))
    }
}

fn declare(module: &mut Module, name: &str) -> SymbolId {
    let symbol = Symbol::new(name.into(), SymbolKind::Function(FunctionInfo::default()));
    module.add_symbol(symbol).unwrap_or_else(|existing| existing)
}

fn callee(function: &Function, call: Value) -> Option<SymbolId> {
    let address =
        &function[*matches!(function[call].op, Op::Call | Op::Invoke).then(|| function.args(call).first())??];
    (address.op == Op::Symbol).then(|| address.symbol().0)
}

/// Ends an invoke's block with a jump along its normal edge.
fn never_unwind(function: &mut Function, invoke: Value) {
    let (block, origin) = (function[invoke].block, function[invoke].origin);
    let normal = function.edges(block)[0];
    let args = function.edge_args(&normal).to_vec();
    function.clear_edges(block);
    let mut builder = Builder::at_end(function, block);
    builder.origin = origin;
    builder.jump(normal.target, &args);
}

/// Inserts a call that returns all results in `result_type`, and gives them one by one.
fn call_plainly(
    builder: &mut Builder<'_>,
    callee: Value,
    inputs: &[Value],
    result_type: Type,
    results: &[Type],
) -> Vec<Value> {
    let function = &mut *builder.function;
    let params: Vec<Param> = inputs.iter().map(|&input| Param::new(function.ty(input))).collect();
    let site = CallSite {
        params: Span::append(&mut function.call_params, params),
        results: Span::append(&mut function.call_params, results.first().map(|_| Param::new(result_type))),
        fixed_params: inputs.len() as u32,
        flags: CallFlags::NO_UNWIND,
        ..CallSite::default()
    };
    let (site, args) = (function.add_call_site(site), [&[callee], inputs].concat());
    let call = builder.inst(Op::Call, result_type, &args, site);
    let member = |(&ty, index)| if results.len() == 1 { call } else { builder.inst(Op::Extract, ty, &[call], index) };
    results.iter().zip(0..).map(member).collect()
}

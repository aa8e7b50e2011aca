//! Calls a profiler's hooks on entry to a function and on the way out, as `-pg` and `-finstrument-functions` ask.

use tenonc_ir::{Block, Builder, CallFlags, Function, FunctionInfo, Module, Name, Op, Symbol, SymbolKind, Type, Value};

/// Gives the module the hooks that its functions name.
pub fn declare(module: &mut Module) {
    let functions = module.symbols.values().iter().filter_map(Symbol::function);
    let hooks: Vec<_> = functions.flat_map(|info| info.hooks.iter().flatten().cloned()).collect();
    for hook in hooks {
        module.add_symbol(Symbol::new(Name::from(&*hook), SymbolKind::Function(FunctionInfo::default()))).ok();
    }
}

pub fn run(module: &Module, function: &mut Function) {
    let Some([entry, exit]) = module.symbols[function.symbol].function().map(|info| &info.hooks) else { return };
    if let (Some(hook), Some(first)) = (entry, entry.as_ref().and_then(|_| function.first(Block::ENTRY))) {
        call(module, function, hook, first);
    }
    let Some(hook) = exit else { return };
    for block in function.blocks() {
        let Some(ret) = function.last(block).filter(|&last| function[last].op == Op::Return) else { continue };
        let must_be_last = |&call: &Value| {
            function[call].op == Op::Call && function.call_site(call).flags.contains(CallFlags::MUST_TAIL)
        };
        call(module, function, hook, function.prev(ret).filter(must_be_last).unwrap_or(ret));
    }
}

/// The hooks of `-finstrument-functions` take the function and its return address. The variants of `mcount` take
/// the return address, or find it themselves.
fn call(module: &Module, function: &mut Function, hook: &[u8], before: Value) {
    let (Some(symbol), own) = (module.find_symbol(hook), function.symbol) else { return };
    let mut builder = Builder::before(function, before);
    let args = [builder.symbol(Type::PTR, own, 0), builder.inst(Op::ReturnAddress, Type::PTR, &[], 0)];
    let first = usize::from(!hook.starts_with(b"__cyg_profile_func_"));
    builder.call(symbol, Type::VOID, &args[first..], CallFlags::empty());
}

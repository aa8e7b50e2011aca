//! Turns LLVM's globals into symbols, which are named as the object file will name them.

use tenonc_ir::{
    CallFlags, Convention, FunctionInfo, Linkage, Module, Name, Result, Signature, Symbol, SymbolId, SymbolKind, Type,
    Visibility, bail,
};

use crate::attributes::Attributes;
use crate::types::FunctionType;

/// The C library's functions that return twice, whether or not a declaration says so.
const RETURN_TWICE: [&[u8]; 8] =
    [b"setjmp", b"_setjmp", b"sigsetjmp", b"__sigsetjmp", b"savectx", b"vfork", b"getcontext", b"llvm.eh.sjlj.setjmp"];

const MAX_ALIAS_CHAIN: usize = 1000;

/// Gives globals their names in the object file.
#[derive(Default)]
pub struct Namer {
    unnamed: u32,
}

impl Namer {
    pub fn name(&mut self, written: &[u8]) -> Name {
        match written.strip_prefix(b"\x01").unwrap_or(written) {
            [] => {
                self.unnamed += 1;
                Name::from(&format!("__unnamed_{}", self.unnamed))
            }
            name => Name::from(name),
        }
    }
}

pub fn function(
    name: &Name,
    ty: &FunctionType,
    convention: Convention,
    attributes: &Attributes,
    has_body: bool,
) -> FunctionInfo {
    let signature = Signature {
        params: ty.params.iter().zip(attributes.each_param()).map(|(&ty, attributes)| attributes.on(ty)).collect(),
        results: (ty.result != Type::VOID).then(|| attributes.result.on(ty.result)).into_iter().collect(),
        variadic: ty.variadic,
        convention,
    };
    let attributes = attributes.function.clone();
    let mut call_flags = attributes.call_flags;
    if !has_body && RETURN_TWICE.contains(&&*name.0) {
        call_flags |= CallFlags::RETURNS_TWICE;
    }
    FunctionInfo {
        signature,
        has_body,
        flags: attributes.flags,
        call_flags,
        frame_pointer: attributes.frame_pointer,
        target_cpu: attributes.target_cpu,
        tune_cpu: attributes.tune_cpu,
        target_features: attributes.target_features,
        personality: None,
        hooks: attributes.hooks,
        target_attributes: attributes.target_attributes,
        unsupported: attributes.unsupported,
    }
}

/// Whether it has contents, even if they are not to be emitted.
fn has_contents(symbol: &Symbol) -> bool {
    match &symbol.kind {
        SymbolKind::Function(function) => function.has_body,
        SymbolKind::Variable(variable) => variable.initializer.is_some(),
        SymbolKind::Alias { .. } | SymbolKind::IndirectFunction { .. } => true,
    }
}

/// Adds a symbol. Two globals, `@f` and `@"\01f"`, may be the same symbol, so long as only one defines it.
pub fn add(module: &mut Module, mut symbol: Symbol) -> Result<SymbolId> {
    symbol.dso_local |=
        symbol.is_local() || (symbol.visibility != Visibility::Default && symbol.linkage != Linkage::ExternalWeak);
    let Some(id) = module.find_symbol(&symbol.name.0) else {
        return Ok(module.add_symbol(symbol).unwrap_or_else(|existing| existing));
    };
    match (has_contents(&module.symbols[id]), has_contents(&symbol)) {
        (true, true) => bail!("`{}` is defined twice", symbol.name),
        (true, false) => {}
        (false, _) => module.symbols[id] = symbol,
    }
    Ok(id)
}

/// Makes an alias name a function or variable directly, and checks that this one is defined.
pub fn resolve_alias(module: &mut Module, alias: SymbolId) -> Result<()> {
    let SymbolKind::Alias { mut target, mut offset, size } = module.symbols[alias].kind else { return Ok(()) };
    for _ in 0..MAX_ALIAS_CHAIN {
        let symbol = &module.symbols[target];
        match symbol.kind {
            SymbolKind::Alias { target: next, offset: further, .. } => {
                (target, offset) = (next, offset.wrapping_add(further));
            }
            _ if has_contents(symbol) => {
                module.symbols[alias].kind = SymbolKind::Alias { target, offset, size };
                return Ok(());
            }
            _ => bail!("alias `{}` names `{}`, which is not defined here", module.symbols[alias].name, symbol.name),
        }
    }
    bail!("alias `{}` leads to a cycle, or through over {MAX_ALIAS_CHAIN} others", module.symbols[alias].name)
}

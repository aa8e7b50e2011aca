//! Code models. Under the larger ones, variables that may lie far from the code go in sections that linkers put last,
//! and code finds them through the global offset table.

use tenonc_ir::{Linkage, Module, Result, SymbolKind, bail};

use crate::CodeModel;

/// The size of the largest variable that stays near the code, unless the module states another.
const THRESHOLD: u64 = 65535;

/// Marks the module's far variables. Says whether the model is one of the larger.
pub(crate) fn apply(module: &mut Module, chosen: Option<CodeModel>) -> Result<bool> {
    let model = match (chosen, module.flag("Code Model")) {
        (Some(model), _) => model,
        (None, None | Some(0 | 1)) => CodeModel::Small,
        (None, Some(3)) => CodeModel::Medium,
        (None, Some(4)) => CodeModel::Large,
        (None, Some(_)) => bail!("the kernel code model is not supported"),
    };
    if model == CodeModel::Small {
        return Ok(false);
    }
    let threshold = module.flag("Large Data Threshold").filter(|_| model == CodeModel::Medium).unwrap_or(THRESHOLD);
    for symbol in module.symbols.values_mut().iter_mut().filter(|symbol| symbol.thread_local.is_none()) {
        let SymbolKind::Variable(variable) = &symbol.kind else { continue };
        let size = module.types.size(variable.ty);
        symbol.is_far = size > threshold || !symbol.is_defined() && (size == 0 || model == CodeModel::Large);
        // The linker would put a common variable among the near ones.
        if symbol.is_far && symbol.linkage == Linkage::Common {
            symbol.linkage = Linkage::Weak;
        }
    }
    for id in module.symbols.keys() {
        if let SymbolKind::Alias { target, .. } = module.symbols[id].kind {
            module.symbols[id].is_far = module.symbols[target].is_far;
        }
    }
    Ok(true)
}

//! The functions of the C library, libgcc (or compiler-rt) and libatomic that legal code may call.

use tenonc_ir::{
    CallFlags, FunctionFlags, FunctionInfo, MathFunction, Module, Name, Symbol, SymbolId, SymbolKind, Type,
};

use super::Routine;
use crate::protect_stack;

/// Proof that a module declares them all, so that threads need not add to it.
#[derive(Clone, Debug)]
pub struct Libcalls {
    routines: &'static [Routine],
}

const INTS: [Type; 3] = [Type::I32, Type::I64, Type::I128];
/// Narrowest first.
const FLOATS: [Type; 6] = [Type::F16, Type::BF16, Type::F32, Type::F64, Type::F80, Type::F128];

/// GCC's name for a type, as it appears in the names of library functions.
pub(super) fn mode(ty: Type) -> &'static str {
    match ty {
        Type::I32 => "si",
        Type::I64 => "di",
        Type::I128 => "ti",
        Type::F16 => "hf",
        Type::BF16 => "bf",
        Type::F32 => "sf",
        Type::F64 => "df",
        Type::F80 => "xf",
        Type::F128 => "tf",
        _ => "",
    }
}

fn declare(module: &mut Module, name: &str) {
    let info = FunctionInfo { call_flags: CallFlags::NO_UNWIND, ..FunctionInfo::default() };
    // The module's own declaration or definition serves as well.
    module.add_symbol(Symbol::new(Name(name.as_bytes().into()), SymbolKind::Function(info))).ok();
}

impl Libcalls {
    /// Declares those that the module lacks. They have no signatures: each call states its own.
    pub fn declare(module: &mut Module) -> Self {
        crate::instrument::declare(module);
        let protectors = FunctionFlags::STACK_PROTECTOR | FunctionFlags::ALWAYS_STACK_PROTECTOR;
        let mut functions = module.symbols.values().iter().filter_map(Symbol::function);
        let protects_stack = functions.any(|function| function.flags.intersects(protectors));
        let mut declare = |pieces: &[&str]| declare(module, &pieces.concat());
        for name in ["memcpy", "memmove", "memset", "__sync_synchronize", "__tls_get_addr", "__clear_cache"] {
            declare(&[name]);
        }
        // Every function is searched for calls of an intrinsic that is declared.
        let secret = protects_stack.then_some(protect_stack::READ_SECRET);
        for name in secret.into_iter().chain([protect_stack::REPORT, crate::exceptions::RESUME]) {
            declare(&[name]);
        }
        for name in ["load", "store", "exchange", "compare_exchange"] {
            declare(&["__atomic_", name]);
        }
        for int in INTS.map(mode) {
            for name in ["__mul", "__div", "__udiv", "__mod", "__umod"] {
                declare(&[name, int, "3"]);
            }
        }
        declare(&["__extendhfsf2"]);
        for (position, float) in FLOATS.map(mode).into_iter().enumerate().skip(2) {
            for name in ["__add", "__sub", "__mul", "__div"] {
                declare(&[name, float, "3"]);
            }
            for name in ["__eq", "__lt", "__le", "__gt", "__ge", "__unord", "__powi"] {
                declare(&[name, float, "2"]);
            }
            for int in INTS.map(mode) {
                for pieces in [["__fix", float, int], ["__fixuns", float, int], ["__float", int, float]] {
                    declare(&pieces);
                }
                declare(&["__floatun", int, float]);
            }
            for &narrower in &FLOATS[..position] {
                declare(&["__trunc", float, mode(narrower), "2"]);
                if narrower.bits() > 16 {
                    declare(&["__extend", mode(narrower), float, "2"]);
                }
            }
        }
        let rounding = ["floor", "ceil", "trunc", "rint", "nearbyint", "round", "roundeven"];
        let math = MathFunction::ALL.iter().filter(|&&math| math != MathFunction::PowInt).map(|math| math.name());
        for name in math.chain(rounding).chain(["fmod", "sqrt", "fma"]) {
            for suffix in ["f", "", "l", "f128"] {
                declare(&[name, suffix]);
            }
        }
        declare(&[crate::calls::GLOBAL_TABLE]);
        Self { routines: &[] }
    }

    /// Has the target's own functions stand in for the usual ones.
    #[must_use]
    pub fn with_routines(self, module: &mut Module, routines: &'static [Routine]) -> Self {
        routines.iter().for_each(|routine| declare(module, routine.name));
        Self { routines }
    }

    pub(super) fn routine(&self, name: &str) -> Option<&'static Routine> {
        self.routines.iter().find(|routine| routine.replaces == name)
    }

    /// Declares those that a description names.
    pub fn declare_helpers(isa: &tenonc_isa::Isa, module: &mut Module) {
        let has_secret = isa.intrinsics.iter().any(|intrinsic| intrinsic.name == protect_stack::READ_SECRET);
        let secret = (!has_secret).then_some(protect_stack::SECRET);
        for name in isa.helpers.iter().map(|helper| helper.name.as_str()).chain(secret) {
            let info = FunctionInfo { call_flags: CallFlags::NO_UNWIND, ..FunctionInfo::default() };
            module.add_symbol(Symbol::new(name.into(), SymbolKind::Function(info))).ok();
        }
    }

    pub(super) fn find(&self, module: &Module, name: &str) -> Option<SymbolId> {
        module.find_symbol(name)
    }
}

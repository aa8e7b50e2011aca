//! The ABIs' own functions for `fp128`, which no SPARC processor computes with.

use tenonc_codegen::legalize::{Adapter, Routine};

const fn scaled(factor: i64, addend: i64, shift: u32) -> Adapter {
    Adapter::Scaled { factor, addend, shift }
}

/// The two differ in their prefix, in how they take values, and in the names of some integer types.
macro_rules! routines {
    ($($replaces:literal $v8:literal $v9:literal $adapter:expr,)*) => {
        pub(super) const V8: [Routine; [$($replaces),*].len()] = [$(Routine {
            replaces: $replaces,
            name: concat!("_Q_", $v8),
            takes_addresses: false,
            adapter: $adapter,
        },)*];
        pub(super) const V9: [Routine; V8.len()] = [$(Routine {
            replaces: $replaces,
            name: concat!("_Qp_", $v9),
            takes_addresses: true,
            adapter: $adapter,
        },)*];
    };
}

routines! {
    "__addtf3" "add" "add" Adapter::None,
    "__subtf3" "sub" "sub" Adapter::None,
    "__multf3" "mul" "mul" Adapter::None,
    "__divtf3" "div" "div" Adapter::None,
    "__extendsftf2" "stoq" "stoq" Adapter::None,
    "__extenddftf2" "dtoq" "dtoq" Adapter::None,
    "__trunctfsf2" "qtos" "qtos" Adapter::None,
    "__trunctfdf2" "qtod" "qtod" Adapter::None,
    "__floatsitf" "itoq" "itoq" Adapter::None,
    "__floatunsitf" "utoq" "uitoq" Adapter::Widened,
    "__floatditf" "lltoq" "xtoq" Adapter::None,
    "__floatunditf" "ulltoq" "uxtoq" Adapter::None,
    "__fixtfsi" "qtoi" "qtoi" Adapter::None,
    "__fixunstfsi" "qtou" "qtoui" Adapter::None,
    "__fixtfdi" "qtoll" "qtox" Adapter::None,
    "__fixunstfdi" "qtoull" "qtoux" Adapter::None,
    // These give 0 or 1, where the usual ones give a number to be compared with 0.
    "__eqtf2" "fne" "fne" Adapter::None,
    "__gttf2" "fgt" "fgt" Adapter::None,
    "__getf2" "fge" "fge" scaled(1, -1, 0),
    "__lttf2" "flt" "flt" scaled(-1, 0, 0),
    "__letf2" "fle" "fle" scaled(-1, 1, 0),
    // This gives 3 for unordered values, and less for others.
    "__unordtf2" "cmp" "cmp" scaled(1, 1, 2),
}

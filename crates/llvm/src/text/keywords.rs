//! What the words of LLVM's text mean.

use tenonc_ir::{Flags, FloatPredicate, IntPredicate, Linkage, Op, Ordering, TlsModel};

fn binary(word: &[u8]) -> Option<Op> {
    Some(match word {
        b"add" => Op::Add,
        b"sub" => Op::Sub,
        b"mul" => Op::Mul,
        b"sdiv" => Op::SDiv,
        b"udiv" => Op::UDiv,
        b"srem" => Op::SRem,
        b"urem" => Op::URem,
        b"and" => Op::And,
        b"or" => Op::Or,
        b"xor" => Op::Xor,
        b"shl" => Op::Shl,
        b"lshr" => Op::LShr,
        b"ashr" => Op::AShr,
        b"fadd" => Op::FAdd,
        b"fsub" => Op::FSub,
        b"fmul" => Op::FMul,
        b"fdiv" => Op::FDiv,
        b"frem" => Op::FRem,
        _ => return None,
    })
}

fn cast(word: &[u8]) -> Option<Op> {
    Some(match word {
        b"trunc" => Op::Trunc,
        b"zext" => Op::ZExt,
        b"sext" => Op::SExt,
        b"fptrunc" => Op::FpTrunc,
        b"fpext" => Op::FpExt,
        b"fptosi" => Op::FpToSi,
        b"fptoui" => Op::FpToUi,
        b"sitofp" => Op::SiToFp,
        b"uitofp" => Op::UiToFp,
        b"bitcast" => Op::Bitcast,
        b"ptrtoint" | b"ptrtoaddr" => Op::PtrToInt,
        b"inttoptr" => Op::IntToPtr,
        b"addrspacecast" => Op::AddrSpaceCast,
        _ => return None,
    })
}

/// The operations, other than those above, that both instructions and constant expressions have.
fn other_operation(word: &[u8]) -> Option<Op> {
    Some(match word {
        b"getelementptr" => Op::PtrAdd,
        b"icmp" => Op::ICmp,
        b"fcmp" => Op::FCmp,
        b"fneg" => Op::FNeg,
        b"select" => Op::Select,
        b"extractelement" => Op::ExtractLane,
        b"insertelement" => Op::InsertLane,
        b"shufflevector" => Op::Shuffle,
        _ => return None,
    })
}

pub fn operation(word: &[u8]) -> Option<Op> {
    other_operation(word).or_else(|| binary(word)).or_else(|| cast(word))
}

/// The instructions that can start a statement, since they need not have a result.
fn starts_statement(word: &[u8]) -> bool {
    matches!(word, b"ret" | b"br" | b"switch" | b"indirectbr" | b"invoke" | b"callbr" | b"resume" | b"unreachable")
        || matches!(word, b"store" | b"fence" | b"call" | b"tail" | b"musttail" | b"notail")
}

/// A flag of the operation `op`.
pub fn flag(op: Op, word: &[u8]) -> Option<Flags> {
    Some(match word {
        b"inbounds" | b"nusw" if op == Op::PtrAdd => Flags::NO_SIGNED_WRAP,
        b"nuw" if op == Op::PtrAdd => Flags::empty(),
        b"nsw" => Flags::NO_SIGNED_WRAP,
        b"nuw" => Flags::NO_UNSIGNED_WRAP,
        b"exact" => Flags::EXACT,
        b"disjoint" => Flags::DISJOINT,
        b"nneg" => Flags::NON_NEGATIVE,
        b"nnan" => Flags::NO_NANS,
        b"nsz" => Flags::NO_SIGNED_ZEROS,
        b"reassoc" => Flags::REASSOCIATE,
        b"contract" => Flags::CONTRACT,
        b"fast" => Flags::NO_NANS | Flags::NO_SIGNED_ZEROS | Flags::REASSOCIATE | Flags::CONTRACT,
        b"ninf" | b"arcp" | b"afn" | b"samesign" => Flags::empty(),
        _ => return None,
    })
}

pub fn predicate(op: Op, word: &str) -> Option<u8> {
    match op {
        Op::ICmp => IntPredicate::from_name(word).map(|predicate| predicate as u8),
        _ => FloatPredicate::from_name(word).map(|predicate| predicate as u8),
    }
}

pub fn ordering(word: &str) -> Option<Ordering> {
    Some(match word {
        "unordered" | "monotonic" => Ordering::Relaxed,
        "acquire" => Ordering::Acquire,
        "release" => Ordering::Release,
        "acq_rel" => Ordering::AcquireRelease,
        "seq_cst" => Ordering::Sequential,
        _ => return None,
    })
}

pub fn linkage(word: &str) -> Option<Linkage> {
    Some(match word {
        "external" => Linkage::External,
        "internal" => Linkage::Internal,
        "private" => Linkage::Private,
        "weak" | "weak_odr" | "linkonce" | "linkonce_odr" => Linkage::Weak,
        "common" => Linkage::Common,
        "extern_weak" => Linkage::ExternalWeak,
        "available_externally" => Linkage::AvailableExternally,
        "appending" => Linkage::Appending,
        _ => return None,
    })
}

pub fn tls_model(word: &str) -> Option<TlsModel> {
    Some(match word {
        "localdynamic" => TlsModel::LocalDynamic,
        "initialexec" => TlsModel::InitialExec,
        "localexec" => TlsModel::LocalExec,
        _ => return None,
    })
}

/// LLVM's number for a calling convention.
pub fn convention(word: &str) -> Option<u64> {
    Some(match word {
        "ccc" => 0,
        "fastcc" => 8,
        "coldcc" => 9,
        "ghccc" => 10,
        "anyregcc" => 13,
        "preserve_mostcc" => 14,
        "preserve_allcc" => 15,
        "swiftcc" => 16,
        "cxx_fast_tlscc" => 17,
        "tailcc" => 18,
        "swifttailcc" => 20,
        "preserve_nonecc" => 21,
        "x86_stdcallcc" => 64,
        "x86_fastcallcc" => 65,
        "arm_apcscc" => 66,
        "arm_aapcscc" => 67,
        "arm_aapcs_vfpcc" => 68,
        "x86_thiscallcc" => 70,
        "ptx_kernel" => 71,
        "ptx_device" => 72,
        "spir_func" => 75,
        "spir_kernel" => 76,
        "intel_ocl_bicc" => 77,
        "x86_64_sysvcc" => 78,
        "win64cc" => 79,
        "x86_vectorcallcc" => 80,
        "x86_intrcc" => 83,
        "amdgpu_vs" => 87,
        "amdgpu_gs" => 88,
        "amdgpu_ps" => 89,
        "amdgpu_cs" => 90,
        "amdgpu_kernel" => 91,
        "x86_regcallcc" => 92,
        "amdgpu_hs" => 93,
        "amdgpu_ls" => 95,
        "amdgpu_es" => 96,
        "aarch64_vector_pcs" => 97,
        "aarch64_sve_vector_pcs" => 98,
        "amdgpu_gfx" => 100,
        "riscv_vector_cc" => 110,
        _ => return word.strip_prefix("cc")?.parse().ok(),
    })
}

/// What follows the name of an attribute of a parameter.
pub enum Argument {
    Type,
    Alignment,
    /// Nothing, or something in parentheses that does not matter.
    Ignored,
}

pub fn param_attribute(word: &[u8]) -> Option<Argument> {
    Some(match word {
        b"align" | b"alignstack" => Argument::Alignment,
        b"byval" | b"byref" | b"sret" | b"elementtype" | b"inalloca" | b"preallocated" => Argument::Type,
        b"noundef" | b"nonnull" | b"noalias" | b"zeroext" | b"signext" | b"noext" | b"inreg" | b"nest" => {
            Argument::Ignored
        }
        b"nocapture" | b"captures" | b"nofree" | b"returned" | b"immarg" | b"range" | b"nofpclass" => Argument::Ignored,
        b"readnone" | b"readonly" | b"writeonly" | b"writable" | b"initializes" => Argument::Ignored,
        b"dereferenceable" | b"dereferenceable_or_null" | b"dead_on_unwind" | b"dead_on_return" => Argument::Ignored,
        b"swiftself" | b"swiftasync" | b"swifterror" | b"allocalign" | b"allocptr" => Argument::Ignored,
        _ => return None,
    })
}

/// The words that may follow a function's attributes.
pub fn follows_attributes(word: &[u8]) -> bool {
    matches!(word, b"section" | b"partition" | b"comdat" | b"align" | b"gc" | b"prefix" | b"prologue" | b"personality")
        || matches!(word, b"to" | b"define" | b"declare" | b"attributes")
        || starts_statement(word)
}

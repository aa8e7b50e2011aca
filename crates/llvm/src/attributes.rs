//! The attributes that matter to code generation, by their names in LLVM's text. All others are ignored.

use std::sync::Arc;

use tenonc_ir::{CallFlags, Convention, FramePointer, FunctionFlags, Param, ParamFlags, Type};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ParamAttributes {
    pub flags: ParamFlags,
    pub pointee: Type,
    pub align: u32,
}

impl ParamAttributes {
    /// `ty` is the attribute's argument, or `VOID` if it has none.
    pub fn add(&mut self, name: &[u8], ty: Type) {
        self.flags |= match name {
            b"zeroext" => ParamFlags::ZERO_EXTEND,
            b"signext" => ParamFlags::SIGN_EXTEND,
            b"byval" if ty != Type::VOID => ParamFlags::BY_VALUE,
            b"sret" => ParamFlags::STRUCT_RETURN,
            b"inreg" => ParamFlags::IN_REGISTER,
            b"nest" => ParamFlags::NEST,
            b"noalias" => ParamFlags::NO_ALIAS,
            b"byref" => ParamFlags::BY_REFERENCE | ParamFlags::UNSUPPORTED,
            b"byval" | b"inalloca" | b"preallocated" | b"swiftself" | b"swifterror" | b"swiftasync" => {
                ParamFlags::UNSUPPORTED
            }
            _ => ParamFlags::empty(),
        };
        if ty != Type::VOID {
            self.pointee = ty;
        }
    }

    pub fn set_align(&mut self, bytes: u64) {
        self.align = bytes.min(1 << 31) as u32;
    }

    #[inline]
    pub fn on(self, ty: Type) -> Param {
        Param { ty, whole: ty, pointee: self.pointee, align: self.align, flags: self.flags }
    }
}

#[derive(Clone, Debug, Default)]
pub struct FunctionAttributes {
    pub flags: FunctionFlags,
    pub call_flags: CallFlags,
    pub frame_pointer: FramePointer,
    pub target_cpu: Option<Arc<str>>,
    pub tune_cpu: Option<Arc<str>>,
    pub target_features: Option<Arc<str>>,
    pub target_attributes: Vec<(Arc<str>, Arc<str>)>,
    pub hooks: [Option<Arc<[u8]>>; 2],
    pub unsupported: Option<Arc<str>>,
}

/// The attributes that change what a function's code must be, and that nothing honours. Those of the form
/// `"key"="value"` ask for nothing if their value is one of [`OFF`].
const UNSUPPORTED: &[&str] = &[
    "safestack",
    "shadowcallstack",
    "speculative_load_hardening",
    "fn_ret_thunk_extern",
    "sanitize_memtag",
    "noimplicitfloat",
    "split-stack",
    "use-soft-float",
    "zero-call-used-regs",
    "fentry-call",
    "mnop-mcount",
    "mrecord-mcount",
    "patchable-function",
    "patchable-function-entry",
    "patchable-function-prefix",
    "function-instrument",
    "xray-instruction-threshold",
    "trap-func-name",
    "no_caller_saved_registers",
    "no_callee_saved_registers",
    "interrupt",
    "sign-return-address-key",
    "branch-protection-pauth-lr",
    "ptrauth-returns",
    "ptrauth-indirect-gotos",
    "aarch64_pstate_sm_enabled",
    "aarch64_pstate_sm_body",
    "aarch64_new_za",
    "bss-section",
    "data-section",
    "rodata-section",
    "relro-section",
    "implicit-section-name",
];
const OFF: [&[u8]; 6] = [b"a_key", b"false", b"0", b"none", b"skip", b"xray-never"];

/// The starts of the target features that forbid some code, where most only allow more.
const RESTRICTIONS: [&str; 9] = [
    "+retpoline",
    "+lvi-",
    "+seses",
    "+harden-sls",
    "+soft-float",
    "+reserve-",
    "+call-saved-",
    "+tagged-globals",
    "+execute-only",
];
/// The features that a calling convention cannot do without.
const INDISPENSABLE: [&str; 4] = ["-sse", "-sse2", "-x87", "-fp-armv8"];

/// The first in a list of target features that forbids code which Tenon may write.
pub fn find_restriction(features: &str) -> Option<&str> {
    features.split(',').find(|it| RESTRICTIONS.iter().any(|start| it.starts_with(start)) || INDISPENSABLE.contains(it))
}

/// The distance that stack probes keep.
const PAGE_BYTES: u64 = 4096;

impl FunctionAttributes {
    pub fn add(&mut self, name: &[u8]) {
        match name {
            b"nobuiltin" => self.call_flags |= CallFlags::NO_BUILTIN,
            b"noreturn" => self.call_flags |= CallFlags::NO_RETURN,
            b"nounwind" => self.call_flags |= CallFlags::NO_UNWIND,
            b"returns_twice" => self.call_flags |= CallFlags::RETURNS_TWICE,
            b"cold" => self.call_flags |= CallFlags::COLD,
            b"uwtable" => self.flags |= FunctionFlags::UNWIND_TABLE,
            b"optsize" | b"minsize" => self.flags |= FunctionFlags::OPTIMIZE_SIZE,
            b"optnone" => self.flags |= FunctionFlags::OPTIMIZE_NONE,
            b"naked" => self.flags |= FunctionFlags::NAKED,
            b"noredzone" => self.flags |= FunctionFlags::NO_RED_ZONE,
            b"ssp" | b"sspstrong" => self.flags |= FunctionFlags::STACK_PROTECTOR,
            b"sspreq" => self.flags |= FunctionFlags::ALWAYS_STACK_PROTECTOR,
            b"strictfp" => self.flags |= FunctionFlags::STRICT_FLOAT,
            b"alignstack" => self.flags |= FunctionFlags::REALIGN_STACK,
            b"nonlazybind" => self.flags |= FunctionFlags::NO_LAZY_BINDING,
            _ => self.refuse_if_listed(name),
        }
    }

    fn refuse_if_listed(&mut self, name: &[u8]) {
        if let Some(&name) = UNSUPPORTED.iter().find(|listed| listed.as_bytes() == name) {
            self.unsupported = Some(name.into());
        }
    }

    fn set_features(&mut self, features: &str) {
        if let Some(feature) = find_restriction(features) {
            self.unsupported = Some(format!("target-features={feature}").into());
        }
        self.target_features = Some(features.into());
    }

    /// An attribute of the form `"key"="value"`.
    pub fn add_string(&mut self, key: &[u8], value: &[u8]) {
        let hook = |name: &[u8]| Some(name.strip_prefix(b"\x01").unwrap_or(name).into());
        match (key, value) {
            (b"frame-pointer", b"all") => self.frame_pointer = FramePointer::All,
            (b"frame-pointer", b"non-leaf" | b"non-leaf-no-reserve") => self.frame_pointer = FramePointer::NonLeaf,
            (b"tune-cpu", _) => self.tune_cpu = Some(String::from_utf8_lossy(value).into()),
            (b"target-cpu", _) => self.target_cpu = Some(String::from_utf8_lossy(value).into()),
            (b"target-features", _) => self.set_features(&String::from_utf8_lossy(value)),
            (b"no-jump-tables", b"true") => self.flags |= FunctionFlags::NO_JUMP_TABLES,
            (b"disable-tail-calls", b"true") => self.flags |= FunctionFlags::NO_TAIL_CALLS,
            (b"probe-stack", _) => self.flags |= FunctionFlags::STACK_PROBES,
            (b"stackrealign", _) => self.flags |= FunctionFlags::REALIGN_STACK,
            (b"stack-probe-size", _)
                if String::from_utf8_lossy(value).parse().is_ok_and(|size: u64| size < PAGE_BYTES) =>
            {
                self.unsupported = Some("stack-probe-size".into());
            }
            (b"sign-return-address", b"non-leaf") => self.flags |= FunctionFlags::SIGN_RETURN_ADDRESS,
            (b"sign-return-address", b"all") => {
                self.flags |= FunctionFlags::SIGN_RETURN_ADDRESS | FunctionFlags::SIGN_IN_LEAF
            }
            (b"branch-target-enforcement", b"" | b"true") => self.flags |= FunctionFlags::MARK_BRANCH_TARGETS,
            (b"instrument-function-entry" | b"instrument-function-entry-inlined", [_, ..]) => {
                self.hooks[0] = hook(value)
            }
            (b"instrument-function-exit" | b"instrument-function-exit-inlined", [_, ..]) => self.hooks[1] = hook(value),
            _ if key.starts_with(b"amdgpu-") || key == b"uniform-work-group-size" => {
                let [key, value] = [key, value].map(|text| String::from_utf8_lossy(text).into());
                self.target_attributes.push((key, value));
            }
            _ if OFF.contains(&value) => {}
            _ => self.refuse_if_listed(key),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.flags |= other.flags;
        self.target_attributes.extend_from_slice(&other.target_attributes);
        self.call_flags |= other.call_flags;
        self.frame_pointer = self.frame_pointer.max(other.frame_pointer);
        self.tune_cpu = other.tune_cpu.clone().or(self.tune_cpu.take());
        self.target_cpu = other.target_cpu.clone().or(self.target_cpu.take());
        self.target_features = other.target_features.clone().or(self.target_features.take());
        self.hooks = [0, 1].map(|index| other.hooks[index].clone().or(self.hooks[index].take()));
        self.unsupported = other.unsupported.clone().or(self.unsupported.take());
    }

    /// A variable's attributes are written like a function's.
    pub fn check_for_variable(&self) -> tenonc_ir::Result<()> {
        self.unsupported
            .as_ref()
            .map_or(Ok(()), |name| Err(crate::types::unsupported(&format!("the attribute `{name}` is"))))
    }
}

/// All the attributes of a declaration or a call.
#[derive(Clone, Debug, Default)]
pub struct Attributes {
    pub function: FunctionAttributes,
    pub result: ParamAttributes,
    /// Those of the parameters that have any, by rising position.
    pub params: Vec<(u32, ParamAttributes)>,
}

impl Attributes {
    /// The attributes of each parameter in turn, without end.
    #[inline]
    pub fn each_param(&self) -> impl Iterator<Item = ParamAttributes> {
        let mut rest = self.params.as_slice();
        (0..).map(move |position| match rest {
            [(next, attributes), later @ ..] if *next == position => {
                rest = later;
                *attributes
            }
            _ => ParamAttributes::default(),
        })
    }
}

/// The calling convention with this number in LLVM.
#[inline]
pub fn convention(number: u64) -> Convention {
    match number {
        // The second is System V's, asked for by name.
        0 | 78 => Convention::C,
        8 => Convention::Fast,
        9 => Convention::Cold,
        14 => Convention::PreserveMost,
        18 => Convention::Tail,
        21 => Convention::PreserveNone,
        _ => Convention::Other(number.min(u16::MAX.into()) as u16),
    }
}

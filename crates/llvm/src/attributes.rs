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
            b"byval" | b"byref" | b"inalloca" | b"preallocated" | b"swiftself" | b"swifterror" | b"swiftasync" => {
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
}

impl FunctionAttributes {
    pub fn add(&mut self, name: &[u8]) {
        match name {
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
            _ => {}
        }
    }

    /// An attribute of the form `"key"="value"`.
    pub fn add_string(&mut self, key: &[u8], value: &[u8]) {
        match (key, value) {
            (b"frame-pointer", b"all") => self.frame_pointer = FramePointer::All,
            (b"frame-pointer", b"non-leaf" | b"non-leaf-no-reserve") => self.frame_pointer = FramePointer::NonLeaf,
            (b"tune-cpu", _) => self.tune_cpu = Some(String::from_utf8_lossy(value).into()),
            (b"target-cpu", _) => self.target_cpu = Some(String::from_utf8_lossy(value).into()),
            (b"target-features", _) => self.target_features = Some(String::from_utf8_lossy(value).into()),
            (b"no-jump-tables", b"true") => self.flags |= FunctionFlags::NO_JUMP_TABLES,
            (b"disable-tail-calls", b"true") => self.flags |= FunctionFlags::NO_TAIL_CALLS,
            (b"probe-stack", _) => self.flags |= FunctionFlags::STACK_PROBES,
            (b"stackrealign", _) => self.flags |= FunctionFlags::REALIGN_STACK,
            _ => {}
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.flags |= other.flags;
        self.call_flags |= other.call_flags;
        self.frame_pointer = self.frame_pointer.max(other.frame_pointer);
        self.tune_cpu = other.tune_cpu.clone().or(self.tune_cpu.take());
        self.target_cpu = other.target_cpu.clone().or(self.target_cpu.take());
        self.target_features = other.target_features.clone().or(self.target_features.take());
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
        0 => Convention::C,
        8 => Convention::Fast,
        9 => Convention::Cold,
        14 => Convention::PreserveMost,
        18 => Convention::Tail,
        21 => Convention::PreserveNone,
        _ => Convention::Other(number.min(u16::MAX.into()) as u16),
    }
}

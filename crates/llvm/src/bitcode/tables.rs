//! The tables of types and attributes, to which all other records refer by number.

use rustc_hash::FxHashMap;
use tenonc_ir::{Aggregate, Error, Result, Type, Types, bail};

use super::stream::{self, Block, Operands};
use crate::attributes::{Attributes, FunctionAttributes, ParamAttributes};
use crate::types::{self, FunctionType};

mod type_code {
    pub const COUNT: u32 = 1;
    pub const VOID: u32 = 2;
    pub const FLOAT: u32 = 3;
    pub const DOUBLE: u32 = 4;
    pub const LABEL: u32 = 5;
    pub const OPAQUE_STRUCT: u32 = 6;
    pub const INTEGER: u32 = 7;
    pub const TYPED_POINTER: u32 = 8;
    pub const HALF: u32 = 10;
    pub const ARRAY: u32 = 11;
    pub const VECTOR: u32 = 12;
    pub const X86_FP80: u32 = 13;
    pub const FP128: u32 = 14;
    pub const PPC_FP128: u32 = 15;
    pub const METADATA: u32 = 16;
    pub const X86_MMX: u32 = 17;
    pub const STRUCT: u32 = 18;
    pub const NAME: u32 = 19;
    pub const NAMED_STRUCT: u32 = 20;
    pub const FUNCTION: u32 = 21;
    pub const TOKEN: u32 = 22;
    pub const BFLOAT: u32 = 23;
    pub const X86_AMX: u32 = 24;
    pub const POINTER: u32 = 25;
    pub const TARGET: u32 = 26;
}

#[derive(Default)]
pub struct TypeTable {
    /// Function types are `OPAQUE` here.
    types: Vec<Type>,
    functions: Vec<Option<FunctionType>>,
    metadata: Option<u64>,
}

/// Marks a parameter of a function type as metadata, which is not passed as a value is.
pub const METADATA_PARAM: Type = Type::VOID;

impl TypeTable {
    #[inline]
    pub fn get(&self, id: u64) -> Result<Type> {
        self.types.get(id as usize).copied().ok_or_else(|| unknown("type", id))
    }

    #[inline]
    pub fn function(&self, id: u64) -> Result<&FunctionType> {
        self.functions.get(id as usize).and_then(Option::as_ref).ok_or_else(|| unknown("function type", id))
    }

    pub fn read(&mut self, block: &mut Block<'_>, types: &mut Types) -> Result<()> {
        use type_code::*;
        let mut record = Vec::new();
        while let Some(code) = block.next_record(&mut record)? {
            let (mut operands, mut function) = (Operands(&record), None);
            let ty = match code {
                COUNT | NAME => continue,
                VOID => Type::VOID,
                HALF => Type::F16,
                BFLOAT => Type::BF16,
                FLOAT => Type::F32,
                DOUBLE => Type::F64,
                X86_FP80 => Type::F80,
                FP128 => Type::F128,
                LABEL | OPAQUE_STRUCT | TOKEN | TARGET => Type::OPAQUE,
                METADATA => {
                    self.metadata = Some(self.types.len() as u64);
                    Type::OPAQUE
                }
                INTEGER => types::int(operands.next()?)?,
                POINTER => types::pointer(operands.next()?)?,
                TYPED_POINTER => types::pointer(record.get(1).copied().unwrap_or(0))?,
                VECTOR if record.get(2).is_some_and(|&scalable| scalable != 0) => {
                    return Err(types::unsupported("scalable vectors are"));
                }
                VECTOR | ARRAY => {
                    let (len, element) = (operands.next()?, self.get(operands.next()?)?);
                    match code {
                        VECTOR => types::vector(element, len)?,
                        _ => types::aggregate(types, Aggregate::Array { element, len })?,
                    }
                }
                STRUCT | NAMED_STRUCT => {
                    let packed = operands.next()? != 0;
                    let fields = operands.0.iter().map(|&id| self.get(id)).collect::<Result<_>>()?;
                    types::aggregate(types, Aggregate::Struct { fields, packed })?
                }
                FUNCTION => {
                    let (variadic, result) = (operands.next()? != 0, self.get(operands.next()?)?);
                    let params = operands.0.iter().map(|&id| self.param(id)).collect::<Result<_>>()?;
                    function = Some(FunctionType { result, params, variadic });
                    Type::OPAQUE
                }
                PPC_FP128 => return Err(types::unsupported("type `ppc_fp128` is")),
                X86_MMX => return Err(types::unsupported("type `x86_mmx` is")),
                X86_AMX => return Err(types::unsupported("type `x86_amx` is")),
                _ => return Err(unknown("kind of type", code.into())),
            };
            self.types.push(ty);
            self.functions.push(function);
        }
        Ok(())
    }

    fn param(&self, id: u64) -> Result<Type> {
        match self.get(id)? {
            Type::VOID => bail!("a parameter cannot have type void"),
            _ if Some(id) == self.metadata => Ok(METADATA_PARAM),
            ty => Ok(ty),
        }
    }
}

#[cold]
pub fn unknown(what: &str, number: u64) -> Error {
    Error::new(format!("unknown {what} {number}"))
}

/// The attributes of a function, of its result (position 0), or of one parameter (from position 1).
enum Group {
    Function(FunctionAttributes),
    Param { position: u32, attributes: ParamAttributes },
}

#[derive(Default)]
pub struct AttributeTable {
    groups: FxHashMap<u64, Group>,
    lists: Vec<Attributes>,
    none: Attributes,
}

impl AttributeTable {
    /// Lists are numbered from 1.
    #[inline]
    pub fn get(&self, id: u64) -> Result<&Attributes> {
        match id.checked_sub(1) {
            Some(index) => self.lists.get(index as usize).ok_or_else(|| unknown("attribute list", id)),
            None => Ok(&self.none),
        }
    }

    pub fn read_groups(&mut self, block: &mut Block<'_>, types: &TypeTable) -> Result<()> {
        let mut record = Vec::new();
        while block.next_record(&mut record)?.is_some() {
            let mut operands = Operands(&record);
            let (id, position) = (operands.next()?, operands.next()? as u32);
            let (mut function, mut attributes) = Default::default();
            while !operands.is_empty() {
                read_attribute(&mut operands, types, &mut function, &mut attributes)?;
            }
            let is_function = position == u32::MAX;
            self.groups.insert(
                id,
                if is_function { Group::Function(function) } else { Group::Param { position, attributes } },
            );
        }
        Ok(())
    }

    pub fn read_lists(&mut self, block: &mut Block<'_>) -> Result<()> {
        let mut record = Vec::new();
        while block.next_record(&mut record)?.is_some() {
            let mut list = Attributes::default();
            for id in &record {
                match self.groups.get(id).ok_or_else(|| unknown("attribute group", *id))? {
                    Group::Function(attributes) => list.function.merge(attributes),
                    Group::Param { position: 0, attributes } => list.result = *attributes,
                    Group::Param { position, attributes } => list.params.push((position - 1, *attributes)),
                }
            }
            list.params.sort_by_key(|param| param.0);
            self.lists.push(list);
        }
        Ok(())
    }
}

/// Adds the next attribute to whichever of the two it applies to.
fn read_attribute(
    operands: &mut Operands<'_>,
    types: &TypeTable,
    function: &mut FunctionAttributes,
    param: &mut ParamAttributes,
) -> Result<()> {
    const PLAIN: u64 = 0;
    const NUMBER: u64 = 1;
    const STRING: u64 = 3;
    const STRING_PAIR: u64 = 4;
    const NO_TYPE: u64 = 5;
    const TYPE: u64 = 6;
    const RANGE: u64 = 7;
    const RANGE_LIST: u64 = 8;
    const ALIGN: u64 = 1;
    const STACK_ALIGN: u64 = 25;

    let form = operands.next()?;
    if let STRING | STRING_PAIR = form {
        let key = terminated(operands)?;
        function.add_string(&key, &if form == STRING_PAIR { terminated(operands)? } else { Vec::new() });
        return Ok(());
    }
    let (kind, mut ty) = (operands.next()?, Type::VOID);
    match form {
        PLAIN | NO_TYPE => {}
        NUMBER if kind == ALIGN || kind == STACK_ALIGN => param.set_align(types::alignment(operands.next()?)?),
        NUMBER => drop(operands.next()?),
        TYPE => ty = types.get(operands.next()?)?,
        RANGE | RANGE_LIST => {
            let count = if form == RANGE { 1 } else { operands.next()? };
            let width = operands.next()?;
            (0..count).try_for_each(|_| skip_range(operands, width))?;
        }
        _ => return Err(unknown("form of attribute", form)),
    }
    let name = attribute_name(kind).as_bytes();
    function.add(name);
    param.add(name, ty);
    Ok(())
}

fn terminated(operands: &mut Operands<'_>) -> Result<Vec<u8>> {
    let len = operands.0.iter().position(|&operand| operand == 0).ok_or_else(stream::short_record)?;
    Ok(stream::bytes(&operands.take(len as u64 + 1)?[..len]))
}

/// Skips the two bounds of a range of integers `width` bits wide.
pub fn skip_range(operands: &mut Operands<'_>, width: u64) -> Result<()> {
    let words = if width > 64 { operands.next().map(|counts| (counts >> 32) + (counts & 0xffff_ffff))? } else { 2 };
    operands.take(words).map(drop)
}

/// Empty for an attribute that does not matter.
fn attribute_name(kind: u64) -> &'static str {
    match kind {
        3 => "byval",
        5 => "inreg",
        6 => "minsize",
        7 => "naked",
        8 => "nest",
        9 => "noalias",
        13 => "noimplicitfloat",
        15 => "nonlazybind",
        16 => "noredzone",
        10 => "nobuiltin",
        17 => "noreturn",
        18 => "nounwind",
        19 => "optsize",
        23 => "returns_twice",
        24 => "signext",
        25 => "alignstack",
        26 => "ssp",
        27 => "sspreq",
        28 => "sspstrong",
        29 => "sret",
        33 => "uwtable",
        34 => "zeroext",
        36 => "cold",
        37 => "optnone",
        38 => "inalloca",
        44 => "safestack",
        46 => "swiftself",
        47 => "swifterror",
        54 => "strictfp",
        58 => "shadowcallstack",
        59 => "speculative_load_hardening",
        64 => "sanitize_memtag",
        65 => "preallocated",
        69 => "byref",
        75 => "swiftasync",
        84 => "fn_ret_thunk_extern",
        _ => "",
    }
}

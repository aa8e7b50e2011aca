//! Makes types from numbers and members that come from the input, and so have to be checked.

use tenonc_ir::{Aggregate, Error, Result, Type, TypeKind, Types, bail};

const MAX_VECTOR_BITS: u64 = 1 << 20;

#[derive(Clone, Debug, Default)]
pub struct FunctionType {
    pub result: Type,
    pub params: Vec<Type>,
    pub variadic: bool,
}

pub fn unsupported(what: &str) -> Error {
    Error::new(format!("{what} not supported"))
}

pub fn int(bits: u64) -> Result<Type> {
    if !(1..=Type::MAX_INT_BITS.into()).contains(&bits) {
        bail!("an integer type has {bits} bits; it must have from 1 to {}", Type::MAX_INT_BITS);
    }
    Ok(Type::int(bits as u32))
}

pub fn pointer(address_space: u64) -> Result<Type> {
    if address_space > Type::MAX_ADDRESS_SPACE.into() {
        bail!("address space {address_space} is beyond the limit of {}", Type::MAX_ADDRESS_SPACE);
    }
    Ok(Type::pointer(address_space as u32))
}

pub fn vector(element: Type, lanes: u64) -> Result<Type> {
    if !(element.is_int() || element.is_float() || element.is_ptr()) {
        bail!("a vector cannot have lanes of type {element}");
    }
    if !(1..=Type::MAX_LANES.into()).contains(&lanes) {
        bail!("a vector has {lanes} lanes; it must have from 1 to {}", Type::MAX_LANES);
    }
    if lanes * u64::from(element.bits()) > MAX_VECTOR_BITS {
        bail!("a vector of {lanes} lanes of {element} is too large; it may have at most {MAX_VECTOR_BITS} bits");
    }
    Ok(element.by(lanes as u32))
}

pub fn aggregate(types: &mut Types, aggregate: Aggregate) -> Result<Type> {
    let members = match &aggregate {
        Aggregate::Struct { fields, .. } => fields.as_slice(),
        Aggregate::Array { element, .. } => std::slice::from_ref(element),
    };
    if members.contains(&Type::VOID) {
        bail!("an aggregate cannot have a member of type void");
    }
    types.intern(aggregate)
}

/// The type of a `cmpxchg` on `ty`.
pub fn with_success(ty: Type) -> Aggregate {
    Aggregate::Struct { fields: vec![ty, Type::I1], packed: false }
}

/// Whether values of the type can be in memory.
#[inline]
pub fn is_sized(ty: Type) -> bool {
    !matches!(ty.kind(), TypeKind::Void | TypeKind::Opaque)
}

/// The number of lanes of a vector or members of an aggregate.
pub fn member_count(types: &Types, ty: Type) -> u64 {
    if ty.is_vector() { ty.lanes().into() } else { types.member_count(ty) }
}

/// The type of a lane or a member.
pub fn member_type(types: &Types, ty: Type, index: u64) -> Result<Type> {
    match types.member(ty, index) {
        Some((member, _)) => Ok(member),
        None if ty.is_vector() && index < ty.lanes().into() => Ok(ty.element()),
        None => bail!("type {ty} has no member {index}"),
    }
}

#[inline]
pub fn expect(found: Type, expected: Type) -> Result<()> {
    if found == expected { Ok(()) } else { Err(mismatch(found, expected)) }
}

#[cold]
fn mismatch(found: Type, expected: Type) -> Error {
    Error::new(format!("expected a value of type {expected}, found one of type {found}"))
}

pub fn alignment(bytes: u64) -> Result<u64> {
    if !bytes.is_power_of_two() || bytes > 1 << 32 {
        bail!("alignment {bytes} is not a power of two of at most 2^32");
    }
    Ok(bytes)
}

/// What one index of a `getelementptr` adds to the address.
pub enum Step {
    Field { offset: u64 },
    Elements { size: u64 },
}

/// Follows the indices of a `getelementptr` down through its type.
pub struct IndexWalk {
    ty: Type,
    started: bool,
}

impl IndexWalk {
    pub fn new(source: Type) -> Self {
        Self { ty: source, started: false }
    }

    /// `index` is the next index, if it is constant.
    #[inline]
    pub fn step(&mut self, types: &Types, index: Option<i64>) -> Result<Step> {
        if std::mem::replace(&mut self.started, true) {
            self.ty = match types.aggregate(self.ty) {
                Some(Aggregate::Array { element, .. }) => *element,
                Some(Aggregate::Struct { .. }) => {
                    let Some((field, offset)) = index.and_then(|index| types.member(self.ty, index as u64)) else {
                        bail!("an index into a structure must be the constant number of one of its fields");
                    };
                    self.ty = field;
                    return Ok(Step::Field { offset });
                }
                None if self.ty.is_vector() => self.ty.element(),
                None => bail!("`getelementptr` cannot index into type {}", self.ty),
            };
        }
        match self.ty {
            Type::I8 => Ok(Step::Elements { size: 1 }),
            ty if is_sized(ty) => Ok(Step::Elements { size: types.size(ty) }),
            ty => bail!("`getelementptr` cannot step over type {ty}, which has no size"),
        }
    }
}

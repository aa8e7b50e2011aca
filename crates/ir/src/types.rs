//! Types. Scalars and vectors are packed into 32 bits, so descriptions and machine code use them without a module.

use std::fmt;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{DataLayout, Result, bail};

/// From the top: 3 bits of kind, 12 of lane count (0 for a scalar), 17 of width, format or address space.
/// An aggregate uses all 29 low bits as an index into [`Types`].
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Type(u32);

/// What a type, or each lane of it, is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeKind {
    Void,
    Int,
    Float,
    Ptr,
    Aggregate,
    /// Labels, metadata, tokens and target types: nothing that a register holds.
    Opaque,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatKind {
    Half,
    BFloat,
    Single,
    Double,
    Extended,
    Quad,
}

const KIND_SHIFT: u32 = 29;
const LANES_SHIFT: u32 = 17;
const PAYLOAD_MASK: u32 = (1 << LANES_SHIFT) - 1;
const LANES_MASK: u32 = Type::MAX_LANES << LANES_SHIFT;

impl Type {
    pub const MAX_INT_BITS: u32 = 1 << 16;
    pub const MAX_LANES: u32 = (1 << (KIND_SHIFT - LANES_SHIFT)) - 1;
    pub const MAX_ADDRESS_SPACE: u32 = PAYLOAD_MASK;

    pub const VOID: Self = Self(0);
    pub const I1: Self = Self::int(1);
    pub const I8: Self = Self::int(8);
    pub const I16: Self = Self::int(16);
    pub const I32: Self = Self::int(32);
    pub const I64: Self = Self::int(64);
    pub const I128: Self = Self::int(128);
    pub const F16: Self = Self::float(FloatKind::Half);
    pub const BF16: Self = Self::float(FloatKind::BFloat);
    pub const F32: Self = Self::float(FloatKind::Single);
    pub const F64: Self = Self::float(FloatKind::Double);
    pub const F80: Self = Self::float(FloatKind::Extended);
    pub const F128: Self = Self::float(FloatKind::Quad);
    pub const PTR: Self = Self::pointer(0);
    pub const OPAQUE: Self = Self::pack(TypeKind::Opaque, 0);

    const fn pack(kind: TypeKind, payload: u32) -> Self {
        Self((kind as u32) << KIND_SHIFT | payload)
    }

    /// `bits` is at most [`Self::MAX_INT_BITS`].
    pub const fn int(bits: u32) -> Self {
        Self::pack(TypeKind::Int, bits)
    }

    pub const fn float(kind: FloatKind) -> Self {
        Self::pack(TypeKind::Float, kind as u32)
    }

    /// `address_space` is at most [`Self::MAX_ADDRESS_SPACE`].
    pub const fn pointer(address_space: u32) -> Self {
        Self::pack(TypeKind::Ptr, address_space)
    }

    /// A vector of this type's elements; `lanes` is at most [`Self::MAX_LANES`].
    pub const fn by(self, lanes: u32) -> Self {
        Self(self.0 & !LANES_MASK | lanes << LANES_SHIFT)
    }

    /// The same number of lanes (or none) of another element.
    pub const fn with_element(self, element: Self) -> Self {
        Self(element.0 | self.0 & LANES_MASK)
    }

    #[inline]
    pub const fn kind(self) -> TypeKind {
        match self.0 >> KIND_SHIFT {
            0 => TypeKind::Void,
            1 => TypeKind::Int,
            2 => TypeKind::Float,
            3 => TypeKind::Ptr,
            4 => TypeKind::Aggregate,
            _ => TypeKind::Opaque,
        }
    }

    /// Whether this is a scalar integer. Use `element()` or `kind()` to ask about lanes.
    #[inline]
    pub const fn is_int(self) -> bool {
        self.0 & !PAYLOAD_MASK == Self::pack(TypeKind::Int, 0).0
    }

    #[inline]
    pub const fn is_float(self) -> bool {
        self.0 & !PAYLOAD_MASK == Self::pack(TypeKind::Float, 0).0
    }

    #[inline]
    pub const fn is_ptr(self) -> bool {
        self.0 & !PAYLOAD_MASK == Self::pack(TypeKind::Ptr, 0).0
    }

    #[inline]
    pub const fn is_aggregate(self) -> bool {
        matches!(self.kind(), TypeKind::Aggregate)
    }

    #[inline]
    pub const fn is_vector(self) -> bool {
        self.0 & LANES_MASK != 0 && !self.is_aggregate()
    }

    /// 1 for a scalar.
    #[inline]
    pub const fn lanes(self) -> u32 {
        if self.is_vector() { (self.0 & LANES_MASK) >> LANES_SHIFT } else { 1 }
    }

    /// A vector's element; any other type itself.
    #[inline]
    pub const fn element(self) -> Self {
        if self.is_vector() { Self(self.0 & !LANES_MASK) } else { self }
    }

    pub const fn float_kind(self) -> Option<FloatKind> {
        use FloatKind::*;
        match self.kind() {
            TypeKind::Float => Some([Half, BFloat, Single, Double, Extended, Quad][(self.0 & PAYLOAD_MASK) as usize]),
            _ => None,
        }
    }

    pub const fn address_space(self) -> u32 {
        self.0 & PAYLOAD_MASK
    }

    /// The width of an integer or floating-point lane. Pointers have theirs in the [`DataLayout`], and give 0.
    #[inline]
    pub const fn element_bits(self) -> u32 {
        match self.kind() {
            TypeKind::Int => self.0 & PAYLOAD_MASK,
            TypeKind::Float => [16, 16, 32, 64, 80, 128][(self.0 & PAYLOAD_MASK) as usize],
            _ => 0,
        }
    }

    #[inline]
    pub const fn bits(self) -> u32 {
        if self.is_int() { self.0 & PAYLOAD_MASK } else { self.element_bits() * self.lanes() }
    }

    #[inline]
    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// The integer type of the same shape: `i32x4` for `f32x4`.
    pub const fn as_int(self) -> Self {
        self.with_element(Self::int(self.element_bits()))
    }

    pub const fn to_bits(self) -> u32 {
        self.0
    }

    /// Reads the spelling that `Display` gives numbers and vectors of them: `i32`, `f64`, `i8x16`.
    pub fn from_name(name: &str) -> Option<Self> {
        let number = |text: &str, most: u32| text.parse().ok().filter(|number| (1..=most).contains(number));
        let (element, lanes) = match name.split_once('x') {
            Some((element, lanes)) => (element, number(lanes, Self::MAX_LANES)?),
            None => (name, 0),
        };
        let element = match element {
            "f16" => Self::F16,
            "bf16" => Self::BF16,
            "f32" => Self::F32,
            "f64" => Self::F64,
            "f80" => Self::F80,
            "f128" => Self::F128,
            _ => Self::int(number(element.strip_prefix('i')?, Self::MAX_INT_BITS)?),
        };
        Some(element.by(lanes))
    }

    fn aggregate_index(self) -> usize {
        (self.0 & ((1 << KIND_SHIFT) - 1)) as usize
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind() {
            TypeKind::Void => f.write_str("void"),
            TypeKind::Int => write!(f, "i{}", self.element_bits()),
            TypeKind::Float if self.element() == Self::BF16 => f.write_str("bf16"),
            TypeKind::Float => write!(f, "f{}", self.element_bits()),
            TypeKind::Ptr if self.address_space() == 0 => f.write_str("ptr"),
            TypeKind::Ptr => write!(f, "ptr({})", self.address_space()),
            TypeKind::Aggregate => write!(f, "aggregate{}", self.aggregate_index()),
            TypeKind::Opaque => f.write_str("opaque"),
        }?;
        if self.is_vector() { write!(f, "x{}", self.lanes()) } else { Ok(()) }
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Aggregates are told apart by structure alone; their names do not survive reading.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Aggregate {
    Struct { fields: Vec<Type>, packed: bool },
    Array { element: Type, len: u64 },
}

#[derive(Clone, Debug)]
struct LaidOut {
    aggregate: Aggregate,
    size: u64,
    align: u32,
    depth: u32,
    offsets: Vec<u64>,
}

/// A module's aggregates, and the size and alignment of every type.
#[derive(Clone, Debug, Default)]
pub struct Types {
    pub layout: DataLayout,
    aggregates: Vec<LaidOut>,
    known: FxHashMap<Aggregate, Type>,
}

impl Types {
    /// Passes recurse over aggregates, so their nesting is limited.
    pub const MAX_DEPTH: u32 = 500;
    pub const MAX_SIZE: u64 = 1 << 62;

    pub fn new(layout: DataLayout) -> Self {
        Self { layout, ..Self::default() }
    }

    pub fn intern(&mut self, aggregate: Aggregate) -> Result<Type> {
        if let Some(&known) = self.known.get(&aggregate) {
            return Ok(known);
        }
        let mut offsets = Vec::new();
        let (size, align, depth) = match &aggregate {
            Aggregate::Array { element, len } => {
                (u128::from(self.size(*element)) * u128::from(*len), self.align(*element), self.depth(*element))
            }
            Aggregate::Struct { fields, packed } => {
                let (mut size, mut align, mut depth) = (0u128, 1, 0);
                for &field in fields {
                    let field_align = if *packed { 1 } else { self.align(field) };
                    size = size.next_multiple_of(field_align.into());
                    offsets.push(size as u64);
                    size += u128::from(self.size(field));
                    align = align.max(field_align);
                    depth = depth.max(self.depth(field));
                }
                (size.next_multiple_of(align.into()), align, depth)
            }
        };
        if size > Self::MAX_SIZE.into() {
            bail!("a type of {size} bytes is too large");
        }
        if depth >= Self::MAX_DEPTH {
            bail!("types are nested more than {} deep", Self::MAX_DEPTH);
        }
        let ty = Type::pack(TypeKind::Aggregate, self.aggregates.len() as u32);
        self.known.insert(aggregate.clone(), ty);
        self.aggregates.push(LaidOut { aggregate, size: size as u64, align, depth: depth + 1, offsets });
        Ok(ty)
    }

    /// The type of an aggregate that has been interned.
    pub fn find(&self, aggregate: &Aggregate) -> Option<Type> {
        self.known.get(aggregate).copied()
    }

    fn laid_out(&self, ty: Type) -> Option<&LaidOut> {
        ty.is_aggregate().then(|| &self.aggregates[ty.aggregate_index()])
    }

    fn depth(&self, ty: Type) -> u32 {
        self.laid_out(ty).map_or(0, |laid_out| laid_out.depth)
    }

    pub fn aggregate(&self, ty: Type) -> Option<&Aggregate> {
        self.laid_out(ty).map(|laid_out| &laid_out.aggregate)
    }

    /// The number of fields or elements of an aggregate, and 0 for anything else.
    pub fn member_count(&self, ty: Type) -> u64 {
        match self.aggregate(ty) {
            Some(Aggregate::Struct { fields, .. }) => fields.len() as u64,
            Some(Aggregate::Array { len, .. }) => *len,
            None => 0,
        }
    }

    /// The type and byte offset of an aggregate's field or element.
    pub fn member(&self, ty: Type, index: u64) -> Option<(Type, u64)> {
        let laid_out = self.laid_out(ty)?;
        match &laid_out.aggregate {
            Aggregate::Struct { fields, .. } => Some((*fields.get(index as usize)?, laid_out.offsets[index as usize])),
            Aggregate::Array { element, len } => (index < *len).then(|| (*element, index * self.size(*element))),
        }
    }

    /// The distance in bytes between neighbours in an array.
    #[inline]
    pub fn size(&self, ty: Type) -> u64 {
        match self.laid_out(ty) {
            Some(laid_out) => laid_out.size,
            None => self.store_size(ty).next_multiple_of(self.layout.align(ty).into()),
        }
    }

    /// The number of bytes that a store writes.
    #[inline]
    pub fn store_size(&self, ty: Type) -> u64 {
        self.laid_out(ty).map_or_else(|| self.layout.without_pointers(ty).bytes().into(), |laid_out| laid_out.size)
    }

    /// The ABI's alignment, in bytes.
    #[inline]
    pub fn align(&self, ty: Type) -> u32 {
        self.laid_out(ty).map_or_else(|| self.layout.align(ty), |laid_out| laid_out.align)
    }
}

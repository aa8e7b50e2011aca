//! Which vector types the target's registers hold.

use smallvec::SmallVec;
use tenonc_ir::{DataLayout, Legality, Type};

/// The vector types of one width.
#[derive(Clone, Default)]
pub(super) struct Registers {
    /// 0 if there are none.
    pub bits: u32,
    pub types: SmallVec<[Type; 8]>,
}

impl Registers {
    /// The usual registers, and any that are twice as wide and can be made of two of those.
    ///
    /// Other than that, one width serves: that which has the most types, and of those the widest.
    pub fn find(target: &dyn Legality, layout: &DataLayout) -> [Self; 2] {
        // Expansions take the first lane of a pair for the lower half of a wider one.
        if layout.big_endian {
            return Default::default();
        }
        let all = target.register_types();
        // Masks and sign tricks need the integer twin of a floating-point vector.
        let usable = all.iter().copied().filter(|ty| {
            ty.lanes() > 1
                && ty.bits().is_power_of_two()
                && (8..=64).contains(&ty.element_bits())
                && all.contains(&ty.as_int())
        });
        let of_width = |bits: u32| Self { bits, types: usable.clone().filter(|ty| ty.bits() == bits).collect() };
        let bits = usable.clone().map(Type::bits).max_by_key(|&bits| (of_width(bits).types.len(), bits)).unwrap_or(0);
        let (whole, halves) = (of_width(bits), of_width(bits / 2));
        let is_divisible = |&ty: &Type| {
            let Some(half) = halves.of(ty.element()) else { return false };
            let lanes: Vec<u32> = (0..ty.lanes()).collect();
            let (low, high) = lanes.split_at(lanes.len() / 2);
            [(ty, low), (ty, high), (half, &lanes)]
                .iter()
                .all(|(from, mask)| target.shuffle_cost(*from, mask).is_some())
        };
        if whole.types.iter().all(is_divisible) { [halves, whole] } else { [whole, Self::default()] }
    }

    pub fn bytes(&self) -> u32 {
        self.bits / 8
    }

    /// The register type with these lanes.
    pub fn of(&self, element: Type) -> Option<Type> {
        self.types.iter().copied().find(|ty| ty.element() == element)
    }

    pub fn ints(&self, bits: u32) -> Option<Type> {
        self.of(Type::int(bits))
    }

    /// The type for a mask about which nothing is known but its length: the one that it best fills.
    pub fn mask(&self, lanes: u32) -> Option<Type> {
        let ints = self.types.iter().copied().filter(|ty| ty.element().is_int());
        ints.min_by_key(|ty| (lanes.div_ceil(ty.lanes()), ty.lanes()))
    }
}

//! Byte order, pointer widths and alignments, from LLVM's `target datalayout` string.

use crate::{Error, Result, Type, TypeKind};

/// Widths are in bits and alignments in bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct DataLayout {
    pub big_endian: bool,
    /// Address space, width and alignment. The first entry is space 0, and the default for the others.
    pointers: Vec<(u32, u32, u32)>,
    /// Width and alignment, by rising width.
    ints: Vec<(u32, u32)>,
    floats: Vec<(u32, u32)>,
    vectors: Vec<(u32, u32)>,
}

impl Default for DataLayout {
    fn default() -> Self {
        Self {
            big_endian: false,
            pointers: vec![(0, 64, 8)],
            ints: vec![(1, 1), (8, 1), (16, 2), (32, 4), (64, 4)],
            floats: Vec::new(),
            vectors: Vec::new(),
        }
    }
}

impl DataLayout {
    pub fn parse(text: &str) -> Result<Self> {
        let mut layout = Self::default();
        for part in text.split('-').filter(|part| !part.is_empty()) {
            layout
                .apply(part)
                .ok_or_else(|| Error::new(format!("`{part}` is malformed in the data layout `{text}`")))?;
        }
        Ok(layout)
    }

    fn apply(&mut self, part: &str) -> Option<()> {
        let (letter, rest) = part.split_at_checked(1)?;
        let mut numbers = rest.split(':').map(|number| if number.is_empty() { Some(0) } else { number.parse().ok() });
        let mut next = || -> Option<u32> { numbers.next()? };
        let bytes = |bits: u32| (bits >= 8 && bits.is_power_of_two()).then_some(bits / 8);
        let table = match letter {
            "e" | "E" => {
                self.big_endian = letter == "E";
                return Some(());
            }
            "p" => {
                let entry = (next()?, next().filter(|bits| (8..=256).contains(bits))?, bytes(next()?)?);
                self.pointers.retain(|other| other.0 != entry.0);
                self.pointers.push(entry);
                self.pointers.sort_unstable();
                return Some(());
            }
            "i" => &mut self.ints,
            "f" => &mut self.floats,
            "v" => &mut self.vectors,
            // Mangling, native widths and the like do not change where anything lies in memory.
            _ => return Some(()),
        };
        let entry = (next()?, bytes(next()?)?);
        table.retain(|other| other.0 != entry.0);
        table.push(entry);
        table.sort_unstable();
        Some(())
    }

    #[inline]
    fn pointer(&self, address_space: u32) -> (u32, u32, u32) {
        *self.pointers.iter().find(|entry| entry.0 == address_space).unwrap_or(&self.pointers[0])
    }

    /// The integer that is as wide as an ordinary pointer.
    #[inline]
    pub fn pointer_int(&self) -> Type {
        Type::int(self.pointers[0].1)
    }

    /// `ty` with integers of the same width in place of pointers.
    #[inline]
    pub fn without_pointers(&self, ty: Type) -> Type {
        match ty.kind() {
            TypeKind::Ptr => ty.with_element(Type::int(self.pointer(ty.address_space()).1)),
            _ => ty,
        }
    }

    /// The ABI's alignment of anything but an aggregate.
    pub fn align(&self, ty: Type) -> u32 {
        let listed_or_natural = |table: &[(u32, u32)], ty: Type| {
            table.iter().find(|entry| entry.0 == ty.bits()).map_or(ty.bytes().next_power_of_two(), |entry| entry.1)
        };
        match ty.kind() {
            _ if ty.is_vector() => listed_or_natural(&self.vectors, self.without_pointers(ty)),
            TypeKind::Ptr => self.pointer(ty.address_space()).2,
            TypeKind::Float => listed_or_natural(&self.floats, ty),
            TypeKind::Int => {
                self.ints.iter().find(|entry| entry.0 >= ty.bits()).or(self.ints.last()).map_or(1, |entry| entry.1)
            }
            _ => 1,
        }
    }
}

//! Some targets' files say which features their code needs: objects in flags and attributes, and text in directives.

use tenonc_ir::Result;
use tenonc_isa::{Features, Isa};

use crate::Platform;

/// What an object says of its features and its ABI.
#[derive(Default)]
pub struct Marks {
    pub elf_flags: u32,
    /// The system's ABI and its version, if it is not the usual one.
    pub os_abi: Option<(u8, u8)>,
    /// A section's name, ELF type and bytes.
    pub attributes: Option<(&'static str, u32, Vec<u8>)>,
}

/// The features that an assembler may use, as directives change them.
pub struct Scopes {
    pub current: Features,
    pub saved: Vec<Features>,
    /// Those that the object is to be marked with.
    pub used: Features,
}

impl Scopes {
    pub(crate) fn new(features: Features) -> Self {
        Self { current: features, saved: Vec::new(), used: features }
    }
}

pub trait Marking: Sync + std::fmt::Debug {
    fn marks(&self, isa: &Isa, features: Features) -> Marks;

    /// The lines that take an assembler from some features, which at first are not known, to others.
    fn announcement(&self, isa: &Isa, from: Option<Features>, to: Features) -> String;

    /// Whether assemblers leave distances within code to the linker, and so need fields of a fixed size for them.
    fn may_shrink_code(&self) -> bool {
        false
    }

    /// The names of the directives that [`Self::obey`] takes.
    fn directives(&self) -> &[&str];

    fn obey(&self, isa: &Isa, directive: &str, operands: &str, features: &mut Scopes) -> Result<()>;
}

impl Platform {
    pub(crate) fn marks(&self, isa: &Isa, features: Features) -> Marks {
        self.marking.map(|marking| marking.marks(isa, features)).unwrap_or_default()
    }

    pub(crate) fn announce(&self, isa: &Isa, from: Option<Features>, to: Features, text: &mut Vec<u8>) {
        if let Some(marking) = self.marking.filter(|_| from != Some(to)) {
            text.extend(marking.announcement(isa, from, to).bytes());
        }
    }
}

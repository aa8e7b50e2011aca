//! Other assemblers take an optional instruction only once the text has named its extension.

use tenonc_emit::{Marking, Marks, Scopes};
use tenonc_ir::Result;
use tenonc_isa::{Features, Isa};

/// The features that assemblers know by the same names.
const NAMED: [&str; 4] = ["lse", "crc", "aes", "sha2"];

#[derive(Debug)]
pub(super) struct Extensions;

impl Marking for Extensions {
    fn marks(&self, _: &Isa, _: Features) -> Marks {
        Marks::default()
    }

    /// The start of a file names all that any function has.
    fn announcement(&self, isa: &Isa, from: Option<Features>, to: Features) -> String {
        let present = isa.features.iter().enumerate().filter(|(bit, _)| from.is_none() && to >> bit & 1 != 0);
        let named = present.filter(|(_, feature)| NAMED.contains(&feature.name.as_str()));
        named.map(|(_, feature)| format!("\t.arch_extension {}\n", feature.name)).collect()
    }

    fn directives(&self) -> &[&str] {
        &[]
    }

    fn obey(&self, _: &Isa, _: &str, _: &str, _: &mut Scopes) -> Result<()> {
        Ok(())
    }
}

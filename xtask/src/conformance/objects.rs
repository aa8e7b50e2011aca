//! Tells whether two object files load the same code and data, whatever the order of their tables.

use std::fs;
use std::path::Path;

use anyhow::Result;
use object::{File, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionFlags, SymbolKind, elf};

/// The first thing that one has and the other lacks.
pub fn difference(paths: [&Path; 2]) -> Result<Option<String>> {
    let [first, second] = [facts(paths[0])?, facts(paths[1])?];
    let only =
        |these: &[String], those: &[String]| these.iter().find(|fact| those.binary_search(fact).is_err()).cloned();
    Ok((first != second).then(|| format!("{:?} instead of {:?}", only(&first, &second), only(&second, &first))))
}

/// Sorted.
fn facts(path: &Path) -> Result<Vec<String>> {
    let bytes = fs::read(path)?;
    let file = File::parse(&*bytes)?;
    let place = |symbol: &object::Symbol<'_, '_>, addend: i64| -> Result<String> {
        let section = symbol.section_index().map(|index| file.section_by_index(index)?.name()).transpose()?;
        Ok(format!("{}{:+#x}", section.unwrap_or_default(), symbol.address().wrapping_add_signed(addend)))
    };
    let is_loaded =
        |flags| matches!(flags, SectionFlags::Elf { sh_flags } if sh_flags & u64::from(elf::SHF_ALLOC) != 0);
    let mut facts = Vec::new();
    for section in file.sections().filter(|section| section.size() > 0 && is_loaded(section.flags())) {
        let name = section.name_bytes()?.escape_ascii();
        facts.push(format!("{name}: {:?}, {} bytes aligned to {}", section.flags(), section.size(), section.align()));
        let rows = section.data()?.chunks(32).enumerate();
        facts.extend(rows.map(|(row, bytes)| format!("{name} {:#010x}: {bytes:02x?}", 32 * row)));
        for (offset, relocation) in section.relocations() {
            let RelocationTarget::Symbol(index) = relocation.target() else { continue };
            let (symbol, addend) = (file.symbol_by_index(index)?, relocation.addend());
            let target = match symbol.is_local() {
                true => place(&symbol, addend)?,
                false => format!("{}{addend:+}", symbol.name_bytes()?.escape_ascii()),
            };
            facts.push(format!("{name} {offset:#010x}: {:?} to {target}", relocation.flags()));
        }
    }
    for symbol in file.symbols().filter(|symbol| symbol.kind() != SymbolKind::Section) {
        let name = symbol.name_bytes()?;
        if !name.starts_with(b".L") {
            let (name, size) = (name.escape_ascii(), symbol.size());
            facts.push(format!("`{name}` at {}: {size} bytes, {:?}", place(&symbol, 0)?, symbol.flags()));
        }
    }
    facts.sort_unstable();
    Ok(facts)
}

/// The bytes of all executable sections.
pub fn code(path: &Path) -> Result<Vec<u8>> {
    let bytes = fs::read(path)?;
    let file = object::File::parse(&*bytes)?;
    let sections = file.sections().filter(|section| section.kind() == object::SectionKind::Text);
    Ok(sections.map(|section| section.data()).collect::<Result<Vec<_>, _>>()?.concat())
}

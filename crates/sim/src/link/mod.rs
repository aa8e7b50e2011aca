//! Links the objects of a machine that no linker knows, from what its description says of their relocations.

mod fields;
pub(crate) mod routines;

use object::{
    File, Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionFlags,
    SectionIndex, SymbolKind, SymbolSection, elf,
};
use rustc_hash::FxHashMap;
use tenonc_ir::{Error, Result, bail};
use tenonc_isa::Isa;

use self::fields::Fields;
use self::routines::Library;
use crate::memory::PAGE;
use crate::{Image, Region, Segment, Symbol};

/// Nothing lies in the first page, so that a null pointer faults. The second is the library's.
const START: u64 = 2 * PAGE;
/// Whether each segment is writable, and executable.
const SEGMENTS: [(bool, bool); 3] = [(false, true), (false, false), (true, false)];
const MOST_BYTES: u64 = 1 << 30;

struct Input<'a> {
    name: &'a str,
    file: File<'a>,
    addresses: FxHashMap<SectionIndex, u64>,
}

#[derive(Clone, Copy)]
struct Definition<'a> {
    address: u64,
    /// The object whose definition no other may replace.
    owner: Option<&'a str>,
}

struct Linker<'a> {
    inputs: Vec<Input<'a>>,
    globals: FxHashMap<&'a [u8], Definition<'a>>,
    image: Image,
    end: u64,
}

fn malformed(error: object::Error) -> Error {
    Error::new(format!("this is not a well-formed ELF file: {error}"))
}

impl Image {
    /// Links objects, each given with its name. The library functions that they need become instructions of `isa`.
    pub fn link(isa: &mut Isa, objects: &[(&str, &[u8])]) -> Result<Self> {
        let mut linker =
            Linker { inputs: Vec::new(), globals: FxHashMap::default(), image: Self::default(), end: START };
        for &(name, bytes) in objects {
            let file = read(isa, bytes).map_err(|error| error.with_place(format!("in {name}")))?;
            linker.inputs.push(Input { name, file, addresses: FxHashMap::default() });
        }
        SEGMENTS.into_iter().try_for_each(|permissions| linker.place(permissions))?;
        linker.define()?;
        if linker.end.checked_shr(isa.pointer.bits()).is_some_and(|beyond| beyond != 0) {
            bail!("the program is too large for addresses of {} bits", isa.pointer.bits());
        }
        let word = isa.pointer.bytes() as usize;
        let (fields, mut library) = (Fields::new(isa), Library::new(isa, PAGE));
        let Linker { inputs, globals, mut image, .. } = linker;
        for input in &inputs {
            let relocated = input.relocate(&globals, &fields, &mut library, &mut image);
            relocated.map_err(|error| error.with_place(format!("in {}", input.name)))?;
        }
        image.entry = match (globals.get(&b"_start"[..]), globals.get(&b"main"[..])) {
            (Some(start), _) => start.address,
            (None, Some(main)) => library.start(&constructors(&inputs, &image, word), main.address)?,
            (None, None) => bail!("no object defines `main` or `_start`"),
        };
        library.add_to(&mut image);
        image.symbols.sort();
        Ok(image)
    }

    pub fn is_object(bytes: &[u8]) -> bool {
        File::parse(bytes).is_ok_and(|file| file.kind() == ObjectKind::Relocatable)
    }
}

fn read<'a>(isa: &Isa, bytes: &'a [u8]) -> Result<File<'a>> {
    let file = File::parse(bytes).map_err(malformed)?;
    if file.kind() != ObjectKind::Relocatable || tenonc_emit::elf_machine(bytes)? != isa.elf_machine {
        bail!("this is not an object file for {}", isa.name);
    }
    for section in file.sections().filter(|section| section.size() > 0) {
        let name = section.name().map_err(malformed)?;
        if flags(&section) & elf::SHF_TLS != 0 || name.starts_with(".fini_array") {
            bail!("the section `{name}` needs a C library, which the simulator is not");
        }
    }
    Ok(file)
}

/// Their addresses, by priority, from the lists as they lie in the image.
fn constructors(inputs: &[Input<'_>], image: &Image, word: usize) -> Vec<u64> {
    let mut found = Vec::new();
    for (input, section) in inputs.iter().flat_map(|input| input.file.sections().map(move |it| (input, it))) {
        let Some(ending) = section.name().ok().and_then(|name| name.strip_prefix(".init_array")) else { continue };
        let priority = ending.trim_start_matches('.').parse().unwrap_or(u32::MAX);
        let bytes = input.addresses.get(&section.index()).and_then(|&start| {
            let holder = image.segments.iter().find(|segment| segment.region.addresses.contains(&start))?;
            holder.bytes.get((start - holder.region.addresses.start) as usize..)?.get(..section.size() as usize)
        });
        for entry in bytes.unwrap_or_default().chunks_exact(word) {
            let append = |address: u64, &byte: &u8| address << 8 | u64::from(byte);
            let is_little = input.file.is_little_endian();
            found
                .push((priority, if is_little { entry.iter().rfold(0, append) } else { entry.iter().fold(0, append) }));
        }
    }
    found.sort_by_key(|entry| entry.0);
    found.into_iter().map(|entry| entry.1).collect()
}

fn flags(section: &object::Section<'_, '_>) -> u32 {
    if let SectionFlags::Elf { sh_flags } = section.flags() { sh_flags as u32 } else { 0 }
}

/// Takes room from `end` on, and gives its address.
fn allot(end: &mut u64, size: u64, align: u64) -> Result<u64> {
    if [*end, size, align].iter().any(|&bytes| bytes > MOST_BYTES) {
        bail!("the program is larger than 1 GiB");
    }
    let address = end.next_multiple_of(align.max(1));
    *end = address + size;
    Ok(address)
}

impl<'a> Linker<'a> {
    /// Makes a segment of the sections that have these permissions.
    fn place(&mut self, (is_writable, is_executable): (bool, bool)) -> Result<()> {
        let (start, mut bytes) = (allot(&mut self.end, 0, PAGE)?, Vec::new());
        for Input { file, addresses, .. } in &mut self.inputs {
            for section in file.sections().filter(|section| flags(section) & elf::SHF_ALLOC != 0) {
                let [writes, executes] = [elf::SHF_WRITE, elf::SHF_EXECINSTR].map(|flag| flags(&section) & flag != 0);
                if (writes && !executes, executes) != (is_writable, is_executable) {
                    continue;
                }
                let address = allot(&mut self.end, section.size(), section.align())?;
                addresses.insert(section.index(), address);
                let data = section.data().map_err(malformed)?;
                if !data.is_empty() {
                    bytes.resize((address - start) as usize, 0);
                    bytes.extend(data);
                }
            }
        }
        let region = Region { addresses: start..self.end, is_writable, is_executable };
        self.image.segments.push(Segment { region, bytes });
        Ok(())
    }

    /// Gives every global symbol its address. Common ones go at the end of the last segment.
    fn define(&mut self) -> Result<()> {
        let mut commons = FxHashMap::<&[u8], (u64, u64)>::default();
        for input in &self.inputs {
            for symbol in input.file.symbols() {
                let name = symbol.name_bytes().map_err(malformed)?;
                if symbol.is_common() {
                    let (size, align) = commons.entry(name).or_default();
                    (*size, *align) = (symbol.size().max(*size), symbol.address().max(*align));
                }
                let Some(address) = input.address_of(&symbol) else { continue };
                if symbol.kind() == SymbolKind::Text || symbol.kind() == SymbolKind::Unknown && symbol.is_global() {
                    let name = String::from_utf8_lossy(name).into();
                    self.image.symbols.push(Symbol { address, name, bytes: symbol.size() });
                }
                let new = Definition { address, owner: (!symbol.is_weak()).then_some(input.name) };
                match (self.globals.get(name).map(|old| old.owner), new.owner) {
                    _ if !symbol.is_global() => {}
                    (Some(Some(first)), Some(second)) => {
                        bail!("both {first} and {second} define `{}`", name.escape_ascii())
                    }
                    (None, _) | (Some(None), Some(_)) => drop(self.globals.insert(name, new)),
                    (Some(_), None) => {}
                }
            }
        }
        for (name, (size, align)) in commons {
            let address = allot(&mut self.end, size, align)?;
            self.globals.entry(name).or_insert(Definition { address, owner: None });
        }
        self.image.segments.last_mut().into_iter().for_each(|last| last.region.addresses.end = self.end);
        Ok(())
    }
}

impl Input<'_> {
    fn address_of(&self, symbol: &object::Symbol<'_, '_>) -> Option<u64> {
        match symbol.section() {
            SymbolSection::Section(index) => Some(self.addresses.get(&index)?.wrapping_add(symbol.address())),
            SymbolSection::Absolute => Some(symbol.address()),
            _ => None,
        }
    }

    fn relocate(
        &self,
        globals: &FxHashMap<&[u8], Definition<'_>>,
        fields: &Fields,
        library: &mut Library<'_>,
        image: &mut Image,
    ) -> Result<()> {
        for section in self.file.sections() {
            let Some(&start) = self.addresses.get(&section.index()) else { continue };
            for (offset, relocation) in section.relocations() {
                let (RelocationTarget::Symbol(index), RelocationFlags::Elf { r_type }) =
                    (relocation.target(), relocation.flags())
                else {
                    bail!("a relocation names no symbol");
                };
                let symbol = self.file.symbol_by_index(index).map_err(malformed)?;
                let name = symbol.name_bytes().map_err(malformed)?;
                let address = match globals.get(name) {
                    _ if !symbol.is_global() => self.address_of(&symbol),
                    Some(definition) => Some(definition.address),
                    None => library.function(name)?.or(symbol.is_weak().then_some(0)),
                };
                let address = address.ok_or_else(|| {
                    Error::new(format!("`{}` is not defined", name.escape_ascii()))
                        .with_help("name the object that has it after the first, as in `tenonc sim main.o more.o`")
                })?;
                let place = start.wrapping_add(offset);
                let holder = image.segments.iter_mut().find(|segment| segment.region.addresses.contains(&place));
                let bytes = holder.and_then(|it| it.bytes.get_mut((place - it.region.addresses.start) as usize..));
                let value = address.wrapping_add_signed(relocation.addend());
                fields.fill(r_type, value, place, bytes.unwrap_or_default()).map_err(|error| {
                    let section = section.name().unwrap_or_default();
                    error.with_place(format!("at {section}+{offset:#x}, which refers to `{}`", name.escape_ascii()))
                })?;
            }
        }
        Ok(())
    }
}

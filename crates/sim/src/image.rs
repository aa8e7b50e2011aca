//! A program as it lies in memory before it starts.

use object::{File, Object, ObjectKind, ObjectSegment, ObjectSymbol, SegmentFlags, SymbolKind, elf};
use tenonc_ir::{Error, Result};

use crate::{Memory, Region};

#[derive(Clone, Debug, Default)]
pub struct Image {
    pub segments: Vec<Segment>,
    pub entry: u64,
    /// The functions, sorted by address.
    pub symbols: Vec<Symbol>,
    /// The addresses that hold no code, but stand for an instruction that does a library function's job.
    pub routines: Vec<(std::ops::Range<u64>, tenonc_isa::Opcode)>,
}

#[derive(Clone, Debug)]
pub struct Segment {
    pub region: Region,
    /// What it starts with. The rest is zero.
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Symbol {
    pub address: u64,
    pub name: String,
    pub bytes: u64,
}

impl Image {
    /// Reads a linked ELF file, at the addresses that it names.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let malformed = |error: object::Error| Error::new(format!("this is not a well-formed ELF file: {error}"));
        let file = File::parse(bytes).map_err(malformed)?;
        if file.kind() == ObjectKind::Relocatable {
            return Err(Error::new("this is an object file, not a program").with_help("link it with `-static`"));
        }
        let mut segments = Vec::new();
        for segment in file.segments() {
            let SegmentFlags::Elf { p_flags } = segment.flags() else { continue };
            let (start, bytes) = (segment.address(), segment.data().map_err(malformed)?.to_vec());
            let end = start.checked_add(segment.size()).filter(|_| bytes.len() as u64 <= segment.size());
            let addresses = start..end.ok_or_else(|| Error::new("a segment's size is impossible"))?;
            let (is_writable, is_executable) = (p_flags & elf::PF_W != 0, p_flags & elf::PF_X != 0);
            segments.push(Segment { region: Region { addresses, is_writable, is_executable }, bytes });
        }
        // Hand-written code often gives its entry points no type.
        let is_function = |symbol: &object::Symbol<'_, '_>| match symbol.kind() {
            SymbolKind::Text => true,
            kind => kind == SymbolKind::Unknown && symbol.is_global(),
        };
        let functions = file.symbols().filter(|symbol| !symbol.is_undefined() && is_function(symbol));
        let named = functions.filter_map(|symbol| {
            let name = String::from_utf8_lossy(symbol.name_bytes().ok()?).into();
            Some(Symbol { address: symbol.address(), name, bytes: symbol.size() })
        });
        let mut symbols: Vec<Symbol> = named.collect();
        symbols.sort();
        Ok(Self { segments, entry: file.entry(), symbols, routines: Vec::new() })
    }

    /// Whether an ELF file needs a dynamic linker, or must relocate itself.
    pub fn is_dynamic(bytes: &[u8]) -> bool {
        File::parse(bytes).is_ok_and(|file| file.section_by_name(".dynamic").is_some())
    }

    pub fn load(&self, memory: &mut Memory) -> Result<()> {
        for Segment { region, bytes } in &self.segments {
            memory.map(region.clone());
            memory.initialize(region.addresses.start, bytes).map_err(|refusal| Error::new(refusal.to_string()))?;
        }
        Ok(())
    }

    /// The last function that starts at or before `address`, if that is in its segment.
    pub fn function_at(&self, address: u64) -> Option<&Symbol> {
        let symbol = self.symbols[..self.symbols.partition_point(|symbol| symbol.address <= address)].last()?;
        let holds_both =
            |segment: &Segment| [symbol.address, address].iter().all(|at| segment.region.addresses.contains(at));
        self.segments.iter().any(holds_both).then_some(symbol)
    }

    /// `main+0x1c`, or a plain number.
    pub fn spell(&self, address: u64) -> String {
        match self.function_at(address) {
            Some(symbol) if symbol.address == address => symbol.name.clone(),
            Some(symbol) => format!("{}+{:#x}", symbol.name, address - symbol.address),
            None => format!("{address:#x}"),
        }
    }
}

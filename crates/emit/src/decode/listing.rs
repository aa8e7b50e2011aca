//! Lists the code of an ELF file: each instruction's address, bytes and text, with symbols in place of relocations.

use std::io::Write;

use object::read::elf::FileHeader;
use object::{File, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionKind, SymbolKind};
use tenonc_ir::{Block, Error, Result, SymbolId};
use tenonc_isa::{Isa, OperandKind, RelocationId};
use tenonc_mir::{Address, Anchor, Operand};

use super::{Decoded, Decoder};
use crate::names::{Bare, Offset, put};
use crate::{Names, Printer};

/// The room for an instruction's bytes. A longer one pushes its text to the right.
const BYTES_COLUMN: usize = 30;

fn malformed(error: object::Error) -> Error {
    Error::new(format!("this is not a well-formed ELF file: {error}"))
}

/// The number by which an ELF file names its architecture.
pub fn elf_machine(bytes: &[u8]) -> Result<u16> {
    match File::parse(bytes).map_err(malformed)? {
        File::Elf32(file) => Ok(file.elf_header().e_machine(file.endian())),
        File::Elf64(file) => Ok(file.elf_header().e_machine(file.endian())),
        _ => Err(Error::new("this is not an ELF file")),
    }
}

/// `dialect` is an index into [`Isa::dialects`].
pub fn disassemble(isa: &Isa, dialect: usize, bytes: &[u8]) -> Result<Vec<u8>> {
    let file = File::parse(bytes).map_err(malformed)?;
    let decoder = Decoder::new(isa);
    let mut symbols = Vec::new();
    for symbol in file.symbols().chain(file.dynamic_symbols()) {
        let name = symbol.name_bytes().map_err(malformed)?;
        if let Some(section) = symbol.section_index().filter(|_| symbol.kind() != SymbolKind::Section) {
            symbols.push(Symbol { section: section.0, address: symbol.address(), name });
        }
    }
    symbols.sort_unstable();
    symbols.dedup();

    let mut text = Vec::new();
    for section in file.sections().filter(|section| section.kind() != SectionKind::Metadata) {
        let name = section.name_bytes().map_err(malformed)?;
        put!(&mut text, "section ", Bare(name), ", ", section.size(), " bytes\n");
        let own = &symbols[symbols.partition_point(|symbol| symbol.section < section.index().0)..];
        let own = &own[..own.partition_point(|symbol| symbol.section == section.index().0)];
        if section.kind() == SectionKind::Text {
            let (relocations, address) = (relocations(&file, &section)?, section.address());
            let code = section.data().map_err(malformed)?;
            Lister { isa, dialect, decoder: &decoder, name, address, symbols: own, relocations }.list(code, &mut text);
        } else {
            for symbol in own {
                write!(text, "{:8x}:  ", symbol.address).ok();
                put!(&mut text, Bare(symbol.name), "\n");
            }
        }
        text.push(b'\n');
    }
    Ok(text)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Symbol<'a> {
    section: usize,
    address: u64,
    name: &'a [u8],
}

struct Relocation<'a> {
    offset: u64,
    elf_type: u32,
    symbol: &'a [u8],
    addend: i64,
}

fn relocations<'a>(file: &File<'a>, section: &object::Section<'a, '_>) -> Result<Vec<Relocation<'a>>> {
    let name = |index| {
        let symbol = file.symbol_by_index(index)?;
        match symbol.section_index().filter(|_| symbol.kind() == SymbolKind::Section) {
            Some(section) => file.section_by_index(section)?.name_bytes(),
            None => symbol.name_bytes(),
        }
    };
    let mut relocations = Vec::new();
    for (offset, relocation) in section.relocations() {
        let RelocationFlags::Elf { r_type: elf_type } = relocation.flags() else { continue };
        let symbol = match relocation.target() {
            RelocationTarget::Symbol(index) => name(index).map_err(malformed)?,
            _ => b"",
        };
        relocations.push(Relocation { offset, elf_type, symbol, addend: relocation.addend() });
    }
    relocations.sort_by_key(|relocation| relocation.offset);
    Ok(relocations)
}

/// The names in one instruction, by the index of their operand.
struct OperandNames(Vec<Vec<u8>>);

impl Names for OperandNames {
    fn write_anchor(&self, anchor: Anchor, text: &mut Vec<u8>) {
        if let Anchor::Symbol(operand) = anchor {
            text.extend(&self.0[operand.index()]);
        }
    }

    fn write_block(&self, operand: Block, text: &mut Vec<u8>) {
        text.extend(&self.0[operand.index()]);
    }
}

/// Lists one section.
struct Lister<'a> {
    isa: &'a Isa,
    dialect: usize,
    decoder: &'a Decoder<'a>,
    name: &'a [u8],
    address: u64,
    symbols: &'a [Symbol<'a>],
    relocations: Vec<Relocation<'a>>,
}

impl Lister<'_> {
    fn list(&self, code: &[u8], text: &mut Vec<u8>) {
        let (mut offset, mut symbols) = (0, self.symbols.iter().peekable());
        while offset < code.len() {
            let address = self.address.wrapping_add(offset as u64);
            while let Some(symbol) = symbols.next_if(|symbol| symbol.address <= address) {
                put!(text, "\n", Bare(symbol.name), ":\n");
            }
            // No instruction runs into a symbol, so one mistake does not spoil the functions after it.
            let room = symbols.peek().map_or(u64::MAX, |next| next.address - address);
            let bytes = &code[offset..][..room.min((code.len() - offset) as u64) as usize];
            if let Some(length) = self.packet(bytes, offset as u64, text) {
                offset += length;
                continue;
            }
            let (mut line, mut shown) = (Vec::new(), Vec::new());
            let length = self.line(bytes, offset as u64, &mut line, &mut shown);
            self.row(&bytes[..length], offset as u64, &line, &shown, text);
            offset += length;
        }
    }

    /// `shown` has the offsets of the relocations that `line` includes.
    fn row(&self, bytes: &[u8], offset: u64, line: &[u8], shown: &[u64], text: &mut Vec<u8>) {
        let address = self.address.wrapping_add(offset);
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x} ")).collect();
        write!(text, "{address:8x}:  {hex:BYTES_COLUMN$} ").ok();
        text.extend_from_slice(line);
        for relocation in self.relocations_in(offset, bytes.len()) {
            if !shown.contains(&relocation.offset) {
                let comment = self.isa.dialects[self.dialect].comment.as_str();
                put!(text, "  ", comment, " relocation ", relocation.elf_type, ": ", Bare(relocation.symbol));
                put!(text, Offset(relocation.addend));
            }
        }
        text.push(b'\n');
    }

    /// Lists the packet that `bytes` start with, if they do, and returns its length.
    fn packet(&self, bytes: &[u8], origin: u64, text: &mut Vec<u8>) -> Option<usize> {
        let is_linked = |word: usize| !self.relocations_in(origin + word as u64, 1).is_empty();
        let (insts, length) = self.decoder.decode_linked_packet(bytes, &is_linked)?;
        let suffix = crate::packet_suffix(self.isa, self.dialect, insts.iter().map(|inst| inst.opcode));
        let mut done = 0;
        for inst in insts.iter().filter(|inst| inst.length > 0) {
            let start = origin + done as u64;
            let linked = self.text(inst, (start, origin), self.relocations_in(start, inst.length));
            let (own, mut shown) = linked.or_else(|| self.text(inst, (start, origin), &[]))?;
            // An extender's relocation is the other half of the one that the text has.
            shown.extend((!shown.is_empty()).then_some(start));
            let closing = if done + inst.length == length { format!(" }}{suffix}") } else { String::new() };
            let line = [if done == 0 { b"{ " } else { b"  " }, &own[..], closing.as_bytes()].concat();
            self.row(&bytes[done..][..inst.length], start, &line, &shown, text);
            done += inst.length;
        }
        Some(length)
    }

    fn relocations_in(&self, offset: u64, length: usize) -> &[Relocation<'_>] {
        let rest = &self.relocations[self.relocations.partition_point(|relocation| relocation.offset < offset)..];
        &rest[..rest.partition_point(|relocation| relocation.offset < offset + length as u64)]
    }

    /// Writes what `bytes` start with, and returns its length. `shown` gets the relocations that the text includes.
    fn line(&self, bytes: &[u8], offset: u64, line: &mut Vec<u8>, shown: &mut Vec<u64>) -> usize {
        let prefixes = self.isa.prefixes.iter().filter(|(_, prefix)| bytes.starts_with(prefix));
        let prefixes = prefixes.map(|(name, prefix)| (format!("{name} "), prefix.len()));
        if let Some(format) = &self.isa.packet
            && let Some(word) = bytes.get(..format.word_bytes.into())
        {
            write!(line, ".{}byte {:#x}", word.len(), format.word(word)).ok();
            return word.len();
        }
        for (prefix, skipped) in [(String::new(), 0)].into_iter().chain(prefixes) {
            let Some(decoded) = self.decoder.decode(&bytes[skipped..]) else { continue };
            let start = offset + skipped as u64;
            let relocations = self.relocations_in(start, decoded.length);
            let origin = start + if self.isa.relative_to_end { decoded.length as u64 } else { 0 };
            let plain = || self.text(&decoded, (start, origin), &[]);
            if let Some((text, included)) = self.text(&decoded, (start, origin), relocations).or_else(plain) {
                line.extend(prefix.bytes().chain(text));
                *shown = included;
                return skipped + decoded.length;
            }
        }
        if let Some(nop) = self.isa.nops.iter().rfind(|nop| !nop.is_empty() && bytes.starts_with(nop)) {
            put!(line, ".nops ", nop.len() as u64);
            return nop.len();
        }
        write!(line, ".byte {:#04x}", bytes[0]).ok();
        1
    }

    /// An instruction's text, and the offsets of those of `relocations` that it includes. Distances count from
    /// `origin`.
    fn text(
        &self,
        decoded: &Decoded,
        (start, origin): (u64, u64),
        relocations: &[Relocation<'_>],
    ) -> Option<(Vec<u8>, Vec<u64>)> {
        let isa = self.isa;
        let (mut operands, mut included) = (decoded.operands.clone(), Vec::new());
        let mut names = OperandNames(vec![Vec::new(); operands.len()]);
        for (index, (operand, name)) in operands.iter_mut().zip(&mut names.0).enumerate() {
            let is_label = isa[decoded.opcode].operands[index].kind == OperandKind::Label;
            let place = decoded.places[index].map(|place| start + place as u64);
            let filled = relocations.iter().find(|relocation| Some(relocation.offset) == place);
            let filled = filled.and_then(|relocation| Some((relocation, self.kind(relocation.elf_type)?)));
            let anchor = Anchor::Symbol(SymbolId(index as u32));
            let (offset, relocation) = match (filled, *operand) {
                (_, Operand::Immediate(_)) if !is_label => continue,
                (Some((relocation, kind)), _) => {
                    let described = &isa.relocations[kind];
                    let correction = described.addend.unwrap_or(relocation.offset as i64 - origin as i64);
                    let offset = relocation.addend.checked_sub(if described.is_relative { correction } else { 0 })?;
                    put!(name, Bare(relocation.symbol));
                    if is_label {
                        put!(name, described.suffix.as_str(), Offset(offset));
                    }
                    included.push(relocation.offset);
                    (offset.try_into().ok()?, kind)
                }
                (None, Operand::Immediate(distance)) => {
                    self.write_address(origin.wrapping_add_signed(distance), name);
                    (0, RelocationId::NONE)
                }
                (
                    None,
                    Operand::Symbol { offset, relocation, .. }
                    | Operand::Address(Address { anchor: Decoded::UNKNOWN, displacement: offset, relocation, .. }),
                ) => {
                    match isa.relocations[relocation].is_relative {
                        true => self.write_address(origin.wrapping_add_signed(offset.into()), name),
                        false => put!(name, offset),
                    }
                    (0, self.unmarked(relocation))
                }
                _ => continue,
            };
            *operand = match *operand {
                Operand::Address(rest) => {
                    Operand::Address(Address { anchor, displacement: offset, relocation, ..rest })
                }
                Operand::Immediate(_) => Operand::Block(Block(index as u32)),
                _ => Operand::Symbol { anchor, offset, relocation },
            };
        }
        let mut text = Vec::new();
        Printer { isa, dialect: self.dialect, names: &names }.print(decoded.opcode, &operands, &mut text).ok()?;
        Some((text, included))
    }

    fn kind(&self, elf_type: u32) -> Option<RelocationId> {
        self.isa.relocations.iter().find(|(_, kind)| kind.elf_type == elf_type).map(|(id, _)| id)
    }

    /// A kind like `kind` with no suffix, for a place that is filled in already.
    fn unmarked(&self, kind: RelocationId) -> RelocationId {
        let own = &self.isa.relocations[kind];
        let mut kinds = self.isa.relocations.iter().filter(|_| own.suffix.starts_with('@'));
        kinds.find(|(_, other)| other.is_relative == own.is_relative && other.suffix.is_empty()).map_or(kind, |it| it.0)
    }

    /// Spells an offset from the section's start by the last symbol before it.
    fn write_address(&self, offset: u64, text: &mut Vec<u8>) {
        let address = self.address.wrapping_add(offset);
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.address <= address)];
        let (name, start) = before.last().map_or((self.name, self.address), |symbol| (symbol.name, symbol.address));
        put!(text, Bare(name));
        match address.wrapping_sub(start) as i64 {
            0 => Ok(()),
            distance @ 1.. => write!(text, "+{distance:#x}"),
            distance => write!(text, "-{:#x}", distance.unsigned_abs()),
        }
        .ok();
    }
}

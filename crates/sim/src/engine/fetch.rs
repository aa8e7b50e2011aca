//! Finds the instruction at an address, and spells it for a trace or a fault.

use tenonc_emit::{Decoded, Decoder, Names, Printer};
use tenonc_ir::{Block, SymbolId};
use tenonc_isa::{Isa, Opcode, OperandKind};
use tenonc_mir::{Address, Anchor, Operand};

use crate::{Image, Memory};

/// No instruction or packet is longer.
const MOST_BYTES: usize = 64;

#[derive(Clone, Debug)]
pub struct Fetched {
    pub address: u64,
    /// The address after it.
    pub end: u64,
    /// `None` for padding.
    pub decoded: Option<Decoded>,
}

pub struct Fetcher<'a> {
    isa: &'a Isa,
    decoder: Decoder<'a>,
    image: &'a Image,
}

impl<'a> Fetcher<'a> {
    pub fn new(isa: &'a Isa, image: &'a Image) -> Self {
        Self { isa, decoder: Decoder::new(isa), image }
    }

    /// The instructions that run together at `address`. There is at least one.
    pub fn fetch(&self, memory: &mut Memory, address: u64) -> Result<Vec<Fetched>, String> {
        if let Some((addresses, opcode)) = self.image.routines.iter().find(|routine| routine.0.start == address) {
            let decoded =
                Decoded { opcode: *opcode, operands: Default::default(), length: 0, places: Default::default() };
            return Ok(vec![Fetched { address, end: addresses.end, decoded: Some(decoded) }]);
        }
        let bytes = memory.fetch(address, MOST_BYTES).map_err(|refusal| refusal.to_string())?;
        let (isa, mut skipped) = (self.isa, 0);
        if isa.packet.is_some() {
            let (members, length) = self.decoder.decode_packet(&bytes).ok_or_else(|| unknown("packet", &bytes, 16))?;
            let end = address.wrapping_add(length as u64);
            return Ok(members.into_iter().map(|member| Fetched { address, end, decoded: Some(member) }).collect());
        }
        let fetched =
            |length: usize, decoded| vec![Fetched { address, end: address.wrapping_add(length as u64), decoded }];
        loop {
            let rest = &bytes[skipped..];
            let decoded = self.decoder.decode_by(rest, |decoded| self.rank(decoded));
            let padding = isa.nops.iter().rfind(|nop| !nop.is_empty() && rest.starts_with(nop));
            match (decoded, padding) {
                (Some(decoded), _) if padding.is_none() || !isa.exact_semantics(decoded.opcode).is_opaque() => {
                    return Ok(fetched(skipped + decoded.length, Some(decoded)));
                }
                (_, Some(nop)) => return Ok(fetched(skipped + nop.len(), None)),
                _ => {}
            }
            let Some(prefix) = isa.simulation.idle_prefixes.iter().find(|prefix| rest.starts_with(prefix)) else {
                return Err(unknown("instruction", &bytes, 8));
            };
            skipped += prefix.len();
        }
    }

    /// Of several readings, the least is run: one that says all that it does, and is not a sequence of others.
    fn rank(&self, decoded: &Decoded) -> (bool, usize, bool) {
        let names_symbol = decoded.operands.iter().any(|operand| matches!(operand, Operand::Symbol { .. }));
        (self.isa.exact_semantics(decoded.opcode).is_opaque(), decoded.length, names_symbol)
    }
}

fn unknown(what: &str, bytes: &[u8], most: usize) -> String {
    let shown: Vec<String> = bytes.iter().take(most).map(|byte| format!("{byte:02x}")).collect();
    format!("no described {what} starts with the bytes {}", shown.join(" "))
}

/// What labels and symbols are called, by the index of their operand.
struct Targets(Vec<String>);

impl Names for Targets {
    fn write_anchor(&self, anchor: Anchor, text: &mut Vec<u8>) {
        if let Anchor::Symbol(operand) = anchor {
            text.extend(self.0[operand.index()].bytes());
        }
    }

    fn write_block(&self, operand: Block, text: &mut Vec<u8>) {
        text.extend(self.0[operand.index()].bytes());
    }
}

impl Fetched {
    pub fn opcode(&self) -> Option<Opcode> {
        self.decoded.as_ref().map(|decoded| decoded.opcode)
    }

    /// The address that its distances count from.
    pub fn origin(&self, isa: &Isa) -> u64 {
        if isa.relative_to_end { self.end } else { self.address }
    }

    pub fn text(&self, isa: &Isa, dialect: usize, image: &Image) -> String {
        let Some(Decoded { opcode, operands, .. }) = &self.decoded else { return "padding".to_owned() };
        let (mut operands, mut names) = (operands.clone(), Targets(vec![String::new(); operands.len()]));
        let distant = |distance: i64| image.spell(self.origin(isa).wrapping_add_signed(distance));
        for (index, (operand, name)) in operands.iter_mut().zip(&mut names.0).enumerate() {
            match operand {
                Operand::Immediate(distance) if isa[*opcode].operands[index].kind == OperandKind::Label => {
                    *name = distant(*distance);
                    *operand = Operand::Block(Block(index as u32));
                }
                Operand::Symbol { anchor, offset, relocation }
                | Operand::Address(Address {
                    anchor: anchor @ Anchor::Symbol(_),
                    displacement: offset,
                    relocation,
                    ..
                }) => {
                    // Bits that a `runs` clause interprets need not be a distance in bytes.
                    let is_distance = isa.relocations[*relocation].is_relative && !isa.semantics[*opcode].is_opaque();
                    *name = if is_distance { distant((*offset).into()) } else { offset.to_string() };
                    (*anchor, *offset) = (Anchor::Symbol(SymbolId(index as u32)), 0);
                }
                _ => {}
            }
        }
        let mut text = Vec::new();
        match (Printer { isa, dialect, names: &names }).print(*opcode, &operands, &mut text) {
            Ok(()) => String::from_utf8_lossy(&text).into_owned(),
            Err(_) => isa.instruction_name(*opcode).to_owned(),
        }
    }
}

//! Encodes and prints the packets of a function.
//!
//! Each instruction is encoded as if it were a whole packet. Once sizes are settled, the words of each packet are made
//! to say where it ends, and distances to count from its start.

use tenonc_ir::Result;
use tenonc_isa::{Isa, Opcode, PacketFormat, Piece};
use tenonc_mir::packet::{Packet, condition, counted_result};
use tenonc_mir::{Function, Operand};

use crate::relax::{Position, Relaxer};
use crate::{Encoded, Printer};

/// How many instructions back, among `earlier`, the producer of the operand that an instruction counts back to
/// stands. Gives the operand's index too.
pub(crate) fn distance_to_producer<'a>(
    isa: &Isa,
    (opcode, operands): (Opcode, &[Operand]),
    earlier: impl Iterator<Item = (Opcode, &'a [Operand])>,
) -> Option<(u8, u8)> {
    let index = isa[opcode].packing.counted?;
    let (wanted, runs_if) = (operands[usize::from(index)].as_reg()?.reg, condition(isa, opcode, operands));
    let distance = earlier.fold(None, |distance: Option<u8>, (opcode, operands)| {
        let runs_too = condition(isa, opcode, operands).is_none_or(|own| Some(own) == runs_if);
        let produces = runs_too && counted_result(isa, opcode, operands) == Some(wanted);
        if produces { Some(1) } else { distance.map(|distance| distance + 1) }
    });
    Some((index, distance?))
}

/// What is left to do to a function's bytes.
#[derive(Default)]
pub(crate) struct Seals {
    /// The start and the end of each packet of [`Function::packets`] that needs it, with its position there.
    packets: Vec<(usize, Position, Position)>,
    /// A relative fixup's number, and the starts of its instruction and of its packet.
    distances: Vec<(usize, Position, Position)>,
}

impl Seals {
    pub fn clear(&mut self) {
        self.packets.clear();
        self.distances.clear();
    }

    /// Adds the function's packet of this number, which is not a pseudo-instruction.
    pub fn encode(&mut self, isa: &Isa, function: &Function, number: usize, relaxer: &mut Relaxer) -> Result<()> {
        let (packet, start) = (&function.packets[number], relaxer.position());
        let members = function.members(packet).map(|inst| (inst.opcode, function.operands(inst)));
        for (seat, position) in packet.positions().enumerate() {
            let inst = &function.blocks[packet.block].insts[position];
            if isa[inst.opcode].packing.mark.is_some() {
                continue;
            }
            let counted = distance_to_producer(isa, (inst.opcode, function.operands(inst)), members.clone().take(seat));
            let (here, first_fixup) = (relaxer.position(), relaxer.fixed.fixups.len());
            relaxer
                .add_to_packet(isa, function, (packet.block, position), start, counted)
                .map_err(|error| error.at(inst.origin))?;
            let fixups = relaxer.fixed.fixups.iter().enumerate().skip(first_fixup);
            let relative = fixups.filter(|(_, fixup)| isa.relocations[fixup.relocation].is_relative);
            self.distances.extend(relative.map(|(fixup, _)| (fixup, here, start)));
        }
        self.packets.extend((packet.len > 1).then(|| (number, start, relaxer.position())));
        Ok(())
    }

    pub fn apply(&self, isa: &Isa, function: &Function, relaxer: &Relaxer, code: &mut Encoded) {
        let Some(format) = &isa.packet else { return };
        for &(number, start, end) in &self.packets {
            let marks = function.members(&function.packets[number]).filter_map(|inst| isa[inst.opcode].packing.mark);
            let marks: smallvec::SmallVec<[_; 2]> = marks.collect();
            format.seal(
                &mut code.bytes[relaxer.offset(start) as usize..relaxer.offset(end) as usize],
                marks.iter().copied(),
            );
        }
        for &(fixup, here, start) in &self.distances {
            code.fixups[fixup].addend += i64::from(relaxer.offset(here) - relaxer.offset(start));
        }
    }
}

/// What follows the closing brace of a packet with these instructions.
pub fn packet_suffix(isa: &Isa, dialect: usize, opcodes: impl Iterator<Item = Opcode> + Clone) -> String {
    let Some(format) = &isa.packet else { return String::new() };
    let is_mark = |opcode: &Opcode| isa[*opcode].packing.mark.is_some();
    let is_in_order = !format.in_order_suffix.is_empty()
        && !opcodes.clone().filter(|it| !is_mark(it)).is_sorted_by_key(|it| isa[it].packing.rank);
    let marks = opcodes.filter(is_mark).map(|mark| mark_text(isa, dialect, mark));
    marks.chain(is_in_order.then_some(format.in_order_suffix.as_str())).flat_map(|text| [" ", text]).collect()
}

pub(crate) fn mark_text(isa: &Isa, dialect: usize, mark: Opcode) -> &str {
    if let Some(Piece::Text(text)) = isa[mark].syntax[dialect].pieces().next() { text } else { "" }
}

/// Whether an instruction is a sequence of packets, whose syntax has their braces.
pub(crate) fn has_own_braces(isa: &Isa, dialect: usize, opcode: Opcode) -> bool {
    matches!(isa[opcode].syntax[dialect].pieces().next(), Some(Piece::Text(text)) if text.starts_with('{'))
}

pub(crate) fn print(printer: Printer<'_>, function: &Function, packet: &Packet, text: &mut Vec<u8>) -> Result<()> {
    let Printer { isa, dialect, .. } = printer;
    let opcodes = function.members(packet).map(|inst| inst.opcode);
    let needs_braces = !opcodes.clone().any(|opcode| has_own_braces(isa, dialect, opcode));
    text.extend(if needs_braces { &b"\t{\n"[..] } else { b"" });
    for inst in function.members(packet).filter(|inst| isa[inst.opcode].packing.mark.is_none()) {
        text.extend(if needs_braces { &b"\t\t"[..] } else { b"\t" });
        printer.print(inst.opcode, function.operands(inst), text).map_err(|error| error.at(inst.origin))?;
        text.push(b'\n');
    }
    if needs_braces {
        text.extend(b"\t}");
        text.extend(packet_suffix(isa, dialect, opcodes).bytes());
        text.push(b'\n');
    }
    Ok(())
}

/// The fewest words that a packet with these marks has.
pub(crate) fn least_bytes(format: &PacketFormat, marks: impl Iterator<Item = (u8, u64)>) -> usize {
    marks.map(|mark| usize::from(mark.0) + 2).max().unwrap_or(1) * usize::from(format.word_bytes)
}

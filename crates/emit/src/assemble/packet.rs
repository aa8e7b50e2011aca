//! Reads the instructions between braces as one packet, checks it, and puts them in the order of their slots.

use smallvec::SmallVec;
use tenonc_ir::{Error, Result, bail};
use tenonc_isa::{Effects, Opcode, OperandKind, PacketFormat, Seat};
use tenonc_mir::packet::{condition, counted_result};
use tenonc_mir::{Operand, Reg};

use super::Assembler;
use super::cursor::Cursor;
use super::encoding::{Pending, Spot};
use super::layout::Filler;
use crate::packets::{distance_to_producer, least_bytes, mark_text};
use crate::{Encoded, Fixup, encode};

pub(super) struct Packet {
    pub members: Vec<Pending>,
    marks: Vec<(u8, u64)>,
    pub encoded: Encoded,
}

/// An instruction's opcode and registers, which are the same however it is read.
type Sketch = (Opcode, SmallVec<[Operand; 4]>);

impl Assembler<'_> {
    /// Takes a packet, if one comes next.
    pub(super) fn packet(&mut self, cursor: &mut Cursor<'_>) -> Result<bool> {
        let Some(format) = self.isa.packet.as_ref().filter(|_| cursor.peek() == b'{') else { return Ok(false) };
        let (place, mut end) = (self.place, *cursor);
        while end.next() != b'}' && !end.rest().is_empty() {
            end.step();
        }
        if end.rest().is_empty() || self.open_packet.replace(Vec::new()).is_some() {
            bail!("a packet lacks its closing brace");
        }
        self.run(place.source, Cursor { text: &cursor.text[..end.at], at: cursor.at + 1 })?;
        (self.place, cursor.at) = (place, end.at + 1);

        let (mut marks, mut is_in_order) = (Vec::new(), false);
        loop {
            if let Some(&mark) =
                format.marks.iter().find(|&&mark| cursor.eat_phrase(mark_text(self.isa, self.dialect, mark)))
            {
                marks.push(mark);
            } else if !format.in_order_suffix.is_empty() && cursor.eat_phrase(&format.in_order_suffix) {
                is_in_order = true;
            } else {
                break;
            }
        }
        self.has_more = true;
        let members = self.open_packet.take().unwrap_or_default();
        self.add_packet(format, members, &marks, is_in_order).map(|()| true)
    }

    pub(super) fn add_packet(
        &mut self,
        format: &PacketFormat,
        members: Vec<Pending>,
        marks: &[Opcode],
        is_in_order: bool,
    ) -> Result<()> {
        let isa = self.isa;
        let sketches: Vec<Sketch> = members.iter().map(Pending::sketch).collect();
        self.check_registers(&sketches)?;
        let branches =
            |opcode: Opcode| isa[opcode].effects.intersects(Effects::BRANCH | Effects::CALL | Effects::RETURN);
        if marks.iter().any(|&mark| branches(mark)) && sketches.iter().any(|sketch| branches(sketch.0)) {
            bail!("a packet that ends a loop cannot also branch");
        }
        let order = self.arrange(format, &sketches, is_in_order)?;

        let mut members: Vec<Option<Pending>> = members.into_iter().map(Some).collect();
        let marks = marks.iter().filter_map(|&mark| isa[mark].packing.mark).collect();
        let mut packet = Packet { members: Vec::new(), marks, encoded: Encoded::default() };
        let sketch = |&position: &usize| (sketches[position].0, &sketches[position].1[..]);
        for (seat, position) in order.iter().enumerate() {
            let Some(mut member) = members[*position].take() else { continue };
            if let Some((index, distance)) =
                distance_to_producer(isa, sketch(position), order[..seat].iter().map(sketch))
            {
                member.set_operand(index.into(), Operand::Immediate(distance.into()));
            }
            packet.members.push(member);
        }
        if packet.members.iter().all(|member| member.is_constant) {
            self.encode_packet(&mut packet, None)?;
            self.bytes().extend_from_slice(&packet.encoded.bytes);
        } else {
            self.add_gap(Filler::Packet(Box::new(packet)));
        }
        Ok(())
    }

    /// A register has one writer, and what is read as new has a producer.
    fn check_registers(&self, sketches: &[Sketch]) -> Result<()> {
        let isa = self.isa;
        let units = |reg: Reg| reg.as_physical().map(|register| isa.registers[register].units).unwrap_or_default();
        for (position, (opcode, operands)) in sketches.iter().enumerate() {
            let runs_if = condition(isa, *opcode, operands);
            let others = sketches.iter().enumerate().filter(|other| other.0 != position).map(|other| other.1);
            for (index, (declared, operand)) in isa[*opcode].operands.iter().zip(operands).enumerate() {
                let (OperandKind::Register { ty, .. }, Operand::Reg(own)) = (declared.kind, operand) else { continue };
                let name = own.reg.display(isa);
                let produces = |other: &Sketch| counted_result(isa, other.0, &other.1) == Some(own.reg);
                if isa[*opcode].packing.new >> index & 1 != 0 && !others.clone().any(produces) {
                    bail!("nothing in this packet gives {name} a value that can be read as new");
                }
                // Two predicates may or may not hold together, and several results for one `i1` are joined by "and".
                let clashes = |(opcode, operands): &Sketch| {
                    let mut results = isa[*opcode].results().filter_map(|index| operands[index].as_reg());
                    results.any(|result| units(result.reg).overlaps(units(own.reg)))
                        && condition(isa, *opcode, operands).zip(runs_if).is_none_or(|(a, b)| a == b)
                };
                if declared.is_written && ty.bits() > 1 && others.clone().any(clashes) {
                    bail!("this packet writes {name} twice");
                }
            }
        }
        Ok(())
    }

    /// Branches keep the order of the text, and so do accesses of one direction where their slots allow.
    fn arrange(&self, format: &PacketFormat, sketches: &[Sketch], is_in_order: bool) -> Result<Vec<usize>> {
        let isa = self.isa;
        if sketches.len() <= 1 {
            return Ok((0..sketches.len()).collect());
        }
        if sketches.len() > format.slots.len() {
            bail!("a packet holds at most {} instructions", format.slots.len());
        }
        if let Some(alone) = sketches.iter().find(|sketch| isa[sketch.0].packing.is_alone()) {
            bail!("`{}` shares no packet with other instructions", isa.instruction_name(alone.0));
        }
        if let Some(unit) = format.overused(sketches.iter().map(|sketch| isa[sketch.0].packing.uses).sum()) {
            bail!("this packet needs more of the unit `{}` than there is", unit.name);
        }
        let arrangement = [true, false].into_iter().find_map(|keeps_accesses| {
            let seats = sketches.iter().enumerate().map(|(position, (opcode, operands))| {
                let own = &isa[*opcode];
                let counted = own.packing.counted.and_then(|index| operands[usize::from(index)].as_reg());
                let precedes = |&(before, (other, its)): &(usize, &Sketch)| {
                    let both =
                        |wanted: Effects| own.effects.intersects(wanted) && isa[*other].effects.intersects(wanted);
                    let directions = [own, &isa[*other]].map(|it| it.accesses.last().map(|access| access.direction));
                    let are_accesses = directions[0].and(directions[1]).is_some();
                    counted.is_some_and(|counted| counted_result(isa, *other, its) == Some(counted.reg))
                        || before < position && both(Effects::BRANCH | Effects::CALL | Effects::RETURN)
                        || before < position
                            && are_accesses
                            && (is_in_order || keeps_accesses && directions[0] == directions[1])
                };
                let after = sketches.iter().enumerate().filter(precedes).fold(0, |after, other| after | 1 << other.0);
                Seat { slots: own.packing.slots, rank: own.packing.rank, after }
            });
            format.arrange(&seats.collect::<Vec<_>>())
        });
        let arrangement =
            arrangement.ok_or_else(|| Error::new("there are not enough slots for the instructions of this packet"))?;
        Ok(arrangement[..sketches.len()].iter().map(|&position| position.into()).collect())
    }

    pub(super) fn encode_packet(&self, packet: &mut Packet, spot: Option<Spot>) -> Result<()> {
        let (isa, output) = (self.isa, &mut packet.encoded);
        let Some(format) = &isa.packet else { return Ok(()) };
        output.clear();
        for member in &mut packet.members {
            if spot.is_some_and(|spot| spot.margin.is_none()) {
                self.rank_readings(member);
            }
            self.encode(member, spot)?;
            let start = output.bytes.len() as u32;
            output.bytes.extend_from_slice(&member.encoded.bytes);
            output.fixups.extend(member.encoded.fixups.iter().map(|fixup| {
                let lag = if isa.relocations[fixup.relocation].is_relative { start.into() } else { 0 };
                Fixup { offset: start + fixup.offset, addend: fixup.addend + lag, ..*fixup }
            }));
        }
        // Nothing but a slot is sure to be free before the others.
        let mut filler = Encoded::default();
        while filler.bytes.len() + output.bytes.len() < least_bytes(format, packet.marks.iter().copied()) {
            let opcode = format.filler.get().ok_or_else(|| Error::new("no instruction with `slots` does nothing"))?;
            encode(isa, opcode, &[], &mut filler)?;
        }
        for fixup in &mut output.fixups {
            fixup.offset += filler.bytes.len() as u32;
            fixup.addend += if isa.relocations[fixup.relocation].is_relative { filler.bytes.len() as i64 } else { 0 };
        }
        output.bytes.splice(0..0, filler.bytes);
        if output.bytes.len() > usize::from(format.most_words) * usize::from(format.word_bytes) {
            bail!("this packet takes more than {} words", format.most_words);
        }
        format.seal(&mut output.bytes, packet.marks.iter().copied());
        Ok(())
    }
}

//! The chip, for the simulator: how it starts a wave, and the rules that code must keep because nothing interlocks.
//! A simulator's accesses take no time, so breaking those rules is reported rather than left to show.

use std::collections::VecDeque;
use std::ops::Range;

use tenonc_emit::Decoded;
use tenonc_ir::{Result, bail};
use tenonc_isa::Isa;
use tenonc_mir::Operand;
use tenonc_sim::kernel::{Control, Device, Heap, Launch, Plan, Step, Wave, Window};

use super::dispatch::Dispatch;
use super::waits::{HAZARD_SPAN, LOADS, NO_LIMIT, OTHERS, Unit};
use super::{EXEC, LOCAL, PRIVATE, V0, numbers, operations};

/// The upper words of the flat addresses of local and of private memory.
pub(super) const APERTURES: [u32; 2] = [0x1_0000, 0x2_0000];

/// The instructions that change nothing where there are no caches and no delays.
const HINTS: [&str; 11] = [
    "s_nop",
    "s_sleep",
    "s_clause",
    "s_delay_alu",
    "s_set_inst_prefetch_distance",
    "s_setprio",
    "s_sendmsg",
    "s_waitcnt_depctr",
    "s_waitcnt_vscnt",
    "buffer_gl0_inv",
    "buffer_gl1_inv",
];

#[derive(Default)]
pub(crate) struct Gfx1100(Dispatch);

impl Device for Gfx1100 {
    fn prepare(&mut self, file: &[u8], launch: &Launch, heap: &mut Heap) -> Result<Plan> {
        self.0 = Dispatch::new(file, launch, heap)?;
        Ok(Plan {
            entry: self.0.entry,
            local: Window { space: LOCAL, bytes: self.0.local_bytes, aperture: APERTURES[0] },
            private: Window { space: PRIVATE, bytes: self.0.private_bytes, aperture: APERTURES[1] },
        })
    }

    fn start<'a>(
        &'a self,
        isa: &'a Isa,
        wave: &mut Wave,
        group: [u32; 3],
        items: &[[u32; 3]],
    ) -> Box<dyn Control + 'a> {
        let Dispatch { descriptor: [.., resources, inputs, properties, _], packet, arguments, private_bytes, .. } =
            self.0;
        // The packet, the queue, the arguments and the number of the dispatch.
        let pairs = [packet, 0, arguments, 0].into_iter().zip(1..).filter(|(_, bit)| properties >> bit & 1 != 0);
        let user = pairs.flat_map(|(pair, _)| [pair as u32, (pair >> 32) as u32]);
        let user = user.chain((properties >> 6 & 1 != 0).then_some(private_bytes));
        let system = group.into_iter().zip(7..).filter(|(_, bit)| inputs >> bit & 1 != 0).map(|(number, _)| number);
        for (number, word) in (0..).zip(user).chain((inputs as u16 >> 1 & 31..).zip(system)) {
            wave.set(number, 0, word);
        }
        wave.set(EXEC + 1, 0, 0);
        for (lane, item) in items.iter().enumerate() {
            let axes = item.iter().take(1 + (inputs >> 11 & 3) as usize).zip([0, 10, 20]);
            wave.set(V0, lane, axes.map(|(number, shift)| number << shift).sum());
        }
        let end = V0 + 8 * ((resources & 63) as u16 + 1);
        Box::new(Scoreboard { isa, end, counters: Default::default(), recent: Vec::new() })
    }

    /// Each half of a `v_dual_` instruction has the operands of a short encoding, and they share a literal.
    fn split(&self, bytes: &[u8]) -> Option<([Vec<u8>; 2], usize)> {
        const MOVE: u32 = 8;
        /// The short encodings' opcodes, in the order of these.
        const OPCODES: [u32; 19] = [43, 45, 44, 8, 3, 4, 5, 7, 0, 1, 16, 15, 2, 0, 0, 0, 37, 24, 27];
        let &[first, second] = bytes.as_chunks().0.first_chunk()?;
        let (first, second) = (u32::from_le_bytes(first), u32::from_le_bytes(second));
        (first >> 26 == 0b11_0010).then_some(())?;
        let halves = [
            (first >> 22 & 15, second >> 24, first),
            (first >> 17 & 31, second >> 16 & 0xfe | !second >> 24 & 1, second),
        ];
        let has_literal = halves.iter().any(|(code, _, sources)| matches!(code, 1 | 2) || sources & 0x1ff == 255);
        let length = if has_literal { 12 } else { 8 };
        let [x, y] = halves.map(|(code, result, sources)| {
            let word = match code {
                MOVE => 0x7e00_0200 | sources & 0x1ff,
                _ => OPCODES.get(code as usize).filter(|&&it| it != 0)? << 25 | sources & 0x1_ffff,
            };
            Some([&(word | result << 17).to_le_bytes(), bytes.get(8..length)?].concat())
        });
        Some(([x?, y?], length))
    }
}

struct Scoreboard<'a> {
    isa: &'a Isa,
    /// Past the last vector register that the descriptor asks for.
    end: u16,
    /// The accesses that may be under way, oldest first, each with the registers that it writes.
    counters: [VecDeque<(Unit, Range<u16>)>; 2],
    /// Transcendental results, each with the numbers of vector and of transcendental instructions since.
    recent: Vec<(Range<u16>, u8, u8)>,
}

fn overlap(a: &Range<u16>, b: &Range<u16>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

impl Control for Scoreboard<'_> {
    fn step(&mut self, wave: &mut Wave, instruction: &Decoded) -> Result<Step> {
        let (isa, opcode) = (self.isa, instruction.opcode);
        let unit = Unit::of(isa, opcode);
        self.check(instruction, unit)?;
        self.issue(instruction, unit);
        match (isa.instruction_name(opcode), &instruction.operands[..]) {
            ("s_waitcnt.loads", &[Operand::Immediate(loads)]) => self.retire(LOADS, loads as usize),
            ("s_waitcnt.others", &[Operand::Immediate(others)]) => self.retire(OTHERS, others as usize),
            ("s_waitcnt" | "s_waitcnt.both", &[Operand::Immediate(loads), .., Operand::Immediate(others)]) => {
                self.retire(LOADS, loads as usize);
                self.retire(OTHERS, others as usize);
            }
            ("s_waitcnt_depctr", &[Operand::Immediate(fields)]) if fields >> 12 == 0 => self.recent.clear(),
            ("s_barrier", _) => return Ok(Step::Barrier),
            ("s_trap", _) => bail!("the kernel traps"),
            (name, _) if HINTS.contains(&name) => {}
            (name, operands) if isa.exact_semantics(opcode).is_opaque() => operations::run(isa, name, operands, wave)?,
            _ => return Ok(Step::Evaluate),
        }
        Ok(Step::Done)
    }
}

impl Scoreboard<'_> {
    fn check(&self, instruction: &Decoded, unit: Unit) -> Result<()> {
        let isa = self.isa;
        for (operand, declared) in instruction.operands.iter().zip(&isa[instruction.opcode].operands) {
            let Some(register) = operand.as_reg().and_then(|it| it.reg.as_physical()) else { continue };
            let (own, name) = (numbers(isa, operand), &isa.registers[register].name);
            if own.end > self.end {
                bail!(
                    "`{name}` is beyond the {} vector registers that the kernel's descriptor asks for",
                    self.end - V0
                );
            }
            for (accesses, counter) in self.counters.iter().zip(["vmcnt", "lgkmcnt"]) {
                // A later load of the same kind writes later.
                let is_safe = |other: Unit| declared.is_written && other == unit && unit.is_in_order();
                if accesses.iter().any(|(other, results)| overlap(results, &own) && !is_safe(*other)) {
                    let verb = if declared.is_written { "written" } else { "read" };
                    bail!("`{name}` is {verb} before its wait count: a load into it needs `s_waitcnt {counter}` first");
                }
            }
            let computes = matches!(unit, Unit::Vector | Unit::Transcendental);
            if computes && declared.is_read && self.recent.iter().any(|entry| overlap(&entry.0, &own)) {
                bail!(
                    "`{name}` is read too soon after a transcendental instruction: it needs `s_waitcnt_depctr` first"
                );
            }
        }
        Ok(())
    }

    fn issue(&mut self, instruction: &Decoded, unit: Unit) {
        let result = self.isa[instruction.opcode].results().next();
        let result = result.map_or(0..0, |index| numbers(self.isa, &instruction.operands[index]));
        for counter in unit.counters().filter(|&counter| counter <= OTHERS) {
            self.counters[counter].push_back((unit, result.clone()));
            // The hardware holds back an access that its counter has no room for.
            if self.counters[counter].len() > NO_LIMIT.into() {
                self.retire(counter, NO_LIMIT.into());
            }
        }
        match unit {
            Unit::Scalar | Unit::ScalarMemory => {}
            Unit::Vector | Unit::Transcendental => {
                let is_slow = unit == Unit::Transcendental;
                self.recent.retain_mut(|(_, all, slow)| {
                    (*all, *slow) = (*all + 1, *slow + u8::from(is_slow));
                    *all <= HAZARD_SPAN.0 && *slow <= HAZARD_SPAN.1
                });
                self.recent.extend(is_slow.then_some((result, 0, 0)));
            }
            _ => self.recent.clear(),
        }
    }

    /// At most `limit` accesses are left. Only those that return in order are known to be the latest.
    fn retire(&mut self, counter: usize, limit: usize) {
        let accesses = &mut self.counters[counter];
        let mut later = accesses.iter().filter(|access| access.0.is_in_order()).count();
        accesses.retain(|(unit, results)| {
            later -= usize::from(unit.is_in_order());
            if unit.is_in_order() { later < limit } else { limit > 0 && !results.is_empty() }
        });
    }
}

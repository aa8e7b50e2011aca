//! Estimates cycles from a processor model: its width, window, units and latencies, and a branch predictor.
//!
//! Caches are not modelled, so every load takes the model's latency.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use tenonc_isa::{Isa, Model, Opcode, Timing};

use super::step::WRITABLE;
use super::translate::Translated;

/// How many cycles ahead units can be reserved.
const HORIZON: usize = 1 << 12;
const GUESSES: usize = 1 << 14;

/// Guesses where a branch goes from its address and the path that led to it.
pub struct Predictor {
    /// The low bits of a target, and whether it was right the last time.
    guesses: Box<[(u16, bool); GUESSES]>,
    history: u64,
}

impl Predictor {
    pub fn new() -> Self {
        Self { guesses: Box::new([(0, false); GUESSES]), history: 0 }
    }

    /// Learns a branch's target, and says whether it would have been guessed.
    #[inline]
    pub fn foresees(&mut self, from: u64, to: u64) -> bool {
        let hash = |bits: u64, width: u32| bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - width);
        let (guess, is_trusted) = &mut self.guesses[hash(from ^ self.history << 40, GUESSES.ilog2()) as usize];
        let is_right = *guess == to as u16;
        (*guess, *is_trusted) = (if *is_trusted { *guess } else { to as u16 }, is_right);
        self.history = self.history << 3 ^ hash(to, 3);
        is_right
    }
}

pub struct Pipeline<'a> {
    isa: &'a Isa,
    model: &'a Model,
    timings: FxHashMap<Opcode, Timing>,
    /// For each slot, the cycle in which its value is ready.
    ready: Vec<u64>,
    /// For some cycles: which, and how many of each unit's pipelines are taken then.
    taken: Vec<(u64, [u8; Model::MAX_UNITS])>,
    /// When the next instruction enters, in slots of which each cycle has the model's width.
    front: u64,
    /// When each instruction in the window is done, and all before it.
    window: VecDeque<u64>,
    open_fusions: u32,
}

impl<'a> Pipeline<'a> {
    pub fn new(isa: &'a Isa, model: &'a Model) -> Self {
        let (ready, taken) = (vec![0; WRITABLE as usize], vec![Default::default(); HORIZON]);
        Self { isa, model, timings: FxHashMap::default(), ready, taken, front: 0, window: [0].into(), open_fusions: 0 }
    }

    fn now(&self) -> u64 {
        let entered = self.front.div_ceil(self.model.width.max(1).into());
        if self.model.window == 0 { entered } else { entered.max(self.window[self.window.len() - 1]) }
    }

    /// The cycles that a block adds, after those that were timed before it.
    pub fn time(&mut self, instructions: &[Translated], is_foreseen: bool) -> u64 {
        let (start, width, mut done) = (self.now(), u64::from(self.model.width.max(1)), 0);
        let (packets, singles) =
            if self.isa.packet.is_some() { (instructions, &[][..]) } else { (&[][..], instructions) };
        for packet in packets.chunk_by(|a, b| a.fetched.address == b.fetched.address) {
            done = self.issue_packet(packet) + 1;
            self.front = done * width;
        }
        for instruction in singles {
            let timing = instruction.fetched.opcode().map_or_else(Timing::default, |opcode| {
                self.timings.entry(opcode).or_insert_with(|| self.model.timing(self.isa, opcode)).clone()
            });
            let is_fused = std::mem::replace(&mut self.open_fusions, timing.starts) & timing.ends != 0;
            if self.window.len() > self.model.window.max(1).into() {
                let oldest = self.window.pop_front().filter(|_| self.model.window > 0);
                self.front = self.front.max(oldest.unwrap_or(0) * width);
            }
            let inputs = instruction.reads.iter().map(|&slot| self.ready[usize::from(slot)]).max().unwrap_or(0);
            let earliest = (self.front / width).max(inputs.saturating_sub(is_fused.into()));
            let issue = if is_fused { earliest } else { self.reserve(earliest, &timing) };
            if self.model.window == 0 {
                self.front = self.front.max(issue * width);
            }
            self.front += u64::from(!is_fused);
            done = issue + u64::from(timing.latency);
            instruction.writes.iter().for_each(|&slot| self.ready[usize::from(slot)] = done);
            self.window.push_back(done.max(self.window[self.window.len() - 1]));
        }
        if !is_foreseen {
            self.front = self.front.max((done + u64::from(self.model.mispredict_penalty)) * width);
        }
        self.now() - start
    }

    /// A packet starts as a whole, once all that it reads is ready.
    fn issue_packet(&mut self, packet: &[Translated]) -> u64 {
        let inputs = packet.iter().flat_map(|member| &member.reads).map(|&slot| self.ready[usize::from(slot)]);
        let issue = inputs.fold(self.now(), u64::max);
        for member in packet {
            let latency = member.fetched.opcode().map_or(1, |opcode| {
                self.timings.entry(opcode).or_insert_with(|| self.model.timing(self.isa, opcode)).latency
            });
            member.writes.iter().for_each(|&slot| self.ready[usize::from(slot)] = issue + u64::from(latency));
        }
        issue
    }

    /// Takes the units that an instruction needs, in the first cycle that has them free.
    fn reserve(&mut self, earliest: u64, timing: &Timing) -> u64 {
        let mut issue = earliest;
        for &(unit, cycles) in &timing.uses {
            let (unit, mut left, mut cycle) = (usize::from(unit), cycles, earliest);
            while left > 0 {
                let taken = &mut self.taken[cycle as usize % HORIZON];
                if taken.0 != cycle {
                    *taken = (cycle, Default::default());
                }
                if taken.1[unit] < self.model.units[unit].count.max(1) {
                    issue = issue.max(if left == cycles { cycle } else { 0 });
                    (taken.1[unit], left) = (taken.1[unit] + 1, left - 1);
                }
                cycle += 1;
            }
        }
        issue
    }
}

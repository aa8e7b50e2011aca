//! Turns what the engine has counted into a profile, a line of a trace or a fault.

use std::collections::BTreeMap;
use std::fmt::Write;

use tenonc_ir::Error;

use super::Engine;
use super::block::Block;
use super::fetch::Fetched;
use super::registers::Place;
use crate::{FunctionCount, InstructionCount, Profile};

impl Engine<'_> {
    fn text(&self, fetched: &Fetched) -> String {
        fetched.text(self.isa, self.settings.dialect, self.image)
    }

    pub(super) fn fault(&self, why: String, address: u64, instruction: Option<&Fetched>) -> Error {
        let function = self.image.function_at(address).map(|_| format!(" ({})", self.image.spell(address)));
        let text = instruction.map(|fetched| format!(", in `{}`", self.text(fetched)));
        Error::new(format!("at {address:#x}{}{}: {why}", function.unwrap_or_default(), text.unwrap_or_default()))
    }

    /// A line for each instruction, with what it wrote if the block ran to its end.
    pub(super) fn trace(&self, block: &Block, is_complete: bool) -> String {
        let (isa, mut text) = (self.isa, String::new());
        let registers = isa.registers.iter().filter(|(_, register)| register.parts.is_empty());
        let registers = registers.map(|(id, register)| (&register.name, self.layout.register(id)));
        let places: Vec<(&String, &Place)> =
            registers.chain(isa.states.iter().map(|(id, state)| (&state.name, self.layout.state(id)))).collect();
        for instruction in &block.instructions {
            let address = instruction.fetched.address;
            let mut line =
                format!("{address:8x}  {:24} {:40}", self.image.spell(address), self.text(&instruction.fetched));
            let is_written =
                |place: &Place| place.first().is_some_and(|slot| instruction.writes.contains(&(slot.0 as u16)));
            for (name, place) in places.iter().filter(|(_, place)| is_complete && is_written(place)) {
                let words = place.iter().rev().map(|slot| format!("{:016x}", self.state.slots[slot.0 as usize]));
                let digits: String = words.collect();
                write!(line, " {name}={:0>1}", digits.trim_start_matches('0')).ok();
            }
            writeln!(text, "{}", line.trim_end()).ok();
        }
        text
    }

    /// `cut` is a block whose last run ended early, and how many of its instructions that run reached.
    pub(super) fn profile(&self, cut: Option<(usize, usize)>) -> Profile {
        let mut by_instruction: BTreeMap<&str, u64> = BTreeMap::new();
        let mut by_function: BTreeMap<Option<u64>, (FunctionCount, BTreeMap<u64, u64>)> = BTreeMap::new();
        for (number, block) in self.blocks.iter().enumerate() {
            let cycles = u128::from(block.timed_cycles) * u128::from(block.runs) / u128::from(block.timed_runs.max(1));
            for (position, instruction) in block.instructions.iter().enumerate() {
                let count = block.runs - u64::from(cut.is_some_and(|cut| cut.0 == number && position >= cut.1));
                let name = instruction.fetched.opcode().map_or("padding", |opcode| self.isa.instruction_name(opcode));
                *by_instruction.entry(name).or_default() += count;

                let address = instruction.fetched.address;
                let symbol = self.image.function_at(address);
                let (function, counts) = by_function.entry(symbol.map(|symbol| symbol.address)).or_insert_with(|| {
                    let name = symbol.map_or("(unnamed)", |symbol| &symbol.name).to_owned();
                    let bytes = symbol.map_or(0, |symbol| symbol.bytes);
                    (FunctionCount { name, bytes, ..FunctionCount::default() }, BTreeMap::new())
                });
                function.instructions += count;
                function.cycles += if position == 0 { cycles as u64 } else { 0 };
                // A packet counts once.
                if position == 0 || block.instructions[position - 1].fetched.address != address {
                    let start = symbol.map_or(0, |symbol| symbol.address);
                    *counts.entry(address - start).or_default() += count;
                    counts.entry(instruction.fetched.end.wrapping_sub(start)).or_default();
                }
            }
        }
        let by_function = by_function.into_values().map(|(function, counts)| {
            let (entries, mut counts) = (counts.get(&0).copied().unwrap_or(0), Vec::from_iter(counts));
            counts.dedup_by_key(|run| run.1);
            FunctionCount { entries, counts, ..function }
        });
        let by_function: Vec<_> = by_function.filter(|function| function.instructions > 0).collect();
        let by_instruction = by_instruction.into_iter().filter(|entry| entry.1 > 0);
        let mut profile = Profile {
            target: self.isa.name.clone(),
            model: self.isa.models[self.settings.model].0[0].clone(),
            instructions: by_function.iter().map(|function| function.instructions).sum(),
            cycles: by_function.iter().map(|function| function.cycles).sum(),
            by_instruction: by_instruction
                .map(|(name, count)| InstructionCount { name: name.to_owned(), count })
                .collect(),
            by_function,
            ..Profile::default()
        };
        profile.sort();
        profile
    }
}

//! A run of instructions that ends at a branch: translated once, and counted as a whole.

use std::ops::Range;

use tenonc_isa::Effects;

use super::Engine;
use super::fetch::Fetcher;
use super::graph::{Code, Graph, Word, mask};
use super::step::{Kind, NEXT};
use super::translate::{Translated, Translator};
use crate::Memory;

const MOST_INSTRUCTIONS: usize = 128;
const MOST_WORDS: usize = 4000;

pub struct Block {
    pub code: Code,
    pub addresses: Range<u64>,
    pub instructions: Vec<Translated>,
    /// It ends in a branch that a processor has to guess.
    pub is_guessed: bool,
    pub runs: u64,
    pub timed_runs: u64,
    pub timed_cycles: u64,
}

impl Engine<'_> {
    /// An error is about the instruction at `start`.
    pub(super) fn translate(&mut self, start: u64) -> Result<Block, String> {
        let mut translator = Translator::new(self.isa, &self.layout, self.addressing, self.state.open_bits);
        let (mut end, mut branches) = (start, Vec::new());
        while translator.instructions.len() < MOST_INSTRUCTIONS && translator.graph.size() < MOST_WORDS {
            let group = match self.fetcher.fetch(&mut self.state.memory, end) {
                Ok(group) => group,
                Err(why) if end == start => return Err(why),
                // It is a fault only if the program gets that far.
                Err(_) => break,
            };
            end = group[0].end;
            let exit = translator.group(group, Graph::TRUE);
            branches = exit.branches;
            if let Some(annuls) = exit.annuls {
                end = delay_slot(&self.fetcher, &mut self.state.memory, &mut translator, end, annuls)
                    .map_err(|why| format!("in a delay slot, {why}"))?;
                break;
            }
            if !branches.is_empty() || exit.may_stop || self.is_stepping {
                break;
            }
        }
        let Translator { mut graph, instructions, mut written, .. } = translator;
        let after = graph.constant(end & mask(self.addressing.width));
        let next = branches.iter().rev().fold(after, |next, &(taken, target)| graph.select(taken, target, next));
        written.insert(NEXT, next);
        let opcodes = instructions.iter().filter_map(|instruction| instruction.fetched.opcode());
        let returns = opcodes.into_iter().any(|opcode| self.isa[opcode].effects.contains(Effects::RETURN));
        let is_guessed = graph.as_constant(next).is_none() && !returns;
        let outputs = written.into_iter().collect();
        let code = graph.finish(outputs, self.layout.first_free, &mut self.constants, &mut self.state.slots);
        let code = code.ok_or("the program has too many different constants, or an instruction too many operations")?;
        self.state.memory.freeze(start..end);
        Ok(Block { code, addresses: start..end, instructions, is_guessed, runs: 0, timed_runs: 0, timed_cycles: 0 })
    }
}

/// Translates the instruction that runs before a branch takes effect, and returns the address after it.
fn delay_slot(
    fetcher: &Fetcher<'_>,
    memory: &mut Memory,
    translator: &mut Translator<'_>,
    address: u64,
    annuls: Word,
) -> Result<u64, String> {
    let group = fetcher.fetch(memory, address)?;
    let (end, runs) = (group[0].end, translator.graph.binary(Kind::Xor, 1, annuls, Graph::TRUE));
    if runs != Graph::FALSE && !translator.group(group, runs).branches.is_empty() {
        translator.fail("a branch in a delay slot cannot be simulated", runs);
    }
    Ok(end)
}

//! What a run executed, as text for people and as JSON for programs.

use std::cmp::Reverse;
use std::fmt::Write;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    pub target: String,
    /// The processor model that the cycles are estimated from.
    pub model: String,
    /// `None` if the program did not exit.
    pub exit_status: Option<u8>,
    /// Why it did not.
    pub fault: Option<String>,
    pub instructions: u64,
    pub cycles: u64,
    pub by_function: Vec<FunctionCount>,
    pub by_instruction: Vec<InstructionCount>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FunctionCount {
    pub name: String,
    /// Its size, by which `suggest` knows whether it is looking at the same code. 0 if the program does not say.
    pub bytes: u64,
    /// How often its first instruction ran.
    pub entries: u64,
    pub instructions: u64,
    pub cycles: u64,
    /// How often each of its instructions ran, in the order of their addresses. A run of equal counts is one
    /// pair: the offset in bytes at which it starts, and the count.
    pub counts: Vec<(u64, u64)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InstructionCount {
    pub name: String,
    pub count: u64,
}

impl Profile {
    /// Puts the greatest counts first.
    pub fn sort(&mut self) {
        self.by_function.sort_by_key(|function| (Reverse(function.instructions), function.name.clone()));
        self.by_instruction.sort_by_key(|instruction| (Reverse(instruction.count), instruction.name.clone()));
    }

    pub fn json(&self) -> String {
        serde_json::to_string(self).expect("a profile has only text and numbers") + "\n"
    }

    pub fn text(&self) -> String {
        let share = |count: u64| 100.0 * count as f64 / self.instructions.max(1) as f64;
        let Self { instructions, cycles, model, .. } = self;
        let mut text = format!("{instructions} instructions, about {cycles} cycles on the model `{model}`\n");
        writeln!(text, "\n{:>14} {:>6} {:>14} {:>10}  function", "instructions", "share", "cycles", "entries").ok();
        for FunctionCount { name, entries, instructions, cycles, .. } in &self.by_function {
            writeln!(text, "{instructions:14} {:5.1}% {cycles:14} {entries:10}  {name}", share(*instructions)).ok();
        }
        writeln!(text, "\n{:>14} {:>6}  instruction", "count", "share").ok();
        for InstructionCount { name, count } in &self.by_instruction {
            writeln!(text, "{count:14} {:5.1}%  {name}", share(*count)).ok();
        }
        text
    }
}

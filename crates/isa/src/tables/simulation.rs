//! What only the simulator needs to know of a machine.

use serde::{Deserialize, Serialize};

use super::{Isa, Opcode, Semantics};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Simulation {
    /// The `runs` clauses, sorted by instruction.
    pub runs: Vec<(Opcode, Semantics)>,
    /// The numbers that are not Linux's generic ones.
    pub system_calls: Vec<(SystemCall, u64)>,
    /// The bytes between a new process's stack pointer and its `argc`.
    pub stack_gap: u32,
    /// Prefixes that change nothing for a single thread.
    pub idle_prefixes: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SystemCall {
    Read,
    Write,
    Exit,
    ExitGroup,
    Brk,
    Munmap,
    Mmap,
}

impl SystemCall {
    /// Each with its name and its generic number.
    pub const ALL: [(Self, &str, u64); 7] = [
        (Self::Read, "read", 63),
        (Self::Write, "write", 64),
        (Self::Exit, "exit", 93),
        (Self::ExitGroup, "exit_group", 94),
        (Self::Brk, "brk", 214),
        (Self::Munmap, "munmap", 215),
        (Self::Mmap, "mmap", 222),
    ];
}

/// What a `runs` clause may ask of the simulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Service {
    /// The address of the instruction, or of its packet.
    Pc,
    NextPc,
    /// (condition). The instruction does nothing unless it holds.
    OnlyIf,
    /// (condition). The delay slot is passed over if it holds.
    Annul,
    /// (register or state). What it holds after the packet's other instructions.
    New,
    /// (number, arguments...). Gives a result, or a negated error number.
    SystemCall,
}

impl Simulation {
    pub fn system_call(&self, number: u64) -> Option<SystemCall> {
        match self.system_calls.is_empty() {
            true => SystemCall::ALL.iter().find(|call| call.2 == number).map(|call| call.0),
            false => self.system_calls.iter().find(|call| call.1 == number).map(|call| call.0),
        }
    }
}

impl Isa {
    /// What the machine does for an instruction: its `runs`, or else its `does`.
    pub fn exact_semantics(&self, opcode: Opcode) -> &Semantics {
        match self.simulation.runs.binary_search_by_key(&opcode, |runs| runs.0) {
            Ok(position) => &self.simulation.runs[position].1,
            Err(_) => &self.semantics[opcode],
        }
    }
}

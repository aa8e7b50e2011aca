//! The instructions that every convention needs, found by what they do.

use tenonc_ir::{Op, Result};
use tenonc_isa::{Effects, Isa, NodeKind, Opcode, OperandKind, Summary};

use super::Names;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    AddressOf,
    Call,
    IndirectCall,
    TailCall,
    IndirectTailCall,
    Return,
    Trap,
}

impl Duty {
    /// As a description would say it.
    pub fn spelling(self) -> &'static str {
        match self {
            Self::AddressOf => "`d = m`, for an address `m`",
            Self::Call => "`call(target)`, for a symbol",
            Self::IndirectCall => "`call(a)`, for a register",
            Self::TailCall => "`goto target, return`, for a symbol",
            Self::IndirectTailCall => "`goto a, return`, for a register",
            Self::Return => "`return`",
            Self::Trap => "`trap`",
        }
    }

    fn of(isa: &Isa, opcode: Opcode) -> Option<Self> {
        let instruction = &isa[opcode];
        let (calls, returns) =
            (instruction.effects.contains(Effects::CALL), instruction.effects.contains(Effects::RETURN));
        let traps = || isa.semantics[opcode].nodes.iter().any(|node| node.kind == NodeKind::Op(Op::Trap, 0));
        let kinds: Vec<OperandKind> = instruction.operands.iter().map(|operand| operand.kind).collect();
        Some(match kinds[..] {
            _ if instruction.features != 0 => return None,
            [OperandKind::Register { ty, .. }, _] if instruction.summary == Summary::AddressOf && ty == isa.pointer => {
                Self::AddressOf
            }
            [OperandKind::Symbol(_)] if calls => Self::Call,
            [OperandKind::Register { .. }] if calls => Self::IndirectCall,
            [OperandKind::Symbol(_)] if returns => Self::TailCall,
            [OperandKind::Register { .. }] if returns => Self::IndirectTailCall,
            [] if returns => Self::Return,
            [] if traps() => Self::Trap,
            _ => return None,
        })
    }
}

impl Names<'_> {
    /// The instruction that does `duty`. Having its usual name saves the search.
    pub fn doing(self, duty: Duty, usual_name: &str) -> Result<Opcode> {
        let missing = || tenonc_ir::Error::new(format!("no instruction of {} does {}", self.0.name, duty.spelling()));
        let search = || self.0.instructions.keys().find(|&opcode| Duty::of(self.0, opcode) == Some(duty));
        self.0.find_instruction(usual_name).or_else(search).ok_or_else(missing)
    }
}

//! A function's machine code, for passes that look at it or change it.
//!
//! Instructions and operands have the names that the target's description gives them, and what an instruction does
//! to memory follows from that description too. So all of this works as well for an extension's instructions.

mod access;
mod edit;
mod operand;

use std::fmt;

use tenonc_isa::{Effects, Opcode};
use tenonc_mir::{self as inner, Stage};

use crate::passes::Surroundings;
pub use access::{Access, Address, Direction};
pub use operand::{Argument, Operand, Register};

/// Where in the compilation a machine pass runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Point {
    /// Before allocation. Registers are virtual and each is written once; the frame is a set of slots.
    AfterSelection,
    /// Before framing. Registers are physical and spills are in place; the frame is still a set of slots.
    AfterAllocation,
    /// The final code, in its final order, with its prologue, epilogues and offsets.
    AfterFraming,
}

impl Point {
    /// The name of the pass before it.
    pub(crate) fn follows(self) -> &'static str {
        match self {
            Self::AfterSelection => "select",
            Self::AfterAllocation => "allocate",
            Self::AfterFraming => "layout",
        }
    }
}

/// One function, to look at and to change. It displays as a listing.
///
/// Changes take effect when the pass returns, and the function is verified then.
pub struct Function<'a> {
    context: Surroundings<'a>,
    code: &'a mut inner::Function,
    edits: Vec<edit::Edit>,
}

/// The place of an instruction. It means something only until the pass returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    block: inner::Block,
    index: usize,
}

/// One instruction. It displays as assembly at [`Point::AfterFraming`], and as in a listing before that.
#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    context: Surroundings<'a>,
    code: &'a inner::Function,
    position: Position,
}

/// What an instruction comes from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Origin<'a> {
    /// The IR instruction, as an IR pass would see it. `None` for code that the compiler adds, such as a spill.
    pub value: Option<crate::ir::Value>,
    /// The line of that instruction, if the input is text.
    pub line: Option<u32>,
    /// The name of the rule or instruction whose pattern chose it.
    pub rule: Option<&'a str>,
}

impl Function<'_> {
    /// The function's name, with no `@`.
    pub fn name(&self) -> String {
        self.context.module.symbols[self.code.symbol].name.to_string()
    }

    /// The instructions of each block, in order, as they were when the pass began. The entry block comes first.
    pub fn blocks(&self) -> impl Iterator<Item = impl Iterator<Item = Instruction<'_>>> {
        let (context, code) = (self.context, &*self.code);
        let order = if code.stage == Stage::LaidOut { code.layout.clone() } else { code.blocks.keys().collect() };
        order.into_iter().map(move |block| {
            // The other pseudo-instructions are the compiler's notes to itself.
            let is_code = |opcode: Opcode| !opcode.is_pseudo() || matches!(opcode, Opcode::COPY | Opcode::INLINE_ASM);
            let insts = code.blocks[block].insts.iter().enumerate().filter(move |(_, inst)| is_code(inst.opcode));
            insts.map(move |(index, _)| Instruction { context, code, position: Position { block, index } })
        })
    }

    /// The instructions of all of [`Self::blocks`].
    pub fn instructions(&self) -> impl Iterator<Item = Instruction<'_>> {
        self.blocks().flatten()
    }
}

impl fmt::Display for Function<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.code.display(self.context.isa, self.context.module).fmt(f)
    }
}

impl<'a> Instruction<'a> {
    fn inst(&self) -> &'a inner::Inst {
        &self.code.blocks[self.position.block].insts[self.position.index]
    }

    /// Where it is, for changing the function.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Its name in the description, with a family's arguments: `add.rr<i32>`. Two are in no description: `copy`
    /// and `inline_asm`.
    pub fn name(&self) -> &'a str {
        self.context.isa.instruction_name(self.inst().opcode)
    }

    /// The IR that it comes from, and the rule that chose it.
    pub fn origin(&self) -> Origin<'a> {
        let inner::Inst { origin, rule, .. } = *self.inst();
        Origin {
            value: origin.get().map(crate::ir::Value),
            line: self.context.lines.get(origin).copied().filter(|&line| line != 0),
            rule: self.context.isa.rules.get(rule).map(|rule| rule.name.as_str()),
        }
    }

    /// Whether it is a branch, a call or a return.
    pub fn transfers_control(&self) -> bool {
        transfers_control(&self.context.isa[self.inst().opcode])
    }

    /// Whether it may touch memory beyond [`Self::accesses`], as a call or a fence does.
    pub fn has_unlisted_accesses(&self) -> bool {
        let opcode = self.inst().opcode;
        opcode == Opcode::INLINE_ASM || self.context.isa[opcode].effects.contains(Effects::ANY_MEMORY)
    }
}

impl fmt::Display for Instruction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Surroundings { isa, module, .. } = self.context;
        let is_final = self.code.stage == Stage::LaidOut;
        match is_final.then(|| tenonc_emit::instruction_text(isa, module, self.code, self.inst())) {
            Some(Ok(text)) => f.pad(&text),
            _ => f.pad(&self.code.display_inst(isa, Some(module), self.inst()).to_string()),
        }
    }
}

fn transfers_control(description: &tenonc_isa::Instruction) -> bool {
    description.effects.intersects(Effects::BRANCH | Effects::CALL | Effects::RETURN)
}

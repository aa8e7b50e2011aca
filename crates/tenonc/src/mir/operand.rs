//! The operands of an instruction, by name and with their types.

use std::fmt;

use tenonc_isa::{Isa, OperandInfo};
use tenonc_mir::{self as inner, Constraint, Input, Reg, Role};

use super::{Address, Instruction};
use crate::ir::Type;

/// A virtual or a physical register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub(super) Reg);

impl Register {
    pub(super) fn new(reg: Reg) -> Option<Self> {
        (!reg.is_none()).then_some(Self(reg))
    }

    /// Whether allocation has yet to choose it.
    pub fn is_virtual(self) -> bool {
        self.0.as_virtual().is_some()
    }
}

/// What goes into an operand that a new instruction reads: a [`Register`], an `i64`, or [`Operand::argument`].
#[derive(Clone, Copy, Debug)]
pub struct Argument(pub(super) Input);

impl Argument {
    /// The address `offset` bytes from what `base` holds.
    pub fn address(base: Register, offset: i32) -> Self {
        Self(Input::Address(inner::Address::based(base.0, offset)))
    }
}

impl From<Register> for Argument {
    fn from(register: Register) -> Self {
        Self(Input::Reg(register.0))
    }
}

impl From<i64> for Argument {
    fn from(immediate: i64) -> Self {
        Self(Input::Immediate(immediate))
    }
}

/// One operand of an instruction. It displays as in a listing.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    instruction: Instruction<'a>,
    declared: Option<&'a OperandInfo>,
    own: inner::Operand,
    /// For a register that is both read and written, the use. Otherwise `own`.
    read: inner::Operand,
}

impl<'a> Instruction<'a> {
    /// Those that its description declares, in order, then the registers that a calling convention adds.
    pub fn operands(&self) -> impl Iterator<Item = Operand<'a>> + use<'a> {
        let (instruction, all) = (*self, self.code.operands(self.inst()));
        let declared = &self.context.isa[self.inst().opcode].operands;
        let tied_to = |operand: &inner::Operand| match operand.as_reg()?.constraint {
            Constraint::Tied(index) => Some(usize::from(index)),
            _ => None,
        };
        let listed = all
            .iter()
            .enumerate()
            .filter(move |(_, operand)| tied_to(operand).is_none() && !matches!(operand, inner::Operand::Clobbers(_)));
        listed.map(move |(index, &own)| {
            let read = all.iter().copied().find(|other| tied_to(other) == Some(index)).unwrap_or(own);
            Operand { instruction, declared: declared.get(index), own, read }
        })
    }

    /// The operand that the description calls `name`.
    ///
    /// ```
    /// # let mut options = tenonc::Options::default();
    /// # options.triple = Some("x86_64-linux-gnu".to_owned());
    /// options.add_machine_pass("look", tenonc::mir::Point::AfterFraming, |function| {
    ///     let load = function.instructions().next().unwrap();
    ///     assert_eq!(load.operand("d").unwrap().ty(), tenonc::ir::Type::I32);
    ///     assert_eq!(load.operand("m").unwrap().address().unwrap().to_string(), "[rdi+12]");
    ///     Ok(())
    /// });
    /// let source = "define i32 @f(ptr %p) { %q = getelementptr i32, ptr %p, i64 3 %x = load i32, ptr %q ret i32 %x }";
    /// tenonc::compile("f.ll", source.into(), &options, &mut std::io::stderr())?;
    /// # Ok::<(), tenonc::Error>(())
    /// ```
    pub fn operand(&self, name: &str) -> Option<Operand<'a>> {
        self.operands().find(|operand| operand.name() == Some(name))
    }
}

impl<'a> Operand<'a> {
    fn isa(&self) -> &'a Isa {
        self.instruction.context.isa
    }

    /// `None` for one that the description does not declare.
    pub fn name(&self) -> Option<&'a str> {
        self.declared.map(|declared| declared.name.as_str())
    }

    /// The type at which the instruction uses a register, or the integer type of an address or a symbol.
    /// An immediate is an `i64`, a condition an `i1`, and a label has the type `void`.
    pub fn ty(&self) -> Type {
        match self.own {
            inner::Operand::Reg(operand) => Type(operand.ty),
            inner::Operand::Address(_) | inner::Operand::Symbol { .. } => Type(self.isa().pointer),
            inner::Operand::Immediate(_) => Type::I64,
            inner::Operand::Condition(_) => Type::I1,
            _ => Type::VOID,
        }
    }

    /// True of all but a register that is only written.
    pub fn is_read(&self) -> bool {
        self.read.as_reg().is_none_or(|operand| operand.role == Role::Use)
    }

    /// Whether it is a register that the instruction writes.
    pub fn is_written(&self) -> bool {
        self.own.as_reg().is_some_and(|operand| operand.role != Role::Use)
    }

    /// Its register. Before allocation, one that is both read and written has two: this is the one written, and
    /// [`Self::argument`] has the other.
    pub fn register(&self) -> Option<Register> {
        Register::new(self.own.as_reg()?.reg)
    }

    /// Its value, if it is an immediate.
    pub fn immediate(&self) -> Option<i64> {
        if let inner::Operand::Immediate(value) = self.own { Some(value) } else { None }
    }

    /// Its parts, if it is an address.
    pub fn address(&self) -> Option<Address<'a>> {
        Some(Address::new(self.instruction, (*self.own.as_address()?).into()))
    }

    /// What it reads, to give to a new instruction.
    pub fn argument(&self) -> Option<Argument> {
        let input = match self.read {
            inner::Operand::Reg(operand) => self.is_read().then_some(Input::Reg(operand.reg))?,
            inner::Operand::Immediate(value) => Input::Immediate(value),
            inner::Operand::Address(address) => Input::Address(address),
            inner::Operand::Symbol { anchor, offset, .. } => Input::Symbol(anchor, offset),
            inner::Operand::Condition(condition) => Input::Condition(condition),
            _ => return None,
        };
        Some(Argument(input))
    }
}

impl fmt::Display for Operand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.own.display(self.isa(), Some(self.instruction.context.module)).fmt(f)
    }
}

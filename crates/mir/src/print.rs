//! Prints a machine function, at any stage, for people to read.

use std::fmt::{self, Display};

use tenonc_ir::Module;
use tenonc_isa::{IndexExtension, Isa, Opcode, RelocationId, UnitSet};

use crate::{
    Address, Anchor, Block, Constraint, Function, Inst, MemoryReference, Object, Operand, Reg, RegOperand, Role,
    SlotKind, Stage,
};

impl Function {
    pub fn display<'a>(&'a self, isa: &'a Isa, module: &'a Module) -> impl Display + 'a {
        fmt::from_fn(move |f| {
            writeln!(f, "function @{} {{", module.symbols[self.symbol].name)?;
            for (id, slot) in self.frame.slots.iter().filter(|_| self.stage != Stage::LaidOut) {
                write!(f, "  {id}: size {}, align {}", slot.size, slot.align)?;
                match slot.kind {
                    SlotKind::Local => writeln!(f),
                    SlotKind::Spill => writeln!(f, ", spill"),
                    SlotKind::Incoming(offset) => writeln!(f, ", argument at {offset}"),
                }?;
            }
            for (id, constant) in self.constants.iter() {
                writeln!(f, "  {id}: {:02x?}, align {}", constant.bytes, constant.align)?;
            }
            for (id, table) in self.jump_tables.iter() {
                writeln!(f, "  {id}: of {}, {:?}", table.block, table.entries)?;
            }
            for inst in self.unplaced.iter().filter(|_| self.stage == Stage::Selected) {
                writeln!(f, "  on edges: {}", self.display_inst(isa, Some(module), inst))?;
            }
            match self.stage {
                Stage::LaidOut => self.layout.iter().try_for_each(|&block| self.write_block(f, isa, module, block)),
                _ => self.blocks.keys().try_for_each(|block| self.write_block(f, isa, module, block)),
            }?;
            writeln!(f, "}}")
        })
    }

    fn write_block(&self, f: &mut fmt::Formatter<'_>, isa: &Isa, module: &Module, block: Block) -> fmt::Result {
        let data = &self.blocks[block];
        write!(f, "{block}")?;
        if data.params.len > 0 {
            let typed = |&param| fmt::from_fn(move |f| write!(f, "{param}:{}", self.vregs[param].ty));
            write!(f, "({})", list(self.params(block).iter().map(typed)))?;
        }
        if let Some(label) = data.label {
            write!(f, " {label}")?;
        }
        if data.align_log2 > 0 {
            write!(f, " align {}", 1u64 << data.align_log2)?;
        }
        writeln!(f, ":  ; frequency {:.2}", data.frequency)?;
        for inst in &data.insts {
            writeln!(f, "  {}", self.display_inst(isa, Some(module), inst))?;
        }
        for edge in self.edges(block).iter().filter(|_| self.stage != Stage::LaidOut) {
            write!(f, "  -> {}", edge.target)?;
            if edge.args.len > 0 {
                write!(f, "({})", list(self.edge_args(edge).iter()))?;
            }
            writeln!(f, "  ; {:.0}%", 100.0 * edge.probability)?;
        }
        Ok(())
    }

    /// Without a module, symbols are shown by number.
    pub fn display_inst<'a>(&'a self, isa: &'a Isa, module: Option<&'a Module>, inst: &'a Inst) -> impl Display + 'a {
        fmt::from_fn(move |f| {
            let operands = self.operands(inst);
            let is_result = |operand: &&Operand| operand.as_reg().is_some_and(|reg| reg.role != Role::Use);
            let show = |operand: &'a Operand| operand.display(isa, module);
            if operands.iter().any(|operand| is_result(&operand)) {
                write!(f, "{} = ", list(operands.iter().filter(is_result).map(show)))?;
            }
            f.write_str(isa.instruction_name(inst.opcode))?;
            if let (Opcode::UNWIND, &[Operand::Immediate(index)]) = (inst.opcode, operands)
                && let Some(op) = self.unwind_ops.get(index as usize)
            {
                return write!(f, " {op:?}");
            }
            if !operands.iter().all(|operand| is_result(&operand)) {
                write!(f, " {}", list(operands.iter().filter(|operand| !is_result(operand)).map(show)))?;
            }
            self.references(inst).iter().try_for_each(|reference| write!(f, " {{{}}}", reference.display(module)))
        })
    }
}

impl MemoryReference {
    pub fn display<'a>(&'a self, module: Option<&'a Module>) -> impl Display + 'a {
        fmt::from_fn(move |f| {
            write!(f, "{} bytes", self.bytes)?;
            match self.object {
                Object::Unknown | Object::Argument => Ok(()),
                Object::Slot(slot) => write!(f, " of {slot}"),
                Object::Symbol(symbol) => write!(f, " of {}", Anchor::Symbol(symbol).display(module)),
                Object::Parameter(position) => write!(f, " of parameter {position}"),
                Object::Constant => f.write_str(" of a constant"),
                Object::Stack => f.write_str(" of the stack"),
            }?;
            write!(f, ", {}", self.access)
        })
    }
}

impl Anchor {
    pub fn display(self, module: Option<&Module>) -> impl Display {
        fmt::from_fn(move |f| match (self, module) {
            (Self::None, _) => f.write_str("none"),
            (Self::Symbol(symbol), Some(module)) => write!(f, "@{}", module.symbols[symbol].name),
            (Self::Symbol(symbol), None) => symbol.fmt(f),
            (Self::Slot(slot), _) => slot.fmt(f),
            (Self::Constant(constant), _) => constant.fmt(f),
            (Self::JumpTable(table), _) => table.fmt(f),
            (Self::BlockAddress(address), _) => address.fmt(f),
        })
    }
}

impl Reg {
    pub fn display(self, isa: &Isa) -> impl Display {
        fmt::from_fn(move |f| match self.as_physical().and_then(|register| isa.registers.get(register)) {
            Some(register) => f.write_str(&register.name),
            None => write!(f, "{self:?}"),
        })
    }
}

impl Operand {
    pub fn display<'a>(&'a self, isa: &'a Isa, module: Option<&'a Module>) -> impl Display + 'a {
        fmt::from_fn(move |f| match *self {
            Self::Reg(operand) => write_register(f, isa, operand),
            Self::Immediate(value) => value.fmt(f),
            Self::Address(address) => write_address(f, isa, module, address),
            Self::Symbol { anchor, offset, relocation } => {
                write_anchor(f, isa, module, anchor, relocation)?;
                if offset == 0 { Ok(()) } else { write!(f, "{offset:+}") }
            }
            Self::Condition(condition) => f.write_str(&isa.conditions[condition].names[0]),
            Self::Edge(edge) => write!(f, "edge{edge}"),
            Self::Block(block) => block.fmt(f),
            Self::Clobbers(units) => {
                let is_clobbered = |units_of: UnitSet| !units_of.is_empty() && (units_of & !units).is_empty();
                let registers = isa.registers.values().iter();
                let registers = registers.filter(|register| register.parts.is_empty() && is_clobbered(register.units));
                write!(f, "clobbers({})", list(registers.map(|register| &register.name)))
            }
        })
    }
}

fn write_register(f: &mut fmt::Formatter<'_>, isa: &Isa, operand: RegOperand) -> fmt::Result {
    let early = if operand.role == Role::EarlyDef { "early " } else { "" };
    write!(f, "{early}{}:{}", operand.reg.display(isa), operand.ty)?;
    match operand.constraint {
        _ if operand.reg.as_physical().is_some() => Ok(()),
        Constraint::Any => Ok(()),
        Constraint::Fixed(register) => write!(f, " in {}", Reg::from(register).display(isa)),
        Constraint::Tied(index) => write!(f, " tied to {index}"),
    }
}

fn write_anchor(
    f: &mut fmt::Formatter<'_>,
    isa: &Isa,
    module: Option<&Module>,
    anchor: Anchor,
    relocation: RelocationId,
) -> fmt::Result {
    match isa.relocations.get(relocation) {
        Some(relocation) => write!(f, "{}({})", relocation.name, anchor.display(module)),
        None => anchor.display(module).fmt(f),
    }
}

fn write_address(f: &mut fmt::Formatter<'_>, isa: &Isa, module: Option<&Module>, address: Address) -> fmt::Result {
    f.write_str("[")?;
    let mut separator = "";
    if address.anchor != Anchor::None {
        write_anchor(f, isa, module, address.anchor, address.relocation)?;
        separator = "+";
    }
    if !address.base.is_none() {
        write!(f, "{separator}{}", address.base.display(isa))?;
        separator = "+";
    }
    if !address.index.is_none() {
        let extension = match address.extension {
            IndexExtension::None => "",
            IndexExtension::Zero32 => ".zext",
            IndexExtension::Sign32 => ".sext",
        };
        write!(f, "{separator}{}{extension}*{}", address.index.display(isa), 1u64 << address.scale.min(63))?;
        separator = "+";
    }
    match address.displacement {
        displacement if separator.is_empty() => write!(f, "{displacement}]"),
        0 => f.write_str("]"),
        displacement => write!(f, "{displacement:+}]"),
    }
}

fn list(items: impl Iterator<Item: Display> + Clone) -> impl Display {
    fmt::from_fn(move |f| {
        (items.clone().enumerate())
            .try_for_each(|(position, item)| write!(f, "{}{item}", if position > 0 { ", " } else { "" }))
    })
}

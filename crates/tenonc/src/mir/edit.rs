//! Changes to machine code. Each new instruction is checked against its description as it is made.

use tenonc_ir::{self as ir, Access, bail};
use tenonc_isa::{ClassId, Effects, OperandKind};
use tenonc_mir::{self as inner, Input, Inst, MemoryReference, Object, Reg, Role, Stage};

use super::{Argument, Function, Position, Register, transfers_control};
use crate::Error;
use crate::ir::Type;
use crate::passes::Surroundings;
use crate::unknown::unknown;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Before,
    Instead,
    After,
}

pub(super) struct Edit {
    position: Position,
    side: Side,
    inst: Option<Inst>,
}

/// A new instruction is given by its name, a register for each operand that it writes (`results`), and an argument
/// for each that it reads (`inputs`), both in the description's order. One that is read and written is in both.
///
/// Branches, calls and returns can be neither added nor taken away. After allocation, it is up to you that a
/// register which you write is free. At every point, it is up to you that flags which you write are.
impl Function<'_> {
    pub(crate) fn edit(
        context: Surroundings<'_>,
        code: &mut inner::Function,
        change: impl FnOnce(&mut Function<'_>) -> Result<(), Error>,
    ) -> ir::Result<()> {
        let mut function = Function { context, code, edits: Vec::new() };
        change(&mut function).map_err(|error| error.0)?;
        let Function { mut edits, .. } = function;
        if edits.is_empty() {
            return Ok(());
        }
        edits.sort_by_key(|edit| (edit.position.block, edit.position.index, edit.side));
        for edits in edits.chunk_by(|a, b| a.position.block == b.position.block) {
            let insts = &mut code.blocks[edits[0].position.block].insts;
            let mut edits = edits.iter().peekable();
            for (index, old) in std::mem::take(insts).into_iter().enumerate() {
                for side in [Side::Before, Side::Instead, Side::After] {
                    let is_here = |edit: &&Edit| edit.position.index == index && edit.side == side;
                    insts.extend((side == Side::Instead && !edits.peek().is_some_and(is_here)).then_some(old));
                    insts.extend(std::iter::from_fn(|| edits.next_if(is_here)).filter_map(|edit| edit.inst));
                }
            }
        }
        inner::verify(context.isa, context.module, code).map_err(|error| {
            let fault = ir::Error::new(error.message().trim_start_matches("internal error: "));
            fault.at(error.origin().unwrap_or_default())
        })
    }

    /// Leaves a note that [`crate::Module::explain`] shows under the IR of the instruction at `position`.
    pub fn remark(&mut self, position: Position, text: impl std::fmt::Display) -> Result<(), Error> {
        let origin = self.neighbour(position, Side::Before).map_err(Error)?.origin;
        self.code.remarks.add("a user's pass", origin, text);
        Ok(())
    }

    /// The physical register that the description calls `name`.
    pub fn register(&self, name: &str) -> Result<Register, Error> {
        let isa = self.context.isa;
        let names = isa.registers.values().iter().map(|register| register.name.as_str());
        isa.find_register(name).map(|id| Register(id.into())).ok_or_else(|| Error(unknown("register", name, names)))
    }

    /// A register's name in the description, or `%` and a number for a virtual one.
    pub fn register_name(&self, register: Register) -> String {
        register.0.display(self.context.isa).to_string()
    }

    /// A new virtual register, which only [`super::Point::AfterSelection`] allows.
    pub fn new_register(&mut self, ty: Type) -> Result<Register, Error> {
        if self.code.stage != Stage::Selected {
            return Err(Error::new("there are no virtual registers after allocation"));
        }
        let class = self.context.coverage.class_of(ty.0).get();
        let class = class.ok_or_else(|| Error::new(format!("no register holds the type {ty}")))?;
        Ok(Register(self.code.add_vreg(ty.0, class).into()))
    }

    /// Adds an instruction before the one at `position`, and after any added there already.
    pub fn insert_before(
        &mut self,
        position: Position,
        name: &str,
        results: &[Register],
        inputs: &[Argument],
    ) -> Result<(), Error> {
        self.add(position, Side::Before, name, results, inputs).map_err(Error)
    }

    /// Adds an instruction after the one at `position`, and after any added there already.
    pub fn insert_after(
        &mut self,
        position: Position,
        name: &str,
        results: &[Register],
        inputs: &[Argument],
    ) -> Result<(), Error> {
        self.add(position, Side::After, name, results, inputs).map_err(Error)
    }

    /// Puts an instruction in place of the one at `position`. Several calls put several there, in order.
    pub fn replace(
        &mut self,
        position: Position,
        name: &str,
        results: &[Register],
        inputs: &[Argument],
    ) -> Result<(), Error> {
        self.add(position, Side::Instead, name, results, inputs).map_err(Error)
    }

    /// Removes the instruction at `position`.
    pub fn remove(&mut self, position: Position) -> Result<(), Error> {
        self.neighbour(position, Side::Instead).map_err(Error)?;
        self.edits.push(Edit { position, side: Side::Instead, inst: None });
        Ok(())
    }

    /// The instruction at `position`, if it allows an edit on that side.
    fn neighbour(&self, position: Position, side: Side) -> ir::Result<Inst> {
        let found = self.code.blocks.get(position.block).and_then(|block| block.insts.get(position.index));
        let Some(&inst) = found else { bail!("the position is not one of this function's") };
        let (description, name) = (&self.context.isa[inst.opcode], self.context.isa.instruction_name(inst.opcode));
        match side {
            Side::Instead if transfers_control(description) => bail!("`{name}` transfers control, so it must stay"),
            Side::After if description.effects.intersects(Effects::BRANCH | Effects::RETURN) => {
                bail!("nothing can go after `{name}`, which ends its block")
            }
            _ => Ok(inst),
        }
    }

    fn add(
        &mut self,
        position: Position,
        side: Side,
        name: &str,
        results: &[Register],
        inputs: &[Argument],
    ) -> ir::Result<()> {
        let (isa, neighbour) = (self.context.isa, self.neighbour(position, side)?);
        let opcode = isa.find_instruction(name).filter(|opcode| !opcode.is_pseudo());
        let opcode = opcode.ok_or_else(|| unknown("instruction", name, isa.instruction_names.iter()))?;
        let description = &isa[opcode];
        if transfers_control(description) {
            bail!("`{name}` transfers control, so a pass cannot add it");
        }
        if description.features & !self.context.coverage.features() != 0 {
            bail!("`{name}` needs a feature that the function does not have");
        }
        let (written, read) = (description.results().count(), description.inputs().count());
        if (results.len(), inputs.len()) != (written, read) {
            bail!("`{name}` writes {written} and reads {read} operands, not {} and {}", results.len(), inputs.len());
        }

        // Nothing is known of the new accesses, except that they are no weaker than one that they replace.
        let mut replaced = self.code.references(&neighbour).iter().filter(|_| side == Side::Instead);
        let strict = replaced.find(|reference| !reference.access.is_plain());
        let access = strict.map_or(Access::aligned(1), |reference| reference.access.with_align_log2(0));
        let reference = |info: &tenonc_isa::AccessInfo| MemoryReference {
            access,
            ..MemoryReference::new(Object::Unknown, info.ty.bytes())
        };
        let references: Vec<_> = description.accesses.iter().map(reference).collect();
        let results: Vec<Reg> = results.iter().map(|result| result.0).collect();
        let inputs: Vec<Input> = inputs.iter().map(|input| input.0).collect();
        let inst = Inst { origin: neighbour.origin, ..self.code.create(isa, opcode, &results, &inputs, &references)? };
        self.check_registers(&inst).map_err(|error| error.with_place(format!("as an operand of `{name}`")))?;
        self.edits.push(Edit { position, side, inst: Some(inst) });
        Ok(())
    }

    fn check_registers(&mut self, inst: &Inst) -> ir::Result<()> {
        let isa = self.context.isa;
        for (index, operand) in self.code.operands(inst).to_vec().into_iter().enumerate() {
            match (operand, isa[inst.opcode].operands.get(index).map(|declared| declared.kind)) {
                (inner::Operand::Reg(operand), _) => {
                    self.check_register(operand.reg, operand.class)?;
                    if let Some(register) = operand.reg.as_physical().filter(|_| operand.role != Role::Use) {
                        // The frame must save it, if the caller expects it back.
                        self.code.frame.written |=
                            isa.registers[register].units & isa.classes[operand.class].allocatable;
                    }
                }
                (inner::Operand::Address(address), Some(OperandKind::Address(kind))) => {
                    self.check_register(address.base, isa.address_kinds[kind].class)?;
                    self.check_register(address.index, isa.address_kinds[kind].class)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check_register(&self, reg: Reg, class: ClassId) -> ir::Result<()> {
        let isa = self.context.isa;
        let (class, name) = (&isa.classes[class], reg.display(isa));
        let fits = match (reg.as_virtual(), reg.as_physical()) {
            (Some(virtual_reg), _) => {
                let own = self.code.vregs.get(virtual_reg);
                own.is_some_and(|own| isa.classes[own.class].allocatable.overlaps(class.allocatable))
            }
            (_, Some(register)) if self.code.stage == Stage::Selected && !isa.registers[register].is_reserved => {
                bail!("`{name}` cannot be named before allocation")
            }
            (_, Some(register)) => class.registers.contains(&register),
            _ => true,
        };
        if !fits {
            bail!("`{name}` is not a register of class `{}`", class.name);
        }
        Ok(())
    }
}

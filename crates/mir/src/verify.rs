//! Checks that a machine function agrees with the description, and keeps the promises of its [`Stage`].

use tenonc_ir::cfg::Cfg;
use tenonc_ir::{Error, Module, Result, Table};
use tenonc_isa::{Effects, Isa, Opcode, OperandInfo, OperandKind, StateSet};

use crate::{Anchor, Block, Constraint, Function, Inst, Operand, Reg, RegOperand, Role, Stage, VReg};

type Check = std::result::Result<(), String>;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)*));
        }
    };
}

/// A block, and a position in it: 0 for its parameters, and 1 for its first instruction.
type Point = (Block, u32);

struct Verifier<'a> {
    isa: &'a Isa,
    module: &'a Module,
    function: &'a Function,
    cfg: Cfg,
    definitions: Table<VReg, Option<Point>>,
    /// The blocks that are part of the function.
    is_placed: Table<Block, bool>,
}

pub fn verify(isa: &Isa, module: &Module, function: &Function) -> Result<()> {
    let (cfg, definitions, is_placed) = Default::default();
    let mut verifier = Verifier { isa, module, function, cfg, definitions, is_placed };
    verifier.structure().map_err(|fault| Error::new(format!("internal error: {fault}")))?;
    for block in function.blocks.keys().filter(|&block| verifier.is_placed[block]) {
        let mut flags = 0;
        for (inst, position) in function.blocks[block].insts.iter().zip(1..) {
            verifier.instruction(inst, (block, position), &mut flags).map_err(|fault| {
                let shown = function.display_inst(isa, Some(module), inst);
                Error::new(format!("internal error: {fault}, in `{shown}` of {block}")).at(inst.origin)
            })?;
        }
        verifier.edges(block).map_err(|fault| Error::new(format!("internal error: {fault}, at the end of {block}")))?;
    }
    Ok(())
}

impl Verifier<'_> {
    /// Checks the blocks as a whole, and finds each register's definition.
    fn structure(&mut self) -> Check {
        let function = self.function;
        let count = function.blocks.len();
        require!(count > 0, "the function has no blocks");
        self.is_placed.reset(count, function.stage != Stage::LaidOut);
        if function.stage == Stage::LaidOut {
            for &block in &function.layout {
                require!(self.is_placed.get(block) == Some(&false), "{block} is laid out twice or does not exist");
                self.is_placed[block] = true;
            }
            for (id, table) in function.jump_tables.iter() {
                let is_placed = |&entry: &u32| self.is_placed.get(Block(entry)) == Some(&true);
                require!(table.entries.iter().all(is_placed), "{id} names a block that is not laid out");
            }
            return Ok(());
        }
        for block in function.blocks.keys() {
            require!(function.edges(block).iter().all(|edge| edge.target.index() < count), "{block} has a stray edge");
        }
        for (id, table) in function.jump_tables.iter() {
            let edges = function.blocks.get(table.block).map_or(0, |block| block.edges.len);
            require!(table.entries.iter().all(|&entry| entry < edges), "{id} names an edge that its block lacks");
        }
        if function.stage == Stage::Selected {
            self.cfg.compute(count, |block| function.edges(block).iter().map(|edge| edge.target));
            self.find_definitions()?;
        }
        Ok(())
    }

    fn find_definitions(&mut self) -> Check {
        let function = self.function;
        self.definitions.reset(function.vregs.len(), None);
        let mut define = |vreg: VReg, point: Point| {
            require!(self.definitions.get(vreg) == Some(&None), "{vreg} is defined twice or does not exist");
            self.definitions[vreg] = Some(point);
            Ok(())
        };
        for (block, data) in function.blocks.iter() {
            require!(self.cfg.is_reachable(block), "{block} is unreachable");
            function.params(block).iter().try_for_each(|&param| define(param, (block, 0)))?;
            for (inst, position) in data.insts.iter().zip(1..) {
                let results = function.operands(inst).iter().filter_map(Operand::as_reg);
                for vreg in results.filter(|reg| reg.role != Role::Use).filter_map(|reg| reg.reg.as_virtual()) {
                    define(vreg, (block, position))?;
                }
            }
        }
        Ok(())
    }

    fn edges(&self, block: Block) -> Check {
        let function = self.function;
        if function.stage == Stage::LaidOut {
            return Ok(());
        }
        let is_selected = function.stage == Stage::Selected;
        require!(is_selected || function.params(block).is_empty(), "parameters are left after allocation");
        for edge in function.edges(block) {
            let (args, params) = (function.edge_args(edge), function.params(edge.target));
            require!(
                args.len() == params.len(),
                "{} takes {} arguments, not {}",
                edge.target,
                params.len(),
                args.len()
            );
            for &arg in args.iter().filter(|arg| !arg.is_none()) {
                if function.vregs.get(arg).is_none_or(|vreg| vreg.unplaced.is_none()) {
                    self.available(arg, (block, u32::MAX))?;
                }
            }
        }
        Ok(())
    }

    fn available(&self, vreg: VReg, (block, position): Point) -> Check {
        let Some(&Some((home, defined_at))) = self.definitions.get(vreg) else {
            return Err(format!("{vreg} is never defined"));
        };
        let dominates = if home == block { defined_at < position } else { self.cfg.dominates(home, block) };
        require!(dominates, "the definition of {vreg}, in {home}, does not dominate its use");
        Ok(())
    }

    /// `flags` are those that hold something.
    fn instruction(&self, inst: &Inst, point: Point, flags: &mut StateSet) -> Check {
        let (isa, function) = (self.isa, self.function);
        let operands = function.operands(inst);
        operands.iter().try_for_each(|operand| self.operand(operand, operands, point))?;
        if inst.opcode.is_pseudo() {
            if inst.opcode == Opcode::INLINE_ASM {
                *flags |= isa.flags;
            }
            return self.pseudo(inst.opcode, operands);
        }

        let description = &isa[inst.opcode];
        require!(operands.len() >= description.operands.len(), "operands are missing");
        let mut tied_uses = operands[description.operands.len()..].iter();
        for (index, (declared, operand)) in description.operands.iter().zip(operands).enumerate() {
            require!(self.is_as_declared(declared, operand), "`{}` is not as it is described", declared.name);
            if declared.is_read && declared.is_written && operand.as_reg().is_some() {
                let constraint = tied_uses.next().and_then(Operand::as_reg).map(|reg| reg.constraint);
                require!(constraint == Some(Constraint::Tied(index as u8)), "`{}` has no tied use", declared.name);
            }
        }
        let (given, needed) = (function.references(inst).len(), description.accesses.len());
        require!(given == needed, "there are {given} memory references for {needed} accesses");

        // Layout may leave a comparison in one block and its branch in the next.
        if function.stage != Stage::LaidOut {
            let condition_reads = operands.iter().find_map(|operand| match *operand {
                Operand::Condition(condition) => Some(isa.conditions[condition].reads),
                _ => None,
            });
            // An instruction that passes flags through unchanged, as a shift by 0 does, needs none.
            let reads = condition_reads.unwrap_or(description.reads & !description.writes);
            require!(reads & isa.flags & !*flags == 0, "flags are read that nothing in the block has set");
        }
        *flags = if description.effects.contains(Effects::CALL) { 0 } else { *flags | description.writes };
        Ok(())
    }

    fn pseudo(&self, opcode: Opcode, operands: &[Operand]) -> Check {
        let function = self.function;
        let is_below = |count: usize| matches!(operands, [Operand::Immediate(n), ..] if (*n as usize) < count);
        let roles = || operands.iter().map(|operand| operand.as_reg().map(|reg| reg.role));
        let is_well_formed = match opcode {
            Opcode::COPY => function.stage == Stage::Selected && roles().eq([Some(Role::Def), Some(Role::Use)]),
            Opcode::UNDEFINED => roles().eq([Some(Role::Def)]),
            Opcode::INLINE_ASM => is_below(function.inline_asms.len()),
            Opcode::LIFETIME_START | Opcode::LIFETIME_END => is_below(function.frame.slots.len()),
            Opcode::UNWIND => is_below(function.unwind_ops.len()),
            _ => true,
        };
        require!(is_well_formed, "a pseudo-instruction has the wrong operands or is left too late");
        Ok(())
    }

    fn is_as_declared(&self, declared: &OperandInfo, operand: &Operand) -> bool {
        match (declared.kind, *operand) {
            (OperandKind::Register { class, fixed, .. }, Operand::Reg(operand)) => {
                let is_allowed = match (operand.reg.as_physical(), fixed) {
                    (Some(register), Some(fixed)) => register == fixed,
                    (Some(register), None) => self.isa.classes[class].registers.contains(&register),
                    (None, _) => fixed.is_none_or(|fixed| operand.constraint == Constraint::Fixed(fixed)),
                };
                is_allowed && (operand.role != Role::Use) == declared.is_written
            }
            (OperandKind::Register { class, ty, .. }, Operand::Immediate(value)) => {
                self.isa.constant_code(class, ty, value).is_some()
            }
            (OperandKind::Immediate(range), Operand::Immediate(value)) => range.contains(value),
            (OperandKind::Address(kind), Operand::Address(address)) => {
                // Where a slot is, and so whether its displacement fits, is decided with the frame.
                matches!(address.anchor, Anchor::Slot(_))
                    || self.isa.address_kinds[kind].forms.iter().any(|form| address.has_shape(&form.shape))
            }
            (OperandKind::Symbol(_), Operand::Symbol { .. })
            | (OperandKind::Condition, Operand::Condition(_))
            | (OperandKind::Label, Operand::Edge(_) | Operand::Block(_)) => true,
            _ => false,
        }
    }

    fn operand(&self, operand: &Operand, operands: &[Operand], point: Point) -> Check {
        let function = self.function;
        let is_laid_out = function.stage == Stage::LaidOut;
        match *operand {
            Operand::Reg(operand) => {
                self.register(operand.reg, operand.role, point)?;
                self.constraint(operand, operands)?;
            }
            Operand::Address(address) => {
                [address.base, address.index].iter().try_for_each(|&reg| self.register(reg, Role::Use, point))?;
                self.anchor(address.anchor)?;
                let is_symbolic = !matches!(address.anchor, Anchor::None | Anchor::Slot(_));
                require!(is_symbolic != address.relocation.is_none(), "a symbol and its relocation do not go together");
            }
            Operand::Symbol { anchor, .. } => {
                require!(!matches!(anchor, Anchor::None | Anchor::Slot(_)), "a symbol operand has no symbol");
                self.anchor(anchor)?;
            }
            Operand::Edge(edge) => {
                require!(!is_laid_out && edge < function.blocks[point.0].edges.len, "there is no such edge");
            }
            Operand::Block(block) => {
                require!(is_laid_out && self.is_placed.get(block) == Some(&true), "{block} is not laid out");
            }
            Operand::Immediate(_) | Operand::Condition(_) | Operand::Clobbers(_) => {}
        }
        Ok(())
    }

    fn register(&self, reg: Reg, role: Role, point: Point) -> Check {
        let is_selected = self.function.stage == Stage::Selected;
        if let Some(vreg) = reg.as_virtual() {
            require!(is_selected, "{vreg} is left after allocation");
            if role == Role::Use {
                self.available(vreg, point)?;
            }
        }
        require!(reg.as_physical().is_none_or(|reg| reg.index() < self.isa.registers.len()), "{reg:?} does not exist");
        Ok(())
    }

    fn constraint(&self, operand: RegOperand, operands: &[Operand]) -> Check {
        let wanted = match operand.constraint {
            Constraint::Any => return Ok(()),
            Constraint::Fixed(register) => register.into(),
            Constraint::Tied(index) => match operands.get(usize::from(index)).and_then(Operand::as_reg) {
                Some(result) if result.role != Role::Use && operand.role == Role::Use => result.reg,
                _ => return Err("an operand is tied to something that is not a result".to_owned()),
            },
        };
        let is_met = self.function.stage == Stage::Selected || operand.reg.is_none() || operand.reg == wanted;
        require!(is_met, "{} should be {}", operand.reg.display(self.isa), wanted.display(self.isa));
        Ok(())
    }

    fn anchor(&self, anchor: Anchor) -> Check {
        let function = self.function;
        let exists = match anchor {
            Anchor::None => true,
            Anchor::Symbol(symbol) => self.module.symbols.get(symbol).is_some(),
            Anchor::Slot(slot) => function.stage != Stage::LaidOut && function.frame.slots.get(slot).is_some(),
            Anchor::Constant(constant) => function.constants.get(constant).is_some(),
            Anchor::JumpTable(table) => function.jump_tables.get(table).is_some(),
            Anchor::BlockAddress(address) => function.block_addresses.get(address).is_some(),
        };
        require!(exists, "{} does not exist at this stage", anchor.display(None));
        Ok(())
    }
}

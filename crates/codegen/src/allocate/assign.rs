//! The walk that gives every operand a register, and the record of what must be inserted for that to work.
//!
//! A live value is in at most one register between instructions. If it is in none, or is marked clean, its web's
//! slot holds it, provided that the spills recorded for it are made, or else one store after its definition.

use tenonc_ir::{Block, Result, Span, Table};
use tenonc_isa::{Opcode, PhysReg, UnitSet};
use tenonc_mir::{Function, VReg};

use super::Facts;
use super::instruction::Operands;
use super::joins::Joins;
use super::plan::Plan;
use super::survey::Position;

#[derive(Clone, Copy, Default)]
pub struct ValueState {
    pub register: PhysReg,
    pub is_clean: bool,
    /// Something reads it from its slot.
    pub needs_slot: bool,
    /// Where it was defined; none for a parameter that arrives in its slot.
    pub first_register: PhysReg,
    /// The total frequency of its spills.
    pub spill_cost: f32,
}

/// `source` becomes `target`. No register means the value's slot, or its recipe.
#[derive(Clone, Copy, Debug)]
pub struct Move {
    pub source: VReg,
    pub from: PhysReg,
    pub target: VReg,
    pub to: PhysReg,
}

#[derive(Clone, Copy, Debug)]
pub enum Edit {
    /// A store that is needed only if the value is read back and is not stored at its definition.
    Spill(VReg, PhysReg),
    Store(VReg, PhysReg),
    /// Moves that happen at once, in [`Assignment::moves`], and the units that matter afterwards.
    Moves(Span, UnitSet),
    /// The instruction becomes this one, which reads the operand from memory.
    Fold {
        value: VReg,
        operand: u8,
        opcode: Opcode,
    },
}

#[derive(Clone, Copy)]
pub struct EdgeEdits {
    pub from: Block,
    pub edge: u32,
    /// In [`Assignment::edge_edits`].
    pub edits: Span,
}

#[derive(Default)]
pub struct Assignment {
    pub values: Table<VReg, ValueState>,
    /// Those at an even position go before the instruction there, and the others after it.
    pub edits: Vec<(Position, Edit)>,
    /// Sorted by target.
    pub edges: Vec<EdgeEdits>,
    pub edge_edits: Vec<Edit>,
    pub moves: Vec<Move>,
    /// The units that the original instructions write.
    pub written: UnitSet,
    operands: Operands,
    joins: Joins,
}

/// The state of the walk. Its methods for instructions and for the borders of blocks have files of their own.
pub struct Walk<'a> {
    pub facts: Facts<'a>,
    pub plan: &'a Plan,
    pub function: &'a mut Function,
    pub out: &'a mut Assignment,
    pub holders: [VReg; UnitSet::CAPACITY],
    pub occupied: UnitSet,
    /// Preserved registers that nothing uses so far.
    pub unsaved: UnitSet,
    pub position: Position,
    pub block_end: Position,
    pub frequency: f32,
}

impl Assignment {
    pub fn compute(&mut self, facts: Facts, plan: &Plan, function: &mut Function) -> Result<()> {
        self.values.reset(function.vregs.len(), ValueState::default());
        self.edits.clear();
        self.edges.clear();
        self.edge_edits.clear();
        self.moves.clear();
        self.written = UnitSet::EMPTY;
        let (mut operands, mut joins) = (std::mem::take(&mut self.operands), std::mem::take(&mut self.joins));
        joins.prepare(facts, plan, function);
        function.occupied.reset(function.blocks.len(), UnitSet::EMPTY);
        let mut walk = Walk {
            facts,
            plan,
            function,
            out: self,
            holders: [VReg::NONE; UnitSet::CAPACITY],
            occupied: UnitSet::EMPTY,
            unsaved: facts.registers.preserved & !plan.used,
            position: 0,
            block_end: 0,
            frequency: 1.0,
        };
        for block in walk.function.blocks.keys() {
            let range = facts.survey.block_range(block);
            (walk.position, walk.block_end) = (range.start, range.end);
            walk.frequency = walk.function.blocks[block].frequency;
            walk.enter(&mut joins, block);
            walk.function.occupied[block] = walk.occupied;
            let mut insts = std::mem::take(&mut walk.function.blocks[block].insts);
            for inst in &mut insts {
                walk.position += 2;
                let is_done =
                    inst.opcode == Opcode::UNDEFINED || !inst.opcode.is_pseudo() && walk.assign_plainly(inst).is_some();
                if !is_done && !walk.assign(&mut operands, inst)? {
                    inst.opcode = Opcode::UNDEFINED;
                }
            }
            walk.function.blocks[block].insts = insts;
            walk.leave(&mut joins, block);
        }
        walk.connect_edges(&mut joins);
        (self.operands, self.joins) = (operands, joins);
        Ok(())
    }
}

impl Walk<'_> {
    #[inline]
    pub fn units(&self, register: PhysReg) -> UnitSet {
        self.facts.registers.units[register]
    }

    #[inline]
    pub fn register_of(&self, value: VReg) -> Option<PhysReg> {
        self.out.values[value].register.get()
    }

    #[inline]
    pub fn home(&self, value: VReg, position: Position) -> Option<PhysReg> {
        self.plan.home(self.facts.webs.of(value), position)
    }

    #[inline(always)]
    pub fn hold(&mut self, value: VReg, register: PhysReg) {
        let units = self.units(register);
        debug_assert!(!units.overlaps(self.occupied));
        units.iter().for_each(|unit| self.holders[unit.index()] = value);
        self.occupied |= units;
        self.unsaved = self.unsaved & !units;
        self.out.values[value].register = register;
    }

    /// Records that an instruction has just written `value`.
    #[inline]
    pub fn define(&mut self, value: VReg, register: PhysReg) {
        if self.facts.liveness.is_used(value) {
            self.hold(value, register);
            let state = &mut self.out.values[value];
            (state.first_register, state.is_clean) = (register, false);
        }
    }

    #[inline]
    pub fn release(&mut self, value: VReg) {
        if let Some(register) = std::mem::take(&mut self.out.values[value].register).get() {
            self.occupied = self.occupied & !self.units(register);
        }
    }

    /// The value in the first of these units that holds one.
    #[inline]
    pub fn first_holder(&self, units: UnitSet) -> Option<VReg> {
        (units & self.occupied).iter().next().map(|unit| self.holders[unit.index()])
    }

    /// Accounts for a value that leaves `register` while it is live, and gives the store for it.
    pub fn spill(&mut self, value: VReg, register: PhysReg, frequency: f32) -> Option<Edit> {
        self.out.values[value].spill_cost += frequency;
        self.facts.survey.is_stored(value).then_some(Edit::Spill(value, register))
    }

    pub fn add_move(&mut self, step: Move) {
        self.out.values[step.source].needs_slot |= step.from.is_none();
        self.out.moves.push(step);
    }
}

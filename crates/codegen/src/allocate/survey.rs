//! One pass over a function that numbers its instructions and notes all that later steps ask about them.
//!
//! Each block's label and each instruction takes two positions: inputs are read at the even one, and results (or the
//! block's parameters) are written at the odd one. Blocks keep their order, in which loops are contiguous. Copies that
//! only rename or truncate a value are removed on the way.

use std::ops::Range;

use tenonc_ir::cfg::{Cfg, Loop, Loops};
use tenonc_ir::{Block, Result, Table, bail};
use tenonc_isa::{Effects, Given, Isa, Opcode, Summary, UnitSet};
use tenonc_mir::{Constraint, Function, Inst, Operand, Reg, Role, VReg};

use super::registers::Registers;

pub type Position = u32;
pub const NOWHERE: Position = Position::MAX;

/// Costs are in loads, times the frequency of their place.
const CALL_CROSSING_COST: f32 = 1.5;
const FIXED_CROSSING_COST: f32 = 0.7;
/// An instruction takes room however seldom it runs.
const SIZE_WEIGHT: f32 = 0.05;
/// A copy on an edge may also cost a jump.
const EDGE_AFFINITY: f32 = 4.0;
const MAX_HAZARDS: usize = 12;

/// How to get a value back once it has left its register.
#[derive(Clone, Copy, Debug, Default)]
pub enum Recipe {
    #[default]
    Reload,
    Repeat(Inst),
    Undefined,
}

#[derive(Clone, Copy)]
pub struct ValueInfo {
    /// A parameter's is its block's first position.
    pub defined: Position,
    /// In [`Survey::recipes`].
    recipe: u32,
    /// The value that replaces it.
    pub alias: VReg,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Use,
    Def,
    Argument,
    Parameter,
    /// Not an operand: sharing the hint's register would cost a copy, as in `b = a - b`.
    Clash,
    /// Not an operand: of the value and the hint, one is copied to or from this part of the other.
    Part(u8),
}

#[derive(Clone, Copy)]
pub struct Occurrence {
    pub position: Position,
    pub value: VReg,
    pub weight: f32,
    /// Sharing a register with this saves a copy.
    pub hint: Reg,
    pub kind: Kind,
}

impl Occurrence {
    /// Whether it is cheaper for its value being in a register. A value that is not stored can be made again.
    #[inline]
    pub fn gains(&self, is_stored: bool) -> bool {
        // Making a value where a fixed or tied operand wants it is as cheap as copying it there.
        matches!(self.kind, Kind::Argument | Kind::Parameter)
            | matches!(self.kind, Kind::Use | Kind::Def) & is_stored
            | matches!(self.kind, Kind::Use) & self.hint.is_none()
    }
}

/// Two values that would like to be one.
#[derive(Clone, Copy)]
pub struct Affinity {
    pub weight: f32,
    pub result: VReg,
    pub input: VReg,
}

/// The instructions that need one set of registers for themselves.
#[derive(Default)]
pub struct Hazard {
    pub units: UnitSet,
    /// Each with the cost of crossing it and all before it.
    sites: Vec<(Position, f64)>,
}

impl Hazard {
    /// What it costs to keep a value in one of the registers from `start` to `end`.
    #[inline]
    pub fn cost(&self, start: Position, end: Position) -> f32 {
        let first = self.sites.partition_point(|site| site.0 < start);
        if self.sites.get(first).is_none_or(|site| site.0 + 1 >= end) {
            return 0.0;
        }
        let last = first + self.sites[first..].partition_point(|site| site.0 + 1 < end) - 1;
        (self.sites[last].1 - first.checked_sub(1).map_or(0.0, |before| self.sites[before].1)) as f32
    }
}

#[derive(Default)]
pub struct Survey {
    pub cfg: Cfg,
    pub loops: Loops,
    ranges: Table<Block, (Position, Position)>,
    /// For each pair of positions.
    blocks: Vec<Block>,
    /// For each pair of positions, how many hazards come before it.
    hazards_before: Vec<u32>,
    hazard_count: u32,
    pub values: Table<VReg, ValueInfo>,
    recipes: Vec<Recipe>,
    /// Those of the instruction at hand, each with its hint.
    results: Vec<(VReg, Reg)>,
    /// In order of position.
    pub occurrences: Vec<Occurrence>,
    pub affinities: Vec<Affinity>,
    pub hazards: Vec<Hazard>,
    /// Whether to note what only a plan asks about: definitions and clashes.
    pub is_for_plan: bool,
}

impl Survey {
    pub fn compute(&mut self, isa: &Isa, registers: &Registers, function: &mut Function) -> Result<()> {
        let successors = |block| function.edges(block).iter().map(|edge| edge.target);
        self.cfg.compute_in_order(&mut self.loops, function.blocks.len(), successors);
        if self.loops.order() != self.cfg.order() {
            bail!("internal error: the blocks of a loop are apart");
        }
        self.ranges.clear();
        self.blocks.clear();
        self.hazards_before.clear();
        self.hazard_count = 0;
        self.occurrences.clear();
        self.occurrences.reserve(function.operands.len() + function.block_regs.len());
        self.affinities.clear();
        self.hazards.clear();
        self.recipes.clear();
        self.recipes.push(Recipe::Reload);
        self.values.reset(function.vregs.len(), ValueInfo { defined: NOWHERE, recipe: 0, alias: VReg::NONE });
        for (value, info) in function.vregs.iter() {
            if let Some(index) = info.unplaced {
                self.set_recipe(value, Recipe::Repeat(function.unplaced[index as usize]));
            }
        }
        for block in function.blocks.keys() {
            let weight = function.blocks[block].frequency.min(1e15) + SIZE_WEIGHT;
            let position = self.end();
            self.blocks.resize(self.blocks.len() + 1 + function.blocks[block].insts.len(), block);
            self.ranges.push((position, self.end()));
            self.hazards_before.push(self.hazard_count);
            for &value in function.params(block) {
                self.values[value].defined = position;
                self.occurrences.push(Occurrence { position, value, weight, hint: Reg::NONE, kind: Kind::Parameter });
            }
            let mut insts = std::mem::take(&mut function.blocks[block].insts);
            for (inst, position) in insts.iter_mut().zip((1..).map(|count| position + 2 * count)) {
                self.hazards_before.push(self.hazard_count);
                if self.note_instruction(isa, registers, function, inst, position, weight) {
                    inst.opcode = Opcode::UNDEFINED;
                }
            }
            function.blocks[block].insts = insts;
            self.note_arguments(function, block, weight);
        }
        self.hazards_before.push(self.hazard_count);
        Ok(())
    }

    fn set_recipe(&mut self, value: VReg, recipe: Recipe) {
        self.values[value].recipe = self.recipes.len() as u32;
        self.recipes.push(recipe);
    }

    #[inline]
    fn resolve(&self, reg: &mut Reg) -> Option<VReg> {
        let value = reg.as_virtual()?;
        let value = self.values[value].alias.get().unwrap_or(value);
        *reg = value.into();
        Some(value)
    }

    /// Returns whether the instruction is no longer needed.
    fn note_instruction(
        &mut self,
        isa: &Isa,
        registers: &Registers,
        function: &mut Function,
        inst: &Inst,
        position: Position,
        weight: f32,
    ) -> bool {
        if inst.opcode == Opcode::UNDEFINED || inst.opcode == Opcode::COPY {
            let reg = |index: usize| function.operands(inst).get(index).and_then(Operand::as_reg).map(|at| at.reg);
            let (result, mut input) = (reg(0).unwrap_or_default(), reg(1).unwrap_or_default());
            match (result.as_virtual(), self.resolve(&mut input)) {
                (Some(result), _) if input.is_none() => self.set_recipe(result, Recipe::Undefined),
                (Some(result), Some(input)) if is_renaming(function, result, input) => {
                    self.values[result].alias = input
                }
                _ if result.is_none() || input.is_none() => return true,
                _ => return self.note_copy(function, inst, [result, input], position, weight),
            }
            return true;
        }

        let first = self.occurrences.len();
        let (mut clobbers, mut fixed) = (UnitSet::EMPTY, UnitSet::EMPTY);
        self.results.clear();
        let mut tie = None;
        let operands = function.operands_mut(inst);
        for index in 0..operands.len() {
            match &mut operands[index] {
                Operand::Reg(operand) => {
                    let value = self.resolve(&mut operand.reg);
                    let operand = *operand;
                    let mut hint = Reg::NONE;
                    if let Constraint::Fixed(register) = operand.constraint {
                        fixed |= registers.units[register];
                        hint = register.into();
                    }
                    let Some(value) = value else { continue };
                    if operand.role != Role::Use {
                        self.values[value].defined = position + u32::from(operand.role == Role::Def);
                        self.results.push((value, hint));
                        continue;
                    }
                    if let Constraint::Tied(to) = operand.constraint
                        && let Operand::Reg(def) = operands[usize::from(to)]
                    {
                        hint = if let Constraint::Fixed(register) = def.constraint { register.into() } else { def.reg };
                        if let Some(result) = def.reg.as_virtual() {
                            tie = Some((result, value, to));
                            if let Some(own) = self.results.iter_mut().find(|own| own.0 == result && own.1.is_none()) {
                                own.1 = value.into();
                            }
                            // Later affinities are tried first.
                            let other = commuted_with(isa, inst, to).and_then(|other| operands[other].as_reg());
                            let other = other.and_then(|other| other.reg.as_virtual());
                            for input in other.into_iter().chain([value]) {
                                self.affinities.push(Affinity { weight, result, input });
                            }
                            if def.role == Role::EarlyDef {
                                self.values[result].defined = position + 1;
                            }
                        }
                    }
                    self.occurrences.push(Occurrence { position, value, weight, hint, kind: Kind::Use });
                }
                Operand::Address(address) => {
                    for reg in [&mut address.base, &mut address.index] {
                        if let Some(value) = self.resolve(reg) {
                            let hint = Reg::NONE;
                            self.occurrences.push(Occurrence { position, value, weight, hint, kind: Kind::Use });
                        }
                    }
                }
                Operand::Clobbers(units) => clobbers |= *units,
                _ => {}
            }
        }
        if let [(value, _)] = self.results[..]
            && self.occurrences.len() == first
            && is_repeatable(isa, function, inst)
        {
            self.set_recipe(value, Recipe::Repeat(*inst));
        }
        for &(value, hint) in if self.is_for_plan { &self.results[..] } else { &[] } {
            self.occurrences.push(Occurrence { position: position + 1, value, weight, hint, kind: Kind::Def });
        }
        if let Some((result, tied, to)) = tie.filter(|_| self.is_for_plan)
            && commuted_with(isa, inst, to).is_none()
            && let Some(other) = other_input(function, inst, tied)
        {
            let clash = |position, value, other: VReg| Occurrence {
                position,
                value,
                weight,
                hint: other.into(),
                kind: Kind::Clash,
            };
            self.occurrences.extend([clash(position, other, result), clash(position + 1, result, other)]);
        }
        if isa.has_expansions && self.is_for_plan {
            self.note_parts(isa, function, inst, position, weight);
        }
        if !clobbers.is_empty() {
            let clobbers = if function.frame.returns_twice { registers.allocatable } else { clobbers };
            self.note_hazard(clobbers | fixed, position, weight * CALL_CROSSING_COST);
        } else if !fixed.is_empty()
            && inst.opcode != Opcode::ENTRY
            && !isa[inst.opcode].effects.contains(Effects::RETURN)
        {
            self.note_hazard(fixed, position, weight * FIXED_CROSSING_COST);
        }
        false
    }

    /// Taking a pair apart or putting one together is free if its parts are in place.
    fn note_parts(&mut self, isa: &Isa, function: &Function, inst: &Inst, position: Position, weight: f32) {
        for (_, operands) in isa[inst.opcode].expansion.iter().filter(|step| isa[step.0].summary == Summary::Copy) {
            let ([Given::Part(whole, part), Given::Operand(piece)] | [Given::Operand(piece), Given::Part(whole, part)]) =
                operands[..]
            else {
                continue;
            };
            let operand = |index: u8| function.operands(inst)[usize::from(index)].as_reg();
            let (Some(whole), Some(piece)) = (operand(whole), operand(piece)) else { continue };
            for (own, other) in [(whole, piece), (piece, whole)] {
                let (position, hint, kind) = (position + u32::from(own.role == Role::Def), other.reg, Kind::Part(part));
                self.occurrences.extend(own.reg.as_virtual().map(|value| Occurrence {
                    position,
                    value,
                    weight,
                    hint,
                    kind,
                }));
            }
        }
    }

    fn note_copy(&mut self, function: &mut Function, inst: &Inst, regs: [Reg; 2], at: Position, weight: f32) -> bool {
        let [result, input] = regs;
        if let Operand::Reg(operand) = &mut function.operands_mut(inst)[1] {
            operand.reg = input;
        }
        if let Some(value) = input.as_virtual() {
            self.occurrences.push(Occurrence { position: at, value, weight, hint: result, kind: Kind::Use });
        }
        if let Some(value) = result.as_virtual() {
            self.values[value].defined = at + 1;
            self.occurrences.push(Occurrence { position: at + 1, value, weight, hint: input, kind: Kind::Def });
            self.affinities.extend(input.as_virtual().map(|input| Affinity { weight, result: value, input }));
        }
        false
    }

    fn note_arguments(&mut self, function: &mut Function, block: Block, frequency: f32) {
        let position = self.end() - 1;
        for edge in &function.edges[function.blocks[block].edges.range()] {
            let weight = frequency * edge.probability.max(1e-6);
            for (argument, parameter) in edge.args.range().zip(function.blocks[edge.target].params.range()) {
                let Some(value) = self.resolve(&mut function.block_regs[argument].into()) else { continue };
                let is_undefined = matches!(self.recipe(value), Recipe::Undefined);
                function.block_regs[argument] = if is_undefined { VReg::NONE } else { value };
                if self.values[value].defined != NOWHERE || self.is_stored(value) {
                    let result = function.block_regs[parameter];
                    let hint = result.into();
                    self.occurrences.push(Occurrence { position, value, weight, hint, kind: Kind::Argument });
                    self.affinities.push(Affinity { weight: weight * EDGE_AFFINITY, result, input: value });
                }
            }
        }
    }

    fn note_hazard(&mut self, units: UnitSet, position: Position, cost: f32) {
        self.hazard_count += 1;
        let index = self.hazards.iter().position(|hazard| hazard.units == units).unwrap_or_else(|| {
            if self.hazards.len() < MAX_HAZARDS {
                self.hazards.push(Hazard::default());
            }
            self.hazards.len() - 1
        });
        let hazard = &mut self.hazards[index];
        hazard.units |= units;
        hazard.sites.push((position, hazard.sites.last().map_or(0.0, |site| site.1) + f64::from(cost)));
    }

    /// Whether any hazard lies within the range.
    #[inline]
    pub fn has_hazard(&self, start: Position, end: Position) -> bool {
        self.hazards_before[start.div_ceil(2) as usize] < self.hazards_before[end as usize / 2]
    }

    /// What it costs to keep a value in these units throughout the range.
    pub fn crossing_cost(&self, units: UnitSet, range: &Range<Position>) -> f32 {
        if !self.has_hazard(range.start, range.end) {
            return 0.0;
        }
        let hazards = self.hazards.iter().filter(|hazard| hazard.units.overlaps(units));
        hazards.map(|hazard| hazard.cost(range.start, range.end)).sum()
    }

    #[inline]
    pub fn recipe(&self, value: VReg) -> &Recipe {
        &self.recipes[self.values[value].recipe as usize]
    }

    /// Whether the value has to be stored before it leaves its register.
    #[inline]
    pub fn is_stored(&self, value: VReg) -> bool {
        self.values[value].recipe == 0
    }

    #[inline]
    pub fn block_at(&self, position: Position) -> Block {
        self.blocks[position as usize / 2]
    }

    #[inline]
    pub fn block_range(&self, block: Block) -> Range<Position> {
        let (start, end) = self.ranges[block];
        start..end
    }

    #[inline]
    pub fn loop_range(&self, id: Loop) -> Range<Position> {
        let blocks = self.loops.range(id);
        self.ranges.values()[blocks.start].0..self.ranges.values()[blocks.end - 1].1
    }

    #[inline]
    pub fn end(&self) -> Position {
        2 * self.blocks.len() as u32
    }
}

/// An input that may be in any register, and is not `tied`.
fn other_input(function: &Function, inst: &Inst, tied: VReg) -> Option<VReg> {
    let operands = function.operands(inst).iter().filter_map(Operand::as_reg);
    let mut free = operands.filter(|operand| operand.role == Role::Use && operand.constraint == Constraint::Any);
    free.find_map(|operand| operand.reg.as_virtual().filter(|&value| value != tied))
}

fn is_renaming(function: &Function, result: VReg, input: VReg) -> bool {
    let (result, input) = (&function.vregs[result], &function.vregs[input]);
    // The low part of a vector stays a value of its own, to be spilled at its own width.
    let is_part = input.ty.is_vector() && result.ty.bytes() < input.ty.bytes();
    result.class == input.class && result.ty.bytes() <= input.ty.bytes() && !is_part
}

/// The operand that may change places with the tied operand at `index`.
#[inline]
pub fn commuted_with(isa: &Isa, inst: &Inst, index: u8) -> Option<usize> {
    let description = &isa[inst.opcode];
    let (a, b) = description.commutes?;
    let other = usize::from(if a == index { b } else { (b == index).then_some(a)? });
    (!description.operands[other].is_written).then_some(other)
}

/// Whether the instruction gives the same result wherever it runs, in any register, and does nothing else.
pub fn is_repeatable(isa: &Isa, function: &Function, inst: &Inst) -> bool {
    let description = &isa[inst.opcode];
    let mut results = 0;
    function.references(inst).iter().all(|reference| reference.access.is_invariant())
        && !inst.opcode.is_pseudo()
        && description.reads | description.writes == 0
        && (description.effects - Effects::READS_MEMORY - Effects::MAY_TRAP).is_empty()
        && function.operands(inst).iter().all(|operand| match operand {
            Operand::Reg(operand) => {
                results += 1;
                let fits = |value: VReg| {
                    let class = function.vregs[value].class;
                    class == operand.class || isa.classes[class].allocatable == isa.classes[operand.class].allocatable
                };
                operand.role != Role::Use
                    && operand.constraint == Constraint::Any
                    && operand.reg.as_virtual().is_some_and(fits)
            }
            Operand::Address(address) => address.base.is_none() && address.index.is_none(),
            Operand::Clobbers(_) => false,
            _ => true,
        })
        && results == 1
}

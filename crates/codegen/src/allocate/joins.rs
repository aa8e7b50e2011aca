//! Decides what the registers hold when a block begins, and makes each edge deliver that.
//!
//! A block with one predecessor inherits its state. Where paths meet, the frequent ones decide, so that loads and
//! copies land on the rare ones. The head of a cycle, whose back edges are not known yet, follows the plan.

use tenonc_ir::cfg::Predecessor;
use tenonc_ir::{Block, Span, Table};
use tenonc_isa::{PhysReg, UnitSet};
use tenonc_mir::{Edge, Function, VReg};

use super::assign::{EdgeEdits, Edit, Move, Walk};
use super::plan::{Plan, within};
use super::survey::Position;
use super::{Facts, group_by_key};

/// The share of a join's executions that must bring a value in a register for it to stay in one.
const QUORUM_WITH_HOME: f32 = 0.6;
const QUORUM_WITHOUT_HOME: f32 = 0.9;

#[derive(Clone, Copy)]
struct Held {
    value: VReg,
    register: PhysReg,
    is_clean: bool,
}

/// How a value arrives over the edges that have been walked.
#[derive(Clone, Copy, Default)]
struct Tally {
    is_listed: bool,
    is_dirty: bool,
    /// The frequency with which it is in any register.
    in_register: f32,
    /// The register that it is most often in, if there is a majority, and by what margin.
    favorite: PhysReg,
    margin: f32,
}

/// A value that may get a register at a join, and has none yet.
#[derive(Clone, Copy)]
struct Claim {
    value: VReg,
    tally: Tally,
    home: Option<PhysReg>,
    is_parameter: bool,
    has_quorum: bool,
}

/// Where each value last stood in a list of those held. It need not be cleared, since the list confirms the answer.
#[derive(Default)]
struct Finder(Table<VReg, u32>);

impl Finder {
    fn note(&mut self, list: &[Held]) {
        list.iter().zip(0..).for_each(|(held, index)| self.0[held.value] = index);
    }

    #[inline]
    fn find(&self, list: &[Held], value: VReg) -> Option<Held> {
        list.get(*self.0.get(value)? as usize).copied().filter(|held| held.value == value)
    }
}

#[derive(Default)]
pub struct Joins {
    held: Vec<Held>,
    /// In `held`.
    entries: Table<Block, Span>,
    exits: Table<Block, Span>,
    /// The first positions of the blocks that an edge goes back to.
    heads: Vec<Position>,
    /// For each such block, the values that have a home there.
    resident_starts: Vec<u32>,
    residents: Vec<VReg>,
    unsorted: Vec<(usize, VReg)>,
    tallies: Table<VReg, Tally>,
    finder: Finder,
    candidates: Vec<VReg>,
    claims: Vec<Claim>,
    /// The last block left, whose state the walk still has.
    previous: Block,
}

impl Joins {
    pub fn prepare(&mut self, facts: Facts, plan: &Plan, function: &Function) {
        let survey = facts.survey;
        self.held.clear();
        self.previous = Block::NONE;
        self.entries.reset(function.blocks.len(), Span::default());
        self.exits.reset(function.blocks.len(), Span::default());
        // Each tally is taken back as soon as its join is settled.
        self.tallies.resize(self.tallies.len().max(function.vregs.len()), Tally::default());
        self.finder.0.resize(self.tallies.len(), 0);
        self.heads.clear();
        for block in function.blocks.keys() {
            if survey.cfg.predecessors(block).last().is_some_and(|from| from.block >= block) {
                self.heads.push(survey.block_range(block).start);
            }
        }
        self.unsorted.clear();
        for value in function.vregs.keys().filter(|_| !self.heads.is_empty() && !plan.is_sketch) {
            for &segment in facts.liveness.segments(value) {
                if segment.start <= survey.block_range(survey.block_at(segment.end - 1)).start {
                    plan.for_each_home(facts.webs.of(value), segment, |part, _| {
                        let heads = &self.heads[self.heads.partition_point(|&head| head < part.start)..];
                        let heads = heads.iter().take_while(|&&head| head < part.end);
                        self.unsorted.extend(heads.map(|&head| (survey.block_at(head).index(), value)));
                    });
                }
            }
        }
        let unsorted = self.unsorted.iter().copied();
        group_by_key(unsorted, function.blocks.len(), &mut self.resident_starts, &mut self.residents);
    }

    fn list(&mut self, value: VReg) -> &mut Tally {
        if !std::mem::replace(&mut self.tallies[value].is_listed, true) {
            self.candidates.push(value);
        }
        &mut self.tallies[value]
    }

    fn vote(&mut self, value: VReg, register: PhysReg, is_clean: bool, frequency: f32) {
        let tally = self.list(value);
        tally.is_dirty |= !is_clean;
        if !register.is_none() {
            tally.in_register += frequency;
            tally.margin += if tally.favorite == register { frequency } else { -frequency };
            if tally.margin < 0.0 {
                (tally.favorite, tally.margin) = (register, -tally.margin);
            }
        }
    }
}

impl Walk<'_> {
    /// Whether a value from before the block that begins at `start` is live in it.
    #[inline(always)]
    fn is_live_into(&self, value: VReg, start: Position) -> bool {
        self.facts.survey.values[value].defined < start && self.facts.liveness.live_until(value, start).is_some()
    }

    fn inherits(&self, block: Block) -> Option<Block> {
        match self.facts.survey.cfg.predecessors(block) {
            [only] if self.function.params(block).is_empty() => Some(only.block),
            _ => None,
        }
    }

    fn edge(&self, from: &Predecessor) -> (Edge, f32) {
        let edge = self.function.edges(from.block)[from.edge as usize];
        (edge, (self.function.blocks[from.block].frequency * edge.probability).clamp(1e-12, 1e20))
    }

    fn clear(&mut self) {
        for unit in std::mem::take(&mut self.occupied).iter() {
            self.out.values[self.holders[unit.index()]].register = PhysReg::NONE;
        }
    }

    #[inline]
    fn take_up(&mut self, held: &Held) {
        self.hold(held.value, held.register);
        self.out.values[held.value].is_clean = held.is_clean;
    }

    fn save(&self, pool: &mut Vec<Held>) -> Span {
        let (start, mut last, values) = (pool.len(), VReg::NONE, self.out.values.values());
        for value in self.occupied.iter().map(|unit| self.holders[unit.index()]) {
            // The units of a register are consecutive.
            if std::mem::replace(&mut last, value) != value {
                let state = &values[value.index()];
                pool.push(Held { value, register: state.register, is_clean: state.is_clean });
            }
        }
        Span::since(pool, start)
    }

    pub fn enter(&mut self, joins: &mut Joins, block: Block) {
        if let Some(from) = self.inherits(block) {
            let state = &joins.held[joins.exits[from].range()];
            let is_current = from == joins.previous;
            if !is_current {
                self.clear();
            }
            for held in state {
                match self.is_live_into(held.value, self.position) {
                    true if !is_current => self.take_up(held),
                    false if is_current => self.release(held.value),
                    _ => {}
                }
            }
        } else {
            self.join(joins, block);
            joins.entries[block] = self.save(&mut joins.held);
        }
    }

    pub fn leave(&mut self, joins: &mut Joins, block: Block) {
        joins.exits[block] = self.save(&mut joins.held);
        joins.previous = block;
    }

    /// Whether an argument in its slot is already in the parameter's.
    fn shares_slot(&self, argument: VReg, parameter: VReg) -> bool {
        let (webs, vregs) = (self.facts.webs, &self.function.vregs);
        webs.of(argument) == webs.of(parameter) && vregs[argument].ty.bytes() == vregs[parameter].ty.bytes()
    }

    /// Tallies the edges from earlier blocks. Returns their total frequency, and whether there are others.
    fn poll(&mut self, joins: &mut Joins, block: Block) -> (f32, bool) {
        let (survey, start) = (self.facts.survey, self.position);
        let (mut total, mut is_head) = (0.0, false);
        for from in survey.cfg.predecessors(block) {
            if from.block >= block {
                is_head = true;
                continue;
            }
            let (edge, frequency) = self.edge(from);
            total += frequency;
            let exit = joins.exits[from.block].range();
            for index in exit.clone() {
                let held = joins.held[index];
                let is_new = !joins.tallies[held.value].is_listed;
                if if is_new { self.is_live_into(held.value, start) } else { survey.values[held.value].defined < start }
                {
                    joins.vote(held.value, held.register, held.is_clean, frequency);
                }
            }
            if edge.args.len > 0 {
                joins.finder.note(&joins.held[exit.clone()]);
            }
            for (&argument, &parameter) in self.function.edge_args(&edge).iter().zip(self.function.params(block)) {
                if !self.facts.liveness.is_used(parameter) {
                    continue;
                }
                let held = joins.finder.find(&joins.held[exit.clone()], argument);
                let is_shared = !argument.is_none() && self.shares_slot(argument, parameter);
                let is_clean = is_shared && held.is_none_or(|held| held.is_clean);
                joins.vote(parameter, held.map_or(PhysReg::NONE, |held| held.register), is_clean, frequency);
                // What comes from outside the web passes through a register anyway.
                if held.is_none() && !is_shared {
                    joins.tallies[parameter].in_register += frequency;
                }
            }
        }
        (total, is_head)
    }

    fn join(&mut self, joins: &mut Joins, block: Block) {
        let (survey, start) = (self.facts.survey, self.position);
        let (total, is_head) = self.poll(joins, block);
        self.clear();
        for index in joins.resident_starts[block.index()]..joins.resident_starts[block.index() + 1] {
            let value = joins.residents[index as usize];
            if self.facts.liveness.is_used(value) {
                joins.list(value);
            }
        }
        let cycle = survey.loops.innermost(block).filter(|_| survey.loops.is_header(block));
        let cycle = cycle.map(|id| survey.loop_range(id));
        let planned = cycle.as_ref().map_or(!UnitSet::EMPTY, |range| self.plan.occupancy.taken(range.start, range.end));
        joins.claims.clear();
        for value in joins.candidates.drain(..) {
            let (tally, home) = (std::mem::take(&mut joins.tallies[value]), self.home(value, start));
            let is_parameter = survey.values[value].defined == start;
            let is_favored = home.is_some() && survey.is_stored(value) || is_parameter;
            let has_quorum =
                tally.in_register >= total * if is_favored { QUORUM_WITH_HOME } else { QUORUM_WITHOUT_HOME };
            if has_quorum || is_head {
                joins.claims.push(Claim { value, tally, home, is_parameter, has_quorum });
            }
        }
        // Values claim registers in rounds: where they nearly always are, at home, where they often are, anywhere.
        for round in if is_head { 1..3 } else { 0..4 } {
            if joins.claims.is_empty() {
                break;
            }
            joins.claims.retain(|&Claim { value, tally, home, is_parameter, has_quorum }| {
                let class = &self.facts.registers.classes[self.function.vregs[value].class];
                let favorite = tally.favorite.get().filter(|&register| class.contains(register));
                let choice = match (is_head, round) {
                    (false, 0) => favorite.filter(|_| home.is_some() && tally.margin >= QUORUM_WITHOUT_HOME * total),
                    (false, 1) => home,
                    (false, 2) => favorite,
                    (false, _) if home.is_none() && !is_parameter => None,
                    (false, _) => class.first_outside(self.occupied | self.unsaved),
                    (true, 1) => home.filter(|&home| {
                        cycle.as_ref().is_none_or(|range| self.pays_in_loop(value, home, range, has_quorum))
                    }),
                    (true, 2) => favorite.filter(|&register| {
                        let units = self.units(register);
                        let is_safe = |range| survey.crossing_cost(units, range) == 0.0;
                        has_quorum && !units.overlaps(planned) && cycle.as_ref().is_some_and(is_safe)
                    }),
                    (true, _) => None,
                };
                let choice = choice.filter(|&register| !self.units(register).overlaps(self.occupied));
                if let Some(register) = choice {
                    self.hold(value, register);
                    let state = &mut self.out.values[value];
                    state.is_clean = !(tally.is_dirty || is_head && is_parameter);
                    if is_parameter && !state.is_clean {
                        state.first_register = register;
                    }
                }
                choice.is_none()
            });
        }
    }

    /// Whether a loop uses a value enough to make up for bringing it back home after each call.
    fn pays_in_loop(&self, value: VReg, home: PhysReg, range: &std::ops::Range<Position>, is_loaded: bool) -> bool {
        let occurrences = within(self.facts.webs.occurrences(self.facts.webs.of(value)), range.clone());
        if occurrences.is_empty() && !is_loaded {
            return false;
        }
        let cost = self.facts.survey.crossing_cost(self.units(home), range);
        cost == 0.0
            || cost < self.frequency
                && (occurrences.len() > 256 || cost <= occurrences.iter().map(|at| at.weight).sum())
    }

    pub fn connect_edges(&mut self, joins: &mut Joins) {
        let survey = self.facts.survey;
        for block in self.function.blocks.keys() {
            if self.inherits(block).is_some() {
                continue;
            }
            let entry = &joins.held[joins.entries[block].range()];
            self.clear();
            entry.iter().for_each(|held| self.take_up(held));
            for from in survey.cfg.predecessors(block) {
                let first = self.out.edge_edits.len();
                self.connect(from, &joins.held[joins.exits[from.block].range()], entry, &mut joins.finder);
                let edits = Span::since(&self.out.edge_edits, first);
                if edits.len > 0 {
                    self.out.edges.push(EdgeEdits { from: from.block, edge: from.edge, edits });
                }
            }
        }
    }

    /// The walk's state is `entry`.
    fn connect(&mut self, from: &Predecessor, exit: &[Held], entry: &[Held], finder: &mut Finder) {
        let (edge, frequency) = self.edge(from);
        let start = self.facts.survey.block_range(edge.target).start;
        let first_move = self.out.moves.len();
        let values = &self.facts.survey.values;
        let mut delivered = UnitSet::EMPTY;
        for held in exit.iter().filter(|held| values[held.value].defined < start) {
            let Held { value, register: from, is_clean } = *held;
            let state = self.out.values[value];
            if let Some(to) = state.register.get() {
                delivered |= self.units(to);
                if to != from {
                    self.add_move(Move { source: value, from, target: value, to });
                }
            }
            if !is_clean && if state.register.is_none() { self.is_live_into(value, start) } else { state.is_clean } {
                let spill = self.spill(value, from, frequency);
                self.out.edge_edits.extend(spill);
            }
        }
        for held in entry {
            if !self.units(held.register).overlaps(delivered) && values[held.value].defined < start {
                self.add_move(Move { source: held.value, from: PhysReg::NONE, target: held.value, to: held.register });
            }
        }
        if edge.args.len > 0 {
            finder.note(exit);
        }
        for (argument, parameter) in edge.args.range().zip(self.function.blocks[edge.target].params.range()) {
            let (source, target) = (self.function.block_regs[argument], self.function.block_regs[parameter]);
            if source.is_none() || !self.facts.liveness.is_used(target) {
                continue;
            }
            let held = finder.find(exit, source);
            let (from, state) = (held.map_or(PhysReg::NONE, |held| held.register), self.out.values[target]);
            let is_shared = self.shares_slot(source, target);
            if state.register.is_none() && !is_shared || state.register != from && !state.register.is_none() {
                self.out.values[target].needs_slot |= state.register.is_none();
                self.add_move(Move { source, from, target, to: state.register });
            }
            if is_shared && state.first_register.is_none() {
                self.out.values[source].needs_slot = true;
                if held.is_some_and(|held| !held.is_clean) {
                    let spill = self.spill(source, from, frequency);
                    self.out.edge_edits.extend(spill);
                }
            }
        }
        if self.out.moves.len() > first_move {
            self.out.edge_edits.push(Edit::Moves(Span::since(&self.out.moves, first_move), self.occupied));
        }
    }
}

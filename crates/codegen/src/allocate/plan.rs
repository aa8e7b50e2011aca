//! Chooses home registers, for the most valuable webs first.
//!
//! A web that finds no register worth having is cut into pieces, one for each loop and each remaining block that
//! mentions it, and those queue up again. A web never claims a crowded loop that does not mention it: that stretch
//! becomes a piece of little worth, which gets the register only if nothing in the loop wants it.

use std::collections::BinaryHeap;
use std::ops::Range;

use smallvec::SmallVec;
use tenonc_ir::cfg::Loop;
use tenonc_ir::{Span, Table};
use tenonc_isa::{PhysReg, UnitSet};
use tenonc_mir::{Function, Reg, VReg};

use super::Facts;
use super::liveness::Segment;
use super::occupancy::Occupancy;
use super::registers::Class;
use super::survey::{Kind, Occurrence, Position};
use super::webs::Tally;

/// Costs are in loads, times the frequency of their place.
const COPY_COST: f32 = 0.5;
/// For the first use of a preserved register. Later users share it, and shrink-wrapping often lowers it.
const SAVE_COST: f32 = 0.6;
/// A value that can be made again needs no store, and making it is cheaper than a load.
const REPEATABLE_WORTH: f32 = 0.5;
const MAX_CUTS: u8 = 4;
const MAX_CLIMB: usize = 12;
const MAX_GAP_STEPS: usize = 48;
const MAX_WISH_LENGTH: u32 = 400;
/// About how many positions a packet and the next take.
const NEAR: Position = 12;

#[derive(Clone, Copy)]
struct Piece {
    web: VReg,
    start: Position,
    end: Position,
    worth: f32,
    /// How many times it has been cut. `MAX_CUTS` if it cannot be again.
    cuts: u8,
    /// The one register that it may have, if it is particular.
    only: PhysReg,
}

#[derive(Clone, Copy)]
pub struct Home {
    pub web: VReg,
    pub start: Position,
    pub end: Position,
    pub register: PhysReg,
}

#[derive(Clone, Copy, Default)]
struct WebPlan {
    /// Its home everywhere, if it has one such.
    whole: PhysReg,
    latest: PhysReg,
    /// Otherwise, in [`Plan::homes`].
    homes: Span,
    priority: f32,
}

#[derive(Default)]
pub struct Plan {
    webs: Table<VReg, WebPlan>,
    homes: Vec<Home>,
    pub occupancy: Occupancy,
    /// All the units that are some web's home.
    pub used: UnitSet,
    /// It comes from [`Self::follow_hints`], so having no home says nothing about a value.
    pub is_sketch: bool,

    /// The registers that fixed operands will ask for, which others avoid if it costs them nothing.
    wishes: Occupancy,
    pieces: Vec<Piece>,
    /// A priority's bits, then the complement of an index in `pieces`.
    first_round: Vec<u64>,
    queue: BinaryHeap<u64>,
    /// How often each loop is entered.
    entries: Table<Loop, f32>,
    /// For each bank, the loops that have too few of its registers, outer ones first.
    crowded: Vec<Vec<(Position, Position, Loop)>>,
    pressure: Vec<i32>,
    claim: Vec<Segment>,
    gaps: Vec<(Position, Position, Loop)>,
}

impl Plan {
    fn reset(&mut self, function: &Function, end: Position) {
        self.webs.reset(function.vregs.len(), WebPlan::default());
        self.homes.clear();
        self.used = UnitSet::EMPTY;
        self.occupancy.reset(end);
    }

    /// The cheapest plan: the home of a value that an operand wants in a certain register is that register, whatever
    /// else may want it, and no other value has one.
    pub fn follow_hints(&mut self, facts: Facts, function: &Function) {
        self.reset(function, 0);
        self.is_sketch = true;
        for at in facts.survey.occurrences.iter().filter(|at| at.kind == Kind::Use) {
            if let Some(register) = at.hint.as_physical()
                && facts.registers.classes[function.vregs[at.value].class].contains(register)
                && let &[only] = facts.liveness.segments(at.value)
                && !facts.survey.has_hazard(only.start, only.end)
            {
                self.webs[at.value].whole = register;
            }
        }
    }

    pub fn compute(&mut self, facts: Facts, function: &Function) {
        self.reset(function, facts.survey.end());
        self.is_sketch = false;
        self.pieces.clear();
        self.wishes.reset(facts.survey.end());
        self.crowded.resize(facts.isa.classes.len(), Vec::new());
        self.crowded.iter_mut().for_each(Vec::clear);
        if !facts.survey.loops.is_empty() {
            self.find_crowded_loops(facts, function);
        }
        for web in function.vregs.keys().filter(|&value| facts.webs.of(value) == value) {
            let segments = facts.webs.segments(web);
            let (Some(first), Some(last)) = (segments.first(), segments.last()) else { continue };
            let Tally { weight, wish, .. } = facts.webs.tally(web);
            let worth = worth(facts, web, weight);
            if worth == 0.0 && !facts.survey.is_stored(web) {
                continue;
            }
            let length = segments.iter().map(|segment| segment.end - segment.start).sum();
            let piece = Piece { web, start: first.start, end: last.end, worth, cuts: 0, only: PhysReg::NONE };
            let key = self.add(piece, length);
            self.first_round.push(key);
            self.webs[web].priority = priority(worth, length);
            if length <= MAX_WISH_LENGTH
                && let Some(register) = wish.as_physical()
                && !facts.survey.has_hazard(first.start, first.end)
            {
                self.wishes.take(first.start, first.end, facts.registers.units[register]);
            }
        }
        self.first_round.sort_unstable();
        while let Some(key) =
            if self.queue.peek() > self.first_round.last() { self.queue.pop() } else { self.first_round.pop() }
        {
            self.place(facts, function, self.pieces[!(key as u32) as usize]);
        }
        self.homes.sort_unstable_by_key(|home| u64::from(home.web.0) << 32 | u64::from(home.start));
        for (index, home) in self.homes.iter().enumerate().rev() {
            let span = &mut self.webs[home.web].homes;
            *span = Span { start: index as u32, len: span.len + 1 };
        }
    }

    fn add(&mut self, piece: Piece, length: u32) -> u64 {
        self.pieces.push(piece);
        u64::from(priority(piece.worth, length).to_bits()) << 32 | u64::from(!(self.pieces.len() as u32 - 1))
    }

    fn enqueue(&mut self, piece: Piece) {
        if piece.worth > 0.0 {
            let key = self.add(piece, piece.end - piece.start);
            self.queue.push(key);
        }
    }

    fn find_crowded_loops(&mut self, facts: Facts, function: &Function) {
        let Facts { survey, registers, .. } = facts;
        let loops = &survey.loops;
        self.entries.clear();
        for id in loops.iter() {
            let outside =
                survey.cfg.predecessors(loops.header(id)).iter().filter(|from| !loops.contains(id, from.block));
            let frequencies = outside.map(|from| {
                function.blocks[from.block].frequency * function.edges(from.block)[from.edge as usize].probability
            });
            self.entries.push(frequencies.sum::<f32>().min(1e15));
        }
        let mut peaks = Table::<Loop, u32>::default();
        let mut banks = SmallVec::<[bool; 32]>::from_elem(false, registers.classes.len());
        function.vregs.values().iter().for_each(|info| banks[registers.classes[info.class].bank] = true);
        for (bank, class) in
            registers.classes.iter().filter(|(id, class)| class.bank == id.index() && banks[class.bank])
        {
            self.pressure.clear();
            self.pressure.resize(survey.end() as usize + 1, 0);
            for (value, info) in function.vregs.iter() {
                let own = &registers.classes[info.class];
                if own.bank == bank.index() {
                    for segment in facts.liveness.segments(value) {
                        self.pressure[segment.start as usize] += own.width;
                        self.pressure[segment.end as usize] -= own.width;
                    }
                }
            }
            peaks.reset(loops.len(), 0);
            let mut live = 0;
            for &block in loops.order() {
                let range = survey.block_range(block);
                let mut peak = 0;
                for change in &self.pressure[range.start as usize..range.end as usize] {
                    live += change;
                    peak = peak.max(live);
                }
                if let Some(id) = loops.innermost(block) {
                    peaks[id] = peaks[id].max(peak as u32);
                }
            }
            for id in loops.iter().rev() {
                if let Some(parent) = loops.parent(id) {
                    peaks[parent] = peaks[parent].max(peaks[id]);
                }
                let range = survey.loop_range(id);
                let calls = survey.crossing_cost(class.units & !registers.preserved, &range);
                let room = if calls > 2.0 * self.entries[id] { class.units & registers.preserved } else { class.units };
                if peaks[id] >= room.len() {
                    self.crowded[bank.index()].push((range.start, range.end, id));
                }
            }
            self.crowded[bank.index()].sort_unstable();
        }
    }

    fn place(&mut self, facts: Facts, function: &Function, piece: Piece) {
        let occurrences = within(facts.webs.occurrences(piece.web), piece.start..piece.end);
        self.find_claim(facts, function, piece, occurrences);
        let Some(register) = self.choose(facts, function, piece, occurrences) else {
            if piece.cuts < MAX_CUTS {
                self.cut(facts, piece, occurrences);
            } else if !piece.only.is_none() && facts.survey.is_stored(piece.web) {
                // It waits until its neighbors have their own registers back, or each would push out the next.
                self.enqueue(Piece { worth: piece.worth * 0.3, only: PhysReg::NONE, ..piece });
            }
            return;
        };
        let units = facts.registers.units[register];
        self.used |= units;
        self.webs[piece.web].latest = register;
        for segment in &self.claim {
            self.occupancy.take(segment.start, segment.end, units);
        }
        if piece.cuts == 0 && self.gaps.is_empty() {
            self.webs[piece.web].whole = register;
            return;
        }
        let web = piece.web;
        self.homes.extend(self.claim.iter().map(|&Segment { start, end }| Home { web, start, end, register }));
        while let Some((start, end, id)) = self.gaps.pop() {
            let worth = self.entries[id] * if facts.survey.is_stored(web) { 1.5 } else { 0.1 };
            // Gaps nest, so marking the whole of each would be quadratic.
            self.wishes.take(start, end.min(start + MAX_WISH_LENGTH), units);
            self.enqueue(Piece { web, start, end, worth, cuts: MAX_CUTS, only: register });
        }
    }

    /// Lists the segments that the piece needs, and the crowded loops that it only passes through.
    fn find_claim(&mut self, facts: Facts, function: &Function, piece: Piece, occurrences: &[Occurrence]) {
        self.claim.clear();
        self.gaps.clear();
        let crowded = &self.crowded[facts.registers.classes[function.vregs[piece.web].class].bank];
        let segments = facts.webs.segments(piece.web);
        let segments = &segments[segments.partition_point(|segment| segment.end <= piece.start)..];
        let mut steps = if piece.cuts < MAX_CUTS && !crowded.is_empty() { MAX_GAP_STEPS } else { 0 };
        for segment in segments.iter().take_while(|segment| segment.start < piece.end) {
            let (mut start, end) = (segment.start.max(piece.start), segment.end.min(piece.end));
            let mut from = start;
            while steps > 0
                && from < end
                && from <= facts.survey.block_range(facts.survey.block_at(end - 1)).start
                && let Some(&gap) = crowded.get(crowded.partition_point(|gap| gap.0 < from)).filter(|gap| gap.0 < end)
            {
                steps -= 1;
                from = gap.0 + 1;
                let next = || occurrences.get(occurrences.partition_point(|at| at.position < gap.0));
                if gap.1 <= end && next().is_none_or(|next| next.position >= gap.1) {
                    self.claim.extend((start < gap.0).then_some(Segment { start, end: gap.0 }));
                    self.gaps.push(gap);
                    (start, from) = (gap.1, gap.1);
                }
            }
            self.claim.extend((start < end).then_some(Segment { start, end }));
        }
    }

    fn choose(&self, facts: Facts, function: &Function, piece: Piece, occurrences: &[Occurrence]) -> Option<PhysReg> {
        let Facts { survey, registers, .. } = facts;
        let class = &registers.classes[function.vregs[piece.web].class];
        let mut taken = piece.only.get().map_or(UnitSet::EMPTY, |only| !registers.units[only]);
        for segment in &self.claim {
            taken |= self.occupancy.taken(segment.start, segment.end);
            if (class.units & !taken).is_empty() {
                return None;
            }
        }
        let mut crossings = SmallVec::<[(UnitSet, f32); 12]>::new();
        for segment in self.claim.iter().filter(|segment| survey.has_hazard(segment.start, segment.end)) {
            if crossings.is_empty() {
                crossings.extend(survey.hazards.iter().map(|hazard| (hazard.units, 0.0)));
            }
            for (hazard, crossing) in survey.hazards.iter().zip(&mut crossings) {
                crossing.1 += hazard.cost(segment.start, segment.end);
            }
        }
        if !crossings.is_empty() {
            crossings.retain(|crossing| crossing.1 > 0.0);
        }

        let mut hints = SmallVec::<[(PhysReg, f32); 8]>::new();
        let mut add_hint = |register: PhysReg, weight: f32| {
            if !register.is_none() && class.contains(register) && !registers.units[register].overlaps(taken) {
                match hints.iter_mut().find(|hint| hint.0 == register) {
                    Some(hint) => hint.1 += weight,
                    None => hints.push((register, weight)),
                }
            }
        };
        add_hint(self.webs[piece.web].latest, piece.worth * 0.01);
        let hinting = if facts.webs.tally(piece.web).has_hints { occurrences } else { &[] };
        for at in hinting.iter().filter(|at| !at.hint.is_none()) {
            if let Kind::Part(part) = at.kind {
                add_hint(self.counterpart(facts, class, at.hint, part).unwrap_or_default(), at.weight * COPY_COST);
                continue;
            }
            let partner = at.hint.as_virtual().map(|other| self.webs[facts.webs.of(other)].latest);
            let saving = if at.kind == Kind::Clash { -COPY_COST } else { COPY_COST };
            add_hint(partner.or(at.hint.as_physical()).unwrap_or_default(), at.weight * saving);
        }

        let unsaved = registers.preserved & !self.used;
        let scale = if survey.is_stored(piece.web) { 1.0 } else { REPEATABLE_WORTH * 0.6 };
        let crossing = |units: UnitSet| -> f32 {
            scale * crossings.iter().filter(|other| other.0.overlaps(units)).map(|other| other.1).sum::<f32>()
        };
        let cost = |units: UnitSet| crossing(units) + if units.overlaps(unsaved) { SAVE_COST } else { 0.0 };
        let mut best = (f32::INFINITY, PhysReg::NONE);
        for &(register, saving) in &hints {
            let cost = cost(registers.units[register]) - saving;
            if cost < best.0 {
                best = (cost, register);
            }
        }
        // A register with no hint costs nothing at best, and wins a tie.
        if best.0 >= 0.0 {
            let wished = self.claim.first().map_or(UnitSet::EMPTY, |first| self.wishes.taken(first.start, first.end));
            let hinted = hints.iter().fold(taken, |all, hint| all | registers.units[hint.0]);
            let mut other = (f32::INFINITY, PhysReg::NONE);
            // Two values in one register stay in order, though packets might have held them the other way round.
            let near = match (&facts.isa.packet, &self.claim[..]) {
                (Some(_), [first, ..]) => {
                    self.occupancy.taken(first.start.saturating_sub(NEAR), (first.end + NEAR).min(survey.end()))
                }
                _ => UnitSet::EMPTY,
            };
            let crossed = crossings.iter().fold(UnitSet::EMPTY, |all, crossing| all | crossing.0);
            if let Some(free) = class.first_outside(hinted | crossed | unsaved | wished | near) {
                return Some(free);
            }
            for &(register, units) in class.order.iter().filter(|(_, units)| !units.overlaps(hinted)) {
                let cost = cost(units) + if units.overlaps(wished) { (piece.worth * 0.01).min(0.1) } else { 0.0 };
                let cost = cost + if units.overlaps(near) { (piece.worth * 0.002).min(0.02) } else { 0.0 };
                if cost < other.0 {
                    other = (cost, register);
                }
            }
            best = if best.0 < other.0 { best } else { other };
        }
        let units = registers.units[best.1.get()?];
        let limit = if piece.cuts < MAX_CUTS { 0.6 * piece.worth } else { piece.worth };
        let is_worth_saving = !units.overlaps(unsaved) || piece.worth > SAVE_COST;
        (crossing(units) <= limit && is_worth_saving).then_some(best.1)
    }

    /// The register of `class` that is this part of where `other` is likely to be, or has that as this part.
    fn counterpart(&self, facts: Facts, class: &Class, other: Reg, part: u8) -> Option<PhysReg> {
        let web = facts.webs.of(other.as_virtual()?);
        let wish = || facts.webs.occurrences(web).iter().take(4).find_map(|at| at.hint.as_physical());
        let theirs = self.webs[web].latest.get().or_else(wish)?;
        let part_of = |register: PhysReg| facts.isa.registers[register].parts.get(usize::from(part)).copied();
        part_of(theirs).or_else(|| class.order.iter().map(|entry| entry.0).find(|&own| part_of(own) == Some(theirs)))
    }

    fn cut(&mut self, facts: Facts, piece: Piece, mut occurrences: &[Occurrence]) {
        let (survey, web) = (facts.survey, piece.web);
        let mut done = piece.start;
        while let Some(first) = occurrences.first() {
            let block = survey.block_at(first.position);
            let clip = |range: Range<Position>| range.start.max(piece.start)..range.end.min(piece.end);
            let around = std::iter::successors(survey.loops.innermost(block), |&id| survey.loops.parent(id));
            let chosen = around
                .take(if piece.cuts + 1 < MAX_CUTS { MAX_CLIMB } else { 1 })
                .map(|id| (id, clip(survey.loop_range(id))))
                .take_while(|(_, range)| range.start >= done && *range != (piece.start..piece.end))
                .last();
            let end = chosen.as_ref().map_or(survey.block_range(block).end, |(_, range)| range.end);
            let (inside, rest) = occurrences.split_at(occurrences.partition_point(|at| at.position < end));
            let gaining = inside.iter().filter(|at| at.gains(survey.is_stored(web)));
            let worth = worth(facts, web, gaining.map(|at| at.weight).sum());
            if let Some((id, range)) = chosen {
                let worth = (worth - self.entries[id]).max(0.1 * worth);
                let cuts = (piece.cuts + 1).min(MAX_CUTS - 1);
                self.enqueue(Piece { web, start: range.start, end, worth, cuts, only: PhysReg::NONE });
            } else {
                // One load or store remains; a lone occurrence still needs a register for a moment.
                let (start, end) = (first.position, inside[inside.len() - 1].position + 1);
                let worth = (worth - first.weight).max(0.3 * worth);
                if inside.len() > 1 || matches!(first.kind, Kind::Use | Kind::Def) && survey.is_stored(web) {
                    self.enqueue(Piece { web, start, end, worth, cuts: MAX_CUTS, only: PhysReg::NONE });
                }
            }
            (done, occurrences) = (end, rest);
        }
    }

    /// Where a web should be at a position, if in a register.
    #[inline]
    pub fn home(&self, web: VReg, position: Position) -> Option<PhysReg> {
        let plan = &self.webs[web];
        plan.whole.get().or_else(|| {
            (plan.homes.len > 0).then_some(())?;
            let homes = &self.homes[plan.homes.range()];
            let home = homes.get(homes.partition_point(|home| home.end <= position))?;
            (home.start <= position).then_some(home.register)
        })
    }

    /// Visits the parts of a segment in which the web has a home.
    pub fn for_each_home(&self, web: VReg, segment: Segment, mut visit: impl FnMut(Segment, PhysReg)) {
        let plan = &self.webs[web];
        if let Some(register) = plan.whole.get() {
            return visit(segment, register);
        }
        let homes = &self.homes[plan.homes.range()];
        let homes = &homes[homes.partition_point(|home| home.end <= segment.start)..];
        for home in homes.iter().take_while(|home| home.start < segment.end) {
            visit(Segment { start: home.start.max(segment.start), end: home.end.min(segment.end) }, home.register);
        }
    }

    pub fn priority(&self, web: VReg) -> f32 {
        self.webs[web].priority
    }
}

/// What a register saves over memory, at occurrences of this total weight.
fn worth(facts: Facts, web: VReg, weight: f32) -> f32 {
    weight * if facts.survey.is_stored(web) { 1.0 } else { REPEATABLE_WORTH }
}

/// Dividing by the whole length would let a short cold piece block a long hot one, though the walk can always make
/// room in cold code at little cost.
fn priority(worth: f32, length: u32) -> f32 {
    worth / (length as f32 + 8.0).sqrt()
}

pub fn within(occurrences: &[Occurrence], range: Range<Position>) -> &[Occurrence] {
    if let (Some(first), Some(last)) = (occurrences.first(), occurrences.last())
        && range.start <= first.position
        && last.position < range.end
    {
        return occurrences;
    }
    let rest = &occurrences[occurrences.partition_point(|at| at.position < range.start)..];
    &rest[..rest.partition_point(|at| at.position < range.end)]
}

//! Allocates one bank after the other, each on its own flow graph.
//!
//! The fewer registers a kernel has, the more waves run at once, so each value takes the lowest that are free. It
//! stays there all its life, since a move under a mask would leave the waiting lanes behind. Registers that are copied
//! to each other are first joined into groups, word by word, which also builds tuples in place. If a bank is too small,
//! the groups that are used least for their length live in [memory](super::spill).

use tenonc_ir::{Block, Error, Result, Table, Type};
use tenonc_isa::{Bank, Isa, PhysReg};
use tenonc_mir::{Function, VReg};

use super::ranges::{Range, Ranges};
use super::structurize::Flows;
use super::words::Parts;
use super::{Lanes, spill};
use crate::calls::Names;

/// Places from this one on are words of memory.
pub(super) const MEMORY: u16 = 1024;
/// The last vector registers, where values that live in memory stay for one instruction. One more holds an address.
const SPILL_AREA: u16 = 10;

/// A machine's registers by their numbers, and their roles in `convention c`.
pub struct RegisterFile {
    /// By number, each with how many words it has.
    registers: Vec<Vec<(usize, PhysReg)>>,
    pub first_vector: u16,
    /// Past the last scalar register that holds values.
    scalar_end: u16,
    pub stack_pointer: u16,
    pub usual_mask: u16,
    pub scalar_spill_area: std::ops::Range<u16>,
    preserved: Vec<bool>,
}

impl RegisterFile {
    pub fn new(isa: &Isa) -> Result<Self> {
        let (names, number) = (Names(isa), |id: &PhysReg| isa.registers[*id].number);
        let mut registers = vec![Vec::new(); MEMORY.into()];
        isa.registers.iter().for_each(|(id, it)| registers[usize::from(it.number % MEMORY)].push((it.words(), id)));
        let vectors = isa.registers.values().iter().filter(|it| it.bank() == Bank::Vector);
        let mut preserved = vec![false; MEMORY.into()];
        names.list("c.preserved")?.iter().for_each(|id| preserved[usize::from(number(id))] = true);
        let (area, usual_mask) = (names.list("c.spill_area")?, number(&names.list("c.usual_mask")?[0]));
        Ok(Self {
            registers,
            first_vector: vectors.map(|it| it.number).min().unwrap_or(MEMORY),
            scalar_end: usual_mask,
            stack_pointer: number(&names.list("c.stack_pointer")?[0]),
            usual_mask,
            scalar_spill_area: number(&area[0])..number(&area[0]) + area.len() as u16,
            preserved,
        })
    }

    pub fn bank(&self, number: u16) -> Bank {
        if number >= self.first_vector { Bank::Vector } else { Bank::Scalar }
    }

    /// The register that begins at `number`, or `NONE`.
    pub fn get(&self, number: u16, words: usize) -> PhysReg {
        let found = self.registers.get(usize::from(number)).and_then(|all| all.iter().find(|it| it.0 == words));
        found.map_or(PhysReg::NONE, |found| found.1)
    }

    pub fn is_preserved(&self, number: u16) -> bool {
        self.preserved[usize::from(number)]
    }

    /// The step from one tuple of this size to the next.
    pub(super) fn alignment(&self, bank: Bank, words: usize) -> u16 {
        let first = if bank == Bank::Vector { self.first_vector } else { 0 };
        (1..16).find(|step| !self.get(first + step, words).is_none()).unwrap_or(1)
    }
}

/// What is left to the target. In a `COPY`, an address stands for the word of memory that its displacement numbers:
/// of the stack if the other operand is a vector register, and otherwise of the lanes of `holders`.
#[derive(Default)]
pub struct Allocation {
    pub spilled_scalars: u32,
    pub spilled_vectors: u32,
    /// The vector registers whose lanes hold scalars, active or not.
    pub holders: Vec<PhysReg>,
    /// Free for an address, if anything is spilled to the stack.
    pub scratch: PhysReg,
}

#[derive(Default)]
struct Group {
    words: Vec<Range>,
    members: Vec<VReg>,
    weight: f32,
    is_mask: bool,
    /// The roots that it has copies with, and its own place relative to each one's.
    partners: Vec<(VReg, i32)>,
}

struct Assignment<'a> {
    file: &'a RegisterFile,
    bank: Bank,
    parts: &'a Parts,
    clobbered: &'a [bool],
    /// By the first root of each.
    groups: Table<VReg, Group>,
    /// Each root's group, and its first word in that.
    positions: Table<VReg, (VReg, u16)>,
    ranges: Ranges,
}

/// Where a bank's groups have gone.
struct Attempt {
    places: Table<VReg, Option<u16>>,
    occupied: Vec<Range>,
    holders: Vec<u16>,
    /// Past the highest register that is taken.
    top: u16,
}

pub(super) fn run(
    isa: &Isa,
    target: &dyn Lanes,
    parts: &Parts,
    flows: &Flows,
    function: &mut Function,
) -> Result<Allocation> {
    let (file, (vector_count, has_caller)) = (target.registers(), target.limits(function.symbol));
    let (mut allocation, clobbered) = (Allocation::default(), target.clobbered(function.symbol));
    for bank in [Bank::Scalar, Bank::Vector] {
        let mut predecessors = vec![Vec::new(); function.blocks.len()];
        for block in function.blocks.keys() {
            let mut note = |target: Block| predecessors[target.index()].push(block);
            match bank {
                Bank::Scalar => function.edges(block).iter().for_each(|edge| note(edge.target)),
                Bank::Vector => flows[block.index()].iter().for_each(|&target| note(target)),
            }
        }
        let assignment = Assignment::new(
            file,
            &clobbered,
            bank,
            function,
            parts,
            Ranges::compute(isa, function, parts, bank, &predecessors),
        );
        let (all, area) = match bank {
            Bank::Scalar => (0..file.scalar_end, file.scalar_spill_area.clone()),
            Bank::Vector => {
                let end = file.first_vector + vector_count;
                (file.first_vector..end, end - SPILL_AREA - 1..end)
            }
        };
        // Saving a caller's scalar register would cost as much as spilling to begin with.
        let is_usable = |&number: &u16| {
            number != file.stack_pointer && !(bank == Bank::Scalar && has_caller && file.is_preserved(number))
        };
        let holders = if bank == Bank::Vector { allocation.spilled_scalars.div_ceil(isa.lanes) } else { 0 };
        let mut usable: Vec<u16> = all.filter(is_usable).collect();
        let mut attempt = assignment.fit(&usable, holders);
        if attempt.is_none() {
            usable.retain(|number| !area.contains(number));
            attempt = assignment.attempt(&usable, holders, &assignment.by_density(), true);
        }
        let attempt =
            attempt.ok_or_else(|| Error::new("the function has too many values to keep in scalar registers"))?;
        let spilled = (attempt.occupied.len() - usize::from(MEMORY)) as u32;
        let place = |root: VReg| {
            let (group, offset) = assignment.positions[root];
            attempt.places[group].map(|place| place + offset)
        };
        spill::rewrite(
            isa,
            file,
            (bank, parts),
            &place,
            area.start..area.end - u16::from(bank == Bank::Vector),
            function,
        )?;
        if bank == Bank::Scalar {
            allocation.spilled_scalars = spilled;
        } else {
            (allocation.spilled_vectors, allocation.scratch) = (spilled, file.get(area.end - 1, 1));
            allocation.holders = attempt.holders.iter().map(|&number| file.get(number, 1)).collect();
        }
    }
    Ok(allocation)
}

impl<'a> Assignment<'a> {
    fn new(
        file: &'a RegisterFile,
        clobbered: &'a [bool],
        bank: Bank,
        function: &Function,
        parts: &'a Parts,
        mut ranges: Ranges,
    ) -> Self {
        let groups = parts.0.keys().map(|root| Group {
            words: std::mem::take(&mut ranges.words[root]),
            members: vec![root],
            weight: ranges.weights[root],
            is_mask: function.vregs[root].ty == Type::I1,
            partners: Vec::new(),
        });
        let (groups, positions) = (groups.collect(), parts.0.keys().map(|root| (root, 0)).collect());
        let mut copies = std::mem::take(&mut ranges.copies);
        let mut this = Self { file, bank, parts, clobbered, groups, positions, ranges };
        copies.sort_by(|a, b| b.2.total_cmp(&a.2));
        for (to, from, _) in &copies {
            if to.fixed.is_none() && from.fixed.is_none() {
                this.join(
                    [to, from]
                        .map(|part| (this.positions[part.root].0, this.positions[part.root].1 + u16::from(part.first))),
                );
            }
        }
        for (own, other) in copies.iter().flat_map(|(to, from, _)| [(to, from), (from, to)]) {
            let (group, offset) = this.positions[own.root];
            let distance = i32::from(other.first) - i32::from(own.first) - i32::from(offset);
            this.groups[group].partners.push((other.root, distance));
        }
        this
    }

    /// Makes two words one, if the smaller of their groups fits inside the other that way.
    fn join(&mut self, mut words: [(VReg, u16); 2]) {
        words.sort_by_key(|&(group, _)| (self.groups[group].words.len(), self.groups[group].members.len()));
        let [(small, from), (large, to)] = words;
        let Some(offset) = to.checked_sub(from).filter(|_| small != large) else { return };
        let (inner, outer) =
            (&self.groups[small].words, self.groups[large].words.get(usize::from(offset)..).unwrap_or_default());
        let fits = inner.len() <= outer.len() && offset % self.file.alignment(self.bank, inner.len()) == 0;
        if fits && !inner.iter().zip(outer).any(|(a, b)| a.conflicts(b)) {
            let (small, group) = (std::mem::take(&mut self.groups[small]), &mut self.groups[large]);
            group.words[offset.into()..].iter_mut().zip(&small.words).for_each(|(own, other)| own.include(other));
            small.members.iter().for_each(|&root| self.positions[root] = (large, self.positions[root].1 + offset));
            group.members.extend(small.members);
            group.weight += small.weight;
        }
    }

    fn free_groups(&self) -> Vec<VReg> {
        let free =
            self.groups.iter().filter(|(id, group)| !group.words.is_empty() && self.parts.0[*id].fixed.is_none());
        free.map(|(id, _)| id).collect()
    }

    fn by_density(&self) -> Vec<VReg> {
        let mut order = self.free_groups();
        order.sort_by_cached_key(|&id| {
            let length: u32 = self.groups[id].words.iter().map(Range::length).sum();
            std::cmp::Reverse((self.groups[id].weight / length as f32).to_bits())
        });
        order
    }

    /// The best of a few orders that needs no memory.
    fn fit(&self, usable: &[u16], holders: u32) -> Option<Attempt> {
        let attempts = (0..if self.bank == Bank::Vector { 3 } else { 1 }).filter_map(|way| {
            let mut order = self.free_groups();
            order.sort_by_cached_key(|&id| {
                let Group { words, partners, .. } = &self.groups[id];
                let start = words.iter().filter_map(Range::start).min().unwrap_or(0);
                let is_free = partners.iter().all(|partner| self.parts.0[partner.0].fixed.is_none());
                match way {
                    0 => (is_free, !words.len(), start),
                    1 => (is_free, 0, start),
                    _ => (false, !words.len(), !words.iter().map(Range::length).sum::<u32>()),
                }
            });
            self.attempt(usable, holders, &order, false)
        });
        attempts.min_by_key(|attempt| attempt.top)
    }

    fn attempt(&self, usable: &[u16], holders: u32, order: &[VReg], may_spill: bool) -> Option<Attempt> {
        let places = self.parts.0.values().iter().map(|part| part.fixed).collect();
        let mut attempt =
            Attempt { places, occupied: vec![self.ranges.whole.clone(); MEMORY.into()], holders: Vec::new(), top: 0 };
        for &number in usable.iter().chain((self.bank == Bank::Scalar).then_some(&self.file.usual_mask)) {
            let is_safe = !self.clobbered[usize::from(number)];
            attempt.occupied[usize::from(number)] = if is_safe { Range::default() } else { self.ranges.calls.clone() };
        }
        for (id, group) in self.groups.iter().filter(|(_, group)| !group.words.is_empty()) {
            attempt.places[id].into_iter().for_each(|place| attempt.take(place, &group.words));
        }
        for _ in 0..holders {
            let whole = std::slice::from_ref(&self.ranges.whole);
            let place = usable.iter().copied().find(|&place| attempt.is_free(place, whole))?;
            attempt.take(place, whole);
            attempt.holders.push(place);
        }
        for &id in order {
            let Group { words, partners, is_mask, .. } = &self.groups[id];
            let alignment = self.file.alignment(self.bank, words.len());
            let wished = partners.iter().filter_map(|&(root, distance)| {
                let (group, offset) = self.positions[root];
                u16::try_from(i32::from(attempt.places[group]? + offset) + distance)
                    .ok()
                    .filter(|&place| place < MEMORY)
            });
            let mut places = wished.chain(is_mask.then_some(self.file.usual_mask)).chain(usable.iter().copied());
            let place = match places.find(|&place| place % alignment == 0 && attempt.is_free(place, words)) {
                Some(place) => place,
                None if may_spill => (MEMORY..u16::MAX - 16).find(|&place| attempt.is_free(place, words))?,
                None => return None,
            };
            attempt.take(place, words);
            attempt.places[id] = Some(place);
        }
        Some(attempt)
    }
}

impl Attempt {
    fn is_free(&self, place: u16, words: &[Range]) -> bool {
        self.occupied.iter().skip(place.into()).zip(words).all(|(taken, word)| !taken.conflicts(word))
    }

    fn take(&mut self, place: u16, words: &[Range]) {
        let end = usize::from(place) + words.len();
        self.occupied.resize(self.occupied.len().max(end), Range::default());
        self.occupied[place.into()..].iter_mut().zip(words).for_each(|(taken, word)| taken.include(word));
        self.top = self.top.max(end as u16);
    }
}

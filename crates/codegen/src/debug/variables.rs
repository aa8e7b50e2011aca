//! Goes through the final code once, and notes each stretch over which a variable stays in one place.
//!
//! A variable is looked at again only when its record changes, or a holder gains or loses a content that it needs.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenonc_ir::debug::Record;
use tenonc_ir::{SlotId, Table};
use tenonc_isa::PhysReg;
use tenonc_mir::debug::{Piece, Place, Variable};
use tenonc_mir::{Function, VReg};

use super::Source;
use super::assignments::{Assignments, Cursor, UNASSIGNED};
use super::contents::{Content, Contents, Held, Holder};

pub(super) struct Locator<'a> {
    pub function: &'a Function,
    pub records: &'a [Record],
    /// For each operand of each record.
    pub sources: Vec<SmallVec<[Source; 1]>>,
    pub slots: Table<SlotId, Option<(PhysReg, i64)>>,
    pub assignments: &'a Assignments,
}

/// What holds at the instruction that the walk has come to.
struct Moment<'a> {
    contents: Option<&'a Contents<'a>>,
    state: Vec<Held>,
    cursor: Cursor,
}

impl<'a> Locator<'a> {
    pub fn run(&self, contents: impl FnOnce() -> Option<Contents<'a>>, offsets: &[u32]) -> Vec<Variable> {
        let assignments = self.assignments;
        let needs_registers = self.sources.iter().flatten().any(|source| matches!(source, Source::Register(..)));
        let contents = needs_registers.then(contents).flatten();
        let watchers = contents.as_ref().map(|contents| self.watchers(contents)).unwrap_or_default();
        let watching = |content: Content| watchers.get(&content).into_iter().flatten().copied();
        let new = |known: &super::assignments::Variable| Variable {
            node: known.node,
            inlined_at: known.inlined_at,
            stretches: Vec::new(),
        };
        let mut variables: Vec<_> = assignments.variables.iter().map(new).collect();
        let mut now = Moment { contents: contents.as_ref(), state: Vec::new(), cursor: assignments.cursor() };
        let mut stale: Vec<usize> = (0..variables.len()).collect();
        let mut spans = offsets.array_windows();
        for &block in &self.function.layout {
            let insts = &self.function.blocks[block].insts;
            if let Some(entry) = now.contents.and_then(|contents| contents.entries[block].as_ref()) {
                now.state.resize(entry.len(), Held { content: Content::MAX, bytes: 0 });
                for (old, &new) in now.state.iter_mut().zip(entry).filter(|(old, new)| old != new) {
                    stale.extend(watching(std::mem::replace(old, new).content).chain(watching(new.content)));
                }
            }
            let mut origin = insts.iter().map(|inst| inst.origin).find(|&origin| assignments.knows(origin));
            for (inst, &[start, end]) in insts.iter().zip(&mut spans) {
                if let Some(origin) = assignments.knows(inst.origin).then_some(inst.origin).or(origin.take()) {
                    assignments.seek(&mut now.cursor, origin, |part| stale.push(assignments.parts[part].variable));
                }
                let mut update = |stale: &mut Vec<usize>, offset: u32, now: &Moment<'_>| {
                    stale.sort_unstable();
                    stale.dedup();
                    stale.drain(..).for_each(|number| self.update(number, &mut variables[number], offset, now));
                };
                if start < end {
                    update(&mut stale, start, &now);
                }
                if let Some(contents) = now.contents.filter(|_| !now.state.is_empty()) {
                    let mut holders = SmallVec::<[(usize, Held); 16]>::new();
                    contents.step(inst, &mut now.state, |holder, old| holders.push((holder, old)));
                    let changed = holders.iter().flat_map(|&(holder, old)| [old.content, now.state[holder].content]);
                    stale.extend(changed.flat_map(watching));
                    // A debugger looks at a caller from its call's last byte, when the callee has had its way.
                    if end - start > 1 && contents.is_call(inst) {
                        let after = now.state.clone();
                        holders.iter().for_each(|&(holder, _)| now.state[holder].bytes = 0);
                        update(&mut stale.clone(), end - 1, &now);
                        now.state = after;
                    }
                }
            }
        }
        let end = offsets.last().copied().unwrap_or(0);
        variables
            .iter_mut()
            .filter_map(|variable| variable.stretches.last_mut())
            .for_each(|last| last.0.end = last.0.end.min(end));
        variables
    }

    /// For each content, the variables that may be made of it.
    fn watchers(&self, contents: &Contents<'_>) -> FxHashMap<Content, SmallVec<[usize; 2]>> {
        let mut watchers = FxHashMap::<_, SmallVec<_>>::default();
        for (sources, &part) in self.sources.iter().zip(&self.assignments.record_parts) {
            let variable = self.assignments.parts[part as usize].variable;
            for source in sources {
                let &Source::Register(value, _) = source else { continue };
                for &(_, content) in contents_of(contents, value) {
                    let watching = watchers.entry(content).or_default();
                    if watching.last() != Some(&variable) {
                        watching.push(variable);
                    }
                }
            }
        }
        watchers
    }

    /// The stretch that is still open ends at `u32::MAX`.
    fn update(&self, number: usize, variable: &mut Variable, offset: u32, now: &Moment<'_>) {
        let piece = |part: usize| {
            let assigned = Some(now.cursor.records[part]).filter(|&record| record != UNASSIGNED);
            let record = self.assignments.parts[part].home.or(assigned)? as usize;
            let operands = self.sources[record].iter().map(|&source| self.place(source, now)).collect::<Option<_>>()?;
            Some(Piece {
                expression: self.records[record].expression,
                operands,
                is_address: self.records[record].is_address,
            })
        };
        let pieces: SmallVec<_> = self.assignments.variables[number].parts.clone().filter_map(piece).collect();
        match variable.stretches.last_mut().filter(|last| last.0.end == u32::MAX) {
            Some(open) if open.1 == pieces => return,
            Some(open) => open.0.end = offset,
            None => {}
        }
        if !pieces.is_empty() {
            variable.stretches.push((offset..u32::MAX, pieces));
        }
    }

    fn place(&self, source: Source, now: &Moment<'_>) -> Option<Place> {
        let (value, bits) = match source {
            Source::Register(value, bits) => (value, bits),
            Source::SlotAddress(slot, offset) => {
                return self.slots[slot].map(|(base, start)| Place::Sum(base, start + offset));
            }
            Source::Constant(bits) => return Some(Place::Constant(bits)),
            Source::Unknown => return None,
        };
        let contents = now.contents?;
        let wanted = contents_of(contents, value);
        let has_it =
            |held: &Held| u32::from(held.bytes) * 8 >= bits && wanted.binary_search(&(value, held.content)).is_ok();
        let candidates = now.state.iter().zip(&contents.holders).filter(|(held, _)| has_it(held));
        match *candidates.map(|(_, holder)| holder).max_by_key(|holder| contents.durability(**holder))? {
            Holder::Register(register) => Some(Place::Register(register, bits)),
            Holder::Slot(slot) => self.slots[slot].map(|(base, offset)| Place::Memory(base, offset, bits)),
        }
    }
}

fn contents_of<'a>(contents: &'a Contents<'_>, value: VReg) -> &'a [(VReg, Content)] {
    let from = &contents.values[contents.values.partition_point(|entry| entry.0 < value)..];
    &from[..from.partition_point(|entry| entry.0 == value)]
}

//! Which record says what each variable is, at each instruction of a function as read.
//!
//! A record holds until another for the same bits of the variable. Where paths meet, it holds if it does on all.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tenonc_ir::cfg::Cfg;
use tenonc_ir::debug::{Graph, NodeId, Record, split_fragment};
use tenonc_ir::{Block, Function, Table, Value};

/// In place of a record's number: nothing is known.
pub const UNASSIGNED: u32 = u32::MAX;

/// Some bits of one inlined copy of a variable.
pub struct Part {
    pub variable: usize,
    bits: Range<u64>,
    /// The record that gives its address for the whole function.
    pub home: Option<u32>,
}

pub struct Variable {
    pub node: NodeId,
    pub inlined_at: NodeId,
    /// Lowest first.
    pub parts: Range<usize>,
}

#[derive(Clone, Copy)]
struct Step {
    position: (Block, Value),
    part: u32,
    /// The first record that says the same.
    record: u32,
}

#[derive(Default)]
pub struct Assignments {
    pub variables: Vec<Variable>,
    pub parts: Vec<Part>,
    /// For each record, the part that it is about.
    pub record_parts: Vec<u32>,
    /// Sorted by position.
    steps: Vec<Step>,
    blocks: Table<Value, Block>,
    /// For each block that is reached, the record of each part on entry.
    entries: Table<Block, Option<Vec<u32>>>,
}

/// The assignments at one instruction.
pub struct Cursor {
    pub records: Vec<u32>,
    position: (Block, Value),
    next_step: usize,
}

impl Assignments {
    pub fn new(graph: Graph<'_>, records: &[Record], function: &Function) -> Self {
        let mut this = Self { record_parts: vec![0; records.len()], ..Self::default() };
        this.find_parts(graph, records);
        let mut known = FxHashMap::default();
        for ((number, record), &part) in (0..).zip(records).zip(&this.record_parts) {
            if !record.is_address && !this.overlapping(part as usize).any(|other| this.parts[other].home.is_some()) {
                let words = graph.get(record.expression).map(|expression| expression.words());
                let first = *known.entry((part, words, &record.operands)).or_insert(number);
                this.steps.push(Step { position: record.position, part, record: first });
            }
        }
        if this.steps.is_empty() || this.parts.len() * function.block_count() > super::MAX_STATES {
            return this;
        }
        this.steps.sort_by_key(|step| step.position);
        this.blocks = function.values.values().iter().map(|inst| inst.block).collect();
        this.propagate(function);
        this
    }

    fn find_parts(&mut self, graph: Graph<'_>, records: &[Record]) {
        let describe = |(number, record): (usize, &Record)| {
            let bits = graph.get(record.expression).and_then(|expression| split_fragment(&expression.words()).1);
            let bits = bits.unwrap_or(0..u64::MAX);
            (record.inlined_at, record.variable, bits.start, bits.end, number)
        };
        let mut sorted: Vec<_> = records.iter().enumerate().map(describe).collect();
        sorted.sort_unstable();
        for group in sorted.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let first = self.parts.len();
            for same in group.chunk_by(|a, b| (a.2, a.3) == (b.2, b.3)) {
                same.iter().for_each(|entry| self.record_parts[entry.4] = self.parts.len() as u32);
                let home = same.iter().map(|entry| entry.4 as u32).find(|&number| records[number as usize].is_address);
                self.parts.push(Part { variable: self.variables.len(), bits: same[0].2..same[0].3, home });
            }
            self.variables.push(Variable { node: group[0].1, inlined_at: group[0].0, parts: first..self.parts.len() });
            // Of homes that overlap, the one with the whole variable or the most of it is kept.
            let mut by_size: Vec<_> =
                (first..self.parts.len()).filter(|&part| self.parts[part].home.is_some()).collect();
            by_size.sort_by_key(|&part| self.parts[part].bits.end - self.parts[part].bits.start);
            for part in by_size {
                if self.overlapping(part).any(|other| other != part && self.parts[other].home.is_some()) {
                    self.parts[part].home = None;
                }
            }
        }
    }

    /// It includes `part` itself.
    fn overlapping(&self, part: usize) -> impl Iterator<Item = usize> {
        let Part { variable, bits, .. } = &self.parts[part];
        let overlaps = |other: &Part| other.bits.start < bits.end && bits.start < other.bits.end;
        self.variables[*variable].parts.clone().filter(move |&other| other == part || overlaps(&self.parts[other]))
    }

    /// An entry only ever loses what it knows, so this ends after about as many rounds as loops are deep.
    fn propagate(&mut self, function: &Function) {
        let mut cfg = Cfg::default();
        cfg.compute_ir(function);
        self.entries.reset(function.block_count(), None);
        self.entries[Block::ENTRY] = Some(vec![UNASSIGNED; self.parts.len()]);
        let (mut cursor, mut is_stale) = (self.cursor(), vec![true; function.block_count()]);
        while cfg.order().iter().any(|block| is_stale[block.index()]) {
            for &block in cfg.order() {
                if !std::mem::take(&mut is_stale[block.index()]) {
                    continue;
                }
                cursor.position.0 = Block::NONE;
                self.go_to(&mut cursor, (block, Value::NONE), |_| {});
                for &successor in cfg.successors(block) {
                    let entry = self.entries[successor].get_or_insert_with(|| cursor.records.clone());
                    for (known, &arriving) in entry.iter_mut().zip(&cursor.records) {
                        if *known != arriving && *known != UNASSIGNED {
                            (*known, is_stale[successor.index()]) = (UNASSIGNED, true);
                        }
                    }
                }
            }
        }
    }

    /// One that is at no instruction yet.
    pub fn cursor(&self) -> Cursor {
        Cursor { records: vec![UNASSIGNED; self.parts.len()], position: Default::default(), next_step: 0 }
    }

    /// Whether `origin` is an instruction that [`Self::seek`] can go to.
    pub fn knows(&self, origin: Value) -> bool {
        self.blocks.get(origin).is_some_and(|block| !block.is_none())
    }

    /// Moves to just before `origin`, and reports each part whose record may have changed.
    pub fn seek(&self, cursor: &mut Cursor, origin: Value, changed: impl FnMut(usize)) {
        self.go_to(cursor, (self.blocks[origin], origin), changed);
    }

    fn go_to(&self, cursor: &mut Cursor, position: (Block, Value), mut changed: impl FnMut(usize)) {
        let Some(Some(entry)) = self.entries.get(position.0) else { return };
        let mut set = |records: &mut [u32], part: usize, record: u32| {
            if std::mem::replace(&mut records[part], record) != record {
                changed(part);
            }
        };
        if position.0 != cursor.position.0 {
            entry.iter().enumerate().for_each(|(part, &record)| set(&mut cursor.records, part, record));
            cursor.next_step = self.steps.partition_point(|step| step.position.0 < position.0);
        }
        // Code that has moved down its block sees the later state, so a block is gone through only once.
        cursor.position = position;
        while let Some(step) = self.steps.get(cursor.next_step).filter(|step| step.position <= position) {
            self.overlapping(step.part as usize).for_each(|part| set(&mut cursor.records, part, UNASSIGNED));
            set(&mut cursor.records, step.part as usize, step.record);
            cursor.next_step += 1;
        }
    }
}

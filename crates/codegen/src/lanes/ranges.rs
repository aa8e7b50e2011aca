//! Where each word of one bank's registers is live, and which value it holds there.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use tenonc_ir::{Block, Table};
use tenonc_isa::{Bank, Effects, Isa, Opcode};
use tenonc_mir::{Function, Role, VReg};

use super::words::{Part, Parts};

/// An instruction has this many points: it reads, it clobbers, it writes, and the next one begins.
const POINTS: u32 = 4;

/// Stretches of points that do not overlap, each with its end and a number for the value that is there.
#[derive(Clone, Default)]
pub(super) struct Range(BTreeMap<u32, (u32, u32)>);

impl Range {
    /// A value that no other is the same as.
    pub const OTHER: u32 = u32::MAX;

    fn overlapping(&self, start: u32, end: u32) -> impl Iterator<Item = (u32, u32, u32)> {
        let earlier = self.0.range(..end).rev().map(|(&start, &(end, value))| (start, end, value));
        earlier.take_while(move |other| other.1 > start)
    }

    pub fn add(&mut self, mut start: u32, mut end: u32, value: u32) {
        for (from, to, _) in self.overlapping(start, end).collect::<SmallVec<[_; 2]>>() {
            self.0.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        self.0.insert(start, (end, value));
    }

    pub fn include(&mut self, other: &Self) {
        other.0.iter().for_each(|(&start, &(end, value))| self.add(start, end, value));
    }

    /// Whether one register cannot hold both.
    pub fn conflicts(&self, other: &Self) -> bool {
        let (few, many) = if self.0.len() <= other.0.len() { (self, other) } else { (other, self) };
        few.0.iter().any(|(&start, &(end, value))| {
            many.overlapping(start, end).any(|found| found.2 != value || value == Self::OTHER)
        })
    }

    pub fn start(&self) -> Option<u32> {
        self.0.keys().next().copied()
    }

    pub fn length(&self) -> u32 {
        self.0.iter().map(|(start, (end, _))| end - start).sum()
    }
}

#[derive(Clone, Copy)]
struct Mention {
    block: Block,
    point: u32,
    /// For a write, the value.
    written: Option<u32>,
}

pub(super) struct Ranges {
    /// For each word of each root of the bank that is mentioned.
    pub words: Table<VReg, Vec<Range>>,
    /// How often each root is read or written.
    pub weights: Table<VReg, f32>,
    /// The two sides of each copy within the bank, and how often it runs.
    pub copies: Vec<(Part, Part, f32)>,
    pub calls: Range,
    pub whole: Range,
}

impl Ranges {
    pub fn compute(isa: &Isa, function: &Function, parts: &Parts, bank: Bank, predecessors: &[Vec<Block>]) -> Self {
        let mut mentions: Table<VReg, Vec<Vec<Mention>>> = parts.0.keys().map(|_| Vec::new()).collect();
        let (words, weights) = (parts.0.keys().map(|_| Vec::new()).collect(), parts.0.keys().map(|_| 0.0).collect());
        let mut ranges = Self { words, weights, copies: Vec::new(), calls: Range::default(), whole: Range::default() };
        let mut writes: Table<VReg, u32> = parts.0.keys().map(|_| 0).collect();
        for operand in function.blocks.values().iter().flat_map(|it| &it.insts).flat_map(|inst| function.operands(inst))
        {
            if let Some(part) = parts.of(operand).filter(|_| operand.as_reg().is_some_and(|it| it.role != Role::Use)) {
                writes[part.root] += u32::from(part.words);
            }
        }
        let (mut bounds, mut point, mut values) = (vec![0], 0, 0..);
        for (block, data) in function.blocks.iter() {
            for inst in &data.insts {
                point += POINTS;
                let operands = function.operands(inst);
                let own = |index: usize| parts.of(operands.get(index)?).filter(|part| part.bank == bank);
                let copy = own(0).zip(own(1)).filter(|it| inst.opcode == Opcode::COPY && it.1.modifiers.is_empty());
                ranges.copies.extend(copy.map(|(to, from)| (to, from, data.frequency)));
                // A copy of a word that never changes is the same value.
                let copied = copy.and_then(|(_, from)| {
                    let all = mentions[from.root].get(usize::from(from.first))?;
                    all.first()?.written.filter(|_| writes[from.root] <= parts.0[from.root].words.into())
                });
                for is_write in [false, true] {
                    for (index, operand) in operands.iter().enumerate() {
                        let (Some(part), Some(role)) = (own(index), operand.as_reg().map(|it| it.role)) else {
                            continue;
                        };
                        if is_write == (role != Role::Use) {
                            ranges.weights[part.root] += data.frequency;
                            mentions[part.root].resize(parts.0[part.root].words.into(), Vec::new());
                            for word in &mut mentions[part.root][part.first.into()..][..part.words.into()] {
                                let written = if is_write { copied.or_else(|| values.next()) } else { None };
                                word.push(Mention {
                                    block,
                                    point: point + if role == Role::Def { 2 } else { 0 },
                                    written,
                                });
                            }
                        }
                    }
                }
                if isa[inst.opcode].effects.contains(Effects::CALL) {
                    ranges.calls.add(point + 1, point + 2, Range::OTHER);
                }
            }
            point += POINTS;
            bounds.push(point);
        }
        ranges.whole.add(0, point, Range::OTHER);
        let mut walk = Walk { predecessors, bounds: &bounds, visits: vec![0; predecessors.len()], turn: 0 };
        for (root, words) in mentions.iter() {
            ranges.words[root] =
                words.iter().map(|word| walk.range(word, values.next().unwrap_or(Range::OTHER))).collect();
        }
        ranges
    }
}

struct Walk<'a> {
    predecessors: &'a [Vec<Block>],
    /// Where each block begins, and then the end.
    bounds: &'a [u32],
    /// The last turn in which each block's end was found to be live.
    visits: Vec<u32>,
    turn: u32,
}

impl Walk<'_> {
    /// Goes back from each read to the writes. `mixed` stands for whichever of several writes comes into a block.
    ///
    /// No path counts that begins before the first write: the wave can pass over a write, but then no lane reads it.
    fn range(&mut self, mentions: &[Mention], mixed: u32) -> Range {
        let mut range = Range::default();
        let writes: SmallVec<[Mention; 2]> = mentions.iter().copied().filter(|it| it.written.is_some()).collect();
        let Some(first) = writes.first() else { return range };
        let arriving = first.written.filter(|_| writes.len() == 1).unwrap_or(mixed);
        writes.iter().for_each(|write| {
            range.add(write.point, write.point / POINTS * POINTS + 3, write.written.unwrap_or(mixed))
        });
        self.turn += 1;
        let reads = mentions.iter().filter(|it| it.written.is_none());
        let mut pending: Vec<(Block, u32)> = reads.map(|read| (read.block, read.point + 1)).collect();
        while let Some((block, end)) = pending.pop() {
            let before = writes[..writes.partition_point(|write| write.point + 1 < end)].last();
            if let Some(write) = before.filter(|write| write.block == block) {
                range.add(write.point, end, write.written.unwrap_or(mixed));
                continue;
            }
            range.add(self.bounds[block.index()], end, arriving);
            for &from in self.predecessors[block.index()].iter().filter(|&&from| from >= first.block) {
                if std::mem::replace(&mut self.visits[from.index()], self.turn) != self.turn {
                    pending.push((from, self.bounds[from.index() + 1]));
                }
            }
        }
        range
    }
}

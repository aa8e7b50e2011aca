//! Decides the size of every branch, and with that the address of every block.
//!
//! Everything else is encoded once, beforehand, with gaps left for branches and padding. Branches start in their
//! first encoding and only grow. One growing can push the next out of range, round after round, so late rounds
//! demand a margin that doubles, which bounds their number.

use std::cell::RefCell;

use smallvec::SmallVec;
use tenonc_ir::{Block, Result, Table, bail};
use tenonc_isa::{Delay, Effects, Guard, Isa, Range};
use tenonc_mir::{Function, Input, Inst, Operand};

use crate::encode::{Encoded, Fixup, flip_operand, no_encoding};
use crate::memo::Memo;

const EXACT_ROUNDS: u32 = 12;

/// How much further than it must a branch is to reach in a round.
pub(crate) fn margin(round: u32) -> i64 {
    round.checked_sub(EXACT_ROUNDS).map_or(0, |late| 16i64 << late.min(32))
}

/// A place in the code, before sizes are known.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    /// The number of fixed bytes, and of gaps, before it.
    bytes: u32,
    gaps: u32,
}

#[derive(Clone, Copy)]
struct Gap {
    /// The number of fixed bytes before it.
    at: u32,
    size: u32,
    /// The total size of the gaps up to and including this one.
    shift: u32,
    filler: Filler,
}

#[derive(Clone, Copy)]
enum Filler {
    Padding { align_log2: u8 },
    Branch(Branch),
}

#[derive(Clone, Copy)]
struct Branch {
    block: Block,
    /// Its position in the block, and that of the label among its operands.
    inst: u32,
    label: u8,
    target: Block,
    encoding: u8,
    reach: Range,
    /// No encoding reaches the target.
    is_far: bool,
    /// The start of its packet, from which the distance counts.
    packet: Option<Position>,
    /// An operand that counts back to its producer, and how far.
    counted: Option<(u8, u8)>,
    /// Its bytes for some distance, if they are few and need no fixup.
    sample: Option<([u8; 8], i32)>,
}

#[derive(Default)]
pub(crate) struct Relaxer {
    /// All that is not a gap.
    pub fixed: Encoded,
    gaps: Vec<Gap>,
    blocks: Table<Block, Position>,
    scratch: Encoded,
    memo: RefCell<Memo>,
}

impl Relaxer {
    pub fn start(&mut self, function: &Function) {
        self.fixed.clear();
        self.memo.get_mut().use_features(function.features);
        (self.fixed.lacking, self.scratch.lacking) = (!function.features, !function.features);
        self.gaps.clear();
        self.blocks.reset(function.blocks.len(), Position::default());
    }

    pub fn features(&self) -> tenonc_isa::Features {
        !self.fixed.lacking
    }

    pub fn position(&self) -> Position {
        Position { bytes: self.fixed.bytes.len() as u32, gaps: self.gaps.len() as u32 }
    }

    /// After [`Self::relax`], the distance from the function's start.
    pub fn offset(&self, position: Position) -> u32 {
        position.bytes + position.gaps.checked_sub(1).map_or(0, |last| self.gaps[last as usize].shift)
    }

    pub fn block_offset(&self, block: Block) -> u32 {
        self.offset(self.blocks[block])
    }

    pub fn align(&mut self, align_log2: u8) {
        if align_log2 > 0 {
            self.add_gap(0, Filler::Padding { align_log2 });
        }
    }

    pub fn add_block(&mut self, block: Block, align_log2: u8) {
        self.align(align_log2);
        self.blocks[block] = self.position();
    }

    /// Adds the instruction at a position of a block.
    #[inline]
    pub fn add(&mut self, isa: &Isa, function: &Function, place: (Block, usize), inst: &Inst) -> Result<()> {
        let operands = function.operands(inst);
        // Only an instruction with a label has no encoding as it stands.
        if self.memo.get_mut().encode(isa, inst.opcode, operands, 0, &mut self.fixed).is_some() {
            return Ok(());
        }
        self.add_branch(isa, function, place, None, None)
    }

    /// Likewise, in the packet that starts at `packet`. An operand may be `counted` back to its producer.
    pub fn add_to_packet(
        &mut self,
        isa: &Isa,
        function: &Function,
        place: (Block, usize),
        packet: Position,
        counted: Option<(u8, u8)>,
    ) -> Result<()> {
        let inst = &function.blocks[place.0].insts[place.1];
        let memo = self.memo.get_mut();
        let encoding = match counted {
            None => memo.encode(isa, inst.opcode, function.operands(inst), 0, &mut self.fixed),
            Some(_) => memo.encode(isa, inst.opcode, &with_count(function.operands(inst), counted), 0, &mut self.fixed),
        };
        encoding.map_or_else(|| self.add_branch(isa, function, place, Some(packet), counted), |_| Ok(()))
    }

    fn add_branch(
        &mut self,
        isa: &Isa,
        function: &Function,
        (block, position): (Block, usize),
        packet: Option<Position>,
        counted: Option<(u8, u8)>,
    ) -> Result<()> {
        let inst = &function.blocks[block].insts[position];
        let found = function.operands(inst).iter().zip(0..).find_map(|(operand, index)| match *operand {
            Operand::Block(target) => Some((index, target)),
            _ => None,
        });
        let (label, target) = found.ok_or_else(|| no_encoding(isa, inst.opcode, function.operands(inst)))?;
        let (encoding, reach, is_far) = (0, Range::ANY, false);
        let mut branch = Branch {
            block,
            inst: position as u32,
            label,
            target,
            encoding,
            reach,
            is_far,
            packet,
            counted,
            sample: None,
        };
        let Some(size) = branch.choose(isa, function, 0, 0, self.memo.get_mut(), &mut self.scratch) else {
            return Err(no_encoding(isa, inst.opcode, function.operands(inst)));
        };
        self.add_gap(size, Filler::Branch(branch));
        Ok(())
    }

    fn add_gap(&mut self, size: u32, filler: Filler) {
        self.gaps.push(Gap { at: self.fixed.bytes.len() as u32, size, shift: 0, filler });
    }

    /// Settles all sizes. Returns false if it had to change the function, which must then be encoded anew.
    pub fn relax(&mut self, isa: &Isa, function: &mut Function) -> Result<bool> {
        for round in 0u32.. {
            self.place_gaps();
            let mut has_grown = false;
            for index in 0..self.gaps.len() {
                has_grown |= self.grow(isa, function, index, margin(round));
            }
            if !has_grown {
                break;
            }
        }
        let is_far = |gap: &Gap| match gap.filler {
            Filler::Branch(branch) if branch.is_far => Some(branch),
            _ => None,
        };
        let far: Vec<Branch> = self.gaps.iter().filter_map(is_far).collect();
        if !far.is_empty() {
            go_through_jumps(isa, function, &far)?;
        }
        Ok(far.is_empty())
    }

    fn place_gaps(&mut self) {
        let mut shift = 0;
        for gap in &mut self.gaps {
            if let Filler::Padding { align_log2 } = gap.filler {
                gap.size = (gap.at + shift).wrapping_neg() & ((1 << align_log2) - 1);
            }
            shift += gap.size;
            gap.shift = shift;
        }
    }

    fn distance(&self, isa: &Isa, gap: &Gap, target: Block) -> i64 {
        if let Filler::Branch(Branch { packet: Some(packet), .. }) = gap.filler {
            return i64::from(self.block_offset(target)) - i64::from(self.offset(packet));
        }
        let end = gap.at + gap.shift;
        i64::from(self.block_offset(target)) - i64::from(if isa.relative_to_end { end } else { end - gap.size })
    }

    fn grow(&mut self, isa: &Isa, function: &Function, index: usize, margin: i64) -> bool {
        let gap = &self.gaps[index];
        let Filler::Branch(mut branch) = gap.filler else { return false };
        let distance = self.distance(isa, gap, branch.target);
        let padded = distance + margin * distance.signum();
        if branch.is_far || branch.reach.contains(padded) {
            return false;
        }
        let size = match branch.choose(
            isa,
            function,
            padded,
            usize::from(branch.encoding) + 1,
            self.memo.get_mut(),
            &mut self.scratch,
        ) {
            Some(size) => size,
            None => {
                branch.is_far = true;
                // A guess at the jumps that it needs, so that its neighbours are seldom found to be far only later.
                3 * gap.size + 8
            }
        };
        self.gaps[index] = Gap { size, filler: Filler::Branch(branch), ..*gap };
        true
    }

    /// Joins the fixed bytes and the gaps.
    pub fn finish(&self, isa: &Isa, function: &Function) -> Result<Encoded> {
        let size = self.offset(self.position()) as usize;
        let mut output = Encoded {
            bytes: Vec::with_capacity(size + 8),
            fixups: Vec::with_capacity(self.fixed.fixups.len()),
            lacking: self.fixed.lacking,
        };
        let mut fixups = self.fixed.fixups.iter().peekable();
        let mut copied = 0;
        let mut copy_until = |end: u32, output: &mut Encoded| {
            let shift = output.bytes.len() as u32 - copied;
            while let Some(fixup) = fixups.next_if(|fixup| fixup.offset < end) {
                output.fixups.push(Fixup { offset: fixup.offset + shift, ..*fixup });
            }
            output.bytes.extend_from_slice(&self.fixed.bytes[copied as usize..end as usize]);
            copied = end;
        };
        for gap in &self.gaps {
            copy_until(gap.at, &mut output);
            match gap.filler {
                Filler::Padding { .. } => output.pad(isa, gap.size as usize),
                Filler::Branch(branch) => {
                    let distance = self.distance(isa, gap, branch.target);
                    if let Some(bytes) = branch.adapt_sample(isa, function, distance) {
                        output.bytes.extend_from_slice(&bytes);
                        output.bytes.truncate(output.bytes.len() - bytes.len() + gap.size as usize);
                    } else {
                        let memo = &mut self.memo.borrow_mut();
                        branch.encode(isa, function, distance, branch.encoding.into(), memo, &mut output);
                    }
                }
            }
            if output.bytes.len() != (gap.at + gap.shift) as usize {
                let name = isa.instruction_name(match gap.filler {
                    Filler::Branch(branch) => branch.inst(function).opcode,
                    Filler::Padding { .. } => isa.jump,
                });
                bail!("the size of one encoding of `{name}` depends on the distance to its label");
            }
        }
        copy_until(self.fixed.bytes.len() as u32, &mut output);
        Ok(output)
    }
}

fn with_count(operands: &[Operand], counted: Option<(u8, u8)>) -> SmallVec<[Operand; 4]> {
    let mut operands = SmallVec::from_slice(operands);
    if let Some((index, back)) = counted {
        operands[usize::from(index)] = Operand::Immediate(back.into());
    }
    operands
}

impl Branch {
    fn inst<'a>(&self, function: &'a Function) -> &'a Inst {
        &function.blocks[self.block].insts[self.inst as usize]
    }

    fn encode(
        &self,
        isa: &Isa,
        function: &Function,
        distance: i64,
        first: usize,
        memo: &mut Memo,
        to: &mut Encoded,
    ) -> Option<usize> {
        let inst = self.inst(function);
        let mut operands = with_count(function.operands(inst), self.counted);
        operands[usize::from(self.label)] = Operand::Immediate(distance);
        memo.encode(isa, inst.opcode, &operands, first, to)
    }

    /// Several times as fast as encoding it again.
    fn adapt_sample(&self, isa: &Isa, function: &Function, distance: i64) -> Option<[u8; 8]> {
        let (mut bytes, old) = self.sample.filter(|_| self.reach.contains(distance))?;
        let encoding = &isa[self.inst(function).opcode].encodings[usize::from(self.encoding)];
        flip_operand(encoding, self.label, distance ^ i64::from(old), &mut bytes).map(|()| bytes)
    }

    /// Takes the first encoding from `first` on that spans `distance`, and returns its size.
    fn choose(
        &mut self,
        isa: &Isa,
        function: &Function,
        distance: i64,
        first: usize,
        memo: &mut Memo,
        scratch: &mut Encoded,
    ) -> Option<u32> {
        scratch.clear();
        let chosen = self.encode(isa, function, distance, first, memo, scratch)?;
        let reach = isa[self.inst(function).opcode].encodings[chosen].guards.iter().find_map(|guard| match *guard {
            Guard::Fits { operand, range } if operand == self.label => Some(range),
            _ => None,
        });
        (self.encoding, self.reach) = (chosen as u8, reach.unwrap_or(Range::ANY));
        let size = scratch.bytes.len();
        scratch.bytes.extend_from_slice(&[0; 8]);
        let bytes =
            scratch.bytes.first_chunk().copied().filter(|bytes| size <= bytes.len() && scratch.fixups.is_empty());
        self.sample = bytes.zip(distance.try_into().ok());
        Some(size as u32)
    }
}

/// Makes each of the `far` branches, which are in layout order, a short one around or to a jump.
fn go_through_jumps(isa: &Isa, function: &mut Function, mut far: &[Branch]) -> Result<()> {
    let mut reversed = Vec::new();
    for block in std::mem::take(&mut function.layout).into_iter().rev() {
        while let Some((branch, earlier)) = far.split_last().filter(|(last, _)| last.block == block) {
            far = earlier;
            let mut inst = *branch.inst(function);
            if inst.opcode == isa.jump && isa.far_jump != isa.jump && branch.packet.is_none() {
                function.blocks[block].insts[branch.inst as usize].opcode = isa.far_jump;
                continue;
            }
            if branch.packet.is_some()
                || [isa.jump, isa.far_jump].contains(&inst.opcode)
                || !isa[inst.opcode].effects.contains(Effects::BRANCH)
            {
                bail!("`{}` cannot reach its label: the function is too large", isa.instruction_name(inst.opcode));
            }
            let (frequency, delay) = (function.blocks[block].frequency, isa[inst.opcode].delay);
            let [jump, rest] = [(); 2].map(|()| function.add_block(frequency));
            function.blocks[rest].insts =
                function.blocks[block].insts.split_off(branch.inst as usize + 1 + usize::from(delay != Delay::None));
            let long = function.create(isa, isa.jump, &[], &[Input::Block(branch.target)], &[])?;
            function.blocks[jump].insts.push(long);

            inst = function.duplicate(&inst);
            let is_negated = delay != Delay::IfTaken && negate(isa, function, &mut inst);
            function.operands_mut(&inst)[usize::from(branch.label)] =
                Operand::Block(if is_negated { rest } else { jump });
            function.blocks[block].insts[branch.inst as usize] = inst;
            if !is_negated {
                let around = function.create(isa, isa.jump, &[], &[Input::Block(rest)], &[])?;
                function.blocks[block].insts.push(around);
            }
            reversed.extend([rest, jump]);
        }
        reversed.push(block);
    }
    reversed.reverse();
    function.layout = reversed;
    Ok(())
}

/// Makes a branch go exactly when it did not, if the description says how.
fn negate(isa: &Isa, function: &mut Function, inst: &mut Inst) -> bool {
    if let Some(opposite) = isa[inst.opcode].opposite {
        inst.opcode = opposite;
        return true;
    }
    for operand in function.operands_mut(inst) {
        if let Operand::Condition(condition) = operand
            && let Some(negated) = isa.conditions[*condition].negated
        {
            *condition = negated;
            return true;
        }
    }
    false
}

//! Turns the flow graph of the lanes into that of the wave, as [`super::waiting`] has planned it.
//!
//! Each block that is waited for has a mask of the lanes that do, and a way in that makes them active. Lanes are added
//! to the mask as they set out, unless all that pass some earlier point are certain to come, as at the end of an `if`
//! or of a loop with one exit: then the mask is taken once, at that point.

use smallvec::SmallVec;
use tenonc_ir::{Block, Result, Span, Type, Value};
use tenonc_isa::{Bank, Effects, Isa, Opcode};
use tenonc_mir::{Function, Input, Inst, Reg};

use super::Masks;
use super::waiting::{Set, Waiting, insert};
use super::words::Parts;
use crate::prepare::Prepare;

/// A block with no more instructions than this is run with no lanes, rather than passed over.
const MAX_UNGUARDED: usize = 6;

/// For each block, those that its lanes go to.
pub(super) type Flows = Vec<SmallVec<[Block; 2]>>;

/// A block that is waited for.
#[derive(Clone, Copy)]
struct Meeting {
    entrance: Block,
    mask: Reg,
    /// The block at whose end the mask is taken, if all lanes that are active there come here.
    source: Option<u32>,
    /// The wave may come with lanes that have not waited.
    takes_active: bool,
}

struct Pass<'a> {
    isa: &'a Isa,
    masks: &'a Masks,
    waiting: &'a Waiting,
    function: &'a mut Function,
    parts: &'a mut Parts,
    meetings: Vec<Option<Meeting>>,
    order: Vec<Block>,
    origin: Value,
}

pub(super) fn run(
    isa: &Isa,
    masks: &Masks,
    waiting: &Waiting,
    analyses: &Prepare,
    parts: &mut Parts,
    function: &mut Function,
) -> Result<Flows> {
    let count = waiting.successors.len();
    let (mut meetings, mut taken_at) = (vec![None; count], vec![Set::new(); count]);
    for block in (0..count as u32).filter(|&block| waiting.is_waited_for[block as usize]) {
        let entrance = function.add_block(function.blocks[Block(block)].frequency);
        let mask = parts.add_root(isa, function, Bank::Scalar, 1, Type::I32).into();
        let source = certain_source(waiting, analyses, block);
        source.into_iter().for_each(|source| taken_at[source as usize].push(block));
        meetings[block as usize] = Some(Meeting { entrance, mask, source, takes_active: false });
    }
    for (block, targets) in waiting.successors.iter().enumerate() {
        let first = waiting.during[block].first().filter(|first| targets.contains(first));
        if let Some(meeting) = first.and_then(|&first| meetings[first as usize].as_mut()) {
            meeting.takes_active = true;
        }
    }
    let mut pass = Pass { isa, masks, waiting, function, parts, meetings, order: Vec::new(), origin: Value::NONE };
    for (block, taken) in (0..).zip(&taken_at) {
        pass.entrance(block)?;
        pass.order.push(Block(block));
        pass.end(block, taken)?;
    }
    Ok(renumber(pass.function, &pass.order, waiting))
}

/// Lanes are certain to come if no edge leaves the stretch from the block's dominator up to it.
fn certain_source(waiting: &Waiting, Prepare { cfg, loops, .. }: &Prepare, position: u32) -> Option<u32> {
    let block = loops.order()[position as usize];
    let dominator = cfg.idom(block)?;
    let around = std::iter::successors(loops.innermost(dominator), |&id| loops.parent(id));
    let left = around.take_while(|&id| !loops.contains(id, block)).last();
    let source = left.map_or(loops.position(dominator), |id| loops.range(id).start as u32 - 1);
    let stays = |targets: &SmallVec<[u32; 2]>| targets.iter().all(|target| (source + 1..=position).contains(target));
    waiting.successors[source as usize..position as usize].iter().all(stays).then_some(source)
}

impl Pass<'_> {
    fn meeting(&self, block: u32) -> Meeting {
        self.meetings[block as usize].unwrap_or(Meeting {
            entrance: Block(block),
            mask: Reg::NONE,
            source: None,
            takes_active: false,
        })
    }

    fn emit(&mut self, block: Block, opcode: Opcode, results: &[Reg], inputs: &[Input]) -> Result<()> {
        let inst = self.function.create(self.isa, opcode, results, inputs, &[])?;
        self.function.blocks[block].insts.push(Inst { origin: self.origin, ..inst });
        Ok(())
    }

    fn set(&mut self, block: Block, opcode: Opcode, result: Reg, inputs: &[Reg]) -> Result<()> {
        self.emit(block, opcode, &[result], &inputs.iter().map(|&reg| Input::Reg(reg)).collect::<SmallVec<[_; 2]>>())
    }

    /// A new block on a new edge.
    fn edge_from(&mut self, from: Block) -> Block {
        let block = self.function.add_block(self.function.blocks[from].frequency);
        self.function.add_edge(from, block, &[], 0.5);
        self.order.push(block);
        block
    }

    fn entrance(&mut self, block: u32) -> Result<()> {
        let Some(Meeting { entrance, mask, source, takes_active }) = self.meetings[block as usize] else {
            return Ok(());
        };
        let active = self.masks.active.into();
        self.order.push(entrance);
        match takes_active && source.is_none() {
            true => self.set(entrance, self.masks.or, active, &[active, mask])?,
            false => self.set(entrance, self.masks.copy, active, &[mask])?,
        }
        let set = &self.waiting.during[block as usize];
        if source.is_some() { self.go(entrance, set, block) } else { self.enter_if_any(entrance, set, block) }
    }

    /// Ends a block. The masks of `taken` are those of all lanes that are active here.
    fn end(&mut self, position: u32, taken: &[u32]) -> Result<()> {
        let (isa, masks, block) = (self.isa, self.masks, Block(position));
        let (active, mut set) = (Reg::from(masks.active), self.waiting.during[position as usize].clone());
        let targets: SmallVec<[u32; 2]> = self.function.edges(block).iter().map(|edge| edge.target.0).collect();
        self.function.blocks[block].edges = Span::default();
        let branch =
            self.function.blocks[block].insts.pop_if(|last| isa[last.opcode].effects.contains(Effects::BRANCH));
        self.origin = branch.map_or(Value::NONE, |branch| branch.origin);
        let by_lane = branch.filter(|branch| branch.opcode == masks.branch_by_lane);
        let condition = by_lane.and_then(|branch| Some(self.function.operands(&branch)[0].as_reg()?.reg));
        let parting = condition.filter(|_| self.waiting.is_divergent[position as usize]);
        let is_true_near = targets.is_sorted();
        let fused = taken.first().filter(|_| parting.is_some() && is_true_near);
        for &other in &taken[usize::from(fused.is_some())..] {
            self.set(block, masks.copy, self.meeting(other).mask, &[active])?;
        }
        if let Some(condition) = parting {
            let [near, far] = if is_true_near { [targets[0], targets[1]] } else { [targets[1], targets[0]] };
            let [staying, leaving] = if is_true_near { [masks.and, masks.and_not] } else { [masks.and_not, masks.and] };
            let (Meeting { mask, source, .. }, is_first) = (self.meeting(far), insert(&mut set, far));
            if source.is_none() && is_first {
                self.set(block, leaving, mask, &[active, condition])?;
            } else if source.is_none() {
                let scratch = self.parts.add_root(isa, self.function, Bank::Scalar, 1, Type::I32).into();
                self.set(block, leaving, scratch, &[active, condition])?;
                self.set(block, masks.or, mask, &[mask, scratch])?;
            }
            match fused {
                Some(&other) => self.set(block, masks.save_and_restrict, self.meeting(other).mask, &[condition])?,
                None => self.set(block, staying, active, &[active, condition])?,
            }
            return if near < set[0] { self.enter_if_any(block, &set, near) } else { self.leave(block, set, near) };
        }
        if let Some(condition) = condition {
            self.set(block, masks.and, masks.discard.into(), &[active, condition])?;
            self.emit(block, masks.branch_if_set.0, &[], &[Input::Condition(masks.branch_if_set.1), Input::Edge(0)])?;
        } else {
            self.function.blocks[block].insts.extend(branch);
        }
        targets.into_iter().try_for_each(|target| {
            let edge = self.edge_from(block);
            self.leave(edge, set.clone(), target)
        })
    }

    /// Sends all active lanes to `target`, while those for the blocks of `set` wait.
    fn leave(&mut self, from: Block, mut set: Set, target: u32) -> Result<()> {
        let Some(&first) = set.first().filter(|&&first| first < target) else { return self.go(from, &set, target) };
        let (active, Meeting { mask, source, .. }) = (self.masks.active.into(), self.meeting(target));
        match insert(&mut set, target) {
            _ if source.is_some() => {}
            true => self.set(from, self.masks.copy, mask, &[active])?,
            false => self.set(from, self.masks.or, mask, &[mask, active])?,
        }
        if matches!(self.meeting(first), Meeting { takes_active: true, source: None, .. }) {
            self.emit(from, self.masks.copy, &[active], &[Input::Immediate(0)])?;
        }
        self.go(from, &set, first)
    }

    /// Goes to `target` with lanes that may be none. If they are, the first block of `set` is next.
    fn enter_if_any(&mut self, from: Block, set: &Set, target: u32) -> Result<()> {
        let Some(&first) = set.first().filter(|&&first| !self.is_harmless(target, first)) else {
            return self.go(from, set, target);
        };
        self.emit(from, self.masks.branch_if_none, &[], &[Input::Edge(0)])?;
        [first, target].into_iter().try_for_each(|next| {
            let edge = self.edge_from(from);
            self.go(edge, set, next)
        })
    }

    /// Whether a block is short and does nothing without lanes, and the wave then goes on to `next` anyway.
    fn is_harmless(&self, block: u32, next: u32) -> bool {
        let (isa, insts) = (self.isa, &self.function.blocks[Block(block)].insts);
        let mut real = insts.iter().filter(|inst| !matches!(inst.opcode, Opcode::COPY | Opcode::UNDEFINED));
        let is_by_lane = |inst: &Inst| {
            let allowed = Effects::READS_MEMORY | Effects::WRITES_MEMORY;
            isa.bank_of(inst.opcode) == Bank::Vector && allowed.contains(isa[inst.opcode].effects)
        };
        matches!(self.waiting.successors[block as usize][..], [target] if target >= next)
            && real.clone().count() <= MAX_UNGUARDED
            && real.all(is_by_lane)
    }

    /// The masks that `target` expects, and that this way to it has not begun, are empty.
    fn go(&mut self, from: Block, set: &Set, target: u32) -> Result<()> {
        for &other in self.waiting.during[target as usize].iter().filter(|other| !set.contains(other)) {
            if let Meeting { mask, source: None, .. } = self.meeting(other) {
                self.emit(from, self.masks.copy, &[mask], &[Input::Immediate(0)])?;
            }
        }
        let next = if set.first() == Some(&target) { self.meeting(target).entrance } else { Block(target) };
        self.function.add_edge(from, next, &[], 1.0);
        Ok(())
    }
}

fn renumber(function: &mut Function, order: &[Block], waiting: &Waiting) -> Flows {
    let mut numbers = vec![Block::NONE; order.len()];
    (0..).zip(order).for_each(|(number, block)| numbers[block.index()] = Block(number));
    function.blocks = order.iter().map(|&block| std::mem::take(&mut function.blocks[block])).collect();
    for block in function.blocks.keys() {
        function.edges_mut(block).iter_mut().for_each(|edge| edge.target = numbers[edge.target.index()]);
    }
    let targets = |block: &Block| waiting.successors.get(block.index()).into_iter().flatten();
    order.iter().map(|block| targets(block).map(|&target| numbers[target as usize]).collect()).collect()
}

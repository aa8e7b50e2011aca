//! Places stores, shares out spill slots, and inserts all that the walk asked for.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};
use tenonc_ir::{Block, Result, SlotId, Span, Table};
use tenonc_isa::{Effects, Opcode, PhysReg};
use tenonc_mir::{Address, Function, Inst, MemoryReference, Object, Operand, VReg};

use super::Facts;
use super::assign::{Assignment, EdgeEdits, Edit};
use super::moves::{Buffers, Emitter, Place, Transfer};
use super::survey::{Position, Recipe};

#[derive(Default)]
pub struct Rewriter {
    /// By web.
    pub slots: Table<VReg, SlotId>,
    sizes: Table<VReg, u32>,
    spilled: Vec<(Position, VReg)>,
    /// Whether a value's spills are made.
    spills: Table<VReg, bool>,
    buffers: Buffers,
    code: Vec<Inst>,
    /// The blocks made for edges, by a hash of their target and their code.
    shared: FxHashMap<u64, Block>,
}

impl Rewriter {
    pub fn run(&mut self, facts: Facts, assignment: &mut Assignment, function: &mut Function) -> Result<()> {
        let mut buffers = std::mem::take(&mut self.buffers);
        buffers.scratch.clear();
        let (code, written) = (std::mem::take(&mut self.code), assignment.written);
        let mut emitter = Emitter { facts, function, buffers: &mut buffers, code, written };
        self.place_stores(&mut emitter, assignment)?;
        self.share_slots(&mut emitter);
        let mut edits = &assignment.edits[..];
        for block in emitter.function.blocks.keys() {
            let end = facts.survey.block_range(block).end;
            let (own, rest) = edits.split_at(edits.iter().take_while(|edit| edit.0 < end).count());
            self.rewrite_block(&mut emitter, assignment, block, own)?;
            edits = rest;
        }
        emitter.function.blocks.values_mut().iter_mut().for_each(|block| block.params = Span::default());
        emitter.function.edges.iter_mut().for_each(|edge| edge.args = Span::default());
        self.shared.clear();
        for edge in &assignment.edges {
            self.rewrite_edge(&mut emitter, assignment, edge)?;
        }
        emitter.function.frame.written = emitter.written;
        self.code = emitter.code;
        self.buffers = buffers;
        Ok(())
    }

    /// A value is stored once after its definition, unless all its spills together run less often.
    fn place_stores(&mut self, emitter: &mut Emitter, assignment: &mut Assignment) -> Result<()> {
        let Facts { isa, survey, webs, .. } = emitter.facts;
        self.sizes.reset(assignment.values.len(), 0);
        self.spills.reset(assignment.values.len(), false);
        self.spilled.clear();
        for (value, state) in assignment.values.iter() {
            if !state.needs_slot || !survey.is_stored(value) {
                continue;
            }
            let (web, info) = (webs.of(value), emitter.function.vregs[value]);
            if self.sizes[web] == 0 {
                self.spilled.push((webs.segments(web)[0].start, web));
            }
            self.sizes[web] = self.sizes[web].max(emitter.moves(info.class, info.ty)?.bytes);
            if let Some(register) = state.first_register.get() {
                let defined = survey.values[value].defined;
                let block = survey.block_at(defined);
                let data = &emitter.function.blocks[block];
                // Nothing can follow a branch, so its result is stored wherever it leaves its register.
                let is_branch = |last: &Inst| isa[last.opcode].effects.contains(Effects::BRANCH);
                let ends_block =
                    defined + 2 >= survey.block_range(block).end && data.insts.last().is_some_and(is_branch);
                self.spills[value] = ends_block || state.spill_cost < 0.9 * data.frequency;
                if !self.spills[value] {
                    assignment.edits.push((defined | 1, Edit::Store(value, register)));
                }
            }
        }
        if !self.spilled.is_empty() {
            assignment.edits.sort_by_key(|edit| edit.0);
        }
        Ok(())
    }

    fn share_slots(&mut self, emitter: &mut Emitter) {
        self.slots.reset(self.sizes.len(), SlotId::NONE);
        self.spilled.sort_unstable();
        // For each size, the slots by when they fall free.
        let mut pools = FxHashMap::<u32, BinaryHeap<Reverse<(Position, SlotId)>>>::default();
        for &(start, web) in &self.spilled {
            let pool = pools.entry(self.sizes[web]).or_default();
            let is_free = pool.peek().is_some_and(|first| first.0.0 <= start) && !emitter.function.frame.returns_twice;
            let reused = if is_free { pool.pop() } else { None };
            self.slots[web] = reused.map_or_else(|| emitter.new_slot(self.sizes[web]), |first| first.0.1);
            let end = emitter.facts.webs.segments(web).last().map_or(start, |last| last.end);
            pool.push(Reverse((end, self.slots[web])));
        }
    }

    fn place(&self, facts: Facts, value: VReg, register: PhysReg) -> Place {
        match register.get() {
            Some(register) => Place::Register(register),
            None if facts.survey.is_stored(value) => Place::Slot(self.slots[facts.webs.of(value)]),
            None => Place::Made(value),
        }
    }

    fn apply(&self, emitter: &mut Emitter, assignment: &Assignment, edit: Edit) -> Result<()> {
        let facts = emitter.facts;
        match edit {
            Edit::Spill(value, _) if !self.spills[value] => Ok(()),
            Edit::Spill(value, register) | Edit::Store(value, register) => {
                let info = emitter.function.vregs[value];
                emitter.store(register, self.slots[facts.webs.of(value)], emitter.moves(info.class, info.ty)?)
            }
            Edit::Moves(moves, needed) => {
                let vregs = &emitter.function.vregs;
                emitter.buffers.pending.extend(assignment.moves[moves.range()].iter().map(|step| Transfer {
                    from: self.place(facts, step.source, step.from),
                    to: self.place(facts, step.target, step.to),
                    class: vregs[step.target].class,
                    from_type: vregs[step.source].ty,
                    to_type: vregs[step.target].ty,
                }));
                emitter.flush(needed)
            }
            Edit::Fold { .. } => Ok(()),
        }
    }

    fn fold(&self, emitter: &mut Emitter, inst: &mut Inst, value: VReg, operand: u8, opcode: Opcode) {
        let (facts, function) = (emitter.facts, &mut *emitter.function);
        let bytes = facts.isa[opcode].accesses[0].ty.bytes();
        let (address, reference) = if let Recipe::Repeat(load) = facts.survey.recipe(value) {
            let address = function.operands(load).iter().find_map(Operand::as_address).copied().unwrap_or_default();
            (address, MemoryReference { bytes, ..function.references(load)[0] })
        } else {
            let slot = self.slots[facts.webs.of(value)];
            (Address::in_slot(slot, 0), MemoryReference::new(Object::Slot(slot), bytes))
        };
        function.operands_mut(inst)[usize::from(operand)] = Operand::Address(address);
        inst.references = Span::append(&mut function.references, [reference]);
        inst.opcode = opcode;
    }

    fn rewrite_block(
        &self,
        emitter: &mut Emitter,
        assignment: &Assignment,
        block: Block,
        edits: &[(Position, Edit)],
    ) -> Result<()> {
        let insts = &mut emitter.function.blocks[block].insts;
        if edits.is_empty() && insts.iter().all(|inst| !inst.opcode.is_pseudo()) {
            return Ok(());
        }
        let insts = std::mem::take(insts);
        let mut edits = edits.iter().peekable();
        let mut position = emitter.facts.survey.block_range(block).start;
        emitter.code.clear();
        for mut inst in insts.iter().copied() {
            position += 2;
            while let Some(&(_, edit)) = edits.next_if(|edit| edit.0 <= position) {
                match edit {
                    Edit::Fold { value, operand, opcode } => self.fold(emitter, &mut inst, value, operand, opcode),
                    _ => self.apply(emitter, assignment, edit)?,
                }
            }
            match inst.opcode {
                Opcode::ENTRY | Opcode::UNDEFINED => {}
                Opcode::COPY => {
                    if let [Operand::Reg(result), Operand::Reg(input)] = *emitter.function.operands(&inst)
                        && let (Some(to), Some(from)) = (result.reg.as_physical(), input.reg.as_physical())
                    {
                        emitter.copy(from, to, result.class, result.ty)?;
                    }
                }
                _ => emitter.code.push(inst),
            }
        }
        for &(_, edit) in edits {
            self.apply(emitter, assignment, edit)?;
        }
        emitter.function.blocks[block].insts = std::mem::replace(&mut emitter.code, insts);
        Ok(())
    }

    fn rewrite_edge(&mut self, emitter: &mut Emitter, assignment: &Assignment, edits: &EdgeEdits) -> Result<()> {
        emitter.code.clear();
        for &edit in &assignment.edge_edits[edits.edits.range()] {
            self.apply(emitter, assignment, edit)?;
        }
        let Emitter { facts, function, code, .. } = emitter;
        if code.is_empty() {
            return Ok(());
        }
        let source = &function.blocks[edits.from];
        let branch = source.insts.last().filter(|last| facts.isa[last.opcode].effects.contains(Effects::BRANCH));
        if source.edges.len == 1 && branch.is_none() {
            function.blocks[edits.from].insts.append(code);
            return Ok(());
        }
        let is_direct = |inst: &Inst| function.operands(inst).iter().any(|operand| matches!(operand, Operand::Edge(_)));
        let is_indirect = branch.is_some_and(|branch| !is_direct(branch));
        let edge = function.edges(edits.from)[edits.edge as usize];
        let frequency = source.frequency * edge.probability;
        let uses_labels = is_indirect
            && function.blocks[edge.target].label.is_some()
            && !function.jump_tables.values().iter().any(|table| table.block == edits.from);

        let mut hasher = FxHasher::default();
        edge.target.hash(&mut hasher);
        code.iter().for_each(|inst| (inst.opcode, function.operands(inst)).hash(&mut hasher));
        let is_same = |block: &Block| {
            let same = |(a, b): (&Inst, &Inst)| a.opcode == b.opcode && function.operands(a) == function.operands(b);
            let insts = &function.blocks[*block].insts;
            function.edges(*block)[0].target == edge.target
                && insts.len() == code.len()
                && insts.iter().zip(code.iter()).all(same)
        };
        let block = self.shared.get(&hasher.finish()).copied().filter(is_same).unwrap_or_else(|| {
            let block = function.add_block(0.0);
            function.blocks[block].insts.append(code);
            function.add_edge(block, edge.target, &[], 1.0);
            self.shared.insert(hasher.finish(), block);
            block
        });
        function.blocks[block].frequency += frequency;
        function.edges_mut(edits.from)[edits.edge as usize].target = block;
        if uses_labels && let Some(label) = function.blocks[edge.target].label.take() {
            function.blocks[block].label = Some(label);
        }
        Ok(())
    }
}

//! Shrink-wrapping: finds a block for the prologue that paths with no need of a frame go around.
//!
//! It must dominate every block that needs the frame, and lie on no cycle. The frame then exists in exactly the blocks
//! that it dominates, and an edge that leaves those gets an epilogue and never leads back.

use tenonc_ir::Block;
use tenonc_ir::cfg::{Cfg, Loops};
use tenonc_isa::{Effects, Isa, UnitSet};
use tenonc_mir::{Anchor, Function, Operand};

/// Each block that exits lead to costs an epilogue.
const MAX_EXIT_TARGETS: usize = 3;

/// An edge that leaves the frame.
#[derive(Clone, Copy)]
pub(super) struct Exit {
    pub block: Block,
    pub edge: u32,
    pub target: Block,
    pub frequency: f32,
}

#[derive(Default)]
pub(super) struct Wrapper {
    /// For each position in the order of the blocks, how many backward edges pass over it.
    cycles: Vec<i32>,
    exits: Vec<Exit>,
}

/// Whether the block calls, or mentions a slot or one of the frame's registers.
pub(super) fn needs_frame(isa: &Isa, function: &Function, block: Block, frame_units: UnitSet) -> bool {
    function.blocks[block].insts.iter().any(|inst| {
        let effects = isa[inst.opcode].effects;
        let mut units = UnitSet::EMPTY;
        for operand in function.operands(inst) {
            match operand {
                Operand::Address(address) if matches!(address.anchor, Anchor::Slot(_)) => return true,
                Operand::Clobbers(clobbers) => units |= *clobbers,
                _ => operand.for_each_reg(|reg, _| {
                    units |= reg.as_physical().map_or(UnitSet::EMPTY, |register| isa.registers[register].units);
                }),
            }
        }
        units.overlaps(frame_units)
            || inst.opcode == tenonc_isa::Opcode::INLINE_ASM
            || (effects.contains(Effects::CALL) && !effects.contains(Effects::RETURN))
    })
}

/// Whether the block returns without looking at memory.
fn only_returns(isa: &Isa, function: &Function, block: Block) -> bool {
    let memory = Effects::READS_MEMORY | Effects::WRITES_MEMORY | Effects::ANY_MEMORY;
    let mut effects = function.blocks[block].insts.iter().map(|inst| isa[inst.opcode].effects);
    function.edges(block).is_empty()
        && effects.all(|effects| effects.contains(Effects::RETURN) || !effects.intersects(memory))
}

impl Wrapper {
    /// The block for the prologue. `escapes` says that registers may point into the frame.
    pub fn choose(
        &mut self,
        isa: &Isa,
        function: &Function,
        cfg: &Cfg,
        loops: &Loops,
        frame_units: UnitSet,
        escapes: bool,
    ) -> Block {
        let mut start = None;
        for &block in cfg.order() {
            if !start.is_some_and(|start| cfg.dominates(start, block)) && needs_frame(isa, function, block, frame_units)
            {
                start = Some(start.map_or(block, |start| cfg.common_dominator(start, block)));
            }
        }
        let Some(mut start) = start.filter(|&start| start != Block::ENTRY) else { return Block::ENTRY };
        self.count_cycles(cfg, loops);
        // A prologue between a test for null and its access would keep the check explicit.
        let is_guarded = |start: Block| match cfg.predecessors(start) {
            [only] => function.null_test(isa, only.block).is_some_and(|test| test.null_edge != only.edge),
            _ => false,
        };
        while self.cycles[loops.position(start) as usize] > 0 || is_guarded(start) {
            start = cfg.idom(start).unwrap_or(Block::ENTRY);
        }
        self.collect_exits(function, cfg, start);
        let can_leave = |exit: &Exit| {
            function.blocks[exit.target].label.is_none() && (!escapes || only_returns(isa, function, exit.target))
        };
        let targets = || self.exits.chunk_by(|a, b| a.target == b.target);
        let pays = function.blocks[start].frequency < 0.99 * function.blocks[Block::ENTRY].frequency;
        if pays && targets().count() <= MAX_EXIT_TARGETS && targets().all(|exits| can_leave(&exits[0])) {
            start
        } else {
            Block::ENTRY
        }
    }

    /// The ways out of the blocks that the chosen one dominates, sorted by target.
    pub fn exits(&self) -> &[Exit] {
        &self.exits
    }

    fn count_cycles(&mut self, cfg: &Cfg, loops: &Loops) {
        self.cycles.clear();
        self.cycles.resize(loops.order().len() + 1, 0);
        for (from, &block) in loops.order().iter().enumerate() {
            for to in cfg.successors(block).iter().map(|&target| loops.position(target) as usize) {
                if to <= from {
                    self.cycles[to] += 1;
                    self.cycles[from + 1] -= 1;
                }
            }
        }
        for position in 1..self.cycles.len() {
            self.cycles[position] += self.cycles[position - 1];
        }
    }

    fn collect_exits(&mut self, function: &Function, cfg: &Cfg, start: Block) {
        self.exits.clear();
        for &block in cfg.order().iter().filter(|&&block| cfg.dominates(start, block)) {
            for (edge, data) in (0..).zip(function.edges(block)) {
                if !cfg.dominates(start, data.target) {
                    let frequency = function.blocks[block].frequency * data.probability;
                    self.exits.push(Exit { block, edge, target: data.target, frequency });
                }
            }
        }
        self.exits.sort_by_key(|exit| exit.target);
    }
}

//! Which registers are live into each block, once they are allocated.

use tenonc_ir::cfg::Cfg;
use tenonc_ir::{Block, Table};
use tenonc_isa::{Isa, UnitSet};
use tenonc_mir::Function;

use crate::physical::touched;

#[derive(Default)]
pub(crate) struct Live {
    cfg: Cfg,
    pub on_entry: Table<Block, UnitSet>,
    written: Table<Block, UnitSet>,
    /// Those that belong to no value, and so are never dead.
    fixed: UnitSet,
}

impl Live {
    /// No instruction may be predicated yet. It takes one sweep more than loops nest deep.
    pub fn compute(&mut self, isa: &Isa, function: &Function, is_strict: bool) {
        let allocatable = isa.classes.values().iter().fold(UnitSet::EMPTY, |all, class| all | class.allocatable);
        self.fixed = !allocatable | function.frame.reserved;
        // Strict arithmetic may not run in vain, so no result counts as unused.
        self.fixed |= if is_strict { allocatable } else { UnitSet::EMPTY };
        self.cfg.compute(function.blocks.len(), |block| function.edges(block).iter().map(|edge| edge.target));
        self.on_entry.reset(function.blocks.len(), self.fixed);
        self.written.reset(function.blocks.len(), UnitSet::EMPTY);
        for &block in self.cfg.order() {
            for inst in &function.blocks[block].insts {
                let (read, written) = touched(isa, function, inst);
                self.on_entry[block] |= read & !self.written[block];
                self.written[block] |= written;
            }
        }
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for &block in self.cfg.order().iter().rev() {
                let live = self.on_entry[block] | self.on_exit(function, block) & !self.written[block];
                has_grown |= std::mem::replace(&mut self.on_entry[block], live) != live;
            }
        }
    }

    /// A caller finds the preserved registers as it left them.
    #[inline]
    pub fn on_exit(&self, function: &Function, block: Block) -> UnitSet {
        match function.edges(block) {
            [] => self.fixed | function.frame.preserved,
            edges => edges.iter().fold(self.fixed, |live, edge| live | self.on_entry[edge.target]),
        }
    }

    pub fn fixed(&self) -> UnitSet {
        self.fixed
    }

    /// The blocks that were reachable, each before its successors except around a loop.
    pub fn order(&self) -> &[Block] {
        self.cfg.order()
    }
}

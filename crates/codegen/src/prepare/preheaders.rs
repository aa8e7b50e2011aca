//! Gives each loop a preheader: the one block that enters it, and that leads nowhere else.
//!
//! A loop that is entered by an indirect branch or by unwinding cannot have one.

use tenonc_ir::cfg::{Cfg, Loop, Loops, Predecessor};
use tenonc_ir::{Block, Builder, Function, Op, Value};

use super::{can_retarget, terminator};

pub fn find(function: &Function, cfg: &Cfg, loops: &Loops, id: Loop) -> Option<Block> {
    let mut entrances = cfg.predecessors(loops.header(id)).iter().filter(|from| !loops.contains(id, from.block));
    let only = entrances.next()?.block;
    (function[terminator(function, only)].op == Op::Jump && entrances.next().is_none()).then_some(only)
}

#[derive(Default)]
pub struct Preheaders {
    entrances: Vec<Predecessor>,
    args: Vec<Value>,
}

impl Preheaders {
    /// Says whether the graph changed.
    pub fn insert(&mut self, function: &mut Function, cfg: &Cfg, loops: &Loops) -> bool {
        let block_count = function.block_count();
        for id in loops.iter() {
            let header = loops.header(id);
            self.entrances.clear();
            self.entrances.extend(cfg.predecessors(header).iter().filter(|from| !loops.contains(id, from.block)));
            let is_possible = self.entrances.iter().all(|from| can_retarget(function, from.block));
            if is_possible && find(function, cfg, loops, id).is_none() {
                self.insert_before(function, header);
            }
        }
        function.block_count() != block_count
    }

    fn insert_before(&mut self, function: &mut Function, header: Block) {
        let preheader = function.add_block();
        self.args.clear();
        if let [only] = self.entrances[..] {
            let args = std::mem::take(&mut function.edges_mut(only.block)[only.edge as usize].args);
            self.args.extend_from_slice(&function.operands[args.range()]);
        } else {
            for position in 0..function.params(header).len() {
                let inner = function[function.params(header)[position]];
                let param = function.add_param(preheader, inner.ty);
                function[param].origin = inner.origin;
                self.args.push(param);
            }
        }
        for from in &self.entrances {
            function.edges_mut(from.block)[from.edge as usize].target = preheader;
        }
        let origin = function[terminator(function, self.entrances[0].block)].origin;
        let mut builder = Builder::at_end(function, preheader);
        builder.origin = origin;
        builder.jump(header, &self.args);
    }
}

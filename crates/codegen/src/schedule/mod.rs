//! Orders the instructions of each block for the processor's model, before registers are allocated.
//!
//! Instructions that belong together become [`groups`]. That is all that a processor needs which finds its own order.
//! For one that runs in order, and for a region longer than a processor's window, the groups then go through the
//! [`list`] scheduler.

pub mod graph;
mod groups;
mod list;
mod pressure;

use tenonc_ir::Module;
use tenonc_isa::Isa;
use tenonc_mir::{Function, Inst, VReg};

use self::graph::Graph;
use crate::coverage::Coverage;

/// What the passes that reorder and merge instructions know of the machine.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub isa: &'a Isa,
    pub coverage: &'a Coverage<'a>,
    pub module: &'a Module,
}

#[derive(Default)]
pub struct Scheduler {
    graph: Graph,
    groups: groups::Groups,
    list: list::List,
    pressure: pressure::Pressure,
    original: Vec<Inst>,
}

impl Scheduler {
    pub fn run(&mut self, context: Context<'_>, function: &mut Function) {
        let window = if context.isa.packet.is_some() { 0 } else { usize::from(context.coverage.model().window) };
        let hides_latency = function.blocks.values().iter().any(|block| block.insts.len() > window);
        if hides_latency {
            self.pressure.begin(context.isa, function);
        }
        self.find_heirs(function);
        for block in function.blocks.keys() {
            let mut insts = std::mem::take(&mut function.blocks[block].insts);
            if hides_latency {
                self.pressure.enter(function, block);
            }
            let mut rest = &mut insts[..];
            while !rest.is_empty() {
                let region;
                (region, rest) = rest.split_at_mut(graph::region_length(context.isa, function, rest));
                self.reorder(context, function, region, region.len() > window.max(2));
                if hides_latency {
                    region.iter().for_each(|inst| self.pressure.issue(function, inst));
                }
            }
            if hides_latency {
                self.pressure.leave(function, block);
            }
            function.blocks[block].insts = insts;
        }
    }

    fn find_heirs(&mut self, function: &Function) {
        self.graph.heirs.reset(function.vregs.len(), VReg::NONE);
        for block in function.blocks.keys() {
            for edge in function.edges(block).iter().filter(|edge| edge.target <= block) {
                for (&arg, &param) in function.edge_args(edge).iter().zip(function.params(edge.target)) {
                    if !arg.is_none() {
                        self.graph.heirs[arg] = param;
                    }
                }
            }
        }
    }

    fn reorder(&mut self, context: Context<'_>, function: &Function, region: &mut [Inst], hides_latency: bool) {
        if region.len() < 2 || !self.groups.survey(context, function, region) && !hides_latency {
            return;
        }
        self.graph.build(context.isa, context.module, function, region);
        self.groups.form(context, &self.graph);
        self.original.clear();
        self.original.extend_from_slice(region);
        let order = match hides_latency {
            true => self.list.run(context, function, region, &self.graph, &self.groups, &mut self.pressure),
            false => self.groups.order(),
        };
        for (inst, &node) in region.iter_mut().zip(order) {
            *inst = self.original[node];
        }
    }
}

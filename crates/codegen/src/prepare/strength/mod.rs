//! Loop strength reduction: chooses the variables that an innermost loop steps, to suit the target's addresses.
//!
//! `recurrences` finds the values that are `start + step * trip`. `needs` collects where the rest of the program
//! uses them: in addresses, in tests for equality, or as numbers. `plan` picks the cheapest set of variables from
//! which all needs can be met, and `rewrite` makes them. The old variables are removed.
//!
//! On x86, `a[i + k] = b[i]` keeps `i` and hoists `a + 4 * k`. Where addresses have no index, it steps two pointers
//! and compares one of them with its final value.

mod linear;
mod needs;
mod plan;
mod recurrences;
mod rewrite;

use tenonc_ir::cfg::Loop;
use tenonc_ir::{Block, EdgeId, Function, IntPredicate, Op, Table, Type, Value};

use super::{Context, Flow, preheaders, terminator};

#[derive(Default)]
pub struct Strength {
    invariants: linear::Invariants,
    recurrences: recurrences::Recurrences,
    needs: needs::Needs,
    plan: plan::Plan,
    rewrite: rewrite::Rewrite,
}

/// An innermost loop with a preheader and one back edge.
#[derive(Clone, Copy)]
struct Shape<'a> {
    context: Context<'a>,
    flow: Flow<'a>,
    /// The types in which the target has all the arithmetic that a rewrite may need, or `VOID`.
    types: [Type; 2],
    id: Loop,
    preheader: Block,
    header: Block,
    latch: Block,
    back_edge: EdgeId,
}

impl Shape<'_> {
    #[inline]
    fn contains(&self, function: &Function, value: Value) -> bool {
        self.flow.loops.contains(self.id, function[value].block)
    }

    /// How often a block of the loop runs on each trip.
    fn share(&self, block: Block) -> f32 {
        self.flow.frequencies[block] / self.flow.frequencies[self.header]
    }
}

impl Strength {
    pub fn reduce(&mut self, context: Context<'_>, flow: Flow<'_>, function: &mut Function, uses: &Table<Value, u32>) {
        let types = [context.pointer, Type::I32].map(|ty| if has_arithmetic(context, ty) { ty } else { Type::VOID });
        self.recurrences.reset(function.values.len());
        self.invariants.count_types = types.map(|ty| (ty, context.count_type(Op::Shl, ty).unwrap_or(ty)));
        for id in flow.loops.iter().filter(|&id| !flow.loops.has_children(id)) {
            let header = flow.loops.header(id);
            let (Some(preheader), &[_, back]) =
                (preheaders::find(function, flow.cfg, flow.loops, id), flow.cfg.predecessors(header))
            else {
                continue;
            };
            if let Some(back_edge) = function.edge_ids(back.block).nth(back.edge as usize)
                && matches!(function[terminator(function, back.block)].op, Op::Jump | Op::Branch | Op::LoopEnd)
            {
                let shape = Shape { context, flow, types, id, preheader, header, latch: back.block, back_edge };
                self.reduce_loop(&shape, function, uses);
            }
        }
        self.rewrite.replacements.apply(function);
    }

    /// Gives up, with the loop as it was, on one that is too intricate.
    fn reduce_loop(&mut self, shape: &Shape<'_>, function: &mut Function, uses: &Table<Value, u32>) -> Option<()> {
        self.invariants.enter(terminator(function, shape.preheader));
        self.recurrences.find(shape, function, &mut self.invariants)?;
        self.needs.collect(shape, function, &mut self.invariants, &mut self.recurrences, uses)?;
        self.plan.choose(shape, function, &self.recurrences, &self.needs)?;
        self.rewrite.apply(shape, function, &mut self.invariants, &self.needs, &self.plan);
        self.rewrite.exchange_variables(shape, function, &mut self.invariants, &self.recurrences, &self.plan);
        Some(())
    }
}

fn has_arithmetic(context: Context<'_>, ty: Type) -> bool {
    ty.bits() <= 64
        && [Op::Add, Op::Sub, Op::Mul].iter().all(|&op| context.covers(op, ty))
        && context.count_type(Op::Shl, ty).is_some()
        && context.covers_compare(IntPredicate::Eq, ty)
}

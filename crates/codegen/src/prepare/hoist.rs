//! Moves what a loop computes afresh on every trip, though it never changes, to the loop's preheader.
//!
//! The optimizer has done most of this already; what is left was exposed by spelling out addresses and by
//! legalization. An instruction that selection folds into its users stays, since a register would cost more, unless
//! one that is worth moving needs it.

use tenonc_ir::cfg::Loop;
use tenonc_ir::{Block, Function, Linkage, Op, SymbolKind, Table, Type, Value};

use super::{Context, Flow, preheaders, terminator};

/// How many loops an instruction may leave.
const MOST_LEVELS: usize = 4;
/// How long a chain of foldable instructions may be taken along.
const LONGEST_CHAIN: u32 = 3;
/// A block that runs on a smaller share of a loop's trips is not worth a register throughout the loop.
const LEAST_SHARE: f32 = 0.2;

#[derive(Clone, Copy)]
struct Destination {
    preheader: Option<Block>,
    /// How many integers, and how many other values, have been moved out of the loop.
    moved: [u32; 2],
}

#[derive(Default)]
pub struct Hoist {
    destinations: Table<Loop, Destination>,
}

impl Hoist {
    pub fn run(&mut self, context: Context<'_>, flow: Flow<'_>, function: &mut Function) {
        self.destinations.clear();
        for id in flow.loops.iter() {
            self.destinations
                .push(Destination { preheader: preheaders::find(function, flow.cfg, flow.loops, id), moved: [0; 2] });
        }
        for &block in flow.loops.order() {
            let Some(id) = flow.loops.innermost(block) else { continue };
            let mut next = function.first(block);
            while let Some(value) = next {
                next = function.next(value);
                if is_invariant(context, flow, function, id, value, LONGEST_CHAIN) && !is_free(function, value) {
                    self.hoist(context, flow, function, value);
                }
            }
        }
    }

    fn hoist(&mut self, context: Context<'_>, flow: Flow<'_>, function: &mut Function, value: Value) -> Option<()> {
        let ty = function.ty(value);
        for _ in 0..MOST_LEVELS {
            let block = function[value].block;
            let id = flow.loops.innermost(block)?;
            let destination = &mut self.destinations[id];
            let (preheader, moved) = (destination.preheader?, &mut destination.moved[usize::from(!ty.is_int())]);
            let frequency = flow.frequencies[block];
            let pays = frequency > flow.frequencies[preheader]
                && frequency >= LEAST_SHARE * flow.frequencies[flow.loops.header(id)];
            if !pays
                || *moved >= context.legality.register_count(ty) / 2
                || !is_invariant(context, flow, function, id, value, LONGEST_CHAIN)
            {
                break;
            }
            *moved += 1;
            move_with_operands(flow, function, id, value, terminator(function, preheader));
        }
        Some(())
    }
}

/// Whether selection is likely to fold the instruction into its users.
fn is_free(function: &Function, value: Value) -> bool {
    match function[value].op {
        Op::Add => function[function.arg(value, 1)].op == Op::Const && function.ty(value).is_int(),
        Op::Shl => function.as_unsigned(function.arg(value, 1)).is_some_and(|count| count <= 3),
        Op::Trunc | Op::Freeze => true,
        Op::Bitcast => function.ty(value).is_vector() && function.ty(function.arg(value, 0)).is_vector(),
        _ => function.ty(value) == Type::I1,
    }
}

/// Whether the instruction can run before the loop, along with the free ones that it needs.
#[inline]
fn is_invariant(context: Context<'_>, flow: Flow<'_>, function: &Function, id: Loop, value: Value, depth: u32) -> bool {
    let op = function[value].op;
    let is_safe = op.is_pure() && !op.may_trap() || op == Op::Load && reads_constant(context, function, value);
    is_safe
        && function.args(value).iter().all(|&arg| {
            !flow.loops.contains(id, function[arg].block)
                || depth > 0 && is_free(function, arg) && is_invariant(context, flow, function, id, arg, depth - 1)
        })
}

fn reads_constant(context: Context<'_>, function: &Function, load: Value) -> bool {
    let address = &function[function.arg(load, 0)];
    if address.op != Op::Symbol || !function[load].access().is_plain() {
        return false;
    }
    let (symbol, offset) = (&context.module.symbols[address.symbol().0], address.symbol().1);
    let SymbolKind::Variable(variable) = &symbol.kind else { return false };
    let size = variable.initializer.as_ref().map_or_else(|| context.module.types.size(variable.ty), |data| data.size);
    variable.is_constant
        && symbol.linkage != Linkage::ExternalWeak
        && u64::try_from(offset).is_ok_and(|offset| offset + u64::from(function.ty(load).bytes()) <= size)
}

fn move_with_operands(flow: Flow<'_>, function: &mut Function, id: Loop, value: Value, position: Value) {
    for slot in function[value].args.range() {
        let arg = function.operands[slot];
        if flow.loops.contains(id, function[arg].block) {
            move_with_operands(flow, function, id, arg, position);
        }
    }
    function.remove(value);
    function.insert_before(position, value);
}

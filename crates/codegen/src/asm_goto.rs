//! Takes `callbr` apart into ordinary inline assembly and a terminator, which selection joins again.
//!
//! Nothing can be put on an edge that the assembly takes, so each leads to a labelled block of its own. The labels'
//! edges come first, and the one that falls through last.

use smallvec::SmallVec;
use tenonc_ir::{Builder, CallFlags, Function, Label, Op, Type, Value};

const FALL_THROUGH_WEIGHT: u32 = 8;

pub fn run(function: &mut Function) {
    if function.inline_asms.is_empty() {
        return;
    }
    for block in function.blocks() {
        let Some(asm) = function.last(block).filter(|&last| function[last].op == Op::CallBranch) else { continue };
        let (site, origin, count) = (function[asm].imm as usize, function[asm].origin, function.edges(block).len());
        function[asm].op = Op::InlineAsm;
        function.call_sites[site].flags |= CallFlags::MAY_JUMP;
        function.edges_mut(block).rotate_left(1);
        let mut builder = Builder::at_end(function, block);
        builder.origin = origin;
        builder.inst(Op::CallBranch, Type::VOID, &[], 0);
        for position in 0..count {
            let (falls_through, edge) = (position + 1 == count, &mut builder.function.edges_mut(block)[position]);
            edge.weight = if falls_through { FALL_THROUGH_WEIGHT } else { 1 };
            let edge = *edge;
            let args = SmallVec::<[Value; 8]>::from_slice(builder.function.edge_args(&edge));
            builder.move_to_end(block);
            builder.detour(position);
            // As a reader's labels are, it is the block's number.
            let own = builder.block();
            builder.function.set_label(own, (!falls_through).then_some(Label(own.0)));
            builder.jump(edge.target, &args);
        }
    }
}

//! Gives a cycle with several entries a single one: a block that all edges to them go through, and that passes each
//! lane on to the entry that it was bound for.

use tenonc_ir::cfg::Cfg;
use tenonc_ir::{Block, Builder, Function, IntPredicate, Op, Type, Value};

/// Does so for one cycle. Returns false if there is none.
pub(super) fn join(function: &mut Function, cfg: &Cfg) -> bool {
    let is_side_entry = |&block: &Block| {
        let mut sources = cfg.predecessors(block).iter().map(|from| from.block);
        sources.any(|from| cfg.position(from) >= cfg.position(block) && !cfg.dominates(block, from))
    };
    let Some(start) = cfg.order().iter().copied().find(is_side_entry) else { return false };
    let above = cfg.idom(start).unwrap_or(Block::ENTRY);
    let [after, before] = [false, true].map(|goes_back| {
        let (mut is_reached, mut pending) = (vec![false; cfg.block_count()], vec![start]);
        while let Some(block) = pending.pop() {
            if block != above && cfg.dominates(above, block) && !std::mem::replace(&mut is_reached[block.index()], true)
            {
                match goes_back {
                    true => pending.extend(cfg.predecessors(block).iter().map(|from| from.block)),
                    false => pending.extend(cfg.successors(block)),
                }
            }
        }
        is_reached
    });
    let is_inside = |block: Block| after[block.index()] && before[block.index()];
    let is_entry =
        |&block: &Block| is_inside(block) && cfg.predecessors(block).iter().any(|from| !is_inside(from.block));
    let entries: Vec<Block> = cfg.order().iter().copied().filter(is_entry).collect();

    let header = function.add_block();
    let bound_for = function.add_param(header, Type::I32);
    let mut copy = |&entry: &Block| -> Vec<Value> {
        let params = function.params(entry).to_vec();
        params.into_iter().map(|param| function.add_param(header, function.ty(param))).collect()
    };
    let carried: Vec<Vec<Value>> = entries.iter().map(&mut copy).collect();
    for (number, &entry) in entries.iter().enumerate() {
        for from in cfg.predecessors(entry) {
            let own = function.edge_args(&function.edges(from.block)[from.edge as usize]).to_vec();
            let mut args = vec![function.constant(Type::I32, number as u64)];
            for (other, params) in carried.iter().enumerate() {
                match other == number {
                    true => args.extend(&own),
                    false => args.extend(params.iter().map(|&it| function.create(Op::Undef, function.ty(it), &[], 0))),
                }
            }
            let mut builder = Builder::at_end(function, from.block);
            builder.detour(from.edge as usize);
            builder.jump(header, &args);
        }
    }
    let mut builder = Builder::at_end(function, header);
    for (number, (&entry, args)) in entries.iter().zip(&carried).enumerate() {
        if number + 1 == entries.len() {
            builder.jump(entry, args);
            break;
        }
        let (next, number) = (builder.function.add_block(), builder.int(Type::I32, number as i64));
        let is_own = builder.icmp(IntPredicate::Eq, bound_for, number);
        builder.branch(is_own, (entry, args), (next, &[]));
        builder.move_to_end(next);
    }
    true
}

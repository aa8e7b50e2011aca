//! Gives the flow graph the shape that [`super::waiting`] needs. Every loop has one edge in, one edge back from a block
//! that only jumps, and a way out. One block returns. So each of those comes last in its loop, or in the function.

use smallvec::SmallVec;
use tenonc_ir::cfg::{Cfg, Loops};
use tenonc_ir::{Block, Builder, EdgeId, Error, Function, Op, Result, Type, Value};

pub(super) fn normalize(function: &mut Function, cfg: &Cfg, loops: &Loops) -> Result<()> {
    let exit = join_exits(function, cfg)?;
    for id in loops.iter() {
        let header = loops.header(id);
        let edge = |from: &tenonc_ir::cfg::Predecessor| function.edge_ids(from.block).nth(from.edge as usize);
        let [entering, returning] = [false, true].map(|is_inside| {
            let sources = cfg.predecessors(header).iter().filter(|from| loops.contains(id, from.block) == is_inside);
            sources.filter_map(edge).collect::<Vec<_>>()
        });
        gather(function, &entering);
        let latch = gather(function, &returning);
        let stays = |&block: &Block| cfg.successors(block).iter().all(|&target| loops.contains(id, target));
        if loops.blocks(id).iter().all(stays) {
            add_way_out(function, latch, exit);
        }
    }
    // Lanes that part must go to different blocks.
    for block in function.blocks() {
        let edges: SmallVec<[EdgeId; 2]> = function.edge_ids(block).collect();
        if matches!(edges[..], [first, second] if function[first].target == function[second].target) {
            gather(function, &edges[..1]);
        }
    }
    Ok(())
}

/// Leads edges that have one target through a new block.
fn gather(function: &mut Function, edges: &[EdgeId]) -> Block {
    let (target, block) = (function[edges[0]].target, function.add_block());
    let types: Vec<Type> = function.params(target).iter().map(|&param| function.ty(param)).collect();
    let params: Vec<Value> = types.into_iter().map(|ty| function.add_param(block, ty)).collect();
    edges.iter().for_each(|&edge| function[edge].target = block);
    Builder::at_end(function, block).jump(target, &params);
    block
}

/// An edge that is never taken.
fn add_way_out(function: &mut Function, latch: Block, exit: Block) {
    let edges: Vec<EdgeId> = function.edge_ids(latch).collect();
    gather(function, &edges);
    let (results, jump) = (undefined_results(function, exit), function.last(latch).unwrap_or(Value::NONE));
    let mut builder = Builder::before(function, jump);
    let truth = builder.int(Type::I1, 1);
    let truth = builder.unary(Op::Pin, truth);
    function[jump].op = Op::Branch;
    function.set_args(jump, &[truth]);
    function.add_edge(latch, exit, &results, 0);
}

fn undefined_results(function: &mut Function, exit: Block) -> Vec<Value> {
    let types: Vec<Type> = function.params(exit).iter().map(|&param| function.ty(param)).collect();
    types.into_iter().map(|ty| function.create(Op::Undef, ty, &[], 0)).collect()
}

fn join_exits(function: &mut Function, cfg: &Cfg) -> Result<Block> {
    let ends: Vec<(Block, Value)> =
        cfg.order().iter().filter_map(|&block| Some((block, function.last(block)?))).collect();
    let is_usual = |op| matches!(op, Op::Jump | Op::Branch | Op::Return | Op::Unreachable);
    if let Some(&(_, last)) = ends.iter().find(|end| !is_usual(function[end.1].op)) {
        let message = format!("`{}` is not supported on this target", function[last].op);
        return Err(Error::new(message).at(function[last].origin));
    }
    let exits: Vec<(Block, Value)> = ends.into_iter().filter(|end| function.edges(end.0).is_empty()).collect();
    if let [(block, last)] = exits[..]
        && function[last].op == Op::Return
        && cfg.order().len() == 1
    {
        return Ok(block);
    }
    let exit = function.add_block();
    let types: Vec<Type> = function.signature.results.iter().map(|result| result.ty).collect();
    let params: Vec<Value> = types.into_iter().map(|ty| function.add_param(exit, ty)).collect();
    let mut returned = params.clone();
    // What is the same for all lanes, as the return address is, must stay so.
    let returns: Vec<Value> = exits.iter().map(|exit| exit.1).filter(|&last| function[last].op == Op::Return).collect();
    for (position, value) in returned.iter_mut().enumerate() {
        let mut given = returns.iter().map(|&last| function.arg(last, position));
        let first = given.next().unwrap_or(Value::NONE);
        if first.is_none() {
            *value = function.create(Op::Undef, function.ty(*value), &[], 0);
        } else if function[first].block == Block::ENTRY && given.all(|other| other == first) {
            *value = first;
        }
    }
    Builder::at_end(function, exit).ret(&returned);
    for (block, last) in exits {
        let args = match function[last].op {
            Op::Return => function.args(last).to_vec(),
            _ => undefined_results(function, exit),
        };
        function[last].op = Op::Jump;
        function.set_args(last, &[]);
        function.add_edge(block, exit, &args, 0);
    }
    Ok(exit)
}

/// Moves an instruction and all after it to a new block, and leaves its own block with no end.
pub fn split_block(function: &mut Function, first: Value) -> Block {
    let (old, new) = (function[first].block, function.add_block());
    for value in std::iter::successors(Some(first), |&value| function.next(value)).collect::<Vec<_>>() {
        function.remove(value);
        function.append(new, value);
    }
    for edge in function.edges(old).to_vec() {
        let args = function.edge_args(&edge).to_vec();
        function.add_edge(new, edge.target, &args, edge.weight);
    }
    function.clear_edges(old);
    new
}

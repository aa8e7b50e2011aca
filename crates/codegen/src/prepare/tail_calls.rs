//! Gives a call in tail position a `Return` of its own, directly after its results, where selection looks for one.
//!
//! The optimizer merges all of a function's returns into one block, which hides most tail calls behind a jump.

use smallvec::SmallVec;
use tenonc_ir::{Block, CallFlags, Function, Op, Value};

use super::terminator;

/// Calls that must be tail calls are always handled, and those that may be only if `optional`.
pub fn expose(function: &mut Function, optional: bool) {
    let wanted = if optional { CallFlags::TAIL | CallFlags::MUST_TAIL } else { CallFlags::MUST_TAIL };
    if function.call_sites.iter().any(|site| site.flags.intersects(wanted)) {
        for block in function.blocks() {
            expose_in(function, block, wanted);
        }
    }
}

/// How many lifetime markers are looked past in a return block, which many calls may share.
const MOST_MARKERS: usize = 32;

fn expose_in(function: &mut Function, block: Block, wanted: CallFlags) -> Option<()> {
    let end = terminator(function, block);
    let is_marker = |value: Value| function[value].op == Op::LifetimeEnd;
    if !matches!(function[end].op, Op::Jump | Op::Return) {
        return None;
    }
    let call =
        function.insts_backward(block).skip(1).find(|&value| !is_marker(value) && function[value].op != Op::Result)?;
    if function[call].op != Op::Call || !function.call_site(call).flags.intersects(wanted) {
        return None;
    }
    let returned: SmallVec<[Value; 4]> = match function.edges(block) {
        [edge] => {
            let ret = function.insts(edge.target).take(MOST_MARKERS).find(|&value| !is_marker(value));
            let ret = ret.filter(|&ret| function[ret].op == Op::Return)?;
            let incoming = |&value: &Value| match &function[value] {
                param if param.op == Op::Param && param.block == edge.target => {
                    function.edge_args(edge)[param.imm as usize]
                }
                _ => value,
            };
            function.args(ret).iter().map(incoming).collect()
        }
        _ => function.args(end).into(),
    };
    let is_forwarded = |(&value, position): (&Value, u64)| match function[value].op {
        Op::Result => function.arg(value, 0) == call && function[value].imm == position,
        op => op == Op::Undef,
    };
    if !returned.iter().zip(0..).all(is_forwarded) {
        return None;
    }
    while let Some(marker) = function.prev(end).filter(|&value| function[value].op == Op::LifetimeEnd) {
        function.remove(marker);
    }
    function[end].op = Op::Return;
    function.set_args(end, &returned);
    function.clear_edges(block);
    Some(())
}

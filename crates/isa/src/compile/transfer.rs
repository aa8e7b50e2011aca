//! Recognizes loads, stores, pairs and base updates by their semantics.

use tenonc_ir::Op;

use super::derive;
use crate::{
    Datum, Direction, Effects, Instruction, Isa, NodeId, NodeKind, OperandKind, Semantics, Statement, Transfer, Update,
    Widening,
};

/// The instruction's accesses and effects must have been derived.
pub fn transfer(isa: &Isa, semantics: &Semantics, instruction: &Instruction) -> Option<Transfer> {
    let accesses = &instruction.accesses;
    let is_plain = (instruction.effects - Effects::READS_MEMORY - Effects::WRITES_MEMORY).is_empty()
        && instruction.reads | instruction.writes & !isa.flags == 0
        && (accesses.is_empty() || instruction.writes == 0)
        && accesses.len() <= 2
        && accesses.iter().all(|access| access.direction == accesses[0].direction && !access.terms.is_empty());
    is_plain.then_some(())?;
    let nodes: Vec<NodeId> = derive::memory_nodes(semantics).collect();
    let (mut data, mut update) = (vec![None; nodes.len()], None);
    for statement in derive::main_statements(isa, semantics) {
        let moved = match *statement {
            Statement::SetOperand(result, value) => match loaded(isa, semantics, instruction, result, value) {
                Some(moved) => moved,
                None if update.is_some() => return None,
                None => {
                    update = Some(step(isa, semantics, instruction, result, value)?);
                    continue;
                }
            },
            Statement::Perform(store) => (store, stored(semantics, instruction, store)?),
            _ => return None,
        };
        let position = nodes.iter().position(|&node| node == moved.0)?;
        data[position].replace(moved.1).is_none().then_some(())?;
    }
    (update.is_some() || !data.is_empty())
        .then_some(Transfer { data: data.into_iter().collect::<Option<_>>()?, update })
}

fn register(instruction: &Instruction, operand: u8, widening: Widening) -> Option<Datum> {
    match instruction.operands[usize::from(operand)].kind {
        OperandKind::Register { class, fixed: None, .. } => Some(Datum::Register { operand, class, widening }),
        _ => None,
    }
}

fn loaded(
    isa: &Isa,
    semantics: &Semantics,
    instruction: &Instruction,
    result: u8,
    value: NodeId,
) -> Option<(NodeId, Datum)> {
    let OperandKind::Register { class, .. } = instruction.operands[usize::from(result)].kind else { return None };
    let node = semantics.node(value);
    let clears = isa.classes[class].clears_above.is_some_and(|bits| node.ty.bits() >= bits);
    let (load, widening) = match node.kind {
        NodeKind::Op(Op::ZExt, _) if node.ty.is_int() => {
            (node.args[0], if clears { Widening::Clear } else { Widening::Zero(node.ty.bits()) })
        }
        NodeKind::Op(Op::SExt, _) if node.ty.is_int() => (node.args[0], Widening::Sign(node.ty.bits())),
        _ => (value, if clears { Widening::Clear } else { Widening::None }),
    };
    matches!(semantics.node(load).kind, NodeKind::Op(Op::Load, _)).then_some(())?;
    Some((load, register(instruction, result, widening)?))
}

fn stored(semantics: &Semantics, instruction: &Instruction, store: NodeId) -> Option<Datum> {
    (instruction.accesses.first()?.direction == Direction::Write).then_some(())?;
    let mut value = semantics.node(*semantics.node(store).args.get(1)?);
    if value.kind == NodeKind::Op(Op::Trunc, 0) && value.ty.is_int() {
        value = semantics.node(value.args[0]);
    }
    match value.kind {
        NodeKind::Constant(0) => Some(Datum::Zero),
        NodeKind::Operand(operand) => register(instruction, operand, Widening::None),
        _ => None,
    }
}

fn step(isa: &Isa, semantics: &Semantics, instruction: &Instruction, result: u8, value: NodeId) -> Option<Update> {
    // A machine with lanes has narrower addresses too.
    (semantics.node(value).ty == isa.pointer || isa.lanes != 0).then_some(())?;
    let (terms, constant) = derive::linear(semantics, value)?;
    let kind = |index: u8| instruction.operands[usize::from(index)].kind;
    let (immediates, others): (Vec<_>, Vec<_>) =
        terms.into_iter().partition(|term| matches!(kind(term.0), OperandKind::Immediate(_)));
    let [(source, 1)] = others[..] else { return None };
    let is_step = match kind(source) {
        OperandKind::Register { .. } => immediates.len() == 1 || immediates.is_empty() && constant != 0,
        OperandKind::Address(_) => immediates.len() <= 1,
        _ => false,
    };
    is_step.then_some(Update { result, source, immediate: immediates.first().copied(), constant })
}

//! What follows from one instruction's semantics: operand roles, effects, accesses and the shapes that passes look for.

use tenonc_ir::{Access, IntPredicate, Op, Ordering, eval};

use super::relate::Fingerprint;
use crate::{
    AccessInfo, Direction, Effects, Instruction, Isa, NodeId, NodeKind, OperandKind, Semantics, Statement, Summary,
};

pub fn derive(isa: &Isa, semantics: &Semantics, instruction: &mut Instruction) {
    reads(isa, semantics, instruction);
    writes(semantics, instruction);
    instruction.accesses = memory_nodes(semantics).map(|node| access(semantics, node)).collect();
    for access in &instruction.accesses {
        instruction.effects |= match access.direction {
            Direction::Read => Effects::READS_MEMORY,
            Direction::Write => Effects::WRITES_MEMORY,
            Direction::Both => Effects::READS_MEMORY | Effects::WRITES_MEMORY,
        };
    }
    instruction.summary = summary(isa, semantics, instruction).unwrap_or_default();
    instruction.commutes = commutes(semantics, instruction);
    instruction.zero_tests = zero_tests(semantics, instruction);
}

fn reads(isa: &Isa, semantics: &Semantics, instruction: &mut Instruction) {
    for node in &semantics.nodes {
        match &node.kind {
            NodeKind::Operand(index) => {
                let operand = &mut instruction.operands[usize::from(*index)];
                operand.is_read = true;
                if operand.kind == OperandKind::Condition {
                    instruction.reads |= isa.flags;
                }
            }
            NodeKind::Shuffle(lanes) => {
                for lane in lanes.iter().filter(|lane| lane.width > 0) {
                    instruction.operands[usize::from(lane.variable)].is_read = true;
                }
            }
            NodeKind::State(state) => instruction.reads |= 1 << state.0,
            NodeKind::Condition(condition) => instruction.reads |= isa.conditions[*condition].reads,
            NodeKind::Register(_) | NodeKind::Op(Op::Prefetch, _) => instruction.effects |= Effects::ORDERED,
            NodeKind::Op(Op::Trap | Op::DebugTrap, _) => instruction.effects |= Effects::ORDERED | Effects::MAY_TRAP,
            NodeKind::Op(op, imm) if op.has_access() && Access(*imm).ordering() != Ordering::NotAtomic => {
                instruction.effects |= Effects::ANY_MEMORY | Effects::READS_MEMORY | Effects::WRITES_MEMORY;
            }
            NodeKind::Op(op, _) if op.is_pure() && op.may_trap() => instruction.effects |= Effects::MAY_TRAP,
            _ => {}
        }
    }
}

fn writes(semantics: &Semantics, instruction: &mut Instruction) {
    for statement in &semantics.statements {
        match *statement {
            Statement::SetOperand(index, _) => instruction.operands[usize::from(index)].is_written = true,
            Statement::SetState(state, _) => instruction.writes |= 1 << state.0,
            Statement::SetRegister(..) => instruction.effects |= Effects::ORDERED,
            Statement::Perform(node) if semantics.node(node).kind == NodeKind::Opaque => {
                instruction.effects |= Effects::ORDERED;
            }
            Statement::Perform(_) => {}
            Statement::Branch { condition: Some(_), .. } => instruction.effects |= Effects::BRANCH,
            Statement::Branch { condition: None, .. } => {
                instruction.effects |= Effects::BRANCH | Effects::NO_FALL_THROUGH
            }
            Statement::Call(_) => {
                instruction.effects |=
                    Effects::CALL | Effects::ANY_MEMORY | Effects::READS_MEMORY | Effects::WRITES_MEMORY;
            }
            Statement::Return => instruction.effects |= Effects::RETURN | Effects::NO_FALL_THROUGH,
        }
    }
    // A jump that also returns is a tail call: it leaves the function, and follows none of its edges.
    if instruction.effects.contains(Effects::RETURN) {
        instruction.effects -= Effects::BRANCH;
    }
}

/// The nodes that access memory, in the order of [`Instruction::accesses`].
pub fn memory_nodes(semantics: &Semantics) -> impl Iterator<Item = NodeId> {
    let with = move |wanted: &'static [Op]| {
        let nodes = (0..).map(NodeId).zip(&semantics.nodes);
        nodes
            .filter(move |(_, node)| matches!(node.kind, NodeKind::Op(op, _) if wanted.contains(&op)))
            .map(|(id, _)| id)
    };
    with(&[Op::Load]).chain(with(&[Op::Store, Op::AtomicRmw, Op::CmpXchg]))
}

pub fn access(semantics: &Semantics, id: NodeId) -> AccessInfo {
    let node = semantics.node(id);
    let (direction, imm) = match node.kind {
        NodeKind::Op(Op::Load, imm) => (Direction::Read, imm),
        NodeKind::Op(Op::Store, imm) => (Direction::Write, imm),
        _ => (Direction::Both, 0),
    };
    let ty = if direction == Direction::Write { semantics.node(node.args[1]).ty } else { node.ty };
    let address_space = if let NodeKind::Op(_, imm) = node.kind { Access(imm).address_space() } else { 0 };
    let mut info = AccessInfo { align: Access(imm).align() as u32, address_space, ..empty_sum(direction, ty) };
    if add_terms(semantics, node.args[0], 1, &mut info).is_none() {
        (info.terms, info.register, info.offset) = (Vec::new(), None, 0);
    }
    info
}

/// A node as a sum of operands, each with a factor, and a constant.
pub fn linear(semantics: &Semantics, id: NodeId) -> Option<(Vec<(u8, i64)>, i64)> {
    let (direction, ty) = (Direction::Read, semantics.node(id).ty);
    let mut sum = empty_sum(direction, ty);
    add_terms(semantics, id, 1, &mut sum)?;
    (sum.register.is_none() && sum.extended.is_none()).then_some((sum.terms, sum.offset))
}

fn empty_sum(direction: Direction, ty: tenonc_ir::Type) -> AccessInfo {
    let terms = Vec::new();
    AccessInfo { direction, ty, align: 1, terms, register: None, offset: 0, address_space: 0, extended: None }
}

fn add_terms(semantics: &Semantics, id: NodeId, factor: i64, info: &mut AccessInfo) -> Option<()> {
    let node = semantics.node(id);
    let mut add = |index: usize, factor: i64| add_terms(semantics, node.args[index], factor, info);
    match node.kind {
        NodeKind::Op(Op::Add, _) => add(0, factor).and_then(|()| add(1, factor))?,
        NodeKind::Op(Op::Sub, _) => add(0, factor).and_then(|()| add(1, factor.checked_neg()?))?,
        NodeKind::Op(Op::Mul, _) => add(0, factor.checked_mul(constant(semantics, node.args[1])?)?)?,
        NodeKind::Op(Op::Shl, _) => {
            let count = constant(semantics, node.args[1]).filter(|count| (0..62).contains(count))?;
            add(0, factor.checked_mul(1 << count)?)?;
        }
        NodeKind::Op(Op::ZExt, _) if semantics.node(node.args[0]).ty.bits() == 32 && info.extended.is_none() => {
            let NodeKind::Operand(index) = semantics.node(node.args[0]).kind else { return None };
            info.terms.push((index, factor));
            info.extended = Some(index);
        }
        NodeKind::Register(register) if factor == 1 && info.register.is_none() => info.register = Some(register),
        NodeKind::Operand(index) if info.terms.len() < 8 => info.terms.push((index, factor)),
        _ => info.offset = info.offset.checked_add(constant(semantics, id)?.checked_mul(factor)?)?,
    }
    Some(())
}

pub fn constant(semantics: &Semantics, id: NodeId) -> Option<i64> {
    let node = semantics.node(id);
    let NodeKind::Constant(bits) = node.kind else { return None };
    i64::try_from(eval::signed(bits, node.ty.element_bits().clamp(1, 128))).ok()
}

/// The statements that are not about the flags.
pub fn main_statements<'s>(isa: &Isa, semantics: &'s Semantics) -> Vec<&'s Statement> {
    let sets_flag =
        |statement: &Statement| matches!(statement, Statement::SetState(state, _) if isa.flags >> state.0 & 1 != 0);
    semantics.statements.iter().filter(|statement| !sets_flag(statement)).collect()
}

fn summary(isa: &Isa, semantics: &Semantics, instruction: &Instruction) -> Option<Summary> {
    let [&Statement::SetOperand(_, value)] = main_statements(isa, semantics)[..] else { return None };
    let node = semantics.node(value);
    let operand = |id: NodeId| match semantics.node(id).kind {
        NodeKind::Operand(index) => Some((index, instruction.operands[usize::from(index)].kind)),
        _ => None,
    };
    let register = |id: NodeId| operand(id).filter(|operand| matches!(operand.1, OperandKind::Register { .. }));
    match node.kind {
        _ if !instruction.effects.is_empty() => None,
        NodeKind::Constant(_) => constant(semantics, value).map(Summary::Constant),
        NodeKind::Operand(_) => match operand(value)?.1 {
            OperandKind::Register { .. } => Some(Summary::Copy),
            OperandKind::Immediate(_) | OperandKind::Symbol(_) => Some(Summary::Immediate),
            OperandKind::Address(_) => Some(Summary::AddressOf),
            _ => None,
        },
        NodeKind::Op(Op::Trunc, _) => {
            matches!(operand(node.args[0])?.1, OperandKind::Address(_)).then_some(Summary::AddressOf)
        }
        NodeKind::Op(Op::ZExt, _) => register(node.args[0]).map(|_| Summary::ZeroExtend),
        NodeKind::Op(Op::SExt, _) => register(node.args[0]).map(|_| Summary::SignExtend),
        NodeKind::Op(Op::And, _) => {
            register(node.args[0])?;
            matches!(operand(node.args[1])?.1, OperandKind::Immediate(_)).then_some(Summary::Mask)
        }
        NodeKind::Op(Op::Add, _) if node.ty.is_int() => {
            let (left, _) = register(node.args[0])?;
            match operand(node.args[1]) {
                Some((right, OperandKind::Register { .. } | OperandKind::Immediate(_))) => {
                    Some(Summary::Add(left, right))
                }
                _ => Some(Summary::AddConstant(left, constant(semantics, node.args[1])?)),
            }
        }
        _ => None,
    }
}

fn commutes(semantics: &Semantics, instruction: &Instruction) -> Option<(u8, u8)> {
    let kind = |index: usize| instruction.operands[index].kind;
    let registers: Vec<usize> = instruction
        .inputs()
        .filter(|&index| matches!(kind(index), OperandKind::Register { fixed: None, .. }))
        .collect();
    let pairs = registers.iter().flat_map(|&a| registers.iter().map(move |&b| (a as u8, b as u8)));
    let mut pairs = pairs.filter(|&(a, b)| a < b && kind(a.into()) == kind(b.into()));
    let plain = Fingerprint::default().of(semantics);
    pairs.find(|&pair| Fingerprint { exchanged: Some(pair), ..Fingerprint::default() }.of(semantics) == plain)
}

fn zero_tests(semantics: &Semantics, instruction: &Instruction) -> Vec<(IntPredicate, crate::Condition)> {
    let first = instruction.results().next();
    let result = semantics.statements.iter().find_map(|statement| match *statement {
        Statement::SetOperand(index, value) if Some(index.into()) == first => Some(value),
        _ => None,
    });
    let tests = semantics.facts.iter().filter_map(|&(condition, fact)| {
        let node = semantics.node(fact);
        let NodeKind::Op(Op::ICmp, predicate) = node.kind else { return None };
        let is_test = Some(node.args[0]) == result && constant(semantics, node.args[1]) == Some(0);
        is_test.then_some((IntPredicate::ALL[predicate as usize], condition))
    });
    tests.collect()
}

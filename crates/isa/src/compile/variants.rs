//! Finds the instructions that do what another does, but under a predicate, with a new value or with a hint; and
//! those that make a loop which the hardware counts.

use rustc_hash::FxHashMap;
use tenonc_ir::{IntPredicate, Op, Type};

use super::relate::Fingerprint;
use super::value::Kind;
use super::{Compiler, derive};
use crate::syntax::{Checked, Expr};
use crate::{
    Comparison, CountedLoop, Effects, Given, Instruction, Isa, Node, NodeId, NodeKind, Opcode, OperandKind, Predicate,
    Semantics, Statement,
};

impl Compiler {
    /// What follows `only_if`: `p` or `!p`.
    pub(super) fn predicate(&mut self, expr: &Expr) -> Checked<Predicate> {
        let test = self.typed(expr, Type::I1)?;
        let (test, wanted) = affirmed(&self.nodes, test);
        let operand = if let NodeKind::Operand(operand) = self.nodes[test.index()].kind { operand } else { 0 };
        match self.operands[usize::from(operand)..] {
            [super::Operand { kind: Kind::Operand(OperandKind::Register { ty: Type::I1, .. }), .. }]
                if self.nodes[test.index()].args.is_empty() =>
            {
                Ok(Predicate { operand, wanted })
            }
            _ => Err(expr.place.fault("a predicate is an `i1` in a register, and the last of the operands")),
        }
    }
}

/// A node with one negation taken off, and whether there was none.
fn affirmed(nodes: &[Node], id: NodeId) -> (NodeId, bool) {
    let node = &nodes[id.index()];
    match (&node.kind, &node.args[..]) {
        (NodeKind::Op(Op::Xor, _), &[inner, one]) if nodes[one.index()].kind == NodeKind::Constant(1) => (inner, false),
        _ => (id, true),
    }
}

/// Finds the comparison that it makes, and takes a branch on an `i1` for a predicated one.
pub(super) fn derive_test(semantics: &Semantics, instruction: &mut Instruction) {
    let (test, is_branch) = match semantics.statements[..] {
        [Statement::SetOperand(_, value)] if semantics.node(value).ty == Type::I1 => (value, false),
        [Statement::Branch { condition: Some(condition), .. }] => (condition, true),
        _ => return,
    };
    let (test, wanted) = affirmed(&semantics.nodes, test);
    let side = |id: NodeId| match semantics.node(id).kind {
        NodeKind::Operand(index) => Some(Given::Operand(index)),
        _ => derive::constant(semantics, id).map(Given::Number),
    };
    match (&semantics.node(test).kind, &semantics.node(test).args[..]) {
        (&NodeKind::Operand(operand), _) if is_branch => {
            if matches!(instruction.operands[usize::from(operand)].kind, OperandKind::Register { .. }) {
                instruction.predicate = Some(Predicate { operand, wanted });
            }
        }
        (&NodeKind::Op(Op::ICmp, predicate), &[left, right]) => {
            let predicate = IntPredicate::ALL[predicate as usize];
            let predicate = if wanted { predicate } else { predicate.negated() };
            instruction.comparison =
                side(left).zip(side(right)).map(|sides| Comparison { predicate, sides: sides.into() });
        }
        _ => {}
    }
}

/// All that tells one form of an instruction from another.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Form {
    meaning: u64,
    /// Those at which it reads its operands, which an immediate's kind does not say.
    types: Vec<Type>,
    kinds: Vec<OperandKind>,
    predicate: Option<Predicate>,
    new: u16,
    is_likely: bool,
}

impl Form {
    fn of(isa: &Isa, opcode: Opcode) -> Self {
        let instruction = &isa[opcode];
        let only_jumps = instruction.effects == Effects::BRANCH && instruction.results().next().is_none();
        let is_jump = only_jumps && instruction.predicate.is_some();
        let read = isa.semantics[opcode].nodes.iter().filter(|node| matches!(node.kind, NodeKind::Operand(_)));
        Self {
            meaning: if is_jump { 0 } else { Fingerprint::default().of(&isa.semantics[opcode]) },
            types: if is_jump { Vec::new() } else { read.map(|node| node.ty).collect() },
            kinds: instruction.operands.iter().map(|operand| operand.kind).collect(),
            predicate: instruction.predicate,
            new: instruction.packing.new,
            is_likely: instruction.is_likely,
        }
    }

    /// What it has in common with its predicated forms, whose immediates and addresses may have less room.
    fn outline(&self) -> (u64, Vec<Type>, Vec<Option<OperandKind>>) {
        let kinds = &self.kinds[..self.kinds.len() - usize::from(self.predicate.is_some())];
        let register = |kind: &OperandKind| matches!(kind, OperandKind::Register { .. }).then_some(*kind);
        (self.meaning, self.types.clone(), kinds.iter().map(register).collect())
    }
}

/// Relates the `new` instructions to all others.
pub(super) fn relate(isa: &mut Isa, new: &[Opcode]) {
    let is_variant = |instruction: &Instruction| {
        instruction.predicate.is_some() || instruction.packing.new != 0 || instruction.is_likely
    };
    if new.iter().any(|&opcode| is_variant(&isa[opcode])) {
        relate_forms(isa, new);
    }
    for &opcode in new {
        let (instruction, semantics) = (&isa.instructions[opcode], &isa.semantics[opcode]);
        let Some(format) = isa.packet.as_mut() else { break };
        if instruction.packing.mark.is_some() {
            format.marks.push(opcode);
        } else if instruction.packing.is_half {
            format.half_instructions.push(opcode);
        } else if instruction.comparison.is_some() && instruction.packing.new != 0 && !instruction.is_likely {
            format.comparing_branches.push(opcode);
        } else if semantics.statements.is_empty() && instruction.packing.slots != 0 && format.filler.is_none() {
            format.filler = opcode;
        }
    }
    for &opcode in new {
        let own = &isa[opcode];
        if own.expansion.len() == 2 && own.effects.is_empty() && own.stands_alone() {
            isa.contractions.push(opcode);
        }
        isa.counted_loops.extend(counted_loop(isa, opcode, new));
    }
    // A program that can reach a loop's state through an intrinsic keeps that loop for itself.
    let mut counted = std::mem::take(&mut isa.counted_loops);
    counted.retain(|counted| {
        let mut steps = isa.intrinsics.iter().flat_map(|intrinsic| &intrinsic.pattern.steps);
        steps.all(|step| (isa[step.opcode].reads | isa[step.opcode].writes) & isa[counted.start].writes == 0)
    });
    isa.counted_loops = counted;
}

fn relate_forms(isa: &mut Isa, new: &[Opcode]) {
    let whole = isa.instructions.keys().filter(|&opcode| !opcode.is_pseudo() && !isa[opcode].packing.is_joined);
    let forms: Vec<(Opcode, Form)> = whole.map(|opcode| (opcode, Form::of(isa, opcode))).collect();
    let (mut exact, mut plain) = (FxHashMap::<_, Vec<Opcode>>::default(), FxHashMap::<_, Vec<Opcode>>::default());
    for (opcode, form) in &forms {
        exact.entry(form.clone()).or_default().push(*opcode);
        if form.predicate.is_none() && form.new == 0 {
            plain.entry(form.outline()).or_default().push(*opcode);
        }
    }
    let like = |form: Form| exact.get(&form).into_iter().flatten().copied();
    for (opcode, form) in forms.into_iter().filter(|(opcode, _)| new.binary_search(opcode).is_ok()) {
        for operand in (0..u16::BITS as u8).filter(|operand| form.new >> operand & 1 != 0) {
            for old in like(Form { new: form.new & !(1 << operand), ..form.clone() }) {
                isa.instructions[old].packing.new_forms.push((operand, opcode));
            }
        }
        for unlikely in like(Form { is_likely: false, ..form.clone() }).filter(|_| form.is_likely) {
            isa.instructions[unlikely].likely_form = Some(opcode);
        }
        let Some(predicate) = form.predicate.filter(|_| form.new == 0 && !form.is_likely) else { continue };
        if form.meaning == 0 {
            let predicate = Some(Predicate { wanted: !predicate.wanted, ..predicate });
            isa.instructions[opcode].opposite = like(Form { predicate, ..form }).next();
            continue;
        }
        for &always in plain.get(&form.outline()).into_iter().flatten() {
            isa.instructions[always].predicated_forms.push(opcode);
            isa.has_predicates = true;
        }
    }
}

/// `end` ends such a loop if it counts one state down and goes to another while the first is above 1. An instruction
/// starts it if it does no more than set those two.
fn counted_loop(isa: &Isa, end: Opcode, others: &[Opcode]) -> Option<CountedLoop> {
    let semantics = &isa.semantics[end];
    let state = |id: NodeId| if let NodeKind::State(state) = semantics.node(id).kind { Some(state) } else { None };
    let (condition, address) = semantics.statements.iter().find_map(|statement| match *statement {
        Statement::Branch { condition: Some(condition), target } => Some((semantics.node(condition), state(target)?)),
        _ => None,
    })?;
    (condition.kind == NodeKind::Op(Op::ICmp, IntPredicate::Ugt as u64)).then_some(())?;
    let count = state(condition.args[0]).filter(|_| derive::constant(semantics, condition.args[1]) == Some(1))?;
    (isa[end].writes == 1 << count.0 && isa[end].operands.is_empty()).then_some(())?;
    let starts = |&start: &Opcode| {
        let (instruction, semantics) = (&isa[start], &isa.semantics[start]);
        let sets = |statement: &Statement| match *statement {
            Statement::SetState(state, value) => {
                semantics.node(value).kind == NodeKind::Operand(u8::from(state == count))
            }
            _ => false,
        };
        instruction.writes == 1 << count.0 | 1 << address.0
            && semantics.statements.iter().all(sets)
            && matches!(&instruction.operands[..], [first, _] if first.kind == OperandKind::Label)
    };
    let mut starts = others.iter().copied().filter(starts).map(|start| (start, isa[start].operands[1].kind));
    let fixed_start = starts.clone().find(|start| matches!(start.1, OperandKind::Immediate(_))).map(|start| start.0);
    starts.find_map(|(start, kind)| match kind {
        OperandKind::Register { ty: counter, .. } => Some(CountedLoop { start, counter, fixed_start, end }),
        _ => None,
    })
}

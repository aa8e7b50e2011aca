//! What follows from comparing instructions with each other: memory forms, opposite branches and conditions, and the
//! instructions that copy, spill and reload each class.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use tenonc_ir::{FloatPredicate, IntPredicate, Op, Type};

use crate::{
    ClassId, Delay, Direction, Effects, Isa, Moves, NodeId, NodeKind, Opcode, OperandKind, Semantics, Statement,
    Summary, evaluate,
};

/// A hash of semantics, as they would be after a change. Commuted spellings hash alike.
#[derive(Clone, Copy, Default)]
pub struct Fingerprint {
    /// With these two inputs in each other's place.
    pub exchanged: Option<(u8, u8)>,
    /// With this input loaded from an address, and stored back there if it is also a result.
    pub loaded: Option<u8>,
    /// With this comparison negated.
    pub negated: Option<NodeId>,
    /// Commuted spellings differ after all.
    pub keeps_order: bool,
}

/// Only ever compared for equality within one run, so its seed shows in no output.
fn hash(value: impl Hash) -> u64 {
    static STATE: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    STATE.hash_one(value)
}

impl Fingerprint {
    pub fn of(self, semantics: &Semantics) -> u64 {
        let mut hashes: Vec<u64> = Vec::with_capacity(semantics.nodes.len());
        for (id, node) in (0..).map(NodeId).zip(&semantics.nodes) {
            let mut args: smallvec::SmallVec<[u64; 4]> = node.args.iter().map(|arg| hashes[arg.index()]).collect();
            let operand = |index: u8| hash(("operand", index));
            let load = |address: u64| hash((NodeKind::Op(Op::Load, 0), node.ty, address));
            hashes.push(match node.kind {
                NodeKind::Operand(index) if self.loaded == Some(index) => load(operand(index)),
                NodeKind::Operand(index) => operand(match self.exchanged {
                    Some((a, b)) if index == a || index == b => a + b - index,
                    _ => index,
                }),
                // Alignment is left to whoever folds the load.
                NodeKind::Op(Op::Load, _) => load(args[0]),
                NodeKind::Op(op, mut imm) => {
                    if op.is_commutative() && !self.keeps_order {
                        args[..2].sort_unstable();
                    }
                    match op {
                        Op::ICmp if self.negated == Some(id) => imm = IntPredicate::ALL[imm as usize].negated() as u64,
                        Op::FCmp if self.negated == Some(id) => {
                            imm = FloatPredicate::ALL[imm as usize].negated() as u64
                        }
                        _ => {}
                    }
                    // An immediate has no type of its own to say how much a store writes.
                    let ty = if op == Op::Store { semantics.node(node.args[1]).ty } else { node.ty };
                    hash((op, imm, ty, args))
                }
                // Two opaque functions are not known to be the same one.
                NodeKind::Opaque => hash((std::ptr::from_ref(node), args)),
                _ => hash((&node.kind, node.ty, args)),
            });
        }
        let node = |id: NodeId| hashes[id.index()];
        let statements = semantics.statements.iter().map(|statement| match *statement {
            Statement::SetOperand(index, value) if self.loaded == Some(index) => {
                (3, 0, hash((Op::Store, 0u64, semantics.node(value).ty, vec![hash(("operand", index)), node(value)])))
            }
            Statement::SetOperand(index, value) => (0, u64::from(index), node(value)),
            Statement::SetRegister(register, value) => (1, register.0.into(), node(value)),
            Statement::SetState(state, value) => (2, state.0.into(), node(value)),
            Statement::Perform(value) => (3, 0, node(value)),
            Statement::Branch { condition, target } => (4, condition.map_or(0, node), node(target)),
            Statement::Call(target) => (5, 0, node(target)),
            Statement::Return => (6, 0, 0),
        });
        hash(statements.collect::<Vec<(u8, u64, u64)>>())
    }
}

/// Relates the instructions from `first` on.
pub fn relate(isa: &mut Isa, first: usize) {
    let opcodes: Vec<Opcode> = isa.instructions.keys().skip(first).collect();
    relate_twins(isa, &opcodes);
    super::variants::relate(isa, &opcodes);
    negate_conditions(isa);
    for class in isa.classes.keys() {
        if isa.classes[class].moves.is_empty() {
            find_moves(isa, class, &opcodes);
        }
    }
    find_transfers(isa, &opcodes);
    if isa.jump.is_none() {
        let is_jump = |opcode: &&Opcode| {
            let instruction = &isa[**opcode];
            instruction.effects == Effects::BRANCH | Effects::NO_FALL_THROUGH
                && matches!(&instruction.operands[..], [operand] if operand.kind == OperandKind::Label)
        };
        let jumps = [opcodes.iter().find(is_jump), opcodes.iter().rfind(is_jump)];
        [isa.jump, isa.far_jump] = jumps.map(|jump| jump.copied().unwrap_or(Opcode::NONE));
    }
}

fn relate_twins(isa: &mut Isa, opcodes: &[Opcode]) {
    // Any kind of address counts as the same, so that a register can be replaced by one.
    let key = |isa: &Isa, opcode: Opcode, change: Fingerprint| {
        let instruction = &isa[opcode];
        let kinds = (0..).zip(&instruction.operands).map(|(index, operand)| match operand.kind {
            OperandKind::Address(_) => None,
            kind => (change.loaded != Some(index)).then_some(kind),
        });
        hash((change.of(&isa.semantics[opcode]), kinds.collect::<Vec<_>>(), instruction.features, instruction.delay))
    };
    let known: FxHashMap<u64, Opcode> =
        opcodes.iter().rev().map(|&opcode| (key(isa, opcode, Fingerprint::default()), opcode)).collect();
    for &opcode in opcodes {
        let find = |change: Fingerprint| known.get(&key(isa, opcode, change)).copied();
        let memory_forms = (0..).zip(&isa[opcode].operands).filter_map(|(index, operand)| {
            let is_plain = !operand.is_written && matches!(operand.kind, OperandKind::Register { fixed: None, .. });
            Some((index, is_plain.then(|| find(Fingerprint { loaded: Some(index), ..Fingerprint::default() }))??))
        });
        let memory_forms = memory_forms.collect();
        let update_form = (0..).zip(&isa[opcode].operands).find_map(|(index, operand)| {
            let is_updated = operand.is_read && operand.is_written;
            Some((index, is_updated.then(|| find(Fingerprint { loaded: Some(index), ..Fingerprint::default() }))??))
        });
        let opposite = isa.semantics[opcode].statements.iter().find_map(|statement| match statement {
            Statement::Branch { condition: Some(condition), .. } => {
                find(Fingerprint { negated: Some(*condition), ..Fingerprint::default() })
                    .filter(|&other| other != opcode)
            }
            _ => None,
        });
        let annulling = opcodes.iter().copied().filter(|_| isa[opcode].delay == Delay::Always).find(|&other| {
            isa[other].delay == Delay::IfTaken
                && (&isa[other].operands, isa[other].features) == (&isa[opcode].operands, isa[opcode].features)
                && isa.semantics[other] == isa.semantics[opcode]
                && isa.conditions.values().iter().all(|it| isa[other].takes(it) == isa[opcode].takes(it))
        });
        let is_choosy = !isa.conditions.values().iter().all(|condition| isa[opcode].takes(condition));
        let mut later = opcodes.iter().copied().filter(|&other| is_choosy && other > opcode);
        let others = later.find(|&other| {
            isa[other].operands == isa[opcode].operands
                && isa[other].cost == isa[opcode].cost
                && key(isa, other, Fingerprint::default()) == key(isa, opcode, Fingerprint::default())
        });
        let instruction = &mut isa.instructions[opcode];
        (instruction.for_other_conditions, instruction.annulling) = (others, annulling);
        (instruction.memory_forms, instruction.update_form, instruction.opposite) =
            (memory_forms, update_form, opposite);
    }
}

/// Two conditions are each other's negation if they differ under every setting of the flags that they read.
fn negate_conditions(isa: &mut Isa) {
    if isa.conditions.values().iter().all(|info| info.negated.is_some()) {
        return;
    }
    let truth_table = |info: &crate::ConditionInfo| -> Option<Vec<bool>> {
        let mut nodes = info.meaning.clone();
        for node in &mut nodes {
            if let NodeKind::State(state) = node.kind {
                node.kind = NodeKind::Operand((info.reads & ((1 << state.0) - 1)).count_ones() as u8);
            }
        }
        let settings = 0..1i64 << Some(info.reads.count_ones()).filter(|&count| count <= 8)?;
        settings.map(|setting| Some(evaluate(&nodes, |flag| setting >> flag & 1)? != 0)).collect()
    };
    let tables: Vec<_> = isa.conditions.values().iter().map(|info| (info.reads, truth_table(info))).collect();
    for (info, (reads, table)) in isa.conditions.values_mut().iter_mut().zip(&tables) {
        let Some(table) = table else { continue };
        let negated = (*reads, Some(table.iter().map(|truth| !truth).collect()));
        info.negated = tables.iter().position(|other| *other == negated).map(|index| crate::Condition(index as u8));
    }
}

fn find_moves(isa: &mut Isa, class: ClassId, opcodes: &[Opcode]) {
    let tables = &*isa;
    let is_free =
        |kind: OperandKind| matches!(kind, OperandKind::Register { class: own, fixed: None, .. } if own == class);
    let result_bytes = |opcode: Opcode| match tables[opcode].operands.iter().find(|operand| operand.is_written) {
        Some(crate::OperandInfo { kind: OperandKind::Register { ty, .. }, .. }) => ty.bytes(),
        _ => 0,
    };
    // The instructions that name only registers of this class and addresses.
    let candidates = opcodes.iter().copied().filter(|&opcode| {
        let mut kinds = tables[opcode].operands.iter().map(|operand| operand.kind);
        kinds.all(|kind| is_free(kind) || matches!(kind, OperandKind::Address(_)))
    });
    let cheapest = |fits: &dyn Fn(Opcode) -> bool| {
        let harmless = |opcode: Opcode| tables[opcode].reads | tables[opcode].writes == 0;
        let fitting = candidates.clone().filter(|&opcode| harmless(opcode) && fits(opcode));
        // Writing part of a register would wait for the rest of it, unless the parts are lanes.
        let has_lanes = tables.classes[class].types.iter().any(|ty| ty.is_vector());
        let whole_bits = tables.classes[class].clears_above.filter(|_| !has_lanes);
        let is_partial = |opcode| whole_bits.is_some_and(|bits| 8 * result_bytes(opcode) < bits);
        fitting.min_by_key(|&it| (tables[it].features.count_ones(), is_partial(it), tables[it].cost, result_bytes(it)))
    };
    let transfers = |opcode: Opcode, direction: Direction, bytes: u32| {
        let instruction = &tables[opcode];
        matches!(&instruction.accesses[..], [access] if access.direction == direction && access.ty.bytes() == bytes)
            && instruction.operands.len() == 2
            && !instruction.effects.contains(Effects::ANY_MEMORY)
            && !instruction.operands.iter().any(|operand| operand.is_read && operand.is_written)
            && is_plain_transfer(&tables.semantics[opcode])
    };
    let mut sizes: Vec<u32> = tables.classes[class].types.iter().copied().map(Type::bytes).collect();
    sizes.sort_unstable();
    sizes.dedup();
    let moves = sizes.into_iter().filter_map(|bytes| {
        let copy = cheapest(&|opcode| tables[opcode].summary == Summary::Copy && result_bytes(opcode) >= bytes)?;
        let load = cheapest(&|opcode| transfers(opcode, Direction::Read, bytes))?;
        let store = cheapest(&|opcode| transfers(opcode, Direction::Write, bytes))?;
        let features = tables[copy].features | tables[load].features | tables[store].features;
        Some(Moves { bytes, copy, load, store, features })
    });
    let moves: Vec<Moves> = moves.collect();
    let widest = moves.last().map_or(0, |moves| moves.bytes);
    let exchange = cheapest(&|opcode| result_bytes(opcode) == widest && is_exchange(&tables.semantics[opcode]));
    let exchange = exchange.filter(|&opcode| tables[opcode].features == 0);
    let zero = candidates.clone().filter(|&opcode| tables[opcode].features == 0).find(|&opcode| {
        let clears = tables.classes[class].clears_above.is_some_and(|bits| 8 * result_bytes(opcode) >= bits);
        tables[opcode].summary == Summary::Constant(0) && (clears || result_bytes(opcode) == widest)
    });
    let class = &mut isa.classes[class];
    (class.moves, class.exchange, class.zero) = (moves, exchange, zero);
}

fn find_transfers(isa: &mut Isa, opcodes: &[Opcode]) {
    for (from, to) in
        isa.classes.keys().flat_map(|from| isa.classes.keys().map(move |to| (from, to))).collect::<Vec<_>>()
    {
        let (source, target) = (&isa.classes[from], &isa.classes[to]);
        let shared = source.types.iter().filter(|ty| target.types.contains(ty));
        let Some(bits) = shared.map(|ty| ty.bits()).max() else { continue };
        let is_file = |id: ClassId| {
            isa.classes.values().iter().position(|it| it.allocatable.overlaps(isa.classes[id].allocatable))
                == Some(id.index())
        };
        if from == to || !is_file(from) || !is_file(to) || isa.transfers.iter().any(|it| (it.0, it.1) == (from, to)) {
            continue;
        }
        let copies = |opcode: &Opcode| {
            let instruction = &isa[*opcode];
            let fits = |operand: &crate::OperandInfo| {
                let wanted = if operand.is_written { to } else { from };
                matches!(operand.kind, OperandKind::Register { class, ty, fixed: None } if class == wanted && ty.bits() >= bits)
            };
            instruction.summary == Summary::Copy
                && instruction.writes | instruction.features == 0
                && instruction.operands.iter().all(fits)
        };
        let opcode = opcodes.iter().copied().find(copies).unwrap_or(Opcode::NONE);
        isa.transfers.push((from, to, opcode));
    }
}

/// Whether all it does is move a register to or from its address operand, perhaps extending.
fn is_plain_transfer(semantics: &Semantics) -> bool {
    // In memory, an `i1` is a byte.
    let is_operand = |id: &NodeId| match (&semantics.node(*id).kind, &semantics.node(*id).args[..]) {
        (NodeKind::Op(Op::ZExt | Op::SExt, _), &[bit]) if semantics.node(bit).ty == Type::I1 => {
            semantics.node(bit).args.is_empty()
        }
        (kind, _) => matches!(kind, NodeKind::Operand(_)),
    };
    let [Statement::SetOperand(_, value) | Statement::Perform(value)] = semantics.statements[..] else { return false };
    let mut node = semantics.node(value);
    if matches!(
        (&node.kind, node.ty),
        (NodeKind::Op(Op::ZExt | Op::SExt, _), _) | (NodeKind::Op(Op::Trunc, _), Type::I1)
    ) {
        node = semantics.node(node.args[0]);
    }
    matches!(node.kind, NodeKind::Op(Op::Load | Op::Store, _)) && node.args.iter().all(is_operand)
}

fn is_exchange(semantics: &Semantics) -> bool {
    let [Statement::SetOperand(a, to_a), Statement::SetOperand(b, to_b)] = semantics.statements[..] else {
        return false;
    };
    semantics.node(to_a).kind == NodeKind::Operand(b) && semantics.node(to_b).kind == NodeKind::Operand(a)
}

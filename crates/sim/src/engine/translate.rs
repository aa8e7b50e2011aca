//! Translates instructions to a graph of steps, by following their semantics with their operands filled in.
//!
//! A *group* is what reads before it writes: one instruction, or a packet.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use tenonc_ir::{Access, Op, Type};
use tenonc_isa::{
    Delay, Effects, IndexExtension, Isa, Node, NodeId, NodeKind, OperandKind, PhysReg, Service, Statement,
};
use tenonc_mir::{Address, Anchor, Operand, Reg};

use super::fetch::Fetched;
use super::graph::{Graph, Word, Words, mask};
use super::operations::Addressing;
use super::registers::{Layout, Place, written_bits};
use super::step::{Action, Kind};
use crate::compute::{Value, shuffle_sources};

/// Choices inside choices can multiply the work, so translation gives up on an instruction past this.
const MOST_VISITS: usize = 20_000;

const TRANSFERS: Effects = Effects::BRANCH.union(Effects::CALL).union(Effects::RETURN);

/// An instruction of a block, with the slots that it depends on and changes.
#[derive(Clone, Debug)]
pub struct Translated {
    pub fetched: Fetched,
    pub reads: SmallVec<[u16; 6]>,
    pub writes: SmallVec<[u16; 6]>,
}

/// Where control goes after a group.
pub struct Exit {
    /// Conditions and targets. The first that holds counts.
    pub branches: Vec<(Word, Word)>,
    /// If it has a delay slot, whether that is passed over.
    pub annuls: Option<Word>,
    /// The program may end or fail here.
    pub may_stop: bool,
}

struct Store {
    instruction: u16,
    ty: Type,
    address: Word,
    value: Words,
    guard: Word,
}

pub struct Translator<'a> {
    isa: &'a Isa,
    layout: &'a Layout,
    addressing: Addressing,
    open_bits: u64,
    pub graph: Graph,
    pub instructions: Vec<Translated>,
    /// What the groups before this one left in slots.
    pub written: BTreeMap<u32, Word>,
    pending: BTreeMap<u32, Word>,
    stores: Vec<Store>,
    values: FxHashMap<(NodeId, Word), Words>,
    may_stop: bool,
}

impl<'a> Translator<'a> {
    pub fn new(isa: &'a Isa, layout: &'a Layout, addressing: Addressing, open_bits: u64) -> Self {
        let (instructions, written, pending, stores, values) = Default::default();
        let graph = Graph::new();
        Self {
            isa,
            layout,
            addressing,
            open_bits,
            graph,
            instructions,
            written,
            pending,
            stores,
            values,
            may_stop: false,
        }
    }

    /// The group does nothing unless `guard` holds.
    pub fn group(&mut self, group: Vec<Fetched>, guard: Word) -> Exit {
        let (isa, first) = (self.isa, self.instructions.len());
        let fresh = |fetched| Translated { fetched, reads: SmallVec::new(), writes: SmallVec::new() };
        self.instructions.extend(group.into_iter().map(fresh));
        let (mut branches, mut annuls) = (BTreeMap::<usize, Vec<(Word, Word)>>::new(), None);
        for (position, effects) in self.order(first) {
            let mut guard = guard;
            if effects.intersects(TRANSFERS) {
                for &(taken, _) in branches.values().flatten() {
                    guard = self.graph.select(taken, Graph::FALSE, guard);
                }
            }
            let sees_stores = isa.packet.as_ref().is_some_and(|format| !format.in_order_suffix.is_empty());
            if sees_stores && effects.contains(Effects::READS_MEMORY) {
                self.finish_stores();
            }
            self.graph.instruction = position as u16;
            self.values.clear();
            self.instruction(guard, branches.entry(position).or_default(), &mut annuls);
        }
        self.finish_stores();
        self.written.append(&mut self.pending);
        Exit {
            branches: branches.into_values().flatten().collect(),
            annuls,
            may_stop: std::mem::take(&mut self.may_stop),
        }
    }

    /// The positions from `first` on, with readers of new values after their producers. Accesses keep their order,
    /// and so do transfers.
    fn order(&self, first: usize) -> Vec<(usize, Effects)> {
        let (isa, mut order) = (self.isa, Vec::<(u8, usize, Effects)>::new());
        for (position, instruction) in self.instructions.iter().enumerate().skip(first) {
            let (mut rank, mut effects) = (0, Effects::empty());
            if let Some(opcode) = instruction.fetched.opcode() {
                let (own, nodes) = (&isa[opcode], &isa.exact_semantics(opcode).nodes);
                let reads_new =
                    own.packing.new != 0 || nodes.iter().any(|it| it.kind == NodeKind::Service(Service::New));
                rank = u8::from(reads_new) + u8::from(own.packing.counted.is_some());
                effects = if own.effects.contains(Effects::CALL) { Effects::CALL } else { own.effects };
            }
            for kind in [TRANSFERS, Effects::READS_MEMORY | Effects::WRITES_MEMORY] {
                let alike = order.iter().filter(|other| effects.intersects(kind) && other.2.intersects(kind));
                rank = alike.fold(rank, |rank, other| rank.max(other.0));
            }
            order.push((rank, position, effects));
        }
        order.sort_by_key(|entry| entry.0);
        order.into_iter().map(|(_, position, effects)| (position, effects)).collect()
    }

    fn finish_stores(&mut self) {
        for Store { instruction, ty, address, value, guard } in std::mem::take(&mut self.stores) {
            self.graph.instruction = instruction;
            self.graph.store_value(self.addressing, ty, address, &value, guard);
        }
    }

    /// Whether the current instruction reads this operand as its packet writes it.
    fn reads_new(&mut self, operand: u8) -> bool {
        let isa = self.isa;
        self.current().fetched.opcode().is_some_and(|opcode| isa[opcode].packing.new >> operand & 1 != 0)
    }

    fn current(&mut self) -> &mut Translated {
        &mut self.instructions[usize::from(self.graph.instruction)]
    }

    fn operand(&mut self, index: u8) -> Operand {
        self.current().fetched.decoded.as_ref().map_or(Operand::Immediate(0), |it| it.operands[usize::from(index)])
    }

    fn instruction(&mut self, mut guard: Word, branches: &mut Vec<(Word, Word)>, annuls: &mut Option<Word>) {
        let Some(opcode) = self.current().fetched.opcode() else { return };
        let semantics = self.isa.exact_semantics(opcode);
        let nodes = &semantics.nodes[..];
        if semantics.is_opaque() {
            return self.fail("its description does not say all that it does", guard);
        }
        if nodes.iter().any(|node| node.ty.bits() > Value::MAX_BITS) {
            return self.fail(&format!("it has a value of more than {} bits", Value::MAX_BITS), guard);
        }
        // A conditional branch tests for itself, and its delay slot may depend on the outcome.
        let tests_itself = |statement: &Statement| matches!(statement, Statement::Branch { condition: Some(_), .. });
        if let Some(predicate) = self.isa[opcode].predicate.filter(|_| !semantics.statements.iter().any(tests_itself))
            && let Some(place) = self.place(&NodeKind::Operand(predicate.operand))
        {
            let is_new = self.reads_new(predicate.operand);
            let value = self.read(place, 1, is_new)[0];
            let holds = self.graph.with_number(Kind::Xor, 1, value, (!predicate.wanted).into());
            guard = self.graph.binary(Kind::And, 1, guard, holds);
        }
        for node in nodes.iter().filter(|node| node.kind == NodeKind::Service(Service::OnlyIf)) {
            let condition = self.value(nodes, node.args[0], guard)[0];
            guard = self.graph.binary(Kind::And, 1, guard, condition);
        }
        let first = branches.len();
        for statement in &semantics.statements {
            match *statement {
                Statement::SetOperand(_, value) | Statement::SetRegister(_, value) | Statement::SetState(_, value) => {
                    self.assign(nodes, statement, value, guard);
                }
                Statement::Perform(node) if nodes[node.index()].kind == NodeKind::Service(Service::Annul) => {
                    *annuls = Some(self.value(nodes, nodes[node.index()].args[0], guard)[0]);
                }
                Statement::Perform(node) => drop(self.value(nodes, node, guard)),
                Statement::Branch { condition, target } => {
                    let holds = condition.map_or(Graph::TRUE, |condition| self.value(nodes, condition, guard)[0]);
                    let taken = self.graph.binary(Kind::And, 1, guard, holds);
                    branches.push((taken, self.value(nodes, target, taken)[0]));
                }
                Statement::Call(target) => {
                    branches.push((guard, self.value(nodes, target, guard)[0]));
                    self.leave_return_address(guard);
                }
                // With a branch, it is a tail call.
                Statement::Return if semantics.statements.iter().any(|it| matches!(it, Statement::Branch { .. })) => {}
                Statement::Return => branches.push((guard, self.take_return_address(guard))),
            }
        }
        match (self.isa[opcode].delay, branches.get(first)) {
            (Delay::IfTaken, Some(&(taken, _))) => *annuls = Some(self.graph.binary(Kind::Xor, 1, taken, Graph::TRUE)),
            (Delay::Always, _) => *annuls = annuls.or(Some(Graph::FALSE)),
            _ => {}
        }
    }

    pub fn fail(&mut self, why: &str, guard: Word) {
        self.graph.general(Action::Fail(why.to_owned()), Type::VOID, Vec::new(), guard);
        self.may_stop |= guard == Graph::TRUE;
    }

    fn convention(&self, list: &str) -> Option<&'a Place> {
        Some(self.layout.register(*self.isa.register_list(list)?.first()?))
    }

    fn leave_return_address(&mut self, guard: Word) {
        let (ty, end) = (self.isa.pointer, self.current().fetched.end);
        let value = smallvec![self.graph.constant(end & mask(ty.bits()))];
        match (self.convention("c.link_register"), self.convention("c.stack_pointer")) {
            (Some(link), _) => self.write(link, &value, u32::MAX, guard),
            (None, Some(stack)) => {
                let top = self.read(stack, ty.bits(), false)[0];
                let address = self.graph.with_number(Kind::Sub, ty.bits(), top, ty.bytes().into());
                self.stores.push(Store { instruction: self.graph.instruction, ty, address, value, guard });
                self.write(stack, &[address], u32::MAX, guard);
            }
            (None, None) => self.fail("the convention `c` has no `link_register` or `stack_pointer`", guard),
        }
    }

    fn take_return_address(&mut self, guard: Word) -> Word {
        let ty = self.isa.pointer;
        if let Some(link) = self.convention("c.link_register") {
            return self.read(link, ty.bits(), false)[0];
        }
        let Some(stack) = self.convention("c.stack_pointer") else { return Graph::FALSE };
        let top = self.read(stack, ty.bits(), false)[0];
        let above = self.graph.with_number(Kind::Add, ty.bits(), top, ty.bytes().into());
        self.write(stack, &[above], u32::MAX, guard);
        self.graph.load_value(self.addressing, ty, top, guard)[0]
    }

    fn physical(&mut self, index: u8) -> Option<PhysReg> {
        self.operand(index).as_reg()?.reg.as_physical()
    }

    /// The register or state that a node reads.
    fn place(&mut self, kind: &NodeKind) -> Option<&'a Place> {
        match *kind {
            NodeKind::Operand(index) => self.physical(index).map(|register| self.layout.register(register)),
            NodeKind::Register(register) => Some(self.layout.register(register)),
            NodeKind::State(state) => Some(self.layout.state(state)),
            _ => None,
        }
    }

    fn assign(&mut self, nodes: &[Node], statement: &Statement, value: NodeId, guard: Word) {
        let node = &nodes[value.index()];
        let (target, bits) = match *statement {
            Statement::SetOperand(index, _) => {
                let target = NodeKind::Operand(index);
                let is_read = nodes.iter().any(|node| node.kind == target);
                let (Operand::Reg(operand), Some(register)) = (self.operand(index), self.physical(index)) else {
                    return;
                };
                (target, written_bits(self.isa, register, operand.class, operand.ty, is_read))
            }
            Statement::SetRegister(register, _) => (NodeKind::Register(register), u32::MAX),
            Statement::SetState(state, _) => (NodeKind::State(state), u32::MAX),
            _ => return,
        };
        let Some(place) = self.place(&target) else { return };
        let value = match (&node.kind, &node.args[..]) {
            // Leaving it alone is free.
            (NodeKind::Undefined, _) if self.open_bits == 0 => return,
            // What it keeps may be what another instruction of the packet writes.
            (NodeKind::Op(Op::Select, _), &[condition, yes, no])
                if nodes[no.index()].kind == target && nodes[condition.index()].ty == Type::I1 =>
            {
                let condition = self.value(nodes, condition, guard)[0];
                let taken = self.graph.binary(Kind::And, 1, guard, condition);
                let (yes, no) = (self.value(nodes, yes, taken), self.read(place, node.ty.bits(), true));
                self.graph.choose(condition, &yes, &no)
            }
            _ => self.value(nodes, value, guard),
        };
        self.write(place, &value, bits, guard);
    }

    fn slot(&mut self, (slot, width): (u32, u32), is_new: bool) -> Word {
        self.current().reads.push(slot as u16);
        let known = self.pending.get(&slot).filter(|_| is_new).or(self.written.get(&slot));
        known.copied().unwrap_or_else(|| self.graph.input(slot, width))
    }

    fn read(&mut self, place: &Place, bits: u32, is_new: bool) -> Words {
        let (mut pieces, mut start) = (Vec::new(), 0);
        for &(slot, width) in place {
            if start < bits {
                pieces.push((self.slot((slot, width), is_new), width));
            }
            start += width;
        }
        self.graph.join(&pieces, bits)
    }

    /// Changes the low `bits` bits of a place.
    fn write(&mut self, place: &Place, value: &[Word], bits: u32, guard: Word) {
        let mut start = 0;
        for &(slot, width) in place {
            if start >= bits {
                break;
            }
            let changed = width.min(bits - start);
            let mut word = self.graph.bits_of(value, start, changed);
            if changed < width || guard != Graph::TRUE {
                let old = self.slot((slot, width), true);
                let kept = self.graph.with_number(Kind::And, 64, old, !mask(changed));
                word = self.graph.binary(Kind::Or, 64, kept, word);
                word = self.graph.select(guard, word, old);
            }
            self.pending.insert(slot, word);
            self.current().writes.push(slot as u16);
            start += width;
        }
    }

    fn number(&mut self, ty: Type, bits: u128) -> Words {
        let Value(words) = Value::splat(ty, bits);
        words[..ty.bits().div_ceil(64) as usize].iter().map(|&word| self.graph.constant(word)).collect()
    }

    /// A node's value, which is needed only if `guard` holds.
    fn value(&mut self, nodes: &[Node], id: NodeId, guard: Word) -> Words {
        // What was computed unconditionally serves everywhere, and must not happen twice.
        if let Some(known) = self.values.get(&(id, guard)).or(self.values.get(&(id, Graph::TRUE))) {
            return known.clone();
        }
        let node = &nodes[id.index()];
        if self.values.len() >= MOST_VISITS {
            self.fail("its semantics have too many choices", Graph::TRUE);
            return self.number(node.ty, 0);
        }
        let value = self.compute(nodes, node, guard);
        self.values.insert((id, guard), value.clone());
        value
    }

    fn compute(&mut self, nodes: &[Node], node: &Node, guard: Word) -> Words {
        let ty = node.ty;
        if let Some(place) = self.place(&node.kind) {
            let is_new = matches!(node.kind, NodeKind::Operand(index) if self.reads_new(index));
            return self.read(place, ty.bits(), is_new);
        }
        match (&node.kind, &node.args[..]) {
            (NodeKind::Op(Op::Select, _), &[condition, yes, no]) if nodes[condition.index()].ty == Type::I1 => {
                let holds = self.value(nodes, condition, guard)[0];
                if let Some(known) = self.graph.as_constant(holds) {
                    return self.value(nodes, if known == 0 { no } else { yes }, guard);
                }
                let fails = self.graph.binary(Kind::Xor, 1, holds, Graph::TRUE);
                let [yes, no] = [(yes, holds), (no, fails)].map(|(side, is_taken)| {
                    let guard = self.graph.binary(Kind::And, 1, guard, is_taken);
                    self.value(nodes, side, guard)
                });
                return self.graph.choose(holds, &yes, &no);
            }
            (NodeKind::Service(Service::New), &[old]) => {
                if let Some(place) = self.place(&nodes[old.index()].kind) {
                    return self.read(place, ty.bits(), true);
                }
            }
            _ => {}
        }
        let args: Vec<(Type, Words)> =
            node.args.iter().map(|&arg| (nodes[arg.index()].ty, self.value(nodes, arg, guard))).collect();
        let Fetched { address, end, .. } = self.current().fetched;
        match node.kind {
            NodeKind::Constant(bits) => self.number(ty, bits),
            NodeKind::Undefined => self.number(ty, self.open_bits as i64 as u128),
            NodeKind::Operand(index) => self.plain_operand(index, ty),
            NodeKind::Condition(condition) => self.condition(&self.isa.conditions[condition].meaning),
            NodeKind::Service(Service::Pc) => self.number(ty, address.into()),
            NodeKind::Service(Service::NextPc) => self.number(ty, end.into()),
            NodeKind::Service(Service::SystemCall) => {
                self.may_stop = true;
                self.graph.general(Action::SystemCall, ty, args, guard)
            }
            NodeKind::Shuffle(ref lanes) => {
                let immediate =
                    |index| if let Operand::Immediate(value) = self.operand(index) { value as u64 } else { 0 };
                let sources = shuffle_sources(lanes, immediate);
                self.graph.shuffle(ty, args[0].0, [&args[0].1, &args[1].1], &sources)
            }
            NodeKind::Op(Op::Trap | Op::DebugTrap, _) => {
                self.fail("the instruction traps", guard);
                Words::new()
            }
            NodeKind::Op(op @ (Op::Load | Op::Store | Op::AtomicRmw | Op::CmpXchg), imm) => {
                self.access(op, Access(imm), ty, args, guard)
            }
            NodeKind::Op(op, imm) if op.is_pure() => self.graph.operation((op, imm), ty, args, guard, self.open_bits),
            _ => self.number(ty, 0),
        }
    }

    fn condition(&mut self, meaning: &[Node]) -> Words {
        let outer = std::mem::take(&mut self.values);
        let holds = self.value(meaning, NodeId(meaning.len() as u16 - 1), Graph::TRUE);
        self.values = outer;
        holds
    }

    /// An operand that is not a register.
    fn plain_operand(&mut self, index: u8, ty: Type) -> Words {
        let (isa, fetched) = (self.isa, self.current().fetched.clone());
        let is_label =
            fetched.opcode().is_some_and(|it| isa[it].operands[usize::from(index)].kind == OperandKind::Label);
        let origin = |is_relative: bool| if is_relative { fetched.origin(isa) as i64 } else { 0 };
        let number = match self.operand(index) {
            Operand::Condition(condition) => return self.condition(&isa.conditions[condition].meaning),
            Operand::Immediate(value) => value.wrapping_add(origin(is_label)),
            Operand::Symbol { offset, relocation, .. } => {
                origin(isa.relocations[relocation].is_relative).wrapping_add(offset.into())
            }
            Operand::Address(address) => {
                let is_relative = address.anchor != Anchor::None && isa.relocations[address.relocation].is_relative;
                return smallvec![self.address(&address, origin(is_relative))];
            }
            _ => 0,
        };
        self.number(ty, i128::from(number) as u128)
    }

    fn address(&mut self, address: &Address, origin: i64) -> Word {
        let width = self.addressing.width;
        let mut register = |reg: Reg, bits: u32| match reg.as_physical() {
            Some(register) => self.read(self.layout.register(register), bits, false)[0],
            None => Graph::FALSE,
        };
        let base = register(address.base, width);
        let mut index = register(address.index, if address.extension == IndexExtension::None { width } else { 32 });
        if address.extension == IndexExtension::Sign32 {
            index = self.graph.with_number(Kind::SExt, 32, index, mask(width));
        }
        let scaled = self.graph.with_number(Kind::Shl, width, index, address.scale.into());
        let sum = self.graph.binary(Kind::Add, width, base, scaled);
        self.graph.with_number(
            Kind::Add,
            width,
            sum,
            origin.wrapping_add(address.displacement.into()) as u64 & mask(width),
        )
    }

    fn access(&mut self, op: Op, access: Access, ty: Type, mut args: Vec<(Type, Words)>, mut guard: Word) -> Words {
        let address = args[0].1[0];
        if access.align() > 1 {
            let low = self.graph.with_number(Kind::And, 64, address, access.align() - 1);
            let is_astray = self.graph.binary(Kind::Ne, 64, low, Graph::FALSE);
            let fails = self.graph.binary(Kind::And, 1, guard, is_astray);
            self.fail(&format!("the address is not a multiple of {}", access.align()), fails);
        }
        let old =
            if op == Op::Store { Words::new() } else { self.graph.load_value(self.addressing, ty, address, guard) };
        let (ty, value) = match op {
            Op::Load => return old,
            Op::AtomicRmw => {
                args[0] = (ty, old.clone());
                (ty, self.graph.general(Action::Update(access.rmw_op()), ty, args, guard))
            }
            Op::CmpXchg => {
                for (&found, &expected) in old.iter().zip(&args[1].1) {
                    let is_same = self.graph.binary(Kind::Eq, 64, found, expected);
                    guard = self.graph.binary(Kind::And, 1, guard, is_same);
                }
                args.swap_remove(2)
            }
            _ => args.swap_remove(1),
        };
        self.stores.push(Store { instruction: self.graph.instruction, ty, address, value, guard });
        old
    }
}

//! Runs instructions on terms.

use rustc_hash::FxHashMap;
use tenonc_ir::IntPredicate::{Eq, Sge, Sle};
use tenonc_ir::{Access, Flags, Op, Type};
use tenonc_isa::{Condition, Isa, Node, NodeKind, Opcode, PhysReg, Range, StateId, StateSet, Statement};

use crate::claim::Claim;
use crate::memory::{Memory, Store};
use crate::operation::{Partial, typed};
use crate::term::{Domain, Kind, Term};

pub struct Machine<'a> {
    isa: &'a Isa,
    pub claim: Claim,
    pub memory: Memory,
    pub stores: Vec<Store>,
    states: FxHashMap<StateId, Term>,
    registers: FxHashMap<PhysReg, Term>,
    pub written: StateSet,
    /// Whether an instruction has branched, and where the last one goes.
    pub is_taken: Term,
    pub target: Option<Term>,
}

impl<'a> Machine<'a> {
    pub fn new(isa: &'a Isa, memory: Memory) -> Self {
        let mut claim = Claim::default();
        let (is_taken, states, registers) = (claim.terms.truth(false), FxHashMap::default(), FxHashMap::default());
        Self { isa, claim, memory, stores: Vec::new(), states, registers, written: 0, is_taken, target: None }
    }

    /// Whether an immediate of this range may have these 64 bits.
    pub fn admits(&mut self, range: Range, number: Term) -> Term {
        let terms = &mut self.claim.terms;
        if let Some(known) = terms.as_constant(number) {
            return terms.truth(self.isa.admits(range, known as i64));
        }
        let low_bits = terms.with_number(Op::And, number, (1 << range.shift) - 1);
        let tests = [(Sge, number, range.least), (Sle, number, range.most), (Eq, low_bits, 0)];
        let first = match range.list {
            Some(list) => terms.add(Kind::Listed(list, number), 1),
            None => terms.truth(true),
        };
        tests.into_iter().fold(first, |all, (predicate, value, bound)| {
            let holds = terms.compare_with(predicate, value, bound as u128);
            terms.binary(Op::And, all, holds)
        })
    }

    pub fn condition(&mut self, condition: Condition) -> Term {
        let (values, _) = self.evaluate("", &self.isa.conditions[condition].meaning, &[]);
        values[values.len() - 1].bits
    }

    /// Gives the value of each operand that it writes. Its `facts` are checked if `doubts_facts`.
    pub fn execute(&mut self, opcode: Opcode, operands: &[Option<Term>], doubts_facts: bool) -> Vec<Option<Term>> {
        let (isa, mut results) = (self.isa, vec![None; operands.len()]);
        let (semantics, name) = (&isa.semantics[opcode], isa.instruction_name(opcode));
        let (values, stores) = self.evaluate(name, &semantics.nodes, operands);
        let mut described: StateSet = 0;
        self.stores.extend(stores);
        for statement in &semantics.statements {
            let node = match *statement {
                Statement::SetOperand(operand, node) => {
                    results[usize::from(operand)] = Some(values[node.index()].bits);
                    node
                }
                Statement::SetRegister(register, node) => {
                    self.registers.insert(register, values[node.index()].bits);
                    node
                }
                Statement::SetState(state, node) => {
                    let is_given = !matches!(semantics.node(node).kind, NodeKind::Undefined | NodeKind::Opaque);
                    described |= StateSet::from(is_given) << state.0;
                    self.states.insert(state, values[node.index()].bits);
                    node
                }
                Statement::Branch { condition, target } => {
                    let holds =
                        condition.map_or_else(|| self.claim.terms.truth(true), |node| values[node.index()].bits);
                    self.is_taken = self.claim.terms.either(&[self.is_taken, holds]);
                    self.target = Some(values[target.index()].bits);
                    condition.unwrap_or(target)
                }
                Statement::Perform(node) | Statement::Call(node) => node,
                Statement::Return => continue,
            };
            self.claim.forbid(format!("`{name}` traps"), values[node.index()].is_missing);
        }
        self.written |= isa[opcode].writes;
        for &(condition, fact) in &semantics.facts {
            let (info, said, holds) =
                (&isa.conditions[condition], values[fact.index()].bits, self.condition(condition));
            if info.reads & !described != 0 {
                // Where the flags are not given bit by bit, this is all that is said of them.
                let agree = self.claim.terms.compare(Eq, said, holds);
                self.claim.assume(agree);
            } else if doubts_facts {
                self.claim.expect(
                    format!("by what it `means`, the condition `{}`", info.names[0]),
                    (Type::I1, said),
                    holds,
                );
            }
        }
        results
    }

    /// The value of each node, and the stores among them. `name` is their instruction's.
    fn evaluate(&mut self, name: &str, nodes: &[Node], operands: &[Option<Term>]) -> (Vec<Partial>, Vec<Store>) {
        let (isa, mut values, mut stores) = (self.isa, Vec::<Partial>::new(), Vec::new());
        for &Node { ref kind, ty, ref args } in nodes {
            let args: Vec<Partial> = args.iter().map(|arg| values[arg.index()]).collect();
            let condition =
                if let NodeKind::Condition(condition) = *kind { Some(self.condition(condition)) } else { None };
            let terms = &mut self.claim.terms;
            let (mut traps, mut made_by) = (terms.truth(false), Op::Freeze);
            let bits = match (kind, condition) {
                (_, Some(holds)) => holds,
                (&NodeKind::Op(op, imm), _) if op.has_access() => {
                    let (bits, store) = self.memory.access(terms, &self.stores, (op, Access(imm)), ty, &typed(&args));
                    stores.extend(store);
                    bits
                }
                _ if ty == Type::VOID => traps,
                (&NodeKind::Op(op, imm), _) => {
                    if op.may_trap() {
                        traps = terms.has_no_result(op, Flags::empty(), ty, &typed(&args));
                    }
                    made_by = op;
                    terms.apply(op, imm, ty, &typed(&args))
                }
                (NodeKind::Shuffle(lanes), _) => {
                    let immediate =
                        |lane: &tenonc_isa::Lane| operands[usize::from(lane.variable)].filter(|_| lane.width > 0);
                    terms.shuffle(lanes, &lanes.iter().map(immediate).collect::<Vec<_>>(), &typed(&args))
                }
                (&NodeKind::Constant(bits), _) => terms.splat_number(ty, bits),
                (&NodeKind::Operand(operand), _) if operands[usize::from(operand)].is_some() => {
                    let given = operands[usize::from(operand)].unwrap_or(traps);
                    if terms.width(given) == ty.bits() {
                        given
                    } else {
                        let lane = terms.resize(given, ty.element_bits(), true);
                        terms.splat(ty, lane)
                    }
                }
                (&NodeKind::State(state), _) => {
                    *self.states.entry(state).or_insert_with(|| terms.any(&isa.states[state].name, ty))
                }
                (&NodeKind::Register(register), _) => {
                    match isa.classes.values().iter().any(|it| it.zero_register == Some(register)) {
                        true => terms.constant(ty.bits(), 0),
                        false => *self
                            .registers
                            .entry(register)
                            .or_insert_with(|| terms.any(&isa.registers[register].name, ty)),
                    }
                }
                (NodeKind::Undefined, _) => terms.any(format!("what `{name}` leaves undefined"), ty),
                _ => terms.unknown(format!("what `{name}` does"), ty.bits(), Domain::Opaque),
            };
            values.push(terms.made_of(made_by, (ty, bits), &args, traps));
        }
        (values, stores)
    }
}

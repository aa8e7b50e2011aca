//! The hardware does not wait for memory by itself. It counts the accesses that are under way, and code waits for a
//! counter to fall to some number. Accesses of one kind return in order, so the later ones can be left running.
//!
//! Nor does this chip wait for a transcendental result that one of the next few vector instructions reads.

use tenonc_ir::{Block, Result};
use tenonc_isa::{Bank, Direction, Isa, Opcode};
use tenonc_mir::{Function, Input, Inst, Role};

use super::{CONSTANT, FLAT, Gpu, LOCAL, V0, numbers};

/// The counters: of vector loads, of scalar loads and local accesses, and of vector stores.
pub(super) const LOADS: usize = 0;
pub(super) const OTHERS: usize = 1;
pub(super) const STORES: usize = 2;
/// Waiting for this many is no wait.
pub(super) const NO_LIMIT: u8 = 63;

/// A transcendental result is safe after more than this many vector instructions, or transcendental ones.
pub(super) const HAZARD_SPAN: (u8, u8) = (5, 1);
/// What `s_waitcnt_depctr` takes to wait for all vector results.
pub(super) const VECTOR_RESULTS: i64 = 0xfff;

/// What runs an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    Scalar,
    Vector,
    Transcendental,
    ScalarMemory,
    LocalMemory,
    /// With its counter.
    VectorMemory(usize),
    /// It is counted as a local access too, and may return out of order on both counters.
    FlatMemory(usize),
}

impl Unit {
    pub fn of(isa: &Isa, opcode: Opcode) -> Self {
        let (name, description) = (isa.instruction_name(opcode), &isa[opcode]);
        let Some(access) = description.accesses.first() else {
            let stem = name.strip_prefix("v_").and_then(|rest| rest.split('_').next());
            return match stem {
                Some("rcp" | "rsq" | "sqrt" | "exp" | "log" | "sin" | "cos") => Self::Transcendental,
                _ if name.starts_with("ds_") => Self::LocalMemory,
                _ if isa.bank_of(opcode) == Bank::Vector => Self::Vector,
                _ => Self::Scalar,
            };
        };
        let returns = access.direction == Direction::Read || description.results().next().is_some();
        match (access.address_space, if returns { LOADS } else { STORES }) {
            (CONSTANT, _) => Self::ScalarMemory,
            (LOCAL, _) => Self::LocalMemory,
            (FLAT, counter) => Self::FlatMemory(counter),
            (_, counter) => Self::VectorMemory(counter),
        }
    }

    pub fn counters(self) -> impl Iterator<Item = usize> {
        let own = if let Self::VectorMemory(counter) | Self::FlatMemory(counter) = self { Some(counter) } else { None };
        own.into_iter()
            .chain(matches!(self, Self::ScalarMemory | Self::LocalMemory | Self::FlatMemory(_)).then_some(OTHERS))
    }

    pub fn is_in_order(self) -> bool {
        matches!(self, Self::LocalMemory | Self::VectorMemory(_))
    }
}

#[derive(Clone, Default, PartialEq)]
struct Counter {
    is_busy: bool,
    /// Something is under way that may overtake, or be overtaken.
    is_unordered: bool,
    /// The registers that are yet to be written, each with the number of later accesses.
    awaited: Vec<(u16, u8)>,
}

/// What may be under way.
#[derive(Clone, Default, PartialEq)]
struct State {
    counters: [Counter; 3],
    /// Transcendental results, each with the numbers of vector and of transcendental instructions since.
    recent: Vec<(u16, (u8, u8))>,
}

/// What must be done before an instruction.
#[derive(Clone, Copy)]
struct Wait {
    limits: [u8; 3],
    for_results: bool,
}

impl Wait {
    const NONE: Self = Self { limits: [NO_LIMIT; 3], for_results: false };
}

fn merge<T: Copy>(own: &mut Vec<(u16, T)>, other: &[(u16, T)], least: impl Fn(T, T) -> T) {
    for &(number, age) in other {
        match own.iter_mut().find(|entry| entry.0 == number) {
            Some(entry) => entry.1 = least(entry.1, age),
            None => own.push((number, age)),
        }
    }
}

impl State {
    fn include(&mut self, other: &Self) {
        for (own, other) in self.counters.iter_mut().zip(&other.counters) {
            own.is_busy |= other.is_busy;
            own.is_unordered |= other.is_unordered;
            merge(&mut own.awaited, &other.awaited, u8::min);
        }
        merge(&mut self.recent, &other.recent, |a, b| (a.0.min(b.0), a.1.min(b.1)));
    }

    /// Drops the parts of a wait that are needless, and takes the rest as done.
    fn settle(&mut self, mut wait: Wait) -> Wait {
        for (counter, limit) in self.counters.iter_mut().zip(&mut wait.limits) {
            if !counter.is_busy {
                *limit = NO_LIMIT;
            } else if *limit == 0 {
                *counter = Counter::default();
            }
            counter.awaited.retain(|entry| entry.1 < *limit);
        }
        wait.for_results &= !self.recent.is_empty();
        self.recent.retain(|_| !wait.for_results);
        wait
    }

    fn needs(&self, isa: &Isa, function: &Function, inst: &Inst, unit: Unit) -> Wait {
        let mut wait = Wait::NONE;
        for operand in function.operands(inst) {
            let (registers, is_read) = (numbers(isa, operand), operand.as_reg().is_some_and(|it| it.role == Role::Use));
            for (index, counter) in self.counters.iter().enumerate() {
                // A later load of the same kind writes later.
                if is_read || unit != Unit::VectorMemory(index) || counter.is_unordered {
                    for entry in counter.awaited.iter().filter(|entry| registers.contains(&entry.0)) {
                        wait.limits[index] = wait.limits[index].min(if counter.is_unordered { 0 } else { entry.1 });
                    }
                }
            }
            let computes = matches!(unit, Unit::Vector | Unit::Transcendental);
            wait.for_results |= computes && is_read && self.recent.iter().any(|entry| registers.contains(&entry.0));
        }
        wait
    }

    fn issue(&mut self, isa: &Isa, function: &Function, inst: &Inst, unit: Unit) {
        let results = function.operands(inst).iter().filter(|it| it.as_reg().is_some_and(|it| it.role != Role::Use));
        let results = results.flat_map(|operand| numbers(isa, operand));
        for index in unit.counters() {
            let counter = &mut self.counters[index];
            (counter.is_busy, counter.is_unordered) = (true, counter.is_unordered || !unit.is_in_order());
            counter.awaited.retain(|entry| !results.clone().any(|number| number == entry.0));
            counter.awaited.iter_mut().for_each(|entry| entry.1 = (entry.1 + 1).min(NO_LIMIT - 1));
            counter.awaited.extend(results.clone().map(|number| (number, 0)));
        }
        match unit {
            Unit::Scalar | Unit::ScalarMemory => {}
            Unit::Vector | Unit::Transcendental => {
                let is_slow = unit == Unit::Transcendental;
                self.recent.iter_mut().for_each(|(_, since)| *since = (since.0 + 1, since.1 + u8::from(is_slow)));
                self.recent.retain(|(_, since)| since.0 <= HAZARD_SPAN.0 && since.1 <= HAZARD_SPAN.1);
                let written: Vec<_> =
                    results.filter(|&number| is_slow && number >= V0).map(|it| (it, (0, 0))).collect();
                merge(&mut self.recent, &written, |_, new| new);
            }
            // These wait for all vector results themselves.
            _ => self.recent.clear(),
        }
    }
}

struct Pass<'a> {
    gpu: &'a Gpu,
    isa: &'a Isa,
    is_header: Vec<bool>,
}

pub(super) fn insert(gpu: &Gpu, isa: &Isa, function: &mut Function) -> Result<()> {
    let mut pass = Pass { gpu, isa, is_header: vec![false; function.blocks.len()] };
    for block in function.blocks.keys() {
        function.edges(block).iter().for_each(|edge| pass.is_header[edge.target.index()] |= edge.target <= block);
    }
    let (mut states, mut is_due) = (vec![State::default(); function.blocks.len()], vec![true; function.blocks.len()]);
    let mut next = 0;
    while next < states.len() {
        let block = Block(next as u32);
        next += 1;
        if std::mem::take(&mut is_due[block.index()]) {
            let after = pass.walk(function, block, states[block.index()].clone(), &mut |_, _| {});
            for target in function.edges(block).iter().map(|edge| edge.target.index()) {
                let old = states[target].clone();
                states[target].include(&after);
                if states[target] != old {
                    (is_due[target], next) = (true, next.min(target));
                }
            }
        }
    }
    for (block, state) in function.blocks.keys().zip(states) {
        let mut steps = Vec::new();
        pass.walk(function, block, state, &mut |wait, inst| steps.push((wait, inst)));
        function.blocks[block].insts.clear();
        steps.into_iter().try_for_each(|(wait, inst)| pass.emit(function, block, wait, inst))?;
    }
    Ok(())
}

impl Pass<'_> {
    /// Gives `visit` each instruction with the wait before it, and the waits that are before none.
    fn walk(
        &self,
        function: &Function,
        block: Block,
        mut state: State,
        visit: &mut dyn FnMut(Wait, Option<Inst>),
    ) -> State {
        let (isa, opcodes) = (self.isa, &self.gpu.opcodes);
        let for_registers = Wait { limits: [0, 0, NO_LIMIT], for_results: true };
        // A function waits for its caller's loads, and for its own before it returns. Stores go on across both.
        if block == Block::ENTRY && self.gpu.survey.functions[function.symbol].kernel.is_none() {
            state.counters[STORES].is_busy = true;
            visit(Wait { for_results: false, ..for_registers }, None);
        }
        for inst in &function.blocks[block].insts {
            let unit = Unit::of(isa, inst.opcode);
            let mut wait = state.needs(isa, function, inst, unit);
            if [opcodes.release, opcodes.acquire_in_group, opcodes.acquire].contains(&inst.opcode) {
                wait.limits = [0; 3];
            } else if inst.opcode == opcodes.set_pc {
                wait = for_registers;
            }
            wait.for_results |= inst.opcode == opcodes.swap_pc;
            visit(state.settle(wait), Some(*inst));
            state.issue(isa, function, inst, unit);
            if inst.opcode == opcodes.swap_pc {
                state = State::default();
                state.counters[STORES].is_busy = true;
            }
            // Volatile accesses happen in order, even in different memories.
            if let Unit::VectorMemory(counter) | Unit::FlatMemory(counter) = unit
                && function.references(inst).iter().any(|reference| reference.access.is_volatile())
            {
                wait = Wait::NONE;
                wait.limits[counter] = 0;
                visit(state.settle(wait), None);
            }
        }
        // One wait before a loop saves one in each round.
        if matches!(function.edges(block), [edge] if edge.target > block && self.is_header[edge.target.index()]) {
            let limits = state.counters.each_ref().map(|counter| if counter.awaited.is_empty() { NO_LIMIT } else { 0 });
            visit(state.settle(Wait { limits, for_results: false }), None);
        }
        state
    }

    fn emit(&self, function: &mut Function, block: Block, wait: Wait, inst: Option<Inst>) -> Result<()> {
        let (opcodes, [loads, others, stores]) = (&self.gpu.opcodes, wait.limits.map(i64::from));
        let opcode = inst.map_or(Opcode::NONE, |inst| inst.opcode);
        let is_acquire = opcode == opcodes.acquire || opcode == opcodes.acquire_in_group;
        let [has_loads, has_others, has_stores] = wait.limits.map(|limit| limit < NO_LIMIT);
        let wanted: [(bool, Opcode, &[i64]); 7] = [
            (has_loads && has_others, opcodes.wait_for_both, &[loads, others]),
            (has_loads && !has_others, opcodes.wait_for_loads, &[loads]),
            (!has_loads && has_others, opcodes.wait_for_others, &[others]),
            (has_stores, opcodes.wait_for_stores, &[stores]),
            (wait.for_results, opcodes.wait_for_results, &[VECTOR_RESULTS]),
            (opcode == opcodes.acquire, opcodes.forget_array_cache, &[]),
            (is_acquire, opcodes.forget_unit_cache, &[]),
        ];
        for (_, opcode, numbers) in wanted.into_iter().filter(|entry| entry.0) {
            let inputs: Vec<Input> = numbers.iter().map(|&number| Input::Immediate(number)).collect();
            let new = function.create(self.isa, opcode, &[], &inputs, &[])?;
            function.blocks[block].insts.push(Inst { origin: inst.unwrap_or(new).origin, ..new });
        }
        function.blocks[block].insts.extend(inst.filter(|_| !is_acquire && opcode != opcodes.release));
        Ok(())
    }
}

//! Which instructions of a region must stay in order, before register allocation or after.
//!
//! A register remembers its last writer and the readers since, and an access is compared with a bounded number of
//! earlier ones. So the cost is linear in the region's size.

use tenonc_ir::{Module, Table};
use tenonc_isa::{Direction, Effects, Isa, Opcode, StateSet, UnitSet};
use tenonc_mir::{Constraint, Function, Inst, MemoryAccess, Operand, Reg, Role, VReg};

/// Longer runs of instructions are cut into several regions.
const MAX_REGION: usize = 256;
/// An access that would have to be compared with more than this many comes after them all, and before all later ones.
const MAX_ACCESSES: usize = 32;

/// An instruction's position in its region.
pub type Node = usize;
const NO_NODE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The later reads what the earlier writes.
    Result,
    /// The later writes what the earlier reads.
    Overwrite,
    BothWrite,
    Memory,
    /// The later ends the region.
    Barrier,
}

#[derive(Clone, Copy, Debug)]
pub struct Dependence {
    earlier: u16,
    later: u16,
    pub reason: Reason,
    /// `NONE` for state, and for memory.
    pub reg: Reg,
}

impl Dependence {
    #[inline]
    pub fn earlier(&self) -> Node {
        self.earlier.into()
    }

    #[inline]
    pub fn later(&self) -> Node {
        self.later.into()
    }
}

/// What has happened to a register unit, a state or a virtual register.
#[derive(Clone, Copy, Default)]
struct History {
    /// The rest is stale unless this is the current region's number.
    region: u32,
    writer: u32,
    /// The head of a list in [`Graph::readers`].
    reader: u32,
}

struct Pending {
    node: Node,
    /// `None` for a trap, which shows whatever has been stored.
    access: Option<MemoryAccess>,
    /// The last writers of the base and the index. Addresses with other writers cannot be compared.
    writers: [u32; 2],
}

#[derive(Default)]
pub struct Graph {
    /// For a value that goes around a loop, the parameter that it becomes. They share a register if the parameter's
    /// readers stay first.
    pub heirs: Table<VReg, VReg>,
    /// Sorted by the later node, and by the earlier.
    incoming: Vec<Dependence>,
    outgoing: Vec<Dependence>,
    incoming_starts: Vec<u32>,
    outgoing_starts: Vec<u32>,
    region: u32,
    histories: Vec<History>,
    /// A node, and the next entry of its list.
    readers: Vec<(u32, u32)>,
    pending: Vec<Pending>,
    /// The access that all later ones come after.
    fence: Option<Node>,
}

/// The length of the region that `insts` start with. Only its last instruction can be a barrier.
#[inline]
pub fn region_length(isa: &Isa, function: &Function, insts: &[Inst]) -> usize {
    let most = insts.len().min(MAX_REGION);
    insts[..most].iter().position(|inst| function.is_barrier(isa, inst)).map_or(most, |barrier| barrier + 1)
}

/// Whether it writes a register such as the stack pointer, which decides what memory may be touched.
#[inline]
pub fn writes_reserved(isa: &Isa, function: &Function, inst: &Inst) -> bool {
    let results =
        function.operands(inst).iter().filter_map(Operand::as_reg).filter(|operand| operand.role != Role::Use);
    results.filter_map(|result| result.reg.as_physical()).any(|register| isa.registers[register].is_reserved)
}

const FIRST_STATE: usize = UnitSet::CAPACITY;
const FIRST_VIRTUAL: usize = FIRST_STATE + StateSet::BITS as usize;

#[inline]
fn for_each_resource(isa: &Isa, reg: Reg, mut visit: impl FnMut(usize)) {
    match reg.as_physical() {
        Some(register) => isa.registers[register].units.iter().for_each(|unit| visit(unit.index())),
        None => reg.as_virtual().into_iter().for_each(|vreg| visit(FIRST_VIRTUAL + vreg.index())),
    }
}

/// All flags count as one.
#[inline]
fn for_each_state(isa: &Isa, states: StateSet, mut visit: impl FnMut(usize)) {
    let flag = if states & isa.flags == 0 { 0 } else { 1 << isa.flags.trailing_zeros() };
    let mut rest = states & !isa.flags | flag;
    while rest != 0 {
        visit(FIRST_STATE + rest.trailing_zeros() as usize);
        rest &= rest - 1;
    }
}

impl Graph {
    pub fn build(&mut self, isa: &Isa, module: &Module, function: &Function, region: &[Inst]) {
        self.region += 1;
        if self.histories.len() < FIRST_VIRTUAL + function.vregs.len() {
            self.histories.resize(FIRST_VIRTUAL + function.vregs.len(), History::default());
        }
        self.incoming.clear();
        self.incoming_starts.clear();
        self.outgoing_starts.clear();
        self.outgoing_starts.resize(region.len() + 1, 0);
        self.readers.clear();
        self.pending.clear();
        self.fence = None;
        for (node, inst) in region.iter().enumerate() {
            self.incoming_starts.push(self.incoming.len() as u32);
            self.add_memory(isa, module, function, node, inst);
            self.add_registers(isa, function, node, inst);
        }
        if region.last().is_some_and(|last| function.is_barrier(isa, last)) {
            let last = region.len() - 1;
            for node in 0..last {
                if self.outgoing_starts[node] == 0 {
                    self.add(node, last, Reason::Barrier, Reg::NONE);
                }
            }
        }
        self.incoming_starts.push(self.incoming.len() as u32);

        let mut total = 0;
        for start in &mut self.outgoing_starts {
            total += *start;
            *start = total;
        }
        self.outgoing.clone_from(&self.incoming);
        for dependence in self.incoming.iter().rev() {
            let start = &mut self.outgoing_starts[dependence.earlier()];
            *start -= 1;
            self.outgoing[*start as usize] = *dependence;
        }
    }

    /// What the node waits for. An earlier node may appear several times.
    #[inline]
    pub fn incoming(&self, node: Node) -> &[Dependence] {
        &self.incoming[self.incoming_starts[node] as usize..self.incoming_starts[node + 1] as usize]
    }

    #[inline]
    pub fn outgoing(&self, node: Node) -> &[Dependence] {
        &self.outgoing[self.outgoing_starts[node] as usize..self.outgoing_starts[node + 1] as usize]
    }

    #[inline]
    fn add(&mut self, earlier: Node, later: Node, reason: Reason, reg: Reg) {
        if earlier != later {
            self.incoming.push(Dependence { earlier: earlier as u16, later: later as u16, reason, reg });
            self.outgoing_starts[earlier] += 1;
        }
    }

    #[inline]
    fn history(&mut self, resource: usize) -> &mut History {
        let history = &mut self.histories[resource];
        if history.region != self.region {
            *history = History { region: self.region, writer: NO_NODE, reader: NO_NODE };
        }
        history
    }

    #[inline]
    fn read(&mut self, resource: usize, node: Node, reg: Reg) {
        let entry = self.readers.len() as u32;
        let history = self.history(resource);
        let (writer, next) = (history.writer, std::mem::replace(&mut history.reader, entry));
        self.readers.push((node as u32, next));
        if writer != NO_NODE {
            self.add(writer as Node, node, Reason::Result, reg);
        }
    }

    #[inline]
    fn follow_readers(&mut self, resource: usize, node: Node, reg: Reg) {
        let mut entry = std::mem::replace(&mut self.history(resource).reader, NO_NODE);
        while let Some(&(reader, next)) = self.readers.get(entry as usize) {
            self.add(reader as Node, node, Reason::Overwrite, reg);
            entry = next;
        }
    }

    #[inline]
    fn write(&mut self, resource: usize, node: Node, reg: Reg) {
        self.follow_readers(resource, node, reg);
        let writer = std::mem::replace(&mut self.histories[resource].writer, node as u32);
        if writer != NO_NODE {
            self.add(writer as Node, node, Reason::BothWrite, reg);
        }
    }

    fn add_registers(&mut self, isa: &Isa, function: &Function, node: Node, inst: &Inst) {
        let (operands, description) = (function.operands(inst), &isa[inst.opcode]);
        for operand in operands {
            operand.for_each_reg(|reg, is_written| {
                if !is_written {
                    for_each_resource(isa, reg, |resource| self.read(resource, node, reg));
                }
            });
        }
        for_each_state(isa, description.reads, |resource| self.read(resource, node, Reg::NONE));
        for operand in operands {
            let Operand::Reg(operand) = *operand else {
                if let Operand::Clobbers(units) = *operand {
                    units.iter().for_each(|unit| self.write(unit.index(), node, Reg::NONE));
                }
                continue;
            };
            // Going ahead of the other readers of what it replaces would cost a copy.
            let replaced = match operand.reg.as_virtual() {
                Some(vreg) if matches!(operand.constraint, Constraint::Tied(_)) => Some(vreg),
                _ if operand.role == Role::Use => continue,
                vreg => {
                    for_each_resource(isa, operand.reg, |resource| self.write(resource, node, operand.reg));
                    vreg.and_then(|vreg| self.heirs.get(vreg)?.get())
                }
            };
            if let Some(vreg) = replaced {
                self.follow_readers(FIRST_VIRTUAL + vreg.index(), node, vreg.into());
            }
        }
        let clobbers_flags = description.effects.contains(Effects::CALL) || inst.opcode == Opcode::INLINE_ASM;
        let writes = description.writes | if clobbers_flags { isa.flags } else { 0 };
        for_each_state(isa, writes, |resource| self.write(resource, node, Reg::NONE));
    }

    fn add_memory(&mut self, isa: &Isa, module: &Module, function: &Function, node: Node, inst: &Inst) {
        let may_trap = isa[inst.opcode].effects.contains(Effects::MAY_TRAP);
        let moves_stack = writes_reserved(isa, function, inst);
        if inst.references.len == 0 && !may_trap && !moves_stack {
            return;
        }
        if let Some(fence) = self.fence {
            self.add(fence, node, Reason::Memory, Reg::NONE);
        }
        if self.pending.len() >= MAX_ACCESSES || moves_stack {
            let reason = if inst.references.len == 0 && !may_trap { Reason::Overwrite } else { Reason::Memory };
            while let Some(earlier) = self.pending.pop() {
                self.add(earlier.node, node, reason, Reg::NONE);
            }
            self.fence = Some(node);
            return;
        }
        for access in function.accesses(isa, inst).map(Some).chain(may_trap.then_some(None)) {
            let place = access.and_then(|access| access.place).unwrap_or_default();
            let writers = [place.base, place.index].map(|reg| {
                let mut writer = NO_NODE;
                for_each_resource(isa, reg, |resource| writer = self.history(resource).writer);
                writer
            });
            for position in 0..self.pending.len() {
                let earlier = &self.pending[position];
                let conflicts = match (&earlier.access, &access) {
                    (Some(a), Some(b)) if earlier.writers == writers => function.accesses_conflict(module, a, b),
                    (Some(a), Some(b)) => function.accesses_conflict(module, a, &MemoryAccess { place: None, ..*b }),
                    (Some(only), None) | (None, Some(only)) => {
                        only.direction != Direction::Read || !only.reference.access.is_plain()
                    }
                    (None, None) => false,
                };
                if conflicts {
                    self.add(earlier.node, node, Reason::Memory, Reg::NONE);
                }
            }
            self.pending.push(Pending { node, access, writers });
        }
    }
}

//! Improvements within a block that depend on which registers the allocator chose, and on which of them and of the
//! flags are dead.
//!
//! Blocks are taken last to first, so only around a cycle does liveness rest on what the allocator kept in registers.

mod dying;

use smallvec::SmallVec;
use tenonc_ir::{Block, Result, SlotId, Table, Type};
use tenonc_isa::{Effects, IndexExtension, Isa, Moves, Opcode, OperandKind, PhysReg, StateSet, Summary, UnitSet};
use tenonc_mir::{Address, Anchor, Function, Input, Inst, Operand, Reg, RegOperand, Role, SlotKind};

use crate::physical::{touched, units};

/// The ways to add values of one type.
#[derive(Clone, Copy, Debug)]
pub struct Sums {
    pub ty: Type,
    /// Computes an address, and leaves the flags alone.
    pub address_of: Opcode,
    /// These two add in place.
    pub add_register: Opcode,
    pub add_immediate: Opcode,
}

/// A register that holds the first `bytes` of a spill slot.
#[derive(Clone, Copy)]
struct Mirror {
    register: PhysReg,
    slot: SlotId,
    bytes: u32,
}

#[derive(Default)]
pub struct Peephole {
    mirrors: SmallVec<[Mirror; Self::MAX_MIRRORS]>,
    has_spills: bool,
    /// The registers that are always live.
    fixed: UnitSet,
    live_in: Table<Block, Option<UnitSet>>,
}

impl Peephole {
    const MAX_MIRRORS: usize = 8;

    pub fn run(&mut self, isa: &Isa, sums: &[Sums], function: &mut Function) -> Result<()> {
        let has_spills = function.frame.slots.values().iter().any(|slot| slot.kind == SlotKind::Spill);
        let registers = isa.classes.values().iter().fold(UnitSet::EMPTY, |all, class| all | class.allocatable);
        (self.has_spills, self.fixed) = (has_spills, !registers | function.frame.reserved);
        self.live_in.reset(function.blocks.len(), None);
        for block in function.blocks.keys().take(function.occupied.len()).rev() {
            self.improve(isa, sums, function, block)?;
        }
        Ok(())
    }

    /// Gives the registers that are live where the block begins.
    fn improve(&mut self, isa: &Isa, sums: &[Sums], function: &mut Function, block: Block) -> Result<UnitSet> {
        self.live_in[block] = Some(!UnitSet::EMPTY);
        let mut live = UnitSet::EMPTY;
        for edge in function.blocks[block].edges.range() {
            let target = function.edges[edge].target;
            live |= match (self.live_in[target], function.occupied.get(target)) {
                (Some(known), Some(&occupied)) => known & occupied,
                (Some(known), None) | (None, Some(&known)) => known,
                (None, None) => self.improve(isa, sums, function, target)?,
            };
        }
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        if self.has_spills {
            self.forward_spills(isa, function, &mut insts)?;
        }
        let live = shorten(isa, sums, function, &mut insts, live, self.fixed)?;
        insts.retain(|inst| !inst.opcode.is_none());
        function.blocks[block].insts = insts;
        self.live_in[block] = Some(live);
        Ok(live)
    }

    /// Turns the reload of what a register still holds into a copy, and drops the spill of what was just reloaded.
    fn forward_spills(&mut self, isa: &Isa, function: &mut Function, insts: &mut [Inst]) -> Result<()> {
        self.mirrors.clear();
        for inst in insts {
            if inst.references.len == 0 && self.mirrors.is_empty() {
                continue;
            }
            let Some((mirror, moves, operand)) = as_spill_move(isa, function, inst) else {
                if !self.mirrors.is_empty() {
                    self.forget_changes(isa, function, inst);
                }
                continue;
            };
            let class = &isa.classes[operand.class];
            let mut same = self.mirrors.iter().filter(|known| (known.slot, known.bytes) == (mirror.slot, mirror.bytes));
            if operand.role == Role::Use {
                if same.any(|known| known.register == mirror.register) {
                    inst.opcode = Opcode::NONE;
                    continue;
                }
            } else if let Some(known) = same.find(|known| class.registers.contains(&known.register)) {
                let copy =
                    function.create(isa, moves.copy, &[operand.reg], &[Input::Reg(known.register.into())], &[])?;
                *inst = Inst { origin: inst.origin, ..copy };
            }
            self.forget_changes(isa, function, inst);
            if self.mirrors.len() == Self::MAX_MIRRORS {
                self.mirrors.remove(0);
            }
            self.mirrors.push(mirror);
        }
        Ok(())
    }

    fn forget_changes(&mut self, isa: &Isa, function: &Function, inst: &Inst) {
        let (mut written, mut slot) = (UnitSet::EMPTY, SlotId::NONE);
        for operand in function.operands(inst) {
            match *operand {
                Operand::Reg(RegOperand { reg, role: Role::Def | Role::EarlyDef, .. }) => {
                    written |= reg.as_physical().map_or(UnitSet::EMPTY, |register| isa.registers[register].units);
                }
                Operand::Clobbers(units) => written |= units,
                Operand::Address(Address { anchor: Anchor::Slot(named), .. })
                    if isa[inst.opcode].effects.contains(Effects::WRITES_MEMORY) =>
                {
                    slot = named;
                }
                _ => {}
            }
        }
        self.mirrors.retain(|known| known.slot != slot && !isa.registers[known.register].units.overlaps(written));
    }
}

/// If the instruction is a plain spill or reload: what holds after it, its family of moves, and its register.
fn as_spill_move(isa: &Isa, function: &Function, inst: &Inst) -> Option<(Mirror, Moves, RegOperand)> {
    let ([Operand::Reg(operand), Operand::Address(address)] | [Operand::Address(address), Operand::Reg(operand)]) =
        function.operands(inst)
    else {
        return None;
    };
    let Anchor::Slot(slot) = address.anchor else { return None };
    if function.frame.slots[slot].kind != SlotKind::Spill || *address != Address::in_slot(slot, 0) {
        return None;
    }
    let moves =
        isa.classes[operand.class].moves.iter().find(|moves| [moves.load, moves.store].contains(&inst.opcode))?;
    Some((Mirror { register: operand.reg.as_physical()?, slot, bytes: moves.bytes }, *moves, *operand))
}

/// Walks backward, knowing which flags and `registers` are live, and gives the latter as they are at the start. An
/// instruction that is to go gets `Opcode::NONE`.
fn shorten(
    isa: &Isa,
    sums: &[Sums],
    function: &mut Function,
    insts: &mut [Inst],
    mut registers: UnitSet,
    fixed: UnitSet,
) -> Result<UnitSet> {
    let mut live: StateSet = 0;
    for index in (0..insts.len()).rev() {
        if insts[index].opcode.is_none() {
            continue;
        }
        registers |= fixed;
        let mut description = &isa[insts[index].opcode];
        if description.effects == Effects::WRITES_MEMORY
            && let Some(three) = insts[..=index].last_chunk_mut()
            && let Some(update) = dying::update_in_memory(isa, function, three, registers)
        {
            (three[0].opcode, three[1].opcode, three[2]) = (Opcode::NONE, Opcode::NONE, update);
            description = &isa[update.opcode];
        }
        let (earlier, [inst, ..]) = insts.split_at_mut(index) else { continue };
        if description.effects.contains(Effects::CALL)
            && dying::call_through_memory(isa, function, earlier, inst).is_some()
        {
            description = &isa[inst.opcode];
        }
        let (mut read, written) = touched(isa, function, inst);
        if !written.is_empty() && !written.overlaps(registers) && dying::is_needless(isa, function, inst, live) {
            inst.opcode = Opcode::NONE;
            continue;
        }
        // A copy that a rule asks for may be there to clear the upper bits.
        if description.summary == Summary::Copy
            && inst.rule.is_none()
            && let Some((to, from)) = as_copy(isa, function, inst)
            && !units(isa, from.reg).overlaps(registers | written)
            && !written.overlaps(fixed)
            && dying::retarget(isa, function, earlier, from.reg, to.reg)
        {
            inst.opcode = Opcode::NONE;
            continue;
        }
        let previous = earlier.last_mut().filter(|previous| !previous.opcode.is_none());
        let replacement = match description.summary {
            Summary::Copy if is_idle_copy(isa, function, inst, previous.as_deref()) => {
                inst.opcode = Opcode::NONE;
                continue;
            }
            Summary::Immediate | Summary::Constant(0) => cheaper_zero(isa, function, inst, live)?,
            _ if sums.is_empty() => None,
            Summary::AddressOf => add_in_place(isa, sums, function, inst, live)?,
            Summary::Add(..) | Summary::AddConstant(..) if description.writes & live == 0 => match previous {
                Some(copy) => absorb_copy(isa, sums, function, copy, inst)?,
                None => None,
            },
            _ => None,
        };
        if let Some(replacement) = replacement {
            *inst = Inst { origin: inst.origin, rule: inst.rule, ..replacement };
            (read, description) = (touched(isa, function, inst).0, &isa[inst.opcode]);
        }
        registers = registers & !written | read;
        live = (live & !description.writes) | description.reads;
    }
    Ok(registers)
}

/// The destination and the source.
fn as_copy(isa: &Isa, function: &Function, inst: &Inst) -> Option<(RegOperand, RegOperand)> {
    match *function.operands(inst) {
        [Operand::Reg(to), Operand::Reg(from)] if isa[inst.opcode].summary == Summary::Copy => {
            (to.role != Role::Use && to.class == from.class).then_some((to, from))
        }
        _ => None,
    }
}

/// Whether it copies a whole register to itself, or back to where it has just come from.
fn is_idle_copy(isa: &Isa, function: &Function, inst: &Inst, previous: Option<&Inst>) -> bool {
    let Some((to, from)) = as_copy(isa, function, inst) else { return false };
    let undone = previous.filter(|previous| previous.opcode == inst.opcode);
    let undone = undone.and_then(|previous| as_copy(isa, function, previous));
    (to.reg == from.reg || undone.is_some_and(|(there, back)| (there.reg, back.reg) == (from.reg, to.reg)))
        && (inst.rule.is_none() && to.reg == from.reg
            || isa.classes[to.class].widest_moves(function.features).is_some_and(|widest| widest.copy == inst.opcode))
}

fn cheaper_zero(isa: &Isa, function: &mut Function, inst: &Inst, live: StateSet) -> Result<Option<Inst>> {
    let result = match *function.operands(inst) {
        [Operand::Reg(result), Operand::Immediate(0)] => result,
        [Operand::Reg(result)] if isa[inst.opcode].summary == Summary::Constant(0) => result,
        _ => return Ok(None),
    };
    let zero = isa.classes[result.class].zero.filter(|&zero| zero != inst.opcode && isa[zero].writes & live == 0);
    zero.map(|zero| function.create(isa, zero, &[result.reg], &[], &[])).transpose()
}

/// `d = address d + x` becomes `d += x`.
fn add_in_place(
    isa: &Isa,
    sums: &[Sums],
    function: &mut Function,
    inst: &Inst,
    live: StateSet,
) -> Result<Option<Inst>> {
    let [Operand::Reg(result), Operand::Address(address)] = *function.operands(inst) else { return Ok(None) };
    let Some(sums) = sums.iter().find(|sums| sums.address_of == inst.opcode) else { return Ok(None) };
    let Address { base, index, scale: 0, extension: IndexExtension::None, displacement, anchor: Anchor::None, .. } =
        address
    else {
        return Ok(None);
    };
    let (opcode, addend) = match displacement {
        _ if base == result.reg && index.is_none() => (sums.add_immediate, Input::Immediate(displacement.into())),
        0 if base == result.reg => (sums.add_register, Input::Reg(index)),
        0 if index == result.reg && !base.is_none() => (sums.add_register, Input::Reg(base)),
        _ => return Ok(None),
    };
    let fits = isa[opcode].operands.iter().all(|operand| match operand.kind {
        OperandKind::Immediate(range) => range.contains(displacement.into()),
        _ => true,
    });
    let is_possible = fits && isa[opcode].writes & live == 0;
    is_possible.then(|| function.create(isa, opcode, &[result.reg], &[Input::Reg(result.reg), addend], &[])).transpose()
}

/// `d = a; d += x` becomes `d = address a + x`.
fn absorb_copy(isa: &Isa, sums: &[Sums], function: &mut Function, copy: &mut Inst, add: &Inst) -> Result<Option<Inst>> {
    let Some((opcode, result, address)) = sum_as_address(isa, sums, function, copy, add) else { return Ok(None) };
    copy.opcode = Opcode::NONE;
    function.create(isa, opcode, &[result], &[Input::Address(address)], &[]).map(Some)
}

fn sum_as_address(
    isa: &Isa,
    sums: &[Sums],
    function: &Function,
    copy: &Inst,
    add: &Inst,
) -> Option<(Opcode, Reg, Address)> {
    let (to, from) = as_copy(isa, function, copy)?;
    let operands = function.operands(add);
    let (augend, addend) = match isa[add.opcode].summary {
        Summary::Add(augend, addend) => (augend, operands[usize::from(addend)]),
        Summary::AddConstant(augend, constant) => (augend, Operand::Immediate(constant)),
        _ => return None,
    };
    let result = operands[usize::from(augend)].as_reg().filter(|result| result.role != Role::Use)?;
    let opcode = sums.iter().find(|sums| sums.ty == result.ty)?.address_of;
    if result.reg != to.reg || to.ty.bits() < result.ty.bits() {
        return None;
    }
    let address = match addend {
        Operand::Immediate(constant) => Address::based(from.reg, constant.try_into().ok()?),
        Operand::Reg(other) => {
            let index = if other.reg == to.reg { from.reg } else { other.reg };
            (!isa.registers[index.as_physical()?].is_reserved)
                .then_some(Address { index, ..Address::based(from.reg, 0) })?
        }
        _ => return None,
    };
    let OperandKind::Address(kind) = isa[opcode].operands.last()?.kind else { return None };
    let is_expressible = isa.address_kinds[kind].shapes.iter().any(|shape| {
        let has_index = shape.scales & 1 != 0 && shape.extension == IndexExtension::None;
        (shape.has_base && shape.relocation.is_none() && shape.displacement.contains(address.displacement.into()))
            && if address.index.is_none() { shape.scales == 0 } else { has_index }
    });
    is_expressible.then_some((opcode, result.reg, address))
}

//! What can be left out where a register is known to die.
//!
//! ```text
//! mov ecx, [rdi]                                   mov eax, [m]
//! add ecx, 1      becomes    mov eax, [rdi]        dec eax        becomes    dec [m]
//! mov eax, ecx               add eax, 1            mov [m], eax
//! ```

use tenonc_ir::Span;
use tenonc_isa::{Effects, Isa, Opcode, OperandKind, StateSet, UnitSet};
use tenonc_mir::{Constraint, Function, Inst, Operand, Reg, RegOperand, Role};

use crate::physical::{touched, units};

/// How many instructions before a copy the value that it copies may be made.
const WINDOW: usize = 8;

/// Whether an instruction, none of whose results is read, does nothing else that matters.
pub(super) fn is_needless(isa: &Isa, function: &Function, inst: &Inst, live: StateSet) -> bool {
    let description = &isa[inst.opcode];
    !inst.opcode.is_pseudo()
        && Effects::READS_MEMORY.contains(description.effects)
        && description.writes & (live | !isa.flags) == 0
        && function.references(inst).iter().all(|reference| reference.access.is_plain())
}

/// Has the last of `earlier` make in `to` what they leave in `from`, and says whether that was possible.
pub(super) fn retarget(isa: &Isa, function: &mut Function, earlier: &[Inst], from: Reg, to: Reg) -> bool {
    let Some(start) = find_maker(isa, function, earlier, from, to) else { return false };
    for (position, inst) in earlier[start..].iter().enumerate().filter(|(_, inst)| !inst.opcode.is_none()) {
        for operand in function.operands_mut(inst) {
            operand.for_each_reg_mut(|reg, is_written| {
                if *reg == from && (is_written || position > 0) {
                    *reg = to;
                }
            });
        }
    }
    true
}

/// The position of the instruction that begins the value in `from`, if `to` could hold it from there on.
fn find_maker(isa: &Isa, function: &Function, earlier: &[Inst], from: Reg, to: Reg) -> Option<usize> {
    let (old, new, register) = (units(isa, from), units(isa, to), to.as_physical()?);
    for (position, inst) in earlier.iter().enumerate().rev().take(WINDOW).filter(|(_, inst)| !inst.opcode.is_none()) {
        let (read, written) = touched(isa, function, inst);
        if inst.opcode.is_pseudo() || written.overlaps(new) {
            return None;
        }
        let (mut is_made, mut is_updated) = (false, false);
        for (index, operand) in function.operands(inst).iter().enumerate() {
            let mut named = UnitSet::EMPTY;
            let mut is_whole = true;
            operand.for_each_reg(|reg, _| {
                named |= units(isa, reg);
                is_whole &= reg == from || !units(isa, reg).overlaps(old);
            });
            let class = match (*operand, isa[inst.opcode].operands.get(index).map(|declared| declared.kind)) {
                (Operand::Clobbers(clobbers), _) if clobbers.overlaps(old) => return None,
                _ if !named.overlaps(old) => continue,
                (Operand::Reg(RegOperand { constraint: Constraint::Fixed(_), .. }), _) => return None,
                (Operand::Reg(RegOperand { role: Role::EarlyDef, .. }), _) if read.overlaps(new) => return None,
                (Operand::Reg(RegOperand { role, constraint, class, .. }), _) => {
                    is_made |= role != Role::Use;
                    is_updated |= constraint != Constraint::Any;
                    class
                }
                (_, Some(OperandKind::Address(kind))) => isa.address_kinds[kind].class,
                _ => return None,
            };
            (is_whole && isa.classes[class].registers.contains(&register)).then_some(())?;
        }
        if is_made && !is_updated {
            return Some(position);
        }
        (!read.overlaps(new)).then_some(())?;
    }
    None
}

/// One instruction for a load, an update and a store to the same place, if the register is not `live` after them.
#[inline]
pub(super) fn update_in_memory(isa: &Isa, function: &mut Function, insts: &[Inst; 3], live: UnitSet) -> Option<Inst> {
    let [load, update, store] = insts;
    let (index, opcode) = isa.instructions.get(update.opcode)?.update_form?;
    let result = *function.operands(update)[usize::from(index)].as_reg()?;
    let (own, bytes) = (units(isa, result.reg), result.ty.bytes());
    let moves = isa.classes[result.class].moves.iter().find(|moves| moves.bytes == bytes)?;
    let address_of = |inst: &Inst, expected: Opcode| match *function.operands(inst) {
        [Operand::Reg(value), Operand::Address(address)] | [Operand::Address(address), Operand::Reg(value)] => {
            (inst.opcode == expected && value.reg == result.reg).then_some(address)
        }
        _ => None,
    };
    let address = address_of(store, moves.store).filter(|&address| address_of(load, moves.load) == Some(address))?;
    let references = [function.references(load)[0], function.references(store)[0]];
    let declared = isa[opcode].operands.len();
    let others = function.operands(update)[..declared].iter().enumerate().filter(|other| other.0 != index.into());
    let mut needed = live;
    for operand in others.map(|other| other.1).chain([&Operand::Address(address)]) {
        operand.for_each_reg(|reg, _| needed |= units(isa, reg));
    }
    let is_possible = !needed.overlaps(own)
        && isa[update.opcode].results().count() == 1
        && isa[opcode].accesses.iter().all(|access| u64::from(access.align) <= references[0].access.align())
        && references.iter().all(|reference| reference.access.is_plain())
        && isa[moves.load].operands.iter().any(|operand| operand.kind == isa[opcode].operands[usize::from(index)].kind);
    is_possible.then(|| {
        function.operands_mut(update)[usize::from(index)] = Operand::Address(address);
        let operands = Span { len: declared as u32, ..update.operands };
        Inst { opcode, operands, references: Span::append(&mut function.references, references), ..*update }
    })
}

/// Has an indirect call read its target from where one of `earlier` loads it, if the call destroys that register.
pub(super) fn call_through_memory(
    isa: &Isa,
    function: &mut Function,
    earlier: &mut [Inst],
    call: &mut Inst,
) -> Option<()> {
    let &(0, opcode) = isa[call.opcode].memory_forms.first()? else { return None };
    let (target, others) = function.operands(call).split_first()?;
    let target = *target.as_reg()?;
    let (own, moves) = (units(isa, target.reg), isa.classes[target.class].moves_for(target.ty)?);
    let is_destroyed = others.iter().any(|it| matches!(it, Operand::Clobbers(clobbers) if clobbers.overlaps(own)));
    let mut arguments = others.iter().filter_map(Operand::as_reg).filter(|it| it.role == Role::Use);
    (is_destroyed && !arguments.any(|it| units(isa, it.reg).overlaps(own))).then_some(())?;
    let mut changed = UnitSet::EMPTY;
    for inst in earlier.iter_mut().rev().filter(|inst| !inst.opcode.is_none()).take(WINDOW) {
        let (read, written) = touched(isa, function, inst);
        if !written.overlaps(own) {
            let is_harmless = !inst.opcode.is_pseudo() && Effects::READS_MEMORY.contains(isa[inst.opcode].effects);
            let is_plain = function.references(inst).iter().all(|reference| reference.access.is_plain());
            (is_harmless && is_plain && !read.overlaps(own)).then_some(())?;
            changed |= written;
            continue;
        }
        let &[Operand::Reg(_), Operand::Address(address)] = function.operands(inst) else { return None };
        let is_possible = inst.opcode == moves.load
            && !read.overlaps(changed)
            && address.relocation.is_none()
            && function.references(inst)[0].access.is_plain()
            && isa[moves.load].operands[1].kind == isa[opcode].operands[0].kind;
        is_possible.then_some(())?;
        function.operands_mut(call)[0] = Operand::Address(address);
        (call.opcode, call.references, inst.opcode) = (opcode, inst.references, Opcode::NONE);
        return Some(());
    }
    None
}

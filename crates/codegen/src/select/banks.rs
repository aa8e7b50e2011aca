//! Copies values between register files, on a machine where two of them hold the same type.
//!
//! A value is in the file of the instruction that makes it, and the allocator expects every user to take it there.
//! So a chain of one file's instructions needs no copies, and each user in another file gets one.

use tenonc_ir::Type;
use tenonc_isa::{ClassId, Effects, Opcode, OperandKind};
use tenonc_mir::{Constraint, Function, Inst, Operand, Reg, RegOperand, Role, VReg};

use super::Context;

pub(super) fn connect(context: &Context, function: &mut Function) {
    let isa = context.isa;
    for block in function.blocks.keys() {
        let mut insts = Vec::new();
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            for (index, position) in inst.operands.range().enumerate().filter(|_| inst.opcode != Opcode::COPY) {
                let mut operand = function.operands[position];
                let mut fetch = |reg: &mut Reg, ty, class| {
                    if let Some(value) = reg.as_virtual() {
                        *reg = move_to(context, function, value, ty, class, &mut insts).into();
                    }
                };
                match (&mut operand, isa[inst.opcode].operands.get(index).map(|info| info.kind)) {
                    (Operand::Reg(it), _) if it.role == Role::Use => fetch(&mut it.reg, it.ty, it.class),
                    (Operand::Address(it), Some(OperandKind::Address(kind))) => {
                        for reg in [&mut it.base, &mut it.index] {
                            fetch(reg, isa.pointer, isa.address_kinds[kind].class);
                        }
                    }
                    _ => {}
                }
                function.operands[position] = operand;
            }
            insts.push(inst);
        }
        let branch = insts.pop_if(|last| isa[last.opcode].effects.contains(Effects::BRANCH));
        for edge in function.edges(block).to_vec() {
            for (argument, param) in edge.args.range().zip(function.blocks[edge.target].params.range()) {
                if let Some(value) = function.block_regs[argument].get() {
                    let param = function.vregs[function.block_regs[param]];
                    function.block_regs[argument] =
                        move_to(context, function, value, param.ty, param.class, &mut insts);
                }
            }
        }
        insts.extend(branch);
        function.blocks[block].insts = insts;
    }
}

/// `value`, or a copy of it in the file that `class` belongs to.
pub(super) fn move_to(
    context: &Context,
    function: &mut Function,
    value: VReg,
    ty: Type,
    class: ClassId,
    insts: &mut Vec<Inst>,
) -> VReg {
    let (own, classes) = (function.vregs[value], &context.isa.classes);
    if classes[own.class].allocatable.overlaps(classes[class].allocatable) {
        return value;
    }
    let class = context.coverage.enclosing_class(class);
    // An instruction may read more bits than the value's own file holds.
    let ty = if classes[context.coverage.enclosing_class(own.class)].types.contains(&ty) { ty } else { own.ty };
    let copy = function.add_vreg(ty, class);
    function.vregs[copy].origin = own.origin;
    let operands = [(copy, class, Role::Def), (value, own.class, Role::Use)].map(|(reg, class, role)| {
        Operand::Reg(RegOperand { reg: reg.into(), ty, class, role, constraint: Constraint::Any })
    });
    insts.push(Inst { origin: own.origin, ..function.create_pseudo(Opcode::COPY, &operands) });
    copy
}

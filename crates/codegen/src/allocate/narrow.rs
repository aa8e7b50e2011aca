//! A vector of which only the low part is read after a call need not be saved whole. This gives that part a register
//! of its own, of the narrower type, from the call on. The two are never live at once, so the copy costs nothing.

use tenonc_ir::{Block, Table, Type};
use tenonc_isa::{Effects, Isa, Opcode};
use tenonc_mir::{Constraint, Function, Inst, Operand, RegOperand, Role, VReg};

#[derive(Clone, Copy, Default)]
struct Vector {
    /// The block that defines it and has every use of all of it.
    block: Block,
    /// The first call after its definition, which follows all of those uses. `None` if it stays whole.
    call: Option<usize>,
    /// The widest of its other uses.
    part: Option<Type>,
    successor: VReg,
}

#[derive(Default)]
pub struct Narrowing {
    vectors: Table<VReg, Vector>,
    /// Each use of a part: its block, its instruction, and its position in [`Function::operands`].
    uses: Vec<(Block, usize, usize)>,
    copies: Vec<(Block, usize, Inst)>,
}

impl Narrowing {
    pub fn run(&mut self, isa: &Isa, function: &mut Function) {
        self.vectors.clear();
        if function.vregs.values().iter().any(|info| info.ty.is_vector())
            && function.operands.iter().filter_map(Operand::as_reg).any(|operand| reads_part(function, operand))
        {
            self.survey(isa, function);
            self.rename(function);
        }
    }

    /// The register that took over from `value`, if one did.
    pub fn successor(&self, value: VReg) -> Option<VReg> {
        self.vectors.get(value)?.successor.get()
    }

    fn survey(&mut self, isa: &Isa, function: &Function) {
        self.vectors.reset(function.vregs.len(), Vector::default());
        self.uses.clear();
        for (block, data) in function.blocks.iter() {
            let mut call = None;
            for &passed in function.edges(block).iter().flat_map(|edge| function.edge_args(edge)) {
                passed.get().into_iter().for_each(|passed| self.need_whole(passed, block, None));
            }
            for (index, inst) in data.insts.iter().enumerate().rev() {
                let operands = function.operands(inst);
                for (position, operand) in inst.operands.range().zip(operands) {
                    let Operand::Reg(RegOperand { reg, ty, role, .. }) = *operand else { continue };
                    let Some(value) = reg.as_virtual().filter(|&it| function.vregs[it].ty.is_vector()) else {
                        continue;
                    };
                    if role == Role::Use && ty.bytes() < function.vregs[value].ty.bytes() && !inst.opcode.is_pseudo() {
                        let part = &mut self.vectors[value].part;
                        *part = part.filter(|part| part.bytes() >= ty.bytes()).or(Some(ty));
                        self.uses.push((block, index, position));
                    } else if role != Role::Use && inst.opcode != Opcode::ENTRY && !operands.iter().any(is_variable) {
                        // What can be made again is not saved at all.
                        self.vectors[value] = Vector { block, ..Vector::default() };
                    } else {
                        self.need_whole(value, block, call);
                    }
                }
                if isa[inst.opcode].effects.contains(Effects::CALL) {
                    call = Some(index);
                }
            }
            function.params(block).iter().for_each(|&param| self.need_whole(param, block, call));
        }
    }

    /// One that is needed whole on both sides of a call is saved whole anyway.
    fn need_whole(&mut self, value: VReg, block: Block, next_call: Option<usize>) {
        let vector = &mut self.vectors[value];
        if vector.block.is_none() {
            (vector.block, vector.call) = (block, next_call);
        } else if (vector.block, vector.call) != (block, next_call) {
            vector.call = None;
        }
    }

    fn rename(&mut self, function: &mut Function) {
        for &(block, index, position) in &self.uses {
            let Operand::Reg(operand) = function.operands[position] else { continue };
            let Some(value) = operand.reg.as_virtual() else { continue };
            let vector = &mut self.vectors[value];
            let (Some(call), Some(ty)) = (vector.call, vector.part) else { continue };
            if block == vector.block && index < call {
                continue;
            }
            if vector.successor.is_none() {
                let class = function.vregs[value].class;
                vector.successor = function.add_vreg(ty, class);
                let operands = [(vector.successor, Role::Def), (value, Role::Use)].map(|(reg, role)| {
                    Operand::Reg(RegOperand { reg: reg.into(), ty, class, role, constraint: Constraint::Any })
                });
                self.copies.push((vector.block, call, function.create_pseudo(Opcode::COPY, &operands)));
            }
            function.operands[position] = Operand::Reg(RegOperand { reg: vector.successor.into(), ..operand });
        }
        self.copies.sort_by_key(|copy| (copy.0, copy.1));
        for copies in self.copies.chunk_by(|a, b| a.0 == b.0) {
            let insts = &mut function.blocks[copies[0].0].insts;
            let mut copies = copies.iter().peekable();
            for (index, inst) in std::mem::take(insts).into_iter().enumerate() {
                insts.extend(std::iter::from_fn(|| copies.next_if(|copy| copy.1 == index)).map(|copy| copy.2));
                insts.push(inst);
            }
        }
        self.copies.clear();
    }
}

fn reads_part(function: &Function, operand: &RegOperand) -> bool {
    let whole = operand.reg.as_virtual().map(|value| function.vregs[value].ty);
    operand.role == Role::Use && whole.is_some_and(|whole| whole.is_vector() && operand.ty.bytes() < whole.bytes())
}

/// Whether the operand reads a virtual register.
fn is_variable(operand: &Operand) -> bool {
    match operand {
        Operand::Reg(operand) => operand.role == Role::Use && operand.reg.as_virtual().is_some(),
        Operand::Address(address) => address.base.as_virtual().or(address.index.as_virtual()).is_some(),
        _ => false,
    }
}

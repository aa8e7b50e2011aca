//! Drops the extensions of values that are extended already.
//!
//! A machine that compares only whole registers extends narrow values all the time, and mostly in vain: a load, a
//! 32-bit addition or the caller has done it. What is above the low bits of a register is read from the semantics of
//! the instructions that lead to it, through block parameters too. A loop is assumed to keep what it starts with, and
//! that is then checked.

use smallvec::SmallVec;
use tenonc_ir::{Block, Op, Table, eval};
use tenonc_isa::{Isa, NodeId, NodeKind, Opcode, Semantics, Statement, Summary};
use tenonc_mir::{Constraint, Function, Inst, Operand, Reg, RegOperand, Role, VReg};

/// How many registers are looked at for one extension.
const BUDGET: u32 = 40;

/// All bits above the lowest `bits` are zeros, or copies of the highest of those.
#[derive(Clone, Copy, PartialEq)]
struct Extended {
    bits: u32,
    is_signed: bool,
}

impl Extended {
    fn implies(self, other: Self) -> bool {
        if self.is_signed == other.is_signed {
            self.bits <= other.bits
        } else {
            other.is_signed && self.bits < other.bits
        }
    }

    fn holds_for(self, number: i64) -> bool {
        match self.is_signed {
            true => matches!(number.unbounded_shr(self.bits - 1), 0 | -1),
            false => (number as u64).unbounded_shr(self.bits) == 0,
        }
    }
}

#[derive(Clone, Copy, Default)]
enum Source {
    #[default]
    Unknown,
    Known(Extended),
    /// The first operand of the instruction at this position. Other results are too rare to look for.
    Result(Block, u32),
    /// Likewise, in [`Function::unplaced`].
    Unplaced(u32),
    Param(Block, u32),
}

#[derive(Default)]
pub struct Extensions {
    sources: Table<VReg, Source>,
    /// For each edge into a block that has parameters: the block, and where the arguments start. Sorted.
    arrivals: Vec<(Block, u32)>,
    candidates: Vec<(Block, usize)>,
}

impl Extensions {
    pub fn run(&mut self, isa: &Isa, function: &mut Function) {
        self.survey(isa, function);
        for &(block, position) in &self.candidates {
            let inst = function.blocks[block].insts[position];
            let Some((result, input, wanted)) = extension(isa, function, &inst) else { continue };
            let mut proof = Proof { isa, function, pass: self, assumed: SmallVec::new(), budget: BUDGET };
            if !proof.register(input.reg, wanted) {
                continue;
            }
            // Copies and spills must now keep the upper bits too.
            for (register, _) in { proof }.assumed {
                function.vregs[register].ty = isa.pointer;
            }
            let operands =
                [RegOperand { class: input.class, ..result }, RegOperand { ty: result.ty, ..input }].map(Operand::Reg);
            let copy = function.create_pseudo(Opcode::COPY, &operands);
            function.blocks[block].insts[position] = Inst { origin: inst.origin, ..copy };
        }
    }

    fn survey(&mut self, isa: &Isa, function: &Function) {
        self.sources.reset(function.vregs.len(), Source::Unknown);
        self.arrivals.clear();
        self.candidates.clear();
        let sources = &mut self.sources;
        let mut define = |inst: &Inst, source: Source| {
            let result = function.operands(inst).first().and_then(Operand::as_reg).filter(|it| it.role != Role::Use);
            result.and_then(|it| it.reg.as_virtual()).into_iter().for_each(|result| sources[result] = source);
        };
        (0..).zip(&function.unplaced).for_each(|(index, inst)| define(inst, Source::Unplaced(index)));
        for (block, data) in function.blocks.iter() {
            for (position, inst) in data.insts.iter().enumerate() {
                define(inst, Source::Result(block, position as u32));
                if matches!(isa[inst.opcode].summary, Summary::ZeroExtend | Summary::SignExtend | Summary::Mask) {
                    self.candidates.push((block, position));
                }
            }
            let edges = function.edges(block).iter().filter(|edge| edge.args.len > 0);
            self.arrivals.extend(edges.map(|edge| (edge.target, edge.args.start)));
        }
        self.arrivals.sort_unstable();
        for block in function.blocks.keys() {
            (0..).zip(function.params(block)).for_each(|(index, &param)| sources[param] = Source::Param(block, index));
        }
        for &(register, bits, is_signed) in &function.frame.extended {
            sources[register] = Source::Known(Extended { bits, is_signed });
        }
    }
}

/// The result and the input of an instruction that changes nothing if its input is extended in some way.
fn extension(isa: &Isa, function: &Function, inst: &Inst) -> Option<(RegOperand, RegOperand, Extended)> {
    let (result, input, bits) = match (isa[inst.opcode].summary, function.operands(inst)) {
        (Summary::Mask, &[Operand::Reg(result), Operand::Reg(input), Operand::Immediate(mask @ 1..)]) => {
            (result, input, mask.trailing_ones())
        }
        (Summary::ZeroExtend | Summary::SignExtend, &[Operand::Reg(result), Operand::Reg(input)]) => {
            (result, input, input.ty.bits())
        }
        _ => return None,
    };
    let class = function.vregs[result.reg.as_virtual()?].class;
    let is_plain = (result.role, result.ty, class) == (Role::Def, isa.pointer, input.class)
        && [result.constraint, input.constraint] == [Constraint::Any; 2]
        && input.reg.as_virtual().is_some()
        && isa[inst.opcode].writes == 0;
    let is_signed = isa[inst.opcode].summary == Summary::SignExtend;
    (is_plain && bits > 0).then_some((result, input, Extended { bits, is_signed }))
}

struct Proof<'a> {
    isa: &'a Isa,
    function: &'a Function,
    pass: &'a Extensions,
    /// What has been shown, or is being shown.
    assumed: SmallVec<[(VReg, Extended); 8]>,
    budget: u32,
}

impl Proof<'_> {
    fn register(&mut self, reg: Reg, wanted: Extended) -> bool {
        let (isa, function) = (self.isa, self.function);
        let Some(register) = reg.as_virtual() else {
            return isa.classes.values().iter().any(|class| class.zero_register.map(Reg::from) == Some(reg));
        };
        if self.assumed.iter().any(|&(other, known)| other == register && known.implies(wanted)) {
            return true;
        }
        let Some(budget) = self.budget.checked_sub(1) else { return false };
        let before = self.assumed.len();
        self.budget = budget;
        self.assumed.push((register, wanted));
        let holds = match self.pass.sources[register] {
            Source::Unknown => false,
            Source::Known(known) => known.implies(wanted),
            Source::Param(block, index) => {
                let arrivals = &self.pass.arrivals[self.pass.arrivals.partition_point(|it| it.0 < block)..];
                let mut args = arrivals.iter().take_while(|it| it.0 == block).map(|it| (it.1 + index) as usize);
                args.all(|arg| {
                    self.budget = self.budget.saturating_sub(1);
                    self.budget > 0
                        && function.block_regs[arg].get().is_some_and(|arg| self.register(arg.into(), wanted))
                })
            }
            Source::Result(block, position) => self.result(&function.blocks[block].insts[position as usize], wanted),
            Source::Unplaced(index) => self.result(&function.unplaced[index as usize], wanted),
        };
        if !holds {
            self.assumed.truncate(before);
        }
        holds
    }

    fn result(&mut self, inst: &Inst, wanted: Extended) -> bool {
        let (isa, operands) = (self.isa, self.function.operands(inst));
        if inst.opcode == Opcode::COPY {
            return operands[1].as_reg().is_some_and(|it| it.ty == isa.pointer && self.register(it.reg, wanted));
        }
        let semantics = &isa.semantics[inst.opcode];
        semantics.statements.iter().any(|statement| match *statement {
            Statement::SetOperand(0, value) if semantics.node(value).ty == isa.pointer => {
                self.node(semantics, operands, value, wanted)
            }
            _ => false,
        })
    }

    /// The node is as wide as a register.
    fn node(&mut self, semantics: &Semantics, operands: &[Operand], id: NodeId, wanted: Extended) -> bool {
        let (node, width) = (semantics.node(id), self.isa.pointer.bits());
        let number = |id: NodeId| match semantics.node(id).kind {
            NodeKind::Constant(bits) => Some(eval::signed(bits, semantics.node(id).ty.bits()) as i64),
            NodeKind::Operand(index) if let Operand::Immediate(number) = operands[usize::from(index)] => Some(number),
            _ => None,
        };
        if wanted.bits >= width {
            return true;
        }
        let count =
            node.args.get(1).and_then(|&count| number(count)).filter(|&count| (0..width.into()).contains(&count));
        let mut arg = |index: usize, wanted| self.node(semantics, operands, node.args[index], wanted);
        let zeros = Extended { bits: wanted.bits - u32::from(wanted.is_signed), is_signed: false };
        match node.kind {
            NodeKind::Op(op @ (Op::ZExt | Op::SExt), _) => {
                let narrow = semantics.node(node.args[0]);
                let own = Extended { bits: narrow.ty.bits(), is_signed: op == Op::SExt };
                let shifted_out = (narrow.kind == NodeKind::Op(Op::LShr, 0)).then(|| number(narrow.args[1])).flatten();
                match shifted_out.filter(|&count| (1..own.bits.into()).contains(&count)) {
                    Some(count) => Extended { bits: own.bits - count as u32, is_signed: false }.implies(wanted),
                    None => own.implies(wanted),
                }
            }
            NodeKind::Op(Op::And, _) => {
                arg(1, zeros) || arg(0, zeros) || wanted.is_signed && arg(0, wanted) && arg(1, wanted)
            }
            NodeKind::Op(Op::Or | Op::Xor | Op::SMin | Op::SMax | Op::UMin | Op::UMax, _) => {
                arg(0, wanted) && arg(1, wanted)
            }
            NodeKind::Op(Op::Select, _) => arg(1, wanted) && arg(2, wanted),
            NodeKind::Op(Op::LShr, _) => arg(0, Extended { bits: zeros.bits + count.unwrap_or(0) as u32, ..zeros }),
            NodeKind::Op(Op::AShr, _) if wanted.is_signed => {
                arg(0, Extended { bits: wanted.bits + count.unwrap_or(0) as u32, ..wanted })
            }
            NodeKind::Op(Op::Shl, _) => {
                let bits = count.and_then(|count| wanted.bits.checked_sub(count as u32)).filter(|&bits| bits > 0);
                bits.is_some_and(|bits| arg(0, Extended { bits, ..wanted }))
            }
            NodeKind::Op(Op::Ctpop | Op::Ctlz | Op::Cttz, _) => zeros.bits > width.ilog2(),
            NodeKind::Operand(index) if let Operand::Reg(own) = operands[usize::from(index)] => {
                let mut registers = operands.iter().filter_map(Operand::as_reg);
                let read = registers.find(|other| other.constraint == Constraint::Tied(index)).unwrap_or(&own);
                self.register(read.reg, wanted)
            }
            _ => number(id).is_some_and(|number| wanted.holds_for(number)),
        }
    }
}

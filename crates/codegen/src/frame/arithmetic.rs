//! Arithmetic on the frame's own registers, in whatever instructions the description's patterns have for it.

use smallvec::SmallVec;
use tenonc_ir::{Error, Op, Operation, Result};
use tenonc_isa::{Argument, Opcode, OperandKind, Pattern, PatternNode, PhysReg, StateSet, evaluate};
use tenonc_mir::{Address, Input};

use super::Code;
use crate::coverage::guard_holds;

impl<'a> Code<'a> {
    /// Loads or stores a register, with one of its class's moves.
    pub fn transfer(&mut self, opcode: Opcode, register: PhysReg, address: Address) -> Result<()> {
        let (first, register, address) = (&self.isa[opcode].operands[0], register.into(), Input::Address(address));
        match first.kind {
            _ if self.isa[opcode].results().next().is_some() => self.emit(opcode, &[register], &[address]),
            OperandKind::Address(_) => self.emit(opcode, &[], &[address, Input::Reg(register)]),
            _ => self.emit(opcode, &[], &[Input::Reg(register), address]),
        }
    }

    /// `to = from op number`, for `Add` or `And`. It may use `scratch`, which `from` is not, and leaves the flags alone.
    pub fn compute(&mut self, op: Op, to: PhysReg, from: PhysReg, number: i64, scratch: PhysReg) -> Result<()> {
        self.compute_writing(0, op, [to, from, scratch], number)
    }

    /// The same, but it may write these flags. Nothing is emitted if it fails.
    pub fn compute_writing(
        &mut self,
        flags: StateSet,
        op: Op,
        [to, from, scratch]: [PhysReg; 3],
        number: i64,
    ) -> Result<()> {
        use PatternNode::{Immediate, Op as Root, Register};
        let isa = self.isa;
        let fits = |pattern: &Pattern, range| isa.admits(range, number) && guard_holds(pattern, |_| number);
        let direct = self.patterns(op, flags).find(|pattern| match pattern.nodes[..] {
            [Root { .. }, Register { .. }, Immediate { range, .. }] => fits(pattern, range) && pattern.steps.len() == 1,
            _ => false,
        });
        if let Some(pattern) = direct {
            return self.run(pattern, to, [from, scratch], number);
        }
        let constant = self
            .patterns(Op::Const, flags)
            .find(|it| matches!(it.nodes[..], [Immediate { range, .. }] if fits(it, range)));
        let general =
            self.patterns(op, flags).find(|it| matches!(it.nodes[..], [Root { .. }, Register { .. }, Register { .. }]));
        let missing =
            || Error::new(format!("no instructions of {} do `{op}` with {number} in a stack frame", isa.name));
        let (constant, general) = constant.zip(general).ok_or_else(missing)?;
        self.run(constant, scratch, [scratch; 2], number)?;
        self.run(general, to, if to == scratch { [scratch, from] } else { [from, scratch] }, number)
    }

    /// Those that need no register but the one that they write.
    fn patterns(&self, op: Op, flags: StateSet) -> impl Iterator<Item = &'a Pattern> + use<'a> {
        let (isa, features) = (self.isa, self.function.features);
        let position = isa.patterns.binary_search_by_key(&Operation::uniform(op, isa.pointer), |entry| entry.0);
        let all = position.map_or(&[][..], |position| &isa.patterns[position].1);
        all.iter().map(|filed| &**filed).filter(move |pattern| {
            let is_chained = (0..).zip(&pattern.steps).all(|(number, step)| {
                let description = &isa[step.opcode];
                let mut arguments = step.arguments.iter().zip(description.inputs());
                (description.writes & !flags, description.results().count()) == (0, 1)
                    && arguments.all(|(argument, input)| match *argument {
                        Argument::Result { step, .. } => step + 1 == number,
                        Argument::Variable(_) | Argument::Computed(_) => true,
                        Argument::Constant(_) => matches!(description.operands[input].kind, OperandKind::Immediate(_)),
                        _ => false,
                    })
            });
            is_chained && pattern.features & !features == 0
        })
    }

    /// Its registers are `sources` in turn, and its immediate is `number`.
    fn run(&mut self, pattern: &Pattern, to: PhysReg, sources: [PhysReg; 2], number: i64) -> Result<()> {
        let isa = self.isa;
        for step in &pattern.steps {
            let mut inputs = SmallVec::<[Input; 3]>::new();
            for (argument, position) in step.arguments.iter().zip(isa[step.opcode].inputs()) {
                let is_named = |node: &PatternNode| matches!(*node, PatternNode::Register { variable, .. } if *argument == Argument::Variable(variable));
                let source = pattern.nodes.iter().position(is_named).map(|node| sources[node - 1]);
                inputs.push(match (argument, source) {
                    (_, Some(source)) if isa[step.opcode].operands[position].is_written && source != to => {
                        let class =
                            isa.class_of(isa.pointer).and_then(|class| isa.classes[class].moves_for(isa.pointer));
                        let copy = class.ok_or_else(|| Error::new("no instruction copies a pointer"))?.copy;
                        self.emit(copy, &[to.into()], &[Input::Reg(source.into())])?;
                        Input::Reg(to.into())
                    }
                    (_, Some(source)) => Input::Reg(source.into()),
                    (Argument::Result { .. }, _) => Input::Reg(to.into()),
                    (&Argument::Constant(fixed), _) => Input::Immediate(fixed),
                    (Argument::Computed(nodes), _) => Input::Immediate(evaluate(nodes, |_| number).unwrap_or(0) as i64),
                    _ => Input::Immediate(number),
                });
            }
            self.emit(step.opcode, &[to.into()], &inputs)?;
        }
        Ok(())
    }
}

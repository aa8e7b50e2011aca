//! What a load, a store or a step of a register does, and how to have another instruction do the same.

use smallvec::{SmallVec, smallvec};
use tenonc_ir::Result;
use tenonc_isa::{ClassId, Datum, Direction, Isa, Opcode, OperandKind, Update, Widening};
use tenonc_mir::{Address, Anchor, Constraint, Function, Input, Inst, MemoryReference, Operand, Reg};

use crate::physical::units;

/// One register that goes to or from memory.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub offset: i64,
    /// `None` for a store of zeros.
    pub register: Option<(Reg, ClassId, Widening)>,
    pub reference: MemoryReference,
}

/// Offsets count from the base as it is before the update.
#[derive(Clone)]
pub(super) struct Job {
    pub direction: Direction,
    pub base: Reg,
    pub pieces: SmallVec<[Piece; 2]>,
    /// The register that gets the base plus this much.
    pub update: Option<(Reg, i64)>,
}

/// The operands with which an instruction does a job.
pub(super) struct Solution {
    pub opcode: Opcode,
    inputs: SmallVec<[Option<Input>; 6]>,
    results: SmallVec<[Reg; 6]>,
    references: SmallVec<[MemoryReference; 2]>,
}

#[inline]
pub(super) fn overlap(isa: &Isa, a: Reg, b: Reg) -> bool {
    a == b || units(isa, a).overlaps(units(isa, b))
}

impl Job {
    /// `None` unless the instruction is a transfer whose addresses are one register plus constants.
    #[inline]
    pub fn of(isa: &Isa, function: &Function, inst: &Inst) -> Option<Self> {
        let description = &isa[inst.opcode];
        let transfer = description.transfer.as_ref().filter(|_| description.writes == 0)?;
        let operands = function.operands(inst);
        let mut job = Self { direction: Direction::Read, base: Reg::NONE, pieces: SmallVec::new(), update: None };
        for (access, datum) in function.accesses(isa, inst).zip(&transfer.data) {
            let place = access.place.filter(|place| place.anchor == Anchor::None && place.index.is_none())?;
            (job.pieces.is_empty() || job.base == place.base).then_some(())?;
            let register = match *datum {
                Datum::Register { operand, class, widening } => {
                    Some((operands[usize::from(operand)].as_reg()?.reg, class, widening))
                }
                Datum::Zero => None,
            };
            (job.direction, job.base) = (access.direction, place.base);
            job.pieces.push(Piece { offset: place.offset, register, reference: access.reference });
        }
        if let Some(update) = transfer.update {
            let (source, step) = step_of(operands, update)?;
            (job.pieces.is_empty() || job.base == source).then_some(())?;
            (job.base, job.update) = (source, Some((operands[usize::from(update.result)].as_reg()?.reg, step)));
        }
        (!job.base.is_none()).then_some(job)
    }

    /// What two instructions do, each of which only loads or stores one register off the same base.
    pub fn of_both(isa: &Isa, function: &Function, insts: [&Inst; 2]) -> Option<Self> {
        let [first, second] = insts.map(|inst| Self::of(isa, function, inst).filter(|job| job.update.is_none()));
        let (first, second) = (first?, second?);
        let (&[a], &[b]) = (&first.pieces[..], &second.pieces[..]) else { return None };
        let pieces = SmallVec::from_buf(if a.offset < b.offset { [a, b] } else { [b, a] });
        (first.direction == second.direction
            && a.reference.access.address_space() == b.reference.access.address_space())
        .then_some(Self { pieces, ..second })
    }

    /// The pieces go to the instruction's accesses in order.
    pub fn solve(&self, isa: &Isa, opcode: Opcode) -> Option<Solution> {
        let description = &isa[opcode];
        let (transfer, count) = (description.transfer.as_ref()?, description.operands.len());
        let references = self.pieces.iter().map(|piece| piece.reference).collect();
        let mut solution =
            Solution { opcode, inputs: smallvec![None; count], results: smallvec![Reg::NONE; count], references };
        for ((piece, access), datum) in self.pieces.iter().zip(&description.accesses).zip(&transfer.data) {
            let is_aligned = piece.reference.access.align() >= access.align.into();
            (piece.reference.access.address_space() == access.address_space && access.extended.is_none())
                .then_some(())?;
            (is_aligned && access.ty.bytes() == piece.reference.bytes && access.register.is_none()).then_some(())?;
            solution.add_up(isa, &access.terms, self.base, piece.offset.checked_sub(access.offset)?)?;
            match (*datum, piece.register) {
                (Datum::Zero, None) => {}
                (Datum::Register { operand, class, widening }, Some((reg, own, own_widening))) => {
                    let is_same_file = isa.classes[class].allocatable.overlaps(isa.classes[own].allocatable);
                    (is_same_file && widening == own_widening && admits(isa, class, reg)).then_some(())?;
                    match self.direction {
                        Direction::Write => solution.set(operand, reg)?,
                        _ => solution.results[usize::from(operand)] = reg,
                    }
                }
                _ => return None,
            }
        }
        if let Some((update, (result, step))) = transfer.update.zip(self.update) {
            let terms: SmallVec<[_; 2]> = [(update.source, 1)].into_iter().chain(update.immediate).collect();
            solution.add_up(isa, &terms, self.base, step.checked_sub(update.constant)?)?;
            solution.results[usize::from(update.result)] = result;
        }
        solution.is_complete(isa).then_some(solution)
    }
}

/// The register that an update starts from, and what it adds.
fn step_of(operands: &[Operand], update: Update) -> Option<(Reg, i64)> {
    let (source, displacement) = match operands[usize::from(update.source)] {
        Operand::Address(address) if address == Address::based(address.base, address.displacement) => {
            (address.base, address.displacement)
        }
        Operand::Reg(own) => {
            let mut registers = operands.iter().filter_map(Operand::as_reg);
            (registers.find(|other| other.constraint == Constraint::Tied(update.source)).unwrap_or(&own).reg, 0)
        }
        _ => return None,
    };
    let immediate = match update.immediate.map(|(operand, factor)| (operands[usize::from(operand)], factor)) {
        Some((Operand::Immediate(value), factor)) => value.checked_mul(factor)?,
        Some(_) => return None,
        None => 0,
    };
    Some((source, update.constant.checked_add(immediate)?.checked_add(displacement.into())?))
}

fn admits(isa: &Isa, class: ClassId, reg: Reg) -> bool {
    reg.as_physical().is_none_or(|register| isa.classes[class].registers.contains(&register))
}

impl Solution {
    fn set(&mut self, operand: u8, reg: Reg) -> Option<()> {
        matches!(*self.inputs[usize::from(operand)].get_or_insert(Input::Reg(reg)), Input::Reg(own) if own == reg)
            .then_some(())
    }

    /// Chooses the operands that are still open so that `terms` add up to `base + offset`.
    fn add_up(&mut self, isa: &Isa, terms: &[(u8, i64)], base: Reg, mut offset: i64) -> Option<()> {
        let (mut bases, mut open) = (0, SmallVec::<[(usize, i64); 2]>::new());
        for &(operand, factor) in terms {
            let index = usize::from(operand);
            let kind = isa[self.opcode].operands[index].kind;
            if !matches!(kind, OperandKind::Immediate(_)) {
                (factor == 1).then_some(())?;
                bases += 1;
            }
            match (kind, self.inputs[index]) {
                (OperandKind::Register { class, fixed: None, .. }, _) if admits(isa, class, base) => {
                    self.set(operand, base)?;
                }
                (_, Some(Input::Immediate(value))) => offset = offset.checked_sub(value.checked_mul(factor)?)?,
                (_, Some(Input::Address(address))) => offset = offset.checked_sub(address.displacement.into())?,
                (OperandKind::Immediate(_) | OperandKind::Address(_), None) => open.push((index, factor)),
                _ => return None,
            }
        }
        for (index, factor) in open {
            let value = offset.checked_div(factor)?;
            offset -= value * factor;
            self.inputs[index] = Some(match isa[self.opcode].operands[index].kind {
                OperandKind::Immediate(range) => Input::Immediate(range.contains(value).then_some(value)?),
                OperandKind::Address(kind) => {
                    let address = Address::based(base, value.try_into().ok()?);
                    let fits = isa.address_kinds[kind].shapes.iter().any(|shape| address.has_shape(shape));
                    Input::Address(fits.then_some(address)?)
                }
                _ => return None,
            });
        }
        (bases == 1 && offset == 0).then_some(())
    }

    /// Whether every operand is chosen, and the registers are as the description demands.
    fn is_complete(&self, isa: &Isa) -> bool {
        let reads = |index: usize, result: Reg| match self.inputs[index] {
            Some(Input::Reg(reg) | Input::Address(Address { base: reg, .. })) => overlap(isa, reg, result),
            _ => false,
        };
        isa[self.opcode].operands.iter().enumerate().all(|(index, operand)| {
            let (result, mut others) = (self.results[index], (0..self.results.len()).filter(|&other| other != index));
            let is_tied = operand.is_read && operand.is_written && result.as_physical().is_some();
            operand.is_read == self.inputs[index].is_some()
                && operand.is_written != result.is_none()
                && (!is_tied || reads(index, result))
                && (result.is_none()
                    || others.all(|other| {
                        !(overlap(isa, self.results[other], result) || operand.is_early && reads(other, result))
                    }))
        })
    }

    pub fn create(&self, isa: &Isa, function: &mut Function) -> Result<Inst> {
        let results: SmallVec<[Reg; 3]> = self.results.iter().copied().filter(|reg| !reg.is_none()).collect();
        let inputs: SmallVec<[Input; 6]> = self.inputs.iter().flatten().copied().collect();
        function.create(isa, self.opcode, &results, &inputs, &self.references)
    }
}

//! Random operands for an instruction, and random states in which it stays within its record.

use fastrand::Rng;
use tenonc_emit::{Encoded, encode};
use tenonc_ir::{Op, Type};
use tenonc_isa::{ClassId, Node, NodeKind, Opcode, OperandKind, PhysReg, Range, Statement};
use tenonc_mir::{Address, Constraint, Operand, Reg, RegOperand, Role};
use tenonc_prove::edge;
use tenonc_sim::{Value, compute};

use crate::harness::{LABEL_DISTANCE, Place};
use crate::record::{Layout, MEMORY, Record, hex, merged};

pub struct Instance {
    pub opcode: Opcode,
    pub operands: Vec<Operand>,
    pub bytes: Vec<u8>,
}

fn number(range: Range, rng: &mut Rng) -> i64 {
    let number =
        [range.least, range.most, edge(rng, Type::I64) as i64, edge(rng, Type::I8) as i8 as i64][rng.usize(..4)];
    if range.contains(number) { number } else { rng.i64(range.least..=range.most) >> range.shift << range.shift }
}

/// `minnum` and `maxnum` leave open whether they pass over such a NaN, which no mask of open bits can express.
fn is_signalling(ty: Type, bits: u128) -> bool {
    let least = |open| compute(Op::FMinNum, 0, ty, &[(ty, bits.into()), (ty, Value::default())], open);
    ty.is_float() && least(0) != least(1)
}

fn register(layout: &Layout, class: ClassId, rng: &mut Rng) -> Reg {
    let registers = &layout.isa.classes[class].registers;
    // The first of a class often has encodings of its own.
    registers[if rng.u8(..6) == 0 { 0 } else { rng.usize(..registers.len()) }].into()
}

fn operand(layout: &Layout, kind: OperandKind, rng: &mut Rng) -> Option<Operand> {
    let isa = layout.isa;
    Some(match kind {
        OperandKind::Register { class, ty, fixed } => {
            let reg = fixed.map_or_else(|| register(layout, class, rng), Reg::from);
            Operand::Reg(RegOperand { reg, ty, class, role: Role::Use, constraint: Constraint::Any })
        }
        OperandKind::Immediate(Range { list: Some(list), .. }) => {
            Operand::Immediate(rng.choice(isa.code_lists[list].codes.iter())?.0)
        }
        OperandKind::Immediate(range) => Operand::Immediate(number(range, rng)),
        OperandKind::Condition => Operand::Condition(rng.choice(isa.conditions.keys())?),
        OperandKind::Label => Operand::Immediate(LABEL_DISTANCE as i64),
        OperandKind::Address(kind) => {
            let kind = &isa.address_kinds[kind];
            let shape =
                Some(rng.choice(&kind.forms)?.shape).filter(|shape| shape.has_base && shape.relocation.is_none())?;
            let (base, displacement) = (register(layout, kind.class, rng), number(shape.displacement, rng) as i32);
            let mut address = Address { base, displacement, extension: shape.extension, ..Address::default() };
            if let Some(scale) = rng.choice((0..8).filter(|n| shape.scales >> n & 1 != 0).collect::<Vec<_>>()) {
                (address.index, address.scale) = (register(layout, kind.class, rng), scale);
            }
            // The base is moved until the address is within the record.
            Some(Operand::Address(address)).filter(|_| address.index != base)?
        }
        _ => return None,
    })
}

impl Instance {
    /// `None` if it takes a symbol.
    pub fn random(layout: &Layout, opcode: Opcode, rng: &mut Rng) -> Option<Self> {
        let (isa, description) = (layout.isa, &layout.isa[opcode]);
        (0..200).find_map(|_| {
            let mut operands =
                description.operands.iter().map(|it| operand(layout, it.kind, rng)).collect::<Option<Vec<_>>>()?;
            let encoded = |operands: &[Operand]| {
                let mut encoded = Encoded::default();
                encode(isa, opcode, operands, &mut encoded).ok().map(|()| encoded.bytes)
            };
            let label = description.operands.iter().position(|operand| operand.kind == OperandKind::Label);
            for label in label.filter(|_| isa.relative_to_end).into_iter().cycle().take(2) {
                operands[label] = Operand::Immediate(LABEL_DISTANCE as i64 - encoded(&operands)?.len() as i64);
            }
            let instance = Self { opcode, bytes: encoded(&operands)?, operands };
            let is_free =
                (0..instance.operands.len()).flat_map(|index| instance.registers(index)).all(|it| layout.is_free(it));
            (is_free && instance.keeps_results_apart(layout)).then_some(instance)
        })
    }

    /// As allocation would see to.
    fn keeps_results_apart(&self, layout: &Layout) -> bool {
        let declared = &layout.isa[self.opcode].operands;
        let names_register =
            layout.isa.semantics[self.opcode].statements.iter().any(|it| matches!(it, Statement::SetRegister(..)));
        let units = |index: usize| self.registers(index).fold(0, |all, it| all | layout.isa.registers[it].units.bits());
        layout.isa[self.opcode].results().all(|result| {
            let mut others = (0..declared.len()).filter(|&other| other != result);
            let is_reserved = self.registers(result).any(|it| layout.isa.registers[it].is_reserved);
            // A sequence may count on its own results, which the register that is always 0 does not keep.
            !(is_reserved && (declared[result].is_early || names_register))
                && others.all(|other| {
                    !(declared[result].is_early || declared[other].is_written) || units(result) & units(other) == 0
                })
        })
    }

    fn registers(&self, index: usize) -> impl Iterator<Item = PhysReg> {
        let mut registers = Vec::new();
        self.operands[index].for_each_reg(|reg, _| registers.extend(reg.as_physical()));
        registers.into_iter()
    }

    pub fn random_state(&self, layout: &Layout, place: Place, mut record: Record, rng: &mut Rng) -> Record {
        let (isa, description) = (layout.isa, &layout.isa[self.opcode]);
        layout.set(&mut record, (0, isa.pointer.bytes() as usize), place.code.into());
        layout.scramble_states(&mut record, rng);
        let is_extreme = |node: &Node| matches!(node.kind, NodeKind::Op(Op::FMinNum | Op::FMaxNum, _));
        let has_extremes = isa.semantics[self.opcode].nodes.iter().any(is_extreme);
        // Equal values are a case of their own.
        let common = (rng.u8(..5) == 0).then(|| rng.u64(..));
        let value = |ty: Type, rng: &mut Rng| {
            let mut own = common.map_or_else(|| rng.fork(), Rng::with_seed);
            let mut lanes = std::iter::repeat_with(|| edge(&mut own, ty.element()));
            Value::from_lanes(ty, |_| lanes.find(|&bits| !(has_extremes && is_signalling(ty.element(), bits))).unwrap())
        };
        for index in description.inputs() {
            let ty = self.operands[index].as_reg().map_or(isa.pointer, |operand| operand.ty);
            for register in self.registers(index) {
                let bits = value(ty, rng);
                let above = match ty {
                    // A predicate register is all ones or all zeros.
                    Type::I1 if !isa.classes[isa.class_of(ty).unwrap()].registers.contains(&register) => {
                        Value([bits.0[0].wrapping_neg(); Value::WORDS])
                    }
                    Type::I1 => Value::default(),
                    _ if ty.is_float() && layout.harness.boxes_floats => Value([u64::MAX; Value::WORDS]),
                    _ => layout.register(&record, register),
                };
                layout.set_register(&mut record, register, merged(bits, ty.bits(), above));
            }
        }
        for (number, access) in description.accesses.iter().enumerate().rev() {
            let term = |index: u8| match self.operands[usize::from(index)] {
                Operand::Reg(operand) => {
                    (operand.reg, layout.register(&record, operand.reg.as_physical().unwrap()).0[0])
                }
                Operand::Address(ref address) => (address.base, layout.address(&record, address)),
                Operand::Immediate(number) => (Reg::NONE, number as u64),
                _ => (Reg::NONE, 0),
            };
            let fixed = access.register.map(|register| (register.into(), layout.register(&record, register).0[0], 1));
            let terms: Vec<_> = access
                .terms
                .iter()
                .map(|&(index, factor)| (term(index).0, term(index).1, factor))
                .chain(fixed)
                .collect();
            let address = terms
                .iter()
                .fold(access.offset as u64, |sum, term| sum.wrapping_add(term.1.wrapping_mul(term.2 as u64)));
            let offset = MEMORY + 64 + 32 * (number % 2);
            if let Some(base) = terms.iter().filter(|term| term.2 == 1).find_map(|term| term.0.as_physical()) {
                let moved = layout.register(&record, base).0[0]
                    .wrapping_add((place.record + offset as u64).wrapping_sub(address));
                layout.set_register(&mut record, base, moved.into());
            }
            layout.set(&mut record, (offset, access.ty.bytes() as usize), value(access.ty, rng));
        }
        record
    }

    pub fn describe(&self, layout: &Layout, before: &Record) -> String {
        let isa = layout.isa;
        let operand = |(index, declared): (usize, &tenonc_isa::OperandInfo)| match self.operands[index] {
            Operand::Immediate(number) => format!("{} = {number}", declared.name),
            Operand::Condition(condition) => format!("{} = {}", declared.name, isa.conditions[condition].names[0]),
            _ => {
                let show = |it| format!(" {} = {}", isa.registers[it].name, hex(layout.register(before, it)));
                format!("{} in{}", declared.name, self.registers(index).map(show).collect::<String>())
            }
        };
        let states = layout.states(before).filter(|it| isa[self.opcode].reads >> it.0.0 & 1 != 0);
        let states = states.map(|(state, bits)| format!("{} = {bits:#x}", isa.states[state].name));
        let memory =
            isa[self.opcode].accesses.first().map(|it| hex(layout.get(before, (MEMORY + 64, it.ty.bytes() as usize))));
        let operands = isa[self.opcode].operands.iter().enumerate().map(operand);
        let inputs: Vec<_> = operands.chain(states).chain(memory.map(|bits| format!("memory = {bits}"))).collect();
        format!("{} {:02x?} with {}", isa.instruction_name(self.opcode), self.bytes, inputs.join(", "))
    }
}

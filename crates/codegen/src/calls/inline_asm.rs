//! Lowers inline assembly to one pseudo-instruction, with its operands where its constraints ask for them.
//!
//! Each constraint gets one place: a constant if it can, else registers, else memory. Values are moved there before
//! the instruction, and outputs are moved to where the program wants them after it.

use smallvec::SmallVec;
use tenonc_ir::{Op, Param, ParamFlags, Result, Type, Value};
use tenonc_isa::{ClassId, Condition, Isa, Opcode, OperandKind, PhysReg, RelocationId, Summary, UnitSet};
use tenonc_mir::{Address, Anchor, Constraint, InlineAsm, Input, Operand, Reg, RegOperand, Role, VReg};

use super::constraints::{self, AsmConstraint, Code, Direction};
use super::stacked_operands::Stacked;
use super::{Letter, moves, result_register};
use crate::select::Site;

#[derive(Clone, Copy)]
enum Place {
    /// A class, and for the first two parts perhaps particular registers.
    Registers(ClassId, [Option<PhysReg>; 2]),
    Memory,
    Constant(Operand),
    Tied(usize),
}

/// Where an output is when the instruction has run.
#[derive(Clone, Copy)]
enum Source {
    /// In the operands from this index on, one for each of so many parts.
    Registers(usize, usize),
    Memory(Address),
    /// In the flags, or on a stack of registers.
    Elsewhere,
}

/// What remains to be done for an output.
enum Delivery {
    Convert { to: VReg, from: VReg },
    Store { to: Address, from: VReg },
    Load { to: VReg, from: Address },
    Flag { to: VReg, condition: Condition },
}

struct Lowering<'s, 'a> {
    site: &'s mut Site<'a>,
    is_blank: bool,
    /// Nothing can then be delivered after it.
    may_jump: bool,
    operands: Vec<Operand>,
    /// One for each output so far.
    outputs: Vec<Source>,
    deliveries: Vec<Delivery>,
    stacked: Stacked,
}

pub(super) fn lower(site: &mut Site<'_>, call: Value) -> Result<()> {
    let (function, isa) = (site.ir, site.context.isa);
    let details = function.call_site(call);
    let asm = details.asm.map(|index| &function.inline_asms[index as usize]);
    let asm = asm.ok_or_else(|| site.error("inline assembly has no template"))?;
    let (params, results) =
        (&function.call_params[details.params.range()], &function.call_params[details.results.range()]);
    let (mut arguments, mut returned) = (whole_values(params), whole_values(results));
    let mismatch = site.error(format!("the constraints `{}` do not match the assembly's operands", asm.constraints));

    let operands = vec![Operand::Immediate(site.mir.inline_asms.len() as i64)];
    let is_blank = asm.template.trim().is_empty();
    let may_jump = details.flags.contains(tenonc_ir::CallFlags::MAY_JUMP);
    let (outputs, deliveries, stacked) = Default::default();
    let mut lowering = Lowering { site, is_blank, may_jump, operands, outputs, deliveries, stacked };
    let (mut numbered, mut clobbers, mut clobbers_memory) = (Vec::new(), UnitSet::EMPTY, false);
    let mut labels = function.edges(function[call].block).iter().filter_map(|edge| function.label(edge.target));
    for constraint in &constraints::parse(&asm.constraints)? {
        let depth = lowering.stacked.depth(lowering.site, constraint).filter(|_| !is_blank);
        if constraint.direction == Direction::Clobber {
            // The flags never survive, and a name that is none of our registers holds nothing of ours.
            let Code::Named(name) = constraint.codes[0] else { return Err(mismatch) };
            clobbers_memory |= name == "memory";
            depth.inspect(|&depth| lowering.stacked.clobber(depth));
            clobbers |= find_register(isa, name).map_or(UnitSet::EMPTY, |register| isa.registers[register].units);
            continue;
        }
        numbered.push(lowering.operands.len() as u32);
        if let Some(depth) = depth {
            let (number, is_output) = (numbered.len() - 1, constraint.direction == Direction::Output);
            let Some(parts) = (if is_output { returned.next() } else { arguments.next() }) else {
                return Err(mismatch);
            };
            let ty = if is_output { results[parts.start].ty } else { params[parts.start].ty };
            let is_named = [format!("${number}"), format!("${{{number}")].iter().any(|it| asm.template.contains(it));
            if is_named || may_jump || constraint.is_indirect || !matches!(ty, Type::F32 | Type::F64 | Type::F80) {
                return Err(lowering.unmet(constraint));
            }
            if is_output {
                lowering.stacked.add_output(depth, number, result_register(lowering.site, call, parts.start));
                lowering.outputs.push(Source::Elsewhere);
            } else {
                lowering.stacked.add_input(depth, function.args(call)[parts.start]);
            }
            if matches!(constraint.codes[0], Code::Tied(_)) {
                lowering.stacked.clobber(depth);
            }
            lowering.operands.push(Operand::Immediate(0));
        } else if constraint.direction == Direction::Label {
            let Some(label) = labels.next().filter(|_| may_jump) else { return Err(mismatch) };
            let anchor = Anchor::BlockAddress(lowering.site.mir.block_addresses.push((function.symbol, label)));
            lowering.operands.push(Operand::Symbol { anchor, offset: 0, relocation: RelocationId::NONE });
        } else if constraint.direction == Direction::Output && !constraint.is_indirect {
            let Some(parts) = returned.next() else { return Err(mismatch) };
            let registers: SmallVec<[_; 2]> =
                parts.clone().map(|part| result_register(lowering.site, call, part)).collect();
            lowering.direct_output(constraint, results[parts.start].ty, &registers)?;
        } else {
            let Some(parts) = arguments.next() else { return Err(mismatch) };
            let (values, param) = (&function.args(call)[parts.clone()], &params[parts.start]);
            clobbers_memory |= constraint.is_indirect;
            match constraint.is_indirect {
                true => lowering.indirect(constraint, values[0], param.pointee)?,
                false => lowering.input(constraint, values, param.ty)?,
            }
        }
    }
    if arguments.next().or(returned.next()).is_some() {
        return Err(mismatch);
    }
    if may_jump && !lowering.deliveries.is_empty() {
        return Err(lowering.site.error("an output of `asm goto` must be in memory, or in a register of its own kind"));
    }
    lowering.clobber(clobbers)?;
    clobbers_memory |=
        !lowering.stacked.is_empty() || lowering.operands.iter().any(|operand| operand.as_address().is_some());
    let (template, intel_dialect) = (if is_blank { String::new() } else { asm.template.clone() }, asm.intel_dialect);
    lowering.site.mir.inline_asms.push(InlineAsm { template, intel_dialect, clobbers_memory, operands: numbered });
    lowering.finish()
}

/// The parts of each value.
fn whole_values(params: &[Param]) -> impl Iterator<Item = std::ops::Range<usize>> {
    params.split_inclusive(|param| !param.flags.contains(ParamFlags::CONTINUED)).scan(0, |start, parts| {
        *start += parts.len();
        Some(*start - parts.len()..*start)
    })
}

fn find_register(isa: &Isa, name: &str) -> Option<PhysReg> {
    let mut registers = isa.registers.iter();
    let found = registers.find(|(_, register)| {
        let mut names =
            register.narrow_names.iter().map(|narrow| &narrow.1).chain([&register.name]).chain(&register.aliases);
        names.any(|other| other.eq_ignore_ascii_case(name))
    });
    found.map(|(id, _)| id)
}

impl Lowering<'_, '_> {
    /// The best place that the constraint allows. `value` is that of a direct input of one part.
    fn choose(&self, constraint: &AsmConstraint<'_>, ty: Type, value: Option<Value>) -> Result<Place> {
        let places = constraint.codes.iter().filter_map(|&code| self.place(code, constraint, ty, value));
        let best = places.min_by_key(|place| match place {
            Place::Constant(_) => 0,
            Place::Tied(_) | Place::Registers(..) => 1,
            Place::Memory => 2,
        });
        best.ok_or_else(|| self.unmet(constraint))
    }

    fn unmet(&self, constraint: &AsmConstraint<'_>) -> tenonc_ir::Error {
        self.site.error(format!("the constraint `{}` is not supported for this operand", constraint.text))
    }

    fn place(&self, code: Code<'_>, constraint: &AsmConstraint<'_>, ty: Type, value: Option<Value>) -> Option<Place> {
        let (function, isa) = (self.site.ir, self.site.context.isa);
        let number = |least, most| {
            let number = function.as_signed(value?).filter(|number| (least..=most).contains(number))?;
            Some(Place::Constant(Operand::Immediate(number)))
        };
        let symbol = || {
            let (symbol, offset) = Some(&function[value?]).filter(|inst| inst.op == Op::Symbol)?.symbol();
            let (anchor, relocation) = (Anchor::Symbol(symbol), RelocationId::NONE);
            Some(Place::Constant(Operand::Symbol { anchor, offset, relocation }))
        };
        let any = |class: ClassId| self.carrier(class, ty).map(|_| Place::Registers(class, [None; 2]));
        let fixed = |first: PhysReg, second| {
            let (class, _) = isa.classes.iter().find(|(_, class)| class.registers.contains(&first))?;
            let is_reserved = |register: PhysReg| {
                let register = &isa.registers[register];
                register.is_reserved || register.units.overlaps(self.site.mir.frame.reserved)
            };
            match is_reserved(first) {
                true => any(class).filter(|_| self.is_blank),
                false => self.carrier(class, ty).map(|_| Place::Registers(class, [Some(first), second])),
            }
        };
        // Where nothing looks at a value, any register is as good as one that cannot be had.
        let unallocatable = || any(isa.class_of(ty)?).filter(|_| self.is_blank);
        let integer = isa.class_of(isa.pointer)?;
        match code {
            Code::Tied(output) => (constraint.direction == Direction::Input).then_some(Place::Tied(output)),
            Code::Named(name) if name.starts_with('@') => None,
            Code::Named(name) => find_register(isa, name).map_or_else(unallocatable, |register| fixed(register, None)),
            Code::Letter("r" | "p") => any(integer).or_else(|| {
                let is_of_pairs =
                    |class: &ClassId| isa.classes[*class].allocatable.overlaps(isa.classes[integer].allocatable);
                any(isa.class_of(ty).filter(is_of_pairs)?)
            }),
            Code::Letter("m" | "o" | "V" | "<" | ">") => Some(Place::Memory),
            Code::Letter("n") => number(i64::MIN, i64::MAX),
            Code::Letter("s") => symbol(),
            Code::Letter("i") => number(i64::MIN, i64::MAX).or_else(symbol),
            Code::Letter("g") => number(i64::MIN, i64::MAX).or_else(|| any(integer)).or(Some(Place::Memory)),
            Code::Letter("X") => number(i64::MIN, i64::MAX).or_else(|| any(isa.class_of(ty)?)).or(Some(Place::Memory)),
            Code::Letter(letter) => match self.site.context.abi.constraint_letter(letter)? {
                Letter::Class(class) => any(class),
                Letter::Registers(first, second) => fixed(first, second),
                Letter::Immediate(least, most) => number(least, most),
                Letter::Memory => Some(Place::Memory),
                Letter::Unallocatable => unallocatable(),
            },
        }
    }

    /// The type as which a class holds the bits of a `ty`.
    fn carrier(&self, class: ClassId, ty: Type) -> Option<Type> {
        let isa = self.site.context.isa;
        let mut held = isa.classes[class].types.iter().copied();
        let is_scalar = !ty.is_aggregate() && ty != Type::VOID;
        held.clone().find(|&held| held == ty).or_else(|| held.find(|held| is_scalar && held.bytes() == ty.bytes()))
    }

    /// Moves bits to a register of another class, through memory.
    fn convert(&mut self, to: VReg, from: Reg, from_ty: Type) -> Result<()> {
        let to_ty = self.site.mir.vregs[to].ty;
        let bytes = moves::moves_for(self.site, to_ty)?.bytes.max(moves::moves_for(self.site, from_ty)?.bytes).into();
        let slot = moves::scratch(self.site, bytes, bytes);
        moves::store(self.site, slot, from, from_ty)?;
        moves::load(self.site, to, to_ty, slot)
    }

    /// A slot for all parts of a value, and the distance from one to the next.
    fn slot(&mut self, ty: Type, parts: usize) -> Result<(Address, i32)> {
        let bytes = moves::moves_for(self.site, ty)?.bytes;
        Ok((moves::scratch(self.site, u64::from(bytes) * parts as u64, bytes.into()), bytes as i32))
    }

    /// Adds the definition of one part of an output, in `wanted` if that is of the right class.
    fn define(
        &mut self,
        asked: &AsmConstraint<'_>,
        (class, register): (ClassId, Option<PhysReg>),
        ty: Type,
        wanted: Option<VReg>,
    ) -> Result<VReg> {
        let carrier = self.carrier(class, ty).ok_or_else(|| self.unmet(asked))?;
        let result = wanted.filter(|_| carrier == ty).unwrap_or_else(|| self.site.temporary(carrier));
        let role = if asked.is_early { Role::EarlyDef } else { Role::Def };
        let constraint = register.map_or(Constraint::Any, Constraint::Fixed);
        self.operands.push(Operand::Reg(RegOperand { reg: result.into(), ty: carrier, class, role, constraint }));
        Ok(result)
    }

    /// The register that a part must be in, if any.
    fn register_of(
        &self,
        asked: &AsmConstraint<'_>,
        fixed: [Option<PhysReg>; 2],
        part: usize,
    ) -> Result<Option<PhysReg>> {
        let register = fixed.get(part).copied().flatten();
        if register.is_none() && fixed[0].is_some() && !self.is_blank { Err(self.unmet(asked)) } else { Ok(register) }
    }

    fn direct_output(&mut self, constraint: &AsmConstraint<'_>, ty: Type, results: &[Option<VReg>]) -> Result<()> {
        if let ([Code::Named(name)], &[wanted]) = (&constraint.codes[..], results)
            && let Some(name) = name.strip_prefix("@cc")
        {
            let mut conditions = self.site.context.isa.conditions.iter();
            let found = conditions.find(|(_, info)| info.names.iter().any(|known| known == name));
            let (condition, _) = found.ok_or_else(|| self.unmet(constraint))?;
            self.outputs.push(Source::Elsewhere);
            // First, while the flags are as the assembly left them.
            self.deliveries.splice(0..0, wanted.map(|to| Delivery::Flag { to, condition }));
            return Ok(());
        }
        if let Place::Registers(class, fixed) = self.choose(constraint, ty, None)? {
            self.outputs.push(Source::Registers(self.operands.len(), results.len()));
            for (part, &wanted) in results.iter().enumerate() {
                let from = self.define(constraint, (class, self.register_of(constraint, fixed, part)?), ty, wanted)?;
                self.deliveries.extend(wanted.filter(|&to| to != from).map(|to| Delivery::Convert { to, from }));
            }
            return Ok(());
        }
        let (slot, step) = self.slot(ty, results.len())?;
        self.outputs.push(Source::Memory(slot));
        self.operands.push(Operand::Address(slot));
        for (part, &wanted) in (0..).zip(results) {
            self.deliveries.extend(wanted.map(|to| Delivery::Load { to, from: moves::advance(slot, part * step) }));
        }
        Ok(())
    }

    fn indirect(&mut self, constraint: &AsmConstraint<'_>, pointer: Value, pointee: Type) -> Result<()> {
        // The first kind is the one that every instruction takes.
        let address = self.site.plain_address(pointer, tenonc_isa::AddressKindId(0))?;
        let types = &self.site.context.module.types;
        let ty = match pointee.is_aggregate().then(|| types.size(pointee)) {
            Some(bytes @ (1 | 2 | 4 | 8)) => Type::int(8 * bytes as u32),
            _ => types.layout.without_pointers(pointee),
        };
        let is_output = constraint.direction == Direction::Output;
        // A wider store than the pointee would spoil its neighbors.
        let fits_register = moves::moves_for(self.site, ty).is_ok_and(|moves| moves.bytes == ty.bytes());
        let may_stay = constraint.codes.iter().any(|code| match *code {
            Code::Letter("m" | "o" | "V" | "g" | "X") => true,
            Code::Letter(letter) => self.site.context.abi.constraint_letter(letter) == Some(Letter::Memory),
            _ => false,
        });
        match self.choose(constraint, ty, None)? {
            Place::Registers(class, fixed) if is_output && fits_register && !(self.may_jump && may_stay) => {
                self.outputs.push(Source::Registers(self.operands.len(), 1));
                let from = self.define(constraint, (class, fixed[0]), ty, None)?;
                self.deliveries.push(Delivery::Store { to: address, from });
            }
            _ if may_stay => {
                self.outputs.extend(is_output.then_some(Source::Memory(address)));
                self.operands.push(Operand::Address(address));
            }
            _ => return Err(self.unmet(constraint)),
        }
        Ok(())
    }

    fn input(&mut self, constraint: &AsmConstraint<'_>, values: &[Value], ty: Type) -> Result<()> {
        match self.choose(constraint, ty, Some(values[0]).filter(|_| values.len() == 1))? {
            Place::Constant(operand) => self.operands.push(operand),
            Place::Registers(class, fixed) => {
                let carrier = self.carrier(class, ty).ok_or_else(|| self.unmet(constraint))?;
                for (part, &value) in values.iter().enumerate() {
                    let place = self.register_of(constraint, fixed, part)?.map_or(Constraint::Any, Constraint::Fixed);
                    self.read(value, carrier, class, place)?;
                }
            }
            Place::Memory => {
                let (slot, _) = self.slot(ty, values.len())?;
                self.read_from_memory(slot, values, ty)?;
            }
            Place::Tied(output) => match self.outputs.get(output).copied() {
                Some(Source::Registers(first, parts)) if values.len() <= parts => {
                    for (index, &value) in (first..).zip(values) {
                        let (Operand::Reg(output), Ok(index)) = (self.operands[index], u8::try_from(index)) else {
                            return Err(self.unmet(constraint));
                        };
                        self.read(value, output.ty, output.class, Constraint::Tied(index))?;
                    }
                }
                Some(Source::Memory(address)) => self.read_from_memory(address, values, ty)?,
                _ => return Err(self.unmet(constraint)),
            },
        }
        Ok(())
    }

    fn read(&mut self, value: Value, ty: Type, class: ClassId, constraint: Constraint) -> Result<()> {
        let (mut reg, own) = (self.site.input(value)?, self.site.ir.ty(value));
        if moves::class_of(self.site, own)? != moves::class_of(self.site, ty)? {
            let converted = self.site.temporary(ty);
            self.convert(converted, reg, own)?;
            reg = converted.into();
        }
        self.operands.push(Operand::Reg(RegOperand { reg, ty, class, role: Role::Use, constraint }));
        Ok(())
    }

    fn read_from_memory(&mut self, address: Address, values: &[Value], ty: Type) -> Result<()> {
        let step = moves::moves_for(self.site, ty)?.bytes as i32;
        for (part, &value) in (0..).zip(values) {
            let value = self.site.input(value)?;
            moves::store(self.site, moves::advance(address, part * step), value, ty)?;
        }
        self.operands.push(Operand::Address(address));
        Ok(())
    }

    /// Clobbered registers may hold no operand either, so those that the template could touch are early results.
    fn clobber(&mut self, mut units: UnitSet) -> Result<()> {
        let (isa, reserved) = (self.site.context.isa, self.site.mir.frame.reserved);
        if !self.is_blank && units.overlaps(reserved) {
            return Err(self.site.error("inline assembly clobbers a register that the stack frame needs"));
        }
        units =
            units & !reserved & isa.classes.values().iter().fold(UnitSet::EMPTY, |all, class| all | class.allocatable);
        if self.is_blank {
            self.operands.extend((!units.is_empty()).then_some(Operand::Clobbers(units)));
            return Ok(());
        }
        for operand in &self.operands {
            if let Operand::Reg(RegOperand { constraint: Constraint::Fixed(register), .. }) = *operand {
                units = units & !isa.registers[register].units;
            }
        }
        for (id, class) in isa.classes.iter() {
            let Some(&ty) = class.types.first() else { continue };
            for &register in &class.registers {
                if isa.registers[register].units.overlaps(units) {
                    units = units & !isa.registers[register].units;
                    self.operands.push(Operand::fixed(self.site.temporary(ty), ty, id, Role::EarlyDef, register));
                }
            }
        }
        Ok(())
    }

    /// Makes `to` 1 if the condition holds, and otherwise 0.
    fn read_flags(&mut self, to: VReg, condition: Condition) -> Result<()> {
        let (isa, ty) = (self.site.context.isa, self.site.mir.vregs[to].ty);
        let find = |is_wanted: &dyn Fn(Summary, OperandKind, OperandKind) -> bool| {
            isa.instructions.keys().filter(|opcode| !opcode.is_pseudo()).find(|&opcode| match &isa[opcode].operands[..]
            {
                [result, input] if !result.is_read && isa[opcode].writes == 0 => {
                    is_wanted(isa[opcode].summary, result.kind, input.kind)
                }
                _ => false,
            })
        };
        let bits = |kind| if let OperandKind::Register { ty, .. } = kind { ty.bits() } else { 0 };
        let set = find(&|_, result, input| bits(result) > 0 && input == OperandKind::Condition);
        let extend = find(&|summary, result, input| {
            summary == Summary::ZeroExtend && bits(result) >= ty.bits() && bits(input) == 8
        });
        let (Some(set), Some(extend)) = (set, extend) else {
            return Err(self
                .site
                .error("no instruction of this target can read the flags that inline assembly leaves"));
        };
        let truth = moves::compute(self.site, set, Type::I1, &[Input::Condition(condition)])?;
        moves::emit(self.site, extend, &[to.into()], &[Input::Reg(truth)])
    }

    fn finish(mut self) -> Result<()> {
        self.stacked.push(self.site)?;
        let inst = self.site.mir.create_pseudo(Opcode::INLINE_ASM, &self.operands);
        self.site.push(inst);
        for delivery in std::mem::take(&mut self.deliveries) {
            match delivery {
                Delivery::Flag { to, condition } => self.read_flags(to, condition)?,
                Delivery::Convert { to, from } => self.convert(to, from.into(), self.site.mir.vregs[from].ty)?,
                Delivery::Store { to, from } => moves::store(self.site, to, from.into(), self.site.mir.vregs[from].ty)?,
                Delivery::Load { to, from } => moves::load(self.site, to, self.site.mir.vregs[to].ty, from)?,
            }
        }
        self.stacked.pop(self.site)
    }
}

//! Joins a function's source, its final code and what the passes decided into a report.

use rustc_hash::FxHashMap;
use tenonc_codegen::hindsight::{Application, Hindsight};
use tenonc_codegen::pipeline::Context;
use tenonc_codegen::select::Sought;
use tenonc_ir::{Aggregate, Block, Op, Ordering, SlotId, Type, Value};
use tenonc_isa::{Direction, Opcode, RuleId};
use tenonc_mir::{self as mir, Anchor, Inst, MemoryAccess, Object, Place, Reg, SlotKind};

use super::report;
use super::source::Source;

pub struct Collector<'a> {
    pub context: &'a Context<'a>,
    pub source: &'a Source<'a>,
    pub code: &'a mir::Function,
    pub hindsight: &'a Hindsight,
    pub pass_ends: &'a [(&'static str, usize)],
}

impl Collector<'_> {
    pub fn collect(&self, sought: Option<&Sought<'_>>) -> report::Function {
        let source = self.source;
        let mut applications = FxHashMap::<(Value, RuleId), Vec<&Application>>::default();
        for application in &self.hindsight.applications {
            applications.entry((application.place, application.rule)).or_default().push(application);
        }
        let (mut ir, mut code) = (source.statements.clone(), Vec::new());
        let shown =
            self.code.packets.iter().map(|packet| self.code.members(packet).filter(|inst| is_shown(inst)).count());
        let mut packets =
            shown.filter(|&count| count > 0).enumerate().flat_map(|(number, count)| std::iter::repeat_n(number, count));
        for (number, (block, inst)) in self.instructions().enumerate() {
            let applied = applications.get(&(inst.origin, inst.rule)).map_or(&[][..], Vec::as_slice);
            let owner = source.position(applied.first().map_or(inst.origin, |application| application.root));
            let covered = applied.iter().flat_map(|application| application.covered.iter().chain([&application.root]));
            let accessed = self.code.references(inst).iter().map(|reference| &reference.origin);
            let accessed = accessed.flat_map(|&access| [access, self.folded_pointer(access).unwrap_or(access)]);
            for position in covered.copied().chain(accessed).filter_map(|value| source.position(value)).chain(owner) {
                let statement = &mut ir[position];
                let list = if Some(position) == owner { &mut statement.code } else { &mut statement.folded_into };
                if list.last() != Some(&number) {
                    list.push(number);
                }
            }
            code.push(report::Instruction { packet: packets.next(), ..self.instruction(block, inst, owner) });
        }

        let pointees = self.pointees();
        let remark = |remark: &mir::Remark| report::Remark {
            pass: remark.pass,
            ir: source.position(remark.origin),
            text: remark.text.clone(),
        };
        let mut near_misses: Vec<_> = (self.hindsight.near_misses.iter())
            .filter_map(|miss| {
                Some(report::NearMiss { ir: source.position(miss.origin)?, reasons: miss.reasons.clone() })
            })
            .collect();
        near_misses.sort_by_key(|miss| (miss.ir, miss.reasons.len()));
        near_misses.dedup_by_key(|miss| miss.ir);
        let uses = self.instructions().filter(|(_, inst)| sought.is_some_and(|sought| sought.is_used_by(inst)));
        report::Function {
            name: self.context.module.symbols[self.code.symbol].name.to_string(),
            ir,
            code,
            values: source.results.iter().map(|(name, value, ir)| self.value(name, *value, *ir, &pointees)).collect(),
            remarks: self.code.remarks.list.iter().map(remark).collect(),
            near_misses,
            sought_uses: uses.count(),
        }
    }

    /// The pointer of an access, if it is a sum that is never computed on its own.
    fn folded_pointer(&self, access: Value) -> Option<Value> {
        let function = self.source.function;
        matches!(function.values.get(access)?.op, Op::Load | Op::Store).then_some(())?;
        let pointer = function.arg(access, 0);
        (function[pointer].op == Op::PtrAdd && self.hindsight.homes[pointer].registers.is_empty()).then_some(pointer)
    }

    fn instructions(&self) -> impl Iterator<Item = (Block, &Inst)> {
        let in_block = |&block: &Block| self.code.blocks[block].insts.iter().map(move |inst| (block, inst));
        let all = self.code.layout.iter().flat_map(in_block);
        all.filter(|(_, inst)| is_shown(inst))
    }

    fn instruction(&self, block: Block, inst: &Inst, ir: Option<usize>) -> report::Instruction {
        let Context { isa, module, .. } = *self.context;
        let text = tenonc_emit::instruction_text(isa, module, self.code, inst).ok().filter(|text| !text.is_empty());
        let maker = self.pass_ends.iter().find(|end| end.1 > inst.operands.start as usize).or(self.pass_ends.last());
        let rule = isa.rules.get(inst.rule);
        report::Instruction {
            text: text.unwrap_or_else(|| self.code.display_inst(isa, Some(module), inst).to_string()),
            name: isa.instruction_name(inst.opcode).to_owned(),
            block: tenonc_emit::block_text(self.code, block),
            packet: None,
            ir,
            rule: rule.map(|rule| report::Rule { name: rule.name.clone(), file: rule.file.clone(), line: rule.line }),
            added_by: maker.filter(|_| ir.is_none() && rule.is_none()).map(|end| end.0),
            accesses: self.code.accesses(isa, inst).map(|access| self.access(&access)).collect(),
        }
    }

    fn access(&self, MemoryAccess { direction, place, reference, .. }: &MemoryAccess) -> report::Access {
        let access = reference.access;
        report::Access {
            direction: match direction {
                Direction::Read => "read",
                Direction::Write => "write",
                Direction::Both => "read-write",
            },
            bytes: reference.bytes,
            address: place.map(|place| self.address(place)),
            align: access.align(),
            volatile: access.is_volatile(),
            invariant: access.is_invariant(),
            ordering: (access.ordering() != Ordering::NotAtomic).then(|| access.ordering().name()),
            address_space: access.address_space(),
            object: self.object(reference.object),
            spill: self.code.is_spill(reference),
            ir: self.source.position(reference.origin),
        }
    }

    fn object(&self, object: Object) -> Option<String> {
        let source = self.source;
        Some(match object {
            Object::Unknown | Object::Argument => return None,
            Object::Slot(slot) => match self.code.frame.slots[slot].kind {
                SlotKind::Local => source.slot_name(slot).unwrap_or_else(|| "a scratch slot".to_owned()),
                SlotKind::Spill => "a spill slot".to_owned(),
                SlotKind::Incoming(_) => "an incoming argument".to_owned(),
            },
            Object::Symbol(symbol) => format!("@{}", self.context.module.symbols[symbol].name),
            // Parameters are numbered by their parts.
            Object::Parameter(_) => "a noalias parameter".to_owned(),
            Object::Constant => "a constant".to_owned(),
            Object::Stack => "the stack".to_owned(),
        })
    }

    fn address(&self, place: Place) -> report::Address {
        let Context { isa, module, .. } = *self.context;
        let name = |register: Reg| (!register.is_none()).then(|| register.display(isa).to_string());
        report::Address {
            text: place.display(isa, module).to_string(),
            symbol: (place.anchor != Anchor::None).then(|| place.display_anchor(isa, module).to_string()),
            base: name(place.base),
            index: name(place.index),
            scale: place.scale,
            offset: place.offset,
        }
    }

    fn slot_place(&self, slot: SlotId) -> Option<Place> {
        let (base, offset) = (*self.hindsight.slots.get(slot)?)?;
        Some(Place { base: base.into(), offset, ..Place::default() })
    }

    fn value(&self, name: &str, value: Value, ir: Option<usize>, pointees: &Pointees) -> report::Value {
        let (ty, isa) = (self.source.function.ty(value), self.context.isa);
        let home = self.hindsight.homes.get(value).cloned().unwrap_or_default();
        let slot = |&slot: &SlotId| {
            Some(report::Slot {
                address: self.address(self.slot_place(slot)?),
                bytes: self.code.frame.slots[slot].size,
            })
        };
        let held = home.registers.iter().map(|&register| Place { base: register.into(), ..Place::default() });
        let places = match pointees.get(&value) {
            _ if !ty.is_ptr() || ty.is_vector() => Vec::new(),
            Some(places) => places.clone(),
            None => self.fixed_place(value).map_or_else(|| held.collect(), |place| vec![place]),
        };
        report::Value {
            name: name.to_owned(),
            ty: self.type_name(ty),
            ir,
            registers: home.registers.iter().map(|&register| isa.registers[register].name.clone()).collect(),
            slots: home.slots.iter().filter_map(slot).collect(),
            flags: home.is_in_flags,
            addresses: places.into_iter().map(|place| self.address(place)).collect(),
        }
    }

    fn type_name(&self, ty: Type) -> String {
        match self.context.module.types.aggregate(ty) {
            None => ty.to_string(),
            Some(&Aggregate::Array { element, len }) => format!("[{len} x {}]", self.type_name(element)),
            Some(Aggregate::Struct { fields, .. }) => {
                format!("{{{}}}", Vec::from_iter(fields.iter().map(|&field| self.type_name(field))).join(", "))
            }
        }
    }

    /// Where a pointer points, if that is a known distance into a slot or a symbol.
    fn fixed_place(&self, pointer: Value) -> Option<Place> {
        let function = self.source.function;
        let (base, offset) = match function[pointer].op {
            Op::PtrAdd => (function.arg(pointer, 0), function.as_signed(function.arg(pointer, 1))?),
            _ => (pointer, 0),
        };
        let start = match function[base].op {
            Op::Slot => self.slot_place(function[base].slot())?,
            Op::Symbol => {
                let (symbol, offset) = function[base].symbol();
                Place { anchor: Anchor::Symbol(symbol), offset: offset.into(), ..Place::default() }
            }
            _ => return None,
        };
        Some(Place { offset: start.offset.checked_add(offset)?, ..start })
    }

    /// For each pointer that is accessed, the addresses that stand for it in the code.
    fn pointees(&self) -> Pointees {
        let (function, isa) = (self.source.function, self.context.isa);
        let mut pointees = Pointees::default();
        let mut note = |pointer: Value, place: Place| {
            let places = pointees.entry(pointer).or_default();
            if !places.contains(&place) {
                places.push(place);
            }
        };
        let mut pieces = Vec::new();
        for (block, inst) in self.instructions() {
            self.intrinsic_arguments(inst).into_iter().flatten().for_each(|(pointer, place)| note(pointer, place));
            for MemoryAccess { place, reference, .. } in self.code.accesses(isa, inst) {
                pieces.extend(place.map(|place| (reference.origin, block, place, u64::from(reference.bytes))));
            }
        }
        // An access may have been split, narrowed or merged. It starts at its pointer if all of it is there.
        pieces.sort_by_key(|&(origin, block, place, _)| (origin, block, place.offset));
        for pieces in pieces.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let (origin, _, first, _) = pieces[0];
            let accessed = match function.values.get(origin).map(|inst| inst.op) {
                Some(Op::Load) => origin,
                Some(Op::Store | Op::AtomicRmw | Op::CmpXchg) => function.arg(origin, 1),
                _ => continue,
            };
            let ends = pieces.iter().map(|piece| piece.2.offset.abs_diff(first.offset) + piece.3);
            if ends.max() == Some(self.context.module.types.store_size(function.ty(accessed))) {
                note(function.arg(origin, 0), first);
            }
        }
        pointees
    }

    /// If the instruction is an intrinsic's, each argument of the call that became an address.
    fn intrinsic_arguments(&self, inst: &Inst) -> Option<Vec<(Value, Place)>> {
        let (function, isa) = (self.source.function, self.context.isa);
        (function.values.get(inst.origin)?.op == Op::Call).then_some(())?;
        let (&callee, args) = function.args(inst.origin).split_first()?;
        let symbol = (function[callee].op == Op::Symbol).then(|| function[callee].symbol().0)?;
        (isa.intrinsics[*self.context.intrinsics.numbers.get(&symbol)? as usize].opcode == inst.opcode).then_some(())?;
        let inputs = isa[inst.opcode].inputs().map(|index| self.code.operands(inst)[index]);
        Some(args.iter().zip(inputs).filter_map(|(&arg, input)| Some((arg, (*input.as_address()?).into()))).collect())
    }
}

fn is_shown(inst: &Inst) -> bool {
    !inst.opcode.is_pseudo() || inst.opcode == Opcode::INLINE_ASM
}

type Pointees = FxHashMap<Value, Vec<Place>>;

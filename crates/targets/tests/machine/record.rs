//! The state of a machine as its harness lays it out, and what a description makes of that.

use fastrand::Rng;
use tenonc_ir::{Access, DataLayout, Error, Result, Type};
use tenonc_isa::{
    Condition, IndexExtension, Isa, NodeId, NodeKind, OperandKind, PhysReg, Predicate, Semantics, Service, StateId,
    Statement,
};
use tenonc_mir::{Address, Operand};
use tenonc_sim::{Machine, Value, evaluate};

use crate::harness::{Harness, LABEL_DISTANCE, Place};
use crate::instances::Instance;

pub type Record = Vec<u8>;

/// The record begins with the instance's address. Each word of states has 8 bytes.
const TAKEN: usize = 8;
const STATES: usize = 16;
const GENERAL: usize = 64;
pub const MEMORY: usize = 320;
pub const OTHERS: usize = 512;
pub const SIZE: usize = 1024;
pub const OFFSETS: [(&str, usize); 5] =
    [("TAKEN", TAKEN), ("STATES", STATES), ("GENERAL", GENERAL), ("OTHERS", OTHERS), ("SIZE", SIZE)];

/// An offset and a number of bytes.
pub type Field = (usize, usize);

pub struct Layout<'a> {
    pub harness: &'a Harness,
    pub isa: &'a Isa,
    is_big_endian: bool,
    /// `None` for a register that is always 0.
    registers: Vec<Option<Field>>,
    truth_bits: u32,
}

fn bit(value: &Value, position: u32) -> u64 {
    value.0[position as usize / 64] >> (position % 64) & 1
}

/// `low` in the lowest `width` bits, and `high` in the rest.
pub fn merged(low: Value, width: u32, high: Value) -> Value {
    Value(std::array::from_fn(|word| {
        let mask = u64::MAX.checked_shl(width.saturating_sub(64 * word as u32)).unwrap_or(0);
        low.0[word] & !mask | high.0[word] & mask
    }))
}

impl<'a> Layout<'a> {
    pub fn new(harness: &'a Harness, isa: &'a Isa) -> Self {
        let holds_addresses = |class: &&tenonc_isa::Class| {
            class.types.contains(&isa.pointer) && !class.types.iter().any(|ty| ty.is_vector())
        };
        let general = isa.classes.values().iter().filter(holds_addresses).flat_map(|class| &class.registers);
        let general: Vec<_> = general.map(|&register| isa.registers[register].units).collect();
        let field = |(id, register): (PhysReg, &tenonc_isa::Register)| {
            let classes = || isa.classes.values().iter().filter(|class| class.registers.contains(&id));
            let widest = classes().flat_map(|class| &class.types).map(|ty| ty.bytes() as usize).max().unwrap_or(0);
            let (mut number, word) = (usize::from(register.number), isa.pointer.bytes() as usize);
            if general.iter().any(|units| units.overlaps(register.units)) {
                let is_zero = classes().any(|class| class.zero_register == Some(id));
                return (!is_zero).then_some((GENERAL + word * number, word * register.parts.len().max(1)));
            }
            // The number of a register that takes two places has its highest bit lowest.
            if widest > harness.stride {
                number = number & !1 | (number & 1) << 5;
            }
            Some((OTHERS + harness.stride * number, widest.max(harness.stride)))
        };
        let is_big_endian = DataLayout::parse(&isa.data_layout).unwrap().big_endian;
        Self {
            harness,
            isa,
            is_big_endian,
            registers: isa.registers.iter().map(field).collect(),
            truth_bits: isa.truth_bits(),
        }
    }

    pub fn is_free(&self, register: PhysReg) -> bool {
        let overlaps = |name: &&str| {
            self.isa.registers[self.isa.find_register(name).unwrap()].units.overlaps(self.isa.registers[register].units)
        };
        !self.harness.own_registers.iter().any(overlaps)
    }

    /// What registers hold that an instance does not name.
    pub fn background(&self, rng: &mut Rng) -> Record {
        (0..SIZE).map(|offset| if offset < GENERAL { 0 } else { rng.u8(..) }).collect()
    }

    pub fn get(&self, record: &Record, (offset, size): Field) -> Value {
        let mut value = Value::default();
        for (position, &byte) in record[offset..offset + size].iter().enumerate() {
            let position = if self.is_big_endian { size - 1 - position } else { position };
            value.0[position / 8] |= u64::from(byte) << (position % 8 * 8);
        }
        value
    }

    pub fn set(&self, record: &mut Record, (offset, size): Field, value: Value) {
        for (position, byte) in record[offset..offset + size].iter_mut().enumerate() {
            let position = if self.is_big_endian { size - 1 - position } else { position };
            *byte = (value.0[position / 8] >> (position % 8 * 8)) as u8;
        }
    }

    pub fn register(&self, record: &Record, register: PhysReg) -> Value {
        self.registers[register.index()].map(|field| self.get(record, field)).unwrap_or_default()
    }

    pub fn set_register(&self, record: &mut Record, register: PhysReg, value: Value) {
        self.registers[register.index()].into_iter().for_each(|field| self.set(record, field, value));
    }

    /// Its word, and its lowest bit there.
    fn state_field(&self, state: StateId) -> Result<(Field, u32)> {
        let found = self.harness.states.iter().find(|known| known.0 == self.isa.states[state].name);
        found.map(|&(_, word, bit)| (self.word(word), bit)).ok_or_else(|| Error::new("the harness lacks a state"))
    }

    fn word(&self, number: usize) -> Field {
        (STATES + 8 * number, self.isa.pointer.bytes() as usize)
    }

    fn set_state(&self, record: &mut Record, state: StateId, bits: u64) -> Result<()> {
        let ((field, bit), mask) =
            (self.state_field(state)?, u64::MAX >> (64 - self.isa.states[state].ty.bits().min(64)));
        let word = self.get(record, field).0[0] & !(mask << bit) | (bits & mask) << bit;
        self.set(record, field, word.into());
        Ok(())
    }

    pub fn scramble_states(&self, record: &mut Record, rng: &mut Rng) {
        for state in self.isa.states.keys() {
            self.set_state(record, state, rng.u64(..)).ok();
        }
        if self.harness.impossible_flags >> (self.get(record, self.word(0)).0[0] & 15) & 1 != 0 {
            self.scramble_states(record, rng);
        }
    }

    pub fn states(&self, record: &Record) -> impl Iterator<Item = (StateId, u64)> {
        self.isa.states.iter().filter_map(move |(state, info)| {
            let (field, bit) = self.state_field(state).ok()?;
            Some((state, self.get(record, field).0[0] >> bit & u64::MAX >> (64 - info.ty.bits())))
        })
    }

    pub fn address(&self, record: &Record, address: &Address) -> u64 {
        let [base, index] =
            [address.base, address.index].map(|reg| reg.as_physical().map_or(0, |it| self.register(record, it).0[0]));
        let index = match address.extension {
            IndexExtension::None => index,
            IndexExtension::Zero32 => u64::from(index as u32),
            IndexExtension::Sign32 => index as i32 as u64,
        };
        base.wrapping_add(index << address.scale).wrapping_add_signed(address.displacement.into())
    }

    /// `None` if the instance traps, or leaves the record.
    pub fn predict(
        &self,
        instance: &Instance,
        semantics: &Semantics,
        place: Place,
        before: &Record,
        open: u128,
    ) -> Option<Record> {
        let mut model = Model { layout: self, instance, semantics, place, before, after: before.clone(), open };
        if let Some(Predicate { operand, wanted }) = self.isa[instance.opcode].predicate
            && (model.read(&NodeKind::Operand(operand), Type::I1, &[]).ok()?.0[0] & 1 != 0) != wanted
        {
            return Some(model.after);
        }
        evaluate(semantics, &mut model).ok().map(|()| model.after)
    }

    pub fn difference(&self, [clear, set]: &[Record; 2], after: &Record) -> Option<String> {
        let show = |what: &str, [clear, set, after]: [Value; 3]| {
            let is_wrong =
                (0..Value::MAX_BITS).any(|at| bit(&clear, at) == bit(&set, at) && bit(&clear, at) != bit(&after, at));
            is_wrong.then(|| format!("gives {what} = {} (or {}), but the machine {}", hex(clear), hex(set), hex(after)))
        };
        let states = self.states(clear).zip(self.states(set)).zip(self.states(after));
        for (((state, clear), (_, set)), (_, after)) in states.filter(|((clear, _), after)| clear != after) {
            if let Some(text) = show(&self.isa.states[state].name, [clear, set, after].map(Value::from)) {
                return Some(text);
            }
        }
        let rows = (GENERAL..SIZE).step_by(32).filter(|&row| clear[row..row + 32] != after[row..row + 32]);
        let is_wrong = |&at: &usize| (clear[at] ^ after[at]) & !(clear[at] ^ set[at]) != 0;
        let wrong = [TAKEN].into_iter().chain(rows.flat_map(|row| row..row + 32)).find(is_wrong)?;
        let holds = |field: &Field| (field.0..field.0 + field.1).contains(&wrong);
        let register = self
            .isa
            .registers
            .values()
            .iter()
            .zip(&self.registers)
            .find_map(|(it, field)| Some((&*it.name, field.filter(holds)?)));
        let (what, field) =
            register.unwrap_or(if wrong == TAKEN { ("taken", (TAKEN, 1)) } else { ("memory", (wrong & !15, 16)) });
        show(what, [clear, set, after].map(|record| self.get(record, field)))
    }
}

pub fn hex(value: Value) -> String {
    let digits: String = value.0.iter().rev().map(|word| format!("{word:016x}")).collect();
    format!("0x{:0>1}", digits.trim_start_matches('0'))
}

struct Model<'a> {
    layout: &'a Layout<'a>,
    instance: &'a Instance,
    semantics: &'a Semantics,
    place: Place,
    before: &'a Record,
    after: Record,
    open: u128,
}

impl Model<'_> {
    fn memory(&self, address: u64, ty: Type) -> Result<Field> {
        let (offset, size) = (address.wrapping_sub(self.place.record) as usize, ty.bytes() as usize);
        let is_inside = (MEMORY..=OTHERS - size).contains(&offset);
        is_inside.then_some((offset, size)).ok_or_else(|| Error::new("it leaves the record"))
    }

    fn condition(&mut self, condition: Condition) -> Result<Value> {
        let nodes = self.layout.isa.conditions[condition].meaning.clone();
        let holds = NodeId(nodes.len() as u16 - 1);
        let statements = vec![Statement::SetOperand(u8::MAX, holds)];
        let mut inner = Model { after: vec![0], ..*self };
        evaluate(&Semantics { nodes, statements, facts: Vec::new() }, &mut inner)?;
        Ok(u64::from(inner.after[0]).into())
    }

    fn own(&self, register: PhysReg) -> Result<PhysReg> {
        self.layout.is_free(register).then_some(register).ok_or_else(|| Error::new("the harness needs that register"))
    }
}

impl Machine for Model<'_> {
    fn read(&mut self, kind: &NodeKind, ty: Type, _: &[Value]) -> Result<Value> {
        let (layout, instance) = (self.layout, self.instance);
        Ok(match *kind {
            NodeKind::Operand(index) => match instance.operands[usize::from(index)] {
                _ if layout.isa[instance.opcode].operands[usize::from(index)].kind == OperandKind::Label => {
                    (self.place.code + LABEL_DISTANCE).into()
                }
                Operand::Reg(operand) => layout.register(self.before, operand.reg.as_physical().unwrap()),
                Operand::Immediate(number) => Value::splat(ty, number as u128),
                Operand::Address(ref address) => layout.address(self.before, address).into(),
                Operand::Condition(condition) => self.condition(condition)?,
                _ => unreachable!(),
            },
            NodeKind::Register(register) => layout.register(self.before, self.own(register)?),
            NodeKind::State(state) => {
                let (field, bit) = layout.state_field(state)?;
                (layout.get(self.before, field).0[0] >> bit).into()
            }
            NodeKind::Condition(condition) => self.condition(condition)?,
            NodeKind::Service(Service::Pc) => self.place.code.into(),
            NodeKind::Service(Service::NextPc) => (self.place.code + instance.bytes.len() as u64).into(),
            NodeKind::Service(Service::Annul) => Value::default(),
            _ => return Err(Error::new("only the simulator can say")),
        })
    }

    fn load(&mut self, _: Access, address: u64, ty: Type) -> Result<Value> {
        Ok(self.layout.get(self.before, self.memory(address, ty)?))
    }

    fn store(&mut self, _: Access, address: u64, ty: Type, value: Value) -> Result<()> {
        let field = self.memory(address, ty)?;
        self.layout.set(&mut self.after, field, value);
        Ok(())
    }

    fn write(&mut self, statement: &Statement, ty: Type, value: Value) -> Result<()> {
        let (layout, open) = (self.layout, Value([self.open as u64; Value::WORDS]));
        match *statement {
            Statement::SetOperand(u8::MAX, _) => self.after[0] = value.0[0] as u8,
            Statement::SetOperand(index, node) => {
                let operand = self.instance.operands[usize::from(index)].as_reg().unwrap();
                let name = layout.isa.instruction_name(self.instance.opcode);
                let known = match layout.isa.classes[operand.class].clears_above {
                    _ if self.semantics.node(node).kind == NodeKind::Undefined => 0,
                    _ if ty == Type::I1 && layout.isa.class_of(ty) == Some(operand.class) => layout.truth_bits,
                    Some(least)
                        if ty.bits() >= least && !layout.harness.uncleared.iter().any(|it| name.starts_with(it)) =>
                    {
                        Value::MAX_BITS
                    }
                    _ => ty.bits(),
                };
                layout.set_register(&mut self.after, operand.reg.as_physical().unwrap(), merged(value, known, open));
            }
            Statement::SetRegister(register, _) => {
                let register = self.own(register)?;
                layout.set_register(&mut self.after, register, merged(value, ty.bits(), open));
            }
            Statement::SetState(state, _) => layout.set_state(&mut self.after, state, value.0[0])?,
            Statement::Branch { .. } if value.0[0] == self.place.code + LABEL_DISTANCE => self.after[TAKEN] = 1,
            _ => return Err(Error::new("it does not come back")),
        }
        Ok(())
    }

    fn open_bits(&self) -> u128 {
        self.open
    }
}

//! Runs an instruction's semantics in each active lane, or once for the wave. Registers are written when all have read.

use smallvec::SmallVec;
use tenonc_emit::Decoded;
use tenonc_ir::{Access, Error, Result, Type, bail};
use tenonc_isa::{
    Bank, Condition, Isa, NodeId, NodeKind, OperandKind, PhysReg, Semantics, Service, StateId, Statement,
};
use tenonc_mir::Operand;

use super::{Plan, Wave};
use crate::engine::fetch::Fetched;
use crate::{Machine, Memory, Value, evaluate};

/// The memory that one wave sees.
pub(super) struct Spaces<'a> {
    pub plan: &'a Plan,
    pub memory: &'a mut Memory,
    pub local: &'a mut [u8],
    pub private: &'a mut [Vec<u8>],
}

impl Spaces<'_> {
    /// The bytes of an access, unless they are in global memory.
    fn window(&mut self, access: Access, address: u64, length: usize, lane: usize) -> Result<Option<&mut [u8]>> {
        let all =
            [(self.plan.local, &mut *self.local, "local"), (self.plan.private, &mut self.private[lane], "private")];
        let (space, offset) = (access.address_space(), address as u32 as usize);
        let mut found = all
            .into_iter()
            .filter(|(it, ..)| space == it.space || space == 0 && address >> 32 == u64::from(it.aperture));
        let Some((window, bytes, name)) = found.next() else { return Ok(None) };
        let outside = || Error::new(format!("{offset:#x} is outside the {} bytes of {name} memory", window.bytes));
        bytes.get_mut(offset..offset + length).map(Some).ok_or_else(outside)
    }
}

#[derive(Default)]
pub(super) struct Effects {
    operands: Vec<(Operand, usize, Value)>,
    /// The results that have a bit from each lane.
    masks: SmallVec<[(Operand, u64); 2]>,
    registers: SmallVec<[(PhysReg, u32); 1]>,
    states: SmallVec<[(StateId, Value); 1]>,
    target: Option<u64>,
    ends: bool,
}

impl Effects {
    pub fn gather(
        &mut self,
        isa: &Isa,
        wave: &Wave,
        spaces: &mut Spaces<'_>,
        fetched: &Fetched,
        decoded: &Decoded,
    ) -> Result<()> {
        let semantics = isa.exact_semantics(decoded.opcode);
        let results = isa[decoded.opcode].results().map(|index| decoded.operands[index]);
        self.masks.extend(results.filter(|it| it.as_reg().is_some_and(|it| it.ty == Type::I1)).map(|mask| (mask, 0)));
        let mut lane = Lane { isa, wave, spaces, fetched, decoded, effects: self, number: 0 };
        if isa.bank_of(decoded.opcode) == Bank::Scalar {
            return evaluate(semantics, &mut lane);
        }
        wave.active_lanes().try_for_each(|number| {
            lane.number = number;
            evaluate(semantics, &mut lane).map_err(|error| Error::new(format!("in lane {number}, {}", error.message())))
        })
    }

    /// Returns whether the wave has ended.
    pub fn apply(self, isa: &Isa, wave: &mut Wave) -> bool {
        self.operands.iter().for_each(|(operand, lane, value)| wave.write(isa, operand, *lane, value));
        self.masks.iter().for_each(|(operand, bits)| wave.write(isa, operand, 0, &(*bits).into()));
        self.registers.iter().for_each(|&(register, word)| wave.set(isa.registers[register].number, 0, word));
        self.states.iter().for_each(|&(state, value)| wave.states[state] = value);
        wave.pc = self.target.unwrap_or(wave.pc);
        self.ends
    }
}

struct Lane<'a, 'm> {
    isa: &'a Isa,
    wave: &'a Wave,
    spaces: &'a mut Spaces<'m>,
    fetched: &'a Fetched,
    decoded: &'a Decoded,
    effects: &'a mut Effects,
    number: usize,
}

impl Lane<'_, '_> {
    /// It is found as a branch that is taken when it holds.
    fn holds(&mut self, condition: Condition) -> Result<Value> {
        let nodes = self.isa.conditions[condition].meaning.clone();
        let last = NodeId(nodes.len() as u16 - 1);
        let statements = vec![Statement::Branch { condition: Some(last), target: last }];
        let outer = self.effects.target.take();
        evaluate(&Semantics { nodes, statements, facts: Vec::new() }, self)?;
        Ok(u64::from(std::mem::replace(&mut self.effects.target, outer).is_some()).into())
    }
}

impl Machine for Lane<'_, '_> {
    fn read(&mut self, kind: &NodeKind, _: Type, _: &[Value]) -> Result<Value> {
        let (isa, decoded) = (self.isa, self.decoded);
        Ok(match *kind {
            NodeKind::Operand(index) => match decoded.operands[usize::from(index)] {
                Operand::Condition(condition) => self.holds(condition)?,
                Operand::Immediate(distance)
                    if isa[decoded.opcode].operands[usize::from(index)].kind == OperandKind::Label =>
                {
                    self.fetched.origin(isa).wrapping_add_signed(distance).into()
                }
                ref operand => self.wave.read(isa, operand, self.number),
            },
            NodeKind::Condition(condition) => self.holds(condition)?,
            NodeKind::Register(register) => u64::from(self.wave.get(isa.registers[register].number, 0)).into(),
            NodeKind::State(state) => self.wave.states[state],
            NodeKind::Service(Service::Pc) => self.fetched.address.into(),
            NodeKind::Service(Service::NextPc) => self.fetched.end.into(),
            _ => bail!("its description does not say what it does"),
        })
    }

    fn load(&mut self, access: Access, address: u64, ty: Type) -> Result<Value> {
        let (mut bytes, length) = ([0; 8 * Value::WORDS], ty.bytes() as usize);
        match self.spaces.window(access, address, length, self.number)? {
            Some(found) => bytes[..length].copy_from_slice(found),
            None => self.spaces.memory.read(address, &mut bytes[..length]).map_err(|it| Error::new(it.to_string()))?,
        }
        Ok(Value(std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]))))
    }

    fn store(&mut self, access: Access, address: u64, ty: Type, value: Value) -> Result<()> {
        let words = value.0.map(u64::to_le_bytes);
        let bytes = &words.as_flattened()[..ty.bytes() as usize];
        match self.spaces.window(access, address, bytes.len(), self.number)? {
            Some(found) => found.copy_from_slice(bytes),
            None => self.spaces.memory.write(address, bytes).map_err(|refusal| Error::new(refusal.to_string()))?,
        }
        Ok(())
    }

    fn write(&mut self, statement: &Statement, ty: Type, value: Value) -> Result<()> {
        let effects = &mut *self.effects;
        match *statement {
            Statement::SetOperand(index, _) => {
                let operand = self.decoded.operands[usize::from(index)];
                match effects.masks.iter_mut().find(|mask| ty == Type::I1 && mask.0 == operand) {
                    Some(mask) => mask.1 |= value.0[0] << self.number,
                    None => effects.operands.push((operand, self.number, value)),
                }
            }
            Statement::SetRegister(register, _) => effects.registers.push((register, value.0[0] as u32)),
            Statement::SetState(state, _) => effects.states.push((state, value)),
            Statement::Branch { .. } | Statement::Call(_) => effects.target = Some(value.0[0]),
            Statement::Return => effects.ends = true,
            Statement::Perform(_) => {}
        }
        Ok(())
    }
}

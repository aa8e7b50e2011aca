//! The registers of one wave, by their numbers.

use tenonc_ir::{Table, Type};
use tenonc_isa::{Bank, Isa, Modifiers, StateId};
use tenonc_mir::Operand;

use super::UNWRITTEN;
use crate::Value;

const MOST_LANES: usize = 32;

pub struct Wave {
    pub pc: u64,
    /// A scalar register is its first lane.
    words: Vec<[u32; MOST_LANES]>,
    pub(super) states: Table<StateId, Value>,
    /// The register that holds the active lanes, and the one that forgets what is written to it.
    mask: u16,
    discard: Option<u16>,
}

impl Wave {
    pub(super) fn new(isa: &Isa, pc: u64, lanes: usize) -> Self {
        let role = |name| isa.register_list(name).and_then(|list| list.first()).map(|&id| isa.registers[id].number);
        let end = isa.registers.values().iter().map(|it| usize::from(it.number) + it.words()).max().unwrap_or(1);
        let (mask, discard) = (role("c.lane_mask").unwrap_or(0), role("c.discard"));
        let words = vec![[u32::from_le_bytes([UNWRITTEN; 4]); MOST_LANES]; end];
        let mut wave = Self { pc, words, states: isa.states.keys().map(|_| Value::default()).collect(), mask, discard };
        wave.set(mask, 0, u32::MAX >> (MOST_LANES - lanes));
        discard.into_iter().for_each(|number| wave.words[usize::from(number)][0] = 0);
        wave
    }

    /// A bit for each lane.
    pub fn active(&self) -> u32 {
        self.get(self.mask, 0)
    }

    pub fn active_lanes(&self) -> impl Iterator<Item = usize> + use<> {
        let active = self.active();
        (0..MOST_LANES).filter(move |lane| active >> lane & 1 != 0)
    }

    pub fn get(&self, number: u16, lane: usize) -> u32 {
        self.words[usize::from(number)][lane]
    }

    pub fn set(&mut self, number: u16, lane: usize, word: u32) {
        if Some(number) != self.discard {
            self.words[usize::from(number)][lane] = word;
        }
    }

    /// What a lane makes of a register or a constant. Of an `i1`, it has its own bit.
    pub fn read(&self, isa: &Isa, operand: &Operand, lane: usize) -> Value {
        let (operand, register) = match (operand, operand.as_reg().and_then(|it| it.reg.as_physical())) {
            (Operand::Reg(operand), Some(id)) => (operand, &isa.registers[id]),
            (&Operand::Immediate(value), _) => return (value as u128).into(),
            _ => return Value::default(),
        };
        let (own, mut value) = (if register.bank() == Bank::Vector { lane } else { 0 }, Value::default());
        for index in 0..register.words() {
            value.0[index / 2] |= u64::from(self.words[usize::from(register.number) + index][own]) << (index % 2 * 32);
        }
        value.0[0] = match operand.ty {
            Type::I1 => value.0[0] >> lane & 1,
            ty => operand.reg.modifiers().apply(ty, value.0[0]),
        };
        value
    }

    /// A mask is written whole. An operand that names a half of a register leaves the other alone.
    pub fn write(&mut self, isa: &Isa, operand: &Operand, lane: usize, value: &Value) {
        let Some((operand, id)) = operand.as_reg().and_then(|it| Some((it, it.reg.as_physical()?))) else { return };
        let register = &isa.registers[id];
        let lane = if register.bank() == Bank::Vector { lane } else { 0 };
        if isa.classes[operand.class].modifiers.contains(Modifiers::HIGH) {
            let shift = if operand.reg.modifiers().contains(Modifiers::HIGH) { 16 } else { 0 };
            let other = self.get(register.number, lane) & !(0xffff << shift);
            return self.set(register.number, lane, other | u32::from(value.0[0] as u16) << shift);
        }
        for index in 0..register.words() {
            self.set(register.number + index as u16, lane, (value.0[index / 2] >> (index % 2 * 32)) as u32);
        }
    }
}

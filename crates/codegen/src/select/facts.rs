//! What selection needs to know of each value before it starts: whether it is live, its uses, and its place.

use tenonc_ir::{Op, Table, Value};
use tenonc_isa::{Effects, PatternNode};

use super::Input;
use super::memory::ends_in_null_check;

#[derive(Clone, Copy, Default)]
pub(super) struct Fact {
    /// By live instructions and edges. Covering keeps it up to date.
    pub uses: u32,
    /// Rises through the function.
    pub position: u32,
    /// How many of [`Facts::barriers`] come before it.
    pub epoch: u32,
    /// For a loop's parameter, its sum with a constant that the next iteration gets.
    pub stepped: Value,
    /// It is emitted whether or not it is used.
    pub has_effect: bool,
    /// Something other than an address needs it, so it will be in a register anyway.
    pub is_kept: bool,
    /// A later instruction's pattern does its work too.
    pub is_absorbed: bool,
    /// A later instruction's pattern does its work too, and is emitted here.
    pub is_host: bool,
}

impl Fact {
    #[inline]
    pub fn is_live(&self) -> bool {
        self.uses > 0 || self.has_effect
    }
}

#[derive(Default)]
pub(super) struct Facts {
    values: Table<Value, Fact>,
    /// In order, the instructions that a load might not be able to pass.
    pub barriers: Vec<Value>,
    pub has_null_checks: bool,
    /// Live values whose arguments are yet to be counted.
    pending: Vec<Value>,
}

impl std::ops::Index<Value> for Facts {
    type Output = Fact;

    #[inline]
    fn index(&self, value: Value) -> &Fact {
        &self.values[value]
    }
}

impl std::ops::IndexMut<Value> for Facts {
    #[inline]
    fn index_mut(&mut self, value: Value) -> &mut Fact {
        &mut self.values[value]
    }
}

impl Facts {
    pub fn compute(&mut self, input: &Input) {
        let function = input.function;
        self.values.reset(function.values.len(), Fact::default());
        self.barriers.clear();
        self.has_null_checks = false;
        let mut position = 0;
        for &block in input.loops.order() {
            self.has_null_checks |= ends_in_null_check(function, block);
            for value in function.insts(block) {
                position += 1;
                let has_effect = has_effect(input, value);
                let fact = &mut self.values[value];
                (fact.position, fact.epoch, fact.has_effect) = (position, self.barriers.len() as u32, has_effect);
                if has_effect {
                    self.barriers.push(value);
                }
            }
        }
        self.pending.extend(&self.barriers);
        while let Some(value) = self.pending.pop() {
            self.count_args(input, value);
        }
    }

    #[inline]
    fn count_args(&mut self, input: &Input, value: Value) {
        let (function, inst) = (input.function, &input.function[value]);
        let address_args = match inst.op {
            Op::Param => return self.count_edges(input, value),
            Op::Intrinsic => return self.count_inputs(input, value),
            Op::Load | Op::Store | Op::AtomicRmw | Op::CmpXchg | Op::Prefetch | Op::Shl => 1,
            Op::Add | Op::Or => 2,
            _ => 0,
        };
        for (index, &arg) in function.args(value).iter().enumerate() {
            self.count(input, arg, index >= address_args);
        }
    }

    fn count_inputs(&mut self, input: &Input, intrinsic: Value) {
        let nodes = &input.context.isa.intrinsics[input.function[intrinsic].imm as usize].pattern.nodes;
        for (index, &arg) in input.function.args(intrinsic).iter().enumerate() {
            self.count(input, arg, !matches!(nodes.get(index), Some(PatternNode::Address { .. })));
        }
    }

    fn count_edges(&mut self, input: &Input, param: Value) {
        let (function, inst) = (input.function, &input.function[param]);
        for source in input.cfg.predecessors(inst.block) {
            let arg = function.edge_args(&function.edges(source.block)[source.edge as usize])[inst.imm as usize];
            self.count(input, arg, true);
            if function[arg].op == Op::Add
                && function.arg(arg, 0) == param
                && function[function.arg(arg, 1)].op == Op::Const
            {
                self.values[param].stepped = arg;
            }
        }
    }

    #[inline]
    fn count(&mut self, input: &Input, value: Value, is_kept: bool) {
        let fact = &mut self.values[value];
        if !fact.is_live() && !input.function[value].block.is_none() {
            self.pending.push(value);
        }
        fact.uses += 1;
        fact.is_kept |= is_kept;
    }
}

#[inline]
fn has_effect(input: &Input, value: Value) -> bool {
    let (isa, inst) = (input.context.isa, &input.function[value]);
    match inst.op {
        op if op.is_pure() => false,
        Op::Load => !inst.access().is_plain(),
        Op::Result | Op::FrameAddress | Op::ReturnAddress => false,
        Op::Intrinsic => {
            let description = &isa[isa.intrinsics[inst.imm as usize].opcode];
            !description.effects.difference(Effects::READS_MEMORY).is_empty() || description.writes & !isa.flags != 0
        }
        _ => true,
    }
}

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
    /// How many of [`Facts::barriers`] there are from it on.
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
    /// Counting has passed it, and found no use so far.
    is_skipped: bool,
}

impl Fact {
    #[inline]
    pub fn is_live(&self) -> bool {
        (self.uses > 0) | self.has_effect
    }
}

#[derive(Default)]
pub(super) struct Facts {
    values: Table<Value, Fact>,
    /// Last first, the instructions that a load might not be able to pass.
    pub barriers: Vec<Value>,
    pub has_null_checks: bool,
    /// Values that were skipped, and that an edge around a cycle has since brought to life.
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
        let mut position = function.values.len() as u32 + 1;
        for &block in input.loops.order().iter().rev() {
            self.has_null_checks |= ends_in_null_check(function, block);
            for value in function.insts_backward(block) {
                position -= 1;
                let has_effect = has_effect(input, value);
                // Effects come too irregularly to branch on.
                self.barriers.push(value);
                self.barriers.truncate(self.barriers.len() - usize::from(!has_effect));
                let fact = &mut self.values[value];
                (fact.position, fact.epoch, fact.has_effect) = (position, self.barriers.len() as u32, has_effect);
                match self.values[value].is_live() {
                    true => self.count_args(input, value),
                    false => self.values[value].is_skipped = true,
                }
            }
            for &param in function.params(block) {
                match self.values[param].is_live() {
                    true => self.count_edges(input, param),
                    false => self.values[param].is_skipped = true,
                }
            }
            while let Some(value) = self.pending.pop() {
                match function[value].op {
                    Op::Param => self.count_edges(input, value),
                    _ => self.count_args(input, value),
                }
            }
        }
    }

    #[inline(always)]
    fn count_args(&mut self, input: &Input, value: Value) {
        let op = input.function[value].op;
        if op == Op::Intrinsic {
            return self.count_inputs(input, value);
        }
        let has_address = matches!(op, Op::Load | Op::Store | Op::AtomicRmw | Op::CmpXchg | Op::Prefetch | Op::Shl);
        let address_args = usize::from(has_address) + 2 * usize::from(matches!(op, Op::Add | Op::Or));
        for (index, &arg) in input.function.args(value).iter().enumerate() {
            self.count(arg, index >= address_args);
        }
    }

    fn count_inputs(&mut self, input: &Input, intrinsic: Value) {
        let nodes = &input.context.isa.intrinsics[input.function[intrinsic].imm as usize].pattern.nodes;
        for (index, &arg) in input.function.args(intrinsic).iter().enumerate() {
            self.count(arg, !matches!(nodes.get(index), Some(PatternNode::Address { .. })));
        }
    }

    fn count_edges(&mut self, input: &Input, param: Value) {
        let (function, inst) = (input.function, &input.function[param]);
        for source in input.cfg.predecessors(inst.block) {
            let arg = function.edge_args(&function.edges(source.block)[source.edge as usize])[inst.imm as usize];
            self.count(arg, true);
            if function[arg].op == Op::Add
                && function.arg(arg, 0) == param
                && function[function.arg(arg, 1)].op == Op::Const
            {
                self.values[param].stepped = arg;
            }
        }
    }

    #[inline]
    fn count(&mut self, value: Value, is_kept: bool) {
        let fact = &mut self.values[value];
        if fact.is_skipped {
            fact.is_skipped = false;
            self.pending.push(value);
        }
        fact.uses += 1;
        fact.is_kept |= is_kept;
    }
}

#[inline]
fn has_effect(input: &Input, value: Value) -> bool {
    let (isa, inst) = (input.context.isa, &input.function[value]);
    if inst.op == Op::Intrinsic {
        let description = &isa[isa.intrinsics[inst.imm as usize].opcode];
        return !description.effects.difference(Effects::READS_MEMORY).is_empty()
            || description.writes & !isa.flags != 0;
    }
    !(inst.is_removable() | matches!(inst.op, Op::Result | Op::FrameAddress | Op::ReturnAddress))
}

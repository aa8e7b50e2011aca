//! Which values are the same in all active lanes, and which of those the scalar instructions can compute.
//!
//! Values differ where they come from something that does, where lanes that have parted join, and outside a loop
//! that lanes leave at different times. The analysis starts from the hope that none does, and goes round once more for
//! each time that a loop proves it wrong.

use tenonc_ir::cfg::{Loop, Loops};
use tenonc_ir::{Block, Function, Op, Operation, Table, Type, Value};
use tenonc_isa::{Bank, ClassId, Isa, OperandKind};

use super::waiting::Waiting;
use super::{IN_EACH_LANE, Lanes, bank_of_pattern};
use crate::coverage::Coverage;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Uniform, and computed once for the wave.
    #[default]
    Scalar,
    /// Computed in each lane, with the same result.
    Uniform,
    Divergent,
}

pub struct Uniformity {
    levels: Table<Value, Level>,
    /// Lanes may leave it at different times.
    is_left_apart: Table<Loop, bool>,
    pub(super) waiting: Waiting,
}

struct Analysis<'a> {
    isa: &'a Isa,
    coverage: &'a Coverage<'a>,
    target: &'a dyn Lanes,
    function: &'a Function,
    loops: &'a Loops,
}

impl Uniformity {
    pub(super) fn compute(
        isa: &Isa,
        coverage: &Coverage<'_>,
        target: &dyn Lanes,
        function: &Function,
        loops: &Loops,
    ) -> Self {
        let successors = loops.order().iter().map(|&block| {
            let mut targets: smallvec::SmallVec<_> =
                function.edges(block).iter().map(|edge| loops.position(edge.target)).collect();
            targets.sort_unstable();
            targets
        });
        let mut result = Self {
            levels: function.values.keys().map(|_| Level::Scalar).collect(),
            is_left_apart: loops.iter().map(|_| false).collect(),
            waiting: Waiting::new(successors.collect()),
        };
        for (param, &value) in function.signature.params.iter().zip(function.params(Block::ENTRY)) {
            let is_scalar = param.register().is_some_and(|number| target.registers().bank(number) == Bank::Scalar);
            result.levels[value] = if is_scalar { Level::Scalar } else { Level::Divergent };
        }
        let analysis = Analysis { isa, coverage, target, function, loops };
        while loops.order().iter().fold(false, |is_news, &block| result.visit(&analysis, block) | is_news) {}
        result
    }

    pub fn level(&self, value: Value) -> Level {
        self.levels.get(value).copied().unwrap_or_default()
    }

    /// The class of a block's parameter.
    pub(crate) fn class(&self, isa: &Isa, function: &Function, param: Value) -> ClassId {
        let ty = function.ty(param);
        let bank = if ty == Type::I1 || self.level(param) == Level::Scalar { Bank::Scalar } else { Bank::Vector };
        isa.bank_class(bank, ty.bits().div_ceil(32) as usize).unwrap_or(ClassId::NONE)
    }

    /// Whether lanes may see in `user` what different rounds of a loop made of the value.
    pub(super) fn escapes(&self, function: &Function, loops: &Loops, value: Value, user: Block) -> bool {
        let home = function[value].block.get().filter(|&home| home != user).and_then(|home| loops.innermost(home));
        let around = std::iter::successors(home, |&id| loops.parent(id));
        around.take_while(|&id| !loops.contains(id, user)).any(|id| self.is_left_apart[id])
    }

    /// Returns whether a block that has been visited already must be again.
    fn visit(&mut self, analysis: &Analysis<'_>, block: Block) -> bool {
        let Analysis { function, loops, .. } = *analysis;
        let (position, mut is_news) = (loops.position(block), false);
        let seen = |this: &Self, value: Value| match this.escapes(function, loops, value, block) {
            true => Level::Divergent,
            false => this.levels[value],
        };
        if self.waiting.is_waited_for[position as usize] {
            function.params(block).iter().for_each(|&param| self.levels[param] = Level::Divergent);
        }
        for value in function.insts(block) {
            let given = function.args(value).iter().map(|&arg| seen(self, arg)).max().unwrap_or_default();
            self.levels[value] = self.levels[value].max(analysis.level(value, given));
            if function[value].op == Op::Branch {
                self.waiting.is_divergent[position as usize] |= given == Level::Divergent;
            }
        }
        for edge in function.edges(block) {
            let to = loops.position(edge.target);
            for (&arg, &param) in function.edge_args(edge).iter().zip(function.params(edge.target)) {
                let level = seen(self, arg);
                is_news |= level > self.levels[param] && to <= position;
                self.levels[param] = self.levels[param].max(level);
            }
            if self.waiting.is_deferred(position, to) {
                let around = std::iter::successors(loops.innermost(block), |&id| loops.parent(id));
                for id in around.take_while(|&id| !loops.contains(id, edge.target)) {
                    is_news |= !std::mem::replace(&mut self.is_left_apart[id], true);
                }
            }
        }
        self.waiting.propagate(position) | is_news
    }
}

impl Analysis<'_> {
    /// `given` is the highest level among its arguments.
    fn level(&self, value: Value, given: Level) -> Level {
        let (function, inst) = (self.function, &self.function[value]);
        match inst.op {
            Op::Pin if inst.imm == IN_EACH_LANE => Level::Divergent,
            Op::Pin | Op::Freeze | Op::ExtractLane | Op::StackSave => given,
            Op::Load if !inst.access().is_plain() || self.target.is_private(inst.access().address_space()) => {
                Level::Divergent
            }
            Op::Load if inst.access().address_space() == self.target.scalar_space().0 && inst.ty.bits() >= 32 => given,
            Op::Load => given.max(Level::Uniform),
            Op::Result if self.is_scalar_result(value) => Level::Scalar,
            op if !op.is_pure() => Level::Divergent,
            _ if given > Level::Scalar => given,
            op => {
                let operation = Operation::new(op, inst.ty, inst.imm, |index| function.ty(function.arg(value, index)));
                if self.has_scalar_form(operation) { Level::Scalar } else { Level::Uniform }
            }
        }
    }

    fn has_scalar_form(&self, operation: Operation) -> bool {
        let coverage = self.coverage;
        let lists = [coverage.value_list(operation), coverage.condition_list(operation)];
        let mut patterns = lists.into_iter().flat_map(|list| coverage.allowed(list));
        let takes_flags = |pattern: &tenonc_isa::Pattern| {
            pattern.nodes.len() <= 4 && matches!(pattern.nodes[1], tenonc_isa::PatternNode::Condition { .. })
        };
        patterns.any(|pattern| {
            (pattern.is_general || takes_flags(pattern)) && bank_of_pattern(self.isa, pattern) != Some(Bank::Vector)
        })
    }

    /// An intrinsic's result that is in a scalar register, and is not a mask.
    fn is_scalar_result(&self, result: Value) -> bool {
        let (isa, call) = (self.isa, &self.function[self.function.arg(result, 0)]);
        let Some(intrinsic) = isa.intrinsics.get(call.imm as usize).filter(|_| call.op == Op::Intrinsic) else {
            return false;
        };
        let description = &isa[intrinsic.opcode];
        let kind =
            description.results().nth(self.function[result].imm as usize).map(|index| description.operands[index].kind);
        matches!(kind, Some(OperandKind::Register { class, ty, .. }) if ty != Type::I1 && !isa.classes[class].has_bank(Bank::Vector))
    }
}

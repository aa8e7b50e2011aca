//! Works out, once a function's code is final, which source line each instruction is from and where each variable is.
//!
//! No pass knows of debug information, so none can be swayed by it. Two questions are answered separately.
//! [`assignments`] says which value a variable has at an instruction of the function as read, and [`contents`] says
//! which registers and slots hold a value at a machine instruction. An instruction's origin joins the two.

mod assignments;
mod contents;
mod variables;

use tenonc_ir::debug::{FunctionDebug, Graph, Location, Operand};
use tenonc_ir::{self as ir, Module, Op, SlotId, Value};
use tenonc_mir::debug::SourceMap;
use tenonc_mir::{self as mir, Inst};

use self::assignments::Assignments;
use self::contents::{Contents, Labels};
use crate::coverage::Coverage;
use crate::pipeline::{Context, Pipeline};

/// The most entries that a table of each block's state may have. Past it, only variables in memory are located.
const MAX_STATES: usize = 1 << 25;

/// What must be noted as a function goes through the passes, because they overwrite it.
pub(crate) struct Notes {
    info: Box<FunctionDebug>,
    assignments: Assignments,
    labels: Labels,
}

impl Notes {
    pub fn after_reading(module: &Module, function: &mut ir::Function) -> Option<Self> {
        let info = function.debug.take()?;
        let graph = Graph { module: &module.debug.as_ref()?.nodes, function: &info.nodes };
        Some(Self { assignments: Assignments::new(graph, &info.records, function), info, labels: Labels::default() })
    }

    pub fn before_allocation(&mut self, function: &mir::Function) {
        self.labels = Labels::new(function);
    }
}

/// What an operand of a record has become.
#[derive(Clone, Copy)]
enum Source {
    /// And the number of bits that mean something.
    Register(mir::VReg, u32),
    SlotAddress(SlotId, i64),
    Constant(u64),
    Unknown,
}

impl Pipeline {
    /// `offsets` has the start of each instruction of the last function, in the order of its layout, and then its end.
    pub fn source_map(&mut self, context: &Context<'_>, coverage: &Coverage<'_>, offsets: &[u32]) -> Option<SourceMap> {
        let Notes { info, assignments, labels } = self.debug.take()?;
        let undelayed =
            context.isa.idle.get().map(|_| crate::delay_slots::undo(context.isa, &mut self.machine, offsets));
        let offsets = undelayed.as_deref().unwrap_or(offsets);
        let (machine, selection) = (&self.machine, context.for_selection(coverage, self.input.symbol));
        let review = self.selector.review(&selection, &self.legal, &self.prepare);
        let source = |operand: Operand| match operand {
            Operand::Value(value) => self.source(value, |legal| review.register(legal), &labels),
            Operand::Constant(bits) => Source::Constant(bits),
            Operand::Unknown => Source::Unknown,
        };
        let locate = |inst: &Inst| info.locations.get(inst.origin).filter(|at| !at.scope.is_none()).copied();
        let locator = variables::Locator {
            function: machine,
            records: &info.records,
            sources: info.records.iter().map(|record| record.operands.iter().copied().map(source).collect()).collect(),
            slots: machine.frame.slots.keys().map(|slot| self.finisher.frame.address_of(machine, slot)).collect(),
            assignments: &assignments,
        };
        let variables = locator.run(|| Contents::new(context.isa, machine, &labels), offsets);
        let rows = rows(machine, locate, offsets);
        Some(SourceMap { rows, variables, subprogram: info.subprogram, nodes: info.nodes })
    }

    fn source(&self, value: Value, register: impl Fn(Value) -> Option<mir::VReg>, labels: &Labels) -> Source {
        let fixed = |function: &ir::Function, value: Value| {
            let (base, offset) = match (function[value].op, function.args(value)) {
                (Op::PtrAdd | Op::Add, &[base, offset]) => (base, function.as_signed(offset)?),
                (Op::Const, _) => return Some(Source::Constant(function[value].imm)),
                _ => (value, 0),
            };
            (function[base].op == Op::Slot).then(|| Source::SlotAddress(function[base].slot(), offset))
        };
        let held = || {
            let &[legal] = self.legalizer.counterparts(value).as_slice() else { return None };
            let ty = self.input.ty(value);
            let bits = if ty.is_int() { ty.bits() } else { self.legal.ty(legal).bits() };
            let held = register(legal).map(|held| match labels.slot_address(held) {
                Some((slot, offset)) => Source::SlotAddress(slot, offset),
                None => Source::Register(held, bits),
            });
            fixed(&self.legal, legal).or(held)
        };
        fixed(&self.input, value).or_else(held).unwrap_or(Source::Unknown)
    }
}

/// An instruction with no location of its own goes with the one before it, or with the next if it starts a block.
fn rows(function: &mir::Function, locate: impl Fn(&Inst) -> Option<Location>, offsets: &[u32]) -> Vec<(u32, Location)> {
    let (mut rows, mut spans) = (Vec::<(u32, Location)>::new(), offsets.array_windows());
    for &block in &function.layout {
        let insts = &function.blocks[block].insts;
        let mut current = insts.iter().find_map(&locate).filter(|_| !rows.is_empty());
        for (inst, [start, end]) in insts.iter().zip(&mut spans) {
            current = locate(inst).or(current);
            let changed = current.filter(|&location| start < end && rows.last().is_none_or(|row| row.1 != location));
            rows.extend(changed.map(|location| (*start, location)));
        }
    }
    rows
}

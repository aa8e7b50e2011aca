//! Collects a function's debug information while either reader goes through its body.

use smallvec::{SmallVec, smallvec};
use tenonc_ir::debug::{FunctionDebug, Graph, Key, Kind, Location, Node, NodeId, Operand, Record};
use tenonc_ir::{Block, Module, Op, Value};

use crate::lower::Lowering;

/// Debug information in any other version of its format is dropped, as LLVM drops it.
pub fn is_current(module: &Module) -> bool {
    module.flag("Debug Info Version") == Some(3)
}

/// A debug record, or a call of `llvm.dbg.*`, by the nodes that it names.
#[derive(Clone, Copy, Default)]
pub struct Statement {
    pub is_address: bool,
    pub value: NodeId,
    pub variable: NodeId,
    pub expression: NodeId,
    /// For an assignment: where it stored the value, and the expression of that.
    pub stored: (NodeId, NodeId),
    pub inlined_at: NodeId,
    pub position: (Block, Value),
}

impl Statement {
    /// `nodes` are in the order of the text. `None` for a kind that says nothing of a variable.
    pub fn new(kind: &[u8], nodes: &[NodeId], position: (Block, Value)) -> Option<Self> {
        let (&[value, variable, expression], rest) = nodes.split_first_chunk()?;
        let statement = Self { value, variable, expression, position, ..Self::default() };
        match (kind, rest) {
            (b"value", _) => Some(statement),
            (b"declare" | b"addr", _) => Some(Self { is_address: true, ..statement }),
            (b"assign", &[_, address, expression, ..]) => Some(Self { stored: (address, expression), ..statement }),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Collector {
    pub info: FunctionDebug,
    pub statements: Vec<Statement>,
}

impl Collector {
    pub fn graph<'a>(&'a self, module: &'a Module) -> Option<Graph<'a>> {
        Some(Graph { module: &module.debug.as_ref()?.nodes, function: &self.info.nodes })
    }

    /// Gives the values from `first` up to `end` their location.
    pub fn locate(&mut self, first: Value, end: usize, location: Location) {
        self.info.locations.resize(first.index(), Location::default());
        self.info.locations.resize(end, location);
    }

    /// Call this once every local is defined.
    pub fn finish(mut self, lower: &mut Lowering<'_>) {
        for statement in std::mem::take(&mut self.statements) {
            let record = self.record(statement, lower);
            self.info.records.extend(record);
        }
        lower.function.debug = self.info.subprogram.get().map(|_| Box::new(self.info));
    }

    fn record(&mut self, statement: Statement, lower: &Lowering<'_>) -> Option<Record> {
        let Statement { variable, inlined_at, expression, is_address, position, stored, .. } = statement;
        let graph = self.graph(lower.module)?;
        let record = |operands, expression, is_address| {
            Some(Record { variable, inlined_at, expression, operands, is_address, position })
        };
        // A variable that the optimizer has left in memory is best looked for there.
        if let Operand::Value(address) = operand(graph.get(stored.0), lower)
            && lower.function[address].op == Op::Slot
        {
            let assigned = graph.get(expression)?.words();
            let fragment = &assigned[tenonc_ir::debug::split_fragment(&assigned).0.len()..];
            let words = graph.get(stored.1)?.words().into_iter().chain(fragment.iter().copied());
            let fields = words.map(|word| (Key::Item, tenonc_ir::debug::Field::Number(word)));
            return record(smallvec![Operand::Value(address)], self.info.nodes.add(Kind::Expression, fields), true);
        }
        let operands: SmallVec<_> = match graph.get(statement.value) {
            Some(list) if list.kind() == Kind::List => list.items().map(|item| operand(item, lower)).collect(),
            single => smallvec![operand(single, lower)],
        };
        record(operands, expression, is_address)
    }
}

fn operand(node: Option<Node<'_>>, lower: &Lowering<'_>) -> Operand {
    match node.and_then(|node| Some((node.kind(), node.number(Key::Value)?))) {
        Some((Kind::Number, number)) => Operand::Constant(number),
        Some((Kind::Local, local)) => lower.state.defined(local as u32).map_or(Operand::Unknown, Operand::Value),
        _ => Operand::Unknown,
    }
}

/// What a debugger should see of a scalar constant: an integer is sign-extended, except that `true` is 1.
pub fn constant_bits(ty: tenonc_ir::Type, bits: u64) -> u64 {
    let is_signed = ty.is_int() && (2..64).contains(&ty.bits());
    if is_signed { tenonc_ir::eval::signed(bits.into(), ty.bits()) as u64 } else { bits }
}

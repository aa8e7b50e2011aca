//! A function as its author knows it: the instructions of its text, or for bitcode those of Tenon's own listing.

use rustc_hash::FxHashMap;
use tenonc_ir::{Block, Function, Module, Name, Op, SlotId, Table, Type, Value};

use super::report::Statement;

pub struct Source<'a> {
    module: &'a Module,
    pub function: &'a Function,
    pub statements: Vec<Statement>,
    /// The parameters, then the result of each statement that has one, with the statement's position.
    pub results: Vec<(String, Value, Option<usize>)>,
    positions: Table<Value, Option<usize>>,
    names: FxHashMap<Value, String>,
    block_names: FxHashMap<Block, String>,
    slots: FxHashMap<SlotId, Value>,
}

impl<'a> Source<'a> {
    pub fn new(module: &'a Module, function: &'a Function) -> Self {
        let slots = function.values.iter().filter(|(_, inst)| inst.op == Op::Slot);
        let mut source = Self {
            module,
            function,
            statements: Vec::new(),
            results: Vec::new(),
            positions: function.values.keys().map(|_| None).collect(),
            names: function.source.names.iter().map(|(value, name)| (*value, local(name))).collect(),
            block_names: function.source.block_names.iter().map(|(block, name)| (*block, local(name))).collect(),
            slots: slots.map(|(value, inst)| (inst.slot(), value)).collect(),
        };
        source.results = function.params(Block::ENTRY).iter().map(|&param| (source.name(param), param, None)).collect();
        if function.source.statements.is_empty() {
            source.list()
        } else {
            source.quote()
        }
        source
    }

    /// Takes the statements from the text.
    fn quote(&mut self) {
        let mut start = self.results.len() as u32;
        for (position, written) in self.function.source.statements.iter().enumerate() {
            (start..written.end.0).for_each(|value| self.positions[Value(value)] = Some(position));
            start = written.end.0;
            let text = written.text.to_string().lines().map(str::trim).collect::<Vec<_>>().join("\n");
            let block = self.block_name(written.block);
            self.statements.push(Statement { text, line: Some(written.line), block, ..Statement::default() });
            self.results
                .extend(written.result.as_ref().map(|(name, value)| (name.to_string(), *value, Some(position))));
        }
    }

    /// Makes up a statement for each slot, phi and instruction.
    fn list(&mut self) {
        let function = self.function;
        let values = self.names.iter().map(|(&value, name)| (self.own_name(value), name.clone()));
        let blocks = self.block_names.iter().map(|(block, name)| (block.to_string(), name.clone()));
        let renamed: FxHashMap<_, _> = values.chain(blocks).collect();
        let rename = |piece: &str| {
            let word = piece.trim_end_matches(SEPARATORS);
            renamed.get(word).map_or_else(|| piece.to_owned(), |name| piece.replacen(word, name, 1))
        };
        for (id, slot) in function.slots.iter() {
            if let Some(&value) = self.slots.get(&id) {
                let text = format!("{}: ptr = slot of {} bytes, align {}", self.name(value), slot.size, slot.align);
                self.add(Block::ENTRY, value, text);
            }
        }
        for block in function.blocks() {
            let phis = function.params(block).iter().copied().filter(|_| block != Block::ENTRY);
            for value in phis.chain(function.insts(block)) {
                let text = function.display_inst(self.module, value).to_string();
                self.add(block, value, text.split_inclusive(SEPARATORS).map(rename).collect());
            }
        }
    }

    fn add(&mut self, block: Block, value: Value, text: String) {
        self.positions[value] = Some(self.statements.len());
        self.statements.push(Statement { text, block: self.block_name(block), ..Statement::default() });
        if self.function.ty(value) != Type::VOID {
            self.results.push((self.name(value), value, self.positions[value]));
        }
    }

    /// The position of the statement that a value was made for.
    pub fn position(&self, value: Value) -> Option<usize> {
        self.positions.get(value).copied().flatten()
    }

    /// The `alloca` that a slot is.
    pub fn slot_name(&self, slot: SlotId) -> Option<String> {
        self.slots.get(&slot).map(|&value| self.name(value))
    }

    pub fn name(&self, value: Value) -> String {
        self.names.get(&value).cloned().unwrap_or_else(|| self.own_name(value))
    }

    /// What Tenon's listing calls a value.
    fn own_name(&self, value: Value) -> String {
        let inst = &self.function[value];
        match inst.op {
            Op::Slot => inst.slot().to_string(),
            Op::Symbol => match inst.symbol() {
                (symbol, 0) => format!("@{}", self.module.symbols[symbol].name),
                (symbol, offset) => format!("@{}{offset:+}", self.module.symbols[symbol].name),
            },
            op if op.is_constant() => "a constant".to_owned(),
            _ => value.to_string(),
        }
    }

    fn block_name(&self, block: Block) -> String {
        self.block_names.get(&block).map_or_else(|| block.to_string(), |name| name[1..].to_owned())
    }

    /// A phrase for use in a sentence: "the store to %x at line 12".
    pub fn describe(&self, value: Value) -> String {
        let Some(inst) = self.function.values.get(value) else { return "code that the compiler added".to_owned() };
        let first = || self.name(self.function.arg(value, 0));
        let line = self.position(value).and_then(|position| self.statements[position].line);
        let what = match inst.op {
            Op::Param if inst.block == Block::ENTRY => format!("the parameter {}", self.name(value)),
            Op::Load => format!("the load from {}", first()),
            Op::Store => format!("the store to {}", first()),
            Op::Return => "the return".to_owned(),
            Op::Call => format!("the call to {}", first()),
            _ if inst.ty != Type::VOID && (line.is_none() || self.names.contains_key(&value)) => self.name(value),
            op => format!("the `{op}`"),
        };
        line.map_or(what.clone(), |line| format!("{what} at line {line}"))
    }
}

/// What may follow a name in a listing.
const SEPARATORS: [char; 5] = [' ', ',', ':', '(', ')'];

/// A local name as LLVM writes it.
fn local(name: &Name) -> String {
    let is_bare = name.0.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-$._".contains(byte));
    if is_bare { format!("%{name}") } else { format!("%\"{name}\"") }
}

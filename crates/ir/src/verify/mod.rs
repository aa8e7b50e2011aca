//! Checks that a function is well formed, as read or in legal form, so that passes can trust it.
//!
//! This file checks blocks, edges and that definitions dominate their uses; `signatures` checks each operation's types.

mod signatures;

use crate::cfg::Cfg;
use crate::{Block, Error, Function, Module, Op, Result, Table, Type, Value, bail};

pub fn verify(module: &Module, function: &Function) -> Result<()> {
    let mut verifier = Verifier {
        module,
        function,
        cfg: Cfg::default(),
        ranks: function.values.keys().map(|_| UNPLACED).collect(),
        entrances: Table::default(),
    };
    if function.block_count() == 0 {
        bail!("a function body needs at least one block");
    }
    function.blocks().try_for_each(|block| verifier.check_structure(block))?;
    verifier.check_entry()?;
    verifier.cfg.compute_ir(function);
    verifier.count_entrances();
    for block in function.blocks() {
        for value in function.insts(block) {
            verifier.check_inst(block, value).map_err(|error| error.at(function[value].origin))?;
        }
    }
    Ok(())
}

const UNPLACED: u32 = u32::MAX;

struct Verifier<'a> {
    module: &'a Module,
    function: &'a Function,
    cfg: Cfg,
    /// An instruction's place in its block, from 1; 0 for a parameter, and for a constant that has been checked.
    ranks: Table<Value, u32>,
    /// How many edges lead to a block from others that it does not dominate.
    entrances: Table<Block, u32>,
}

impl Verifier<'_> {
    fn check_structure(&mut self, block: Block) -> Result<()> {
        let function = self.function;
        for (position, &param) in function.params(block).iter().enumerate() {
            let inst = &function[param];
            if inst.op != Op::Param || inst.block != block || inst.imm != position as u64 {
                return Err(Error::new(format!("{param} is not parameter {position} of {block}")).at(inst.origin));
            }
            self.ranks[param] = 0;
        }
        let Some(last) = function.last(block) else { bail!("{} is empty", self.block_name(block)) };
        for (value, rank) in function.insts(block).zip(1..) {
            let inst = &function[value];
            let fault = if inst.block != block || self.ranks[value] != UNPLACED {
                "is in two places"
            } else if inst.op.is_constant() || inst.op == Op::Param {
                "cannot be in a block"
            } else if inst.op.is_terminator() && value != last {
                "must end its block"
            } else if !inst.op.is_terminator() && value == last {
                "ends a block, but is not a terminator"
            } else {
                self.ranks[value] = rank;
                continue;
            };
            return Err(Error::new(format!("`{}` {fault}", inst.op)).at(inst.origin));
        }
        self.check_edge_targets(block, last).map_err(|error| error.at(function[last].origin))
    }

    fn check_edge_targets(&self, block: Block, terminator: Value) -> Result<()> {
        let function = self.function;
        let (op, edges) = (function[terminator].op, function.edges(block));
        let fits = match op {
            Op::Jump => edges.len() == 1,
            Op::Branch | Op::LoopEnd | Op::Invoke => edges.len() == 2,
            Op::Switch => edges.len() == function.args(terminator).len(),
            Op::JumpTable => function.jump_table(terminator).iter().all(|&edge| (edge as usize) < edges.len()),
            Op::CallBranch => !edges.is_empty(),
            Op::IndirectBranch => true,
            _ => edges.is_empty(),
        };
        if !fits {
            bail!("this `{op}` cannot have {} successors", edges.len());
        }
        for edge in edges {
            if edge.target.index() >= function.block_count() {
                bail!("`{op}` leads to a block that does not exist");
            }
            if edge.target == Block::ENTRY {
                bail!("the entry block cannot be the target of a branch");
            }
        }
        Ok(())
    }

    fn check_entry(&self) -> Result<()> {
        let function = self.function;
        let types = function.params(Block::ENTRY).iter().map(|&param| function.ty(param));
        if !types.eq(function.signature.params.iter().map(|param| param.ty)) {
            bail!("the parameters of the entry block are not those of the function");
        }
        Ok(())
    }

    fn count_entrances(&mut self) {
        let cfg = &self.cfg;
        let count =
            |block: Block| cfg.predecessors(block).iter().filter(|from| !cfg.dominates(block, from.block)).count();
        self.entrances = self.function.blocks().map(|block| count(block) as u32).collect();
    }

    fn check_inst(&mut self, block: Block, value: Value) -> Result<()> {
        let function = self.function;
        for &arg in function.args(value) {
            self.check_use(arg, block, self.ranks[value])?;
        }
        signatures::check(self.module, function, value)?;
        if !function[value].op.is_terminator() {
            return Ok(());
        }
        for (position, edge) in function.edges(block).iter().enumerate() {
            let (args, params) = (function.edge_args(edge), function.params(edge.target));
            if args.len() != params.len() {
                let target = self.block_name(edge.target);
                bail!("{target} takes {} values from each predecessor, but gets {} here", params.len(), args.len());
            }
            for (&arg, &param) in args.iter().zip(params) {
                let is_own_result = arg == value && (position == 0 || function[value].op == Op::CallBranch);
                if !is_own_result {
                    self.check_use(arg, block, self.ranks[value]).map_err(|error| error.at(function[param].origin))?;
                }
                let (given, expected) = (function.ty(arg), function.ty(param));
                if given != expected || given == Type::VOID {
                    let message = format!("a phi of type {expected} gets a value of type {given}");
                    return Err(Error::new(message).at(function[param].origin));
                }
            }
        }
        Ok(())
    }

    fn check_use(&mut self, value: Value, block: Block, rank: u32) -> Result<()> {
        let Some(inst) = self.function.values.get(value) else { bail!("an operand is missing") };
        if inst.block.is_none() {
            return self.check_constant(value);
        }
        if self.ranks[value] == UNPLACED {
            bail!("{} is used, but is in no block", self.value_name(value));
        }
        let is_available = if inst.block == block {
            self.ranks[value] < rank
        } else if inst.op == Op::Invoke && inst.ty != Type::VOID {
            // The result exists only beyond the normal edge.
            let normal = self.function.edges(inst.block)[0].target;
            self.entrances[normal] == 1 && self.cfg.dominates(inst.block, normal) && self.cfg.dominates(normal, block)
        } else {
            self.cfg.dominates(inst.block, block)
        };
        if !is_available && self.cfg.is_reachable(block) {
            bail!("the definition of {} does not dominate this use", self.value_name(value));
        }
        Ok(())
    }

    /// The recursion is bounded: a member's type is nested less deeply than its aggregate's.
    fn check_constant(&mut self, value: Value) -> Result<()> {
        let function = self.function;
        if self.ranks[value] == 0 {
            return Ok(());
        }
        let op = function[value].op;
        let is_floating = |&arg: &Value| function.values.get(arg).is_some_and(|inst| inst.block.is_none());
        let may_float = op.is_constant() || matches!(op, Op::Vector | Op::Aggregate);
        if !may_float || !function.args(value).iter().all(is_floating) {
            bail!("{} is used, but is in no block", self.value_name(value));
        }
        signatures::check(self.module, function, value)?;
        self.ranks[value] = 0;
        function.args(value).iter().try_for_each(|&arg| self.check_constant(arg))
    }

    fn value_name(&self, value: Value) -> String {
        let name = self.function.source.names.iter().find(|entry| entry.0 == value);
        name.map_or_else(|| value.to_string(), |entry| format!("`%{}`", entry.1))
    }

    fn block_name(&self, block: Block) -> String {
        let name = self.function.source.block_names.iter().find(|entry| entry.0 == block);
        name.map_or_else(|| block.to_string(), |entry| format!("block `%{}`", entry.1))
    }
}

//! Terminators, and the turning of phis into block parameters and edge arguments.

use smallvec::SmallVec;
use tenonc_ir::{Block, EdgeId, Error, Flags, Label, Op, Result, Span, Table, Type, Value, bail};

use super::Lowering;
use crate::types;

/// A select is lopsided if one of its weights is more than this many times the other.
const LOPSIDED: u64 = 99;

/// What a phi takes from one predecessor.
#[derive(Clone, Copy)]
pub enum Incoming {
    Value(Value),
    /// A local that is not defined yet.
    Local(u32),
}

#[derive(Default)]
pub struct Phis {
    /// Those of one block are neighbours.
    params: Vec<Value>,
    /// For each of `params`, its part of `incoming`.
    lists: Vec<Span>,
    incoming: Vec<(Block, Incoming)>,
    /// For each block with phis, the last edge to it, from which `arrivals` leads to the others.
    last_arrival: Table<Block, EdgeId>,
    /// Where an edge comes from, and the previous edge with the same target.
    arrivals: Table<EdgeId, (Block, EdgeId)>,
    /// For each predecessor of the block at hand, one of its edges to it.
    edge_from: Table<Block, EdgeId>,
}

impl Phis {
    pub fn clear(&mut self) {
        self.params.clear();
        self.lists.clear();
        self.incoming.clear();
    }
}

impl Lowering<'_> {
    /// Starts a phi, to which [`Self::add_incoming`] then adds.
    #[inline]
    pub fn phi(&mut self, ty: Type) -> Result<Value> {
        let block = self.state.block;
        if block == Block::ENTRY || self.function.first(block).is_some() {
            bail!("a phi must stand at the start of a block other than the entry");
        }
        if ty == Type::VOID {
            bail!("a phi cannot have type void");
        }
        let param = self.function.create(Op::Param, ty, &[], 0);
        self.function[param].block = block;
        let phis = &mut self.state.phis;
        phis.params.push(param);
        phis.lists.push(Span { start: phis.incoming.len() as u32, len: 0 });
        Ok(param)
    }

    #[inline]
    pub fn add_incoming(&mut self, from: Block, incoming: Incoming) {
        let phis = &mut self.state.phis;
        if let Some(list) = phis.lists.last_mut() {
            list.push(&mut phis.incoming, (from, incoming));
        }
    }

    /// Adds the next edge of the block's terminator.
    #[inline]
    pub fn edge(&mut self, target: Block) -> Result<()> {
        if target == Block::ENTRY {
            bail!("the entry block cannot be the target of a branch");
        }
        self.function.add_edge(self.state.block, target, &[], 0);
        Ok(())
    }

    #[inline]
    pub fn jump(&mut self, target: Block) -> Result<Value> {
        self.edge(target)?;
        Ok(self.emit(Op::Jump, Type::VOID, &[], 0))
    }

    #[inline]
    pub fn branch(&mut self, condition: Value, if_true: Block, if_false: Block) -> Result<Value> {
        types::expect(self.ty(condition), Type::I1)?;
        self.edge(if_true)?;
        self.edge(if_false)?;
        Ok(self.emit(Op::Branch, Type::VOID, &[condition], 0))
    }

    /// The edges have been added.
    pub fn switch(&mut self, value_and_cases: &[Value]) -> Result<Value> {
        let value = value_and_cases[0];
        self.expect_int(value)?;
        for &case in &value_and_cases[1..] {
            types::expect(self.ty(case), self.ty(value))?;
            if !matches!(self.function[case].op, Op::Const | Op::WideConst) {
                bail!("the cases of a `switch` must be constant integers");
            }
        }
        let mut cases: SmallVec<[_; 16]> = value_and_cases[1..].iter().map(|&case| self.function.words(case)).collect();
        cases.sort_unstable();
        if cases.windows(2).any(|pair| pair[0] == pair[1]) {
            bail!("this `switch` has the same case twice");
        }
        drop(cases);
        Ok(self.emit(Op::Switch, Type::VOID, value_and_cases, 0))
    }

    /// The edges have been added.
    pub fn indirect_branch(&mut self, address: Value) -> Result<Value> {
        self.address_space(address)?;
        for edge in self.function.edge_ids(self.state.block) {
            self.label_block(Label(self.function[edge].target.0))?;
        }
        Ok(match self.function.edges(self.state.block) {
            [] => self.unreachable(),
            _ => self.emit(Op::IndirectBranch, Type::VOID, &[address], 0),
        })
    }

    pub fn ret(&mut self, value: Option<Value>) -> Result<Value> {
        let expected = self.function.signature.results.first().map_or(Type::VOID, |result| result.ty);
        types::expect(value.map_or(Type::VOID, |value| self.ty(value)), expected)?;
        Ok(self.emit(Op::Return, Type::VOID, value.as_slice(), 0))
    }

    pub fn unreachable(&mut self) -> Value {
        self.emit(Op::Unreachable, Type::VOID, &[], 0)
    }

    pub fn resume(&mut self, exception: Value) -> Value {
        self.emit(Op::Resume, Type::VOID, &[exception], 0)
    }

    pub fn landing_pad(&mut self, ty: Type, is_cleanup: bool, clauses: &[Value]) -> Result<Value> {
        if !types::is_sized(ty) {
            bail!("a `landingpad` of type {ty} is not supported");
        }
        Ok(self.emit(Op::LandingPad, ty, clauses, is_cleanup.into()))
    }

    pub fn mark_null_check(&mut self, branch: Value) {
        if self.function[branch].op == Op::Branch {
            self.function[branch].flags |= Flags::NULL_CHECK;
        }
    }

    pub fn mark_unpredictable(&mut self, choice: Value) {
        if matches!(self.function[choice].op, Op::Branch | Op::Select) {
            self.function[choice].flags |= Flags::UNPREDICTABLE;
        }
    }

    /// Notes `branch_weights`, if there is one for each edge of a terminator or each arm of a select.
    pub fn set_weights(&mut self, instruction: Value, weights: &[u64]) {
        let inst = self.function[instruction];
        if let (Op::Select, &[if_true, if_false]) = (inst.op, weights) {
            let flags = &mut self.function[instruction].flags;
            flags.set(Flags::MOSTLY_TRUE, if_true > if_false.saturating_mul(LOPSIDED));
            flags.set(Flags::MOSTLY_FALSE, if_false > if_true.saturating_mul(LOPSIDED));
        }
        if inst.op.is_terminator() && self.function.edges(inst.block).len() == weights.len() {
            for (edge, &weight) in self.function.edges_mut(inst.block).iter_mut().zip(weights) {
                edge.weight = weight.clamp(1, u32::MAX.into()) as u32;
            }
        }
    }

    pub(super) fn pass_phi_arguments(&mut self) -> Result<()> {
        if self.state.phis.params.is_empty() {
            return Ok(());
        }
        let (function, phis) = (&*self.function, &mut self.state.phis);
        phis.last_arrival.reset(function.block_count(), EdgeId::NONE);
        phis.edge_from.reset(function.block_count(), EdgeId::NONE);
        phis.arrivals.reset(function.edge_count(), (Block::NONE, EdgeId::NONE));
        for block in function.blocks() {
            for edge in function.edge_ids(block) {
                phis.arrivals[edge] = (block, std::mem::replace(&mut phis.last_arrival[function[edge].target], edge));
            }
        }
        let mut start = 0;
        while let [first, rest @ ..] = &self.state.phis.params[start..] {
            let block = self.function[*first].block;
            let len = 1 + rest.iter().take_while(|&&param| self.function[param].block == block).count();
            self.pass_arguments_to(block, Span { start: start as u32, len: len as u32 })?;
            start += len;
        }
        Ok(())
    }

    /// `group` is the block's part of the phis.
    fn pass_arguments_to(&mut self, block: Block, group: Span) -> Result<()> {
        let (function, locals) = (&mut *self.function, &self.state.locals);
        let Phis { params, lists, incoming, last_arrival, arrivals, edge_from } = &mut self.state.phis;
        let (params, lists) = (&params[group.range()], &lists[group.range()]);
        let edges = std::iter::successors(last_arrival[block].get(), |&edge| arrivals[edge].1.get());
        let missing = |param: Value| Error::new("a phi lacks an entry for one of the edges to its block").at(param);

        // Checking the counts first keeps what is allocated in proportion to the input.
        let edge_count = edges.clone().count();
        if let Some(short) = lists.iter().position(|list| (list.len as usize) < edge_count) {
            return Err(missing(params[short]));
        }
        function.set_params(block, params);
        for edge in edges.clone() {
            function[edge].args = Span::append(&mut function.operands, std::iter::repeat_n(Value::NONE, params.len()));
            edge_from[arrivals[edge].0] = edge;
        }
        for (position, (&param, list)) in params.iter().zip(lists).enumerate() {
            for &(from, incoming) in &incoming[list.range()] {
                let value = match incoming {
                    Incoming::Value(value) => value,
                    Incoming::Local(local) => (locals.get(local as usize).and_then(|value| value.get()))
                        .ok_or_else(|| super::undefined().at(param))?,
                };
                types::expect(function.ty(value), function.ty(param)).map_err(|error| error.at(param))?;
                let Some(edge) = edge_from[from].get().filter(|&edge| function[edge].target == block) else {
                    return Err(Error::new("a phi has an entry for a block that does not branch to it").at(param));
                };
                let slot = function[edge].args.start as usize + position;
                if std::mem::replace(&mut function.operands[slot], value).get().is_some_and(|other| other != value) {
                    return Err(Error::new("a phi has different values for the same predecessor").at(param));
                }
            }
        }
        for edge in edges {
            let filled = function[edge_from[arrivals[edge].0]].args;
            if let Some(position) = function.operands[filled.range()].iter().position(|arg| arg.is_none()) {
                return Err(missing(params[position]));
            }
            let own = function[edge].args;
            if own != filled {
                function.operands.copy_within(filled.range(), own.start as usize);
            }
        }
        Ok(())
    }
}

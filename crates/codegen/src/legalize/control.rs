//! Blocks and terminators, and the branches and loops that expansions add.

use tenonc_ir::{Block, Edge, EdgeId, Flags, FunctionFlags, Inst, IntPredicate, Op, Operation, Type, Value};

use super::build::Node;
use super::parts::{Upper, is_composite};
use super::{Rebuilder, Values};

/// A region that [`Rebuilder::begin_if`] has opened.
pub(super) struct Conditional {
    skip: EdgeId,
    home: Block,
}

impl Rebuilder<'_> {
    /// `home` is the block of the input at whose end the new block's values are available, or `NONE`.
    fn add_block(&mut self, home: Block) -> Block {
        self.tables.homes.push(home);
        self.output.add_block()
    }

    pub(super) fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let param = self.output.add_param(block, ty);
        self.output[param].origin = self.origin;
        param
    }

    /// A value of any type that the current block receives, in as many parameters as it takes.
    fn receive_in_block(&mut self, ty: Type) -> Value {
        let (part, count) = self.parts_of(ty);
        let parts: Values = (0..count).map(|_| self.add_param(self.block, part)).collect();
        self.assemble(ty, &parts, Upper::Garbage)
    }

    pub(super) fn begin_block(&mut self, source: Block) {
        let input = self.input;
        (self.source, self.block) = (source, self.add_block(source));
        self.tables.blocks[source].start = self.block;
        self.output.set_label(self.block, input.label(source));
        if source == Block::ENTRY {
            self.origin = input.first(source).map_or(Value::NONE, |first| input[first].origin);
            return self.translate_signature();
        }
        for &param in input.params(source) {
            self.origin = input[param].origin;
            let ty = self.plain_type(input.ty(param));
            self.tables.values[param] = if self.is_register(ty) {
                let received = self.add_param(self.block, ty);
                self.output[received].flags = input[param].flags;
                received
            } else {
                self.receive_in_block(ty)
            };
            if ty.is_vector() {
                self.output[self.tables.values[param]].flags = input[param].flags;
            }
        }
    }

    /// Adds an edge to a block of the output.
    fn add_edge(&mut self, target: Block, args: &[Value]) -> EdgeId {
        let parts: Values = args.iter().flat_map(|&arg| self.parts(arg)).collect();
        self.output.add_edge(self.block, target, &parts, 0)
    }

    /// Copies an edge of the input. Its arguments may take instructions, so this comes before the terminator.
    fn translate_edge(&mut self, edge: &Edge, weight: u32) {
        let mut parts = Values::new();
        for &arg in self.input.edge_args(edge) {
            match self.operand_or_undef(arg) {
                value if is_composite(value) => parts.extend(self.parts(value)),
                value => parts.push(value),
            }
        }
        self.tables.blocks[edge.target].is_reached = true;
        let id = self.output.add_edge(self.block, edge.target, &parts, weight);
        self.tables.pending_edges.push(id);
    }

    fn terminate(&mut self, op: Op, args: &[Value]) {
        self.append(op, Type::VOID, args, 0);
    }

    fn jump_along(&mut self, edge: &Edge) {
        self.translate_edge(edge, 0);
        self.terminate(Op::Jump, &[]);
    }

    #[inline(never)]
    pub(super) fn translate_terminator(&mut self, value: Value) {
        let input = self.input;
        let (op, edges) = (input[value].op, input.edges(self.source));
        match op {
            Op::Jump => self.jump_along(&edges[0]),
            // Its call has had the other edge.
            Op::Invoke if input.args(value).is_empty() => self.jump_along(&edges[0]),
            Op::Branch => {
                let mut condition = self.operand(input.arg(value, 0));
                let mut edges = [&edges[0], &edges[1]];
                if let Some(holds) = self.literal(condition).filter(|_| self.folds_branches) {
                    return self.jump_along(edges[usize::from(holds == 0)]);
                }
                if let Some((negated, _)) = self.with_literal(Op::Xor, condition) {
                    condition = negated;
                    edges.reverse();
                }
                edges.iter().for_each(|edge| self.translate_edge(edge, edge.weight));
                let branch = self.append(op, Type::VOID, &[condition], 0);
                self.output[branch].flags = self.branch_flags(input[value].flags);
            }
            Op::Switch => match self.outcomes_of_ordering(input.args(value), edges) {
                Some(outcomes) => self.branch_on_ordering(input.arg(value, 0), outcomes),
                None => self.translate_switch(input.args(value), edges),
            },
            Op::IndirectBranch => self.translate_indirect_branch(input.arg(value, 0), edges),
            Op::JumpTable => {
                let index = self.operand(input.arg(value, 0));
                let table = self.output.add_indices(input.jump_table(value).iter().copied());
                edges.iter().for_each(|edge| self.translate_edge(edge, edge.weight));
                self.append(op, Type::VOID, &[index], table);
            }
            Op::CallBranch => {
                edges.iter().for_each(|edge| self.translate_edge(edge, edge.weight));
                self.terminate(op, &[]);
            }
            Op::Return => self.translate_return(value),
            Op::Unreachable => self.terminate(op, &[]),
            _ => {
                self.fail(Type::VOID, format!("`{op}` is not supported"));
            }
        }
    }

    /// Gives the block, which a call has just ended, the edges of the input's, and goes on along the first.
    pub(super) fn continue_after_call(&mut self) {
        let (edges, next) = (self.input.edges(self.source), self.add_block(Block::NONE));
        self.output.add_edge(self.block, next, &[], edges[0].weight);
        edges[1..].iter().for_each(|edge| self.translate_edge(edge, edge.weight));
        self.block = next;
    }

    /// The mark of a null check stays only where it is asked to have an effect.
    #[inline]
    fn branch_flags(&self, flags: Flags) -> Flags {
        let info = || self.context.module.symbols.get(self.input.symbol)?.function();
        let is_ignored = flags.contains(Flags::NULL_CHECK)
            && !info().is_some_and(|info| info.flags.contains(FunctionFlags::IMPLICIT_NULL_CHECKS));
        if is_ignored { flags - Flags::NULL_CHECK } else { flags }
    }

    fn translate_switch(&mut self, args: &[Value], edges: &[Edge]) {
        let mut args: Values = args.iter().map(|&arg| self.operand(arg)).collect();
        let ty = self.ty(args[0]);
        if let Some(known) = self.known_bits(args[0]).filter(|_| self.folds_branches) {
            let case = (1..args.len()).find(|&case| self.known_bits(args[case]) == Some(known));
            return self.jump_along(&edges[case.unwrap_or(0)]);
        }
        // What the switch becomes later must be legal too.
        let mut candidates = self.ints.wider_than(ty.bits().max(2) - 1);
        let has_compares = |wider: &Type| {
            let compare = |predicate: IntPredicate| Operation::new(Op::ICmp, Type::I1, predicate as u64, |_| *wider);
            self.covers(compare(IntPredicate::Eq)) || self.covers(compare(IntPredicate::Ne))
        };
        let Some(wider) = candidates.find(has_compares) else {
            return self.compare_in_turn(args[0], &args[1..], &edges[1..], &edges[0]);
        };
        let extension = if self.extends_by_sign(ty, wider) { Op::SExt } else { Op::ZExt };
        args.iter_mut().for_each(|arg| *arg = self.cast(extension, wider, *arg));
        edges.iter().for_each(|edge| self.translate_edge(edge, edge.weight));
        self.terminate(Op::Switch, &args);
    }

    /// Where a switch on a three-way comparison goes for less, equal and greater.
    fn outcomes_of_ordering<'e>(&self, args: &[Value], edges: &'e [Edge]) -> Option<[&'e Edge; 3]> {
        let (input, Inst { op, ty, block, .. }) = (self.input, self.input[args[0]]);
        let applies = matches!(op, Op::SCompare | Op::UCompare) && block == self.source && ty.bits() <= 64;
        (applies && self.context.optimize && self.folds_branches).then(|| {
            [u64::MAX >> (64 - ty.bits()), 0, 1].map(|outcome| {
                &edges[(1..args.len()).find(|&case| input.as_unsigned(args[case]) == Some(outcome)).unwrap_or(0)]
            })
        })
    }

    fn branch_on_ordering(&mut self, ordering: Value, [less, equal, greater]: [&Edge; 3]) {
        use IntPredicate::*;
        let input = self.input;
        let [a, b] = [0, 1].map(|position| self.operand(input.arg(ordering, position)));
        let [is_less, is_greater] = if input[ordering].op == Op::SCompare { [Slt, Sgt] } else { [Ult, Ugt] };
        let same = |x: &Edge, y: &Edge| x.target == y.target && input.edge_args(x) == input.edge_args(y);
        let both = |x: &Edge, y: &Edge| x.weight.saturating_add(if std::ptr::eq(x, y) { 0 } else { y.weight });
        let (predicate, taken, other, weight) = match (same(less, equal), same(equal, greater)) {
            (true, true) => return self.jump_along(equal),
            (true, false) => (is_greater, greater, less, both(less, equal)),
            (false, true) => (is_less, less, greater, both(equal, greater)),
            _ if same(less, greater) => (Eq, equal, less, both(less, greater)),
            _ => {
                self.leave_if_equal(a, b, equal, [equal.weight, both(less, greater)]);
                (is_less, less, greater, greater.weight)
            }
        };
        let holds = self.icmp(predicate, a, b);
        self.translate_edge(taken, taken.weight);
        self.translate_edge(other, weight);
        self.terminate(Op::Branch, &[holds]);
    }

    /// An edge from an indirect branch cannot be split, so no block may have two of them.
    fn translate_indirect_branch(&mut self, address: Value, edges: &[Edge]) {
        let address = self.operand(address);
        let Some((last, others)) = edges.split_last() else { return self.terminate(Op::Unreachable, &[]) };
        if edges.iter().any(|edge| self.tables.blocks[edge.target].has_indirect_predecessor) {
            let (input, ty) = (self.input, self.ty(address));
            let address_of = |edge: &Edge| match input.label(edge.target) {
                Some(label) => self.intern(Op::BlockAddress, ty, &[], Inst::block_address_imm(input.symbol, label)),
                None => self.int(ty, 0),
            };
            let addresses: Values = others.iter().map(address_of).collect();
            return self.compare_in_turn(address, &addresses, others, last);
        }
        for edge in edges {
            if !std::mem::replace(&mut self.tables.blocks[edge.target].has_indirect_predecessor, true) {
                self.translate_edge(edge, edge.weight);
            }
        }
        self.terminate(Op::IndirectBranch, &[address]);
    }

    fn compare_in_turn(&mut self, value: Value, cases: &[Value], edges: &[Edge], default: &Edge) {
        for (&case, edge) in cases.iter().zip(edges) {
            self.leave_if_equal(value, case, edge, [0, 0]);
        }
        self.jump_along(default);
    }

    /// Goes on in a new block. The weights are those of leaving and of staying.
    fn leave_if_equal(&mut self, a: Value, b: Value, edge: &Edge, weights: [u32; 2]) {
        let matches = self.icmp(IntPredicate::Eq, a, b);
        self.translate_edge(edge, weights[0]);
        let next = self.add_block(Block::NONE);
        self.output.add_edge(self.block, next, &[], weights[1]);
        self.terminate(Op::Branch, &[matches]);
        self.block = next;
    }

    /// A block that runs whenever the current one does.
    fn add_following_block(&mut self) -> Block {
        self.add_block(self.tables.homes[self.block])
    }

    pub(super) fn select_by_branch(&mut self, node: Node) -> Value {
        let [condition, if_true, if_false] = node.args;
        let (side, join) = (self.add_block(Block::NONE), self.add_following_block());
        self.add_edge(side, &[]);
        self.add_edge(join, &[if_false]);
        self.terminate(Op::Branch, &[condition]);
        self.block = side;
        self.add_edge(join, &[if_true]);
        self.terminate(Op::Jump, &[]);
        self.block = join;
        self.add_param(join, node.ty)
    }

    /// What is built from here to [`Self::end_if`] runs only if `condition` holds.
    pub(super) fn begin_if(&mut self, condition: Value) -> Conditional {
        let (home, body) = (self.tables.homes[self.block], self.add_block(Block::NONE));
        self.add_edge(body, &[]);
        let skip = self.add_edge(Block::NONE, &[]);
        self.terminate(Op::Branch, &[condition]);
        self.block = body;
        Conditional { skip, home }
    }

    pub(super) fn end_if(&mut self, Conditional { skip, home }: Conditional) {
        let join = self.add_block(home);
        self.output[skip].target = join;
        self.add_edge(join, &[]);
        self.terminate(Op::Jump, &[]);
        self.block = join;
    }

    /// Enters a loop that runs at least once. Gives its head, and the values that it carries.
    pub(super) fn begin_loop(&mut self, initial: &[Value]) -> (Block, Values) {
        let head = self.add_following_block();
        self.add_edge(head, initial);
        self.terminate(Op::Jump, &[]);
        self.block = head;
        (head, initial.iter().map(|&value| self.receive_in_block(self.ty(value))).collect())
    }

    pub(super) fn end_loop(&mut self, head: Block, again: Value, next: &[Value]) {
        let exit = self.add_following_block();
        self.add_edge(head, next);
        self.add_edge(exit, &[]);
        self.terminate(Op::Branch, &[again]);
        self.block = exit;
    }
}

//! Writes an instruction's semantics out as ordinary IR.
//!
//! State becomes a weak variable and an opaque value a call, under the names that the trap runtime uses too.

use rustc_hash::FxHashMap;
use tenonc_ir::{
    Access, Builder, CallFlags, CallSite, Data, Error, Function, FunctionInfo, Linkage, Module, Op, Ordering, Param,
    ParamFlags, Result, Signature, Span, Symbol, SymbolId, SymbolKind, TlsModel, Type, Value, Variable, bail,
};
use tenonc_isa::{
    Action, Externals, Isa, Lane, NodeId, NodeKind, OpaqueFunction, Opcode, OperandKind, Plan, StateId, Statement,
};

use super::arithmetic;

/// What `--expand` needs for one module.
pub struct Expander<'a> {
    isa: &'a Isa,
    first_extension: usize,
    externals: Externals,
    has_threads: bool,
    plans: FxHashMap<Opcode, Plan>,
    states: FxHashMap<StateId, SymbolId>,
    /// By their positions in [`Externals::functions`].
    functions: FxHashMap<usize, SymbolId>,
    pub(super) warnings: Vec<Error>,
}

impl<'a> Expander<'a> {
    /// Expands what `isa` has and `base` has not. State is thread-local if the system `has_threads`.
    pub fn new(base: &Isa, isa: &'a Isa, has_threads: bool) -> Result<Self> {
        let (first_extension, externals) = (base.instructions.len(), Externals::new(base, isa)?);
        let (plans, states, functions, warnings) = Default::default();
        Ok(Self { isa, first_extension, externals, has_threads, plans, states, functions, warnings })
    }

    pub(super) fn expands(&self, opcode: Opcode) -> bool {
        self.plans.contains_key(&opcode)
    }

    /// Plans an instruction, and gives the module the symbols that it needs.
    pub(super) fn add(&mut self, module: &mut Module, opcode: Opcode) -> Result<()> {
        if opcode.index() < self.first_extension || self.expands(opcode) {
            return Ok(());
        }
        let (isa, name) = (self.isa, self.isa.instruction_name(opcode));
        // No IR can see the flags that an intrinsic leaves.
        let sets_flag = |it: &Statement| matches!(*it, Statement::SetState(state, _) if isa.flags >> state.0 & 1 != 0 && self.externals.state(state).is_none());
        let plan = Plan::new(&isa.semantics[opcode], |statement| !sets_flag(statement));
        self.plans.insert(opcode, plan.map_err(|error| error.with_place(format!("in `{name}`")))?);

        let used = isa[opcode].reads | isa[opcode].writes;
        for (state, symbol) in self.externals.states.iter().filter(|(state, _)| used >> state.0 & 1 != 0) {
            let ty = Externals::c_type(isa.states[*state].ty);
            self.states.insert(*state, define_state(module, symbol, ty, self.has_threads)?);
        }
        for (index, function) in self.externals.functions.iter().enumerate().filter(|(_, it)| it.opcode == opcode) {
            let info = FunctionInfo { signature: signature(function), ..FunctionInfo::default() };
            let symbol = module.add_symbol(Symbol::new((&function.name).into(), SymbolKind::Function(info)));
            if symbol.is_ok() {
                let warning = Error::new(format!("`{name}` is opaque, so its expansion calls `{}`", function.name));
                self.warnings.push(warning.with_help("link in a function of that name; `tenonc header` declares it"));
            }
            self.functions.insert(index, symbol.unwrap_or_else(|existing| existing));
        }
        Ok(())
    }

    /// Inserts the instruction's work before `call`, and gives its results.
    pub(super) fn expand(
        &self,
        opcode: Opcode,
        function: &mut Function,
        call: Value,
        inputs: &[Value],
    ) -> Result<Vec<Value>> {
        let (instruction, plan) = (&self.isa[opcode], &self.plans[&opcode]);
        let mut operands = vec![Value::NONE; instruction.operands.len()];
        instruction.inputs().zip(inputs).for_each(|(index, &input)| operands[index] = input);
        let mut expansion =
            Expansion { expander: self, opcode, plan, operands, values: vec![Value::NONE; plan.nodes.len()] };
        for &action in &plan.actions {
            match action {
                Action::Compute(id) => {
                    expansion.values[id.index()] = expansion.compute(&mut Builder::before(function, call), id)?;
                }
                Action::TrapIf(id) => trap_if(function, call, expansion.values[id.index()]),
            }
        }
        for statement in &plan.statements {
            expansion.assign(&mut Builder::before(function, call), statement)?;
        }
        Ok(instruction.results().map(|index| expansion.operands[index]).collect())
    }
}

/// One use of an instruction.
struct Expansion<'a> {
    expander: &'a Expander<'a>,
    opcode: Opcode,
    plan: &'a Plan,
    /// The inputs, until the results replace them.
    operands: Vec<Value>,
    values: Vec<Value>,
}

impl Expansion<'_> {
    fn compute(&self, builder: &mut Builder<'_>, id: NodeId) -> Result<Value> {
        let (isa, node) = (self.expander.isa, self.plan.node(id));
        let (ty, mut args) = (node.ty, node.args.iter().map(|arg| self.values[arg.index()]).collect::<Vec<_>>());
        Ok(match node.kind {
            NodeKind::Constant(bits) => arithmetic::constant(builder, ty, bits),
            NodeKind::Undefined => arithmetic::constant(builder, ty, 0),
            NodeKind::Operand(index) => match (self.immediate(builder, index), self.operands[usize::from(index)]) {
                (Some(number), _) => arithmetic::constant(builder, ty, number as u128),
                (None, value) if builder.function.ty(value).is_ptr() => builder.cast(Op::PtrToInt, ty, value),
                (None, value) => value,
            },
            NodeKind::State(state) => {
                let (address, held, access) = self.state(builder, state)?;
                let value = builder.load(held, address, access);
                if held == ty { value } else { builder.cast(Op::Trunc, ty, value) }
            }
            NodeKind::Register(register) => return Err(self.beyond_reach(&isa.registers[register].name)),
            NodeKind::Condition(it) => return Err(self.beyond_reach(&format!("flags.{}", isa.conditions[it].names[0]))),
            NodeKind::Opaque | NodeKind::Service(_) => self.opaque(builder, id, args),
            NodeKind::Shuffle(ref lanes) => {
                let source = |&Lane { first, variable, from, width, shift }: &Lane| {
                    let number = if width == 0 { 0 } else { self.immediate(builder, variable).unwrap_or(0) };
                    u32::from(first) + (((number >> from) as u32 & ((1 << width) - 1)) << shift)
                };
                let mask: Vec<u32> = lanes.iter().map(source).collect();
                let mask = builder.function.add_indices(mask);
                builder.inst(Op::Shuffle, ty, &args, mask)
            }
            NodeKind::Op(op, imm) if op.is_pure() => arithmetic::operation(builder, op, imm, ty, &args)?,
            NodeKind::Op(op, mut imm) => {
                if let Some(address) = args.first_mut() {
                    *address = as_pointer(builder, *address);
                }
                if op.has_access() && op != Op::Fence && Access(imm).ordering() != Ordering::NotAtomic {
                    let accessed = args.get(1).map_or(ty, |&stored| builder.function.ty(stored));
                    imm = Access(imm).with_align_log2(accessed.bytes().ilog2()).0;
                }
                builder.inst(op, ty, &args, imm)
            }
        })
    }

    fn assign(&mut self, builder: &mut Builder<'_>, statement: &Statement) -> Result<()> {
        match *statement {
            Statement::SetOperand(index, node) => self.operands[usize::from(index)] = self.values[node.index()],
            Statement::SetState(state, node) => {
                let (address, held, access) = self.state(builder, state)?;
                let value = arithmetic::resize(builder, Op::ZExt, held, self.values[node.index()]);
                builder.store(address, value, access);
            }
            Statement::SetRegister(it, _) => return Err(self.beyond_reach(&self.expander.isa.registers[it].name)),
            _ => bail!("an instruction that jumps cannot be expanded"),
        }
        Ok(())
    }

    fn immediate(&self, builder: &Builder<'_>, index: u8) -> Option<i64> {
        let OperandKind::Immediate(_) = self.expander.isa[self.opcode].operands[usize::from(index)].kind else {
            return None;
        };
        builder.function.as_signed(self.operands[usize::from(index)])
    }

    /// The address of a state's variable, its type, and how to access it.
    fn state(&self, builder: &mut Builder<'_>, state: StateId) -> Result<(Value, Type, Access)> {
        let declared = &self.expander.isa.states[state];
        let &symbol = self.expander.states.get(&state).ok_or_else(|| self.beyond_reach(&declared.name))?;
        let held = Externals::c_type(declared.ty);
        Ok((builder.symbol(Type::PTR, symbol, 0), held, Access::aligned(state_align(held))))
    }

    fn opaque(&self, builder: &mut Builder<'_>, id: NodeId, args: Vec<Value>) -> Value {
        let index = self.expander.externals.function(self.opcode, id).expect("each opaque node has a function");
        let Signature { params, results, .. } = signature(&self.expander.externals.functions[index]);
        let mut passed = vec![builder.symbol(Type::PTR, self.expander.functions[&index], 0)];
        passed.extend(args.into_iter().zip(&params).map(|(arg, param)| match param.ty {
            Type::PTR => as_pointer(builder, arg),
            ty => arithmetic::resize(builder, Op::ZExt, ty, arg),
        }));
        let result = results.first().map_or(Type::VOID, |result| result.ty);
        let site = CallSite {
            fixed_params: params.len() as u32,
            params: Span::append(&mut builder.function.call_params, params),
            results: Span::append(&mut builder.function.call_params, results),
            flags: CallFlags::NO_UNWIND,
            ..CallSite::default()
        };
        let site = builder.function.add_call_site(site);
        let call = builder.inst(Op::Call, result, &passed, site);
        arithmetic::resize(builder, Op::ZExt, self.plan.node(id).ty, call)
    }

    fn beyond_reach(&self, what: &str) -> Error {
        let name = self.expander.isa.instruction_name(self.opcode);
        Error::new(format!("`{name}` cannot be expanded, because IR cannot name `{what}`"))
            .with_help("compile without `--expand`, and link in what `tenonc runtime` writes")
    }
}

pub(super) fn as_pointer(builder: &mut Builder<'_>, address: Value) -> Value {
    let function = &*builder.function;
    match function[address].op {
        Op::PtrToInt if function.ty(function.arg(address, 0)) == Type::PTR => function.arg(address, 0),
        _ => builder.cast(Op::IntToPtr, Type::PTR, address),
    }
}

/// Splits the block before `position`, with a way out to a trap.
fn trap_if(function: &mut Function, position: Value, condition: Value) {
    let (head, origin) = (function[position].block, function[position].origin);
    let (rest, failure) = (function.add_block(), function.add_block());
    let mut next = Some(position);
    while let Some(value) = next {
        next = function.next(value);
        function.remove(value);
        function.append(rest, value);
    }
    for edge in function.edges(head).to_vec() {
        let args = function.edge_args(&edge).to_vec();
        function.add_edge(rest, edge.target, &args, edge.weight);
    }
    function.clear_edges(head);
    let mut builder = Builder::at_end(function, head);
    builder.origin = origin;
    builder.branch(condition, (failure, &[]), (rest, &[]));
    builder.move_to_end(failure);
    builder.inst(Op::Trap, Type::VOID, &[], 0);
    builder.inst(Op::Unreachable, Type::VOID, &[], 0);
}

fn signature(function: &OpaqueFunction) -> Signature {
    let param = |&ty: &Type| match ty {
        Type::I1 => Param { flags: ParamFlags::ZERO_EXTEND, ..Param::new(ty) },
        Type::I8 | Type::I16 | Type::I32 => Param { flags: ParamFlags::SIGN_EXTEND, ..Param::new(ty) },
        _ => Param::new(ty),
    };
    let results = (function.result != Type::VOID).then(|| Param::new(function.result));
    Signature {
        params: function.params.iter().map(param).collect(),
        results: Vec::from_iter(results),
        ..Signature::default()
    }
}

fn state_align(ty: Type) -> u64 {
    u64::from(ty.bytes()).next_power_of_two().min(16)
}

/// The module may declare the variable itself, to look at it, or define it, to give it another first value.
fn define_state(module: &mut Module, name: &str, ty: Type, has_threads: bool) -> Result<SymbolId> {
    let initializer = Some(Data { size: module.types.size(ty), ..Data::default() });
    let mut symbol = Symbol::new(name.into(), SymbolKind::Variable(Variable { ty, is_constant: false, initializer }));
    (symbol.linkage, symbol.align) = (Linkage::Weak, state_align(ty));
    symbol.thread_local = has_threads.then_some(TlsModel::GeneralDynamic);
    module.add_symbol(symbol.clone()).or_else(|id| {
        let own = &module.symbols[id];
        let has_size =
            matches!(&own.kind, SymbolKind::Variable(it) if module.types.size(it.ty) == module.types.size(ty));
        if !has_size || own.thread_local.is_some() != has_threads {
            bail!("`{name}` holds state, so it must be a {} {ty}", if has_threads { "thread-local" } else { "global" });
        }
        if !own.is_defined() {
            module.symbols[id] = symbol;
        }
        Ok(id)
    })
}

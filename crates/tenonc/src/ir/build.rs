//! Makes, replaces and removes instructions, keeping the counts of uses true.

use tenonc_ir::{self as inner, Access, Builder, CallSite, FloatPredicate, IntPredicate, Span};

use super::{Block, Function, Op, Type, Value};

/// Blocks, and where new instructions go. That is the start of the entry block at first.
impl Function<'_> {
    /// A new, empty block with parameters of these types.
    pub fn add_block(&mut self, params: &[Type]) -> Block {
        let block = self.body.add_block();
        for ty in params {
            self.body.add_param(block, ty.0);
        }
        Block(block)
    }

    /// New instructions go at the end of `block` from now on.
    pub fn move_to_end(&mut self, block: Block) {
        self.cursor = (block.0, None);
    }

    /// New instructions go before `instruction` from now on. Messages and `explain` credit them to it.
    pub fn move_before(&mut self, instruction: Value) {
        if self.require_placed(instruction) {
            self.cursor = (self.body[instruction.0].block, Some(instruction.0));
        }
    }

    /// Makes everything that uses `old` use `new`.
    pub fn replace_uses(&mut self, old: Value, new: Value) {
        let (from, to) = (self.type_of(old), self.type_of(new));
        if from != to {
            self.fail(to, format!("a value of type {from} cannot be replaced by one of type {to}"));
            return;
        }
        self.count_uses(Span::default());
        let positions = std::mem::take(&mut self.uses[old.0]);
        positions.iter().for_each(|&position| self.body.operands[position] = new.0);
        self.uses[new.0].extend(positions);
    }

    /// Removes an instruction. By the end of the pass, nothing may use it.
    pub fn remove(&mut self, instruction: Value) {
        if !self.require_placed(instruction) {
            return;
        }
        let inner::Inst { op, block, args, .. } = self.body[instruction.0];
        let mut spans = vec![args];
        if op.is_terminator() {
            spans.extend(self.body.edges(block).iter().map(|edge| edge.args));
            self.body.clear_edges(block);
        }
        for position in spans.into_iter().flat_map(Span::range) {
            let uses = &mut self.uses[self.body.operands[position]];
            if let Some(index) = uses.iter().position(|&other| other == position) {
                uses.swap_remove(index);
            }
        }
        if self.cursor.1 == Some(instruction.0) {
            self.cursor.1 = self.body.next(instruction.0);
        }
        self.body.remove(instruction.0);
    }

    fn require_placed(&mut self, value: Value) -> bool {
        let is_placed = self.block_of(value).is_some() && self.op(value) != Op::Param;
        if !is_placed {
            self.fail(Type::VOID, "a constant, a parameter or a removed instruction has no place in a block".into());
        }
        is_placed
    }

    /// Notes a mistake, and gives a value to go on with.
    fn fail(&mut self, ty: Type, message: String) -> Value {
        self.mistake.get_or_insert(inner::Error::new(message));
        Value(self.body.create(inner::Op::Undef, ty.0, &[], 0))
    }
}

/// Constants, which are in no block.
impl Function<'_> {
    /// An integer of at most 64 bits, from the low bits of `value`.
    pub fn integer(&mut self, ty: Type, value: i64) -> Value {
        if !ty.0.is_int() || ty.0.bits() > 64 {
            return self.fail(ty, format!("{ty} is not an integer of at most 64 bits"));
        }
        Value(self.body.constant(ty.0, value as u64))
    }

    /// The [`Type::F32`] or [`Type::F64`] that is nearest to `value`.
    pub fn float(&mut self, ty: Type, value: f64) -> Value {
        match ty {
            Type::F32 => Value(self.body.constant(ty.0, (value as f32).to_bits().into())),
            Type::F64 => Value(self.body.constant(ty.0, value.to_bits())),
            _ => self.fail(ty, format!("{ty} is neither f32 nor f64")),
        }
    }

    /// The address of one of the module's functions or variables.
    pub fn symbol(&mut self, name: &str) -> Value {
        let Some(symbol) = self.module.find_symbol(name) else {
            return self.fail(Type::PTR, format!("the module has nothing named `{name}`"));
        };
        let ty = inner::Type::pointer(self.module.symbols[symbol].address_space);
        Value(self.body.create(inner::Op::Symbol, ty, &[], inner::Inst::symbol_imm(symbol, 0)))
    }

    /// The address of `size` new bytes in the stack frame.
    pub fn slot(&mut self, size: u32, align: u32) -> Value {
        let slot = inner::Slot { size: size.into(), align: self.aligned(align).align() };
        let slot = self.body.slots.push(slot);
        Value(self.body.create(inner::Op::Slot, inner::Type::PTR, &[], slot.0.into()))
    }
}

/// Instructions.
impl Function<'_> {
    /// Arithmetic, a cast or a `Select`: any operation that its type and arguments describe fully.
    pub fn compute(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        match op.to_inner() {
            Some(own) if own.is_pure() && !own.is_constant() && !matches!(op, Op::ICmp | Op::FCmp) => {
                self.insert(own, ty, args, 0)
            }
            _ => self.fail(ty, format!("`compute` cannot make `Op::{op:?}`")),
        }
    }

    /// An `icmp` or an `fcmp`, according to the arguments. `predicate` is as LLVM spells it: `slt`, `oeq`.
    pub fn compare(&mut self, predicate: &str, left: Value, right: Value) -> Value {
        let compared = self.body.ty(left.0);
        let (op, number) = match compared.element().is_float() {
            true => (inner::Op::FCmp, FloatPredicate::from_name(predicate).map(|known| known as u64)),
            false => (inner::Op::ICmp, IntPredicate::from_name(predicate).map(|known| known as u64)),
        };
        match number {
            Some(number) => self.insert(op, Type(compared.with_element(inner::Type::I1)), &[left, right], number),
            None => self.fail(Type::I1, format!("`{op}` has no predicate `{predicate}`")),
        }
    }

    /// A load that is neither volatile nor atomic. `align` is in bytes.
    pub fn load(&mut self, ty: Type, address: Value, align: u32) -> Value {
        let access = self.access_at(address, align);
        self.insert(inner::Op::Load, ty, &[address], access.0)
    }

    /// A store that is neither volatile nor atomic. `align` is in bytes.
    pub fn store(&mut self, address: Value, value: Value, align: u32) -> Value {
        let access = self.access_at(address, align);
        self.insert(inner::Op::Store, Type::VOID, &[address, value], access.0)
    }

    /// Calls a function that the module declares. A pass may also call any intrinsic that the target or an
    /// extension describes.
    pub fn call(&mut self, name: &str, args: &[Value]) -> Value {
        let module = self.module;
        let Some(callee) = module.find_symbol(name).and_then(|symbol| module.symbols[symbol].function()) else {
            return self.fail(Type::VOID, format!("there is no function or intrinsic named `{name}`"));
        };
        let inner::Signature { params, results, variadic, convention } = &callee.signature;
        let result = results.first().map_or(Type::VOID, |result| Type(result.ty));
        let given: Vec<_> = args.iter().map(|arg| self.body.ty(arg.0)).collect();
        let wanted: Vec<_> = params.iter().map(|param| param.ty).collect();
        if !given.starts_with(&wanted) || given.len() > wanted.len() && !variadic {
            return self.fail(result, format!("`{name}` takes {wanted:?}, but was given {given:?}"));
        }
        let further = given[wanted.len()..].iter().copied().map(inner::Param::new);
        let mut flags = callee.call_flags;
        flags.set(inner::CallFlags::VARIADIC, *variadic);
        let site = CallSite {
            params: Span::append(&mut self.body.call_params, params.iter().copied().chain(further)),
            results: Span::append(&mut self.body.call_params, results.iter().copied()),
            fixed_params: params.len() as u32,
            convention: *convention,
            flags,
            ..CallSite::default()
        };
        let (site, callee) = (self.body.add_call_site(site), self.symbol(name));
        self.insert(inner::Op::Call, result, &[&[callee], args].concat(), site)
    }

    /// A member of a structure, such as one result of an intrinsic that has several.
    pub fn member(&mut self, structure: Value, index: u32) -> Value {
        let ty = self.type_of(structure);
        match self.module.types.member(ty.0, index.into()) {
            Some((member, _)) => self.insert(inner::Op::Extract, Type(member), &[structure], index.into()),
            None => self.fail(ty, format!("a value of type {ty} has no member {index}")),
        }
    }

    /// Ends the block by going to `target`, with a value for each of its parameters.
    pub fn jump(&mut self, target: Block, args: &[Value]) {
        self.add_edge(target, args);
        self.insert(inner::Op::Jump, Type::VOID, &[], 0);
    }

    /// Ends the block by going to one of two, each with a value for each of its parameters.
    pub fn branch(&mut self, condition: Value, if_true: (Block, &[Value]), if_false: (Block, &[Value])) {
        self.add_edge(if_true.0, if_true.1);
        self.add_edge(if_false.0, if_false.1);
        self.insert(inner::Op::Branch, Type::VOID, &[condition], 0);
    }

    /// Ends the block by returning.
    pub fn ret(&mut self, value: Option<Value>) {
        self.insert(inner::Op::Return, Type::VOID, value.as_slice(), 0);
    }

    /// Ends a block whose end is never reached.
    pub fn unreachable(&mut self) {
        self.insert(inner::Op::Unreachable, Type::VOID, &[], 0);
    }

    fn add_edge(&mut self, target: Block, args: &[Value]) {
        let args: Vec<_> = args.iter().map(|arg| arg.0).collect();
        let edge = self.body.add_edge(self.cursor.0, target.0, &args, 0);
        self.count_uses(self.body[edge].args);
    }

    fn aligned(&mut self, align: u32) -> Access {
        if !align.is_power_of_two() {
            self.fail(Type::VOID, format!("an alignment of {align} is not a power of two"));
        }
        Access::aligned(align.max(1).into())
    }

    fn access_at(&mut self, address: Value, align: u32) -> Access {
        let ty = self.body.ty(address.0);
        if !ty.is_ptr() {
            self.fail(Type::VOID, format!("an address is a pointer, not {ty}"));
        }
        self.aligned(align).with_address_space(ty.address_space())
    }

    fn insert(&mut self, op: inner::Op, ty: Type, args: &[Value], imm: u64) -> Value {
        let args: Vec<_> = args.iter().map(|arg| arg.0).collect();
        let mut builder = match self.cursor {
            (_, Some(position)) => Builder::before(self.body, position),
            (block, None) => Builder::at_end(self.body, block),
        };
        let value = builder.inst(op, ty.0, &args, imm);
        self.count_uses(self.body[value].args);
        Value(value)
    }
}

//! What a function gets without being passed it: its place in the grid, the launch's packets, the addresses of local
//! variables and, for a kernel, the memory that holds its arguments.

use tenonc_codegen::prepare::Replacements;
use tenonc_ir::{
    Access, Block, Builder, CallFlags, Error, Function, Module, Op, Ordering, Param, ParamFlags, Result, Span, Type,
    Value, bail,
};

use super::survey::{Facts, Kernel, Survey};
use super::{CONSTANT, V0, at_start, callee, instructions, intrinsic, memory, with_constant};

const POINTER: Type = Type::pointer(CONSTANT);

/// Each one's intrinsic, its type, and the register in which functions get it. The last three share theirs.
pub(super) const HIDDEN: [(&str, Type, u16); 10] = [
    ("dispatch.ptr", POINTER, 4),
    ("queue.ptr", POINTER, 6),
    ("implicitarg.ptr", POINTER, 8),
    ("dispatch.id", Type::I64, 10),
    ("workgroup.id.x", Type::I32, 12),
    ("workgroup.id.y", Type::I32, 13),
    ("workgroup.id.z", Type::I32, 14),
    ("workitem.id.x", Type::I32, V0 + 31),
    ("workitem.id.y", Type::I32, V0 + 31),
    ("workitem.id.z", Type::I32, V0 + 31),
];
pub(super) const IMPLICIT: usize = 2;
pub(super) const GROUPS: usize = 4;
pub(super) const ITEMS: usize = 7;
pub(super) const EVERYTHING: u16 = (1 << HIDDEN.len()) - 1;

/// What the hardware puts in a kernel's registers, as bits for the positions in [`HIDDEN`]. The address of the
/// arguments takes the place of that of the implicit ones, which follow them.
pub(super) fn enabled(needs: u16) -> u16 {
    needs | 1 << IMPLICIT | 1 << GROUPS | 1 << ITEMS
}

/// The register of a kernel's first work-group number. This chip starts a wave wrongly unless it fills 16 registers.
pub(super) fn user_registers(needs: u16) -> u16 {
    16 - (enabled(needs) >> GROUPS & 7).count_ones() as u16
}

/// The positions of the parameters that these needs take.
fn passed(needs: u16) -> impl Iterator<Item = usize> {
    (0..=ITEMS).filter(move |&bit| if bit == ITEMS { needs >> ITEMS != 0 } else { needs >> bit & 1 != 0 })
}

struct Pass<'a> {
    survey: &'a Survey,
    module: &'a Module,
    facts: &'a Facts,
    hidden: [Value; ITEMS + 1],
    arguments: Value,
    replacements: Replacements,
}

pub(super) fn run(survey: &Survey, module: &Module, function: &mut Function) -> Result<()> {
    let (facts, (hidden, arguments, replacements)) = (&survey.functions[function.symbol], Default::default());
    let mut pass = Pass { survey, module, facts, hidden, arguments, replacements };
    if function.signature.variadic {
        bail!("variadic functions are not supported on this target");
    }
    let body = instructions(function);
    match &facts.kernel {
        Some(kernel) => pass.enter_kernel(kernel, function),
        None => {
            passed(facts.needs).for_each(|bit| pass.hidden[bit] = add_param(function, HIDDEN[bit].1, HIDDEN[bit].2))
        }
    }
    // Outside a kernel, such a pointer is passed like any other.
    for param in function.signature.params.iter_mut().chain(&mut function.call_params) {
        if param.flags.contains(ParamFlags::BY_REFERENCE) {
            param.flags -= ParamFlags::UNSUPPORTED;
        }
    }
    pass.place_variables(function);
    for value in body {
        let origin = function[value].origin;
        match function[value].op {
            Op::Call => pass.call(function, value),
            Op::InlineAsm => drop_assembly(function, value),
            op @ (Op::Invoke | Op::DynamicAlloca | Op::FrameAddress | Op::ReturnAddress | Op::VaArg) => {
                Err(Error::new(format!("`{op}` is not supported on this target")))
            }
            _ => Ok(()),
        }
        .map_err(|error| error.at(origin))?;
    }
    pass.replacements.apply(function);
    Ok(())
}

pub(super) fn add_param(function: &mut Function, ty: Type, register: u16) -> Value {
    function.signature.params.push(Param::in_register(ty, register));
    function.add_param(Block::ENTRY, ty)
}

/// Empty assembly only keeps accesses in their order.
fn drop_assembly(function: &mut Function, value: Value) -> Result<()> {
    let asm = function.call_site(value).asm.map(|number| &function.inline_asms[number as usize]);
    if function.ty(value) != Type::VOID || asm.is_some_and(|asm| !asm.template.trim().is_empty()) {
        bail!("inline assembly is not supported on this target");
    }
    memory::compiler_barrier(&mut Builder::before(function, value));
    function.remove(value);
    Ok(())
}

impl Pass<'_> {
    fn enter_kernel(&mut self, kernel: &Kernel, function: &mut Function) {
        let (values, params) = (function.params(Block::ENTRY).to_vec(), std::mem::take(&mut function.signature.params));
        function.set_params(Block::ENTRY, &[]);
        let (mut user, mut system) = ((0..).step_by(2), user_registers(self.facts.needs)..);
        for bit in passed(enabled(self.facts.needs)) {
            let register = match bit {
                ITEMS => Some(V0),
                GROUPS.. => system.next(),
                _ => user.next(),
            };
            self.hidden[bit] = add_param(function, HIDDEN[bit].1, register.unwrap_or_default());
        }
        self.arguments = self.hidden[IMPLICIT];
        let mut builder = at_start(function);
        let at = |builder: &mut Builder<'_>, offset: u32| {
            let offset = builder.int(Type::I64, offset.into());
            builder.binary(Op::PtrAdd, self.arguments, offset)
        };
        let implicit = at(&mut builder, kernel.argument_bytes.next_multiple_of(8));
        for ((value, param), &(offset, _)) in values.into_iter().zip(params).zip(&kernel.arguments) {
            let address = at(&mut builder, offset);
            let access = Access::aligned(16).at_offset(offset.into()).with_address_space(CONSTANT).with_invariant(true);
            let argument = match param.flags.contains(ParamFlags::BY_REFERENCE) {
                true if param.ty == POINTER => address,
                true => builder.cast(Op::AddrSpaceCast, param.ty, address),
                false => builder.load(param.ty, address, access),
            };
            builder.function[value].block = Block::NONE;
            self.replacements.add(value, argument);
        }
        self.hidden[IMPLICIT] = implicit;
    }

    /// Only a kernel has local memory, so a function that none reaches cannot use it.
    fn place_variables(&self, function: &mut Function) {
        if !self.facts.is_reached && !self.facts.variables.is_empty() {
            at_start(function).inst(Op::Trap, Type::VOID, &[], 0);
        }
        for value in function.values.keys() {
            let inst = &mut function[value];
            let (symbol, offset) = inst.symbol();
            if inst.op == Op::Symbol && self.module.symbols[symbol].address_space == super::LOCAL {
                let address = self.survey.addresses.get(&symbol).copied().unwrap_or(0);
                (inst.op, inst.imm) = (Op::Const, address.wrapping_add_signed(offset).into());
            }
        }
    }

    fn call(&mut self, function: &mut Function, call: Value) -> Result<()> {
        let symbol = callee(function, call);
        if let Some(name) = symbol.and_then(|id| self.module.symbols[id].name.0.strip_prefix(b"llvm.")) {
            let name = str::from_utf8(name).ok().and_then(|name| name.strip_prefix("amdgcn.")).unwrap_or("");
            let (ty, args) = (function.ty(call), function.args(call)[1..].to_vec());
            if let Some(result) = self.intrinsic(&mut Builder::before(function, call), name, ty, &args) {
                if function.ty(result) != ty {
                    bail!("`llvm.amdgcn.{name}` is called with the wrong type of result");
                }
                self.replacements.add(call, result);
                function.remove(call);
            }
            return Ok(());
        }
        let mut site = *function.call_site(call);
        if site.flags.intersects(CallFlags::VARIADIC | CallFlags::MUST_TAIL | CallFlags::RETURNS_TWICE) {
            bail!("variadic, `musttail` and `returns_twice` calls are not supported on this target");
        }
        let facts =
            symbol.filter(|id| self.facts.callees.binary_search(id).is_ok()).map(|id| &self.survey.functions[id]);
        if site.convention == super::KERNEL || facts.is_some_and(|facts| facts.kernel.is_some()) {
            bail!("a kernel cannot be called");
        }
        let (mut args, mut params) = (function.args(call).to_vec(), function.call_params[site.params.range()].to_vec());
        for bit in passed(facts.map_or(EVERYTHING, |facts| facts.needs)) {
            args.push(self.hidden[bit]);
            params.push(Param::in_register(HIDDEN[bit].1, HIDDEN[bit].2));
        }
        site.params = Span::append(&mut function.call_params, params);
        (site.fixed_params, site.flags) = (site.params.len, site.flags - CallFlags::TAIL);
        function[call].imm = function.add_call_site(site);
        function.set_args(call, &args);
        Ok(())
    }

    /// What takes the place of one that is no single instruction.
    fn intrinsic(&self, builder: &mut Builder<'_>, name: &str, ty: Type, args: &[Value]) -> Option<Value> {
        if let Some(bit) = HIDDEN.iter().position(|hidden| hidden.0 == name) {
            let Some(dimension) = bit.checked_sub(ITEMS) else { return Some(self.hidden[bit]) };
            let shifted = with_constant(builder, Op::LShr, self.hidden[ITEMS], 10 * dimension as i64);
            return Some(with_constant(builder, Op::And, shifted, 1023));
        }
        let types: Vec<Type> = args.iter().map(|&arg| builder.function.ty(arg)).collect();
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        Some(match (name, &types[..]) {
            ("kernarg.segment.ptr", []) => self.arguments.get().unwrap_or_else(|| builder.int(POINTER, 0)),
            ("wavefrontsize", []) => builder.int(Type::I32, 32),
            ("groupstaticsize", []) => builder.int(Type::I32, self.facts.kernel.as_ref()?.local_bytes.into()),
            ("wave.barrier" | "sched.barrier" | "sched.group.barrier" | "iglp.opt" | "s.nop", _) => {
                memory::compiler_barrier(builder)
            }
            ("s.waitcnt", _) => builder.inst(Op::Fence, Type::VOID, &[], Access(0).with_ordering(Ordering::Release).0),
            ("is.shared" | "is.private", [Type::PTR]) => memory::is_within(self.module, builder, &name[3..], args[0]),
            ("ballot.i64", [Type::I1]) => {
                let lanes = intrinsic(self.module, builder, "ballot.i32", Type::I32, args);
                builder.cast(Op::ZExt, Type::I64, lanes)
            }
            (_, [own, rest @ ..]) if *own == ty && ty != Type::I32 => {
                matches!((stem, rest), ("readfirstlane", []) | ("readlane", [Type::I32])).then_some(())?;
                self.word_by_word(builder, &format!("{stem}.i32"), args)?
            }
            _ => return None,
        })
    }

    /// Applies an intrinsic for `i32` to each word of its first argument.
    fn word_by_word(&self, builder: &mut Builder<'_>, name: &str, args: &[Value]) -> Option<Value> {
        let ty = builder.function.ty(args[0]);
        (!(ty.is_aggregate() || ty.is_vector() && ty.element().is_ptr())).then_some(())?;
        let bits = self.module.types.layout.without_pointers(ty).bits();
        let (exact, padded) = (Type::int(bits), Type::int(bits.next_multiple_of(32)));
        let [into, back] = if ty.is_ptr() { [Op::PtrToInt, Op::IntToPtr] } else { [Op::Bitcast; 2] };
        let mut whole = convert(builder, into, exact, args[0]);
        whole = convert(builder, Op::ZExt, padded, whole);
        let mut result = builder.int(padded, 0);
        for position in (0..bits).step_by(32) {
            let mut word = with_constant(builder, Op::LShr, whole, position.into());
            word = convert(builder, Op::Trunc, Type::I32, word);
            word = intrinsic(self.module, builder, name, Type::I32, &[&[word], &args[1..]].concat());
            word = convert(builder, Op::ZExt, padded, word);
            word = with_constant(builder, Op::Shl, word, position.into());
            result = builder.binary(Op::Or, result, word);
        }
        result = convert(builder, Op::Trunc, exact, result);
        Some(convert(builder, back, ty, result))
    }
}

/// A cast, unless the value has that type already.
pub(super) fn convert(builder: &mut Builder<'_>, op: Op, ty: Type, value: Value) -> Value {
    if builder.function.ty(value) == ty { value } else { builder.cast(op, ty, value) }
}

//! Parameters, calls and returns: values cross a function's boundary as parts of register types.

use smallvec::SmallVec;
use tenonc_ir::{Access, Block, CallFlags, CallSite, Inst, Op, Param, ParamFlags, Span, Type, Value};

use super::parts::{Upper, is_composite};
use super::{Rebuilder, Values};

type Params = SmallVec<[Param; 8]>;

fn promised_upper(param: &Param) -> Upper {
    match param.flags {
        flags if flags.contains(ParamFlags::ZERO_EXTEND) => Upper::Zero,
        flags if flags.contains(ParamFlags::SIGN_EXTEND) => Upper::Sign,
        _ => Upper::Garbage,
    }
}

impl Rebuilder<'_> {
    /// As [`Self::parts_of`], but no convention passes an `i1` as such.
    #[inline]
    fn passed_parts_of(&self, ty: Type) -> (Type, usize) {
        match ty {
            Type::I1 => (self.container(ty), 1),
            _ if self.travels_as_single(ty) => (Type::F32, 1),
            _ if self.travels_as_doubles(ty) => (Type::F64, 2),
            _ => self.parts_of(ty),
        }
    }

    /// Conventions put a 16-bit float in the low bits of a float register, even if no instruction computes with it.
    #[inline]
    fn travels_as_single(&self, ty: Type) -> bool {
        matches!(ty, Type::F16 | Type::BF16) && !self.is_register(ty) && self.is_register(Type::F32)
    }

    #[inline]
    fn push_param_parts(&mut self, param: &Param, parts: &mut Params) {
        let ty = self.plain_type(param.ty);
        let (ty, count) = self.passed_parts_of(ty);
        for _ in 1..count {
            parts.push(Param { ty, flags: param.flags | ParamFlags::CONTINUED, ..*param });
        }
        parts.push(Param { ty, ..*param });
    }

    #[inline]
    fn push_value_parts(&mut self, mut value: Value, param: &Param, parts: &mut Values) {
        let ty = self.ty(value);
        if !is_composite(value) && ty != Type::I1 {
            return parts.push(value);
        }
        if self.travels_as_single(ty) {
            let bits = self.bitcast_to_int(value);
            let bits = self.widen(bits, Type::I32, Upper::Garbage);
            return parts.push(self.cast(Op::Bitcast, Type::F32, bits));
        }
        if ty == Type::I1 || self.is_promoted(ty) {
            value = self.widen(value, self.container(ty), promised_upper(param));
        }
        let start = parts.len();
        match self.travels_as_doubles(ty) {
            true => parts.extend(self.split_into_doubles(value)),
            false => parts.extend(self.parts(value)),
        }
        if self.context.module.types.layout.big_endian {
            parts[start..].reverse();
        }
    }

    /// The values of `params`, from the parts in which they arrive.
    fn receive(&mut self, params: &[Param], mut parts: &mut [Value]) -> Values {
        let mut values = Values::new();
        for param in params {
            let ty = self.plain_type(param.ty);
            let (own, rest) = parts.split_at_mut(self.passed_parts_of(ty).1);
            if self.context.module.types.layout.big_endian {
                own.reverse();
            }
            values.push(match ty {
                Type::I1 => self.narrow(own[0], ty, promised_upper(param)),
                _ if self.travels_as_single(ty) => {
                    let bits = self.bitcast_to_int(own[0]);
                    let bits = self.cast(Op::Trunc, Type::I16, bits);
                    self.cast(Op::Bitcast, ty, bits)
                }
                _ if self.travels_as_doubles(ty) => self.join_doubles([own[0], own[1]]),
                _ => self.assemble(ty, own, promised_upper(param)),
            });
            parts = rest;
        }
        values
    }

    /// The parts of `results`, unless they come back through memory.
    fn result_parts(&mut self, results: &[Param], always_in_registers: bool) -> Option<Params> {
        let mut parts = Params::new();
        results.iter().for_each(|result| self.push_param_parts(result, &mut parts));
        (always_in_registers || parts.is_empty() || (self.context.returns_in_registers)(&parts)).then_some(parts)
    }

    fn result_address_param(&self) -> Param {
        Param { ty: self.pointer, flags: ParamFlags::STRUCT_RETURN, ..Param::new(Type::PTR) }
    }

    /// The offsets of results that come back through memory, laid out as a structure, and its size and alignment.
    fn result_layout(&self, results: &[Param]) -> (Vec<u64>, u64, Access) {
        let types = &self.context.module.types;
        let (mut offsets, mut size, mut align) = (Vec::new(), 0u64, 1);
        for result in results {
            let own_align = types.align(result.ty).into();
            offsets.push(size.next_multiple_of(own_align));
            size = size.next_multiple_of(own_align) + types.size(result.ty);
            align = own_align.max(align);
        }
        (offsets, size.next_multiple_of(align), Access::aligned(align))
    }

    /// Rewrites the signature, and gives the entry block its parameters.
    #[inline(never)]
    pub(super) fn translate_signature(&mut self) {
        let input = self.input;
        let (signature, values) = (&input.signature, input.params(Block::ENTRY));
        let (passed, returned) =
            (self.as_arguments(&signature.params, usize::MAX), self.as_results(&signature.results));
        let results = self.result_parts(&returned, false);
        let (mut params, mut parts) = (Params::new(), Values::new());
        if results.is_none() {
            params.push(self.result_address_param());
            self.result_address = Some(self.add_param(Block::ENTRY, self.pointer));
        }
        for (param, &value) in passed.iter().zip(values) {
            self.origin = input[value].origin;
            let start = params.len();
            self.push_param_parts(param, &mut params);
            parts.extend(params[start..].iter().map(|part| self.add_param(Block::ENTRY, part.ty)));
        }
        for (&value, received) in values.iter().zip(self.receive(&passed, &mut parts)) {
            self.tables.values[value] = self.unpack(received, input.ty(value));
        }
        let output = &mut self.output.signature;
        output.params.extend(params);
        output.results.extend(results.unwrap_or_default());
        (output.variadic, output.convention) = (signature.variadic, signature.convention);
    }

    #[inline(never)]
    pub(super) fn translate_return(&mut self, value: Value) {
        let input = self.input;
        let (results, args) = (&input.signature.results, input.args(value));
        let mut parts = Values::new();
        if let Some(base) = self.result_address {
            let (offsets, _, access) = self.result_layout(results);
            for (&arg, offset) in args.iter().zip(offsets) {
                let (address, value) = (self.offset_address(base, offset as i64), self.operand(arg));
                self.store(address, value, access.at_offset(offset));
            }
        } else {
            for (&arg, result) in args.iter().zip(self.as_results(results).iter()) {
                let value = self.operand_or_undef(arg);
                let value = self.pack(value, result, &mut CallFlags::empty());
                self.push_value_parts(value, result, &mut parts);
            }
        }
        self.append(Op::Return, Type::VOID, &parts, 0);
    }

    /// A `Call` or `InlineAsm`. Its results are left in `self.results`.
    #[inline(never)]
    pub(super) fn translate_call(&mut self, value: Value) {
        let input = self.input;
        let mut site = *input.call_site(value);
        let (params, results) = (&input.call_params[site.params.range()], &input.call_params[site.results.range()]);
        let (callee, args) = input.args(value).split_at(usize::from(input[value].op == Op::Call));
        let args: Values = args.iter().map(|&arg| self.operand_or_undef(arg)).collect();
        if let Some(callee @ Inst { op: Op::Symbol, .. }) = callee.first().map(|&callee| &input[callee]) {
            let (symbol, _) = callee.symbol();
            if let Some(&number) = self.context.intrinsics.get(&symbol) {
                self.results = self.intrinsic(number, &args, results);
                return;
            }
            if self.context.optimize
                && let Some(result) = self.builtin(value, symbol, &args)
            {
                self.results = Values::from_slice(&[result]);
                return;
            }
            let name = &*self.context.module.symbols[symbol].name.0;
            if name.starts_with(b"llvm.clear_cache") {
                self.libcall("__clear_cache", Type::VOID, &args);
                return;
            }
            if name.starts_with(b"llvm.") {
                // The convention may have an instruction for it, which is no place to jump to.
                site.flags.remove(CallFlags::TAIL | CallFlags::MUST_TAIL);
            }
        }
        let callee = callee.first().map(|&callee| self.operand(callee));
        self.results = self.call(callee, site, &args, params, results);
    }

    fn intrinsic(&mut self, number: u32, args: &[Value], results: &[Param]) -> Values {
        let args: Values = args.iter().flat_map(|&arg| self.parts(arg)).collect();
        let types: SmallVec<[Type; 2]> = results.iter().map(|result| self.plain_type(result.ty)).collect();
        let call = self.append(Op::Intrinsic, Type::VOID, &args, number.into());
        let mut positions = 0..;
        let mut receive = |ty: Type| {
            let (part, count) = self.parts_of(ty);
            let positions = positions.by_ref().take(count);
            let parts: Values = positions.map(|position| self.append(Op::Result, part, &[call], position)).collect();
            self.assemble(ty, &parts, Upper::Garbage)
        };
        types.iter().map(|&ty| receive(ty)).collect()
    }

    /// Without a callee, inline assembly. The spans of `site` are ignored.
    pub(super) fn call(
        &mut self,
        callee: Option<Value>,
        mut site: CallSite,
        args: &[Value],
        params: &[Param],
        results: &[Param],
    ) -> Values {
        let merged = self.merge_unnamed_fields(args, params, site.fixed_params as usize);
        let (args, params) = merged.as_ref().map_or((args, params), |(args, params)| (args, params));
        let written = params;
        let (params, returned) = match callee {
            Some(_) => (self.as_arguments(params, site.fixed_params as usize), self.as_results(results)),
            None => (params.into(), results.into()),
        };
        let result_parts = self.result_parts(&returned, callee.is_none());
        let (mut param_parts, mut arg_parts) = (Params::new(), Values::from_slice(callee.as_slice()));
        let buffer = result_parts.is_none().then(|| {
            let (offsets, size, access) = self.result_layout(results);
            // A call that must be a jump leaves its results where the function's own caller wants them.
            let own = self.result_address.filter(|_| site.flags.contains(CallFlags::MUST_TAIL));
            site.flags.remove(CallFlags::TAIL);
            let slot = own.unwrap_or_else(|| self.new_slot(size, access.align()));
            param_parts.push(Param { pointee: results[0].ty, ..self.result_address_param() });
            arg_parts.push(slot);
            (slot, offsets, access)
        });
        let mut fixed_parts = param_parts.len();
        for (position, (&arg, param)) in args.iter().zip(params.iter()).enumerate() {
            let arg = self.copy_if_by_value(arg, &written[position], &mut site.flags);
            let arg = self.pack(arg, param, &mut site.flags);
            let is_unnamed = position >= site.fixed_params as usize && param.ty.is_vector();
            let flags = if is_unnamed { param.flags | ParamFlags::UNNAMED } else { param.flags };
            self.push_param_parts(&Param { flags, ..*param }, &mut param_parts);
            self.push_value_parts(arg, param, &mut arg_parts);
            if position < site.fixed_params as usize {
                fixed_parts = param_parts.len();
            }
        }
        let result_parts = result_parts.unwrap_or_default();
        site.fixed_params = fixed_parts as u32;
        site.params = Span::append(&mut self.output.call_params, param_parts.iter().copied());
        site.results = Span::append(&mut self.output.call_params, result_parts.iter().copied());
        let op = match callee {
            Some(_) if site.handler.is_some() => Op::Invoke,
            Some(_) => Op::Call,
            None => Op::InlineAsm,
        };
        let site = self.output.add_call_site(site);
        let call = self.append(op, Type::VOID, &arg_parts, site);
        if op.is_terminator() {
            self.continue_after_call();
        }

        if let Some((slot, offsets, access)) = buffer {
            let load = |(result, offset): (&Param, u64)| {
                let (ty, address) = (self.plain_type(result.ty), self.offset_address(slot, offset as i64));
                self.load(ty, address, access.at_offset(offset))
            };
            return results.iter().zip(offsets).map(load).collect();
        }
        let parts = result_parts.iter().zip(0..);
        let mut parts: Values = parts.map(|(part, index)| self.append(Op::Result, part.ty, &[call], index)).collect();
        let mut received = self.receive(&returned, &mut parts);
        received.iter_mut().zip(results).for_each(|(value, result)| *value = self.unpack(*value, result.ty));
        received
    }

    /// Calls a function of the runtime. Gives `NONE` if `result` is void.
    pub(super) fn libcall(&mut self, name: &str, result: Type, args: &[Value]) -> Value {
        if let Some(routine) = self.context.libcalls.routine(name) {
            return self.call_routine(routine, result, args);
        }
        let Some(symbol) = self.context.libcalls.find(self.context.module, name) else {
            return self.fail(result, format!("this needs the function `{name}`, which runtime libraries lack"));
        };
        let callee = self.intern(Op::Symbol, self.pointer, &[], Inst::symbol_imm(symbol, 0));
        let param = |&arg: &Value| match self.ty(arg) {
            Type::I32 => Param { flags: ParamFlags::SIGN_EXTEND, ..Param::new(Type::I32) },
            ty => Param::new(ty),
        };
        let params: Params = args.iter().map(param).collect();
        let site = CallSite { fixed_params: args.len() as u32, flags: CallFlags::NO_UNWIND, ..CallSite::default() };
        let result = (result != Type::VOID).then(|| Param::new(result));
        self.call(Some(callee), site, args, &params, result.as_slice()).first().copied().unwrap_or(Value::NONE)
    }
}

//! Calls, invokes and inline assembly.

use tenonc_ir::{
    CallFlags, CallSite, Convention, Flags, InlineAsm, Op, Param, Result, Span, SymbolId, Type, Value, bail,
};

use super::{Intrinsic, Lowering};
use crate::attributes::Attributes;
use crate::types;

pub enum Callee {
    /// A symbol, the type of its address, and the intrinsic that it is.
    Direct(SymbolId, Type, Option<Intrinsic>),
    Indirect(Value),
    Asm(InlineAsm),
}

impl Callee {
    /// Whether a call leaves no trace, so that its arguments and operand bundles need not be read.
    #[inline]
    pub fn is_ignored(&self) -> bool {
        matches!(self, Self::Direct(_, _, Some(Intrinsic::Nothing)))
    }
}

pub struct Call<'a> {
    /// `Call`, `Invoke` or `CallBranch`. The edges of the last two are added separately.
    pub op: Op,
    pub result: Type,
    pub args: &'a [Value],
    /// How many of `args` come before the `...`.
    pub fixed_params: u32,
    pub attributes: &'a Attributes,
    pub convention: Convention,
    pub flags: CallFlags,
    pub fast_math: Flags,
    pub has_bundles: bool,
}

impl Lowering<'_> {
    /// Returns `NONE` if the call has no result and has become nothing.
    pub fn call(&mut self, callee: Callee, call: &Call<'_>) -> Result<Value> {
        if call.has_bundles && !callee.is_ignored() {
            return Err(types::unsupported("operand bundles are"));
        }
        let mut site = CallSite {
            fixed_params: call.fixed_params,
            convention: call.convention,
            flags: call.flags | call.attributes.function.call_flags,
            ..CallSite::default()
        };
        let (op, address) = match (call.op, callee) {
            (Op::Call, Callee::Direct(_, _, Some(intrinsic))) if !self.is_left_to_target(intrinsic, call) => {
                return self.expand(intrinsic, call);
            }
            (Op::Invoke, Callee::Asm(_)) => return Err(types::unsupported("inline assembly that may unwind is")),
            (op, Callee::Asm(asm)) => {
                site.asm = Some(self.function.inline_asms.len() as u32);
                self.function.inline_asms.push(asm);
                (if op == Op::Call { Op::InlineAsm } else { op }, None)
            }
            (Op::CallBranch, _) => bail!("`callbr` can only call inline assembly"),
            (op, Callee::Direct(symbol, ty, _)) => (op, Some(self.symbol(ty, symbol, 0))),
            (op, Callee::Indirect(address)) => (op, Some(address)),
        };

        let function = &mut *self.function;
        let params = call.args.iter().zip(call.attributes.each_param());
        let params = params.map(|(&arg, attributes)| attributes.on(function.values[arg].ty));
        site.params = Span::append(&mut function.call_params, params);
        let result = (call.result != Type::VOID).then(|| call.attributes.result.on(call.result));
        site.results = Span::append(&mut function.call_params, result);
        if let Some(address) = address {
            self.address_space(address)?;
            self.inherit_attributes(&mut site, address);
        }

        let site = self.function.add_call_site(site);
        let value = self.emit_with(op, call.fast_math, call.result, address.as_slice(), site);
        self.function.operands.extend_from_slice(call.args);
        self.function[value].args.len += call.args.len() as u32;
        Ok(value)
    }

    /// What a direct callee's declaration says holds for the call too; of its parameters, only if the types agree.
    fn inherit_attributes(&mut self, site: &mut CallSite, callee: Value) {
        let callee = &self.function[callee];
        let (Op::Symbol, (symbol, 0)) = (callee.op, callee.symbol()) else { return };
        let Some(info) = self.module.symbols[symbol].function() else { return };
        site.flags |= info.call_flags;
        let (params, results) =
            self.function.call_params[site.params.start as usize..].split_at_mut(site.params.len as usize);
        let (params, declared) = (&mut params[..site.fixed_params as usize], &info.signature);
        let agree = |own: &[Param], declared: &[Param]| {
            own.len() == declared.len() && own.iter().zip(declared).all(|(own, declared)| own.ty == declared.ty)
        };
        if !agree(params, &declared.params) || !agree(results, &declared.results) {
            return;
        }
        for (own, declared) in params.iter_mut().zip(&declared.params).chain(results.iter_mut().zip(&declared.results))
        {
            own.flags |= declared.flags;
            if own.pointee == Type::VOID && declared.pointee != Type::VOID {
                own.pointee = declared.pointee;
                own.align = own.align.max(declared.align);
            }
        }
    }
}

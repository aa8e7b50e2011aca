//! Parses `call`, `invoke` and `callbr`.

use smallvec::SmallVec;
use tenonc_ir::{CallFlags, InlineAsm, Op, Result, SymbolKind, Type, Value, bail};

use super::Parser;
use super::lexer::{Key, Kind};
use crate::attributes::Attributes;
use crate::lower::{Call, Callee, Intrinsic};
use crate::symbols::Namer;
use crate::types::{self, FunctionType};

type Args = SmallVec<[Value; 8]>;

impl Parser<'_> {
    /// `word` is the first, which has been taken.
    pub(super) fn call(&mut self, word: &[u8]) -> Result<Value> {
        let (op, mut flags) = match word {
            b"invoke" => (Op::Invoke, CallFlags::empty()),
            b"callbr" => (Op::CallBranch, CallFlags::empty()),
            b"tail" => (Op::Call, CallFlags::TAIL),
            b"musttail" => (Op::Call, CallFlags::TAIL | CallFlags::MUST_TAIL),
            _ => (Op::Call, CallFlags::empty()),
        };
        if word.ends_with(b"tail") {
            self.cursor.expect_word("call")?;
        }
        let ((fast_math, _), convention) = (self.modifiers(op)?, self.convention()?);
        let mut attributes = Attributes { result: self.param_attributes()?, ..Attributes::default() };
        let (pointer, result) = (self.address_space()?, self.ty()?);
        let stated = self.cursor.at(b'(').then(|| self.function_type(result, |_, _| Ok(()))).transpose()?;
        let record_kind = self.cursor.text().strip_prefix(b"@llvm.dbg.");
        let callee = self.callee(pointer)?;

        let mut args = Args::new();
        if callee.is_ignored() && op == Op::Call && self.cursor.at(b'(') {
            match record_kind {
                Some(kind) => self.debug_statement(kind, true)?,
                None => self.cursor.skip_group(),
            }
        } else {
            self.arguments(&mut args, &mut attributes)?;
            stated.as_ref().map_or(Ok(()), |ty| self.check_arguments(&args, ty))?;
        }
        attributes.function = self.function_attributes(false)?;
        let has_bundles = self.cursor.at(b'[');
        if has_bundles {
            self.cursor.skip_group();
        }
        if op != Op::Call {
            self.cursor.expect_word("to")?;
            self.edge()?;
            if op == Op::Invoke {
                self.cursor.expect_word("unwind")?;
                self.edge()?;
            } else {
                self.edge_list()?;
            }
        }
        flags.set(CallFlags::VARIADIC, stated.as_ref().is_some_and(|ty| ty.variadic));
        let fixed_params = stated.map_or(args.len(), |ty| ty.params.len()) as u32;
        let (args, attributes) = (args.as_slice(), &attributes);
        let call = Call { op, result, args, fixed_params, attributes, convention, flags, fast_math, has_bundles };
        self.lower().call(callee, &call)
    }

    fn callee(&mut self, pointer: Type) -> Result<Callee> {
        if self.cursor.eat_word("asm") {
            return self.inline_asm().map(Callee::Asm);
        }
        if self.cursor.kind() != Kind::Global {
            return self.value(pointer).map(Callee::Indirect);
        }
        // An intrinsic need not be declared.
        let key = self.cursor.token.key(self.cursor.source);
        if let Key::Text(name) = &key
            && name.starts_with(b"llvm.")
            && !self.globals.contains_key(&key)
        {
            let symbol = self.declare(self.cursor.token, &mut Namer::default())?;
            if symbol.index() == self.intrinsics.len() {
                self.module.symbols[symbol].kind = SymbolKind::Function(Default::default());
                self.intrinsics.push(Intrinsic::classify(name));
            }
        }
        let symbol = self.global()?;
        Ok(Callee::Direct(symbol, Type::pointer(self.module.symbols[symbol].address_space), self.intrinsics[symbol]))
    }

    fn inline_asm(&mut self) -> Result<InlineAsm> {
        let [has_side_effects, aligns_stack, intel_dialect, _may_unwind] =
            ["sideeffect", "alignstack", "inteldialect", "unwind"].map(|word| self.cursor.eat_word(word));
        let template = self.cursor.string()?;
        self.cursor.expect(b',')?;
        Ok(InlineAsm { template, constraints: self.cursor.string()?, has_side_effects, aligns_stack, intel_dialect })
    }

    fn arguments(&mut self, args: &mut Args, attributes: &mut Attributes) -> Result<()> {
        self.cursor.expect(b'(')?;
        while self.cursor.has_item(args.len(), b')')? {
            // A `musttail` call in a variadic function passes on what it was given.
            if self.cursor.eat_word("...") {
                return self.cursor.expect(b')');
            }
            if self.cursor.word() == b"metadata" {
                let token = self.cursor.peek();
                let string =
                    self.metadata_string(self.node(token).and_then(|node| node.first().copied()).unwrap_or(token));
                self.cursor.skip_item();
                args.push(self.lower().metadata_argument(string.as_deref()));
                continue;
            }
            let (ty, param) = (self.value_type()?, self.param_attributes()?);
            if param != Default::default() {
                attributes.params.push((args.len() as u32, param));
            }
            args.push(self.value(ty)?);
        }
        Ok(())
    }

    fn check_arguments(&self, args: &[Value], ty: &FunctionType) -> Result<()> {
        if args.len() < ty.params.len() || (args.len() > ty.params.len() && !ty.variadic) {
            bail!("the call passes {} arguments, but its type has {} parameters", args.len(), ty.params.len());
        }
        args.iter().zip(&ty.params).try_for_each(|(&arg, &param)| types::expect(self.type_of(arg), param))
    }
}

//! Parses variables, aliases, comdats and the headers of functions.

use tenonc_ir::{Comdat, Linkage, Name, Result, Symbol, SymbolId, SymbolKind, TlsModel, Variable, Visibility};

use super::body::Definition;
use super::lexer::{Key, Kind, Token};
use super::outline::Item;
use super::{Parser, keywords};
use crate::attributes::Attributes;
use crate::constant::ConstantId;
use crate::{data, symbols, types};

impl Parser<'_> {
    /// `$name = comdat any`
    pub(super) fn comdat(&mut self) -> Result<()> {
        let token = self.cursor.advance();
        self.cursor.expect(b'=')?;
        self.cursor.expect_word("comdat")?;
        let deduplicates = self.cursor.keyword(|kind| match kind {
            "any" | "exactmatch" | "largest" | "samesize" => Some(true),
            "nodeduplicate" => Some(false),
            _ => None,
        });
        let deduplicates = deduplicates.ok_or_else(|| self.cursor.expected("a kind of comdat"))?;
        let key = token.key(self.cursor.source);
        let name = match &key {
            Key::Text(name) => Name::from(name.strip_prefix(b"\x01").unwrap_or(name)),
            Key::Number(number) => Name::from(&number.to_string()),
        };
        self.comdats.insert(key, self.module.comdats.len() as u32);
        self.module.comdats.push(Comdat { name, deduplicates });
        Ok(())
    }

    /// Starts a symbol from its linkage and the like. Also says whether the linkage is that of a declaration.
    fn symbol_prefix(&mut self, id: SymbolId) -> Result<(Symbol, bool)> {
        let mut symbol = Symbol::new(self.module.symbols[id].name.clone(), SymbolKind::Variable(Variable::default()));
        let linkage = self.cursor.keyword(keywords::linkage);
        symbol.linkage = linkage.unwrap_or_default();
        self.properties(&mut symbol)?;
        self.pool.reset(0);
        Ok((symbol, matches!(linkage, Some(Linkage::External | Linkage::ExternalWeak))))
    }

    fn properties(&mut self, symbol: &mut Symbol) -> Result<()> {
        loop {
            match self.cursor.word() {
                b"dso_local" => symbol.dso_local = true,
                b"hidden" => symbol.visibility = Visibility::Hidden,
                b"protected" => symbol.visibility = Visibility::Protected,
                b"unnamed_addr" => symbol.unnamed_address = true,
                b"dso_preemptable" | b"default" | b"dllimport" | b"dllexport" | b"local_unnamed_addr" => {}
                b"externally_initialized" => {}
                b"addrspace" => {
                    symbol.address_space = self.address_space()?.address_space();
                    continue;
                }
                b"thread_local" => {
                    self.cursor.advance();
                    symbol.thread_local = Some(TlsModel::GeneralDynamic);
                    if self.cursor.eat(b'(') {
                        let model = self.cursor.keyword(keywords::tls_model);
                        symbol.thread_local = Some(model.ok_or_else(|| self.cursor.expected("a thread-local model"))?);
                        self.cursor.expect(b')')?;
                    }
                    continue;
                }
                _ => return Ok(()),
            }
            self.cursor.advance();
        }
    }

    /// Parses a section, comdat or alignment, if one comes next. `name` is the global's.
    fn placement(&mut self, symbol: &mut Symbol, mut name: Token) -> Result<bool> {
        if self.cursor.eat_word("section") {
            symbol.section = Some(Name::from(&self.cursor.bytes()?)).filter(|section| !section.0.is_empty());
        } else if self.cursor.eat_word("align") {
            symbol.align = self.alignment()?;
        } else if self.cursor.eat_word("partition") || self.cursor.eat_word("code_model") {
            self.cursor.bytes()?;
        } else if self.cursor.eat_word("comdat") {
            if self.cursor.eat(b'(') {
                name = self.cursor.token;
                self.cursor.name(Kind::Comdat, "a comdat")?;
                self.cursor.expect(b')')?;
            }
            let comdat = self.comdats.get(&name.key(self.cursor.source));
            symbol.comdat = Some(*comdat.ok_or_else(|| self.cursor.complain(name, "is not defined as a comdat"))?);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn define(&mut self, symbol: Symbol, constant: Option<ConstantId>) -> Result<()> {
        let id = symbols::add(&mut self.module, symbol)?;
        constant.map_or(Ok(()), |constant| data::complete(&mut self.module, id, &self.pool, constant))
    }

    pub(super) fn variable_or_alias(&mut self, id: SymbolId) -> Result<()> {
        let name = self.cursor.advance();
        self.cursor.expect(b'=')?;
        let (mut symbol, is_declaration) = self.symbol_prefix(id)?;
        let word = self.cursor.word();
        if !matches!(word, b"global" | b"constant" | b"alias" | b"ifunc") {
            return Err(self.cursor.expected("`global`, `constant`, `alias` or `ifunc`"));
        }
        self.cursor.advance();
        let constant = if let b"global" | b"constant" = word {
            let ty = self.value_type()?;
            let initializer = (!is_declaration).then(Default::default);
            symbol.kind = SymbolKind::Variable(Variable { ty, is_constant: word == b"constant", initializer });
            (!is_declaration).then(|| self.constant(ty, 0)).transpose()?
        } else {
            Some(self.alias(&mut symbol, word == b"ifunc")?)
        };
        while self.cursor.eat(b',') {
            if self.cursor.kind() == Kind::Metadata {
                self.global_attachment(id)?;
            } else if !self.placement(&mut symbol, name)? {
                let is_known = self.cursor.keyword(|word| word.contains("sanitize_").then_some(()));
                is_known.ok_or_else(|| self.cursor.expected("a property of a global"))?;
            }
        }
        self.function_attributes(false)?.check_for_variable()?;
        self.define(symbol, constant)
    }

    /// Returns the aliasee or resolver.
    fn alias(&mut self, symbol: &mut Symbol, is_indirect: bool) -> Result<ConstantId> {
        let ty = self.ty()?;
        let size = if self.cursor.at(b'(') {
            self.function_type(ty, |_, _| Ok(())).map(|_| 0)?
        } else {
            self.module.types.size(ty)
        };
        symbol.kind = match is_indirect {
            true => SymbolKind::IndirectFunction { resolver: SymbolId::NONE },
            false => SymbolKind::Alias { target: SymbolId::NONE, offset: 0, size },
        };
        self.cursor.expect(b',')?;
        // The type is left out before an expression. That of a cast is at its end, and any other's is its operand's.
        let ty = match keywords::operation(self.cursor.word()) {
            None => self.value_type()?,
            Some(op) => {
                let start = self.cursor.token;
                while !self.cursor.eat(b'(') && self.cursor.kind() != Kind::End {
                    let is_range = self.cursor.word() == b"inrange";
                    if is_range { self.cursor.skip_with_arguments() } else { self.cursor.skip_group() }
                }
                if op.is_cast() {
                    self.typed_constant(0)?;
                } else {
                    self.cursor.skip_item();
                }
                self.cursor.advance();
                let ty = self.value_type()?;
                self.cursor.token = start;
                ty
            }
        };
        symbol.address_space = if ty.is_ptr() { ty.address_space() } else { 0 };
        self.constant(ty, 0)
    }

    /// Leaves a body to be parsed later.
    pub(super) fn function_header(&mut self, item: &Item) -> Result<Option<Definition>> {
        let has_body = self.cursor.advance().text(self.cursor.source) == b"define";
        if item.symbol.is_none() {
            tenonc_ir::bail!("a function has no name");
        }
        self.function_attachments(item.symbol)?;
        let (mut symbol, _) = self.symbol_prefix(item.symbol)?;
        let convention = self.convention()?;
        let mut attributes = Attributes { result: self.param_attributes()?, ..Attributes::default() };
        let (result, name) = (self.ty()?, self.cursor.token);
        self.global()?;
        let mut params = Vec::new();
        let ty = self.function_type(result, |parser, position| {
            attributes.params.push((position, parser.param_attributes()?));
            params.push((parser.cursor.kind() == Kind::Local).then(|| parser.cursor.advance()));
            Ok(())
        })?;
        self.properties(&mut symbol)?;
        attributes.function = self.function_attributes(false)?;
        while self.placement(&mut symbol, name)? {}
        match self.cursor.word() {
            b"gc" => return Err(types::unsupported("garbage collection is")),
            b"prefix" | b"prologue" => return Err(types::unsupported("prefix and prologue data are")),
            _ => {}
        }
        let personality = self.cursor.eat_word("personality").then(|| self.typed_constant(0)).transpose()?;
        self.function_attachments(item.symbol)?;
        symbol.kind = SymbolKind::Function(symbols::function(&symbol.name, &ty, convention, &attributes, has_body));
        self.define(symbol, personality.filter(|_| has_body))?;
        Ok(has_body.then(|| {
            let start = std::mem::replace(&mut self.cursor.token, item.end);
            Definition { symbol: item.symbol, params, start, end: item.end.start }
        }))
    }
}

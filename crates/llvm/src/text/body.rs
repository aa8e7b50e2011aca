//! Parses a function's body into blocks and statements, and keeps the names of its values and blocks.

use rustc_hash::FxHashMap;
use tenonc_ir::{Block, Error, Function, Name, Result, SymbolId, Table, Type, Value};

use super::Parser;
use super::lexer::{Key, Kind, Token};
use crate::constant::Constants;
use crate::lower::{Incoming, Lowering, State};
use crate::types;

/// A function whose header has been parsed.
pub struct Definition {
    pub symbol: SymbolId,
    pub params: Vec<Option<Token>>,
    /// Its `{`.
    pub start: Token,
    /// Where the next item starts.
    pub end: usize,
}

#[derive(Default)]
pub struct Body<'s> {
    pub function: Function,
    state: State,
    locals: FxHashMap<Key<'s>, u32>,
    /// The first use of each local that was not defined by then.
    early_uses: Vec<(u32, Token)>,
    /// For a block that has been named but whose start has not come, where it was named.
    awaited_blocks: Table<Block, Option<Token>>,
    /// What the next value or block without a name is called.
    next_number: u64,
}

impl<'s> Parser<'s> {
    #[inline]
    pub(super) fn lower(&mut self) -> Lowering<'_> {
        let Body { function, state, .. } = &mut self.body;
        Lowering { module: &self.module, constants: Constants::only(&self.pool), function, state }
    }

    #[inline]
    pub(super) fn type_of(&self, value: Value) -> Type {
        self.body.function.ty(value)
    }

    pub(super) fn function_body(&mut self, definition: Definition) -> Result<Function> {
        self.cursor.seek(definition.start);
        self.cursor.expect(b'{')?;
        self.begin_body(&definition)?;
        self.begin_debug(definition.symbol);
        loop {
            self.block_statements()?;
            while self.cursor.eat_word("uselistorder") {
                self.cursor.skip_item();
                self.cursor.advance();
                self.cursor.skip_group();
            }
            if self.cursor.eat(b'}') {
                break;
            }
            self.start_block()?;
        }
        self.expect_item_end(definition.end)?;

        let Body { early_uses, awaited_blocks, state, .. } = &self.body;
        if let Some(&(_, token)) = early_uses.iter().find(|(local, _)| state.defined(*local).is_none()) {
            return Err(self.cursor.complain(token, "is not defined as a value"));
        }
        if let Some(&token) = awaited_blocks.values().iter().flatten().next() {
            return Err(self.cursor.complain(token, "is not defined as a label"));
        }
        if let Some(collector) = self.debug.collector.take() {
            collector.finish(&mut self.lower());
        }
        self.lower().finish().map_err(|error| self.blame_origin(error))?;
        let tags: Vec<_> = self.tagger.take().into_iter().map(|attached| attached.decode(&mut self.nodes)).collect();
        self.body.function.alias_tags = tenonc_ir::AliasTags::new(tags.len(), move |index| tags[index].clone());
        Ok(std::mem::take(&mut self.body.function))
    }

    fn begin_body(&mut self, definition: &Definition) -> Result<()> {
        self.pool.reset(0);
        self.known_constants = Some(FxHashMap::default());
        let body = &mut self.body;
        body.state.begin(&self.module, definition.symbol, &mut body.function)?;
        body.function.source.lines.resize(body.function.values.len(), definition.start.line);
        (body.locals, body.next_number) = (FxHashMap::default(), 0);
        body.early_uses.clear();
        for (&name, value) in definition.params.iter().zip(std::mem::take(&mut body.state.locals)) {
            self.define_local(name, value)?;
        }

        let has_label = self.cursor.kind() == Kind::Label;
        let named = self.blocks.entry(definition.symbol).or_default();
        for _ in usize::from(has_label)..named.len() {
            self.body.function.add_block();
        }
        self.body.awaited_blocks.reset(self.body.function.block_count(), None);
        if !has_label {
            named.entry(Key::Number(self.body.next_number)).or_insert(Block::ENTRY);
        }
        self.start_block()
    }

    /// Points an error that was found after parsing at the line of its instruction.
    fn blame_origin(&mut self, error: Error) -> Error {
        if let Some(&line) = error.origin().and_then(|origin| self.body.function.source.lines.get(origin)) {
            let source = self.cursor.source;
            let start: usize =
                source.split(|&byte| byte == b'\n').take(line as usize - 1).map(|line| line.len() + 1).sum();
            self.cursor.statement = source.len() - source[start.min(source.len())..].trim_ascii_start().len();
        }
        Error::new(error.message())
    }

    /// The name that a value or block is being given; the next number, if it is given none.
    fn new_name(&mut self, token: Option<Token>) -> Key<'s> {
        let key = token.map_or(Key::Number(self.body.next_number), |token| token.key(self.cursor.source));
        if let Key::Number(number) = key {
            self.body.next_number = number.wrapping_add(1);
        }
        key
    }

    fn kept_name(&self, key: &Key<'_>) -> Option<Name> {
        self.keep_names.then(|| match key {
            Key::Text(name) => Name::from(name),
            Key::Number(number) => Name::from(&number.to_string()),
        })
    }

    fn start_block(&mut self) -> Result<()> {
        let token = self.cursor.token;
        let label = (token.kind == Kind::Label).then(|| self.cursor.advance());
        let key = self.new_name(label);
        let name = self.kept_name(&key);
        let block = self.block_named(key, token);
        if self.body.function.last(block).is_some() {
            return Err(self.cursor.complain(token, "starts a block whose name or number is taken"));
        }
        self.body.function.source.block_names.extend(name.map(|name| (block, name)));
        (self.body.awaited_blocks[block], self.body.state.block) = (None, block);
        Ok(())
    }

    /// The first pass has numbered the blocks that have labels. Any other is added when it is first named.
    fn block_named(&mut self, key: Key<'s>, token: Token) -> Block {
        let Body { function, awaited_blocks, .. } = &mut self.body;
        *self.blocks.entry(function.symbol).or_default().entry(key).or_insert_with(|| {
            awaited_blocks.push(Some(token));
            function.add_block()
        })
    }

    /// `%block`
    pub(super) fn block(&mut self) -> Result<Block> {
        let token = self.cursor.token;
        let key = self.cursor.name(Kind::Local, "a block")?;
        Ok(self.block_named(key, token))
    }

    /// `label %block`
    pub(super) fn label(&mut self) -> Result<Block> {
        self.cursor.expect_word("label")?;
        self.block()
    }

    /// Parses statements up to and including a terminator.
    fn block_statements(&mut self) -> Result<()> {
        loop {
            let first = self.cursor.token;
            self.cursor.statement = first.start;
            let name = match first.kind {
                Kind::Hash if self.cursor.text().starts_with(b"#dbg_") => {
                    let kind = &self.cursor.advance().text(self.cursor.source)[b"#dbg_".len()..];
                    self.debug_statement(kind, false)?;
                    continue;
                }
                Kind::Label | Kind::Punctuation(b'}') => {
                    return Err(self.cursor.expected("a terminator, such as `br` or `ret`, to end the block"));
                }
                Kind::Local => {
                    self.cursor.advance();
                    self.cursor.expect(b'=')?;
                    Some(first)
                }
                _ => None,
            };
            let value = self.instruction()?;
            self.attach(value)?;
            match (value.get().filter(|&value| self.type_of(value) != Type::VOID), name) {
                (Some(value), _) => self.define_local(name, value)?,
                (None, Some(name)) => {
                    return Err(self.cursor.complain(name, "names an instruction that has no result"));
                }
                (None, None) => {}
            }
            if self.keep_names {
                self.keep_statement(first, name, value);
            }
            let function = &mut self.body.function;
            function.source.lines.resize(function.values.len(), first.line);
            if function.last(self.body.state.block).is_some_and(|last| function[last].op.is_terminator()) {
                return Ok(());
            }
        }
    }

    #[cold]
    fn keep_statement(&mut self, first: Token, name: Option<Token>, value: Value) {
        let source = self.cursor.source;
        let number = format!("%{}", self.body.next_number.wrapping_sub(1));
        let name = Name::from(name.map_or(number.as_bytes(), |name| name.text(source)));
        let statement = tenonc_ir::Statement {
            text: Name::from(&source[first.start..self.cursor.previous_end]),
            line: first.line,
            block: self.body.state.block,
            result: value.get().filter(|&value| self.type_of(value) != Type::VOID).map(|value| (name, value)),
            end: Value(self.body.function.values.len() as u32),
        };
        self.body.function.source.statements.push(statement);
    }

    #[inline]
    pub(super) fn local_named(&mut self, key: Key<'s>) -> (u32, bool) {
        let (locals, known) = (&mut self.body.state.locals, self.body.locals.len());
        let local = *self.body.locals.entry(key).or_insert_with(|| {
            locals.push(Value::NONE);
            locals.len() as u32 - 1
        });
        (local, self.body.locals.len() > known)
    }

    fn define_local(&mut self, token: Option<Token>, value: Value) -> Result<()> {
        let key = self.new_name(token);
        let name = self.kept_name(&key);
        self.body.function.source.names.extend(name.map(|name| (value, name)));
        let (local, _) = self.local_named(key);
        match (std::mem::replace(&mut self.body.state.locals[local as usize], value).is_none(), token) {
            (true, _) => Ok(()),
            (false, Some(token)) => Err(self.cursor.complain(token, "is defined twice")),
            (false, None) => Err(Error::new("the number that this result would have is taken")),
        }
    }

    /// A value, which need not be defined yet.
    #[inline]
    pub(super) fn incoming(&mut self, ty: Type) -> Result<Incoming> {
        let token = self.cursor.token;
        if token.kind == Kind::Local {
            self.cursor.advance();
            let (local, is_new) = self.local_named(token.key(self.cursor.source));
            if is_new {
                self.body.early_uses.push((local, token));
            }
            let Some(value) = self.body.state.defined(local) else { return Ok(Incoming::Local(local)) };
            types::expect(self.type_of(value), ty).map_err(|error| self.cursor.blame(token, error))?;
            return Ok(Incoming::Value(value));
        }
        if token.kind == Kind::Number
            && ty.is_int()
            && ty.bits() <= 64
            && let Some(number) = super::constants::small_integer(self.cursor.text())
        {
            self.cursor.advance();
            return Ok(Incoming::Value(self.lower().number(ty, number)));
        }
        let constant = self.constant(ty, 0)?;
        self.lower().constant(constant).map(Incoming::Value)
    }

    pub(super) fn value(&mut self, ty: Type) -> Result<Value> {
        match self.incoming(ty)? {
            Incoming::Value(value) => Ok(value),
            Incoming::Local(local) => self.lower().placeholder(local, ty),
        }
    }

    pub(super) fn typed_value(&mut self) -> Result<Value> {
        let ty = self.value_type()?;
        self.value(ty)
    }

    /// `, type value`
    pub(super) fn next_value(&mut self) -> Result<Value> {
        self.cursor.expect(b',')?;
        self.typed_value()
    }
}

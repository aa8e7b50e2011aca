//! Skips metadata, but for the few nodes that code generation uses. Whatever is not what it should be reads as `None`.

use std::borrow::Cow;

use smallvec::SmallVec;
use tenonc_ir::{Result, SymbolId, Value};

use super::Parser;
use super::cursor::Cursor;
use super::lexer::{self, Key, Kind, Token};

impl<'s> Parser<'s> {
    /// `!kind !node`. Returns the kind, and the node's first token.
    pub(super) fn attachment(&mut self) -> Result<(&'s [u8], Token)> {
        let kind = self.cursor.text();
        self.cursor.name(Kind::Metadata, "metadata")?;
        let node = self.cursor.token;
        match node.kind {
            Kind::Metadata => self.cursor.skip_with_arguments(),
            _ if self.cursor.eat(b'!') => self.cursor.skip_group(),
            _ => return Err(self.cursor.expected("a metadata node")),
        }
        Ok((kind, node))
    }

    pub(super) fn function_attachments(&mut self, function: SymbolId) -> Result<()> {
        // A name that `=` follows starts the next definition.
        while self.cursor.kind() == Kind::Metadata && self.cursor.peek().kind != Kind::Punctuation(b'=') {
            self.global_attachment(function)?;
        }
        Ok(())
    }

    pub(super) fn global_attachment(&mut self, global: SymbolId) -> Result<()> {
        let (kind, node) = self.attachment()?;
        self.debug.attached.extend((kind == b"!dbg").then_some((global, node)));
        Ok(())
    }

    /// The attachments that end an instruction, which has become `value`.
    pub(super) fn attach(&mut self, value: Value) -> Result<()> {
        let mut attached = crate::alias::Attached::default();
        while self.cursor.eat(b',') {
            match self.attachment()? {
                (b"!dbg", node) => self.locate_statement(node)?,
                _ if value.is_none() => {}
                (b"!invariant.load", _) => self.lower().mark_invariant(value),
                (b"!tbaa", node) => attached.ty = self.node_number(node),
                (b"!alias.scope", node) => attached.inside = self.node_number(node),
                (b"!noalias", node) => attached.outside = self.node_number(node),
                (b"!make.implicit", _) => self.lower().mark_null_check(value),
                (b"!unpredictable", _) => self.lower().mark_unpredictable(value),
                (b"!prof", node) => {
                    if let Some(weights) = self.branch_weights(node) {
                        self.lower().set_weights(value, &weights);
                    }
                }
                _ => {}
            }
        }
        self.tagger.tag(&mut self.body.function, value, attached);
        Ok(())
    }

    /// The first token of each operand of `!{...}`, or of the node that `!1` names.
    pub(super) fn node(&self, mut token: Token) -> Option<SmallVec<[Token; 4]>> {
        let source = self.cursor.source;
        if token.kind == Kind::Metadata {
            token = *self.metadata.get(&token.key(source))?;
        }
        let mut cursor = Cursor::at_token(source, token);
        cursor.eat_word("distinct");
        (cursor.eat(b'!') && cursor.eat(b'{')).then_some(())?;
        let mut operands = SmallVec::new();
        while cursor.has_item(operands.len(), b'}').ok()? {
            operands.push(cursor.token);
            cursor.skip_item();
        }
        Some(operands)
    }

    /// `!"string"`
    pub(super) fn metadata_string(&self, token: Token) -> Option<Cow<'s, [u8]>> {
        let mut cursor = Cursor::at_token(self.cursor.source, token);
        cursor.eat(b'!').then(|| cursor.bytes().ok())?
    }

    /// `i32 1`
    pub(super) fn metadata_number(&self, token: Token) -> Option<u64> {
        let source = self.cursor.source;
        let width = lexer::decimal(token.text(source).strip_prefix(b"i")?).filter(|width| (1..=64).contains(width))?;
        Some(super::constants::small_integer(token.next(source).text(source))? & u64::MAX >> (64 - width))
    }

    fn branch_weights(&self, node: Token) -> Option<SmallVec<[u64; 8]>> {
        let node = self.node(node)?;
        let (&tag, weights) = node.split_first()?;
        let weights = weights.iter().filter_map(|&weight| self.metadata_number(weight));
        (*self.metadata_string(tag)? == *b"branch_weights").then(|| weights.collect())
    }

    pub(super) fn target_abi(&self) -> Option<String> {
        let flags = self.node(*self.metadata.get(&Key::Text(b"llvm.module.flags".into()))?)?;
        flags.into_iter().find_map(|flag| {
            let &[_behaviour, name, value] = self.node(flag)?.as_slice() else { return None };
            (*self.metadata_string(name)? == *b"target-abi").then_some(())?;
            Some(String::from_utf8_lossy(&self.metadata_string(value)?).into_owned())
        })
    }

    pub(super) fn module_flags(&self) -> Vec<(String, u64)> {
        let flags = self.metadata.get(&Key::Text(b"llvm.module.flags".into())).and_then(|&list| self.node(list));
        let flags = flags.into_iter().flatten().filter_map(|flag| {
            let &[_behaviour, name, value] = self.node(flag)?.as_slice() else { return None };
            Some((
                String::from_utf8_lossy(&self.metadata_string(name)?).into_owned(),
                self.metadata_number(value).unwrap_or(0),
            ))
        });
        flags.collect()
    }
}

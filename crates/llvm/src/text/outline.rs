//! The first pass: finds where each definition starts, and gives every global and block its number.

use rustc_hash::FxHashMap;
use tenonc_ir::{Block, Result, Symbol, SymbolId, SymbolKind, Variable};

use super::Parser;
use super::lexer::{Key, Kind, Token};
use super::types::Named;
use crate::symbols::{self, Namer};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ItemKind {
    Setting,
    Comdat,
    Attributes,
    /// Aliases too.
    Variable,
    Function,
    /// Types and metadata, which are parsed when something uses them, and what is never parsed.
    Other,
}

pub struct Item {
    pub kind: ItemKind,
    pub start: Token,
    /// The start of the next.
    pub end: Token,
    /// For a variable or function.
    pub symbol: SymbolId,
}

impl<'s> Parser<'s> {
    pub(super) fn outline(&mut self) -> Result<Vec<Item>> {
        let (mut items, mut namer) = (Vec::new(), Namer::default());
        while self.cursor.kind() != Kind::End {
            let start = self.cursor.token;
            let Some(kind) = self.item_kind() else {
                let error = self.cursor.expected("a definition or declaration in LLVM IR");
                return Err(error.with_help("to compile C, first run `clang -O2 -c -emit-llvm`"));
            };
            let symbol = self.scan_item(kind, &mut namer)?;
            items.push(Item { kind, start, end: self.cursor.token, symbol });
        }
        Ok(items)
    }

    /// The kind of item that starts here, if one does.
    fn item_kind(&self) -> Option<ItemKind> {
        let kind = match self.cursor.kind() {
            Kind::Word => {
                return match self.cursor.text() {
                    b"define" | b"declare" => Some(ItemKind::Function),
                    b"target" if self.cursor.peek().kind != Kind::Word => None,
                    b"target" | b"source_filename" | b"module" => Some(ItemKind::Setting),
                    b"attributes" => Some(ItemKind::Attributes),
                    b"uselistorder" | b"uselistorder_bb" => Some(ItemKind::Other),
                    _ => None,
                };
            }
            Kind::Global => ItemKind::Variable,
            Kind::Comdat => ItemKind::Comdat,
            Kind::Local | Kind::Metadata | Kind::Summary => ItemKind::Other,
            _ => return None,
        };
        (self.cursor.peek().kind == Kind::Punctuation(b'=')).then_some(kind)
    }

    fn scan_item(&mut self, kind: ItemKind, namer: &mut Namer) -> Result<SymbolId> {
        let (source, first) = (self.cursor.source, self.cursor.advance());
        let mut symbol = SymbolId::NONE;
        match first.kind {
            Kind::Global => symbol = self.declare(first, namer)?,
            Kind::Metadata => drop(self.metadata.insert(first.key(source), self.cursor.peek())),
            Kind::Local if self.named_types.insert(first.key(source), Named::At(self.cursor.peek())).is_some() => {
                return Err(self.cursor.complain(first, "is defined twice"));
            }
            _ => {}
        }
        let (mut depth, mut in_braces) = (0, false);
        let (mut blocks, mut first_named) = (FxHashMap::default(), 0);
        // Stopping at `define` keeps a missing bracket from hiding the rest of the file.
        while !(self.cursor.kind() == Kind::End
            || self.cursor.word() == b"define"
            || depth <= 0 && self.item_kind().is_some())
        {
            let token = self.cursor.advance();
            match token.kind {
                Kind::Invalid => return Err(self.cursor.complain(token, "is not valid in LLVM IR")),
                Kind::Global if kind == ItemKind::Function && symbol.is_none() => {
                    symbol = self.declare(token, namer)?
                }
                Kind::Punctuation(bracket) if depth == 0 && kind == ItemKind::Function => {
                    in_braces = bracket == b'{';
                    if in_braces && blocks.is_empty() {
                        first_named = u32::from(self.cursor.kind() != Kind::Label);
                    }
                }
                Kind::Label if depth == 1 && in_braces => {
                    let block = Block(first_named + blocks.len() as u32);
                    if blocks.insert(token.key(source), block).is_some() {
                        return Err(self.cursor.complain(token, "is defined twice"));
                    }
                }
                _ => {}
            }
            depth += token.nesting();
        }
        if !blocks.is_empty() {
            self.blocks.insert(symbol, blocks);
        }
        Ok(symbol)
    }

    /// Adds a symbol that says nothing yet but its name.
    pub(super) fn declare(&mut self, token: Token, namer: &mut Namer) -> Result<SymbolId> {
        let key: Key<'s> = token.key(self.cursor.source);
        let name = namer.name(if let Key::Text(name) = &key { name } else { &[] });
        let symbol = symbols::add(&mut self.module, Symbol::new(name, SymbolKind::Variable(Variable::default())))?;
        match self.globals.insert(key, symbol) {
            Some(_) => Err(self.cursor.complain(token, "is declared twice")),
            None => Ok(symbol),
        }
    }
}

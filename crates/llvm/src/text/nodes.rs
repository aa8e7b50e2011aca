//! Numbers the metadata that accesses name. Text may spell one node twice, so equal nodes get the same number.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenonc_ir::TypePath;

use super::Parser;
use super::lexer::{Kind, Token};
use crate::alias::{self, Nodes};

const MAX_DEPTH: u32 = 64;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Item<'s> {
    String(Cow<'s, [u8]>),
    Number(u64),
    Node(SmallVec<[u64; 8]>),
    /// A node's mention of itself, by where it is defined. It makes the node unlike any other.
    Itself(usize),
}

#[derive(Default)]
pub struct NodeTable<'s> {
    items: Vec<Item<'s>>,
    by_contents: FxHashMap<Item<'s>, u64>,
    /// By where a node is defined; `None` for one that is not understood.
    by_position: FxHashMap<usize, Option<u64>>,
    paths: FxHashMap<u64, Option<Arc<TypePath>>>,
}

impl<'s> NodeTable<'s> {
    fn add(&mut self, item: Item<'s>, is_distinct: bool) -> u64 {
        let fresh = self.items.len() as u64;
        let id = if is_distinct { fresh } else { *self.by_contents.entry(item.clone()).or_insert(fresh) };
        if id == fresh {
            self.items.push(item);
        }
        id
    }
}

impl Nodes for NodeTable<'_> {
    fn node(&mut self, id: u64) -> Option<SmallVec<[u64; 8]>> {
        if let Item::Node(operands) = &self.items[id as usize] { Some(operands.clone()) } else { None }
    }

    fn number(&mut self, id: u64) -> Option<u64> {
        if let Item::Number(number) = self.items[id as usize] { Some(number) } else { None }
    }

    fn type_path(&mut self, tag: u64) -> Option<Arc<TypePath>> {
        if let Some(known) = self.paths.get(&tag) {
            return known.clone();
        }
        let path = alias::type_path(self, tag);
        self.paths.insert(tag, path.clone());
        path
    }
}

impl Parser<'_> {
    /// The number of the node that starts at `token`.
    pub(super) fn node_number(&mut self, token: Token) -> Option<u32> {
        self.number_item(token, 0).map(|id| id as u32)
    }

    fn number_item(&mut self, mut token: Token, depth: u32) -> Option<u64> {
        let source = self.cursor.source;
        if token.kind == Kind::Metadata {
            token = *self.metadata.get(&token.key(source))?;
        }
        if let Some(&known) = self.nodes.by_position.get(&token.start) {
            return known;
        }
        let Some(operands) = self.node(token) else {
            let number = self.metadata_number(token).map(Item::Number);
            let item = number.or_else(|| self.metadata_string(token).map(Item::String))?;
            return Some(self.nodes.add(item, false));
        };
        (depth < MAX_DEPTH).then_some(())?;
        let itself = self.nodes.add(Item::Itself(token.start), true);
        self.nodes.by_position.insert(token.start, Some(itself));
        let operands: Option<_> = operands.iter().map(|&operand| self.number_item(operand, depth + 1)).collect();
        let id = operands.map(|operands| self.nodes.add(Item::Node(operands), token.text(source) == b"distinct"));
        self.nodes.by_position.insert(token.start, id);
        id
    }
}

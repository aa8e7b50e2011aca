//! The entries for a function's code: its scopes, the calls that were inlined into it, and where its variables are.

use std::ops::Range;

use gimli::write::{self, Address, AttributeValue, Expression, LocationList, RangeList, UnitEntryId};
use rustc_hash::FxHashMap;
use tenonc_ir::debug::{Graph, Key, Kind, Node, NodeId};
use tenonc_mir::debug::{SourceMap, Variable};

use super::expressions::Builder;
use super::{MAX_DEPTH, Unit};
use crate::Code;

pub(super) struct Function<'a> {
    pub code: &'a Code,
    pub map: &'a SourceMap,
    pub graph: Graph<'a>,
    pub subprogram: Node<'a>,
}

/// One copy of a subprogram or a block: the node, and the call that was replaced by it.
type Copy<'a> = (Node<'a>, NodeId);

struct Scope<'a> {
    copy: Copy<'a>,
    parent: usize,
    ranges: Vec<Range<u32>>,
    variables: Vec<(Node<'a>, Option<&'a Variable>)>,
}

/// A function's scopes that have code, each after its parent.
struct Scopes<'a> {
    list: Vec<Scope<'a>>,
    positions: FxHashMap<Copy<'a>, usize>,
}

/// The scope itself, whatever file a part of it is in.
pub(super) fn whole_scope(scope: Node<'_>) -> Option<Node<'_>> {
    enclosing(scope).find(|scope| scope.kind() != Kind::BlockFile)
}

pub(super) fn subprogram_of(scope: Node<'_>) -> Option<Node<'_>> {
    enclosing(scope).find(|scope| scope.kind() == Kind::Subprogram)
}

fn enclosing(scope: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    std::iter::successors(Some(scope), |scope| scope.node(Key::Scope)).take(MAX_DEPTH as usize)
}

impl<'a> Function<'a> {
    pub fn address(&self, offset: u32) -> Address {
        Address::Symbol { symbol: self.code.symbol.index(), addend: offset.into() }
    }

    pub fn size(&self) -> u32 {
        self.code.encoded.bytes.len() as u32
    }

    pub fn inlined_subprograms(&self) -> impl Iterator<Item = Node<'a>> + use<'a> {
        self.scopes().list.into_iter().skip(1).map(|scope| scope.copy.0).filter(|node| node.kind() == Kind::Subprogram)
    }

    fn scopes(&self) -> Scopes<'a> {
        let copy = (self.subprogram, NodeId::NONE);
        let root = Scope { copy, parent: 0, ranges: Vec::from_iter(Some(0..self.size())), variables: Vec::new() };
        let mut scopes = Scopes { list: vec![root], positions: FxHashMap::from_iter([(copy, 0)]) };
        let ends = self.map.rows.iter().skip(1).map(|row| row.0).chain([self.size()]);
        for (&(start, location), end) in self.map.rows.iter().zip(ends) {
            let mut position = self.find_scope(&mut scopes, self.graph.get(location.scope), location.inlined_at, 0);
            while position != 0 {
                let scope = &mut scopes.list[position];
                match scope.ranges.last_mut() {
                    Some(last) if last.end == start => last.end = end,
                    _ => scope.ranges.push(start..end),
                }
                position = scope.parent;
            }
        }
        scopes
    }

    fn find_scope(&self, scopes: &mut Scopes<'a>, scope: Option<Node<'a>>, inlined_at: NodeId, depth: u32) -> usize {
        let Some(scope) = scope.and_then(whole_scope).filter(|_| depth < MAX_DEPTH) else { return 0 };
        if let Some(&position) = scopes.positions.get(&(scope, inlined_at)) {
            return position;
        }
        let parent = match (scope.kind(), self.graph.get(inlined_at)) {
            (Kind::Block, _) => self.find_scope(scopes, scope.node(Key::Scope), inlined_at, depth + 1),
            (Kind::Subprogram, Some(call)) => {
                self.find_scope(scopes, call.node(Key::Scope), call.id(Key::InlinedAt), depth + 1)
            }
            _ => return 0,
        };
        scopes.positions.insert((scope, inlined_at), scopes.list.len());
        scopes.list.push(Scope { copy: (scope, inlined_at), parent, ranges: Vec::new(), variables: Vec::new() });
        scopes.list.len() - 1
    }

    /// Gives each scope its variables, those that have no place too.
    fn share_variables(&self, scopes: &mut Scopes<'a>) {
        let placed = self
            .map
            .variables
            .iter()
            .filter_map(|found| Some((self.graph.get(found.node)?, found.inlined_at, Some(found))));
        let retained = |scope: &Scope<'a>| {
            let (node, inlined_at) = scope.copy;
            node.list(Key::Retained).map(move |variable| (variable, inlined_at, None))
        };
        let retained: Vec<_> = scopes.list.iter().flat_map(retained).collect();
        let mut seen = rustc_hash::FxHashSet::default();
        for (node, inlined_at, places) in placed.chain(retained) {
            let scope = node.node(Key::Scope).and_then(whole_scope).filter(|_| node.kind() == Kind::Variable);
            if let Some(&position) = scope.and_then(|scope| scopes.positions.get(&(scope, inlined_at)))
                && seen.insert((node, inlined_at))
            {
                scopes.list[position].variables.push((node, places));
            }
        }
        // Parameters come first, and in order.
        let rank = |node: Node<'_>| {
            (
                node.number_or_zero(Key::Argument).wrapping_sub(1),
                node.number_or_zero(Key::Line),
                node.text(Key::Name).map(<[u8]>::to_vec),
            )
        };
        scopes.list.iter_mut().for_each(|scope| scope.variables.sort_by_cached_key(|variable| rank(variable.0)));
    }
}

impl<'a> Unit<'a, '_> {
    pub(super) fn add_function(&mut self, function: &Function<'a>) {
        let mut scopes = function.scopes();
        if self.is_full {
            function.share_variables(&mut scopes);
        }
        let mut entries: Vec<UnitEntryId> = Vec::new();
        for scope in &scopes.list {
            let (node, inlined_at) = scope.copy;
            let parent = entries.get(scope.parent).copied();
            // The code of a function that is inlined nowhere, and so has only this copy, needs no entries of its own.
            let is_copy = subprogram_of(node).is_some_and(|subprogram| self.inlined.contains(&subprogram));
            let entry = match (node.kind(), parent) {
                (Kind::Block, Some(parent)) if scope.variables.is_empty() => {
                    entries.push(parent);
                    continue;
                }
                (Kind::Block, Some(parent)) => self.add(parent, gimli::DW_TAG_lexical_block),
                (_, Some(parent)) => self.add_inlined_call(parent, node, function.graph.get(inlined_at)),
                (_, None) => self.add_body(node, is_copy),
            };
            entries.push(entry);
            self.set_ranges(entry, function, &scope.ranges);
            for &(variable, places) in &scope.variables {
                let own = self.add(entry, super::declarations::variable_tag(variable));
                if is_copy {
                    self.set_reference(own, gimli::DW_AT_abstract_origin, Some(variable));
                } else {
                    self.entries.entry(variable).or_insert(own);
                    self.complete(variable, own);
                }
                places.into_iter().for_each(|places| self.set_location(own, function, places, &scope.ranges));
            }
            if parent.is_none() && !is_copy {
                self.add_ellipsis(node.node(Key::Type), entry);
            }
        }
    }

    fn add_body(&mut self, subprogram: Node<'a>, is_copy: bool) -> UnitEntryId {
        let shared =
            self.entry(subprogram).filter(|&entry| !is_copy && self.unit.get(entry).get(gimli::DW_AT_low_pc).is_none());
        let entry = shared.unwrap_or_else(|| {
            let entry = self.add(self.unit.root(), gimli::DW_TAG_subprogram);
            self.set_reference(entry, gimli::DW_AT_abstract_origin, Some(subprogram));
            entry
        });
        let mut base = Expression::new();
        base.op(gimli::DW_OP_call_frame_cfa);
        self.set(entry, gimli::DW_AT_frame_base, AttributeValue::Exprloc(base));
        entry
    }

    fn add_inlined_call(&mut self, parent: UnitEntryId, callee: Node<'a>, call: Option<Node<'a>>) -> UnitEntryId {
        let entry = self.add(parent, gimli::DW_TAG_inlined_subroutine);
        self.set_reference(entry, gimli::DW_AT_abstract_origin, Some(callee));
        if let Some(file) = call.and_then(|call| self.file(call.node(Key::Scope)?)) {
            self.set(entry, gimli::DW_AT_call_file, AttributeValue::FileIndex(Some(file)));
        }
        self.set_number(entry, gimli::DW_AT_call_line, call.map(|call| call.number_or_zero(Key::Line)));
        self.set_number(entry, gimli::DW_AT_call_column, call.map(|call| call.number_or_zero(Key::Column)));
        entry
    }

    fn set_ranges(&mut self, entry: UnitEntryId, function: &Function<'a>, ranges: &[Range<u32>]) {
        if let [range] = ranges {
            self.set(entry, gimli::DW_AT_low_pc, AttributeValue::Address(function.address(range.start)));
            return self.set(entry, gimli::DW_AT_high_pc, AttributeValue::Data4(range.end - range.start));
        }
        let pairs =
            ranges.iter().map(|range| write::Range::OffsetPair { begin: range.start.into(), end: range.end.into() });
        let list = [write::Range::BaseAddress { address: function.address(0) }].into_iter().chain(pairs).collect();
        let list = self.unit.ranges.add(RangeList(list));
        self.set(entry, gimli::DW_AT_ranges, AttributeValue::RangeListRef(list));
    }

    fn set_location(&mut self, entry: UnitEntryId, function: &Function<'a>, variable: &Variable, scope: &[Range<u32>]) {
        let (Some(first), Some(last)) = (scope.first(), scope.last()) else { return };
        let mut list = vec![write::Location::BaseAddress { address: function.address(0) }];
        for (range, pieces) in &variable.stretches {
            let next = scope.get(scope.partition_point(|own| own.end <= range.start));
            if next.is_none_or(|next| next.start >= range.end) {
                continue;
            }
            let mut builder = Builder::new(self.context.isa);
            pieces.iter().for_each(|piece| builder.add_piece(function.graph, piece));
            let Some(data) = builder.finish() else { continue };
            if range.start <= first.start && last.end <= range.end {
                return self.set(entry, gimli::DW_AT_location, AttributeValue::Exprloc(data));
            }
            list.push(write::Location::OffsetPair { begin: range.start.into(), end: range.end.into(), data });
        }
        if list.len() > 1 {
            let list = self.unit.locations.add(LocationList(list));
            self.set(entry, gimli::DW_AT_location, AttributeValue::LocationListRef(list));
        }
    }
}

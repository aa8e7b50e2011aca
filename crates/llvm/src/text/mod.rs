//! Reads LLVM's text.
//!
//! Types, globals, attributes and metadata may all be used before they are defined, so a first pass only finds the
//! definitions. They are then parsed in an order in which each needs none that comes later, bodies last.

mod attributes;
mod body;
mod call;
mod constants;
mod cursor;
mod debug;
mod globals;
mod instruction;
mod keywords;
mod lexer;
mod metadata;
mod nodes;
mod outline;
mod types;

use rustc_hash::FxHashMap;
use tenonc_ir::{Block, Bodies, Function, Label, Module, Result, SymbolId, Table, Type, bail};

use self::cursor::Cursor;
use self::lexer::{Key, Token};
use self::outline::{Item, ItemKind};
use crate::attributes::FunctionAttributes;
use crate::constant::{ConstantId, Pool};
use crate::lower::Intrinsic;
use crate::{ReadOptions, symbols};

struct Parser<'s> {
    cursor: Cursor<'s>,
    keep_names: bool,
    module: Module,
    named_types: FxHashMap<Key<'s>, types::Named>,
    globals: FxHashMap<Key<'s>, SymbolId>,
    comdats: FxHashMap<Key<'s>, u32>,
    attribute_groups: FxHashMap<Key<'s>, FunctionAttributes>,
    /// The token after each node's `=`.
    metadata: FxHashMap<Key<'s>, Token>,
    nodes: nodes::NodeTable<'s>,
    tagger: crate::alias::Tagger,
    intrinsics: Table<SymbolId, Option<Intrinsic>>,
    /// The blocks of each function, numbered as they are written.
    blocks: FxHashMap<SymbolId, FxHashMap<Key<'s>, Block>>,
    /// The blocks whose addresses are taken.
    labels: Vec<(SymbolId, Label)>,
    /// The constants of the global or the body at hand.
    pool: Pool,
    /// Those of a body by their text, so that each becomes one value.
    known_constants: Option<FxHashMap<(Type, &'s [u8]), ConstantId>>,
    type_depth: u32,
    in_type_definition: bool,
    body: body::Body<'s>,
    debug: debug::Debug<'s>,
}

struct Parsed(FxHashMap<SymbolId, Function>);

impl Bodies for Parsed {
    fn read(&self, module: &Module, symbol: SymbolId, into: &mut Function) -> Result<()> {
        let Some(function) = self.0.get(&symbol) else { bail!("`{}` has no body", module.symbols[symbol].name) };
        into.clone_from(function);
        Ok(())
    }

    fn size(&self, symbol: SymbolId) -> usize {
        self.0.get(&symbol).map_or(0, |function| function.values.len())
    }
}

pub fn read(path: &str, bytes: &[u8], options: &ReadOptions) -> Result<(Module, Box<dyn Bodies>)> {
    let source = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut parser = Parser {
        cursor: Cursor::new(source),
        keep_names: options.keep_names,
        module: Module::default(),
        named_types: FxHashMap::default(),
        globals: FxHashMap::default(),
        comdats: FxHashMap::default(),
        attribute_groups: FxHashMap::default(),
        metadata: FxHashMap::default(),
        nodes: nodes::NodeTable::default(),
        tagger: crate::alias::Tagger::default(),
        intrinsics: Table::default(),
        blocks: FxHashMap::default(),
        labels: Vec::new(),
        pool: Pool::default(),
        known_constants: None,
        type_depth: 0,
        in_type_definition: false,
        body: body::Body::default(),
        debug: debug::Debug::default(),
    };
    parser.module.source_name = path.to_owned();
    match parser.parse(options) {
        Ok(bodies) => Ok((parser.module, Box::new(bodies))),
        Err(error) => Err(error.in_source(path, source, parser.cursor.blamed())),
    }
}

impl Parser<'_> {
    fn parse(&mut self, options: &ReadOptions) -> Result<Parsed> {
        let items = self.outline()?;
        self.settings(&items, options)?;
        self.each(&items, ItemKind::Comdat, |parser, _| parser.comdat())?;
        self.each(&items, ItemKind::Attributes, |parser, _| parser.attribute_group())?;
        self.each(&items, ItemKind::Variable, |parser, item| parser.variable_or_alias(item.symbol))?;
        let mut definitions = Vec::new();
        self.each(&items, ItemKind::Function, |parser, item| {
            definitions.extend(parser.function_header(item)?);
            Ok(())
        })?;
        for item in items.iter().filter(|item| item.kind == ItemKind::Variable) {
            self.cursor.seek(item.start);
            symbols::resolve_alias(&mut self.module, item.symbol)?;
        }
        self.module.flags = self.module_flags();
        self.module.abi = self.target_abi().unwrap_or_default();
        self.module_debug()?;
        self.intrinsics =
            self.module.symbols.values().iter().map(|symbol| Intrinsic::classify(&symbol.name.0)).collect();

        let mut functions = FxHashMap::default();
        for definition in definitions {
            functions.insert(definition.symbol, self.function_body(definition)?);
        }
        for (symbol, label) in &self.labels {
            if let Some(function) = functions.get_mut(symbol) {
                function.set_label(Block(label.0), Some(*label));
            }
        }
        Ok(Parsed(functions))
    }

    /// Parses the items of one kind, and checks that nothing of each is left over.
    fn each(
        &mut self,
        items: &[Item],
        kind: ItemKind,
        mut parse: impl FnMut(&mut Self, &Item) -> Result<()>,
    ) -> Result<()> {
        items.iter().filter(|item| item.kind == kind).try_for_each(|item| {
            self.cursor.seek(item.start);
            parse(self, item)?;
            self.expect_item_end(item.end.start)
        })
    }

    fn expect_item_end(&self, end: usize) -> Result<()> {
        if self.cursor.token.start == end { Ok(()) } else { Err(self.cursor.expected("the next definition")) }
    }

    fn settings(&mut self, items: &[Item], options: &ReadOptions) -> Result<()> {
        let (mut triple, mut layout, mut layout_statement) = (String::new(), String::new(), 0);
        self.each(items, ItemKind::Setting, |Self { cursor, module, .. }, _| {
            if cursor.eat_word("module") {
                cursor.expect_word("asm")?;
                module.inline_asm += &(cursor.string()? + "\n");
                return Ok(());
            }
            let setting = if cursor.eat_word("source_filename") {
                &mut module.source_name
            } else if cursor.eat_word("target") && cursor.eat_word("triple") {
                &mut triple
            } else {
                cursor.expect_word("datalayout")?;
                layout_statement = cursor.statement;
                &mut layout
            };
            cursor.expect(b'=')?;
            cursor.string().map(|value| *setting = value)
        })?;
        self.cursor.statement = layout_statement;
        options.set_target(&mut self.module, triple, &layout)
    }
}

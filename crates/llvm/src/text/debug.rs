//! Parses debug information: every numbered node once the module is known to have any, and each body's records.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use tenonc_ir::debug::{Field, Key, Kind, ModuleDebug, NodeId, Nodes, emission, flag, operation, subprogram_flag};
use tenonc_ir::{Result, SymbolId, Value, bail};

use super::Parser;
use super::lexer::{self, Kind as TokenKind, Token};
use crate::constant::Form;
use crate::debug::{Collector, Statement, constant_bits};

const MAX_DEPTH: u32 = 32;

#[derive(Default)]
pub struct Debug<'s> {
    ids: FxHashMap<lexer::Key<'s>, NodeId>,
    /// The `!dbg` of each function and variable.
    pub attached: Vec<(SymbolId, Token)>,
    subprograms: FxHashMap<SymbolId, NodeId>,
    /// For the body at hand, if the module has debug information.
    pub collector: Option<Collector>,
    /// The statement at hand is a call of `llvm.dbg.*`, whose location is yet to come.
    awaits_location: bool,
}

fn kind(name: &[u8]) -> Kind {
    match name {
        b"!DIArgList" => Kind::List,
        b"!DIExpression" => Kind::Expression,
        b"!DILocation" => Kind::Location,
        b"!DIFile" => Kind::File,
        b"!DICompileUnit" => Kind::Unit,
        b"!DISubprogram" => Kind::Subprogram,
        b"!DILexicalBlock" => Kind::Block,
        b"!DILexicalBlockFile" => Kind::BlockFile,
        b"!DINamespace" => Kind::Namespace,
        b"!DIImportedEntity" => Kind::Import,
        b"!DIGlobalVariable" => Kind::Global,
        b"!DIGlobalVariableExpression" => Kind::PlacedGlobal,
        b"!DILocalVariable" => Kind::Variable,
        b"!DIBasicType" => Kind::BasicType,
        b"!DIDerivedType" => Kind::DerivedType,
        b"!DICompositeType" => Kind::CompositeType,
        b"!DISubroutineType" => Kind::FunctionType,
        b"!DISubrange" => Kind::Subrange,
        b"!DIEnumerator" => Kind::Enumerator,
        b"!DITemplateTypeParameter" => Kind::TemplateType,
        b"!DITemplateValueParameter" => Kind::TemplateValue,
        _ => Kind::Other,
    }
}

fn key(label: &[u8]) -> Option<Key> {
    Some(match label.strip_suffix(b":")? {
        b"align" => Key::Align,
        b"arg" => Key::Argument,
        b"checksum" => Key::Checksum,
        b"checksumkind" => Key::ChecksumKind,
        b"column" => Key::Column,
        b"containingType" | b"vtableHolder" => Key::ContainingType,
        b"count" => Key::Count,
        b"declaration" => Key::Declaration,
        b"directory" => Key::Directory,
        b"elements" | b"types" => Key::Elements,
        b"emissionKind" => Key::Emission,
        b"encoding" => Key::Encoding,
        b"entity" | b"var" => Key::Entity,
        b"enums" => Key::Enums,
        b"exportSymbols" => Key::ExportsSymbols,
        b"expr" => Key::Expression,
        b"extraData" | b"discriminator" => Key::Extra,
        b"file" => Key::File,
        b"flags" => Key::Flags,
        b"globals" => Key::Globals,
        b"imports" => Key::Imports,
        b"inlinedAt" => Key::InlinedAt,
        b"isDefinition" => Key::IsDefinition,
        b"isLocal" => Key::IsLocal,
        b"isUnsigned" => Key::IsUnsigned,
        b"language" => Key::Language,
        b"line" => Key::Line,
        b"linkageName" => Key::LinkageName,
        b"lowerBound" => Key::LowerBound,
        b"name" | b"filename" => Key::Name,
        b"offset" => Key::Offset,
        b"producer" => Key::Producer,
        b"retainedTypes" | b"retainedNodes" => Key::Retained,
        b"scope" => Key::Scope,
        b"scopeLine" => Key::ScopeLine,
        b"size" => Key::Size,
        b"spFlags" => Key::SubprogramFlags,
        b"tag" => Key::Tag,
        b"templateParams" => Key::TemplateParameters,
        b"type" | b"baseType" => Key::Type,
        b"unit" => Key::Unit,
        b"upperBound" => Key::UpperBound,
        b"value" => Key::Value,
        b"virtualIndex" => Key::VirtualIndex,
        _ => return None,
    })
}

/// The words that stand for numbers.
static WORDS: LazyLock<FxHashMap<&[u8], u64>> = LazyLock::new(|| {
    let own = [
        ("true", 1),
        ("false", 0),
        ("CSK_MD5", 1),
        ("NoDebug", emission::NONE),
        ("FullDebug", emission::FULL),
        ("LineTablesOnly", emission::LINES),
        ("DebugDirectivesOnly", emission::LINES),
        ("DW_OP_LLVM_fragment", operation::FRAGMENT),
        ("DW_OP_LLVM_convert", operation::CONVERT),
        ("DW_OP_LLVM_arg", operation::ARGUMENT),
        ("DIFlagPrivate", flag::PRIVATE),
        ("DIFlagProtected", flag::PROTECTED),
        ("DIFlagPublic", flag::PUBLIC),
        ("DIFlagFwdDecl", flag::DECLARATION),
        ("DIFlagVirtual", flag::VIRTUAL),
        ("DIFlagArtificial", flag::ARTIFICIAL),
        ("DIFlagExplicit", flag::EXPLICIT),
        ("DIFlagPrototyped", flag::PROTOTYPED),
        ("DIFlagObjectPointer", flag::OBJECT_POINTER),
        ("DIFlagVector", flag::VECTOR),
        ("DIFlagStaticMember", flag::STATIC_MEMBER),
        ("DIFlagBitField", flag::BIT_FIELD),
        ("DIFlagNoReturn", flag::NO_RETURN),
        ("DIFlagTypePassByValue", flag::PASS_BY_VALUE),
        ("DIFlagTypePassByReference", flag::PASS_BY_REFERENCE),
        ("DIFlagEnumClass", flag::ENUM_CLASS),
        ("DISPFlagVirtual", subprogram_flag::VIRTUAL),
        ("DISPFlagPureVirtual", subprogram_flag::PURE_VIRTUAL),
        ("DISPFlagLocalToUnit", subprogram_flag::LOCAL),
        ("DISPFlagDefinition", subprogram_flag::DEFINITION),
        ("DISPFlagMainSubprogram", subprogram_flag::MAIN),
    ];
    let narrow = (0..=u8::MAX).flat_map(|n| {
        [gimli::DwOp(n).static_string(), gimli::DwAte(n).static_string()].map(|name| Some((name?, u64::from(n))))
    });
    let wide = (0..=u16::MAX).flat_map(|n| {
        [gimli::DwTag(n).static_string(), gimli::DwLang(n).static_string()].map(|name| Some((name?, u64::from(n))))
    });
    narrow.chain(wide).flatten().chain(own).map(|(name, number)| (name.as_bytes(), number)).collect()
});

impl Parser<'_> {
    pub(super) fn module_debug(&mut self) -> Result<()> {
        let units = self.metadata.get(&lexer::Key::Text(b"llvm.dbg.cu".into())).copied();
        let Some(units) = units.filter(|_| crate::debug::is_current(&self.module)) else { return Ok(()) };
        let mut nodes = Nodes::default();
        let numbered = self.metadata.iter().filter(|(key, _)| matches!(key, lexer::Key::Number(_)));
        let mut numbered: Vec<_> = numbered.map(|(key, &token)| (key.clone(), token)).collect();
        numbered.sort_unstable_by_key(|(_, token)| token.start);
        self.debug.ids = numbered.iter().map(|(key, _)| (key.clone(), nodes.add(Kind::Other, []))).collect();
        for (id, &(_, token)) in (0..).zip(&numbered) {
            if let Some(contents) = self.node_at(token, &mut nodes)?.get() {
                nodes.define(NodeId(id), contents);
            }
        }
        let units = self.node_at(units, &mut nodes)?;
        let graph = tenonc_ir::debug::Graph { module: &nodes, function: &nodes };
        let units = graph.get(units).map_or(&[][..], |list| list.fields()).iter();
        let units = units.filter_map(|field| if let Field::Node(id) = field.1 { Some(id) } else { None }).collect();
        let mut globals = Vec::new();
        for (symbol, token) in std::mem::take(&mut self.debug.attached) {
            let node = self.node_at(token, &mut nodes)?;
            match self.module.symbols[symbol].function() {
                Some(_) => drop(self.debug.subprograms.insert(symbol, node)),
                None => globals.push((symbol, node)),
            }
        }
        self.module.debug = Some(ModuleDebug { nodes, units, globals });
        Ok(())
    }

    pub(super) fn begin_debug(&mut self, function: SymbolId) {
        self.debug.collector = self.module.debug.as_ref().map(|module| {
            let mut collector = Collector::default();
            collector.info.nodes = Nodes::starting_at(module.nodes.end());
            collector.info.subprogram = self.debug.subprograms.get(&function).copied().unwrap_or_default();
            collector
        });
    }

    /// The parenthesized arguments of a record, or of a call that stands for one.
    pub(super) fn debug_statement(&mut self, kind: &[u8], is_call: bool) -> Result<()> {
        let Some(mut collector) = self.debug.collector.take() else {
            self.cursor.skip_group();
            return Ok(());
        };
        let mut nodes = Vec::new();
        self.cursor.expect(b'(')?;
        while self.cursor.has_item(nodes.len(), b')')? {
            self.cursor.eat_word("metadata");
            let field = self.field(&mut collector.info.nodes, 0)?;
            nodes.push(if let Field::Node(id) = field { id } else { NodeId::NONE });
        }
        let location = nodes.last().and_then(|&last| collector.graph(&self.module)?.get(last));
        let inlined_at = location.map_or(NodeId::NONE, |location| location.id(Key::InlinedAt));
        let lower = self.lower();
        let statement = Statement::new(kind, &nodes, (lower.state.block, Value(lower.function.values.len() as u32)));
        self.debug.awaits_location = is_call && statement.is_some();
        collector.statements.extend(statement.map(|statement| Statement { inlined_at, ..statement }));
        self.debug.collector = Some(collector);
        Ok(())
    }

    /// `token` starts the location of the statement at hand.
    pub(super) fn locate_statement(&mut self, token: Token) -> Result<()> {
        let Some(mut collector) = self.debug.collector.take() else { return Ok(()) };
        let resume = (self.cursor.token, self.cursor.statement, self.cursor.previous_end);
        let id = self.node_at(token, &mut collector.info.nodes)?;
        (self.cursor.token, self.cursor.statement, self.cursor.previous_end) = resume;
        let location =
            collector.graph(&self.module).and_then(|graph| Some(graph.get(id)?.location())).unwrap_or_default();
        // Lines are filled in when a statement ends, so they stop where this one's values start.
        let function = self.lower().function;
        collector.locate(Value(function.source.lines.len() as u32), function.values.len(), location);
        if std::mem::take(&mut self.debug.awaits_location) {
            collector.statements.last_mut().into_iter().for_each(|last| last.inlined_at = location.inlined_at);
        }
        self.debug.collector = Some(collector);
        Ok(())
    }

    fn node_at(&mut self, token: Token, nodes: &mut Nodes) -> Result<NodeId> {
        self.cursor.seek(token);
        Ok(if let Field::Node(id) = self.field(nodes, 0)? { id } else { NodeId::NONE })
    }

    fn field(&mut self, nodes: &mut Nodes, depth: u32) -> Result<Field> {
        if depth > MAX_DEPTH {
            bail!("metadata is nested more than {MAX_DEPTH} deep");
        }
        self.cursor.eat_word("distinct");
        let is_exclaimed = self.cursor.eat(b'!');
        let (token, text) = (self.cursor.token, self.cursor.text());
        let node = match token.kind {
            TokenKind::String => nodes.add_text(&self.cursor.bytes()?),
            _ if is_exclaimed => {
                self.cursor.expect(b'{')?;
                self.fields(Kind::List, b'}', nodes, depth)?
            }
            TokenKind::Metadata => match (self.cursor.advance(), self.cursor.eat(b'(')) {
                (_, true) => self.fields(kind(text), b')', nodes, depth)?,
                _ => self.debug.ids.get(&token.key(self.cursor.source)).copied().unwrap_or_default(),
            },
            TokenKind::Number => {
                self.cursor.advance();
                return Ok(Field::Number(super::constants::small_integer(text).or(lexer::decimal(text)).unwrap_or(0)));
            }
            _ if self.cursor.eat_word("null") => NodeId::NONE,
            TokenKind::Word if matches!(self.cursor.peek().kind, TokenKind::Punctuation(b',' | b')' | b'|')) => {
                return Ok(Field::Number(self.words()));
            }
            _ => self.value_node(nodes),
        };
        Ok(Field::Node(node))
    }

    /// `A | B`. A word that is not known sets no flag, and alone is a number that means nothing.
    fn words(&mut self) -> u64 {
        let mut number = 0;
        loop {
            let word = self.cursor.advance().text(self.cursor.source);
            number |= WORDS.get(word).copied().unwrap_or(if word.starts_with(b"DW_") { u64::MAX } else { 0 });
            if !self.cursor.eat(b'|') {
                return number;
            }
        }
    }

    fn fields(&mut self, kind: Kind, close: u8, nodes: &mut Nodes, depth: u32) -> Result<NodeId> {
        let (mut fields, mut count) = (Vec::new(), 0);
        while self.cursor.has_item(count, close)? {
            count += 1;
            let label = (self.cursor.kind() == TokenKind::Label).then(|| self.cursor.advance());
            match label.map_or(Some(Key::Item), |label| key(label.text(self.cursor.source))) {
                Some(key) if kind != Kind::Other => fields.push((key, self.field(nodes, depth + 1)?)),
                _ => self.cursor.skip_item(),
            }
        }
        Ok(nodes.add(kind, fields))
    }

    /// `TYPE VALUE`. All that matters is whether it is a local or a scalar constant.
    fn value_node(&mut self, nodes: &mut Nodes) -> NodeId {
        let start = self.cursor.token;
        let found = self.value_type().ok().and_then(|ty| match self.cursor.kind() {
            TokenKind::Local if self.module.debug.is_some() => {
                Some((Kind::Local, self.local_named(self.cursor.token.key(self.cursor.source)).0.into()))
            }
            TokenKind::Number | TokenKind::Word if self.cursor.peek().nesting() <= 0 => {
                // A constant that a body knows by its text would later be the same value, so this one stays apart.
                let known = self.known_constants.take();
                let constant = self.constant(ty, 0).ok();
                self.known_constants = known;
                let Form::Bits(bits) = self.pool.get(constant?)?.form else { return None };
                Some((Kind::Number, constant_bits(ty, bits)))
            }
            _ => None,
        });
        self.cursor.token = start;
        self.cursor.skip_item();
        found.map_or(NodeId::NONE, |(kind, number)| nodes.add(kind, [(Key::Value, Field::Number(number))]))
    }
}

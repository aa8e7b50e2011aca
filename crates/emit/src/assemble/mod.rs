//! The assembler. It knows GNU's directives, and takes all else from the description.
//!
//! One pass over the text leaves bytes, and gaps for whatever depends on addresses. Layout then sizes the gaps.

mod addresses;
mod cursor;
mod data;
mod directives;
mod encoding;
mod expression;
mod fragment;
mod frames;
mod instruction;
mod layout;
mod macros;
mod matching;
mod object_file;
mod packet;
mod symbols;
mod vocabulary;

use std::cell::OnceCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use tenonc_ir::{DataLayout, Error, Result, SymbolId, bail};
use tenonc_isa::{Isa, RelocationId};
use tenonc_mir::Anchor;

pub(crate) use fragment::{Fragment, assemble_fragment};

use crate::{Fixup, Platform};
use cursor::{Cursor, shown};
use expression::{Expression, Parser};
use symbols::{Definition, Symbols};

/// For each dialect, its words, once they are needed.
pub(crate) type Vocabularies = Vec<OnceCell<vocabulary::Vocabulary>>;

/// Assembles a file into an ELF object. `name` stands for it in messages.
pub fn assemble(isa: &Isa, platform: &Platform, dialect: usize, name: &str, text: &[u8]) -> Result<Vec<u8>> {
    let mut vocabularies = Vocabularies::new();
    let mut assembler = Assembler::new(isa, platform, dialect, &mut vocabularies)?;
    assembler.vocabulary();
    assembler.read(name, text)?;
    assembler.lay_out()?;
    assembler.add_unwind_table()?;
    assembler.write_object()
}

/// Bytes of one of [`Assembler::sources`]. With an `end` of 0, they reach to the end of the statement.
#[derive(Clone, Copy, Default)]
struct Place {
    source: u32,
    start: usize,
    end: usize,
}

struct Source {
    name: String,
    text: Rc<[u8]>,
    /// The statement that expands to it.
    parent: Option<Place>,
}

struct Assembler<'a> {
    isa: &'a Isa,
    platform: &'a Platform,
    vocabularies: &'a [OnceCell<vocabulary::Vocabulary>],
    dialect: usize,
    features: crate::Scopes,
    is_big_endian: bool,

    sources: Vec<Source>,
    place: Place,
    /// The statement was only the start of its line, as a label or a prefix is.
    has_more: bool,
    /// All text has been read, so gaps have sizes.
    is_read: bool,
    /// The text is part of a compiled function.
    is_fragment: bool,
    /// It has a directive whose effect goes beyond its own bytes.
    has_wider_effect: bool,

    symbols: Symbols,
    sections: Vec<layout::Section>,
    /// By name, group and the number that makes one unique.
    known_sections: FxHashMap<(Vec<u8>, Option<u32>, i64), u32>,
    /// The section that is being written, and the one before it.
    current: (u32, u32),
    pushed: Vec<(u32, u32)>,
    /// Each comdat's signature.
    groups: Vec<SymbolId>,
    group_numbers: FxHashMap<SymbolId, u32>,
    file_name: Vec<u8>,
    versions: Vec<(SymbolId, Vec<u8>)>,
    /// The instructions since an opening brace.
    open_packet: Option<Vec<encoding::Pending>>,
    macros: macros::Macros,
    frames: frames::Frames,
}

impl<'a> Assembler<'a> {
    fn new(isa: &'a Isa, platform: &'a Platform, dialect: usize, vocabularies: &'a mut Vocabularies) -> Result<Self> {
        vocabularies.resize_with(isa.dialects.len(), OnceCell::new);
        let mut assembler = Self {
            isa,
            platform,
            vocabularies,
            dialect,
            features: crate::Scopes::new(platform.features),
            is_big_endian: DataLayout::parse(&isa.data_layout)?.big_endian,
            sources: Vec::new(),
            place: Place::default(),
            has_more: false,
            is_read: false,
            is_fragment: false,
            has_wider_effect: false,
            symbols: Symbols::default(),
            sections: Vec::new(),
            known_sections: FxHashMap::default(),
            current: (0, 0),
            pushed: Vec::new(),
            groups: Vec::new(),
            group_numbers: FxHashMap::default(),
            file_name: Vec::new(),
            versions: Vec::new(),
            open_packet: None,
            macros: macros::Macros::default(),
            frames: frames::Frames::default(),
        };
        assembler.enter_named(b".text");
        Ok(assembler)
    }

    fn read(&mut self, name: &str, text: &[u8]) -> Result<()> {
        self.run_source(name, text, None)?;
        match self.macros.open_conditions.last().copied().or(self.frames.unfinished()) {
            Some(place) => Err(self.blame(Error::new("the text ends before this directive is closed"), place)),
            None => Ok(()),
        }
    }

    fn run_source(&mut self, name: &str, text: &[u8], parent: Option<Place>) -> Result<()> {
        let text: Rc<[u8]> = cursor::without_comments(text, &self.isa.dialects[self.dialect].comment).into();
        self.sources.push(Source { name: name.to_owned(), text: text.clone(), parent });
        self.run(self.sources.len() as u32 - 1, Cursor::new(&text))
    }

    fn run(&mut self, source: u32, mut cursor: Cursor<'_>) -> Result<()> {
        while !self.macros.is_exiting && cursor.find_statement() {
            self.place = Place { source, start: cursor.at, end: 0 };
            self.statement(&mut cursor).map_err(|error| self.blame(error, self.place))?;
            if !std::mem::take(&mut self.has_more) && !cursor.is_done() {
                let place = Place { source, start: cursor.at, end: 0 };
                return Err(self.blame(Error::new("expected the end of the statement"), place));
            }
        }
        Ok(())
    }

    fn statement(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        if self.packet(cursor)? || self.isa.packet.is_none() && self.sequence(cursor)? {
            return Ok(());
        }
        let start = *cursor;
        let Ok(name) = cursor.name() else {
            *cursor = start;
            return self.instruction(cursor);
        };
        // Some machines write `r1:0 = ...`, where the first word is no label or symbol.
        let mut ahead = start;
        let is_operand = matches!(cursor.peek(), b':' | b'=')
            && !self.vocabulary().unnamed.is_empty()
            && self.vocabulary().register(&mut ahead).is_some()
            && ahead.peek() != b':';
        if !is_operand && cursor.eat(":") {
            self.has_more = true;
            if start.next().is_ascii_digit() && name.iter().all(u8::is_ascii_digit) {
                self.symbols.define_numbered(&name, self.here());
                return Ok(());
            }
            return self.symbols.define(&name, Definition::Label(self.here())).map(drop);
        }
        if !is_operand && cursor.eat("=") {
            return self.set(&name, cursor);
        }
        if self.expand_macro(&name, cursor)? || name.starts_with(b".") && self.directive(&name, cursor)? {
            return Ok(());
        }
        *cursor = start;
        self.instruction(cursor)
    }

    fn specified_expression<'t>(&mut self, cursor: &mut Cursor<'t>) -> Result<(Expression, &'t [u8])> {
        let here = self.here();
        Parser::new(&mut self.symbols, here, &|_| false).parse(cursor)
    }

    fn expression(&mut self, cursor: &mut Cursor<'_>) -> Result<Expression> {
        match self.specified_expression(cursor)? {
            (expression, []) => Ok(expression),
            (_, specifier) => bail!("`{}` cannot be used here", shown(specifier)),
        }
    }

    /// An expression whose value must be known already.
    fn number(&mut self, cursor: &mut Cursor<'_>) -> Result<i64> {
        let expression = self.expression(cursor)?;
        self.constant(&expression)
    }

    /// A number after a comma, either of which may be left out.
    fn optional_number(&mut self, cursor: &mut Cursor<'_>) -> Result<Option<i64>> {
        (cursor.eat(",") && cursor.peek() != b',').then(|| self.number(cursor)).transpose()
    }

    fn blame(&self, mut error: Error, place: Place) -> Error {
        let Some(source) = self.sources.get(place.source as usize).filter(|_| !error.has_excerpt()) else {
            return error;
        };
        let mut outermost = (source, None);
        while let Some(parent) = outermost.0.parent {
            outermost = (&self.sources[parent.source as usize], Some(parent.start));
        }
        if let (Source { name, text, .. }, Some(start)) = outermost {
            let line = 1 + text[..start].iter().filter(|&&byte| byte == b'\n').count();
            error = error.with_place(format!("in what {name}:{line} expands to"));
        }
        let length = Cursor { text: &source.text, at: place.start }.remainder().len();
        let end = if place.end == 0 { place.start + length } else { place.end };
        error.in_source(&source.name, &source.text, place.start..end)
    }
}

/// The relocations that a specifier such as `@PLT` may ask for.
fn specified<'a>(isa: &'a Isa, specifier: &'a [u8]) -> impl Iterator<Item = RelocationId> + 'a {
    isa.relocations.iter().filter(|(_, it)| it.suffix.as_bytes().eq_ignore_ascii_case(specifier)).map(|(id, _)| id)
}

fn target_of(fixup: &Fixup) -> SymbolId {
    if let Anchor::Symbol(symbol) = fixup.anchor { symbol } else { SymbolId::NONE }
}

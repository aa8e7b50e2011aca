//! The parser's place among the tokens, and the place that an error is to name.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;

use tenonc_ir::{Error, Result};

use super::lexer::{self, Key, Kind, Token};

pub struct Cursor<'s> {
    pub source: &'s [u8],
    pub token: Token,
    /// Where the token before it ends.
    pub previous_end: usize,
    /// The start of the instruction or definition at hand. It is blamed for an error that blames no token.
    pub statement: usize,
    blamed: Cell<Option<Token>>,
}

impl<'s> Cursor<'s> {
    pub fn new(source: &'s [u8]) -> Self {
        Self::at_token(source, Token::first(source))
    }

    pub fn at_token(source: &'s [u8], token: Token) -> Self {
        Self { source, token, previous_end: 0, statement: 0, blamed: Cell::new(None) }
    }

    pub fn blamed(&self) -> Range<usize> {
        self.blamed.get().map_or(self.statement..self.source.len(), |token| token.start..token.end)
    }

    #[cold]
    pub fn blame(&self, token: Token, error: Error) -> Error {
        self.blamed.set(Some(token));
        error
    }

    /// An error whose message starts with the token's text.
    #[cold]
    pub fn complain(&self, token: Token, predicate: &str) -> Error {
        self.blame(token, Error::new(format!("{} {predicate}", self.describe(token))))
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Error {
        self.blame(self.token, Error::new(format!("expected {what}, found {}", self.describe(self.token))))
    }

    fn describe(&self, token: Token) -> String {
        const MOST_SHOWN: usize = 60;
        let text = token.text(self.source);
        match token.kind {
            Kind::End => "the end of the file".to_owned(),
            Kind::Invalid if text.len() > 1 => "a string that has no end".to_owned(),
            Kind::Invalid => format!("`{}`", text.escape_ascii()),
            _ => format!("`{}`", String::from_utf8_lossy(&text[..text.len().min(MOST_SHOWN)])),
        }
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.token.kind
    }

    #[inline]
    pub fn text(&self) -> &'s [u8] {
        self.token.text(self.source)
    }

    /// Empty unless the token is a word.
    #[inline]
    pub fn word(&self) -> &'s [u8] {
        if self.kind() == Kind::Word { self.text() } else { &[] }
    }

    #[inline]
    pub fn peek(&self) -> Token {
        self.token.next(self.source)
    }

    /// Returns the token that it leaves.
    #[inline]
    pub fn advance(&mut self) -> Token {
        let next = self.peek();
        self.previous_end = self.token.end;
        std::mem::replace(&mut self.token, next)
    }

    /// Goes to the start of a statement.
    pub fn seek(&mut self, token: Token) {
        (self.token, self.statement) = (token, token.start);
    }

    /// Skips a token, or all of a bracketed group.
    pub fn skip_group(&mut self) {
        self.token = self.token.after_group(self.source);
    }

    /// Skips to the next comma, or to the bracket that ends the list.
    pub fn skip_item(&mut self) {
        while !self.at(b',') && self.token.nesting() >= 0 && self.kind() != Kind::End {
            self.skip_group();
        }
    }

    /// Skips a word and the arguments that it has in parentheses.
    pub fn skip_with_arguments(&mut self) {
        self.advance();
        if self.at(b'(') {
            self.skip_group();
        }
    }

    #[inline]
    pub fn at(&self, punctuation: u8) -> bool {
        self.kind() == Kind::Punctuation(punctuation)
    }

    #[inline]
    fn advance_if(&mut self, condition: bool) -> bool {
        if condition {
            self.advance();
        }
        condition
    }

    #[inline]
    pub fn eat(&mut self, punctuation: u8) -> bool {
        self.advance_if(self.at(punctuation))
    }

    #[inline]
    pub fn eat_word(&mut self, word: &str) -> bool {
        self.advance_if(self.word() == word.as_bytes())
    }

    /// Takes a comma, unless metadata follows it.
    #[inline]
    pub fn eat_operand_comma(&mut self) -> bool {
        self.advance_if(self.at(b',') && self.peek().kind != Kind::Metadata)
    }

    #[inline]
    pub fn expect(&mut self, punctuation: u8) -> Result<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.expected(&format!("`{}`", char::from(punctuation)))) }
    }

    pub fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    /// Whether a list has another item, given how many it has had. Takes the comma or the closing bracket.
    #[inline]
    pub fn has_item(&mut self, count: usize, close: u8) -> Result<bool> {
        if self.eat(close) {
            return Ok(false);
        }
        if count > 0 && !self.eat(b',') {
            return Err(self.expected(&format!("`,` or `{}`", char::from(close))));
        }
        Ok(true)
    }

    /// Takes a word that `meaning` knows.
    #[inline]
    pub fn keyword<T>(&mut self, meaning: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let found = meaning(std::str::from_utf8(self.word()).ok()?)?;
        self.advance();
        Some(found)
    }

    pub fn name(&mut self, kind: Kind, what: &str) -> Result<Key<'s>> {
        if self.kind() == kind { Ok(self.advance().key(self.source)) } else { Err(self.expected(what)) }
    }

    pub fn number(&mut self) -> Result<u64> {
        let number = lexer::decimal(self.text()).ok_or_else(|| self.expected("a number of at most 64 bits"))?;
        self.advance();
        Ok(number)
    }

    /// `(number)`
    pub fn number_argument(&mut self) -> Result<u64> {
        self.expect(b'(')?;
        let number = self.number()?;
        self.expect(b')').map(|()| number)
    }

    pub fn bytes(&mut self) -> Result<Cow<'s, [u8]>> {
        let (Kind::String, [_, inner @ .., _]) = (self.kind(), self.text()) else {
            return Err(self.expected("a string"));
        };
        self.advance();
        Ok(lexer::unescape(inner))
    }

    pub fn string(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }
}

//! Reads the words, names and strings of assembly text.
//!
//! There is no list of tokens, because what a character means is up to the syntax that it is matched against.

use std::borrow::Cow;

use tenonc_ir::{Error, Result, bail};

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub text: &'a [u8],
    pub at: usize,
}

pub(super) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | 0x80..)
}

pub(super) fn shown(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, at: 0 }
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    /// The very next byte. The text ends as a line does.
    pub fn next(&self) -> u8 {
        self.text.get(self.at).copied().unwrap_or(b'\n')
    }

    /// Passes over blanks, and gives the byte after them.
    pub fn peek(&mut self) -> u8 {
        while matches!(self.next(), b' ' | b'\t' | b'\r' | 0x0c) {
            self.at += 1;
        }
        self.next()
    }

    /// Whether the statement is over.
    pub fn is_done(&mut self) -> bool {
        matches!(self.peek(), b'\n' | b';')
    }

    /// Takes `expected`, in either case, if it comes after any blanks.
    pub fn eat(&mut self, expected: &str) -> bool {
        self.peek();
        self.eat_adjacent(expected.as_bytes())
    }

    pub fn eat_adjacent(&mut self, expected: &[u8]) -> bool {
        let is_there = self.rest().get(..expected.len()).is_some_and(|found| found.eq_ignore_ascii_case(expected));
        self.at += if is_there { expected.len() } else { 0 };
        is_there
    }

    /// Takes all of `expected`, or nothing. Blanks matter only in that they end words.
    pub fn eat_phrase(&mut self, expected: &str) -> bool {
        let mut ahead = *self;
        let is_there = ahead.eat_loosely(expected) && !(ends_in_word(expected) && is_word_byte(ahead.next()));
        if is_there {
            *self = ahead;
        }
        is_there
    }

    /// Like [`Self::eat_phrase`], but the last word may go on, and a failure leaves the cursor where it happened.
    pub fn eat_loosely(&mut self, expected: &str) -> bool {
        let mut in_word = false;
        for &byte in expected.as_bytes() {
            if in_word && !is_word_byte(byte) && is_word_byte(self.next()) {
                return false;
            }
            if !(in_word && is_word_byte(byte)) {
                self.peek();
            }
            in_word = is_word_byte(byte);
            if !matches!(byte, b' ' | b'\t') && !self.eat_adjacent(&[byte]) {
                return false;
            }
        }
        true
    }

    pub fn expect(&mut self, expected: &str) -> Result<()> {
        if self.eat(expected) { Ok(()) } else { Err(Error::new(format!("expected `{expected}`"))) }
    }

    pub fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = self.rest();
        let length = rest.iter().position(|&byte| !is_wanted(byte)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    /// Empty if no word comes next.
    pub fn word(&mut self) -> &'a [u8] {
        match self.peek() {
            b'$' => &[],
            _ => self.take_while(|byte| is_word_byte(byte) || byte == b'$'),
        }
    }

    /// A word, or anything between quotes.
    pub fn name(&mut self) -> Result<Cow<'a, [u8]>> {
        if self.peek() == b'"' {
            return self.string().map(Cow::Owned);
        }
        match self.word() {
            [] => bail!("expected a name"),
            word => Ok(word.into()),
        }
    }

    pub fn string(&mut self) -> Result<Vec<u8>> {
        self.expect("\"")?;
        let mut bytes = Vec::new();
        while !self.eat_adjacent(b"\"") {
            bytes.push(self.character().ok_or_else(|| Error::new("the string has no closing quote"))?);
        }
        Ok(bytes)
    }

    /// The bits of a decimal number, as a `double` or a `float`.
    pub fn float(&mut self, is_double: bool) -> Option<i64> {
        self.peek();
        let text = shown(self.take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte)));
        Some(if is_double {
            text.parse::<f64>().ok()?.to_bits() as i64
        } else {
            text.parse::<f32>().ok()?.to_bits().into()
        })
    }

    /// One byte of a string, which may be an escape.
    pub fn character(&mut self) -> Option<u8> {
        let is_escape = self.eat_adjacent(b"\\");
        let byte = Some(self.next()).filter(|&byte| byte != b'\n')?;
        self.at += 1;
        let mut digits = |mut value: u32, radix, most| {
            for _ in 0..most {
                let Some(digit) = char::from(self.next()).to_digit(radix) else { break };
                (value, self.at) = (value * radix + digit, self.at + 1);
            }
            value as u8
        };
        Some(match byte {
            _ if !is_escape => byte,
            b'0'..=b'7' => digits((byte - b'0').into(), 8, 2),
            b'x' | b'X' => digits(0, 16, 2),
            b'a' => 7,
            b'b' => 8,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 11,
            b'f' => 12,
            b'r' => b'\r',
            _ => byte,
        })
    }

    /// Passes over one byte, or a whole string or quoted character.
    pub fn step(&mut self) {
        let first = self.next();
        self.at = (self.at + 1).min(self.text.len());
        if first == b'"' {
            while !self.eat_adjacent(b"\"") && self.character().is_some() {}
        } else if first == b'\'' && self.character().is_some() {
            self.eat_adjacent(b"'");
        }
    }

    /// All that is left of the statement.
    pub fn remainder(&mut self) -> &'a [u8] {
        self.peek();
        let start = self.at;
        while !self.is_done() {
            self.step();
        }
        self.text[start..self.at].trim_ascii_end()
    }

    /// Goes to the start of the next statement, if there is one.
    pub fn find_statement(&mut self) -> bool {
        while self.is_done() && self.at < self.text.len() {
            self.at += 1;
        }
        self.at < self.text.len()
    }
}

pub(super) fn ends_in_word(text: &str) -> bool {
    text.bytes().last().is_some_and(is_word_byte)
}

/// `text` with blanks in place of its comments, so that all else stays where it is. `marker` starts a line's comment.
pub(super) fn without_comments(text: &[u8], marker: &str) -> Vec<u8> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let (mut clean, mut cursor, mut starts_line) = (text.to_vec(), Cursor::new(text), true);
    while let rest @ [first, ..] = {
        cursor.peek();
        cursor.rest()
    } {
        let has_marker = marker.as_bytes().first() == Some(first) && rest.starts_with(marker.as_bytes());
        let length = match rest {
            [b'/', b'*', inside @ ..] => inside.windows(2).position(|end| end == b"*/").map_or(0, |end| end + 4),
            _ if has_marker || matches!(rest, [b'/', b'/', ..]) || starts_line && *first == b'#' => {
                rest.iter().position(|&byte| byte == b'\n').unwrap_or(rest.len())
            }
            _ => 0,
        };
        starts_line = *first == b'\n';
        if length == 0 {
            cursor.step();
        }
        clean[cursor.at..][..length].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        cursor.at += length;
    }
    clean
}

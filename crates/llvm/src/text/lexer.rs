//! Splits text into tokens. A token holds all that is needed to find the next, so the parser can return to any.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A keyword, a type or `...`.
    Word,
    Number,
    String,
    /// `name:`
    Label,
    /// `%name`
    Local,
    /// `@name`
    Global,
    /// `$name`
    Comdat,
    /// `!name`
    Metadata,
    /// `#name`: an attribute group or a debug record.
    Hash,
    /// `^0`: an entry of a link-time summary.
    Summary,
    Punctuation(u8),
    /// A string with no end, or a byte that starts no token.
    Invalid,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    pub start: usize,
    pub end: usize,
    /// The line of its end.
    pub line: u32,
    pub starts_line: bool,
}

/// A name without its sigil and quotes. `%1` and `%"1"` are different.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Key<'s> {
    Number(u64),
    Text(Cow<'s, [u8]>),
}

const IS_NAME_BYTE: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'$' | b'.' | b'_');
        byte += 1;
    }
    table
};

#[inline]
fn name_end(source: &[u8], mut position: usize) -> usize {
    while source.get(position).is_some_and(|&byte| IS_NAME_BYTE[usize::from(byte)]) {
        position += 1;
    }
    position
}

impl Token {
    pub fn first(source: &[u8]) -> Self {
        Self { kind: Kind::End, start: 0, end: 0, line: 1, starts_line: true }.next(source)
    }

    pub fn next(&self, source: &[u8]) -> Self {
        let (mut start, mut line) = (self.end, self.line);
        let first = loop {
            match source.get(start) {
                Some(b' ' | b'\t' | b'\r') => start += 1,
                Some(b'\n') => (start, line) = (start + 1, line + 1),
                Some(b';') => start += source[start..].iter().take_while(|byte| !b"\r\n".contains(byte)).count(),
                Some(b'/') if source.get(start + 1) == Some(&b'*') => {
                    let Some(len) = source[start + 2..].windows(2).position(|pair| pair == b"*/") else { break b'/' };
                    line += count_lines(&source[start..start + 2 + len]);
                    start += len + 4;
                }
                Some(&byte) => break byte,
                None => return Self { kind: Kind::End, start, end: start, line, starts_line: true },
            }
        };
        let starts_line = line != self.line;
        let mut quoted = |kind: Kind, quote: usize| match source[quote + 1..].iter().position(|&byte| byte == b'"') {
            Some(len) => {
                line += count_lines(&source[quote + 1..][..len]);
                (kind, quote + len + 2)
            }
            None => (Kind::Invalid, source.len()),
        };
        let mut named = |kind: Kind| match name_end(source, start + 1) {
            end if end > start + 1 => (kind, end),
            end if kind != Kind::Metadata && source.get(end) == Some(&b'"') => quoted(kind, end),
            end => (Kind::Punctuation(first), end),
        };
        let (kind, end) = match first {
            b'%' => named(Kind::Local),
            b'@' => named(Kind::Global),
            b'$' => named(Kind::Comdat),
            b'!' => named(Kind::Metadata),
            b'#' => named(Kind::Hash),
            b'^' => named(Kind::Summary),
            b'"' => quoted(Kind::String, start),
            b'0'..=b'9' | b'-' | b'+' => match name_end(source, start + 1) {
                end if source.get(end) == Some(&b'+') => (Kind::Number, name_end(source, end + 1)),
                end => (Kind::Number, end),
            },
            b'a'..=b'z' | b'A'..=b'Z' | b'.' | b'_' => (Kind::Word, name_end(source, start)),
            b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'<' | b'>' | b',' | b'=' | b'*' | b'|' | b':' | b'\\' => {
                (Kind::Punctuation(first), start + 1)
            }
            _ => (Kind::Invalid, start + 1),
        };
        if matches!(kind, Kind::Word | Kind::Number | Kind::String | Kind::Comdat) && source.get(end) == Some(&b':') {
            return Self { kind: Kind::Label, start, end: end + 1, line, starts_line };
        }
        Self { kind, start, end, line, starts_line }
    }

    #[inline]
    pub fn text<'s>(&self, source: &'s [u8]) -> &'s [u8] {
        &source[self.start..self.end]
    }

    /// For a label, or a token with a sigil.
    #[inline]
    pub fn key<'s>(&self, source: &'s [u8]) -> Key<'s> {
        let text = self.text(source);
        match if self.kind == Kind::Label { &text[..text.len() - 1] } else { &text[1..] } {
            [b'"', inner @ .., b'"'] => Key::Text(unescape(inner)),
            name => decimal(name).map_or(Key::Text(name.into()), Key::Number),
        }
    }

    /// 1 for an opening bracket of any kind, and -1 for a closing one.
    #[inline]
    pub fn nesting(&self) -> isize {
        match self.kind {
            Kind::Punctuation(b'(' | b'[' | b'{' | b'<') => 1,
            Kind::Punctuation(b')' | b']' | b'}' | b'>') => -1,
            _ => 0,
        }
    }

    /// The next token, or if this one opens a bracket, the one after its match.
    pub fn after_group(mut self, source: &[u8]) -> Self {
        let mut depth = 0;
        loop {
            depth += self.nesting();
            self = self.next(source);
            if depth <= 0 || self.kind == Kind::End {
                return self;
            }
        }
    }
}

fn count_lines(text: &[u8]) -> u32 {
    text.iter().filter(|&&byte| byte == b'\n').count() as u32
}

#[inline]
pub fn decimal(digits: &[u8]) -> Option<u64> {
    digits.first()?;
    digits
        .iter()
        .try_fold(0u64, |number, &digit| number.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into()))
}

/// The only escapes are `\\` and a backslash with two hexadecimal digits.
pub fn unescape(mut text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'\\') {
        return text.into();
    }
    let hex = |digit: u8| char::from(digit).to_digit(16);
    let mut bytes = Vec::with_capacity(text.len());
    loop {
        let (byte, len) = match *text {
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', high, low, ..] => {
                hex(high).zip(hex(low)).map_or((b'\\', 1), |(high, low)| ((high * 16 + low) as u8, 3))
            }
            [byte, ..] => (byte, 1),
            [] => return bytes.into(),
        };
        bytes.push(byte);
        text = &text[len..];
    }
}

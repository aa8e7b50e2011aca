//! Splits a description into tokens.

use super::{Checked, Place};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Name,
    Number,
    /// Its text is without the quotes.
    Text,
    Symbol,
    /// The end of a line, or `;`.
    Break,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'s> {
    pub kind: Kind,
    pub text: &'s str,
    pub place: Place,
    /// No space comes before it, which tells `f(x)` from `f (x)` and `load<i8>` from `a < b`.
    pub is_attached: bool,
}

const PAIRS: [&str; 10] = ["=>", "==", "!=", "<=", ">=", "<<", ">>", "&&", "||", ".."];

/// A line that starts with one of these goes on with the one before.
const CONTINUATIONS: [&str; 4] = ["=>", "then", "else", "when"];

/// `source` starts at `origin` in its file.
pub fn tokenize(source: &str, origin: Place) -> Checked<Vec<Token<'_>>> {
    let place = |start: usize, end: usize| Place {
        file: origin.file,
        start: origin.start + start as u32,
        end: origin.start + end as u32,
    };
    let mut tokens: Vec<Token<'_>> = Vec::new();
    let mut brackets = Vec::new();
    let (mut start, mut is_attached) = (0, false);
    while let Some(first) = source[start..].chars().next() {
        let rest = &source[start..];
        let in_brackets = brackets.last().is_some_and(|&open| open != "{");
        let (kind, len) = match first {
            '\n' | '\r' if !in_brackets => (Some(Kind::Break), 1),
            ';' => (Some(Kind::Break), 1),
            '/' if rest.starts_with("//") => (None, rest.find(['\n', '\r']).unwrap_or(rest.len())),
            _ if first.is_whitespace() || first == '\u{feff}' => (None, first.len_utf8()),
            '"' => {
                let len =
                    text_len(rest).ok_or_else(|| place(start, start + 1).fault("this text has no closing `\"`"))?;
                (Some(Kind::Text), len)
            }
            '0'..='9' => (Some(Kind::Number), word_len(rest)),
            'a'..='z' | 'A'..='Z' | '_' => (Some(Kind::Name), word_len(rest)),
            _ if PAIRS.iter().any(|pair| rest.starts_with(pair)) => (Some(Kind::Symbol), 2),
            _ if "()[]{}<>,:=+-*/%&|^~!".contains(first) => (Some(Kind::Symbol), 1),
            _ => return Err(place(start, start + first.len_utf8()).fault(format!("unexpected character {first:?}"))),
        };
        if let Some(kind) = kind {
            let text = if kind == Kind::Text { &rest[1..len - 1] } else { &rest[..len] };
            match (kind, text) {
                (Kind::Symbol, "(" | "[" | "{") => brackets.push(text),
                (Kind::Symbol, ")" | "]" | "}") => drop(brackets.pop()),
                (Kind::Symbol | Kind::Name, _) if CONTINUATIONS.contains(&text) => {
                    while tokens.pop_if(|token| token.kind == Kind::Break).is_some() {}
                }
                _ => {}
            }
            tokens.push(Token { kind, text, place: place(start, start + len), is_attached });
        }
        is_attached = kind.is_some();
        start += len;
    }
    let end = source.trim_end().len();
    tokens.push(Token { kind: Kind::End, text: "", place: place(end, end), is_attached: false });
    Ok(tokens)
}

/// Names and numbers may have single dots inside: `add.rr`, `1.5`.
fn word_len(text: &str) -> usize {
    let bytes = text.as_bytes();
    let is_word = |index: usize| bytes.get(index).is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    (0..).find(|&index| !(is_word(index) || bytes.get(index) == Some(&b'.') && is_word(index + 1))).unwrap_or(0)
}

fn text_len(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate().skip(1);
    loop {
        match bytes.next()? {
            (index, b'"') => return Some(index + 1),
            (_, b'\\') => drop(bytes.next()),
            (_, b'\n') => return None,
            _ => {}
        }
    }
}

//! Parses expressions, with the operators and the precedence of GNU assemblers.

use tenonc_ir::{Error, Result, SymbolId, bail};

use super::cursor::{Cursor, is_word_byte, shown};
use super::symbols::{Definition, Position, Symbols};

/// Bounds the depth of every recursion over an expression.
const MOST_TERMS: u32 = 200;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Expression {
    Number(i64),
    Symbol(SymbolId),
    Binary(&'static str, Box<[Expression; 2]>),
}

/// Each with its precedence, and ahead of those that it starts with.
const OPERATORS: [(&str, u8); 19] = [
    ("||", 1),
    ("&&", 2),
    ("<<", 6),
    (">>", 6),
    ("==", 3),
    ("!=", 3),
    ("<>", 3),
    ("<=", 3),
    (">=", 3),
    ("<", 3),
    (">", 3),
    ("+", 4),
    ("-", 4),
    ("|", 5),
    ("&", 5),
    ("^", 5),
    ("*", 6),
    ("/", 6),
    ("%", 6),
];

pub(super) fn apply(operator: &str, left: i64, right: i64) -> Result<i64> {
    let count = right.try_into().unwrap_or(u32::MAX);
    Ok(match operator {
        "+" => left.wrapping_add(right),
        "-" => left.wrapping_sub(right),
        "*" => left.wrapping_mul(right),
        "/" | "%" if right == 0 => bail!("the expression divides by zero"),
        "/" => left.wrapping_div(right),
        "%" => left.wrapping_rem(right),
        "<<" => left.unbounded_shl(count),
        ">>" => (left as u64).unbounded_shr(count) as i64,
        "|" => left | right,
        "&" => left & right,
        "^" => left ^ right,
        "||" => (left != 0 || right != 0).into(),
        "&&" => (left != 0 && right != 0).into(),
        // A comparison that holds is all ones.
        "==" => -i64::from(left == right),
        "<" => -i64::from(left < right),
        ">" => -i64::from(left > right),
        "<=" => -i64::from(left <= right),
        ">=" => -i64::from(left >= right),
        _ => -i64::from(left != right),
    })
}

impl Expression {
    pub fn binary(operator: &'static str, left: Self, right: Self) -> Result<Self> {
        match (&left, &right) {
            (&Self::Number(left), &Self::Number(right)) => apply(operator, left, right).map(Self::Number),
            _ => Ok(Self::Binary(operator, Box::new([left, right]))),
        }
    }
}

pub(super) struct Parser<'a, 't> {
    symbols: &'a mut Symbols,
    here: Position,
    /// Whether a word belongs to the syntax, and so is no symbol.
    is_reserved: &'a dyn Fn(&[u8]) -> bool,
    /// What followed a symbol, such as `@PLT`.
    specifier: &'t [u8],
    terms: u32,
}

impl<'a, 't> Parser<'a, 't> {
    pub fn new(symbols: &'a mut Symbols, here: Position, is_reserved: &'a dyn Fn(&[u8]) -> bool) -> Self {
        Self { symbols, here, is_reserved, specifier: &[], terms: 0 }
    }

    /// An expression, and its specifier.
    pub fn parse(mut self, cursor: &mut Cursor<'t>) -> Result<(Expression, &'t [u8])> {
        Ok((self.above(0, cursor)?, self.specifier))
    }

    fn above(&mut self, weakest: u8, cursor: &mut Cursor<'t>) -> Result<Expression> {
        let mut left = self.term(cursor)?;
        while !matches!(cursor.peek(), b',' | b'\n' | b'(' | b')' | b']') {
            let found = OPERATORS.iter().find(|operator| cursor.rest().starts_with(operator.0.as_bytes()));
            let Some(&(operator, precedence)) = found.filter(|operator| operator.1 > weakest) else { break };
            cursor.at += operator.len();
            left = Expression::binary(operator, left, self.above(precedence, cursor)?)?;
        }
        Ok(left)
    }

    fn term(&mut self, cursor: &mut Cursor<'t>) -> Result<Expression> {
        self.terms += 1;
        if self.terms > MOST_TERMS {
            bail!("the expression has more than {MOST_TERMS} terms");
        }
        let first = cursor.peek();
        cursor.at += usize::from(b"+-~!('".contains(&first));
        match first {
            b'+' => self.term(cursor),
            b'-' => Expression::binary("-", Expression::Number(0), self.term(cursor)?),
            b'~' => Expression::binary("^", Expression::Number(-1), self.term(cursor)?),
            b'!' => {
                let is_zero = Expression::binary("==", Expression::Number(0), self.term(cursor)?)?;
                Expression::binary("&", Expression::Number(1), is_zero)
            }
            b'(' => {
                let inside = self.above(0, cursor)?;
                cursor.expect(")").map(|()| inside)
            }
            b'\'' => {
                let byte = cursor.character().ok_or_else(|| Error::new("expected a character"))?;
                cursor.eat_adjacent(b"'");
                Ok(Expression::Number(byte.into()))
            }
            b'0'..=b'9' => self.number(cursor.word()),
            _ if first == b'"' || is_word_byte(first) => self.symbol(cursor),
            _ => bail!("expected an expression"),
        }
    }

    fn number(&mut self, word: &[u8]) -> Result<Expression> {
        if let [digits @ .., direction @ (b'f' | b'b')] = word
            && digits.iter().all(u8::is_ascii_digit)
        {
            return Ok(Expression::Symbol(self.symbols.numbered(digits, *direction == b'f')));
        }
        let suffix = word.iter().rev().take_while(|byte| b"uUlL".contains(byte)).count();
        let (digits, radix) = match &word[..word.len() - suffix] {
            [b'0', b'x' | b'X', digits @ ..] => (digits, 16),
            [b'0', b'b' | b'B', digits @ ..] => (digits, 2),
            digits @ [b'0', ..] => (digits, 8),
            digits => (digits, 10),
        };
        match u64::from_str_radix(&shown(digits), radix) {
            Ok(number) => Ok(Expression::Number(number as i64)),
            Err(_) => bail!("`{}` is not a number of at most 64 bits", shown(word)),
        }
    }

    fn symbol(&mut self, cursor: &mut Cursor<'t>) -> Result<Expression> {
        let is_bare = cursor.next() != b'"';
        let (name, start) = (cursor.name()?, cursor.at);
        if cursor.eat_adjacent(b"@") {
            cursor.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'@' || byte == b'_');
            if !std::mem::replace(&mut self.specifier, &cursor.text[start..cursor.at]).is_empty() {
                bail!("an expression can have only one specifier");
            }
        } else if is_bare && *name == *b"." {
            return Ok(Expression::Symbol(self.symbols.anonymous(self.here)));
        } else if is_bare && (self.is_reserved)(&name) {
            bail!("expected an expression");
        }
        let id = self.symbols.named(&name);
        // A symbol may be set again, so it counts as what it is now.
        Ok(match self.symbols.all[id].definition {
            Definition::Equal(Expression::Number(number)) => Expression::Number(number),
            _ => Expression::Symbol(id),
        })
    }
}

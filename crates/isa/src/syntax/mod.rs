//! From text to a syntax tree. The grammar is small: declarations that hold clauses, and one kind of expression.

mod lexer;
mod parser;

use serde::{Deserialize, Serialize};

pub use parser::parse;

/// Bytes of one of the files being compiled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    pub file: u32,
    pub start: u32,
    pub end: u32,
}

impl Place {
    pub fn to(self, last: Self) -> Self {
        Self { end: last.end, ..self }
    }

    pub fn fault(self, message: impl Into<String>) -> Fault {
        Fault { place: self, message: message.into(), help: None }
    }
}

/// A mistake in a description.
#[derive(Clone, Debug)]
pub struct Fault {
    pub place: Place,
    pub message: String,
    pub help: Option<String>,
}

impl Fault {
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Suggests the one of `known` that is nearest to `name`, if any is near.
    pub fn suggest<'a>(self, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let nearest = known.into_iter().map(|other| (strsim::damerau_levenshtein(name, other), other)).min();
        match nearest {
            Some((distance, other)) if distance <= 1 + name.len() / 4 => self.help(format!("did you mean `{other}`?")),
            _ => self,
        }
    }
}

pub type Checked<T> = Result<T, Fault>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Word {
    pub text: String,
    pub place: Place,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Expr {
    pub kind: ExprKind,
    pub place: Place,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ExprKind {
    /// With the number of bits that its digits spell, if they are binary or hexadecimal.
    Int(i128, Option<u32>),
    Float(f64),
    /// Literal text, and between braces expressions.
    Text(Vec<Expr>),
    Literal(String),
    Name(String),
    /// `name<generics>(arguments)`, of which one list may be missing.
    Apply {
        name: String,
        generics: Vec<Expr>,
        arguments: Option<Vec<Expr>>,
    },
    Unary(String, Box<Expr>),
    Binary(String, Box<Expr>, Box<Expr>),
    /// `value[high:low]` or `value[index]`.
    Index(Box<Expr>, Box<Expr>, Option<Box<Expr>>),
    If(Box<Expr>, Box<Expr>, Box<Expr>),
    Goto {
        condition: Option<Box<Expr>>,
        target: Box<Expr>,
    },
    /// Expressions side by side: bits, most significant first.
    Concat(Vec<Expr>),
    Tuple(Vec<Expr>),
    List(Vec<Expr>),
    Block(Vec<Expr>),
    Let(Vec<Word>, Box<Expr>),
}

impl Expr {
    /// The two sides of `operator`, if that is what this is.
    pub fn split(&self, operator: &str) -> Option<(&Self, &Self)> {
        match &self.kind {
            ExprKind::Binary(other, left, right) if other == operator => Some((left, right)),
            _ => None,
        }
    }

    /// `value when condition` as its two parts.
    pub fn guarded(&self) -> (&Self, Option<&Self>) {
        self.split("when").map_or((self, None), |(value, condition)| (value, Some(condition)))
    }
}

/// `names in values`: the head of a `for`, or a family's parameter.
#[derive(Clone, Debug)]
pub struct Binder {
    pub names: Vec<Word>,
    pub values: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub enum Item {
    For(Binder, Vec<Item>),
    If(Expr, Vec<Item>, Vec<Item>),
    Let(Vec<Word>, Expr),
    Def(Word, Def),
    Declaration(Declaration),
    Clause(Clause),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Def {
    pub params: Option<Vec<String>>,
    pub body: Expr,
}

/// `keyword name<family>(params): value { body }`, where all after the keyword may be missing.
#[derive(Clone, Debug)]
pub struct Declaration {
    pub keyword: Word,
    pub name: Expr,
    pub family: Vec<Binder>,
    pub params: Vec<(Word, Expr)>,
    pub value: Option<Expr>,
    pub body: Vec<Item>,
}

/// `keyword value, value`.
#[derive(Clone, Debug)]
pub struct Clause {
    pub keyword: Word,
    pub values: Vec<Expr>,
}

impl Clause {
    pub fn only(&self) -> Checked<&Expr> {
        match self.values.as_slice() {
            [value] => Ok(value),
            _ => Err(self.keyword.place.fault(format!("`{}` takes one value", self.keyword.text))),
        }
    }

    pub fn unknown(&self, known: &[&str]) -> Fault {
        let Word { text, place } = &self.keyword;
        let fault = place.fault(format!("`{text}` has no meaning here"));
        fault.help(format!("expected one of: {}", known.join(", "))).suggest(text, known.iter().copied())
    }
}

//! A recursive-descent parser for items, and precedence climbing for expressions.

use super::lexer::{Kind, Token, tokenize};
use super::{Binder, Checked, Clause, Declaration, Def, Expr, ExprKind, Fault, Item, Place, Word};

const DECLARATIONS: &[&str] = &[
    "target",
    "dialect",
    "feature",
    "cpu",
    "model",
    "timing",
    "packet",
    "register",
    "class",
    "convention",
    "state",
    "flag",
    "condition",
    "symbol",
    "immediate",
    "address",
    "form",
    "inst",
    "rule",
    "function",
    "helper",
];

/// Loosest first. The empty level is expressions side by side.
const OPERATORS: [&[&str]; 14] = [
    &["=>"],
    &["when"],
    &["=", "means"],
    &[],
    &["||"],
    &["&&"],
    &["==", "!=", "<", "<=", ">", ">=", "in"],
    &[".."],
    &["|"],
    &["^"],
    &["&"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
const CONCAT_LEVEL: usize = 3;
/// Between `<` and `>`, where comparisons and shifts would be ambiguous.
const GENERIC_LEVEL: usize = 12;
const RESERVED: [&str; 6] = ["when", "then", "else", "in", "goto", "means"];
const MAX_DEPTH: u32 = 100;

pub fn parse(source: &str, file: u32) -> Checked<Vec<Item>> {
    let mut parser = Parser { tokens: tokenize(source, Place { file, start: 0, end: 0 })?, position: 0, depth: 0 };
    let items = parser.lines(Parser::item)?;
    if parser.peek().kind == Kind::End { Ok(items) } else { Err(parser.expected("a declaration")) }
}

struct Parser<'s> {
    tokens: Vec<Token<'s>>,
    position: usize,
    depth: u32,
}

/// Tokens.
impl<'s> Parser<'s> {
    fn peek(&self) -> Token<'s> {
        self.ahead(0)
    }

    fn ahead(&self, distance: usize) -> Token<'s> {
        self.tokens[(self.position + distance).min(self.tokens.len() - 1)]
    }

    fn advance(&mut self) -> Token<'s> {
        let token = self.peek();
        self.position += usize::from(token.kind != Kind::End);
        token
    }

    fn is(&self, text: &str) -> bool {
        self.peek().kind != Kind::Text && self.peek().text == text
    }

    fn is_attached(&self, text: &str) -> bool {
        self.is(text) && self.peek().is_attached
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.is(text);
        self.position += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Checked<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    fn expected(&self, what: &str) -> Fault {
        let token = self.peek();
        let found = match token.kind {
            Kind::End => "the end of the file".to_owned(),
            Kind::Break if token.text != ";" => "the end of the line".to_owned(),
            _ => format!("`{}`", token.text),
        };
        token.place.fault(format!("expected {what}, found {found}"))
    }

    fn skip_breaks(&mut self) {
        while self.peek().kind == Kind::Break {
            self.advance();
        }
    }

    fn since(&self, start: Place, kind: ExprKind) -> Expr {
        Expr { kind, place: start.to(self.tokens[self.position.saturating_sub(1)].place) }
    }

    fn word(&mut self) -> Checked<Word> {
        if self.peek().kind != Kind::Name {
            return Err(self.expected("a name"));
        }
        let token = self.advance();
        Ok(Word { text: token.text.to_owned(), place: token.place })
    }

    fn deepen(&mut self) -> Checked<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.peek().place.fault(format!("this is nested more than {MAX_DEPTH} deep")));
        }
        Ok(())
    }

    /// Elements between commas, up to and including `close`.
    fn delimited<T>(&mut self, close: &str, element: impl Fn(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        let mut elements = Vec::new();
        while !self.eat(close) {
            elements.push(element(self)?);
            if !self.eat(",") && !self.is(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(elements)
    }

    /// One element a line, up to a `}` or the end.
    fn lines<T>(&mut self, element: impl Fn(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        let mut elements = Vec::new();
        self.deepen()?;
        self.skip_breaks();
        while !self.at_end_of_line() {
            elements.push(element(self)?);
            if !self.at_end_of_line() {
                return Err(self.expected("the end of the line"));
            }
            self.skip_breaks();
        }
        self.depth -= 1;
        Ok(elements)
    }

    fn at_end_of_line(&self) -> bool {
        matches!(self.peek().kind, Kind::Break | Kind::End) || self.is("}")
    }

    fn braced<T>(&mut self, element: impl Fn(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        self.expect("{")?;
        let elements = self.lines(element)?;
        self.expect("}")?;
        Ok(elements)
    }
}

/// Items.
impl Parser<'_> {
    fn item(&mut self) -> Checked<Item> {
        let keyword = self.word()?;
        Ok(match keyword.text.as_str() {
            "for" => Item::For(self.binder(CONCAT_LEVEL + 1)?, self.braced(Self::item)?),
            "if" => {
                let (condition, body) = (self.expr()?, self.braced(Self::item)?);
                Item::If(condition, body, if self.eat("else") { self.braced(Self::item)? } else { Vec::new() })
            }
            "let" => Item::Let(self.names()?, self.after_equals()?),
            "def" => {
                let name = self.word()?;
                let params =
                    self.eat("(").then(|| self.delimited(")", |parser| Ok(parser.word()?.text))).transpose()?;
                Item::Def(name, Def { params, body: self.after_equals()? })
            }
            text if DECLARATIONS.contains(&text) => Item::Declaration(self.declaration(keyword)?),
            _ => {
                let mut values = Vec::new();
                while !self.at_end_of_line() {
                    values.push(self.expr()?);
                    if !self.eat(",") {
                        break;
                    }
                    self.skip_breaks();
                }
                if self.is("{") {
                    let fault = keyword.place.fault(format!("`{}` is not a kind of declaration", keyword.text));
                    return Err(fault
                        .help("an instruction is declared with `inst`")
                        .suggest(&keyword.text, DECLARATIONS.iter().copied()));
                }
                Item::Clause(Clause { keyword, values })
            }
        })
    }

    fn after_equals(&mut self) -> Checked<Expr> {
        self.expect("=")?;
        self.skip_breaks();
        self.expr()
    }

    fn names(&mut self) -> Checked<Vec<Word>> {
        if self.eat("(") { self.delimited(")", Self::word) } else { Ok(vec![self.word()?]) }
    }

    fn binder(&mut self, level: usize) -> Checked<Binder> {
        let names = self.names()?;
        self.expect("in")?;
        let mut values = Vec::new();
        loop {
            self.skip_breaks();
            values.push(self.binary(level)?);
            // In `<T in i8, i16, U in i32>`, the comma before `U` starts another binder.
            if self.ahead(2).text == "in" || !self.eat(",") {
                return Ok(Binder { names, values });
            }
        }
    }

    fn declaration(&mut self, keyword: Word) -> Checked<Declaration> {
        let start = self.peek().place;
        let name = match self.peek().kind {
            Kind::Text => self.primary()?,
            _ if keyword.text == "form" => Expr { kind: ExprKind::Name(String::new()), place: keyword.place },
            _ => Expr { kind: ExprKind::Name(self.word()?.text), place: start },
        };
        let family = if self.eat("<") { self.delimited(">", |parser| parser.binder(GENERIC_LEVEL))? } else { vec![] };
        let param = |parser: &mut Self| {
            let name = parser.word()?;
            parser
                .expect(":")
                .map_err(|fault| fault.help("an operand is written `name: kind`, as in `a: gpr<i32>`"))?;
            Ok((name, parser.expr()?))
        };
        let params = if self.eat("(") { self.delimited(")", param)? } else { vec![] };
        let mut value = None;
        if self.eat(":") {
            self.skip_breaks();
            value = Some(self.expr()?);
        }
        let body = if self.is("{") { self.braced(Self::item)? } else { vec![] };
        Ok(Declaration { keyword, name, family, params, value, body })
    }
}

/// Expressions.
impl Parser<'_> {
    fn expr(&mut self) -> Checked<Expr> {
        self.binary(0)
    }

    /// An expression whose operators all bind at least as tightly as `least`.
    fn binary(&mut self, least: usize) -> Checked<Expr> {
        let (start, depth) = (self.peek().place, self.depth);
        let mut left = self.unary()?;
        loop {
            let token = self.peek();
            let level = OPERATORS.iter().position(|level| token.kind != Kind::Text && level.contains(&token.text));
            let kind = match level {
                Some(level) if level >= least => {
                    self.advance();
                    self.skip_breaks();
                    ExprKind::Binary(token.text.to_owned(), Box::new(left), Box::new(self.binary(level + 1)?))
                }
                None if least <= CONCAT_LEVEL && self.starts_operand() => {
                    let mut parts = vec![left];
                    while self.starts_operand() {
                        parts.push(self.binary(CONCAT_LEVEL + 1)?);
                    }
                    ExprKind::Concat(parts)
                }
                _ => break,
            };
            left = self.since(start, kind);
            self.deepen()?;
        }
        self.depth = depth;
        Ok(left)
    }

    fn starts_operand(&self) -> bool {
        match self.peek().kind {
            Kind::Name => !RESERVED.contains(&self.peek().text),
            Kind::Number | Kind::Text => true,
            _ => self.is("("),
        }
    }

    fn unary(&mut self) -> Checked<Expr> {
        let (start, depth) = (self.peek().place, self.depth);
        self.deepen()?;
        let mut value = if ["-", "~", "!"].iter().any(|operator| self.is(operator)) {
            let kind = ExprKind::Unary(self.advance().text.to_owned(), Box::new(self.unary()?));
            self.since(start, kind)
        } else {
            self.primary()?
        };
        while self.is_attached("[") {
            self.advance();
            self.deepen()?;
            let high = Box::new(self.expr()?);
            let low = self.eat(":").then(|| self.expr().map(Box::new)).transpose()?;
            self.expect("]")?;
            value = self.since(start, ExprKind::Index(Box::new(value), high, low));
        }
        self.depth = depth;
        Ok(value)
    }

    fn operand(&mut self) -> Checked<Box<Expr>> {
        self.skip_breaks();
        self.binary(CONCAT_LEVEL).map(Box::new)
    }

    fn primary(&mut self) -> Checked<Expr> {
        let token = self.peek();
        let opens = token.kind == Kind::Symbol && "([{".contains(token.text);
        if !(self.starts_operand() || opens || self.is("goto")) {
            return Err(self.expected("a value"));
        }
        if self.is("{") {
            let statements = self.braced(Self::expr)?;
            return Ok(self.since(token.place, ExprKind::Block(statements)));
        }
        self.advance();
        let kind = match (token.kind, token.text) {
            (Kind::Number, text) => {
                number(text).ok_or_else(|| token.place.fault(format!("`{text}` is not a number")))?
            }
            (Kind::Text, _) => ExprKind::Text(self.interpolate(token)?),
            (_, "(") => {
                let mut values = self.delimited(")", Self::expr)?;
                if values.len() == 1 { values.remove(0).kind } else { ExprKind::Tuple(values) }
            }
            (_, "[") => ExprKind::List(self.delimited("]", Self::expr)?),
            (_, "let") => ExprKind::Let(self.names()?, Box::new(self.after_equals()?)),
            (_, "goto") => ExprKind::Goto { condition: None, target: self.operand()? },
            (_, "if") => {
                let condition = self.operand()?;
                if self.eat("goto") {
                    ExprKind::Goto { condition: Some(condition), target: self.operand()? }
                } else {
                    self.expect("then")?;
                    let if_true = self.operand()?;
                    self.expect("else")?;
                    ExprKind::If(condition, if_true, self.operand()?)
                }
            }
            (_, name) => self.application(name.to_owned())?,
        };
        Ok(self.since(token.place, kind))
    }

    fn application(&mut self, name: String) -> Checked<ExprKind> {
        let mut generics = Vec::new();
        if self.is_attached("<") {
            self.advance();
            generics = self.delimited(">", |parser| parser.binary(GENERIC_LEVEL))?;
        }
        let arguments =
            (self.is_attached("(") && self.eat("(")).then(|| self.delimited(")", Self::expr)).transpose()?;
        let is_plain = generics.is_empty() && arguments.is_none();
        Ok(if is_plain { ExprKind::Name(name) } else { ExprKind::Apply { name, generics, arguments } })
    }

    /// Splits `"add {d}, {s}"` into its literal text and its expressions.
    fn interpolate(&self, token: Token<'_>) -> Checked<Vec<Expr>> {
        let mut parts = Vec::new();
        let mut literal = String::new();
        let mut characters = token.text.char_indices();
        while let Some((index, character)) = characters.next() {
            match character {
                '\\' => literal.extend(characters.next().map(|(_, escaped)| match escaped {
                    'n' => '\n',
                    't' => '\t',
                    _ => escaped,
                })),
                '{' => {
                    let unclosed =
                        || token.place.fault("a `{` in this text has no `}`").help("write `\\{` for a brace");
                    let (end, _) = characters.find(|&(_, character)| character == '}').ok_or_else(unclosed)?;
                    let origin = Place { start: token.place.start + index as u32 + 2, ..token.place };
                    let tokens = tokenize(&token.text[index + 1..end], origin)?;
                    let mut inner = Parser { tokens, position: 0, depth: self.depth };
                    parts.push(Expr { kind: ExprKind::Literal(std::mem::take(&mut literal)), place: token.place });
                    parts.push(inner.expr()?);
                    if inner.peek().kind != Kind::End {
                        return Err(inner.expected("`}`"));
                    }
                }
                _ => literal.push(character),
            }
        }
        parts.push(Expr { kind: ExprKind::Literal(literal), place: token.place });
        Ok(parts)
    }
}

fn number(text: &str) -> Option<ExprKind> {
    let digits = text.replace('_', "");
    for (prefix, bits_per_digit) in [("0x", 4), ("0b", 1)] {
        if let Some(digits) = digits.strip_prefix(prefix) {
            let value = u128::from_str_radix(digits, 1 << bits_per_digit).ok()?;
            return Some(ExprKind::Int(value as i128, Some(digits.len() as u32 * bits_per_digit)));
        }
    }
    digits.parse().map(|value| ExprKind::Int(value, None)).or_else(|_| digits.parse().map(ExprKind::Float)).ok()
}

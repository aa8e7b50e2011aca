//! Parses attributes, calling conventions and alignments.

use tenonc_ir::{Convention, Result, Type};

use super::Parser;
use super::keywords::{self, Argument};
use super::lexer::Kind;
use crate::attributes::{self, FunctionAttributes, ParamAttributes};
use crate::types;

impl Parser<'_> {
    pub(super) fn convention(&mut self) -> Result<Convention> {
        let number = if self.cursor.eat_word("cc") {
            self.cursor.number()?
        } else {
            self.cursor.keyword(keywords::convention).unwrap_or(0)
        };
        Ok(attributes::convention(number))
    }

    /// The number after `align`.
    pub(super) fn alignment(&mut self) -> Result<u64> {
        types::alignment(if self.cursor.at(b'(') { self.cursor.number_argument()? } else { self.cursor.number()? })
    }

    pub(super) fn param_attributes(&mut self) -> Result<ParamAttributes> {
        let mut attributes = ParamAttributes::default();
        loop {
            let (name, mut ty) = (self.cursor.word(), Type::VOID);
            match keywords::param_attribute(name) {
                Some(Argument::Alignment) => {
                    self.cursor.advance();
                    attributes.set_align(self.alignment()?);
                }
                Some(Argument::Type) => {
                    self.cursor.advance();
                    if self.cursor.eat(b'(') {
                        ty = self.value_type()?;
                        self.cursor.expect(b')')?;
                    }
                }
                Some(Argument::Ignored) => self.cursor.skip_with_arguments(),
                None if self.cursor.kind() == Kind::String => {
                    self.string_attribute(&mut FunctionAttributes::default())?
                }
                None => return Ok(attributes),
            }
            attributes.add(name, ty);
        }
    }

    fn string_attribute(&mut self, attributes: &mut FunctionAttributes) -> Result<()> {
        let key = self.cursor.bytes()?;
        let value = if self.cursor.eat(b'=') { self.cursor.bytes()? } else { Default::default() };
        attributes.add_string(&key, &value);
        Ok(())
    }

    /// Every release of LLVM adds attributes, so any word on the same line is taken for one.
    pub(super) fn function_attributes(&mut self, in_group: bool) -> Result<FunctionAttributes> {
        let mut attributes = FunctionAttributes::default();
        loop {
            let token = self.cursor.token;
            match token.kind {
                // Excerpts often leave the groups out, and LLVM too reads a missing one as empty.
                Kind::Hash if self.cursor.text()[1].is_ascii_digit() => {
                    if let Some(group) = self.attribute_groups.get(&token.key(self.cursor.source)) {
                        attributes.merge(group);
                    }
                    self.cursor.advance();
                }
                Kind::String => self.string_attribute(&mut attributes)?,
                Kind::Word if in_group || !(token.starts_line || keywords::follows_attributes(self.cursor.text())) => {
                    attributes.add(self.cursor.text());
                    self.cursor.skip_with_arguments();
                    if self.cursor.eat(b'=') {
                        self.cursor.number()?;
                    }
                }
                _ => return Ok(attributes),
            }
        }
    }

    /// `attributes #0 = { ... }`
    pub(super) fn attribute_group(&mut self) -> Result<()> {
        self.cursor.advance();
        let key = self.cursor.name(Kind::Hash, "the number of an attribute group")?;
        self.cursor.expect(b'=')?;
        self.cursor.expect(b'{')?;
        let attributes = self.function_attributes(true)?;
        self.attribute_groups.insert(key, attributes);
        self.cursor.expect(b'}')
    }
}

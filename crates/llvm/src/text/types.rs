//! Parses types. What a typed pointer points to is ignored.

use tenonc_ir::{Aggregate, Result, Type, Types, bail};

use super::Parser;
use super::lexer::{self, Kind, Token};
use crate::types::{self, FunctionType};

#[derive(Clone, Copy)]
pub enum Named {
    /// Not parsed yet. The token is the word `type`.
    At(Token),
    BeingParsed,
    Known(Type),
}

impl Parser<'_> {
    pub(super) fn ty(&mut self) -> Result<Type> {
        // A structure may point to itself, so in a definition a pointee must not even be looked at.
        let mut ty = if self.in_type_definition
            && self.starts_pointer_suffix(self.cursor.token.after_group(self.cursor.source))
        {
            self.cursor.skip_group();
            Type::OPAQUE
        } else {
            self.type_without_suffix()?
        };
        while self.starts_pointer_suffix(self.cursor.token) {
            if self.cursor.at(b'(') {
                self.cursor.skip_group();
            }
            ty = self.address_space()?;
            self.cursor.expect(b'*')?;
        }
        Ok(ty)
    }

    /// `*` or `addrspace(1)*`, perhaps after a function's parameters.
    #[inline]
    fn starts_pointer_suffix(&self, mut token: Token) -> bool {
        let source = self.cursor.source;
        if token.kind == Kind::Punctuation(b'(') {
            token = token.after_group(source);
        }
        if token.kind == Kind::Word && token.text(source) == b"addrspace" {
            token = token.next(source).after_group(source);
        }
        token.kind == Kind::Punctuation(b'*')
    }

    /// The pointer type for an `addrspace(N)`, or the ordinary one if there is none.
    pub(super) fn address_space(&mut self) -> Result<Type> {
        if self.cursor.eat_word("addrspace") { types::pointer(self.cursor.number_argument()?) } else { Ok(Type::PTR) }
    }

    fn type_without_suffix(&mut self) -> Result<Type> {
        if self.cursor.kind() == Kind::Word {
            return self.simple_type();
        }
        if self.type_depth >= Types::MAX_DEPTH {
            bail!("types are nested more than {} deep", Types::MAX_DEPTH);
        }
        self.type_depth += 1;
        let ty = match self.cursor.kind() {
            Kind::Local => self.named_type(),
            Kind::Punctuation(b'[') => self.sequence_type(b']'),
            Kind::Punctuation(b'<') if self.cursor.peek().kind != Kind::Punctuation(b'{') => self.sequence_type(b'>'),
            Kind::Punctuation(b'<' | b'{') => self.struct_type(),
            _ => Err(self.cursor.expected("a type")),
        };
        self.type_depth -= 1;
        ty
    }

    fn simple_type(&mut self) -> Result<Type> {
        let token = self.cursor.token;
        let ty = match self.cursor.text() {
            b"ptr" => {
                self.cursor.advance();
                return self.address_space();
            }
            b"target" => {
                self.cursor.skip_with_arguments();
                return Ok(Type::OPAQUE);
            }
            b"void" => Type::VOID,
            b"half" => Type::F16,
            b"bfloat" => Type::BF16,
            b"float" => Type::F32,
            b"double" => Type::F64,
            b"x86_fp80" => Type::F80,
            b"fp128" => Type::F128,
            b"label" | b"metadata" | b"token" | b"opaque" => Type::OPAQUE,
            b"ppc_fp128" | b"x86_mmx" | b"x86_amx" => return Err(self.cursor.complain(token, "is not supported")),
            word => match word.strip_prefix(b"i").and_then(lexer::decimal) {
                Some(bits) => types::int(bits).map_err(|error| self.cursor.blame(token, error))?,
                None => return Err(self.cursor.expected("a type")),
            },
        };
        self.cursor.advance();
        Ok(ty)
    }

    fn named_type(&mut self) -> Result<Type> {
        let name = self.cursor.advance();
        let key = name.key(self.cursor.source);
        let definition = match self.named_types.get(&key) {
            Some(&Named::Known(ty)) => return Ok(ty),
            Some(&Named::At(definition)) => definition,
            Some(Named::BeingParsed) => return Err(self.cursor.complain(name, "contains itself")),
            None => return Err(self.cursor.complain(name, "is not defined as a type")),
        };
        self.named_types.insert(key.clone(), Named::BeingParsed);
        let resume = std::mem::replace(&mut self.cursor.token, definition);
        let was_in_definition = std::mem::replace(&mut self.in_type_definition, true);
        self.cursor.expect_word("type")?;
        let ty = self.ty()?;
        (self.cursor.token, self.in_type_definition) = (resume, was_in_definition);
        self.named_types.insert(key, Named::Known(ty));
        Ok(ty)
    }

    /// An array or a vector.
    fn sequence_type(&mut self, close: u8) -> Result<Type> {
        self.cursor.advance();
        if self.cursor.word() == b"vscale" {
            return Err(self.cursor.blame(self.cursor.token, types::unsupported("scalable vectors are")));
        }
        let len = self.cursor.number()?;
        self.cursor.expect_word("x")?;
        let element = self.ty()?;
        self.cursor.expect(close)?;
        match close {
            b'>' => types::vector(element, len),
            _ => types::aggregate(&mut self.module.types, Aggregate::Array { element, len }),
        }
    }

    fn struct_type(&mut self) -> Result<Type> {
        let (packed, mut fields) = (self.cursor.eat(b'<'), Vec::new());
        self.cursor.expect(b'{')?;
        while self.cursor.has_item(fields.len(), b'}')? {
            fields.push(self.ty()?);
        }
        if packed {
            self.cursor.expect(b'>')?;
        }
        types::aggregate(&mut self.module.types, Aggregate::Struct { fields, packed })
    }

    /// Any type but `void`.
    #[inline]
    pub(super) fn value_type(&mut self) -> Result<Type> {
        let token = self.cursor.token;
        match self.ty()? {
            Type::VOID => Err(self.cursor.complain(token, "is not the type of a value")),
            ty => Ok(ty),
        }
    }

    /// The parameters in parentheses. `after_type` parses what follows the type of the one at some position.
    pub(super) fn function_type(
        &mut self,
        result: Type,
        mut after_type: impl FnMut(&mut Self, u32) -> Result<()>,
    ) -> Result<FunctionType> {
        let mut ty = FunctionType { result, ..FunctionType::default() };
        self.cursor.expect(b'(')?;
        while self.cursor.has_item(ty.params.len(), b')')? {
            if self.cursor.eat_word("...") {
                self.cursor.expect(b')')?;
                return Ok(FunctionType { variadic: true, ..ty });
            }
            ty.params.push(self.value_type()?);
            after_type(self, ty.params.len() as u32 - 1)?;
        }
        Ok(ty)
    }
}

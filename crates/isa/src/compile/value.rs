//! What expressions evaluate to while a description is compiled.

use std::fmt;

use tenonc_ir::{Op, Reach, Type};

use super::bits::Bit;
use crate::{Argument, Condition, NodeId, OperandKind, Statement, Template};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// With its width as a bit string, if it has one. Truth is 1 or 0.
    Int(i128, Option<u32>),
    Float(f64),
    Text(Template),
    Type(Type),
    /// A name that nothing local binds. What it names depends on where it is used.
    Name(String),
    Tuple(Vec<Value>),
    List(Vec<Value>),
    Kind(Kind),
    /// An operand of the instruction, or a variable of the rule, being compiled.
    Operand(u8),
    /// An operand that is a tuple of registers, whose parts are operands in turn.
    Pair {
        register: crate::PhysReg,
        number_bits: u32,
        parts: std::ops::Range<u8>,
    },
    /// Bits of an operand: of its encoding, or in semantics of its value.
    Slice {
        operand: u8,
        from: u8,
        width: u8,
    },
    Bits(Vec<Bit>),
    Node(NodeId),
    /// An operation on numbers and immediates alone, which takes its type from where it is used.
    Untyped(Op, Vec<Value>),
    Statement(Statement),
    Fact(Condition, NodeId),
    /// On the right of a rule.
    Argument(Argument),
}

/// What an operand or a rule's variable may be.
#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Operand(OperandKind),
    /// Rules only.
    Constant(Type),
    Symbol(Vec<Reach>),
}

impl Value {
    /// How many values, bits or characters it is made of.
    pub fn size(&self) -> usize {
        match self {
            Self::Tuple(parts) | Self::List(parts) | Self::Untyped(_, parts) => {
                1 + parts.iter().map(Self::size).sum::<usize>()
            }
            Self::Text(text) => {
                text.pieces().map(|piece| if let crate::Piece::Text(text) = piece { text.len() } else { 1 }).sum()
            }
            Self::Name(name) => name.len(),
            Self::Bits(bits) => bits.len(),
            _ => 1,
        }
    }

    pub const NOTHING: Self = Self::Tuple(Vec::new());

    pub fn int(value: impl Into<i128>) -> Self {
        Self::Int(value.into(), None)
    }

    pub fn is_name(&self, name: &str) -> bool {
        matches!(self, Self::Name(other) if other == name)
    }

    /// How it is spelled inside a name or a text, if it can be.
    pub fn spelling(&self) -> Option<String> {
        match self {
            Self::Int(value, _) => Some(value.to_string()),
            Self::Type(ty) => Some(ty.to_string()),
            Self::Name(name) => Some(name.clone()),
            Self::Text(template) => template
                .pieces()
                .map(|piece| if let crate::Piece::Text(text) = piece { Some(text) } else { None })
                .collect(),
            _ => None,
        }
    }
}

/// For messages.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value, _) => write!(f, "the number {value}"),
            Self::Float(value) => write!(f, "the number {value}"),
            Self::Type(ty) => write!(f, "the type {ty}"),
            Self::Name(name) => write!(f, "`{name}`"),
            Self::Text(_) => f.write_str("text"),
            Self::Tuple(values) => write!(f, "{} values", values.len()),
            Self::List(_) => f.write_str("a list"),
            Self::Kind(_) => f.write_str("a kind of operand"),
            Self::Operand(_) | Self::Pair { .. } => f.write_str("an operand"),
            Self::Slice { .. } | Self::Bits(_) => f.write_str("bits"),
            Self::Node(_) | Self::Untyped(..) => f.write_str("a computed value"),
            Self::Statement(_) | Self::Fact(..) => f.write_str("a statement"),
            Self::Argument(_) => f.write_str("an instruction's result"),
        }
    }
}

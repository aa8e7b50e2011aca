//! Turns one instruction into assembly text, by filling in the syntax of its description.

use tenonc_ir::{Block, Result, Type};
use tenonc_isa::{
    AddressForm, AddressKindId, Bank, ClassId, Isa, Modifiers, Opcode, OperandInfo, OperandKind, Piece, RelocationId,
};
use tenonc_mir::{Address, Anchor, Operand, Reg};

use crate::encode::{no_encoding, resolve};

/// Spells the things that operands refer to.
pub trait Names {
    fn write_anchor(&self, anchor: Anchor, text: &mut Vec<u8>);
    fn write_block(&self, block: Block, text: &mut Vec<u8>);
}

#[derive(Clone, Copy)]
pub struct Printer<'a> {
    pub isa: &'a Isa,
    /// An index into [`Isa::dialects`].
    pub dialect: usize,
    pub names: &'a dyn Names,
}

impl Printer<'_> {
    /// Appends an instruction to `text`, with no indentation or newline. Its registers are physical.
    pub fn print(&self, opcode: Opcode, operands: &[Operand], text: &mut Vec<u8>) -> Result<()> {
        self.instruction(opcode, operands, text).ok_or_else(|| no_encoding(self.isa, opcode, operands))
    }

    fn instruction(&self, opcode: Opcode, operands: &[Operand], text: &mut Vec<u8>) -> Option<()> {
        let description = &self.isa[opcode];
        for piece in description.syntax.get(self.dialect)?.pieces() {
            match piece {
                Piece::Text(piece) => text.extend(piece.as_bytes()),
                Piece::Operand(index @ Piece::LOW_PART..) => {
                    let whole = operands.get(usize::from(index - Piece::LOW_PART))?.as_reg()?.reg.as_physical()?;
                    self.register((*self.isa.registers[whole].parts.first()?).into(), Type::I128, text)?;
                }
                Piece::Operand(index) => {
                    let operand = operands.get(usize::from(index))?;
                    match description
                        .number_names
                        .iter()
                        .find(|it| it.0 == index && *operand == Operand::Immediate(it.1))
                    {
                        Some((.., name)) => text.extend(name.bytes()),
                        None => self.operand(&description.operands[usize::from(index)], operand, text)?,
                    }
                }
            }
        }
        Some(())
    }

    fn operand(&self, declared: &OperandInfo, operand: &Operand, text: &mut Vec<u8>) -> Option<()> {
        let immediate_prefix = self.isa.dialects[self.dialect].immediate_prefix.as_bytes();
        match (declared.kind, *operand) {
            (OperandKind::Register { class, ty, .. }, _) if self.isa.lanes != 0 => {
                self.source(class, ty, operand, text)?
            }
            (OperandKind::Register { ty, .. }, Operand::Reg(operand)) => {
                self.register(operand.reg, declared.shown_as.unwrap_or(ty), text)?
            }
            (OperandKind::Immediate(range), Operand::Immediate(value)) => {
                // Right inside brackets it is the number of a lane.
                text.extend(if text.ends_with(b"[") { &[] } else { immediate_prefix });
                match range.list.map(|list| self.isa.code_lists[list].float) {
                    Some(Some(Type::F32)) => text.extend(format!("{:?}", f32::from_bits(value as u32)).bytes()),
                    Some(Some(_)) => text.extend(format!("{:?}", f64::from_bits(value as u64)).bytes()),
                    Some(None) if value > 9 => text.extend(format!("{value:#x}").bytes()),
                    _ => write_number(value, text),
                }
            }
            (OperandKind::Address(kind), Operand::Address(address)) => self.address(kind, &address, text)?,
            (OperandKind::Symbol(_), Operand::Symbol { anchor, offset, relocation }) => {
                if !self.isa.relocations[relocation].is_relative {
                    self.symbol_prefix(text);
                }
                self.symbol(anchor, offset, relocation, text);
            }
            (OperandKind::Condition, Operand::Condition(condition)) => {
                text.extend(self.isa.conditions[condition].spellings().next()?.as_bytes());
            }
            (OperandKind::Label, Operand::Block(block)) => self.names.write_block(block, text),
            _ => return None,
        }
        Some(())
    }

    /// A register with its modifiers, or a constant in its place.
    fn source(&self, class: ClassId, ty: Type, operand: &Operand, text: &mut Vec<u8>) -> Option<()> {
        if let Operand::Immediate(value) = *operand {
            let spelling = match (self.isa.constant_code(class, ty, value)?.1, ty.bits()) {
                (Some(literal), _) => format!("{literal:#x}"),
                _ if i8::try_from(value).is_ok() => value.to_string(),
                (_, 64) => format!("{:?}", f64::from_bits(value as u64)),
                (_, 32) if u16::try_from(value).is_err() => format!("{:?}", f32::from_bits(value as u32)),
                _ => format!("{value:#x}"),
            };
            text.extend(spelling.bytes());
            return Some(());
        }
        let reg = operand.as_reg()?.reg;
        let has = |modifier: Modifiers| reg.modifiers().contains(modifier);
        let bar = has(Modifiers::MAGNITUDE).then_some(b'|');
        text.extend(has(Modifiers::NEGATED).then_some(b'-').into_iter().chain(bar));
        self.register(reg, ty, text)?;
        let is_vector = self.isa.registers[reg.as_physical()?].bank() == Bank::Vector;
        if is_vector && self.isa.classes[class].modifiers.contains(Modifiers::HIGH) {
            text.extend(if has(Modifiers::HIGH) { b".h" } else { b".l" });
        }
        text.extend(bar);
        Some(())
    }

    fn register(&self, reg: Reg, ty: Type, text: &mut Vec<u8>) -> Option<()> {
        text.extend(self.isa.dialects[self.dialect].register_prefix.as_bytes());
        text.extend(self.isa.registers[reg.as_physical()?].name_for(ty).as_bytes());
        Some(())
    }

    /// What goes before a symbol whose address is an immediate.
    pub(crate) fn symbol_prefix(&self, text: &mut Vec<u8>) {
        let dialect = &self.isa.dialects[self.dialect];
        text.extend(dialect.immediate_prefix.bytes().chain(dialect.symbol_prefix.bytes()));
        text.extend((!dialect.symbol_prefix.is_empty()).then_some(b' '));
    }

    pub(crate) fn address(&self, kind: AddressKindId, address: &Address, text: &mut Vec<u8>) -> Option<()> {
        let is_extended = address.extension != tenonc_isa::IndexExtension::None;
        let index_type = if is_extended { Type::I32 } else { self.isa.pointer };
        for piece in resolve(self.isa, kind, address)?.form.syntax.get(self.dialect)?.pieces() {
            match piece {
                Piece::Text(piece) => text.extend(piece.as_bytes()),
                Piece::Operand(AddressForm::BASE) => self.register(address.base, self.isa.pointer, text)?,
                Piece::Operand(AddressForm::INDEX) => self.register(address.index, index_type, text)?,
                Piece::Operand(AddressForm::SCALE) => write_number(address.scale, text),
                Piece::Operand(AddressForm::FACTOR) => write_number(1u32 << address.scale, text),
                Piece::Operand(component) => {
                    let is_symbolic = address.anchor != Anchor::None;
                    if component == AddressForm::SIGNED_DISPLACEMENT && (is_symbolic || address.displacement >= 0) {
                        text.push(b'+');
                    }
                    match is_symbolic {
                        true => self.symbol(address.anchor, address.displacement, address.relocation, text),
                        false => write_number(address.displacement, text),
                    }
                }
            }
        }
        Some(())
    }

    fn looks_like_register(&self, symbol: &[u8]) -> bool {
        const LONGEST: usize = 5;
        let is_named = |register: &tenonc_isa::Register| {
            let names = register.narrow_names.iter().map(|narrow| &narrow.1).chain(&register.aliases);
            names.chain([&register.name]).any(|name| name.as_bytes().eq_ignore_ascii_case(symbol))
        };
        symbol.len() <= LONGEST
            && self.isa.dialects[self.dialect].register_prefix.is_empty()
            && !self.isa.dialects[self.dialect].has_bare_symbols
            && self.isa.registers.values().iter().any(is_named)
    }

    fn symbol(&self, anchor: Anchor, offset: i32, relocation: RelocationId, text: &mut Vec<u8>) {
        let relocation = &self.isa.relocations[relocation];
        let suffix = relocation.suffix.as_str();
        let (before_offset, after_offset) = if suffix.starts_with('@') { (suffix, "") } else { ("", suffix) };
        text.extend(relocation.prefix.as_bytes());
        let start = text.len();
        self.names.write_anchor(anchor, text);
        if self.looks_like_register(&text[start..]) {
            text.insert(start, b'"');
            text.push(b'"');
        }
        text.extend(before_offset.as_bytes());
        write_offset(offset.into(), text);
        text.extend(after_offset.as_bytes());
    }
}

pub(crate) fn write_number(number: impl itoa::Integer, text: &mut Vec<u8>) {
    text.extend(itoa::Buffer::new().format(number).as_bytes());
}

/// What follows a symbol: `+8`, `-8` or nothing.
pub(crate) fn write_offset(offset: i64, text: &mut Vec<u8>) {
    if offset > 0 {
        text.push(b'+');
    }
    if offset != 0 {
        write_number(offset, text);
    }
}

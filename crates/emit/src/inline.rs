//! Fills in the template of inline assembly, once its operands have registers.

use tenonc_ir::{Error, Reach, Result, bail};
use tenonc_isa::Isa;
use tenonc_mir::{Address, Function, InlineAsm, Inst, Operand};

use crate::names::{FunctionNames, Offset, put};
use crate::print::{Names, write_number};
use crate::{Context, Printer};

/// The dialect that the IR's `inteldialect` stands for.
const ALTERNATIVE: usize = 1;

/// One statement of inline assembly.
pub(crate) struct Inline<'a> {
    context: &'a Context<'a>,
    function: &'a Function,
    asm: &'a InlineAsm,
    number: usize,
    pub operands: &'a [Operand],
    pub dialect: usize,
}

impl<'a> Inline<'a> {
    /// `None` if it has no text.
    pub fn new(context: &'a Context<'a>, function: &'a Function, inst: &Inst) -> Option<Self> {
        let operands = function.operands(inst);
        let &Operand::Immediate(number) = operands.first()? else { return None };
        let asm = function.inline_asms.get(number as usize).filter(|asm| !asm.template.is_empty())?;
        let dialect = if asm.intel_dialect && context.isa.dialects.len() > ALTERNATIVE { ALTERNATIVE } else { 0 };
        Some(Self { context, function, asm, number: number as usize, operands, dialect })
    }

    /// Appends it to a listing, which may be in another dialect.
    pub fn write(&self, text: &mut Vec<u8>) -> Result<()> {
        let (dialects, outer) = (&self.context.isa.dialects, self.context.dialect);
        let switch = |dialect: usize, text: &mut Vec<u8>| {
            if self.dialect != outer {
                put!(text, "\t", dialects[dialect].directive.as_str(), "\n");
            }
        };
        switch(self.dialect, text);
        text.push(b'\t');
        text.extend(self.text()?);
        text.push(b'\n');
        switch(outer, text);
        Ok(())
    }

    pub fn text(&self) -> Result<Vec<u8>> {
        let (mut text, mut rest) = (Vec::new(), self.asm.template.as_str());
        // Between `$(` and `$)`, the dialect whose variant this is.
        let mut variant = None;
        loop {
            let (plain, escape) = rest.split_at(rest.find('$').unwrap_or(rest.len()));
            let (start, is_wanted) = (text.len(), variant.is_none_or(|variant| variant == self.dialect));
            text.extend(plain.as_bytes());
            let Some(escape) = escape.strip_prefix('$') else { return Ok(text) };
            let length = match escape.as_bytes() {
                [b'{', ..] => escape.find('}').map(|end| end + 1),
                [b'0'..=b'9', ..] => Some(escape.bytes().take_while(u8::is_ascii_digit).count()),
                [b'$' | b'(' | b'|' | b')', ..] => Some(1),
                _ => None,
            };
            let Some(length) = length else {
                let error =
                    Error::new(format!("a `$` in the inline assembly {:?} names no operand", self.asm.template));
                return Err(error.with_help("write `$$` for the sign itself"));
            };
            rest = &escape[length..];
            match &escape[..length] {
                "$" => text.push(b'$'),
                "(" => variant = Some(0),
                "|" if variant.is_none() => text.push(b'|'),
                "|" => variant = variant.map(|variant| variant + 1),
                ")" => variant = None,
                "{:uid}" => text.extend(format!("{}{:06}", self.function.symbol.0 + 1, self.number).bytes()),
                "{:comment}" => text.extend(self.context.isa.dialects[self.dialect].comment.bytes()),
                "{:private}" => text.extend(crate::names::PRIVATE),
                hole if is_wanted => self.hole(hole.trim_matches(['{', '}']), &mut text)?,
                _ => {}
            }
            if !is_wanted {
                text.truncate(start);
            }
        }
    }

    fn hole(&self, hole: &str, text: &mut Vec<u8>) -> Result<()> {
        let (number, modifier) = hole.split_once(':').unwrap_or((hole, ""));
        let index = number.parse().ok().and_then(|number: usize| self.asm.operands.get(number));
        let Some(&operand) = index.and_then(|&index| self.operands.get(index as usize)) else {
            bail!("the inline assembly {:?} has no operand `{number}`", self.asm.template);
        };
        self.operand(operand, modifier, text).ok_or_else(|| {
            Error::new(format!(
                "operand {number} of the inline assembly {:?} cannot take the modifier `{modifier}`",
                self.asm.template
            ))
        })
    }

    fn operand(&self, operand: Operand, modifier: &str, text: &mut Vec<u8>) -> Option<()> {
        let (isa, module, function) = (self.context.isa, self.context.module, self.function);
        let names = FunctionNames { module, function: function.symbol, block_addresses: &function.block_addresses };
        let (printer, style) = (Printer { isa, dialect: self.dialect, names: &names }, &isa.dialects[self.dialect]);
        let address = |address: Address, text: &mut Vec<u8>| {
            let kind = isa.address_kinds.keys().find(|&kind| crate::encode::resolve(isa, kind, &address).is_some())?;
            printer.address(kind, &address, text)
        };
        let width = isa.modifiers.iter().find(|known| known.0 == modifier).map(|known| known.1);
        let is_plain = modifier.is_empty() || width.is_some();
        let zero = isa.class_of(isa.pointer).and_then(|class| isa.classes[class].zero_register);
        match (operand, modifier) {
            (_, "z") if zero.is_some() => match operand {
                Operand::Immediate(0) => put!(text, style.register_prefix.as_str(), isa.registers[zero?].name.as_str()),
                _ => self.operand(operand, "", text)?,
            },
            (Operand::Reg(operand), "a") => address(Address::based(operand.reg, 0), text)?,
            (Operand::Reg(operand), _) => {
                let register = &isa.registers[operand.reg.as_physical()?];
                let is_default =
                    |_: &tenonc_ir::Type| !modifier.is_empty() || isa.class_of(operand.ty) == isa.class_of(isa.pointer);
                let name = match register.modified_names.iter().find(|name| name.0 == modifier) {
                    Some(name) => name.1.as_str(),
                    None if width.is_some() && !is_default(&operand.ty) => register.name.as_str(),
                    None if is_plain || modifier == "V" => {
                        register.name_for(width.filter(is_default).unwrap_or(operand.ty))
                    }
                    None => return None,
                };
                put!(text, if modifier == "V" { "" } else { style.register_prefix.as_str() }, name);
            }
            (Operand::Immediate(number), "n") => write_number(number.wrapping_neg(), text),
            (Operand::Immediate(number), "a" | "c" | "p" | "P") => write_number(number, text),
            (Operand::Immediate(number), _) if is_plain => {
                // Where the prefix is optional, a template may have it already.
                put!(text, if style.register_prefix.is_empty() { "" } else { style.immediate_prefix.as_str() });
                write_number(number, text);
            }
            (Operand::Symbol { anchor, offset, .. }, "a") => {
                address(Address { anchor, displacement: offset, relocation: near(isa)?, ..Address::default() }, text)?;
            }
            (Operand::Symbol { anchor, offset, .. }, _) if is_plain || matches!(modifier, "c" | "l" | "p" | "P") => {
                if is_plain {
                    printer.symbol_prefix(text);
                }
                names.write_anchor(anchor, text);
                put!(text, Offset(offset.into()));
            }
            (Operand::Address(whole), "H") => {
                address(Address { displacement: whole.displacement.checked_add(8)?, ..whole }, text)?
            }
            (Operand::Address(whole), _) if is_plain || modifier == "P" => address(whole, text)?,
            _ => return None,
        }
        Some(())
    }
}

fn near(isa: &Isa) -> Option<tenonc_isa::RelocationId> {
    isa.relocations.iter().find(|(_, relocation)| relocation.stands_for.contains(&Reach::Relative)).map(|(id, _)| id)
}

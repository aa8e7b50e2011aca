//! Decodes a block of constants into a pool.

use smallvec::SmallVec;
use tenonc_ir::{Flags, InlineAsm, Label, Op, Result, Span, SymbolId, Type, bail};

use super::codes;
use super::stream::{self, Block, Operands};
use super::tables::{self, TypeTable};
use crate::constant::{ConstantId, Expression, Form, Pool};
use crate::types;

const SET_TYPE: u32 = 1;
const NULL: u32 = 2;
const UNDEF: u32 = 3;
const INTEGER: u32 = 4;
const WIDE_INTEGER: u32 = 5;
const FLOAT: u32 = 6;
const AGGREGATE: u32 = 7;
const STRING: u32 = 8;
const TERMINATED_STRING: u32 = 9;
const BINARY: u32 = 10;
const CAST: u32 = 11;
const OLD_ADDRESS: u32 = 12;
const SELECT: u32 = 13;
const EXTRACT_LANE: u32 = 14;
const INSERT_LANE: u32 = 15;
const SHUFFLE: u32 = 16;
const COMPARE: u32 = 17;
const RESIZING_SHUFFLE: u32 = 19;
const OLD_INBOUNDS_ADDRESS: u32 = 20;
const BLOCK_ADDRESS: u32 = 21;
const DATA: u32 = 22;
const OLD_RANGED_ADDRESS: u32 = 24;
const NEGATE: u32 = 25;
const POISON: u32 = 26;
const DSO_LOCAL_EQUIVALENT: u32 = 27;
const NO_CFI: u32 = 29;
const INLINE_ASM: u32 = 30;
const RANGED_ADDRESS: u32 = 31;
const ADDRESS: u32 = 32;

/// `globals` holds the symbol of each of the module's first values.
pub fn read(
    block: &mut Block<'_>,
    record: &mut Vec<u64>,
    types: &TypeTable,
    globals: &[SymbolId],
    pool: &mut Pool,
) -> Result<()> {
    let global = |id: u64| globals.get(id as usize).copied().ok_or_else(|| tables::unknown("global", id));
    let mut ty = Type::I32;
    while let Some(code) = block.next_record(record)? {
        let form = match (code, record.as_slice()) {
            (SET_TYPE, &[id]) => {
                ty = types.get(id)?;
                if ty == Type::VOID {
                    bail!("a constant cannot have type void");
                }
                continue;
            }
            (NULL, _) => Form::Bits(0),
            (UNDEF | POISON, _) => Form::Undef,
            (INTEGER, &[number]) => pool.number(ty, &[stream::signed(number)])?,
            (WIDE_INTEGER, words) => {
                let words: SmallVec<[u64; 4]> = words.iter().map(|&word| stream::signed(word)).collect();
                pool.number(ty, &words)?
            }
            (FLOAT, &[high, low]) if ty == Type::F80 => pool.number(ty, &[high << 16 | low & 0xffff, high >> 48])?,
            (FLOAT, words) => pool.number(ty, words)?,
            (AGGREGATE, members) => Form::Members(Span::append(&mut pool.ids, ids(members))),
            (STRING | TERMINATED_STRING, bytes) => {
                let terminator = (code == TERMINATED_STRING).then_some(0);
                Form::Bytes(Span::append(&mut pool.bytes, bytes.iter().map(|&byte| byte as u8).chain(terminator)))
            }
            (DATA, elements) => Form::Elements(Span::append(&mut pool.words, elements.iter().copied())),
            (BLOCK_ADDRESS, &[_, function, block]) if ty.is_ptr() => {
                Form::BlockAddress(global(function)?, Label(block as u32))
            }
            (DSO_LOCAL_EQUIVALENT | NO_CFI, &[_, function]) if ty.is_ptr() => Form::Symbol(global(function)?),
            (INLINE_ASM, operands) => {
                pool.asms.push(inline_asm(Operands(operands))?);
                Form::Asm(pool.asms.len() as u32 - 1)
            }
            (_, operands) => Form::Expression(expression(code, operands, ty, types, pool)?),
        };
        pool.push(ty, form);
    }
    Ok(())
}

fn ids(operands: &[u64]) -> impl Iterator<Item = ConstantId> {
    operands.iter().map(|&id| ConstantId(id as u32))
}

fn inline_asm(mut operands: Operands<'_>) -> Result<InlineAsm> {
    let (_function_type, flags) = (operands.next()?, operands.next()?);
    let mut string = || operands.next().and_then(|len| operands.take(len)).map(stream::string);
    Ok(InlineAsm {
        template: string()?,
        constraints: string()?,
        has_side_effects: flags & 1 != 0,
        aligns_stack: flags & 2 != 0,
        intel_dialect: flags & 4 != 0,
    })
}

fn expression(code: u32, operands: &[u64], ty: Type, types: &TypeTable, pool: &mut Pool) -> Result<Expression> {
    let mut of = |op: Op, operands: &[u64]| pool.expression(op, ids(operands));
    Ok(match (code, operands) {
        (BINARY, &[operator, left, right, ref flags @ ..]) => {
            let (op, flags) = codes::binary(operator, ty, Operands(flags).or_zero())?;
            Expression { flags, ..of(op, &[left, right]) }
        }
        (CAST, &[cast, _, operand]) => of(codes::cast(cast, 0)?.0, &[operand]),
        (NEGATE, &[_, operand]) => of(Op::FNeg, &[operand]),
        (SELECT, [_, _, _]) => of(Op::Select, operands),
        (EXTRACT_LANE, &[_, vector, _, lane]) => of(Op::ExtractLane, &[vector, lane]),
        (INSERT_LANE, &[vector, element, _, lane]) => of(Op::InsertLane, &[vector, element, lane]),
        (SHUFFLE, operands) | (RESIZING_SHUFFLE, [_, operands @ ..]) => of(Op::Shuffle, operands),
        (COMPARE, &[_, left, right, predicate]) => {
            let (op, predicate) = codes::comparison(predicate);
            Expression { predicate: predicate as u8, ..of(op, &[left, right]) }
        }
        (OLD_ADDRESS | OLD_INBOUNDS_ADDRESS | OLD_RANGED_ADDRESS | ADDRESS | RANGED_ADDRESS, _) => {
            let mut operands = Operands(operands);
            let source = types.get(operands.next()?)?;
            let flags: Flags = codes::address_flags(match code {
                OLD_ADDRESS | OLD_INBOUNDS_ADDRESS => (code == OLD_INBOUNDS_ADDRESS).into(),
                OLD_RANGED_ADDRESS => operands.next()? & 1,
                _ => operands.next()?,
            });
            if code == RANGED_ADDRESS {
                let width = operands.next()?;
                tables::skip_range(&mut operands, width)?;
            }
            // Each operand follows its type.
            Expression { flags, source, ..pool.expression(Op::PtrAdd, ids(operands.0).skip(1).step_by(2)) }
        }
        _ => return Err(types::unsupported(&format!("a constant record with code {code} is malformed or"))),
    })
}

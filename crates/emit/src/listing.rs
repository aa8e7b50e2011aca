//! The body of one function, as assembly.

use tenonc_ir::{Block, Module, Result};
use tenonc_isa::{Isa, Opcode};
use tenonc_mir::{Function, Inst, Operand, UnwindOp};

use crate::eh_frame::dwarf_number;
use crate::inline::Inline;
use crate::names::{FunctionNames, Local, put};
use crate::{Context, Printer};

pub(crate) fn write(context: &Context<'_>, function: &Function, unwinds: bool) -> Result<Vec<u8>> {
    let (isa, symbol) = (context.isa, function.symbol);
    let names = FunctionNames { module: context.module, function: symbol, block_addresses: &function.block_addresses };
    let printer = Printer { isa, dialect: context.dialect, names: &names };
    let mut listing = Vec::new();
    let text = &mut listing;
    let regions = crate::exceptions::regions(isa, function);
    let mut region = 0;
    let mut faults = 0;
    let mut packets = function.packets.iter().peekable();
    context.platform.announce(isa, Some(context.platform.features), function.features, text);
    for &block in &function.layout {
        let data = &function.blocks[block];
        if data.align_log2 > 0 {
            put!(text, "\t.p2align ", data.align_log2, "\n");
        }
        if let Some(label) = data.label {
            put!(text, Local::Labelled(symbol, label), ":\n");
        }
        put!(text, Local::Block(symbol, block), ":\n");
        for (position, inst) in data.insts.iter().enumerate() {
            if regions.get(region as usize).is_some_and(|next| next.start == (block, position)) {
                region += 1;
                put!(text, Local::Region(symbol, region), ":\n");
            }
            let packet = packets.next_if(|packet| (packet.block, packet.start as usize) == (block, position));
            match (inst.opcode, function.operands(inst)) {
                (Opcode::UNWIND, &[Operand::Immediate(index), ..]) if unwinds => {
                    write_unwind(isa, function.unwind_ops[index as usize], text)?;
                }
                (Opcode::INLINE_ASM, _) => {
                    Inline::new(context, function, inst).map_or(Ok(()), |inline| inline.write(text))?;
                }
                (opcode, _) if opcode.is_pseudo() => {}
                _ if isa.packet.is_some() => {
                    packet.map_or(Ok(()), |packet| crate::packets::print(printer, function, packet, text))?;
                }
                (opcode, operands) => {
                    if function.fault_target(isa, inst).is_some() {
                        put!(text, Local::Fault(symbol, faults), ":\n");
                        faults += 1;
                    }
                    text.push(b'\t');
                    printer.print(opcode, operands, text).map_err(|error| error.at(inst.origin))?;
                    text.push(b'\n');
                }
            }
        }
    }
    if region > 0 {
        put!(text, Local::Region(symbol, region + 1), ":\n");
    }
    context.platform.announce(isa, Some(function.features), context.platform.features, text);
    Ok(listing)
}

/// One instruction of a function that is laid out, as the listing has it.
pub fn instruction_text(isa: &Isa, module: &Module, function: &Function, inst: &Inst) -> Result<String> {
    let names = FunctionNames { module, function: function.symbol, block_addresses: &function.block_addresses };
    let mut text = Vec::new();
    Printer { isa, dialect: 0, names: &names }.print(inst.opcode, function.operands(inst), &mut text)?;
    Ok(String::from_utf8_lossy(&text).replace('\t', " "))
}

/// A block's label in the listing.
pub fn block_text(function: &Function, block: Block) -> String {
    let mut text = Vec::new();
    put!(&mut text, Local::Block(function.symbol, block));
    String::from_utf8_lossy(&text).into_owned()
}

fn write_unwind(isa: &Isa, op: UnwindOp, text: &mut Vec<u8>) -> Result<()> {
    let number = |register| dwarf_number(isa, register);
    put!(text, "\t.cfi_");
    match op {
        UnwindOp::Cfa(register, offset) => put!(text, "def_cfa ", number(register)?, ", ", offset),
        UnwindOp::CfaOffset(offset) => put!(text, "def_cfa_offset ", offset),
        UnwindOp::CfaRegister(register) => put!(text, "def_cfa_register ", number(register)?),
        UnwindOp::Saved(register, offset) => put!(text, "offset ", number(register)?, ", ", offset),
        UnwindOp::Restored(register) => put!(text, "restore ", number(register)?),
        UnwindOp::ToggleSigned => put!(text, "negate_ra_state"),
        UnwindOp::Window(from, to) => put!(text, "window_save\n\t.cfi_register ", number(from)?, ", ", number(to)?),
        UnwindOp::RememberState => put!(text, "remember_state"),
        UnwindOp::RestoreState => put!(text, "restore_state"),
    }
    text.push(b'\n');
    Ok(())
}
